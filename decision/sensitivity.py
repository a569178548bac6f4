"""The value of information (VPI, the value of perfect information), and sensitivity analysis.

The latter varies one table entry, for decision thresholds, tornado diagrams and option curves.

A fixed policy's value is linear in any one table entry, and an option that is followed up
optimally has the maximum of many such lines, which is convex. So it overtakes a fixed policy at
most once on each side. The search finds that point, checks whether better later decisions would
still save the choice, and if so continues from there. It misses no change of choice, however
narrow. Evidence and a risk tolerance transform all the lines alike.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import cache, cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..errors import ImpossibleEvidence, InputError, suggest_name
from ..inference.evidence import Case
from ..inference.factor import Array, Assignment, Factor, Variable
from ..inference.graph import find_ancestors, find_children
from ..inference.noisy_max import NoisyMax
from ..utils.names import NameIndex
from ..utils.progress import ProgressCallback, ignore_progress
from .diagram import Diagram
from .options import TIE_DIGITS
from .policy import Solution, format_assignment, solve, solve_with_option_values, to_assignment
from .valuation import MIN_DENOMINATOR

# A probability varies by this much each way, and a utility by this fraction of its table's range.
DEFAULT_SPREAD = 0.2
MAX_PROBABILITY_RATIO = 10  # but a rare event is made at most this many times as probable
UTILITY_SEARCH_SCALE = 1000  # thresholds are searched within this multiple of the utilities' range
MAX_PARAMETER_COUNT = 60
MAX_NOISY_PARAMETER_COUNT = 20  # neighborss those

type EntryIndex = tuple[int, ...]

RELATIVE_TOLERANCE = 1e-11  # values this close are equal
MAX_ITERATIONS = 200  # of a root search
SECANT_ITERATIONS = 8  # after these, every other iteration bisects, which bounds the search
MAX_POLICY_COUNT = 1000  # that one threshold search passes through
ROOT_TOLERANCE = 1e-10  # relative
THRESHOLD_COST = 5  # of a threshold search relative to a bar's two ends, for progress reports
ENDPOINT_OFFSET = 1e-9  # from a parameter's limit, as a fraction of the distance to its value
THRESHOLD_OFFSET = 1e-6  # of a curve's points on each side of a threshold, relative to its range
CURVE_POINT_COUNT = 33
MAX_CURVE_CASES = 4
MAX_CURVE_OPTIONS = 6
CURVE_MARGIN = 0.25  # of a utility's range, on each side
RARE_PROBABILITY = 0.05  # a curve whose features all lie below it does not extend to 1


class Information(NamedTuple):
    """The VPI of `variable`, if it is observed before the decision `before`."""

    variable: str
    before: str
    value: float

    def exceeds_price(self, price: float) -> bool:
        """Return whether buying the information at `price` is a strict gain."""
        return round(self.value - price, TIE_DIGITS) > 0


def information_values(
    diagram: Diagram,
    given: Case | None = None,
    risk_tolerance: float | None = None,
    progress: ProgressCallback = ignore_progress,
) -> list[Information]:
    """Return the VPI of each chance variable, observed as early as it can be, greatest first.

    Under exponential utility a price is subtracted from the certainty equivalent, so with a risk
    tolerance too the gain in value is the price at which the decision maker is indifferent.

    Parameters
    ----------
    diagram, given, risk_tolerance
        As for `solve`.
    progress
        Called with the number of variables done, and their total.
    """
    uninformed = solve(diagram, given, risk_tolerance)
    observable = list_observable_variables(diagram, uninformed.given)
    results: list[Information] = []
    for name, decisions in observable.items():
        informed = solve(add_observation(diagram, name, decisions), given, risk_tolerance)
        gain = max(0.0, round(informed.value - uninformed.value, TIE_DIGITS))
        results.append(Information(name, decisions[0], gain))
        progress(len(results), len(observable))
    return sorted(results, key=lambda information: -information.value)


def list_observable_variables(diagram: Diagram, given: Assignment) -> dict[str, list[str]]:
    """For each variable that could be observed sooner, return the decisions that would see it.

    With perfect recall that is the first decision that does not influence it. With limited memory
    it is every such decision.

    Parameters
    ----------
    diagram, given
        As for `solve`.
    """
    children = find_children(diagram.parents)
    open_decisions, ranks = diagram.list_open_decisions(given), diagram.observation_ranks
    descendants = {name: find_ancestors(children, [name]) for name in open_decisions}
    observable: dict[str, list[str]] = {}
    for name in diagram.tables:
        decisions = (decision for decision in open_decisions if name not in descendants[decision])
        if diagram.has_limited_memory:
            uninformed = [d for d in decisions if name not in diagram.parents[d]]
        else:
            first = next(decisions, None)
            uninformed = [first] if first and ranks.get(name, len(ranks)) > ranks[first] else []
        if uninformed and name not in given:
            observable[name] = uninformed
    return observable


def add_observation(diagram: Diagram, name: str, decisions: list[str]) -> Diagram:
    """Return `diagram` with an information arc from `name` to each of `decisions`."""
    for decision in decisions:
        diagram = diagram.add_information_arcs(decision, name)
    return diagram


class SensitivityParameter(NamedTuple):
    """One number of a model.

    Attributes
    ----------
    name, value
        As in the model.
    build_diagram
        Returns the model with another value.
    plausible_range
        The ends of its bar in a tornado diagram.
    limits
        The range in which thresholds are searched.
    """

    name: str
    value: float
    build_diagram: Callable[[float], Diagram]
    plausible_range: tuple[float, float]
    limits: tuple[float, float]

    def __repr__(self) -> str:
        return f"<SensitivityParameter {self.name} = {self.value:g}>"


def dial(diagram: Diagram, name: str, spread: float = DEFAULT_SPREAD) -> SensitivityParameter:
    """Return the sensitivity parameter for one table entry.

    Parameters
    ----------
    diagram
        The model.
    name
        Such as `disease=yes`, `test=positive|disease=no` or `cost|action=treat`, optionally
        inside `P(…)` or `U(…)`. For a noisy node, `fever=yes|flu=yes` is the effect of one cause
        alone, and `fever=yes` is the leak.
    spread
        How far a probability varies each way, and a utility as a fraction of its table's range.
    """
    text = name.strip()
    if text[:2] in ("P(", "U(") and text.endswith(")"):
        text = text[2:-1].removesuffix(" alone")
    head, _, case = text.partition("|")
    node = _match_name(head.partition("=")[0], [*diagram.tables, *diagram.utilities], "table")
    table = diagram.get_table(node)
    pairs = [part.partition("=") for part in [head, *case.split(",")] if "=" in part]
    states = {_match_name(key, table.names, f"variable of {node}"): s for key, _, s in pairs}
    if isinstance(table, NoisyMax) and node in states and len(states) <= 2:
        family = [variable for variable in table.variables if variable.name in states]
        cause = table.variables.index(family[0]) if len(family) == 2 else None
        return _make_noisy_parameter(diagram, table, cause, _find_index(family, states), spread)
    if missing := [variable for variable in table.names if variable not in states]:
        utility = node if node in diagram.utilities else None
        example = _format_entry_name(table, (0,) * len(table.names), utility)
        raise InputError(f"{name!r} gives no state for {missing[0]}; write it like '{example}'")
    return make_parameter(diagram, node, _find_index(table.variables, states), spread)


def _find_index(variables: Sequence[Variable], states: dict[str, str]) -> EntryIndex:
    return tuple(
        v.get_index(_match_name(states[v.name], v.states, f"state of {v.name}")) for v in variables
    )


def _match_name(text: str, names: Collection[str], kind: str) -> str:
    if (name := NameIndex(names).find_name(text := text.strip())) is None:
        raise InputError(f"no {kind} named {text!r}; {suggest_name(text, names)}")
    return name


def select_sensitive_parameters(
    solution: Solution, spread: float = DEFAULT_SPREAD, progress: ProgressCallback = ignore_progress
) -> list[SensitivityParameter]:
    """Return the `MAX_PARAMETER_COUNT` parameters with the steepest effect on `solution`.

    Parameters
    ----------
    solution
        A result of `solve`.
    spread
        As for `dial`.
    progress
        Called with the number of tables done, and their total.
    """
    diagram = solution.diagram
    entries = select_sensitive_entries(solution, [*diagram.tables, *diagram.utilities], progress)
    parameters = [make_parameter(diagram, node, index, spread) for node, index in entries]
    return parameters + _select_noisy_parameters(solution, spread)


def _select_noisy_parameters(solution: Solution, spread: float) -> list[SensitivityParameter]:
    """Return the leaks of noisy nodes, and then the effects of their most probable causes."""
    diagram = solution.diagram
    tables = [table for table in diagram.tables.values() if isinstance(table, NoisyMax)]
    marginals = solution.compute_marginals() if tables else {}
    entries: list[tuple[float, NoisyMax, int | None, EntryIndex]] = []
    for table in tables:
        for cause, rows in [(None, table.leak), *enumerate(table.links)]:
            for index in map(tuple, np.argwhere((rows > 0) & (rows < 1)).tolist()):
                weight = 1 if cause is None else marginals[table.names[cause]].array[index[0]]
                if index[-1] != table.absent_index:
                    entries.append((weight, table, cause, index))
    entries.sort(key=lambda entry: -entry[0])
    return [
        _make_noisy_parameter(diagram, table, cause, index, spread)
        for _, table, cause, index in entries[:MAX_NOISY_PARAMETER_COUNT]
    ]


def select_sensitive_entries(
    solution: Solution, nodes: Sequence[str], progress: ProgressCallback = ignore_progress
) -> list[tuple[str, EntryIndex]]:
    """Return the entries of the tables of `nodes` that have most effect, steepest first.

    Noisy nodes are skipped, since their parameters are not entries of a full table.
    """
    entries: list[tuple[float, str, EntryIndex]] = []
    for count, node in enumerate(nodes, 1):
        if isinstance(solution.diagram.get_table(node), NoisyMax):
            continue
        slopes = _estimate_slopes(solution, node)
        for flat_index in np.argsort(-slopes, axis=None, kind="stable")[:MAX_PARAMETER_COUNT]:
            index = tuple(map(int, np.unravel_index(flat_index, slopes.shape)))
            entries.append((float(slopes[index]), node, index))
        progress(count, len(nodes))
    entries.sort(key=lambda entry: -entry[0])
    return [(node, index) for slope, node, index in entries[:MAX_PARAMETER_COUNT] if slope > 0]


def _estimate_slopes(solution: Solution, node: str) -> Array:
    """Estimate each entry's effect on the value of some option; 0 if it should not be varied."""
    diagram, first, given = solution.diagram, solution.first_decision, solution.given
    table = diagram.get_table(node)
    names = [name for name in table.names if name not in given and name != first]
    probabilities, values = solution.evaluate_family(node, names, first)
    if node in diagram.utilities or node in given:
        effects = probabilities * np.ptp(values if node in given else table.array)
    else:
        child_axis = len(names) - 1
        row_probabilities = probabilities.sum(axis=child_axis, keepdims=True)
        row_means = (probabilities * values).sum(axis=child_axis, keepdims=True)
        row_means /= np.maximum(row_probabilities, MIN_DENOMINATOR)
        effects = row_probabilities * abs(values - row_means)
    if first in table.names:
        names.append(first or "")
    elif first:
        effects = effects.max(axis=-1)
    effects = Factor([diagram.variables[n] for n in names], effects).broadcast_to(table.variables)
    positive_effects = effects + np.full(table.array.shape, MIN_DENOMINATOR)
    slopes = Factor(table.variables, positive_effects).constrain(given).array
    if node in diagram.tables:
        tails = np.minimum(table.array, 1 - table.array)  # 0 and 1 are structure, not estimates
        slopes = slopes * np.minimum((MAX_PROBABILITY_RATIO - 1) * tails / DEFAULT_SPREAD, 1)
        if slopes.shape[-1] == 2 and node not in given:
            slopes[..., 1] = 0  # the same parameter as its complement
    return slopes


