"""A cave scenario as a lesson: a scripted game with captions, for `play` to show."""

from __future__ import annotations  # or defining a record type would resolve the lazy imports

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ...agents import is_built_in
from ...errors import InputError, add_error_context
from ...worlds.wumpus import Cave, Rules
from ..game import Game
from .discovery import find_scenario_file, is_scenario_name
lazy from .cave_steps import CaveScript, CaveStep
lazy from .loader import read_scenario


class NotCaveScenarioError(InputError):
    """The scenario is about a model, or about many games."""


class StepRange(NamedTuple):
    """One step of a script, as the number of actions taken before it and after it."""

    first: int
    last: int
    caption: str


@dataclass(frozen=True)
class Lesson:
    """A cave scenario's script, with each of its `agents` as a built-in name or a path."""

    path: Path
    title: str
    rules: Rules
    cave: Cave
    seed: int
    agents: tuple[str, ...]
    steps: tuple[CaveStep, ...]

    def apply_steps(self, game: Game) -> list[StepRange]:
        """Play the script in the new `game`, which may be left unfinished."""
        ranges: list[StepRange] = []
        for step in self.steps:
            first = len(game.steps)
            with add_error_context(self.path):
                step.apply_moves(game)
            ranges.append(StepRange(first, len(game.steps), step.caption))
        return ranges


def map_captions(ranges: Iterable[StepRange]) -> dict[int, str]:
    """Return the caption to show after each number of actions.

    >>> map_captions([StepRange(0, 0, "Calm."), StepRange(0, 2, "Go."), StepRange(2, 2, "Think.")])
    {0: 'Calm.', 1: 'Go.', 2: 'Go. Think.'}
    """
    captions: dict[int, str] = {}
    for first, last, caption in ranges:
        for index in range(min(first + 1, last), last + 1) if caption else ():
            captions[index] = f"{captions.get(index, '')} {caption}".strip()
    return captions


def find_lesson(name: str | Path) -> Lesson | None:
    """Return the cave scenario called `name`, or None if `name` is not a scenario."""
    if not is_scenario_name(name):
        return None
    scenario = read_scenario(find_scenario_file(name))
    script, directory = scenario.parts[0], scenario.path.parent
    if not isinstance(script, CaveScript):
        raise NotCaveScenarioError(f"{name}: this scenario is not about one cave")
    agents = tuple(a if is_built_in(a) else str(directory / a) for a in script.agents)
    return Lesson(
        scenario.path, scenario.title, script.rules, script.cave, script.seed, agents, script.steps
    )
