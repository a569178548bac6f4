"""Point-based value iteration (PBVI) for a POMDP, with a true lower and upper bound.

A *conditional plan* is an action, and then another plan for each observation. Its *alpha vector*
holds its value in every state, so its value at a belief b is α · b. The optimal value V(b) is the
maximum over all plans. The textbook's POMDP-VALUE-ITERATION builds every plan, and their number
grows doubly exponentially. PBVI (Pineau, Gordon and Thrun) keeps only the best plan for each of
some beliefs. `solve_pomdp` improves two bounds in turn, until they meet at the initial belief.

`LowerBound` is the policy. It starts from the plans that repeat one action, and then repeats:

1. `_collect_beliefs` simulates the policy, and adds beliefs that it visits;
2. `_back_up_beliefs` builds the best plan for each belief, from the plans that it already has;
3. `_prune_vectors` drops each plan that is best at no belief. One at which a plan is best is its
   *witness*.

`UpperBound` says how much better any policy could be. It starts from an agent that sees the state
(QMDP), and then from one that sees it a step late (Hauskrecht's fast informed bound). It repeats:

1. `_sweep_points` applies Bellman updates at a set of beliefs, and interpolates between them by
   the sawtooth rule;
2. `_expand_points` adds beliefs where the optimistic policy goes and the bounds differ most, as in
   heuristic search value iteration (HSVI).

Beliefs are processed in batches, so the work is matrix products.
"""

from collections.abc import Iterator, Sequence
from itertools import cycle
from math import inf, log
from operator import matmul
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError
from ..inference.filtering import SparseTransition
from ..utils.progress import ProgressCallback, ignore_progress
from .mdp import Floats, Indices
from .pomdp import POMDP, PomdpSolution

type Transition = Floats | SparseTransition

DEFAULT_GAP = 1e-3
DEFAULT_TIME_LIMIT_SECONDS = 10.0
UPPER_BOUND_TIME_FRACTION = 0.25  # the policy comes from the lower bound, which gets the rest
SMALL_MODEL_TURNS = (False, False, False, True)  # whether each step goes to the upper bound
BELIEF_DECIMALS = 10  # beliefs that agree to this many decimals are one point
# Up to this many states, the result is reproducible and each certain belief is a point at once.
MAX_SMALL_STATE_COUNT = 32

# The bounds are true for any values of the rest, which are tuned on Hallway and TagAvoid.
MIN_EXPANSION_COUNT, GROWTH_RATE = 8, 0.3  # an expansion adds this many beliefs, plus this fraction
BELIEFS_PER_WALK = 8  # the number of new beliefs that one simulated walk is expected to find
MAX_WALK_LENGTH = 200
GUIDED_WALK_FRACTION = 0.5  # of the walks, which act as if they saw the state
EXPLORATION_PROBABILITY = 0.05  # of a random action in a walk
BACKUPS_PER_EXPANSION = 4
CONTROLLER_STEP_COUNT = 3  # evaluations of the new plans as a closed loop, after each backup
BLOCK_SIZE = 64  # beliefs in one matrix product
MAX_SPARSE_DENSITY = 0.03  # of a transition matrix's fullest row; above it, dense is faster
MAX_SUCCESSOR_ENTRIES = 50_000_000  # of the lower bound's beliefs
HORIZON_PRECISION = 1e-6  # the initial plans are evaluated until the discount leaves this fraction,
MAX_HORIZON_STEP_COUNT = 2000  # or for this many steps,
MAX_SETUP_WORK = 50_000_000  # or for this many transitions visited
ACTION_OVERHEAD = 500  # of one action's NumPy calls, in transitions visited
INFORMED_BOUND_PRECISION = 0.05  # relative to the gap between the bounds
UPPER_BOUND_SWEEP_COUNT = 40  # between two selections of the interpolating points
POINTS_PER_STEP = 32  # whose sawtooth ratios are computed between two checks of the clock
MIN_GAP_FRACTION = 1e-6  # a belief that adds less to the gap than this times the best is no point
MAX_ARRAY_ENTRIES = 8_000_000  # of the upper bound's successors


class Branch(NamedTuple):
    """An observation after an action, the states that can give it, and their likelihoods."""

    observation: int
    states: Indices
    likelihoods: Floats


