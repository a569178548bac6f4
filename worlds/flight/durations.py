"""Distributions of a drive's or a queue's duration, for each time of day: stated or learned.

A stated one is a shifted log-logistic distribution. A learned one is a kernel estimate with
hierarchical shrinkage: the trips near one time of day are shrunk toward all the trips, and those
toward a long-tailed prior. The time-of-day bandwidth is chosen by leave-one-out cross-validation.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf, log2, nan
from typing import NamedTuple, Protocol

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike, NDArray

from .times import DAY, HOUR
lazy from ...inference.learning import smooth_counts

type FloatArray = NDArray[np.float64]

BAD_QUANTILE = 0.9  # one day in ten is worse than the "bad" duration
SHAPE_PARAMETER = log2(BAD_QUANTILE / (1 - BAD_QUANTILE))  # gives odds of 9 to 1 at `bad`
MIN_SCALE = 0.25  # minutes; the least median, and the least distance from it to `bad`
# Durations from 0 to a day, evenly spaced in log(1 + minutes).
DURATION_GRID: FloatArray = np.expm1(np.linspace(0, np.log1p(DAY), 360))
SLOT_MINUTES = 15  # starts are counted in slots of this length
SLOT_CENTERS: FloatArray = np.arange(SLOT_MINUTES / 2, DAY, SLOT_MINUTES)

PRIOR_WEIGHT = 3  # the prior's equivalent sample size
POOLED_WEIGHT = 3  # that of all the trips, against the trips near one time of day
OTHER_HOURS_WEIGHT = 24  # that of other hours' trips, against the prior
BANDWIDTHS = (4 * HOUR, 2 * HOUR, HOUR)
MIN_TRIPS_BY_HOUR = 15  # fewer cannot show a pattern over the day
FOLD_COUNT = 5


class Duration(Protocol):
    """A distribution of minutes that may depend on the time of day."""

    def compute_cdf(self, minutes: FloatArray, starts: FloatArray) -> FloatArray:
        """Return P(duration ≤ minutes), by each of `starts` (rows) and of `minutes` (columns)."""
        ...


@dataclass(frozen=True)
class StatedDuration:
    """A shifted log-logistic distribution, whose tail is long.

    Attributes
    ----------
    usual, bad
        The median and the 90th percentile, in minutes.
    by_hour
        Pairs of a time of day and a multiplier of the duration, interpolated linearly.

    >>> StatedDuration(65, 85).compute_cdf(np.array([45, 65, 85, 130]), np.zeros(1)).round(3)
    array([[0.  , 0.5 , 0.9 , 0.99]])
    """

    usual: float
    bad: float
    by_hour: tuple[tuple[float, float], ...] = ((0, 1),)

    def compute_cdf(self, minutes: FloatArray, starts: FloatArray) -> FloatArray:
        median = max(self.usual, MIN_SCALE)
        upper_scale = max(self.bad - median, MIN_SCALE)
        times, multipliers = zip(*self.by_hour, strict=True)
        delays = minutes / np.interp(starts, times, multipliers, period=DAY)[:, None] - median
        # The support starts one scale below the median, and no lower than half of it.
        scales = np.where(delays > 0, upper_scale, min(upper_scale, median / 2))
        odds = np.maximum(1 + delays / scales, 0) ** SHAPE_PARAMETER
        return odds / (1 + odds)


def compute_quantile(duration: Duration, probability: ArrayLike, starts: ArrayLike) -> FloatArray:
    """Return, for each of `starts`, the quantile of `duration` at `probability`, at most a day.

    >>> compute_quantile(StatedDuration(65, 85), 0.9, [0]).round()
    array([85.])
    """
    rows = duration.compute_cdf(DURATION_GRID, np.atleast_1d(np.asarray(starts, dtype=float)))
    return np.array([np.interp(np.asarray(probability, float), row, DURATION_GRID) for row in rows])


class Timing(NamedTuple):
    """One past trip."""

    minutes: float
    start: float = nan  # the time of day, where it is known


@dataclass(frozen=True, eq=False, repr=False)
class LearnedDuration:
    """A distribution estimated from past trips.

    Attributes
    ----------
    trip_count
        The sample size.
    bandwidth
        Of the time-of-day kernel, in minutes; infinite if the time of day is ignored.
    table
        The CDF at `DURATION_GRID`, with a row for each of `SLOT_CENTERS`.
    """

    trip_count: int
    bandwidth: float
    table: FloatArray

    @property
    def by_hour(self) -> bool:
        return self.bandwidth < inf

    def compute_cdf(self, minutes: FloatArray, starts: FloatArray) -> FloatArray:
        # Bilinear interpolation, which wraps around midnight.
        positions = np.interp(minutes, DURATION_GRID, np.arange(len(DURATION_GRID)))
        columns = np.minimum(positions.astype(int), len(DURATION_GRID) - 2)
        below, above = self.table[:, columns], self.table[:, columns + 1]
        rows = below + (positions - columns) * (above - below)
        slots, fractions = np.divmod((starts - SLOT_MINUTES / 2) / SLOT_MINUTES, 1)
        before, after = (rows[(slots.astype(int) + step) % len(SLOT_CENTERS)] for step in (0, 1))
        return before + fractions[:, None] * (after - before)

    def __repr__(self) -> str:
        return f"<LearnedDuration of {self.trip_count:,} trips>"


def learn_duration(
    timings: Sequence[Timing] | FloatArray, prior: Duration | None = None
) -> LearnedDuration:
    """Estimate the distribution of a duration.

    Parameters
    ----------
    timings
        Past trips.
    prior
        By default, a wide distribution around the trips.

    >>> learned = learn_duration([Timing(minutes) for minutes in (31, 33, 30, 35, 32)])
    >>> compute_quantile(learned, [0.5, 0.99], 0).round()
    array([[32., 88.]])
    """
    minutes, starts = np.array(timings, dtype=float).T
    bins = np.rint(np.log1p(np.minimum(minutes, DAY)) / np.log1p(DURATION_GRID[1])).astype(int)
    has_start = ~np.isnan(starts)
    counts = np.zeros((len(SLOT_CENTERS), len(DURATION_GRID)))
    np.add.at(counts, ((starts[has_start] % DAY // SLOT_MINUTES).astype(int), bins[has_start]), 1)

    frequencies = np.bincount(bins, minlength=len(DURATION_GRID)) / len(minutes)
    sample_size = np.array(len(minutes))
    if (bandwidth := _select_bandwidth(counts)) < inf:
        local_counts = _build_time_kernel(bandwidth) @ counts
        local_totals = local_counts.sum(axis=1, keepdims=True)
        frequencies = smooth_counts(local_counts, local_totals, frequencies, POOLED_WEIGHT)
        sample_size = np.minimum(local_totals + OTHER_HOURS_WEIGHT, sample_size)
    prior_cdf = (prior or _build_default_prior(minutes)).compute_cdf(DURATION_GRID, SLOT_CENTERS)
    cumulative_counts = sample_size * frequencies @ _build_duration_kernel(minutes)
    table = smooth_counts(cumulative_counts, sample_size, prior_cdf, PRIOR_WEIGHT)
    return LearnedDuration(len(minutes), bandwidth, table)


def count_cross_validated_hits(timings: Sequence[Timing], prior: Duration | None = None) -> int:
    """Count the `timings` within the 90th percentile learned from `prior` and the other folds."""
    trips = np.array(timings, dtype=float)
    trips = np.random.default_rng(0).permutation(trips[np.lexsort(trips.T)])
    folds = np.arange(len(trips)) % FOLD_COUNT
    hit_count = 0
    for fold in range(FOLD_COUNT):
        learned = learn_duration(trips[folds != fold], prior)
        minutes, starts = trips[folds == fold].T
        quantiles = compute_quantile(learned, BAD_QUANTILE, SLOT_CENTERS)
        by_start = np.interp(starts, SLOT_CENTERS, quantiles, period=DAY)
        hit_count += int((minutes <= np.where(np.isnan(starts), quantiles.mean(), by_start)).sum())
    return hit_count


def _build_default_prior(minutes: FloatArray) -> Duration:
    """Center the prior on the sample, with a wider tail the smaller the sample is."""
    usual, bad = np.quantile(minutes, [0.5, BAD_QUANTILE]).tolist()
    inflation = 1 + 0.7 / len(minutes)  # a few trips may all have been on good days
    return StatedDuration(usual, inflation * max(1.6 * usual, 1.25 * bad, usual + 10))


def _build_duration_kernel(minutes: FloatArray) -> FloatArray:
    """Return a logistic CDF in log minutes around each point of `DURATION_GRID`, one a row."""
    lower, upper = np.quantile(np.log1p(minutes), [0.25, 0.75])
    # The bandwidth is proportional to the interquartile range and n^(−1/5), as in Silverman's rule.
    scale = 0.15 * max(upper - lower, 0.1) * len(minutes) ** -0.2
    offsets = np.arange(1 - len(DURATION_GRID), len(DURATION_GRID)) * np.log1p(DURATION_GRID[1])
    cdf = (1 + np.tanh(offsets / (2 * scale))) / 2
    return sliding_window_view(cdf, len(DURATION_GRID))[::-1].copy()


def _build_time_kernel(bandwidth: float) -> FloatArray:
    """Return the Gaussian weight between each pair of slots, by their distance on the clock."""
    distances = abs(SLOT_CENTERS - SLOT_CENTERS[:, None])
    return np.exp(-((np.minimum(distances, DAY - distances) / bandwidth) ** 2) / 2)


def _select_bandwidth(counts: FloatArray) -> float:
    """Return the best bandwidth if it beats an infinite one by over a standard error."""
    trip_count = counts.sum()
    if trip_count < MIN_TRIPS_BY_HOUR:
        return inf
    counts = counts.reshape(len(SLOT_CENTERS), -1, 4).sum(axis=2)  # coarser bins suffice here
    weights = counts[counts > 0]
    baseline = _compute_leave_one_out_errors(counts, inf)
    gains = {width: baseline - _compute_leave_one_out_errors(counts, width) for width in BANDWIDTHS}
    best = max(gains, key=lambda width: weights @ gains[width])
    mean = weights @ gains[best] / trip_count
    standard_error = np.sqrt(weights @ (gains[best] - mean) ** 2) / trip_count
    return best if mean > standard_error + 1e-12 else inf


def _compute_leave_one_out_errors(counts: FloatArray, bandwidth: float) -> FloatArray:
    """Return the ranked probability score of a trip in each occupied cell of `counts`."""
    slots, bins = np.nonzero(counts)
    own_cdf = np.arange(counts.shape[1]) >= bins[:, None]
    pooled = (counts.sum(axis=0).cumsum() - own_cdf) / (counts.sum() - 1)
    local = (_build_time_kernel(bandwidth) @ counts).cumsum(axis=1)[slots] - own_cdf
    return ((smooth_counts(local, local[:, -1:], pooled, POOLED_WEIGHT) - own_cdf) ** 2).sum(axis=1)
