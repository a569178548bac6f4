"""`wumpuslab query` and `sample`: posteriors, explanations and cases of a Bayesian network."""

import sys
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Group, Parameter
lazy import numpy as np

from ...errors import InputError, add_error_context
from ...utils.files import find_file, write_atomically
from ...utils.outputs import OutputKind, check_outputs
from ...utils.text import format_count, format_list, sanitize_text
from .model_options import (
    Cpts,
    Explain,
    Export,
    GivenPropositions,
    Interventions,
    LikelihoodFlag,
    ModelView,
    NetworkSource,
    Seed,
    parse_assignments,
    parse_likelihoods,
)
from .output import (
    EXPORT_OUTPUTS,
    OUTPUT_GROUP,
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
    show_progress,
)
lazy from ...decision.policy import build_query_network
lazy from ...formats import read_diagram, read_model
lazy from ...formats.csv_tables import format_csv
lazy from ...inference import Network
lazy from ...inference.junction_tree.plan import Integers
lazy from ...inference.propositions import parse_proposition, split_observations
lazy from ...utils.progress import ProgressCallback
lazy from ..export.images import export_line_charts
lazy from ..export.model_export import export_network
lazy from ..reports.plain_text import print_lines
lazy from ..reports.queries import Query
lazy from ..reports.query_report import (
    QuerySettings,
    answer_query,
    append_result_step,
    format_query_result,
    serialize_query_result,
)
lazy from ..reports.sampling_report import (
    build_convergence_charts,
    measure_convergence,
)
lazy from ..viewmodels.model_state import GraphAnnotations
lazy from .query_rows import answer_rows
lazy from .views import show_network

Method = Literal[
    "auto", "joint", "enumeration", "elimination", "junction-tree",
    "prior", "rejection", "likelihood-weighting", "gibbs",
]  # fmt: skip
METHOD_GROUP = Group("Algorithm", sort_key=2)
ROWS_GROUP = Group("Many rows of evidence", sort_key=3)

MAX_JSON_VALUES = 10**7  # cases times variables, which a JSON document holds in memory


@Parameter(name="*", group=METHOD_GROUP)
@dataclass(frozen=True, kw_only=True)
class MethodOptions:
    method: Annotated[Method, Parameter(help="The last four estimate by sampling.")] = "auto"
    style: Annotated[
        Literal["xiang", "aima"],
        Parameter(help="Whose variable elimination to show: aima is Russell and Norvig's."),
    ] = "xiang"
    order: Annotated[str | None, Parameter(help="Eliminate a,b,c first, and show the cost.")] = None
    samples: Annotated[int, Parameter(help="The sample count of a sampling method.")] = 100_000
    seed: Seed = 0
    convergence: Annotated[
        Path | None,
        Parameter(help="Chart each sampling method against the exact answer: .png, .svg or .html."),
    ] = None

    def list_order(self) -> list[str]:
        """Return the variables that `--order` names."""
        return [name.strip() for name in (self.order or "").split(",") if name.strip()]

    def to_settings(self, explain: bool, joint: bool, case_count: int | None) -> QuerySettings:
        """Return these options with the values of `--explain`, `--joint` and `--most-probable`."""
        algorithm = self.method, self.style, self.list_order(), self.samples, self.seed
        return QuerySettings(*algorithm, explain, joint, case_count)


DEFAULT_METHOD_OPTIONS = MethodOptions()


