"""Knowledge-based agents, which act on what their percepts entail (see `entailment.py`)."""

from collections.abc import Hashable

from ..utils.text import format_list
from ..worlds.wumpus import Knowledge, RoomMask, bit, rooms_in
from ..worlds.wumpus.environment import CLIMB, SHOOT
from ..worlds.wumpus.grid import HEADINGS, format_room, get_arrow_path, get_neighbor_mask
from ..worlds.wumpus.routes import Walk
from .base import Proofs, Thought
from .planning import (
    Goal,
    PlanningAgent,
    bracket_rooms,
    entering,
    leaving,
    list_shot_goals,
    make_shot_goal,
    make_wait_goal,
    start_walk,
    summarize_knowledge,
    winning,
)
lazy from .entailment import Prover, find_contradiction, find_minimal_proof

MAX_LISTED_ITEMS = 4  # rooms or percepts, in one sentence
MAX_STEPS_WITHOUT_PROGRESS = 40  # of waiting for a moving wumpus to clear the way to a new room


class LogicAgent(PlanningAgent):
    """Enters only rooms that are entailed to be safe, and shoots when that will make one safe."""

    _prover: Prover | None = None
    _explanation: tuple[Knowledge, Thought] | None = None

    def find_proofs(self, knowledge: Knowledge) -> Proofs:
        """Return all that `knowledge` entails about each room."""
        self._prover = self._prover or Prover()
        return self._prover.find_proofs(knowledge)

    def choose(self, knowledge: Knowledge) -> Goal:
        rules = knowledge.rules
        if rules.sensor_error or rules.pit_limit is not None:
            return self._select_goal(knowledge, self.find_proofs(knowledge))
        # Otherwise unit propagation is complete for safety, and bit masks do it faster than SAT.
        no_pit, no_wumpus = knowledge.pit_free_mask, knowledge.cave_mask
        no_wumpus ^= knowledge.wumpus_candidates if knowledge.wumpus_alive else 0
        proofs = Proofs(no_pit & no_wumpus, pits=0, wumpus=0, no_pit=no_pit, no_wumpus=no_wumpus)
        return self._select_goal(knowledge, proofs)

    def get_decision_key(self, knowledge: Knowledge) -> Hashable:
        return summarize_knowledge(knowledge)

    def explain(self, plan_knowledge: Knowledge, knowledge: Knowledge) -> Thought:
        if self._explanation is None or self._explanation[0] != plan_knowledge:
            proofs = self.find_proofs(plan_knowledge)
            goal = self._select_goal(plan_knowledge, proofs)
            cause = _explain_goal(plan_knowledge, proofs, goal)
            reason = f"I will {bracket_rooms(goal.label)}: {cause}."
            self._explanation = (
                plan_knowledge,
                Thought(proofs=proofs, choice=goal.label, reason=reason),
            )
        return self._explanation[1]

    def _select_goal(self, knowledge: Knowledge, proofs: Proofs) -> Goal:
        if knowledge.is_wumpus_moving and not proofs.contradiction:
            return self._avoid_wumpus(knowledge, proofs)
        if knowledge.gold:
            return winning(knowledge, proofs.safe)
        if proofs.contradiction:
            return leaving(knowledge, proofs.safe)
        walk = start_walk(knowledge)
        frontier = knowledge.frontier_mask
        if entry := next(walk.entrances(frontier & proofs.safe), None):
            return entering(knowledge, *entry)
        # Hit or miss, a shot through a room with no pit makes that room safe.
        if blocked := frontier & proofs.no_pit if knowledge.has_arrow else 0:
            shots = list_shot_goals(
                knowledge, walk, blocked, knowledge.cave_mask & ~proofs.no_wumpus
            )
            line = max(shots, key=lambda line: ((line & blocked).bit_count(), line.bit_count()))
            return shots[line]
        return self._select_risky_goal(knowledge, walk) or leaving(knowledge, proofs.safe)

    def _select_risky_goal(self, knowledge: Knowledge, walk: Walk) -> Goal | None:
        """Return the goal for when no room can be made safe, or None to leave."""
        return None

    def _avoid_wumpus(self, knowledge: Knowledge, proofs: Proofs) -> Goal:
        """Plan around the adjacent rooms where a moving wumpus can be now."""
        if knowledge.gold == knowledge.room and not knowledge.has_gold:
            return winning(knowledge, 0)
        threats = get_neighbor_mask(bit(knowledge.room)) & knowledge.wumpus_candidates
        passable = knowledge.visited_mask & ~threats
        walk = Walk(knowledge.room, knowledge.heading, passable)
        targets = 0 if knowledge.gold else knowledge.frontier_mask & proofs.no_pit
        if _count_steps_without_progress(knowledge) > MAX_STEPS_WITHOUT_PROGRESS:
            targets = 0
        elif not (targets or knowledge.gold) and (goal := self._select_risky_goal(knowledge, walk)):
            return goal._replace(passable=passable)
        if entry := next(walk.entrances(targets & ~threats), None):
            return entering(knowledge, *entry)._replace(passable=passable)
        if not targets:
            goal = winning(knowledge, 0) if knowledge.gold else leaving(knowledge, 0)
            if goal.room == knowledge.room or next(walk.entrances(bit(goal.room) & ~threats), None):
                return goal._replace(passable=passable)
        return _aim_at_threats(knowledge, threats) or make_wait_goal(knowledge)


