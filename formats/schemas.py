"""Building blocks for the schemas of TOML model files, on pydantic's validation core.

Values are read leniently: one item for a list, any scalar for a name, and a fraction for a number.
Importing `pydantic` itself would add a quarter to the time of a small query.
"""

from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

from pydantic_core import SchemaValidator, ValidationError, core_schema
from pydantic_core.core_schema import CoreSchema

from ..errors import InputError
from ..utils.keys import convert_validation_error, match_keys
lazy from ..inference.factor import Variable


def coerce_list(value: Any) -> list[Any]:
    """Return `value` if it is a list, and otherwise a list of it."""
    return value if isinstance(value, list) else [value]


def coerce_name(value: Any) -> str:
    """Return the scalar `value` as it is written in TOML.

    >>> [coerce_name(value) for value in ("low", 2, True)]
    ['low', '2', 'true']
    """
    if isinstance(value, list | dict):
        raise InputError(f"expected a name in quotation marks, not {value!r:.40}")
    return str(value).lower() if isinstance(value, bool) else str(value)


def coerce_names(value: Any) -> tuple[str, ...]:
    """Return one name, or a list of them, as a tuple."""
    return tuple(map(coerce_name, coerce_list(value)))


def parse_number(value: Any) -> float:
    """Return a number, a fraction or a percentage as a float.

    >>> [parse_number(value) for value in (0.25, "1/4", "25%")]
    [0.25, 0.25, 0.25]
    """
    with suppress(TypeError, ValueError, ArithmeticError):
        if isinstance(value, str):
            numerator, _, denominator = value.replace("%", "/100").partition("/")
            return float(numerator) / float(denominator or 1)
        if not isinstance(value, bool):
            return float(value)
    raise InputError(f'expected a number such as 0.25, "1/4" or "25%", not {value!r:.40}')


def build_table_schema(
    fields: Mapping[str, CoreSchema], required: Collection[str] = ()
) -> CoreSchema:
    """Return the schema of a table that may have the keys of `fields`, and must have `required`."""
    schema = core_schema.typed_dict_schema(
        {
            key: core_schema.typed_dict_field(field, required=key in required)
            for key, field in fields.items()
        }
    )
    return core_schema.no_info_before_validator_function(
        lambda value: match_keys(_require_table(value), fields), schema
    )


def build_map_schema(values: CoreSchema) -> CoreSchema:
    """Return the schema of a table whose keys are the user's own names."""
    schema = core_schema.dict_schema(values_schema=values)
    return core_schema.no_info_before_validator_function(_require_table, schema)


def validate_document(validator: SchemaValidator, document: Any) -> dict[str, Any]:
    """Return `document` as `validator` converts it, or raise `InputError` for its first error."""
    try:
        return validator.validate_python(document)
    except ValidationError as error:
        raise convert_validation_error(error) from None


def _require_table(value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InputError(f"expected a table, as in key = value, not {value!r:.40}")
    return value


ANY = core_schema.any_schema()
NAME = core_schema.no_info_plain_validator_function(coerce_name)
NAMES = core_schema.no_info_plain_validator_function(coerce_names)
VARIABLES = core_schema.no_info_after_validator_function(
    lambda declarations: [Variable(name, states) for name, states in declarations.items()],
    build_map_schema(NAMES),
)
METADATA_FIELDS: dict[str, CoreSchema] = {"title": NAME, "description": NAME}
