import pytest

from wumpuslab.agents import built_in, planning
from wumpuslab.agents.planning import entering, leaving, winning
from wumpuslab.agents.registry import CachingFactory
from wumpuslab.agents.utility import Prospect, UtilityAgent
from wumpuslab.decision import Outcome
from wumpuslab.simulation.exact import evaluate_exactly
from wumpuslab.simulation.game import Game
from wumpuslab.worlds.wumpus import Rules, Size, generate_cave

RULES = Rules(Size(3, 2))


class Greedy(UtilityAgent):
    def __init__(self, rules, seed, death_cost):
        super().__init__(rules, seed)
        self.death_cost = death_cost

    def prospects(self, knowledge, beliefs, walk):
        if knowledge.gold:
            return [Prospect(winning(knowledge, beliefs.safe()), [Outcome("win", 1, 1000)])]
        prospects = [Prospect(leaving(knowledge, beliefs.safe()), [Outcome("climb out", 1, 0)])]
        for room, heading in walk.entrances(knowledge.frontier):
            risk = beliefs.risk(room)
            outcomes = [
                Outcome("die", risk, -self.death_cost),
                Outcome("live", 1 - risk, 1000 * beliefs.gold[room]),
            ]
            prospects.append(Prospect(entering(knowledge, room, heading), outcomes))
        return prospects


def make_greedy_factory(death_cost):
    return lambda rules, seed: Greedy(rules, seed, death_cost)


def list_scores(make_agent):
    return [Game(RULES, generate_cave(RULES, s), make_agent).finish().score for s in range(40)]


def test_agents_of_one_class_with_different_parameters_share_no_plans():
    means = [evaluate_exactly(RULES, make_greedy_factory(cost)).mean for cost in (0, 100_000)]
    assert means == pytest.approx([-181.15, 251.67], abs=0.005)


def test_each_factory_owns_its_plan_cache():
    for death_cost in (0, 100_000):
        factory = CachingFactory(make_greedy_factory(death_cost))
        assert list_scores(factory) == list_scores(make_greedy_factory(death_cost))
        assert factory.plan_cache.plan_count


def test_full_plan_cache_is_cleared_and_refilled(monkeypatch):
    expected = list_scores(built_in("logic"))
    monkeypatch.setattr(planning, "MAX_CACHED_PLANS", 5)
    factory = built_in("logic")
    assert list_scores(factory) == expected
    assert factory.plan_cache.plan_count <= 5 + 2 * RULES.size.area  # the limit, and one game
