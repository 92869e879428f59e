"""`run`: a Bash script. It is not a template; values reach it through `env` and `stdin`."""

import re
from collections.abc import Callable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, WithJsonSchema, WrapValidator

from mewcode.base.errors import PhaseFailure
from mewcode.base.events import Output
from mewcode.config.sandbox import Network, SandboxChoice
from mewcode.engine.context import Context
from mewcode.engine.preflight import Preflight
from mewcode.engine.waits import Question, ask
from mewcode.expressions.fields import JsonSchema, Templated, Text
from mewcode.expressions.json_schemas import parse_output
from mewcode.expressions.shapes import Shape, scalars, shape_of_schema
from mewcode.journal.records import INTENT
from mewcode.project.reports import last_number
from mewcode.sandbox.hints import likely_cause
from mewcode.spec.checker import Checker
from mewcode.spec.loader import Definition
from mewcode.spec.phase import Phase, allows
from mewcode.workspace.acts import Act
from mewcode_steps.agent.sandbox_options import check_network, known_choice, require_sandbox, sandbox_fact
from mewcode_steps.tools.environment import MAX_OUTPUT, STRICT, Environment, expanded, sandbox_for

MAX_SCRIPT_ARGUMENT = 30_000
_TEMPLATE = re.compile(
    r"\{\{-?\s*((\w+)(?:[.\[][^{}]*?|\s*\|[^{}]*?)?)\s*-?\}\}|\{\{-?\s*((inputs|phases)\.\w+)"
)


_OUTPUT_SCHEMA = WithJsonSchema({"anyOf": [{"type": ["object", "boolean"]}, {"const": "number"}]})


def _or_number(value: Any, validate: Callable[[Any], Any]) -> Any:
    return "number" if value == "number" else validate(value)


def _folder_of(definition: Definition) -> Path:
    """A night that an earlier release began names scripts that are no longer among the built-ins."""
    folder = definition.path.parent
    is_retired = (
        definition.path.parts[-2:] == ("nightly", "change.yaml") and not (folder / "start.sh").exists()
    )
    return Path(__file__).with_name("retired") if is_retired else folder


