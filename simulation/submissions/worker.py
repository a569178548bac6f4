"""The subprocess that runs a user's agent. It receives rules and percepts, and never a cave.

`AgentWorker` is the request loop, `Watchdog` enforces the limits, `OutputCapture` keeps what the
agent prints, and a supervisor process ensures that no descendant outlives the command.
"""

import faulthandler
import gc
import io
import os
import pickle
import signal
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from io import FileIO
from pathlib import Path
from time import monotonic, process_time, sleep
from traceback import StackSummary, extract_stack, walk_stack
from types import FrameType
from typing import IO, Any, NoReturn, Self
lazy import ctypes

import psutil

from ...utils.files import MEGABYTE
from ...worlds.wumpus import Rules
from .adapters import SubmissionLoader
from .protocol import (
    ACTION_TO_BYTE,
    MAX_OUTPUT_BYTES,
    MEMORY_ERROR,
    PERCEPT_TO_BYTE,
    AgentViolation,
    Limits,
    Reply,
    format_agent_error,
    format_traceback,
    sanitize_lines,
    send_message,
)
from .session import InterpreterSnapshot, SubmissionSession
from .snapshots import Submission, Workspace, delete_directory

if sys.platform != "win32":
    import resource

POLL_INTERVAL_SECONDS = 0.1
# A move that gets less than this fraction of a core is sleeping, not competing for the processor.
MAX_SLEEPING_CPU_FRACTION = 0.02
# Only this fraction of the time that a library takes to import or compile is charged.
LOADING_TIME_FRACTION = 0.02
LOADER_FILE_NAMES = ("<frozen importlib", f"{os.sep}numba{os.sep}core{os.sep}")

BYTE_TO_PERCEPT = {byte: percept for percept, byte in PERCEPT_TO_BYTE.items()}
HOME_VARIABLES = ("HOME", "USERPROFILE", "TMPDIR", "TEMP", "TMP")

MAX_CAPTURED_BYTES = 10_000  # of what is printed in one move
FLOOD_ERROR = f"it flooded its output: over {MAX_OUTPUT_BYTES // 2**20} MB in one move"

PR_SET_CHILD_SUBREAPER = 36  # from Linux's prctl.h
SIGNAL_EXIT_STATUS_OFFSET = 128  # as in a shell


class AgentWorker:
    """Serves one submission, cave after cave."""

    def __init__(
        self, directory: Path, requests: IO[bytes], replies: IO[bytes], crash_log: IO[bytes]
    ) -> None:
        self._requests, self._replies = requests, replies
        with FileIO(requests.fileno(), closefd=False) as unbuffered:  # a request follows at once
            unbuffered.read(1)
            settings: tuple[Limits, int] = pickle.load(unbuffered)
        limits, client_pid = settings
        self._directory = directory
        self._workspace: Workspace | None = None
        self._output = OutputCapture()
        self._session: SubmissionSession | None = None
        self._watchdog = Watchdog(limits, client_pid, crash_log)
        self._watchdog.start_thread(self._report_violation)
        self._interpreter = InterpreterSnapshot()
        self._thread_count = threading.active_count()
        self._is_reusable = True

    def serve_requests(self) -> None:
        """Reply until the client closes the pipe. A move that prints nothing costs two calls."""
        read, write = os.read, os.write
        request_descriptor, reply_descriptor = self._requests.fileno(), self._replies.fileno()
        watchdog, output = self._watchdog, self._output
        while byte := read(request_descriptor, 1):
            watchdog.request_phase += 1
            percept, value, error = BYTE_TO_PERCEPT.get(byte), None, ""
            try:
                if percept and self._session:
                    value = self._session.adapter.act(percept)
                else:
                    value = self._dispatch_request(*pickle.load(self._requests))
                if output.byte_count > MAX_OUTPUT_BYTES:  # a bare `except:` caught the violation
                    raise AgentViolation(FLOOD_ERROR)
            except BaseException as exception:
                error = self._format_error(exception)
            with watchdog.reply_lock:
                watchdog.request_phase += 1
                if percept and not (error or output.byte_count):
                    write(reply_descriptor, ACTION_TO_BYTE[value])
                else:
                    send_message(self._replies, Reply(value, output.take_text(), error))
        watchdog.request_phase += 1
        self._end_session()

    def install_submission(self, submission: Submission) -> None:
        """Write the submission's files, and point every default location at them."""
        self._watchdog.request_phase += 1  # copying is not charged to the agent
        self._workspace = Workspace(submission, self._directory)
        self._watchdog.request_phase += 1
        os.environ.update(dict.fromkeys(HOME_VARIABLES, str(self._workspace.home_directory)))
        tempfile.tempdir = None
        self._watchdog.set_memory_cap(True)
        gc.freeze()

    def start_session(self, rules: Rules, seed: int) -> list[str] | None:
        """Build an agent with `rules` and `seed`. Return its hooks, or None for a new process."""
        assert self._workspace
        if not self._end_session():
            return None
        self._output.install_streams()
        self._session = SubmissionSession(self._workspace, rules, seed)
        self._session.__enter__()
        return self._session.start_agent()

    def _dispatch_request(self, name: str, *arguments: Any) -> Any:
        return getattr(self if hasattr(self, name) else self._session, name)(*arguments)

    def _end_session(self) -> bool:
        """End the cave, and return whether the next can start as if in a new process."""
        if self._session and self._workspace:
            session, self._session = self._session, None
            session.release_agent()
            # Destructors and unclosed files may still write, so they are collected before the
            # files are restored. Freezing the survivors keeps the next collection short.
            gc.collect()
            gc.freeze()
            session.__exit__()
            self._output.take_text()
            self._interpreter.restore_state()
            self._workspace.restore_files()
        return self._is_reusable and threading.active_count() == self._thread_count

    def _format_error(self, error: BaseException) -> str:
        if isinstance(error, MemoryError):
            self._is_reusable = False
            self._watchdog.set_memory_cap(False)
        return self._session.format_error(error) if self._session else format_agent_error(error)

    def _report_violation(self, cause: str, stack: StackSummary) -> None:
        directories = [self._workspace.working_directory] if self._workspace else []
        error = format_traceback(cause, stack, *directories)
        send_message(self._replies, Reply(None, self._output.take_text(), error))


