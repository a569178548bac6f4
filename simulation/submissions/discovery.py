"""Discovery of the submissions in a file, a directory, an archive or a course's bulk download.

The module parses the course sites' names, selects the agent's file among one student's files, and
then walks a whole class.
"""

import os
import re
import shutil
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import NamedTuple

from ...errors import InputError
from ...utils.files import MEGABYTE, read_bytes
from .archives import ARCHIVE_SUFFIXES, CLASS_LIMIT, extract_archive, is_archive
from .snapshots import (
    SUBMISSION_LIMIT,
    ReferenceResolver,
    Submission,
    is_ignored_name,
    is_output,
    take_snapshot,
)
from .source_analysis import (
    MAX_SOURCE_MEGABYTES,
    AgentForm,
    detect_form,
    is_blank_template,
    parse_source,
)

_CANVAS_STUDENT = r"(?P<student>[^\d_].*?)(?P<late>_(?i:late))?_(?P<id>\d+)"
# The names in a bulk download. The first that matches applies.
ATTACHMENT_NAMES = (
    # Moodle: First Last_1042_assignsubmission_file_MyAI.py, or a directory without the last part.
    r"(?P<student>.+?)_(?P<id>\d+)_assignsubmission_[a-z]+_?(?P<file>.*)",
    # Blackboard: Homework 1_username_attempt_2026-10-01-12-30-45_MyAI.py, and its receipt.
    r"(?P<student>.+?)_attempt_\d{4}(?:-\d\d){5}(?:_(?P<file>.+)|\.txt)",
    # A Canvas quiz: lastfirst1042_question_5551_88122_MyAI.py.
    r"(?P<student>[^\d_].*?)(?P<id>\d+)_question_\d+_(?P<upload>\d+)_(?P<file>.+)",
    # Canvas: lastfirst_LATE_1042_88122_MyAI.py has the student's id, then the upload's.
    rf"{_CANVAS_STUDENT}_(?P<upload>\d{{3,}})_(?P<file>.+)",
    rf"{_CANVAS_STUDENT}_(?P<file>(?:text|link)\.html)",
)
# Canvas renames a file that is uploaded again to MyAI-1.py, and a browser to MyAI (1).py.
COPY_NUMBER = r"(-\d{1,2}| ?\(\d{1,2}\))+(?=\.\w+(\.gz)?$)"

COURSE_AGENT_NAMES = ("myai.py", "pyagent.py", "agent.py")  # in order of precedence
COURSE_EXAMPLE_NAMES = ("randomai.py", "manualai.py")
BACKUP_NAME = r"(?i)(?<![a-z])(back_?ups?|bak|old|copy|orig|original|previous)(?![a-z])"
OTHER_LANGUAGES = {".java": "Java", ".cpp": "C++", ".cc": "C++"}
SEARCHED_SUFFIXES = (".py", ".py.txt", ".ipynb", *OTHER_LANGUAGES, *ARCHIVE_SUFFIXES)
MAX_SEARCH_DEPTH = 6
NO_AGENT = "no agent in it: no class has an act method, and it is not a UCI, WSU or aima agent"

# Directories that are part of a project's layout, and so name no student.
LAYOUT_DIRECTORY_NAME = r"(?i)src|bin|wumpus_world_\w+"
# Files of a course or of its grader, which get no row unless they define an agent.
SUPPORT_FILE_NAME = (
    r"(?i)(readme|license|licence|makefile)(\.\w+)?"
    r"|(agents?|agents4e|action|orientation|percept|world|__init__)\.py"
    r"|index\.html|submission_metadata\.yml"  # in Brightspace's and Gradescope's downloads
)
MAX_ARCHIVE_NESTING = 2
MAX_NESTED_ARCHIVE_COUNT = 8


class Attachment(NamedTuple):
    """One file or directory that a student uploaded."""

    path: Path
    student_name: str
    student_id: str
    is_late: bool
    upload_id: int  # increases with time; 0 if the download does not give it
    file_name: str  # without the prefix that the download added

    @property
    def original_name(self) -> str:
        """The name that the student's other files know it by."""
        return re.sub(COPY_NUMBER, "", self.file_name) or self.file_name


