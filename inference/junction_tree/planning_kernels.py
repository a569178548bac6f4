"""Pruning, greedy elimination orders (min-size, min-fill), scheduling, and max-product traceback.

These kernels run as plain Python or compiled by numba (see `utils/jit.py`). `[0][:0]` is an empty
list whose element type numba can infer. A scope list is stored as `starts` and `members`: the scope
of table t is `members[starts[t] : starts[t + 1]]`.
"""

from heapq import heappop, heappush
from math import inf, log, log2
from typing import Any

import numpy as np

from ..factor import Array
from .plan import (
    COLUMNS,
    END_AXIS,
    FIRST_AXIS,
    LEFT,
    LENGTH,
    MAX_OUT,
    MAXIMIZES,
    RETAIN,
    RIGHT,
    SIZE,
    SLOT,
    STEP_FIELD_COUNT,
    TABLE,
    TERM_AXES,
    TERMS,
    VARIABLE,
    Flags,
    Integers,
)

type Scope = list[int]
type Families = tuple[Integers, Integers, Integers]  # sizes, family_starts and families

# Heuristics for the next variable. Its fill is the number of edges that eliminating it adds.
MIN_SIZE, MIN_FILL, MIN_WEIGHTED_FILL = range(3)

MAX_LOG2_FACTOR_SIZE = 33  # no plan with a larger product fits in memory
LOG2_COST_CAP = 300  # a larger cost counts as infinite
LOG2_SCALE = 1024  # logarithms are multiples of 1 / LOG2_SCALE, so that ties are exact
FILL_WEIGHT = 64 * LOG2_SCALE  # exceeds any feasible log size, which only breaks ties in fill
DEFERRED_SCORE = 1 << 60  # exceeds any other score


def prune_network(
    family_starts: Integers, families: Integers, required: Integers, absorbed: Flags
) -> tuple[Integers, Integers, Integers]:
    """Keep the `required` variables and their ancestors; any other CPT sums to 1.

    Returns their indices, and the `starts` and `members` of their tables' scopes. In those, the
    variables are renumbered from 0.

    Parameters
    ----------
    family_starts, families
        As in `FlatNetwork`.
    required
        The variables that the query mentions.
    absorbed
        Whether each variable is sliced out of the tables, and so omitted from the scopes.
    """
    is_relevant = np.zeros(len(absorbed), np.bool_)
    stack = [int(variable) for variable in required]
    while stack:
        variable = stack.pop()
        if not is_relevant[variable]:
            is_relevant[variable] = True
            for index in range(family_starts[variable], family_starts[variable + 1] - 1):
                stack.append(families[index])
    relevant = np.nonzero(is_relevant)[0]
    local_indices = np.zeros(len(absorbed), np.int64)
    for index in range(len(relevant)):
        local_indices[relevant[index]] = index
    starts, members = [0], [0][:0]
    for variable in relevant:
        for index in range(family_starts[variable], family_starts[variable + 1]):
            if not absorbed[families[index]]:
                members.append(int(local_indices[families[index]]))
        starts.append(len(members))
    return relevant, np.array(starts, np.int64), np.array(members, np.int64)


def compute_order_cost(
    starts: Integers, members: Integers, sizes: Integers, order: Integers
) -> float:
    """Return the total size of the products that `order` forms, by passing scopes down buckets.

    Parameters
    ----------
    starts, members, sizes
        As for `find_greedy_order`.
    order
        The variables to eliminate.
    """
    bucket_count = len(order)  # one more bucket holds scopes with no eliminated variable
    ranks, last_bucket = [bucket_count] * len(sizes), [-1] * len(sizes)
    for rank in range(bucket_count):
        ranks[order[rank]] = rank
    buckets = [[0][:0] for _ in range(bucket_count + 1)]
    for table in range(len(sizes)):
        scope = [int(members[index]) for index in range(starts[table], starts[table + 1])]
        buckets[_find_bucket(scope, ranks, bucket_count)].extend(scope)
    total = 0.0
    for rank in range(bucket_count):
        scope, size = [0][:0], 1.0
        for variable in buckets[rank]:
            if last_bucket[variable] != rank:
                last_bucket[variable] = rank
                size *= float(sizes[variable])
                if ranks[variable] != rank:
                    scope.append(variable)
        if (total := total + size) > 2.0**LOG2_COST_CAP:
            return np.inf
        buckets[_find_bucket(scope, ranks, bucket_count)].extend(scope)
    return total


