"""The results of `decide` and `flight` behind one interface, and their terminal reports."""

from __future__ import annotations  # or else the dataclasses would resolve the lazy imports

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import fsum
from pathlib import Path
from textwrap import wrap
from typing import Any, cast, override

lazy from rich.text import Text

from ...decision.options import Outcome
from ...decision.policy import (
    SAMPLED_LABEL,
    Solution,
    compute_outcome_distribution,
    format_assignment,
)
from ...errors import InputError
from ...utils.text import format_count, format_decimal, format_list, format_percent, sanitize_text
from ..formatting import format_amount, format_utility, get_value_label
from ..viewmodels import model_text
lazy from ...decision.decision_tree import TreeNode, build_decision_tree, build_policy_tree
lazy from ...decision.explanation import MAX_TREE_LEAVES, explain_solution
lazy from ...decision.sensitivity import Information, OptionCurves, TornadoBar
lazy from ...utils.derivation import Derivation
lazy from ...worlds.flight.advice import Advice
lazy from ...worlds.flight.explanation import build_departure_tree, explain_advice
lazy from ..export.model_export import (
    export_decision_tree,
    export_diagram,
    export_flight,
    export_option_curves,
)
lazy from ..terminal import widgets
lazy from ..viewmodels.model_state import (
    InteractiveModel,
    build_diagram_model,
    build_flight_model,
    compute_flight_curves,
)
lazy from . import json_output

type Section = list[Text]

MAX_POLICY_ROWS = 40  # --json has them all
MAX_OPTION_ROWS = 12
MAX_OPTION_COLUMNS = 5  # options whose values stand beside each row of a policy
MAX_OPTIONS_WIDTH = 72
MAX_OUTCOME_ROWS = 16  # more are grouped into OUTCOME_BIN_COUNT bins
OUTCOME_BIN_COUNT = 12
OUTCOME_BAR_WIDTH = 20
CURVE_ROW_COUNT = 5  # evenly spaced rows of a table of curves, besides its crossings


@dataclass(kw_only=True)
class DecisionResult(ABC):
    """A solution, with the sensitivity analysis that was requested."""

    solution: Solution
    bars: Sequence[TornadoBar] | None = None
    curves: Sequence[OptionCurves] = ()

    @abstractmethod
    def describe_choice(self) -> tuple[str, str]:
        """Return the title with the evidence, and the headline."""

    @abstractmethod
    def explain_choice(self) -> Derivation:
        """Return the working."""

    @abstractmethod
    def build_model(self) -> InteractiveModel:
        """Return the model for the window and the terminal view."""

    @abstractmethod
    def _build_tree(self) -> TreeNode: ...

    @abstractmethod
    def _serialize_choice(self) -> json_output.JsonObject: ...

    @abstractmethod
    def _render_choice(self, width: int) -> list[Section]: ...

    @abstractmethod
    def _describe_varied_choice(self) -> str: ...

    @abstractmethod
    def _export_overview(self, path: Path, theme: str) -> None: ...

    def to_json(self) -> json_output.JsonObject:
        """Return the `--json` document."""
        document = self._serialize_choice()
        if self.bars is not None:
            document["sensitivity"] = json_output.serialize_sensitivity(self.bars)
        if self.curves:
            document["curves"] = json_output.serialize_curves(self.curves)
        return document

    def render_report(self, width: int) -> list[Section]:
        """Return the sections of the terminal report."""
        sections = self._render_choice(width)
        if self.bars is not None:
            center, choice = self.solution.value, self._describe_varied_choice()
            sections.append(render_sensitivity(self.bars, center, width, choice))
        for curves in self.curves:
            measure = get_value_label(self.solution.decision)
            sections.append(render_curves(curves, measure))
        return sections

    def export_picture(self, path: Path, theme: str, prefers_tree: bool) -> None:
        """Write the most specific picture to `path`, in `theme`.

        That is the curves, else the tornado diagram, else the decision tree if `prefers_tree`,
        else the model.
        """
        title, headline = self.describe_choice()
        if self.curves:
            measure = get_value_label(self.solution.decision)
            export_option_curves(path, self.curves, measure, headline, title, theme)
        elif prefers_tree and self.bars is None:
            export_decision_tree(path, self._build_tree(), headline, title, theme)
        else:
            self._export_overview(path, theme)


