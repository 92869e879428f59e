"""Progress as a live tree of phases, for a terminal."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace

from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from mewcode.base import events
from mewcode.base.text import harmless
from mewcode.base.units import format_duration
from mewcode.base.usage import Usage
from mewcode_cli.common.display.plain import Display, describe
from mewcode_cli.common.display.summary import format_spend, shown_path
from mewcode_cli.common.display.text import one_line

REFRESH_SECONDS = 0.1
SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
MARKS = {"succeeded": ("✓", "green"), "failed": ("✗", "red"), "skipped": ("-", "dim")}


@dataclass
class _Row:
    """A phase, or the numbered iteration or item that groups some."""

    started: float = field(default_factory=time.monotonic)
    is_phase: bool = False
    ended: events.PhaseEnded | None = None
    spent: Usage = field(default_factory=Usage)
    tools: dict[str, str] = field(default_factory=dict)
    activity: str = ""
    children: dict[str, "_Row"] = field(default_factory=dict)

    @property
    def running(self) -> bool:
        return not self.ended if self.is_phase else any(child.running for child in self.children.values())


class LiveDisplay(Display):
    def __init__(self, *, quiet: bool) -> None:
        super().__init__(quiet=quiet)
        self._console = Console(stderr=True, highlight=False)
        self._live = Live(console=self._console, auto_refresh=False, transient=True, redirect_stdout=False)
        self._root = _Row()
        self._run: events.RunStarted | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._held: list[Text] | None = None

    def show(self, event: events.Event) -> None:
        if isinstance(event, events.Notice):
            if not self.is_repeated(event):
                self._print(
                    Text(harmless(describe(event) or ""), "dim" if event.level == "info" else "yellow")
                )
            return
        if isinstance(event, events.PhaseEnded) and self.is_repeated(event):
            event = replace(event, message="")
        rows = [self._root]
        for step in event.path.split("/") if event.path else ():
            rows.append(rows[-1].children.get(step) or rows[-1].children.setdefault(step, _Row()))
        row = next((each for each in reversed(rows) if each.is_phase), self._root)
        match event:
            case events.RunStarted():
                self._run, row.spent, row.started = event, event.spent, time.monotonic() - event.clock
                self._tick()
            case events.PhaseStarted():
                rows[-1].is_phase, rows[-1].ended, rows[-1].started = True, None, time.monotonic()
            case events.PhaseEnded():
                rows[-1].is_phase, rows[-1].ended = True, event
            case events.Spent():
                for each in rows:
                    each.spent = each.spent.plus(event.added)
            case events.ToolStarted():
                row.tools[event.call] = f"{event.tool} {one_line(event.subject)}"
            case events.ToolEnded():
                row.tools.pop(event.call, None)
                row.activity = ""
            case events.ModelText():
                row.activity = "thinking" if event.channel == "thinking" else "writing"
            case events.Output() if event.text.strip():
                row.activity = one_line(event.text[-2000:].strip().splitlines()[-1])

    def _print(self, text: Text) -> None:
        if self._held is None:
            self._console.print(text)
        else:
            self._held.append(text)

    def _tick(self) -> None:
        self._timer = asyncio.get_running_loop().call_later(REFRESH_SECONDS, self._tick)
        if self._held is None:
            with suppress(OSError):
                self._live.start()
                self._live.update(self._picture(self._console.height - 2), refresh=True)

    @contextmanager
    def paused(self) -> Iterator[None]:
        self._live.stop()
        self._held = []
        try:
            yield
        finally:
            held, self._held = self._held, None
            for text in held:
                self._print(text)

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()
        with suppress(OSError):
            self._live.stop()
            if self._run and not self.quiet:
                self._console.print(self._picture(60, final=True))

    def _picture(self, height: int, *, final: bool = False) -> Group:
        assert self._run
        facts = [format_duration(time.monotonic() - self._root.started), format_spend(self._root.spent)]
        title = Text.assemble((one_line(self._run.workflow), "bold"), (f"  {self._run.run_id}", "dim"))
        if not final:
            title.append(f"  {', '.join(filter(None, facts))}")
        rows = list(self._lines(self._root, 1, final))
        if len(rows) >= height:
            # What is running matters more than what is done.
            keep = set(sorted(range(len(rows)), key=lambda i: (not rows[i][1], -i))[: max(1, height - 2)])
            hidden = Text(f"  ... {len(rows) - len(keep)} more", "dim")
            rows = [(hidden, False), *(row for index, row in enumerate(rows) if index in keep)]
        lines = [title, *(line for line, _ in rows)]
        for line in lines:
            line.truncate(self._console.width, overflow="ellipsis")
        return Group(*lines)

    def _lines(self, parent: _Row, depth: int, final: bool) -> Iterator[tuple[Text, bool]]:
        groups = [name for name, row in parent.children.items() if not row.is_phase and name.isdecimal()]
        folded = {name for name in groups[:-2] if not parent.children[name].running}
        if folded:
            yield Text(f"{'  ' * depth}  {len(folded)} earlier", "dim"), False
        for name, row in parent.children.items():
            if name in folded or not (
                row.is_phase or any(_has_phase(child) for child in row.children.values())
            ):
                continue
            yield Text("  " * depth) + _line(name, row, final), row.running
            yield from self._lines(row, depth + 1, final)


def _has_phase(row: _Row) -> bool:
    return row.is_phase or any(map(_has_phase, row.children.values()))


def _line(name: str, row: _Row, final: bool) -> Text:
    if not row.is_phase:
        return Text(f"#{name}" if name.isdecimal() else shown_path(name), "dim")
    if ended := row.ended:
        mark, style = ("!", "yellow") if ended.allowed else MARKS.get(ended.status, ("■", "yellow"))
        facts = (
            [] if ended.status == "skipped" else [format_duration(ended.seconds), format_spend(ended.spent)]
        )
        note = "finished earlier" if ended.reused else one_line(ended.message.partition("\n")[0])
    else:
        mark, style = (
            ("■", "yellow") if final else (SPINNER[int(time.monotonic() * 10) % len(SPINNER)], "cyan")
        )
        facts = [format_duration(time.monotonic() - row.started), format_spend(row.spent)]
        note = "" if final else "; ".join(row.tools.values()) or row.activity
    return Text.assemble(
        (f"{mark} ", style), name, (f"  {', '.join(filter(None, facts))}", "dim"), f"  {note}"
    )
