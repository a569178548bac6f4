"""Reader and writer for networks, full joints and influence diagrams in TOML."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic_core import SchemaValidator, core_schema

from ..errors import InputError, add_error_context, suggest_name
from ..inference.factor import Array, Factor, Variable, check_factor_size
from ..inference.network import Joint
from ..inference.noisy_max import NoisyMax, build_noisy_or
from ..utils.files import (
    MEGABYTE,
    format_toml_key,
    format_toml_pairs,
    format_toml_value,
    parse_toml,
    read_text,
)
from .model import (
    MAX_ENTRY_COUNT,
    MAX_MODEL_MEGABYTES,
    LabeledRow,
    Model,
    ModelBuilder,
    Node,
    NodeKind,
    assemble_table,
    format_number,
    iter_parent_states,
    parse_position,
)
from .schemas import (
    ANY,
    METADATA_FIELDS,
    NAME,
    NAMES,
    VARIABLES,
    build_map_schema,
    build_table_schema,
    coerce_list,
    parse_number,
    validate_document,
)

type NodeEntry = tuple[NodeKind, str, Mapping[str, Any]]  # a node's kind, name and validated keys

DEFAULT_STATES = ("yes", "no")
DEFAULT_ROW_KEY = "*"
TABLE_KEYS = ("table", "noisy_or", "noisy_max")  # the alternative ways to give a node's numbers

# tomllib takes a second and 30 MB of memory for each megabyte. So the long tables that
# `format_toml_model` writes are cut out of the text, and their rows are read by patterns instead.
MAX_TOMLLIB_MEGABYTES = 16
_KEY = r'(?:[A-Za-z0-9_-]++|"[^"\\,*\x00-\x20\x7f][^"\\,\x00-\x1f\x7f]*+(?<! )")'
_NUMBER = r"-?(?:0|[1-9][0-9]*+)(?:\.[0-9]++)?(?:e[-+][0-9]++)?"
_LONG_TABLE_PATTERN = (
    rf"(?m)^\[(?P<section>(?:chance|utility)\.{_KEY}|joint)\]\n"
    r"(?:(?:label|states|parents|position) *=.*+\n)*+"
    rf"(?P<rows>(?:table(?:\.{_KEY})++ = (?:\[{_NUMBER}(?:, {_NUMBER})*+\]|{_NUMBER})\n){{4,}}+)"
    r"(?=\n*+(?:\[|\Z))"
)
_ROW_PATTERN = r"(?m)^table\.(.*) = (\[?)([^]\n]*)"

_COMMON_FIELDS = {"parents": NAMES, "label": NAME, "position": NAMES}
CHANCE_NODES = build_map_schema(
    build_table_schema(
        {"states": NAMES, "table": ANY}
        | _COMMON_FIELDS
        | {"noisy_or": ANY, "noisy_max": ANY, "leak": ANY, "absent": NAME}
    )
)
_NODE_FIELDS: dict[NodeKind, core_schema.CoreSchema] = {
    "chance": CHANCE_NODES,
    "decision": build_map_schema(build_table_schema({"states": NAMES} | _COMMON_FIELDS)),
    "utility": build_map_schema(build_table_schema({"table": ANY} | _COMMON_FIELDS)),
}
_JOINT = build_table_schema({"variables": VARIABLES, "table": ANY}, required=["variables", "table"])
_MEMORY = core_schema.literal_schema(["perfect", "limited"])
MODEL_SCHEMA = SchemaValidator(
    build_table_schema({**METADATA_FIELDS, **_NODE_FIELDS, "joint": _JOINT, "memory": _MEMORY})
)


@dataclass(frozen=True)
class _RowLines:
    """The unparsed lines of one table, each like `table.yes.no = [0.2, 0.8]`."""

    text: str

    def iter_rows(self, width: int) -> Iterator[LabeledRow]:
        for match in re.finditer(_ROW_PATTERN, self.text):
            keys, bracket, numbers = match.groups()
            values = numbers.split(",") if bracket else _parse_row(float(numbers), width)
            yield _split_dotted_key(keys), values


def _split_dotted_key(text: str) -> list[str]:
    if '"' not in text:
        return text.split(".")
    return [key.strip('"') for key in re.findall(r'"[^"]*"|[^.]+', text)]


def read_model_document(path: Path) -> dict[str, Any]:
    """Return the TOML document at `path`, for `parse_toml_model`."""
    text = read_text(path, MAX_MODEL_MEGABYTES)
    with add_error_context(path):
        text, tables = _cut_long_tables(text)
        document = parse_toml(text)
    for section, rows in tables.items():
        kind, *names = _split_dotted_key(section)
        if isinstance(fields := document[kind], dict):  # after [[chance]], validation refuses it
            (fields[names[0]] if names else fields)["table"] = rows
    return document


def _cut_long_tables(text: str) -> tuple[str, dict[str, _RowLines]]:
    """Return `text` with a placeholder for each long table, and those tables by their section."""
    tables: dict[str, _RowLines] = {}

    def cut_table(match: re.Match[str]) -> str:
        rows = match["rows"]
        tables[match["section"]] = _RowLines(rows)
        return match[0][: -len(rows)] + "table = 0" + "\n" * rows.count("\n")  # keeps line numbers

    start = max(text.rfind('"""'), text.rfind("'''"), 0)  # no multi-line string is open after it
    text = text[:start] + re.sub(_LONG_TABLE_PATTERN, cut_table, text[start:])
    if len(text) > MAX_TOMLLIB_MEGABYTES * MEGABYTE:
        raise InputError(
            f"more than the limit of {MAX_TOMLLIB_MEGABYTES} MB, apart from tables that have "
            "one line for each row, as in table.yes.no = [0.2, 0.8]"
        )
    return text, tables


