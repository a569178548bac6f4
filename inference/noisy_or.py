"""Incremental exact inference in two-layer OR networks, with a cardinality constraint.

For the noisy-OR CPT of a general network, see `noisy_max`.

The top layer has independent binary causes. Each observation in the bottom layer has one
likelihood if none of its causes is present and another if any is. Inference has three stages:

1. `NoisyOrTracker` propagates certainties (unit propagation), and splits the remaining causes into
   independent connected components. Only a component that new evidence touches is solved again.
2. `Component` solves one component by a forward-backward pass over its causes.
3. `compute_cardinality_messages` couples the components, if the number of causes is limited.
"""

from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from heapq import nlargest
from math import fsum, inf, log, log1p
from typing import Any, NamedTuple, Protocol

lazy import numpy as np
lazy from numpy.typing import NDArray

from ..errors import ImpossibleEvidence

# A wider table keeps only its heaviest rows (beam search), and the result is marked inexact.
MAX_TABLE_ROWS = 4096
MAX_COUNTED_TABLE_ROWS = 8 * MAX_TABLE_ROWS
CERTAINTY_TOLERANCE = 1e-13  # a probability this close to 1 differs from it only by rounding


class _Ordered(Protocol):
    def __lt__(self, other: Any, /) -> bool: ...


class NoisyOrPosterior[Cause](NamedTuple):
    """The result of `NoisyOrTracker.compute_posterior`."""

    background: float  # P(present) for a cause that no evidence mentions
    exceptions: dict[Cause, float]  # P(present) for every other cause not known to be absent
    log_evidence: float
    exact: bool


class OrObservation[Cause]:
    """An observation and those of its causes that are still undecided."""

    __slots__ = ("causes", "if_any", "if_none")

    def __init__(self, causes: set[Cause], if_none: float, if_any: float) -> None:
        self.causes, self.if_none, self.if_any = causes, if_none, if_any


