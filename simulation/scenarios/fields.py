"""The field types of scenario files, each with its parser and its JSON Schema.

An expected number is an interval: the values that round to the digits written, one exact
fraction, or an explicit range.
"""

import operator
import re
from collections.abc import Callable, Iterable, Mapping
from datetime import time
from decimal import Decimal
from functools import partial
from math import isfinite
from typing import Annotated, Any, NamedTuple, Self

from pydantic import Field, PlainValidator, WithJsonSchema, model_validator

from ...errors import InputError, add_error_context, suggest_name
from ...utils.keys import normalize_key
from ...utils.text import format_list
from ...utils.validation import BaseSchema
from .discovery import normalize_scenario_keys

type JsonSchema = dict[str, Any]

RELATIVE_TOLERANCE = 1e-12  # the floating-point error allowed in a correct result
MAX_NUMBER_LENGTH = 100  # characters
COMPARISONS: dict[str, Callable[[float, float], bool]] = {
    ">=": operator.ge,
    "<=": operator.le,
    ">": operator.gt,
    "<": operator.lt,
}
BOUND_OPERATORS = {
    "min": ">=", "max": "<=", "at_least": ">=", "at_most": "<=", "above": ">", "below": "<",
}  # fmt: skip
NUMBER_SYNTAX_HINT = (
    'write a number such as 0.25, "25%" or "1/4", or a range such as [0.2, 0.3] or ">= 0.2"'
)
_DECIMAL_PATTERN = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]{1,3})?"
NUMBER_PATTERN = rf"({_DECIMAL_PATTERN})\s*(?:(%)|/\s*({_DECIMAL_PATTERN}))?"
_CERTAINTY_PATTERN = r"\+?(?:[01](?:\.0)?|(?:0|100)\s*%)"
DEFINITION_KEY = "$name"


class FloatLiteral(float):
    """A float that keeps its source text, because 0.20 is a narrower interval than 0.2."""

    source_text: str

    def __new__(cls, source_text: str) -> Self:
        number = super().__new__(cls, source_text)
        number.source_text = source_text.replace("_", "")
        return number

    def __getnewargs__(self) -> tuple[Any]:
        return (self.source_text,)


def strip_float_literals(value: Any) -> Any:
    """Return the parsed TOML `value` with each `FloatLiteral` converted to a plain float."""
    if isinstance(value, dict):
        return {key: strip_float_literals(item) for key, item in value.items()}
    if isinstance(value, list):
        return [strip_float_literals(item) for item in value]
    return float(value) if isinstance(value, FloatLiteral) else value


class ExpectedNumber(NamedTuple):
    """The interval of values that satisfy an assertion."""

    text: str
    limits: tuple[tuple[str, float], ...]  # (a key of COMPARISONS, its right operand)
    decimals: int = 4  # enough to show how an actual value differs

    def contains_value(self, actual: float) -> bool:
        """Return whether `actual` is in the interval.

        >>> [parse_expected_number(text).contains_value(0.207) for text in ("0.2", "0.20", "0.21")]
        [True, False, True]
        """
        return all(
            COMPARISONS[symbol](actual, _apply_tolerance(symbol, limit))
            for symbol, limit in self.limits
        )

    def format_actual(self, actual: float) -> str:
        """Format `actual` with enough digits to distinguish it from the expected value."""
        rounded = round(actual, self.decimals)
        if actual == int(actual):
            return str(int(actual))
        is_misleading = self.contains_value(rounded) and not self.contains_value(actual)
        if rounded == int(rounded) or is_misleading:
            return f"{actual:.15g}"
        return f"{actual:.{self.decimals}f}".rstrip("0")


def _apply_tolerance(symbol: str, limit: float) -> float:
    """Shift `limit` so that a value within rounding error of it compares as equal to it."""
    return limit + abs(limit) * RELATIVE_TOLERANCE * (1 if symbol in ("<=", ">") else -1)


