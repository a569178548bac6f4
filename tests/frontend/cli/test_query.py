"""`wumpuslab query` and `sample`, against published answers."""

import csv
import io
import os
import re
import subprocess
import sys
from math import exp

import pytest
from random_networks import build_grid

from wumpuslab.formats import write_network
from wumpuslab.inference import Network

CALLS = ["--given", "john=yes", "--given", "mary=yes"]
REPORTS = "report1, report2, report3, sources="


@pytest.mark.parametrize("method", ["auto", "joint", "enumeration", "elimination", "junction-tree"])
@pytest.mark.parametrize(
    ("network", "target", "given", "expected"),
    [
        ("burglary", "burglary", "john=yes, mary=yes", 0.284172),
        ("dental", "hygiene", "toothache=yes", 0.305369),
        ("weather", "weather", "forecast=sunny", 0.428571),
        ("weather", "weather", "forecast=rainy", 0.034483),
        ("meningitis", "meningitis", "stiff_neck", 0.0014),
        ("reporters", "accident", f"{REPORTS}three", 0.976400),
        ("reporters", "accident", f"{REPORTS}one", 0.139130),
    ],
)
def test_posterior_matches_published_answer(network, target, given, expected, method, cli):
    command = ["query", network, target, "--given", given, "--method", method, "--json"]
    for explain in [[], ["--explain"]][: 1 if method == "junction-tree" else 2]:
        first, _ = cli(*command, *explain).json["posteriors"][target].values()
        assert round(first, 6) == expected


def test_no_target_lists_every_variable(cli):
    document = cli("query", "burglary", *CALLS, "--json").json
    assert list(document["posteriors"]) == ["burglary", "quake", "alarm", "john", "mary"]
    assert document["posteriors"]["john"] == {"yes": 1, "no": 0}
    assert round(exp(document["log_p_evidence"]), 8) == 0.00208410
    assert "P(evidence) = 0.00208410" in cli("query", "burglary", *CALLS).out


@pytest.mark.parametrize("targets", [["quake", "burglary", "--joint"], ["quake,burglary"]])
def test_joint_lists_cases(targets, cli):
    second = cli("query", "burglary", *targets, "--json").json["joint"][1]
    assert second["case"] == {"quake": "yes", "burglary": "no"}
    assert second["probability"] == pytest.approx(0.002 * 0.999)


def test_proposition_given_proposition(cli):
    out = cli("query", "burglary", "burglary=yes and quake", "--given", "burglary or quake").out
    assert f"| burglary or quake) = {0.001 * 0.002 / (1 - 0.999 * 0.998):.6f}" in out


def test_intervention_differs_from_observation(cli):
    intervened, observed = (
        cli("query", "burglary", flag, "alarm=yes", "--json").json["posteriors"]
        for flag in ("--do", "--given")
    )
    assert intervened["john"] == pytest.approx(observed["john"])
    assert intervened["burglary"]["yes"] == pytest.approx(0.001)
    assert observed["burglary"]["yes"] == pytest.approx(0.373551, abs=1e-6)


def test_evidence_without_flag_prints_note(cli):
    result = cli("query", "burglary", "burglary", "--given", "john=yes", "mary=yes")
    assert "mary=yes is taken as a target" in result.err


@pytest.mark.slow
def test_wide_network_is_rejected_and_can_be_sampled(cli, tmp_path):
    write_network(build_grid(28), path := tmp_path / "grid.bif")
    command = ["query", path, "g0_0", "--given", "g27_27=a"]
    assert re.search("GB of memory.*--method likelihood-weighting", cli(*command).error)
    document = cli(*command, "--method", "likelihood-weighting", "--samples", 2000, "--json").json
    assert 0 < document["errors"]["g0_0"]["a"] < 0.1 and 0 < document["effective_samples"] <= 2000