def make_parameter(
    diagram: Diagram, node: str, index: EntryIndex, spread: float = DEFAULT_SPREAD
) -> SensitivityParameter:
    """Return the sensitivity parameter for one table entry.

    Parameters
    ----------
    diagram, spread
        As for `dial`.
    node, index
        A chance or utility node, and the entry's index on each axis of its table.
    """
    table = diagram.get_table(node)
    if node in diagram.tables:
        return _make_probability_parameter(
            table, index, spread, lambda cpt: replace(diagram, tables={**diagram.tables, node: cpt})
        )

    def set_utility(utility: float) -> Diagram:
        changed = Factor(table.variables, table.array.copy())
        changed.array[index] = utility
        return replace(diagram, utilities={**diagram.utilities, node: changed})

    name, value = _format_entry_name(table, index, node), float(table.array[index])
    radius = spread * (float(np.ptp(table.array)) or abs(value) or 1)
    total_range = sum(float(np.ptp(utility.array)) for utility in diagram.utilities.values())
    search_radius = UTILITY_SEARCH_SCALE * (total_range or 1)
    limits = value - search_radius, value + search_radius
    return SensitivityParameter(name, value, set_utility, (value - radius, value + radius), limits)


def _make_noisy_parameter(
    diagram: Diagram, table: NoisyMax, cause: int | None, index: EntryIndex, spread: float
) -> SensitivityParameter:
    """Return the parameter at `index` in the link of the parent `cause`, or else in the leak."""
    *parents, child = table.variables

    def set_link(link: Factor) -> Diagram:
        links = [link.array if i == cause else rows for i, rows in enumerate(table.links)]
        leak = link.array if cause is None else table.leak
        changed = NoisyMax(child, parents, links, leak, child.states[table.absent_index])
        return replace(diagram, tables={**diagram.tables, child.name: changed})

    if cause is None:
        link, qualifier = Factor([child], table.leak), " | no cause)"
    else:
        link, qualifier = Factor([parents[cause], child], table.links[cause]), " alone)"
    parameter = _make_probability_parameter(link, index, spread, set_link)
    return parameter._replace(name=parameter.name.removesuffix(")") + qualifier)


