"""Keeps `gc` from removing runs while they still count as traces."""

from collections.abc import Callable
from functools import cache
from pathlib import Path

from mewcode.base.errors import MewError
from mewcode.config.loader import load_config
from mewcode.journal.store import RunEntry
from mewcode_steps.evolution.settings import EvolutionKeys
from mewcode_steps.evolution.traces import may_have_traces


def kept_as_trace() -> Callable[[RunEntry], str | None]:
    """`gc` covers every project, and each may have its own setting."""

    @cache
    def evolves(project: str) -> bool:
        try:
            return (
                Path(project).is_dir()
                and EvolutionKeys.of(load_config(Path(project)).settings).allow_self_evolution
            )
        except MewError:
            # Removal cannot be undone, so a setting that cannot be read counts as on.
            return True

    def reason(entry: RunEntry) -> str | None:
        if may_have_traces(entry) and evolves(entry.project):
            return "self-evolution keeps traces for 90 days. To remove it, name it or add --older-than."
        return None

    return reason