def parse_toml_model(
    document: Mapping[str, Any], default_states: Mapping[str, Sequence[str]] | None = None
) -> Model:
    """Return the model in a parsed TOML `document`.

    A node that declares no states has those in `default_states`, or else yes and no.
    """
    keys = _validate_model(document)
    title, description = keys.get("title", ""), keys.get("description", "")
    if "joint" in keys:
        if keys.keys() & _NODE_FIELDS:
            raise InputError("give either a joint or nodes, not both")
        with add_error_context("joint"):
            return Model.from_network(Joint(_parse_joint(keys["joint"]), title, description))
    entries: list[NodeEntry] = [
        (kind, name, fields) for kind in _NODE_FIELDS for name, fields in keys.get(kind, {}).items()
    ]
    model = build_nodes(entries, default_states or {}).build_model(title, description)
    return replace(model, memory=keys.get("memory", "perfect"))


def list_declared_variables(document: Mapping[str, Any]) -> dict[str, Variable | None]:
    """Return each chance node's variable, or None if it has neither states nor a table."""
    return {
        name: Variable(name, fields.get("states", DEFAULT_STATES))
        if fields.keys() & {"states", *TABLE_KEYS}
        else None
        for name, fields in _validate_model(document).get("chance", {}).items()
    }


def build_nodes(
    entries: Sequence[NodeEntry], default_states: Mapping[str, Sequence[str]], section: str = ""
) -> ModelBuilder:
    """Return a builder that holds the nodes of `entries`, with their parents and tables.

    A node that declares no states has those in `default_states`.
    Errors name the TOML table `section.NAME`. By default, the section is the node's kind.
    """
    builder = ModelBuilder(
        Node(
            name,
            kind,
            tuple(fields.get("states", default_states.get(name, DEFAULT_STATES)))
            * (kind != "utility"),
            label=fields.get("label", ""),
            position=parse_position({"position": " ".join(fields.get("position", ()))}),
        )
        for kind, name, fields in entries
    )
    for kind, name, fields in entries:
        causes = fields.get("noisy_or", fields.get("noisy_max"))
        parents = fields.get("parents", causes if isinstance(causes, dict) else ())
        axes = builder.set_parents(name, parents, has_full_table="table" in fields)
        with add_error_context(f"{section or kind}.{name}"):
            table = _parse_node_table(fields, kind, axes)
        if table is not None:
            builder.set_table(name, table)
    return builder


def _validate_model(document: Mapping[str, Any]) -> dict[str, Any]:
    if "transition" in document:
        raise InputError("this is a dynamic network; use `wumpuslab filter`")
    return validate_document(MODEL_SCHEMA, document)


def _parse_node_table(
    fields: Mapping[str, Any], kind: NodeKind, axes: Sequence[Variable]
) -> Array | NoisyMax | None:
    if len(table_keys := [key for key in TABLE_KEYS if key in fields]) > 1:
        raise InputError(f"give {table_keys[0]} or {table_keys[1]}, not both")
    if table_keys and table_keys != ["table"]:
        return _parse_noisy_table(fields, table_keys[0], axes)
    if fields.keys() & {"leak", "absent"}:
        raise InputError("leak and absent go with noisy_or or noisy_max")
    if not table_keys:
        return None
    if kind == "chance":
        return _parse_table(fields["table"], axes[:-1], len(axes[-1]))
    return _parse_table(fields["table"], axes, 1)


def _parse_noisy_table(fields: Mapping[str, Any], key: str, axes: Sequence[Variable]) -> NoisyMax:
    """Read one entry for each parent, by name or in order. An entry may be keyed by state."""
    *parents, child = axes
    entries, names = fields[key], [parent.name for parent in parents]
    if isinstance(entries, dict):
        for name in entries.keys() - set(names):
            raise InputError(f"{key}: {name!r:.60} is not a parent; {suggest_name(name, names)}")
        for name in (name for name in names if name not in entries):
            raise InputError(f"{key}: the parent {name} is missing")
        entries = [entries[name] for name in names]
    build_table = build_noisy_or if key == "noisy_or" else NoisyMax
    with add_error_context(key):
        links = _parse_nested_numbers(coerce_list(entries))
    with add_error_context("leak"):
        leak = {"leak": _parse_nested_numbers(fields["leak"])} if "leak" in fields else {}
    return build_table(child, parents, links, absent=fields.get("absent"), **leak)


