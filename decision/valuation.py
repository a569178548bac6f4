"""Variable elimination for influence diagrams (Jensen, Jensen and Dittmer, 1994).

For Bayesian networks, see `inference/elimination.py`.

There are two kinds of factor: probability factors multiply, and utility factors add. A chance
variable is eliminated by expectation, and a decision by maximization. With a risk tolerance the
expectation is a certainty equivalent, which for exponential utility can also be taken one
variable at a time.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from heapq import heapify, heappop, heappush
from math import log2

import numpy as np

from ..errors import ImpossibleEvidence, TooLarge
from ..inference.factor import Array, Assignment, Factor, Variable, check_factor_size, merge_scopes

# A set of variables as a bit mask. A variable owns BITS_PER_DOUBLING × log2(state count) adjacent
# bits, so `bit_count()` of a scope is proportional to the logarithm of its table's size.
type Scope = int

BITS_PER_DOUBLING = 4
# Up to 2^9 entries, a NumPy call costs more than its arithmetic, so elimination steps are merged.
SMALL_SCOPE_BITS = 9 * BITS_PER_DOUBLING
UNCHECKED_SCOPE_BITS = 20 * BITS_PER_DOUBLING  # below MAX_TABLE_SIZE despite rounded widths
MAX_TABLE_SIZE = 2**24
MAX_OPERAND_COUNT = 8  # factors multiplied between rescalings, so that no product underflows
MAX_EINSUM_AXES = 52
RESCALE_THRESHOLD = 1e-6
MIN_DENOMINATOR = 1e-300


@dataclass(slots=True)
class Term:
    """A factor with its scope."""

    scope: Scope
    factor: Factor
    is_utility: bool
    child: Scope = 0  # of a conditional distribution, which sums to 1 over these variables


class Valuation:
    """The probability and utility factors that remain while variables are eliminated.

    Parameters
    ----------
    variables
        Every variable that a factor may mention.
    tables
        CPTs, each with its child as the last variable.
    utilities
        Utility factors.
    given
        Observed states, to which every factor is restricted.
    risk_tolerance
        Of the exponential utility function, or None for risk neutrality.
    likelihoods
        Soft evidence: probability factors that need not sum to 1.
    """

    def __init__(
        self,
        variables: Iterable[Variable],
        tables: Iterable[Factor],
        utilities: Iterable[Factor],
        given: Assignment,
        risk_tolerance: float | None,
        likelihoods: Iterable[Factor] = (),
    ) -> None:
        self.risk_tolerance = risk_tolerance
        self.masks: dict[str, Scope] = {}
        self._mask_by_length: dict[int, Scope] = {}
        self._bit_count = 0
        self._terms: dict[int, Term] = {}
        self._next_key = 0
        # For each variable's mask, the keys of its terms. Keys of removed terms stay listed.
        self._keys: defaultdict[Scope, list[int]] = defaultdict(list)
        for variable in variables:
            self.add_variable(variable)
        for table in tables:
            child = table.variables[-1].name
            if child in given:
                self.add_factor(rescale_factor(table.select(given)))
            else:
                self.add_factor(table.select(given) if given else table, child=self.masks[child])
        for likelihood in likelihoods:
            self.add_factor(rescale_factor(likelihood.select(given)))
        for utility in utilities:
            self.add_factor(utility.select(given) if given else utility, is_utility=True)

    def add_variable(self, variable: Variable) -> None:
        """Allocate the bit mask of `variable`."""
        width = round(BITS_PER_DOUBLING * log2(len(variable.states))) or 2
        mask = self.masks[variable.name] = ((1 << width) - 1) << self._bit_count
        self._bit_count += width
        self._mask_by_length[self._bit_count] = mask

    def add_factor(self, factor: Factor, is_utility: bool = False, child: Scope = 0) -> None:
        """Add `factor`, a probability unless `is_utility`. `child` is a CPT's child's mask."""
        key, scope = self._next_key, 0
        for variable in factor.variables:
            scope |= (mask := self.masks[variable.name])
            self._keys[mask].append(key)
        self._terms[key] = Term(scope, factor, is_utility, child)
        self._next_key += 1

    def get_scope(self, names: Iterable[str]) -> Scope:
        """Return the scope of the distinct variables `names`."""
        return sum([self.masks[name] for name in names])

    def split_scope(self, scope: Scope) -> list[Scope]:
        """Return the mask of each variable in `scope`."""
        masks: list[Scope] = []
        while scope:
            masks.append(mask := self._mask_by_length[scope.bit_length()])
            scope ^= mask
        return masks

    def list_terms(self, mask: Scope) -> list[Term]:
        """Return the terms that mention the variable with `mask`."""
        terms = self._terms
        return [terms[key] for key in self._keys[mask] if key in terms]

    def pop_terms(self, scope: Scope) -> tuple[list[Term], list[Term]]:
        """Remove and return the probability terms and the utility terms that intersect `scope`."""
        probabilities: list[Term] = []
        utilities: list[Term] = []
        for mask in self.split_scope(scope):
            for key in self._keys.pop(mask, ()):
                if term := self._terms.pop(key, None):
                    (utilities if term.is_utility else probabilities).append(term)
        return probabilities, utilities

    def find_connected_unobserved(self, decision: str, known: Scope) -> Scope:
        """Return the variables outside `known` that share factors with `decision`, transitively."""
        reached, unknown = self.masks[decision], ~known
        stack = [reached]
        while stack:
            for term in self.list_terms(stack.pop()):
                if new_scope := term.scope & unknown & ~reached:
                    reached |= new_scope
                    stack += self.split_scope(new_scope)
        return reached ^ self.masks[decision]

    def eliminate_chance_variables(self, scope: Scope) -> None:
        """Eliminate the variables in `scope` by expectation, in minimum-weight order."""
        cliques: dict[Scope, Scope] = {}  # for each variable, itself and its neighbors
        union = 0
        for mask in self.split_scope(scope):
            for term in self.list_terms(mask):
                cliques[mask] = cliques.get(mask, 0) | term.scope
                union |= term.scope
        if union.bit_count() <= SMALL_SCOPE_BITS:
            if union:
                self._take_expectation(scope & union)
            return
        heap = [(clique.bit_count(), mask) for mask, clique in cliques.items()]
        heapify(heap)
        while cliques:
            size, mask = heappop(heap)
            if (clique := cliques.get(mask, 0)).bit_count() != size:
                continue  # an outdated heap entry
            members = self.split_scope(clique & scope)
            for member in members:  # grows during the loop
                added = cliques[member] & ~clique
                if added and (clique | added).bit_count() <= SMALL_SCOPE_BITS:
                    clique |= added
                    members += self.split_scope(added & scope)
            eliminated = sum([member for member in members if cliques[member] | clique == clique])
            for member in members:
                if member & eliminated:
                    del cliques[member]
                elif cliques[member] & eliminated:
                    cliques[member] = (cliques[member] | clique) & ~eliminated
                    heappush(heap, (cliques[member].bit_count(), member))
            self._take_expectation(eliminated)

    def _take_expectation(self, eliminated: Scope) -> None:
        """Replace each utility U that mentions `eliminated` by Σ P(eliminated | rest) U."""
        probabilities, utilities = self.pop_terms(eliminated)
        scope = children = 0
        for term in probabilities:
            scope |= term.scope
            children |= term.child or -1  # -1 marks a product that is not a conditional
        if children == eliminated and len(probabilities) == 1:
            weights = probabilities[0].factor
        else:
            weights = self._compute_conditional(probabilities, scope, eliminated, children)
        for group_scope, group in self._group_utilities(utilities, scope):
            kept = self._list_variables(group_scope & ~eliminated, [weights, *group])
            utility = group[0]
            if len(group) > 1:
                variables = self._list_variables(group_scope, group)
                utility = Factor(variables, sum_utilities(group, variables))
            expectation = compute_expectation(weights, utility, kept, self.risk_tolerance)
            self.add_factor(Factor(kept, expectation), is_utility=True)

    def _compute_conditional(
        self, probabilities: list[Term], scope: Scope, eliminated: Scope, children: Scope
    ) -> Factor:
        """Return P(eliminated | rest), and add the marginal of the rest as a factor."""
        factors = [term.factor for term in probabilities]
        summed = self._list_variables(scope & eliminated, factors)
        kept = self._list_variables(scope & ~eliminated, factors)
        if scope.bit_count() > UNCHECKED_SCOPE_BITS:
            check_factor_size(summed + kept, MAX_TABLE_SIZE)
        while len(factors) > MAX_OPERAND_COUNT:
            product = factors[0].multiply(*factors[1:MAX_OPERAND_COUNT])
            factors = [*factors[MAX_OPERAND_COUNT:], rescale_factor(product)]
            children = -1
        joint = contract_factors(factors, summed + kept)
        if children != eliminated:
            marginal = np.add.reduce(joint, axis=tuple(range(len(summed))))
            if children > 0 and not eliminated & ~children:  # still a conditional distribution
                self.add_factor(Factor(kept, marginal), child=children ^ eliminated)
            else:
                self.add_factor(rescale_factor(Factor(kept, marginal)))
            joint = joint / np.maximum(marginal, MIN_DENOMINATOR)
        return Factor(summed + kept, joint)

    def _group_utilities(
        self, utilities: list[Term], scope: Scope
    ) -> list[tuple[Scope, list[Factor]]]:
        """Group the utilities whose sum needs no larger table than one of them alone.

        A certainty equivalent is not linear, so with a risk tolerance there is only one group.
        """
        groups: list[tuple[Scope, list[Factor]]] = []
        for term in utilities:
            term_scope = scope | term.scope
            for index, (group_scope, members) in enumerate(groups):
                union = term_scope | group_scope
                if union in (term_scope, group_scope) or self.risk_tolerance is not None:
                    groups[index] = (union, [*members, term.factor])
                    break
            else:
                groups.append((term_scope, [term.factor]))
        return groups

    def _list_variables(self, scope: Scope, factors: list[Factor]) -> list[Variable]:
        """Return the variables of `factors` in `scope`, checking the size of a table over them."""
        masks = self.masks
        variables = {v.name: v for f in factors for v in f.variables if masks[v.name] & scope}
        if scope.bit_count() > UNCHECKED_SCOPE_BITS:
            check_factor_size(variables.values(), MAX_TABLE_SIZE)
        return list(variables.values())

    def pop_action_values(self, decision: Variable) -> Factor:
        """Remove the utilities that mention `decision`, and return their sum, `decision` last.

        The descendants of `decision` must have been eliminated.
        """
        mask = self.masks[decision.name]
        probabilities, utilities = self.pop_terms(mask)
        for term in probabilities:  # constant in `decision`, since no descendant remains
            self.add_factor(
                term.factor.select({decision.name: decision.states[0]}), child=term.child
            )
        scope = 0
        for term in utilities:
            scope |= term.scope
        factors = [term.factor for term in utilities]
        variables = [*self._list_variables(scope & ~mask, factors), decision]
        return Factor(variables, sum_utilities(factors, variables))

    def eliminate_decision(self, decision: Variable) -> Factor:
        """Eliminate `decision` by maximization, and return each option's value in each case."""
        action_values = self.pop_action_values(decision)
        best_values = np.maximum.reduce(action_values.array, axis=-1)
        self.add_factor(Factor(action_values.variables[:-1], best_values), is_utility=True)
        return action_values

    def marginalize_to(self, kept: Sequence[Variable]) -> tuple[Array, Array]:
        """Eliminate all but `kept`; return each case's unnormalized probability and its value."""
        remaining = 0
        for term in self._terms.values():
            remaining |= term.scope
        self.eliminate_chance_variables(remaining & ~self.get_scope(v.name for v in kept))
        check_factor_size(kept, MAX_TABLE_SIZE)
        weights = np.ones([len(variable.states) for variable in kept])
        for term in self._terms.values():
            if term.scope and not term.is_utility:
                product = Factor(kept, weights * term.factor.broadcast_to(kept))
                weights = rescale_factor(product).array
        utilities = [term.factor for term in self._terms.values() if term.is_utility]
        return weights, sum_utilities(utilities, kept)


