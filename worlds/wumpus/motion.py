"""Filtering for a wumpus that moves: a hidden Markov model, solved exactly or with particles.

The hidden state is the wumpus's room, paired with the cave's size if that is hidden too. Each
step of the game has three stages:

1. Condition on the action: the agent did not walk into the wumpus, and a shot hit or missed.
2. Predict: a living wumpus moves to an adjacent room with the rules' probability.
3. Update on the percept: the wumpus did not walk in on the agent, and there is a stench or not.
"""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from ...inference.filtering import ParticleFilter, SparseTransition, update_belief
from .environment import list_hazard_neighbors
from .grid import Room, RoomMask, Size, bit, to_room_array
from .knowledge import WumpusObservation, get_action_constraint, get_stench_sources
from .probability_grid import ProbabilityGrid
from .rules import Rules
from .trackers import FloatArray, get_likelihood


class WumpusChain:
    """The Markov chain of a wumpus with `move_probability`, in a cave of one of `sizes`.

    Attributes
    ----------
    box
        The smallest size that contains all of `sizes`.
    room_indices, size_indices
        For each state, its room and its size's far corner, as indices into the flattened box.
    prior
        The initial distribution: uniform over the sizes, and over the rooms of each.
    """

    def __init__(self, sizes: tuple[Size, ...], move_probability: float) -> None:
        self.move_probability = move_probability
        self.box = Size(max(size.width for size in sizes), max(size.height for size in sizes))
        states = [(size, room) for size in sizes for room in size.list_non_start_rooms()]
        state_indices = {state: index for index, state in enumerate(states)}
        arcs: list[tuple[int, int, float]] = []
        for index, (size, room) in enumerate(states):
            targets = list_hazard_neighbors(room, size)
            arcs.append((index, index, 1 - move_probability))
            for target in targets:
                arcs.append((index, state_indices[size, target], move_probability / len(targets)))
        self.transition = SparseTransition(len(states), *zip(*arcs, strict=True))
        self.room_indices = np.array([self.get_flat_index(room) for _, room in states])
        self.size_indices = np.array([self.get_flat_index(size) for size, _ in states])
        self.prior = np.array([1 / (size.area - 1) / len(sizes) for size, _ in states])

    def get_flat_index(self, room: Room | Size) -> int:
        """Return the index of `room`, or of a size's far corner, in the flattened box."""
        return (room[1] - 1) * self.box.width + room[0] - 1

    def select_states(self, rooms: RoomMask) -> NDArray[np.bool_]:
        """Return, for each state, whether its room is in `rooms`."""
        return to_room_array(rooms, self.box).ravel()[self.room_indices]

    def sum_by_room(self, weights: FloatArray) -> FloatArray:
        """Sum the states' `weights` into an array indexed [y − 1, x − 1]."""
        return self._sum_by_index(self.room_indices, weights)

    def sum_by_size(self, weights: FloatArray) -> FloatArray:
        """Sum the states' `weights` into an array indexed [height − 1, width − 1]."""
        return self._sum_by_index(self.size_indices, weights)

    def _sum_by_index(self, indices: NDArray[np.int64], weights: FloatArray) -> FloatArray:
        sums = np.bincount(indices, weights, self.box.area).astype(np.float64, copy=False)
        return sums.reshape(self.box.height, self.box.width)

    def compute_size_corrections(self, belief: FloatArray, sizes: FloatArray) -> FloatArray:
        """Return the factor for each state that gives `belief` the marginal `sizes` over sizes.

        The filter sees only the wumpus, while `sizes` also reflects the bumps, pits and gold.
        """
        ratios = self.sum_by_size(belief)
        height, width = sizes.shape
        ratios[height:] = ratios[:, width:] = 0
        corner = ratios[:height, :width]
        np.divide(sizes, corner, out=corner, where=corner > 0)
        return ratios.take(self.size_indices)

    def condition_on_size(self, belief: FloatArray, size: Size) -> ProbabilityGrid:
        """Return the states' `belief` by room, given that the cave has `size`."""
        belief, _ = update_belief(belief, self.size_indices == self.get_flat_index(size))
        return ProbabilityGrid.from_array(self.sum_by_room(belief)[: size.height, : size.width])

    def compute_threat(self, belief: FloatArray) -> FloatArray:
        """Return P(the wumpus is in each state now, or moves into it next), given `belief`.

        The prediction counts the wumpus that stays or arrives; add the one that leaves.
        """
        return self.transition.predict_belief(belief) + self.move_probability * belief


