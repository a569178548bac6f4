"""JIT-compilable loops of the forward-backward and Viterbi algorithms, over a `SlicePlan`.

`frontier` describes the stages, and `hmm_kernels` is the textbook's matrix form; read those first.
The kernels share these parameters:

stages
    A row for each stage of a time step, whose columns are named below.
targets, rows
    For each entry of a stage's input, the entry of `values` that it adds to, and the start of its
    CPT row in `weights`. The state of the stage's variable is added to both.
weights
    All the CPTs, flattened. They are logarithms where `values` are.
evidence
    `evidence[step, variable]` is a state index, or negative if the variable is unobserved.
values
    For each time step, the frontier vector before each stage, and then the one after the last.
"""

from math import exp, inf, log, log1p

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Offsets = NDArray[np.uint32]  # unsigned, so that compiled loops need no negative-index check
type States = NDArray[np.int32]

# Columns of `stages`. A stage reads values[INPUT:OUTPUT] and writes values[OUTPUT:END].
VARIABLE, STATE_COUNT, IS_KEPT, INPUT, OUTPUT, END = range(6)
# A nonzero value below this could vanish when multiplied by a CPT entry of MIN_LINEAR_WEIGHT.
UNDERFLOW_THRESHOLD = 1e-200
MIN_LINEAR_WEIGHT = 1e-100
MIN_RUNNING_LIKELIHOOD = 1e-100  # a logarithm is slow, so it is taken only below this
UNDERFLOW = -1  # returned in place of a step count


def run_forward(
    stages: Offsets,
    targets: Offsets,
    rows: Offsets,
    weights: Floats,
    evidence: States,
    belief: Floats,
    values: Floats,
) -> tuple[int, float]:
    """Advance `belief` in place. Return the number of possible steps, and their log-likelihood."""
    log_likelihood, likelihood = 0.0, 1.0
    for step in range(len(evidence)):
        for index in range(len(belief)):
            values[step, index] = belief[index]
        for index in range(len(belief), values.shape[1]):
            values[step, index] = 0.0
        for stage in range(len(stages)):
            state_count, is_kept = stages[stage, STATE_COUNT], stages[stage, IS_KEPT]
            state = evidence[step, stages[stage, VARIABLE]] if state_count else -1
            for source in range(stages[stage, INPUT], stages[stage, OUTPUT]):
                value, target, row = values[step, source], targets[source], rows[source]
                if value < UNDERFLOW_THRESHOLD:
                    if value:
                        return UNDERFLOW, 0.0
                elif state >= 0:
                    values[step, target + state * is_kept] += value * weights[row + state]
                elif is_kept:
                    for offset in range(state_count):
                        values[step, target + offset] += value * weights[row + offset]
                else:
                    values[step, target] += value
        output, total = stages[len(stages) - 1, OUTPUT], 0.0
        for index in range(len(belief)):
            total += values[step, output + index]
        if total == 0:
            return step, -inf
        for index in range(len(belief)):
            belief[index] = values[step, output + index] / total
        if total < MIN_RUNNING_LIKELIHOOD or likelihood < MIN_RUNNING_LIKELIHOOD:
            log_likelihood, likelihood = log_likelihood + log(likelihood), 1.0
        likelihood *= total
    return len(evidence), log_likelihood + log(likelihood)


def _add_logs(first: float, second: float) -> float:
    """Return log(exp(`first`) + exp(`second`))."""
    high, low = max(first, second), min(first, second)
    return high if low == -inf else high + log1p(exp(low - high))


def run_log_forward(
    stages: Offsets,
    targets: Offsets,
    rows: Offsets,
    weights: Floats,
    evidence: States,
    start_belief: Floats,
    belief: Floats,
    values: Floats,
    maximize: bool,
) -> tuple[int, float]:
    """`run_forward` on logarithms. With `maximize`, max replaces sum: Viterbi's forward pass.

    `start_belief` is the array `belief` itself, unless the plan's inputs and outputs differ.
    """
    log_likelihood = 0.0
    for step in range(len(evidence)):
        for index in range(len(start_belief)):
            values[step, index] = start_belief[index]
        for index in range(len(start_belief), values.shape[1]):
            values[step, index] = -inf
        for stage in range(len(stages)):
            state_count, is_kept = stages[stage, STATE_COUNT], stages[stage, IS_KEPT]
            state = evidence[step, stages[stage, VARIABLE]] if state_count else -1
            for source in range(stages[stage, INPUT], stages[stage, OUTPUT]):
                value, target, row = values[step, source], targets[source], rows[source]
                if value == -inf:
                    continue
                if state >= 0 or not is_kept:
                    index = target + max(state, 0) * is_kept
                    old, new = values[step, index], value
                    if state >= 0:
                        new += weights[row + state]
                    values[step, index] = max(old, new) if maximize else _add_logs(old, new)
                elif maximize:
                    for offset in range(state_count):
                        old, new = values[step, target + offset], value + weights[row + offset]
                        values[step, target + offset] = new if new > old else old
                else:
                    for offset in range(state_count):
                        old, new = values[step, target + offset], value + weights[row + offset]
                        values[step, target + offset] = _add_logs(old, new)
        output, total = stages[len(stages) - 1, OUTPUT], -inf
        for index in range(len(belief)):
            value = values[step, output + index]
            total = max(total, value) if maximize else _add_logs(total, value)
        if total == -inf:
            return step, -inf
        for index in range(len(belief)):
            belief[index] = values[step, output + index] - total
        log_likelihood += total
    return len(evidence), log_likelihood


