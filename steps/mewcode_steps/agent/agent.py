"""One agent at work, and the seam through which features attach to it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Protocol, TypeVar

from mewcode.base.errors import PhaseFailure
from mewcode.engine.context import Context
from mewcode.engine.preflight import Preflight
from mewcode.engine.run import Can
from mewcode.sandbox.choice import configured_mode
from mewcode.sandbox.sandbox import Sandbox
from mewcode_steps.agent.conversation import Conversation, Step
from mewcode_steps.agent.options import AgentOptions
from mewcode_steps.agent.order import Order
from mewcode_steps.agent.permissions import Limits, Mode, Policy
from mewcode_steps.agent.records import DECISION, Ruling
from mewcode_steps.agent.roles import Role
from mewcode_steps.agent.tool import Access, Preview, Tool, ToolArguments, ToolOutput
from mewcode_steps.agent.transcript import turn_key
from mewcode_steps.models.messages import Block, Message, ToolCall, store_block
from mewcode_steps.models.routing.route import Route

FeatureT = TypeVar("FeatureT", bound="Feature")


@dataclass
class Agent:
    context: Context
    """Its `key` is the root of this agent's records."""
    options: AgentOptions
    model: Route
    tools: dict[str, Tool[Any]]
    directory: Path
    features: list["Feature"] = field(default_factory=list)
    conversation: Conversation = field(init=False)
    turn: int = 0
    may_read: Callable[[Path], bool] = field(default=lambda path: True)
    """For a file met while walking a folder that was allowed."""
    may_attach: Callable[[Path], bool] = field(default=lambda path: True)
    sandbox: Sandbox | None = None
    checks: frozenset[str] = frozenset()
    """Commands that its phase lets it run, exactly as they are written."""
    parent: "Agent | None" = None
    """The agent that started this one."""
    role: Role = field(default_factory=Role)
    permissions: "Permissions" = field(init=False)
    """Provided by the feature that enforces them."""
    _unsaved: dict[str, Any] = field(default_factory=dict)

    @property
    def depth(self) -> int:
        """How many agents stand above it."""
        return self.parent.depth + 1 if self.parent else 0

    @property
    def in_chat(self) -> bool:
        """Whether a person watches it reply, in a conversation and a session that go on afterwards."""
        context = self.context
        return (
            Can.CONVERSE in context.run.host.can
            and bool(self.options.conversation)
            and not context.workflow_key
        )

    @property
    def confinement(self) -> str:
        """Why no command may leave the sandbox. Empty if a person can let one."""
        run = self.context.run
        if "required" in (self.options.sandbox, configured_mode(run.config.settings, run.options)):
            return "the sandbox is required"
        if Can.CONVERSE not in run.host.can:
            return "only a person in a chat can allow that"
        if self.context.workflow_key:
            return "this is a workflow's agent, and not the chat's"
        return self.parent.confinement if self.parent else ""

    def feature(self, kind: type[FeatureT]) -> FeatureT:
        return next(each for each in self.features if isinstance(each, kind))

    def path(self, *steps: object) -> str:
        return turn_key(self.context.key, self.turn, *steps)

    def recall(self, name: str, default: Any = None) -> Any:
        """What `remember` stored during this phase."""
        return self.conversation.state.get(f"{name}@{self.context.key}", default)

    def remember(self, name: str, value: Any) -> None:
        """Keeps a JSON value across a crash. It is journaled with the step that is being made."""
        self.share(f"{name}@{self.context.key}", value)

    def share(self, name: str, value: Any) -> None:
        """Like `remember`, but in `conversation.state` by that very name, where later phases find it."""
        self.conversation.state[name] = self._unsaved[name] = value

    def decided(
        self, call: "Call", allowed: bool, layer: str, reason: str, approver: str | None = None
    ) -> None:
        """Puts on record, for the audit, why a call may or may not run."""
        decision: Ruling = {"tool": call.tool.name, "allowed": allowed, "layer": layer, "reason": reason}
        if approver:
            decision["approver"] = approver
        DECISION.write(self.context.journal, call.key, decision)

    def step(self, blocks: Sequence[Block], state: Mapping[str, Any] | None = None) -> Step:
        state, self._unsaved = {**self._unsaved, **(state or {})}, {}
        return {"blocks": [store_block(block) for block in blocks]} | ({"state": state} if state else {})


