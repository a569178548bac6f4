"""Reader and writer for BIF, the Interchange Format for Bayesian Networks, version 0.15."""

import re
from collections.abc import Iterator, Sequence

from lark import Token

from ..errors import InputError, add_error_context
from ..inference.factor import Array, Variable
from ..utils.parsing import C_STYLE_COMMENT, Tree, parse_text, strip_comments
from .model import (
    Model,
    ModelBuilder,
    Node,
    assemble_table,
    expand_table,
    format_number,
    iter_parent_states,
    parse_number_list,
    parse_position,
    parse_properties,
    print_warning,
)

# A run of rows is one token, since the largest standard networks hold half a million numbers.
# BIF ignores text between blocks. Text that has a brace, or that starts like a row, is an error.
GRAMMAR = r"""
start: (network | variable | probability | _TEXT)*
network: "network"i TITLE? "{" PROPERTY* "}"
variable: "variable"i NAME "{" (PROPERTY | type)* "}"
type: "type"i KIND "[" COUNT "]" STATES ";"?
probability: "probability"i FAMILY "{" (PROPERTY | TABLE | DEFAULT | ROWS)* "}"

_TEXT: /(?![\s(]|(?:network|variable|probability|table|default)\b)[^\n{}]++(?![{}])/i
KIND: /[a-z]+/i
COUNT: /[0-9]{1,9}/
NAME: /"[^"]*+"|[^\s{}"]++/
TITLE: /(?!\s)(?:"[^"]*+"|[^{}"]++)++/
STATES: /\{(?:"[^"]*+"|[^{}"]++)*+\}/
FAMILY: /\((?:"[^"]*+"|[^()"]++)*+\)/
PROPERTY: /property\b(?:(?:"[^"]*+"|[^;{}"]++)*+;|[^\n}]*+)/i
TABLE: /table\b[^;{}()]*+;/i
DEFAULT: /default\b[^;{}()]*+;/i
ROWS: /(?:\((?:"[^"]*+"|[^()"]++)*+\)[^;{}()]*+;\s*+)++/
%ignore /\s+/
"""
ROW = re.compile(r'\(((?:"[^"]*+"|[^()"]++)*+)\)([^;]*+);')
NAME = re.compile(r'"[^"]*"|[^\s,|"]+')
UNQUOTED_NAME = re.compile(r'(?!.*/[/*])[^\s,|"(){};]+')
PORTABLE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_.%-]*|[0-9]+")  # what pyAgrum's reader accepts


def parse_bif(text: str) -> Model:
    """Return the network in `text`."""
    blocks = parse_text(GRAMMAR, strip_comments(text, C_STYLE_COMMENT), "BIF").children
    builder = ModelBuilder(_parse_variable(block) for block in blocks if block.data == "variable")
    for block in blocks:
        if block.data == "probability":
            family, *entries = block.children
            child, *parents = _split_names(family[1:-1]) or [""]
            with add_error_context(f"line {family.line}, {child:.60}"):
                builder.set_table(child, _parse_table(builder.set_parents(child, parents), entries))
    headers = [block.children for block in blocks if block.data == "network"]
    if len(headers) > 1:
        raise InputError("it holds more than one network")
    titles = [token for header in headers for token in header if token.type == "TITLE"]
    model = builder.build_model("".join(titles).strip().strip('"'))
    model.get_tables("chance")  # in BIF, a variable with no table has no arcs either
    return model


def _parse_variable(block: Tree) -> Node:
    name, *entries = block.children
    types = [entry.children for entry in entries if not isinstance(entry, str)]
    with add_error_context(f"line {name.line}, {name:.60}"):
        if len(types) != 1:
            raise InputError("a variable needs one line such as `type discrete [2] {yes, no};`")
        kind, count, state_list = types[0]
        if kind.lower() != "discrete":
            raise InputError(f"only discrete variables are supported, not {kind} ones")
        states = tuple(_split_names(state_list[1:-1], int(count)))
        if len(states) != int(count):
            raise InputError(f"it declares {count} states, but lists {len(states)}")
    properties = parse_properties(_strip_property(e) for e in entries if isinstance(e, str))
    label, position = properties.get("label", ""), parse_position(properties)
    return Node(name.strip('"'), states=states, label=label, position=position)