def _make_probability_parameter(
    cpt: Factor, index: EntryIndex, spread: float, set_cpt: Callable[[Factor], Diagram]
) -> SensitivityParameter:
    name, value = _format_entry_name(cpt, index), float(cpt.array[index])
    if len(cpt.variables[-1]) == 1:
        raise InputError(f"{name} cannot change, since {cpt.names[-1]} has only one state")
    radius = min(spread, (MAX_PROBABILITY_RATIO - 1) * min(value, 1 - value)) or spread
    return SensitivityParameter(
        name,
        value,
        lambda probability: set_cpt(_set_probability(cpt, index, probability)),
        (max(value - radius, 0), min(value + radius, 1)),
        (0, 1),
    )


def _set_probability(table: Factor, index: EntryIndex, probability: float) -> Factor:
    """Set one entry of a CPT, with proportional covariation of the rest of its row."""
    array = table.array.copy()
    row, state = array[index[:-1]], index[-1]
    row[state] = 0
    if not row.any():
        row[np.arange(len(row)) != state] = 1
    row *= (1 - probability) / row.sum()
    row[state] = probability
    return Factor(table.variables, array)


def _format_entry_name(table: Factor, index: EntryIndex, utility: str | None = None) -> str:
    """Return the name of an entry in a CPT, or in the table of the node `utility`."""
    states = [f"{v.name}={v.states[i]}" for v, i in zip(table.variables, index, strict=True)]
    letter, head = ("P", states.pop()) if utility is None else ("U", utility)
    return f"{letter}({head} | {', '.join(states)})" if states else f"{letter}({head})"


