"""What the model views display: a network, a diagram or a trip, each behind one interface.

An `InteractiveModel` maps a `ModelQuery` (evidence and slider values) to a `ModelSnapshot`. Factors
and the flight's curves are prepared here too, for both the window and the terminal.
"""

from __future__ import annotations  # or defining a record type would resolve the lazy imports

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from itertools import islice, product
from math import ceil, exp, floor, log, log10, prod
from typing import Any, Literal, NamedTuple

import numpy as np

from ...errors import InputError, TooLarge
from ...inference.factor import Factor
from ...inference.graph import Graph, sort_topologically
from ...utils.text import format_count
from ..formatting import get_value_label
lazy from ...decision import (
    Decision,
    EntryIndex,
    Information,
    Solution,
    information_values,
    make_parameter,
    select_sensitive_entries,
    solve,
)
lazy from ...decision.diagram import Caption, Diagram
lazy from ...inference.network import Network
lazy from ...worlds.flight.advice import Advice, advise
lazy from ...worlds.flight.times import HOUR
lazy from ...worlds.flight.trip_diagram import Costs
lazy from . import model_text

type Likelihoods = tuple[float, ...]  # soft evidence: one for each state, in order
type NodeKind = Literal["chance", "decision", "utility"]

MAX_SLIDERS = 5  # besides the risk attitude
MAX_SCANNED_NODES = 8  # of each kind, when choosing sliders or listing policies
MAX_VPI_NODES = 20  # each chance node costs one more solution of the diagram
ROUND_MANTISSAS = (1, 1.5, 2, 2.5, 3, 4, 5, 6, 8)
PARAMETER_SLIDER_SPAN = 2.5  # widths of the plausible range, on each side of the value
MAX_PARAMETER_SLIDER_STEPS = 50
RISK_NEUTRAL = 0.0  # the slider value for no risk tolerance
MIN_LOG_PROBABILITY = -700  # below this, exp() underflows
MIN_LEAD_HOURS = 3  # a flight chart starts at least this long before the best departure
UTILITY_AXIS_SPAN = 1.25  # times the drop from the best departure to the worst listed one

MAX_STATE_COLUMNS = 5  # a CPT with more states has one row for each entry
MIN_FIXED_POINT_VALUE = 1e-6
MAX_TABLE_ENTRIES = 2**16  # a larger table is not read, because a noisy-OR would have to expand


class ModelQuery(NamedTuple):
    """Everything that the user can change."""

    given: Mapping[str, str] = {}
    slider_values: tuple[float, ...] = ()
    likelihoods: Mapping[str, Likelihoods] = {}
    interventions: Mapping[str, str] = {}

    @property
    def evidence(self) -> dict[str, Any]:
        """The hard and the soft evidence, as the `given` of a network."""
        return {**self.given, **self.likelihoods}

    def list_assignments(self) -> list[tuple[str, str]]:
        """Return a (node, value) row for each observation, intervention and likelihood vector."""
        ratios = {k: " : ".join(f"{x:.3g}" for x in v) for k, v in self.likelihoods.items()}
        return [
            *self.given.items(),
            *((f"do({name})", state) for name, state in self.interventions.items()),
            *((f"λ({name})", ratio) for name, ratio in ratios.items()),
        ]


class GraphAnnotations(NamedTuple):
    """What a picture of a network shows besides its posteriors."""

    active_path: Sequence[str] = ()
    observed: Collection[str] = ()  # nodes to mark as observed, in a state that is not given
    targets: Sequence[str] = ()  # the query variables
    interventions: Mapping[str, str] = {}
    show_cpts: bool = False
    caption: str = ""  # the headline of the picture


NO_ANNOTATIONS = GraphAnnotations()


class NodeView(NamedTuple):
    """One node under the current evidence."""

    name: str
    kind: NodeKind
    parents: tuple[str, ...]
    beliefs: Mapping[str, float] = {}  # of a decision, the probability that each option is chosen
    label: str = ""
    position: tuple[float, float] | None = None  # as saved in the model file
    mean: float = 0  # of a utility
    cpt: Factor | None = None

    @property
    def title(self) -> str:
        return self.label or self.name


