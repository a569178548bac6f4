"""The E step of expectation maximization: expected counts of every CPT entry, from cases.

In one case, two unobserved variables are dependent only if a chain of families joins them. So a
case splits into *components*, most of one or two variables, whose posteriors are independent.
Identical components of different cases are merged, and every joint state (*completion*) of each is
enumerated once, as the list of CPT entries that it multiplies. An E step is then a few array
operations. A case with a component too large to enumerate is *wide*. It goes to a bucket tree or,
if the graph's treewidth is too large, to the inference engine, which prunes by the evidence.

All CPT entries are held in one vector, `parameters`, in the order of `network.tables`.
"""

from collections.abc import Iterable, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .evidence import CaseMatrix
from .factor import Array, Factor
from .graph import Bucket, build_bucket_tree, iter_elimination_cliques, sort_topologically
from .network import Network

type Indices = NDArray[np.int64]
type Mask = NDArray[np.bool_]

MAX_ENUMERATED_ENTRIES = 2**24  # (completion, CPT entry) pairs: 256 MB
MAX_COMPLETION_COUNT = 2**12  # of one component; beyond it, the engine is cheaper
MAX_TREE_ENTRIES = 2**17  # in all the buckets; beyond it, the engine is cheaper
TREE_ENTRIES_PER_LOOKUP = 2  # measured: enumerating one CPT entry costs as much as this many
MAX_BATCH_ENTRIES = 2**21  # of the wide cases' posteriors, held at once
MAX_OPERAND_COUNT = 8  # factors multiplied between rescalings, so that no product underflows
MIN_TOTAL = 1e-300  # replaces a denominator of 0


class _Family(NamedTuple):
    """One CPT, and the cases in which some of its variables are unobserved."""

    columns: list[int]  # of the parents, and then the child
    shape: tuple[int, ...]
    span: slice  # in `parameters`
    is_partial: Mask
    cases: Indices  # the indices where `is_partial` is true


class _Components(NamedTuple):
    """The components of all the cases, numbered from 0."""

    case_indices: Indices
    sizes: Indices  # the number of completions, capped at MAX_COMPLETION_COUNT + 1
    digit_strides: NDArray[np.int32]  # [case, variable]: completions are numbered in mixed radix
    by_family: list[NDArray[np.int32]]  # each family's component, in each of its `cases`


class _Completions(NamedTuple):
    """The enumerated components. Each pair `(numbers[i], entries[i])` is one CPT lookup."""

    case_counts: Array  # of each component
    sizes: Indices
    numbers: Indices
    entries: Indices


