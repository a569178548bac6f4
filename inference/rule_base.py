"""Forward chaining over a rule base, with MYCIN's certainty factors.

A certainty runs from -1 (false) through 0 (unknown) to 1 (true). Rules are grouped into strongly
connected components, so that each fires at most once, after every rule that its condition needs.
"""

import operator
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from heapq import heappop, heappush
from typing import NamedTuple

from ..errors import InputError, add_error_context, suggest_name
from .graph import find_strongly_connected_components
from .propositions import And, Atom, Not, Or, Proposition, iter_atoms, list_conjuncts

type Value = str | float
type ClaimKey = tuple[str, Value]

FIRING_THRESHOLD = 0.2  # MYCIN's: a rule fires only if its condition is more certain than this
YES = "yes"
COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
NUMBER = re.compile(r"[-+]?(\d{1,3}(,\d{3})+|\d[\d_]*|(?=\.\d))(\.\d*)?(e[-+]?\d+)?")


def combine_certainties(first: float, second: float) -> float:
    """Return a claim's certainty from independent evidence of certainties `first` and `second`.

    >>> round(combine_certainties(0.6, 0.6), 3), combine_certainties(0.75, -0.5)
    (0.84, 0.5)
    """
    min_magnitude, max_magnitude = sorted((abs(first), abs(second)))
    if first * second >= 0:
        if max_magnitude >= 1:
            return max(first, second, key=abs)
        return first + second - first * abs(second)
    if min_magnitude == 1:
        raise InputError("it is both certainly true and certainly false")
    return (first + second) / (1 - min_magnitude)


class Claim(NamedTuple):
    """The statement that `name` has `value`. A negative `certainty` is evidence against it."""

    name: str
    value: Value
    certainty: float = 1

    @classmethod
    def from_text(cls, name: str, text: str, certainty: float = 1) -> Claim:
        """Parse the value `text` as a truth value, a number or a casefolded word.

        >>> Claim.from_text("income", "21,000").value, Claim.from_text("employed", "No")
        (21000.0, Claim(name='employed', value='yes', certainty=-1))
        """
        text = text.strip().casefold()
        if text in ("", "yes", "true", "no", "false"):
            return cls(name, YES, -certainty if text in ("no", "false") else certainty)
        is_number = NUMBER.fullmatch(text)
        return cls(name, float(re.sub("[,_]", "", text)) if is_number else text, certainty)

    @property
    def key(self) -> ClaimKey:
        """The claim without its certainty."""
        return self.name, self.value

    def __str__(self) -> str:
        value = self.value if isinstance(self.value, str) else f"{self.value:.15g}"
        return self.name if value == YES else f"{self.name}={value}"


@dataclass(frozen=True)
class Rule:
    """If `condition` then `conclusion`, with `certainty`."""

    name: str
    condition: Proposition
    conclusion: Proposition
    certainty: float = 1

    def list_claims(self) -> list[Claim]:
        """Return the claims of the conclusion, which must be a conjunction of literals."""
        claims: list[Claim] = []
        for part in list_conjuncts(self.conclusion):
            atom, sign = (part.part, -1) if isinstance(part, Not) else (part, 1)
            if not isinstance(atom, Atom) or atom.relation not in ("", "="):
                raise InputError(
                    f"a rule can conclude name, name=value or not name, but not {part}"
                )
            claims.append(Claim.from_text(atom.name, atom.value, sign * self.certainty))
        return claims


class Firing(NamedTuple):
    """One conclusion that a rule drew."""

    rule: Rule
    used: list[Claim]  # the claims that satisfied the condition
    strength: float  # the certainty of the condition
    claim: Claim  # the rule's contribution
    certainty: float  # of that claim, once combined with earlier evidence


