"""The base policy and its rollouts for a wumpus that moves, compiled by numba.

The policy filters the wumpus's location, and plans again after every action. It finds routes by a
shortest-path search over poses, in which each action costs its probability of meeting the wumpus,
so a turn next to a stench is expensive. Once the wumpus is dead, the static rollouts take over.
"""

from .bitboard import (
    NO_POSE,
    START_BIT,
    advance_pose,
    count_bits,
    get_first_index,
    get_line_of_fire,
    get_neighbors,
    get_room_ahead,
    rotate_pose,
)
from .rollout_beliefs import (
    EncodedKnowledge,
    Floats,
    Integers,
    Position,
    RolloutModel,
    get_frontier,
    get_pit_candidates,
    reset_messages,
    update_beliefs,
)
from .rollout_kernels import (
    CLIMB,
    DEATH,
    FAILURE,
    FORWARD,
    GRAB,
    LEFT,
    NO_ACTION,
    RIGHT,
    SHOOT,
    SUCCESS,
    EncodedPolicy,
    PolicyParameters,
    SampledCave,
    apply_move,
    count_safe_exit_steps,
    draw_room,
    draw_uniform,
    estimate_gain,
    get_cave,
    observe_room,
    seed_stream,
    simulate_game,
)

__all__ = ["run_moving_rollouts", "select_real_goal"]

WAIT = GRAB  # which does nothing in a room without the gold
HELD_GOLD = -1
UNREACHED = 1e300
MAX_ACTION_COUNT = 1000  # the rules end a game about here
# Stepping to where the wumpus may be adjacent commits the agent to more actions next to it, so the
# probability that it moves into that room is counted this many more times.
APPROACH_WEIGHT = 1.5
TURN_HIT_MARGIN = 0.15  # the gain in P(hit) that pays for standing still during a turn
START_TURN_HIT_MARGIN = 0.01  # the same in the start room, where a turn is safe
BLOCKING_PROBABILITY = 0.3  # of the wumpus in the next room, above which waiting is considered


# Filtering


def predict_location(model: RolloutModel, rooms: int) -> None:
    """Set `predicted_location` to `location` after one random move among `rooms`."""
    rooms &= ~START_BIT
    for index in range(model.room_count):
        model.predicted_location[index] = model.location[index] * (1 - model.move_probability)
    sources = rooms
    while sources:
        targets = get_neighbors(model, sources & -sources) & rooms
        flow = model.location[get_first_index(sources)] * model.move_probability
        flow /= max(count_bits(targets), 1)
        while targets:
            model.predicted_location[get_first_index(targets)] += flow
            targets &= targets - 1
        sources &= sources - 1


def update_location(model: RolloutModel, rooms: int, room: int, has_stench: bool) -> None:
    """Predict one move, then condition `location` on surviving in `room` and on its stench."""
    predict_location(model, rooms)
    neighbors, total = get_neighbors(model, room), 0.0
    for index in range(model.room_count):
        is_consistent = (neighbors >> index & 1 != 0) == has_stench
        likelihood = 1 - model.sensor_error if is_consistent else model.sensor_error
        model.location[index] = model.predicted_location[index] * likelihood
        model.location[index] *= room >> index & 1 == 0
        total += model.location[index]
    for index in range(model.room_count if total else 0):
        model.location[index] /= total


def exclude_rooms(model: RolloutModel, rooms: int) -> None:
    """Set `location` to 0 in `rooms`. `update_location` normalizes it afterwards."""
    while rooms:
        model.location[get_first_index(rooms)] = 0.0
        rooms &= rooms - 1


def sum_location(model: RolloutModel, rooms: int) -> float:
    """Return P(the wumpus is in one of `rooms`)."""
    total = 0.0
    while rooms:
        total += model.location[get_first_index(rooms)]
        rooms &= rooms - 1
    return total


def get_threat(model: RolloutModel, index: int) -> float:
    """Return P(the wumpus is in the room `index` now, or moves into it next)."""
    return model.predicted_location[index] + model.move_probability * model.location[index]


# The base policy


def get_action_risk(model: RolloutModel, pose: int, index: int) -> float:
    """Return the risk to charge for an action from `pose` that ends in the room `index`."""
    threat = get_threat(model, index)
    return threat + APPROACH_WEIGHT * (threat - model.location[index]) * (index != pose >> 2)


