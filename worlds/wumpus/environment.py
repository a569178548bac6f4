"""The environment: the hidden cave, its generator, and the sensor and transition functions.

Every function is pure. `get_percept` maps a state to a percept, and `apply_action` maps a state
and an action to the next state; all randomness is derived from seeds that the cave carries.
"""

from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cache
from hashlib import blake2b
from itertools import accumulate, product
from math import exp, lgamma, log
from random import Random
from typing import NamedTuple

from ...errors import InputError
from ...utils.text import format_count
from .grid import LEFT_OF, RIGHT_OF, START, Heading, Room, Size, bit, get_arrow_path, get_neighbors
from .rules import TIMEOUT_THRESHOLD, Rules


class Action(StrEnum):
    """The six actions: `FORWARD`, `LEFT`, `RIGHT`, `GRAB`, `SHOOT` and `CLIMB`."""

    FORWARD = "forward"
    LEFT = "left"
    RIGHT = "right"
    GRAB = "grab"
    SHOOT = "shoot"
    CLIMB = "climb"


class GameOutcome(StrEnum):
    """How a game ended. `LEFT` is climbing out without the gold."""

    GOLD = "gold"
    LEFT = "left"
    PIT = "pit"
    WUMPUS = "wumpus"
    TIMEOUT = "timeout"
    CRASHED = "crashed"


FORWARD, LEFT, RIGHT, GRAB, SHOOT, CLIMB = Action
DEATHS = (GameOutcome.PIT, GameOutcome.WUMPUS)


class Percept(NamedTuple):
    """The five sensor readings of one step."""

    stench: bool = False
    breeze: bool = False
    glitter: bool = False
    bump: bool = False
    scream: bool = False

    @property
    def room_readings(self) -> tuple[bool, bool, bool]:
        """The readings that depend on the room, not on the last action."""
        return self.stench, self.breeze, self.glitter

    @property
    def names(self) -> list[str]:
        """The names of the readings that are true.

        >>> Percept(stench=True, glitter=True).names
        ['stench', 'glitter']
        """
        return [name for name, reading in zip(self._fields, self, strict=True) if reading]


PERCEPTS = {readings: Percept(*readings) for readings in product((False, True), repeat=5)}


class WumpusMotion(NamedTuple):
    """The randomness of a cave whose wumpus moves."""

    seed: int = 0  # determines the wumpus's path and each step's stench error
    stench_error: float = 0.0  # the stench is read afresh at every step


@dataclass(frozen=True)
class Cave:
    """The hidden layout, which no agent sees.

    Parameters
    ----------
    size, pits, gold
        The dimensions, the rooms that have a pit, and the gold's room.
    wumpus
        The wumpus's room at the start. `get_wumpus_room` gives its room in any state.
    wrong_breezes, wrong_stenches
        The rooms where a noisy sensor reads wrong, or None if they are not sampled yet.
    motion
        Set by `sample_sensor_errors` under rules with a moving wumpus.
    """

    size: Size
    pits: frozenset[Room]
    wumpus: Room
    gold: Room
    wrong_breezes: frozenset[Room] | None = None
    wrong_stenches: frozenset[Room] | None = None
    motion: WumpusMotion | None = None

    def __post_init__(self) -> None:
        width, height = size = self.size.validate_sides()
        for room in (self.wumpus, self.gold, *self.pits):
            x, y = room
            if not (0 < x <= width and 0 < y <= height) or room == START:
                name = {self.gold: "the gold", self.wumpus: "the wumpus"}.get(room, "a pit")
                cause = "where the agent starts" if room == START else f"outside the {size} cave"
                raise InputError(f"{name} is in {room}, {cause}")


class State(NamedTuple):
    """Everything that changes during a game. `State()` is the initial state."""

    room: Room = START
    heading: Heading = Heading.EAST
    has_arrow: bool = True
    has_gold: bool = False
    wumpus_alive: bool = True
    bump: bool = False
    scream: bool = False
    steps: int = 0
    score: float = 0
    outcome: GameOutcome | None = None
    wumpus: Room | None = None  # None until the wumpus first moves


def get_wumpus_room(cave: Cave, state: State) -> Room:
    """Return the room of the wumpus of `cave`, alive or dead, in `state`."""
    return state.wumpus or cave.wumpus


