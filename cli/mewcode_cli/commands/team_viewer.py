"""Shows a teammate's transcript as it grows, and passes on what a person types."""

import asyncio
import os
import sys
import textwrap
import threading
from contextlib import suppress

from mewcode.base import paths
from mewcode.base.errors import UsageError
from mewcode.journal.history import History
from mewcode.journal.store import Store
from mewcode_cli.common.display.text import complain, one_line, say
from mewcode_cli.common.teams import Entry, MemberTranscript
from mewcode_steps.features.teams.inbox import Doorway
from mewcode_steps.features.teams.records import KIND, Member, Team

POLL_SECONDS = 0.25
BRIEF_WIDTH = 200


def drawn(entry: Entry, *, in_full: bool) -> str:
    """Every line has a mark or an indent, so that no text can pass for another kind of entry."""
    marks = {
        "heard": "> ",
        "said": "● ",
        "call": f"→ {entry.get('tool')} ",
        "state": f"[{entry.get('state')}] ",
    }
    mark = marks.get(entry["type"], "  ✗ " if entry.get("is_error") else "  ✓ ")
    is_brief = entry["type"] in ("call", "result") and not in_full
    text = one_line(entry["text"], BRIEF_WIDTH) if is_brief else entry["text"]
    return (mark + textwrap.indent(text, "    ").lstrip()).rstrip()


async def attach(store: Store, history: History, team: Team, member: Member, beside: int | None) -> None:
    """Until the team is deleted or the run's process ends. `beside` is that process, for a pane."""
    run_id, transcript = history.entry.id, MemberTranscript(team, member)
    doorway = Doorway(paths.run_folder(paths.home(), run_id), team.key)
    say(f"{member.name}, in the team {team.name}. Type a message and press Enter. Ctrl+C closes this view.")
    threading.Thread(target=_pass_on, args=(doorway, member.name), daemon=True).start()
    seen, is_live = 0, True
    while is_live:
        # Asked first, so that the last records are still shown.
        is_live = _exists(beside) and await store.is_owned(run_id)
        for record in await store.read(run_id, seen):
            seen = record.seq
            for entry in transcript.entries(record):
                say(drawn(entry, in_full=False))
            if record.kind == KIND and record.data["team"] == team.key and record.data.get("deleted"):
                return say("The team has been deleted.")
        await asyncio.sleep(POLL_SECONDS * is_live)
    return say("The run is not at work any more.")


def _exists(process: int | None) -> bool:
    """After a kill, a resume may own the run before this view has noticed. It opens panes of its own."""
    try:
        if process:
            os.kill(process, 0)
    except OSError:
        return False
    return True


def _pass_on(doorway: Doorway, name: str) -> None:
    # A reader of its own, since Python cannot shut down while a thread holds the lock of sys.stdin.
    with suppress(OSError), open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as typed:
        for line in typed:
            if text := line.decode(errors="replace").strip():
                try:
                    doorway.leave(name, text)
                    say("(Sent. It appears here when it has been read.)")
                except (UsageError, OSError) as error:
                    complain(f"Not sent: {error}")
