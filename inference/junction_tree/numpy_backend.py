"""Executes a contraction plan as NumPy matrix products, in linear or log space.

It needs no compiler. Every array has a leading axis for the cases, of length 1 if the array is
the same in all of them.

Until numba starts, building a plan takes longer than executing it on a narrow network.
`UnplannedSolver` therefore orders the variables by minimum degree, and gives each bucket to
`numpy.einsum`. It declines a query that is wide or that underflows, which the planner then answers.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from math import log, prod
from typing import Any, NamedTuple

import numpy as np

from ..factor import UNOBSERVED, Array, compute_log
from ..graph import Bucket, build_bucket_tree, find_ancestors, iter_elimination_cliques
from .plan import (
    END_AXIS,
    FIRST_AXIS,
    LEFT,
    TABLE,
    TERM_AXES,
    UNDERFLOW_THRESHOLD,
    ContractionPlan,
    FlatNetwork,
    Integers,
)
from .planner import JIT_POLICY

ENTRY_BYTES = np.dtype(float).itemsize
MAX_PRODUCTS_PER_BLOCK = 2**20  # 8 MB, held at once where no matrix product applies

type Scope = Sequence[int]
type Operand = tuple[Array, Scope]

SECONDS_PER_VARIABLE = 30e-6  # measured
# Past this mean product size, the planner's matrix products repay the planning. It is measured.
MAX_ENTRIES_PER_VARIABLE = 2000
MAX_OPERAND_COUNT = 24  # per call of einsum, which allows 64
MAX_SCOPE_SIZE = 24  # einsum allows 52


class Semiring(NamedTuple):
    """The arithmetic of probabilities, or of their logarithms."""

    zero: float
    one: float
    convert: Callable[[Array], Array]  # from probabilities
    multiply: np.ufunc
    add: np.ufunc
    matmul: Callable[[Array, Array], Array]


def _reduce_products(multiply: np.ufunc, add: np.ufunc, left: Array, right: Array) -> Array:
    """Return the matrix product of `left` and `right` under the operations `multiply` and `add`."""
    result = multiply(left[..., :1], right[..., :1, :])
    block_size = max(1, MAX_PRODUCTS_PER_BLOCK // result.size)
    for start in range(1, left.shape[-1], block_size):
        terms = slice(start, start + block_size)
        products = multiply(left[..., terms, None], right[..., None, terms, :])
        add(result, add.reduce(products, axis=-2), out=result)
    return result


LINEAR_SPACE = Semiring(0, 1, np.asarray, np.multiply, np.add, np.matmul)
LOG_SPACE = Semiring(
    -np.inf, 0, compute_log, np.add, np.logaddexp, partial(_reduce_products, np.add, np.logaddexp)
)


class PlanExecution:
    """One execution of a plan.

    Parameters
    ----------
    network, plan
        The CPTs, and the steps to apply to them.
    columns
        The observed variables.
    cases
        For each case, a state index or UNOBSERVED for each of `columns`.
    semiring
        LINEAR_SPACE or LOG_SPACE.
    """

    def __init__(
        self,
        network: FlatNetwork,
        plan: ContractionPlan,
        columns: Integers,
        cases: Integers,
        semiring: Semiring,
    ) -> None:
        self.network, self.semiring, self.case_count = network, semiring, len(cases)
        self.observed: dict[int, Integers] = dict(zip(columns.tolist(), cases.T, strict=True))
        self.absorbed = set(columns[plan.absorbed[columns]].tolist())
        self.potentials: list[list[int]] = plan.potentials.tolist()
        self.steps: list[list[int]] = plan.steps.tolist()
        self.axes: list[list[int]] = plan.axes.tolist()
        self.input_count = len(self.potentials) - len(self.steps)
        self.arrays: dict[int, Array] = {}  # by potential

    def collect_messages(self, keep_all: bool = False) -> Array:
        """Run the forward pass, and return the last potential in each case.

        With `keep_all`, the operands stay in `arrays` for a backward pass.
        """
        arrays = self.arrays = {index: self._load_table(index) for index in range(self.input_count)}
        maximize = partial(_reduce_products, self.semiring.multiply, np.maximum)
        for step, fields in enumerate(self.steps):
            left, right, batch, rows, terms, columns, _, maximizes = fields
            left_array = arrays.pop(left).reshape(-1, batch, rows, terms)
            left_array = self._apply_evidence(left_array, step)
            right_array = arrays.pop(right).reshape(-1, batch, terms, columns)
            contract = maximize if maximizes else self.semiring.matmul
            result = np.ascontiguousarray(contract(left_array, right_array))
            potential = self.input_count + step
            arrays[potential] = self._get_stored_view(potential, result, len(result))
            if keep_all:
                arrays[left], arrays[right] = left_array, right_array
        root = arrays[len(self.potentials) - 1]
        return root.reshape(len(root), -1).repeat(self.case_count // len(root), axis=0)

    def propagate_messages(self) -> Array:
        """Run the backward pass, and return P(state, evidence) for every state of every variable.

        It follows `collect_messages(keep_all=True)` for one case, and replaces each potential by
        the message that the rest of the tree sends to it.
        """
        semiring, arrays, starts = self.semiring, self.arrays, self.network.state_starts
        marginals = np.full(starts[-1], semiring.zero, float)
        arrays[len(self.potentials) - 1] = np.array(semiring.one, float)
        for step in reversed(range(len(self.steps))):
            left, right, batch, rows, _, columns, _, _ = self.steps[step]
            message = np.empty((1, batch, rows, columns))
            view = self._get_stored_view(self.input_count + step, message, 1)
            view[...] = arrays.pop(self.input_count + step).reshape(view.shape)
            left_array, right_array = arrays[left], arrays[right]
            arrays[left] = self._apply_evidence(semiring.matmul(message, right_array.mT), step)
            arrays[right] = semiring.matmul(left_array.mT, message)
            belief = semiring.add.reduce(semiring.multiply(left_array, arrays[left]), (0, 1, 2))
            for variable, length, period in self._iter_term_axes(step):
                marginal = semiring.add.reduce(belief.reshape(-1, length, period), axis=(0, 2))
                marginals[starts[variable] : starts[variable + 1]] = marginal
        return marginals

    def sample_backward(self, count: int, rng: np.random.Generator) -> dict[int, Integers]:
        """Draw `count` exact posterior samples of the eliminated variables, with `rng`.

        It follows `collect_messages(keep_all=True)` for one case. In reverse order, each step's
        terms are a distribution over its variables, given those that are eliminated later. This is
        backward sampling.
        """
        states: dict[int, Integers] = {}
        for step in reversed(range(len(self.steps))):
            left, right, _, _, term_count, columns, term_axis_count, _ = self.steps[step]
            if not term_axis_count:
                continue
            for variable, _, _ in self._iter_term_axes(step):
                states[variable] = np.zeros(count, np.int64)
            terms = np.arange(term_count)[:, None]
            weights = self.semiring.multiply(
                self.arrays[left].take(self._compute_offsets(left, states) + terms),
                self.arrays[right].take(self._compute_offsets(right, states) + terms * columns),
            )
            if self.semiring is LOG_SPACE:
                weights = np.exp(weights - weights.max(axis=0))
            cumulative = weights.cumsum(axis=0)
            chosen_terms = (cumulative[:-1] <= rng.random(count) * cumulative[-1]).sum(axis=0)
            for variable, length, period in self._iter_term_axes(step):
                states[variable] = chosen_terms // period % length
        return states

    def build_workspace(self) -> Array:
        """Return the kept potentials of one case, in the slots that the numba backend uses."""
        return np.concatenate([self.arrays[index].ravel() for index in range(len(self.potentials))])

    def _compute_offsets(self, potential: int, states: dict[int, Integers]) -> Integers | int:
        fields, offsets = self.potentials[potential], 0
        for variable, length, _ in self.axes[fields[FIRST_AXIS] : fields[END_AXIS]]:
            offsets = offsets * length + states[variable]
        return offsets

    def _load_table(self, potential: int) -> Array:
        """Return an input table or, for each case, the slice that its absorbed variables select."""
        sizes, family_starts, families, table_starts, entries, _ = self.network
        table = self.potentials[potential][TABLE]
        family = families[family_starts[table] : family_starts[table + 1]].tolist()
        entries = entries[table_starts[table] :]
        if self.absorbed.isdisjoint(family):
            return self.semiring.convert(self._get_stored_view(potential, entries, 1))
        starts, stride = np.zeros(1, np.int64), 1
        for variable in reversed(family):
            if variable in self.absorbed:
                starts = starts + stride * self.observed[variable]
            stride *= sizes[variable]
        slices = self._get_stored_view(potential, entries, int(starts.max()) + 1)
        return self.semiring.convert(slices[starts])

    def _get_stored_view(self, potential: int, source: Array, case_count: int) -> Array:
        """Return the first `case_count` cases of `source`, in the potential's stored axis order."""
        _, _, first_axis, end_axis, _ = self.potentials[potential]
        shape, strides = [case_count], [source.strides[0]]
        for _, length, stride in self.axes[first_axis:end_axis]:
            if length > 1:  # NumPy allows only 64 axes
                shape.append(length)
                strides.append(ENTRY_BYTES * stride)
        return np.ndarray(shape, float, source, 0, strides)

    def _iter_term_axes(self, step: int) -> Iterator[tuple[int, int, int]]:
        """Yield each variable that `step` eliminates, its state count, and its stride in a term."""
        fields = self.steps[step]
        end_axis, period = self.potentials[fields[LEFT]][END_AXIS], 1
        for variable, length, _ in reversed(self.axes[end_axis - fields[TERM_AXES] : end_axis]):
            yield variable, length, period
            period *= length

    def _apply_evidence(self, left_array: Array, step: int) -> Array:
        """Set to zero the terms of `step` that contradict an observation."""
        for variable, length, period in self._iter_term_axes(step):
            if variable in self.observed:
                observed = self.observed[variable].reshape(-1, 1, 1, 1)
                states = np.arange(left_array.shape[-1]) // period % length
                is_consistent = (observed == states) | (observed == UNOBSERVED)
                left_array = np.where(is_consistent, left_array, self.semiring.zero)
        return left_array


