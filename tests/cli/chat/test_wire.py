"""The JSON lines of a chat without a screen, and what it reads."""

import asyncio
import json
import re
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mewcode.base.events import ModelFailed, ModelText, Output, ToolEnded
from mewcode.base.secrets import Secrets
from mewcode_cli.chat.headless import wire
from mewcode_cli.chat.headless.requests import Refusal, parse_request
from mewcode_cli.chat.headless.stdin import decoded, lines
from support import CHECKOUT

SECRET = "not a real key, 0123456789 no"
VALUES = st.recursive(st.none() | st.booleans() | st.integers() | st.text(), st.lists, max_leaves=3)
FIELDS = st.sampled_from(["id", "text", "dialog", "allow", "value", "note", "literal", "attachments", "x"])


class Reader:
    def __init__(self):
        self.backlog, self.events = 0, []
        self.wire = wire.EventWriter(self)
        self.wire.secrets = Secrets({"KEY": SECRET, "SHORTER": SECRET[:14]})

    def write(self, line):
        assert line.isascii()
        self.events.append(json.loads(line))

    def text(self, kind):
        self.wire.send({"type": "result"})
        return "".join(event["text"] for event in self.events if event["type"] == kind)


@given(st.sets(st.integers(0, 70)))
def test_a_secret_stays_out_however_it_is_split(cuts):
    reader, text = Reader(), f"密钥 is {SECRET}, or\u2028{SECRET}"
    places = [0, *sorted(cuts), len(text)]
    for start, end in pairwise(places):
        reader.wire.show(Output("a", text[start:end]))
        reader.wire.show(ModelText("b", "text", text[start:end]))
        reader.wire.show(ToolEnded("c", "call", False))

    assert reader.text("text") == reader.text("tool_output") == text.replace(SECRET, "[REDACTED:KEY]")


def test_a_failed_calls_text_is_taken_back():
    reader = Reader()
    for event in (ModelText("a", "text", SECRET[:9]), ModelFailed("a"), ModelText("a", "text", "Anew")):
        reader.wire.show(event)

    assert reader.events[0] == {"type": "retract", "path": "a"}
    assert reader.text("text") == "Anew"


def test_only_pieces_are_dropped_for_a_reader_far_behind():
    reader = Reader()
    reader.backlog = wire.MAX_BACKLOG_BYTES + 1
    for event in (Output("a", "one\n"), Output("a", "two\n"), ToolEnded("a", "call", False)):
        reader.wire.show(event)

    assert reader.events == [
        {"type": "dropped", "count": 2},
        {"type": "tool_end", "path": "a", "call": "call", "is_error": False},
    ]


def test_every_event_is_documented():
    source = "".join(file.read_text() for file in Path(wire.__file__).parent.glob("*.py"))
    page = (CHECKOUT / "docs/scripting.md").read_text()

    assert [kind for kind in re.findall(r'{"type": "(\w+)"', source) if f"| `{kind}` |" not in page] == []


@given(
    st.sampled_from(["prompt", "steer", "cancel", "approve", "answer"]) | VALUES,
    st.dictionaries(FIELDS, VALUES),
)
def test_any_object_is_a_request_or_refused(kind, fields):
    try:
        assert parse_request(json.dumps({"type": kind, **fields}).encode()).type == kind
    except Refusal as refusal:
        assert refusal.code in ("invalid", "unknown_type")


@pytest.mark.parametrize("line", [b"[" * 100_000, b"[]", b"\xff", b'{"id": ' + b"1" * 5000 + b"}"], ids=len)
def test_what_is_no_object_is_refused(line):
    with pytest.raises(Refusal) as refused:
        parse_request(line)
    assert refused.value.code == "parse"


def test_half_a_surrogate_pair_is_replaced():
    assert parse_request(rb'{"type": "prompt", "text": "\ud83d\ude00 \ud83d"}').text == "😀 ?"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_piped_text_is_decoded(encoding):
    assert decoded("naïve 中文".encode(encoding)) == "naïve 中文"


def test_other_bytes_are_kept_with_a_warning(capsys):
    assert decoded(b"caf\xe9") == r"caf\xe9"
    assert "not valid UTF-8" in capsys.readouterr().err


def test_a_long_line_is_cut_and_spoils_no_other(tmp_path):
    (tmp_path / "input").write_bytes(b"one\n" + b"x" * 200_000 + b"\ntwo")

    async def read():
        with (tmp_path / "input").open("rb") as file:
            return [line async for line in lines(file.fileno(), 5)]

    assert asyncio.run(read()) == [b"one", b"xxxxxx", b"two"]
