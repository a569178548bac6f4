"""The streaming CSV reader, with separator and header detection, and the CSV writer."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from ..errors import InputError, add_error_context, suggest_name
from ..utils.files import MEGABYTE
from ..utils.names import NameIndex

type Row = tuple[int, list[str]]  # the number of its first line in the file, and its cells
type HeaderHint = Collection[str] | Callable[[str], bool]

SEPARATORS = ",;\t|"
HEADER_SEARCH_LINE_COUNT = 60  # the header is among this many first lines
MAX_LINE_LENGTH = MEGABYTE
MAX_COLUMN_COUNT = 100_000
# Casefolded markers that R, pandas, spreadsheets and Netica write for a missing value.
MISSING_CELLS = frozenset({"", "?", "*", "-", "na", "<na>", "n/a", "#n/a", "nan", "nat", "null"})
SPREADSHEET_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")

_NUMERIC_CELL = re.compile(r"[-+]?(?:\d++(?:[.,]\d*+)?|\.\d++)(?:[eE][-+]?\d++)?")
_MARKDOWN_RULE = re.compile(r"[\s|:]*+-{3}[-\s|:]*+")


class Table:
    """An open CSV file, whose `rows` can be iterated once.

    Attributes
    ----------
    columns
        The header's names. A column with no name, such as pandas' index, is dropped.
    rows
        `(line_number, cells)`, with one whitespace-stripped cell for each of `columns`.
    header_line_number
        The header's line. Lines above it are titles, and are not data.
    has_header_gap
        Whether a column with no name lies between two that have names.
    """

    def __init__(self, path: Path, records: Iterator[Row], keep_empty_rows: bool) -> None:
        self._path = path
        self.header_line_number, cells = next(records)
        self.columns = [name for name in cells if name]
        self._indices = {name: index for index, name in enumerate(self.columns)}
        if len(self._indices) < len(self.columns):
            name = Counter(self.columns).most_common(1)[0][0]
            raise InputError(f"there are two columns named {name!r:.60}")
        self._names = NameIndex(self.columns)
        first_index = cells.index(self.columns[0])
        self.has_header_gap = not all(cells[first_index : first_index + len(self.columns)])
        self.rows = _iter_rows(records, cells, keep_empty_rows)

    def has_more_lines_than(self, max_count: int) -> bool:
        """Return whether over `max_count` lines follow the header, without parsing them."""
        if self._path.stat().st_size <= max_count:  # a pipe, which cannot be reread, has size 0
            return False
        with self._path.open("rb") as file:
            blocks = iter(partial(file.read, MEGABYTE), b"")
            return sum(block.count(b"\n") for block in blocks) - self.header_line_number > max_count

    def find_column_index(self, name: str) -> int | None:
        """Return the index of the column `name`, matched as `NameIndex` does, or None."""
        column = self._names.find_name(name)
        return None if column is None else self._indices[column]

    def get_column_index(self, name: str) -> int:
        """Return the index of the column `name`, or raise `InputError` with a suggestion."""
        if (index := self.find_column_index(name)) is None:
            raise InputError(f"no column named {name!r:.60}; {suggest_name(name, self.columns)}")
        return index


@contextmanager
def open_table(
    path: Path,
    expected: HeaderHint = (),
    *,
    keep_empty_rows: bool = False,
    max_megabytes: int | None = None,
) -> Generator[Table]:
    """Open a CSV file for one pass over its rows, in constant memory.

    An `InputError` raised inside the `with` block gets `path` as its prefix.

    Parameters
    ----------
    path
        A UTF-8 file whose separator is one of `SEPARATORS`. A first line `sep=;` declares it.
    expected
        Names that the header may contain, or a predicate on a cell. They tell the header from a
        title of the same width.
    keep_empty_rows
        Yield rows whose cells are all empty. A line with no separator is such a row only in a
        table of one column, and only before another row.
    max_megabytes
        Refuse a larger file. For callers that keep the rows in memory.
    """
    with add_error_context(path):
        if path.suffix.lower() in SPREADSHEET_SUFFIXES:
            raise InputError("this is a spreadsheet workbook; save it as CSV")
        with _open_text(path) as file:
            if max_megabytes and path.stat().st_size > max_megabytes * MEGABYTE:
                raise InputError(f"larger than the limit of {max_megabytes} MB")
            lines = _iter_lines(file)
            first_lines = list(islice(lines, HEADER_SEARCH_LINE_COUNT))
            layout = _detect_layout(first_lines, _make_predicate(expected))
            records = _iter_records(chain(first_lines, lines), layout.separator, layout.line_number)
            yield Table(path, records, keep_empty_rows)


def _open_text(path: Path) -> TextIO:
    try:
        return path.open(encoding="utf-8-sig", errors="surrogateescape")
    except OSError as error:
        raise InputError(error.strerror or str(error)) from None


def _iter_lines(file: TextIO) -> Iterator[str]:
    for line_number, line in enumerate(iter(partial(file.readline, MAX_LINE_LENGTH), ""), 1):
        if line_number == 1 and line.startswith("PK\x03\x04"):  # the signature of a ZIP archive
            raise InputError("this is a spreadsheet workbook or an archive; save it as CSV")
        if "\0" in line or not (line.isascii() or _is_utf8(line)):
            raise InputError(f"line {line_number}: not UTF-8 text; save it as CSV UTF-8")
        if len(line) == MAX_LINE_LENGTH:
            raise InputError(f"line {line_number}: over the limit of {len(line):,} characters")
        yield "\n" if line.startswith("```") else line  # a Markdown code fence


def _is_utf8(line: str) -> bool:
    return re.search("[\udc80-\udcff]", line) is None  # how surrogateescape marks invalid bytes


def _iter_records(lines: Iterable[str], separator: str, line_number: int = 1) -> Iterator[Row]:
    """Parse `lines` from `line_number` on. An empty line gives a record with no cells."""
    offset = line_number
    reader = csv.reader(
        islice(lines, offset - 1, None), delimiter=separator, skipinitialspace=True, strict=True
    )
    try:
        for cells in reader:
            yield line_number, list(map(str.strip, cells))
            line_number = offset + reader.line_num
    except csv.Error as error:
        raise InputError(
            f"line {line_number}: a quotation mark is not closed at the end of its cell ({error})"
        ) from None


def _iter_rows(records: Iterator[Row], header: list[str], keep_empty_rows: bool) -> Iterator[Row]:
    named_indices = [index for index, name in enumerate(header) if name]
    width = named_indices[-1] + 1
    has_unnamed_columns = len(named_indices) < width
    is_first_row, first_blank_line = True, 0
    for line_number, cells in records:
        if not any(cells):
            if not keep_empty_rows or (len(cells) < 2 and len(header) > 1):
                continue
            if not cells:
                first_blank_line = first_blank_line or line_number
                continue
        if first_blank_line:
            yield from ((number, [""]) for number in range(first_blank_line, line_number))
            first_blank_line = 0
        if is_first_row:
            is_first_row = False
            if _MARKDOWN_RULE.fullmatch("|".join(cells)) and not header[0]:
                continue
        if len(cells) != width:
            if any(cells[width:]):
                raise InputError(
                    f"line {line_number}: {len(cells)} cells, but the header has {width}"
                )
            cells = cells[:width] + [""] * (width - len(cells))
        yield line_number, [cells[i] for i in named_indices] if has_unnamed_columns else cells


class _Layout(NamedTuple):
    """One reading of a file's first lines. Of several, the greatest `score` is the best."""

    score: tuple[int, ...]
    separator: str
    line_number: int  # of the header
    is_delimited: bool  # the header has several columns, and the rows below agree with it


