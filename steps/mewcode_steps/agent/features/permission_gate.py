"""Puts every tool call to the permission policy, and what the policy leaves open to a person."""

import re
from collections.abc import Sequence
from functools import partial

from mewcode.config.rules import Rule, parse_rule
from mewcode.errors import PhaseFailure
from mewcode_steps.agent.agent import Agent, Call, Feature, Turn
from mewcode_steps.agent.messages import Block
from mewcode_steps.agent.permissions.policy import Decision, Policy, decide, may_read
from mewcode_steps.agent.tool import Access, ToolOutput


def _rules(agent: Agent, kind: str) -> tuple[Rule, ...]:
    config = agent.context.run.config
    configured = [
        parse_rule(text, config.source(("permissions", kind, index)))
        for index, text in enumerate(getattr(config.settings.permissions, kind))
    ]
    return (
        *configured,
        *(parse_rule(text, "the workflow") for text in getattr(agent.options.permissions, kind)),
    )


def _linked_folders(agent: Agent) -> list[Rule]:
    """A worktree's dependency folders lie outside it, and are as readable as in the checkout."""
    escaped = (re.sub(r"([*?\[\\])", r"\\\1", str(folder)) for folder in agent.context.workspace.linked)
    return [Rule("ReadFile", f"{folder}/**", "the worktree's links") for folder in escaped]


class PermissionGate(Feature):
    order = 200

    async def setup(self) -> None:
        agent, context = self.agent, self.agent.context
        self._policy = Policy(
            mode=agent.options.permission_mode(
                agent.options.permissions.mode, context.run.options, context.run.config.settings
            ),
            allow=(*_rules(agent, "allow"), *_linked_folders(agent)),
            deny=_rules(agent, "deny"),
            root=context.workspace.root,
            directory=agent.directory,
            scratch=context.run.scratch,
            home=context.run.host.home,
        )
        agent.may_read = partial(may_read, self._policy)
        agent.may_attach = lambda path: (
            decide(self._policy, "ReadFile", True, Access((path,))).verdict == "allow"
        )

    async def before_tool(self, call: Call) -> ToolOutput | None:
        context = self.agent.context
        decision = decide(self._policy, call.tool.name, call.tool.read_only, call.access)
        answer = await self._ask(call, decision) if decision.verdict == "ask" else None
        allowed = decision.verdict == "allow" or answer == "yes"
        call.notes["permission"] = [allowed, "person" if answer else decision.layer, decision.reason]
        if allowed:
            return None
        if answer:
            return ToolOutput("The user declined this call.", is_error=True)
        reason = decision.reason + " Nobody is there to approve it." * (decision.verdict == "ask")
        context.run.notify(context.key, "denied", f"{str(call)[:200]}: {reason}")
        self.agent.remember("denials", self.agent.recall("denials", 0) + 1)
        return ToolOutput(f"Permission denied. {reason}", is_error=True)

    async def _ask(self, call: Call, decision: Decision) -> str | None:
        context, person = self.agent.context, self.agent.context.run.host.person

        async def ask() -> str | None:
            if person is None:
                return None
            return await person.ask(context.key, f"Allow {call}?\n{decision.reason}", ("yes", "no"))

        answer: str | None = await context.journal.effect(f"{call.key}/approval", ask)
        return answer

    async def at_turn_end(self, turn: Turn) -> Sequence[Block]:
        """An agent that was kept from its work must not look as if it had done it."""
        context, denials = self.agent.context, self.agent.recall("denials")
        if turn.is_final and denials and self._policy.mode != "plan":
            start = context.journal.get("start", context.key)
            if start and not await context.workspace.changed_since(context.key, start.data["before"]):
                raise PhaseFailure(
                    "blocked",
                    f"Blocked: {denials} tool call(s) were denied and nothing was changed. "
                    "Allow them with a rule under `permissions`, or choose another permission mode.",
                    fields={"text": turn.reply.text.strip()},
                )
        return ()