def solve_pomdp(
    pomdp: POMDP,
    gap: float = DEFAULT_GAP,
    time_limit: float = DEFAULT_TIME_LIMIT_SECONDS,
    progress: ProgressCallback = ignore_progress,
) -> PomdpSolution:
    """Return a policy, with bounds on the optimal value at the initial belief.

    Parameters
    ----------
    pomdp
        The model, whose discount must be below 1.
    gap
        Stop when the bounds are this close.
    time_limit
        Stop after this many seconds.
    progress
        Called with the seconds used, and `time_limit`.
    """
    if pomdp.mdp.discount == 1 or pomdp.mdp.horizon:
        raise InputError("a POMDP needs a discount below 1, and no horizon")
    if not (0 < gap < inf and 0 < time_limit < inf):
        raise InputError(f"gap and time limit must be above 0, not {gap:g} and {time_limit:g}")
    start_time = perf_counter()
    lower = LowerBound(pomdp)
    upper = UpperBound(lower)
    lower_steps, upper_steps = lower.iterate_improvements(), upper.iterate_improvements()
    seconds = upper_seconds = 0.0
    # A small model alternates by steps, so that its result does not depend on the clock.
    is_small, turns = len(pomdp.mdp.states) <= MAX_SMALL_STATE_COUNT, cycle(SMALL_MODEL_TURNS)
    while upper.start_value - lower.start_value > gap and seconds < time_limit:
        is_upper_behind = upper_seconds < UPPER_BOUND_TIME_FRACTION * seconds
        is_upper_turn = next(turns) if is_small else is_upper_behind
        next(upper_steps if is_upper_turn else lower_steps)
        previous_seconds, seconds = seconds, perf_counter() - start_time
        upper_seconds += is_upper_turn * (seconds - previous_seconds)
        progress(min(seconds, time_limit), time_limit)
    upper_bound = max(upper.start_value, lower.start_value)  # they can cross by rounding
    return PomdpSolution(
        pomdp, lower.alpha_columns.T, lower.actions, lower.start_value, upper_bound, seconds
    )


def _list_branches(sensor: Floats) -> Iterator[Branch]:
    for observation, likelihoods in enumerate(sensor):
        if len(states := np.flatnonzero(likelihoods)):
            yield Branch(observation, states, likelihoods[states])


def _compress_matrix(matrix: Floats) -> Transition:
    """Return the transition `matrix` in the form that multiplies faster."""
    is_sparse = np.count_nonzero(matrix, axis=1).max() < MAX_SPARSE_DENSITY * len(matrix)
    return SparseTransition.from_matrix(matrix) if is_sparse else matrix


