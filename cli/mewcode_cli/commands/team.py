"""`team list`, `show`, `send` and `attach`."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mewcode.base import paths
from mewcode.base.errors import UsageError
from mewcode_cli.common.display.text import one_line, say, say_json, table
from mewcode_cli.common.options import JsonOption

if TYPE_CHECKING:
    from mewcode.journal.history import History
    from mewcode.journal.store import Store
    from mewcode_steps.features.teams.records import Member, Team

commands = typer.Typer(
    help="Watch a run's team, and write to it.", no_args_is_help=True, rich_markup_mode=None
)

NameArgument = Annotated[str, typer.Argument(metavar="NAME", help="A teammate.")]
RunOption = Annotated[
    str | None,
    typer.Option("--run", metavar="RUN", help="A run or a chat. This project's latest by default."),
]
TeamOption = Annotated[
    str | None, typer.Option("--team", metavar="TEAM", help="If several of the run's teams have that name.")
]


@commands.command("list")
def list_teams(run: RunOption = None, as_json: JsonOption = False) -> None:
    """Show the teammates, their tasks and their notes."""
    from mewcode_cli.common.teams import summary
    from mewcode_steps.features.teams.records import teams_in

    async def show(store: "Store", history: "History") -> None:
        is_live = await store.is_owned(history.entry.id)
        teams = [summary(history, team, is_live=is_live) for team in teams_in(history)]
        if as_json:
            return say_json(teams)
        return say("\n\n".join(map(_described, teams)) or f"The run {history.entry.id} has no team.")

    _with_run(run, show)


@commands.command("show")
def show_transcript(
    name: NameArgument, run: RunOption = None, team: TeamOption = None, as_json: JsonOption = False
) -> None:
    """Show all that a teammate has been told, has said and has done."""
    from mewcode_cli.commands.team_viewer import drawn
    from mewcode_cli.common.teams import MemberTranscript

    async def show(store: "Store", history: "History") -> None:
        transcript = MemberTranscript(*_teammate(history, name, team))
        entries = [entry for record in history.under("") for entry in transcript.entries(record)]
        return say_json(entries) if as_json else say("\n".join(drawn(e, in_full=True) for e in entries))

    _with_run(run, show)


@commands.command("send")
def send_message(
    name: Annotated[str, typer.Argument(metavar="NAME", help="A teammate, coordinator or all.")],
    text: Annotated[list[str], typer.Argument(metavar="TEXT")],
    run: RunOption = None,
    team: TeamOption = None,
) -> None:
    """Send a message as the user. It is kept until the team is at work."""
    from mewcode_cli.common.teams import team_of
    from mewcode_steps.features.teams.inbox import Doorway
    from mewcode_steps.features.teams.records import EVERYONE

    async def send(store: "Store", history: "History") -> None:
        to, run_id = EVERYONE if name.lower() == "all" else name.lower(), history.entry.id
        found = team_of(history, to, team)
        if found.is_deleted:
            raise UsageError(f"The team {found.name} has been deleted, so nobody would read this.")
        Doorway(paths.run_folder(paths.home(), run_id), found.key).leave(to, " ".join(text))
        is_live = await store.is_owned(run_id)
        say(
            f"Left for {name}."
            + (" The run is not at work: it is read only if the team goes on." if not is_live else "")
        )

    _with_run(run, send)


@commands.command("attach")
def attach_to_teammate(
    name: NameArgument,
    run: RunOption = None,
    team: TeamOption = None,
    beside: Annotated[int | None, typer.Option(hidden=True, min=1)] = None,
) -> None:
    """Follow a teammate as it works. Each line that you type is sent to it."""
    from mewcode_cli.commands.team_viewer import attach

    async def follow(store: "Store", history: "History") -> None:
        await attach(store, history, *_teammate(history, name, team), beside)

    with suppress(KeyboardInterrupt):
        _with_run(run, follow)


def _with_run(run: str | None, use: Callable[["Store", "History"], Awaitable[None]]) -> None:
    from mewcode.journal.history import History
    from mewcode_cli.common.runner import choose_run, with_store

    async def opened(store: "Store") -> None:
        await use(store, await History.load(store, await choose_run(store, run)))

    with_store(opened)


def _teammate(history: "History", name: str, team_name: str | None) -> tuple["Team", "Member"]:
    from mewcode_cli.common.teams import team_of

    team = team_of(history, name.lower(), team_name)
    if name.lower() not in team.members:
        raise UsageError("Name a teammate. The coordinator's work is its phase's: see `mewcode flow show`.")
    return team, team.members[name.lower()]


def _described(team: dict[str, Any]) -> str:
    teammates = [(each["name"], each["type"], each["state"]) for each in team["teammates"]]
    tasks = [(e["id"], e["status"], one_line(e["owner"]), one_line(e["subject"], 70)) for e in team["tasks"]]
    notes = [(one_line(e["title"], 40), e["author"], one_line(e["text"], 60)) for e in team["notes"]]
    parts: dict[tuple[str, ...], Sequence[Sequence[str]]] = {
        ("TEAMMATE", "TYPE", "STATE"): teammates,
        ("TASK", "STATUS", "OWNER", "SUBJECT"): tasks,
        ("NOTE", "BY", "TEXT"): notes,
    }
    tables = [table([heading, *rows]) for heading, rows in parts.items() if rows]
    return "\n\n".join([f"Team {team['name']}{' (deleted)' * team['deleted']}", *tables])
