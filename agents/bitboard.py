"""Bitboards: sets of rooms as the bits of one machine integer, for caves of up to 64 rooms.

Room [x,y] has the index (y − 1) × width + x − 1, so bit 0 is the start. A pose is
4 × index + heading. One shift moves a whole set of rooms, so a breadth-first search advances every
pose at once. These functions run both as plain Python and compiled by numba, where bit 63 is the
sign bit: every right shift is therefore masked.

So `pose >> 2` is the room's index, `pose & 3` the heading, and `heading ^ 2` its opposite.
The loop `while rooms: room = rooms & -rooms; rooms ^= room` visits each room of a set.
"""

from typing import Protocol

# For each heading (east, north, west, south), the rooms in which the agent can have that heading.
type PoseSet = tuple[int, int, int, int]

START_BIT = 1
NO_POSE = -1


class Board(Protocol):
    """The shape of a cave, as masks. `lower_rows` is every row but the top one."""

    @property
    def width(self) -> int: ...
    @property
    def rooms(self) -> int: ...
    @property
    def east_column(self) -> int: ...
    @property
    def lower_rows(self) -> int: ...


def count_bits(rooms: int) -> int:
    """Return the population count, which numba compiles to one instruction."""
    rooms -= rooms >> 1 & 0x5555555555555555
    rooms = (rooms & 0x3333333333333333) + (rooms >> 2 & 0x3333333333333333)
    return (rooms + (rooms >> 4) & 0x0F0F0F0F0F0F0F0F) * 0x0101010101010101 >> 56 & 0xFF


def get_first_index(rooms: int) -> int:
    """Return the index of the lowest room in the non-empty set `rooms`."""
    return count_bits(rooms - 1 & ~rooms)


def shift_rooms(board: Board, rooms: int, heading: int) -> int:
    """Return the rooms one step from `rooms` in the direction `heading`."""
    if heading == 0:
        return (rooms & ~board.east_column) << 1
    if heading == 1:
        return (rooms & board.lower_rows) << board.width
    if heading == 2:
        return rooms >> 1 & ~board.east_column
    return rooms >> board.width & board.lower_rows


def get_neighbors(board: Board, rooms: int) -> int:
    """Return every room that is adjacent to one of `rooms`."""
    width, east_column, lower_rows = board.width, board.east_column, board.lower_rows
    horizontal = (rooms & ~east_column) << 1 | rooms >> 1 & ~east_column
    return horizontal | (rooms & lower_rows) << width | rooms >> width & lower_rows


def get_room_ahead(board: Board, pose: int) -> int:
    """Return the bit of the room that `pose` faces, or 0 at the edge of the board."""
    return shift_rooms(board, 1 << (pose >> 2), pose & 3)


def get_line_of_fire(board: Board, pose: int) -> int:
    """Return the rooms that an arrow shot from `pose` passes through."""
    line, room = 0, 1 << (pose >> 2)
    while room:
        room = shift_rooms(board, room, pose & 3)
        line |= room
    return line


def advance_pose(board: Board, pose: int) -> int:
    """Return the pose one step forward, which must be on the board."""
    stride = 4 * board.width if pose & 1 else 4
    return pose - stride if pose & 2 else pose + stride


def rotate_pose(pose: int, left_turn_count: int) -> int:
    """Return `pose` after that many left turns."""
    return pose & ~3 | pose + left_turn_count & 3


def get_entry_pose(board: Board, room: int, heading: int) -> int:
    """Return the pose from which a step with that `heading` enters the bit `room`."""
    return advance_pose(board, 4 * get_first_index(room) + (heading ^ 2)) ^ 2


def make_pose_set(pose: int) -> PoseSet:
    """Return the set that holds only `pose`."""
    room, heading = 1 << (pose >> 2), pose & 3
    return (
        room * (heading == 0),
        room * (heading == 1),
        room * (heading == 2),
        room * (heading == 3),
    )


def expand_poses(board: Board, poses: PoseSet, passable: int) -> PoseSet:
    """Return the poses within one action of `poses`: a layer of breadth-first search."""
    east, north, west, south = poses
    return (
        east | north | south | (east & ~board.east_column) << 1 & passable,
        north | east | west | (north & board.lower_rows) << board.width & passable,
        west | north | south | west >> 1 & ~board.east_column & passable,
        south | east | west | south >> board.width & board.lower_rows & passable,
    )


def count_exit_steps(board: Board, pose: int, passable: int) -> int:
    """Return the number of actions from `pose` out of the cave, the climb included."""
    poses, step_count = make_pose_set(pose), 1
    while not (poses[0] | poses[1] | poses[2] | poses[3]) & START_BIT:
        poses, step_count = expand_poses(board, poses, passable), step_count + 1
    return step_count


def find_nearest_entry(
    board: Board, pose: int, visited: int, targets: int, unvisited: int
) -> tuple[int, int]:
    """Return the nearest pose that faces one of `targets`, and the number of actions to it.

    A tie goes to the room with the fewest neighbors in `unvisited`: a dead end is expensive to
    come back to. `targets` must hold a room that is adjacent to `visited`.
    """
    poses, step_count = make_pose_set(pose), 0
    while True:
        best_pose, best_exit_count = NO_POSE, 5
        for heading in range(4):
            rooms = shift_rooms(board, poses[heading], heading) & targets if poses[heading] else 0
            while rooms:
                room = rooms & -rooms
                rooms ^= room
                exit_count = count_bits(get_neighbors(board, room) & unvisited)
                if exit_count < best_exit_count:
                    best_pose, best_exit_count = get_entry_pose(board, room, heading), exit_count
        if best_pose != NO_POSE:
            return best_pose, step_count
        poses, step_count = expand_poses(board, poses, visited), step_count + 1


def is_worth_entering(gold_reward: float, step_count: int, unvisited_count: int) -> bool:
    """Return whether a safe room `step_count` actions away beats leaving, with no lookahead.

    Its own probability of holding the gold must pay for the walk, the step in, and the three
    actions that lead out again.
    """
    return gold_reward > (step_count + 4) * unvisited_count


def fill_region(board: Board, rooms: int, passable: int) -> int:
    """Return `rooms` and all that is connected to them through `passable`: a flood fill."""
    previous = 0
    while rooms != previous:
        previous, rooms = rooms, rooms | get_neighbors(board, rooms) & passable
    return rooms


def restrict_to_stenches(board: Board, candidates: int, visited: int, stenches: int) -> int:
    """Return the wumpus `candidates` that agree with noise-free readings in `visited`."""
    candidates &= ~get_neighbors(board, visited & ~stenches)
    while stenches:
        candidates &= get_neighbors(board, stenches & -stenches)
        stenches &= stenches - 1
    return candidates
