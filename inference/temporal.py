"""Inference over time: filtering, prediction, smoothing (FORWARD-BACKWARD) and Viterbi decoding.

Every function takes `rows`: the evidence of steps 1, 2, …, either as dicts from variable to state,
or as an integer array with a column for each of `model.variables` and -1 for unobserved.

Steps run in chunks, so that memory is bounded and Ctrl-C is handled. A chunk runs on probabilities
that are normalized at each step, and runs again on logarithms if a state's probability underflows.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import batched
from math import inf, log, prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..errors import ImpossibleEvidence, InputError, TooLarge
from ..utils.jit import JitPolicy, JitThreshold
from ..utils.progress import ProgressCallback, ignore_progress
from . import hmm_kernels, temporal_kernels
from .dynamic_network import DynamicNetwork
from .evidence import Case, encode_cases, get_variable, iter_cases
from .factor import UNOBSERVED, Array, Factor, compute_log
from .frontier import HmmMatrices, SlicePlan
from .temporal_kernels import MIN_LINEAR_WEIGHT, UNDERFLOW, UNDERFLOW_THRESHOLD, States

type Rows = Iterable[Case] | NDArray[np.integer[Any]]

MAX_CHUNK_ENTRIES = 2**18  # frontier entries in one chunk: 2 MB, which stays in the CPU's cache
MAX_CHUNK_PRODUCTS = 2**28  # compiled code does not handle SIGINT, so each call is kept short
MAX_STORED_ENTRIES = 2**24  # beyond this, the backward pass recomputes the forward vectors
MAX_RESULT_ENTRIES = 2**26  # in the marginals of all steps, and in the checkpoints
LOG_UNDERFLOW_THRESHOLD = log(UNDERFLOW_THRESHOLD)
ROW_BATCH_SIZE = 8192
INTERPRETED_SECONDS_PER_ENTRY = 2e-6  # measured, for a forward and a backward pass

JIT_POLICY = JitPolicy(
    temporal_kernels,
    load_threshold=JitThreshold(work=0.4),  # in seconds
    compile_threshold=JitThreshold(work=3.0),
    compile_notice="Compiling the filtering kernels, once…",
)


class ImpossibleStep(ImpossibleEvidence):
    """Evidence of probability 0. `step` counts from 1."""

    def __init__(self, message: str, step: int = 0) -> None:
        super().__init__(message)
        self.step = step


@dataclass(frozen=True)
class BeliefSequence:
    """Marginals at consecutive steps. `marginals[name][index]` has a probability for each state."""

    marginals: dict[str, Array]
    log_p_evidence: float

    def __getitem__(self, name: str) -> Array:
        return self.marginals[name]


@dataclass(frozen=True)
class StateSequence:
    """A state index for each step of each state variable, and log P(those states, evidence)."""

    model: DynamicNetwork
    state_indices: dict[str, States]
    step_count: int
    log_probability: float

    def list_cases(self, start: int = 0, stop: int | None = None) -> list[dict[str, str]]:
        """Return `{variable: state}` for each step in the slice from index `start` to `stop`."""
        cases: list[dict[str, str]] = [{} for _ in range(self.step_count)[start:stop]]
        for name, indices in self.state_indices.items():
            states = self.model.variables[name].states
            for case, index in zip(cases, indices[start:stop].tolist(), strict=True):
                case[name] = states[index]
        return cases


class _Chunk(NamedTuple):
    """The forward pass over some consecutive steps."""

    evidence: States
    start_belief: Array  # logarithms
    values: Array  # empty once discarded; `start_belief` is the checkpoint
    is_log: bool
    hmm: HmmMatrices | None = None  # set if `values` is from `hmm_kernels`


class ForwardFilter:
    """Online filtering in constant memory: the forward algorithm.

    Parameters
    ----------
    model
        The dynamic network.
    targets
        The variables whose marginals are computed. By default, all.

    Attributes
    ----------
    step_count, log_p_evidence
        The number of steps so far, and the log-likelihood of their evidence.
    """

    def __init__(self, model: DynamicNetwork, targets: Sequence[str] | None = None) -> None:
        self.model, self.plan = model, model.plan
        self.step_count, self.log_p_evidence = 0, 0.0
        self.log_belief = compute_log(model.initial_belief)
        self._spans: dict[str, slice] = {}
        self.column_count = 0
        for name in model.variables if targets is None else dict.fromkeys(targets):
            end = self.column_count + len(get_variable(name, model.variables))
            self._spans[name], self.column_count = slice(self.column_count, end), end
        starts = [self._spans[n].start if n in self._spans else -1 for n in model.variables]
        self._columns = np.array(starts, np.int32)

    @property
    def targets(self) -> list[str]:
        """The variables whose marginals are computed."""
        return list(self._spans)

    @property
    def belief(self) -> Factor:
        """The joint posterior of the interface variables, given all the evidence so far."""
        shape = [len(variable) for variable in self.plan.outputs]
        return Factor(self.plan.outputs, np.exp(self.log_belief).reshape(shape))

    def filter_rows(
        self, rows: Rows, progress: ProgressCallback = ignore_progress
    ) -> BeliefSequence:
        """Advance by a step for each of `rows`, reporting to `progress`.

        Returns P(X_t | e_1, …, e_t) for those steps.
        """
        evidence = encode_evidence(self.model, rows)
        marginals = self.allocate_marginals(evidence)
        for span in _split_steps(self.plan, len(evidence)):
            chunk = self.run_chunk(evidence[span])
            if self.column_count:
                self.run_backward(chunk, np.empty(0), marginals[span])
            progress(span.stop, len(evidence))
        return self.build_sequence(marginals)

    def predict_steps(self, step_count: int) -> BeliefSequence:
        """Return P(X_t+k | e_1, …, e_t) for k = 1 to `step_count`. The filter does not advance."""
        if step_count < 0:
            raise InputError(f"the number of steps to predict is 0 or more, not {step_count}")
        _check_result_size(step_count, max(self.column_count, len(self._columns)))
        state = self.log_belief, self.step_count, self.log_p_evidence
        no_evidence = np.full((step_count, len(self._columns)), UNOBSERVED, np.int32)
        prediction = self.filter_rows(no_evidence)
        self.log_belief, self.step_count, self.log_p_evidence = state
        return BeliefSequence(prediction.marginals, self.log_p_evidence)

    def run_chunk(self, evidence: States, maximize: bool = False) -> _Chunk:
        """Run the forward pass over `evidence`, and advance. With `maximize`, it is Viterbi's."""
        start_belief = self.log_belief
        min_log = float(start_belief.min(initial=0, where=start_belief > -inf))
        has_underflow = min_log < LOG_UNDERFLOW_THRESHOLD
        is_log = maximize or has_underflow or self.plan.min_positive_weight < MIN_LINEAR_WEIGHT
        chunk, belief, step_count, log_likelihood = self._run_kernel(evidence, is_log, maximize)
        if step_count == UNDERFLOW:
            chunk, belief, step_count, log_likelihood = self._run_kernel(evidence, True, maximize)
        if step_count < len(evidence):
            raise _build_step_error(self.model, evidence[step_count], self.step_count + step_count)
        self.log_belief = belief.copy() if chunk.is_log else compute_log(belief)
        self.step_count += len(evidence)
        self.log_p_evidence = min(self.log_p_evidence + float(log_likelihood), 0.0)
        return chunk

    def _run_kernel(
        self, evidence: States, is_log: bool, maximize: bool
    ) -> tuple[_Chunk, Array, int, float]:
        """Return the chunk, the belief after it, and the results of the kernel that suits it."""
        belief = self.log_belief.copy() if is_log else np.exp(self.log_belief)
        hmm = self.model.hmm
        if hmm and is_log == maximize and evidence[:, hmm.state_column].max() == UNOBSERVED:
            values = np.empty((len(evidence) + 1, len(belief)))
            values[0], kernels = belief, JIT_POLICY.select_kernels(hmm_kernels)
            matrices = (
                (hmm.log_transition, hmm.log_likelihoods)
                if maximize
                else (hmm.transition, hmm.likelihoods)
            )
            run_kernel = kernels.run_viterbi if maximize else kernels.run_forward
            results = run_kernel(hmm.size_hint, *matrices, hmm.get_symbols(evidence), values)
            return _Chunk(evidence, self.log_belief, values, is_log, hmm), values[-1], *results
        values = np.empty((len(evidence), self.plan.entry_count))
        arrays, kernels = self.plan.get_arrays(is_log), JIT_POLICY.select_kernels(temporal_kernels)
        if is_log:
            results = kernels.run_log_forward(*arrays, evidence, belief, belief, values, maximize)
        else:
            results = kernels.run_forward(*arrays, evidence, belief, values)
        return _Chunk(evidence, self.log_belief, values, is_log), belief, *results

    def run_backward(self, chunk: _Chunk, posterior: Array, marginals: Array) -> None:
        """Write the marginals of `chunk`. `temporal_kernels.run_backward` explains `posterior`."""
        evidence, _, values, is_log, hmm = chunk
        if not hmm:
            JIT_POLICY.select_kernels(temporal_kernels).run_backward(
                *self.plan.get_arrays(is_log), evidence, values, is_log,
                posterior, self._columns, marginals,
            )  # fmt: skip
            return
        if len(posterior):
            JIT_POLICY.select_kernels(hmm_kernels).run_backward(
                hmm.size_hint, hmm.transposed, hmm.likelihoods, hmm.get_symbols(evidence),
                values, posterior,
            )  # fmt: skip
            posterior[:] = values[0]
        else:
            values /= np.einsum("ts->t", values)[:, None]
        hmm.write_marginals(values[1:], evidence, self._columns, marginals)

    def allocate_marginals(self, evidence: States) -> Array:
        """Return zeros with a row for each step, and a column for each state of each target."""
        _check_result_size(len(evidence), self.column_count)
        return np.zeros((len(evidence), self.column_count))

    def build_sequence(self, marginals: Array) -> BeliefSequence:
        """Split the columns of `marginals` by variable."""
        columns = {name: marginals[:, span] for name, span in self._spans.items()}
        return BeliefSequence(columns, self.log_p_evidence)


