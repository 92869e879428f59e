"""`ask` and `wait`."""

from collections.abc import Mapping
from typing import Any

from pydantic import Field

from mewcode.base.errors import PhaseFailure, suggest
from mewcode.base.units import Duration
from mewcode.engine.context import Context
from mewcode.engine.waits import Question, ask, sleep
from mewcode.expressions.fields import Templated, Text, held_back
from mewcode.expressions.shapes import SCALAR, Shape, scalars
from mewcode.files.model import ListOf
from mewcode.spec.checker import Checker
from mewcode.spec.phase import Phase


class AskPhase(Phase):
    kind = "ask"
    waits_for_person = True
    keeps_own_timeout = True

    ask: Text
    choices: Templated[ListOf[Text]] = Field(default_factory=list)
    default: Text | None = None

    async def perform(self, context: Context) -> Mapping[str, Any]:
        if self._default_is_no_choice():
            raise PhaseFailure("configuration", f"The default '{self.default}' is not one of the choices.")
        question = Question(self.ask.strip(), self.choices, self.default, self.timeout, purpose="phase")
        answer = await ask(context, context.path("question"), question)
        assert answer
        return {"text": answer["text"], "note": answer["note"], "attachments": answer.get("attachments", [])}

    def result_fields(self) -> Mapping[str, Shape]:
        return scalars("text", "note") | {"attachments": [SCALAR]}

    def check(self, checker: Checker) -> None:
        if not held_back([self.choices, self.default]) and self._default_is_no_choice():
            hint = suggest(self.default or "", self.choices)
            checker.error(("default",), "the default is not one of the choices", hint)
        if self.default is not None and self.timeout is None:
            checker.warning(
                ("default",), "a default is only taken at a timeout", "Add one, as in timeout: 8h."
            )

    def _default_is_no_choice(self) -> bool:
        return bool(self.choices) and self.default is not None and self.default not in self.choices


class WaitPhase(Phase):
    kind = "wait"
    wait: Templated[Duration]

    async def perform(self, context: Context) -> Mapping[str, Any]:
        await sleep(context, context.path("timer"), self.wait)
        return {}
