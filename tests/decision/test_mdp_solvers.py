from functools import partial
from itertools import islice, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wumpuslab.decision import mdp_solvers
from wumpuslab.decision.mdp import MDP
from wumpuslab.decision.mdp_solvers import (
    MdpParameter,
    evaluate_policy,
    find_policy_changes,
    iterate_values,
    solve_mdp,
)
from wumpuslab.errors import InputError
from wumpuslab.worlds.gridworld import GridWorld
from wumpuslab.worlds.processes import read_process

METHODS = ["value-iteration", "policy-iteration", "modified-policy-iteration"]
GRID_VALUES = {
    "1,3": 0.851558, "2,3": 0.907808, "3,3": 0.957808, "1,2": 0.801558, "3,2": 0.700274,
    "1,1": 0.745308, "2,1": 0.695308, "3,1": 0.651416, "4,1": 0.427925, "4,2": 0, "4,3": 0,
}  # fmt: skip
seeds = st.integers(0, 2**32)


def draw_arrays(seed, has_terminal=False):
    rng = np.random.default_rng(seed)
    shape = (state_count := rng.integers(2, 5), rng.integers(1, 4), state_count)
    transitions = rng.integers(0, 3, shape) * (rng.random(shape) < 0.5)
    transitions[..., 0] += transitions.sum(axis=2) == 0
    transitions = transitions / transitions.sum(axis=2, keepdims=True)
    transitions[-1] *= not has_terminal
    return transitions, rng.integers(-3, 3, shape[:2]) * transitions.any(axis=2)


def enumerate_policy_totals(transitions, rewards, discount):
    """Return the discounted rewards of every policy over 2^k steps, for k up to 16."""
    states = np.arange(len(rewards))
    totals = []
    for policy in product(range(rewards.shape[1]), repeat=len(rewards)):
        matrix, sums = discount * transitions[states, policy], [rewards[states, policy]]
        for _ in range(16):
            sums.append(sums[-1] + matrix @ sums[-1])
            matrix = matrix @ matrix
        totals.append(sums)
    return np.array(totals)


@pytest.mark.parametrize("method", METHODS)
def test_grid_matches_published_values(method):
    process = read_process("grid-4x3")
    solution = solve_mdp(process.mdp, method)
    assert solution.values == pytest.approx(GRID_VALUES, abs=1e-6)
    assert [solution.policy[f"{x},1"] for x in "1234"] == ["north", "west", "west", "west"]
    solution = solve_mdp(process.override_settings(discount=0.9).mdp, method)
    assert solution.values["1,1"] == pytest.approx(0.373852, abs=1e-6)
    assert [solution.policy[f"{x},1"] for x in "1234"] == ["north", "east", "north", "west"]


@pytest.mark.parametrize("method", METHODS)
@given(seeds, st.sampled_from([0, 0.5, 0.9]), st.booleans(), st.sampled_from([1e-7, 0.5]))
def test_error_bound_holds_against_every_policy(method, seed, discount, has_terminal, tolerance):
    transitions, rewards = draw_arrays(seed, has_terminal)
    expected = enumerate_policy_totals(transitions, rewards, discount)[:, -1].max(axis=0)
    solution = solve_mdp(MDP.from_arrays(transitions, rewards, discount), method, tolerance)
    assert solution.error_bound <= tolerance
    assert solution.value_array == pytest.approx(expected, abs=solution.error_bound + 1e-9)


@pytest.mark.parametrize("method", METHODS)
@given(seeds)
def test_undiscounted_values_are_exact_or_refused(method, seed):
    transitions, rewards = draw_arrays(seed, has_terminal=True)
    totals = enumerate_policy_totals(transitions, rewards, 1)
    expected = totals[:, -1].max(axis=0)
    mdp = MDP.from_arrays(transitions, rewards, 1)
    if abs(expected).max() > 500:
        with pytest.raises(InputError, match="not finite"):
            solve_mdp(mdp, method)
        return
    # A cycle whose rewards cancel has no well-defined total; a small shift exposes it.
    shifted = enumerate_policy_totals(transitions, rewards + 0.01 * (rewards != 0), 1)
    if shifted[:, -1].max() < 100:
        solution = solve_mdp(mdp, method)
        assert solution.value_array == pytest.approx(expected, abs=1e-6)
        followed = evaluate_policy(mdp, solution.policy_array)
        assert followed.value_array == pytest.approx(expected, abs=1e-6)


def test_delaying_a_cost_for_ever_does_not_keep_the_reward_before_it():
    # State 0 can wait, or take 1 and then pay 2. Value iteration from 0 converges to 1.
    transitions = [[[1, 0, 0], [0, 1, 0]], [[0, 0, 1], [0, 0, 0]], [[0, 0, 0], [0, 0, 0]]]
    mdp = MDP.from_arrays(transitions, [[0, 1], [-2, 0], [0, 0]], 1)
    assert solve_mdp(mdp, "value-iteration").values == {"0": 0, "1": -2, "2": 0}


@given(seeds, st.integers(1, 4))
def test_finite_horizon_matches_expectimax(seed, horizon):
    transitions, rewards = draw_arrays(seed)
    expected = np.zeros(len(rewards))
    for _ in range(horizon):
        expected = (rewards + transitions @ expected).max(axis=1)
    solution = solve_mdp(MDP.from_arrays(transitions, rewards, 1, horizon=horizon))
    assert solution.value_array == pytest.approx(expected)
    assert solution.decide(0).value == pytest.approx(expected[0])
    assert len(list(solution.simulate_walk())) == horizon


