import numpy as np
import pytest
from pytest import approx
from random_diagrams import WEAR, BruteForce, build_maintenance, draw_diagram, make_chooser

from wumpuslab.decision import (
    Diagram,
    compute_outcome_distribution,
    policy,
    select_sensitive_parameters,
    solve,
    valuation,
)
from wumpuslab.decision.diagram import absorb_evidence
from wumpuslab.errors import ImpossibleEvidence, InputError, TooLarge
from wumpuslab.formats import read_diagram


def choose_evidence(diagram, seed):
    """Return a probable state of a variable that may be given, and sometimes the first decision."""
    given = {diagram.order[0]: "b"} if seed % 4 == 3 else {}
    names = [name for name in diagram.tables if not diagram.find_open_ancestors([name], given)]
    if seed % 2 and names:
        marginal = solve(diagram, given).compute_marginals()[names[-1]]
        given[names[-1]] = max(marginal, key=marginal.get)
    return given


def add_symptoms(diagram, count):
    for index in range(count):
        diagram = diagram.chance(f"s{index}", "xy", [[0.2, 0.8], [0.1, 0.9]], ["disease"])
    return diagram


@pytest.mark.parametrize("risk_tolerance", [None, 30, -45])
@pytest.mark.parametrize("seed", range(16))
def test_solve_matches_brute_force(seed, risk_tolerance):
    diagram = draw_diagram(seed, max_states=2 + (seed % 5 == 0))
    given = choose_evidence(diagram, seed)
    solution, truth = (
        solve(diagram, given, risk_tolerance),
        BruteForce(diagram, given, risk_tolerance),
    )
    assert solution.value == approx(truth.compute_best_value(), abs=1e-9)
    assert solution.value == approx(truth.compute_value(make_chooser(solution)), abs=1e-9)
    assert solution.value == approx(
        solve(absorb_evidence(diagram, given), {}, risk_tolerance).value
    )


@pytest.mark.parametrize("risk_tolerance", [None, 30])
@pytest.mark.parametrize("seed", range(12))
def test_options_rules_and_outcomes_match_brute_force(seed, risk_tolerance):
    diagram = draw_diagram(seed, decision_count=3)
    given = choose_evidence(diagram, seed)
    solution = solve(diagram, given, risk_tolerance)
    truth, follow_policy = BruteForce(diagram, given, risk_tolerance), make_chooser(solution)

    for option, value in zip(solution.decision.options, solution.decision.values, strict=True):

        def force_option(name, world, label=option.label):
            return label if name == solution.first_decision else follow_policy(name, world)

        assert value == approx(truth.compute_value(force_option))

    rules = {name: solution.rules(name) for name in solution.policy}

    def follow_rules(name, world):
        matches = [rule for rule in rules[name] if rule.given.items() <= world.items()]
        return matches[0].decision.choice.label if matches else None

    assert truth.compute_value(follow_rules) == approx(solution.value)
    assert all(sum(rule.probability for rule in rows) == approx(1) for rows in rules.values())

    outcomes, lottery = compute_outcome_distribution(solution), truth.compute_lottery(follow_policy)
    for bound in (outcome.utility - 1e-7 for outcome in outcomes):
        expected = sum(p for p, utility in lottery if utility >= bound)
        assert sum(p for _, p, utility in outcomes if utility >= bound) == approx(expected)


@pytest.mark.parametrize("risk_tolerance", [None, 30])
@pytest.mark.parametrize("seed", range(8))
def test_cluster_tree_matches_elimination(seed, risk_tolerance, monkeypatch):
    diagram = draw_diagram(seed, chance_count=7, decision_count=3, utility_count=4)
    given = choose_evidence(diagram, seed)

    def evaluate_families():
        solution, results = solve(diagram, given, risk_tolerance), []
        families = {**diagram.tables, **diagram.utilities, **solution.policy}
        for node, table in families.items():
            free = node if node in solution.policy else solution.first_decision
            names = [name for name in table.names if name not in given and name != free]
            probabilities, values = solution.evaluate_family(node, names, free)
            results += [probabilities.ravel(), (probabilities * values).ravel()]
        return np.concatenate(results)

    expected = evaluate_families()
    monkeypatch.setattr(policy, "PROPAGATION_VARIABLE_THRESHOLD", 0)
    assert evaluate_families() == approx(expected, abs=1e-9)


