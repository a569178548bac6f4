"""The agent of maximum expected utility (MEU). From beliefs to action, it takes five files:

1. `utility.py` computes the `Beliefs`, the probability of each hazard in each room, from the
   agent's `Knowledge`, which is every action and percept so far.
2. This module lists the options: entering a room, shooting and leaving. Each outcome takes its
   probability from the beliefs, and its utility, the points still to come, from a value estimator.
3. `expectimax.py` is that estimator in a small cave. In one of up to 64 rooms `rollout.py` takes
   its place, and beyond that `flood_fill.py`.
4. `decision/options.py` has `decide`, which ranks the options by expected utility.
5. `planning.py` walks to the best one, and asks again when there is new evidence.

Those steps give the numbers on screen. To act, the agent needs only the best option, so `choose`
first asks the estimator for it directly, which is many times faster: the nearest safe room, the
result of a branch and bound search, or the move of the rollouts' base policy. `decide` then ranks
that option first, by `_clamp_estimates` if the values are sampled.

A moving wumpus adds the risk of each route, in `moving.py`.
"""

from collections.abc import Hashable
from functools import lru_cache
from math import fsum

from ..decision import Outcome, compute_expected_utility
from ..worlds.wumpus import TEXTBOOK, Beliefs, Knowledge, RoomMask, Rules, Size
from ..worlds.wumpus.beliefs import BeliefTracker
from ..worlds.wumpus.environment import CLIMB, FORWARD, SHOOT
from ..worlds.wumpus.grid import (
    HEADINGS,
    get_arrow_path,
    get_cave_mask,
    rooms_in,
)
from ..worlds.wumpus.routes import Walk
from .estimator import OutcomeValues, ValueEstimator
from .planning import (
    Goal,
    get_safe_mask,
    leaving,
    start_walk,
    summarize_knowledge,
    winning,
)
from .utility import (
    BUMP_OUTCOME,
    EXIT_OUTCOME,
    FATAL_OUTCOMES,
    GOLD_OUTCOME,
    HIT_OUTCOME,
    MISS_OUTCOME,
    NO_GOLD_OUTCOME,
    PIT_OUTCOME,
    WUMPUS_OUTCOME,
    Prospect,
    UtilityAgent,
    sum_death_probability,
)
lazy from . import moving
lazy from .expectimax import ExpectimaxEstimator
lazy from .flood_fill import FloodFillEstimator
lazy from .rollout import RolloutEstimator

# The largest caves for each estimator, in rooms. The search's limits keep it to a few seconds.
MAX_SEARCH_AREA, MAX_NOISY_SEARCH_AREA, MAX_ROLLOUT_AREA = 16, 12, 64
# Under a hidden size, rollouts serve until the agent reaches the edge of their 8x8 board.
ROLLOUT_INTERIOR = get_cave_mask(Size(7, 7))
MIN_PROBABILITY = 1e-12  # anything smaller is rounding error
RELATIVE_TIE_MARGIN = 1e-11  # of the largest utility: above rounding error, and never displayed
ACTION_COST = 1
DEFAULT_PARTICLE_COUNT = 200


