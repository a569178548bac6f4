"""Structure learning: Chow-Liu trees, and hill climbing over graphs with a tabu list.

A graph is a boolean matrix, `arcs[parent, child]`. A *family* is a variable with its parents. The
graph's score (BIC or BDeu) rewards fit and penalizes parameters, in natural logarithms. It is the
sum of its families' scores, so changing one arc changes at most two terms.

- `learn_structure` is the entry point.
- `_TabuSearch` repeats the best single change of an arc. It may also make a change that loses, and
  then may not undo it for a while, which lets it leave a local maximum.
- `_find_chow_liu_arcs` gives the best graph in which no variable has two parents: the maximum
  spanning tree of mutual information.
- `FamilyScorer` counts the cases, which takes nearly all the time. One pass scores a family with
  every possible extra parent. Each case is a *one-hot* row, with a 1 under each of its states. The
  rows are grouped by the family's states, and each group's sum counts every other variable in it.
"""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from graphlib import TopologicalSorter
from math import log, pi, prod
from typing import Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError, TooLarge, add_error_context, suggest_name
from ..utils.progress import ProgressCallback, ignore_progress
from .evidence import CaseMatrix, get_variable
from .factor import Array, Factor, Variable
from .graph import Graph, sort_topologically
from .network import Network

type Arc = tuple[str, str]  # parent, child
type Mask = NDArray[np.bool_]
type Operation = Literal["add", "remove", "reverse"]
type ScoreName = Literal["bic", "bdeu", "log-likelihood"]
type Indices = NDArray[np.intp]

MAX_VARIABLE_COUNT = 1000
TABU_LENGTH, MAX_TABU_LENGTH = 20, 10_000
MIN_GAIN = 1e-4  # a smaller one could be rounding error
SCORE_DECIMALS = 6  # gains are rounded, so that equivalent graphs tie on every machine
ROOT_TIE_BREAK = 1e-6  # in score, so that a Chow-Liu tree's root is the first possible column
TOGGLE, REVERSE = range(2)  # the first axis of the gains; to toggle an arc is to add or remove it

MAX_CPT_ENTRIES = 2**16  # of a learned CPT, so that an entry's index fits in 16 bits
MAX_ONE_HOT_BYTES = 2**28  # 256 MB
WORD_BYTES = 8  # one-hot entries that are added as one 64-bit integer
MAX_RUN_LENGTH = 128  # the sum of a run of ones must fit in a byte
# With fewer runs in a group, padding dominates; with fewer in all, the calls of NumPy do.
MIN_RUNS_PER_GROUP, MIN_RUN_COUNT = 4, 256


class Move(NamedTuple):
    """One change to the graph, and the change in score that it made."""

    operation: Operation
    parent: str
    child: str
    gain: float


@dataclass(frozen=True)
class LearnedStructure:
    """A graph, its score, and the moves that led to it from the graph of `start_score`."""

    variables: dict[str, Variable]
    parents: dict[str, tuple[str, ...]]
    score: float
    start_score: float
    moves: list[Move]

    @property
    def reversible_arcs(self) -> list[Arc]:
        """The arcs whose direction the cases cannot determine."""
        return find_reversible_arcs(self.parents)

    def build_network(self, name: str = "") -> Network:
        """Return the graph as the network `name` with uniform CPTs, for `learn_tables` to fill."""
        tables: list[Factor] = []
        for child, parents in self.parents.items():
            family = [self.variables[member] for member in (*parents, child)]
            tables.append(Factor(family, np.full(list(map(len, family)), 1 / len(family[-1]))))
        return Network(tables, name)


