import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wumpuslab.errors import InputError
from wumpuslab.formats.pomdp_files import parse_pomdp

PREAMBLE = "discount: 0.5\nvalues: reward\nstates: a b c\nactions: 2\nobservations: x y\n"
DEFAULTS = "T: * identity\nO: * uniform\n"


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("", [1 / 3] * 3),
        ("start: uniform", [1 / 3] * 3),
        ("start: b", [0, 1, 0]),
        ("start:\n0.2 0.3 0.5", [0.2, 0.3, 0.5]),
        ("start include: a 2", [0.5, 0, 0.5]),
        ("start exclude: a", [0, 0.5, 0.5]),
    ],
)
def test_each_form_of_start(line, expected):
    assert parse_pomdp(f"{PREAMBLE}{line}\n{DEFAULTS}").mdp.start == pytest.approx(expected)


def test_later_probabilities_overwrite_earlier_ones():
    pomdp = parse_pomdp(
        f"{PREAMBLE}start: c\n{DEFAULTS}T: 1\n0 1 0\n0 0 1\n1 0 0 # a cycle\nT: 0 : a reset\n"
        "T:0:b uniform\nT: 1 : c : a 0.5\nT : 1 : 2 : 1 0.5\nO: 1 : * 1 0\nO: 0 : b : x 0 O:0:b:y 1"
    )
    assert pomdp.transition_matrices == pytest.approx(
        np.array([[[0, 0, 1], [1 / 3] * 3, [0, 0, 1]], [[0, 1, 0], [0, 0, 1], [0.5, 0.5, 0]]])
    )
    assert pomdp.sensor_matrices[:, 0].tolist() == [[0.5, 0, 0.5], [1, 1, 1]]


@pytest.mark.parametrize(("values", "sign"), [("reward", 1), ("cost", -1)])
def test_each_form_of_reward(values, sign):
    pomdp = parse_pomdp(
        PREAMBLE.replace("reward", values) + DEFAULTS + "R: * : * : * : * 1\nR: 0 : a : a : y 5\n"
        "R: 0 : b : b\n2 6\nR: 1 : c\n0 0\n0 0\n10 20\nR: 1 : a : b : * 99"
    )
    assert (sign * pomdp.reward_vectors).tolist() == [[3, 4, 1], [1, 1, 15]]


def test_a_file_with_no_observations_is_an_mdp():
    mdp = parse_pomdp(
        "discount: 0.5 states: 2 actions: go T: go uniform R: go 1 3 5 7 R: go : 1 : 0 9"
    )
    assert mdp.expected_rewards.tolist() == [2, 8]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (PREAMBLE + DEFAULTS + "T: 0 : d : a 1", "line 8: 'd' is not one of the states"),
        (PREAMBLE + DEFAULTS + "T: 0 : a 1 0", "line 8: expected 3 numbers, not 2"),
        (PREAMBLE + DEFAULTS + "T: 0 : a : b half", "line 8: expected a number"),
        (PREAMBLE + DEFAULTS + "T: 0 : a : b 0.5", "from a by 0: the probabilities sum to 1.5"),
        (PREAMBLE + "T: * identity", "observations in a after 0"),
        (PREAMBLE + "states: 2", "line 6: states is given twice"),
        (PREAMBLE.replace("a b c", "90000"), "exceed the limit"),
        ("discount: 0.5 states: 2001 actions: 1 T: 0 uniform", "4,000,000 transitions"),
        ("states: 2", "'discount:' is missing"),
        ("\nhello", "line 2: expected a keyword"),
    ],
)
def test_a_malformed_file_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_pomdp(text)


TOKENS = [
    "T:", "O:", "R:", "start:", ":", "*", "a", "0", "1", "x", "0.5", "-1", "nan", "1e999",
    "uniform", "identity", "reset", "²", "\x00",
]  # fmt: skip


@given(st.lists(st.sampled_from(TOKENS), max_size=12), st.booleans())
def test_any_tokens_give_a_model_or_an_input_error(tokens, has_observations):
    text = PREAMBLE + DEFAULTS if has_observations else "discount: 0 states: 1 actions: 1 T: 0 1 "
    try:
        assert "MDP of" in repr(parse_pomdp(text + " ".join(tokens)))
    except InputError as error:
        assert len(str(error)) < 200
