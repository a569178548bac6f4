"""Variable elimination and enumeration in their textbook forms, with traces. Read this first.

`eliminate_variables` is ELIMINATION-ASK. It has two styles, to match what a course teaches:

- `xiang` keeps every CPT, sets the entries that contradict the evidence to zero, and eliminates
  every variable except the targets, observed ones included.
- `aima` (Russell and Norvig) drops the variables that are not ancestors of the query or the
  evidence, restricts each factor to the observed states, and eliminates only hidden variables.

Enumeration covers the chain rule, the full joint, the expression tree of ENUMERATION-ASK, and
Bayes' rule in odds form.

A trace keeps every factor, so it suits small networks. `junction_tree/` is the fast version.
"""

from bisect import bisect_left, insort
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import exp, inf, prod
from sys import float_info
from typing import Literal, NamedTuple

import numpy as np

from ..errors import InputError, TooLarge
from .evidence import TRUTH_STATES, is_virtual_child
from .factor import MAX_FACTOR_AXES, Assignment, Factor, Variable, find_duplicate, merge_scopes
from .graph import find_ancestors, find_strongly_connected_components
from .network import Evidence, Joint, Network
from .noisy_max import NoisyMax, decompose_tables, expand_small_tables
from .propositions import Proposition, build_indicator_factor

type Style = Literal["xiang", "aima"]

MAX_TRACE_ENTRIES = 2**25  # in all the products of one elimination
MAX_CANDIDATE_COUNT = 8  # recorded at each step
MAX_EXPANDED_ENTRIES = 256  # a larger noisy CPT appears as its decomposition
MAX_TREE_NODES = 2**25  # of an enumeration: 256 MB
UNIT_FACTOR = Factor([], 1)


class OperationCount(NamedTuple):
    """Arithmetic operations, not counting the final normalization."""

    multiplications: int = 0
    additions: int = 0
    comparisons: int = 0


@dataclass(frozen=True)
class LabeledFactor:
    """A factor with its name in a derivation, such as `P(alarm | quake)` or `f2`."""

    label: str
    factor: Factor

    @property
    def signature(self) -> str:
        """The label with the scope, such as `f2(alarm)`."""
        scope = ", ".join(self.factor.names)
        return f"{self.label}({scope})" if scope and "(" not in self.label else self.label


@dataclass(frozen=True)
class EliminationChoice:
    """The next variable to eliminate, and the size of the product of its factors."""

    variable: str
    forced: bool  # by the caller's order, and not by the heuristic
    mentions: dict[str, int]  # the variable count of that product, for the best candidates
    entries: int


@dataclass(frozen=True)
class EliminationStep:
    """The factors that mention one variable, their product, and that product without it."""

    choice: EliminationChoice
    multiplied: list[LabeledFactor]
    product: Factor
    result: LabeledFactor
    cost: OperationCount
    maximizes: bool  # whether `result` is the maximum of `product` over the variable, not the sum


@dataclass(frozen=True)
class EliminationTrace:
    """Every factor of one run of `eliminate_variables`."""

    style: Style
    evidence: Assignment  # without soft evidence, which is among `tables`
    pruned: list[str]  # the variables that cannot affect the result, in the style `aima`
    hidden: list[str]  # the variables to eliminate, in the order that breaks ties
    tables: list[LabeledFactor]  # the CPTs and likelihoods
    initial_factors: list[LabeledFactor]  # each of `tables`, after the evidence is applied
    steps: list[EliminationStep]
    remaining: list[LabeledFactor]
    product: Factor  # of `remaining`: P(targets, evidence), or its maximum
    posterior: Factor
    cost: OperationCount


