"""Scenario steps on influence diagrams, trips, MDPs and POMDPs."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from ...errors import InputError, add_error_context
from ...utils.text import format_list
from .assertions import (
    AssertionResult,
    AssignmentField,
    DecisionExpectations,
    ModelLoader,
    QueryStepSchema,
    RunContext,
    check_equal,
    check_number,
    check_one_of,
    format_key_path,
    load_source,
    load_uncached,
    merge_tables,
    resolve_source,
    validate_labels,
)
from .fields import (
    ExpectedNumber,
    Flag,
    Names,
    Number,
    Numbers,
    Posteriors,
    Probabilities,
    Source,
    define_field,
    strip_float_literals,
)
from .inference_steps import check_posteriors
lazy from ...decision import Diagram, Solution, dial, flips, information_values, solve
lazy from ...decision.mdp import MDP, MdpSolution
lazy from ...decision.mdp_solvers import evaluate_policy, solve_mdp
lazy from ...decision.options import Decision
lazy from ...decision.pomdp_solver import solve_pomdp
lazy from ...formats import toml_models
lazy from ...formats.model_files import build_diagram, read_diagram
lazy from ...worlds.flight.advice import Advice, advise
lazy from ...worlds.flight.times import format_time, parse_time_of_day
lazy from ...worlds.flight.trip_files import read_trip
lazy from ...worlds.processes import ProcessFile, read_process

LIKELIHOOD_DESCRIPTION = "Soft evidence: by variable, a likelihood for each state in order."


class DiagramExpectations(DecisionExpectations):
    posterior: Posteriors | None = define_field(
        "Probabilities by variable and state, under the policy."
    )
    value_of_information: Numbers | None = define_field("The VPI, by variable.")
    flips_at: Numbers | None = define_field(
        'Where the choice flips, by table entry, such as "disease=yes".'
    )


class DiagramSchema(QueryStepSchema):
    """A query on an influence diagram."""

    diagram: Source = define_field("A diagram file, a bundled diagram, or its tables.")
    given: AssignmentField = define_field("What is observed, and decisions already made.", {})
    likelihood: dict[str, list[float]] = define_field(LIKELIHOOD_DESCRIPTION, {})
    set: dict[str, float] = define_field('Entries to change, such as { "disease=yes" = 0.05 }.', {})
    risk_tolerance: float | None = define_field("Above 0 is risk-averse; below 0, risk-seeking.")
    memory: Literal["perfect", "limited"] | None = define_field(
        "Whether a decision recalls all that earlier ones knew, or knows only its parents."
    )
    expect: DiagramExpectations | None = define_field("What must be true.")

    def solve_diagram(self, directory: Path, load: ModelLoader = load_uncached) -> Solution:
        """Solve the diagram that `load` reads from `directory`, with the step's keys applied."""
        diagram = load_source(
            "diagram", self.diagram, directory, load, read_diagram, _parse_diagram
        )
        diagram = diagram.set_memory(self.memory) if self.memory else diagram
        for entry, value in self.set.items():
            with add_error_context("set"):
                parameter = dial(diagram, entry)
                if not parameter.limits[0] <= value <= parameter.limits[1]:
                    raise InputError(f"{parameter.name} cannot be {value}")
                diagram = parameter.build_diagram(float(value))
        return solve(diagram.add_likelihoods(self.likelihood), self.given, self.risk_tolerance)

    def run_assertions(self, directory: Path, context: RunContext) -> Iterator[AssertionResult]:
        assert self.expect
        solution = self.solve_diagram(directory, context.load_model)
        yield from _check_decision(self.expect, solution)
        if expected := self.expect.posterior:
            variables = list(solution.diagram.variables)
            validate_labels(list(expected), variables, "variable", is_exact=True)
            yield from check_posteriors(expected, solution.compute_marginals())
        if expected := self.expect.value_of_information:
            arguments = solution.diagram, solution.given, self.risk_tolerance, context.progress
            values = {item.variable: item.value for item in information_values(*arguments)}
            yield from _check_information(expected, values, "variable that could be observed")
        for entry, expected_point in (self.expect.flips_at or {}).items():
            yield _check_flip(entry, expected_point, solution)


def _parse_diagram(document: dict[str, Any]) -> Diagram:
    return build_diagram(toml_models.parse_toml_model(document))


