"""Propositional entailment with a SAT solver (conflict-driven clause learning, by Minicard).

That is a descendant of DPLL. A knowledge base entails a literal if the base with the literal's
negation is unsatisfiable. The literals that it entails are its *backbone*.
"""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

lazy from pysat.solvers import Minicard

type Literal = int  # a positive symbol, or its negative for "not"
type Clause = Sequence[Literal]  # at least one is true


class AtMost(NamedTuple):
    """A cardinality constraint: at most `max_count` of `literals` are true."""

    literals: Collection[Literal]
    max_count: int


class Contradiction(Exception):
    """No model satisfies every sentence."""


def require_at_least(literals: Collection[Literal], min_count: int) -> AtMost:
    """Return the constraint that at least `min_count` of `literals` are true."""
    return AtMost([-literal for literal in literals], len(literals) - min_count)


def is_satisfiable(clauses: Iterable[Clause], constraints: Sequence[AtMost]) -> bool:
    """Return whether some model satisfies all `clauses` and `constraints`."""
    if any(constraint.max_count < 0 for constraint in constraints):
        return False
    return _SatSolver(clauses, constraints).is_satisfiable()


class KnowledgeBase:
    """Clauses, simplified by the facts that they entail, so that the base stays small.

    >>> base = KnowledgeBase()
    >>> base.add_clause([1, 2]); base.add_clause([2, 3])
    >>> base.derive_facts([AtMost([1, 2, 3], 1)])
    >>> sorted(base.facts)
    [-3, -1, 2]
    """

    def __init__(self) -> None:
        self.facts: dict[Literal, None] = {}  # an ordered set
        self._clauses: list[Clause] = []

    def add_clause(self, clause: Clause) -> None:
        """Tell the base `clause`, or raise `Contradiction` if the facts falsify it."""
        if not self.facts.keys().isdisjoint(clause):
            return
        undecided = [literal for literal in clause if -literal not in self.facts]
        if not undecided:
            raise Contradiction
        if len(undecided) == 1:
            self.facts[undecided[0]] = None
        else:
            self._clauses.append(undecided)

    def propagate_units(self) -> set[int]:
        """Run unit propagation, and return the symbols of the clauses that remain."""
        while True:
            fact_count, clauses, self._clauses = len(self.facts), self._clauses, []
            for clause in clauses:
                self.add_clause(clause)
            if len(self.facts) == fact_count:
                return {abs(literal) for clause in self._clauses for literal in clause}

    def derive_facts(self, constraints: Sequence[AtMost]) -> None:
        """Add the backbone to the facts, given `constraints` on the undecided symbols."""
        if any(constraint.max_count < 0 for constraint in constraints):
            raise Contradiction
        if constraints or self._clauses:
            backbone = _SatSolver(self._clauses, constraints).find_backbone()
            self.facts.update(dict.fromkeys(backbone))


class _SatSolver:
    """Minicard, with the symbols renumbered densely, as it requires."""

    def __init__(self, clauses: Iterable[Clause], constraints: Iterable[AtMost]) -> None:
        self._indices: dict[int, int] = {}
        self._solver = Minicard()
        for clause in clauses:
            self._solver.add_clause(self._encode_literals(clause))
        for literals, max_count in constraints:
            self._solver.add_atmost(self._encode_literals(literals), max_count)

    def _encode_literals(self, literals: Iterable[Literal]) -> list[int]:
        indices = self._indices
        return [
            indices.setdefault(abs(literal), len(indices) + 1) * (1 if literal > 0 else -1)
            for literal in literals
        ]

    def is_satisfiable(self) -> bool:
        return bool(self._solver.solve())

    def find_backbone(self) -> list[Literal]:
        """Return the literals that are true in every model, by trying to refute each."""
        solver, symbols = self._solver, [0, *self._indices]
        if not solver.solve():
            raise Contradiction
        candidates, entailed = set(solver.get_model() or ()), list[int]()
        while candidates:
            solver.set_phases([-literal for literal in candidates])  # so one model refutes many
            candidate = candidates.pop()
            if solver.solve(assumptions=[-candidate]):
                candidates.intersection_update(solver.get_model() or ())
            else:
                entailed.append(candidate)
        return [symbols[index] if index > 0 else -symbols[-index] for index in entailed]
