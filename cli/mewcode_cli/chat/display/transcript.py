"""What a chat has said so far, and what is still changing."""

import re
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from rich.cells import cell_len
from rich.text import Text

from mewcode.base import events
from mewcode.base.events import Event, PhaseEnded
from mewcode_cli.chat.display import messages, work
from mewcode_cli.chat.display.diffs import changes, diff_rows
from mewcode_cli.chat.display.lines import counted, cut, indented, wrapped
from mewcode_cli.chat.display.page import Page
from mewcode_cli.chat.display.replies import ReplyView, thought_lines
from mewcode_cli.chat.display.team import TeamTree
from mewcode_cli.chat.display.work import WorkView
from mewcode_cli.chat.frontend import Choice, Dialog, Idle, Listed, Opened, Said, ToolResulted, UserSaid

MAX_EXPANDED = 20
_SILENT_KINDS = ("ask", "loop", "set")
_ASIDE = re.compile(r"(?:^|/)(?:~(?!agent(?:/|$)|workflow(?:/|$))|@hooks(?:/|$))")
_PART = re.compile(r"/part/\d+$")
_CHILD = re.compile(r"/~agent/(\d+)|/~")


def is_aside(path: str) -> bool:
    """A side call or a hook, whose words are not meant for the person."""
    return bool(_ASIDE.search(path))


def _starter(path: str) -> str | None:
    """The key of the tool call that started the sub-agent or the child workflow at `path`, if any."""
    child = _CHILD.search(path)
    return child and path[: child.start()] + (f"/tool/{child[1]}" if child[1] else "")


