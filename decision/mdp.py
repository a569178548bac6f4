"""Markov decision processes with sparse transitions, and their solutions.

`mdp_solvers` holds the algorithms.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..errors import InputError, TooLarge, suggest_name
from .options import Decision, Option, Outcome, decide
lazy from ..utils.derivation import Paragraph, Table, format_html

type Floats = NDArray[np.float64]
type Indices = NDArray[np.int64]

MAX_TRANSITION_COUNT = 30_000_000  # a 1,000 by 1,000 grid has 12 million
MAX_REWARD = 1e100  # leaves room for sums and products in double precision
ROW_SUM_TOLERANCE = 0.005  # rows as people round them, such as three times 0.333, are rescaled
MAX_DISPLAY_ROWS = 50
NO_ACTION = -1  # a policy's entry for a terminal state


class Transitions(NamedTuple):
    """P(s' | s, a) and R(s, a, s') in compressed sparse rows.

    Row `s * action_count + a` holds the entries from `row_starts[row]` up to `row_starts[row + 1]`.
    An empty row is an action that the state does not offer.
    """

    row_starts: Indices
    successors: NDArray[np.int32]
    probabilities: Floats
    rewards: Floats

    def list_entry_rows(self) -> Indices:
        """Return the row of each entry."""
        return np.repeat(np.arange(len(self.row_starts) - 1), np.diff(self.row_starts))

    def sum_rows(self, terms: Floats | NDArray[np.bool_]) -> Floats:
        """Return the sum over each row of `terms`, which has one number for each entry."""
        sums = np.zeros(len(self.row_starts) - 1)
        is_filled = self.row_starts[:-1] < self.row_starts[1:]
        sums[is_filled] = np.add.reduceat(terms, self.row_starts[:-1][is_filled], dtype=float)
        return sums


@dataclass(frozen=True, eq=False, repr=False)
class MDP:
    """A Markov decision process. Build one with `from_arrays` or `from_entries`.

    Attributes
    ----------
    states, actions
        The names, in index order.
    transitions
        The transition model and the rewards. A state with no action is terminal.
    discount
        The factor γ, from 0 to 1, by which a reward shrinks for each step of delay.
    start
        The probability of starting in each state.
    terminal_values
        The value of each terminal state, and 0 for the others.
    horizon
        The number of steps, or None for no limit.
    name
        A title.
    """

    states: Sequence[str]
    actions: Sequence[str]
    transitions: Transitions
    discount: float
    start: Floats
    terminal_values: Floats
    horizon: int | None = None
    name: str = ""

    def __post_init__(self) -> None:
        if not 0 <= self.discount <= 1:
            raise InputError(f"discount must be from 0 to 1, not {self.discount}")
        if self.horizon is not None and self.horizon < 1:
            raise InputError(f"horizon must be at least 1, not {self.horizon}")

    @classmethod
    def from_arrays(
        cls,
        transitions: ArrayLike,
        rewards: ArrayLike,
        discount: float,
        *,
        states: Sequence[str] | None = None,
        actions: Sequence[str] | None = None,
        start: ArrayLike | None = None,
        horizon: int | None = None,
        name: str = "",
    ) -> Self:
        """Return the MDP of dense arrays.

        Parameters
        ----------
        transitions
            P(s' | s, a), indexed by [s, a, s']. A row of zeros is an unavailable action.
        rewards
            Indexed by [s], [s, a] or [s, a, s']. With [s], it is also a terminal state's value.
        discount, states, actions, start, horizon, name
            As the attributes. Names default to indices, and `start` to the first state.

        >>> MDP.from_arrays([[[0.5, 0.5]], [[0, 1]]], [1, 0], discount=0.9)
        <MDP of 2 states and 1 actions, discount 0.9>
        """
        table, reward_table = to_array(transitions, "transitions"), to_array(rewards, "rewards")
        if table.ndim != 3 or table.shape[0] != table.shape[2]:
            raise InputError(
                f"transitions must have the shape (states, actions, states), not {table.shape}"
            )
        if reward_table.shape != table.shape[: reward_table.ndim or 1]:
            raise InputError(
                f"rewards must have the shape {table.shape[:1]}, {table.shape[:2]} or "
                f"{table.shape}, not {reward_table.shape}"
            )
        entries = np.nonzero(table)
        return cls.from_entries(
            list_names(states, table.shape[0], "states"),
            list_names(actions, table.shape[1], "actions"),
            (entries[0], entries[1], entries[2], table[entries]),
            reward_table[entries[: reward_table.ndim]],
            discount,
            start=start,
            terminal_values=reward_table if reward_table.ndim == 1 else None,
            horizon=horizon,
            name=name,
        )

    @classmethod
    def from_entries(
        cls,
        states: Sequence[str],
        actions: Sequence[str],
        entries: tuple[ArrayLike, ArrayLike, ArrayLike, ArrayLike],
        rewards: ArrayLike,
        discount: float,
        *,
        start: ArrayLike | None = None,
        terminal_values: ArrayLike | None = None,
        horizon: int | None = None,
        name: str = "",
    ) -> Self:
        """Return the MDP of a sparse list of transitions.

        Parameters
        ----------
        entries
            Four arrays of equal length: the indices of s, a and s', and P(s' | s, a).
        rewards
            The reward of each entry.
        states, actions, discount, start, terminal_values, horizon, name
            As the attributes.
        """
        state_count, action_count = len(states), len(actions)
        transitions = _compress_entries(states, actions, entries, to_array(rewards, "rewards"))
        weights = to_array(np.arange(state_count) == 0 if start is None else start, "start")
        start = normalize_distribution(weights, state_count, "start")
        is_terminal = np.diff(transitions.row_starts[::action_count]) == 0
        values = to_array(0 if terminal_values is None else terminal_values, "terminal_values")
        return cls(
            states, actions, transitions, discount, start, values * is_terminal, horizon, name
        )

    @cached_property
    def is_available(self) -> NDArray[np.bool_]:
        """Whether each state offers each action, indexed by [s, a]."""
        return np.diff(self.transitions.row_starts).reshape(len(self.states), -1) > 0

    @cached_property
    def is_terminal(self) -> NDArray[np.bool_]:
        """Whether each state offers no action."""
        return np.diff(self.transitions.row_starts[:: len(self.actions)]) == 0

    @cached_property
    def expected_rewards(self) -> Floats:
        """R(s, a) = Σ P(s' | s, a) R(s, a, s'), for each row."""
        return self.transitions.sum_rows(self.transitions.probabilities * self.transitions.rewards)

    @cached_property
    def state_indices(self) -> dict[str, int]:
        """The index of each state's name."""
        return {state: index for index, state in enumerate(self.states)}

    def find_state(self, state: str | int) -> int:
        """Return the index of `state`, which is a name or an index."""
        if not isinstance(state, str):
            return range(len(self.states))[state]
        if state not in self.state_indices:
            suggestion = suggest_name(state, islice(self.states, 1000))
            raise InputError(f"no state named {state!r:.40}; {suggestion}")
        return self.state_indices[state]

    def list_outcomes(self, state: int, action: int) -> list[tuple[int, float, float]]:
        """Return (s', P(s' | s, a), R(s, a, s')) for the indices `state` and `action`."""
        row = state * len(self.actions) + action
        span = slice(*self.transitions.row_starts[row : row + 2])
        merged: dict[tuple[int, float], float] = {}
        for successor, probability, reward in zip(
            *(column[span].tolist() for column in self.transitions[1:]), strict=True
        ):
            merged[successor, reward] = merged.get((successor, reward), 0) + probability
        return [(successor, p, reward) for (successor, reward), p in merged.items()]

    def decide(self, state: str | int, values: Floats) -> Decision:
        """Rank the actions in `state` by Q(s, a) = Σ P(s' | s, a) (R + γ `values`[s'])."""
        index = self.find_state(state)
        if self.is_terminal[index]:
            raise InputError(f"{self.states[index]} is a terminal state, so it has no actions")

        def build_option(action: int) -> Option:
            outcomes = [
                Outcome(
                    self.states[successor], p, reward + self.discount * float(values[successor])
                )
                for successor, p, reward in self.list_outcomes(index, action)
            ]
            return Option(self.actions[action], outcomes)

        return decide(map(build_option, np.flatnonzero(self.is_available[index]).tolist()))

    def sample_transition(
        self, state: int, action: int, rng: np.random.Generator
    ) -> tuple[int, float]:
        """Return a successor of `state` under `action`, drawn with `rng`, and the reward."""
        outcomes = self.list_outcomes(state, action)
        successor, _, reward = outcomes[rng.choice(len(outcomes), p=[p for _, p, _ in outcomes])]
        return successor, reward

    def index_policy(self, policy: Mapping[str, str]) -> Indices:
        """Return `policy` as action indices. Its key "*" stands for every state not named."""
        indices = np.full(len(self.states), NO_ACTION)
        for state, action in sorted(policy.items(), key=lambda item: item[0] != "*"):
            if action not in self.actions:
                suggestion = suggest_name(action, self.actions)
                raise InputError(f"policy: no action named {action!r:.40}; {suggestion}")
            target = slice(None) if state == "*" else self.find_state(state)
            indices[target] = self.actions.index(action)
        indices[self.is_terminal] = NO_ACTION
        is_valid = self.is_available[np.arange(len(indices)), indices] & (indices != NO_ACTION)
        for index in np.flatnonzero(~is_valid & ~self.is_terminal)[:1]:
            raise InputError(f"policy: give the state {self.states[index]} one of its actions")
        return indices

    def restrict_actions(self, policy: Indices) -> Self:
        """Return the Markov chain that `policy` induces, as an MDP with one action."""
        rows = np.arange(len(policy)) * len(self.actions) + np.maximum(policy, 0)
        old_starts = self.transitions.row_starts
        lengths = old_starts[rows + 1] - old_starts[rows]
        row_starts = np.concatenate([[0], lengths.cumsum()])
        entries = np.repeat(old_starts[rows] - row_starts[:-1], lengths) + np.arange(row_starts[-1])
        _, successors, probabilities, rewards = self.transitions
        transitions = Transitions(
            row_starts, successors[entries], probabilities[entries], rewards[entries]
        )
        return replace(self, actions=("policy",), transitions=transitions)

    def __repr__(self) -> str:
        return (
            f"<MDP of {len(self.states):,} states and {len(self.actions):,} actions, "
            f"discount {self.discount:g}>"
        )


