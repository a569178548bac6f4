"""Parsing and formatting of times of day, durations and timestamps. All are held in minutes."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import MAXYEAR, MINYEAR, UTC, date, datetime, timedelta, timezone, tzinfo
from functools import lru_cache, partial
from math import nan
from typing import NamedTuple
from unicodedata import normalize
lazy from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

lazy from dateutil import parser as date_parser

from ...errors import InputError

type _DateParser = Callable[[str], tuple[datetime, ...]]

HOUR = 60
HALF_DAY = 12 * HOUR
DAY = 24 * HOUR
MAX_TIME_TEXT_LENGTH = 40
MAX_TIMESTAMP_LENGTH = 80
CELL_CACHE_SIZE = 4096
# 12:30 to 1:20 is 50 minutes. A longer interval of that kind is more likely a swapped pair.
MAX_TWELVE_HOUR_INTERVAL = 4 * HOUR

_TIME_OF_DAY = re.compile(
    r"(?P<hour>\d{1,2})(?:[:.h]?(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))?|h)?"
    r"\s*(?:(?P<meridiem>[ap])\.?\s*(?:m\.?)?)?"
)
_NAMED_TIMES = {"midnight": "00:00", "noon": "12:00", "24:00": "00:00"}
_NUMBER = r"\d{1,9}(?:\.\d+(?:e[+-]\d\d)?|,(?!\d{3}(?!\d))\d+)?|\.\d+"  # 1,200 may be 1200 or 1.2
_DURATION = re.compile(
    rf"(?:(?P<hours>{_NUMBER})\s*h(?:(?:ou)?rs?)?\.?,?(?:\s*and)?)?\s*"
    rf"(?:(?P<minutes>{_NUMBER})\s*(?:m(?:in(?:ute)?s?)?\.?)?)?\s*"
    rf"(?:(?<![\d.,])(?P<seconds>{_NUMBER})\s*s(?:ec(?:ond)?s?)?)?"
)
_COLON_DURATION = re.compile(
    r"(?:0 days )?(?P<hours>\d{1,3}):(?P<minutes>[0-5]\d)(?::(?P<seconds>[0-5]\d(?:\.\d+)?))?"
)  # pandas writes "0 days 00:45:00"
_HAS_TIME_OF_DAY = re.compile(r"\d:\d\d|\d\s*[ap]\.?m\b|\dT\d{4}", re.IGNORECASE)
_ISO_TIMESTAMP = re.compile(r"\d{4}-?\d\d-?\d\d[T ]\d\d:?\d\d[\d:.,]*(?:Z|[-+][\d:]+)?", re.ASCII)
_DATE_AND_TIME = re.compile(
    r"(?P<date>\d+[-/.]\w+[-/.]\d+),? +(?P<time>\d\d?:\d\d(?::\d\d)? ?(?:[ap]m)?)", re.IGNORECASE
)
_HAS_MERIDIEM = re.compile(r"\d\s*[ap](?![a-ln-z])|noon|midnight", re.IGNORECASE)
_ZONE_SUFFIX = re.compile(
    r"(?P<rest>.*\d(?::\d\d(?:\.\d+)?|\s*[ap]\.?m\.?))\s*\(?(?P<name>[a-z]{1,4}t|utc|z)?"
    r"(?:\s*(?P<sign>[+-])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?\)?",
    re.IGNORECASE,
)
_UTC_NAMES = ("Z", "UTC", "GMT")
_PLACEHOLDER_DATE = datetime(1904, 1, 1)  # a leap year, for a timestamp without a year
_SPREADSHEET_EPOCH = datetime(1899, 12, 30)


def parse_time_of_day(text: str) -> float:
    """Return the minutes after midnight. Without am or pm, the clock has 24 hours.

    >>> [parse_time_of_day(text) for text in ("6:30", "06:30", "6:30am", "6.30 PM", "12:15 a.m.")]
    [390.0, 390.0, 390.0, 1110.0, 15.0]
    """
    normalized = normalize_text(text)
    normalized = _NAMED_TIMES.get(normalized, normalized)
    if len(normalized) <= MAX_TIME_TEXT_LENGTH and (match := _TIME_OF_DAY.fullmatch(normalized)):
        hour, minute, second = (float(match[part] or 0) for part in ("hour", "minute", "second"))
        meridiem = match["meridiem"]
        if meridiem and hour <= 12:
            hour = hour % 12 + (12 if meridiem == "p" else 0)
        if hour < 24 and minute < 60 and second < 60 and not (meridiem == "a" and hour > 12):
            return hour * HOUR + minute + second / 60
    raise InputError(f"{text!r:.40} is not a time of day; write it like 06:30, 18:30 or 6:30pm")


def parse_duration(text: str) -> float:
    """Return a duration in minutes. A bare number is minutes, and 1:15 is h:mm.

    >>> [parse_duration(text) for text in ("75", "75 min", "1h15", "1.25 hours", "1:15", "90s")]
    [75.0, 75.0, 75.0, 75.0, 75.0, 1.5]
    """
    normalized = normalize_text(text)
    match = len(normalized) <= MAX_TIME_TEXT_LENGTH and (
        _COLON_DURATION.fullmatch(normalized) or _DURATION.fullmatch(normalized)
    )
    if not match or not any(match.groups()):
        raise InputError(f"{text!r:.40} is not a length of time; write it like 75 or 1h15")
    hours, minutes, seconds = (float((part or "0").replace(",", ".")) for part in match.groups())
    return hours * HOUR + minutes + seconds / 60


def is_bare_number(text: str) -> bool:
    """Return whether `text` is a non-negative number with no unit."""
    return re.fullmatch(_NUMBER, normalize_text(text)) is not None


def normalize_text(text: str) -> str:
    """Return `text` stripped and casefolded, in Unicode's compatibility form."""
    return normalize("NFKC", text).strip().casefold()


