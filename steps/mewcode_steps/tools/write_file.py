"""WriteFile: creates a file, or replaces all of one."""

import json
import re
from pathlib import Path
from typing import Any

from pydantic import Field

from mewcode.files.encodings import Encoding, detect_encoding, legible
from mewcode_steps.agent.tool import ToolContext, ToolError
from mewcode_steps.tools.file_changes import FileArguments, FileChangingTool, encode
from mewcode_steps.tools.line_endings import restyle, usual_ending
from mewcode_steps.tools.paths import show
from mewcode_steps.tools.results import count


class WriteFileArguments(FileArguments):
    content: str = Field(description="The whole file, with its final newline.")


class WriteFile(FileChangingTool[WriteFileArguments]):
    name = "WriteFile"
    description = (
        "Create a text file, with any missing folders, or replace all of one that you have read. A replaced "
        "file keeps its encoding and line endings. To change part of a file, use EditFile."
    )
    arguments = WriteFileArguments

    def mended(self, given: dict[str, Any]) -> dict[str, Any]:
        mended = super().mended(given)
        is_json = re.search(
            r"\.(json[c5]?|ipynb|(babel|eslint|prettier|swc)rc)$", str(mended.get("file_path"))
        )
        if is_json and isinstance(mended.get("content"), dict | list):
            mended["content"] = json.dumps(mended["content"], indent=2, ensure_ascii=False) + "\n"
        return mended

    def revise(
        self, arguments: WriteFileArguments, path: Path, before: bytes | None, context: ToolContext
    ) -> tuple[bytes, str]:
        name, text = show(path, context), arguments.content
        if arguments.file_path.endswith("/"):
            raise ToolError(f"{name}/ names a folder. Give a file's path; its folders are created with it.")
        lines = count(text.count("\n") + (text[-1:] not in ("", "\n")), "line")
        report = f"{'Created' if before is None else 'Replaced'} {name} ({lines})."
        encoding = detect_encoding(before) if before else None
        if before is None or encoding is None or not encoding.preserves(before):
            return encode(text, Encoding(), name), report
        old = encoding.decode(before)
        if legible(old) != old and text.count("\ufffd") > old.count("\ufffd"):
            raise ToolError(
                f"{name} has bytes that are not valid {encoding.name}, shown to you as U+FFFD. Writing that "
                "character would destroy them. Use EditFile on the text around them."
            )
        if encoding.mark:
            text = text.removeprefix("\ufeff")
        if "\r\n" in old and "\r\n" not in text:
            text = restyle(old, text, usual_ending(old))
            report += " Its CRLF line endings were kept."
        return encode(text, encoding, name), report
