import asyncio
import errno
import os

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from mewcode.files.encodings import detect_encoding
from mewcode_steps.tools.line_endings import restyle, to_lf

CHANGES = [
    ("WriteFile", {"file_path": "f", "content": "old and new\n"}),
    ("EditFile", {"file_path": "f", "old_string": "old", "new_string": "old and new"}),
]
either_tool = pytest.mark.parametrize(("tool", "arguments"), CHANGES)


async def read(agent, content):
    agent.put({"f": content})
    await agent.call("ReadFile", file_path="f")


async def edit(agent, content, old, new, **more):
    await read(agent, content)
    return await agent.call("EditFile", file_path="f", old_string=old, new_string=new, **more)


async def test_a_new_file_is_written_as_given(agent):
    assert await agent.ok("WriteFile", file_path="a/b/c", content="é\r\nx\ny") == "Created a/b/c (3 lines)."
    assert agent.content("a/b/c") == "é\r\nx\ny".encode()
    assert agent.edits == [(agent.folder / "a/b/c", None)]
    agent.put({"plain": ""})
    assert (agent.folder / "a/b/c").stat().st_mode == (agent.folder / "plain").stat().st_mode
    await agent.ok("EditFile", file_path="a/b/../b/c", old_string="x", new_string="z")
    assert "is a file, not a folder" in await agent.error("WriteFile", file_path="plain/x", content="")
    assert "names a folder" in await agent.error("WriteFile", file_path="new/", content="")


@either_tool
async def test_a_file_must_be_read_and_unchanged(agent, tool, arguments):
    agent.put({"f": "old\n"})
    assert "have not read it" in await agent.error(tool, **arguments)
    await agent.ok("ReadFile", file_path="f")
    agent.put({"f": "old!\n"})
    assert "changed since" in await agent.error(tool, **arguments)
    assert (agent.content("f"), agent.intents, agent.edits) == (b"old!\n", [], [])


@either_tool
async def test_a_change_while_the_intent_is_written_is_kept(agent, tool, arguments):
    async def interfere():
        agent.put({"f": "theirs"})

    await read(agent, "old\n")
    agent.on_intent = interfere
    assert "changed since" in await agent.error(tool, **arguments)
    assert agent.content("f") == b"theirs"


@either_tool
async def test_mode_and_symlink_are_kept(agent, tool, arguments):
    agent.put({"real/script": "old\n"})
    target = agent.folder / "real/script"
    target.chmod(0o751)
    os.utime(target, (1, 1))
    (agent.folder / "f").symlink_to("real/script")
    await agent.ok("ReadFile", file_path="real/script")
    await agent.ok(tool, **arguments)
    assert (agent.folder / "f").is_symlink() and target.read_text() == "old and new\n"
    assert target.stat().st_mode & 0o7777 == 0o751 and target.stat().st_mtime > 1
    assert os.listdir(target.parent) == ["script"]
    assert agent.edits == [(target, b"old\n")]


@either_tool
async def test_pipes_and_folders_are_refused(agent, tool, arguments):
    os.mkfifo(agent.folder / "f")
    assert "pipe" in await agent.error(tool, **arguments)
    assert "folder" in await agent.error(tool, **{**arguments, "file_path": "."})


@either_tool
@pytest.mark.skipif(os.geteuid() == 0, reason="root may write any file")
async def test_a_read_only_file_is_refused(agent, tool, arguments):
    await read(agent, "old\n")
    (agent.folder / "f").chmod(0o444)
    assert "read-only" in await agent.error(tool, **arguments)


@either_tool
async def test_a_full_disk_loses_nothing(agent, monkeypatch, tool, arguments):
    def fail(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    await read(agent, "old\n")
    monkeypatch.setattr(os, "fsync", fail)
    assert "No space left" in await agent.error(tool, **arguments)
    assert (os.listdir(agent.folder), agent.content("f")) == (["f"], b"old\n")


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"a\r\nb\r\nc\r\n", "a\nb", "a\nx\nb", b"a\r\nx\r\nb\r\nc\r\n"),
        (b"a\r\nb", "b", "b\nc", b"a\r\nb\r\nc"),
        (b"a\r\nb\r\n", "\nb", "", b"a\r\n"),
        (b"a\r\nb\r\n", "a\r\nb", "x\r\ny", b"x\r\ny\r\n"),
        (b"a\r\nb\nc\r\nd\n", "a\nb\nc\n", "a\nB\nc\n", b"a\r\nB\nc\r\nd\n"),
        (b"a\r\nb\nc\r\nd\n", "a\nb\nc\nd", "new\na\nb\nC\nd", b"new\r\na\r\nb\nC\r\nd\n"),
        (b"a\nb\r\nc\n", "b", "b\nx", b"a\nb\r\nx\r\nc\n"),
        (b"a\rb\n", "b", "c", b"a\rc\n"),
        (b"\xef\xbb\xbfa\n", "a", "é", b"\xef\xbb\xbf\xc3\xa9\n"),
        (b"\xfe\xff\0a\0\r\0\n", "a", "a\né", b"\xfe\xff\0a\0\r\0\n\0\xe9\0\r\0\n"),
        (b"caf\xe9 \x81 a", "é", "è", b"caf\xe8 \x81 a"),
        (b"\xc3\xa9\xc3\xa9 \xff a", "a", "猫", b"\xc3\xa9\xc3\xa9 \xff \xe7\x8c\xab"),
        (b"a.b", "a.b", r"\1$&", rb"\1$&"),
    ],
)
async def test_an_edit_changes_no_other_byte(agent, before, old, new, after):
    await edit(agent, before, old, new)
    assert agent.content("f") == after


