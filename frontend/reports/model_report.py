"""Reports on a graph (size, Markov blankets, d-separation), a rule trace and a Dutch book."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice, pairwise
from math import log10, prod
from typing import Any, NamedTuple

from ...errors import InputError, suggest_name
from ...inference.graph import (
    Graph,
    find_active_path,
    find_ancestors,
    find_children,
    find_markov_blanket,
)
from ...utils.text import format_columns, format_count, format_list
from .plain_text import MAX_TABLE_ROWS, format_factor_table, format_number, format_posterior
lazy from ...formats.knowledge_files import RuleBaseFile
lazy from ...formats.model import Model
lazy from ...formats.model_files import read_network
lazy from ...inference.dutch_book import DutchBook
lazy from ...inference.factor import Factor, find_duplicate
lazy from ...inference.network import Joint, Network
lazy from ...inference.noisy_max import NoisyMax
lazy from ...inference.propositions import And, Atom, Not, Proposition
lazy from ...inference.rule_base import (
    FIRING_THRESHOLD,
    YES,
    Claim,
    Deduction,
    Firing,
    Rule,
    iter_mentioned_names,
)
lazy from .query_report import serialize_cases

type Names = Sequence[str]

MAX_INTEGER_DIGIT_COUNT = 4000  # Python refuses to format an integer of many more digits
MAX_LISTED_STATE_COUNT = 8


class Independence(NamedTuple):
    """Whether `first` is independent of `second` given `given`, and why.

    A network is judged by d-separation, and a full joint by its numbers.
    """

    first: Names
    second: Names
    given: Names
    is_independent: bool
    active_path: list[str] | None = None
    dependence: float | None = None  # of a full joint: the largest change in a probability

    @property
    def statement(self) -> str:
        verb = ("is" if len(self.first) == 1 else "are") + ("" if self.is_independent else " not")
        condition = f" given {format_list(self.given)}" if self.given else ""
        first, second = format_list(self.first), format_list(self.second)
        return f"{first} {verb} independent of {second}{condition}"


def summarize_model(model: Model) -> dict[str, Any]:
    """Return the JSON document of the graph and its size."""
    joint_size = prod(len(node.states) for node in model.nodes)
    parameter_count = sum(_count_parameters(model).values())
    return {
        "variables": {node.name: node.states for node in model.nodes},
        "parents": model.graph,
        "parameters": parameter_count if _is_printable(parameter_count) else None,
        "joint_parameters": joint_size - 1 if _is_printable(joint_size) else None,
        "log10_joint_size": log10(joint_size),
    }


def format_graph(model: Model) -> Iterator[str]:
    """Yield a table of the variables, and the numbers of independent parameters."""
    arc_count = sum(len(node.parents) for node in model.nodes)
    sizes = format_count(len(model.nodes), "variable"), format_count(arc_count, "arc")
    yield f"{model.name}: {', '.join(sizes)}"
    yield from model.description.splitlines()
    if model.joint is not None:
        yield "The arcs are the chain rule's, less those that the joint's numbers do not need."
    if incomplete_names := [node.name for node in model.nodes_without_tables]:
        yield f"No CPT is given for {format_list(incomplete_names, max_count=6)}."
    yield ""
    counts = _count_parameters(model)
    rows = [
        [n.name, _format_integer(counts[n.name]), ", ".join(n.parents), _format_states(n.states)]
        for n in model.nodes
    ]
    yield from format_columns([["variable", "parameters", "parents", "states"], *rows])
    total, joint_size = sum(counts.values()), prod(len(node.states) for node in model.nodes)
    yield (
        f"\n{_format_integer(total)} independent parameter{'s' * (total != 1)}, "
        f"where the full joint has {_format_integer(joint_size - 1)}."
    )


def find_blankets(model: Model, names: Names) -> dict[str, list[str]]:
    """Return the Markov blanket of each of `names`."""
    graph = model.graph
    _check_names(graph, names)
    return {name: find_markov_blanket(graph, name) for name in names}


def format_blankets(graph: Graph, blankets: Mapping[str, Names]) -> Iterator[str]:
    """Yield each of `blankets`, with the role of its members."""
    all_children = find_children(graph)
    for name, blanket in blankets.items():
        parents, children = graph[name], all_children[name]
        neighbors = {*parents, *children}
        coparents = [member for member in blanket if member not in neighbors]
        roles = {"parents": parents, "children": children, "children's other parents": coparents}
        yield f"The Markov blanket of {name} is {format_list(blanket)}."
        yield from format_columns(
            [role, ", ".join(names)] for role, names in roles.items() if names
        )


def check_independence(model: Model, first: Names, second: Names, given: Names) -> Independence:
    """Decide whether the variables `first` are independent of `second` given `given`."""
    names = [name for group in (first, second, given) for name in dict.fromkeys(group)]
    _check_names(model.graph, names)
    if duplicate := find_duplicate(names):
        raise InputError(f"{duplicate} is named twice in one question of independence")
    if model.joint is not None:
        joint, groups = Joint(model.joint), (first, second, given)
        return Independence(
            *groups, joint.independent(*groups), None, joint.measure_dependence(*groups)
        )
    path = find_active_path(model.graph, first, second, given)
    return Independence(first, second, given, path is None, path)


def serialize_independence(answer: Independence) -> dict[str, Any]:
    """Return the JSON keys of `answer`."""
    if answer.dependence is not None:
        return {"independent": answer.is_independent, "dependence": answer.dependence}
    return {"independent": answer.is_independent, "open_path": answer.active_path}


def format_independence(graph: Graph, answer: Independence) -> Iterator[str]:
    """Yield `answer` and its reason."""
    yield f"{answer.statement}."
    if answer.dependence is not None:
        change = f"can change a probability by {format_number(answer.dependence)}"
        effect = "changes no probability" if answer.is_independent else change
        yield f"  By the numbers: observing {format_list(answer.second)} {effect}."
    elif answer.active_path:
        yield from _format_active_path(graph, answer.active_path, answer.given)
    else:
        yield "  Every path between them is blocked, so they are d-separated."


def _format_active_path(graph: Graph, path: Names, given: Names) -> Iterator[str]:
    arrows = ["→" if tail in graph[head] else "←" for tail, head in pairwise(path)]
    steps = (f"{arrow} {name}" for arrow, name in zip(arrows, path[1:], strict=True))
    yield f"  Active path: {path[0]} {' '.join(steps)}"
    for name, directions in zip(path[1:], pairwise(arrows), strict=False):
        if directions == ("→", "←"):
            descendants = (other for other in given if name in find_ancestors(graph, [other]))
            observed = "it" if name in given else f"its descendant {next(descendants)}"
            yield f"  {name} is a collider, and {observed} is observed."


def _check_names(graph: Graph, names: Names) -> None:
    for name in names:
        if name not in graph:
            raise InputError(f"no variable named {name!r:.60}; {suggest_name(name, graph)}")


def _count_parameters(model: Model) -> dict[str, int]:
    sizes = {node.name: len(node.states) for node in model.nodes}
    return {
        node.name: node.table.parameter_count
        if isinstance(node.table, NoisyMax)
        else prod(sizes[parent] for parent in node.parents) * (sizes[node.name] - 1)
        for node in model.nodes
    }


def _is_printable(integer: int) -> bool:
    return log10(integer + 1) < MAX_INTEGER_DIGIT_COUNT


def _format_integer(integer: int) -> str:
    return f"{integer:,}" if integer < 10**15 else f"about 10^{log10(integer):.0f}"


def _format_states(states: Names) -> str:
    if len(states) <= MAX_LISTED_STATE_COUNT:
        return ", ".join(states)
    return f"{', '.join(states[: MAX_LISTED_STATE_COUNT - 2])}, … ({len(states)})"


class CertaintyComparison(NamedTuple):
    """One conclusion's certainty factor, and its probability in a network given the same facts."""

    case: str
    claim: str
    certainty: float
    probability: float