def format_time(minutes: float) -> str:
    """Return the 24-hour time at `minutes` after midnight. The evening before is negative.

    >>> format_time(390), format_time(-45)
    ('06:30', '23:15')
    """
    hour, minute = divmod(round(minutes) % DAY, HOUR)
    return f"{hour:02}:{minute:02}"


def format_duration(minutes: float) -> str:
    """Return a duration to the nearest minute.

    >>> [format_duration(minutes) for minutes in (1, 40.2, 120, 275)]
    ['1 minute', '40 minutes', '2 h', '4 h 35 min']
    """
    rounded = round(minutes)
    if rounded < 2 * HOUR:
        return f"{rounded} minute{'' if rounded == 1 else 's'}"
    hours, remainder = divmod(rounded, HOUR)
    return f"{hours} h {remainder} min" if remainder else f"{hours} h"


def find_last_occurrence(time_of_day: float, deadline: float) -> int:
    """Return the last time, no later than `deadline`, at which the clock shows `time_of_day`.

    >>> find_last_occurrence(parse_time_of_day("21:30"), parse_time_of_day("00:30"))
    -150
    """
    return round(deadline - (deadline - time_of_day) % DAY)


def parse_time_zone(name: str) -> tzinfo:
    """Return the IANA time zone `name`."""
    try:
        return ZoneInfo(name)
    except ZoneInfoNotFoundError, ValueError, OSError:
        raise InputError(f"no time zone named {name!r:.40}; write it like Europe/Oslo") from None


