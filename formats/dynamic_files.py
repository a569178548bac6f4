"""Readers for dynamic networks in TOML, and for their evidence: a CSV with a row for each step."""

from collections.abc import Collection, Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic_core import SchemaValidator

from ..errors import InputError, add_error_context
from ..inference.dynamic_network import PREVIOUS_SUFFIX, DynamicNetwork
from ..inference.evidence import get_variable
from ..inference.factor import UNOBSERVED
from ..inference.graph import sort_topologically
from ..inference.network import Network
from ..utils.files import find_file, read_toml
from ..utils.names import normalize_name
from .case_files import LABEL_COLUMNS, CellDecoder, EvidenceReader, open_evidence
from .csv_tables import is_numeric_cell
from .model import expand_table
from .schemas import METADATA_FIELDS, build_table_schema, validate_document
from .toml_models import CHANCE_NODES, MAX_TOMLLIB_MEGABYTES, NodeEntry, build_nodes

DYNAMIC_NETWORK_SCHEMA = SchemaValidator(
    build_table_schema(
        METADATA_FIELDS | {"initial": CHANCE_NODES, "transition": CHANCE_NODES},
        required=["transition"],
    )
)

# Normalized names of columns that are not evidence, unless the model has such a variable.
STEP_NUMBER_COLUMNS = frozenset({"step", "timestep", "t", "time", "day", "week", "year"})
TIME_COLUMNS = STEP_NUMBER_COLUMNS | {"date", "timestamp", "hour", "month"}


def read_dynamic_network(source: str | Path) -> DynamicNetwork:
    """Return the dynamic network in the TOML file `source`, or the bundled one of that name.

    >>> list(read_dynamic_network("umbrella").variables)
    ['rain', 'umbrella']
    """
    path = find_file(source, "dynamic network", "dynamic-networks")
    if path.suffix.lower() != ".toml":
        raise InputError(f"{path}: a dynamic network is a .toml file")
    document = read_toml(path, MAX_TOMLLIB_MEGABYTES)
    with add_error_context(path):
        return parse_dynamic_network(document, path.stem)


def parse_dynamic_network(document: Mapping[str, Any], default_title: str = "") -> DynamicNetwork:
    """Return the dynamic network in the TOML `document`, named `default_title` if untitled."""
    if "chance" in document or "joint" in document:
        raise InputError(
            "this is a static network, with no [transition.NAME]; use `wumpuslab query`"
        )
    keys = validate_document(DYNAMIC_NETWORK_SCHEMA, document)
    slices = keys.get("initial", {}), keys["transition"]
    # A variable's states need to be declared in only one of the slices.
    states = {name: f["states"] for nodes in slices for name, f in nodes.items() if "states" in f}
    initial_entries, entries = (
        list[NodeEntry](("chance", name, fields) for name, fields in nodes.items())
        for nodes in slices
    )
    initial = Network()
    if initial_entries:
        with add_error_context("initial slice"):
            initial = build_nodes(initial_entries, states, "initial").build_model("").to_network()
    for fields in keys["transition"].values():
        for parent in fields.get("parents", ()):
            name = parent.removesuffix(PREVIOUS_SUFFIX)
            if name != parent and name in keys["transition"] and name not in initial.variables:
                raise InputError(f"{parent} is a parent, so step 0 needs [initial.{name}]")
    for name, variable in initial.variables.items():
        entries.append(("chance", name + PREVIOUS_SUFFIX, {"states": variable.states}))
    model = DynamicNetwork(initial, keys.get("title") or default_title, keys.get("description", ""))
    nodes = build_nodes(entries, states, "transition").nodes
    graph = {name: nodes[name].parents for name in keys["transition"]}
    for name in sort_topologically(graph):
        if name in graph:
            if nodes[name].table is None:
                raise InputError(f"transition.{name} has no table")
            model.add(name, nodes[name].states, expand_table(nodes[name]), graph[name])
    model.check_interface()
    return model


class StepReader:
    """Streams the evidence of consecutive steps, with a column for each variable of `model`."""

    def __init__(
        self, reader: EvidenceReader, model: DynamicNetwork, ignored: Collection[str]
    ) -> None:
        self.reader, self._width = reader, len(model.variables)
        indices = {name: index for index, name in enumerate(model.variables)}
        self._columns = [indices[variable.name] for variable in reader.variables]
        ignored_indices = set(map(reader.table.get_column_index, ignored))
        self._counters = {
            index: _StepCounter(name)
            for index, name in enumerate(reader.table.columns)
            if normalize_name(name) in STEP_NUMBER_COLUMNS
            and index in set(reader.label_columns) - ignored_indices
        }

    def iter_batches(self) -> Iterator[tuple[list[int], NDArray[np.int32]]]:
        """Yield the line numbers and the state indices of some steps at a time."""
        for rows, states in self.reader.iter_batches():
            for index, counter in self._counters.items():
                for line_number, cells in rows:
                    counter.check_cell(cells[index], line_number)
            evidence = np.full((len(rows), self._width), UNOBSERVED, np.int32)
            evidence[:, self._columns] = states
            yield [line_number for line_number, _ in rows], evidence


@dataclass
class _StepCounter:
    """Checks that the whole numbers in `column` rise evenly, so that no row is missing."""

    column: str
    previous: int | None = None
    increment: int = 0
    has_text: bool = False
    is_enabled: bool = True

    def check_cell(self, cell: str, line_number: int) -> None:
        """Raise `InputError` unless `cell` can follow the earlier cells."""
        digits, problem = cell.removesuffix(".0"), ""
        if digits.isdecimal() and len(digits) < 20:
            number = int(digits)
            if self.previous is not None:
                self.increment = self.increment or number - self.previous
                if number - self.previous != self.increment or self.increment <= 0:
                    problem = f"goes from {self.previous} to {number}"
            self.previous = number
        elif is_numeric_cell(cell):
            self.is_enabled = False  # the column holds measurements
        elif cell:
            self.has_text = True
        elif self.previous is not None:
            self.previous += self.increment or 1
        if self.has_text and self.previous is not None:
            problem = "holds both text and numbers"
        if problem and self.is_enabled:
            raise InputError(
                f"line {line_number}: {self.column} {problem}, but each row is the next step; add "
                f"rows for steps with no evidence, correct the rows, or pass --ignore {self.column}"
            )


def encode_sequences(
    model: DynamicNetwork, sequences: Mapping[str, Sequence[str]]
) -> NDArray[np.int32]:
    """Return evidence on `model` from `sequences`: a state or a missing value for each step."""
    if len(lengths := set(map(len, sequences.values()))) > 1:
        raise InputError("the sequences differ in length; write ? for an unobserved step")
    evidence = np.full((max(lengths, default=0), len(model.variables)), UNOBSERVED, np.int32)
    for name, states in sequences.items():
        decoder = CellDecoder(get_variable(name, model.variables))
        column = list(model.variables).index(decoder.variable.name)
        evidence[:, column] = [decoder[state] for state in states]
    return evidence


@contextmanager
def open_steps(
    path: Path, model: DynamicNetwork, ignored: Collection[str] = ()
) -> Generator[StepReader]:
    """Open the CSV `path` of evidence on `model`, without the `ignored` columns."""
    with open_evidence(path, model.variables, ignored, LABEL_COLUMNS | TIME_COLUMNS) as reader:
        yield StepReader(reader, model, ignored)
