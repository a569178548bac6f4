"""Expectimax over belief states: the value estimator of `meu` for caves of up to 16 rooms.

The value of a state is that of its best move, and the value of a move is the expectation over the
percepts that can follow it. A move is a walk through visited rooms, and then a step into a new room
or a shot. `ExpectimaxEstimator` answers the agent's questions, and `compute_value` is the search.

With `SearchModel.is_exhaustive` every move is searched, which gives the optimum. Otherwise
`list_policy_moves` limits the moves, which gives the exact value of a nearly optimal policy from a
small fraction of the states.

A set of rooms is an integer with one bit for each room, row by row from the start. A pose is
4 × the room's index + the heading (east, north, west, south). The frontier is the unvisited rooms
adjacent to visited ones, and a layout is the set of all the rooms that have a pit.

A state is one integer, a sufficient statistic of the percepts so far:

    bits 0-15   the visited rooms
    bits 16-31  pit evidence. Noise-free: the rooms that may hold a pit. Noisy: the breeze readings.
    bits 32-47  wumpus evidence: the unvisited rooms that may hold the living wumpus and, if noisy,
                the stench readings, which are in visited rooms and so cannot collide with those
    bit 48      whether the arrow is in hand and the wumpus alive
    bits 49-54  the pose
    bit 55      whether the agent holds the gold, which is otherwise uniform over unvisited rooms

The functions run as plain Python while a search is small, and compiled by numba once it is not.
Each takes the rules as `model`, and the transposition table, which memoizes results, as `table`.
"""

import sys
from typing import NamedTuple

from ..worlds.wumpus import Beliefs, Knowledge, Rules
from ..worlds.wumpus.environment import SHOOT
from ..worlds.wumpus.routes import Walk
from .bitboard import (
    NO_POSE,
    START_BIT,
    advance_pose,
    count_bits,
    count_exit_steps,
    expand_poses,
    find_nearest_entry,
    get_entry_pose,
    get_first_index,
    get_line_of_fire,
    get_neighbors,
    get_room_ahead,
    is_worth_entering,
    make_pose_set,
    restrict_to_stenches,
    shift_rooms,
)
from .estimator import BoardCodec, OutcomeValues, ValueEstimator
from .planning import Goal
from .transposition_table import MISSING, Table, TableFile, TranspositionTable, get_value, set_value

# The functions that Python may call once they are compiled
__all__ = ["compute_outcome_values", "compute_value", "find_best_move", "list_move_values"]

MAX_ROOM_COUNT = 16
MAX_INTERPRETED_POLICY_AREA = 9  # under noise; a larger search is slower than compiling it
ROOM_FIELD, POSE_FIELD = 0xFFFF, 0x3F
PIT_SHIFT, WUMPUS_SHIFT, ARROW_SHIFT, POSE_SHIFT = 16, 32, 48, 49
ARROW_BIT, HAS_GOLD_BIT = 1 << ARROW_SHIFT, 1 << 55
WUMPUS_BITS = ROOM_FIELD << WUMPUS_SHIFT | ARROW_BIT
EVIDENCE_BITS = ARROW_BIT - 1
# The table also memoizes targets, exit routes and sums over pit layouts, under these key tags.
SAFEST_TAG, EXIT_TAG, WEIGHT_TAG, CANDIDATES_TAG = 1 << 58, 1 << 59, 1 << 60, 1 << 61
NO_BREEZE_TAG, BREEZE_TAG = WEIGHT_TAG, CANDIDATES_TAG  # under noise, which uses neither of those
TIE_TOLERANCE = 1e-9

type Move = tuple[int, int, bool]  # actions in the walk, the pose to act from, whether to shoot
type Branch = tuple[float, int]  # a probability, and the next state
type Branches = tuple[Branch, Branch, Branch, Branch]


class SearchModel(NamedTuple):
    """The rules in the search's terms. The first four fields are a `Board`."""

    width: int
    rooms: int
    east_column: int
    lower_rows: int
    pit_odds: float
    min_pits: int
    max_pits: int
    sensor_error: float
    death_cost: float
    arrow_cost: float
    gold_reward: float
    is_exhaustive: bool


