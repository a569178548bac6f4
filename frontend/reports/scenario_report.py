"""The results of scenarios as text and as JUnit XML, with the command that shows each step."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from textwrap import indent
lazy from xml.etree import ElementTree

from ...simulation.scenarios.assertions import (
    AssertionResult,
    QueryStep,
    QueryStepSchema,
    Scenario,
    StepResult,
    parse_scenario_rules,
    resolve_source,
)
from ...simulation.scenarios.loader import NO_AGENT_REASON, CaseResult, ScenarioResult
from ...utils.files import write_text
from ...utils.outputs import OutputKind, match_signature
from ...utils.text import sanitize_text
from .command_lines import format_command_line, format_limit_flags, format_rule_flags, shorten_path
lazy from ...agents import is_built_in
lazy from ...simulation.scenarios.cave_steps import GamePosition
lazy from ...simulation.scenarios.decision_steps import DiagramSchema, ProcessSchema, TripSchema
lazy from ...simulation.scenarios.inference_steps import (
    CoherenceSchema,
    NetworkSchema,
    RuleBaseSchema,
    StructureSchema,
)
lazy from ...simulation.scenarios.temporal_steps import TemporalSchema
lazy from ...simulation.scenarios.tournament_steps import PlayedGame, TournamentStepSchema
lazy from ..terminal.transcript import format_snapshot
lazy from .comparison import Comparison

JUNIT = OutputKind("JUnit report", (".xml",), match_signature(r"<testsuites?\b"))
MAX_DRAWN_STEPS = 3  # in one scenario; later failures mostly follow from the first
MAX_TRACEBACK_LINES = 12


def format_assertion(assertion: AssertionResult) -> str:
    """Return the key of `assertion`, with its expected and actual values."""
    key, expected, actual = assertion.key, assertion.expected, assertion.actual
    return sanitize_text(f"{key}: expected {expected}, found {actual}")


def list_traceback_lines(error: str) -> list[str]:
    """Return the last lines of an agent's `error`, which name its own code and the exception."""
    return list(map(sanitize_text, error.splitlines()[-MAX_TRACEBACK_LINES:]))


def _format_location(result: ScenarioResult, step: StepResult) -> str:
    parts = [shorten_path(result.scenario.path)]
    parts += [f"step {step.step}"] if step.step else []
    parts += [f"agent {step.entrant.name}"] if step.entrant else []
    return sanitize_text(", ".join(parts))


def format_failures(result: ScenarioResult) -> str:
    """Return each failed step of `result`: where, what, a drawing, and the command to see it."""
    failed_steps = [step for step in result.step_results if step.failures]
    return "\n\n".join(
        "\n".join(map(sanitize_text, _iter_failure_lines(result, step, index < MAX_DRAWN_STEPS)))
        for index, step in enumerate(failed_steps)
    )


def _iter_failure_lines(result: ScenarioResult, step: StepResult, is_drawn: bool) -> Iterator[str]:
    yield _format_location(result, step) + (f": {step.caption}" if step.caption else "")
    yield from (f"  {format_assertion(failure)}" for failure in step.failures)
    if is_drawn and isinstance(step.subject, GamePosition):
        record = step.subject.record
        drawing = format_snapshot(record, len(record.steps), step.subject.proposal)
        text = "\n".join([drawing, *list_traceback_lines(record.error)])
        yield from ["", *indent(text, "    ").splitlines(), ""]
    if game := find_counterexample(step):
        yield from (f"    {line}" for line in list_traceback_lines(game.result.error))
        yield f"  First in cave {game.result.cave} ({game.result.outcome})."
    yield f"  See it: {build_step_command(result.scenario, step)}"


def iter_verbose_lines(result: ScenarioResult) -> Iterator[str]:
    """Yield every step of `result` with its caption, and every assertion with its actual value."""
    for step in result.step_results:
        parts = [f"step {step.step}" if step.step else "", step.entrant and step.entrant.name]
        label = ", ".join(filter(None, parts))
        if heading := ": ".join(filter(None, [label, step.caption])):
            yield sanitize_text(heading)
        yield from iter_assertion_lines(step)