def test_rows_keep_label_columns_as_text(cli, tmp_path):
    (rows := tmp_path / "calls.csv").write_text("name,john,ward\n=1+1,yes,a\nBo,,b\n")
    command = ["query", "burglary", "burglary", "--rows", rows, "--ignore", "ward", *CALLS[2:]]
    first, second = csv.DictReader(io.StringIO(output := cli(*command).out))
    assert (first["name"], first["ward"]) == ("'=1+1", "a")
    assert round(float(first["P(burglary=yes)"]), 6) == 0.284172
    assert round(exp(float(second["log_p_evidence"])), 6) == 0.011736
    assert cli(*command, "--json").json["rows"][1]["given"] == {"mary": "yes"}
    cli(*command, "--out", tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == output
    assert "it is an input of this command" in cli(*command, "--out", rows).error


def test_impossible_row_error_names_line(cli, tmp_path):
    (rows := tmp_path / "rows.csv").write_text("source1,report1\nyes,yes\n\nyes,no\n")
    error = cli("query", "reporters", "accident", "--rows", rows).error
    assert "line 4: the evidence is impossible" in error


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["burgalry"], "did you mean 'burglary'"),
        (["burglary", "alram"], "did you mean 'alarm'"),
        (["burglary", "--given", "john=maybe"], "--given: 'maybe' is not a state of john"),
        (["burglary", "--given", "john=yes", "--given", "john=no"], "impossible"),
        (["burglary", "--do", "alram=yes"], "--do: no variable named"),
        (["burglary", "P(alarm | john)"], "give its evidence with --given"),
        (["burglary", "--explain"], "need a target"),
        (["burglary", "alarm", "--order", "alarm"], "either queried or eliminated"),
        (["burglary", "alarm", "--explain", "--method", "junction-tree"], "goes with --method"),
        (["burglary", "--likelihood", "john=0.8"], "one for each state"),
        (["burglary", "--likelihood", "john=a,b"], "write a number for each state"),
        (["burglary", "--most-probable", "0"], "from 1 to 1,000"),
        (["burglary", "john or mary", "--most-probable", "1"], "not propositions"),
        (["burglary", "--most-probable", "1", "--method", "gibbs"], "is exact"),
        (["burglary", "alarm", "--method", "prior", "--given", "john"], "takes no evidence"),
        (["burglary", "--out", "a.csv"], "go with --rows"),
        (["dental", "--do", "cavity=yes"], "no causal structure"),
    ],
)
def test_invalid_arguments_are_rejected(arguments, message, cli):
    assert message in cli("query", *arguments).error


def test_small_query_imports_no_slow_library(tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "wumpuslab", "query", "burglary", *CALLS]
    environment = os.environ | {"WUMPUSLAB_CACHE": str(tmp_path)}
    result = subprocess.run(command, capture_output=True, check=True, env=environment)
    imported = {line.split()[-1] for line in result.stderr.decode().splitlines()}
    assert "numpy" in imported
    assert not imported & {
        "numba",
        "scipy",
        "pandas",
        "pydantic",
        "lark",
        "numpy.random",
    }


@pytest.mark.parametrize("state", ["true", "t", "YES"])
def test_truth_synonyms_match_yes(state, cli):
    document = cli("query", "burglary", "--given", f"john={state}", "--json").json
    assert document["posteriors"]["john"]["yes"] == 1


def test_integer_matches_decimal_state(cli, tmp_path):
    (path := tmp_path / "b.toml").write_text(
        '[chance.b]\nstates = ["0.0", "1.0"]\ntable = [0.3, 0.7]'
    )
    assert cli("query", path, "--given", "b=1", "--json").json["posteriors"]["b"]["1.0"] == 1


@pytest.mark.parametrize(
    "method",
    ["auto", "joint", "enumeration", "elimination", "rejection", "likelihood-weighting", "gibbs"],
)
def test_soft_evidence_works_in_every_method(method, cli):
    command = ["query", "sprinkler", "rain", "--likelihood", "cloudy=0.8,0.2", "--method", method]
    document = cli(*command, "--samples", 4000, "--explain", "--json").json
    margin = document["errors"]["rain"]["yes"] if "errors" in document else 1e-12
    assert abs(document["posteriors"]["rain"]["yes"] - 0.68) < 1.5 * margin < 0.05


