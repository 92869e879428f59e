"""Which tools a query finds."""

import json
from contextlib import suppress
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mewcode_steps.agent.tool import ToolError
from mewcode_steps.features.discovery.feature import unwrap
from mewcode_steps.features.discovery.tools import rank
from mewcode_steps.models.messages import ToolCall

TOOLS = [
    SimpleNamespace(name=name, description=description)
    for name, description in {
        "mcp__hub__createIssue": "Open a ticket in a repository.",
        "mcp__hub__list_issues": "Show the tickets that somebody created.",
        "mcp__files__list_directory": "Show what is in a folder.",
        "mcp__db__run-SQLQuery": "Ask the database.",
        "mcp__cn__a1": "查询城市的天气预报",
    }.items()
]


@pytest.mark.parametrize(
    ("query", "best"),
    [
        ("creating an issue", "mcp__hub__createIssue"),
        ("list the ISSUES", "mcp__hub__list_issues"),
        ("directories", "mcp__files__list_directory"),
        ("sql queries", "mcp__db__run-SQLQuery"),
        ("明天北京天气", "mcp__cn__a1"),
        ("the zebra", None),
        ("", None),
    ],
)
def test_the_best_match(query, best):
    assert next((tool.name for tool in rank(query, TOOLS)), None) == best


JSON = st.recursive(
    st.none() | st.integers() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["name", "arguments", "x"]), inner)
    ),
)


@given(JSON.map(json.dumps) | st.text())
def test_whatever_a_model_writes_is_unwrapped_or_refused(arguments):
    with suppress(ToolError):
        call = unwrap(ToolCall("id", "CallTool", arguments))
        assert (call.id, call.name) == ("id", json.loads(arguments)["name"])