class WalkStep(NamedTuple):
    """One transition of a simulated agent, by indices."""

    state: int
    action: int
    successor: int
    reward: float


@dataclass(frozen=True, eq=False, repr=False)
class MdpSolution:
    """The values and the policy of an MDP.

    Attributes
    ----------
    mdp
        The model.
    value_array
        The expected discounted sum of rewards from each state.
    policy_array
        The index of each state's action, or `NO_ACTION`. With a horizon, that of the first step.
    method
        The algorithm that ran.
    iteration_count
        Its number of iterations.
    error_bound
        The guaranteed maximum error of a value, apart from rounding.
    stage_policies
        With a horizon, the policy array of each step in turn.
    next_values
        With a horizon, the values with one step fewer to go.
    """

    mdp: MDP
    value_array: Floats
    policy_array: Indices
    method: str
    iteration_count: int
    error_bound: float
    stage_policies: Sequence[NDArray[np.integer]] = ()
    next_values: Floats | None = None

    @property
    def values(self) -> dict[str, float]:
        """The value of each state, by name."""
        return dict(zip(self.mdp.states, self.value_array.tolist(), strict=True))

    @property
    def policy(self) -> dict[str, str]:
        """The action in each state that is not terminal, by name."""
        return name_policy(self.mdp, self.policy_array)

    def decide(self, state: str | int) -> Decision:
        """Return the Q-values of `state`, best first."""
        values = self.value_array if self.next_values is None else self.next_values
        return self.mdp.decide(state, values)

    def simulate_walk(self, seed: int = 0, start: int | None = None) -> Iterator[WalkStep]:
        """Yield the steps of the policy from the index `start`, or from a drawn start state.

        The walk is determined by `seed`. It ends only at a terminal state or the horizon.
        """
        mdp, rng = self.mdp, np.random.default_rng(seed)
        state = int(rng.choice(len(mdp.start), p=mdp.start)) if start is None else start
        policies = iter(self.stage_policies)
        while not mdp.is_terminal[state]:
            if (policy := next(policies, None) if mdp.horizon else self.policy_array) is None:
                return
            successor, reward = mdp.sample_transition(state, action := int(policy[state]), rng)
            yield WalkStep(state, action, successor, reward)
            state = successor

    def __repr__(self) -> str:
        return f"<MdpSolution of {len(self.value_array):,} states by {self.method}>"

    def _repr_html_(self) -> str:
        names = [*self.mdp.actions, ""]
        rows = [
            (self.mdp.states[index], float(self.value_array[index]), names[action])
            for index, action in enumerate(self.policy_array[:MAX_DISPLAY_ROWS].tolist())
        ]
        omitted_count = len(self.value_array) - len(rows)
        footer = [Paragraph(f"… and {omitted_count:,} more states")] if omitted_count else []
        return format_html(Table(("state", "value", "action"), rows, self.mdp.name), *footer)