def _find_bucket(scope: Scope, ranks: list[int], bucket_count: int) -> int:
    """Return the rank of the first variable of `scope` to be eliminated."""
    bucket = bucket_count
    for variable in scope:
        bucket = min(bucket, ranks[variable])
    return bucket


def find_greedy_order(
    starts: Integers,
    members: Integers,
    sizes: Integers,
    operations: Integers,
    heuristic: int,
    priorities: Integers,
    bias: float,
    budget: float,
) -> tuple[Integers, float]:
    """Return an elimination order and the total size of its products.

    It simulates elimination on the moral graph: remove the variable with the lowest score, and
    connect its neighbors. Scores are updated incrementally, and outdated heap entries are skipped.

    Parameters
    ----------
    starts, members
        The tables' scopes.
    sizes
        Each variable's state count.
    operations
        Each variable's RETAIN, SUM_OUT or MAX_OUT. All sums precede all maximizations.
    heuristic
        MIN_SIZE, MIN_FILL or MIN_WEIGHTED_FILL.
    priorities
        Ties go to the variable with the lowest priority value.
    bias
        From 0 to 1: how far `priorities` also decide near ties.
    budget
        Past this total, or past MAX_LOG2_FACTOR_SIZE, the order is partial and the total infinite.
    """
    count = len(sizes)
    log_sizes, weights = [0] * count, [0] * count
    for variable in range(count):
        log_sizes[variable] = int(LOG2_SCALE * log2(sizes[variable]))
        if heuristic != MIN_SIZE:
            weights[variable] = 1 if heuristic == MIN_FILL else int(sizes[variable])
    neighbors = [[0][:0] for _ in range(count)]
    widths, degrees, fills, eliminated = log_sizes.copy(), [0] * count, [0] * count, [0] * count
    dirty = list(range(count))  # variables whose scores may have changed
    # The edge (a, b) is the integer a × count + b. The -1 only gives numba the type of the set.
    graph = ({-1}, neighbors, log_sizes, weights, widths, degrees, fills, eliminated, dirty)
    for table in range(count):
        scope = [int(members[index]) for index in range(starts[table], starts[table + 1])]
        _connect_clique(scope, graph)

    scores = [-1] * count
    heap = [(0, 0)][:0]
    order, total = [0][:0], 0.0
    while True:
        for variable in dirty:
            if eliminated[variable] or operations[variable] == RETAIN:
                continue
            score = fills[variable] * FILL_WEIGHT + widths[variable]
            if bias:
                penalty = bias * priorities[variable] / count
                score += int(penalty * (score if fills[variable] else 2 * LOG2_SCALE))
            if operations[variable] == MAX_OUT:
                score += DEFERRED_SCORE
            if score != scores[variable]:
                scores[variable] = score
                heappush(heap, (score, int(priorities[variable]) * count + variable))
        dirty.clear()
        if not heap:
            break
        score, tie_breaker = heappop(heap)
        variable = tie_breaker % count
        if score == scores[variable] and not eliminated[variable]:
            total += 2.0 ** min(widths[variable] / LOG2_SCALE, LOG2_COST_CAP)
            if total > budget or widths[variable] > MAX_LOG2_FACTOR_SIZE * LOG2_SCALE:
                return np.array(order, np.int64), np.inf
            order.append(variable)
            clique = [other for other in neighbors[variable] if not eliminated[other]]
            _connect_clique(clique, graph)
            eliminated[variable] = 1
            for other in clique:
                # The weight of the neighbors of `other` that are outside the clique.
                outside = degrees[other] - weights[variable] - degrees[variable] + weights[other]
                fills[other] -= weights[variable] * outside
                widths[other] -= log_sizes[variable]
                degrees[other] -= weights[variable]
                dirty.append(other)
    return np.array(order, np.int64), total


