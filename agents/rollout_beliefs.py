"""Beliefs inside a rollout, compiled by numba: a posterior in about a microsecond.

A simulated agent needs the risk of each frontier room at every move, and the estimator needs caves
drawn from the real agent's posterior. Both come from enumerating the frontier's pit configurations,
as in the textbook. Under noise the configurations are too many to enumerate at every move, so the
simulated agent uses loopy belief propagation instead.
"""

from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .bitboard import START_BIT, count_bits, get_first_index, get_neighbors

MAX_ROOM_COUNT = 64
MAX_SHAPE_COUNT = 128
MAX_CONFIGURATION_COUNT = 1024  # beyond it, light configurations are resampled
MAX_ENUMERATED_PIT_LIMIT = 3  # up to this limit, enumeration is fast enough under noise too
CONFIGURATIONS_PER_MOVE = 16  # enumerating this many takes about as long as the rest of a move
INITIAL_SWEEP_COUNT = 4  # of belief propagation, when it starts without messages
MIN_ODDS_SCALE, MAX_ODDS_SCALE = 1e-6, 1e3  # they keep the mean-field iteration from diverging
MAX_READING_COUNT = 4  # the rooms adjacent to one room

Integers = NDArray[np.int64]
Floats = NDArray[np.float64]
RoomFloats = Annotated[Floats, MAX_ROOM_COUNT]
ShapeMasks = Annotated[Integers, MAX_SHAPE_COUNT]
ShapeFloats = Annotated[Floats, MAX_SHAPE_COUNT]
ConfigurationIntegers = Annotated[Integers, 2 * MAX_CONFIGURATION_COUNT]
ConfigurationFloats = Annotated[Floats, 2 * MAX_CONFIGURATION_COUNT]


# A `Position` as a plain tuple, which numba accepts faster
type EncodedKnowledge = tuple[int, int, int, int, int, bool, int, int]


class RolloutModel:
    """The fields of one NumPy record: the rules, then the kernels' workspace.

    An array's annotation gives its shape. The first four fields are a `Board`. A *shape* is a
    hypothesis about a cave's size and where its pits can lie; a known size has only one.
    """

    width: int
    rooms: int
    east_column: int
    lower_rows: int
    room_count: int
    min_pits: int
    max_pits: int
    sensor_error: float
    move_probability: float
    death_cost: float
    arrow_cost: float
    gold_reward: float
    # (error / (1 − error)) ** n at index MAX_READING_COUNT + n: the likelihood of n wrong readings
    error_likelihoods: Annotated[Floats, 2 * MAX_READING_COUNT + 1]
    # Σ odds^pits over the allowed layouts of n rooms
    layout_sums: Annotated[Floats, MAX_ROOM_COUNT]
    # P(a pit in the next room | n rooms undecided, k pits so far), at [n, k]
    next_pit_probabilities: Annotated[Floats, (MAX_ROOM_COUNT, MAX_ROOM_COUNT)]
    prior_pit_odds: RoomFloats
    shape_count: int
    common_shape_count: int  # the rest are considered only if the percepts rule these out
    shape_rooms: ShapeMasks
    shape_pit_rooms: ShapeMasks
    shape_priors: ShapeFloats

    # The result of `enumerate_configurations`
    configuration_pits: ConfigurationIntegers
    configuration_shapes: ConfigurationIntegers
    configuration_weights: ConfigurationFloats
    # The result of `update_beliefs`, for frontier rooms; the first two given that the room exists
    pit: RoomFloats
    wumpus: RoomFloats
    existence: RoomFloats
    shape_weights: ShapeFloats
    # Belief propagation: the likelihood ratio that each reading sends to each adjacent room,
    # their product at each room, and the factor on all odds that enforces a pit limit
    messages: Annotated[Floats, (MAX_ROOM_COUNT, MAX_READING_COUNT)]
    likelihood_ratios: RoomFloats
    odds_scale: float
    sweep_count: int  # for the next update
    # A moving wumpus: its distribution at the start of every rollout, now, and after it next moves
    initial_location: RoomFloats
    location: RoomFloats
    predicted_location: RoomFloats
    # The cheapest route to each pose: its cost, the previous pose, and the search's queue
    route_costs: Annotated[Floats, 4 * MAX_ROOM_COUNT]
    route_parents: Annotated[Integers, 4 * MAX_ROOM_COUNT]
    route_queue: Annotated[Integers, 16 * MAX_ROOM_COUNT]
    random_state: int
    move_count: int  # simulated so far: the unit of the estimator's budgets


class Position(NamedTuple):
    """What an agent knows, as bitboards."""

    rooms: int  # those that may exist
    visited: int
    breezes: int
    stenches: int
    wumpus_candidates: int  # empty if the wumpus is dead or moves
    has_arrow: bool
    pose: int
    dead_wumpus_rooms: int  # where it may have been killed, which is evidence of a hidden size


def get_frontier(model: RolloutModel, position: Position) -> int:
    """Return the unvisited rooms adjacent to visited ones."""
    return get_neighbors(model, position.visited) & position.rooms & ~position.visited


