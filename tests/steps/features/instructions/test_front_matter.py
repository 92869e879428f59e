import json
from contextlib import suppress

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from mewcode.base.errors import InvalidFile
from mewcode.files.front_matter import read_markdown, split_front_matter, split_list


def data_of(matter):
    document, body = split_front_matter(f"---\n{matter}\n---\nBody\n", "f.md")
    assert (body, document.problems) == ("Body", [])
    return document.data


@pytest.mark.parametrize(
    ("matter", "expected"),
    [
        ("description: Use when: x", {"description": "Use when: x"}),
        (
            "description: Use when:\n  a: b\n  and c\nname: n",
            {"description": "Use when: a: b and c", "name": "n"},
        ),
        ("description:\n  Does it. Use when: x. Or: y", {"description": "Does it. Use when: x. Or: y"}),
        ('description: "Deploy" means: ship', {"description": '"Deploy" means: ship'}),
        ("description: 'It's fine'", {"description": "It's fine"}),
        ('description: "In C:\\dir"', {"description": "In C:\\dir"}),
        ("description: `code` first", {"description": "`code` first"}),
        ("description: >\n  a: b\n  * c", {"description": "a: b * c\n"}),
        ("description：审查代码", {"description": "审查代码"}),
        ("argument-hint: [a] [b]", {"argument-hint": "[a] [b]"}),
        ("argument-hint: [file]", {"argument-hint": "[file]"}),
        ("argument-hint: add [id] | remove [id]", {"argument-hint": "add [id] | remove [id]"}),
        ("globs: *.py", {"globs": "*.py"}),
        ("globs:*.py # the code", {"globs": "*.py"}),
        ("globs: **/*.{ts,tsx}, *.js", {"globs": "**/*.{ts,tsx}, *.js"}),
        ("globs: {src,lib}/**", {"globs": "{src,lib}/**"}),
        ('globs: [*.py, "a/*", **/*.{c,h}]', {"globs": ["*.py", "a/*", "**/*.{c,h}"]}),
        ("globs:\n  - *.py\n  - !gen/**\n  - a", {"globs": ["*.py", "!gen/**", "a"]}),
        ("globs:\n- **/*.go", {"globs": ["**/*.go"]}),
        ("description: Fix issue #12 and #13 # a comment", {"description": "Fix issue #12 and #13"}),
        ('description: "Fix #12" #comment', {"description": "Fix #12"}),
        ("tools: *", {"tools": "*"}),
        (
            "metadata:\n  note: a: b\n  text: |\n    - *kept",
            {"metadata": {"note": "a: b", "text": "- *kept\n"}},
        ),
        ("a: &same [x]\nb: *same\nc: *.py", {"a": ["x"], "b": ["x"], "c": "*.py"}),
        ("tools: [\n  a,\n  b\n]", {"tools": ["a", "b"]}),
        ("", None),
    ],
)
def test_front_matter_is_read_as_people_write_it(matter, expected):
    assert data_of(matter) == expected


@pytest.mark.parametrize(
    "matter",
    ["tools: [a, b", 'description: "open', "description: [open", "name: a\n  model: b", "tools:\n\t- a"],
)
def test_a_real_mistake_is_reported_with_its_line(matter):
    with pytest.raises(InvalidFile) as raised:
        split_front_matter(f"\n---\nglobs: *.py\n{matter}\n---\n", "f.md")
    assert raised.value.problems[0].line in range(4, 5 + matter.count("\n"))


def test_problems_quote_the_line_as_it_was_written():
    document, _ = split_front_matter("---\ndescription: a: b\n  c\nglobs: *.py\n---\n", "f.md")
    problem = document.problem(("globs",), "wrong")
    assert (problem.line, problem.text) == (4, "globs: *.py")


@pytest.mark.parametrize(
    ("text", "message"),
    [("---\na: b\n", "never ends"), (f"---\na: {'b' * 70_000}\n---", "limit")],
    ids=["open", "long"],
)
def test_unusable_front_matter_is_refused(text, message):
    with pytest.raises(InvalidFile, match=message):
        split_front_matter(text, "f.md")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(tmp_path, encoding):
    (tmp_path / "f.md").write_bytes("--- \r\nglobs: *.py\r\n---\r\n中文\r\n---\r\nmore".encode(encoding))
    document, body = read_markdown(tmp_path / "f.md")
    assert (document.data, body) == ({"globs": "*.py"}, "中文\n---\nmore")


def test_lists_split_outside_brackets():
    assert split_list("Read, Bash(a, b),'x' , *.{c,h},") == ["Read", "Bash(a, b)", "x", "*.{c,h}"]


TRICKY = st.text("ab :#-*&!|>[]{},'\"@`\\中\n", max_size=25)


@given(
    st.dictionaries(
        st.sampled_from(["name", "globs", "x"]), TRICKY | st.lists(TRICKY, max_size=3), min_size=1
    ),
    TRICKY,
    st.sampled_from([10, 80]),
)
def test_valid_yaml_keeps_its_meaning(data, description, width):
    data["description"] = description
    assert data_of(yaml.safe_dump(data, allow_unicode=True, width=width).removesuffix("\n")) == data
    assert data_of(json.dumps(data)) == data


@given(st.text("ab :*&!|>[]{},'\"@`\\中", max_size=30))
def test_any_sentence_can_be_a_description(rest):
    assert data_of(f"description: Use {rest}\nname: n") == {"description": f"Use {rest}".strip(), "name": "n"}


@given(
    st.lists(
        st.sampled_from(["---", "a:", "description: ", "\n", "\n  ", "- ", "\t", "\0"]) | TRICKY, max_size=12
    )
)
def test_any_text_is_read_or_refused(pieces):
    with suppress(InvalidFile):
        assert split_front_matter(f"---\n{''.join(pieces)}\n---\nBody", "f.md")[1].endswith("Body")
