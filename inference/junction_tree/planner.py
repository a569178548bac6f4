"""Elimination-order search, and the choice and caching of contraction plans.

Finding the best order is NP-hard, so the search tries greedy heuristics and then randomized
restarts, with an effort proportional to the execution time that a better order could save.

The *work* of an order is the total size of the products that it forms. Planning has a cost in the
same unit, so each choice here compares two estimates of time, and none changes a posterior:

- `EliminationOrderSearch.search_orders`: another attempt, or the best order so far;
- `Planner.should_share_plan`: one plan for many rows of evidence, or one for each pattern;
- `Planner.plan_junction_trees`: one tree for any evidence, or trees that absorb this evidence;
- `_split_junction_tree`: one wide tree, or several narrow ones that overlap.
"""

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from math import inf, log10
from typing import Self

import numpy as np

from ...errors import TooLarge
from ...utils.jit import JitPolicy, JitThreshold
from . import planning_kernels
from .plan import MAX_OUT, RETAIN, SUM_OUT, ContractionPlan, FlatNetwork, Integers
from .planning_kernels import LOG2_COST_CAP, MIN_FILL, MIN_SIZE, MIN_WEIGHTED_FILL

type Indices = Sequence[int]

# Work is in seconds of interpreted execution, and calls are queries. Loading the machine code takes
# up to a second; compiling it, once per installation, takes about twelve.
JIT_POLICY = JitPolicy(
    planning_kernels,
    load_threshold=JitThreshold(work=1.0, call_count=2),
    compile_threshold=JitThreshold(work=3.0, call_count=50),
    compile_notice="Compiling the inference kernels, once…",
)

# Costs are in factor entries, each of which takes about a nanosecond. All are measured.
PLAN_OVERHEAD = 100_000  # the Python around one plan
ORDERING_COST_PER_VARIABLE = 1_500
INTERPRETED_ORDERING_SECONDS = 20e-6  # per variable
MAX_PLAN_ENTRIES = 150_000_000  # 1.2 GB
INFEASIBLE_WORK = 2.0**40  # no other tie-breaking reduces this to a plan that fits

HEURISTICS = (MIN_SIZE, MIN_WEIGHTED_FILL, MIN_FILL)  # in the order tried
BIASES = (0.0, 1 / 3, 2 / 3, 1.0)  # of the randomized attempts; see `find_greedy_order`
MAX_ATTEMPTS = 40
# These ratios are tuned on the bnlearn networks.
MAX_SEARCH_FRACTION = 0.25  # of the execution time, that is spent on seeking a better order
INTERPRETED_COST_RATIO = 3  # how much more reluctantly orders are sought before numba starts
SCHEDULING_COST_RATIO = 3  # of turning an order into a plan, relative to finding the order
MIN_MERGE_COST_RATIO = 10  # a tree with less work than this many searches is not merged
SHARED_PLAN_RUNS = 4  # the executions that the search for a shared plan expects
MAX_VARIABLES_BEFORE_REFUSAL = 2_000  # summed over attempts, so that a refusal is prompt
MAX_CACHED_PLANS = 64
EXPECTED_TREE_RUNS = 30  # of a junction tree that serves any evidence


def warm_up() -> None:
    """Use the compiled inference kernels from now on."""
    JIT_POLICY.enable_jit()