class ModelSnapshot(NamedTuple):
    """The answer to one `ModelQuery`."""

    nodes: dict[str, NodeView]
    summary: str
    decision: Decision | None = None
    policies: Mapping[str, list[tuple[str, str]]] = {}  # (observation, choice) rows by decision
    advice: Advice | None = None
    information: Sequence[Information] = ()

    @property
    def graph(self) -> Graph:
        return {name: node.parents for name, node in self.nodes.items()}


class Slider(NamedTuple):
    """A slider that snaps to round numbers."""

    name: str
    initial_value: float
    values: list[float]  # from left to right
    format_value: Callable[[float], str]
    short_name: str = ""  # for where `name` does not fit


class InteractiveModel(NamedTuple):
    title: str
    initial_query: ModelQuery
    compute_snapshot: Callable[[ModelQuery], ModelSnapshot]
    sliders: Sequence[Slider] = ()
    network: Network | None = None  # set if the model is a plain network
    annotations: GraphAnnotations = NO_ANNOTATIONS
    has_next: bool = False  # in a lesson, closing this view opens the next step


def build_graph_model(
    graph: Graph,
    title: str,
    annotations: GraphAnnotations,
    cpts: Mapping[str, Factor] | None = None,
) -> InteractiveModel:
    """Return a model of `graph` with `title`, `annotations` and any `cpts`, but no posterior."""
    nodes = {
        name: NodeView(name, "chance", tuple(parents), cpt=(cpts or {}).get(name))
        for name, parents in graph.items()
    }
    snapshot = ModelSnapshot(nodes, "")
    return InteractiveModel(title, ModelQuery(), lambda _: snapshot, annotations=annotations)


def build_network_model(
    network: Network, given: Mapping[str, Any], annotations: GraphAnnotations = NO_ANNOTATIONS
) -> InteractiveModel:
    """Return a model whose snapshots hold the posterior of each variable.

    Parameters
    ----------
    network
        The network before any intervention.
    given
        The initial evidence: a state or a sequence of likelihoods for each variable.
    annotations
        The initial interventions, and what else to mark.
    """

    def compute_snapshot(query: ModelQuery) -> ModelSnapshot:
        marginals = network.marginals(query.evidence, do=query.interventions)
        nodes = {
            name: NodeView(name, "chance", cpt.names[:-1], _to_beliefs(marginals[name]), cpt=cpt)
            for name, cpt in network.tables.items()
        }
        if not query.evidence:
            return ModelSnapshot(nodes, "No evidence.")
        log_probability = network.log_p_evidence(query.evidence, do=query.interventions)
        return ModelSnapshot(nodes, _format_evidence_probability(log_probability))

    query = ModelQuery(
        {name: value for name, value in given.items() if isinstance(value, str)},
        likelihoods={k: tuple(map(float, v)) for k, v in given.items() if not isinstance(v, str)},
        interventions=annotations.interventions,
    )
    title = network.name or "network"
    return InteractiveModel(title, query, compute_snapshot, (), network, annotations)


def _to_beliefs(marginal: Factor) -> dict[str, float]:
    return dict(zip(marginal.variables[0].states, marginal.array.tolist(), strict=True))


def _format_evidence_probability(log_probability: float) -> str:
    if log_probability > MIN_LOG_PROBABILITY:
        return f"P(evidence) = {exp(log_probability):.4g}"
    return f"P(evidence) = 10^{log_probability / log(10):.1f}"