def parse_expected_number(raw_value: object, is_probability: bool = False) -> ExpectedNumber:
    """Parse a number, a percentage, a fraction or a range.

    Parameters
    ----------
    raw_value
        A value from a scenario file.
    is_probability
        Whether the value must be from 0 to 1. A probability of 0 or 1 is exact.

    >>> parse_expected_number(">= 95%").contains_value(0.95)
    True
    >>> [parse_expected_number(0, flag).contains_value(0.003) for flag in (False, True)]
    [True, False]
    """
    if isinstance(raw_value, list):
        if len(raw_value) != 2:
            raise InputError("a range is two numbers, such as [0.2, 0.3]")
        return _parse_range([(">=", raw_value[0]), ("<=", raw_value[1])], is_probability)
    if isinstance(raw_value, Mapping):
        bounds = [(_parse_bound_key(key), limit) for key, limit in raw_value.items()]
        return _parse_range(bounds, is_probability)
    text = _get_source_text(raw_value)
    if symbol := next(filter(text.startswith, COMPARISONS), None):
        return _parse_range([(symbol, text.removeprefix(symbol))], is_probability)
    value, exponent = _parse_number(text, is_probability)
    is_certain = is_probability and re.fullmatch(_CERTAINTY_PATTERN, text)
    margin = 0 if is_certain or exponent is None else 10.0**exponent / 2
    decimals = 6 if exponent is None else max(3 - exponent, 3)
    return ExpectedNumber(text, ((">=", value - margin), ("<=", value + margin)), decimals)


def parse_expected_probability(raw_value: object) -> ExpectedNumber:
    """Parse `raw_value` as `parse_expected_number` does, from 0 to 1."""
    return parse_expected_number(raw_value, is_probability=True)


def _parse_bound_key(raw_key: str) -> str:
    key = normalize_key(raw_key)
    if key not in BOUND_OPERATORS:
        raise InputError(f"unknown key {raw_key!r:.40}; {suggest_name(key, BOUND_OPERATORS)}")
    return BOUND_OPERATORS[key]


def _parse_range(bounds: list[tuple[str, object]], is_probability: bool) -> ExpectedNumber:
    if not bounds:
        raise InputError(NUMBER_SYNTAX_HINT)
    sources = [(symbol, _get_source_text(raw_limit)) for symbol, raw_limit in bounds]
    limits = tuple((symbol, _parse_number(source, is_probability)[0]) for symbol, source in sources)
    text = " and ".join(map(" ".join, sources))
    lower_limits = [limit for symbol, limit in limits if ">" in symbol]
    upper_limits = [limit for symbol, limit in limits if "<" in symbol]
    if lower_limits and upper_limits and max(lower_limits) > min(upper_limits):
        raise InputError(f"no number is {text}")
    return ExpectedNumber(text, limits)


def _get_source_text(raw_value: object) -> str:
    if isinstance(raw_value, bool) or not isinstance(raw_value, int | float | str):
        raise InputError(NUMBER_SYNTAX_HINT)
    if isinstance(raw_value, int) and raw_value.bit_length() > 64:
        raise InputError("the number is too large")
    text = raw_value.source_text if isinstance(raw_value, FloatLiteral) else str(raw_value)
    return text.strip().replace("≥", ">=").replace("≤", "<=").replace("−", "-")


def _parse_number(text: str, is_probability: bool) -> tuple[float, int | None]:
    """Return the value and the decimal exponent of its last digit: None for an exact fraction."""
    match = re.fullmatch(NUMBER_PATTERN, text) if len(text) < MAX_NUMBER_LENGTH else None
    if not match or (match[3] and not float(match[3])):
        raise InputError(f"{text!r:.40} is not a number; {NUMBER_SYNTAX_HINT}")
    numerator, percent_sign, denominator = match.groups()
    decimal = Decimal(numerator).scaleb(-2 if percent_sign else 0)
    value = float(decimal) / float(denominator or 1)
    if not isfinite(value):
        raise InputError(f"{text} is too large")
    if is_probability and not 0 <= value <= 1:
        raise InputError(f'a probability is from 0 to 1, not {text}; write a percentage as "25%"')
    return value, None if denominator else min(int(decimal.as_tuple().exponent), 0)