class NoisyOrTracker[Cause: _Ordered]:
    """The posterior over the causes, updated as evidence arrives.

    Parameters
    ----------
    prior
        Probability that each cause is present, independently.
    limit
        Condition the prior on at most this many causes being present.
    is_exact_count
        Condition it on exactly `limit` causes instead.

    Examples
    --------
    >>> faults = NoisyOrTracker[str](prior=0.2)
    >>> faults.observe_disjunction(["a", "b"], if_none=0, if_any=1)
    >>> faults.observe_disjunction(["b", "c"], if_none=0, if_any=1)
    >>> round(faults.compute_posterior(cause_count=100).exceptions["b"], 6)
    0.862069
    """

    def __init__(
        self, prior: float, limit: int | None = None, is_exact_count: bool = False
    ) -> None:
        self.prior, self.limit, self.is_exact_count = prior, limit, is_exact_count
        self.absent: set[Cause] = set()
        self.present: dict[Cause, float] = {}
        self._odds = prior / (1 - prior)
        self._constant_likelihoods: dict[float, int] = {}  # how often each one has occurred
        self._observations: dict[Cause, list[OrObservation[Cause]]] = {}
        self._components: dict[tuple[Cause, ...], Component] = {}
        self._members: dict[Cause, tuple[Cause, ...]] = {}  # the key of each cause's component
        self._dirty_causes: set[Cause] = set()

    def observe_cause(self, cause: Cause, present: bool) -> None:
        """Absorb the evidence that `cause` is `present`, or is not."""
        self._propagate_assignments([(cause, present)])

    def observe_disjunction(self, causes: Iterable[Cause], if_none: float, if_any: float) -> None:
        """Absorb evidence of likelihood `if_any` if any of `causes` is present, else `if_none`."""
        observation = OrObservation(set(causes) - self.absent, if_none, if_any)
        if not self.present.keys().isdisjoint(observation.causes):
            self._absorb_constant(if_any)
        elif not if_any:
            self._absorb_constant(if_none)
            self._propagate_assignments([(cause, False) for cause in observation.causes])
        else:
            for cause in observation.causes:
                self._observations.setdefault(cause, []).append(observation)
                self._mark_dirty(cause)
            self._propagate_assignments(self._derive_assignments(observation))

    def compute_posterior(self, cause_count: int, absent_count: int = 0) -> NoisyOrPosterior[Cause]:
        """Return P(present) for every cause, and log P(evidence).

        Parameters
        ----------
        cause_count
            Number of causes in the network, mentioned or not.
        absent_count
            Number of further causes that are observed absent, and that no observation mentions.
        """
        self._solve_dirty_components()
        decided_count = absent_count + len(self.absent) + len(self.present)
        free_count = cause_count - decided_count - len(self._members)
        odds, is_exact_count = self._odds, self.is_exact_count
        log_terms = [count * log(value) for value, count in self._constant_likelihoods.items()]
        log_terms += [component.log_scale for component in self._components.values()]
        log_terms.append(len(self.present) * log(odds or 1))
        exceptions = dict(self.present)
        if self.limit is None:
            background = self.prior
            log_terms.append((free_count - cause_count) * log1p(odds))
            for members, component in self._components.items():
                exceptions.update(zip(members, component.marginals, strict=True))
        else:
            limit = self.limit if is_exact_count else min(self.limit, cause_count)
            keys = sorted(self._components)
            components = tuple([self._components[members] for members in keys])
            marginals, background, log_weight = apply_cardinality_limit(
                components, free_count, odds, limit - len(self.present), is_exact_count
            )
            log_normalizer = compute_log_free_weights(cause_count, odds, limit, is_exact_count)[-1]
            log_terms += [log_weight, -log_normalizer]
            for members, probabilities in zip(keys, marginals, strict=True):
                exceptions.update(zip(members, probabilities, strict=True))
        exact = all(component.exact for component in self._components.values())
        return NoisyOrPosterior(background, exceptions, fsum(log_terms), exact)

    def _absorb_constant(self, likelihood: float) -> None:
        if not likelihood:
            raise ImpossibleEvidence("an observation contradicts what is known of its causes")
        if likelihood != 1:
            counts = self._constant_likelihoods
            counts[likelihood] = counts.get(likelihood, 0) + 1

    def _derive_assignments(self, observation: OrObservation[Cause]) -> list[tuple[Cause, bool]]:
        """An observation that needs a cause, and has one candidate left, implies that one."""
        if not observation.causes:
            self._absorb_constant(observation.if_none)
        is_unit_clause = len(observation.causes) == 1 and not observation.if_none
        return [(cause, True) for cause in observation.causes] if is_unit_clause else []

    def _propagate_assignments(self, assignments: list[tuple[Cause, bool]]) -> None:
        while assignments:
            cause, present = assignments.pop()
            if (cause in self.absent or not self.prior) if present else cause in self.present:
                raise ImpossibleEvidence("a cause would have to be both present and absent")
            if present:
                self.present[cause] = 1.0
            else:
                self.absent.add(cause)
            if cause in self._observations:
                self._mark_dirty(cause)
                for observation in self._observations.pop(cause):
                    observation.causes.remove(cause)
                    if present:
                        self._explain_away(observation)
                    else:
                        assignments += self._derive_assignments(observation)

    def _explain_away(self, observation: OrObservation[Cause]) -> None:
        """Explaining away: with one cause present, an observation says nothing about the rest."""
        self._absorb_constant(observation.if_any)
        for cause in observation.causes:
            self._observations[cause].remove(observation)

    def _mark_dirty(self, cause: Cause) -> None:
        self._dirty_causes.add(cause)
        if members := self._members.get(cause):
            del self._components[members]
            self._dirty_causes.update(members)
            for member in members:
                del self._members[member]

    def _solve_dirty_components(self) -> None:
        for cause in self._dirty_causes:
            if cause not in self._members and self._observations.get(cause):
                members, observations = self._find_component(cause)
                get_index = {member: index for index, member in enumerate(members)}.__getitem__
                factors = sorted(
                    (tuple(sorted(map(get_index, item.causes))), item.if_none, item.if_any)
                    for item in observations
                )
                self._components[members] = solve_component(tuple(factors), self._odds, self.limit)
                self._members.update(dict.fromkeys(members, members))
        self._dirty_causes.clear()

    def _find_component(self, start: Cause) -> tuple[tuple[Cause, ...], set[OrObservation[Cause]]]:
        reached, stack, observations = {start}, [start], set[OrObservation[Cause]]()
        while stack:
            for observation in self._observations[stack.pop()]:
                observations.add(observation)
                stack += observation.causes - reached
                reached |= observation.causes
        return tuple(sorted(reached)), observations


# An observation over causes indexed from 0: (causes, likelihood if none, likelihood if any).
type OrFactor = tuple[tuple[int, ...], float, float]
# A bit for each open factor that already has a cause, and the number of causes present so far.
type Row = tuple[int, int]
# (source row, target row, whether the cause is present, weight)
type Transition = tuple[Row, Row, bool, float]


