"""`play` for a scenario with no cave: each step's caption, its assertions, and its model."""

from dataclasses import replace
from textwrap import fill

from ...errors import InputError, add_error_context
from ...simulation.scenarios.assertions import QueryStep, Scenario
from ...simulation.scenarios.discovery import find_scenario_file
from ...simulation.scenarios.loader import read_scenario, run_scenario
from ...utils.text import sanitize_text
from ..reports.command_lines import format_command_line
from ..reports.scenario_report import build_query_arguments, iter_assertion_lines
from .main import build_app
from .output import show_progress
from .views import View, choose_view, show_model
lazy from ...simulation.scenarios.decision_steps import DiagramSchema, TripSchema
lazy from ...simulation.scenarios.inference_steps import NetworkSchema
lazy from ..viewmodels.model_state import (
    GraphAnnotations,
    InteractiveModel,
    build_diagram_model,
    build_flight_model,
    build_network_model,
)

CAPTION_WIDTH = 80


def play_query_steps(
    name: str, step_number: int | None = None, view: View | None = None, theme: str = "dark"
) -> None:
    """Show each step of a scenario. In a window or the terminal, closing one opens the next.

    Parameters
    ----------
    name
        A scenario file, or a bundled scenario.
    step_number
        The only step to show, counted from 1.
    view, theme
        As the flags of `play`.
    """
    scenario = read_scenario(find_scenario_file(name))
    steps = [part for part in scenario.parts if isinstance(part, QueryStep)]
    if step_number is not None:
        steps = [step for step in steps if (step.number or 1) == step_number][-1:]
        if not steps:
            raise InputError(f"--step {step_number}: the scenario has no such step")
    print(sanitize_text(scenario.title))
    for step in steps:
        caption = sanitize_text(step.schema.caption)
        heading = f"Step {step.number}. {caption}".strip() if step.number else caption
        print(f"\n{fill(heading, CAPTION_WIDTH)}" if heading else "", flush=True)
        if step.has_expectations():
            _print_assertions(scenario, step)
        with add_error_context(scenario.path):
            has_next = step is not steps[-1]
            _show_step(step, heading or scenario.title, has_next, choose_view(view), theme)


def _print_assertions(scenario: Scenario, step: QueryStep) -> None:
    with show_progress(scenario.title) as progress:
        result = run_scenario(replace(scenario, parts=(step,)), progress=progress)
    for step_result in result.step_results:
        print(*iter_assertion_lines(step_result), sep="\n", flush=True)


def _show_step(step: QueryStep, title: str, has_next: bool, view: str, theme: str) -> None:
    if view in ("window", "terminal") and (model := _build_interactive_model(step)):
        show_model(model._replace(title=title, has_next=has_next), view, theme)
    elif view != "none" and (arguments := build_query_arguments(step)):
        print(f"\n$ {sanitize_text(format_command_line(arguments))}", flush=True)
        build_app(arguments[0])(arguments, print_error=False, exit_on_error=False)


def _build_interactive_model(step: QueryStep) -> InteractiveModel | None:
    match schema := step.schema:
        case NetworkSchema():
            network, given = schema.load_network(step.directory), schema.given
            if isinstance(given, str):  # a proposition, which may need an indicator variable
                network, given = network.resolve_evidence(given)
            annotations = GraphAnnotations(interventions=schema.do)
            return build_network_model(network, {**schema.likelihood, **given}, annotations)
        case DiagramSchema():
            return build_diagram_model(schema.solve_diagram(step.directory))
        case TripSchema():
            return build_flight_model(schema.compute_advice(step.directory))
        case _:
            return None
