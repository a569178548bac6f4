import json
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wumpuslab.errors import InputError
from wumpuslab.simulation.entrants import resolve_entrant
from wumpuslab.simulation.game import Game, make_persistent_factory
from wumpuslab.simulation.submissions.parameters import format_parameters, split_parameters
from wumpuslab.simulation.submissions.protocol import Limits
from wumpuslab.worlds.wumpus import (
    PRESETS,
    TEXTBOOK,
    Action,
    Room,
    derive_seed,
    parse_cave,
    read_cave,
)

BOOK = read_cave("book").cave
SCRIPTED_AGENTS = {
    "uci/MyAI.py": """
        import json, random
        from Agent import Agent
        class MyAI(Agent):
            NAMES = dict(left="TURN_LEFT", right="TURN_RIGHT")
            def __init__(self):
                self.script = json.load(open("script.json"))[str(random.random())]
            def getAction(self, *sensed):
                print("".join(letter for letter, on in zip("SBGUC", sensed) if on), end="")
                word = self.script.pop(0)
                return Agent.Action[self.NAMES.get(word, word.upper())]
    """,
    "wsu/PyAgent.py": """
        import json, random, Action, Orientation
        NAMES = dict(forward="GOFORWARD", left="TURNLEFT", right="TURNRIGHT")
        def PyAgent_Constructor(): assert (Orientation.RIGHT, Orientation.DOWN) == (0, 3)
        def PyAgent_Initialize():
            global script
            script = json.load(open("script.json"))[str(random.random())]
        def PyAgent_Process(*sensed):
            assert all(type(on) is int for on in sensed)
            print("".join(letter for letter, on in zip("SBGUC", sensed) if on), end="")
            word = script.pop(0)
            return getattr(Action, NAMES.get(word, word.upper()))
        def PyAgent_GameOver(score): pass
        def PyAgent_Destructor(): pass
    """,
}


@pytest.mark.slow
@pytest.mark.parametrize("name", SCRIPTED_AGENTS)
def test_percepts_and_scores_match_the_course_simulator(shared_data, write_file, name):
    course, path = name[:3], write_file(name, SCRIPTED_AGENTS[name])
    lines = (shared_data / "courses" / f"{course}_games.jsonl").read_text().splitlines()
    assert len(lines) == 155
    games = [json.loads(line) for line in lines]
    # The agent's seed selects its script, since its files cannot change during a run.
    scripts = {derive_seed("agent", index): game["actions"] for index, game in enumerate(games)}
    keys = {Random(seed).random(): actions for seed, actions in scripts.items()}
    write_file(f"{course}/script.json", json.dumps(keys))
    with resolve_entrant(path).open_factory() as factory:
        for index, expected in enumerate(games):
            cave, rules, _ = parse_cave(expected["cave"])
            game = Game(rules, cave, factory, seed=index)
            printed = [game.play_step().printed for _ in expected["actions"]]
            assert list(map(set, printed)) == list(map(set, expected["percepts"]))
            assert (game.state.score, game.is_over) == (expected["score"], expected["ended"])


UCI = """
    from Agent import Agent
    class MyAI(Agent):
        def __init__(self):
            self.answers = [None, 3, "FORWARD", [], Agent.Action(1), Agent.Action.CLIMB]
        def getAction(self, stench, breeze, glitter, bump, scream):
            return self.answers.pop(0)
"""
UCI_BASE = """
    from abc import ABCMeta, abstractmethod
    from enum import Enum
    class Agent(metaclass=ABCMeta):
        Action = Enum("Action", "TURN_LEFT TURN_RIGHT FORWARD SHOOT GRAB CLIMB")
        @abstractmethod
        def getAction(self, *percepts): ...
"""
WSU = """
    import Action
    class Agent:
        def __init__(self): self.scores = []
        def Initialize(self): self.turns = len(self.scores)
        def Process(self, percept):
            print(self.scores, percept.stench, percept.scream)
            self.turns -= 1
            return Action.TURNLEFT if self.turns >= 0 else Action.CLIMB
        def GameOver(self, score): self.scores.append(score)
"""


@pytest.mark.parametrize("beside", [None, UCI_BASE, WSU], ids=["alone", "own base", "WSU's"])
def test_invalid_uci_action_costs_one_point(write_file, play_caves, beside):
    if beside:
        write_file("Agent.py", beside)
    (game,) = play_caves(write_file("MyAI.py", UCI))
    assert game.actions == [None, None, None, None, Action.LEFT, Action.CLIMB]
    assert game.score == -6