def compare_with_network(rule_file: RuleBaseFile) -> list[CertaintyComparison]:
    """Compare each conclusion of each case, if `rule_file` names a network."""
    if rule_file.network is None:
        return []
    network = read_network(rule_file.network)
    comparisons: list[CertaintyComparison] = []
    for label, case in (rule_file.cases or {"these facts": {}}).items():
        rule_base = rule_file.rule_base.add_facts(case, also=network.variables)
        facts = [fact for fact in rule_base.facts.values() if fact.name in network.variables]
        evidence = And(tuple(_convert_to_evidence(fact, network) for fact in facts))
        for claim in rule_base.run_forward_chaining().conclusions:
            if claim.name in network.variables:
                probability = network.probability(_convert_to_atom(claim, network), evidence)
                comparisons += [
                    CertaintyComparison(label, str(claim), claim.certainty, probability)
                ]
    return comparisons


def format_deduction(
    deduction: Deduction, comparisons: Sequence[CertaintyComparison]
) -> Iterator[str]:
    """Yield the trace and the conclusions of `deduction`, with any `comparisons`."""
    yield f"Facts: {', '.join(map(_format_claim, deduction.facts.values())) or 'none'}"
    for firing in deduction.trace:
        yield from _format_firing(firing)
    for rule in deduction.unfired_rules:
        yield f"\n{_format_rule(rule)}"
        yield f"  does not fire: {_explain_unfired_rule(rule, deduction)}"
    conclusions = ", ".join(map(_format_claim, deduction.conclusions))
    yield f"\nConcluded: {conclusions}" if conclusions else "\nNothing follows."
    if comparisons:
        yield "\nBeside the network:"
        rows = [
            [case, claim, format_number(certainty), format_posterior(probability)]
            for case, claim, certainty, probability in comparisons
        ]
        yield from format_columns([["", "", "certainty factor", "probability"], *rows])