def eliminate_variables(
    network: Network,
    query: Sequence[str],
    evidence: Assignment,
    order: Sequence[str] = (),
    style: Style = "xiang",
    maximized: Collection[str] = (),
) -> EliminationTrace:
    """Apply the evidence, multiply and sum out one variable at a time, and normalize.

    Parameters
    ----------
    network, evidence
        As `Network.resolve_evidence` returns them.
    query
        The variables of the posterior.
    order
        Variables to eliminate first. After them comes always the one with the fewest variables in
        its product.
    style
        `xiang` or `aima`; see the module's docstring.
    maximized
        Variables that are eliminated last, by max instead of sum, for a most probable assignment.

    >>> from wumpuslab.formats import read_network
    >>> calls = {"john": "yes", "mary": "yes"}
    >>> trace = eliminate_variables(read_network("burglary"), ["burglary"], calls, style="aima")
    >>> [step.result.signature for step in trace.steps], round(trace.posterior["yes"], 3)
    (['f6(burglary, quake)', 'f7(burglary)'], 0.284)
    """
    if style not in ("xiang", "aima"):
        raise InputError(f"style must be 'xiang' or 'aima', not {style!r:.40}")
    for name in (*query, *order, *evidence, *maximized):
        network.get_variable(name)
    if name := find_duplicate([*query, *order]):
        raise InputError(f"{name} is named twice: a variable is either queried or eliminated once")
    relevant = network.variables
    if style == "aima":
        relevant = find_ancestors(network.parents, [*query, *evidence, *maximized])
    tables = label_tables({n: t for n, t in network.tables.items() if n in relevant}, evidence)
    observations = {name: state for name, state in evidence.items() if not is_virtual_child(name)}
    initial_factors = _apply_evidence(tables, observations, query, style)

    factors = list(initial_factors)
    mentions: dict[str, list[int]] = {}  # for each variable, indices in `factors`
    for index, labeled in enumerate(factors):
        for name in labeled.factor.names:
            mentions.setdefault(name, []).append(index)
    if unknown := next((name for name in order if name not in mentions), None):
        raise InputError(f"{unknown} is not eliminated in this style: it is observed or irrelevant")
    hidden = [name for name in tables if name in mentions and name not in query]
    hidden = hidden[::-1] if style == "aima" else hidden  # the book sums from right to left
    consumed: set[int] = set()
    steps: list[EliminationStep] = []
    choices = iter_elimination_choices(initial_factors, hidden, order, maximized)
    for choice in _limit_choices(choices):
        indices = [index for index in mentions[choice.variable] if index not in consumed]
        consumed.update(indices)
        label = f"f{len(factors) + 1 if style == 'aima' else len(steps) + 1}"
        operands = [factors[index] for index in indices]
        step = _eliminate_variable(choice, operands, label, choice.variable in maximized)
        for name in step.result.factor.names:
            mentions[name].append(len(factors))
        factors.append(step.result)
        steps.append(step)

    remaining = [labeled for index, labeled in enumerate(factors) if index not in consumed]
    product, multiplication_count = _multiply_factors(remaining)
    product = product.marginalize_to(*query)
    costs = [OperationCount(multiplication_count), *(step.cost for step in steps)]
    return EliminationTrace(
        style,
        observations,
        [name for name in network.variables if name not in relevant],
        hidden,
        list(tables.values()),
        initial_factors,
        steps,
        remaining,
        product,
        normalize_product(product, network, evidence),
        OperationCount(*map(sum, zip(*costs, strict=True))),
    )


def label_tables(tables: Mapping[str, Factor], evidence: Assignment) -> dict[str, LabeledFactor]:
    """Label the CPTs `tables`. Soft evidence becomes its likelihood factor, labeled λ."""
    labeled: dict[str, LabeledFactor] = {}
    for name, table in decompose_tables(expand_small_tables(tables, MAX_EXPANDED_ENTRIES)).items():
        factor = table.select({name: evidence[name]}) if is_virtual_child(name) else table
        labeled[name] = LabeledFactor(format_cpt_label(table), factor)
    return labeled


def format_cpt_label(table: Factor) -> str:
    """Return `P(child | parents)` for the CPT `table`, or `λ(parent)` for soft evidence."""
    name, parents = table.names[-1], ", ".join(table.names[:-1])
    if is_virtual_child(name):
        return f"λ({parents})"
    return f"P({name} | {parents})" if parents else f"P({name})"


