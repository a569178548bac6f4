"""Incremental exact inference in the network of `networks.py`.

The pits, the wumpus and the gold are independent given the size, so each has its own posterior.
A tracker's result depends only on the knowledge passed in. Its state saves absorbing old evidence
again, and it starts afresh when the knowledge does not extend what it has absorbed.

A hidden size is handled by cutset conditioning. Given the size and the pit region, the rectangle
in which pits can lie, P(x | e) = Σ P(x | size, e) P(size | e), where P(size | e) is proportional to
the prior times the three likelihoods.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from math import inf, log1p
from typing import NamedTuple

lazy import numpy as np
lazy from numpy.typing import NDArray

from ...errors import ImpossibleEvidence
from ...inference.noisy_or import NoisyOrPosterior, NoisyOrTracker
from ...inference.sparse_categorical import SparseCategorical
from .grid import (
    MAX_SIDE,
    MIN_SIDE,
    START,
    START_MASK,
    Room,
    RoomMask,
    Size,
    bit,
    compute_bounding_size,
    get_cave_mask,
    get_neighbor_mask,
    rooms_in,
    to_room_array,
)
from .knowledge import Knowledge, get_stench_sources
from .probability_grid import ProbabilityGrid
from .rules import DEFAULT_MAX_SIDE, Course, Rules, get_size_prior

type FloatArray = NDArray[np.float64]

ROUNDING_TOLERANCE = 1e-14  # a sum over sizes this close to 0 or 1 differs only by rounding


def get_likelihood(reading: bool, has_cause: bool, rules: Rules) -> float:
    """Return P(`reading` | `has_cause`) for a breeze or stench sensor under `rules`."""
    return 1 - rules.sensor_error if reading == has_cause else rules.sensor_error


def get_pit_free_mask(knowledge: Knowledge) -> RoomMask:
    """Return the rooms that certainly have no pit: under noise, only those visited."""
    is_noisy = knowledge.rules.sensor_error
    return START_MASK | (knowledge.visited_mask if is_noisy else knowledge.pit_free_mask)


def get_informative_mask(knowledge: Knowledge) -> RoomMask:
    """Return the rooms whose breeze reading says more than `get_pit_free_mask` does."""
    return knowledge.visited_mask if knowledge.rules.sensor_error else knowledge.breeze_mask


def get_count_limit(rules: Rules) -> int | None:
    """Return the limit of the cardinality constraint on the pits, if `rules` need one."""
    return rules.pit_limit if rules.pit_prior else None


def get_max_side(knowledge: Knowledge) -> int:
    """Return the longest side that the prior over a hidden size includes, given `knowledge`."""
    seen = compute_bounding_size(knowledge.visited_mask | START_MASK)
    return min(max(DEFAULT_MAX_SIDE, max(seen) + 1), MAX_SIDE)


def get_belief_box(knowledge: Knowledge) -> Size:
    """Return the size of the belief grids: the cave's, or the largest that it may have."""
    if knowledge.rules.size:
        return knowledge.rules.size
    max_side = get_max_side(knowledge)
    return Size(min(knowledge.bounds.width, max_side), min(knowledge.bounds.height, max_side))


class PitTracker:
    """The posterior over the pits, which lie in the rectangle `region`, under `rules`."""

    def __init__(self, rules: Rules, region: Size) -> None:
        self.rules, self.region = rules, region
        self._reset_evidence()

    def _reset_evidence(self) -> None:
        rules, is_exact_count = self.rules, self.rules.pit_count is not None
        self._tracker: NoisyOrTracker[Room] = NoisyOrTracker(
            rules.pit_prior, get_count_limit(rules), is_exact_count
        )
        self._visited_mask = self._breeze_mask = 0
        self._undecided_mask = 0  # rooms that `_tracker` has been told of, and not told are free
        self._posterior: NoisyOrPosterior[Room] | None = None

    def compute_posterior(self, knowledge: Knowledge) -> NoisyOrPosterior[Room]:
        """Return P(pit | `knowledge`) for the rooms of the region outside `get_pit_free_mask`."""
        old_rooms, visited = self._visited_mask, knowledge.visited_mask
        if old_rooms & ~visited or knowledge.breeze_mask & old_rooms != self._breeze_mask:
            self._reset_evidence()
        if self._posterior is None or visited != self._visited_mask:
            try:
                self._posterior = self._absorb_rooms(knowledge)
            except BaseException:
                self._reset_evidence()
                raise
        return self._posterior

    def _absorb_rooms(self, knowledge: Knowledge) -> NoisyOrPosterior[Room]:
        tracker, region_mask = self._tracker, get_cave_mask(self.region)
        pit_free = get_pit_free_mask(knowledge) & region_mask
        if cleared := self._undecided_mask & pit_free:
            self._undecided_mask ^= cleared
            for room in rooms_in(cleared):
                tracker.observe_cause(room, present=False)
        for room in rooms_in(get_informative_mask(knowledge) & ~self._visited_mask):
            room_mask = bit(room)
            causes = get_neighbor_mask(room_mask) & (region_mask ^ pit_free)
            breeze = bool(knowledge.breeze_mask & room_mask)
            self._undecided_mask |= causes
            tracker.observe_disjunction(
                rooms_in(causes),
                if_none=get_likelihood(breeze, False, self.rules),
                if_any=get_likelihood(breeze, True, self.rules),
            )
        self._visited_mask, self._breeze_mask = knowledge.visited_mask, knowledge.breeze_mask
        absent_count = pit_free.bit_count() - 1 - len(tracker.absent)  # 1,1 is not a variable
        return tracker.compute_posterior(self.region.area - 1, absent_count)


