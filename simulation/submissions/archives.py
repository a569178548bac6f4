"""Extraction of zip and tar archives, with limits on their size and on their members' paths."""

import re
import shutil
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple
from unicodedata import normalize

from ...errors import InputError
from ...utils.files import MEGABYTE
from ...utils.outputs import match_signature
from .snapshots import SUBMISSION_LIMIT, SizeLimit, is_ignored_name

CLASS_LIMIT = SizeLimit(file_count=100_000, megabytes=4096)
UNSUPPORTED_SUFFIXES = (".7z", ".rar")
TAR_SUFFIXES = (".tar", ".gz", ".tgz", ".bz2", ".tbz2", ".xz", ".txz", ".zst")
ARCHIVE_SUFFIXES = (".zip", *TAR_SUFFIXES, *UNSUPPORTED_SUFFIXES)
# The start of a gzip, bzip2, xz or Zstandard file, or of an uncompressed tar. `is_tarfile` takes
# minutes over a file of zeros, and `is_zipfile` accepts a tar whose last member is a zip.
TAR_SIGNATURE = rb"\A(\x1f\x8b|BZh|\xfd7zXZ|\x28\xb5\x2f\xfd|(?!PK\x03\x04).{257}ustar)"
ZIP_UTF8_FLAG = 0x800


class _Member(NamedTuple):
    name: str
    size: int  # as declared; neither library reads past it
    open: Callable[[], IO[bytes] | None] | None  # None for a link


def is_archive(path: Path) -> bool:
    """Return whether `path` is a file with one of `ARCHIVE_SUFFIXES`."""
    return path.suffix.lower() in ARCHIVE_SUFFIXES and path.is_file()


def extract_archive(path: Path, output_directory: Path, limit: SizeLimit) -> bool:
    """Extract the regular files of an archive, after checking every member.

    Parameters
    ----------
    path
        A zip or tar file.
    output_directory
        Where to write the members. It is created.
    limit
        Past it, `InputError` is raised before anything is written.

    Returns
    -------
    bool
        Whether the whole archive is within the limit of a single submission.
    """
    if path.suffix.lower() in UNSUPPORTED_SUFFIXES:
        raise InputError(f"a {path.suffix} archive; unpack it, or submit a .zip")
    try:
        with ExitStack() as stack:
            members = _select_members(_iter_members(path, stack), limit)
            output_directory.mkdir(parents=True, exist_ok=True)
            for parts, member in members.items():
                _write_member(member, output_directory.joinpath(*parts))
    except InputError:
        raise
    except NotImplementedError:  # such as Deflate64, which Windows uses for large files
        raise InputError("its compression method is not supported; unpack it first") from None
    except Exception as error:  # each decompressor has an exception class of its own
        if isinstance(error, zipfile.BadZipFile) and limit.is_exceeded(1, path.stat().st_size):
            raise _make_size_error(limit) from None  # a placeholder that `_write_member` left
        cause = "it needs a password" if "encrypted" in str(error) else "it is damaged"
        cause = getattr(error, "strerror", None) or cause
        raise InputError(f"cannot unpack the archive: {cause}") from None
    byte_count = sum(member.size for member in members.values())
    return not SUBMISSION_LIMIT.is_exceeded(len(members), byte_count)


def _make_size_error(limit: SizeLimit) -> InputError:
    return InputError(f"the archive is too large: the limit is {limit}, unpacked")


def _iter_members(path: Path, stack: ExitStack) -> Iterator[_Member]:
    if not match_signature(TAR_SIGNATURE)(path):
        zip_file = stack.enter_context(zipfile.ZipFile(path))
        for entry in zip_file.infolist():
            if not entry.filename.endswith(("/", "\\")):
                yield _Member(_decode_name(entry), entry.file_size, partial(zip_file.open, entry))
        return
    tar_file = stack.enter_context(tarfile.open(path))  # noqa: SIM115
    for entry in tar_file:
        if not entry.isdir():
            opener = partial(tar_file.extractfile, entry) if entry.isfile() else None
            yield _Member(entry.name, entry.size, opener)


def _decode_name(entry: zipfile.ZipInfo) -> str:
    """macOS writes UTF-8 names without the flag that says so, so zipfile reads them as CP437."""
    if not entry.flag_bits & ZIP_UTF8_FLAG:
        with suppress(UnicodeError):
            return entry.filename.encode("cp437").decode()
    return entry.filename


def _select_members(members: Iterator[_Member], limit: SizeLimit) -> dict[tuple[str, ...], _Member]:
    selected: dict[tuple[str, ...], _Member] = {}
    byte_count = 0
    for member in members:
        name = normalize("NFC", member.name)  # macOS separates each accent from its letter
        parts = tuple(part for part in re.split(r"[/\\]", name) if part not in ("", "."))
        if re.match(r"[/\\]|.:", member.name) or ".." in parts:
            raise InputError(f"the archive escapes its directory: it holds {member.name!r:.80}")
        if not parts or any(map(is_ignored_name, parts)):
            continue
        if member.open is None:  # a link is never written, which matters only if it is code
            if not name.lower().endswith(".py"):
                continue
            raise InputError(f"the archive may escape its directory: {member.name!r:.80} is a link")
        selected[parts] = member
        byte_count += min(member.size, SUBMISSION_LIMIT.megabytes * MEGABYTE + 1)
        if limit.is_exceeded(len(selected), byte_count):
            raise _make_size_error(limit)
    # Some tools list a directory with no final slash.
    directories = {parts[:length] for parts in selected for length in range(1, len(parts))}
    return {parts: member for parts, member in selected.items() if parts not in directories}


def _write_member(member: _Member, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    max_size = SUBMISSION_LIMIT.megabytes * MEGABYTE
    with path.open("wb") as file:
        if member.size > max_size:  # a sparse placeholder, so that only its own student fails
            file.truncate(max_size + 1)
        elif member.open and (content := member.open()):
            with content:
                shutil.copyfileobj(content, file)