class ExpectimaxEstimator(ValueEstimator):
    """Exact values, under `rules` with a known size of at most 16 rooms and a static wumpus.

    With `is_exhaustive` it searches every move, which gives the optimal values.
    """

    def __init__(self, rules: Rules, is_exhaustive: bool = False) -> None:
        assert rules.size
        self.model, self.codec = self.build_model(rules, is_exhaustive), BoardCodec(rules.size)
        self.table = TranspositionTable(sys.modules[__name__], self.model)
        is_long = rules.sensor_error and rules.size.area > MAX_INTERPRETED_POLICY_AREA
        if is_long and not self.table.entry_count:
            self.table.jit_policy.enable_jit()

    def list_goals(self, knowledge: Knowledge, beliefs: Beliefs, walk: Walk) -> list[Goal]:
        state, goals = self.encode_state(knowledge), dict[str, Goal]()
        if self.model.is_exhaustive:
            move_values = self.table.run_kernel(list_move_values, state)
            moves = [move for _, move in sorted(move_values, key=lambda pair: -round(pair[0], 9))]
        else:
            moves = list_root_moves(self.model, state)
        for _, pose, is_shot in moves:
            goal = self.codec.decode_goal(knowledge, pose, is_shot)
            goals.setdefault(goal.label, goal)  # the best way into each room
        return list(goals.values())

    def select_goal(self, knowledge: Knowledge) -> Goal:
        """Return the nearest safe room, which needs no search, or else the best move."""
        state = self.encode_state(knowledge)
        pose, is_shot = find_safe_move(self.model, state), False
        if pose == NO_POSE:
            _, pose, is_shot = self.table.run_kernel(find_best_move, state)
            self.table.save_progress()
        return self.codec.decode_goal(knowledge, pose, is_shot)

    def estimate_values(
        self, knowledge: Knowledge, beliefs: Beliefs, goals: list[Goal]
    ) -> list[OutcomeValues]:
        state = self.encode_state(knowledge)
        moves = [(self.codec.encode_pose(g.room, g.heading), g.action == SHOOT) for g in goals]
        values = [self.table.run_kernel(compute_outcome_values, state, *move) for move in moves]
        self.table.save_progress()
        return [OutcomeValues(*pair) for pair in values]

    def encode_state(self, knowledge: Knowledge) -> int:
        """Return the search's state for `knowledge`."""
        _, *evidence = self.codec.encode_knowledge(knowledge)  # the model already has the rooms
        state = self.table.run_kernel(encode_state, *evidence)
        return state | HAS_GOLD_BIT * knowledge.has_gold

    @staticmethod
    def build_model(rules: Rules, is_exhaustive: bool) -> SearchModel:
        """Return `rules` in the search's terms."""
        assert rules.size
        pit_limit = MAX_ROOM_COUNT if rules.pit_limit is None else rules.pit_limit
        return SearchModel(
            *BoardCodec(rules.size).board,
            rules.pit_odds,
            rules.min_pits,
            min(pit_limit, MAX_ROOM_COUNT),
            float(rules.sensor_error),
            float(rules.death_cost),
            float(rules.arrow_cost),
            float(rules.gold_reward),
            is_exhaustive,
        )

    @classmethod
    def get_solution_file(cls, rules: Rules) -> TableFile:
        """Return the cache file of the exhaustive search under `rules`."""
        return TableFile(sys.modules[__name__], cls.build_model(rules, is_exhaustive=True))


# The search


def compute_value(model: SearchModel, table: Table, state: int) -> float:
    """Return the expected points still to come from `state`: the expectimax recursion."""
    if state & HAS_GOLD_BIT and not model.is_exhaustive:
        return compute_exit_value(model, table, state)
    best = get_value(table, state)
    if best != MISSING:
        return best
    best = compute_exit_value(model, table, state)
    # With the gold, search on only if unvisited rooms may hold a shorter way out.
    pose = state >> POSE_SHIFT & POSE_FIELD
    if state & HAS_GOLD_BIT and best == model.gold_reward - count_min_exit_steps(model, pose):
        return best
    for step_count, pose, is_shot in list_moves(model, table, state):
        room = get_room_ahead(model, pose)
        survival = 1.0 if is_shot else compute_survival(model, table, state, room)
        cost = step_count + 1 + is_shot * model.arrow_cost + (1 - survival) * model.death_cost
        # Branch and bound: skip a move that loses even if survival brings the gold at once, and
        # the step leads one action nearer to the exit.
        if survival * (model.gold_reward + 1 - count_min_exit_steps(model, pose)) - cost <= best:
            continue
        gold_probability = get_gold_probability(model, state, is_shot)
        branches = list_branches(model, table, state, pose, is_shot)
        # The expectation over the percepts. An exhaustive search takes it twice. The first pass
        # clears the wumpus's bits, which gives an upper bound from far fewer states.
        has_relaxation = model.is_exhaustive and state & WUMPUS_BITS != 0
        for relaxed_bits in (WUMPUS_BITS, 0):
            if relaxed_bits and not has_relaxation:
                continue
            value = -cost
            for probability, branch in branches:
                next_state = branch & ~relaxed_bits
                if probability and gold_probability:
                    with_gold = compute_value(model, table, next_state | HAS_GOLD_BIT) - 1
                    value += probability * gold_probability * with_gold
                if probability and gold_probability < 1:
                    without_gold = compute_value(model, table, next_state)
                    value += probability * (1 - gold_probability) * without_gold
            if value <= best:
                break
            if not relaxed_bits:
                best = value
    set_value(table, state, best)
    return best


