"""Beliefs over time as text, JSON, CSV, charts and a derivation. Results arrive in blocks of steps.

The derivation works a model with few joint states as a hidden Markov model, with every sum of
products. For a larger one, each step shows the marginals before and after its evidence.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Any, TextIO

import numpy as np

from ...formats.csv_tables import escape_cell, make_csv_writer
from ...inference.dynamic_network import DynamicNetwork
from ...inference.factor import Array, Factor, Variable
from ...inference.temporal import BeliefSequence, ForwardFilter, StateSequence
from ...inference.temporal_kernels import States
from ...utils.text import format_columns, format_count, format_list, format_signed
from .plain_text import format_posterior
lazy from ...inference.filtering import update_belief
lazy from ...inference.particle_filter import ParticleEstimate
lazy from ...utils.derivation import (
    Block,
    Calculation,
    Derivation,
    DerivationStep,
    Formula,
    Paragraph,
    Table,
)
lazy from ..graphics.line_chart import Axis, LineChart, Marker, Series

EDGE_STEP_COUNT = 15  # a long table shows this many first and last steps
MAX_LISTED_STATE_COUNT = 3  # of more states, a table shows the most probable
MAX_CHART_COUNT, MAX_CHART_STATE_COUNT = 6, 6
MAX_CAPTION_LENGTH = 130
ROW_BATCH_SIZE = 4096

MAX_EXPLAINED_STEP_COUNT = 30
MAX_JOINT_STATE_COUNT = 12
MAX_TABLE_ROW_COUNT = 16
MIN_EXPLAINED_PROBABILITY = 1e-8  # 30 steps of smaller CPT entries could underflow


@dataclass(frozen=True)
class StepBlock:
    """The results of consecutive steps, the first of which is `first_step`."""

    first_step: int
    evidence: States
    filtered: Mapping[str, Array]
    smoothed: Mapping[str, Array] | None = None
    path: StateSequence | None = None
    particles: ParticleEstimate | None = None

    @property
    def beliefs(self) -> dict[str, Mapping[str, Array]]:
        """The kinds of marginals that were computed, by JSON key."""
        estimate = self.particles and self.particles.marginals
        kinds = {"filtered": self.filtered, "smoothed": self.smoothed, "particles": estimate}
        return {key: marginals for key, marginals in kinds.items() if marginals is not None}

    def compute_particle_errors(self) -> Array:
        """Return each step's largest difference between an estimated and an exact probability."""
        estimate = self.beliefs["particles"]
        return np.max(
            [abs(estimate[n] - exact).max(axis=1) for n, exact in self.filtered.items()], 0
        )

    def stack_values(self) -> Array:
        """Return `beliefs` side by side, and then the particles' error and effective size."""
        columns = [array for marginals in self.beliefs.values() for array in marginals.values()]
        if self.particles:
            columns += [self.compute_particle_errors(), self.particles.effective_sample_sizes]
        return np.column_stack(columns)


@dataclass
class ParticleSummary:
    """The particle filter's accuracy over all the steps so far."""

    count: int
    seed: int
    max_error: float = 0
    error_sum: float = 0
    min_effective_sample_size: float = np.inf
    lost_step_count: int = 0
    step_count: int = 0

    def add_block(self, block: StepBlock) -> None:
        """Include the steps of `block`."""
        if block.particles and len(block.evidence):
            errors, sizes = block.compute_particle_errors(), block.particles.effective_sample_sizes
            self.max_error = max(self.max_error, float(errors.max()))
            self.error_sum += float(errors.sum())
            self.min_effective_sample_size = min(self.min_effective_sample_size, float(sizes.min()))
            self.lost_step_count += int((sizes == 0).sum())
            self.step_count += len(sizes)

    def to_json(self) -> dict[str, Any]:
        """Return the JSON object `particles`."""
        return {
            "count": self.count,
            "seed": self.seed,
            "max_error": self.max_error,
            "mean_error": self.error_sum / max(self.step_count, 1),
            "min_effective_sample_size": min(self.min_effective_sample_size, self.count),
            "lost_steps": self.lost_step_count,
        }

    def format_lines(self) -> Iterator[str]:
        """Yield the summary as text."""
        yield (
            f"{format_count(self.count, 'particle')} (seed {self.seed}): the error is "
            f"{self.to_json()['mean_error']:.3g} on average and at most {self.max_error:.3g}."
        )
        yield f"The effective sample size (ESS) is at least {self.min_effective_sample_size:,.1f}."
        if self.lost_step_count:
            steps = format_count(self.lost_step_count, "step")
            yield f"At {steps}, no particle agreed with the evidence. Use more particles."


