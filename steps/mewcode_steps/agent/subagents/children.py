"""Runs an agent below another."""

from collections.abc import Sequence
from dataclasses import replace

from mewcode_steps.agent.agent import Agent


async def run_child(
    parent: Agent,
    key: str,
    prompt: str,
    *,
    system: str | None = None,
    tools: Sequence[str] | None = None,
    model: str | None = None,
    fork: bool = False,
) -> str:
    """Returns the child's answer. `key` is the tool call's; calling again with it continues the same work.

    Raises `ToolError` if the child cannot start or fails. Its records lie at `KEY/~agent`.
    """
    from mewcode_steps.agent.assembly import ask_agent
    from mewcode_steps.agent.phase import AgentKind

    assert isinstance(parent.options, AgentKind)
    named = parent.options.tools if tools is None else [name for name in tools if name in parent.tools]
    changes = {"system": system, "tools": named, "output": None, "conversation": None, "attachments": []}
    context = replace(parent.context, key=f"{key}/~agent", fields={})
    options = parent.options.model_copy(update=changes)
    answer = await ask_agent(
        options, context, prompt, directory=parent.directory, parent=parent, prefer_model=model
    )
    return str(answer["text"])
