"""When to leave: the departure of maximum expected utility, or the latest that is sure enough.

Also the sensitivity of that choice to the costs and to the stated durations.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from ...decision.diagram import Diagram
from ...decision.options import TIE_DIGITS, Decision, Option, Outcome, decide
from ...decision.policy import Solution, solve
from ...errors import InputError, add_error_context, suggest_name
from ...inference.evidence import Case, is_likelihood
from ...inference.factor import Factor, is_missing, make_point_mass
from ...utils.names import NameIndex
from ...utils.progress import ProgressCallback, ignore_progress
from ...utils.text import format_percent
from .durations import BAD_QUANTILE, FloatArray, StatedDuration
from .times import HOUR, format_time, parse_time_of_day
from .trip_diagram import (
    MAX_LEAD_MINUTES,
    Trip,
    apply_costs,
    build_count_diagram,
    build_flight_diagram,
    build_waiting_diagram,
    list_departure_times,
    resolve_time_before_flight,
)
lazy from ...decision.sensitivity import (
    OptionCurves,
    SensitivityParameter,
    TornadoBar,
    compute_option_curves,
    flips,
    sort_by_width,
)
lazy from ...utils.derivation import Paragraph, Table, format_html
lazy from .log_columns import MAX_DURATION

MIN_FEASIBLE_PROBABILITY = 0.01  # of catching the flight; below it, no departure can make it
DEFAULT_OFFSETS = (30, 15, -15, -30, -60)  # minutes from the best, for a trip that lists none
OUTCOME_LABELS = ("catch it", "miss it")
WINDOW_COST_FRACTION = 0.05  # a departure that costs at most this much more is nearly as good
WINDOW_RISK_FRACTION = 0.5  # with a confidence, so is one with this much of the allowed risk
BIN_SUBDIVISIONS = 12  # points at which each duration bin is sampled for the timeline

COST_NAMES = {
    "miss": "cost of missing the flight",
    "wait": "cost of an hour's wait",
    "sleep": "cost of an hour's sleep",
}
COST_RANGE_FACTOR = 2  # a cost is plausibly this many times as large, or as small
COST_SEARCH_SCALE = 1000  # thresholds are searched up to this multiple of the largest cost
DURATION_RANGE_FRACTION = 0.2  # a duration is plausibly wrong by this fraction


class Departure(NamedTuple):
    """One time of leaving, and its consequences."""

    time: int
    p_catch: float
    wait: float  # the expected minutes at the gate, if the flight is caught
    value: float

    @property
    def label(self) -> str:
        return format_time(self.time)


class Milestone(NamedTuple):
    """One row of the timeline: its median time, its 90th percentile, and its deadline."""

    event: str
    usual: float
    bad: float
    deadline: float | None = None


class ObservationRule(NamedTuple):
    """One thing that a source of news could say, and when to leave then."""

    says: str
    probability: float
    leave: str
    p_catch: float


class InformationPlan(NamedTuple):
    """The value of looking up a source of news, and how to use it."""

    source: str
    time: int | None  # when it becomes available
    value: float
    rules: list[ObservationRule]  # empty if it is best to leave before then
    default_departure: str  # the best without it
    keeps_confidence: bool = False  # each rule is the latest sure departure, whatever it costs

    @property
    def changes_departure(self) -> bool:
        if self.keeps_confidence:
            return any(rule.leave != self.default_departure for rule in self.rules)
        return self.value > 0

    @property
    def leave(self) -> dict[str, str]:
        return {rule.says: rule.leave for rule in self.rules}


def advise(trip: Trip, given: Case | None = None) -> Advice:
    """Compare every departure, five minutes apart.

    Parameters
    ----------
    trip
        A result of `read_trip`.
    given
        Observed conditions, or `leave` for one fixed departure. Whoever has heard some news can no
        longer leave before it. A list of likelihoods, one for each state, is soft evidence.

    >>> from wumpuslab.worlds.flight import read_trip
    >>> [option.label for option in advise(read_trip("flight")).listed.options]
    ['05:30', '06:30', '01:30']
    """
    given = {name: value for name, value in (given or {}).items() if not is_missing(value)}
    if likelihoods := {name: given.pop(name) for name in [*given] if is_likelihood(given[name])}:
        trip = replace(trip, likelihoods={**trip.likelihoods, **likelihoods})
    if "leave" in given:
        with add_error_context("leave"):
            time = resolve_time_before_flight(
                parse_time_of_day(str(given.pop("leave"))), trip.flight
            )
        return _compare_departures(trip, [time], given)
    heard = [time for source, time in trip.news.items() if source in given and time is not None]
    remaining = replace(trip, earliest=max([trip.earliest, *heard]))
    advice = _compare_departures(trip, list_departure_times(remaining), given)
    if trip.confidence and not advice.feasible:
        return _compare_departures(trip, list_departure_times(remaining, MAX_LEAD_MINUTES), given)
    return advice


def _compare_departures(trip: Trip, times: list[int], given: Case) -> Advice:
    count_diagram = build_count_diagram(trip, times)
    solution = solve(apply_costs(count_diagram, trip.costs), given, trip.risk_tolerance)
    advice = Advice(trip, times, count_diagram, solution)
    if trip.confidence is None:
        return advice
    policy = make_point_mass(solution.diagram.variables["leave"], advice.best.label)
    solution = replace(solution, value=advice.best.value, policy={"leave": policy})
    return replace(advice, solution=solution)


@dataclass(frozen=True, eq=False, repr=False)
class Advice:
    """The comparison of a trip's departures.

    Attributes
    ----------
    trip, times
        The trip and the departures compared.
    count_diagram
        Its diagram before the costs are applied.
    solution
        Its solved diagram, whose policy is `best`.
    """

    trip: Trip
    times: list[int]
    count_diagram: Diagram
    solution: Solution

    @cached_property
    def decision(self) -> Decision:
        """Every departure, by expected utility."""
        probabilities, values = self.solution.evaluate_cases(["catch"], "leave")
        options = [
            Option(
                format_time(time), list_catch_outcomes(probabilities[:, index], values[:, index])
            )
            for index, time in enumerate(self.times)
        ]
        return decide(options, self.trip.risk_tolerance)

    @cached_property
    def departures(self) -> dict[str, Departure]:
        """Every departure by its label, earliest first."""
        utilities = {"waiting": self.count_diagram.utilities["waiting"]}
        diagram = replace(self.count_diagram, utilities=utilities)
        waiting = replace(self.solution, diagram=diagram, risk_tolerance=None)
        probabilities, hours = (a[0].tolist() for a in waiting.evaluate_cases(["catch"], "leave"))
        ranking = zip(self.decision.options, self.decision.values, strict=True)
        values = {option.label: value for option, value in ranking}
        return {
            format_time(time): Departure(
                time, p, HOUR * wait if p else 0, values[format_time(time)]
            )
            for time, p, wait in zip(self.times, probabilities, hours, strict=True)
        }

    @cached_property
    def best(self) -> Departure:
        """The advised departure. If none reaches the trip's confidence, it is the surest."""
        if self.trip.confidence is None:
            return self.departures[self.decision.choice.label]
        departures = list(self.departures.values())
        probabilities = np.array([departure.p_catch for departure in departures])
        return departures[_find_latest_sure_index(probabilities, self.trip.confidence)]

    @property
    def feasible(self) -> bool:
        """Whether some departure reaches the trip's confidence or, with none, has a 1% chance."""
        p_catch = max(departure.p_catch for departure in self.departures.values())
        return p_catch >= (self.trip.confidence or MIN_FEASIBLE_PROBABILITY)

    @property
    def window(self) -> tuple[Departure, Departure]:
        """The first and last of the consecutive departures that are nearly as good as `best`."""
        best, confidence = self.best, self.trip.confidence
        is_near: Callable[[Departure], bool] = (
            (lambda other: best.value - other.value <= WINDOW_COST_FRACTION * abs(best.value))
            if confidence is None
            else lambda other: WINDOW_RISK_FRACTION <= (1 - other.p_catch) / (1 - confidence) <= 1
        )
        departures = list(self.departures.values())
        index = departures.index(best)
        earlier, later = (
            [best, *takewhile(is_near, side)]
            for side in (departures[:index][::-1], departures[index + 1 :])
        )
        return earlier[-1], later[-1]

    @cached_property
    def timeline(self) -> list[Milestone]:
        """The way from home to the gate after the best departure, given the evidence."""
        trip, leave = self.trip, self.best.time
        joint = self.solution.compute_joint(["drive", "queue"])
        drives, queues = (_subdivide_bins(variable.states) for variable in joint.variables)
        weights = joint.array.repeat(BIN_SUBDIVISIONS, axis=0).repeat(BIN_SUBDIVISIONS, axis=1)
        drive = _compute_weighted_quantiles(drives, weights.sum(axis=1))
        drive_and_queue = _compute_weighted_quantiles(np.add.outer(drives, queues), weights)

        def make_milestone(event: str, minutes: FloatArray, lead: float | None = None) -> Milestone:
            usual, bad = (leave + minutes).tolist()
            return Milestone(event, usual, bad, None if lead is None else trip.flight - lead)

        return [
            make_milestone("leave home", np.zeros(2)),
            make_milestone("reach the airport", drive),
            make_milestone("drop the bag", drive + trip.park, trip.cutoff),
            make_milestone("clear security", drive_and_queue + trip.park),
            make_milestone("reach the gate", drive_and_queue + trip.park + trip.walk, trip.gate),
        ]

    def tabulate_timeline(self) -> list[list[str]]:
        """Return a header, and a row of text for each step from home to the flight."""
        rows = [
            [event, *map(format_time, (usual, bad)), "" if closes is None else format_time(closes)]
            for event, usual, bad, closes in self.timeline
        ]
        flight = ["the flight leaves", *[format_time(self.trip.flight)] * 2, ""]
        return [["", "usually", "one day in ten", "closes"], *rows, flight]

    @property
    def listed(self) -> Decision:
        """The choice among `listed_times`."""
        return self.decide_among(self.listed_times)

    @property
    def listed_times(self) -> list[int]:
        """The trip's own departures or, if it lists none, a few near the best."""
        nearby = [self.best.time + offset for offset in (0, *DEFAULT_OFFSETS)]
        own = [time for time in self.trip.departures if time in self.times]
        return own or sorted((time for time in nearby if time in self.times), reverse=True)

    @property
    def compared(self) -> list[Departure]:
        """The listed departures and the best of all, latest first."""
        times = sorted({self.best.time, *self.listed_times}, reverse=True)
        return [self.departures[format_time(time)] for time in times]

    def decide_among(self, times: list[int]) -> Decision:
        """Rank the departures at `times` by expected utility."""
        labels = [format_time(time) for time in times]
        options = [option for option in self.decision.options if option.label in labels]
        return decide(options, self.trip.risk_tolerance)

    @cached_property
    def plans(self) -> list[InformationPlan]:
        """A plan for each source of news that is not yet observed, most valuable first."""
        sources = [source for source in self.trip.news if source not in self.solution.given]
        return sorted(map(self._plan_observation, sources), key=lambda plan: -plan.value)

    def _plan_observation(self, source: str) -> InformationPlan:
        time = self.trip.news[source]
        after = [d.label for d in self.departures.values() if time is None or d.time >= time]
        unused = InformationPlan(source, time, 0.0, [], self.best.label, bool(self.trip.confidence))
        if not after or (self.trip.confidence and self.best.label not in after):
            return unused
        # Nothing is observed before `source`, so only the best of the earlier times can matter.
        before = [option.label for option in self.decision.options if option.label not in after][:1]
        diagram = build_waiting_diagram(self.solution.diagram, source, before, after)
        informed = solve(diagram, self.solution.given, self.trip.risk_tolerance)
        if self.trip.confidence:
            informed = _require_confidence(informed, source, self.trip.confidence)
        if not informed.policy["early"]["wait"]:
            return unused
        joints, _ = informed.evaluate_cases([source, "late", "catch"], with_utilities=False)
        rules: list[ObservationRule] = []
        for state, joint in zip(diagram.variables[source].states, joints, strict=True):
            if probability := float(joint.sum()):
                leave, p_catch = after[int(joint.sum(axis=1).argmax())], float(joint[:, 0].sum())
                rules.append(ObservationRule(state, probability, leave, p_catch / probability))
        gain = max(0.0, round(informed.value - self.solution.value, TIE_DIGITS))
        return unused._replace(value=gain, rules=rules)

    def __repr__(self) -> str:
        return f"<Advice: leave at {self.best.label}, P(catch) = {self.best.p_catch:.4f}>"

    def _repr_html_(self) -> str:
        best, (first, last), compared = self.best, self.window, self.compared
        summary = f"Leave at {best.label}; {first.label} to {last.label} is nearly as good."
        if not self.feasible:
            summary = "No departure is sure enough to catch the flight."
        measure = "expected utility" if self.trip.risk_tolerance is None else "certainty equivalent"
        departures = [
            [d.label, format_percent(min(d.p_catch, 1 - 1e-9), 1), round(d.wait), round(d.value, 2)]
            for d in compared
        ]
        headers = ["leave", "P(catch)", "wait, minutes", measure]
        timeline_headers, *timeline = self.tabulate_timeline()
        return format_html(
            Paragraph(summary),
            Table(headers, departures, highlighted_rows=[compared.index(best)]),
            Table(timeline_headers, timeline),
        )


