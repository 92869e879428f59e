"""Shows an agent its skills, keeps the loaded ones in force, and tells it when they change."""

import asyncio
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypedDict

from mewcode.base.errors import PhaseFailure, UsageError
from mewcode.engine.preflight import Preflight
from mewcode.journal.keys import is_within
from mewcode_steps.agent.agent import Agent, Call, Feature, Section
from mewcode_steps.agent.options import AgentOptions
from mewcode_steps.agent.order import Order
from mewcode_steps.agent.tool import Access, ToolOutput
from mewcode_steps.features.skills import catalogue
from mewcode_steps.features.skills.files import contents_of, working_copy
from mewcode_steps.features.skills.library import SkillSet, SkillSource, load_library, sources_for
from mewcode_steps.features.skills.limits import Limit, describe, limit_of, permits
from mewcode_steps.features.skills.option import SkillChoice, listed
from mewcode_steps.features.skills.skill import FILE_NAMES, Skill, as_name
from mewcode_steps.models.messages import Block, Text
from mewcode_steps.models.tokens import cut_to_tokens, estimate_tokens
from mewcode_steps.permissions.policy import decide

MAX_LISTED_FILES = 30
_FOLDER = r"\$\{(?:\w+_)?SKILL_DIR\}|\$(?:\w+_)?SKILL_DIR\b|\{baseDir\}"
_WORD = re.compile(r""""([^"]*)"(?!\S)|'([^']*)'(?!\S)|(\S+)""")
_INLINE_COMMAND = re.compile(r"(?:^|\s)!`[^`\n]+`|^```!", re.MULTILINE)
ACTIVE = "skill:"
"""Starts the key of a loaded skill in the conversation's state."""
MAX_CARRIED_TOKENS = 25_000
MIN_USEFUL_TOKENS = 100
_TOLD = "skills listed"
_FIXED = "skill limits"


def fill_in(skill: Skill, arguments: str, folder: Path) -> str:
    """In one pass, so that an argument is never taken for a placeholder."""
    arguments = arguments.strip()
    words = ["".join(parts) for parts in _WORD.findall(arguments)]
    # In a skill that declares no arguments, `$1` is a price or a line of shell.
    takes_words = bool(skill.argument_hint or skill.argument_names)
    names = "|".join(map(re.escape, sorted(skill.argument_names, key=len, reverse=True))) or "(?!)"
    pattern = (
        rf"(?P<folder>{_FOLDER})|(?P<escape>\\?)\$(?:ARGUMENTS\[(?P<index>\d{{1,3}})\]"
        rf"|(?P<all>ARGUMENTS(?a:\b)|\{{ARGUMENTS\}})|(?P<name>{names})(?a:\b)|(?P<digit>\d)(?![.,]?\d))"
    )
    used: set[int] = set()

    def value(match: re.Match[str]) -> str:
        if match["folder"]:
            return str(folder)
        if match["digit"] and not takes_words:
            return match[0]
        if match["escape"]:
            return match[0][1:]
        if match["all"]:
            used.update(range(len(words)))
            return arguments
        name = match["name"]
        index = skill.argument_names.index(name) if name else int(match["index"] or match["digit"])
        used.add(index)
        return words[index] if index < len(words) else match[0] if match["digit"] else ""

    body = re.sub(pattern, value, skill.body)
    return body if used.issuperset(range(len(words))) else f"{body}\n\nArguments: {arguments}"


def render(skill: Skill, arguments: str, folder: Path, files: Sequence[str]) -> str:
    notes = []
    if others := [name for name in files if name not in FILE_NAMES]:
        others.sort(key=lambda name: name.count("/"))
        more = f", and {len(others) - MAX_LISTED_FILES} more" if len(others) > MAX_LISTED_FILES else ""
        listed = ", ".join(others[:MAX_LISTED_FILES])
        notes.append(f"Its relative paths start at {folder}, which holds a copy of: {listed}{more}.")
    if skill.compatibility:
        notes.append(f"It needs: {skill.compatibility[:500]}")
    if _INLINE_COMMAND.search(skill.body):
        notes.append("Commands marked with ! were not run. Run them yourself where you need their output.")
    body = fill_in(skill, arguments, folder)
    return "\n".join([f'<skill name="{skill.name}" source="{skill.source}">', body, "</skill>", *notes])


class Active(TypedDict):
    text: str
    digest: str
    order: int
    limit: Limit | None
    loaded_by: str
    """The limit ends with this agent; the instructions stay in the conversation."""


