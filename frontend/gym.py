"""The Wumpus World as a Gymnasium environment, and Gymnasium policies as agents.

Importing this module registers the environment:

    gymnasium.make("wumpuslab.frontend.gym:WumpusWorld-v0", rules="two-pits", observation="beliefs")
"""

from abc import abstractmethod
from collections.abc import Callable, Collection
from operator import index
from pathlib import Path
from typing import Any, ClassVar, Literal

import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from ..agents import BeliefAgent, Thought
from ..errors import InputError, suggest_name
from ..simulation.game import Record, Step
from ..worlds.wumpus import (
    Action,
    Beliefs,
    GameOutcome,
    Knowledge,
    Percept,
    Rules,
    Size,
    State,
    apply_action,
    bit,
    fit_rules_to_cave,
    generate_cave,
    get_percept,
    load_rules,
    read_cave,
    sample_sensor_errors,
)
from ..worlds.wumpus.beliefs import BeliefTracker
from ..worlds.wumpus.environment import PERCEPTS
from ..worlds.wumpus.grid import to_room_array
from ..worlds.wumpus.rules import DEFAULT_MAX_SIDE
lazy from .export.game_export import render_frame_array
lazy from .terminal.transcript import format_snapshot

type ObservationKind = Literal["percepts", "beliefs"]

ACTIONS: dict[Any, Action] = dict(enumerate(Action))
PERCEPT_ARRAYS = {percept: np.array(percept, np.int8) for percept in PERCEPTS.values()}
HEADING_ARRAYS = np.eye(4, dtype=np.int8)
OBSERVATION_KINDS = ("percepts", "beliefs")


class WumpusEnv(gymnasium.Env[Any, Any]):
    """Actions 0 to 5 are forward, left, right, grab, shoot and climb. Rewards add up to the score.

    `reset(seed=n)` generates the cave of `wumpuslab play --seed n`.

    Parameters
    ----------
    rules
        A preset's name, a file or a `Rules`. The default is the cave file's, or `textbook`.
    observation
        `percepts` is five bits: stench, breeze, glitter, bump and scream. `beliefs` adds all that
        follows from them, with grids indexed [y − 1, x − 1].
    cave
        A file or a bundled name, for the same cave in every episode.
    render_mode
        `rgb_array` or `ansi`.
    **changes
        Single rules, such as `size=(6, 6)` or `max_pits=3`.
    """

    metadata: ClassVar[dict[str, Any]] = {"render_modes": ["rgb_array", "ansi"], "render_fps": 4}  # pyright: ignore[reportIncompatibleVariableOverride]

    def __init__(
        self,
        rules: Rules | str | None = None,
        observation: ObservationKind = "percepts",
        cave: str | Path | None = None,
        render_mode: str | None = None,
        **changes: Any,
    ) -> None:
        _check_choice("observation", observation, OBSERVATION_KINDS)
        _check_choice("render mode", render_mode or "ansi", self.metadata["render_modes"])
        self._fixed_cave, file_rules = read_cave(cave)[:2] if cave else (None, None)
        self.rules = load_rules(rules or file_rules or "textbook").apply_settings(changes)
        if self._fixed_cave:
            self.rules = fit_rules_to_cave(self.rules, self._fixed_cave)
        self.render_mode = render_mode
        self._observes_beliefs = observation == "beliefs"
        self._tracks_knowledge = self._observes_beliefs or render_mode is not None
        self._grid_size, self._tracker = _get_grid_size(self.rules), BeliefTracker()
        self.action_space = spaces.Discrete(len(ACTIONS))
        self.observation_space = (
            self._build_belief_space() if self._observes_beliefs else spaces.MultiBinary(5)
        )
        self._start_episode(0)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Start an episode in the cave of `seed`, or in a random one. `options` is unused."""
        seed = None if seed is None else index(seed)  # a NumPy integer becomes a Python one
        super().reset(seed=seed)
        self._start_episode(int(self.np_random.random() * 2**53) if seed is None else seed)
        return self._make_observation(), {"seed": self._seed}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Take `action`, from 0 to 5. Return Gymnasium's five results; the reward is in points."""
        action, previous = _decode_action(action), self._state
        if not previous.outcome:  # a finished episode stays finished, as vectorized runs expect
            state = self._state = apply_action(self.rules, self._cave, previous, action)
            self._percept = get_percept(self._cave, state)
            # A last percept is evidence only after a timeout, and only if the wumpus is static:
            # a moving one has no turn after the last action.
            is_evidence = state.outcome == GameOutcome.TIMEOUT and not self._cave.motion
            if self._tracks_knowledge and (is_evidence or not state.outcome):
                self._knowledge = self._knowledge.after(action, self._percept)
        score, outcome = self._state.score, self._state.outcome
        reward = float(score - previous.score)
        if outcome is None:
            return self._make_observation(), reward, False, False, {}
        is_truncated, info = (
            outcome == GameOutcome.TIMEOUT,
            {"outcome": str(outcome), "score": score},
        )
        return self._make_observation(), reward, not is_truncated, is_truncated, info

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        state, rules = self._state, fit_rules_to_cave(self.rules, self._cave)
        record = Record(rules, self._cave, "learner", self._seed, (), state)
        thought = Thought(self._tracker.beliefs(self._knowledge))
        step = None if state.outcome else Step(state, self._percept, None, thought)
        render_step = format_snapshot if self.render_mode == "ansi" else render_frame_array
        return render_step(record, 0, step)

    def _start_episode(self, seed: int) -> None:
        if self._fixed_cave:
            self._cave = sample_sensor_errors(self._fixed_cave, self.rules, seed)
        else:
            self._cave = generate_cave(self.rules, seed)
        self._seed, self._state = seed, State()
        self._percept = get_percept(self._cave, self._state)
        if self._tracks_knowledge:
            self._knowledge = Knowledge.at_start(self.rules.agent_rules).after(None, self._percept)

    def _make_observation(self) -> Any:
        if not self._observes_beliefs:
            return PERCEPT_ARRAYS[self._percept].copy()
        beliefs = self._tracker.beliefs(self._knowledge)
        return _encode_beliefs(
            self._percept, self._state, self._knowledge, beliefs, self._grid_size
        )

    def _build_belief_space(self) -> spaces.Dict:
        names = ["pit", "wumpus", "gold", "visited", "here"]
        names += ["threat"] * bool(self.rules.wumpus_move_probability)
        parts: dict[str, spaces.Space[Any]] = {
            **{name: spaces.Box(0, 1, self._grid_size[::-1], np.float32) for name in names},
            "percept": spaces.MultiBinary(5),
            "heading": spaces.MultiBinary(4),
            "status": spaces.MultiBinary(3),
        }
        return spaces.Dict(parts)