def _require_confidence(informed: Solution, source: str, confidence: float) -> Solution:
    """Return the policy that waits for `source`, then keeps `confidence` as nearly as it can."""
    variables = informed.diagram.variables
    policy = {**informed.policy, "early": make_point_mass(variables["early"], "wait")}
    joint, _ = replace(informed, policy=policy).evaluate_cases([source, "catch"], "late", False)
    totals = joint.sum(axis=1)
    p_catch = np.divide(joint[:, 0], totals, out=np.ones_like(totals), where=totals > 0)
    choices = [_find_latest_sure_index(row, confidence) for row in p_catch]
    policy["late"] = Factor(
        [variables[source], variables["late"]], np.eye(totals.shape[1])[choices]
    )
    constrained = replace(informed, policy=policy)
    return replace(constrained, value=float(constrained.evaluate_cases([])[1]))


def _find_latest_sure_index(p_catch: FloatArray, confidence: float) -> int:
    """Return the last index at which `p_catch` reaches `confidence`, or else its maximum."""
    return int(np.flatnonzero(p_catch >= min(confidence, p_catch.max()))[-1])


def list_catch_outcomes(probabilities: FloatArray, values: FloatArray) -> list[Outcome]:
    """Return the possible outcomes, given `probabilities` and `values` for catching and missing."""
    rows = zip(OUTCOME_LABELS, probabilities.tolist(), values.tolist(), strict=True)
    return [Outcome(label, probability, value) for label, probability, value in rows if probability]