@given(st.lists(st.sampled_from(["a", "b", "\n", "\r\n"]), max_size=12), st.text("ac\n", max_size=8))
def test_restyling_changes_only_endings(pieces, new):
    old = "".join(pieces)
    assert to_lf(restyle(old, new, "\r\n")) == new
    assert restyle(old, to_lf(old), "\n") == old
    assert restyle(old, "x\n" + to_lf(old), "\n") == "x\n" + old


@given(st.sampled_from([b"", b"\xef\xbb\xbf", b"# coding: shift_jis\n", b"coding=hex "]), st.binary())
def test_any_text_file_survives_decoding(start, rest):
    assume(b"\0" not in rest and not rest.startswith((b"\xff\xfe", b"\xfe\xff")))
    encoding = detect_encoding(start + rest)
    assert encoding.encode(encoding.decode(start + rest)) == start + rest


@pytest.mark.parametrize(
    ("before", "content", "after"),
    [
        (b"\xef\xbb\xbfa\r\nb\r\n", "a\nc\nd", b"\xef\xbb\xbfa\r\nc\r\nd"),
        (b"a\r\nb\nc\n", "x\na\nb\nc\n", b"x\na\r\nb\nc\n"),
        (b"a\n", "a\r\n", b"a\r\n"),
        ("a\n".encode("utf-16"), "é\n", "é\n".encode("utf-16")),
        (b"\0\1\2", "text", b"text"),
    ],
)
async def test_a_replaced_file_keeps_its_form(agent, before, content, after):
    await read(agent, before)
    await agent.ok("WriteFile", file_path="f", content=content)
    assert agent.content("f") == after


async def test_replace_all(agent):
    output = await edit(agent, "x = x\r\ny\nx\n", "x", "z", replace_all=True)
    assert output.text == "Edited f: replaced 3 occurrences, at lines 1, 3."
    assert agent.content("f") == b"z = z\r\ny\nz\n"


SOURCE = "def total(items):\n\treturn sum(item.price for item in items)\n\nx = 1\ny = 2\nx = 1\n"


@pytest.mark.parametrize(
    ("before", "old", "new", "message"),
    [
        (SOURCE, "x = 1", "z", "more than once, at lines 4, 6."),
        ("aaa", "aa", "b", "more than once, at line 1."),
        (SOURCE, "    return sum(item.price for item in items)", "", "white space, is:\n2\t\treturn sum("),
        (SOURCE, "return sum(item.cost for item in items)", "", "nearest text is:\n2\t\treturn sum("),
        (SOURCE, "x = 1\ny = 3\nx = 1", "", "4\tx = 1\n5\ty = 2\n6\tx = 1"),
        (SOURCE, "4\tx = 1\n5\ty = 2", "", "Leave out the line numbers"),
        (SOURCE, "QQQQQQQQ", "", "Nothing in it is close"),
        (SOURCE, "", "a", "old_string is empty"),
        (SOURCE, "y", "y", "are the same"),
        (b"caf\xe9", "caf", "猫", "saved as cp1252"),
        (b"\xc3\xa9 \xff", "é \ufffd", "", "not valid text"),
        (b"a\0\1", "a", "b", "not a text file"),
    ],
)
async def test_a_refused_edit_explains_itself(agent, before, old, new, message):
    output = await edit(agent, before, old, new)
    assert output.is_error and message in output.text
    assert agent.content("f") == (before.encode() if isinstance(before, str) else before)


async def test_what_the_model_cannot_see_is_not_overwritten(agent):
    await read(agent, f"KEY={agent.secret}\nA=1\n")
    assert "secret" in await agent.error("WriteFile", file_path="f", content="KEY=[REDACTED:KEY]\nA=2\n")
    assert "secret" in await agent.error(
        "EditFile", file_path="f", old_string="[REDACTED:KEY]", new_string=""
    )
    await agent.ok("EditFile", file_path="f", old_string="A=1", new_string="A=2")
    assert agent.content("f").decode() == f"KEY={agent.secret}\nA=2\n"
    await read(agent, b"\xc3\xa9 \xff")
    assert "destroy" in await agent.error("WriteFile", file_path="f", content="é \ufffd!")


async def test_concurrent_agents_never_lose_an_edit(agent, new_agent):
    agents = [agent, new_agent(agent.folder)]
    for each in agents:
        await read(each, "a b")
        each.on_intent = lambda: asyncio.sleep(0.01)
    first, second = await asyncio.gather(
        agents[0].call("EditFile", file_path="f", old_string="a", new_string="A"),
        agents[1].call("EditFile", file_path="f", old_string="b", new_string="B"),
    )
    assert not first.is_error and "changed since" in second.text
    assert (agent.content("f"), agents[1].intents) == (b"A b", [])


@either_tool
@pytest.mark.parametrize("left", ["no intent", "old\n", "old and new\n", "something else\n"])
async def test_recovery_goes_by_the_hash(agent, tool, arguments, left):
    async def crash():
        raise asyncio.CancelledError

    await read(agent, "old\n")
    agent.on_intent = crash
    with pytest.raises(asyncio.CancelledError):
        await agent.call(tool, **arguments)
    assert (agent.content("f"), len(agent.edits)) == (b"old\n", 1)
    agent.on_intent, intent = None, {}
    if left != "no intent":
        intent = agent.intents[0]
        agent.put({"f": left, intent["temp"]: "old a"})
    output = await agent.call(tool, recovering=intent, **arguments)
    assert os.listdir(agent.folder) == ["f"]
    if left == "something else\n":
        assert output.is_error and "something else changed it" in output.text
        assert agent.content("f") == left.encode()
    else:
        assert not output.is_error and agent.content("f") == b"old and new\n"
        await agent.ok("EditFile", file_path="f", old_string="new", new_string="newer")
