"""The data model of a scenario, its assertions, and the base schema of a query step."""

from __future__ import annotations  # or defining a record type would resolve the lazy imports

from abc import abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import pairwise
from math import isfinite
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Protocol

from pydantic import PlainValidator, WithJsonSchema

from ...errors import InputError, add_error_context, suggest_name
from ...utils.progress import ProgressCallback
from ...utils.text import format_list
from .fields import (
    LABEL_SCHEMA,
    Expectations,
    ExpectedNumber,
    Names,
    Ranks,
    ScenarioTable,
    Utilities,
    define_field,
    mark_definition,
    parse_name,
    parse_table,
    strip_float_literals,
)
lazy from ...decision.options import TIE_DIGITS, Decision
lazy from ...worlds.wumpus import Rules, load_rules
lazy from ..entrants import Entrant
lazy from ..game import Record

type ModelLoader = Callable[[Callable[[Any], Any], str | Path], Any]  # (reader, source) -> model

ASSERTION_KEYS = ("expect", "partial_credit")
MAX_LISTED_OPTIONS = 12


class AssertionResult(NamedTuple):
    """One comparison of an expected value with the actual one, both as text."""

    key: str  # as in the file, such as pit."1,3"
    expected: str
    actual: str
    passed: bool
    counterexample: object = None  # of many games, one that shows the failure
    partial_credit: float = 0  # the fraction of the scenario's points that a failure keeps
    startup_error: str = ""  # the cause, if the agent failed before its first move


def check_number(key: str, expected: ExpectedNumber, actual: float) -> AssertionResult:
    """Assert that `actual`, the value of `key`, is finite and in the interval `expected`."""
    if not isfinite(actual):
        return AssertionResult(key, expected.text, str(actual), False)
    actual = float(actual)
    text = expected.format_actual(actual)
    return AssertionResult(key, expected.text, text, expected.contains_value(actual))


def check_equal(key: str, expected: object, actual: object) -> AssertionResult:
    """Assert that `actual`, the value of `key`, equals `expected`."""
    return AssertionResult(key, _format_value(expected), _format_value(actual), expected == actual)


def check_one_of(key: str, expected: Sequence[str], actual: str) -> AssertionResult:
    """Assert that `actual`, the value of `key`, is in `expected`, ignoring case and spaces."""
    is_listed = normalize_label(actual) in map(normalize_label, expected)
    return AssertionResult(key, format_list(expected, "or"), actual, is_listed)