def _check_decision(expect: DiagramExpectations, solution: Solution) -> Iterator[AssertionResult]:
    first, labels = solution.first_decision, expect.list_labels()
    if first is None and labels:
        raise InputError("every decision is given, so there are no options left")
    if first and labels:
        validate_labels(labels, solution.diagram.variables[first].states, f"option of {first}")
    if first and expect.choice and len(rules := solution.rules(first)) > 1:
        observed = format_list(rules[0].given)
        raise InputError(f"the choice of {first} depends on {observed}; give that")
    # The policy's value exceeds that of every single option if the decision observes something.
    yield from expect.check_decision(solution.decision, solution.value)


def _check_information(
    expected: Mapping[str, ExpectedNumber], values: Mapping[str, float], kind: str
) -> Iterator[AssertionResult]:
    validate_labels(list(expected), list(values), kind, is_exact=True)
    for name, expected_value in expected.items():
        key = format_key_path("value_of_information", name)
        yield check_number(key, expected_value, values[name])


def _check_flip(entry: str, expected: ExpectedNumber, solution: Solution) -> AssertionResult:
    key = format_key_path("flips_at", entry)
    with add_error_context("expect.flips_at"):
        thresholds = flips(dial(solution.diagram, entry), solution.given, solution.risk_tolerance)
    results = [check_number(key, expected, flip.at) for flip in thresholds]
    actual = format_list(result.actual for result in results) if results else "that it never flips"
    return AssertionResult(key, expected.text, actual, any(result.passed for result in results))


class TripExpectations(DecisionExpectations):
    """The choice is among the departures that the trip lists."""

    best: Names | None = define_field("The advised one of all departures, five minutes apart.")
    p_catch: Probabilities | None = define_field("P(catching the flight), by departure.")
    wait: Numbers | None = define_field("Minutes at the gate if it is caught, by departure.")
    feasible: Flag | None = define_field("Whether any departure can make it.")
    value_of_information: Numbers | None = define_field("The VPI, by source of news.")


class TripSchema(QueryStepSchema):
    """A query on a trip to the airport."""

    trip: Source = define_field(
        'A trip file, the bundled "flight", or the keys in which it differs.'
    )
    given: AssignmentField = define_field('What is known, such as { forecast = "snow" }.', {})
    likelihood: dict[str, list[float]] = define_field(LIKELIHOOD_DESCRIPTION, {})
    set: dict[str, Any] = define_field("Keys of the trip to change, such as costs.miss.", {})
    expect: TripExpectations | None = define_field("What must be true.")

    def compute_advice(self, directory: Path) -> Advice:
        """Load the trip, relative to `directory`, apply the step's keys and advise on it."""
        is_inline = isinstance(self.trip, dict)
        changes = strip_float_literals(merge_tables(self.trip, self.set) if is_inline else self.set)
        for leg in changes.values():
            if isinstance(leg, dict) and isinstance(leg.get("file"), str):
                leg["file"] = str(directory / leg["file"])
        trip = read_trip("flight" if is_inline else resolve_source(directory, self.trip), changes)
        return advise(replace(trip, likelihoods=self.likelihood), self.given)

    def run_assertions(self, directory: Path, context: RunContext) -> Iterator[AssertionResult]:
        assert self.expect
        advice = self.compute_advice(directory)
        with add_error_context("expect"):
            expect = _normalize_times(self.expect, advice)
        if expect.choice:
            listed = [option.label for option in advice.listed.options]
            if unlisted := next((time for time in expect.choice if time not in listed), None):
                choices = format_list(listed, "or")
                raise InputError(f"expect.choice is of {choices}; for {unlisted}, use expect.best")
            yield check_one_of("choice", expect.choice, advice.listed.choice.label)
        yield from expect.check_values(advice.decision, advice.listed.value)
        if expect.best:
            yield check_one_of("best", expect.best, advice.best.label)
        for field in ("p_catch", "wait"):
            for time, expected in (getattr(expect, field) or {}).items():
                actual = getattr(advice.departures[time], field)
                yield check_number(format_key_path(field, time), expected, actual)
        if expect.feasible is not None:
            yield check_equal("feasible", expect.feasible, advice.feasible)
        if expect.value_of_information:
            values = {plan.source: plan.value for plan in advice.plans}
            yield from _check_information(expect.value_of_information, values, "news still to hear")


