"""A tool call or a phase while it is at work, and the lines that remain of it."""

import json
import re
import time
from collections import defaultdict, deque
from dataclasses import dataclass, field

from rich.text import Text

from mewcode.base.events import PhaseEnded
from mewcode.base.units import format_duration
from mewcode_cli.chat.display.diffs import changes, diff_lines, diff_rows
from mewcode_cli.chat.display.lines import counted, cut, folded, indented, wrapped
from mewcode_cli.chat.display.markdown import without_unfinished_key
from mewcode_cli.chat.display.page import Page
from mewcode_cli.chat.display.replies import AnswerView
from mewcode_cli.chat.frontend import ToolResulted

SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
DONE, FAILED, STOPPED = ("✓ ", "green"), ("✗ ", "red"), ("■ ", "yellow")
MAX_KEPT_OUTPUT = 100_000
LIVE_ROWS = 4
BRIEF_ROWS = 4
PHASE_ROWS = 6
BRIEF_DIFF_ROWS = 24
BRIEF_ERROR = 200
FULL_ROWS = 1000
# What these find is for the model. A person wants to know only how much it was.
_COUNTED = frozenset({"ReadFile", "Grep", "Glob", "ListDir", "RepoMap", "LoadSkill", "ToolSearch"})
_CURSOR_CODES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|\x1b\][^\x07\x1b\n]{0,2000}(?:\x07|\x1b\\)")


def spinning() -> tuple[str, str]:
    return f"{SPINNER[int(time.monotonic() * 10) % len(SPINNER)]} ", "cyan"


