from math import isfinite

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wumpuslab.errors import InputError
from wumpuslab.simulation.scenarios.fields import FloatLiteral, parse_expected_number


@pytest.mark.parametrize(
    ("raw_value", "right", "wrong"),
    [
        (FloatLiteral("0.118"), [2 / 17, 0.1175, 0.1185], [0.1174, 0.1186]),
        (FloatLiteral("0.2"), [0.24, 0.15], [0.26]),
        (FloatLiteral("0.20"), [0.204], [0.206]),
        (FloatLiteral("0.2_00"), [0.2004], [0.2006]),
        (FloatLiteral("1.4e-3"), [0.00144], [0.00146]),
        (FloatLiteral("0.00"), [0.004], [0.006]),
        (0, [0.0], [1e-30, 0.4]),
        (1, [1.0, 1 - 1e-16], [0.999999]),
        (FloatLiteral("0.0"), [0.0], [0.01]),
        (FloatLiteral("1.0"), [1.0], [0.99]),
        ("100%", [1.0], [0.999]),
        ("11.8%", [2 / 17], [0.119]),
        ("2/17", [2 / 17, 1 - 15 / 17], [0.117647]),
        ([FloatLiteral("0.1"), "30%"], [0.1, 0.1 + 0.2], [0.09, 0.31]),
        (">= 0.5", [0.5, 1], [0.499]),
        ("≤ 1/2", [0.5], [0.501]),
        ("> 0", [1e-30], [0]),
        ("< 0.3", [0.29], [0.3, 0.7 - 0.4]),
        ({"min": FloatLiteral("0.2"), "Below": FloatLiteral("0.4")}, [0.2], [0.4, 0.19]),
        ({"at-most": FloatLiteral("0.4")}, [0], [0.41]),
    ],
)
def test_expected_probability_interval(raw_value, right, wrong):
    expected = parse_expected_number(raw_value, is_probability=True)
    assert all(map(expected.contains_value, right))
    assert not any(map(expected.contains_value, wrong))


def test_integer_has_unit_tolerance():
    assert parse_expected_number(324).contains_value(323.53)
    assert not parse_expected_number(323).contains_value(323.53)
    assert not parse_expected_number(FloatLiteral("1e3")).contains_value(1001)
    assert parse_expected_number("−912").contains_value(-911.76)


@pytest.mark.parametrize(
    "raw_value",
    [
        *(True, "", "about 3", "1/0", "0,5", [1], [1, 2, 3], [0.3, 0.2], [[0], [1]], {}),
        *(
            {"mni": 1},
            FloatLiteral("nan"),
            FloatLiteral("inf"),
            FloatLiteral("1e99999999999999999999"),
            10**400,
        ),
        *(12, FloatLiteral("-0.1"), ">= 95"),
    ],
)
def test_invalid_number_raises_input_error(raw_value):
    with pytest.raises(InputError):
        parse_expected_number(raw_value, is_probability=True)


@given(st.floats(-1e6, 1e6), st.integers(0, 6))
def test_number_matches_only_its_own_rounding(value, decimals):
    assert parse_expected_number(FloatLiteral(f"{value:.{decimals}f}")).contains_value(value)
    assert not parse_expected_number(
        FloatLiteral(f"{value + 2 * 10**-decimals:.{decimals}f}")
    ).contains_value(value)


@given(st.floats(0, 1), st.sampled_from([0, 1, FloatLiteral("0.5"), "1/3", "> 0.5"]))
def test_formatted_failure_is_outside_interval(value, raw_value):
    expected = parse_expected_number(raw_value, is_probability=True)
    assert expected.contains_value(value) or not expected.contains_value(
        float(expected.format_actual(value))
    )


@given(st.text("0123456789.eE+-−/%<>= _", max_size=12) | st.text(max_size=5), st.booleans())
def test_any_text_gives_interval_or_input_error(text, is_probability):
    try:
        expected = parse_expected_number(text, is_probability)
    except InputError as error:
        assert len(str(error)) < 200
    else:
        assert all(isfinite(limit) for _, limit in expected.limits)
        assert float(expected.format_actual(0.5)) == 0.5
