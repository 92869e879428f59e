"""Commands that carry a run out: `flow run`, `resume`, `fork` and `answer`."""

import json
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

from mewcode.base.errors import UsageError
from mewcode_cli.chat.request import ChatRequest
from mewcode_cli.commands.chat import at_terminal, open_in_terminal
from mewcode_cli.commands.worker import TaskQueueOption
from mewcode_cli.common.options import (
    CHAT,
    UNATTENDED_CAPS,
    BudgetOption,
    InputOption,
    JsonOption,
    LatestRunArgument,
    ModelOption,
    PermissionModeOption,
    RunArgument,
    SandboxOption,
    WorkflowArgument,
    check_sandbox_choice,
    here,
    parse_caps,
    parse_inputs,
    run_options,
)

if TYPE_CHECKING:
    from asyncio import Event

    from mewcode.engine.outcome import Outcome
    from mewcode.engine.resume import Resume
    from mewcode.engine.run import Host
    from mewcode.journal.store import Store

commands = typer.Typer()

DryRunOption = Annotated[bool, typer.Option("--dry-run", help="Show what would happen, and run nothing.")]
EditedOption = Annotated[bool, typer.Option("--edited", help="Adopt the changed workflow file.")]
RunIdOption = Annotated[str | None, typer.Option(metavar="ID", help="Name the run.")]
FROM = typer.Option("--from", metavar="PHASE", help="Run again from this phase: an id or a path.")


class _WithInputs(TyperCommand):
    """Its help lists the inputs of the workflow that is named."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if {"-h", "--help"} & {*args} and (
            name := self.make_parser(ctx).parse_args([*args])[0].get("workflow")
        ):
            self.epilog = _inputs_of(name) if isinstance(name, str) else None
        return super().parse_args(ctx, args)

    def format_epilog(self, ctx: Any, formatter: Any) -> None:
        if self.epilog:
            formatter.write(f"\n{self.epilog}\n")


def _inputs_of(name: str) -> str:
    from mewcode.base.text import harmless
    from mewcode.files.model import plain_data
    from mewcode_cli.common.display.text import one_line, table
    from mewcode_cli.common.runner import open_workflow

    workflow, rows = open_workflow(name, here(), has_budget=True).workflow, []
    for key, spec in workflow.inputs.items():
        form = "|".join(map(str, spec.choices)) if spec.choices else spec.type.upper()
        default = (
            "Required." if spec.required else f"Default: {one_line(json.dumps(plain_data(spec.default)))}"
        )
        rows.append(
            [f"  -i {key}={form}", f"{one_line(spec.description, 400).rstrip('.')}. {default}".lstrip(". ")]
        )
    heading = f"{name}: {one_line(workflow.description, 400)}".removesuffix(": ")
    return harmless(f"{heading}\n\n" + (f"Inputs:\n{table(rows)}" if rows else "It has no inputs."))


@commands.command(cls=_WithInputs)
def run(
    workflow: WorkflowArgument,
    inputs: InputOption = None,
    model: ModelOption = None,
    budget: BudgetOption = None,
    permission_mode: PermissionModeOption = None,
    sandbox: SandboxOption = None,
    run_id: RunIdOption = None,
    cluster: Annotated[bool, typer.Option("--cluster", help="Have a cluster's worker run it.")] = False,
    task_queue: TaskQueueOption = None,
    detach: Annotated[bool, typer.Option("--detach", help="With --cluster, print its id and exit.")] = False,
    dry_run: DryRunOption = False,
    as_json: JsonOption = False,
) -> None:
    """Run a workflow. With the --run-id of an existing run, resume or report that one."""
    import asyncio

    from mewcode.config.loader import load_config
    from mewcode.engine.launch import Launch
    from mewcode.engine.start import start_run
    from mewcode_cli.common.runner import drive, open_workflow

    if (task_queue is not None or detach) and not cluster:
        raise UsageError("--task-queue and --detach are for a cluster's runs. Add --cluster.")
    caps = parse_caps(budget)
    definition = open_workflow(workflow, here(), has_budget=caps is not None)
    launch = Launch(
        definition, here(), parse_inputs(inputs), caps, run_options(model, permission_mode, sandbox), run_id
    )
    if sandbox:
        check_sandbox_choice(sandbox, load_config(here()).settings)
    if dry_run:
        from mewcode_cli.common.display.plans import show_launch

        return asyncio.run(show_launch(launch, as_json=as_json))
    if cluster and definition.name == CHAT:
        raise UsageError("A chat needs you at its terminal. Leave out --cluster, or run another workflow.")
    if cluster:
        from mewcode_cli.commands.on_cluster import run_on_cluster

        raise typer.Exit(run_on_cluster(launch, task_queue, detach=detach, as_json=as_json))
    if definition.name == CHAT and at_terminal() and not as_json:
        request = ChatRequest(
            here(),
            workflow,
            parse_inputs(inputs),
            model,
            permission_mode=permission_mode,
            budget=budget,
            session_id=run_id,
            sandbox=sandbox,
        )
        raise typer.Exit(open_in_terminal(request))
    raise typer.Exit(drive(lambda host, interrupt: start_run(launch, host, interrupt), as_json=as_json))


@commands.command()
def resume(
    run: LatestRunArgument = None,
    budget: BudgetOption = None,
    edited: EditedOption = False,
    start_at: Annotated[str | None, FROM] = None,
    dry_run: DryRunOption = False,
    as_json: JsonOption = False,
) -> None:
    """Continue a run without repeating finished work."""
    from mewcode.engine.resume import Resume, resume_run
    from mewcode_cli.common.runner import choose_run, drive

    how = Resume(parse_caps(budget), edited, start_at)
    if at_terminal() and not (how.rewinds or dry_run or as_json) and (session := _chat_named(run)):
        raise typer.Exit(open_in_terminal(ChatRequest(here(), budget=budget, resume=session)))

    async def continue_run(host: "Host", interrupt: "Event") -> "Outcome":
        run_id = await choose_run(host.store, run, unfinished=not how.rewinds)
        return await resume_run(run_id, host, interrupt, await _capped_if_chat(host.store, run_id, how))

    raise typer.Exit(_preview(run, how, as_json) if dry_run else drive(continue_run, as_json=as_json))


@commands.command()
def fork(
    run: RunArgument,
    start_at: Annotated[str, FROM],
    inputs: InputOption = None,
    model: ModelOption = None,
    budget: BudgetOption = None,
    permission_mode: PermissionModeOption = None,
    edited: EditedOption = False,
    run_id: RunIdOption = None,
    dry_run: DryRunOption = False,
    as_json: JsonOption = False,
) -> None:
    """Make a new run, in a worktree, that reuses another up to a phase."""
    from mewcode.engine.fork import fork_run
    from mewcode.engine.resume import Resume
    from mewcode_cli.common.runner import drive

    options = run_options(model, permission_mode)
    how = Resume(
        parse_caps(budget), edited, start_at, inputs=parse_inputs(inputs), options=options, moves=True
    )
    if dry_run:
        raise typer.Exit(_preview(run, how, as_json))
    raise typer.Exit(
        drive(lambda host, interrupt: fork_run(run, how, host, interrupt, run_id), as_json=as_json)
    )


@commands.command()
def answer(
    run: Annotated[
        str, typer.Argument(metavar="[RUN]", help="A run's id. Default: this project's latest that waits.")
    ],
    text: Annotated[str | None, typer.Argument(metavar="TEXT", help="The answer.")] = None,
    note: Annotated[str, typer.Option(metavar="TEXT", help="A remark to go with it.")] = "",
    phase: Annotated[
        str | None, typer.Option(metavar="PATH", help="Which question, if several are open.")
    ] = None,
    every: Annotated[
        bool, typer.Option("--all", help="Answer every open question, or all at --phase.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Answer a run's question and continue it."""
    from mewcode.engine.control import answer_all, answer_run
    from mewcode.engine.resume import Resume, resume_run
    from mewcode.engine.watch import watch
    from mewcode_cli.common.runner import choose_run, drive

    async def answer_and_continue(host: "Host", interrupt: "Event") -> "Outcome | None":
        run_id = await _waiting_run(host.store, run) if text is None else await choose_run(host.store, run)
        if await (answer_all if every else answer_run)(
            host, run_id, run if text is None else text, note, phase
        ):
            how = await _capped_if_chat(host.store, run_id, Resume())
            return await resume_run(run_id, host, interrupt, how)
        return await watch(host.store, run_id, host.listener, interrupt)

    raise typer.Exit(drive(answer_and_continue, as_json=as_json))