class Flip(NamedTuple):
    """A decision threshold: beyond the parameter value `at`, `choice` becomes best."""

    at: float
    choice: str
    rising: bool  # whether "beyond" is above `at`


class TornadoBar(NamedTuple):
    """The optimal value at each end of a parameter's plausible range, and its thresholds."""

    parameter: SensitivityParameter
    low: float
    high: float
    flips: list[Flip]
    choices: tuple[str, ...] = ()  # the best at each end, where there are too many flips to list


class OptionCurves(NamedTuple):
    """The value of each option of the next decision against a parameter, in one observed case."""

    parameter: SensitivityParameter
    case: dict[str, str]
    points: list[float]
    values: dict[str, list[float]]  # by option, at each of `points`
    crossings: list[float]  # those of `points` at which the best option changes


def compute_tornado(
    parameters: Sequence[SensitivityParameter],
    given: Case | None = None,
    risk_tolerance: float | None = None,
    max_bar_count: int = 12,
    progress: ProgressCallback = ignore_progress,
) -> list[TornadoBar]:
    """Return the bars of a tornado diagram, widest first.

    Parameters
    ----------
    parameters
        Each is varied alone.
    given, risk_tolerance
        As for `solve`.
    max_bar_count
        Thresholds are searched only for this many of the widest bars.
    progress
        Called with the work done and the total.
    """
    total = len(parameters) + THRESHOLD_COST * min(max_bar_count, len(parameters))
    bars: list[TornadoBar] = []
    for parameter in parameters:
        low, high = (
            _solve_at(parameter, end, given, risk_tolerance).value
            for end in parameter.plausible_range
        )
        bars.append(TornadoBar(parameter, low, high, []))
        progress(len(bars), total)
    bars = sort_by_width(bars)[:max_bar_count]
    for count, bar in enumerate(bars, 1):
        bar.flips.extend(flips(bar.parameter, given, risk_tolerance))
        progress(len(parameters) + THRESHOLD_COST * count, total)
    return bars