def serialize_deduction(
    deduction: Deduction, comparisons: Sequence[CertaintyComparison]
) -> dict[str, Any]:
    """Return the JSON document of `deduction`, with any `comparisons`."""
    trace = [
        {
            "rule": firing.rule.name,
            "used": {str(claim): claim.certainty for claim in firing.used},
            "concluded": str(firing.claim),
            "gives": firing.claim.certainty,
            "certainty": firing.certainty,
        }
        for firing in deduction.trace
    ]
    unfired_rules = deduction.unfired_rules
    return {
        "facts": {str(fact): fact.certainty for fact in deduction.facts.values()},
        "conclusions": {str(claim): claim.certainty for claim in deduction.conclusions},
        "trace": trace,
        "not_fired": {rule.name: _explain_unfired_rule(rule, deduction) for rule in unfired_rules},
        "beside": [comparison._asdict() for comparison in comparisons],
    }


def format_coherence(result: DutchBook | Factor) -> Iterator[str]:
    """Yield the Dutch book, or the distribution that rules one out."""
    return _format_dutch_book(result) if isinstance(result, DutchBook) else _format_fit(result)


def serialize_coherence(result: DutchBook | Factor) -> dict[str, Any]:
    """Return the JSON document of `dutch-book`."""
    if not isinstance(result, DutchBook):
        return {"coherent": True, "distribution": serialize_cases(result, "probability")}
    bets = [{"proposition": b.proposition, "price": b.price, "stake": b.stake} for b in result.bets]
    payoffs = serialize_cases(result.payoffs, "payoff")
    return {"coherent": False, "bets": bets, "payoffs": payoffs, "sure_loss": result.sure_loss}