class BeliefTables:
    """A text table for each of `targets`, which keeps only the first and last steps."""

    def __init__(self, model: DynamicNetwork, targets: Sequence[str]) -> None:
        self._model = model
        self._rows = {name: list[tuple[int, dict[str, str]]]() for name in targets}

    def add_block(self, block: StepBlock) -> None:
        """Include the steps of `block`."""
        indices = _select_edge_indices(len(block.evidence))
        for name, rows in self._rows.items():
            rows += ((block.first_step + i, self._format_cells(block, name, i)) for i in indices)
            del rows[EDGE_STEP_COUNT:-EDGE_STEP_COUNT]

    def format_lines(self, prediction: BeliefSequence, step_count: int) -> Iterator[str]:
        """Yield the tables, each followed by the `prediction` after `step_count` steps."""
        title = f"{self._model.name}: " if self._model.name else ""
        log_p = format_signed(prediction.log_p_evidence, ".6f")
        yield f"{title}{format_count(step_count, 'step')}, log P(evidence) = {log_p}"
        for name, rows in self._rows.items():
            variable = self._model.variables[name]
            key = "filtered" if rows else "belief"
            predicted_rows = [
                (
                    step_count + 1 + i,
                    {"evidence": "(predicted)", key: _format_belief(variable, prediction[name][i])},
                )
                for i in _select_edge_indices(len(prediction[name]))
            ]
            yield f"\n{_format_subject(variable)}"
            yield from _format_table([*rows, *predicted_rows])

    def _format_cells(self, block: StepBlock, name: str, index: int) -> dict[str, str]:
        variable = self._model.variables[name]
        cells = {"evidence": format_evidence(self._model, block.evidence[index]) or "none"}
        for key, marginals in block.beliefs.items():
            cells[key] = _format_belief(variable, marginals[name][index])
        if block.particles:
            cells["ESS"] = f"{block.particles.effective_sample_sizes[index]:,.1f}"
        if block.path and name in block.path.state_indices:
            cells["most probable sequence"] = variable.states[block.path.state_indices[name][index]]
        return cells


def format_evidence(model: DynamicNetwork, states: States) -> str:
    """Return one step's observed `states` of `model` as `variable=state` pairs."""
    pairs = zip(model.variables.values(), states.tolist(), strict=True)
    texts = [f"{variable.name}={variable.states[index]}" for variable, index in pairs if index >= 0]
    return ", ".join(texts) if len(texts) <= 4 else format_list(texts, max_count=4)


def describe_evidence(model: DynamicNetwork, evidence: States) -> str:
    """Return the model's name, with each observed variable's sequence if that fits on a line."""
    sequences = [
        f"{variable.name} = {', '.join(variable.states[i] if i >= 0 else '?' for i in column)}"
        for variable, column in zip(
            model.variables.values(), evidence[:MAX_CAPTION_LENGTH].T, strict=True
        )
        if (column >= 0).any()
    ]
    text = f"{model.name}, given {'; '.join(sequences)}"
    return text if sequences and len(text) <= MAX_CAPTION_LENGTH else model.name


def write_json_steps(file: TextIO, model: DynamicNetwork, block: StepBlock) -> None:
    """Write to `file` the items of the JSON list `steps` that `block` holds for `model`."""
    fields = [f'"{key}": {_build_template(model, names)}' for key, names in block.beliefs.items()]
    fields += ['"particle_error": %r, "effective_sample_size": %r'] if block.particles else []
    file.write(", " * (block.first_step > 1))
    _write_json_items(file, f"{{{', '.join(fields)}}}", block.stack_values())


def write_json_predictions(file: TextIO, model: DynamicNetwork, prediction: BeliefSequence) -> None:
    """Write `prediction` for `model` to `file`, as the items of the JSON list `predicted`."""
    values = np.column_stack(list(prediction.marginals.values()))
    _write_json_items(file, _build_template(model, prediction.marginals), values)


def write_json_path(file: TextIO, path: StateSequence) -> None:
    """Write `path` to `file`, as the items of the JSON list `most_probable`."""
    for start in range(0, path.step_count, ROW_BATCH_SIZE):
        file.write(
            ", " * bool(start) + json.dumps(path.list_cases(start, start + ROW_BATCH_SIZE))[1:-1]
        )


