"""Particle filtering in a dynamic network: propagate, weight by the evidence, and resample.

This is PARTICLE-FILTERING. `filtering.ParticleFilter` is the simpler case of one variable.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..errors import InputError, TooLarge
from ..utils.progress import ProgressCallback, ignore_progress
from .dynamic_network import PREVIOUS_SUFFIX, DynamicNetwork
from .evidence import get_variable
from .factor import Array, Factor
from .filtering import Indices, SparseTransition, compute_effective_sample_size, resample_particles
from .graph import sort_topologically
from .sampling import compute_case_indices
from .temporal import Rows, encode_evidence

MAX_PARTICLE_COUNT = 1_000_000
MAX_PARTICLE_STATES = 2**25  # particles × variables


@dataclass(frozen=True)
class ParticleEstimate:
    """Estimates of the filtered marginals, with a row for each step.

    An effective sample size of 0 marks a step at which no particle agreed with the evidence. The
    particles then continue with equal weights.
    """

    marginals: dict[str, Array]
    effective_sample_sizes: Array


class DynamicParticleFilter:
    """A bootstrap particle filter. It needs no joint distribution, so the model may be wide.

    Parameters
    ----------
    model
        The dynamic network.
    particle_count
        From 1 to `MAX_PARTICLE_COUNT`.
    seed
        Seeds the random number generator.
    targets
        The variables whose marginals are estimated. By default, all.
    """

    def __init__(
        self,
        model: DynamicNetwork,
        particle_count: int,
        seed: int = 0,
        targets: Sequence[str] | None = None,
    ) -> None:
        model.check_interface()
        if not 1 <= particle_count <= MAX_PARTICLE_COUNT:
            raise InputError(
                f"the number of particles is from 1 to {MAX_PARTICLE_COUNT:,}, not {particle_count}"
            )
        if (
            particle_count * (len(model.variables) + len(model.initial.tables))
            > MAX_PARTICLE_STATES
        ):
            raise TooLarge(f"particles × variables exceeds the limit of {MAX_PARTICLE_STATES:,}")
        if seed < 0:
            raise InputError(f"the seed is 0 or more, not {seed}")
        self.model, self.particle_count = model, particle_count
        names = model.variables if targets is None else targets
        self._targets = [get_variable(name, model.variables) for name in names]
        self._interface_names = model.interface_names
        self._rng = np.random.default_rng(seed)
        self._samplers = {name: _build_sampler(cpt) for name, cpt in model.tables.items()}
        self._particles: dict[str, Indices] = {}  # each variable's state index in each particle
        for name in sort_topologically(model.initial.parents):
            cpt = model.initial.tables[name]
            rows = self._select_rows(cpt)
            self._particles[name] = _build_sampler(cpt).sample_successors(rows, self._rng)

    def filter_rows(
        self, rows: Rows, progress: ProgressCallback = ignore_progress
    ) -> ParticleEstimate:
        """Advance by one step for each of `rows` of evidence, reporting to `progress`."""
        evidence = encode_evidence(self.model, rows)
        marginals = {v.name: np.empty((len(evidence), len(v))) for v in self._targets}
        effective_sizes = np.empty(len(evidence))
        for step, states in enumerate(evidence):
            weights = self._propagate_particles(states.tolist())
            effective_sizes[step] = compute_effective_sample_size(weights)
            weights = weights if effective_sizes[step] else np.ones(self.particle_count)
            for name, marginal in marginals.items():
                totals = np.bincount(self._particles[name], weights, marginal.shape[1])
                marginal[step] = totals / totals.sum()
            survivors = resample_particles(weights, self.particle_count, self._rng)
            self._particles = {n: self._particles[n][survivors] for n in self._interface_names}
            progress(step + 1, len(evidence))
        return ParticleEstimate(marginals, effective_sizes)

    def _propagate_particles(self, states: Sequence[int]) -> Array:
        """Sample the unobserved variables of the next step, and return P(evidence | particle)."""
        self._particles = {n + PREVIOUS_SUFFIX: self._particles[n] for n in self._interface_names}
        weights = np.ones(self.particle_count)
        for (name, cpt), state in zip(self.model.tables.items(), states, strict=True):
            rows = self._select_rows(cpt)
            if state < 0:
                self._particles[name] = self._samplers[name].sample_successors(rows, self._rng)
            else:
                self._particles[name] = np.full(self.particle_count, state)
                weights *= cpt.array[..., state].ravel()[rows]
                weights /= weights.max() or 1  # many sensors would otherwise underflow
        return weights

    def _select_rows(self, cpt: Factor) -> Indices:
        """Return the row of `cpt` for each particle's parent states."""
        return compute_case_indices(cpt.variables[:-1], self._particles, self.particle_count)


def _build_sampler(cpt: Factor) -> SparseTransition:
    """Return a transition from each row index of `cpt` to the states of its variable."""
    return SparseTransition.from_matrix(cpt.array.reshape(-1, cpt.array.shape[-1]))