def get_pit_candidates(model: RolloutModel, position: Position) -> int:
    """Return the rooms that no single percept clears of a pit."""
    rooms = position.rooms & ~position.visited & ~START_BIT if model.max_pits else 0
    if model.sensor_error:
        return rooms
    return rooms & ~get_neighbors(model, position.visited & ~position.breezes)


def is_shape_possible(model: RolloutModel, position: Position, shape: int) -> bool:
    """Return whether `shape` holds every visited room, and none beyond a known wall."""
    rooms = model.shape_rooms[shape]
    return not (position.visited & ~rooms or rooms & ~position.rooms)


def sum_wumpus_likelihoods(model: RolloutModel, position: Position, rooms: int) -> float:
    """Return Σ P(stench readings | the wumpus is in the room) over `rooms`, up to a constant."""
    candidates = position.wumpus_candidates & rooms
    sensed = candidates & get_neighbors(model, position.visited) if model.sensor_error else 0
    total = float(count_bits(candidates ^ sensed))
    while sensed:
        readings = get_neighbors(model, sensed & -sensed) & position.visited
        error_count = count_bits(readings) - 2 * count_bits(readings & position.stenches)
        total += model.error_likelihoods[MAX_READING_COUNT + error_count]
        sensed &= sensed - 1
    return total


def update_beliefs(model: RolloutModel, position: Position) -> None:
    """Set `pit`, `wumpus`, `existence` and `shape_weights` of `model` for `position`."""
    if model.sensor_error and not 0 < model.max_pits <= MAX_ENUMERATED_PIT_LIMIT:
        for _ in range(model.sweep_count):
            propagate_beliefs(model, position)
        model.sweep_count = 1  # the messages are now nearly right for the next position too
    else:
        marginalize_configurations(model, position)
    frontier = get_frontier(model, position)
    rooms = frontier
    while rooms:
        index = get_first_index(rooms)
        model.wumpus[index] = model.existence[index] = 0.0
        rooms &= rooms - 1
    for shape in range(model.shape_count):
        weight, rooms = model.shape_weights[shape], frontier & model.shape_rooms[shape]
        if weight:
            total = sum_wumpus_likelihoods(model, position, model.shape_rooms[shape]) or 1.0
            while rooms:
                index = get_first_index(rooms)
                likelihood = sum_wumpus_likelihoods(model, position, rooms & -rooms)
                model.existence[index] += weight
                model.wumpus[index] += weight * likelihood / total
                rooms &= rooms - 1
    while frontier:
        index = get_first_index(frontier)
        existence = model.existence[index]
        model.pit[index] = model.pit[index] / existence if existence else 1.0
        model.wumpus[index] = model.wumpus[index] / existence if existence else 0.0
        frontier &= frontier - 1


def marginalize_configurations(model: RolloutModel, position: Position) -> None:
    """Set `model.pit` and `model.shape_weights` by summing over the frontier's configurations."""
    count = enumerate_configurations(model, position)
    model.move_count += count // CONFIGURATIONS_PER_MOVE
    for index in range(model.room_count):
        model.pit[index] = 0.0
    for shape in range(model.shape_count):
        model.shape_weights[shape] = 0.0
    for configuration in range(count):
        weight = model.configuration_weights[configuration]
        model.shape_weights[model.configuration_shapes[configuration]] += weight
        pits = model.configuration_pits[configuration]
        while pits:
            model.pit[get_first_index(pits)] += weight
            pits &= pits - 1


def enumerate_configurations(model: RolloutModel, position: Position) -> int:
    """Store each (shape, frontier pits) with its posterior probability, and return their count."""
    count = enumerate_for_shapes(model, position, model.common_shape_count)
    if not count:
        count = enumerate_for_shapes(model, position, model.shape_count)
    total = 0.0
    for index in range(count):
        total += model.configuration_weights[index]
    for index in range(count):
        model.configuration_weights[index] /= total
    return count


def enumerate_for_shapes(model: RolloutModel, position: Position, shape_count: int) -> int:
    """Enumerate room by room: split each configuration in two, then weigh by the readings."""
    pits, shapes = model.configuration_pits, model.configuration_shapes
    weights, undecided, count = model.configuration_weights, get_pit_candidates(model, position), 0
    for shape in range(shape_count):
        if is_shape_possible(model, position, shape):
            rooms = model.shape_rooms[shape]
            weight = model.shape_priors[shape] * count_bits(rooms & ~position.visited)  # the gold
            weight *= model.layout_sums[count_bits(undecided & model.shape_pit_rooms[shape])]
            if position.wumpus_candidates:
                weight *= sum_wumpus_likelihoods(model, position, rooms) / (count_bits(rooms) - 1)
            if position.dead_wumpus_rooms:
                weight *= count_bits(position.dead_wumpus_rooms & rooms) / (count_bits(rooms) - 1)
            pits[count], shapes[count], weights[count] = 0, shape, weight
            count += weight > 0
    pending = undecided & get_neighbors(model, position.visited)
    while pending:
        room = pending & -pending
        pending ^= room
        for index in range(count):
            region = int(model.shape_pit_rooms[shapes[index]]) & undecided
            prior = model.next_pit_probabilities[count_bits(region), count_bits(pits[index])]
            prior *= room & region != 0
            pits[count + index], shapes[count + index] = pits[index] | room, shapes[index]
            weights[count + index] = weights[index] * prior
            weights[index] *= 1 - prior
        undecided ^= room
        # The readings whose last possible cause has just been decided
        readings = get_neighbors(model, room) & position.visited & ~get_neighbors(model, pending)
        split_count, count, total = 2 * count, 0, 0.0
        for index in range(split_count):
            errors = (get_neighbors(model, pits[index]) ^ position.breezes) & readings
            weight = (
                weights[index] * model.error_likelihoods[MAX_READING_COUNT + count_bits(errors)]
            )
            pits[count], shapes[count], weights[count] = pits[index], shapes[index], weight
            count, total = count + (weight > 0), total + weight
        if count > MAX_CONFIGURATION_COUNT:
            count = resample_configurations(model, count, total / MAX_CONFIGURATION_COUNT)
    return count


