"""Discrete variables, factors (potentials) and conditional probability tables (CPTs)."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice, product
from math import prod
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..errors import ImpossibleEvidence, InputError, TooLarge, suggest_name
from ..utils.names import NameIndex
lazy from ..utils.derivation import Table, format_html

type Array = NDArray[np.float64]
type Assignment = Mapping[str, str]  # a state for each of some variables, by name
type TableLike = ArrayLike | Mapping[Any, Sequence[float]]

UNOBSERVED = -1  # instead of a state index
MAX_FACTOR_ENTRIES = 2**26  # half a gigabyte
MAX_FACTOR_AXES = 60  # NumPy allows 64, and the backends add axes of their own
MAX_TABLE_ROWS = 64  # of a factor that is displayed
ROW_SUM_TOLERANCE = 0.01 + 1e-12  # a CPT row whose sum is this close to 1 is rescaled

TRUE_STATE_NAMES = frozenset({"yes", "true", "t", "y", "present", "1", "1.0"})
FALSE_STATE_NAMES = frozenset({"no", "false", "f", "n", "absent", "0", "0.0"})


@dataclass(frozen=True, slots=True, init=False)
class Variable:
    """A discrete random variable.

    Parameters
    ----------
    name
        The name that evidence and queries use.
    states
        Its mutually exclusive states: strings, or other values such as bools and ints. The
        attribute `states` holds their names as text, and `values` holds them as given.

    >>> Variable("weather", ["sunny", "rainy"]).get_index("rainy")
    1
    >>> Variable("pit", [True, False]).resolve_state(False)
    'False'
    """

    name: str
    states: tuple[str, ...]
    values: tuple[Any, ...] = field(compare=False, repr=False)
    state_indices: dict[str, int] = field(compare=False, repr=False)

    def __init__(self, name: str, states: Iterable[object] = ("yes", "no")) -> None:
        values = tuple(states)
        state_names = tuple(map(str, values))
        state_indices = {state: index for index, state in enumerate(state_names)}
        if not values:
            raise InputError(f"{name} has no states")
        if len(state_indices) < len(values):
            raise InputError(f"{name} has the state {find_duplicate(state_names)!r} twice")
        if any(map(is_missing, values)):
            raise InputError(f"{name} has None or NaN as a state; those values mean unobserved")
        if len(set(values)) < len(values):
            raise InputError(f"{name} has two states that are equal, among {values!r:.100}")
        object.__setattr__(self, "name", name)
        object.__setattr__(self, "states", state_names)
        object.__setattr__(self, "values", values)
        object.__setattr__(self, "state_indices", state_indices)

    def __len__(self) -> int:
        return len(self.states)

    def find_index(self, value: object) -> int | None:
        """Return the index of the state that `value` denotes (see `match_state`), or None."""
        if isinstance(value, str) and value in self.state_indices:
            return self.state_indices[value]
        if isinstance(value, int | float | np.generic) and value in self.values:
            return self.values.index(value)
        state = None if is_missing(value) else match_state(value, self.states)
        return None if state is None else self.state_indices[state]

    def get_index(self, state: object) -> int:
        """Return the index of `state`, or raise an `InputError` that lists the states."""
        if (index := self.find_index(state)) is None:
            names = ", ".join(self.states[:20]) + (", …" if len(self) > 20 else "")
            raise InputError(f"{state!r:.60} is not a state of {self.name}; its states are {names}")
        return index

    def resolve_state(self, value: object) -> str:
        """Return the name of the state that `value` denotes, or raise an `InputError`."""
        return self.states[self.get_index(value)]


def find_duplicate(names: Iterable[str]) -> str | None:
    """Return the first of `names` that occurs more than once, or None."""
    if len(set(names := list(names))) == len(names):
        return None
    return next(name for name, count in Counter(names).items() if count > 1)


class Factor(Mapping[Any, float]):
    """An immutable table with one axis for each variable.

    It is a mapping whose keys are states for one variable, and tuples of states for several.

    Parameters
    ----------
    variables
        The factor's scope, in axis order.
    array
        The entries, either with that shape or flat with the last variable changing fastest.

    >>> sky, report = Variable("sky", ["sun", "rain"]), Variable("report", ["sun", "rain"])
    >>> joint = Factor([sky], [0.2, 0.8]) * Factor([sky, report], [[0.9, 0.1], [0.3, 0.7]])
    >>> round(joint["rain", "sun"], 2)
    0.24
    >>> round(joint.constrain({"report": "sun"}).marginalize("report").normalize()["sun"], 6)
    0.428571
    """

    __slots__ = ("array", "variables")

    def __init__(self, variables: Iterable[Variable], array: ArrayLike) -> None:
        self.variables = tuple(variables)
        self.array: Array = np.asarray(array, dtype=np.float64)
        shape = tuple([len(variable.states) for variable in self.variables])
        if self.array.shape != shape:
            if self.array.shape != (prod(shape),):
                scope = ", ".join(self.names)
                raise InputError(f"a table over {scope} has shape {shape}, not {self.array.shape}")
            self.array = self.array.reshape(shape)

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the variables, in axis order."""
        return tuple([variable.name for variable in self.variables])

    def multiply(self, *others: Factor) -> Factor:
        """Return the pointwise product with `others` (POINTWISE-PRODUCT), over all their scopes."""
        variables = merge_scopes([self, *others])
        array = self.broadcast_to(variables)
        for other in others:
            array = array * other.broadcast_to(variables)
        return Factor(variables, array)

    def __mul__(self, other: Factor) -> Factor:
        return self.multiply(other)

    def marginalize(self, *names: str) -> Factor:
        """Sum out the variables `names` (SUM-OUT)."""
        remaining = [variable for variable in self.variables if variable.name not in names]
        axes = tuple({self.get_axis(name) for name in names})
        return Factor(remaining, self.array.sum(axis=axes))

    def marginalize_to(self, *names: str) -> Factor:
        """Sum out every variable except `names`, and order the axes as `names`."""
        marginal = self.marginalize(*(name for name in self.names if name not in names))
        axes = [marginal.get_axis(name) for name in names]
        return Factor([marginal.variables[axis] for axis in axes], marginal.array.transpose(axes))

    def constrain(self, evidence: Assignment) -> Factor:
        """Set to zero every entry that is inconsistent with `evidence`. The scope is unchanged."""
        index = self._build_index(evidence)
        array = np.zeros_like(self.array)
        array[index] = self.array[index]
        return Factor(self.variables, array)

    def select(self, evidence: Assignment) -> Factor:
        """Restrict the factor to `evidence`. The observed variables leave the scope."""
        remaining = [variable for variable in self.variables if variable.name not in evidence]
        return Factor(remaining, self.array[self._build_index(evidence)])

    def sum_entries(self) -> float:
        """Return the sum of all entries."""
        return float(self.array.sum())

    def normalize(self) -> Factor:
        """Scale the entries so that they sum to 1."""
        if (total := self.sum_entries()) == 0:
            raise ImpossibleEvidence("the evidence is impossible: its probability is 0")
        return Factor(self.variables, self.array / total)

    def get_axis(self, name: str) -> int:
        """Return the axis of the variable `name`."""
        if name not in (names := self.names):
            raise InputError(f"no variable named {name!r}; {suggest_name(name, names)}")
        return names.index(name)

    def broadcast_to(self, variables: Sequence[Variable]) -> Array:
        """Return the array with an axis for each of `variables`, of length 1 outside the scope."""
        axes = {variable.name: axis for axis, variable in enumerate(self.variables)}
        order = [axes[variable.name] for variable in variables if variable.name in axes]
        shape = [len(variable.states) if variable.name in axes else 1 for variable in variables]
        return self.array.transpose(order).reshape(shape)

    def _build_index(self, evidence: Assignment) -> tuple[int | slice, ...]:
        return tuple(
            variable.get_index(evidence[name]) if name in evidence else slice(None)
            for name, variable in zip(self.names, self.variables, strict=True)
        )

    def __getitem__(self, key: Any) -> float:
        if isinstance(key, str) and len(self.variables) == 1:
            return self.array.item(self.variables[0].state_indices[key])
        if isinstance(key, Mapping):
            key = tuple(cast(Assignment, key)[name] for name in self.names)
        states = cast(tuple[object, ...], key if isinstance(key, tuple) else (key,))
        indices = [
            variable.state_indices.get(state)
            if isinstance(state, str)
            else variable.find_index(state)
            for variable, state in zip(self.variables, states, strict=False)
        ]
        if len(states) != len(self.variables) or None in indices:
            raise KeyError(cast(object, key))
        return float(self.array[tuple(indices)])

    def __iter__(self) -> Iterator[Any]:
        if len(self.variables) == 1:
            return iter(self.variables[0].values)
        return product(*(variable.values for variable in self.variables))

    def __len__(self) -> int:
        return self.array.size

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.array, dtype=dtype, copy=copy)

    def __repr__(self) -> str:
        entries = dict(self) if len(self) <= MAX_TABLE_ROWS else f"{len(self):,} entries"
        return f"Factor({', '.join(self.names)}: {entries})"

    def _repr_html_(self) -> str:
        return format_html(build_factor_table({"value": self}))