def write_csv_steps(file: TextIO, model: DynamicNetwork, block: StepBlock) -> None:
    """Write each step of `block` for `model` to `file`, under a header if it is the first."""
    writer = make_csv_writer(file)
    paths = block.path.state_indices if block.path else {}
    if block.first_step == 1:
        headers = [
            f"{key} P({name}={state})"
            for key, marginals in block.beliefs.items()
            for name in marginals
            for state in model.variables[name].states
        ]
        headers += ["particle_error", "effective_sample_size"] if block.particles else []
        writer.writerow(["step", *headers, *(f"most_probable {name}" for name in paths)])
    values = block.stack_values()
    states = {name: list(map(escape_cell, model.variables[name].states)) for name in paths}
    for start in range(0, len(values), ROW_BATCH_SIZE):
        span = slice(start, start + ROW_BATCH_SIZE)
        steps = range(block.first_step, block.first_step + len(values))[span]
        labels = [map(states[name].__getitem__, paths[name][span].tolist()) for name in paths]
        writer.writerows(zip(steps, *values[span].T.tolist(), *labels, strict=True))


def build_charts(
    model: DynamicNetwork, targets: Sequence[str], block: StepBlock, prediction: BeliefSequence
) -> list[LineChart]:
    """Return charts of the beliefs in `targets` of `model`, over `block` and `prediction`.

    A variable of two states gets one chart with a line for each kind of belief. A variable of more
    gets a chart for each kind, with a line for each of its most probable states.
    """
    step_count = len(block.evidence)
    steps = np.arange(1.0, step_count + 1)
    x_axis, charts = Axis("step", is_integer=True), list[LineChart]()
    for name in targets:
        variable = model.variables[name]
        beliefs = {key: marginals[name] for key, marginals in block.beliefs.items() if step_count}
        future = np.concatenate([block.filtered[name][-1:], prediction[name]])
        future_steps = np.arange(len(future)) + float(max(step_count, 1))
        has_future = len(prediction[name]) > 0
        markers = [Marker(step_count, "last evidence")] if step_count and has_future else []
        if len(variable) <= 2:
            series = [
                Series(key, steps, values[:, 0], is_emphasized=key == "filtered")
                for key, values in beliefs.items()
            ]
            series += [Series("predicted", future_steps, future[:, 0], is_dashed=True)] * has_future
            y_axis = Axis(_format_subject(variable), low=0, high=1)
            charts.append(LineChart(series, x_axis, y_axis, markers=markers))
            continue
        beliefs["filtered"] = np.concatenate([block.filtered[name], prediction[name]])
        states = np.sort((-beliefs["filtered"].max(axis=0)).argsort()[:MAX_CHART_STATE_COUNT])
        for key, values in beliefs.items():
            xs = np.arange(1.0, len(values) + 1)
            series = [Series(variable.states[state], xs, values[:, state]) for state in states]
            kind = "filtered and predicted" if len(values) > step_count else key
            title = f"{name}, {kind}" + ", its likeliest states" * (len(states) < len(variable))
            y_axis = Axis("probability", low=0, high=1)
            charts.append(LineChart(series, x_axis, y_axis, title, markers * (key == "filtered")))
    return charts[:MAX_CHART_COUNT]


def _select_edge_indices(count: int) -> list[int]:
    return sorted({*range(count)[:EDGE_STEP_COUNT], *range(count)[-EDGE_STEP_COUNT:]})


def _format_subject(variable: Variable) -> str:
    if len(variable) <= 2:
        return f"P({variable.name}={variable.states[0]})"
    if len(variable) <= MAX_LISTED_STATE_COUNT:
        return f"P({variable.name}), in the order {', '.join(variable.states)}"
    return f"P({variable.name}), for its most probable state at each step"


def _format_belief(variable: Variable, belief: Array) -> str:
    if len(variable) <= 2:
        return format_posterior(float(belief[0]))
    if len(variable) <= MAX_LISTED_STATE_COUNT:
        return " ".join(f"{probability:.4f}" for probability in belief)
    return f"{variable.states[belief.argmax()]} {format_posterior(float(belief.max()))}"


def _format_table(rows: Sequence[tuple[int, dict[str, str]]]) -> Iterator[str]:
    keys = list(dict.fromkeys(key for _, cells in rows for key in cells))
    lines, previous_step = [["step", *keys]], 0
    for step, cells in rows:
        if step > previous_step + 1:
            lines.append(["…", *[""] * len(keys)])
        lines.append([f"{step:,}", *(cells.get(key, "") for key in keys)])
        previous_step = step
    return format_columns(lines)