class UnplannedSolver:
    """Answers narrow queries on the CPTs `arrays`, where `families[v]` is the scope of CPT v."""

    def __init__(self, arrays: Sequence[Array], families: Sequence[Scope]) -> None:
        self.arrays, self.families = arrays, dict(enumerate(families))
        self.sizes = [array.shape[-1] for array in arrays]

    def compute_joint(
        self, targets: Scope, observed: Mapping[int, int]
    ) -> tuple[Array, float] | None:
        """Return P(targets | observed) and log P(observed), or None to decline."""
        if not observed.keys().isdisjoint(targets) or len(targets) > MAX_SCOPE_SIZE:
            return None
        relevant = find_ancestors(self.families, [*targets, *observed])
        if not (tree := self._build_tree(relevant, targets, observed)):
            return None
        operands, (*buckets, root) = tree
        for bucket in buckets:
            operands.append(
                (_contract_bucket(bucket, operands, first_kept_axis=1), bucket.scope[1:])
            )
        joint = _contract_bucket(root, operands, first_kept_axis=0)
        total = float(joint.sum())
        return (joint / total, log(total)) if total >= UNDERFLOW_THRESHOLD else None

    def compute_marginals(self, observed: Mapping[int, int]) -> tuple[Array, float] | None:
        """Return P(state | observed) for every state and log P(observed), or None to decline."""
        if not (tree := self._build_tree(range(len(self.sizes)), (), observed)):
            return None
        operands, (*buckets, root) = tree
        table_count = len(operands)
        beliefs: list[Array] = []  # first P(eliminated variable | separator), then P(clique)
        for bucket in buckets:
            product = _contract_bucket(bucket, operands, first_kept_axis=0)
            message = np.add.reduce(product)
            operands.append((message, bucket.scope[1:]))
            beliefs.append(product / (message + (message == 0)))
        total = float(_contract_bucket(root, operands, first_kept_axis=0))
        if total < UNDERFLOW_THRESHOLD:
            return None
        marginals = {v: np.arange(self.sizes[v]) == state for v, state in observed.items()}
        for (scope, inputs), belief in zip(reversed(buckets), reversed(beliefs), strict=True):
            marginals[scope[0]] = np.einsum(belief, range(len(scope)), [0])
            for index in inputs:
                if index >= table_count:  # multiply the child by the posterior of its separator
                    axes = [*map(scope.index, operands[index][1])]
                    beliefs[index - table_count] *= np.einsum(belief, range(len(scope)), axes)
        entries = np.concatenate([[], *map(marginals.__getitem__, range(len(self.sizes)))])
        return entries, log(total)

    def _build_tree(
        self, relevant: Iterable[int], targets: Scope, observed: Mapping[int, int]
    ) -> tuple[list[Operand], list[Bucket[int]]] | None:
        """Return the CPTs restricted to the evidence and their bucket tree, unless it is wide."""
        operands: list[Operand] = []
        budget = 0
        for variable in relevant:
            array, scope = self.arrays[variable], self.families[variable]
            if not observed.keys().isdisjoint(scope):
                array = array[tuple([observed.get(member, slice(None)) for member in scope])]
                scope = [member for member in scope if member not in observed]
            operands.append((array, scope))
            budget += MAX_ENTRIES_PER_VARIABLE * (variable not in observed)
        JIT_POLICY.record_work(SECONDS_PER_VARIABLE * len(operands))
        scopes, cliques = [scope for _, scope in operands], list[Scope]()
        for clique in iter_elimination_cliques(scopes, retained=targets):
            budget -= prod(map(self.sizes.__getitem__, clique))
            if budget < 0 or len(clique) > MAX_SCOPE_SIZE:
                return None
            cliques.append(clique)
        return operands, build_bucket_tree(scopes, cliques, targets)


def _contract_bucket(bucket: Bucket[int], operands: list[Operand], first_kept_axis: int) -> Array:
    """Multiply the inputs of `bucket`, and sum out the axes before `first_kept_axis`."""
    arguments: list[Any] = []
    scope, inputs = bucket
    for index in inputs:
        array, operand_scope = operands[index]
        if len(arguments) == 2 * MAX_OPERAND_COUNT:
            axes = sorted({axis for labels in arguments[1::2] for axis in labels})
            arguments = [np.einsum(*arguments, axes), axes]
        arguments += array, [*map(scope.index, operand_scope)]
    return np.einsum(*arguments, range(first_kept_axis, len(scope))) if arguments else np.ones(())
