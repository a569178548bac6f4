"""Scenario steps on Bayesian networks, structure learning, belief sets and rule bases."""

import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from math import exp, inf, isclose
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BeforeValidator, Field, PlainValidator, WithJsonSchema

from ...errors import InputError, add_error_context
from ...inference import ImpossibleEvidence
from ...utils.text import format_list
from .assertions import (
    ASSIGNMENT_SCHEMA,
    AssertionResult,
    AssignmentField,
    ModelLoader,
    QueryStepSchema,
    RunContext,
    check_equal,
    check_number,
    format_key_path,
    load_source,
    load_uncached,
    normalize_label,
    parse_assignment,
    resolve_source,
    validate_labels,
)
from .fields import (
    NAMES_SCHEMA,
    TEXT_SCHEMA,
    Expectations,
    ExpectedNumber,
    Flag,
    Names,
    Number,
    Numbers,
    Posteriors,
    Probabilities,
    Probability,
    ScenarioTable,
    Seed,
    Source,
    define_field,
    make_table_schema,
    parse_name,
    parse_one_or_many,
    parse_table,
    strip_float_literals,
)
lazy from ...formats import read_network, toml_models
lazy from ...formats.case_files import read_cases
lazy from ...formats.knowledge_files import read_beliefs, read_rules
lazy from ...formats.schemas import parse_number
lazy from ...inference import Factor, Network, Variable
lazy from ...inference.dutch_book import DutchBook, find_dutch_book
lazy from ...inference.elimination import enumerate_tree
lazy from ...inference.evidence import resolve_case
lazy from ...inference.learning import learn_tables
lazy from ...inference.rule_base import Deduction, RuleBase
lazy from ...inference.structure_learning import learn_structure, parse_arcs


class IndependenceStatement(NamedTuple):
    """Two variables, and those that are observed."""

    text: str
    first: str
    second: str
    observed: list[str]


def _parse_statement(raw_value: object) -> IndependenceStatement:
    """Parse a statement such as "x and y given a, b".

    >>> _parse_statement("image and fast given tracked, clear")[1:]
    ('image', 'fast', ['tracked', 'clear'])
    """
    text = parse_name(raw_value)
    normalized = " ".join(text.split())
    pair, *observed = (
        [item.strip() for item in re.split(",| and | of ", side)]
        for side in re.split(r"\|| given ", normalized, maxsplit=1)
    )
    if len(pair) != 2 or not all(pair) or not all(all(names) for names in observed):
        raise InputError(f'write it as "x and y" or "x and y given a, b", not {text!r:.60}')
    return IndependenceStatement(text, pair[0], pair[1], observed[0] if observed else [])


Statements = Annotated[
    tuple[IndependenceStatement, ...],
    PlainValidator(lambda raw_value: parse_one_or_many(raw_value, _parse_statement)),
    WithJsonSchema(NAMES_SCHEMA),
]
Evidence = Annotated[
    dict[str, str] | str,
    PlainValidator(
        lambda raw_value: raw_value if isinstance(raw_value, str) else parse_assignment(raw_value)
    ),
    WithJsonSchema({"anyOf": [ASSIGNMENT_SCHEMA, TEXT_SCHEMA]}),
]


Likelihoods = Annotated[
    dict[str, list[float]],
    PlainValidator(
        lambda raw_value: parse_table(raw_value, _parse_likelihoods, "{ john = [0.8, 0.2] }")
    ),
    WithJsonSchema(make_table_schema({"type": "array", "items": {"type": "number"}})),
]
Method = Literal[
    "auto", "joint", "enumeration", "elimination", "junction-tree",
    "prior", "rejection", "likelihood-weighting", "gibbs",
]  # fmt: skip


def _parse_likelihoods(raw_value: object) -> list[float]:
    values = parse_one_or_many(raw_value, strip_float_literals)
    if not all(type(value) in (int, float) for value in values):
        raise InputError("write a list with a number for each state, such as [0.8, 0.2]")
    return list(values)


