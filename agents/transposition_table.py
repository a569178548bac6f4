"""The transposition table of the expectimax search: a hash table of the values found so far.

It uses open addressing with linear probing, in one flat buffer that plain Python, compiled code and
the cache file share. `TranspositionTable` owns that buffer, and runs the search's functions on it.
"""

import os
import struct
import sys
from collections.abc import Callable, Generator, MutableSequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from math import inf, isqrt
from threading import RLock
from types import ModuleType
from typing import Any, NamedTuple, cast
from zlib import crc32

lazy import filelock

from ..errors import InputError
from ..utils.files import get_cache_directory, write_atomically
from ..utils.jit import JitPolicy, JitThreshold, compute_source_digest

__all__ = ["copy_entries"]  # what Python may call once it is compiled

MISSING = -1e300
HASH_MULTIPLIER = 251  # separates similar keys, which linear probing would make into clusters
SLOT_BYTES = 16  # a key and a value
INITIAL_SLOT_COUNT, GROWTH_FACTOR, MAX_LOAD_FACTOR = 250_000, 2.3, 0.75
# Plain Python stores about 50,000 entries a second. Compiled code takes over when the work so far
# has cost about as much as loading it, or else as compiling it.
JIT_LOAD_THRESHOLD = JitThreshold(work=12_000)
JIT_COMPILE_THRESHOLD = JitThreshold(work=200_000)
COMPILE_NOTICE = "Compiling the search kernels, once…"
JIT_CHECK_INTERVAL = 12_001  # entries, after which an interpreted search checks those thresholds
# A partial table is saved again once this fraction of its slots holds unsaved entries. Writing it
# then takes a fraction of the time that finding them did.
MIN_UNSAVED_FRACTION = 0.004
MAX_SAVED_BYTES = 64 * 2**20
HEADER = struct.Struct("=dddQQ")  # the summary, its checksum, and the table's checksum
MAX_CACHED_TABLES = 8  # of each kind, at up to about 50 MB; older files keep only their headers

# Two views of one buffer, in which each key is followed by its value. Slot 0 holds the
# entry count and its limit. The key 0 marks an empty slot.
COUNT_INDEX, LIMIT_INDEX = 0, 1
type Table = tuple[MutableSequence[int], MutableSequence[float]]


class TableFullError(Exception):
    """The table is at its entry limit, so the search must restart. Its entries are still valid."""


def find_slot(table: Table, key: int) -> int:
    """Return the index of `key` in `table`, or of the empty slot where it belongs."""
    keys = table[0]
    size = len(keys) - 2  # twice a prime
    index = (key % size * HASH_MULTIPLIER * 2) % size + 2
    while keys[index] != key and keys[index]:
        index = index % size + 2
    return index


def get_value(table: Table, key: int) -> float:
    """Return the value stored under `key`, or MISSING."""
    index = find_slot(table, key)
    return table[1][index + 1] if table[0][index] else MISSING


def set_value(table: Table, key: int, value: float) -> None:
    """Store `value` under `key`, or raise TableFullError at the table's entry limit."""
    keys, index = table[0], find_slot(table, key)
    if keys[COUNT_INDEX] >= keys[LIMIT_INDEX]:
        raise TableFullError
    keys[COUNT_INDEX] += 1
    keys[index], table[1][index + 1] = key, value


def copy_entries(source: Table, target: Table) -> None:
    """Insert every entry of `source` into `target`."""
    for index in range(2, len(source[0]), 2):
        if source[0][index]:
            set_value(target, source[0][index], source[1][index + 1])


class SolutionSummary(NamedTuple):
    """The optimal expected score, and how often optimal play wins and dies."""

    value: float
    gold_rate: float
    death_rate: float


