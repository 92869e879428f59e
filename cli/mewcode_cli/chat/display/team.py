"""The live tree of a team."""

from rich.text import Text

from mewcode.base import events
from mewcode.journal.keys import is_within
from mewcode_cli.chat.display import work
from mewcode_cli.chat.display.lines import cut
from mewcode_cli.chat.display.page import Page

_RESTING = {"idle": ("· ", "dim"), "failed": work.FAILED}


class TeamTree:
    def __init__(self) -> None:
        self._team: events.TeamChanged | None = None
        self._steps: dict[str, events.ToolStarted] = {}
        """By name, the call that each is making."""

    def change(self, team: events.TeamChanged | None) -> None:
        self._team = team if team and team.teammates else None
        working = {each.name for each in team.teammates if each.state == "working"} if team else set()
        self._steps = {name: step for name, step in self._steps.items() if name in working}

    def name_at(self, path: str) -> str | None:
        teammates = self._team.teammates if self._team else ()
        return next((each.name for each in teammates if each.path and is_within(path, each.path)), None)

    def note(self, name: str, step: events.ToolStarted) -> None:
        self._steps[name] = step

    def live(self, page: Page, rows: int) -> list[Text]:
        if (team := self._team) is None or rows < 1:
            return []
        progress = f"{team.tasks_done} of {team.tasks} tasks done" if team.tasks else ""
        lines = [work.title(("▸ ", "cyan"), "Team", page.one_line(team.name), progress, page.width)]
        shown = list(team.teammates)
        if len(shown) >= rows:
            shown = sorted(shown, key=lambda each: each.state != "working")[: max(0, rows - 2)]
        left_out = len(team.teammates) - len(shown)
        for each in shown:
            branch = "└ " if each is shown[-1] and not left_out else "├ "
            mark = work.spinning() if each.state == "working" else _RESTING.get(each.state, work.STOPPED)
            step = self._steps.get(each.name)
            facts = [each.state, each.doing, f"{step.tool} {step.subject}" if step else ""]
            about = page.one_line(" · ".join(filter(None, facts)))
            line = Text.assemble((f"  {branch}", "dim"), mark, (each.name, "bold"), (f"  {about}", "dim"))
            lines.append(cut(line, page.width))
        lines += [cut(Text(f"  └ … and {left_out} more", "dim"), page.width)] if left_out else []
        return lines[:rows]
