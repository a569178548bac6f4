"""Bayesian networks and full joint distributions: the query interface."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import islice
from math import prod
from typing import Any, cast, override

import numpy as np
from numpy.typing import ArrayLike

from ..errors import ImpossibleEvidence, InputError
from .evidence import (
    TRUTH_STATES,
    Case,
    build_likelihood_cpt,
    get_variable,
    iter_cases,
    resolve_case,
    split_evidence,
)
from .factor import (
    MAX_TABLE_ROWS,
    ROW_SUM_TOLERANCE,
    Array,
    Assignment,
    Cpt,
    Factor,
    TableLike,
    Variable,
    build_cpt,
    find_duplicate,
    make_point_mass,
)
from .graph import find_active_path, find_markov_blanket, sort_topologically
from .junction_tree.engine import Explanation, InferenceEngine, Marginals, Method
from .junction_tree.plan import Integers
from .noisy_max import NoisyMax, Strength, build_noisy_or
from .propositions import Proposition, build_truth_tables, parse_proposition, split_observations
lazy from ..utils.derivation import Table, format_html
lazy from ..utils.text import format_count, format_list
lazy from .estimation import Estimate, SamplingMethod, estimate_posteriors
lazy from .sampling import iter_posterior_samples

type Names = str | Sequence[str]  # one variable, or several
type Evidence = Case | str | Proposition | None

INDEPENDENCE_TOLERANCE = 1e-12  # a smaller dependence in a full joint is rounding error


class Network:
    """A discrete Bayesian network: variables, each with a CPT given its parents.

    The query methods share these parameters:

    given
        The evidence: a dict or pandas Series by variable, or a proposition such as
        `"a=x or not b=y"`. In a dict, None or NaN is unobserved, and a list with one likelihood
        per state is soft evidence.
    do
        Interventions: states by variable, which are set without being evidence about their causes.
    method
        The exact algorithm: `auto`, `elimination`, `junction-tree` or `joint`.

    Parameters
    ----------
    tables
        The CPTs in any order, each over a variable's parents and then the variable.
    name, description
        Text for reports and files.

    >>> network = Network()
    >>> _ = network.add("weather", ["sunny", "rainy"], [0.2, 0.8])
    >>> rows = {"sunny": [0.9, 0.1], "rainy": [0.3, 0.7]}
    >>> _ = network.add("forecast", ["sunny", "rainy"], rows, parents=["weather"])
    >>> round(network.posterior("weather", given={"forecast": "sunny"})["sunny"], 6)
    0.428571
    >>> round(network.posterior("weather", do={"forecast": "sunny"})["sunny"], 6)
    0.2
    """

    def __init__(
        self, tables: Iterable[Factor] = (), name: str = "", description: str = ""
    ) -> None:
        self.name, self.description = name, description
        self.variables: dict[str, Variable] = {}
        self.parents: dict[str, tuple[str, ...]] = {}
        self.tables: dict[str, Factor] = {}
        for table in tables:
            *parents, child = table.variables
            is_validated = isinstance(table, Cpt)
            self._insert_table(table if is_validated else build_cpt(child, parents, table.array))
        for child, table in self.tables.items():
            for parent in table.variables[:-1]:
                if self.get_variable(parent.name) != parent:
                    raise InputError(f"the table of {child} gives {parent.name} other states")
        sort_topologically(self.parents)
        self._engine = InferenceEngine(self.tables)

    def add(
        self, name: str, states: Iterable[object], table: TableLike, parents: Names = ()
    ) -> Variable:
        """Add a variable, and return it.

        Parameters
        ----------
        name, states
            As for `Variable`.
        table
            Its CPT, in any form that `build_cpt` accepts.
        parents
            Variables that are already in the network.
        """
        return self._insert_table(
            build_cpt(Variable(name, states), self._get_variables(parents), table)
        )

    def add_noisy_or(
        self, name: str, states: Iterable[object], causes: Mapping[str, Strength], leak: float = 0
    ) -> Variable:
        """Add a noisy-OR variable, and return it.

        Parameters
        ----------
        name, states
            As for `Variable`, with two states.
        causes
            For each parent, the probability that it alone produces the effect.
        leak
            The probability of the effect when no cause is present.
        """
        parents, strengths = self._get_variables(list(causes)), list(causes.values())
        return self._insert_table(build_noisy_or(Variable(name, states), parents, strengths, leak))

    def add_noisy_max(
        self,
        name: str,
        states: Iterable[object],
        causes: Mapping[str, TableLike],
        leak: ArrayLike | None = None,
        absent: object = None,
    ) -> Variable:
        """Add a noisy-MAX variable, and return it.

        Parameters
        ----------
        name, states
            As for `Variable`, with the states ordered by severity.
        causes
            For each parent, a dict from its states to the distribution that each alone produces.
        leak, absent
            As for `NoisyMax`.
        """
        parents, links = self._get_variables(list(causes)), list(causes.values())
        return self._insert_table(NoisyMax(Variable(name, states), parents, links, leak, absent))

    def get_variable(self, name: str) -> Variable:
        """Return the variable `name`, or raise an `InputError` that suggests one."""
        return get_variable(name, self.variables)

    def posterior(
        self,
        target: Names,
        given: Evidence = None,
        *,
        do: Case | None = None,
        method: Method = "auto",
    ) -> Factor:
        """Return P(target | given), where `target` is one variable, or several for their joint."""
        network, evidence = self.resolve_evidence(given, do)
        return network._engine.compute_posterior(_to_name_list(target), evidence, method)[0]

    def marginals(
        self, given: Evidence = None, *, do: Case | None = None, method: Method = "auto"
    ) -> Marginals:
        """Return P(variable | given) for every variable."""
        network, evidence = self.resolve_evidence(given, do)
        marginals = network._engine.compute_marginals(evidence, method)
        marginals.variables = self.variables
        return marginals

    def posteriors(self, target: Names, rows: Iterable[Case], *, do: Case | None = None) -> Array:
        """Return an array of P(target | row) for each of `rows`: dicts, or a data frame."""
        return self.resolve_evidence(None, do)[0].compute_row_posteriors(target, rows)[0]

    def compute_row_posteriors(self, target: Names, rows: Iterable[Case]) -> tuple[Array, Array]:
        """Return `posteriors(target, rows)`, and log P(row) for each of `rows`."""
        return self._engine.compute_row_posteriors(_to_name_list(target), list(iter_cases(rows)))

    def compute_case_posteriors(
        self, target: Names, names: Sequence[str], state_indices: Integers
    ) -> tuple[Array, Array]:
        """Return P(target | case) and log P(case) for cases that are given as an array.

        Parameters
        ----------
        target
            One variable, or several for their joint.
        names
            The variable of each column of `state_indices`.
        state_indices
            A row for each case, with -1 for unobserved. An impossible case raises nothing: its
            log probability is -inf, and its posterior is meaningless.
        """
        return self._engine.compute_case_posteriors(_to_name_list(target), names, state_indices)

    def probability(
        self,
        proposition: str | Proposition,
        given: Evidence = None,
        *,
        do: Case | None = None,
        method: Method = "auto",
    ) -> float:
        """Return P(proposition | given)."""
        network, evidence = self.resolve_evidence(given, do)
        network, name = network.add_indicator_variable(proposition)
        return network.posterior(name, evidence, method=method)[TRUTH_STATES[0]]

    def log_p_evidence(
        self, given: Evidence, *, do: Case | None = None, method: Method = "auto"
    ) -> float:
        """Return the natural logarithm of P(given)."""
        network, evidence = self.resolve_evidence(given, do)
        return network._engine.compute_posterior([], evidence, method)[1]

    def find_most_probable(
        self, target: Names = (), given: Evidence = None, *, do: Case | None = None, count: int = 1
    ) -> list[Explanation]:
        """Return the most probable assignments given the evidence, best first.

        Parameters
        ----------
        target
            The variables to assign; the others are summed out (marginal MAP). By default it is
            every unobserved variable, which gives the most probable explanation (MPE).
        count
            The maximum number of assignments. Those of probability 0 are never listed.
        """
        network, evidence = self.resolve_evidence(given, do)
        names = _to_name_list(target) or [name for name in self.variables if name not in evidence]
        return network._engine.find_most_probable(names, evidence, count)

    def estimate(
        self,
        target: Names,
        given: Evidence = None,
        *,
        do: Case | None = None,
        samples: int = 100_000,
        seed: int = 0,
        method: SamplingMethod = "likelihood-weighting",
    ) -> Estimate:
        """Estimate P(target | given), with a 95% margin of error.

        Parameters
        ----------
        samples, seed
            The sample count, and the seed that makes the estimate repeatable.
        method
            `likelihood-weighting`, `rejection`, `gibbs`, or `prior` if there is no evidence.
        """
        network, evidence = self.resolve_evidence(given, do)
        queries = [_to_name_list(target)]
        return estimate_posteriors(network.tables, queries, evidence, method, samples, seed)[0]

    def draw_samples(
        self, count: int, given: Evidence = None, *, do: Case | None = None, seed: int = 0
    ) -> list[dict[str, Any]]:
        """Return `count` independent, unweighted cases from P(all variables | given).

        Parameters
        ----------
        count, seed
            The number of cases, and the seed that makes them repeatable.
        """
        values = {name: np.fromiter(v.values, object) for name, v in self.variables.items()}
        return [
            dict(zip(values, row, strict=False))
            for batch in self.iter_sample_batches(count, given, do=do, seed=seed)
            for row in zip(*(values[name][batch[name]].tolist() for name in values), strict=True)
        ]

    def iter_sample_batches(
        self, count: int, given: Evidence = None, *, do: Case | None = None, seed: int = 0
    ) -> Iterable[Mapping[str, Integers]]:
        """Yield the cases of `draw_samples` in batches, as arrays of state indices by variable.

        The parameters are the same.
        """
        network, evidence = self.resolve_evidence(given, do)
        return iter_posterior_samples(network._engine, evidence, count, seed)

    def resolve_evidence(
        self, given: Evidence, do: Case | None = None
    ) -> tuple[Network, Assignment]:
        """Return a network and exact observations in it that together mean `given` and `do`.

        Soft evidence, and any proposition that is not a conjunction of observations, becomes an
        additional variable that is observed to be `true`.
        """
        network = self if do is None else self.apply_intervention(do)
        if hasattr(given, "items"):
            evidence, likelihoods = split_evidence(cast(Case, given), self.variables)
            for name, values in likelihoods.items():
                table = build_likelihood_cpt(self.variables[name], values)
                network = network._replace_tables([table])
                evidence[table.names[-1]] = TRUTH_STATES[0]
            return network, evidence
        if not given:
            return network, {}
        proposition = parse_proposition(cast(str, given), self.variables)
        observations, constraints = split_observations(proposition, self.variables)
        evidence: dict[str, str] = {}
        for name, state in observations:
            if evidence.setdefault(name, state) != state:
                conflict = f"{name} cannot be both {evidence[name]} and {state}"
                raise ImpossibleEvidence(f"the evidence is impossible: {conflict}")
        for constraint in constraints:
            network, name = network.add_indicator_variable(constraint)
            evidence[name] = TRUTH_STATES[0]
        return network, evidence

    def add_indicator_variable(self, proposition: str | Proposition) -> tuple[Network, str]:
        """Return a copy with a variable that is `true` iff `proposition` is, and its name."""
        tables = build_truth_tables(parse_proposition(proposition, self.variables), self.variables)
        return self._replace_tables(tables), tables[-1].names[-1]

    def apply_intervention(self, do: Case) -> Network:
        """Return the network in which the variables of `do` have no parents and are certain.

        This is Pearl's do-operator.
        """
        states = resolve_case(do, self.variables)
        tables = [make_point_mass(self.variables[name], state) for name, state in states.items()]
        return self._replace_tables(tables)

    def independent(self, these: Names, those: Names, given: Names = ()) -> bool:
        """Return whether the variables `given` d-separate `these` from `those`."""
        return self.open_path(these, those, given) is None

    def open_path(self, these: Names, those: Names, given: Names = ()) -> list[str] | None:
        """Return an active path from `these` to `those` when `given` is observed, or None."""
        return find_active_path(self.parents, *self._resolve_disjoint_groups(these, those, given))

    def markov_blanket(self, name: str) -> list[str]:
        """Return the parents, children and children's other parents of the variable `name`."""
        return find_markov_blanket(self.parents, self.get_variable(name).name)

    @property
    def parameters(self) -> int:
        """The number of independent parameters in the CPTs."""
        return sum(map(self.count_parameters, self.variables))

    def count_parameters(self, name: str) -> int:
        """Return the number of independent parameters in the CPT of `name`."""
        state_count = len(self.get_variable(name))
        if isinstance(table := self.tables[name], NoisyMax):
            return table.parameter_count
        return len(table) // state_count * (state_count - 1)

    @property
    def joint_parameters(self) -> int:
        """The number of independent parameters in the full joint."""
        return prod(len(variable) for variable in self.variables.values()) - 1

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r} of {len(self.variables):,} variables>"

    def _repr_html_(self) -> str:
        rows = [
            [name, format_list(variable.states, max_count=8), ", ".join(self.parents[name])]
            for name, variable in islice(self.variables.items(), MAX_TABLE_ROWS)
        ]
        caption = f"{self.name or 'Network'}: {format_count(len(self.variables), 'variable')}"
        return format_html(Table(["variable", "states", "parents"], rows, caption))

    @cached_property
    def _engine(self) -> InferenceEngine:
        return InferenceEngine(self.tables)

    def _get_variables(self, names: Names) -> list[Variable]:
        return [self.get_variable(name) for name in _to_name_list(names)]

    def _insert_table(self, table: Factor) -> Variable:
        *parents, name = table.names
        if name in self.variables:
            raise InputError(f"there are two variables named {name}")
        self.variables[name], self.parents[name] = table.variables[-1], tuple(parents)
        self.tables[name] = table
        vars(self).pop("_engine", None)
        return table.variables[-1]

    def _replace_tables(self, tables: Sequence[Factor]) -> Network:
        """Return a copy in which the valid CPTs `tables` are added, or replace existing ones."""
        if not tables:
            return self
        network = Network.__new__(Network)
        network.name, network.description = self.name, self.description
        network.variables = self.variables | {cpt.names[-1]: cpt.variables[-1] for cpt in tables}
        network.parents = self.parents | {cpt.names[-1]: cpt.names[:-1] for cpt in tables}
        network.tables = self.tables | {cpt.names[-1]: cpt for cpt in tables}
        return network

    def _resolve_disjoint_groups(self, *groups: Names) -> list[list[str]]:
        resolved = [[variable.name for variable in self._get_variables(group)] for group in groups]
        if name := find_duplicate(name for group in resolved for name in set(group)):
            raise InputError(f"{name} is named twice in one independence query")
        return resolved