def get_percept(cave: Cave, state: State) -> Percept:
    """Return what the agent perceives in `state` of `cave`: the sensor function."""
    room, _, _, has_gold, _, bump, scream, step_count, _, _, wumpus = state
    neighbors, wumpus = get_neighbors(room), wumpus or cave.wumpus
    stench = room == wumpus or wumpus in neighbors
    breeze = not cave.pits.isdisjoint(neighbors)
    if cave.wrong_breezes and room in cave.wrong_breezes:
        breeze = not breeze
    if cave.motion:
        seed, error = cave.motion
        stench ^= bool(error) and _sample_uniform("stench", seed, step_count) < error
    elif cave.wrong_stenches and room in cave.wrong_stenches:
        stench = not stench
    return PERCEPTS[stench, breeze, room == cave.gold and not has_gold, bump, scream]


def apply_action(rules: Rules, cave: Cave, state: State, action: Action | None) -> State:
    """Return the state after one action: the transition function.

    Parameters
    ----------
    rules, cave
        The game's rules and hidden layout.
    state
        The state before the action.
    action
        None, like any action that has no effect, only costs its point.
    """
    room, heading, has_arrow, has_gold, is_alive, _, _, step_count, score, outcome, wumpus = state
    bump = scream = False
    step_count += 1
    score -= 1
    if action == FORWARD:
        x, y = target = get_neighbors(room)[heading]
        width, height = cave.size
        bump = not (0 < x <= width and 0 < y <= height)
        room = room if bump else target
        if room in cave.pits or (is_alive and room == (wumpus or cave.wumpus)):
            outcome = GameOutcome.PIT if room in cave.pits else GameOutcome.WUMPUS
            score -= rules.death_cost
    elif action == LEFT:
        heading = LEFT_OF[heading]
    elif action == RIGHT:
        heading = RIGHT_OF[heading]
    elif action == GRAB:
        has_gold = has_gold or room == cave.gold
    elif action == SHOOT and has_arrow:
        scream = bool(get_arrow_path(room, heading, cave.size) & bit(wumpus or cave.wumpus))
        has_arrow, is_alive = False, not scream
        score -= rules.arrow_cost
    elif action == CLIMB and room == START:
        outcome = GameOutcome.GOLD if has_gold else GameOutcome.LEFT
        score += rules.gold_reward if has_gold else 0
    may_time_out = step_count >= TIMEOUT_THRESHOLD or score < -TIMEOUT_THRESHOLD
    if may_time_out and not outcome and rules.is_timed_out(step_count, score, cave.size):
        outcome = GameOutcome.TIMEOUT
    if rules.wumpus_move_probability and is_alive and not outcome:
        wumpus = _move_wumpus(rules, cave, wumpus or cave.wumpus, step_count) or wumpus
        if wumpus == room:
            outcome = GameOutcome.WUMPUS
            score -= rules.death_cost
    # `tuple.__new__` skips the named tuple's argument handling, and this runs at every step.
    return tuple.__new__(State, (
        room, heading, has_arrow, has_gold, is_alive, bump, scream, step_count, score, outcome,
        wumpus,
    ))  # fmt: skip


def apply_crash(rules: Rules, state: State) -> State:
    """Return the state after an agent fails to act in `state`, scored by `rules` as a death."""
    score = state.score - 1 - rules.death_cost
    return state._replace(steps=state.steps + 1, score=score, outcome=GameOutcome.CRASHED)


@cache
def list_hazard_neighbors(room: Room, size: Size) -> tuple[Room, ...]:
    """Return the rooms adjacent to `room`, in a cave of `size`, that a pit or wumpus can be in."""
    return tuple(
        target for target in get_neighbors(room) if size.contains_room(target) and target != START
    )


def _move_wumpus(rules: Rules, cave: Cave, room: Room, step_index: int) -> Room | None:
    """Return the room that the wumpus moves to at `step_index`, or None if it stays."""
    seed = cave.motion.seed if cave.motion else 0
    if _sample_uniform("move", seed, step_index) >= rules.wumpus_move_probability:
        return None
    targets = list_hazard_neighbors(room, cave.size)
    return targets[int(_sample_uniform("direction", seed, step_index) * len(targets))]


def derive_seed(purpose: str, seed: int) -> int:
    """Return a 64-bit hash of `seed` for `purpose`, independent of those for other purposes."""
    return int.from_bytes(blake2b(f"{purpose} {seed}".encode(), digest_size=8).digest())


def _sample_uniform(purpose: str, seed: int, step_index: int) -> float:
    """Return a number in [0, 1) from a counter-based generator, which has no state."""
    return (derive_seed(f"{purpose} {step_index}", seed) >> 11) / 2**53