class RunPhase(Phase):
    kind = "run"
    writes = True

    run: str = Field(min_length=1)
    env: Environment = Field(default_factory=dict)
    stdin: Text | None = None
    cwd: Text | None = None
    on_interrupt: Literal["rerun", "ask", "fail"] = "rerun"
    output: Annotated[JsonSchema, WrapValidator(_or_number), _OUTPUT_SCHEMA] = None
    sandbox: Templated[SandboxChoice] = "off"
    network: Templated[Network | None] = None

    def act(self) -> Act:
        return Act.command()

    async def perform(self, context: Context) -> Mapping[str, Any]:
        done = await context.journal.effect(context.path("command"), lambda: self._execute(context))
        fields = {name: done[name] for name in ("stdout", "stderr", "exit_code", "truncated")}
        context.fields.update(fields, text=done["stdout"].strip(), output=None)
        fault = self._read_output(context) if self.output else None
        if done["exit_code"]:
            tail = "\n".join((done["stderr"].strip() or done["stdout"].strip())[-1000:].splitlines()[-10:])
            if not allows(self.allow_failure, "command"):
                first, *more = self.run.strip().splitlines() or [""]
                shown = first[:200] + (" ..." if more or len(first) > 200 else "")
                context.run.notify(context.key, "warning", f"This command failed: {shown}", once=True)
            raise PhaseFailure("command", f"The command exited with {done['exit_code']}.\n{tail}".strip())
        if fault:
            raise PhaseFailure("output", f"The command's stdout cannot be its output, as {fault}")
        return {}

    def _read_output(self, context: Context) -> str | None:
        if context.fields["truncated"]:
            return "it is over the limit of 16 MiB. Write it to a file instead."
        try:
            stdout = context.fields["stdout"]
            context.fields["output"] = (
                last_number(stdout) if self.output == "number" else parse_output(stdout, self.output)
            )
        except ValueError as error:
            return str(error)
        return None

    async def _execute(self, context: Context) -> dict[str, Any]:
        run, key = context.run, context.path("command")
        if intent := context.journal.get(INTENT, key):
            await self._after_interruption(context, intent.seq)
        argv, folder = self._argv(context), _folder_of(context.definition)
        env = context.workspace.environment(run.secrets.environment())
        sandbox = (
            None if self.sandbox == "off" else sandbox_for(context.workspace, self.sandbox, self.network)
        )
        if sandbox:
            env = sandbox.environment(env)
            sandbox.readable += [folder, *([Path(argv[-1])] if len(self.run) > MAX_SCRIPT_ARGUMENT else [])]
        env |= {"MEWCODE_WORKFLOW_DIR": str(folder), "MEWCODE_RUN_ID": run.id} | expanded(self.env, self.id)
        await context.journal.intend(key, {"command": self.run})
        try:
            completed = await (sandbox or run.processes).run(
                argv,
                cwd=context.workspace.directory / (self.cwd or ""),
                env=env,
                stdin=(self.stdin or "").encode(errors="surrogateescape"),
                max_output=MAX_OUTPUT,
                on_output=lambda text: run.emit(Output(context.key, text)),
            )
        finally:
            if sandbox:
                await sandbox.close()
        await context.workspace.secure()
        if completed.truncated:
            run.notify(context.key, "warning", "The command printed over 16 MiB; the middle was dropped.")
        if sandbox and completed.exit_code:
            output = completed.stdout[-10_000:] + completed.stderr[-10_000:]
            if cause := likely_cause(output, network=sandbox.network):
                run.notify(context.key, "warning", cause, once=True)
        return asdict(completed)

    async def _after_interruption(self, context: Context, intent: int) -> None:
        choice: str = self.on_interrupt
        if choice == "ask":
            question = Question(
                "The command was interrupted, and its effects are unknown. Run it again?", ("rerun", "fail")
            )
            answer = await ask(context, context.path("interrupted", intent), question)
            choice = answer["text"] if answer else "fail"
        if choice == "fail":
            raise PhaseFailure(
                "interrupted",
                "The command was interrupted and its effects are unknown. "
                "Check them; resuming again runs it anew.",
            )
        context.run.notify(context.key, "warning", "The command was interrupted; running it again.")

    def _argv(self, context: Context) -> list[str]:
        bash = ["bash", *STRICT]
        if len(self.run) <= MAX_SCRIPT_ARGUMENT:
            return [*bash, "-c", "--", self.run, self.id]
        script = context.run.folder / f"script-{context.journal.next_seq}.sh"
        script.write_text(self.run, encoding="utf-8")
        return [*bash, str(script)]

    def result_fields(self) -> Mapping[str, Shape]:
        output = {"output": shape_of_schema(self.output)} if self.output else {}
        return scalars("stdout", "stderr", "exit_code", "text", "truncated", "output") | output

    def check(self, checker: Checker) -> None:
        check_network(checker, is_off=self.sandbox == "off", network=self.network)
        for match in _TEMPLATE.finditer(self.run):
            expression, root = match[1] or match[3], match[2] or match[4]
            if root == "phases" or root in checker.names:
                hint = (
                    f'Pass it as env: {{VALUE: "{{{{ {expression} }}}}"}} and write "$VALUE" in the script.'
                )
                checker.error(("run",), "a run script is not a template", hint, near=match[0])

    def facts(self, preflight: Preflight) -> list[str]:
        confined = [] if self.sandbox == "off" else [sandbox_fact(preflight, self.sandbox, self.network)]
        return [*(f"$ {line}" for line in self.run.strip().splitlines()), *confined]

    def preflight(self, preflight: Preflight) -> None:
        if self.condition is None:
            expanded(self.env, self.id)
        if (own := known_choice(preflight, self.sandbox)) not in (None, "off"):
            require_sandbox(preflight, own)