def compute_outcome_values(
    model: SearchModel, table: Table, state: int, pose: int, is_shot: bool
) -> tuple[float, float]:
    """Return the values after surviving a move: with and without the gold, or hit and miss."""
    branches = list_branches(model, table, state, pose, is_shot)
    if is_shot:
        hit, miss = branches[0][1], branches[1][1]
        return compute_value(model, table, hit), compute_value(model, table, miss)
    gold_probability = get_gold_probability(model, state, is_shot)
    survival, with_gold, without_gold = 0.0, 0.0, 0.0
    for probability, next_state in branches:
        survival += probability
        if probability and gold_probability:
            with_gold += probability * (compute_value(model, table, next_state | HAS_GOLD_BIT) - 1)
        if probability and gold_probability < 1:
            without_gold += probability * compute_value(model, table, next_state)
    return (with_gold / survival, without_gold / survival) if survival else (0.0, 0.0)


def compute_move_value(
    model: SearchModel, table: Table, state: int, move: Move, min_value: float
) -> float:
    """Return the expected points of `move`, or MISSING if a bound shows them below `min_value`.

    This is the root of the search, and it sums by outcome, as the agent's options do.
    """
    step_count, pose, is_shot = move
    if is_shot:
        success, after_hit = list_branches(model, table, state, pose, is_shot)[0]
        survival, cost = 1.0, step_count + 1 + model.arrow_cost
        bound = compute_value(model, table, after_hit) if model.is_exhaustive else model.gold_reward
    else:
        survival = compute_survival(model, table, state, get_room_ahead(model, pose))
        success, bound = get_gold_probability(model, state, is_shot), model.gold_reward
        cost = step_count + 1 + (1 - survival) * model.death_cost
    if survival * bound - cost < min_value:
        return MISSING
    on_success, on_failure = compute_outcome_values(model, table, state, pose, is_shot)
    return survival * (success * on_success + (1 - success) * on_failure) - cost


def find_best_move(model: SearchModel, table: Table, state: int) -> Move:
    """Return the best of `list_root_moves`, or a move to NO_POSE if leaving is better."""
    best_move, best = (0, NO_POSE, False), compute_exit_value(model, table, state)
    if find_safest_rooms(model, table, state & ~WUMPUS_BITS):
        for move in list_root_moves(model, state):
            value = compute_move_value(model, table, state, move, best)
            if value > best + TIE_TOLERANCE:
                best_move, best = move, value
    return best_move


def list_move_values(model: SearchModel, table: Table, state: int) -> list[tuple[float, Move]]:
    """Return each move into a room, and each shot that could be best, with its value."""
    best = compute_value(model, table, state)
    move_values: list[tuple[float, Move]] = []
    if state & HAS_GOLD_BIT and compute_exit_value(model, table, state) >= best:
        return move_values
    for move in list_all_moves(model, state):
        min_value = best - TIE_TOLERANCE if move[2] else MISSING
        value = compute_move_value(model, table, state, move, min_value)
        if value != MISSING:
            move_values.append((value, move))
    return move_values


def compute_exit_value(model: SearchModel, table: Table, state: int) -> float:
    """Return the value of walking from `state` to the exit through safe rooms."""
    pose, safe = state >> POSE_SHIFT & POSE_FIELD, get_safe_rooms(model, state)
    key = EXIT_TAG | safe | pose << PIT_SHIFT
    step_count = get_value(table, key)
    if step_count == MISSING:
        step_count = float(count_exit_steps(model, pose, safe))
        set_value(table, key, step_count)
    return (model.gold_reward if state & HAS_GOLD_BIT else 0.0) - step_count


