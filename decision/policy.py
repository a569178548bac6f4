"""The optimal policy of an influence diagram, by backward induction, and its risk profile."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import fsum, prod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError, suggest_name
from ..inference.evidence import Case
from ..inference.factor import Array, Assignment, Factor, Variable, make_point_mass
from ..inference.graph import find_ancestors
from .diagram import Diagram, condition_tables
from .options import TIE_DIGITS, Decision, Option, Outcome, check_risk_tolerance, decide
from .valuation import Scope, Valuation
lazy from ..inference.network import Network
lazy from ..inference.sampling import sample_forward
lazy from ..utils.derivation import Block, Paragraph, Table, format_cell, format_html
lazy from .cluster_tree import Potential, propagate_potentials
lazy from .limited_memory import solve_limited_memory

MAX_OUTCOME_COUNT = 64  # of one option; beyond it, some variables are averaged over
MERGE_THRESHOLD = 6  # with more outcomes than this, those of equal utility are merged
MAX_RULE_COUNT = 100_000
MAX_HTML_DECISIONS, MAX_HTML_RULES = 8, 20
# Up to this many variables, an elimination for each query is quicker than one shared propagation.
PROPAGATION_VARIABLE_THRESHOLD = 40

MAX_JOINT_SIZE = 2**19  # cases of the utilities' parents that are tabulated
MAX_ENUMERATED_OUTCOMES = 2**14  # those of positive probability
MAX_DISTINCT_TOTALS = 128  # states of a running total, and bins of sampled totals
SAMPLE_COUNT = 20_000
SAMPLED_LABEL = f"estimated from {SAMPLE_COUNT:,} simulated runs"


def solve(
    diagram: Diagram, given: Case | None = None, risk_tolerance: float | None = None
) -> Solution:
    """Return the policy of maximum expected utility.

    Parameters
    ----------
    diagram
        With perfect recall or with limited memory; the result is exact for both.
    given
        Observed states, and decisions already made. A list of likelihoods, one for each state, is
        soft evidence.
    risk_tolerance
        If given, the certainty equivalent under exponential utility is maximized instead.

    >>> treatment = (
    ...     Diagram()
    ...     .chance("disease", ["yes", "no"], [0.6, 0.4])
    ...     .decision("action", ["treat", "wait"])
    ...     .utility("health", [[90, 90], [0, 100]], parents=["action", "disease"])
    ... )
    >>> decision = solve(treatment).decision
    >>> decision.choice.label, decision.values
    ('treat', (90.0, 40.0))
    """
    diagram, given = diagram.resolve_evidence(given)
    model, evidence, valuation = _build_valuation(diagram, given, risk_tolerance)
    if model.has_limited_memory:
        value, policy = solve_limited_memory(model, evidence, valuation)
    else:
        policy, _ = _run_backward_induction(model, evidence, valuation)
        value = float(valuation.marginalize_to([])[1])
    return Solution(diagram, given, risk_tolerance, value, policy)


def solve_with_option_values(
    diagram: Diagram, given: Case | None, risk_tolerance: float | None
) -> tuple[Solution, Array]:
    """Return the result of `solve`, and the value of each option of the next decision.

    The values have the axes of that decision's policy, and need no second elimination. The
    parameters are those of `solve`, but `diagram` must have perfect recall and an open decision.
    """
    diagram, given = diagram.resolve_evidence(given)
    model, evidence, valuation = _build_valuation(diagram, given, risk_tolerance)
    policy, action_values = _run_backward_induction(model, evidence, valuation)
    _, best_values = valuation.marginalize_to(action_values.variables[:-1])
    regrets = action_values.array.max(axis=-1, keepdims=True) - action_values.array
    value = float(valuation.marginalize_to([])[1])
    return Solution(diagram, given, risk_tolerance, value, policy), best_values[..., None] - regrets


def _build_valuation(
    diagram: Diagram, given: Assignment, risk_tolerance: float | None
) -> tuple[Diagram, Assignment, Valuation]:
    """Return `diagram` and `given` with the noisy nodes decomposed, and the relevant factors."""
    if risk_tolerance is not None:
        check_risk_tolerance(risk_tolerance)
    model, evidence = diagram.decomposed, diagram.extend_evidence(given)
    # Any other chance node is barren: it sums to 1 and can be ignored.
    relevant = find_ancestors(
        model.parents, [*model.utilities, *model.decisions, *evidence, *model.likelihoods]
    )
    valuation = Valuation(
        model.variables.values(),
        [table for name, table in model.tables.items() if name in relevant],
        model.utilities.values(),
        evidence,
        risk_tolerance,
        model.likelihoods.values(),
    )
    return model, evidence, valuation


def _run_backward_induction(
    diagram: Diagram, given: Assignment, valuation: Valuation
) -> tuple[dict[str, Factor], Factor]:
    """From the last decision back: average over what it cannot see, then maximize over it.

    Returns the policy, and the part of the first decision's values that depends on its options.
    """
    known = 0
    known_before: dict[str, Scope] = {}
    for name in diagram.order:
        known_before[name] = known = known | valuation.get_scope(diagram.decisions[name].sees)
        known |= valuation.masks[name]
    policy: dict[str, Factor] = {}
    action_values = Factor([], 0)
    for name in reversed(diagram.list_open_decisions(given)):
        unobserved = valuation.find_connected_unobserved(name, known_before[name])
        valuation.eliminate_chance_variables(unobserved)
        action_values = valuation.eliminate_decision(diagram.variables[name])
        policy[name] = _select_best_options(action_values)
    return dict(reversed(policy.items())), action_values


def _select_best_options(action_values: Factor) -> Factor:
    """Return the CPT with a 1 at the first option of maximum value, in each case."""
    best = np.rint(action_values.array * 10.0**TIE_DIGITS).argmax(axis=-1, keepdims=True)
    return Factor(action_values.variables, best == np.arange(action_values.array.shape[-1]))


def build_query_network(diagram: Diagram, given: Assignment) -> Network:
    """Return the Bayesian network in which to query the nodes of `diagram`, given `given`.

    A decision in `given` is fixed. Every other follows the optimal policy for whoever knows the
    evidence that no open decision influences.
    """
    known = {
        name: state
        for name, state in given.items()
        if name in diagram.decisions
        or (name in diagram.tables and not diagram.find_open_ancestors([name], given))
    }
    return solve(diagram, known).network


class Rule(NamedTuple):
    """One row of a policy: a case, its probability, and the options ranked in that case."""

    given: dict[str, str]
    probability: float
    decision: Decision


@dataclass(frozen=True, eq=False, repr=False)
class Solution:
    """A diagram with its optimal policy.

    Attributes
    ----------
    diagram, given, risk_tolerance
        The arguments of `solve`, with soft evidence moved from `given` to `diagram.likelihoods`.
    value
        The maximum expected utility or, with a risk tolerance, the certainty equivalent.
    policy
        For each open decision in order, a CPT with a 1 at the best option of each case.
    """

    diagram: Diagram
    given: Assignment
    risk_tolerance: float | None
    value: float
    policy: Mapping[str, Factor]

    @property
    def first_decision(self) -> str | None:
        """The next decision to make, or None if all are given."""
        return next(iter(self.policy), None)

    @property
    def risk_neutral_value(self) -> float:
        """The policy's mean utility, whatever the risk tolerance under which it was chosen."""
        return float(replace(self, risk_tolerance=None).evaluate_cases([])[1])

    @property
    def utility_parents(self) -> list[str]:
        """The unobserved variables that determine the total utility."""
        parents = (name for table in self.diagram.utilities.values() for name in table.names)
        return [name for name in dict.fromkeys(parents) if name not in self.given]

    @cached_property
    def decision(self) -> Decision:
        """The options of the next decision, each taken in every case and followed up optimally."""
        names = self.select_outcome_variables(self.first_decision, MAX_OUTCOME_COUNT)
        return decide(self.list_options(names), self.risk_tolerance)

    def select_outcome_variables(self, decision: str | None, max_case_count: int) -> list[str]:
        """Return `utility_parents` but `decision`, or as many as have `max_case_count` cases."""
        names, case_count = list[str](), 1
        for name in self.utility_parents:
            state_count = len(self.diagram.variables[name])
            if name != decision and case_count * state_count <= max_case_count:
                names.append(name)
                case_count *= state_count
        return names

    def list_options(self, names: Sequence[str]) -> list[Option]:
        """Return the options of the next decision, with an outcome for each case of `names`."""
        variables, first = self._list_axes(names, None), self.first_decision
        if first is None:
            return [Option("as given", list_outcomes(variables, *self.evaluate_cases(names)))]
        labels = self.diagram.variables[first].states
        if self.diagram.has_limited_memory:
            # The other policies are optimal only together with this one, so each is solved anew.
            chosen = labels[int(self.policy[first].array.argmax()) % len(labels)]
            options: list[Option] = []
            for label in dict.fromkeys([chosen, *labels]):
                fixed = solve(self.diagram, {**self.given, first: label}, self.risk_tolerance)
                outcomes = list_outcomes(variables, *fixed.evaluate_cases(names))
                options.append(Option(label, outcomes))
            return options
        probabilities, values = self.evaluate_cases(names, first)
        return [
            Option(label, list_outcomes(variables, probabilities[..., index], values[..., index]))
            for index, label in enumerate(labels)
        ]

    def evaluate_options(self, names: Sequence[str]) -> Array:
        """Return the value of each option of the next decision, in each case of `names`."""
        first = self.first_decision or ""
        if names or not self.diagram.has_limited_memory:
            return self.evaluate_cases(names, first)[1]
        labels = (option.label for option in self.decision.options)
        values = dict(zip(labels, self.decision.values, strict=True))
        return np.array([values[label] for label in self.diagram.variables[first].states])

    def evaluate_cases(
        self, names: Sequence[str], free_decision: str | None = None, with_utilities: bool = True
    ) -> tuple[Array, Array]:
        """Return the probability and the value of each case of `names`, under the policy.

        Parameters
        ----------
        names
            Unobserved variables, one for each axis of the results.
        free_decision
            A decision that leaves the policy and takes each of its options, on a last axis.
        with_utilities
            If false, the values are 0, which is quicker.
        """
        diagram, given = self.diagram.decomposed, self.diagram.extend_evidence(self.given)
        policy = {name: table for name, table in self.policy.items() if name != free_decision}
        graph = diagram.causal_parents | {name: table.names[:-1] for name, table in policy.items()}
        utilities = diagram.utilities if with_utilities else {}
        relevant = find_ancestors(graph, [*utilities, *given, *diagram.likelihoods, *names])
        weights, values = Valuation(
            diagram.variables.values(),
            [table for name, table in {**diagram.tables, **policy}.items() if name in relevant],
            utilities.values(),
            given,
            self.risk_tolerance,
            diagram.likelihoods.values(),
        ).marginalize_to(self._list_axes(names, free_decision))
        return _normalize_cases(weights, len(names)), values

    def evaluate_family(
        self, node: str, names: Sequence[str], free_decision: str | None
    ) -> tuple[Array, Array]:
        """Return `evaluate_cases(names, free_decision)`, in amortized time for one node's family.

        Parameters
        ----------
        node
            A node whose table or policy mentions all of `names`.
        names, free_decision
            As for `evaluate_cases`. `free_decision` is `node` itself or the first decision.
        """
        if len(self.diagram.variables) <= PROPAGATION_VARIABLE_THRESHOLD:
            return self.evaluate_cases(names, free_decision)
        if node == free_decision:
            _, potential = self._policy_messages[node]
        else:
            potential = Potential.combine_with(*self._first_decision_messages[node])
        axes = self._list_axes(names, free_decision)
        weights, values = potential.marginalize_to(axes, self.risk_tolerance)
        return _normalize_cases(weights.array, len(names)), values.array

    @cached_property
    def _policy_messages(self) -> dict[str, tuple[Potential, Potential]]:
        return self._propagate_messages(None)

    @cached_property
    def _first_decision_messages(self) -> dict[str, tuple[Potential, Potential]]:
        return self._propagate_messages(self.first_decision)

    def _propagate_messages(self, free: str | None) -> dict[str, tuple[Potential, Potential]]:
        """Return each node's potential, and all others marginalized to its family and `free`."""
        diagram, given = self.diagram.decomposed, self.diagram.extend_evidence(self.given)
        axes = self._list_axes([], free)
        unit = Factor(axes, np.ones([len(variable) for variable in axes]))
        tables = {**diagram.tables, **self.policy}
        tables.pop(free or "", None)
        tables |= {name: tables[name] * factor for name, factor in diagram.likelihoods.items()}
        potentials = {name: Potential(unit * t.select(given)) for name, t in tables.items()}
        for name, utility in diagram.utilities.items():
            potentials[name] = Potential(unit, utility.select(given))
        messages = propagate_potentials(list(potentials.values()), self.risk_tolerance)
        return dict(zip(potentials, zip(potentials.values(), messages, strict=True), strict=True))

    def _list_axes(self, names: Sequence[str], free_decision: str | None) -> list[Variable]:
        return [self.diagram.variables[name] for name in [*names, *filter(None, [free_decision])]]

    def rules(self, decision: str) -> list[Rule]:
        """Return the policy for `decision`: a rule for each case that has positive probability.

        A case mentions only the variables on which the choice depends.
        """
        if decision not in self.policy:
            hint = suggest_name(decision, self.policy)
            raise InputError(f"no open decision named {decision!r}; {hint}")
        names, is_taken = self._reduce_policy(decision)
        probabilities, values = self.evaluate_family(decision, names, decision)
        if (count := np.count_nonzero(probabilities[..., 0])) > MAX_RULE_COUNT:
            raise InputError(
                f"the policy for {decision} has {count:,} rows; the limit is {MAX_RULE_COUNT:,}"
            )
        *variables, variable = self._list_axes(names, decision)
        rules: list[Rule] = []
        for case in map(tuple, np.argwhere(probabilities[..., 0] > 0)):
            options = [
                Option(label, [Outcome("on average", 1, value)])
                for label, value in zip(variable.states, values[case].tolist(), strict=True)
            ]
            options.insert(0, options.pop(int(is_taken[case].argmax())))  # so that it wins a tie
            ranking, probability = decide(options, self.risk_tolerance), probabilities[case][0]
            rules.append(Rule(to_assignment(variables, case), float(probability), ranking))
        return rules

    def _reduce_policy(self, decision: str) -> tuple[list[str], NDArray[np.bool_]]:
        """Return the variables that affect the choice, earliest first, and the options taken."""
        policy = self.policy[decision]
        names = sorted(policy.names[:-1], key=self.diagram.observation_ranks.__getitem__)
        is_taken = policy.marginalize_to(*names, decision).array > 0
        if names:
            is_taken &= self.evaluate_family(decision, names, decision)[0] > 0
        for name in list(names):
            merged = np.asarray(is_taken.any(axis=names.index(name)))
            if merged.sum(axis=-1).max() == 1:  # still one option in each case
                is_taken = merged
                names.remove(name)
        return names, is_taken

    @cached_property
    def network(self) -> Network:
        """The Bayesian network in which each decision follows the policy, or is as given.

        Soft evidence is absorbed into its CPTs. Queries must still condition on `given`.
        """
        diagram = self.diagram
        made = {name: state for name, state in self.given.items() if name in diagram.decisions}
        return Network(
            [*condition_tables(diagram, made).values(), *self.policy.values()], diagram.name
        )

    def compute_mean_utility(self, utility: str) -> float:
        """Return the expectation of the utility node `utility`, under the policy."""
        table = self.diagram.utilities[utility].select(self.given)
        return (self.compute_joint(table.names) * table).sum_entries()

    def compute_marginals(self) -> Mapping[str, Factor]:
        """Return the posterior of each variable, under the policy."""
        variables = self.diagram.variables
        if len(variables) > PROPAGATION_VARIABLE_THRESHOLD:
            marginals = self.network.marginals(self.given)
            return {name: marginals[name] for name in variables}
        return {
            name: make_point_mass(variable, self.given[name])
            if name in self.given
            else self.compute_joint([name])
            for name, variable in variables.items()
        }

    def compute_joint(self, names: Sequence[str]) -> Factor:
        """Return the joint posterior of the unobserved variables `names`, under the policy."""
        if names and len(self.diagram.variables) > PROPAGATION_VARIABLE_THRESHOLD:
            return self.network.posterior(names, self.given)
        probabilities, _ = self.evaluate_cases(names, with_utilities=False)
        return Factor(self._list_axes(names, None), probabilities)

    def __repr__(self) -> str:
        measure = "expected utility" if self.risk_tolerance is None else "certainty equivalent"
        return f"<Solution of {self.diagram.name!r}: {measure} {self.value:.6g}>"

    def _repr_html_(self) -> str:
        measure = "expected utility" if self.risk_tolerance is None else "certainty equivalent"
        blocks: list[Block] = [Paragraph(f"The policy's {measure} is {format_cell(self.value)}.")]
        for name in list(self.policy)[:MAX_HTML_DECISIONS]:
            rules = self.rules(name)
            rows = [
                [*given.values(), probability, ranking.choice.label, ranking.value]
                for given, probability, ranking in rules[:MAX_HTML_RULES]
            ]
            headers = [*rules[0].given, "probability", "choose", measure]
            excerpt = f": {len(rows)} of {len(rules):,} rows" * (len(rules) > len(rows))
            blocks.append(Table(headers, rows, f"Policy for {name}{excerpt}"))
        if len(self.policy) > MAX_HTML_DECISIONS:
            blocks.append(Paragraph(f"Use rules(name) for all {len(self.policy):,} decisions."))
        return format_html(*blocks)


