"""Reader for Netica's DNET text format (`.dne`).

It reads discrete and discretized nature nodes with `probs` or a `functable`, decision nodes and
utility nodes. Constant nodes that are no node's parent, such as titles, are skipped.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from math import prod
from typing import NamedTuple

import numpy as np

from ..errors import InputError, add_error_context
from ..inference.factor import Array, Variable
from ..utils.parsing import C_STYLE_COMMENT, Tree, parse_text, strip_comments
from .model import (
    Model,
    ModelBuilder,
    Node,
    NodeKind,
    parse_number_list,
    parse_numbers,
    parse_position,
)

# A value is one token, and is split only if it is needed.
GRAMMAR = r"""
start: block*
block: WORD WORD? "{" (block | attribute)* "}" ";"?
attribute: WORD "=" (VALUE | VALUE? "{" (block | attribute)* "}")? ";"

WORD: /[^\s(){}=;"]++/
VALUE: /(?!\s)(?:"(?:\\.|[^"\\])*+"|[^;{}"]++)++/
%ignore /\s+/
"""
ITEM = re.compile(r'"(?:\\.|[^"\\])*+"|[^\s(),"]++')
KINDS: dict[str, NodeKind] = {"NATURE": "chance", "DECISION": "decision", "UTILITY": "utility"}
UNDEFINED_MARKERS = ("@undef", "*", "@imposs")


class _NodeBlock(NamedTuple):
    name: str
    attributes: dict[str, str]
    center: str

    def get_items(self, key: str) -> list[str]:
        """Return the attribute `key` as a flat list, without quotation marks."""
        value = self.attributes.get(key, "")
        if '"' not in value:
            return value.replace("(", " ").replace(")", " ").replace(",", " ").split()
        return [_decode_string(item) for item in ITEM.findall(value)]

    @property
    def is_continuous(self) -> bool:
        return self.attributes.get("discrete", "TRUE").upper() == "FALSE"


def parse_dne(text: str) -> Model:
    """Return the network or influence diagram in `text`, with any findings saved in it."""
    text = re.sub(r"\\\n[ \t]*", "", text)  # a string continued on the next line
    blocks = parse_text(GRAMMAR, strip_comments(text, C_STYLE_COMMENT), "Netica DNET").children
    networks = [block for block in blocks if block.children[0] == "bnet"]
    if len(networks) != 1:
        raise InputError(f"expected one bnet block, not {len(networks)}")
    all_nodes = [_read_node_block(block) for block in _list_blocks(networks[0], "node")]
    parent_names = {name for node in all_nodes for name in node.get_items("parents")}
    nodes = [
        node
        for node in all_nodes
        if node.attributes.get("kind") != "CONSTANT" or node.name in parent_names
    ]
    builder = ModelBuilder(map(_declare_node, nodes))
    findings: dict[str, str | list[str]] = {}
    for node in nodes:
        with add_error_context(f"node {node.name:.60}"):
            axes = builder.set_parents(node.name, node.get_items("parents"))
            kind = builder.nodes[node.name].kind
            if kind != "decision" and node.attributes.keys() & {"probs", "functable", "equation"}:
                builder.set_table(node.name, _parse_table(node, kind, axes))
            if kind != "utility":
                findings |= _parse_finding(node, builder.variables[node.name])
    title = _decode_string(_get_attributes(networks[0]).get("title", ""))
    return replace(builder.build_model(title or _get_block_name(networks[0])), findings=findings)


def _list_blocks(parent: Tree, keyword: str) -> list[Tree]:
    trees = (child for child in parent.children if not isinstance(child, str))
    return [tree for tree in trees if tree.data == "block" and tree.children[0] == keyword]


def _get_block_name(block: Tree) -> str:
    return "".join(word for word in block.children[1:2] if isinstance(word, str))


def _get_attributes(block: Tree) -> dict[str, str]:
    attributes: dict[str, str] = {}
    for child in block.children:
        if not isinstance(child, str) and child.data == "attribute":
            key, *values = (str(token) for token in child.children if isinstance(token, str))
            if key in attributes and key in ("probs", "functable", "states", "parents"):
                raise InputError(f"{_get_block_name(block):.60}: `{key}` is given twice")
            attributes[key] = "".join(values).strip()
    return attributes


def _read_node_block(block: Tree) -> _NodeBlock:
    visuals = map(_get_attributes, _list_blocks(block, "visual"))
    center = next((visual.get("center", "") for visual in visuals), "")
    return _NodeBlock(_get_block_name(block), _get_attributes(block), center)


def _declare_node(node: _NodeBlock) -> Node:
    with add_error_context(f"node {node.name:.60}"):
        keyword = node.attributes.get("kind", "NATURE")
        if (kind := KINDS.get(keyword.upper())) is None:
            raise InputError(f"a {keyword:.20} node in the graph is not supported")
        if any(delay not in ("0", "0.0") for delay in node.get_items("delays")):
            raise InputError("time-delay links are not supported; expand the time steps in Netica")
        states = () if kind == "utility" else _parse_states(node)
    label = " ".join(" ".join(node.get_items("title")).split())
    position = parse_position({"position": node.center})
    return Node(node.name, kind, states, label=label, position=position)


def _parse_states(node: _NodeBlock) -> tuple[str, ...]:
    """Return the state names, or else their titles, their levels or intervals, or their numbers."""
    for key in ("states", "statetitles"):
        if (names := node.get_items(key)) and all(names):
            return tuple(name.strip() for name in names)
    levels = [level.replace("INFINITY", "inf") for level in node.get_items("levels")]
    if node.is_continuous:
        if len(levels) < 2:
            raise InputError("a continuous node is not supported; discretize it in Netica")
        return tuple(low if low == high else f"{low}..{high}" for low, high in pairwise(levels))
    if levels:
        return tuple(levels)
    if not re.fullmatch("[0-9]{1,3}", count := node.attributes.get("numstates", "")):
        raise InputError("it has no `states`, `levels` or `numstates` (at most 999)")
    return tuple(f"state{index}" for index in range(int(count)))


def _parse_table(node: _NodeBlock, kind: NodeKind, axes: Sequence[Variable]) -> Array:
    key = "probs" if kind == "chance" and "probs" in node.attributes else "functable"
    if key not in node.attributes:
        raise InputError("an equation is not supported; use Equation to Table in Netica")
    if any(marker in node.attributes[key] for marker in UNDEFINED_MARKERS):
        raise InputError("undefined table entries (@undef, @imposs or *) are not supported")
    if key == "probs" or kind == "utility":
        return parse_number_list(node.attributes[key], ",()")
    items = node.get_items(key)
    if len(items) != (row_count := prod(map(len, axes[:-1]))):
        raise InputError(f"its functable has {len(items):,} values, but needs {row_count:,}")
    indices = {item: _find_state_index(node, axes[-1], item) for item in set(items)}
    return np.equal.outer([indices[item] for item in items], np.arange(len(axes[-1]))) * 1.0


def _find_state_index(node: _NodeBlock, variable: Variable, item: str) -> int:
    """Resolve a state's name, `#index`, or a real value that falls on one of the node's levels."""
    if re.fullmatch("#[0-9]{1,9}", item) and int(item[1:]) < len(variable):
        return int(item[1:])
    if item in variable.states or not re.match(r"[-+.0-9]", item) or not node.get_items("levels"):
        return variable.get_index(item)
    value, levels = parse_numbers([item])[0], parse_numbers(node.get_items("levels")).tolist()
    pairs = pairwise(levels) if node.is_continuous else zip(levels, levels, strict=True)
    bounds = list(enumerate(map(sorted, pairs)))
    # An interval includes its lower bound. The outermost one includes its upper bound too.
    matches = [index for index, (low, high) in bounds if low <= value < high or low == value]
    matches += [index for index, (_, high) in bounds if value == high]
    if not matches or matches[0] >= len(variable):
        raise InputError(f"the value {item:.40} is in none of its levels")
    return matches[0]


def _parse_finding(node: _NodeBlock, variable: Variable) -> dict[str, str | list[str]]:
    """Return the node's saved finding, if any: a state, or a likelihood for each state."""
    items = node.get_items("evidence") or node.get_items("value") or node.get_items("likelihood")
    if len(items) > 1:
        return {node.name: items}
    if items and items[0] not in UNDEFINED_MARKERS:
        return {node.name: variable.states[_find_state_index(node, variable, items[0])]}
    return {}


def _decode_string(item: str) -> str:
    if not item.startswith('"'):
        return item
    return re.sub(r"\\(.)", lambda match: " " if match[1] in "nrt" else match[1], item[1:-1])
