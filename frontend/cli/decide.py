"""`wumpuslab decide` and `wumpuslab flight`, which share one output path."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import isclose, isfinite, nan
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Group, Parameter
lazy from rich.text import Text

from ...errors import InputError, TooLarge
from ...utils.outputs import check_outputs
from .model_options import (
    Explain,
    Given,
    LikelihoodFlag,
    ModelView,
    parse_assignments,
    parse_likelihoods,
)
from .output import (
    EXPORT_OUTPUTS,
    MAX_TEXT_WIDTH,
    OUTPUT_GROUP,
    Force,
    Json,
    ThemeFlag,
    export_derivation,
    is_derivation_path,
    print_derivation,
    print_json,
    print_note,
    print_written,
    serialize_derivation,
    show_progress,
)
lazy from ...decision import (
    Diagram,
    Solution,
    compute_option_curves,
    compute_tornado,
    dial,
    information_values,
    select_sensitive_parameters,
    solve,
)
lazy from ...formats.model_files import DIAGRAM_OUTPUT, read_diagram, write_diagram
lazy from ...worlds.flight import advise, build_flight_diagram, read_trip
lazy from ...worlds.flight.advice import compute_trip_curves, compute_trip_tornado
lazy from ..formatting import create_console
lazy from ..reports.decision_report import DecisionResult, DiagramResult, FlightResult
lazy from .views import show_model

MAX_TORNADO_BARS = 12

TRIP_GROUP = Group("Your trip", sort_key=1)
COSTS_GROUP = Group("Your costs", sort_key=2)
LOGS_GROUP = Group("Learning from past trips", sort_key=3)

RiskTolerance = Annotated[
    float | None,
    Parameter(
        help="Use exponential utility: above 0 is risk-averse, below 0 is risk-seeking, and the "
        "nearer 0 the more so. Values become certainty equivalents.",
        allow_leading_hyphen=True,
    ),
]
Sensitivity = Annotated[
    bool,
    Parameter(help="A tornado diagram of the parameters that matter most, and where each flips."),
]


def _make_flag(group: Group, help: str, *aliases: str) -> Parameter:
    """Return a flag in `group` whose default is not shown."""
    return Parameter(group=group, help=help, alias=aliases, show_default=False)


@Parameter(name="*", group=OUTPUT_GROUP)
@dataclass(frozen=True, kw_only=True)
class OutputFlags:
    explain: Explain = False
    export: Annotated[
        tuple[Path, ...],
        Parameter(
            help="Write a picture (.png, .svg, .html), the derivation (.md, .tex) or the diagram "
            "(.toml, .bifxml). With --explain, .html is the derivation and a picture is the "
            "decision tree. Repeat it."
        ),
    ] = ()
    force: Force = False
    view: ModelView = "none"
    theme: ThemeFlag = "dark"
    json: Json = False


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class TripFlags:
    """Each flag overrides a key of the trip file."""

    at: Annotated[
        str | None, _make_flag(TRIP_GROUP, "The flight's time: 18:30 or 6:30pm.", "--flight")
    ] = None
    confidence: Annotated[
        str | None,
        _make_flag(TRIP_GROUP, "Find the latest departure that is this sure, such as 99%."),
    ] = None
    cutoff: Annotated[
        str | None,
        _make_flag(TRIP_GROUP, "When bag drop closes: minutes before the flight (45) or 08:15."),
    ] = None
    gate: Annotated[str | None, _make_flag(TRIP_GROUP, "When the gate closes, likewise.")] = None
    drive: Annotated[
        str | None, _make_flag(TRIP_GROUP, "The usual drive: 75 (minutes) or 1h15.")
    ] = None
    bad_drive: Annotated[str | None, _make_flag(TRIP_GROUP, "The drive of one day in ten.")] = None
    queue: Annotated[str | None, _make_flag(TRIP_GROUP, "The usual time through security.")] = None
    bad_queue: Annotated[str | None, _make_flag(TRIP_GROUP, "That of one day in ten.")] = None
    park: Annotated[str | None, _make_flag(TRIP_GROUP, "Minutes from arriving to bag drop.")] = None
    walk: Annotated[str | None, _make_flag(TRIP_GROUP, "Minutes from security to the gate.")] = None
    earliest: Annotated[
        str | None, _make_flag(TRIP_GROUP, "You cannot leave before this.", "--now")
    ] = None
    leave: Annotated[
        tuple[str, ...], _make_flag(TRIP_GROUP, "A departure to show. Repeat it for more.")
    ] = ()
    report_at: Annotated[str | None, _make_flag(TRIP_GROUP, "When the traffic report is on.")] = (
        None
    )

    miss: Annotated[float | None, _make_flag(COSTS_GROUP, "Missing the flight, in any unit.")] = (
        None
    )
    wait: Annotated[float | None, _make_flag(COSTS_GROUP, "Each hour at the gate.")] = None
    sleep: Annotated[float | None, _make_flag(COSTS_GROUP, "Each hour of sleep lost.")] = None
    bedtime: Annotated[str | None, _make_flag(COSTS_GROUP, "When you would go to sleep.")] = None
    wake: Annotated[str | None, _make_flag(COSTS_GROUP, "When you would wake.")] = None

    drives: Annotated[
        Path | None,
        _make_flag(LOGS_GROUP, "A CSV of past drives: durations, or start and end times."),
    ] = None
    drive_columns: Annotated[
        tuple[str, ...], _make_flag(LOGS_GROUP, "Its columns: minutes=NAME, start=NAME, end=NAME.")
    ] = ()
    drive_unit: Annotated[
        str | None, _make_flag(LOGS_GROUP, "Its unit: minutes, hours, seconds, h:mm or mm:ss.")
    ] = None
    drive_where: Annotated[
        tuple[str, ...], _make_flag(LOGS_GROUP, "The rows to use: 'zone=JFK', 'km>5', 'left<9:00'.")
    ] = ()
    queues: Annotated[Path | None, _make_flag(LOGS_GROUP, "A CSV of past security queues.")] = None
    queue_columns: Annotated[tuple[str, ...], _make_flag(LOGS_GROUP, "Its columns.")] = ()
    queue_unit: Annotated[str | None, _make_flag(LOGS_GROUP, "Its unit.")] = None
    queue_where: Annotated[tuple[str, ...], _make_flag(LOGS_GROUP, "The rows to use.")] = ()
    timezone: Annotated[
        str | None, _make_flag(LOGS_GROUP, "The local zone, for times in UTC: America/Toronto.")
    ] = None

    def to_overrides(self) -> dict[str, Any]:
        """Return the keys of a trip file that these flags set."""
        same_names = (
            *("confidence", "cutoff", "gate", "park", "walk"),
            *("earliest", "bedtime", "wake", "timezone"),
        )
        return _drop_unset(
            flight=self.at,
            departures=[time for times in self.leave for time in times.split(",")],
            costs=_drop_unset(miss=self.miss, wait=self.wait, sleep=self.sleep),
            news=_drop_unset(report=self.report_at),
            drive=_drop_unset(
                usual=self.drive,
                bad=self.bad_drive,
                file=self.drives,
                unit=self.drive_unit,
                where=list(self.drive_where),
                **_parse_columns(self.drive_columns, "--drive-columns"),
            ),
            queue=_drop_unset(
                usual=self.queue,
                bad=self.bad_queue,
                file=self.queues,
                unit=self.queue_unit,
                where=list(self.queue_where),
                **_parse_columns(self.queue_columns, "--queue-columns"),
            ),
            **{name: getattr(self, name) for name in same_names},
        )


DEFAULT_OUTPUT_FLAGS, DEFAULT_TRIP_FLAGS = OutputFlags(), TripFlags()


def decide(
    diagram: Annotated[
        str,
        Parameter(
            help="A TOML, XMLBIF, NET, XDSL or DNE file; or treatment, used-car, picnic, "
            "wildcatter or flight."
        ),
    ],
    /,
    *,
    given: Given = (),
    likelihood: LikelihoodFlag = (),
    information: Annotated[
        bool, Parameter(help="The value of perfect information (VPI) of each chance variable.")
    ] = False,
    price: Annotated[
        tuple[str, ...], Parameter(help="Compare each VPI with a number, or with variable=number.")
    ] = (),
    sensitivity: Sensitivity = False,
    vary: Annotated[
        tuple[str, ...],
        Parameter(
            help="Each option's expected utility against one parameter, and where the choice "
            "flips: disease=yes, or 'cost|action=treat'."
        ),
    ] = (),
    spread: Annotated[
        float, Parameter(help="How far the tornado moves a probability, or a utility in its range.")
    ] = 0.2,
    risk_tolerance: RiskTolerance = None,
    memory: Annotated[
        Literal["perfect", "limited"] | None,
        Parameter(
            help="Whether a decision recalls all that earlier ones knew, or knows only its parents."
        ),
    ] = None,
    output: OutputFlags = DEFAULT_OUTPUT_FLAGS,
) -> None:
    """The optimal policy, the expected utility of every option, and how it may turn out.

    Example: wumpuslab decide treatment --information --vary disease=yes

    Example: wumpuslab decide used-car --explain
    """
    _check_exports(output, [diagram])
    if not 0 < spread <= 1:
        raise InputError(f"--spread must be above 0 and at most 1, not {spread:g}")
    model = _read_diagram(diagram, memory)
    solution = solve(model, _parse_evidence(given, likelihood), risk_tolerance)
    result = DiagramResult(
        solution=solution,
        prices=_parse_prices(price, model),
        limited_reading=_solve_limited_reading(solution),
    )
    if result.limited_reading and (output.export or output.view != "none"):
        print_note(
            f"This shows perfect recall ({solution.value:g}). With --memory limited, as in Hugin, "
            f"the value is {result.limited_reading.value:g}."
        )
    if information or price:
        with show_progress("Computing the VPI") as progress:
            arguments = solution.diagram, solution.given, risk_tolerance
            result.information = information_values(*arguments, progress)
    if sensitivity or vary:
        _analyze_sensitivity(result, vary, spread)
    _output_result(result, output)


def flight(
    model: Annotated[
        str, Parameter(help="A trip file. What it leaves out is as in the bundled trip.")
    ] = "flight",
    /,
    *,
    given: Given = (),
    likelihood: LikelihoodFlag = (),
    trip: TripFlags = DEFAULT_TRIP_FLAGS,
    sensitivity: Sensitivity = False,
    vary: Annotated[
        tuple[str, ...],
        Parameter(
            help="Each listed departure's expected utility against miss, wait, sleep, drive, "
            "bad-drive, queue or bad-queue."
        ),
    ] = (),
    risk_tolerance: RiskTolerance = None,
    output: OutputFlags = DEFAULT_OUTPUT_FLAGS,
) -> None:
    """When to leave for a flight, and whether to look at the forecast or the traffic first.

    Example: wumpuslab flight --at 6:30pm --drive 40 --confidence 99%

    Example: wumpuslab flight --given forecast=snow --miss 900 --explain
    """
    if re.fullmatch(r"\d\d?[:.]\d\d.{0,5}|\d\d? ?[ap]m", model) and not Path(model).exists():
        raise InputError(f"give the flight's time with --at, as in --at {model.replace(' ', '')}")
    _check_exports(output, [model, trip.drives, trip.queues])
    overrides = trip.to_overrides()
    if risk_tolerance is not None:
        overrides["risk_tolerance"] = risk_tolerance
    with show_progress("Learning from past trips") as progress:
        loaded_trip = read_trip(model, overrides, progress)
    _check_exports(output, [leg.log.path for leg in loaded_trip.legs.values() if leg.log])
    if (sensitivity or vary) and loaded_trip.confidence:
        raise InputError("--sensitivity and --vary compare expected utilities; omit the confidence")
    advice = advise(loaded_trip, _parse_evidence(given, likelihood))
    result = FlightResult(solution=advice.solution, advice=advice)
    if sensitivity or vary:
        with show_progress("Varying the parameters") as progress:
            result.bars = compute_trip_tornado(advice, progress, vary)
            result.curves = compute_trip_curves(advice, vary) if vary else ()
    _output_result(result, output)


def _check_exports(output: OutputFlags, inputs: Iterable[str | Path | None]) -> None:
    kinds = DIAGRAM_OUTPUT, *EXPORT_OUTPUTS
    check_outputs([(path, kinds) for path in output.export], inputs, output.force)


def _output_result(result: DecisionResult, output: OutputFlags) -> None:
    """Write each export, and then print the result or open its view."""
    derivation = result.explain_choice() if output.explain else None
    for path in output.export:
        if path.name.lower().endswith(DIAGRAM_OUTPUT.suffixes):
            write_diagram(result.solution.diagram, path, result.solution.given)
        elif is_derivation_path(path, output.explain):
            export_derivation(derivation or result.explain_choice(), path)
        else:
            result.export_picture(path, output.theme, prefers_tree=output.explain)
        print_written(path)
    if output.json:
        with show_progress("Writing out the policy"):
            document = result.to_json()
        print_json(document | serialize_derivation(derivation))
    elif output.view != "none":
        show_model(result.build_model(), output.view, output.theme)
    else:
        with show_progress("Writing out the policy"):
            sections = result.render_report(min(create_console().width, MAX_TEXT_WIDTH))
        if derivation:
            print_derivation(derivation)
            print()
        _print_sections(sections)


def _read_diagram(name: str, memory: Literal["perfect", "limited"] | None) -> Diagram:
    if name == "flight" and not Path(name).is_file():
        return build_flight_diagram(read_trip(name))
    diagram = read_diagram(name)
    return diagram.set_memory(memory) if memory else diagram


def _solve_limited_reading(solution: Solution) -> Solution | None:
    """Return the limited-memory solution, if the file allows that reading and it differs."""
    diagram = solution.diagram
    if diagram.memory != "unspecified" or diagram.has_limited_memory or len(solution.policy) < 2:
        return None
    try:
        limited = solve(diagram.set_memory("limited"), solution.given, solution.risk_tolerance)
    except TooLarge as error:
        print_note(f"This is the reading with perfect recall. The other is too large: {error}")
        return None
    return None if isclose(limited.value, solution.value, abs_tol=1e-12) else limited


def _parse_evidence(given: Iterable[str], likelihoods: Iterable[str]) -> dict[str, Any]:
    states, soft_evidence = parse_assignments(given), parse_likelihoods(likelihoods)
    if name := next((name for name in states if name in soft_evidence), None):
        raise InputError(f"{name} is in both --given and --likelihood; use only one")
    return states | soft_evidence


def _parse_prices(texts: Sequence[str], diagram: Diagram) -> dict[str, float]:
    """Return the price of each variable. One that names a variable overrides one for all."""
    prices: dict[str, float] = {}
    for text in sorted(texts, key=lambda text: "=" in text):
        name, _, number = text.rpartition("=")
        try:
            price = float(number)
        except ValueError:
            price = nan
        if not isfinite(price):
            raise InputError(f"--price {text}: write it as a number, or as variable=number")
        names = [diagram.get_variable(name.strip()).name] if name else diagram.variables
        prices |= dict.fromkeys(names, price)
    return prices


def _analyze_sensitivity(result: DiagramResult, names: Sequence[str], spread: float) -> None:
    """Add the bars and curves of the parameters `names`, or else the most sensitive ones' bars."""
    solution = result.solution
    given, risk_tolerance = solution.given, solution.risk_tolerance
    with show_progress("Varying the parameters") as progress:
        parameters = [dial(solution.diagram, name, spread) for name in names]
        parameters = parameters or select_sensitive_parameters(solution, spread, progress)
        bar_count = max(len(names), MAX_TORNADO_BARS)
        bars = compute_tornado(parameters, given, risk_tolerance, bar_count, progress)
        result.bars = [bar for bar in bars if names or bar.flips or not isclose(bar.low, bar.high)]
        result.curves = [
            curves
            for bar in (bars if names else [])
            for curves in compute_option_curves(bar.parameter, given, risk_tolerance, bar.flips)
        ]


def _drop_unset(**values: Any) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value not in (None, [], {})}


def _parse_columns(texts: Iterable[str], flag: str) -> dict[str, str]:
    columns = parse_assignments(texts, flag)
    if columns.keys() - {"minutes", "start", "end"}:
        raise InputError(f"{flag}: write it as minutes=NAME, or as start=NAME,end=NAME")
    return columns


def _print_sections(sections: Iterable[Sequence[Text]]) -> None:
    """Print the non-empty ones of `sections`, with a blank line between them."""
    blocks = (Text("\n").join(section) for section in sections if section)
    create_console().print(Text("\n\n").join(blocks), soft_wrap=True)
