"""Shafer-Shenoy propagation of probabilities and expected utilities in a cluster tree.

Variable elimination answers one query in time linear in the size of a diagram, so one query for
each node takes quadratic time. Two passes over a tree answer all of them.
"""

from collections.abc import Iterable, Sequence
from functools import reduce
from itertools import accumulate
from math import prod
from typing import NamedTuple

import numpy as np

from ..inference.factor import Factor, Variable, check_factor_size, merge_scopes
from ..inference.graph import Bucket, build_bucket_tree, iter_elimination_cliques
from .valuation import (
    MAX_TABLE_SIZE,
    MIN_DENOMINATOR,
    compute_expectation,
    rescale_factor,
    sum_utilities,
)


class Potential(NamedTuple):
    """An unnormalized probability and an expected utility, for each case of some variables."""

    probability: Factor = Factor([], 1)
    utility: Factor = Factor([], 0)

    @property
    def variables(self) -> list[Variable]:
        """The union of the two factors' scopes."""
        return merge_scopes(self)

    def combine_with(self, other: Potential) -> Potential:
        """Multiply by the probability of `other`, and add its utility."""
        utilities = [self.utility, other.utility]
        variables = merge_scopes(utilities)
        return Potential(
            rescale_factor(self.probability * other.probability),
            Factor(variables, sum_utilities(utilities, variables)),
        )

    def marginalize_to(self, kept: list[Variable], risk_tolerance: float | None) -> Potential:
        """Sum out all variables but `kept`, and average the utility under `risk_tolerance`."""
        variables = kept + [variable for variable in self.variables if variable not in kept]
        shape = [len(variable) for variable in variables]
        joint = np.broadcast_to(self.probability.broadcast_to(variables), shape)
        marginal = joint.sum(axis=tuple(range(len(kept), len(variables))), keepdims=True)
        weights = Factor(variables, joint / np.maximum(marginal, MIN_DENOMINATOR))
        return Potential(
            Factor(kept, marginal.reshape(shape[: len(kept)])),
            Factor(kept, compute_expectation(weights, self.utility, kept, risk_tolerance)),
        )


def propagate_potentials(
    potentials: Sequence[Potential], risk_tolerance: float | None
) -> list[Potential]:
    """For each potential, combine all the others and marginalize them to its variables.

    Parameters
    ----------
    potentials
        One for each CPT, policy and utility of a diagram.
    risk_tolerance
        Of the exponential utility function, or None for risk neutrality.
    """
    clusters = _build_clusters([potential.variables for potential in potentials])
    upward = list(potentials)  # followed by the message that each cluster sends to its parent
    for scope, inputs in clusters:
        combined = reduce(Potential.combine_with, [upward[index] for index in inputs])
        upward.append(combined.marginalize_to(list(scope[1:]), risk_tolerance))

    downward = [Potential()] * len(upward)
    for cluster_index, (_, inputs) in reversed(list(enumerate(clusters, len(potentials)))):
        # Prefix and suffix combinations give "all inputs but one" without division by zero.
        messages = [upward[index] for index in inputs]
        prefixes = _accumulate_potentials(downward[cluster_index], messages[:-1])
        suffixes = _accumulate_potentials(Potential(), messages[:0:-1])[::-1]
        for index, prefix, suffix in zip(inputs, prefixes, suffixes, strict=True):
            others = prefix.combine_with(suffix)
            downward[index] = others.marginalize_to(upward[index].variables, risk_tolerance)
    return downward[: len(potentials)]


def _accumulate_potentials(initial: Potential, potentials: Iterable[Potential]) -> list[Potential]:
    return list(accumulate(potentials, Potential.combine_with, initial=initial))


def _build_clusters(scopes: Sequence[list[Variable]]) -> list[Bucket[Variable]]:
    """Return the clusters of a minimum-weight elimination order, children before parents."""
    variables = {variable.name: variable for scope in scopes for variable in scope}

    def compute_weight(clique: set[str]) -> int:
        if len(clique) > MAX_TABLE_SIZE.bit_length():  # a high degree, which is eliminated late
            return MAX_TABLE_SIZE * len(clique)
        return prod(len(variables[name]) for name in clique)

    cliques: list[list[Variable]] = []
    for names in iter_elimination_cliques([[v.name for v in s] for s in scopes], compute_weight):
        cliques.append([variables[name] for name in names])
        check_factor_size(cliques[-1], MAX_TABLE_SIZE)
    return build_bucket_tree(scopes, cliques)
