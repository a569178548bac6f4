"""Blocked Gibbs sampling (GIBBS-ASK), a Markov chain Monte Carlo (MCMC) method.

A sweep resamples each unobserved ancestor of the evidence given its Markov blanket. The other
variables have no observed descendant, so they are drawn forward after each sweep.

A zero in a CPT can make some states unreachable by changes to one variable at a time, and the chain
then converges to a wrong answer. `find_blocks` groups the variables so that this cannot happen.

A short run tabulates each block's distribution given its Markov blanket, and advances all chains
together in NumPy. A long run, or one with large blankets, computes it in `gibbs_kernels`. Both
draw the same samples.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain
from math import ceil, prod
from typing import NamedTuple

import numpy as np

from ..errors import ImpossibleEvidence, InputError
from ..utils.jit import JitPolicy, JitThreshold
from . import gibbs_kernels
from .factor import Array, Factor, Variable, compute_log
from .gibbs_kernels import GibbsModel
from .graph import find_strongly_connected_components
from .junction_tree.plan import Integers, compute_offsets
from .noisy_max import NoisyMax, decompose_tables, expand_small_tables, extend_evidence
from .sampling import (
    Samples,
    compute_batch_size,
    draw_weighted_samples,
    extend_samples,
    sort_tables,
)

type Block = list[Variable]
# For each factor that mentions a block, what each value of the block adds to its entry's index.
type Links = dict[int, Integers]

CHAIN_COUNT = 32  # enough to estimate the margin of error from their spread
MIN_BURN_IN_SWEEPS = 50
BURN_IN_FRACTION = 0.25  # of the recorded sweeps
MAX_BLOCK_VALUES = 4096  # joint states of one block, all of which each update evaluates
MAX_EXPANDED_ENTRIES = 2**16  # of a noisy CPT, whose decomposition mixes slowly
MAX_SELECTOR_STATES = 200  # a sweep takes time quadratic in it
MAX_START_BATCHES = 20  # of weighted samples, among which the initial states are sought
# Above this fraction of a block's variance between chains, they have not mixed. It corresponds to a
# Gelman-Rubin statistic of about 1.1.
MAX_BETWEEN_CHAIN_VARIANCE = 0.17
MAX_TABULATED_ENTRIES = 2**18  # in all the blocks' conditional distributions: about 20 ms
TABULATED_SECONDS_PER_UPDATE, INTERPRETED_SECONDS_PER_OFFSET = 6e-6, 1.5e-6  # measured

# Work is in seconds. Loading the machine code takes about half of one, and compiling it two.
JIT_POLICY = JitPolicy(gibbs_kernels, JitThreshold(work=0.5), JitThreshold(work=2.0))


class _Conditional(NamedTuple):
    """P(a block | its Markov blanket). The blocks' values select the column `strides @ values`."""

    strides: Integers  # 0 for a block outside the blanket
    cdfs: Array  # a row for each value but the last, whose cumulative probability is 1


