"""Appends what is remembered to an agent's input and, if its phase asks, learns from its answer."""

from collections.abc import Sequence

from mewcode.base.errors import MewError
from mewcode.engine.preflight import Preflight
from mewcode_steps.agent.agent import ENVIRONMENT, Agent, Feature, Section
from mewcode_steps.agent.model_choice import check_models
from mewcode_steps.agent.options import AgentOptions
from mewcode_steps.agent.order import Order
from mewcode_steps.features.memory.recall import has_memories, library_of, mode_of, relevant, shown_in, worded
from mewcode_steps.features.memory.settings import MemoryKeys
from mewcode_steps.models.messages import Block, Message, Text

# The most of a model's window that one recall may take.
WINDOW_SHARE = 0.05
# Recall goes by words, and the agent can think of others than the prompt's.
HINT = (
    "There are memories from earlier work. Those that share words with a request follow it. When a "
    "convention or an earlier decision may matter, look for others with the SearchMemory tool."
)


def mode_for(agent: Agent) -> str:
    """A child never recalls more than its parent may, and leaves learning to it."""
    mode = mode_of(agent.options, agent.context.run.config.settings)
    if agent.parent is None or mode == "off":
        return mode
    return "off" if mode_for(agent.parent) == "off" else "recall"


class Memory(Feature):
    order = Order.MEMORY

    @classmethod
    def preflight(cls, options: AgentOptions, preflight: Preflight) -> None:
        settings = MemoryKeys.of(preflight.config.settings).memory
        if settings.enabled and preflight.render(options.memory) == "learn":
            check_models(options, preflight, settings.model)

    async def system_prompt(self) -> Sequence[Section]:
        agent = self.agent
        can_search = "SearchMemory" in agent.tools and mode_for(agent) != "off"
        if can_search and has_memories(agent.context) and library_of(agent.context).entries():
            return [Section(ENVIRONMENT + 50, HINT)]
        return ()

    async def on_input(self, blocks: Sequence[Block]) -> Sequence[Block]:
        agent, context = self.agent, self.agent.context
        if mode_for(agent) == "off" or not has_memories(context):
            return blocks
        library, settings = library_of(context), MemoryKeys.of(context.run.config.settings).memory
        given = "\n\n".join(block.text for block in blocks if isinstance(block, Text))
        try:
            entries = relevant(library, self._prompt_within(given), settings.max_recalled)
        except MewError as error:
            context.run.notify("", "warning", str(error), once=True)
            return blocks
        for problem in library.problems[:10]:
            context.run.notify("", "warning", f"Left out of memory: {problem}", once=True)
        shown = set(shown_in(agent.conversation.messages)) if entries else ()
        text = worded([each for each in entries if each.version not in shown], self._tokens())
        return [*blocks, Text(text)] if text else blocks

    async def carry_over(self, tokens: int) -> Sequence[Block]:
        conversation = self.agent.conversation
        kept = shown_in(conversation.pinned)
        if not (shown := [version for version in shown_in(conversation.messages) if version not in kept]):
            return ()
        current = {each.version: each for each in library_of(self.agent.context).current()}
        latest_first = [current[version] for version in dict.fromkeys(reversed(shown)) if version in current]
        text = worded(sorted(latest_first, key=lambda each: not each.always), min(tokens, self._tokens()))
        return [Text(text)] if text else ()

    async def after_answer(self, answer: Message) -> None:
        if mode_for(self.agent) != "learn":
            return
        from mewcode_steps.features.memory.learner import learn
        from mewcode_steps.features.memory.transcript import Exchange, prompt_of

        context = self.agent.context
        exchange = Exchange(context.key, self._prompt_within(prompt_of(context.journal, context.key)))
        await learn(context, self.agent.options, context.path("~memory"), [exchange])

    def _prompt_within(self, given: str) -> str:
        """The phase's own words, without attachments and what its kind and other features add."""
        options = self.agent.options
        own = getattr(options, getattr(options, "kind", ""), None)
        return own.strip() if isinstance(own, str) and own.strip() and own.strip() in given else given

    def _tokens(self) -> int:
        most = MemoryKeys.of(self.agent.context.run.config.settings).memory.max_tokens
        return min(most, int(self.agent.model.info.context_window * WINDOW_SHARE))
