"""Goal-based agents: keep the knowledge, choose a goal, and follow the shortest route to it.

A pose is a room and a heading. A `Walk` is a breadth-first search over poses, which finds routes.
The frontier is the unvisited rooms that are adjacent to visited ones.
"""

import re
from abc import abstractmethod
from collections.abc import Hashable, Iterable
from itertools import product
from typing import Any, NamedTuple

from ..worlds.wumpus import (
    START,
    TEXTBOOK,
    Action,
    Heading,
    Knowledge,
    Percept,
    Room,
    RoomMask,
    Rules,
)
from ..worlds.wumpus.environment import CLIMB, FORWARD, GRAB, LEFT, RIGHT, SHOOT
from ..worlds.wumpus.grid import (
    HEADINGS,
    LEFT_OF,
    RIGHT_OF,
    bit,
    compute_bounding_size,
    get_arrow_path,
    get_cave_mask,
    get_neighbors,
    get_next_room,
    rooms_in,
    rotate_heading,
)
from ..worlds.wumpus.routes import Walk, list_direct_exits
from .base import Agent, Thought

MAX_CACHED_PLANS = 100_000
MAX_CACHED_ROOM_COUNT = 24  # two games rarely have equal percepts in more rooms


class Goal(NamedTuple):
    """Walk to a pose, and take one action there."""

    label: str  # such as "enter 1,3"
    room: Room
    heading: Heading | None  # None for any heading
    action: Action
    passable: RoomMask  # the rooms that the route may use
    route: tuple[Action, ...] | None = None  # None for a shortest route

    @property
    def target(self) -> Room:
        """The room that the final pose faces."""
        return self.room if self.heading is None else get_next_room(self.room, self.heading)

    def find_route(self, knowledge: Knowledge) -> tuple[Action, ...]:
        """Return the actions from the pose in `knowledge` to this goal's pose."""
        if self.route is not None:
            return self.route
        if self.room == knowledge.room:
            heading = knowledge.heading if self.heading is None else self.heading
            return TURNS[(heading - knowledge.heading) % 4]
        walk = Walk(knowledge.room, knowledge.heading, self.passable)
        return walk.actions(self.room, self.heading)


TURNS = ((), (LEFT,), (LEFT, LEFT), (RIGHT,))  # by the number of left turns that they add up to


def start_walk(knowledge: Knowledge) -> Walk:
    """Return the routes from the pose in `knowledge` through visited rooms."""
    return Walk(knowledge.room, knowledge.heading, knowledge.visited_mask)


def entering(knowledge: Knowledge, room: Room, heading: Heading) -> Goal:
    """Return the goal of stepping into a frontier room.

    Parameters
    ----------
    knowledge
        The agent's knowledge.
    room, heading
        The room and the direction of the step into it, as `Walk.entrances` yields them.
    """
    origin = get_next_room(room, rotate_heading(heading, 2))
    return Goal(f"enter {room}", origin, heading, FORWARD, knowledge.visited_mask)


def make_shot_goal(knowledge: Knowledge, room: Room, heading: Heading) -> Goal:
    """Return the goal of shooting toward `heading` from the visited `room`."""
    return Goal(f"shoot {heading} from {room}", room, heading, SHOOT, knowledge.visited_mask)


def make_wait_goal(knowledge: Knowledge) -> Goal:
    """Return the goal of standing still for one action, which a moving wumpus may make useful."""
    return Goal("wait", knowledge.room, knowledge.heading, GRAB, knowledge.visited_mask)


def leaving(knowledge: Knowledge, safe: RoomMask) -> Goal:
    """Return the goal of climbing out.

    Parameters
    ----------
    knowledge
        The agent's knowledge.
    safe
        Unvisited rooms that the route may use, if they are known to exist.
    """
    size = knowledge.rules.size or compute_bounding_size(knowledge.visited_mask)
    label = "take the gold home" if knowledge.has_gold else "leave"
    return Goal(label, START, None, CLIMB, knowledge.visited_mask | int(safe) & get_cave_mask(size))


def winning(knowledge: Knowledge, safe: RoomMask) -> Goal:
    """Return the goal once the gold has been seen: grab it, or if it is held, climb out.

    Parameters
    ----------
    knowledge
        The agent's knowledge, in which `gold` is set.
    safe
        Unvisited rooms that the route out may use.
    """
    assert knowledge.gold
    if knowledge.has_gold:
        return leaving(knowledge, safe)
    return Goal("take the gold home", knowledge.gold, None, GRAB, knowledge.visited_mask)


