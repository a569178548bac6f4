"""Answers a query by the selected method, and formats the result as text, JSON or a derivation."""

from __future__ import annotations  # or `NamedTuple` would resolve the lazy imports

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from math import log
from typing import Any, Literal, NamedTuple

from ...errors import InputError
from ...inference import Factor, Network
from ...inference.evidence import Case, split_evidence
from ...inference.junction_tree.engine import Explanation, Method
from ...inference.propositions import Atom
from ...utils.progress import ProgressCallback, ignore_progress
from ...utils.text import format_columns
from .plain_text import format_log_probability, format_posterior
from .queries import Query, QueryResult
lazy from ...inference.elimination import Style
lazy from ...inference.estimation import SAMPLING_METHODS, SamplingMethod
lazy from ...utils.derivation import Block, Derivation, DerivationStep, Formula, Paragraph, Table
lazy from .sampling_report import answer_by_sampling

BAR_WIDTH = 20  # characters, for a probability of 1
MAX_LABELED_TARGETS = 3  # with more, the evidence is printed once
MAX_CASE_COLUMNS = 8  # with more variables, each most probable case is a column and not a row


class QuerySettings(NamedTuple):
    """How to answer a query. The fields are the flags of `wumpuslab query`."""

    method: Method | SamplingMethod | Literal["enumeration"] = "auto"
    style: Style = "xiang"
    order: Sequence[str] = ()
    samples: int = 100_000
    seed: int = 0
    explain: bool = False
    joint: bool = False
    most_probable: int | None = None


def answer_query(
    query: Query, settings: QuerySettings, report_progress: ProgressCallback = ignore_progress
) -> QueryResult:
    """Answer `query` by the algorithm that `settings` select."""
    method, style, order, sample_count, seed, explain, joint, case_count = settings
    if joint and not query.has_targets:
        raise InputError("--joint needs a target: name one after the network")
    if case_count is not None:
        if joint or order or method not in ("auto", "elimination"):
            raise InputError("--most-probable is exact, and takes no --joint, --order or --method")
        return query.answer_most_probable(case_count, style, explain)
    if order or (explain and method not in ("enumeration", *SAMPLING_METHODS)):
        return query.answer_with_trace(method, style, order, joint, explain)
    if explain and not query.has_targets:
        raise InputError("--explain and --order need a target: name one after the network")
    match method:
        case "enumeration":
            return query.answer_by_enumeration(joint, explain)
        case "prior" | "rejection" | "likelihood-weighting" | "gibbs":
            arguments = joint, sample_count, seed, explain, report_progress
            return answer_by_sampling(query, method, *arguments)
        case _:
            return query.answer_exactly(method, joint)


def explain_query(
    network: Network,
    target: str | Sequence[str] = (),
    given: Case | str | None = None,
    **settings: Any,
) -> Derivation:
    """Return the derivation of P(target | given), which prints, exports, and displays in Jupyter.

    Parameters
    ----------
    network, given
        As for `Network.posterior`.
    target
        Variables or propositions.
    **settings
        Fields of `QuerySettings`, such as `style="aima"`, `method="gibbs"` or `most_probable=3`.

    >>> from wumpuslab.formats import read_network
    >>> explain_query(read_network("burglary"), "burglary", {"john": True}, style="aima").title
    'Variable elimination (Russell and Norvig): P(burglary | john=yes)'
    """
    targets = [target] if isinstance(target, str) else target
    if isinstance(given, str):
        query = Query(network, targets, [given])
    else:
        states, arrays = split_evidence({} if given is None else given, network.variables)
        likelihoods = {name: array.tolist() for name, array in arrays.items()}
        query = Query(network, targets, [Atom(n, "=", s) for n, s in states.items()], likelihoods)
    result = answer_query(query, QuerySettings(explain=True, **settings))
    return append_result_step(query, result, "")


def format_query_result(query: Query, result: QueryResult, interventions: str) -> Iterator[str]:
    """Yield the lines of `result`. `interventions` is their text, or empty."""
    conditions = _format_conditions(query, interventions)
    suffix = f" | {conditions}" if conditions else ""
    has_many_targets = len(result.posteriors) > MAX_LABELED_TARGETS
    if has_many_targets and conditions:
        yield f"Given {conditions}:"
    for text, posterior in result.posteriors.items():
        error = result.estimates[text].error if result.estimates else None
        if text in query.propositions:
            margin = "" if error is None else f" ± {error.array[0]:.6f}"
            yield f"P({text}{suffix}) = {format_posterior(posterior.array[0])}{margin}"
        else:
            yield text if has_many_targets else f"P({text}{suffix})"
            yield from format_columns(_build_rows(posterior, error, has_bars=True))
    if result.joint is not None:
        error = result.estimates[None].error if result.estimates else None
        yield f"P({', '.join(result.posteriors)}{suffix})"
        yield from format_columns(_build_rows(result.joint, error, has_bars=True))
    if result.most_probable:
        yield _format_most_probable_title(query, conditions)
        yield from format_columns(_build_case_rows(result.most_probable))
    yield from _format_footer(query, result)