def _normalize_times(expect: TripExpectations, advice: Advice) -> TripExpectations:
    """Return `expect` with each time, such as 6:30am, written as the options' labels are."""

    def normalize_value(value: Any) -> Any:
        if isinstance(value, ExpectedNumber):
            return value
        if isinstance(value, dict):
            return {normalize_value(time): expected for time, expected in value.items()}
        if isinstance(value, tuple):
            return tuple(map(normalize_value, value))
        if (label := format_time(parse_time_of_day(value))) not in advice.departures:
            first, last = map(format_time, (advice.times[0], advice.times[-1]))
            raise InputError(f"{value} is not among the departures tried, from {first} to {last}")
        return label

    untimed = ("feasible", "value_of_information")
    update = {key: normalize_value(v) for key, v in expect.list_stated() if key not in untimed}
    return expect.model_copy(update=update)


class ProcessExpectations(DecisionExpectations):
    values: Numbers | None = define_field("An MDP's values, by state.")
    policy: AssignmentField | None = define_field("An MDP's actions, by state.")
    lower_bound: Number | None = define_field("On a POMDP's value at the initial belief.")
    upper_bound: Number | None = define_field("On a POMDP's value at the initial belief.")


class ProcessSchema(QueryStepSchema):
    """A query on an MDP or a POMDP."""

    process: str = define_field("The file of an MDP or a POMDP, or a bundled one.", ...)
    discount: float | None = define_field("In place of the file's.")
    horizon: int | None = define_field("The number of steps.")
    step_reward: float | None = define_field("The reward of a move in a grid.")
    slip: float | None = define_field("The probability that a move in a grid goes sideways.")
    policy: AssignmentField = define_field('A policy to evaluate. "*" is every other state.', {})
    state: str | None = define_field("The state whose options are checked; by default, the start.")
    expect: ProcessExpectations | None = define_field("What must be true.")

    def load_process(self, directory: Path) -> ProcessFile:
        """Return the model, relative to `directory`, with the step's settings."""
        return read_process(resolve_source(directory, self.process)).override_settings(
            discount=self.discount,
            horizon=self.horizon,
            step_reward=self.step_reward,
            slip=self.slip,
        )

    def run_assertions(self, directory: Path, context: RunContext) -> Iterator[AssertionResult]:
        assert self.expect
        expect, model = self.expect, self.load_process(directory).model
        if isinstance(model, MDP):
            if expect.lower_bound or expect.upper_bound:
                raise InputError("lower_bound and upper_bound apply only to a POMDP")
            solution = evaluate_policy(model, self.policy) if self.policy else solve_mdp(model)
            yield from _check_states(expect, solution)
            if expect.list_labels() or expect.expected_utility:
                state = int(model.start.argmax()) if self.state is None else self.state
                yield from _check_options(expect, solution.decide(state))
            return
        if expect.values or expect.policy or self.policy or self.state:
            raise InputError("values, policy and state apply only to an MDP")
        bounds = solve_pomdp(model, progress=context.progress)
        if expect.lower_bound:
            yield check_number("lower_bound", expect.lower_bound, bounds.lower_bound)
        if expect.upper_bound:
            yield check_number("upper_bound", expect.upper_bound, bounds.upper_bound)
        yield from _check_options(expect, bounds.decide(model.mdp.start))


def _check_states(expect: ProcessExpectations, solution: MdpSolution) -> Iterator[AssertionResult]:
    mdp = solution.mdp
    for state, expected in (expect.values or {}).items():
        actual = float(solution.value_array[mdp.find_state(state)])
        yield check_number(format_key_path("values", state), expected, actual)
    for state, action in (expect.policy or {}).items():
        actual = [*mdp.actions, "none"][solution.policy_array[mdp.find_state(state)]]
        yield check_equal(format_key_path("policy", state), action, actual)


def _check_options(expect: ProcessExpectations, decision: Decision) -> Iterator[AssertionResult]:
    labels = [option.label for option in decision.options]
    validate_labels(expect.list_labels(), labels, "action", is_exact=True)
    yield from expect.check_decision(decision, decision.value)