def learn_structure(
    cases: CaseMatrix,
    method: Literal["tabu", "chow-liu"] = "tabu",
    score: Literal["bic", "bdeu"] = "bic",
    *,
    equivalent_sample_size: float = 1,
    required: Iterable[Arc] = (),
    forbidden: Iterable[Arc] = (),
    max_parents: int | None = None,
    tabu_length: int = TABU_LENGTH,
    progress: ProgressCallback = ignore_progress,
) -> LearnedStructure:
    """Return a high-scoring graph for the complete cases among `cases`.

    Parameters
    ----------
    cases
        Cases with a missing value are not used.
    method
        `tabu` searches all graphs locally. `chow-liu` gives the tree of maximum likelihood.
    score, equivalent_sample_size
        See `FamilyScorer`. Chow-Liu reports the score, and does not depend on it.
    required, forbidden
        `(parent, child)` arcs that the graph must have, and must not have.
    max_parents
        The limit on each variable's number of parents.
    tabu_length
        For this many moves, a pair of variables is not changed again. 0 gives hill climbing.
    progress
        Called with the number of moves made, and an estimate of their total.
    """
    if len(cases.variables) > MAX_VARIABLE_COUNT:
        raise TooLarge(f"{len(cases.variables):,} variables; the limit is {MAX_VARIABLE_COUNT:,}")
    if method not in ("tabu", "chow-liu"):
        raise InputError(f"the method is tabu or chow-liu, not {method!r}")
    if not 0 <= tabu_length <= MAX_TABU_LENGTH or (max_parents or 0) < 0:
        raise InputError(
            f"the tabu length is from 0 to {MAX_TABU_LENGTH:,}, and the limit on parents 0 or more"
        )
    cases = cases.select_cases(cases.is_complete & (cases.counts > 0))
    if not len(cases.counts):
        raise InputError("structure learning needs complete cases, and every case has a blank")
    variables = {variable.name: variable for variable in cases.variables}
    max_parents = len(variables) if max_parents is None else max_parents
    max_parents = min(max_parents, 1) if method == "chow-liu" else max_parents
    constraints = _build_constraints(variables, required, forbidden, max_parents)
    search = _TabuSearch(FamilyScorer(cases, score, equivalent_sample_size), constraints)
    start_score = search.score
    if method == "tabu":
        search.run_search(tabu_length, progress)
    else:
        information = _compute_mutual_information(cases, progress)
        for parent, child in _find_chow_liu_arcs(information, constraints):
            search.apply_move("add", parent, child)
    names = list(variables)
    moves = [Move(operation, names[a], names[b], gain) for operation, a, b, gain in search.moves]
    parents = _list_parents(names, search.arcs)
    return LearnedStructure(variables, parents, search.score, start_score, moves)


def parse_arcs(texts: Iterable[str], names: Collection[str]) -> list[Arc]:
    """Return the arcs that `texts` denote.

    Parameters
    ----------
    texts
        Each is `parent:child`, `parent,child` or `parent->child`, in which * is any other variable.
    names
        The names of the variables.
    """
    arcs: list[Arc] = []
    for text in texts:
        splits = [
            (text[: match.start()].strip(), text[match.end() :].strip())
            for match in re.finditer("->|→|[:,]", text)
        ]
        if len(splits) > 1:  # a name contains a separator
            splits = [split for split in splits if set(split) <= {*names, "*"}]
        if len(splits) != 1:
            raise InputError(f"{text!r:.80}: write one arc, as parent:child")
        parents, children = (names if end == "*" else [end] for end in splits[0])
        arcs += ((a, b) for a in parents for b in children if a != b or "*" not in splits[0])
    return arcs


def score_graph(
    cases: CaseMatrix, graph: Graph, score: ScoreName = "bic", equivalent_sample_size: float = 1
) -> float:
    """Return the score of a graph on the complete cases among `cases`.

    Parameters
    ----------
    graph
        Each variable's parents.
    cases, score, equivalent_sample_size
        As for `FamilyScorer`.
    """
    cases = cases.select_cases(cases.is_complete & (cases.counts > 0))
    scorer = FamilyScorer(cases, score, equivalent_sample_size)
    columns = {variable.name: index for index, variable in enumerate(cases.variables)}
    return sum(
        float(scorer.score_neighbors(column, [columns[parent] for parent in graph[name]])[column])
        for name, column in columns.items()
    )


