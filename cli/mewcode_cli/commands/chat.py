"""`mewcode`, `mewcode chat` and `mewcode -p`: one set of flags, and the frontend that they choose."""

import os
import re
from typing import Annotated

import typer

from mewcode.base.errors import UsageError, suggest
from mewcode_cli.chat.request import ChatRequest
from mewcode_cli.common.options import (
    THINKING_LEVELS,
    BudgetOption,
    JsonOption,
    ModelOption,
    PermissionModeOption,
    SandboxOption,
    here,
    run_options,
    thinking_options,
)

OUTPUT_FORMATS = ("text", "json", "stream-json")
_ALONE = {"--thinking": "--thinking=on", "--resume": "--resume=", "-r": "--resume="}
_ALONE |= {"-p": "--prompt=", "--prompt": "--prompt="}
_TAKE_A_VALUE = {*_ALONE, "--model", "--tools", "--permission-mode", "--sandbox", "--budget", "--fork"}
_TAKE_A_VALUE |= {"--session-id", "--output-format"}


def chat(
    context: typer.Context,
    prompt: Annotated[
        str | None,
        typer.Option(
            "-p", "--prompt", metavar="[PROMPT]", help="Answer once and exit. Piped input is added."
        ),
    ] = None,
    model: ModelOption = None,
    thinking: Annotated[
        str | None, typer.Option(metavar="[LEVEL]", help=", ".join(THINKING_LEVELS) + ".")
    ] = None,
    tools: Annotated[
        str | None, typer.Option(metavar="NAMES", help="The tools to offer, with commas.")
    ] = None,
    permission_mode: PermissionModeOption = None,
    sandbox: SandboxOption = None,
    budget: BudgetOption = None,
    continue_latest: Annotated[
        bool, typer.Option("-c", "--continue", help="Go on with this project's latest chat.")
    ] = False,
    resume: Annotated[
        str | None, typer.Option("-r", "--resume", metavar="[ID]", help="Go on with a chat, or pick one.")
    ] = None,
    fork: Annotated[str | None, typer.Option(metavar="ID", help="Go on with a copy of a chat.")] = None,
    session_id: Annotated[
        str | None, typer.Option(metavar="ID", help="Name the chat, or go on with the one of that name.")
    ] = None,
    no_session: Annotated[bool, typer.Option("--no-session", help="Keep no record of the chat.")] = False,
    output_format: Annotated[
        str | None, typer.Option(metavar="FORMAT", help=f"With -p: {', '.join(OUTPUT_FORMATS)}.")
    ] = None,
    as_json: JsonOption = False,
    rpc: Annotated[bool, typer.Option("--rpc", help="Speak JSON lines, for an editor.")] = False,
    message: Annotated[str | None, typer.Option(hidden=True)] = None,
    version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
) -> None:
    """Talk with the agent, or with -p get one answer. `mewcode chat "PROMPT"` starts with a message."""
    if version:
        from importlib.metadata import version as installed

        typer.echo(f"mewcode {installed('mewcode')}")
        raise typer.Exit
    if command := context.invoked_subcommand:
        if any(value is not None and value is not False for value in context.params.values()):
            raise UsageError(f"Options go after the command, as in: mewcode {command} ... --json")
        return
    # A mistyped flag is reported before a prompt appears.
    run_options(model, permission_mode, sandbox), thinking_options(thinking)
    if message and (rpc or prompt):
        raise UsageError(f"Unexpected argument '{message[:60]}'. Give one prompt, in quotes, and no --rpc.")
    if message and prompt is not None:
        prompt, message = message, None
    request = ChatRequest(
        here(),
        model=model,
        thinking=thinking,
        tools=tools,
        permission_mode=permission_mode,
        budget=budget,
        continue_latest=continue_latest,
        resume=resume,
        fork=fork,
        session_id=session_id,
        no_session=no_session,
        has_prompt=bool(prompt or message),
        may_pick_provider=not rpc,
        sandbox=sandbox,
        message=message or "",
    )
    raise typer.Exit(_serve(request, prompt, _format_of(output_format, as_json), rpc))


def _format_of(output_format: str | None, as_json: bool) -> str | None:
    if output_format is not None and output_format not in OUTPUT_FORMATS:
        raise UsageError(
            f"There is no output format '{output_format}'. {suggest(output_format, OUTPUT_FORMATS)}"
        )
    if as_json and output_format not in (None, "json"):
        raise UsageError(f"--json and --output-format {output_format} contradict each other. Give one.")
    return "json" if as_json else output_format


def _serve(request: ChatRequest, prompt: str | None, output_format: str | None, rpc: bool) -> int:
    if rpc:
        if prompt is not None or output_format:
            raise UsageError("--rpc takes prompts and answers as JSON lines. Leave out -p and the format.")
        from mewcode_cli.chat.headless.rpc import serve_rpc

        return serve_rpc(request)
    if prompt is not None:
        from mewcode_cli.chat.headless.one_shot import answer_once

        return answer_once(request, prompt, output_format or "text")
    if output_format:
        raise UsageError('An output format needs a prompt, as in: mewcode -p "Explain this project" --json')
    if not at_terminal():
        raise UsageError(
            'A chat needs a terminal. For one answer: mewcode -p "PROMPT". For the commands: mewcode --help'
        )
    return open_in_terminal(request)


def at_terminal() -> bool:
    return os.isatty(0) and os.isatty(1)


def open_in_terminal(request: ChatRequest) -> int:
    from mewcode_cli.chat.terminal.app import chat_in_terminal

    return chat_in_terminal(request)


def with_implied_values(arguments: list[str]) -> list[str]:
    """A prompt may stand without a flag, and some flags without a value, which the parser cannot express."""
    arguments = _with_message(arguments)
    if arguments and arguments[0] != "chat" and not arguments[0].startswith("-"):
        return arguments
    return [
        _ALONE.get(argument, argument) if after is None or _is_flag(after) else argument
        for argument, after in zip(arguments, [*arguments[1:], None], strict=False)
    ]


def _with_message(arguments: list[str]) -> list[str]:
    """One word may be a mistyped command, which must not start a paid chat. After `chat` it cannot be."""
    previous = ["", *arguments]
    bare = [at for at, each in enumerate(arguments) if each[:1] != "-" and previous[at] not in _TAKE_A_VALUE]
    is_chat = bool(bare) and arguments[bare[0]] == "chat"
    if len(bare) != 1 + is_chat:
        return arguments
    text = arguments[bare[-1]]
    if not is_chat and re.fullmatch(r"[!-~]*", text):
        return arguments
    return [*arguments[: bare[-1]], f"--message={text}", *arguments[bare[-1] + 1 :]]


def _is_flag(argument: str) -> bool:
    return bool(re.fullmatch(r"-[a-z]|--[a-z][a-z-]*(=.*)?", argument))
