"""Finds scenario files, and distinguishes them from other tools' TOML files.

Every pytest run imports this module, so it must not import pydantic or NumPy.
"""

import json
import os
import re
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from ...errors import InputError
from ...utils.files import BUNDLED_DIRECTORY, find_file, list_bundled_files, read_toml
from ...utils.keys import normalize_key

LIBRARY_DIRECTORY = BUNDLED_DIRECTORY / "library"
JSON_SCHEMA_PATH = BUNDLED_DIRECTORY / "scenario.schema.json"
MAX_FILE_MEGABYTES = 2
MAX_KEY_COUNT = 200  # in a file that is recognized only by its keys
MIN_KEY_SIMILARITY = 0.75  # difflib's ratio, above which a key counts as a misspelling

KEY_ALIASES = {
    "agents": "agent",
    "evidence": "given",
    "expects": "expect",
    "never_entered": "never_enters",
    "percept": "percepts",
    "posteriors": "posterior",
    "step": "steps",
}
# The keys that name a model, and the directory of bundled models for each.
BUNDLED_DIRECTORIES = {
    "network": "networks",
    "diagram": "diagrams",
    "trip": "trips",
    "beliefs": "beliefs",
    "rule_base": "rule-bases",
    "process": "processes",
    "dynamic_network": "dynamic-networks",
}
SUBJECT_KEYS = ("cave", "seed", "games", "caves", "exact", "structure", *BUNDLED_DIRECTORIES)
SCRIPT_KEYS = ("steps", "expect", "except")  # a common typo, though below MIN_KEY_SIMILARITY
MODEL_SUFFIXES = (".bif", ".bif.gz", ".bifxml", ".xmlbif", ".xdsl", ".dne", ".pomdp")

_MARKER_WORDS = (*SUBJECT_KEYS, "title", "agent", "rule")
_KEY_PATTERN = r"""(?im)(?:^[ \t\[]*|[.{,][ \t]*)["']?(?:%s)["']?[ \t]*[=.\]]"""
_SUBJECT_PATTERN = _KEY_PATTERN % "|".join(SUBJECT_KEYS).replace("_", "[-_]")
_HEADER_PATTERN = _KEY_PATTERN % "title|agents?|rules"
_SCRIPT_PATTERN = _KEY_PATTERN % r"st\w{2,4}|ex\w{3,5}|agents?|given|do|play|points|partial.\w+"
_EXPECT_PATTERN = r"(?im)^[ \t\[]*(?:steps\.)?expect(?:\.|\]|[ \t]*=[ \t]*\{)"


def normalize_scenario_keys(table: Mapping[str, Any]) -> dict[str, Any]:
    """Return `table` with each key in its canonical spelling. A repeated key is an error."""
    normalized: dict[str, Any] = {}
    for raw_key, value in table.items():
        key = _normalize_scenario_key(raw_key)
        if key in normalized:
            raise InputError(f"the key {raw_key!r:.40} is given twice")
        normalized[key] = value
    return normalized


def _normalize_scenario_key(raw_key: str) -> str:
    key = normalize_key(raw_key)
    return KEY_ALIASES.get(key, key)


def is_scenario(path: Path) -> bool:
    """Return whether the file at `path` is meant as a scenario, valid or not.

    A scenario with a typo must be found, so that it fails. Another tool's file must not be, though
    it may also have `steps`, `network` or `expect`. Cheap text searches reject most files before
    any is parsed.
    """
    if path.suffix.lower() != ".toml" or not path.is_file():
        return False
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_MEGABYTES * 2**20)
    except OSError:
        return False
    # Without its zero bytes a UTF-16 scenario is found too, and the loader reports its encoding.
    text = data.replace(b"\0", b"").decode("ascii", "ignore")
    if not any(map(text.lower().__contains__, _MARKER_WORDS)):
        return False
    has_subject = bool(re.search(_SUBJECT_PATTERN, text))
    if not ((has_subject or re.search(_HEADER_PATTERN, text)) and re.search(_SCRIPT_PATTERN, text)):
        return False
    try:
        return _has_scenario_keys(read_toml(path, MAX_FILE_MEGABYTES))
    except InputError:
        return has_subject and bool(re.search(_EXPECT_PATTERN, text))