@dataclass(kw_only=True)
class DiagramResult(DecisionResult):
    """The result of `decide`.

    Attributes
    ----------
    information, prices
        Each VPI, if requested, and the price of observing each variable.
    limited_reading
        The solution with limited memory, if the file allows that reading and its value differs.
    """

    information: Sequence[Information] | None = None
    prices: Mapping[str, float] = field(default_factory=dict[str, float])
    limited_reading: Solution | None = None

    @override
    def describe_choice(self) -> tuple[str, str]:
        title = self.solution.diagram.name + model_text.describe_evidence(self.solution)
        return title, model_text.describe_solution(self.solution)

    @override
    def explain_choice(self) -> Derivation:
        return explain_solution(self.solution, self.information)

    @override
    def build_model(self) -> InteractiveModel:
        return build_diagram_model(self.solution)

    @override
    def _build_tree(self) -> TreeNode:
        tree, first = build_decision_tree(self.solution), self.solution.first_decision
        tree = tree and tree.collapse_constants()
        if first and (tree is None or tree.count_leaves() > MAX_TREE_LEAVES):
            tree = build_policy_tree(self.solution, first).collapse_constants()
        if tree is None or tree.count_leaves() > MAX_TREE_LEAVES:
            raise InputError(
                f"the decision tree has over {MAX_TREE_LEAVES} leaves, too many to draw; "
                "export the working as .md, .tex or .html, or add --given"
            )
        return tree

    @override
    def _serialize_choice(self) -> json_output.JsonObject:
        document = json_output.serialize_solution(self.solution)
        if self.limited_reading:
            document["memory"] = "perfect"
            document["limited_memory"] = json_output.serialize_policy(self.limited_reading)
        if (information := self.information) is not None:
            document["information"] = json_output.serialize_information(information, self.prices)
        return document

    @override
    def _render_choice(self, width: int) -> list[Section]:
        sections = render_diagram_report(self.solution, width, self.limited_reading)
        if self.information is not None:
            sections.append(render_information(self.information, self.prices))
        return sections

    @override
    def _describe_varied_choice(self) -> str:
        return model_text.describe_next_choice(self.solution)

    @override
    def _export_overview(self, path: Path, theme: str) -> None:
        export_diagram(path, self.solution, self.bars, theme)


@dataclass(kw_only=True)
class FlightResult(DecisionResult):
    """The result of `flight`."""

    advice: Advice

    @override
    def describe_choice(self) -> tuple[str, str]:
        return model_text.format_advice_heading(self.advice), model_text.describe_advice(
            self.advice
        )

    @override
    def explain_choice(self) -> Derivation:
        return explain_advice(self.advice)

    @override
    def build_model(self) -> InteractiveModel:
        return build_flight_model(self.advice)

    @override
    def _build_tree(self) -> TreeNode:
        return build_departure_tree(self.advice)

    @override
    def _serialize_choice(self) -> json_output.JsonObject:
        return json_output.serialize_flight_advice(self.advice)

    @override
    def _render_choice(self, width: int) -> list[Section]:
        return render_flight_report(self.advice, width)

    @override
    def _describe_varied_choice(self) -> str:
        return model_text.describe_listed_choice(self.advice)

    @override
    def _export_overview(self, path: Path, theme: str) -> None:
        export_flight(path, self.advice, self.bars, theme)


def render_heading(text: str) -> Text:
    """Return `text` as a heading."""
    return Text(sanitize_text(text), widgets.STRONG)


def render_paragraph(text: str, width: int, style: str = "", indent: str = "") -> Section:
    """Return `text` wrapped to `width`, with a hanging indent."""
    lines = wrap(
        sanitize_text(text), max(width, 20), initial_indent=indent, subsequent_indent=indent * 2
    )
    return [Text(line, style) for line in lines]


def render_diagram_report(
    solution: Solution, width: int, limited_reading: Solution | None = None
) -> list[Section]:
    """Return the summary, the options, each policy and the distribution of the utility.

    Parameters
    ----------
    solution, width
        What to report, and in how many columns.
    limited_reading
        The same file solved with limited memory, to report beside perfect recall.
    """
    limited = limited_reading
    return [
        _render_summary(solution, width),
        _render_readings(solution, limited, width) if limited else [],
        _render_options(solution, width),
        *(_render_policy(solution, name) for name in solution.policy),
        _render_outcomes(compute_outcome_distribution(solution)),
        *(
            _render_policy(limited, name, ", with limited memory")
            for name in solution.policy
            if limited
        ),
    ]


def _render_readings(perfect: Solution, limited: Solution, width: int) -> Section:
    rows = [
        ["perfect recall, as reported here", format_utility(perfect.value), "--memory perfect"],
        ["limited memory, as in Hugin", format_utility(limited.value), "--memory limited"],
    ]
    note = "A NET file does not say whether a decision recalls what earlier ones knew."
    return [
        render_heading("This file has two readings"),
        *render_paragraph(note, width, indent="  "),
        *widgets.render_table(["reading", get_value_label(perfect.decision), "flag"], rows, "<><"),
    ]