def _compute_initial_vectors(
    pomdp: POMDP, transitions: Sequence[Transition], sees_state: bool
) -> Floats:
    """Return a vector for each first action, indexed by [a, s], by iterating α = R + γ T α'.

    If `sees_state`, α' is the best vector in each state: this is QMDP, an upper bound. Otherwise it
    is α itself, which repeats the action for ever: a lower bound. Each starts from the extreme
    reward on its own side, so it is a true bound after any number of steps.
    """
    rewards, discount = pomdp.reward_vectors, pomdp.mdp.discount
    extreme_reward = rewards.max() if sees_state else rewards.min(axis=1, keepdims=True)
    vectors = np.full_like(rewards, extreme_reward / (1 - discount))
    step_work = len(pomdp.mdp.transitions.rewards) + ACTION_OVERHEAD * len(transitions)
    horizon = int(log(HORIZON_PRECISION) / log(max(discount, 0.5)))
    for _ in range(min(horizon, MAX_HORIZON_STEP_COUNT, MAX_SETUP_WORK // step_work)):
        next_vectors = [vectors.max(axis=0)] * len(vectors) if sees_state else vectors
        vectors = rewards + discount * np.array(
            [*map(matmul, transitions, next_vectors, strict=True)]
        )
    return vectors


def _multiply_sparse_rows(rows: Floats, matrix: Floats) -> Floats:
    """Return `rows @ matrix`, skipping the columns of `rows` that hold only zeros."""
    columns = np.flatnonzero(rows.any(axis=0))
    return rows[:, columns] @ matrix[columns] if 2 * len(columns) < len(matrix) else rows @ matrix


def _hash_beliefs(beliefs: Floats) -> list[int]:
    return [hash(belief.tobytes()) for belief in beliefs.round(BELIEF_DECIMALS)]


def _sample_columns(weights: Floats, rng: np.random.Generator) -> Indices:
    """Return one column index for each row of `weights`, drawn in proportion to them."""
    totals = weights.cumsum(axis=1)
    return (totals > rng.random((len(totals), 1)) * totals[:, -1:]).argmax(axis=1)


class LowerBound:
    """The maximum of a set of alpha vectors, and the beliefs at which it is improved.

    Attributes
    ----------
    alpha_columns, actions
        The vectors, indexed by [state, vector], and the first action of each one's plan.
    branches
        For each action, the observations that can follow it.
    qmdp_vectors
        Q(s, a) for an agent that sees the state, indexed by [a, s]. It guides some of the walks.
    """

    def __init__(self, pomdp: POMDP) -> None:
        self.pomdp = pomdp
        self.branches = [[*_list_branches(sensor)] for sensor in pomdp.sensor_matrices]
        self.rng = np.random.default_rng(0)
        self.transitions = list(map(_compress_matrix, pomdp.transition_matrices))
        # Any choice of vectors gives a true bound, so a large model chooses in single precision.
        self.score_type: type[Any] = (
            np.float64 if len(pomdp.mdp.states) <= MAX_SMALL_STATE_COUNT else np.float32
        )
        self.alpha_columns = _compute_initial_vectors(pomdp, self.transitions, sees_state=False).T
        self.actions: Indices = np.arange(len(self.branches))
        self.beliefs: Floats = np.empty((0, len(pomdp.mdp.states)), self.score_type)
        self.qmdp_vectors = _compute_initial_vectors(pomdp, self.transitions, sees_state=True)
        self.state_policy = self.qmdp_vectors.argmax(axis=0)
        self.is_absorbing = (pomdp.transition_matrices.diagonal(axis1=1, axis2=2) == 1).all(axis=0)
        self.blocks: list[tuple[Indices, Floats]] = []  # the beliefs, without columns of zeros
        self.belief_hashes: set[int] = set()
        self.pending_beliefs = [pomdp.mdp.start[None]]

    @property
    def start_value(self) -> float:
        """The bound at the initial belief."""
        return float((self.pomdp.mdp.start @ self.alpha_columns).max())

    def compute_values(self, beliefs: Floats) -> Floats:
        """Return the bound at each of `beliefs`."""
        return _multiply_sparse_rows(beliefs, self.alpha_columns).max(axis=1)

    def iterate_improvements(self) -> Iterator[None]:
        """Improve the bound without end, yielding after each short piece of work."""
        while True:
            self._collect_beliefs()
            yield
            successors = [[*self._list_successors(action)] for action in range(len(self.branches))]
            witnesses = self._prune_vectors()
            for _ in range(BACKUPS_PER_EXPANSION):
                yield
                yield from self._back_up_beliefs(successors, witnesses)
                witnesses = self._prune_vectors()

    def _list_successors(self, action: int) -> Iterator[tuple[Indices, Floats]]:
        """Yield for each branch the beliefs b that can take it, and their P(s', o | b, a)."""
        predicted = self.beliefs @ self.transitions[action]
        for _, states, likelihoods in self.branches[action]:
            joint = predicted[:, states] * likelihoods
            rows = np.flatnonzero(joint.any(axis=1))
            yield rows, joint[rows].astype(self.score_type)

    def _prune_vectors(self) -> Indices:
        """Drop the vectors that are best at no belief. Return one belief for each of the rest."""
        columns = self.alpha_columns.astype(self.score_type)
        winners = np.concatenate(
            [(block @ columns[states]).argmax(axis=1) for states, block in self.blocks]
        )
        kept, witnesses = np.unique(winners, return_index=True)
        self.alpha_columns, self.actions = self.alpha_columns.take(kept, axis=1), self.actions[kept]
        return witnesses

    def _back_up_beliefs(
        self, successors: list[list[tuple[Indices, Floats]]], witnesses: Indices
    ) -> Iterator[None]:
        """Add the best plan for each belief: an action, and then a vector for each observation.

        This is the point-based backup, Q(b, a) = R(b, a) + γ Σ_o max_α Σ_s' P(s', o | b, a) α(s').
        `continuations[a, b, o]` is the index of the α that attains the maximum.
        """
        pomdp, columns = self.pomdp, self.alpha_columns.astype(self.score_type)
        q_values = np.hstack(
            [pomdp.reward_vectors[:, states] @ block.T for states, block in self.blocks]
        )
        continuations = np.zeros((*q_values.shape, len(pomdp.observations)), np.int64)
        for action, branches in enumerate(self.branches):
            for branch, (rows, joint) in zip(branches, successors[action], strict=True):
                observation, states, likelihoods = branch
                candidates = columns[states]
                # Where the observation cannot occur, continue as from a uniform prior.
                continuations[action, :, observation] = (likelihoods @ candidates).argmax()
                scores = joint @ candidates
                best = continuations[action, rows, observation] = scores.argmax(axis=1)
                q_values[action, rows] += pomdp.mdp.discount * scores[np.arange(len(rows)), best]
            yield
        actions = q_values.argmax(axis=0)
        plans = np.column_stack([actions, continuations[actions, np.arange(len(actions))]])
        plans, belief_plans = np.unique(plans, axis=0, return_inverse=True)
        actions, continuations = plans[:, 0], plans[:, 1:]
        new_columns = looped_columns = self._evaluate_plans(
            actions, continuations, self.alpha_columns
        )
        # Each old vector has a newer plan for its witness. Continuing with those makes the plans a
        # closed controller, and running it carries values many steps for the cost of one backup.
        continuations = belief_plans[witnesses][continuations]
        for _ in range(CONTROLLER_STEP_COUNT):
            yield
            looped_columns = self._evaluate_plans(actions, continuations, looped_columns)
        self.alpha_columns = np.hstack([self.alpha_columns, new_columns, looped_columns])
        self.actions = np.concatenate([self.actions, actions, actions])

    def _evaluate_plans(self, actions: Indices, continuations: Indices, columns: Floats) -> Floats:
        """Return α(s) = R(s, a) + γ Σ P(s' | s, a) Σ P(o | a, s') α_o(s') for plans sorted by a."""
        blocks: list[Floats] = []
        for action in np.unique(actions).tolist():
            next_indices = continuations[actions == action]
            futures = np.zeros((len(columns), len(next_indices)))
            for observation, states, likelihoods in self.branches[action]:
                next_columns = columns[states].take(next_indices[:, observation], axis=1)
                futures[states] += likelihoods[:, None] * next_columns
            expectations = self.transitions[action] @ futures
            rewards = self.pomdp.reward_vectors[action, :, None]
            blocks.append(rewards + self.pomdp.mdp.discount * expectations)
        return np.hstack(blocks)

    def _collect_beliefs(self) -> None:
        """Add the pending beliefs, and a sample of those that the present policy visits."""
        branch_size = sum(len(branch.states) for branches in self.branches for branch in branches)
        if len(self.beliefs) * max(branch_size, len(self.beliefs)) > MAX_SUCCESSOR_ENTRIES:
            self.pending_beliefs.clear()
            return
        quota = MIN_EXPANSION_COUNT + int(GROWTH_RATE * max(self.beliefs.shape))
        visited = self._simulate_walks(1 + quota // BELIEFS_PER_WALK)
        batches = [self.beliefs]
        for candidates in (np.concatenate([visited[:0], *self.pending_beliefs]), visited):
            indices = {key: index for index, key in enumerate(_hash_beliefs(candidates))}
            new_keys = [key for key in indices if key not in self.belief_hashes][:quota]
            self.belief_hashes.update(new_keys)
            batches.append(candidates[[indices[key] for key in new_keys]].astype(self.score_type))
        beliefs = np.concatenate(batches)
        # Neighbors in this order tend to allow the same states, so a block needs few columns.
        self.beliefs = beliefs[np.argsort((beliefs > 0).argmax(axis=1), kind="stable")]
        self.blocks = [
            (states := np.flatnonzero(block.any(axis=0)), block[:, states])
            for block in np.split(self.beliefs, range(BLOCK_SIZE, len(beliefs), BLOCK_SIZE))
        ]
        self.pending_beliefs.clear()

    def _simulate_walks(self, walk_count: int) -> Floats:
        """Return the beliefs along `walk_count` walks, one walk after another.

        Some follow the present policy. The others act as if they saw the state, as in forward
        search value iteration, and so find rewards that the policy does not reach yet.
        """
        pomdp, rng = self.pomdp, self.rng
        beliefs = np.tile(pomdp.mdp.start, (walk_count, 1))
        states = _sample_columns(beliefs, rng)
        is_guided = rng.random(walk_count) < GUIDED_WALK_FRACTION
        walks = np.arange(walk_count)
        visited, visited_walks = list[Floats](), list[Indices]()
        while len(walks) and len(visited) < min(2 / (1 - pomdp.mdp.discount), MAX_WALK_LENGTH):
            actions = self.actions[
                _multiply_sparse_rows(beliefs, self.alpha_columns).argmax(axis=1)
            ]
            actions = np.where(is_guided[walks], self.state_policy[states], actions)
            is_random = rng.random(len(walks)) < EXPLORATION_PROBABILITY
            actions[is_random] = rng.integers(len(self.branches), size=int(is_random.sum()))
            states = _sample_columns(pomdp.transition_matrices[actions, states], rng)
            observations = _sample_columns(pomdp.sensor_matrices[actions, :, states], rng)
            joint = pomdp.sensor_matrices[actions, observations]
            for action in np.unique(actions):
                rows = actions == action
                joint[rows] *= beliefs[rows] @ self.transitions[action]
            beliefs = joint / joint.sum(axis=1, keepdims=True)
            visited.append(beliefs)
            visited_walks.append(walks)
            is_active = ~self.is_absorbing[states]
            walks, states, beliefs = walks[is_active], states[is_active], beliefs[is_active]
        return np.concatenate(visited)[np.argsort(np.concatenate(visited_walks), kind="stable")]


class UpperBound:
    """Values at a set of beliefs, called points, and the interpolation between them.

    Each row of `successors` is P(s', o | b, a) for one point, action and observation. It is a
    belief scaled by P(o | b, a), and every bound here is linear in that scale.

    Parameters
    ----------
    lower
        The lower bound, which receives each new point as a belief to improve.
    """

    def __init__(self, lower: LowerBound) -> None:
        self.pomdp, self.branches, self.lower = lower.pomdp, lower.branches, lower
        self.informed_vectors = lower.qmdp_vectors
        self.points = self.successors = np.empty((0, len(self.pomdp.mdp.states)))
        self.values = np.empty(0)
        self.point_indices: dict[int, int] = {}
        self.successor_rows = np.empty(0, np.int64)  # point index × action count + action
        self.successor_hashes: list[int] = []

    @property
    def start_value(self) -> float:
        """The bound at the initial belief, which is the first point."""
        informed_value = (self.informed_vectors @ self.pomdp.mdp.start).max()
        return float(self.values[:1].min(initial=informed_value))

    def iterate_improvements(self) -> Iterator[None]:
        """Improve the bound without end, yielding after each short piece of work."""
        yield from self._iterate_informed_bound()
        start = self.pomdp.mdp.start
        self._add_points(
            np.vstack(
                [start, np.eye(len(start) * (len(start) <= MAX_SMALL_STATE_COUNT), len(start))]
            )
        )
        while True:
            ratios = np.empty((len(self.points), len(self.successors)))
            for index, point in enumerate(self.points):
                ratios[index] = self._compute_ratios(point)
                if index % POINTS_PER_STEP == 0:
                    yield
            for _ in range(2):
                self._sweep_points(ratios, 1)
                yield
                q_values, successor_values = self._sweep_points(ratios, UPPER_BOUND_SWEEP_COUNT)
                yield
            self._expand_points(q_values.argmax(axis=1), successor_values)  # pyright: ignore[reportPossiblyUnboundVariable]

    def _iterate_informed_bound(self) -> Iterator[None]:
        """Iterate the fast informed bound, in which the agent learns each state one step late."""
        pomdp, discount = self.pomdp, self.pomdp.mdp.discount
        arrivals = [np.ascontiguousarray(matrix.T) for matrix in pomdp.transition_matrices]
        while True:
            old_vectors = self.informed_vectors
            futures = np.zeros_like(old_vectors)
            for action, branches in enumerate(self.branches):
                for _, states, likelihoods in branches:
                    weighted = old_vectors[:, states] * likelihoods
                    futures[action] += (weighted @ arrivals[action][states]).max(axis=0)
            self.informed_vectors = pomdp.reward_vectors + discount * futures
            yield
            remaining_decrease = (old_vectors - self.informed_vectors).max() / (1 - discount)
            if remaining_decrease < INFORMED_BOUND_PRECISION * (
                self.start_value - self.lower.start_value
            ):
                return

    def _add_points(self, beliefs: Floats) -> None:
        """Add those of `beliefs` that are new, with their successors."""
        new_indices: list[int] = []
        for index, key in enumerate(_hash_beliefs(beliefs)):
            if key not in self.point_indices:
                self.point_indices[key] = len(self.point_indices)
                new_indices.append(index)
        beliefs, pomdp = beliefs[new_indices], self.pomdp
        successors, rows = [self.successors], [self.successor_rows]
        for action, sensor in enumerate(pomdp.sensor_matrices):
            predicted = beliefs @ self.lower.transitions[action]
            sources, observations = np.nonzero(predicted @ sensor.T)
            joint = predicted[sources] * sensor[observations]
            successors.append(joint)
            rows.append((len(self.points) + sources) * len(self.branches) + action)
            self.successor_hashes += _hash_beliefs(joint / joint.sum(axis=1, keepdims=True))
        self.successors, self.successor_rows = np.concatenate(successors), np.concatenate(rows)
        self.points = np.concatenate([self.points, beliefs])
        self.values = np.append(self.values, (beliefs @ self.informed_vectors.T).max(axis=1))
        self.lower.pending_beliefs.append(beliefs)

    def _compute_ratios(self, point: Floats) -> Floats:
        """Return for each successor the largest multiple of `point` that it contains."""
        states = np.flatnonzero(point)
        rows = np.flatnonzero(self.successors[:, states[0]])
        ratios = np.zeros(len(self.successors))
        with np.errstate(over="ignore"):
            ratios[rows] = (self.successors[np.ix_(rows, states)] / point[states]).min(axis=1)
        return ratios

    def _sweep_points(self, ratios: Floats, sweep_count: int) -> tuple[Floats, Floats]:
        """Apply Bellman updates to the points. Return their Q-values and the successors' values.

        The sawtooth rule writes a successor as a multiple of one point plus certain beliefs, called
        corners. The value function is convex, so the same mixture of their values is a bound. For
        example, (0.2, 0.8) is 0.4 × the point (0.5, 0.5) plus 0.6 × the corner (0, 1). That 0.4 is
        `ratios[point, successor]`. Each successor uses the point that gives it the lowest bound.
        """
        pomdp, points, successors = self.pomdp, self.points, self.successors
        corners = self.informed_vectors.max(axis=0)
        corner_points = np.flatnonzero(np.count_nonzero(points, axis=1) == 1)
        corner_states = points[corner_points].argmax(axis=1)
        corners[corner_states] = self.values[corner_points]
        nearest = (ratios * (self.values - points @ corners)[:, None]).argmin(axis=0)
        weights = ratios[nearest, np.arange(len(successors))]
        # The corners' contribution has a constant part, and a part that the sweeps change.
        corners[corner_states] = 0
        constants = successors @ corners - weights * (points @ corners)[nearest]
        corner_weights = (
            successors[:, corner_states] - weights[:, None] * points[:, corner_states][nearest]
        )
        informed_values = (successors @ self.informed_vectors.T).max(axis=1)
        rewards = q_values = points @ pomdp.reward_vectors.T
        values = informed_values
        for _ in range(sweep_count):
            mixtures = (
                constants
                + corner_weights @ self.values[corner_points]
                + weights * self.values[nearest]
            )
            values = np.minimum(informed_values, mixtures)
            futures = np.bincount(self.successor_rows, values, rewards.size).reshape(rewards.shape)
            q_values = rewards + pomdp.mdp.discount * futures
            self.values = np.minimum(self.values, q_values.max(axis=1))
        return q_values, values

    def _expand_points(self, actions: Indices, successor_values: Floats) -> None:
        """Add the successors under `actions` that contribute most to the gap at the start."""
        point_count, discount = len(self.points), self.pomdp.mdp.discount
        if len(self.successors) * max(self.points.shape) > MAX_ARRAY_ENTRIES:
            return
        sources, successor_actions = np.divmod(self.successor_rows, len(self.branches))
        followed = np.flatnonzero(successor_actions == actions[sources])
        sources, successors = sources[followed], self.successors[followed]
        probabilities = successors.sum(axis=1)
        targets = np.array([self.point_indices.get(self.successor_hashes[i], -1) for i in followed])
        is_known = targets >= 0
        # The expected discounted number of visits to each point, from the first, under `actions`.
        flows = np.zeros((point_count, point_count))
        np.add.at(flows, (targets[is_known], sources[is_known]), probabilities[is_known])
        visits = np.linalg.solve(np.eye(point_count) - discount * flows, np.eye(1, point_count)[0])
        gaps = successor_values[followed] - self.lower.compute_values(successors)
        scores = np.where(is_known, 0, visits[sources] * gaps)
        best = np.argsort(-scores)[: MIN_EXPANSION_COUNT + point_count // 3]
        if len(best := best[scores[best] > MIN_GAP_FRACTION * scores.max()]):
            self._add_points(successors[best] / probabilities[best, None])
