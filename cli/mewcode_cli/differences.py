"""What a checkout has and a night lacks, and the setting that mends each."""

import glob
import json
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from mewcode import paths
from mewcode.sandbox.credentials import credential_paths, without_secrets
from mewcode.sandbox.hints import likely_cause
from mewcode.sandbox.toolchain import SYSTEM
from mewcode.scheduler.environment import keys_file


class Change(NamedTuple):
    """Something that the checkout has and a night lacks."""

    kind: Literal["variable", "file", "path", "network", "sandbox"]
    name: str = ""


def hidden_paths(output: str) -> Iterator[Path]:
    """Those that are there for the user, and that a sandbox hides."""
    home = Path.home()
    shown = (*SYSTEM, paths.home(), Path("/dev"), Path("/proc"), *credential_paths(home))
    for name in re.findall(r"(?<![\w.:/])~?(?:/[\w.@+-]+){2,}", output)[:500]:
        path = Path(os.path.normpath(os.path.expanduser(name)))
        if (
            os.path.exists(path)
            and not home.is_relative_to(path)
            and not any(map(path.is_relative_to, shown))
        ):
            yield path


def is_hinted(change: Change, output: str) -> bool:
    if change.kind == "network":
        return "network" in (likely_cause(output, network=False) or "")
    return bool(re.search(rf"(?<!\w){re.escape(os.path.basename(change.name))}(?!\w)", output))


def remedy(changes: Sequence[Change], shell: dict[str, str]) -> str:
    def names(kind: str) -> list[str]:
        return [each.name for each in changes if each.kind == kind]

    causes, settings = [], []
    if files := names("file"):
        causes.append(f"A worktree lacks what git ignores, and it needs {', '.join(files)}.")
        causes.append(
            "If a build makes that, set `project.setup` to a command that installs and builds instead."
        )
        settings.append(f"worktree: {{copy_files: {json.dumps(list(map(glob.escape, files)))}}}")
    if variables := names("variable"):
        plain = without_secrets(shell)
        causes.append(f"It needs your shell's {', '.join(variables)}.")
        if any(name not in plain for name in variables):
            causes.append(
                f"For a schedule, put the secret values in {keys_file()}. Agents can read them then."
            )
        values = {name: plain.get(name, f"${{{name}}}") for name in variables}
        settings.append(f"project: {{env: {json.dumps(values)}}}")
    if hidden := names("path"):
        causes.append(f"The sandbox hides {', '.join(hidden)}.")
        settings.append(f"sandbox_paths: {{read: {json.dumps(hidden)}}}")
    if names("sandbox"):
        causes.append("The sandbox stops it. Add what it uses under `sandbox_paths`, or do without one.")
        settings.append("sandbox: off")
    if names("network"):
        causes.append("It needs the network, or a server on this machine. Give the job `-i network=true`.")
    if settings:
        causes.append("This mends it. Put it in .mewcode/config.local.yaml, and run `mewcode trust`:")
    return "\n".join([" ".join(causes), *(f"  {each}" for each in settings)])
