"""`mewcode -p`: the built-in workflow `prompt`, with the flags as its inputs."""

from typing import Any

from mewcode.errors import UsageError, suggest
from mewcode_cli.commands.options import here, parse_caps, run_options

THINKING_LEVELS = ("on", "off", "low", "medium", "high", "xhigh", "max")


def answer_prompt(
    prompt: str,
    model: str | None,
    thinking: str | None,
    tools: str | None,
    permission_mode: str | None,
    budget: str | None,
    as_json: bool,
) -> int:
    from mewcode import paths, plugins
    from mewcode.engine.launch import Launch, start_run
    from mewcode.spec.loader import load_workflow
    from mewcode_cli.running import drive

    if not prompt.strip():
        raise UsageError("The prompt is empty. Say what the agent should do.")
    inputs: dict[str, Any] = {"prompt": prompt}
    if tools is not None:
        inputs["tools"], known = tools.replace(",", " ").split(), plugins.names("mewcode.tools")
        if unknown := [name for name in inputs["tools"] if name not in known]:
            raise UsageError(f"There is no tool '{unknown[0]}'. {suggest(unknown[0], known)}")
    options = run_options(model, permission_mode) | _thinking_options(thinking)
    definition = load_workflow(paths.builtin("workflows") / "prompt.yaml")
    launch = Launch(definition, here(), inputs, parse_caps(budget), options)
    return drive(lambda host, interrupt: start_run(launch, host, interrupt), as_json=as_json, quiet=True)


def _thinking_options(level: str | None) -> dict[str, Any]:
    if level is None:
        return {}
    if level not in THINKING_LEVELS:
        raise UsageError(f"--thinking cannot be '{level}'. {suggest(level, THINKING_LEVELS)}")
    return {"thinking": level != "off"} | ({} if level in ("on", "off") else {"effort": level})
