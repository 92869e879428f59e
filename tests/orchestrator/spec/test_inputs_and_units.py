import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mewcode.base.errors import UsageError
from mewcode.base.units import format_duration, format_tokens, parse_dollars, parse_duration, parse_tokens
from mewcode.spec.inputs import Input, resolve_inputs


def convert(kind, text):
    return resolve_inputs({"x": Input(type=kind)}, {"x": text})["x"]


@pytest.mark.parametrize(
    ("kind", "text", "value"),
    [
        ("string", "1.10", "1.10"),
        ("string", "a: {{ b }}\n", "a: {{ b }}\n"),
        ("integer", "-3", -3),
        ("number", "0.5", 0.5),
        ("number", "2", 2),
        ("boolean", "false", False),
        ("boolean", "yes", True),
        ("list", "a, b", ["a", "b"]),
        ("list", "", []),
        ("list", '["a,b", 1]', ["a,b", 1]),
        ("list", "[no, 2, NaN]", ["no", 2, "NaN"]),
        ("list", "[NaN]", ["NaN"]),
        ("object", "{a: 1}", {"a": 1}),
    ],
)
def test_inputs_take_their_declared_type(kind, text, value):
    assert repr(convert(kind, text)) == repr(value)


@pytest.mark.parametrize(
    ("kind", "text"),
    [("integer", "1.5"), ("number", "nan"), ("boolean", ""), ("list", "[a"), ("object", "{a: 1, a: 2}")],
)
def test_a_value_of_another_type_is_refused(kind, text):
    with pytest.raises(UsageError, match=r"The input 'x' cannot be .* It must be"):
        convert(kind, text)


def test_every_fault_of_the_inputs_comes_at_once():
    with pytest.raises(UsageError, match=r"(?s)Did you mean 'task'.*-i task=VALUE.*Did you mean 'high'"):
        resolve_inputs({"task": Input(), "level": Input(choices=["high"])}, {"tsk": "x", "level": "hihg"})


def test_a_default_gives_the_type(load):
    inputs = "inputs: {a: {default: 1.10}, b: {default: 3}, c: {default: false}, d: {default: null}}"
    declared = load(inputs + "\nphases: [{id: a, run: x}]").workflow.inputs
    assert resolve_inputs(declared, {"b": "4"}) == {"a": "1.10", "b": 4, "c": False, "d": None}


def test_units():
    assert [parse_duration(text) for text in ("90", "1h30m", "2 days", "500ms")] == [90, 5400, 172800, 0.5]
    assert [parse_tokens(text) for text in ("500k", "1.5M", "200,000")] == [500_000, 1_500_000, 200_000]
    assert parse_dollars("$0.50") == 0.5
    assert [format_tokens(count) for count in (999, 1500, 999_999)] == ["999", "1.5k", "1M"]


@pytest.mark.parametrize("parse", [parse_duration, parse_tokens, parse_dollars])
@pytest.mark.parametrize(
    "value", ["", "-1", "1,5", "1:30", "nan", "1e999", True, pytest.param(10**400, id="huge")]
)
def test_unclear_amounts_are_refused(parse, value):
    with pytest.raises(ValueError, match="Write it"):
        parse(value)


@given(st.sampled_from([parse_duration, parse_tokens, parse_dollars]), st.text("0139.,e-+ kmhs$", max_size=9))
def test_any_text_is_an_amount_or_refused(parse, text):
    with contextlib.suppress(ValueError):
        assert 0 <= parse(text) < float("inf")


@given(st.integers(0, 3600))
def test_a_shown_duration_reads_back(seconds):
    assert parse_duration(format_duration(seconds)) == seconds
