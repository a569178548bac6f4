"""The exact inference engine's interface: it maps names to indices, and results to factors."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice
from math import exp, inf, log
from typing import Any, Literal, NamedTuple

import numpy as np

from ...errors import ImpossibleEvidence, InputError, add_error_context, suggest_name
from ..evidence import Case, format_observation, get_variable, resolve_case
from ..factor import (
    MAX_TABLE_ROWS,
    UNOBSERVED,
    Array,
    Assignment,
    Factor,
    Variable,
    check_factor_size,
    compute_log,
    find_duplicate,
    merge_scopes,
)
from ..noisy_max import NoisyMax, decompose_tables, extend_evidence
from .numpy_backend import PlanExecution
from .plan import Integers
from .planner import JIT_POLICY
from .solver import Solver
lazy from ...utils.derivation import Table, format_html
lazy from .most_probable import find_best_assignments

type Method = Literal["auto", "joint", "elimination", "junction-tree"]
METHODS: tuple[Method, ...] = ("auto", "joint", "elimination", "junction-tree")

ROW_BATCH_SIZE = 8192
MAX_EXPLANATION_COUNT = 1000
MAX_REPR_VARIABLES = 10


class Explanation(NamedTuple):
    """An assignment, with its probability given the evidence."""

    case: dict[str, Any]
    probability: float
    log_probability: float  # exact even where `probability` underflows


class Marginals(Mapping[str, Factor]):
    """The posterior of every variable, by name."""

    def __init__(self, engine: InferenceEngine, entries: Array, log_p_evidence: float) -> None:
        self._spans, self._entries = engine.spans, entries
        self.variables: Mapping[str, Variable] = engine.variables  # those that it lists
        self.log_p_evidence = log_p_evidence

    def __getitem__(self, name: str) -> Factor:
        variable, span = self._spans[name]
        return Factor((variable,), self._entries[span])

    def __iter__(self) -> Iterator[str]:
        return iter(self.variables)

    def __len__(self) -> int:
        return len(self.variables)

    def __repr__(self) -> str:
        text = repr({name: dict(self[name]) for name in islice(self, MAX_REPR_VARIABLES)})
        return (
            text if len(self) <= MAX_REPR_VARIABLES else f"{text[:-1]}, … ({len(self):,} in all)}}"
        )

    def _repr_html_(self) -> str:
        rows: list[list[str | float]] = [
            ["" if index else name, str(state), p]
            for name in islice(self, MAX_TABLE_ROWS)
            for index, (state, p) in enumerate(self[name].items())
        ]
        caption = f"The first {MAX_TABLE_ROWS} of {len(self):,} variables" * (
            len(self) > MAX_TABLE_ROWS
        )
        return format_html(Table(["variable", "state", "probability"], rows, caption))


class Explanations(list[Explanation]):
    """A list of the most probable assignments, which a notebook displays as a table."""

    def _repr_html_(self) -> str:
        rows = [[item.probability, *map(str, item.case.values())] for item in self]
        return format_html(Table(["probability", *(self[0].case if self else ())], rows))


class InferenceEngine:
    """Exact queries on the CPTs `tables`, by child name. Evidence must hold exact state names."""

    def __init__(self, tables: Mapping[str, Factor]) -> None:
        self.tables = dict(tables)
        self.variables = {name: table.variables[-1] for name, table in tables.items()}
        self.has_noisy_nodes = NoisyMax in set(map(type, tables.values()))
        decomposed = decompose_tables(tables) if self.has_noisy_nodes else tables
        self.indices = {name: index for index, name in enumerate(decomposed)}
        arrays = [table.array for table in decomposed.values()]
        families = [
            [self.indices[v.name] for v in table.variables] for table in decomposed.values()
        ]
        self.solver = Solver(arrays, families)
        starts = self.solver.network.state_starts.tolist()
        # Each variable, auxiliary ones included, with its slice of the concatenated states.
        self.spans = {
            name: (table.variables[-1], slice(starts[index], starts[index + 1]))
            for index, (name, table) in enumerate(decomposed.items())
        }

    def compute_posterior(
        self, targets: Sequence[str], evidence: Assignment, method: Method
    ) -> tuple[Factor, float]:
        """Return P(targets | evidence) and log P(evidence), computed by `method`."""
        JIT_POLICY.record_work(call_count=1)
        variables = self._resolve_targets(targets)
        targets = [variable.name for variable in variables]
        if _check_method(method) == "joint":
            joint, log_p = self._compute_full_joint(evidence)
            return joint.marginalize_to(*targets), log_p
        if method == "junction-tree" and len(targets) == 1:
            marginals = self.compute_marginals(evidence, method)
            return marginals[targets[0]], marginals.log_p_evidence
        # For a joint, collecting to a clique that holds the targets is variable elimination.
        columns, case = self.encode_evidence(evidence)
        indices = [self.indices[name] for name in targets]
        joints, log_ps = self.solver.compute_joints(indices, columns, case[None])
        return Factor(variables, joints[0]), _check_possible(log_ps.item(), evidence)

    def compute_marginals(self, evidence: Assignment, method: Method) -> Marginals:
        """Return P(variable | evidence) for every variable, computed by `method`."""
        JIT_POLICY.record_work(call_count=1)
        if method == "auto" or _check_method(method) == "junction-tree":
            entries, log_p = self.solver.compute_marginals(*self.encode_evidence(evidence))
            return Marginals(self, entries, _check_possible(log_p, evidence))
        joint = None
        if method == "joint":
            joint, log_p = self._compute_full_joint(evidence)
        else:
            _, log_p = self.compute_posterior([], evidence, method)
        entries = np.zeros(self.solver.network.state_starts[-1])
        for name in self.variables:
            factor = self.compute_posterior([name], evidence, method)[0] if joint is None else joint
            entries[self.spans[name][1]] = factor.marginalize_to(name).array
        return Marginals(self, entries, log_p)

    def compute_row_posteriors(
        self, targets: Sequence[str], rows: Sequence[Case]
    ) -> tuple[Array, Array]:
        """Return P(targets | row) and log P(row) for each of `rows`, whose values it resolves."""
        shape = [len(variable) for variable in self._resolve_targets(targets)]
        joints, log_ps = np.empty((len(rows), *shape)), np.empty(len(rows))
        for start in range(0, len(rows), ROW_BATCH_SIZE):
            batch = slice(start, start + ROW_BATCH_SIZE)
            columns, cases = self._encode_rows(rows[batch], start)
            joints[batch], log_ps[batch] = self._solve_cases(targets, columns, cases)
        for row_index in np.flatnonzero(log_ps == -inf).tolist():
            with add_error_context(f"row {row_index + 1}"):
                raise build_impossible_evidence_error(resolve_case(rows[row_index], self.variables))
        return joints, log_ps

    def compute_case_posteriors(
        self, targets: Sequence[str], names: Sequence[str], cases: Integers
    ) -> tuple[Array, Array]:
        """Return P(targets | case) and log P(case) for `cases`, the state indices of `names`."""
        variables = [get_variable(name, self.variables) for name in names]
        columns = np.array([self.indices[variable.name] for variable in variables], np.int64)
        cases = np.asarray(cases)
        if cases.shape[1:] != (len(names),) or len(set(names)) < len(names):
            raise InputError(f"expected a column for each of {len(names)} distinct variables")
        if ((cases < UNOBSERVED) | (cases >= self.solver.network.sizes[columns])).any():
            raise InputError("each state index must be -1, or less than its variable's state count")
        shape = [len(variable) for variable in self._resolve_targets(targets)]
        joints, log_ps = np.empty((len(cases), *shape)), np.empty(len(cases))
        for start in range(0, len(cases), ROW_BATCH_SIZE):
            batch = slice(start, start + ROW_BATCH_SIZE)
            is_observed = (cases[batch] != UNOBSERVED).any(axis=0)
            states = np.ascontiguousarray(cases[batch, is_observed], np.int64)
            joints[batch], log_ps[batch] = self._solve_cases(targets, columns[is_observed], states)
        return joints, log_ps

    def find_most_probable(
        self, targets: Sequence[str], evidence: Assignment, count: Any
    ) -> list[Explanation]:
        """Return the `count` most probable assignments of `targets` given `evidence`."""
        if not (isinstance(count, int | np.integer) and 1 <= count <= MAX_EXPLANATION_COUNT):
            raise InputError(
                f"the count of most probable cases must be from 1 to {MAX_EXPLANATION_COUNT:,}, "
                f"not {count!r:.40}"
            )
        variables = self._resolve_targets(targets, is_factor=False)
        JIT_POLICY.record_work(call_count=1)
        indices = [self.indices[v.name] for v in variables if v.name not in evidence]
        solutions, log_p_evidence = find_best_assignments(
            self.solver, indices, *self.encode_evidence(evidence), int(count)
        )
        log_p_evidence = _check_possible(log_p_evidence, evidence)
        explanations = Explanations()
        for states, log_p in solutions:
            state_indices = iter(states.tolist())
            case = {
                variable.name: variable.values[
                    variable.state_indices[evidence[variable.name]]
                    if variable.name in evidence
                    else next(state_indices)
                ]
                for variable in variables
            }
            log_posterior = min(log_p - log_p_evidence, 0.0)
            explanations.append(Explanation(case, exp(log_posterior), log_posterior))
        return explanations

    def prepare_backward_sampling(self, evidence: Assignment) -> PlanExecution:
        """Return a forward pass from which the ancestors of `evidence` can be sampled exactly."""
        columns, case = self.encode_evidence(evidence)
        plan = self.solver.planner.plan_traceback((), columns.tolist())
        execution, log_p = self.solver.start_execution(plan, columns, case)
        _check_possible(log_p, evidence)
        return execution

    def encode_evidence(self, evidence: Assignment) -> tuple[Integers, Integers]:
        """Return the indices of the variables of `evidence`, and of their states."""
        if self.has_noisy_nodes:
            evidence = extend_evidence(self.tables, evidence)
        states = [self.spans[name][0].state_indices[state] for name, state in evidence.items()]
        columns = [self.indices[name] for name in evidence]
        return np.array(columns, np.int64), np.array(states, np.int64)

    def _compute_full_joint(self, evidence: Assignment) -> tuple[Factor, float]:
        """Return the constrained, normalized joint and log P(evidence), by the chain rule."""
        variables = merge_scopes(self.tables.values())
        log_joint = np.zeros([len(variable) for variable in variables])
        for table in self.tables.values():
            log_joint += compute_log(table.constrain(evidence).broadcast_to(variables))
        log_scale = _check_possible(float(log_joint.max()), evidence)
        log_joint -= log_scale
        joint = Factor(variables, np.exp(log_joint, out=log_joint))
        return joint.normalize(), log_scale + log(joint.sum_entries())

    def _resolve_targets(self, names: Sequence[str], is_factor: bool = True) -> list[Variable]:
        variables = [get_variable(name, self.variables) for name in names]
        if len(variables) > 1:
            if is_factor:
                check_factor_size(variables)
            if len(set(names)) < len(names):
                raise InputError(f"{find_duplicate(names)} is named twice as a target")
        return variables

    def _solve_cases(
        self, targets: Sequence[str], columns: Integers, cases: Integers
    ) -> tuple[Array, Array]:
        JIT_POLICY.record_work(call_count=1)
        if self.has_noisy_nodes:
            columns, cases = self._extend_cases(columns, cases)
        variables = self._resolve_targets(targets)
        indices = [self.indices[variable.name] for variable in variables]
        joints, log_ps = self.solver.compute_joints(indices, columns, cases)
        return joints.reshape(-1, *map(len, variables)), log_ps

    def _extend_cases(self, columns: Integers, cases: Integers) -> tuple[Integers, Integers]:
        """Append the columns that `extend_evidence` would add to each of `cases`."""
        names, all_columns, blocks = list(self.indices), columns.tolist(), [cases]
        for column, states in zip(columns.tolist(), cases.T, strict=True):
            table = self.tables[names[column]]
            if isinstance(table, NoisyMax) and table.absent_index in states:
                auxiliary_names = table.list_auxiliary_names()
                all_columns += [self.indices[name] for name in auxiliary_names]
                implied = np.where(states == table.absent_index, states, UNOBSERVED)
                blocks.append(implied[:, None].repeat(len(auxiliary_names), axis=1))
        return np.array(all_columns, np.int64), np.ascontiguousarray(np.hstack(blocks))

    def _encode_rows(self, rows: Sequence[Case], first_index: int) -> tuple[Integers, Integers]:
        """Return the variables that any of `rows` observes, and a case for each row."""
        lookup = self._state_offsets
        try:
            states = [lookup[item] for row in rows for item in row.items()]
        except AttributeError, KeyError, TypeError:
            rows = [self._resolve_row(row, index) for index, row in enumerate(rows, first_index)]
            states = [lookup[item] for row in rows for item in row.items()]
        starts, offsets = self.solver.network.state_starts, np.array(states, np.int64)
        variables = starts.searchsorted(offsets, side="right") - 1
        is_observed = np.bincount(variables, minlength=len(starts)) > 0
        cases = np.full((len(rows), is_observed.sum()), UNOBSERVED, np.int64)
        row_indices = np.repeat(np.arange(len(rows)), list(map(len, rows)))
        cases[row_indices, (is_observed.cumsum() - 1)[variables]] = offsets - starts[variables]
        return np.flatnonzero(is_observed), cases

    def _resolve_row(self, row: Case, row_index: int) -> Assignment:
        with add_error_context(f"row {row_index + 1}"):
            return resolve_case(row, self.variables)

    @cached_property
    def _state_offsets(self) -> dict[tuple[str, Any], int]:
        """The index of each (variable, state) in the concatenation of all states."""
        return {
            (name, state): self.spans[name][1].start + index
            for name, variable in self.variables.items()
            for states in {variable.values, variable.states}
            for index, state in enumerate(states)
        }


def build_impossible_evidence_error(evidence: Assignment) -> ImpossibleEvidence:
    """Return the error that names `evidence` as having probability 0."""
    items = [format_observation(name, state) for name, state in evidence.items()]
    text = ", ".join(items[:8]) + (f" and {len(items) - 8:,} more" if len(items) > 8 else "")
    return ImpossibleEvidence(f"the evidence is impossible: {text:.300} has probability 0")


def _check_possible(log_p: float, evidence: Assignment) -> float:
    if log_p == -inf:
        raise build_impossible_evidence_error(evidence)
    return min(log_p, 0.0) if evidence else 0.0


def _check_method(method: Method) -> Method:
    if method not in METHODS:
        raise InputError(f"no exact method named {method!r}; {suggest_name(method, METHODS)}")
    return method