@pytest.mark.parametrize("in_process", [False, True])
def test_wsu_agent_keeps_state_between_tries_but_not_caves(write_file, in_process):
    with resolve_entrant(
        write_file("Agent.py", WSU), Limits(in_process=in_process)
    ).open_factory() as make_agent:
        for _ in range(2):
            make = make_persistent_factory(make_agent)
            assert [Game(PRESETS["wsu"], BOOK, make).finish().score for _ in "123"] == [-1, -2, -3]


def test_modules_with_one_name_are_isolated_in_process(write_file):
    write_file("uci/Agent.py", UCI_BASE)
    here = Limits(in_process=True)
    uci, wsu = (
        resolve_entrant(write_file("uci/MyAI.py", UCI), here),
        resolve_entrant(write_file("wsu/Agent.py", WSU), here),
    )
    with uci.open_factory() as make_uci, wsu.open_factory() as make_wsu:
        games = [Game(TEXTBOOK, BOOK, make) for make in (make_uci, make_wsu, make_uci)]
        games[0].play_step()
        assert [game.finish().score for game in reversed(games)] == [-6, -1, -6]


@pytest.mark.parametrize(
    "init",
    [
        "pass",
        "def __init__(self): assert self.rules.max_pits == 2",
        "def __init__(self): super().__init__()",
        "def __init__(self, rules): assert rules.max_pits == 2",
        "def __init__(self, r, s): super().__init__(r, s)",
        "def __init__(self, *args, **kwargs): super().__init__(*args, **kwargs)",
        "def __init__(self, depth=3): assert depth == 3",
    ],
)
def test_every_constructor_signature_receives_rules_and_seed(write_file, init):
    source = f"""
        from dataclasses import dataclass
        from wumpuslab.agents import Agent
        @dataclass
        class Note:
            text: "str"
        class Base(Agent):
            def act(self, percept): return "forward"
        class Mine(Base):
            {init}
            def act(self, percept): return "climb" if self.rules.max_pits == 2 and self.seed else 0
    """
    with resolve_entrant(
        write_file("random.py", source), Limits(in_process=True)
    ).open_factory() as make_agent:
        assert Game(PRESETS["two-pits"], read_cave("dilemma").cave, make_agent).finish().score == -1


def write_thinking_agent(write_file, thought):
    source = f"""
        from wumpuslab.agents import Agent, Thought
        class Mine(Agent):
            told = "nothing"
            def act(self, percept): return "climb"
            def overruled(self, action): self.told = action
            def thought(self): return {thought}
    """
    return write_file("mine.py", source)


def test_thought_and_overruled_cross_the_pipe(write_file):
    path = write_thinking_agent(
        write_file, "Thought({'pit': {(1, 3): 0.25, '2,2': 1, (0, 1): 1}}, reason=self.told)"
    )
    with resolve_entrant(path).open_factory() as make_agent:
        game = Game(TEXTBOOK, BOOK, make_agent)
        game.play_step(Action.LEFT)
        thought = game.play_step().thought
    assert thought.beliefs.pit.exceptions == {Room(1, 3): 0.25, Room(2, 2): 1}
    assert thought.reason == "left"


@pytest.mark.parametrize("thought", ["1 / 0", "42", "Thought({'pit': {(1, 2): 1.5}})"])
def test_invalid_thought_does_not_change_the_score(write_file, play_caves, thought):
    (game,) = play_caves(write_thinking_agent(write_file, thought), in_process=True)
    assert game.score == -1
    assert game.steps[0].thought.reason.startswith("thought() failed: ")


def test_wsu_percept_has_set_percept(fault_directory, play_caves):
    (game,) = play_caves(fault_directory / "wsu_set_percept")
    assert (game.score, game.error) == (-1, "")


@given(st.text("ab_-:,= .1e", max_size=20) | st.text(max_size=8))
def test_any_parameter_text_round_trips_or_raises_input_error(text):
    try:
        name, parameters = split_parameters(f"a.py:b={text}")
    except InputError as error:
        assert len(str(error)) < 200
    else:
        assert name == "a.py" and parameters[0][0] == "b"
        reread = split_parameters(name + format_parameters(parameters))[1]
        assert [key for key, _ in reread] == [key for key, _ in parameters]
