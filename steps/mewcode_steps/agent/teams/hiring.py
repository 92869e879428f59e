"""Turns what a coordinator asks for into members, none of which can do more than the coordinator."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from typing import TYPE_CHECKING

from mewcode.spec.json_schemas import check_schema
from mewcode_steps.agent.features.permission_gate import PermissionGate
from mewcode_steps.agent.permissions.policy import decide
from mewcode_steps.agent.subagents.catalogue import catalogue_of
from mewcode_steps.agent.subagents.feature import AGENT, SubAgents
from mewcode_steps.agent.subagents.roles import role_from
from mewcode_steps.agent.teams.membership import Membership
from mewcode_steps.agent.teams.records import COORDINATOR, HARNESS, USER, Member
from mewcode_steps.agent.teams.wording import as_a_teammate
from mewcode_steps.agent.tool import Access, ToolError

if TYPE_CHECKING:
    from mewcode_steps.agent.teams.tools import TeammateArguments

_RESERVED = (COORDINATOR, USER, HARNESS, "all", "main", "lead", "team-lead")
_NEEDED = ("SendMessage", "TaskCreate", "TaskGet", "TaskList", "TaskUpdate", "TeamBoard", "SyntheticOutput")


def hire(part: Membership, team: str, wanted: Sequence["TeammateArguments"]) -> list[Member]:
    """Raises `ToolError` or `UsageError`."""
    present, limit = part.crew.team, part.crew.run.config.settings.teams.max_teammates
    part.agent.feature(SubAgents).require_room()
    if present and present.name != team:
        raise ToolError(f"You lead the team {present.name}. Give that name to add to it, or delete it first.")
    names = [*(present.members if present else ()), *(each.name for each in wanted)]
    if len(names) > limit:
        raise ToolError(f"A team has {limit} teammates at most (teams.max_teammates). Give each more tasks.")
    for each in wanted:
        if names.count(each.name) > 1 or each.name in _RESERVED or each.name.startswith("agent-"):
            raise ToolError(f"The name '{each.name}' is taken. Choose another.")
    return [_member(part, team, each) for each in wanted]


def _member(part: Membership, team: str, wanted: "TeammateArguments") -> Member:
    agent, context = part.agent, part.agent.context
    found = catalogue_of(context.run).find(wanted.subagent_type)
    access = Access(subject=found.definition.name.lower())
    if (decision := decide(agent.feature(PermissionGate).policy, AGENT, True, access)).verdict == "deny":
        raise ToolError(decision.reason)
    try:
        schema = None if wanted.output is None else check_schema(wanted.output)
    except ValueError as error:
        raise ToolError(f"The output of {wanted.name}: {error}") from None
    role = role_from(found, context)
    mode = "plan" if wanted.read_only else role.mode
    in_worktree = mode != "plan" and context.workspace.store is not None
    role = replace(
        role,
        system=f"{role.system}\n\n{as_a_teammate(team, wanted.name, in_worktree=in_worktree)}",
        model=wanted.model or role.model or agent.feature(SubAgents).role.model,
        mode=mode,
        tools=None if role.tools is None else [*role.tools, *_NEEDED],
    )
    used = part.crew.family.latest()
    ids = (f"{wanted.name}.{number}".removesuffix(".1") for number in count(1))
    child = next(each for each in ids if each not in used)
    output = {} if schema is True else schema
    return Member(wanted.name, child, wanted.prompt, role.stored(), in_worktree, output)