def resample_configurations(model: RolloutModel, count: int, min_weight: float) -> int:
    """Thin the configurations lighter than `min_weight` by systematic resampling, without bias."""
    kept_count, accumulated = 0, min_weight / 2
    for index in range(count):
        weight = model.configuration_weights[index]
        if weight < min_weight:
            accumulated += weight
            if accumulated < min_weight:
                continue
            accumulated -= min_weight
        model.configuration_pits[kept_count] = model.configuration_pits[index]
        model.configuration_shapes[kept_count] = model.configuration_shapes[index]
        model.configuration_weights[kept_count] = max(weight, min_weight)
        kept_count += 1
    return min(kept_count, MAX_CONFIGURATION_COUNT)


def reset_messages(model: RolloutModel) -> None:
    """Forget the messages, which `propagate_beliefs` otherwise keeps from move to move."""
    model.odds_scale, model.sweep_count = 1.0, INITIAL_SWEEP_COUNT
    for index in range(model.room_count if model.sensor_error else 0):
        model.likelihood_ratios[index] = 1.0
        for direction in range(MAX_READING_COUNT):
            model.messages[index, direction] = 1.0


def compute_pit_odds(model: RolloutModel, index: int) -> float:
    """Return the odds of a pit in the room `index`, by the current messages."""
    return model.odds_scale * model.prior_pit_odds[index] * model.likelihood_ratios[index]


def propagate_beliefs(model: RolloutModel, position: Position) -> None:
    """Set `model.pit` by one sweep of loopy belief propagation, in the likeliest shape."""
    frontier, candidates = get_frontier(model, position), get_pit_candidates(model, position)
    readings = get_neighbors(model, frontier & candidates) & position.visited
    while readings:
        send_messages(model, position, readings & -readings, candidates)
        readings &= readings - 1
    cave = 0
    for shape in range(model.shape_count):
        rooms = model.shape_rooms[shape]
        is_first = not cave and is_shape_possible(model, position, shape) and rooms & frontier != 0
        model.shape_weights[shape] = is_first
        cave = rooms if is_first else cave
    odds = model.odds_scale * model.prior_pit_odds[1]  # 2,1 stands for the non-frontier rooms
    expected_count = count_bits(cave & candidates & ~frontier) * odds / (1 + odds)
    while frontier:
        index = get_first_index(frontier)
        odds = compute_pit_odds(model, index)
        model.pit[index] = odds / (1 + odds)
        expected_count += model.pit[index]
        frontier &= frontier - 1
    if 0 < model.max_pits < MAX_ROOM_COUNT:  # mean field: steer the expected count to the limit
        scale = model.odds_scale * (model.max_pits / expected_count) ** 2
        model.odds_scale = min(
            max(scale, MIN_ODDS_SCALE), MAX_ODDS_SCALE if model.min_pits else 1.0
        )


def send_messages(model: RolloutModel, position: Position, room: int, candidates: int) -> None:
    """Update the likelihood ratios that the noisy-OR breeze reading in `room` sends its causes."""
    source = get_first_index(room)
    # P(this reading | no adjacent pit) / P(this reading | some adjacent pit)
    ratio = model.error_likelihoods[MAX_READING_COUNT + (1 if room & position.breezes else -1)]
    no_pit = 1.0
    for is_sending in (False, True):  # first withdraw the old messages, then send new ones
        causes = get_neighbors(model, room) & candidates
        while causes:
            index = get_first_index(causes)
            direction = 2 * (index > source) + (abs(index - source) > 1)  # any distinct slot
            if is_sending:
                no_other_pit = no_pit * (1 + compute_pit_odds(model, index))
                model.messages[source, direction] = 1 / (no_other_pit * ratio + 1 - no_other_pit)
                model.likelihood_ratios[index] *= model.messages[source, direction]
            else:
                model.likelihood_ratios[index] /= model.messages[source, direction]
                no_pit /= 1 + compute_pit_odds(model, index)
            causes &= causes - 1