class Skills(Feature):
    order = Order.SKILLS

    def __init__(self, agent: Agent) -> None:
        super().__init__(agent)
        self.choice = SkillChoice.of(agent.options.skills)
        self.forks: dict[str, Skill] = {}
        """The forked skills that are running, by their call's key."""
        self.fork_lock = asyncio.Lock()
        self.more_sources: list[Callable[[], SkillSource]] = []
        """Other features add theirs in `setup`. They come last, and are asked before every request."""
        self._seen: SkillSet | None = None

    @classmethod
    def preflight(cls, options: AgentOptions, preflight: Preflight) -> None:
        if not options.skills:
            return
        option = preflight.render(options.skills)
        library = load_library(
            sources_for(preflight.directory, with_others=preflight.config.settings.other_agents)
        )
        for name, _ in SkillChoice.of([option] if isinstance(option, str) else option).named:
            tools = preflight.render(options.tools) if library.get(name).forks else None
            if tools is not None and "LoadSkill" not in tools:
                raise UsageError(_needs_the_tool(name))

    def library(self) -> SkillSet:
        """From the checkout that the run began in: a worktree may lack files that git does not track."""
        run = self.agent.context.run
        sources = run.shared(
            "skill sources",
            lambda: sources_for(Path(run.header["directory"]), with_others=run.config.settings.other_agents),
        )
        return load_library((*sources, *(source() for source in self.more_sources)))

    def active(self) -> dict[str, Active]:
        """Newest first."""
        state = self.agent.conversation.state
        pairs = [(key[len(ACTIVE) :], each) for key, each in state.items() if key.startswith(ACTIVE) and each]
        return dict(sorted(pairs, key=lambda pair: -pair[1]["order"]))

    def record_of(self, skill: Skill, text: str, limit: Limit | None) -> Active:
        order = max((each["order"] for each in self.active().values()), default=0) + 1
        return Active(
            text=text, digest=skill.digest, order=order, limit=limit, loaded_by=self.agent.context.key
        )

    async def instructions(self, skill: Skill, arguments: str) -> str:
        """Raises `UsageError` or `OSError` if the skill's files cannot be provided."""
        run, folder, may_read = self.agent.context.run, skill.file.parent, self.agent.may_read

        def prepare() -> str:
            contents = contents_of(folder, may_read)
            copy = working_copy(folder, contents, run.scratch, run.folder) if contents.files else folder
            return render(skill, arguments, copy, list(contents.files))

        return run.secrets.redact_text(await asyncio.to_thread(prepare))

    def is_running(self, name: str) -> bool:
        """Whether this agent is, or works for, a fork of that skill."""
        parent, fork = self.agent.parent, self._own_fork()
        return bool(parent and ((fork and fork.name == name) or parent.feature(Skills).is_running(name)))

    async def system_prompt(self) -> Sequence[Section]:
        entries = self._entries(self.library()) if "LoadSkill" in self.agent.tools else {}
        return [Section(450, catalogue.section(entries))] if entries else []

    async def on_input(self, blocks: Sequence[Block]) -> Sequence[Block]:
        parent = self.agent.parent
        limits = parent.feature(Skills)._limits() if parent else []
        is_inherited = parent is not None and parent.options.skills == self.agent.options.skills
        texts, skills = ([], []) if is_inherited else await self._load(self.choice.named)
        role, fork = self.agent.role, self._own_fork()
        more, of_role = await self._load([(name, "") for name in self._loadable(role.skills)])
        texts += more
        limits += filter(None, map(limit_of, (skills, of_role, [fork] if fork else [])))
        if role.tools and any("(" in each for each in role.tools):
            limits.append(Limit(kind="definition", skill=role.name, allowed=list(role.tools), disallowed=[]))
        if limits:
            self.agent.remember(_FIXED, limits)
        ended = [name for name, each in self.active().items() if each["limit"]]
        for name in ended:
            self.agent.share(ACTIVE + name, {**self.active()[name], "limit": None})
        texts += [f"The tool limits of the skill {', '.join(ended)} have ended."] if ended else []
        return [*blocks, *map(Text, texts), *(Text(describe(limit)) for limit in limits)]

    async def before_request(self) -> Sequence[Block]:
        can_load = "LoadSkill" in self.agent.tools
        if not can_load or (library := self.library()) is self._seen:
            return ()
        self._seen, state, notes = library, self.agent.conversation.state, []
        for broken in library.broken:
            self.agent.context.run.notify("", "warning", str(broken), once=True)
        now = self._entries(library)
        if news := catalogue.news(state.get(_TOLD, self._in_prompt()), now):
            self.agent.share(_TOLD, now)
            notes.append(news)
        for name, each in self.active().items():
            if (skill := library.skills.get(name)) and skill.digest != each["digest"]:
                self.agent.share(ACTIVE + name, {**each, "digest": skill.digest})
                notes.append(f"The skill {name} was edited after you loaded it. Load it again to follow it.")
        return [Text("\n".join(notes))] if notes else []

    async def before_tool(self, call: Call) -> ToolOutput | None:
        limit = next((each for each in self._limits() if not permits(each, call, self.agent)), None)
        if limit is None:
            return None
        context, reason = self.agent.context, describe(limit)
        # A denial can fail the phase as blocked, which a limit that the model can lift, or a stray look
        # with an unlisted tool, should not.
        if limit not in self.agent.recall(_FIXED, []):
            return ToolOutput(f"Error: this call was not run. {reason} {how_to_end(limit)}", is_error=True)
        if not (call.access.writes or self.agent.options.must_write):
            return ToolOutput(f"Error: this call was not run. {reason}", is_error=True)
        self.agent.decided(call, False, "skill", reason)
        context.run.notify(context.key, "denied", f"{str(call)[:200]}: {reason}")
        return ToolOutput(f"Permission denied. {reason}", is_error=True)

    async def carry_over(self, tokens: int) -> Sequence[Block]:
        in_prompt, active = self._in_prompt(), self.active()
        room = min(tokens, MAX_CARRIED_TOKENS)
        news = catalogue.news(in_prompt, self.agent.conversation.state.get(_TOLD, in_prompt))
        notes = [describe(limit) for limit in self._limits()]
        if active:
            notes.insert(0, f"You have loaded these skills, and they still apply: {', '.join(active)}.")
            notes.append("Load one again if its text is cut short or missing below.")
        texts = [cut_to_tokens("\n".join(filter(None, (*notes, news))), room)]
        room -= estimate_tokens(texts[0])
        for each in active.values():
            if estimate_tokens(each["text"]) <= room:
                texts.append(each["text"])
            elif room >= MIN_USEFUL_TOKENS:
                texts.append(cut_to_tokens(each["text"], room - 10) + "\n[cut short]\n</skill>")
            else:
                continue
            room -= estimate_tokens(texts[-1])
        return [Text(text) for text in texts if text]

    def _loadable(self, names: Sequence[str]) -> list[str]:
        """A definition may come from a stranger, so it loads only what the model could have."""
        agent, usable = self.agent, []
        policy = agent.permissions.policy
        available = {each.name: each for each in self.choice.available(self.library())} if names else {}
        for name in map(as_name, names):
            is_allowed = decide(policy, "LoadSkill", True, Access(subject=name)).verdict == "allow"
            if name in available and is_allowed and ("LoadSkill" in agent.tools or not available[name].forks):
                usable.append(name)
            else:
                role = agent.role.name
                message = f"The skill '{name}' of {role} is not loaded: it is missing, or not offered here."
                agent.context.run.notify("", "warning", message, once=True)
        return usable

    async def _load(self, named: Sequence[tuple[str, str]]) -> tuple[list[str], list[Skill]]:
        """What to say, and the skills that are now in force."""
        texts, inline = [], []
        try:
            for name, arguments in named:
                skill = self.library().get(name)
                if skill.forks and "LoadSkill" not in self.agent.tools:
                    raise UsageError(_needs_the_tool(name))
                if skill.forks:
                    given = f" with the arguments: {arguments}" if arguments else "."
                    texts.append(f"For this task, run the skill {name} through LoadSkill{given}")
                    continue
                text = await self.instructions(skill, arguments)
                is_known = name in self.active() and self.active()[name]["text"] == text
                texts.append(f"For this task, follow the skill {name}" + ("." if is_known else f":\n{text}"))
                self.agent.share(ACTIVE + name, self.record_of(skill, text, None))
                inline.append(skill)
        except (UsageError, OSError) as error:
            raise PhaseFailure("configuration", str(error), keep_progress=True) from None
        return texts, inline

    def impose(self, limit: Limit) -> Text:
        """For the rest of this agent's work. Call it in `on_input`, and send what it returns."""
        self.agent.remember(_FIXED, [*self.agent.recall(_FIXED, []), limit])
        return Text(describe(limit))

    def _limits(self) -> list[Limit]:
        key = self.agent.context.key
        loaded = (each["limit"] for each in self.active().values() if each["loaded_by"] == key)
        return [*self.agent.recall(_FIXED, []), *filter(None, loaded)]

    def _own_fork(self) -> Skill | None:
        forks = self.agent.parent.feature(Skills).forks if self.agent.parent else {}
        return next((skill for key, skill in forks.items() if is_within(self.agent.context.key, key)), None)

    def _entries(self, library: SkillSet) -> catalogue.Entries:
        agent, options = self.agent, self.agent.options
        is_job = options.read_only or options.must_write or "schedule" in agent.context.run.options
        is_job = is_job and not (agent.in_chat or options.skills)
        return listed(library, self.choice, agent.model.info.context_window, is_job)

    def _in_prompt(self) -> catalogue.Entries:
        return catalogue.entries_in(self.agent.conversation.prefix.system)


def how_to_end(limit: Limit) -> str:
    return f"When its work is over, call LoadSkill with the name {limit['skill']} and done: true."


def _needs_the_tool(name: str) -> str:
    return f"The skill '{name}' runs as a sub-agent, so the phase's `tools` must include LoadSkill."
