"""`wumpuslab filter`: filtering, prediction, smoothing and Viterbi in a dynamic network."""

from collections.abc import Collection, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from json import dumps
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TextIO

from cyclopts import Group, Parameter
lazy import numpy as np

from ...errors import InputError, TooLarge, add_error_context
from ...utils.files import find_file
from ...utils.outputs import (
    OutputKind,
    check_outputs,
    match_signature,
)
from ...utils.progress import ProgressCallback
from ..reports.plain_text import print_lines
from .model_options import Explain, Export, Seed
from .output import (
    EXPORT_OUTPUTS,
    OUTPUT_GROUP,
    Force,
    Json,
    ThemeFlag,
    export_derivation,
    is_derivation_path,
    open_output,
    print_derivation,
    print_note,
    print_written,
    serialize_derivation,
    show_progress,
)
lazy from ...formats.dynamic_files import encode_sequences, open_steps, read_dynamic_network
lazy from ...formats.model_files import NETWORK_OUTPUT, write_network
lazy from ...inference import temporal
lazy from ...inference.dynamic_network import DynamicNetwork
lazy from ...inference.evidence import get_variable
lazy from ...inference.particle_filter import DynamicParticleFilter
lazy from ...inference.temporal_kernels import States
lazy from ..export.images import export_line_charts
lazy from ..reports import temporal_report as report
lazy from ..reports.temporal_report import explain_filtering

EVIDENCE_GROUP = Group("Evidence", sort_key=2)
BELIEFS_OUTPUT = OutputKind(
    "table of beliefs", (".csv",), match_signature(r'\Astep,"?filtered P\(')
)
MAX_EVIDENCE_CELLS = 2**26  # steps × variables, without --online

type Batch = tuple[Sequence[int], States]  # each step's line number, if any, and its evidence


class _EvidenceSource(NamedTuple):
    batches: Iterable[Batch]
    observed_names: Collection[str]


def filter(
    model: Annotated[str, Parameter(help="A dynamic network in TOML, or umbrella.")],
    /,
    *targets: Annotated[str, Parameter(help="The variables to show. By default, the hidden ones.")],
    rows: Annotated[
        Path | None,
        Parameter(
            group=EVIDENCE_GROUP, help="A CSV with a row for each step. Blank is unobserved."
        ),
    ] = None,
    given: Annotated[
        tuple[str, ...],
        Parameter(group=EVIDENCE_GROUP, help="In place of --rows: variable=state,state,…"),
    ] = (),
    ignore: Annotated[
        tuple[str, ...], Parameter(group=EVIDENCE_GROUP, help="A column that is not evidence.")
    ] = (),
    predict: Annotated[int, Parameter(help="Also predict this many further steps.")] = 0,
    particles: Annotated[
        int | None, Parameter(help="Also run a particle filter with this many particles.")
    ] = None,
    seed: Seed = 0,
    online: Annotated[
        bool, Parameter(help="Only filter, in constant memory: no smoothing and no sequence.")
    ] = False,
    explain: Explain = False,
    out: Annotated[
        Path | None, Parameter(group=OUTPUT_GROUP, help="Write every step's beliefs to this CSV.")
    ] = None,
    export: Export = None,
    export_network: Annotated[
        Path | None, Parameter(group=OUTPUT_GROUP, help="Write the unrolled network, for `query`.")
    ] = None,
    theme: ThemeFlag = "dark",
    force: Force = False,
    json: Json = False,
) -> None:
    """Beliefs over time: filtered, smoothed and predicted, and the most probable sequence.

    Example: wumpuslab filter umbrella --given umbrella=yes,yes,no,yes,yes --predict 1
    """
    if (rows and given) or not (rows or given or predict):
        raise InputError("give the evidence by one of --rows FILE.csv and --given x=state,state,…")
    if predict < 0:
        raise InputError(f"--predict must be 0 or more, not {predict}")
    if ignore and not rows:
        raise InputError("--ignore goes with --rows")
    if online and (explain or export):
        raise InputError("--online keeps no steps, so it does not go with --explain or --export")
    path = find_file(model, "dynamic network", "dynamic-networks")
    outputs = (out, BELIEFS_OUTPUT), (export, EXPORT_OUTPUTS), (export_network, NETWORK_OUTPUT)
    check_outputs(outputs, [path, rows], force)
    network = read_dynamic_network(path)
    names = [get_variable(name, network.variables).name for name in dict.fromkeys(targets)]
    with add_error_context(path):
        _ = network.plan  # raises here if the model is too wide, so that the message names it
    summary = None if particles is None else report.ParticleSummary(particles, seed)
    with open_output(None, json) as json_file, open_output(out, bool(out)) as csv_file:
        if json_file:
            json_file.write('{"steps": [')
        with (
            show_progress("Filtering") as progress,
            _open_source(network, rows, given, ignore) as source,
        ):
            shown_names = names or _list_hidden_names(network, source.observed_names)
            # By default, JSON has every variable, and the other outputs have the hidden ones.
            forward = temporal.ForwardFilter(network, names or (None if json else shown_names))
            tables, last_block = report.BeliefTables(network, shown_names), None
            for last_block in _iter_blocks(forward, source.batches, summary, online, progress):
                tables.add_block(last_block)
                if json_file:
                    report.write_json_steps(json_file, network, last_block)
                if csv_file:
                    report.write_csv_steps(csv_file, network, last_block)
        assert last_block
        prediction = forward.predict_steps(predict)
        derivation = None
        if explain or is_derivation_path(export, explain):
            derivation = explain_filtering(network, shown_names, last_block.evidence, predict)
        if export_network:
            write_network(network.unroll_steps(forward.step_count + predict), export_network)
        if export and derivation and is_derivation_path(export, explain):
            export_derivation(derivation, export)
        elif export:
            charts = report.build_charts(network, shown_names, last_block, prediction)
            subtitle = report.describe_evidence(network, last_block.evidence)
            export_line_charts(export, charts, "Beliefs over time", subtitle, theme)
        if json_file:
            keys: dict[str, Any] = {"particles": summary.to_json()} if summary else {}
            keys |= serialize_derivation(derivation)
            _finish_json(json_file, network, last_block, prediction, keys)
    print_written(out, export, export_network)
    if not json:
        if derivation and explain:
            print_derivation(derivation)
            print()
        print_lines(tables.format_lines(prediction, forward.step_count))
        if summary and summary.step_count:
            print_lines(["", *summary.format_lines()])