class Transcript:
    """All text that it gives is styled with SGR codes only, and fits the width.

    But code is written unbroken, for the terminal to wrap: that way it is copied as it was.
    """

    def __init__(self, write: Callable[[str], None], columns: Callable[[], int]) -> None:
        """`write` takes whole lines that will not change again, for the scrollback."""
        self.shows_details = False
        self._page = Page(write, columns)
        self._replies: dict[str, ReplyView] = {}
        self._calls: dict[str, WorkView] = {}
        self._phases: dict[str, WorkView] = {}
        """Those at work that are shown by name, which the reply to a message is not."""
        self._background: dict[str, WorkView] = {}
        self._drafts: dict[str, work.DraftView] = {}
        self._team = TeamTree()
        self._shortened: deque[Callable[[], list[Text]]] = deque(maxlen=MAX_EXPANDED)
        self._announced = ""
        self._awaits_reply = self._runs_own_command = False
        self._seen_diff: list[tuple[str, str]] = []
        self._last_failure = ""

    def show(self, event: Event) -> None:
        """`Cleared` is left to the caller."""
        page = self._page
        match event:
            case Opened():
                self._open(event)
            case Idle():
                self._settle("")
            case UserSaid():
                self._hear(event)
            case Said():
                page.add(messages.text_lines(page, event.text, event.tone), "said")
            case Listed():
                page.add(messages.listed_lines(page, event))
            case events.Notice():
                self._notify(event)
            case events.TeamChanged():
                self._team.change(event)
            case _ if is_aside(event.path):
                pass
            case _ if name := self._team.name_at(event.path):
                if isinstance(event, events.ToolStarted):
                    self._team.note(name, event)
                elif isinstance(event, ToolResulted):
                    self._write_result(event, None, owner=name)
            case _ if starter := _starter(event.path):
                self._show_child(starter, event)
            case _:
                self._show_own(event)

    def live(self, rows: int) -> str:
        """At most `rows` lines for above the prompt: streaming text and calls at work. Asked each frame."""
        page, lines = self._page, list[Text]()
        if rows < 1:
            return ""
        busy = {each.path for each in self._calls.values()} | self._replies.keys()
        phases = [each for path, each in self._phases.items() if path not in busy]
        working = [*phases, *self._drafts.values(), *self._calls.values(), *self._background.values()]
        for reply in self._replies.values():
            if drawn := reply.live(rows):
                lines += [Text()] * (bool(drawn[0].plain) and (bool(lines) or page.needs_gap(reply))) + drawn
        if working and (lines or page.needs_gap("work")):
            lines.append(Text())
        shown = working if len(working) <= rows else working[: rows - 1]
        for each in shown:
            lines += each.live(page, max(1, rows // len(working)))
        if len(shown) < len(working):
            lines.append(cut(Text(f"… and {len(working) - len(shown)} more", "dim"), page.width))
        if tree := self._team.live(page, max(rows // 2, rows - len(lines) - 1)):
            lines += [Text(), *tree]
        return page.encode(lines[-rows:])

    def toggle_details(self) -> None:
        """Writes the latest tool calls out in full, and later ones too, until it is called again."""
        self.shows_details = not self.shows_details
        while self.shows_details and self._shortened:
            self._page.add(self._shortened.popleft()())
        self.show(Said("", f"Details are {'on' if self.shows_details else 'off'} (Ctrl+O).", "info"))

    def introduce(self, dialog: Dialog) -> None:
        """Writes a dialog's body and reason. The caller shows its title and options."""
        page = self._page
        if dialog.body_format == "diff":
            self._seen_diff = changes(list(diff_rows(page.clean(dialog.body))))
        body = messages.text_lines(page, dialog.body, dialog.body_format)
        page.add(body + messages.text_lines(page, dialog.reason, "plain"), dialog)

    def conclude(self, dialog: Dialog, choice: Choice | None) -> None:
        """Leaves the question and its answer in the scrollback. What a picker chose shows by itself."""
        if dialog.kind != "pick":
            self._page.add(messages.answer_lines(self._page, dialog, choice), dialog)

    def _open(self, opened: Opened) -> None:
        self._settle("")
        self._shortened.clear()
        self._background.clear()
        self._team.change(None)
        self._page.secrets = opened.secrets or self._page.secrets
        self._page.add(messages.banner(self._page, opened))
        for event in opened.history:
            self.show(event)
        for path in list(self._replies):
            self._end_reply(path)
        # Whatever was cut off starts again.
        self._phases.clear()
        self._awaits_reply = True

    def _hear(self, said: UserSaid) -> None:
        if not (said.steering or self._replies or self._calls):
            self._runs_own_command = said.text.startswith("!")
            self._last_failure = ""
            if not said.text.startswith(("/", "!")):
                self._shortened.clear()
        self._page.add(messages.user_lines(self._page, said))

    def _notify(self, notice: events.Notice) -> None:
        # The call's result says so itself.
        if notice.level == "denied" and any(each.path == notice.path for each in self._calls.values()):
            return
        tone = "info" if notice.level == "info" else "warning"
        self._page.add(messages.text_lines(self._page, notice.message, tone), "notice")

    def _show_own(self, event: Event) -> None:
        page, path = self._page, event.path
        match event:
            case events.ModelText(channel="text") if phase := self._phase_at(path):
                if text := phase.answers[path].hear(event.text):
                    self._stream(replace(event, text=text))
            case events.ModelText():
                self._stream(event)
            case events.CallText():
                self._drafts.setdefault(path, work.DraftView(path, "Writing")).add(event.text, page)
            case events.ModelFailed():
                if phase := self._phase_at(path):
                    phase.answers.pop(path, None)
                if (reply := self._replies.pop(path, None)) and reply.has_written:
                    void = "The reply above broke off, and is discarded."
                    page.add(messages.text_lines(page, void, "warning"), "notice")
            case events.Spent():
                self._drafts.pop(path, None)
                self._end_reply(path)
            case events.ToolStarted():
                self._end_reply(path)
                self._announce(path)
                self._calls[event.call] = WorkView(
                    path, page.one_line(event.tool), page.one_line(event.subject)
                )
            case events.ToolEnded() if event.call in self._calls:
                self._calls[event.call].has_ended = True
            case events.Output():
                calls = (each for each in self._calls.values() if each.path == path and not each.has_ended)
                if source := next(calls, self._phases.get(path)):
                    source.add_output(event.text)
            case ToolResulted():
                self._end_reply(path)
                self._announce(path)
                self._write_result(event, self._calls.pop(event.call, None))
            case events.PhaseStarted(kind="agent") if self._awaits_reply:
                self._awaits_reply = False
            case events.PhaseStarted() if event.kind not in _SILENT_KINDS:
                self._phases[path] = WorkView(path, self._name(path))
            case PhaseEnded(reused=False):
                self._end_phase(event)

    def _show_child(self, starter: str, event: Event) -> None:
        """Its steps pass by below the call that started it. Only its changes to files stay."""
        page, call = self._page, self._calls.get(starter)
        match event:
            case events.ToolStarted() if call:
                call.steps.append(page.one_line(f"{event.tool} {event.subject}"))
                call.calls += 1
            case events.ToolStarted():
                step = page.one_line(f"{event.tool} {event.subject}")
                self._background[event.call] = WorkView(event.path, "In the background:", step)
            case events.ToolEnded():
                self._background.pop(event.call, None)
            case events.PhaseStarted() if call:
                call.steps.append(self._name(event.path))
            case ToolResulted():
                self._write_result(event, None, owner=call.subject if call else "in the background")

    def _name(self, path: str) -> str:
        """With those of the shown phases around it, as in a child workflow."""
        around = [each.name for key, each in self._phases.items() if path.startswith(f"{key}/")]
        return self._page.one_line("/".join([*around[-1:], path.rpartition("/")[2].lstrip("@")]))

    def _phase_at(self, path: str) -> WorkView | None:
        """A review has an agent for each part of its diff."""
        return self._phases.get(path) or self._phases.get(_PART.sub("", path))

    def _announce(self, path: str) -> None:
        """Says whose words and calls follow, unless they are the reply's."""
        if path != self._announced and (phase := self._phase_at(path)):
            self._page.add([work.title(("▸ ", "cyan"), phase.name, "", "", self._page.width)])
        self._announced = path

    def _stream(self, event: events.ModelText) -> None:
        if event.path not in self._replies:
            self._replies[event.path] = ReplyView(self._page, is_held=bool(self._replies))
        reply = self._replies[event.path]
        if not reply.is_held:
            self._announce(event.path)
        if event.channel == "thinking":
            reply.think(event.text)
        else:
            if not reply.is_held:
                self._write_thought(reply)
            reply.say(event.text)

    def _write_thought(self, reply: ReplyView) -> None:
        if thought := reply.take_thought():
            self._page.add(thought_lines(thought, self._page.width, in_full=self.shows_details))
            if cell_len(thought) + 2 > self._page.width:
                self._keep(lambda: thought_lines(thought, self._page.width, in_full=True))

    def _keep(self, in_full: Callable[[], list[Text]]) -> None:
        if not self.shows_details:
            self._shortened.append(in_full)

    def _end_reply(self, path: str) -> None:
        if (phase := self._phase_at(path)) and (text := phase.answers[path].end()):
            self._stream(events.ModelText(path, "text", text))
        if reply := self._replies.pop(path, None):
            self._announce(path)
            self._write_thought(reply)
            reply.close()

    def _write_result(self, result: ToolResulted, call: WorkView | None, owner: str | None = None) -> None:
        page = self._page
        note = counted(call.calls, "call") if call and call.calls else ""
        seen = bool(result.diff) and changes(list(diff_rows(page.clean(result.diff)))) == self._seen_diff
        self._seen_diff = [] if seen else self._seen_diff

        def draw(*, in_full: bool) -> list[Text]:
            width = page.width - 2 * (owner is not None)
            lines = work.result_lines(page, result, width, in_full=in_full, note=note, seen_diff=seen)
            if owner is None:
                return lines
            return [cut(Text(f"▸ Sub-agent: {owner}", "dim"), page.width), *indented(lines, "  ")]

        if self._runs_own_command and owner is None:
            page.add(work.output_tail(page, result.text, work.FULL_ROWS), "own")
        elif owner is None or result.diff or self.shows_details:
            page.add(draw(in_full=self.shows_details), "work")
        self._keep(partial(draw, in_full=True))

    def _settle(self, within: str) -> None:
        """Ends what a phase, or any, has left open."""
        for path in [each for each in self._replies if within in ("", each)]:
            self._end_reply(path)
        for key, call in list(self._calls.items()):
            if within in ("", call.path):
                del self._calls[key]
                heading = work.title(work.STOPPED, call.name, call.subject, "stopped", self._page.width)
                self._page.add([heading, *work.output_tail(self._page, call.output, work.BRIEF_ROWS)], "work")
        if not within:
            self._phases.clear()
            self._awaits_reply = self._runs_own_command = False

    def _end_phase(self, ended: PhaseEnded) -> None:
        page = self._page
        self._settle(ended.path)
        phase = self._phases.pop(ended.path, None)
        if ended.kind == "ask" and ended.status == "succeeded":
            self._awaits_reply = True
        # A failure passes through every phase around it.
        message = "" if ended.message == self._last_failure else ended.message
        self._last_failure = ended.message or self._last_failure
        if phase:
            self._write_phase(phase, ended, message)
        elif ended.status == "cancelled" and message:
            page.add(wrapped(Text(page.clean(message), "dim"), page.width, Text(*work.STOPPED)))
        elif ended.status == "failed":
            page.add(messages.text_lines(page, message, "error"))

    def _write_phase(self, phase: WorkView, ended: PhaseEnded, message: str) -> None:
        draw = partial(work.phase_lines, self._page, phase, ended, message)
        self._page.add(draw(in_full=self.shows_details), "work")
        if phase.output or phase.data:
            self._keep(partial(draw, in_full=True))
