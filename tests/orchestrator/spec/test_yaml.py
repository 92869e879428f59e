import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mewcode.base.errors import InvalidFile
from mewcode.files.model import plain_data
from mewcode.files.yaml_file import parse_document

FLOW = "phases:\n  - id: a\n    agent: |\n      修复 café\n      \tindented\n"


def read(text):
    document = parse_document(text, "f")
    assert not document.problems
    return plain_data(document.data)


@pytest.mark.parametrize(
    "text",
    ["on", "off", "yes", "No", "15:00", "09:30", "1:30:00", "2026-01-02", "007", "0x1F", "123e45", ".inf"],
)
def test_yaml_guesses_nothing(text):
    assert read(f"{text}: [{text}]") == {text: [text]}


def test_a_text_field_keeps_what_looks_like_a_number(load):
    phase = load("phases: [{id: no, run: true, env: {V: 1.10, B: True}}]").phases["no"]
    assert (phase.run, phase.env) == ("true", {"V": "1.10", "B": "True"})


def test_own_keys_win_over_merged_ones():
    assert read("a: &a {x: 1, y: 1}\nb: {x: 2, <<: *a}")["b"] == {"x": 2, "y": 1}


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_encodings_and_line_endings(load, encoding, ending):
    assert load(FLOW.replace("\n", ending).encode(encoding)).phases["a"].agent == "修复 café\n\tindented\n"


def test_a_value_cut_by_a_comment_draws_a_warning(load):
    (warning,) = load("phases:\n  - id: a\n    agent: Fix bug #12 now").warnings
    assert "'#12 now' is read as a comment" in warning.message


TEXT = st.text(st.characters(categories=["L", "N", "P", "S", "Zs"]), max_size=20)
DATA = st.recursive(
    st.none() | st.booleans() | st.integers(-(10**20), 10**20) | TEXT,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(TEXT, inner, max_size=4),
    max_leaves=10,
)


@given(DATA)
def test_json_is_read_as_json(data):
    assert read(json.dumps(data, ensure_ascii=False)) == data


@given(st.text("ab1 \n\t:-[]{}\"'#&*!|>,?%@<\\$\u2028", max_size=40))
def test_any_text_is_read_or_refused_with_a_line(text):
    try:
        found = parse_document(text, "f").problems
    except InvalidFile as error:
        found = error.problems
    assert all(1 <= problem.line <= text.count("\n") + 1 for problem in found)


def test_a_markdown_fence_around_the_file_is_ignored(load, problems):
    assert list(load(f"```yaml\n{FLOW}```\n").phases) == ["a"]
    assert [problem.line for problem in problems(f"```\n{FLOW}bogus: 1\n```")] == [7]


@pytest.mark.parametrize(
    ("text", "data"),
    [
        ("a: x\n" + "\t\n" * 30 + "b:\n  - y\n \t\n  - z\n", {"a": "x", "b": ["y", "z"]}),
        ("a: |\n  x\n\t\n  y\n", {"a": "x\n\ny\n"}),
        ("- a: |\n    \tmake\n    \tall\n  b: c\n", [{"a": "\tmake\n\tall\n", "b": "c"}]),
    ],
)
def test_tabs_where_yaml_allows_them(text, data):
    assert parse_document(text, "f").data == data