class _SupportGraph:
    """The transitive closure of "is evidence for" among claims, as one bit set for each claim."""

    def __init__(self) -> None:
        self._bits: dict[ClaimKey, int] = {}
        self._supporters: dict[ClaimKey, int] = defaultdict(int)
        self._dependents: dict[ClaimKey, list[ClaimKey]] = defaultdict(list)

    def get_bit(self, key: ClaimKey) -> int:
        """Return the bit that stands for the claim `key`."""
        return 1 << self._bits.setdefault(key, len(self._bits))

    def collect_supporters(self, claims: Iterable[Claim]) -> int:
        """Return the bit set of `claims` and of all the evidence for them."""
        mask = 0
        for claim in claims:
            mask |= self.get_bit(claim.key) | self._supporters[claim.key]
        return mask

    def add_support(self, evidence: Sequence[Claim], key: ClaimKey) -> None:
        """Record that `evidence` supports the claim `key`, and so all that depends on it."""
        for claim in evidence:
            self._dependents[claim.key].append(key)
        mask, stack = self.collect_supporters(evidence), [key]
        while stack:
            if mask & ~self._supporters[key := stack.pop()]:
                self._supporters[key] |= mask
                stack += self._dependents[key]


@dataclass
class Deduction:
    """The working memory of forward chaining, and the trace of what fired."""

    facts: Mapping[str, Claim]
    known: dict[str, dict[Value, float]] = field(default_factory=dict[str, dict[Value, float]])
    trace: list[Firing] = field(default_factory=list[Firing])
    unfired_rules: list[Rule] = field(default_factory=list[Rule])

    @property
    def conclusions(self) -> list[Claim]:
        """Each claim that a rule concluded, with its final certainty."""
        certainties = {firing.claim.key: firing.certainty for firing in self.trace}
        return [Claim(*key, certainty) for key, certainty in certainties.items()]

    def evaluate_condition(self, condition: Proposition) -> tuple[float, list[Claim]]:
        """Return the certainty of `condition` (and is min, or is max), and the deciding claims."""
        match condition:
            case Atom() if _has_named_bound(condition):
                return self._evaluate_named_bound(condition)
            case Atom():
                return self._evaluate_atom(condition)
            case Not(part):
                certainty, used = self.evaluate_condition(part)
                return -certainty, used
            case And(parts) | Or(parts):
                results = [self.evaluate_condition(part) for part in parts]
                select = min if isinstance(condition, And) else max
                certainty, used = select(results, key=operator.itemgetter(0))
                if (certainty > 0) == isinstance(condition, And):  # then every part was needed
                    used = list(dict.fromkeys(claim for _, claims in results for claim in claims))
                return certainty, used

    def fire_rule(self, rule: Rule, support: _SupportGraph | None = None) -> bool:
        """Draw the conclusions of `rule` if its condition is certain enough, and say if it was.

        In a loop of rules, `support` keeps a claim from being evidence for itself.
        """
        strength, used = self.evaluate_condition(rule.condition)
        if strength <= FIRING_THRESHOLD:
            return False
        supporters = support.collect_supporters(used) if support else 0
        for name, value, certainty in rule.list_claims():
            claim, values = (
                Claim(name, value, certainty * strength),
                self.known.setdefault(name, {}),
            )
            if support:
                if supporters & support.get_bit(claim.key) and certainty * values[value] > 0:
                    continue
                support.add_support(used, claim.key)
            with add_error_context(claim):
                values[value] = combine_certainties(values.get(value, 0), claim.certainty)
            self.trace.append(Firing(rule, used, strength, claim, values[value]))
        return True

    def _evaluate_atom(self, atom: Atom) -> tuple[float, list[Claim]]:
        expected, claims = Claim.from_text(atom.name, atom.value), self._list_claims(atom.name)
        if atom.relation in COMPARISONS:
            bound = expected.value
            matches = [c for c in claims if c.certainty > 0 and _compare_values(atom, c, bound)]
        else:
            matches = [claim for claim in claims if claim.value == expected.value]
        if matches:
            best = max(matches, key=operator.attrgetter("certainty"))
            return expected.certainty * best.certainty, [best]
        # Another value is evidence against this one if it is a fact, or is certain.
        for other in claims:
            if other.certainty == 1 or (other.certainty > 0 and atom.name in self.facts):
                return -expected.certainty * other.certainty, [other]
        return 0, []

    def _evaluate_named_bound(self, atom: Atom) -> tuple[float, list[Claim]]:
        """Evaluate an atom such as `income < limit`, which is no more certain than the limit."""
        bounds = self._list_claims(atom.value)
        bound = max(bounds, key=operator.attrgetter("certainty"), default=None)
        if bound is None or bound.certainty <= 0:
            return 0, []
        _compare_values(atom, bound, 0)  # raises if the bound is not a number
        certainty, used = self._evaluate_atom(replace(atom, value=repr(bound.value)))
        return max(-bound.certainty, min(certainty, bound.certainty)), used and [*used, bound]

    def _list_claims(self, name: str) -> list[Claim]:
        return [Claim(name, *pair) for pair in self.known.get(name, {}).items()]


