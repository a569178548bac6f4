import json
import shlex
from xml.etree import ElementTree

import pytest

PASSING = 'title = "Calm"\ncave = "book"\nexpect.percepts = []\n'
FAILING = """title = "Two <breezes> & [red]more\\u001b"
cave = "dilemma"
[[steps]]
do = "forward"
[[steps]]
caption = "Both breezes."
do = "1,1 1,2"
expect.pit = { "1,3" = 0.118, "2,2" = 0.5 }
"""
RECKLESS = """from wumpuslab.agents import Agent
from wumpuslab.worlds.wumpus import Action

class Reckless(Agent):
    def act(self, percept):
        return Action.LEFT if percept.bump else Action.FORWARD
"""


@pytest.fixture
def write_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda name, text: (tmp_path / name).write_text(text, encoding="utf-8") and name


def parse_suggested_command(output):
    return shlex.split(output.partition("See it: wumpuslab ")[2].splitlines()[0])


def test_failure_prints_location_values_and_command(cli, write_file):
    result = cli("test", write_file("my lesson.toml", FAILING))
    assert result.status == 1
    assert "my lesson.toml, step 2, agent meu: Both breezes." in result.out
    assert 'pit."2,2": expected 0.5, found 0.9412' in result.out and '"1,3"' not in result.out
    assert (
        "PIT" in result.out and "WUMPUS" in result.out and "94%" in result.out
    )  # cave and beliefs
    assert "[red]more" in result.out and "\x1b" not in result.out
    arguments = parse_suggested_command(result.out)
    assert arguments == ["play", "my lesson.toml", "--agent", "meu", "--step", "2"]
    shown = cli(*arguments)
    assert shown.status == 0 and "Both breezes." in shown.out


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (
            'network = "weather"\ngiven.forecast = "sunny"\nexpect.posterior.weather.sunny = 0',
            "0.428",
        ),
        ('diagram = "treatment"\nexpect.choice = "wait"', "treat"),
        ('trip = "flight"\ngiven.forecast = "snow"\nexpect.choice = "06:30"', "05:30"),
        ('games = 20\nrules = "two-pits"\nagent = "random"\nexpect.beats = "logic"', "logic"),
        ('process = "grid-4x3"\ndiscount = 0.9\nexpect.choice = "south"', "north"),
        (
            'dynamic_network = "umbrella"\ngiven.umbrella = ["yes", "?"]\n'
            "expect.predicted.4.rain.yes = 0",
            "0.818",
        ),
        ('structure = "cases.csv"\nrequire = "b:a"\nexpect.parents.a = []', "b"),
        ('beliefs = "dutch-book"\nexpect.coherent = true', "a or b"),
        ('rule_base = "loan"\nexpect.does_not_conclude = "loan=deny"', "deny"),
    ],
)
def test_suggested_command_runs_for_each_kind(cli, write_file, text, shown):
    write_file("cases.csv", "a,b\n" + "yes,yes\nno,no\n" * 10)
    result = cli(*parse_suggested_command(cli("test", write_file("a.toml", text)).out))
    assert result.status == 0 and shown in result.out


def test_tournament_failure_suggests_failing_game(cli, write_file):
    rubric = write_file(
        "rubric.toml", 'games = 10\nseed = 2\nrules = "two-pits"\nexpect.deaths = 0'
    )
    result = cli("test", rubric, "--agent", write_file("mine.py", RECKLESS))
    assert result.status == 1
    assert cli(*parse_suggested_command(result.out), "--json").json["outcome"] in ("pit", "wumpus")


def test_invalid_file_is_junit_error_and_others_run(cli, write_file):
    for name, text in {"a": PASSING, "b": FAILING, "c": PASSING + "expect.scor = 1"}.items():
        write_file(f"{name}.toml", text)
    write_file("cave.toml", 'title = "Only a cave"\ncave = """\n. W\n. G"""')
    result = cli("test", ".", "a.toml", "--junit", "out.xml")
    error, note = result.err.splitlines()
    assert (result.status, note) == (2, "Wrote out.xml") and "did you mean 'score'?" in error
    assert "1 passed, 1 failed, 1 invalid" in result.out
    root = ElementTree.parse("out.xml").getroot()
    assert [root.get(key) for key in ("tests", "failures", "errors")] == ["3", "1", "1"]
    calm, breezes, typo = root.iter("testcase")
    assert (calm.get("name"), len(calm)) == ("Calm", 0)
    assert breezes.get("name").startswith("Two <breezes> & [red]more")
    assert "found 0.9412" in breezes.find("failure").get("message")
    assert "scor" in typo.find("error").get("message")


def test_junit_has_suite_for_each_agent(cli, write_file):
    write_file("a.toml", 'cave = "dilemma"\nexpect.outcome = "gold"')
    agents = ["--agent", "meu", "--agent", "logic"]
    result = cli("test", "a.toml", "weather", *agents, "--junit", "out.xml", "--json")
    document = json.loads(result.out)
    assert [result.status, *map(document.get, ("passed", "failed", "skipped"))] == [1, 1, 1, 1]
    check = {"key": "outcome", "expected": "gold", "found": "left", "passed": False}
    assert document["scenarios"][1]["checks"] == [{"step": None, "agent": "logic"} | check]
    failures = {s.get("name"): s.get("failures") for s in ElementTree.parse("out.xml").getroot()}
    assert failures == {"meu": "0", "logic": "1", "scenarios": "0"}


def test_unloadable_agent_is_junit_error(cli, write_file):
    write_file("a.toml", PASSING)
    result = cli(
        "test", "a.toml", "--agent", write_file("mine.py", "def act(:"), "--junit", "out.xml"
    )
    assert "mine.py, line 1" in result.error
    assert ElementTree.parse("out.xml").getroot().get("errors") == "1"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "name a scenario"),
        (["."], "no scenarios in this directory"),
        (["gone.toml"], "no such file"),
        (["burglery"], "did you mean 'burglary'?"),
        (["weather", "--agent", "meu"], "no agent plays"),
        (["book", "--agent", "mue"], "did you mean 'meu'?"),
        (["book", "--junit", "gone/out.xml"], "no such directory"),
        (["book", "--junit", "scenario.toml"], "must end in .xml"),
    ],
)
def test_invalid_arguments_are_refused(cli, write_file, arguments, message):
    assert message in cli("test", *arguments).error


def test_listed_names_are_runnable(cli):
    listed = cli("test", "--list", "--json").json["scenarios"]
    assert len(listed) >= 25
    assert listed[0]["title"] in cli("test", "--list").out
    result = cli("test", listed[0]["name"], "-v")
    assert result.status == 0 and 'ok   pit."2,2": expected 5/9, found 0.555556' in result.out