class EliminationOrderSearch:
    """The part of a network that a query needs, and the best order found for it so far.

    Parameters
    ----------
    network
        The whole network.
    required
        The variables that the query mentions. Only they and their ancestors are relevant.
    absorbed
        Observed variables, which are sliced out of the tables.
    targets
        The axes of the result.
    is_reproducible
        Whether the order must not depend on the state of the JIT. It must not if it can affect
        the result, as it does the tie between two explanations or a seeded sample.
    """

    def __init__(
        self,
        network: FlatNetwork,
        required: Integers,
        absorbed: Indices | Integers = (),
        targets: Indices = (),
        is_reproducible: bool = False,
    ) -> None:
        self.network, self.is_reproducible = network, is_reproducible
        self.absorbed = np.zeros(len(network.sizes), np.bool_)
        self.absorbed.put(absorbed, True)
        self.relevant, starts, members = JIT_POLICY.select_kernels(planning_kernels).prune_network(
            network.family_starts, network.families, required, self.absorbed
        )
        # From here on, a variable is its index in `relevant`.
        self.scopes = starts, members
        self.sizes = network.sizes[self.relevant]
        self.targets = self.relevant.searchsorted(np.array(targets, np.int64))
        self.operations = np.where(self.absorbed[self.relevant], RETAIN, SUM_OUT)
        self.operations[self.targets] = RETAIN
        self.is_mixed = False  # whether there are both sums and maxima
        self.order: Integers | None = None
        self.work = inf

    @property
    def is_search_cheap(self) -> bool:
        """Whether attempts are compiled, or must be made as if they were."""
        return JIT_POLICY.is_enabled or self.is_reproducible

    @property
    def ordering_cost(self) -> float:
        """The cost of one attempt."""
        ratio = 1 if self.is_search_cheap else INTERPRETED_COST_RATIO
        return ORDERING_COST_PER_VARIABLE * len(self.relevant) * ratio

    @property
    def overhead(self) -> float:
        """The cost of making a plan like this one, before any of it is executed."""
        return PLAN_OVERHEAD + SCHEDULING_COST_RATIO * self.ordering_cost

    @property
    def is_small(self) -> bool:
        """Whether there is certainly memory to keep every potential."""
        return self.work < MAX_PLAN_ENTRIES / 4

    def maximize_variables(self, variables: Indices) -> Self:
        """Eliminate `variables` by max. Orders found from now on put them after every sum."""
        self.operations[self.relevant.searchsorted(np.array(variables, np.int64))] = MAX_OUT
        self.is_mixed = bool(variables) and SUM_OUT in self.operations
        return self

    def search_orders(
        self, run_count: float = 1, hint: Integers | None = None, max_attempts: int = MAX_ATTEMPTS
    ) -> Self:
        """Try orders until the search has cost MAX_SEARCH_FRACTION of the executions of the best.

        Parameters
        ----------
        run_count
            How many times the plan will be executed.
        hint
            A rank for every variable of the network, from a good order for all of it.
        max_attempts
            The limit on greedy orders tried.
        """
        if hint is not None:
            self.try_sequence(np.argsort(hint[self.relevant], kind="stable"))
        for attempt in range(max_attempts):
            if attempt * self.ordering_cost >= MAX_SEARCH_FRACTION * run_count * self.work:
                break
            if attempt == 2:  # the declaration order suits a grid or a temporal model
                self.try_sequence(np.arange(len(self.relevant)))
            if attempt >= 2 and not self._can_improve(attempt):
                break
            if attempt < len(HEURISTICS):
                self._try_heuristic(HEURISTICS[attempt], self.relevant)
            else:
                priorities = np.random.default_rng(attempt).permutation(len(self.relevant))
                heuristic = HEURISTICS[attempt % len(HEURISTICS)]
                self._try_heuristic(heuristic, priorities, BIASES[attempt % len(BIASES)])
        return self

    def _can_improve(self, attempt: int) -> bool:
        if self.work > INFEASIBLE_WORK:
            return False
        if attempt < len(HEURISTICS):
            return True
        if self.work > MAX_PLAN_ENTRIES:
            return attempt * len(self.relevant) < MAX_VARIABLES_BEFORE_REFUSAL
        return self.is_search_cheap

    def _try_heuristic(self, heuristic: int, priorities: Integers, bias: float = 0.0) -> None:
        JIT_POLICY.record_work(INTERPRETED_ORDERING_SECONDS * len(self.relevant))
        order, work = JIT_POLICY.select_kernels(planning_kernels).find_greedy_order(
            *self.scopes, self.sizes, self.operations, heuristic, priorities, bias, self.work
        )
        if work < self.work:
            self.order, self.work = order, work
        elif self.work > INFEASIBLE_WORK:  # complete the order, so that the error can give its size
            remaining = np.setdiff1d(np.arange(len(self.relevant)), order, assume_unique=True)
            self.try_sequence(np.append(order, remaining))

    def try_sequence(self, sequence: Integers) -> None:
        """Try eliminating the variables in the order of `sequence`, with the sums first."""
        order = sequence[self.operations[sequence] != RETAIN]
        if self.is_mixed:
            order = order[np.argsort(self.operations[order], kind="stable")]
        kernels = JIT_POLICY.select_kernels(planning_kernels)
        if (work := kernels.compute_order_cost(*self.scopes, self.sizes, order)) < self.work:
            self.order, self.work = order, work

    def compute_ranks(self) -> Integers | None:
        """Return each network variable's position in the best order, as a hint for searches."""
        if self.order is None:
            return None
        ranks = np.zeros(len(self.absorbed), np.int64)
        ranks[self.relevant[self.order]] = np.arange(len(self.order))
        return ranks

    def can_keep_potentials(self) -> bool:
        """Return whether there is memory for a junction tree, which keeps every potential."""
        try:
            return self.is_small or bool(self.build_plan(keep_all=True))
        except TooLarge:
            return False

    def build_plan(self, keep_all: bool) -> ContractionPlan:
        """Return the plan for the best order, or raise `TooLarge` if it needs too much memory.

        With `keep_all` no slot is reused, as a backward pass requires.
        """
        if self.order is None or self.work > INFEASIBLE_WORK:
            raise _build_memory_error(self.work)
        kernels = JIT_POLICY.select_kernels(planning_kernels)
        families = self.network.sizes, self.network.family_starts, self.network.families
        elimination = self.order, self.operations, self.targets, self.is_mixed
        potentials, steps, axes = kernels.schedule_steps(
            families, self.relevant, *self.scopes, *elimination
        )
        memory, max_size, max_columns = kernels.allocate_slots(potentials, steps, keep_all)
        scratch = max_size + max_columns * keep_all
        if memory + scratch > MAX_PLAN_ENTRIES:
            raise _build_memory_error(memory + scratch)
        return ContractionPlan(
            potentials, steps, axes, self.absorbed, self.work, memory, max_size, scratch, keep_all
        )


