"""Which columns of a trip log can hold the durations, and in what unit."""

import re
from collections.abc import Callable, Iterable, Sequence
from statistics import median
from typing import Literal, NamedTuple
lazy from zoneinfo import available_timezones

from ...errors import InputError
from .times import HOUR, format_duration, is_bare_number, parse_duration, parse_timestamp

type Unit = Literal["minutes", "hours", "seconds", "h:mm", "mm:ss"]
type Notation = Literal["number", "colon", "explicit"]

MAX_DURATION = 12 * HOUR
# The minutes per bare number, and per unit of the first field of a:b.
NUMBER_SCALES: dict[Unit, float] = {"minutes": 1, "hours": HOUR, "seconds": 1 / 60}
COLON_SCALES: dict[Unit, float] = {"h:mm": HOUR, "mm:ss": 1, "hours": HOUR, "seconds": 1}
UNITS: tuple[Unit, ...] = (*NUMBER_SCALES, "h:mm", "mm:ss")
# A typical bare number in this range is minutes. Below it may be hours, and above it seconds.
PLAUSIBLE_MINUTES = {"drive": (5, 4 * HOUR), "queue": (2, 2 * HOUR)}
MAX_TYPICAL_MINUTES = {"drive": MAX_DURATION, "queue": 3 * HOUR}

type LegKind = Literal["drive", "queue"]

_START = (
    r"\b(start(ed|s)?|pick ?up|left|leav(e|ing)|depart\w*|beg[ai]n|join(ed)?|enter(ed)?|"
    r"set (off|out))\b"
)
_END = (
    r"\b(end(ed|s)?|drop ?off|arriv\w+|finish(ed)?|stop(ped)?|exit(ed)?|clear(ed)?|got|reached)\b"
)
_DURATION = r"\b(duration|length|took|taken|elapsed|how long)\b"
_TIME_OF_DAY = r"\b(time|timestamp|datetime|when|date|at|hour|clock)\b"
_LEG_WORDS = {
    "drive": r"\b(drives?|driving|travel|commute|journey|trip (time|duration|length)|ride)\b",
    "queue": r"\b(queu\w+|wait(ed|ing)?|security|tsa|line)\b",
}
_DRIVE_ENDPOINT = r"\b(left|leav\w+|depart\w*|pick ?up|drop ?off|home|set (off|out))\b"
# Columns about something else: distances, money, identifiers, plans and the flight itself.
_OTHER_QUANTITY = (
    r"\b(km|kilomet\w+|mi|miles?|mileage|met(er|re)s|distance|odometer|speed|mph|kph|per|temp\w*|"
    r"cost|fare|price|fuel|id|no|zone|estimated?|expected|planned|scheduled|predicted|eta|delay|"
    r"late|early|parking|walk\w*|sleep|flight|boarding|check ?in|bags?|gate|layover|break|lunch|"
    r"shuttle|spare|saved|buffer|slack|round trip)\b|\b(number|count)$"
)
_UNIT_WORDS: dict[Unit, str] = {
    "minutes": r"\bmin(ute)?s?\b|minutes",
    "hours": r"\b(hours|hrs?)\b|\Bhours\b|(^| )h$",
    "seconds": r"\bsec(ond)?s?\b|seconds|secs\b|(^| )s$",
}
_BARE_DURATION = r"^((duration|took|elapsed|actual|h|hours|hrs?|min(ute)?s?|sec(ond)?s?|s) ?)+$"
_MEASURED_TIME = "|".join([r"\b(duration|took|taken|elapsed|long|time)\b", *_UNIT_WORDS.values()])
# Words beside "drive" or "queue" that do not make it another quantity, as "toll" or "size" does.
_LEG_QUALIFIER = r"\b(my|the|in|actual|total|average|avg|airport|morning|m)\b|\b(to|from|at|for) .*"
_UNIT_COLUMN = r"^((time|duration) )?units?$"
_ZONE = r"\b(tz|time ?zone|offset)\b"
_ZONE_NAME = (
    r"(?!last|post|cost|test)(?:[a-z]{1,2}[sd]t|[cew]et|[cemp]t|utc|gmt|msk|mes?z"
    r"|eastern|central|mountain|pacific|atlantic)"
)
_UNSUPPORTED_UNIT = r"\b(ms|millis\w*|days)\b"


