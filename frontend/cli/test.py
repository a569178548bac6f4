"""`wumpuslab test`: runs scenarios, and grades submissions on a rubric."""

import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from textwrap import indent
from typing import Annotated

from cyclopts import Parameter
lazy from rich.text import Text

from ...errors import InputError
from ...utils.outputs import HTML, Output, check_outputs
from ...utils.text import sanitize_text
from ..formatting import create_console
from .options import DEFAULT_AGENT_FLAGS, AgentFlags
from .output import OUTPUT_GROUP, Force, Json, print_json, print_note, print_written, show_progress
lazy from ...simulation.entrants import Entrant, entrants
lazy from ...simulation.scenarios.assertions import Scenario
lazy from ...simulation.scenarios.discovery import LIBRARY_DIRECTORY, find_scenario_files
lazy from ...simulation.scenarios.loader import (
    NO_AGENT_REASON,
    STATUSES,
    CaseResult,
    Grade,
    compute_grades,
    load_scenarios,
    read_scenario,
    run_cases,
)
lazy from ...simulation.scenarios.writer import format_json_schema
lazy from ...utils.files import write_text
lazy from ..reports import rubric_report
lazy from ..reports.command_lines import shorten_path
lazy from ..reports.gradebook import list_input_paths, make_gradebook_kind, write_gradebook
lazy from ..reports.scenario_report import JUNIT, format_failures, iter_verbose_lines, write_junit

EXIT_FAILED, EXIT_BAD_INPUT = 1, 2
BADGES = {
    "passed": ("ok  ", "green"),
    "failed": ("FAIL", "bold red"),
    "error": ("BAD ", "bold yellow"),
    "skipped": ("skip", "dim"),
}


@Parameter(name="*", group=OUTPUT_GROUP)
@dataclass(frozen=True, kw_only=True)
class OutputFlags:
    junit: Annotated[Path | None, Parameter(help="Write the results as JUnit XML.")] = None
    gradebook: Annotated[
        Path | None, Parameter(help="Write a CSV with each student's points and total.")
    ] = None
    feedback: Annotated[
        Path | None, Parameter(help="Write a page for each student into this directory.")
    ] = None
    gradescope: Annotated[
        Path | None, Parameter(help="Write one submission's grade as Gradescope's results.json.")
    ] = None
    force: Force = False

    @property
    def has_grades(self) -> bool:
        return bool(self.gradebook or self.feedback or self.gradescope)


DEFAULT_OUTPUT_FLAGS = OutputFlags()


def test(
    *paths: Annotated[str, Parameter(help="Files, directories, bundled scenarios, or `library`.")],
    agent: Annotated[
        tuple[str, ...],
        Parameter(help="Substitute this agent, or each submission in a directory or a zip."),
    ] = (),
    verbose: Annotated[bool, Parameter(alias="-v", help="Show every caption and check.")] = False,
    listing: Annotated[
        bool, Parameter(name="--list", help="List the scenarios, or with no path the library.")
    ] = False,
    schema: Annotated[bool, Parameter(help="Print the JSON Schema for editors.")] = False,
    json: Json = False,
    outputs: OutputFlags = DEFAULT_OUTPUT_FLAGS,
    agent_flags: AgentFlags = DEFAULT_AGENT_FLAGS,
) -> int:
    """Run scenarios, or grade with them. The exit status is 1 if one fails, 2 if one is invalid.

    Example: wumpuslab test dilemma burglary --verbose

    Example: wumpuslab test rubric/ --agent class.zip --gradebook grades.csv --feedback pages/
    """
    if schema:
        print(format_json_schema(), end="")
        return 0
    if not (paths or listing):
        raise InputError("name a scenario or a directory of them; `library` is the bundled ones")
    matches = [file for path in paths or [LIBRARY_DIRECTORY] for file in find_scenario_files(path)]
    files = list({file.resolve(): file for file in matches}.values())
    if listing:
        _list_scenarios(files, json)
        return 0
    if outputs.has_grades and not agent:
        raise InputError("--gradebook, --feedback and --gradescope need --agent: whom to grade")
    _check_output_paths(outputs, [*files, *agent])
    items = load_scenarios(files)
    scenarios = [item for item in items if isinstance(item, Scenario)]
    is_rubric = bool(agent) and (outputs.has_grades or any(s.points is not None for s in scenarios))
    try:
        if is_rubric:
            _check_rubric(items)
        substitutes = _resolve_substitutes(agent, agent_flags, outputs)
    except InputError as error:  # an autograder still needs its file, to tell the student why
        if outputs.junit:
            write_junit(outputs.junit, [CaseResult(f, f.stem, error=str(error)) for f in files])
        if outputs.gradescope:
            rubric_report.write_gradescope_results(outputs.gradescope, None, str(error))
        raise
    if substitutes and len(scenarios) == len(items) and not any(s.agents for s in scenarios):
        raise InputError("--agent: no agent plays in any of these scenarios")
    inputs = [*files, *list_input_paths(substitutes)] if substitutes else files
    _check_output_paths(outputs, inputs)
    feedback_paths = _prepare_feedback(outputs, substitutes, inputs)
    is_class = is_rubric and len(substitutes) > 1
    cases: list[CaseResult] = []
    for item in items:
        if isinstance(item, Scenario):
            new_cases = run_cases(item, substitutes, agent_flags.limits, show_progress)
        else:
            new_cases = [item]
        if is_class and all(case.error for case in new_cases):  # the rubric is at fault
            raise InputError(new_cases[0].error)
        for case in new_cases:
            if case.error:
                print_note(f"error: {f'[{case.agent}] ' * is_class}{case.error}")
            if not json and (verbose or not is_class):
                _print_case(case, verbose)
        cases += new_cases
    grades = compute_grades(scenarios, cases, substitutes) if is_rubric else []
    try:
        _print_summary(cases, grades, json)  # first, in case a file cannot be replaced
    finally:
        _write_outputs(outputs, cases, grades, feedback_paths)
    statuses = {case.status for case in cases}
    return EXIT_BAD_INPUT if "error" in statuses else EXIT_FAILED if "failed" in statuses else 0