def parse_attachment(path: Path) -> Attachment | None:
    """Return the student and file that a download's `path` names, or None for any other path.

    >>> attachment = parse_attachment(Path("lastfirst_LATE_1042_88122_MyAI-2.py"))
    >>> attachment.student_id, attachment.is_late, attachment.original_name
    ('1042', True, 'MyAI.py')
    """
    match = next(filter(None, (re.fullmatch(name, path.name) for name in ATTACHMENT_NAMES)), None)
    if match is None or match["file"] in (".", ".."):
        return None
    fields = match.groupdict("")
    is_late, upload_id = bool(fields.get("late")), int(fields.get("upload", 0))
    return Attachment(
        path, fields["student"], fields.get("id", ""), is_late, upload_id, fields["file"]
    )


def list_entries(directory: Path) -> list[Path]:
    """Return the entries of `directory` in order, without hidden files and tools' directories."""
    try:
        paths = sorted(directory.iterdir())
    except OSError as error:
        raise InputError(f"{directory.name}: {error.strerror}") from None
    return [path for path in paths if not _is_ignored(path.name)]


def iter_files(directory: Path, depth: int = 0) -> Iterator[Path]:
    """Yield the source files and archives under `directory`, which may also hold 10,000 caves.

    `depth` counts the directories above it in this search, up to `MAX_SEARCH_DEPTH`.
    """
    try:
        entries = sorted(os.scandir(directory), key=lambda entry: entry.name)
    except OSError as error:
        raise InputError(f"{directory.name}: {error.strerror}") from None
    for entry in entries:
        if _is_ignored(entry.name):
            continue
        if entry.name.lower().endswith(SEARCHED_SUFFIXES) and os.path.isfile(entry):  # noqa: PTH113
            yield Path(entry)
        elif depth < MAX_SEARCH_DEPTH and entry.is_dir(follow_symlinks=False):
            yield from iter_files(Path(entry), depth + 1)


def read_source(path: Path) -> bytes:
    """Return the contents of the module at `path`, within the limit on its size."""
    return read_bytes(path, MAX_SOURCE_MEGABYTES)


def read_form(path: Path) -> AgentForm | None:
    """Return the form of a student's Python file, or None if it defines no agent of theirs."""
    name = path.name.lower()
    if not name.endswith((".py", ".py.txt")) or name in COURSE_EXAMPLE_NAMES or not path.is_file():
        return None
    try:
        source = read_source(path)
    except InputError:
        return None
    is_uci_base_class = name == "agent.py" and b"TURN_LEFT" in source and b"MyAI" not in source
    if is_uci_base_class and re.search(rb"\bclass\s+Agent\b", source):
        return None
    return None if b"class WumpusEnvironment" in source else detect_form(source)


def is_agent_candidate(path: Path) -> bool:
    """Return whether the file is an attempt at an agent, even one that cannot be run."""
    return path.suffix.lower() == ".ipynb" or _is_other_language(path) or bool(read_form(path))


def describe_unusable_file(path: Path) -> str:
    """Return why a file in which no agent was recognized cannot be run."""
    suffix = path.suffix.lower()
    if language := OTHER_LANGUAGES.get(suffix):
        return f"written in {language} ({path.name}); only Python agents can be run"
    if suffix == ".ipynb":
        return f"a Jupyter notebook ({path.name}); save the agent as a .py file"
    return NO_AGENT if suffix == ".py" else "no agent in it: it is not a Python file"


def select_agent_file(directory: Path, resolver: ReferenceResolver) -> Path:
    """Return the agent's file in one student's `directory`, or raise `InputError` with the cause.

    Backups, and modules that `resolver` finds another candidate to import, are discarded. A
    course's standard file name takes precedence. Remaining candidates that differ are an error.
    """
    paths = list(iter_files(directory))
    names = {path: path.relative_to(directory).as_posix() for path in paths}
    candidates = [path for path in paths if read_form(path)]
    # A course hands out a blank template for each language, and students return them all.
    foreign_paths = [path for path in paths if _is_other_language(path)]
    if foreign_paths and all(is_blank_template(read_source(path)) for path in candidates):
        largest = max(foreign_paths, key=lambda path: path.stat().st_size)
        raise InputError(describe_unusable_file(largest))
    if not candidates:
        unusable_paths = [path for path in paths if is_agent_candidate(path)]
        raise InputError(describe_unusable_file(unusable_paths[0]) if unusable_paths else NO_AGENT)
    candidates = [p for p in candidates if not re.search(BACKUP_NAME, names[p])] or candidates
    if len(candidates) > 1:
        imported = {path for agent in candidates for path in resolver.find_named_files(agent)[1:]}
        candidates = [path for path in candidates if path not in imported] or candidates
    for course_name in COURSE_AGENT_NAMES:
        matches = [path for path in candidates if path.name.lower() == course_name]
        if not all(is_blank_template(read_source(path)) for path in matches):
            candidates = matches
            break
    if len(candidates) > 1 and len({_read_version(path, resolver) for path in candidates}) > 1:
        listing = " and ".join(names[path] for path in candidates[:4])
        raise InputError(f"several agents, {listing}; keep one")
    return min(candidates, key=lambda path: ("src" not in path.parts, len(path.parts)))