class Component:
    """Forward-backward inference over the causes of `factors`.

    A configuration of the causes weighs `odds` for each one present, times the likelihoods of the
    factors. The causes are eliminated in sequence. A factor is open from its first cause to its
    last, and all that later causes need to know is which open factors already have a cause. So the
    table between two causes has a row for each such subset that can occur.

    Parameters
    ----------
    factors
        The observations. Each cause index from 0 to the largest appears in at least one.
    odds
        Prior odds of each cause.
    limit
        If given, rows also count the causes present, up to this number.

    Attributes
    ----------
    count_weights
        Total weight of the configurations with `min_count` causes, with one more, and so on,
        divided by `exp(log_scale)`.
    """

    def __init__(self, factors: tuple[OrFactor, ...], odds: float, limit: int | None) -> None:
        self.exact = True
        self.log_scale = 0.0
        self._odds, self._limit = odds, limit
        self._layers: list[tuple[int, dict[Row, float], list[Transition]]] = []
        table: dict[Row, float] = {(0, 0): 1.0}
        for cause, factor_mask, closing_indices in _order_causes(factors):
            closing = [(1 << index, factors[index]) for index in closing_indices]
            transitions = self._list_transitions(table, factor_mask, closing)
            self._layers.append((cause, table, transitions))
            table = self._advance_table(table, transitions)
        weights = {count: weight for (_, count), weight in table.items()}
        self.min_count = min(weights)
        counts = range(self.min_count, max(weights) + 1)
        self.count_weights = [weights.get(count, 0.0) for count in counts]

    def _list_transitions(
        self, table: dict[Row, float], factor_mask: int, closing: list[tuple[int, OrFactor]]
    ) -> list[Transition]:
        open_mask = ~sum(bit for bit, _ in closing)
        transitions: list[Transition] = []
        for row in table:
            caused_mask, count = row
            if_absent, if_present = 1.0, self._odds
            for bit, (_, if_none, if_any) in closing:
                if_absent *= if_any if caused_mask & bit else if_none
                if_present *= if_any
            if if_absent:
                transitions.append((row, (caused_mask & open_mask, count), False, if_absent))
            if if_present and count != self._limit:
                target = (caused_mask | factor_mask) & open_mask, count + (self._limit is not None)
                transitions.append((row, target, True, if_present))
        return transitions

    def _advance_table(
        self, table: dict[Row, float], transitions: list[Transition]
    ) -> dict[Row, float]:
        next_table: dict[Row, float] = {}
        for source, target, _, weight in transitions:
            next_table[target] = next_table.get(target, 0.0) + table[source] * weight
        max_rows = MAX_TABLE_ROWS if self._limit is None else MAX_COUNTED_TABLE_ROWS
        if len(next_table) > max_rows:
            next_table = dict(nlargest(max_rows, next_table.items(), key=lambda item: item[1]))
            self.exact = False
        total = sum(next_table.values())
        if not total:
            raise ImpossibleEvidence("no set of causes explains the observations")
        self.log_scale += log(total)
        return {row: weight / total for row, weight in next_table.items()}

    @cached_property
    def marginals(self) -> list[float]:
        """P(present) for each cause, with no cardinality limit."""
        return self.compute_marginals([1.0] * len(self.count_weights))

    def compute_marginals(self, count_message: Sequence[float]) -> list[float]:
        """Return P(present) for each cause: the backward pass.

        `count_message` is the weight that the rest of the network gives each of `count_weights`.
        """
        marginals = [0.0] * len(self._layers)
        message = {(0, self.min_count + extra): value for extra, value in enumerate(count_message)}
        for cause, table, transitions in reversed(self._layers):
            previous = dict.fromkeys(table, 0.0)
            sums = [0.0, 0.0]
            for source, target, present, weight in transitions:
                weight *= message.get(target, 0.0)
                previous[source] += weight
                sums[present] += table[source] * weight
            total = sums[False] + sums[True]
            marginals[cause] = sums[True] / total
            message = {row: weight / total for row, weight in previous.items()}
        return marginals

    def find_heaviest(self, max_count: int) -> dict[int, list[tuple[float, int]]]:
        """Return the `max_count` heaviest configurations for each count (k-best Viterbi).

        Each is its log weight and a bit mask of the causes present. With no limit, every
        configuration is listed under the count 0.
        """
        paths: dict[Row, list[tuple[float, int]]] = {(0, 0): [(0.0, 0)]}
        for cause, _, transitions in self._layers:
            extended: dict[Row, list[tuple[float, int]]] = {}
            for source, target, present, weight in transitions:
                log_weight, cause_bit = log(weight), present << cause
                extended.setdefault(target, []).extend(
                    [(total + log_weight, mask | cause_bit) for total, mask in paths[source]]
                )
            paths = {row: nlargest(max_count, items) for row, items in extended.items()}
        return {count: items for (_, count), items in paths.items()}


solve_component = lru_cache(maxsize=4096)(Component)  # the same few shapes recur


