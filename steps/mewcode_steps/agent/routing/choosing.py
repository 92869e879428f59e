"""Opens the model that an agent asks for."""

from pathlib import Path

from mewcode.engine.context import Context
from mewcode.errors import PhaseFailure, UsageError
from mewcode_steps.agent.model import Model
from mewcode_steps.agent.models.catalog import open_model
from mewcode_steps.agent.options import AgentOptions


def model_for(options: AgentOptions, context: Context, prefer: str | None = None) -> Model:
    """`prefer` is the wish of a side call, skill or sub-agent, and may be `fast` or `strong`."""
    run = context.run
    wish = None if prefer in ("fast", "strong") else prefer
    name = wish or run.options.get("model") or options.model or None

    def create() -> Model:
        model = open_model(name, run.config.settings, Path(run.header["directory"]))
        run.cleanup.push_async_callback(model.close)
        return model

    try:
        model = run.shared(("model", name), create)
    except UsageError as error:
        raise PhaseFailure("configuration", str(error), keep_progress=True) from None
    if model.info.price is None and any(account.budget.usd is not None for account in context.accounts):
        message = f"The price of {model.info.name} is unknown, so only the tokens cap limits its spend."
        if any(account.budget.tokens is not None for account in context.accounts):
            run.notify("", "warning", message, once=True)
    return model
