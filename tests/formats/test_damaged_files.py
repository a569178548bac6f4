"""Any bytes give a result or a short error, and a file past a limit is refused early."""

import gzip
import random
import re

import pytest
from network_files import GARDEN

from wumpuslab.errors import InputError
from wumpuslab.formats import read_dynamic_network, read_network
from wumpuslab.formats.case_files import open_evidence, read_cases
from wumpuslab.formats.dynamic_files import open_steps
from wumpuslab.formats.knowledge_files import read_beliefs, read_rules
from wumpuslab.inference import Variable
from wumpuslab.inference.dutch_book import find_dutch_book
from wumpuslab.inference.temporal import predict_beliefs
from wumpuslab.utils.files import BUNDLED_DIRECTORY
from wumpuslab.worlds.processes import read_process
from wumpuslab.worlds.wumpus import load_rules, read_cave

INVALID_TOKENS = [
    *"\"'(){}[]<>|,;=*%/\\\n\0-",
    "",
    "1e999",
    "9" * 30,
    "true",
    "[]",
    "{}",
    "nan",
    "\udcff",
]


def corrupt_text(text, rng):
    """The text with a few words or signs dropped, swapped or replaced."""
    tokens = re.findall(r'"[^"\n]*"|\[[^][]*\]|[\w.]+|\W', text)
    for _ in range(rng.randint(1, 3)):
        index = rng.randrange(len(tokens))
        tokens[index : index + rng.choice([0, 1, 1, 1, 5])] = [
            rng.choice(rng.choice([tokens, INVALID_TOKENS]))
        ]
    return "".join(tokens).encode(errors="surrogateescape")


def check_network(path):
    for table in read_network(path).tables.values():
        assert table.array.min() >= 0 and abs(table.array.sum(axis=-1) - 1).max() < 1e-12


def check_beliefs(path):
    beliefs = read_beliefs(path)
    find_dutch_book(beliefs.degrees, beliefs.variables)


def check_rules(path):
    assert all(
        abs(claim.certainty) <= 1
        for claim in read_rules(path).rule_base.run_forward_chaining().conclusions
    )


def check_evidence(path):
    variables = {name: Variable(name) for name in ("john", "mary")}
    with open_evidence(path, variables) as reader:
        assert all(abs(batch.states).max() <= 1 for batch in reader.iter_batches())


def check_cases(path):
    cases = read_cases(path).cases
    assert (cases.states < list(map(len, cases.variables))).all() and cases.counts.min() >= 0


def check_dynamic_network(path):
    for marginal in predict_beliefs(read_dynamic_network(path), [], 2).marginals.values():
        assert marginal.sum(axis=1) == pytest.approx(1)


def check_steps(path):
    with open_steps(path, read_dynamic_network("umbrella")) as reader:
        assert all(abs(states).max() <= 1 for _, states in reader.iter_batches())


def check_process(path):
    transitions = read_process(path).mdp.transitions
    sums = transitions.sum_rows(transitions.probabilities)
    assert transitions.probabilities.min() > 0 and abs(sums - sums.round()).max() < 1e-12


def check_cave_rules(path):
    rules = load_rules(path)
    assert load_rules(rules.to_dict()) == rules


def check_cave(path):
    cave = read_cave(path).cave
    assert all(map(cave.size.contains_room, [cave.gold, cave.wumpus, *cave.pits]))


POMDP = """discount: 0.9 values: cost states: a b actions: 2 observations: x y start include: a
T: * identity T: 1 : a 0.5 0.5 O: * uniform O: 0 1 0 0.2 0.8 R: * : a : * : x 2 R: 1 : b 1 2 3 4"""
LONG_TABLE_TOML = """[chance.a]
states = ["x y", 2, "z", "w"]
table = [0.1, 0.2, 0.3, 0.4]
[chance.b]
parents = ["a"]
table."x y" = [0.5, 0.5]
table.2 = [1e-05, 1]
table.z = 0.25
table.w = [0, 1]
"""
CAVE_TOML = """rules = { preset = "noisy", wumpus_move_probability = 0.5 }
wrong_breezes = ["1,1"]
path_seed = 3
cave = ". W\\n. G"
"""
NOISY_TOML = """
chance.a.table = 0.5
chance.b = { states = ["x", "y", "z"], table = [0.2, 0.3, 0.5] }
chance.c = { noisy_or = { a = 0.5, b.x = 0.2 }, leak = 0.1, absent = "no" }
chance.d = { noisy_max = { a.yes = [0.5, 0.5] }, leak = [0.1, 0.9] }
"""
NOISY_XDSL = GARDEN["xdsl"].replace(
    "</nodes>",
    """<noisymax id="mud"><state id="yes"/><state id="no"/><parents>tap</parents>
    <strengths>1 2 0</strengths>
    <parameters>0.2 0.8 0.7 0.3 0 1 0 1</parameters></noisymax></nodes>""",
)