@pytest.mark.parametrize("risk_tolerance", [None, 30])
@pytest.mark.parametrize("seed", range(12))
def test_soft_evidence_matches_virtual_child(seed, risk_tolerance):
    diagram = draw_diagram(seed)
    names = [name for name in diagram.tables if not diagram.find_open_ancestors([name], {})][-1:]
    for name in names:
        likelihoods = np.random.default_rng(seed).uniform(0.1, 1, len(diagram.variables[name]))
        solution = solve(diagram, {name: likelihoods.tolist()}, risk_tolerance)
        extended = diagram.chance("e", "tf", np.c_[likelihoods, 1 - likelihoods], [name])
        expected = solve(extended, {"e": "t"}, risk_tolerance)
        assert solution.decision.values == approx(expected.decision.values)
        assert solution.network.posterior(name).array == approx(
            expected.compute_joint([name]).array
        )
        absorbed = absorb_evidence(solution.diagram, {})
        assert solve(absorbed, {}, risk_tolerance).value == approx(expected.value)


def test_soft_evidence_is_validated():
    wildcatter = read_diagram("wildcatter")
    with pytest.raises(InputError, match="seismic depends on the decision test"):
        solve(wildcatter, {"seismic": [1, 2, 3, 4]})
    with pytest.raises(InputError, match="one for each state"):
        solve(wildcatter, {"oil": [1, 2]})
    with pytest.raises(InputError, match="is a decision"):
        solve(wildcatter, {"test": [1, 2]})


def build_fault_tree(cause_count):
    rng, diagram = np.random.default_rng(0), Diagram()
    for index in range(cause_count):
        diagram = diagram.chance(f"c{index}", ["yes", "no"], [0.02, 0.98])
    strengths = {f"c{index}": rng.uniform(0.1, 0.9) for index in range(cause_count)}
    diagram = diagram.add_noisy_or("alarm", ["yes", "no"], strengths, leak=0.01).decision(
        "act", "ab", ["alarm"]
    )
    return diagram.utility("u", [[-10, -100], [-10, 0]], ["c0", "act"]), list(strengths.values())


@pytest.mark.parametrize("memory", ["perfect", "limited"])
@pytest.mark.parametrize("given", [{}, {"alarm": "yes"}, {"alarm": "no", "c3": "yes"}])
def test_noisy_or_matches_its_full_table(given, memory):
    diagram = build_fault_tree(7)[0].set_memory(memory)
    solution = solve(diagram, given)
    assert len(diagram.decomposed.tables) > len(diagram.tables)
    assert solution.value == approx(BruteForce(diagram, given).compute_best_value())
    assert solve(absorb_evidence(diagram, given)).value == approx(solution.value)


def test_noisy_or_with_100_parents_is_never_expanded():
    diagram, strengths = build_fault_tree(100)
    solution = solve(diagram)
    p_silent = 0.99 * np.prod(1 - 0.02 * np.array(strengths))
    assert solution.compute_marginals()["alarm"]["no"] == approx(p_silent)
    p_fault = 0.02 * (1 - strengths[0]) / (1 - 0.02 * strengths[0])
    assert solve(diagram, {"alarm": "no"}).value == approx(-100 * p_fault)
    assert sum(rule.probability for rule in solution.rules("act")) == approx(1)
    assert sum(outcome.probability for outcome in compute_outcome_distribution(solution)) == approx(
        1
    )
    assert "P(alarm=yes | no cause)" in [p.name for p in select_sensitive_parameters(solution)]


def test_noisy_max_matches_its_full_table():
    diagram = Diagram().decision("dose", ["high", "none"])
    causes = {"dose": {"high": [0.5, 0.3, 0.2]}}
    for name in "abcd":
        diagram = diagram.chance(name, ["yes", "no"], [0.3, 0.7])
        causes[name] = {"yes": [0.6, 0.3, 0.1]}
    diagram = diagram.add_noisy_max("pain", ["none", "mild", "severe"], causes)
    diagram = diagram.utility("u", [0, -5, -20], ["pain"]).utility("cure", [4, 0], ["dose"])
    assert solve(diagram).value == approx(BruteForce(diagram).compute_best_value())


def test_wildcatter_drills_unless_pattern_is_diffuse():
    solution = solve(read_diagram("wildcatter"))
    assert solution.decision.values == approx((22.5, 20))
    plan = {rule.given["seismic"]: rule.decision.choice.label for rule in solution.rules("drill")}
    assert plan == {"diffuse": "no", "open": "yes", "closed": "yes"}
    assert solution.compute_marginals()["drill"]["yes"] == approx(0.59)


def test_given_decision_allows_evidence_on_its_result():
    solution = solve(read_diagram("wildcatter"), {"test": True, "seismic": "closed", "oil": None})
    assert (solution.first_decision, solution.value) == ("drill", approx(77.5))
    finished = solve(read_diagram("wildcatter"), {"test": "no", "drill": "yes"})
    assert (finished.first_decision, finished.decision.value) == (None, approx(20))


