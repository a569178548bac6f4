"""Sentences about a solved diagram or a trip's advice, shared by every view."""

import re
from collections.abc import Mapping
from math import isclose

from ...decision.diagram import Caption, Diagram
from ...decision.policy import Solution, format_assignment
from ...utils.text import format_count, format_list, format_percent
from ..formatting import format_amount, format_utility, get_value_label
lazy from ...decision.sensitivity import Flip, TornadoBar
lazy from ...worlds.flight.advice import WINDOW_COST_FRACTION, Advice, Departure, InformationPlan
lazy from ...worlds.flight.durations import (
    BAD_QUANTILE,
    LearnedDuration,
    compute_quantile,
    count_cross_validated_hits,
)
lazy from ...worlds.flight.times import format_duration, format_time
lazy from ...worlds.flight.trip_diagram import Leg, Trip
lazy from ...worlds.flight.trip_logs import TripLog

MIN_CROSS_VALIDATION_TRIPS = 20  # with fewer, the held-out coverage is mostly noise
SMALL_SAMPLE_SIZE = 10
MAX_LISTED_LINES = 3
ROUNDING_MINUTES = 5


def describe_solution(solution: Solution) -> str:
    """Return the next choice and the value of the policy."""
    label = "expected utility" if solution.risk_tolerance is None else "certainty equivalent"
    value = f"The {label} is {format_utility(solution.value)}."
    if solution.first_decision is None:
        return f"Nothing is left to decide. {value}"
    rule, *others = solution.rules(solution.first_decision)
    name = format_node_name(solution.diagram, solution.first_decision)
    if others:
        return f"Choose {name} by {format_list(rule.given)}. {value}"
    return f"Choose {name} = {rule.decision.choice.label}. {value}"


def describe_memory(diagram: Diagram) -> str:
    """Return a sentence on what the decisions know, if they have limited memory."""
    if not diagram.has_limited_memory or len(diagram.decisions) < 2:
        return ""
    cause = "" if diagram.memory == "limited" else ", since no directed path orders the decisions"
    return f"Limited memory: each decision knows only its parents{cause}."


def describe_evidence(solution: Solution) -> str:
    """Return a suffix such as `, given test=pass`, or nothing if there is no evidence."""
    parts = [format_assignment(solution.given)] if solution.given else []
    parts += [
        f"likelihoods {':'.join(f'{value:g}' for value in factor.values())} on {name}"
        for name, factor in solution.diagram.likelihoods.items()
    ]
    return f", given {', '.join(parts)}" if parts else ""


def describe_next_choice(solution: Solution) -> str:
    """Return a noun phrase for the choice whose thresholds are reported."""
    return f"the choice for {solution.first_decision}" if solution.first_decision else "the choice"


def format_node_name(diagram: Diagram, name: str) -> str:
    """Return `name`, with the node's label unless that only repeats it."""
    label = diagram.captions.get(name, Caption()).label
    return f"{name} ({label})" if label and not is_name_in_label(name, label) else name


def is_name_in_label(name: str, label: str) -> bool:
    """Return whether `label` spells out `name`.

    >>> is_name_in_label("oil_price", "The oil price"), is_name_in_label("H", "Hospitalize?")
    (True, False)
    """
    bare_name, *words = (re.sub(r"[\W_]+", "", text).casefold() for text in [name, *label.split()])
    return bare_name in words or (len(bare_name) > 3 and bare_name in "".join(words))


def format_parameter_value(value: float) -> str:
    """Return a probability or a utility with about three significant decimals.

    >>> [format_parameter_value(value) for value in (0.1, -12.5, 12345.678, 0.000012345)]
    ['0.1', '−12.5', '12,346', '0.0000123']
    """
    decimals = 0 if abs(value) >= 1000 else 7 if abs(value) < 0.001 else 3 if abs(value) < 10 else 2
    text = f"{value:z,.{decimals}f}"
    return (text.rstrip("0").rstrip(".") if decimals else text).replace("-", "−")


def describe_flips(bar: TornadoBar) -> str:
    """Return the thresholds of `bar`, with the choice beyond each."""
    return "; ".join(map(_describe_flip, bar.flips)) or "never flips"


def _describe_flip(flip: Flip) -> str:
    return f"{'above' if flip.rising else 'below'} {format_parameter_value(flip.at)}: {flip.choice}"


def describe_parameter_range(bar: TornadoBar) -> str:
    """Return the parameter's value and its plausible range."""
    parameter = bar.parameter
    value, low, high = map(format_parameter_value, (parameter.value, *parameter.plausible_range))
    best = f", best at {' to '.join(dict.fromkeys(bar.choices))}" if bar.choices else ""
    return f"{value} ({low} to {high}{best})"


def describe_bar_end(bar: TornadoBar, value: float, center: float) -> str:
    """Return the label of the end `value` of `bar`, or nothing if it is at `center`."""
    if isclose(value, center, abs_tol=1e-9):
        return ""
    point = bar.parameter.plausible_range[value != bar.low]
    return f"{format_utility(value)} at {format_parameter_value(point)}"


