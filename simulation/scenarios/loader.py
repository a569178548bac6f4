"""Parses scenario files and runs them, with their own agents or with substitutes.

Each run is a test case. The cases of a rubric add up to a `Grade` for each submission.
"""

from __future__ import annotations  # or defining a record type would resolve the lazy imports

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache
from math import prod
from pathlib import Path
from time import perf_counter
from typing import Annotated, Any, Literal, NamedTuple, get_args
lazy from concurrent.futures import ThreadPoolExecutor

from pydantic import Field

from ...errors import InputError, add_error_context, suggest_name
from ...utils.files import read_toml
from ...utils.progress import ProgressCallback, ignore_progress
from ...utils.validation import validate_schema
from .assertions import (
    ASSERTION_KEYS,
    QueryStep,
    QueryStepSchema,
    RunContext,
    Scenario,
    ScenarioPart,
    StepResult,
    load_uncached,
    merge_tables,
)
from .discovery import MAX_FILE_MEGABYTES, SUBJECT_KEYS, normalize_scenario_keys
from .fields import FloatLiteral, ScenarioTable, define_field
lazy from ..entrants import DEFAULT_LIMITS, Entrant, Limits, resolve_entrant
lazy from ..game import Record
lazy from .cave_schema import CaveExpectations, CaveScenarioSchema, CaveStepSchema
lazy from .cave_steps import parse_cave_script
lazy from .decision_steps import DiagramSchema, ProcessSchema, TripSchema
lazy from .inference_steps import CoherenceSchema, NetworkSchema, RuleBaseSchema, StructureSchema
lazy from .temporal_steps import TemporalSchema
lazy from .tournament_steps import TournamentStepSchema

type Status = Literal["passed", "failed", "error", "skipped"]
type ProgressFactory = Callable[[str], AbstractContextManager[ProgressCallback]]  # by label

STATUSES: tuple[Status, ...] = ("passed", "failed", "error", "skipped")
NO_AGENT_REASON = "no agent plays in it"
POINT_DECIMALS = 2


class StepKind(NamedTuple):
    """A kind of query step."""

    keys: tuple[str, ...]  # any of these selects this kind
    get_schema: Callable[[], type[QueryStepSchema]]  # a function, so that its import stays lazy


STEP_KINDS = {
    "network": StepKind(("network",), lambda: NetworkSchema),
    "diagram": StepKind(("diagram",), lambda: DiagramSchema),
    "trip": StepKind(("trip",), lambda: TripSchema),
    "beliefs": StepKind(("beliefs",), lambda: CoherenceSchema),
    "rule_base": StepKind(("rule_base",), lambda: RuleBaseSchema),
    "process": StepKind(("process",), lambda: ProcessSchema),
    "dynamic_network": StepKind(("dynamic_network",), lambda: TemporalSchema),
    "structure": StepKind(("structure",), lambda: StructureSchema),
    "games": StepKind(("games", "caves", "exact"), lambda: TournamentStepSchema),
}
CAVE_KIND = "cave"
MERGED_KEYS = ("given", "do", "set", "likelihood")  # a step's table extends the top level's
NO_SUBJECT_MESSAGE = f"say what it is about, with one of the keys {', '.join(SUBJECT_KEYS)}"
MAX_NESTING_DEPTH = 40
MAX_POINTS = 1_000_000


class HeaderSchema(ScenarioTable):
    """The top-level keys that every kind of scenario has."""

    title: str = define_field("The name of the test.", "")
    description: str = define_field("A longer note, such as where the numbers come from.", "")
    points: Annotated[float, Field(strict=True, ge=0, le=MAX_POINTS)] | None = define_field(
        "The points for passing this scenario in a rubric."
    )


HEADER_KEYS = (*HeaderSchema.model_fields, "steps")


def read_scenario(path: Path) -> Scenario:
    """Parse the scenario file at `path`. No model is loaded and no agent is run."""
    return parse_scenario(read_toml(path, MAX_FILE_MEGABYTES, parse_float=FloatLiteral), path)


def parse_scenario(table: dict[str, Any], path: Path) -> Scenario:
    """Validate `table`, the TOML content of `path` with its floats as `FloatLiteral`."""
    with add_error_context(path):
        _check_depth(table)
        top = normalize_scenario_keys(table)
        header_table = {key: top.pop(key) for key in HeaderSchema.model_fields if key in top}
        header = validate_schema(HeaderSchema, header_table)
        steps = _validate_steps(top.pop("steps", []))
        kind = _detect_kind(top) or next(filter(None, map(_detect_kind, steps)), CAVE_KIND)
        if kind == CAVE_KIND:
            parts = (_parse_cave_part(top, steps, path.parent),)
        else:
            parts = tuple(_parse_query_steps(kind, top, steps, path.parent))
    title = " ".join(header.title.split()) or path.stem
    return Scenario(path, title, header.description, kind, parts, header.points)