def _parse_nested_numbers(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _parse_nested_numbers(item) for key, item in value.items()}
    return (
        list(map(_parse_nested_numbers, value)) if isinstance(value, list) else parse_number(value)
    )


def _parse_joint(fields: Mapping[str, Any]) -> Factor:
    check_factor_size(variables := fields["variables"], MAX_ENTRY_COUNT // 4)
    return Factor(variables, _parse_table(fields["table"], variables, 1))


def _parse_table(table: Any, parents: Sequence[Variable], width: int) -> Array:
    """Read rows that are keyed by their parents' states, or a list in order."""
    if isinstance(table, _RowLines):
        return assemble_table(parents, width, table.iter_rows(width))
    if not isinstance(table, dict):
        return np.array(_flatten_table(table, width) if parents else _parse_row(table, width))
    rows = list(_iter_labeled_rows(table, parents, width, []))
    default = next((row for states, row in rows if states == [DEFAULT_ROW_KEY]), None)
    labeled_rows = (row for row in rows if row[0] != [DEFAULT_ROW_KEY])
    return assemble_table(parents, width, labeled_rows, default)


def _iter_labeled_rows(
    table: dict[str, Any], parents: Sequence[Variable], width: int, prefix: list[str]
) -> Iterator[LabeledRow]:
    """Yield the rows under keys such as `"yes, no"`, or under nested keys such as `yes.no`."""
    for key, value in table.items():
        is_state = len(prefix) < len(parents) and key in parents[len(prefix)].state_indices
        states = prefix + ([key] if is_state else [state.strip() for state in key.split(",")])
        if isinstance(value, dict) and len(states) < len(parents):
            yield from _iter_labeled_rows(value, parents, width, states)
        else:
            yield states, _parse_row(value, width)


def _parse_row(value: Any, width: int) -> list[float]:
    """Read one row. For two states, a single number is the first state's probability."""
    if width == 2 and not isinstance(value, list):
        return [parse_number(value), 1 - parse_number(value)]
    return [item if type(item) is float else parse_number(item) for item in coerce_list(value)]


def _flatten_table(value: Any, width: int) -> list[float]:
    items = coerce_list(value)
    if list not in map(type, items):
        return _parse_row(items, width)
    rows = [_flatten_table(item, width) for item in items]
    for row_number, row in enumerate(rows, 1):
        if len(row) != len(rows[0]) or len(row) % width:
            expected_count = width if len(row) % width else len(rows[0])
            raise InputError(f"row {row_number} has {len(row)} values, but needs {expected_count}")
    return [number for row in rows for number in row]


def format_toml_model(model: Model) -> str:
    """Return `model` as TOML text, with one line for each row of a table."""
    memory = "limited" if model.memory == "limited" else ""
    metadata = {"title": model.name, "description": model.description, "memory": memory}
    blocks = [_format_pairs(metadata)]
    if model.joint is not None:
        variables = model.joint.variables
        declarations = _format_pairs({variable.name: variable.states for variable in variables})
        blocks.append(f"[joint.variables]\n{declarations}")
        blocks.append(f"[joint]\n{_format_rows(['table'], variables, model.joint.array)}")
    else:
        blocks += map(_format_node, model.nodes)
    text = "\n".join(block for block in blocks if block)
    if len(text) > MAX_TOMLLIB_MEGABYTES * MEGABYTE:
        _cut_long_tables(text)  # raises if the file could not be read again
    return text


def _format_node(node: Node) -> str:
    keys = ("label", "states", "parents", "position")
    text = f"[{node.kind}.{format_toml_key(node.name)}]\n"
    text += _format_pairs({key: getattr(node, key) for key in keys})
    if node.table is None:
        return text
    parents = node.table.variables[: len(node.parents)]
    if not (isinstance(node.table, NoisyMax) and parents):
        return text + _format_rows(["table"], parents, node.table.array)
    absent_state, leak = node.states[node.table.absent_index], node.table.leak.tolist()
    text += f"absent = {format_toml_value(absent_state)}\nleak = {_format_row(leak)}\n"
    pairs = zip(parents, node.table.links, strict=True)
    return text + "".join(_format_rows(["noisy_max", p.name], [p], link) for p, link in pairs)


def _format_rows(prefix: Sequence[str], parents: Sequence[Variable], table: Array) -> str:
    rows = table.reshape(-1, *table.shape[len(parents) :]).tolist()
    axes = [Variable(parent.name, map(format_toml_key, parent.states)) for parent in parents]
    key_prefix = ".".join(map(format_toml_key, prefix))
    keys = (".".join([key_prefix, *states]) for states in iter_parent_states(axes))
    return "".join(f"{key} = {_format_row(row)}\n" for key, row in zip(keys, rows, strict=True))


def _format_pairs(pairs: Mapping[str, Any]) -> str:
    return format_toml_pairs({key: value for key, value in pairs.items() if value})


def _format_row(row: list[float] | float) -> str:
    return (
        f"[{', '.join(map(format_number, row))}]" if isinstance(row, list) else format_number(row)
    )
