"""TeamCreate, TeamDelete, TeamBoard and SyntheticOutput."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, JsonValue

from mewcode.config.settings import Settings
from mewcode.expressions.json_schemas import check_schema, parse_output
from mewcode.journal.keys import join
from mewcode_steps.agent.answers import delivered_as
from mewcode_steps.agent.options import AgentOptions
from mewcode_steps.agent.tool import Access, ToolArguments, ToolContext, ToolError, ToolOutput
from mewcode_steps.features.subagents.catalogue import catalogue_of, role_from
from mewcode_steps.features.subagents.family import AGENT, require_room
from mewcode_steps.features.subagents.settings import SubAgentKeys
from mewcode_steps.features.subagents.tools import ArgumentsT, CoordinatingTool
from mewcode_steps.features.teams.member import part_of
from mewcode_steps.features.teams.membership import Membership
from mewcode_steps.features.teams.prompts import as_a_teammate
from mewcode_steps.features.teams.records import COORDINATOR, HARNESS, KIND, USER, Member
from mewcode_steps.features.teams.settings import TeamKeys
from mewcode_steps.permissions.policy import decide

_RESERVED = (COORDINATOR, USER, HARNESS, "all", "main", "lead", "team-lead")
_NEEDED = ("SendMessage", "TaskCreate", "TaskGet", "TaskList", "TaskUpdate", "TeamBoard", "SyntheticOutput")
MAX_NOTES = 100
MAX_BOARD_SHOWN = 12_000
MAX_TEAMMATES_RESULT = 50_000
# Names go into paths, pane titles and command lines.
Name = Annotated[
    str,
    Field(pattern=r"^[a-z][a-z0-9_-]{0,31}$"),
    BeforeValidator(lambda value: "-".join(value.lower().split()) if isinstance(value, str) else value),
]


def hire(part: Membership, team: str, wanted: Sequence["TeammateArguments"]) -> list[Member]:
    """Raises `ToolError` or `UsageError`."""
    present, limit = part.crew.team, TeamKeys.of(part.crew.run.config.settings).teams.max_teammates
    require_room(part.agent)
    if present and present.name != team:
        raise ToolError(f"You lead the team {present.name}. Give that name to add to it, or delete it first.")
    names = [*(present.members if present else ()), *(each.name for each in wanted)]
    if len(names) > limit:
        raise ToolError(f"A team has {limit} teammates at most (teams.max_teammates). Give each more tasks.")
    for each in wanted:
        if names.count(each.name) > 1 or each.name in _RESERVED or each.name.startswith("agent-"):
            raise ToolError(f"The name '{each.name}' is taken. Choose another.")
        for task in each.tasks:
            part.crew.board.get(task)
    return [_member(part, team, each) for each in wanted]


def _member(part: Membership, team: str, wanted: "TeammateArguments") -> Member:
    agent, context = part.agent, part.agent.context
    found = catalogue_of(context.run).find(wanted.subagent_type)
    access = Access(subject=found.definition.name.lower())
    if (decision := decide(agent.permissions.policy, AGENT, True, access)).verdict == "deny":
        raise ToolError(decision.reason)
    try:
        schema = None if wanted.output is None else check_schema(wanted.output)
    except ValueError as error:
        raise ToolError(f"The output of {wanted.name}: {error}") from None
    role = role_from(found, context)
    mode = "plan" if wanted.read_only else role.mode
    in_worktree = mode != "plan" and context.workspace.store is not None
    brief = as_a_teammate(team, wanted.name, in_worktree=in_worktree, reads_only=mode == "plan")
    role = replace(
        role,
        system=f"{role.system}\n\n{brief}",
        model=wanted.model or role.model or agent.role.model,
        mode=mode,
        tools=None if role.tools is None else [*role.tools, *_NEEDED],
    )
    used = part.crew.family.latest()
    ids = (f"{wanted.name}.{number}".removesuffix(".1") for number in count(1))
    child = next(each for each in ids if each not in used)
    output = {} if schema is True else schema
    return Member(wanted.name, child, wanted.prompt, role.stored(), in_worktree, output)


class TeamTool(CoordinatingTool[ArgumentsT]):
    deferred = False
    needs_setting = "enable_coordinator_mode"

    def is_offered(self, options: AgentOptions, settings: Settings) -> bool:
        return SubAgentKeys.of(settings).subagents.max_depth > 0 and super().is_offered(options, settings)


class TeammateArguments(ToolArguments):
    name: Name
    prompt: str = Field(min_length=1, description="Its part of the work. It has not seen this conversation.")
    subagent_type: str = "general-purpose"
    model: Literal["fast", "strong"] | None = None
    read_only: bool = Field(default=False, description="It is offered only its own `tasks`, so give it some.")
    tasks: list[Annotated[str, BeforeValidator(str)]] = Field(
        default_factory=list, description="Ids of the tasks that are its own. It starts once one is free."
    )
    output: dict[str, Any] | None = Field(default=None, description="A JSON Schema for its result.")


class TeamCreateArguments(ToolArguments):
    name: Name
    teammates: list[TeammateArguments] = Field(min_length=1)


class TeamCreate(TeamTool[TeamCreateArguments]):
    name = "TeamCreate"
    description = (
        "Start a team of named teammates, or add some to your team. They begin at once, share the task list "
        "and can message each other. Those that write work on copies, which are merged into your files."
    )
    arguments = TeamCreateArguments

    def describe(self, arguments: TeamCreateArguments) -> str:
        return f"{arguments.name}: {', '.join(each.name for each in arguments.teammates)}"

    async def run(self, arguments: TeamCreateArguments, context: ToolContext) -> ToolOutput:

        part, names = part_of(context), [each.name for each in arguments.teammates]
        crew = part.crew
        if not crew.run.journal.get(KIND, context.key):
            crew.found(context.key, arguments.name, hire(part, arguments.name, arguments.teammates))
            for each in arguments.teammates:
                for task in each.tasks:
                    key = join(context.key, "@task", each.name, crew.board.get(task).id)
                    crew.board.update(key, task, COORDINATOR, may_reassign=True, owner=each.name)
        await crew.panes.open(part.team)
        part.acted()
        await part.pick_up()
        shared = " There is no git repository here, so all share your files: keep their parts apart."
        return ToolOutput(
            f"Started: {', '.join(names)}. To wait for them, end your turn."
            + shared * (part.agent.context.workspace.store is None)
        )


class TeamDeleteArguments(ToolArguments):
    abandon: str = Field(
        default="", description="If work is unfinished: why you give it up. The user sees it."
    )


class TeamDelete(TeamTool[TeamDeleteArguments]):
    name = "TeamDelete"
    description = "Dissolve your team, once its work is done or given up."
    arguments = TeamDeleteArguments

    async def run(self, arguments: TeamDeleteArguments, context: ToolContext) -> ToolOutput:
        from mewcode_steps.features.teams.loose_ends import loose_ends

        part = part_of(context)
        crew = part.crew
        if done := crew.run.journal.get(KIND, context.key):
            return ToolOutput(done.data["said"])
        team, reason = part.team, " ".join(arguments.abandon.split())
        working = [f"- {each.name} is working." for each in crew.roster() if each.state == "working"]
        left = "\n".join([*working, loose_ends(crew, team)]).strip()
        if left and not reason:
            raise ToolError(f"The team has not finished:\n{left}\nEnd your turn to wait, or give `abandon`.")
        crew.coordinator = None
        for member in team.members.values():
            await crew.stop(member, "The team was deleted.")
        await crew.stand_down()
        await crew.panes.close()
        if left:
            warning = f"The team {team.name} was given up: {reason[:500]}\n{left}"
            crew.run.notify(part.agent.context.key, "warning", warning)
        said = "\n\n".join([f"The team {team.name} is deleted.", *part.unread_texts()])
        crew.record(context.key, deleted=True, said=said)
        crew.team = None
        return ToolOutput(said)


class TeamBoardArguments(ToolArguments):
    title: str = Field(default="", max_length=100, description="Leave it out to read the whole board.")
    text: str | None = Field(
        default=None, max_length=10_000, description="Writes the note. Empty removes it; left out reads it."
    )
    append: bool = False


class TeamBoard(TeamTool[TeamBoardArguments]):
    name = "TeamBoard"
    description = "Read or write the notes that the whole team shares: decisions, interfaces and findings."
    arguments = TeamBoardArguments

    async def run(self, arguments: TeamBoardArguments, context: ToolContext) -> ToolOutput:
        part, title = part_of(context), " ".join(arguments.title.split())
        if arguments.text is None:
            return ToolOutput(_board(part, title))
        if not part.crew.run.journal.get(KIND, context.key):
            note, old = _new_note(part, title, arguments), part.team.notes.get(title)
            author = old.author if old and arguments.append else part.name
            part.crew.record(context.key, title=title, by=author, note=note)
        return ToolOutput(f"{'Wrote' if arguments.text or arguments.append else 'Removed'} '{title}'.")


def _board(part: "Membership", title: str) -> str:
    notes = part.team.notes
    if title and title not in notes:
        raise ToolError(f"There is no note '{title}'. The board has: {', '.join(notes) or 'nothing'}.")
    shown = [f"## {name} ({e.author})\n{e.text}" for name, e in notes.items() if title in ("", name)]
    if not title and sum(map(len, shown)) > MAX_BOARD_SHOWN:
        return "\n".join(["Too much to show at once. Read a note by its title:", *notes])
    return "\n\n".join(shown) or "The board is empty."


def _new_note(part: "Membership", title: str, arguments: TeamBoardArguments) -> str:
    notes, text = part.team.notes, arguments.text or ""
    if not title:
        raise ToolError("Give the note a title.")
    if not (old := notes.get(title)):
        if len(notes) >= MAX_NOTES:
            raise ToolError(f"The board holds {MAX_NOTES} notes at most. Remove one, or append to one.")
        return text
    if not arguments.append:
        if part.name not in (old.author, COORDINATOR):
            raise ToolError(f"'{title}' is {old.author}'s. Append to it, or use another title.")
        return text
    if len(old.text) + len(text) > MAX_BOARD_SHOWN:
        raise ToolError(f"'{title}' would pass {MAX_BOARD_SHOWN:,} characters. Begin another note.")
    return f"{old.text}\n{text}"


class SyntheticOutputArguments(ToolArguments):
    result: Any = Field(description="The JSON value.")


class SyntheticOutput(TeamTool[SyntheticOutputArguments]):
    name = "SyntheticOutput"
    description = "Deliver your result as data, which is checked against the schema that you were given."
    arguments = SyntheticOutputArguments
    delivers_output = True

    def describe(self, arguments: SyntheticOutputArguments) -> str:
        return ""

    async def run(self, arguments: SyntheticOutputArguments, context: ToolContext) -> ToolOutput:
        part, agent = part_of(context), context.caller
        if part.name == COORDINATOR:
            if part.crew.busy:
                raise ToolError("Teammates are still at work. End your turn to wait for them, or stop them.")
            value = _checked(arguments.result, agent.options.output)
            return ToolOutput("Accepted. End with a short reply.", state=delivered_as(agent, value))
        value = _checked(arguments.result, part.team.members[part.name].output)
        if len(json.dumps(value, ensure_ascii=False)) > MAX_TEAMMATES_RESULT:
            raise ToolError(
                f"A result has {MAX_TEAMMATES_RESULT:,} characters at most. Put the rest in a file."
            )
        part.crew.record(context.key, by=part.name, result=value)
        return ToolOutput("Accepted. The coordinator gets it when you end your turn.")


def _checked(result: JsonValue, schema: Any) -> Any:
    if isinstance(result, str) and result.lstrip().startswith(("{", "[")):
        # Models often send the value as JSON text.
        with suppress(ValueError):
            return parse_output(result, schema)
    try:
        return parse_output(json.dumps(result), schema)
    except ValueError as error:
        raise ToolError(f"The result was not accepted, as {error}") from None
