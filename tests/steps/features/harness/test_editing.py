import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from mewcode.base.errors import MewError
from mewcode.config.writer import write_settings
from mewcode.config.yaml_edits import edited
from mewcode.files.model import plain_data
from mewcode.files.yaml_file import parse_document


@pytest.mark.parametrize(
    ("before", "location", "value", "after"),
    [
        ("", ("a", "b", 0), "x y", 'a:\n  b:\n    - "x y"\n'),
        ("# top\n", ("a",), 1, "# top\na: 1\n"),
        ("a:   1  # why\nb: 2", ("a",), True, "a:   true  # why\nb: 2"),
        (
            "a:\n    b: 1 # c\n\n# next\nd: 2\n",
            ("a", "e"),
            "no",
            'a:\n    b: 1 # c\n    e: "no"\n\n# next\nd: 2\n',
        ),
        ("a:  # none yet\nb: 1\n", ("a", 0), "x", "a:  # none yet\n  - x\nb: 1\n"),
        ("a: []  # such as\n", ("a", 0), "x", "a: [x]  # such as\n"),
        ("a:\n- x\n", ("a", 1), {"id": "h", "n": 1}, "a:\n- x\n- id: h\n  n: 1\n"),
        ("a:\n  - x\n  # on y\n  - y\n", ("a", 0), None, "a:\n  # on y\n  - y\n"),
        ("a:\n  - c: |\n      one\n\n  - c: 2\n", ("a", 0), None, "a:\n\n  - c: 2\n"),
        ("a: [x, y, z]\n", ("a", 1), None, "a: [x, z]\n"),
        ("a: [\n  x, # on x\n  y\n]\n", ("a", 1), None, "a: [\n  x, # on x\n  \n]\n"),
        ('{"a": 1}', ("b",), "x", '{"a": 1, "b": "x"}'),
        ("---\na: é🙂\n...\n", ("b",), "\u202e", '---\na: é🙂\nb: "\\u202e"\n...\n'),
    ],
)
def test_an_edit_touches_nothing_else(before, location, value, after):
    assert edited(before, "f", location, value) == after


def test_a_value_that_an_alias_shares_is_refused():
    with pytest.raises(MewError, match="cannot be edited safely"):
        edited("a: &x [1]\nb: *x\n", "f", ("a", 1), 2)


KEYS = st.sampled_from("abc")
LEAVES = st.one_of(st.integers(0, 9), st.booleans(), st.text("a #:'\"\n-é{", max_size=4))
VALUES = st.recursive(
    LEAVES,
    lambda inner: st.lists(inner, min_size=1, max_size=2) | st.dictionaries(KEYS, inner, min_size=1),
    max_leaves=4,
)


@settings(max_examples=60)
@given(st.dictionaries(KEYS, VALUES), KEYS, st.none() | VALUES, st.sampled_from([True, False, None, "json"]))
def test_any_key_can_be_set_or_removed_in_any_style(data, key, value, style):
    text = json.dumps(data, indent=2) if style == "json" else yaml.safe_dump(data, default_flow_style=style)
    if value is None and key not in data:
        return
    result = edited(f"# kept\n{text}", "f", (key,), value)
    expected = {name: item for name, item in (data | {key: value}).items() if item is not None}
    assert (plain_data(parse_document(result, "f").data) or {}) == expected
    assert result.startswith("# kept\n")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_keeps_its_encoding_line_endings_and_mode(tmp_path, encoding):
    file = tmp_path / "config.yaml"
    file.write_bytes("a: é\r\n".encode(encoding))
    file.chmod(0o640)
    write_settings(file, "a: é\nb: 1\n")
    assert file.read_bytes() == "a: é\r\nb: 1\r\n".encode(encoding)
    assert file.stat().st_mode & 0o777 == 0o640