class CountEstimator:
    """Computes expected counts for one graph and one set of cases, under any parameters.

    Parameters
    ----------
    network
        Only its graph and states are used.
    cases
        With a column for each of `network.variables`, in order.

    Attributes
    ----------
    observed_counts
        The counts of the families that a case observes completely.
    """

    def __init__(self, network: Network, cases: CaseMatrix) -> None:
        self._network, self._cases = network, cases
        columns = {name: index for index, name in enumerate(network.variables)}
        is_missing = cases.states < 0
        is_relevant = _find_relevant_cells(network, columns, is_missing)
        self._families: list[_Family] = []
        span = slice(0, 0)
        for child, cpt in enumerate(network.tables.values()):
            family_columns = [columns[name] for name in cpt.names]
            is_partial = is_missing[:, family_columns].any(axis=1) & is_relevant[:, child]
            span = slice(span.stop, span.stop + len(cpt))
            family = _Family(
                family_columns, cpt.array.shape, span, is_partial, np.flatnonzero(is_partial)
            )
            self._families.append(family)
        self.observed_counts = self._narrow_counts = _count_observed(self._families, cases)
        if self.has_missing_values:
            components = _find_components(self._families, is_missing & is_relevant)
            scopes, sizes = zip(*((f.columns, f.shape[-1]) for f in self._families), strict=True)
            tree = BucketTree(scopes, sizes, MAX_TREE_ENTRIES)
            self._tree = tree if tree.entry_count <= MAX_TREE_ENTRIES else None
            max_lookups = tree.entry_count / TREE_ENTRIES_PER_LOOKUP if self._tree else np.inf
            self._completions, self._is_wide = _enumerate_completions(
                self._families, cases, components, max_lookups
            )
            wide_counts = _count_observed(self._families, cases.select_cases(self._is_wide))
            self._narrow_counts = self.observed_counts - wide_counts

    @property
    def has_missing_values(self) -> bool:
        """Whether expected counts differ from `observed_counts`."""
        return any(len(family.cases) for family in self._families)

    @property
    def has_unobserved_family(self) -> bool:
        """Whether only EM constrains some CPT, as with a latent variable."""
        families = (family for family in self._families if len(family.cases))
        return not all(self.observed_counts[family.span].any() for family in families)

    def compute_counts(self, parameters: Array) -> tuple[Array, float]:
        """Return the expected count of each of `parameters`, and the cases' log-likelihood."""
        log_parameters = np.log(np.maximum(parameters, np.finfo(float).tiny))
        counts = self.observed_counts.copy()
        log_likelihood = float(self._narrow_counts @ log_parameters)
        case_counts, sizes, numbers, entries = self._completions
        if len(sizes):
            starts = sizes.cumsum() - sizes
            log_weights = np.bincount(numbers, log_parameters.take(entries))
            max_logs = np.maximum.reduceat(log_weights, starts)
            weights = np.exp(log_weights - max_logs.repeat(sizes))
            totals = np.add.reduceat(weights, starts)
            weights *= (case_counts / totals).repeat(sizes)
            counts += np.bincount(entries, weights.take(numbers), len(counts))
            log_likelihood += float(case_counts @ (max_logs + np.log(totals)))
        if self._is_wide.any() and self._tree:
            log_likelihood += self._add_tree_counts(self._tree, parameters, counts)
        elif self._is_wide.any():
            log_likelihood += self._add_engine_counts(self.build_network(parameters), counts)
        return counts, log_likelihood

    def split_parameters(self, parameters: Array) -> dict[str, Array]:
        """Return `parameters`, or counts, in the shapes of the CPTs."""
        pairs = zip(self._network.tables, self._families, strict=True)
        return {name: parameters[family.span].reshape(family.shape) for name, family in pairs}

    def build_network(self, parameters: Array) -> Network:
        """Return the same graph with `parameters` as its CPTs."""
        network, arrays = self._network, self.split_parameters(parameters)
        tables = (Factor(cpt.variables, arrays[name]) for name, cpt in network.tables.items())
        return Network(tables, network.name, network.description)

    def _add_tree_counts(self, tree: BucketTree, parameters: Array, counts: Array) -> float:
        """Add the expected counts of the wide cases, and return their log-likelihood."""
        cpts, log_likelihood = list(self.split_parameters(parameters).values()), 0.0
        wide_cases = np.flatnonzero(self._is_wide)
        batch_size = MAX_BATCH_ENTRIES // tree.entry_count
        for start in range(0, len(wide_cases), batch_size):
            cases = wide_cases[start : start + batch_size]
            posteriors, log_likelihoods = tree.compute_posteriors(cpts, self._cases.states[cases])
            case_counts = self._cases.counts[cases]
            log_likelihood += float(case_counts @ log_likelihoods)
            for family, posterior in zip(self._families, posteriors, strict=True):
                counts[family.span] += (
                    posterior @ (case_counts * family.is_partial[cases])
                ).ravel()
        return log_likelihood

    def _add_engine_counts(self, network: Network, counts: Array) -> float:
        """The same as `_add_tree_counts`, by one query for each family."""
        names, log_likelihoods = list(network.variables), np.zeros(len(self._is_wide))
        for family, cpt in zip(self._families, network.tables.values(), strict=True):
            wide_cases = family.cases[self._is_wide[family.cases]]
            batch_size = max(1, MAX_BATCH_ENTRIES // len(cpt))
            for start in range(0, len(wide_cases), batch_size):
                cases = wide_cases[start : start + batch_size]
                posteriors, log_likelihoods[cases] = network.compute_case_posteriors(
                    cpt.names, names, self._cases.states[cases]
                )
                counts[family.span] += self._cases.counts[cases] @ posteriors.reshape(-1, len(cpt))
        return float(self._cases.counts @ log_likelihoods)


def _find_relevant_cells(network: Network, columns: dict[str, int], is_missing: Mask) -> Mask:
    """Mark each variable that is observed, or has an observed descendant, in each case.

    The others are barren: their CPTs sum to 1, so the case says nothing about them.
    """
    is_relevant = ~is_missing
    for name in reversed(sort_topologically(network.parents)):
        for parent in network.parents[name]:
            is_relevant[:, columns[parent]] |= is_relevant[:, columns[name]]
    return is_relevant


def _count_observed(families: Sequence[_Family], cases: CaseMatrix) -> Array:
    """Count, for each family, the cases that observe all of its variables."""
    counts = np.zeros(families[-1].span.stop)
    for family in families:
        entries = np.zeros(len(cases.counts), np.int64)
        is_observed = np.ones(len(cases.counts), np.bool_)
        for column, state_count in zip(family.columns, family.shape, strict=True):
            entries = entries * state_count + cases.states[:, column]
            is_observed &= cases.states[:, column] >= 0
        totals = np.bincount(entries * is_observed, cases.counts * is_observed)
        counts[family.span][: len(totals)] = totals
    return counts


def _find_components(families: Sequence[_Family], is_hidden: Mask) -> _Components:
    labels = _label_components(families, is_hidden)
    sizes = np.ones(labels.max() + 1, np.int64)
    case_indices, digit_strides = np.empty_like(sizes), np.ones_like(labels)
    for column, family in enumerate(families):
        cases = np.flatnonzero(is_hidden[:, column])
        members = labels[cases, column]
        digit_strides[cases, column], case_indices[members] = sizes[members], cases
        sizes[members] = np.minimum(sizes[members] * family.shape[-1], MAX_COMPLETION_COUNT + 1)
    by_family = [labels.T[family.columns].max(axis=0)[family.cases] for family in families]
    return _Components(case_indices, sizes, digit_strides, by_family)


def _label_components(families: Sequence[_Family], is_hidden: Mask) -> NDArray[np.int32]:
    """Number the components from 0, and return each hidden cell's number, or -1.

    Each cell starts with its own label, and takes the greatest in any family, until none changes.
    """
    labels = np.full(is_hidden.shape, -1, np.int32, order="F")
    labels[is_hidden] = np.arange(is_hidden.sum())
    links: list[tuple[Indices, ...]] = []
    for family in families:
        hidden_counts = is_hidden.T[family.columns].sum(axis=0)[family.cases]
        if len(cases := family.cases[hidden_counts > 1]):
            links.append(np.ix_(cases, family.columns))
    has_changed = True
    while has_changed:
        has_changed = False
        links.reverse()  # sweeps in both directions cross a long chain in two passes
        for cells in links:
            old_labels = labels[cells]
            labels[cells] = np.where(old_labels < 0, -1, old_labels.max(axis=1, keepdims=True))
            has_changed |= bool((labels[cells] != old_labels).any())
    labels[is_hidden] = np.unique(labels[is_hidden], return_inverse=True)[1]
    return labels


def _group_components(
    families: Sequence[_Family], cases: CaseMatrix, components: _Components
) -> tuple[Indices, Indices]:
    """Return one component of each group of identical ones, and each component's group.

    Components are identical if they give every family the same observed states. All start
    with one signature, which each family then refines.
    """
    signatures, signature_count = np.zeros_like(components.sizes), 1
    for family, members in zip(families, components.by_family, strict=True):
        keys = signatures[members]
        for column, state_count in zip(family.columns, family.shape, strict=True):
            if keys.max(initial=0) >= 2**62 // (state_count + 1):
                keys = np.unique(keys, return_inverse=True)[1]
            keys = keys * (state_count + 1) + cases.states[family.cases, column] + 1
        distinct_keys, key_indices = np.unique(keys, return_inverse=True)
        signatures[members] = signature_count + key_indices
        signature_count += len(distinct_keys)
    _, representatives, groups = np.unique(signatures, return_index=True, return_inverse=True)
    return representatives, groups


def _enumerate_completions(
    families: Sequence[_Family], cases: CaseMatrix, components: _Components, max_lookups: float
) -> tuple[_Completions, Mask]:
    """Enumerate the smallest components that fit the budget. Also return which cases are wide.

    A case is also wide if it would add more than `max_lookups` CPT lookups to each E step.
    """
    representatives, groups = _group_components(families, cases, components)
    sizes = components.sizes
    entry_counts = sizes * np.bincount(np.concatenate(components.by_family))
    costs = entry_counts / np.bincount(groups)[groups]  # identical components are enumerated once
    is_wide = np.bincount(components.case_indices, costs, len(cases.counts)) > max_lookups
    is_needed = np.bincount(groups, ~is_wide[components.case_indices]) > 0
    by_size = representatives[is_needed][np.argsort(sizes[representatives[is_needed]])]
    over_budget = by_size[entry_counts[by_size].cumsum() > MAX_ENUMERATED_ENTRIES]
    min_wide_size = sizes[over_budget].min(initial=MAX_COMPLETION_COUNT + 1)
    is_wide[components.case_indices[sizes >= min_wide_size]] = True

    case_counts = np.bincount(groups, (cases.counts * ~is_wide)[components.case_indices])
    enumerated = representatives[case_counts > 0]
    first_numbers = np.full(len(sizes), -1)
    first_numbers[enumerated] = sizes[enumerated].cumsum() - sizes[enumerated]
    all_numbers, all_entries = list[Indices](), list[Indices]()
    for family, all_members in zip(families, components.by_family, strict=True):
        is_enumerated = first_numbers[all_members] >= 0
        rows, members = family.cases[is_enumerated], all_members[is_enumerated]
        repeats = sizes[members]
        numbers = np.arange(repeats.sum()) - (repeats.cumsum() - repeats).repeat(repeats)
        entries = np.zeros_like(numbers)
        for column, state_count in zip(family.columns, family.shape, strict=True):
            states = cases.states[rows, column].repeat(repeats)
            digits = numbers // components.digit_strides[rows, column].repeat(repeats) % state_count
            entries = entries * state_count + np.where(states < 0, digits, states)
        all_numbers.append(first_numbers[members].repeat(repeats) + numbers)
        all_entries.append(family.span.start + entries)
    lookups = np.concatenate(all_numbers), np.concatenate(all_entries)
    return _Completions(case_counts[case_counts > 0], sizes[enumerated], *lookups), is_wide


class BucketTree:
    """Every family's posterior in many cases at once, by two passes over one bucket tree.

    The forward pass is variable elimination, and keeps each bucket's distribution given its
    separator. The backward pass multiplies those by the separators' posteriors.

    Parameters
    ----------
    families
        For each variable, its parents and then itself.
    sizes
        Each variable's number of states.
    max_entry_count
        Planning stops, and `entry_count` exceeds this, if the buckets would be larger in total.
    """

    def __init__(
        self, families: Sequence[Sequence[int]], sizes: Sequence[int], max_entry_count: int
    ) -> None:
        self._sizes, self.entry_count = sizes, 0
        self._buckets: list[Bucket[int]] = []
        cliques: list[list[int]] = []
        for clique in iter_elimination_cliques(families, self._count_entries):
            cliques.append(clique)
            self.entry_count += self._count_entries(clique)
            if self.entry_count > max_entry_count:
                return
        ranks = {clique[0]: rank for rank, clique in enumerate(cliques)}
        for clique in cliques:  # in one order, so that no message needs its axes transposed
            clique.sort(key=ranks.__getitem__)
        self._buckets = build_bucket_tree(families, cliques)[:-1]
        self._input_scopes = [*families, *(clique[1:] for clique in cliques)]

    def compute_posteriors(
        self, cpts: Sequence[Array], states: NDArray[np.signedinteger]
    ) -> tuple[list[Array], Array]:
        """Return each family's posterior, with the cases as a last axis, and each log-likelihood.

        Parameters
        ----------
        cpts
            The CPT of each family.
        states
            `states[case, variable]` is a state index, or -1 if the variable is unobserved.
        """
        log_likelihoods = np.zeros(len(states))
        arrays = dict(enumerate(cpt[..., None] for cpt in cpts))  # and each unused message
        tables: list[Array] = []  # first P(eliminated variable | separator), then P(scope)
        for scope, inputs in self._buckets:
            column = states[:, scope[0]]
            indicator = (np.c_[: self._sizes[scope[0]]] == column) | (column < 0)
            table = self._align_axes(indicator, scope[:1], scope) * 1.0
            for count, index in enumerate(inputs, 1):
                table = table * self._align_axes(
                    arrays.pop(index), self._input_scopes[index], scope
                )
                if count % MAX_OPERAND_COUNT == 0:
                    log_likelihoods += _rescale_cases(table)
            message = arrays[len(cpts) + len(tables)] = table.sum(axis=0)
            tables.append(table / np.maximum(message, MIN_TOTAL))
            log_likelihoods += _rescale_cases(message)
        for scope, inputs in reversed(self._buckets):
            table = tables.pop()
            for index in inputs:
                posterior = _marginalize_to(table, scope, self._input_scopes[index])
                if index < len(cpts):
                    arrays[index] = posterior
                else:
                    tables[index - len(cpts)] *= posterior
        return [arrays[index] for index in range(len(cpts))], log_likelihoods

    def _count_entries(self, scope: Iterable[int]) -> int:
        return prod(self._sizes[variable] for variable in scope)

    def _align_axes(self, array: NDArray[Any], axes: Sequence[int], scope: Sequence[int]) -> Array:
        """Return `array`, which is over `axes` and the cases, broadcastable over `scope`."""
        order = sorted(range(len(axes)), key=lambda index: scope.index(axes[index]))
        shape = [self._sizes[variable] if variable in axes else 1 for variable in scope]
        return array.transpose(*order, len(axes)).reshape(*shape, -1)


def _rescale_cases(table: Array) -> Array:
    """Scale `table` in place to sum to 1 in each case, and return the logarithms of the sums."""
    totals = np.maximum(table.sum(axis=tuple(range(table.ndim - 1))), MIN_TOTAL)
    table /= totals
    return np.log(totals)


def _marginalize_to(table: Array, scope: Sequence[int], axes: Sequence[int]) -> Array:
    dropped = tuple(index for index, variable in enumerate(scope) if variable not in axes)
    kept = [variable for variable in scope if variable in axes]
    marginal = table.sum(axis=dropped) if dropped else table
    return marginal.transpose(*map(kept.index, axes), len(axes))