@dataclass(frozen=True)
class RuleBase:
    """Rules, and the facts that they start from."""

    rules: Sequence[Rule]
    facts: Mapping[str, Claim]

    def add_facts(self, facts: Mapping[str, str], also: Iterable[str] = ()) -> RuleBase:
        """Return a copy with `facts` added or changed.

        Parameters
        ----------
        facts
            Values by name. A name must occur in a rule, a fact or `also`.
        also
            Further names that are allowed.
        """
        parts = (part for rule in self.rules for part in (rule.condition, rule.conclusion))
        rule_names = (name for part in parts for name in iter_mentioned_names(part))
        names = dict.fromkeys([*self.facts, *rule_names, *also])
        for name in facts:
            if name not in names:
                raise InputError(f"no rule or fact mentions {name!r}; {suggest_name(name, names)}")
        claims = {name: Claim.from_text(name, text) for name, text in facts.items()}
        return replace(self, facts={**self.facts, **claims})

    def run_forward_chaining(self) -> Deduction:
        """Fire each rule at most once, after all the rules that its condition depends on."""
        known = {name: {fact.value: fact.certainty} for name, fact in self.facts.items()}
        deduction = Deduction(self.facts, known)
        for component in self._find_components():
            indices = sorted(node for node in component if isinstance(node, int))
            self._fire_component(deduction, indices, is_loop=len(component) > 1)
        return deduction

    def _fire_component(self, deduction: Deduction, indices: list[int], is_loop: bool) -> None:
        """Sweep over the rules `indices` until none fires, visiting only those that might."""
        readers: dict[str, list[int]] = defaultdict(list)
        for index in indices:
            for name in iter_mentioned_names(self.rules[index].condition):
                readers[name].append(index)
        support = _SupportGraph() if is_loop else None
        agenda = [(0, index) for index in indices]  # a heap of (sweep, rule index)
        idle: set[int] = set()  # rules that did not fire, and whose inputs have not changed since
        while agenda:
            sweep, index = heappop(agenda)
            rule = self.rules[index]
            with add_error_context(f"rule {rule.name!r}"):
                if not deduction.fire_rule(rule, support):
                    idle.add(index)
                    continue
            for atom in iter_atoms(rule.conclusion) if idle else ():
                for reader in idle.intersection(readers[atom.name]):
                    idle.remove(reader)
                    heappush(agenda, (sweep + (reader < index), reader))
        deduction.unfired_rules += (self.rules[index] for index in sorted(idle))

    def _find_components(self) -> list[list[int | str]]:
        """Group rule indices, and the names that they read and conclude, in dependency order."""
        dependencies: dict[int | str, list[int | str]] = {
            index: [*iter_mentioned_names(rule.condition)] for index, rule in enumerate(self.rules)
        }
        for index, rule in enumerate(self.rules):
            for atom in iter_atoms(rule.conclusion):
                dependencies.setdefault(atom.name, []).append(index)
        return find_strongly_connected_components(dependencies)


def iter_mentioned_names(proposition: Proposition) -> Iterator[str]:
    """Yield every name in `proposition`, including the bound of a comparison such as `a < b`."""
    for atom in iter_atoms(proposition):
        yield atom.name
        if _has_named_bound(atom):
            yield atom.value


def _has_named_bound(atom: Atom) -> bool:
    return atom.relation in COMPARISONS and atom.value[:1].isalpha()


def _compare_values(atom: Atom, claim: Claim, bound: Value) -> bool:
    for operand in (claim.value, bound):
        if isinstance(operand, str):
            raise InputError(f"{atom} compares numbers, but {operand!r} is not one")
    return COMPARISONS[atom.relation](claim.value, bound)