def query(
    network: NetworkSource,
    /,
    *targets: Annotated[
        str, Parameter(help="Variables, or propositions such as 'a=x or not b=y'. None means all.")
    ],
    given: GivenPropositions = (),
    likelihood: LikelihoodFlag = (),
    do: Interventions = (),
    joint: Annotated[bool, Parameter(help="Also give the joint of the targets.")] = False,
    most_probable: Annotated[
        int | None,
        Parameter(
            help="List this many most probable cases: of the targets (MAP), or of all (MPE)."
        ),
    ] = None,
    options: MethodOptions = DEFAULT_METHOD_OPTIONS,
    rows: Annotated[
        Path | None,
        Parameter(group=ROWS_GROUP, help="A CSV with a column for each observed variable."),
    ] = None,
    ignore: Annotated[
        tuple[str, ...], Parameter(group=ROWS_GROUP, help="A column that is not evidence.")
    ] = (),
    out: Annotated[
        Path | None, Parameter(group=ROWS_GROUP, help="Write the answers to this CSV.")
    ] = None,
    explain: Explain = False,
    view: ModelView = "none",
    export: Export = None,
    cpts: Cpts = False,
    theme: ThemeFlag = "dark",
    force: Force = False,
    json: Json = False,
) -> None:
    """Posteriors and most probable explanations in a Bayesian network, full joint or diagram.

    Example: wumpuslab query burglary burglary --given john=yes --explain
    """
    outputs = [(export, EXPORT_OUTPUTS), (options.convergence, PICTURE_OUTPUTS)]
    check_outputs(outputs, [network, rows], force)
    interventions = parse_assignments(do, "--do")
    with show_progress("Reading"):
        model = _read_query_network(network, given, interventions)
    with add_error_context("--do"):
        intervened = model.apply_intervention(interventions)
        interventions = {n: model.variables[n].resolve_state(s) for n, s in interventions.items()}
    if names := _split_joint_target(targets, model.variables):
        targets, joint = names, most_probable is None
    request = Query(intervened, targets, given, parse_likelihoods(likelihood))
    if rows:
        has_algorithm_flags = options.method != "auto" or options.order or options.convergence
        has_output_flags = explain or export or view != "none"
        if has_algorithm_flags or has_output_flags or joint or most_probable is not None:
            raise InputError(
                "--rows goes only with --given, --likelihood, --do, --ignore, --out and --json"
            )
        return answer_rows(request, rows, ignore, out, json, force, [network])
    if options.convergence and not targets:
        raise InputError("--convergence needs a target: name one after the network")
    if out or ignore:
        raise InputError("--out and --ignore go with --rows")
    exports_derivation = is_derivation_path(export, explain)
    settings = options.to_settings(explain or exports_derivation, joint, most_probable)
    with show_progress("Answering") as report_progress:
        result = answer_query(request, settings, report_progress)
        if options.convergence:
            _export_convergence(request, options, options.convergence, theme, report_progress)
    intervention_text = ", ".join(map("=".join, interventions.items()))
    variable_targets = [name for name in targets if name in model.variables]
    if export and exports_derivation:
        export_derivation(append_result_step(request, result, intervention_text), export)
    elif export:
        annotations = _build_annotations(variable_targets, interventions, cpts)
        export_network(export, *_build_picture_evidence(request, model), theme, annotations)
    print_written(export, options.convergence)
    if json:
        return print_json(serialize_query_result(result))
    if view != "none":
        annotations = _build_annotations(variable_targets, interventions, cpts)
        is_stepped = variable_targets and result.order is not None
        elimination = (
            (variable_targets, options.list_order(), options.style) if is_stepped else None
        )
        picture = _build_picture_evidence(request, model)
        return show_network(*picture, view, theme, annotations, elimination)
    if result.derivation and (explain or options.order):
        print_derivation(result.derivation)
        print()
    return print_lines(format_query_result(request, result, intervention_text))


def _read_query_network(
    source: str, given: Sequence[str], interventions: dict[str, str]
) -> Network:
    """Return the network `source` or, for an influence diagram, the network of its policy.

    A decision that the propositions `given` or `interventions` set is fixed in that policy.
    """
    path = find_file(source, "network", "networks", "diagrams")
    model = read_model(path)
    if all(node.kind == "chance" for node in model.nodes):
        with add_error_context(path):
            return model.to_network()
    diagram = read_diagram(path)
    states = {name: state for name, state in interventions.items() if name in diagram.decisions}
    with add_error_context("--given"):
        for text in given:
            proposition = parse_proposition(text, diagram.variables)
            states.update(split_observations(proposition, diagram.variables)[0])
    if names := [name for name in diagram.decisions if name not in states]:
        print_note(f"The optimal policy chooses {format_list(names)}; --given fixes a decision.")
    return build_query_network(diagram, states)


def _split_joint_target(targets: Sequence[str], variables: Collection[str]) -> tuple[str, ...]:
    """Return the variables of a single target `a,b`, which asks for their joint."""
    if len(targets) != 1 or targets[0] in variables:
        return ()
    names = tuple(name.strip() for name in targets[0].split(","))
    return names if all(name in variables for name in names) else ()


