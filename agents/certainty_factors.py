"""An agent that reasons with MYCIN's certainty factors, to show what they get wrong.

Each rule fires on its own percept alone. So two breezes from one pit count twice against a room
adjacent to both, and finding the pit behind a breeze does not explain that breeze away.
"""

from ..inference.rule_base import combine_certainties
from ..worlds.wumpus import Action, Knowledge, Room, RoomMask, bit, make_room_mask, rooms_in
from ..worlds.wumpus.grid import get_neighbors
from .base import Certainties, Thought
from .planning import (
    Goal,
    PlanningAgent,
    bracket_rooms,
    entering,
    leaving,
    list_shot_goals,
    start_walk,
    winning,
)

RULE_FACTOR = 0.4  # IF a breeze THEN a pit in each adjacent room; likewise for a stench
ENTRY_THRESHOLD = 0.5  # between the factors after one warning and after two


def compute_certainties(knowledge: Knowledge) -> Certainties:
    """Return the certainty factors of the frontier rooms, given `knowledge`."""
    calm_factor = 2 * knowledge.rules.sensor_error - 1  # −1 with a perfect sensor

    def combine_readings(room: Room, warnings: RoomMask) -> float:
        factor = 0.0
        for mask in map(bit, get_neighbors(room)):
            if knowledge.visited_mask & mask:
                factor = combine_certainties(
                    factor, RULE_FACTOR if warnings & mask else calm_factor
                )
        return factor

    rooms = list(rooms_in(knowledge.frontier_mask))
    cleared = (knowledge.arrow_path or 0) if knowledge.wumpus_alive else knowledge.cave_mask
    return Certainties(
        pit={room: combine_readings(room, knowledge.breeze_mask) for room in rooms},
        wumpus={
            room: -1.0 if cleared & bit(room) else combine_readings(room, knowledge.stench_mask)
            for room in rooms
        },
    )


class CertaintyAgent(PlanningAgent):
    """Enters the room with the lowest factors, shoots at a likely wumpus, and otherwise leaves."""

    def choose(self, knowledge: Knowledge) -> Goal:
        if knowledge.gold:
            return winning(knowledge, 0)
        pit, wumpus = compute_certainties(knowledge)
        walk = start_walk(knowledge)
        factors = {room: max(0, pit[room], wumpus[room]) for room in pit}
        min_factor = min(factors.values(), default=1)
        targets = make_room_mask(room for room in wumpus if wumpus[room] > 0 > pit[room])
        if min_factor and targets and knowledge.has_arrow:
            return next(iter(list_shot_goals(knowledge, walk, targets, targets).values()))
        if min_factor < ENTRY_THRESHOLD:
            best_rooms = make_room_mask(room for room in factors if factors[room] == min_factor)
            return entering(knowledge, *next(walk.entrances(best_rooms)))
        return leaving(knowledge, 0)

    def explain(self, plan_knowledge: Knowledge, knowledge: Knowledge) -> Thought:
        certainties, goal = compute_certainties(plan_knowledge), self.choose(plan_knowledge)
        if plan_knowledge.gold:
            cause = "that is what I came for"
        elif goal.action == Action.FORWARD:
            pit, wumpus = (f"{grid[goal.target]:.2g}".replace("-", "−") for grid in certainties)
            cause = f"no room is less suspect, with factors of {pit} (pit) and {wumpus} (wumpus)"
        elif goal.action == Action.SHOOT:
            cause = "only the wumpus seems to block that way"
        else:
            cause = f"no room is left with factors below {ENTRY_THRESHOLD}"
        reason = f"I will {bracket_rooms(goal.label)}: {cause}."
        return Thought(certainties=certainties, choice=goal.label, reason=reason)
