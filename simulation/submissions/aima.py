"""The adapter for `program(percept)`, the agent interface of aima-python's `WumpusEnvironment`.

A percept is five lists of things: those to the left, to the right, above, below, and here. That
environment starts at (1, 1) facing right with y growing downward, so its grid is the mirror image
of ours. Coordinates are kept, and the two turns are exchanged.

That environment reads a neighbor's list from the hidden cave, which no agent sees here. So the
list of a neighbor holds what the percepts imply: `Bump` for a known wall, the recorded percepts of
a visited room, and for another room `Breeze` or `Stench` unless a percept rules out that hazard.
"""

from collections.abc import Callable
from inspect import isclass, isfunction
from types import CodeType, ModuleType
from typing import Any, Self

from ...errors import InputError
from ...worlds.wumpus import Action, Percept, Rules
from .adapters import AgentAdapter, ModuleScope
from .parameters import set_parameters

type Location = tuple[int, int]

AIMA_ACTIONS = {
    "Forward": Action.FORWARD, "TurnRight": Action.LEFT, "TurnLeft": Action.RIGHT,
    "Grab": Action.GRAB, "Shoot": Action.SHOOT, "Climb": Action.CLIMB,
}  # fmt: skip
OFFSETS = {"left": (-1, 0), "right": (1, 0), "up": (0, -1), "down": (0, 1)}  # in percept order
CLOCKWISE = ("right", "down", "left", "up")
LIBRARY_MODULE_NAMES = ("agents", "agents4e")


class Thing:
    """The library's base class of everything in a percept."""

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"


class Explorer(Thing):
    """Holds a program, as the library's `Agent` and `Explorer` do."""

    def __init__(self, program: Callable[[Any], Any] | None = None) -> None:
        if program:
            self.program = program


class Direction:
    """The library's heading, which programs use to track their own position."""

    R, L, U, D = "right", "left", "up", "down"

    def __init__(self, direction: str) -> None:
        self.direction = direction

    def __add__(self, turn: str) -> Self:
        index = CLOCKWISE.index(self.direction) + (1 if turn == self.R else -1)
        return type(self)(CLOCKWISE[index % 4])

    def move_forward(self, from_location: Location) -> Location:
        return _add_offset(from_location, OFFSETS[self.direction])


class WumpusEnvironment:
    """Accepts the calls with which a file runs its own game when imported, and plays nothing."""

    def __init__(self, *_: object, **__: object) -> None:
        pass

    def run(self, *_: object, **__: object) -> None:
        pass

    step = run

    def is_done(self) -> bool:
        return True


THING_NAMES = (
    "Arrow", "Breeze", "Bump", "Glitter", "Gold", "Pit", "Scream", "Stench", "Wall", "Wumpus",
)  # fmt: skip
THING_CLASSES: dict[str, type] = {name: type(name, (Thing,), {}) for name in THING_NAMES}
LIBRARY_MEMBERS = THING_CLASSES | {
    "Thing": Thing, "Agent": Explorer, "Explorer": Explorer,
    "Direction": Direction, "WumpusEnvironment": WumpusEnvironment,
}  # fmt: skip


class AimaAdapter(AgentAdapter):
    """Tracks the agent's pose, to turn each `Percept` into the library's five lists."""

    def __init__(self, scope: ModuleScope, rules: Rules, seed: int) -> None:
        package = scope.provide_module("aima", __path__=[])
        for name in LIBRARY_MODULE_NAMES:
            scope.provide_module(name, **LIBRARY_MEMBERS)
            setattr(package, name, scope.provide_module(f"aima.{name}", **LIBRARY_MEMBERS))
        module = scope.import_agent_module()
        set_parameters(module, scope.workspace.submission.parameters)
        self._program = _find_program(module)
        unbounded = float("inf")
        self._bounds: list[float] = list(rules.size or (unbounded, unbounded))
        self._location, self._direction = (1, 1), Direction(Direction.R)
        self._percepts: dict[Location, Percept] = {}
        self._last_action: Action | None = None

    def act(self, percept: Percept) -> Action | None:
        self._update_pose(percept.bump)
        self._percepts[self._location] = percept
        names = [self._list_neighbor(_add_offset(self._location, o)) for o in OFFSETS.values()]
        things = [[THING_CLASSES[name]() for name in cell] or [None] for cell in names]
        here = [name for name in ("breeze", "stench", "glitter") if getattr(percept, name)]
        # The library lists the explorer itself as None, and appends a scream after it.
        things.append([*(THING_CLASSES[name.title()]() for name in here), None])
        if percept.scream:
            things[-1].append(THING_CLASSES["Scream"]())
        value = self._program(things)
        self._last_action = AIMA_ACTIONS.get(value) if isinstance(value, str) else None
        return self._last_action

    def get_hook(self, name: str) -> Callable[..., Any] | None:
        return self._replace_action if name == "overruled" else None

    def _replace_action(self, action: Action) -> None:
        self._last_action = action

    def _update_pose(self, has_bumped: bool) -> None:
        if self._last_action in (Action.LEFT, Action.RIGHT):
            self._direction += Direction.R if self._last_action == Action.LEFT else Direction.L
        elif self._last_action == Action.FORWARD and not has_bumped:
            self._location = self._direction.move_forward(self._location)
        elif has_bumped and self._direction.direction in (Direction.R, Direction.D):
            axis = int(self._direction.direction == Direction.D)
            self._bounds[axis] = self._location[axis]

    def _list_neighbor(self, location: Location) -> list[str]:
        if not all(
            1 <= value <= bound for value, bound in zip(location, self._bounds, strict=True)
        ):
            return ["Bump"]
        if location in self._percepts:
            percepts = [self._percepts[location]]
        else:
            adjacent = (_add_offset(location, offset) for offset in OFFSETS.values())
            percepts = [self._percepts[room] for room in adjacent if room in self._percepts]
        hazards = ("breeze", "stench")
        return [name.title() for name in hazards if all(getattr(p, name) for p in percepts)]


def _add_offset(location: Location, offset: Location) -> Location:
    return location[0] + offset[0], location[1] + offset[1]


def _find_program(module: ModuleType) -> Callable[[Any], Any]:
    """Return `module.program`, or call the one function or class that defines a `program`."""
    if callable(program := getattr(module, "program", None)):
        return program
    factories = [
        value
        for value in vars(module).values()
        if getattr(value, "__module__", None) == module.__name__ and _has_program(value)
    ]
    if len(factories) != 1:
        raise InputError(
            f"{len(factories)} functions or classes define a program; "
            "assign the one to run to a variable named program"
        )
    result = factories[0]()
    return getattr(result, "program", result)


def _has_program(value: Any) -> bool:
    if isclass(value):
        return hasattr(value, "program") or _has_program(value.__init__)
    constants = value.__code__.co_consts if isfunction(value) else ()
    return any(isinstance(code, CodeType) and code.co_name == "program" for code in constants)
