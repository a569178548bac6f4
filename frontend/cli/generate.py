"""The commands `caves` and `starter`, which write files for a user to work with."""

from collections import Counter
from os.path import lexists
from pathlib import Path
from shlex import quote
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from ...errors import InputError
from ...utils.files import BUNDLED_DIRECTORY, read_text, write_text
from ...utils.text import format_count, sanitize_text
from ...worlds.wumpus import Rules, format_cave
from ...worlds.wumpus.cave_files import format_cave_document
from ...worlds.wumpus.difficulty import CaveDifficulty
from .options import DEFAULT_RULE_FLAGS, RuleFlags
from .output import Json, print_json, show_progress
lazy from ...simulation.tournaments.tournament import (
    MAX_FILE_COUNT,
    CaveInstance,
    generate_caves,
    parse_difficulties,
)

FileFormat = Literal["drawing", "toml", "uci", "wsu"]


def caves(
    *,
    count: Annotated[int, Parameter(help="The number of caves.")],
    out: Annotated[Path, Parameter(help="The directory to write them in.")],
    kind: Annotated[
        list[str] | None, Parameter(help="safe, arrow, gamble, unwinnable or winnable.")
    ] = None,
    format: Annotated[
        FileFormat | None,
        Parameter(help="Unless given, the simplest that keeps the rules: toml keeps any."),
    ] = None,
    seed: Annotated[int, Parameter(help="Which random caves; the same as in compare.")] = 0,
    json: Json = False,
    flags: RuleFlags = DEFAULT_RULE_FLAGS,
) -> None:
    """Write a seeded set of caves, in our format or a course's.

    Example: wumpuslab caves --count 20 --kind gamble --out gambles

    Example: wumpuslab caves --count 10000 --rules uci --out tournament
    """
    if not 1 <= count <= MAX_FILE_COUNT:
        raise InputError(f"--count must be from 1 to {MAX_FILE_COUNT:,}, not {count}")
    rules, difficulties = flags.resolve_rules(), parse_difficulties(kind or ())
    file_format = format or _choose_format(rules)
    suffix = ".toml" if file_format == "toml" else ".txt"
    texts: dict[Path, str] = {}
    entries: list[dict[str, Any]] = []
    with show_progress("Generating caves") as report_progress:
        instances = generate_caves(difficulties, rules, count, seed, report_progress)
        for index, (instance, difficulty) in enumerate(instances, 1):
            path = out / f"cave-{index:05}{suffix}"
            texts[path] = _format_cave_file(instance, file_format)
            entries.append({"file": str(path), "kind": difficulty, "seed": instance.seed})
    _write_cave_files(out, texts)
    counts = Counter(entry["kind"] for entry in entries)
    if json:
        print_json({"count": count, "format": file_format, "kinds": counts, "caves": entries})
    else:
        summary = ", ".join(f"{counts[name]:,} {name}" for name in CaveDifficulty if counts[name])
        print(sanitize_text(f"Wrote {format_count(count, 'cave')} in {out}: {summary}"))


def _choose_format(rules: Rules) -> FileFormat:
    """Return the simplest format whose files imply `rules`."""
    preset, changes = rules.find_nearest_preset()
    if set(changes) <= {"size"} and (rules.course or preset == "textbook"):
        return rules.course or "drawing"
    return "toml"


def _format_cave_file(instance: CaveInstance, file_format: FileFormat) -> str:
    if file_format == "toml":
        return format_cave_document(instance.cave, instance.rules)
    return format_cave(instance.cave, file_format)


def _write_cave_files(output_directory: Path, texts: dict[Path, str]) -> None:
    """Never replace another set of caves, nor mix with one: grades may depend on it."""
    try:
        output_directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        cause = f"cannot create the directory {output_directory}: {error.strerror}"
        raise InputError(cause) from None
    existing_paths = set(output_directory.glob("cave-*"))
    for path in sorted(existing_paths):
        if path not in texts or read_text(path) != texts[path]:
            raise InputError(f"{path} is from another set of caves; choose another directory")
    with show_progress("Writing caves") as report_progress:
        for done_count, (path, text) in enumerate(texts.items(), 1):
            if path not in existing_paths:
                write_text(path, text)
            report_progress(done_count, len(texts))


def starter(
    file: Annotated[Path, Parameter(help="The file to write.")] = Path("my_agent.py"),
    *,
    template: Annotated[
        Literal["simple", "beliefs"],
        Parameter(help="simple has a few rules; beliefs calls our inference and decision layers."),
    ] = "simple",
    json: Json = False,
) -> None:
    """Write a small working agent, to make your own.

    Example: wumpuslab starter my_agent.py
    """
    path = file if file.suffix else file.parent / f"{file.name}.py"
    if path.suffix != ".py":
        raise InputError(f"{file}: an agent is a Python file, so its name ends in .py")
    if lexists(path):
        raise InputError(f"{path} already exists; choose another name")
    write_text(path, read_text(BUNDLED_DIRECTORY / "starters" / f"{template}.py"))
    if json:
        print_json({"file": str(path)})
    else:
        name = sanitize_text(quote(str(path)))
        print(f"Wrote {name}. Watch it, and then see how good it is:")
        print(f"  wumpuslab play --agent {name}\n  wumpuslab compare {name} logic meu")
