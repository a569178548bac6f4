"""The interface between `meu` and its value estimators, and the bitboard form of its knowledge."""

from abc import ABC, abstractmethod
from functools import lru_cache
from heapq import nlargest
from typing import NamedTuple

from ..worlds.wumpus import Beliefs, Heading, Knowledge, Room, RoomMask, Size
from ..worlds.wumpus.grid import (
    HEADINGS,
    STRIDE,
    get_cave_mask,
    get_next_room,
    make_room_mask,
    rooms_in,
)
from ..worlds.wumpus.routes import Walk
from .bitboard import NO_POSE
from .planning import Goal, entering, get_safe_mask, leaving, list_shot_goals, make_shot_goal
from .utility import list_entry_goals

MAX_SHOT_TARGETS = 3  # the frontier rooms likeliest to hold the wumpus
SIGN_BIT = 1 << 63


class OutcomeValues(NamedTuple):
    """The expected points still to come after a goal's action, if the agent survives it."""

    success: float  # the gold is in the room, or the arrow hits
    failure: float  # it is not, or the arrow misses
    bump: float = 0.0  # the room does not exist


class ValueEstimator(ABC):
    """A way of looking ahead under one set of rules. Its results depend only on its arguments."""

    def list_goals(self, knowledge: Knowledge, beliefs: Beliefs, walk: Walk) -> list[Goal]:
        """Return the rooms to consider entering and, once no room is safe, the shots."""
        goals, frontier = list_entry_goals(knowledge, beliefs, walk), knowledge.frontier_mask
        if not knowledge.has_arrow or frontier & get_safe_mask(knowledge):
            return goals
        candidates = beliefs.wumpus.possible
        adjacent = rooms_in(frontier & candidates)
        targets = make_room_mask(nlargest(MAX_SHOT_TARGETS, adjacent, beliefs.wumpus.__getitem__))
        return [*goals, *list_shot_goals(knowledge, walk, targets, candidates).values()]

    def select_goal(self, knowledge: Knowledge) -> Goal | None:
        """Return the best goal, if finding it takes less than estimating the value of each."""
        return None

    @abstractmethod
    def estimate_values(
        self, knowledge: Knowledge, beliefs: Beliefs, goals: list[Goal]
    ) -> list[OutcomeValues]:
        """Return the values after each of `goals`, which enter a room or shoot."""


class BoardCodec:
    """Converts between the world's rooms and the kernels' bitboards, for a cave of `size`.

    Attributes
    ----------
    board
        The fields of a `bitboard.Board`, in order.
    """

    def __init__(self, size: Size) -> None:
        self.size, self.cave_mask = size, get_cave_mask(size)
        self.encode_rooms = lru_cache(maxsize=2**16)(self._encode_rooms)
        self._poses = [(room, heading) for room in size.list_rooms() for heading in HEADINGS]
        east_column = self.cave_mask & ~(self.cave_mask >> 1)
        masks = (self.cave_mask, east_column, self.cave_mask >> STRIDE)
        rooms, east_column, lower_rows = map(self.encode_rooms, masks)
        self.board = (size.width, rooms, east_column, lower_rows)

    def _encode_rooms(self, rooms: RoomMask) -> int:
        """Return those of `rooms` that are on the board, as a signed 64-bit integer."""
        rooms &= self.cave_mask
        width, bits, shift = self.size.width, 0, 0
        row_mask = (1 << width) - 1
        while rooms := rooms >> STRIDE:
            bits |= (rooms >> 1 & row_mask) << shift
            shift += width
        return (bits ^ SIGN_BIT) - SIGN_BIT

    def encode_pose(self, room: Room, heading: Heading | None) -> int:
        """Return the index of the pose in `room` with `heading`."""
        return 4 * ((room[1] - 1) * self.size.width + room[0] - 1) + (heading or 0)

    def decode_pose(self, pose: int) -> tuple[Room, Heading]:
        """Return the room and the heading of the index `pose`."""
        return self._poses[pose]

    def encode_knowledge(self, knowledge: Knowledge) -> tuple[int, int, int, int, int, bool, int]:
        """Return the rooms, visited rooms, breezes, stenches, wumpus rooms, arrow and pose.

        The wumpus rooms are those that no arrow has crossed: none, if it is dead or moves.
        """
        encode, arrow_path = self.encode_rooms, knowledge.arrow_path
        rooms = encode(knowledge.cave_mask) if knowledge.rules.size is None else self.board[1]
        is_static = knowledge.wumpus_alive and not knowledge.rules.wumpus_move_probability
        return (
            rooms,
            encode(knowledge.visited_mask),
            encode(knowledge.breeze_mask),
            encode(knowledge.stench_mask) if is_static else 0,
            (rooms & ~encode(arrow_path) if arrow_path else rooms) if is_static else 0,
            arrow_path is None,
            self.encode_pose(knowledge.room, knowledge.heading),
        )

    def decode_goal(self, knowledge: Knowledge, pose: int, is_shot: bool) -> Goal:
        """Return the goal of shooting, or else stepping, from `pose`; NO_POSE is leaving."""
        if pose == NO_POSE:
            return leaving(knowledge, get_safe_mask(knowledge))
        room, heading = self._poses[pose]
        if is_shot:
            return make_shot_goal(knowledge, room, heading)
        return entering(knowledge, get_next_room(room, heading), heading)
