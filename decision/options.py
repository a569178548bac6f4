"""The principle of maximum expected utility (MEU), and exponential utility for attitude to risk.

Exponential utility is u(x) = R (1 − exp(−x / R)). A positive risk tolerance R is risk-averse and
a negative one is risk-seeking; the nearer 0, the more so. This module does not import NumPy.
"""

from collections.abc import Iterable, Sequence
from math import exp, fsum, isfinite, isnan, log
from typing import NamedTuple

from ..errors import InputError
lazy from ..utils.derivation import Calculation, Table, format_html

TIE_DIGITS = 9  # values equal to this many decimals are a tie
PROBABILITY_TOLERANCE = 0.01 + 1e-12  # as for a CPT's row: 0.33, 0.33, 0.33 is accepted
MIN_PROBABILITY, MAX_PROBABILITY = -1e-9, 1 + 1e-9  # allows for rounding error
MIN_RISK_TOLERANCE = 1e-9
MAX_REPR_OPTIONS = 6
MAX_HTML_OPTIONS = 12
MAX_HTML_TERMS = 6


class Outcome(NamedTuple):
    """One possible result of an option."""

    label: str
    probability: float
    utility: float


class Option(NamedTuple):
    """An action, with outcomes whose probabilities sum to 1."""

    label: str
    outcomes: Sequence[Outcome]


class Decision(NamedTuple):
    """Every option, best first, with its value.

    A value is the option's expected utility or, with a risk tolerance, its certainty equivalent.
    """

    options: tuple[Option, ...]
    values: tuple[float, ...]
    risk_tolerance: float | None = None

    @property
    def choice(self) -> Option:
        """The best option."""
        return self.options[0]

    @property
    def value(self) -> float:
        """The value of the best option."""
        return self.values[0]

    def __repr__(self) -> str:
        pairs = zip(self.options[:MAX_REPR_OPTIONS], self.values, strict=False)
        values = ", ".join(f"{option.label!r}: {value:.6g}" for option, value in pairs)
        hidden_count = len(self.options) - MAX_REPR_OPTIONS
        return f"<Decision {values}{f', and {hidden_count} more' if hidden_count > 0 else ''}>"

    def _repr_html_(self) -> str:
        is_neutral = self.risk_tolerance is None
        headers = ["option", "expected utility" if is_neutral else "certainty equivalent", "sum"]
        rows = [
            [option.label, value, _format_sum(option, value) if is_neutral else ""]
            for option, value in zip(self.options[:MAX_HTML_OPTIONS], self.values, strict=False)
        ]
        caption = f"The best of {len(self.options):,} options" * (len(self.options) > len(rows))
        column_count = 3 if is_neutral else 2
        rows = [row[:column_count] for row in rows]
        return format_html(Table(headers[:column_count], rows, caption, highlighted_rows=[0]))


def _format_sum(option: Option, value: float) -> str:
    if len(option.outcomes) > MAX_HTML_TERMS:
        return f"{len(option.outcomes):,} outcomes"
    terms = [(probability, utility) for _, probability, utility in option.outcomes]
    return Calculation("EU", terms, value).text


def decide(options: Iterable[Option], risk_tolerance: float | None = None) -> Decision:
    """Rank `options` by expected utility. A tie goes to the one listed first.

    Parameters
    ----------
    options
        At least one.
    risk_tolerance
        If given, options are ranked by their certainty equivalents under exponential utility.

    Raises
    ------
    InputError
        If there is no option, or an option's outcomes are not a probability distribution.
    """
    scored = [(option, compute_expected_utility(option)) for option in options]
    if not scored:
        raise InputError("decide needs at least one option, but `options` is empty")
    if risk_tolerance is not None:
        check_risk_tolerance(risk_tolerance)
        for index, (option, _) in enumerate(scored):
            lottery = [(probability, utility) for _, probability, utility in option.outcomes]
            scored[index] = option, compute_certainty_equivalent(lottery, risk_tolerance)
    scored.sort(key=lambda pair: -round(pair[1], TIE_DIGITS))
    ranked, values = zip(*scored, strict=True)
    return Decision(ranked, values, risk_tolerance)


def compute_expected_utility(option: Option) -> float:
    """Return EU(a) = Σ P(s | a) U(s) for `option`, after checking that P is a distribution.

    >>> outcomes = [Outcome("ill", 0.6, 0), Outcome("well", 0.4, 100)]
    >>> compute_expected_utility(Option("wait", outcomes))
    40.0
    """
    products: list[float] = []
    total = 0.0
    try:
        for label, probability, utility in option.outcomes:
            if not MIN_PROBABILITY <= probability <= MAX_PROBABILITY:
                raise InputError(
                    f"option {option.label!r}: outcome {label!r} has probability {probability}, "
                    "which is not from 0 to 1; the order is Outcome(label, probability, utility)"
                )
            total += probability
            products.append(probability * utility)
        value = fsum(products)
    except InputError:
        raise
    except AttributeError, TypeError, ValueError, OverflowError:
        raise InputError(
            "expected Option(label, [Outcome(label, probability, utility), …]) with finite "
            f"numbers, not {option!r:.100}"
        ) from None
    if abs(total - 1) > PROBABILITY_TOLERANCE:
        raise InputError(
            f"option {option.label!r}: the probabilities of its {len(products)} outcomes "
            f"sum to {total:g}, not 1"
        )
    if isnan(value):
        raise InputError(f"option {option.label!r}: a utility is not a finite number")
    return value


def compute_certainty_equivalent(
    lottery: Iterable[tuple[float, float]], risk_tolerance: float
) -> float:
    """Return the sure amount whose exponential utility equals the expected utility of `lottery`.

    Parameters
    ----------
    lottery
        (probability, amount) pairs.
    risk_tolerance
        R in u(x) = R (1 − exp(−x / R)).

    >>> round(compute_certainty_equivalent([(0.5, 0), (0.5, 100)], risk_tolerance=100), 2)
    37.99
    """
    terms = [(p, -amount / risk_tolerance) for p, amount in lottery if p > 0]
    shift = max(exponent for _, exponent in terms)  # log-sum-exp, against overflow
    total = fsum(p * exp(exponent - shift) for p, exponent in terms)
    return -risk_tolerance * (shift + log(total))


def check_risk_tolerance(risk_tolerance: float) -> None:
    """Raise `InputError` unless `risk_tolerance` is finite and not 0."""
    if not (isfinite(risk_tolerance) and abs(risk_tolerance) > MIN_RISK_TOLERANCE):
        raise InputError(
            "the risk tolerance must be above 0 (risk-averse) or below 0 (risk-seeking), "
            f"not {risk_tolerance:g}"
        )
