"""Files that go with a prompt."""

import base64
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from mewcode.base.errors import PhaseFailure
from mewcode.files.encodings import detect_encoding, legible
from mewcode_steps.models.images import MAX_IMAGE_BYTES, image_type
from mewcode_steps.models.messages import Block, Image, Text

MAX_TEXT_BYTES = 200_000


def read_attachments(
    names: Sequence[str], directory: Path, may_attach: Callable[[Path], bool]
) -> list[Block]:
    return [block for name in names if name for block in _read(name, directory, may_attach)]


def place_of(name: str, directory: Path) -> tuple[Path, range | None]:
    """The file, and the lines that `NAME:10-20` asks for."""

    def path(text: str) -> Path:
        return Path(os.path.normpath(directory / Path(text).expanduser()))

    lines = re.fullmatch(r"(.+):(\d{1,9})-(\d{1,9})", name)
    if not lines or os.path.isfile(path(name)):
        return path(name), None
    return path(lines[1]), range(int(lines[2]), int(lines[3]) + 1)


def _read(name: str, directory: Path, may_attach: Callable[[Path], bool]) -> list[Block]:
    def refusal(reason: str) -> PhaseFailure:
        return PhaseFailure("attachment", f"Cannot attach {name}: {reason}")

    path, lines = place_of(name, directory)
    if not may_attach(path):
        raise refusal(
            "the agent may not read it. Allow it with a ReadFile rule, or move it into the workspace."
        )
    if not path.is_file():
        raise refusal(f"there is no such file in {directory}.")
    with path.open("rb") as file:
        content = file.read(MAX_IMAGE_BYTES + 1)
    media_type = image_type(content)
    if len(content) > (limit := MAX_IMAGE_BYTES if media_type or lines else MAX_TEXT_BYTES):
        raise refusal(
            f"it is over the limit of {limit:,} bytes. Name it in the prompt, for the agent to read."
        )
    if media_type:
        return [Text(f"Attached image: {name}"), Image(media_type, base64.b64encode(content).decode())]
    if (encoding := detect_encoding(content)) is None:
        raise refusal("it is neither text nor a PNG, JPEG, GIF or WebP image.")
    text = legible(encoding.decode(content))
    if lines is not None:
        whole = text.removesuffix("\n").split("\n")
        if not (lines and 1 <= lines.start <= len(whole)):
            raise refusal(f"its lines go from 1 to {len(whole):,}.")
        text = "\n".join(whole[lines.start - 1 : lines.stop - 1])
        if len(text.encode(errors="replace")) > MAX_TEXT_BYTES:
            raise refusal(f"those lines are over the limit of {MAX_TEXT_BYTES:,} bytes. Name fewer.")
    return [Text(f"Attached file: {name}\n<file>\n{text}\n</file>")]
