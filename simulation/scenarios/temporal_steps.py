"""Scenario steps on dynamic networks: filtering, smoothing, prediction and Viterbi."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from math import isclose
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, PlainValidator, WithJsonSchema
lazy import numpy as np

from ...errors import ImpossibleEvidence, InputError, add_error_context
from .assertions import (
    AssertionResult,
    QueryStepSchema,
    RunContext,
    check_equal,
    check_number,
    format_key_path,
    load_source,
)
from .fields import (
    NAMES_SCHEMA,
    Expectations,
    Flag,
    Number,
    Posteriors,
    Source,
    define_field,
    make_table_schema,
    parse_name,
    parse_one_or_many,
    parse_table,
)
lazy from ...formats.dynamic_files import (
    encode_sequences,
    open_steps,
    parse_dynamic_network,
    read_dynamic_network,
)
lazy from ...inference import temporal
lazy from ...inference.dynamic_network import DynamicNetwork
lazy from ...inference.evidence import get_variable
lazy from ...inference.temporal_kernels import States

MAX_STEP = 10_000_000


def _parse_sequences(raw_value: object) -> dict[str, tuple[str, ...]]:
    parse_sequence = partial(parse_one_or_many, parse_item=parse_name)
    return parse_table(raw_value, parse_sequence, '{ umbrella = ["yes", "?", "no"] }')


Sequences = Annotated[
    dict[str, tuple[str, ...]],
    PlainValidator(_parse_sequences),
    WithJsonSchema(make_table_schema(NAMES_SCHEMA)),
]
BeliefsByStep = Annotated[
    dict[Annotated[int, Field(ge=1, le=MAX_STEP)], Posteriors], Field(min_length=1)
]


class TemporalExpectations(Expectations):
    filtered: BeliefsByStep | None = define_field("By step, variable and state, given the past.")
    smoothed: BeliefsByStep | None = define_field("The same, given all the evidence.")
    predicted: BeliefsByStep | None = define_field("The same, for steps after the evidence.")
    most_probable: Sequences | None = define_field("The most probable sequence, by variable.")
    log_p_evidence: Number | None = define_field("The natural logarithm of P(evidence).")
    impossible: Flag | None = define_field("Whether the evidence has probability 0.")


class TemporalSchema(QueryStepSchema):
    """A query on a dynamic network."""

    dynamic_network: Source = define_field("A file, a bundled dynamic network, or its tables.")
    given: Sequences = define_field("A state for each step, by variable. ? is unobserved.", {})
    rows: str | None = define_field("In place of given: a CSV with a row for each step.")
    expect: TemporalExpectations | None = define_field("What must be true.")

    def run_assertions(self, directory: Path, context: RunContext) -> Iterator[AssertionResult]:
        assert self.expect
        model = load_source(
            "dynamic_network",
            self.dynamic_network,
            directory,
            context.load_model,
            read_dynamic_network,
            parse_dynamic_network,
        )
        evidence = self._read_evidence(model, directory)
        try:
            log_p, cause = temporal.compute_log_likelihood(model, evidence), ""
        except ImpossibleEvidence as error:
            log_p, cause = 0.0, str(error)
        for key, expected in self.expect.list_stated():
            with add_error_context(f"expect.{key}"):
                if key == "impossible":
                    yield check_equal(key, expected, bool(cause))
                elif cause:
                    yield AssertionResult(key, "possible evidence", cause, False)
                elif key == "log_p_evidence":
                    yield check_number(key, expected, log_p)
                elif key == "most_probable":
                    yield from _check_sequence(model, evidence, expected)
                else:
                    yield from _check_beliefs(model, evidence, key, expected)

    def _read_evidence(self, model: DynamicNetwork, directory: Path) -> States:
        if not self.rows:
            with add_error_context("given"):
                return encode_sequences(model, self.given)
        if self.given:
            raise InputError("give the evidence as `given` or as `rows`, not both")
        with open_steps(directory / self.rows, model) as steps:
            return np.concatenate([evidence for _, evidence in steps.iter_batches()])


def _check_beliefs(
    model: DynamicNetwork, evidence: States, key: str, expected: dict[int, Any]
) -> Iterator[AssertionResult]:
    names = [name for posteriors in expected.values() for name in posteriors]
    first_step = len(evidence) + 1 if key == "predicted" else 1
    for step in expected:
        if (step > len(evidence)) != (key == "predicted"):
            raise InputError(f"step {step} is not {key}: the evidence has {len(evidence)} steps")
    if key == "predicted":
        beliefs = temporal.predict_beliefs(model, evidence, max(expected) - len(evidence), names)
    elif key == "smoothed":
        beliefs = temporal.smooth_beliefs(model, evidence, names)
    else:
        beliefs = temporal.filter_beliefs(model, evidence, names)
    for step, posteriors in expected.items():
        for name, probabilities in posteriors.items():
            for state, probability in probabilities.items():
                actual = beliefs[name][step - first_step, model.variables[name].get_index(state)]
                yield check_number(
                    format_key_path(f"{key}.{step}", name, state), probability, actual
                )


def _check_sequence(
    model: DynamicNetwork, evidence: States, expected: dict[str, tuple[str, ...]]
) -> Iterator[AssertionResult]:
    """Check the states `expected`. Any sequence that ties with the most probable one passes."""
    best = temporal.find_most_probable_sequence(model, evidence)
    for name, states in expected.items():
        if get_variable(name, model.variables).name not in best.state_indices:
            raise InputError(f"{name} is a sensor, so the sequence does not include it")
        if len(states) != len(evidence):
            raise InputError(f"{name} needs {len(evidence)} states, one for each step")
    claimed = encode_sequences(model, expected)
    is_best = False
    if ((claimed == evidence) | (claimed < 0) | (evidence < 0)).all():
        with suppress(ImpossibleEvidence):
            result = temporal.find_most_probable_sequence(model, np.maximum(claimed, evidence))
            is_best = isclose(result.log_probability, best.log_probability, abs_tol=1e-9)
    for name, states in expected.items():
        actual = states if is_best else [case[name] for case in best.list_cases()]
        key = format_key_path("most_probable", name)
        yield AssertionResult(key, ", ".join(states), ", ".join(actual), is_best)
