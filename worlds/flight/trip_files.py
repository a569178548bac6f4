"""Trip files and their schema. A trip holds only what differs from the bundled `flight`."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import datetime, time
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic_core import SchemaValidator, core_schema
from pydantic_core.core_schema import CoreSchema

from ...decision.diagram import Diagram
from ...errors import InputError, add_error_context
from ...formats.model_files import build_diagram
from ...formats.schemas import (
    ANY,
    METADATA_FIELDS,
    NAME,
    build_map_schema,
    build_table_schema,
    coerce_list,
    coerce_name,
    parse_number,
    validate_document,
)
from ...formats.toml_models import parse_toml_model
from ...utils.files import BUNDLED_DIRECTORY, find_file, read_toml
from ...utils.progress import ProgressCallback, ignore_progress
from .durations import StatedDuration, learn_duration
from .log_columns import MAX_DURATION, UNITS, Columns, LegKind, Unit, is_unit_ambiguous
from .times import (
    DAY,
    HALF_DAY,
    HOUR,
    format_time,
    is_bare_number,
    normalize_text,
    parse_duration,
    parse_time_of_day,
    parse_time_zone,
)
from .trip_diagram import (
    MAX_LEAD_MINUTES,
    RESERVED_NODE_NAMES,
    Costs,
    Leg,
    Trip,
    resolve_time_before_flight,
)
lazy from .trip_logs import read_log

type Settings = dict[str, Any]  # keys that `TRIP_SCHEMA` has validated

LEGS = ("drive", "queue")
DEFAULT_BAD_RATIOS = {"drive": 1.35, "queue": 2.5}  # of the bad duration to the usual one

MAX_CUTOFF_MINUTES = 5 * HOUR
MAX_SLEEP_MINUTES = 16 * HOUR
MAX_COST = 1e12
ANY_TIME = "any time"
MIN_MULTIPLIER, MAX_MULTIPLIER = 0.1, 10

# As a deadline, 0:45 is a duration, and so is anything else without a colon, a dot, am or pm.
_TIME_OF_DAY = re.compile(r"(?!0[:.])\d\d?(:.*|\.[0-5]\d)|.*\d ?[ap]\.?(m\.?)?|noon|midnight")


def read_trip(
    source: str | Path = "flight",
    changes: Mapping[str, Any] | None = None,
    progress: ProgressCallback = ignore_progress,
) -> Trip:
    """Read a trip, and learn its durations from any logs that it names.

    Parameters
    ----------
    source
        A TOML file, or the name of the bundled trip.
    changes
        Keys of a trip file that override those in `source`.
    progress
        Called while a log is read.

    >>> read_trip("flight", {"flight": "6.30 PM", "costs": {"miss": 2000}}).costs
    Costs(miss=2000.0, wait=15.0, sleep=20.0)
    """
    path = find_file(source, "trip", "trips")
    defaults = read_toml(BUNDLED_DIRECTORY / "trips" / "flight.toml")
    document = read_toml(path)
    with add_error_context(path):
        if not document:
            raise InputError('the file is empty; begin with a line such as flight = "09:00"')
        settings = _apply_changes(validate_document(TRIP_SCHEMA, defaults), document, path.parent)
        trip = _build_trip(settings)  # before `changes`, so that an error names the file
    if changes:
        trip = _build_trip(settings := _apply_changes(settings, changes, Path()))
    legs = {kind: _learn_leg(trip.legs[kind], kind, settings, progress) for kind in LEGS}
    return replace(trip, **legs)


def _apply_changes(base: Settings, document: Mapping[str, Any], directory: Path) -> Settings:
    """Merge `document` into `base`, and drop the values of `base` that it invalidates."""
    changes, kept = validate_document(TRIP_SCHEMA, dict(document)), dict(base)
    _check_meridiem(document, changes.get("flight", base["flight"]))
    if shift := changes.get("flight", base["flight"]) - base["flight"]:
        kept |= {"title": "", "departures": [], "earliest": None}
        kept["news"] = {
            name: time if isinstance(time, str) else round(time + shift)
            for name, time in base["news"].items()
        }
    if (nodes := changes.get("chance")) is not None:
        kept["news"] = {name: time for name, time in kept["news"].items() if name in nodes}
        for kind in LEGS:
            follows = kept[kind].get("follows")
            kept[kind] = kept[kind] | {"follows": follows if follows in nodes else None}
    for kind in changes.keys() & LEGS:
        if "file" in changes[kind]:
            changes[kind]["file"] = directory / changes[kind]["file"]
        if changes[kind].keys() & {"usual", "file"}:  # another route, with other durations
            kept[kind] = {"follows": kept[kind].get("follows")}
        kept["title"] = "" if kind == "drive" else kept["title"]
    tables = {key: kept[key] | changes.get(key, {}) for key in ("costs", "news", *LEGS)}
    return kept | changes | tables


def _check_meridiem(document: Mapping[str, Any], flight: float) -> None:
    """Refuse a departure such as "4:00" if both 04:00 and 16:00 precede `flight`."""
    for key in ("earliest", "departures"):
        for value in coerce_list(document.get(key) or []):
            is_twelve_hour = re.fullmatch(r"[1-9]([:.][0-5]\d)?", str(value))
            if is_twelve_hour and (minutes := parse_time(value)) + HALF_DAY < flight:
                raise InputError(
                    f"{key}: {value} could be am or pm; write {format_time(minutes)} or "
                    f"{format_time(minutes + HALF_DAY)}"
                )


def _build_trip(settings: Settings) -> Trip:
    flight = round(settings["flight"])
    conditions = _build_conditions(settings["chance"])
    drive, queue = (_build_leg(settings[kind], kind, conditions) for kind in LEGS)
    with add_error_context("cutoff"):
        cutoff = settings["cutoff"].to_lead_minutes(flight)
    with add_error_context("gate"):
        gate = settings["gate"].to_lead_minutes(flight)
    with add_error_context("news"):
        news = {
            conditions.get_variable(name).name: (
                None if time == ANY_TIME else resolve_time_before_flight(time, flight)
            )
            for name, time in settings["news"].items()
            if time != "never"
        }
    if (settings["wake"] - settings["bedtime"]) % DAY > MAX_SLEEP_MINUTES:
        raise InputError(
            f"bedtime {format_time(settings['bedtime'])} and wake {format_time(settings['wake'])} "
            "give over 16 hours of sleep; write an evening time like 23:00 or 11pm"
        )
    earliest = flight - MAX_LEAD_MINUTES
    if settings.get("earliest") is not None:
        earliest = resolve_time_before_flight(settings["earliest"], flight)
    departures = (resolve_time_before_flight(time, flight) for time in settings["departures"])
    return Trip(
        title=settings["title"],
        flight=flight,
        cutoff=cutoff,
        gate=gate,
        park=settings["park"],
        walk=settings["walk"],
        drive=drive,
        queue=queue,
        costs=Costs(**settings["costs"]),
        risk_tolerance=settings.get("risk_tolerance"),
        bedtime=settings["bedtime"],
        wake=settings["wake"],
        earliest=earliest,
        departures=tuple(dict.fromkeys(departures)),
        conditions=conditions,
        news=news,
        confidence=settings.get("confidence"),
    )


def _build_conditions(nodes: Settings) -> Diagram:
    conditions = build_diagram(parse_toml_model({"chance": nodes})) if nodes else Diagram()
    if name := next((name for name in conditions.tables if name in RESERVED_NODE_NAMES), None):
        raise InputError(f"chance.{name}: the model builds that node itself; choose another name")
    return conditions


def _build_leg(keys: Settings, kind: LegKind, conditions: Diagram) -> Leg:
    with add_error_context(kind):
        follows = keys.get("follows")
        follows = None if follows is None else conditions.get_variable(follows).name
        stated = _build_stated_duration(keys, kind)
        if "file" not in keys and (key := next((key for key in LOG_FIELDS if key in keys), None)):
            raise InputError(f"{key} describes a file of past {kind}s, but none is given")
    return Leg(stated or StatedDuration(0, 0), follows, prior=stated)


def _build_stated_duration(keys: Settings, kind: LegKind) -> StatedDuration | None:
    usual, bad = keys.get("usual"), keys.get("bad")
    if usual is None:
        if keys.keys() & {"bad", "by_hour"}:
            raise InputError("give the usual time too")
        return None
    if bad is not None and bad < usual:
        raise InputError(f"the bad time, {bad:g} minutes, is less than the usual one, {usual:g}")
    bad = usual * DEFAULT_BAD_RATIOS[kind] if bad is None else bad
    return StatedDuration(usual, bad, keys.get("by_hour") or ((0, 1),))


def _learn_leg(leg: Leg, kind: LegKind, settings: Settings, progress: ProgressCallback) -> Leg:
    """Return `leg` with the duration that is learned from its log, if it names one."""
    if "file" not in (keys := settings[kind]):
        return leg
    columns, where = Columns(*map(keys.get, Columns._fields)), keys.get("where", ())
    zone, unit = settings.get("timezone"), keys.get("unit")
    log = read_log(keys["file"], kind, columns, where, zone, progress, unit)
    return leg._replace(duration=learn_duration(log.timings, leg.prior), log=log)


def parse_time(value: Any) -> float:
    """Return the minutes after midnight, from text or from a TOML time, integer or float."""
    if isinstance(value, float):  # 6.30 without quotation marks
        value = f"{value:.2f}"
    return parse_time_of_day(str(value.time() if isinstance(value, datetime) else value))


def parse_minutes(value: Any, kind: str = "queue") -> float:
    """Return `value` in minutes, refusing a bare number that may be hours for a `kind`."""
    text = str(value)
    if (minutes := parse_duration(text)) > MAX_DURATION:
        raise InputError(f"{minutes:g} minutes is longer than the limit of 12 hours")
    if is_bare_number(text) and is_unit_ambiguous(minutes, kind):
        raise InputError(
            f"{text} could be minutes or hours; give the unit, as in {minutes:g}min or {minutes:g}h"
        )
    if kind == "queue" and re.fullmatch(r"0?[3-9]:\d\d|1\d:\d\d", normalize_text(text)):
        raise InputError(f"{text} could be h:mm or mm:ss; write it like 90 (minutes) or 1h30")
    return minutes


class Deadline(NamedTuple):
    """When bag drop or the gate closes: a time of day, or else the minutes before the flight."""

    minutes: float
    is_time_of_day: bool

    def to_lead_minutes(self, flight: int) -> float:
        """Return how long before `flight` it is."""
        lead = (flight - self.minutes) % DAY if self.is_time_of_day else self.minutes
        if lead > MAX_CUTOFF_MINUTES:
            time_of_day = f"the time {format_time(self.minutes)}"
            reading = time_of_day if self.is_time_of_day else f"{self.minutes:g} minutes"
            raise InputError(
                f"{reading} is not within the 5 hours before the flight; "
                "give the minutes before it, such as 60, or the time"
            )
        return lead


def parse_deadline(value: Any) -> Deadline:
    """Parse a duration or a time of day. Which it is depends only on how it is written.

    >>> [parse_deadline(value).to_lead_minutes(540) for value in (45, "0:45", "08:15", "8.15 am")]
    [45.0, 45.0, 45.0, 45.0]
    """
    text, is_text = normalize_text(str(value)), isinstance(value, str)
    if is_text and re.fullmatch(r"[1-4][:.][0-5]\d|5[:.]00", text):
        minutes = parse_time_of_day(text)
        raise InputError(
            f"{text} could be a duration or a time of day; write {minutes:g} for the minutes "
            f"before the flight, or {format_time(minutes)} for the time"
        )
    if isinstance(value, time | datetime) or (is_text and _TIME_OF_DAY.fullmatch(text)):
        return Deadline(parse_time(value), True)
    return Deadline(parse_minutes(value, "drive"), False)


def parse_news_time(value: Any) -> float | Literal["any time", "never"]:
    """Return the time of day from which a source of news is available."""
    if isinstance(value, bool):
        return ANY_TIME if value else "never"
    return ANY_TIME if normalize_text(str(value)) == ANY_TIME else parse_time(value)


def parse_cost(value: Any) -> float:
    """Return a cost from 0 to `MAX_COST`."""
    cost = parse_number(value)
    if not 0 <= cost <= MAX_COST:
        raise InputError(f"a cost is a number from 0 to {MAX_COST:g}, not {cost:g}")
    return cost


def parse_confidence(value: Any) -> float:
    """Return a probability strictly between 0 and 1. A number above 1 is a percentage.

    >>> [parse_confidence(value) for value in ("99%", 0.99, "99", "99,9 %")]
    [0.99, 0.99, 0.99, 0.999]
    """
    text = normalize_text(str(value))
    number = parse_number(text.removesuffix("%").replace(",", "."))
    confidence = round(number / 100, 12) if text.endswith("%") or number > 1 else number
    if not 0 < confidence < 1:
        raise InputError(
            f"it must be above 0% and below 100%, such as 99%, not {text:.20}: "
            "no departure is certain to catch the flight"
        )
    return confidence


def parse_unit(value: Any) -> Unit:
    """Return the one of `UNITS` that `value` names."""
    text = normalize_text(coerce_name(value))
    text = {"h": "hours", "hr": "hours", "m": "minutes", "s": "seconds"}.get(text, text)
    for unit in UNITS:
        if text.replace("hh", "h") == unit or (
            len(text) >= 3 and unit.startswith(text.rstrip("s"))
        ):
            return unit
    raise InputError(f"{value!r:.40} is not a unit; choose from {', '.join(UNITS)}")


def parse_multipliers(table: dict[str, Any]) -> tuple[tuple[float, float], ...]:
    """Return sorted pairs of a time of day and a multiplier of the duration."""
    pairs = sorted((parse_time(key), parse_number(number)) for key, number in table.items())
    if not all(MIN_MULTIPLIER <= multiplier <= MAX_MULTIPLIER for _, multiplier in pairs):
        raise InputError(f"each multiplier must be from {MIN_MULTIPLIER} to {MAX_MULTIPLIER}")
    return tuple(pairs)


def parse_conditions(value: Any) -> list[str]:
    """Return row conditions from one, from a list, or from a table of columns and their values."""
    if isinstance(value, dict):
        return [f"{key}={coerce_name(item)}" for key in value for item in coerce_list(value[key])]
    return [coerce_name(item) for item in coerce_list(value)]


def _parse_zone_name(value: Any) -> str:
    parse_time_zone(name := coerce_name(value))
    return name


def _parse_path(value: Any) -> Path:
    return Path(coerce_name(value))


def _build_field(parse: Callable[[Any], object]) -> CoreSchema:
    return core_schema.no_info_plain_validator_function(parse)


def _build_leg_schema(kind: str) -> CoreSchema:
    """Return the schema of the drive or the queue. A lone value stands for its `usual`."""
    minutes = _build_field(partial(parse_minutes, kind=kind))
    fields = {
        "usual": minutes,
        "bad": core_schema.nullable_schema(minutes),
        "by_hour": core_schema.no_info_after_validator_function(
            parse_multipliers, build_map_schema(ANY)
        ),
        "follows": core_schema.nullable_schema(NAME),
        "file": _build_field(_parse_path),
    }
    return core_schema.no_info_before_validator_function(
        lambda value: value if isinstance(value, dict) else {"usual": value},
        build_table_schema(fields | LOG_FIELDS),
    )


LOG_FIELDS: dict[str, CoreSchema] = {
    "where": _build_field(parse_conditions),
    "unit": _build_field(parse_unit),
    **dict.fromkeys(("minutes", "start", "end"), NAME),
}
TRIP_FIELDS: dict[str, CoreSchema] = {
    **METADATA_FIELDS,
    **dict.fromkeys(("flight", "bedtime", "wake"), _build_field(parse_time)),
    **dict.fromkeys(("cutoff", "gate"), _build_field(parse_deadline)),
    **dict.fromkeys(("park", "walk"), _build_field(parse_minutes)),
    "earliest": core_schema.nullable_schema(_build_field(parse_time)),
    "departures": _build_field(lambda value: list(map(parse_time, coerce_list(value)))),
    "risk_tolerance": core_schema.nullable_schema(_build_field(parse_number)),
    "confidence": core_schema.nullable_schema(_build_field(parse_confidence)),
    "timezone": core_schema.nullable_schema(_build_field(_parse_zone_name)),
    "costs": build_table_schema(dict.fromkeys(("miss", "wait", "sleep"), _build_field(parse_cost))),
    "drive": _build_leg_schema("drive"),
    "queue": _build_leg_schema("queue"),
    "news": build_map_schema(_build_field(parse_news_time)),
    "chance": build_map_schema(ANY),
}
TRIP_SCHEMA = SchemaValidator(build_table_schema(TRIP_FIELDS))
