"""CSV tables whose columns are variables: rows of evidence, and cases to learn from.

Cells are decoded to state indices in batches. Every choice that is not an exact match is recorded,
so that a command can report what it read.
"""

from array import array
from collections.abc import Collection, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import batched, chain, cycle
from math import nan
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError, TooLarge, add_error_context, suggest_name
from ..inference.evidence import CaseMatrix
from ..inference.factor import UNOBSERVED, Variable
from ..inference.network import Network
from ..utils.files import find_file
from ..utils.names import NameIndex, is_ambiguous_number, normalize_name
from ..utils.text import format_count, format_list
from .csv_tables import MISSING_CELLS, Row, Table, is_numeric_cell, open_table
from .model_files import apply_default_title, read_model
lazy from .toml_models import list_declared_variables, parse_toml_model, read_model_document

# Normalized names of columns that are not variables, unless the model says that they are.
NOTE_COLUMNS = frozenset({"note", "comment", "remark"})
LABEL_COLUMNS = NOTE_COLUMNS | {"id", "case", "name", "row", "label"}
SUMMARY_LABELS = frozenset({"total", "totals", "grandtotal", "sum"})
COUNT_COLUMNS = frozenset({"count", "numcases", "freq"})  # the last two are Netica's and R's
MAX_INFERRED_STATE_COUNT = 100  # a column with more values holds measurements, not states
MAX_CASE_MEGABYTES = 256
MAX_CASE_CELLS = 2**25
TOO_MANY_CELLS = f"rows × variables exceeds the limit of {MAX_CASE_CELLS:,}"
MAX_CASE_COUNT = 1e15  # of one row
BATCH_CELL_COUNT = 2**15
MAX_BATCH_ROW_COUNT = 4096  # more live lists make garbage collection slow


class CellDecoder(dict[str, int]):
    """Maps a column's cells to state indices of `variable`, resolving each distinct cell once."""

    def __init__(self, variable: Variable, missing: Collection[str] = ()) -> None:
        super().__init__(variable.state_indices | dict.fromkeys(missing, UNOBSERVED))
        self.variable, self._states = variable, NameIndex(variable.states)
        self.respellings: dict[str, str | None] = {}  # a state, or None for a missing value

    def __missing__(self, cell: str) -> int:
        state = self._states.find_name(cell)
        if state is None and cell.casefold() not in MISSING_CELLS:
            self.variable.get_index(cell)  # raises, and lists the states
        if cell:
            self.respellings[cell] = state
        self[cell] = UNOBSERVED if state is None else self.variable.get_index(state)
        return self[cell]


