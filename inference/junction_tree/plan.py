"""A network and its contraction plan, as the flat arrays that compiled code can read.

A plan lists potentials (factors): first the input tables, then the result of each step. A step is
a batch of matrix products,

    result[batch, row, column] = Σ left[batch, row, term] × right[batch, term, column],

in which each index stands for a group of variables:

- `term`: those in both operands and in no other potential, which the step eliminates;
- `batch`: the others in both operands;
- `row` and `column`: those only in the left operand, and only in the right one.

For example, f(A, B) × g(B, C) with B summed out has row = A, term = B, column = C and no batch.
Every potential is the operand of exactly one step, so the steps form a binary tree. A potential is
stored with its axes in the order in which that step reads them.

Numba has no cheap objects, so a plan is three integer tables, whose columns are named below. For
that example, with 2, 3 and 4 states, f stored as (A, B), and g taken from a CPT over (C, B):

    steps[0]   LEFT = f, RIGHT = g, BATCH = 1, ROWS = 2, TERMS = 3, COLUMNS = 4, TERM_AXES = 1
    axes of g  (VARIABLE = B, LENGTH = 3, STRIDE = 1), (VARIABLE = C, LENGTH = 4, STRIDE = 3)

The strides say how to copy g from its CPT into the order (B, C). The copy goes to g's *slot*, a
range of one array, the *workspace*.

Evidence enters in two ways. A variable that every case observes is *absorbed*: only its observed
slice of each CPT is copied. For any other, the step that eliminates it skips the terms that
contradict the case, so one plan serves any evidence.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..factor import Array

type Integers = NDArray[np.int64]
type Flags = NDArray[np.bool_]

UNDERFLOW_THRESHOLD = 1e-250  # a smaller P(evidence) may have lost digits to underflow

# What a plan does with a variable. A retained one is observed, or an axis of the result.
RETAIN, SUM_OUT, MAX_OUT = range(3)

# The columns of ContractionPlan.potentials. Its axes are axes[FIRST_AXIS:END_AXIS], and its entries
# start at workspace[SLOT].
TABLE, SIZE, FIRST_AXIS, END_AXIS, SLOT = range(5)
# The columns of ContractionPlan.steps: two operands, four index ranges, the number of eliminated
# variables (the last axes of the left operand), and whether max replaces Σ.
LEFT, RIGHT, BATCH, ROWS, TERMS, COLUMNS, TERM_AXES, MAXIMIZES = range(8)
STEP_FIELD_COUNT = 8
# The columns of ContractionPlan.axes. The stride is in the source: a CPT, or a step's raw result.
VARIABLE, LENGTH, STRIDE = range(3)


class FlatNetwork(NamedTuple):
    """Variables are indices, and table v is the CPT of variable v. One extra table holds only 1."""

    sizes: Integers  # each variable's state count
    family_starts: Integers  # table v is over families[family_starts[v] : family_starts[v + 1]]
    families: Integers
    table_starts: Integers  # and its entries start at entries[table_starts[v]]
    entries: Array
    state_starts: Integers  # each variable's offset in the concatenation of all states


class ContractionPlan(NamedTuple):
    """The steps that answer one kind of query, for any states of its observed variables."""

    potentials: Integers
    steps: Integers
    axes: Integers
    absorbed: Flags  # variables whose observed state selects a slice of each table at the start
    work: float  # the entry count of all the products that elimination would form
    memory: int  # the entry count of all slots
    max_size: int  # the entry count of the largest potential
    scratch: int  # the entry count of one raw result and one more row
    keeps_all: bool  # whether every potential has its own slot, and so outlives its step


def flatten_network(arrays: Sequence[Array], families: Sequence[Sequence[int]]) -> FlatNetwork:
    """Return the flat form of the CPTs `arrays`, where `families[v]` is the scope of CPT v."""
    sizes = np.array([array.shape[-1] for array in arrays], np.int64)
    return FlatNetwork(
        sizes,
        compute_offsets([*map(len, families), 0]),
        np.array([member for family in families for member in family], np.int64),
        compute_offsets([array.size for array in arrays]),
        np.concatenate([*(array.ravel() for array in arrays), [1.0]]),
        compute_offsets(sizes.tolist()),
    )


def compute_offsets(lengths: list[int]) -> Integers:
    """Return where each of `lengths` starts in their concatenation, and then the total."""
    return np.cumsum([0, *lengths], dtype=np.int64)