async def _waiting_run(store: "Store", text: str) -> str:
    from mewcode.base import paths

    if await store.entry(text) or (len(text) > len("yes") and await store.entries(limit=1, prefix=text)):
        raise UsageError(
            f"'{text}' names a run, so the answer is missing. Write: mewcode flow answer RUN TEXT"
        )
    entries = await store.entries(str(paths.project_root(here())))
    # A chat always waits for its next message.
    if waiting := next((e.id for e in entries if e.status == "waiting" and e.workflow != CHAT), None):
        return waiting
    raise UsageError("No run of this project waits for an answer. Name one: mewcode flow answer RUN TEXT")


async def _capped_if_chat(store: "Store", run_id: str, how: "Resume") -> "Resume":
    """Its workflow has no budget, since it counts on a person who watches the cost."""
    from mewcode.journal.budget import parse_budget

    entry = await store.entry(run_id)
    return replace(how, allowance=parse_budget(UNATTENDED_CAPS)) if entry and entry.workflow == CHAT else how


def _chat_named(run: str | None) -> str | None:
    from mewcode_cli.common.runner import choose_run, with_store

    async def look(store: "Store") -> str | None:
        entry = await store.entry(await choose_run(store, run, unfinished=True))
        return entry.id if entry and entry.workflow == CHAT else None

    return with_store(look)


def _preview(run: str | None, how: "Resume", as_json: bool) -> int:
    from mewcode.engine.resume import ResumePlan
    from mewcode.journal.history import History
    from mewcode_cli.common.display.plans import show_resume
    from mewcode_cli.common.runner import choose_run, with_store

    async def load(store: "Store") -> History:
        return await History.load(store, await choose_run(store, run, unfinished=not how.rewinds))

    show_resume(ResumePlan(with_store(load), how), as_json=as_json)
    return 0