def count_min_exit_steps(model: SearchModel, pose: int) -> int:
    """Return `count_exit_steps` for a cave in which every room is passable."""
    y, x = divmod(pose >> 2, model.width)
    heading = pose & 3
    if x and y:  # one corner and the climb, and a first turn unless it faces west or south
        return x + y + (2 if heading >= 2 else 3)
    turn_count = (heading - (2 if x else 3)) % 4 if x or y else 0  # to face west, or south
    return x + y + min(turn_count, 4 - turn_count) + 1


# Moves


def list_moves(model: SearchModel, table: Table, state: int) -> list[Move]:
    """Return the moves to search. Safe ones are first, since their values prune the most."""
    visited = state & ROOM_FIELD
    safe = get_neighbors(model, visited) & ~visited & get_safe_rooms(model, state)
    if not model.is_exhaustive:
        return list_policy_moves(model, table, state, safe)
    moves, safe_count = list_all_moves(model, state), 0
    for index in range(len(moves) if safe else 0):
        if not moves[index][2] and get_room_ahead(model, moves[index][1]) & safe:
            moves[safe_count], moves[index] = moves[index], moves[safe_count]
            safe_count += 1
    return moves


def list_policy_moves(model: SearchModel, table: Table, state: int, safe: int) -> list[Move]:
    """Return the move to the nearest room of `safe`, or if there is none, the promising moves.

    Those face the least risky room, or the room that would be least risky without the wumpus.
    """
    visited, _, _, _, pose = unpack_state(state)
    if safe:
        pose, step_count = find_nearest_entry(model, pose, visited, safe, model.rooms & ~visited)
        return [(step_count, pose, False)]
    targets = find_safest_rooms(model, table, state & ~WUMPUS_BITS)
    if targets and state & WUMPUS_BITS:
        targets = find_safest_rooms(model, table, state) | (targets if state & ARROW_BIT else 0)
    return list_moves_toward(model, state, targets)


def list_root_moves(model: SearchModel, state: int) -> list[Move]:
    """Return the moves at the root: into every frontier room, not only the least risky.

    Shots wait until no safe room is left, since the percepts there may show where to aim.
    """
    visited = state & ROOM_FIELD
    if find_safe_move(model, state) != NO_POSE:
        state &= ~ARROW_BIT
    return list_moves_toward(model, state, get_neighbors(model, visited) & ~visited)


def find_safest_rooms(model: SearchModel, table: Table, state: int) -> int:
    """Return the frontier rooms of least risk, or none if even the gold could not pay for it."""
    key = SAFEST_TAG | state & EVIDENCE_BITS
    memoized = get_value(table, key)
    if memoized != MISSING:
        return int(memoized)
    rooms = get_neighbors(model, state & ROOM_FIELD) & ~(state & ROOM_FIELD)
    # Start from the survival probability p at which p × gold_reward = (1 − p) × death_cost.
    best_rooms, best = 0, model.death_cost / (model.death_cost + model.gold_reward + TIE_TOLERANCE)
    while rooms:
        room = rooms & -rooms
        rooms ^= room
        survival = compute_survival(model, table, state, room)
        if survival > best + TIE_TOLERANCE:
            best_rooms, best = room, survival
        elif survival > best - TIE_TOLERANCE:
            best_rooms |= room
    set_value(table, key, float(best_rooms))
    return best_rooms


def list_moves_toward(model: SearchModel, state: int, targets: int) -> list[Move]:
    """Return the nearest step into each of `targets`, and each shot from an adjacent pose."""
    visited, _, wumpus_evidence, has_arrow, pose = unpack_state(state)
    shot_targets = targets & wumpus_evidence if has_arrow else 0
    moves: list[Move] = []
    previous, poses, step_count = (0, 0, 0, 0), make_pose_set(pose), 0
    while (targets or shot_targets) and poses != previous:
        for heading in range(4):
            rooms = shift_rooms(model, poses[heading] & ~previous[heading], heading)
            rooms &= targets | shot_targets
            while rooms:
                room = rooms & -rooms
                rooms ^= room
                pose = get_entry_pose(model, room, heading)
                if room & shot_targets:
                    moves.append((step_count, pose, True))
                if room & targets:
                    moves.append((step_count, pose, False))
                targets &= ~room
        previous, poses, step_count = poses, expand_poses(model, poses, visited), step_count + 1
    return moves