def run_worker(directory: Path) -> None:
    """Serve the client on standard input and output, with `directory` for temporary files."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the client, which then ends us
    fork_supervisor(directory)
    # The pipes move to new descriptors, so that nothing the agent prints can corrupt a reply.
    requests, replies, crash_log = (os.fdopen(os.dup(n), "wb" if n else "rb") for n in (0, 1, 2))
    null_descriptor = os.open(os.devnull, os.O_RDWR)
    for descriptor in (0, 1, 2):
        os.dup2(null_descriptor, descriptor)
    if sys.platform != "win32":  # a forked child that held the pipe would hide our exit
        os.register_at_fork(after_in_child=lambda: os.dup2(null_descriptor, replies.fileno()))
    try:
        with suppress(OSError):
            AgentWorker(directory, requests, replies, crash_log).serve_requests()
    finally:
        terminate_process()


class Watchdog:
    """Measures processor time, so that a busy machine does not make an agent lose.

    Parameters
    ----------
    limits
        The limits to enforce.
    client_pid
        The worker also ends when this process does.
    crash_log
        Where `faulthandler` writes. Not the reply pipe: on Windows it also reports exceptions
        that are handled.
    """

    def __init__(self, limits: Limits, client_pid: int, crash_log: IO[bytes]) -> None:
        self._limits, self._client_pid, self._crash_log = limits, client_pid, crash_log
        self._process = psutil.Process()
        # Incremented at the start and at the end of each request, so it is odd during one.
        self.request_phase = 0
        self.reply_lock = threading.Lock()

    def start_thread(self, report_violation: Callable[[str, StackSummary], None]) -> None:
        """Start watching. `report_violation(cause, stack)` is called before the worker ends."""
        faulthandler.enable(self._crash_log, all_threads=False, c_stack=False)
        threading.Thread(target=self._poll_limits, args=[report_violation], daemon=True).start()

    def set_memory_cap(self, is_enabled: bool) -> None:
        """Have the system refuse at once an allocation that polling would see a moment later."""
        if sys.platform != "win32":
            with suppress(ValueError, OSError):
                _, hard_limit = resource.getrlimit(resource.RLIMIT_DATA)
                soft_limit = self._limits.megabytes * MEGABYTE if is_enabled else hard_limit
                resource.setrlimit(resource.RLIMIT_DATA, (soft_limit, hard_limit))

    def _poll_limits(self, report_violation: Callable[[str, StackSummary], None]) -> NoReturn:
        phase, charged_seconds = -1, 0.0
        while True:
            with suppress(MemoryError, RuntimeError):  # the agent may have left no memory
                if not is_process_alive(self._client_pid):
                    terminate_process()
                seconds = self._wait_one_interval()
                charged_seconds = charged_seconds + seconds if phase == self.request_phase else 0.0
                phase = self.request_phase
                if phase % 2 and (cause := self._find_violation(charged_seconds)):
                    with self.reply_lock:
                        if phase == self.request_phase:
                            self.set_memory_cap(False)
                            with suppress(OSError):
                                report_violation(cause, extract_stack(_get_agent_frame()))
                            terminate_process()

    def _wait_one_interval(self) -> float:
        """Sleep, and return how many of the elapsed seconds to charge to the agent."""
        # One long call into C would block this thread too. This timer needs no interpreter lock.
        hard_timeout = 2 * self._limits.seconds + 3
        faulthandler.dump_traceback_later(hard_timeout, file=self._crash_log, exit=True)
        start_time, start_cpu_time = monotonic(), process_time()
        sleep(POLL_INTERVAL_SECONDS)
        elapsed, cpu_time = monotonic() - start_time, process_time() - start_cpu_time
        is_sleeping = cpu_time < MAX_SLEEPING_CPU_FRACTION * elapsed
        seconds = POLL_INTERVAL_SECONDS if is_sleeping else min(cpu_time, elapsed)
        return seconds * LOADING_TIME_FRACTION if _is_loading_library() else seconds

    def _find_violation(self, charged_seconds: float) -> str:
        if charged_seconds > self._limits.seconds:
            return self._limits.timeout_message
        if self._process.memory_info().rss > self._limits.megabytes * MEGABYTE:
            return MEMORY_ERROR
        return ""


def _is_loading_library() -> bool:
    for frame, _ in walk_stack(_get_agent_frame()):
        if any(name in frame.f_code.co_filename for name in LOADER_FILE_NAMES):
            return True
        if isinstance(frame.f_globals.get("__loader__"), SubmissionLoader):
            break
    return False


def _get_agent_frame() -> FrameType:
    return sys._current_frames()[threading.main_thread().ident or 0]  # pyright: ignore[reportPrivateUsage]


class OutputCapture(io.BufferedIOBase):
    """The agent's standard output and error. It keeps the start of what each move prints."""

    def __init__(self) -> None:
        self.byte_count = 0
        self._captured = bytearray()
        self._text = io.TextIOWrapper(self, "utf-8", "replace", "\n", write_through=True)  # pyright: ignore[reportArgumentType]

    def install_streams(self) -> None:
        sys.stdout = sys.stderr = self._text
        sys.stdin = _RefusingInput()
        sys.breakpointhook = _reject_breakpoint

    def take_text(self) -> str:
        """Return what has been printed since the last call."""
        if not self.byte_count:
            return ""
        text = sanitize_lines(self._captured[:MAX_CAPTURED_BYTES].decode(errors="replace"))
        suffix = "\n[and more]\n" if self.byte_count > MAX_CAPTURED_BYTES else ""
        self.byte_count, self._captured = 0, bytearray()
        return text + suffix

    def write(self, data: Any) -> int:
        if self.byte_count < MAX_CAPTURED_BYTES:
            self._captured += data[:MAX_CAPTURED_BYTES]
        self.byte_count += len(data)
        if self.byte_count > MAX_OUTPUT_BYTES:
            raise AgentViolation(FLOOD_ERROR)
        return len(data)

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return 1  # redirected to the null device

    def close(self) -> None:
        """Stay open for the next game."""