def search_routes(model: RolloutModel, position: Position, death_loss: float) -> int:
    """Fill `route_costs` and `route_parents` by Bellman-Ford with a queue; return the exit pose.

    An action costs 1, and `death_loss` times its risk.
    """
    costs, queue = model.route_costs, model.route_queue
    passable = position.visited
    if model.shape_count == 1:  # otherwise an unvisited room may not exist
        passable = position.rooms & ~get_pit_candidates(model, position)
    for pose in range(4 * model.room_count):
        costs[pose] = UNREACHED
    costs[position.pose], queue[0], head, tail = 0.0, position.pose, 0, 1
    while head < tail:
        pose, head = queue[head % len(queue)], head + 1
        can_advance = get_room_ahead(model, pose) & passable
        forward = advance_pose(model, pose) if can_advance else pose
        for successor in (forward, rotate_pose(pose, 1), rotate_pose(pose, 3)):
            cost = costs[pose] + 1 + death_loss * get_action_risk(model, pose, successor >> 2)
            if cost < costs[successor]:
                costs[successor], model.route_parents[successor] = cost, pose
                queue[tail % len(queue)], tail = successor, tail + 1
    exit_pose = 0
    for pose in range(1, 4):
        exit_pose = pose if costs[pose] < costs[exit_pose] else exit_pose
    return exit_pose


def select_shot(model: RolloutModel, position: Position, min_hit_probability: float) -> int:
    """Return the pose in this room to shoot from, or NO_POSE if no shot is likely enough."""
    best_pose, best_score = NO_POSE, min_hit_probability
    for turn_count in range(4 if position.has_arrow else 0):
        pose = rotate_pose(position.pose, turn_count)
        hit = sum_location(model, get_line_of_fire(model, pose))
        margin = TURN_HIT_MARGIN if pose >> 2 else START_TURN_HIT_MARGIN
        score = hit - margin * min(turn_count, 4 - turn_count)
        if score > best_score:
            best_pose, best_score = pose, score
    return best_pose


def select_entry(
    model: RolloutModel, position: Position, horizon: float, death_loss: float, exit_cost: float
) -> tuple[int, float]:
    """Return the cheapest profitable pose to enter a room from, and the highest gain seen.

    That gain ignores the wumpus. `exit_cost` is for the risk that leaving would take anyway.
    """
    frontier = get_frontier(model, position)
    best_pose, best_cost, max_gain = NO_POSE, UNREACHED, 0.0
    for pose in range(4 * model.room_count):
        room = get_room_ahead(model, pose) & frontier if model.route_costs[pose] < best_cost else 0
        if room and position.visited >> (pose >> 2) & 1:
            index = get_first_index(room)
            route_cost = model.route_costs[pose] + 1
            route_cost += death_loss * get_action_risk(model, pose, index)
            cost = route_cost + death_loss * model.pit[index]
            if cost < best_cost:
                gain = estimate_gain(model, position, room, model.pit[index], horizon)
                max_gain = max(max_gain, gain)
                if gain > max(route_cost - exit_cost, 1):
                    best_pose, best_cost = pose, cost
    return best_pose, max_gain


def select_goal(
    model: RolloutModel, position: Position, parameters: PolicyParameters, gold: int
) -> tuple[int, int]:
    """Return the pose to walk to and the action to take there.

    `gold` is 0 until the gold is seen, then its room, and HELD_GOLD once it is held.
    """
    predict_location(model, position.rooms)
    death_loss = model.death_cost + model.gold_reward * (1.0 if gold else 0.5)
    pose, action = search_routes(model, position, death_loss), CLIMB
    here, max_gain = position.pose >> 2, 0.0
    shot = select_shot(model, position, parameters.min_hit_probability)
    if gold == 1 << here:
        return position.pose, SHOOT if shot == position.pose else GRAB
    if gold and gold != HELD_GOLD:  # it was left behind by a forced move
        return 4 * get_first_index(gold), GRAB
    if not gold:
        # Less the steps, which are about the side of the visited area and are paid either way
        exit_cost = model.route_costs[pose] - count_bits(position.visited) ** 0.5 * (here != 0)
        entry, max_gain = select_entry(model, position, parameters.horizon, death_loss, exit_cost)
        if entry != NO_POSE:
            pose, action = entry, FORWARD
    if action == CLIMB and not here and max_gain <= model.arrow_cost:
        return position.pose, CLIMB
    if shot != NO_POSE:
        return shot, SHOOT
    if get_first_action(model, position, pose, action) == FORWARD:
        # Waiting takes about 1 / move_probability actions, each at the risk of standing still.
        ahead = model.location[advance_pose(model, position.pose) >> 2]
        saving = (ahead * model.move_probability - get_threat(model, here)) * death_loss
        if ahead > BLOCKING_PROBABILITY and saving > 1:
            return position.pose, WAIT
    return pose, action


def get_first_action(model: RolloutModel, position: Position, pose: int, action: int) -> int:
    """Return the first action of the route to `pose`, or `action` if the agent is there."""
    if pose == position.pose:
        return action
    while model.route_parents[pose] != position.pose:
        pose = model.route_parents[pose]
    if pose >> 2 != position.pose >> 2:
        return FORWARD
    return LEFT if pose == rotate_pose(position.pose, 1) else RIGHT