def list_all_moves(model: SearchModel, state: int) -> list[Move]:
    """Return every move, nearest first, by breadth-first search over poses.

    An entry is omitted if a shorter entry into the same room, followed by turns, dominates it.
    """
    visited, _, wumpus_evidence, has_arrow, pose = unpack_state(state)
    targets = wumpus_evidence & ~visited if has_arrow else 0
    moves: list[Move] = []
    previous, poses, step_count = (0, 0, 0, 0), make_pose_set(pose), 0
    dominated = previous
    while poses != previous:
        for heading in range(4):
            rooms = poses[heading] & ~previous[heading]
            entering = shift_rooms(model, ~visited & ~dominated[heading] & model.rooms, heading ^ 2)
            rooms &= model.rooms if targets else entering
            while rooms:
                room = rooms & -rooms
                rooms ^= room
                pose = 4 * get_first_index(room) + heading
                if room & entering:
                    moves.append((step_count, pose, False))
                if targets and get_line_of_fire(model, pose) & targets:
                    moves.append((step_count, pose, True))
        east, north, west, south = expand_poses(model, poses, model.rooms)
        horizontal, vertical = dominated[0] | dominated[2], dominated[1] | dominated[3]
        dominated = (east | vertical, north | horizontal, west | vertical, south | horizontal)
        previous, poses, step_count = poses, expand_poses(model, poses, visited), step_count + 1
    return moves


def find_safe_move(model: SearchModel, state: int) -> int:
    """Return the pose that faces the nearest safe room if that surely beats leaving, or NO_POSE.

    It does if the probability that the gold is in that one room pays for the detour.
    """
    visited, _, _, _, pose = unpack_state(state)
    unvisited = model.rooms & ~visited
    safe = get_neighbors(model, visited) & unvisited & get_safe_rooms(model, state)
    if not safe:
        return NO_POSE
    pose, step_count = find_nearest_entry(model, pose, visited, safe, unvisited)
    return (
        pose if is_worth_entering(model.gold_reward, step_count, count_bits(unvisited)) else NO_POSE
    )


# States and transitions


def encode_state(
    model: SearchModel,
    table: Table,
    visited: int,
    breezes: int,
    stenches: int,
    wumpus_rooms: int,
    has_arrow: bool,
    pose: int,
) -> int:
    """Return the state for these readings. `wumpus_rooms` are those that the arrow has left."""
    wumpus_rooms &= ~visited
    if model.sensor_error:
        return pack_state(model, visited, breezes, wumpus_rooms | stenches, has_arrow, pose)
    pit_rooms = model.rooms & ~visited & ~get_neighbors(model, visited & ~breezes)
    pit_rooms = get_layout_sum(model, table, pit_rooms, breezes)[1]
    wumpus_rooms = restrict_to_stenches(model, wumpus_rooms, visited, stenches)
    return pack_state(model, visited, pit_rooms, wumpus_rooms, has_arrow, pose)


def pack_state(
    model: SearchModel, visited: int, pits: int, wumpus: int, has_arrow: bool, pose: int
) -> int:
    """Return the state with these fields, less what can no longer matter, so that states merge."""
    candidates = wumpus & ~visited
    if model.sensor_error:
        pits &= get_neighbors(model, model.rooms & ~visited) if model.max_pits else 0
        wumpus = candidates | wumpus & get_neighbors(model, candidates)
    arrow = ARROW_BIT if has_arrow and candidates else 0
    return visited | pits << PIT_SHIFT | wumpus << WUMPUS_SHIFT | arrow | pose << POSE_SHIFT


def unpack_state(state: int) -> tuple[int, int, int, bool, int]:
    """Return the visited rooms, the pit evidence, the wumpus evidence, the arrow and the pose."""
    return (
        state & ROOM_FIELD,
        state >> PIT_SHIFT & ROOM_FIELD,
        state >> WUMPUS_SHIFT & ROOM_FIELD,
        state & ARROW_BIT != 0,
        state >> POSE_SHIFT & POSE_FIELD,
    )


def get_safe_rooms(model: SearchModel, state: int) -> int:
    """Return the rooms with no risk, the visited ones included."""
    if model.sensor_error and model.max_pits:
        return state & ROOM_FIELD
    visited, hazards = state & ROOM_FIELD, state >> PIT_SHIFT | state >> WUMPUS_SHIFT
    return visited | model.rooms & ~hazards