class _RefusingInput(io.TextIOBase):
    def read(self, size: Any = None) -> NoReturn:
        raise AgentViolation("it read standard input, as input() does, which is not available")

    readline = read  # pyright: ignore[reportAssignmentType]

    @property
    def buffer(self) -> Self:
        return self


def _reject_breakpoint(*_: object, **__: object) -> NoReturn:
    raise AgentViolation("it called breakpoint(); add --in-process to debug it")


def is_process_alive(pid: int) -> bool:
    """Return whether `pid` is running. A killed process that nobody has reaped is not."""
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def kill_descendants(pid: int) -> None:
    """Kill every process below `pid`."""
    with suppress(psutil.Error):
        for process in psutil.Process(pid).children(recursive=True):
            with suppress(psutil.Error):
                process.kill()


def terminate_process(exit_status: int = 0) -> NoReturn:
    """End this process and its descendants at once, whatever its threads are doing."""
    kill_descendants(os.getpid())
    os._exit(exit_status)


def fork_supervisor(directory: Path) -> None:
    """Return in a child process, whose parent cleans up after it however it ends.

    A process whose parent dies is normally adopted by `init`, and lost. Linux lets the supervisor
    adopt it instead, even from a new session. On other systems this function does nothing.

    Parameters
    ----------
    directory
        The temporary directory to delete at the end.
    """
    if sys.platform != "linux":
        return
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    if not (child_pid := os.fork()):
        return
    os.closerange(0, 2)  # or the client would not see the pipes close with the child
    while (result := os.wait())[0] != child_pid:
        pass
    exit_code = os.waitstatus_to_exitcode(result[1])
    with suppress(ChildProcessError):  # raised once no descendant is left
        while True:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                kill_descendants(os.getpid())
                os.wait()
    delete_directory(directory)
    os._exit(exit_code if exit_code >= 0 else SIGNAL_EXIT_STATUS_OFFSET - exit_code)
