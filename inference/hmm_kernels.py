"""JIT-compilable forward-backward and Viterbi loops for a hidden Markov model, in matrix form.

This is the special case of `temporal_kernels` with one state variable and one sensor, and runs
several times as fast. The kernels share these parameters:

matrix
    The transition model, P(next state | state).
likelihoods, symbols
    `likelihoods[symbols[step]]` is P(evidence | state) at a step. Row -1, for no evidence, is 1.
values
    Row t + 1 is the forward vector after step t, and row 0 is the one before the first step.

A tuple's length is part of its type, so a `size_hint` with an item for each state makes the state
count a compile-time constant, and small loops are unrolled. An empty one leaves it variable.
A matrix is read four rows at a time, so that its product is stored a quarter as often.
"""

from math import inf, log

import numpy as np

from .temporal_kernels import UNDERFLOW, UNDERFLOW_THRESHOLD, Floats, States

type SizeHint = tuple[int, ...]

RESCALE_THRESHOLD = 1e-50  # a forward vector is normalized only once its sum is this small


def run_forward(
    size_hint: SizeHint, matrix: Floats, likelihoods: Floats, symbols: States, values: Floats
) -> tuple[int, float]:
    """Fill `values`. Return the number of possible steps or `UNDERFLOW`, and the log-likelihood."""
    size, log_scale = len(size_hint) or len(matrix), 0.0
    predicted = np.zeros(size)
    for step in range(len(symbols)):
        for row in range(0, size - 3, 4):
            a, b = values[step, row], values[step, row + 1]
            c, d = values[step, row + 2], values[step, row + 3]
            for state in range(size):
                predicted[state] += (a * matrix[row, state] + b * matrix[row + 1, state]) + (
                    c * matrix[row + 2, state] + d * matrix[row + 3, state]
                )
        for row in range(size - size % 4, size):
            a = values[step, row]
            for state in range(size):
                predicted[state] += a * matrix[row, state]
        symbol, total, has_underflow = symbols[step], 0.0, False
        for state in range(size):
            values[step + 1, state] = value = predicted[state] * likelihoods[symbol, state]
            has_underflow |= (value > 0) & (value < UNDERFLOW_THRESHOLD)
            predicted[state] = 0.0
            total += value
        if has_underflow or total == 0:
            return UNDERFLOW if has_underflow else step, -inf
        if total < RESCALE_THRESHOLD or step == len(symbols) - 1:
            log_scale += log(total)
            for state in range(size):
                values[step + 1, state] /= total
    return len(symbols), log_scale


def run_backward(
    size_hint: SizeHint,
    matrix: Floats,
    likelihoods: Floats,
    symbols: States,
    values: Floats,
    posterior: Floats,
) -> None:
    """Turn each row of `values` into a posterior, given the `posterior` of the last.

    `matrix` is the transposed transition model. A backward message is rescaled before its product
    with the forward vector can underflow or overflow.
    """
    size, last = len(size_hint) or len(matrix), len(symbols)
    message, weights = np.zeros(size), np.zeros(size)
    for state in range(size):
        if values[last, state] > 0:
            message[state] = posterior[state] / values[last, state]
    for reversed_step in range(last + 1):
        step, total = np.uint32(last - reversed_step), 0.0
        for state in range(size):
            total += values[step, state] * message[state]
        if not RESCALE_THRESHOLD < total < 1 / RESCALE_THRESHOLD:
            for state in range(size):
                message[state] /= total
            total = 1.0
        scale, symbol = 1 / total, symbols[step - 1] if step else -1
        for state in range(size):
            value = message[state] if values[step, state] > 0 else 0.0
            values[step, state] = min(values[step, state] * value * scale, 1.0)
            weights[state], message[state] = value * likelihoods[symbol, state], 0.0
        for row in range(0, size - 3, 4):
            a, b, c, d = weights[row], weights[row + 1], weights[row + 2], weights[row + 3]
            for state in range(size):
                message[state] += (a * matrix[row, state] + b * matrix[row + 1, state]) + (
                    c * matrix[row + 2, state] + d * matrix[row + 3, state]
                )
        for row in range(size - size % 4, size):
            a = weights[row]
            for state in range(size):
                message[state] += a * matrix[row, state]


def run_viterbi(
    size_hint: SizeHint, matrix: Floats, likelihoods: Floats, symbols: States, values: Floats
) -> tuple[int, float]:
    """`run_forward` on logarithms, with max in place of sum."""
    size, max_value = len(size_hint) or len(matrix), 0.0
    best = np.full(size, -inf)
    for step in range(len(symbols)):
        for row in range(0, size - 3, 4):
            a, b = values[step, row], values[step, row + 1]
            c, d = values[step, row + 2], values[step, row + 3]
            for state in range(size):
                best[state] = max(
                    max(max(best[state], a + matrix[row, state]), b + matrix[row + 1, state]),
                    max(c + matrix[row + 2, state], d + matrix[row + 3, state]),
                )
        for row in range(size - size % 4, size):
            a = values[step, row]
            for state in range(size):
                best[state] = max(best[state], a + matrix[row, state])
        symbol, max_value = symbols[step], -inf
        for state in range(size):
            values[step + 1, state] = value = best[state] + likelihoods[symbol, state]
            best[state], max_value = -inf, max(max_value, value)
        if max_value == -inf:
            return step, -inf
    for state in range(size):
        values[len(symbols), state] -= max_value
    return len(symbols), max_value


def trace_back(
    size_hint: SizeHint, matrix: Floats, values: Floats, state: int, path: States
) -> int:
    """Write the best `path` that ends in `state`, and return the state before its first step.

    `matrix` is the transposed transition model, as logarithms.
    """
    size = len(size_hint) or len(matrix)
    for reversed_step in range(len(path)):
        step = np.uint32(len(path) - 1 - reversed_step)
        path[step] = target = np.uint32(state)
        best, state = values[step, 0] + matrix[target, 0], 0
        for source in range(1, size):
            value = values[step, source] + matrix[target, source]
            state, best = state + (value > best) * (source - state), max(best, value)
    return state
