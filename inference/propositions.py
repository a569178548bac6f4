"""Propositions about variables: syntax tree, parser, and indicator factors.

A proposition becomes a deterministic variable of the network, so that every inference method can
query it or condition on it.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from math import prod
from typing import Any

lazy import numpy as np

from ..errors import InputError
lazy from ..utils.parsing import parse_text
lazy from .evidence import TRUTH_STATES, Variables, get_variable
lazy from .factor import Factor, Variable, find_truth_states, merge_scopes

# A name or a value may be several words. Quotation marks are for those with operators or keywords.
GRAMMAR = r"""
?start: either
?either: both (_OR both)*
?both: term (_AND term)*
?term: _NOT term -> negation | "(" either ")" | atom
atom: WORD+ (RELATION VALUE WORD*)?

_OR.2: /or(?![^\s("])|\|\||∨/i
_AND.2: /and(?![^\s("])|&&?|∧|,/i
_NOT.2: /not(?![^\s("])|[~¬!]/i
RELATION: /[=!<>]=|[=<>≠]/
WORD: /"[^"]*"|'[^']*'|(?:[^\s()=!<>≠&|∧∨~¬,"]|(?<=\d),(?=\d))+/
VALUE: /"[^"]*"|'[^']*'|(?:[^\s()&|∧∨,"]|(?<=\d),(?=\d))+/
%ignore /\s+/
"""
UNAMBIGUOUS_TRUE_STATES = ("yes", "true", "t", "present", "1")  # whatever the other state is
MAX_NESTING_DEPTH = 100
MAX_TRUTH_TABLE_ROWS = 256  # a larger proposition is split into several variables


@dataclass(frozen=True)
class Atom:
    """`name=value`, a comparison such as `income<30000`, or, with no relation, a name alone."""

    name: str
    relation: str = ""
    value: str = ""

    def __str__(self) -> str:
        return f"{self.name}{self.relation}{self.value}"


@dataclass(frozen=True)
class Not:
    """A negation."""

    part: Proposition

    def __str__(self) -> str:
        return f"not {_format_operand(self.part, (And, Or))}"


@dataclass(frozen=True)
class And:
    """A conjunction."""

    parts: tuple[Proposition, ...]

    def __str__(self) -> str:
        return " and ".join(_format_operand(part, (Or,)) for part in self.parts)


@dataclass(frozen=True)
class Or:
    """A disjunction."""

    parts: tuple[Proposition, ...]

    def __str__(self) -> str:
        return " or ".join(map(str, self.parts))


type Proposition = Atom | Not | And | Or


def parse_formula(text: str) -> Proposition:
    """Parse `text`. `not` binds tightest, then `and`, then `or`.

    A single bar is not `or`, because it may mean "given".

    >>> print(parse_formula("NOT (a = x || b != y) & c"))
    not (a=x or not b=y) and c
    """
    return _build_proposition(parse_text(GRAMMAR, text, "logic"), 0)


def parse_proposition(text: str | Proposition, variables: Variables) -> Proposition:
    """Parse `text`. A plain `variable=state` of `variables` may contain any characters."""
    if isinstance(text, Atom | Not | And | Or):
        return text
    if not isinstance(text, str):  # pyright: ignore[reportUnnecessaryIsInstance]
        raise InputError(f"expected a dict of states or a proposition, not {text!r:.40}")
    name, _, state = (part.strip() for part in text.partition("="))
    if name in variables and state in variables[name].state_indices:
        return Atom(name, "=", state)
    if text.isidentifier() and text in variables:  # this avoids importing the parser
        return Atom(text)
    if re.search(r"^P\(|(?<!\|)\|(?!\|)", text) and '"' not in text:
        raise InputError(
            f"{text!r:.60}: write the query without P( | ), and give its evidence with --given; "
            "for a disjunction, write 'or'"
        )
    return parse_formula(text)


def iter_atoms(proposition: Proposition) -> Iterator[Atom]:
    """Yield the atoms of `proposition`, from left to right."""
    match proposition:
        case Atom():
            yield proposition
        case Not(part):
            yield from iter_atoms(part)
        case And(parts) | Or(parts):
            for part in parts:
                yield from iter_atoms(part)


def list_conjuncts(proposition: Proposition) -> list[Proposition]:
    """Return propositions whose conjunction is `proposition`, using De Morgan's law.

    >>> [str(part) for part in list_conjuncts(parse_formula("a and not (b or not c)"))]
    ['a', 'not b', 'c']
    """
    match proposition:
        case And(parts):
            return [conjunct for part in parts for conjunct in list_conjuncts(part)]
        case Not(Or(parts)):
            return list_conjuncts(And(tuple(map(Not, parts))))
        case Not(Not(part)):
            return list_conjuncts(part)
        case _:
            return [proposition]


def split_observations(
    proposition: Proposition, variables: Variables
) -> tuple[list[tuple[str, str]], list[Proposition]]:
    """Return the conjuncts of `proposition` that fix one of `variables`, as pairs, and the rest.

    >>> split_observations(parse_formula("a, not b"), {name: Variable(name) for name in "ab"})
    ([('a', 'yes'), ('b', 'no')], [])
    """
    observations: list[tuple[str, str]] = []
    constraints: list[Proposition] = []
    for conjunct in list_conjuncts(proposition):
        if len({atom.name for atom in iter_atoms(conjunct)}) == 1:
            indicator = build_indicator_factor(conjunct, variables)
            if indicator.sum_entries() == 1:
                variable = indicator.variables[0]
                observations.append((variable.name, variable.states[indicator.array.argmax()]))
                continue
        constraints.append(conjunct)
    return observations, constraints


def resolve_atom_state(atom: Atom, states: Sequence[str]) -> str:
    """Return the state that `atom` asserts. A bare name asserts the true one of two `states`."""
    if atom.relation == "=":
        return atom.value
    if atom.relation:
        raise InputError(f"{atom}: a variable's states are not numbers; use = or !=")
    if truth_states := find_truth_states(states):
        return truth_states[0]
    for state in states:
        if len(states) == 2 and state.casefold() in UNAMBIGUOUS_TRUE_STATES:
            return state
    raise InputError(f"say which state of {atom.name} is meant, as in {atom.name}={states[0]}")


def build_indicator_factor(proposition: Proposition, variables: Variables) -> Factor:
    """Return the factor over `variables` that is 1 where `proposition` holds, and 0 elsewhere.

    >>> variables = {name: Variable(name) for name in "ab"}
    >>> build_indicator_factor(parse_formula("a or not b"), variables).array.tolist()
    [[1.0, 1.0], [0.0, 1.0]]
    """
    match proposition:
        case Atom(name):
            variable = get_variable(name, variables)
            state_index = variable.get_index(resolve_atom_state(proposition, variable.states))
            return Factor([variable], np.arange(len(variable)) == state_index)
        case Not(part):
            operand = build_indicator_factor(part, variables)
            return Factor(operand.variables, 1 - operand.array)
        case And(parts) | Or(parts):
            operands = [build_indicator_factor(part, variables) for part in parts]
            scope = merge_scopes(operands)
            combine = np.minimum if isinstance(proposition, And) else np.maximum
            arrays = (operand.broadcast_to(scope) for operand in operands)
            return Factor(scope, reduce(combine, arrays))


def build_truth_tables(proposition: Proposition, variables: Variables) -> list[Factor]:
    """Return the CPTs of new variables, the last of which is `true` exactly if `proposition` is."""
    extended = dict(variables)
    tables: list[Factor] = []

    def define_variable(part: Proposition) -> Atom:
        reduced = part
        names = {atom.name for atom in iter_atoms(part)}
        is_large = prod(len(get_variable(name, extended)) for name in names) > MAX_TRUTH_TABLE_ROWS
        if is_large and isinstance(part, Not):
            reduced = Not(define_variable(part.part))
        elif is_large and isinstance(part, And | Or):
            middle, operator = len(part.parts) // 2, type(part)
            halves = part.parts[:middle], part.parts[middle:]
            operands = (operator(half) if half[1:] else half[0] for half in halves)
            reduced = operator(tuple(map(define_variable, operands)))
        indicator = build_indicator_factor(reduced, extended)
        name = f"[{part}]"
        while name in extended:
            name += "′"
        extended[name] = Variable(name, TRUTH_STATES)
        rows = np.stack([indicator.array, 1 - indicator.array], axis=-1)
        tables.append(Factor([*indicator.variables, extended[name]], rows))
        return Atom(name, "=", TRUTH_STATES[0])

    define_variable(proposition)
    return tables


def _build_proposition(tree: Any, depth: int) -> Proposition:
    if depth > MAX_NESTING_DEPTH:
        raise InputError(f"a proposition is nested more than {MAX_NESTING_DEPTH} deep")
    if tree.data == "atom":
        return _build_atom(tree.children)
    parts = tuple(_build_proposition(child, depth + 1) for child in tree.children)
    return Not(parts[0]) if tree.data == "negation" else (And if tree.data == "both" else Or)(parts)


def _build_atom(tokens: list[Any]) -> Proposition:
    index = next((i for i, token in enumerate(tokens) if token.type == "RELATION"), len(tokens))
    name, relation, value = (
        " ".join(token[1:-1] if token[0] == token[-1] in "\"'" else token for token in group)
        for group in (tokens[:index], tokens[index : index + 1], tokens[index + 1 :])
    )
    if relation in ("!=", "≠"):
        return Not(Atom(name, "=", value))
    return Atom(name, relation.replace("==", "="), value)


def _format_operand(part: Proposition, lower_precedence: tuple[type, ...]) -> str:
    return f"({part})" if isinstance(part, lower_precedence) else str(part)
