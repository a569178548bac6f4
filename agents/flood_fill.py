"""Approximate rollouts by flood fill: the value estimator for caves of more than 64 rooms.

A risk-free policy enters every room that it reaches without a warning, so in each sampled cave its
whole game is one flood fill. The number of rooms reached gives the probability of finding the gold
and the cost of the walk, by the formulas of `SearchPayoff`. A gamble is a step into a room that
is not safe. Only one is simulated, so where pits are rare the values are below the agent's scores.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..worlds.wumpus import Beliefs, Knowledge, RoomMask, Size, bit
from ..worlds.wumpus.environment import SHOOT
from ..worlds.wumpus.grid import get_arrow_path, get_neighbor_mask, rotate_heading, to_room_array
from ..worlds.wumpus.routes import ExitDistances
from .bitboard import is_worth_entering
from .estimator import OutcomeValues, ValueEstimator
from .planning import Goal, entering, get_safe_mask, start_walk
from .rollout_kernels import STEPS_PER_ROOM

type BatchMask = int  # a set of rooms in each sampled cave
type Floats = NDArray[np.float64]
type Counts = NDArray[np.int64]
type Booleans = NDArray[np.bool_]

MIN_CAVE_COUNT = 2
MIN_SIZE_FRACTION = 0.02  # of the likeliest size's probability, for a size to be sampled
# Budgets, in sampled rooms. The estimate matters most at the start, and when no room is safe.
SAFE_BUDGET, NO_SAFE_ROOM_BUDGET, FIRST_MOVE_BUDGET = 2**12, 2**15, 2**18
MAX_SIMULATED_GAMBLES = 4  # the others share the lowest of their values
SAFE_RISK_FACTOR = 2  # under noise, a safe room has at most this many times the least risk
DEAD_END_BONUS = 0.5  # steps saved for each exit that a room lacks: returning to it is expensive
MIN_EXISTENCE_PROBABILITY = 0.3  # for planning a later gamble on a room
EXIT_STEP_OVERHEAD = 3  # on average, the turns and the climb of a walk out


class FloodFillEstimator(ValueEstimator):
    """A `ValueEstimator` whose only base policy is to enter the nearest safe room."""

    def select_goal(self, knowledge: Knowledge) -> Goal | None:
        """Choose as `bitboard.find_nearest_entry` does, if that room surely beats leaving."""
        walk, unvisited = start_walk(knowledge), knowledge.cave_mask & ~knowledge.visited_mask
        safe = knowledge.frontier_mask & get_safe_mask(knowledge)
        entries = next(walk.group_entrances(safe), None)
        if not entries:
            return None
        room, heading = min(
            entries, key=lambda entry: (get_neighbor_mask(bit(entry[0])) & unvisited).bit_count()
        )
        goal = entering(knowledge, room, heading)
        step_count, reward = walk.count_steps(goal.room, heading), knowledge.rules.gold_reward
        return goal if is_worth_entering(reward, step_count, unvisited.bit_count()) else None

    def estimate_values(
        self, knowledge: Knowledge, beliefs: Beliefs, goals: list[Goal]
    ) -> list[OutcomeValues]:
        return list(map(_Exploration(knowledge, beliefs).evaluate_goal, goals))


class _Exploration:
    """The flood fills of one decision.

    Under noise, a room counts as safe if it is about as safe as one adjacent to a calm reading.
    """

    def __init__(self, knowledge: Knowledge, beliefs: Beliefs) -> None:
        self._knowledge, self._beliefs, self._rules = knowledge, beliefs, knowledge.rules
        self._exits = ExitDistances(knowledge.visited_mask)
        self._caves = caves = CaveSampleBatch(knowledge, beliefs, self._select_budget())
        self._payoff = SearchPayoff(knowledge, beliefs, caves.areas)
        self._wumpus = caves.wumpus if knowledge.wumpus_alive else None
        self._frontier = caves.to_array(knowledge.frontier_mask)
        self._pit_free = self._frontier & (caves.pit <= SAFE_RISK_FACTOR * self._payoff.pit_risk)
        self._safe = self._find_safe_rooms(self._wumpus)
        self._has_safe_room = bool(self._safe.any())
        self._gamble_values: list[float] = []
        self._safe_value: float | None = None

    def evaluate_goal(self, goal: Goal) -> OutcomeValues:
        if goal.action == SHOOT:
            return OutcomeValues(self._evaluate_shot(goal, True), self._evaluate_shot(goal, False))
        exit_steps = self._count_exit_steps(goal)
        bump = 3 - exit_steps  # a bump saves the two turns and the step back
        return OutcomeValues(
            self._rules.gold_reward - 1 - exit_steps,
            max(-exit_steps, self._evaluate_entry(goal, exit_steps)),
            max(bump, self._evaluate_safe_rooms(goal)) if self._has_safe_room else bump,
        )

    def _select_budget(self) -> int:
        knowledge = self._knowledge
        if knowledge.visited_mask.bit_count() == 1:
            return FIRST_MOVE_BUDGET
        has_safe_room = knowledge.frontier_mask & self._beliefs.safe_mask
        return SAFE_BUDGET if has_safe_room or self._rules.sensor_error else NO_SAFE_ROOM_BUDGET

    def _evaluate_entry(self, goal: Goal, exit_steps: int) -> float:
        """Return the value of surviving the room without finding the gold."""
        room, knowledge, beliefs = goal.target, self._knowledge, self._beliefs
        existence = beliefs.get_existence_probability(room) or 1
        gold, risk = beliefs.gold[room] / existence, beliefs.risk(room) / existence
        if gold >= 1 or not self._caves.box.contains_room(room):
            return -exit_steps
        if self._has_safe_room:
            exits = get_neighbor_mask(bit(room)) & knowledge.cave_mask & ~knowledge.visited_mask
            value = self._evaluate_safe_rooms(goal) + DEAD_END_BONUS * (2 - exits.bit_count())
        elif not self._gamble_values or (
            len(self._gamble_values) < MAX_SIMULATED_GAMBLES and self._can_pay(risk)
        ):
            target = self._caves.to_array(bit(room))
            wumpus = None if self._wumpus is None else self._wumpus * ~target
            value = self._simulate_search(target, wumpus, knowledge.has_arrow, exit_steps, True)
            self._gamble_values.append(value)
        else:
            return min(self._gamble_values)
        with_gold = self._rules.gold_reward - 1 - exit_steps
        return (self._payoff.condition_on_entry(value) - gold * with_gold) / (1 - gold)

    def _evaluate_shot(self, goal: Goal, is_hit: bool) -> float:
        assert goal.heading is not None and self._wumpus is not None
        exit_steps = 1 + self._exits.count_steps(goal.room, goal.heading)
        if self._has_safe_room:  # that search already allows for a later shot
            return max(-exit_steps, self._evaluate_safe_rooms(goal) - STEPS_PER_ROOM)
        line = self._caves.to_array(get_arrow_path(goal.room, goal.heading, self._caves.box))
        wumpus = None if is_hit else self._wumpus * ~line
        safe, value = self._find_safe_rooms(wumpus), -exit_steps
        if safe.any():
            value = max(value, self._simulate_search(safe, wumpus, False, exit_steps))
        return value + max(0, self._estimate_gamble_gain(safe, wumpus, exit_steps, value))

    def _estimate_gamble_gain(
        self, safe: Booleans, wumpus: Floats | None, exit_steps: int, safe_value: float
    ) -> float:
        """Return the gain from the least risky room, if the `safe` ones do not hold the gold."""
        caves, rules = self._caves, self._rules
        wumpus_risk = 0 if wumpus is None else wumpus / (wumpus.sum() or 1)
        risky = self._frontier & ~safe & (caves.existence > MIN_EXISTENCE_PROBABILITY)
        survivals = risky * (1 - caves.pit) * (1 - wumpus_risk)
        survival = float(survivals.max())
        if not self._can_pay(1 - survival):
            return 0.0
        entered = safe.copy()
        entered.flat[survivals.argmax()] = True
        wumpus = None if wumpus is None else wumpus * ~entered
        value = self._simulate_search(entered, wumpus, False, exit_steps, True)
        no_gold_yet = 1 - max(safe_value, 0) / (rules.gold_reward or 1)
        return survival * (value - safe_value) - (1 - survival) * no_gold_yet * rules.death_cost

    def _count_exit_steps(self, goal: Goal) -> int:
        """From the room entered: two turns, a step back, the walk to 1,1, and the climb."""
        assert goal.heading is not None
        return 4 + self._exits.count_steps(goal.room, rotate_heading(goal.heading, 2))

    def _can_pay(self, risk: float) -> bool:
        return (1 - risk) * self._rules.gold_reward > risk * self._rules.death_cost

    def _find_safe_rooms(self, wumpus: Floats | None) -> Booleans:
        if wumpus is None:
            return self._pit_free
        return self._pit_free & (
            wumpus <= SAFE_RISK_FACTOR * self._payoff.wumpus_risk * wumpus.sum()
        )

    def _evaluate_safe_rooms(self, goal: Goal) -> float:
        """Return the value that all safe rooms share, since each is visited sooner or later."""
        if self._safe_value is None:
            y, x = self._safe.nonzero()
            exit_steps = self._count_exit_steps(goal) if len(x) == 1 else float((x + y).mean()) + 4
            has_arrow = self._knowledge.has_arrow
            self._safe_value = self._simulate_search(
                self._safe, self._wumpus, has_arrow, exit_steps
            )
        return self._safe_value

    def _simulate_search(
        self,
        entered: Booleans,
        wumpus: Floats | None,
        has_arrow: bool,
        exit_steps: float,
        is_gamble: bool = False,
    ) -> float:
        """Return the value of the rooms `entered`, and of exploring from them while it is safe."""
        caves, payoff, start = self._caves, self._payoff, self._caves.repeat_rooms(entered)
        pits = caves.draw_pits(survived=start if is_gamble else 0)
        breezes = caves.sense_hazards(pits)
        wumpuses = 0 if wumpus is None or not wumpus.any() else caves.draw_wumpuses(wumpus)
        is_located = self._knowledge.stench_mask and not self._rules.sensor_error
        stenches = caves.sense_hazards(wumpuses, True) if wumpuses and not is_located else 0
        reached = caves.fill_regions(start, breezes | stenches, pits | wumpuses)
        counts = caves.count_rooms(reached)
        strategies = [payoff.compute_values(counts, exit_steps)]
        if has_arrow and wumpuses:
            warnings = breezes | caves.sense_hazards(0, True)  # false stenches outlive the wumpus
            reached = reached | caves.repeat_rooms(self._pit_free)
            armed_counts = caves.count_rooms(caves.fill_regions(reached, warnings, pits))
            shot_probability = (armed_counts > counts) * (1 - counts / payoff.unvisited_counts)
            shot_cost = shot_probability * (self._rules.arrow_cost + STEPS_PER_ROOM)
            strategies.append(payoff.compute_values(armed_counts, exit_steps) - shot_cost)
        if is_gamble:  # a sampled cave without the entered room says nothing of what lies beyond
            strategies = [values[counts > 0] for values in strategies]
        means = (float(values.mean()) for values in strategies if len(values))
        return max(means, default=-exit_steps)


class StratifiedSamples(NamedTuple):
    """Latin hypercube samples, the same at every decision, so that options compare fairly."""

    pits: NDArray[np.float32]  # [cave, y, x]
    readings: NDArray[np.float32]
    wumpus: Floats  # [cave]
    sizes: Floats


@lru_cache(maxsize=64)
def _draw_stratified_samples(cave_count: int, row_count: int, stride: int) -> StratifiedSamples:
    rng = np.random.RandomState(0)  # its stream is the same in every release of NumPy

    def draw_strata(*shape: int) -> Floats:
        ranks = rng.random_sample((cave_count, *shape)).argsort(0)
        return (ranks + rng.random_sample(ranks.shape)) / cave_count

    pits, readings = (draw_strata(row_count, stride).astype(np.float32) for _ in range(2))
    return StratifiedSamples(pits, readings, draw_strata(), draw_strata())


def _draw_indices(weights: Floats, quantiles: Floats) -> Counts:
    totals = weights.cumsum()
    return totals.searchsorted(quantiles * totals[-1], side="right").clip(max=len(totals) - 1)


class CaveSampleBatch:
    """As many caves as fit in `room_budget`. Each has a spare row and column, as its walls.

    The caves lie end to end in one long integer, a bit for each room, so a few shifts advance the
    policy by one room in every cave at once.
    """

    def __init__(self, knowledge: Knowledge, beliefs: Beliefs, room_budget: int) -> None:
        sizes = beliefs.sizes or {beliefs.pit.size: 1.0}
        min_probability = MIN_SIZE_FRACTION * max(sizes.values())
        sizes = {size: p for size, p in sizes.items() if p >= min_probability}
        self.box = Size(max(size.width for size in sizes), max(size.height for size in sizes))
        self._shape = row_count, self._stride = self.box.height + 1, self.box.width + 1
        self._cave_bytes = -(-row_count * self._stride // 8)
        self.count = max(MIN_CAVE_COUNT, room_budget // (8 * self._cave_bytes))
        self._samples = samples = _draw_stratified_samples(self.count, *self._shape)
        self._sensor_error = knowledge.rules.sensor_error

        self.pit = self._crop_array(beliefs.pit.to_array())
        self.wumpus = self._crop_array(beliefs.wumpus.to_array())
        self.areas = np.full(self.count, self.box.area)
        self.existence: Floats | float = 1.0
        rooms = self._repeat_mask(knowledge.cave_mask)
        if len(sizes) > 1:
            indices = _draw_indices(np.array(list(sizes.values())), samples.sizes)
            drawn, (y, x) = np.array(list(sizes))[indices], np.indices(self._shape)
            is_inside = (x < drawn[:, 0, None, None]) & (y < drawn[:, 1, None, None])
            rooms, self.areas = self._pack_rooms(is_inside), drawn.prod(1)
            self.existence = is_inside.mean(0)
            self.pit /= np.maximum(self.existence, self.pit + 1e-12)  # given that the room exists
        self._pits = self._pack_rooms(samples.pits < self.pit.astype(np.float32)) & rooms
        self._pit_candidates = self.repeat_rooms(self.pit > 0) & rooms
        self._breezes = 0 if self._sensor_error else self._repeat_mask(knowledge.breeze_mask)
        self._unvisited = rooms & ~self._repeat_mask(knowledge.visited_mask)

    def to_array(self, rooms: RoomMask) -> Booleans:
        """Return `rooms` as an array with the shape of one cave."""
        return self._crop_array(to_room_array(rooms, self.box)) > 0

    def repeat_rooms(self, rooms: Booleans) -> BatchMask:
        """Return the same `rooms` in every cave."""
        packed = np.packbits(rooms, bitorder="little").tobytes()
        return int.from_bytes(packed * self.count, "little")

    def draw_pits(self, survived: BatchMask) -> BatchMask:
        """Return independent pits outside `survived`, with more added to explain every breeze."""
        pits, candidates = self._pits & ~survived, self._pit_candidates & ~survived
        for shift in (1, self._stride):
            if unexplained := self._breezes and self._breezes & ~self._get_neighbors(pits):
                pits |= unexplained << shift & candidates
                pits |= (unexplained & ~self._get_neighbors(pits)) >> shift & candidates
        return pits

    def draw_wumpuses(self, weights: Floats) -> BatchMask:
        """Return one room in each cave, drawn by `weights`."""
        rooms = np.zeros((self.count, weights.size), np.bool_)
        rooms[np.arange(self.count), _draw_indices(weights.ravel(), self._samples.wumpus)] = True
        return self._pack_rooms(rooms)

    def sense_hazards(self, hazards: BatchMask, is_stench: bool = False) -> BatchMask:
        """Return the rooms whose reading, right or wrong, warns of `hazards`."""
        if not self._sensor_error:
            return self._get_neighbors(hazards)
        quantiles = 1 - self._samples.readings if is_stench else self._samples.readings
        return self._get_neighbors(hazards) ^ self._pack_rooms(quantiles < self._sensor_error)

    def fill_regions(self, start: BatchMask, warnings: BatchMask, hazards: BatchMask) -> BatchMask:
        """Return the rooms reached from `start`, continuing only from those without `warnings`."""
        passable, calm = self._unvisited & ~hazards, self._unvisited & ~warnings
        new_rooms = start & passable
        unreached = passable ^ new_rooms
        while new_rooms:
            new_rooms = self._get_neighbors(new_rooms & calm) & unreached
            unreached ^= new_rooms
        return passable ^ unreached

    def count_rooms(self, rooms: BatchMask) -> Counts:
        """Return the number of `rooms` in each cave."""
        data = np.frombuffer(rooms.to_bytes(self.count * self._cave_bytes, "little"), np.uint8)
        return np.bitwise_count(data).reshape(self.count, -1).sum(1, dtype=np.int64)

    def _crop_array(self, values: NDArray[np.generic]) -> Floats:
        padded = np.zeros(self._shape)
        padded[:-1, :-1] = values[: self.box.height, : self.box.width]
        return padded

    def _repeat_mask(self, rooms: RoomMask) -> BatchMask:
        return self.repeat_rooms(self.to_array(rooms))

    def _pack_rooms(self, rooms: Booleans) -> BatchMask:
        packed = np.packbits(rooms.reshape(self.count, -1), axis=1, bitorder="little")
        return int.from_bytes(packed.tobytes(), "little")

    def _get_neighbors(self, rooms: BatchMask) -> BatchMask:
        return get_neighbor_mask(rooms, self._stride)


class SearchPayoff:
    """The value of searching a number of rooms, stopping at the gold, in caves of these `areas`."""

    def __init__(self, knowledge: Knowledge, beliefs: Beliefs, areas: Counts) -> None:
        self._rules = rules = knowledge.rules
        self._visited_count = knowledge.visited_mask.bit_count()
        self.unvisited_counts = np.maximum(areas - self._visited_count, 1)
        pit, wumpus = beliefs.pit.background, min(beliefs.wumpus.background, 0.5)
        if beliefs.sizes:
            pit, wumpus = rules.pit_prior, 1 / float(self.unvisited_counts.mean() + 1)
        self._pit_prior, priors = pit, (pit, wumpus * beliefs.wumpus_alive)
        error = rules.sensor_error
        self.pit_risk, self.wumpus_risk = (_compute_calm_risk(p, error, 1) for p in priors)
        self._sums = _tabulate_search(
            self.pit_risk + self.wumpus_risk,
            sum(_compute_calm_risk(p, error, 2) for p in priors),
            self._visited_count if error else 1,
            int(areas.max()),
        )

    def compute_values(self, reached_counts: Counts, exit_steps: float) -> Floats:
        """Return the points to come in each cave, given how many rooms can be reached in it."""
        rules, sums = self._rules, self._sums[:, reached_counts]
        survival, searched, entries, weighted_entries, deaths, weighted_deaths = sums
        entries -= weighted_entries / self.unvisited_counts  # the gold may be found before then
        deaths -= weighted_deaths / self.unvisited_counts
        explored = self._visited_count + reached_counts
        new_fraction = np.maximum(reached_counts - 1, 0) / explored
        walk = exit_steps + (np.sqrt(explored) + EXIT_STEP_OVERHEAD - exit_steps) * new_fraction
        reward = searched / self.unvisited_counts * (rules.gold_reward - 1)
        costs = entries * STEPS_PER_ROOM + deaths * rules.death_cost + (1 - deaths) * walk
        return reward - costs + survival * self._estimate_final_gamble(reached_counts)

    def condition_on_entry(self, value: float) -> float:
        """Return the `value` of a search, given that its first room is reached and survived."""
        survival, *_ = self._sums
        risk = 1 - float(survival[1])
        return (value + STEPS_PER_ROOM + risk * self._rules.death_cost) / (1 - risk)

    def _estimate_final_gamble(self, reached_counts: Counts) -> Floats:
        """With few rooms left, a room that is no riskier than the prior can be worth entering.

        Surviving opens that room, and two more if it is calm. Half of all searches end at one.
        """
        rules, pit = self._rules, self._pit_prior
        remaining = np.maximum(self.unvisited_counts - reached_counts, 0)
        opened = np.minimum(remaining, 1 + 2 * (1 - pit) ** 2)
        cost = pit * rules.death_cost + STEPS_PER_ROOM * opened
        gain = (1 - pit) * rules.gold_reward * opened - cost * remaining
        return np.maximum(gain, 0) / self.unvisited_counts / 2


def _compute_calm_risk(prior: float, error: float, reading_count: int) -> float:
    """Return P(hazard | `reading_count` adjacent calm readings), each with two other causes."""
    error = min(error, 1 - error)
    no_other_cause = (1 - prior) ** 2
    calm_if_absent = no_other_cause * (1 - error) + (1 - no_other_cause) * error
    present, absent = prior * error**reading_count, (1 - prior) * calm_if_absent**reading_count
    return present / (present + absent) if present else 0.0


@lru_cache(maxsize=16)
def _tabulate_search(
    one_reading_risk: float, two_reading_risk: float, visited_count: int, max_count: int
) -> Floats:
    """Return, for each search length, P(survival) and five cumulative sums.

    The sums are of rooms survived, of rooms entered, and of deaths, the last two each followed by
    its sum weighted by the rooms searched earlier. As a square of n rooms grows, about one new room
    in √n has a single calm reading adjacent to it, and the rest have two.
    """
    earlier = np.arange(max_count + 1)
    excess_risk = (one_reading_risk - two_reading_risk) / np.sqrt(visited_count + earlier)
    risk = two_reading_risk + excess_risk
    survived = (1 - risk).cumprod()
    entered = survived / (1 - risk)
    deaths = entered * risk
    terms = np.array([survived, entered, entered * earlier, deaths, deaths * earlier])
    return np.vstack([entered, terms.cumsum(1) - terms])