def iter_elimination_choices(
    factors: Iterable[LabeledFactor],
    hidden: Sequence[str],
    order: Sequence[str] = (),
    deferred: Collection[str] = (),
) -> Iterator[EliminationChoice]:
    """Yield a greedy elimination order (the min-degree heuristic).

    Parameters
    ----------
    factors
        The initial factors.
    hidden
        The variables to eliminate. A tie goes to the earliest.
    order, deferred
        Variables to eliminate first, and last.
    """
    scopes: dict[str, set[str]] = {}  # of the product that eliminating each variable would form
    sizes: dict[str, int] = {}
    for labeled in factors:
        for variable in labeled.factor.variables:
            scopes.setdefault(variable.name, set()).update(labeled.factor.names)
            sizes[variable.name] = len(variable)
    ranks = {name: rank for rank, name in enumerate(hidden)}

    def compute_priority(name: str) -> tuple[bool, int, int]:
        return name in deferred, len(scopes[name]), ranks[name]

    queue = sorted(hidden, key=compute_priority)
    for index in range(len(hidden)):
        chosen = order[index] if index < len(order) else queue[0]
        mentions = {
            name: len(scopes[name])
            for name in (*queue[:MAX_CANDIDATE_COUNT], chosen)
            if (name in deferred) == (chosen in deferred)
        }
        entry_count = prod(sizes[name] for name in scopes[chosen])
        yield EliminationChoice(chosen, index < len(order), mentions, entry_count)
        neighbors = {name for name in scopes[chosen] if name in ranks}
        for name in neighbors:
            del queue[bisect_left(queue, compute_priority(name), key=compute_priority)]
        for name in neighbors - {chosen}:
            scopes[name] |= scopes[chosen]
            scopes[name].remove(chosen)
            insort(queue, name, key=compute_priority)


def normalize_product(product: Factor, network: Network, evidence: Evidence) -> Factor:
    """Normalize `product`, unless `evidence` is impossible in `network`, or underflows."""
    if product.sum_entries() < float_info.min / float_info.epsilon:
        log_p = network.log_p_evidence(evidence)  # raises ImpossibleEvidence if it is 0
        raise InputError(
            f"the products underflow (P(evidence) is e^{log_p:.0f}), so they cannot be shown; "
            "use --method auto without --explain"
        )
    return product.normalize()


def _apply_evidence(
    tables: Mapping[str, LabeledFactor], evidence: Assignment, query: Sequence[str], style: Style
) -> list[LabeledFactor]:
    # An observed target must stay in its factor's scope, so it is constrained in either style.
    restricted = {n: state for n, state in evidence.items() if style == "aima" and n not in query}
    factors: list[LabeledFactor] = []
    for name, table in tables.items():
        label, factor = table.label, table.factor.select(restricted)
        if name in evidence and name not in restricted:
            label, factor = f"{label}′", factor.constrain({name: evidence[name]})
        factors.append(LabeledFactor(f"f{len(factors) + 1}" if style == "aima" else label, factor))
    return factors


def _eliminate_variable(
    choice: EliminationChoice, operands: list[LabeledFactor], label: str, maximizes: bool
) -> EliminationStep:
    product, multiplication_count = _multiply_factors(operands)
    result = product.marginalize(choice.variable)
    cost = OperationCount(multiplication_count, additions=len(product) - len(result))
    if maximizes:
        result = Factor(result.variables, product.array.max(axis=product.get_axis(choice.variable)))
        cost = OperationCount(multiplication_count, comparisons=len(product) - len(result))
    return EliminationStep(choice, operands, product, LabeledFactor(label, result), cost, maximizes)


def _multiply_factors(factors: Sequence[LabeledFactor]) -> tuple[Factor, int]:
    """Multiply `factors` in pairs, smallest first. Return the product and the operation count."""
    operands = [labeled.factor for labeled in factors]
    product, *others = sorted(operands, key=len) or [UNIT_FACTOR]
    multiplication_count = 0
    for other in others:
        product *= other
        multiplication_count += len(product)
    scope = merge_scopes(operands)
    return Factor(scope, product.broadcast_to(scope)), multiplication_count


