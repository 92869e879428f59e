"""Tells the model what it can find, unwraps CallTool, and keeps found tools across compaction."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from mewcode_steps.agent.agent import Agent, Feature, Section
from mewcode_steps.agent.order import Order
from mewcode_steps.agent.tool import REMARKS, Tool, ToolError
from mewcode_steps.agent.toolbox import CALL_TOOL, TOOL_SEARCH, declared
from mewcode_steps.models.messages import Block, Text, ToolCall
from mewcode_steps.models.tokens import cut_to_tokens, estimate_tokens

FOUND = "found tool "
"""With a tool's name, the key of its manual in the conversation's state."""
_ANNOUNCED = "tools that can be found"


class ToolSource:
    """Tools that are not known until someone looks, such as those of MCP servers."""

    def summary(self) -> list[str]:
        """Lines for the prompt. They must cost nothing to make."""
        return []

    async def load(self, words: Sequence[str]) -> list[str]:
        """Brings `agent.tools` up to date for a search. Returns notes for the model."""
        return []

    def guides(self, names: Sequence[str]) -> dict[str, str]:
        """By a name of its own, each text that the model should read once before it uses these tools."""
        return {}

    def hides(self, name: str) -> bool:
        """Whether searches leave out this tool."""
        return False


class Discovery(Feature):
    order = Order.DISCOVERY

    def __init__(self, agent: Agent) -> None:
        super().__init__(agent)
        self.sources: list[ToolSource] = []

    def findable(self) -> list[Tool[Any]]:
        return [
            tool
            for name, tool in sorted(self.agent.tools.items())
            if tool.deferred
            and self.agent.permissions.may_call(name)
            and not any(source.hides(name) for source in self.sources)
        ]

    async def system_prompt(self) -> Sequence[Section]:
        return [Section(350, catalogue)] if (catalogue := self._catalogue()) else ()

    async def before_request(self) -> Sequence[Block]:
        """A phase that joins a conversation may have tools which its prefix does not mention."""
        agent = self.agent
        if agent.turn > 1 or TOOL_SEARCH not in agent.tools:
            return ()
        prefix, catalogue = agent.conversation.prefix, self._catalogue({*self._in_prefix()})
        if catalogue in prefix.system or catalogue == self._announced():
            return ()
        agent.remember(_ANNOUNCED, catalogue)
        return [Text(catalogue)]

    async def carry_over(self, tokens: int) -> Sequence[Block]:
        state = self.agent.conversation.state
        found = {key.removeprefix(FOUND): text for key, text in state.items() if key.startswith(FOUND)}
        parts, named_only = [text] if (text := self._announced()) else [], list[str]()
        if found:
            parts.append(f"Tools that you found earlier. Run them with {CALL_TOOL}.")
        left = tokens * 3 // 4 - estimate_tokens("".join(parts))
        for name in reversed(self._by_last_use(list(found))):
            if (cost := estimate_tokens(found[name]) + 1) <= left:
                parts.append(found[name])
                left -= cost
            else:
                named_only.append(name)
        if named_only:
            parts.append(f"{TOOL_SEARCH} shows the arguments of these again: {', '.join(named_only)}")
        return [Text(text)] if (text := cut_to_tokens("\n\n".join(parts), tokens)) else ()

    async def route_call(self, requested: ToolCall) -> ToolCall:
        return unwrap(requested) if requested.name == CALL_TOOL else requested

    def _in_prefix(self) -> list[str]:
        return [each.name for each in self.agent.conversation.prefix.tools]

    def _catalogue(self, in_prefix: set[str] | None = None) -> str:
        agent = self.agent
        if TOOL_SEARCH not in agent.tools:
            return ""
        own = declared(agent.tools, agent.options)
        names = [
            tool.name
            for tool in self.findable()
            if (tool.name not in own or (in_prefix is not None and tool.name not in in_prefix))
            and (tool.name in own or not tool.name.startswith("mcp__"))
        ]
        lines = [", ".join(names)] if names else []
        lines += [line for source in self.sources for line in source.summary()]
        heading = f"# More tools\nFind these with {TOOL_SEARCH}, then run them with {CALL_TOOL}:"
        return "\n- ".join([heading, *lines]) + "\n" if lines else ""

    def _announced(self) -> str:
        state = self.agent.conversation.state
        return next((state[key] for key in reversed(state) if key.startswith(_ANNOUNCED)), "")

    def _by_last_use(self, names: list[str]) -> list[str]:
        used = [real_name(call) for each in self.agent.conversation.messages for call in each.tool_calls]
        last = {name: place for place, name in enumerate(used)}
        return sorted(names, key=lambda name: last.get(name, -1))


def unwrap(requested: ToolCall) -> ToolCall:
    try:
        given = json.loads(requested.arguments)
    except (ValueError, RecursionError):
        given = None
    name = given.get("name") if isinstance(given, dict) else None
    if not isinstance(name, str) or name == CALL_TOOL or given.keys() - {"name", "arguments", *REMARKS}:
        raise ToolError(
            f'{CALL_TOOL} was not run. Give it {{"name": "TOOL", "arguments": {{...}}}} and nothing else, '
            f"with a name that {TOOL_SEARCH} showed."
        )
    arguments = {} if given.get("arguments") is None else given["arguments"]
    # Models often write a free-form object as a string of JSON.
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return replace(requested, name=name, arguments=text)


def real_name(requested: ToolCall) -> str:
    try:
        return unwrap(requested).name if requested.name == CALL_TOOL else requested.name
    except ToolError:
        return requested.name
