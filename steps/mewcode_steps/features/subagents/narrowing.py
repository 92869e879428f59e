"""Takes from an agent's toolbox what its role or its ancestors do not allow."""

from mewcode_steps.agent.agent import Agent
from mewcode_steps.agent.toolbox import CALL_TOOL, TOOL_SEARCH
from mewcode_steps.features.discovery.feature import Discovery, ToolSource
from mewcode_steps.permissions.gate import PermissionGate

_USEFUL_TO_A_READER = ("Bash", CALL_TOOL)


class _Hidden(ToolSource):
    """Keeps searches from showing tools that arrive later and would be refused."""

    def __init__(self, gate: PermissionGate) -> None:
        self._gate = gate

    def hides(self, name: str) -> bool:
        return not self._gate.may_call(name)


def narrow_tools(agent: Agent) -> None:
    """This only spares the model useless calls. The permission gate is what refuses them."""
    gate = agent.feature(PermissionGate)
    only_reads = gate.limits.mode == "plan"
    for name, tool in list(agent.tools.items()):
        if not gate.may_call(name) or (only_reads and not tool.read_only and name not in _USEFUL_TO_A_READER):
            del agent.tools[name]
    listed = gate.limits.tools
    nothing_to_find = listed is not None and not any(
        "*" in each or each.startswith("mcp__") for each in listed
    )
    if nothing_to_find and not any(tool.deferred for tool in agent.tools.values()):
        agent.tools.pop(TOOL_SEARCH, None)
        agent.tools.pop(CALL_TOOL, None)
    sources = agent.feature(Discovery).sources
    if not any(isinstance(each, _Hidden) for each in sources):
        sources.append(_Hidden(gate))
