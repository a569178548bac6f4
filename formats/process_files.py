"""The TOML form of an MDP or a POMDP.

`transitions` and `sensor` are keyed by state and then action, and `rewards` by up to a state, an
action and a successor. The key "*" stands for every name, and a more specific entry wins.
"""

from collections.abc import Collection, Iterator
from itertools import chain, product
from typing import Any

import numpy as np
from pydantic_core import SchemaValidator, core_schema

from ..decision.mdp import MDP, Floats, list_names, normalize_distribution
from ..errors import InputError, TooLarge, add_error_context, suggest_name
from .schemas import (
    ANY,
    METADATA_FIELDS,
    NAMES,
    build_map_schema,
    build_table_schema,
    coerce_name,
    parse_number,
    validate_document,
)
lazy from ..decision.pomdp import POMDP, check_pomdp_size

WILDCARD = "*"
MAX_ROW_COUNT = 1_000_000  # states times actions
MAX_ENTRY_COUNT = 2_000_000  # transitions, after wildcards are expanded
NUMBER = core_schema.no_info_plain_validator_function(parse_number)
HORIZON = core_schema.no_info_before_validator_function(parse_number, core_schema.int_schema(ge=1))
COMMON_FIELDS = METADATA_FIELDS | {"discount": NUMBER, "horizon": HORIZON}
VALIDATOR = SchemaValidator(
    build_table_schema(
        COMMON_FIELDS
        | dict.fromkeys(("states", "actions", "observations", "terminal"), NAMES)
        | dict.fromkeys(("transitions", "sensor", "rewards"), build_map_schema(ANY))
        | {"start": ANY},
        required=("discount", "states", "actions", "transitions"),
    )
)

type Key = tuple[str, ...]


def parse_process(document: dict[str, Any], name: str = "") -> MDP | POMDP:
    """Return the model in the TOML `document`, titled `name` unless it has a title."""
    for kind in ("states", "actions", "observations"):
        if isinstance(document.get(kind), int):
            raise InputError(f'{kind} must be a list of names, such as ["a", "b"], not a count')
    fields = validate_document(VALIDATOR, document)
    states, actions = (_index_names(fields[kind], kind) for kind in ("states", "actions"))
    if len(states) * len(actions) > MAX_ROW_COUNT:
        raise TooLarge(f"states times actions exceeds the limit of {MAX_ROW_COUNT:,}")
    if ("observations" in fields) != ("sensor" in fields):
        raise InputError("a POMDP needs both observations and sensor")
    with add_error_context("terminal"):
        terminal = {_require_name(state, states, "state") for state in fields.get("terminal", ())}
    rewards = _PatternTable("rewards", fields.get("rewards", {}), [states, actions, states])
    rewards.convert_values(parse_number)
    rows = _resolve_rows(fields, states, actions, terminal)
    _check_rewards_apply(rewards, rows)
    row_lengths = list(map(len, rows.values()))
    is_hidden = "observations" in fields
    with add_error_context("start"):
        start = np.full(len(states), 1 / len(states)) if is_hidden else None
        if "start" in fields:
            start = _to_vector(_parse_distribution(fields["start"], states), states)
    mdp = MDP.from_entries(
        tuple(states),
        tuple(actions),
        (
            np.repeat([states[state] for state, _ in rows], row_lengths),
            np.repeat([actions[action] for _, action in rows], row_lengths),
            np.fromiter(map(states.__getitem__, chain.from_iterable(rows.values())), int),
            np.fromiter(chain.from_iterable(map(dict.values, rows.values())), float),
        ),
        np.fromiter(_iter_rewards(rewards, rows), float),
        fields["discount"],
        start=start,
        terminal_values=[rewards.values.get((s, WILDCARD, WILDCARD), 0) for s in states],
        horizon=fields.get("horizon"),
        name=fields.get("title") or name,
    )
    return _build_pomdp(mdp, fields, states, actions) if is_hidden else mdp


class _PatternTable:
    """Nested TOML tables, as a map from keys that may hold wildcards to values."""

    def __init__(self, name: str, table: dict[str, Any], axes: list[dict[str, int]]) -> None:
        self.name, self.axes = name, axes
        self.values: dict[Key, Any] = {}
        self._add_entries((), table)
        masks = {tuple(part == WILDCARD for part in key) for key in self.values}
        self.masks = sorted(masks, key=sum)  # which parts are wildcards, most specific first

    def _add_entries(self, prefix: Key, value: Any) -> None:
        if len(prefix) == len(self.axes) or not isinstance(value, dict):
            self.values[prefix + (WILDCARD,) * (len(self.axes) - len(prefix))] = value
            return
        for part, item in value.items():
            with add_error_context(self._format_key(prefix)):
                if part != WILDCARD:
                    _require_name(
                        part, self.axes[len(prefix)], "action" if len(prefix) == 1 else "state"
                    )
            self._add_entries((*prefix, part), item)

    def _format_key(self, key: Key) -> str:
        return ".".join([self.name, *key]).removesuffix(".*").removesuffix(".*")

    def convert_values(self, convert: Any) -> None:
        """Replace each value by `convert(value)`."""
        for key, value in self.values.items():
            with add_error_context(self._format_key(key)):
                self.values[key] = convert(value)

    def get_value(self, key: Key) -> Any:
        """Return the value of the most specific entry that matches `key`, or None."""
        best: Key | None = None
        best_patterns: list[Key] = []
        for mask in self.masks:
            pattern = tuple(
                WILDCARD if is_wild else part for part, is_wild in zip(key, mask, strict=True)
            )
            if pattern not in self.values:
                continue
            best = best or pattern
            is_overridden = any(
                all(
                    part in (WILDCARD, other) for part, other in zip(pattern, specific, strict=True)
                )
                for specific in best_patterns
            )
            if not is_overridden and self.values[pattern] != self.values[best]:
                raise InputError(
                    f"{self._format_key(best)} and {self._format_key(pattern)} both apply to "
                    f"{self._format_key(key)}; give that its own entry"
                )
            best_patterns.append(pattern)
        return self.values[best] if best else None