class Joint(Network):
    """A full joint distribution, factorized by the chain rule without redundant parents.

    Its arcs follow the order of the variables, and have no causal meaning.

    Parameters
    ----------
    distribution
        The joint probabilities.
    name, description
        Text for reports and files.
    """

    def __init__(self, distribution: Factor, name: str = "", description: str = "") -> None:
        if not distribution.variables:
            raise InputError("a joint needs at least one variable")
        if not (distribution.array >= 0).all():
            raise InputError("the joint has an entry that is negative or not a number")
        if not abs(distribution.sum_entries() - 1) <= ROW_SUM_TOLERANCE:
            raise InputError(f"the joint sums to {distribution.sum_entries():g}, not 1")
        self.distribution = distribution.normalize()
        names = distribution.names
        tables = [self._derive_cpt(name, names[:index]) for index, name in enumerate(names)]
        super().__init__(tables, name, description)

    @override
    def apply_intervention(self, do: Case) -> Network:
        """Raise `InputError` unless `do` is empty."""
        if len(do):
            raise InputError("a full joint has no causal structure, so it allows no intervention")
        return self

    @override
    def independent(self, these: Names, those: Names, given: Names = ()) -> bool:
        """Return whether `these` and `those` are numerically independent given `given`."""
        return self.measure_dependence(these, those, given) < INDEPENDENCE_TOLERANCE

    def measure_dependence(self, these: Names, those: Names, given: Names = ()) -> float:
        """Return the largest difference between P(these | those, given) and P(these | given)."""
        these, those, given = self._resolve_disjoint_groups(these, those, given)
        joint = self.distribution.marginalize_to(*these, *those, *given)
        return _measure_dependence(joint, these, those)

    def _derive_cpt(self, name: str, predecessors: Sequence[str]) -> Factor:
        family = self.distribution.marginalize_to(*predecessors, name)
        for parent in predecessors:
            if _measure_dependence(family, [name], [parent]) < INDEPENDENCE_TOLERANCE:
                family = family.marginalize(parent)
        rows = np.where(family.array.any(axis=-1, keepdims=True), family.array, 1)
        return Factor(family.variables, rows / rows.sum(axis=-1, keepdims=True))


def _measure_dependence(joint: Factor, these: Collection[str], those: Collection[str]) -> float:
    """Return the largest difference between P(these | those, rest) and P(these | rest)."""
    axes = tuple(joint.get_axis(name) for name in these)
    marginal = joint.array.sum(axis=tuple(joint.get_axis(name) for name in those), keepdims=True)
    with np.errstate(invalid="ignore"):  # an impossible condition gives NaN, which is ignored
        prior, posterior = (p / p.sum(axis=axes, keepdims=True) for p in (marginal, joint.array))
    return float(np.nanmax(abs(posterior - prior)))


def _to_name_list(names: Names) -> Sequence[str]:
    return [names] if isinstance(names, str) else list(names)
