"""The inner loops of the MDP solvers, which `utils.jit` compiles for a large model.

The kernels share these parameters:

row_starts, successors, probabilities
    As in `mdp.Transitions`, with a row for each state and action. The indices are viewed as
    unsigned, which spares numba its test for negative indices.
rewards, discount
    R(s, a) for each row, and γ.
values, new_values
    V and V'. If they are one array, the sweep is Gauss-Seidel: it uses each new value at once.
is_reversed
    Whether the states are visited from last to first.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Vector = NDArray[Any]

MIN_PIVOT = 1e-200  # a reward divided by a smaller probability could overflow


def sweep_states(
    row_starts: Vector,
    successors: Vector,
    probabilities: Vector,
    rewards: Vector,
    discount: float,
    values: Vector,
    new_values: Vector,
    policy: Vector,
    switch_margin: float,
    is_reversed: bool,
    q_bounds: Vector,
    bound_offset: float,
) -> tuple[float, float]:
    """Apply the Bellman update to every state, and return the least and the greatest change.

    V'(s) = max_a R(s, a) + γ Σ P(s' | s, a) V(s')

    Parameters
    ----------
    policy, switch_margin
        A state keeps its action in `policy` unless another is better by more than the margin. With
        no action there, the first of the best is chosen.
    q_bounds, bound_offset
        Unless `q_bounds` is empty, `q_bounds[row] + bound_offset` is at least the row's Q-value, so
        a row that cannot win is skipped. This is Hastings' action elimination.
    """
    state_count = len(values)
    action_count = len(rewards) // state_count
    min_change, max_change = np.inf, -np.inf
    for position in range(state_count):
        state = state_count - 1 - position if is_reversed else position
        best_value, chosen_value, first_action = -np.inf, -np.inf, max(policy[state], 0)
        for offset in range(action_count):
            action = first_action + offset - action_count * (first_action + offset >= action_count)
            row = np.uint64(state * action_count + action)
            if len(q_bounds) and q_bounds[row] + bound_offset < best_value:
                continue
            start, stop = row_starts[row], row_starts[row + np.uint64(1)]
            if start == stop:
                continue
            expectation = 0.0
            for entry in range(start, stop):
                expectation += probabilities[entry] * values[successors[entry]]
            q_value = rewards[row] + discount * expectation
            if len(q_bounds):
                q_bounds[row] = q_value - bound_offset
            best_value = max(best_value, q_value)
            if q_value > chosen_value + switch_margin:
                chosen_value, policy[state] = q_value, action
        if best_value == -np.inf:  # a terminal state
            best_value = values[state]
        change = best_value - values[state]
        min_change, max_change = min(min_change, change), max(max_change, change)
        new_values[state] = best_value
    return min_change, max_change


def select_policy_rows(
    row_starts: Vector, successors: Vector, probabilities: Vector, rewards: Vector, policy: Vector
) -> tuple[Vector, Vector, Vector, Vector]:
    """Return the four arrays for the one row of each state that `policy` selects.

    Sweeps over this contiguous copy are several times as fast as over the scattered rows.
    """
    action_count = len(rewards) // len(policy)
    chain_starts, chain_rewards = np.zeros(len(policy) + 1, np.uint64), np.zeros(len(policy))
    for state in range(len(policy)):
        chain_starts[state + 1] = chain_starts[state]
        if policy[state] >= 0:
            row = state * action_count + policy[state]
            chain_starts[state + 1] += row_starts[row + 1] - row_starts[row]
            chain_rewards[state] = rewards[row]
    chain_successors = np.empty(int(chain_starts[-1]), np.uint32)
    chain_probabilities = np.empty(int(chain_starts[-1]))
    for state in range(len(policy)):
        source = row_starts[state * action_count + max(policy[state], 0)]
        for entry in range(chain_starts[state], chain_starts[state + 1]):
            chain_successors[entry] = successors[source]
            chain_probabilities[entry] = probabilities[source]
            source += np.uint64(1)
    return chain_starts, chain_successors, chain_probabilities, chain_rewards


def sweep_chain(
    row_starts: Vector,
    successors: Vector,
    probabilities: Vector,
    rewards: Vector,
    discount: float,
    values: Vector,
    new_values: Vector,
    is_reversed: bool,
) -> float:
    """Apply the update of `sweep_states` to the result of `select_policy_rows`.

    Return the range of the changes.
    """
    min_change, max_change = np.inf, -np.inf
    for position in range(len(values)):
        state = np.uint64(len(values) - 1 - position if is_reversed else position)
        start, stop = row_starts[state], row_starts[state + np.uint64(1)]
        value = values[state]
        if start < stop:
            expectation = 0.0
            for entry in range(start, stop):
                expectation += probabilities[entry] * values[successors[entry]]
            value = rewards[state] + discount * expectation
        change = value - values[state]
        min_change, max_change = min(min_change, change), max(max_change, change)
        new_values[state] = value
    return max_change - min_change


def eliminate_states(band: Vector, end_probabilities: Vector, values: Vector) -> bool:
    """Solve V = R + P V by state elimination (Grassmann, Taksar and Heyman), unless it underflows.

    Where steps are free, a good policy can take 10²⁰ of them. Sweeps then do not converge, and
    Gaussian elimination loses every digit in its pivots, 1 − P(s | s). Here a pivot is instead the
    sum of the probabilities of leaving s, so no probability is ever subtracted.

    Parameters
    ----------
    band
        P(s + d | s) is `band[s, bandwidth + d]`, for d from −bandwidth to bandwidth.
    end_probabilities
        The probability that the process ends in each state. It and `band` are overwritten.
    values
        R on entry, and V on return.
    """
    state_count, bandwidth = len(values), band.shape[1] // 2
    for state in range(state_count):
        outgoing, pivot = band[state][bandwidth + 1 :], end_probabilities[state]
        for offset in range(bandwidth):
            pivot += outgoing[offset]
        if pivot < MIN_PIVOT:
            return False
        for offset in range(bandwidth):
            outgoing[offset] /= pivot
        end_probabilities[state] /= pivot
        values[state] /= pivot
        # Redirect each transition into `state` from a later one, to where `state` leads.
        for source in range(state + 1, min(state + 1 + bandwidth, state_count)):
            column = bandwidth + state - source
            probability, row = band[source, column], band[source][column + 1 :]
            if probability > 0:
                for offset in range(bandwidth):
                    row[offset] += probability * outgoing[offset]
                end_probabilities[source] += probability * end_probabilities[state]
                values[source] += probability * values[state]
    for state in range(state_count - 1, -1, -1):
        for offset in range(1, min(bandwidth + 1, state_count - state)):
            values[state] += band[state, bandwidth + offset] * values[state + offset]
    return True


def search_backward(
    predecessor_starts: Vector,
    predecessor_rows: Vector,
    action_count: int,
    is_open_row: Vector,
    open_row_counts: Vector,
    last_rows: Vector,
) -> None:
    """Mark states by breadth-first search against the direction of the transitions.

    A state is marked when its entry in `open_row_counts` is 0. Each row in `is_open_row` that can
    lead to a marked state is closed, and lowers its own state's count. `last_rows` receives the
    row that marked each state. State s is entered by the rows in `predecessor_rows` from
    `predecessor_starts[s]` up to `predecessor_starts[s + 1]`.
    Each state has `action_count` rows.
    """
    queue = np.empty(len(open_row_counts), np.int64)
    head = tail = 0
    for state in range(len(queue)):
        if open_row_counts[state] == 0:
            queue[tail] = state
            tail += 1
    while head < tail:
        for entry in range(predecessor_starts[queue[head]], predecessor_starts[queue[head] + 1]):
            row = predecessor_rows[entry]
            state = row // action_count
            if is_open_row[row] and open_row_counts[state] > 0:
                is_open_row[row] = False
                open_row_counts[state] -= 1
                if open_row_counts[state] == 0:
                    last_rows[state] = row
                    queue[tail] = state
                    tail += 1
        head += 1
