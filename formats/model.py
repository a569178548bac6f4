"""The format-independent contents of a model file: chance, decision and utility nodes.

Every reader declares its nodes to a `ModelBuilder`, which checks parents, sizes and tables.
"""

import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, product
from math import isfinite, prod
from typing import Literal, Self

import numpy as np

from ..errors import InputError, add_error_context, suggest_name
from ..inference.factor import (
    MAX_FACTOR_AXES,
    Array,
    Factor,
    Variable,
    build_cpt,
    check_factor_size,
)
from ..inference.graph import sort_topologically
from ..inference.network import Joint, Network
from ..inference.noisy_max import NoisyMax
from ..utils.text import sanitize_text

type NodeKind = Literal["chance", "decision", "utility"]
type Memory = Literal["perfect", "limited", "unspecified"]
type Values = Sequence[float] | Sequence[str]
type LabeledRow = tuple[Sequence[str], Values]  # the parents' states, and the row's numbers

MAX_MODEL_MEGABYTES = 32  # uncompressed; the largest standard network has 5.3
MAX_ENTRY_COUNT = 2**24  # in all the tables of one file; the standard networks have under 2**20
MAX_EXPANDED_ENTRY_COUNT = 2**20  # of one noisy node, written as a full CPT

_NUMBER_BLOCK = re.compile(r"(?s:.){1,65536}\S*+")  # ends between two numbers


@dataclass(frozen=True)
class Node:
    """A node. Its `table` is over its parents and, in a chance node, then over itself."""

    name: str
    kind: NodeKind = "chance"
    states: tuple[str, ...] = ()
    parents: tuple[str, ...] = ()
    table: Factor | None = None
    label: str = ""
    position: tuple[float, float] | None = None


@dataclass(frozen=True)
class Model:
    """The contents of one file.

    Attributes
    ----------
    joint
        The full joint, if the file gives one. `nodes` then follow the chain rule.
    memory
        Whether a decision knows all earlier ones and their parents, if the format says.
    findings
        Evidence saved in the file, by variable: a state, or a likelihood for each state.
    """

    name: str
    nodes: Sequence[Node]
    description: str = ""
    joint: Factor | None = None
    memory: Memory = "perfect"
    findings: Mapping[str, str | list[str]] = field(default_factory=dict[str, str | list[str]])

    @classmethod
    def from_network(cls, network: Network) -> Self:
        """Return the nodes of `network`."""
        nodes = [
            Node(name, "chance", table.variables[-1].states, network.parents[name], table)
            for name, table in network.tables.items()
        ]
        joint = network.distribution if isinstance(network, Joint) else None
        return cls(network.name, nodes, network.description, joint)

    @property
    def graph(self) -> dict[str, tuple[str, ...]]:
        return {node.name: node.parents for node in self.nodes}

    @property
    def nodes_without_tables(self) -> list[Node]:
        return [node for node in self.nodes if node.table is None and node.kind != "decision"]

    def get_tables(self, kind: NodeKind) -> dict[str, Factor]:
        """Return the table of each node of `kind`. Raise `InputError` if any node lacks one."""
        for node in self.nodes_without_tables:
            raise InputError(f"{node.name} has no table")
        nodes = (node for node in self.nodes if node.kind == kind)
        return {node.name: node.table for node in nodes if node.table is not None}

    def fill_tables(self) -> Self:
        """Return a copy in which each chance node that has no table has a uniform one."""
        builder = ModelBuilder(self.nodes)
        for node in self.nodes_without_tables:
            if node.kind == "chance":
                shape = list(map(len, builder.set_parents(node.name, node.parents)))
                builder.set_table(node.name, np.full(shape, 1 / shape[-1]))
        return replace(self, nodes=list(builder.nodes.values()))

    def check_chance_only(self) -> None:
        """Raise `InputError` if this is an influence diagram."""
        for node in self.nodes:
            if node.kind != "chance":
                raise InputError(
                    f"{node.name} is a {node.kind} node, so this is an influence diagram, "
                    "not a network; solve it with `wumpuslab decide`"
                )

    def to_network(self) -> Network:
        """Return the Bayesian network, or the full joint."""
        if self.joint is not None:
            return Joint(self.joint, self.name, self.description)
        self.check_chance_only()
        return Network(self.get_tables("chance").values(), self.name, self.description)


