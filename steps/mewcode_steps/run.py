"""`run`: a Bash script. It is not a template; values reach it through `env` and `stdin`."""

import re
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, WrapValidator

from mewcode.config.settings import VARIABLE, expand
from mewcode.engine.context import Context
from mewcode.engine.preflight import Preflight
from mewcode.engine.waiting import Question, ask
from mewcode.errors import PhaseFailure
from mewcode.events import Output
from mewcode.files.model import FileModel
from mewcode.sandbox.hints import likely_cause
from mewcode.sandbox.settings import SandboxChoice
from mewcode.spec.checker import Checker
from mewcode.spec.fields import JsonSchema, Templated, Text, is_reading
from mewcode.spec.json_schemas import parse_output
from mewcode.spec.phase import Phase
from mewcode.spec.shapes import Shape, scalars, shape_of_schema
from mewcode_steps.sandbox_options import check_network, known_choice, require_sandbox, sandbox_fact

if TYPE_CHECKING:
    from mewcode.sandbox.sandbox import Sandbox

MAX_OUTPUT = 16 * 1024 * 1024
MAX_SCRIPT_ARGUMENT = 30_000
_TEMPLATE = re.compile(
    r"\{\{-?\s*((\w+)(?:[.\[][^{}]*?|\s*\|[^{}]*?)?)\s*-?\}\}|\{\{-?\s*((inputs|phases)\.\w+)"
)


class Inherited(FileModel):
    """`${NAME}` as written in the file. A rendered value that looks the same stays text."""

    reference: str


def _env_value(value: Any, validate: Any, info: ValidationInfo) -> Any:
    if isinstance(value, str) and is_reading(info) and VARIABLE.fullmatch(value):
        return Inherited(reference=value)
    return value if isinstance(value, Inherited) else validate("" if value is None else value)


def _env_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise ValueError(f"'{name}' cannot name a shell variable. Use letters, digits and '_'.")
    return name


Environment = Annotated[
    dict[Annotated[str, AfterValidator(_env_name)], Annotated[Text, WrapValidator(_env_value)]],
    BeforeValidator(lambda value: value or {}),
]


class RunPhase(Phase):
    kind = "run"
    writes = True

    run: str = Field(min_length=1)
    env: Environment = Field(default_factory=dict)
    stdin: Text | None = None
    cwd: Text | None = None
    on_interrupt: Literal["rerun", "ask", "fail"] = "rerun"
    output: JsonSchema = None
    sandbox: Templated[SandboxChoice] = "off"
    network: Templated[bool | None] = None

    async def perform(self, context: Context) -> Mapping[str, Any]:
        done = await context.journal.effect(context.path("command"), lambda: self._execute(context))
        fields = {name: done[name] for name in ("stdout", "stderr", "exit_code", "truncated")}
        context.fields.update(fields, text=done["stdout"].strip(), output=None)
        fault = self._read_output(context) if self.output else None
        if done["exit_code"]:
            tail = "\n".join((done["stderr"].strip() or done["stdout"].strip())[-1000:].splitlines()[-10:])
            raise PhaseFailure("command", f"The command exited with {done['exit_code']}.\n{tail}".strip())
        if fault:
            raise PhaseFailure("output", f"The command's stdout cannot be its output, as {fault}")
        return {}

    def _read_output(self, context: Context) -> str | None:
        if context.fields["truncated"]:
            return "it is over the limit of 16 MiB. Write it to a file instead."
        try:
            context.fields["output"] = parse_output(context.fields["stdout"], self.output)
        except ValueError as error:
            return str(error)
        return None

    async def _execute(self, context: Context) -> dict[str, Any]:
        run, key = context.run, context.path("command")
        if intent := context.journal.get("intent", key):
            await self._after_interruption(context, intent.seq)
        sandbox, argv = self._open_sandbox(context), self._argv(context)
        env = context.workspace.environment(run.secrets.environment())
        if sandbox:
            env = sandbox.environment(env)
            sandbox.readable += [Path(argv[-1])] if len(self.run) > MAX_SCRIPT_ARGUMENT else []
        await context.journal.intend(key, {})
        completed = await (sandbox or run.processes).run(
            argv,
            cwd=context.workspace.directory / (self.cwd or ""),
            env=env | self._environment(context),
            stdin=(self.stdin or "").encode(errors="surrogateescape"),
            max_output=MAX_OUTPUT,
            on_output=lambda text: run.emit(Output(context.key, text)),
        )
        await context.workspace.secure()
        if completed.truncated:
            run.notify(context.key, "warning", "The command printed over 16 MiB; the middle was dropped.")
        if sandbox and completed.exit_code:
            output = completed.stdout[-10_000:] + completed.stderr[-10_000:]
            if cause := likely_cause(output, network=sandbox.network, read_only=False):
                run.notify(context.key, "warning", cause, once=True)
        return asdict(completed)

    def _open_sandbox(self, context: Context) -> "Sandbox | None":
        if self.sandbox == "off":
            return None
        from mewcode.sandbox.sandbox import open_sandbox
        from mewcode_steps.agent.permissions.assembling import configured_rules
        from mewcode_steps.agent.permissions.unreadable import unreadable

        workspace = context.workspace
        if sandbox := open_sandbox(workspace, self.sandbox, self.network):
            sandbox.readable.append(context.definition.path.parent)
            deny = configured_rules(context.run.config, "deny")
            sandbox.is_denied = unreadable(deny, workspace.root, workspace.directory)
        return sandbox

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
        bash = ["bash", "--noprofile", "--norc", "-e", "-o", "pipefail"]
        if len(self.run) <= MAX_SCRIPT_ARGUMENT:
            return [*bash, "-c", "--", self.run, self.id]
        script = context.run.folder / f"script-{context.journal.next_seq}.sh"
        script.write_text(self.run, encoding="utf-8")
        return [*bash, str(script)]

    def _environment(self, context: Context) -> dict[str, str]:
        own = {"MEWCODE_WORKFLOW_DIR": str(context.definition.path.parent), "MEWCODE_RUN_ID": context.run.id}
        return own | {name: self._value(value) for name, value in self.env.items()}

    def _value(self, value: str | Inherited) -> str:
        return expand(value.reference, f"the phase '{self.id}'") if isinstance(value, Inherited) else value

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
            for value in self.env.values():
                self._value(value)
        if (own := known_choice(preflight, self.sandbox)) not in (None, "off"):
            require_sandbox(preflight, own)