def sort_by_width(bars: Sequence[TornadoBar]) -> list[TornadoBar]:
    """Return `bars`, widest first."""
    return sorted(bars, key=lambda bar: -round(abs(bar.high - bar.low), TIE_DIGITS))


def flips(
    dial: SensitivityParameter, given: Case | None = None, risk_tolerance: float | None = None
) -> list[Flip]:
    """Return the nearest thresholds, below and above, at which the next decision changes.

    Parameters
    ----------
    dial
        The parameter to vary, within its `limits`.
    given, risk_tolerance
        As for `solve`.
    """
    start = solve(dial.build_diagram(dial.value), given, risk_tolerance)
    if start.first_decision is None:
        return []
    is_limited = start.diagram.has_limited_memory
    search = (LimitedMemoryThresholdSearch if is_limited else ThresholdSearch)(dial, start)
    return [flip for end in dial.limits if (flip := search.find_flip(_shrink_endpoint(end, dial)))]


def compute_option_curves(
    parameter: SensitivityParameter,
    given: Case | None = None,
    risk_tolerance: float | None = None,
    thresholds: Sequence[Flip] | None = None,
) -> list[OptionCurves]:
    """Return each option's value against `parameter`, over a range that includes its thresholds.

    There is one result for each case that the next decision sees, those with crossings first.

    Parameters
    ----------
    parameter
        The parameter to vary.
    given, risk_tolerance
        As for `solve`.
    thresholds
        The result of `flips`, if it is already known.
    """
    start = solve(parameter.build_diagram(parameter.value), given, risk_tolerance)
    if (first := start.first_decision) is None:
        return []
    *observed, decision = start.policy[first].variables
    names = [variable.name for variable in observed]

    @cache
    def compute_values(point: float) -> Array:
        solution = _solve_at(parameter, _shrink_endpoint(point, parameter), given, risk_tolerance)
        return solution.evaluate_options(names)

    thresholds = flips(parameter, given, risk_tolerance) if thresholds is None else thresholds
    grid = _list_curve_points(parameter, [flip.at for flip in thresholds])
    best = np.array([compute_values(point).round(TIE_DIGITS).argmax(axis=-1) for point in grid])
    probabilities = start.evaluate_cases(names, with_utilities=False)[0]
    priority = (best != best[0]).any(axis=0) + probabilities
    cases = sorted(map(tuple, np.argwhere(probabilities > 0)), key=lambda case: -priority[case])
    curves: list[OptionCurves] = []
    for case in cases[:MAX_CURVE_CASES]:
        best_options = [int(row[case]) for row in best]
        crossings = [
            _find_crossing(lambda point, case=case: compute_values(point)[case], interval, options)
            for interval, options in zip(pairwise(grid), pairwise(best_options), strict=True)
            if options[0] != options[1]
        ]
        points = sorted({*grid, *crossings})
        rows = np.array([compute_values(point)[case] for point in points])
        ranking: list[int] = np.argsort(-rows[points.index(parameter.value)], stable=True).tolist()
        shown = list(dict.fromkeys([ranking[0], *best_options, *ranking]))[:MAX_CURVE_OPTIONS]
        values = {decision.states[option]: rows[:, option].tolist() for option in sorted(shown)}
        assignment = to_assignment(observed, case)
        curves.append(OptionCurves(parameter, assignment, points, values, crossings))
    return curves