class MeuAgent(UtilityAgent):
    """Takes its probabilities from the beliefs, and its utilities from looking ahead."""

    searches_with_gold = False  # for a shortcut to the exit

    def prospects(self, knowledge: Knowledge, beliefs: Beliefs, walk: Walk) -> list[Prospect]:
        selected = self.select_goal(knowledge)
        if knowledge.is_wumpus_moving:
            estimator = self.get_estimator(knowledge)
            prospects = moving.list_prospects(estimator, knowledge, beliefs)
        else:
            prospects = self._list_static_prospects(knowledge, beliefs, walk, selected)
        if selected is None:
            return prospects
        return self._clamp_estimates(prospects, selected, knowledge, walk)

    def choose(self, knowledge: Knowledge) -> Goal:
        # Values that cannot change the choice are computed only if `explain` asks for them.
        goal = self.select_goal(knowledge) if self.risk_tolerance is None else None
        return goal or super().choose(knowledge)

    def select_goal(self, knowledge: Knowledge) -> Goal | None:
        """Return the best goal, such as the nearest safe room, or None if only values can tell."""
        if knowledge.is_wumpus_moving:
            estimator = self.get_estimator(knowledge)
            return moving.select_goal(estimator, knowledge, self.compute_beliefs(knowledge))
        if knowledge.has_gold:
            return leaving(knowledge, get_safe_mask(knowledge))
        if knowledge.gold:  # the room where it was seen
            is_here, is_profitable = (
                knowledge.gold == knowledge.room,
                self.rules.gold_reward > ACTION_COST,
            )
            return winning(knowledge, 0) if is_here and is_profitable else None
        return self.get_estimator(knowledge).select_goal(knowledge)

    def get_estimator(self, knowledge: Knowledge) -> ValueEstimator:
        """Return the value estimator for the cave that `knowledge` describes."""
        rules = knowledge.rules
        if rules.size is None:
            return _get_estimator(rules, knowledge.visited_mask & ~ROLLOUT_INTERIOR != 0)
        return _get_estimator(rules, rules.size.area > MAX_ROLLOUT_AREA)

    def get_decision_key(self, knowledge: Knowledge) -> Hashable:
        return summarize_knowledge(knowledge)

    def get_exit_mask(self, knowledge: Knowledge, beliefs: Beliefs) -> RoomMask:
        """Return the unvisited rooms that the route out of the cave may use."""
        return get_safe_mask(knowledge)

    def _list_static_prospects(
        self, knowledge: Knowledge, beliefs: Beliefs, walk: Walk, selected: Goal | None
    ) -> list[Prospect]:
        exit_mask = self.get_exit_mask(knowledge, beliefs)
        points = self.rules.gold_reward * knowledge.has_gold - ACTION_COST
        leave = Prospect(leaving(knowledge, exit_mask), [Outcome(EXIT_OUTCOME, 1, points)])
        if knowledge.gold and not knowledge.has_gold:
            points = self._compute_grab_value(knowledge, beliefs, walk)
            return [Prospect(winning(knowledge, exit_mask), [Outcome("win", 1, points)]), leave]
        if knowledge.has_gold and not self.searches_with_gold:
            return [leave]
        estimator = self.get_estimator(knowledge)
        goals = estimator.list_goals(knowledge, beliefs, walk)
        if selected and selected.action != CLIMB:
            goals = [selected, *(goal for goal in goals if goal.label != selected.label)]
        # Every safe room is entered sooner or later, and the order is worth a step or two. So they
        # share the outcome values of the selected one, and differ by their routes.
        safe_goals = [goal for goal in goals if _is_safe_entry(goal, beliefs)]
        shared_value_goals = safe_goals[1:] if selected in safe_goals else []
        estimated = [goal for goal in goals if goal not in shared_value_goals]
        values = estimator.estimate_values(knowledge, beliefs, estimated) if goals else []
        by_goal = dict(zip(estimated, values, strict=True))
        return [*(self.build_prospect(g, beliefs, by_goal.get(g, values[0])) for g in goals), leave]

    def build_prospect(self, goal: Goal, beliefs: Beliefs, values: OutcomeValues) -> Prospect:
        """Return `goal` with its outcomes.

        Parameters
        ----------
        goal
            Entering a room, or shooting.
        beliefs
            They give the probabilities. `risk` is that of a pit or the living wumpus.
        values
            The points to come after finding the gold or hitting the wumpus, after surviving
            without doing so, and after hitting a wall.
        """
        success, failure, bump = (value - ACTION_COST for value in values)
        if goal.action == SHOOT:
            hit, cost = _compute_hit_probability(goal, beliefs), self.rules.arrow_cost
            kill = Outcome(HIT_OUTCOME, hit, success - cost)
            return Prospect(goal, [kill, Outcome(MISS_OUTCOME, 1 - hit, failure - cost)])
        room, death = goal.target, -ACTION_COST - self.rules.death_cost
        existence = beliefs.get_existence_probability(room)
        pit, risk = beliefs.pit[room], beliefs.risk(room)
        outcomes = [Outcome(PIT_OUTCOME, pit, death), Outcome(WUMPUS_OUTCOME, risk - pit, death)]
        if (survival := existence - risk) > MIN_PROBABILITY:
            gold = survival * beliefs.gold[room] / existence
            outcomes.append(Outcome(GOLD_OUTCOME, gold, success))
            outcomes.append(Outcome(NO_GOLD_OUTCOME, max(0, survival - gold), failure))
        if existence < 1:
            outcomes.append(Outcome(BUMP_OUTCOME, 1 - existence, bump))
        return Prospect(goal, outcomes)

    def _clamp_estimates(
        self, prospects: list[Prospect], selected: Goal, knowledge: Knowledge, walk: Walk
    ) -> list[Prospect]:
        """Return `prospects`, with any estimate that contradicts the `selected` goal made a tie.

        The search's exact values agree with its selection, so this is for sampled estimates, whose
        error usually explains the contradiction. Probabilities and the value of leaving are exact,
        and are never adjusted.
        """
        prospects = sorted(prospects, key=lambda prospect: prospect.goal.label != selected.label)
        values = [
            compute_expected_utility(self.build_option(p, knowledge, walk)) for p in prospects
        ]
        margin = RELATIVE_TIE_MARGIN * max(self.rules.gold_reward, self.rules.death_cost, 1000)
        exit_values = [v for p, v in zip(prospects, values, strict=True) if p.goal.action == CLIMB]
        best = values[0] if selected.action == CLIMB else max(values[0], exit_values[0] + margin)
        changes = [best - values[0], *(min(0, best - margin - value) for value in values[1:])]
        return list(map(_shift_value, prospects, changes, strict=True))

    def _compute_grab_value(self, knowledge: Knowledge, beliefs: Beliefs, walk: Walk) -> float:
        """Return the points from the grab on, with the best heading that a shortest walk gives."""
        gold = knowledge.gold
        assert gold
        with_gold, step_count = knowledge._replace(room=gold, has_gold=True), walk.count_steps(gold)
        return max(
            self.compute_exit_value(with_gold._replace(heading=heading), beliefs) - ACTION_COST
            for heading in HEADINGS
            if walk.count_steps(gold, heading) == step_count
        )

    def compute_value(self, plan_knowledge: Knowledge, knowledge: Knowledge) -> float:
        """Return the points to come for `knowledge`, which adds no evidence to `plan_knowledge`."""
        beliefs = self.evaluate_options(plan_knowledge).beliefs
        if knowledge.has_gold:
            return self.compute_exit_value(knowledge, beliefs)
        if not knowledge.gold:
            return self.update_decision(plan_knowledge, knowledge).value
        walk = start_walk(knowledge)
        prospects = self._list_static_prospects(knowledge, beliefs, walk, None)
        return self.rank_prospects(prospects, knowledge, walk).value

    def compute_exit_value(self, knowledge: Knowledge, beliefs: Beliefs) -> float:
        """Return the points still to come, for `knowledge` in which the agent holds the gold."""
        route = leaving(knowledge, self.get_exit_mask(knowledge, beliefs)).find_route(knowledge)
        return self.rules.gold_reward - ACTION_COST * (len(route) + 1)  # and the climb


