"""Reads a CSV log of past drives or queues: durations, or start and end times.

Every source of durations that the header offers is read. If two disagree, the log is refused.
"""

import operator
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, tzinfo
from functools import lru_cache
from itertools import chain, combinations, islice
from math import isclose, isnan, nan
from pathlib import Path
from statistics import fmean, median
from typing import Any, NamedTuple

from ...errors import InputError, TooLarge, suggest_name
from ...formats.csv_tables import MISSING_CELLS, Row, Table, is_numeric_cell, open_table
from ...utils.names import normalize_name
from ...utils.progress import ProgressCallback, ignore_progress
from .durations import Timing
from .log_columns import (
    MAX_DURATION,
    Columns,
    DurationCell,
    LegKind,
    Notation,
    Unit,
    convert_to_minutes,
    find_caption_unit,
    find_header_unit,
    find_header_zone,
    find_unit_column,
    is_log_header,
    list_sources,
    list_zone_columns,
    parse_duration_cell,
    resolve_units,
)
from .times import (
    CELL_CACHE_SIZE,
    AmbiguousCellError,
    Timestamp,
    compute_elapsed_minutes,
    is_bare_number,
    make_timestamp_parser,
    parse_date,
    parse_duration,
    parse_time_of_day,
    parse_time_zone,
)

MAX_LOG_MEGABYTES = 64
MAX_TRIP_COUNT = 2_000_000  # selected rows, each of which takes about 300 bytes
TOO_MANY_TRIPS = f"more than the limit of {MAX_TRIP_COUNT:,} trips; select some by a condition"
SAMPLE_ROW_COUNT = 600  # rows from which the type of each column is inferred
SAMPLE_CELL_COUNT = 30
MIN_DRIVE_MINUTES = 1
MIN_FRACTION_OF_MEDIAN = 0.1  # a shorter drive went somewhere else
AGREEMENT_MINUTES = 1.5  # two sources agree within this, as both may be rounded
PROGRESS_INTERVAL = 5000  # rows
MIN_SUMMED_TRIP_COUNT = 3  # an unlabelled sum of fewer may be a coincidence
MAX_TRAILING_SUMMARY_COUNT = 4

_SUMMARY_SCOPE = (
    r"(?:overall|running|grand|daily|(?:week|month|year)(?:ly| ?\d++)?|q\d|20\d\d"
    r"|jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|(?:nov|dec)(?:ember)?)"
)
# A `statistic` cannot also be a category, as "average" traffic or a driver named Max can.
_SUMMARY_LABEL = re.compile(
    rf"(?P<scope>(?:{_SUMMARY_SCOPE}\W++){{1,3}})?"
    r"(?:(?P<statistic>(?:sub ?)?totals?|sum|mean|median|count|st(?:andard|d)?\W*dev(?:iation)?|std"
    r"|variance|\d\d(?:th)? percentile)|average|avg|min(?:imum)?|max(?:imum)?"
    r"|longest|shortest|slowest|fastest|worst|best)"
    r"(?:\W++(?:time|drive|trip|wait|queue|duration|min|minute|hour|of|for|all|per|\d++"
    rf"|{_SUMMARY_SCOPE})s?){{0,6}}\W*",
    re.IGNORECASE,
)
_DIGIT = re.compile(r"\d")

type _Parser = Callable[[str], Sequence[Any]]  # returns every reading of its argument