class ExpectedCase(ScenarioTable):
    """One of the most probable cases."""

    case: AssignmentField = define_field("States by variable. The others are summed out.", ...)
    probability: Probability | None = define_field("Its probability, given the evidence.")


ExpectedCases = Annotated[
    list[ExpectedCase],
    BeforeValidator(
        lambda raw_value: raw_value if isinstance(raw_value, list) else [raw_value],
        json_schema_input_type=list[ExpectedCase] | ExpectedCase,
    ),
    Field(min_length=1),
]


class NetworkExpectations(Expectations):
    posterior: Posteriors | None = define_field("Probabilities by variable and state.")
    probability: Probabilities | None = define_field('By proposition, such as "a=yes or not b=no".')
    most_probable: ExpectedCases | None = define_field("The most probable cases, best first.")
    p_evidence: Probability | None = define_field("The probability of the evidence.")
    impossible: Flag | None = define_field("Whether the evidence has probability 0.")
    independent: Statements | None = define_field('Statements such as "x and y given a, b".')
    dependent: Statements | None = define_field("The same, for variables that are not independent.")
    parameters: Number | None = define_field("The number of independent parameters in the CPTs.")
    joint_parameters: Number | None = define_field("The same, for the full joint.")


class NetworkSchema(QueryStepSchema):
    """A query on a Bayesian network."""

    network: Source = define_field("A network file, a bundled network, or its tables.")
    given: Evidence = define_field("The evidence: states by variable, or a proposition.", {})
    likelihood: Likelihoods = define_field("Soft evidence: a likelihood for each state.", {})
    do: AssignmentField = define_field("Interventions: states by variable.", {})
    method: Method = define_field("The algorithm for posterior and probability.", "auto")
    samples: Annotated[int, Field(strict=True, ge=1)] = define_field(
        "The sample count of a sampling method.", 100_000
    )
    seed: Seed = define_field("The seed of a sampling method.", 0)
    expect: NetworkExpectations | None = define_field("What must be true.")

    def load_network(self, directory: Path, load: ModelLoader = load_uncached) -> Network:
        """Return the step's network, read by `load`. A relative path starts at `directory`."""
        return load_source("network", self.network, directory, load, read_network, _parse_network)

    def run_assertions(self, directory: Path, context: RunContext) -> Iterator[AssertionResult]:
        assert self.expect
        original = self.load_network(directory, context.load_model)
        with add_error_context("likelihood"):
            network, evidence = original.resolve_evidence(self.likelihood)
        with add_error_context("given"):
            try:
                # A Joint must refuse an intervention, so that is applied to the original too.
                original.apply_intervention(self.do)
                network, observations = network.resolve_evidence(self.given, self.do)
                evidence = {**observations, **evidence}
                log_p = network.log_p_evidence(evidence)
            except ImpossibleEvidence:
                log_p = -inf
        for key, expected in self.expect.list_stated():
            with add_error_context(f"expect.{key}"):
                if key == "impossible":
                    yield check_equal(key, expected, log_p == -inf)
                elif key == "p_evidence":
                    yield check_number(key, expected, exp(log_p))
                elif key in ("parameters", "joint_parameters"):
                    count = min(getattr(original, key), sys.float_info.max)
                    yield check_number(key, expected, count)
                elif key in ("independent", "dependent"):
                    yield from (self._check_independence(original, key, s) for s in expected)
                elif log_p == -inf:
                    yield AssertionResult(key, "probabilities", "impossible evidence", False)
                elif key == "most_probable":
                    yield from _check_most_probable(network, evidence, log_p, expected)
                else:
                    yield from self._check_probabilities(network, evidence, key, expected)

    def _check_probabilities(
        self, network: Network, evidence: Mapping[str, str], key: str, expected: Any
    ) -> Iterator[AssertionResult]:
        if key == "posterior":
            posteriors = {n: self._compute_posterior(network, n, evidence) for n in expected}
            yield from check_posteriors(expected, posteriors)
            return
        for proposition, probability in expected.items():
            actual = self._compute_posterior(*network.add_indicator_variable(proposition), evidence)
            yield check_number(format_key_path(key, proposition), probability, actual.array[0])

    def _compute_posterior(
        self, network: Network, name: str, evidence: Mapping[str, str]
    ) -> Factor:
        match self.method:
            case "enumeration":
                return enumerate_tree(network, [name], evidence).posterior
            case "prior" | "rejection" | "likelihood-weighting" | "gibbs" as method:
                return network.estimate(
                    name, evidence, samples=self.samples, seed=self.seed, method=method
                ).posterior
            case method:
                return network.posterior(name, evidence, method=method)

    def _check_independence(
        self, network: Network, key: str, statement: IndependenceStatement
    ) -> AssertionResult:
        if isinstance(self.given, str) or self.do or self.likelihood:
            raise InputError(
                "state it in a step with no `do`, no `likelihood` and no proposition as `given`"
            )
        text, first, second, observed = statement
        observed = list(dict.fromkeys([*observed, *self.given]))
        is_independent = network.independent(first, second, observed)
        actual = "independent" if is_independent else "dependent"
        path = None if is_independent else network.open_path(first, second, observed)
        reason = f", by the path {' – '.join(path)}" if path else ""
        return AssertionResult(format_key_path(key, text), key, actual + reason, actual == key)


