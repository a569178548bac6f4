import errno
import os
import subprocess
import sys
import time
from textwrap import indent

import psutil
import pytest

from wumpuslab.simulation.entrants import resolve_entrant
from wumpuslab.simulation.game import AgentCrash
from wumpuslab.worlds.wumpus import TEXTBOOK, Percept, derive_seed

slow = pytest.mark.slow
FAULTS = [
    ("raise KeyError('lost')", "KeyError: 'lost'"),
    ("while True: pass", "time limit of 0.2 s"),
    pytest.param("time.sleep(60)", "time limit of 0.2 s", marks=slow),
    pytest.param("10 ** 10 ** 9", "time limit of 0.2 s", marks=slow),
    ("sys.exit(3)", "exit(3)"),
    ("while True: print('x' * 999)", "flooded"),
    pytest.param("while True: os.write(1, bytes(999))", "time limit", marks=slow),
    ("input('go? ')", "standard input"),
    pytest.param("sys.stdin.buffer.read()", "standard input", marks=slow),
    pytest.param("breakpoint()", "--in-process", marks=slow),
    ("hoard = [0] * 10**8", "memory limit"),
    pytest.param("self.act(percept)", "RecursionError", marks=slow),
    pytest.param("raise KeyboardInterrupt", "KeyboardInterrupt", marks=slow),
    pytest.param("import ctypes; ctypes.string_at(0)", "fault", marks=slow),
    pytest.param("xrange(3)", "Python 2", marks=slow),
]


@pytest.mark.parametrize(("fault", "cause"), FAULTS)
def test_fault_crashes_only_its_game_and_reports_its_line(write_agent, play_caves, fault, cause):
    path = write_agent("if percept.breeze:\n" + indent(fault, "    "))
    before, crashed, after = play_caves(path, "calm", "breezy", "calm", seconds=0.2, megabytes=400)
    assert (before.score, crashed.score, after.score) == (-1, -1001, -1)
    assert crashed.outcome == "crashed"
    assert cause in crashed.error.splitlines()[-1]
    assert 'File "mine.py", line 8, in act' in crashed.error
    assert not psutil.Process().children() or all(
        "submissions.worker" not in " ".join(child.cmdline())
        for child in psutil.Process().children()
    )


@pytest.mark.parametrize(
    ("fault", "cause"), [("os._exit(4)", "exit status 4"), ("return [1]", "returned [1]")]
)
def test_fault_without_traceback_reports_its_cause(write_agent, play_caves, fault, cause):
    crashed, after = play_caves(write_agent(f"if percept.breeze: {fault}"), "breezy", "calm")
    assert cause in crashed.error
    assert after.score == -1


def test_timeout_applies_during_import(write_agent, play_caves, write_file):
    write_file("helper.py", "while True: pass")
    (crashed,) = play_caves(write_agent("pass", module_code="import helper"), seconds=0.2)
    assert "helper.py" in crashed.error
    assert "time limit" in crashed.error


@slow
def test_library_import_is_not_charged_to_the_move(write_agent, play_caves):
    (game,) = play_caves(write_agent("import numpy, numba"), seconds=0.3)
    assert game.error == ""


@pytest.mark.parametrize("in_process", [False, True])
def test_interpreter_state_is_reset_between_caves(write_agent, play_caves, write_file, in_process):
    write_file("notes/book.py", "pages = []")
    module_code = "import builtins, random\nfrom notes import book\nseen = []"
    lines = """
        seen.append(1); book.pages.append(1)
        Agent.count = getattr(Agent, "count", 0) + 1
        builtins.count = getattr(builtins, "count", 0) + 1
        raise ValueError(len(seen), len(book.pages), Agent.count, builtins.count, random.random())
    """
    first, second = play_caves(
        write_agent(lines, module_code), "calm", "calm", in_process=in_process
    )
    assert "(1, 1, 1, 1, 0." in first.error
    assert first.error == second.error
    assert "notes" not in sys.modules


@slow
def test_numpy_is_seeded_from_the_first_game_on(write_agent, play_caves):
    path = write_agent("print(drawn)", module_code="import numpy as np\ndrawn = np.random.random()")
    first, second = play_caves(path, "calm", "calm")
    assert first.steps[0].printed == second.steps[0].printed != ""


def test_hash_seed_is_fixed(write_agent, play_caves, tmp_path):
    path = write_agent("print(*set('abcdefghijklm'))")
    assert play_caves(path)[0].steps[0].printed == play_caves(path)[0].steps[0].printed
    assert list(tmp_path.iterdir()) == [path]


def test_worker_receives_no_cave_and_only_a_derived_seed(write_agent, play_caves):
    lines = "print(self.seed, [o for o in gc.get_objects() if type(o).__name__ == 'Cave'])"
    (game,) = play_caves(write_agent(lines, module_code="import gc; gc.unfreeze()"))
    assert game.steps[0].printed == f"{derive_seed('agent', 7)} []\n"


def test_output_is_captured_for_each_step(write_agent, play_caves):
    lines = """
        self.moves = getattr(self, "moves", 0) + 1
        if self.moves != 2: print("move", self.moves, "é\\x1b[2J", file=sys.stderr)
        if self.moves < 3: return Action.LEFT
    """
    (game,) = play_caves(write_agent(lines, module_code="print('loaded')"))
    expected = ["loaded\nmove 1 é?[2J\n", "", "move 3 é?[2J\n"]
    assert [step.printed for step in game.steps] == expected