def _is_ignored(name: str) -> bool:
    return name.startswith(".") or is_ignored_name(name)


def _is_other_language(path: Path) -> bool:
    return path.suffix.lower() in OTHER_LANGUAGES and path.stem.lower() in ("myai", "agent")


def _read_version(path: Path, resolver: ReferenceResolver) -> tuple[bytes, ...]:
    return tuple(map(read_source, resolver.find_named_files(path)))


class ClassEntry(NamedTuple):
    """What one student submitted. Exactly one of `submission` and `problem` is set."""

    name: str
    argument: str = ""  # the path that selects this entry on a command line
    submission: Submission | None = None
    problem: str = ""
    student_id: str = ""
    is_late: bool = False


def discover_entries(
    path: Path, selected_name: str | None = None, is_one_student: bool = False
) -> list[ClassEntry]:
    """Return an entry for each student in `path`, whether or not it can be run.

    Parameters
    ----------
    path
        An agent's file, one student's directory or archive, or a directory or archive of a class.
    selected_name
        If given, only the entry of a class whose argument is `path / selected_name` is loaded.
    is_one_student
        Never read `path` as a class.
    """
    with TemporaryDirectory(prefix="wumpuslab-") as staging_directory:
        return _Discovery(Path(staging_directory), selected_name).find_entries(path, is_one_student)