def iter_assertion_lines(step: StepResult) -> Iterator[str]:
    """Yield a line for each assertion of `step`, marked as passed or failed."""
    for assertion in step.assertions:
        yield f"  {'ok  ' if assertion.passed else 'FAIL'} {format_assertion(assertion)}"


def write_junit(path: Path, cases: Sequence[CaseResult]) -> None:
    """Write `cases` to `path`, with a test suite for each substitute."""
    root = ElementTree.Element("testsuites", _count_statuses("wumpuslab", cases))
    suites: dict[str, list[CaseResult]] = {}
    for case in cases:
        suites.setdefault(case.agent or "scenarios", []).append(case)
    for name, members in suites.items():
        suite = ElementTree.SubElement(root, "testsuite", _count_statuses(name, members))
        suite.extend(map(_build_test_case_element, members))
    ElementTree.indent(root)
    document = ElementTree.tostring(root, "unicode")
    write_text(path, f'<?xml version="1.0" encoding="utf-8"?>\n{document}\n')


def _count_statuses(name: str, cases: Sequence[CaseResult]) -> dict[str, str]:
    counts = Counter(case.status for case in cases)
    return {
        "name": sanitize_text(name),
        "tests": str(len(cases)),
        "failures": str(counts["failed"]),
        "errors": str(counts["error"]),
        "skipped": str(counts["skipped"]),
        "time": f"{sum(case.seconds for case in cases):.3f}",
    }


def _build_test_case_element(case: CaseResult) -> ElementTree.Element:
    file = sanitize_text(Path(shorten_path(case.path)).as_posix())
    element = ElementTree.Element(
        "testcase",
        name=sanitize_text(f"{case.title} [{case.agent}]" if case.agent else case.title),
        classname=file.removesuffix(".toml").strip("./").replace("/", "."),
        file=file,
        time=f"{case.seconds:.3f}",
    )
    if case.error:
        ElementTree.SubElement(element, "error", message=sanitize_text(case.error))
    elif case.result is None:
        ElementTree.SubElement(element, "skipped", message=NO_AGENT_REASON)
    elif step := next((step for step in case.result.step_results if step.failures), None):
        message = f"{_format_location(case.result, step)}: {format_assertion(step.failures[0])}"
        failure = ElementTree.SubElement(element, "failure", message=message)
        failure.text = format_failures(case.result)
    return element


def build_step_command(scenario: Scenario, result: StepResult) -> str:
    """Return the command line that shows the failed step `result` of `scenario`."""
    if game := find_counterexample(result):
        return Comparison(game.standings).format_replay_command(game.result)
    entrant, subject = result.entrant, result.subject
    agent = shorten_path(entrant.argument) if entrant else ""
    arguments = ["play", shorten_path(scenario.path)]
    if isinstance(subject, GamePosition):
        arguments += ["--agent", agent, "--step", str(subject.step_number)]
    elif isinstance(subject, QueryStep) and isinstance(subject.schema, TournamentStepSchema):
        arguments = _build_compare_arguments(subject.schema, subject.directory, agent)
    elif result.step:
        arguments += ["--step", str(result.step)]
    if entrant and not entrant.is_built_in:
        arguments += format_limit_flags(entrant.limits)
    return format_command_line(arguments)


def find_counterexample(result: StepResult) -> PlayedGame | None:
    """Return a game that shows a failure of `result`, if that is a tournament step with one."""
    examples = (failure.counterexample for failure in result.failures)
    return next((example for example in examples if isinstance(example, PlayedGame)), None)


