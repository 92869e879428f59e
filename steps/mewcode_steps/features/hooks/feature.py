"""The events of an agent: its session, prompts, turns and tool calls."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

from mewcode.engine.records import ATTEMPT
from mewcode.journal.keys import join
from mewcode.journal.records import RESULT, SESSION
from mewcode_steps.agent.agent import Agent, Call, Feature, Turn
from mewcode_steps.agent.order import Order
from mewcode_steps.agent.records import CONVERSATION, DECISION
from mewcode_steps.agent.shared_conversations import first_member
from mewcode_steps.agent.tool import ToolOutput
from mewcode_steps.features.hooks.observer import hooks_of, number_of
from mewcode_steps.models.messages import Block, Text, ToolResult
from mewcode_steps.tools.files import digest, formatted_key

if TYPE_CHECKING:
    from mewcode_steps.features.hooks.runner import Fired, Hooks


async def fire_compaction(
    agent: Agent, event: Literal["pre_compact", "post_compact"], summary: str = "", *, number: int = 1
) -> Sequence[Block]:
    """For a turn's `number`th compaction. Returns content to append after the summary."""
    return _notes(await _fire(agent, event, f"{_turn(agent)}.{number}", message=summary))


async def fire_steering(agent: Agent, text: str) -> Sequence[Block]:
    """For what a person says while the agent works. Returns content to append after it."""
    occasion = f"{_turn(agent)}.{agent.context.journal.next_seq}"
    return _notes(await _fire(agent, "user_prompt_submit", occasion, message=text))


