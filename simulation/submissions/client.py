"""The agent that a game holds in place of a user's, and the runners behind it.

A file runs in a pool of worker processes, or in this process under a debugger. A class or factory
that is already defined, as in a notebook, runs in this process.
"""

import linecache
import os
import pickle
import random
import re
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import nullcontext, redirect_stdout, suppress
from pathlib import Path
from tempfile import TemporaryFile, mkdtemp
from traceback import FrameSummary
from typing import Any, Protocol
lazy from bdb import BdbQuit

from ...agents import Agent, Thought
from ...utils.files import get_cache_directory
from ...worlds.wumpus import Action, Percept, Rules
from ..game import AgentCrash
from .protocol import (
    ACTION_TO_BYTE,
    PACKAGE_DIRECTORY,
    PERCEPT_TO_BYTE,
    PICKLE_MARKER,
    PROCESS_EXIT_ERROR,
    Limits,
    Reply,
    format_traceback,
    is_fatal_error,
    send_message,
)
from .snapshots import Parameters, Submission, Workspace, delete_directory
lazy from .session import InterpreterSnapshot, ObjectSession, Session, SubmissionSession
lazy from .worker import kill_descendants

WORKER_SCRIPT = (
    "import sys, pathlib; sys.path.append(sys.argv.pop()); "
    f"from {__package__}.worker import run_worker; run_worker(pathlib.Path(sys.argv.pop()))"
)
WORKER_ENVIRONMENT = {
    "PYTHONHASHSEED": "0",  # or the order of a set of strings would change from run to run
    "PYTHONUTF8": "1",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
}
ACTION_REPLIES = {byte: Reply(action) for action, byte in ACTION_TO_BYTE.items()}
SHUTDOWN_TIMEOUT_SECONDS = 0.5
# The first line of a report by `faulthandler`.
FAULT_HEADING = r"(?m)^(?:Fatal Python error: |Windows fatal exception: |(?=Timeout \())(.*)"


class AgentRunner(Protocol):
    """Runs a user's code: in a worker process, or in this one."""

    def act(self, percept: Percept) -> Reply: ...

    def call_method(self, name: str, /, *arguments: Any) -> Reply:
        """Call the method of `Session` with that `name`."""
        ...


class AgentRunnerPool(Protocol):
    """Provides a runner of one user's agent for each game."""

    def start_session(self, rules: Rules, seed: int) -> tuple[AgentRunner, Reply]:
        """Build an agent with `rules` and `seed`. Return its runner and the names of its hooks."""
        ...

    def release_runner(self, runner: Any) -> None:
        """Take back `runner`, whose game is over."""
        ...

    def close(self) -> None: ...


class UserAgent(Agent):
    """A proxy for a user's agent. Every failure of that agent becomes an `AgentCrash`."""

    printed = ""  # during the last move
    _runner: AgentRunner | None = None

    def __init__(self, pool: AgentRunnerPool, rules: Rules, seed: int) -> None:
        super().__init__(rules, seed)
        self._pool = pool
        self._runner, (hook_names, self._pending_output, self.error) = pool.start_session(
            rules, seed
        )
        self._hook_names: list[str] = hook_names or []

    def act(self, percept: Percept) -> Action:
        action, self.printed = None, ""
        if self._runner and not self.error:
            action, self.printed, self.error = self._runner.act(percept)
        if self._pending_output:
            self.printed, self._pending_output = self._pending_output + self.printed, ""
        if self.error:
            raise AgentCrash(self.error)
        return action  # pyright: ignore[reportReturnType]  (None only from a course's agent)

    def thought(self) -> Thought | None:
        if "thought" not in self._hook_names or not self._runner:
            return None
        thought, printed, self.error = self._runner.call_method("get_thought")
        self.printed += printed
        if self.error:
            raise AgentCrash(self.error)
        return thought

    def overruled(self, action: Action) -> None:
        self._call_hook("overruled", action)

    def game_over(self, score: float) -> None:
        self._call_hook("game_over", score)

    def start_next_try(self) -> bool:
        """Prepare for another try at the same cave. Return False if it keeps no memory."""
        if "restart" not in self._hook_names or self.error:
            return False
        self._call_hook("restart")
        return True

    def close(self) -> None:
        if self._runner:
            self._pool.release_runner(self._runner)
            self._runner = None

    __del__ = close

    def _call_hook(self, name: str, *arguments: object) -> None:
        """Call an optional method. A failure is reported at the next move, if there is one."""
        if name in self._hook_names and self._runner and not self.error:
            _, printed, self.error = self._runner.call_method("call_hook", name, *arguments)
            self._pending_output += printed


