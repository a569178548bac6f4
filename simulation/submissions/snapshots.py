"""An immutable in-memory copy of a submission, so that later edits cannot change a score.

The files are selected in up to three steps:

1. The agent's file, and the transitive closure of the modules and files that it names.
2. If that code can open files, it may compute their names, so its whole directory is added.
3. If the directory is too large, only the entries that its string literals match are added.

An agent runs in a `Workspace`: a private directory that is reset to the snapshot between caves.
"""

import hashlib
import os
import re
import shutil
import stat
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from types import CodeType
from typing import NamedTuple

from ...errors import InputError
from ...utils.files import MEGABYTE, read_bytes
from .source_analysis import (
    MAX_SOURCE_MEGABYTES,
    MODULES_WITHOUT_FILE_ACCESS,
    AgentForm,
    SourceReferences,
    collect_references,
    parse_source,
)

type Parameters = tuple[tuple[str, object], ...]

IGNORED_NAMES = frozenset(
    {"__pycache__", "__macosx", "venv", "site-packages", "node_modules", "thumbs.db", "desktop.ini"}
    | {".git", ".venv", ".idea", ".vscode", ".ds_store", ".ipynb_checkpoints", ".pytest_cache"}
    | {"icon\r"}  # a directory's custom icon on macOS
)
IGNORED_SUFFIXES = (".spool", ":zone.identifier")  # WSL makes one of the latter for each download
# The first bytes of a games file, a gradebook and a report. They change between runs.
OUTPUT_SIGNATURE = (
    rb'(\xef\xbb\xbf)?(\{"cave": |cave,agent,score,|name,(rank|student_id),'
    rb'|<!doctype html>.{0,200}name="generator" content="wumpuslab")'
)
OUTPUT_SUFFIXES = (".csv", ".jsonl", ".html", ".htm")
MAX_PARENT_LEVELS = 2
MIN_FRAGMENT_LENGTH = 3

# Every entry gets this modification time (2001-09-09), so that any write is visible in `stat`.
PRISTINE_TIMESTAMP = 10**9


class SizeLimit(NamedTuple):
    """The most files, and the most megabytes in all, that a set of files may have."""

    file_count: int
    megabytes: int

    def __str__(self) -> str:
        return f"{self.file_count:,} files and {self.megabytes:,} MB"

    def is_exceeded(self, file_count: int, byte_count: int) -> bool:
        """Return whether `file_count` files of `byte_count` bytes in all are too many."""
        return file_count > self.file_count or byte_count > self.megabytes * MEGABYTE


SUBMISSION_LIMIT = SizeLimit(file_count=5000, megabytes=128)
# A lone file may lie in a directory that has little to do with it. This much copies in 0.1 s.
NEIGHBOR_LIMIT = SizeLimit(file_count=500, megabytes=32)


@dataclass(frozen=True)
class Submission:
    """A user's agent with the files that it can read. It can be pickled and hashed."""

    agent_file: str  # a key of `files`
    form: AgentForm
    digest: str
    files: Mapping[str, bytes] = field(compare=False, repr=False)  # by relative POSIX path
    named_files: tuple[str, ...] = field(compare=False, repr=False)  # those of step 1
    source_directory: Path = field(compare=False, repr=False)  # what the paths were relative to
    is_partial: bool = False  # whether step 3 left files out
    parameters: Parameters = ()

    @property
    def sources(self) -> list[bytes]:
        """The agent's module, and those that it imports."""
        names = [name for name in self.named_files[1:] if name.endswith(".py")]
        return [self.files[name] for name in (self.agent_file, *names)]


class ReferenceResolver:
    """Finds the files that modules name. It parses a module, and lists a directory, only once."""

    def __init__(self) -> None:
        self._references: dict[Path, SourceReferences] = {}
        self._listings: dict[Path, frozenset[str]] = {}

    def get_references(self, path: Path) -> SourceReferences:
        """Return what the module at `path` refers to: nothing, if it cannot be read."""
        if path not in self._references:
            self._references[path] = SourceReferences()
            with suppress(InputError):
                source = read_bytes(path, MAX_SOURCE_MEGABYTES)
                self._references[path] = collect_references(source)
        return self._references[path]

    def list_names(self, directory: Path) -> frozenset[str]:
        """Return the names in `directory`: none, if it cannot be read."""
        if directory not in self._listings:
            self._listings[directory] = frozenset()
            with suppress(OSError):
                self._listings[directory] = frozenset(os.listdir(directory))  # noqa: PTH208
        return self._listings[directory]

    def find_named_files(self, agent_path: Path) -> list[Path]:
        """Return `agent_path`, then the modules and data that it names, directly or not."""
        paths, queue = set[Path](), [agent_path]
        while queue:
            path = queue.pop()
            references = self.get_references(path)
            for directory in {agent_path.parent, path.parent}:
                for name in references.imports | references.strings:
                    new_paths = set(self._resolve_name(name, directory)) - paths
                    paths |= new_paths
                    queue += [new_path for new_path in new_paths if new_path.suffix == ".py"]
        return [agent_path, *sorted(paths - {agent_path})]

    def _resolve_name(self, name: str, directory: Path) -> Iterator[Path]:
        """Yield the files that `name` denotes as a relative path or as a dotted module name."""
        first_part = name.removeprefix("./").partition("/")[0]
        is_listed = first_part in self.list_names(directory)
        if is_listed and ".." not in name and os.path.isfile(directory / name):  # noqa: PTH113
            yield directory / name
        for part in name.split("."):
            names = self.list_names(directory)
            if f"{part}.py" in names and (directory / f"{part}.py").is_file():
                yield directory / f"{part}.py"
            if part not in names:
                return
            directory /= part
            if "__init__.py" in self.list_names(directory):
                yield directory / "__init__.py"