class ScenarioTable(BaseSchema):
    """A table in a scenario file. Its keys may be written as their aliases."""

    @model_validator(mode="before")
    @classmethod
    def _resolve_aliases(cls, table: Any) -> Any:
        if not isinstance(table, dict):
            raise InputError(f"write a table of keys, not {table!r:.40}")
        return normalize_scenario_keys(table)


class Expectations(ScenarioTable):
    """An `expect` table."""

    @model_validator(mode="after")
    def _require_keys(self) -> Self:
        if not self.model_fields_set:
            raise InputError("the table is empty, so it expects nothing")
        return self

    def list_stated(self) -> list[tuple[str, Any]]:
        """Return the (key, value) pairs that the file sets, in the order of the fields."""
        stated_keys = self.model_fields_set
        return [(key, value) for key, value in vars(self).items() if key in stated_keys]


def define_field(description: str, default: Any = None) -> Any:
    """Return a pydantic field with `default`. Editors show its `description`."""
    return Field(default, description=description)


def parse_one_or_many[T](raw_value: object, parse_item: Callable[[Any], T]) -> tuple[T, ...]:
    """Apply `parse_item` to `raw_value`, or to each of its items if it is a non-empty list."""
    if raw_value == []:
        raise InputError("the list is empty")
    return tuple(map(parse_item, raw_value if isinstance(raw_value, list) else [raw_value]))


def parse_name(raw_value: object) -> str:
    """Parse a name or a label. A state called 1 or true needs no quotes."""
    if isinstance(raw_value, bool):
        return str(raw_value).lower()
    if isinstance(raw_value, FloatLiteral):
        return raw_value.source_text
    if isinstance(raw_value, time) or (isinstance(raw_value, int) and raw_value.bit_length() < 64):
        return str(raw_value)
    if not isinstance(raw_value, str) or not raw_value.strip():
        raise InputError(f"write a name in quotes, not {raw_value!s:.40}")
    return raw_value.strip()


def parse_keyword(raw_value: object, keywords: Iterable[str], kind: str) -> str:
    """Match `raw_value` to one of `keywords`, ignoring case. `kind` names them in an error."""
    text, known = parse_name(raw_value).casefold(), list(map(str, keywords))
    if text not in known:
        raise InputError(f"{raw_value!r:.40} is not {kind}; {suggest_name(text, known)}")
    return text


def parse_table[T](
    raw_value: object, parse_value: Callable[[Any], T], example: str
) -> dict[str, T]:
    """Apply `parse_value` to each value of the table `raw_value`. An error shows `example`."""
    if not isinstance(raw_value, Mapping) or not raw_value:
        raise InputError(f"write a table such as {example}")
    table: dict[str, T] = {}
    for key, value in raw_value.items():
        with add_error_context(f"{key!r:.60}"):
            table[key] = parse_value(value)
    return table


def _parse_numbers(raw_value: object) -> dict[str, ExpectedNumber]:
    return parse_table(raw_value, parse_expected_number, "{ name = 0.25 }")


def _parse_probabilities(raw_value: object) -> dict[str, ExpectedNumber]:
    return parse_table(raw_value, parse_expected_probability, "{ name = 0.25 }")


def _parse_utilities(raw_value: object) -> ExpectedNumber | dict[str, ExpectedNumber]:
    if isinstance(raw_value, Mapping) and (not raw_value or raw_value.keys() - BOUND_OPERATORS):
        return _parse_numbers(raw_value)
    return parse_expected_number(raw_value)


def _parse_ranks(raw_value: object) -> tuple[tuple[str, ...], ...]:
    ranks = parse_one_or_many(raw_value, partial(parse_one_or_many, parse_item=parse_name))
    labels = [label for rank in ranks for label in rank]
    if len(ranks) < 2 or len(set(labels)) < len(labels):
        raise InputError(
            f"an order needs two or more different options, not {format_list(labels):.80}"
        )
    return ranks


def _parse_posteriors(raw_value: object) -> dict[str, dict[str, ExpectedNumber]]:
    def parse_states(states: object) -> dict[str, ExpectedNumber]:
        return parse_table(states, parse_expected_probability, "{ yes = 0.25 }, by state")

    return parse_table(raw_value, parse_states, "{ rain = { yes = 0.25 } }")


