"""Puts every tool call to the permission policy, and what the policy leaves open to a person."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from mewcode.config.rules import Rule
from mewcode.config.saving import save_allow_rules
from mewcode.engine.stretches import changed_by
from mewcode.engine.waiting import Question, ask
from mewcode.errors import MewError, PhaseFailure
from mewcode_steps.agent.agent import Call, Feature, Turn
from mewcode_steps.agent.messages import Block
from mewcode_steps.agent.permissions.assembling import configured_rules, linked_folder_rules, named_rules
from mewcode_steps.agent.permissions.policy import Decision, Policy, decide, exact_rules, may_read
from mewcode_steps.agent.permissions.unreadable import unreadable
from mewcode_steps.agent.tool import Access, ToolOutput

MAX_SHOWN_CHARACTERS = 4000


class PermissionGate(Feature):
    order = 200

    async def setup(self) -> None:
        agent, context = self.agent, self.agent.context
        run, own = context.run, agent.options.permissions
        self._granted = run.shared("rules granted by a person", list[Rule])
        self._allow = (
            *configured_rules(run.config, "allow"),
            *named_rules(own.allow, "the workflow"),
            *linked_folder_rules(context.workspace.linked),
        )
        self._current = Policy(
            mode=agent.options.permission_mode(own.mode, run.options, run.config.settings),
            allow=self._allow,
            deny=(*configured_rules(run.config, "deny"), *named_rules(own.deny, "the workflow")),
            root=context.workspace.root,
            directory=agent.directory,
            scratch=run.scratch,
            home=run.host.home,
            sandboxed=agent.sandbox is not None,
        )
        if agent.sandbox:
            agent.sandbox.is_denied = unreadable(self._current.deny, context.workspace.root, agent.directory)
        agent.may_read = lambda path: may_read(self._policy, path)
        agent.may_attach = lambda path: (
            decide(self._policy, "ReadFile", True, Access((path,))).verdict == "allow"
        )

    @property
    def _policy(self) -> Policy:
        """With the rules that a person has granted meanwhile, to any agent of the run."""
        if len(self._current.allow) != len(self._allow) + len(self._granted):
            self._current = replace(self._current, allow=(*self._allow, *self._granted))
        return self._current

    async def before_tool(self, call: Call) -> ToolOutput | None:
        decision = decide(self._policy, call.tool.name, call.tool.read_only, call.access)
        # A refusal that a person has given stands, even if the rules have been widened since.
        answered = self.agent.context.journal.get("answer", f"{call.key}/approval")
        is_open = decision.verdict == "ask" or (answered and decision.verdict == "allow")
        if is_open and (answer := await self._ask(call, decision)):
            allowed = answer["text"] != "no"
            self.agent.decided(call, allowed, "person", decision.reason, approver=answer["user"])
            return None if allowed else self._deny(call, f"The user declined. {answer['note']}".strip())
        if decision.verdict == "allow":
            self.agent.decided(call, True, decision.layer, decision.reason)
            return None
        reason = decision.reason + " Nobody is there to approve it." * (decision.verdict == "ask")
        self.agent.decided(call, False, decision.layer, reason)
        return self._deny(call, reason)

    def _deny(self, call: Call, reason: str) -> ToolOutput:
        self.agent.context.run.notify(self.agent.context.key, "denied", f"{str(call)[:200]}: {reason}")
        return ToolOutput(f"Permission denied. {reason}", is_error=True)

    async def _ask(self, call: Call, decision: Decision) -> dict[str, Any] | None:
        agent, context = self.agent, self.agent.context
        for feature in agent.features:
            await feature.before_approval(call, decision.reason)
        rules = exact_rules(self._policy, call.tool.name, call.access)
        lines = [f"Allow {call}?", *_details(call), decision.reason]
        if agent.sandbox and call.access.command is not None:
            lines.append("Even if you approve, it runs in the sandbox.")
        if rules:
            lines.append(f"'always' saves {', '.join(rules)} for this project.")
        question = Question("\n".join(lines), ("yes", "no", *(["always"] if rules else [])))
        on_ask = agent.options.permissions.on_ask or context.run.config.settings.permissions.on_ask
        answer = await ask(context, f"{call.key}/approval", question, park=on_ask == "park")
        if answer and answer["text"] == "always" and rules:
            self._grant(rules)
        return answer

    def _grant(self, rules: Sequence[str]) -> None:
        context = self.agent.context
        self._granted += named_rules(rules, "your approval")
        try:
            file = save_allow_rules(Path(context.run.header["directory"]), rules)
            context.run.notify(context.key, "info", f"Saved {', '.join(rules)} in {file}.")
        except (MewError, OSError) as error:
            context.run.notify(context.key, "warning", f"The rule holds for now, but was not saved: {error}")

    async def at_turn_end(self, turn: Turn) -> Sequence[Block]:
        """An agent that was kept from its work must not look as if it had done it."""
        context = self.agent.context
        start = context.journal.get("start", context.key)
        only_reads = self._policy.mode == "plan" and not self.agent.options.must_write
        if not (turn.is_final and start) or only_reads:
            return ()
        decisions = context.journal.under(context.key, "decision")
        denials = [each for each in decisions if not each.data["allowed"]]
        # A hook or another branch may have changed files meanwhile.
        acted = any(each.data["allowed"] and each.data["layer"] != "read-only" for each in decisions)
        if denials and not (acted and await changed_by(context)):
            raise PhaseFailure(
                "blocked",
                f"Blocked: {len(denials)} tool call(s) were denied and nothing was changed. "
                f"The first reason: {denials[0].data['reason']}",
                fields={"text": turn.reply.text.strip()},
            )
        return ()


def _details(call: Call) -> list[str]:
    """The arguments that the call's one-line form leaves out. Nobody can approve what they cannot see."""
    subject, lines = call.tool.describe(call.arguments), []
    for name, value in call.arguments.model_dump(mode="json", exclude_unset=True).items():
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        if text != subject:
            hidden = len(text) - MAX_SHOWN_CHARACTERS
            more = f"\n[{hidden:,} more characters; `mewcode flow export` has them]" if hidden > 0 else ""
            lines.append(f"  {name}: " + (text[:MAX_SHOWN_CHARACTERS] + more).replace("\n", "\n    "))
    return lines
