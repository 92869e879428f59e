"""ToolSearch and CallTool. `toolbox` gives them to an agent that has something to find."""

import re
from collections.abc import Sequence
from typing import Any

from pydantic import Field

from mewcode.config.settings import Settings
from mewcode_steps.agent.options import AgentOptions
from mewcode_steps.agent.search import TextIndex
from mewcode_steps.agent.tool import Tool, ToolArguments, ToolContext, ToolError, ToolOutput
from mewcode_steps.agent.toolbox import CALL_TOOL, TOOL_SEARCH
from mewcode_steps.features.discovery.feature import FOUND, Discovery
from mewcode_steps.models.tokens import cut_to_tokens, estimate_tokens

NAME_WEIGHT = 3
INDEXED_CHARACTERS = 2000
# Results far below the best one cost tokens and are almost never what was meant.
RELATIVE_CUTOFF = 0.25
_FILLER = frozenset({"a", "an", "and", "for", "in", "is", "it", "of", "on", "or", "the", "to", "with"})
MANUAL_TOKENS = 4000
NAME_TOKENS = 600


def rank(query: str, tools: Sequence[Tool[Any]]) -> list[Tool[Any]]:
    """The tools that match, best first."""
    tools = sorted(tools, key=lambda tool: (len(tool.name), tool.name))
    rows = [(tool.name.removeprefix("mcp__"), tool.description[:INDEXED_CHARACTERS]) for tool in tools]
    found = TextIndex(rows, (NAME_WEIGHT, 1), _FILLER).search(query)
    return [tools[number] for number, score in found if score > found[0][1] * RELATIVE_CUTOFF]


class ToolSearchArguments(ToolArguments):
    query: str = Field(max_length=2000, description="Keywords, or exact names separated by commas.")
    limit: int = Field(default=5, ge=1, le=20)


class ToolSearch(Tool[ToolSearchArguments]):
    name = TOOL_SEARCH
    description = "Find more tools, and see their arguments."
    arguments = ToolSearchArguments
    read_only = True

    def is_offered(self, options: AgentOptions, settings: Settings) -> bool:
        return False

    async def run(self, arguments: ToolSearchArguments, context: ToolContext) -> ToolOutput:
        discovery = context.caller.feature(Discovery)
        query = arguments.query.strip().removeprefix("select:")
        names = list(dict.fromkeys(re.findall(r"[^\s,]+", query)))
        named = {name: tool for name in names if (tool := context.caller.tools.get(name))}
        notes: list[str] = []
        # Asking for built-in tools by name starts no server.
        if not names or len(named) < len(names) or any(name.startswith("mcp__") for name in names):
            notes = [note for source in discovery.sources for note in await source.load(names)]
        tools = {tool.name: tool for tool in discovery.findable()}
        exact = [tools[name] for name in names if name in tools]
        declared = [tool for name, tool in context.caller.tools.items() if name not in tools]
        spellings = {tool.name.lower(): tool.name for tool in declared}
        had = {name: spellings[name.lower()] for name in names if name.lower() in spellings}
        others = " ".join(name for name in names if name not in tools and name not in had.values())
        best = rank(others, [*declared, *tools.values()])[:1]
        if at_hand := sorted({*had.values(), *(tool.name for tool in best if tool in declared)}):
            notes.insert(
                0, f"You already have {', '.join(at_hand)}. Call that directly, not through {CALL_TOOL}."
            )
        matches = exact + [tool for tool in rank(others, list(tools.values())) if tool not in exact]
        manuals = _manuals(matches[: max(arguments.limit, len(exact))], context)
        guides = {
            name: context.secrets.redact_text(guide)
            for source in discovery.sources
            for name, guide in source.guides(list(manuals)).items()
            if FOUND + name not in context.state or name in names
        }
        if manuals:
            parts = [f"Run these with {CALL_TOOL}.", *manuals.values(), *guides.values()]
            parts += _names("Also matching", [tool.name for tool in matches[len(manuals) :]])
        elif at_hand:
            parts = ["No other tool matches."] if others else []
        else:
            parts = ["No tool matches.", *_names("These can be found", list(tools))]
        state = {FOUND + name: manual for name, manual in (guides | manuals).items()}
        return ToolOutput("\n\n".join([*parts, *notes]), state=state)


def _manuals(tools: Sequence[Tool[Any]], context: ToolContext) -> dict[str, str]:
    manuals: dict[str, str] = {}
    left = MANUAL_TOKENS
    for tool in tools:
        manual = context.secrets.redact_text(tool.manual())
        left -= estimate_tokens(manual)
        if manuals and left < 0:
            break
        manuals[tool.name] = manual
    return manuals


def _names(heading: str, names: Sequence[str]) -> list[str]:
    text = ", ".join(names)
    if (shown := cut_to_tokens(text, NAME_TOKENS)) != text:
        whole = shown.split(", ")[:-1]
        text = f"{', '.join(whole)} and {len(names) - len(whole)} more"
    return [f"{heading}: {text}"] if names else []


class CallToolArguments(ToolArguments):
    name: str
    arguments: dict[str, Any] = Field(default_factory=dict)


class CallTool(Tool[CallToolArguments]):
    """Only a declaration: `Discovery.route_call` turns each call into the one that it stands for."""

    name = CALL_TOOL
    description = f"Run a tool that {TOOL_SEARCH} found."
    arguments = CallToolArguments

    def is_offered(self, options: AgentOptions, settings: Settings) -> bool:
        return False

    async def run(self, arguments: CallToolArguments, context: ToolContext) -> ToolOutput:
        raise ToolError(f"{CALL_TOOL} works only inside an agent.")
