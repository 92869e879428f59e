"""Which tools the members of a team have."""

from functools import cache
from typing import Any

from mewcode_steps.agent.tool import Tool
from mewcode_steps.agent.toolbox import Tools
from mewcode_steps.features.teams import shared_tools, tools
from mewcode_steps.features.teams.membership import Leading, Membership

_Kinds = list[type[Tool[Any]]]
_FOR_ALL: _Kinds = [
    shared_tools.TeamSendMessage,
    shared_tools.TeamTaskCreate,
    shared_tools.TeamTaskGet,
    shared_tools.TeamTaskList,
    shared_tools.TeamTaskUpdate,
    tools.TeamBoard,
]


@cache
def _only(kind: type[Tool[Any]]) -> Tool[Any]:
    return kind()


def tools_for(part: Membership) -> Tools:
    """They touch only the journal and the team's copies, so a phase that lists TeamCreate gets them all."""
    kinds: _Kinds = [*_FOR_ALL]
    if isinstance(part, Leading):
        kinds += [tools.TeamCreate, tools.TeamDelete, shared_tools.TeamTaskStop]
    if not isinstance(part, Leading) or part.agent.options.output:
        kinds.append(tools.SyntheticOutput)
    return {kind.name: _only(kind) for kind in kinds}
