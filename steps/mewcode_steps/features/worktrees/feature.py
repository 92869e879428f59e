"""Keeps an agent in the worktree that its conversation has entered."""

import logging
from collections.abc import Sequence
from pathlib import Path

from mewcode.base.errors import MewError, PhaseFailure
from mewcode.engine.stretches import changed_by
from mewcode_steps.agent.agent import Feature, Turn
from mewcode_steps.agent.order import Order
from mewcode_steps.agent.tool import Access
from mewcode_steps.features.subagents.family import Scope
from mewcode_steps.features.subagents.feature import SubAgents
from mewcode_steps.features.worktrees.exit import exit_worktree
from mewcode_steps.features.worktrees.places import (
    AgentWorktree,
    current_worktree,
    last_move,
    list_worktrees,
    owner_of,
)
from mewcode_steps.models.messages import Block, Message, Text
from mewcode_steps.permissions.policy import decide

log = logging.getLogger("mewcode.worktrees")
REMINDER = (
    "You are still in the worktree '{name}', so your changes are not in the workspace, and nothing that "
    "follows will see them. Call ExitWorktree to merge, keep or discard them, then give your answer."
)


class Worktrees(Feature):
    order = Order.WORKTREES

    tree: AgentWorktree | None = None

    async def setup(self) -> None:
        agent = self.agent
        self.home, self._home_directory = agent.context, agent.directory
        self.owner = owner_of(Scope.of(agent).name, agent.feature(SubAgents).name)
        if tree := current_worktree(self.home, self.owner):
            self._place(tree)
            if tree not in list_worktrees(self.home):
                tree.save(self.home)
            await agent.context.workspace.ensure()

    async def follow(self) -> None:
        """Takes the agent to where the journal says that it is."""
        self._place(current_worktree(self.home, self.owner))
        for feature in self.agent.features:
            await feature.moved()

    def _place(self, tree: AgentWorktree | None) -> None:
        agent, self.tree = self.agent, tree
        agent.context = tree.inside(self.home) if tree else self.home
        agent.directory = agent.context.workspace.directory if tree else self._home_directory

    def may_change(self, path: Path) -> bool:
        policy = self.agent.permissions.policy
        return decide(policy, "WriteFile", False, Access(writes=(path,))).verdict != "deny"

    def whereabouts(self) -> str:
        place = f"the worktree '{self.tree.name}'" if self.tree else "the workspace, not in a worktree"
        return f"You are in {place}. Your working directory is {self.agent.directory}"

    def _note(self) -> list[Block]:
        """The system prompt names the folder where the conversation began, and cannot change."""
        return [Text(self.whereabouts())] if last_move(self.home, self.owner) else []

    async def on_input(self, blocks: Sequence[Block]) -> Sequence[Block]:
        return [*blocks, *self._note()]

    async def carry_over(self, tokens: int) -> Sequence[Block]:
        return self._note()

    async def at_turn_end(self, turn: Turn) -> Sequence[Block]:
        """A named conversation may go on in its worktree. Any other ends with this answer."""
        agent, tree = self.agent, self.tree
        if not (tree and turn.is_final) or agent.options.conversation or agent.recall("reminded of worktree"):
            return ()
        if agent.turn >= agent.options.max_turns or not await tree.changed(self.home):
            return ()
        agent.remember("reminded of worktree", True)
        return [Text(REMINDER.format(name=tree.name))]

    async def after_answer(self, answer: Message) -> None:
        agent, options, home = self.agent, self.agent.options, self.home
        if not (self.tree and (worktree := agent.context.workspace.worktree)):
            return
        if await self.tree.changed(home):
            message = f"The agent's changes in {self.tree.path} are not merged into the workspace."
            home.run.notify(home.key, "warning", message, once=True)
            if options.must_write and not (agent.parent or options.conversation or await changed_by(home)):
                reason = f"Blocked: nothing was changed. {message}"
                raise PhaseFailure("blocked", reason, fields={"text": answer.text.strip()})
        elif not (agent.parent or options.conversation or await worktree.ignored_files()):
            # It holds nothing, and nobody can come back to it.
            await exit_worktree(home, agent.path("@leaving"), self.owner, "discard")
            await self.follow()

    async def close(self) -> None:
        """A worktree that has gone is rebuilt from its latest snapshot."""
        if self.tree:
            try:
                await self.agent.context.workspace.snapshot()
            except (MewError, OSError):
                log.warning("Could not take a snapshot of %s", self.tree.path, exc_info=True)
