"""Value iteration, policy iteration, policy evaluation and backward induction for an MDP.

All apply the Bellman update, `mdp_kernels.sweep_states`. One pass of it over the states is a
*sweep*. Read `iterate_values` and `iterate_policies` first: they are VALUE-ITERATION and
POLICY-ITERATION. `_run_value_iteration` adds the stopping rule and modified policy iteration.

With a discount of 1 a value is finite only if the rewards stop, so the transition graph is checked
first: see `_find_proper_policy`. `find_policy_changes` finds by bisection where the policy changes
with a parameter.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import lru_cache
from itertools import count, islice, pairwise
from math import inf, log
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError, TooLarge, suggest_name
from ..utils.jit import JitPolicy, JitThreshold
from ..utils.progress import ProgressCallback, ignore_progress
from . import mdp_kernels
from .mdp import MDP, NO_ACTION, Floats, Indices, MdpSolution

type MdpMethod = Literal["auto", "value-iteration", "policy-iteration", "modified-policy-iteration"]

DEFAULT_TOLERANCE = 1e-8
ROUNDING_ERROR = 2**-48  # of a sweep, relative to the largest value
TIE_MARGIN = 1e-12  # Q-values this close, relative to the largest value, are equal
MAX_DENSE_STATE_COUNT = 1500  # a policy's linear system is solved directly up to this size
MAX_ELIMINATION_WORK = MAX_DENSE_STATE_COUNT**3  # states × bandwidth², as in a 240 by 240 grid
MAX_BAND_ENTRIES = 2**25  # states × bandwidth × 2: 256 MB
# "auto" is policy iteration up to this many states. Sweeps converge slowly at a high discount.
SMALL_STATE_COUNT, HIGH_DISCOUNT_STATE_COUNT, HIGH_DISCOUNT = 20, 200, 0.995
# After each update, modified policy iteration evaluates the policy by at most this many sweeps,
# and stops once their changes are this fraction of the update's. Both are tuned for speed.
MAX_EVALUATION_SWEEP_COUNT, EVALUATION_PRECISION = 20, 0.05
MAX_SWEEP_COUNT = 1_000_000
MAX_ENTRY_VISIT_COUNT = 1e11  # a few minutes
MAX_STAGE_POLICY_ENTRIES = 200_000_000
# One policy is optimal over an interval of a reward, so bisection finds every change. Over a
# discount or a probability a policy can recur, so the search starts from a scan of the range.
SCAN_POINT_COUNT = 33
THRESHOLD_RESOLUTION = 1e-7  # relative to the range
MAX_VARIED_STATE_COUNT = 400  # policy iteration is exact at this size, so ties are ties
MAX_VARIED_HORIZON = 1000
SOLUTION_CACHE_SIZE = 32  # the ends of the intervals that one bisection has open
PRECISION_MESSAGE = "the process ends too rarely for double precision; lower the discount"
# In transitions visited. Interpreted, the first takes about as long as loading the machine code.
JIT_POLICY = JitPolicy(mdp_kernels, JitThreshold(4e5), JitThreshold(2e6))


class MdpIteration(NamedTuple):
    """The values after one iteration, the actions that gave them, and the largest change."""

    values: Floats
    policy: Indices
    max_change: float
    evaluation_error: float = 0.0  # in policy iteration, a bound on |values − those of policy|


def solve_mdp(
    mdp: MDP,
    method: MdpMethod = "auto",
    tolerance: float = DEFAULT_TOLERANCE,
    progress: ProgressCallback = ignore_progress,
) -> MdpSolution:
    """Return the optimal values and an optimal policy, or raise `InputError` if they are infinite.

    Parameters
    ----------
    mdp
        The model. With a horizon it is solved by backward induction, whatever the `method`.
    method
        "auto" is policy iteration for a small model, and modified policy iteration otherwise.
    tolerance
        The largest acceptable error of a value.
    progress
        Called after each iteration.

    >>> mdp = MDP.from_arrays([[[1, 0], [0, 1]], [[0, 1], [0, 1]]], [[1, 0], [3, 3]], 0.5)
    >>> solve_mdp(mdp).values
    {'0': 3.0, '1': 6.0}
    """
    if method not in (methods := get_args(MdpMethod.__value__)):
        raise InputError(f"no method named {method!r:.40}; {suggest_name(method, methods)}")
    _check_tolerance(tolerance)
    if mdp.horizon:
        return _run_backward_induction(mdp, mdp.horizon, progress)
    if method == "auto":
        max_count = HIGH_DISCOUNT_STATE_COUNT if mdp.discount > HIGH_DISCOUNT else SMALL_STATE_COUNT
        is_small = len(mdp.states) <= max_count
        method = "policy-iteration" if is_small else "modified-policy-iteration"
    # Undiscounted value iteration can converge to a wrong fixed point unless every cycle costs.
    if method == "policy-iteration" or (mdp.discount == 1 and not _compute_step_cost(mdp)):
        return _run_policy_iteration(mdp, tolerance, progress)
    return _run_value_iteration(mdp, method, tolerance, progress)


def evaluate_policy(
    mdp: MDP, policy: Mapping[str, str] | Indices, tolerance: float = DEFAULT_TOLERANCE
) -> MdpSolution:
    """Return the value of following a given policy.

    Parameters
    ----------
    mdp
        The model.
    policy
        The action in each state: by name, with "*" for every other state, or as indices.
    tolerance
        The largest acceptable error of a value.
    """
    _check_tolerance(tolerance)
    actions = mdp.index_policy(policy) if isinstance(policy, Mapping) else np.asarray(policy)
    chain = mdp.restrict_actions(actions)
    if mdp.horizon:
        solution = _run_backward_induction(chain, mdp.horizon, ignore_progress)
        solution = replace(solution, stage_policies=[actions] * mdp.horizon)
    else:
        values, error_bound = _evaluate_chain(chain, mdp.terminal_values, tolerance)
        solution = MdpSolution(mdp, values, actions, "", 1, error_bound)
    return replace(solution, mdp=mdp, policy_array=actions, method="policy-evaluation")


def _check_tolerance(tolerance: float) -> None:
    if not 0 < tolerance < inf:
        raise InputError(f"tolerance must be above 0, not {tolerance}")


def iterate_values(mdp: MDP) -> Iterator[MdpIteration]:
    """Yield V₁, V₂, … of value iteration on `mdp` without end. V₀ is `mdp.terminal_values`."""
    sweeper, values = _Sweeper(mdp), mdp.terminal_values
    while True:
        iteration = sweeper.improve_policy(values)
        values = iteration.values
        yield iteration


def iterate_policies(
    mdp: MDP, tolerance: float = DEFAULT_TOLERANCE, initial_policy: Indices | None = None
) -> Iterator[MdpIteration]:
    """Yield each policy of policy iteration, with its values.

    Parameters
    ----------
    mdp, tolerance
        As for `evaluate_policy`.
    initial_policy
        The first policy, if its values are finite. By default one is chosen.
    """
    sweeper, values = _Sweeper(mdp), mdp.terminal_values
    if initial_policy is not None and _is_valid_start(mdp, initial_policy):
        policy = initial_policy
    elif mdp.discount == 1:
        policy = _find_proper_policy(mdp)
    else:
        policy = sweeper.improve_policy(values).policy
    while True:
        new_values, error = _evaluate_chain(mdp.restrict_actions(policy), values, tolerance, True)
        yield MdpIteration(new_values, policy, float(abs(new_values - values).max()), error)
        values = new_values
        # An action changes only for a gain beyond the error, so that no policy is repeated.
        improved_policy = sweeper.improve_policy(values, policy, 2 * error).policy
        if (improved_policy == policy).all():
            return
        policy = improved_policy


def _is_valid_start(mdp: MDP, policy: Indices) -> bool:
    """Return whether policy iteration from `policy` is certain to reach an optimal one."""
    if mdp.discount < 1:
        return True
    can_end = mdp.is_terminal | (_find_paths(mdp.restrict_actions(policy), mdp.is_terminal) >= 0)
    return bool(can_end.all() and _compute_step_cost(mdp))


class MdpParameter(NamedTuple):
    """A number in a model, the range to search, and a function from its value to the model."""

    name: str
    value: float
    low: float
    high: float
    build_model: Callable[[float], MDP]


class PolicyChange(NamedTuple):
    """A threshold, and for each state that changes there, its action below and above."""

    at: float
    actions: dict[str, tuple[str, str]]


def find_policy_changes(
    parameter: MdpParameter, progress: ProgressCallback = ignore_progress
) -> list[PolicyChange]:
    """Return the thresholds of `parameter` in increasing order, reporting to `progress`."""
    mdp = parameter.build_model(parameter.low)
    if len(mdp.states) > MAX_VARIED_STATE_COUNT:
        raise TooLarge(
            f"varying a parameter is limited to {MAX_VARIED_STATE_COUNT} states, "
            f"not {len(mdp.states):,}"
        )
    if (mdp.horizon or 0) > MAX_VARIED_HORIZON:
        raise TooLarge(
            f"varying a parameter is limited to a horizon of {MAX_VARIED_HORIZON:,}, "
            f"not {mdp.horizon:,}"
        )
    resolution = THRESHOLD_RESOLUTION * (parameter.high - parameter.low)
    changes: list[PolicyChange] = []
    first_solution = solve_mdp(mdp, "policy-iteration")
    last_policy = first_solution.policy_array  # consecutive values are close, so it is a good start
    has_changed = np.zeros(len(mdp.states), bool)

    @lru_cache(SOLUTION_CACHE_SIZE)
    def solve_at(value: float) -> MdpSolution:
        nonlocal last_policy
        if (model := parameter.build_model(value)).horizon:
            return solve_mdp(model)
        solution = _run_policy_iteration(model, DEFAULT_TOLERANCE, ignore_progress, last_policy)
        last_policy = solution.policy_array
        return solution

    def bisect_interval(low: float, policy_below: Indices, high: float) -> Indices:
        """Record the changes from `low` to `high`, and return the policy at `high`."""
        policy_above = _keep_tied_actions(policy_below, solve_at(high))
        if not (changed_states := np.flatnonzero(policy_below != policy_above).tolist()):
            return policy_above
        if high - low > resolution and low < (middle := (low + high) / 2) < high:
            return bisect_interval(middle, bisect_interval(low, policy_below, middle), high)
        # A new action that has been tied for best since the start of the range is no change.
        was_worse = has_changed.copy()
        for earlier in (first_solution, solve_at((parameter.low + low) / 2)):
            was_worse |= _keep_tied_actions(policy_above, earlier) != policy_above
        changed_states = [state for state in changed_states if was_worse[state]]
        if changed_states and parameter.low < low and high < parameter.high:  # not a tie at an end
            has_changed[changed_states] = True
            actions = {
                mdp.states[state]: (
                    mdp.actions[int(policy_below[state])],
                    mdp.actions[int(policy_above[state])],
                )
                for state in changed_states
            }
            changes.append(PolicyChange((low + high) / 2, actions))
        return policy_above

    def scan_interval(low: float, policy_below: Indices, high: float) -> Indices:
        """`bisect_interval`, in parts that are too short to hide a change and its reversal."""
        middle = (low + high) / 2
        may_recur = _may_change_between(solve_at(low), solve_at(middle), solve_at(high))
        if may_recur and high - low > resolution and low < middle < high:
            return scan_interval(middle, scan_interval(low, policy_below, middle), high)
        return bisect_interval(middle, bisect_interval(low, policy_below, middle), high)

    points = np.linspace(parameter.low, parameter.high, SCAN_POINT_COUNT).tolist()
    policy = first_solution.policy_array
    for index, (low, high) in enumerate(pairwise(points)):
        progress(index, SCAN_POINT_COUNT)
        policy = scan_interval(low, policy, high)
    return changes


def _may_change_between(low: MdpSolution, middle: MdpSolution, high: MdpSolution) -> bool:
    """Return whether an action that is worse at three equally spaced points may win between them.

    Its advantage Q(s, a) − V(s) is negative at each. It can rise to 0 only where it is concave, and
    the second difference is eight times what a parabola through the points would rise.
    """
    advantages, scale = list[Floats](), 0.0
    for solution in (low, middle, high):
        mdp, values = solution.mdp, solution.value_array
        next_values = values if solution.next_values is None else solution.next_values
        _, successors, probabilities, _ = mdp.transitions
        expectations = mdp.transitions.sum_rows(probabilities * next_values[successors])
        q_values = mdp.expected_rewards + mdp.discount * expectations
        advantages.append((q_values - values.repeat(len(mdp.actions))) * mdp.is_available.ravel())
        scale = max(scale, float(abs(values).max()))
    peaks, concavities = np.max(advantages, axis=0), -np.diff(advantages, 2, axis=0)[0]
    return bool(((peaks < -TIE_MARGIN * scale) & (peaks + concavities > 0)).any())


def _keep_tied_actions(policy: Indices, solution: MdpSolution) -> Indices:
    """Return the policy of `solution`, with the actions of `policy` wherever they are as good.

    Rounding decides between tied actions, so without this every interval would hold a change.
    """
    if (policy == solution.policy_array).all():
        return policy
    values = solution.value_array if solution.next_values is None else solution.next_values
    greedy_policy = _Sweeper(solution.mdp).improve_policy(values, policy).policy
    return np.where(greedy_policy == policy, policy, solution.policy_array)


class _Sweeper:
    """Runs the kernels on one model, within the limits on work."""

    def __init__(self, mdp: MDP, rewards: Floats | None = None) -> None:
        self.mdp = mdp
        row_starts, successors, probabilities, _ = mdp.transitions
        self.arguments = (
            row_starts.view(np.uint64),
            successors.view(np.uint32),
            probabilities,
            mdp.expected_rewards if rewards is None else rewards,
            float(mdp.discount),
        )
        self.chain: tuple[NDArray[Any], ...] = ()
        self.sweep_count = 0
        self.q_bounds, self.bound_offset, self.bounded_values = (
            np.empty(0),
            0.0,
            np.zeros(len(mdp.states)),
        )

    def select_kernels(self, entry_count: int) -> Any:
        """Count a sweep over `entry_count` transitions, and return the kernels to run it."""
        self.sweep_count += 1
        if self.sweep_count > min(MAX_SWEEP_COUNT, MAX_ENTRY_VISIT_COUNT / (entry_count + 1)):
            raise TooLarge(
                f"the values did not converge in {self.sweep_count - 1:,} sweeps; lower the "
                "discount, raise the tolerance, or use policy iteration"
            )
        JIT_POLICY.record_work(entry_count)
        return JIT_POLICY.select_kernels(mdp_kernels)

    def sweep_states(
        self, values: Floats, new_values: Floats, policy: Indices, margin: float = 0.0
    ) -> tuple[float, float]:
        """Run `mdp_kernels.sweep_states`, in alternating directions."""
        kernels = self.select_kernels(len(self.mdp.transitions.successors))
        if len(self.q_bounds):
            self.bound_offset += self.mdp.discount * float((values - self.bounded_values).max())
            self.bounded_values = values.copy()
        is_reversed = self.sweep_count % 2 == 0
        return kernels.sweep_states(
            *self.arguments,
            values,
            new_values,
            policy,
            margin,
            is_reversed,
            self.q_bounds,
            self.bound_offset,
        )

    def enable_action_elimination(self) -> None:
        """Skip rows that cannot win, which is valid if no sweep is in place. Q = R where V = 0."""
        self.q_bounds = self.mdp.expected_rewards.copy()

    def select_policy(self, policy: Indices) -> None:
        """Set the policy that `sweep_policy` follows."""
        kernels = self.select_kernels(len(policy))
        self.chain = kernels.select_policy_rows(*self.arguments[:4], policy)

    def sweep_policy(self, values: Floats, new_values: Floats) -> float:
        """Run `mdp_kernels.sweep_chain`, in alternating directions."""
        kernels, is_reversed = self.select_kernels(len(self.chain[1])), self.sweep_count % 2 == 0
        return kernels.sweep_chain(*self.chain, self.arguments[4], values, new_values, is_reversed)

    def improve_policy(
        self, values: Floats, policy: Indices | None = None, margin: float = 0.0
    ) -> MdpIteration:
        """Return one Bellman update of `values`. A tie within `margin` goes to `policy`."""
        new_values = np.empty_like(values)
        new_policy = np.full(len(values), NO_ACTION) if policy is None else policy.copy()
        margin += TIE_MARGIN * float(abs(values).max())
        min_change, max_change = self.sweep_states(values, new_values, new_policy, margin)
        return MdpIteration(new_values, new_policy, float(max(-min_change, max_change)))


def _run_value_iteration(
    mdp: MDP, method: str, tolerance: float, progress: ProgressCallback
) -> MdpSolution:
    """Run value iteration. Modified policy iteration adds cheaper sweeps between its updates."""
    sweeper, discount = _Sweeper(mdp), mdp.discount
    values, policy = mdp.terminal_values.copy(), np.full(len(mdp.states), NO_ACTION)
    step_cost = payoff = 0.0
    if discount == 1:
        _find_proper_policy(mdp)
        step_cost = _compute_step_cost(mdp)
        payoff = _compute_exit_payoff(mdp, step_cost)
    is_modified = method == "modified-policy-iteration"
    # Values spread from terminal states, which in-place sweeps carry across the whole model in one
    # pass, provided that the values rise. Without terminal states the error is mostly a constant
    # offset, which MacQueen's bounds remove and in-place sweeps would distort.
    is_gauss_seidel = is_modified and bool(mdp.is_terminal.any())
    if is_gauss_seidel:
        values[~mdp.is_terminal] = _estimate_min_value(mdp)
    else:
        sweeper.enable_action_elimination()
    new_values, first_error = values.copy(), inf
    for iteration_count in count(1):
        min_change, max_change = sweeper.sweep_states(values, new_values, policy)
        values, new_values = new_values, values
        residual = max(-min_change, max_change)
        if discount < 1:
            # MacQueen's bounds: V* − V lies between the least and greatest change × γ / (1 − γ).
            scale = discount / (1 - discount)
            offset = scale * (max_change + min_change) / 2
            error = scale * (max_change - min_change) / 2
        else:
            # The error is at most the residual for each of the expected steps. Each of those costs
            # `step_cost`, and only the exit pays, so a finite value limits their number.
            slack = step_cost - residual
            offset = 0.0
            error = residual * (payoff - new_values.min()) / slack if slack > 0 else inf
        if error <= tolerance or max_change - min_change <= ROUNDING_ERROR * abs(values).max():
            values += offset * ~mdp.is_terminal
            return MdpSolution(mdp, values, policy, method, iteration_count, max(float(error), 0))
        first_error = error if first_error == inf else first_error
        if error < inf:
            progress(max(log(first_error / error), 0), log(first_error / tolerance))
        if is_gauss_seidel:
            for _ in range(2):  # one sweep in each direction
                sweeper.sweep_states(values, values, policy)
        if is_modified:
            sweeper.select_policy(policy)
            target_range = (max_change - min_change) * max(
                EVALUATION_PRECISION, tolerance / error / 2
            )
            for _ in range(MAX_EVALUATION_SWEEP_COUNT):
                change_range = sweeper.sweep_policy(
                    values, values if is_gauss_seidel else new_values
                )
                if not is_gauss_seidel:
                    values, new_values = new_values, values
                if change_range <= target_range:
                    break
    raise AssertionError("unreachable")


def _estimate_min_value(mdp: MDP) -> float:
    """Return a pessimistic estimate of the values. It affects only the speed."""
    step_count = min(len(mdp.states), 1 / (1 - mdp.discount) if mdp.discount < 1 else inf)
    best_rewards = np.where(mdp.is_available.ravel(), mdp.expected_rewards, -inf)
    rewards = best_rewards.reshape(mdp.is_available.shape).max(axis=1)[~mdp.is_terminal]
    return min(float(np.median(rewards)), 0) * step_count


def _run_policy_iteration(
    mdp: MDP, tolerance: float, progress: ProgressCallback, initial_policy: Indices | None = None
) -> MdpSolution:
    """Run `iterate_policies` until the policy is stable."""
    # A gain that is too small to detect is lost at every step, so evaluation must be more exact.
    # With a discount of 1 the steps have no limit, and it continues down to the rounding error.
    iterations = iterate_policies(mdp, tolerance * (1 - mdp.discount) / 4, initial_policy)
    last, iteration_count = next(iterations), 1
    for iteration in iterations:
        last, iteration_count = iteration, iteration_count + 1
        progress(iteration_count, iteration_count + 1)
    greedy = _Sweeper(mdp).improve_policy(last.values)
    # Undiscounted, the first of several tied actions may be one that never ends the process.
    step_cost = _compute_step_cost(mdp) if mdp.discount == 1 else inf
    policy = greedy.policy if step_cost else last.policy
    error_bound = last.evaluation_error  # a policy that no action improves is optimal
    if error_bound and mdp.discount < 1:
        error_bound = greedy.max_change / (1 - mdp.discount)
    elif error_bound and step_cost > greedy.max_change:
        payoff = _compute_exit_payoff(mdp, step_cost) - float(last.values.min())
        error_bound = greedy.max_change * payoff / (step_cost - greedy.max_change)
    return MdpSolution(mdp, last.values, policy, "policy-iteration", iteration_count, error_bound)


def _run_backward_induction(mdp: MDP, horizon: int, progress: ProgressCallback) -> MdpSolution:
    """Solve a finite horizon: the k-th iteration of value iteration has k steps to go."""
    if horizon > MAX_SWEEP_COUNT or horizon * len(mdp.states) > MAX_STAGE_POLICY_ENTRIES:
        raise TooLarge(
            f"a horizon of {horizon:,} exceeds the limit of {MAX_SWEEP_COUNT:,} steps, or of "
            f"{MAX_STAGE_POLICY_ENTRIES:,} for steps times states"
        )
    policies: list[NDArray[np.integer]] = []
    values = next_values = mdp.terminal_values
    for iteration in islice(iterate_values(mdp), horizon):
        next_values, values = values, iteration.values
        policies.append(iteration.policy.astype(np.min_scalar_type(-len(mdp.actions))))
        progress(len(policies), horizon)
    first_policy = policies[-1].astype(np.int64)
    return MdpSolution(
        mdp, values, first_policy, "backward-induction", horizon, 0.0, policies[::-1], next_values
    )


def _evaluate_chain(
    chain: MDP, initial_values: Floats, tolerance: float, is_improved: bool = False
) -> tuple[Floats, float]:
    """Solve V = R + γ P V for an MDP with one action, and return V and its error bound.

    `is_improved` says that policy iteration produced the chain. It then fails to end only if it
    has found a cycle that gains.
    """
    is_fixed = chain.is_terminal
    if chain.discount == 1:
        is_fixed = is_fixed | _find_idle_rows(chain)
        for state in np.flatnonzero(~is_fixed & (_find_paths(chain, is_fixed) < 0))[:1]:
            cause = "rewards can be collected for ever" if is_improved else "the policy never ends"
            raise _build_divergence_error(chain, state, cause)
    _, successors, probabilities, _ = chain.transitions
    sources, state_count = chain.transitions.list_entry_rows(), len(chain.states)
    if chain.discount == 1 and not _compute_step_cost(chain):
        bandwidth = int(abs(successors - sources).max(initial=1))
        entry_count = state_count * bandwidth
        if entry_count * bandwidth <= MAX_ELIMINATION_WORK and 2 * entry_count <= MAX_BAND_ENTRIES:
            return _eliminate_states(chain, is_fixed, bandwidth), 0.0
    if state_count > MAX_DENSE_STATE_COUNT:
        return _iterate_chain(chain, is_fixed, initial_values, tolerance)
    matrix = np.eye(state_count)
    np.subtract.at(
        matrix, (sources, successors), chain.discount * probabilities * ~is_fixed[sources]
    )
    try:
        return np.linalg.solve(matrix, chain.expected_rewards + chain.terminal_values), 0.0
    except np.linalg.LinAlgError:
        raise TooLarge(PRECISION_MESSAGE) from None


def _eliminate_states(chain: MDP, is_fixed: NDArray[np.bool_], bandwidth: int) -> Floats:
    """Solve V = R + P V by `mdp_kernels.eliminate_states`. The process ends where `is_fixed`."""
    _, successors, probabilities, _ = chain.transitions
    sources = chain.transitions.list_entry_rows()
    band = np.zeros((len(chain.states), 2 * bandwidth + 1))
    np.add.at(band, (sources, successors - sources + bandwidth), probabilities * ~is_fixed[sources])
    values = chain.expected_rewards + chain.terminal_values
    kernels = _Sweeper(chain).select_kernels(len(values) * bandwidth**2)
    if not kernels.eliminate_states(band, is_fixed * 1.0, values):
        raise TooLarge(PRECISION_MESSAGE)
    return values


def _iterate_chain(
    chain: MDP, is_fixed: NDArray[np.bool_], initial_values: Floats, tolerance: float
) -> tuple[Floats, float]:
    """Evaluate a large chain by sweeps. The error is the residual times the expected steps."""
    policy = np.where(is_fixed, NO_ACTION, 0)
    if chain.discount < 1:
        max_step_count = 1 / (1 - chain.discount)
    else:
        # Count the expected steps, until one sweep adds at most half a step.
        counter, step_counts = _Sweeper(chain, np.ones(len(policy))), np.zeros(len(policy))
        counter.select_policy(policy)
        while counter.sweep_policy(step_counts, step_counts) > 0.5:
            pass
        max_step_count = 2 * float(step_counts.max(initial=1))
    sweeper, values = _Sweeper(chain), np.where(is_fixed, chain.terminal_values, initial_values)
    sweeper.select_policy(policy)
    while True:
        old_values = values.copy()
        sweeper.sweep_policy(values, values)
        residual = float(abs(values - old_values).max())
        if residual <= max(tolerance / max_step_count, ROUNDING_ERROR * abs(values).max()):
            return values, residual * max_step_count


def _find_proper_policy(mdp: MDP) -> Indices:
    """Return a policy under which the rewards stop with probability 1, or raise `InputError`.

    They stop at a terminal state, or where actions with no reward can be repeated for ever.
    """
    is_idle = _find_idle_rows(mdp).reshape(mdp.is_available.shape)
    can_stop = mdp.is_terminal | is_idle.any(axis=1)
    rows = _find_paths(mdp, can_stop)
    for state in np.flatnonzero(~can_stop & (rows < 0))[:1]:
        raise _build_divergence_error(mdp, state, "no policy ends the process or its rewards")
    policy = np.where(can_stop, is_idle.argmax(axis=1), rows % len(mdp.actions))
    return np.where(mdp.is_terminal, NO_ACTION, policy)


def _build_divergence_error(mdp: MDP, state: int, cause: str) -> InputError:
    return InputError(
        f"with a discount of 1 the value of the state {mdp.states[state]} is not finite: {cause}; "
        "use a discount below 1, or a horizon"
    )


def _find_idle_rows(mdp: MDP) -> NDArray[np.bool_]:
    """Return the rows with no reward that lead only to states that have such a row."""
    is_idle = mdp.is_available & (mdp.expected_rewards == 0).reshape(mdp.is_available.shape)
    if is_idle.any():
        _search_backward(mdp, is_idle.ravel(), is_idle.sum(axis=1))
    return is_idle.ravel()


def _find_paths(mdp: MDP, is_target: NDArray[np.bool_]) -> Indices:
    """Return for each state a row that can lead nearer to a target, or -1 if there is none."""
    return _search_backward(mdp, mdp.is_available.flatten(), (~is_target).astype(np.int64))


def _search_backward(mdp: MDP, is_open_row: NDArray[np.bool_], open_row_counts: Indices) -> Indices:
    successors = mdp.transitions.successors
    starts = np.concatenate([[0], np.bincount(successors, minlength=len(mdp.states)).cumsum()])
    rows = mdp.transitions.list_entry_rows()[np.argsort(successors, kind="stable")]
    last_rows = np.full(len(mdp.states), -1)
    kernels = _Sweeper(mdp).select_kernels(len(successors))
    kernels.search_backward(starts, rows, len(mdp.actions), is_open_row, open_row_counts, last_rows)
    return last_rows


def _compute_exit_probabilities(mdp: MDP) -> Floats:
    """Return for each row the probability of entering a terminal state."""
    transitions = mdp.transitions
    return transitions.sum_rows(transitions.probabilities * mdp.is_terminal[transitions.successors])


def _compute_step_cost(mdp: MDP) -> float:
    """Return the least cost of an action that cannot end the process, or 0 if one is free."""
    continues = mdp.is_available.ravel() & (_compute_exit_probabilities(mdp) == 0)
    return max(-float(mdp.expected_rewards[continues].max()), 0.0) if continues.any() else 1.0


def _compute_exit_payoff(mdp: MDP, step_cost: float) -> float:
    """Return B such that a policy of N expected steps has a value of at most B − `step_cost` N."""
    probabilities = _compute_exit_probabilities(mdp)
    can_exit = probabilities > 0
    payoffs = (mdp.expected_rewards[can_exit] + step_cost) / probabilities[can_exit]
    return float(payoffs.max(initial=0) + mdp.terminal_values.max())
