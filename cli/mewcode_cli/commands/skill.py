"""`skill list`, `skill info` and `skill install`."""

from typing import Annotated

import typer

from mewcode_cli.common.display.text import complain, one_line, say, say_json, table
from mewcode_cli.common.options import JsonOption, here

commands = typer.Typer(help="List and install skills.", no_args_is_help=True, rich_markup_mode=None)


@commands.command("list")
def list_(as_json: JsonOption = False) -> None:
    """List the skills that this project can use, and those that are broken."""
    from mewcode_steps.features.skills.manager import list_skills

    library = list_skills(here())
    skills = sorted(library.skills.values(), key=lambda skill: skill.name)
    if as_json:
        broken = [each.public() for each in library.broken]
        say_json({"skills": [skill.public() for skill in skills], "broken": broken})
        return
    rows = [(skill.name, skill.source, one_line(skill.description, 70)) for skill in skills]
    say(table([("NAME", "SOURCE", "DESCRIPTION"), *rows]))
    for warning in (*library.broken, *(f"{each.name}: {text}" for each in skills for text in each.warnings)):
        complain(f"warning: {warning}")


@commands.command()
def info(name: Annotated[str, typer.Argument(metavar="NAME")], as_json: JsonOption = False) -> None:
    """Show a skill's settings, files and instructions."""
    from mewcode_steps.features.skills.manager import skill_info

    facts = skill_info(here(), name)
    if as_json:
        say_json(facts)
        return
    body, warnings = facts.pop("body"), facts.pop("warnings")
    if not facts["allowed_tools"]:
        facts["allowed_tools"] = "all" if facts["allowed_tools"] is None else "none"
    for key, value in facts.items():
        if value is False or (value and value is not True):
            shown = ", ".join(value) if isinstance(value, list) else value or "no"
            say(f"{key.replace('_', ' ')}: {shown}")
    say(f"\n{body}")
    for warning in warnings:
        complain(f"warning: {warning}")


@commands.command()
def install(
    source: Annotated[
        str,
        typer.Argument(metavar="SOURCE", help="A folder, git repository, SKILL.md or archive; or its URL."),
    ],
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="Which skill, if SOURCE holds several.")
    ] = None,
    ref: Annotated[str | None, typer.Option("--ref", metavar="REF", help="A branch, tag or commit.")] = None,
    project: Annotated[bool, typer.Option("--project", help="Install in this project's .mewcode.")] = False,
    replace: Annotated[bool, typer.Option("--replace", help="Overwrite a skill of that name.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Check a skill and install it for your user. Agents will follow it, so read it first."""
    import asyncio

    from mewcode_steps.features.skills.manager import install_skill

    installed = asyncio.run(
        install_skill(source, here(), name=name, ref=ref, project=project, replace=replace)
    )
    if as_json:
        say_json(installed.public())
    else:
        say(str(installed))
