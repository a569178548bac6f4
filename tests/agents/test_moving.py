from collections import Counter
from random import Random

import pytest

from wumpuslab.agents import built_in
from wumpuslab.agents.moving import follow_route
from wumpuslab.agents.utility import WUMPUS_OUTCOME
from wumpuslab.worlds.wumpus import PRESETS, Action, Knowledge, Percept, Room
from wumpuslab.worlds.wumpus.beliefs import BeliefTracker
from wumpuslab.worlds.wumpus.environment import get_wumpus_room, list_hazard_neighbors

RULES = PRESETS["moving"]
AT_START = Knowledge.at_start(RULES).after(None, Percept())
NEXT_TO_WUMPUS = AT_START.after(Action.FORWARD, Percept(stench=True))


def test_route_risk_matches_simulated_wumpus():
    beliefs, rng, survivors = BeliefTracker().beliefs(NEXT_TO_WUMPUS), Random(0), Counter()
    rooms, weights = zip(*beliefs.wumpus.items(), strict=True)
    for wumpus in rng.choices(rooms, weights, k=20_000):
        for room in (Room(2, 1), Room(2, 2), Room(2, 2)):  # left, forward, right
            if wumpus != room and rng.random() < RULES.wumpus_move_probability:
                wumpus = rng.choice(list_hazard_neighbors(wumpus, RULES.size))
            if wumpus == room:
                break
        else:
            survivors[wumpus] += 1 / 20_000
    route = [Action.LEFT, Action.FORWARD, Action.RIGHT]
    location = follow_route(NEXT_TO_WUMPUS, beliefs.wumpus.to_array(), route)
    for room in rooms:
        assert location[room.y - 1, room.x - 1] == pytest.approx(survivors[room], abs=0.01)


@pytest.mark.slow
def test_leaving_counts_risk_of_turning_around():
    decision = built_in("meu")(RULES, 0).compute_thought(NEXT_TO_WUMPUS).decision
    (leave,) = (option for option in decision.options if option.label == "leave")
    risks = {outcome.label: outcome.probability for outcome in leave.outcomes}
    assert 0.1 < risks[WUMPUS_OUTCOME] < 0.13  # two turns, at about 6% each
    assert decision.choice.label == "shoot east from 2,1"


@pytest.mark.slow
def test_few_particles_lose_wumpus_more_often(play_game):
    def count_losses(particle_count):
        records = (play_game(f"particles:{particle_count}", RULES, seed) for seed in range(8))
        return sum(
            get_wumpus_room(record.cave, step.state) not in step.thought.beliefs.particles
            for record in records
            for step in record.steps
        )

    assert count_losses(20) > 5 > count_losses(2000)
