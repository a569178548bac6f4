"""Parameter learning, against closed forms and a brute-force E step."""

from itertools import product
from math import log, prod

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from wumpuslab.formats import read_network
from wumpuslab.inference import Network, expected_counts
from wumpuslab.inference.evidence import CaseMatrix
from wumpuslab.inference.learning import learn_tables

WEATHER = read_network("weather")


def iter_days(count, blank_probability):
    rng = np.random.default_rng(0)
    for _ in range(count):
        is_sunny = rng.random() < 0.7
        forecast = "sunny" if rng.random() < (0.8 if is_sunny else 0.1) else "rainy"
        is_blank = forecast == "sunny" and rng.random() < blank_probability  # biases complete cases
        yield {
            "weather": None if is_blank else "sunny" if is_sunny else "rainy",
            "forecast": forecast,
        }


def test_complete_cases_are_counted_and_smoothed():
    cases = [{"weather": "sunny", "forecast": "sunny"}] * 3
    tables = learn_tables(WEATHER, cases).network.tables
    assert tables["weather"].array == approx([3.5 / 4, 0.5 / 4])
    assert tables["forecast"].array == approx(np.array([[3.5 / 4, 0.5 / 4], [0.5, 0.5]]))
    tables = learn_tables(WEATHER, cases, weight=7, trust_tables=True).network.tables
    assert tables["weather"]["sunny"] == approx((3 + 7 * 0.2) / 10)
    assert learn_tables(WEATHER, cases, weight=0).network.tables["weather"]["sunny"] == 1


@pytest.mark.parametrize("blank_probability", [0, 0.7])
def test_many_cases_recover_tables(blank_probability):
    tables = learn_tables(WEATHER, iter_days(8000, blank_probability)).network.tables
    assert tables["weather"]["sunny"] == approx(0.7, abs=0.02)
    assert tables["forecast"].array[:, 0] == approx([0.8, 0.1], abs=0.025)


def test_barren_variable_keeps_its_table():
    learned = learn_tables(WEATHER, [{"weather": "sunny"}] * 5 + [{"weather": "rainy"}]).network
    assert learned.tables["forecast"].array == approx(WEATHER.tables["forecast"].array)


def test_boolean_states_are_learned():
    network = Network()
    network.add("pit", [True, False], [0.5, 0.5])
    learned = learn_tables(network, [{"pit": True}, {"pit": False}, {"pit": False}], weight=0)
    assert learned.network.tables["pit"][True] == approx(1 / 3)


def build_random_problem(seed):
    rng, network = np.random.default_rng(seed), Network()
    for index in range(5):
        parents = [name for name in network.variables if rng.random() < 0.4]
        size, shape = rng.integers(2, 4), [len(network.variables[name]) for name in parents]
        network.add(f"v{index}", "abc"[:size], rng.dirichlet([1] * size, shape), parents)
    variables = list(network.variables.values())
    states = rng.integers(0, list(map(len, variables)), (12, 5)).repeat(2, axis=0)
    states[rng.random(states.shape) < 0.4] = -1
    return network, CaseMatrix(variables, states, rng.integers(1, 4, 24).astype(float))


def compute_brute_force_step(network, cases):
    """Return plain EM's expected counts, and the log-likelihood."""
    counts, log_likelihood = {n: 0 * cpt.array for n, cpt in network.tables.items()}, 0
    for row, case_count in zip(cases.states, cases.counts, strict=True):
        ranges = [
            [s] if s >= 0 else range(len(v)) for s, v in zip(row, cases.variables, strict=True)
        ]
        completions = [
            {
                name: tuple(states[int(n[1])] for n in cpt.names)
                for name, cpt in network.tables.items()
            }
            for states in product(*ranges)
        ]
        weights = [prod(network.tables[n].array[c[n]] for n in counts) for c in completions]
        log_likelihood += case_count * log(total := sum(weights))
        for completion, weight in zip(completions, weights, strict=True):
            for name, entry in completion.items():
                counts[name][entry] += case_count * weight / total
    return counts, log_likelihood


@pytest.mark.parametrize(
    ("max_completion_count", "max_tree_entries"),
    [(4096, 0), (4, 0), (4096, 4096), (1, 4096)],
    ids=["enumeration", "engine", "mixed", "tree"],
)
@settings(max_examples=4)
@given(seed=st.integers(0, 10_000))
def test_em_reaches_fixed_point_of_brute_force_step(max_completion_count, max_tree_entries, seed):
    network, cases = build_random_problem(seed)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(expected_counts, "MAX_COMPLETION_COUNT", max_completion_count)
        patch.setattr(expected_counts, "MAX_TREE_ENTRIES", max_tree_entries)
        result = learn_tables(network, cases, restart_count=0)
        estimator = expected_counts.CountEstimator(network, cases)
    counts, log_likelihood = compute_brute_force_step(result.network, cases)
    parameters = np.concatenate([cpt.array.ravel() for cpt in result.network.tables.values()])
    assert estimator.compute_counts(parameters)[1] == approx(log_likelihood)
    for name, cpt in result.network.tables.items():
        smoothed = counts[name] + 1 / cpt.array.shape[-1]
        assert cpt.array == approx(smoothed / smoothed.sum(axis=-1, keepdims=True), abs=1e-6)