class Cpt(Factor):
    """A factor that is known to be P(last variable | the others). `build_cpt` makes one."""

    __slots__ = ()


def build_factor_table(factors: Mapping[str, Factor], caption: str = "") -> Table:
    """Return a table with `caption`, and a column for each of `factors`, on the last's scope."""
    last = list(factors.values())[-1]
    rows = [
        [*case.values(), *(factor[case] for factor in factors.values())]
        for case in islice(iter_assignments(last.variables), MAX_TABLE_ROWS)
    ]
    if len(last) > len(rows):
        caption = f"{caption} (the first {len(rows)} of {len(last):,} rows)".strip()
    return Table([*last.names, *factors], rows, caption)


def compute_log(probabilities: Array) -> Array:
    """Return the natural logarithms of `probabilities`, with -inf for 0."""
    with np.errstate(divide="ignore"):
        return np.log(probabilities)


def iter_assignments(variables: Sequence[Variable]) -> Iterator[dict[str, str]]:
    """Yield every assignment of `variables`, with the last one changing fastest."""
    names = [variable.name for variable in variables]
    for states in product(*(variable.states for variable in variables)):
        yield dict(zip(names, states, strict=True))


def merge_scopes(factors: Iterable[Factor]) -> list[Variable]:
    """Return the scope of the product of `factors`, or raise `TooLarge` if it would not fit."""
    scope: dict[str, Variable] = {}
    for factor in factors:
        for variable in factor.variables:
            existing = scope.setdefault(variable.name, variable)
            if existing is not variable and existing != variable:
                raise InputError(f"two variables named {variable.name} have different states")
    check_factor_size(scope.values())
    return list(scope.values())


