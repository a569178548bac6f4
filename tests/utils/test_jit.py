"""The JIT policy, and recovery from a damaged or unwritable machine-code cache."""

import importlib
import os
import subprocess
import sys

import pytest

from wumpuslab.utils import jit
from wumpuslab.utils.jit import JitPolicy, JitThreshold

KERNELS = """
from .helpers import double_value

def sum_doubles(count):
    total = 0
    for value in range(count):
        total += double_value(value)
    return total
"""
PROGRAM = """
from example_kernels import kernels
from wumpuslab.utils.jit import compile_kernels
function = compile_kernels(kernels).sum_doubles
print(function(4), sum(function._cache_hits.values()))
"""


def create_policy(monkeypatch, is_cached):
    monkeypatch.setattr(jit, "has_cached_kernels", lambda kernels: is_cached)
    monkeypatch.setattr(JitPolicy, "counts_calls", True)
    return JitPolicy(jit, JitThreshold(1, 2), JitThreshold(3, 50), "Compiling")


@pytest.mark.parametrize(("is_cached", "max_call_count"), [(True, 2), (False, 50)])
def test_policy_enables_jit_after_call_threshold(monkeypatch, capsys, is_cached, max_call_count):
    policy = create_policy(monkeypatch, is_cached)
    policy.record_work(call_count=max_call_count)
    assert not policy.is_enabled
    assert policy.select_kernels(jit) is jit
    policy.record_work(call_count=1)
    assert policy.is_enabled
    assert capsys.readouterr().err == ("" if is_cached else "Compiling\n")


def test_single_job_counts_only_work(monkeypatch):
    policy = create_policy(monkeypatch, is_cached=True)
    jit.assume_single_job()
    policy.record_work(0.1, call_count=1000)
    assert not policy.is_enabled
    policy.record_work(1)
    assert policy.is_enabled


@pytest.fixture
def package(tmp_path):
    directory = tmp_path / "example_kernels"
    directory.mkdir()
    (directory / "__init__.py").touch()
    (directory / "kernels.py").write_text(KERNELS)
    (directory / "helpers.py").write_text("def double_value(value): return 2 * value")
    return directory


def run_program(package, cache_directory, prelude=""):
    """Return the kernel's result and its number of cache hits, in a new process."""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(cache_directory)}
    command = [sys.executable, "-B", "-c", prelude + PROGRAM]
    result = subprocess.run(command, cwd=package.parent, env=environment, capture_output=True)
    assert result.stderr == b""
    return tuple(map(int, result.stdout.split()))


def test_unwritable_cache_is_ignored(package, monkeypatch):
    monkeypatch.syspath_prepend(package.parent)
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(package / "kernels.py"))  # not a directory
    kernels = importlib.import_module("example_kernels.kernels")
    assert jit.compile_kernels(kernels).sum_doubles(4) == kernels.sum_doubles(4) == 12
    assert not jit.has_cached_kernels(kernels)


@pytest.mark.slow
def test_damaged_cache_is_recompiled(package, tmp_path):
    cache_directory = tmp_path / "cache"
    assert run_program(package, cache_directory) == (12, 0)
    (path,) = cache_directory.rglob("*.nbc")
    data = path.read_bytes()
    for damaged in (b"", data[:2000] + b"x" * 500 + data[2500:]):
        path.write_bytes(damaged)
        assert run_program(package, cache_directory) == (12, 0)
    assert run_program(package, cache_directory) == (12, 1)
    (package / "helpers.py").write_text("def double_value(value): return 3 * value")
    assert run_program(package, cache_directory) == (18, 0)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs a file size limit")
def test_full_cache_leaves_no_partial_file(package, tmp_path):
    prelude = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"
    assert run_program(package, tmp_path / "cache", prelude) == (12, 0)
    assert not list((tmp_path / "cache").rglob("*.nbc"))


def test_memoized_value_is_reused_unless_damaged(tmp_path, monkeypatch):
    monkeypatch.setenv("WUMPUSLAB_CACHE", str(tmp_path))
    assert jit.memoize_on_disk("values/key", lambda: [0.1, 2]) == [0.1, 2]
    assert jit.memoize_on_disk("values/key", lambda: [3]) == [0.1, 2]
    path = tmp_path / "values" / "key"
    path.write_bytes(path.read_bytes().replace(b"0.1", b"0.7"))
    assert jit.memoize_on_disk("values/key", lambda: [3]) == [3]