def list_outcomes(
    variables: Sequence[Variable],
    probabilities: Array,
    values: Array,
    merge_threshold: int = MERGE_THRESHOLD,
) -> list[Outcome]:
    """Return an outcome for each case of positive probability.

    Parameters
    ----------
    variables
        The axes of `probabilities` and `values`.
    probabilities, values
        Of each case.
    merge_threshold
        With more cases than this, those of equal value become one outcome.
    """
    is_possible = probabilities > 0
    cases = np.argwhere(is_possible)
    probabilities, values = (np.atleast_1d(array[is_possible]) for array in (probabilities, values))
    is_varying = (cases != cases[0]).any(axis=0)
    groups: dict[float, list[int]] = {}
    for index, value in enumerate(values.round(TIE_DIGITS).tolist()):
        groups.setdefault(value if len(cases) > merge_threshold else index, []).append(index)
    outcomes: list[Outcome] = []
    for indices in groups.values():
        # A label names the variables that are constant in this group but not in all cases.
        is_distinctive = is_varying & (cases[indices] == cases[indices[0]]).all(axis=0)
        assignment = to_assignment(variables, cases[indices[0]])
        states = zip(assignment.items(), is_distinctive, strict=True)
        label = ", ".join(f"{name}={state}" for (name, state), is_shown in states if is_shown)
        label = label or ("several cases" if len(groups) > 1 else "whatever happens")
        probability = min(fsum(probabilities[indices]), 1)
        outcomes.append(Outcome(label, probability, float(values[indices[0]])))
    return outcomes


