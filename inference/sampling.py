"""Drawing samples: forward (prior) sampling, likelihood weights, and exact posterior sampling.

`sample_forward` is PRIOR-SAMPLE, and `draw_weighted_samples` is WEIGHTED-SAMPLE. `estimation`
counts the samples.

Every function draws a batch at once. A batch holds an array of state indices for each variable.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from ..errors import ImpossibleEvidence, InputError, TooLarge
from .factor import Array, Assignment, Factor, Variable, compute_log
from .graph import find_ancestors, sort_topologically
from .junction_tree.engine import InferenceEngine
from .junction_tree.plan import TERMS, Integers
from .noisy_max import NoisyMax

type Samples = dict[str, Integers]

MAX_SAMPLE_COUNT = 10**9
MAX_STATES_PER_BATCH = 2**22  # 32 MB
MIN_BATCH_SIZE = 1000  # samples, which amortize the calls of NumPy
TEMPORARY_ARRAY_COUNT = 64  # allowed for in a batch, besides one array for each variable
MAX_LINEAR_SEARCH_STATES = 6  # above this, binary search of a CPT row is faster
# Rejection sampling gives up if it is projected to draw more states than this: about a minute.
MAX_REJECTION_STATES = 10**10
MIN_REJECTION_BATCHES = 10  # before that projection is trusted


def check_sampling_arguments(count: object, seed: object) -> None:
    """Raise an `InputError` unless the sample `count` and the `seed` are in range."""
    if not (isinstance(count, int | np.integer) and 1 <= count <= MAX_SAMPLE_COUNT):
        raise InputError(
            f"the number of samples must be from 1 to {MAX_SAMPLE_COUNT:,}, not {count!r:.40}"
        )
    if not (isinstance(seed, int | np.integer) and seed >= 0):
        raise InputError(f"the seed must be a whole number of at least 0, not {seed!r:.40}")


def sort_tables(
    tables: Mapping[str, Factor], required: Iterable[str] | None = None
) -> list[Factor]:
    """Return the CPTs `tables` in topological order: all, or `required` and their ancestors."""
    graph = {name: table.names[:-1] for name, table in tables.items()}
    relevant = graph if required is None else find_ancestors(graph, required)
    return [tables[name] for name in sort_topologically(graph) if name in relevant]


def compute_batch_size(variable_count: int) -> int:
    """Return how many samples of `variable_count` variables to draw at once."""
    return max(MIN_BATCH_SIZE, MAX_STATES_PER_BATCH // (variable_count + TEMPORARY_ARRAY_COUNT))


def sample_forward(
    tables: Mapping[str, Factor], count: int, seed: int | np.random.Generator
) -> Samples:
    """Draw `count` samples from the joint of the CPTs `tables`, with `seed` (prior sampling).

    >>> coin = Factor([Variable("coin")], [1, 0])
    >>> sample_forward({"coin": coin}, 3, seed=0)
    {'coin': array([0, 0, 0])}
    """
    return extend_samples({}, sort_tables(tables), count, np.random.default_rng(seed))


def extend_samples(
    samples: Samples, tables: Sequence[Factor], count: int, rng: np.random.Generator
) -> Samples:
    """Add to `samples` each variable of `tables` that it lacks, drawn given its parents.

    Parameters
    ----------
    samples
        The variables that are already fixed. It is modified and returned.
    tables
        CPTs in topological order.
    count, rng
        The batch size, and the source of one uniform number per sample and variable.
    """
    for table in tables:
        if (name := table.variables[-1].name) not in samples:
            rows, row_indices = _select_rows(table, samples, count)
            samples[name] = _invert_cdf(rows.cumsum(axis=1), row_indices, rng.random(count))
    return samples


def draw_weighted_samples(
    tables: Sequence[Factor], observed: Mapping[str, int], count: int, rng: np.random.Generator
) -> tuple[Samples, Array]:
    """Return `count` samples with the `observed` state indices fixed, and their log weights.

    A sample's weight is the product, over the observed variables, of P(state | its parents).

    Parameters
    ----------
    tables, count, rng
        As for `extend_samples`.
    observed
        The state index of each observed variable.
    """
    fixed = {name: np.full(count, state) for name, state in observed.items()}
    samples = extend_samples(fixed, tables, count, rng)
    log_weights = np.zeros(count)
    for table in tables:
        if (name := table.variables[-1].name) in observed:
            rows, row_indices = _select_rows(table, samples, count)
            log_weights += compute_log(rows[:, observed[name]])[row_indices]
    return samples, log_weights


def draw_rejection_samples(
    tables: Sequence[Factor], observed: Mapping[str, int], count: int, rng: np.random.Generator
) -> tuple[Samples, Array]:
    """Return `count` prior samples, with log weight 0 if they match `observed`, and else -inf.

    Parameters
    ----------
    tables, count, rng
        As for `extend_samples`.
    observed
        The state index of each observed variable.
    """
    samples = extend_samples({}, tables, count, rng)
    is_accepted = np.ones(count, np.bool_)
    for name, state in observed.items():
        is_accepted &= samples[name] == state
    return samples, np.where(is_accepted, 0, -np.inf)


def iter_posterior_samples(
    engine: InferenceEngine, evidence: Assignment, count: int, seed: int
) -> Iterator[Samples]:
    """Yield `count` independent samples of P(all variables | evidence), in batches.

    The ancestors of the evidence are drawn by backward sampling after variable elimination, so rare
    evidence costs nothing extra, and the other variables are drawn forward. If elimination would
    be too wide, the ancestors come from rejection sampling.

    Parameters
    ----------
    engine, evidence
        The network, and the observed states.
    count, seed
        The number of samples, and the seed that makes them repeatable.
    """
    check_sampling_arguments(count, seed)
    tables, rng = sort_tables(engine.tables), np.random.default_rng(seed)
    observed = {name: engine.variables[name].get_index(state) for name, state in evidence.items()}
    try:
        execution = engine.prepare_backward_sampling(evidence)
    except TooLarge:
        yield from _iter_accepted_samples(tables, observed, count, rng)
        return
    max_terms = max((step[TERMS] for step in execution.steps), default=1)
    batch_size = max(1, min(compute_batch_size(len(tables)), MAX_STATES_PER_BATCH // max_terms))
    for start in range(0, count, batch_size):
        size = min(batch_size, count - start)
        states = execution.sample_backward(size, rng)
        samples = {name: states[index] for name, index in engine.indices.items() if index in states}
        samples.update((name, np.full(size, state)) for name, state in observed.items())
        yield extend_samples(samples, tables, size, rng)


def compute_case_indices(variables: Sequence[Variable], samples: Samples, count: int) -> Integers:
    """Return the flat index of each of `count` samples in a factor over `variables`."""
    if not variables:
        return np.zeros(count, np.int64)
    indices = samples[variables[0].name]
    for variable in variables[1:]:
        indices = indices * len(variable)
        indices += samples[variable.name]
    return indices


def _iter_accepted_samples(
    tables: Sequence[Factor], observed: Mapping[str, int], count: int, rng: np.random.Generator
) -> Iterator[Samples]:
    batch_size, accepted_count, batch_count = compute_batch_size(len(tables)), 0, 0
    while accepted_count < count:
        samples, log_weights = draw_rejection_samples(tables, observed, batch_size, rng)
        accepted = np.flatnonzero(log_weights == 0)[: count - accepted_count]
        accepted_count, batch_count = accepted_count + len(accepted), batch_count + 1
        drawn_count = batch_count * batch_size
        is_too_slow = drawn_count * len(tables) * count > MAX_REJECTION_STATES * accepted_count
        if is_too_slow and batch_count >= MIN_REJECTION_BATCHES:
            raise ImpossibleEvidence(
                "the network is too wide to sample exactly given this evidence, and only "
                f"{accepted_count:,} of {drawn_count:,} prior samples match it; use less evidence, "
                "or a lower count"
            )
        yield {name: states[accepted] for name, states in samples.items()}


def _select_rows(table: Factor, samples: Samples, count: int) -> tuple[Array, Integers]:
    """Return rows of the CPT `table`, and the index of the row that applies to each sample."""
    *parents, child = table.variables
    if parents and isinstance(table, NoisyMax):
        return table.compute_rows(samples[parent.name] for parent in parents), np.arange(count)
    return table.array.reshape(-1, len(child)), compute_case_indices(parents, samples, count)


def _invert_cdf(cdfs: Array, row_indices: Integers, uniforms: Array) -> Integers:
    """Return, for each sample, how many bounds in its row of `cdfs` are at most its uniform."""
    state_count = cdfs.shape[1]
    if state_count <= MAX_LINEAR_SEARCH_STATES:
        states = np.zeros(len(uniforms), np.int8)
        for bounds in cdfs.T[:-1]:
            states += uniforms >= (bounds if len(cdfs) == 1 else bounds.take(row_indices))
        return states.astype(np.int64)
    # Binary search, in rows that are padded to a power of two with bounds that nothing reaches.
    width = 1 << (state_count - 1).bit_length()
    padded = np.full((len(cdfs), width), np.inf)
    padded[:, 1:state_count] = cdfs[:, :-1]
    indices, step = row_indices * width, width // 2
    while step:
        indices += step * (uniforms >= padded.ravel()[step:].take(indices))
        step //= 2
    return indices & (width - 1)