def _list_curve_points(parameter: SensitivityParameter, thresholds: list[float]) -> list[float]:
    features = [parameter.value, *parameter.plausible_range, *thresholds]
    low, high = parameter.limits
    if parameter.limits != (0, 1):
        margin = CURVE_MARGIN * (max(features) - min(features)) or 1
        low, high = max(min(features) - margin, low), min(max(features) + margin, high)
    elif max(features) < RARE_PROBABILITY:
        high = 2 * max(features)
    # A point on each side of a threshold shows even a narrow interval of one choice.
    step = THRESHOLD_OFFSET * (high - low)
    neighbors = [min(max(at + side, low), high) for at in thresholds for side in (-step, step)]
    return sorted(
        {*np.linspace(low, high, CURVE_POINT_COUNT).tolist(), parameter.value, *neighbors}
    )


def _find_crossing(
    compute_values: Callable[[float], Array],
    interval: tuple[float, float],
    options: tuple[int, int],
) -> float:
    """Return the point in `interval` at which the second of `options` overtakes the first."""

    def compute_lead(point: float) -> float:
        return float(compute_values(point)[options[1]] - compute_values(point)[options[0]])

    return float(f"{_find_root(compute_lead, *interval):.8g}")


def _shrink_endpoint(end: float, parameter: SensitivityParameter) -> float:
    """A probability of exactly 0 or 1 could make the evidence, or a policy's case, impossible."""
    return end + (parameter.value - end) * ENDPOINT_OFFSET if end in parameter.limits else end


def _solve_at(
    parameter: SensitivityParameter,
    point: float,
    given: Case | None,
    risk_tolerance: float | None,
) -> Solution:
    try:
        return solve(parameter.build_diagram(point), given, risk_tolerance)
    except ImpossibleEvidence:
        point = _shrink_endpoint(point, parameter)
        return solve(parameter.build_diagram(point), given, risk_tolerance)


class ThresholdSearch:
    """Compares the next decision's choice, in each case that it sees, with its other options.

    Parameters
    ----------
    parameter
        The parameter to vary.
    start
        The solution at the parameter's own value. It must have an open decision.
    """

    def __init__(self, parameter: SensitivityParameter, start: Solution) -> None:
        self.parameter, self.start = parameter, start
        self.decision = start.first_decision or ""
        self.variables = list(start.policy[self.decision].variables)
        self._solutions: dict[float, Solution] = {}
        self._option_values: dict[float, Array] = {}  # under the optimal policy at each point

    def find_flip(self, end: float) -> Flip | None:
        """Return the first threshold from the parameter's value toward `end`, if there is one."""
        point = self.parameter.value
        for _ in range(MAX_POLICY_COUNT):
            if (point := self._find_policy_limit(point, end)) is None:
                break
            if (changes := self._find_changes(point)).max() > 0:
                choice = self._describe_choice(changes)
                return Flip(float(f"{point:.8g}"), choice, end > self.parameter.value)
        return None

    def _find_policy_limit(self, start: float, end: float) -> float | None:
        """Return a point up to which the choice holds, or None if it holds as far as `end`.

        The proof is the policy at `start`: no rival overtakes it before that point. The point is
        just past where one does, or any earlier one at which a better policy can take over.
        """
        fixed = self._get_solution(start)

        @cache
        def compute_lead(point: float) -> float:
            return float(self._compute_leads(fixed, point).max())

        def has_better_policy(point: float) -> bool:
            is_safe = compute_lead(point) <= 0
            return is_safe and not _has_same_policy(fixed, self._get_solution(point))

        if compute_lead(end) <= 0:
            return None
        return _find_root(compute_lead, start, end, has_better_policy)

    def _compute_leads(self, fixed: Solution, point: float) -> Array:
        """Return how far each rival, followed up optimally, leads the choice under `fixed`."""
        best = self._get_solution(point)
        values = fixed_values = self._option_values[point]
        if not _has_same_policy(fixed, best):
            fixed_values = self._evaluate_options(replace(fixed, diagram=best.diagram))[1]
        is_chosen = self.start.policy[self.decision].array > 0
        chosen_values = (fixed_values * is_chosen).sum(axis=-1, keepdims=True)
        leads = values - chosen_values - RELATIVE_TOLERANCE * (1 + abs(chosen_values))
        return np.where(~is_chosen & self._is_possible, leads, -np.inf)

    def _find_changes(self, point: float) -> Array:
        """Return an array that is positive at each case and option that has become best."""
        return self._compute_leads(self._get_solution(point), point)

    @cached_property
    def _is_possible(self) -> NDArray[np.bool_]:
        return self._evaluate_options(self.start)[0] > 0

    def _get_solution(self, point: float) -> Solution:
        if point not in self._solutions:
            diagram = self.parameter.build_diagram(point)
            self._solutions[point] = self._solve_diagram(point, diagram)
        return self._solutions[point]

    def _solve_diagram(self, point: float, diagram: Diagram) -> Solution:
        solution, self._option_values[point] = solve_with_option_values(
            diagram, self.start.given, self.start.risk_tolerance
        )
        return solution

    def _evaluate_options(self, solution: Solution) -> tuple[Array, Array]:
        return solution.evaluate_cases([v.name for v in self.variables[:-1]], self.decision)

    def _describe_choice(self, changes: Array) -> str:
        *case, option = map(int, np.unravel_index(changes.argmax(), changes.shape))
        condition = format_assignment(to_assignment(self.variables[:-1], case))
        return self.variables[-1].states[option] + (f" if {condition}" if condition else "")


