"""De Finetti's coherence check, as a linear program solved by constraint generation.

By Farkas' lemma, degrees of belief either fit a probability distribution, or price bets that lose
in every case (a Dutch book). The primal program finds the bets, and its dual the distribution.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy import highspy

from ..errors import InputError, add_error_context
from .factor import Array, Factor, Variable, check_factor_size
from .propositions import Proposition, build_indicator_factor, iter_atoms, parse_formula

MAX_CASE_COUNT, MAX_BELIEF_COUNT = 2**18, 200
TOLERANCE = 1e-9  # a smaller sure loss is rounding error
CASES_PER_ITERATION = 64  # the most violated constraints, which are added before the next solve


@dataclass(frozen=True)
class Bet:
    """The believer pays `stake × price` for a ticket that pays `stake` if `proposition` is true.

    A negative stake is a ticket sold. `payoffs` is the believer's gain in each case.
    """

    proposition: str
    price: float
    stake: float
    payoffs: Factor


@dataclass(frozen=True)
class DutchBook:
    """Bets whose total `payoffs` are negative in every case."""

    bets: list[Bet]
    payoffs: Factor

    @property
    def sure_loss(self) -> float:
        """The least that the believer loses."""
        return -float(self.payoffs.array.max())


def find_dutch_book(
    beliefs: Mapping[str, float], variables: Sequence[Variable] = ()
) -> DutchBook | Factor:
    """Return a Dutch book against `beliefs`, or else a joint distribution that fits them.

    Parameters
    ----------
    beliefs
        A degree of belief from 0 to 1, by proposition.
    variables
        The variables that have states other than yes and no.

    >>> book = find_dutch_book({"a": 0.1, "b": 0.6, "a or b": 0.8})
    >>> [bet.stake for bet in book.bets], round(book.sure_loss, 9)
    ([-1.0, -1.0, 1.0], 0.1)
    """
    if not 0 < len(beliefs) <= MAX_BELIEF_COUNT:
        raise InputError(
            f"there must be from 1 to {MAX_BELIEF_COUNT} beliefs, not {len(beliefs):,}"
        )
    declared = {variable.name: variable for variable in variables}
    indicators: list[Factor] = []
    for text, degree in beliefs.items():
        with add_error_context(f"the belief in {text!r:.80}"):
            if not 0 <= degree <= 1:
                raise InputError(f"a degree of belief is from 0 to 1, not {degree:g}")
            proposition = parse_formula(text)
            _declare_atoms(proposition, declared)
            indicators.append(build_indicator_factor(proposition, declared))
    scope = list(declared.values())
    shape = list(map(len, scope))
    is_true = np.array(
        [np.broadcast_to(factor.broadcast_to(scope) > 0, shape).ravel() for factor in indicators]
    )
    prices = np.array(list(beliefs.values()), np.float64)
    stakes, distribution = _solve_stakes(is_true, prices)
    payoffs = _compute_payoffs(is_true, prices, stakes)
    if payoffs.max() > -TOLERANCE:
        return Factor(scope, distribution)
    terms = zip(beliefs.items(), stakes.tolist(), indicators, strict=True)
    bets = [
        Bet(text, price, stake, Factor(indicator.variables, stake * (indicator.array - price)))
        for (text, price), stake, indicator in terms
        if stake
    ]
    return DutchBook(bets, Factor(scope, payoffs))


def _declare_atoms(proposition: Proposition, declared: dict[str, Variable]) -> None:
    for atom in iter_atoms(proposition):
        if atom.name not in declared:
            if " " in atom.name:
                raise InputError("join names by and, or and not; declare a name that has spaces")
            if atom.value not in ("", "yes", "no"):
                raise InputError(f"declare the states of {atom.name} under [variables]")
            declared[atom.name] = Variable(atom.name)
    check_factor_size(declared.values(), MAX_CASE_COUNT)


def _solve_stakes(is_true: NDArray[np.bool_], prices: Array) -> tuple[Array, Array]:
    """Return stakes within ±1 that minimize the believer's best payoff, and the dual solution.

    The program's columns are the stakes and then the best payoff. Each case is a constraint, which
    is added only once the current solution violates it.
    """
    belief_count, case_count = is_true.shape
    solver: Any = highspy.Highs()
    solver.silent()
    for option in ("primal_feasibility_tolerance", "dual_feasibility_tolerance"):
        solver.setOptionValue(option, TOLERANCE / 10)
    upper_bounds = np.append(np.ones(belief_count), np.inf)
    solver.addVars(belief_count + 1, -upper_bounds, upper_bounds)
    solver.changeColCost(belief_count, 1.0)
    columns = np.arange(belief_count + 1, dtype=np.int32)
    cases, new_cases = list[int](), list(range(min(case_count, CASES_PER_ITERATION)))
    while True:
        for case in new_cases:
            solver.addRow(
                -np.inf, 0, len(columns), columns, np.append(is_true[:, case] - prices, -1)
            )
        cases += new_cases
        solver.run()
        solution = solver.getSolution()
        stakes, best_payoff = np.round(solution.col_value[:-1], 12), solution.col_value[-1]
        payoffs = _compute_payoffs(is_true, prices, stakes)
        payoffs[cases] = -np.inf
        candidates = np.argsort(-payoffs)[:CASES_PER_ITERATION]
        new_cases = candidates[payoffs[candidates] > best_payoff + TOLERANCE / 10].tolist()
        if best_payoff > -TOLERANCE or not new_cases:
            distribution = np.zeros(case_count)
            distribution[cases] = np.abs(solution.row_dual)
            return stakes, distribution / distribution.sum()


def _compute_payoffs(is_true: NDArray[np.bool_], prices: Array, stakes: Array) -> Array:
    return np.einsum("b,bc->c", stakes, is_true) - stakes @ prices