def list_shot_goals(
    knowledge: Knowledge, walk: Walk, targets: RoomMask, wumpus_candidates: RoomMask
) -> dict[RoomMask, Goal]:
    """Return the shots through any of `targets`, nearest first, by the candidates that they cross.

    Parameters
    ----------
    knowledge
        The agent's knowledge.
    walk
        The routes from the agent's pose. Of equal lines of fire, the nearest is kept.
    targets
        The rooms to aim at.
    wumpus_candidates
        The rooms where the wumpus can be.
    """
    nearest: dict[RoomMask, tuple[int, Room, Heading]] = {}
    for target, heading in product(rooms_in(targets), HEADINGS):
        behind = get_arrow_path(target, rotate_heading(heading, 2), knowledge.bounds)
        for room in rooms_in(behind & knowledge.visited_mask):
            line = get_arrow_path(room, heading, knowledge.bounds) & wumpus_candidates
            shot = (walk.count_steps(room, heading), room, heading)
            nearest[line] = min(shot, nearest.get(line, shot))
    lines = sorted(nearest, key=nearest.__getitem__)
    return {line: make_shot_goal(knowledge, *nearest[line][1:]) for line in lines}


def get_safe_mask(knowledge: Knowledge) -> RoomMask:
    """Return the rooms that are safe by unit propagation: with no search and no probabilities."""
    rules, visited = knowledge.rules, knowledge.visited_mask
    if rules.pit_limit == 0:
        pit_free = knowledge.cave_mask
    else:
        pit_free = visited if rules.sensor_error else knowledge.pit_free_mask
    if not knowledge.wumpus_alive:
        return pit_free
    return visited if rules.sensor_error else pit_free & ~knowledge.wumpus_candidates


def summarize_knowledge(knowledge: Knowledge) -> Hashable:
    """Return a key that is equal for all knowledge with the same pose and the same posterior.

    With the gold, and a safe exit route that no evidence could shorten, only the pose counts.
    """
    rules = knowledge.rules
    if rules.sensor_error or rules.size is None:
        return knowledge
    if knowledge.has_gold or knowledge.gold == knowledge.room:
        unsafe = ~get_safe_mask(knowledge)
        for route in list_direct_exits(knowledge.room, knowledge.heading):
            if not route & unsafe:
                return knowledge.room, knowledge.heading, knowledge.has_gold
    wumpus = knowledge.wumpus_alive and (knowledge.wumpus_candidates, knowledge.has_arrow)
    pose, pits = (
        (knowledge.room, knowledge.heading),
        (knowledge.visited_mask, knowledge.breeze_mask),
    )
    return pose, pits, wumpus, knowledge.gold, knowledge.has_gold


def trace_route(knowledge: Knowledge, actions: Iterable[Action | None]) -> tuple[Room, ...]:
    """Return the rooms that `actions` enter, starting from the pose in `knowledge`."""
    room, heading, rooms = knowledge.room, knowledge.heading, list[Room]()
    for action in actions:
        if action == FORWARD:
            rooms.append(room := get_next_room(room, heading))
        heading = rotate_heading(heading, (action == LEFT) - (action == RIGHT))
    return tuple(rooms)


def bracket_rooms(label: str) -> str:
    """Return a goal's `label` as a sentence writes it.

    >>> bracket_rooms("shoot north from 1,2")
    'shoot north from [1,2]'
    """
    return re.sub(r"\d+,\d+", r"[\g<0>]", label)


class Plan(NamedTuple):
    """The actions toward one goal."""

    origin: Knowledge | None  # what it was made from; None for an action that was forced
    actions: tuple[Action, ...]
    last_index: int  # of the first action that can give new evidence; the agent then plans again
    last_knowledge: Knowledge  # just before that action
    # In a `PlanCache`, the plan that follows each percept of that action
    successors: dict[Percept, Any] | None = None


class PlannerState(NamedTuple):
    """The whole state of a planning agent, as a value, so that a game can be branched."""

    plan: Plan
    action_index: int  # of the action last returned


class PlanCache:
    """The plans of earlier games, as a trie whose edges are percepts. A factory owns one."""

    def __init__(self) -> None:
        self.plan_count = 0
        self._roots: dict[Rules, Plan] = {}

    def get_root(self, rules: Rules) -> Plan:
        """Return the empty plan with which every game under `rules` starts."""
        if self.plan_count >= MAX_CACHED_PLANS:  # the openings return within a few games
            self.plan_count, self._roots = 0, {}
        if (root := self._roots.get(rules)) is None:
            root = self._roots[rules] = Plan(None, (), 0, Knowledge.at_start(rules), {})
        return root

    def add_plan(self, parent: Plan, percept: Percept, plan: Plan) -> Plan:
        """Return `plan`, linked to `parent` by `percept` if another game is likely to need it."""
        knowledge = plan.last_knowledge
        is_rare = knowledge.visited_mask.bit_count() > MAX_CACHED_ROOM_COUNT or knowledge.history
        if parent.successors is not None and not is_rare:
            plan = parent.successors[percept] = Plan(
                plan.origin, plan.actions, plan.last_index, knowledge, {}
            )
            self.plan_count += 1
        return plan