def find_reversible_arcs(graph: Graph) -> list[Arc]:
    """Return the arcs that point the other way in some Markov-equivalent graph (Chickering, 1995).

    >>> find_reversible_arcs({"a": [], "b": ["a"], "c": [], "d": ["b", "c"], "e": ["d"]})
    [('a', 'b')]
    """
    ranks = {name: rank for rank, name in enumerate(sort_topologically(graph))}
    compelled: dict[str, set[str]] = {}  # the parents whose arcs are the same in every such graph
    for child in ranks:
        parents = set(graph[child])
        compelled[child] = parents
        if parents:
            last = max(parents, key=ranks.__getitem__)
            # The arc from `last` is compelled if it extends a compelled arc with no shortcut, or
            # is part of a v-structure. Then so are all the others.
            if compelled[last] <= parents and parents - {last} <= set(graph[last]):
                compelled[child] = compelled[last]
    return [(a, b) for b, parents in graph.items() for a in parents if a not in compelled[b]]


class _Constraints(NamedTuple):
    required: Mask
    allowed: Mask
    max_parents: int


def _list_parents(names: list[str], arcs: Mask) -> dict[str, tuple[str, ...]]:
    columns = zip(names, arcs.T, strict=True)
    return {name: tuple(names[i] for i in np.flatnonzero(column)) for name, column in columns}


def _build_constraints(
    variables: dict[str, Variable], required: Iterable[Arc], forbidden: Iterable[Arc], limit: int
) -> _Constraints:
    names, indices = list(variables), {name: index for index, name in enumerate(variables)}

    def build_mask(arcs: Iterable[Arc]) -> Mask:
        mask = np.zeros((len(names), len(names)), np.bool_)
        for arc in arcs:
            mask[tuple(indices[get_variable(name, variables).name] for name in arc)] = True
        return mask

    with add_error_context("forbidden arcs"):
        is_forbidden = build_mask(forbidden)
    with add_error_context("required arcs"):
        is_required = build_mask(required)
        sort_topologically(graph := _list_parents(names, is_required))
        for name, parents in graph.items():
            if len(parents) > limit:
                raise InputError(f"{name} would have {len(parents)} parents; the limit is {limit}")
    for parent, child in np.argwhere(is_required & is_forbidden):
        raise InputError(f"{names[parent]} → {names[child]} is both required and forbidden")
    return _Constraints(is_required, ~is_forbidden & ~np.eye(len(names), dtype=np.bool_), limit)