class GibbsSampler:
    """CHAIN_COUNT independent Gibbs chains, started from dispersed states.

    Parameters
    ----------
    tables
        CPTs in topological order.
    observed
        The state index of each observed variable.
    rng
        The source of random numbers.
    """

    def __init__(
        self, tables: Sequence[Factor], observed: Mapping[str, int], rng: np.random.Generator
    ) -> None:
        self.tables, self.observed, self.rng = tables, observed, rng
        cpts, evidence = _prepare_tables(tables, observed)
        selector_factors = [
            table.build_selector_factors(observed[name])
            for name, table in cpts.items()
            if isinstance(table, NoisyMax)
        ]
        factors = [table for table in cpts.values() if not isinstance(table, NoisyMax)]
        self.factors = [factor.select(evidence) for factor in chain(factors, *selector_factors)]
        if not all(factor.array.any() for factor in self.factors):
            raise ImpossibleEvidence("the evidence is impossible: its probability is 0")
        self.blocks = find_blocks(self.factors)
        self.block_states = _enumerate_blocks(self.blocks, self.factors)
        self._links = _link_blocks(self.factors, self.blocks, self.block_states)
        self._factor_starts = compute_offsets([len(factor) for factor in self.factors])[:-1]
        self.model = _build_model(self.factors, self._links, self.block_states)
        start_states = _draw_start_states(cpts, evidence, rng)
        for factors in selector_factors:
            start_states[factors[0].names[0]] = _choose_selector_states(factors, start_states)
        self._values = self._encode_states(start_states)
        self._value_starts = compute_offsets(self.model.value_counts.tolist())
        self._value_counts = np.zeros((CHAIN_COUNT, self._value_starts[-1]))
        self.burn_in_sweeps = 0

    def iter_batches(self, count: int, batch_size: int) -> Iterator[tuple[Samples, int]]:
        """Discard a burn-in, and yield at least `count` samples in batches, each with its size.

        That is at most `batch_size`. Sample i belongs to chain i % CHAIN_COUNT.
        """
        sweep_count = ceil(count / CHAIN_COUNT)
        self.burn_in_sweeps = max(MIN_BURN_IN_SWEEPS, int(BURN_IN_FRACTION * sweep_count))
        sweep_seconds = INTERPRETED_SECONDS_PER_OFFSET * CHAIN_COUNT * len(self.model.offsets)
        if not JIT_POLICY.is_enabled and self._conditionals is not None:
            sweep_seconds = TABULATED_SECONDS_PER_UPDATE * len(self.blocks)
        JIT_POLICY.record_work((self.burn_in_sweeps + sweep_count) * sweep_seconds)
        batch_sweeps = batch_size // CHAIN_COUNT
        for start in range(0, self.burn_in_sweeps, batch_sweeps):
            self._run_sweeps(min(batch_sweeps, self.burn_in_sweeps - start))
        for start in range(0, sweep_count, batch_sweeps):
            history = self._run_sweeps(min(batch_sweeps, sweep_count - start))
            self._count_values(history)
            size = len(history) * CHAIN_COUNT
            samples = {name: np.full(size, state) for name, state in self.observed.items()}
            for index, block in enumerate(self.blocks):
                values = history[:, :, index].ravel()
                for variable, states in zip(block, self.block_states[index].T, strict=True):
                    samples[variable.name] = states.take(values)
            yield extend_samples(samples, self.tables, size, self.rng), size

    @property
    def has_mixed(self) -> bool:
        """Whether the chains agree on every block, not only on the query (Gelman and Rubin)."""
        if not self.blocks:
            return True
        sweep_count = self._value_counts[0].sum() / len(self.blocks)
        means = self._value_counts / sweep_count
        p, starts = means.mean(axis=0), self._value_starts[:-1]
        between = np.add.reduceat(means.var(axis=0), starts)
        total = np.add.reduceat(p * (1 - p), starts)
        return bool((between <= MAX_BETWEEN_CHAIN_VARIANCE * total).all())

    def _run_sweeps(self, sweep_count: int) -> Integers:
        uniforms = self.rng.random((sweep_count, CHAIN_COUNT, len(self.blocks)))
        if JIT_POLICY.is_enabled or self._conditionals is None:
            kernels = JIT_POLICY.select_kernels(gibbs_kernels)
            return kernels.run_sweeps(self.model, self._values, self._locate_entries(), uniforms)
        history, values = np.empty(uniforms.shape, np.int64), self._values.T
        for sweep, sweep_uniforms in enumerate(uniforms):
            for block, (strides, cdfs) in enumerate(self._conditionals):
                is_below = cdfs.take(strides.dot(values), axis=1) <= sweep_uniforms[:, block]
                values[block] = np.add.reduce(is_below)
            history[sweep] = self._values
        return history

    @cached_property
    def _conditionals(self) -> list[_Conditional] | None:
        """Each block's distribution given its Markov blanket, or None if they are too large."""
        sizes: list[int] = self.model.value_counts.tolist()
        factor_links: list[dict[int, Integers]] = [{} for _ in self.factors]
        for block, links in enumerate(self._links):
            for factor, offsets in links.items():
                factor_links[factor][block] = offsets
        conditionals: list[_Conditional] = []
        entry_count = 0
        for block, links in enumerate(self._links):
            blanket = {other for factor in links for other in factor_links[factor]} - {block}
            strides, case_count = dict[int, int](), 1
            for other in blanket:
                strides[other], case_count = case_count, case_count * sizes[other]
            if (entry_count := entry_count + case_count * sizes[block]) > MAX_TABULATED_ENTRIES:
                return None
            values = {
                other: np.arange(case_count) // strides[other] % sizes[other] for other in blanket
            }
            values[block] = np.arange(sizes[block])[:, None]
            log_weights = np.zeros((sizes[block], case_count))
            for factor in links:
                offsets = sum(link[values[other]] for other, link in factor_links[factor].items())
                log_weights += self.model.log_entries[self._factor_starts[factor] + offsets]
            with np.errstate(invalid="ignore"):  # an impossible case, which no chain reaches
                totals = np.exp(log_weights - log_weights.max(axis=0)).cumsum(axis=0)
            stride_vector = np.zeros(len(sizes), np.int64)
            stride_vector[list(strides)] = list(strides.values())
            conditionals.append(_Conditional(stride_vector, totals[:-1] / totals[-1]))
        return conditionals

    def _locate_entries(self) -> Integers:
        """Return, for each chain, the index in `model.log_entries` of each factor's entry."""
        indices = np.tile(self._factor_starts, (CHAIN_COUNT, 1))
        _, _, link_starts, link_factors, offset_starts, offsets = self.model
        for block, values in enumerate(self._values.T):
            links = slice(link_starts[block], link_starts[block + 1])
            indices[:, link_factors[links]] += offsets[offset_starts[links] + values[:, None]]
        return indices

    def _count_values(self, history: Integers) -> None:
        counts = self._value_counts
        starts = np.arange(CHAIN_COUNT)[:, None] * counts.shape[1] + self._value_starts[:-1]
        counts += np.bincount((history + starts).ravel(), None, counts.size).reshape(counts.shape)

    def _encode_states(self, samples: Samples) -> Integers:
        """Return the value of each block in each chain, from the states of its variables."""
        values = np.empty((CHAIN_COUNT, len(self.blocks)), np.int64)
        for index, (block, states) in enumerate(zip(self.blocks, self.block_states, strict=True)):
            chain_states = np.stack([samples[variable.name] for variable in block], axis=1)
            values[:, index] = (chain_states[:, None] == states).all(axis=2).argmax(axis=1)
        return values