class PolicyAgent(BeliefAgent):
    """A Gymnasium policy as an agent, so that it can be watched and compared.

    Its policy gets exactly the observations that `WumpusEnv` gives. Wrap a function with
    `from_policy`, or in an agent's file, subclass this and define `policy`.

    Attributes
    ----------
    observation
        The environment's keyword of that name, with which the policy was trained.
    """

    observation: ObservationKind = "percepts"

    @abstractmethod
    def policy(self, observation: Any) -> Any:
        """Return an action from 0 to 5 for `observation`."""

    @staticmethod
    def from_policy(
        policy: Callable[[Any], Any], observation: ObservationKind = "percepts"
    ) -> type[PolicyAgent]:
        """Return an agent class, named after `policy`, that gives it each `observation`."""
        _check_choice("observation", observation, OBSERVATION_KINDS)
        name = getattr(policy, "__name__", "")
        members = {"policy": staticmethod(policy), "observation": observation}
        members["__module__"] = getattr(policy, "__module__", None) or __name__
        return type(name if name.isidentifier() else "policy", (PolicyAgent,), members)

    def act(self, percept: Percept) -> Action:
        """Encode `percept` as the environment would, and return the action of `policy`."""
        _check_choice("observation", self.observation, OBSERVATION_KINDS)
        if self.observation == "percepts":
            return _decode_action(self.policy(PERCEPT_ARRAYS[percept].copy()))
        knowledge, grid_size = self.knowledge, _get_grid_size(self.rules)
        observation = _encode_beliefs(percept, knowledge, knowledge, self.beliefs, grid_size)
        return _decode_action(self.policy(observation))


def _decode_action(value: Any) -> Action:
    """Accept an `Action`, an integer, or an array or tensor that holds one integer."""
    try:
        return ACTIONS[value.item() if hasattr(value, "item") else value]
    except KeyError, TypeError, ValueError:
        if isinstance(value, Action):
            return value
        raise InputError(f"an action is a number from 0 to 5, not {value!r:.40}") from None


def _get_grid_size(rules: Rules) -> Size:
    side = max([DEFAULT_MAX_SIDE, *(rules.size or ())])
    return rules.agent_rules.size or Size(side, side)


def _encode_beliefs(
    percept: Percept, pose: State | Knowledge, knowledge: Knowledge, beliefs: Beliefs, size: Size
) -> dict[str, Any]:
    """Return the `beliefs` observation, with grids of `size`."""
    arrays: dict[str, NDArray[Any]] = {
        "pit": beliefs.pit.to_array(),
        "wumpus": beliefs.wumpus.to_array(),
        "gold": beliefs.gold.to_array(),
        "visited": to_room_array(knowledge.visited_mask, size),
        "here": to_room_array(bit(pose.room), size),
    }
    if knowledge.rules.wumpus_move_probability:
        threat = beliefs.wumpus_threat
        arrays["threat"] = threat.to_array() if threat else np.zeros((0, 0))
    return {name: _resize_array(array, size) for name, array in arrays.items()} | {
        "percept": PERCEPT_ARRAYS[percept].copy(),
        "heading": HEADING_ARRAYS[pose.heading].copy(),
        "status": np.array([pose.has_arrow, pose.has_gold, pose.wumpus_alive], np.int8),
    }


def _resize_array(array: NDArray[Any], size: Size) -> NDArray[np.float32]:
    """Where a course hides the size, a belief grid may be larger or smaller than the space."""
    width, height = size
    if array.shape == (height, width):
        return array.astype(np.float32)
    result = np.zeros((height, width), np.float32)
    result[: array.shape[0], : array.shape[1]] = array[:height, :width]
    return result


def _check_choice(name: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise InputError(f"no {name} named {value!r:.40}; {suggest_name(str(value), choices)}")


gymnasium.register("WumpusWorld-v0", entry_point=f"{__name__}:WumpusEnv")