class _TabuSearch:
    """Local search over graphs, by adding, removing and reversing single arcs.

    `_gains[a, b]` is the change in score from adding the arc a → b, or removing it if it is there.
    A move changes at most two families, so at most two columns are recomputed.
    """

    def __init__(self, scorer: FamilyScorer, constraints: _Constraints) -> None:
        self._scorer, self._constraints = scorer, constraints
        self.arcs = constraints.required.copy()
        self.moves: list[tuple[Operation, int, int, float]] = []
        self._gains, self._family_scores = np.empty(self.arcs.shape), np.empty(len(self.arcs))
        self._rescore_families(range(len(self.arcs)))

    @property
    def score(self) -> float:
        return float(self._family_scores.sum())

    def run_search(self, tabu_length: int, progress: ProgressCallback) -> None:
        """Search from the current graph, and then restart with arcs reversed.

        Greedy search often orients an arc wrongly, and then adds further arcs to make up for it.
        So each variable in turn has incoming arcs reversed and made tabu, while the search repairs
        the rest of the graph. The result is kept only if it scores better.
        """
        tabu_length = min(tabu_length, len(self.arcs))  # a small graph must keep some legal moves
        self._run_tabu_search([], tabu_length, 2 * tabu_length, progress)
        # An ordered set of the variables to restart from. One whose parents change returns to it.
        pending = dict.fromkeys(range(len(self.arcs) if tabu_length else 0))
        while pending:
            del pending[child := next(iter(pending))]
            progress(len(self.arcs) - len(pending), len(self.arcs))
            parents = np.flatnonzero((self.arcs & ~self._constraints.required)[:, child]).tolist()
            for group in [[parent] for parent in parents] + [parents] * (len(parents) > 1):
                old_arcs = self.arcs.copy()
                self._run_tabu_search([(parent, child) for parent in group], tabu_length, 0)
                if changed := np.flatnonzero((self.arcs != old_arcs).any(axis=0)).tolist():
                    pending |= dict.fromkeys(changed)
                    break

    def _run_tabu_search(
        self,
        first_reversals: Iterable[tuple[int, int]],
        tabu_length: int,
        max_stalled_count: int,
        progress: ProgressCallback = ignore_progress,
    ) -> None:
        """Make the best move that is not tabu, and end on the best graph that was visited.

        After `max_stalled_count` moves with no new best graph, only moves that gain are made.
        """
        best_arcs, best_score, best_move_count = self.arcs.copy(), self.score, len(self.moves)
        tabu_until = np.zeros(self.arcs.shape, np.int64)
        reversals = list(first_reversals)
        while True:
            gains = self._compute_legal_gains()
            if reversals:
                parent, child = reversals.pop()
                is_reversal = gains[REVERSE, parent, child] > -np.inf  # or else the arc is removed
            else:
                # Aspiration: a tabu move is allowed if it gives the best graph so far.
                is_best = gains > best_score - self.score + MIN_GAIN
                gains[(tabu_until > len(self.moves)) & ~is_best] = -np.inf
                is_stalled = len(self.moves) >= best_move_count + max_stalled_count
                if gains.max() <= (MIN_GAIN if is_stalled else -np.inf):
                    break
                is_reversal, parent, child = map(int, np.unravel_index(gains.argmax(), gains.shape))
            toggle = "remove" if self.arcs[parent, child] else "add"
            self.apply_move("reverse" if is_reversal else toggle, parent, child)
            if self.score > best_score + MIN_GAIN:
                best_arcs, best_score = self.arcs.copy(), self.score
                best_move_count = len(self.moves)
            tabu_until[parent, child] = tabu_until[child, parent] = len(self.moves) + tabu_length
            progress(len(self.moves), max(2 * len(self.arcs), len(self.moves)))
        changed = np.flatnonzero((self.arcs != best_arcs).any(axis=0)).tolist()
        self.arcs = best_arcs
        del self.moves[best_move_count:]
        self._rescore_families(changed)

    def apply_move(self, operation: Operation, parent: int, child: int) -> None:
        """Add, remove or reverse the arc from `parent` to `child`."""
        old_score = self.score
        self.arcs[parent, child] = operation == "add"
        self.arcs[child, parent] = operation == "reverse"
        self._rescore_families([parent, child])
        self.moves.append((operation, parent, child, self.score - old_score))

    def _compute_legal_gains(self) -> Array:
        """Return the gains of toggling and of reversing each arc, with -inf where it is illegal."""
        required, allowed, max_parents = self._constraints
        has_path = _compute_reachability(self.arcs)
        can_add = allowed & ~self.arcs & (self.arcs.sum(axis=0) < max_parents)
        can_remove = self.arcs & ~required
        gains = np.full((2, *self.arcs.shape), -np.inf)
        # Adding a → b makes a cycle if b reaches a. Reversing it does if a reaches b another way.
        np.copyto(gains[TOGGLE], self._gains, where=can_remove | (can_add & ~has_path.T))
        tails, heads = (can_remove & can_add.T).nonzero()
        has_other_path = (self.arcs[tails] & has_path.T[heads]).any(axis=1)
        tails, heads = tails[~has_other_path], heads[~has_other_path]
        gains[REVERSE, tails, heads] = self._gains[tails, heads] + self._gains[heads, tails]
        return gains.round(SCORE_DECIMALS)

    def _rescore_families(self, children: Collection[int]) -> None:
        for child in children:
            parents = np.flatnonzero(self.arcs[:, child]).tolist()
            scores = self._scorer.score_neighbors(child, parents)
            self._family_scores[child] = scores[child]
            self._gains[:, child] = scores - scores[child]


def _compute_reachability(arcs: Mask) -> Mask:
    """Return whether there is a directed path of at least one arc from each node to each other."""
    children: dict[int, list[int]] = {}
    for parent, child in np.argwhere(arcs).tolist():
        children.setdefault(parent, []).append(child)
    has_path = arcs.copy()
    for node in TopologicalSorter(children).static_order():
        for child in children.get(node, ()):
            has_path[node] |= has_path[child]
    return has_path


def _compute_mutual_information(cases: CaseMatrix, progress: ProgressCallback) -> Array:
    """Return N × I(X; Y) for each pair: the gain in log-likelihood from an arc between them."""
    scorer, rows = FamilyScorer(cases, "log-likelihood", 1), list[Array]()
    for child in range(len(cases.variables)):
        scores = scorer.score_neighbors(child, ())
        rows.append(scores - scores[child])
        progress(child, len(cases.variables))
    return (np.array(rows) + np.array(rows).T) / 2


