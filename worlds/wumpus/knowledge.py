"""The agent's evidence: everything that it has done and perceived, as one immutable value.

`Knowledge` is a sufficient statistic of the percept history. Beliefs, proofs and decisions are
functions of it. The second half of the module builds it from observations typed by a user.
"""

import re
from collections.abc import Iterable
from functools import lru_cache, reduce
from operator import and_
from typing import NamedTuple

from ...errors import InputError, add_error_context, suggest_name
from .environment import CLIMB, FORWARD, GRAB, LEFT, RIGHT, SHOOT, Action, Percept
from .grid import (
    HEADINGS,
    LEFT_OF,
    MAX_SIDE,
    RIGHT_OF,
    START,
    START_MASK,
    Heading,
    Room,
    RoomMask,
    RoomSet,
    Size,
    bit,
    get_arrow_path,
    get_cave_mask,
    get_neighbor_mask,
    get_neighbors,
    get_next_room,
    rooms_in,
)
from .rules import Rules

MAX_SIZE = Size(MAX_SIDE, MAX_SIDE)


class WumpusObservation(NamedTuple):
    """One step's evidence about a moving wumpus.

    Attributes
    ----------
    room
        The agent's room after the action.
    stench
        The reading there, after the wumpus has had its turn.
    arrow_path
        The rooms that the arrow crossed, or None unless it was shot at this step.
    wumpus_alive
        Whether the wumpus is alive after the action.
    """

    room: Room
    stench: bool
    arrow_path: RoomMask | None
    wumpus_alive: bool


