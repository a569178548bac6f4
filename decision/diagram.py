"""Influence diagrams (decision networks): a Bayesian network with decision and utility nodes."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from heapq import heappop, heappush
from math import prod
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from ..inference.evidence import Case, get_variable, split_evidence, validate_likelihoods
from ..inference.factor import (
    Assignment,
    Factor,
    TableLike,
    Variable,
    build_cpt,
    find_duplicate,
    make_point_mass,
)
from ..inference.graph import (
    find_ancestors,
    find_children,
    iter_elimination_cliques,
    sort_topologically,
)
from ..inference.noisy_max import (
    NoisyMax,
    Strength,
    build_noisy_or,
    decompose_tables,
    expand_small_tables,
    extend_evidence,
)
from ..utils.text import format_list
lazy from ..utils.derivation import Table, format_html

# What a decision knows. "perfect": its parents, every earlier decision and all that those knew.
# "limited": only its parents. "unspecified": the file's format allows both; solved as "perfect".
type Memory = Literal["perfect", "limited", "unspecified"]

MAX_UTILITY = 1e100  # so that sums and products of utilities stay finite
MAX_EXPANDED_ENTRIES = 64  # a larger noisy CPT is decomposed into a chain
MAX_HTML_NODES = 40


class DecisionNode(NamedTuple):
    """A decision, and its information arcs."""

    variable: Variable  # its states are the options
    sees: tuple[str, ...] = ()  # its parents: the variables observed before it is made


class Caption(NamedTuple):
    """A node's display label and its position in a drawing."""

    label: str = ""
    position: tuple[float, float] | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Diagram:
    """Chance, decision and utility nodes. Utilities add. Adding a node returns a new diagram.

    Attributes
    ----------
    tables
        The CPT of each chance node, with the node as its last variable.
    decisions, utilities
        The other nodes, by name.
    memory
        "perfect" recall, or "limited" if each decision knows only its parents. Decisions that no
        directed path orders always have limited memory.
    likelihoods
        Soft evidence on chance nodes.

    >>> treatment = (
    ...     Diagram()
    ...     .chance("disease", ["yes", "no"], [0.6, 0.4])
    ...     .decision("action", ["treat", "wait"])
    ...     .utility("health", [[90, 90], [0, 100]], parents=["action", "disease"])
    ... )
    >>> treatment.parents["health"]
    ('action', 'disease')
    """

    tables: Mapping[str, Factor] = field(default_factory=dict[str, Factor])
    decisions: Mapping[str, DecisionNode] = field(default_factory=dict[str, DecisionNode])
    utilities: Mapping[str, Factor] = field(default_factory=dict[str, Factor])
    name: str = ""
    description: str = ""
    captions: Mapping[str, Caption] = field(default_factory=dict[str, Caption])
    memory: Memory = "perfect"
    likelihoods: Mapping[str, Factor] = field(default_factory=dict[str, Factor])

    def chance(
        self, name: str, states: Iterable[str], table: TableLike, parents: Iterable[str] = ()
    ) -> Diagram:
        """Add a chance node.

        Parameters
        ----------
        name, states
            Of the new variable.
        table
            Its CPT: a row for each case of `parents`, the last parent changing fastest.
        parents
            Names of chance or decision nodes.
        """
        cpt = build_cpt(Variable(name, states), self._resolve_parents(name, parents), table)
        return replace(self, tables={**self.tables, name: cpt})

    def add_noisy_or(
        self,
        name: str,
        states: Iterable[str],
        causes: Mapping[str, Strength],
        leak: float = 0,
    ) -> Diagram:
        """Add a chance node with a noisy-OR CPT, which is never expanded to a full table.

        Parameters
        ----------
        name, states
            Of the new variable, which has two states.
        causes
            For each parent, the probability that it alone produces the effect: a number if its
            states are like yes and no, or else a dict from its states to numbers.
        leak
            The probability of the effect when no cause is present.
        """
        parents = self._resolve_parents(name, causes)
        cpt = build_noisy_or(Variable(name, states), parents, list(causes.values()), leak)
        return replace(self, tables={**self.tables, name: cpt})

    def add_noisy_max(
        self,
        name: str,
        states: Iterable[str],
        causes: Mapping[str, TableLike],
        leak: ArrayLike | None = None,
    ) -> Diagram:
        """Add a chance node with a noisy-MAX CPT, which is never expanded to a full table.

        Parameters
        ----------
        name, states
            Of the new variable. The states are ordered by severity.
        causes
            For each parent, P(the new variable | that parent alone), a row for each of its states.
        leak
            The distribution when no parent has an effect.
        """
        parents = self._resolve_parents(name, causes)
        cpt = NoisyMax(Variable(name, states), parents, list(causes.values()), leak)
        return replace(self, tables={**self.tables, name: cpt})

    def decision(self, name: str, options: Iterable[str], sees: Iterable[str] = ()) -> Diagram:
        """Add a decision node.

        Parameters
        ----------
        name, options
            Of the new decision.
        sees
            Names of the nodes that are observed before it is made.
        """
        parents = tuple(variable.name for variable in self._resolve_parents(name, sees))
        node = DecisionNode(Variable(name, options), parents)
        return replace(self, decisions={**self.decisions, name: node})

    def utility(self, name: str, table: ArrayLike, parents: Iterable[str] = ()) -> Diagram:
        """Add a utility node.

        Parameters
        ----------
        name
            Of the new node.
        table
            A utility for each case of `parents`, the last parent changing fastest.
        parents
            Names of chance or decision nodes.
        """
        utility = build_utility_table(name, self._resolve_parents(name, parents), table)
        return replace(self, utilities={**self.utilities, name: utility})

    def add_information_arcs(self, decision: str, *names: str) -> Diagram:
        """Return the diagram in which `names` are also observed before `decision`."""
        variable, sees = self.decisions[decision]
        node = DecisionNode(variable, tuple(dict.fromkeys((*sees, *names))))
        memory = "limited" if self.has_limited_memory else self.memory
        return replace(self, decisions={**self.decisions, decision: node}, memory=memory)

    def set_memory(self, memory: Literal["perfect", "limited"]) -> Diagram:
        """Return the diagram with `memory`. Perfect recall needs decisions that are ordered."""
        if (diagram := replace(self, memory=memory)).has_limited_memory and memory == "perfect":
            raise InputError(
                "perfect recall needs a directed path from each decision to the next; "
                "make the earlier one a parent of the later"
            )
        return diagram

    def add_likelihoods(self, likelihoods: Mapping[str, Any]) -> Diagram:
        """Return the diagram with soft evidence, which is known before every decision.

        Parameters
        ----------
        likelihoods
            For some chance nodes, P(the evidence | state) for each state in order, up to scale.
        """
        if not likelihoods:
            return self
        factors = dict(self.likelihoods)
        for name, values in likelihoods.items():
            if (variable := self.get_variable(name)).name in self.decisions:
                raise InputError(f"{name} is a decision; a likelihood needs a chance node")
            factors[variable.name] = Factor([variable], validate_likelihoods(variable, values))
        return replace(self, likelihoods=factors)

    def _resolve_parents(self, name: str, parents: Iterable[str]) -> list[Variable]:
        if name in self.variables or name in self.utilities:
            raise InputError(f"there are two nodes named {name}")
        variables = [self.get_variable(parent) for parent in parents]
        if duplicate := find_duplicate(variable.name for variable in variables):
            raise InputError(f"{name} has the parent {duplicate} twice")
        return variables

    def get_variable(self, name: str) -> Variable:
        """Return the chance or decision variable `name`, or raise `InputError`."""
        if name in self.utilities:
            raise InputError(f"{name} is a utility, so it has no states")
        return get_variable(name, self.variables)

    def get_table(self, name: str) -> Factor:
        """Return the CPT or the utility table of the node `name`."""
        return self.tables[name] if name in self.tables else self.utilities[name]

    @cached_property
    def variables(self) -> dict[str, Variable]:
        """The chance and decision variables."""
        variables = {name: table.variables[-1] for name, table in self.tables.items()}
        return variables | {name: node.variable for name, node in self.decisions.items()}

    @cached_property
    def parents(self) -> dict[str, tuple[str, ...]]:
        """The parents of every node."""
        return {
            **{name: table.names[:-1] for name, table in self.tables.items()},
            **{name: node.sees for name, node in self.decisions.items()},
            **{name: table.names for name, table in self.utilities.items()},
        }

    @cached_property
    def causal_parents(self) -> dict[str, tuple[str, ...]]:
        """The parents of every node, without the information arcs into decisions."""
        return self.parents | dict.fromkeys(self.decisions, ())

    @property
    def decomposed(self) -> Diagram:
        """The equivalent diagram in which each large noisy CPT is a chain of small CPTs."""
        return self._noisy_decomposition or self

    @cached_property
    def _noisy_decomposition(self) -> Diagram | None:
        if not any(isinstance(table, NoisyMax) for table in self.tables.values()):
            return None
        tables = decompose_tables(expand_small_tables(self.tables, MAX_EXPANDED_ENTRIES))
        return replace(self, tables=tables)

    def extend_evidence(self, given: Assignment) -> Assignment:
        """Return `given` with the states that it implies in the chains of `decomposed`."""
        if not (given and self._noisy_decomposition):
            return given
        implied = extend_evidence(self.tables, given)
        return {name: state for name, state in implied.items() if name in self.decomposed.variables}

    @property
    def order(self) -> tuple[str, ...]:
        """The decisions in topological order, and in order of declaration where that is free."""
        return self._decision_order[0]

    @property
    def has_limited_memory(self) -> bool:
        """Whether each decision knows only its parents, by `memory` or for lack of an order."""
        return self.memory == "limited" or not self._decision_order[1]

    @cached_property
    def _decision_order(self) -> tuple[tuple[str, ...], bool]:
        """Kahn's algorithm, taking a decision only when no other node is ready.

        Also returns whether the order is unique, which it is if no two decisions are ever ready.
        """
        children, decisions = find_children(self.parents), list(self.decisions)
        ranks = {name: rank for rank, name in enumerate(decisions)}
        in_degrees = {name: len(parents) for name, parents in self.parents.items()}
        ready = [name for name, in_degree in in_degrees.items() if not in_degree]
        ready_ranks: list[int] = []
        order: list[str] = []
        is_unique = True
        while ready or ready_ranks:
            if not ready:
                is_unique &= len(ready_ranks) == 1
                order.append(name := decisions[heappop(ready_ranks)])
            elif (name := ready.pop()) in ranks:
                heappush(ready_ranks, ranks[name])
                continue
            for child in children[name]:
                in_degrees[child] -= 1
                if not in_degrees[child]:
                    ready.append(child)
        if any(in_degrees.values()):
            sort_topologically(self.parents)  # raises an error that names the cycle
        return tuple(order), is_unique

    @cached_property
    def observation_ranks(self) -> dict[str, int]:
        """For each decision and each variable that one sees, its index in order of time."""
        names = (name for decision in self.order for name in (*self.parents[decision], decision))
        return {name: rank for rank, name in enumerate(dict.fromkeys(names))}

    def list_known_variables(self, decision: str) -> list[str]:
        """Return the variables that are known when `decision` is made, earliest first."""
        if self.has_limited_memory:
            return list(self.parents[decision])
        return list(self.observation_ranks)[: self.observation_ranks[decision]]

    def list_open_decisions(self, given: Assignment) -> list[str]:
        """Return the decisions that are not in `given`, in order."""
        return [name for name in self.order if name not in given]

    def find_open_ancestors(self, names: Iterable[str], given: Assignment) -> list[str]:
        """Return the decisions not in `given` that influence the chance variables `names`."""
        ancestors = find_ancestors(self.causal_parents, names)
        return [name for name in self.list_open_decisions(given) if name in ancestors]

    def resolve_evidence(self, given: Case | None) -> tuple[Diagram, dict[str, str]]:
        """Return the diagram with the soft evidence in `given`, and the states in `given`.

        Raises `InputError` for hard or soft evidence that an open decision influences.
        """
        evidence, likelihoods = {}, {}
        if given is not None and len(given):
            for name in self.utilities.keys() & set(given.keys()):
                self.get_variable(name)  # raises an error that names the utility
            evidence, likelihoods = split_evidence(given, self.variables)
        diagram = self.add_likelihoods(likelihoods)
        observed = [*evidence, *diagram.likelihoods]
        if observed and self.find_open_ancestors(observed, evidence):
            name = next(name for name in observed if self.find_open_ancestors([name], evidence))
            decision = self.find_open_ancestors([name], evidence)[0]
            raise InputError(
                f"{name} depends on the decision {decision}, which is not yet made; "
                f"give that too, as in {decision}={self.variables[decision].states[0]}"
            )
        return diagram, evidence

    def __repr__(self) -> str:
        return (
            f"<Diagram {self.name!r}: {len(self.tables):,} chance, {len(self.decisions):,} "
            f"decision and {len(self.utilities):,} utility nodes>"
        )

    def _repr_html_(self) -> str:
        kinds = {"chance": self.tables, "decision": self.decisions, "utility": self.utilities}
        rows = [
            [
                name,
                next(kind for kind, nodes in kinds.items() if name in nodes),
                format_list(self.variables[name].states, "or", 6) if name in self.variables else "",
                ", ".join(self.parents[name][:MAX_HTML_NODES]),
            ]
            for name in sort_topologically(self.parents)[:MAX_HTML_NODES]
        ]
        return format_html(Table(["node", "kind", "states", "parents"], rows, repr(self)[1:-1]))


