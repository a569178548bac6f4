"""Leaky noisy-OR and noisy-MAX CPTs, and their temporal decomposition (Heckerman and Breese).

Each parent independently produces a level of the child, and so does the leak, which stands for
causes outside the model. The child takes the most severe of those levels. Noisy-OR is the case of
two levels. The parameters grow linearly with the parent count, where a full CPT is exponential.
"""

from collections.abc import Iterable, Mapping, Sequence
from math import prod
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..errors import InputError, add_error_context
from .factor import (
    FALSE_STATE_NAMES,
    Array,
    Assignment,
    Cpt,
    Factor,
    TableLike,
    Variable,
    build_cpt,
    check_factor_size,
    check_family,
    find_truth_states,
)
lazy from ..utils.derivation import Table, format_html

type Strength = float | Mapping[Any, float]

ABSENT_STATE_NAMES = FALSE_STATE_NAMES | {"none", "normal"}


class NoisyMax(Cpt):
    """A noisy-MAX CPT. It is a `Factor` whose `array` is expanded only if something reads it.

    Parameters
    ----------
    child
        The effect. Its states are ordered by severity, with the absent state at either end.
    parents
        The causes.
    links
        For each parent, P(child | that parent alone, no leak): a row for each parent state, or a
        dict from parent states to rows, in which an omitted state has no effect.
    leak
        P(child) when no parent has an effect. By default the child is then absent.
    absent
        The absent state. By default it is the first state if only that one has a name such as
        `no`, `absent` or `none`, and otherwise the last.
    """

    __slots__ = ("absent_index", "leak", "links")

    def __init__(
        self,
        child: Variable,
        parents: Sequence[Variable],
        links: Sequence[TableLike],
        leak: ArrayLike | None = None,
        absent: object = None,
    ) -> None:
        self.variables = (*parents, child)
        check_family(self.variables)
        if len(links) != len(parents):
            raise InputError(f"{child.name} has {len(parents)} parents but {len(links)} links")
        self.absent_index = _find_absent_index(child, absent)
        no_effect = (np.arange(len(child)) == self.absent_index).tolist()
        self.leak = build_cpt(child, [], no_effect if leak is None else leak).array
        self.links = [
            build_cpt(child, [parent], _fill_link(parent, link, no_effect)).array
            for parent, link in zip(parents, links, strict=True)
        ]

    def __getattr__(self, name: str) -> Array:
        """Expand the full CPT on the first read of the empty slot `array`."""
        if name != "array":
            raise AttributeError(name)
        *parents, child = self.variables
        with add_error_context(f"this needs the full CPT of the noisy node {child.name}"):
            check_factor_size(self.variables)
        self.array = self.compute_rows(np.indices(list(map(len, parents)), sparse=True))
        return self.array

    def __reduce__(self) -> tuple[Any, ...]:
        """Copy and pickle the parameters, without expanding the CPT."""
        *parents, child = self.variables
        return NoisyMax, (child, parents, self.links, self.leak, child.states[self.absent_index])

    def __repr__(self) -> str:
        return f"NoisyMax({self.names[-1]} | {', '.join(self.names[:-1])})"

    def _repr_html_(self) -> str:
        *parents, child = self.variables
        rows: list[list[str | float]] = [["leak", *self.leak.tolist()]]
        rows += [
            [f"{parent.name}={state}", *row]
            for parent, link in zip(parents, self.links, strict=True)
            for state, row in zip(parent.states, link.tolist(), strict=True)
            if row[self.absent_index] < 1
        ]
        return format_html(Table(["cause", *child.states], rows, f"P({child.name} | one cause)"))

    def __bool__(self) -> bool:
        return True

    def __len__(self) -> int:
        return prod(map(len, self.variables))

    @property
    def parameter_count(self) -> int:
        """The independent parameters of the rows, leak included, that have an effect."""
        rows = np.concatenate([self.leak[None], *self.links])
        return int((rows[:, self.absent_index] < 1).sum()) * (len(self.leak) - 1)

    def compute_rows(self, parent_states: Iterable[NDArray[Any] | int]) -> Array:
        """Return the CPT rows for `parent_states`, one broadcastable index array per parent."""
        rows = self.leak
        for link, states in zip(self.links, parent_states, strict=True):
            rows = self._combine_levels(rows, link[states])
        return rows

    def build_chain(self) -> list[Factor]:
        """Return equivalent CPTs that add one parent at a time to a running maximum.

        The last CPT is the child's. The others define auxiliary variables with the child's states.
        """
        *parents, child = self.variables
        if len(parents) <= 1:
            return [Factor(self.variables, self.array)]
        maxima = [Variable(name, child.states) for name in self.list_auxiliary_names()] + [child]
        tables = [Factor([parents[0], maxima[0]], self._combine_levels(self.leak, self.links[0]))]
        previous_levels = np.eye(len(child))[:, None]
        for index in range(1, len(parents)):
            rows = self._combine_levels(previous_levels, self.links[index])
            tables.append(Factor([maxima[index - 1], parents[index], maxima[index]], rows))
        return tables

    def build_selector_factors(self, state_index: int) -> list[Factor]:
        """Return factors whose product, summed over a selector, is P(child's state | parents).

        The selector, each factor's first variable, is the first cause to produce the child's state
        `state_index`, with the leak as cause 0. The earlier causes produce less, and the later ones
        at most as much.
        """
        *parents, child = self.variables
        selector = Variable(f"[cause of {child.name}]", range(len(parents) + 1))
        is_milder = np.sign(np.arange(len(child)) - state_index) == (1 if self.absent_index else -1)
        factors: list[Factor] = []
        for cause, rows in enumerate([self.leak, *self.links]):
            equal, milder = rows[..., state_index], rows[..., is_milder].sum(axis=-1)
            array = [*[milder + equal] * cause, equal, *[milder] * (len(parents) - cause)]
            factors.append(Factor([selector, *parents[max(cause - 1, 0) : cause]], array))
        return factors

    def list_auxiliary_names(self) -> list[str]:
        """Return the names of the variables that `build_chain` introduces."""
        child = self.variables[-1]
        return [f"[{child.name} after cause {count}]" for count in range(1, len(self.links))]

    def _combine_levels(self, first: Array, second: Array) -> Array:
        """Return the distribution of the maximum of two independent levels.

        P(max = k) = P(first = k) P(second ≤ k) + P(first < k) P(second = k). Nothing is
        subtracted, so a tiny leak keeps its precision.
        """
        ascending = slice(None, None, -1 if self.absent_index else 1)
        first, second = first[..., ascending], second[..., ascending]
        combined = first * second.cumsum(axis=-1)
        combined[..., 1:] += first.cumsum(axis=-1)[..., :-1] * second[..., 1:]
        return np.ascontiguousarray(combined[..., ascending])


