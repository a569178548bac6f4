"""Loading of a submission in isolation, and adapters for the native, UCI and WSU interfaces.

`ModuleScope` is an import hook that executes a submission's modules anew for each cave.
"""

import random
import sys
import sysconfig
from collections.abc import Callable, Sequence
from enum import Enum
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import module_from_spec, spec_from_file_location
from inspect import isabstract, isclass, signature
from pathlib import Path
from reprlib import repr as abbreviate
from types import CodeType, ModuleType
from typing import Any, Self

from ...agents import Agent
from ...errors import InputError
from ...utils.text import format_list
from ...worlds.wumpus import Action, Percept, Rules
from .parameters import build_agent, set_parameters
from .snapshots import Parameters, Workspace

PACKAGE_NAME = __name__.partition(".")[0]
STANDARD_LIBRARY_DIRECTORY = sysconfig.get_path("stdlib")
INSTALLATION_DIRECTORY_NAMES = ("site-packages", "dist-packages")

# In the order of each course's own numbering.
UCI_ACTIONS = {
    "TURN_LEFT": Action.LEFT, "TURN_RIGHT": Action.RIGHT, "FORWARD": Action.FORWARD,
    "SHOOT": Action.SHOOT, "GRAB": Action.GRAB, "CLIMB": Action.CLIMB,
}  # fmt: skip
WSU_ACTIONS = {
    "GOFORWARD": Action.FORWARD, "TURNLEFT": Action.LEFT, "TURNRIGHT": Action.RIGHT,
    "GRAB": Action.GRAB, "SHOOT": Action.SHOOT, "CLIMB": Action.CLIMB,
}  # fmt: skip
UCI_ACTION_ENUM: Any = Enum("Action", list(UCI_ACTIONS))  # creating it costs as much as a game
WSU_ORIENTATIONS = ("RIGHT", "UP", "LEFT", "DOWN")
NATIVE_ACTIONS: dict[object, Action] = {action: action for action in Action}


class ModuleScope:
    """While it is entered, `import` finds the workspace and this cave's copy of its modules.

    Libraries are imported as usual, and stay in `sys.modules`.

    Parameters
    ----------
    workspace
        The submission's files.
    seed
        Seed of `random`, and of `numpy.random` if a module uses NumPy.
    uses_source_paths
        Give code the file names of the original files, so that a debugger's breakpoints work.
    """

    def __init__(self, workspace: Workspace, seed: int, uses_source_paths: bool = False) -> None:
        self.workspace, self._seed, self._uses_source_paths = workspace, seed, uses_source_paths
        self._own_modules: dict[str, ModuleType | None] = {}
        self._shadowed_modules: dict[str, ModuleType] = {}
        self._saved_path: list[str] = []
        self._is_numpy_seeded = False
        random.seed(seed)

    def __enter__(self) -> None:
        own_modules = self._own_modules
        self._shadowed_modules = {n: sys.modules[n] for n in own_modules if n in sys.modules}
        sys.modules.update({name: module for name, module in own_modules.items() if module})
        self._saved_path = sys.path[:]
        sys.path.insert(0, str(self.workspace.working_directory))
        sys.meta_path.insert(sys.meta_path.index(PathFinder), self)

    def __exit__(self, *_: object) -> None:
        sys.meta_path.remove(self)
        sys.path[:] = self._saved_path
        self._own_modules = {name: sys.modules.pop(name, None) for name in self._own_modules}
        sys.modules.update(self._shadowed_modules)

    def clear_modules(self) -> None:
        """Free what the modules hold, so that it never counts against a later game."""
        for name in self._own_modules:
            if module := sys.modules.get(name):
                vars(module).clear()

    def has_file(self, name: str) -> bool:
        """Return whether the submission has a file of that `name` beside the agent's."""
        directory, separator, _ = self.workspace.submission.agent_file.rpartition("/")
        return directory + separator + name in self.workspace.submission.files

    def provide_module(self, name: str, **members: object) -> ModuleType:
        """Install a substitute for a course's module."""
        module = ModuleType(name)
        vars(module).update(members)
        return self._register_module(name, module)

    def import_agent_module(self) -> ModuleType:
        """Import the agent's own file, under a safe name if its own is taken or invalid."""
        path = self.workspace.agent_path
        name = path.stem
        if not name.isidentifier() or name in sys.stdlib_module_names or name in sys.modules:
            name = "user_agent"
        loader = SubmissionLoader(name, str(path), self)
        spec = spec_from_file_location(name, path, loader=loader)  # pyright: ignore[reportArgumentType]
        assert spec
        module = self._register_module(name, module_from_spec(spec))
        loader.exec_module(module)
        return module

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        """Claim a module of the submission. The import system calls this for each new module."""
        if fullname.startswith(f"{PACKAGE_NAME}."):
            return None
        spec = PathFinder.find_spec(fullname, path)
        if spec is None or _is_library(spec):
            return None
        self._own_modules[fullname] = None
        if spec.origin:
            spec.loader = SubmissionLoader(fullname, spec.origin, self)
        return spec

    def load_code(self, path: str) -> CodeType:
        """Return the compiled module at `path`, and seed NumPy if it is the first to use it."""
        file_name, workspace = path, self.workspace
        if self._uses_source_paths and Path(path).is_relative_to(workspace.source_directory):
            relative_path = Path(path).relative_to(workspace.source_directory)
            source_path = workspace.submission.source_directory / relative_path
            file_name = str(source_path) if source_path.is_file() else path
        code = workspace.compile_module(path, file_name)
        if not self._is_numpy_seeded and any(n.partition(".")[0] == "numpy" for n in code.co_names):
            self._is_numpy_seeded = True
            import_module("numpy.random").seed(self._seed % 2**32)
        return code

    def _register_module(self, name: str, module: ModuleType) -> ModuleType:
        if name in sys.modules and name not in self._own_modules:
            self._shadowed_modules[name] = sys.modules[name]
        self._own_modules[name] = sys.modules[name] = module
        return module


