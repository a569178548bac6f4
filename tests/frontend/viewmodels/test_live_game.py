from threading import Event

import pytest

from wumpuslab.agents.meu import MeuAgent
from wumpuslab.frontend.viewmodels.live_game import GameConfig, start_live_games
from wumpuslab.worlds.wumpus import TEXTBOOK, Room, read_cave

TIMEOUT_SECONDS = 30


def test_first_beliefs_are_shown_while_agent_decides(monkeypatch):
    has_started, may_finish = Event(), Event()

    def block_choice(agent, knowledge):
        has_started.set()
        may_finish.wait(TIMEOUT_SECONDS)
        raise TimeoutError

    monkeypatch.setattr(MeuAgent, "choose", block_choice)
    (game,) = start_live_games(GameConfig("book", TEXTBOOK, read_cave("book").cave, 0, ("meu",)))
    assert has_started.wait(TIMEOUT_SECONDS)
    snapshot = game.build_snapshot(0)
    may_finish.set()
    game.close()
    assert snapshot.is_thinking
    assert snapshot.thought.beliefs.pit[Room(2, 1)] == 0
    assert snapshot.thought.beliefs.pit[Room(3, 3)] == pytest.approx(0.2)
