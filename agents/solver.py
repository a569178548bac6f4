"""The optimal policy of a small cave, by exhaustive expectimax over belief states."""

from collections.abc import Callable, Generator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import product
from threading import Event, Thread

from ..errors import InputError
from ..utils.progress import ProgressCallback
from ..worlds.wumpus import TEXTBOOK, Action, Beliefs, Knowledge, RoomMask, Rules
from . import expectimax
from .expectimax import HAS_GOLD_BIT, MAX_ROOM_COUNT, TIE_TOLERANCE, ExpectimaxEstimator
from .meu import MeuAgent
from .planning import Goal
from .transposition_table import SolutionSummary
lazy from ..worlds.wumpus.networks import PerceptModel
lazy from .action_values import compute_action_values

MAX_NOISY_ROOM_COUNT = 9
# Above these areas a search takes longer in plain Python than compiling it does.
MAX_INTERPRETED_AREA, MAX_NOISY_INTERPRETED_AREA = 9, 4
# The table's initial size for the largest cave, and its factor for each room fewer
SLOT_COUNT, SLOT_FACTOR, NOISY_SLOT_FACTOR = 3_000_000, 2, 6
PROGRESS_INTERVAL_SECONDS = 0.1


@dataclass(frozen=True)
class Solution:
    """The optimal expected score under `rules`, and how often optimal play wins and dies."""

    rules: Rules
    value: float
    gold_rate: float
    death_rate: float
    search: ExpectimaxEstimator

    def action_values(self, knowledge: Knowledge) -> dict[Action, float]:
        """Return the expected points to come after each action, with optimal play from then on.

        Parameters
        ----------
        knowledge
            Any evidence that these rules can give.
        """
        return compute_action_values(OptimalAgent(self.rules), knowledge)


class OptimalAgent(MeuAgent):
    """`meu`, with every move to choose from and the solver's exact values to choose by."""

    searches_with_gold = True

    def __init__(self, rules: Rules = TEXTBOOK, seed: int = 0) -> None:
        super().__init__(rules, seed)
        self._search = solve(rules).search

    def select_goal(self, knowledge: Knowledge) -> Goal | None:
        return None

    def get_estimator(self, knowledge: Knowledge) -> ExpectimaxEstimator:
        return self._search

    def get_exit_mask(self, knowledge: Knowledge, beliefs: Beliefs) -> RoomMask:
        return beliefs.safe_mask

    def compute_value(self, plan_knowledge: Knowledge, knowledge: Knowledge) -> float:
        if knowledge.gold and not knowledge.has_gold:
            return super().compute_value(plan_knowledge, knowledge)
        return self._compute_state_value(knowledge)

    def compute_exit_value(self, knowledge: Knowledge, beliefs: Beliefs) -> float:
        return self._compute_state_value(knowledge)

    def _compute_state_value(self, knowledge: Knowledge) -> float:
        return self._search.table.run_kernel(
            expectimax.compute_value, self._search.encode_state(knowledge)
        )


def solve(rules: Rules, progress: ProgressCallback | None = None) -> Solution:
    """Return the optimal solution, from the cache directory if it is there.

    Parameters
    ----------
    rules
        Rules with a known size and a static wumpus: up to 16 rooms, or up to 9 with sensor error.
    progress
        Called with the table's entry count and capacity while the search runs.
    """
    if cause := find_unsolvable_cause(rules):
        raise InputError(cause)
    return _get_solver(rules)(progress)


def find_unsolvable_cause(rules: Rules) -> str | None:
    """Return why `solve` refuses `rules`, or None if it accepts them."""
    size = rules.agent_rules.size
    if size is None:
        return f"the optimum needs a known size, which the {rules.course} rules hide"
    if rules.wumpus_move_probability:
        return (
            "the optimum is not computed for a moving wumpus, since its belief states are not "
            "finite; use --wumpus-move-probability 0"
        )
    max_area = MAX_NOISY_ROOM_COUNT if rules.sensor_error else MAX_ROOM_COUNT
    if size.area > max_area:
        kind = "noisy rules" if rules.sensor_error else "noise-free rules"
        return f"{kind} are solved for up to {max_area} rooms, and {size} has {size.area}"
    return None


def has_optimum(rules: Rules) -> bool:
    """Return whether `solve` accepts `rules`."""
    return find_unsolvable_cause(rules) is None


