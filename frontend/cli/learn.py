"""`wumpuslab learn`: a network's CPTs, and optionally its graph, from a CSV of cases."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Group, Parameter

from ...errors import InputError
from ...utils.files import find_file
from ...utils.outputs import check_outputs
from ...utils.text import format_count, format_list
from ..reports.plain_text import print_lines
from .model_options import Export
from .output import (
    EXPORT_OUTPUTS,
    PICTURE_OUTPUTS,
    Force,
    Json,
    ThemeFlag,
    export_derivation,
    is_derivation_path,
    print_derivation,
    print_json,
    print_note,
    print_written,
    serialize_derivation,
    show_progress,
)
lazy from ...formats.case_files import CaseFile, read_cases, read_graph_and_cases
lazy from ...formats.model_files import NETWORK_OUTPUT, write_network
lazy from ...inference.learning import learn_tables
lazy from ...inference.structure_learning import LearnedStructure, learn_structure, parse_arcs
lazy from ..export.model_export import export_network
lazy from ..reports import learning_report

CASES_GROUP, STRUCTURE_GROUP = Group("The cases", sort_key=2), Group("Structure", sort_key=3)


@Parameter(name="*", group=STRUCTURE_GROUP)
@dataclass(frozen=True)
class SearchOptions:
    """The flags of structure learning."""

    method: Annotated[
        Literal["tabu", "chow-liu"], Parameter(help="Greedy search, or the best tree.")
    ] = "tabu"
    score: Annotated[Literal["bic", "bdeu"], Parameter(help="What the search maximizes.")] = "bic"
    equivalent_sample_size: Annotated[float, Parameter(help="Of the BDeu prior.")] = 1
    require: Annotated[
        tuple[str, ...], Parameter(help="An arc that must be there: parent:child. Repeat it.")
    ] = ()
    forbid: Annotated[
        tuple[str, ...], Parameter(help="An arc that must not be there. * is any variable.")
    ] = ()
    max_parents: Annotated[int | None, Parameter(help="The limit for each variable.")] = None
    tabu_length: Annotated[
        int, Parameter(help="How many moves stay tabu. 0 is plain hill climbing.")
    ] = 20
    explain: Annotated[bool, Parameter(help="Show each move of the search.")] = False


def learn(
    network: Annotated[
        str | None, Parameter(help="Any network. In TOML it needs only nodes and their parents.")
    ] = None,
    cases: Annotated[
        Path | None, Parameter(help="A CSV with a column for each variable. Cells may be blank.")
    ] = None,
    /,
    *,
    structure: Annotated[
        Path | None, Parameter(group=STRUCTURE_GROUP, help="Learn the graph too, from this CSV.")
    ] = None,
    search: SearchOptions = SearchOptions(),
    out: Annotated[Path | None, Parameter(help="Write the result: .toml, .bif or .xml.")] = None,
    prior: Annotated[
        Literal["even", "uniform", "tables"],
        Parameter(help="Smooth toward a uniform (even) prior, or the network's own CPTs."),
    ] = "uniform",
    weight: Annotated[float, Parameter(help="The prior's total pseudocount in each row.")] = 1,
    seed: Annotated[int, Parameter(help="For EM's restarts, with a latent variable.")] = 0,
    restarts: Annotated[int, Parameter(help="The number of EM's random restarts.")] = 8,
    ignore: Annotated[
        tuple[str, ...], Parameter(group=CASES_GROUP, help="A column to leave out.")
    ] = (),
    missing: Annotated[
        tuple[str, ...],
        Parameter(group=CASES_GROUP, allow_leading_hyphen=True, help="A cell that means missing."),
    ] = (),
    count_column: Annotated[
        str | None, Parameter(group=CASES_GROUP, help="The column of each case's count, or none.")
    ] = None,
    export: Export = None,
    theme: ThemeFlag = "dark",
    force: Force = False,
    json: Json = False,
) -> None:
    """Learn a network's CPTs from cases, by counting or EM. With --structure, its graph too.

    Example: wumpuslab learn weather days.csv --out learned.toml
    """
    path = _select_case_path(network, cases, structure, search)
    if not 0 <= weight <= 1e12:
        raise InputError(f"--weight is a pseudocount from 0 to 1e12, not {weight:g}")
    if seed < 0 or not 0 <= restarts <= 1000:
        raise InputError("--seed is 0 or more, and --restarts is from 0 to 1,000")
    inputs = [path, network and find_file(network, "network", "networks")]
    export_kinds = EXPORT_OUTPUTS if structure else PICTURE_OUTPUTS
    check_outputs([(out, NETWORK_OUTPUT), (export, export_kinds)], inputs, force)
    options: dict[str, Any] = {"ignored": ignore, "missing": missing, "count_column": count_column}
    learned_structure = None
    if network:
        with show_progress("Reading"):
            graph, case_file = read_graph_and_cases(network, path, **options)
    else:
        with show_progress("Reading"):
            case_file = read_cases(path, **options)
        learned_structure = _search_structure(case_file, search)
        graph = learned_structure.build_network(path.stem)
    with show_progress("Expectation maximization") as progress:
        result = learn_tables(
            graph, case_file.cases, weight, prior == "tables", progress,
            seed=seed, restart_count=restarts,
        )  # fmt: skip
    _print_case_notes(case_file, is_structure=bool(structure))
    if out:
        write_network(result.network, out)
        print_written(out)
    derivation, exports_derivation = None, is_derivation_path(export, search.explain)
    if learned_structure and (search.explain or exports_derivation):
        derivation = learning_report.explain_structure(
            learned_structure, case_file.cases, search.method, search.score
        )
    if export:
        if derivation and exports_derivation:
            export_derivation(derivation, export)
        else:
            export_network(export, result.network, {}, theme)
        print_written(export)
    if json:
        document = learning_report.serialize_parameters(result, case_file)
        if learned_structure:
            document |= learning_report.serialize_structure(learned_structure, search.score)
        print_json(document | serialize_derivation(derivation))
        return
    if derivation and search.explain:
        print_derivation(derivation)
        print()
    lines = list(learning_report.format_summary(result, case_file.cases))
    if learned_structure:
        lines += learning_report.format_structure(learned_structure, search.score)
    elif not out:
        lines += learning_report.format_cpts(result)
    print_lines(lines)


def _select_case_path(
    network: str | None, cases: Path | None, structure: Path | None, search: SearchOptions
) -> Path:
    if structure:
        if network:
            raise InputError("--structure CASES.csv learns the graph, so it takes no network")
        return structure
    if search != SearchOptions():
        raise InputError("the options of structure learning go with --structure CASES.csv")
    if not (network and cases):
        raise InputError("give a network and a CSV of cases, or --structure CASES.csv")
    return cases


def _search_structure(case_file: CaseFile, search: SearchOptions) -> LearnedStructure:
    names = list(case_file.columns)
    with show_progress("Searching") as progress:
        return learn_structure(
            case_file.cases,
            search.method,
            search.score,
            equivalent_sample_size=search.equivalent_sample_size,
            required=parse_arcs(search.require, names),
            forbidden=parse_arcs(search.forbid, names),
            max_parents=search.max_parents,
            tabu_length=search.tabu_length,
            progress=progress,
        )


def _print_case_notes(case_file: CaseFile, is_structure: bool) -> None:
    cases = case_file.cases
    for note in case_file.notes:
        print_note(note)
    pairs = zip(cases.variables, cases.states.max(axis=0), strict=True)
    if latent_names := [repr(variable.name) for variable, max_state in pairs if max_state < 0]:
        print_note(f"No case records {format_list(latent_names, max_count=12)}.")
    if is_structure and (row_count := int((~cases.is_complete).sum())):
        rows = format_count(row_count, "row")
        print_note(f"The graph is learned without the {rows} with blanks. The CPTs use all rows.")
