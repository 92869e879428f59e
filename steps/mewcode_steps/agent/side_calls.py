"""A question to a model beside an agent's conversation: journaled and budgeted, and with no workspace."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from mewcode.engine.context import Context
from mewcode_steps.agent.agent import Agent
from mewcode_steps.agent.answers import CutReplies, StructuredOutput, parse_reply
from mewcode_steps.agent.conversation import Conversation
from mewcode_steps.agent.loop import converse
from mewcode_steps.agent.model_choice import model_for
from mewcode_steps.agent.options import AgentOptions
from mewcode_steps.agent.tool import Tool
from mewcode_steps.models.messages import Text
from mewcode_steps.models.protocol import Prefix
from mewcode_steps.models.routing.lineup import Choice

MAX_TURNS = 6
TOOL_TURNS = 10


async def side_call(
    context: Context,
    options: AgentOptions,
    key: str,
    *,
    system: str,
    prompt: str,
    output: Any = None,
    model: Choice = "fast",
    quiet: bool = False,
    tools: Sequence[Tool[Any]] = (),
) -> Any:
    """The reply's text, or with a schema in `output` its JSON value. Raises `PhaseFailure`.

    `options` are those of the phase that it serves, whose provider `fast` refers to. The last step
    of `key` starts with `~`, as in `agent.path("~critic")`. A `quiet` call announces no retries.
    No permissions judge the `tools`, so they must only read what the caller has chosen.
    """
    inner = replace(context, key=key, fields={})
    own = AgentOptions.model_construct(
        model=options.model, output=output, max_turns=MAX_TURNS + TOOL_TURNS * bool(tools)
    )
    route = await model_for(options, inner, model).measured()
    agent = Agent(inner, own, route, {tool.name: tool for tool in tools}, context.workspace.directory)
    agent.model.announces_retries = not quiet
    agent.features = [CutReplies(agent), StructuredOutput(agent)]
    agent.conversation = Conversation(Prefix(system, "", tuple(tool.definition() for tool in tools)))
    text = (await converse(agent, lambda: [Text(prompt)])).text.strip()
    return parse_reply(text, output) if output else text
