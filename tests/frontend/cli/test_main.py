import subprocess
import sys

import pytest

from wumpuslab.frontend.cli.main import COMMANDS

NAMES = [name for group in COMMANDS.values() for name in group]


@pytest.mark.parametrize("name", NAMES)
def test_help_shows_an_example(cli, name):
    result = cli(name, "--help")
    assert result.status == 0 and f"wumpuslab {name}" in result.out.partition("Example")[2]


@pytest.mark.parametrize("name", NAMES)
def test_an_unknown_flag_gets_one_line(cli, name):
    assert cli(name, "--nonsense").error.startswith("error: ")


def test_an_unknown_command_gets_a_suggestion(cli):
    assert "compare" in cli("compair").error


def test_the_demo_plays_both_agents(cli):
    out = cli().out
    assert "logic" in out and "meu" in out and "stuck" in out


def test_help_imports_no_heavy_library():
    code = "import sys, wumpuslab.frontend.cli.main as m; "
    code += "m.run_command(['-h']); print(*sys.modules)"
    output = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout
    assert b"compare" in output
    assert not {b"numpy", b"numba", b"pandas", b"pygame", b"pydantic", b"textual"} & set(
        output.split()
    )


def test_solve(cli):
    assert cli("solve", "--size", "2x2", "--json").json["value"] == pytest.approx(514.996444)
    assert "16 rooms" in cli("solve", "--size", "5x5").error


@pytest.mark.parametrize("line", ["play --seed 1 --agent {}", "compare {} --games 2"])
def test_a_risk_tolerance_goes_to_meu_in_any_letter_case(cli, line):
    flags = ["--size", "2x2", "--risk-tolerance", "100", "--json"]
    assert "meu:100" in cli(*line.format("MEU").split(), *flags).out
    assert "is for meu" in cli(*line.format("logic").split(), *flags).error


DERIVING_COMMANDS = [
    "query burglary john",
    "filter umbrella --given umbrella=yes",
    "decide treatment",
    "plan machine",
]


@pytest.mark.parametrize("line", DERIVING_COMMANDS)
def test_explain_and_export_follow_one_pattern(cli, tmp_path, line):
    command, path = line.split(), tmp_path / "a.md"
    answer, explained = cli(*command).out, cli(*command, "--explain").out
    assert explained.endswith(answer) and len(explained) > len(answer)
    exported = cli(*command, "--export", path)
    assert exported.out == answer and f"Wrote {path}" in exported.err
    assert "\n## " in path.read_text(encoding="utf-8")
    assert {"explanation", "derivation"} <= cli(*command, "--explain", "--json").json.keys()


@pytest.mark.parametrize(
    "line", ["sample burglary", "filter umbrella", "plan tiger", "query chain"]
)
def test_negative_seed_is_refused_by_name(cli, line):
    assert "--seed must be 0 or more, not -1" in cli(*line.split(), "--seed", "-1").error


def test_given_takes_several_assignments(cli):
    cases = cli("sample", "burglary", "--given", "quake=yes", "burglary=yes", "--json").json[
        "cases"
    ]
    assert {(case["quake"], case["burglary"]) for case in cases} == {("yes", "yes")}
    assert "taken as a target" in cli("query", "burglary", "--given", "john=yes", "mary=yes").err


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("plan", "MODEL is missing or incomplete. A .toml"),
        ("query burglary --given", "--given is missing or incomplete. Evidence"),
        ("decide treatment extra", "unexpected argument 'extra'"),
        ("query tiger", "or try: wumpuslab plan tiger"),
        ("query burglary --givn a", "error: unknown option: --givn"),
    ],
)
def test_usage_error_says_what_to_give(cli, line, expected):
    assert expected in cli(*line.split()).error


def test_memory_error_gives_short_message(cli, monkeypatch):
    def raise_memory_error(*arguments):
        raise MemoryError

    monkeypatch.setattr("wumpuslab.frontend.cli.main.build_app", raise_memory_error)
    assert "out of memory" in cli("query", "burglary").error