def get_gold_probability(model: SearchModel, state: int, is_shot: bool) -> float:
    """Return P(a move finds the gold | it is survived)."""
    if is_shot or state & HAS_GOLD_BIT:
        return 0.0
    return 1 / count_bits(model.rooms & ~(state & ROOM_FIELD))


def compute_survival(model: SearchModel, table: Table, state: int, room: int) -> float:
    """Return the probability of surviving a step into the unvisited `room`."""
    visited, pit_evidence, _, _, _ = unpack_state(state)
    survival = 1 - compute_wumpus_probability(model, state, room)
    if model.sensor_error:
        no_breeze, breeze = get_noisy_breeze_probabilities(
            model, table, visited, pit_evidence, room
        )
        survival *= no_breeze + breeze
    elif room & pit_evidence:
        breezes = visited & get_neighbors(model, pit_evidence)
        survival *= get_layout_sum(model, table, pit_evidence ^ room, breezes)[0]
        survival /= get_layout_sum(model, table, pit_evidence, breezes)[0]
    return survival


def list_branches(
    model: SearchModel, table: Table, state: int, pose: int, is_shot: bool
) -> Branches:
    """Return the chance node after acting from `pose`. The missing probability is death.

    A shot branches into a hit and a miss. A step branches on the breeze and on the stench, which
    are independent. The gold is left to the caller.
    """
    visited, pits, wumpus, has_arrow, _ = unpack_state(state)
    gold = state & HAS_GOLD_BIT
    if is_shot:
        line = get_line_of_fire(model, pose) & ~visited
        hit = compute_wumpus_probability(model, state, line)
        missed = pack_state(model, visited, pits, wumpus & ~line, False, pose) | gold
        return (hit, missed & ~WUMPUS_BITS), (1 - hit, missed), (0.0, state), (0.0, state)
    room, pose = get_room_ahead(model, pose), advance_pose(model, pose)
    neighbors = get_neighbors(model, room) & ~visited
    near, far = wumpus & neighbors, wumpus & ~visited & ~room & ~neighbors
    stench = compute_wumpus_probability(model, state, near)
    no_stench = compute_wumpus_probability(model, state, far) if wumpus else 1.0
    if model.sensor_error:
        no_breeze, breeze = get_noisy_breeze_probabilities(model, table, visited, pits, room)
        if_no_breeze, if_breeze = pits, pits | room
        if_no_stench, if_stench = wumpus & ~room, wumpus | room
        flipped = model.sensor_error * (no_stench - stench) if near else 0.0
        no_stench, stench = no_stench - flipped, stench + flipped
    else:
        breezes = visited & get_neighbors(model, pits)
        total = get_layout_sum(model, table, pits, breezes)[0]
        no_breeze, if_no_breeze = get_layout_sum(model, table, pits & ~room & ~neighbors, breezes)
        breeze, if_breeze = 0.0, 0
        if pits & neighbors:
            breeze, if_breeze = get_layout_sum(model, table, pits & ~room, breezes | room)
        no_breeze, breeze, if_no_stench, if_stench = no_breeze / total, breeze / total, far, near
    visited |= room
    without_stench = pack_state(model, visited, 0, if_no_stench, has_arrow, pose) | gold
    with_stench = pack_state(model, visited, 0, if_stench, has_arrow, pose) | gold if stench else 0
    relevant = get_neighbors(model, model.rooms & ~visited) if model.sensor_error else model.rooms
    if_no_breeze, if_breeze = (
        (if_no_breeze & relevant) << PIT_SHIFT,
        (if_breeze & relevant) << PIT_SHIFT,
    )
    return (
        (no_breeze * no_stench, without_stench | if_no_breeze),
        (no_breeze * stench, with_stench | if_no_breeze),
        (breeze * no_stench, without_stench | if_breeze),
        (breeze * stench, with_stench | if_breeze),
    )


# Probabilities


def compute_wumpus_probability(model: SearchModel, state: int, rooms: int) -> float:
    """Return P(the living wumpus is in one of `rooms`)."""
    visited, evidence = state & ROOM_FIELD, state >> WUMPUS_SHIFT & ROOM_FIELD
    candidates = evidence & ~visited
    if not candidates & rooms:
        return 0.0
    if not model.sensor_error:
        return count_bits(candidates & rooms) / count_bits(candidates)
    error_odds = model.sensor_error / (1 - model.sensor_error)
    inside, total = 0.0, 0.0
    while candidates:
        room = candidates & -candidates
        candidates ^= room
        readings = get_neighbors(model, room) & visited
        likelihood = error_odds ** (count_bits(readings) - 2 * count_bits(readings & evidence))
        inside, total = inside + likelihood * (room & rooms != 0), total + likelihood
    return inside / total