class _ValueCollector(dict[str, int]):
    """Numbers a column's distinct cells, for a variable whose states are not declared."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name

    def __missing__(self, cell: str) -> int:
        if len(self) > MAX_INFERRED_STATE_COUNT:
            raise InputError(
                f"the column {self.name:.60} has over {MAX_INFERRED_STATE_COUNT} values; group "
                "them into states, or leave it out with --ignore"
            )
        return self.setdefault(cell, len(self))


class EvidenceBatch(NamedTuple):
    """Consecutive rows. `states[row, column]` is a state index, or `UNOBSERVED`."""

    rows: Sequence[Row]
    states: NDArray[np.int32]


class EvidenceReader:
    """Streams rows of evidence.

    Attributes
    ----------
    variables
        The variable of each column of a batch's `states`.
    label_columns
        The indices of the table's other columns.
    """

    def __init__(
        self, table: Table, variables: Mapping[str, Variable], columns: Mapping[str, int]
    ) -> None:
        self.table, self._indices = table, list(columns.values())
        self.variables = [variables[name] for name in columns]
        self.label_columns = sorted(set(range(len(table.columns))).difference(self._indices))
        self._decoders = [CellDecoder(variable) for variable in self.variables]
        self._row_count, self._empty_line_count, self._first_empty_line = 0, 0, 0

    def iter_batches(self, cell_count: int = BATCH_CELL_COUNT) -> Iterator[EvidenceBatch]:
        """Yield every row once, in batches of about `cell_count` cells."""
        # Where rows have identifiers, a row without even that is a spreadsheet's spacer.
        labels = (self.table.columns[index] for index in self.label_columns)
        if not all(_is_label(label, NOTE_COLUMNS) for label in labels):
            self.table.rows = (row for row in self.table.rows if any(row[1]))
        for rows in _split_rows(self.table, cell_count):
            states = _decode_rows(rows, self._indices, self._decoders)
            if len(empty_rows := np.flatnonzero(states.max(axis=1) == UNOBSERVED)):
                self._first_empty_line = self._first_empty_line or rows[empty_rows[0]][0]
            self._row_count += len(rows)
            self._empty_line_count += len(empty_rows)
            yield EvidenceBatch(rows, states)
        if not self._row_count:
            raise InputError("it has no rows under its header")

    def describe_reading(self) -> list[str]:
        """Return sentences on the columns and rows that were used."""
        notes = _describe_reading(self.table, self._row_count, self._indices, self._decoders)
        if self._empty_line_count:
            rows = format_count(self._empty_line_count, "row")
            notes.append(f"{rows} with no evidence, first on line {self._first_empty_line}.")
        return notes


@contextmanager
def open_evidence(
    path: Path,
    variables: Mapping[str, Variable],
    ignored: Collection[str] = (),
    labels: Collection[str] = LABEL_COLUMNS,
) -> Generator[EvidenceReader]:
    """Open a CSV with a column for each variable that may be observed.

    Parameters
    ----------
    path, variables
        The file, and the model's variables by name.
    ignored, labels
        Columns that are not evidence, by name and by normalized name. Any other column that names
        no variable is an error, since it may be misspelt.
    """
    with open_table(path, variables, keep_empty_rows=True) as table:
        ignored_indices = {table.get_column_index(name) for name in ignored}
        columns = _match_columns(table, variables, ignored_indices)
        known_indices = ignored_indices.union(columns.values())
        for index, column in enumerate(table.columns):
            if index not in known_indices and not _is_label(column, labels):
                raise InputError(
                    f"the column {column!r:.60} is not a variable (leave it out with --ignore); "
                    + suggest_name(column, variables)
                )
        _require_columns(columns, variables)
        yield EvidenceReader(table, variables, columns)


@dataclass(frozen=True)
class CaseFile:
    """The cases of a CSV, and what was read to get them."""

    cases: CaseMatrix
    columns: dict[str, str]  # the header of each variable that has a column
    count_column: str | None
    notes: list[str]


def read_cases(
    path: Path,
    variables: Mapping[str, Variable | None] | None = None,
    *,
    ignored: Collection[str] = (),
    missing: Collection[str] = (),
    count_column: str | None = None,
) -> CaseFile:
    """Read cases to learn from.

    Parameters
    ----------
    path
        A CSV with a column for each observed variable.
    variables
        By name. None in place of a variable takes its states from its column. By default, every
        column that is not a label is such a variable.
    ignored
        Columns to leave out.
    missing
        Further cells that mean a missing value.
    count_column
        The column of each case's count. By default, one of `COUNT_COLUMNS`; "none" for no column.
    """
    with open_table(path, variables or (), max_megabytes=MAX_CASE_MEGABYTES) as table:
        ignored_indices = {table.get_column_index(name) for name in ignored}
        count_index = _find_count_column(table, count_column, variables or {}, ignored_indices)
        ignored_indices |= set() if count_index is None else {count_index}
        if variables is None:
            if table.has_header_gap:
                raise InputError(
                    f"line {table.header_line_number}: a column has no name; name it, or delete "
                    "that line if it is a title"
                )
            labels = LABEL_COLUMNS - {"label"}  # in training data, it is the class
            variables = {
                name: None
                for index, name in enumerate(table.columns)
                if index not in ignored_indices and not _is_label(name, labels)
            }
        columns = _match_columns(table, variables, ignored_indices)
        _require_columns(columns, variables)
        decoders = {
            name: CellDecoder(variable, missing) if variable else _ValueCollector(name)
            for name, variable in variables.items()
        }
        if table.has_more_lines_than(MAX_CASE_CELLS // len(decoders)):
            raise TooLarge(TOO_MANY_CELLS)
        indices = list(columns.values())
        states, counts = _read_matrix(table, columns, decoders, count_index)
        resolved: dict[str, CellDecoder] = {}
        for column, (name, decoder) in enumerate(decoders.items()):
            if isinstance(decoder, _ValueCollector):
                resolved[name] = CellDecoder(_infer_variable(name, decoder, missing), missing)
                states[:, column] = np.take([resolved[name][c] for c in decoder], states[:, column])
            else:
                resolved[name] = decoder
        used_decoders = [resolved[name] for name in columns]
        notes = _describe_reading(table, len(counts), indices, used_decoders, count_index)
        return CaseFile(
            CaseMatrix([decoder.variable for decoder in resolved.values()], states, counts),
            {name: table.columns[index] for name, index in columns.items()},
            None if count_index is None else table.columns[count_index],
            notes,
        )


def read_graph_and_cases(
    source: str | Path, path: Path, **options: Any
) -> tuple[Network, CaseFile]:
    """Return the network `source`, and the cases in `path`. `options` are those of `read_cases`.

    A node with no table gets a uniform one. In TOML, a node's states may come from its column.
    """
    model_path = find_file(source, "network", "networks")
    case_file, states = None, {}
    if model_path.suffix.lower() == ".toml":
        document = read_model_document(model_path)
        with add_error_context(model_path):
            declared = list_declared_variables(document)
        if None in declared.values():
            case_file = read_cases(path, declared, **options)
            states = {variable.name: variable.states for variable in case_file.cases.variables}
        with add_error_context(model_path):
            model = apply_default_title(parse_toml_model(document, states), model_path)
    else:
        model = read_model(model_path)
    with add_error_context(model_path):
        network = model.fill_tables().to_network()
    return network, case_file or read_cases(path, network.variables, **options)


def _read_matrix(
    table: Table,
    columns: Mapping[str, int],
    decoders: Mapping[str, dict[str, int]],
    count_index: int | None,
) -> tuple[NDArray[np.signedinteger], NDArray[np.float64]]:
    """Return the decoded cells, with a column for each of `decoders`, and each row's count."""
    dtype = np.int16 if max(map(len, decoders.values())) < 2**15 else np.int32
    indices, used_decoders = list(columns.values()), [decoders[name] for name in columns]
    # A header inside the data would otherwise give each variable its own name as a state.
    checks_header = len(columns) > 1 and any(isinstance(d, _ValueCollector) for d in used_decoders)
    checks_header &= not any(map(is_numeric_cell, table.columns))
    last_row: Row = 0, [""]
    blocks, counts = list[NDArray[Any]](), array("d")
    for rows in _split_rows(table, BATCH_CELL_COUNT):
        for line_number, cells in rows if checks_header else ():
            if cells == table.columns:
                raise InputError(f"line {line_number} repeats the header; delete it")
        blocks.append(_decode_rows(rows, indices, used_decoders).astype(dtype))
        last_row = rows[-1]
        if count_index is None:
            counts.fromlist([1.0] * len(rows))
        else:
            counts.extend(_parse_count(table.columns[count_index], r, count_index) for r in rows)
        if len(counts) * len(decoders) > MAX_CASE_CELLS:
            raise TooLarge(TOO_MANY_CELLS)
    if not any(counts):
        raise InputError("it has no cases")
    label = next(filter(None, last_row[1]), "")
    if normalize_name(label) in SUMMARY_LABELS:
        index = last_row[1].index(label)
        column = np.concatenate(blocks)[:, indices.index(index)] if index in indices else None
        if column is None or (column == column[-1]).sum() == 1:
            raise InputError(f"line {last_row[0]} looks like a summary ({label}); delete it")
    states = np.full((len(counts), len(decoders)), UNOBSERVED, dtype, order="F")
    positions = {name: position for position, name in enumerate(decoders)}
    targets, start = np.array([positions[name] for name in columns]), 0
    for block in blocks:
        states[start : start + len(block), targets] = block
        start += len(block)
    return states, np.frombuffer(counts)