def _parse_network(document: dict[str, Any]) -> Network:
    return toml_models.parse_toml_model(document).to_network()


def _check_most_probable(
    network: Network, evidence: Mapping[str, str], log_p: float, expected: list[ExpectedCase]
) -> Iterator[AssertionResult]:
    """Check each case's rank. Cases of equal probability may come in any order."""
    cases = [resolve_case(item.case, network.variables) for item in expected]
    if not cases[0] or any(case.keys() != cases[0].keys() for case in cases):
        raise InputError("every case must give a state to the same variables")
    if len({frozenset(case.items()) for case in cases}) < len(cases):
        raise InputError("a case is listed twice")
    explanations = network.find_most_probable(list(cases[0]), evidence, count=len(cases))
    for rank, (item, case) in enumerate(zip(expected, cases, strict=True), 1):
        case_log_p = -inf
        if all(evidence.get(name, state) == state for name, state in case.items()):
            with suppress(ImpossibleEvidence):
                case_log_p = network.log_p_evidence({**evidence, **case}) - log_p
        actual, passed = "no further possible case", False
        if rank <= len(explanations):
            passed = isclose(case_log_p, explanations[rank - 1].log_probability, abs_tol=1e-9)
            actual = _format_case(case if passed else explanations[rank - 1].case)
        yield AssertionResult(f"most_probable.{rank}.case", _format_case(case), actual, passed)
        if item.probability:
            key = f"most_probable.{rank}.probability"
            yield check_number(key, item.probability, exp(case_log_p))


def _format_case(case: Mapping[str, object]) -> str:
    return ", ".join(f"{name}={state}" for name, state in case.items())


def check_posteriors(
    expected: Mapping[str, Mapping[str, ExpectedNumber]], beliefs: Mapping[str, Factor]
) -> Iterator[AssertionResult]:
    """Compare the posteriors `beliefs` with `expected`, by variable and state."""
    for variable, states in expected.items():
        for state, expected_number in states.items():
            actual = beliefs[variable].select({variable: state}).sum_entries()
            yield check_number(
                format_key_path("posterior", variable, state), expected_number, actual
            )


NameList = Annotated[list[str], Field(strict=True)]


