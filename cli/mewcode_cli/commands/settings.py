"""`init`, `config` and `doctor`."""

import json
import os
from collections.abc import Iterator
from typing import Annotated, Any

import typer

from mewcode.base import paths
from mewcode_cli.common.display.text import say, say_json, table
from mewcode_cli.common.options import JsonOption, here, open_config

commands = typer.Typer()

STARTER_CONFIG = """\
# This project's MewCode settings. Personal ones go in config.local.yaml, which git ignores.
# `mewcode config` shows what is in force. Anything but deny rules also needs `mewcode trust`.

# With ANTHROPIC_API_KEY or OPENAI_API_KEY set, no provider is needed here.
# providers:
#   - name: claude
#     protocol: anthropic
#     model: claude-sonnet-5-6
#     api_key: ${ANTHROPIC_API_KEY}

# How the project is set up, tested, linted and formatted is detected. To say otherwise:
# project:
#   test: make check

permissions:
  allow: []  # such as "Bash(pytest *)"
  deny: []   # such as "ReadFile(.env)"
"""


@commands.command()
def init() -> None:
    """Create this project's .mewcode folder. Existing files are kept."""
    folder = paths.project_root(here()) / paths.PROJECT_FOLDER
    (folder / "workflows").mkdir(parents=True, exist_ok=True)
    is_new = not (folder / "config.yaml").exists()
    for name, text in (("config.yaml", STARTER_CONFIG), (".gitignore", "config.local.yaml\n")):
        if os.path.lexists(folder / name):
            say(f"Kept {folder / name}")
        else:
            (folder / name).write_text(text, encoding="utf-8")
            say(f"Wrote {folder / name}")
    if is_new:
        say("Next: mewcode doctor, then mewcode flow run review")


@commands.command()
def config(as_json: JsonOption = False) -> None:
    """Show the merged settings, and where each came from."""
    from mewcode.config.project import TASKS
    from mewcode.config.variables import VARIABLE
    from mewcode.project.project import project_at

    loaded = open_config()
    settings = loaded.secrets().redact(loaded.settings.model_dump(exclude_none=True))
    for provider in settings["providers"]:
        if not VARIABLE.fullmatch(provider.get("api_key", "${NONE}")):
            provider["api_key"] = "(hidden)"
    _hide_cluster_keys(settings["cluster"])
    project, detected = project_at(here(), loaded), dict[tuple[str | int, ...], str]()
    for task in TASKS:
        command = project.command(task)
        settings["project"][task] = command.text if command else None
        if getattr(loaded.settings.project, task) is None:
            detected["project", task] = command.source if command else "not detected"
    rows = [
        (".".join(map(str, where)), value, detected.get(where[:2]) or loaded.source(where))
        for where, value in _leaves(settings, ())
    ]
    if as_json:
        sources = {name: source for name, _, source in rows}
        say_json({"settings": settings, "sources": sources, "notice": loaded.notice or None})
    else:
        say(table([(name, _shown(value), source) for name, value, source in rows]))


def _hide_cluster_keys(cluster: dict[str, Any]) -> None:
    """Also those that are too short to be redacted."""
    from mewcode.config.database import passwords_in, shown
    from mewcode.config.variables import VARIABLE

    if not VARIABLE.fullmatch(cluster["temporal"].get("api_key", "${NONE}")):
        cluster["temporal"]["api_key"] = "(hidden)"
    if not all(map(VARIABLE.fullmatch, passwords_in(cluster.get("database_url", "")))):
        cluster["database_url"] = f"postgresql://(hidden)@{shown(cluster['database_url'])}"


def _leaves(value: Any, where: tuple[str | int, ...]) -> Iterator[tuple[tuple[str | int, ...], Any]]:
    if value and isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(item, (*where, key))
    else:
        yield where, value


def _shown(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value).removesuffix(".0")


@commands.command()
def doctor(
    checks: Annotated[
        bool, typer.Option("--checks", help="Also run the tests as a nightly job would.")
    ] = False,
    live: Annotated[bool, typer.Option("--live", help="Also send each model one tiny request.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Check that this machine is ready. Calls no model without --live."""
    from mewcode_cli.commands.checkup import examine, rehearse

    results = list(examine(here()))
    if checks:
        results += rehearse(here())
    if live and not any(each[:2] == ("fail", "configuration") for each in results):
        import asyncio

        from mewcode.config.loader import load_config
        from mewcode_cli.commands.live_check import try_models

        results += asyncio.run(try_models(load_config(here()), here()))
    if as_json:
        say_json([result._asdict() for result in results])
    else:
        for result in results:
            say(f"{result.status:<5} {result.subject}: {result.detail}")
    raise typer.Exit(1 if any(result.status == "fail" for result in results) else 0)