def build_query_arguments(step: QueryStep) -> list[str]:
    """Return the arguments that answer `step`: none if the scenario defines or edits its model."""

    def format_source(name: str) -> str:
        return shorten_path(resolve_source(step.directory, name))

    match schema := step.schema:
        case NetworkSchema(network=str(name)):
            targets = (schema.expect and schema.expect.posterior) or ()
            flags = [*_build_evidence_flags(schema), *_build_flags("--do", schema.do)]
            flags += _build_setting_flags(schema, "method", "samples", "seed")
            if not targets and schema.expect and (cases := schema.expect.most_probable):
                targets = cases[0].case
                flags += ["--most-probable", str(len(cases))]
            return ["query", format_source(name), *targets, *flags]
        case DiagramSchema(diagram=str(name)) if not schema.set:
            flags = _build_setting_flags(schema, "memory", "risk_tolerance")
            return ["decide", format_source(name), *_build_evidence_flags(schema), *flags]
        case TripSchema(trip=str(name)) if not schema.set:
            return ["flight", format_source(name), *_build_evidence_flags(schema)]
        case CoherenceSchema(beliefs=str(name)):
            return ["dutch-book", format_source(name)]
        case RuleBaseSchema(rule_base=str(name)):
            return ["deduce", format_source(name), *_build_flags("--given", schema.given)]
        case TemporalSchema(dynamic_network=str(name)):
            sequences = {variable: ",".join(states) for variable, states in schema.given.items()}
            flags = _build_flags("--given", sequences)
            flags += ["--rows", format_source(schema.rows)] if schema.rows else []
            if sequences and schema.expect and schema.expect.predicted:
                step_count = len(next(iter(schema.given.values())))
                flags.append(f"--predict={max(map(int, schema.expect.predicted)) - step_count}")
            return ["filter", format_source(name), *flags]
        case StructureSchema(structure=name):
            settings = "method", "score", "equivalent_sample_size", "max_parents"
            flags = [f"--require={arc}" for arc in schema.require]
            flags += [f"--forbid={arc}" for arc in schema.forbid]
            flags += _build_setting_flags(schema, *settings)
            return ["learn", "--structure", format_source(name), *flags]
        case ProcessSchema(process=name):
            settings = "discount", "horizon", "step_reward", "slip", "state"
            flags = _build_setting_flags(schema, *settings) + _build_flags(
                "--policy", schema.policy
            )
            return ["plan", format_source(name), *flags]
        case TournamentStepSchema():
            agent = _format_agent_argument(schema.agent[0], step.directory)
            return _build_compare_arguments(schema, step.directory, agent)
        case _:
            return []


def _build_compare_arguments(
    schema: TournamentStepSchema, directory: Path, agent: str
) -> list[str]:
    rivals = (schema.expect and schema.expect.beats) or ()
    arguments = ["compare", agent, *(_format_agent_argument(name, directory) for name in rivals)]
    for name in schema.caves or ():
        arguments += ["--caves", shorten_path(directory / name)]
    if not schema.caves:
        arguments += ["--exact"] if schema.exact else ["--games", str(schema.games)]
    if schema.seed:
        arguments += ["--seed", str(schema.seed)]
    rules = parse_scenario_rules(schema.rules, directory)
    return arguments + (format_rule_flags(rules) if rules else [])


def _format_agent_argument(name: str, directory: Path) -> str:
    return name if is_built_in(name) else shorten_path(directory / name)


def _build_setting_flags(schema: QueryStepSchema, *keys: str) -> list[str]:
    """Return `--key=value` for each of `keys` that the step sets."""
    stated = (key for key in keys if key in schema.model_fields_set)
    return [f"--{key.replace('_', '-')}={getattr(schema, key)}" for key in stated]


def _build_evidence_flags(schema: NetworkSchema | DiagramSchema | TripSchema) -> list[str]:
    likelihoods = {name: ",".join(map(str, values)) for name, values in schema.likelihood.items()}
    return [*_build_flags("--given", schema.given), *_build_flags("--likelihood", likelihoods)]


def _build_flags(flag: str, assignment: Mapping[str, object] | str) -> list[str]:
    """Return `flag` before each `name=state`, or before a proposition."""
    if isinstance(assignment, str):
        return [flag, assignment]
    return [text for name, state in assignment.items() for text in (flag, f"{name}={state}")]