class Knowledge(NamedTuple):
    """Evidence, before any inference. Histories that carry the same evidence are equal.

    Fields named `*_mask` are plain bit masks, for speed. `visited`, `frontier`, `rooms`,
    `breeze_rooms` and `stench_rooms` give the same rooms as a `RoomSet`.

    >>> knowledge = Knowledge.at_start(Rules()).after(None, Percept())
    >>> knowledge = knowledge.after(Action.FORWARD, Percept(breeze=True))
    >>> knowledge.breeze_rooms, knowledge.frontier
    ({[2,1]}, {[3,1], [1,2], [2,2]})
    """

    rules: Rules
    bounds: Size  # the size, or where it is hidden, the largest that the bumps so far allow
    room: Room = START
    heading: Heading = Heading.EAST
    visited_mask: RoomMask = 0
    breeze_mask: RoomMask = 0
    stench_mask: RoomMask = 0  # with a moving wumpus, as read at the latest visit
    survived_mask: RoomMask = 0  # visited while the wumpus was alive
    arrow_path: RoomMask | None = None  # None while the agent has the arrow
    wumpus_alive: bool = True
    gold: Room | None = None  # where it was seen
    has_gold: bool = False
    # A moving wumpus makes the order of the percepts matter. Under static rules these stay empty.
    history: tuple[WumpusObservation, ...] = ()
    reachable_mask: RoomMask = 0  # where it can be now, if every stench reading was right

    @staticmethod
    def at_start(rules: Rules) -> Knowledge:
        """Return the knowledge of an agent that is told `rules`, before its first percept."""
        return Knowledge(rules, rules.size or MAX_SIZE)

    def __repr__(self) -> str:
        return (
            f"<Knowledge in [{self.room}] facing {self.heading}: visited {self.visited}, "
            f"breeze {self.breeze_rooms}, stench {self.stench_rooms}>"
        )

    @property
    def has_arrow(self) -> bool:
        """Whether the arrow is still unshot."""
        return self.arrow_path is None

    @property
    def is_wumpus_moving(self) -> bool:
        """Whether the wumpus is alive, under rules in which it moves."""
        return self.wumpus_alive and bool(self.history)

    @property
    def cave_mask(self) -> RoomMask:
        """`rooms`, as a plain mask."""
        return get_cave_mask(self.bounds)

    @property
    def frontier_mask(self) -> RoomMask:
        """`frontier`, as a plain mask."""
        visited = self.visited_mask
        return get_neighbor_mask(visited) & get_cave_mask(self.bounds) & ~visited

    @property
    def rooms(self) -> RoomSet:
        """Every room that may exist."""
        return RoomSet(self.cave_mask)

    @property
    def visited(self) -> RoomSet:
        """The rooms that the agent has been in."""
        return RoomSet(self.visited_mask)

    @property
    def frontier(self) -> RoomSet:
        """The unvisited rooms adjacent to visited ones."""
        return RoomSet(self.frontier_mask)

    @property
    def breeze_rooms(self) -> RoomSet:
        """The visited rooms that have a breeze."""
        return RoomSet(self.breeze_mask)

    @property
    def stench_rooms(self) -> RoomSet:
        """The visited rooms that had a stench at the latest visit."""
        return RoomSet(self.stench_mask)

    @property
    def survived(self) -> RoomSet:
        """The rooms visited while the wumpus was alive."""
        return RoomSet(self.survived_mask)

    @property
    def pit_free_mask(self) -> RoomMask:
        """The visited rooms and those adjacent to no breeze, which have no pit without noise."""
        visited = self.visited_mask
        return visited | get_neighbor_mask(visited ^ self.breeze_mask) & get_cave_mask(self.bounds)

    @property
    def wumpus_candidates(self) -> RoomMask:
        """The rooms where the wumpus, alive or dead, can be now if every reading is right."""
        candidates = get_cave_mask(self.bounds) ^ START_MASK
        if self.history:
            return candidates & self.reachable_mask
        no_stench = self.visited_mask ^ self.stench_mask
        candidates &= ~(self.survived_mask | no_stench | get_neighbor_mask(no_stench))
        if self.arrow_path is not None:
            candidates &= ~self.arrow_path if self.wumpus_alive else self.arrow_path
        return candidates & _intersect_stench_sources(self.stench_mask)

    def is_extension_of(self, earlier: Knowledge) -> bool:
        """Return whether this knowledge contains all the evidence of `earlier`."""
        visited = earlier.visited_mask
        gold = self.gold if self.gold and bit(self.gold) & visited else None
        if self.history:
            has_wumpus_evidence = self.history[: len(earlier.history)] == earlier.history
        else:
            has_wumpus_evidence = (
                self.stench_mask & visited == earlier.stench_mask
                and self.survived_mask & visited == earlier.survived_mask
                and earlier.arrow_path in (None, self.arrow_path)
                and (earlier.arrow_path is None or self.wumpus_alive == earlier.wumpus_alive)
            )
        return (
            has_wumpus_evidence
            and self.visited_mask & visited == visited
            and self.breeze_mask & visited == earlier.breeze_mask
            and gold == earlier.gold
            and (self.rules is earlier.rules or self.rules == earlier.rules)
        )

    def after(self, action: Action | None, percept: Percept) -> Knowledge:
        """Return the knowledge once `action` has been survived and has led to `percept`.

        `action` is None for the first percept of a game.
        """
        knowledge = self.apply_action(action, percept)
        if self.rules.wumpus_move_probability:
            arrow_path = knowledge.arrow_path if self.arrow_path is None else None
            return knowledge.apply_percept(percept, arrow_path)
        # Only a step forward reaches a new room, and a revisited room gives the same readings.
        is_same_room = self.visited_mask and action != FORWARD
        return knowledge if is_same_room else knowledge.apply_percept(percept)

    def apply_action(self, action: Action | None, percept: Percept) -> Knowledge:
        """Return the knowledge after `action`, reading only the bump and scream of `percept`."""
        bounds, room, heading = self.bounds, self.room, self.heading
        if action == FORWARD:
            if percept.bump:
                return self._apply_bump()
            room = get_neighbors(room)[heading]
        elif action == LEFT:
            heading = LEFT_OF[heading]
        elif action == RIGHT:
            heading = RIGHT_OF[heading]
        elif action == GRAB and room == self.gold:
            return self._replace(has_gold=True)
        elif action == SHOOT and self.has_arrow:
            path = get_arrow_path(room, heading, bounds)
            return self._replace(arrow_path=path, wumpus_alive=not percept.scream)
        else:
            return self
        return self.move_to_pose(room, heading)

    def move_to_pose(self, room: Room, heading: Heading) -> Knowledge:
        """Return the same evidence, with the agent in `room` and facing `heading`."""
        # `tuple.__new__` is several times as fast as `_replace`, and this runs at every step.
        return tuple.__new__(Knowledge, (self[0], self[1], room, heading) + self[4:])  # noqa: RUF005

    def apply_percept(self, percept: Percept, arrow_path: RoomMask | None = None) -> Knowledge:
        """Return the knowledge after `percept` in the current room.

        `arrow_path` is that of a shot at this step, which matters only if the wumpus moves.
        """
        room_mask = bit(self.room)
        knowledge = self
        if not self.visited_mask & room_mask:
            evidence = (
                self.visited_mask | room_mask,
                self.breeze_mask | room_mask if percept.breeze else self.breeze_mask,
                self.stench_mask | room_mask if percept.stench else self.stench_mask,
                self.survived_mask | room_mask if self.wumpus_alive else self.survived_mask,
                self.arrow_path,
                self.wumpus_alive,
                self.room if percept.glitter else self.gold,
            )
            # Replace the fields from `visited_mask` to `gold`, faster than `_replace` does.
            knowledge = tuple.__new__(Knowledge, self[:4] + evidence + self[11:])
        if not self.rules.wumpus_move_probability:
            return knowledge
        observation = WumpusObservation(self.room, percept.stench, arrow_path, self.wumpus_alive)
        return knowledge._replace(
            stench_mask=self.stench_mask & ~room_mask | (room_mask if percept.stench else 0),
            history=(*self.history, observation),
            reachable_mask=self._update_reachable_mask(observation),
        )

    def _update_reachable_mask(self, observation: WumpusObservation) -> RoomMask:
        """Logical state estimation: predict the set of possible rooms, then update it."""
        rooms = allowed = self.cave_mask ^ START_MASK
        if self.history:
            rooms = self.reachable_mask & get_action_constraint(observation)
            if observation.wumpus_alive:
                may_stay = self.rules.wumpus_move_probability < 1
                rooms = get_neighbor_mask(rooms) | (rooms if may_stay else 0)
        if observation.wumpus_alive:
            allowed &= ~bit(observation.room)
        sources = get_stench_sources(observation.room)
        return rooms & allowed & (sources if observation.stench else ~sources)

    def _apply_bump(self) -> Knowledge:
        if self.heading not in (Heading.EAST, Heading.NORTH):
            return self
        side = self.room.x if self.heading == Heading.EAST else self.room.y
        is_square = self.rules.course_rules.has_square_caves and self.rules.size is None
        width = side if is_square or self.heading == Heading.EAST else self.bounds.width
        height = side if is_square or self.heading == Heading.NORTH else self.bounds.height
        return self._replace(bounds=Size(width, height))


