"""The options of `meu` while a moving wumpus is alive.

Every action of a route, a turn too, gives the wumpus a move. So each option's probability of
meeting it is computed by predicting its location along the route, step by step. The agent plans
again after every action. The base policy and its rollouts are in `moving_kernels.py`.
"""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from ..decision import Outcome
from ..utils.jit import compile_kernels
from ..worlds.wumpus import Action, Beliefs, Knowledge, Percept, Room, Rules, bit
from ..worlds.wumpus.environment import CLIMB, FORWARD, LEFT, RIGHT, SHOOT
from ..worlds.wumpus.grid import (
    HEADINGS,
    get_arrow_path,
    to_room_array,
)
from ..worlds.wumpus.motion import predict_wumpus
from . import moving_kernels
from .estimator import OutcomeValues, ValueEstimator
from .planning import Goal, leaving, make_shot_goal, make_wait_goal, start_walk, winning
from .rollout import DECISION_BUDGET, HORIZONS, RolloutEstimator
from .rollout_beliefs import Floats
from .utility import (
    BUMP_OUTCOME,
    EXIT_OUTCOME,
    GOLD_OUTCOME,
    HIT_OUTCOME,
    MISS_OUTCOME,
    NO_GOLD_OUTCOME,
    PIT_OUTCOME,
    WUMPUS_OUTCOME,
    Prospect,
    list_entry_goals,
)

NEVER_SHOOT = 2.0  # a threshold that no probability reaches
MIN_HIT_PROBABILITIES = (0.4, 0.25, 0.7, NEVER_SHOOT)  # the values that tuning tries
MIN_OFFERED_HIT_PROBABILITY = 0.25
MAX_PREDICTED_ACTIONS = 24  # by then the agent will have planned again on better evidence
MISS_PENALTY = 0.1  # in a large cave, the fraction of the value that a live wumpus nearby costs


class MovingEstimator(RolloutEstimator):
    """Rollouts under `rules` in which the wumpus moves."""

    decision_budget = 4 * DECISION_BUDGET  # its rollouts are longer, and vary more
    source_modules = (*RolloutEstimator.source_modules, sys.modules[__name__], moving_kernels)

    def __init__(self, rules: Rules) -> None:
        super().__init__(rules)
        self._moving_kernels = compile_kernels(moving_kernels)
        self._location: Floats = np.ones(self.codec.size[::-1])  # at the real agent's decision
        self._location[0, 0] = 0
        self._location /= self._location.sum()
        _ = self.policy  # tuned now, while `_location` is the prior

    def plan_goals(self, knowledge: Knowledge, beliefs: Beliefs, goals: list[Goal]) -> list[Goal]:
        """Return the base policy's goal and then `goals`, each with its least risky route."""
        with self._lock:
            self._set_initial_location(beliefs.wumpus.to_array())
            pose, code = self._moving_kernels.select_real_goal(
                self.model,
                self._encode_position(knowledge),
                self.policy,
                self._encode_gold(knowledge),
            )
            action = list(Action)[code]
            if action in (FORWARD, SHOOT):
                selected = self.codec.decode_goal(knowledge, pose, action == SHOOT)
            elif action == CLIMB:
                selected = leaving(knowledge, 0)
            else:
                can_grab = knowledge.gold and not knowledge.has_gold
                selected = winning(knowledge, 0) if can_grab else make_wait_goal(knowledge)
            others = [goal for goal in goals if goal.label != selected.label]
            return [self._add_route(knowledge, goal) for goal in (selected, *others)]

    def estimate_values(
        self, knowledge: Knowledge, beliefs: Beliefs, goals: list[Goal]
    ) -> list[OutcomeValues]:
        with self._lock:
            self._location = beliefs.wumpus.to_array()
            return super().estimate_values(knowledge, beliefs, goals)

    def _add_route(self, knowledge: Knowledge, goal: Goal) -> Goal:
        """Read the route to `goal` from the kernel's shortest-path tree."""
        headings = HEADINGS if goal.heading is None else [goal.heading]
        ends = (self.codec.encode_pose(goal.room, heading) for heading in headings)
        poses = [min(ends, key=self.model.route_costs.__getitem__)]
        start, parents = (
            self.codec.encode_pose(knowledge.room, knowledge.heading),
            self.model.route_parents,
        )
        while poses[-1] != start:
            poses.append(int(parents[poses[-1]]))
        by_rotation = {0: FORWARD, 1: LEFT, 3: RIGHT}
        route = tuple(by_rotation[(after - before) % 4] for before, after in pairwise(poses[::-1]))
        return goal._replace(heading=self.codec.decode_pose(poses[0])[1], route=route)

    def _encode_gold(self, knowledge: Knowledge) -> int:
        if knowledge.has_gold:
            return moving_kernels.HELD_GOLD
        return self.codec.encode_rooms(bit(knowledge.gold)) if knowledge.gold else 0

    def _set_initial_location(self, location: Floats) -> None:
        width, height = self.codec.size
        board, cropped = np.zeros((height, width)), location[:height, :width]
        board[: cropped.shape[0], : cropped.shape[1]] = cropped
        self.model.initial_location[: board.size] = board.ravel() / (board.sum() or 1)

    def _run_kernel(self, knowledge: Knowledge, goal: Goal | None, arguments: Any) -> None:
        encoded, policy, *rest = arguments
        if not knowledge.wumpus_alive:
            return super()._run_kernel(knowledge, goal, arguments)
        route = goal.find_route(knowledge) if goal else ()
        self._set_initial_location(follow_route(knowledge, self._location, route))
        gold = self._encode_gold(knowledge)
        return self._moving_kernels.run_moving_rollouts(self.model, encoded, policy, gold, *rest)

    def _get_parameter_values(self) -> Mapping[str, Sequence[float]]:
        return {"horizon": HORIZONS, "min_hit_probability": MIN_HIT_PROBABILITIES}


