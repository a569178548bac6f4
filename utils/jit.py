"""Just-in-time compilation with numba, and the policy that decides when it pays.

A kernel module is plain Python in the subset that numba supports. Loading its machine code takes
up to a second and compiling it takes several, so a process interprets the kernels until it has
done enough work to justify that cost. Both forms return the same results.
"""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from math import inf
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, ClassVar, NamedTuple, cast
lazy import json
lazy import pickle
lazy from hashlib import blake2b

lazy import numba
lazy from numba.core.compiler import CompileResult
lazy from numba.core.runtime.nrt import rtsys
lazy from numba.core.serialize import dumps

lazy from .files import get_cache_directory

CHECKSUM_BYTES = 16


class JitThreshold(NamedTuple):
    """Limits on interpreted execution. Exceeding either one enables compilation."""

    work: float  # in the unit that the policy's owner records, such as seconds or table entries
    call_count: float = inf


class JitPolicy:
    """Decides when a process switches from interpreted to compiled kernels.

    Parameters
    ----------
    kernels
        The kernel module whose cached machine code selects the threshold.
    load_threshold
        The threshold if machine code is cached.
    compile_threshold
        The threshold if the kernels must be compiled first.
    compile_notice
        Printed to standard error when the switch requires compilation.
    """

    counts_calls: ClassVar[bool] = True  # False in a process that runs one job and exits

    def __init__(
        self,
        kernels: ModuleType,
        load_threshold: JitThreshold,
        compile_threshold: JitThreshold,
        compile_notice: str = "",
    ) -> None:
        self.kernels = kernels
        self.load_threshold, self.compile_threshold = load_threshold, compile_threshold
        self.compile_notice = compile_notice
        self.is_enabled = False
        self.work = 0.0
        self.call_count = 0

    def record_work(self, work: float = 0, call_count: int = 0) -> None:
        """Count interpreted `work` and calls, and enable compilation past the threshold."""
        if self.is_enabled:
            return
        self.work += work
        self.call_count += call_count * self.counts_calls
        if self._is_exceeded(self.load_threshold) and (
            self._is_exceeded(self.compile_threshold) or has_cached_kernels(self.kernels)
        ):
            self.enable_jit()

    def enable_jit(self) -> None:
        """Use compiled kernels from now on."""
        if not self.is_enabled:
            _print_notice(self.kernels, self.compile_notice)
        self.is_enabled = True

    def select_kernels[Kernels](self, kernels: Kernels) -> Kernels:
        """Return the compiled copy of the module `kernels` if enabled, and otherwise `kernels`."""
        return compile_kernels(kernels) if self.is_enabled else kernels

    def _is_exceeded(self, threshold: JitThreshold) -> bool:
        return self.work > threshold.work or self.call_count > threshold.call_count


def assume_single_job() -> None:
    """Declare that the process exits after one job, so its call count predicts no further work."""
    JitPolicy.counts_calls = False


def _print_notice(kernels: Any, compile_notice: str) -> None:
    if compile_notice and not has_cached_kernels(kernels):
        print(compile_notice, file=sys.stderr)


def compile_kernels[Kernels](kernels: Kernels, compile_notice: str = "") -> Kernels:
    """Return a copy of the module `kernels` whose functions are compiled on their first call.

    Python may call the functions in the module's `__all__` or, without one, its public functions.
    The others get no Python wrapper, which is slow to compile. Functions imported from modules
    of the same package are compiled too. `kernels` itself is unchanged. Unless its machine code is
    cached, `compile_notice` is printed to standard error.
    """
    _print_notice(kernels, compile_notice)
    return cast(Kernels, _compile_module(kernels))


@cache
def has_cached_kernels(kernels: ModuleType) -> bool:
    """Return whether an earlier process cached machine code for the module `kernels`."""
    with suppress(OSError):
        return any(_get_machine_code_directory(kernels).glob("*.nbc"))
    return False


def cache_machine_code[Dispatcher](dispatcher: Dispatcher) -> Dispatcher:
    """Decorate a numba function so that its machine code is kept in the cache directory."""
    function: FunctionType = cast(Any, dispatcher).py_func
    cast(Any, dispatcher)._cache = MachineCodeCache(function)
    return dispatcher