def to_assignment(variables: Sequence[Variable], indices: Sequence[int]) -> dict[str, str]:
    """Return the name of each of `variables` with its state at the matching one of `indices`."""
    return {v.name: v.states[index] for v, index in zip(variables, indices, strict=True)}


def format_assignment(assignment: Assignment) -> str:
    """Return `assignment` as text, such as `test=yes, seismic=open`."""
    return ", ".join(f"{name}={state}" for name, state in assignment.items())


def _normalize_cases(weights: Array, axis_count: int) -> Array:
    return weights / weights.sum(axis=tuple(range(axis_count)), keepdims=True)


def compute_outcome_distribution(solution: Solution) -> list[Outcome]:
    """Return each total utility that `solution` can yield, with its probability, best first.

    The cases are enumerated if they are few. Otherwise a running total is inferred if the totals
    are few, and else the policy is sampled.
    """
    variables = [solution.diagram.variables[name] for name in solution.utility_parents]
    outcomes: list[Outcome] = []
    if prod(len(variable) for variable in variables) <= MAX_JOINT_SIZE:
        probabilities, values = solution.evaluate_cases(solution.utility_parents)
        if np.count_nonzero(probabilities) <= MAX_ENUMERATED_OUTCOMES:
            outcomes = list_outcomes(variables, probabilities, values, merge_threshold=0)
    outcomes = outcomes or _infer_total_distribution(solution)
    return sorted(outcomes, key=lambda outcome: -outcome.utility)


