"""`wumpuslab inspect`, `deduce` and `dutch-book`."""

from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from ...errors import InputError, add_error_context
from ...utils.files import find_file
from ...utils.outputs import check_outputs
from ..reports.plain_text import print_lines
from .model_options import Cpts, ModelView, NetworkSource, parse_assignments
from .output import (
    OUTPUT_GROUP,
    PICTURE_OUTPUTS,
    Force,
    Json,
    ThemeFlag,
    print_json,
    print_written,
    show_progress,
)
lazy from ...formats.knowledge_files import read_beliefs, read_rules
lazy from ...formats.model import Model
lazy from ...formats.model_files import NETWORK_OUTPUT, WRITABLE_SUFFIXES, read_model, write_model
lazy from ...inference.dutch_book import find_dutch_book
lazy from ..export.model_export import export_graph, export_network
lazy from ..reports import model_report
lazy from ..viewmodels.model_state import GraphAnnotations, build_graph_model, build_network_model
lazy from .views import show_model


def inspect(
    network: NetworkSource,
    /,
    *,
    blanket: Annotated[
        tuple[str, ...], Parameter(help="Show this variable's Markov blanket.")
    ] = (),
    independent: Annotated[
        tuple[str, str] | None, Parameter(help="X Y: are they d-separated? Each may be a,b,c.")
    ] = None,
    given: Annotated[
        tuple[str, ...], Parameter(help="A variable that is observed, for --independent.")
    ] = (),
    export: Annotated[
        Path | None,
        Parameter(
            group=OUTPUT_GROUP,
            help="Write a picture (.png, .svg, .html) or the network (.toml, .bif, .xml).",
        ),
    ] = None,
    cpts: Cpts = False,
    view: ModelView = "none",
    theme: ThemeFlag = "dark",
    force: Force = False,
    json: Json = False,
) -> None:
    """The graph, its parameter count, a Markov blanket and d-separation. It needs no CPTs.

    Example: wumpuslab inspect vehicle --independent image fast --given tracked --given clear
    """
    if given and not independent:
        raise InputError("--given goes with --independent X Y")
    path = find_file(network, "network", "networks")
    check_outputs([(export, (NETWORK_OUTPUT, *PICTURE_OUTPUTS))], [path], force)
    with show_progress("Reading"):
        model = read_model(path)
    with add_error_context(path):
        model.check_chance_only()
        if cpts:
            model.get_tables("chance")
    graph = model.graph
    result, lines = model_report.summarize_model(model), list[str]()
    if blanket:
        result["blanket"] = model_report.find_blankets(model, _parse_names(graph, blanket))
        lines += model_report.format_blankets(graph, result["blanket"])
    annotations: dict[str, Any] = {"show_cpts": cpts}
    if independent:
        groups = (_parse_names(graph, texts) for texts in (independent[:1], independent[1:], given))
        answer = model_report.check_independence(model, *groups)
        result |= model_report.serialize_independence(answer)
        lines += model_report.format_independence(graph, answer)
        annotations |= {
            "active_path": answer.active_path or (),
            "observed": answer.given,
            "targets": [*answer.first, *answer.second],
            "caption": answer.statement,
        }
    if export:
        _export_model(model, export, theme, annotations)
        print_written(export)
    if json:
        print_json(result)
    elif view != "none":
        _show_graph(model, view, theme, GraphAnnotations(**annotations))
    elif lines or not export:
        print_lines(lines or model_report.format_graph(model))


def _parse_names(known_names: Collection[str], texts: Iterable[str]) -> list[str]:
    """Split `texts` at commas. The state in `name=state` is dropped, since it has no effect."""
    return [
        part if part in known_names else part.partition("=")[0].strip()
        for text in texts
        for part in ([text] if text in known_names else text.split(","))
    ]


def _export_model(model: Model, path: Path, theme: str, annotations: dict[str, Any]) -> None:
    if path.name.lower().endswith(WRITABLE_SUFFIXES):
        write_model(model, path)
    elif model.nodes_without_tables:
        export_graph(path, model.graph, model.name, theme, GraphAnnotations(**annotations))
    else:
        export_network(path, model.to_network(), {}, theme, GraphAnnotations(**annotations))


def _show_graph(model: Model, view: str, theme: str, annotations: GraphAnnotations) -> None:
    if model.nodes_without_tables:
        show_model(build_graph_model(model.graph, model.name, annotations), view, theme)
    else:
        show_model(build_network_model(model.to_network(), {}, annotations), view, theme)


def deduce(
    rules: Annotated[str, Parameter(help="A TOML file of rules and facts, or loan or reporters.")],
    /,
    *,
    given: Annotated[
        tuple[str, ...], Parameter(help="Add or change a fact: name=value, or a name. Repeat it.")
    ] = (),
    json: Json = False,
) -> None:
    """Forward chaining with MYCIN's certainty factors, and a trace of each rule.

    Example: wumpuslab deduce loan --given income=25000
    """
    rule_file = read_rules(rules)
    facts = parse_assignments(text if "=" in text else f"{text}=yes" for text in given)
    with add_error_context("--given"):
        rule_file = rule_file.add_facts(facts)
    with add_error_context(rules):
        deduction = rule_file.rule_base.run_forward_chaining()
        comparisons = model_report.compare_with_network(rule_file)
    if json:
        print_json(model_report.serialize_deduction(deduction, comparisons))
    else:
        print_lines(model_report.format_deduction(deduction, comparisons))


def dutch_book(
    beliefs: Annotated[str, Parameter(help="A TOML file of beliefs, or dutch-book or coherent.")],
    /,
    *,
    json: Json = False,
) -> None:
    """A distribution that fits the beliefs, or else bets on them that lose in every case.

    Example: wumpuslab dutch-book dutch-book
    """
    belief_set = read_beliefs(beliefs)
    with add_error_context(beliefs):
        result = find_dutch_book(belief_set.degrees, belief_set.variables)
    if json:
        print_json(model_report.serialize_coherence(result))
    else:
        print_lines(model_report.format_coherence(result))
