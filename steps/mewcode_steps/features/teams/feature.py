"""Makes a phase's agent a coordinator, and its teammates members, if `enable_coordinator_mode` is set."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from mewcode.base.errors import PhaseFailure, UsageError
from mewcode.engine.preflight import Preflight
from mewcode_steps.agent.agent import Agent, Call, Section, Turn
from mewcode_steps.agent.options import AgentOptions
from mewcode_steps.agent.order import Order
from mewcode_steps.agent.tool import ToolOutput
from mewcode_steps.agent.toolbox import named_tools
from mewcode_steps.features.subagents.family import Scope
from mewcode_steps.features.subagents.feature import SubAgents
from mewcode_steps.features.tasks.tools import TaskUpdateArguments
from mewcode_steps.features.teams.member import TeamPart
from mewcode_steps.features.teams.records import LEADS
from mewcode_steps.features.teams.settings import TeamKeys
from mewcode_steps.models.messages import Block, Text

if TYPE_CHECKING:
    from mewcode_steps.features.teams.crew import Crew

TEAM_TOOLS = ("TeamCreate", "TeamDelete", "TeamBoard", "SyntheticOutput")


class Teams(TeamPart):
    order = Order.TEAMS

    def __init__(self, agent: Agent) -> None:
        super().__init__(agent)
        self._crew: Crew | None = None
        self.is_wanted: Callable[[], bool] = lambda: False
        """Whether a person has something to say to a coordinator that waits for its team."""

    @classmethod
    def preflight(cls, options: AgentOptions, preflight: Preflight) -> None:
        named = [name for name in named_tools(options) or () if name in TEAM_TOOLS]
        if named and "TeamCreate" not in named:
            raise UsageError(f"The tool {named[0]} works only in a team. Add TeamCreate to `tools`.")

    async def setup(self) -> None:
        agent = self.agent
        may_lead = "TeamCreate" in agent.tools
        for name in TEAM_TOOLS:
            agent.tools.pop(name, None)
        if TeamKeys.of(agent.context.run.config.settings).enable_coordinator_mode and (
            may_lead or agent.parent
        ):
            self._join()
        elif agent.context.journal.get(LEADS, agent.context.key):
            # Without its team, the coordinator's "I will wait" would be taken for its last word.
            message = (
                "This phase was leading a team, and can no longer. To finish it, bring back "
                "`enable_coordinator_mode: true` and the tool TeamCreate, and resume."
            )
            raise PhaseFailure("configuration", message, keep_progress=True)

    def _join(self) -> None:
        from mewcode_steps.features.teams.crew import Crew
        from mewcode_steps.features.teams.equipment import tools_for
        from mewcode_steps.features.teams.membership import Following, Leading

        agent = self.agent
        self._crew = crew = Crew.of(agent.context.run, Scope.of(agent))
        if agent.parent is None:
            crew.refresh()
            self.part = Leading(agent, crew)
        elif member := crew.team and crew.team.member_with_id(agent.feature(SubAgents).name):
            self.part = Following(agent, crew, member)
        if self.part:
            agent.tools |= tools_for(self.part)

    async def system_prompt(self) -> Sequence[Section]:
        if self.part is None or self.agent.parent:
            return ()
        from mewcode_steps.features.teams.prompts import FOR_COORDINATORS

        return [Section(365, FOR_COORDINATORS)]

    async def before_request(self) -> Sequence[Block]:
        if self.part is None:
            return ()
        await self.part.pick_up()
        return self.part.read_mail()

    async def before_tool(self, call: Call) -> ToolOutput | None:
        if self.part:
            await self.part.pick_up()
        # Here and not in the team's own tool, since a teammate's sub-agents share the list too.
        crew = self._crew
        if crew and crew.team and self.agent.parent and isinstance(call.arguments, TaskUpdateArguments):
            from mewcode_steps.features.teams.shared_tools import drops_open_task

            if drops_open_task(crew.board, call.arguments):
                refusal = "Only the coordinator can delete an open task or take it over. Tell it why."
                return ToolOutput(refusal, is_error=True)
        return None

    async def at_turn_end(self, turn: Turn) -> Sequence[Block]:
        if self.part is None:
            return ()
        await self.part.pick_up()
        return await self.part.at_answer(turn, self.is_wanted) if turn.is_final else ()

    async def carry_over(self, tokens: int) -> Sequence[Block]:
        if not (self.part and self.part.crew.team):
            return ()
        from mewcode_steps.features.teams.shared_tools import roster_lines

        titles = ", ".join(self.part.team.notes)
        return [
            Text("\n".join([*roster_lines(self.part), *([f"On the TeamBoard: {titles}"] if titles else [])]))
        ]

    async def close(self) -> None:
        if self.part:
            await self.part.close()
