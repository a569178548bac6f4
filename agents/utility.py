"""Utility-based agents: percepts → beliefs → options with outcomes → maximum expected utility.

A `Goal` is a pose and an action there. A `Prospect` adds that action's outcomes. An `Option`, which
is what `decide` ranks, also subtracts the cost of the route from each outcome's utility.
"""

from abc import abstractmethod
from heapq import nsmallest
from itertools import islice
from math import fsum
from typing import NamedTuple

from ..decision import Decision, Option, Outcome, decide
from ..utils.text import format_percent
from ..worlds.wumpus import TEXTBOOK, Beliefs, Knowledge, Rules
from ..worlds.wumpus.beliefs import BeliefTracker, BeliefUpdater
from ..worlds.wumpus.routes import Walk
from .base import Thought
from .planning import Goal, PlanningAgent, bracket_rooms, entering, leaving, start_walk, winning

MAX_ROOM_OPTIONS = 10  # the whole frontier of a small cave
# From a longer frontier that has safe rooms, the nearest few of each kind are offered.
SAFE_OPTION_COUNT, RISKY_OPTION_COUNT = 3, 1
GOLD_OUTCOME, NO_GOLD_OUTCOME, BUMP_OUTCOME = (
    "find the gold",
    "survive without the gold",
    "hit a wall",
)
HIT_OUTCOME, MISS_OUTCOME, EXIT_OUTCOME = "kill the wumpus", "miss", "climb out"
PIT_OUTCOME, WUMPUS_OUTCOME, DEATH_OUTCOME = "fall into a pit", "meet the wumpus", "die"
FATAL_OUTCOMES = (PIT_OUTCOME, WUMPUS_OUTCOME, DEATH_OUTCOME)


class Prospect(NamedTuple):
    """A goal and its outcomes, whose utilities leave out the cost of walking to it."""

    goal: Goal
    outcomes: list[Outcome]


class Deliberation(NamedTuple):
    """Every stage of one decision."""

    knowledge: Knowledge
    beliefs: Beliefs
    prospects: list[Prospect]  # best first
    decision: Decision


class UtilityAgent(PlanningAgent):
    """Chooses the prospect of maximum expected utility. A subclass implements `prospects`.

    Parameters
    ----------
    rules, seed
        As for `Agent`.
    risk_tolerance
        In points: positive is risk-averse, negative is risk-seeking, and None is neutral.
    belief_updater
        Computes beliefs from knowledge. The default is a `BeliefTracker`.
    """

    step_cost = 1  # of each action on the way to a goal
    belief_updater: BeliefUpdater | None = None
    _deliberation: Deliberation | None = None

    def __init__(
        self,
        rules: Rules = TEXTBOOK,
        seed: int = 0,
        risk_tolerance: float | None = None,
        belief_updater: BeliefUpdater | None = None,
    ) -> None:
        super().__init__(rules, seed)
        self.risk_tolerance = risk_tolerance
        self.belief_updater = belief_updater or self.belief_updater

    @abstractmethod
    def prospects(self, knowledge: Knowledge, beliefs: Beliefs, walk: Walk) -> list[Prospect]:
        """Return the goals to choose among, with their outcomes. A tie goes to the earlier one.

        Parameters
        ----------
        knowledge
            The evidence so far.
        beliefs
            The posterior given `knowledge`.
        walk
            The routes from the agent's pose through visited rooms.
        """

    def compute_beliefs(self, knowledge: Knowledge) -> Beliefs:
        """Return the posterior given `knowledge`."""
        self.belief_updater = self.belief_updater or BeliefTracker()
        return self.belief_updater.beliefs(knowledge)

    def evaluate_options(self, knowledge: Knowledge) -> Deliberation:
        """Return the beliefs, the prospects and the decision for `knowledge`."""
        if self._deliberation is None or self._deliberation.knowledge != knowledge:
            beliefs, walk = self.compute_beliefs(knowledge), start_walk(knowledge)
            prospects = self.prospects(knowledge, beliefs, walk)
            decision = self.rank_prospects(prospects, knowledge, walk)
            by_label = {prospect.goal.label: prospect for prospect in prospects}
            ranked = [by_label[option.label] for option in decision.options]
            self._deliberation = Deliberation(knowledge, beliefs, ranked, decision)
        return self._deliberation

    def choose(self, knowledge: Knowledge) -> Goal:
        return self.evaluate_options(knowledge).prospects[0].goal

    def explain(self, plan_knowledge: Knowledge, knowledge: Knowledge) -> Thought:
        decision = self.update_decision(plan_knowledge, knowledge)
        return Thought(
            beliefs=self.evaluate_options(plan_knowledge).beliefs,
            decision=decision,
            choice=decision.choice.label,
            reason=_explain_decision(decision),
        )

    def update_decision(self, plan_knowledge: Knowledge, knowledge: Knowledge) -> Decision:
        """Return the decision for `plan_knowledge`, with routes from the pose in `knowledge`."""
        _, _, prospects, decision = self.evaluate_options(plan_knowledge)
        if knowledge == plan_knowledge:
            return decision
        return self.rank_prospects(prospects, knowledge, start_walk(knowledge))

    def rank_prospects(
        self, prospects: list[Prospect], knowledge: Knowledge, walk: Walk
    ) -> Decision:
        """Return the decision among `prospects`, from the pose in `knowledge`."""
        options = [self.build_option(prospect, knowledge, walk) for prospect in prospects]
        return decide(options, self.risk_tolerance)

    def build_option(self, prospect: Prospect, knowledge: Knowledge, walk: Walk) -> Option:
        """Return `prospect` as an option, with the cost of its route in every utility."""
        goal, outcomes = prospect
        if goal.route is None and goal.passable == knowledge.visited_mask:
            cost = self.step_cost * walk.count_steps(goal.room, goal.heading)
        else:
            cost = self.step_cost * len(goal.find_route(knowledge))
        net_outcomes = [Outcome(label, p, utility - cost) for label, p, utility in outcomes if p]
        return Option(goal.label, net_outcomes)


