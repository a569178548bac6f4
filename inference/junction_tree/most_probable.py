"""The most probable explanation (MPE), marginal MAP, and the top N of either.

Max-product elimination sums out the other variables, maximizes over the targets, and traces the
maximizing states back. Further solutions come from Lawler's method: the remaining assignments are
partitioned by the first choice at which they differ from a solution already found.

Summing first can make a plan too wide, as it does for a noisy-OR node with many parents. The
fallback is best-first branch and bound, with the upper bounds of Park and Darwiche: eliminating in
an unconstrained order, with some maxima before sums, can only overestimate.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from heapq import heappop, heappush
from itertools import count as count_from
from itertools import islice
from math import inf

import numpy as np

from ...errors import TooLarge
from ..factor import UNOBSERVED, Array
from ..graph import find_strongly_connected_components
from . import planning_kernels
from .numpy_backend import LOG_SPACE
from .plan import MAXIMIZES, TERMS, ContractionPlan, Integers, compute_offsets
from .planner import JIT_POLICY, PLAN_OVERHEAD, EliminationOrderSearch
from .solver import NUMPY_SECONDS_PER_STEP, Solver

type Solution = tuple[Integers, float]  # the targets' states, and log P(states, evidence)

INTERPRETED_SECONDS_PER_TERM = 3e-6  # measured
INTERPRETED_SECONDS_PER_TARGET = 120e-6  # measured: scheduling, and maxima in place of sums
LOG_SPACE_SECONDS_PER_ENTRY = 20e-9  # measured
# The search is limited by its estimated time, so that the limit is the same on every machine.
MAX_SEARCH_SECONDS = 0.4
MAX_SEARCH_SECONDS_PER_SOLUTION = 0.1
MAX_SEARCH_TARGETS = 500  # with more, the first node alone exceeds the limit
MAX_REVERSE_ORDER_ENTRIES = 100  # per variable; past it, a cheaper order is sought
BOUND_TOLERANCE = 1e-10  # of a log probability


def find_best_assignments(
    solver: Solver, targets: Sequence[int], columns: Integers, case: Integers, count: int
) -> tuple[list[Solution], float]:
    """Return the `count` most probable possible assignments, best first, and log P(case).

    Parameters
    ----------
    solver
        The network's solver.
    targets
        The unobserved variables to assign. The other unobserved variables are summed out.
    columns, case
        The observed variables and their states.
    count
        The maximum number of assignments.
    """
    JIT_POLICY.record_work(INTERPRETED_SECONDS_PER_TARGET * len(targets))
    try:
        plan = solver.planner.plan_traceback(targets, columns.tolist())
    except TooLarge as error:
        has_sums = len(targets) + len(columns) < len(solver.network.sizes)
        if has_sums and len(targets) <= MAX_SEARCH_TARGETS:
            with suppress(TooLarge):
                log_p = _compute_log_evidence(solver, None, columns, case)
                return list(islice(BranchAndBound(solver, targets, columns, case), count)), log_p
        size = str(error).partition(";")[0]
        raise TooLarge(f"{size}; name fewer targets, or add evidence") from None
    if (log_p := _compute_log_evidence(solver, plan, columns, case)) == -inf:
        return [], log_p
    return list(_iter_tracebacks(solver, plan, targets, columns, case, count)), log_p


def _compute_log_evidence(
    solver: Solver, plan: ContractionPlan | None, columns: Integers, case: Integers
) -> float:
    """Return log P(case). With sums for its maxima, a small `plan` saves building another."""
    if not len(columns):
        return 0.0
    if plan is None or plan.work > PLAN_OVERHEAD or not JIT_POLICY.is_enabled:
        return solver.compute_joints([], columns, case[None])[1].item()
    steps = plan.steps.copy()
    steps[:, MAXIMIZES] = False
    return solver.collect_potentials(plan._replace(steps=steps), columns, case)[2]


def _iter_tracebacks(
    solver: Solver,
    plan: ContractionPlan,
    targets: Sequence[int],
    columns: Integers,
    case: Integers,
    count: int,
) -> Iterator[Solution]:
    workspace, is_log_space, log_p = solver.collect_potentials(plan, columns, case)
    term_starts = compute_offsets((plan.steps[:, TERMS] * plan.steps[:, MAXIMIZES]).tolist())
    states = np.zeros(len(solver.network.sizes), np.int64)
    step_count, tie_breakers = len(plan.steps), count_from()
    # An entry stands for the assignments that share `choices` after `step`, and take `term` there.
    heap = [(-log_p, next(tie_breakers), np.zeros(step_count + 1, np.int64), step_count, 0)]
    for remaining_count in reversed(range(count)):
        if not heap:
            return
        cost, _, choices, step, term = heappop(heap)
        choices = choices.copy()
        choices[step] = term
        losses = np.empty(term_starts[step])
        JIT_POLICY.record_work(INTERPRETED_SECONDS_PER_TERM * term_starts[-1])
        JIT_POLICY.select_kernels(planning_kernels).trace_assignment(
            workspace, is_log_space, *plan[:3], step, choices, states, term_starts, losses
        )
        yield states[list(targets)], -cost
        if not remaining_count:
            return
        indices = np.argsort(losses, kind="stable")[:remaining_count]
        indices = indices[losses[indices] < inf]
        steps = term_starts.searchsorted(indices, side="right") - 1
        terms = indices - term_starts[steps]
        alternatives = zip(losses[indices].tolist(), steps.tolist(), terms.tolist(), strict=True)
        for loss, step, term in alternatives:
            heappush(heap, (cost + loss, next(tie_breakers), choices, step, term))


class BranchAndBound:
    """Iterates over the assignments of `targets`, best first, or raises `TooLarge`.

    A search node is a partial assignment. Bounds are evaluated in batches, as cases of one plan.
    The parameters are those of `find_best_assignments`.
    """

    def __init__(
        self, solver: Solver, targets: Sequence[int], columns: Integers, case: Integers
    ) -> None:
        self.solver, self.case = solver, case
        self.columns = np.array([*targets, *columns], np.int64)
        self.sizes = solver.network.sizes[list(targets)]
        search = EliminationOrderSearch(solver.network, self.columns, columns, is_reproducible=True)
        # The bounds are much tighter if each variable is eliminated before its parents.
        families = solver.families
        graph = {variable: families[variable][:-1] for variable in search.relevant.tolist()[::-1]}
        sequence = [component[0] for component in find_strongly_connected_components(graph)]
        search.try_sequence(search.relevant.searchsorted(sequence[::-1]))
        if search.work > MAX_REVERSE_ORDER_ENTRIES * len(sequence):
            search.search_orders(max_attempts=2)
        self.plan = search.maximize_variables(targets).build_plan(keep_all=False)
        self.remaining_seconds = MAX_SEARCH_SECONDS

    def __iter__(self) -> Iterator[Solution]:
        tie_breakers = count_from()
        heap = [(-inf, next(tie_breakers), np.full(len(self.sizes), UNOBSERVED, np.int64))]
        while heap:
            cost, _, node = heappop(heap)
            if UNOBSERVED not in node:
                self.remaining_seconds += MAX_SEARCH_SECONDS_PER_SOLUTION
                yield node, -cost
                continue
            children = self._partition_node(node)
            for child, bound in zip(children, self._compute_bounds(children).tolist(), strict=True):
                if bound > -inf:
                    # A complete assignment precedes the partial ones that can at best tie with it.
                    penalty = BOUND_TOLERANCE * (UNOBSERVED in child)
                    heappush(heap, (penalty - bound, next(tie_breakers), child))

    def _partition_node(self, node: Integers) -> Integers:
        """Return a promising completion of `node`, and Lawler's partition of the other ones."""
        free = np.flatnonzero(node == UNOBSERVED)
        variables = free.repeat(self.sizes[free])
        starts = compute_offsets(self.sizes[free].tolist())
        states = np.arange(len(variables)) - starts[:-1].repeat(self.sizes[free])
        self._check_budget(len(variables))
        extensions = np.tile(node, (len(variables), 1))
        extensions[np.arange(len(variables)), variables] = states
        completion = node.copy()
        bounds = np.split(self._compute_bounds(extensions), starts[1:-1])
        completion[free] = [variable_bounds.argmax() for variable_bounds in bounds]
        precedes_branch = np.arange(len(node)) < variables[:, None]
        branches = np.where(precedes_branch, completion, extensions)
        return np.vstack([completion, branches[states != completion[variables]]])

    def _check_budget(self, case_count: int) -> None:
        """Charge for two batches of `case_count` bounds."""
        entry_count = case_count * (self.plan.work + self.plan.memory)
        step_seconds = len(self.plan.steps) * NUMPY_SECONDS_PER_STEP
        self.remaining_seconds -= 2 * (step_seconds + entry_count * LOG_SPACE_SECONDS_PER_ENTRY)
        if self.remaining_seconds < 0:
            raise TooLarge("the branch-and-bound search exceeded its limit")

    def _compute_bounds(self, nodes: Integers) -> Array:
        cases = np.hstack([nodes, np.tile(self.case, (len(nodes), 1))])
        return self.solver.collect_with_numpy(self.plan, self.columns, cases, LOG_SPACE)[:, 0]
