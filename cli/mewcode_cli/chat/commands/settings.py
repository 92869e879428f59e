"""The commands that show and change how the chat works."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from mewcode.base.errors import UsageError, suggest
from mewcode.base.units import format_cost, format_duration, format_tokens
from mewcode.base.usage import Usage
from mewcode.config.settings import Settings
from mewcode.engine.preflight import Preflight
from mewcode.journal.budget import Budget, Measure, format_amount
from mewcode.journal.records import RESERVE, SETTLE
from mewcode.journal.store import Record
from mewcode.sandbox.choice import choose, configured_mode, describe
from mewcode_cli.chat.chat import Chat
from mewcode_cli.chat.commands.registry import Command, always
from mewcode_cli.chat.frontend import Dialog, Listed, Option
from mewcode_cli.chat.modes import MODES, began_with_bypass, current_mode, set_mode
from mewcode_cli.chat.partner import Partner, partner_phase, require_partner
from mewcode_cli.chat.providers import remember_provider
from mewcode_cli.chat.status import status_of
from mewcode_cli.common.calls import read_call
from mewcode_cli.common.options import (
    SANDBOX_MODES,
    THINKING_LEVELS,
    check_sandbox_choice,
    run_options,
    thinking_options,
)
from mewcode_steps.agent.agent import Agent
from mewcode_steps.agent.model_choice import check_models, model_for
from mewcode_steps.agent.options import AgentOptions
from mewcode_steps.agent.permissions import Mode, Policy
from mewcode_steps.agent.records import DECISION
from mewcode_steps.agent.toolbox import installed_tools
from mewcode_steps.features.sandbox import Sandboxing
from mewcode_steps.models.providers.endpoint import VENDORS, variable
from mewcode_steps.models.providers.known_models import SHORT_NAMES
from mewcode_steps.permissions.gate import PermissionGate
from mewcode_steps.permissions.policy import decide, exact_rules
from mewcode_steps.tools.background import all_commands

_MEASURES: tuple[Measure, ...] = ("usd", "tokens", "time")
_ALIASES = [
    Option("fast", "fast", "The default provider's quick, cheap model"),
    Option("strong", "strong", "The default provider's most capable model"),
]
_ACTIONS = {"rules": "List the allow and deny rules", "explain": "Say what a call would meet, and why"}
_SPELLINGS: dict[str, Mode] = {mode.lower(): mode for mode in MODES} | {"bypasspermissions": "bypass"}


async def status(chat: Chat, arguments: str) -> None:
    context, run, now = chat.context, chat.run, status_of(chat)
    agent = Partner.of(context).agent
    left = {measure: run.ledger.left(context.accounts, measure) for measure in _MEASURES}
    used, window = now.context_used, now.context_window
    facts = {
        "Session": run.id,
        "Workflow": str(context.definition.path),
        "Directory": str(agent.directory if agent else chat.directory),
        "Model": now.model,
        "Mode": now.mode,
        "Context": f"{used:,} of {window:,} tokens ({used / window:.0%})" if window else "",
        "Spent": f"{format_tokens(now.usage.tokens)} tokens, {_cost(now.usage)}",
        "Budget left": ", ".join(
            format_amount(name, rest) for name, rest in left.items() if rest is not None
        ),
        "Background": f"{now.background_tasks} at work" if now.background_tasks else "",
    }
    chat.say("\n".join(f"{name}: {fact}" for name, fact in facts.items() if fact))


async def stats(chat: Chat, arguments: str) -> None:
    run = chat.run
    total, end = run.ledger.spent(), run.journal.next_seq
    await run.journal.flush()
    # From the store, because calls that were retried or rewound have been paid for all the same.
    records = [each for each in await chat.store.read(run.id) if each.seq < end]
    models = {each.seq: each.data["model"] for each in records if RESERVE.holds(each)}
    calls, usages = Counter[str](), defaultdict[str, Usage](Usage)
    for record in (each for each in records if SETTLE.holds(each)):
        model = models[record.data["reserve"]]
        calls[model] += 1
        usages[model] = usages[model].plus(Usage(**record.data["usage"]))
    if not (calls or total.tokens):
        chat.say("No model has been called yet.", "info")
        return
    cached = total.cache_read_tokens
    lines = [
        f"Model calls: {calls.total():,}",
        f"Input: {total.input_tokens:,} tokens",
        f"Cache: {cached:,} read ({cached / (total.input_tokens or 1):.0%} of input), "
        f"{total.cache_write_tokens:,} written",
        f"Output: {total.output_tokens:,} tokens",
        f"Cost: {_cost(total)}",
        f"Open for: {format_duration(run.journal.clock)}",
    ]
    if total.estimated_tokens:
        lines.append(f"Estimated: {total.estimated_tokens:,} of the tokens, for calls that reported no usage")
    chat.say("\n".join(lines))
    rows = [
        (name, f"{calls[name]:,}", format_tokens(each.tokens), _cost(each)) for name, each in usages.items()
    ]
    if rows:
        chat.frontend.show(Listed("", ("Model", "Calls", "Tokens", "Cost"), rows))
    if rows_of_tools := _tools(records):
        chat.frontend.show(Listed("", ("Tool", "Calls", "Denied"), rows_of_tools))


def _tools(records: Sequence[Record]) -> list[tuple[str, ...]]:
    """A call's last decision is the one that counted."""
    decisions = {each.key: each.data for each in records if DECISION.holds(each)}.values()
    calls = Counter(each["tool"] for each in decisions)
    denied = Counter(each["tool"] for each in decisions if not each["allowed"])
    return [(name, f"{count:,}", f"{denied[name]:,}") for name, count in calls.most_common()]