def _parse_table(family: Sequence[Variable], entries: Sequence[Token]) -> Array:
    *parents, child = family
    properties, tables, defaults, row_runs = (
        [entry for entry in entries if entry.type == kind]
        for kind in ("PROPERTY", "TABLE", "DEFAULT", "ROWS")
    )
    if any(_strip_property(entry).startswith("function") for entry in properties):
        raise InputError("its table is a noisy-max shorthand, which is not supported")
    if len(tables) + len(defaults) > 1 or (tables and row_runs):
        raise InputError("its probabilities are given twice")
    if tables:  # unlike every other format, this has the child changing slowest
        table = parse_number_list(tables[0][len("table") : -1])
        return table if table.size % len(child) else table.reshape(len(child), -1).T
    default = _split_values(defaults[0][len("default") : -1]) if defaults else None
    matches = ROW.finditer("".join(row_runs))
    rows = ((_split_names(match[1], len(parents)), _split_values(match[2])) for match in matches)
    return assemble_table(parents, len(child), rows, default)


def _split_names(text: str, count: int | None = None) -> list[str]:
    """Split names, quoted or not. If there are `count` between commas, they may hold spaces."""
    if '"' in text:
        return [name.strip('"') for name in NAME.findall(text)]
    names = text.replace(",", " ").replace("|", " ").split()
    if len(names) != count and text.count(",") + 1 == count:
        return [name.strip() for name in text.split(",")]
    return names


def _split_values(text: str) -> list[str]:
    return text.replace(",", " ").split()


def _strip_property(token: str) -> str:
    return token[len("property") :].strip('; \t\n"')


def format_bif(model: Model) -> str:
    """Return `model` as BIF text, without labels. Warn of names that other tools refuse."""
    model.check_chance_only()
    text = "".join(f"{line}\n" for line in _format_lines(model))
    names = dict.fromkeys(name for node in model.nodes for name in (node.name, *node.states))
    if examples := [f"{name!r:.40}" for name in names if not PORTABLE_NAME.fullmatch(name)][:3]:
        print_warning(
            f"Other tools will not load names such as {', '.join(examples)} from BIF. "
            "XMLBIF (.xml) holds them."
        )
    return text


def _format_lines(model: Model) -> Iterator[str]:
    builder = ModelBuilder(model.nodes)
    title = re.sub(r"\W+", "_", model.name).strip("_") or "unnamed"
    yield f"network {title} {{\n}}"
    for node in model.nodes:
        yield f"variable {_quote_name(node.name)} {{"
        states = ", ".join(map(_quote_name, node.states))
        yield f"  type discrete [ {len(node.states)} ] {{ {states} }};"
        if node.position:
            yield "  property position = ({:g}, {:g});".format(*node.position)
        yield "}"
    for node in model.nodes:
        condition = f" | {', '.join(map(_quote_name, node.parents))}" if node.parents else ""
        yield f"probability ( {_quote_name(node.name)}{condition} ) {{"
        rows = expand_table(node).reshape(-1, len(node.states)).tolist()
        parents = [Variable(p.name, map(_quote_name, p.states)) for p in builder.get_axes(node)]
        for states, row in zip(iter_parent_states(parents[:-1]), rows, strict=True):
            label = f"({', '.join(states)})" if states else "table"
            yield f"  {label} {', '.join(map(format_number, row))};"
        yield "}"


def _quote_name(name: str) -> str:
    if re.search(r'["\r\n\0\ufffd]', name):
        raise InputError(f"BIF cannot hold the name {name!r:.60}; use TOML")
    return name if UNQUOTED_NAME.fullmatch(name) else f'"{name}"'