def _has_scenario_keys(table: Mapping[str, Any]) -> bool:
    """Score `table`: +1 for each key that resembles a scenario's, and −2 for each other key."""
    outer_keys, expect_keys, malformed_count = _collect_keys(table)
    has_script = any(_find_closest_key(key, SCRIPT_KEYS) for key in outer_keys)
    if "cave" in outer_keys and (has_script or outer_keys & {"agent", "do", "play"}):
        return True
    if has_script and any(_is_model_reference(key, value) for key, value in table.items()):
        return True
    has_credit = any(_find_closest_key(key, ("partial_credit",)) for key in outer_keys)
    if has_credit and outer_keys.intersection(SUBJECT_KEYS):
        return True
    is_incomplete = "title" in outer_keys and outer_keys & {"agent", "given"}
    if not (has_script or is_incomplete) or len(outer_keys) + len(expect_keys) > MAX_KEY_COUNT:
        return False
    known_outer, known_expect = load_schema_keys()
    outer = [_find_closest_key(key, known_outer) for key in outer_keys - {"title", "description"}]
    inner = [_find_closest_key(key, known_expect) for key in expect_keys]
    unknown_count = [*outer, *inner].count(None)
    score = len(outer) + len(inner) - unknown_count - 2 * (unknown_count + malformed_count)
    if set(outer) & set(SUBJECT_KEYS):
        return score + any(inner) >= 2
    return any(inner) and score >= 4


def load_schema_keys() -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the keys of all kinds of scenario: those outside `expect` tables, and those inside.

    They come from the bundled JSON Schema, which is generated from the pydantic schemas.
    """
    outer_keys, expect_keys = set[str](), set[str]()
    definitions = json.loads(JSON_SCHEMA_PATH.read_text(encoding="utf-8"))["definitions"]
    for name, schema in definitions.items():
        keys = expect_keys if name.endswith("_expect") else outer_keys
        keys.update(schema.get("properties", {}).keys() - KEY_ALIASES.keys())
    return tuple(sorted(outer_keys)), tuple(sorted(expect_keys))


def _is_model_reference(raw_key: str, value: object) -> bool:
    directory = BUNDLED_DIRECTORIES.get(_normalize_scenario_key(raw_key))
    if directory is None or not isinstance(value, str):
        return False
    return value.lower().endswith(MODEL_SUFFIXES) or value in list_bundled_files(directory)


def _collect_keys(table: Mapping[str, Any]) -> tuple[set[str], set[str], int]:
    """Return the keys outside `expect`, those inside, and how many script keys hold no table."""
    outer_keys, expect_keys, malformed_keys = set[str](), set[str](), set[str]()
    stack = [table]
    while stack:
        for raw_key, value in stack.pop().items():
            key = _normalize_scenario_key(raw_key)
            script_key = _find_closest_key(key, SCRIPT_KEYS)
            items = value if isinstance(value, list) else [value]
            tables = [item for item in items if isinstance(item, dict)]
            (malformed_keys if script_key and not tables else outer_keys).add(key)
            if script_key == "steps":
                stack += tables
            elif script_key:
                expect_keys.update(_normalize_scenario_key(k) for expect in tables for k in expect)
    return outer_keys, expect_keys, len(malformed_keys)


def _find_closest_key(key: str, known_keys: tuple[str, ...]) -> str | None:
    if key in known_keys:
        return key
    return next(iter(get_close_matches(key[:40], known_keys, 1, MIN_KEY_SIMILARITY)), None)


def find_scenario_files(name: str | Path) -> list[Path]:
    """Return the scenarios that `name` refers to.

    Parameters
    ----------
    name
        A file, a directory to search recursively, a bundled scenario, or `library` for all those.
    """
    path = Path(name)
    if not path.exists() and path == Path(LIBRARY_DIRECTORY.name):
        path = LIBRARY_DIRECTORY
    if not path.is_dir():
        return [find_scenario_file(name)]
    paths = list(filter(is_scenario, _iter_files(path)))
    if not paths:
        raise InputError(f"{name}: there are no scenarios in this directory")
    return paths


def find_scenario_file(name: str | Path) -> Path:
    """Return the file `name`, or else the bundled scenario called `name` or `library/name`."""
    path = Path(name)
    is_bundled = path.parent == Path(LIBRARY_DIRECTORY.name) and not path.exists()
    return find_file(path.name if is_bundled else name, "scenario", LIBRARY_DIRECTORY.name)


def is_scenario_name(name: str | Path) -> bool:
    """Return whether `name` refers to a scenario. A bundled cave of the same name has priority."""
    path = Path(name)
    if path.is_file():
        return is_scenario(path)
    if path.parent == Path(LIBRARY_DIRECTORY.name):
        return True
    names = list_bundled_files(LIBRARY_DIRECTORY.name).keys() - list_bundled_files("caves").keys()
    return str(name).casefold() in names


def _iter_files(root: Path) -> Iterator[Path]:
    """Skip hidden entries, and virtual environments, which may contain the bundled library."""
    for raw_directory, subdirectories, file_names in os.walk(root):
        directory = Path(raw_directory)
        subdirectories[:] = sorted(
            name
            for name in subdirectories
            if not (name.startswith(".") or (directory / name / "pyvenv.cfg").exists())
        )
        yield from (directory / name for name in sorted(file_names) if not name.startswith("."))