def get_cached_optimum(rules: Rules) -> float | None:
    """Return the optimum for `rules` if it is in the cache directory, and otherwise None."""
    if not has_optimum(rules):
        return None
    summary = ExpectimaxEstimator.get_solution_file(rules).read_summary()
    return summary.value if summary else None


def compute_optimum(rules: Rules, progress: ProgressCallback | None = None) -> float | None:
    """Return the optimum for `rules`, solving them if need be, or None if `solve` refuses them."""
    optimum = get_cached_optimum(rules)
    return solve(rules, progress).value if optimum is None and has_optimum(rules) else optimum


@lru_cache(maxsize=2)  # a solution holds up to 50 MB
def _get_solver(rules: Rules) -> Callable[[ProgressCallback | None], Solution]:
    """Return a function that solves `rules` once, whichever progress callback it is given."""
    solution: Solution | None = None

    def get_solution(progress: ProgressCallback | None) -> Solution:
        nonlocal solution
        solution = solution or _load_or_compute(rules, progress)
        return solution

    return get_solution


def _load_or_compute(rules: Rules, progress: ProgressCallback | None) -> Solution:
    file = ExpectimaxEstimator.get_solution_file(rules)
    with file.hold_lock():
        search = ExpectimaxEstimator(rules, is_exhaustive=True)
        summary = file.read_summary() if search.table.entry_count else None
        if summary is None:
            _prepare_search(rules, search)
            with _report_progress(search, progress):
                summary = _compute_summary(rules, search)
            file.write_buffer(search.table.buffer, summary)
    return Solution(rules, *summary, search)


def _prepare_search(rules: Rules, search: ExpectimaxEstimator) -> None:
    """Compile, and allocate the table, for a search that will be long."""
    area = search.codec.size.area
    if rules.sensor_error and area > MAX_NOISY_INTERPRETED_AREA:
        search.table.grow_table(SLOT_COUNT // NOISY_SLOT_FACTOR ** (MAX_NOISY_ROOM_COUNT - area))
    elif area > MAX_INTERPRETED_AREA:
        search.table.grow_table(SLOT_COUNT // SLOT_FACTOR ** (MAX_ROOM_COUNT - area))
    else:
        return
    search.table.jit_policy.enable_jit()


def _compute_summary(rules: Rules, search: ExpectimaxEstimator) -> SolutionSummary:
    model = search.model

    @cache
    def compute_rates(state: int) -> tuple[float, float]:
        """Return P(gold) and P(death) under optimal play from `state`."""
        move_values = search.table.run_kernel(expectimax.list_move_values, state)
        value, move = max(move_values, key=lambda pair: round(pair[0], 9), default=(0, None))
        if (
            move is None
            or value < search.table.run_kernel(expectimax.compute_exit_value, state) - TIE_TOLERANCE
        ):
            return float(state & HAS_GOLD_BIT != 0), 0.0
        _, pose, is_shot = move
        gold = expectimax.get_gold_probability(model, state, is_shot)
        branches = search.table.run_kernel(expectimax.list_branches, state, pose, is_shot)
        gold_rate, death_rate = 0.0, round(1 - sum(p for p, _ in branches), 13)
        gold_cases = [(gold, HAS_GOLD_BIT), (1 - gold, 0)]
        for (p_percept, next_state), (p_gold, gold_bit) in product(branches, gold_cases):
            if probability := p_percept * p_gold:
                rates = compute_rates(next_state | gold_bit)
                gold_rate += probability * rates[0]
                death_rate += probability * rates[1]
        return gold_rate, death_rate

    start, totals = Knowledge.at_start(rules), [0.0, 0.0, 0.0]
    for probability, percept in PerceptModel().predict_arrival(start).percepts:
        state = search.encode_state(start.apply_percept(percept))
        terms = (search.table.run_kernel(expectimax.compute_value, state), *compute_rates(state))
        totals = [total + probability * term for total, term in zip(totals, terms, strict=True)]
    return SolutionSummary(*totals)


@contextmanager
def _report_progress(
    search: ExpectimaxEstimator, progress: ProgressCallback | None
) -> Generator[None]:
    """Compiled code cannot call back, so a thread polls the table's entry count."""
    finished = Event()

    def poll_table() -> None:
        while progress and not finished.wait(PROGRESS_INTERVAL_SECONDS):
            progress(search.table.entry_count, search.table.capacity)

    Thread(target=poll_table, daemon=True).start()
    try:
        yield
    finally:
        finished.set()
