"""Lays out the foot of the terminal: work under way, queued lines, the prompt or a dialog, and the status."""

import operator
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from prompt_toolkit.filters import Condition
from prompt_toolkit.formatted_text import ANSI, AnyFormattedText, StyleAndTextTuples
from prompt_toolkit.layout import (
    AnyContainer,
    BufferControl,
    ConditionalContainer,
    Container,
    Dimension,
    FormattedTextControl,
    HSplit,
    Layout,
    VerticalAlign,
    Window,
)
from prompt_toolkit.layout.processors import (
    AfterInput,
    ConditionalProcessor,
    Processor,
    Transformation,
    TransformationInput,
)
from prompt_toolkit.search import stop_search
from prompt_toolkit.utils import get_cwidth
from prompt_toolkit.widgets import SearchToolbar

from mewcode_cli.chat.terminal.cells import Line, clipped, joined, unstyled, wrapped
from mewcode_cli.chat.terminal.inline import window_size

if TYPE_CHECKING:
    from mewcode_cli.chat.terminal.screen import Screen

SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
MAX_QUEUED_ROWS = 4
MAX_QUESTION_ROWS = 6
MAX_TASK_ROWS = 6
FAINT = "class:faint"
_TASK_MARKS = {"completed": (FAINT, "✓"), "in_progress": ("class:accent", "▸"), "pending": ("", "○")}


def _text(lines: list[Line]) -> StyleAndTextTuples:
    pieces: StyleAndTextTuples = [piece for line in lines for piece in (("", "\n"), *line)]
    return pieces[1:]


def _shown_if(content: Container, condition: Callable[[], object]) -> Container:
    return ConditionalContainer(content, Condition(lambda: bool(condition())))


def _block(text: Callable[[], AnyFormattedText]) -> Container:
    return _shown_if(Window(FormattedTextControl(text), dont_extend_height=True), text)