def name_policy(mdp: MDP, policy: NDArray[np.integer]) -> dict[str, str]:
    """Return the action indices `policy` by the names in `mdp`, without the terminal states."""
    pairs = zip(mdp.states, policy.tolist(), strict=True)
    return {state: mdp.actions[int(action)] for state, action in pairs if action != NO_ACTION}


def to_array(values: ArrayLike, name: str) -> Floats:
    """Return `values` as finite floats. `name` is the argument's name for errors."""
    try:
        array = np.asarray(values, np.float64)
    except TypeError, ValueError, OverflowError:
        raise InputError(f"{name} must be a rectangular array of numbers") from None
    if array.size and not (array.min() >= -MAX_REWARD and array.max() <= MAX_REWARD):
        raise InputError(f"{name} must hold finite numbers within ±{MAX_REWARD:g}")
    return array


def list_names(names: Sequence[str] | None, count: int, kind: str) -> tuple[str, ...]:
    """Return `count` distinct `names` of `kind`, which default to the indices."""
    result = tuple(map(str, range(count) if names is None else names))
    if len(set(result)) != count or len(result) != count:
        raise InputError(f"{kind} must be {count:,} distinct names")
    return result


def normalize_distribution(weights: Floats, count: int, name: str) -> Floats:
    """Return `weights` rescaled, if they are `count` probabilities. `name` is for errors."""
    if weights.shape != (count,) or (weights < 0).any():
        raise InputError(f"{name} must be {count:,} probabilities, none of them negative")
    if abs(weights.sum() - 1) > ROW_SUM_TOLERANCE:
        raise InputError(f"{name}: the probabilities sum to {weights.sum():.6g}, not 1")
    return weights / weights.sum()


