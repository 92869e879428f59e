"""`check`: runs the project's tests, its lint or another command, and leaves no trace in the change."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from mewcode.base.errors import PhaseFailure, suggest
from mewcode.base.events import Output
from mewcode.base.units import format_duration
from mewcode.config.sandbox import Network, SandboxChoice
from mewcode.engine.context import Context
from mewcode.engine.preflight import NotKnownYet, Preflight
from mewcode.expressions.fields import Identifier, Templated, script
from mewcode.expressions.shapes import SCALAR, Shape, scalars
from mewcode.expressions.templates import Template
from mewcode.process.commands import CannotStart
from mewcode.process.terminal import as_shown
from mewcode.project.project import project_at
from mewcode.project.reports import excerpt, last_number, new_findings, why_not_run
from mewcode.sandbox.hints import likely_cause
from mewcode.spec.checker import Checker
from mewcode.spec.phase import walk_deep
from mewcode_steps.agent.sandbox_options import check_network, known_choice, require_sandbox, sandbox_fact
from mewcode_steps.kinds.traces import without_trace
from mewcode_steps.tools.environment import (
    NOT_SET_UP,
    SUMMARY_CHARACTERS,
    Check,
    Environment,
    command_of,
    expanded,
    rebuilding,
    run_in_project,
    sandbox_for,
    set_up,
)

DEFAULT_SECONDS = 1800
TEXT_CHARACTERS = 12_000
# Braces that begin with a dot are a Go template, as in docker's --format.
Script = Annotated[str, script(r"\{[{%](?!-?\s*(json\s+)?\.)", 'Pass the value in `env`, and write "$NAME".')]


class CheckPhase(Check):
    kind = "check"
    keeps_own_timeout = True
    reads_project = True

    command: Script = Field(alias="check")
    env: Environment = Field(default_factory=dict)
    output: Literal["number"] | None = None
    baseline: Identifier | None = None
    """An earlier check, whose findings are not held against this one."""
    fixes: bool = False
    """What it writes stays in the files that the run has changed, unless the baseline rewrote them too."""
    sandbox: Templated[SandboxChoice] = True
    network: Templated[Network | None] = None

    async def perform(self, context: Context) -> Mapping[str, Any]:
        command = command_of(self.command, context.names["project"])
        context.fields.update(
            command=command, text="", stdout="", exit_code=None, output=None, touched=[], ran=False
        )
        if not command:
            task = self.command.strip() or "test"
            raise PhaseFailure(
                "cannot_run",
                f"This project has no {task} command that MewCode knows of. "
                f"Set `project.{task}` in the configuration, or give one as an input.",
            )
        done = await context.journal.effect(context.path("command"), lambda: self._execute(command, context))
        shown = done["stdout"] + (f"\n{done['stderr']}" if done["stderr"] else "")
        context.fields.update({name: done[name] for name in ("stdout", "exit_code", "touched")})
        context.fields.update(
            text=excerpt(shown, TEXT_CHARACTERS), ran=not (done["timed_out"] or done["obstacle"])
        )
        if failure := self._failure(done, context):
            kind, headline, hint = failure
            if done["removed"]:
                context.fields["text"] += (
                    f"\n\n[Removed first, as the check makes them itself: {', '.join(done['removed'][:10])}. "
                    "One that belongs to the change stays if it is written with WriteFile.]"
                )
            lines = (f"`{command}` {headline}", excerpt(shown, SUMMARY_CHARACTERS), hint)
            raise PhaseFailure(kind, "\n".join(filter(None, lines)))
        if self.output:
            try:
                context.fields["output"] = last_number(done["stdout"])
            except ValueError as error:
                raise PhaseFailure("output", f"`{command}` gave no number: {error}") from None
        return {}

    def _failure(self, done: Mapping[str, Any], context: Context) -> tuple[str, str, str] | None:
        if done["timed_out"]:
            return "timeout", f"had not ended after {format_duration(self.timeout or DEFAULT_SECONDS)}.", ""
        if done["obstacle"]:
            return "cannot_run", f"could not run, as {done['obstacle']}.", done["hint"]
        if not done["exit_code"]:
            return None
        if not (before := self._before(context)).get("exit_code"):
            return "command", f"exited with {done['exit_code']}.", done["hint"]
        if not (new := new_findings(before["stdout"], done["stdout"], done["changed"])):
            return None
        listed = "\n".join(["These findings are new; the others were there before:", *new[:30]])
        context.fields["text"] = f"{listed}\n\n{context.fields['text']}"
        return "command", "has new findings.", listed

    def _before(self, context: Context) -> Mapping[str, Any]:
        return context.results.get(self.baseline or "", {})

    async def _execute(self, command: str, context: Context) -> dict[str, Any]:
        workspace, own = context.workspace, self.sandbox

        async def attempt() -> dict[str, Any]:
            keep = set(await workspace.changed_in_run() if self.fixes else ())
            keep -= set(self._before(context).get("touched") or ())
            is_test = command_of("test", context.names["project"]) == command
            whole = (await rebuilding(workspace) if is_test else "") + command
            return await without_trace(context, lambda layer: self._run(whole, context, layer), keep)

        await set_up(workspace, own, can_retry=True)
        await context.journal.intend(context.path("command"), {"command": command})
        done = await attempt()
        # A linter that is missing is no reason to replace dependencies that the tests pass with.
        if done["obstacle"] and self.allow_failure is not True and await set_up(workspace, own, force=True):
            done = await attempt()
        changed = await workspace.changed_in_run() if done["exit_code"] else []
        if done["obstacle"] and changed and _lacks_own_file(done["stdout"]):
            done["obstacle"] = None
        if done["obstacle"]:
            done["hint"] = " ".join(filter(None, (done["hint"], _remedy(context))))
        return done | {"changed": changed if self.baseline else []}

    async def _run(self, command: str, context: Context, layer: Path | None) -> dict[str, Any]:
        workspace, run = context.workspace, context.run
        if sandbox := sandbox_for(workspace, self.sandbox, self.network):
            sandbox.layer, sandbox.moves = layer, True
        try:
            done = await run_in_project(
                workspace,
                sandbox,
                command,
                env=expanded(self.env, self.id),
                timeout=self.timeout or DEFAULT_SECONDS,
                merge_stderr=not self.output,
                on_output=lambda text: run.emit(Output(context.key, text)),
            )
        except CannotStart as error:
            raise PhaseFailure("cannot_run", str(error)) from None
        stdout, stderr = as_shown(done.stdout), as_shown(done.stderr)
        shown, has_failed = f"{stdout}\n{stderr}", done.exit_code and not done.timed_out
        return {
            "exit_code": None if done.timed_out else done.exit_code,
            "timed_out": done.timed_out,
            "stdout": stdout,
            "stderr": stderr,
            "obstacle": why_not_run(done.exit_code, shown, workspace.project.folders) if has_failed else None,
            "hint": likely_cause(shown, network=sandbox.network) if sandbox and has_failed else None,
        }

    def result_fields(self) -> Mapping[str, Shape]:
        return scalars("command", "text", "stdout", "exit_code", "output", "ran") | {"touched": [SCALAR]}

    def check(self, checker: Checker) -> None:
        check_network(checker, is_off=self.sandbox == "off", network=self.network)
        earlier = [
            each.id
            for each in checker.reading.parsed.values()
            if each.kind == "check" and each.id in checker.phases
        ]
        if self.baseline and self.baseline not in earlier:
            message = f"'{self.baseline}' is not the id of an earlier `check` phase"
            checker.error(("baseline",), message, suggest(self.baseline, earlier))
        if writer := next((each for each in walk_deep(checker.sharing_files) if each.may_write()), None):
            message = (
                f"this check could not tell its own writes from those of '{writer.id}', which runs with it"
            )
            checker.error(("check",), message, "Run them in order, or add `isolate: true` around them.")

    def known_command(self, preflight: Preflight) -> str:
        """As far as the inputs and the checkout tell. Raises `NotKnownYet`."""
        project = project_at(preflight.directory, preflight.config).commands()
        if not isinstance(self.command, Template):
            return command_of(self.command, project)
        if any(reference[0] not in ("inputs", "project") for reference in self.command.references):
            raise NotKnownYet
        try:
            return command_of(
                self.command.evaluate({"inputs": preflight.inputs, "project": project}), project
            )
        except PhaseFailure:
            raise NotKnownYet from None

    def facts(self, preflight: Preflight) -> list[str]:
        try:
            command = self.known_command(preflight) or "(the project has none)"
        except NotKnownYet:
            command = self.command
        return [f"$ {command}", sandbox_fact(preflight, self.sandbox, self.network)]

    def preflight(self, preflight: Preflight) -> None:
        if self.condition is None:
            expanded(self.env, self.id)
        if (own := known_choice(preflight, self.sandbox)) != "off":
            require_sandbox(preflight, own)


def _lacks_own_file(text: str) -> bool:
    """Such as a script that the agent was to write, and that is then the change's fault."""
    return bool(re.search(r"(?m): [\w.][^\s:]*/[^\s:]+: (No such file|Permission denied|not found)", text))


def _remedy(context: Context) -> str:
    tree, setup = context.workspace.worktree, context.workspace.project.command("setup")
    if tree and tree.layout.setup:
        return f"{NOT_SET_UP}, as {tree.layout.setup}\nIf so, correct `project.setup`."
    install = (
        f"Install what it needs, as with `{setup.text}`" if setup and not tree else "Install what it needs"
    )
    return f"{install}, or give another command: as an input, or under `project` in the configuration."