def _build_template(model: DynamicNetwork, marginals: Mapping[str, Array]) -> str:
    """Return `{variable: {state: p}}` as JSON, with `%r` for each probability."""

    def quote_name(name: str) -> str:
        return json.dumps(name).replace("%", "%%")

    def format_marginal(name: str) -> str:
        states = ", ".join(f"{quote_name(state)}: %r" for state in model.variables[name].states)
        return f"{quote_name(name)}: {{{states}}}"

    return f"{{{', '.join(map(format_marginal, marginals))}}}"


def _write_json_items(file: TextIO, template: str, values: Array) -> None:
    batch_size = max(1, 16 * ROW_BATCH_SIZE // values.shape[1])
    for start in range(0, len(values), batch_size):
        rows = values[start : start + batch_size].tolist()
        file.write(", " * bool(start) + ", ".join(template % tuple(row) for row in rows))


def explain_filtering(
    model: DynamicNetwork, targets: Sequence[str], evidence: States, prediction_count: int
) -> Derivation:
    """Return the derivation of the beliefs in `targets` of `model`.

    It covers the first steps of `evidence`, and of the `prediction_count` steps after it.
    """
    total_count = len(evidence) + prediction_count
    rows = np.full((min(total_count, MAX_EXPLAINED_STEP_COUNT), evidence.shape[1]), -1, np.int32)
    rows[: len(evidence)] = evidence[: len(rows)]
    hidden = _list_hidden_variables(model)
    is_small = prod(map(len, hidden)) <= MAX_JOINT_STATE_COUNT and len(model.variables) <= 12
    if hidden and is_small and model.plan.min_positive_weight >= MIN_EXPLAINED_PROBABILITY:
        chain = _MarkovChain(model, hidden)
        steps = list(chain.explain_forward(rows))
        if 1 < len(evidence) <= len(rows):
            steps += chain.explain_backward(evidence)
    else:
        steps = list(_explain_marginals(model, targets, rows))
    if total_count > len(rows):
        note = f"Only the first {len(rows)} of the {total_count:,} steps are shown."
        steps.append(DerivationStep("", [Paragraph(note)]))
    return Derivation(
        f"Beliefs over time: {model.name}" if model.name else "Beliefs over time", steps
    )


def _list_hidden_variables(model: DynamicNetwork) -> list[Variable]:
    """Return every variable but the sensors that depend only on their own step."""
    state_names = set(model.state_names)
    return [
        model.variables[name]
        for name, cpt in model.tables.items()
        if name in state_names or not model.variables.keys() >= set(cpt.names)
    ]


class _MarkovChain:
    """`model` as a hidden Markov model whose state is the joint of `hidden`."""

    def __init__(self, model: DynamicNetwork, hidden: Sequence[Variable]) -> None:
        self._model, self._hidden = model, hidden
        self._shape = list(map(len, hidden))
        self._labels = _list_labels(hidden)
        self._filtered: list[Array] = []
        previous, interface = model.plan.inputs, model.plan.outputs
        transition = np.ones([*map(len, previous), *self._shape])
        for variable in hidden:
            transition = transition * model.tables[variable.name].broadcast_to([*previous, *hidden])
        self._first_transition = transition.reshape(-1, len(self._labels))
        # Each joint state selects the row of its interface variables.
        states, rows = np.indices(self._shape).reshape(len(hidden), -1), 0
        for variable in interface:
            rows = rows * len(variable) + states[hidden.index(variable)]
        self._transition = self._first_transition[rows + np.zeros(len(self._labels), np.intp)]

    def explain_forward(self, rows: States) -> Iterator[DerivationStep]:
        """Yield the recursion, and the predict and update steps for each of `rows`."""
        belief, transition = self._model.initial_belief, self._first_transition
        names = ", ".join(variable.name for variable in self._hidden)
        priors = zip(_list_labels(self._model.plan.outputs), belief.tolist(), strict=True)
        yield DerivationStep(
            "The recursion",
            [
                Paragraph(f"x is the state ({names}) at a step, and x′ is the state before it."),
                Formula("predicted(x) = Σ_x′ P(x | x′) × filtered(x′)"),
                Formula(
                    "filtered(x) = P(evidence | x) × predicted(x) / P(evidence | earlier evidence)"
                ),
                Table(["state at step 0", "probability"], list(priors)),
            ],
        )
        for step, states in enumerate(rows, 1):
            predicted = belief @ transition
            blocks: list[Block] = [Paragraph("Predict:")]
            for label, column, result in zip(self._labels, transition.T, predicted, strict=True):
                blocks.append(
                    Calculation(f"predicted({label})", _list_terms(column, belief), result)
                )
            belief, transition = predicted, self._transition
            if observations := format_evidence(self._model, states):
                likelihood = self._compute_likelihood(states)
                belief, p_evidence = update_belief(predicted, likelihood)
                terms = _list_terms(likelihood, predicted)
                blocks.append(Paragraph(f"Update on {observations}:"))
                blocks.append(Calculation("P(evidence | earlier evidence)", terms, p_evidence))
                blocks += self._normalize_products(
                    "filtered", likelihood, predicted, belief, p_evidence
                )
            self._filtered.append(belief)
            yield DerivationStep(f"Step {step}" + ", with no evidence" * (not observations), blocks)

    def explain_backward(self, evidence: States) -> Iterator[DerivationStep]:
        """Yield the backward message and the smoothed belief at each step before the last."""
        yield DerivationStep(
            "Smoothing",
            [
                Paragraph(
                    "backward(x) is P(later evidence | x). It is 1 at the last step, where the "
                    "smoothed belief is the filtered one. y is the state at the next step."
                ),
                Formula("backward(x) = Σ_y P(y | x) × P(next evidence | y) × backward(y)"),
                Formula(
                    "smoothed(x) = filtered(x) × backward(x) / P(later evidence | evidence so far)"
                ),
            ],
        )
        message = np.ones(len(self._labels))
        for step in range(len(evidence) - 1, 0, -1):
            likelihood, filtered = (
                self._compute_likelihood(evidence[step]),
                self._filtered[step - 1],
            )
            next_message, message = message, self._transition @ (likelihood * message)
            blocks: list[Block] = [
                Calculation(
                    f"backward({label})", _list_terms(row, likelihood, next_message), result
                )
                for label, row, result in zip(self._labels, self._transition, message, strict=True)
            ]
            smoothed, total = update_belief(filtered, message)
            label = "P(later evidence | evidence so far)"
            blocks.append(Calculation(label, _list_terms(filtered, message), total))
            blocks += self._normalize_products("smoothed", filtered, message, smoothed, total)
            yield DerivationStep(f"Smoothing step {step}", blocks)

    def _normalize_products(
        self, name: str, first: Array, second: Array, results: Array, total: float
    ) -> list[Calculation]:
        rows = zip(self._labels, first.tolist(), second.tolist(), results.tolist(), strict=True)
        return [
            Calculation(f"{name}({label})", [(a, b)], result, total) for label, a, b, result in rows
        ]

    def _compute_likelihood(self, states: States) -> Array:
        """Return P(evidence | x) for each joint state x."""
        likelihood = np.ones(self._shape)
        for variable, index in zip(self._model.variables.values(), states.tolist(), strict=True):
            if index < 0:
                continue
            if variable in self._hidden:
                factor = Factor([variable], np.arange(len(variable)) == index)
            else:
                factor = self._model.tables[variable.name].select(
                    {variable.name: variable.states[index]}
                )
            likelihood *= factor.broadcast_to(self._hidden)
        return likelihood.ravel()


def _explain_marginals(
    model: DynamicNetwork, targets: Sequence[str], rows: States
) -> Iterator[DerivationStep]:
    forward = ForwardFilter(model, targets)
    introduction = (
        "Each step predicts through the transition slice, and then updates on its evidence. The "
        "joint state is too large to list, so the tables show marginals, most probable first."
    )
    yield DerivationStep("The recursion", [Paragraph(introduction)])
    for index, states in enumerate(rows):
        predicted, filtered = forward.predict_steps(1), forward.filter_rows(rows[index : index + 1])
        blocks: list[Block] = [Paragraph(f"Evidence: {format_evidence(model, states) or 'none'}")]
        for name in targets:
            before, after = predicted[name][0], filtered[name][0]
            table_rows = [
                [model.variables[name].states[state], float(before[state]), float(after[state])]
                for state in (-after).argsort(kind="stable")[:MAX_TABLE_ROW_COUNT]
            ]
            blocks.append(Table([name, "predicted", "filtered"], table_rows))
        yield DerivationStep(f"Step {index + 1}", blocks)


def _list_labels(variables: Sequence[Variable]) -> list[str]:
    pairs = ([f"{variable.name}={state}" for state in variable.states] for variable in variables)
    return [", ".join(labels) or "any" for labels in product(*pairs)]


def _list_terms(*factors: Array) -> list[list[float]]:
    """Return the nonzero products of corresponding entries of `factors`, as lists of numbers."""
    return [term for term in np.column_stack(factors).tolist() if all(term)]
