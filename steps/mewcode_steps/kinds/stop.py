"""`stop` and `fail` end the workflow, and `skip` one item or iteration."""

from collections.abc import Mapping
from typing import Any

from mewcode.base.signals import Failed, Skipped, Stopped
from mewcode.engine.context import Context
from mewcode.expressions.fields import Text
from mewcode.spec.checker import Checker
from mewcode.spec.phase import Phase


class StopPhase(Phase):
    kind = "stop"
    stop: Text | None

    async def perform(self, context: Context) -> Mapping[str, Any]:
        raise Stopped((self.stop or "").strip(), context.key)


class SkipPhase(Phase):
    kind = "skip"
    skip: Text | None

    async def perform(self, context: Context) -> Mapping[str, Any]:
        reason = (self.skip or "").strip() or "No reason was given."
        context.run.notify(context.key, "info", f"Skipped: {reason}", once=True)
        raise Skipped(reason, context.key)

    def check(self, checker: Checker) -> None:
        if not (checker.lenient or {"index", "iteration"} & checker.names.keys()):
            checker.error(
                ("skip",), "'skip' is not inside a loop or a for_each", "To end the workflow, use 'stop'."
            )


class FailPhase(Phase):
    kind = "fail"
    fail: Text

    async def perform(self, context: Context) -> Mapping[str, Any]:
        raise Failed(self.fail.strip(), context.key)

    def check(self, checker: Checker) -> None:
        for option in sorted({"allow_failure", "retry"} & self.model_fields_set):
            message = f"'{option}' does not apply to 'fail', which always ends the workflow"
            checker.error(
                (option,), message, "Remove it, or use `run: exit 1` for a failure that can be handled."
            )