def build_diagram_model(initial: Solution) -> InteractiveModel:
    """Return a model of the solved diagram `initial`, with sliders for its sensitive entries."""
    diagram = replace(initial.diagram, likelihoods={})  # the query holds them
    entries = select_sensitive_entries(initial, list(diagram.utilities)[:MAX_SCANNED_NODES])
    entries += select_sensitive_entries(initial, list(diagram.tables)[:MAX_SCANNED_NODES])[:1]
    entries = entries[: MAX_SLIDERS - 1] + entries[MAX_SLIDERS - 1 :][-1:]  # keep the probability
    sliders = [_build_entry_slider(diagram, *entry) for entry in entries]
    utility_range = max((float(np.ptp(t.array)) for t in diagram.utilities.values()), default=1)

    def compute_snapshot(query: ModelQuery) -> ModelSnapshot:
        *values, risk_tolerance = query.slider_values
        varied = diagram
        for entry, slider, value in zip(entries, sliders, values, strict=True):
            if value != slider.initial_value:
                varied = make_parameter(varied, *entry).build_diagram(value)
        solution = solve(varied, query.evidence, risk_tolerance or None)
        return ModelSnapshot(
            _build_node_views(solution),
            model_text.describe_solution(solution),
            solution.decision,
            _summarize_policies(solution),
            information=_compute_information_values(solution),
        )

    all_sliders = [*sliders, _build_risk_slider(initial.risk_tolerance, utility_range)]
    query = _build_initial_query(initial, all_sliders)
    return InteractiveModel(diagram.name or "diagram", query, compute_snapshot, all_sliders)


def _build_initial_query(solution: Solution, sliders: Sequence[Slider]) -> ModelQuery:
    likelihoods = {k: tuple(v.array.tolist()) for k, v in solution.diagram.likelihoods.items()}
    return ModelQuery(solution.given, tuple(s.initial_value for s in sliders), likelihoods)


def _compute_information_values(solution: Solution) -> list[Information]:
    if len(solution.diagram.tables) > MAX_VPI_NODES:
        return []
    try:
        return information_values(solution.diagram, solution.given, solution.risk_tolerance)
    except TooLarge:  # one more observation can make a policy too large; the rest is still valid
        return []


def _summarize_policies(solution: Solution) -> dict[str, list[tuple[str, str]]]:
    policies: dict[str, list[tuple[str, str]]] = {}
    for name in list(solution.policy)[:MAX_SCANNED_NODES]:
        rules = solution.rules(name)
        if name != solution.first_decision or len(rules) > 1:
            policies[name] = [
                (model_text.format_assignment(rule.given) or "always", rule.decision.choice.label)
                for rule in rules
            ]
    return policies


def _build_node_views(solution: Solution) -> dict[str, NodeView]:
    diagram, marginals = solution.diagram, solution.compute_marginals()
    nodes: dict[str, NodeView] = {}
    for name in sort_topologically(diagram.parents):
        caption = diagram.captions.get(name, Caption())
        label = caption.label
        if label and not model_text.is_name_in_label(name, label):
            label = f"{name} · {label}"  # policies and sliders refer to the node by its name
        node = NodeView(name, "chance", diagram.parents[name], {}, label, caption.position)
        if name in diagram.utilities:
            nodes[name] = node._replace(kind="utility", mean=solution.compute_mean_utility(name))
        else:
            kind = "decision" if name in diagram.decisions else "chance"
            nodes[name] = node._replace(kind=kind, beliefs=_to_beliefs(marginals[name]))
    return nodes