def build_noisy_or(
    child: Variable,
    parents: Sequence[Variable],
    strengths: Sequence[Strength],
    leak: float = 0,
    absent: object = None,
) -> NoisyMax:
    """Return a noisy-OR CPT: P(child absent) = (1 − leak) Π (1 − strength) over present causes.

    Parameters
    ----------
    child
        The effect, with two states.
    parents
        The causes.
    strengths
        For each parent, the probability that it alone produces the effect: a number for a parent
        with states such as yes and no, or a dict from its states to numbers.
    leak
        The probability of the effect when no cause is present.
    absent
        The child's absent state, as for `NoisyMax`.

    >>> fever = build_noisy_or(Variable("fever"), [Variable("cold"), Variable("flu")], [0.4, 0.8])
    >>> round(fever["yes", "yes", "yes"], 6)
    0.88
    """
    if len(child) != 2:
        raise InputError(f"a noisy-OR node has 2 states, but {child.name} has {len(child)}")
    if len(strengths) != len(parents):
        raise InputError(f"{child.name} has {len(parents)} parents but {len(strengths)} strengths")
    absent_index = _find_absent_index(child, absent)

    def build_row(value: Any, label: str) -> list[float]:
        if not (isinstance(value, int | float | np.floating) and 0 <= value <= 1):
            raise InputError(f"{label} on {child.name} must be from 0 to 1, not {value!r:.40}")
        probability = float(cast(float, value))
        return [probability, 1 - probability] if absent_index else [1 - probability, probability]

    links: list[TableLike] = []
    for parent, strength in zip(parents, strengths, strict=True):
        if not isinstance(strength, Mapping):
            if not (truth_states := find_truth_states(parent.states)):
                raise InputError(
                    f"name the state of {parent.name} that causes {child.name}: give its strength "
                    f"by state, such as {{{parent.states[0]!r}: {strength!r:.20}}}"
                )
            strength = {truth_states[0]: strength}
        label = f"the strength of {parent.name}"
        links.append({state: build_row(value, label) for state, value in strength.items()})
    return NoisyMax(child, parents, links, build_row(leak, "the leak"), child.states[absent_index])


def decompose_tables(tables: Mapping[str, Factor]) -> dict[str, Factor]:
    """Return `tables`, by child name, with each noisy CPT replaced by its chain."""
    decomposed: dict[str, Factor] = {}
    for name, table in tables.items():
        if isinstance(table, NoisyMax):
            decomposed.update((link.variables[-1].name, link) for link in table.build_chain())
        else:
            decomposed[name] = table
    return decomposed


def expand_small_tables(tables: Mapping[str, Factor], max_entries: int) -> dict[str, Factor]:
    """Return `tables` with each noisy CPT of at most `max_entries` entries as an ordinary CPT."""
    return {
        name: Factor(table.variables, table.array)
        if isinstance(table, NoisyMax) and prod(map(len, table.variables)) <= max_entries
        else table
        for name, table in tables.items()
    }


def extend_evidence(tables: Mapping[str, Factor], evidence: Assignment) -> dict[str, str]:
    """Return `evidence` with what it implies for the variables of `decompose_tables(tables)`.

    If a noisy node is absent, so is every running maximum in its chain. Observing those cuts the
    chain, so a negative finding does not couple its causes.
    """
    extended = dict(evidence)
    for name, state in evidence.items():
        table = tables.get(name)
        if isinstance(table, NoisyMax) and state == table.variables[-1].states[table.absent_index]:
            extended.update(dict.fromkeys(table.list_auxiliary_names(), state))
    return extended


def _find_absent_index(child: Variable, absent: object) -> int:
    last_index = len(child) - 1
    if absent is None:
        is_absent = [state.casefold() in ABSENT_STATE_NAMES for state in child.states]
        return 0 if is_absent[0] and not is_absent[-1] else last_index
    if (index := child.get_index(absent)) not in (0, last_index):
        raise InputError(
            f"the states of {child.name} are ordered by severity, so the absent state "
            f"{child.states[index]!r} must be the first or the last"
        )
    return index


def _fill_link(parent: Variable, link: TableLike, no_effect: Sequence[float]) -> TableLike:
    if not isinstance(link, Mapping):
        return link
    listed_states = {parent.resolve_state(state) for state in link}
    return {state: no_effect for state in parent.states if state not in listed_states} | dict(link)
