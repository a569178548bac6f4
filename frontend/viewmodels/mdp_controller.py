"""The controller of the MDP views: iterations, Q-values, the agent's walk and the sliders."""

from concurrent.futures import Future, wait
from dataclasses import replace
from enum import StrEnum
from functools import partial
from itertools import islice
from typing import NamedTuple, override

import numpy as np

from ...decision.mdp import MDP, NO_ACTION, Floats, Indices, MdpSolution, WalkStep
from ...decision.mdp_solvers import (
    MdpIteration,
    evaluate_policy,
    iterate_policies,
    iterate_values,
    solve_mdp,
)
from ...decision.options import Decision
from ...errors import InputError
from ...utils.text import format_count, format_signed
from ...worlds.gridworld import GridWorld
from .background import start_background_task
from .key_bindings import (
    HELP_BINDING,
    QUIT_BINDING,
    SELECTION_KEYS,
    KeyMap,
    bind_keys,
    get_direction,
)
from .plan_controller import PLAYBACK_BINDINGS, PlanController, format_value

MAX_ITERATION_COUNT, MAX_DIVERGING_ITERATION_COUNT = 500, 50
MAX_STORED_VALUES = 20_000_000  # over all iterations; 20 iterations of a million states
VISIBLE_CHANGE = 1e-4  # of the largest value; iterations are listed until they change less
MAX_WALK_LENGTH = 10_000
MIN_WALK_LENGTH = 50  # the length of a walk with no terminal state
SOLVE_TIMEOUT_SECONDS = 0.02  # how long a frame waits for the solver
SLIDER_STOPS = {
    "step_reward": (-2, -1.5, -1, -0.7, -0.5, -0.4, -0.3, -0.2, -0.1, -0.08, -0.06, -0.04, -0.03,
                    -0.02, -0.01, 0, 0.01, 0.1),
    "slip": tuple(index / 20 for index in range(21)),
    "discount": (0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95, 0.98, 0.99, 1),
}  # fmt: skip


class Mode(StrEnum):
    VALUE_ITERATION = "value iteration"
    POLICY_ITERATION = "policy iteration"
    WALK = "walk"


class Slider(NamedTuple):
    name: str  # an attribute of `GridWorld`; "discount" is also one of `MDP`
    stops: tuple[float, ...]

    @property
    def label(self) -> str:
        return self.name.replace("_", " ")


class TraceRequest(NamedTuple):
    slider_values: tuple[float, ...]
    uses_policy_iteration: bool


class MdpTrace(NamedTuple):
    """A model, the first iterations of an algorithm on it, and its solution or why it has none."""

    mdp: MDP
    iterations: list[MdpIteration]
    solution: MdpSolution | None
    error: str = ""