def _subdivide_bins(states: Sequence[str]) -> FloatArray:
    """Return evenly spaced durations in each bin, whose states are like `60-65` and `over 90`."""
    edges = [float(state.removeprefix("over ").partition("-")[0]) for state in states]
    positions = (np.arange(len(edges) * BIN_SUBDIVISIONS) + 0.5) / BIN_SUBDIVISIONS
    return np.interp(positions, np.arange(len(edges)), edges)


def _compute_weighted_quantiles(values: FloatArray, weights: FloatArray) -> FloatArray:
    """Return the median and the 90th percentile."""
    quantiles = [0.5, BAD_QUANTILE]
    return np.quantile(values.ravel(), quantiles, weights=weights.ravel(), method="inverted_cdf")


def compute_trip_tornado(
    advice: Advice, progress: ProgressCallback = ignore_progress, keys: Sequence[str] = ()
) -> list[TornadoBar]:
    """Return how each parameter moves the best of all departures, and flips the listed choice.

    Parameters
    ----------
    advice
        A result of `advise`.
    progress
        Called with the number of parameters done, and their total.
    keys
        The parameters to vary, named as their flags are; by default, all.
    """
    given, risk_tolerance = advice.solution.given, advice.trip.risk_tolerance
    among_all = list_trip_parameters(advice.trip, advice.times, keys)
    among_listed = list_trip_parameters(advice.trip, advice.listed_times, keys)
    bars: list[TornadoBar] = []
    for parameter, listed_parameter in zip(among_all, among_listed, strict=True):
        ends = [
            solve(parameter.build_diagram(end), given, risk_tolerance)
            for end in parameter.plausible_range
        ]
        best = tuple(format_time(advice.times[end.policy["leave"].array.argmax()]) for end in ends)
        thresholds = flips(listed_parameter, given, risk_tolerance)
        bars.append(TornadoBar(parameter, ends[0].value, ends[1].value, thresholds, best))
        progress(len(bars), len(among_all))
    return sort_by_width(bars)


