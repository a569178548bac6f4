"""The two backends execute the same plans with the same results."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from random_networks import draw_assignment, draw_network

from wumpuslab.inference.junction_tree.numba_backend import execute_plan
from wumpuslab.inference.junction_tree.numpy_backend import LINEAR_SPACE, PlanExecution
from wumpuslab.inference.junction_tree.planner import EliminationOrderSearch


@given(st.data(), draw_network(), st.booleans(), st.booleans())
def test_backends_agree(numpy_backend, data, network, absorbs_evidence, maximizes):
    engine = network._engine
    flat_network, variables = engine.solver.network, np.arange(len(network.variables))
    columns, case = engine.encode_evidence(data.draw(draw_assignment(network)))
    search = EliminationOrderSearch(flat_network, variables, columns if absorbs_evidence else ())
    if maximizes:
        search.maximize_variables(np.setdiff1d(variables, columns)[::2].tolist())
    plan = search.search_orders().build_plan(keep_all=True)
    execution = PlanExecution(flat_network, plan, columns, case[None], LINEAR_SPACE)
    expected = execution.collect_messages(keep_all=True)
    workspace = np.empty(plan.memory + plan.scratch)
    marginals = np.zeros(0 if maximizes else flat_network.state_starts[-1])
    root = execute_plan(flat_network[:], plan[:], columns, case[None], workspace, marginals, False)
    assert np.allclose(root, expected, rtol=1e-12, atol=0)
    if not maximizes:
        assert np.allclose(
            marginals * root.item(), execution.propagate_messages(), rtol=1e-12, atol=0
        )


@given(draw_network(), st.integers(0, 2**32), st.booleans())
def test_backends_agree_on_consecutive_cases(numpy_backend, network, seed, keeps_all):
    """The numba backend reuses the potentials that a case shares with the previous one."""
    flat_network, rng = network._engine.solver.network, np.random.default_rng(seed)
    columns = np.arange(1, len(flat_network.sizes))
    cases = rng.integers(-1, flat_network.sizes[columns], (6, len(columns)))
    search = EliminationOrderSearch(flat_network, np.append(0, columns), targets=[0])
    plan = search.search_orders().build_plan(keeps_all)
    expected = PlanExecution(flat_network, plan, columns, cases, LINEAR_SPACE).collect_messages()
    workspace = np.empty(plan.memory + plan.scratch)
    roots = execute_plan(flat_network[:], plan[:], columns, cases, workspace, np.empty(0), False)
    assert np.allclose(roots, expected, rtol=1e-12, atol=0)