@dataclass(frozen=True)
class Call:
    """A tool call whose arguments are valid."""

    key: str
    tool: Tool[Any]
    arguments: ToolArguments
    access: Access
    preview: Preview | None = None
    """Set by the permission gate, for whoever is asked."""

    def __str__(self) -> str:
        return f"{self.tool.name}({self.tool.describe(self.arguments)})"


@dataclass(frozen=True)
class Turn:
    reply: Message
    stop: str
    goes_on: bool = False
    """An earlier feature has appended something, so this is not the last turn."""

    @property
    def is_final(self) -> bool:
        """Whether the model means this as its answer."""
        return self.stop == "end" and not self.reply.tool_calls


class Permissions(Protocol):
    """What an agent may do just now."""

    limits: Limits

    @property
    def mode(self) -> Mode: ...

    @property
    def policy(self) -> Policy: ...

    def may_call(self, tool: str) -> bool: ...

    def lasting_rules(self, call: Call) -> list[str]: ...


class Section(NamedTuple):
    """A part of the system prompt. From `ENVIRONMENT` on, parts follow the cache breakpoint."""

    order: int
    text: str


ENVIRONMENT = 1000


class Feature:
    """Subclass this and register it under `mewcode.features`. Each agent gets its own instance.

    Only `setup` runs again on resume. The other callbacks run for new work alone, so state that
    must last goes through `agent.remember`. Any of them may raise `PhaseFailure`.
    """

    order: ClassVar[int] = Order.DEFAULT
    """Lower runs first."""

    def __init__(self, agent: Agent) -> None:
        self.agent = agent

    @classmethod
    def preflight(cls, options: AgentOptions, preflight: Preflight) -> None:
        """Raises `UsageError` for what would fail this phase, before the run spends anything."""

    @classmethod
    def find_role(cls, name: str, context: Context) -> Role | None:
        """The role that a phase names, if this feature keeps the definitions. May raise `UsageError`."""
        return None

    async def setup(self) -> None:
        """May add to `agent.tools`. The conversation does not exist yet."""

    async def close(self) -> None:
        """The agent stops, for whatever reason. Comes only after `setup`, and must not raise."""

    async def moved(self) -> None:
        """The agent has gone into a worktree or left one: its workspace and `directory` are new."""

    async def system_prompt(self) -> Sequence[Section]:
        """Asked once, when a conversation starts."""
        return ()

    async def on_input(self, blocks: Sequence[Block]) -> Sequence[Block]:
        """Returns the input to send."""
        return blocks

    async def before_request(self) -> Sequence[Block]:
        """Returns content to append first."""
        return ()

    async def make_room(self, number: int, overflow: PhaseFailure | None) -> Step | None:
        """Returns a step with `restart`, which would be this turn's `number`th, or None to leave things.

        Asked before each request, and again with `overflow` whenever the provider finds it too long.
        """
        return None

    async def carry_over(self, tokens: int) -> Sequence[Block]:
        """What the model must still know once its history is summarised, in about that many tokens."""
        return ()

    async def route_call(self, requested: ToolCall) -> ToolCall:
        """Returns the call that the model means. Comes again on resume. May raise `ToolError`."""
        return requested

    async def before_tool(self, call: Call) -> ToolOutput | None:
        """Returns a result to use in place of running the tool."""
        return None

    async def before_approval(self, call: Call, reason: str) -> None:
        """The call needs a person's approval. Comes again when a parked run goes on."""

    async def after_tool(self, call: Call, output: ToolOutput) -> ToolOutput:
        """Called in call order. Returns the result to record and send."""
        return output

    async def at_turn_end(self, turn: Turn) -> Sequence[Block]:
        """Returns content to append. If there is any, the agent goes on even after an answer."""
        return ()

    async def after_answer(self, answer: Message) -> None:
        """No feature objected to the answer. Comes again on resume, so its work must be journaled."""