def run_backward(
    stages: Offsets,
    targets: Offsets,
    rows: Offsets,
    weights: Floats,
    evidence: States,
    values: Floats,
    is_log: bool,
    posterior: Floats,
    columns: States,
    marginals: Floats,
) -> None:
    """Add each variable's posterior to `marginals[step, columns[variable]:]`, unless that is -1.

    Posterior mass flows back through each stage in proportion to the forward flow, so it is always
    a probability and needs no scaling. To smooth, `posterior` holds the interface's posterior after
    the last step, and is moved to before the first. If it is empty, each step starts from its own
    forward vector, which gives filtered marginals. `is_log` says that `values` are logarithms.
    """
    masses = np.empty(values.shape[1])
    is_smoothing, last_output = len(posterior) > 0, stages[len(stages) - 1, OUTPUT]
    for reversed_step in range(len(evidence)):
        step = np.uint32(len(evidence) - 1 - reversed_step)
        shift = values[step, last_output:].max() if is_log else 0.0
        for index in range(last_output, len(masses)):
            if is_smoothing:
                masses[index] = posterior[index - last_output]
            else:
                masses[index] = exp(values[step, index] - shift) if is_log else values[step, index]
        for stage in range(len(stages) - 1, -1, -1):
            state_count, is_kept = stages[stage, STATE_COUNT], stages[stage, IS_KEPT]
            output, end = stages[stage, OUTPUT], stages[stage, END]
            state = evidence[step, stages[stage, VARIABLE]] if state_count else -1
            column = columns[stages[stage, VARIABLE]] if state_count else -1
            if column >= 0 and state >= 0:
                marginals[step, column + state] = 1.0
            elif column >= 0 and is_kept:
                index = int(output)
                while index < end:
                    for offset in range(state_count):
                        marginals[step, column + offset] += masses[index + offset]
                    index += state_count
            if is_smoothing or stage > 0 or not is_kept:
                for index in range(output, end):  # mass per unit of forward flow
                    if masses[index] == 0:
                        masses[index] = -inf if is_log else 0.0
                    elif is_log:
                        masses[index] = log(masses[index]) - values[step, index]
                    else:
                        masses[index] /= values[step, index]
                for source in range(stages[stage, INPUT], output):
                    value, target, row = values[step, source], targets[source], rows[source]
                    mass = 0.0
                    if state >= 0 or not is_kept:
                        ratio = masses[target + max(state, 0) * is_kept]
                        if is_log:
                            mass = exp(value + ratio + (weights[row + state] if state >= 0 else 0))
                        else:
                            mass = value * (weights[row + state] if state >= 0 else 1) * ratio
                        if column >= 0 and state < 0:
                            for offset in range(state_count):
                                weight = weights[row + offset]
                                weight = exp(weight) if is_log else weight
                                marginals[step, column + offset] += mass * weight
                    elif is_log:
                        for offset in range(state_count):
                            mass += exp(value + weights[row + offset] + masses[target + offset])
                    elif value:
                        for offset in range(state_count):
                            mass += weights[row + offset] * masses[target + offset]
                        mass *= value
                    masses[source] = mass
            if column >= 0 and state < 0:
                total = 0.0
                for offset in range(state_count):
                    total += marginals[step, column + offset]
                for offset in range(state_count):
                    marginals[step, column + offset] /= total
        for index in range(len(posterior)):
            posterior[index] = masses[index]


def trace_back(
    stages: Offsets,
    targets: Offsets,
    rows: Offsets,
    weights: Floats,
    evidence: States,
    values: Floats,
    index: int,
    path: States,
) -> int:
    """Follow the best path from output entry `index` of the last step, and return its first input.

    The state of each kept variable is written to `path[step, variable]`.
    """
    for step in range(len(evidence) - 1, -1, -1):
        for stage in range(len(stages) - 1, -1, -1):
            state_count, variable = stages[stage, STATE_COUNT], stages[stage, VARIABLE]
            state = evidence[step, variable] if state_count else -1
            target = stages[stage, OUTPUT] + index
            if stages[stage, IS_KEPT]:
                state = index % state_count
                path[step, variable] = state
                target -= state
            best_value, first_source = -inf, stages[stage, INPUT]
            for source in range(first_source, stages[stage, OUTPUT]):
                if targets[source] == target:
                    weight = weights[rows[source] + state] if state >= 0 else 0.0
                    if values[step, source] + weight > best_value:
                        best_value = values[step, source] + weight
                        index = int(np.int64(source - first_source))
    return index
