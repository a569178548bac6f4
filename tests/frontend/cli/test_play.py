"""`play` and `replay` with no view. No test may change the files of `FILES`."""

import io
import os
import subprocess
import sys
from pathlib import Path

import pytest

from wumpuslab.frontend.cli import views

PLAY = ("play", "dilemma", "--agent", "one-step")
FILES = {
    "a.py": "# a student's work\n",
    "cave.txt": "W G\n. .\n",
    "cave.toml": 'cave = "W G\\n. ."\n',
    "rules.toml": "max_pits = 5\n",
    "notes.json": '{"marks": 1}',
    "quiz-answer.svg": "my own drawing",
}


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        Path(name).write_text(text)
    yield
    assert {name: Path(name).read_text() for name in FILES} == FILES


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("book --agent a.py --record a.py --force", "an input"),
        ("--record cave.txt --force", "must end in .json or .toml"),
        ("cave.toml --record ./cave.toml --force", "an input"),
        ("--rules rules.toml --export rules.toml --force", "an input"),
        ("--record cave.toml", "--force"),
        ("--record notes.json", "not a game record"),
        ("--quiz --export quiz.svg", "quiz-answer.svg"),
        ("--record x.toml --export x.toml", "two outputs"),
        ("--agent logic --agent meu --export x.toml", "one agent's game"),
        ("--export x.jpg", "must end in"),
    ],
)
def test_play_refuses_unsafe_output(cli, arguments, cause):
    assert cause in cli("play", *arguments.split(), "--view", "none").error


@pytest.mark.parametrize("name", ["game.json", "game.toml"])
def test_play_replaces_own_output_and_keeps_mode(cli, name):
    path, arguments = Path(name), ("--agent", "logic", "--view", "none", "--record", name)
    assert cli("play", "book", *arguments).status == 0
    path.chmod(0o600)
    old_text = path.read_text()
    assert cli("play", "cave.txt", *arguments).status == 0
    assert path.read_text() != old_text and path.stat().st_mode & 0o777 == 0o600


def test_replay_equals_play_with_moving_wumpus(cli):
    arguments = (
        "book",
        "--wumpus-move-probability",
        0.9,
        "--agent",
        "one-step",
        "--record",
        "game.json",
    )
    played = cli("play", *arguments, "--json").json
    assert played == cli("replay", "game.json", "--json").json
    assert len({step["wumpus_room"] for step in played["steps"]}) > 1
    assert "--force" in cli("replay", "game.json", "--export", "cave.toml").error


def test_piped_demo_is_plain_text(cli):
    out = cli().out
    assert "step 6: in 1,2 facing north, percepts: breeze" in out and "P  94%" in out
    assert "\x1b" not in out
    logic, meu = out.splitlines()[-2:]
    assert logic == "logic in dilemma: left without the gold, score -10 after 10 actions"
    assert meu.startswith("meu in dilemma: home with the gold")


def test_quiz_step_hides_probabilities(cli):
    out = cli(*PLAY, "--step", 6, "--quiz").out
    assert "P(pit in [2,2])" in out and "%" not in out and "WUMPUS" not in out


def test_json_has_state_before_each_action(cli):
    game = cli(*PLAY, "--json").json
    assert (game["outcome"], game["score"]) == ("gold", 1000 - len(game["steps"]))
    step = game["steps"][6]
    assert step["percept"] == ["breeze"] and step["choice"] in ("enter 1,3", "enter 3,1")
    assert step["pit"]["2,2"] == pytest.approx(16 / 17)
    assert step["gold"]["2,2"] == pytest.approx(1 / 13)
    values = [option["expected_utility"] for option in step["options"]]
    assert values == pytest.approx([5500 / 17, 5500 / 17, 0, -15500 / 17])


def test_replay_needs_no_agent_file(cli):
    cli("starter", "mine.py")
    arguments = ("--rules", "noisy", "--seed", 3, "--agent", "mine.py", "--agent", "certainty")
    played = cli("play", *arguments, "--record", "game.json", "--json").json
    Path("mine.py").unlink()
    assert cli("replay", "game.json", "--json").json == played


def test_records_of_one_cave_replay_side_by_side(cli):
    for cave, agent in [("dilemma", "logic"), ("dilemma", "one-step"), ("book", "random")]:
        cli("play", cave, "--agent", agent, "--record", f"{agent}.json")
    assert len(cli("replay", "logic.json", "one-step.json", "--json").json["games"]) == 2
    assert "differ" in cli("replay", "logic.json", "random.json").error
    assert "4 fit" in cli("replay", *["logic.json"] * 5).error
    assert "ends at step 10" in cli("replay", "logic.json", "--step", 11).error


def test_human_actions_come_from_standard_input(cli, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO("Forward, left\nforward\n"))
    game = cli("play", "dilemma", "--agent", "human", "--json").json
    assert (game["outcome"], game["score"]) == ("pit", -1003)
    monkeypatch.setattr(sys, "stdin", io.StringIO("left\nforwrd\n"))
    assert "line 2: 'forwrd' is not an action" in cli("play", "dilemma", "--agent", "human").error


def test_saved_scenario_passes(cli):
    cli(*PLAY, "--record", "game.toml")
    assert cli("test", "game.toml").status == 0


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--agent logik", "did you mean 'logic'"),
        ("--agent logic " * 5, "5 agents, but 4 fit"),
        ("--agent human --agent human", "only one"),
        ("--export game.mp4", "must end in .gif"),
        ("--export nowhere/game.png", "no such directory"),
        ("--record .", "must end in"),
        ("--record two.toml --agent logic --agent random", "one agent's game"),
        ("--speed nan", "--speed must be"),
        ("--step -1", "must be 0 or more"),
        ("--export game.png --width 100000", "--width must be"),
        ("--agent logic --risk-tolerance 500", "for meu"),
    ],
)
def test_invalid_flags_write_nothing(cli, flags, cause):
    assert cause in cli("play", "dilemma", *flags.split()).error
    assert {path.name for path in Path().iterdir()} == set(FILES)


@pytest.mark.parametrize(
    ("is_terminal", "has_display", "view"),
    [(True, True, "window"), (True, False, "terminal"), (False, True, "plain")],
)
def test_default_view_depends_on_terminal(monkeypatch, is_terminal, has_display, view):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: is_terminal)
    monkeypatch.setattr(views, "has_terminal", lambda: is_terminal)
    monkeypatch.setattr(views, "has_display", lambda: has_display)
    assert views.choose_view(None) == view


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere there is always a display")
def test_window_without_display_is_input_error():
    unset = ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER", "XDG_RUNTIME_DIR")
    environment = {name: value for name, value in os.environ.items() if name not in unset}
    command = [sys.executable, "-m", "wumpuslab", *PLAY, "--view", "window"]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60)
    assert result.returncode == 2 and "try --view terminal" in result.stderr