class _Discovery:
    """One search. Archives are extracted under `staging_directory`, and outlived by snapshots."""

    def __init__(self, staging_directory: Path, selected_name: str | None) -> None:
        self._staging_directory, self._selected_name = staging_directory, selected_name
        self._resolver = ReferenceResolver()

    def find_entries(self, argument: Path, is_one_student: bool) -> list[ClassEntry]:
        path = Path(os.path.abspath(argument))  # noqa: PTH100  (a link keeps its own name)
        if attachment := parse_attachment(path):
            return [self._load_attachments([attachment], argument)]
        directory, fits_one_student = path, True
        if is_archive(path):
            directory = self._make_directory()
            try:
                fits_one_student = extract_archive(path, directory, CLASS_LIMIT)
            except InputError as error:
                return [ClassEntry(_get_entry_name(path), str(argument), problem=str(error))]
        may_be_class = directory.is_dir() and not is_one_student
        class_directory = self._find_class_directory(directory) if may_be_class else None
        # An archive of one entry is a student's own, whose row must be named as in their class.
        if class_directory and not (directory != path and _has_one_plain_entry(class_directory)):
            prefix = class_directory.relative_to(directory) if directory == path else ""
            return self._load_class(class_directory, argument / prefix, directory != path)
        entry = ClassEntry(_get_standalone_name(path), str(argument))
        if directory == path:
            return [self._load_entry(entry, path, is_extracted=False)]
        return [self._load_entry(entry, directory if fits_one_student else path, is_extracted=True)]

    def _find_class_directory(self, directory: Path) -> Path | None:
        """Return the directory whose entries are students, or None if it is all one student's."""
        paths = [path for path in list_entries(directory) if not is_output(path)]
        if any(map(parse_attachment, paths)):
            return directory
        directories = [path for path in paths if path.is_dir()]
        if len(paths) == 1 and directories:
            is_layout = re.fullmatch(LAYOUT_DIRECTORY_NAME, paths[0].name)
            return None if is_layout else self._find_class_directory(paths[0]) or directory
        agent_paths = [path for path in paths if read_form(path)]
        has_course_file = any(path.name.lower() in COURSE_AGENT_NAMES[:2] for path in agent_paths)
        helpers = self._find_helpers(agent_paths)
        student_paths = [
            path
            for path in paths
            if path not in helpers
            and not re.fullmatch(LAYOUT_DIRECTORY_NAME, path.name)
            and not re.search(BACKUP_NAME, path.name)
            and (
                _has_candidate(path) if path.is_dir() else is_archive(path) and not has_course_file
            )
        ]
        own_names = {path.name.lower() for path in agent_paths} - set(COURSE_AGENT_NAMES)
        # A file with a name of its own is a student, if any other entry is an attempt at an agent.
        attempts = [
            path
            for path in paths
            if (
                path not in helpers and _has_candidate(path)
                if path.is_dir()
                else is_agent_candidate(path)
            )
        ]
        is_class = student_paths or (own_names and len(attempts) > 1)
        return directory if is_class else None

    def _find_helpers(self, agent_paths: list[Path]) -> set[Path]:
        """Return the files that those agents name, and the directories that hold or are data."""
        helpers: set[Path] = set()
        for agent_path in agent_paths:
            for path in self._resolver.find_named_files(agent_path)[1:]:
                helpers.update([path, *path.parents])
            strings = self._resolver.get_references(agent_path).strings
            names = self._resolver.list_names(agent_path.parent) & strings
            paths = map(agent_path.parent.joinpath, names)
            helpers.update(path for path in paths if path.is_dir() and not _has_candidate(path))
        return helpers

    def _load_class(self, directory: Path, argument: Path, is_extracted: bool) -> list[ClassEntry]:
        paths = [path for path in list_entries(directory) if not is_output(path)]
        attachments: dict[str, list[Attachment]] = defaultdict(list)
        plain_paths: list[Path] = []
        for path in paths:
            if attachment := parse_attachment(path):
                name = f"{attachment.student_name}_{attachment.student_id}".removesuffix("_")
                attachments[name].append(attachment)
            else:
                plain_paths.append(path)

        entries: list[ClassEntry] = []
        for name, group in attachments.items():
            if self._selected_name in (None, name):
                entries.append(self._load_attachments(group, argument / name))
        student_paths = self._list_student_paths(plain_paths)
        # Other students' code is left out of a lone file's snapshot. Other files may be its data.
        code_paths = {
            path
            for path in student_paths
            if (_has_candidate(path) if path.is_dir() else is_archive(path) or read_form(path))
        }
        for path in student_paths:
            if self._selected_name in (None, path.name):
                entry = ClassEntry(_get_entry_name(path), str(argument / path.name))
                entries.append(self._load_entry(entry, path, is_extracted, code_paths))
        return entries

    def _list_student_paths(self, paths: list[Path]) -> list[Path]:
        agent_paths = [path for path in paths if read_form(path)]
        helpers = self._find_helpers(agent_paths)
        return [
            path
            for path in paths
            if path in agent_paths
            or not (
                path in helpers
                or path.name.lower() in COURSE_EXAMPLE_NAMES
                or (re.fullmatch(SUPPORT_FILE_NAME, path.name) and not path.is_dir())
                or (is_archive(path) and path.with_name(_get_entry_name(path)).is_dir())
            )
        ]

    def _load_entry(
        self,
        entry: ClassEntry,
        path: Path,
        is_extracted: bool,
        other_paths: set[Path] | None = None,
    ) -> ClassEntry:
        """Return `entry` with the snapshot of `path`, or with the reason that it cannot be run."""
        try:
            content_path = self._unpack_submission(path)
            root = content_path if content_path.is_dir() else None
            agent_path = select_agent_file(root, self._resolver) if root else path
            if agent_path.suffix.lower() not in (".py", ".txt", "") or not agent_path.is_file():
                raise InputError(describe_unusable_file(agent_path))
            source = read_source(agent_path)
            form = detect_form(source)
            if form or agent_path.suffix.lower() == ".py":
                parse_source(source, agent_path.name)
            if form is None:
                raise InputError(describe_unusable_file(agent_path))
            submission = take_snapshot(agent_path, form, self._resolver, root, other_paths or ())
        except (InputError, OSError) as error:
            return entry._replace(problem=self._describe_error(error))
        # The agent's file is the better argument, unless it reads more as part of its directory.
        if (
            root == path
            and not is_extracted
            and len(submission.files) == len(submission.named_files)
        ):
            entry = entry._replace(argument=str(Path(entry.argument, agent_path.relative_to(path))))
        return entry._replace(submission=submission)

    def _load_attachments(self, attachments: list[Attachment], argument: Path) -> ClassEntry:
        newest = max(attachments, key=lambda attachment: attachment.upload_id)
        entry = ClassEntry(
            newest.student_name, str(argument), student_id=newest.student_id, is_late=newest.is_late
        )
        try:
            directory = self._assemble_attachments(attachments)
        except (InputError, OSError) as error:
            return entry._replace(problem=self._describe_error(error))
        return self._load_entry(entry, directory, is_extracted=True)

    def _assemble_attachments(self, attachments: list[Attachment]) -> Path:
        """Return a directory with the newest attempt: an archive, or the loose files together."""
        if len(attachments) == 1 and attachments[0].path.is_dir():
            return attachments[0].path
        directory, loose_upload_id = self._make_directory(), -1
        packages: list[Attachment] = []
        for attachment in sorted(attachments, key=lambda attachment: attachment.upload_id):
            if attachment.path.is_dir() and not attachment.upload_id:
                shutil.copytree(attachment.path, directory, dirs_exist_ok=True)
            elif attachment.path.is_dir() or (is_archive(attachment.path) and attachment.upload_id):
                packages.append(attachment)
            else:
                if _copy_attachment(attachment, directory):
                    loose_upload_id = attachment.upload_id
        for attachment in reversed(packages):
            if attachment.upload_id > loose_upload_id:
                package_directory = self._unpack_submission(attachment.path)
                if _has_candidate(package_directory):
                    return package_directory
            if attachment.path.is_file():  # it may hold the agent's data
                _copy_attachment(attachment, directory)
        return directory

    def _unpack_submission(self, path: Path, depth: int = 0) -> Path:
        """Return `path`, or the extracted content of the archives that hold its agent."""
        if is_archive(path):
            directory = self._make_directory()
            extract_archive(path, directory, SUBMISSION_LIMIT)
            return self._unpack_submission(directory, depth + 1)
        if not path.is_dir() or depth > MAX_ARCHIVE_NESTING:
            return path
        if any(map(read_form, iter_files(path))):
            return path
        archives = [file for file in iter_files(path) if is_archive(file)]
        if len(archives) > MAX_NESTED_ARCHIVE_COUNT:
            raise InputError(f"it holds over {MAX_NESTED_ARCHIVE_COUNT} archives; keep one")
        if len(archives) <= 1:
            return self._unpack_submission(archives[0], depth) if archives else path
        directory = self._make_directory()
        for archive in archives:
            extract_archive(archive, directory / archive.relative_to(path), SUBMISSION_LIMIT)
        return directory

    def _make_directory(self) -> Path:
        return Path(mkdtemp(dir=self._staging_directory))

    def _describe_error(self, error: Exception) -> str:
        message = getattr(error, "strerror", None) or str(error)
        return re.sub(rf"{re.escape(str(self._staging_directory))}[/\\]\w+[/\\]", "", message)