class StructureExpectations(Expectations):
    parents: Annotated[dict[str, NameList], Field(min_length=1)] | None = define_field(
        "The list of all its parents, by variable."
    )
    reversible: NameList | None = define_field("All the arcs that the cases cannot orient.")
    score: Number | None = define_field("The graph's score, in natural logarithms.")
    posterior: Posteriors | None = define_field("Marginals of the learned network.")


class StructureSchema(QueryStepSchema):
    """Structure learning."""

    structure: str = define_field("A CSV of cases to learn a network from.")
    method: Literal["tabu", "chow-liu"] = define_field("Greedy search, or the best tree.", "tabu")
    score: Literal["bic", "bdeu"] = define_field("What the search maximizes.", "bic")
    equivalent_sample_size: float = define_field("Of the BDeu prior.", 1)
    require: Names = define_field('Arcs that must be there, such as "rain:wet".', ())
    forbid: Names = define_field("Arcs that must not be there.", ())
    max_parents: Annotated[int, Field(strict=True, ge=0)] | None = define_field("Of a variable.")
    expect: StructureExpectations | None = define_field("What must be true.")

    def run_assertions(self, directory: Path, context: RunContext) -> Iterator[AssertionResult]:
        assert self.expect
        case_file = context.load_model(read_cases, directory / self.structure)
        names = list(case_file.columns)
        structure = learn_structure(
            case_file.cases,
            self.method,
            self.score,
            equivalent_sample_size=self.equivalent_sample_size,
            required=parse_arcs(self.require, names),
            forbidden=parse_arcs(self.forbid, names),
            max_parents=self.max_parents,
            progress=context.progress,
        )
        for key, expected in self.expect.list_stated():
            with add_error_context(f"expect.{key}"):
                if key == "score":
                    yield check_number(key, expected, structure.score)
                elif key == "posterior":
                    network = learn_tables(structure.build_network(), case_file.cases).network
                    yield from check_posteriors(
                        expected, {n: network.posterior(n) for n in expected}
                    )
                elif key == "reversible":
                    both = parse_arcs(expected, names), structure.reversible_arcs
                    texts = (sorted(" – ".join(sorted(arc)) for arc in arcs) for arcs in both)
                    yield check_equal(key, *map(format_list, texts))
                else:
                    for name, parents in expected.items():
                        validate_labels([name, *parents], names, "variable", is_exact=True)
                        both = sorted(parents), sorted(structure.parents[name])
                        yield check_equal(format_key_path(key, name), *map(format_list, both))


class CoherenceExpectations(Expectations):
    coherent: Flag | None = define_field("Whether some distribution fits the beliefs.")
    sure_loss: Number | None = define_field("The least that the believer loses to a Dutch book.")
    stakes: Numbers | None = define_field(
        "The book's bets, by proposition: 1 is bought, and -1 sold."
    )
    payoffs: Numbers | None = define_field(
        'What the believer gains, by case, such as "a=yes, b=no".'
    )


class CoherenceSchema(QueryStepSchema):
    """A query on degrees of belief."""

    beliefs: Source = define_field("A file of beliefs, a bundled one, or a table by proposition.")
    expect: CoherenceExpectations | None = define_field("What must be true.")

    def run_assertions(self, directory: Path, context: RunContext) -> Iterator[AssertionResult]:
        assert self.expect
        degrees, variables = self._load_beliefs(directory)
        actual = find_dutch_book(degrees, variables)
        book = actual if isinstance(actual, DutchBook) else None
        if self.expect.coherent is not None:
            yield check_equal("coherent", self.expect.coherent, book is None)
        if self.expect.sure_loss:
            yield check_number("sure_loss", self.expect.sure_loss, book.sure_loss if book else 0)
        stakes = {normalize_label(bet.proposition): bet.stake for bet in book.bets} if book else {}
        validate_labels(self.expect.stakes or (), degrees, "belief")
        for belief, expected_number in (self.expect.stakes or {}).items():
            yield check_number(
                format_key_path("stakes", belief),
                expected_number,
                stakes.get(normalize_label(belief), 0),
            )
        for case, expected_number in (self.expect.payoffs or {}).items():
            with add_error_context(format_key_path("expect.payoffs", case)):
                entry = _get_case_entry(
                    actual.payoffs if isinstance(actual, DutchBook) else actual, case
                )
            yield check_number(
                format_key_path("payoffs", case), expected_number, entry if book else 0
            )

    def _load_beliefs(self, directory: Path) -> tuple[dict[str, float], list[Variable]]:
        if isinstance(self.beliefs, dict):
            with add_error_context("beliefs"):
                return {text: parse_number(degree) for text, degree in self.beliefs.items()}, []
        beliefs = read_beliefs(resolve_source(directory, self.beliefs))
        return beliefs.degrees, beliefs.variables


