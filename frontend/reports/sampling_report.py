"""Answering a query by sampling: the estimates, their derivation, and a convergence chart."""

from collections.abc import Sequence
from contextlib import suppress
from math import exp
from typing import NamedTuple

import numpy as np

from ...errors import InputError, TooLarge
from ...inference.elimination import apply_chain_rule, format_cpt_label
from ...inference.estimation import (
    SAMPLING_METHODS,
    Estimate,
    PosteriorEstimator,
    SamplingMethod,
    iter_running_estimates,
)
from ...inference.evidence import is_virtual_child
from ...inference.gibbs import CHAIN_COUNT, GibbsSampler
from ...inference.graph import find_ancestors
from ...inference.sampling import check_sampling_arguments
from ...utils.progress import ProgressCallback
from ...utils.text import format_list
from .queries import Query, QueryResult
lazy from ...utils.derivation import (
    Block,
    Calculation,
    Derivation,
    DerivationStep,
    Formula,
    Paragraph,
    Table,
)
lazy from ..graphics.line_chart import Axis, LineChart, Series
lazy from .query_derivations import format_term

MAX_SAMPLE_COLUMNS = 10
MAX_SHOWN_BLOCKS = 10
CHART_POINT_COUNT = 120
MIN_CHART_SAMPLES = 10
Y_LIMIT_FACTOR = 2.5  # the top of a chart, relative to the final estimate
METHOD_TITLES: dict[SamplingMethod, str] = {
    "prior": "Prior sampling",
    "rejection": "Rejection sampling",
    "likelihood-weighting": "Likelihood weighting",
    "gibbs": "Gibbs sampling",
}
METHOD_DESCRIPTIONS = {
    "prior": "Draw each variable from its CPT, given the states drawn for its parents.",
    "rejection": "Draw each variable from its CPT, given the states drawn for its parents. "
    "A sample that contradicts the evidence is rejected: its weight is 0.",
    "likelihood-weighting": "Fix the evidence, and draw each other variable from its CPT. "
    "A sample's weight is the probability of the evidence, given the states drawn for its parents.",
    "gibbs": "Fix the evidence. A sweep draws each of its unobserved ancestors given that "
    "variable's Markov blanket, and then each other variable from its CPT.",
}


class Convergence(NamedTuple):
    """Running estimates of the probability of the first target's first state."""

    label: str
    exact: float | None  # None if the network is too wide
    curves: dict[SamplingMethod, list[tuple[int, Estimate]]]
    failures: list[str]  # why each missing method could not run


def answer_by_sampling(
    query: Query,
    method: SamplingMethod,
    joint: bool,
    sample_count: int,
    seed: int,
    explain: bool,
    report_progress: ProgressCallback,
) -> QueryResult:
    """Estimate the posteriors of a query.

    Parameters
    ----------
    query
        The targets and the evidence.
    method, sample_count, seed
        The sampler, its number of samples and its random seed.
    joint
        Whether to estimate the joint of the targets too.
    explain
        Whether the result has a derivation.
    report_progress
        Receives the progress of the sampler.
    """
    check_sampling_arguments(sample_count, seed)
    scopes: dict[str | None, list[str]] = {text: [name] for text, name in query.names.items()}
    if joint:
        scopes[None] = list(query.names.values())
    tables = query.network.tables
    estimator = PosteriorEstimator(tables, list(scopes.values()), query.evidence, method, seed)
    powers = [10**exponent for exponent in range(2, 10) if 10**exponent < sample_count]
    checkpoints = [*powers, sample_count] if explain else []
    history = list(iter_running_estimates(estimator, sample_count, checkpoints, report_progress))
    estimates = dict(zip(scopes, estimator.compute_estimates(), strict=True))
    first_estimate = next(iter(estimates.values()))
    result = QueryResult(
        {text: estimates[text].posterior for text in query.names},
        first_estimate.log_p_evidence,
        estimates[None].posterior if joint else None,
        estimates=estimates,
    )
    if explain:
        steps = [
            DerivationStep("Method", _describe_method(query, estimator)),
            DerivationStep("The first samples", _build_sample_blocks(query, estimator)),
            DerivationStep("Estimate", _build_estimate_blocks(query, estimator, first_estimate)),
            DerivationStep("Convergence", [_build_convergence_table(query, history)]),
        ]
        result.derivation = Derivation(METHOD_TITLES[method], steps)
    return result


