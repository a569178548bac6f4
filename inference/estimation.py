"""Monte Carlo estimates of posteriors, with 95% margins of error.

REJECTION-SAMPLING and LIKELIHOOD-WEIGHTING are both importance sampling: they add up the weights of
independent samples. In rejection sampling a weight is 1 if the sample matches the evidence, and
otherwise 0. In likelihood weighting it is P(evidence | sample). Gibbs samples are correlated, so
their margin comes from the spread between independent chains.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from math import inf, log, prod
from typing import Literal, get_args

import numpy as np

from ..errors import ImpossibleEvidence, InputError, suggest_name
from ..utils.progress import ProgressCallback, ignore_progress
from .evidence import get_variable
from .factor import (
    Array,
    Assignment,
    Factor,
    Variable,
    build_factor_table,
    check_factor_size,
    find_duplicate,
)
from .gibbs import CHAIN_COUNT, GibbsSampler
from .sampling import (
    Samples,
    check_sampling_arguments,
    compute_batch_size,
    compute_case_indices,
    draw_rejection_samples,
    draw_weighted_samples,
    sort_tables,
)
lazy from ..utils.derivation import format_html

type SamplingMethod = Literal["prior", "rejection", "likelihood-weighting", "gibbs"]
type Batch = tuple[Samples, Array]  # with each sample's log weight

SAMPLING_METHODS: tuple[SamplingMethod, ...] = get_args(SamplingMethod.__value__)
RECORDED_SAMPLE_COUNT = 10  # which a derivation shows
NORMAL_QUANTILE = 1.96  # for 95%
CHAIN_QUANTILE = 2.04  # Student's t for 95%, with CHAIN_COUNT - 1 degrees of freedom
MIN_EFFECTIVE_SAMPLES = 30  # with fewer, the error itself cannot be estimated
# A chain that is worth fewer independent samples than this may still depend on its initial state.
# It corresponds to a Gelman-Rubin statistic of about 1.05.
MIN_EFFECTIVE_SAMPLES_PER_CHAIN = 10


@dataclass(frozen=True)
class Estimate:
    """An estimated posterior."""

    posterior: Factor
    error: Factor  # the 95% margin of each probability
    effective_samples: float  # the count of independent, unweighted samples that is as precise
    log_p_evidence: float | None  # Gibbs sampling does not estimate it
    is_reliable: bool = True  # if not, `error` covers every possible value

    def _repr_html_(self) -> str:
        columns = {"estimate": self.posterior, "95% margin": self.error}
        return format_html(
            build_factor_table(columns, f"{self.effective_samples:,.0f} effective samples")
        )


class PosteriorEstimator:
    """Estimates several posteriors from one stream of samples.

    Parameters
    ----------
    tables
        The CPTs, by child name.
    queries
        For each posterior, its variables.
    evidence
        The observed states.
    method
        One of SAMPLING_METHODS.
    seed
        The seed of the random numbers.
    """

    def __init__(
        self,
        tables: Mapping[str, Factor],
        queries: Sequence[Sequence[str]],
        evidence: Assignment,
        method: SamplingMethod,
        seed: int,
    ) -> None:
        if method not in SAMPLING_METHODS:
            hint = suggest_name(str(method), SAMPLING_METHODS)
            raise InputError(f"no sampling method named {method!r:.40}; {hint}")
        if method == "prior" and evidence:
            raise InputError("prior sampling takes no evidence; use the method rejection")
        variables = {name: table.variables[-1] for name, table in tables.items()}
        self.method, self.rng = method, np.random.default_rng(seed)
        self.observed = {name: variables[name].get_index(state) for name, state in evidence.items()}
        scopes = [_resolve_scope(query, variables) for query in queries]
        self.tables = sort_tables(tables, [*evidence, *(v.name for scope in scopes for v in scope)])
        is_gibbs = method == "gibbs"
        self.gibbs = GibbsSampler(self.tables, self.observed, self.rng) if is_gibbs else None
        self.counters = [(_ChainCounter if is_gibbs else _WeightCounter)(scope) for scope in scopes]
        self.sample_count = 0
        self.first_samples: Batch = {}, np.empty(0)  # for Gibbs, those of the first chain
        self._log_scale = -inf  # weights are relative to the largest so far, against underflow

    def iter_batches(self, count: int) -> Iterator[Batch]:
        """Yield `count` samples in batches. Gibbs rounds `count` up to a sweep of every chain."""
        stride = CHAIN_COUNT if self.gibbs else 1
        rows = np.s_[: RECORDED_SAMPLE_COUNT * stride : stride]
        for index, (samples, log_weights) in enumerate(self._draw_batches(count)):
            if index == 0:
                self.first_samples = (
                    {name: samples[name][rows].copy() for name in samples},
                    log_weights[rows],
                )
            yield samples, log_weights

    def _draw_batches(self, count: int) -> Iterator[Batch]:
        batch_size = compute_batch_size(len(self.tables))
        if self.gibbs:
            for samples, size in self.gibbs.iter_batches(count, batch_size):
                yield samples, np.zeros(size)
            return
        is_weighted = self.method == "likelihood-weighting"
        draw_batch = draw_weighted_samples if is_weighted else draw_rejection_samples
        for start in range(0, count, batch_size):
            yield draw_batch(self.tables, self.observed, min(batch_size, count - start), self.rng)

    def add_batch(self, samples: Samples, log_weights: Array) -> None:
        """Count `samples` with `log_weights`. For Gibbs they are whole sweeps of every chain."""
        self.sample_count += len(log_weights)
        if (log_scale := max(self._log_scale, log_weights.max())) > -inf:
            weights, rescale = np.exp(log_weights - log_scale), np.exp(self._log_scale - log_scale)
            for counter in self.counters:
                counter.add_samples(samples, weights, rescale)
            self._log_scale = log_scale

    @property
    def has_estimates(self) -> bool:
        """Whether any sample so far is consistent with the evidence."""
        return self._log_scale > -inf

    def compute_weight_sums(self) -> list[Array]:
        """Return, for each query, the total weight of the samples with each of its cases."""
        return [counter.weights * np.exp(self._log_scale) for counter in self.counters]

    def compute_estimates(self) -> list[Estimate]:
        """Return an estimate for each query, from the samples so far."""
        if not self.has_estimates:
            raise ImpossibleEvidence(
                f"none of {self.sample_count:,} samples fits the evidence, which is impossible or "
                "very rare"
            )
        log_scale = self._log_scale - log(self.sample_count)
        estimates = [counter.compute_estimate(log_scale) for counter in self.counters]
        if self.gibbs and not (self.gibbs.has_mixed and all(e.is_reliable for e in estimates)):
            return [_discard_margin(estimate) for estimate in estimates]
        return estimates


def estimate_posteriors(
    tables: Mapping[str, Factor],
    queries: Sequence[Sequence[str]],
    evidence: Assignment,
    method: SamplingMethod,
    sample_count: int,
    seed: int,
) -> list[Estimate]:
    """Return an estimate for each of `queries` from `sample_count` samples.

    The other parameters are those of `PosteriorEstimator`.
    """
    check_sampling_arguments(sample_count, seed)
    estimator = PosteriorEstimator(tables, queries, evidence, method, seed)
    for batch in estimator.iter_batches(sample_count):
        estimator.add_batch(*batch)
    return estimator.compute_estimates()


def iter_running_estimates(
    estimator: PosteriorEstimator,
    sample_count: int,
    checkpoints: Iterable[int],
    report_progress: ProgressCallback = ignore_progress,
) -> Iterator[tuple[int, list[Estimate]]]:
    """Draw samples, and yield their count and the estimates at each checkpoint.

    Parameters
    ----------
    estimator, sample_count
        The source of the samples, and their total number.
    checkpoints
        Sample counts. They are rounded up to whole sweeps for Gibbs, and skipped until a sample
        fits the evidence.
    report_progress
        Called with the work done and the total.
    """
    unit = CHAIN_COUNT if estimator.gibbs else 1
    stops = sorted({-(-checkpoint // unit) * unit for checkpoint in checkpoints})
    for samples, log_weights in estimator.iter_batches(sample_count):
        offset = estimator.sample_count
        end = offset + len(log_weights)
        for stop in [*(stop for stop in stops if offset < stop < end), end]:
            part = slice(estimator.sample_count - offset, stop - offset)
            estimator.add_batch({name: samples[name][part] for name in samples}, log_weights[part])
            if stop in stops and estimator.has_estimates:
                yield stop, estimator.compute_estimates()
        report_progress(min(end, sample_count), sample_count)


def _resolve_scope(names: Sequence[str], variables: Mapping[str, Variable]) -> list[Variable]:
    scope = [get_variable(name, variables) for name in names]
    if name := find_duplicate(names):
        raise InputError(f"{name} is named twice as a target")
    check_factor_size(scope)
    return scope


class _WeightCounter:
    """For each case of `variables`, the sum of its samples' weights and of their squares."""

    def __init__(self, variables: Sequence[Variable]) -> None:
        self.variables = variables
        self.weights, self.squares = np.zeros((2, prod(map(len, variables))))

    def add_samples(self, samples: Samples, weights: Array, rescale: float) -> None:
        cases, size = compute_case_indices(self.variables, samples, len(weights)), len(self.weights)
        self.weights = rescale * self.weights + np.bincount(cases, weights, size)
        self.squares = rescale**2 * self.squares + np.bincount(cases, weights**2, size)

    def compute_estimate(self, log_scale: float) -> Estimate:
        total, squares = self.weights.sum(), self.squares.sum()
        p, effective_count = self.weights / total, total**2 / squares
        # The delta-method variance of a ratio of weighted sums.
        variance = ((1 - p) ** 2 * self.squares + p**2 * (squares - self.squares)) / total**2
        margin, log_p = NORMAL_QUANTILE * np.sqrt(variance), log_scale + log(total)
        estimate = _build_estimate(self.variables, p, margin, effective_count, log_p)
        return estimate if effective_count >= MIN_EFFECTIVE_SAMPLES else _discard_margin(estimate)


