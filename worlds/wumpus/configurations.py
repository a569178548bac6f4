"""Inference by enumeration over the frontier, and the most probable explanation of the percepts.

A configuration says which frontier rooms have a pit. Given one, the breezes are independent of
the rest of the cave, so P(pit | e) is the weight of the configurations with that pit over the
weight of all (Russell and Norvig's "The Wumpus World Revisited"). The sums and the heaviest terms
come from the forward pass that the belief tracker uses, so a long frontier needs no exponential
list.
"""

from collections import defaultdict
from dataclasses import replace
from heapq import nlargest
from math import comb, exp, fsum, inf, log, log1p
from typing import Literal, NamedTuple

from ...errors import ImpossibleEvidence
from ...inference.noisy_or import (
    Component,
    OrFactor,
    compute_cardinality_messages,
    compute_log_free_weights,
    solve_component,
)
from .beliefs import BeliefTracker
from .grid import (
    Room,
    RoomMask,
    Size,
    bit,
    get_cave_mask,
    get_neighbor_mask,
    make_room_mask,
    rooms_in,
)
from .knowledge import Knowledge
from .rules import CaveShape, list_cave_shapes
from .trackers import (
    PitTracker,
    compute_gold_posterior,
    find_pit_components,
    get_belief_box,
    get_count_limit,
    get_informative_mask,
    get_likelihood,
    get_max_side,
    get_pit_free_mask,
)

DEFAULT_CONFIGURATION_COUNT = 12
MAX_SHORT_FRONTIER = 6  # with more undecided rooms, a table covers only one component
MAX_LAYOUT_COUNT = 10**6  # a larger number of layouts is shown as a relative weight
MIN_COUNT_PROBABILITY = 1e-6  # a smaller probability is shown as a relative weight
MIN_LOG_WEIGHT = -600.0  # a smaller total weight is rescaled, since exp(-745) underflows

# What a `count_weight` is: 1, since there is no limit; the probability that the other rooms keep
# within the limit; the number of ways to put the remaining pits in them; or a multiple of either.
type CountWeightKind = Literal["none", "probability", "layouts", "relative"]


class PitConfiguration(NamedTuple):
    """One term of the enumeration: `weight` = `prior` × `likelihood` × `count_weight`."""

    pits: frozenset[Room]
    prior: float  # 1 under an exact pit count, where all layouts are equally likely
    likelihood: float  # of the breeze readings adjacent to the table's rooms
    count_weight: float
    weight: float
    probability: float


class ConfigurationTable(NamedTuple):
    """The configurations of `rooms` that have nonzero weight, heaviest first.

    Attributes
    ----------
    total_weight, omitted_weight, room_weight
        The weight of all configurations, of those not listed, and of those with a pit in the
        room that was asked about.
    probability
        P(pit) in that room: `room_weight` / `total_weight`.
    is_whole_frontier
        False if `rooms` is only that room's component.
    readings
        The visited rooms whose breeze readings constrain `rooms`.
    region
        The rectangle in which pits can lie. Under a hidden size the table is conditional on it.
    other_room_count
        Number of rooms outside `rooms` that may have a pit.
    is_complete
        Whether every configuration is listed.
    is_rescaled
        Whether the weights are normalized already, because they would underflow.
    """

    rooms: tuple[Room, ...]
    configurations: list[PitConfiguration]
    total_weight: float
    omitted_weight: float
    room_weight: float
    probability: float
    is_whole_frontier: bool
    readings: tuple[Room, ...]
    region: Size
    other_room_count: int
    count_weight_kind: CountWeightKind
    is_complete: bool
    is_rescaled: bool