def format_catch_probability(probability: float, decimals: int = 1) -> str:
    """Return a percentage that never claims certainty, since no departure is certain.

    >>> format_catch_probability(0.986), format_catch_probability(1.0)
    ('98.6%', '>99.9%')
    """
    return format_percent(min(probability, 1 - 1e-9), decimals)


def format_confidence(trip: Trip) -> str:
    """Return the trip's required P(catch), with the digits that were given."""
    return f"{100 * (trip.confidence or 0):.10g}%"


def get_catch_decimals(trip: Trip) -> int:
    """Return how many decimals of a percentage tell P(catch) from the trip's confidence."""
    return min(len(format_confidence(trip).partition(".")[2]) or 1, 6)


def format_trip_title(trip: Trip) -> str:
    """Return the trip's title and the flight's time."""
    return (f"{trip.title}: a" if trip.title else "A") + f" flight at {format_time(trip.flight)}"


def format_advice_heading(advice: Advice) -> str:
    """Return the trip's title and the evidence."""
    return format_trip_title(advice.trip) + describe_evidence(advice.solution)


def format_departure_cells(departure: Departure, decimals: int = 1) -> list[str]:
    """Return the time, P(catch), the wait and the value of `departure`."""
    wait = format_duration(departure.wait) if departure.p_catch else "–"
    p_catch = format_catch_probability(departure.p_catch, decimals)
    return [departure.label, p_catch, wait, format_utility(departure.value)]


def tabulate_departures(advice: Advice) -> list[list[str]]:
    """Return a header and a row for each compared departure, with a remark in the last column."""
    trip, decimals = advice.trip, get_catch_decimals(advice.trip)
    rows = [["leave", "P(catch)", "wait", get_value_label(advice.decision), ""]]
    for departure in advice.compared:
        remark = ""
        if advice.feasible and departure == advice.best:
            remark = f"latest with {format_confidence(trip)}" if trip.confidence else "best"
        elif advice.feasible and departure.label == advice.listed.choice.label:
            remark = "" if trip.confidence else "best of those listed"
        rows.append([*format_departure_cells(departure, decimals), remark])
    return [[*row[:3], row[4]] for row in rows] if trip.confidence else rows


def describe_fixed_departure(leave: str, p_catch: float, advice: Advice) -> str:
    """Compare leaving at `leave`, whose P(catch) is `p_catch`, with `advice`."""
    return (
        f"Leaving at {leave}, you catch it {format_catch_probability(p_catch)} of the time. "
        f"The best time was {advice.best.label}."
    )


def describe_unavailable_departure(leave: str, advice: Advice) -> str:
    """Return why `leave` is not among the departures of `advice`."""
    observed = [
        f"the {name} at {format_time(time)}"
        for name, time in advice.trip.news.items()
        if name in advice.solution.given and time is not None
    ]
    return f"{leave} is before {format_list(observed or ['the first departure that is tried'])}"


def describe_advice(advice: Advice) -> str:
    """Return the headline: when to leave, with P(catch) and the wait."""
    trip, best, earliest = advice.trip, advice.best, next(iter(advice.departures.values()))
    p_catch = format_catch_probability(best.p_catch, get_catch_decimals(trip))
    day = " the day before" if best.time < 0 else ""
    if trip.earliest > trip.flight:
        return (
            f"No departure can make it, since {earliest.label} is after the flight. "
            "If it flies tomorrow, give no earliest time."
        )
    if not advice.feasible and trip.confidence:
        return (
            f"No departure is {format_confidence(trip)} sure. At best, leaving at "
            f"{best.label}{day}, you catch it {p_catch} of the time."
        )
    if not advice.feasible:
        return (
            f"No departure can make it. Even leaving at {earliest.label}, "
            f"you catch it {format_catch_probability(earliest.p_catch)} of the time."
        )
    wait = format_duration(max(_round_minutes(best.wait), ROUNDING_MINUTES))
    sentence = f"Leave at {best.label}{day}. You catch it {p_catch} of the time"
    if trip.confidence:
        sentence = sentence.replace("Leave at", f"To be {format_confidence(trip)} sure, leave by")
    if best.p_catch >= 0.5 or trip.confidence:
        return f"{sentence} and wait about {wait}."
    if earliest.p_catch < 0.5:
        return f"{sentence}. You will probably miss it, however soon you leave."
    return f"{sentence}. By your costs, missing it is cheaper than leaving in time."


def describe_window(advice: Advice) -> str:
    """Return the departures that are nearly as good as the advised one."""
    first, last = advice.window
    if not advice.feasible or len(advice.times) == 1:
        return ""
    if advice.trip.confidence:
        decimals = get_catch_decimals(advice.trip)
        high, low = (format_catch_probability(end.p_catch, decimals) for end in (first, last))
        criterion = f"{high} to {low} sure"
    else:
        criterion = f"at most {format_percent(WINDOW_COST_FRACTION)} more in expected cost"
    if first == last:
        return "The window is narrow: five minutes either way is noticeably different."
    return f"Any time from {first.label} to {last.label} is nearly as good: {criterion}."


