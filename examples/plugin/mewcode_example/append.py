"""The kind `append`: adds text to the end of a file, exactly once even if the run is killed."""

import os
from collections.abc import Mapping
from typing import Any

from mewcode.extension import SCALAR, Context, Phase, PhaseFailure, Shape, Text


class AppendPhase(Phase):
    kind = "append"
    writes = True

    append: Text
    file: Text

    def result_fields(self) -> Mapping[str, Shape]:
        return {"line": SCALAR}

    async def perform(self, context: Context) -> Mapping[str, Any]:
        key = context.path("write")
        return {"line": await context.journal.effect(key, lambda: self._write(context, key))}

    async def _write(self, context: Context, key: str) -> int:
        """Returns the line on which the text starts."""
        path = context.workspace.directory / self.file
        content = path.read_bytes() if path.exists() else b""
        # An intent with no result means that an earlier process died during this effect.
        intent = context.journal.get("intent", key)
        offset = intent.data["offset"] if intent else len(content)
        before, written = content[:offset], content[offset:]
        separator = b"\n" if before and not before.endswith(b"\n") else b""
        wanted = separator + self.append.rstrip("\n").encode() + b"\n"
        if len(before) < offset or not wanted.startswith(written[: len(wanted)]):
            raise PhaseFailure(
                "conflict", f"{self.file} changed after the run was cut off. Check it; resuming appends anew."
            )
        await context.journal.intend(key, {"offset": offset})
        with path.open("ab") as file:
            file.write(wanted[len(written) :])
            file.flush()
            os.fsync(file.fileno())
        return (before + separator).count(b"\n") + 1