class LimitedMemoryThresholdSearch(ThresholdSearch):
    """With limited memory, cases cannot be compared one by one, so whole strategies are."""

    def __init__(self, parameter: SensitivityParameter, start: Solution) -> None:
        super().__init__(parameter, start)
        names = [name for name in start.diagram.parents[self.decision] if name not in start.given]
        self.variables = [start.diagram.variables[name] for name in [*names, self.decision]]

    def _solve_diagram(self, point: float, diagram: Diagram) -> Solution:
        return solve(diagram, self.start.given, self.start.risk_tolerance)

    def _compute_leads(self, fixed: Solution, point: float) -> Array:
        best = self._get_solution(point)
        value = replace(fixed, diagram=best.diagram).evaluate_cases([])[1]
        return best.value - value - RELATIVE_TOLERANCE * (1 + abs(value))

    def _find_changes(self, point: float) -> Array:
        old, new = (
            solution.policy[self.decision].broadcast_to(self.variables)
            for solution in (self.start, self._get_solution(point))
        )
        return (new - old) * self._is_possible


def _has_same_policy(first: Solution, second: Solution) -> bool:
    return all(
        a.variables == b.variables and a.array.tobytes() == b.array.tobytes()
        for a, b in zip(first.policy.values(), second.policy.values(), strict=True)
    )


def _find_root(
    compute_lead: Callable[[float], float],
    negative_end: float,
    positive_end: float,
    should_stop: Callable[[float], bool] | None = None,
) -> float:
    """Return a point just past the root of `compute_lead`, on the side of `positive_end`.

    This is the secant method, safeguarded by bisection (as in Dekker's method). It returns early
    at a point that satisfies `should_stop`.
    """
    history = [
        (negative_end, compute_lead(negative_end)),
        (positive_end, compute_lead(positive_end)),
    ]
    for iteration in range(MAX_ITERATIONS):
        tolerance = ROOT_TOLERANCE * max(abs(negative_end), abs(positive_end), 1e-6)
        if abs(positive_end - negative_end) <= 2 * tolerance:
            break
        (previous, previous_lead), (point, lead) = history[-2:]
        rise = lead - previous_lead
        point -= lead * (point - previous) / rise if rise else np.inf
        low, high = sorted((negative_end, positive_end))
        must_bisect = iteration > SECANT_ITERATIONS and iteration % 2
        if must_bisect or not low - tolerance <= point <= high + tolerance:
            point = (low + high) / 2
        point = min(max(point, low + tolerance), high - tolerance)  # so that the bracket shrinks
        history.append((point, compute_lead(point)))
        if should_stop and should_stop(point):
            return point
        negative_end, positive_end = (
            (negative_end, point) if history[-1][1] > 0 else (point, positive_end)
        )
    return positive_end
