"""One user's agent in one cave: calling it, validating its `Thought`, and cleaning up after it."""

import builtins
import os
import random
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from inspect import isclass
from math import isfinite
from pathlib import Path
from reprlib import repr as abbreviate
from typing import Any

from ...agents import Agent, Certainties, Proofs, Thought
from ...decision import Decision, Option, Outcome
from ...errors import InputError, suggest_name
from ...worlds.wumpus import Action, Beliefs, Percept, ProbabilityGrid, Room, Rules, Size
from ...worlds.wumpus.grid import MAX_SIDE
from .adapters import (
    UCI_ACTION_ENUM,
    AgentAdapter,
    ModuleScope,
    NativeAdapter,
    UciAdapter,
    WsuAdapter,
    WsuPercept,
)
from .aima import LIBRARY_MEMBERS, AimaAdapter
from .protocol import format_agent_error
from .snapshots import Parameters, Workspace
from .source_analysis import AgentForm

ADAPTERS: dict[AgentForm, Callable[[ModuleScope, Rules, int], AgentAdapter]] = {
    "ours": NativeAdapter.from_scope,
    "uci": UciAdapter,
    "wsu-functions": WsuAdapter,
    "wsu-class": WsuAdapter,
    "aima": AimaAdapter,
}
HOOK_NAMES = ("thought", "overruled", "game_over", "restart")
PARTIAL_SNAPSHOT_ADVICE = (
    " (its directory was too large to copy whole; move the agent and its data to their own)"
)

GRID_NAMES = ("pit", "wumpus", "gold")
MAX_TEXT_LENGTH = 500
ROUNDING_TOLERANCE = 1e-9


class Session:
    """Calls an agent. Enter it around every call. Its methods raise what the agent raises."""

    def __init__(self, rules: Rules, seed: int) -> None:
        self.rules, self.seed = rules, seed
        self.adapter = AgentAdapter()

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        pass

    def load_adapter(self) -> AgentAdapter:
        raise NotImplementedError

    def start_agent(self) -> list[str]:
        """Build the agent, and return the names of the optional hooks that it defines."""
        self.adapter = self.load_adapter()
        return [name for name in HOOK_NAMES if self.adapter.get_hook(name)]

    def act(self, percept: Percept) -> Action | None:
        return self.adapter.act(percept)

    def call_hook(self, name: str, *arguments: object) -> None:
        """Call the agent's optional method `name` with `arguments`, if it has one."""
        if hook := self.adapter.get_hook(name):
            hook(*arguments)

    def get_thought(self) -> Thought | None:
        """Return the validated thought. Only views ask, so a failure must not end the game."""
        hook = self.adapter.get_hook("thought")
        try:
            return validate_thought(hook and hook(), self.rules)
        except Exception as error:
            print(message := self.format_error(error))
            return Thought(reason=f"thought() failed: {message.splitlines()[-1]}")

    def release_agent(self) -> None:
        """Run the agent's destructors. Its games are already scored, so errors are ignored."""
        with suppress(BaseException):
            self.call_hook("close")
        self.adapter = AgentAdapter()

    def format_error(self, error: BaseException) -> str:
        """Return the traceback of `error` in the agent's own code."""
        return format_agent_error(error)


class SubmissionSession(Session):
    """A session whose agent is imported from `workspace`, and runs in its directory."""

    def __init__(
        self, workspace: Workspace, rules: Rules, seed: int, uses_source_paths: bool = False
    ) -> None:
        super().__init__(rules, seed)
        self._workspace = workspace
        self._scope = ModuleScope(workspace, seed, uses_source_paths)
        self._previous_directory = ""

    def __enter__(self) -> None:
        self._previous_directory = os.getcwd()  # noqa: PTH109
        os.chdir(self._workspace.working_directory)
        self._scope.__enter__()

    def __exit__(self, *_: object) -> None:
        self._scope.__exit__()
        os.chdir(self._previous_directory)

    def load_adapter(self) -> AgentAdapter:
        return ADAPTERS[self._workspace.submission.form](self._scope, self.rules, self.seed)

    def release_agent(self) -> None:
        super().release_agent()
        self._scope.clear_modules()

    def format_error(self, error: BaseException) -> str:
        workspace, submission = self._workspace, self._workspace.submission
        original_directory = (submission.source_directory / submission.agent_file).parent
        directories: list[Path] = [workspace.working_directory, workspace.source_directory]
        message = format_agent_error(error, *directories, workspace.root, original_directory)
        is_left_out = submission.is_partial and isinstance(error, FileNotFoundError | ImportError)
        return message + PARTIAL_SNAPSHOT_ADVICE * is_left_out


class ObjectSession(Session):
    """A session whose agent comes from a class or a factory that is already defined."""

    def __init__(
        self, factory: Callable[..., Any], parameters: Parameters, rules: Rules, seed: int
    ) -> None:
        super().__init__(rules, seed)
        self._factory, self._parameters = factory, parameters

    def load_adapter(self) -> AgentAdapter:
        random.seed(self.seed)
        if numpy_random := sys.modules.get("numpy.random"):
            numpy_random.seed(self.seed % 2**32)
        if isclass(self._factory):
            return NativeAdapter.from_class(self._factory, self.rules, self.seed, self._parameters)
        return NativeAdapter(self._factory(self.rules, self.seed, **dict(self._parameters)))