def _compress_entries(
    states: Sequence[str],
    actions: Sequence[str],
    entries: tuple[ArrayLike, ArrayLike, ArrayLike, ArrayLike],
    rewards: Floats,
) -> Transitions:
    """Validate `entries`, sort them by row, rescale each row and drop the zeros."""
    sources, choices, successors = (np.asarray(column) for column in entries[:3])
    probabilities = to_array(entries[3], "the transition probabilities")
    columns = (sources, choices, successors, probabilities, rewards)
    if not (states and actions and probabilities.size):
        raise InputError("an MDP needs at least one state with an action")
    if any(column.shape != (probabilities.size,) for column in columns):
        raise InputError("entries and rewards must be one-dimensional arrays of equal length")
    if max(len(probabilities), len(states) * len(actions)) > MAX_TRANSITION_COUNT:
        raise TooLarge(f"the model exceeds the limit of {MAX_TRANSITION_COUNT:,} transitions")
    for indices, names in ((sources, states), (choices, actions), (successors, states)):
        if indices.dtype.kind not in "iu" or indices.min() < 0 or indices.max() >= len(names):
            raise InputError(f"entries holds an index that is not from 0 to {len(names) - 1}")
    rows = sources.astype(np.int64) * len(actions) + choices
    sums = np.bincount(rows, probabilities)[rows]
    for entry in np.flatnonzero((abs(sums - 1) > ROW_SUM_TOLERANCE) | (probabilities < 0))[:1]:
        state, action = states[int(sources[entry])], actions[int(choices[entry])]
        cause = (
            f"the probability {probabilities[entry]:g} is negative"
            if probabilities[entry] < 0
            else f"the probabilities sum to {sums[entry]:.6g}, not 1"
        )
        raise InputError(f"transitions from {state} by {action}: {cause}")
    order = np.argsort(rows, kind="stable")
    order = order[probabilities[order] > 0]
    lengths = np.bincount(rows[order], minlength=len(states) * len(actions))
    return Transitions(
        np.concatenate([[0], lengths.cumsum()]),
        successors[order].astype(np.int32),
        (probabilities / sums)[order],
        rewards[order],
    )
