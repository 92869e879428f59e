"""One model call as it streams: its thinking, and its text."""

import re

from rich.text import Text

from mewcode_cli.chat.display.lines import cut, folded, wrapped
from mewcode_cli.chat.display.markdown import MarkdownStream, without_unfinished_key
from mewcode_cli.chat.display.page import Page

THINKING_ROWS = 3
THINKING_TAIL = 1500
THINKING = "dim italic"
_FENCE = "```json"
_DATA = re.compile(rf'\s*(?:{{|\[\s*[{{"\]]|{_FENCE})')


def thought_lines(thought: str, width: int, *, in_full: bool) -> list[Text]:
    if in_full:
        return wrapped(Text(thought, THINKING), width, Text("∴ ", "dim"))
    return [cut(Text(f"∴ {' '.join(thought[: width * 2].replace('**', '').split())}", THINKING), width)]


class AnswerView:
    """What a phase's model says. JSON is for the workflow, and is kept off the screen."""

    def __init__(self) -> None:
        self.data = ""
        self._withheld = ""
        self._is_prose = False

    def hear(self, text: str) -> str:
        """Returns what is now known to be prose."""
        if self._is_prose:
            return text
        self._withheld += text
        start = self._withheld[:200].strip()
        if _DATA.match(self._withheld) or _FENCE.startswith(start) or start == "[":
            return ""
        text, self._withheld, self._is_prose = self._withheld, "", True
        return text

    def end(self) -> str:
        """Of one model call. Returns the rest of its prose."""
        text, self._withheld, self._is_prose = self._withheld, "", False
        if _DATA.match(text):
            self.data, text = text, ""
        return text


class ReplyView:
    def __init__(self, page: Page, *, is_held: bool) -> None:
        """One that `is_held` began while another was streaming, and is written in one piece at its end."""
        self.is_held = is_held
        self.has_written = False
        self._page = page
        self._markdown = MarkdownStream(page.clean)
        self._held: list[Text] = []
        self._thinking: list[str] = []
        self._thinking_tail = ""

    def think(self, text: str) -> None:
        self._thinking.append(text)
        self._thinking_tail = (self._thinking_tail + text)[-THINKING_TAIL:]

    def take_thought(self) -> str:
        thought, self._thinking, self._thinking_tail = "".join(self._thinking), [], ""
        return self._page.clean(thought).strip() if thought else ""

    def say(self, text: str) -> None:
        self._held += self._markdown.feed(text, self._page.width)
        if not self.is_held:
            self._write()

    def close(self) -> None:
        self._held += self._markdown.close(self._page.width)
        self._write()

    def _write(self) -> None:
        self._page.add(self._held, self)
        self.has_written, self._held = self.has_written or bool(self._held), []

    def live(self, rows: int) -> list[Text]:
        width = self._page.width
        lines = (self._held[-rows:] + self._markdown.preview(width))[-rows:]
        lines = [piece for line in lines for piece in folded(line, width)]
        if thought := without_unfinished_key(self._page.clean(self._thinking_tail)).split():
            latest = wrapped(Text(" ".join(thought), THINKING), width, "  ")[-THINKING_ROWS:]
            lines += [Text("∴ Thinking", THINKING), *latest]
        return lines
