"""Shortest routes over poses (room, heading), by breadth-first search on bit masks.

A layer of the search is four masks, one for each heading, so one action advances every pose at
once. A turn costs one action, as a step forward does.
"""

from bisect import bisect_left
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain, count

from .environment import FORWARD, LEFT, RIGHT, Action
from .grid import (
    HEADINGS,
    LEFT_OF,
    RIGHT_OF,
    START,
    STRIDE,
    Heading,
    Room,
    RoomMask,
    Size,
    bit,
    get_arrow_path,
    get_cave_mask,
    rooms_in,
    rotate_heading,
)

type Poses = tuple[RoomMask, RoomMask, RoomMask, RoomMask]  # the rooms, for each heading


def move_forward(poses: Poses) -> Poses:
    """Return `poses` after a step forward, ignoring walls."""
    east, north, west, south = poses
    return east << 1, north << STRIDE, west >> 1, south >> STRIDE


class Walk:
    """A breadth-first search from one pose, which expands only as far as its queries need.

    Parameters
    ----------
    room, heading
        The starting pose. A heading of None starts from all four.
    passable
        The rooms that a route may enter.

    Examples
    --------
    >>> from wumpuslab.worlds.wumpus.grid import Size, get_cave_mask
    >>> walk = Walk(START, Heading.EAST, get_cave_mask(Size(4, 4)))
    >>> " ".join(walk.actions(Room(2, 2)))
    'forward left forward'
    """

    def __init__(self, room: Room, heading: Heading | None, passable: RoomMask) -> None:
        start = bit(room)
        masks = [start if heading is None else 0] * 4
        masks[heading or 0] = start
        # Entry n holds the poses that at most n actions reach.
        self._layers: list[Poses] = [(masks[0], masks[1], masks[2], masks[3])]
        self._passable = int(passable)

    def _add_layer(self) -> bool:
        """Expand the search by one action, and return whether that reached a new pose."""
        east, north, west, south = last = self._layers[-1]
        horizontal, vertical, passable = east | west, north | south, self._passable
        poses = (
            east | vertical | east << 1 & passable,
            north | horizontal | north << STRIDE & passable,
            west | vertical | west >> 1 & passable,
            south | horizontal | south >> STRIDE & passable,
        )
        if poses == last:
            return False
        self._layers.append(poses)
        return True

    def count_steps(self, room: Room, heading: Heading | None = None) -> int:
        """Return the number of actions needed to stand in `room`, facing `heading` or any way."""
        target, layers = bit(room), self._layers

        def intersect_target(poses: Poses) -> RoomMask:
            rooms = poses[0] | poses[1] | poses[2] | poses[3] if heading is None else poses[heading]
            return rooms & target

        if intersect_target(layers[-1]):
            return bisect_left(layers, target, key=intersect_target)
        while self._add_layer():
            if intersect_target(layers[-1]):
                return len(layers) - 1
        raise ValueError(f"there is no route to {room}")

    def actions(self, room: Room, heading: Heading | None = None) -> tuple[Action, ...]:
        """Return a shortest list of actions that ends in `room`, facing `heading` or any way."""
        step_count, position = self.count_steps(room, heading), bit(room)
        if heading is None:
            heading = next(h for h in HEADINGS if self._layers[step_count][h] & position)
        actions: list[Action] = []
        for poses in reversed(self._layers[:step_count]):  # trace the route backwards
            shift = STRIDE if heading % 2 else 1
            behind = position >> shift if heading < Heading.WEST else position << shift
            if poses[heading] & behind:
                position, action = behind, FORWARD
            elif poses[RIGHT_OF[heading]] & position:
                heading, action = RIGHT_OF[heading], LEFT
            else:
                heading, action = LEFT_OF[heading], RIGHT
            actions.append(action)
        return tuple(reversed(actions))

    def entrances(self, rooms: RoomMask) -> Iterator[tuple[Room, Heading]]:
        """Yield each of `rooms`, nearest first, with the heading of the shortest way into it."""
        return chain.from_iterable(self.group_entrances(rooms))

    def group_entrances(self, rooms: RoomMask) -> Iterator[list[tuple[Room, Heading]]]:
        """Yield the `entrances` of `rooms` in groups that are equally far away."""
        remaining = int(rooms)
        for step_count in count():
            if not remaining or (step_count == len(self._layers) and not self._add_layer()):
                return
            group: list[tuple[Room, Heading]] = []
            for heading, entered in enumerate(move_forward(self._layers[step_count])):
                if entered := entered & remaining:
                    remaining ^= entered
                    group += [(room, HEADINGS[heading]) for room in rooms_in(entered)]
            if group:
                yield group


@lru_cache(maxsize=1024)
def list_direct_exits(room: Room, heading: Heading) -> list[RoomMask]:
    """Return the L-shaped paths from this pose to 1,1 that no route in any cave is shorter than."""
    size = Size(*room)
    paths = [
        get_arrow_path(room, first, size) | get_arrow_path(START, second, size)
        for first, second in ((Heading.WEST, Heading.NORTH), (Heading.SOUTH, Heading.EAST))
    ]
    min_count = Walk(room, heading, get_cave_mask(size)).count_steps(START)
    paths = [path | bit(room) | bit(START) for path in paths]
    return [path for path in paths if Walk(room, heading, path).count_steps(START) == min_count]


class ExitDistances:
    """The distance from every pose to 1,1 through `passable`: one search from 1,1, reversed."""

    def __init__(self, passable: RoomMask) -> None:
        self._walk = Walk(START, None, passable)

    def count_steps(self, room: Room, heading: Heading) -> int:
        """Return the number of actions needed to reach 1,1 from `room`, facing `heading`."""
        return self._walk.count_steps(room, rotate_heading(heading, 2))
