from math import fsum

import pytest

from wumpuslab.agents import built_in, solver
from wumpuslab.agents.flood_fill import FloodFillEstimator
from wumpuslab.agents.meu import MeuAgent
from wumpuslab.simulation.exact import evaluate_exactly
from wumpuslab.worlds.wumpus import (
    PRESETS,
    TEXTBOOK,
    GameOutcome,
    Knowledge,
    Rules,
    Size,
    parse_cave,
    read_cave,
)
from wumpuslab.worlds.wumpus.knowledge import build_knowledge, parse_observation
from wumpuslab.worlds.wumpus.networks import PerceptModel

DILEMMA = ["1,1=nothing", "1,2=breeze", "2,1=breeze"]


def compute_thought(name, rules, observations):
    knowledge = build_knowledge(rules, map(parse_observation, observations))
    return built_in(name)(rules, 0).compute_thought(knowledge)


def make_slow_case(*values, **settings):
    return pytest.param(TEXTBOOK.apply_settings(settings), *values, marks=pytest.mark.slow)


def test_one_step_gives_hand_computed_values():
    decision = compute_thought("one-step", PRESETS["two-pits"], DILEMMA).decision
    values = {o.label: round(v, 2) for o, v in zip(decision.options, decision.values, strict=True)}
    assert values == {"enter 3,1": 323.53, "enter 1,3": 323.53, "leave": 0, "enter 2,2": -911.76}


def test_meu_gambles_and_wins_in_dilemma(play_game):
    cave, rules, _ = read_cave("dilemma")
    record = play_game("meu", rules, cave=cave)
    choices = list(dict.fromkeys(step.thought.choice for step in record.steps))
    assert choices[2] in ("enter 1,3", "enter 3,1")
    assert record.outcome == GameOutcome.GOLD


def test_reason_for_gamble_compares_it_with_leaving():
    reason = compute_thought("meu", PRESETS["two-pits"], DILEMMA).reason
    assert reason.startswith("I will enter [3,1]: its expected utility is")
    assert reason.endswith("risk of death, against −4 if I leave.")


def test_meu_leaves_at_first_breeze_and_shoots_at_first_stench():
    assert compute_thought("meu", TEXTBOOK, ["1,1=breeze"]).choice == "leave"
    assert compute_thought("meu", TEXTBOOK, ["1,1=stench"]).choice == "shoot east from 1,1"


def test_risk_averse_agent_refuses_gamble():
    assert compute_thought("meu:100", PRESETS["two-pits"], DILEMMA).choice == "leave"


@pytest.mark.parametrize(("reward", "is_leaving"), [(1000, True), (100_000, False)])
def test_meu_leaves_large_cave_unless_gold_pays_for_search(reward, is_leaving):
    rules = Rules(Size(32, 32), 0.03, gold_reward=reward, death_cost=reward)
    assert (compute_thought("meu", rules, ["1,1=nothing"]).choice == "leave") == is_leaving


@pytest.mark.parametrize(
    "preset",
    ["two-pits", *(pytest.param(p, marks=pytest.mark.slow) for p in ("uci", "noisy", "moving"))],
)
def test_options_are_distributions_with_best_first(preset, play_game):
    for seed in range(3):
        for step in play_game("meu", PRESETS[preset], seed).steps:
            decision = step.thought.decision
            assert decision.value == pytest.approx(max(decision.values))
            for option, value in zip(decision.options, decision.values, strict=True):
                assert fsum(p for _, p, _ in option.outcomes) == pytest.approx(1)
                assert fsum(p * u for _, p, u in option.outcomes) == pytest.approx(value)


@pytest.mark.parametrize(
    "rules", [PRESETS["two-pits"], Rules(Size(3, 2), sensor_error=0.1)], ids=str
)
def test_selected_goal_is_maximum_of_unadjusted_utilities(
    rules, play_game, iter_knowledge, monkeypatch
):
    monkeypatch.setattr(MeuAgent, "_clamp_estimates", lambda self, prospects, *_: prospects)
    agent = MeuAgent(rules)
    for seed in range(20):
        for _, knowledge in iter_knowledge(play_game("logic-bold", rules, seed, None, False)):
            decision = agent.evaluate_options(knowledge).decision
            labels = [option.label for option in decision.options]
            selected_value = decision.values[labels.index(agent.choose(knowledge).label)]
            assert selected_value == pytest.approx(decision.value, abs=1e-8)


def test_large_cave_enters_nearest_safe_room_without_estimates(play_game, monkeypatch):
    monkeypatch.setattr(FloodFillEstimator, "estimate_values", None)
    cave = parse_cave("\n".join(["W" + " ." * 8, *[" ".join("." * 9)] * 7, ". " * 8 + "G"])).cave
    assert play_game("meu", Rules(cave.size, gold_reward=10**4), 0, cave, False).outcome == "gold"


@pytest.mark.parametrize(
    "rules",
    [
        Rules(Size(2, 2)),
        Rules(Size(3, 3)),
        Rules(Size(3, 3), pit_count=2),
        Rules(Size(2, 4), 0.3, gold_reward=60, death_cost=20, arrow_cost=1),
        Rules(Size(2, 2), sensor_error=0.2, death_cost=300),
        make_slow_case(size="3x2", sensor_error=0.1),
        make_slow_case(size="4x2", sensor_error=0.05, max_pits=1),
        make_slow_case(size="4x3", gold_reward=100),
        make_slow_case(size="4x3", gold_reward=200, pit_probability=0),
        make_slow_case(size="4x3", death_cost=50),
    ],
    ids=str,
)
def test_score_is_near_optimum_and_equals_forecast(rules):
    optimum, mean = solver.solve(rules).value, evaluate_exactly(rules, built_in("meu")).mean
    assert optimum - max(1, 0.005 * optimum) <= mean <= optimum + 1e-9
    start, agent = Knowledge.at_start(rules), built_in("meu")(rules, 0)
    forecast = fsum(
        probability * agent.compute_thought(start.apply_percept(percept)).decision.value
        for probability, percept in PerceptModel().predict_arrival(start).percepts
    )
    # Under noise the agent gains more over its lookahead, which enters only the least risky room.
    assert forecast == pytest.approx(mean, abs=10 if rules.sensor_error else 1.5)


@pytest.mark.parametrize(
    ("rules", "min_score"),
    [make_slow_case(345.4), make_slow_case(666.55, max_pits=2)],
    ids=str,
)
def test_score_under_preset(rules, min_score):
    assert evaluate_exactly(rules, built_in("meu")).mean >= min_score