def get_stench_sources(room: Room) -> RoomMask:
    """Return the rooms from which a wumpus causes a stench in `room`, ignoring walls."""
    room_mask = bit(room)
    return room_mask | get_neighbor_mask(room_mask)


@lru_cache(maxsize=1024)
def _intersect_stench_sources(stenches: RoomMask) -> RoomMask:
    """Return the rooms from which a wumpus causes all of `stenches`: −1, every room, for none."""
    return reduce(and_, map(get_stench_sources, rooms_in(stenches)), -1)


def get_action_constraint(observation: WumpusObservation) -> RoomMask:
    """Return the rooms where the wumpus can have been during the action of `observation`.

    The agent did not walk into a living wumpus, and a shot hit or missed. The mask may be a
    complement, which is negative.
    """
    room, _, arrow_path, wumpus_alive = observation
    if wumpus_alive:
        return ~(bit(room) | (arrow_path or 0))
    return -1 if arrow_path is None else arrow_path


# Observations typed by a user

ROOM_PATTERN = r"[(\[]?\s*\d+\s*,\s*\d+\s*[)\]]?"
EMPTY_PERCEPT_TOKENS = ("nothing", "none")
HIT_TOKENS, MISS_TOKENS = ("hit", "scream"), ("miss", "missed")
SCREEN_DIRECTIONS = {"right": "east", "up": "north", "left": "west", "down": "south"}


def parse_heading(word: str) -> Heading:
    """Parse `word` as a compass direction, its initial, or a direction on the screen."""
    headings = {str(heading): heading for heading in HEADINGS}
    initials = {name[0]: name for name in headings}
    name = word.strip().casefold()
    name = (initials | SCREEN_DIRECTIONS).get(name, name)
    if name not in headings:
        raise InputError(f"{word!r:.40} is not a heading; {suggest_name(name, headings)}")
    return headings[name]