class Planner:
    """Chooses and caches the plans for queries on `network`."""

    def __init__(self, network: FlatNetwork) -> None:
        self.network = network
        self._hint: Integers | None = None  # the ranks in a good order for the whole network
        self._plans: dict[Hashable, list[ContractionPlan]] = {}

    def plan_elimination(
        self,
        targets: Indices,
        always_observed: Indices,
        sometimes_observed: Indices,
        case_count: int,
    ) -> ContractionPlan:
        """Return a plan for the joint of `targets`.

        Parameters
        ----------
        targets
            The axes of the result.
        always_observed, sometimes_observed
            The variables that every case observes, and that only some do.
        case_count
            How many cases the plan will be executed for.
        """

        def build_plans() -> list[ContractionPlan]:
            search = self._start_search(targets, always_observed, sometimes_observed)
            search.search_orders(case_count, self._hint)
            # With every potential kept, a case recomputes only what differs from the previous one.
            return [search.build_plan(keep_all=case_count > 1 and search.is_small)]

        cache_key = *map(tuple, (targets, always_observed, sometimes_observed)), case_count > 1
        return self._get_plans(cache_key, build_plans)[0]

    def should_share_plan(
        self,
        targets: Indices,
        always_observed: Indices,
        sometimes_observed: Indices,
        typical_observed: Indices,
    ) -> bool:
        """Return whether one plan for all cases is faster than a plan for each.

        Parameters
        ----------
        targets, always_observed, sometimes_observed
            As for `plan_elimination`.
        typical_observed
            The variables that one representative case observes.
        """
        shared = self._start_search(targets, always_observed, sometimes_observed).search_orders(
            SHARED_PLAN_RUNS, self._hint
        )
        separate = self._start_search(targets, typical_observed, ()).search_orders(1, self._hint)
        return shared.work < separate.overhead + 2 * separate.work

    def plan_junction_trees(self, observed: Integers) -> list[ContractionPlan]:
        """Return trees that cover every variable, given the variables `observed`.

        For most networks that is one fixed tree.
        """

        def build_plans() -> list[ContractionPlan]:
            searches = _split_junction_tree(self.network, observed, self._hint)
            return [search.build_plan(keep_all=True) for search in searches]

        return self._fixed_tree or self._get_plans(np.sort(observed).tobytes(), build_plans)

    def plan_traceback(self, maximized: Indices, observed: Indices) -> ContractionPlan:
        """Return a plan that absorbs `observed`, maximizes `maximized` and keeps its potentials."""

        def build_plans() -> list[ContractionPlan]:
            required = np.array([*maximized, *observed], np.int64)
            search = EliminationOrderSearch(self.network, required, observed, is_reproducible=True)
            return [search.maximize_variables(maximized).search_orders().build_plan(keep_all=True)]

        return self._get_plans((tuple(maximized), tuple(observed)), build_plans)[0]

    @cached_property
    def _fixed_tree(self) -> list[ContractionPlan]:
        """The whole network's tree, if executing it is cheaper than planning for the evidence."""
        search = EliminationOrderSearch(self.network, np.arange(len(self.network.sizes)))
        self._hint = search.search_orders(EXPECTED_TREE_RUNS).compute_ranks()
        is_cheap = search.is_small and search.work < search.overhead + search.ordering_cost
        return [search.build_plan(keep_all=True)] if is_cheap else []

    def _start_search(
        self, targets: Indices, always_observed: Indices, sometimes_observed: Indices
    ) -> EliminationOrderSearch:
        absorbed = [variable for variable in always_observed if variable not in targets]
        required = np.array([*targets, *always_observed, *sometimes_observed], np.int64)
        return EliminationOrderSearch(self.network, required, absorbed, targets)

    def _get_plans(
        self, cache_key: Hashable, build_plans: Callable[[], list[ContractionPlan]]
    ) -> list[ContractionPlan]:
        if (plans := self._plans.get(cache_key)) is None:
            if len(self._plans) >= MAX_CACHED_PLANS:
                self._plans.clear()
            plans = self._plans[cache_key] = build_plans()
        return plans


