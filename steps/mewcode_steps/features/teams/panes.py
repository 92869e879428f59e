"""A tmux pane for each teammate. A pane runs only a viewer; the agents stay in the run's process."""

import asyncio
import os
import secrets
import shutil
import sys
from collections.abc import Sequence
from contextlib import suppress

from mewcode.base.errors import PhaseFailure
from mewcode.engine.run import Run
from mewcode_steps.features.teams.records import Team
from mewcode_steps.features.teams.settings import TeamKeys

PATIENCE_SECONDS = 20
_PRINT_ID = ("-d", "-P", "-F", "#{pane_id}")


class PaneError(Exception):
    pass


def detected_mode(run: Run) -> str:
    """Under `tmux -CC`, iTerm2 draws tmux's panes as its own, so the two need not be told apart."""
    is_inside = os.environ.get("TMUX") and os.environ.get("TMUX_PANE") and shutil.which("tmux")
    return "tmux" if is_inside and run.host.person else "in-process"


class Panes:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._asked = TeamKeys.of(run.config.settings).teammate_mode
        self._mode = self._asked or detected_mode(run)
        self._beside = os.environ.get("TMUX_PANE", "") if os.environ.get("TMUX") else ""
        self._server = () if self._beside else ("-L", f"mewcode-{secrets.token_hex(4)}")
        self._panes: dict[str, str] = {}
        self._closes_with_run = False
        self._opening = asyncio.Lock()

    async def open(self, team: Team) -> None:
        """Raises `PhaseFailure` only if the mode was asked for."""
        try:
            async with self._opening:
                for name in list(team.members):
                    if self._mode != "in-process" and name not in self._panes:
                        await self._open(team, name)
        except PaneError as error:
            problem = f"Cannot open a tmux pane: {error}."
            if self._asked:
                remedy = f"teammate_mode is {self._asked}; set it to in-process to do without panes."
                raise PhaseFailure("environment", f"{problem} {remedy}", keep_progress=True) from None
            self._mode = "in-process"
            self._run.notify("", "info", f"{problem} The team works without more panes.", once=True)

    async def _open(self, team: Team, name: str) -> None:
        run = self._run
        if not self._closes_with_run:
            self._closes_with_run = True
            run.cleanup.push_async_callback(self.close)
        await run.journal.flush()
        # As several arguments, a command is started without a shell. -P keeps the checkout off sys.path.
        viewer = ["-e", f"MEWCODE_HOME={run.host.home}", "--", sys.executable, "-P", "-m", "mewcode_cli"]
        viewer += ["team", "attach", f"--run={run.id}", f"--team={team.key}", f"--beside={os.getpid()}", name]
        present = await self._present()
        if last := next((each for each in reversed(self._panes.values()) if each in present), None):
            pane = await self._tmux("split-window", "-v", "-t", last, *_PRINT_ID, *viewer)
            await self._tmux("select-layout", "-E", "-t", pane, may_fail=True)
        elif self._beside:
            pane = await self._tmux("split-window", "-h", "-t", self._beside, *_PRINT_ID, *viewer)
        else:
            pane = await self._tmux("new-session", "-x", "160", "-y", "200", *_PRINT_ID, *viewer)
            attach = " ".join(["tmux", *self._server, *(["-CC"] if self._mode == "iterm2" else []), "attach"])
            run.notify("", "info", f"Watch the team with: {attach}")
        self._panes[name] = pane
        await self._tmux("select-pane", "-t", pane, "-T", name, may_fail=True)
        await self._tmux("set-option", "-p", "-t", pane, "remain-on-exit", "off", may_fail=True)

    async def _present(self) -> list[str]:
        """A person may have closed some."""
        listing = ("list-panes", "-a", "-F", "#{pane_id}")
        return (await self._tmux(*listing, may_fail=True)).split() if self._panes else []

    async def close(self) -> None:
        """A server of our own ends with its last pane."""
        while self._panes:
            await self._tmux("kill-pane", "-t", self._panes.popitem()[1], may_fail=True)

    async def _tmux(self, *arguments: str, may_fail: bool = False) -> str:
        try:
            # tmux takes a final semicolon for the end of a command.
            return await _output([*self._server, *(e[:-1] + r"\;" if e[-1] == ";" else e for e in arguments)])
        except PaneError:
            if may_fail:
                return ""
            raise


async def _output(arguments: Sequence[str]) -> str:
    pipe = asyncio.subprocess.PIPE
    try:
        process = await asyncio.create_subprocess_exec(
            "tmux", *arguments, stdin=asyncio.subprocess.DEVNULL, stdout=pipe, stderr=pipe, cwd="/"
        )
    except OSError as error:
        raise PaneError("tmux is not installed" if shutil.which("tmux") is None else str(error)) from None
    try:
        async with asyncio.timeout(PATIENCE_SECONDS):
            output, complaint = await process.communicate()
    except TimeoutError:
        raise PaneError("tmux does not answer") from None
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()
    if process.returncode:
        raise PaneError(complaint.decode(errors="replace").strip() or "tmux failed")
    return output.decode(errors="replace").strip()
