"""Playback over a finite list of frames, and the controller of the POMDP views that uses it.

`mdp_controller` extends the same base class with iterations and sliders.
"""

from abc import ABC, abstractmethod
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple, override

import numpy as np

from ...decision.mdp import Floats, Indices
from ...decision.options import Decision
from ...decision.pomdp import PomdpSolution, PomdpStep
from ...errors import InputError
from ...utils.text import format_count, format_signed
from .key_bindings import (
    HELP_BINDING,
    MAX_TICK_SECONDS,
    QUIT_BINDING,
    Binding,
    Controller,
    KeyMap,
    bind_keys,
    change_speed,
    get_direction,
    toggle_attribute,
)

DEFAULT_SPEED = 2  # frames a second

VALUE_FORMATS = {10: ".3f", 100: ".2f", 1e5: ".0f"}  # by the limit of the magnitude

WALK_LENGTH = 60
ENVELOPE_POINT_COUNT = 401
POMDP_SPEED = 1  # steps a second


class PlanController(Controller, ABC):
    """Steps through frames 0 to `last_index`. `seed` determines the agent's walk."""

    def __init__(self, seed: int) -> None:
        super().__init__()
        self.seed = seed
        self.index = 0
        self.speed: float = DEFAULT_SPEED
        self.is_playing = False
        self.option: int | None = None  # the index of the action whose sum is open
        self._frame_fraction = 0.0

    @property
    @abstractmethod
    def last_index(self) -> int: ...

    @property
    @abstractmethod
    def header(self) -> tuple[str, str]:
        """The model's name and its parameters."""

    @property
    @abstractmethod
    def position_label(self) -> str:
        """The current frame, such as "iteration 3"."""

    @property
    @abstractmethod
    def decision(self) -> Decision | None:
        """The actions' expected utilities in the current frame."""

    def seek_frame(self, index: int) -> None:
        """Pause at `index`, clamped to the frames that exist."""
        self.index, self.is_playing = max(0, min(index, self.last_index)), False

    def toggle_playing(self) -> None:
        """Pause or play. From the last frame, play from the first."""
        self.is_playing, self._frame_fraction = not self.is_playing, 0
        if self.is_playing and self.index == self.last_index:
            self.index = 0

    def select_option(self, index: int) -> None:
        """Open the sum of the action at `index`, or close it if it is open."""
        self.option = None if index == self.option else index

    def move_option(self, direction: int) -> None:
        """Open the sum of the next (`direction` +1) or previous (−1) action."""
        if decision := self.decision:
            index = 0 if self.option is None else self.option + direction
            self.option = index % len(decision.options)

    def advance_time(self, seconds: float) -> bool:
        """Advance playback by `seconds`. Return whether the display may have changed."""
        has_changed = self.expire_notice(seconds)
        if self.is_playing:
            self._frame_fraction += min(seconds, MAX_TICK_SECONDS) * self.speed
            frame_count, self._frame_fraction = divmod(self._frame_fraction, 1)
            self.index = min(self.index + int(frame_count), self.last_index)
            self.is_playing = self.index < self.last_index
            has_changed = has_changed or frame_count > 0 or not self.is_playing
        return has_changed


def format_value(value: float) -> str:
    """Return `value` with about four significant digits, to fit in a cell.

    >>> format_value(0.851558), format_value(-19.371), format_value(123456.7)
    ('0.852', '−19.37', '1.23e+05')
    """
    formats = (spec for limit, spec in VALUE_FORMATS.items() if abs(value) < limit)
    return format_signed(value, next(formats, ".3g"))


def _seek_end(controller: PlanController, key: str) -> None:
    controller.seek_frame(controller.last_index if key == "end" else 0)


def _step_frame(controller: PlanController, key: str) -> None:
    controller.seek_frame(controller.index + get_direction(key))


def _change_speed(controller: PlanController, key: str) -> None:
    controller.speed = change_speed(controller.speed, get_direction(key))


PLAYBACK_BINDINGS: list[Binding[Any]] = [
    bind_keys("space", "Space", "play or pause", lambda c, _: PlanController.toggle_playing(c)),
    bind_keys("left right , .", "← → , .", "step", _step_frame),
    bind_keys("home end", "Home End", "start or end", _seek_end),
    bind_keys("- + =", "− +", "speed", _change_speed),
    bind_keys(
        "up down",
        "↑ ↓",
        "open an action's sum",
        lambda c, key: PlanController.move_option(c, get_direction(key)),
    ),
]