def _resolve_rows(
    fields: dict[str, Any], states: dict[str, int], actions: dict[str, int], terminal: set[str]
) -> dict[Key, dict[str, float]]:
    """Return P(s' | s, a) by (s, a) and then s'. Pairs that share a wildcard share its row."""
    table = _PatternTable("transitions", fields["transitions"], [states, actions])
    table.convert_values(lambda value: _parse_distribution(value, states))
    for state in terminal & fields["transitions"].keys():
        raise InputError(f"transitions.{state}: a terminal state has no transitions")
    entry_count, all_rows = 0, dict[Key, dict[str, float]]()
    for state in states:
        if state in terminal:
            continue
        rows = {action: row for action in actions if (row := table.get_value((state, action)))}
        if not rows:
            raise InputError(f"transitions.{state} is missing; add it, or list {state} in terminal")
        for action, row in rows.items():
            if (entry_count := entry_count + len(row)) > MAX_ENTRY_COUNT:
                raise TooLarge(f"the model exceeds the limit of {MAX_ENTRY_COUNT:,} transitions")
            all_rows[state, action] = row
    return all_rows


def _iter_rewards(rewards: _PatternTable, rows: dict[Key, dict[str, float]]) -> Iterator[float]:
    """Yield R(s, a, s') for each entry of `rows`, in order."""
    named_successors = {successor for _, _, successor in rewards.values}
    for pair, row in rows.items():
        default = None  # of the successors that no reward names
        for successor in row:
            if successor in named_successors:
                yield rewards.get_value((*pair, successor)) or 0
            else:
                if default is None:
                    default = rewards.get_value((*pair, successor)) or 0
                yield default


def _check_rewards_apply(rewards: _PatternTable, offered_pairs: Collection[Key]) -> None:
    """Refuse a nonzero reward for a state and an action that is not in `offered_pairs`."""
    for (state, action, _), reward in rewards.values.items():
        if reward and WILDCARD not in (state, action) and (state, action) not in offered_pairs:
            raise InputError(
                f"rewards.{state}.{action} never applies, because transitions.{state}.{action} is "
                f"missing; a terminal state's value is rewards.{state}"
            )


def _build_pomdp(
    mdp: MDP, fields: dict[str, Any], states: dict[str, int], actions: dict[str, int]
) -> POMDP:
    observations = _index_names(fields["observations"], "observations")
    check_pomdp_size(len(states), len(actions), len(observations))
    table = _PatternTable("sensor", fields["sensor"], [states, actions])
    table.convert_values(lambda value: _parse_distribution(value, observations, "observation"))
    sensor = np.zeros((len(states), len(actions), len(observations)))
    for state, action in product(states, actions):
        if not (row := table.get_value((state, action))):
            raise InputError(f"sensor.{state}.{action} is missing")
        sensor[states[state], actions[action]] = _to_vector(row, observations)
    return POMDP(mdp, sensor, tuple(observations))


def _index_names(names: tuple[str, ...], kind: str) -> dict[str, int]:
    if not names or WILDCARD in names:
        raise InputError(f"{kind} must list at least one name, and not {WILDCARD!r}")
    return {name: index for index, name in enumerate(list_names(names, len(names), kind))}


def _require_name(name: str, known_names: dict[str, int], kind: str) -> str:
    if name not in known_names:
        raise InputError(f"no {kind} named {name!r:.40}; {suggest_name(name, known_names)}")
    return name


def _parse_distribution(value: Any, names: dict[str, int], kind: str = "state") -> dict[str, float]:
    """Return a distribution written as one certain name, a table by name, or a list in order."""
    if isinstance(value, list):
        if len(value) != len(names):
            raise InputError(
                f"expected {len(names)} probabilities, one for each {kind}, not {len(value)}"
            )
        value = dict(zip(names, value, strict=True))
    elif not isinstance(value, dict):
        value = {coerce_name(value): 1}
    row = {_require_name(name, names, kind): parse_number(p) for name, p in value.items()}
    if not (abs(sum(row.values()) - 1) < 1e-9 and min(row.values()) >= 0):  # spares most rows NumPy
        normalize_distribution(np.nan_to_num([*row.values()]), len(row), "the row")
    return row


def _to_vector(distribution: dict[str, float], names: dict[str, int]) -> Floats:
    vector = np.zeros(len(names))
    vector[[names[name] for name in distribution]] = [*distribution.values()]
    return vector
