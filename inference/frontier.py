"""The frontier algorithm: one time step of a dynamic network, as a sequence of small stages.

The *frontier* is the set of variables that some CPT still needs. It starts as the *interface*: the
previous step's variables that have a child in this step. Each stage multiplies in one variable's
CPT, and sums out the variables that are then no longer needed, until the frontier is this step's
interface. A hidden Markov model has two stages, its transition and sensor models. Sixteen
independent binary chains have sixteen stages of 2¹⁶ entries, and never a 2¹⁶ × 2¹⁶ matrix.

A frontier's joint distribution is a vector in row-major order. A stage is two index arrays over its
input vector: the output entry that each input entry adds to, and the CPT row that it selects. The
stage's variable becomes the last axis if it is *kept*, and is summed out at once if it is a leaf.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Self

import numpy as np

from ..errors import TooLarge
from .factor import Array, Factor, Variable, compute_log
from .hmm_kernels import RESCALE_THRESHOLD
from .temporal_kernels import IS_KEPT, STATE_COUNT, VARIABLE, Offsets, States

MAX_STEP_ENTRIES = 2**24  # in all the frontier vectors of one step: 128 MB
MAX_UNROLLED_STATE_COUNT = 32  # each smaller state count gets its own machine code


@dataclass(frozen=True)
class SlicePlan:
    """The stages that turn a vector over `inputs` into one over `outputs`."""

    inputs: Sequence[Variable]
    outputs: Sequence[Variable]
    stages: Offsets  # one row for each stage; `temporal_kernels` names the columns
    targets: Offsets
    rows: Offsets
    weights: Array  # all the CPTs, flattened
    product_count: int  # multiplications in one step, at most

    @property
    def entry_count(self) -> int:
        """The total length of the frontier vectors of one step."""
        return int(self.stages[-1, -1])

    @cached_property
    def log_weights(self) -> Array:
        """The logarithm of `weights`."""
        return compute_log(self.weights)

    @cached_property
    def min_positive_weight(self) -> float:
        """The least CPT entry that is not 0."""
        return float(self.weights.min(initial=1, where=self.weights > 0))

    def get_arrays(self, is_log: bool) -> tuple[Offsets, Offsets, Offsets, Array]:
        """Return the first four arguments of every kernel, with logarithms if `is_log`."""
        return self.stages, self.targets, self.rows, self.log_weights if is_log else self.weights


def sort_cpts(cpts: Sequence[Factor], outputs: Collection[str]) -> list[Factor]:
    """Sort `cpts` topologically, greedily choosing the one that grows the frontier least.

    The variables `outputs` never leave the frontier.
    """
    use_counts = Counter(name for cpt in cpts for name in cpt.names[:-1]) + Counter(outputs)
    pending = {cpt.names[-1]: cpt for cpt in cpts}

    def compute_growth(cpt: Factor) -> float:
        *parents, child = cpt.variables
        dropped_size = prod(len(parent) for parent in parents if use_counts[parent.name] == 1)
        return (len(child) if use_counts[child.name] else 1) / dropped_size

    ordered: list[Factor] = []
    while pending:
        ready = (cpt for cpt in pending.values() if pending.keys().isdisjoint(cpt.names[:-1]))
        ordered.append(cpt := min(ready, key=compute_growth))
        use_counts.subtract(pending.pop(cpt.names[-1]).names[:-1])
    return ordered


def plan_slice(
    inputs: Sequence[Variable],
    cpts: Sequence[Factor],
    outputs: Sequence[Variable],
    variable_indices: Mapping[str, int],
) -> SlicePlan:
    """Build the stages of one step.

    Parameters
    ----------
    inputs, outputs
        The axes of the first and last frontier vectors.
    cpts
        The CPTs to multiply in, in topological order.
    variable_indices
        The evidence column of each CPT's variable.
    """
    frontiers = [list(inputs), *_iter_frontiers(inputs, cpts, outputs)]
    families = [cpt.variables for cpt in cpts]
    if not cpts or frontiers[-1] != list(outputs):  # a stage with no CPT only drops and reorders
        frontiers.append(list(outputs))
        families.append(())
    sizes = [prod(map(len, frontier)) for frontier in frontiers]
    if sum(sizes) > MAX_STEP_ENTRIES:
        raise TooLarge(
            f"exact inference over time needs a joint over {max(map(len, frontiers)):,} variables "
            f"of one step; the limit is {MAX_STEP_ENTRIES:,} entries in a step"
        )
    offsets = np.cumsum([0, *sizes]).tolist()
    stages, targets, rows = list[list[int]](), list[Offsets](), list[Offsets]()
    weight_count = product_count = 0
    for index, family in enumerate(families):
        before, after = frontiers[index : index + 2]
        variable_index = variable_indices[family[-1].name] if family else 0
        state_count = len(family[-1]) if family else 0
        is_kept = bool(family) and family[-1] in after
        stages.append([variable_index, state_count, is_kept, *offsets[index : index + 3]])
        targets.append(_map_entries(before, after, offsets[index + 1]))
        rows.append(_map_entries(before, family, weight_count))
        weight_count += prod(map(len, family))
        product_count += sizes[index] * (state_count if is_kept else 1)
    weights = np.concatenate([[], *(cpt.array.ravel() for cpt in cpts)])
    arrays = np.array(stages, np.uint32), np.concatenate(targets), np.concatenate(rows)
    return SlicePlan(inputs, outputs, *arrays, weights, product_count)


def _iter_frontiers(
    inputs: Sequence[Variable], cpts: Sequence[Factor], outputs: Sequence[Variable]
) -> Iterator[list[Variable]]:
    use_counts = Counter(name for cpt in cpts for name in cpt.names[:-1])
    use_counts.update(variable.name for variable in outputs)
    frontier = list(inputs)
    for cpt in cpts:
        use_counts.subtract(cpt.names[:-1])
        candidates = (*frontier, cpt.variables[-1])
        frontier = [variable for variable in candidates if use_counts[variable.name]]
        yield frontier


def _map_entries(sources: Sequence[Variable], axes: Sequence[Variable], offset: int) -> Offsets:
    """Return, for each entry over `sources`, `offset` plus its index in a table over `axes`.

    An axis that is not in `sources` is at its first state.
    """
    strides = {axis.name: prod(map(len, axes[index + 1 :])) for index, axis in enumerate(axes)}
    indices = np.array([offset], np.uint32)
    for variable in sources:
        steps = np.arange(len(variable), dtype=np.uint32) * strides.get(variable.name, 0)
        indices = np.add.outer(indices, steps).ravel()
    return indices


class HmmMatrices:
    """The arguments of `hmm_kernels`, from a `plan` of a transition stage and a sensor stage."""

    def __init__(self, plan: SlicePlan) -> None:
        self.state_column, self.sensor_column = plan.stages[:, VARIABLE].tolist()
        size = len(plan.outputs[0])
        self.size_hint = (0,) * size if size <= MAX_UNROLLED_STATE_COUNT else ()
        self.transition = plan.weights[: size * size].reshape(size, size)
        self.emission = plan.weights[size * size :].reshape(size, -1)
        self.likelihoods = np.ascontiguousarray([*self.emission.T, np.ones(size)])

    @classmethod
    def from_plan(cls, plan: SlicePlan) -> Self | None:
        """Return the matrices, if `plan` has one state variable and one sensor of it."""
        if plan.stages[:, IS_KEPT].tolist() != [1, 0] or len(plan.outputs) != 1:
            return None
        size, symbol_count = plan.stages[:, STATE_COUNT].tolist()
        is_dense = plan.entry_count == 3 * size and len(plan.weights) == size * (
            size + symbol_count
        )
        return cls(plan) if is_dense and plan.min_positive_weight >= RESCALE_THRESHOLD else None

    @cached_property
    def transposed(self) -> Array:
        """The transition matrix, indexed by [next state, state]."""
        return np.ascontiguousarray(self.transition.T)

    @cached_property
    def log_transition(self) -> Array:
        """The logarithm of `transition`."""
        return compute_log(self.transition)

    @cached_property
    def log_transposed(self) -> Array:
        """The logarithm of `transposed`."""
        return compute_log(self.transposed)

    @cached_property
    def log_likelihoods(self) -> Array:
        """The logarithm of `likelihoods`."""
        return compute_log(self.likelihoods)

    def get_symbols(self, evidence: States) -> States:
        """Return the sensor's column of `evidence`."""
        return np.ascontiguousarray(evidence[:, self.sensor_column])

    def write_marginals(
        self, posteriors: Array, evidence: States, columns: States, marginals: Array
    ) -> None:
        """Fill `marginals` from the state's `posteriors`.

        The other parameters are those of `temporal_kernels.run_backward`.
        """
        if (start := columns[self.state_column]) >= 0:
            marginals[:, start : start + posteriors.shape[1]] = posteriors
        if (start := columns[self.sensor_column]) >= 0:
            symbols = evidence[:, self.sensor_column]
            block, is_observed = marginals[:, start : start + self.emission.shape[1]], symbols >= 0
            block[is_observed, symbols[is_observed]] = 1
            block[~is_observed] = posteriors[~is_observed] @ self.emission