class InterpreterSnapshot:
    """The shared objects that outlive a submission's modules, and that agents store state on."""

    def __init__(self) -> None:
        owners = [Agent, Action, Percept, Rules, UCI_ACTION_ENUM, WsuPercept, builtins, sys]
        owners += LIBRARY_MEMBERS.values()
        self._attribute_names = [(owner, set(vars(owner))) for owner in owners]
        self._agent_members = dict(vars(Agent))
        self._recursion_limit = sys.getrecursionlimit()

    def restore_state(self) -> None:
        for owner, names in self._attribute_names:
            if len(vars(owner)) != len(names):
                for name in vars(owner).keys() - names:
                    delattr(owner, name)
        for name, member in self._agent_members.items():
            if vars(Agent).get(name) is not member:
                setattr(Agent, name, member)
        sys.setrecursionlimit(self._recursion_limit)


def validate_thought(thought: Any, rules: Rules) -> Thought | None:
    """Return a copy of `thought` checked against `rules`. Its beliefs may be plain tables.

    >>> validate_thought(Thought({"pit": {(1, 3): 0.3}}), Rules()).beliefs.pit[Room(1, 3)]
    0.3
    """
    if thought is None:
        return None
    if not isinstance(thought, Thought):
        raise InputError(f"thought() returned {abbreviate(thought)}, not a Thought")
    certainties, decision = thought.certainties, thought.decision
    return Thought(
        beliefs=None if thought.beliefs is None else _convert_beliefs(thought.beliefs, rules),
        proofs=thought.proofs and _convert_proofs(thought.proofs),
        certainties=certainties and Certainties(*(_convert_table(t, -1) for t in certainties)),
        decision=decision and _convert_decision(decision),
        choice=_convert_text(thought.choice or (decision.choice.label if decision else "")),
        reason=_convert_text(thought.reason),
        route=tuple(map(_convert_room, thought.route)),
    )


def _convert_proofs(proofs: Proofs) -> Proofs:
    return Proofs._make(map(int, proofs))._replace(contradiction=bool(proofs.contradiction))


def _convert_beliefs(beliefs: Any, rules: Rules) -> Beliefs:
    if isinstance(beliefs, Beliefs):
        pit, wumpus, gold = (_convert_grid(getattr(beliefs, n), rules.size) for n in GRID_NAMES)
        predicted, threat = (
            None if grid is None else _convert_grid(grid, rules.size)
            for grid in (beliefs.predicted_wumpus, beliefs.wumpus_threat)
        )
        return Beliefs(
            pit, wumpus, gold, bool(beliefs.wumpus_alive), bool(beliefs.exact), beliefs.sizes,
            predicted, threat, beliefs.particle_count and int(beliefs.particle_count),
        )  # fmt: skip
    for name in beliefs:
        if name not in GRID_NAMES:
            advice = suggest_name(str(name), GRID_NAMES)
            raise InputError(f"no beliefs are about {abbreviate(name)}; {advice}")
    tables = [_convert_table(beliefs.get(name, {})) for name in GRID_NAMES]
    rooms = [Room(2, 2), *(room for table in tables for room in table)]
    size = rules.size or Size(max(room.x for room in rooms), max(room.y for room in rooms))
    pit, wumpus, gold = (_convert_grid(table, size) for table in tables)
    return Beliefs(pit, wumpus, gold)


def _convert_grid(grid: Any, size: Size | None) -> ProbabilityGrid:
    if not isinstance(grid, ProbabilityGrid):
        grid = ProbabilityGrid(size or Size(MAX_SIDE, MAX_SIDE), 0.0, grid)
    size = Size(*map(int, grid.size)).validate_sides()
    table = _convert_table(grid.exceptions)
    exceptions = {room: value for room, value in table.items() if size.contains_room(room)}
    return ProbabilityGrid(size, _convert_degree(grid.background), exceptions, int(grid.ruled_out))


def _convert_table(raw_table: Mapping[Any, Any], minimum: int = 0) -> dict[Room, float]:
    items = ((_convert_room(key), _convert_degree(p, minimum)) for key, p in raw_table.items())
    return {room: value for room, value in items if 1 <= min(room) <= max(room) <= MAX_SIDE}


def _convert_room(raw_room: Any) -> Room:
    return Room.parse(raw_room) if isinstance(raw_room, str) else Room(*map(int, raw_room))


def _convert_degree(value: Any, minimum: int = 0) -> float:
    if not minimum - ROUNDING_TOLERANCE <= float(value) <= 1 + ROUNDING_TOLERANCE:
        raise InputError(f"a degree of belief must be from {minimum} to 1, not {value}")
    return min(max(float(value), float(minimum)), 1.0)


def _convert_decision(decision: Decision) -> Decision:
    options = tuple(
        Option(_convert_text(label), [_convert_outcome(*outcome) for outcome in outcomes])
        for label, outcomes in decision.options
    )
    values = tuple(_convert_utility(v) for v, _ in zip(decision.values, options, strict=True))
    risk_tolerance = decision.risk_tolerance and _convert_utility(decision.risk_tolerance)
    return Decision(options, values, risk_tolerance)


def _convert_outcome(label: object, probability: Any, utility: Any) -> Outcome:
    return Outcome(_convert_text(label), _convert_degree(probability), _convert_utility(utility))


def _convert_utility(value: Any) -> float:
    if not isfinite(value):
        raise InputError(f"a utility must be finite, not {value}")
    return float(value)


def _convert_text(value: object) -> str:
    return "".join(c if c.isprintable() else " " for c in f"{value}"[:MAX_TEXT_LENGTH])
