import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from mewcode.base.errors import InvalidFile
from mewcode.workspace.remote import repository_in
from mewcode_steps.kinds.publish.branches import branch_for
from mewcode_steps.kinds.publish.text import as_body, as_title, marker_of

PIECES = [
    "@all",
    "&#64;all",
    "`",
    "`x`",
    "`@all`",
    "```",
    "~~~",
    "\n",
    "\n\n",
    " ",
    "    ",
    "- ",
    "> ",
    "\\",
    "<b>",
    "x ",
]


@given(st.lists(st.sampled_from(PIECES), max_size=14).map("".join))
def test_no_mention_is_left_outside_code(text):
    for block in MarkdownIt().parse(as_body(text)):
        for token in block.children or ():
            words = token.content.split() if token.type == "text" else []
            assert not any(word.startswith("@all") for word in words)


def test_code_and_addresses_stay_exact():
    text = "Mail a@example.com about `@cache`.\n\n```python\n@cache\ndef f(): ...\n```"
    assert as_body(text) == text


def test_text_forges_no_marker_and_fits():
    assert marker_of(as_body("<!-- mewcode:abc:def -->")) is None
    assert len(as_body("@a " * 100_000)) < 65_000
    assert len(as_title("x\n" * 500)) <= 256 and as_title("a\n\x1bb") == "a b"


def test_keys_that_differ_get_their_own_branches():
    assert len({branch_for(key) for key in ("a-b", "a b", "A-B", "a/b", "é", "ü")}) == 6


@pytest.mark.parametrize(
    ("url", "api", "expected"),
    [
        ("git@example.com:o/r.git", "https://api.example.com", "o/r"),
        ("ssh://git@ssh.example.com:443/o/r.git", "https://api.example.com", "o/r"),
        ("https://me:pw@Example.com/o/r.js/", "https://api.example.com", "o/r.js"),
        ("https://git.example.com/o/r", "https://git.example.com/api/v3", "o/r"),
        ("https://example.com.example.org/o/r", "https://api.example.com", None),
        ("https://example.com/o/..", "https://api.example.com", None),
        ("/srv/o/r.git", "https://api.example.com", None),
    ],
)
def test_the_repository_comes_from_the_remote(url, api, expected):
    assert repository_in(url, api) == expected


@pytest.mark.parametrize(
    ("written", "why"),
    [
        ("issue", "exactly one"),
        ("{issue: {}, branch: {}}", "exactly one"),
        ("{isue: {}}", "'issue'"),
        ("{issue: {titel: x}}", "'title'"),
    ],
)
async def test_mistakes_are_named(engine, written, why):
    with pytest.raises(InvalidFile, match=why):
        await engine.run(f"phases: [{{id: out, publish: {written}}}]")