class TableFile:
    """A table's file in the cache directory. Any failure to read or write it is a cache miss.

    Its name depends on the model and on the search's source code, so an outdated file is never
    read, and checksums detect a damaged one.

    Parameters
    ----------
    search, model
        The module of the search's functions, and their first argument.
    """

    def __init__(self, search: ModuleType, model: Any) -> None:
        suffix = ".solved" if model.is_exhaustive else ".searched"
        self.path = get_cache_directory() / (compute_source_digest(search, repr(model)) + suffix)

    @contextmanager
    def hold_lock(self) -> Generator[None]:
        """Hold a file lock, so that one process solves and the others read its result."""
        with ExitStack() as stack:
            with suppress(OSError):  # without a writable directory, each process solves for itself
                stack.enter_context(filelock.FileLock(self.path.with_suffix(".lock")))
            yield

    def read_summary(self) -> SolutionSummary | None:
        """Return the cached summary, or None."""
        header = self._read_header()
        return header[0] if header else None

    def read_buffer(self) -> bytearray | None:
        """Return the cached table, or None."""
        if header := self._read_header():
            with suppress(OSError):
                buffer = bytearray(memoryview(self.path.read_bytes())[HEADER.size :])
                if buffer and crc32(buffer) == header[1]:
                    return buffer
        return None

    def write_buffer(self, buffer: bytearray, summary: SolutionSummary) -> None:
        """Cache the table `buffer` and its `summary`, if the directory can take them."""
        header = HEADER.pack(*summary, crc32(repr([*summary]).encode()), crc32(buffer))
        with suppress(InputError, OSError):
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with write_atomically(self.path) as temporary_path:
                temporary_path.write_bytes(header + buffer)
            paths = self.path.parent.glob(f"*{self.path.suffix}")
            tables = [path for path in paths if path.stat().st_size > HEADER.size]
            for path in sorted(tables, key=lambda path: path.stat().st_mtime)[:-MAX_CACHED_TABLES]:
                os.truncate(path, HEADER.size)

    def _read_header(self) -> tuple[SolutionSummary, int] | None:
        with suppress(OSError, struct.error), self.path.open("rb") as file:
            *numbers, summary_checksum, table_checksum = HEADER.unpack(file.read(HEADER.size))
            if summary_checksum == crc32(repr(numbers).encode()):
                return SolutionSummary(*numbers), table_checksum
        return None


class TranspositionTable:
    """A table that starts from its cache file. No value depends on what it already holds.

    Parameters
    ----------
    search, model
        The module of the search's functions, and their first argument.
    """

    def __init__(self, search: ModuleType, model: Any) -> None:
        self.search, self.model, self.file = search, model, TableFile(search, model)
        self.jit_policy = JitPolicy(
            search, JIT_LOAD_THRESHOLD, JIT_COMPILE_THRESHOLD, COMPILE_NOTICE
        )
        self._lock = RLock()  # agents that share a window run on separate threads
        self._set_buffer(self.file.read_buffer() or self._allocate_buffer(INITIAL_SLOT_COUNT))
        self._saved_count = self._keys[LIMIT_INDEX] = self.entry_count

    @property
    def entry_count(self) -> int:
        return self._keys[COUNT_INDEX]

    @property
    def slot_count(self) -> int:
        return len(self.buffer) // SLOT_BYTES

    @property
    def capacity(self) -> int:
        return int(MAX_LOAD_FACTOR * self.slot_count)

    def run_kernel[Result](self, kernel: Callable[..., Result], *arguments: Any) -> Result:
        """Call `kernel` with the model, the table and `arguments`, growing the table as needed."""
        with self._lock:
            while True:
                try:
                    return self._call_kernel(kernel, self.model, self._views, *arguments)
                except TableFullError:
                    if self.entry_count >= self.capacity:
                        self.grow_table(int(GROWTH_FACTOR * self.slot_count))
                    interval = inf if self.jit_policy.is_enabled else JIT_CHECK_INTERVAL
                    self._keys[LIMIT_INDEX] = int(min(self.entry_count + interval, self.capacity))

    def grow_table(self, slot_count: int) -> None:
        """Move the entries to a table of at least `slot_count` slots."""
        old_views, entry_count = self._views, self.entry_count
        self._set_buffer(self._allocate_buffer(max(slot_count, self.slot_count)))
        if entry_count:
            self._keys[LIMIT_INDEX] = entry_count
            self.jit_policy.select_kernels(sys.modules[__name__]).copy_entries(
                old_views, self._views
            )

    def save_progress(self) -> None:
        """Let later processes start from this table, if it has grown enough to save them time."""
        with self._lock:
            if self.entry_count - self._saved_count > MIN_UNSAVED_FRACTION * self.slot_count:
                self._saved_count = self.entry_count
                if not self.model.is_exhaustive and len(self.buffer) <= MAX_SAVED_BYTES:
                    self.file.write_buffer(self.buffer, SolutionSummary(0.0, 0.0, 0.0))

    @staticmethod
    def _allocate_buffer(min_slot_count: int) -> bytearray:
        """Return an empty table with a header slot and a prime number of others, for the hash."""
        primes = (n for n in count(min_slot_count) if all(n % d for d in range(2, isqrt(n) + 1)))
        return bytearray((next(primes) + 1) * SLOT_BYTES)

    def _set_buffer(self, buffer: bytearray) -> None:
        view = memoryview(buffer)
        self.buffer, self._keys = buffer, view.cast("q")
        self._views = cast(Table, (self._keys, view.cast("d")))

    def _call_kernel[Result](self, kernel: Callable[..., Result], *arguments: Any) -> Result:
        if kernel.__name__ not in self.search.__all__:  # too short to be worth compiling
            return kernel(*arguments)
        if self.jit_policy.is_enabled:
            return getattr(self.jit_policy.select_kernels(self.search), kernel.__name__)(*arguments)
        entry_count = self.entry_count
        try:
            return kernel(*arguments)
        finally:
            self.jit_policy.record_work(self.entry_count - entry_count)
