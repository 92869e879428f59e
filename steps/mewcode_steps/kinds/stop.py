"""`stop` and `fail`: end the workflow."""

from collections.abc import Mapping
from typing import Any

from mewcode.base.signals import Failed, Stopped
from mewcode.engine.context import Context
from mewcode.expressions.fields import Text
from mewcode.spec.checker import Checker
from mewcode.spec.phase import Phase


class StopPhase(Phase):
    kind = "stop"
    stop: Text | None

    async def perform(self, context: Context) -> Mapping[str, Any]:
        raise Stopped((self.stop or "").strip(), context.key)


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