def build_flight_model(initial: Advice) -> InteractiveModel:
    """Return a model of the trip of `initial`, with sliders for its costs."""
    trip, given = replace(initial.trip, likelihoods={}), dict(initial.solution.given)
    if len(initial.times) == 1:
        trip = replace(trip, departures=(*trip.departures, *initial.times))
        given["leave"] = initial.best.label

    def compute_snapshot(query: ModelQuery) -> ModelSnapshot:
        *costs, risk_tolerance = query.slider_values
        varied = replace(trip, costs=Costs(*costs), risk_tolerance=risk_tolerance or None)
        # The curves assume a free choice of departure, while the nodes follow a fixed one.
        conditions = {k: v for k, v in query.evidence.items() if k in trip.conditions.tables}
        advice = advise(varied, conditions)
        solution, summary = advice.solution, model_text.describe_advice(advice)
        times = [advice.best.time, *advice.listed_times]
        if (departure := query.given.get("leave")) and departure not in advice.departures:
            raise InputError(model_text.describe_unavailable_departure(departure, advice))
        if query.evidence != conditions:
            diagram = replace(solution.diagram, likelihoods={})
            solution = solve(diagram, query.evidence, varied.risk_tolerance)
        nodes = _build_node_views(solution)
        if departure:
            p_catch = nodes["catch"].beliefs["yes"]
            summary = model_text.describe_fixed_departure(departure, p_catch, advice)
            times.append(advice.departures[departure].time)
        _ = advice.plans  # a cached property, computed here so that drawing does not block
        return ModelSnapshot(nodes, summary, advice.decide_among(times), advice=advice)

    sliders = [
        _build_cost_slider("Missing the flight", trip.costs.miss, 20, 50_000),
        _build_cost_slider("An hour's wait", trip.costs.wait, 1, 200),
        _build_cost_slider("An hour's lost sleep", trip.costs.sleep, 1, 200),
        _build_risk_slider(trip.risk_tolerance, trip.costs.miss),
    ]
    query = _build_initial_query(initial.solution, sliders)._replace(given=given)
    return InteractiveModel(model_text.format_trip_title(trip), query, compute_snapshot, sliders)


def list_round_numbers(
    low: float, high: float, mantissas: tuple[float, ...] = ROUND_MANTISSAS
) -> list[float]:
    """Return each of `mantissas` times each power of ten, from `low` to `high`.

    >>> list_round_numbers(5, 20)
    [5.0, 6.0, 8.0, 10.0, 15.0, 20.0]
    """
    exponents = range(floor(log10(low)), ceil(log10(high)) + 1)
    numbers = (float(f"{mantissa}e{exponent}") for exponent in exponents for mantissa in mantissas)
    return [number for number in numbers if low <= number <= high]


def _build_cost_slider(name: str, cost: float, low: float, high: float) -> Slider:
    values = {0, cost, *list_round_numbers(min(low, cost / 5 or low), max(high, 5 * cost))}
    return Slider(name, cost, sorted(values), model_text.format_parameter_value)


def _build_entry_slider(diagram: Diagram, node: str, index: EntryIndex) -> Slider:
    variables = diagram.get_table(node).variables
    states = [variable.states[i] for variable, i in zip(variables, index, strict=True)]
    if node in diagram.tables:
        short_name = f"P({node}={states[-1]} | {', '.join(states[:-1])})".replace(" | )", ")")
    else:
        short_name = f"{node}: {', '.join(states)}"
    parameter = make_parameter(diagram, node, index)
    value, (min_value, max_value) = parameter.value, parameter.limits
    span = PARAMETER_SLIDER_SPAN * (parameter.plausible_range[1] - parameter.plausible_range[0])
    low, high = max(value - span, min_value), min(value + span, max_value)
    step = list_round_numbers((high - low) / MAX_PARAMETER_SLIDER_STEPS, high - low, (1, 2, 5))[0]
    values = {float(f"{i * step:.12g}") for i in range(ceil(low / step), floor(high / step) + 1)}
    format_value = model_text.format_parameter_value
    return Slider(parameter.name, value, sorted({value, *values}), format_value, short_name)


def _build_risk_slider(risk_tolerance: float | None, utility_range: float) -> Slider:
    """Order the tolerances by their reciprocal: from risk-seeking to risk-averse."""
    initial_value, scale = risk_tolerance or RISK_NEUTRAL, utility_range or 1
    magnitudes = list_round_numbers(scale / 10, scale * 5)
    values = {RISK_NEUTRAL, initial_value, *magnitudes, *(-value for value in magnitudes)}
    ordered = sorted(values, key=lambda value: 1 / value if value else 0)
    return Slider("Risk attitude", initial_value, ordered, _format_risk_attitude)


def _format_risk_attitude(risk_tolerance: float) -> str:
    if risk_tolerance == RISK_NEUTRAL:
        return "risk-neutral"
    attitude = "risk-averse" if risk_tolerance > 0 else "risk-seeking"
    return f"{attitude}, {model_text.format_parameter_value(risk_tolerance)}"


