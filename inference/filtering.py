"""Recursive Bayesian filtering of one Markov chain: predict, update, and the particle filter.

Together, `SparseTransition.predict_belief` and `update_belief` are the textbook's FORWARD.
A belief is a vector with one probability for each state. These are the single steps that an agent
takes online; `temporal` runs the same recursion over whole sequences of a dynamic network.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..errors import ImpossibleEvidence, InputError
from .factor import Array

type Indices = NDArray[np.intp]

ROW_SUM_TOLERANCE = 1e-9


class SparseTransition:
    """A transition matrix P(next state | state), stored as the nonzero entries of each row.

    It multiplies like the dense matrix: `belief @ transition` and `transition @ values`.

    Parameters
    ----------
    state_count
        Number of states.
    sources, targets, probabilities
        One entry for each arc. The arcs that leave each state must sum to 1.

    >>> rain = SparseTransition(2, [0, 0, 1, 1], [0, 1, 0, 1], [0.7, 0.3, 0.3, 0.7])
    >>> rain.predict_belief(np.array([1.0, 0.0]))
    array([0.7, 0.3])
    """

    __array_ufunc__ = None  # so that NumPy leaves `array @ self` to `__rmatmul__`

    def __init__(
        self, state_count: int, sources: ArrayLike, targets: ArrayLike, probabilities: ArrayLike
    ) -> None:
        weights = np.asarray(probabilities, np.float64)
        arcs = np.argsort(np.asarray(sources), kind="stable")
        arcs = arcs[weights[arcs] != 0]
        self.arc_counts = np.bincount(np.asarray(sources, np.intp)[arcs], minlength=state_count)
        # A row for each state, padded with arcs of probability 0 to the length of the longest.
        is_arc = np.arange(self.arc_counts.max()) < self.arc_counts[:, None]
        self.targets, self.probabilities = np.zeros(is_arc.shape, np.intp), np.zeros(is_arc.shape)
        self.targets[is_arc], self.probabilities[is_arc] = np.asarray(targets)[arcs], weights[arcs]
        row_sums = self.probabilities.sum(axis=1)
        if (weights < 0).any() or not abs(row_sums - 1).max() <= ROW_SUM_TOLERANCE:
            raise InputError("the probabilities that leave each state must be >= 0 and sum to 1")

    @classmethod
    def from_matrix(cls, matrix: Array) -> Self:
        """Return the transition of the dense `matrix`, which has a row for each state."""
        sources, targets = matrix.nonzero()
        return cls(len(matrix), sources, targets, matrix[sources, targets])

    def predict_belief(self, belief: Array) -> Array:
        """Return Σ P(next state | state) × `belief`[state], for one belief or for each row."""
        if belief.ndim == 1:
            cells, flows = self.targets, belief[:, None] * self.probabilities
        else:  # most entries of a batch are 0
            rows, states = np.divmod(np.flatnonzero(belief > 0), len(self.targets))
            cells = rows[:, None] * len(self.targets) + self.targets[states]
            flows = belief[rows, states, None] * self.probabilities[states]
        sums = np.bincount(cells.ravel(), flows.ravel(), belief.size)
        return np.asarray(sums, np.float64).reshape(belief.shape)

    def compute_expectation(self, values: Array) -> Array:
        """Return the expectation of `values`[next state] given each state, for each column."""
        return np.einsum("sk,sk...->s...", self.probabilities, values[self.targets])

    __rmatmul__, __matmul__ = predict_belief, compute_expectation

    def sample_successors(self, states: Indices, rng: np.random.Generator) -> Indices:
        """Return one successor for each of `states`, drawn independently with `rng`."""
        arcs = self._upper_bounds.searchsorted(states + rng.random(len(states)), side="right")
        last_arcs = states * self.targets.shape[1] + self.arc_counts[states] - 1
        return self.targets.take(np.minimum(arcs, last_arcs))

    @cached_property
    def _upper_bounds(self) -> Array:
        """Each arc's cumulative probability plus its source's index, which is a sorted vector."""
        totals: Array = np.minimum(self.probabilities.cumsum(axis=1), 1.0)
        return (totals + np.arange(len(totals), dtype=np.float64)[:, None]).ravel()


def update_belief(belief: Array, likelihood: Array | NDArray[np.bool_]) -> tuple[Array, float]:
    """Apply Bayes' rule, and return the posterior and P(evidence).

    Parameters
    ----------
    belief
        The predicted probability of each state.
    likelihood
        P(evidence | state) for each state.

    >>> update_belief(np.array([0.5, 0.5]), np.array([0.9, 0.2]))[0].round(6)
    array([0.818182, 0.181818])
    """
    weights = belief * likelihood
    if (p_evidence := float(weights.sum())) == 0:
        raise ImpossibleEvidence("the evidence is impossible: its probability is 0")
    return weights / p_evidence, p_evidence


def resample_particles(weights: Array, count: int, rng: np.random.Generator) -> Indices:
    """Draw `count` indices in proportion to `weights` with `rng`, by systematic resampling.

    One random offset positions `count` evenly spaced points on the cumulative weights, which adds
    less variance than independent draws.
    """
    totals = weights.cumsum()
    points = (np.arange(count) + rng.random()) * (totals[-1] / count)
    return np.minimum(totals.searchsorted(points, side="right"), totals.searchsorted(totals[-1]))


def compute_effective_sample_size(weights: Array) -> float:
    """Return Kish's effective sample size, (Σw)² / Σw², or 0 if all `weights` are 0."""
    if (max_weight := weights.max()) == 0:
        return 0.0
    weights = weights / max_weight
    return float(weights.sum() ** 2 / (weights @ weights))


@dataclass
class ParticleFilter:
    """A bootstrap particle filter: the belief is a population of sampled states."""

    state_count: int
    particles: Indices
    rng: np.random.Generator

    @classmethod
    def from_prior(cls, prior: Array, particle_count: int, rng: np.random.Generator) -> Self:
        """Draw `particle_count` particles from the belief `prior`, with `rng`."""
        return cls(len(prior), resample_particles(prior, particle_count, rng), rng)

    def predict_particles(self, transition: SparseTransition) -> None:
        """Move every particle to a successor that is sampled from `transition`."""
        self.particles = transition.sample_successors(self.particles, self.rng)

    def update_particles(self, likelihood: Array | NDArray[np.bool_]) -> float:
        """Weight by `likelihood`[state], resample, and return the effective sample size.

        If no particle agrees with the evidence, the size is 0 and the particles do not change.
        """
        weights = likelihood[self.particles].astype(np.float64)
        if effective_size := compute_effective_sample_size(weights):
            self.particles = self.particles[resample_particles(weights, len(weights), self.rng)]
        return effective_size

    def estimate_belief(self) -> Array:
        """Return the fraction of the particles in each state."""
        return np.bincount(self.particles, minlength=self.state_count) / len(self.particles)