def _render_summary(solution: Solution, width: int) -> Section:
    lines = [
        render_heading(solution.diagram.name + model_text.describe_evidence(solution)),
        Text(sanitize_text(model_text.describe_solution(solution)), widgets.CHOSEN),
        *render_paragraph(model_text.describe_memory(solution.diagram), width),
    ]
    if solution.risk_tolerance is not None:
        note = (
            f"With a risk tolerance of {format_amount(solution.risk_tolerance)}, that sure amount "
            "is as good as this policy, whose mean is "
            f"{format_utility(solution.risk_neutral_value)}."
        )
        lines += render_paragraph(note, width)
    return lines


def _render_options(solution: Solution, width: int) -> Section:
    if (first := solution.first_decision) is None:
        return []
    known = solution.diagram.list_known_variables(first)
    observed = [name for name in known if name not in solution.given]
    condition = f", if taken without seeing {format_list(observed)}" if observed else ""
    title = f"The {get_value_label(solution.decision)} of each option for {first}{condition}"
    rows = widgets.render_decision(
        solution.decision, min(width, MAX_OPTIONS_WIDTH), MAX_OPTION_ROWS
    )
    return [render_heading(title), *rows]


def _render_policy(solution: Solution, decision: str, qualifier: str = "") -> Section:
    rules = solution.rules(decision)
    if decision == solution.first_decision and len(rules) == 1 and not qualifier:
        return []  # it would repeat the options
    options = solution.diagram.variables[decision].states
    options = options if len(options) <= MAX_OPTION_COLUMNS else ()
    rows: list[list[str | Text]] = []
    for given, probability, ranking in rules[:MAX_POLICY_ROWS]:
        values = {o.label: value for o, value in zip(ranking.options, ranking.values, strict=True)}
        cells = map(format_utility, [values[option] for option in options] or [ranking.value])
        choice = Text(sanitize_text(ranking.choice.label), widgets.CHOSEN)
        rows.append([*(given.values() or ["always"]), format_decimal(probability), choice, *cells])
    symbol = "EU" if solution.risk_tolerance is None else "CE"
    case_columns = list(rules[0].given) or [""]
    value_columns = [f"{symbol}({option})" for option in options] or [symbol]
    header = [*case_columns, "probability", "choose", *value_columns]
    alignment = "<" * len(case_columns) + "><" + ">" * len(value_columns)
    name = model_text.format_node_name(solution.diagram, decision)
    lines = [render_heading(f"Policy for {name}{qualifier}")]
    lines += widgets.render_table(header, rows, alignment)
    if (hidden_count := len(rules) - MAX_POLICY_ROWS) > 0:
        lines.append(Text(f"  and {format_count(hidden_count, 'more row')}; see --json"))
    return lines


def _render_outcomes(outcomes: Sequence[Outcome]) -> Section:
    rows = [(format_utility(utility), p, label) for label, p, utility in outcomes]
    is_sampled = outcomes[0].label == SAMPLED_LABEL
    if len(rows) > MAX_OUTCOME_ROWS or (is_sampled and len(rows) > 1):
        rows = _group_outcomes(outcomes)
    max_probability = max(probability for _, probability, _ in rows)
    cells = [
        [
            total,
            format_decimal(p),
            widgets.render_bar(p / max_probability, OUTCOME_BAR_WIDTH),
            label,
        ]
        for total, p, label in rows
    ]
    title = "Outcomes under the best policy" + (f", {SAMPLED_LABEL}" if is_sampled else "")
    table = widgets.render_table(["utility", "probability", "", ""], cells, ">><<")
    return [render_heading(title), *table]


def _group_outcomes(outcomes: Sequence[Outcome]) -> list[tuple[str, float, str]]:
    """Group `outcomes`, which are sorted best first, into bins of equal width."""
    best, worst = outcomes[0].utility, outcomes[-1].utility
    bins: dict[int, list[Outcome]] = {}
    for outcome in outcomes:
        index = int(OUTCOME_BIN_COUNT * (best - outcome.utility) / (best - worst))
        bins.setdefault(min(index, OUTCOME_BIN_COUNT - 1), []).append(outcome)
    return [
        (
            " to ".join(dict.fromkeys(format_utility(group[end].utility) for end in (-1, 0))),
            fsum(outcome.probability for outcome in group),
            "",
        )
        for group in bins.values()
    ]