class DurationCell(NamedTuple):
    """A number, and how it was written. Only an "explicit" one is known to be minutes."""

    value: float
    notation: Notation


def parse_duration_cell(cell: str) -> DurationCell:
    """Parse a possibly signed or approximate duration, leaving its unit open.

    >>> [tuple(parse_duration_cell(cell)) for cell in ("~40", "1:15", "1 hr 10")]
    [(40.0, 'number'), (1.25, 'colon'), (70.0, 'explicit')]
    """
    text = cell.removeprefix("about").lstrip("-−+~≈ ")
    minutes = parse_duration(text) * (-1 if cell.startswith(("-", "−")) else 1)
    if text.count(":") == 1:
        return DurationCell(minutes / HOUR, "colon")
    return DurationCell(minutes, "number" if is_bare_number(text) else "explicit")


def is_unit_ambiguous(number: float, kind: str) -> bool:
    """Return whether a bare `number` may be hours, not minutes, for a leg of that `kind`."""
    is_short = 0 < number < PLAUSIBLE_MINUTES[kind][0]
    return is_short and (kind == "drive" or not number.is_integer())


def resolve_units(
    cells: Iterable[DurationCell], stated: Unit | None, column: str, kind: str
) -> dict[Notation, Unit]:
    """Return the unit of each notation in a column, or raise `InputError` if one is ambiguous.

    Parameters
    ----------
    cells
        The column's durations.
    stated
        The unit that a flag or the header states.
    column, kind
        The column's name and "drive" or "queue", for the plausible range and for messages.
    """
    values: dict[Notation, list[float]] = {"number": [], "colon": [], "explicit": []}
    for value, notation in cells:
        if value > 0:
            values[notation].append(value)
    typical = {notation: median(group) for notation, group in values.items() if group}
    low, high = PLAUSIBLE_MINUTES[kind]
    units: dict[Notation, Unit] = {}

    def build_error(description: str, first: Unit, second: Unit) -> InputError:
        return InputError(
            f"the durations in {column!r:.40}, typically {description}, could be {first} or "
            f"{second}; give --{kind}-unit {first} or --{kind}-unit {second}"
        )

    if number := typical.get("number"):
        has_fractions = not all(value.is_integer() for value in values["number"])
        if stated not in NUMBER_SCALES and number < low and (kind == "drive" or has_fractions):
            raise build_error(f"{number:g}", "minutes", "hours")
        if stated not in NUMBER_SCALES and number > high:
            raise build_error(f"{number:g}", "minutes", "seconds")
        units["number"] = stated if stated in NUMBER_SCALES else "minutes"
    if colon := typical.get("colon"):
        formats: list[Unit] = [
            unit
            for unit in ("h:mm", "mm:ss")
            if low / 2 <= colon * COLON_SCALES[unit] <= MAX_TYPICAL_MINUTES[kind]
        ]
        if kind == "drive" and colon < low:
            formats = ["h:mm"]
        if stated in COLON_SCALES:
            formats = ["h:mm" if COLON_SCALES[stated] == HOUR else "mm:ss"]
        if len(formats) != 1:
            raise build_error(f"{int(colon)}:{round(colon % 1 * 60):02}", "h:mm", "mm:ss")
        units["colon"] = formats[0]
    if kind == "queue" and typical.get("explicit", 0) > MAX_TYPICAL_MINUTES[kind]:
        raise InputError(
            f"the queues in {column!r:.40} typically take {format_duration(typical['explicit'])}; "
            "if a spreadsheet turned mm:ss into h:mm:ss, write them as minutes"
        )
    return units


