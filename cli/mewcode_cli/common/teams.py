"""Teams and their transcripts, read from the journal of a run that may be at work elsewhere."""

from collections.abc import Iterator
from typing import Any

from mewcode.base.errors import UsageError, suggest
from mewcode.journal.index import Index
from mewcode.journal.keys import is_within
from mewcode.journal.store import Record
from mewcode_steps.agent.transcript import TurnStep
from mewcode_steps.features.subagents.records import JOB, JOB_END
from mewcode_steps.features.tasks.board import TASK
from mewcode_steps.features.teams.records import COORDINATOR, EVERYONE, Member, Team, teams_in
from mewcode_steps.models.messages import Block, Text, ToolCall, ToolResult

Entry = dict[str, Any]


def team_of(journal: Index, name: str, team_name: str | None = None) -> Team:
    """The latest team that has this member. A pane names its team by the key. Raises `UsageError`."""
    teams = [each for each in teams_in(journal) if team_name in (None, each.name, each.key)]
    if not teams:
        raise UsageError(
            f"This run has no team{f' {team_name}' * bool(team_name)}. Choose another with --run."
        )
    for team in reversed(teams):
        if name in (COORDINATOR, EVERYONE, *team.members):
            return team
    known = {each for team in teams for each in team.members}
    raise UsageError(f"There is no teammate '{name}'. {suggest(name, known)}".strip())


def is_job_of(record: Record, team: Team, member: Member) -> bool:
    return JOB.holds(record) and (record.data["scope"], record.data["id"]) == (team.scope, member.id)


def summary(journal: Index, team: Team, *, is_live: bool) -> dict[str, Any]:
    stored = [each.data["task"] for each in journal.under("", TASK) if each.data["scope"] == team.scope]
    tasks = {task["id"]: task for task in stored}.values()
    jobs = journal.under("", JOB)

    def state(member: Member) -> str:
        own = [each for each in jobs if is_job_of(each, team, member)]
        if own and (ending := journal.get(JOB_END, own[-1].key)):
            return str(ending.data["status"]).replace("completed", "idle")
        return "working" if is_live and not team.is_deleted else "interrupted"

    return {
        "name": team.name,
        "deleted": team.is_deleted,
        "teammates": [
            {"name": name, "type": each.role["name"], "state": state(each), "result": team.results.get(name)}
            for name, each in team.members.items()
        ],
        "tasks": [task for task in tasks if task["status"] != "deleted"],
        "notes": [{"title": title, **vars(note)} for title, note in team.notes.items()],
    }


class MemberTranscript:
    """Give it a run's records in order."""

    def __init__(self, team: Team, member: Member) -> None:
        self._team = team
        self._member = member
        self._job = ""

    def entries(self, record: Record) -> Iterator[Entry]:
        if is_job_of(record, self._team, self._member):
            self._job = record.key
        # Its side calls and sub-agents are conversations of their own.
        if not (self._job and is_within(record.key, self._job)) or "~" in record.key[len(self._job) :]:
            return
        data = record.data
        if JOB_END.holds(record):
            notes = ([data["text"]] if data["status"] != "completed" else []) + data["notes"]
            state = data["status"].replace("completed", "idle")
            yield {"type": "state", "state": state, "text": " ".join(notes).strip()}
        elif step := TurnStep.read(record):
            for block in step.blocks:
                yield from _entry(block, is_own=step.model is not None)


def _entry(block: Block, *, is_own: bool) -> Iterator[Entry]:
    match block:
        case Text():
            yield {"type": "said" if is_own else "heard", "text": block.text}
        case ToolCall():
            yield {"type": "call", "tool": block.name, "text": block.arguments}
        case ToolResult():
            yield {"type": "result", "is_error": block.is_error, "text": block.text}