def measure_convergence(
    query: Query, sample_count: int, seed: int, report_progress: ProgressCallback
) -> Convergence:
    """Run every sampling method that applies to `query`, for `sample_count` samples each.

    `seed` and `report_progress` are as for `answer_by_sampling`.
    """
    check_sampling_arguments(sample_count, seed)
    start = min(MIN_CHART_SAMPLES, sample_count)
    checkpoints = np.geomspace(start, sample_count, CHART_POINT_COUNT).round().astype(int).tolist()
    scopes = [list(query.names.values())[:1]]
    convergence = Convergence(_format_first_target(query), _compute_exact(query), {}, [])
    # Without evidence, every method is prior sampling.
    for method in SAMPLING_METHODS[1:] if query.evidence else SAMPLING_METHODS[:1]:
        try:
            estimator = PosteriorEstimator(
                query.network.tables, scopes, query.evidence, method, seed
            )
            points = iter_running_estimates(estimator, sample_count, checkpoints, report_progress)
            curve = [(count, estimates[0]) for count, estimates in points]
            estimator.compute_estimates()  # raises if no sample fits the evidence
            convergence.curves[method] = curve
        except InputError as error:
            convergence.failures.append(f"{METHOD_TITLES[method]}: {error}")
    if not convergence.curves:
        raise InputError(convergence.failures[0])
    return convergence


def build_convergence_charts(convergence: Convergence) -> list[LineChart]:
    """Return a chart of each method's estimate and the exact value, and one of all the margins."""
    all_counts = [count for curve in convergence.curves.values() for count, _ in curve]
    limits = [min(all_counts), max(all_counts)]
    x_axis = Axis("samples", is_log=True, low=limits[0], high=limits[1])
    final_values = [curve[-1][1].posterior.array[0] for curve in convergence.curves.values()]
    y_limit = min(1, Y_LIMIT_FACTOR * max(*final_values, convergence.exact or 0) or 1)
    charts: list[LineChart] = []
    margin_series: list[Series] = []
    for index, (method, curve) in enumerate(convergence.curves.items()):
        counts = [count for count, _ in curve]
        values = np.array([estimate.posterior.array[0] for _, estimate in curve])
        margins = np.array([estimate.error.array[0] for _, estimate in curve])
        lows, values, highs = np.clip(
            [values - margins, values, values + margins], 0, y_limit
        ).tolist()
        series = [Series("estimate", counts, values, lows=lows, highs=highs, color_index=index)]
        if (exact := convergence.exact) is not None:
            series.append(Series("exact", limits, [exact] * 2, is_dashed=True, color_index=3))
        charts.append(LineChart(series, x_axis, Axis(low=0, high=y_limit), METHOD_TITLES[method]))
        points = [(n, float(e.error.array[0])) for n, e in curve if e.is_reliable]
        if len(points) > 1:
            xs, ys = zip(*points, strict=True)
            margin_series.append(
                Series(METHOD_TITLES[method].split()[0], xs, ys, color_index=index)
            )
    if margin_series:
        charts.append(LineChart(margin_series, x_axis, Axis(is_log=True), "95% margin of error"))
    return charts


def _describe_method(query: Query, estimator: PosteriorEstimator) -> list[Block]:
    blocks: list[Block] = [Paragraph(METHOD_DESCRIPTIONS[estimator.method])]
    if estimator.gibbs:
        blocks += _describe_gibbs_blocks(query, estimator.gibbs)
    sampled = {table.names[-1] for table in estimator.tables}
    if pruned := [name for name in query.original.variables if name not in sampled]:
        blocks.append(
            Paragraph(f"Not drawn, because irrelevant to the query: {format_list(pruned)}.")
        )
    return blocks