def convert_to_minutes(cell: DurationCell, units: dict[Notation, Unit]) -> float:
    """Return `cell` in minutes, given the `units` that `resolve_units` found for its column."""
    if cell.notation not in units:
        return cell.value
    scales = NUMBER_SCALES if cell.notation == "number" else COLON_SCALES
    return round(cell.value * scales[units[cell.notation]], 9)


class Columns(NamedTuple):
    """Column names: of the duration, or else of the start and the end. A start may go with both."""

    minutes: str | None = None
    start: str | None = None
    end: str | None = None

    def describe_source(self) -> str:
        """Return the value of `--drive-columns` that selects this source of durations."""
        return f"minutes={self.minutes}" if self.minutes else f"start={self.start},end={self.end}"


def is_log_header(cell: str) -> bool:
    """Return whether `cell` has a word that a trip log's header may have, and no digit."""
    patterns = (_START, _END, _DURATION, _TIME_OF_DAY, *_LEG_WORDS.values(), *_UNIT_WORDS.values())
    return not re.search(r"\d", cell) and _has_word(cell, "|".join(patterns))


def list_sources(samples: dict[str, list[str]], named: Columns, kind: LegKind) -> list[Columns]:
    """Return every way to read durations from a log: columns of durations, then start and end.

    Parameters
    ----------
    samples
        For each column, its first cells that are not missing.
    named
        The columns that the user named, which leave only one way.
    kind
        Columns about the other leg are ignored.
    """
    other_leg = _LEG_WORDS["queue" if kind == "drive" else "drive"]
    names = [
        name
        for name in samples
        if name not in named
        and not _has_word(name, _OTHER_QUANTITY)
        and (not _has_word(name, other_leg) or _has_word(name, _LEG_WORDS[kind]))
    ]

    if kind == "drive":
        names = [name for name in names if not _has_word(name, r"\bjoin(ed)?\b")]
    if any(_has_word(name, r"^max\b") for name in names):  # "min" is then a minimum
        names = [name for name in names if not _has_word(name, r"^(min|max)( \w+)?$")]
    names = [name for name in names if not _is_other_leg_attribute(name, samples[name], kind)]

    def select_columns(pattern: str, parse: Callable[[str], object], unless: str) -> list[str]:
        matches = [n for n in names if _has_word(n, pattern) and not _has_word(n, unless)]
        matches = [name for name in matches if _is_mostly_valid(samples[name], parse)]
        if not any(_has_word(name, _LEG_WORDS[kind]) for name in matches):
            return matches
        # A column that names this leg excludes all others but a bare "minutes" or "duration".
        return [name for name in matches if _has_word(name, f"{_LEG_WORDS[kind]}|{_BARE_DURATION}")]

    durations = [named.minutes] if named.minutes else []
    if not (named.minutes or named.end):
        pattern = "|".join([_DURATION, _LEG_WORDS[kind], *_UNIT_WORDS.values()])
        durations = select_columns(pattern, parse_duration_cell, unless=f"{_START}|{_END}")
        # The less specific the names so far, the more columns are alternatives to them.
        if not any(_has_word(name, _MEASURED_TIME) for name in durations):
            pattern = r"\btime\b" + "|^actual$" * bool(durations) if len(samples) > 1 else ""
        elif all(_has_word(name, f"{_LEG_WORDS[kind]}|{_BARE_DURATION}") for name in durations):
            pattern = r"^actual$"
        else:
            pattern = r"^(actual|total)$"
        candidates = select_columns(pattern, _parse_numeric_duration, f"{_START}|{_END}")
        durations += [name for name in candidates if name not in durations]
    names = [name for name in names if name not in durations]
    starts = [named.start] if named.start else select_columns(_START, parse_timestamp, _END)
    ends = [named.end] if named.end else select_columns(_END, parse_timestamp, _START)
    is_drive_pair = not named.start and any(_has_word(name, _DRIVE_ENDPOINT) for name in starts)
    if kind == "queue" and is_drive_pair and not named.end:  # it says nothing of the queue
        if ends and not named.minutes:  # an unqualified duration is that of the drive
            durations = [name for name in durations if _has_word(name, _LEG_WORDS[kind])]
        starts, ends, names = [], [], []
    starts = starts or select_columns(_TIME_OF_DAY, parse_timestamp, unless=_END)
    if len(starts) > 1:
        raise InputError(
            f"the start could be in {starts[0]!r:.40} or {starts[1]!r:.40}; {_describe_flag(kind)}"
        )
    start = starts[0] if starts else None
    sources = [Columns(name, start, named.end) for name in durations]
    if start and not named.minutes:
        sources += [Columns(None, start, end) for end in ends]
    if not sources:
        raise InputError(_describe_missing_source(samples, kind))
    for source in sources:
        if not source.minutes:
            _check_clock_notation(samples, source)
    return sources