def check_factor_size(variables: Iterable[Variable], limit: int = MAX_FACTOR_ENTRIES) -> None:
    """Raise `TooLarge` if a factor over `variables` would have more than `limit` entries."""
    sizes = [len(variable.states) for variable in variables]
    if len(sizes) > MAX_FACTOR_AXES or prod(sizes) > limit:
        exponent = sum(np.log10(sizes))
        raise TooLarge(
            f"a table over {len(sizes):,} variables would have about 10^{exponent:.0f} entries; "
            f"the limit is {limit:,} entries and {MAX_FACTOR_AXES} variables"
        )


def build_cpt(child: Variable, parents: Sequence[Variable], table: TableLike) -> Cpt:
    """Validate P(child | parents), and rescale every row to sum to exactly 1.

    Parameters
    ----------
    child
        The variable that the CPT describes. It is the last axis of the result.
    parents
        Its parents, in axis order.
    table
        One row for each combination of the parents' states, the last parent changing fastest.
        It may be flat, a list of rows, nested by parent, or a dict from states to rows.
    """
    family = (*parents, child)
    check_family(family)
    check_factor_size(family)
    rows = _reshape_rows(family, _sort_rows(family, table) if isinstance(table, Mapping) else table)
    with np.errstate(invalid="ignore", over="ignore"):
        sums = rows.sum(axis=1, keepdims=True)
        if not (rows.min() >= 0 and abs(sums - 1).max() <= ROW_SUM_TOLERANCE):
            raise InputError(_describe_invalid_row(family, rows))
    array = np.ascontiguousarray(rows / sums).reshape([len(v.states) for v in family])
    array.flags.writeable = False
    return Cpt(family, array)


def make_point_mass(variable: Variable, state: str) -> Factor:
    """Return the distribution of `variable` that gives `state` probability 1."""
    return Factor([variable], np.arange(len(variable)) == variable.get_index(state))


def check_family(family: Sequence[Variable]) -> None:
    """Raise an `InputError` if `family`, the parents and then the child, repeats a variable."""
    if name := find_duplicate([variable.name for variable in family]):
        cause = "is its own parent" if name == family[-1].name else f"has the parent {name} twice"
        raise InputError(f"{family[-1].name} {cause}")