def find_blocks(factors: Sequence[Factor]) -> list[Block]:
    """Partition the variables of `factors` into blocks that make the Gibbs chain irreducible.

    A state of a variable is safe if changing to it never turns a positive entry into zero. The
    chain can always move there, so only the zeros that remain with the variable in that state
    matter. When no safe state is left, the variables that share a zero form one block. The possible
    states are then a product over blocks, and so each is reachable from every other.
    """
    variables = {variable.name: variable for factor in factors for variable in factor.variables}
    supports = [Factor(f.variables, f.array > 0) for f in factors if not f.array.all()]
    mentions: dict[str, list[int]] = {name: [] for name in variables}
    for index, support in enumerate(supports):
        for name in support.names:
            mentions[name].append(index)
    pending = {name: None for name in variables if mentions[name]}
    while pending:
        name, _ = pending.popitem()
        is_safe = np.ones(len(variables[name]), np.bool_)
        for index in mentions[name]:
            axis = supports[index].get_axis(name)
            rows = np.moveaxis(supports[index].array, axis, -1).reshape(-1, len(is_safe))
            is_safe &= rows[rows.any(axis=1)].all(axis=0)
        if is_safe.any():
            safe_state = {name: variables[name].states[is_safe.argmax()]}
            for index in mentions[name]:
                supports[index] = supports[index].select(safe_state)
                pending.update(dict.fromkeys(supports[index].names))
    neighbors: dict[str, list[str]] = {name: [] for name in variables}
    for support in supports:
        for name in () if support.array.all() else support.names:
            neighbors[name] += support.names
    ranks = {name: rank for rank, name in enumerate(variables)}
    return [
        [variables[name] for name in sorted(component, key=ranks.__getitem__)]
        for component in find_strongly_connected_components(neighbors)
    ]


def _prepare_tables(
    tables: Sequence[Factor], observed: Mapping[str, int]
) -> tuple[dict[str, Factor], dict[str, str]]:
    """Return the CPTs of the evidence and its ancestors, and the observed states in them.

    A noisy CPT that is observed to be present is kept, for its selector. The others are replaced.
    """
    relevant = sort_tables({table.names[-1]: table for table in tables}, observed)
    cpts = expand_small_tables({table.names[-1]: table for table in relevant}, MAX_EXPANDED_ENTRIES)
    evidence = {name: cpts[name].variables[-1].states[index] for name, index in observed.items()}
    findings = {
        name: table
        for name, table in cpts.items()
        if isinstance(table, NoisyMax)
        and observed.get(name, table.absent_index) != table.absent_index
        and len(table.links) <= MAX_SELECTOR_STATES
    }
    others = {name: table for name, table in cpts.items() if name not in findings}
    return decompose_tables(others) | findings, extend_evidence(cpts, evidence)


def _choose_selector_states(factors: Sequence[Factor], samples: Samples) -> Integers:
    """Return the most probable state of a selector in each of `samples`."""
    log_weights = compute_log(factors[0].array)[:, None] + sum(
        compute_log(factor.array[:, samples[factor.names[1]]]) for factor in factors[1:]
    )
    return log_weights.argmax(axis=0)


