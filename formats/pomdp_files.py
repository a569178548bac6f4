"""Cassandra's `.pomdp` format, and its `.mdp` form, which has no observations.

After the preamble, each `T:`, `O:` or `R:` statement fills part of a table, and a later statement
overwrites an earlier one. Its fields select an action, states and an observation, by name, by
index or by `*`. The fields that it omits are covered by a vector or a matrix.
"""

import re
from collections.abc import Iterator
from math import prod
from typing import NamedTuple

import numpy as np

from ..decision.mdp import (
    MDP,
    Floats,
    list_names,
    normalize_distribution,
    to_array,
)
from ..decision.pomdp import POMDP, check_pomdp_size
from ..errors import InputError, TooLarge, add_error_context, suggest_name

KEYWORD_PATTERN = re.compile(
    r"(?<!\S)(discount|values|states|actions|observations|start(?:\s++(?:in|ex)clude)?|[TOR])\s*+:"
)
REQUIRED_KEYWORDS = ("discount", "states", "actions")
MAX_NAME_COUNT = 100_000
MAX_TRANSITION_COUNT = 4_000_000  # with a nonzero probability; each takes about 120 bytes to read
MAX_WRITTEN_ENTRY_COUNT = 500_000_000  # by all statements together; wildcards write many at once
REWARD_ENTRY_WEIGHT = 40  # a reward entry is also stored, so it counts as this many written ones
ALL = slice(None)

type Selection = int | slice


class Statement(NamedTuple):
    """A keyword, the text after its colon, and its line number."""

    keyword: str
    body: str
    line_number: int


def parse_pomdp(text: str, name: str = "") -> MDP | POMDP:
    """Return the model in `text`, titled `name`. Costs become negative rewards."""
    statements = list(_iter_statements(text))
    preamble: dict[str, Statement] = {}
    for statement in statements:
        key = statement.keyword.split()[0]
        if len(key) > 1 and preamble.setdefault(key, statement) is not statement:
            raise InputError(f"line {statement.line_number}: {key} is given twice")
    for keyword in REQUIRED_KEYWORDS:
        if keyword not in preamble:
            raise InputError(f"the line '{keyword}:' is missing")
    reader = _TableReader(preamble)
    for statement in statements:
        if statement.keyword in ("T", "O"):
            with add_error_context(f"line {statement.line_number}"):
                reader.read_probabilities(statement)
    return reader.build_model([s for s in statements if s.keyword == "R"], name)


def _iter_statements(text: str) -> Iterator[Statement]:
    leading_text, *parts = KEYWORD_PATTERN.split(re.sub(r"#.*", "", text))
    if leading_text.strip():
        line_number = leading_text[: -len(leading_text.lstrip())].count("\n") + 1
        raise InputError(
            f"line {line_number}: expected a keyword such as 'discount:', "
            f"not {leading_text.split()[0]!r:.40}"
        )
    line_number = leading_text.count("\n") + 1
    for keyword, body in zip(parts[::2], parts[1::2], strict=True):
        yield Statement(keyword, body, line_number)
        line_number += body.count("\n")


def _parse_numbers(tokens: list[str], shape: tuple[int, ...]) -> Floats:
    try:
        numbers = list(map(float, tokens))
    except ValueError as error:
        raise InputError(f"expected a number, not {str(error).partition(': ')[2]:.40}") from None
    if len(numbers) != prod(shape):
        raise InputError(f"expected {prod(shape):,} numbers, not {len(numbers):,}")
    if not shape and 0 <= numbers[0] <= 1:  # most statements; this needs no check of its range
        return np.array(numbers[0])
    return to_array(numbers, "the statement").reshape(shape)


class _Axis:
    """The states, the actions or the observations."""

    def __init__(self, statement: Statement) -> None:
        self.kind, tokens = statement.keyword, statement.body.split()
        with add_error_context(f"line {statement.line_number}"):
            for token in tokens:
                if ":" in token or token.endswith(","):
                    raise InputError(
                        f"{token!r:.40} is not a keyword or a name; {self.kind} are separated by "
                        "spaces, and have no colon"
                    )
            is_count = len(tokens) == 1 and tokens[0].isdecimal()
            count = int(tokens[0][:12]) if is_count else len(tokens)
            if not 0 < count <= MAX_NAME_COUNT:
                raise InputError(f"{self.kind} must number from 1 to {MAX_NAME_COUNT:,}")
            self.names = list_names(None if is_count else tokens, count, self.kind)
        self.indices: dict[str, Selection] = {str(index): index for index in range(count)}
        self.indices |= {name: index for index, name in enumerate(self.names)} | {"*": ALL}

    def __len__(self) -> int:
        return len(self.names)

    def select_indices(self, token: str) -> Selection:
        if token not in self.indices:
            suggestion = suggest_name(token, self.names[:1000])
            raise InputError(f"{token!r:.40} is not one of the {self.kind}; {suggestion}")
        return self.indices[token]