def contract_factors(factors: list[Factor], kept: Sequence[Variable]) -> Array:
    """Multiply `factors` and sum out all variables but `kept`, without storing the product."""
    axes: dict[str, int] = {}
    operands: list[object] = []
    for factor in factors:
        operands += factor.array, [axes.setdefault(v.name, len(axes)) for v in factor.variables]
    if len(axes) > MAX_EINSUM_AXES:
        raise TooLarge(f"a factor has {len(axes)} variables; the limit is {MAX_EINSUM_AXES}")
    return np.einsum(*operands, [axes[variable.name] for variable in kept])  # pyright: ignore


def sum_utilities(utilities: list[Factor], variables: Sequence[Variable]) -> Array:
    """Return the sum of `utilities` as an array with an axis for each of `variables`."""
    total, scope = np.zeros([len(variable.states) for variable in variables]), tuple(variables)
    for utility in utilities:
        is_aligned = utility.variables == scope[len(scope) - len(utility.variables) :]
        total += utility.array if is_aligned else utility.broadcast_to(variables)
    return total


def rescale_factor(factor: Factor) -> Factor:
    """Scale a probability factor away from underflow, which changes no conditional probability."""
    maximum = np.maximum.reduce(factor.array, axis=None)
    if maximum == 0:
        raise ImpossibleEvidence("the evidence is impossible: its probability is 0")
    if maximum > RESCALE_THRESHOLD:
        return factor
    return Factor(factor.variables, factor.array / maximum)


def compute_expectation(
    weights: Factor, utility: Factor, kept: list[Variable], risk_tolerance: float | None
) -> Array:
    """Return Σ p u for each case of `kept`, or with a risk tolerance R, −R log Σ p exp(−u / R).

    Parameters
    ----------
    weights
        The conditional distribution p of the other variables given `kept`.
    utility
        The utility u.
    kept
        The variables of the result.
    risk_tolerance
        R, or None for risk neutrality.
    """
    if risk_tolerance is None:
        return contract_factors([weights, utility], kept)
    summed = [variable for variable in merge_scopes([weights, utility]) if variable not in kept]
    variables, axes = summed + kept, tuple(range(len(summed)))
    probabilities = weights.broadcast_to(variables)
    exponents = np.where(
        probabilities > 0, utility.broadcast_to(variables) / -risk_tolerance, -np.inf
    )
    shift = np.nan_to_num(exponents.max(axis=axes), neginf=0)  # log-sum-exp, against overflow
    mean = (probabilities * np.exp(exponents - shift)).sum(axis=axes)
    return -risk_tolerance * (shift + np.log(np.where(mean > 0, mean, 1)))