def _enumerate_blocks(blocks: Sequence[Block], factors: Sequence[Factor]) -> list[Integers]:
    """Return each block's values: the joint states of its members that no factor excludes."""
    mentions: dict[str, list[Factor]] = {}
    for factor in factors:
        for name in () if factor.array.all() else factor.names:
            mentions.setdefault(name, []).append(factor)
    block_states: list[Integers] = []
    for block in blocks:
        states = np.zeros((1, 0), np.int64)
        axes: dict[str, int] = {}
        for variable in block:
            axes[variable.name] = len(axes)
            new_states = np.tile(np.arange(len(variable)), len(states))
            states = np.column_stack([states.repeat(len(variable), axis=0), new_states])
            for factor in mentions.get(variable.name, ()):
                names = [name for name in factor.names if name in axes]
                index = tuple(states[:, axes[name]] for name in names)
                states = states[factor.marginalize_to(*names).array[index] > 0]
            if len(block) > 1 and len(states) > MAX_BLOCK_VALUES:
                names = ", ".join(member.name for member in block[:4])
                raise InputError(
                    f"Gibbs sampling could be trapped: zeros in the CPTs couple {len(block):,} "
                    f"variables ({names}, …), and a block may have at most {MAX_BLOCK_VALUES:,} "
                    "joint states; use likelihood-weighting or an exact method"
                )
        if not len(states):
            raise ImpossibleEvidence("the evidence is impossible: its probability is 0")
        block_states.append(states)
    return block_states


def _link_blocks(
    factors: Sequence[Factor], blocks: Sequence[Block], block_states: Sequence[Integers]
) -> list[Links]:
    """Return the links of each of `blocks`, whose values are the rows of `block_states`."""
    strides: dict[str, list[tuple[int, int]]] = {}  # each variable's factors, with its stride
    for index, factor in enumerate(factors):
        for axis, name in enumerate(factor.names):
            strides.setdefault(name, []).append((index, prod(factor.array.shape[axis + 1 :])))
    links: list[Links] = []
    for block, states in zip(blocks, block_states, strict=True):
        links.append({})
        for axis, variable in enumerate(block):
            for index, stride in strides[variable.name]:
                links[-1][index] = links[-1].get(index, 0) + stride * states[:, axis]
    return links


def _build_model(
    factors: Sequence[Factor], links: Sequence[Links], block_states: Sequence[Integers]
) -> GibbsModel:
    offsets = [array for block_links in links for array in block_links.values()]
    log_entries = compute_log(np.concatenate([[], *(factor.array.ravel() for factor in factors)]))
    return GibbsModel(
        log_entries,
        np.array([len(states) for states in block_states], np.int64),
        compute_offsets([len(block_links) for block_links in links]),
        np.array([index for block_links in links for index in block_links], np.int64),
        compute_offsets([len(array) for array in offsets]),
        np.concatenate([np.empty(0, np.int64), *offsets]),
    )


def _draw_start_states(
    cpts: Mapping[str, Factor], evidence: Mapping[str, str], rng: np.random.Generator
) -> Samples:
    """Return a possible state for each chain.

    The candidates come from the prior and from CPTs made uniform over their nonzero entries. Those
    are dispersed, so that chains which mix slowly disagree, and the margin of error shows it.
    """
    tables = sort_tables(cpts)
    observed = {name: cpts[name].variables[-1].get_index(state) for name, state in evidence.items()}
    uniform_tables = [
        table if table.names[-1] in observed else _flatten_cpt(table) for table in tables
    ]
    candidates: list[Samples] = []
    candidate_count, batch_size = 0, CHAIN_COUNT
    for attempt in range(MAX_START_BATCHES):
        proposal = tables if attempt % 2 else uniform_tables
        samples, log_weights = draw_weighted_samples(proposal, observed, batch_size, rng)
        possible = np.flatnonzero(log_weights > -np.inf)[: CHAIN_COUNT // 2]
        candidates.append({name: states[possible] for name, states in samples.items()})
        if (candidate_count := candidate_count + len(possible)) >= CHAIN_COUNT:
            break
        batch_size = min(2 * batch_size, compute_batch_size(len(tables)))
    if not candidate_count:
        raise ImpossibleEvidence(
            "Gibbs sampling found no initial state that fits the evidence, which is impossible or "
            "very rare"
        )
    return {
        name: np.resize(np.concatenate([samples[name] for samples in candidates]), CHAIN_COUNT)
        for name in cpts
    }


def _flatten_cpt(table: Factor) -> Factor:
    """Return the CPT whose rows are uniform over the nonzero entries of those of `table`."""
    support = table.array > 0
    return Factor(table.variables, support / support.sum(axis=-1, keepdims=True))
