"""Classifies a cave by what winning takes, for a player who knows its size and has no noise.

The classifier is a flood fill that enters every room that the percepts entail is safe. A moving
wumpus is classified as if it stayed in its first room.
"""

from enum import StrEnum
from functools import lru_cache

from .environment import Cave
from .grid import (
    HEADINGS,
    START_MASK,
    RoomMask,
    bit,
    get_arrow_path,
    get_cave_mask,
    get_neighbor_mask,
    make_room_mask,
    rooms_in,
)
from .rules import Rules


class CaveDifficulty(StrEnum):
    SAFE = "safe"  # provably safe rooms lead to the gold
    ARROW = "arrow"  # they do after the right shot, whether it hits or misses
    GAMBLE = "gamble"  # there is a route, but no proof that it is safe
    UNWINNABLE = "unwinnable"  # the gold is in a pit, or behind pits


def classify_cave(cave: Cave, rules: Rules) -> CaveDifficulty:
    """Return the difficulty of `cave`, for a player who knows the pit limit of `rules`.

    >>> from wumpuslab.worlds.wumpus import TEXTBOOK, read_cave
    >>> [str(classify_cave(read_cave(name).cave, TEXTBOOK)) for name in ("book", "dilemma")]
    ['safe', 'gamble']
    """
    explorer = _Explorer(cave, rules)
    gold = explorer.gold
    # Only pits can block a route, because the wumpus can be shot from the room before its own.
    if not _fill_rooms(START_MASK, explorer.rooms & ~explorer.pits, -1, gold) & gold:
        return CaveDifficulty.UNWINNABLE
    visited = explorer.explore_safely(START_MASK, explorer.rooms)
    if visited & gold:
        return CaveDifficulty.SAFE
    for candidates in explorer.list_shot_results(visited):
        if explorer.explore_safely(visited, candidates) & gold:
            return CaveDifficulty.ARROW
    return CaveDifficulty.GAMBLE


def _fill_rooms(reached: RoomMask, rooms: RoomMask, sources: RoomMask, goal: RoomMask) -> RoomMask:
    """Flood fill `rooms` from `reached`, spreading only out of `sources`, until `goal` is in."""
    new_rooms, remaining = reached, rooms & ~reached
    while new_rooms and not reached & goal:
        new_rooms = get_neighbor_mask(new_rooms & sources) & remaining
        remaining ^= new_rooms
        reached |= new_rooms
    return reached


class _Explorer:
    """Enters every room entailed to be safe. `candidates` are where a living wumpus may be."""

    def __init__(self, cave: Cave, rules: Rules) -> None:
        self.size, self.rooms, self.rules = cave.size, get_cave_mask(cave.size), rules
        self.pits, self.wumpus = make_room_mask(cave.pits), bit(cave.wumpus)
        self.gold = bit(cave.gold)
        self.breezes, self.stenches = get_neighbor_mask(self.pits), get_neighbor_mask(self.wumpus)

    def explore_safely(self, visited: RoomMask, candidates: RoomMask) -> RoomMask:
        """Return `visited` and every room that can then be proved safe, up to the gold's."""
        no_warning = ~(self.breezes | self.stenches) if candidates else ~self.breezes
        while not (visited := _fill_rooms(visited, self.rooms, no_warning, self.gold)) & self.gold:
            frontier = get_neighbor_mask(visited) & self.rooms & ~visited
            frontier &= ~self._filter_candidates(visited, candidates)
            pit_free = frontier & get_neighbor_mask(visited & ~self.breezes)
            if not (safe := pit_free or self._find_safe_by_count(visited, frontier)):
                break
            visited |= safe
        return visited

    def list_shot_results(self, visited: RoomMask) -> set[RoomMask]:
        """Return the candidates that remain after each useful shot from `visited`."""
        candidates = self._filter_candidates(visited, self.rooms)
        if not candidates & get_neighbor_mask(visited):  # the wumpus is not what blocks the way
            return set()
        results = set[RoomMask]()
        for room in rooms_in(visited & get_neighbor_mask(self.rooms & ~visited)):
            for heading in HEADINGS:
                path = get_arrow_path(room, heading, self.size) & candidates
                if path & self.wumpus:
                    return {0}
                if path:
                    results.add(candidates ^ path)
        return results

    def _filter_candidates(self, visited: RoomMask, candidates: RoomMask) -> RoomMask:
        candidates &= ~(visited | get_neighbor_mask(visited & ~self.stenches))
        if candidates and (stenches := visited & self.stenches):
            for room in rooms_in(stenches):
                candidates &= get_neighbor_mask(bit(room))
        return candidates

    def _find_safe_by_count(self, visited: RoomMask, frontier: RoomMask) -> RoomMask:
        """Return the rooms of `frontier` where a pit is inconsistent with the number of pits.

        A pit in an undecided room is consistent unless the other breezes then need too many pits.
        Too few is never the cause: one more pit can be added until the count is reached, because
        the true layout shows that enough rooms are undecided.
        """
        limit = self.rules.pit_limit
        if limit is None or (self.pits & get_neighbor_mask(visited)).bit_count() < limit:
            return 0
        undecided = self.rooms & ~visited & ~get_neighbor_mask(visited & ~self.breezes)
        breeze_rooms = rooms_in(visited & self.breezes)
        clauses = frozenset(get_neighbor_mask(bit(room)) & undecided for room in breeze_rooms)
        return make_room_mask(
            room
            for room in rooms_in(frontier & ~self.pits)
            if _count_min_pits(_remove_explained(clauses, bit(room))) >= limit
        )


def _remove_explained(clauses: frozenset[RoomMask], pit: RoomMask) -> frozenset[RoomMask]:
    return frozenset(rooms for rooms in clauses if not rooms & pit)


@lru_cache(maxsize=2**14)
def _count_min_pits(clauses: frozenset[RoomMask]) -> int:
    """Return the size of a minimum hitting set: the fewest pits that put one in each clause."""
    if not clauses:
        return 0
    first = min(clauses, key=lambda rooms: (rooms.bit_count() > 1, rooms))
    branches = (_remove_explained(clauses, bit(room)) for room in rooms_in(first))
    return 1 + min(map(_count_min_pits, branches))
