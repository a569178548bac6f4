"""Size-limited reads, atomic writes, bundled data, the cache directory and TOML syntax."""

import os
import re
import stat
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
lazy import json
lazy import tomllib

lazy from platformdirs import user_cache_path

from ..errors import InputError, add_error_context, suggest_name

BUNDLED_DIRECTORY = Path(__file__).parents[1] / "scenarios"
MEGABYTE = 2**20
FIRST_READ_BYTES = 4096
# tomllib takes quadratic time over the parts of one dotted key.
LONG_KEY_PATTERN = r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){100}"""


def get_cache_directory() -> Path:
    """Return the directory of solved caves and machine code. Deleting it costs only time."""
    return Path(os.environ.get("WUMPUSLAB_CACHE") or user_cache_path("wumpuslab"))


def list_bundled_files(*directories: str) -> dict[str, Path]:
    """Return the TOML files in `directories` of `scenarios/` by stem. The first of a stem wins."""
    paths: dict[str, Path] = {}
    for directory in directories:
        for path in sorted((BUNDLED_DIRECTORY / directory).glob("*.toml")):
            paths.setdefault(path.stem, path)
    return paths


def find_file(name: str | Path, kind: str, *directories: str) -> Path:
    """Return the user's file called `name`, or else the bundled one.

    Parameters
    ----------
    name
        A path, or the stem of a bundled file in any letter case.
    kind
        What the file holds, for error messages.
    directories
        The subdirectories of `scenarios/` to search.
    """
    path = Path(name)
    if path.is_file():
        return path
    examples = list_bundled_files(*directories)
    if example := examples.get(str(name).casefold()):
        return example
    if path.is_dir():
        raise InputError(f"{name}: a directory, not a {kind} file")
    if path.suffix or len(path.parts) > 1 or not examples:
        raise InputError(f"{name}: no such file")
    raise InputError(
        f"no file or shipped {kind} named '{name}'; {suggest_name(str(name), examples)}"
    )


def read_bytes(path: Path, megabytes: int, opener: Callable[..., Any] = open) -> bytes:
    """Return the contents of a file.

    Parameters
    ----------
    path
        The file to read.
    megabytes
        The size limit, past which `InputError` is raised.
    opener
        `open`, or a function like `gzip.open`.
    """
    try:
        with opener(path, "rb") as file:
            # Reading in two parts spares a small file the allocation of the whole limit.
            data = file.read(FIRST_READ_BYTES)
            if len(data) == FIRST_READ_BYTES:
                data += file.read(megabytes * MEGABYTE + 1 - FIRST_READ_BYTES)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from None
    if len(data) > megabytes * MEGABYTE:
        raise InputError(f"{path}: larger than the limit of {megabytes} MB")
    return data


def read_text(path: Path, megabytes: int = 8, opener: Callable[..., Any] = open) -> str:
    """Return `read_bytes(path, megabytes, opener)` as UTF-8 text with newline line endings."""
    data = read_bytes(path, megabytes, opener)
    try:
        return (
            data.decode()
            .removeprefix("\N{BYTE ORDER MARK}")
            .replace("\r\n", "\n")
            .replace("\r", "\n")
        )
    except UnicodeDecodeError as error:
        line_number = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line_number}: not UTF-8 text; save it as UTF-8") from None


def read_toml(
    path: Path, megabytes: int = 8, parse_float: Callable[[str], Any] = float
) -> dict[str, Any]:
    """Return the TOML document at `path`, of at most `megabytes`, with tomllib's `parse_float`."""
    text = read_text(path, megabytes)
    with add_error_context(path):
        return parse_toml(text, parse_float)


def parse_toml(text: str, parse_float: Callable[[str], Any] = float) -> dict[str, Any]:
    """Return the TOML document in `text`, with tomllib's `parse_float`."""
    long_lines = (match[0] for match in re.finditer(r"(?m)^.{200,}", text))
    if any(re.search(LONG_KEY_PATTERN, line) for line in long_lines):
        raise InputError("a key has over 100 parts")
    try:
        return tomllib.loads(text, parse_float=parse_float)
    except ValueError as error:
        raise InputError(f"not valid TOML: {error}{_quote_error_line(text, error)}") from None
    except RecursionError:
        raise InputError("brackets are nested too deeply") from None


def _quote_error_line(text: str, error: ValueError) -> str:
    """Return the line that `error` names as a literal, in which a no-break space is visible."""
    match = re.search(r"at line (\d+)", str(error))
    return " in " + repr(text.split("\n")[int(match[1]) - 1][:60]) if match else ""


def format_toml_key(name: str) -> str:
    """Return `name` as a TOML key, quoted only if necessary."""
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _quote_toml_string(name)


def format_toml_value(value: object) -> str:
    """Return `value` as inline TOML. Any other type is taken for a number, and written by `str`.

    TOML libraries put each number of a CPT's row on its own line, and drop the last digit of
    0.200, which sets a scenario's tolerance.

    >>> format_toml_value({"2,1": [0.5, True], "name": "meu"})
    '{ "2,1" = [0.5, true], name = "meu" }'
    """
    match value:
        case bool():
            return str(value).lower()
        case str():
            return _quote_toml_string(str(value))
        case Mapping():
            pairs = (
                f"{format_toml_key(str(k))} = {format_toml_value(v)}" for k, v in value.items()
            )
            return f"{{ {', '.join(pairs)} }}"
        case Sequence():
            return f"[{', '.join(map(format_toml_value, value))}]"
        case _:
            return str(value)


def format_toml_pairs(table: Mapping[str, object]) -> str:
    """Return a `key = value` line for each item of `table`. Text with newlines keeps its lines."""
    lines: list[str] = []
    for key, value in table.items():
        if isinstance(value, str) and "\n" in value:
            escaped_lines = (_quote_toml_string(line)[1:-1] for line in value.split("\n"))
            text = '"""\n' + "\n".join(escaped_lines) + '"""'
        else:
            text = format_toml_value(value)
        lines.append(f"{format_toml_key(key)} = {text}\n")
    return "".join(lines)


def _quote_toml_string(text: str) -> str:
    return json.dumps(text, ensure_ascii=False).replace("\x7f", r"\u007f")


@contextmanager
def write_atomically(path: Path) -> Generator[Path]:
    """Yield a temporary path to write, which replaces `path` only if the block succeeds.

    An existing file keeps its mode. Commands call `outputs.check_outputs` before their work.
    """
    target = path.resolve()
    if target.exists() and not target.is_file():
        raise InputError(f"cannot write {path}: it is not a regular file")
    temporary_path = target.with_name(f".wumpuslab-{os.urandom(6).hex()}{target.suffix}")
    try:
        mode = stat.S_IMODE(target.stat().st_mode) if target.exists() else None
        temporary_path.touch(0o666 if mode is None else 0o600)
        try:
            yield temporary_path
            if mode is not None:
                temporary_path.chmod(mode)
            temporary_path.replace(target)
        finally:
            temporary_path.unlink(missing_ok=True)
    except BrokenPipeError:  # raised by printing inside the block, not by the file
        raise
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from None


def write_text(path: Path, text: str) -> None:
    """Write `text` to `path` atomically, as UTF-8 with newline line endings."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8", newline="\n")
