"""Files that go with a prompt."""

import base64
import os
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


def _read(name: str, directory: Path, may_attach: Callable[[Path], bool]) -> list[Block]:
    def refusal(reason: str) -> PhaseFailure:
        return PhaseFailure("attachment", f"Cannot attach {name}: {reason}")

    path = Path(os.path.normpath(directory / Path(name).expanduser()))
    if not may_attach(path):
        raise refusal(
            "the agent may not read it. Allow it with a ReadFile rule, or move it into the workspace."
        )
    if not path.is_file():
        raise refusal(f"there is no such file in {directory}.")
    with path.open("rb") as file:
        content = file.read(MAX_IMAGE_BYTES + 1)
    media_type = image_type(content)
    if len(content) > (limit := MAX_IMAGE_BYTES if media_type else MAX_TEXT_BYTES):
        raise refusal(
            f"it is over the limit of {limit:,} bytes. Name it in the prompt, for the agent to read."
        )
    if media_type:
        return [Text(f"Attached image: {name}"), Image(media_type, base64.b64encode(content).decode())]
    if (encoding := detect_encoding(content)) is None:
        raise refusal("it is neither text nor a PNG, JPEG, GIF or WebP image.")
    return [Text(f"Attached file: {name}\n<file>\n{legible(encoding.decode(content))}\n</file>")]