def enumerate_configurations(
    knowledge: Knowledge,
    room: Room | None = None,
    max_count: int = DEFAULT_CONFIGURATION_COUNT,
    region: Size | None = None,
) -> ConfigurationTable:
    """Return the terms of the sum that gives P(pit in `room` | `knowledge`).

    Parameters
    ----------
    knowledge
        The evidence.
    room
        The room in question, or None for the whole frontier.
    max_count
        List at most this many configurations.
    region
        Where the size is hidden, the pit region to condition on; by default the most probable.
    """
    rules, region = knowledge.rules, region or list_pit_regions(knowledge, room)[0][0]
    limit, is_exact_count = get_count_limit(rules), rules.pit_count is not None
    undecided = get_cave_mask(region) & ~get_pit_free_mask(knowledge)
    components = find_pit_components(knowledge, region)
    frontier, room_mask = sum(components), bit(room) & undecided if room else 0
    is_independent = limit is None and room_mask & ~frontier
    if is_independent or (room_mask and frontier.bit_count() > MAX_SHORT_FRONTIER):
        selected = room_mask | sum(mask for mask in components if mask & room_mask)
    else:
        selected = room_mask | frontier
    rooms, component = _solve_rooms(knowledge, selected)

    kind, count_weights = "none", [1.0]
    if limit is not None:
        others = [_solve_rooms(knowledge, mask)[1] for mask in components if not mask & selected]
        free_count = (undecided & ~selected & ~frontier).bit_count()
        kind, count_weights = _compute_count_weights(knowledge, component, others, free_count)

    # `component` weighs a configuration as odds ** count × likelihood.
    log_odds, log_no_pit = log(knowledge.rules.pit_odds or 1), log1p(-rules.pit_prior)

    def compute_log_prior(count: int) -> float:
        return 0.0 if is_exact_count else count * log_odds + len(rooms) * log_no_pit

    log_factors = {
        count: compute_log_prior(count) - count * log_odds + log(weight) if weight else -inf
        for count, weight in enumerate(count_weights, component.min_count)
    }
    log_peak = max(log_factors.values())
    message = [exp(log_factor - log_peak) for log_factor in log_factors.values()]
    scaled_total = fsum(a * b for a, b in zip(component.count_weights, message, strict=True))
    log_total = component.log_scale + log_peak + log(scaled_total)
    is_rescaled = log_total < MIN_LOG_WEIGHT
    total_weight = 1.0 if is_rescaled else exp(log_total)

    terms = [
        (log_weight + log_factors[count], log_weight, count, mask)
        for count, paths in component.find_heaviest(max_count + 1).items()
        for log_weight, mask in paths
        if log_factors[count] > -inf
    ]
    # Rounding makes the order of equal weights depend only on the rooms.
    terms.sort(key=lambda term: (-round(term[0], 9), term[3]))
    configurations: list[PitConfiguration] = []
    for log_term, log_weight, count, mask in terms[:max_count]:
        pits = frozenset(pit for index, pit in enumerate(rooms) if mask >> index & 1)
        likelihood = exp(log_weight - len(pits) * log_odds) if rules.sensor_error else 1.0
        prior, probability = exp(compute_log_prior(len(pits))), exp(log_term - log_total)
        count_weight = count_weights[count - component.min_count]
        configurations.append(
            PitConfiguration(
                pits, prior, likelihood, count_weight, probability * total_weight, probability
            )
        )
    is_complete = len(terms) <= max_count
    listed_weight = fsum(configuration.weight for configuration in configurations)
    p_pit = component.compute_marginals(message)[rooms.index(room)] if room and room_mask else 0.0
    return ConfigurationTable(
        rooms=rooms,
        configurations=configurations,
        total_weight=total_weight,
        omitted_weight=0.0 if is_complete else max(total_weight - listed_weight, 0.0),
        room_weight=p_pit * total_weight,
        probability=p_pit,
        is_whole_frontier=not frontier & ~selected,
        readings=tuple(rooms_in(get_neighbor_mask(selected) & get_informative_mask(knowledge))),
        region=region,
        other_room_count=(undecided & ~selected).bit_count(),
        count_weight_kind=kind,
        is_complete=is_complete,
        is_rescaled=is_rescaled,
    )


def _solve_rooms(knowledge: Knowledge, mask: RoomMask) -> tuple[tuple[Room, ...], Component]:
    """Return the rooms of `mask`, and the forward pass over their pits and adjacent readings."""
    rules, rooms = knowledge.rules, tuple(sorted(rooms_in(mask)))
    indices = {room: index for index, room in enumerate(rooms)}
    readings = get_neighbor_mask(mask) & get_informative_mask(knowledge)
    # A constant factor introduces each room that no reading mentions.
    unmentioned = rooms_in(mask & ~get_neighbor_mask(readings))
    factors: list[OrFactor] = [((indices[room],), 1.0, 1.0) for room in unmentioned]
    for reading in rooms_in(readings):
        causes = sorted(indices[room] for room in rooms_in(get_neighbor_mask(bit(reading)) & mask))
        has_breeze = reading in knowledge.breeze_rooms
        if_none, if_any = (get_likelihood(has_breeze, caused, rules) for caused in (False, True))
        factors.append((tuple(causes), if_none, if_any))
    return rooms, solve_component(tuple(factors), knowledge.rules.pit_odds, get_count_limit(rules))