def _parse_count(column: str, row: Row, index: int) -> float:
    line_number, cell = row[0], row[1][index]
    if is_ambiguous_number(cell):
        raise InputError(f"line {line_number}: the count {cell} has two readings; write it in full")
    count = float(cell.replace(",", ".")) if is_numeric_cell(cell) else nan
    if not 0 <= count <= MAX_CASE_COUNT:
        raise InputError(
            f"line {line_number}: {column:.60} should be a count from 0 to 1e15, not {cell!r:.40}; "
            "if that column holds no counts, pass --count-column none"
        )
    return count


def _find_count_column(
    table: Table, name: str | None, variables: Collection[str], ignored: Collection[int]
) -> int | None:
    if name is not None:
        return None if name.casefold() in ("", "none") else table.get_column_index(name)
    names = NameIndex(variables)
    indices = [
        index
        for index, column in enumerate(table.columns)
        if index not in ignored and _is_label(column, COUNT_COLUMNS)
        if not names.list_matches(column)
    ]
    if len(indices) > 1:
        first, second = (table.columns[index] for index in indices[:2])
        raise InputError(f"the counts could be in {first} or {second}; pass --count-column")
    return indices[0] if indices else None


def _infer_variable(name: str, cells: Iterable[str], missing: Collection[str]) -> Variable:
    """Return the variable whose states are the distinct `cells`, in alphabetical order."""
    values = sorted(cell for cell in cells if cell and cell not in missing)
    states = [value for value in values if value.casefold() not in MISSING_CELLS]
    is_open_ended = not (NameIndex(states).is_boolean or all(map(is_numeric_cell, states)))
    for marker in sorted(set(values).difference(states)):
        if marker == "-" and any(set(state) <= set("+-") for state in states):
            states.append(marker)
        elif is_open_ended and _could_be_state(marker, states):
            raise InputError(
                f"{marker!r} in the column {name:.60} could be a state or a missing value; "
                f"declare the variable's states, or pass --missing={marker!r}"
            )
    by_spelling: dict[str, str] = {}
    for state in sorted(states, key=len):
        key = normalize_name(state)
        other = by_spelling.setdefault(key, state)
        is_same_integer = key.lstrip("-").isdigit() and other in (key, f"{key}.0")
        if normalize("NFC", other) != normalize("NFC", state) and not is_same_integer:
            raise InputError(
                f"the column {name:.60} has both {other!r:.40} and {state!r:.40}, which could be "
                "one state or two; spell them alike, or declare the variable's states"
            )
    if not by_spelling:
        raise InputError(f"{name:.60} has no column, or a blank one, so declare its states")
    return Variable(name, sorted(by_spelling.values()))


