"""ReadFile: a page of numbered lines, or an image."""

import asyncio
import base64
import io
import os
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TextIO

from pydantic import Field

from mewcode.base.secrets import Secrets
from mewcode.files.encodings import SAMPLE_BYTES, Encoding, detect_encoding
from mewcode_steps.agent.tool import Access, Tool, ToolArguments, ToolContext, ToolError, ToolOutput
from mewcode_steps.models.images import MAX_IMAGE_BYTES, MAX_IMAGE_SIDE, dimensions, image_type
from mewcode_steps.models.messages import Image
from mewcode_steps.tools.files import MAX_FILE_BYTES, compute, digest, open_regular, state_key
from mewcode_steps.tools.paths import SystemText, locate, missing, show
from mewcode_steps.tools.results import count, fit, shorten

MAX_LINE_CHARACTERS = 2000
MAX_SINGLE_LINE_CHARACTERS = 10_000
CHUNK_CHARACTERS = 64 * 1024
MAX_SECONDS = 30


class ReadFileArguments(ToolArguments):
    file_path: SystemText = Field(description="Absolute, or relative to the working directory.")
    offset: int = Field(default=1, ge=0, description="The first line to show, counting from 1.")
    limit: int = Field(default=2000, ge=1, description="The most lines to show.")


class ReadFile(Tool[ReadFileArguments]):
    name = "ReadFile"
    description = (
        "Read a text file, or view a PNG, JPEG, GIF or WebP image. Each line is shown after its number "
        "and a tab, which are not part of the file. A long file comes in pages; the last line says how to "
        "continue. To read several files, make the calls together."
    )
    arguments = ReadFileArguments
    read_only = True

    def mended(self, given: dict[str, Any]) -> dict[str, Any]:
        mended = super().mended(given)
        first, last = mended.get("offset", 1), mended.get("end_line")
        if isinstance(first, int) and isinstance(last, int) and "limit" not in mended:
            mended["limit"] = mended.pop("end_line") - max(first, 1) + 1
        return mended

    def access(self, arguments: ReadFileArguments, directory: Path) -> Access:
        return Access(reads=(locate(arguments.file_path, directory),))

    async def run(self, arguments: ReadFileArguments, context: ToolContext) -> ToolOutput:
        path = locate(arguments.file_path, context.directory)
        deadline = time.monotonic() + MAX_SECONDS
        abandoned = threading.Event()

        def check_time() -> None:
            if abandoned.is_set() or time.monotonic() > deadline:
                raise ToolError(f"The page was not reached in {MAX_SECONDS} s. Use tail or sed through Bash.")

        try:
            return await compute(os.stat(path).st_size, lambda: _read(path, arguments, context, check_time))
        except (FileNotFoundError, NotADirectoryError):
            raise missing(path, context) from None
        except asyncio.CancelledError:
            abandoned.set()
            raise


def _read(
    path: Path, arguments: ReadFileArguments, context: ToolContext, check_time: Callable[[], None]
) -> ToolOutput:
    name = show(path, context)
    with open_regular(path, context) as file:
        size = os.fstat(file.fileno()).st_size
        data = file.read(SAMPLE_BYTES) or b""
        if len(data) == SAMPLE_BYTES and size <= MAX_FILE_BYTES:
            data += file.read(MAX_FILE_BYTES)
        size = max(size, len(data))
        is_whole = size <= MAX_FILE_BYTES
        # Seeing that a file is an image or binary is enough to be allowed to replace it.
        state = {state_key(path): digest(data)} if is_whole else {}
        if media_type := image_type(data):
            caption = _describe_image(name, data, size, media_type)
            image = Image(media_type, base64.b64encode(data).decode())
            return ToolOutput(caption, images=(image,), state=state)
        # A sample may end inside a character, which must not count against UTF-8.
        encoding = detect_encoding(data if is_whole else data.rstrip(bytes(range(0x80, 0x100))))
        if encoding is None:
            text = f"{name} is a binary file of {size:,} bytes. Inspect it with a suitable command."
            return ToolOutput(text, is_error=True, state=state)
        source = io.BytesIO(data) if is_whole else file
        source.seek(len(encoding.mark))
        stream = io.TextIOWrapper(source, encoding.name, errors="replace", newline="\n")
        page = _page(name, stream, arguments, context.secrets, check_time)
    return ToolOutput(page + _encoding_note(encoding), state=state)


def _describe_image(name: str, data: bytes, size: int, media_type: str) -> str:
    remedy = "Make a smaller copy and read that."
    if size > MAX_IMAGE_BYTES:
        raise ToolError(f"{name} is an image of {size:,} bytes; the limit is {MAX_IMAGE_BYTES:,}. {remedy}")
    sides = dimensions(data, media_type)
    if sides is None:
        raise ToolError(f"{name} is a damaged or incomplete image ({media_type}). Create it again.")
    caption = f"{name} is an image of {sides.width}x{sides.height} pixels"
    if max(sides.width, sides.height) > MAX_IMAGE_SIDE:
        raise ToolError(f"{caption}; the limit is {MAX_IMAGE_SIDE} a side. {remedy}")
    return f"{caption}."


def _page(
    name: str, stream: TextIO, arguments: ReadFileArguments, secrets: Secrets, check_time: Callable[[], None]
) -> str:
    first = max(arguments.offset, 1)
    width = MAX_SINGLE_LINE_CHARACTERS if arguments.limit == 1 else MAX_LINE_CHARACTERS
    total = 0
    long_lines = []

    def numbered() -> Iterator[str]:
        nonlocal total
        for batch in _line_batches(stream, check_time):
            before, total = total, total + len(batch)
            for number in range(max(first, before + 1), total + 1):
                line = batch[number - before - 1].removesuffix("\r")
                if len(line) > width:
                    long_lines.append(number)
                yield f"{number}\t{shorten(line, width, secrets)}"

    lines, more = fit(numbered(), arguments.limit)
    if not total:
        return f"[{name} is empty.]"
    if not lines:
        raise ToolError(f"{name} has only {count(total, 'line')}, so offset {first} is past its end.")
    last = first + len(lines) - 1
    if long_lines and long_lines[0] <= last:
        remedy = "use Bash" if arguments.limit == 1 else "read one alone with limit=1"
        lines.append(f"[Lines are cut at {width:,} characters. For more, {remedy}.]")
    if more:
        lines.append(f"[Lines {first}-{last} shown. Continue with offset={last + 1}.]")
    return "\n".join(lines)


def _line_batches(stream: TextIO, check_time: Callable[[], None]) -> Iterator[list[str]]:
    """Every line once, in bounded memory: only the start of a very long line is right."""
    unfinished = ""
    while chunk := stream.read(CHUNK_CHARACTERS):
        check_time()
        *lines, unfinished = (unfinished[:CHUNK_CHARACTERS] + chunk).split("\n")
        yield lines
    if unfinished:
        yield [unfinished]


def _encoding_note(encoding: Encoding) -> str:
    return "" if encoding.name == "utf-8" else f"\n[Not UTF-8: read as {encoding.name}, which edits keep.]"