@contextmanager
def _open_source(
    model: DynamicNetwork, path: Path | None, given: Sequence[str], ignored: Sequence[str]
) -> Generator[_EvidenceSource]:
    if not path:
        with add_error_context("--given"):
            evidence, names = _parse_sequences(model, given)
        yield _EvidenceSource([((), evidence)], names)
        return
    with open_steps(path, model, ignored) as steps:
        yield _EvidenceSource(steps.iter_batches(), [v.name for v in steps.reader.variables])
    for note in steps.reader.describe_reading():
        print_note(note)


def _parse_sequences(model: DynamicNetwork, texts: Sequence[str]) -> tuple[States, list[str]]:
    """Parse `variable=state,state,…`, in which a blank or `?` is unobserved."""
    sequences: dict[str, list[str]] = {}
    for text in texts:
        name, equals_sign, states = text.partition("=")
        if not equals_sign or name.strip() in sequences:
            raise InputError(f"{text:.60}: write each variable once, as variable=state,state,…")
        sequences[name.strip()] = [state.strip() for state in states.split(",")]
    return encode_sequences(model, sequences), list(sequences)


def _list_hidden_names(model: DynamicNetwork, observed_names: Collection[str]) -> list[str]:
    """Return the unobserved state variables or, if there are none, all of them."""
    names = model.state_names or list(model.variables)
    return [name for name in names if name not in observed_names] or names


def _iter_blocks(
    forward: temporal.ForwardFilter,
    batches: Iterable[Batch],
    summary: report.ParticleSummary | None,
    is_online: bool,
    progress: ProgressCallback,
) -> Iterator[report.StepBlock]:
    """Yield the results of each batch if `is_online`, and otherwise of all the steps at once."""
    model, names = forward.model, forward.targets
    sampler = summary and DynamicParticleFilter(model, summary.count, summary.seed, names)
    for line_numbers, evidence in batches if is_online else [_join_batches(batches)]:
        first_step, smoothed, path = forward.step_count + 1, None, None
        try:
            filtered = forward.filter_rows(evidence, progress).marginals
        except temporal.ImpossibleStep as error:
            if not len(line_numbers):
                raise
            with add_error_context(f"line {line_numbers[error.step - first_step]}"):
                raise
        if not is_online:
            smoothed = temporal.smooth_beliefs(model, evidence, names, progress).marginals
            path = temporal.find_most_probable_sequence(model, evidence, progress)
        estimate = sampler.filter_rows(evidence, progress) if sampler else None
        block = report.StepBlock(first_step, evidence, filtered, smoothed, path, estimate)
        if summary:
            summary.add_block(block)
        yield block


def _join_batches(batches: Iterable[Batch]) -> Batch:
    line_numbers, blocks, cell_count = list[Any](), list[Any](), 0
    for batch_line_numbers, evidence in batches:
        line_numbers.append(np.array(batch_line_numbers, np.int64))
        blocks.append(evidence)
        if (cell_count := cell_count + evidence.size) > MAX_EVIDENCE_CELLS:
            raise TooLarge(f"steps × variables exceeds {MAX_EVIDENCE_CELLS:,}; use --online")
    joined_line_numbers: Any = np.concatenate(line_numbers)
    return joined_line_numbers, np.concatenate(blocks)


def _finish_json(
    file: TextIO,
    model: DynamicNetwork,
    last_block: report.StepBlock,
    prediction: temporal.BeliefSequence,
    keys: dict[str, Any],
) -> None:
    """Close the list `steps`, and write the rest of the document."""
    file.write('], "predicted": [')
    report.write_json_predictions(file, model, prediction)
    if last_block.path:
        file.write('], "most_probable": [')
        report.write_json_path(file, last_block.path)
        keys = {"log_p_most_probable": last_block.path.log_probability} | keys
    rest = dumps({"log_p_evidence": prediction.log_p_evidence} | keys, allow_nan=False)
    file.write(f"], {rest.removeprefix('{')}\n")