def _build_picture_evidence(request: Query, model: Network) -> tuple[Network, dict[str, Any]]:
    """Return `model`, which has no intervention, and evidence with likelihoods as lists."""
    network, evidence = model.resolve_evidence(request.given)
    return network, {**request.likelihoods, **evidence}


def _build_annotations(
    targets: Sequence[str], interventions: dict[str, str], show_cpts: bool
) -> GraphAnnotations:
    return GraphAnnotations(targets=targets, interventions=interventions, show_cpts=show_cpts)


def _export_convergence(
    request: Query, options: MethodOptions, path: Path, theme: str, report: ProgressCallback
) -> None:
    convergence = measure_convergence(request, options.samples, options.seed, report)
    exact = "too wide to compute" if convergence.exact is None else f"{convergence.exact:.6g}"
    subtitle = (
        f"Running estimates with 95% margins, seed {options.seed}. The exact value is {exact}."
    )
    charts = build_convergence_charts(convergence)
    export_line_charts(path, charts, convergence.label, subtitle, theme, convergence.failures)


def sample(
    network: NetworkSource,
    /,
    *,
    count: Annotated[int, Parameter(help="How many cases to draw.")] = 10,
    given: GivenPropositions = (),
    likelihood: LikelihoodFlag = (),
    do: Interventions = (),
    seed: Seed = 0,
    out: Annotated[
        Path | None, Parameter(group=OUTPUT_GROUP, help="Write the cases to this CSV.")
    ] = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """Draw independent cases from a network, given any evidence.

    Example: wumpuslab sample sprinkler --count 1000 --given wet=yes --out cases.csv
    """
    if count < 1:
        raise InputError(f"--count must be 1 or more, not {count}")
    interventions = parse_assignments(do, "--do")
    with show_progress("Reading"):
        model = _read_query_network(network, given, interventions)
    check_outputs([(out, _build_output_kind(model))], [network], force)
    with add_error_context("--do"):
        model = model.apply_intervention(interventions)
    query = Query(model, (), given, parse_likelihoods(likelihood))
    document: dict[str, object] = {"count": count, "variables": list(model.variables)}
    if json and not out:
        if count * len(model.variables) > MAX_JSON_VALUES:
            raise InputError(f"--json lists at most {MAX_JSON_VALUES:,} values; add --out FILE.csv")
        cases = query.network.draw_samples(count, query.evidence, seed=seed)
        cases = [{name: case[name] for name in model.variables} for case in cases]
        return print_json(document | {"cases": cases})
    with show_progress("Sampling") as report_progress:
        batches = iter(query.network.iter_sample_batches(count, query.evidence, seed=seed))
        batches = chain([next(batches)], batches)  # an error comes before any output
        chunks = _iter_csv_chunks(model, batches, count, report_progress, is_terminal=not out)
        if not out:
            return sys.stdout.writelines(chunks)
        with write_atomically(out) as path, path.open("w", encoding="utf-8", newline="") as file:
            file.writelines(chunks)
    if json:
        return print_json(document | {"out": str(out)})
    return print_note(f"Wrote {format_count(count, 'case')} to {out}")


def _build_output_kind(network: Network) -> OutputKind:
    header = format_csv(list(network.variables), []).encode()

    def has_header(path: Path) -> bool:
        with path.open("rb") as file:
            return file.read(len(header)) == header

    return OutputKind("CSV of this network's cases", (".csv",), has_header)


def _iter_csv_chunks(
    network: Network,
    batches: Iterable[Mapping[str, Integers]],
    count: int,
    report_progress: ProgressCallback,
    is_terminal: bool,
) -> Iterator[str]:
    """Yield the header, and then the text of each batch. Each state is quoted only once."""

    def format_cell(text: str) -> str:
        return format_csv([sanitize_text(text) if is_terminal else text], [])[:-1]

    cells = {
        name: np.array([format_cell(state) for state in variable.states], object)
        for name, variable in network.variables.items()
    }
    yield ",".join(map(format_cell, cells)) + "\n"
    written_count = 0
    for batch in batches:
        columns = [states[batch[name]].tolist() for name, states in cells.items()]
        lines = list(map(",".join, zip(*columns, strict=True)))
        yield "\n".join([*lines, ""])
        report_progress(written_count := written_count + len(lines), count)