def _copy_attachment(attachment: Attachment, directory: Path) -> bool:
    """Copy a file under its original name, and return whether it is an attempt at an agent."""
    if attachment.path.stat().st_size > SUBMISSION_LIMIT.megabytes * MEGABYTE:
        limit = SUBMISSION_LIMIT.megabytes
        raise InputError(f"{attachment.file_name} is too large: the limit is {limit} MB")
    # In Moodle's downloads, and for data such as table-1.json, a copy number may be intended.
    is_module = attachment.path.suffix.lower() == ".py"
    names = {attachment.original_name if attachment.upload_id else attachment.file_name}
    for name in names if is_module else {*names, attachment.file_name}:
        shutil.copyfile(attachment.path, directory / (name or attachment.path.name))
    return is_agent_candidate(directory / names.pop())


def _has_one_plain_entry(directory: Path) -> bool:
    paths = list_entries(directory)
    return len(paths) == 1 and parse_attachment(paths[0]) is None


def _has_candidate(directory: Path) -> bool:
    with suppress(InputError):  # an unreadable directory gets a row, which gives the cause
        return any(is_agent_candidate(path) or is_archive(path) for path in iter_files(directory))
    return True


def _get_entry_name(path: Path) -> str:
    if path.is_dir():
        return path.name
    return re.sub(r"(?i)\.(py|tar)$", "", path.stem) or path.name


def _get_standalone_name(path: Path) -> str:
    """Return the name of a path outside a class, skipping names that every student's has."""
    if not path.is_dir():
        if path.name.lower() not in COURSE_AGENT_NAMES or path.name == "agent.py":
            return _get_entry_name(path)
        path = path.parent
    while re.fullmatch(LAYOUT_DIRECTORY_NAME, path.name):
        path = path.parent
    return path.name or "agent"
