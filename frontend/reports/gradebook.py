"""The gradebook: a CSV file with a row for each submission, which later runs merge into."""

import csv
import io
from collections.abc import Mapping, Sequence
from math import isfinite
from pathlib import Path

from ...errors import InputError
from ...simulation.entrants import Entrant
from ...simulation.tournaments import AgentSummary
from ...utils.files import read_text, write_text
from ...utils.outputs import OutputKind
from ...worlds.wumpus import GameOutcome
from .comparison import Comparison
lazy from ...formats.csv_tables import escape_cell, make_csv_writer

type GradebookRow = dict[str, object]

BYTE_ORDER_MARK = "\ufeff"  # without it, Excel misreads a name such as Zoë
MAX_GRADEBOOK_MEGABYTES = 64
REQUIRED_COLUMNS = ("name", "form", "file")


def make_gradebook_kind(score_column: str = "mean") -> OutputKind:
    """Return the kind, for `check_outputs`, of a gradebook whose score is in `score_column`."""

    def is_gradebook(path: Path) -> bool:
        return {score_column, *REQUIRED_COLUMNS} <= set(_read_rows(path)[0])

    return OutputKind(f"gradebook with a {score_column} column", (".csv",), is_gradebook)


def list_input_paths(entrants: Sequence[Entrant]) -> list[Path]:
    """Return the files that `entrants` are known to read, which no output may replace."""
    return [
        submission.source_directory / name
        for entrant in entrants
        if (submission := entrant.submission)
        for name in submission.named_files
    ]


def make_entrant_columns(entrant: Entrant) -> GradebookRow:
    """Return the columns that identify `entrant`, which every gradebook has."""
    form = entrant.submission.form if entrant.submission else "built-in" * entrant.is_built_in
    return {
        "name": entrant.name,
        "student_id": entrant.student_id,
        "late": "yes" * entrant.is_late,
        "form": form,
        "file": "" if entrant.is_built_in else entrant.argument,
    }


def build_comparison_rows(comparison: Comparison) -> list[GradebookRow]:
    """Return a gradebook row for each agent of `comparison`."""
    summaries, setting = comparison.standings.agents.values(), comparison.setting
    return [_build_row(summary, comparison) | {"setting": setting} for summary in summaries]


def write_gradebook(
    path: Path, rows: Sequence[Mapping[str, object]], score_column: str = "mean"
) -> int:
    """Merge `rows` into the gradebook at `path`, and return how many other rows it kept.

    A new row updates the old row of the same student, whose other columns are kept.

    Parameters
    ----------
    path
        A new file, a gradebook to merge into, or another file to replace.
    rows
        They hold the columns of `make_entrant_columns`. None is an empty cell.
    score_column
        If rows have a `rank` column, it is filled from this one, among rows of one `setting`.
    """
    columns: list[str] = []
    merged_rows: list[GradebookRow] = []
    if path.exists() and _is_gradebook(path, score_column):
        columns, merged_rows = _read_rows(path)
    unmatched_rows = merged_rows[:]
    for raw_row in rows:
        # Old cells are not escaped: they may be the grader's own formulas.
        row = {str(escape_cell(column)): escape_cell(value) for column, value in raw_row.items()}
        columns += [column for column in row if column not in columns]
        if old_row := _find_same_student(row, unmatched_rows):
            unmatched_rows = [other for other in unmatched_rows if other is not old_row]
            # An id that the grader typed in survives a row that has none.
            old_row.update(row, student_id=row.get("student_id") or old_row.get("student_id"))
        else:
            merged_rows.append(row)
    if any("rank" in row for row in rows):
        _fill_ranks(merged_rows, score_column)
    writer = make_csv_writer(output := io.StringIO())
    writer.writerow(columns)
    writer.writerows([row.get(column) for column in columns] for row in merged_rows)
    text = output.getvalue()
    write_text(path, text if text.isascii() else BYTE_ORDER_MARK + text)
    return len(unmatched_rows)


def _is_gradebook(path: Path, score_column: str) -> bool:
    try:
        return make_gradebook_kind(score_column).is_instance(path)
    except InputError:
        return False


