"""Reading and writing network and diagram files, in the format that the suffix names."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
lazy import gzip
lazy import zlib

from ..errors import InputError, add_error_context
from ..inference.factor import Assignment, Factor
from ..inference.network import Network
from ..utils.files import MEGABYTE, find_file, read_bytes, write_atomically
from ..utils.outputs import OutputKind
from .model import MAX_MODEL_MEGABYTES, Model, ModelBuilder, Node, NodeKind, print_warning
lazy from ..decision.diagram import (
    Caption,
    DecisionNode,
    Diagram,
    absorb_evidence,
    build_utility_table,
)
lazy from .bif import format_bif, parse_bif
lazy from .hugin import parse_net
lazy from .netica import parse_dne
lazy from .toml_models import format_toml_model, parse_toml_model, read_model_document
lazy from .xml_models import format_xmlbif, parse_xml_model

XMLBIF_SUFFIXES = (".xml", ".xmlbif", ".bifxml")
NET_SUFFIXES = (".net", ".hugin", ".oobn")
NETICA_SUFFIXES = (".dne", ".dnet")
WRITABLE_SUFFIXES = (
    ".toml",
    *(f"{s}{gz}" for s in (".bif", *XMLBIF_SUFFIXES) for gz in ("", ".gz")),
)
PLACEHOLDER_TITLES = ("", "unknown", "unnamed")  # what tools write when they have no title
MAX_DIAGRAM_NODE_COUNT = 5000


def _is_model_file(path: Path, has_utilities: bool) -> bool:
    model = read_model(path)
    return not model.nodes_without_tables and has_utilities == bool(model.get_tables("utility"))


NETWORK_OUTPUT = OutputKind("network", WRITABLE_SUFFIXES, lambda p: _is_model_file(p, False))
DIAGRAM_OUTPUT = OutputKind(
    "influence diagram", (".toml", *XMLBIF_SUFFIXES), lambda path: _is_model_file(path, True)
)


def read_network(source: str | Path) -> Network:
    """Return the network in the file `source`, or the bundled one of that name.

    >>> round(read_network("burglary").posterior("alarm")["yes"], 6)
    0.002516
    """
    path = find_file(source, "network", "networks")
    model = read_model(path)
    with add_error_context(path):
        return model.to_network()


def write_network(network: Network, path: str | Path) -> None:
    """Write `network` to `path`, as TOML, BIF or XMLBIF."""
    write_model(Model.from_network(network), path)


def read_diagram(source: str | Path) -> Diagram:
    """Return the influence diagram in the file `source`, or the bundled one of that name.

    >>> read_diagram("treatment").order
    ('action',)
    """
    path = find_file(source, "diagram", "diagrams")
    model = read_model(path)
    with add_error_context(path):
        if (node_count := len(model.nodes)) > MAX_DIAGRAM_NODE_COUNT:
            raise InputError(
                f"it has {node_count:,} nodes; the limit is {MAX_DIAGRAM_NODE_COUNT:,}"
            )
        diagram = build_diagram(model)
        if not diagram.utilities:
            raise InputError(
                "it has no utility node, so there is nothing to decide by; "
                "for the probabilities in a network, use `wumpuslab query`"
            )
        _ = diagram.order  # raises here if there is none, so that the message names the file
    return diagram


def write_diagram(diagram: Diagram, path: str | Path, given: Assignment | None = None) -> None:
    """Write `diagram` to `path` as TOML or XMLBIF, with the evidence `given` in its tables."""
    is_unchanged = not (given or diagram.likelihoods) and Path(path).suffix.lower() == ".toml"
    diagram = diagram if is_unchanged else absorb_evidence(diagram, given or {})
    write_model(convert_diagram_to_model(diagram), path)


def build_diagram(model: Model) -> Diagram:
    """Return the influence diagram that has the nodes of `model`."""
    variables = ModelBuilder(model.nodes).variables
    decisions = {
        node.name: DecisionNode(variables[node.name], node.parents)
        for node in model.nodes
        if node.kind == "decision"
    }
    utilities = {
        name: build_utility_table(name, list(table.variables), table.array)
        for name, table in model.get_tables("utility").items()
    }
    captions = {node.name: Caption(node.label, node.position) for node in model.nodes}
    tables = model.get_tables("chance")
    return Diagram(
        tables, decisions, utilities, model.name, model.description, captions, memory=model.memory
    )


def convert_diagram_to_model(diagram: Diagram) -> Model:
    """Return the nodes of `diagram`."""

    def build_node(name: str, kind: NodeKind, table: Factor | None) -> Node:
        states = () if kind == "utility" else diagram.variables[name].states
        caption = diagram.captions.get(name, Caption())
        return Node(name, kind, states, diagram.parents[name], table, *caption)

    nodes = [
        *(build_node(name, "chance", table) for name, table in diagram.tables.items()),
        *(build_node(name, "decision", None) for name in diagram.order),
        *(build_node(name, "utility", table) for name, table in diagram.utilities.items()),
    ]
    return Model(diagram.name, nodes, diagram.description, memory=diagram.memory)


def read_model(path: str | Path) -> Model:
    """Return the checked nodes of a TOML, BIF, XMLBIF, NET, XDSL or Netica file.

    Any but TOML may be gzipped. Evidence that is saved in the file is reported, and not applied.
    """
    path = Path(path)
    try:
        model = _parse_file(path)
    except EOFError, zlib.error:
        raise InputError(f"{path}: the gzip file is damaged or cut short") from None
    except MemoryError:
        raise InputError(f"{path}: there is not enough memory to read it") from None
    if model.findings:
        flags = " ".join(
            f"--given {name}={finding}"
            if isinstance(finding, str)
            else f"--likelihood {name}={','.join(finding)}"
            for name, finding in model.findings.items()
        )
        print_warning(f"{path} holds saved findings, which are not applied. To apply them: {flags}")
    return apply_default_title(model, path)


def apply_default_title(model: Model, path: Path) -> Model:
    """Return `model`, named after the file `path` if it has no title."""
    is_untitled = model.name in PLACEHOLDER_TITLES
    return replace(model, name=path.name.partition(".")[0]) if is_untitled else model


def write_model(model: Model, path: str | Path) -> None:
    """Write `model` to `path` atomically, as TOML, BIF or XMLBIF."""
    path = Path(path)
    suffix, is_compressed = _get_format(path)
    with add_error_context(f"cannot write {path}"):
        if suffix + ".gz" * is_compressed not in WRITABLE_SUFFIXES:
            raise InputError("the name should end in .toml, .bif, .bif.gz, .xml or .bifxml")
        if suffix == ".toml":
            data = format_toml_model(model).encode()
        else:
            data = (format_bif(model) if suffix == ".bif" else format_xmlbif(model)).encode()
        if len(data) > MAX_MODEL_MEGABYTES * MEGABYTE:
            raise InputError(f"it would exceed the limit of {MAX_MODEL_MEGABYTES} MB on reading")
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(gzip.compress(data, mtime=0) if is_compressed else data)


def _parse_file(path: Path) -> Model:
    suffix, is_compressed = _get_format(path)
    if suffix == ".toml" and not is_compressed:
        document = read_model_document(path)
        with add_error_context(path):
            return parse_toml_model(document)
    if suffix == ".neta":
        raise InputError(f"{path}: Netica's binary format is not supported; save it as .dne")
    if suffix not in (".bif", ".xdsl", *XMLBIF_SUFFIXES, *NET_SUFFIXES, *NETICA_SUFFIXES):
        raise InputError(
            f"{path}: the name should end in .toml, .bif, .bif.gz, .xml, .net, .xdsl or .dne"
        )
    data = read_bytes(path, MAX_MODEL_MEGABYTES, gzip.open if is_compressed else open)
    with add_error_context(path):
        if suffix in (".xdsl", *XMLBIF_SUFFIXES):
            return parse_xml_model(data)
        if suffix == ".bif":
            return _parse_text(parse_bif, data)
        return _parse_text(parse_net if suffix in NET_SUFFIXES else parse_dne, data)


def _parse_text(parse_model: Callable[[str], Model], data: bytes) -> Model:
    """Parse UTF-8 text. Invalid bytes are harmless in comments and labels, but not in names."""
    text = data.decode("utf-8-sig", errors="replace").replace("\r\n", "\n").replace("\r", "\n")
    if "\0" in text:
        raise InputError("not UTF-8 text; save it as UTF-8")
    model = parse_model(text)
    for node in model.nodes if "\ufffd" in text else ():
        if any("\ufffd" in name for name in (node.name, *node.states)):
            raise InputError(f"{node.name}: its name or a state is not UTF-8; save it as UTF-8")
    return model


def _get_format(path: Path) -> tuple[str, bool]:
    """Return the suffix without `.gz`, and whether the file is gzipped."""
    name = path.name.lower()
    return Path(name.removesuffix(".gz")).suffix, name.endswith(".gz")