def render_information(information: Sequence[Information], prices: Mapping[str, float]) -> Section:
    """Return each VPI, compared with the variable's entry in `prices`."""
    title = render_heading("The value of perfect information (VPI)")
    if not information:
        return [title, Text("  Nothing more could be observed before deciding.")]
    rows = [
        [item.variable, item.before, format_utility(item.value), _describe_price(item, prices)]
        for item in information
    ]
    return [title, *widgets.render_table(["observe", "before", "VPI", ""], rows, "<<><")]


def _describe_price(information: Information, prices: Mapping[str, float]) -> str:
    if (price := prices.get(information.variable)) is None:
        return ""
    verdict = "worth" if information.exceeds_price(price) else "not worth"
    return f"{verdict} its price of {format_amount(price)}"


def render_sensitivity(
    bars: Sequence[TornadoBar], center: float, width: int, choice: str
) -> Section:
    """Return the tornado diagram of `bars` around the value `center`, `width` columns wide.

    Its thresholds are those of `choice`.
    """
    title = render_heading(f"Sensitivity, and where {choice} flips")
    chart = widgets.render_tornado_chart(bars, center, width)
    return [title, *(chart or [Text("  No parameter changes the value or the choice.")])]


def render_curves(curves: OptionCurves, measure: str) -> Section:
    """Return a table of each option's `measure` at a few parameter values and at each crossing."""
    points, parameter = curves.points, curves.parameter
    step = (points[-1] - points[0]) / (CURVE_ROW_COUNT - 1)
    targets = [points[0] + index * step for index in range(CURVE_ROW_COUNT)]
    remarks = {min(points, key=lambda point: abs(point - target)): "" for target in targets}
    remarks |= {parameter.value: "as given"} | dict.fromkeys(curves.crossings, "crossing")
    rows: list[list[str | Text]] = []
    for point, remark in sorted(remarks.items()):
        values = [series[points.index(point)] for series in curves.values.values()]
        best = format_utility(max(values))
        cells = [
            Text(text, widgets.CHOSEN * (text == best)) for text in map(format_utility, values)
        ]
        rows.append([model_text.format_parameter_value(point), *cells, remark])
    condition = f", if {format_assignment(curves.case)}" if curves.case else ""
    header = [parameter.name, *curves.values, ""]
    table = widgets.render_table(header, rows, ">" * (len(header) - 1) + "<")
    return [render_heading(f"The {measure} of each option{condition}"), *table]


def render_flight_report(advice: Advice, width: int) -> list[Section]:
    """Return the advice, its timeline, the departures, their curves, the news and assumptions."""
    assumptions = [
        line
        for sentence in model_text.list_assumptions(advice)
        for line in render_paragraph(sentence, width, indent="  ")
    ]
    header, *timeline = advice.tabulate_timeline()
    curves = compute_flight_curves(advice)
    if advice.trip.confidence:
        curves = curves._replace(curves=cast(Any, curves.curves[:1]))  # P(catch) alone
    return [
        [render_heading(model_text.format_advice_heading(advice))],
        render_paragraph(model_text.describe_advice(advice), width, widgets.CHOSEN)
        + render_paragraph(model_text.describe_window(advice), width),
        widgets.render_table(header, timeline, "<>>>"),
        _render_departures(advice),
        widgets.render_flight_chart(curves, width) if advice.feasible else [],
        _render_information_plans(advice, width) if advice.feasible else [],
        [render_heading("What this assumes"), *assumptions],
    ]


def _render_departures(advice: Advice) -> Section:
    header, *rows = model_text.tabulate_departures(advice)
    best = advice.best.label if advice.feasible else None
    cells = [[Text(cell, widgets.CHOSEN * (row[0] == best)) for cell in row] for row in rows]
    return widgets.render_table(header, cells, "<" + ">" * (len(header) - 2) + "<")


def _render_information_plans(advice: Advice, width: int) -> Section:
    if not advice.plans or len(advice.times) == 1:
        return []
    decimals = model_text.get_catch_decimals(advice.trip)
    lines = [render_heading("The value of perfect information (VPI): should you look first?")]
    for plan in advice.plans:
        lines += render_paragraph(model_text.describe_information_plan(plan), width, indent="  ")
        rows = [
            [
                f"  if it says {rule.says}",
                f"({format_percent(rule.probability)} of days)",
                f"leave at {rule.leave}",
                f"and catch it {model_text.format_catch_probability(rule.p_catch, decimals)}",
            ]
            for rule in plan.rules
        ]
        lines += widgets.render_table([], rows, "<><<") if plan.changes_departure else []
    return lines
