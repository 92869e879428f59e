"""The list of skills that a model is shown, and the news when it changes."""

import re
from collections.abc import Mapping, Sequence

from mewcode_steps.features.skills.skill import MAX_DESCRIPTION, Skill
from mewcode_steps.models.tokens import estimate_tokens

MAX_TOKENS = 4000
MIN_TOKENS = 500
_WIDTHS = (MAX_DESCRIPTION, 400, 200, 100, 50)
_HEADING = (
    "# Skills\nA skill holds instructions for one kind of task. When one fits your task, call LoadSkill "
    "before you start.\n"
)
_MORE = "..."

Entries = Mapping[str, str]
"""By name, the rest of its line."""


def entries_for(skills: Sequence[Skill], context_window: int) -> Entries:
    """Within a fiftieth of the window: descriptions are shortened first, and then the last are left out."""
    room = max(MIN_TOKENS, min(MAX_TOKENS, context_window // 50))
    for width in _WIDTHS:
        entries = {skill.name: _summary(skill, width) for skill in skills}
        if estimate_tokens(lines(entries)) <= room:
            return entries
    kept = {_MORE: "there are more; call LoadSkill with a keyword as the name to find them."}
    room -= estimate_tokens(lines(kept))
    fitting = {}
    for name, summary in entries.items():
        if (room := room - estimate_tokens(f"- {name}: {summary}\n")) < 0:
            break
        fitting[name] = summary
    return fitting | kept


def _summary(skill: Skill, width: int) -> str:
    text = skill.description
    text = text if len(text) <= width else f"{text[: width - 3]}..."
    return f"{text} Arguments: {skill.argument_hint[:100]}" if skill.argument_hint and width > 200 else text


def lines(entries: Entries) -> str:
    return "\n".join(f"- {name}: {summary}" for name, summary in entries.items())


def section(entries: Entries) -> str:
    return _HEADING + lines(entries)


def entries_in(system_prompt: str) -> Entries:
    """Read back from the prompt, so that a conversation whose skills never change records nothing."""
    _, found, rest = system_prompt.partition(_HEADING)
    return dict(re.findall(r"(?m)^- (\S+): (.*)$", rest.partition("\n\n")[0])) if found else {}


def news(told: Entries, now: Entries) -> str:
    changed = {name: summary for name, summary in now.items() if told.get(name) != summary}
    parts = [f"New or changed skills, for LoadSkill:\n{lines(changed)}"] if changed else []
    if gone := [name for name in told if name not in now and name != _MORE]:
        parts.append(f"Skills that are no longer listed: {', '.join(gone)}.")
    return "\n".join(parts)


def matching(skills: Sequence[Skill], query: str) -> Entries:
    """The ten that have most of the query's words."""
    words = re.findall(r"[^\W_]+", query.lower())[:20]
    scored = [
        (sum(2 * (word in skill.name) + (word in skill.description.lower()) for word in words), skill)
        for skill in skills
    ]
    best = sorted((pair for pair in scored if pair[0]), key=lambda pair: -pair[0])[:10]
    return {skill.name: _summary(skill, 200) for _, skill in best}