def _detect_layout(lines: Sequence[str], is_expected: Callable[[str], bool]) -> _Layout:
    declaration = re.fullmatch(r"sep=([^\w\s\"]|\t)\s*", lines[0]) if lines else None
    lines = ["\n", *lines[1:]] if declaration else lines
    layouts = [
        _score_layout(records, separator, is_expected)
        for separator in (declaration[1] if declaration else SEPARATORS)
        if (records := _parse_first_records(lines, separator))
    ]
    if not layouts:
        list(_iter_records(lines, SEPARATORS[0]))  # raises if an open quotation mark is the cause
        raise InputError("the file is empty")
    best, *others = sorted(layouts, key=lambda layout: layout.score, reverse=True)
    if others and best.is_delimited and others[0].score == best.score:
        raise InputError(
            f"the separator could be {best.separator!r} or {others[0].separator!r}; "
            f"declare it in a first line such as sep={others[0].separator}"
        )
    return best


def _parse_first_records(lines: Sequence[str], separator: str) -> list[Row]:
    """Return the non-empty records of `lines`. Quoting errors are left for the real pass."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    records: list[Row] = []
    line_number = 1
    with suppress(csv.Error):
        for cells in reader:
            if len(cells) - cells.count("") > MAX_COLUMN_COUNT:
                raise InputError(f"more than the limit of {MAX_COLUMN_COUNT:,} columns")
            if any(stripped_cells := [cell.strip() for cell in cells]):
                records.append((line_number, stripped_cells))
            line_number = reader.line_num + 1
    return records


def _score_layout(
    records: Sequence[Row], separator: str, is_expected: Callable[[str], bool]
) -> _Layout:
    """Find the header: the first record that is no title, unless another has more expected names.

    A title is narrower than the usual record. Numbers never count as expected names, since a data
    row can hold the same numbers as a header.
    """
    widths = [max(i for i, cell in enumerate(cells, 1) if cell) for _, cells in records]
    min_width = max(Counter(reversed(widths)).most_common(1)[0][0], min(2, max(widths)))
    first_index = next(index for index, width in enumerate(widths) if width >= min_width)
    first_cells = records[first_index][1]
    if first_cells[0] and all(is_numeric_cell(cell) for cell in first_cells if cell):
        first_index = 0  # these numbers are a row that is too wide, not a header under a title

    def count_matches(index: int) -> int:
        cells = {cell for cell in records[index][1] if cell}
        count = sum(not is_numeric_cell(cell) and is_expected(cell) for cell in cells)
        return count if index <= first_index or 2 * count >= len(cells) else 0

    index = max(range(len(records)), key=lambda i: (count_matches(i), i == first_index))
    width, body = widths[index], records[index + 1 :]
    fits = max(widths[index:]) <= width
    is_delimited = fits and width > 1 and (not body or any(len(cells) > 1 for _, cells in body))
    score = (count_matches(index), is_delimited, -index * is_delimited, width, fits)
    return _Layout(score, separator, records[index][0], is_delimited)


def _make_predicate(expected: HeaderHint) -> Callable[[str], bool]:
    if callable(expected):
        return expected
    names = NameIndex(expected)
    return lambda cell: bool(names.list_matches(cell))


def is_numeric_cell(cell: str) -> bool:
    """Return whether `cell` is a decimal number, with a point or a comma."""
    return _NUMERIC_CELL.fullmatch(cell) is not None


def escape_cell(value: object) -> object:
    """Prefix an apostrophe to text that a spreadsheet would run as a formula.

    >>> escape_cell("=1+1"), escape_cell("-5"), escape_cell(-3), escape_cell("meu")
    ("'=1+1", '-5', -3, 'meu')
    """
    if not isinstance(value, str) or not value.lstrip().startswith(("=", "+", "-", "@")):
        return value
    return value if is_numeric_cell(value) or value in ("+", "-") else f"'{value}"


def make_csv_writer(output: TextIO) -> Any:
    """Return a `csv.writer` in the dialect of every CSV output. It does not escape formulas."""
    return csv.writer(output, lineterminator="\n")


def format_csv(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Return `rows` under `columns` as CSV text, with `escape_cell` applied to every cell."""
    output = io.StringIO()
    make_csv_writer(output).writerows(map(escape_cell, row) for row in chain([columns], rows))
    return output.getvalue()