def _format_value(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def format_key_path(table: str, *keys: object) -> str:
    """Return the dotted TOML key of `keys` inside `table`.

    >>> format_key_path("posterior", "rain", "yes"), format_key_path("pit", "1,3")
    ('posterior.rain.yes', 'pit."1,3"')
    """
    return ".".join([table, *(key if key.isidentifier() else f'"{key}"' for key in map(str, keys))])


def normalize_label(label: str) -> str:
    """Return `label` in lower case, without whitespace."""
    return "".join(label.casefold().split())


def validate_labels(
    requested: Iterable[str], labels: Collection[str], kind: str, is_exact: bool = False
) -> None:
    """Raise `InputError` if a scenario names something that its model lacks.

    Parameters
    ----------
    requested
        The names in the scenario.
    labels
        The names in the model.
    kind
        What they name, for the message.
    is_exact
        Whether case and spaces matter.
    """
    for label in requested:
        if label in labels:
            continue
        if is_exact or normalize_label(label) not in map(normalize_label, labels):
            raise InputError(f"no {kind} named {label!r:.40}; {suggest_name(label, labels)}")


class DecisionExpectations(Expectations):
    """Assertions about any decision, in a cave or in a model."""

    choice: Names | None = define_field("The option chosen, or a list of acceptable ones.")
    expected_utility: Utilities | None = define_field("Of the choice, or a table by option.")
    order: Ranks | None = define_field("Options from best to worst. An inner list is unordered.")

    def list_labels(self) -> list[str]:
        """Return every option that these assertions name."""
        valued = self.expected_utility if isinstance(self.expected_utility, dict) else ()
        ranked = (label for rank in self.order or () for label in rank)
        return [*(self.choice or ()), *valued, *ranked]

    def check_decision(self, decision: Decision, value: float) -> Iterator[AssertionResult]:
        """Check the choice of `decision`, then `check_values(decision, value)`."""
        if self.choice:
            yield check_one_of("choice", self.choice, decision.choice.label)
        yield from self.check_values(decision, value)

    def check_values(self, decision: Decision, value: float) -> Iterator[AssertionResult]:
        """Check `expected_utility` and `order` in `decision`, whose choice has that `value`."""
        labels = [option.label for option in decision.options]
        values = dict(zip(map(normalize_label, labels), decision.values, strict=True))
        missing_message = f"no such option among {format_list(labels[:MAX_LISTED_OPTIONS])}"
        if isinstance(self.expected_utility, ExpectedNumber):
            yield check_number("expected_utility", self.expected_utility, value)
        elif self.expected_utility:
            for label, expected in self.expected_utility.items():
                key = format_key_path("expected_utility", label)
                if (actual := values.get(normalize_label(label))) is None:
                    yield AssertionResult(key, expected.text, missing_message, False)
                else:
                    yield check_number(key, expected, actual)
        if self.order:
            yield _check_order(self.order, values, missing_message)


def _check_order(
    ranks: Sequence[Sequence[str]], values: Mapping[str, float], missing_message: str
) -> AssertionResult:
    expected = ", then ".join(map(format_list, ranks))
    labels = [label for rank in ranks for label in rank]
    if missing := [label for label in labels if normalize_label(label) not in values]:
        return AssertionResult("order", expected, f"{missing[0]}: {missing_message}", False)
    rounded = {label: round(values[normalize_label(label)], TIE_DIGITS) for label in labels}
    is_ordered = all(
        min(map(rounded.__getitem__, better)) >= max(map(rounded.__getitem__, worse))
        for better, worse in pairwise(ranks)
    )
    ranking = sorted(labels, key=lambda label: -rounded[label])
    actual = ", then ".join(f"{label} ({rounded[label]:.6g})" for label in ranking)
    return AssertionResult("order", expected, actual, is_ordered)


def load_uncached(read_model: Callable[[Any], Any], source: str | Path) -> Any:
    """The default `ModelLoader`, which calls `read_model(source)` every time."""
    return read_model(source)


class RunContext(NamedTuple):
    """What one part of a scenario is run with."""

    progress: ProgressCallback
    resolve_agent: Callable[[str], Entrant]  # for an agent that the file names
    load_model: ModelLoader  # reads each model once for all steps
    cohort: Sequence[Entrant]  # all the substitutes that this scenario is run with
    shared_results: dict[int, Any]  # work done once for the cohort, by the id of the step's schema
    sample_games: list[Callable[[], Record]]  # a step appends replays of games that it played
    role: str = ""  # the agent in the file whose expectations apply
    entrant: Entrant | None = None  # the agent that plays that role


class StepResult(NamedTuple):
    """The assertions of one step, for one agent."""

    step: int | None  # counted from 1; None for the expectations at the top of the file
    caption: str
    assertions: list[AssertionResult]
    entrant: Entrant | None = None
    subject: object = None  # a GamePosition or a QueryStep, from which a report shows the step

    @property
    def failures(self) -> list[AssertionResult]:
        return [assertion for assertion in self.assertions if not assertion.passed]


class ScenarioPart(Protocol):
    """A `CaveScript` or a `QueryStep`."""

    @property
    def agents(self) -> tuple[str, ...]: ...

    def has_expectations(self, role: str = "") -> bool:
        """Return whether any assertion applies to the agent that the file calls `role`."""
        ...

    def run_steps(self, context: RunContext) -> Iterator[StepResult]:
        """Yield the result of each step, run with the agent and the models of `context`."""
        ...


@dataclass(frozen=True)
class Scenario:
    """A parsed scenario file."""

    path: Path
    title: str
    description: str
    kind: str
    parts: tuple[ScenarioPart, ...]
    points: float | None = None  # its weight in a rubric

    @property
    def agents(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(agent for part in self.parts for agent in part.agents))


def resolve_source(directory: Path, name: object) -> str | Path:
    """Return `name` as a path relative to `directory`, or as the bare name of a bundled file."""
    path = Path(str(name))
    is_path = path.suffix or len(path.parts) > 1 or (directory / path).is_file()
    return directory / path if is_path else str(name)


def load_source[Model](
    key: str,
    source: object,
    directory: Path,
    load: ModelLoader,
    read_file: Callable[[str | Path], Model],
    parse_tables: Callable[[dict[str, Any]], Model],
) -> Model:
    """Return the model that a scenario names, or that it writes in place.

    Parameters
    ----------
    key, source
        The scenario's key, and its value: a path, a bundled name or the model's tables.
    directory
        Where a relative path starts.
    load, read_file
        A file is read by `load(read_file, path)`, which may cache it.
    parse_tables
        Builds the model from its tables.
    """
    if not isinstance(source, dict):
        return load(read_file, resolve_source(directory, source))
    with add_error_context(key):
        return parse_tables(strip_float_literals(source))


def parse_scenario_rules(raw_value: object, directory: Path) -> Rules | None:
    """Parse `raw_value`, the rules of a scenario in `directory`: a preset, a file or a table."""
    with add_error_context("rules"):
        return None if raw_value is None else load_rules(strip_float_literals(raw_value), directory)


def parse_assignment(raw_value: object) -> dict[str, str]:
    """Parse a table of states by variable, which may be empty."""
    return {} if raw_value == {} else parse_table(raw_value, parse_name, '{ forecast = "snow" }')


ASSIGNMENT_SCHEMA = mark_definition(
    "states", {"type": "object", "additionalProperties": LABEL_SCHEMA}
)
AssignmentField = Annotated[
    dict[str, str], PlainValidator(parse_assignment), WithJsonSchema(ASSIGNMENT_SCHEMA)
]


class QueryStepSchema(ScenarioTable):
    """An independent step about a model or many games. A subclass adds its keys and `expect`."""

    caption: str = define_field("Shown with this step.", "")

    @property
    def agents(self) -> tuple[str, ...]:
        return ()

    @abstractmethod
    def run_assertions(self, directory: Path, context: RunContext, /) -> Iterator[AssertionResult]:
        """Evaluate `expect`. Relative paths start from `directory`."""


@dataclass(frozen=True)
class QueryStep:
    """A `QueryStepSchema` with its position in a scenario file."""

    number: int | None
    schema: QueryStepSchema
    directory: Path

    @property
    def agents(self) -> tuple[str, ...]:
        return self.schema.agents

    def has_expectations(self, role: str = "") -> bool:
        return not self.schema.model_fields_set.isdisjoint(ASSERTION_KEYS)

    def run_steps(self, context: RunContext) -> Iterator[StepResult]:
        assertions: list[AssertionResult] = []
        if self.has_expectations():
            with add_error_context(f"step {self.number}") if self.number else nullcontext():
                assertions = list(self.schema.run_assertions(self.directory, context))
        yield StepResult(self.number, self.schema.caption, assertions, context.entrant, self)


def merge_tables(base: Any, overrides: Any) -> Any:
    """Merge the table `overrides` into `base` recursively. Any other value replaces `base`.

    >>> merge_tables({"costs": {"miss": 1, "wait": 2}}, {"costs": {"wait": 3}})
    {'costs': {'miss': 1, 'wait': 3}}
    """
    if not (isinstance(base, dict) and isinstance(overrides, dict)):
        return overrides
    return base | {key: merge_tables(base.get(key), value) for key, value in overrides.items()}