class _TableReader:
    """Applies statements to the transition, sensor and reward tables."""

    def __init__(self, preamble: dict[str, Statement]) -> None:
        self.states, self.actions = _Axis(preamble["states"]), _Axis(preamble["actions"])
        self.observations = _Axis(preamble["observations"]) if "observations" in preamble else None
        state_count, observation_count = len(self.states), len(self.observations or "-")
        check_pomdp_size(state_count, len(self.actions), observation_count)
        self.transitions = np.zeros((len(self.actions), state_count, state_count))
        self.sensor = np.zeros((len(self.actions), state_count, observation_count))
        self.written_entry_count = 0
        with add_error_context(f"line {preamble['discount'].line_number}"):
            self.discount = float(_parse_numbers(preamble["discount"].body.split(), ()))
        values = preamble.get("values", Statement("values", "reward", 0))
        if values.body.strip() not in ("reward", "cost"):
            raise InputError(f"line {values.line_number}: values must be reward or cost")
        self.reward_sign = -1 if values.body.strip() == "cost" else 1
        start = preamble.get("start", Statement("start", "uniform", 0))
        with add_error_context(f"line {start.line_number}"):
            self.start = self._parse_start(start)

    def read_probabilities(self, statement: Statement) -> None:
        """Apply a `T:` or `O:` statement."""
        is_transition = statement.keyword == "T"
        if (last_axis := self.states if is_transition else self.observations) is None:
            raise InputError("the line 'observations:' is missing")
        table = self.transitions if is_transition else self.sensor
        selections, tokens = self._parse_fields(statement, [self.actions, self.states, last_axis])
        shape = table.shape[len(selections) :]
        if tokens == ["uniform"] and shape:
            values = np.array(1 / len(last_axis))
        elif tokens == ["identity"] and shape == (len(last_axis),) * 2:
            values = np.eye(len(last_axis))
        elif tokens == ["reset"] and is_transition and len(shape) == 1:
            values = self.start
        else:
            values = _parse_numbers(tokens, shape)
        self._count_entries(table[selections].size)
        table[selections] = values

    def build_model(self, reward_statements: list[Statement], name: str) -> MDP | POMDP:
        """Return the model, with the rewards of `reward_statements`."""
        table = self.transitions.transpose(1, 0, 2)
        for state, action in np.argwhere(~table.any(axis=2))[:1]:
            raise InputError(
                f"transitions from {self.states.names[state]} by {self.actions.names[action]}: "
                "the probabilities sum to 0, not 1"
            )
        if np.count_nonzero(self.transitions) > MAX_TRANSITION_COUNT:
            raise TooLarge(f"the model exceeds the limit of {MAX_TRANSITION_COUNT:,} transitions")
        states, actions, successors = np.nonzero(table)
        mdp = MDP.from_entries(
            self.states.names,
            self.actions.names,
            (states, actions, successors, table[states, actions, successors]),
            self.reward_sign * self._read_rewards(reward_statements, states, actions, successors),
            self.discount,
            start=self.start,
            name=name,
        )
        if self.observations is None:
            return mdp
        return POMDP(mdp, self.sensor.transpose(1, 0, 2), self.observations.names)

    def _read_rewards(self, statements: list[Statement], *entries: np.ndarray) -> Floats:
        """Return R(s, a, s') for the possible transitions `entries`, averaged over observations."""
        states, actions, successors = entries
        axes = [self.actions, self.states, self.states, *filter(None, [self.observations])]
        parsed: list[tuple[tuple[Selection, ...], Floats]] = []
        for statement in statements:
            with add_error_context(f"line {statement.line_number}"):
                selections, tokens = self._parse_fields(statement, axes)
                values = _parse_numbers(tokens, tuple(map(len, axes[len(selections) :])))
            selections += (ALL,) * (4 - len(selections))
            parsed.append((selections, values if self.observations else values[..., None]))
        uses_observations = any(s[3] != ALL or values.ndim for s, values in parsed)
        column_count = self.sensor.shape[2] if uses_observations else 1
        self._count_entries(REWARD_ENTRY_WEIGHT * len(states) * column_count)
        rewards = np.zeros((len(states), column_count))
        state_starts = states.searchsorted(np.arange(len(self.states) + 1))
        for (action, state, successor, observation), values in parsed:
            span = (0, len(states)) if isinstance(state, slice) else state_starts[state : state + 2]
            selected = np.arange(*span)
            self._count_entries(len(selected) * column_count)
            for selection, column in ((action, actions), (successor, successors)):
                if selection != ALL:
                    selected = selected[column[selected] == selection]
            indices = (states[selected], successors[selected])[3 - values.ndim :]
            rewards[selected, observation] = values[indices] if values.ndim > 1 else values
        if column_count == 1:
            return rewards[:, 0]
        weights = self.sensor[actions, successors]
        return (rewards * weights).sum(axis=1) / np.maximum(weights.sum(axis=1), 0.5)

    def _count_entries(self, count: int) -> None:
        self.written_entry_count += count
        if self.written_entry_count > MAX_WRITTEN_ENTRY_COUNT:
            raise TooLarge(f"the statements write over {MAX_WRITTEN_ENTRY_COUNT:,} table entries")

    def _parse_fields(
        self, statement: Statement, axes: list[_Axis]
    ) -> tuple[tuple[Selection, ...], list[str]]:
        """Return what the colon-separated fields select, and the tokens after the last."""
        *leading_fields, last_field = statement.body.split(":")
        tokens = last_field.split()
        fields = [*(field.strip() for field in leading_fields), *tokens[:1]]
        if not tokens or len(fields) > len(axes):
            raise InputError(
                f"{statement.keyword}: takes from 1 to {len(axes)} fields, then numbers"
            )
        pairs = zip(axes, fields, strict=False)
        return tuple(axis.select_indices(field) for axis, field in pairs), tokens[1:]

    def _parse_start(self, statement: Statement) -> Floats:
        tokens, state_count = statement.body.split(), len(self.states)
        is_list = statement.keyword != "start"
        if tokens == ["uniform"]:
            return np.full(state_count, 1 / state_count)
        if not is_list and (len(tokens) != 1 or tokens[0] not in self.states.indices):
            return normalize_distribution(
                _parse_numbers(tokens, (state_count,)), state_count, "start"
            )
        is_listed = np.zeros(state_count, bool)
        for token in tokens:
            is_listed[self.states.select_indices(token)] = True
        is_possible = ~is_listed if statement.keyword.endswith("exclude") else is_listed
        if not is_possible.any():
            raise InputError("start leaves no state")
        return is_possible / is_possible.sum()
