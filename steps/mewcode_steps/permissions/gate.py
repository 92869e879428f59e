"""Puts every tool call to the permission policy, and what the policy leaves open to a person."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from mewcode.base.text import text_or_json
from mewcode.config.rules import PATH_TOOLS, WEB_FETCH, Rule, literal_path
from mewcode.config.sandbox import hosts_in
from mewcode.engine.records import ANSWER, Answered
from mewcode.engine.run import Can
from mewcode.engine.waits import Question, ask
from mewcode_steps.agent.agent import Agent, Call, Feature
from mewcode_steps.agent.order import Order
from mewcode_steps.agent.permissions import Mode
from mewcode_steps.agent.tool import Access, ToolError, ToolOutput
from mewcode_steps.agent.tool_calls import tool_context
from mewcode_steps.models.messages import Block, Text
from mewcode_steps.permissions.grants import grant_for_project, grant_for_run, granted_rules
from mewcode_steps.permissions.hold import hold_for
from mewcode_steps.permissions.policy import Decision, Policy, decide, exact_rules, may_read
from mewcode_steps.permissions.rules import configured_rules, linked_folder_rules, named_rules
from mewcode_steps.permissions.unreadable import unreadable

MAX_SHOWN_CHARACTERS = 4000


def rules_for_copy(rules: Iterable[Rule], origin: Path) -> list[str]:
    """Further deny rules, so that each of `rules` covers a file both in `origin` and in its copy."""
    return list(
        dict.fromkeys(
            str(Rule(rule.tool, pattern))
            for rule in rules
            if rule.pattern and rule.tool in PATH_TOOLS
            for pattern in _counterparts(rule.pattern, origin)
        )
    )


def _counterparts(pattern: str, origin: Path) -> Iterator[str]:
    if pattern == "~" or pattern.startswith("~/"):
        pattern = literal_path(str(Path.home())) + pattern[1:]
    elif "/" in pattern.rstrip("/"):  # a bare name matches anywhere already
        yield f"{literal_path(str(origin))}/{pattern.removeprefix('./').lstrip('/')}"
    if pattern.startswith("/"):
        for written in (Path(pattern), Path(pattern).resolve()):
            if (rest := _below(written.parts, origin.resolve().parts)) is not None:
                yield "./" + ("/".join(rest) or "**")


def _below(pattern: tuple[str, ...], folder: tuple[str, ...]) -> tuple[str, ...] | None:
    for index, (wanted, name) in enumerate(zip(pattern, folder, strict=False)):
        if wanted == "**":
            return pattern[index:]
        if wanted != literal_path(name) and not fnmatchcase(name.lower(), wanted.lower()):
            return None
    return pattern[len(folder) :]


class PermissionGate(Feature):
    order = Order.PERMISSIONS

    def __init__(self, agent: Agent) -> None:
        super().__init__(agent)
        self.limits = agent.role.limits()
        agent.permissions = self
        self._parent = agent.parent.permissions if agent.parent else None

    async def setup(self) -> None:
        self._told = self.mode
        await self.moved()

    async def moved(self) -> None:
        self._read_rules()

    def _read_rules(self) -> None:
        agent, context = self.agent, self.agent.context
        run, workspace = context.run, context.workspace
        self._config = run.config
        self._granted = granted_rules(run)
        self._allow = (
            *configured_rules(run.config, "allow"),
            *named_rules(agent.options.permissions.allow, "the workflow"),
            *linked_folder_rules(workspace.linked),
            *(Rule(WEB_FETCH, host, "the workflow's `network`") for host in hosts_in(agent.options.network)),
        )
        self._current = Policy(
            mode=self.mode,
            allow=self._allow,
            deny=self._deny_rules(),
            root=workspace.root,
            directory=agent.directory,
            scratch=run.scratch,
            home=run.host.home,
            sandboxed=agent.sandbox is not None,
            network=bool(agent.sandbox and agent.sandbox.network),
            run_code=agent.options.permissions.run_code is not False,
            programs=tuple(workspace.project.folders.programs()),
            ask=tuple(configured_rules(run.config, "ask")),
            writes_elsewhere=bool(run.config.settings.sandbox_paths.write),
            confinement=agent.confinement,
            settings_files=run.config.guarded_files,
        )
        if agent.sandbox:
            agent.sandbox.is_denied = unreadable(self._current.deny, workspace.root, agent.directory)
        agent.may_read = lambda path: may_read(self.policy, path)
        agent.may_attach = lambda path: (
            decide(self.policy, "ReadFile", True, Access((path,))).verdict == "allow"
        )

    def _deny_rules(self) -> tuple[Rule, ...]:
        context, parent = self.agent.context, self._parent
        rules = [
            *(parent.policy.deny if parent else configured_rules(context.run.config, "deny")),
            *named_rules(self.agent.options.permissions.deny, "the workflow"),
            *self.limits.deny,
        ]
        if tree := context.workspace.worktree:
            # A rule with a full path must cover the worktree's copy of that file too.
            for origin in sorted({tree.origin, parent.policy.root if parent else tree.origin} - {tree.path}):
                rules += named_rules(rules_for_copy(rules, origin), "the rules for the original files")
        return tuple(dict.fromkeys(rules))

    @property
    def mode(self) -> Mode:
        """As it is now. A child's is never wider than its parent's."""
        if self._parent:
            return self.limits.narrowed(self._parent.mode)
        options, run = self.agent.options, self.agent.context.run
        return self.limits.narrowed(
            options.permission_mode(options.permissions.mode, run.options, run.config.settings)
        )

    def may_call(self, tool: str) -> bool:
        return self.limits.allows(tool) and (self._parent is None or self._parent.may_call(tool))

    @property
    def policy(self) -> Policy:
        """With the present mode, and the rules that a person has granted meanwhile."""
        if self._config is not self.agent.context.run.config:
            self._read_rules()
        current, mode = self._current, self.mode
        state = mode, len(self._allow) + len(self._granted), self.agent.checks, self.agent.confinement
        if (current.mode, len(current.allow), current.checks, current.confinement) != state:
            self._current = replace(
                current,
                mode=mode,
                allow=(*self._allow, *self._granted),
                checks=self.agent.checks,
                confinement=state[3],
            )
        return self._current

    async def before_request(self) -> Sequence[Block]:
        told, self._told = self._told, self.mode
        if (told == "plan") == (self._told == "plan"):
            return ()
        change = "You may change files again" if told == "plan" else "From now on you cannot change files"
        return [Text(f"The permission mode is now {self._told}. {change}.")]

    def _decide(self, call: Call) -> Decision:
        if call.access.unsandboxed:
            # An earlier command may have put a folder of programs on PATH.
            self._read_rules()
        policy, sandbox = self.policy, self.agent.sandbox
        # Plan mode lets commands pass because it counts on a sandbox in which they cannot write.
        if sandbox:
            sandbox.read_only = policy.mode == "plan"
        decision = decide(policy, call.tool.name, call.tool.read_only, call.access)
        if decision.verdict != "deny" and not self.may_call(call.tool.name):
            return Decision("deny", "rule", f"{call.tool.name} is not among this agent's tools.")
        return decision

    async def before_tool(self, call: Call) -> ToolOutput | None:
        decision = self._decide(call)
        if call.tool.previews and decision.verdict != "deny":
            try:
                preview = await call.tool.preview(call.arguments, tool_context(self.agent, call))
            except ToolError as error:
                return ToolOutput(f"Error: {error}", is_error=True)
            call = replace(call, preview=preview)
            if not preview.diff:
                decision = Decision("allow", "read-only", "This call changes nothing.")
            elif preview.needs_person:
                decision = Decision("ask", "protected", preview.needs_person)
        # A refusal that a person has given stands, even if the rules have been widened since.
        answered = self.agent.context.journal.get(ANSWER, f"{call.key}/approval")
        is_open = decision.verdict == "ask" or (answered and decision.verdict == "allow")
        if is_open and (answer := await self._ask(call, decision)):
            allowed = answer["text"] != "no"
            await hold_for(call, self.agent)
            # The mode may have been narrowed while the person was thinking.
            if not (allowed and (decision := self._still(call, decision)).verdict == "deny"):
                self.agent.decided(call, allowed, "person", decision.reason, approver=answer["user"])
                return None if allowed else self._deny(call, f"The user declined. {answer['note']}".strip())
        if decision.verdict == "allow":
            self.agent.decided(call, True, decision.layer, decision.reason)
            return None
        reason = decision.reason + (" Nobody is there to approve it." if decision.verdict == "ask" else "")
        self.agent.decided(call, False, decision.layer, reason)
        return self._deny(call, reason)

    def _still(self, call: Call, approved: Decision) -> Decision:
        now, names_paths = self._decide(call), call.access.reads or call.access.writes
        if names_paths and not call.preview and now.verdict == "ask" and now.reason != approved.reason:
            return Decision("deny", now.layer, "The path has come to lead elsewhere since it was approved.")
        return now if now.verdict == "deny" else approved

    def _deny(self, call: Call, reason: str) -> ToolOutput:
        self.agent.context.run.notify(self.agent.context.key, "denied", f"{str(call)[:200]}: {reason}")
        return ToolOutput(f"Permission denied. {reason}", is_error=True)

    def lasting_rules(self, call: Call) -> list[str]:
        """What answering `session` or `always` would allow. Without any, neither is offered."""
        if call.preview and call.preview.needs_person:
            return []
        # Elsewhere the answer may come from a script that was written for exact rules.
        in_chat = Can.CONVERSE in self.agent.context.run.host.can
        return exact_rules(self.policy, call.tool.name, call.access, prefixes=in_chat)

    async def _ask(self, call: Call, decision: Decision) -> Answered | None:
        agent, context = self.agent, self.agent.context
        for feature in agent.features:
            await feature.before_approval(call, decision.reason)
        rules = self.lasting_rules(call)
        lines = [f"Allow {call}?", *await _details(call, agent), decision.reason]
        if agent.sandbox and call.access.command is not None and not call.access.unsandboxed:
            lines.append("Even if you approve, it runs in the sandbox.")
        if rules:
            lines.append(
                f"'always' saves {', '.join(rules)} for this project; 'session' allows it for this run."
            )
        choices = ("yes", "no", "always", "session") if rules else ("yes", "no")
        question = Question("\n".join(lines), choices, purpose="approval", subject=call)
        on_ask = agent.options.permissions.on_ask or context.run.config.settings.permissions.on_ask
        answer = await ask(context, f"{call.key}/approval", question, park=on_ask == "park")
        if answer and answer["text"] == "always" and rules:
            grant_for_project(context, rules)
        if answer and answer["text"] == "session" and rules:
            grant_for_run(context.run, rules)
        return answer


async def _details(call: Call, agent: Agent) -> list[str]:
    """The arguments that the call's one-line form leaves out. Nobody can approve what they cannot see."""
    if call.preview:
        return [f"{call.preview.summary}:", call.preview.diff]
    with suppress(ToolError, OSError):
        if diff := await call.tool.diff(call.arguments, tool_context(agent, call)):
            return [diff.rstrip("\n")]
    subject, lines = call.tool.describe(call.arguments), []
    for name, value in call.arguments.model_dump(mode="json", exclude_unset=True).items():
        text = text_or_json(value)
        if text != subject:
            hidden = len(text) - MAX_SHOWN_CHARACTERS
            more = f"\n[{hidden:,} more characters; `mewcode flow export` has them]" if hidden > 0 else ""
            lines.append(f"  {name}: " + (text[:MAX_SHOWN_CHARACTERS] + more).replace("\n", "\n    "))
    return lines
