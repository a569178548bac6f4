"""Executes a contraction plan in compiled loops, which skip zeros and unchanged potentials.

Nothing is rescaled. Every potential holds probabilities, so underflow matters only when P(evidence)
itself is tiny, and `solver` then repeats the query in log space.

`plan` explains the steps, slots and workspace. `numpy_backend.PlanExecution` is the same algorithm
in a third of the lines; read that first. A step writes its result to a scratch area after the
slots, and `_copy_potential` then moves it to its slot, in the axis order that the next step needs.
"""

from typing import Any

import numpy as np
from numba import njit, uint64
from numba.extending import register_jitable

from ...utils.jit import cache_machine_code
from ..factor import UNOBSERVED, Array
from .plan import (
    BATCH,
    COLUMNS,
    END_AXIS,
    FIRST_AXIS,
    LEFT,
    LENGTH,
    MAXIMIZES,
    RIGHT,
    ROWS,
    SIZE,
    SLOT,
    STRIDE,
    TABLE,
    TERM_AXES,
    TERMS,
    UNDERFLOW_THRESHOLD,
    VARIABLE,
    ContractionPlan,
    Flags,
    FlatNetwork,
    Integers,
)

MIN_INNER_OFFSETS = 16  # shorter inner loops do not amortize their overhead
# Sums may be reordered so that they use vector instructions. Indices in the inner loops are
# unsigned for the same reason: numba then need not allow for negative ones.
FAST_MATH_FLAGS = {"reassoc", "contract"}
# A helper allocates nothing, so it need not count references, which halves the time to compile.
compile_helper = register_jitable(fastmath=FAST_MATH_FLAGS, error_model="numpy", _nrt=False)
compile_inline = njit(inline="always")


@cache_machine_code
@njit(nogil=True, error_model="numpy")
def execute_plan(
    network_fields: Any,
    plan_fields: Any,
    columns: Integers,
    cases: Integers,
    workspace: Array,
    marginals: Array,
    is_max_sum: bool,
) -> Array:
    """Return the plan's last potential for each case.

    Parameters
    ----------
    network_fields, plan_fields
        A `FlatNetwork` and a `ContractionPlan` as plain tuples, which numba unboxes much faster.
    columns
        The observed variables.
    cases
        For each case, a state index or UNOBSERVED for each of `columns`.
    workspace
        `plan.memory + plan.scratch` entries. It holds the potentials afterwards.
    marginals
        If not empty, the backward pass adds P(variable | case) for each eliminated variable.
    is_max_sum
        Whether the entries are logarithms. The plan must then have only maximizing eliminations.
    """
    network, plan = FlatNetwork(*network_fields), ContractionPlan(*plan_fields)
    potentials, variable_count = plan.potentials, len(network.sizes)
    results = np.empty((len(cases), potentials[-1, SIZE]))
    evidence = np.empty(variable_count, np.int64)
    evidence_changed = np.empty(variable_count, np.bool_)  # since the previous case
    max_length, terms = 1, 1
    for variable in range(variable_count):
        evidence[variable], evidence_changed[variable] = UNOBSERVED, False
        max_length = max(max_length, network.sizes[variable])
    for step in range(len(plan.steps)):
        terms = max(terms, plan.steps[step, TERMS])
    # Scratch for `_copy_potential`, whose two lists each exceed √size by at most one axis.
    offsets = np.empty(
        min(plan.max_size, (MIN_INNER_OFFSETS + int(plan.max_size**0.5)) * max_length) * 2, np.int64
    )
    is_consistent, is_dirty = np.empty(terms, np.bool_), np.empty(len(potentials), np.bool_)
    for case in range(len(cases)):
        for column in range(len(columns)):
            evidence_changed[columns[column]] = evidence[columns[column]] != cases[case, column]
            evidence[columns[column]] = cases[case, column]
        _load_tables(
            network, plan, workspace, evidence, evidence_changed, is_dirty, offsets, case == 0
        )
        _collect_messages(
            plan,
            workspace,
            evidence,
            evidence_changed,
            is_dirty,
            offsets,
            is_consistent,
            case == 0,
            is_max_sum,
        )
        for entry in range(results.shape[1]):
            results[case, entry] = workspace[potentials[-1, SLOT] + entry]
    if len(marginals) and results[0, 0] >= UNDERFLOW_THRESHOLD:
        workspace[potentials[-1, SLOT]] = 1 / results[0, 0]
        beliefs = np.empty(terms)
        _propagate_messages(
            plan,
            workspace,
            evidence,
            offsets,
            is_consistent,
            beliefs,
            network.state_starts,
            marginals,
        )
    return results