class UnusableAgent(Agent):
    """A submission that cannot be run. It crashes at the first move, with `problem` as cause."""

    def __init__(self, problem: str, rules: Rules, seed: int) -> None:
        super().__init__(rules, seed)
        self._problem = problem

    def act(self, percept: Percept) -> Action:
        raise AgentCrash(self._problem)


class AgentWorkerProcess:
    """The client's end of the pipes to one worker."""

    def __init__(self, submission: Submission, limits: Limits) -> None:
        self._submission, self._limits = submission, limits
        self._directory = Path(mkdtemp(prefix="wumpuslab-")).resolve()
        self._crash_log = TemporaryFile()  # noqa: SIM115
        # The worker changes its home and working directories, which must not move the cache.
        cache_variable = {"WUMPUSLAB_CACHE": str(get_cache_directory().absolute())}
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", WORKER_SCRIPT, self._directory, PACKAGE_DIRECTORY.parent],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._crash_log,
            env=os.environ | WORKER_ENVIRONMENT | cache_variable,
            start_new_session=True,
        )
        assert self._process.stdin and self._process.stdout
        self._requests, self._replies = self._process.stdin, self._process.stdout
        self._request_descriptor = self._requests.fileno()
        self._reply_descriptor = self._replies.fileno()
        self.is_ready = True  # False while a reply is awaited, and once the worker has ended
        with suppress(OSError):
            send_message(self._requests, (limits, os.getpid()))

    def act(self, percept: Percept) -> Reply:
        self.is_ready = False
        try:
            os.write(self._request_descriptor, PERCEPT_TO_BYTE[percept])
            byte = os.read(self._reply_descriptor, 1)
        except OSError:  # a closed pipe is EPIPE, or EINVAL on Windows
            byte = b""
        if reply := ACTION_REPLIES.get(byte):
            self.is_ready = True
            return reply
        return self._read_reply(byte)

    def call_method(self, *request: object) -> Reply:
        self.is_ready = False
        try:
            send_message(self._requests, request)
            byte = os.read(self._reply_descriptor, 1)
        except OSError:
            byte = b""
        return self._read_reply(byte)

    def close(self) -> None:
        """End the worker and its descendants, and delete its directory."""
        with suppress(OSError):
            self._requests.close()
        self._wait_for_exit()
        if sys.platform != "win32":
            with suppress(OSError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._replies.close()
        self._crash_log.close()
        delete_directory(self._directory)
        self.is_ready = False

    def _wait_for_exit(self) -> int:
        try:
            return self._process.wait(SHUTDOWN_TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:
            kill_descendants(self._process.pid)
            with suppress(subprocess.TimeoutExpired):  # a supervisor now passes on the status
                return self._process.wait(SHUTDOWN_TIMEOUT_SECONDS)
            self._process.kill()
            return self._process.wait()

    def _read_reply(self, first_byte: bytes) -> Reply:
        if first_byte == PICKLE_MARKER:
            with suppress(OSError, EOFError, pickle.UnpicklingError):
                reply = pickle.load(self._replies)
                self.is_ready = True
                return reply
        exit_status = self._wait_for_exit()
        self._crash_log.seek(0)
        crash_output = self._crash_log.read().decode(errors="replace")
        return Reply(error=self._format_crash(crash_output, exit_status))

    def _format_crash(self, crash_output: str, exit_status: int) -> str:
        """Return the traceback of a worker that ended, from the last report in `crash_output`."""
        headings = re.findall(FAULT_HEADING, crash_output) or crash_output.strip().splitlines()
        cause = f"{PROCESS_EXIT_ERROR}, with exit status {exit_status}"
        if headings:
            is_timeout = headings[-1].startswith("Timeout")
            cause = f"{PROCESS_EXIT_ERROR}: {headings[-1].strip()}"
            cause = self._limits.timeout_message if is_timeout else cause
        # A report lists the main thread last, with its innermost call first.
        main_thread = crash_output.rpartition("most recent call first")[2]
        calls = re.findall(r'File "(.*)", line (\d+) in (.*)', main_thread)
        root = self._directory / "workspace" / "submission"
        stack = [
            FrameSummary(file, int(line), name, line=self._get_line(Path(file), root, int(line)))
            for file, line, name in reversed(calls)
        ]
        return format_traceback(cause, stack, (root / self._submission.agent_file).parent, root)

    def _get_line(self, path: Path, root: Path, line_number: int) -> str:
        """Return a line of source from the snapshot, since the workspace is already deleted."""
        if not path.is_relative_to(root):
            return linecache.getline(str(path), line_number)
        lines = self._submission.files.get(path.relative_to(root).as_posix(), b"").splitlines()
        return b"".join(lines[line_number - 1 : line_number]).decode(errors="replace")


class AgentWorkerPool:
    """Reuses workers for as many caves as possible, since a process is slow to start."""

    def __init__(self, submission: Submission, limits: Limits) -> None:
        self._submission, self._limits = submission, limits
        self._workers: list[AgentWorkerProcess] = []
        self._idle_workers: list[AgentWorkerProcess] = []

    def start_session(self, rules: Rules, seed: int) -> tuple[AgentWorkerProcess, Reply]:
        while self._idle_workers:
            worker = self._idle_workers.pop()
            if worker.is_ready:
                reply = worker.call_method("start_session", rules, seed)
                # A fatal error may come from the last cave's destructor, so a new worker retries.
                is_fatal = is_fatal_error(reply.error.rpartition("\n")[2])
                if reply.value is not None or (reply.error and not is_fatal):
                    return worker, reply
            self._workers.remove(worker)
            worker.close()
        self._workers.append(worker := AgentWorkerProcess(self._submission, self._limits))
        reply = worker.call_method("install_submission", self._submission)
        return worker, reply if reply.error else worker.call_method("start_session", rules, seed)

    def release_runner(self, runner: AgentWorkerProcess) -> None:
        if runner in self._workers:
            self._idle_workers.append(runner)

    def close(self) -> None:
        self._idle_workers.clear()
        while self._workers:
            self._workers.pop().close()


class InProcessRunner:
    """Calls `session` directly, and replies as a worker does.

    If `redirects_output`, the agent prints to standard error, in step with a debugger's prompt.
    """

    def __init__(self, session: Session, redirects_output: bool) -> None:
        self._session, self._redirects_output = session, redirects_output

    def act(self, percept: Percept) -> Reply:
        return self.call_method("act", percept)

    def call_method(self, name: str, /, *arguments: Any) -> Reply:
        redirection = redirect_stdout(sys.stderr) if self._redirects_output else nullcontext()
        try:
            with self._session, redirection:
                return Reply(getattr(self._session, name)(*arguments))
        except BdbQuit:
            raise KeyboardInterrupt from None
        except (Exception, SystemExit) as error:
            return Reply(error=self._session.format_error(error))


class InProcessRunnerPool:
    """Runs a submission with no limits, with its modules and files still reset for each cave."""

    def __init__(self, submission: Submission) -> None:
        self._directory = Path(mkdtemp(prefix="wumpuslab-"))
        self._workspace = Workspace(submission, self._directory)
        self._interpreter = InterpreterSnapshot()
        self._active_runners: list[InProcessRunner] = []
        self._released_runners: list[InProcessRunner] = []

    def start_session(self, rules: Rules, seed: int) -> tuple[InProcessRunner, Reply]:
        self._end_sessions(self._released_runners)
        session = SubmissionSession(self._workspace, rules, seed, uses_source_paths=True)
        self._active_runners.append(runner := InProcessRunner(session, redirects_output=True))
        return runner, runner.call_method("start_agent")

    def release_runner(self, runner: InProcessRunner) -> None:
        if runner in self._active_runners:
            self._active_runners.remove(runner)
            self._released_runners.append(runner)

    def close(self) -> None:
        self._end_sessions(self._active_runners)
        self._end_sessions(self._released_runners)
        delete_directory(self._directory)

    def _end_sessions(self, runners: list[InProcessRunner]) -> None:
        while runners:
            runners.pop().call_method("release_agent")
        if not self._active_runners:
            self._interpreter.restore_state()
            self._workspace.restore_files()


class ObjectRunnerPool:
    """Runs a class or a `factory(rules, seed)` that is already defined, as in a notebook.

    Each game seeds `random` and `numpy.random`. Closing the pool restores their states.
    """

    def __init__(self, factory: Callable[..., Any], parameters: Parameters) -> None:
        self._factory, self._parameters = factory, parameters
        self._random_state = random.getstate()
        numpy_random = sys.modules.get("numpy.random")
        self._numpy_state = numpy_random and numpy_random.get_state()

    def start_session(self, rules: Rules, seed: int) -> tuple[InProcessRunner, Reply]:
        session = ObjectSession(self._factory, self._parameters, rules, seed)
        runner = InProcessRunner(session, redirects_output=False)
        return runner, runner.call_method("start_agent")

    def release_runner(self, runner: InProcessRunner) -> None:
        """Do nothing: the runner holds no resource."""

    def close(self) -> None:
        random.setstate(self._random_state)
        if self._numpy_state:
            sys.modules["numpy.random"].set_state(self._numpy_state)
