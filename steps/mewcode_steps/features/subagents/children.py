"""Runs an agent below another."""

from collections.abc import Sequence
from dataclasses import replace

from mewcode.base.errors import PhaseFailure
from mewcode.engine.context import Context
from mewcode_steps.agent.agent import Agent
from mewcode_steps.agent.assembly import equipped, prefix_of
from mewcode_steps.agent.conversation import Conversation, load_prefix, store_prefix
from mewcode_steps.agent.loop import converse
from mewcode_steps.agent.phase import AgentKind
from mewcode_steps.agent.records import CONVERSATION
from mewcode_steps.agent.roles import Role
from mewcode_steps.agent.tool import ToolError
from mewcode_steps.features.subagents.family import AGENT, STEP, note_end, require_room
from mewcode_steps.features.subagents.forks import forked
from mewcode_steps.features.subagents.records import FORKED_HISTORY
from mewcode_steps.models.messages import Text
from mewcode_steps.permissions.decision import denied_by
from mewcode_steps.permissions.paths import tool_rule

AS_A_CHILD = """\
Another agent gave you this task, and sees only your final reply. Begin that reply with the outcome \
in a few lines, since a long one is shortened; put the details after."""
AS_A_FORK = """\
You are a copy of the agent above, made to do only the task below while it does the rest. Do that task \
yourself."""


async def run_child(parent: Agent, key: str, prompt: str, *, model: str | None = None) -> str:
    """Returns the child's answer. `key` is the tool call's; calling again with it continues the same work.

    Raises `ToolError` if the child cannot start or fails. Its records lie at `KEY/~agent`.
    """
    run = parent.context.run
    require_room(parent)
    if rule := tool_rule(parent.permissions.policy.deny, AGENT):
        raise ToolError(denied_by(rule, "sub-agents").reason)
    context = replace(parent.context, key=f"{key}/{STEP}", fields={})
    try:
        return await answer_of_child(parent, context, prompt, Role(model=model or parent.role.model))
    except PhaseFailure as failure:
        await run.abandon(context.key)
        message = f"The sub-agent failed: {failure.message}"
        note_end(run, context.key, "failed", failure.message, [], shortfall=message)
        raise ToolError(message) from None


async def answer_of_child(
    parent: Agent, context: Context, prompt: str, role: Role, earlier: Sequence[str] = ()
) -> str:
    """`earlier` are the keys at which this child has worked before. Raises `PhaseFailure`."""
    phase = _options(parent, role)
    directory = parent.directory if context.workspace is parent.context.workspace else None
    history = context.journal.get(FORKED_HISTORY, earlier[0] if earlier else context.key)
    async with equipped(phase, context, directory=directory, parent=parent, role=role) as agent:
        own = context.journal.get(CONVERSATION, context.key)
        begun = next(filter(None, (context.journal.get(CONVERSATION, key) for key in earlier)), own)
        source = history or begun
        prefix = source.data["prefix"] if source else store_prefix(await prefix_of(agent, phase))
        if own is None:
            CONVERSATION.write(context.journal, context.key, {"name": None, "prefix": prefix, "follows": ""})
        agent.conversation = forked(history.data) if history else Conversation(load_prefix(prefix))
        for key in earlier:
            agent.conversation.replay(context.journal, key, keep_reasoning=True)
        parts = [prompt.strip()]
        if history and agent.conversation.task is None:
            # A fork keeps its parent's system prompt, so what is its own goes with the task.
            moved = f"You work in a copy of the project at {agent.directory}." if directory is None else ""
            parts = [f"{AS_A_FORK} {AS_A_CHILD} {moved}".strip(), role.system, *parts]
        answer = await converse(agent, lambda: [Text("\n\n".join(filter(None, parts)))])
    return answer.text.strip()


def _options(parent: Agent, role: Role) -> AgentKind:
    """All that grants anything is the parent's: rules, tools, sandbox, network and servers."""
    options = parent.options
    assert isinstance(options, AgentKind)
    return options.model_copy(
        update={
            "system": f"{role.system}\n\n{AS_A_CHILD}".strip(),
            "max_turns": role.max_turns or options.max_turns,
            "effort": role.effort or options.effort,
            "memory": "recall" if options.memory == "learn" else options.memory,
            "role": None,
            "output": None,
            "conversation": None,
            "attachments": [],
        }
    )
