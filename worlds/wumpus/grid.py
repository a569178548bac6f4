"""Grid geometry: rooms, headings, cave sizes, and sets of rooms as bit masks (bitboards).

Room x,y is bit `y * STRIDE + x` of a Python integer. Union, intersection and "every adjacent
room" are then a few integer operations, whatever the size of the set. `RoomSet` wraps such a mask
in the interface of a set.
"""

import re
from collections.abc import Iterable, Iterator, Set
from enum import IntEnum
from functools import cache, lru_cache
from typing import Any, NamedTuple

lazy import numpy as np
lazy from numpy.typing import NDArray

from ...errors import InputError

MIN_SIDE, MAX_SIDE = 2, 128
# Bits per row of a mask: whole bytes, with spare columns so that no shift wraps to another row.
STRIDE = 136

type RoomMask = int


class Room(NamedTuple):
    """A room's coordinates, counted from 1, with 1,1 at the bottom left."""

    x: int
    y: int

    def __str__(self) -> str:
        return f"{self.x},{self.y}"

    @staticmethod
    def parse(text: str) -> Room:
        """Parse `1,2`, `[1,2]` or `(1, 2)`."""
        match = re.fullmatch(r"[(\[\s]*([0-9]{1,6})\s*,\s*([0-9]{1,6})[)\]\s]*", text)
        if not match:
            raise InputError(f"{text!r:.40} is not a room; write it as x,y, such as 1,2")
        return Room(int(match[1]), int(match[2]))


START = Room(1, 1)


class Heading(IntEnum):
    """A direction. A left turn adds 1, modulo 4."""

    EAST = 0
    NORTH = 1
    WEST = 2
    SOUTH = 3

    def __str__(self) -> str:
        return self.name.lower()


HEADINGS = tuple(Heading)
LEFT_OF, RIGHT_OF = HEADINGS[1:] + HEADINGS[:1], HEADINGS[3:] + HEADINGS[:3]  # by heading
OFFSETS = ((1, 0), (0, 1), (-1, 0), (0, -1))  # (dx, dy), by heading


class Size(NamedTuple):
    """A cave's width and height, in rooms."""

    width: int
    height: int

    def __str__(self) -> str:
        return f"{self.width}x{self.height}"

    @property
    def area(self) -> int:
        """The number of rooms."""
        return self.width * self.height

    def contains_room(self, room: Room) -> bool:
        """Return whether `room` is inside a cave of this size."""
        return 1 <= room[0] <= self.width and 1 <= room[1] <= self.height

    def list_rooms(self) -> tuple[Room, ...]:
        """Return every room, row by row from 1,1."""
        return _list_rooms(self)

    def list_non_start_rooms(self) -> tuple[Room, ...]:
        """Return every room but 1,1: those that can hold a pit, the wumpus or the gold."""
        return _list_rooms(self)[1:]

    def validate_sides(self) -> Size:
        """Return this size, or raise `InputError` if a side is out of range."""
        if not (MIN_SIDE <= self.width <= MAX_SIDE and MIN_SIDE <= self.height <= MAX_SIDE):
            limits = f"{MIN_SIDE} to {MAX_SIDE}"
            raise InputError(f"a cave cannot be {self}: each side has from {limits} rooms")
        return self

    @staticmethod
    def parse(text: str) -> Size:
        """Parse `4x6`, or `4` for a square."""
        match = re.fullmatch(r"\s*([0-9]{1,18})\s*(?:[xX×*]\s*([0-9]{1,18})\s*)?", text)
        if not match:
            raise InputError(f"{text!r:.40} is not a size; write it as WxH, such as 4x4")
        return Size(int(match[1]), int(match[2] or match[1])).validate_sides()


def rotate_heading(heading: Heading, left_turn_count: int) -> Heading:
    """Return `heading` after `left_turn_count` quarter turns; a negative count turns right."""
    return HEADINGS[(heading + left_turn_count) % 4]


@cache
def get_next_room(room: Room, heading: Heading) -> Room:
    """Return the room adjacent to `room` in direction `heading`, ignoring walls."""
    dx, dy = OFFSETS[heading]
    return Room(room[0] + dx, room[1] + dy)


@cache
def get_neighbors(room: Room) -> tuple[Room, ...]:
    """Return the four rooms adjacent to `room`, by heading, ignoring walls."""
    return tuple(get_next_room(room, heading) for heading in HEADINGS)


def format_room(room: Room) -> str:
    """Return `room` as it is written in a sentence, such as `[1,2]`."""
    return f"[{room[0]},{room[1]}]"


def bit(room: Room) -> RoomMask:
    """Return the mask that contains only `room`."""
    return 1 << (room[1] * STRIDE + room[0])


START_MASK = bit(START)


def make_room_mask(rooms: Iterable[Room]) -> RoomMask:
    """Return the mask that contains `rooms`."""
    mask = 0
    for x, y in rooms:
        mask |= 1 << (y * STRIDE + x)
    return mask


def rooms_in(rooms: RoomMask) -> Iterator[Room]:
    """Yield the rooms of the mask `rooms`, row by row from the bottom left.

    >>> [str(room) for room in rooms_in(get_neighbor_mask(bit(START)) & get_cave_mask(Size(4, 4)))]
    ['2,1', '1,2']
    """
    bit_index, mask = -1, int(rooms)
    while mask:
        offset = (mask & -mask).bit_length()  # `mask & -mask` isolates the lowest set bit
        mask >>= offset
        bit_index += offset
        yield _get_room_at(bit_index)


