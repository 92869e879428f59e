"""What a new worktree gets besides its files: symlinks and `setup` commands."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

from mewcode.errors import PhaseFailure
from mewcode.workspace.settings import WorkspaceSettings

if TYPE_CHECKING:
    from mewcode.engine.run import Run
    from mewcode.workspace.workspace import Workspace


def links_for(run: "Run", settings: WorkspaceSettings, subfolder: Path) -> list[str]:
    """Each name is looked for from the top of the repository down to where the run started."""
    configured = run.config.settings.worktree
    names = settings.symlink
    if names is None:
        # An installer in `setup` would write through the default links into the user's own folders.
        chosen = "symlink_directories" in configured.model_fields_set
        names = configured.symlink_directories if chosen or not settings.setup else []
    return [str(folder / name) for folder in (*reversed(subfolder.parents), subfolder) for name in names]


async def set_up(workspace: "Workspace") -> bool:
    """Whether there was anything to run."""
    run = workspace.run
    workspace.directory.mkdir(parents=True, exist_ok=True)
    inputs = {
        f"MEWCODE_INPUT_{name}": text
        for name, value in run.header["inputs"].items()
        if len(text := value if isinstance(value, str) else json.dumps(value)) < 30_000 and "\0" not in text
    }
    for command in workspace.settings.setup:
        done = await run.processes.run(
            ["bash", "--noprofile", "--norc", "-e", "-o", "pipefail", "-c", "--", command, "setup"],
            cwd=workspace.directory,
            env=workspace.environment(run.secrets.environment() | inputs | {"MEWCODE_RUN_ID": run.id}),
            max_output=100_000,
            merge_stderr=True,
        )
        if done.exit_code:
            tail = "\n".join(done.stdout.strip()[-1000:].splitlines()[-10:])
            message = f"The worktree's setup command `{command.strip()}` exited with {done.exit_code}."
            raise PhaseFailure("setup", f"{message}\n{tail}".strip(), keep_progress=True)
    return bool(workspace.settings.setup)