def _is_other_leg_attribute(name: str, cells: list[str], kind: LegKind) -> bool:
    """Return whether `name` has bare numbers and may be a count or a price, like "queue size"."""
    if not _has_word(name, _LEG_WORDS[kind]) or not all(map(is_bare_number, cells)):
        return False
    if _has_word(name, f"{_MEASURED_TIME}|{_START}|{_END}"):
        return False
    words = _normalize_header(re.sub(r"\w+['’]s\b|\(.*\)|\[.*\]", "", name))
    remainder = re.sub(f"{_LEG_WORDS[kind]}|{_LEG_QUALIFIER}", "", words)
    return bool(remainder.strip() or "length" in words or re.search(r"[#$€£%]", name))


def _check_clock_notation(samples: dict[str, list[str]], source: Columns) -> None:
    """Refuse times like 6.25, which parse as 06:25, if another such as 7.75 is decimal hours."""
    for name in filter(None, (source.start, source.end)):
        for cell in samples[name]:
            if re.fullmatch(r"\d\d?\.[6-9]\d*", cell):
                raise InputError(
                    f"{cell:.20} in {name!r:.40} is a decimal number, not a time of day; "
                    "write the times like 06:30, or give a column of minutes"
                )


def _describe_flag(kind: LegKind) -> str:
    return f"name the columns, as in --{kind}-columns minutes=NAME or start=NAME,end=NAME"


def _describe_missing_source(samples: dict[str, list[str]], kind: LegKind) -> str:
    for name, cells in samples.items():
        if not cells and is_log_header(name):
            return f"the column {name} is blank, and no other holds the times"
    names = ", ".join(list(samples)[:12])
    return f"cannot tell which columns hold the times, of {names:.200}; {_describe_flag(kind)}"


def find_header_unit(name: str, kind: LegKind, cells: Sequence[str] = ()) -> Unit | None:
    """Return the unit or the format that the column name `name` states, if any.

    Raise `InputError` if it leaves the bare numbers among the sampled `cells` ambiguous.
    The error names the flag for `kind`.

    >>> [find_header_unit(name, "drive") for name in ("driver's minutes", "Wait (mm:ss)", "took")]
    ['minutes', 'mm:ss', None]
    """
    if re.search(r"(?<![a-z])h(h|ours|rs?)?\s*:\s*m", name.casefold()):
        return "h:mm"
    if re.search(r"(?<![a-z])m(m|ins?|inutes)?\s*:\s*s", name.casefold()):
        return "mm:ss"
    units: list[Unit] = [unit for unit, pattern in _UNIT_WORDS.items() if _has_word(name, pattern)]
    if len(units) > 1 or _has_word(name, _UNSUPPORTED_UNIT):
        raise InputError(
            f"the unit of {name!r:.40} is not one of minutes, hours and seconds; "
            f"convert the column, or state its unit with --{kind}-unit"
        )
    numbers = [cell for cell in cells if is_bare_number(cell)]
    suffix = re.search(r"[(\[](?!m[)\]])[^\W\d]+\.?[)\]]", name)
    if numbers and suffix and not units:
        raise InputError(
            f"{suffix[0]:.20} in {name!r:.40} may be a unit other than minutes; "
            f"give --{kind}-unit minutes, seconds or hours"
        )
    may_be_minutes = all(re.fullmatch(r"\d[.,][0-5][05]", number) for number in numbers)
    if units == ["hours"] and may_be_minutes and any(n[2:] in ("15", "45", "55") for n in numbers):
        raise InputError(
            f"{numbers[0]} in {name!r:.40} could be decimal hours or h.mm; give --{kind}-unit "
            "hours, or write the durations like 1:15"
        )
    return units[0] if units else None


