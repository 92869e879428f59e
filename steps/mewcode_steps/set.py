"""`set`: computes values."""

from collections.abc import Mapping
from typing import Any

from mewcode.engine.context import Context
from mewcode.spec.fields import TemplatedData
from mewcode.spec.phase import Phase
from mewcode.spec.shapes import ANYTHING, Shape


class SetPhase(Phase):
    kind = "set"
    set: dict[str, TemplatedData]

    async def perform(self, context: Context) -> Mapping[str, Any]:
        return {"output": self.set}

    def result_fields(self) -> Mapping[str, Shape]:
        return {"output": dict.fromkeys(self.set, ANYTHING)}