def _could_be_state(marker: str, states: Sequence[str]) -> bool:
    """Whether a missing-value marker resembles `states`, as NA does among EU and AS."""
    if marker in ("-", "*"):
        return True
    is_code = marker.casefold() == "na" and len(states) > 1
    lengths = {len(state) if state.isalpha() and state[0].isupper() else 0 for state in states}
    return is_code and lengths in ({2}, {1, 2})


def _is_label(column: str, labels: Collection[str]) -> bool:
    name = normalize_name(column)
    return name in labels or name.removesuffix("s") in labels


def _match_columns(
    table: Table, variables: Collection[str], ignored: Collection[int]
) -> dict[str, int]:
    """Return the column index of each variable that has one. An exact name has priority."""
    candidates = {name: index for index, name in enumerate(table.columns) if index not in ignored}
    names, columns = NameIndex(variables), dict[str, int]()
    for column, index in candidates.items():
        name = names.find_name(column)
        if name is None or (name != column and name in candidates):
            continue
        if columns.setdefault(name, index) != index:
            raise InputError(
                f"there are two columns for {name:.60}: {table.columns[columns[name]]!r:.60} and "
                f"{column!r:.60}; leave one out with --ignore"
            )
    return columns


def _require_columns(columns: Collection[str], variables: Collection[str]) -> None:
    if not columns:
        examples = format_list(list(variables)[:5], "or")
        raise InputError(f"no column is named after a variable, such as {examples:.200}")


def _split_rows(table: Table, cell_count: int) -> Iterator[Sequence[Row]]:
    return batched(
        table.rows, min(MAX_BATCH_ROW_COUNT, cell_count // len(table.columns)) or 1, strict=False
    )


def _decode_rows(
    rows: Sequence[Row], indices: Sequence[int], decoders: Sequence[dict[str, int]]
) -> NDArray[np.int32]:
    selected = map(itemgetter(*indices), map(itemgetter(1), rows))
    cells = chain.from_iterable(selected) if len(indices) > 1 else selected
    try:
        states = map(dict[str, int].__getitem__, cycle(decoders), cells)
        return np.fromiter(states, np.int32, len(rows) * len(indices)).reshape(len(rows), -1)
    except InputError:
        for line_number, row_cells in rows:  # again, one row at a time, to name the line
            with add_error_context(f"line {line_number}"):
                _ = [decoder[row_cells[i]] for i, decoder in zip(indices, decoders, strict=True)]
        raise


def _describe_reading(
    table: Table,
    row_count: int,
    indices: Sequence[int],
    decoders: Sequence[CellDecoder],
    count_index: int | None = None,
) -> list[str]:
    columns = format_list((table.columns[index] for index in indices), max_count=12)
    counts = "" if count_index is None else f", with counts from {table.columns[count_index]}"
    header = f" (header on line {table.header_line_number})" * (table.header_line_number > 1)
    notes = [f"Read {format_count(row_count, 'row')} of {columns}{counts}{header}."]
    used = {*indices, count_index}
    if unused := [repr(name) for index, name in enumerate(table.columns) if index not in used]:
        notes.append(f"Columns not used: {format_list(unused, max_count=12)}.")
    respellings = dict.fromkeys(
        f"{cell!r} as {'missing' if state is None else repr(state)}"
        for decoder in decoders
        for cell, state in decoder.respellings.items()
    )
    if respellings:
        notes.append(f"Read {format_list(respellings, max_count=8)}.")
    return notes
