"""Streamed Markdown."""

import random
import re

import pytest
from rich.cells import cell_len

from mewcode.base.events import ModelText, Spent
from mewcode.base.secrets import Secrets
from mewcode.base.usage import Usage
from mewcode_cli.chat.display import code, markdown
from mewcode_cli.chat.frontend import Opened
from support.drawing import Screen, plain

PIECES = [
    *("\n", "\n", "\n\n", "\r\n", "  ", "\t", "# ", "- ", "1. ", "   - [x] ", "> ", "---", "===", "~~"),
    *("**", "*", "`", "[a](http://b/c)", "![a](b)", "[", "&#27;", "&#x202e;", "[red]", "\\", "<b>"),
    *("word ", "a longer run of ordinary words ", "x" * 50, "中文没有空格。也要换行", "👨‍👩‍👧 ", "❤️"),
    *("\n| a | b |\n|--|-:|\n", "| 一 | two and three |\n", "\x1b[31m", "\x1b]8;;http://b\x07", "\x9b2J"),
]
CODE = ["\n```python\n", "\n```\n", '"""', "def f(x):\n    return 1\n" * 7]


def streamed(pieces, columns=40, **options):
    screen = Screen(columns, **options)
    for piece in pieces:
        screen.show(ModelText("reply", "text", piece))
    screen.show(Spent("reply", Usage()))
    return screen


@pytest.mark.parametrize("seed", range(40))
def test_any_chunking_gives_the_same_lines_which_fit_and_hold_only_styles(seed):
    chance = random.Random(seed)
    has_code, columns = seed % 2, chance.choice([24, 40, 80])
    text = "".join(chance.choices(PIECES + CODE * has_code, k=80))
    cuts = sorted(chance.sample(range(len(text)), 25))
    screen = Screen(columns)
    for start, end in zip([0, *cuts], [*cuts, len(text)], strict=True):
        screen.show(ModelText("reply", "text", text[start:end]))
        live = screen.live(6).split("\n")
        assert len(live) <= 6
        assert max(map(cell_len, live)) <= columns
    screen.show(Spent("reply", Usage()))

    assert screen.written == streamed([text], columns).written == streamed(text, columns).written
    assert not re.search("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e]", screen.text)
    assert screen.live() == ""
    if not has_code and not re.search(r"(?m)^[> ]*(?: {4}|\t)|~~~|```", text):
        assert max(map(cell_len, screen.lines)) <= columns


@pytest.mark.parametrize(
    ("source", "drawn"),
    [
        ("# Title #\n**a** *b* `c_d` [red]e", "Title\na b c_d [red]e"),
        ("[docs](http://a/b) <http://c>", "docs (http://a/b)\nhttp://c"),
        ("**注意。**不要", "注意。不要"),
        ("用 Python 写的程序没有空格也可以换。行", "用 Python 写的程序没有空\n格也可以换。行"),
        ("一二三四五六七八九十一二。", "一二三四五六七八九十一\n二。"),
        (
            "9. one two three four five\n  - [x] b\n\n   c\n\nd",
            "9. one two three four\n   five\n   ☑ b\n\n   c\n\nd",
        ),
        ("> a\n> > b\n\nc", "│ a\n│ │ b\n\nc"),
        ("a | n\n--|--:\n`x\\|y` | 100\n中 | 1", "a      n\n───  ───\nx|y  100\n中     1"),
        ("a|b|c\n-|-|-\nfirst thing|second thing|third", "first thing\n  b: second thing\n  c: third"),
        ("````md\n```\n# x\n````\n# y", "````md\n```\n# x\n````\n\ny"),
        ("```nonesuch\nnever closed", "```nonesuch\nnever closed"),
    ],
)
def test_what_is_drawn(source, drawn):
    assert streamed([source], 24).text == f"{drawn}\n"


def test_finished_blocks_are_written_and_the_open_one_follows_a_resize():
    screen = Screen(40)
    screen.show(ModelText("reply", "text", "First.\n\nThe second is still open"))
    assert (screen.text, screen.live()) == ("First.\n", "\nThe second is still open")
    screen.columns = 14
    assert screen.live() == "\nThe second is\nstill open"


def test_code_is_highlighted_and_copies_as_it_was_written():
    lines = [
        "def f():",
        '\t"""',
        *["\tif in a string"] * 30,
        '\t"""',
        f"\treturn {'1 + ' * 30}1",
        "",
        "x = 2",
    ]
    screen = streamed(["1. Run:\n", *(f"   {line}\n" for line in ["```python", *lines, "```"])])
    assert screen.lines[2:-1] == lines
    assert screen.written.count("\x1b[32m\tif in a string\x1b[0m") == 30
    assert "\x1b[35mreturn" in screen.written


@pytest.mark.parametrize(
    ("start", "line"),
    [
        ("```c\n", "  f(1);\n"),
        ("", "- *item*\n"),
        ("", "*line*\n"),
        ("", "> *a*\n"),
        ("a|b\n-|-\n", "*c*|d\n"),
    ],
)
def test_a_long_block_goes_to_the_scrollback_as_it_comes_and_work_is_linear(start, line, monkeypatch):
    work, inline, lexed = [], markdown.inline, code._lexed
    monkeypatch.setattr(markdown, "inline", lambda text, clean: work.append(len(text)) or inline(text, clean))
    monkeypatch.setattr(code, "_lexed", lambda lines, name: work.append(len(lines)) or lexed(lines, name))
    screen, totals = Screen(), []
    screen.show(ModelText("reply", "text", start))
    for _ in range(3):
        for _ in range(12):
            screen.show(ModelText("reply", "text", line * 15))
            screen.live()
        totals.append(sum(work))
        work.clear()
    assert len(screen.lines) >= 480
    assert 0 < totals[2] <= 1.2 * totals[0]


def test_no_part_of_a_secret_shows_while_it_arrives():
    secret, screen = "sk-test-0123456789abcdefghij", Screen()
    screen.show(Opened("", "s", [], secrets=Secrets({"KEY": secret})))
    for channel in ("thinking", "text"):
        for character in f"It is {secret} now.\n":
            screen.show(ModelText("reply", channel, character))
            assert "0123" not in screen.live()
    screen.show(Spent("reply", Usage()))
    assert screen.text.count("It is [REDACTED:KEY] now.") == 2


def test_only_the_terminals_own_colours_are_used_and_none_with_no_color():
    def codes(no_color):
        written = streamed(
            ["# A\n`b`\n```diff\n-a\n+b\n```\n```py\nif 1: 'a'\n```"], no_color=no_color
        ).written
        assert "\x1b" not in plain(written)
        return {int(code) for codes in re.findall(r"\x1b\[([\d;]+)m", written) for code in codes.split(";")}

    assert codes("") == {0, 1, 2, 4, 31, 32, 35, 36}
    assert codes("1") == {0, 1, 2, 4}
