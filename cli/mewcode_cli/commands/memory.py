"""`memory list`, `add`, `forget` and `search`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from mewcode.base.errors import UsageError
from mewcode_cli.common.display.text import complain, one_line, say, say_json
from mewcode_cli.common.options import JsonOption, here, open_config

if TYPE_CHECKING:
    from mewcode_steps.features.memory.entry import Entry, Level
    from mewcode_steps.features.memory.library import Library

commands = typer.Typer(
    help="Look at and change what agents remember.", no_args_is_help=True, rich_markup_mode=None
)

UserOption = Annotated[bool, typer.Option("--user", help="Your own level, which every project reads.")]
ProjectOption = Annotated[bool, typer.Option("--project", help="This project's level.")]
KindOption = Annotated[
    str | None, typer.Option("--kind", metavar="KIND", help="preference, correction, project or reference.")
]


@commands.command("list")
def list_memories(
    user: UserOption = False,
    project: ProjectOption = False,
    kind: KindOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show your memories and this project's."""
    library = _open()
    entries = library.entries(_level(user, project), kind)
    _warn(library)
    if as_json:
        return say_json(library.secrets.redact([entry.public() for entry in entries]))
    return say(_listing(entries, library) or "No memories. Add one with: mewcode memory add TEXT")


@commands.command("add")
def add_memory(
    text: Annotated[list[str], typer.Argument(metavar="TEXT", help="One fact that stands alone.")],
    user: UserOption = False,
    project: ProjectOption = False,
    kind: KindOption = None,
    keywords: Annotated[
        list[str] | None, typer.Option("-k", "--keyword", metavar="WORD", help="Find it by this. Repeatable.")
    ] = None,
    always: Annotated[bool, typer.Option("--always", help="Recall it whatever the task.")] = False,
    replaces: Annotated[
        list[str] | None, typer.Option("--replaces", metavar="ID", help="What it corrects. Repeatable.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Remember something, for this project unless you give --user."""
    saved = _open().add(
        " ".join(text),
        level=_level(user, project),
        kind=kind,
        keywords=keywords or (),
        always=always,
        replaces=replaces or (),
    )
    replaced = [entry.id for entry in saved.replaced]
    if as_json:
        return say_json(saved.entry.public() | {"new": saved.is_new, "replaced": replaced})
    instead = f", in place of {', '.join(replaced)}" if replaced else ""
    return say(f"{'Remembered' if saved.is_new else 'Already remembered'} as {saved.entry.id}{instead}")


@commands.command("forget")
def forget_memories(
    ids: Annotated[list[str], typer.Argument(metavar="ID...", help="From `memory list`.")],
    as_json: JsonOption = False,
) -> None:
    """Delete memories."""
    library = _open()
    entries = library.forget(ids)
    if as_json:
        return say_json(library.secrets.redact([entry.public() for entry in entries]))
    return say(f"Forgot:\n{_listing(entries, library)}")


@commands.command("search")
def search_memories(
    query: Annotated[list[str], typer.Argument(metavar="WORDS", help="Any one of them is enough to match.")],
    limit: Annotated[int, typer.Option(min=1, metavar="N", help="How many to show.")] = 10,
    as_json: JsonOption = False,
) -> None:
    """Find memories, the most relevant first."""
    library = _open()
    matches = library.search(" ".join(query), limit)
    _warn(library)
    if as_json:
        found = [entry.public() | {"score": round(score, 3)} for entry, score in matches]
        return say_json(library.secrets.redact(found))
    return say(_listing([match.entry for match in matches], library) or "No memory matches.")


def _open() -> "Library":
    from mewcode_steps.features.memory.library import open_library
    from mewcode_steps.features.memory.settings import MemoryKeys

    config = open_config()
    if not MemoryKeys.of(config.settings).memory.enabled:
        complain("warning: agents use no memories, because memory.enabled is false.")
    return open_library(here(), config.secrets())


def _level(user: bool, project: bool) -> "Level | None":
    if user and project:
        raise UsageError("Give either --user or --project, not both.")
    return "user" if user else "project" if project else None


def _warn(library: "Library") -> None:
    for problem in library.problems:
        complain(library.secrets.redact_text(f"warning: {problem}"))


def _listing(entries: Sequence["Entry"], library: "Library") -> str:
    lines = []
    for entry in entries:
        marks = [
            entry.kind,
            "always" * entry.always,
            entry.replaced_by and f"replaced by {entry.replaced_by}",
        ]
        text = one_line(library.secrets.redact_text(entry.text), 300)
        lines.append(f"{entry.id} ({', '.join(filter(None, marks))})\n  {text}")
    return "\n".join(lines)