def _get_case_entry(table: Factor, case: str) -> float:
    pairs = (part.partition("=") for part in case.split(","))
    states = {variable.strip(): state.strip() for variable, _, state in pairs}
    if states.keys() != set(table.names):
        example = ", ".join(f"{item.name}={item.states[0]}" for item in table.variables)
        raise InputError(f'give each variable a state, as in "{example}"')
    return table.select(states).sum_entries()


CONCLUSION_LABELS = {"concludes": "concluded", "does_not_conclude": "not concluded"}


class RuleBaseExpectations(Expectations):
    concludes: Names | None = define_field('Claims that it derives, such as "loan=deny".')
    does_not_conclude: Names | None = define_field("Claims that it does not derive.")
    certainty: Numbers | None = define_field("Certainty factors, by claim.")
    fires: Names | None = define_field("The names of all the rules that fire.")
    uses: Names | None = define_field("The names of all the facts that those rules use.")


class RuleBaseSchema(QueryStepSchema):
    """A query on a rule base."""

    rule_base: Source = define_field("A file of rules, or a bundled rule base.")
    given: AssignmentField = define_field("Facts to add or change.", {})
    expect: RuleBaseExpectations | None = define_field("What must be true.")

    def run_assertions(self, directory: Path, context: RunContext) -> Iterator[AssertionResult]:
        assert self.expect
        if not isinstance(self.rule_base, str):
            raise InputError("rule_base: name a file of rules, or a bundled rule base")
        rule_base = read_rules(resolve_source(directory, self.rule_base)).rule_base.add_facts(
            self.given
        )
        deduction = rule_base.run_forward_chaining()
        for key, expected in self.expect.list_stated():
            with add_error_context(f"expect.{key}"):
                if key in ("fires", "uses"):
                    yield _check_rule_trace(key, expected, deduction)
                    continue
                for claim, certainty in _get_certainties(
                    list(expected), rule_base, deduction
                ).items():
                    if key == "certainty":
                        yield check_number(format_key_path(key, claim), expected[claim], certainty)
                    else:
                        actual = "concluded" if certainty > 0 else "not concluded"
                        yield check_equal(
                            format_key_path(key, claim), CONCLUSION_LABELS[key], actual
                        )


def _get_certainties(
    claims: list[str], rule_base: RuleBase, deduction: Deduction
) -> dict[str, float]:
    """Return the certainty of each of `claims`. One that no rule makes is an error, not 0."""
    validate_labels(
        claims, [str(c) for rule in rule_base.rules for c in rule.list_claims()], "conclusion"
    )
    actual = {normalize_label(str(claim)): claim.certainty for claim in deduction.conclusions}
    return {claim: actual.get(normalize_label(claim), 0) for claim in claims}


def _check_rule_trace(key: str, expected: tuple[str, ...], deduction: Deduction) -> AssertionResult:
    rules = {firing.rule.name for firing in deduction.trace}
    facts = {claim.name for item in deduction.trace for claim in item.used} & set(deduction.facts)
    actual = rules if key == "fires" else facts
    return check_equal(key, format_list(sorted(set(expected))), format_list(sorted(actual)))
