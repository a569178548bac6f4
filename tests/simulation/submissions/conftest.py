import shutil
import sys
from pathlib import Path
from textwrap import dedent, indent

import pytest

from wumpuslab.simulation.entrants import Limits, resolve_entrant
from wumpuslab.simulation.game import Game
from wumpuslab.worlds.wumpus import TEXTBOOK, parse_cave

HEADER = """\
import os, sys, time
from wumpuslab.agents import Agent, Thought
from wumpuslab.worlds.wumpus import Action
"""
CAVES = {"calm": ". . G\n. . W\n. . .", "breezy": ". . G\n. . W\n. P ."}


@pytest.fixture(scope="session")
def bytecode_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("bytecode")


@pytest.fixture(autouse=True)
def share_worker_bytecode(bytecode_directory, monkeypatch):
    """Where Python may not write bytecode, every worker would compile the package again."""
    if sys.dont_write_bytecode:
        monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
        monkeypatch.setenv("PYTHONPYCACHEPREFIX", str(bytecode_directory))


@pytest.fixture
def fault_directory(tmp_path):
    """A copy of the submissions that once were graded wrongly."""
    return Path(shutil.copytree(Path(__file__).parent / "data" / "grading", tmp_path / "grading"))


@pytest.fixture
def write_file(tmp_path):
    def write_file(name, text):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(dedent(text), encoding="utf-8")
        return path

    return write_file


@pytest.fixture
def write_agent(write_file):
    """Write an agent whose act() runs `body`, and then climbs out."""

    def write_agent(body, module_code="", name="mine.py"):
        lines = indent(dedent(body).strip() + "\nreturn Action.CLIMB", " " * 8)
        source = f"{HEADER}{dedent(module_code)}\nclass Mine(Agent):\n    def act(self, percept):\n"
        return write_file(name, f"{source}{lines}\n")

    return write_agent


@pytest.fixture
def play_caves():
    """Return the records of one entrant's games in the named caves, one after another."""

    def play_caves(agent, *cave_names, **limits):
        with resolve_entrant(agent, Limits(**limits)).open_factory() as factory:
            caves = [parse_cave(CAVES[name]).cave for name in cave_names or ["calm"]]
            return [Game(TEXTBOOK, cave, factory, seed=7).finish() for cave in caves]

    return play_caves
