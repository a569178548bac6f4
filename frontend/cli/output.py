"""What every command prints with: results on standard output, all else on standard error."""

import json
import sys
from collections.abc import Callable, Generator
from contextlib import contextmanager
from pathlib import Path
from threading import Timer
from typing import Annotated, Any, Literal, TextIO, cast
lazy from shutil import copyfileobj, get_terminal_size
lazy from tempfile import SpooledTemporaryFile

from cyclopts import Group, Parameter
lazy from rich.markup import escape
lazy from rich.progress import Progress

from ...utils.files import MEGABYTE, write_atomically, write_text
from ...utils.outputs import HTML, LATEX, MARKDOWN, PNG, SVG
from ...utils.text import sanitize_text
from ..formatting import create_console
lazy from ...utils.derivation import Derivation

OUTPUT_GROUP = Group("Output", sort_key=4)
Json = Annotated[
    bool, Parameter(group=OUTPUT_GROUP, help="Print one JSON object and nothing else.")
]
Force = Annotated[
    bool,
    Parameter(group=OUTPUT_GROUP, help="Let an output replace an existing file of another kind."),
]
ThemeFlag = Annotated[
    Literal["dark", "light"], Parameter(group=OUTPUT_GROUP, help="For the window and exports.")
]

PROGRESS_DELAY_SECONDS = 1.0  # a job that ends sooner shows no progress bar
MAX_BUFFER_SIZE = 8 * MEGABYTE  # longer output waits in a temporary file
DERIVATION_OUTPUTS = (MARKDOWN, LATEX, HTML)
PICTURE_OUTPUTS = (PNG, SVG, HTML)
EXPORT_OUTPUTS = (*PICTURE_OUTPUTS, MARKDOWN, LATEX)
MAX_TEXT_WIDTH = 100


def print_note(message: str) -> None:
    """Print the sanitized lines of `message` on standard error."""
    print(*map(sanitize_text, message.split("\n")), sep="\n", file=sys.stderr)


def print_written(*paths: Path | None) -> None:
    """Report on standard error each of `paths` that is not None."""
    for path in filter(None, paths):
        print_note(f"Wrote {path}")


def print_json(result: dict[str, Any]) -> None:
    """Print `result` as one line of JSON."""
    print(json.dumps(result, allow_nan=False))


@contextmanager
def show_progress(label: str) -> Generator[Callable[[float, float], None]]:
    """Yield a progress callback, which draws a bar titled `label` once the job proves slow."""
    bars: list[Progress] = []

    def report_slow_job() -> None:
        if sys.stderr.isatty():
            bars.append(_start_bar(label))
        else:
            print_note(f"{label}…")

    timer = Timer(PROGRESS_DELAY_SECONDS, report_slow_job)
    timer.daemon = True
    timer.start()

    def report_progress(completed: float, total: float) -> None:
        for bar in bars:
            bar.update(bar.task_ids[0], completed=completed, total=total)

    try:
        yield report_progress
    finally:
        timer.cancel()
        timer.join()
        for bar in bars:
            bar.stop()


def _start_bar(label: str) -> Progress:
    bar = Progress(console=create_console(stderr=True), transient=True, redirect_stdout=False)
    bar.add_task(escape(sanitize_text(label)), total=None)
    bar.start()
    return bar


@contextmanager
def open_output(path: Path | None, is_enabled: bool = True) -> Generator[TextIO | None]:
    """Yield a file that is copied to `path`, or to standard output, if the block succeeds.

    Yield None unless `is_enabled`.
    """
    if not is_enabled:
        yield None
    elif path:
        with (
            write_atomically(path) as temporary_path,
            temporary_path.open("w", encoding="utf-8", newline="") as file,
        ):
            yield file
    else:
        with SpooledTemporaryFile(MAX_BUFFER_SIZE, "w+", encoding="utf-8", newline="") as buffer:
            yield cast(TextIO, buffer)
            buffer.seek(0)
            copyfileobj(buffer, sys.stdout)


def is_derivation_path(path: Path | None, explain: bool = True) -> bool:
    """Return whether `--export path` writes the derivation, and not a picture.

    Markdown and LaTeX always do. HTML does with `--explain`, whose value is `explain`.
    """
    kinds = DERIVATION_OUTPUTS if explain else (MARKDOWN, LATEX)
    return path is not None and any(path.suffix.lower() in kind.suffixes for kind in kinds)


def serialize_derivation(derivation: Derivation | None) -> dict[str, Any]:
    """Return the JSON keys of `derivation`, as text and as data; no key if it is None."""
    if derivation is None:
        return {}
    return {"explanation": derivation.to_text(), "derivation": derivation.to_json()}


def print_derivation(derivation: Derivation) -> None:
    """Print `derivation` within the terminal's width."""
    columns = get_terminal_size((MAX_TEXT_WIDTH, 24)).columns
    print(derivation.to_text(min(columns, MAX_TEXT_WIDTH)))


def export_derivation(derivation: Derivation, path: Path) -> None:
    """Write `derivation` to `path`, which `check_outputs` accepted as `DERIVATION_OUTPUTS`."""
    renderers = {".md": derivation.to_markdown, ".tex": derivation.to_latex}
    write_text(path, renderers.get(path.suffix.lower(), derivation.to_html)())
