"""Where the team's tools find their caller's part in the team."""

from typing import TYPE_CHECKING

from mewcode_steps.agent.agent import Feature
from mewcode_steps.agent.tool import ToolContext, ToolError

if TYPE_CHECKING:
    from mewcode_steps.features.teams.membership import Membership


class TeamPart(Feature):
    part: "Membership | None" = None


def part_of(context: ToolContext) -> "Membership":
    if (part := context.caller.feature(TeamPart).part) is None:
        raise ToolError("You are not in a team.")
    return part
