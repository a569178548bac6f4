import json
import os
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

from wumpuslab.frontend.cli import output
from wumpuslab.frontend.cli.main import run_command

os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # parallel test workers already use every core

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")

PROJECT = Path(__file__).resolve().parents[1]
SHARED_DATA = PROJECT.parent / "shared" / "data"

# Solved caves are kept between runs, but apart from the user's own.
os.environ.setdefault("WUMPUSLAB_CACHE", str(PROJECT / ".pytest_cache" / "solved"))


@pytest.fixture(scope="session")
def shared_data():
    """Other people's files, which are not part of the project."""
    if not SHARED_DATA.is_dir():
        pytest.skip("the outside data directory, ../shared/data, is absent")
    return SHARED_DATA


@pytest.fixture(autouse=True)
def reset_jit_work():
    """Keep small jobs in separate tests from adding up to a compilation."""
    for name in ("inference.temporal", "inference.gibbs", "decision.mdp_solvers"):
        if module := sys.modules.get(f"wumpuslab.{name}"):
            module.JIT_POLICY.work = 0
    if planner := sys.modules.get("wumpuslab.inference.junction_tree.planner"):
        planner.JIT_POLICY.work, planner.JIT_POLICY.call_count = 0, -sys.maxsize


@dataclass
class CommandResult:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    @property
    def error(self):
        """The message of a refusal, which must be one line with exit status 2."""
        assert self.status == 2, self.out
        assert self.err.count("\n") == 1, self.err
        return self.err


@pytest.fixture
def cli(capsys, monkeypatch):
    """Run a wumpuslab command line in this process."""
    # A slow machine must not change the output.
    monkeypatch.setattr(output, "PROGRESS_DELAY_SECONDS", 3600)
    # Once pydantic 2 is imported, cyclopts builds a schema for every flag, which slows the
    # parsing. A real command parses before that import, so report an older version.
    monkeypatch.setattr("cyclopts.argument._argument.parse_version", lambda _: (1,), raising=False)

    def invoke_command(*arguments):
        status = run_command([str(argument) for argument in arguments])
        return CommandResult(status, *capsys.readouterr())

    return invoke_command
