"""Matching the keys of a TOML table, and describing validation errors.

Nothing here imports pydantic, which takes a third of the time that a small query is allowed.
"""

from collections.abc import Collection, Mapping
from typing import Any

from ..errors import InputError, suggest_name


def normalize_key(key: object) -> str:
    """Return `key` in lower case, with underscores for hyphens and spaces.

    >>> normalize_key("Max-Pits")
    'max_pits'
    """
    return str(key).strip().casefold().replace("-", "_").replace(" ", "_")


def match_keys(
    table: Mapping[Any, Any], known_keys: Collection[str], kind: str = "key"
) -> dict[str, Any]:
    """Return `table` with normalized keys, each in `known_keys` and given once.

    An error calls a key a `kind`.
    """
    matched: dict[str, Any] = {}
    for raw_key, value in table.items():
        key = normalize_key(raw_key)
        if key not in known_keys:
            raise InputError(f"unknown {kind} {raw_key!r:.60}; {suggest_name(key, known_keys)}")
        if key in matched:
            raise InputError(f"the {kind} {raw_key!r} is given twice")
        matched[key] = value
    return matched


def convert_validation_error(error: Any) -> InputError:
    """Return an `InputError` for the first cause in pydantic's `error`. Lists count from 1."""
    first = error.errors()[0]
    location = ".".join(str(key + 1 if isinstance(key, int) else key) for key in first["loc"])
    cause = first["msg"].removeprefix("Value error, ")
    if first["type"] == "missing":
        cause = "this key is required"
    elif first["type"] != "value_error":
        cause = f"{cause[0].lower()}{cause[1:]}, not {first['input']!r:.40}"
    return InputError(f"{location}: {cause}" if location else cause)