class Timestamp(NamedTuple):
    """A time of day, with or without a date and a zone.

    Attributes
    ----------
    readings
        Month first and day first, where both are valid: 03/04/2019 may be in March or in April.
    zone_name
        An abbreviation such as CST, which several zones share, so it gives no offset.
    is_twelve_hour
        Whether the hour could be am or pm: it is from 1 to 12, and neither is written.
    has_meridiem
        Whether am or pm is written.
    """

    readings: tuple[datetime, ...]
    zone_name: str = ""
    is_twelve_hour: bool = False
    has_meridiem: bool = False

    @property
    def has_date(self) -> bool:
        return self.readings[0].year != _PLACEHOLDER_DATE.year

    def apply_default_zone(self, abbreviation: str) -> Timestamp:
        """Return the timestamp in the zone `abbreviation`, unless it states one of its own."""
        if self.zone_name or self.readings[0].tzinfo:
            return self
        if abbreviation not in _UTC_NAMES:
            return self._replace(zone_name=abbreviation)
        return self._replace(readings=tuple(moment.replace(tzinfo=UTC) for moment in self.readings))

    def to_local_minutes(self, zone: tzinfo | None) -> float:
        """Return the local minutes after midnight, or NaN for a UTC time with no `zone`."""
        moment = self.readings[0]
        if moment.tzinfo and zone and self.has_date:
            moment = moment.astimezone(zone)
        elif moment.utcoffset() == timedelta(0):
            return nan
        return moment.hour * HOUR + moment.minute


def parse_timestamp(text: str) -> Timestamp:
    """Parse `text` with a time of day: ISO 8601, a spreadsheet's serial number, or free form."""
    return _parse_timestamp(text, _parse_dates)


def make_timestamp_parser() -> Callable[[str], Timestamp]:
    """Return a `parse_timestamp` with its own cache of cells and of dates, which recur in a log."""
    parse_dates = lru_cache(CELL_CACHE_SIZE)(_parse_dates)
    return lru_cache(CELL_CACHE_SIZE)(partial(_parse_timestamp, parse_dates=parse_dates))


def _parse_timestamp(text: str, parse_dates: _DateParser) -> Timestamp:
    try:
        if len(text) <= MAX_TIMESTAMP_LENGTH:
            timestamp = _parse_iso_timestamp(text) or _parse_free_timestamp(text, parse_dates)
            # At either end of the calendar, a change of zone could overflow.
            if MINYEAR < timestamp.readings[0].year < MAXYEAR:
                return timestamp
    except ValueError, ArithmeticError:
        pass
    raise InputError(f"{text!r:.40} is not a time like 06:30 or 2025-03-04 06:30")


def _parse_iso_timestamp(text: str) -> Timestamp | None:
    if _ISO_TIMESTAMP.fullmatch(text):
        return Timestamp((datetime.fromisoformat(text),))
    if re.fullmatch(r"[3-6]\d{4}[.,]\d+", text):  # days since the spreadsheet epoch
        seconds = round(float(text.replace(",", ".")) * DAY * 60)
        return Timestamp((_SPREADSHEET_EPOCH + timedelta(seconds=seconds),))
    return None


def _parse_free_timestamp(text: str, parse_dates: _DateParser) -> Timestamp:
    text, zone_name, offset = _split_zone(normalize("NFKC", text))
    if match := _DATE_AND_TIME.fullmatch(text):  # apart, so that the date can be cached
        time = timedelta(minutes=parse_time_of_day(match["time"]))
        readings = [midnight + time for midnight in parse_dates(match["date"])]
    elif _HAS_TIME_OF_DAY.search(text) and not _TIME_OF_DAY.fullmatch(normalize_text(text)):
        readings = parse_dates(text)
    else:
        readings = [_PLACEHOLDER_DATE + timedelta(minutes=parse_time_of_day(text))]
    has_meridiem = _HAS_MERIDIEM.search(text) is not None
    return Timestamp(
        tuple(moment.replace(tzinfo=offset) for moment in readings),
        zone_name,
        not has_meridiem and 1 <= readings[0].hour <= 12,
        has_meridiem,
    )