COMPARISONS = {"<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt}
MAX_SUGGESTED_VALUES = 2000

_CONDITION = re.compile(r"([^<>=!]+)(<=|>=|!=|==?|<|>)(.*)", re.DOTALL)


@dataclass(frozen=True, repr=False)
class TripLog:
    """The usable rows of a log, and how they were read.

    Attributes
    ----------
    path, columns, conditions
        The file, the columns that gave the durations and starts, and the row conditions.
    units
        How durations with no unit of their own were read.
    row_count
        Of all rows, selected or not.
    timings
        One for each usable row.
    excluded_lines
        Line numbers of selected rows that were blank, unreadable, impossible or a summary.
    needs_zone
        Whether the starts are in UTC or unreadable, so that the local time of day is unknown.
    is_twelve_hour
        Whether some times are on a 12-hour clock with no am or pm; those give no time of day.
    """

    path: Path
    columns: Columns
    conditions: tuple[str, ...]
    units: tuple[Unit, ...]
    row_count: int
    timings: list[Timing]
    excluded_lines: dict[str, list[int]]
    needs_zone: bool
    is_twelve_hour: bool

    def __repr__(self) -> str:
        return f"<TripLog of {len(self.timings):,} trips in {self.path.name}>"


class _Record(NamedTuple):
    """A selected row, before units are known."""

    line_number: int
    durations: tuple[DurationCell | None, ...]  # one for each source
    start: float  # minutes after midnight, or NaN
    is_start_ambiguous: bool  # am or pm is not written
    summary_mark: str | None


def read_log(
    path: Path,
    kind: LegKind = "drive",
    columns: Columns = Columns(),  # noqa: B008
    where: Sequence[str] = (),
    timezone: str | None = None,
    progress: ProgressCallback = ignore_progress,
    unit: Unit | None = None,
) -> TripLog:
    """Read the durations in a CSV file, in one pass.

    Parameters
    ----------
    path
        The file.
    kind
        "drive" or "queue". Only a queue can take no time.
    columns
        Names of columns, where the header allows several readings.
    where
        Row conditions, as for `RowFilter`.
    timezone
        The IANA name of the local zone.
    progress
        Called with the number of rows read, and an estimate of their total.
    unit
        Of durations that state none; it overrides the header.
    """
    zone = parse_time_zone(timezone) if timezone else None
    expected = [name for name in columns if name] or is_log_header
    with open_table(path, expected, max_megabytes=MAX_LOG_MEGABYTES) as table:
        if not where and table.has_more_lines_than(MAX_TRIP_COUNT):
            raise TooLarge(TOO_MANY_TRIPS)
        *titles, header_line = _read_leading_lines(path, table.header_line_number)
        is_header_certain = any(columns) or header_line.startswith(",")
        header, rows = _split_header(table, kind, is_header_certain)
        first_rows = list(islice(rows, SAMPLE_ROW_COUNT))
        if not first_rows:
            raise InputError("it has no rows")
        samples = {name: _sample_column(first_rows, index) for index, name in enumerate(header)}
        named = Columns(*(name and header[table.get_column_index(name)] for name in columns))
        reader = _LogReader(samples, list_sources(samples, named, kind), kind, zone, titles)
        row_size = fmean(sum(map(len, cells)) + len(cells) for _, cells in first_rows)
        rows = _report_rows(chain(first_rows, rows), progress, path.stat().st_size / row_size)
        reader.read_rows(rows, RowFilter(table, where, zone))
        return reader.build_log(path, tuple(where), unit)


def _read_leading_lines(path: Path, line_count: int) -> list[str]:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return [line.strip() for line in islice(file, line_count)] or [""]


def _split_header(
    table: Table, kind: LegKind, is_header_certain: bool
) -> tuple[list[str], Iterator[Row]]:
    """Return the column names and the rows. A bare list of durations has no header.

    pandas writes the header 0 for an unnamed Series. It is also a possible queue, unless
    `is_header_certain`: the user named the column, or an index column precedes it.
    """
    if table.columns == ["0"]:
        if kind == "queue" and not is_header_certain:
            raise InputError(
                f"line {table.header_line_number}: 0 could be a header, as pandas writes, or a "
                "queue of 0 minutes; give --queue-columns minutes=0, or add the header minutes"
            )
        return table.columns, table.rows
    try:
        parse_duration_cell(" | ".join(table.columns))
    except InputError:
        return table.columns, table.rows
    return ["duration"], chain([(table.header_line_number, table.columns)], table.rows)


def _sample_column(rows: Sequence[Row], index: int) -> list[str]:
    cells = (cells[index] for _, cells in rows if cells[index].casefold() not in MISSING_CELLS)
    return list(islice(cells, SAMPLE_CELL_COUNT))


def _report_rows(rows: Iterable[Row], progress: ProgressCallback, estimate: float) -> Iterator[Row]:
    for count, row in enumerate(rows):
        if count % PROGRESS_INTERVAL == 0:
            progress(count, max(round(estimate), count + 1))
        yield row


class _LogReader:
    """Parses rows into records, and then records into a `TripLog`."""

    def __init__(
        self,
        samples: dict[str, list[str]],
        sources: list[Columns],
        kind: LegKind,
        zone: tzinfo | None,
        titles: Sequence[str],
    ) -> None:
        self.samples, self.sources, self.zone, self.titles = samples, sources, zone, titles
        self.unit_column = find_unit_column(samples)
        self.kind: LegKind = kind
        self.indices = {name: index for index, name in enumerate(samples)}
        # Columns of numbers, dates or times, in which a word marks a row that is not a trip.
        self.numeric_indices = {
            index
            for index, cells in enumerate(samples.values())
            if 2 * sum(bool(_DIGIT.search(cell)) for cell in cells) >= len(cells) > 0
        }
        duration_indices = {self.indices[source.minutes] for source in sources if source.minutes}
        self.context_indices = self.numeric_indices - duration_indices
        self.label_indices = set(self.indices.values()) - self.numeric_indices
        self.header_zones = {name: find_header_zone(name) for name in samples}
        self.zone_indices = [self.indices[name] for name in list_zone_columns(samples)]
        self.records: list[_Record] = []
        self.excluded: dict[str, list[int]] = {"blank": [], "unreadable": [], "impossible": []}
        self.row_count, self.first_error, self.is_twelve_hour = 0, "", False
        self._parse_timestamp = make_timestamp_parser()
        self._match_summary_label = lru_cache(CELL_CACHE_SIZE)(_SUMMARY_LABEL.fullmatch)
        self._parse_duration = lru_cache(CELL_CACHE_SIZE)(parse_duration_cell)
        # Equal values share one object, which halves the memory of `records`.
        self._intern: Callable[[Any], Any] = lru_cache(CELL_CACHE_SIZE)(lambda value: value)

    def read_rows(self, rows: Iterable[Row], row_filter: RowFilter) -> None:
        """Add a record for each selected row, or its line number to `excluded`."""
        for line_number, cells in rows:
            self.row_count += 1
            try:
                if self._has_summary_label(cells):
                    self.excluded.setdefault("summary", []).append(line_number)
                elif row_filter.is_selected(cells):
                    self._read_row(line_number, cells)
            except AmbiguousCellError as error:
                raise InputError(f"line {line_number}: {error}") from None
            except InputError as error:
                self.excluded["unreadable"].append(line_number)
                self.first_error = self.first_error or f"line {line_number}: {error}"
            if len(self.records) > MAX_TRIP_COUNT:
                raise TooLarge(TOO_MANY_TRIPS)
        row_filter.check_values_occur()
        if len(self.excluded["unreadable"]) > len(self.records):
            raise InputError(self.first_error)
        if not (self.records or self.excluded["blank"]):
            raise InputError("no row meets all the conditions")

    def _has_summary_label(self, cells: list[str]) -> bool:
        """Return whether a row is certainly a summary: "average" may also be a kind of traffic."""
        for index, cell in enumerate(cells):
            if label := self._match_summary_label(cell):
                is_specific = label["statistic"] or label["scope"]
                if index in self.numeric_indices or (is_specific and not any(cells[:index])):
                    return True
        return False

    def _find_summary_mark(self, cells: list[str]) -> str | None:
        """Return what sets a row apart from a trip: a label, or "" for a blank. Else None."""
        if self.context_indices:  # dates, times or numbers, which every trip has
            marks = [cells[i] for i in self.context_indices if not _DIGIT.search(cells[i])]
            return max(marks) if marks else None
        labels = [cells[index] for index in self.label_indices]
        blank_mark = "" if labels and not any(labels) else None
        return next(filter(_SUMMARY_LABEL.fullmatch, labels), blank_mark)

    def _read_row(self, line_number: int, cells: list[str]) -> None:
        durations: list[DurationCell | None] = []
        errors: list[InputError] = []
        for source in self.sources:
            try:
                durations.append(self._read_duration(source, cells))
            except InputError as error:
                durations.append(None)
                errors.append(error)
        if not any(durations):
            if errors:
                raise errors[-1]
            self.excluded["blank"].append(line_number)
            return
        start, is_ambiguous = self._read_start(cells)
        mark = self._find_summary_mark(cells)
        shared_durations, start = self._intern(tuple(durations)), self._intern(start)
        self.records.append(_Record(line_number, shared_durations, start, is_ambiguous, mark))

    def _read_duration(self, source: Columns, cells: list[str]) -> DurationCell | None:
        if duration := self._get_cell(cells, source.minutes):
            if self.unit_column and is_bare_number(duration):
                duration += self._get_cell(cells, self.unit_column)
            return self._parse_duration(duration)
        end = self._read_timestamp(cells, source.end)
        if not (end and (start := self._read_timestamp(cells, source.start))):
            return None
        if self.zone_indices and len({cells[index] for index in self.zone_indices} - {""}) > 1:
            raise AmbiguousCellError(
                "its columns name two time zones; write a UTC offset in each time, like "
                "2025-03-04 05:40-06:00, or give a column of minutes"
            )
        minutes, is_twelve_hour = compute_elapsed_minutes(start, end, self.zone)
        self.is_twelve_hour |= is_twelve_hour
        return DurationCell(minutes, "explicit")

    def _read_start(self, cells: list[str]) -> tuple[float, bool]:
        try:
            timestamp = self._read_timestamp(cells, self.sources[0].start)
        except InputError:  # the duration still counts, at no particular time of day
            timestamp = None
        if timestamp is None:
            return nan, False
        return timestamp.to_local_minutes(self.zone), timestamp.is_twelve_hour

    def _read_timestamp(self, cells: list[str], name: str | None) -> Timestamp | None:
        if not (name and (cell := self._get_cell(cells, name))):
            return None
        timestamp, zone_name = self._parse_timestamp(cell), self.header_zones[name]
        return timestamp.apply_default_zone(zone_name) if zone_name else timestamp

    def _get_cell(self, cells: list[str], name: str | None) -> str:
        cell = cells[self.indices[name]] if name else ""
        return "" if cell.casefold() in MISSING_CELLS else cell

    def build_log(self, path: Path, conditions: tuple[str, ...], unit: Unit | None) -> TripLog:
        """Convert the records to minutes, and drop those that cannot be trips."""
        converted = [self._convert_source(index, unit) for index in range(len(self.sources))]
        self._check_agreement([minutes for minutes, _ in converted])
        minutes_by_line = converted[-1][0]
        for minutes, _ in reversed(converted[:-1]):  # an earlier source has priority
            minutes_by_line |= minutes
        self._drop_summaries(minutes_by_line)
        self._drop_trailing_total(minutes_by_line)
        self._drop_impossible(minutes_by_line)
        timings = [
            Timing(minutes_by_line[line], nan if is_ambiguous and self.is_twelve_hour else start)
            for line, _, start, is_ambiguous, _ in self.records
            if line in minutes_by_line
        ]
        if not timings:
            raise InputError(f"every {self.kind} in it is blank or impossible (over 12 h, or 0)")
        columns = self.sources[0]._replace(end=self.sources[-1].end)
        has_no_start = all(isnan(record.start) for record in self.records)
        return TripLog(
            path=path,
            columns=columns,
            conditions=conditions,
            units=converted[0][1],
            row_count=self.row_count,
            timings=timings,
            excluded_lines={cause: sorted(lines) for cause, lines in self.excluded.items()},
            needs_zone=bool(columns.start) and not self.zone and has_no_start,
            is_twelve_hour=self.is_twelve_hour,
        )

    def _convert_source(
        self, index: int, unit: Unit | None
    ) -> tuple[dict[int, float], tuple[Unit, ...]]:
        """Return the minutes by line number in the source at `index`, and the units assumed."""
        cells = {r.line_number: cell for r in self.records if (cell := r.durations[index])}
        units: dict[Notation, Unit] = {}
        if name := self.sources[index].minutes:
            sample = self.samples[name]
            stated = unit or find_header_unit(name, self.kind, sample)
            stated = stated or find_caption_unit([*sample[:1], *self.titles])
            units = resolve_units(cells.values(), stated, name, self.kind)
        minutes = {line: convert_to_minutes(cell, units) for line, cell in cells.items()}
        return minutes, tuple(units.values())

    def _check_agreement(self, minutes: list[dict[int, float]]) -> None:
        for first, second in combinations(range(len(minutes)), 2):
            for line in sorted(minutes[first].keys() & minutes[second].keys()):
                if abs(minutes[first][line] - minutes[second][line]) > AGREEMENT_MINUTES:
                    one, other = (self.sources[i].describe_source() for i in (first, second))
                    raise InputError(
                        f"line {line}: the {self.kind} could be {minutes[first][line]:g} or "
                        f"{minutes[second][line]:g} minutes; give --{self.kind}-columns "
                        f"{one!r:.80} or --{self.kind}-columns {other!r:.80}"
                    )

    def _drop_summaries(self, minutes: dict[int, float]) -> None:
        """Drop each marked row whose duration is a statistic of the unmarked ones.

        A label that recurs is a category, and a blank marks only rows after the last trip.
        """
        label_counts = Counter(r.summary_mark.casefold() for r in self.records if r.summary_mark)
        unmarked = [r.line_number for r in self.records if r.summary_mark is None]
        candidates = {
            line: mark
            for line, _, _, _, mark in self.records
            if (label_counts[mark.casefold()] == 1 if mark else mark == "" and unmarked)
            and (mark or line > unmarked[-1])
        }
        trips = [value for line, value in minutes.items() if line not in candidates]
        if not candidates or len(trips) < 2:
            return
        statistics = [sum(trips), fmean(trips), median(trips)]
        for line, mark in candidates.items():
            extremes = [min(trips), max(trips)] if _SUMMARY_LABEL.fullmatch(mark) else []
            if any(isclose(minutes[line], value, abs_tol=0.5) for value in statistics + extremes):
                self.excluded.setdefault("summary", []).append(line)
                del minutes[line]

    def _drop_trailing_total(self, minutes: dict[int, float]) -> None:
        """Drop a final row that is the sum of those above, and the statistics that follow it."""
        lines = sorted(minutes)
        first_index = max(MIN_SUMMED_TRIP_COUNT, len(lines) - MAX_TRAILING_SUMMARY_COUNT)
        for index in range(first_index, len(lines)):
            trips = [minutes[line] for line in lines[:index]]
            total, *following = (minutes[line] for line in lines[index:])
            statistics = [fmean(trips), median(trips), min(trips), max(trips)]
            if (
                isclose(total, sum(trips), abs_tol=0.05)
                and total > 2 * max(trips)
                and all(any(abs(value - s) <= 0.5 for s in statistics) for value in following)
            ):
                if self.kind == "queue":  # one queue can be several times as long as the others
                    raise InputError(
                        f"line {lines[index]}: {total:g} minutes could be a queue or the total of "
                        "the rows above; delete a total, or move a queue to the first row"
                    )
                self.excluded.setdefault("summary", []).extend(lines[index:])
                for line in lines[index:]:
                    del minutes[line]
                return

    def _drop_impossible(self, minutes: dict[int, float]) -> None:
        shortest = 0
        if self.kind == "drive":
            drives = [m for m in minutes.values() if MIN_DRIVE_MINUTES <= m <= MAX_DURATION]
            shortest = max(MIN_DRIVE_MINUTES, MIN_FRACTION_OF_MEDIAN * median(drives or [0]))
        lines = [line for line, value in minutes.items() if not shortest <= value <= MAX_DURATION]
        self.excluded["impossible"] = lines
        for line in lines:
            del minutes[line]


class RowFilter:
    """The conjunction of some conditions. Several `=` conditions on one column are alternatives.

    Parameters
    ----------
    table
        Whose columns the conditions name.
    conditions
        Each `COLUMN OPERATOR VALUE`. The value's type sets how an inequality reads the cells: as
        numbers, times of day, dates or durations. Text has no order.
    zone
        The local time zone, for times of day that are written in UTC.
    """

    def __init__(self, table: Table, conditions: Sequence[str], zone: tzinfo | None) -> None:
        self.columns = table.columns
        self.equalities: list[tuple[int, str]] = []
        self.accepted: dict[int, set[str]] = {}
        self.rejected: dict[int, set[str]] = {}
        self.comparisons: list[tuple[int, Callable[[str], bool]]] = []
        self.seen: dict[int, dict[str, str]] = {}  # by column, each normalized value's spelling
        self._normalize = lru_cache(CELL_CACHE_SIZE)(_normalize_cell)
        for condition in conditions:
            if not (match := _CONDITION.fullmatch(condition)):
                raise InputError(f"write the condition {condition!r:.40} like zone=JFK or km>5")
            name, sign, value = map(str.strip, match.groups())
            index = table.get_column_index(name)
            if sign in COMPARISONS:
                compare = _build_comparison(COMPARISONS[sign], value, zone, condition)
                self.comparisons.append((index, lru_cache(CELL_CACHE_SIZE)(compare)))
            else:
                values = self.rejected if sign == "!=" else self.accepted
                values.setdefault(index, set()).add(_normalize_cell(value))
                self.seen[index] = {}
                self.equalities += [(index, value)] * (sign != "!=")

    def is_selected(self, cells: Sequence[str]) -> bool:
        """Return whether a row meets every condition; raise `InputError` for an unreadable cell."""
        is_match = True
        for index, seen in self.seen.items():
            value = self._normalize(cells[index])
            if len(seen) < MAX_SUGGESTED_VALUES or value in self.accepted.get(index, ()):
                seen[value] = cells[index]
            is_match &= value in self.accepted.get(index, (value,))
            is_match &= value not in self.rejected.get(index, ())
        return is_match and all(
            cells[index].casefold() not in MISSING_CELLS and compare(cells[index])
            for index, compare in self.comparisons
        )

    def check_values_occur(self) -> None:
        """After the last row, raise `InputError` for an `=` condition that no cell met."""
        for index, value in self.equalities:
            if _normalize_cell(value) not in self.seen[index]:
                hint = suggest_name(value, sorted(filter(None, self.seen[index].values())))
                raise InputError(f"no row has {self.columns[index]} = {value!r:.40}; {hint}")


def _normalize_cell(cell: str) -> str:
    """Return a form in which two spellings of one name, or of one time of day, are equal."""
    if re.search(r"\d:\d\d", cell):
        with suppress(InputError):
            return f"\n{parse_time_of_day(cell)}"
    return normalize_name(cell)


def _build_comparison(
    compare: Callable[[Any, Any], bool], value: str, zone: tzinfo | None, condition: str
) -> Callable[[str], bool]:
    parse_timestamp = make_timestamp_parser()

    def parse_local_time(cell: str) -> list[float]:
        if is_bare_number(cell) and len(cell) < 3:
            raise AmbiguousCellError(f"{condition!r:.40} compares {cell} with a time of day")
        if isnan(minutes := parse_timestamp(cell).to_local_minutes(zone)):
            raise AmbiguousCellError(f"{condition!r:.40} needs --timezone: {cell} is in UTC")
        return [minutes]

    def parse_local_moment(cell: str) -> list[datetime]:
        if not (timestamp := parse_timestamp(cell)).has_date:
            raise InputError(f"{cell!r:.40} has no date")
        moments = (m.astimezone(zone) if m.tzinfo and zone else m for m in timestamp.readings)
        return [moment.replace(tzinfo=None) for moment in moments]

    parsers: list[tuple[_Parser, _Parser]] = [
        (_parse_number, _parse_number),
        (_parse_clock_time, parse_local_time),
        (parse_local_moment, parse_local_moment),
        (parse_date, parse_date),
        (_parse_explicit_duration, _parse_explicit_duration),
    ]
    for parse_value, parse_cell in parsers:
        with suppress(InputError):
            return _bind_comparison(compare, parse_value(value), parse_cell, condition)
    raise InputError(
        f"in {condition!r:.40}, {value!r:.40} is not a number, a time, a date or a duration"
    )


def _bind_comparison(
    compare: Callable[[Any, Any], bool], limits: Sequence[Any], parse_cell: _Parser, condition: str
) -> Callable[[str], bool]:
    def compare_cell(cell: str) -> bool:
        results = {compare(reading, limit) for reading in parse_cell(cell) for limit in limits}
        if len(results) > 1:
            raise AmbiguousCellError(
                f"for {cell!r:.40}, {condition!r:.40} depends on whether the day or the month "
                "comes first; write dates like 2025-03-04"
            )
        return results.pop()

    return compare_cell


def _parse_number(text: str) -> list[float]:
    if is_numeric_cell(text) and not re.search(r",\d{3}$", text):  # 1,200 may be 1200 or 1.2
        return [float(text.replace(",", "."))]
    error = AmbiguousCellError if re.search(r"\d", text) else InputError
    raise error(f"{text!r:.40} is not a plain number, so it cannot be compared with one")


def _parse_clock_time(text: str) -> list[float]:
    if "h" in text.casefold():
        raise InputError(f"{text!r:.40} is a duration")
    return [parse_time_of_day(text)]


def _parse_explicit_duration(text: str) -> list[float]:
    if is_bare_number(text):
        raise AmbiguousCellError(f"{text} has no unit, so compare it with a bare number")
    return [parse_duration(text)]
