"""The derivation of a decision: Bayes' rule, expected utilities as sums, rollback and VPI."""

from collections.abc import Sequence
from dataclasses import replace
from math import fsum, isclose

from ..utils.derivation import (
    Block,
    Calculation,
    Derivation,
    DerivationStep,
    Formula,
    Paragraph,
    Table,
    Tree,
    format_cell,
)
from ..utils.text import format_count, format_list
from .decision_tree import TreeNode, build_decision_tree, build_policy_tree, list_hypotheses
from .policy import Solution, format_assignment, solve
from .sensitivity import Information, add_observation, information_values, list_observable_variables

MAX_TREE_LEAVES = 36  # a larger decision tree is not drawn
MAX_EXPLAINED_CHOICES = 24  # decision nodes; with more, only the policy's own cases are worked
MAX_EXPLAINED_DECISIONS = 6
MAX_EXPLAINED_OPTIONS = 8
MAX_EXPLAINED_VARIABLES = 4  # whose VPI is worked out
MAX_AUTOMATIC_VPI_NODES = 20  # with more chance nodes, VPI is computed only on request


def explain_solution(
    solution: Solution, information: Sequence[Information] | None = None
) -> Derivation:
    """Return the derivation of `solution`, and of the most valuable information.

    Parameters
    ----------
    solution
        A result of `solve`.
    information
        A result of `information_values`. By default it is computed, if the diagram is small.

    >>> from wumpuslab.formats import read_diagram
    >>> derivation = explain_solution(solve(read_diagram("treatment")))
    >>> "EU(wait) = 0.6 × 0 + 0.4 × 100 = 40" in str(derivation)
    True
    """
    diagram, writer = solution.diagram, DerivationWriter(solution.risk_tolerance)
    steps = [DerivationStep("Method", writer.describe_method())]
    if blocks := _explain_evidence(solution):
        steps.append(DerivationStep("The evidence", blocks))
    tree = build_decision_tree(solution)
    nodes = [node for node in tree.iter_nodes() if node.kind == "decision"] if tree else []
    if tree and len(nodes) <= MAX_EXPLAINED_CHOICES:
        nodes.sort(key=lambda node: -diagram.observation_ranks[node.name])
        steps += [writer.explain_choice(node, explain_posterior(solution, node)) for node in nodes]
        if tree.kind != "decision":
            steps.append(DerivationStep("The policy's value", [writer.explain_value("", tree)]))
    else:
        steps += _explain_policies(solution, writer)
    tree = tree and tree.collapse_constants()
    if tree and tree.branches and tree.count_leaves() <= MAX_TREE_LEAVES:
        steps.append(DerivationStep("The decision tree", writer.draw_tree(tree)))

    if information is None and len(diagram.tables) <= MAX_AUTOMATIC_VPI_NODES:
        information = information_values(diagram, solution.given, solution.risk_tolerance)
    for item in (information or [])[:MAX_EXPLAINED_VARIABLES]:
        steps += _explain_information(solution, item, writer)
    if others := (information or [])[MAX_EXPLAINED_VARIABLES:]:
        table = Table(["variable", "before", "VPI"], others)
        steps.append(DerivationStep("The VPI of the other variables", [table]))
    given = f", given {format_assignment(solution.given)}" if solution.given else ""
    return Derivation(f"{diagram.name or 'Influence diagram'}{given}", steps)