def build_utility_table(name: str, parents: list[Variable], table: ArrayLike) -> Factor:
    """Validate `table` as the utility node `name`, the last of `parents` changing fastest."""
    shape = [len(parent) for parent in parents]
    try:
        array = np.asarray(table, dtype=np.float64)
    except TypeError, ValueError:
        raise InputError(f"the table of {name} must be rows of numbers, of equal length") from None
    if array.size != prod(shape):
        raise InputError(
            f"the table of {name} has {array.size:,} values, but needs {prod(shape):,}"
        )
    if not abs(array).max() <= MAX_UTILITY:
        raise InputError(f"each utility of {name} must be a number within ±{MAX_UTILITY:g}")
    return Factor(parents, array if array.ndim == len(shape) else array.reshape(shape))


def absorb_evidence(diagram: Diagram, given: Assignment) -> Diagram:
    """Return a diagram that, with no evidence, has the answers of `diagram` given `given`.

    Each decision gets an arc from all that it knows, since some programs assume limited memory.
    """
    diagram, given = diagram.resolve_evidence(given)
    decisions = {
        name: DecisionNode(diagram.variables[name], tuple(diagram.list_known_variables(name)))
        for name in diagram.list_open_decisions(given)
    }
    memory = "limited" if diagram.has_limited_memory else "perfect"
    tables = condition_tables(diagram, given)
    return replace(diagram, tables=tables, decisions=decisions, memory=memory, likelihoods={})