def _list_scenarios(files: Sequence[Path], json: bool) -> None:
    scenarios = map(read_scenario, files)
    rows = [{"name": shorten_path(s.path), "kind": s.kind, "title": s.title} for s in scenarios]
    if json:
        print_json({"scenarios": rows})
        return
    name_width = max(len(row["name"]) for row in rows)
    for row in rows:
        print(sanitize_text(f"{row['name']:{name_width}}  {row['kind']:9}  {row['title']}"))


def _check_output_paths(outputs: OutputFlags, inputs: Sequence[str | Path]) -> None:
    requested: list[Output] = [(outputs.junit, JUNIT)]
    if outputs.has_grades:
        requested.append((outputs.gradescope, rubric_report.GRADESCOPE))
        requested.append((outputs.gradebook, make_gradebook_kind(rubric_report.SCORE_COLUMN)))
    check_outputs(requested, inputs, outputs.force)


def _check_rubric(items: Sequence[Scenario | CaseResult]) -> None:
    """Refuse a rubric whose totals would silently lack a scenario's points."""
    for item in items:
        if isinstance(item, CaseResult):
            raise InputError(item.error)
        if item.points and not item.agents:
            raise InputError(f"{item.path}: it has points, but {NO_AGENT_REASON}")


def _resolve_substitutes(
    agents: Sequence[str], flags: AgentFlags, outputs: OutputFlags
) -> list[Entrant]:
    if not agents:
        return []
    substitutes = entrants(
        agents,
        flags.limits,
        keep_unusable=outputs.has_grades,
        is_one_student=bool(outputs.gradescope),
    )
    if outputs.gradescope and len(substitutes) > 1:
        raise InputError(
            f"--gradescope grades one submission, but --agent holds {len(substitutes)}: "
            + ", ".join(substitute.name for substitute in substitutes[:5])
        )
    return substitutes


def _prepare_feedback(
    outputs: OutputFlags, substitutes: Sequence[Entrant], inputs: Sequence[Path]
) -> list[Path]:
    """Create the feedback directory, and return the checked path of each student's page."""
    if not outputs.feedback:
        return []
    try:
        outputs.feedback.mkdir(exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot create {outputs.feedback}: {error.strerror}") from None
    paths = rubric_report.choose_feedback_paths(outputs.feedback, substitutes)
    check_outputs([(path, HTML) for path in paths], inputs, outputs.force)
    return paths


def _print_case(case: CaseResult, verbose: bool) -> None:
    title = f" {case.title} [{case.agent}]" if case.agent else f" {case.title}"
    note = NO_AGENT_REASON if case.status == "skipped" else shorten_path(case.path)
    spans = BADGES[case.status], (sanitize_text(title), ""), (sanitize_text(f"  ({note})"), "dim")
    if sys.stdout.isatty():
        create_console().print(Text.assemble(*spans), soft_wrap=True)
    else:  # a pipe gets no color, so it need not wait for rich's import
        print(*(text for text, _ in spans), sep="", flush=True)
    if case.result and verbose:
        print(indent("\n".join(iter_verbose_lines(case.result)), "     "), flush=True)
    if case.result and not case.result.passed:
        print(f"\n{indent(format_failures(case.result), '     ')}\n", flush=True)


def _print_summary(cases: Sequence[CaseResult], grades: Sequence[Grade], json: bool) -> None:
    counts = Counter(case.status for case in cases)
    if json:
        document = {status: counts[status] for status in STATUSES}
        document = document | {"scenarios": [case.to_json() for case in cases]}
        if grades:
            document |= {"grades": list(map(rubric_report.serialize_grade, grades))}
        print_json(document)
        return
    if len(grades) < 2:
        labels = {"error": "invalid"}
        totals = [f"{counts[key]} {labels.get(key, key)}" for key in STATUSES if counts[key]]
        seconds = sum(case.seconds for case in cases)
        print(f"{', '.join(totals)} in {seconds:.1f} s", end="\n\n" if grades else "\n")
    if grades:
        print(*rubric_report.iter_grade_lines(grades), sep="\n", flush=True)


def _write_outputs(
    outputs: OutputFlags,
    cases: Sequence[CaseResult],
    grades: Sequence[Grade],
    feedback_paths: Sequence[Path],
) -> None:
    if outputs.junit:
        write_junit(outputs.junit, cases)
        print_written(outputs.junit)
    if outputs.gradescope:
        rubric_report.write_gradescope_results(outputs.gradescope, grades[0])
        print_written(outputs.gradescope)
    try:
        if outputs.gradebook:
            rows = list(map(rubric_report.build_gradebook_row, grades))
            write_gradebook(outputs.gradebook, rows, rubric_report.SCORE_COLUMN)
            print_written(outputs.gradebook)
    finally:
        if feedback_paths:
            _write_feedback(grades, feedback_paths)


def _write_feedback(grades: Sequence[Grade], paths: Sequence[Path]) -> None:
    with show_progress("Writing feedback") as progress:
        for count, (grade, path) in enumerate(zip(grades, paths, strict=True), 1):
            write_text(path, rubric_report.render_feedback_page(grade))
            progress(count, len(paths))
    print_note(f"Wrote a page for each student in {paths[0].parent}")