class FlightCurve(NamedTuple):
    title: str
    values: list[float]
    low: float  # the limits of its axis; lower values are clipped
    high: float
    is_probability: bool


class FlightCurves(NamedTuple):
    """P(catch) and expected utility against the departure time, in minutes after midnight."""

    times: list[int]
    best: int
    listed: list[int]
    curves: tuple[FlightCurve, FlightCurve]
    window: tuple[int, int]  # the first and last departures that are nearly as good as the best
    best_label: str  # why `best` is advised


def compute_flight_curves(advice: Advice) -> FlightCurves:
    """Return the data and axis limits that every chart of `advice` uses."""
    best = advice.best
    listed = [time for time in advice.trip.departures if time in advice.times]
    start_time = min([best.time - MIN_LEAD_HOURS * HOUR, *listed])
    departures = [d for d in advice.departures.values() if d.time >= start_time]
    values = [departure.value for departure in departures]
    # The steep loss from leaving far too late would flatten the peak, so the axis clips it.
    low, high = min(values), max(values)
    worst_listed = min(d.value for d in departures if d.time in (departures[0].time, *listed))
    if (lowest := min(worst_listed, best.value)) < high:
        low = max(low, high - UTILITY_AXIS_SPAN * (high - lowest))
    low = low if low < high else low - 1
    curves = (
        FlightCurve("P(catch)", [departure.p_catch for departure in departures], 0, 1, True),
        FlightCurve(get_value_label(advice.decision), values, low, high, False),
    )
    times, (first, last) = [departure.time for departure in departures], advice.window
    best_label = "advised" if advice.trip.confidence else "best"
    return FlightCurves(times, best.time, listed, curves, (first.time, last.time), best_label)


class TextTable(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]
    key_column_count: int  # the leading columns, which hold states; the others hold numbers
    footer: str = ""  # says how many rows are omitted


def build_factor_table(
    title: str, factor: Factor, max_rows: int, is_conditional: bool = False
) -> TextTable:
    """Return the first rows of `factor`.

    Parameters
    ----------
    title
        The name of the factor.
    factor
        The factor. Each of its variables heads a column.
    max_rows
        The limit on the rows, including the footer.
    is_conditional
        Whether to give each state of the last variable a column instead, as in a CPT.
    """
    key_variables, value_names = factor.variables, ["P" if is_conditional else "value"]
    if is_conditional and len(factor.variables[-1]) <= MAX_STATE_COLUMNS:
        key_variables, value_names = factor.variables[:-1], list(factor.variables[-1].states)
    row_count = prod(map(len, key_variables))
    if row_count * len(value_names) > MAX_TABLE_ENTRIES:
        return TextTable(title, [], [], 0, f"{row_count:.3g} rows")
    shown_count = row_count if row_count <= max_rows else max(max_rows - 1, 0)
    keys = islice(product(*(variable.states for variable in key_variables)), shown_count)
    values = factor.array.reshape(row_count, len(value_names))[:shown_count].tolist()
    rows = [[*key, *map(_format_entry, row)] for key, row in zip(keys, values, strict=True)]
    header = [*(variable.name for variable in key_variables), *value_names]
    omitted_count = row_count - shown_count
    footer = f"and {format_count(omitted_count, 'more row')}" if omitted_count else ""
    return TextTable(title, header, rows, len(key_variables), footer)


def _format_entry(value: float) -> str:
    """Return four significant digits, with an exponent only if `value` is very small.

    >>> [_format_entry(value) for value in (0.59224, 2.5e-5, 1e-9, 0.0)]
    ['0.5922', '0.000025', '1e-09', '0']
    """
    text = f"{value:.4g}"
    return f"{Decimal(text):f}" if value >= MIN_FIXED_POINT_VALUE else text


def build_cpt_table(cpt: Factor, max_rows: int) -> TextTable:
    """Return the first `max_rows` rows of `cpt`, titled P(child | parents)."""
    *parents, child = cpt.names
    title = f"P({child} | {', '.join(parents)})" if parents else f"P({child})"
    return build_factor_table(title, cpt, max_rows, is_conditional=True)