def get_expectations_schema(schema: type[ScenarioTable]) -> type[ScenarioTable]:
    """Return the schema of the `expect` table of the step `schema`."""
    if issubclass(schema, QueryStepSchema):
        return get_args(schema.model_fields["expect"].annotation)[0]
    return CaveExpectations


def _check_depth(table: dict[str, Any]) -> None:
    level: list[Any] = [table]
    for _ in range(MAX_NESTING_DEPTH):
        groups = (item.values() if isinstance(item, dict) else item for item in level)
        level = [value for values in groups for value in values if isinstance(value, dict | list)]
    if level:
        raise InputError(f"tables or lists are nested more than {MAX_NESTING_DEPTH} deep")


def _validate_steps(value: Any) -> list[dict[str, Any]]:
    if not isinstance(value, list) or not all(isinstance(step, dict) for step in value):
        raise InputError("begin each step with a line [[steps]], in double brackets")
    return [normalize_scenario_keys(step) for step in value]


def _detect_kind(table: dict[str, Any]) -> str | None:
    kinds = [CAVE_KIND] if CAVE_KIND in table else []
    kinds += [name for name, kind in STEP_KINDS.items() if table.keys() & kind.keys]
    if len(kinds) > 1:
        raise InputError(f"{kinds[0]} and {kinds[1]} are different kinds of scenario; give one")
    return kinds[0] if kinds else None


def _check_keys(
    table: dict[str, Any],
    schema: type[ScenarioTable],
    extra_keys: Collection[str] = (),
    top_level_keys: Collection[str] = (),
) -> None:
    """Refuse an unknown key. Unlike `schema`'s own validation, say where the key belongs."""
    known_keys = [*schema.model_fields, *extra_keys]
    for key in (key for key in table if key not in known_keys):
        if key in get_expectations_schema(schema).model_fields:
            raise InputError(f"unknown key {key!r}; write expect.{key}")
        if key in top_level_keys:
            raise InputError(f"{key} belongs at the top of the file, above the first [[steps]]")
        hint = suggest_name(key, known_keys)
        if "network" in extra_keys and hint.startswith("choose"):
            hint = NO_SUBJECT_MESSAGE
        raise InputError(f"unknown key {key!r:.40}; {hint}")


def _parse_cave_part(
    top: dict[str, Any], steps: list[dict[str, Any]], directory: Path
) -> ScenarioPart:
    # Without a subject, a misspelled key may belong to any kind of scenario.
    other_keys = () if top.keys() & SUBJECT_KEYS else (*SUBJECT_KEYS, "given", "set")
    _check_keys(top, CaveScenarioSchema, [*HEADER_KEYS, *other_keys])
    top_level_keys = [*HEADER_KEYS, *CaveScenarioSchema.model_fields]
    for number, step in enumerate(steps, 1):
        with add_error_context(f"step {number}"):
            _check_keys(step, CaveStepSchema, other_keys, top_level_keys)
    if other_keys:
        raise InputError(NO_SUBJECT_MESSAGE)
    return parse_cave_script(top, steps, directory)


def _parse_query_steps(
    default_kind: str, top: dict[str, Any], steps: list[dict[str, Any]], directory: Path
) -> Iterator[ScenarioPart]:
    """A step of `default_kind` inherits the keys of `top`. A step of another kind does not."""
    top_schema = STEP_KINDS[default_kind].get_schema()
    _check_keys(top, top_schema, HEADER_KEYS)
    top_step = QueryStep(None, validate_schema(top_schema, top), directory)
    if top_step.has_expectations() or not steps:
        _require_subject(top)
        yield top_step
    for number, step in enumerate(steps, 1):
        with add_error_context(f"step {number}"):
            kind = _detect_kind(step) or default_kind
            if kind == CAVE_KIND:
                raise InputError("a cave belongs at the top of a scenario of its own")
            schema = STEP_KINDS[kind].get_schema()
            _check_keys(step, schema, top_level_keys=HEADER_KEYS)
            if not step.keys() & ASSERTION_KEYS and (unused_keys := step.keys() - {"caption"}):
                raise InputError(
                    f"it expects nothing, and no later step keeps its {min(unused_keys)}; "
                    "what holds for every step goes at the top of the file"
                )
            table = _merge_step_keys(top if kind == default_kind else {}, step)
            query_step = QueryStep(number, validate_schema(schema, table), directory)
            _require_subject(table)
        yield query_step


