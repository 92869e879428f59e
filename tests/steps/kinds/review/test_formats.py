import json
import unicodedata
from urllib.parse import unquote

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from mewcode_steps.kinds.review.formats import format_findings

LOW = {"file": "a b#.py", "severity": "low", "title": "Unclear name", "detail": ""}
HIGH = {"file": "z.py", "line": 7, "severity": "high", "title": "Off by one", "detail": "Use `<`.\nNot this."}
PIECES = [*"`\\\n\r\t *_#|-=>&~\x1b\x9b\u202e", "<b>", "[a](b)", "![a](b)", "\n```\n", "1. ", "[a]: b", "x"]
markup = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)
findings = st.fixed_dictionaries(
    {"file": markup, "severity": st.just("low"), "title": markup, "detail": markup}
)


def test_text_puts_the_most_severe_first():
    assert format_findings({"summary": "Two things.", "findings": [LOW, HIGH]}) == (
        "Two things.\n\n"
        "z.py:7: [high] Off by one\n    Use `<`.\n    Not this.\n\n"
        "a b#.py: [low] Unclear name\n\n"
        "2 findings: 1 high, 1 low."
    )


@given(findings, markup)
def test_text_holds_no_control_characters(finding, summary):
    text = format_findings({"summary": summary, "findings": [finding]})
    assert {char for char in text if unicodedata.category(char) in ("Cc", "Cf")} <= {"\n", "\t"}


@given(findings, markup)
def test_markdown_gains_no_structure_from_a_model(finding, summary):
    text = format_findings({"summary": summary, "findings": [finding, finding]}, "markdown")
    blocks = MarkdownIt().enable(["table", "strikethrough"]).parse(text)
    kinds = [token.type.split("_")[0] for block in blocks for token in [block, *(block.children or [])]]
    assert set(kinds) <= {"paragraph", "heading", "inline", "text", "code", "softbreak", "fence"}
    assert [block.tag for block in blocks if block.type == "heading_open"] == ["h3", "h3"]


def test_markdown_keeps_code_and_links_nobody():
    detail = "Ask @team about https://example.com and `a<b`:\n```python\nif a<b:\n    pass\n```"
    assert format_findings([HIGH | {"detail": detail}], "markdown") == (
        "1 finding: 1 high.\n\n### High: Off by one\n\nIn `z.py:7`\n\n"
        "Ask @&#8203;team about https\\://example.com and `a<b`\\:\n\n```\nif a<b:\n    pass\n```"
    )


def test_json_is_a_list_that_keeps_extra_keys():
    output = {"summary": "x", "findings": [LOW, HIGH | {"reviewer": "logic"}]}
    assert json.loads(format_findings(output, "json")) == [HIGH | {"reviewer": "logic"}, LOW | {"line": None}]


def test_sarif_gives_each_result_a_rule_and_a_place():
    log = json.loads(format_findings([LOW, HIGH, HIGH], "sarif"))
    (run,) = log["runs"]
    assert log["version"] == "2.1.0"
    assert [result["level"] for result in run["results"]] == ["error", "error", "note"]
    rules = [rule["id"] for rule in run["tool"]["driver"]["rules"]]
    assert {*rules} == {result["ruleId"] for result in run["results"]} == {"mewcode/review"}
    place = run["results"][2]["locations"][0]["physicalLocation"]
    assert place == {"artifactLocation": {"uri": "a%20b%23.py"}, "region": {"startLine": 1}}
    assert unquote(place["artifactLocation"]["uri"]) == LOW["file"]


@pytest.mark.parametrize("nothing", [None, [], {}, "", False, {"findings": None}])
def test_nothing_is_no_findings(nothing):
    assert format_findings(nothing) == format_findings(nothing, "markdown") == "No findings."
    assert format_findings(nothing, "json") == "[]"
    assert json.loads(format_findings(nothing, "sarif"))["runs"][0]["results"] == []


@pytest.mark.parametrize(
    ("value", "format", "remedy"),
    [
        ([], "xml", "text, markdown, json, sarif"),
        ("words", "text", "output.findings"),
        (HIGH, "text", "output.findings"),
        ([[HIGH]], "text", "flatten"),
        ([HIGH | {"severity": "bad"}], "text", "critical, high, medium, low"),
        ([HIGH | {"line": "7-9"}], "text", "whole number"),
        ([HIGH | {"title": None}], "text", "needs a title"),
    ],
)
def test_bad_input_names_the_remedy(value, format, remedy):
    with pytest.raises(ValueError, match=remedy):
        format_findings(value, format)
