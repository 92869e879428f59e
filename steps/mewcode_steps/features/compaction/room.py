"""When a conversation is compacted, and how much it may hold afterwards."""

from dataclasses import dataclass

from mewcode_steps.agent.agent import Agent
from mewcode_steps.agent.conversation import Conversation
from mewcode_steps.features.compaction.settings import CompactionKeys
from mewcode_steps.models.tokens import estimate_tokens, tokens_of

RESERVE = 13_000
LEAST_REPLY = 4000
LEAST_HISTORY = 4000
"""However low the threshold, so much may gather first, or every turn would pay for a summary."""
LEAST_BUDGET = 400
PLAN = "plan"
"""In the conversation's state: the text of the current plan."""
COMPACTED = "compacted"
"""In the conversation's state: the latest `summary`, and the files `read` and `changed` up to then."""


def threshold(agent: Agent) -> int:
    settings = CompactionKeys.of(agent.context.run.config.settings).compact
    window = min(agent.model.info.context_window, agent.conversation.state.get(refused_key(agent), 1 << 60))
    return int(min(window * settings.utilization_threshold, window - min(RESERVE, window // 4)))


def refused_key(agent: Agent) -> str:
    """Holds the size of a request that the provider refused, as its window may be less than we were told."""
    info = agent.model.info
    return f"refused:{info.identity}:{info.context_window}"


def plan_of(conversation: Conversation) -> str:
    """Empty also when a prompt quotes it, since prompts are kept anyway."""
    plan = str(conversation.state.get(PLAN) or "")
    return "" if any(plan in each.text for each in conversation.pinned) else plan


@dataclass(frozen=True)
class Room:
    used: int
    window: int
    threshold: int
    fixed: dict[str, int]
    """Estimates for what compaction cannot make smaller, by a name for people."""
    history: int
    """An estimate for the rest."""

    @classmethod
    def of(cls, agent: Agent) -> "Room":
        conversation, info = agent.conversation, agent.model.info
        prefix, everything = conversation.prefix, conversation.tokens()
        system = estimate_tokens(prefix.system + prefix.environment)
        messages = sum(tokens_of(each.blocks) for each in conversation.messages)
        prompts = sum(tokens_of(each.blocks) for each in conversation.pinned)
        fixed = {
            "the system prompt": system,
            f"{len(prefix.tools)} tool definition(s)": max(0, everything - messages - system),
            "the task with its attachments": prompts,
            "the plan": estimate_tokens(plan_of(conversation)),
        }
        used, history = conversation.tokens(info.identity), everything - sum(fixed.values())
        return cls(used, info.context_window, threshold(agent), fixed, history)

    @property
    def ceiling(self) -> int:
        """The largest request that leaves room for a reply."""
        return self.window - min(LEAST_REPLY, self.window // 10)

    @property
    def is_due(self) -> bool:
        return self.used >= self._limit

    def spare(self, freed: int = 0) -> int:
        """Tokens left for history, were `freed` estimated tokens taken out of the fixed parts."""
        return int(self.ceiling - self._fixed_tokens) + self.scaled(freed)

    def budget(self, *, hard: bool) -> int:
        """Estimated tokens for the summary and all that is kept: half of the space, so that work goes on."""
        space = (self._limit - self._fixed_tokens) / max(self._density, 1)
        return int(min(space / 2, self.history / (3 if hard else 2)))

    def scaled(self, estimate: int) -> int:
        """As the provider would count it."""
        return int(estimate * self._density)

    def misfit(self) -> str:
        parts = {**self.fixed, "the rest of the conversation": self.history}
        sizes = sorted(((size, name) for name, size in parts.items() if size > 0), reverse=True)
        listed = "; ".join(f"{name}, {self.scaled(size):,}" for size, name in sizes)
        return (
            f"The conversation does not fit the model's window of {self.window:,} tokens, and compacting "
            f"cannot make it fit. In estimated tokens it holds: {listed}. Shorten the largest part (`tools` "
            "limits the tools), use a model with a larger window, or correct the provider's context_window."
        )

    @property
    def _density(self) -> float:
        """The provider's tokens for each one that we estimate."""
        return max(0.5, self.used / (sum(self.fixed.values()) + self.history))

    @property
    def _fixed_tokens(self) -> float:
        return sum(self.fixed.values()) * self._density

    @property
    def _limit(self) -> float:
        return max(self.threshold, min(self._fixed_tokens + LEAST_HISTORY, self.ceiling))