def _merge_step_keys(top: Mapping[str, Any], step: Mapping[str, Any]) -> dict[str, Any]:
    table = {key: value for key, value in top.items() if key not in (*ASSERTION_KEYS, "caption")}
    for key, value in step.items():
        table[key] = merge_tables(table.get(key), value) if key in MERGED_KEYS else value
    return table


def _require_subject(table: dict[str, Any]) -> None:
    if not _detect_kind(table):
        raise InputError(NO_SUBJECT_MESSAGE)


@dataclass(frozen=True)
class ScenarioResult:
    """The results of one run of a scenario."""

    scenario: Scenario
    substitute: Entrant | None
    step_results: list[StepResult]
    seconds: float
    sample_games: Sequence[Callable[[], Record]] = ()  # replays of some of the games played

    @property
    def passed(self) -> bool:
        return not any(result.failures for result in self.step_results)

    @property
    def credit(self) -> float:
        """The fraction of the points earned: 0 after any failure that has no partial credit."""
        failures = (failure for result in self.step_results for failure in result.failures)
        return prod(failure.partial_credit for failure in failures)


class ScenarioRunner:
    """Runs one scenario for each of several substitutes, which share models and tournaments.

    Parameters
    ----------
    scenario
        The scenario. It must have an assertion.
    cohort
        Every substitute that `run_agent` will be called with.
    limits
        Resource limits for the users' agents that the scenario names, if not the defaults.
    """

    def __init__(
        self, scenario: Scenario, cohort: Sequence[Entrant] = (), limits: Limits | None = None
    ) -> None:
        def resolve_agent(name: str) -> Entrant:
            return resolve_entrant(name, limits or DEFAULT_LIMITS, scenario.path.parent)

        self.scenario = scenario
        self._context = RunContext(
            ignore_progress, cache(resolve_agent), cache(load_uncached), cohort, {}, []
        )

    def run_agent(
        self, substitute: Entrant | None = None, progress: ProgressCallback = ignore_progress
    ) -> ScenarioResult:
        """Evaluate every assertion, for the scenario's own agents or for `substitute` alone.

        A substitute takes the role of the agent with its name, or else of the first agent.
        `progress` is called as its steps and games finish.
        """
        start_time = perf_counter()
        context = self._context._replace(progress=progress, sample_games=[])
        with add_error_context(self.scenario.path):
            results = list(self._run_parts(self._assign_roles(substitute), context))
        seconds = perf_counter() - start_time
        return ScenarioResult(self.scenario, substitute, results, seconds, context.sample_games)

    def _assign_roles(self, substitute: Entrant | None) -> dict[str, Entrant]:
        parts, roles = self.scenario.parts, self.scenario.agents
        if not any(part.has_expectations(role) for part in parts for role in part.agents or [""]):
            raise InputError('it expects nothing; add a line such as expect.outcome = "gold"')
        if substitute is None or not roles:
            return {role: self._context.resolve_agent(role) for role in roles}
        role = substitute.argument if substitute.argument in roles else roles[0]
        if not any(part.has_expectations(role) for part in parts if role in part.agents):
            raise InputError(f"it expects nothing of {role}")
        return {role: substitute}

    def _run_parts(
        self, entrants: Mapping[str, Entrant], context: RunContext
    ) -> Iterator[StepResult]:
        for part in self.scenario.parts:
            if not part.agents:
                yield from part.run_steps(context)
            for role in part.agents:
                if role in entrants:
                    yield from part.run_steps(context._replace(role=role, entrant=entrants[role]))


def run_scenario(
    scenario: Scenario,
    substitute: Entrant | None = None,
    limits: Limits | None = None,
    progress: ProgressCallback = ignore_progress,
) -> ScenarioResult:
    """Run `scenario` once, with `substitute`, `limits` and `progress` as in `ScenarioRunner`."""
    cohort = [substitute] if substitute else []
    return ScenarioRunner(scenario, cohort, limits).run_agent(substitute, progress)


@dataclass(frozen=True)
class CaseResult:
    """One scenario file, run with its own agents or with the substitute named `agent`."""

    path: Path
    title: str
    agent: str = ""
    result: ScenarioResult | None = None
    error: str = ""  # why it could not be run

    @property
    def status(self) -> Status:
        if self.result is None:
            return "error" if self.error else "skipped"
        return "passed" if self.result.passed else "failed"

    @property
    def seconds(self) -> float:
        return self.result.seconds if self.result else 0.0

    def to_json(self) -> dict[str, Any]:
        checks = [
            {"step": step.step, "agent": step.entrant and step.entrant.name, "key": assertion.key}
            | {
                "expected": assertion.expected,
                "found": assertion.actual,
                "passed": assertion.passed,
            }
            for step in (self.result.step_results if self.result else [])
            for assertion in step.assertions
        ]
        header = {"file": str(self.path), "title": self.title, "agent": self.agent or None}
        return header | {"status": self.status, "error": self.error or None, "checks": checks}