def select_goal(estimator: ValueEstimator, knowledge: Knowledge, beliefs: Beliefs) -> Goal | None:
    """Return the base policy's goal, or None if the cave is too large to have one."""
    if isinstance(estimator, MovingEstimator):
        return estimator.plan_goals(knowledge, beliefs, [])[0]
    return None


def list_prospects(
    estimator: ValueEstimator, knowledge: Knowledge, beliefs: Beliefs
) -> list[Prospect]:
    """Return the options, with the risk of each one's route among its outcomes."""
    without_wumpus = replace(beliefs, wumpus_alive=False)
    if knowledge.gold:
        goals = [] if knowledge.has_gold else [winning(knowledge, 0)]
    else:
        goals = list_entry_goals(knowledge, without_wumpus, start_walk(knowledge))
    location = beliefs.wumpus.to_array()
    for heading in HEADINGS if knowledge.has_arrow else ():
        shot = make_shot_goal(knowledge, knowledge.room, heading)
        if _compute_hit_probability(shot, location, beliefs) >= MIN_OFFERED_HIT_PROBABILITY:
            goals.append(shot)
    goals.append(leaving(knowledge, 0))
    if isinstance(estimator, MovingEstimator):
        goals = estimator.plan_goals(knowledge, beliefs, goals)
    return build_prospects(estimator, knowledge, beliefs, goals)


def build_prospects(
    estimator: ValueEstimator, knowledge: Knowledge, beliefs: Beliefs, goals: list[Goal]
) -> list[Prospect]:
    """Return each of `goals` with its outcomes. A goal's action may be any action."""
    continuing = [goal for goal in goals if goal.action != CLIMB]
    if isinstance(estimator, MovingEstimator):
        values = estimator.estimate_values(knowledge, beliefs, continuing) if continuing else []
    else:
        values = _approximate_values(estimator, knowledge, beliefs, continuing)
    by_goal = dict(zip(continuing, values, strict=True))
    return [
        Prospect(goal, _list_outcomes(knowledge, beliefs, goal, by_goal.get(goal)))
        for goal in goals
    ]


def follow_route(knowledge: Knowledge, location: Floats, route: Sequence[Action]) -> Floats:
    """Return P(the agent survives `route`, and the wumpus is then in each room)."""
    for action in route[:MAX_PREDICTED_ACTIONS]:
        knowledge = knowledge.apply_action(action, Percept())
        location = _survive_action(location, knowledge.room, knowledge.rules)
    return location


