"""Partially observable Markov decision processes: belief updates and alpha-vector policies.

`pomdp_solver` holds the algorithm.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError, TooLarge
from ..inference.filtering import update_belief
from .mdp import MDP, ROW_SUM_TOLERANCE, Floats, Indices, list_names, to_array
from .options import Decision, Option, Outcome, decide
lazy from ..utils.derivation import Paragraph, Table, format_html

# The solver multiplies batches of beliefs by dense matrices. This is 2,500 states with 5 actions.
MAX_DENSE_ENTRY_COUNT = 32_000_000
MAX_BRANCH_COUNT = 20_000  # actions times observations; the solver loops over them in Python


def check_pomdp_size(state_count: int, action_count: int, observation_count: int) -> None:
    """Raise `TooLarge` unless `state_count`, `action_count` and `observation_count` fit."""
    if action_count * observation_count > MAX_BRANCH_COUNT:
        raise TooLarge(
            f"{action_count:,} actions times {observation_count:,} observations exceeds the limit "
            f"of {MAX_BRANCH_COUNT:,}"
        )
    if action_count * state_count * max(state_count, observation_count) > MAX_DENSE_ENTRY_COUNT:
        raise TooLarge(
            f"{state_count:,} states, {action_count:,} actions and {observation_count:,} "
            f"observations exceed the limit of {MAX_DENSE_ENTRY_COUNT:,} entries in a table"
        )


class POMDP:
    """An MDP whose state is hidden, and a sensor model.

    Parameters
    ----------
    mdp
        The underlying model. Its `start` is the initial belief. Every state that is not terminal
        must offer every action. A terminal state stays as it is, with no further reward.
    sensor
        P(o | a, s') for the action taken and the state reached, indexed by [s', a, o], or by
        [s', o] if the action makes no difference.
    observations
        The names of the observations, which default to their indices.
    """

    def __init__(
        self, mdp: MDP, sensor: ArrayLike, observations: Sequence[str] | None = None
    ) -> None:
        table, shape = to_array(sensor, "sensor"), (len(mdp.states), len(mdp.actions))
        if table.ndim not in (2, 3) or table.shape[:-1] != shape[: table.ndim - 1]:
            raise InputError(
                f"sensor must have the shape (states, actions, observations), not {table.shape}"
            )
        check_pomdp_size(*shape, table.shape[-1])
        table = np.broadcast_to(
            table[:, None] if table.ndim == 2 else table, (*shape, table.shape[-1])
        )
        sums = table.sum(axis=2)
        is_invalid = (abs(sums - 1) > ROW_SUM_TOLERANCE) | (table < 0).any(axis=2)
        for state, action in np.argwhere(is_invalid)[:1]:
            raise InputError(
                f"observations in {mdp.states[state]} after {mdp.actions[action]}: the "
                f"probabilities sum to {sums[state, action]:.6g}; they must be at least 0 "
                "and sum to 1"
            )
        for state, action in np.argwhere(~mdp.is_available & ~mdp.is_terminal[:, None])[:1]:
            raise InputError(
                f"transitions from {mdp.states[state]} by {mdp.actions[action]} are missing; "
                "a hidden state cannot limit the actions"
            )
        self.mdp = mdp
        self.observations = list_names(observations, table.shape[2], "observations")
        # P(o | a, s'), indexed by [a, o, s'].
        self.sensor_matrices: Floats = (table / sums[:, :, None]).transpose(1, 2, 0).copy()

    @cached_property
    def transition_matrices(self) -> Floats:
        """P(s' | s, a), indexed by [a, s, s']."""
        mdp, transitions = self.mdp, self.mdp.transitions
        matrices = np.zeros((len(mdp.actions), len(mdp.states), len(mdp.states)))
        states, actions = np.divmod(transitions.list_entry_rows(), len(mdp.actions))
        np.add.at(matrices, (actions, states, transitions.successors), transitions.probabilities)
        terminal_states = np.flatnonzero(mdp.is_terminal)
        matrices[:, terminal_states, terminal_states] = 1
        return matrices

    @cached_property
    def reward_vectors(self) -> Floats:
        """R(s, a), indexed by [a, s]. A terminal value V becomes a reward of (1 − γ) V a step."""
        mdp = self.mdp
        rewards = mdp.expected_rewards.reshape(mdp.is_available.shape).T
        return np.ascontiguousarray(rewards + mdp.terminal_values * (1 - mdp.discount))

    def update_belief(self, belief: Floats, action: int, observation: int) -> Floats:
        """Return the belief after `belief`, by filtering on the indices `action`, `observation`."""
        predicted = belief @ self.transition_matrices[action]
        return update_belief(predicted, self.sensor_matrices[action, observation])[0]

    def __repr__(self) -> str:
        return (
            f"<POMDP of {len(self.mdp.states):,} states, {len(self.mdp.actions):,} actions and "
            f"{len(self.observations):,} observations, discount {self.mdp.discount:g}>"
        )


class PomdpStep(NamedTuple):
    """One step of a simulated agent. `state` is hidden from it, and is the one that it acted in."""

    belief: Floats
    decision: Decision
    action: int
    state: int
    reward: float
    observation: int
    next_belief: Floats


@dataclass(frozen=True, eq=False, repr=False)
class PomdpSolution:
    """A policy as alpha vectors, and bounds on the optimal value at the initial belief.

    Attributes
    ----------
    pomdp
        The model.
    alpha_vectors
        Indexed by [vector, state]. Each is the value in every state of one conditional plan.
    alpha_actions
        The first action of each plan.
    lower_bound, upper_bound
        The optimal value lies between them.
    seconds
        How long the solver ran.
    """

    pomdp: POMDP
    alpha_vectors: Floats
    alpha_actions: Indices
    lower_bound: float
    upper_bound: float
    seconds: float

    @property
    def choice(self) -> str:
        """The best action at the initial belief."""
        return self.decide(self.pomdp.mdp.start).choice.label

    def compute_value(self, belief: ArrayLike) -> float:
        """Return the lower bound on the value of `belief`: the maximum of α · b."""
        return float((self.alpha_vectors @ np.asarray(belief)).max())

    def decide(self, belief: ArrayLike) -> Decision:
        """Rank the actions at `belief` by Q(b, a) = Σ P(o | b, a) (R(b, a) + γ V(b'))."""
        pomdp, belief = self.pomdp, np.asarray(belief, np.float64)
        states = np.flatnonzero(belief)

        def build_option(action: int) -> Option:
            reward = float(pomdp.reward_vectors[action] @ belief)
            predicted = belief[states] @ pomdp.transition_matrices[action, states]
            successors = np.flatnonzero(predicted)
            joint = pomdp.sensor_matrices[action][:, successors] * predicted[successors]
            weighted_values = (joint @ self.alpha_vectors[:, successors].T).max(axis=1).tolist()
            outcomes = [
                Outcome(name, p, reward + pomdp.mdp.discount * weighted_value / p)
                for name, p, weighted_value in zip(
                    pomdp.observations, joint.sum(axis=1).tolist(), weighted_values, strict=True
                )
                if p > 0
            ]
            return Option(pomdp.mdp.actions[action], outcomes)

        return decide(map(build_option, range(len(pomdp.mdp.actions))))

    def simulate_walk(self, seed: int = 0) -> Iterator[PomdpStep]:
        """Yield the steps of the policy, determined by `seed`, until a terminal state if any."""
        pomdp, mdp, rng = self.pomdp, self.pomdp.mdp, np.random.default_rng(seed)
        belief, state = mdp.start, int(rng.choice(len(mdp.start), p=mdp.start))
        while not mdp.is_terminal[state]:
            decision = self.decide(belief)
            action = mdp.actions.index(decision.choice.label)
            successor, reward = mdp.sample_transition(state, action, rng)
            likelihoods = pomdp.sensor_matrices[action, :, successor]
            observation = int(rng.choice(len(likelihoods), p=likelihoods))
            next_belief = pomdp.update_belief(belief, action, observation)
            yield PomdpStep(belief, decision, action, state, reward, observation, next_belief)
            belief, state = next_belief, successor

    def __repr__(self) -> str:
        return f"<PomdpSolution from {self.lower_bound:.6g} to {self.upper_bound:.6g}>"

    def _repr_html_(self) -> str:
        decision = self.decide(self.pomdp.mdp.start)
        rows = [
            (o.label, value) for o, value in zip(decision.options, decision.values, strict=True)
        ]
        return format_html(
            Paragraph(
                f"The optimal value is from {self.lower_bound:.6g} to {self.upper_bound:.6g}."
            ),
            Table(("action", "expected utility"), rows, self.pomdp.mdp.name, [0]),
        )