def _connect_clique(clique: Scope, graph: Any) -> None:
    """Add an edge between every pair in `clique`, and update the terms of the scores.

    A variable's width is the log size of it and its neighbors; its degree is the weight of its
    neighbors; its fill is the weight of the pairs of its neighbors that are not adjacent.
    """
    edges, neighbors, log_sizes, weights, widths, degrees, fills, eliminated, dirty = graph
    count = len(log_sizes)
    for index in range(len(clique)):
        for earlier_index in range(index):
            first, second = clique[index], clique[earlier_index]
            if first * count + second in edges:
                continue
            if weights[first]:
                if len(neighbors[second]) < len(neighbors[first]):
                    first, second = second, first
                shared_weight = 0
                for common in neighbors[first]:
                    if not eliminated[common] and second * count + common in edges:
                        shared_weight += weights[common]
                        fills[common] -= weights[first] * weights[second]
                        dirty.append(common)
                fills[first] += weights[second] * (degrees[first] - shared_weight)
                fills[second] += weights[first] * (degrees[second] - shared_weight)
            for source, target in ((first, second), (second, first)):
                edges.add(source * count + target)
                neighbors[source].append(target)
                widths[source] += log_sizes[target]
                degrees[source] += weights[target]


def schedule_steps(
    network: Families,
    relevant: Integers,
    starts: Integers,
    members: Integers,
    order: Integers,
    operations: Integers,
    targets: Integers,
    is_strict: bool,
) -> tuple[Integers, Integers, Integers]:
    """Return the potentials, steps and axes of bucket elimination, two potentials at a time.

    Parameters
    ----------
    network
        The whole network's sizes and families.
    relevant, starts, members
        The result of `prune_network`. The remaining parameters use its variable numbers.
    order, operations
        The elimination order, and each variable's SUM_OUT or MAX_OUT.
    targets
        The scope of the last potential.
    is_strict
        Whether a variable is eliminated only in its own bucket, as a mix of sums and maxima
        requires. Otherwise a step eliminates every variable that no other potential mentions.
    """
    sizes = [int(network[0][variable]) for variable in relevant]
    scopes = [
        [int(members[index]) for index in range(starts[table], starts[table + 1])]
        for table in range(len(relevant))
    ]
    mention_counts = [0] * len(relevant)
    for variable in members:
        mention_counts[variable] += 1
    ranks = [len(order)] * len(relevant)
    for rank in range(len(order)):
        ranks[order[rank]] = rank
    # A step eliminates only variables of both operands, so a variable with one mention gets a
    # potential of ones. That potential waits in the variable's bucket, which also enforces `order`.
    for variable in order:
        if is_strict or mention_counts[variable] == 1:
            scopes.append([int(variable)])
            mention_counts[variable] += 1
    scopes.append([0][:0])  # the constant 1, so that even an empty query has a result
    for variable in targets:
        mention_counts[variable] += 1  # the result mentions it, so no step eliminates it

    input_count = len(scopes)
    buckets = [[(0, 0)][:0] for _ in range(len(order) + 1)]
    for potential in range(input_count):
        _push_potential(potential, scopes[potential], buckets, ranks, sizes)
    stored_scopes = [scopes[0]] * (2 * input_count - 1)  # in the axis order of the consuming step
    steps = [0][:0]
    for bucket in buckets:
        while len(bucket) > 1:
            left, right = heappop(bucket)[1], heappop(bucket)[1]  # the two smallest
            batch, rows, terms, columns = _group_axes(scopes[left], scopes[right], mention_counts)
            stored_scopes[left] = batch + rows + terms
            stored_scopes[right] = batch + terms + columns
            steps.append(left)
            steps.append(right)
            for group in (batch, rows, terms, columns):
                steps.append(_compute_size(group, sizes))
            steps.append(len(terms))
            steps.append(1 if len(terms) > 0 and operations[terms[0]] == MAX_OUT else 0)
            scopes.append(batch + rows + columns)
            _push_potential(len(scopes) - 1, scopes[-1], buckets, ranks, sizes)
    stored_scopes[-1] = [int(variable) for variable in targets]
    potentials, axes = _describe_potentials(network, relevant, scopes, stored_scopes, input_count)
    return potentials, np.array(steps, np.int64).reshape(-1, STEP_FIELD_COUNT), axes