def parse_action(word: str) -> Action:
    """Parse `word` as an action, in any letter case."""
    name = word.strip().casefold()
    if name not in tuple(Action):
        raise InputError(f"{word!r:.40} is not an action; {suggest_name(name, Action)}")
    return Action(name)


def parse_observation(text: str) -> tuple[Room, Percept]:
    """Parse `text` as a room and its percepts.

    >>> room, percept = parse_observation("2,1=breeze,stench")
    >>> str(room), percept.names
    ('2,1', ['stench', 'breeze'])
    """
    usage = "write a room and its percepts, such as 1,2=breeze or 1,1=nothing"
    room, percept = _parse_percept_pair(text, usage)
    return Room.parse(room), percept


def parse_step(text: str) -> tuple[Action, Percept]:
    """Parse `text` as an action and the percepts that followed it, such as `forward=stench`."""
    usage = "write an action and the percepts after it, such as forward=stench or left=nothing"
    action, percept = _parse_percept_pair(text, usage)
    return parse_action(action), percept


def _parse_percept_pair(text: str, usage: str) -> tuple[str, Percept]:
    key, separator, value = text.replace(":", "=").partition("=")
    names = [name for name in _split_tokens(value) if name != "and"]
    if not separator or not names:
        raise InputError(usage)
    for name in names:
        if name not in Percept._fields + EMPTY_PERCEPT_TOKENS:
            known_names = [*Percept._fields, "nothing"]
            raise InputError(f"{name!r:.40} is not a percept; {suggest_name(name, known_names)}")
    percept = Percept(*(name in names for name in Percept._fields))
    if any(percept) and set(names) & set(EMPTY_PERCEPT_TOKENS):
        raise InputError(f"'nothing' contradicts {percept.names[0]!r}")
    return key, percept


def build_knowledge(
    rules: Rules,
    observations: Iterable[tuple[Room, Percept]],
    at: Room | None = None,
    facing: Heading = Heading.EAST,
) -> Knowledge:
    """Return the knowledge of an agent that has made `observations`, in any order.

    Parameters
    ----------
    rules
        The game's rules.
    observations
        Each visited room and its percept.
    at, facing
        The agent's room, by default the last one observed, and its heading.
    """
    knowledge, bump_rooms = Knowledge.at_start(rules.agent_rules), list[Room]()
    readings: dict[Room, tuple[bool, ...]] = {}
    for room, percept in observations:
        if rules.wumpus_move_probability and (readings or room != START):
            raise InputError(
                "with a moving wumpus the order of the steps matters; give only 1,1 to --saw, "
                "and each later step as --then ACTION=PERCEPTS, such as --then forward=stench"
            )
        if not knowledge.bounds.contains_room(room):
            raise InputError(f"{room} is outside the {knowledge.bounds} cave")
        if readings.setdefault(room, percept.room_readings) != percept.room_readings:
            raise InputError(f"the two sets of percepts for {room} contradict each other")
        if percept.scream:
            raise InputError("a scream belongs to a shot, such as --shot 1,2=north,scream")
        _check_glitter(knowledge, room, percept)
        bump_rooms += [room] * percept.bump
        knowledge = knowledge._replace(room=room).apply_percept(percept)
    _check_connected(knowledge.visited_mask)
    if at is not None and at not in readings:
        raise InputError(f"you cannot be in {at}, which is not among the rooms that you saw")
    knowledge = knowledge._replace(room=at or knowledge.room, heading=facing)
    return _apply_bumps(knowledge, bump_rooms) if knowledge.rules.size is None else knowledge


