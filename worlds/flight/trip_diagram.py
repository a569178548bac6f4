"""A trip to the airport, and its influence diagram.

    conditions → drive → cutoff ↘
                   ↓              catch → missing, waiting
                 queue →  gate  ↗

The decision `leave` is a parent of the drive, the queue, both deadlines, `waiting` and `sleep`.
Every time is in minutes after midnight on the day of the flight; the evening before is negative.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from math import ceil, floor
from typing import NamedTuple

import numpy as np

from ...decision.diagram import Caption, Diagram
from ...decision.policy import solve
from ...inference.factor import Factor
from .durations import Duration, FloatArray, compute_quantile
from .times import DAY, HOUR, find_last_occurrence, format_time
lazy from .trip_logs import TripLog

type _Log = TripLog  # an alias is evaluated late, so `Leg` does not resolve the lazy import

MAX_LEAD_MINUTES = 20 * HOUR  # no departure is earlier than this before the flight
DEPARTURE_STEP = 5  # minutes between the departures that are compared
MIN_SWEEP_MINUTES = 6 * HOUR  # they span at least this long
CONDITION_WEIGHT = 0.9  # the probability that a duration is in its condition's quantile range
DRIVE_BIN_COUNT, QUEUE_BIN_COUNT = 20, 10  # at most, over the probable durations
BIN_WIDTHS = (1, 2, 5, 10, 15, 30)
TAIL_GROWTH = 2.5  # in the tail, a bin is about 1/2.5 as wide as its distance from the bulk
CAPTIONS = {
    "leave": Caption("Leave home", (400, 130)),
    "drive": Caption("Drive, minutes", (400, 300)),
    "queue": Caption("Security, minutes", (605, 0)),
    "cutoff": Caption("Bag drop", (605, 310)),
    "gate": Caption("Gate", (605, 190)),
    "catch": Caption("Catch the flight", (810, 190)),
    "missing": Caption("Missing it", (810, 310)),
    "waiting": Caption("Waiting", (810, 65)),
    "sleep": Caption("Lost sleep", (400, -10)),
}
RESERVED_NODE_NAMES = [*CAPTIONS, "early", "late"]


class Costs(NamedTuple):
    """The traveller's costs, in any one unit."""

    miss: float
    wait: float  # for each hour at the gate
    sleep: float  # for each hour lost


class Leg(NamedTuple):
    """The drive or the security queue."""

    duration: Duration
    follows: str | None = None  # a condition whose states are ordered from quickest to slowest
    log: _Log | None = None  # what `duration` was learned from
    prior: Duration | None = None  # the stated duration, which is the prior for `log`


@dataclass(frozen=True, repr=False)
class Trip:
    """Everything that the choice of a departure depends on.

    Attributes
    ----------
    flight
        The flight's time.
    cutoff, gate
        How many minutes before the flight bag drop and the gate close.
    park, walk
        Minutes from the end of the drive to bag drop, and from security to the gate.
    bedtime, wake
        Time awake between these is lost sleep.
    earliest, departures
        The first possible departure, and those to show beside the best.
    conditions
        Chance nodes only: the weather, its forecast, the traffic.
    news
        The conditions that can be looked up, each with the time from which it can, or None.
    confidence
        If set, the choice is the latest departure with this P(catch), whatever the costs.
    likelihoods
        Soft evidence on `conditions`.
    """

    title: str
    flight: int
    cutoff: float
    gate: float
    park: float
    walk: float
    drive: Leg
    queue: Leg
    costs: Costs
    risk_tolerance: float | None
    bedtime: float
    wake: float
    earliest: int
    departures: tuple[int, ...]
    conditions: Diagram
    news: Mapping[str, int | None]
    confidence: float | None = None
    likelihoods: Mapping[str, Sequence[float]] = field(default_factory=dict[str, Sequence[float]])

    @property
    def legs(self) -> dict[str, Leg]:
        return {"drive": self.drive, "queue": self.queue}

    def compute_drive_budget(self, leave: float) -> float:
        """Return the longest drive that still makes the bag drop."""
        return self.flight - self.cutoff - self.park - leave

    def compute_gate_budget(self, leave: float) -> float:
        """Return the longest drive and queue together that still make the gate."""
        return self.flight - self.gate - self.park - self.walk - leave

    def compute_lost_sleep(self, leave: float) -> float:
        """Return the minutes between `leave` and the flight that are otherwise spent asleep."""
        length = (self.wake - self.bedtime) % DAY
        bedtimes = (self.bedtime + day * DAY for day in (-2, -1, 0))
        return sum(max(min(bed + length, self.flight) - max(bed, leave), 0) for bed in bedtimes)

    def __repr__(self) -> str:
        return f"<Trip {self.title!r}: a flight at {format_time(self.flight)}>"