def _limit_choices(choices: Iterator[EliminationChoice]) -> list[EliminationChoice]:
    accepted: list[EliminationChoice] = []
    entry_count = 0
    for choice in choices:
        accepted.append(choice)
        if (entry_count := entry_count + choice.entries) > MAX_TRACE_ENTRIES:
            raise TooLarge(
                f"in this order, the factors have {entry_count:,} entries by step {len(accepted)} "
                f"({choice.variable}); the limit for showing the steps is {MAX_TRACE_ENTRIES:,}"
            )
    return accepted


@dataclass(frozen=True)
class ChainRuleTerm:
    """One CPT entry: P(name=state | conditions)."""

    name: str
    state: str
    conditions: dict[str, str]
    probability: float


def apply_chain_rule(network: Network, case: Assignment) -> list[ChainRuleTerm]:
    """Return the CPT entries of `network` whose product is P(case). `case` has its ancestors."""
    terms: list[ChainRuleTerm] = []
    for name in _sort_variables(
        {name: network.tables[name] for name in network.tables if name in case}
    ):
        table = network.tables[name]
        *parent_indices, index = (v.get_index(case[v.name]) for v in table.variables)
        is_noisy = isinstance(table, NoisyMax)
        row = table.compute_rows(parent_indices) if is_noisy else table.array[*parent_indices]
        conditions = {parent: case[parent] for parent in network.parents[name]}
        terms.append(ChainRuleTerm(name, case[name], conditions, float(row[index])))
    return terms


@dataclass(frozen=True)
class EnumerationLevel:
    """One level of the expression tree: a CPT, times the value of the subtree below it."""

    table: LabeledFactor  # restricted to the evidence
    summed: Variable | None  # the hidden variable that this level sums over, if any
    values: Factor  # of each node, over the targets and the hidden variables above this level


@dataclass(frozen=True)
class EnumerationTrace:
    """Every level of one run of `enumerate_tree`."""

    evidence: Assignment
    levels: list[EnumerationLevel]  # from the root down
    product: Factor  # P(targets, evidence)
    posterior: Factor
    cost: OperationCount


def enumerate_tree(
    network: Network, query: Sequence[str], evidence: Assignment
) -> EnumerationTrace:
    """Evaluate P(query, evidence) as nested sums over the hidden variables, in topological order.

    It evaluates the tree one level at a time, from the leaves up. As in the recursive algorithm,
    nothing is pruned and equal subtrees are evaluated again, which is what elimination avoids.

    Parameters
    ----------
    network, evidence
        As `Network.resolve_evidence` returns them.
    query
        The variables of the posterior.

    >>> from wumpuslab.formats import read_network
    >>> calls = {"john": "yes", "mary": "yes"}
    >>> trace = enumerate_tree(read_network("burglary"), ["burglary"], calls)
    >>> round(trace.product["yes"], 8), trace.cost[:2]
    (0.00059224, (22, 6))
    """
    if name := find_duplicate(query):
        raise InputError(f"{name} is named twice as a target")
    tables = label_tables(network.tables, evidence)
    restricted = {name: state for name, state in evidence.items() if name not in query}
    scope = [network.get_variable(name) for name in query]
    pending: list[tuple[LabeledFactor, Variable | None, list[Variable]]] = []
    node_count = 0
    for name in _sort_variables({name: table.factor for name, table in tables.items()}):
        factor = tables[name].factor.select(restricted)
        if name in evidence and name in query:
            factor = factor.constrain({name: evidence[name]})
        summed = None if name in evidence or name in query else factor.variables[-1]
        scope = scope if summed is None else [*scope, summed]
        pending.append((LabeledFactor(tables[name].label, factor), summed, scope))
        node_count += prod(map(len, scope))
        if node_count > MAX_TREE_NODES or len(scope) > MAX_FACTOR_AXES:
            raise TooLarge(
                f"the enumeration tree has over {MAX_TREE_NODES:,} nodes, or sums over more than "
                f"{MAX_FACTOR_AXES} variables; use --method elimination"
            )
    levels: list[EnumerationLevel] = []
    values = Factor(scope, np.ones([len(variable) for variable in scope]))
    multiplication_count = addition_count = 0
    for table, summed, scope in reversed(pending):
        terms = Factor(scope, table.factor.broadcast_to(scope) * values.array)
        multiplication_count += len(terms) if levels else 0  # a leaf is only a CPT entry
        values = terms if summed is None else terms.marginalize(summed.name)
        addition_count += len(terms) - len(values)
        levels.append(EnumerationLevel(table, summed, values))
    posterior = normalize_product(values, network, evidence)
    cost = OperationCount(multiplication_count, addition_count)
    return EnumerationTrace(evidence, levels[::-1], values, posterior, cost)