class WumpusTracker:
    """The posterior over the room of a wumpus that does not move, in a cave of `size`."""

    def __init__(self, size: Size) -> None:
        self.size = size
        self._absorbed: tuple[Knowledge, SparseCategorical[Room]] | None = None

    def compute_posterior(self, knowledge: Knowledge) -> tuple[ProbabilityGrid, float]:
        """Return P(wumpus | `knowledge`), and the probability of the evidence about it."""
        size, room_count = self.size, self.size.area - 1
        if not knowledge.rules.sensor_error:  # every consistent room is equally likely
            candidates = knowledge.wumpus_candidates & get_cave_mask(size)
            grid = make_uniform_grid(candidates, size, is_sparse=bool(knowledge.stench_mask))
            return grid, candidates.bit_count() / room_count
        variable = self._absorb_noisy_readings(knowledge)
        ruled_out = knowledge.survived_mask | START_MASK
        if knowledge.arrow_path and knowledge.wumpus_alive:
            ruled_out |= knowledge.arrow_path & get_cave_mask(size)
        grid = ProbabilityGrid(size, *variable.compute_posterior(room_count), ruled_out)
        return grid, variable.scale * variable.sum_weights(room_count) / room_count

    def _absorb_noisy_readings(self, knowledge: Knowledge) -> SparseCategorical[Room]:
        rules, allowed = knowledge.rules, get_cave_mask(self.size) ^ START_MASK
        if self._absorbed and knowledge.is_extension_of(self._absorbed[0]):
            old, variable = self._absorbed
        else:
            old, variable = Knowledge.at_start(rules), SparseCategorical[Room]()
        self._absorbed = None
        for room in rooms_in(knowledge.visited_mask ^ old.visited_mask):
            if room != START and knowledge.survived_mask & bit(room):
                variable.observe_subset([room], if_in=0, if_out=1)
            stench = bool(knowledge.stench_mask & bit(room))
            variable.observe_subset(
                list(rooms_in(get_stench_sources(room) & allowed)),
                if_in=get_likelihood(stench, True, rules),
                if_out=get_likelihood(stench, False, rules),
            )
        if old.has_arrow and knowledge.arrow_path is not None:
            path, is_miss = list(rooms_in(knowledge.arrow_path & allowed)), knowledge.wumpus_alive
            variable.observe_subset(path, if_in=not is_miss, if_out=is_miss)
        self._absorbed = knowledge, variable
        return variable


def compute_gold_posterior(knowledge: Knowledge, size: Size) -> ProbabilityGrid:
    """Return P(the gold started in each room | `knowledge`) in a cave of `size`."""
    if knowledge.gold:
        return make_uniform_grid(bit(knowledge.gold), size, is_sparse=True)
    unvisited = get_cave_mask(size) & ~(knowledge.visited_mask | START_MASK)
    return make_uniform_grid(unvisited, size, is_sparse=False)


def make_uniform_grid(rooms: RoomMask, size: Size, is_sparse: bool) -> ProbabilityGrid:
    """Return the uniform distribution over `rooms`, listed one by one if `is_sparse`."""
    if not rooms:
        raise ImpossibleEvidence("the evidence rules out every room")
    probability = 1 / rooms.bit_count()
    if is_sparse:
        return ProbabilityGrid(size, 0.0, dict.fromkeys(rooms_in(rooms), probability))
    return ProbabilityGrid(size, probability, {}, get_cave_mask(size) ^ rooms)


