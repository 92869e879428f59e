"""`set` computes values, and `remember` stores them for later runs."""

import json
from collections.abc import Mapping
from typing import Any

from mewcode.base.errors import PhaseFailure
from mewcode.engine.context import Context
from mewcode.engine.preflight import Preflight
from mewcode.engine.state import scope_of
from mewcode.expressions.fields import Identifier, TemplatedData
from mewcode.expressions.shapes import ANYTHING, Shape
from mewcode.spec.phase import Phase

MAX_CHARACTERS = 1_000_000


class SetPhase(Phase):
    kind = "set"
    set: dict[str, TemplatedData]

    async def perform(self, context: Context) -> Mapping[str, Any]:
        return {"output": self.set}

    def result_fields(self) -> Mapping[str, Shape]:
        return {"output": dict.fromkeys(self.set, ANYTHING)}


class RememberPhase(Phase):
    kind = "remember"
    remember: dict[Identifier, TemplatedData]

    async def perform(self, context: Context) -> Mapping[str, Any]:
        run = context.run
        if "fork" in run.header:
            run.notify(context.key, "info", "A fork is an experiment, so it remembers nothing.")
            return {}
        if len(json.dumps(self.remember, ensure_ascii=False)) > MAX_CHARACTERS:
            message = f"The values are over {MAX_CHARACTERS:,} characters. Keep less, as in: list[-100:]"
            raise PhaseFailure("configuration", message)
        # Writing the same values again after a crash does no harm.
        await context.journal.intend(context.path("state"), {})
        await run.host.store.write_state(scope_of(context), run.secrets.redact(self.remember))
        return {}

    def facts(self, preflight: Preflight) -> list[str]:
        return [f"names: {', '.join(self.remember)}"]