def _cost(usage: Usage) -> str:
    return format_cost(usage.usd, is_whole=not usage.unpriced_tokens)


def _providers(settings: Settings) -> list[Option]:
    """The configured providers, and the vendors whose key is in the environment."""
    options = [Option(each.name, each.name, each.model) for each in settings.providers]
    for name, vendor in VENDORS.items():
        if variable(vendor.key_variable) and all(each.name != name for each in settings.providers):
            model = f"{name}/{vendor.default_model}"
            options.append(Option(model, model, f"With {vendor.key_variable}"))
    return options


def _offered(chat: Chat) -> list[Option]:
    options = _providers(chat.run.config.settings)
    names = {each.value for each in options}
    vendors = {each.value.partition("/")[0] for each in options if "/" in each.value}
    vendors |= {each.protocol for each in chat.run.config.settings.providers if not each.base_url}
    options += [
        Option(short, short, model)
        for short, model in SHORT_NAMES.items()
        if model.partition("/")[0] in vendors and not names & {short, model}
    ]
    return options + [each for each in _ALIASES if options and each.value not in names]


def complete_model(chat: Chat, typed: str) -> Iterable[tuple[str, str]]:
    return [(each.value, each.detail) for each in _offered(chat)] if chat.is_open else ()


async def model(chat: Chat, name: str) -> None:
    run, phase = chat.run, partner_phase(chat)
    # `--model` replaces every phase's model, and so does a change of it.
    option = "model" if run.options.get("model") else "default_model"
    if phase and phase.model and option != "model":
        raise UsageError(f"The workflow gives '{phase.id}' its own `model`. Change or remove it there.")
    if not (name := name or await _pick(chat)):
        chat.say(f"The model is {status_of(chat).model}. /model NAME changes it.", "info")
        return
    if not name.strip(", "):
        raise UsageError("Name a model, as in /model ollama/ID.")
    budgets = [account.budget for account in chat.context.accounts]
    budgets += [phase.budget] if phase and isinstance(phase.budget, Budget) else []
    preflight = Preflight(run.config, chat.directory, {"model": name}, {}, tuple(budgets))
    check_models(AgentOptions.model_construct(), preflight)
    run.change_options(**{option: name})
    if any(each.name == name for each in run.config.settings.providers):
        await remember_provider(chat.store, name)
    status = status_of(chat)
    window = f", with a window of {format_tokens(status.context_window)} tokens" if status.model else ""
    chat.say(f"The model is now {status.model or name}{window}.", "info")
    if status.context_used > status.context_window > 0:
        chat.say("The conversation is longer than that, so the next message compacts it.", "warning")


async def _pick(chat: Chat) -> str:
    forms, offered = "Such as anthropic/ID, openai/ID or ollama/ID", _offered(chat)
    title = f"Which model? It is now {status_of(chat).model}."
    if offered:
        dialog = Dialog("pick", title, [*offered, Option("", "Another", forms, takes_note=True)])
    else:
        dialog = Dialog("question", f"{title} Type a name. {forms}.")
    choice = await chat.decide(dialog)
    return (choice.value or choice.note).strip() if choice else ""