class ModelBuilder:
    """Checks a file's arcs and tables against the `nodes` that it declares."""

    def __init__(self, nodes: Iterable[Node]) -> None:
        self.nodes: dict[str, Node] = {}
        for node in nodes:
            if not node.name:
                raise InputError("a node has no name")
            if self.nodes.setdefault(node.name, node) is not node:
                raise InputError(f"there are two nodes named {node.name}")
        if not self.nodes:
            raise InputError("it declares no variables")
        self.variables = {
            name: Variable(name, node.states)
            for name, node in self.nodes.items()
            if node.kind != "utility"
        }
        self._entry_count = 0

    def set_parents(
        self, name: str, parents: Iterable[str], has_full_table: bool = True
    ) -> list[Variable]:
        """Give the node `name` its `parents`, and return the axes of its table.

        With `has_full_table`, the table's size counts toward the file's limit.
        """
        if name not in self.nodes:
            raise InputError(f"{name!r:.60} is not declared; {suggest_name(name, self.nodes)}")
        node = self.nodes[name]
        if node.kind == "decision":  # a file may list its parents in several statements
            parents = dict.fromkeys([*node.parents, *parents])
        elif node.table is not None:
            raise InputError(f"{name} has two tables")
        node = self.nodes[name] = replace(node, parents=tuple(parents))
        axes = self.get_axes(node)
        if node.kind != "decision" and has_full_table:
            self._entry_count += prod(map(len, axes[:MAX_FACTOR_AXES]))
            if len(axes) > MAX_FACTOR_AXES or self._entry_count > MAX_ENTRY_COUNT:
                raise InputError(
                    f"the table of {name} is too large: a file may hold {MAX_ENTRY_COUNT:,} "
                    f"numbers in all, and a node may have {MAX_FACTOR_AXES - 1} parents"
                )
        return axes

    def get_axes(self, node: Node) -> list[Variable]:
        """Return the parents of `node` and, if it is a chance node, its own variable."""
        for parent in node.parents:
            if parent in self.nodes and parent not in self.variables:
                raise InputError(f"{node.name} has a utility node, {parent}, as a parent")
            if parent not in self.variables:
                hint = suggest_name(parent, self.variables)
                raise InputError(f"{node.name} has an unknown parent, {parent!r:.60}; {hint}")
        if len(set(node.parents)) < len(node.parents):
            raise InputError(f"{node.name} has the same parent twice")
        names = (*node.parents, node.name) if node.kind == "chance" else node.parents
        return [self.variables[name] for name in names]

    def set_table(self, name: str, values: Array | NoisyMax) -> None:
        """Give the node `name` its table. In an array of `values`, the last axis is fastest."""
        node = self.nodes[name]
        axes = self.get_axes(node)
        if isinstance(values, NoisyMax):
            table = values
        elif node.kind == "chance":
            table = build_cpt(axes[-1], axes[:-1], values.ravel())
        elif values.size != (size := prod(map(len, axes))):
            raise InputError(f"the table of {name} has {values.size:,} values, but needs {size:,}")
        elif not np.isfinite(values).all():
            raise InputError(f"a utility of {name} is missing or not a finite number")
        else:
            table = Factor(axes, values.reshape(list(map(len, axes))))
        self.nodes[name] = replace(node, table=table)

    def build_model(self, name: str, description: str = "") -> Model:
        """Return the model with `name` and `description`, if it is acyclic. It may lack tables."""
        model = Model(name, list(self.nodes.values()), description)
        sort_topologically(model.graph)
        return model


def print_warning(message: str) -> None:
    """Tell the user, on standard error, about a file that was read or written successfully."""
    print(sanitize_text(message), file=sys.stderr)


def parse_position(properties: Mapping[str, str]) -> tuple[float, float] | None:
    """Return the `position` property as (x, y). It only affects drawing, so a bad one is None."""
    try:
        x, y = map(float, properties.get("position", "").strip("() ").replace(",", " ").split())
    except ValueError:
        return None
    return (x, y) if isfinite(x) and isfinite(y) else None