def test_most_probable_lists_mpe_and_map(cli):
    cases = cli("query", "burglary", *CALLS, "--most-probable", 3, "--json").json["most_probable"]
    assert cases[1]["case"] == {"burglary": "yes", "quake": "no", "alarm": "yes"}
    assert [round(case["probability"], 6) for case in cases] == [0.301382, 0.283583, 0.238953]
    output = cli("query", "burglary", "burglary,quake", *CALLS, "--most-probable", 1).out
    assert re.search(r"1 +0.540336 +no +no\n", output)


@pytest.mark.parametrize("suffix", ["md", "tex", "html"])
def test_export_writes_derivation_with_answer(suffix, cli, tmp_path):
    command = ["query", "burglary", "burglary", *CALLS, "--explain", "--export"]
    (path := tmp_path / f"key.{suffix}").write_text("my notes")
    assert "--force" in cli(*command, path).error
    assert cli(*command, path, "--force").status == cli(*command, path).status == 0
    assert re.search("Eliminate.*Answer.*0.284172", path.read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.slow
def test_picture_has_no_node_for_plain_or_soft_evidence(cli, tmp_path):
    evidence = ["--given", "john, not mary", "--likelihood", "quake=2,1"]
    cli("query", "burglary", *evidence, "--export", path := tmp_path / "picture.svg")
    assert "alarm" in (picture := path.read_text(encoding="utf-8"))
    assert "[not" not in picture and "[likelihood" not in picture


@pytest.mark.slow
def test_convergence_chart_shows_each_method(cli, tmp_path):
    command = ["query", "sprinkler", "rain", "--given", "sprinkler, wet", "--samples", 1000]
    assert cli(*command, "--convergence", path := tmp_path / "chart.svg").status == 0
    pattern = "0.320388.*Rejection sampling.*Likelihood weighting.*Gibbs sampling"
    assert re.search(pattern, path.read_text(encoding="utf-8"), re.DOTALL)


def test_chance_nodes_of_diagram(cli):
    result = cli("query", "treatment", "--json")
    assert result.json["posteriors"]["disease"]["yes"] == pytest.approx(0.6)
    assert "optimal policy chooses action" in result.err


def test_noisy_or_matches_published_answer(cli):
    output = cli("query", "fever", "fever", "--given", "cold, flu, not malaria").out
    assert "yes  0.880000" in output


def test_cases_match_published_posterior(cli, tmp_path):
    command = ["sample", "burglary", "--count", 20_000, "--given", "john, mary"]
    path = tmp_path / "cases.csv"
    assert cli(*command, "--out", path, "--json").json["count"] == 20_000
    text = path.read_text()
    assert text == cli(*command).out
    cases = list(csv.DictReader(io.StringIO(text)))
    assert {case["john"] for case in cases} == {"yes"}
    assert sum(case["burglary"] == "yes" for case in cases) / 20_000 == pytest.approx(
        0.284, abs=0.01
    )


def test_cases_have_no_auxiliary_variable(cli):
    evidence = ["--given", "rain or wet", "--likelihood", "cloudy=1,0", "--do", "sprinkler=no"]
    cases = cli("sample", "sprinkler", "--count", 5, *evidence, "--json").json["cases"]
    assert {tuple(case.values())[:3] for case in cases} == {("yes", "no", "yes")}
    assert list(cases[0]) == ["cloudy", "sprinkler", "rain", "wet"]


def test_states_are_quoted_and_escaped(cli, tmp_path):
    network = Network()
    network.add("a,b", ['=1+1, "x"'], [1])
    write_network(network, path := tmp_path / "network.toml")
    rows = list(csv.reader(io.StringIO(cli("sample", path, "--count", 1).out)))
    assert rows == [["a,b"], ['\'=1+1, "x"']]


def test_other_file_is_not_replaced(cli, tmp_path):
    (path := tmp_path / "marks.csv").write_text("name,mark\n")
    assert "--force" in cli("sample", "sprinkler", "--out", path).error
    assert (
        "impossible"
        in cli(
            "sample",
            "sprinkler",
            "--given",
            "wet, not rain, not sprinkler",
            "--out",
            path,
            "--force",
        ).error
    )
    assert path.read_text() == "name,mark\n"
    assert cli("sample", "sprinkler", "--out", path, "--force").status == 0
    assert cli("sample", "sprinkler", "--out", path).status == 0
