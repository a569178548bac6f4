"""What we write is read back unchanged, by us and by other libraries."""

import tomllib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from network_files import TOML, WET
from random_networks import draw_network

from wumpuslab.errors import InputError
from wumpuslab.formats import read_network, write_network
from wumpuslab.formats.toml_models import parse_toml_model
from wumpuslab.inference import Joint, Network

SPECIAL_NAMES = [
    "a b",
    "a, b",
    "*",
    "a.b",
    "x|y",
    "(",
    "}",
    ";",
    "//",
    "/*",
    "table",
    "property",
    "1",
]
SPECIAL_NAMES += [
    "<script>",
    "&amp;",
    "=1+1",
    "[red]",
    "雨",
    "é",
    "\\",
    "'",
    "#",
    "%",
    "a  b",
    "true",
]


def is_same_network(actual, network):
    assert actual.variables == network.variables and actual.parents == network.parents
    assert list(actual.variables) == list(network.variables)
    pairs = zip(actual.tables.values(), network.tables.values(), strict=True)
    return all(np.allclose(a, b, rtol=1e-14, atol=0) for a, b in pairs)


@pytest.mark.parametrize("kind", ["toml", "bif", "bif.gz", "xml"])
@settings(max_examples=30)
@given(network=draw_network(names=st.sampled_from(SPECIAL_NAMES)))
def test_round_trip_preserves_special_names(kind, network, save_file):
    write_network(network, path := save_file(f"a.{kind}", ""))
    assert is_same_network(read_network(path), network)


@pytest.mark.parametrize("kind", ["toml", "bif", "xml"])
@pytest.mark.parametrize("name", ['say "no"', " padded ", "two\nlines", "", "\0", "\r", "\ufffe"])
def test_refuse_unrepresentable_state_and_keep_old_file(kind, name, save_file):
    network, path = Network(), save_file(f"a.{kind}", "old")
    network.add("a", [name, "other"], [0.5, 0.5])
    network.add("b", "xy", [[0.1, 0.9], [0.2, 0.8]], "a")
    try:
        write_network(network, path)
    except InputError as error:
        assert kind != "toml" and "cannot hold" in str(error) and path.read_text() == "old"
    else:
        assert is_same_network(read_network(path), network)


def test_round_trip_preserves_joint(save_file):
    dental = read_network("dental")
    write_network(dental, path := save_file("a.toml", ""))
    restored = read_network(path)
    assert isinstance(restored, Joint) and np.allclose(restored.distribution, dental.distribution)
    assert (restored.name, restored.description) == (dental.name, dental.description)


def test_refuse_writing_read_only_format(tmp_path):
    with pytest.raises(InputError, match=r"should end in \.toml, \.bif"):
        write_network(read_network("weather"), tmp_path / "a.net")
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["bif", "bifxml"])
def test_pyagrum_reads_written_file(kind, save_file):
    pyagrum = pytest.importorskip("pyagrum", reason="the `peers` extra is not installed")
    write_network(read_network(save_file("a.toml", TOML)), path := save_file(f"a.{kind}", ""))
    peer_network = pyagrum.loadBN(str(path))  # it must outlive its table
    table = peer_network.cpt("wet")
    assert table[{"rain": "no", "tap": "off"}] == pytest.approx(WET[1][0], abs=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["bif", "bifxml", "net"])
def test_read_file_written_by_pyagrum(kind, save_file):
    pyagrum = pytest.importorskip("pyagrum", reason="the `peers` extra is not installed")
    pyagrum.initRandom(1)
    peer_network = pyagrum.fastBN("a[2]->d[3]<-b[4];c[5]->d")
    pyagrum.saveBN(peer_network, str(path := save_file(f"a.{kind}", "")))
    table = read_network(path).tables["d"]
    for states in table:
        case = dict(zip(table.names, states, strict=True))
        assert table[case] == pytest.approx(peer_network.cpt("d")[case], abs=1e-5)


def test_warn_of_bif_names_that_other_tools_refuse(data_directory, tmp_path, capsys):
    network = read_network(data_directory / "networks" / "bif_export_peers_refuse.toml")
    write_network(network, tmp_path / "a.bif")
    assert "'0.5', 'very high' from BIF. XMLBIF (.xml) holds them" in capsys.readouterr().err
    write_network(read_network("burglary"), tmp_path / "b.bif")
    assert not capsys.readouterr().err


def test_noisy_node_stays_decomposed_only_in_toml(tmp_path):
    network, causes = Network(), [f"cause{index}" for index in range(100)]
    for name in causes:
        network.add(name, ["yes", "no"], [0.01, 0.99])
    network.add_noisy_or("effect", ["yes", "no"], dict.fromkeys(causes, 0.5), leak=0.1)
    write_network(network, tmp_path / "a.toml")
    posterior = read_network(tmp_path / "a.toml").posterior("effect")
    assert posterior["no"] == pytest.approx(0.9 * 0.995**100)
    with pytest.raises(InputError, match="noisy node effect would be expanded"):
        write_network(network, tmp_path / "a.bif")


def test_round_trip_matches_boolean_states(tmp_path):
    network = Network()
    network.add("pit", [True, False], [0.2, 0.8])
    network.add("breeze", [0, 1], [[0.1, 0.9], [0.7, 0.3]], "pit")
    write_network(network, tmp_path / "a.toml")
    posterior = read_network(tmp_path / "a.toml").posterior("breeze", {"pit": True})
    assert posterior[1] == pytest.approx(0.9)


def format_long_table(states, last_row="[0, 1]", header=""):
    rows = ["[0.25, 0.75]", "[1e-05, 0.99999]", "0.5", last_row]
    return (
        f"{header}[chance.a]\nstates = [{', '.join(states)}]\ntable = [0.1, 0.2, 0.3, 0.4]\n"
        '[chance."b.c"]\nparents = ["a"]\n'
    ) + "".join(f"table.{key} = {row}\n" for key, row in zip(states[::-1], rows, strict=True))


@pytest.mark.parametrize("state", ["4", '"x.y"', '"x = [1]"', '"x, y"', r'"x\"y"', '"é #"'])
@pytest.mark.parametrize("is_quoted_above", [False, True])
def test_long_table_is_read_as_tomllib_reads_it(save_file, state, is_quoted_above):
    states = ["1", "2", "3", state]
    header = f"description = '''\n{format_long_table(states)}[x]'''\n" * is_quoted_above
    text = format_long_table(states, header=header)
    network = read_network(save_file("long.toml", text))
    expected = parse_toml_model(tomllib.loads(text)).to_network()
    assert network.description == expected.description
    assert network.tables["b.c"].array.tolist() == expected.tables["b.c"].array.tolist()
    assert network.tables["b.c"].array[3].tolist() == [0.25, 0.75]


@pytest.mark.parametrize(
    ("last_row", "cause"),
    [
        ("[1]", r"the row \(1\) has 1 values"),
        ("[0, 1]\ntable.1 = [1, 0]", r"the row \(1\) is given twice"),
        ("[0, 1]\n[chance.d", "at line 10"),
        ("[0, 1]\n[chance.'b.c'.table]", "not valid TOML"),
    ],
)
def test_error_in_or_after_long_table_is_located(save_file, last_row, cause):
    with pytest.raises(InputError, match=cause):
        read_network(save_file("long.toml", format_long_table([*"1234"], last_row)))