def filter_beliefs(
    model: DynamicNetwork, rows: Rows, targets: Sequence[str] | None = None
) -> BeliefSequence:
    """Return P(X_t | e_1, …, e_t) at each step, by the forward algorithm.

    Parameters
    ----------
    model, rows
        The dynamic network, and the evidence of each step.
    targets
        The variables whose marginals are computed. By default, all.
    """
    return ForwardFilter(model, targets).filter_rows(rows)


def compute_log_likelihood(model: DynamicNetwork, rows: Rows) -> float:
    """Return log P(e_1, …, e_T) under `model`. An iterator of `rows` takes constant memory."""
    return _apply_rows(ForwardFilter(model, ()), rows).log_p_evidence


def predict_beliefs(
    model: DynamicNetwork, rows: Rows, step_count: int, targets: Sequence[str] | None = None
) -> BeliefSequence:
    """Return P(X_T+k | e_1, …, e_T) for k = 1 to `step_count`.

    Parameters
    ----------
    model, rows
        The dynamic network, and the evidence of each step.
    step_count
        How many steps to predict after the last row.
    targets
        The variables whose marginals are computed. By default, all.
    """
    return _apply_rows(ForwardFilter(model, targets), rows).predict_steps(step_count)


def smooth_beliefs(
    model: DynamicNetwork,
    rows: Rows,
    targets: Sequence[str] | None = None,
    progress: ProgressCallback = ignore_progress,
) -> BeliefSequence:
    """Return P(X_t | e_1, …, e_T) at each step, by the forward-backward algorithm.

    Parameters
    ----------
    model, rows
        The dynamic network, and the evidence of each step.
    targets
        The variables whose marginals are computed. By default, all.
    progress
        Called with the work done and the total.
    """
    evidence, forward = encode_evidence(model, rows), ForwardFilter(model, targets)
    marginals = forward.allocate_marginals(evidence)
    chunks = _run_forward_pass(forward, evidence, progress, maximize=False)
    posterior = np.exp(forward.log_belief)
    for span, chunk in chunks:
        forward.run_backward(chunk, posterior, marginals[span])
    return forward.build_sequence(marginals)


