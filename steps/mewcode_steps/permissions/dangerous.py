"""Commands that no mode and no rule allows, because their damage reaches far beyond a workspace."""

import os
import re

from mewcode_steps.permissions.decision import PartDecision, shown
from mewcode_steps.permissions.path_patterns import below
from mewcode_steps.permissions.programs.wrappers import SHELLS
from mewcode_steps.permissions.shell.script import PIPE, ShellCommand, Word

DISK = r"/dev/(sd|hd|vd|xvd|nvme|mmcblk|r?disk|md|dm-|mapper/|k?mem$).*|/proc/sysrq-trigger"
DISK_TOOLS = r"mkfs(\..+)?|mke2fs|mkswap|newfs.*|wipefs|blkdiscard|[cs]?fdisk|s?gdisk|parted"
POWER = r"(shutdown|reboot|halt|poweroff)( .*)?|(tel)?init [06]|systemctl (-\S+ )*(reboot|poweroff|halt)"
SYSTEM_FOLDER = (
    r"(/private)?/(bin|boot|dev|etc|home|lib(32|64)?|opt|proc|root|sbin|srv|sys|tmp|usr(/(s?bin|lib|local))?"
    r"|var|Applications|Library|System|Users)|/"
)
FORK_BOMB = r"(?<![\w:])([\w:]+)\s*\(\)\s*\{\s*\1\s*\|\s*\1\s*&"
DOWNLOADERS = frozenset({"curl", "wget"})


def refusal(subject: str, harm: str) -> PartDecision:
    return PartDecision(
        "deny", "dangerous", f"{shown(subject)} {harm}, which no mode or rule allows; find another way."
    )


def danger_in_text(text: str) -> PartDecision | None:
    match = re.search(FORK_BOMB, text)
    return refusal(match[0], "starts processes without end") if match else None


def danger_in_write(path: str) -> PartDecision | None:
    return refusal(path, "is a device, and writing to it destroys data") if re.fullmatch(DISK, path) else None


def danger_in(command: ShellCommand, root: str) -> PartDecision | None:
    harm = _harm(command, root)
    return refusal(" ".join(command.written), harm) if harm else None


def _harm(command: ShellCommand, root: str) -> str | None:
    name, texts = command.name, command.expanded[1:]
    line = " ".join([name, *texts])
    if re.fullmatch(DISK_TOOLS, name) and any(text.startswith("/dev/") for text in texts):
        return "can erase a disk"
    if re.match(r"diskutil (erase|zero|partition|secureErase)", line):
        return "can erase a disk"
    if re.fullmatch(POWER, line):
        return "stops the machine"
    if name == "killall5" or (name == "kill" and "-1" in texts[1:]):
        return "ends every process of the user"
    if _runs_download(command):
        return "runs code straight from the network"
    sweeps = (
        name in ("rm", "chmod", "chown", "chgrp") and any(re.match(r"-\w*[rR]|--r", t) for t in texts)
    ) or (name == "find" and re.fullmatch(r"find [^ ]+( -depth| -type \w)* -delete", line))
    targets = command.arguments if sweeps else command.arguments[:-1] if name == "mv" else ()
    if any(_is_vital(word, command.directory, root) for word in targets):
        return "would wreck a system folder, the home folder or a folder above the workspace"
    return None


def _runs_download(command: ShellCommand) -> bool:
    name, texts = command.name, command.expanded[1:]
    if name not in SHELLS and not re.fullmatch(r"python[\d.]*|perl|ruby|node|eval|source|\.", name):
        return False
    takes_input = "-s" in texts or all(re.fullmatch(r"-[^cem]*|-[eux]+|/dev/stdin", text) for text in texts)
    if takes_input and DOWNLOADERS & {*command.upstream}:
        return True
    code = next((word for word in command.arguments if not word.text.startswith("-")), Word(""))
    fetched = code.pattern if code.text == PIPE else code.text if not code.known else ""
    return re.match(r"([$<]\(|`)\s*(curl|wget)\b", fetched or "") is not None


def _is_vital(word: Word, directory: str | None, root: str) -> bool:
    text = word.pattern or word.text
    if not word.known or not text or text.startswith("-") or not (directory or os.path.isabs(text)):
        return False
    path = os.path.join(directory or "/", re.sub(r"(^|/)\.?\*+/?$", r"\1.", text))
    # Without a final slash, a link is removed and not followed.
    path = os.path.normpath(path) if os.path.islink(path) else os.path.realpath(path)
    home = os.path.realpath(os.path.expanduser("~"))
    return bool(re.fullmatch(SYSTEM_FOLDER, path) or below(root, path)) or below(home, path) is not None
