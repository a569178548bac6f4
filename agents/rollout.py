"""Monte Carlo rollout: the value estimator for caves too large to search, up to 64 rooms.

The value of a move is the mean score of a base policy that plays on from it, in caves drawn from
the posterior. Every option is played in the same caves (common random numbers). The agent follows
that same policy, which is why its forecasts are calibrated. It departs from it only in a close
call, where the rollouts decide. The policy and the simulation are in `rollout_kernels.py`.
"""

import sys
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from threading import RLock
from typing import Any, cast, get_args, get_type_hints

import numpy as np

from ..utils.jit import compile_kernels, compute_source_digest, memoize_on_disk
from ..worlds.wumpus import Action, Beliefs, Knowledge, Rules, Size
from ..worlds.wumpus.environment import FORWARD
from ..worlds.wumpus.grid import START_MASK, get_cave_mask, to_room_array
from ..worlds.wumpus.routes import ExitDistances
from ..worlds.wumpus.rules import list_cave_shapes
from . import rollout_kernels
from .estimator import BoardCodec, OutcomeValues, ValueEstimator
from .planning import Goal
from .rollout_beliefs import (
    MAX_READING_COUNT,
    MAX_ROOM_COUNT,
    EncodedKnowledge,
    Floats,
    Integers,
    Position,
    RolloutModel,
)
from .rollout_kernels import (
    BUMP,
    FAILURE,
    NO_ACTION,
    SUCCESS,
    EncodedPolicy,
    PolicyParameters,
    SampledCave,
)

COMPILE_NOTICE = "Compiling the rollout kernels, once…"
HIDDEN_SIZE_BOARD = Size(8, 8)
COMMON_SHAPE_FRACTION = 0.01  # of the likeliest shape's prior
MAX_PIT_ODDS = 1e4  # whose 63rd power is still a finite number
ACTION_CODES = {action: code for code, action in enumerate(Action)}

# A move is a close call if the base policy changes it when its horizon changes by this factor.
CLOSE_CALL_MARGIN = 3.0
# The values that tuning tries for each parameter. The first is the default.
HORIZONS = (9.0, 1.0, 2.0, 5.0, 40.0, 1000.0)
NOISY_SHOT_VALUES = {"arrow_value": (0.04, 0.015, 0.1), "kill_value": (0.04, 0.015, 0.1)}
NOISE_FREE_SHOT_VALUES = {"arrow_value": (0.01,)}

# Budgets count simulated moves, never time, so that results are reproducible.
PILOT_SAMPLE_COUNT = 64
UNVIABLE_SAMPLE_FRACTION, ALTERNATIVE_SAMPLE_FRACTION = 1 / 16, 1 / 4
DECISION_BUDGET, MAX_DECISION_SAMPLES = 24_000, 2_048
FIRST_MOVE_BUDGET, MAX_FIRST_MOVE_SAMPLES = 1_500_000, 32_768  # a standard error of about 3 points
TUNING_BUDGET, MAX_TUNING_SAMPLES = 600_000, 65_536
TUNING_STAGE_FRACTION = 8  # the first stage of tuning uses one sample in this many