class BoldLogicAgent(LogicAgent):
    """The textbook's hybrid agent: when stuck, it enters the nearest room not entailed deadly."""

    def _select_risky_goal(self, knowledge: Knowledge, walk: Walk) -> Goal | None:
        targets = knowledge.frontier_mask & ~self.find_proofs(knowledge).deadly
        entry = next(walk.entrances(targets), None)
        return entering(knowledge, *entry) if entry else None


def _count_steps_without_progress(knowledge: Knowledge) -> int:
    first_visits = {
        step.room: index for index, step in reversed(list(enumerate(knowledge.history)))
    }
    return len(knowledge.history) - max(first_visits.values())


def _aim_at_threats(knowledge: Knowledge, threats: RoomMask) -> Goal | None:
    """Return the shot through one of the adjacent `threats` that needs the fewest turns."""
    for turn_count in (0, 1, 3, 2) if knowledge.has_arrow else ():
        heading = HEADINGS[(knowledge.heading + turn_count) % 4]
        if get_arrow_path(knowledge.room, heading, knowledge.bounds) & threats:
            return make_shot_goal(knowledge, knowledge.room, heading)
    return None


def _explain_goal(knowledge: Knowledge, proofs: Proofs, goal: Goal) -> str:
    is_threatened = knowledge.is_wumpus_moving
    if goal.label == "wait" or (is_threatened and goal.action == SHOOT):
        return "the wumpus may be in a room that I need to enter"
    if knowledge.gold:
        return "the way back has no pit" if is_threatened else "the way back is proved safe"
    if proofs.contradiction:
        premises = _format_short_list(find_contradiction(knowledge))
        return f"my percepts contradict each other, since {premises}"
    if goal.action == SHOOT:
        return "no room is proved safe, but hit or miss, one on that line will be"
    if goal.action == CLIMB:
        unknown = list(map(format_room, rooms_in(knowledge.frontier_mask & ~proofs.deadly)))
        if not unknown:
            return "I am stuck, since every way on is proved deadly"
        return f"I am stuck, since I cannot prove {_format_short_list(unknown, 'or')} safe"
    if proofs.safe & bit(goal.target):
        premises = _format_short_list(find_minimal_proof(knowledge, proofs, goal.target))
        return f"it is safe, since {premises}"
    if is_threatened and proofs.no_pit & bit(goal.target):
        return "it has no pit, and I will smell the wumpus first if it is there"
    return "I am stuck, and it is not proved deadly"


def _format_short_list(items: list[str], conjunction: str = "and") -> str:
    return format_list(items, conjunction, max_count=MAX_LISTED_ITEMS)