def find_caption_unit(captions: Iterable[str]) -> Unit | None:
    """Return the unit in a title or a row of units, such as "Waits in seconds" or "(s)"."""
    for caption in captions:
        for unit, pattern in _UNIT_WORDS.items():
            match = re.search(r"(?:\b[Ii]n |\bunits?: *|[(\[]|^)([^\W\d]+)\W*$", caption)
            if match and _has_word(match[1], pattern):
                return unit
    return None


def find_unit_column(names: Iterable[str]) -> str | None:
    """Return the one of `names` that holds the unit of each row's duration, if any."""
    return next((name for name in names if _has_word(name, _UNIT_COLUMN)), None)


def find_header_zone(name: str) -> str:
    """Return the name of a time zone in the column name `name`, or nothing.

    >>> [find_header_zone(name) for name in ("left (CST)", "start_utc", "LEFT", "EST. ARRIVAL")]
    ['CST', 'UTC', '', '']
    """
    if match := re.search(r"(?:utc|gmt) ?[-+−] ?\d[\d:]*", name.casefold()):
        return match[0].upper()
    words = _normalize_header(name)
    if match := re.search(rf"\b(utc|gmt)\b| ({_ZONE_NAME})(?: time)?$", words):
        return (match[1] or match[2]).upper()
    if "/" in name or re.search(r"\w+ \w+ time$", words):  # America/Chicago, or "Chicago time"
        for zone in sorted(available_timezones()):
            city = _normalize_header(zone.rpartition("/")[2])
            if "/" in zone and (zone in name or words.endswith(f" {city} time")):
                return city.upper()
    return ""


def list_zone_columns(samples: dict[str, list[str]]) -> list[str]:
    """Return the columns of `samples` that hold a time zone for each row."""
    return [
        name
        for name, cells in samples.items()
        if _has_word(name, _ZONE)
        or (
            _has_word(name, r"\bzone\b")
            and all(re.fullmatch(_ZONE_NAME, cell.casefold()) for cell in cells)
        )
    ]


def _is_mostly_valid(cells: Sequence[str], parse: Callable[[str], object]) -> bool:
    """Return whether `parse` accepts at least half of `cells`, and there is one."""
    valid_count = 0
    for cell in cells:
        try:
            parse(cell)
            valid_count += 1
        except InputError:
            continue
    return 2 * valid_count >= len(cells) > 0


def _parse_numeric_duration(cell: str) -> None:
    """Accept a duration that cannot also be a time of day such as 6:30, 0630 or 6.30."""
    if ":" in cell or re.fullmatch(r"\d{3,4}|\d\d?\.[0-5]\d", cell):
        raise InputError(f"{cell!r} may be a time of day")
    parse_duration_cell(cell)


def _normalize_header(name: str) -> str:
    """Return the words of `name`, casefolded and separated by single spaces."""
    text = re.sub(r"/\s*(?=h(r|our)?\b)", " per ", re.sub(r"['’]s\b|(?<=\w)\(s\)", "", name))
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", text).strip().casefold()


def _has_word(name: str, pattern: str) -> bool:
    return re.search(pattern, _normalize_header(name)) is not None