def format_cpt_row(family: Sequence[Variable], row: int) -> str:
    """Return the label of row number `row` in the CPT of `family`.

    >>> format_cpt_row([Variable("quake"), Variable("alarm")], 1)
    'P(alarm | quake=no)'
    """
    *parents, child = family
    indices = np.unravel_index(row, [len(parent) for parent in parents])
    case = ", ".join(
        f"{parent.name}={parent.states[index]}"
        for parent, index in zip(parents, indices, strict=True)
    )
    return f"P({child.name} | {case})" if parents else f"P({child.name})"


def _sort_rows(family: Sequence[Variable], table: Mapping[Any, Sequence[float]]) -> ArrayLike:
    *parents, child = family
    rows: dict[tuple[int | None, ...], Sequence[float]] = {}
    for key, row in table.items():
        states = cast(tuple[object, ...], key if isinstance(key, tuple) else (key,))
        indices = tuple(map(Variable.find_index, parents, states, strict=False))
        if len(states) != len(parents) or None in indices:
            raise InputError(f"the parents of {child.name} have no states {states}")
        if indices in rows:
            raise InputError(f"the table of {child.name} has two rows for {states}")
        rows[indices] = row
    sorted_rows: list[Sequence[float]] = []
    for row_index, indices in enumerate(product(*(range(len(parent)) for parent in parents))):
        if indices not in rows:
            raise InputError(f"the row {format_cpt_row(family, row_index)} is missing")
        sorted_rows.append(rows[indices])
    return sorted_rows


def _reshape_rows(family: Sequence[Variable], table: ArrayLike) -> Array:
    name, shape = family[-1].name, tuple([len(variable) for variable in family])
    try:
        array = np.asarray(table, dtype=np.float64)
    except TypeError, ValueError, OverflowError:
        raise InputError(f"each row of the table of {name} needs {shape[-1]} numbers") from None
    size = prod(shape)
    if array.size != size:
        raise InputError(f"the table of {name} has {array.size:,} values, but needs {size:,}")
    if array.shape not in (shape, (size,), (size // shape[-1], shape[-1])):
        raise InputError(f"the table of {name} has shape {array.shape}, but needs {shape}")
    return array.reshape(-1, shape[-1])


def _describe_invalid_row(family: Sequence[Variable], rows: Array) -> str:
    is_valid = (rows >= 0).all(axis=1) & (abs(rows.sum(axis=1) - 1) <= ROW_SUM_TOLERANCE)
    row_index = int(is_valid.argmin())
    row, label = rows[row_index], format_cpt_row(family, row_index)
    if np.isnan(row).any():
        return f"the row {label} has an entry that is missing or not a number"
    if row.min() < 0:
        return f"the row {label} has a negative entry, {row.min():g}"
    return f"the row {label} sums to {row.sum():g}, not 1"


def is_missing(value: Any) -> bool:
    """Return whether `value` means "unobserved": None, NaN, or pandas' NA or NaT.

    >>> [is_missing(value) for value in (None, float("nan"), 0, "")]
    [True, True, False, False]
    """
    try:
        return value is None or bool(value != value)
    except TypeError:  # pandas' NA has no truth value
        return True
    except ValueError:  # an array
        return False


def match_state(value: object, states: Sequence[str]) -> str | None:
    """Return the one of `states` that `value` denotes, or None. An ambiguity is an error.

    A bool denotes the true or the false state. Any other value is matched as text, by the rules of
    `NameIndex`. A number is never an index: `1` does not denote `yes` or `no`.

    >>> match_state("true", ["yes", "no"]), match_state(1, ["0.0", "1.0"])
    ('yes', '1.0')
    >>> match_state(False, ["present", "absent"]), match_state("A", ["A-", "B"])
    ('absent', None)
    """
    if isinstance(value, bool | np.bool_) and (truth_states := find_truth_states(states)):
        return truth_states[not value]
    return NameIndex(states).find_name(str(value))


def find_truth_states(states: Sequence[str]) -> tuple[str, str] | None:
    """Return the true state and the false state, if `states` is such a pair in either order.

    >>> find_truth_states(["absent", "present"]), find_truth_states(["M", "F"])
    (('present', 'absent'), None)
    """
    if len(states) == 2:
        for true_state, false_state in (states, states[::-1]):
            if true_state.lower() in TRUE_STATE_NAMES and false_state.lower() in FALSE_STATE_NAMES:
                return true_state, false_state
    return None