def mark_definition(name: str, schema: JsonSchema) -> JsonSchema:
    """Mark `schema` to be defined once under `name`, and referenced wherever it occurs."""
    return schema | {DEFINITION_KEY: name}


def make_one_or_many_schema(schema: JsonSchema) -> JsonSchema:
    """Return the JSON Schema of one `schema`, or a non-empty list of them."""
    return {"anyOf": [schema, {"type": "array", "items": schema, "minItems": 1}]}


def make_table_schema(value_schema: JsonSchema) -> JsonSchema:
    """Return the JSON Schema of a non-empty table of `value_schema`."""
    return {"type": "object", "additionalProperties": value_schema, "minProperties": 1}


def make_enum_schema(keywords: Iterable[object]) -> JsonSchema:
    """Return the JSON Schema of one of `keywords`."""
    return {"enum": list(map(str, keywords))}


TEXT_SCHEMA: JsonSchema = {"type": "string"}
LABEL_SCHEMA: JsonSchema = {"type": ["string", "number", "boolean"]}
NAMES_SCHEMA = mark_definition("names", make_one_or_many_schema(LABEL_SCHEMA))
_SCALAR_SCHEMA = mark_definition(
    "one_number",
    {"type": ["number", "string"], "pattern": rf"^\s*([<>]=?|[≤≥])?\s*{NUMBER_PATTERN}\s*$"},
)
_INTERVAL_SCHEMA = {"type": "array", "items": _SCALAR_SCHEMA, "minItems": 2, "maxItems": 2}
_BOUNDS_SCHEMA = make_table_schema(_SCALAR_SCHEMA) | {
    "propertyNames": make_enum_schema(BOUND_OPERATORS)
}
NUMBER_SCHEMA = mark_definition(
    "number", {"anyOf": [_SCALAR_SCHEMA, _INTERVAL_SCHEMA, _BOUNDS_SCHEMA]}
)
NUMBERS_SCHEMA = mark_definition("numbers", make_table_schema(NUMBER_SCHEMA))

# Field types are assignments: pydantic would turn a `type` alias into a `$ref` in the JSON Schema.
Flag = Annotated[bool, Field(strict=True)]
Seed = Annotated[int, Field(strict=True, ge=0, lt=2**63)]
Number = Annotated[
    ExpectedNumber,
    PlainValidator(lambda raw_value: parse_expected_number(raw_value)),
    WithJsonSchema(NUMBER_SCHEMA),
]
Probability = Annotated[
    ExpectedNumber, PlainValidator(parse_expected_probability), WithJsonSchema(NUMBER_SCHEMA)
]
Numbers = Annotated[
    dict[str, ExpectedNumber], PlainValidator(_parse_numbers), WithJsonSchema(NUMBERS_SCHEMA)
]
Probabilities = Annotated[
    dict[str, ExpectedNumber], PlainValidator(_parse_probabilities), WithJsonSchema(NUMBERS_SCHEMA)
]
Posteriors = Annotated[
    dict[str, dict[str, ExpectedNumber]],
    PlainValidator(_parse_posteriors),
    WithJsonSchema(make_table_schema(NUMBERS_SCHEMA)),
]
Utilities = Annotated[
    ExpectedNumber | dict[str, ExpectedNumber],
    PlainValidator(_parse_utilities),
    WithJsonSchema({"anyOf": [NUMBER_SCHEMA, NUMBERS_SCHEMA]}),
]
Names = Annotated[
    tuple[str, ...],
    PlainValidator(lambda raw_value: parse_one_or_many(raw_value, parse_name)),
    WithJsonSchema(NAMES_SCHEMA),
]
Ranks = Annotated[
    tuple[tuple[str, ...], ...],
    PlainValidator(_parse_ranks),
    WithJsonSchema({"type": "array", "items": NAMES_SCHEMA, "minItems": 2}),
]
Source = Annotated[Any, WithJsonSchema({"type": ["string", "object"]})]  # a name, path or table