def find_most_probable_sequence(
    model: DynamicNetwork, rows: Rows, progress: ProgressCallback = ignore_progress
) -> StateSequence:
    """Return the most probable states of `model.state_names` at steps 1 to T (Viterbi).

    Step 0 and unobserved sensors are summed out, so they do not bias the result.

    Parameters
    ----------
    model, rows
        The dynamic network, and the evidence of each step.
    progress
        Called with the work done and the total.
    """
    evidence, forward = encode_evidence(model, rows), ForwardFilter(model, ())
    path = np.zeros(evidence.shape, np.int32)
    if len(evidence):
        _record_work(model.plan, len(evidence))  # so that the first step is compiled too
        if model.state_names == [name for name in model.variables if name in model.interface_names]:
            forward.run_chunk(evidence[:1])  # summing out step 0 leaves nothing else to maximize
            first_variables, first_chunk = model.plan.outputs, None
        else:
            sum_plan, max_plan = model.first_step_plans
            _run_first_step(forward, sum_plan, evidence[:1], maximize=False)
            first_variables = max_plan.inputs
            first_chunk = _run_first_step(forward, max_plan, evidence[:1], maximize=True)
            forward.step_count = 1
        chunks = _run_forward_pass(forward, evidence[1:], progress, maximize=True)
        index = int(forward.log_belief.argmax())
        for span, chunk in chunks:
            index = _trace_back(model.plan, chunk, index, path[1:][span])
        if first_chunk:
            index = _trace_back(model.first_step_plans[1], first_chunk, index, path[:1])
        for variable in reversed(first_variables):
            index, path[0, list(model.variables).index(variable.name)] = divmod(
                index, len(variable)
            )
    columns = dict(zip(model.variables, path.T, strict=True))
    state_indices = {name: columns[name] for name in model.state_names}
    return StateSequence(model, state_indices, len(evidence), forward.log_p_evidence)