def find_pit_components(knowledge: Knowledge, region: Size) -> list[RoomMask]:
    """Return the rooms of `region` that may explain a breeze reading in `knowledge`, in groups.

    Two rooms are in one group if a chain of readings connects them.
    """
    readings = get_informative_mask(knowledge)
    remaining = get_neighbor_mask(readings) & get_cave_mask(region) & ~get_pit_free_mask(knowledge)
    components: list[RoomMask] = []
    while remaining:
        component, new_rooms = 0, remaining & -remaining
        while new_rooms:
            component |= new_rooms
            remaining ^= new_rooms
            new_rooms = get_neighbor_mask(get_neighbor_mask(new_rooms) & readings) & remaining
        components.append(component)
    return components


# A hidden size
#
# Every array below is indexed [y − 1, x − 1], by a room or by the rectangle whose far corner it is.
# A sum over the rooms in each rectangle is then a two-dimensional prefix sum.


class RegionGroup(NamedTuple):
    """Pit regions that contain the same frontier rooms, and so share one posterior."""

    cells: tuple[slice, slice]  # the regions, as an index into an array
    region: Size  # a region with that posterior
    posterior: NoisyOrPosterior[Room]


class SizePosterior(NamedTuple):
    """The joint posterior over the size and the pits."""

    sizes: FloatArray  # P(size | e)
    regions: FloatArray  # P(pit region | e)
    marginals: list[ProbabilityGrid]  # of the pits, and then of each other object
    groups: list[RegionGroup]


def compute_size_posterior(
    knowledge: Knowledge,
    locations: Sequence[ProbabilityGrid],
    likelihood: FloatArray | float,
    get_tracker: Callable[[Size], PitTracker],
) -> SizePosterior:
    """Return the posterior over the sizes, the pit regions, the pits and the other objects.

    Parameters
    ----------
    knowledge
        The evidence, under rules that hide the size.
    locations
        For each object with a uniform prior over the rooms, its posterior in the largest cave.
    likelihood
        For each size, the probability of any other evidence, such as on a moving wumpus.
    get_tracker
        Returns the pit tracker of a region.
    """
    rules, box = knowledge.rules, locations[0].size
    assert rules.course
    seen = compute_bounding_size(knowledge.visited_mask | START_MASK)
    is_pit_free = to_room_array(get_pit_free_mask(knowledge), box)
    # The arrays are stacked because NumPy's cost per call, not per entry, dominates here.
    room_weights = np.array([is_pit_free, *(grid.to_array() for grid in locations)], np.float64)
    sums = sum_within_sizes(room_weights)
    free_counts, totals = sums[0] - 1, sums[1:]  # 1,1 is not a variable
    size_weights = _get_size_prior_array(rules.course, box, len(locations)) * likelihood
    for total in totals:
        size_weights *= total
    size_weights[: seen.height - 1] = size_weights[:, : seen.width - 1] = 0

    # Each size passes its weight to two regions: itself, and the largest square in it.
    square_probability = rules.course_rules.square_region_probability
    squares = _get_square_indices(box)
    square_weights = np.bincount(squares.ravel(), size_weights.ravel(), box.area)
    region_weights = (1 - square_probability) * size_weights
    region_weights += square_probability * square_weights.reshape(squares.shape)

    # With no pit limit, the regions of a group differ by a factor 1 − p for each pit-free room.
    log_no_pit = log1p(-rules.pit_prior) if get_count_limit(rules) is None else 0.0
    log_likelihood, backgrounds = np.full(squares.shape, -inf), np.zeros(squares.shape)
    groups = list(_iter_region_groups(knowledge, seen, box, get_tracker))
    for cells, (width, height), posterior in groups:
        free_count = free_counts.item(height - 1, width - 1)
        log_likelihood[cells] = posterior.log_evidence - free_count * log_no_pit
        backgrounds[cells] = posterior.background
    log_likelihood += free_counts * log_no_pit
    log_likelihood[region_weights == 0] = -inf
    if (log_peak := log_likelihood.max()) == -inf:
        raise ImpossibleEvidence("no size of cave fits the percepts")
    region_likelihood = np.exp(log_likelihood - log_peak)
    sizes = size_weights * (
        (1 - square_probability) * region_likelihood
        + square_probability * region_likelihood.take(squares)
    )
    p_evidence = sizes.sum()
    sizes /= p_evidence
    regions = region_weights * region_likelihood / p_evidence

    sums[0] = regions * backgrounds
    # `totals` is a view of `sums[1:]`, so this sets the weights of the gold and the wumpus.
    np.divide(sizes, totals, out=totals, where=totals > 0)
    room_weights[0] = ~is_pit_free
    marginals = room_weights * sum_containing_sizes(sums)
    pit = marginals[0]
    for cells, _, (background, exceptions, _, _) in groups:
        if exceptions and (weight := float(regions[cells].sum())):
            for (x, y), probability in exceptions.items():
                pit[y - 1, x - 1] += weight * (probability - background)
    pit[pit < ROUNDING_TOLERANCE] = 0
    marginals[marginals > 1 - ROUNDING_TOLERANCE] = 1
    return SizePosterior(sizes, regions, list(map(ProbabilityGrid.from_array, marginals)), groups)