def output_lines(page: Page, output: str) -> list[str]:
    """As a terminal would have left them: a progress bar shows its last state only."""
    lines = _CURSOR_CODES.sub("", output).rstrip().lstrip("\r\n").split("\n")
    text = page.clean("\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines))
    return text.split("\n") if text else []


def _more(number: int, *, expands: bool) -> Text:
    return Text(f"… {counted(number, 'more line')}{' (Ctrl+O)' * expands}", "dim")


def excerpt(lines: list[str], width: int, rows: int, *, from_end: bool = False) -> list[Text]:
    """With `FULL_ROWS`, long lines are folded and not cut."""
    left_out = len(lines) - rows if len(lines) > rows + 1 else 0
    shown = lines[left_out:] if from_end else lines[: len(lines) - left_out]
    if rows < FULL_ROWS:
        drawn = [cut(Text(line[: width * 4], "dim"), width) for line in shown]
    else:
        drawn = [piece for line in shown for piece in folded(Text(line), width)]
    more = [cut(_more(left_out, expands=rows < FULL_ROWS), width)] if left_out else []
    return more + drawn if from_end else drawn + more


def output_tail(page: Page, output: str, rows: int) -> list[Text]:
    return indented(excerpt(output_lines(page, output), page.width - 2, rows, from_end=True), "  ")


def title(mark: tuple[str, str], name: str, subject: str, note: Text | str, width: int) -> Text:
    """The subject gives way to the note."""
    note = Text.assemble("  ", note, style="dim") if note else Text()
    start = Text.assemble(mark, (name, "bold"), f" {subject}".rstrip())
    return cut(cut(start, max(width // 2, width - note.cell_len)) + note, width)


@dataclass
class WorkView:
    path: str
    name: str
    subject: str = ""
    started: float = field(default_factory=time.monotonic)
    has_ended: bool = False
    output: str = ""
    steps: deque[str] = field(default_factory=lambda: deque(maxlen=LIVE_ROWS - 1))
    """The latest that its sub-agent or child workflow began."""
    calls: int = 0
    """How many tool calls those have made."""
    answers: defaultdict[str, AnswerView] = field(default_factory=lambda: defaultdict(AnswerView))
    """By the path of its agent."""

    @property
    def data(self) -> str:
        return "\n".join(each.data for each in self.answers.values() if each.data)

    def add_output(self, text: str) -> None:
        self.output += text
        if len(self.output) > 2 * MAX_KEPT_OUTPUT:
            kept = self.output[-MAX_KEPT_OUTPUT:]
            self.output = f"[Earlier output is left out.]\n{kept[kept.find(chr(10)) + 1 :]}"

    def live(self, page: Page, rows: int) -> list[Text]:
        now, width = time.monotonic(), page.width
        mark = ("· ", "dim") if self.has_ended else spinning()
        seconds = int(now - self.started)
        facts = ([counted(self.calls, "call")] if self.calls else []) + (
            [format_duration(seconds)] if seconds > 1 else []
        )
        below = list(self.steps) or output_lines(page, without_unfinished_key(self.output[-4000:]))
        lines = [cut(Text(f"  {line}", "dim"), width) for line in below[-LIVE_ROWS:]]
        heading = title(mark, self.name, self.subject, ", ".join(facts), width)
        return [heading, *lines[max(0, len(lines) - rows + 1) :]]


@dataclass
class DraftView(WorkView):
    """Tool calls while the model writes them, which for a whole file takes minutes."""

    size: int = 0
    start: str = ""

    def add(self, text: str, page: Page) -> None:
        self.size, self.start = self.size + len(text), (self.start + text)[:500]
        file = re.search(r'"file_path"\s*:\s*"([^"]+)"', self.start)
        self.subject = f"{page.one_line(file[1]) if file else 'a tool call'}, {self.size:,} characters"


def phase_lines(page: Page, phase: WorkView, ended: PhaseEnded, message: str, *, in_full: bool) -> list[Text]:
    mark = {"succeeded": DONE, "failed": FAILED}.get(ended.status, STOPPED)
    facts = ([ended.status] if mark != DONE else []) + [format_duration(ended.seconds)]
    # The rest of a command's failure quotes its output.
    reason = (message.partition("\n")[0] if phase.output else message) * (mark == FAILED)
    rows = FULL_ROWS if in_full else PHASE_ROWS * (2 if mark == FAILED else 1)
    return [
        title(mark, phase.name, "", ", ".join(facts), page.width),
        *output_tail(page, phase.output + phase.data * in_full, rows),
        *(wrapped(Text(page.clean(reason), "red"), page.width, "  ") if reason else ()),
    ]


def _arguments(page: Page, result: ToolResulted, width: int) -> list[Text]:
    lines = []
    for name, value in result.arguments.items():
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
        if value not in (None, "", result.subject) and not (result.diff and isinstance(value, str)):
            lines += page.clean(f"{name}: {text}").split("\n")
    return [Text.assemble(line, style="dim") for line in excerpt(lines, width, FULL_ROWS)]


def result_lines(
    page: Page, result: ToolResulted, width: int, *, in_full: bool, note: str = "", seen_diff: bool = False
) -> list[Text]:
    """A diff that has been `seen`, in an approval, is not shown twice."""
    mark, inner = FAILED if result.is_error else DONE, width - 2
    lines, facts = output_lines(page, result.text), Text(note)
    if result.diff:
        rows = list(diff_rows(page.clean(result.diff), names=False))
        signs = [sign for sign, _ in changes(rows)]
        facts = Text.assemble((f"+{signs.count('+')}", "green"), " ", (f"-{signs.count('-')}", "red"))
        limit = FULL_ROWS if in_full else BRIEF_DIFF_ROWS
        shown = rows[:limit] if in_full else [row._replace(text=row.text[:300]) for row in rows[:limit]]
        more = [cut(_more(len(rows) - limit, expands=not in_full), inner)] if len(rows) > limit else []
        body = [] if seen_diff and not in_full else diff_lines(shown, inner) + more
        body += excerpt(lines, inner, BRIEF_ROWS) if result.is_error else []
    elif in_full:
        body = excerpt(lines, inner, FULL_ROWS, from_end=result.tool == "Bash")
    elif result.is_error and len(lines) == 1:
        body = wrapped(cut(Text(lines[0], "dim"), BRIEF_ERROR), inner)
    elif result.tool in _COUNTED and not result.is_error and (len(lines) > 1 or result.tool == "ReadFile"):
        facts, body = Text(counted(len(lines), "line")), []
    else:
        lines = [line for line in lines if line.strip()]
        body = excerpt(lines, inner, BRIEF_ROWS * (1 + result.is_error), from_end=result.tool == "Bash")
    name = page.one_line(result.tool)
    if not in_full:
        return [title(mark, name, page.one_line(result.subject), facts, width), *indented(body, "  ")]
    heading = Text.assemble((name, "bold"), " ", page.clean(result.subject), "  ", facts)
    body = _arguments(page, result, inner) + body
    return wrapped(heading, width, Text(*mark)) + indented(body, "  ")