class OneStepAgent(UtilityAgent):
    """EU(enter) = −P(die) × death cost + P(survive) × half the reward, and EU(leave) = 0.

    It has no lookahead, so a student can check its numbers by hand.
    """

    step_cost = 0

    def prospects(self, knowledge: Knowledge, beliefs: Beliefs, walk: Walk) -> list[Prospect]:
        rules, safe = self.rules, beliefs.safe_mask
        if knowledge.gold:
            return [Prospect(winning(knowledge, safe), [Outcome("win", 1, rules.gold_reward)])]
        prospects = [Prospect(leaving(knowledge, safe), [Outcome(EXIT_OUTCOME, 1, 0)])]
        entries = walk.entrances(knowledge.frontier_mask)
        for room, heading in nsmallest(MAX_ROOM_OPTIONS, entries, lambda e: beliefs.risk(e[0])):
            risk = beliefs.risk(room)
            outcomes = [
                Outcome(DEATH_OUTCOME, risk, -rules.death_cost),
                Outcome("survive", 1 - risk, rules.gold_reward / 2),
            ]
            prospects.append(Prospect(entering(knowledge, room, heading), outcomes))
        return prospects


def list_entry_goals(knowledge: Knowledge, beliefs: Beliefs, walk: Walk) -> list[Goal]:
    """Return the whole frontier, or of a long one the nearest safe rooms, or the least risky."""
    frontier, safe = knowledge.frontier_mask, beliefs.safe_mask
    if frontier.bit_count() <= MAX_ROOM_OPTIONS:
        entries = list(walk.entrances(frontier))
    elif frontier & safe:
        entries = list(islice(walk.entrances(frontier & safe), SAFE_OPTION_COUNT))
        entries += islice(walk.entrances(frontier & ~safe), RISKY_OPTION_COUNT)
    else:
        entries = nsmallest(
            MAX_ROOM_OPTIONS, walk.entrances(frontier), lambda e: beliefs.risk(e[0])
        )
    existing = (entry for entry in entries if beliefs.get_existence_probability(entry[0]))
    return [entering(knowledge, room, heading) for room, heading in existing]


def sum_death_probability(outcomes: list[Outcome]) -> float:
    """Return the total probability of the fatal ones among `outcomes`."""
    return fsum(outcome.probability for outcome in outcomes if outcome.label in FATAL_OUTCOMES)


def _explain_decision(decision: Decision) -> str:
    """Compare the choice with the runner-up or, if it risks death, with leaving."""
    labels = [option.label for option in decision.options]
    measure = "expected utility" if decision.risk_tolerance is None else "certainty equivalent"
    value = _format_points(decision.value)
    sentence = f"I will {bracket_rooms(labels[0])}: its {measure} is {value}"
    risk = sum_death_probability(list(decision.choice.outcomes))
    if risk:
        sentence += f" despite a {format_percent(risk)} risk of death"
    if len(labels) == 1:
        return sentence + "."
    index = labels.index("leave") if risk and "leave" in labels[1:] else 1
    alternative = _format_points(decision.values[index])
    comparison = "as much as" if alternative == value else f"against {alternative}"
    return f"{sentence}, {comparison} if I {bracket_rooms(labels[index])}."


def _format_points(value: float) -> str:
    return f"{value:z,.1f}".removesuffix(".0").replace("-", "−")