def _compute_count_weights(
    knowledge: Knowledge, component: Component, others: list[Component], free_count: int
) -> tuple[CountWeightKind, list[float]]:
    """Return the weight that the rest of the cave gives each count of pits in `component`."""
    rules, odds = knowledge.rules, knowledge.rules.pit_odds
    parts = [component, *others]
    max_count = free_count + sum(part.min_count + len(part.count_weights) for part in parts)
    limit = min(get_count_limit(rules) or 0, max_count)
    messages, _, log_weight = compute_cardinality_messages(
        parts, free_count, odds, limit, rules.pit_count is not None
    )
    weights = messages[0]
    counts = range(component.min_count, component.min_count + len(weights))
    if rules.pit_count is not None:
        layout_counts = [comb(free_count, limit - count) for count in counts]
        if not others and max(layout_counts) <= MAX_LAYOUT_COUNT:
            return "layouts", [float(layout_count) for layout_count in layout_counts]
        # The table gives every configuration the prior 1, so its odds move into this weight.
        log_weights = [
            log(weight) + count * log(odds) if weight else -inf
            for count, weight in zip(counts, weights, strict=True)
        ]
        weights = [exp(value - max(log_weights)) for value in log_weights]
    else:
        scaled_total = fsum(a * b for a, b in zip(component.count_weights, weights, strict=True))
        scale = exp(log_weight - free_count * log1p(odds)) / scaled_total
        if not others and scale * max(weights) >= MIN_COUNT_PROBABILITY:
            return "probability", [weight * scale for weight in weights]
    return "relative", [weight / max(weights) for weight in weights]


def list_pit_regions(knowledge: Knowledge, room: Room | None = None) -> list[tuple[Size, float]]:
    """Return the pit regions with their posterior probabilities, most probable first.

    With no pit limit, regions that contain the same frontier rooms, and agree on `room`, have the
    same table. The most probable such region then stands for them all.
    """
    if knowledge.rules.size:
        return [(knowledge.rules.size, 1.0)]
    box = get_belief_box(knowledge)
    relevant = sum(find_pit_components(knowledge, box)) | (bit(room) if room else 0)
    if get_count_limit(knowledge.rules) is not None:
        relevant = -1
    regions = BeliefTracker().compute_size_posterior(knowledge).regions.ravel().tolist()
    groups: dict[RoomMask, tuple[Size, float]] = {}
    pairs = zip(box.list_rooms(), regions, strict=True)
    for corner, probability in sorted(pairs, key=lambda pair: -pair[1]):
        if probability:
            key = get_cave_mask(Size(*corner)) & relevant
            region, total = groups.get(key, (Size(*corner), 0.0))
            groups[key] = region, total + probability
    return sorted(groups.values(), key=lambda group: -group[1])


def compute_frontier_distribution(
    knowledge: Knowledge, max_count: int
) -> list[tuple[frozenset[Room], float]]:
    """Return the frontier's `max_count` most probable configurations given `knowledge`.

    A hidden size is summed out.
    """
    probabilities = defaultdict[frozenset[Room], float](float)
    for region, p_region in list_pit_regions(knowledge):
        table = enumerate_configurations(knowledge, None, max_count, region)
        for configuration in table.configurations:
            probabilities[configuration.pits] += p_region * configuration.probability
    return nlargest(max_count, probabilities.items(), key=lambda item: round(item[1], 12))


def assume_true_percepts(knowledge: Knowledge, room: Room | None = None) -> Knowledge:
    """Return `knowledge` as logic takes it: no sensor errs, and every possible room exists.

    A hidden size is taken to be large enough to contain `room`, if the walls found allow that.
    """
    box = get_belief_box(knowledge)
    if room and knowledge.bounds.contains_room(room):
        box = Size(max(box.width, room.x), max(box.height, room.y))
    rules = replace(knowledge.rules, size=box, course=None, sensor_error=0.0)
    return knowledge._replace(rules=rules, bounds=box)


def list_models(
    knowledge: Knowledge, room: Room | None = None, max_count: int = DEFAULT_CONFIGURATION_COUNT
) -> ConfigurationTable:
    """Return the configurations that satisfy the logic agent's knowledge base.

    The parameters are those of `enumerate_configurations`. It raises `ImpossibleEvidence` if noisy
    percepts contradict each other.
    """
    knowledge = assume_true_percepts(knowledge, room)
    PitTracker(knowledge.rules, knowledge.bounds).compute_posterior(knowledge)
    return enumerate_configurations(knowledge, room, max_count)


class MostProbableCave(NamedTuple):
    """The most probable explanation (MPE) of the percepts. Other caves may tie with it."""

    size: Size
    pits: frozenset[Room]
    wumpus: Room  # its present room
    gold: Room  # the room that it started in
    probability: float


