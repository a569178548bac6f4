"""`wumpuslab query --rows`: a posterior for each row of a CSV, streamed in batches."""

import json
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import accumulate, pairwise
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np
from numpy.typing import NDArray

from ...errors import InputError, add_error_context
from ...formats.case_files import EvidenceBatch, EvidenceReader, open_evidence
from ...formats.csv_tables import escape_cell, make_csv_writer
from ...inference.evidence import is_virtual_child
from ...inference.factor import UNOBSERVED, Array, Variable
from ...utils.outputs import OutputKind, check_outputs, match_signature
from ...utils.text import format_count, sanitize_text
from ..reports.queries import Query
from .output import open_output, print_note, show_progress

BATCH_CELL_COUNT = 2**17  # of input or of output, whichever is wider
ANSWERS_OUTPUT = OutputKind(
    "table of answers", (".csv", ".tsv", ".txt"), match_signature(r"\A[^\n]*,log_p_evidence\r?\n")
)


class _Answers(NamedTuple):
    """The answers to a batch. Rows with the same evidence share one."""

    batch: EvidenceBatch
    answer_indices: list[int]  # for each row
    variables: Sequence[Variable]
    states: NDArray[np.int64]  # each answer's evidence, with a column for each of `variables`
    values: Array  # each answer's posteriors, side by side, and then log P(evidence)


def answer_rows(
    query: Query,
    path: Path,
    ignored: Sequence[str],
    out: Path | None,
    json: bool,
    force: bool = False,
    inputs: Sequence[str | Path] = (),
) -> None:
    """Answer `query` for each row of `path`, as CSV or JSON. After an error, nothing is written.

    Parameters
    ----------
    query
        The targets, and the evidence that applies to every row.
    path, ignored
        The CSV, and its columns that are not evidence.
    out, json
        Where to write the CSV, and whether to print JSON. With neither, the CSV is printed.
    force, inputs
        As for `check_outputs`.
    """
    check_outputs([(out, ANSWERS_OUTPUT)], [path, *inputs], force)
    targets = {text: query.network.get_variable(name) for text, name in query.names.items()}
    headers = [f"P({text}={state})" for text in targets for state in targets[text].states]
    row_count = 0
    with (
        open_output(None, is_enabled=json) as json_file,
        open_output(out, is_enabled=bool(out) or not json) as csv_file,
        show_progress("Answering"),
        open_evidence(path, query.original.variables, ignored) as reader,
    ):
        if csv_file:
            columns = [*reader.table.columns, *headers, "log_p_evidence"]
            make_csv_writer(csv_file).writerow(_escape_text(name, not out) for name in columns)
        if json_file:
            json_file.write('{"rows": [')
        for answers in _iter_answers(query, reader, len(headers)):
            if csv_file:
                _write_csv_rows(csv_file, answers, is_printed=not out)
            if json_file:
                json_file.write(", " * bool(row_count) + _format_json_rows(answers, targets))
            row_count += len(answers.answer_indices)
        if json_file:
            json_file.write("]}\n")
    for note in reader.describe_reading():
        print_note(note)
    if out:
        print_note(f"Wrote {format_count(row_count, 'row')} to {out}")


def _iter_answers(query: Query, reader: EvidenceReader, output_width: int) -> Iterator[_Answers]:
    network = query.network
    names = list(
        dict.fromkeys([*(variable.name for variable in reader.variables), *query.evidence])
    )
    variables = [network.get_variable(name) for name in names]
    input_width = len(reader.table.columns)
    cell_count = BATCH_CELL_COUNT * input_width // max(input_width, output_width)
    for batch in reader.iter_batches(cell_count):
        states = _add_shared_evidence(query, batch, variables)
        keys = states.view(f"V{states.strides[0]}").ravel()
        _, first_rows, answer_indices = np.unique(keys, return_index=True, return_inverse=True)
        states = states[first_rows]
        results = [network.compute_case_posteriors(n, names, states) for n in query.names.values()]
        log_probabilities = results[0][1]
        for row in np.flatnonzero(log_probabilities[answer_indices] == -np.inf)[:1]:
            with add_error_context(f"line {batch.rows[row][0]}"):  # raises `ImpossibleEvidence`
                network.log_p_evidence(
                    _decode_case(variables, states[answer_indices[row]].tolist())
                )
        values = np.column_stack([*(posteriors for posteriors, _ in results), log_probabilities])
        yield _Answers(batch, answer_indices.tolist(), variables, states, values)


def _add_shared_evidence(
    query: Query, batch: EvidenceBatch, variables: Sequence[Variable]
) -> NDArray[np.int64]:
    states = np.full((len(batch.rows), len(variables)), UNOBSERVED, np.int64)
    states[:, : batch.states.shape[1]] = batch.states
    for variable, column in zip(variables, states.T, strict=True):
        if (state := query.evidence.get(variable.name)) is not None:
            index = variable.get_index(state)
            for row in np.flatnonzero((column != index) & (column != UNOBSERVED))[:1]:
                raise InputError(
                    f"line {batch.rows[row][0]}: {variable.name}={variable.states[column[row]]}, "
                    f"but --given says {state}"
                )
            column[:] = index
    return states


def _decode_case(variables: Sequence[Variable], states: Sequence[int]) -> dict[str, str]:
    pairs = zip(variables, states, strict=True)
    return {variable.name: variable.states[index] for variable, index in pairs if index >= 0}


def _escape_text(cell: str, is_printed: bool) -> object:
    return escape_cell(sanitize_text(cell) if is_printed else cell)


def _write_csv_rows(file: TextIO, answers: _Answers, is_printed: bool) -> None:
    @cache
    def escape_text(cell: str) -> object:
        return _escape_text(cell, is_printed)

    numbers = [list(map(repr, row)) for row in answers.values.tolist()]
    make_csv_writer(file).writerows(
        [*map(escape_text, cells), *numbers[index]]
        for (_, cells), index in zip(answers.batch.rows, answers.answer_indices, strict=True)
    )


def _format_json_rows(answers: _Answers, targets: dict[str, Variable]) -> str:
    bounds = list(pairwise(accumulate(map(len, targets.values()), initial=0)))
    texts: list[str] = []
    for states, values in zip(answers.states.tolist(), answers.values.tolist(), strict=True):
        case = _decode_case(answers.variables, states)
        posteriors = {
            text: dict(zip(variable.states, values[start:end], strict=True))
            for (text, variable), (start, end) in zip(targets.items(), bounds, strict=True)
        }
        given = {name: state for name, state in case.items() if not is_virtual_child(name)}
        answer = {"given": given, "posteriors": posteriors, "log_p_evidence": values[-1]}
        texts.append(json.dumps(answer, allow_nan=False))
    return ", ".join(map(texts.__getitem__, answers.answer_indices))
