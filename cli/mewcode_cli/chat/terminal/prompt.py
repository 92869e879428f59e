"""The draft, its history and its completions."""

import asyncio
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from prompt_toolkit.buffer import Buffer
from prompt_toolkit.document import Document
from prompt_toolkit.history import History

from mewcode_cli.chat.mentions import as_mention, pasted_image
from mewcode_cli.chat.terminal.menu import Menu, Suggestion

if TYPE_CHECKING:
    from mewcode_cli.chat.terminal.completion import Completer
    from mewcode_cli.chat.terminal.screen import Screen

MAX_SHOWN_LINES, MAX_SHOWN_CHARACTERS = 20, 2000
_FOLDED = re.compile(r"\[Pasted text \d+: [\d,]+ \w+\]")


class Prompt:
    def __init__(self, screen: "Screen", history: History) -> None:
        self._screen = screen
        self.buffer = Buffer(
            history=history,
            tempfile_suffix=".md",
            on_text_changed=lambda buffer: self.close_menu(),
            on_cursor_position_changed=lambda buffer: self.close_menu(),
        )
        self.menu = Menu()
        self._completer: Completer | None = None
        self._search: asyncio.Task[None] | None = None
        self._wants_menu = False
        self._folded: dict[str, str] = {}
        self.buffer.on_text_insert += lambda buffer: self.suggest()

    def take(self) -> str:
        """Empties it. The text stays within reach in the history."""
        text = self._unfolded()
        self.buffer.text = text
        self._folded.clear()
        self.buffer.reset(append_to_history=bool(text.strip()))
        self.close_menu()
        return text

    def put_back(self, texts: Sequence[str]) -> None:
        if texts:
            self.buffer.document = Document(
                "\n".join(filter(None, [*map(self._fold, texts), self.buffer.text]))
            )

    def edit(self) -> None:
        """In $VISUAL or $EDITOR. What is saved there becomes the draft."""
        self.buffer.text = self._unfolded()
        self.buffer.open_in_editor()

    def _unfolded(self) -> str:
        return _FOLDED.sub(lambda label: self._folded.get(label[0], label[0]), self.buffer.text)

    def paste(self, text: str) -> None:
        before = self.buffer.document.text_before_cursor
        if not before.startswith("!") and not before[-1:].strip() and (image := pasted_image(text)):
            text = f"{as_mention(image)} "
        self.buffer.insert_text(self._fold(re.sub(r"\r\n?", "\n", text)), fire_event=False)

    def _fold(self, text: str) -> str:
        """A label stands for a long text until it is sent."""
        lines = len(text.splitlines())
        if lines <= MAX_SHOWN_LINES and len(text) <= MAX_SHOWN_CHARACTERS:
            return text
        size = f"{lines:,} lines" if lines > 1 else f"{len(text):,} characters"
        label = f"[Pasted text {len(self._folded) + 1}: {size}]"
        self._folded[label] = text
        return label

    def erase(self) -> None:
        before = self.buffer.document.text_before_cursor
        label = next((each for each in self._folded if before.endswith(each)), "")
        self.buffer.delete_before_cursor(len(label) or 1)
        self.suggest()

    def close_menu(self) -> None:
        self.menu, self._wants_menu = Menu(), False
        if self._search:
            self._search.cancel()

    def suggest(self) -> None:
        """Before the next frame, so that a burst of keys costs one search."""
        self._wants_menu = True

    def refresh(self) -> None:
        if self._wants_menu and self._screen.first_idle.is_set():
            self._complete(was_asked=False)

    def tab(self) -> None:
        self.refresh()
        if self.menu:
            self.accept(self.menu.selected)
        else:
            self._complete(was_asked=True)

    def accept(self, suggestion: Suggestion) -> None:
        self.buffer.delete_before_cursor(suggestion.replaces)
        self.buffer.insert_text(suggestion.text)

    def _complete(self, *, was_asked: bool) -> None:
        self.close_menu()
        before, chat = self.buffer.document.text_before_cursor, self._screen.chat
        if not (chat and chat.is_open and before):
            return
        from mewcode_cli.chat.terminal.completion import Completer

        completer = self._completer = self._completer or Completer(chat)
        with self._screen.surviving():
            self.menu = Menu(completer.commands(before))
        if not self.menu and (was_asked or "@" in before):
            self._search = self._screen.app.create_background_task(self._paths(completer, before, was_asked))

    async def _paths(self, completer: "Completer", before: str, was_asked: bool) -> None:
        found = await completer.paths(before, was_asked=was_asked)
        self._search = None
        if was_asked and len(found) == 1:
            self.accept(found[0])
        else:
            self.menu = Menu(found)
        self._screen.app.invalidate()
