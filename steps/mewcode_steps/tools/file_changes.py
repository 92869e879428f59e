"""What WriteFile and EditFile share: the checks before a change, the change, and its recovery."""

import asyncio
import os
from abc import abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar, TypeVar
from weakref import WeakValueDictionary

from pydantic import Field

from mewcode.base import disk
from mewcode.files.encodings import Encoding, detect_encoding, legible
from mewcode.workspace.acts import Act
from mewcode_steps.agent.tool import Access, Tool, ToolArguments, ToolContext, ToolError, ToolOutput
from mewcode_steps.tools.files import MAX_FILE_BYTES, compute, digest, formatted_key, open_regular, state_key
from mewcode_steps.tools.line_diffs import unified_diff
from mewcode_steps.tools.paths import SystemText, locate, real, show

_locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()


class FileArguments(ToolArguments):
    file_path: SystemText = Field(description="Absolute, or relative to the working directory.")


FileArgumentsT = TypeVar("FileArgumentsT", bound=FileArguments)


class FileChangingTool(Tool[FileArgumentsT]):
    checks_its_text: ClassVar[bool] = False
    """It changes only text that it quotes, so a formatter's changes elsewhere do not matter."""

    @abstractmethod
    def revise(
        self, arguments: FileArgumentsT, path: Path, before: bytes | None, context: ToolContext
    ) -> tuple[bytes, str]:
        """The file's new content, and what to tell the model. `before` is None for a new file."""

    def content_before(self, path: Path, context: ToolContext) -> bytes | None:
        """What `revise` would be given now."""
        return _content(real(path), context)

    async def diff(self, arguments: FileArgumentsT, context: ToolContext) -> str:
        path = locate(arguments.file_path, context.directory)
        before = self.content_before(path, context)

        def compare() -> str:
            after, _ = self.revise(arguments, path, before, context)
            return unified_diff(show(path, context), _legible(before, context), _legible(after, context))

        return await compute(len(before or b""), compare)

    def access(self, arguments: FileArgumentsT, directory: Path) -> Access:
        return Access(writes=(locate(arguments.file_path, directory),))

    async def act(self, arguments: FileArgumentsT, context: ToolContext) -> Act:
        return Act.on_files(context.root, real(locate(arguments.file_path, context.directory)))

    async def run(self, arguments: FileArgumentsT, context: ToolContext) -> ToolOutput:
        path = locate(arguments.file_path, context.directory)
        name, target = show(path, context), real(path)
        # Folded, because some file systems ignore case.
        async with _locks.setdefault(str(target).casefold(), asyncio.Lock()):
            before = _content(target, context)
            is_formatted = before is not None and context.state.get(formatted_key(target)) == digest(before)
            if before is not None and not (is_formatted and self.checks_its_text):
                _check_seen(name, target, before, context)
            after, report = await compute(
                len(before or b""), lambda: self.revise(arguments, path, before, context)
            )
            # The model has still not seen the whole of a formatted file.
            is_seen = before is None or context.state.get(state_key(target)) == digest(before)
            state = {(state_key if is_seen else formatted_key)(target): digest(after)}
            if after == before:
                return ToolOutput(f"{name} already has this content; nothing changed.", state=state)
            _check_allowed(name, target, before, after, context)
            temporary = target.with_name(f".mewcode-{os.urandom(8).hex()}.tmp")
            context.note_edit(target, before)
            await context.intend({"before": digest(before), "after": digest(after), "temp": temporary.name})
            if real(path) != target or _content(target, context) != before:
                raise _stale(name)
            # Not in a thread: a cancelled call must not go on writing after the lock is released.
            try:
                _replace(target, temporary, after)
            except OSError as error:
                raise ToolError(f"Could not write {name}: {error.strerror}. It is unchanged.") from error
        return ToolOutput(report, state=state)

    async def recover(
        self, arguments: FileArgumentsT, context: ToolContext, intent: Mapping[str, Any]
    ) -> ToolOutput:
        if not intent:
            return await self.run(arguments, context)
        path = locate(arguments.file_path, context.directory)
        name, target = show(path, context), real(path)
        with suppress(FileNotFoundError, NotADirectoryError):
            target.with_name(intent["temp"]).unlink()
        now = digest(_content(target, context))
        if now == intent["after"]:
            return ToolOutput(f"The change to {name} was made.", state={state_key(target): now})
        if now == intent["before"]:
            return await self.run(arguments, context)
        raise ToolError(
            f"This call was interrupted, and {name} is now neither as it was before nor as the call would "
            "have left it: something else changed it. It was left alone. Read it again before you change it."
        )


def encode(text: str, encoding: Encoding, name: str) -> bytes:
    try:
        return encoding.encode(text)
    except UnicodeEncodeError as error:
        raise ToolError(
            f"{name} is saved as {encoding.name}, which has no {error.object[error.start]!a}. "
            "Write the character as an escape, or first convert the file with iconv."
        ) from None


def _content(target: Path, context: ToolContext) -> bytes | None:
    try:
        file = open_regular(target, context)
    except FileNotFoundError:
        return None
    except NotADirectoryError:
        raise ToolError(f"Part of the path {show(target, context)} is a file, not a folder.") from None
    with file:
        if os.fstat(file.fileno()).st_size > MAX_FILE_BYTES:
            raise _too_large(show(target, context))
        return file.read()


def _check_seen(name: str, target: Path, content: bytes, context: ToolContext) -> None:
    seen = context.state.get(state_key(target))
    if seen is None:
        raise ToolError(f"{name} exists and you have not read it. Read it with ReadFile, then try again.")
    if seen != digest(content):
        raise _stale(name)


def _check_allowed(name: str, target: Path, before: bytes | None, after: bytes, context: ToolContext) -> None:
    if len(after) > MAX_FILE_BYTES:
        raise _too_large(name)
    if before is None:
        return
    # Renaming over a file would get round its permissions.
    if not os.access(target, os.W_OK):
        raise ToolError(f"{name} is read-only. If it is meant to change, make it writable first.")
    codec = (detect_encoding(before) or Encoding()).name
    if context.secrets.would_overwrite(before.decode(codec, "replace"), after.decode(codec, "replace")):
        raise ToolError(
            f"This would replace a secret in {name} with the [REDACTED:...] marker that you see in its "
            "place. Use EditFile on the text around the secret, and leave the marker out of both strings."
        )


def _stale(name: str) -> ToolError:
    return ToolError(f"{name} has changed since you last read it. Read it again, then redo your change.")


def _too_large(name: str) -> ToolError:
    return ToolError(f"{name} is over the limit of {MAX_FILE_BYTES:,} bytes. Change it through Bash.")


def _replace(target: Path, temporary: Path, content: bytes) -> None:
    new_folders = [folder for folder in target.parents if not folder.exists()]
    target.parent.mkdir(parents=True, exist_ok=True)
    disk.replace_file(target, content, draft=temporary.name)
    for folder in new_folders:
        with suppress(OSError):
            disk.sync(folder.parent)


def _legible(content: bytes | None, context: ToolContext) -> str:
    """Redacted here, since a diff's marks would break up a secret of several lines."""
    if content and (encoding := detect_encoding(content)):
        return context.secrets.redact_text(legible(encoding.decode(content))).replace("\r\n", "\n")
    return f"({len(content):,} bytes that are not text)\n" if content else ""