def take_snapshot(
    agent_path: Path,
    form: AgentForm,
    resolver: ReferenceResolver,
    root: Path | None = None,
    excluded_paths: Collection[Path] = (),
) -> Submission:
    """Read everything that an agent can depend on.

    Parameters
    ----------
    agent_path
        Absolute path of the file that defines the agent.
    form
        The interface that the file implements.
    resolver
        Cache of parsed modules and directory listings.
    root
        The student's own directory, or None for a lone file.
    excluded_paths
        Other students' entries, which steps 2 and 3 skip.
    """
    named_paths = [path for path in resolver.find_named_files(agent_path) if not is_output(path)]
    sizes = {path: path.stat().st_size for path in named_paths}
    if SUBMISSION_LIMIT.is_exceeded(len(sizes), sum(sizes.values())):
        raise InputError(f"the files that it names exceed the limit of {SUBMISSION_LIMIT}")
    modules = [path for path in named_paths if path == agent_path or path.suffix == ".py"]
    references = [resolver.get_references(path) for path in modules]
    limit = SUBMISSION_LIMIT if root else NEIGHBOR_LIMIT
    other_paths, is_partial = set[Path](), False
    if not _can_open_files(references, named_paths):
        root = agent_path.parent
    else:
        levels = min(max(module.parent_levels for module in references), MAX_PARENT_LEVELS)
        root = root or agent_path.parents[min(levels, len(agent_path.parents) - 1)]
        selector = _FileSelector(limit, excluded_paths)
        is_partial = not selector.add_trees([root])
        if is_partial:
            selector.add_trees([agent_path.parent] if root != agent_path.parent else [])
            _select_matching_entries(selector, agent_path, root, references, resolver)
        other_paths = {path for path in selector.paths - {*named_paths} if not is_output(path)}

    files: dict[str, bytes] = {}
    for path in [*named_paths, *sorted(other_paths)]:
        try:
            files[path.relative_to(root).as_posix()] = path.read_bytes()
        except OSError as error:
            if path not in other_paths:
                raise InputError(f"{path.name}: {error.strerror}") from None
    digest = hashlib.blake2b(digest_size=16)
    for name, content in files.items():
        digest.update(f"{name!r} {len(content)} ".encode() + content)
    named_files = tuple(files)[: len(named_paths)]
    return Submission(
        named_files[0], form, digest.hexdigest(), files, named_files, root, is_partial
    )


def is_ignored_name(name: str) -> bool:
    """Return whether `name` is that of a file or directory that a tool or the system made."""
    return name.lower() in IGNORED_NAMES or name.lower().endswith(IGNORED_SUFFIXES)


def is_output(path: Path) -> bool:
    """Return whether `path` is a result of this program, or is receiving its standard output."""
    with suppress(OSError):
        if path.suffix.lower() in OUTPUT_SUFFIXES and path.is_file():
            with path.open("rb") as file:
                start = file.read(300)
            if not start or re.match(OUTPUT_SIGNATURE, start, re.DOTALL):
                return True
        status = path.stat()
        return any(os.path.samestat(status, os.fstat(descriptor)) for descriptor in (1, 2))
    return False


def _can_open_files(references: list[SourceReferences], named_paths: list[Path]) -> bool:
    own_names = {name for path in named_paths for name in (path.stem, path.parent.name)}
    imported = {name.partition(".")[0] for module in references for name in module.imports}
    libraries = imported - own_names - MODULES_WITHOUT_FILE_ACCESS
    return bool(libraries) or any(module.has_file_identifier for module in references)