class _ChainCounter:
    """For each Gibbs chain, the count of each case of `variables`."""

    def __init__(self, variables: Sequence[Variable]) -> None:
        check_factor_size([*variables, Variable("chain", range(CHAIN_COUNT))])
        self.variables = variables
        self.counts = np.zeros((prod(map(len, variables)), CHAIN_COUNT))

    @property
    def weights(self) -> Array:
        return self.counts.sum(axis=1)

    def add_samples(self, samples: Samples, weights: Array, rescale: float) -> None:
        cases = compute_case_indices(self.variables, samples, len(weights)).reshape(-1, CHAIN_COUNT)
        cells = cases * CHAIN_COUNT + np.arange(CHAIN_COUNT)
        self.counts += np.bincount(cells.ravel(), None, self.counts.size).reshape(self.counts.shape)

    def compute_estimate(self, log_scale: float) -> Estimate:
        sample_count = self.counts.sum()
        chain_means = self.counts / self.counts.sum(axis=0)
        p, variance = chain_means.mean(axis=1), chain_means.var(axis=1, ddof=1) / CHAIN_COUNT
        spread = (p * (1 - p)).sum()
        effective_count = min(sample_count, spread / variance.sum() if variance.any() else inf)
        margin = CHAIN_QUANTILE * np.sqrt(variance)
        estimate = _build_estimate(self.variables, p, margin, effective_count, None)
        is_reliable = effective_count >= MIN_EFFECTIVE_SAMPLES_PER_CHAIN * CHAIN_COUNT
        return estimate if is_reliable else _discard_margin(estimate)


def _build_estimate(
    variables: Sequence[Variable],
    p: Array,
    margin: Array,
    effective_count: float,
    log_p_evidence: float | None,
) -> Estimate:
    # The added term keeps a state that was never drawn from appearing impossible.
    error = np.minimum(margin + NORMAL_QUANTILE**2 / effective_count, np.maximum(p, 1 - p))
    factors = Factor(variables, p), Factor(variables, error)
    return Estimate(*factors, float(effective_count), log_p_evidence)


def _discard_margin(estimate: Estimate) -> Estimate:
    p = estimate.posterior.array
    error = Factor(estimate.posterior.variables, np.maximum(p, 1 - p))
    return replace(estimate, error=error, is_reliable=False)