def _find_chow_liu_arcs(information: Array, constraints: _Constraints) -> list[tuple[int, int]]:
    """Return the arcs to add for the tree of greatest total information, heaviest first.

    Constraints make the weights asymmetric, so the spanning tree is found as an arborescence from
    an extra node. Its arcs are costly, so that there are as few roots as possible.
    """
    required, allowed, max_parents = constraints
    size, has_parent = len(information), required.any(axis=0)
    weights = np.full((size + 1, size + 1), -np.inf)
    is_candidate = np.where(has_parent, required, allowed) & (max_parents > 0)
    weights[:size, :size] = np.where(is_candidate, information, -np.inf)
    root_costs = information[np.isfinite(information)].sum() + 1 + np.arange(size) * ROOT_TIE_BREAK
    weights[size, :size] = np.where(has_parent, -np.inf, -root_costs)
    parents = find_maximum_arborescence(weights)
    arcs = [(parents[c], c) for c in range(size) if parents[c] < size and not has_parent[c]]
    return sorted(arcs, key=lambda arc: -information[arc])


def find_maximum_arborescence(weights: Array) -> list[int]:
    """Return each node's parent in the heaviest tree whose root is the last node.

    This is the Chu-Liu-Edmonds algorithm, the directed form of a maximum spanning tree.
    A walk follows each node's best incoming arc. A cycle is contracted into a new node, whose
    incoming weights are the gains from breaking the cycle there.

    Parameters
    ----------
    weights
        `weights[parent, child]`, with -inf for no arc. The root must reach every node.

    >>> none = -np.inf
    >>> find_maximum_arborescence(np.array([[none, 5, none], [4, none, none], [1, 3, none]]))
    [1, 2]
    """
    root = len(weights) - 1
    # For each node, contracted ones too: the best arc from each original node, and that arc's head.
    incoming = {node: (weights[:, node], np.full(root + 1, node)) for node in range(root)}
    groups = np.arange(root + 1)  # the outermost contracted node that holds each original node
    chosen: dict[int, tuple[int, int]] = {}  # each node's best incoming arc
    containers: dict[int, int] = {}
    attached = {root}
    for start in range(root):
        walk, node = list[int](), int(groups[start])
        while node not in attached:
            if node in walk:
                cycle, node = walk[walk.index(node) :], len(incoming) + 1
                del walk[-len(cycle) :]
                gains = np.array([incoming[m][0] - incoming[m][0].max() for m in cycle])
                heads = np.array([incoming[member][1] for member in cycle])
                groups[np.isin(groups, cycle)] = node
                best_gains = np.where(groups == node, -np.inf, gains.max(axis=0))
                incoming[node] = best_gains, heads[gains.argmax(axis=0), np.arange(root + 1)]
                containers |= dict.fromkeys(cycle, node)
            tail = int(incoming[node][0].argmax())
            chosen[node] = tail, int(incoming[node][1][tail])
            walk.append(node)
            node = int(groups[tail])
        attached.update(walk)
    parents, replaced = [root] * root, set[int]()
    for node in sorted(chosen, reverse=True):  # an arc into a cycle replaces one of the cycle's
        if node not in replaced:
            tail, member = chosen[node]
            parents[member] = tail
            while member != node:
                replaced.add(member)
                member = containers[member]
    return parents