@dataclass(frozen=True)
class JointTrace:
    """The table after each step of `enumerate_joint`."""

    joint: Factor
    constrained: Factor
    normalized: Factor
    posterior: Factor  # over the query's variables, or the truth of its proposition


def enumerate_joint(
    network: Network,
    query: Sequence[str] | Proposition,
    given: Proposition | None,
    likelihoods: Sequence[Factor] = (),
) -> JointTrace:
    """Answer a query from the full joint: constrain it, normalize it, and marginalize it.

    Parameters
    ----------
    network
        A full joint, or a network whose CPTs are multiplied into one.
    query
        The variables of the posterior, or a proposition.
    given, likelihoods
        The evidence, and a factor for each piece of soft evidence.
    """
    if isinstance(network, Joint):
        joint = network.distribution
    else:
        joint = UNIT_FACTOR.multiply(*network.tables.values()).marginalize_to(*network.variables)
    indicators = [build_indicator_factor(given, network.variables)] if given else []
    constrained = joint.multiply(*indicators, *likelihoods)
    normalized = normalize_product(constrained, network, given)
    if isinstance(query, Sequence):
        return JointTrace(joint, constrained, normalized, normalized.marginalize_to(*query))
    p = (normalized * build_indicator_factor(query, network.variables)).sum_entries()
    posterior = Factor([Variable(f"[{query}]", TRUTH_STATES)], [p, max(0, 1 - p)])
    return JointTrace(joint, constrained, normalized, posterior)


@dataclass(frozen=True)
class Odds:
    """Bayes' rule for one hypothesis. Each pair is for the hypothesis and then its negation."""

    priors: tuple[float, float]
    likelihoods: tuple[float, float]

    @property
    def prior_odds(self) -> float:
        """P(h) / P(not h)."""
        return _compute_ratio(*self.priors)

    @property
    def likelihood_ratio(self) -> float:
        """P(e | h) / P(e | not h)."""
        return _compute_ratio(*self.likelihoods)

    @property
    def posterior_odds(self) -> float:
        """P(h | e) / P(not h | e)."""
        return self.prior_odds * self.likelihood_ratio

    @property
    def probability(self) -> float:
        """P(h | e)."""
        return 1 if self.posterior_odds == inf else self.posterior_odds / (1 + self.posterior_odds)


def compute_odds(network: Network, hypothesis: str | Proposition, given: Evidence) -> Odds | None:
    """Return the odds form of P(hypothesis | given), or None if a prior of 0 or underflow bars it.

    Parameters
    ----------
    network, hypothesis, given
        As for `Network.probability`.

    >>> from wumpuslab.formats import read_network
    >>> odds = compute_odds(read_network("weather"), "weather=sunny", {"forecast": "sunny"})
    >>> round(odds.prior_odds, 9), round(odds.likelihood_ratio, 9)
    (0.25, 3.0)
    """
    network, evidence = network.resolve_evidence(given)
    network, name = network.add_indicator_variable(hypothesis)
    p_true, p_false = network.posterior(name).values()
    posterior, log_p = network.posterior(name, evidence), network.log_p_evidence(evidence)
    if min(p_true, p_false) == 0 or exp(log_p) < float_info.min:
        return None
    joint_true, joint_false = (exp(log_p) * p for p in posterior.values())
    return Odds((p_true, p_false), (joint_true / p_true, joint_false / p_false))


def _compute_ratio(numerator: float, denominator: float) -> float:
    return numerator / denominator if denominator else inf


def _sort_variables(tables: Mapping[str, Factor]) -> list[str]:
    """Return a topological order that is the declaration order wherever that is possible."""
    graph = {name: [n for n in table.names if n != name] for name, table in tables.items()}
    return [component[0] for component in find_strongly_connected_components(graph)]