class MdpController(PlanController):
    """Shows `solution`, and solves its model again on a background thread when a slider moves.

    In an iteration mode the frames are the iterations and then the solution. In a walk they are
    the agent's steps.

    Parameters
    ----------
    solution
        If it evaluates a given policy, so do the iterations and the sliders.
    grid
        The grid world that the MDP was built from, if any.
    seed
        Determines the walk.
    state
        The index of the selected state; by default the most probable start.
    """

    def __init__(
        self, solution: MdpSolution, grid: GridWorld | None, seed: int = 0, state: int | None = None
    ) -> None:
        super().__init__(seed)
        self.grid, self._initial_solution = grid, solution
        self._is_policy_fixed = solution.method == "policy-evaluation"
        source, names = (grid, [*SLIDER_STOPS]) if grid else (solution.mdp, ["discount"])
        self._initial_values = tuple(float(getattr(source, name)) for name in names)
        self.sliders = [
            Slider(name, tuple(sorted({*SLIDER_STOPS[name], value})))
            for name, value in zip(names, self._initial_values, strict=True)
        ]
        self.slider_index = 0
        self.mode = Mode.VALUE_ITERATION
        self.request = self._traced_request = TraceRequest(self._initial_values, False)
        self.trace = self._compute_trace(self.request)
        self._pending: tuple[TraceRequest, Future[MdpTrace]] | None = None
        self.selected_state = int(solution.mdp.start.argmax()) if state is None else state
        self.walk: list[WalkStep] = []
        self.index = self.last_index

    @property
    def mdp(self) -> MDP:
        return self.trace.mdp

    @property
    def is_solving(self) -> bool:
        return self._pending is not None or self.request != self._traced_request

    @property
    @override
    def last_index(self) -> int:
        if self.mode is Mode.WALK:
            return len(self.walk)
        return len(self.trace.iterations) - (self.trace.solution is None)

    @property
    def iteration(self) -> MdpIteration | None:
        """The iteration on screen, or None if the solution is."""
        is_iterating = self.mode is not Mode.WALK and self.index < len(self.trace.iterations)
        return self.trace.iterations[self.index] if is_iterating else None

    @property
    def values(self) -> Floats:
        return self.iteration.values if self.iteration else self._solution.value_array

    @property
    def policy(self) -> Indices:
        if self.iteration:
            return self.iteration.policy
        if self.mode is Mode.WALK and (stages := self._solution.stage_policies):
            return np.asarray(stages[min(self.index, len(stages) - 1)], np.int64)
        return self._solution.policy_array

    @property
    def changed_states(self) -> Indices:
        """The states whose action differs from that of the previous iteration."""
        if not self.iteration or self.index == 0:
            return np.empty(0, np.int64)
        previous = self.trace.iterations[self.index - 1].policy
        return np.flatnonzero((previous != self.policy) & (previous != NO_ACTION))

    @property
    def value_scale(self) -> float:
        """The magnitude that gets the strongest color. It is the same in every frame."""
        solution = self.trace.solution
        values = solution.value_array if solution else self.trace.iterations[-1].values
        return float(abs(values).max()) or 1.0

    @property
    def path(self) -> list[int]:
        """In a walk, the states visited so far."""
        if self.mode is not Mode.WALK:
            return []
        first = self.walk[0].state if self.walk else self.selected_state
        return [first, *(step.successor for step in self.walk[: self.index])]

    @property
    def state(self) -> int:
        """The state whose Q-values are shown: the agent's in a walk, else the selected one."""
        return self.path[-1] if self.mode is Mode.WALK else self.selected_state

    @property
    def _solution(self) -> MdpSolution:
        assert self.trace.solution
        return self.trace.solution

    @property
    @override
    def decision(self) -> Decision | None:
        """Q-values from the values that gave this frame, so in value iteration V = max Q."""
        if self.mdp.is_terminal[self.state]:
            return None
        if not self.iteration:
            is_later_stage = self.mode is Mode.WALK and self.mdp.horizon and self.index
            return None if is_later_stage else self._solution.decide(self.state)
        if self._traced_request.uses_policy_iteration:
            return self.mdp.decide(self.state, self.values)
        previous = self.trace.iterations[self.index - 1] if self.index else None
        return self.mdp.decide(self.state, previous.values) if previous else None

    @property
    @override
    def header(self) -> tuple[str, str]:
        mdp = self.mdp
        horizon = f", horizon {mdp.horizon:,}" if mdp.horizon else ""
        return mdp.name or "MDP", f"{format_count(len(mdp.states), 'state')}{horizon}"

    @property
    @override
    def position_label(self) -> str:
        if self.mode is Mode.WALK:
            return f"step {self.index:,}"
        if not self.iteration:
            return "solution"
        return f"policy {self.index + 1}" if self._is_policy_trace else f"iteration {self.index}"

    @property
    def _is_policy_trace(self) -> bool:
        return self._traced_request.uses_policy_iteration

    def describe_state(self) -> str:
        """Return the value of `state` as an equation."""
        subscript = str(self.index).translate(str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉"))
        symbol = f"V{subscript}" if self.iteration and not self._is_policy_trace else "V"
        name = self.mdp.states[self.state]
        if self.mode is Mode.WALK and self.mdp.horizon:
            return f"In {name}, with {format_count(self.mdp.horizon - self.index, 'step')} left"
        return f"{symbol}({name}) = {format_value(self.values[self.state])}"

    def describe_frame(self) -> str:
        """Return a sentence that says what the current frame shows."""
        if self.is_solving:
            return "Solving…"
        if self.trace.error:
            return self.trace.error[0].upper() + self.trace.error[1:]
        if self.mode is Mode.WALK:
            return self._describe_walk()
        if self.mdp.is_terminal[self.state]:
            return "A terminal state. Any reward for entering it counts in the step before."
        if not self.iteration:
            if self._is_policy_fixed:
                return "The given policy's values. An action's Q-value is Σ P × (R + γV′)."
            return "The optimal values. An action's Q-value is Σ P × (R + γV′); the best one is V."
        if self._is_policy_trace:
            return "The values of this policy. The next one takes the action with the greatest Q."
        if self.index == 0:
            return "Value iteration starts from these values."
        change = format_value(self.iteration.max_change)
        return f"A Bellman update of the previous values. The largest change was {change}."

    def _describe_walk(self) -> str:
        steps, mdp = self.walk[: self.index], self.mdp
        if not steps:
            return "The agent follows the policy from here."
        total = sum(step.reward * mdp.discount**index for index, step in enumerate(steps))
        last = steps[-1]
        return (
            f"It chose {mdp.actions[last.action]} in {mdp.states[last.state]} and reached "
            f"{mdp.states[last.successor]}, for {format_signed(last.reward, 'g')}. "
            f"Return so far: {format_value(total)}."
        )

    def set_mode(self, mode: str) -> None:
        """Go to the first frame of `mode`. A walk starts playing, from the selected state."""
        if mode == Mode.WALK:
            self._start_walk()
            self.is_playing = bool(self.walk)
            return
        uses_policy_iteration = mode == Mode.POLICY_ITERATION
        if uses_policy_iteration and (self.mdp.horizon or self._is_policy_fixed):
            raise InputError("Policy iteration needs an unlimited horizon and no --policy.")
        self.mode, self.index, self.is_playing = Mode(mode), 0, False
        self.request = self.request._replace(uses_policy_iteration=uses_policy_iteration)

    def start_new_walk(self) -> None:
        """Walk again with the next seed."""
        self.seed += self.mode is Mode.WALK
        self.set_mode(Mode.WALK)

    def _start_walk(self) -> None:
        solution, mdp = self.trace.solution, self.mdp
        if solution is None:
            raise InputError("There is no policy to follow, since the values are not finite.")
        start = None if mdp.is_terminal[self.selected_state] else self.selected_state
        length = MAX_WALK_LENGTH if mdp.is_terminal.any() else MIN_WALK_LENGTH
        length = min(length, 4 * max(len(mdp.states), MIN_WALK_LENGTH))  # a policy may never exit
        self.walk = [*islice(solution.simulate_walk(self.seed, start), length)]
        self.mode, self.index = Mode.WALK, 0

    def select_state(self, state: int) -> None:
        """Open the Q-values of `state`. That ends a walk."""
        self.selected_state, self.option = state, None
        if self.mode is Mode.WALK:
            self.mode = Mode.POLICY_ITERATION if self._is_policy_trace else Mode.VALUE_ITERATION
            self.seek_frame(self.last_index)

    def select_cell(self, x: int, y: int) -> None:
        """Select the grid's cell at (`x`, `y`), counted from 0, unless it is a wall."""
        assert self.grid
        height, width = self.grid.is_wall.shape
        if 0 <= x < width and 0 <= y < height and not self.grid.is_wall[y, x]:
            self.select_state(int(self.grid.state_grid[y, x]))

    def move_selection(self, dx: int, dy: int) -> None:
        """Select the next state in the direction (`dx`, `dy`), skipping walls."""
        if self.grid is None:
            self.select_state((self.state + dx - dy) % len(self.mdp.states))
            return
        (x, y), (height, width) = self.grid.positions[self.state].tolist(), self.grid.is_wall.shape
        x, y = x + dx, y + dy
        while 0 <= x < width and 0 <= y < height and self.grid.is_wall[y, x]:
            x, y = x + dx, y + dy
        self.select_cell(x, y)

    def get_stop_index(self, slider_index: int) -> int:
        """Return the index of the current value among the stops at `slider_index`."""
        return self.sliders[slider_index].stops.index(self.request.slider_values[slider_index])

    def set_slider(self, slider_index: int, stop_index: int) -> None:
        """Move a slider to the stop at `stop_index`, clamped to its range."""
        stops, values = self.sliders[slider_index].stops, [*self.request.slider_values]
        values[slider_index] = stops[max(0, min(stop_index, len(stops) - 1))]
        self.slider_index = slider_index
        self.request = self.request._replace(slider_values=tuple(values))

    def move_slider(self, direction: int) -> None:
        """Move the focused slider one stop up (`direction` +1) or down (−1)."""
        self.set_slider(self.slider_index, self.get_stop_index(self.slider_index) + direction)

    def reset_sliders(self) -> None:
        self.request = self.request._replace(slider_values=self._initial_values)

    @override
    def advance_time(self, seconds: float) -> bool:
        has_changed = super().advance_time(seconds)
        if not self.is_solving:
            return has_changed
        if self._pending is None:
            compute = partial(self._compute_trace, self.request)
            self._pending = self.request, start_background_task(compute)
        request, future = self._pending
        if wait([future], SOLVE_TIMEOUT_SECONDS).done:
            self._pending = None
            self._accept_trace(request, future.result())
        return True

    def _accept_trace(self, request: TraceRequest, trace: MdpTrace) -> None:
        was_at_end = self.index == self.last_index and self.mode is not Mode.WALK
        self.trace, self._traced_request = trace, request
        if self.mode is Mode.WALK and trace.solution:
            self._start_walk()
        elif self.mode is Mode.WALK:
            self.select_state(self.selected_state)
        else:
            self.index = self.last_index if was_at_end else min(self.index, self.last_index)

    def _compute_trace(self, request: TraceRequest) -> MdpTrace:
        solution, error = self._initial_solution, ""
        mdp, fixed_policy = solution.mdp, solution.policy_array if self._is_policy_fixed else None
        if request.slider_values != self._initial_values:
            names = (slider.name for slider in self.sliders)
            settings = dict(zip(names, request.slider_values, strict=True))
            mdp = (
                replace(self.grid, **settings).build_mdp()
                if self.grid
                else replace(mdp, **settings)
            )
            try:
                solution = (
                    solve_mdp(mdp) if fixed_policy is None else evaluate_policy(mdp, fixed_policy)
                )
            except InputError as failure:
                solution, error = None, str(failure)
        if solution and request.uses_policy_iteration:
            iterations = islice(iterate_policies(mdp), _get_max_iteration_count(mdp))
            return MdpTrace(mdp, [*iterations], solution)
        return MdpTrace(mdp, _list_value_iterations(mdp, solution, fixed_policy), solution, error)


def _get_max_iteration_count(mdp: MDP) -> int:
    return min(MAX_ITERATION_COUNT, MAX_STORED_VALUES // len(mdp.states))


def _list_value_iterations(
    mdp: MDP, solution: MdpSolution | None, fixed_policy: Indices | None
) -> list[MdpIteration]:
    """Return V₀, V₁, … until the change is too small to see, or a limit is reached."""
    max_count = _get_max_iteration_count(mdp)
    if mdp.horizon or not solution:
        max_count = min(
            max_count, mdp.horizon - 1 if mdp.horizon else MAX_DIVERGING_ITERATION_COUNT
        )
    threshold = VISIBLE_CHANGE * float(abs(solution.value_array).max()) if solution else -1
    iterations = [MdpIteration(mdp.terminal_values, np.full(len(mdp.states), NO_ACTION), 0)]
    chain = mdp if fixed_policy is None else mdp.restrict_actions(fixed_policy)
    for iteration in islice(iterate_values(chain), max_count):
        iterations.append(
            iteration if fixed_policy is None else iteration._replace(policy=fixed_policy)
        )
        if iteration.max_change <= threshold:
            break
    return iterations


def _set_mode(controller: MdpController, key: str) -> None:
    controller.set_mode(list(Mode)[int(key) - 1])


def _select_next_slider(controller: MdpController, _: str) -> None:
    controller.slider_index = (controller.slider_index + 1) % len(controller.sliders)


MdpController.key_map = KeyMap[MdpController]({
    "Time": PLAYBACK_BINDINGS,
    "Model": [
        bind_keys("1 2 3", "1 2 3", "value or policy iteration; walk", _set_mode),
        bind_keys("n", "N", "a new walk", lambda c, _: c.start_new_walk()),
        bind_keys(" ".join(SELECTION_KEYS), "Shift+arrows", "select a state",
                  lambda c, key: c.move_selection(*SELECTION_KEYS[key])),
        bind_keys("tab", "Tab", "next slider", _select_next_slider),
        bind_keys("[ ]", "[ ]", "move the slider",
                  lambda c, key: c.move_slider(get_direction(key))),
        bind_keys("r", "R", "reset the sliders", lambda c, _: c.reset_sliders()),
        HELP_BINDING,
        QUIT_BINDING,
    ],
})  # fmt: skip