class DerivationWriter:
    """Turns decision tree nodes into blocks: as expected utilities, or as certainty equivalents.

    Parameters
    ----------
    risk_tolerance
        Under which the trees were rolled back.
    """

    def __init__(self, risk_tolerance: float | None) -> None:
        self.risk_tolerance = risk_tolerance
        self.symbol = "EU" if risk_tolerance is None else "CE"

    def describe_method(self) -> list[Block]:
        """Return the principle, and its formula."""
        if self.risk_tolerance is None:
            return [
                Paragraph(
                    "Choose the option a of maximum expected utility (MEU), given evidence e."
                ),
                Formula("EU(a | e) = Σ_s P(s | a, e) U(s, a)"),
            ]
        return [
            Paragraph(
                "Choose the option a with the greatest certainty equivalent, given evidence e, "
                "under exponential utility with risk tolerance "
                f"R = {format_cell(self.risk_tolerance)}."
            ),
            Formula("CE(a | e) = −R × ln(Σ_s P(s | a, e) exp(−U(s, a) / R))"),
        ]

    def explain_value(self, argument: str, node: TreeNode) -> Block:
        """Return the equation for the value of `node`, of `argument` or else of the policy."""
        label = f"{self.symbol}({argument or 'policy'})"
        terms = [(branch.probability or 0, branch.node.value) for branch in node.branches]
        if node.kind != "chance" or len(terms) == 1:
            return Calculation(label, [], node.value)
        if (tolerance := self.risk_tolerance) is None:
            return Calculation(label, terms, node.value)
        total = " + ".join(
            f"{format_cell(p)} × exp({format_cell(-value / tolerance)})" for p, value in terms
        )
        return Formula(
            f"{label} = {format_cell(-tolerance)} × ln({total}) = {format_cell(node.value)}"
        )

    def explain_options(self, node: TreeNode) -> list[Block]:
        """Return the equation of each option of the decision node `node`, and the choice."""
        condition = f" | {format_assignment(node.case)}" if node.case else ""
        ranking = sorted(node.branches, key=lambda b: (not b.is_chosen, -b.node.value))
        shown = {branch.label for branch in ranking[:MAX_EXPLAINED_OPTIONS]}
        blocks: list[Block] = []
        outcomes: list[str] = []
        for branch in node.branches:
            if branch.label in shown:
                labels = [b.label for b in branch.node.branches if branch.node.kind == "chance"]
                if len(labels) > 1 and labels != outcomes:
                    outcomes = labels
                    blocks.append(Paragraph(f"Terms, in order: {'; '.join(labels)}."))
                blocks.append(self.explain_value(branch.label + condition, branch.node))
        if hidden_count := len(ranking) - len(shown):
            blocks.append(Paragraph(f"{format_count(hidden_count, 'other option')} rank lower."))
        return [*blocks, Paragraph(f"Choose {node.name} = {ranking[0].label}.")]

    def explain_choice(self, node: TreeNode, posterior: Sequence[Block] = ()) -> DerivationStep:
        """Return the step for the decision node `node`, after the blocks `posterior`."""
        condition = f", given {format_assignment(node.case)}" if node.case else ""
        return DerivationStep(
            f"Decide {node.name}{condition}", [*posterior, *self.explain_options(node)]
        )

    def explain_information(
        self, name: str, informed: TreeNode, choices: list[DerivationStep], uninformed_value: float
    ) -> list[DerivationStep]:
        """Return the steps of the VPI of the variable `name`.

        Parameters
        ----------
        informed, choices
            The tree in which `name` is observed, and the step of each decision node in it.
        uninformed_value
            The value of the policy that does not observe it.
        """
        gain = informed.value - uninformed_value
        gain = 0 if abs(gain) <= 1e-12 * (1 + abs(uninformed_value)) else gain
        premise = Paragraph(f"Suppose that {name} is observed first, and decide in each case.")
        difference: list[Block] = [
            self.explain_value(f"policy that sees {name}", informed),
            Calculation(f"VPI({name})", [(informed.value,), (-uninformed_value,)], gain),
        ]
        if not gain:
            difference.append(Paragraph("No observation improves the choice, so the VPI is 0."))
        return [
            DerivationStep(f"The value of perfect information (VPI) about {name}", [premise]),
            *choices,
            DerivationStep(f"The VPI of {name}, as a difference", difference),
        ]

    def draw_tree(self, root: TreeNode) -> list[Block]:
        """Return a legend and the tree at `root`, with the branches of the policy highlighted."""

        def convert_node(node: TreeNode, prefix: str, is_chosen: bool) -> Tree:
            value = f"{'U' if node.kind == 'leaf' else self.symbol} = {format_cell(node.value)}"
            kind = f"decide {node.name}, " if node.kind == "decision" else ""
            children = [
                convert_node(
                    child, f"{label} (P = {format_cell(p)}): " if p else f"{label}: ", chosen
                )
                for label, child, p, chosen in node.branches
            ]
            return Tree(f"{prefix}{kind}{value}", children, is_chosen)

        legend = (
            "Values are rolled back from the leaves: averaged over chance outcomes, and maximized "
            "over options. Each chosen option is marked."
        )
        return [Paragraph(legend), convert_node(root, "", False)]