class RolloutEstimator(ValueEstimator):
    """The base policy and its rollouts, for `rules` that have at most 64 rooms or hide the size."""

    decision_budget = DECISION_BUDGET
    source_modules = (sys.modules[__name__], rollout_kernels)  # which cached results depend on

    def __init__(self, rules: Rules) -> None:
        self.rules, self.codec = rules, BoardCodec(rules.size or HIDDEN_SIZE_BOARD)
        self.model = build_rollout_model(rules, self.codec)
        self._model_array = cast(Any, self.model).base
        self._kernels = compile_kernels(rollout_kernels, COMPILE_NOTICE)
        self._lock = RLock()  # the model is also the workspace, and agents may be on two threads
        # Elsewhere too many decisions are close calls for their rollouts to be worth the time.
        self._compares_close_calls = bool(rules.size) and not (
            rules.sensor_error or rules.wumpus_move_probability
        )

    def select_goal(self, knowledge: Knowledge) -> Goal | None:
        """Return the base policy's goal, or None in a close call that rollouts should decide."""
        is_compared = self._compares_close_calls or knowledge.visited_mask == START_MASK
        encoded = self._encode_position(knowledge)
        with self._lock:
            pose, is_shot, is_robust = self._kernels.select_real_move(
                self._model_array, encoded, self.policy, CLOSE_CALL_MARGIN if is_compared else 1.0
            )
        return self.codec.decode_goal(knowledge, pose, is_shot) if is_robust else None

    def estimate_values(
        self, knowledge: Knowledge, beliefs: Beliefs, goals: list[Goal]
    ) -> list[OutcomeValues]:
        """Return the mean rollout return after each outcome of each of `goals`."""
        is_first_move = knowledge.visited_mask == START_MASK and len(knowledge.history) <= 1
        run_goals = partial(self._run_goals, knowledge, beliefs, goals, is_first_move)
        if not is_first_move or beliefs.particle_count:
            return run_goals()
        # Every game starts with one of a few first moves, whose estimates take the longest.
        key = self._encode_position(knowledge), knowledge.stench_mask, goals
        values = self._memoize_on_disk(repr(key), run_goals)
        return [OutcomeValues(*triple) for triple in values]

    def _run_goals(
        self, knowledge: Knowledge, beliefs: Beliefs, goals: list[Goal], is_first_move: bool
    ) -> list[OutcomeValues]:
        is_viable = [goal.action != FORWARD or self._can_pay(goal, beliefs) for goal in goals]
        budget, max_count = self.decision_budget, MAX_DECISION_SAMPLES
        if is_first_move:
            budget, max_count = FIRST_MOVE_BUDGET, MAX_FIRST_MOVE_SAMPLES
        with self._lock:
            policy, encoded = self.policy, self._encode_position(knowledge)
            caves = self._sample_caves(encoded, PILOT_SAMPLE_COUNT)
            self.model.move_count = 0
            self._run_goal(knowledge, goals[0], policy, caves)
            weights = [1.0 if viable else UNVIABLE_SAMPLE_FRACTION for viable in is_viable]
            if is_first_move and (
                knowledge.history or self.select_goal(knowledge)
            ):  # the rest are only displayed
                weights[1:] = [weight * ALTERNATIVE_SAMPLE_FRACTION for weight in weights[1:]]
            count = self._count_samples(budget / max(sum(weights), 1), max_count)
            counts = [max(int(weight * count), PILOT_SAMPLE_COUNT) for weight in weights]
            caves = self._sample_caves(encoded, max(counts))
            results = [
                self._run_goal(knowledge, goal, policy, caves[:count])
                for goal, count in zip(goals, counts, strict=True)
            ]
        exits = ExitDistances(knowledge.visited_mask)
        return [
            self._average_returns(goal, exits, *result)
            for goal, result in zip(goals, results, strict=True)
        ]

    def _encode_position(self, knowledge: Knowledge) -> EncodedKnowledge:
        dead_wumpus_rooms = 0
        if not (knowledge.wumpus_alive or self.rules.size or knowledge.history):
            rooms = knowledge.arrow_path if self.rules.sensor_error else knowledge.wumpus_candidates
            dead_wumpus_rooms = self.codec.encode_rooms(rooms)
        return (*self.codec.encode_knowledge(knowledge), dead_wumpus_rooms)

    def _can_pay(self, goal: Goal, beliefs: Beliefs) -> bool:
        """Return whether entering a room would beat leaving, if survival meant the gold."""
        risk = beliefs.risk(goal.target)
        return (1 - risk) * self.rules.gold_reward >= risk * self.rules.death_cost

    def _count_samples(self, budget: float, max_count: int) -> int:
        """Return how many rollouts fit in `budget`, by the moves that the pilot run counted."""
        moves_per_rollout = max(int(self.model.move_count) / PILOT_SAMPLE_COUNT, 1)
        return max(PILOT_SAMPLE_COUNT, min(int(budget / moves_per_rollout), max_count))

    def _sample_caves(self, encoded: EncodedKnowledge, count: int) -> Integers:
        caves = np.empty((count, len(SampledCave._fields)), np.int64)
        self._kernels.sample_caves(self.model, encoded, caves)
        return caves

    def _run_goal(
        self, knowledge: Knowledge, goal: Goal | None, policy: Sequence[float], caves: Integers
    ) -> tuple[Integers, Floats]:
        """Return each cave's outcome of the action of `goal`, and the points that follow it."""
        outcomes, returns = np.empty(len(caves), np.int64), np.empty(len(caves))
        encoded, action = self._encode_position(knowledge), NO_ACTION
        if goal:
            pose = self.codec.encode_pose(goal.room, goal.heading)
            encoded = cast(EncodedKnowledge, tuple(Position(*encoded)._replace(pose=pose)))
            action = ACTION_CODES[goal.action]
        self._run_kernel(knowledge, goal, (encoded, policy, action, caves, outcomes, returns))
        return outcomes, returns

    def _run_kernel(self, knowledge: Knowledge, goal: Goal | None, arguments: Any) -> None:
        self._kernels.run_rollouts(self.model, *arguments)

    def _average_returns(
        self, goal: Goal, exits: ExitDistances, outcomes: Integers, returns: Floats
    ) -> OutcomeValues:
        """Return each outcome's mean return, or that of leaving if it was never sampled."""
        assert goal.heading is not None
        counts, totals = (np.bincount(outcomes, w, BUMP + 1).tolist() for w in (None, returns))
        exit_value = -1 - exits.count_steps(goal.room, goal.heading)
        defaults = dict.fromkeys((SUCCESS, FAILURE, BUMP), float(exit_value))
        if goal.action == FORWARD:
            defaults[SUCCESS] += self.rules.gold_reward - 4  # grab, turn twice and step back
        return OutcomeValues(
            *(totals[key] / counts[key] if counts[key] else defaults[key] for key in defaults)
        )

    @cached_property
    def policy(self) -> EncodedPolicy:
        """The `PolicyParameters` that score best under the rules."""
        return tuple(self._memoize_on_disk("policy", self._tune_policy))

    def _memoize_on_disk(self, key: str, compute: Callable[[], Any]) -> Any:
        """Return the JSON value of `compute`, a function of `key`, the rules and the code."""
        key += repr(self.rules)
        for module in self.source_modules:
            key = compute_source_digest(module, key)
        return memoize_on_disk(f"rollouts/{key}", compute)

    def _tune_policy(self) -> Sequence[float]:
        """Coordinate search: try each value of one parameter, keep the best, and go to the next."""
        by_name = self._get_parameter_values()
        candidates = [by_name.get(name, [0.0]) for name in PolicyParameters._fields]
        policy = [values[0] for values in candidates]
        start = Knowledge.at_start(self.rules)
        encoded = self._encode_position(start)
        self.model.move_count = 0
        self._run_goal(start, None, tuple(policy), self._sample_caves(encoded, PILOT_SAMPLE_COUNT))
        caves = self._sample_caves(encoded, self._count_samples(TUNING_BUDGET, MAX_TUNING_SAMPLES))
        for index, values in enumerate(candidates):
            policies = [(*policy[:index], value, *policy[index + 1 :]) for value in values]
            policy = self._select_best_policy(start, policies, caves)
        return policy

    def _get_parameter_values(self) -> Mapping[str, Sequence[float]]:
        """Return the values that tuning tries, for each parameter that these rules use."""
        values = NOISY_SHOT_VALUES if self.rules.sensor_error else NOISE_FREE_SHOT_VALUES
        return {"horizon": HORIZONS, **values}

    def _select_best_policy(
        self, start: Knowledge, policies: list[tuple[float, ...]], caves: Integers
    ) -> tuple[float, ...]:
        """Play all of `policies` in a few `caves`, and then those that may be best in them all."""
        for count in (len(caves) // TUNING_STAGE_FRACTION, len(caves)):
            if len(policies) > 1:
                runs = [self._run_goal(start, None, p, caves[:count])[1] for p in policies]
                shortfalls = max(runs, key=np.sum) - np.array(runs)
                means, errors = shortfalls.mean(1), shortfalls.std(1) / count**0.5
                ranking = means.argsort(kind="stable").tolist()
                policies = [
                    policies[index] for index in ranking if means[index] <= 2 * errors[index]
                ]
        return policies[0]


def build_rollout_model(rules: Rules, codec: BoardCodec) -> RolloutModel:
    """Return a new NumPy record with the fields of `RolloutModel`, set from `rules`."""
    hints = get_type_hints(RolloutModel, include_extras=True)
    dtype = [(name, *_get_field_format(hint)) for name, hint in hints.items()]
    model = cast(RolloutModel, np.zeros(1, (np.record, dtype))[0])
    model.width, model.rooms, model.east_column, model.lower_rows = codec.board
    model.room_count, model.min_pits = codec.size.area, rules.min_pits
    model.max_pits = MAX_ROOM_COUNT if rules.pit_limit is None else rules.pit_limit
    model.sensor_error, model.move_probability = rules.sensor_error, rules.wumpus_move_probability
    model.death_cost, model.arrow_cost = rules.death_cost, rules.arrow_cost
    model.gold_reward = rules.gold_reward
    error_counts = np.arange(-MAX_READING_COUNT, MAX_READING_COUNT + 1)
    error_odds = rules.sensor_error / (1 - rules.sensor_error)
    model.error_likelihoods[:] = error_odds**error_counts if error_odds else error_counts == 0
    _fill_pit_tables(model, min(rules.pit_odds, MAX_PIT_ODDS))
    _fill_shapes(model, rules, codec)
    return model


def _get_field_format(hint: Any) -> tuple[Any, ...]:
    if hint in (int, float):
        return (np.int64 if hint is int else np.float64,)
    array_type, shape = get_args(hint)
    return (np.int64 if array_type == Integers else np.float64), shape


def _fill_pit_tables(model: RolloutModel, odds: float) -> None:
    """Condition independent pits on their count, by dynamic programming over the rooms left."""
    sums = np.zeros(MAX_ROOM_COUNT + 1)  # Σ odds^pits over the rooms left, by the pits so far
    sums[model.min_pits : model.max_pits + 1] = 1
    model.layout_sums[0] = sums[0]
    for room_count in range(1, MAX_ROOM_COUNT):
        with_pit = odds * sums[1:]
        sums[:-1] += with_pit
        model.next_pit_probabilities[room_count] = with_pit / np.where(sums, sums, 1)[:-1]
        model.layout_sums[room_count] = sums[0]


def _fill_shapes(model: RolloutModel, rules: Rules, codec: BoardCodec) -> None:
    """Store the prior over shapes, likeliest first, and each room's prior odds of a pit."""
    shapes = list_cave_shapes(rules, max(codec.size))
    shapes = sorted((s for s in shapes if s.pit_region.area > rules.min_pits), reverse=True)
    existence, pits = np.zeros((2, codec.size.area))
    for index, (weight, size, pit_region) in enumerate(shapes):
        rooms, pit_rooms, room_count = get_cave_mask(size), get_cave_mask(pit_region), size.area - 1
        model.shape_rooms[index] = codec.encode_rooms(rooms)
        model.shape_pit_rooms[index] = codec.encode_rooms(pit_rooms)
        # With the normalizing constants of the gold's prior and of the pits'
        model.shape_priors[index] = weight / room_count / model.layout_sums[pit_region.area - 1]
        existence += weight * to_room_array(rooms, codec.size).ravel()
        prior = model.next_pit_probabilities[pit_region.area - 1, 0]
        pits += weight * prior * to_room_array(pit_rooms, codec.size).ravel()
    model.prior_pit_odds[: len(pits)] = pits / np.maximum(existence - pits, 1e-12)
    model.shape_count = len(shapes)
    min_weight = COMMON_SHAPE_FRACTION * shapes[0].weight
    model.common_shape_count = sum(shape.weight >= min_weight for shape in shapes)
