"""Monte Carlo rollouts, compiled by numba: the base policy, and games played by it.

The base policy (`select_move`) takes the nearest safe room. Without one, it takes the cheapest move
whose estimated gain exceeds its risk. `run_rollouts` plays that policy to the end of the game in
caves drawn from the posterior. The gold is integrated out, which removes much of the variance:
every new room earns its share of the reward. A calm room is one with no breeze.
"""

from collections.abc import Sequence
from typing import NamedTuple

from .bitboard import (
    NO_POSE,
    START_BIT,
    advance_pose,
    count_bits,
    count_exit_steps,
    expand_poses,
    fill_region,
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
from .rollout_beliefs import (
    EncodedKnowledge,
    Floats,
    Integers,
    Position,
    RolloutModel,
    enumerate_configurations,
    get_frontier,
    get_pit_candidates,
    is_shape_possible,
    reset_messages,
    sum_wumpus_likelihoods,
    update_beliefs,
)

__all__ = ["run_rollouts", "sample_caves", "select_real_move"]

STEPS_PER_ROOM = 2.5  # one step forward, and on average a turn and some backtracking
BLOCKING_PIT_PROBABILITY = 0.3  # above it, a room is not counted as a way onward
MIN_CALM_PROBABILITY = 0.03  # even a breezy room can lead on, through a pit limit or a second risk
INVERSE_GOLDEN_RATIO = 0.6180339887498949  # its multiples modulo 1 are evenly spread

# The first action of a rollout, in the order of `Action`, and what it leads to
NO_ACTION, FORWARD, LEFT, RIGHT, GRAB, SHOOT, CLIMB = range(-1, 6)
SUCCESS, FAILURE, BUMP, DEATH = range(4)  # success is finding the gold, or hitting the wumpus


class PolicyParameters(NamedTuple):
    """The base policy's parameters, which the estimator tunes for each set of rules."""

    horizon: float  # how many rooms a calm room opens, if there is no end to the cave
    arrow_value: float  # of keeping the arrow, as a probability of death that it may avert later
    kill_value: float  # of a dead wumpus, likewise: its noisy stenches no longer cost anything
    min_hit_probability: float  # for a shot at a moving wumpus


# `PolicyParameters` as a plain tuple, which numba accepts faster
type EncodedPolicy = tuple[float, float, float, float]


class Move(NamedTuple):
    """Walk `step_count` actions to `pose`, then step or shoot. NO_POSE means leaving."""

    pose: int
    step_count: int
    is_shot: bool


class SampledCave(NamedTuple):
    """One possible hidden cave, as bitboards."""

    rooms: int
    pits: int
    wumpus: int
    gold: int
    breezes: int
    stenches: int


# The base policy


def find_safe_move(model: RolloutModel, position: Position) -> Move:
    """Return the move to the nearest room safe by unit propagation, if it surely beats leaving."""
    unvisited = position.rooms & ~position.visited
    hazards = get_pit_candidates(model, position) | position.wumpus_candidates
    safe = get_frontier(model, position) & ~hazards
    if safe:
        pose, step_count = find_nearest_entry(
            model, position.pose, position.visited, safe, unvisited
        )
        if is_worth_entering(model.gold_reward, step_count, count_bits(unvisited)):
            return Move(pose, step_count, False)
    return Move(NO_POSE, 0, False)


def select_move(model: RolloutModel, position: Position, parameters: PolicyParameters) -> Move:
    """Return the profitable move that costs least in risk and steps, by the beliefs in `model`."""
    frontier = get_frontier(model, position)
    death_loss = model.death_cost + model.gold_reward / 2  # with about the reward that it forgoes
    arrow_value, kill_value = (
        parameters.arrow_value * death_loss,
        parameters.kill_value * death_loss,
    )
    total_likelihood = sum_wumpus_likelihoods(model, position, position.rooms)
    best_move, best_cost = Move(NO_POSE, 0, False), 1e300
    previous, poses, step_count = (0, 0, 0, 0), make_pose_set(position.pose), 0
    while poses != previous and step_count < best_cost + kill_value * position.has_arrow:
        for heading in range(4):
            rooms = shift_rooms(model, poses[heading] & ~previous[heading], heading) & frontier
            while rooms:
                room = rooms & -rooms
                rooms ^= room
                index, pose = get_first_index(room), get_entry_pose(model, room, heading)
                pit, wumpus = model.pit[index], model.wumpus[index]
                # Hit or miss, a shot into the room removes the wumpus's part of its risk.
                wumpus_risk, shot_cost = wumpus * (1 - pit), 1e300
                if position.has_arrow and wumpus_risk:
                    line = get_line_of_fire(model, pose)
                    hit = sum_wumpus_likelihoods(model, position, line) / total_likelihood
                    shot_cost = 1 + model.arrow_cost + (1 - hit) * arrow_value - hit * kill_value
                is_shot = shot_cost < wumpus_risk * death_loss
                risk = pit if is_shot else pit + wumpus_risk
                action_cost = step_count + is_shot * (1 + model.arrow_cost)
                cost = step_count + risk * death_loss + (shot_cost if is_shot else 0.0)
                if cost < best_cost:
                    gain = estimate_gain(model, position, room, risk, parameters.horizon)
                    if gain > action_cost + 1:
                        best_move, best_cost = Move(pose, step_count, is_shot), cost
        previous, poses = poses, expand_poses(model, poses, position.visited)
        step_count += 1
    return best_move


def estimate_gain(
    model: RolloutModel, position: Position, room: int, risk: float, horizon: float
) -> float:
    """Return the expected points from entering `room`, with that `risk`, instead of leaving.

    Surviving searches the room itself and, if it is calm, part of the region beyond it: about
    `horizon` rooms of a large region, and nearly all of a small one.
    """
    passable, calm = position.rooms & ~position.visited, 1.0
    frontier, neighbors = get_frontier(model, position), get_neighbors(model, room)
    while frontier:
        other, pit = frontier & -frontier, model.pit[get_first_index(frontier)]
        frontier ^= other
        passable ^= other * (pit > BLOCKING_PIT_PROBABILITY)
        calm *= 1 - pit * (other & neighbors != 0)
    region, reach = fill_region(model, room, passable), horizon * (calm + MIN_CALM_PROBABILITY)
    gain = 0.0
    for shape in range(model.shape_count):
        rooms = model.shape_rooms[shape]
        if model.shape_weights[shape] and room & rooms:
            unvisited_count = count_bits(rooms & ~position.visited)
            beyond_count = count_bits(region & rooms) - 1
            searched_count = 1 + beyond_count * reach / (beyond_count + reach)
            gold = searched_count / unvisited_count
            step_count = STEPS_PER_ROOM * searched_count * (1 - gold / 2)  # the gold ends a search
            value = (1 - risk) * (gold * model.gold_reward - step_count) - risk * model.death_cost
            gain += model.shape_weights[shape] * value
    return gain


def restrict_candidates(model: RolloutModel, position: Position) -> Position:
    """Return `position` with its wumpus candidates restricted by its stench readings."""
    rooms, visited, breezes, stenches, candidates, has_arrow, pose, dead = position
    candidates &= rooms & ~visited & ~START_BIT
    if not model.sensor_error:
        candidates = restrict_to_stenches(model, candidates, visited, stenches)
    return Position(rooms, visited, breezes, stenches, candidates, has_arrow, pose, dead)


def select_real_move(
    model_array: Sequence[RolloutModel],
    knowledge: EncodedKnowledge,
    policy: EncodedPolicy,
    margin: float,
) -> tuple[int, bool, bool]:
    """Return the base policy's pose and shot flag for the real agent, and whether it is robust.

    A move is robust if multiplying or dividing the horizon by `margin` does not change it.
    It runs at every decision, so its arguments have the forms that numba accepts fastest: an array
    that holds the model, and plain tuples.
    """
    model = model_array[0]
    position = restrict_candidates(model, Position(*knowledge))
    move, is_robust = find_safe_move(model, position), True
    if move.pose == NO_POSE:
        reset_messages(model)
        update_beliefs(model, position)
        move = select_move(model, position, PolicyParameters(*policy))
        for horizon in (policy[0] * margin, policy[0] / margin):
            if is_robust and margin != 1:
                varied = PolicyParameters(horizon, policy[1], policy[2], policy[3])
                is_robust = select_move(model, position, varied) == move
    return move.pose, move.is_shot, is_robust


# Sampling


def draw_uniform(model: RolloutModel) -> float:
    """Return a number in [0, 1) from SplitMix64, with its constants as signed integers."""
    model.random_state += -0x61C8864680B583EB
    bits = (model.random_state ^ model.random_state >> 30 & 0x3FFFFFFFF) * -0x40A7B892E31B1A47
    bits = (bits ^ bits >> 27 & 0x1FFFFFFFFF) * -0x6B2FB644ECCEEE15
    return (bits >> 24 & 0xFFFFFFFFFF) / 0x10000000000


def seed_stream(model: RolloutModel, stream: int) -> None:
    """Start the random numbers of `stream`, which is 2¹⁶ draws from the next one."""
    model.random_state = (stream << 16) * -0x61C8864680B583EB


def draw_room(model: RolloutModel, rooms: int) -> int:
    """Return one of `rooms`, uniformly, or 0 if there is none."""
    for _ in range(int(draw_uniform(model) * count_bits(rooms))):
        rooms &= rooms - 1
    return rooms & -rooms


def sample_caves(model: RolloutModel, knowledge: EncodedKnowledge, caves: Integers) -> None:
    """Fill each row of `caves` with a `SampledCave` drawn from the posterior given `knowledge`."""
    position = restrict_candidates(model, Position(*knowledge))
    count, weights = enumerate_configurations(model, position), model.configuration_weights
    for index in range(1, count):
        weights[index] += weights[index - 1]
    unconstrained = get_pit_candidates(model, position) & ~get_neighbors(model, position.visited)
    for sample in range(len(caves)):
        seed_stream(model, 2 * sample)
        quantile, index = (0.5 + sample * INVERSE_GOLDEN_RATIO) % 1, 0
        while index < count - 1 and weights[index] < quantile:
            index += 1
        shape, pits = model.configuration_shapes[index], model.configuration_pits[index]
        rooms = int(model.shape_rooms[shape])
        undecided = unconstrained & int(model.shape_pit_rooms[shape])
        while undecided:
            prior = model.next_pit_probabilities[count_bits(undecided), count_bits(pits)]
            pits |= (undecided & -undecided) * (draw_uniform(model) < prior)
            undecided &= undecided - 1
        wumpus, candidates = 0, position.wumpus_candidates & rooms
        remainder = draw_uniform(model) * sum_wumpus_likelihoods(model, position, rooms)
        while candidates and remainder >= 0:
            wumpus = candidates & -candidates
            candidates ^= wumpus
            remainder -= sum_wumpus_likelihoods(model, position, wumpus)
        breezes, stenches = get_neighbors(model, pits), get_neighbors(model, wumpus)
        unread = rooms & ~position.visited if model.sensor_error else 0
        while unread:
            breezes ^= (unread & -unread) * (draw_uniform(model) < model.sensor_error)
            stenches ^= (unread & -unread) * (draw_uniform(model) < model.sensor_error)
            unread &= unread - 1
        gold = draw_room(model, rooms & ~position.visited & ~START_BIT)
        for column, mask in enumerate((rooms, pits, wumpus, gold, breezes, stenches)):
            caves[sample, column] = mask


def get_cave(caves: Integers, sample: int) -> SampledCave:
    """Return the row `sample` of `caves`."""
    return SampledCave(
        caves[sample, 0],
        caves[sample, 1],
        caves[sample, 2],
        caves[sample, 3],
        caves[sample, 4],
        caves[sample, 5],
    )


# Simulation


def observe_room(model: RolloutModel, position: Position, cave: SampledCave, pose: int) -> Position:
    """Return `position` after arriving at `pose` and sensing its room."""
    rooms, visited, breezes, stenches, candidates, has_arrow, _, dead = position
    room = 1 << (pose >> 2) & ~visited
    if room and not model.sensor_error:
        neighbors = get_neighbors(model, room)
        candidates &= neighbors if room & cave.stenches else ~neighbors
    breezes, stenches = breezes | room & cave.breezes, stenches | room & cave.stenches
    return Position(
        rooms, visited | room, breezes, stenches, candidates & ~room, has_arrow, pose, dead
    )


def apply_move(
    model: RolloutModel, position: Position, cave: SampledCave, pose: int, is_shot: bool
) -> tuple[int, Position]:
    """Return the outcome of stepping or shooting from `pose`, and the position after it."""
    rooms, visited, breezes, stenches, candidates, has_arrow, _, dead = position
    room, outcome = get_room_ahead(model, pose), FAILURE
    if is_shot:
        line, has_arrow = get_line_of_fire(model, pose), False
        outcome = SUCCESS if line & cave.wumpus else FAILURE
        dead = candidates & line if outcome == SUCCESS else 0
        candidates = 0 if outcome == SUCCESS else candidates & ~line
    elif room & (cave.pits | cave.wumpus & candidates):
        outcome = DEATH
    elif room & cave.rooms:
        outcome = SUCCESS if room & cave.gold else FAILURE
        return outcome, observe_room(model, position, cave, advance_pose(model, pose))
    else:
        outcome, rooms = BUMP, 0
        for shape in range(model.shape_count):
            if is_shape_possible(model, position, shape) and not room & model.shape_rooms[shape]:
                rooms |= model.shape_rooms[shape]
    return outcome, Position(
        rooms, visited, breezes, stenches, candidates & rooms, has_arrow, pose, dead
    )


def count_safe_exit_steps(model: RolloutModel, position: Position, cave: SampledCave) -> int:
    """Return the actions needed to leave through rooms that are safe by unit propagation."""
    hazards = get_pit_candidates(model, position) | position.wumpus_candidates
    return count_exit_steps(model, position.pose, position.visited | cave.rooms & ~hazards)


def simulate_game(
    model: RolloutModel, position: Position, cave: SampledCave, parameters: PolicyParameters
) -> float:
    """Return the base policy's points from `position` on, averaged over where the gold may be."""
    unvisited_count = count_bits(cave.rooms & ~position.visited)
    remaining_count, total, spent = unvisited_count, 0.0, 0.0
    reset_messages(model)
    while remaining_count:
        move = find_safe_move(model, position)
        if move.pose == NO_POSE:
            update_beliefs(model, position)
            move = select_move(model, position, parameters)
        model.move_count += 1
        if move.pose == NO_POSE:
            spent += count_safe_exit_steps(model, position, cave)
            break
        outcome, position = apply_move(model, position, cave, move.pose, move.is_shot)
        spent += move.step_count + 1 + move.is_shot * model.arrow_cost
        if outcome == DEATH:
            spent += model.death_cost
            break
        if outcome != BUMP and not move.is_shot:  # the game in which the gold is here ends here
            total += model.gold_reward - 1 - count_safe_exit_steps(model, position, cave) - spent
            remaining_count -= 1
    return (total - remaining_count * spent) / max(unvisited_count, 1)


def run_rollouts(
    model: RolloutModel,
    knowledge: EncodedKnowledge,
    policy: EncodedPolicy,
    action: int,
    caves: Integers,
    outcomes: Integers,
    returns: Floats,
) -> None:
    """Take `action` in each of `caves`, and follow the base policy to the end of the game.

    The action's outcome goes in `outcomes`, and the points that come after it in `returns`.
    """
    start, parameters = restrict_candidates(model, Position(*knowledge)), PolicyParameters(*policy)
    for sample in range(len(caves)):
        cave = get_cave(caves, sample)
        outcome, position = FAILURE, observe_room(model, start, cave, start.pose)
        if action != NO_ACTION:
            outcome, position = apply_move(model, position, cave, start.pose, action == SHOOT)
        outcomes[sample], returns[sample] = outcome, 0.0
        if outcome == SUCCESS and action == FORWARD:
            returns[sample] = model.gold_reward - 1 - count_safe_exit_steps(model, position, cave)
        elif outcome != DEATH:
            returns[sample] = simulate_game(model, position, cave, parameters)