@compile_inline
def _load_tables(
    network: FlatNetwork,
    plan: ContractionPlan,
    workspace: Array,
    evidence: Integers,
    evidence_changed: Flags,
    is_dirty: Flags,
    offsets: Integers,
    is_first_case: bool,
) -> None:
    """Copy each table's slice into its slot, unless the previous case used the same slice."""
    sizes, family_starts, families, table_starts, entries, _ = network
    potentials, absorbed, axes = plan.potentials, plan.absorbed, plan.axes
    for potential in range(len(potentials) - len(plan.steps)):
        table, stride, changed = potentials[potential, TABLE], 1, is_first_case
        start: Any = table_starts[table]
        for index in range(family_starts[table + 1] - 1, family_starts[table] - 1, -1):
            if absorbed[families[index]]:
                start += stride * evidence[families[index]]
                changed |= evidence_changed[families[index]]
            stride *= sizes[families[index]]
        is_dirty[potential] = changed
        if changed:
            _copy_potential(entries, start, workspace, potentials, potential, axes, offsets, False)


@compile_inline
def _collect_messages(
    plan: ContractionPlan,
    workspace: Array,
    evidence: Integers,
    evidence_changed: Flags,
    is_dirty: Flags,
    offsets: Integers,
    is_consistent: Flags,
    is_first_case: bool,
    is_max_sum: bool,
) -> None:
    """Run the forward pass, skipping each step whose inputs are those of the previous case."""
    potentials, steps, axes, result_start = plan.potentials, plan.steps, plan.axes, plan.memory
    input_count, must_recompute = len(potentials) - len(steps), is_first_case or not plan.keeps_all
    for step in range(len(steps)):
        changed = must_recompute | is_dirty[steps[step, LEFT]] | is_dirty[steps[step, RIGHT]]
        end = potentials[steps[step, LEFT], END_AXIS]
        for axis in range(end - steps[step, TERM_AXES], end):
            changed |= evidence_changed[axes[axis, VARIABLE]]
        is_dirty[input_count + step] = changed
        if changed:
            _mark_consistent_terms(is_consistent, steps, step, end, axes, evidence)
            _contract_operands(
                workspace, result_start, potentials, steps, step, is_consistent, is_max_sum
            )
            _copy_potential(
                workspace,
                result_start,
                workspace,
                potentials,
                input_count + step,
                axes,
                offsets,
                False,
            )