def _split_zone(text: str) -> tuple[str, str, tzinfo | None]:
    """Return `text` without its zone, the zone's abbreviation, and its offset if it states one."""
    if not (match := _ZONE_SUFFIX.fullmatch(text)):
        return text, "", None
    name = (match["name"] or "").upper()
    if match["sign"]:
        offset = timedelta(hours=int(match["hours"]), minutes=int(match["minutes"] or 0))
        return match["rest"], "", timezone(-offset if match["sign"] == "-" else offset)
    return (match["rest"], "", UTC) if name in _UTC_NAMES else (match["rest"], name, None)


def _parse_dates(text: str) -> tuple[datetime, ...]:
    """Return the month-first and the day-first reading of `text`, which must have no zone."""

    def reject_zone(name: str | None, offset: int | None) -> None:
        if name or offset:
            raise ValueError(f"unexpected time zone {name}")

    is_year_first = re.match(r"\d{4}", text) is not None
    readings = (
        date_parser.parse(text, default=_PLACEHOLDER_DATE, dayfirst=order, tzinfos=reject_zone)
        for order in (False, not is_year_first)
    )
    return tuple(dict.fromkeys(readings))


def parse_date(text: str) -> list[date]:
    """Return the readings of the date in `text`, which must have a year, a month and a day."""
    with suppress(ValueError):
        return [datetime.fromisoformat(text).date()]
    with suppress(ValueError, ArithmeticError):
        if len(text) <= MAX_TIMESTAMP_LENGTH and len(re.findall(r"\d+|[^\W\d]+", text)) >= 3:
            readings = _parse_dates(_split_zone(text)[0])
            if readings[0].year != _PLACEHOLDER_DATE.year:
                return [moment.date() for moment in readings]
    raise InputError(f"{text!r:.40} is not a date like 2025-03-04")


class AmbiguousCellError(InputError):
    """A cell has two readings with different results, so its whole file is refused."""


def compute_elapsed_minutes(
    start: Timestamp, end: Timestamp, zone: tzinfo | None
) -> tuple[float, bool]:
    """Return the minutes from `start` to `end`, and whether they need a 12-hour clock.

    Without both dates, an end that looks earlier than its start is on the next day.

    Parameters
    ----------
    start, end
        Of one trip.
    zone
        Of timestamps that state no offset. It allows for changes to daylight saving time.

    >>> compute_elapsed_minutes(parse_timestamp("23:40"), parse_timestamp("12:25 am"), None)
    (45.0, False)
    >>> compute_elapsed_minutes(parse_timestamp("12:30"), parse_timestamp("1:20"), None)
    (50.0, True)
    """
    first, last = start.readings[0], end.readings[0]
    has_dates = _PLACEHOLDER_DATE.year not in (first.year, last.year)
    has_one_offset = (first.tzinfo is None) != (last.tzinfo is None)
    if start.zone_name != end.zone_name or (has_one_offset and not (zone and has_dates)):
        raise AmbiguousCellError(
            "the start and the end name different time zones, and only a UTC offset on each is "
            "unambiguous; write them like 2025-03-04 05:40-06:00, or give a column of minutes"
        )
    intervals = [
        _subtract_moments(last, first, zone if has_dates else None)
        for first in start.readings
        for last in end.readings
    ]
    minutes = min(intervals, key=abs) if has_dates else intervals[0] % DAY
    may_be_twelve_hour = (start.is_twelve_hour or end.is_twelve_hour) and all(
        timestamp.is_twelve_hour or timestamp.has_meridiem for timestamp in (start, end)
    )
    is_impossible = -HALF_DAY < minutes < 0 or HALF_DAY < minutes < DAY
    if may_be_twelve_hour and is_impossible and minutes % HALF_DAY <= MAX_TWELVE_HOUR_INTERVAL:
        return minutes % HALF_DAY, True
    return minutes, False


def _subtract_moments(last: datetime, first: datetime, zone: tzinfo | None) -> float:
    if zone is None:
        return (last - first).total_seconds() / 60
    first, last = (moment.replace(tzinfo=moment.tzinfo or zone) for moment in (first, last))
    return (last.timestamp() - first.timestamp()) / 60