class FamilyScorer:
    """Scores families, in which variables are column indices of `cases`.

    Parameters
    ----------
    cases
        Complete cases, with positive counts.
    score
        `bic` is the log-likelihood less ½ log N for each independent parameter. `bdeu` is the log
        marginal likelihood under a uniform Dirichlet prior.
    equivalent_sample_size
        The total pseudocount of each CPT, for `bdeu`.
    """

    def __init__(self, cases: CaseMatrix, score: ScoreName, equivalent_sample_size: float) -> None:
        if score not in (names := get_args(ScoreName.__value__)):
            raise InputError(f"no score named {score!r}; {suggest_name(score, names)}")
        if not 1e-6 <= equivalent_sample_size <= 1e9:
            raise InputError(
                f"the equivalent sample size is from 1e-6 to 1e9, not {equivalent_sample_size:g}"
            )
        self._cases, self._score, self._sample_size = cases, score, equivalent_sample_size
        self._penalty = max(log(cases.counts.sum()), 0) / 2 if score == "bic" else 0.0
        self.state_counts = np.array([len(variable) for variable in cases.variables])
        self._first_columns = self.state_counts.cumsum() - self.state_counts
        self._stored_columns = np.delete(np.arange(self.state_counts.sum()), self._first_columns)
        self._one_hot = _build_one_hot(cases)
        self._totals = self._one_hot.sum(axis=0, dtype=np.float64)
        self._columns = np.ascontiguousarray(cases.states.T, np.uint16)
        self._cache: dict[tuple[int, frozenset[int]], Array] = {}

    def score_neighbors(self, child: int, parents: Collection[int]) -> Array:
        """Return the family's score with each variable added to `parents`, or removed from them.

        Entry `child` is the score of the family as it is. A CPT past the limit scores -inf.
        """
        key = child, frozenset(parents)
        if key not in self._cache:
            self._cache[key] = self._compute_scores(child, sorted(parents))
        return self._cache[key]

    def _compute_scores(self, child: int, parents: list[int]) -> Array:
        """Return the scores of `score_neighbors`.

        With N_jk cases in row j and state k of a CPT, its maximum log-likelihood is
        Σ N_jk log N_jk − Σ N_j log N_j. BDeu has the same form, with log Γ in place of N log N.
        """
        shape = self.state_counts[[*parents, child]].tolist()
        state_count, row_count = shape[-1], prod(shape[:-1])
        if row_count * state_count > MAX_CPT_ENTRIES:
            name = self._cases.variables[child].name
            raise TooLarge(f"the CPT of {name} would exceed {MAX_CPT_ENTRIES:,} entries")
        keys = np.zeros(len(self._cases.counts), np.uint16)
        for column, size in zip([*parents, child], shape, strict=True):
            keys = keys * np.uint16(size) + self._columns[column]
        entries, counts = self._count_groups(keys)

        # Adding the parent Y splits each CPT entry and each row by the states of Y.
        row_starts = np.flatnonzero(np.diff(entries // state_count, prepend=-1))
        row_counts = (row_count * self.state_counts).repeat(self.state_counts)
        terms = self._sum_terms(counts, row_counts * state_count)
        terms -= self._sum_terms(np.add.reduceat(counts, row_starts), row_counts)
        scores = np.add.reduceat(terms, self._first_columns)
        scores -= self._penalty * row_count * self.state_counts * (state_count - 1)
        scores[row_count * state_count * self.state_counts > MAX_CPT_ENTRIES] = -np.inf

        # The family itself, and with each parent summed out, needs only the family's own counts.
        table = np.zeros(row_count * state_count)
        table[entries] = counts[:, : self.state_counts[0]].sum(axis=1)
        scores[child] = self._score_table(table.reshape(-1, state_count))
        stride = len(table)
        for parent, size in zip(parents, shape, strict=False):
            stride //= size
            smaller_table = table.reshape(-1, size, stride).sum(axis=1)
            scores[parent] = self._score_table(smaller_table.reshape(-1, state_count))
        return scores

    def _count_groups(self, keys: NDArray[np.uint16]) -> tuple[Indices, Array]:
        """Return the distinct `keys`, and for each the count of every state of every variable."""
        group_sizes = np.bincount(keys)
        entries, largest_key = np.flatnonzero(group_sizes), int(group_sizes.argmax())
        # The largest group is not read: its sums are the totals less those of the other groups.
        rows = np.flatnonzero(keys != largest_key)
        rows, is_read = rows[keys[rows].argsort(kind="stable")], entries != largest_key
        sums = np.zeros((len(entries), len(self._totals)))
        if len(rows):
            sums[is_read] = _sum_row_groups(self._one_hot, rows, group_sizes[entries[is_read]])
        sums[~is_read] = np.maximum(self._totals - sums.sum(axis=0), 0)
        counts = np.zeros((len(entries), self.state_counts.sum()))
        counts[:, self._stored_columns] = sums[:, 1 : 1 + len(self._stored_columns)]
        other_counts = np.add.reduceat(counts, self._first_columns, axis=1)
        counts[:, self._first_columns] = np.maximum(sums[:, :1] - other_counts, 0)
        return entries, counts

    def _score_table(self, counts: Array) -> float:
        entry_terms = self._sum_terms(counts.ravel(), counts.size)
        row_terms = self._sum_terms(counts.sum(axis=1), len(counts))
        return float(entry_terms - row_terms) - self._penalty * (counts.size - len(counts))

    def _sum_terms(self, counts: Array, cell_count: Indices | int) -> Array:
        """Sum n log n, or BDeu's log Γ(n + α) − log Γ(α), over the first axis of `counts`."""
        if self._score != "bdeu":
            return (counts * np.log(counts + (counts == 0))).sum(axis=0)
        pseudocounts = np.asarray(self._sample_size / cell_count)
        return (compute_log_gamma(counts + pseudocounts) - compute_log_gamma(pseudocounts)).sum(0)


def _build_one_hot(cases: CaseMatrix) -> NDArray[np.uint8] | Array:
    """Return each case's count in column 0, and again under each of its states.

    A variable's first state needs no column. Without counts, entries are bytes.
    """
    dtype = np.dtype(np.uint8 if (cases.counts == 1).all() else np.float64)
    width = (sum(len(variable) - 1 for variable in cases.variables) // WORD_BYTES + 1) * WORD_BYTES
    if len(cases.counts) * width * dtype.itemsize > MAX_ONE_HOT_BYTES:
        raise TooLarge(
            f"{len(cases.counts):,} cases × {width:,} states exceed the limit of "
            f"{MAX_ONE_HOT_BYTES // dtype.itemsize:,}; use fewer cases or variables"
        )
    columns = np.zeros((width, len(cases.counts) + 1), np.bool_)
    columns[0, :-1], start = True, 1
    for variable, states in zip(cases.variables, cases.states.T, strict=True):
        columns[start : start + len(variable) - 1, :-1] = np.c_[1 : len(variable)] == states
        start += len(variable) - 1
    one_hot = np.ascontiguousarray(columns.T)
    return one_hot.view(np.uint8) if dtype == np.uint8 else one_hot * np.c_[[*cases.counts, 0]]


def _sum_row_groups(one_hot: NDArray[np.uint8] | Array, rows: Indices, sizes: Indices) -> Array:
    """Sum the `rows` of `one_hot`, in consecutive groups of `sizes`.

    Each group is cut into runs of equal length, padded with the last row of `one_hot`, which is 0.
    All the runs are then summed together, with eight bytes added as one 64-bit word.
    """
    min_run_count = max(MIN_RUNS_PER_GROUP * len(sizes), MIN_RUN_COUNT)
    run_length = min(MAX_RUN_LENGTH, 1 + len(rows) // min_run_count)
    run_counts = -(-sizes // run_length)
    runs = np.insert(rows, sizes.cumsum().repeat(-sizes % run_length), len(one_hot) - 1)
    words = one_hot.view(np.uint64) if one_hot.dtype == np.uint8 else one_hot
    run_sums = np.zeros((run_counts.sum(), words.shape[1]), words.dtype)
    for run_rows in runs.reshape(-1, run_length).T:
        run_sums += words.take(run_rows, axis=0)
    first_runs = run_counts.cumsum() - run_counts
    return np.add.reduceat(run_sums.view(one_hot.dtype).astype(np.float64), first_runs)


def compute_log_gamma(values: Array) -> Array:
    """Return log Γ of the positive `values`, to 1e-11: Stirling's series, at each value plus 8.

    >>> np.exp(compute_log_gamma(np.array([1.0, 5.0]))).round(8)
    array([ 1., 24.])
    """
    shifted, rising_product = values + 8, values
    for offset in range(1, 8):
        rising_product = rising_product * (values + offset)
    square = 1 / (shifted * shifted)
    series = (1 / 12 - square * (1 / 360 - square * (1 / 1260 - square / 1680))) / shifted
    stirling = (shifted - 0.5) * np.log(shifted) - shifted + log(2 * pi) / 2 + series
    return stirling - np.log(rising_product)