def _explain_policies(solution: Solution, writer: DerivationWriter) -> list[DerivationStep]:
    """Work each decision in the cases that its policy meets, for a tree too large to roll back."""
    decisions = list(solution.policy)[:MAX_EXPLAINED_DECISIONS]
    note = "In each step below, every other decision follows its optimal policy."
    if solution.diagram.has_limited_memory:
        note += " Memory is limited, so those policies were chosen together, not by rollback."
    if len(decisions) < len(solution.policy):
        note += f" These are the first {len(decisions)} of {len(solution.policy):,} decisions."
    steps = [DerivationStep("", [Paragraph(note)])] if len(solution.policy) > 1 else []
    trees = [build_policy_tree(solution, decision) for decision in decisions]
    for tree in trees:
        steps += [
            writer.explain_choice(node, explain_posterior(solution, node))
            for node in tree.iter_nodes()
            if node.kind == "decision"
        ]
    root = trees[0] if trees else TreeNode("leaf", "", solution.value)
    return [*steps, DerivationStep("The policy's value", [writer.explain_value("", root)])]


def _explain_information(
    solution: Solution, information: Information, writer: DerivationWriter
) -> list[DerivationStep]:
    name = information.variable
    decisions = list_observable_variables(solution.diagram, solution.given)[name]
    diagram = add_observation(solution.diagram, name, decisions)
    informed = solve(diagram, solution.given, solution.risk_tolerance)
    tree = build_policy_tree(informed, information.before, [name])
    choices = [
        writer.explain_choice(node, explain_posterior(informed, node))
        for node in tree.iter_nodes()
        if node.kind == "decision"
    ]
    return writer.explain_information(name, tree, choices, solution.value)


def _explain_evidence(solution: Solution) -> list[Block]:
    """Return Bayes' rule for the evidence that was given."""
    diagram, given = solution.diagram, solution.given
    blocks: list[Block] = [
        Paragraph(
            f"Soft evidence multiplies the probabilities of {name} by "
            f"{format_list(map(format_cell, factor.values()))}; the priors below include it."
        )
        for name, factor in diagram.likelihoods.items()
    ]
    made = {name: state for name, state in given.items() if name in diagram.decisions}
    if len(made) == len(given):
        return blocks
    prior = replace(solution, given=made)
    observed = {name: state for name, state in given.items() if name not in made}
    return blocks + explain_posterior(prior, TreeNode("decision", "", 0, (), observed))


def explain_posterior(
    solution: Solution, node: TreeNode, names: Sequence[str] | None = None
) -> list[Block]:
    """Return Bayes' rule for the hidden variables at `node`.

    The parameters are those of `list_hypotheses`.
    """
    if not (hypotheses := list_hypotheses(solution, node, names)):
        return []
    decisions = solution.diagram.decisions
    observed = format_assignment({n: s for n, s in node.case.items() if n not in decisions})
    terms = [(hypothesis.prior, hypothesis.likelihood) for hypothesis in hypotheses]
    total = fsum(prior * likelihood for prior, likelihood in terms)
    if isclose(total, 1):  # the observation was certain
        return []
    return [
        Calculation(f"P({observed})", terms, total),
        *(
            Calculation(
                f"P({format_assignment(case)} | {observed})",
                [(prior, likelihood)],
                prior * likelihood / total,
                total,
            )
            for case, prior, likelihood in hypotheses
        ),
    ]