def compute_trip_curves(advice: Advice, keys: Sequence[str]) -> list[OptionCurves]:
    """Return the value of each listed departure of `advice` against the parameters `keys`."""
    return [
        curves
        for parameter in list_trip_parameters(advice.trip, advice.listed_times, keys)
        for curves in compute_option_curves(
            parameter, advice.solution.given, advice.trip.risk_tolerance
        )
    ]


def list_trip_parameters(
    trip: Trip, times: Sequence[int], keys: Sequence[str] = ()
) -> list[SensitivityParameter]:
    """Return the parameters `keys` of `trip`, or all of them, for the choice among `times`."""
    count_diagram = build_count_diagram(trip, times)
    parameters = {key: _make_cost_parameter(trip, count_diagram, key) for key in COST_NAMES}
    for kind, leg in trip.legs.items():
        if isinstance(leg.duration, StatedDuration):
            parameters |= _make_duration_parameters(trip, times, kind, leg.duration)
    selected: list[SensitivityParameter] = []
    for key in keys or parameters:
        if (name := NameIndex(parameters).find_name(key)) is None:
            raise InputError(f"--vary: no parameter named {key!r}; {suggest_name(key, parameters)}")
        selected.append(parameters[name])
    return selected


def _make_cost_parameter(trip: Trip, count_diagram: Diagram, key: str) -> SensitivityParameter:
    cost: float = getattr(trip.costs, key)
    return SensitivityParameter(
        COST_NAMES[key],
        cost,
        lambda value: apply_costs(count_diagram, trip.costs._replace(**{key: value})),
        (cost / COST_RANGE_FACTOR, cost * COST_RANGE_FACTOR),
        (0, COST_SEARCH_SCALE * max(*trip.costs, 1)),
    )


def _make_duration_parameters(
    trip: Trip, times: Sequence[int], kind: str, stated: StatedDuration
) -> dict[str, SensitivityParameter]:
    """The usual duration shifts the bad one with it; the bad one widens only the tail."""
    longest = min(3 * stated.bad + 30, MAX_DURATION)

    def build_diagram(usual: float, bad: float) -> Diagram:
        leg = trip.legs[kind]._replace(duration=replace(stated, usual=usual, bad=bad))
        return build_flight_diagram(replace(trip, **{kind: leg}), times)

    def make_parameter(
        name: str, value: float, shortest: float, build: Callable[[float], Diagram]
    ) -> SensitivityParameter:
        low, high = value * (1 - DURATION_RANGE_FRACTION), value * (1 + DURATION_RANGE_FRACTION)
        ranges = (max(low, shortest), high), (shortest, longest)
        return SensitivityParameter(f"{name} {kind}, minutes", value, cache(build), *ranges)

    usual, bad = stated.usual, stated.bad
    return {
        kind: make_parameter("usual", usual, 0, lambda at: build_diagram(at, bad + at - usual)),
        f"bad-{kind}": make_parameter("bad", bad, usual, lambda at: build_diagram(usual, at)),
    }