build_wumpus_chain = lru_cache(maxsize=16)(WumpusChain)


@lru_cache(maxsize=512)
def compute_likelihoods(
    chain: WumpusChain, rules: Rules, observation: WumpusObservation
) -> tuple[NDArray[np.bool_], FloatArray]:
    """Return the likelihoods of `observation` for the states of `chain`, at stages 1 and 3."""
    room, stench, _, wumpus_alive = observation
    percept_likelihood = np.where(
        chain.select_states(get_stench_sources(room)),
        float(get_likelihood(stench, True, rules)),
        float(get_likelihood(stench, False, rules)),
    )
    if wumpus_alive:
        percept_likelihood *= chain.select_states(~bit(room))
    return chain.select_states(get_action_constraint(observation)), percept_likelihood


class WumpusFilter:
    """The forward algorithm on `chain`, under `rules`.

    Attributes
    ----------
    conditioned, predicted, belief
        The distribution over the chain's states after stages 1, 2 and 3 of the last step.
    """

    def __init__(self, chain: WumpusChain, rules: Rules) -> None:
        self.chain, self.rules = chain, rules
        self._reset_state()

    def _reset_state(self) -> None:
        self._history: tuple[WumpusObservation, ...] = ()
        self.conditioned = self.predicted = self.belief = self.chain.prior

    def absorb_history(self, history: tuple[WumpusObservation, ...]) -> None:
        """Filter `history`, skipping the prefix that has been filtered already."""
        if history[: len(self._history)] != self._history:
            self._reset_state()
        try:
            for index in range(len(self._history), len(history)):
                likelihoods = compute_likelihoods(self.chain, self.rules, history[index])
                self._filter_step(*likelihoods, may_move=index > 0 and history[index].wumpus_alive)
        except BaseException:
            self._reset_state()
            raise
        self._history = history

    def _filter_step(
        self, action_likelihood: NDArray[np.bool_], percept_likelihood: FloatArray, may_move: bool
    ) -> None:
        self.conditioned = belief = update_belief(self.belief, action_likelihood)[0]
        self.predicted = self.chain.transition.predict_belief(belief) if may_move else belief
        self.belief = update_belief(self.predicted, percept_likelihood)[0]


class WumpusParticleFilter(WumpusFilter):
    """The same filter, approximated by `particle_count` particles that are drawn from `seed`."""

    def __init__(self, chain: WumpusChain, rules: Rules, particle_count: int, seed: int) -> None:
        self.particle_count, self.seed = particle_count, seed
        super().__init__(chain, rules)

    def _reset_state(self) -> None:
        super()._reset_state()
        self._rng = np.random.default_rng(self.seed % 2**64)
        self._particles = ParticleFilter.from_prior(self.belief, self.particle_count, self._rng)

    def _filter_step(
        self, action_likelihood: NDArray[np.bool_], percept_likelihood: FloatArray, may_move: bool
    ) -> None:
        self.conditioned = self._resample_particles(action_likelihood)
        if may_move:
            self._particles.predict_particles(self.chain.transition)
        self.predicted = self._particles.estimate_belief()
        self.belief = self._resample_particles(percept_likelihood)

    def _resample_particles(self, likelihood: FloatArray | NDArray[np.bool_]) -> FloatArray:
        """If every particle has weight 0, the filter restarts from this evidence alone."""
        if not self._particles.update_particles(likelihood):
            prior, _ = update_belief(self.chain.prior, likelihood)
            self._particles = ParticleFilter.from_prior(prior, self.particle_count, self._rng)
        return self._particles.estimate_belief()


def predict_wumpus(belief: FloatArray, move_probability: float) -> FloatArray:
    """Return `belief`, indexed [y − 1, x − 1], after one move with `move_probability`."""
    chain = build_wumpus_chain((Size(belief.shape[1], belief.shape[0]),), move_probability)
    return chain.sum_by_room(chain.transition.predict_belief(belief.ravel()[chain.room_indices]))