class SubmissionLoader(SourceFileLoader):
    """A loader that takes code from the workspace's cache, and writes no `__pycache__`."""

    def __init__(self, name: str, path: str, scope: ModuleScope) -> None:
        super().__init__(name, path)
        self._scope = scope

    def get_code(self, fullname: str) -> CodeType:
        return self._scope.load_code(self.path)


def _is_library(spec: ModuleSpec) -> bool:
    location = spec.origin or next(iter(spec.submodule_search_locations or ()), "")
    is_compiled = spec.origin is not None and not isinstance(spec.loader, SourceFileLoader)
    is_installed = any(name in location for name in INSTALLATION_DIRECTORY_NAMES)
    return is_compiled or is_installed or location.startswith(STANDARD_LIBRARY_DIRECTORY)


class AgentAdapter:
    """The methods that a session calls on an agent of any form."""

    def act(self, percept: Percept) -> Action | None:
        """Return the agent's action, or None for a value that its course's simulator ignores."""
        raise NotImplementedError

    def get_hook(self, name: str) -> Callable[..., Any] | None:
        """Return the function for `thought`, `overruled`, `game_over`, `restart` or `close`."""
        return None


class NativeAdapter(AgentAdapter):
    """Adapts an object with `act(percept)`, which need not be an `Agent`."""

    def __init__(self, agent: Any) -> None:
        self.agent = agent

    @classmethod
    def from_class(
        cls,
        agent_class: Any,
        rules: Rules,
        seed: int,
        parameters: Parameters,
        module: ModuleType | None = None,
    ) -> Self:
        """Instantiate `agent_class`, whether or not its `__init__` takes `rules` and `seed`.

        `parameters` and `module` are those of `build_agent`.
        """
        arguments = (rules, seed)[: _count_game_arguments(agent_class, parameters)]
        attributes = {"rules": rules, "seed": seed}
        return cls(build_agent(agent_class, parameters, module, attributes, arguments))

    @classmethod
    def from_scope(cls, scope: ModuleScope, rules: Rules, seed: int) -> Self:
        """Import the submission in `scope`, and instantiate its class with `rules` and `seed`."""
        module = scope.import_agent_module()
        parameters = scope.workspace.submission.parameters
        return cls.from_class(_find_agent_class(module, "act"), rules, seed, parameters, module)

    def act(self, percept: Percept) -> Action:
        value = self.agent.act(percept)
        if isinstance(value, str) and value in NATIVE_ACTIONS:
            return NATIVE_ACTIONS[value]
        raise InputError(
            f"act() returned {abbreviate(value)}, not an Action such as Action.FORWARD"
        )

    def get_hook(self, name: str) -> Callable[..., Any] | None:
        if name not in ("thought", "overruled", "game_over"):
            return None
        is_defined = getattr(type(self.agent), name, None) not in (None, getattr(Agent, name))
        return getattr(self.agent, name) if is_defined else None


class UciAdapter(AgentAdapter):
    """Adapts UC Irvine's `class MyAI` with `getAction(stench, breeze, glitter, bump, scream)`."""

    def __init__(self, scope: ModuleScope, rules: Rules, seed: int) -> None:
        workspace = scope.workspace
        base_path = workspace.working_directory / "Agent.py"  # WSU has a different file so named
        if not (scope.has_file("Agent.py") and b"TURN_LEFT" in base_path.read_bytes()):
            scope.provide_module("Agent", Agent=type("Agent", (), {"Action": UCI_ACTION_ENUM}))
        module = scope.import_agent_module()
        agent_class = getattr(module, "MyAI", None) or _find_agent_class(module, "getAction")
        self.agent = build_agent(agent_class, workspace.submission.parameters, module)
        action_enum = getattr(sys.modules.get("Agent"), "Agent", self.agent).Action
        # Keyed by identity: an enum is slow to hash, and an invalid value may be unhashable.
        self._actions = {id(getattr(action_enum, name)): a for name, a in UCI_ACTIONS.items()}

    def act(self, percept: Percept) -> Action | None:
        return self._actions.get(id(self.agent.getAction(*percept)))