def _push_potential(
    potential: int,
    scope: Scope,
    buckets: list[list[tuple[int, int]]],
    ranks: list[int],
    sizes: list[int],
) -> None:
    bucket = buckets[_find_bucket(scope, ranks, len(buckets) - 1)]
    heappush(bucket, (_compute_size(scope, sizes), potential))


def _compute_size(scope: Scope, sizes: list[int]) -> int:
    size = 1
    for variable in scope:
        size *= sizes[variable]
    return size


def _group_axes(
    left: Scope, right: Scope, mention_counts: list[int]
) -> tuple[Scope, Scope, Scope, Scope]:
    """Return a step's batch, row, term and column variables, and update `mention_counts`."""
    batch, terms, columns = [0][:0], [0][:0], [0][:0]
    for variable in right:
        if variable not in left:
            columns.append(variable)
        else:
            mention_counts[variable] -= 1
            (terms if mention_counts[variable] == 1 else batch).append(variable)
    return batch, [variable for variable in left if variable not in right], terms, columns


def _describe_potentials(
    network: Families,
    relevant: Integers,
    scopes: list[Scope],
    stored_scopes: list[Scope],
    input_count: int,
) -> tuple[Integers, Integers]:
    """Return a plan's potentials and axes: how to copy each one into its stored axis order."""
    sizes, family_starts, families = network
    strides = np.zeros(len(sizes), np.int64)
    potentials = np.zeros((len(scopes), SLOT + 1), np.int64)
    axes = [0][:0]
    for potential in range(len(scopes)):
        table = relevant[potential] if potential < len(relevant) else len(sizes)
        stride = 1
        if potential < len(relevant):
            for index in range(family_starts[table + 1] - 1, family_starts[table] - 1, -1):
                strides[families[index]] = stride
                stride *= sizes[families[index]]
        else:  # a step's result, or a potential of ones, which repeats one entry
            for local_index in scopes[potential][::-1]:
                strides[relevant[local_index]] = stride if potential >= input_count else 0
                stride *= sizes[relevant[local_index]]
        potentials[potential, TABLE] = table
        potentials[potential, FIRST_AXIS] = len(axes) // 3
        size = 1
        for local_index in stored_scopes[potential]:
            variable = relevant[local_index]
            for field in (variable, sizes[variable], strides[variable]):
                axes.append(int(field))
            size *= sizes[variable]
        potentials[potential, END_AXIS] = len(axes) // 3
        potentials[potential, SIZE] = size
    return potentials, np.array(axes, np.int64).reshape(-1, 3)