async def thinking(chat: Chat, level: str) -> None:
    if level := level.lower():
        if level not in THINKING_LEVELS:
            raise UsageError(f"There is no thinking level '{level}'. {suggest(level, THINKING_LEVELS)}")
        chat.run.change_options(**{"effort": None} | thinking_options(level))
    options = chat.run.options
    now = (
        options.get("effort") or {True: "on", False: "off", None: "the model's own"}[options.get("thinking")]
    )
    chat.say(f"Thinking is {now}." + ("" if level else f" The levels: {', '.join(THINKING_LEVELS)}."), "info")


async def sandbox(chat: Chat, mode: str) -> None:
    run, own = chat.run, require_partner(chat).sandbox
    if mode := mode.lower():
        chosen = run_options(None, None, mode)
        check_sandbox_choice(mode, run.config.settings)
        if isinstance(own, str):
            raise UsageError(f"The workflow gives the agent `sandbox: {own}`. Change or remove it there.")
        choose(None, chosen["sandbox"], chat.directory)
        if mode != configured_mode(run.config.settings, run.options):
            for command in [each for each in all_commands(run).values() if not each.ending]:
                await command.stop("stopped, as the sandbox's mode changed")
                chat.say(f"Stopped {command.id}, which ran under the former mode.", "info")
        run.change_options(**chosen)
    configured = configured_mode(run.config.settings, run.options)
    now = own if isinstance(own, str) else configured
    chat.say(f"The sandbox is {describe(own, configured, chat.directory)}.", "info")
    if not mode:
        rows = [(f"{each} (now)" if each == now else each, about) for each, about in SANDBOX_MODES.items()]
        chat.frontend.show(Listed("", ("Mode", "Meaning"), rows))


def complete_permission(chat: Chat, typed: str) -> Iterable[tuple[str, str]]:
    return () if " " in typed.lstrip() else [*MODES.items(), *_ACTIONS.items()]


async def permission(chat: Chat, arguments: str) -> None:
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


async def _choose(chat: Chat, mode: Mode) -> None:
    if mode == "bypass" != current_mode(chat) and not began_with_bypass(chat):
        options = [Option("no", "No"), Option("yes", "Yes, stop asking")]
        choice = await chat.decide(Dialog("question", "Bypass permissions?", options, f"{MODES[mode]}."))
        if not (choice and choice.value == "yes"):
            chat.say(f"The mode is still {current_mode(chat)}.", "info")
            return
    set_mode(chat, mode)
    chat.say(f"The mode is now {mode}. {MODES[mode]}.", "info")


async def _list_rules(chat: Chat) -> None:
    policy = await _policy(chat)
    kinds = (("deny", policy.deny), ("ask", policy.ask), ("allow", policy.allow))
    if rows := [(kind, str(rule), rule.source) for kind, rules in kinds for rule in rules]:
        chat.frontend.show(Listed("", ("Kind", "Rule", "From"), rows))
    else:
        chat.say("There are no rules. Approvals add them, as does `permissions` in the settings.", "info")


async def _explain(chat: Chat, call: str) -> None:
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


async def _policy(chat: Chat) -> Policy:
    """The latest agent's. Before the first reply, that of one which has only the features that judge."""
    context, phase = chat.context, require_partner(chat)
    if (agent := Partner.of(context).agent) is None:
        tools = installed_tools(phase, chat.run.config.settings)
        agent = Agent(context, phase, model_for(phase, context), tools, context.workspace.directory)
        agent.features = [Sandboxing(agent), PermissionGate(agent)]
        for feature in agent.features:
            await feature.setup()
    return agent.permissions.policy


def commands(chat: Chat) -> Iterator[Command]:
    yield Command("model", "Change the model", model, "[NAME]", complete=complete_model)
    yield Command(
        "permission",
        "Show or set the permission mode, list the rules, or explain a call",
        permission,
        "[MODE|rules|explain CALL]",
        aliases=("permissions",),
        # Like Shift+Tab, a change of mode is meant for the turn under way.
        only_reads=always,
        complete=complete_permission,
    )
    yield Command(
        "sandbox",
        "Show or set the sandbox's mode",
        sandbox,
        "[auto|required|off]",
        only_reads=lambda mode: not mode,
        complete=lambda chat, typed: SANDBOX_MODES.items(),
        gives_way=True,
    )
    yield Command(
        "thinking",
        "Show or set how much the model thinks",
        thinking,
        "[LEVEL]",
        only_reads=always,
        complete=lambda chat, typed: [(each, "") for each in THINKING_LEVELS],
        gives_way=True,
    )
    yield Command("status", "Show the session, model, mode, context and budget", status, only_reads=always)
    yield Command(
        "stats", "Show calls, tokens, cache hits and cost", stats, aliases=("cost",), only_reads=always
    )