def load_scenarios(paths: Iterable[Path]) -> list[Scenario | CaseResult]:
    """Parse each of `paths`. An invalid file becomes a case in error, so it stops no other."""
    items: list[Scenario | CaseResult] = []
    for path in paths:
        try:
            items.append(read_scenario(path))
        except InputError as error:
            items.append(CaseResult(path, path.stem, error=str(error)))
    return items


def run_cases(
    scenario: Scenario,
    substitutes: Sequence[Entrant],
    limits: Limits | None,
    open_progress: ProgressFactory,
) -> list[CaseResult]:
    """Run `scenario` once for each of `substitutes`, or with its own agents if there are none.

    Parameters
    ----------
    scenario, substitutes
        What to run. A scenario with no agent is skipped if there are substitutes.
    limits
        Resource limits for the users' agents that the scenario names.
    open_progress
        Called with the scenario's title, for a context that yields a progress callback.
    """
    if substitutes and not scenario.agents:
        return [CaseResult(scenario.path, scenario.title)]
    runner = ScenarioRunner(scenario, substitutes, limits)

    def run_case(
        substitute: Entrant | None, progress: ProgressCallback = ignore_progress
    ) -> CaseResult:
        name = substitute.name if substitute else ""
        try:
            result = runner.run_agent(substitute, progress)
        except InputError as error:
            return CaseResult(scenario.path, scenario.title, name, error=str(error))
        return CaseResult(scenario.path, scenario.title, name, result)

    with open_progress(scenario.title) as progress:
        is_subprocess = (not (agent.is_built_in or agent.is_in_process) for agent in substitutes)
        if scenario.kind != "cave" or len(substitutes) < 2 or not all(is_subprocess):
            return [run_case(substitute, progress) for substitute in substitutes or [None]]
        cases: list[CaseResult] = []
        # Each agent runs in its own process, so threads are enough to use every core.
        with ThreadPoolExecutor(os.process_cpu_count()) as executor:
            for case in executor.map(run_case, substitutes, buffersize=os.process_cpu_count()):
                cases.append(case)
                progress(len(cases), len(substitutes))
        return cases


class ScenarioGrade(NamedTuple):
    """The points that one case earned."""

    case: CaseResult
    points: float
    max_points: float


class Grade(NamedTuple):
    """One submission's result on a rubric."""

    entrant: Entrant
    scenarios: list[ScenarioGrade]
    problem: str  # why the submission could not be run, if so

    @property
    def status(self) -> str:
        return "not run" if self.problem else "ok"

    @property
    def total(self) -> float | None:
        """The sum of the rounded points of each scenario, or None if it was not run."""
        total = round(sum(grade.points for grade in self.scenarios), POINT_DECIMALS)
        return None if self.problem else total

    @property
    def max_total(self) -> float:
        return round(sum(grade.max_points for grade in self.scenarios), POINT_DECIMALS)


def compute_grades(
    scenarios: Sequence[Scenario], cases: Iterable[CaseResult], substitutes: Sequence[Entrant]
) -> list[Grade]:
    """Return the grade of each of `substitutes`, from its `cases` of the rubric `scenarios`.

    If no scenario has `points`, each is worth 1. Otherwise one without `points` is worth 0.
    """
    default_points = 0 if any(scenario.points is not None for scenario in scenarios) else 1
    weights = {s.path: default_points if s.points is None else s.points for s in scenarios}
    grades: dict[str, list[ScenarioGrade]] = {entrant.name: [] for entrant in substitutes}
    for case in cases:
        if case.agent in grades:
            credit, weight = case.result.credit if case.result else 0, weights[case.path]
            points = float(weight if credit == 1 else round(credit * weight, POINT_DECIMALS))
            grades[case.agent].append(ScenarioGrade(case, points, float(weight)))
    return [
        Grade(entrant, grades[entrant.name], entrant.problem or _find_problem(grades[entrant.name]))
        for entrant in substitutes
    ]


def _find_problem(grades: Sequence[ScenarioGrade]) -> str:
    """Return the cause if the agent never made a move in any scenario, and otherwise ""."""

    def iter_causes(result: ScenarioResult) -> Iterator[str]:
        failures = (failure for step in result.step_results for failure in step.failures)
        return filter(None, (failure.startup_error for failure in failures))

    causes = [next(iter_causes(grade.case.result), "") for grade in grades if grade.case.result]
    return causes[0] if causes and all(causes) else ""