class AgentHooks(Feature):
    order = Order.HOOKS

    def __init__(self, agent: Agent) -> None:
        super().__init__(agent)
        self._waiting: list[Text] = []

    @property
    def _hooks(self) -> "Hooks | None":
        """Not kept, since a run can be given its first hook while an agent is at work."""
        return hooks_of(self.agent.context)

    async def setup(self) -> None:
        if not (hooks := self._hooks):
            return
        context, name = self.agent.context, self.agent.options.conversation
        await self._follow_session(hooks)
        has_begun = context.journal.get(RESULT, context.path("input"))
        first = context.journal.get(CONVERSATION, context.key) if has_begun else None
        if name and hooks.wants("session_resume"):
            first = first_member(context, name)
        process = number_of(context, SESSION, key="")
        if first and first.seq < process and first.seq not in hooks.resumed:
            hooks.resumed.add(first.seq)
            self._waiting = _notes(await _fire(self.agent, "session_resume", join(first.seq, process)))

    async def _follow_session(self, hooks: "Hooks") -> None:
        """Notes the session for the phase's end, and ends one that a retry has taken away."""
        context = self.agent.context
        own, earlier = context.journal.get(CONVERSATION, context.key), hooks.sessions.pop(context.key, None)
        occasion = join(own.seq if own else 0, number_of(context, ATTEMPT))
        if earlier and earlier[1] != occasion and not earlier[0].data["name"]:
            await _fire(self.agent, "session_end", join(earlier[1], "failed"), status="failed")
        if own:
            hooks.sessions[context.key] = own, occasion

    async def on_input(self, blocks: Sequence[Block]) -> Sequence[Block]:
        if not self._hooks:
            return blocks
        agent, fired = self.agent, []
        await self._follow_session(self._hooks)
        if not agent.conversation.messages:
            fired += await _fire(agent, "session_start", _turn(agent))
        prompt = "\n".join(block.text for block in blocks if isinstance(block, Text))
        fired += await _fire(agent, "user_prompt_submit", _turn(agent), message=prompt)
        return [*blocks, *_notes(fired)]

    async def before_request(self) -> Sequence[Block]:
        if not self._hooks:
            return ()
        waiting, self._waiting = self._waiting, []
        return [*waiting, *_notes(await _fire(self.agent, "turn_start", _turn(self.agent)))]

    async def before_tool(self, call: Call) -> ToolOutput | None:
        for fired in await self._fire_for(call, "pre_tool_use") if self._hooks else ():
            if fired.hook.is_guard and not fired.ok:
                reason, context = f"Blocked by the hook '{fired.hook.id}'. {fired.text}", self.agent.context
                self.agent.decided(call, False, "hook", reason)
                context.run.notify(context.key, "denied", f"{str(call)[:200]}: {reason[:1000]}")
                return ToolOutput(reason, is_error=True)
        return None

    async def before_approval(self, call: Call, reason: str) -> None:
        if self._hooks:
            await self._fire_for(call, "permission_request", message=reason)

    async def after_tool(self, call: Call, output: ToolOutput) -> ToolOutput:
        if not (hooks := self._hooks):
            return output
        occasion = self._occasion(call.key)
        fired = hooks.recorded("pre_tool_use", occasion) + hooks.recorded("permission_request", occasion)
        decision = self.agent.context.journal.get(DECISION, call.key)
        if not decision or decision.data["allowed"]:
            facts = {"message": output.text, "error": output.text if output.is_error else ""}
            facts["status"] = "failed" if output.is_error else "succeeded"
            fired += (after := await self._fire_for(call, "post_tool_use", **facts))
            for path in call.access.writes if after and not output.is_error else ():
                with suppress(OSError):
                    content = path.read_bytes() if path.is_file() else None
                    output = replace(output, state={**output.state, formatted_key(path): digest(content)})
            if output.is_error:
                fired += await self._fire_for(call, "error", **facts)
        return replace(output, text="\n\n".join([output.text, *(each.text for each in _notes(fired))]))

    async def at_turn_end(self, turn: Turn) -> Sequence[Block]:
        if not self._hooks:
            return ()
        agent, fired = self.agent, await self._invalid_calls(turn)
        status = "final" if turn.is_final else ""
        fired += await _fire(agent, "turn_end", _turn(agent), message=turn.reply.text, status=status)
        if turn.is_final:
            # Or the agent could never finish.
            heard = agent.recall("hooks_after_answer", [])
            if fired := [each for each in fired if each.note and each.hook.id not in heard]:
                agent.remember("hooks_after_answer", [*heard, *(each.hook.id for each in fired)])
        return _notes(fired)

    async def _invalid_calls(self, turn: Turn) -> list["Fired"]:
        """A call to an unknown tool, or with bad arguments, fails before any other callback."""
        agent, fired = self.agent, []
        results = [each for each in agent.conversation.messages[-1].blocks if isinstance(each, ToolResult)]
        for index, (call, result) in enumerate(zip(turn.reply.tool_calls, results, strict=False)):
            key = agent.path("tool", index)
            if result.is_error and not agent.context.journal.get(DECISION, key):
                facts = {"status": "failed", "message": result.text, "error": result.text}
                fired += await _fire(agent, "error", self._occasion(key), tool_name=call.name, **facts)
        return fired

    def _occasion(self, call_key: str) -> str:
        reply = number_of(self.agent.context, RESULT, key=self.agent.path("model"))
        return f"{reply}.{call_key.rpartition('/')[2]}"

    async def _fire_for(self, call: Call, event: str, **facts: str) -> list["Fired"]:
        if not (self._hooks and self._hooks.wants(event)):
            return []
        tool = {
            "tool_name": call.tool.name,
            "tool_args": call.arguments.model_dump(mode="json", exclude_unset=True),
            "file_path": _file_path(call, self.agent),
        }
        return await _fire(self.agent, event, self._occasion(call.key), **tool, **facts)


async def _fire(agent: Agent, event: str, occasion: str, **facts: Any) -> list["Fired"]:
    hooks = hooks_of(agent.context)
    return await hooks.fire(event, occasion, agent.context, agent.directory, **facts) if hooks else []


def _turn(agent: Agent) -> str:
    """A retry keeps the conversation's record, and counts turns anew."""
    return f"{number_of(agent.context, CONVERSATION)}.{agent.context.attempt}.{agent.turn}"


def _notes(fired: Iterable["Fired"]) -> list[Text]:
    return [Text(each.note) for each in fired if each.note]


def _file_path(call: Call, agent: Agent) -> str:
    """One spelling for a file however the model wrote it, and never one that looks like an option."""
    path = next(iter((*call.access.writes, *call.access.reads)), None)
    if path is None:
        return ""
    path, directory = path.resolve(), agent.directory.resolve()
    text = str(path.relative_to(directory) if path.is_relative_to(directory) else path)
    return f"./{text}" if text.startswith("-") else text
