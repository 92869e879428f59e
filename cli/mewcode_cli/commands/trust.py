"""`trust`."""

import json
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from mewcode.base.errors import UsageError
from mewcode_cli.common.display.text import say
from mewcode_cli.common.options import here

if TYPE_CHECKING:
    from mewcode.config.gates import Gated
    from mewcode.config.trust import Trust

commands = typer.Typer()


@commands.command("trust")
def trust_project(
    show: Annotated[bool, typer.Option("--show", help="Only show what needs trust.")] = False,
    revoke: Annotated[bool, typer.Option("--revoke", help="Withdraw your trust.")] = False,
    yes: Annotated[bool, typer.Option("-y", "--yes", help="Do not ask, even on a terminal.")] = False,
) -> None:
    """Let this project's settings and workflows take effect, as they are now."""
    from mewcode.config.loader import load_config
    from mewcode.config.trust import Trust, trusted_by_environment
    from mewcode.spec.lookup import shadowing_files

    if show and revoke:
        raise UsageError("Give either --show or --revoke, not both.")
    trust = Trust(here())
    if trusted_by_environment():
        say("MEWCODE_TRUST is set, so everything takes effect whatever is recorded.")
    if revoke:
        return say(
            f"{trust.root} is no longer trusted." if trust.revoke() else f"{trust.root} was not trusted."
        )
    config = load_config(here(), trust)
    secrets, borrowed = config.secrets(), config.borrowed
    shadowing = shadowing_files(here(), trust)
    theirs = [each for each in borrowed.entries if each.borrowed.location and each.borrowed.needs_trust]
    if not (trust.gated or shadowing or theirs):
        return say(f"Nothing in {trust.root} needs trust.")
    heading = ""
    for item in (*trust.gated, *shadowing, *(each.gated for each in theirs)):
        first, *rest = _describe(item, trust)
        say(secrets.redact_text("\n".join(rest if first == heading else [first, *rest])))
        heading = first
    if not trust.pending and all(map(trust.is_own, shadowing)) and not borrowed.waiting:
        return say(f"\n{trust.root} is trusted.")
    if show:
        return say(f"\n{trust.root} is not trusted as it is now. Accept it with: mewcode trust")
    say("\nThese can run commands as you, and send your code and keys to the addresses that they name.")
    if not yes and os.isatty(0) and not typer.confirm("Trust them?", err=True):
        say("Nothing was trusted.")
        raise typer.Exit(1)
    trust.grant()
    trust.vouch(shadowing)
    borrowed.vouch()
    return say(f"Trusted {trust.root}. A change to any of these will ask again.")


def _describe(item: "Gated", trust: "Trust") -> Iterator[str]:
    from mewcode.config.gates import powers_of
    from mewcode.config.other_agents import label
    from mewcode.files.model import plain_data

    name = _quoted(label(item.file, trust.root))
    is_new = trust.was_granted and trust.is_new(item) and item.file.is_relative_to(trust.root)
    mark = " (new or changed)" if is_new else ""
    if item.key:
        yield f"{name}: {item.key}{mark}"
        for entry in item.value if isinstance(item.value, list) else [item.value]:
            yield f"  {json.dumps(_without_key(plain_data(entry)), ensure_ascii=False)}"
        return
    yield name + mark
    for path in item.value:
        target = os.path.realpath(path)
        if path != str(item.file) or target != path:
            yield f"  reads {_quoted(os.path.relpath(target, trust.root))}"
    for key, value in powers_of(item.file):
        yield f"  {key}: {json.dumps(value, ensure_ascii=False)}"


def _without_key(entry: object) -> object:
    from mewcode.config.variables import VARIABLE
    from mewcode.files.redaction import sounds_secret

    def shown(value: object) -> object:
        return value if VARIABLE.search(str(value)) else "(hidden)"

    if not isinstance(entry, dict):
        return entry
    if "api_key" in entry:
        entry = entry | {"api_key": shown(entry["api_key"])}
    if "protocol" in entry and isinstance(headers := entry.get("headers"), dict):
        hidden = {name: shown(value) for name, value in headers.items() if sounds_secret(name)}
        entry = entry | {"headers": headers | hidden}
    return entry


def _quoted(name: str) -> str:
    """A line break in a file's name must not pass for a line of the listing."""
    return name if name.isprintable() else json.dumps(name)