def _split_junction_tree(
    network: FlatNetwork, observed: Integers, hint: Integers | None
) -> list[EliminationOrderSearch]:
    """Return one tree for the whole network, or one per group of leaves, whichever is cheaper.

    The whole network's tree must connect the parents of every leaf. A tree for one leaf holds only
    its ancestors and the evidence's, so it can be far narrower, but shared work is repeated.
    """
    whole = EliminationOrderSearch(network, np.arange(len(network.sizes)), observed)
    whole.search_orders(hint=hint, max_attempts=1)
    budget = whole.work if whole.can_keep_potentials() else inf
    leaves = np.flatnonzero(np.bincount(network.families) == 1)  # in no family but their own
    trees: list[EliminationOrderSearch] = []
    overhead = work = 0.0
    for leaf_count, leaf in enumerate(leaves, 1):
        tree = EliminationOrderSearch(network, np.append(observed, leaf), observed)
        tree.search_orders(hint=hint)
        if budget == inf and not tree.can_keep_potentials():
            return [tree]  # building its plan reports the memory that it needs
        if len(leaves) * tree.overhead > budget:
            return [whole]
        overhead += tree.overhead
        if trees and (merged := _merge_trees(trees[-1], tree, observed, hint)):
            work -= trees.pop().work
            tree = merged
        trees.append(tree)
        work += tree.work
        if (work + overhead) * min(2, len(leaves) / leaf_count) > budget:  # extrapolated
            return [whole]
    return trees


def _merge_trees(
    first: EliminationOrderSearch,
    second: EliminationOrderSearch,
    observed: Integers,
    hint: Integers | None,
) -> EliminationOrderSearch | None:
    """Return one tree for the variables of `first` and `second`, if it is cheaper than the two."""
    if min(first.work, second.work) < MIN_MERGE_COST_RATIO * second.ordering_cost:
        return None
    required = np.union1d(first.relevant, second.relevant)
    merged = EliminationOrderSearch(first.network, required, observed).search_orders(hint=hint)
    is_cheaper = merged.work < first.work + second.work
    return merged if is_cheaper and merged.can_keep_potentials() else None


def _build_memory_error(entry_count: float) -> TooLarge:
    size = (
        f"about {_format_gigabytes(entry_count)}"
        if entry_count < inf
        else f"over {_format_gigabytes(2.0**LOG2_COST_CAP)}"
    )
    return TooLarge(
        f"exact inference would need {size} of memory, and the limit is "
        f"{_format_gigabytes(MAX_PLAN_ENTRIES)}; likelihood weighting (--method "
        "likelihood-weighting, or Network.estimate) gives an estimate with its error"
    )


def _format_gigabytes(entry_count: float) -> str:
    gigabytes = entry_count * 8 / 1e9
    return f"{gigabytes:,.1f} GB" if gigabytes < 1e4 else f"10^{log10(gigabytes):.0f} GB"