class _FileSelector:
    """Accumulates directory trees up to a size limit, without scanning past that limit."""

    def __init__(self, limit: SizeLimit, excluded_paths: Collection[Path]) -> None:
        self.paths: set[Path] = set()
        self._limit, self._excluded_paths = limit, excluded_paths
        self._byte_count = 0

    def add_trees(self, roots: Iterable[Path]) -> bool:
        """Add every file in or under `roots` and return True, or add none and return False."""
        paths, byte_count = set[Path](), self._byte_count
        entry_count = len(self.paths)
        stack = [iter(roots)]
        while stack:
            if (path := next(stack[-1], None)) is None:
                stack.pop()
            elif not self._is_skipped(path):
                entry_count += 1
                with suppress(OSError):
                    if path.is_dir():
                        stack.append(map(path.joinpath, os.listdir(path)))  # noqa: PTH208
                    elif path.is_file():
                        paths.add(path)
                        byte_count += path.stat().st_size
                if self._limit.is_exceeded(entry_count, byte_count):
                    return False
        self.paths |= paths
        self._byte_count = byte_count
        return True

    def _is_skipped(self, path: Path) -> bool:
        return is_ignored_name(path.name) or path in self._excluded_paths or path in self.paths


def _select_matching_entries(
    selector: _FileSelector,
    agent_path: Path,
    root: Path,
    references: list[SourceReferences],
    resolver: ReferenceResolver,
) -> None:
    """Add the entries that a string literal names, then those that it begins or ends."""
    strings = sorted({text for module in references for text in module.strings})
    # `table_{}.json`, `table_%d.json` and `*.json` are split at their placeholders.
    fragments = {part for text in strings for part in re.split(r"[/\\*?]|\{\w*\}|%\w", text)}
    fragments.add(f"{agent_path.stem}.")
    affixes = tuple(part for part in fragments if len(part) >= MIN_FRAGMENT_LENGTH)
    lengths = sorted(set(map(len, affixes)))
    for directory in agent_path.parents[: len(agent_path.parents) - len(root.parents)]:
        names = resolver.list_names(directory)
        for text in strings:
            if text.removeprefix("./").partition("/")[0] in names and ".." not in text:
                selector.add_trees([directory / text])
        for name in sorted(fragments & names):
            selector.add_trees([directory / name])
        matches: dict[str, list[str]] = {}
        for name in (n for n in names if n.startswith(affixes) or n.endswith(affixes)):
            for length in lengths:
                if length >= len(name):
                    break
                for affix in (name[:length], name[-length:]):
                    if affix in fragments:
                        matches.setdefault(affix, []).append(name)
        for _, group in sorted(matches.items(), key=lambda item: (len(item[1]), item[0])):
            selector.add_trees(map(directory.joinpath, group))


class Workspace:
    """A writable copy of a submission.

    Parameters
    ----------
    submission
        The files to write.
    directory
        An existing directory, which the caller deletes.
    """

    def __init__(self, submission: Submission, directory: Path) -> None:
        self.submission = submission
        self.root = directory.resolve() / "workspace"
        self.source_directory = self.root / "submission"
        self.home_directory = self.root / "home"  # stands in for ~ and for the temporary directory
        self.agent_path = self.source_directory / submission.agent_file
        self.working_directory = self.agent_path.parent
        self._signatures: dict[str, tuple[int, ...]] = {}
        self._code_cache: dict[tuple[str, int], CodeType] = {}
        self._write_files()

    def restore_files(self) -> None:
        """Undo whatever was created, changed or deleted since the files were written."""
        signatures = self._signatures.items()
        if any(_read_signature(path) != signature for path, signature in signatures):
            delete_directory(self.root)
            self._write_files()

    def compile_module(self, path: str, file_name: str) -> CodeType:
        """Compile the module at `path` once, with `file_name` as its name in tracebacks."""
        key = path, os.stat(path).st_mtime_ns  # noqa: PTH116
        if key not in self._code_cache:
            tree = parse_source(Path(path).read_bytes(), Path(path).name)
            self._code_cache[key] = compile(tree, file_name, "exec", dont_inherit=True)
        return self._code_cache[key]

    def _write_files(self) -> None:
        self.home_directory.mkdir(parents=True, exist_ok=True)
        for name, content in self.submission.files.items():
            path = self.source_directory / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        paths = list(_iter_tree(self.root))
        for path in paths:
            os.utime(path, (PRISTINE_TIMESTAMP, PRISTINE_TIMESTAMP))
        self._signatures = {str(path): _read_signature(str(path)) for path in paths}


def delete_directory(directory: Path) -> None:
    """Delete a tree as far as possible, including the entries that were made read-only."""
    for path in _iter_tree(directory):
        with suppress(OSError):
            if not path.is_symlink():
                path.chmod(stat.S_IRWXU)
    shutil.rmtree(directory, ignore_errors=True)


def _iter_tree(root: Path) -> Iterator[Path]:
    yield root
    for directory, subdirectory_names, file_names in root.walk():
        yield from (directory / name for name in subdirectory_names + file_names)


def _read_signature(path: str) -> tuple[int, ...]:
    try:
        status = os.lstat(path)
    except OSError:
        return ()
    return status.st_mtime_ns, status.st_size, status.st_mode, status.st_ino
