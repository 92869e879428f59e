"""Tells the model when a chat has rested so long that what it knows of the files may be stale."""

import time
from collections.abc import Sequence
from datetime import date

from mewcode.units import format_duration
from mewcode_cli.chat.features.base import ChatFeature
from mewcode_steps.agent.messages import Block, Text

LONG_SECONDS = 6 * 3600
# Noting the time costs a record, so quick steps share one.
_PRECISION_SECONDS = 60
_LAST_ACTIVE = "last active"


class Absence(ChatFeature):
    async def before_request(self) -> Sequence[Block]:
        if not self.is_partner:
            return ()
        now, last = int(time.time()), self.agent.conversation.state.get(_LAST_ACTIVE)
        if last is None or abs(now - last) >= _PRECISION_SECONDS:
            self.agent.share(_LAST_ACTIVE, now)
        if last is None or now - last < LONG_SECONDS:
            return ()
        note = (
            f"This chat has rested for {format_duration((now - last) // 3600 * 3600)}, and today is "
            f"{date.today().isoformat()}. Files may have changed since: read them again before you rely "
            "on what you saw earlier."
        )
        return [Text(note)]