@pytest.mark.parametrize(("discount", "step_reward"), [(1, -0.04), (1, 0), (0.9, 0.01)])
def test_iterative_evaluation_matches_linear_solve(discount, step_reward, monkeypatch):
    mdp = read_process("grid-4x3").override_settings(discount=discount, step_reward=step_reward).mdp
    expected = solve_mdp(mdp).value_array
    monkeypatch.setattr(mdp_solvers, "MAX_DENSE_STATE_COUNT", 0)
    monkeypatch.setattr(mdp_solvers, "MAX_ELIMINATION_WORK", 0)
    assert solve_mdp(mdp).value_array == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize("segment_count", [1, 40], ids=["42 states", "1,602 states"])
def test_undiscounted_values_match_gamblers_ruin(segment_count):
    # Each segment of 40 states drifts to its middle, so leaving it takes about 9¹⁹ steps.
    state_count = 40 * segment_count + 2
    sources = np.arange(1, state_count - 1)
    p_right = np.where((sources - 1) % 40 < 20, 0.9, 0.1)
    successors = np.append(sources - 1, sources + 1)
    entries = np.tile(sources, 2), 0 * successors, successors, np.append(1 - p_right, p_right)
    mdp = MDP.from_entries(range(state_count), ["drift"], entries, 2 * (successors == 0), 1)
    solution = solve_mdp(mdp)
    # The gambler's ruin: P(left end first) is a ratio of sums of products of the odds.
    weights = np.append(1, np.cumprod((1 - p_right) / p_right))
    expected = 2 * weights[::-1].cumsum()[::-1][1:] / weights.sum()
    assert solution.value_array[1:-1] == pytest.approx(expected, abs=1e-11)
    assert solution.error_bound == 0


def test_policy_that_is_best_in_a_narrow_interval_is_found():
    # Waiting pays −0.501 × 0.502, then 1.003, then −1: a gain only for γ from 0.501 to 0.502.
    transitions = np.zeros((4, 2, 4))
    transitions[[0, 0, 1, 2], [0, 1, 0, 0], [3, 1, 2, 3]] = 1
    rewards = [[0, -0.501 * 0.502], [1.003, 0], [-1, 0], [0, 0]]
    build_model = partial(MDP.from_arrays, transitions, rewards, actions=["stop", "wait"])
    changes = find_policy_changes(MdpParameter("discount", 0.9, 0, 1, build_model))
    assert changes == [
        (pytest.approx(0.501), {"0": ("stop", "wait")}),
        (pytest.approx(0.502), {"0": ("wait", "stop")}),
    ]


def test_work_limit_ends_a_slow_iteration(monkeypatch):
    monkeypatch.setattr(mdp_solvers, "MAX_SWEEP_COUNT", 100)
    mdp = MDP.from_arrays([[[1, 0]], [[0, 1]]], [0, 1], 0.999999)
    with pytest.raises(InputError, match="did not converge in 100 sweeps"):
        solve_mdp(mdp, "value-iteration")


def test_first_iteration_has_one_step_of_reward():
    first, second = islice(iterate_values(mdp := read_process("grid-4x3").mdp), 2)
    assert first.values[mdp.find_state("3,3")] == pytest.approx(0.8 - 0.2 * 0.04)
    assert second.values[mdp.find_state("1,1")] == pytest.approx(-0.08)


def test_step_reward_thresholds_match_the_textbook():
    changes = find_policy_changes(read_process("grid-4x3").select_parameter("step-reward"))
    assert [change.at for change in changes[-4:]] == pytest.approx(
        [-0.0850, -0.0448, -0.0274, -0.0221], abs=1e-4
    )
    assert changes[-1].actions == {"4,1": ("west", "south")}


def test_mean_return_of_walks_matches_the_value():
    solution = solve_mdp(read_process("grid-4x3").mdp)
    returns = [sum(step.reward for step in solution.simulate_walk(seed)) for seed in range(400)]
    assert np.mean(returns) == pytest.approx(0.745308, abs=4 * np.std(returns) / 20)


@pytest.mark.parametrize(
    ("transitions", "rewards", "cause"),
    [
        ([[[0.7]]], [0], "sum to 0.7"),
        ([[[2, -1]], [[0, 1]]], [0, 0], "negative"),
        ([[1]], [0], "shape"),
        ([[[1]]], [0, 0], "shape"),
        ([[[1]]], [float("nan")], "finite"),
        ([[[0]]], [0], "at least one state"),
    ],
)
def test_malformed_arrays_are_refused(transitions, rewards, cause):
    with pytest.raises(InputError, match=cause):
        MDP.from_arrays(transitions, rewards, 0.9)


@pytest.mark.slow
@pytest.mark.parametrize("discount", [1, 0.99])
def test_compiled_methods_agree_on_a_large_grid(discount):
    cells = np.random.default_rng(0).choice([".", "-1"], (35, 35), p=[0.98, 0.02])
    cells[0, -1] = "1"
    mdp = GridWorld.from_drawing("\n".join(map(" ".join, cells)), discount=discount).build_mdp()
    expected, *others = (solve_mdp(mdp, method).value_array for method in METHODS)
    for values in others:
        assert values == pytest.approx(expected, abs=3e-8)


@pytest.mark.slow
def test_large_grid_with_free_steps_satisfies_the_bellman_equation():
    cells = np.random.default_rng(2).choice([".", "-1"], (44, 44), p=[0.8, 0.2])
    cells[0, -3:] = ".", ".", "1"
    drawing = "\n".join(map(" ".join, cells))
    mdp = GridWorld.from_drawing(drawing, discount=1, step_reward=0).build_mdp()
    solution = solve_mdp(mdp)
    states = np.flatnonzero(~mdp.is_terminal).tolist()
    expected = [solution.decide(state).value for state in states]
    assert solution.value_array[states] == pytest.approx(expected, abs=1e-9)
    assert solution.value_array.max() > 0.5