class Envelope(NamedTuple):
    """The value function of a two-state POMDP: the upper envelope of its alpha vectors."""

    probabilities: Floats  # of the first state, from 0 to 1
    values: Floats
    vector_indices: Indices  # of the best alpha vector at each probability


class BeliefRow(NamedTuple):
    state: str
    probability: float
    next_probability: float  # after the step's action and observation
    is_true_state: bool  # False while the truth is hidden


class PomdpController(PlanController):
    """Steps through a walk of the policy of `solution`, which `seed` determines."""

    def __init__(self, solution: PomdpSolution, seed: int = 0) -> None:
        super().__init__(seed)
        self.solution, self.mdp = solution, solution.pomdp.mdp
        self.speed, self.truth = POMDP_SPEED, False
        self.steps = self._simulate_walk()

    def _simulate_walk(self) -> list[PomdpStep]:
        steps = [*islice(self.solution.simulate_walk(self.seed), WALK_LENGTH)]
        if not steps:
            raise InputError(f"the walk of seed {self.seed} starts in a terminal state")
        return steps

    def start_new_walk(self) -> None:
        """Walk again with the next seed."""
        self.seed += 1
        self.steps, self.index, self.is_playing = self._simulate_walk(), 0, True

    @property
    def step(self) -> PomdpStep:
        return self.steps[self.index]

    @property
    @override
    def last_index(self) -> int:
        return len(self.steps) - 1

    @property
    @override
    def decision(self) -> Decision:
        return self.step.decision

    @property
    @override
    def position_label(self) -> str:
        return f"step {self.index}"

    @property
    @override
    def header(self) -> tuple[str, str]:
        low, high = map(format_value, (self.solution.lower_bound, self.solution.upper_bound))
        value = low if low == high else f"{low} to {high}"
        states = format_count(len(self.mdp.states), "state")
        return self.mdp.name or "POMDP", f"{states}, discount {self.mdp.discount:g}, value {value}"

    @cached_property
    def envelope(self) -> Envelope | None:
        """The value function, if there are two states."""
        if len(self.mdp.states) != 2:
            return None
        probabilities = np.linspace(0, 1, ENVELOPE_POINT_COUNT)
        values = self.solution.alpha_vectors @ np.stack([probabilities, 1 - probabilities])
        return Envelope(probabilities, values.max(axis=0), values.argmax(axis=0))

    def list_belief_rows(self, max_count: int) -> tuple[list[BeliefRow], float]:
        """Return the `max_count` most probable states in model order, and P(any other state).

        The true state is always among them while the truth is shown.
        """
        step = self.step
        priorities = np.maximum(step.belief, step.next_belief)
        priorities[step.state] += self.truth
        states = np.sort(np.argsort(-priorities, kind="stable")[:max_count])
        if len(states) < len(priorities):
            states = states[priorities[states] > 0]
        rows = [
            BeliefRow(
                str(self.mdp.states[state]),
                float(step.belief[state]),
                float(step.next_belief[state]),
                self.truth and state == step.state,
            )
            for state in states.tolist()
        ]
        return rows, float(np.delete(step.belief, states).sum())

    def get_step_names(self, index: int) -> tuple[str, str, str]:
        """Return the action, the observation and the reward of the step at `index`."""
        step = self.steps[index]
        observation = self.solution.pomdp.observations[step.observation]
        return self.mdp.actions[step.action], observation, format_signed(step.reward, "g")

    def describe_result(self) -> str:
        """Return the current step's reward, and the discounted return so far."""
        steps = enumerate(self.steps[: self.index + 1])
        total = sum(step.reward * self.mdp.discount**index for index, step in steps)
        return f"Reward {self.get_step_names(self.index)[2]}. Return so far: {format_value(total)}."


PomdpController.key_map = KeyMap[PomdpController]({
    "Time": PLAYBACK_BINDINGS,
    "Model": [
        bind_keys("t", "T", "show the hidden state", toggle_attribute("truth")),
        bind_keys("n", "N", "a new walk", lambda c, _: c.start_new_walk()),
        HELP_BINDING,
        QUIT_BINDING,
    ],
})  # fmt: skip