class PlanningAgent(Agent):
    """Chooses a goal whenever it has new evidence, and otherwise follows its route.

    A subclass implements `choose` and `explain`.
    """

    _plan_cache: PlanCache | None = None

    def __init__(self, rules: Rules = TEXTBOOK, seed: int = 0) -> None:
        super().__init__(rules, seed)
        self._plan = Plan(None, (), 0, Knowledge.at_start(rules))
        self._action_index = 0

    @abstractmethod
    def choose(self, knowledge: Knowledge) -> Goal:
        """Return the goal to pursue, which must depend only on `knowledge` and the parameters."""

    @abstractmethod
    def explain(self, plan_knowledge: Knowledge, knowledge: Knowledge) -> Thought:
        """Return the reasoning behind `choose(plan_knowledge)`, from the pose in `knowledge`."""

    def get_decision_key(self, knowledge: Knowledge) -> Hashable:
        """Return all of `knowledge` that this and every later choice can depend on."""
        return knowledge

    @property
    def state(self) -> PlannerState:
        """The agent's whole state. Assigning an earlier one takes the agent back to it."""
        return PlannerState(self._plan, self._action_index)

    @state.setter
    def state(self, state: PlannerState) -> None:
        self._plan, self._action_index = state

    @property
    def knowledge(self) -> Knowledge:
        """The evidence up to the latest percept."""
        origin, actions, last_index, knowledge, _ = self._plan
        if origin is not None and self._action_index < last_index:
            knowledge = origin
            for action in actions[: self._action_index]:
                knowledge = knowledge.apply_action(action, Percept())
        return knowledge

    def act(self, percept: Percept) -> Action:
        _, actions, last_index, knowledge, successors = self._plan
        if self._action_index < last_index:  # within visited rooms, where percepts are known
            self._action_index += 1
            return actions[self._action_index]
        plan: Plan | None = successors.get(percept) if successors else None
        if plan is None:
            plan = self.make_plan(
                knowledge.after(actions[last_index] if actions else None, percept)
            )
            if self._plan_cache:
                plan = self._plan_cache.add_plan(self._plan, percept, plan)
        self._plan, self._action_index = plan, 0
        return plan.actions[0]

    def set_plan_cache(self, plan_cache: PlanCache | None) -> None:
        """Before the first percept, share `plan_cache` with agents that choose alike, or none."""
        self._plan_cache = plan_cache
        if plan_cache:
            self._plan = plan_cache.get_root(self.rules)

    def overruled(self, action: Action) -> None:
        self.state = PlannerState(Plan(None, (action,), 0, self.knowledge), 0)

    def thought(self) -> Thought | None:
        if (origin := self._plan.origin) is None:
            return None
        knowledge = self.knowledge
        route = trace_route(knowledge, self._plan.actions[self._action_index :])
        return self.explain(origin, knowledge)._replace(route=route)

    def compute_thought(self, knowledge: Knowledge) -> Thought:
        """Return what the agent would think if it had `knowledge`."""
        route = trace_route(knowledge, self.make_plan(knowledge).actions)
        return self.explain(knowledge, knowledge)._replace(route=route)

    def make_plan(self, knowledge: Knowledge) -> Plan:
        """Choose a goal for `knowledge`, and return the actions that achieve it."""
        return _build_plan(knowledge, self.choose(knowledge))


def _build_plan(knowledge: Knowledge, goal: Goal) -> Plan:
    """Return the plan for `goal`, which lasts until its first step into an unvisited room."""
    route = goal.find_route(knowledge)
    actions = (*route, goal.action)
    if not route or knowledge.history:  # if the wumpus moves, every percept is new evidence
        return Plan(knowledge, actions, 0, knowledge)
    room, heading, last_index = goal.room, goal.heading, len(route)
    if heading is None or goal.passable != knowledge.visited_mask:
        room, heading = knowledge.room, knowledge.heading
        for index, action in enumerate(route):
            if action != FORWARD:
                heading = LEFT_OF[heading] if action == LEFT else RIGHT_OF[heading]
            elif knowledge.visited_mask & bit(next_room := get_neighbors(room)[heading]):
                room = next_room
            else:
                last_index = index
                break
    return Plan(knowledge, actions, last_index, knowledge.move_to_pose(room, heading))