def resolve_time_before_flight(time_of_day: float, flight: int) -> int:
    """Return when `time_of_day` falls. Shortly after `flight` is too late, not a day early."""
    return find_last_occurrence(time_of_day, flight + DAY - MAX_LEAD_MINUTES - 1)


def list_departure_times(trip: Trip, min_span: float = MIN_SWEEP_MINUTES) -> list[int]:
    """Return the trip's own departures, and every fifth minute up to the last that can succeed.

    They start `min_span` minutes before that last one, or earlier if the drive may be longer.
    """
    budget = min(trip.compute_drive_budget(0), trip.compute_gate_budget(0))
    hours = np.arange(24) * HOUR
    quickest = compute_quantile(trip.drive.duration, 0.01, hours).min()
    slowest = compute_quantile(trip.drive.duration, 0.999, hours).max()
    step = DEPARTURE_STEP
    last = floor((budget - quickest) / step) * step
    first = max(floor(min(last - min_span, budget - slowest) / step) * step, trip.earliest)
    times = {first, *range(ceil(first / step) * step, last + 1, step), *trip.departures}
    return sorted(time for time in times if time >= trip.earliest)


def build_flight_diagram(trip: Trip, times: Sequence[int] | None = None) -> Diagram:
    """Return the diagram whose options are `times`, by default `list_departure_times(trip)`."""
    times = list_departure_times(trip) if times is None else times
    return apply_costs(build_count_diagram(trip, times), trip.costs)


def apply_costs(count_diagram: Diagram, costs: Costs) -> Diagram:
    """Return `count_diagram` with each count multiplied by minus its entry in `costs`."""
    pairs = zip(count_diagram.utilities.items(), costs, strict=True)
    utilities = {name: Factor(t.variables, 0 - cost * t.array) for (name, t), cost in pairs}
    return replace(count_diagram, utilities=utilities)


def build_count_diagram(trip: Trip, times: Sequence[int]) -> Diagram:
    """Return the diagram of `trip` with the options `times`, before its costs are applied.

    Its utilities count flights missed, hours waited and hours of sleep lost.
    """
    departures = np.array(times, dtype=float)
    drive_budgets = np.array([trip.compute_drive_budget(time) for time in departures])
    gate_budgets = np.array([trip.compute_gate_budget(time) for time in departures])
    longest = gate_budgets.max()
    drive_edges = _compute_bin_edges(trip.drive.duration, departures, longest, DRIVE_BIN_COUNT)
    queue_starts = departures[:, None] + _compute_midpoints(drive_edges) + trip.park
    queue_edges = _compute_bin_edges(trip.queue.duration, departures, longest, QUEUE_BIN_COUNT)

    diagram = trip.conditions.decision("leave", [format_time(time) for time in departures])
    diagram = _add_leg(diagram, "drive", trip.drive, drive_edges, departures, ["leave"])
    diagram = _add_leg(diagram, "queue", trip.queue, queue_edges, queue_starts, ["leave", "drive"])
    p_cutoff = np.clip((drive_budgets[:, None] - drive_edges[:-1]) / np.diff(drive_edges), 0, 1)
    p_gate = _compute_sum_cdf(gate_budgets, drive_edges, queue_edges)
    after_drive = gate_budgets[:, None, None] - _compute_midpoints(drive_edges)[:, None]
    slack = after_drive - _compute_midpoints(queue_edges)
    waits = np.stack([np.maximum(slack, 0), np.zeros_like(slack)], axis=-1)  # 0 if it is missed
    lost_sleep = np.array([trip.compute_lost_sleep(time) for time in departures])

    states, conjunction = ["made", "missed"], [[1, 0], [0, 1], [0, 1], [0, 1]]
    diagram = (
        diagram.chance("cutoff", states, _stack_complement(p_cutoff), ["leave", "drive"])
        .chance("gate", states, _stack_complement(p_gate), ["leave", "drive", "queue"])
        .chance("catch", ["yes", "no"], conjunction, ["cutoff", "gate"])
        .utility("missing", [0, 1], ["catch"])
        .utility("waiting", waits / HOUR, ["leave", "drive", "queue", "catch"])
        .utility("sleep", lost_sleep / HOUR, ["leave"])
        .add_likelihoods(trip.likelihoods)
    )
    return replace(diagram, name=trip.title or "flight", captions={**diagram.captions, **CAPTIONS})