def _read_rows(path: Path) -> tuple[list[str], list[GradebookRow]]:
    """Return every cell. A column whose name is missing or repeated is named by its position."""
    try:
        text = read_text(path, MAX_GRADEBOOK_MEGABYTES)
        header, *records = list(csv.reader(io.StringIO(text))) or [[]]
    except csv.Error as error:
        raise InputError(f"{path}: {error}") from None
    header += [""] * (max(map(len, records), default=0) - len(header))
    columns: dict[str, None] = {}
    for column_number, name in enumerate(header, 1):
        columns[name if name and name not in columns else f"column {column_number}"] = None
    rows: list[GradebookRow] = [dict(zip(columns, cells, strict=False)) for cells in records]
    return list(columns), [row for row in rows if any(row.values())]


def _find_same_student(
    row: Mapping[str, object], old_rows: list[GradebookRow]
) -> GradebookRow | None:
    """Match by student id if both rows have one, and otherwise by name."""
    student_id, name = row.get("student_id"), row["name"]
    matches = [old for old in old_rows if student_id and old.get("student_id") == student_id]
    matches = matches or [
        old
        for old in old_rows
        if old.get("name") == name and not (student_id and old.get("student_id"))
    ]
    matches.sort(key=lambda old: old.get("name") != name)
    # One student has several rows if they were graded with different parameters.
    parameters = str(name).partition(":")[2]
    return next((m for m in matches if str(m.get("name")).partition(":")[2] == parameters), None)


def _fill_ranks(rows: list[GradebookRow], score_column: str) -> None:
    """Rank each row among those that played the same caves under the same rules."""
    settings = {str(row.get("games")): row["setting"] for row in rows if row.get("setting")}
    groups: dict[object, list[tuple[GradebookRow, float]]] = {}
    for row in rows:
        row["rank"] = None
        if (score := _parse_score(row.get(score_column))) is not None:
            key = row.get("setting") or settings.get(str(row.get("games")))
            groups.setdefault(key, []).append((row, score))
    for group in groups.values():
        for row, score in group:
            row["rank"] = 1 + sum(other_score > score for _, other_score in group)


def _parse_score(cell: object) -> float | None:
    try:
        return score if isfinite(score := float(str(cell))) else None
    except ValueError:
        return None


def _build_row(summary: AgentSummary, comparison: Comparison) -> GradebookRow:
    identity = make_entrant_columns(summary.entrant)
    crash = next((crash for crash in summary.crashes if not crash.is_forfeit), None)
    forfeits = [crash.cause for crash in summary.crashes if crash.is_forfeit]
    statistics = {
        "mean": _round_value(summary.score.mean),
        "low": _round_value(summary.score.low, 2),
        "high": _round_value(summary.score.high, 2),
        "share_of_optimum": _round_value(comparison.standings.get_optimum_fraction(summary.name)),
        "regret": _round_value(summary.regret and summary.regret.mean),
        "games": summary.games or None,
        "gold_rate": _round_value(summary.gold_rate),
        "death_rate": _round_value(summary.death_rate),
        "timeout_rate": _round_value(summary.outcomes[GameOutcome.TIMEOUT]),
        "crash_rate": _round_value(summary.crash_rate),
        "steps": _round_value(summary.steps),
        "ms_a_game": _round_value(summary.play_seconds and 1000 * summary.play_seconds, 2),
    }
    return {
        "name": summary.name,
        "rank": None,
        **(dict.fromkeys(statistics) if summary.problem else statistics),
        "imports_our_agents": " ".join(comparison.builtin_imports[summary.name]),
        "same_scores_as": "; ".join(comparison.list_tied_agents(summary.name)),
        "problem": "; ".join([crash.cause, *forfeits]) if crash else summary.problem,
        "replay": comparison.format_replay_command(crash.first_result) if crash else "",
        "form": identity["form"],
        "file": identity["file"],
        "status": summary.status,
    } | identity


def _round_value(value: float | None, decimals: int = 6) -> float | None:
    return None if value is None else round(value, decimals)