def reset_location(model: RolloutModel) -> None:
    """Set `location` to `initial_location`."""
    for index in range(model.room_count):
        model.location[index] = model.initial_location[index]


def select_real_goal(
    model: RolloutModel,
    knowledge: EncodedKnowledge,
    policy: EncodedPolicy,
    gold: int,
) -> tuple[int, int]:
    """Return `select_goal` for the real agent, which leaves its routes in `model`."""
    position = Position(*knowledge)
    reset_messages(model)
    reset_location(model)
    update_beliefs(model, position)
    return select_goal(model, position, PolicyParameters(*policy), gold)


# Simulation


def draw_wumpus(model: RolloutModel, rooms: int) -> int:
    """Return one of `rooms`, drawn from `location`."""
    remainder, room = draw_uniform(model) * sum_location(model, rooms), 0
    while rooms and remainder >= 0:
        room = rooms & -rooms
        rooms ^= room
        remainder -= model.location[get_first_index(room)]
    return room


def sense_stench(model: RolloutModel, room: int, wumpus: int) -> bool:
    """Return a fresh stench reading in `room`."""
    return (get_neighbors(model, room) & wumpus != 0) != (draw_uniform(model) < model.sensor_error)


def simulate_moving_game(
    model: RolloutModel,
    position: Position,
    cave: SampledCave,
    parameters: PolicyParameters,
    gold: int,
    action: int,
) -> tuple[int, float]:
    """Take `action`, then follow the base policy; return its outcome and the points after it."""
    reset_messages(model)
    reset_location(model)
    wumpus, first_outcome, points = draw_wumpus(model, cave.rooms), FAILURE, 0.0
    if not position.visited:
        position = observe_room(model, position, cave, position.pose)
        update_location(model, position.rooms, START_BIT, sense_stench(model, START_BIT, wumpus))
    known_rooms = (0, 0)
    for action_index in range(MAX_ACTION_COUNT):
        is_forced, outcome, pose = not action_index and action != NO_ACTION, FAILURE, position.pose
        if not is_forced:
            if known_rooms != (position.rooms, position.visited):
                update_beliefs(model, position)
                known_rooms = (position.rooms, position.visited)
            target, action = select_goal(model, position, parameters, gold)
            action = get_first_action(model, position, target, action)
            points -= 1 + (action == SHOOT) * model.arrow_cost
        model.move_count += 2  # an action takes about twice as long as a static move
        if action == CLIMB and pose >> 2 == 0:  # in the start room
            return first_outcome, points + model.gold_reward * (gold == HELD_GOLD)
        if action in (LEFT, RIGHT):
            position = observe_room(
                model, position, cave, rotate_pose(pose, 1 if action == LEFT else 3)
            )
        elif action == GRAB and gold == 1 << (pose >> 2):
            gold = HELD_GOLD
        elif action == FORWARD or (action == SHOOT and position.has_arrow):
            hidden_gold = 0 if gold else cave.gold
            now = SampledCave(cave.rooms, cave.pits, wumpus, hidden_gold, cave.breezes, 0)
            outcome, position = apply_move(model, position, now, pose, action == SHOOT)
            gold = cave.gold if outcome == SUCCESS and action == FORWARD else gold
            exclude_rooms(model, get_line_of_fire(model, pose) if action == SHOOT else 0)
        room = 1 << (position.pose >> 2)
        if action == SHOOT and outcome == SUCCESS:
            if gold:
                points += model.gold_reward - (gold != HELD_GOLD)
                points -= count_safe_exit_steps(model, position, cave)
            else:
                points += simulate_game(model, position, cave, parameters)
            return SUCCESS if is_forced else first_outcome, points
        # Both numbers are always drawn, so that every option meets the same path.
        next_room = draw_room(model, get_neighbors(model, wumpus) & cave.rooms & ~START_BIT)
        if draw_uniform(model) < model.move_probability and room != wumpus:
            wumpus = next_room
        if outcome == DEATH or room == wumpus:
            return DEATH if is_forced else first_outcome, points - model.death_cost
        first_outcome = outcome if is_forced else first_outcome
        exclude_rooms(model, room)
        update_location(model, position.rooms, room, sense_stench(model, room, wumpus))
    return first_outcome, points


def run_moving_rollouts(
    model: RolloutModel,
    knowledge: EncodedKnowledge,
    policy: EncodedPolicy,
    gold: int,
    action: int,
    caves: Integers,
    outcomes: Integers,
    returns: Floats,
) -> None:
    """Do as `run_rollouts` does, with the wumpus drawn from `initial_location`."""
    position, parameters = Position(*knowledge), PolicyParameters(*policy)
    for sample in range(len(caves)):
        seed_stream(model, 2 * sample + 1)
        outcomes[sample], returns[sample] = simulate_moving_game(
            model, position, get_cave(caves, sample), parameters, gold, action
        )
