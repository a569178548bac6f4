"""The resource limits of a user's agent, and the messages on the pipes to its worker process.

A move is one byte in each direction. Every other message is `PICKLE_MARKER` and a pickle. One
message is in flight at a time, so its first byte can be read past the buffer that reads the rest.
A failure is sent as text: the agent's own frames of the traceback, then the cause on one line.
"""

import os
import pickle
import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import IO, Any, NamedTuple
lazy from traceback import FrameSummary, StackSummary, extract_tb, format_exception_only

from ...errors import InputError
from ...utils.text import sanitize_text
from ...worlds.wumpus import Action, Percept

MIN_MEGABYTES = 100  # the interpreter itself needs some
MAX_MEGABYTES = 2**20
MAX_SECONDS = 86_400
MAX_OUTPUT_BYTES = 2**20  # printed in one move

TIMEOUT_ERROR = "it exceeded the time limit"
MEMORY_ERROR = "MemoryError: it exceeded the memory limit"
PROCESS_EXIT_ERROR = "its process ended"

PICKLE_MARKER = b"\xff"
PERCEPT_TO_BYTE = {
    Percept(*bits): bytes([code]) for code, bits in enumerate(product((False, True), repeat=5))
}
ACTION_TO_BYTE = {action: bytes([code]) for code, action in enumerate([*Action, None])}

PACKAGE_DIRECTORY = Path(__file__).parents[2]
INTERNAL_FILE_PREFIXES = (str(Path(__file__).parent), "<frozen ", "<string>")
MAX_TRACEBACK_DEPTH = 12
MAX_CAUSE_LENGTH = 1000
PYTHON_2_NAMES = r"'(xrange|raw_input|unicode|basestring|has_key|iteritems|Queue|sets|maxint)'"


@dataclass(frozen=True)
class Limits:
    """The resources that a user's agent may use.

    Parameters
    ----------
    seconds
        Processor time and sleep, for each move.
    megabytes
        Memory of the agent's process.
    in_process
        Run the agent in the calling process with no limits, so that a debugger works.
    """

    seconds: float = 2.0
    megabytes: int = 1024
    in_process: bool = False

    def __post_init__(self) -> None:
        if not 0 < self.seconds <= MAX_SECONDS:
            allowed = f"above 0 and at most {MAX_SECONDS:,} seconds"
            raise InputError(f"the time limit must be {allowed}, not {self.seconds:g}")
        if not MIN_MEGABYTES <= self.megabytes <= MAX_MEGABYTES:
            allowed = f"from {MIN_MEGABYTES} to {MAX_MEGABYTES:,} MB"
            raise InputError(f"the memory limit must be {allowed}, not {self.megabytes}")

    @property
    def timeout_message(self) -> str:
        return f"{TIMEOUT_ERROR} of {self.seconds:g} s a move"


DEFAULT_LIMITS = Limits()


class Reply(NamedTuple):
    """The result of a call into an agent, what it printed, and its traceback if it failed."""

    value: Any = None
    printed: str = ""
    error: str = ""


def is_fatal_error(cause: str) -> bool:
    """Return whether a crash with this `cause` ends the worker, which is slow to replace."""
    return cause.startswith((TIMEOUT_ERROR, MEMORY_ERROR, PROCESS_EXIT_ERROR))


def send_message(pipe: IO[bytes], message: object) -> None:
    """Write `message` to `pipe` as `PICKLE_MARKER` and a pickle."""
    pipe.write(PICKLE_MARKER + pickle.dumps(message))
    pipe.flush()


class AgentViolation(BaseException):
    """The agent broke a rule of the worker. The agent's `except Exception` does not catch it."""


def format_agent_error(error: BaseException, *directories: Path) -> str:
    """Return the traceback of `error`, with paths relative to any of `directories`."""
    return format_traceback(_format_cause(error), extract_tb(error.__traceback__), *directories)


def format_traceback(cause: str, stack: Iterable[FrameSummary], *directories: Path) -> str:
    """Return a traceback that is the same on every machine and in every workspace.

    Parameters
    ----------
    cause
        The last line.
    stack
        The frames, outermost first. This package's own are left out.
    directories
        Prefixes to remove from paths, in order.
    """
    frames = [frame for frame in stack if not frame.filename.startswith(INTERNAL_FILE_PREFIXES)]
    lines = StackSummary.from_list(
        [(f.filename, f.lineno or 0, f.name, f.line) for f in frames[-MAX_TRACEBACK_DEPTH:]]
    ).format()
    heading = ["Traceback (most recent call last):\n"] if frames else []
    text = "".join([*heading, *lines, " ".join(cause.split())[:MAX_CAUSE_LENGTH]])
    for directory in (*directories, PACKAGE_DIRECTORY.parent):
        if directory.name:
            text = text.replace(f"{directory}{os.sep}", "")
    return sanitize_lines(text)


def sanitize_lines(text: str) -> str:
    """Return an agent's `text` without color codes, and with each line sanitized."""
    lines = re.sub(r"\x1b\[[0-9;]*m|\r", "", text).expandtabs().split("\n")
    return "\n".join(map(sanitize_text, lines))


def _format_cause(error: BaseException) -> str:
    if isinstance(error, InputError | AgentViolation):
        return str(error)
    if isinstance(error, MemoryError):
        return MEMORY_ERROR
    if isinstance(error, SystemExit):
        return f"SystemExit: it called exit({'' if error.code is None else repr(error.code)})"
    cause = "".join(format_exception_only(error))
    is_missing_name = isinstance(error, NameError | AttributeError | ImportError)
    if is_missing_name and re.search(PYTHON_2_NAMES, cause):
        return f"{type(error).__name__}: {error} (written for Python 2)"
    return cause