def _iter_region_groups(
    knowledge: Knowledge, seen: Size, box: Size, get_tracker: Callable[[Size], PitTracker]
) -> Iterator[RegionGroup]:
    """Yield each group of regions that can explain the breezes. `seen` bounds the visited rooms."""
    has_limit = get_count_limit(knowledge.rules) is not None
    candidates = get_neighbor_mask(get_informative_mask(knowledge)) & ~get_pit_free_mask(knowledge)

    def list_spans(seen_side: int, max_side: int) -> list[tuple[int, int]]:
        """With no limit, all that matters of a side is whether it exceeds the visited rooms."""
        if has_limit:
            return [(side, side) for side in range(seen_side, max_side + 1)]
        spans = [(seen_side + 1, max_side), (seen_side, seen_side)]
        return [(first, last) for first, last in spans if first <= last]

    span_pairs = [
        (widths, heights)
        for widths in list_spans(seen.width, box.width)
        for heights in list_spans(seen.height, box.height)
    ]
    if knowledge.rules.course_rules.square_region_probability:
        sides = range(min(seen), min(max(seen), min(box) + 1))  # squares that omit a visited room
        span_pairs += [((side, side), (side, side)) for side in sides]
    solutions: dict[RoomMask, tuple[Size, NoisyOrPosterior[Room]] | None] = {}
    for (min_width, max_width), (min_height, max_height) in span_pairs:
        region = Size(max_width, max_height)
        if min(region) < MIN_SIDE:
            continue
        key = get_cave_mask(region) & (-1 if has_limit else candidates)
        if key not in solutions:
            try:
                solutions[key] = region, get_tracker(region).compute_posterior(knowledge)
            except ImpossibleEvidence:
                solutions[key] = None
        if solution := solutions[key]:
            cells = slice(min_height - 1, max_height), slice(min_width - 1, max_width)
            yield RegionGroup(cells, *solution)


def sum_within_sizes(room_values: FloatArray) -> FloatArray:
    """Return, for each size, the sum of `room_values` over its rooms, in the last two axes."""
    return np.add.accumulate(np.add.accumulate(room_values, -1), -2)


def sum_containing_sizes(size_values: FloatArray) -> FloatArray:
    """Return, for each room, the sum of `size_values` over the sizes that contain it."""
    return sum_within_sizes(size_values[..., ::-1, ::-1])[..., ::-1, ::-1]


def list_size_probabilities(sizes: FloatArray) -> dict[Size, float]:
    """Return the nonzero entries of the array `sizes`, by size."""
    keys = _list_sizes(Size(sizes.shape[1], sizes.shape[0]))
    return {size: value for size, value in zip(keys, sizes.ravel().tolist(), strict=True) if value}


@lru_cache(maxsize=256)
def _list_sizes(box: Size) -> list[Size]:
    return [Size(*room) for room in box.list_rooms()]


@lru_cache(maxsize=256)
def _get_size_prior_array(course: Course, box: Size, object_count: int) -> FloatArray:
    """Return the prior of each size, times that of any one room for each of the objects."""
    prior = get_size_prior(course, max(box))
    weights = {size: weight / (size.area - 1) ** object_count for size, weight in prior.items()}
    return np.reshape([weights.get(size, 0.0) for size in _list_sizes(box)], box[::-1])


@lru_cache(maxsize=256)
def _get_square_indices(box: Size) -> NDArray[np.int64]:
    """Return, for each size, the flat index of the largest square in it."""
    return np.minimum(*np.indices(box[::-1])) * (box.width + 1)
