"""The built-in agents, by name."""

from collections.abc import Callable
from functools import partial
from math import isfinite

from ..errors import InputError, suggest_name
from ..worlds.wumpus import Rules
from ..worlds.wumpus.beliefs import MAX_PARTICLE_COUNT
from .base import Agent, AgentFactory, RandomAgent
lazy from .certainty_factors import CertaintyAgent
lazy from .logic import BoldLogicAgent, LogicAgent
lazy from .meu import MeuAgent, ParticleAgent
lazy from .planning import PlanCache, PlanningAgent
lazy from .solver import OptimalAgent
lazy from .utility import OneStepAgent

# Each lambda defers its import, so that one agent never waits for another's libraries.
BUILT_IN_AGENTS: dict[str, Callable[[], Callable[..., Agent]]] = {
    "meu": lambda: MeuAgent,
    "one-step": lambda: OneStepAgent,
    "logic": lambda: LogicAgent,
    "logic-bold": lambda: BoldLogicAgent,
    "certainty": lambda: CertaintyAgent,
    "optimal": lambda: OptimalAgent,
    "particles": lambda: ParticleAgent,
    "random": lambda: RandomAgent,
}


class CachingFactory:
    """A factory whose agents share one plan cache, which no other factory's agents can read.

    Parameters
    ----------
    make_agent
        Builds agents that all choose alike from equal knowledge.
    """

    def __init__(self, make_agent: AgentFactory) -> None:
        self._make_agent = make_agent
        self.plan_cache = PlanCache()

    def __call__(self, rules: Rules, seed: int) -> Agent:
        agent = self._make_agent(rules, seed)
        if isinstance(agent, PlanningAgent):
            agent.set_plan_cache(self.plan_cache)
        return agent


def is_built_in(name: str) -> bool:
    """Return whether `name`, less any parameter after a colon, is that of a built-in agent."""
    return name.casefold().partition(":")[0] in BUILT_IN_AGENTS


def built_in(name: str) -> AgentFactory:
    """Return a new factory for a built-in agent. Keep it for many games: it caches their plans.

    Parameters
    ----------
    name
        Such as `logic`. `meu:500` has a risk tolerance of 500 points, and `particles:20` has 20
        particles. The parameter may be named, as in `meu:risk_tolerance=500`.
    """
    kind, colon, setting = name.casefold().partition(":")
    if kind not in BUILT_IN_AGENTS:
        raise InputError(f"no agent named {name!r:.60}; {suggest_name(kind, BUILT_IN_AGENTS)}")
    make_agent = BUILT_IN_AGENTS[kind]()
    if not colon:
        return CachingFactory(make_agent)
    if kind not in PARAMETERS:
        raise InputError(
            f"{name!r:.60}: only meu takes a risk tolerance, as in meu:500, "
            "and only particles takes a particle count, as in particles:20"
        )
    parameter, parse_value = PARAMETERS[kind]
    if "," in setting:
        raise InputError(f"{name!r:.60}: {kind} has only one parameter, {parameter}")
    given_name, equals, raw_value = setting.rpartition("=")
    if equals and given_name.replace("-", "_") != parameter:
        raise InputError(f"{kind} has no parameter {given_name!r:.40}; it has {parameter}")
    return CachingFactory(partial(make_agent, **{parameter: parse_value(raw_value)}))


def _parse_number(text: str) -> float:
    try:
        return number if isfinite(number := float(text)) else 0.0
    except ValueError:
        return 0.0


def _parse_risk_tolerance(text: str) -> float:
    if risk_tolerance := _parse_number(text):
        return risk_tolerance
    raise InputError(f"a risk tolerance is a number of points other than 0, not {text!r:.40}")


def _parse_particle_count(text: str) -> int:
    count = _parse_number(text)
    if count.is_integer() and 1 <= count <= MAX_PARTICLE_COUNT:
        return int(count)
    raise InputError(
        f"a particle count is an integer from 1 to {MAX_PARTICLE_COUNT:,}, not {text!r:.40}"
    )


# The one parameter of each agent that has one, and its parser
PARAMETERS: dict[str, tuple[str, Callable[[str], float]]] = {
    "meu": ("risk_tolerance", _parse_risk_tolerance),
    "particles": ("particle_count", _parse_particle_count),
}
