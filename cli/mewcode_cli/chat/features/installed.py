"""The features that only a chat's agents have."""

from mewcode_cli.chat.features.absence import Absence
from mewcode_cli.chat.features.attaching import Attaching
from mewcode_cli.chat.features.plan_mode import PlanMode
from mewcode_cli.chat.features.skill_commands import SkillCommands
from mewcode_cli.chat.features.steering import Steering
from mewcode_cli.chat.features.tool_details import ToolDetails
from mewcode_cli.chat.features.tracking import Tracking
from mewcode_steps.agent.agent import Feature


def chat_features() -> list[type[Feature]]:
    return [Absence, Attaching, PlanMode, SkillCommands, Steering, ToolDetails, Tracking]
