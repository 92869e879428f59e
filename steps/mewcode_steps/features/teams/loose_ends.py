"""What a team in which nobody works any more has left undone."""

from mewcode.base.errors import PhaseFailure
from mewcode_steps.features.tasks.tools import MAIN
from mewcode_steps.features.teams.crew import Crew
from mewcode_steps.features.teams.records import COORDINATOR, Team

MAX_LISTED = 20


def failures(crew: Crew, team: Team) -> list[str]:
    endings = (crew.family.ending(job) for each in team.members.values() if (job := crew.last_job(each)))
    return [ending["shortfall"] for ending in endings if ending and ending["shortfall"]]


def waits(crew: Crew, team: Team) -> list[str]:
    found = []
    for member in team.members.values():
        if crew.state(member) == "idle" and (awaited := team.awaited.get(member.name)):
            found.append(f"{member.name} waits for a reply from {', '.join(sorted(awaited))}.")
        if member.output is not None and member.name not in team.results:
            found.append(f"{member.name} has not delivered its result.")
    return found + [
        f"Task {crew.board.line(task)} is open."
        for task in crew.board.tasks
        if task.status in ("pending", "in_progress") and task.owner not in (COORDINATOR, MAIN)
    ]


def loose_ends(crew: Crew, team: Team) -> str:
    found = failures(crew, team) + waits(crew, team)
    more = [f"and {len(found) - MAX_LISTED} more."] if len(found) > MAX_LISTED else []
    return "\n".join(f"- {each}" for each in found[:MAX_LISTED] + more)


def standstill(crew: Crew, team: Team, reply: str) -> PhaseFailure:
    if failures(crew, team):
        kind, cause = "blocked", f"The team {team.name} did not finish, and its coordinator left it at that:"
    else:
        kind, cause = "deadlock", f"Everyone in the team {team.name} is waiting, so nothing more can happen:"
    remedy = f"See what each was told with: mewcode team show NAME --run {crew.run.id}"
    return PhaseFailure(kind, f"{cause}\n{loose_ends(crew, team)}\n{remedy}", fields={"text": reply.strip()})