def encode_evidence(model: DynamicNetwork, rows: Rows) -> States:
    """Return `rows` as a checked array of state indices, for the variables of `model`."""
    variables = list(model.variables.values())
    if not isinstance(rows, np.ndarray):
        return encode_cases(rows, variables)
    if rows.ndim != 2 or rows.shape[1] != len(variables) or rows.dtype.kind != "i":
        raise InputError(
            f"expected signed integers of shape (steps, {len(variables)}), with a column for each "
            f"variable, not {rows.dtype} of shape {rows.shape}"
        )
    min_index = rows.min(initial=UNOBSERVED)
    for variable, column in zip(variables, rows.T, strict=True):
        if column.max(initial=0) >= len(variable) or (
            min_index < UNOBSERVED and column.min() == min_index
        ):
            raise InputError(f"a state index of {variable.name} is from -1 to {len(variable) - 1}")
    return np.require(rows, np.int32, ["C", "W"])


def _apply_rows(forward: ForwardFilter, rows: Rows) -> ForwardFilter:
    is_array = isinstance(rows, np.ndarray)
    for batch in [rows] if is_array else batched(iter_cases(rows), ROW_BATCH_SIZE, strict=False):
        evidence = encode_evidence(forward.model, batch)
        for span in _split_steps(forward.plan, len(evidence)):
            forward.run_chunk(evidence[span])
    return forward