def read_bundled_text(name):
    return (BUNDLED_DIRECTORY / f"{name}.toml").read_text(encoding="utf-8")


SAMPLES = {
    **{f"garden.{kind}": (text, check_network) for kind, text in GARDEN.items()},
    "labelled.toml": (read_bundled_text("networks/reporters"), check_network),
    "joint.toml": (read_bundled_text("networks/dental"), check_network),
    "beliefs.toml": (read_bundled_text("beliefs/dutch-book"), check_beliefs),
    "loan.toml": (read_bundled_text("rule-bases/loan"), check_rules),
    "rules.toml": (read_bundled_text("rule-bases/reporters"), check_rules),
    "noisy.toml": (NOISY_TOML, check_network),
    "noisy.xdsl": (NOISY_XDSL, check_network),
    "umbrella.toml": (read_bundled_text("dynamic-networks/umbrella"), check_dynamic_network),
    "long_table.toml": (LONG_TABLE_TOML, check_network),
    "model.pomdp": (POMDP, check_process),
    **{
        f"{name}.toml": (read_bundled_text(f"processes/{name}"), check_process)
        for name in ("grid-4x3", "machine", "tiger")
    },
    "harsh.toml": ('preset = "two-pits"\nsize = "5x3"\ndeath_cost = 5000', check_cave_rules),
    "cave.toml": (CAVE_TOML, check_cave),
    "steps.csv": ("day,umbrella\n1,yes\n2,\n3,no\n", check_steps),
    "cases.csv": ('Title\na;b;count\nx;1;2\n"y";NA;0,5\n;2;1\n', check_cases),
    "calls.csv": ('id,john,mary\n1,yes,no\n2,,"yes"\n', check_evidence),
}


@pytest.mark.parametrize("count", [30, pytest.param(500, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", SAMPLES)
def test_corrupt_file_gives_valid_result_or_input_error(name, count, save_file):
    (text, check_file), rng, error_count = SAMPLES[name], random.Random(count), 0
    for iteration in range(count):
        try:
            check_file(
                save_file(
                    name, corrupt_text(text, rng) if iteration % 20 else rng.randbytes(iteration)
                )
            )
        except InputError as error:
            error_count += 1
            assert len(str(error)) < 600
    assert error_count > 0
    check_file(save_file(name, text))


def build_wide_bif():
    variables = "".join(
        f"variable v{n} {{ type discrete [10] {{0 1 2 3 4 5 6 7 8 9}}; }}" for n in range(12)
    )
    return variables + f"probability ({' '.join(f'v{n}' for n in range(12))}) {{ default 1; }}"


def build_wide_toml():
    names = [f"v{n}" for n in range(40)]
    roots = "".join(f"chance.{name}.table = 0.5\n" for name in names)
    return roots + f"[chance.x]\nparents = {names}\ntable.'*' = 0.5"


OVERSIZED_FILES = {
    "spaces.bif.gz": (lambda: " " * 40_000_000, "limit of 32 MB"),
    "statements.bif.gz": (lambda: "network a {}" * 1_100_000, "limit of 1,000,000 statements"),
    "comments.net.gz": (lambda: "%\n" * 1_100_000, "limit of 1,000,000 statements"),
    "tags.xml.gz": (lambda: "<a>" * 1_100_000, "limit of 1,000,000 XML tags"),
    "entities.xml": (lambda: '<!DOCTYPE a [<!ENTITY b "b">]><a>&b;</a>', "entities are not"),
    "comments.toml": (lambda: "# " * 9_000_000, "limit of 16 MB, apart from tables"),
    "nested.toml": (lambda: "a = " + "[" * 100_000, "nested too deeply"),
    "table.bif": (build_wide_bif, "table of v0 is too large"),
    "table.toml": (build_wide_toml, "table of x is too large"),
    "joint.toml": (
        lambda: (
            "[joint]\ntable.'*' = 0\n" + "".join(f"variables.v{n} = [0, 1]\n" for n in range(40))
        ),
        r"10\^12 entries",
    ),
}


@pytest.mark.parametrize("name", OVERSIZED_FILES)
def test_refuse_file_past_limit(name, save_file):
    build_text, message = OVERSIZED_FILES[name]
    data = build_text().encode()
    with pytest.raises(InputError, match=message):
        read_network(save_file(name, gzip.compress(data, 1) if name.endswith(".gz") else data))
