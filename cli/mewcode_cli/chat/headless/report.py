"""What a chat without a screen says on stderr at its end, and its exit code."""

import asyncio

from mewcode.base.errors import InvalidFile, UsageError
from mewcode.base.secrets import Secrets
from mewcode.engine.outcome import EXIT_CODES, Outcome
from mewcode_cli.chat.headless.stdout import Stdout
from mewcode_cli.chat.headless.wire import Message, result_without_run
from mewcode_cli.common.display.summary import next_steps, summary_lines
from mewcode_cli.common.display.text import complain


def complain_of(error: Exception, secrets: Secrets) -> Message:
    """Returns the result that stands for the error."""
    complain(secrets.redact_text(str(error) if isinstance(error, InvalidFile) else f"error: {error}"))
    return result_without_run("invalid" if isinstance(error, UsageError) else "failed", error)


def ending_lines(outcome: Outcome, *, is_kept: bool, is_unsent: bool) -> list[str]:
    """None for a chat in which all went well."""
    if outcome.status == "succeeded" and not any(each.level == "denied" for each in outcome.notices):
        return []
    lines, for_workflows = summary_lines(outcome), next_steps(outcome)
    lines = lines[: len(lines) - len(for_workflows)]
    if is_unsent:
        lines.append("The prompt was not sent, since the chat did not get as far as taking it.")
    if not is_kept:
        return lines
    resume = f"mewcode --resume {outcome.run_id}"
    if outcome.waiting:
        return lines + for_workflows
    if outcome.status == "out_of_budget":
        return [*lines, f"Raise the cap and finish the turn with: {resume} --budget usd=N,tokens=N -p"]
    if outcome.status in ("interrupted", "paused"):
        return [*lines, f"Finish the turn with: {resume} -p"]
    return [*lines, f"Go on with: {resume} -p PROMPT"] if outcome.status == "failed" else lines


async def exit_code_of(result: Message, stdout: Stdout, interrupt: asyncio.Event) -> int:
    """Waits until the output is read. A result that nobody got is no success."""
    code = 2 if result["status"] == "invalid" else EXIT_CODES[result["status"]]
    if await stdout.finish(interrupt):
        return code
    cause = stdout.error.strerror if stdout.error else "Nobody read it"
    complain(f"error: The output could not be written to stdout: {cause}.")
    return code or 1
