from collections import Counter
from itertools import count

import pytest
from brute_force import enumerate_caves

from wumpuslab.agents import Agent, built_in
from wumpuslab.agents.logic import LogicAgent
from wumpuslab.errors import InputError
from wumpuslab.simulation import exact as exact_module
from wumpuslab.simulation.exact import evaluate_exactly
from wumpuslab.simulation.game import AgentCrash, Game
from wumpuslab.worlds.wumpus import PRESETS, Action, Rules, Size, generate_cave


class Scripted(Agent):
    """It keeps its state as a student's agent would, and shoots, bumps, dies and crashes."""

    def __init__(self, rules, seed):
        super().__init__(rules, seed)
        self.script = iter(
            ["forward", "left", "forward", "shoot", "forward", "left", "forward", "left", "forward"]
        )

    def act(self, percept):
        if percept.scream and percept.breeze:
            raise AgentCrash("overwhelmed")
        return Action.GRAB if percept.glitter else Action(next(self.script, "climb"))


def assert_equals_enumeration(rules, make_agent):
    mean, outcomes = 0, Counter()
    for cave, probability in enumerate_caves(rules):
        game = Game(rules, cave, make_agent, record_thoughts=False).finish()
        mean += probability * game.score
        outcomes[game.outcome] += probability
    exact = evaluate_exactly(rules, make_agent)
    assert exact.mean == pytest.approx(mean, abs=1e-8)
    assert exact.outcomes == pytest.approx(
        {key: outcomes[key] for key in exact.outcomes}, abs=1e-12
    )


@pytest.mark.parametrize(
    "size", [Size(3, 2), pytest.param(Size(4, 2), marks=pytest.mark.slow)], ids=str
)
@pytest.mark.parametrize("name", ["meu", "logic", "logic-bold", "certainty", "one-step"])
def test_exact_score_equals_enumeration(name, size):
    assert_equals_enumeration(Rules(size), built_in(name))


@pytest.mark.parametrize(
    "rules", [Rules(Size(2, 2)), Rules(Size(2, 2), max_pits=1, course="uci")], ids=str
)
def test_replayed_agent_equals_enumeration(rules):
    assert_equals_enumeration(rules, Scripted)


def test_noisy_outcomes_agree_with_sampling():
    rules, logic = Rules(Size(2, 2), sensor_error=0.2), built_in("logic")
    games = [
        Game(rules, generate_cave(rules, n), logic, seed=n, record_thoughts=False).finish()
        for n in range(4000)
    ]
    for outcome, probability in evaluate_exactly(rules, logic).outcomes.items():
        assert sum(game.outcome == outcome for game in games) / 4000 == pytest.approx(
            probability, abs=0.025
        )


def test_random_agent_is_refused():
    with pytest.raises(InputError, match="not deterministic"):
        evaluate_exactly(PRESETS["textbook"], built_in("random"))


@pytest.mark.parametrize("rules", [Rules(Size(7, 7)), Rules(Size(128, 128), 0.01)], ids=str)
def test_large_tree_is_refused(rules):
    with pytest.raises(InputError, match="too large"):
        evaluate_exactly(rules, built_in("logic"))


@pytest.mark.parametrize("name", ["meu", "logic"])
def test_merged_subtrees_equal_enumeration_under_pit_count(name):
    assert_equals_enumeration(Rules(Size(3, 3), pit_count=1), built_in(name))


def test_moving_wumpus_is_refused():
    with pytest.raises(InputError, match=r"static wumpus.*--games N"):
        evaluate_exactly(PRESETS["moving"], built_in("logic"))


class ReplayedLogic(LogicAgent):
    """A class outside the package is replayed, as a user's agent is."""


def test_progress_rises_monotonically():
    fractions = []
    evaluate_exactly(Rules(Size(3, 2)), ReplayedLogic, lambda done, _: fractions.append(done))
    assert fractions == sorted(fractions)
    assert 0.5 < fractions[-1] <= 1 + 1e-9


def test_slow_agent_is_refused_with_estimate(monkeypatch):
    monkeypatch.setattr(exact_module, "perf_counter", count(step=10_000).__next__)
    with pytest.raises(InputError, match=r"would take about \d+ h"):
        evaluate_exactly(PRESETS["textbook"], Scripted)