def test_query_network_fixes_given_decisions_and_follows_policy_otherwise():
    wildcatter, given = read_diagram("wildcatter"), {"seismic": "closed"}
    network = policy.build_query_network(wildcatter, given)
    assert network.posterior("oil", given)["soaking"] == approx(0.1 / 0.24)
    assert policy.build_query_network(wildcatter, {"test": "no"}).posterior("drill")["yes"] == 1


def test_solve_rejects_evidence_below_open_decision():
    with pytest.raises(InputError, match="seismic depends on the decision test"):
        solve(read_diagram("wildcatter"), {"seismic": "open"})


@pytest.mark.parametrize("given", [{"a": "y"}, {"b": "y"}])
def test_solve_rejects_impossible_evidence_on_irrelevant_nodes(given):
    diagram = read_diagram("treatment").chance("a", "xy", [1, 0]).chance("b", "xy", np.eye(2), "a")
    with pytest.raises(ImpossibleEvidence):
        solve(diagram, given)


def test_1000_observations_do_not_underflow():
    diagram = add_symptoms(read_diagram("treatment"), 1000)
    given = {f"s{index}": "xy"[index % 7 > 0] for index in range(1000)}
    log_odds = np.log(1.5) + 143 * np.log(2) + 857 * np.log(8 / 9)
    assert solve(diagram, given).decision.values[-1] == approx(100 / (1 + np.exp(log_odds)))


def test_solve_rejects_oversized_policy():
    diagram = add_symptoms(read_diagram("treatment"), 40)
    with pytest.raises(TooLarge):
        solve(diagram.add_information_arcs("action", *(f"s{index}" for index in range(40))))


def test_100_stages_match_value_iteration():
    rewards, values = np.array([[10, 2], [3, -1]]), np.zeros(2)
    for _ in range(100):
        values = (rewards + WEAR @ values).max(axis=1)
    solution = solve(build_maintenance(100))
    assert solution.value == approx(values[0])
    assert [list(rule.given) for rule in solution.rules("d50")] == [["s50"]] * 2


def test_rules_and_slopes_take_linear_work(monkeypatch):
    einsum, calls = np.einsum, []
    monkeypatch.setattr(valuation.np, "einsum", lambda *args: calls.append(1) or einsum(*args))

    def count_contractions(stage_count):
        calls.clear()
        solution = solve(build_maintenance(stage_count))
        for name in solution.policy:
            solution.rules(name)
        select_sensitive_parameters(solution)
        return len(calls)

    assert count_contractions(100) < 4.5 * count_contractions(25)


def test_solution_and_diagram_have_short_reprs_and_html():
    solution = solve(read_diagram("wildcatter"))
    assert repr(solution) == "<Solution of 'The oil wildcatter': expected utility 22.5>"
    assert "2 chance, 2 decision and 2 utility nodes" in repr(solution.diagram)
    assert "diffuse" in solution._repr_html_() and "seismic" in solution.diagram._repr_html_()


def tabulate_outcomes(solution):
    return np.array([outcome[1:] for outcome in compute_outcome_distribution(solution)])


def compute_moments(solution):
    probabilities, totals = tabulate_outcomes(solution).T
    mean = probabilities @ totals
    return mean, (probabilities @ (totals - mean) ** 2) ** 0.5


def test_running_total_matches_enumeration(monkeypatch):
    solution = solve(build_maintenance(5))
    expected = tabulate_outcomes(solution)
    monkeypatch.setattr(policy, "MAX_JOINT_SIZE", 1)
    assert tabulate_outcomes(solution) == approx(expected)


@pytest.mark.parametrize("seed", range(10))
def test_sampling_matches_exact_moments(seed, monkeypatch):
    diagram = draw_diagram(seed, chance_count=6, utility_count=3)
    marginals = solve(diagram).compute_marginals()
    names = [name for name in diagram.tables if not diagram.find_open_ancestors([name], {})]
    solution = solve(diagram, {n: max(marginals[n], key=marginals[n].get) for n in names[-1:]})
    expected = compute_moments(solution)
    sample_totals = policy._sample_total_distribution
    monkeypatch.setattr(policy, "MAX_JOINT_SIZE", 0)
    monkeypatch.setattr(policy, "_infer_total_distribution", sample_totals)
    assert compute_moments(solution) == approx(expected, abs=0.8)


def test_many_totals_are_sampled_and_labeled():
    diagram = Diagram()
    for day in range(200):
        diagram = diagram.chance(f"c{day}", "ab", [0.5, 0.5]).utility(
            f"u{day}", [0, 2], [f"c{day}"]
        )
    solution = solve(diagram)
    assert compute_moments(solution) == approx((200, 200**0.5), rel=0.02)
    assert "simulated" in compute_outcome_distribution(solution)[0].label