def _prompt_rows() -> int:
    return max(1, window_size().rows // 2)


class _TabsAsArrows(Processor):
    def apply_transformation(self, transformation_input: TransformationInput) -> Transformation:
        pieces = transformation_input.fragments
        return Transformation([(piece[0], piece[1].replace("\t", "→")) for piece in pieces])


class View:
    def __init__(self, screen: "Screen") -> None:
        self._screen = screen
        self._live: AnyFormattedText = None
        self._live_text = ""
        self._above: list[Line] = []
        self._below: list[Line] = []
        self._widths: list[int] = []
        self._began_at: float | None = None
        self._has_tasks = False
        search = SearchToolbar(backward_search_prompt="  History: ", forward_search_prompt="  History: ")
        placeholder = ConditionalProcessor(
            AfterInput(self._placeholder, FAINT), Condition(lambda: not screen.prompt.buffer.text)
        )
        self._draft = self._input(
            BufferControl(
                screen.prompt.buffer,
                [_TabsAsArrows(), placeholder],
                search_buffer_control=search.control,
                preview_search=True,
            ),
            self._draft_label,
        )
        self._reply = self._input(
            BufferControl(screen.reply, [_TabsAsArrows()]),
            lambda: ("class:accent", screen.dialog.text_label if screen.dialog else ""),
        )
        self._footer = Window(
            FormattedTextControl(lambda: _text(self._below), focusable=True, show_cursor=False),
            dont_extend_height=True,
        )
        parts: list[AnyContainer] = [
            _block(lambda: self._live),
            _block(lambda: _text(self._above) or ([("", "")] if self._above else None)),
            _shown_if(self._draft, lambda: self._focused() is self._draft),
            _shown_if(self._reply, lambda: self._focused() is self._reply),
            search,
            self._footer,
        ]
        self.layout = Layout(HSplit(parts, align=VerticalAlign.TOP, window_too_small=Window()), self._draft)

    @staticmethod
    def _input(control: BufferControl, label: Callable[[], tuple[str, str]]) -> Window:
        def prefix(line: int, wraps: int) -> StyleAndTextTuples:
            return [("", " " * len(label()[1]))] if line or wraps else [label()]

        return Window(
            control,
            height=lambda: Dimension(min=1, max=_prompt_rows()),
            dont_extend_height=True,
            wrap_lines=True,
            get_line_prefix=prefix,
        )

    @property
    def is_moving(self) -> bool:
        """Whether the last frame showed something that may change without an event."""
        return bool(self._live_text or self._began_at or self._has_tasks)

    def _focused(self) -> Window:
        dialog = self._screen.dialog
        if not (dialog and dialog.takes_keys):
            return self._draft
        return self._reply if dialog.takes_text else self._footer

    def focus(self) -> None:
        if self.layout.is_searching:
            stop_search()
        self.layout.current_window = self._focused()

    def _draft_label(self) -> tuple[str, str]:
        return "class:shell" if self._screen.prompt.buffer.text.startswith("!") else "class:chosen", "› "

    def _placeholder(self) -> str:
        screen, width = self._screen, window_size().columns - 3
        if screen.dialog or self.layout.is_searching:
            return ""
        if screen.is_working and screen.first_idle.is_set():
            return joined(["Enter steers", "Ctrl+Q queues a follow-up"], width)
        question = screen.question if len(wrapped(screen.question, width)) == 1 else ""
        tips = "" if screen.has_talked else joined(["/ commands", "@ files", "! shell"], width)
        both = f"{clipped(question, width)}  {tips}".strip()
        return both if get_cwidth(both) <= width else clipped(question, width)

    def prepare(self) -> bool:
        """Once for each frame. Says whether a row above the prompt has moved or shrunk.

        A terminal may keep such a row's old length, and wrap it by that when the window narrows.
        """
        screen, (rows, width) = self._screen, window_size()
        screen.prompt.refresh()
        self._below = self._footer_lines(width, max(1, rows // 3))
        draft = screen.reply if self._focused() is self._reply else screen.prompt.buffer
        needed = sum(len(wrapped(line, width - 3)) for line in draft.text[:4000].split("\n"))
        room = rows - len(self._below) - min(needed, _prompt_rows()) - 1
        self._above = self._header_lines(width, room)[-max(1, room) :]
        room -= len(self._above)
        text = ""
        if screen.chat and room > 0 and not screen.dialog:
            with screen.surviving():
                text = screen.transcript.live(room).removesuffix("\n")
        if text != self._live_text:
            self._live_text, self._live = text, ANSI(text) if text else None
        header = ("".join(piece for _, piece in line) for line in self._above)
        before, self._widths = self._widths, [*map(get_cwidth, [*unstyled(text).splitlines(), *header])]
        return len(before) != len(self._widths) or any(map(operator.gt, before, self._widths))

    def _header_lines(self, width: int, rows: int) -> list[Line]:
        screen = self._screen
        lines: list[Line] = [[]]
        if screen.dialog:
            screen.dialog.is_drawn.set()
            return lines + screen.dialog.lines(width, rows - 1)
        now = time.monotonic()
        if not screen.is_working:
            self._began_at = None
            if len(question := wrapped(screen.question, width - 3)) > 1:
                lines += [[("", line)] for line in question[-MAX_QUESTION_ROWS:]]
        else:
            self._began_at = self._began_at or now
            minutes, seconds = divmod(int(now - self._began_at), 60)
            clock = f"{minutes}m{seconds:02}s" if minutes else f"{seconds}s"
            facts = joined([f"Working {clock}", "Esc cancels"], width - 2)
            lines.append([("class:accent", SPINNER[int(now * 10) % len(SPINNER)]), (FAINT, f" {facts}")])
            with screen.surviving():
                lines += self._checklist(width)
        waiting = list(screen.inbox.waiting)
        shown = waiting if len(waiting) <= MAX_QUEUED_ROWS else waiting[: MAX_QUEUED_ROWS - 1]
        for typed in shown:
            label = "  steering: " if typed.steers else "  queued: "
            lines.append([(FAINT, label), ("", clipped(typed.text, width - len(label)))])
        if len(shown) < len(waiting):
            lines.append([(FAINT, f"  and {len(waiting) - len(shown)} more")])
        return lines

    def _checklist(self, width: int) -> list[Line]:
        from mewcode_cli.chat.status import checklist_of

        tasks = checklist_of(self._screen.chat) if self._screen.chat else []
        first_open = next((at for at, each in enumerate(tasks) if each.status != "completed"), 0)
        start = max(0, min(first_open - 1, len(tasks) - MAX_TASK_ROWS))
        lines: list[Line] = []
        for task in tasks[start : start + MAX_TASK_ROWS]:
            style, mark = _TASK_MARKS[task.status]
            lines.append([(style, f"  {mark} {clipped(task.subject, width - 5)}")])
        if len(tasks) > MAX_TASK_ROWS:
            done = sum(each.status == "completed" for each in tasks)
            lines.append([(FAINT, f"  {done} of {len(tasks)} done")])
        return lines

    def _footer_lines(self, width: int, rows: int) -> list[Line]:
        screen, width = self._screen, width - 2
        line: Line = [(FAINT, "Starting…")]
        if screen.leaving.is_set():
            line = [(FAINT, joined(["Leaving…", "Ctrl+C does not wait"], width))]
        elif screen.dialog and screen.dialog.takes_keys:
            line = [(FAINT, screen.dialog.hint(width))]
        elif screen.dialog:
            is_typing = screen.prompt.buffer.text
            line = [("class:caution", clipped("Stop typing to see the options" if is_typing else "", width))]
        elif screen.prompt.menu:
            return screen.prompt.menu.lines(width + 2, rows)
        elif key := screen.latest_key.exit_key:
            line = [("class:caution", clipped(f"Press {key} again to exit", width))]
        elif screen.chat and screen.chat.is_open:
            from mewcode_cli.chat.status import status_of
            from mewcode_cli.chat.terminal.status_line import status_line

            with screen.surviving():
                status = status_of(screen.chat)
                self._has_tasks = bool(status.background_tasks)
                line = status_line(status, width, details=screen.transcript.shows_details)
        return [[("", "  "), *line]]