def find_most_probable_cave(knowledge: Knowledge) -> MostProbableCave:
    """Return the whole cave that has the highest posterior probability given `knowledge`."""
    tracker = BeliefTracker()
    sizes = tracker.beliefs(knowledge).sizes or {get_belief_box(knowledge): 1.0}
    shapes = list_cave_shapes(knowledge.rules, get_max_side(knowledge))
    best, best_log_probability = None, -inf
    for size in sorted(sizes, key=lambda size: -sizes[size]):
        if log(sizes[size]) <= best_log_probability:
            break
        pits, log_probability = _find_best_pits(knowledge, [s for s in shapes if s.size == size])
        wumpus_grid = tracker.compute_wumpus_given_size(knowledge, size)
        (wumpus, p_wumpus), (gold, p_gold) = (
            max(grid.items(), key=lambda item: item[1])
            for grid in (wumpus_grid, compute_gold_posterior(knowledge, size))
        )
        log_probability += log(sizes[size] * p_wumpus * p_gold)
        if log_probability > best_log_probability:
            best = MostProbableCave(size, pits, wumpus, gold, exp(log_probability))
            best_log_probability = log_probability
    assert best
    return best


def _find_best_pits(knowledge: Knowledge, shapes: list[CaveShape]) -> tuple[frozenset[Room], float]:
    """Return the most probable pits given one size's `shapes`, and their log probability."""
    log_evidence: dict[CaveShape, float] = {}
    for shape in shapes:
        try:
            posterior = PitTracker(knowledge.rules, shape.pit_region).compute_posterior(knowledge)
        except ImpossibleEvidence:
            continue
        log_evidence[shape] = posterior.log_evidence

    def sum_over_shapes(log_values: dict[CaveShape, float]) -> float:
        peak = max(log_values.values())
        return peak + log(sum(s.weight * exp(value - peak) for s, value in log_values.items()))

    def compute_log_posterior(pits: frozenset[Room]) -> float:
        joints = {s: _compute_log_joint(knowledge, s.pit_region, pits) for s in log_evidence}
        return sum_over_shapes(joints) - sum_over_shapes(log_evidence)

    layouts = [_find_heaviest_layout(knowledge, shape.pit_region) for shape in log_evidence]
    return max(((pits, compute_log_posterior(pits)) for pits in layouts), key=lambda item: item[1])


def _find_heaviest_layout(knowledge: Knowledge, region: Size) -> frozenset[Room]:
    """Maximize over the frontier for each count of pits, and then over the other rooms."""
    frontier = sum(find_pit_components(knowledge, region))
    free_rooms = list(rooms_in(get_cave_mask(region) & ~get_pit_free_mask(knowledge) & ~frontier))
    rooms, component = _solve_rooms(knowledge, frontier)
    limit, log_odds = get_count_limit(knowledge.rules), log(knowledge.rules.pit_odds or 1)
    candidates: list[tuple[float, int, int]] = []
    for count, ((log_weight, mask),) in component.find_heaviest(1).items():
        max_extra = len(free_rooms) if limit is None else min(len(free_rooms), limit - count)
        min_extra = max(knowledge.rules.min_pits - count, 0)
        extra_count = max_extra if log_odds > 0 else min_extra
        if min_extra <= max_extra:
            candidates.append((log_weight + extra_count * log_odds, mask, extra_count))
    _, mask, extra_count = max(candidates)
    frontier_pits = [room for index, room in enumerate(rooms) if mask >> index & 1]
    return frozenset(frontier_pits + free_rooms[len(free_rooms) - extra_count :])


def _compute_log_joint(knowledge: Knowledge, region: Size, pits: frozenset[Room]) -> float:
    """Return log P(`pits`, the breeze readings | `region`)."""
    rules, odds, room_count = knowledge.rules, knowledge.rules.pit_odds, region.area - 1
    if not all(map(region.contains_room, pits)):
        return -inf
    log_joint = len(pits) * log(odds or 1)
    if (limit := get_count_limit(rules)) is None:
        log_joint -= room_count * log1p(odds)
    else:
        is_exact_count, limit = rules.pit_count is not None, min(limit, room_count)
        log_joint -= compute_log_free_weights(room_count, odds, limit, is_exact_count)[-1]
    true_breezes = get_neighbor_mask(make_room_mask(pits)) & knowledge.visited_mask
    error_count = (true_breezes ^ knowledge.breeze_mask).bit_count()
    correct_count = knowledge.visited_mask.bit_count() - error_count
    error = rules.sensor_error
    return log_joint + error_count * log(error or 1) + correct_count * log1p(-error)
