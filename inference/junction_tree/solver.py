"""Answers queries by variable index: selects plans and a backend, and falls back to log space."""

from collections.abc import Iterator, Sequence
from math import exp, inf, log

import numpy as np

from ..factor import UNOBSERVED, Array
from .numpy_backend import LINEAR_SPACE, LOG_SPACE, PlanExecution, Semiring, UnplannedSolver
from .plan import (
    MAXIMIZES,
    TERMS,
    UNDERFLOW_THRESHOLD,
    ContractionPlan,
    Flags,
    Integers,
    flatten_network,
)
from .planner import JIT_POLICY, Planner
lazy from .numba_backend import execute_plan

NO_MARGINALS = np.empty(0)
NUMPY_SECONDS_PER_STEP, NUMPY_SECONDS_PER_ENTRY = 30e-6, 5e-9  # measured
# Numba kernels do not handle SIGINT, so each call processes at most this many factor entries.
MAX_ENTRIES_PER_KERNEL_CALL = 2**28
MAX_ENTRIES_PER_NUMPY_BATCH = 2**22  # NumPy holds all cases of a batch in memory together


class Solver:
    """Exact inference on the CPTs `arrays`, where `families[v]` is the scope of CPT v.

    In every method, `columns` lists the observed variables, and a case holds a state index or
    UNOBSERVED for each. An impossible case has a log probability of -inf and no valid posterior.
    The *root* is a plan's last potential: P(targets, case), or its maximum.
    """

    def __init__(self, arrays: Sequence[Array], families: Sequence[Sequence[int]]) -> None:
        self.families = families
        self.network = flatten_network(arrays, families)
        self.planner = Planner(self.network)
        self.unplanned = UnplannedSolver(arrays, families)

    def compute_joints(
        self, targets: Sequence[int], columns: Integers, cases: Integers
    ) -> tuple[Array, Array]:
        """Return P(targets | case) and log P(case) for each of `cases`, by variable elimination."""
        if len(cases) == 1 and not JIT_POLICY.is_enabled:
            observed = dict(zip(columns.tolist(), cases[0].tolist(), strict=True))
            if result := self.unplanned.compute_joint(targets, observed):
                return result[0].reshape(1, -1), np.array([result[1]])
        always, sometimes, planner = columns.tolist(), [], self.planner
        if len(cases) > 1:
            is_observed = cases != UNOBSERVED
            is_always = is_observed.all(axis=0)
            always, sometimes = columns[is_always].tolist(), columns[~is_always].tolist()
            typical = columns[is_observed[len(cases) // 2]].tolist()
            if sometimes and not planner.should_share_plan(targets, always, sometimes, typical):
                return self._compute_joints_by_pattern(targets, columns, cases)
        plan = planner.plan_elimination(targets, always, sometimes, len(cases))
        joints = self._collect_messages(plan, columns, cases)
        if not set(targets).isdisjoint(always + sometimes):
            joints *= self._mask_consistent_entries(targets, columns, cases)
        totals, log_scales = joints.sum(axis=1), np.zeros(len(cases))
        if len(underflows := (totals < UNDERFLOW_THRESHOLD).nonzero()[0]):
            joints[underflows], log_scales[underflows] = self._compute_scaled_joints(
                plan, targets, columns, cases[underflows]
            )
            totals = joints.sum(axis=1)
        return joints / totals[:, None], log_scales + np.log(totals)

    def compute_marginals(self, columns: Integers, case: Integers) -> tuple[Array, float]:
        """Return P(state | case) for every state, and log P(case), by junction trees."""
        result = None
        if not JIT_POLICY.is_enabled:
            observed = dict(zip(columns.tolist(), case.tolist(), strict=True))
            result = self.unplanned.compute_marginals(observed)
        marginals, log_p = result or self._calibrate_trees(columns, case)
        if log_p > -inf:
            # Normalizing each variable by its own total makes a certain state exactly 1.
            totals = np.add.reduceat(marginals, self.network.state_starts[:-1])
            marginals /= totals.repeat(self.network.sizes)
        return marginals, log_p

    def _calibrate_trees(self, columns: Integers, case: Integers) -> tuple[Array, float]:
        first_plan, *other_plans = self.planner.plan_junction_trees(columns)
        marginals, log_p = self._calibrate_tree(first_plan, columns, case)
        if log_p == -inf:
            return marginals, log_p
        for plan in other_plans:
            np.maximum(marginals, self._calibrate_tree(plan, columns, case)[0], out=marginals)
        marginals[self.network.state_starts[columns] + case] = 1
        return marginals, log_p

    def collect_with_numpy(
        self, plan: ContractionPlan, columns: Integers, cases: Integers, semiring: Semiring
    ) -> Array:
        """Return the last potential of `plan` for each of `cases`, in `semiring`."""
        return np.concatenate(
            [
                PlanExecution(self.network, plan, columns, batch, semiring).collect_messages()
                for batch in _split_cases(cases, MAX_ENTRIES_PER_NUMPY_BATCH / plan.memory)
            ]
        )

    def collect_potentials(
        self, plan: ContractionPlan, columns: Integers, case: Integers
    ) -> tuple[Array, bool, float]:
        """Run `plan` forward. Return the workspace, whether it holds logarithms, and log root."""
        if _should_use_numba(plan, run_count=1):
            root, workspace = self._execute_with_numba(plan, columns, case[None])
            if root.item() >= UNDERFLOW_THRESHOLD:
                return workspace, False, log(root.item())
            if plan.steps[plan.steps[:, TERMS] > 1, MAXIMIZES].all():
                network = self.network._replace(entries=LOG_SPACE.convert(self.network.entries))
                arguments = columns, case[None], workspace, NO_MARGINALS, True
                return workspace, True, execute_plan(network[:], plan[:], *arguments).item()
        execution, log_root = self.start_execution(plan, columns, case)
        return execution.build_workspace(), execution.semiring is LOG_SPACE, log_root

    def start_execution(
        self, plan: ContractionPlan, columns: Integers, case: Integers
    ) -> tuple[PlanExecution, float]:
        """Run `plan` forward in NumPy, keeping the potentials. Return it and the log root."""
        execution = PlanExecution(self.network, plan, columns, case[None], LINEAR_SPACE)
        if (root := execution.collect_messages(keep_all=True).item()) >= UNDERFLOW_THRESHOLD:
            return execution, log(root)
        execution = PlanExecution(self.network, plan, columns, case[None], LOG_SPACE)
        return execution, execution.collect_messages(keep_all=True).item()

    def _collect_messages(self, plan: ContractionPlan, columns: Integers, cases: Integers) -> Array:
        if not _should_use_numba(plan, len(cases)):
            return self.collect_with_numpy(plan, columns, cases, LINEAR_SPACE)
        batches = _split_cases(cases, MAX_ENTRIES_PER_KERNEL_CALL / (plan.work + 1))
        return np.concatenate(
            [self._execute_with_numba(plan, columns, batch)[0] for batch in batches]
        )

    def _compute_joints_by_pattern(
        self, targets: Sequence[int], columns: Integers, cases: Integers
    ) -> tuple[Array, Array]:
        """Use one plan for each set of observed variables."""
        patterns: dict[bytes, list[int]] = {}
        for case_index, is_observed in enumerate(cases != UNOBSERVED):
            patterns.setdefault(is_observed.tobytes(), []).append(case_index)
        joints = np.empty((len(cases), self.network.sizes[list(targets)].prod()))
        log_ps = np.empty(len(cases))
        for pattern, indices in patterns.items():
            is_observed = np.frombuffer(pattern, np.bool_)
            group = cases.take(indices, axis=0).compress(is_observed, axis=1)
            joints[indices], log_ps[indices] = self.compute_joints(
                targets, columns[is_observed], group
            )
        return joints, log_ps

    def _mask_consistent_entries(
        self, targets: Sequence[int], columns: Integers, cases: Integers
    ) -> Flags:
        """Return which entries of each joint are consistent with observations of the targets."""
        shape = self.network.sizes[list(targets)]
        is_consistent = np.ones((len(cases), shape.prod()), np.bool_)
        for target, states in zip(targets, np.indices(shape.tolist()), strict=True):
            for observed in cases.T[columns == target, :, None]:
                is_consistent &= (observed == states.ravel()) | (observed == UNOBSERVED)
        return is_consistent

    def _compute_scaled_joints(
        self, plan: ContractionPlan, targets: Sequence[int], columns: Integers, cases: Integers
    ) -> tuple[Array, Array]:
        """Return each joint divided by its largest entry, and the logarithm of that entry."""
        log_joints = self.collect_with_numpy(plan, columns, cases, LOG_SPACE)
        log_joints[~self._mask_consistent_entries(targets, columns, cases)] = -inf
        log_scales = log_joints.max(axis=1)
        log_joints[log_scales == -inf] = 0
        return np.exp(log_joints - log_joints.max(axis=1, keepdims=True)), log_scales

    def _calibrate_tree(
        self, plan: ContractionPlan, columns: Integers, case: Integers
    ) -> tuple[Array, float]:
        """Return the marginals of the variables in one tree (0 for the rest), and log P(case)."""
        if _should_use_numba(plan, run_count=3):  # the two passes take three products per step
            marginals = np.zeros(self.network.state_starts[-1])
            total = self._execute_with_numba(plan, columns, case[None], marginals)[0].item()
            if total >= UNDERFLOW_THRESHOLD:
                return marginals, log(total)
        execution, log_p = self.start_execution(plan, columns, case)
        if log_p == -inf:
            return NO_MARGINALS, log_p
        if execution.semiring is LOG_SPACE:
            return np.exp(execution.propagate_messages() - log_p), log_p
        return execution.propagate_messages() / exp(log_p), log_p

    def _execute_with_numba(
        self,
        plan: ContractionPlan,
        columns: Integers,
        cases: Integers,
        marginals: Array = NO_MARGINALS,
    ) -> tuple[Array, Array]:
        workspace = np.empty(plan.memory + plan.scratch)
        roots = execute_plan(self.network[:], plan[:], columns, cases, workspace, marginals, False)
        return roots, workspace


def _split_cases(cases: Integers, max_size: float) -> Iterator[Integers]:
    size = max(1, int(max_size))
    return (cases[start : start + size] for start in range(0, len(cases), size))


def _should_use_numba(plan: ContractionPlan, run_count: int) -> bool:
    if not JIT_POLICY.is_enabled:
        entry_count = run_count * max(plan.work, plan.memory)
        JIT_POLICY.record_work(
            len(plan.steps) * NUMPY_SECONDS_PER_STEP + entry_count * NUMPY_SECONDS_PER_ENTRY
        )
    return JIT_POLICY.is_enabled
