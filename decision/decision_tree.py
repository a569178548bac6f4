"""Decision trees: a solved diagram unrolled in order of time, with rolled-back values.

A chance node's value is the expectation of its children, and a decision node's is their maximum.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from math import isclose, prod
from typing import Literal, NamedTuple

import numpy as np

from ..inference.factor import Array, Assignment
from ..inference.graph import find_ancestors, find_children
from .options import Decision, Option, Outcome, decide
from .policy import Solution, format_assignment, list_outcomes, to_assignment

MAX_TREE_NODES = 400
MAX_TERM_COUNT = 12  # outcomes in one expectation; beyond it, some variables are averaged over
MAX_CASE_COUNT = 8  # of one decision that are explained; the others are summarized
MAX_HYPOTHESIS_COUNT = 8  # rows of one application of Bayes' rule
OTHER_CASES_LABEL = "other cases"


class Branch(NamedTuple):
    """An edge of a decision tree: an option, or an outcome with its probability."""

    label: str
    node: TreeNode
    probability: float | None = None
    is_chosen: bool = False


class TreeNode(NamedTuple):
    """A node of a decision tree.

    Attributes
    ----------
    kind, name
        The node's type, and its decision or its chance variables.
    value
        Its expected total utility, or with a risk tolerance its certainty equivalent.
    branches
        Empty for a leaf.
    case
        For a decision node, what has been observed and decided on the way to it.
    """

    kind: Literal["decision", "chance", "leaf"]
    name: str
    value: float
    branches: tuple[Branch, ...] = ()
    case: Assignment = frozendict()

    def iter_nodes(self) -> Iterator[TreeNode]:
        """Yield the nodes in the order of rollback: children before their parent."""
        for branch in self.branches:
            yield from branch.node.iter_nodes()
        yield self

    def collapse_constants(self) -> TreeNode:
        """Return the tree without the chance nodes that cannot affect the utility."""
        branches = tuple(b._replace(node=b.node.collapse_constants()) for b in self.branches)
        children = [branch.node for branch in branches]
        is_constant = all(c.kind == "leaf" and isclose(c.value, self.value) for c in children)
        if self.kind == "chance" and (is_constant or len(children) == 1):
            return children[0]
        return self._replace(branches=branches)

    def count_leaves(self) -> int:
        """Return how many rows a drawing of the tree needs."""
        return sum(node.kind == "leaf" for node in self.iter_nodes())


class Hypothesis(NamedTuple):
    """One row of Bayes' rule: a case of the hidden variables, and an observation's likelihood."""

    case: dict[str, str]
    prior: float
    likelihood: float


class _TreeTooLarge(Exception):
    pass


def build_decision_tree(solution: Solution) -> TreeNode | None:
    """Return the tree of `solution`, or None with limited memory or over MAX_TREE_NODES nodes."""
    diagram = solution.diagram
    option_counts = (len(diagram.variables[name]) for name in solution.policy)
    if diagram.has_limited_memory or prod(option_counts) > MAX_TREE_NODES:
        return None
    relevant = {name for policy in solution.policy.values() for name in policy.names}
    node_count = 0

    def count_nodes(count: int) -> None:
        nonlocal node_count
        if (node_count := node_count + count) > MAX_TREE_NODES:
            raise _TreeTooLarge

    def expand_observations(case: Assignment) -> TreeNode:
        current = _condition_solution(solution, case, forced=case)
        if (decision := current.first_decision) is None:
            variables = current.select_outcome_variables(None, MAX_TERM_COUNT)
            (option,) = current.list_options(variables)
            count_nodes(len(option.outcomes))
            return build_outcome_node(variables, option, solution.risk_tolerance)
        known = diagram.list_known_variables(decision)
        names = [name for name in known if name in relevant and name not in current.given]
        if not names:
            return expand_decision(decision, case)
        count_nodes(prod(len(diagram.variables[name]) for name in names))
        branches = [
            Branch(
                format_assignment(states),
                expand_decision(decision, {**case, **states}),
                probability,
            )
            for states, probability, _ in _list_cases(current, names)
        ]
        return build_chance_node(names, branches, solution.risk_tolerance)

    def expand_decision(decision: str, case: Assignment) -> TreeNode:
        options = diagram.variables[decision].states
        count_nodes(len(options))
        children = {option: expand_observations({**case, decision: option}) for option in options}
        return build_decision_node(decision, children, case)

    try:
        return expand_observations({})
    except _TreeTooLarge:
        return None


def build_policy_tree(solution: Solution, decision: str, observed: Sequence[str] = ()) -> TreeNode:
    """Return the tree of one decision, while every other decision follows its policy.

    Parameters
    ----------
    solution
        Any solution; the tree's size is bounded.
    decision
        An open decision.
    observed
        Variables that it sees, to branch on even if its choice does not depend on them.
    """
    names = list(dict.fromkeys([*observed, *solution.policy[decision].names[:-1]]))
    if not names:
        return _build_choice_node(solution, decision, {})
    cases = _list_cases(solution, names, MAX_CASE_COUNT)
    branches = [
        Branch(format_assignment(case), _build_choice_node(solution, decision, case), probability)
        if case
        else Branch(OTHER_CASES_LABEL, TreeNode("leaf", "", value), probability)
        for case, probability, value in cases
    ]
    return build_chance_node(names, branches, solution.risk_tolerance)


def build_options_tree(name: str, decision: Decision, choice: str | None = None) -> TreeNode:
    """Return the two-level tree of the ranked options `decision`.

    Parameters
    ----------
    name, choice
        As for `build_decision_node`.
    """
    children = {
        option.label: build_outcome_node([], option, decision.risk_tolerance)
        for option in decision.options
    }
    return build_decision_node(name, children, {}, choice)


def build_decision_node(
    name: str, children: Mapping[str, TreeNode], case: Assignment, choice: str | None = None
) -> TreeNode:
    """Return a decision node.

    Parameters
    ----------
    name, case
        As in `TreeNode`.
    children
        The subtree of each option.
    choice
        The chosen option. By default it is the first of the best.
    """
    options = [Option(label, [Outcome("", 1, child.value)]) for label, child in children.items()]
    choice = choice or decide(options).choice.label
    branches = (Branch(label, child, None, label == choice) for label, child in children.items())
    return TreeNode("decision", name, children[choice].value, tuple(branches), case)


def build_outcome_node(
    names: Sequence[str], option: Option, risk_tolerance: float | None
) -> TreeNode:
    """Return a chance node over the outcomes of `option`, or a leaf if there is only one.

    Parameters
    ----------
    names, risk_tolerance
        As for `build_chance_node`.
    """
    branches = [
        Branch(label, TreeNode("leaf", "", value), p) for label, p, value in option.outcomes
    ]
    if len(branches) == 1:
        return branches[0].node
    return build_chance_node(names, branches, risk_tolerance)


def list_hypotheses(
    solution: Solution, node: TreeNode, names: Sequence[str] | None = None
) -> list[Hypothesis]:
    """Return the terms of Bayes' rule for what has been observed at the decision node `node`.

    Parameters
    ----------
    solution
        From which the tree was built.
    node
        A decision node.
    names
        The hidden variables. By default they are those parents of utilities that no open decision
        influences. The result is empty if there is none, or if nothing has been observed.
    """
    diagram = solution.diagram
    made = {name: state for name, state in node.case.items() if name in diagram.decisions}
    observed = {name: state for name, state in node.case.items() if name not in made}
    before = _condition_solution(solution, made, forced=made)
    if names is None:
        influenced = find_ancestors(find_children(diagram.causal_parents), before.policy)
        names = [n for n in before.utility_parents if n not in influenced and n not in observed]
    variables = [diagram.variables[name] for name in names]
    if not (observed and names) or prod(map(len, variables)) > MAX_HYPOTHESIS_COUNT:
        return []
    if diagram.has_limited_memory and made:  # there, seeing a decision is also evidence
        return []
    joint, _ = before.evaluate_cases([*observed, *names], with_utilities=False)
    priors: Array = joint.sum(axis=tuple(range(len(observed))))
    joint = joint[tuple(diagram.variables[n].get_index(state) for n, state in observed.items())]
    return [
        Hypothesis(to_assignment(variables, case), float(priors[case]), joint[case] / priors[case])
        for case in map(tuple, np.argwhere(priors > 0))
    ]


def _condition_solution(solution: Solution, case: Assignment, forced: Assignment) -> Solution:
    """Observe `case`. The decisions in `forced` leave the policy, and so are interventions."""
    policy = {name: table for name, table in solution.policy.items() if name not in forced}
    return replace(solution, given={**solution.given, **case}, policy=policy)


def _build_choice_node(solution: Solution, decision: str, case: Assignment) -> TreeNode:
    current = _condition_solution(solution, case, forced={})
    names = current.select_outcome_variables(decision, MAX_TERM_COUNT)
    variables = [solution.diagram.variables[name] for name in names]
    probabilities, values = current.evaluate_cases(names, decision)
    children: dict[str, TreeNode] = {}
    for index, label in enumerate(solution.diagram.variables[decision].states):
        outcomes = list_outcomes(variables, probabilities[..., index], values[..., index])
        children[label] = build_outcome_node(
            names, Option(label, outcomes), solution.risk_tolerance
        )
    row = solution.policy[decision].select(case)
    return build_decision_node(decision, children, case, max(row, key=row.__getitem__))


def _list_cases(
    solution: Solution, names: Sequence[str], max_count: int | None = None
) -> list[tuple[dict[str, str], float, float]]:
    """Return each possible case of `names` with its probability and value.

    Beyond the `max_count` most probable, the others are merged into a last, empty case.
    """
    variables = [solution.diagram.variables[name] for name in names]
    probabilities, values = solution.evaluate_cases(names)
    ranking = np.argsort(-probabilities, axis=None, stable=True)[: np.count_nonzero(probabilities)]
    cases: list[tuple[dict[str, str], float, float]] = [
        (
            to_assignment(variables, [*map(int, np.unravel_index(index, probabilities.shape))]),
            float(probabilities.flat[index]),
            float(values.flat[index]),
        )
        for index in np.sort(ranking[:max_count])
    ]
    if max_count and len(others := ranking[max_count:]):
        total = float(probabilities.flat[others].sum())
        pairs = zip(probabilities.flat[others] / total, values.flat[others], strict=True)
        merged = Option("", [Outcome("", *pair) for pair in pairs])
        cases.append(({}, total, float(decide([merged], solution.risk_tolerance).value)))
    return cases


def build_chance_node(
    names: Sequence[str], branches: Sequence[Branch], risk_tolerance: float | None
) -> TreeNode:
    """Return a chance node, whose value is the expectation of its branches.

    Parameters
    ----------
    names, branches
        Its variables, and a branch for each of their cases.
    risk_tolerance
        If given, the value is the certainty equivalent instead.
    """
    outcomes = [Outcome(b.label, b.probability or 0, b.node.value) for b in branches]
    value = decide([Option("", outcomes)], risk_tolerance).value
    return TreeNode("chance", ", ".join(names), value, tuple(branches))
