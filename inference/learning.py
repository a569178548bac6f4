"""Parameter learning: smoothed counts, and expectation maximization (EM) for missing values.

With `weight` 0 the counts give the maximum-likelihood estimate. The E step is in `expected_counts`.
EM is accelerated by SQUAREM (Varadhan and Roland, 2008), which extrapolates along two EM steps.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ..errors import InputError
from ..utils.progress import ProgressCallback, ignore_progress
from .evidence import Case, CaseMatrix
from .expected_counts import CountEstimator
from .factor import Array, check_factor_size
from .network import Network

MAX_ITERATION_COUNT = 500  # each is three EM steps
CONVERGENCE_TOLERANCE = 1e-7  # EM stops when an iteration changes no parameter by more
RESTART_TOLERANCE, MAX_RESTART_ITERATION_COUNT = 1e-4, 30  # only the best start runs further
RESTART_COUNT = 8
FIRST_START_NOISE = 0.01  # the weight of uniform rows in the first start, so that no entry is 0
STEP_GROWTH = 4  # SQUAREM's factor for its limit on the step length, as in the paper
MIN_SHRINK_FACTOR = 0.1  # of an entry in one extrapolation, since EM could never leave an exact 0
LOG_POSTERIOR_TOLERANCE = 1e-13  # a relative decrease this small is rounding error
MIN_RESTART_GAIN = 0.01  # in log-posterior. A mere relabelling of latent states gains less.


class LearningResult(NamedTuple):
    """The learned network, the (expected) count behind each CPT entry, and how EM ended."""

    network: Network
    counts: dict[str, Array]
    iteration_count: int = 0  # 0 if counting was enough
    has_converged: bool = True
    restart_count: int = 0


class _Estimate(NamedTuple):
    parameters: Array
    log_posterior: float
    iteration_count: int
    has_converged: bool


def smooth_counts(
    counts: Array, total_count: Array | float, prior: Array, prior_weight: float
) -> Array:
    """Return the posterior mean of a categorical distribution under a Dirichlet prior.

    Parameters
    ----------
    counts
        Observed count of each state.
    total_count
        Sum of `counts` over the states.
    prior
        Prior probability of each state.
    prior_weight
        Equivalent sample size of `prior`.

    >>> smooth_counts(np.array([3, 0]), 3, prior=np.array([0.5, 0.5]), prior_weight=1)
    array([0.875, 0.125])
    """
    denominator = np.asarray(total_count + prior_weight)
    means = (counts + prior_weight * prior) / np.maximum(denominator, 1e-300)
    return np.where(denominator > 1e-300, means, prior)


def learn_tables(
    network: Network,
    cases: CaseMatrix | Iterable[Case],
    weight: float = 1,
    trust_tables: bool = False,
    progress: ProgressCallback = ignore_progress,
    *,
    seed: int = 0,
    restart_count: int = RESTART_COUNT,
) -> LearningResult:
    """Return the graph of `network` with CPTs learned from `cases`.

    Parameters
    ----------
    network
        The graph. Its CPTs are EM's first starting point.
    cases
        Dicts from variable to state, which may omit variables, or their matrix.
    weight
        The prior's total pseudocount in each CPT row. 0 gives the maximum-likelihood estimate.
    trust_tables
        Use the CPTs of `network` as the prior, in place of uniform rows. A variable that no case
        observes always does.
    progress
        Called with the number of EM iterations done, and their limit.
    seed, restart_count
        With a latent variable, EM also starts from this many random CPTs, and keeps the best.
    """
    if not 0 <= weight <= 1e12:
        raise InputError(f"the prior's weight is a number of cases from 0 to 1e12, not {weight:g}")
    if not isinstance(cases, CaseMatrix):
        cases = CaseMatrix.from_assignments(cases, network.variables.values())
    if list(cases.variables) != list(network.variables.values()):
        raise InputError("the cases must have the network's variables, in the same order")
    for cpt in network.tables.values():  # a noisy node is learned as a full CPT
        check_factor_size(cpt.variables)
    cases = cases.select_cases(cases.counts > 0)
    estimator = CountEstimator(network, cases)
    em = _ExpectationMaximization(network, estimator, cases, weight, trust_tables)
    if not estimator.has_missing_values:
        counts = estimator.observed_counts
        learned_network = estimator.build_network(em.maximize_posterior(counts))
        return LearningResult(learned_network, estimator.split_parameters(counts))
    parameters = em.make_first_start()
    restart_count *= estimator.has_unobserved_family
    if restart_count:
        parameters = em.select_best_start(parameters, restart_count, seed, progress)
    estimate = em.run_iterations(parameters, CONVERGENCE_TOLERANCE, MAX_ITERATION_COUNT, progress)
    return LearningResult(
        estimator.build_network(estimate.parameters),
        estimator.split_parameters(estimator.compute_counts(estimate.parameters)[0]),
        estimate.iteration_count,
        estimate.has_converged,
        restart_count,
    )


class _ExpectationMaximization:
    """EM on one vector of all the CPT entries."""

    def __init__(
        self,
        network: Network,
        estimator: CountEstimator,
        cases: CaseMatrix,
        prior_weight: float,
        trust_tables: bool,
    ) -> None:
        cpts = [cpt.array for cpt in network.tables.values()]
        state_counts = np.array([cpt.shape[-1] for cpt in cpts])
        entry_counts = np.array([cpt.size for cpt in cpts])
        self._estimator, self._prior_weight = estimator, prior_weight
        self._row_sizes = state_counts.repeat(entry_counts // state_counts)
        self._row_starts = self._row_sizes.cumsum() - self._row_sizes
        self._tables = np.concatenate([cpt.ravel() for cpt in cpts])
        self._uniform = (1 / state_counts).repeat(entry_counts)
        is_trusted = (cases.states.max(axis=0, initial=-1) < 0) | trust_tables
        self._prior = np.where(is_trusted.repeat(entry_counts), self._tables, self._uniform)

    def maximize_posterior(self, counts: Array) -> Array:
        """The M step."""
        return smooth_counts(counts, self._sum_rows(counts), self._prior, self._prior_weight)

    def make_first_start(self) -> Array:
        """Return the observed counts smoothed toward the given CPTs, with no entry of 0."""
        counts = self._estimator.observed_counts
        prior = (1 - FIRST_START_NOISE) * self._tables + FIRST_START_NOISE * self._uniform
        return smooth_counts(counts, self._sum_rows(counts), prior, 1)

    def select_best_start(
        self, first_start: Array, restart_count: int, seed: int, progress: ProgressCallback
    ) -> Array:
        """Run EM briefly from `first_start` and from random CPTs, and return the best result."""
        rng = np.random.default_rng(seed)
        best = self.run_iterations(first_start, RESTART_TOLERANCE, MAX_RESTART_ITERATION_COUNT)
        for index in range(restart_count):
            progress(index, restart_count)
            start = rng.exponential(size=len(first_start))  # normalized, a uniform Dirichlet draw
            start /= self._sum_rows(start)
            estimate = self.run_iterations(start, RESTART_TOLERANCE, MAX_RESTART_ITERATION_COUNT)
            if estimate.log_posterior > best.log_posterior + MIN_RESTART_GAIN:
                best = estimate
        return best.parameters

    def run_iterations(
        self,
        parameters: Array,
        tolerance: float,
        max_iteration_count: int,
        progress: ProgressCallback = ignore_progress,
    ) -> _Estimate:
        """Iterate until no parameter changes by more than `tolerance`.

        An iteration takes two EM steps, extrapolates along the parabola through the three points,
        and takes a third step from there. It keeps the second step's result if that is better.
        """
        max_step_length, log_posterior = float(STEP_GROWTH), -np.inf
        for iteration in range(1, max_iteration_count + 1):
            first, _ = self._run_step(parameters)
            second, log_posterior = self._run_step(first)
            change, curvature = first - parameters, second - 2 * first + parameters
            ideal_length = np.linalg.norm(change) / max(np.linalg.norm(curvature), 1e-150)
            length = float(np.clip(ideal_length, 1, max_step_length))
            proposal = parameters + 2 * length * change + length**2 * curvature
            proposal = np.maximum(proposal, MIN_SHRINK_FACTOR * second)
            third, proposal_log_posterior = self._run_step(proposal / self._sum_rows(proposal))
            if proposal_log_posterior >= log_posterior - LOG_POSTERIOR_TOLERANCE * abs(
                log_posterior
            ):
                second, log_posterior = third, proposal_log_posterior
                max_step_length *= STEP_GROWTH if length == max_step_length else 1
            else:
                max_step_length = max(1, length / STEP_GROWTH)
            max_change, parameters = abs(second - parameters).max(), second
            progress(iteration, max_iteration_count)
            if max_change <= tolerance:
                return _Estimate(parameters, log_posterior, iteration, True)
        return _Estimate(parameters, log_posterior, max_iteration_count, False)

    def _run_step(self, parameters: Array) -> tuple[Array, float]:
        """Return the parameters after one EM step, and the log-posterior before it."""
        counts, log_likelihood = self._estimator.compute_counts(parameters)
        log_prior = float(self._prior @ np.log(np.maximum(parameters, np.finfo(float).tiny)))
        return self.maximize_posterior(counts), log_likelihood + self._prior_weight * log_prior

    def _sum_rows(self, values: Array) -> Array:
        """Return, for each entry, the sum of its CPT row."""
        return np.add.reduceat(values, self._row_starts).repeat(self._row_sizes)