def _infer_total_distribution(solution: Solution) -> list[Outcome]:
    """Extend the policy's network by a variable for each utility, and one for each partial sum."""
    total, totals = Variable("\ntotal", ["0"]), np.zeros(1)  # no model file can hold this name
    tables = [Factor([total], [1])]
    for name, utility in solution.diagram.utilities.items():
        amounts = _find_distinct_values(utility.array)
        sums = np.add.outer(totals, amounts[:MAX_DISTINCT_TOTALS])
        totals = _find_distinct_values(sums)
        if max(len(amounts), len(totals)) > MAX_DISTINCT_TOTALS:
            return _sample_total_distribution(solution)
        amount = _build_deterministic_table(f"\namount {name}", [*utility.variables], utility.array)
        partial = _build_deterministic_table(f"\ntotal {name}", [total, amount.variables[-1]], sums)
        tables += amount, partial
        total = partial.variables[-1]
    network = Network([*solution.network.tables.values(), *tables])
    probabilities = network.posterior(total.name, solution.given).array
    pairs = zip(probabilities.tolist(), totals.tolist(), strict=True)
    return [Outcome("several cases", p, utility) for p, utility in pairs if p > 0]


def _find_distinct_values(values: Array) -> Array:
    return np.unique(values.round(TIE_DIGITS))


def _build_deterministic_table(name: str, parents: list[Variable], values: Array) -> Factor:
    """Return the CPT of a variable whose state is the rank of `values` at its parents' states."""
    distinct = _find_distinct_values(values)
    variable = Variable(name, map(str, range(len(distinct))))
    return Factor([*parents, variable], values.round(TIE_DIGITS)[..., None] == distinct)


def _sample_total_distribution(solution: Solution) -> list[Outcome]:
    """Sample the policy's totals, and return a histogram with each bin at its own mean."""
    tables = {**condition_tables(solution.diagram, solution.given), **solution.policy}
    samples = sample_forward(tables, SAMPLE_COUNT, seed=0)
    totals = np.zeros(SAMPLE_COUNT)
    for utility in solution.diagram.utilities.values():
        totals += utility.array[tuple(samples[name] for name in utility.names)]
    counts, edges = np.histogram(totals, MAX_DISTINCT_TOTALS)
    sums, _ = np.histogram(totals, edges, weights=totals)
    bins = zip(counts.tolist(), sums.tolist(), strict=True)
    return [Outcome(SAMPLED_LABEL, n / SAMPLE_COUNT, total / n) for n, total in bins if n]
