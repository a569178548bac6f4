"""Agent parameters, as in `mine.py:max_risk=0.2`: their syntax, and how an agent receives them."""

import re
from collections.abc import Mapping
from contextlib import suppress
from inspect import Parameter, signature
from types import ModuleType
from typing import Any

from ...errors import InputError, suggest_name
from .snapshots import Parameters

ASSIGNMENT_START = r"\s*[A-Za-z_][\w-]*\s*="
PARAMETER_ERROR = "cannot set the parameter"
UNKNOWN_PARAMETER_CAUSE = "the agent has no such parameter"
LITERALS = {"true": True, "false": False, "none": None}
RESERVED_NAMES = ("rules", "seed")


def split_parameters(argument: str) -> tuple[str, Parameters]:
    """Split a command-line argument into the agent's name or path, and its parameters.

    >>> split_parameters("mine.py:max_risk=0.2,shoots=false")
    ('mine.py', (('max_risk', 0.2), ('shoots', False)))
    """
    if not (separator := re.search(f":(?={ASSIGNMENT_START})", argument)):
        return argument, ()
    parameters: dict[str, object] = {}
    for assignment in re.split(f"[,:](?={ASSIGNMENT_START})", argument[separator.end() :]):
        raw_name, _, raw_value = assignment.partition("=")
        name = raw_name.strip().replace("-", "_")
        if name in parameters or not raw_value.strip():
            raise InputError(f"{argument:.80}: give the parameter {name} exactly one value")
        parameters[name] = parse_parameter_value(raw_value)
    return argument[: separator.start()], tuple(parameters.items())


def parse_parameter_value(text: str) -> int | float | str | None:
    """Return `text` as a Boolean, None, an integer or a float, or else as a string."""
    text = text.strip()
    for number_type in (int, float):
        with suppress(ValueError):
            return number_type(text)
    return LITERALS.get(text.lower(), text)


def format_parameters(parameters: Parameters) -> str:
    """Return the suffix that `split_parameters` reads as `parameters`."""
    assignments = ",".join(f"{name}={value}" for name, value in parameters)
    return assignments and f":{assignments}"


def build_agent(
    agent_class: Any,
    parameters: Parameters,
    module: ModuleType | None = None,
    attributes: Mapping[str, object] = {},
    arguments: tuple[object, ...] = (),
) -> Any:
    """Instantiate a user's class with parameters.

    A parameter is a keyword of `__init__`, or else an attribute of the class, a global of
    `module`, or an attribute that `__init__` assigns.

    Parameters
    ----------
    agent_class
        The class to instantiate.
    parameters
        Names and values to set.
    module
        The module that defines the class, if its globals may be changed.
    attributes
        Values to set both before `__init__`, which may read them, and after, since a bare
        `super().__init__()` resets them.
    arguments
        Positional arguments of `__init__`.
    """
    keywords: dict[str, object] = {}
    attributes, remaining = dict(attributes), dict(parameters)
    defaults = _get_keyword_defaults(agent_class) if parameters else {}
    for name, value in parameters:
        if name in RESERVED_NAMES:
            raise InputError(f"{PARAMETER_ERROR} {name}: the game sets it; use --{name}")
        if name in defaults:
            keywords[name] = _check_type(name, remaining.pop(name), defaults[name])
        elif name in _list_settings(agent_class):
            attributes[name] = _check_type(name, remaining.pop(name), getattr(agent_class, name))
        elif module and name in _list_settings(module):
            setattr(module, name, _check_type(name, value, getattr(module, name)))
            del remaining[name]
    agent = agent_class.__new__(agent_class)
    for name, value in attributes.items():
        setattr(agent, name, value)
    agent.__init__(*arguments, **keywords)
    for name, value in attributes.items():
        setattr(agent, name, value)
    if remaining:
        other_names = [*defaults, *(_list_settings(module) if module else ())]
        set_parameters(agent, tuple(remaining.items()), other_names)
    return agent


def set_parameters(target: object, parameters: Parameters, other_names: list[str] = []) -> None:  # noqa: B006
    """Set `parameters` as existing attributes of `target`. An error also suggests `other_names`."""
    for name, value in parameters:
        if name not in (names := _list_settings(target)):
            known_names = [*other_names, *names]
            advice = suggest_name(name, known_names) if known_names else "it has none"
            raise InputError(f"{PARAMETER_ERROR} {name}: {UNKNOWN_PARAMETER_CAUSE}; {advice}")
        setattr(target, name, _check_type(name, value, getattr(target, name)))


def _get_keyword_defaults(agent_class: Any) -> dict[str, object]:
    _, *parameters = signature(agent_class.__init__).parameters.values()
    kinds = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)
    return {
        p.name: p.default for p in parameters if p.kind in kinds and p.name not in RESERVED_NAMES
    }


def _list_settings(target: object) -> list[str]:
    """Return the public attributes of `target` that hold a value which a command line can give."""
    owners = target.__mro__ if isinstance(target, type) else (target, *type(target).__mro__)
    return [
        name
        for owner in owners
        for name, value in getattr(owner, "__dict__", {}).items()
        if isinstance(value, int | float | str | None)
        and not name.startswith("_")
        and name not in RESERVED_NAMES
    ]


def _check_type(name: str, value: object, default: object) -> object:
    if isinstance(default, bool) and value not in (True, False):
        raise InputError(f"{PARAMETER_ERROR} {name}: expected true or false, not {value!r:.40}")
    if isinstance(default, int | float) and (isinstance(value, str) or value != value):
        raise InputError(f"{PARAMETER_ERROR} {name}: expected a number, not {value!r:.40}")
    return str(value) if isinstance(default, str) else value