def build_waiting_diagram(
    diagram: Diagram, source: str, before: list[str], after: list[str]
) -> Diagram:
    """Split `leave` in two: `early` leaves or waits for `source`, and `late` leaves after it.

    Parameters
    ----------
    diagram
        A result of `build_flight_diagram`.
    source
        The chance node that can be observed.
    before, after
        The departures before and after it becomes available.
    """
    leave = diagram.variables["leave"]
    choices = (
        Diagram({source: diagram.tables[source]})
        .decision("early", ["wait", *before])
        .decision("late", after, ["early", source])
    )
    departures = np.array([after, *([time] * len(after) for time in before)])
    is_taken = departures[..., None] == np.array(leave.states)
    table = Factor([choices.variables["early"], choices.variables["late"], leave], is_taken)
    return replace(diagram, tables={**diagram.tables, "leave": table}, decisions=choices.decisions)


def _compute_bin_edges(
    duration: Duration, starts: FloatArray, longest: float, bin_count: int
) -> FloatArray:
    """Return even bins over the probable durations, then growing ones, the last past `longest`."""
    low = compute_quantile(duration, 0.0005, starts).min()
    high = compute_quantile(duration, 0.98, starts).max()
    width = next((width for width in BIN_WIDTHS if (high - low) / width <= bin_count), HOUR)
    edges = [floor(low / width) * width]
    while len(edges) < 2 or edges[-2] < longest:
        edges.append(edges[-1] + width * max(1, ceil((edges[-1] - high) / (TAIL_GROWTH * width))))
    if len(edges) < 3:
        edges.append(edges[-1] + width)
    return np.array(edges, dtype=float)


def _compute_midpoints(edges: FloatArray) -> FloatArray:
    return (edges[:-1] + edges[1:]) / 2


def _add_leg(
    diagram: Diagram, name: str, leg: Leg, edges: FloatArray, starts: FloatArray, parents: list[str]
) -> Diagram:
    """Add the chance node `name`, whose states are the bins between `edges`."""
    cdf = leg.duration.compute_cdf(edges[1:-1], starts.ravel()).reshape(*starts.shape, -1)
    if leg.follows:
        cdf, parents = _condition_cdf(cdf, diagram, leg.follows), [*parents, leg.follows]
    probabilities = np.maximum(np.diff(cdf, prepend=0, append=1), 0)
    states = [f"{low:g}-{high:g}" for low, high in pairwise(edges[:-1])]
    return diagram.chance(name, [*states, f"over {edges[-2]:g}"], probabilities, parents)


def _condition_cdf(cdf: FloatArray, diagram: Diagram, condition: str) -> FloatArray:
    """Give each state of `condition` a quantile range of `cdf` as wide as its probability.

    If traffic is jammed one day in twenty, jammed days are mostly the slowest twentieth. The
    marginal distribution of the duration then stays exactly as stated or learned.
    """
    probabilities, _ = solve(diagram).evaluate_cases([condition])
    lower_quantiles, cdf = (probabilities.cumsum() - probabilities)[:, None], cdf[..., None, :]
    truncated = np.clip((cdf - lower_quantiles) / np.maximum(probabilities, 1e-12)[:, None], 0, 1)
    return CONDITION_WEIGHT * truncated + (1 - CONDITION_WEIGHT) * cdf


def _compute_sum_cdf(
    budgets: FloatArray, drive_edges: FloatArray, queue_edges: FloatArray
) -> FloatArray:
    """Return P(drive + queue ≤ budget) for each pair of bins, each duration uniform in its bin.

    The area of a rectangle below a diagonal is an inclusion-exclusion of four triangles.
    """
    triangles = np.maximum(budgets[:, None, None] - drive_edges[:, None] - queue_edges, 0) ** 2 / 2
    areas = np.diff(np.diff(triangles, axis=1), axis=2)
    return np.clip(areas / np.outer(np.diff(drive_edges), np.diff(queue_edges)), 0, 1)


def _stack_complement(probabilities: FloatArray) -> FloatArray:
    return np.stack([probabilities, 1 - probabilities], axis=-1)