def sum_free_layouts(model: SearchModel, room_count: int, pit_count: int) -> float:
    """Return Σ odds^pits over the layouts of `room_count` rooms, after `pit_count` other pits."""
    total, term = 0.0, 1.0
    for added_count in range(min(model.max_pits - pit_count, room_count) + 1):
        if pit_count + added_count >= model.min_pits:
            total += term
        term *= model.pit_odds * (room_count - added_count) / (added_count + 1)
    return total


def sum_layouts(
    model: SearchModel, candidates: int, breezes: int, spare_count: int
) -> tuple[float, int]:
    """Return Σ odds^pits over the layouts that explain noise-free `breezes`, and their union.

    `spare_count` is the number of pits that the limit still allows.
    """
    if not breezes:
        weight = sum_free_layouts(model, count_bits(candidates), model.max_pits - spare_count)
        return weight, candidates if spare_count else 0
    weight, union = 0.0, 0
    causes = get_neighbors(model, breezes & -breezes) & candidates if spare_count else 0
    while causes:  # each in turn is the first pit next to this breeze
        pit = causes & -causes
        causes, candidates = causes ^ pit, candidates ^ pit
        unexplained = breezes & ~get_neighbors(model, pit)
        rest_weight, rest_union = sum_layouts(model, candidates, unexplained, spare_count - 1)
        if rest_weight:
            weight, union = weight + model.pit_odds * rest_weight, union | pit | rest_union
    return weight, union


def get_layout_sum(
    model: SearchModel, table: Table, candidates: int, breezes: int
) -> tuple[float, int]:
    """Return `sum_layouts`, memoized. Without a pit limit the union is `candidates`."""
    key, has_limit = candidates | breezes << PIT_SHIFT, model.max_pits < MAX_ROOM_COUNT
    weight = get_value(table, WEIGHT_TAG | key)
    if weight != MISSING:
        return weight, int(get_value(table, CANDIDATES_TAG | key)) if has_limit else candidates
    weight, union = sum_layouts(model, candidates, breezes, model.max_pits)
    if has_limit:
        set_value(table, CANDIDATES_TAG | key, float(union))
    set_value(table, WEIGHT_TAG | key, weight)
    return weight, union


def get_noisy_breeze_probabilities(
    model: SearchModel, table: Table, visited: int, breezes: int, room: int
) -> tuple[float, float]:
    """Return P(no pit in `room`, and no breeze) and P(no pit, and a breeze), memoized.

    It enumerates the layouts of the rooms that bear on a reading; the others only count as pits.
    """
    if not model.max_pits:
        return 1.0, 0.0  # the reading is uninformative, so one branch stands for both
    key = visited | breezes << PIT_SHIFT | room << WUMPUS_SHIFT
    no_breeze = get_value(table, NO_BREEZE_TAG | key)
    if no_breeze != MISSING:
        return no_breeze, get_value(table, BREEZE_TAG | key)
    unvisited, error = model.rooms & ~visited & ~START_BIT, model.sensor_error
    relevant = get_neighbors(model, visited | room) & unvisited
    readings = get_neighbors(model, unvisited) & visited
    free_count = count_bits(unvisited ^ relevant)
    no_breeze, breeze, total, pits = 0.0, 0.0, 0.0, 0
    for _ in range(1 << count_bits(relevant)):
        pit_count, true_breezes = count_bits(pits), get_neighbors(model, pits)
        weight = model.pit_odds**pit_count * sum_free_layouts(model, free_count, pit_count)
        weight *= (error / (1 - error)) ** count_bits((true_breezes ^ breezes) & readings)
        total += weight
        if not pits & room:
            reads_breeze = 1 - error if true_breezes & room else error
            no_breeze, breeze = (
                no_breeze + weight * (1 - reads_breeze),
                breeze + weight * reads_breeze,
            )
        pits = pits - relevant & relevant  # the next subset of `relevant`
    set_value(table, BREEZE_TAG | key, breeze / total)
    set_value(table, NO_BREEZE_TAG | key, no_breeze / total)
    return no_breeze / total, breeze / total
