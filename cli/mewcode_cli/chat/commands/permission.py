"""/permission."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from mewcode.errors import UsageError, suggest
from mewcode_cli.chat.frontend import Dialog, Listed, Option
from mewcode_cli.chat.modes import MODES, began_with_bypass, current_mode, set_mode
from mewcode_cli.chat.partner import Partner, require_partner
from mewcode_cli.commands.permissions import read_call
from mewcode_steps.agent.agent import Agent
from mewcode_steps.agent.features.permission_gate import PermissionGate
from mewcode_steps.agent.features.sandboxing import Sandboxing
from mewcode_steps.agent.permissions.decision import Mode, Policy
from mewcode_steps.agent.permissions.policy import decide, exact_rules
from mewcode_steps.agent.routing.choosing import model_for
from mewcode_steps.agent.toolbox import installed_tools

if TYPE_CHECKING:
    from mewcode_cli.chat.chat import Chat

_ACTIONS = {"rules": "List the allow and deny rules", "explain": "Say what a call would meet, and why"}
_SPELLINGS: dict[str, Mode] = {mode.lower(): mode for mode in MODES} | {"bypasspermissions": "bypass"}


def complete_permission(chat: "Chat", typed: str) -> Iterable[tuple[str, str]]:
    return () if " " in typed.lstrip() else [*MODES.items(), *_ACTIONS.items()]


async def permission(chat: "Chat", arguments: str) -> None:
    word, *rest = arguments.split(maxsplit=1) or [""]
    if not word:
        now = current_mode(chat)
        rows = [(f"{mode} (now)" if mode == now else mode, meaning) for mode, meaning in MODES.items()]
        chat.frontend.show(Listed("", ("Mode", "Meaning"), rows))
        chat.say("Change it with Shift+Tab or /permission MODE. See also /permission rules.", "info")
    elif word == "explain":
        await _explain(chat, "".join(rest))
    elif word != "rules" and word.lower() not in _SPELLINGS:
        raise UsageError(f"There is no permission mode '{word}'. {suggest(word, [*MODES, *_ACTIONS])}")
    elif rest:
        raise UsageError(f"/permission {word} takes nothing more.")
    elif word == "rules":
        await _list_rules(chat)
    else:
        await _choose(chat, _SPELLINGS[word.lower()])


async def _choose(chat: "Chat", mode: Mode) -> None:
    if mode == "bypass" != current_mode(chat) and not began_with_bypass(chat):
        options = [Option("no", "No"), Option("yes", "Yes, stop asking")]
        choice = await chat.decide(Dialog("question", "Bypass permissions?", options, f"{MODES[mode]}."))
        if not (choice and choice.value == "yes"):
            chat.say(f"The mode is still {current_mode(chat)}.", "info")
            return
    set_mode(chat, mode)
    chat.say(f"The mode is now {mode}. {MODES[mode]}.", "info")


async def _list_rules(chat: "Chat") -> None:
    policy = await _policy(chat)
    kinds = (("deny", policy.deny), ("allow", policy.allow))
    if rows := [(kind, str(rule), rule.source) for kind, rules in kinds for rule in rules]:
        chat.frontend.show(Listed("", ("Kind", "Rule", "From"), rows))
    else:
        chat.say("There are no rules. Approvals add them, as does `permissions` in the settings.", "info")


async def _explain(chat: "Chat", call: str) -> None:
    if not call:
        raise UsageError("Name a call, as in /permission explain Bash(git push).")
    if call[0] == call[-1] and call[0] in "'\"":
        call = call[1:-1]
    policy = await _policy(chat)
    name, read_only, access = read_call(call, chat.run.config.settings, policy.directory)
    decision = decide(policy, name, read_only, access)
    lines = [f"{decision.verdict}: {decision.reason}", f"layer: {decision.layer}", f"mode: {policy.mode}"]
    if access.command is not None:
        lines.append(f"sandbox: {'on' if policy.sandboxed else 'off'}")
    if decision.verdict == "ask" and (rules := exact_rules(policy, name, access)):
        lines.append(f"It would pass with: {', '.join(rules)}")
    chat.say("\n".join(lines))


async def _policy(chat: "Chat") -> Policy:
    """The latest agent's. Before the first reply, that of one which has only the features that judge."""
    context, phase = chat.context, require_partner(chat)
    if (agent := Partner.of(context).agent) is None:
        tools = installed_tools(phase, chat.run.config.settings)
        agent = Agent(context, phase, model_for(phase, context), tools, context.workspace.directory)
        agent.features = [Sandboxing(agent), PermissionGate(agent)]
        for feature in agent.features:
            await feature.setup()
    return agent.feature(PermissionGate).policy
