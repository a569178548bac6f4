"""Gibbs sampling: irreducibility, and margins that allow for autocorrelation."""

from itertools import product

import numpy as np
import pytest
from hypothesis import assume, given, reject
from hypothesis import strategies as st
from numpy.random import default_rng
from random_networks import compute_joint, draw_assignment, draw_network

from wumpuslab.errors import ImpossibleEvidence, InputError
from wumpuslab.formats import read_network
from wumpuslab.inference import Network, gibbs
from wumpuslab.inference.graph import find_ancestors
from wumpuslab.inference.sampling import sort_tables

pytestmark = pytest.mark.usefixtures("numpy_backend")
XOR = [[1, 0], [0, 1], [0, 1], [1, 0]]


def build_copy_chain(error_rate):
    network = Network()
    network.add("a", "xy", [0.3, 0.7])
    network.add("b", "xy", [[1 - error_rate, error_rate], [error_rate, 1 - error_rate]], "a")
    network.add("c", "xy", [[0.8, 0.2], [0.4, 0.6]], "b")
    return network


@given(st.data(), draw_network(max_count=6))
def test_blocks_connect_all_possible_states(data, network):
    evidence = dict(list(data.draw(draw_assignment(network)).items())[:2])
    names = [name for name in network.variables if name not in evidence]
    states = [tuple(state) for state in np.argwhere(compute_joint(network, names, evidence) > 0)]
    assume(states)
    blocks = gibbs.find_blocks([table.select(evidence) for table in network.tables.values()])
    neighbors = {state: [] for state in states}
    for block in blocks:
        fixed = [i for i, name in enumerate(names) if network.variables[name] not in block]
        groups = {}
        for state in states:
            group = groups.setdefault(tuple(state[i] for i in fixed), state)
            neighbors[state].append(group)
            neighbors[group].append(state)
    assert find_ancestors(neighbors, states[:1]) == set(states)


@given(st.data(), draw_network(max_count=6))
def test_tabulated_sweeps_draw_the_samples_of_the_kernel(data, network):
    evidence = dict(list(data.draw(draw_assignment(network)).items())[:2])
    observed = {name: network.variables[name].get_index(state) for name, state in evidence.items()}
    histories = []
    for is_tabulated in (True, False):
        try:
            sampler = gibbs.GibbsSampler(sort_tables(network.tables), observed, default_rng(0))
        except ImpossibleEvidence:
            reject()
        if not is_tabulated:
            sampler._conditionals = None
        histories.append([sampler._run_sweeps(2).tolist() for _ in range(2)])
    assert histories[0] == histories[1]


def test_sprinkler_needs_no_blocks_and_matches_published_posterior():
    network, evidence = read_network("sprinkler"), {"sprinkler": "yes", "wet": "yes"}
    factors = [table.select({"wet": "yes"}) for table in network.tables.values()]
    assert [len(block) for block in gibbs.find_blocks(factors)] == [1, 1, 1]
    estimate = network.estimate("rain", evidence, samples=5000, method="gibbs")
    assert abs(estimate.posterior["yes"] - 0.320388) < estimate.error["yes"] < 0.03
    assert estimate.log_p_evidence is None


def test_deterministic_cpt_is_blocked():
    network = build_copy_chain(error_rate=0)
    estimate = network.estimate("a", {"c": "x"}, samples=5000, method="gibbs")
    assert abs(estimate.posterior["x"] - 0.24 / 0.52) < estimate.error["x"] < 0.03


def test_nearly_deterministic_cpt_gives_no_margin():
    estimate = build_copy_chain(1e-6).estimate("a", {"c": "x"}, samples=5000, method="gibbs")
    assert not estimate.is_reliable
    assert estimate.error["x"] >= 0.5


def test_oversized_block_is_rejected():
    network = Network()
    network.add("p0", "xy", [0.5, 0.5])
    for index in range(1, 20):
        network.add(f"b{index}", "xy", [0.4, 0.6])
        network.add(f"p{index}", "xy", XOR, [f"p{index - 1}", f"b{index}"])
    with pytest.raises(InputError, match=r"could be trapped.*likelihood-weighting"):
        network.estimate("p0", {"p19": "x"}, method="gibbs")


@pytest.mark.slow
def test_compiled_kernel_matches_and_margin_has_coverage(monkeypatch):
    network, evidence = build_copy_chain(error_rate=0.02), {"c": "x"}
    interpreted = network.estimate("a", evidence, samples=1000, method="gibbs")
    monkeypatch.setattr(gibbs.JIT_POLICY, "is_enabled", True)
    assert network.estimate("a", evidence, samples=1000, method="gibbs") == interpreted
    exact = network.posterior("a", evidence)["x"]
    estimates = [
        network.estimate("a", evidence, samples=40_000, seed=seed, method="gibbs")
        for seed in range(200)
    ]
    assert all(estimate.effective_samples < 5000 for estimate in estimates)
    assert np.mean([estimate.is_reliable for estimate in estimates]) > 0.95
    assert 0.92 <= np.mean([abs(e.posterior["x"] - exact) <= e.error["x"] for e in estimates]) < 1


@pytest.mark.slow
def test_joint_with_soft_evidence_matches_exact_posterior():
    network = read_network("sprinkler")
    for wet, cloudy in product(["yes", "no"], [None, [0.2, 0.7]]):
        evidence, targets = {"wet": wet, "cloudy": cloudy}, ["sprinkler", "rain"]
        estimate = network.estimate(targets, evidence, samples=4000, method="gibbs")
        deviations = abs(estimate.posterior.array - network.posterior(targets, evidence).array)
        assert (deviations <= 2 * estimate.error.array).all()