def condition_tables(diagram: Diagram, given: Assignment) -> dict[str, Factor]:
    """Return CPTs whose product is the posterior, given `given` and the diagram's likelihoods.

    Eliminating an ancestor of the evidence yields its CPT given the variables eliminated later.
    """
    ancestors = find_ancestors(diagram.causal_parents, [*given, *diagram.likelihoods])
    upstream = {name: table for name, table in diagram.tables.items() if name in ancestors}
    upstream = expand_small_tables(upstream, MAX_EXPANDED_ENTRIES)
    given, upstream = extend_evidence(upstream, given), decompose_tables(upstream)
    factors = [f.select(given) for f in [*upstream.values(), *diagram.likelihoods.values()]]
    tables = dict(diagram.tables)
    for name, *_ in iter_elimination_cliques([factor.names for factor in factors]):
        first, *others = [factor for factor in factors if name in factor.names]
        joint = first.multiply(*others).normalize()
        marginal = joint.marginalize(name)
        family = joint.marginalize_to(*marginal.names, name)
        rows = np.where(marginal.array[..., None] > 0, family.array, 1)  # uniform if impossible
        tables[name] = Factor(family.variables, rows / rows.sum(axis=-1, keepdims=True))
        factors = [*(factor for factor in factors if name not in factor.names), marginal]
    observed = {name: state for name, state in given.items() if name in diagram.variables}
    return tables | {n: make_point_mass(diagram.variables[n], s) for n, s in observed.items()}
