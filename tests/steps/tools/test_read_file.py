import base64
import os
import re
import struct
import tracemalloc
import zlib

import pytest


def png(width=2, height=3):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0))
    pixels = chunk(b"IDAT", zlib.compress(bytes((width + 1) * height)))
    return b"\x89PNG\r\n\x1a\n" + header + pixels + chunk(b"IEND", b"")


def webp(kind, body):
    return b"RIFF" + struct.pack("<I", 12 + len(body)) + b"WEBP" + kind + struct.pack("<I", len(body)) + body


async def test_lines_are_numbered_and_paged(agent):
    agent.put({"a.txt": "one\r\ntwo\x0c\u2028\n\nfour", "empty": ""})
    assert await agent.ok("ReadFile", file_path="a.txt") == "1\tone\n2\ttwo\x0c\u2028\n3\t\n4\tfour"
    page = await agent.ok("ReadFile", file_path="a.txt", offset=0, limit=1)
    assert page == "1\tone\n[Lines 1-1 shown. Continue with offset=2.]"
    assert await agent.ok("ReadFile", file_path="a.txt", offset=3, limit=2) == "3\t\n4\tfour"
    assert "only 4 lines" in await agent.error("ReadFile", file_path="a.txt", offset=5)
    assert await agent.ok("ReadFile", file_path="empty") == "[empty is empty.]"


async def test_following_the_pages_gives_every_line_once(agent):
    lines = [f"{number} " + "猫" * 100 for number in range(1500)]
    agent.put({"a.txt": "\n".join(lines) + "\n"})
    seen, offset = [], 1
    while offset:
        page = await agent.ok("ReadFile", file_path="a.txt", offset=offset)
        assert len(page.encode()) < 45_000
        seen += re.findall(r"(?m)^\d+\t(.*)", page)
        offset = int(more[1]) if (more := re.search(r"offset=(\d+)", page)) else None
    assert seen == lines


async def test_long_lines_are_cut_without_exposing_half_a_secret(agent):
    agent.put({"a.js": "x" * 1985 + agent.secret + "🐈" * 300_000 + "\nnext\n"})
    page = await agent.ok("ReadFile", file_path="a.js")
    assert "[... line cut]\n2\tnext\n" in page and "limit=1" in page
    assert "sk-test" not in page
    assert 30_000 < len((await agent.ok("ReadFile", file_path="a.js", limit=1)).encode()) < 45_000


async def test_a_huge_file_is_not_loaded(agent):
    agent.put({"log": ("x" * 99 + "\n") * 150_000 + "y" * 15_000_000 + "\nthe énd\n"})
    await agent.ok("ReadFile", file_path="log", limit=1)
    tracemalloc.start()
    try:
        assert await agent.ok("ReadFile", file_path="log", offset=150_002) == "150002\tthe énd"
        assert tracemalloc.get_traced_memory()[1] < 2_000_000
    finally:
        tracemalloc.stop()
    assert "over the limit" in await agent.error("EditFile", file_path="log", old_string="é", new_string="e")


@pytest.mark.parametrize("codec", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
async def test_encodings(agent, codec):
    agent.put({"a.txt": "café\r\n“ok” then\r\n".encode(codec)})
    assert (await agent.ok("ReadFile", file_path="a.txt")).split("\n")[:2] == ["1\tcafé", "2\t“ok” then"]


async def test_a_declared_encoding_and_damaged_utf8(agent):
    agent.put({"a.py": "# coding: gbk\n你好".encode("gbk"), "b": "猫 é ".encode() + b"\xff"})
    assert "2\t你好\n[Not UTF-8: read as gbk" in await agent.ok("ReadFile", file_path="a.py")
    assert await agent.ok("ReadFile", file_path="b") == "1\t猫 é \ufffd"


@pytest.mark.parametrize(
    ("media_type", "data"),
    [
        ("image/png", png()),
        ("image/gif", b"GIF89a\2\0\3\0\0\0\0;"),
        ("image/jpeg", b"\xff\xd8\xff\xe0\0\4ab\xff\xc0\0\x0b\x08\0\3\0\2\1\1\x11\0\xff\xd9"),
        ("image/webp", webp(b"VP8 ", b"\0\0\0\x9d\x01\x2a\2\0\3\0")),
        ("image/webp", webp(b"VP8L", b"\x2f" + struct.pack("<I", 1 | 2 << 14))),
        ("image/webp", webp(b"VP8X", b"\0\0\0\0\1\0\0\2\0\0")),
    ],
)
async def test_images_are_known_by_content(agent, media_type, data):
    agent.put({"picture.txt": data})
    output = await agent.call("ReadFile", file_path="picture.txt")
    assert "2x3 pixels" in output.text
    assert [(each.media_type, base64.b64decode(each.data)) for each in output.images] == [(media_type, data)]
    for size in range(len(data)):
        agent.put({"cut": data[:size]})
        assert not (await agent.call("ReadFile", file_path="cut")).images


async def test_images_past_the_limits(agent):
    agent.put({"wide.png": png(8001, 1), "big.png": png() + bytes(4_000_000), "text.png": "words"})
    assert "8000 a side" in await agent.error("ReadFile", file_path="wide.png")
    assert "3,750,000" in await agent.error("ReadFile", file_path="big.png")
    assert await agent.ok("ReadFile", file_path="text.png") == "1\twords"


async def test_what_is_not_text(agent):
    agent.put({"a.bin": b"\x7fELF\2\1\1\0\0\0\0\0\0\0\0\0"})
    os.mkfifo(agent.folder / "pipe")
    assert "binary file of 16 bytes" in await agent.error("ReadFile", file_path="a.bin")
    assert "ListDir" in await agent.error("ReadFile", file_path=".")
    for name in ("pipe", os.devnull):
        assert "pipe, socket or device" in await agent.error("ReadFile", file_path=name)


@pytest.mark.parametrize(
    "wrong", ["src/parsre.py", "src/Parser.ts", "srcs/parser.py", "work/src/parser.py", "src/parser"]
)
async def test_near_misses(agent, wrong):
    agent.put({"src/parser.py": ""})
    assert "Did you mean src/parser.py?" in await agent.error("ReadFile", file_path=wrong)
    agent.denied.add("parser.py")
    assert "Did you mean" not in await agent.error("ReadFile", file_path=wrong)