@cache
def _get_room_at(bit_index: int) -> Room:
    return Room(bit_index % STRIDE, bit_index // STRIDE)


@cache
def _list_rooms(size: Size) -> tuple[Room, ...]:
    columns, rows = range(1, size.width + 1), range(1, size.height + 1)
    return tuple(Room(x, y) for y in rows for x in columns)


@cache
def get_cave_mask(size: Size) -> RoomMask:
    """Return the mask of every room in a cave of `size`."""
    row = (1 << size.width) - 1
    return sum(row << (y * STRIDE + 1) for y in range(1, size.height + 1))


def compute_bounding_size(rooms: RoomMask) -> Size:
    """Return the smallest size that contains the mask `rooms`."""
    height, columns = (rooms.bit_length() - 1) // STRIDE, 0
    for y in range(1, height + 1):
        columns |= rooms >> y * STRIDE
    return Size((columns & (1 << STRIDE) - 1).bit_length() - 1, height)


def get_neighbor_mask(rooms: RoomMask, stride: int = STRIDE) -> RoomMask:
    """Return the rooms adjacent to any of `rooms`, ignoring walls; `stride` is bits per row."""
    return rooms << 1 | rooms >> 1 | rooms << stride | rooms >> stride


@lru_cache(maxsize=4096)
def get_arrow_path(room: Room, heading: Heading, size: Size) -> RoomMask:
    """Return the rooms that an arrow crosses from `room` along `heading` in a cave of `size`."""
    path = 0
    while size.contains_room(room := get_next_room(room, heading)):
        path |= bit(room)
    return path


def to_room_array(rooms: RoomMask, size: Size) -> NDArray[np.bool_]:
    """Return the mask `rooms` as an array of `size`, indexed [y − 1, x − 1]."""
    data = (rooms & get_cave_mask(size)).to_bytes((size.height + 1) * STRIDE // 8, "little")
    bits = np.unpackbits(np.frombuffer(data, np.uint8), bitorder="little").view(np.bool_)
    return bits.reshape(-1, STRIDE)[1:, 1 : size.width + 1]


def from_room_array(array: NDArray[Any]) -> RoomMask:
    """Return the mask of the nonzero entries of `array`, which is indexed [y − 1, x − 1]."""
    height, width = array.shape
    bits = np.zeros((height + 1, STRIDE), np.bool_)
    bits[1:, 1 : width + 1] = array
    return int.from_bytes(np.packbits(bits, bitorder="little").tobytes(), "little")


class RoomSet(int):
    """An immutable set of rooms. It is also its own bit mask, so it combines with `bit(room)`.

    `&`, `|`, `^`, `-` and the comparisons accept another `RoomSet` or a Python set of rooms.

    >>> rooms = RoomSet.from_rooms([(1, 2), (2, 1), (2, 2)])
    >>> (2, 1) in rooms, len(rooms), rooms - {(2, 2)}
    (True, 3, {[2,1], [1,2]})
    >>> list(rooms & bit(Room(2, 2)))
    [Room(x=2, y=2)]
    """

    __slots__ = ()

    @staticmethod
    def from_rooms(rooms: Iterable[Any]) -> RoomSet:
        """Return the set of `rooms`, each a `Room` or an (x, y) pair."""
        return RoomSet(make_room_mask(rooms))

    def __contains__(self, room: Any) -> bool:
        x, y = Room.parse(room) if isinstance(room, str) else room
        return bool(0 <= x < STRIDE and y >= 0 and self >> (int(y) * STRIDE + int(x)) & 1)

    def __iter__(self) -> Iterator[Room]:
        return rooms_in(self)

    def __len__(self) -> int:
        return self.bit_count()

    def __repr__(self) -> str:
        return "{" + ", ".join(map(format_room, self)) + "}"

    def __eq__(self, other: object) -> bool:
        return set(self) == other if isinstance(other, Set) else int(self) == other

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __le__(self, other: Any) -> bool:
        """Test inclusion in another set. Against a plain integer, compare the masks as numbers."""
        if isinstance(other, RoomSet | Set):
            return not int(self) & ~_coerce_mask(other)
        return int(self) <= other

    def __ge__(self, other: Any) -> bool:
        if isinstance(other, RoomSet | Set):
            return not _coerce_mask(other) & ~int(self)
        return int(self) >= other

    def __lt__(self, other: Any) -> bool:
        return self <= other and self != other

    def __gt__(self, other: Any) -> bool:
        return self >= other and self != other

    def __and__(self, other: Any) -> RoomSet:
        return RoomSet(int(self) & _coerce_mask(other))

    def __or__(self, other: Any) -> RoomSet:
        return _wrap_mask(int(self) | _coerce_mask(other))

    def __xor__(self, other: Any) -> RoomSet:
        return _wrap_mask(int(self) ^ _coerce_mask(other))

    def __sub__(self, other: Any) -> Any:
        """Return the set difference. A plain integer is subtracted, as in `mask & (mask - 1)`."""
        if isinstance(other, RoomSet | Set):
            return self & ~_coerce_mask(other)
        return int(self) - other

    def __rsub__(self, other: Any) -> Any:
        if isinstance(other, Set):
            return RoomSet(_coerce_mask(other) & ~self)
        return other - int(self)

    __rand__, __ror__, __rxor__ = __and__, __or__, __xor__
    __hash__ = int.__hash__


def _coerce_mask(rooms: Any) -> RoomMask:
    return int(rooms) if isinstance(rooms, int) else make_room_mask(rooms)


def _wrap_mask(mask: RoomMask) -> Any:
    """A negative mask is a complement, which is infinite, so it stays a plain integer."""
    return RoomSet(mask) if mask >= 0 else mask
