"""`evolve run`, `list`, `show`, `skills`, `activate` and `deprecate`."""

from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from mewcode.base.errors import UsageError
from mewcode.base.text import text_or_json
from mewcode_cli.commands import flow_run
from mewcode_cli.common.display.text import one_line, say, say_json, table
from mewcode_cli.common.options import BudgetOption, JsonOption, ModelOption, here

if TYPE_CHECKING:
    from mewcode_steps.evolution.auto_skills.library import AutoSkills

commands = typer.Typer(
    help="Learn skills from past runs, and manage them.", no_args_is_help=True, rich_markup_mode=None
)

Origin = Literal["failure", "success"]
State = Literal["candidate", "active", "deprecated", "superseded"]
PathOption = Annotated[Origin | None, typer.Option("--path", help="Only what was learnt from this.")]


@commands.command()
def run(model: ModelOption = None, budget: BudgetOption = None, as_json: JsonOption = False) -> None:
    """Run one cycle now. It spends money, within the budget of the workflow `evolve`."""
    from mewcode.config.loader import load_config
    from mewcode_steps.evolution.switches import WORKFLOW, why_off

    if reason := why_off(load_config(here()).settings):
        raise UsageError(reason)
    flow_run.run(WORKFLOW, model=model, budget=budget, as_json=as_json)


@commands.command("list")
def list_(
    path: PathOption = None,
    skill: Annotated[str | None, typer.Option(metavar="NAME", help="Only this skill's.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Also matches, adoptions and uses.")] = False,
    limit: Annotated[int, typer.Option(min=1, metavar="N", help="How many.")] = 20,
    as_json: JsonOption = False,
) -> None:
    """List this project's records, newest first."""
    from mewcode_steps.evolution.auto_skills.manager import list_records

    records = list_records(_library(), limit, path=path, skill=skill, everything=everything)
    if as_json:
        say_json({"records": records})
        return
    say(_records(records) if records else "There are no such records.")


@commands.command()
def show(
    name: Annotated[str, typer.Argument(metavar="ID", help="A record's number, a cycle's id or a skill.")],
    as_json: JsonOption = False,
) -> None:
    """Show a record, a cycle's records, or a skill with its text and history."""
    from mewcode_steps.evolution.auto_skills.manager import detail

    found = detail(_library(), name)
    if as_json:
        say_json(found)
        return
    if record := found.get("record"):
        say(_facts(record.pop("data") | record))
        return
    parts = [_facts(found.get("skill") or {}), found.get("text", "").strip(), _records(found["records"])]
    say("\n\n".join(filter(None, parts)))


@commands.command()
def skills(
    state: Annotated[State | None, typer.Option(help="Only those in this state.")] = None,
    path: PathOption = None,
    as_json: JsonOption = False,
) -> None:
    """List this project's generated skills."""
    from mewcode_steps.evolution.auto_skills.manager import list_skills

    found = list_skills(_library(), state, path)
    if as_json:
        say_json({"skills": found})
        return
    heading = ("NAME", "STATE", "PATH", "SOURCES", "MATCHED", "ADOPTED", "DESCRIPTION")
    say(table([heading, *map(_skill_row, found)]) if found else "There are no such generated skills.")


@commands.command()
def activate(name: Annotated[str, typer.Argument(metavar="NAME")], as_json: JsonOption = False) -> None:
    """Give agents a candidate, or a skill that was rolled back. Read it first, with `evolve show`."""
    from mewcode_steps.evolution.auto_skills import manager

    skill = manager.activate(_library(), name)
    if as_json:
        say_json(skill)
        return
    say(f"The skill {skill['name']} is active.")


@commands.command()
def deprecate(
    name: Annotated[str, typer.Argument(metavar="NAME")],
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why, for the record.")] = "",
    as_json: JsonOption = False,
) -> None:
    """Retire a generated skill, so that agents no longer get it."""
    from mewcode_steps.evolution.auto_skills import manager

    skill = manager.deprecate(_library(), name, reason)
    if as_json:
        say_json(skill)
        return
    say(f"The skill {skill['name']} is {skill['state']}: {skill['reason']}")


def _library() -> "AutoSkills":
    from mewcode.config.loader import load_config
    from mewcode_steps.evolution.auto_skills.library import library_for

    return library_for(here(), load_config(here()).secrets())


def _skill_row(skill: dict[str, Any]) -> tuple[str, ...]:
    counts = (len(skill["sources"]), skill["usage"]["matched"], skill["usage"]["adopted"])
    return (
        skill["name"],
        skill["state"],
        skill["path"],
        *map(str, counts),
        one_line(skill["description"], 50),
    )


def _records(records: Sequence[dict[str, Any]]) -> str:
    from mewcode.base.units import format_time

    rows = [
        (
            str(each["id"]),
            format_time(datetime.fromisoformat(each["at"])),
            each["path"],
            each["event"],
            each["skill"] or "",
            one_line(each["summary"]),
        )
        for each in records
    ]
    return table([("ID", "WHEN", "PATH", "EVENT", "SKILL", "SUMMARY"), *rows])


def _facts(facts: dict[str, Any]) -> str:
    return "\n".join(f"{key}: {text_or_json(value)}" for key, value in facts.items() if value is not None)