class WsuPercept:
    """Washington State's mutable percept."""

    def __init__(self, *values: bool) -> None:
        self.set_percept(*values or [False] * 5)

    def set_percept(
        self, stench: bool, breeze: bool, glitter: bool, bump: bool, scream: bool
    ) -> None:
        self.stench, self.breeze, self.glitter = stench, breeze, glitter
        self.bump, self.scream = bump, scream

    def __str__(self) -> str:
        values = (f"{name.title()}={getattr(self, name)}" for name in Percept._fields)
        return f"[{','.join(values)}]"


class WsuAdapter(AgentAdapter):
    """Adapts Washington State's `PyAgent_Process(...)` functions, or its `class Agent`."""

    ACTIONS = tuple(WSU_ACTIONS.values())

    def __init__(self, scope: ModuleScope, rules: Rules, seed: int) -> None:
        substitutes: dict[str, dict[str, Any]] = {
            "Action": {name: code for code, name in enumerate(WSU_ACTIONS)},
            "Orientation": {name: code for code, name in enumerate(WSU_ORIENTATIONS)},
            "Percept": {"Percept": WsuPercept},
        }
        for name, members in substitutes.items():
            if not scope.has_file(f"{name}.py"):
                scope.provide_module(name, **members)
        module, submission = scope.import_agent_module(), scope.workspace.submission
        self._is_class = submission.form == "wsu-class"
        self._prefix = "" if self._is_class else "PyAgent_"
        if self._is_class:
            agent_class = getattr(module, "Agent", None) or _find_agent_class(module, "Process")
            self.agent = build_agent(agent_class, submission.parameters, module)
        else:
            self.agent = module
            set_parameters(module, submission.parameters)
        for name in ("Constructor", "Initialize"):
            if function := self._get_function(name):
                function()
        self._process = getattr(self.agent, f"{self._prefix}Process")

    def act(self, percept: Percept) -> Action:
        value = self._process(*([WsuPercept(*percept)] if self._is_class else map(int, percept)))
        if hasattr(value, "__index__") and 0 <= value < len(self.ACTIONS):
            return self.ACTIONS[value]
        raise InputError(
            f"{self._prefix}Process() returned {abbreviate(value)}, not an Action (0 to 5)"
        )

    def get_hook(self, name: str) -> Callable[..., Any] | None:
        course_names = {"game_over": "GameOver", "restart": "Initialize", "close": "Destructor"}
        return self._get_function(course_names[name]) if name in course_names else None

    def _get_function(self, name: str) -> Callable[..., Any] | None:
        return getattr(self.agent, self._prefix + name, None)


def _find_agent_class(module: ModuleType, method_name: str) -> Any:
    """Return the one class of `module` that has the method and is not a base of another."""
    classes = {c for c in vars(module).values() if isclass(c) and c.__module__ == module.__name__}
    candidates = [c for c in classes if hasattr(c, method_name) and not isabstract(c)]
    candidates = [c for c in candidates if issubclass(c, Agent)] or candidates
    leaves = [c for c in candidates if not any(c in other.__mro__[1:] for other in candidates)]
    if not leaves:
        raise InputError(f"no class in the file has an {method_name}() method")
    if len(leaves) > 1:
        names = format_list(sorted(leaf.__name__ for leaf in leaves))
        raise InputError(f"the file defines several agents, {names}; keep one to a file")
    return leaves[0]


def _count_game_arguments(agent_class: Any, parameters: Parameters) -> int:
    """Return how many of (rules, seed) to pass. `__init__(self, depth=3)` keeps its default."""
    if agent_class.__init__ is object.__init__:
        return 0
    if agent_class.__init__ is Agent.__init__:  # the common case, without the slow `signature`
        return 2
    _, *formals = signature(agent_class.__init__).parameters.values()
    count = 0
    for formal, name in zip(formals, ("rules", "seed"), strict=False):
        if formal.kind == formal.VAR_POSITIONAL:
            return 2
        is_required = formal.default is formal.empty and formal.name not in dict(parameters)
        is_positional = formal.kind not in (formal.KEYWORD_ONLY, formal.VAR_KEYWORD)
        if not (is_positional and (formal.name == name or is_required)):
            break
        count += 1
    return count