def apply_shot(knowledge: Knowledge, text: str) -> Knowledge:
    """Return `knowledge` after the shot in `text`, such as `1,2=north,scream`.

    With no heading, nothing is known of the arrow's path.
    """
    if knowledge.rules.wumpus_move_probability:
        raise InputError("with a moving wumpus, give a shot as a step, such as --then shoot=scream")
    match = re.search(ROOM_PATTERN, text)
    room = Room.parse(match[0]) if match else knowledge.room
    tokens = set(_split_tokens(re.sub(ROOM_PATTERN, "", text, count=1))) - {"from"}
    headings = [parse_heading(token) for token in sorted(tokens - {*HIT_TOKENS, *MISS_TOKENS})]
    is_hit, is_miss = not tokens.isdisjoint(HIT_TOKENS), not tokens.isdisjoint(MISS_TOKENS)
    if len(headings) > 1 or (match and not headings) or (is_hit and is_miss):
        raise InputError("write one room, heading and result, such as 1,2=north,scream")
    if room not in knowledge.visited:
        raise InputError(f"you cannot have shot from {room}, which you have not seen")
    if headings:
        path = get_arrow_path(room, headings[0], knowledge.bounds)
    else:
        path = knowledge.cave_mask if is_hit else 0
    # After a hit, a visited room on the path may have been entered after the shot.
    survived = knowledge.visited_mask & ~path if is_hit else knowledge.visited_mask
    return knowledge._replace(arrow_path=path, wumpus_alive=not is_hit, survived_mask=survived)


def apply_checked_step(knowledge: Knowledge, action: Action, percept: Percept) -> Knowledge:
    """Return `knowledge.after(action, percept)`, or raise `InputError` if no game has that step."""
    if action == CLIMB and knowledge.room == START:
        raise InputError(f"climbing in {START} ends the game")
    if percept.scream and not (action == SHOOT and knowledge.has_arrow):
        raise InputError("a scream can only follow the first shot")
    if percept.bump and action != FORWARD:
        raise InputError("a bump can only follow forward")
    target = get_next_room(knowledge.room, knowledge.heading)
    is_wall = not knowledge.bounds.contains_room(target)
    if action == FORWARD and is_wall and not percept.bump:
        raise InputError(f"there is a wall ahead of {knowledge.room}; add bump to the percepts")
    result = knowledge.after(action, percept)
    may_be_wall = knowledge.rules.size is None and not result.bounds.contains_room(target)
    if percept.bump and not is_wall and not (may_be_wall and result.visited <= result.rooms):
        raise InputError(f"a bump contradicts the cave, which has the room {target} ahead")
    room = result.room
    _check_glitter(knowledge, room, percept)
    if room in knowledge.visited:
        expected = Percept(
            percept.stench if knowledge.history else room in knowledge.stench_rooms,
            room in knowledge.breeze_rooms,
            room == result.gold and not result.has_gold,
        )
        if percept.room_readings != expected.room_readings:
            names = ",".join(expected.names) or "nothing"
            raise InputError(f"the percepts contradict earlier ones in {room}; expected {names}")
    return result


def _check_glitter(knowledge: Knowledge, room: Room, percept: Percept) -> None:
    if percept.glitter and room == START:
        raise InputError(f"a glitter in {START} contradicts the rules: the gold is never there")
    if percept.glitter and knowledge.gold not in (None, room):
        raise InputError(f"glitters in {knowledge.gold} and {room} contradict the one gold")


def _split_tokens(text: str) -> list[str]:
    return re.findall(r"[^\s,;+=:]+", text.casefold())


def _check_connected(visited: RoomMask) -> None:
    reached = visited & START_MASK
    if not reached:
        raise InputError(f"every game starts in {START}; say what you saw there")
    while new_rooms := get_neighbor_mask(reached) & visited & ~reached:
        reached |= new_rooms
    if unreached := visited ^ reached:
        raise InputError(f"no room that you saw leads from {START} to {next(rooms_in(unreached))}")


def _apply_bumps(knowledge: Knowledge, bump_rooms: list[Room]) -> Knowledge:
    """A bump is evidence only where the size is hidden, and then its heading matters."""
    for room in bump_rooms:
        with add_error_context(f"the bump in {room}"):
            if room != knowledge.room:
                raise InputError("its heading is unknown; give it with --at and --facing")
            knowledge = knowledge.apply_action(FORWARD, Percept(bump=True))
            is_open = knowledge.bounds.contains_room(get_next_room(room, knowledge.heading))
            if is_open or knowledge.visited_mask & ~knowledge.cave_mask:
                raise InputError("it contradicts the rooms that you saw beyond that wall")
    return knowledge
