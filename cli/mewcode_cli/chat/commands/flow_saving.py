"""`/flow save`: shows a drafted workflow, and writes it once the person agrees."""

import json
import os
import re
import shlex
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from mewcode import paths
from mewcode.budget.limits import parse_budget
from mewcode.config.gating import SUFFIXES, gated_file
from mewcode.config.trust import Trust
from mewcode.errors import UsageError
from mewcode.spec.lookup import available_workflows
from mewcode_cli.chat.commands.flow_drafting import Draft, Drafter
from mewcode_cli.chat.commands.showing import fenced, short, show_text
from mewcode_cli.chat.commands.surroundings import begin
from mewcode_cli.chat.frontend import Dialog, Option
from mewcode_cli.chat.request import CHAT

if TYPE_CHECKING:
    from mewcode_cli.chat.chat import Chat

# What `mewcode` and `mewcode -p` run.
RESERVED = (CHAT, "prompt")


async def save_flow(chat: "Chat", name: str, *, caps: str | None, for_user: bool, asks: bool) -> None:
    name, directory = name.removesuffix(".yaml").removesuffix(".yml"), chat.directory
    file = _destination(name, directory, for_user)
    present = _content(file)
    if present is not None and not (asks and chat.frontend.is_attended):
        raise UsageError(f"{file} exists already. Choose another name.")
    drafter = Drafter(
        chat, begin(chat.context, f"/flow save {name}"), name, parse_budget(caps) if caps else None
    )
    chat.say(f"Drafting {name} from this chat...", "info")
    draft = await drafter.draft()
    while asks and chat.frontend.is_attended:
        choice = await chat.decide(_dialog(chat, file, present is not None, drafter, draft))
        if choice and choice.value == "save":
            break
        if choice is None or choice.value != "change":
            return chat.say("Nothing was saved.", "info")
        if wish := choice.note or await _ask_for_wish(chat):
            draft = await drafter.draft(
                f"Your earlier draft:\n{draft.text}\nThe user wants this changed: {wish}"
            )
    else:
        show_text(chat, fenced(draft.text, "yaml"), "markdown")
        if asks:
            raise UsageError(f"Nothing was saved, since nobody can agree here. Add --yes to write {file}")
    if _content(file) != present:
        raise UsageError(f"Nothing was saved: {file} has changed meanwhile.")
    is_trusted = _write(file, draft.text, directory)
    return show_text(chat, _next_steps(file, _write_schedule(file), is_trusted, directory), "info")


def _destination(name: str, directory: Path, for_user: bool) -> Path:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}", name):
        raise UsageError(f"'{name[:80]}' cannot name a workflow. Use up to 64 letters, digits, '-' and '_'.")
    if name.lower() in RESERVED:
        raise UsageError(f"A workflow named '{name}' would replace MewCode's own. Choose another name.")
    root = paths.project_root(directory).resolve()
    folder = (paths.home() if for_user else root / paths.PROJECT_FOLDER) / "workflows"
    files = [folder / f"{name}{suffix}" for suffix in SUFFIXES]
    file = next(filter(os.path.lexists, files), folder / f"{name}.yaml")
    if not for_user and not Path(os.path.realpath(file)).is_relative_to(root):
        raise UsageError(f"{file} is behind a link out of the project. Remove the link, or add --user.")
    if os.path.lexists(file) and not file.is_file():
        raise UsageError(f"{file} is not a regular file. Choose another name.")
    return file


def _content(file: Path) -> bytes | None:
    return file.read_bytes() if os.path.lexists(file) else None


def _dialog(chat: "Chat", file: Path, exists: bool, drafter: Drafter, draft: Draft) -> Dialog:
    directory, name = chat.directory, file.stem
    cautions = [f"Each run may spend up to {drafter.budget}."]
    level, other = available_workflows(directory).get(name, ("", file))
    if other != file:
        cautions.append(f"The {level} workflow '{name}' has the same name; a project's wins, then a user's.")
    if unknown := drafter.never_run(draft):
        cautions.append(
            f"This chat did not run these as written: {'; '.join(short(chat, e) for e in unknown)}"
        )
    saving = Option("save", "Replace the file that is there" if exists else "Save")
    change, discard = Option("change", "Change something", takes_note=True), Option("discard", "Discard")
    # So that a hasty Enter loses no file.
    options = [discard, change, saving] if exists else [saving, change, discard]
    shown = _shown(file, directory)
    title = f"{shown} exists already. Replace it?" if exists else f"Save this as {shown}?"
    return Dialog("question", title, options, fenced(draft.text, "yaml"), "markdown", " ".join(cautions))


async def _ask_for_wish(chat: "Chat") -> str:
    answer = await chat.decide(Dialog("question", "What should change?"))
    return answer.value if answer else ""


def _write(file: Path, text: str, directory: Path) -> bool:
    """Returns whether it is trusted. The person has read this file, and that trusts nothing else."""
    was_trusted = not Trust(directory).pending
    if file.is_relative_to(paths.home()):
        paths.private_folder(file.parent)
    file.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".saving-", dir=file.parent) as folder:
        (whole := Path(folder) / file.name).write_text(text, encoding="utf-8", errors="replace")
        os.replace(whole, file)
    trust = Trust(directory)
    if file.is_relative_to(trust.folder) and len((item := gated_file(file, trust.root)).value) == 1:
        trust.vouch([item])
    if was_trusted and trust.pending:
        # Replacing a file that was accepted would otherwise turn the project's settings and hooks off.
        trust.grant()
    return not Trust(directory).ignores(file)


def _write_schedule(workflow: Path) -> Path | None:
    """It does nothing until it is added. One that is there is left as it is."""
    file = workflow.parent.parent / "schedules" / f"{workflow.stem}.yaml"
    if file.parent.is_symlink():
        return None
    with suppress(OSError):
        file.parent.mkdir(exist_ok=True)
        with file.open("x", encoding="utf-8") as schedule:
            schedule.write(f'workflow: {json.dumps(workflow.stem)}\ncron: "0 2 * * *"\n')
    return file if file.is_file() else None


def _shown(file: Path, directory: Path) -> str:
    return str(file.relative_to(directory) if file.is_relative_to(directory) else file)


def _next_steps(file: Path, schedule: Path | None, is_trusted: bool, directory: Path) -> str:
    lines = [f"Wrote {_shown(file, directory)}"]
    if not is_trusted:
        lines.append("It draws on files that are not trusted. First run: mewcode trust")
    elif not file.is_relative_to(paths.home()):
        lines.append("If you edit it, accept the edit with: mewcode trust")
    lines.append(f"To try it: /flow run {file.stem}")
    if schedule:
        lines.append(f"To schedule it: mewcode schedule add {shlex.quote(_shown(schedule, directory))}")
    else:
        lines.append(
            "To schedule it, write a file with `workflow` and `cron`, for: mewcode schedule add FILE"
        )
    return "\n".join(lines)