def parse_properties(texts: Iterable[str]) -> dict[str, str]:
    """Return the `key = value` pairs among `texts`.

    >>> parse_properties(['position = (73, 165)', 'label = "Rain?"', 'a remark'])
    {'position': '(73, 165)', 'label': 'Rain?'}
    """
    pairs = (text.partition("=") for text in texts)
    return {key.strip().lower(): value.strip().strip('"') for key, sign, value in pairs if sign}


def parse_numbers(tokens: Iterable[str | float]) -> Array:
    """Return `tokens` as a vector of floats."""
    try:
        return np.fromiter(map(float, tokens), float)
    except InputError:  # from an iterator of tokens
        raise
    except ValueError as error:
        raise InputError(f"{str(error).partition(': ')[2]:.40} is not a number") from None


def parse_number_list(text: str, punctuation: str = ",") -> Array:
    """Return the numbers in `text`, separated by whitespace or `punctuation`, in bounded memory.

    >>> parse_number_list("((0.5, 0.5) (1 0))", ",()")
    array([0.5, 0.5, 1. , 0. ])
    """
    for character in punctuation:
        text = text.replace(character, " ")
    blocks = (match[0].split() for match in _NUMBER_BLOCK.finditer(text))
    return parse_numbers(chain.from_iterable(blocks))


def assemble_table(
    parents: Sequence[Variable],
    width: int,
    rows: Iterable[LabeledRow],
    default: Values | None = None,
) -> Array:
    """Return a flat table from rows that name their parents' states, in any order.

    Parameters
    ----------
    parents, width
        The table has a row of `width` numbers for each joint state of `parents`.
    rows, default
        The rows that are given, and the values of all others.
    """
    is_given = bytearray(prod(map(len, parents)))
    row_indices: list[int] = []
    axes = [(len(parent), parent.state_indices) for parent in parents]

    def iter_values() -> Iterable[Values]:
        for states, values in rows:
            if len(states) != len(parents):
                names = ", ".join(parent.name for parent in parents) or "no parents"
                raise InputError(f"{_format_row(states)} should name one state each for: {names}")
            index = 0
            try:
                for (size, indices), state in zip(axes, states, strict=False):
                    index = index * size + indices[state]
            except KeyError:
                pairs = zip(parents, states, strict=True)
                indices = [parent.get_index(state) for parent, state in pairs]
                index = int(np.ravel_multi_index(indices, list(map(len, parents))))
            if is_given[index]:
                raise InputError(f"{_format_row(states)} is given twice")
            if len(values) != width:
                raise InputError(
                    f"{_format_row(states)} has {len(values)} values, but needs {width}"
                )
            is_given[index] = True
            row_indices.append(index)
            yield values

    given_values = parse_numbers(chain.from_iterable(iter_values()))
    table = np.empty((len(is_given), width))
    if default is not None:
        if len(default) != width:
            raise InputError(f"the default row has {len(default)} values, but needs {width}")
        table[:] = parse_numbers(default)
    elif len(row_indices) < len(table):
        indices = np.unravel_index(is_given.index(0), list(map(len, parents)))
        states = [parent.states[index] for parent, index in zip(parents, indices, strict=True)]
        raise InputError(f"{_format_row(states)} is missing")
    table[row_indices] = given_values.reshape(-1, width)
    return table.ravel()


def expand_table(node: Node) -> Array:
    """Return every entry of the table of `node`, for a format that has no noisy nodes."""
    if node.table is None:
        raise InputError(f"{node.name} has no table; only TOML holds a graph without CPTs")
    if isinstance(node.table, NoisyMax):
        with add_error_context(f"the noisy node {node.name} would be expanded (TOML keeps it)"):
            check_factor_size(node.table.variables, MAX_EXPANDED_ENTRY_COUNT)
    return node.table.array


def iter_parent_states(parents: Sequence[Variable]) -> Iterable[tuple[str, ...]]:
    """Return the label of each row of a table over `parents`, in order."""
    return product(*(parent.states for parent in parents))


def format_number(number: float) -> str:
    """Return `number` to 15 significant digits, which hides rounding error.

    >>> format_number(0.1 + 0.2), format_number(1.0)
    ('0.3', '1')
    """
    return f"{number:.15g}"


def _format_row(states: Sequence[str]) -> str:
    return f"the row ({', '.join(states):.200})"