def _describe_gibbs_blocks(query: Query, sampler: GibbsSampler) -> list[Block]:
    ancestors = find_ancestors(query.network.parents, query.evidence)
    cpts = [table for name, table in query.network.tables.items() if name in ancestors]
    groups = [[v.name for v in block if v.name in ancestors] for block in sampler.blocks]
    groups = [names for names in groups if names]  # without those that stand for a noisy node
    blocks: list[Block] = []
    for names in groups[:MAX_SHOWN_BLOCKS]:
        labels = [format_cpt_label(cpt) for cpt in cpts if not set(names).isdisjoint(cpt.names)]
        blocks.append(Formula(f"P({', '.join(names)} | Markov blanket) = α {' '.join(labels)}"))
    if (omitted_count := len(groups) - MAX_SHOWN_BLOCKS) > 0:
        blocks.append(Paragraph(f"… and {omitted_count:,} more"))
    if any(len(block) > 1 for block in sampler.blocks):
        blocks.append(Paragraph("Variables that zeros in the CPTs couple are drawn as one block."))
    chains = (
        f"{CHAIN_COUNT} independent chains each discard {sampler.burn_in_sweeps:,} sweeps of "
        "burn-in. The margin comes from the spread of their means, to allow for autocorrelation."
    )
    return [*blocks, Paragraph(chains)]


def _build_sample_blocks(query: Query, estimator: PosteriorEstimator) -> list[Block]:
    samples, log_weights = estimator.first_samples
    variables, is_rejection = query.network.variables, estimator.method == "rejection"
    sampled = [table.names[-1] for table in estimator.tables]
    listed = [name for name in sampled if is_rejection or not is_virtual_child(name)]
    priority = dict.fromkeys(
        n for n in [*query.names.values(), *query.evidence, *listed] if n in listed
    )
    names = [name for name in listed if name in list(priority)[:MAX_SAMPLE_COLUMNS]]
    cases = [
        {name: variables[name].states[samples[name][index]] for name in sampled}
        for index in range(len(log_weights))
    ]
    rows: list[list[str | float]] = [
        [number, *(case[name] for name in names), exp(log_weight)]
        for number, (case, log_weight) in enumerate(zip(cases, log_weights, strict=True), 1)
    ]
    captions = ["The first chain, after its burn-in."] * bool(estimator.gibbs)
    captions += [f"{len(names)} of {len(listed):,} variables."] * (len(names) < len(listed))
    headers = ["sweep" if estimator.gibbs else "sample", *names, "weight"]
    blocks: list[Block] = [Table(headers, rows, " ".join(captions))]
    if estimator.method == "likelihood-weighting" and query.evidence:
        terms = [t for t in apply_chain_rule(query.network, cases[0]) if t.name in query.evidence]
        label = f"weight of sample 1 = {' '.join(map(format_term, terms))}"
        blocks.append(Calculation(label, [[t.probability for t in terms]], exp(log_weights[0])))
    return blocks


def _build_estimate_blocks(
    query: Query, estimator: PosteriorEstimator, estimate: Estimate
) -> list[Block]:
    weights = estimator.compute_weight_sums()[0]
    text = {
        "likelihood-weighting": "weight of the samples",
        "rejection": "count of the accepted samples",
    }.get(estimator.method, "count of the samples")
    blocks: list[Block] = [Paragraph(f"Divide the {text} with each state by the total.")]
    total, variable = float(weights.sum()), estimate.posterior.variables[0]
    for state, weight in zip(variable.states, weights.tolist(), strict=True):
        label = _format_first_target(query, state)
        terms, divisor = ([[weight]], total) if total else ([], None)  # 0 after an underflow
        blocks.append(Calculation(label, terms, estimate.posterior[state], divisor))
    return blocks


def _build_convergence_table(query: Query, history: Sequence[tuple[int, list[Estimate]]]) -> Table:
    rows: list[list[str | float]] = [
        [f"{count:,}", first.posterior.array[0], first.error.array[0]]
        for count, (first, *_) in history
    ]
    if (exact := _compute_exact(query)) is not None:
        rows.append(["exact", exact, ""])
    return Table(["samples", _format_first_target(query), "95% margin"], rows)


def _compute_exact(query: Query) -> float | None:
    with suppress(TooLarge):
        name = next(iter(query.names.values()))
        return float(query.network.posterior(name, query.evidence).array[0])
    return None


def _format_first_target(query: Query, state: str | None = None) -> str:
    """Return the label of the first target's probability of `state`, by default its first."""
    text, name = next(iter(query.names.items()))
    states = query.network.variables[name].states
    event = f"{text}={state or states[0]}"
    if text in query.propositions:
        event = f"not ({text})" if state == states[1] else text
    return f"P({event} | {query.evidence_text})" if query.evidence else f"P({event})"