def _run_first_step(
    forward: ForwardFilter, plan: SlicePlan, evidence: States, maximize: bool
) -> _Chunk:
    chunk = _Chunk(evidence, forward.log_belief, np.empty((1, plan.entry_count)), is_log=True)
    forward.log_belief = np.empty(prod(map(len, plan.outputs)))
    step_count, log_likelihood = JIT_POLICY.select_kernels(temporal_kernels).run_log_forward(
        *plan.get_arrays(is_log=True), evidence, chunk.start_belief, forward.log_belief,
        chunk.values, maximize,
    )  # fmt: skip
    if not step_count:
        raise _build_step_error(forward.model, evidence[0], 0)
    forward.log_p_evidence += float(log_likelihood)
    return chunk


def _trace_back(plan: SlicePlan, chunk: _Chunk, index: int, path: States) -> int:
    """Write the best `path` through `chunk` to entry `index`, and return the entry before it."""
    if hmm := chunk.hmm:
        return JIT_POLICY.select_kernels(hmm_kernels).trace_back(
            hmm.size_hint, hmm.log_transposed, chunk.values, index, path[:, hmm.state_column]
        )
    kernels = JIT_POLICY.select_kernels(temporal_kernels)
    return kernels.trace_back(*plan.get_arrays(True), chunk.evidence, chunk.values, index, path)


def _run_forward_pass(
    forward: ForwardFilter,
    evidence: States,
    progress: ProgressCallback,
    maximize: bool,
) -> Iterator[tuple[slice, _Chunk]]:
    """Run the forward pass now, and return an iterator over its chunks from last to first."""
    spans = _split_steps(forward.plan, len(evidence))
    _check_result_size(len(spans), len(forward.log_belief))
    first_stored_step = len(evidence) - MAX_STORED_ENTRIES // forward.plan.entry_count
    chunks: list[_Chunk] = []
    for span in spans:
        chunk = forward.run_chunk(evidence[span], maximize)
        chunks.append(
            chunk if span.stop > first_stored_step else chunk._replace(values=np.empty(0))
        )
        progress(span.stop, 2 * len(evidence))

    def iter_reversed_chunks() -> Iterator[tuple[slice, _Chunk]]:
        replay = ForwardFilter(forward.model, ())
        for span in reversed(spans):
            if not len((chunk := chunks.pop()).values):
                replay.log_belief = chunk.start_belief
                chunk = replay.run_chunk(chunk.evidence, maximize)
            yield span, chunk
            progress(2 * len(evidence) - span.start, 2 * len(evidence))

    return iter_reversed_chunks()


def _split_steps(plan: SlicePlan, step_count: int) -> list[slice]:
    """Return the chunks of a pass that is about to run, and count its work."""
    _record_work(plan, step_count)
    size = min(MAX_CHUNK_ENTRIES // plan.entry_count, MAX_CHUNK_PRODUCTS // plan.product_count) or 1
    return [slice(start, min(start + size, step_count)) for start in range(0, step_count, size)]


def _record_work(plan: SlicePlan, step_count: int) -> None:
    entry_count = step_count * (plan.product_count + plan.entry_count)
    JIT_POLICY.record_work(entry_count * INTERPRETED_SECONDS_PER_ENTRY)


def _check_result_size(step_count: int, width: int) -> None:
    if step_count * width > MAX_RESULT_ENTRIES:
        raise TooLarge(
            f"{step_count:,} steps of {width:,} probabilities exceed the limit of "
            f"{MAX_RESULT_ENTRIES:,}; name fewer targets, or fewer steps, or use --online"
        )


def _build_step_error(model: DynamicNetwork, states: States, step_index: int) -> ImpossibleStep:
    pairs = zip(model.variables.values(), states.tolist(), strict=True)
    observed = ", ".join(f"{v.name}={v.states[state]}" for v, state in pairs if state >= 0)
    return ImpossibleStep(
        f"step {step_index + 1}: the evidence is impossible: {observed:.300} has probability 0"
        + (", given the earlier steps" if step_index else ""),
        step_index + 1,
    )