def _survive_action(location: Floats, room: Room, rules: Rules) -> Floats:
    """Remove the cases in which the wumpus is in `room` before or after its move."""
    location, index = location.copy(), (room.y - 1, room.x - 1)
    location[index] = 0
    location = predict_wumpus(location, rules.wumpus_move_probability)
    location[index] = 0
    return location


def _compute_hit_probability(goal: Goal, location: Floats, beliefs: Beliefs) -> float:
    return float(location[_get_line_of_fire(goal, beliefs)].sum())


def _get_line_of_fire(goal: Goal, beliefs: Beliefs) -> Any:
    assert goal.heading is not None
    size = beliefs.wumpus.size
    return to_room_array(get_arrow_path(goal.room, goal.heading, size), size)


def _list_outcomes(
    knowledge: Knowledge, beliefs: Beliefs, goal: Goal, values: OutcomeValues | None
) -> list[Outcome]:
    """List the outcomes that the agent survives; the probability that remains is the wumpus's."""
    rules, death = knowledge.rules, -1 - knowledge.rules.death_cost
    location = follow_route(knowledge, beliefs.wumpus.to_array(), goal.find_route(knowledge))

    def compute_survival(room: Room, location: Floats = location) -> float:
        return float(_survive_action(location, room, rules).sum())

    if values is None:
        points = rules.gold_reward * knowledge.has_gold - 1
        outcomes = [Outcome(EXIT_OUTCOME, float(location.sum()), points)]
    elif goal.action == SHOOT and knowledge.has_arrow:
        hit, cost = _compute_hit_probability(goal, location, beliefs), 1 + rules.arrow_cost
        miss = compute_survival(goal.room, location * ~_get_line_of_fire(goal, beliefs))
        outcomes = [
            Outcome(HIT_OUTCOME, hit, values.success - cost),
            Outcome(MISS_OUTCOME, miss, values.failure - cost),
        ]
    elif goal.action == FORWARD:
        room, outcomes = goal.target, []
        if existence := beliefs.get_existence_probability(room):
            survival = compute_survival(room) * (existence - beliefs.pit[room])
            gold = 0.0 if knowledge.gold else survival * beliefs.gold[room] / existence
            outcomes += [
                Outcome(PIT_OUTCOME, float(location.sum()) * beliefs.pit[room], death),
                Outcome(GOLD_OUTCOME, gold, values.success - 1),
                Outcome(NO_GOLD_OUTCOME, max(0, survival - gold), values.failure - 1),
            ]
        bump = (1 - existence) * compute_survival(goal.room)
        outcomes.append(Outcome(BUMP_OUTCOME, bump, values.bump - 1))
    else:
        outcomes = [Outcome("survive", compute_survival(goal.room), values.failure - 1)]
    risk = round(1 - sum(outcome.probability for outcome in outcomes), 12)
    outcomes.insert(0, Outcome(WUMPUS_OUTCOME, risk, death))
    return [Outcome(label, min(max(p, 0.0), 1.0), utility) for label, p, utility in outcomes]


def _approximate_values(
    estimator: ValueEstimator, knowledge: Knowledge, beliefs: Beliefs, goals: list[Goal]
) -> list[OutcomeValues]:
    """Return the values of `goals` as if the wumpus, rarely near in a large cave, were dead."""
    entries = [g for g in goals if g.action == FORWARD and bit(g.target) & knowledge.frontier_mask]
    dead = knowledge._replace(wumpus_alive=False), replace(beliefs, wumpus_alive=False)
    values = estimator.estimate_values(*dead, entries) if entries and not knowledge.gold else []
    by_goal = dict(zip(entries, values, strict=False))
    if knowledge.gold:
        best = knowledge.rules.gold_reward - len(leaving(knowledge, 0).find_route(knowledge)) - 1
    else:
        safe_values = (value.failure for g, value in by_goal.items() if not beliefs.pit[g.target])
        best = max(safe_values, default=-sum(knowledge.room))
    after_shot = OutcomeValues(best, best - MISS_PENALTY * abs(best))
    otherwise = OutcomeValues(best, best, best)
    return [by_goal.get(g, after_shot if g.action == SHOOT else otherwise) for g in goals]