def test_worker_with_a_running_thread_is_replaced(write_agent, play_caves):
    lines = """
        print(threading.active_count())
        threading.Thread(target=time.sleep, args=[60]).start()
    """
    first, second = play_caves(write_agent(lines, module_code="import threading"), "calm", "calm")
    assert first.steps[0].printed == second.steps[0].printed


def wait_for_process_exit(pid, timeout_seconds=5):
    deadline = time.monotonic() + timeout_seconds
    while time.monotonic() < deadline:
        try:
            if psutil.Process(pid).status() == psutil.STATUS_ZOMBIE:
                return True
        except psutil.NoSuchProcess:
            return True
        time.sleep(0.02)
    return False


SLEEPER = "[sys.executable, '-c', 'import time; time.sleep(60)']"
SPAWN = f"child = subprocess.Popen({SLEEPER}, start_new_session=True)"


def test_processes_that_an_agent_starts_end_with_it(write_agent, play_caves):
    (game,) = play_caves(
        write_agent(f"{SPAWN}\nprint(os.getpid(), child.pid)", module_code="import subprocess")
    )
    assert all(wait_for_process_exit(int(pid)) for pid in game.steps[0].printed.split())


@slow
def test_hanging_worker_ends_when_the_command_is_killed(write_agent, tmp_path):
    lines = f"""
        {SPAWN}
        with open("{tmp_path}/pids.new", "w") as file: print(os.getpid(), child.pid, file=file)
        os.rename("{tmp_path}/pids.new", "{tmp_path}/pids")
        while True: pass
    """
    path = write_agent(lines, module_code="import subprocess")
    arguments = ["compare", path, "--games", "1", "--jobs", "2", "--time-limit", "60"]
    environment = os.environ | {"WUMPUSLAB_CACHE": str(tmp_path)}
    command = psutil.Popen(
        [sys.executable, "-m", "wumpuslab", *arguments],
        cwd=tmp_path,
        env=environment,
        stderr=subprocess.DEVNULL,
    )
    deadline = time.monotonic() + 60
    while not (tmp_path / "pids").exists() and time.monotonic() < deadline:
        time.sleep(0.05)
    descendant_pids = [process.pid for process in command.children(recursive=True)]
    command.kill()
    command.wait()
    assert {int(pid) for pid in (tmp_path / "pids").read_text().split()} <= set(descendant_pids)
    assert all(map(wait_for_process_exit, descendant_pids))


def test_breakpoint_works_in_process(write_agent, play_caves, monkeypatch):
    stops = []
    monkeypatch.setattr(sys, "breakpointhook", lambda: stops.append(sys._getframe(1).f_locals))
    (game,) = play_caves(write_agent("breakpoint()"), "breezy", in_process=True)
    assert game.score == -1
    assert stops[0]["percept"].breeze


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has subreapers")
def test_child_in_a_new_session_ends_when_the_worker_dies(write_agent, play_caves):
    path = write_agent(
        f"if hasattr(self, 'moved'): os._exit(1)\n{SPAWN}\n"
        "print(child.pid); self.moved = True; return Action.LEFT",
        module_code="import subprocess",
    )
    (game,) = play_caves(path)
    assert wait_for_process_exit(int(game.steps[0].printed))


def test_segmentation_fault_reports_its_line(fault_directory, play_caves):
    (game,) = play_caves(fault_directory / "segfault.py")
    assert 'File "segfault.py", line 4, in act\n    return ctypes.string_at(0)' in game.error
    assert game.error.endswith("Segmentation fault")


def test_nonfatal_fault_report_does_not_corrupt_the_replies(write_agent, play_caves):
    """On Windows, faulthandler reports exceptions that are then handled."""
    body = """
        log = next(o for o in frames() if isinstance(o, Watchdog))
        os.write(log._crash_log.fileno(), b"Windows fatal exception: code 0x8001010d")
    """
    module_code = """
        import inspect
        from wumpuslab.simulation.submissions.worker import Watchdog
        def frames(): return [f.frame.f_locals.get("watchdog") for f in inspect.stack()]
    """
    games = play_caves(write_agent(body, module_code), "calm", "calm")
    assert [(game.score, game.error) for game in games] == [(-1, "")] * 2


def test_closed_pipe_with_einval_is_a_crash(write_agent, monkeypatch):
    """Windows reports a closed pipe as EINVAL."""

    def raise_einval(*_):
        raise OSError(errno.EINVAL, "Invalid argument")

    # The worker is in fact alive, so the client waits this long for it to exit.
    monkeypatch.setattr("wumpuslab.simulation.submissions.client.SHUTDOWN_TIMEOUT_SECONDS", 0.05)
    with resolve_entrant(write_agent("pass")).open_factory() as factory:
        agent = factory(TEXTBOOK, 0)
        with monkeypatch.context() as patch, pytest.raises(AgentCrash, match="process ended"):
            patch.setattr(os, "write", raise_einval)
            agent.act(Percept())