def allocate_slots(potentials: Integers, steps: Integers, keep_all: bool) -> tuple[int, int, int]:
    """Write the SLOT of each of `potentials`. Unless `keep_all`, `steps` reuse consumed slots.

    Returns the total entry count, the largest potential's size, and the most columns in a step.
    """
    input_count = len(potentials) - len(steps)
    memory, max_size, max_columns = 0, 0, 0
    # Free slots have power-of-two sizes, with one linked list of former owners for each size.
    free_heads, next_free = [-1] * 64, [-1] * len(potentials)
    for potential in range(len(potentials)):
        size = int(potentials[potential, SIZE])
        max_size = max(max_size, size)
        potentials[potential, SLOT] = memory
        step = potential - input_count
        if step >= 0:
            max_columns = max(max_columns, int(steps[step, COLUMNS]))
        if keep_all or step < 0:
            memory += size
            continue
        for operand in (steps[step, LEFT], steps[step, RIGHT]):
            if operand >= input_count:
                size_class = _compute_size_class(potentials[operand, SIZE])
                next_free[operand], free_heads[size_class] = free_heads[size_class], operand
        size_class = _compute_size_class(size)
        if free_heads[size_class] < 0:
            memory += 1 << size_class
        else:
            potentials[potential, SLOT] = potentials[free_heads[size_class], SLOT]
            free_heads[size_class] = next_free[free_heads[size_class]]
    return memory, max_size, max_columns


def _compute_size_class(size: int) -> int:
    """Return the least n for which 2**n is at least `size`."""
    exponent = 0
    while 1 << exponent < size:
        exponent += 1
    return exponent


def trace_assignment(
    workspace: Array,
    is_log_space: bool,
    potentials: Integers,
    steps: Integers,
    axes: Integers,
    first_fixed_step: int,
    choices: Integers,
    states: Integers,
    term_starts: Integers,
    losses: Array,
) -> None:
    """Visit the maximizing steps in reverse, and choose the best term of each.

    Parameters
    ----------
    workspace, is_log_space
        The potentials after the forward pass, and whether they are logarithms.
    potentials, steps, axes
        The plan.
    first_fixed_step
        This step and the later ones keep the terms that `choices` already holds.
    choices
        Output: each step's term.
    states
        Output: each maximized variable's state.
    term_starts, losses
        Output: `losses[term_starts[step] + term]` is the log probability lost by choosing that
        term instead. It is not written for fixed steps, and is infinite for the chosen term.
    """
    for step in range(len(steps) - 1, -1, -1):
        if not steps[step, MAXIMIZES]:
            continue
        left, right = steps[step, LEFT], steps[step, RIGHT]
        end_axis = potentials[left, END_AXIS]
        first_axis = end_axis - steps[step, TERM_AXES]
        if step < first_fixed_step:
            for axis in range(first_axis, end_axis):
                states[axes[axis, VARIABLE]] = 0
            left_start = _locate_entry(potentials, left, axes, states)
            right_start = _locate_entry(potentials, right, axes, states)
            start, best_value = term_starts[step], -inf
            for term in range(steps[step, TERMS]):
                left_value = workspace[left_start + term]
                right_value = workspace[right_start + term * steps[step, COLUMNS]]
                if is_log_space:
                    value = left_value + right_value
                elif left_value > 0 and right_value > 0:
                    value = log(left_value) + log(right_value)
                else:
                    value = -inf
                losses[start + term] = value
                if value > best_value:
                    choices[step], best_value = term, value
            for term in range(steps[step, TERMS]):
                losses[start + term] = best_value - losses[start + term]
            losses[start + choices[step]] = inf
        term = choices[step]
        for axis in range(end_axis - 1, first_axis - 1, -1):
            states[axes[axis, VARIABLE]] = term % axes[axis, LENGTH]
            term //= axes[axis, LENGTH]


def _locate_entry(potentials: Integers, potential: int, axes: Integers, states: Integers) -> int:
    """Return the workspace index of the entry of `potential` that `states` selects."""
    offset = 0
    for axis in range(potentials[potential, FIRST_AXIS], potentials[potential, END_AXIS]):
        offset = offset * axes[axis, LENGTH] + states[axes[axis, VARIABLE]]
    return potentials[potential, SLOT] + offset
