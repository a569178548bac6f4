"""Evidence from Python values: cases, data frames, and soft evidence as a virtual child (Pearl).

A *case* gives states for some variables. `CaseMatrix` holds many as state indices, for learning.
pandas and Polars objects are recognized by their methods, so neither library is imported.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..errors import InputError, add_error_context, suggest_name
from .factor import UNOBSERVED, Array, Factor, Variable, is_missing

type Variables = Mapping[str, Variable]
type Case = Mapping[str, Any]  # or a pandas Series

TRUTH_STATES = ("true", "false")  # of virtual children and of indicator variables
LIKELIHOOD_PREFIX = "[likelihood on "


def get_variable(name: str, variables: Variables) -> Variable:
    """Return `variables[name]`, or raise an `InputError` that suggests a name."""
    if (variable := variables.get(name)) is None and (variable := variables.get(str(name))) is None:
        raise InputError(f"no variable named {name!r:.60}; {suggest_name(str(name), variables)}")
    return variable


def split_evidence(case: Case, variables: Variables) -> tuple[dict[str, str], dict[str, Array]]:
    """Return the hard evidence and the soft evidence in `case`, both by variable name.

    Parameters
    ----------
    case
        A dict or a pandas Series. A value is a state; None or NaN for unobserved; or likelihoods,
        as a list in state order or a dict by state.
    variables
        The model's variables, by name.

    >>> split_evidence({"a": True, "b": None, "c": [0.8, 0.2]}, {n: Variable(n) for n in "abc"})
    ({'a': 'yes'}, {'c': array([0.8, 0.2])})
    """
    if not hasattr(case, "items") or is_data_frame(case):
        hint = "; pass a data frame as rows" if is_data_frame(case) else ""
        raise InputError(f"expected a dict from variables to states, not {case!r:.40}{hint}")
    states: dict[str, str] = {}
    likelihoods: dict[str, Array] = {}
    for name, value in case.items():
        variable = get_variable(name, variables)
        if variable.name in states:
            raise InputError(f"the evidence names {name} twice")
        if type(value) is str and value in variable.state_indices:
            states[variable.name] = value
        elif is_likelihood(value) and str(value) not in variable.state_indices:
            likelihoods[variable.name] = validate_likelihoods(variable, value)
        elif not is_missing(value):
            states[variable.name] = variable.resolve_state(value)
    return states, likelihoods


def resolve_case(case: Case, variables: Variables) -> dict[str, str]:
    """Return the hard evidence of `split_evidence(case, variables)`, and refuse any other."""
    states, likelihoods = split_evidence(case, variables)
    if likelihoods:
        raise InputError(f"{next(iter(likelihoods))} needs one state here, not likelihoods")
    return states


def iter_cases(rows: Any) -> Iterator[Case]:
    """Yield a dict for each of `rows`: a pandas or Polars data frame, or an iterable of cases."""
    if not is_data_frame(rows):
        if isinstance(rows, str | Mapping) or not isinstance(rows, Iterable):
            raise InputError(f"rows must be a list of dicts or a data frame, not {rows!r:.40}")
        return iter(cast(Iterable[Case], rows))
    names = list(rows.columns)
    if len(set(names)) < len(names):
        raise InputError("the data frame has two columns with one name")
    columns = [rows[name].to_list() for name in names]
    values = zip(*columns, strict=True) if names else [()] * len(rows)
    return (dict(zip(names, row, strict=True)) for row in values)


def is_data_frame(value: object) -> bool:
    """Return whether `value` is a data frame. A Series may have a mere label called `columns`."""
    return hasattr(value, "columns") and getattr(value, "ndim", 2) == 2


def is_likelihood(value: object) -> bool:
    """Return whether the evidence `value` is a collection of likelihoods, and not a state."""
    return isinstance(value, list | tuple | Mapping) or getattr(value, "ndim", 0) > 0


def validate_likelihoods(variable: Variable, likelihoods: Any) -> Array:
    """Return `likelihoods`, a sequence, dict or Series, as one for each state of `variable`.

    Only their ratios affect posteriors. If one exceeds 1, all are divided by the largest.
    """
    values: Any = likelihoods
    with add_error_context(f"the likelihoods of {variable.name}"):
        if hasattr(likelihoods, "items") and not _has_positional_index(likelihoods, variable):
            by_index = {variable.get_index(state): value for state, value in values.items()}
            values = [by_index[index] for index in sorted(by_index)]
        try:
            array = np.array(values, dtype=np.float64)
        except TypeError, ValueError, OverflowError:
            raise InputError(f"expected numbers, not {values!r:.60}") from None
        if array.shape != (len(variable),):
            states = ", ".join(variable.states[:20])
            raise InputError(f"expected one for each state ({states}), but got {array.size}")
        if not (np.isfinite(array).all() and array.min() >= 0 and array.any()):
            raise InputError("each must be finite and at least 0, and one must be positive")
    return array / max(1.0, array.max())


def build_likelihood_cpt(variable: Variable, likelihoods: Any) -> Factor:
    """Return the CPT of a virtual child of `variable`, whose state `true` is the soft evidence.

    Observing the child as `true` multiplies each state of `variable` by its entry in
    `likelihoods`.
    """
    array = validate_likelihoods(variable, likelihoods)
    child = Variable(f"{LIKELIHOOD_PREFIX}{variable.name}]", TRUTH_STATES)
    return Factor([variable, child], np.stack([array, 1 - array], axis=-1))


def is_virtual_child(name: str) -> bool:
    """Return whether the variable `name` was made by `build_likelihood_cpt`."""
    return name.startswith(LIKELIHOOD_PREFIX)


def format_observation(name: str, state: str) -> str:
    """Return `name=state`, or the source text if `name` is an indicator or a virtual child."""
    is_derived = name.startswith("[") and state == TRUTH_STATES[0]
    return f"({name.rstrip('′')[1:-1]})" if is_derived else f"{name}={state}"


def _has_positional_index(values: Any, variable: Variable) -> bool:
    """Return whether `values` is a Series labeled 0, 1, …, and those are not the states."""
    labels = [label for label, _ in values.items()]
    is_default = not isinstance(values, Mapping) and labels == list(range(len(labels)))
    return is_default and None in map(variable.find_index, labels)


@dataclass(frozen=True)
class CaseMatrix:
    """Weighted cases.

    Attributes
    ----------
    variables
        One for each column.
    states
        `states[case, column]` is a state index, or `UNOBSERVED`. Columns are contiguous.
    counts
        The number of times that each case occurred.
    """

    variables: Sequence[Variable]
    states: NDArray[np.signedinteger]
    counts: Array

    @classmethod
    def from_assignments(
        cls,
        cases: Iterable[Case],
        variables: Iterable[Variable],
        counts: ArrayLike | None = None,
    ) -> Self:
        """Encode dicts, or the rows of a data frame. By default, each case has a count of 1."""
        variables = list(variables)
        states = np.asfortranarray(encode_cases(cases, variables))
        weights = np.ones(len(states)) if counts is None else np.asarray(counts, np.float64)
        if weights.shape != (len(states),) or not ((weights >= 0) & (weights < np.inf)).all():
            raise InputError(f"counts must be {len(states):,} finite numbers, each 0 or more")
        return cls(variables, states, weights)

    def select_cases(self, mask: NDArray[np.bool_]) -> CaseMatrix:
        """Return the cases where `mask` is true."""
        if mask.all():
            return self
        return CaseMatrix(self.variables, self.states.T.compress(mask, axis=1).T, self.counts[mask])

    @property
    def is_complete(self) -> NDArray[np.bool_]:
        """Whether each case has a state for every variable."""
        return self.states.min(axis=1, initial=0) > UNOBSERVED


def encode_cases(cases: Iterable[Case], variables: Sequence[Variable]) -> NDArray[np.int32]:
    """Return the state index of each of `variables` in each of `cases`, or `UNOBSERVED`."""
    by_name = {variable.name: variable for variable in variables}
    columns = {name: index for index, name in enumerate(by_name)}
    rows: list[list[int]] = []
    try:
        for case in iter_cases(cases):
            row = [UNOBSERVED] * len(variables)
            for name, state in resolve_case(case, by_name).items():
                row[columns[name]] = by_name[name].state_indices[state]
            rows.append(row)
    except InputError:
        with add_error_context(f"row {len(rows) + 1}"):
            raise
    return np.array(rows, np.int32).reshape(len(rows), len(variables))