def describe_listed_choice(advice: Advice) -> str:
    """Return a noun phrase for the choice among the listed departures."""
    return f"the choice of {format_list(map(format_time, advice.listed_times), 'or', max_count=5)}"


def format_source_name(plan: InformationPlan) -> str:
    """Return a source of news with its time, such as `report at 05:00`."""
    return plan.source + ("" if plan.time is None else f" at {format_time(plan.time)}")


def describe_information_plan(plan: InformationPlan) -> str:
    """Return the VPI of a source of news, or why it is of no use."""
    name = f"The {format_source_name(plan)}"
    if not plan.rules:
        return f"{name} is not worth waiting for: leave at {plan.default_departure}, before it."
    if not plan.changes_departure:
        return f"{name} has no value: leave at {plan.default_departure} whatever it says."
    if plan.keeps_confidence:
        return f"{name} changes when you must leave:"
    return f"{name} is worth {format_utility(plan.value)} (its VPI):"


def list_assumptions(advice: Advice) -> list[str]:
    """Return what the answer rests on, so that the traveller can tell whether it is their trip."""
    trip, leave = advice.trip, advice.best.time
    arrival = leave + compute_quantile(trip.drive.duration, 0.5, leave)[0] + trip.park
    miss, wait, sleep = map(format_amount, trip.costs)
    night = f"{format_time(trip.bedtime)} to {format_time(trip.wake)}"
    sentences = [
        _describe_leg("drive", trip.drive, leave),
        _describe_leg("queue", trip.queue, arrival),
        f"Bag drop closes at {format_time(trip.flight - trip.cutoff)} and the gate at "
        f"{format_time(trip.flight - trip.gate)}. Parking takes {format_duration(trip.park)}, "
        f"and the walk to the gate {format_duration(trip.walk)}.",
        f"Missing it costs {miss}, waiting {wait} an hour, "
        f"and lost sleep ({night}) {sleep} an hour.",
    ]
    return sentences[:-1] if trip.confidence else sentences


def _round_minutes(minutes: float) -> int:
    return ROUNDING_MINUTES * round(minutes / ROUNDING_MINUTES)


def _describe_leg(kind: str, leg: Leg, start: float) -> str:
    quantiles = compute_quantile(leg.duration, [0.5, BAD_QUANTILE], start)[0]
    usual, bad = map(format_duration, quantiles)
    time = format_time(_round_minutes(start))
    sentence = f"The {kind} at {time} usually takes {usual}; one day in ten, over {bad}."
    return f"{sentence} {describe_log(leg)}".strip()


def describe_log(leg: Leg) -> str:
    """Return which columns, units and rows `leg` was learned from, and how well it predicts."""
    log, learned = leg.log, leg.duration
    if log is None or not isinstance(learned, LearnedDuration):
        return ""
    trips = format_count(learned.trip_count, "trip")
    period = "by time of day" if learned.by_hour else "for the day as a whole"
    sentences = [f"That rests on {trips} in {log.path.name}, {period}.", _describe_reading(log)]
    if exclusions := _describe_excluded_lines(log.excluded_lines):
        sentences.append(f"Left out: {format_list(exclusions)}.")
    if log.needs_zone:
        sentences.append("Its times are in UTC or unreadable; for UTC, give --timezone.")
    if log.is_twelve_hour:
        sentences.append("Times with no am or pm were read on a 12-hour clock.")
    if learned.trip_count < SMALL_SAMPLE_SIZE:
        sentences.append("So few say little of bad days, so the long tail is assumed.")
    if learned.trip_count >= MIN_CROSS_VALIDATION_TRIPS:
        hit_count = count_cross_validated_hits(log.timings, leg.prior)
        coverage = format_percent(hit_count / learned.trip_count)
        sentences.append(
            f"On trips left out of the fit, the 90% bound held {coverage} of the time."
        )
    return " ".join(sentences)


def _describe_reading(log: TripLog) -> str:
    minutes, start, end = log.columns
    unit = f"in {format_list(log.units)}" if log.units else "in the units written in its cells"
    if minutes and end:
        source = f"the column “{minutes}”, {unit}, or else from “{start}” to “{end}”"
    elif minutes:
        source = f"the column “{minutes}”, {unit}" + (f", starting at “{start}”" if start else "")
    else:
        source = f"the minutes from the column “{start}” to “{end}”"
    rows = format_count(log.row_count, "row")
    selection = (
        f"those of its {rows} with {format_list(log.conditions)}" if log.conditions else rows
    )
    return f"It read {source}, in {selection}."


def _describe_excluded_lines(excluded_lines: Mapping[str, list[int]]) -> list[str]:
    return [
        f"{len(lines):,} {cause} (line{'s' * (len(lines) > 1)} "
        f"{', '.join(map(str, lines[:MAX_LISTED_LINES]))}{', …' * (len(lines) > MAX_LISTED_LINES)})"
        for cause, lines in excluded_lines.items()
        if lines
    ]