def generate_cave(rules: Rules, seed: int) -> Cave:
    """Sample the cave of `seed` from the prior of `rules`.

    Only `Random.random` is used, whose stream is the same in every Python release.
    """
    rng = Random(derive_seed("cave", seed))
    size = rules.size or _sample_size(rules, rng)
    rooms = size.list_non_start_rooms()
    wumpus = rooms[int(rng.random() * len(rooms))]
    gold = rooms[int(rng.random() * len(rooms))]
    if rules.course_rules.square_region_probability:
        rooms = Size(min(size), min(size)).list_non_start_rooms()
    cave = Cave(size, _sample_pits(rules, rooms, rng), wumpus, gold)
    return sample_sensor_errors(cave, rules, seed)


def sample_sensor_errors(cave: Cave, rules: Rules, seed: int) -> Cave:
    """Return `cave` with the randomness that `rules` add: wrong readings and the wumpus's path.

    Whatever `cave` already specifies is kept; the rest is sampled from `seed`.
    """
    breezes = stenches = motion = None
    if rules.sensor_error and (cave.wrong_breezes, cave.wrong_stenches) != (None, None):
        breezes, stenches = cave.wrong_breezes or frozenset(), cave.wrong_stenches or frozenset()
    elif rules.sensor_error:
        rng, rooms = Random(derive_seed("readings", seed)), cave.size.list_rooms()
        breezes, stenches = (_sample_rooms(rules.sensor_error, rooms, rng) for _ in range(2))
    if rules.wumpus_move_probability:
        stenches = None
        motion = WumpusMotion(cave.motion.seed if cave.motion else seed, rules.sensor_error)
    if (breezes, stenches, motion) == (cave.wrong_breezes, cave.wrong_stenches, cave.motion):
        return cave
    return replace(cave, wrong_breezes=breezes, wrong_stenches=stenches, motion=motion)


def fit_rules_to_cave(rules: Rules, cave: Cave) -> Rules:
    """Return `rules` at the size of `cave`, or raise `InputError` if they cannot generate it."""
    limit = rules.pit_limit
    if limit is not None and not rules.min_pits <= len(cave.pits) <= limit:
        bound = "at most" if rules.pit_count is None else "exactly"
        allowed = f"{bound} {limit}" if limit else "none"
        pits = format_count(len(cave.pits), "pit")
        raise InputError(f"the cave has {pits}, but the rules allow {allowed}")
    if cave.size.width != cave.size.height and rules.course_rules.has_square_caves:
        raise InputError(
            f"the cave is {cave.size}, but under the {rules.course} rules every cave is square"
        )
    return rules if rules.size == cave.size else _resize_rules(rules, cave.size)


@cache
def _resize_rules(rules: Rules, size: Size) -> Rules:
    return replace(rules, size=size)


def _sample_size(rules: Rules, rng: Random) -> Size:
    sizes, counts = zip(*rules.course_rules.size_counts, strict=True)
    return rng.choices(sizes, counts)[0]


def _sample_rooms(probability: float, rooms: tuple[Room, ...], rng: Random) -> frozenset[Room]:
    return frozenset([room for room in rooms if rng.random() < probability])


def _sample_pits(rules: Rules, rooms: tuple[Room, ...], rng: Random) -> frozenset[Room]:
    if rules.pit_count is not None:
        pit_count = rules.pit_count
        if pit_count > len(rooms):
            raise InputError(
                f"pit count {pit_count} exceeds the {len(rooms)} rooms "
                f"where the {rules.course} rules generate pits in this cave"
            )
    elif rules.max_pits is None or not rules.pit_probability:
        return _sample_rooms(rules.pit_probability, rooms, rng)
    else:
        weights = _compute_count_weights(len(rooms), rules.pit_probability, rules.max_pits)
        pit_count = rng.choices(range(len(weights)), cum_weights=weights)[0]
    return frozenset(sorted(rooms, key=lambda _: rng.random())[:pit_count])


@cache
def _compute_count_weights(room_count: int, probability: float, max_count: int) -> list[float]:
    """Return the cumulative weights of the binomial distribution truncated at `max_count`.

    Sampling the count directly avoids rejection sampling, which may never accept a cave.
    """
    log_odds = log(probability / (1 - probability))
    log_weights = [
        count * log_odds - lgamma(count + 1) - lgamma(room_count - count + 1)
        for count in range(min(max_count, room_count) + 1)
    ]
    max_log_weight = max(log_weights)
    return list(accumulate(exp(log_weight - max_log_weight) for log_weight in log_weights))