@compile_inline
def _propagate_messages(
    plan: ContractionPlan,
    workspace: Array,
    evidence: Integers,
    offsets: Integers,
    is_consistent: Flags,
    beliefs: Array,
    state_starts: Integers,
    marginals: Array,
) -> None:
    """Run the backward pass, and read each variable's marginal at the step that eliminates it."""
    potentials, steps, axes, result_start = plan.potentials, plan.steps, plan.axes, plan.memory
    input_count = len(potentials) - len(steps)
    for step in range(len(steps) - 1, -1, -1):
        end = potentials[steps[step, LEFT], END_AXIS]
        _mark_consistent_terms(is_consistent, steps, step, end, axes, evidence)
        _copy_potential(
            workspace, result_start, workspace, potentials, input_count + step, axes, offsets, True
        )
        _send_messages(
            workspace,
            result_start,
            result_start + plan.max_size,
            potentials,
            steps,
            step,
            is_consistent,
            beliefs,
        )
        period = 1
        for axis in range(end - 1, end - 1 - steps[step, TERM_AXES], -1):
            first, length = state_starts[axes[axis, VARIABLE]], axes[axis, LENGTH]
            for term in range(steps[step, TERMS]):
                marginals[first + term // period % length] += beliefs[term]
            period *= length


@compile_helper
def _mark_consistent_terms(
    is_consistent: Flags, steps: Integers, step: int, end: int, axes: Integers, evidence: Integers
) -> None:
    """Mark the terms of a step's sum that are consistent with the evidence."""
    for term in range(steps[step, TERMS]):
        is_consistent[term] = True
    period = 1
    for axis in range(end - 1, end - 1 - steps[step, TERM_AXES], -1):
        state, length = evidence[axes[axis, VARIABLE]], axes[axis, LENGTH]
        if state != UNOBSERVED:
            for term in range(steps[step, TERMS]):
                is_consistent[term] &= term // period % length == state
        period *= length


@compile_helper
def _contract_operands(
    workspace: Array,
    result_start: int,
    potentials: Integers,
    steps: Integers,
    step: int,
    is_consistent: Flags,
    is_max_sum: bool,
) -> None:
    """Write a step's result at `result_start`. The left operand is smaller, and often sparse."""
    rows, terms, width = steps[step, ROWS], steps[step, TERMS], steps[step, COLUMNS]
    left, right = potentials[steps[step, LEFT], SLOT], potentials[steps[step, RIGHT], SLOT]
    maximizes, zero = steps[step, MAXIMIZES], -np.inf if is_max_sum else 0.0
    for _ in range(steps[step, BATCH]):
        for _ in range(rows):
            for column in range(width):
                workspace[uint64(result_start + column)] = zero
            for term in range(terms):
                weight = workspace[uint64(left + term)]
                if weight != zero and is_consistent[uint64(term)]:
                    source = right + term * width
                    if is_max_sum:
                        for column in range(width):
                            index = uint64(result_start + column)
                            value = weight + workspace[uint64(source + column)]
                            workspace[index] = max(workspace[index], value)
                    elif maximizes:
                        for column in range(width):
                            index = uint64(result_start + column)
                            value = weight * workspace[uint64(source + column)]
                            workspace[index] = max(workspace[index], value)
                    else:
                        for column in range(width):
                            value = weight * workspace[uint64(source + column)]
                            workspace[uint64(result_start + column)] += value
            left += terms
            result_start += width
        right += terms * width


@compile_helper
def _send_messages(
    workspace: Array,
    result_start: int,
    row_start: int,
    potentials: Integers,
    steps: Integers,
    step: int,
    is_consistent: Flags,
    beliefs: Array,
) -> None:
    """Given the message from the rest of the tree, replace each operand by the message to it.

    For result = left × right and the message M at `result_start`, the message to left is M × rightᵀ
    and that to right is leftᵀ × M. `beliefs[term]` receives the posterior of each term. One row of
    right is saved at `row_start` before it is overwritten.
    """
    rows, terms, width = steps[step, ROWS], steps[step, TERMS], steps[step, COLUMNS]
    left, right = potentials[steps[step, LEFT], SLOT], potentials[steps[step, RIGHT], SLOT]
    for term in range(terms):
        beliefs[term] = 0
    for _ in range(steps[step, BATCH]):
        for term in range(terms):
            for column in range(width):
                workspace[uint64(row_start + column)] = workspace[uint64(right + column)]
                workspace[uint64(right + column)] = 0
            for row in range(rows):
                index = uint64(left + row * terms + term)
                weight, message = workspace[index], 0.0
                if weight != 0 and is_consistent[uint64(term)]:
                    source = result_start + row * width
                    for column in range(width):
                        incoming = workspace[uint64(source + column)]
                        message += incoming * workspace[uint64(row_start + column)]
                        workspace[uint64(right + column)] += weight * incoming
                    beliefs[uint64(term)] += weight * message
                workspace[index] = message
            right += width
        left += rows * terms
        result_start += rows * width


@compile_helper
def _copy_potential(
    source: Array,
    start: int,
    workspace: Array,
    potentials: Integers,
    potential: int,
    axes: Integers,
    offsets: Integers,
    is_reversed: bool,
) -> None:
    """Copy a potential into its slot, reordering its axes; or back, if `is_reversed`."""
    size, first = potentials[potential, SIZE], potentials[potential, FIRST_AXIS]
    # An entry's index in the source is an outer offset plus an inner one. Each list has about
    # √size offsets, so both stay in the CPU cache.
    inner, outer, axis = 1, 1, potentials[potential, END_AXIS] - 1
    offsets[0] = 0
    while axis >= first and (inner < MIN_INNER_OFFSETS or inner * inner < size):
        inner = _extend_offsets(offsets, 0, inner, axes[axis, LENGTH], axes[axis, STRIDE])
        axis -= 1
    offsets[inner] = start
    while axis >= first:
        outer = _extend_offsets(offsets, inner, outer, axes[axis, LENGTH], axes[axis, STRIDE])
        axis -= 1
    slot = potentials[potential, SLOT]
    for block in range(outer):
        base = offsets[uint64(inner + block)]
        if is_reversed:
            for entry in range(inner):
                source[uint64(base + offsets[uint64(entry)])] = workspace[uint64(slot + entry)]
        else:
            for entry in range(inner):
                workspace[uint64(slot + entry)] = source[uint64(base + offsets[uint64(entry)])]
        slot += inner


@compile_helper
def _extend_offsets(offsets: Integers, first: int, count: int, length: int, stride: int) -> int:
    """Prepend an axis to the `count` offsets that start at `first`, and return the new count."""
    for entry in range(first + count, first + count * length):
        offsets[uint64(entry)] = offsets[uint64(entry - count)] + stride
    return count * length