class MachineCodeCache:
    """A replacement for numba's disk cache in which every failure is a cache miss.

    Each entry is one file with a checksum, so damaged machine code is never executed.
    """

    def __init__(self, function: FunctionType) -> None:
        self.function_name = function.__name__
        self.cache_path = _get_machine_code_directory(sys.modules[function.__module__])

    def load_overload(self, signature: object, target_context: Any) -> object:
        """Return the cached compilation for `signature`, or None."""
        # Loading needs only the runtime. `target_context.refresh()` takes six times as long.
        cast(Any, rtsys).initialize(target_context)
        if payload := _read_entry(self._get_path(signature, target_context.codegen())):
            return cast(Any, CompileResult)._rebuild(target_context, *pickle.loads(payload))
        return None

    def save_overload(self, signature: object, result: Any) -> None:
        """Store the compilation `result`, unless the cache directory is full or read-only."""
        if result.library.has_dynamic_globals:  # it holds addresses that are valid only here
            return
        _write_entry(self._get_path(signature, result.codegen), dumps(result._reduce()))

    def _get_path(self, signature: object, code_generator: Any) -> Path:
        key = repr((signature, code_generator.magic_tuple(), numba.__version__))
        return self.cache_path / f"{self.function_name}-{_compute_checksum(key.encode()).hex()}.nbc"


def memoize_on_disk(name: str, compute: Callable[[], Any]) -> Any:
    """Return the JSON value of `compute`, kept in the cache directory under the path `name`."""
    path = get_cache_directory() / name
    if not (payload := _read_entry(path)):
        _write_entry(path, payload := json.dumps(compute()).encode())
    return json.loads(payload)


def _read_entry(path: Path) -> bytes | None:
    """Return the payload of the cache file `path`, or None if it is missing or damaged."""
    with suppress(OSError):
        data = path.read_bytes()
        if data[:CHECKSUM_BYTES] == _compute_checksum(payload := data[CHECKSUM_BYTES:]):
            return payload
    return None


def _write_entry(path: Path, payload: bytes) -> None:
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            path.write_bytes(_compute_checksum(payload) + payload)
        except OSError:
            path.unlink()


@cache
def _compile_module(kernels: Any, has_entry_points: bool = True) -> ModuleType:
    copy = ModuleType(kernels.__name__)
    namespace = vars(copy)
    namespace.update(vars(kernels))
    entry_points = namespace.get("__all__") or [name for name in namespace if name[0] != "_"]
    for name, member, source_module in _list_kernel_functions(kernels):
        if source_module is not kernels:
            namespace[name] = getattr(_compile_module(source_module, False), member.__name__)
            continue
        # The copy's globals are `namespace`, so it calls the other compiled copies.
        function = FunctionType(member.__code__, namespace, name, member.__defaults__)
        is_helper = not (has_entry_points and name in entry_points)
        dispatcher = cast(Any, numba).njit(
            nogil=True, error_model="numpy", no_cfunc_wrapper=True, no_cpython_wrapper=is_helper
        )(function)
        namespace[name] = dispatcher if is_helper else cache_machine_code(dispatcher)
    return copy


def _list_kernel_functions(kernels: ModuleType) -> list[tuple[str, FunctionType, ModuleType]]:
    """List the functions that `kernels` defines or imports from its package, with their modules."""
    return [
        (name, member, sys.modules[member.__module__])
        for name, member in vars(kernels).items()
        if isinstance(member, FunctionType)
        and member.__module__.rpartition(".")[0] == kernels.__package__
    ]


@cache
def _get_machine_code_directory(kernels: ModuleType) -> Path:
    root = Path(os.environ.get("NUMBA_CACHE_DIR") or get_cache_directory())
    return root / f"{kernels.__name__.rpartition('.')[2]}-{compute_source_digest(kernels)}"


def compute_source_digest(kernels: ModuleType, arguments: str = "") -> str:
    """Return a file name that changes with the source of `kernels`, and with `arguments`."""
    return _compute_checksum(_hash_source(kernels) + arguments.encode()).hex()[:24]


def _hash_source(kernels: ModuleType) -> bytes:
    """Hash what the machine code depends on: source, imported constants and imported kernels."""
    constants = [
        (name, getattr(value, "_fields", value))
        for name, value in vars(kernels).items()
        if isinstance(value, int | float) or hasattr(value, "_fields")
    ]
    imported = {module for _, _, module in _list_kernel_functions(kernels)} - {kernels}
    key = repr((kernels.__name__, constants, sorted(map(_hash_source, imported)), sys.version))
    return _compute_checksum(Path(cast(str, kernels.__file__)).read_bytes() + key.encode())


def _compute_checksum(data: bytes) -> bytes:
    return blake2b(data, digest_size=CHECKSUM_BYTES).digest()