def append_result_step(query: Query, result: QueryResult, interventions: str) -> Derivation:
    """Return the derivation of `result`, followed by the answer to `query`.

    `interventions` is the text inside do(), if any.
    """
    conditions = _format_conditions(query, interventions)
    suffix = f" | {conditions}" if conditions else ""
    blocks: list[Block] = []
    for text, posterior in result.posteriors.items():
        error = result.estimates[text].error if result.estimates else None
        rows = _build_rows(posterior, error, has_bars=False)
        is_proposition = text in query.propositions
        label = f"P({text}{suffix})"
        blocks.append(
            Formula(f"{label} = {rows[0][1]}") if is_proposition else Table([text, label], rows)
        )
    if result.most_probable:
        headers, *rows = _build_case_rows(result.most_probable)
        blocks.append(Table(headers, rows, _format_most_probable_title(query, conditions)))
    blocks += map(Paragraph, _format_footer(query, result))
    derivation = result.derivation or Derivation("", [])
    subject = f"P({', '.join(result.posteriors)}{suffix})" if query.has_targets else ""
    title = ": ".join(filter(None, [derivation.title, subject if result.posteriors else ""]))
    steps = [*derivation.steps, DerivationStep("Answer", blocks)]
    return replace(derivation, title=title or query.original.name, steps=steps)


def serialize_query_result(result: QueryResult) -> dict[str, Any]:
    """Return the `--json` document of `result`."""
    document: dict[str, Any] = {
        "posteriors": {text: dict(posterior) for text, posterior in result.posteriors.items()},
        "log_p_evidence": result.log_p_evidence,
    }
    if result.joint is not None:
        document["joint"] = serialize_cases(result.joint, "probability")
    if result.most_probable:
        document["most_probable"] = [explanation._asdict() for explanation in result.most_probable]
    if estimates := result.estimates:
        document["errors"] = {text: dict(estimates[text].error) for text in result.posteriors}
        document["effective_samples"] = min(e.effective_samples for e in estimates.values())
        document["reliable"] = all(estimate.is_reliable for estimate in estimates.values())
        if None in estimates:
            document["joint_errors"] = serialize_cases(estimates[None].error, "error")
    if result.order is not None:
        document["order"] = [{"variable": c.variable, "entries": c.entries} for c in result.order]
    if result.cost:
        document["operations"] = result.cost._asdict()
    if result.derivation:
        document["explanation"] = result.derivation.to_text()
        document["derivation"] = result.derivation.to_json()
    return document


def serialize_cases(factor: Factor, key: str) -> list[dict[str, Any]]:
    """Return an object for each entry of `factor`, with its `case`, and its value under `key`."""
    cases = product(*(variable.states for variable in factor.variables))
    return [
        {"case": dict(zip(factor.names, case, strict=True)), key: value}
        for case, value in zip(cases, factor.array.ravel().tolist(), strict=True)
    ]


def _format_conditions(query: Query, interventions: str) -> str:
    return ", ".join(filter(None, [interventions and f"do({interventions})", query.evidence_text]))


def _format_most_probable_title(query: Query, conditions: str) -> str:
    title = f"Most probable {', '.join(query.names)} (MAP)"
    title = title if query.has_targets else "Most probable explanation (MPE)"
    return f"{title} given {conditions}" if conditions else title


def _format_footer(query: Query, result: QueryResult) -> Iterator[str]:
    if query.evidence and result.log_p_evidence is not None:
        sign = "≈" if result.estimates else "="
        yield f"P(evidence) {sign} {format_log_probability(result.log_p_evidence)}"
    if estimates := result.estimates.values():
        effective_count = min(estimate.effective_samples for estimate in estimates)
        yield f"Estimates, with 95% margins. Effective samples: {effective_count:,.0f}."
        if not all(estimate.is_reliable for estimate in estimates):
            is_gibbs = result.log_p_evidence is None
            cause = "The chains have not mixed" if is_gibbs else "That is too few"
            yield f"{cause}, so the margins cover every value; raise --samples."


def _build_rows(posterior: Factor, error: Factor | None, has_bars: bool) -> list[list[str]]:
    cases = product(*(variable.states for variable in posterior.variables))
    values = posterior.array.ravel().tolist()
    margins = [""] * len(values) if error is None else [f" ± {e:.6f}" for e in error.array.flat]
    return [
        [
            *case,
            f"{format_posterior(p):8}{margin}".strip(),
            *["█" * round(BAR_WIDTH * p)] * has_bars,
        ]
        for case, p, margin in zip(cases, values, margins, strict=True)
    ]


def _build_case_rows(explanations: list[Explanation]) -> list[list[str]]:
    rows = [["rank", "probability", *explanations[0].case]]
    for rank, (case, p, log_p) in enumerate(explanations, 1):
        probability = format_posterior(p) if log_p > log(1e-4) else format_log_probability(log_p)
        rows.append([str(rank), probability, *map(str, case.values())])
    is_wide = len(explanations[0].case) > max(MAX_CASE_COLUMNS, len(explanations))
    return [list(column) for column in zip(*rows, strict=True)] if is_wide else rows
