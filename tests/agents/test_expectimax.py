import pytest

from wumpuslab.agents import expectimax, transposition_table
from wumpuslab.agents.expectimax import ExpectimaxEstimator
from wumpuslab.agents.planning import entering, start_walk
from wumpuslab.worlds.wumpus import TEXTBOOK, Knowledge, Percept, Rules, Size, bit
from wumpuslab.worlds.wumpus.beliefs import BeliefTracker
from wumpuslab.worlds.wumpus.networks import PerceptModel


@pytest.mark.parametrize(
    "rules",
    [
        TEXTBOOK,
        Rules(Size(5, 3), 0.3, max_pits=3),
        Rules(pit_count=3),
        Rules(Size(3, 3), sensor_error=0.1),
        Rules(Size(4, 2), sensor_error=0.3, pit_count=2),
    ],
    ids=str,
)
def test_packed_state_gives_risks_of_tracker(rules, play_game, iter_knowledge):
    search = ExpectimaxEstimator(rules)
    for seed in range(15):
        for _, knowledge in iter_knowledge(play_game("logic-bold", rules, seed, None, False)):
            beliefs, state = BeliefTracker().beliefs(knowledge), search.encode_state(knowledge)
            for room in knowledge.frontier:
                room_bit = search.codec.encode_rooms(bit(room))
                survival = search.table.run_kernel(expectimax.compute_survival, state, room_bit)
                assert survival == pytest.approx(1 - beliefs.risk(room), abs=1e-12)


@pytest.mark.slow
def test_policy_is_near_reference_policy():
    rules = Rules(max_pits=2)
    search, start, value = ExpectimaxEstimator(rules), Knowledge.at_start(rules), 0
    for probability, percept in PerceptModel().predict_arrival(start).percepts:
        state = search.encode_state(start.apply_percept(percept))
        value += probability * search.table.run_kernel(expectimax.compute_value, state)
    assert 666.69 - 0.1 <= value <= 667.128275  # a reference policy's value, and the optimum


@pytest.mark.slow
@pytest.mark.parametrize("sensor_error", [0, 0.1])
def test_compiled_search_equals_interpreted_search(sensor_error):
    rules = Rules(Size(3, 2), sensor_error=sensor_error)
    knowledge, values = Knowledge.at_start(rules).apply_percept(Percept()), []
    for is_compiled in (False, True):
        search = ExpectimaxEstimator(rules, is_exhaustive=True)
        search.table.jit_policy.is_enabled = is_compiled
        state = search.encode_state(knowledge)
        values.append(search.table.run_kernel(expectimax.compute_value, state))
    assert values[0] == pytest.approx(values[1], abs=1e-10)


@pytest.mark.parametrize("is_damaged", [False, True])
def test_saved_table_changes_no_value(is_damaged, tmp_path, monkeypatch):
    monkeypatch.setenv("WUMPUSLAB_CACHE", str(tmp_path))
    monkeypatch.setattr(transposition_table, "MIN_UNSAVED_FRACTION", 0)
    rules = Rules(Size(3, 2))
    knowledge = Knowledge.at_start(rules).apply_percept(Percept())
    beliefs = BeliefTracker().beliefs(knowledge)
    goals = [entering(knowledge, *e) for e in start_walk(knowledge).entrances(knowledge.frontier)]
    expected = ExpectimaxEstimator(rules).estimate_values(knowledge, beliefs, goals)
    (path,) = tmp_path.glob("*.searched")
    if is_damaged:
        path.write_bytes(path.read_bytes()[:-1] + b"?")
    search = ExpectimaxEstimator(rules)
    assert (search.table.entry_count == 0) == is_damaged
    assert search.estimate_values(knowledge, beliefs, goals) == expected