def _order_causes(factors: tuple[OrFactor, ...]) -> list[tuple[int, int, list[int]]]:
    """Return a greedy elimination order that keeps few factors open.

    Each entry is a cause, the bit mask of its factors, and the indices of those that it closes.
    """
    factors_of: dict[int, list[int]] = {}
    for index, (causes, _, _) in enumerate(factors):
        for cause in causes:
            factors_of.setdefault(cause, []).append(index)
    remaining = [len(causes) for causes, _, _ in factors]

    def count_opened(cause: int) -> int:
        """The factors that `cause` would open, minus those that it would close."""
        return sum(
            (remaining[index] == len(factors[index][0])) - (remaining[index] == 1)
            for index in factors_of[cause]
        )

    order: list[tuple[int, int, list[int]]] = []
    candidates: dict[int, None] = {}  # an ordered set: the causes of the open factors
    while factors_of:
        candidates = candidates or {min(factors_of, key=count_opened): None}
        cause = min(reversed(candidates), key=count_opened)
        del candidates[cause]
        indices = factors_of.pop(cause)
        for index in indices:
            remaining[index] -= 1
            candidates.update((other, None) for other in factors[index][0] if other in factors_of)
        closing_indices = [index for index in indices if not remaining[index]]
        order.append((cause, sum(1 << index for index in indices), closing_indices))
    return order


class CardinalityMessages(NamedTuple):
    """The result of coupling components through a limit on the number of causes present."""

    count_messages: list[list[float]]  # for each component, the rest's weight for each count
    background: float  # P(present) for a cause in no component
    log_weight: float  # of all configurations within the limit, without the components' scales


@lru_cache(maxsize=256)
def compute_log_free_weights(
    cause_count: int, odds: float, limit: int, is_exact_count: bool
) -> NDArray[np.float64]:
    """Return the log weight of `cause_count` unobserved causes, for each budget up to `limit`.

    For a budget m it is Σ C(cause_count, k) `odds`ᵏ over k ≤ m, or if `is_exact_count`, k = m.
    """
    counts = np.arange(1, limit + 1)
    with np.errstate(divide="ignore"):
        log_ratios = np.log(np.maximum(cause_count - counts + 1, 0) / counts * odds)
    log_terms = np.concatenate([[0.0], log_ratios.cumsum()])
    return log_terms if is_exact_count else np.logaddexp.accumulate(log_terms)


def compute_cardinality_messages(
    components: Sequence[Component], free_count: int, odds: float, limit: int, is_exact_count: bool
) -> CardinalityMessages:
    """Pass messages about the running count along a chain of `components`.

    Parameters
    ----------
    components
        The independent parts of the network.
    free_count
        Number of causes that no observation mentions.
    odds
        Prior odds of each cause.
    limit, is_exact_count
        At most, or exactly, this many causes are present in all.
    """
    slack = limit - sum(component.min_count for component in components)
    if slack < 0:
        raise ImpossibleEvidence("the observations need more causes than the limit allows")
    # Entry j of every array below is about j causes more than the minimum.
    log_weight, forward = 0.0, [np.ones(1)]
    for component in components:
        combined = np.convolve(forward[-1], component.count_weights)[: slack + 1]
        log_weight += log(total := combined.sum())
        forward.append(combined / total)
    length = len(forward[-1])
    log_free = compute_log_free_weights(free_count, odds, slack, is_exact_count)[::-1][:length]
    log_peak = log_free.max()
    backward = np.exp(log_free - log_peak) if log_peak > -inf else np.zeros(length)
    if not (total := (forward[-1] * backward).sum()):
        raise ImpossibleEvidence("the observations allow fewer causes than the required count")
    log_weight += log(total) + float(log_peak)

    background = 0.0
    if free_count and slack:
        log_rest = compute_log_free_weights(free_count - 1, odds, slack - 1, is_exact_count)
        rest = odds * np.exp(log_rest[::-1][:length] - log_peak)
        background = float(forward[-1][: len(rest)] @ rest / total)
        background = 1.0 if background > 1 - CERTAINTY_TOLERANCE else background

    messages: list[list[float]] = []
    for component, earlier in zip(reversed(components), reversed(forward[:-1]), strict=True):
        padded = np.zeros(len(earlier) + len(component.count_weights) - 1)
        padded[: len(backward)] = backward / backward.max()
        messages.append(np.correlate(padded, earlier).tolist())
        backward = np.correlate(padded, component.count_weights)
    return CardinalityMessages(messages[::-1], background, log_weight)


@lru_cache(maxsize=1024)
def apply_cardinality_limit(
    components: tuple[Component, ...], free_count: int, odds: float, limit: int, is_exact: bool
) -> tuple[list[list[float]], float, float]:
    """Return each component's marginals, the background probability and the log weight.

    The parameters are those of `compute_cardinality_messages`.
    """
    messages, background, log_weight = compute_cardinality_messages(
        components, free_count, odds, limit, is_exact
    )
    pairs = zip(components, messages, strict=True)
    marginals = [component.compute_marginals(message) for component, message in pairs]
    return marginals, background, log_weight
