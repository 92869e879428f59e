"""Nothing that a user or a model writes may keep the event loop for ever."""

import json

import pytest

from mewcode.base.errors import PhaseFailure
from mewcode.expressions import effort
from mewcode.expressions.json_schemas import parse_output
from mewcode.expressions.templates import Template


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(effort, "MAX_SECONDS", 0.2)


def test_a_pattern_that_backtracks_is_stopped():
    with pytest.raises(ValueError, match="Simplify the schema's patterns"):
        parse_output(f'"{"abcdefgh " * 20}!"', {"pattern": r"^(\w+\s?)+$"})


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("{% for a in range(99999) %}" * 3 + "{% endfor %}" * 3, "still computing"),
        ("{{ 2**40000 }}", "digits"),
    ],
)
def test_an_expression_that_is_too_much_fails(source, said):
    with pytest.raises(PhaseFailure, match=said):
        Template(source).evaluate({})


def test_json_that_is_nested_too_deep_is_refused():
    assert parse_output("[" * 200 + "]" * 200, True)
    with pytest.raises(ValueError, match="nested more than 200"):
        parse_output("[" * 700 + "]" * 700, True)


async def test_a_shorter_timeout_cuts_a_pattern_sooner(engine, monkeypatch):
    monkeypatch.setattr(effort, "MAX_SECONDS", 3600)
    slow = {"id": "a", "run": f"echo '\"{'abcdefgh ' * 20}!\"'", "output": {"pattern": r"^(\w+\s?)+$"}}
    assert (await engine.run(json.dumps({"phases": [slow | {"timeout": "0.5s"}]}))).status == "failed"