def _convert_to_evidence(fact: Claim, network: Network) -> Proposition:
    if abs(fact.certainty) != 1:
        raise InputError(f"{fact} is uncertain, so it cannot be evidence in the network")
    atom = _convert_to_atom(fact, network)
    return atom if fact.certainty > 0 else Not(atom)


def _convert_to_atom(claim: Claim, network: Network) -> Atom:
    if claim.value == YES:
        return Atom(claim.name)
    states = network.get_variable(claim.name).states
    states_by_value = {Claim.from_text("", state).value: state for state in states}
    return Atom(claim.name, "=", states_by_value.get(claim.value, str(claim.value)))


def _format_rule(rule: Rule) -> str:
    certainty = "" if rule.certainty == 1 else f" ({format_number(rule.certainty)})"
    return f"Rule '{rule.name}': if {rule.condition} then {rule.conclusion}{certainty}"


def _format_firing(firing: Firing) -> Iterator[str]:
    yield f"\n{_format_rule(firing.rule)}"
    evidence = format_list(map(_format_claim, firing.used))
    yield f"  fires on {evidence}, and gives {_format_claim(firing.claim)}"
    if firing.certainty != firing.claim.certainty:
        yield f"  which combines with what was known to make {format_number(firing.certainty)}"


def _explain_unfired_rule(rule: Rule, deduction: Deduction) -> str:
    certainty, used = deduction.evaluate_condition(rule.condition)
    if certainty > 0:
        return (
            f"its condition has certainty {format_number(certainty)}, not above {FIRING_THRESHOLD}"
        )
    if certainty < 0:
        return format_list(map(_format_claim, used))
    names = dict.fromkeys(iter_mentioned_names(rule.condition))
    if unknown_names := [name for name in names if name not in deduction.known]:
        return f"nothing is known of {format_list(unknown_names, 'or')}"
    return "its condition is unknown"


def _format_claim(claim: Claim) -> str:
    if abs(claim.certainty) == 1:
        return str(claim) if claim.certainty > 0 else f"not {claim}"
    return f"{claim} ({format_number(claim.certainty)})"


def _format_fit(distribution: Factor) -> Iterator[str]:
    yield "These beliefs are coherent, so there is no Dutch book. This distribution fits them all:"
    yield ""
    if len(distribution) <= MAX_TABLE_ROWS:
        yield from format_factor_table({"probability": distribution}, indent=2)
    else:
        rows = [[*_get_states(key), format_number(p)] for key, p in distribution.items() if p]
        yield from format_columns([[*distribution.names, "probability"], *rows])
        yield "  Every other case has probability 0."


def _format_dutch_book(book: DutchBook) -> Iterator[str]:
    yield "These beliefs are not probabilities. Whoever holds them will take these bets as fair:"
    yield ""
    for bet_number, bet in enumerate(book.bets, 1):
        prize, side = abs(bet.stake), "buy" if bet.stake > 0 else "sell"
        ticket = f"a ticket that pays {format_number(prize)} if {bet.proposition}"
        yield f"  {bet_number}. {side}, for {format_number(prize * bet.price)}, {ticket}"
    yield f"\nand will lose at least {format_number(book.sure_loss)} whatever happens:"
    yield ""
    names = book.payoffs.names
    rows = [[*names, *(f"bet {index + 1}" for index in range(len(book.bets))), "total"]]
    for key, total in islice(book.payoffs.items(), MAX_TABLE_ROWS):
        case = dict(zip(names, _get_states(key), strict=True))
        payoffs = [*(bet.payoffs[case] for bet in book.bets), total]
        rows.append([*case.values(), *(f"{round(payoff, 12) + 0:+.6g}" for payoff in payoffs)])
    yield from format_columns(rows)
    if len(book.payoffs) > MAX_TABLE_ROWS:
        yield f"  … and {len(book.payoffs) - MAX_TABLE_ROWS:,} more cases, which --json lists"


def _get_states(key: str | tuple[str, ...]) -> tuple[str, ...]:
    return (key,) if isinstance(key, str) else key
