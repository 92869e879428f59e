"""Builds an agent's policy from the configuration and its phase's options."""

import re
from collections.abc import Iterable
from pathlib import Path

from mewcode.config.loader import Config
from mewcode.config.rules import Rule, parse_rule


def configured_rules(config: Config, kind: str) -> list[Rule]:
    """`kind` is `allow`, `ask` or `deny`. Each rule knows its file and line."""
    texts = getattr(config.settings.permissions, kind)
    return [parse_rule(text, config.source(("permissions", kind, index))) for index, text in enumerate(texts)]


def named_rules(texts: Iterable[str], source: str) -> list[Rule]:
    return [parse_rule(text, source) for text in texts]


def linked_folder_rules(folders: Iterable[Path]) -> list[Rule]:
    """A worktree's dependency folders lie outside it, and are as readable as in the checkout."""
    escaped = (re.sub(r"([*?\[\\])", r"\\\1", str(folder)) for folder in folders)
    return [Rule("ReadFile", f"{folder}/**", "the worktree's links") for folder in escaped]