class ParticleAgent(MeuAgent):
    """`meu`, tracking a moving wumpus with `particle_count` particles, not the exact filter."""

    def __init__(
        self, rules: Rules = TEXTBOOK, seed: int = 0, particle_count: int = DEFAULT_PARTICLE_COUNT
    ) -> None:
        super().__init__(rules, seed, belief_updater=BeliefTracker(particle_count, seed))


@lru_cache(maxsize=8)
def _get_estimator(rules: Rules, is_large: bool) -> ValueEstimator:
    """Memoize the estimator, which is a pure function of `rules` and costly to prepare."""
    if is_large:
        return FloodFillEstimator()
    if rules.wumpus_move_probability:
        return moving.MovingEstimator(rules)
    max_area = MAX_NOISY_SEARCH_AREA if rules.sensor_error else MAX_SEARCH_AREA
    if rules.size and rules.size.area <= max_area:
        return ExpectimaxEstimator(rules)
    return RolloutEstimator(rules)


def _is_safe_entry(goal: Goal, beliefs: Beliefs) -> bool:
    room = goal.target
    is_certain = beliefs.get_existence_probability(room) == 1 and not beliefs.risk(room)
    return goal.action == FORWARD and is_certain


def _compute_hit_probability(goal: Goal, beliefs: Beliefs) -> float:
    assert goal.heading is not None
    candidates = beliefs.wumpus.possible
    line = get_arrow_path(goal.room, goal.heading, beliefs.wumpus.size) & candidates
    return 1.0 if line == candidates else fsum(beliefs.wumpus[room] for room in rooms_in(line))


def _shift_value(prospect: Prospect, change: float) -> Prospect:
    """Add `change` to the expected utility of `prospect`, through the outcomes that it survives."""
    survival = 1 - sum_death_probability(prospect.outcomes)
    if not change or survival <= MIN_PROBABILITY:
        return prospect
    outcomes = [
        Outcome(label, p, utility if label in FATAL_OUTCOMES else utility + change / survival)
        for label, p, utility in prospect.outcomes
    ]
    return Prospect(prospect.goal, outcomes)
