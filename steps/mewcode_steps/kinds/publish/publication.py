"""One act of publishing: what names it, and what it has already begun."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

from mewcode.base.errors import PhaseFailure
from mewcode.config.github import GitHubSettings
from mewcode.engine.context import Context
from mewcode.journal.records import INTENT, RUN

Action = Literal["created", "updated", "unchanged", "skipped"]


@dataclass(frozen=True)
class Published:
    action: Action
    url: str | None = None
    branch: str | None = None
    number: int | None = None
    commit: str | None = None
    path: str | None = None
    reason: str | None = None
    """Why it was skipped."""


@dataclass(frozen=True)
class Publication:
    context: Context
    key: str
    """The same from one run to the next."""
    rehearsal: bool = False

    @property
    def settings(self) -> GitHubSettings:
        return self.context.run.config.settings.github

    @property
    def id(self) -> str:
        """The same through crashes and retries, and different in every other run or phase."""
        began = self.context.journal.need(RUN).at
        return digest(self.context.run.id, began, self.context.key)

    async def intend(self, step: str, action: Action) -> None:
        if not self.begun(step):
            await self.context.journal.intend(self.context.path(step), {"action": action})

    def begun(self, step: str) -> Action | None:
        """What the step set out to do, perhaps before a crash that left nothing more to do."""
        intent = self.context.journal.get(INTENT, self.context.path(step))
        return intent.data["action"] if intent else None

    def tell(self, message: str, level: Literal["info", "warning"] = "info") -> None:
        self.context.run.notify(self.context.key, level, message, once=True)

    def protected(self, names: Iterable[str]) -> list[str]:
        """Without regard to case, as some file systems read names."""
        from pathspec import GitIgnoreSpec

        patterns = GitIgnoreSpec.from_lines(each.lower() for each in self.settings.protected_paths)
        return [name for name in names if patterns.match_file(name.lower())]

    def redacted(self, text: str) -> str:
        return self.context.run.secrets.redact_text(text)


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:20]


def refusal(message: str, kind: str = "publish") -> PhaseFailure:
    return PhaseFailure(kind, message, keep_progress=True)


def refusal_of_files(message: str, kind: str = "publish") -> PhaseFailure:
    """Resuming starts the phase over, so that it sees what was mended meanwhile."""
    return PhaseFailure(kind, message)
