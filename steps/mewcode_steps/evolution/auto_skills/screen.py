"""Turns a model's draft into a SKILL.md that can only add text."""

import json
import re
from dataclasses import replace

from mewcode.base.errors import UsageError
from mewcode.base.secrets import Secrets
from mewcode_steps.evolution.auto_skills.entries import SkillDraft
from mewcode_steps.features.memory.screen import holds_secret, visible
from mewcode_steps.features.skills.skill import as_name

PREFIX = "auto-"
MAX_SLUG = 48
MAX_DESCRIPTION = 300
MAX_BODY = 8000
_SKILL_TAG = re.compile(r"<(?=\s*/?\s*skill\b)", re.IGNORECASE)


class RefusedDraft(UsageError):
    """The draft is not stored. The message never quotes it."""


def slug(text: str) -> str:
    words = "-".join(re.findall(r"[^\W_]+", as_name(text)))[:MAX_SLUG]
    return as_name(words.encode()[: 3 * MAX_SLUG].decode(errors="ignore").strip("-"))


def screened(draft: SkillDraft, secrets: Secrets) -> SkillDraft:
    """Raises `Refused`."""
    if len(draft.body) > MAX_BODY:
        raise RefusedDraft(f"A generated skill holds at most {MAX_BODY:,} characters.")
    description, kind = (" ".join(visible(each).split()) for each in (draft.description, draft.kind))
    body = visible(draft.body)
    if any(holds_secret(each, secrets) for each in (visible(draft.name), description, kind, body)):
        raise RefusedDraft("The generated skill seems to hold a credential, so it was not stored.")
    if not (description and body):
        raise RefusedDraft("A generated skill needs a description and instructions.")
    name = slug(draft.name).removeprefix(PREFIX) or slug(kind) or "skill"
    return replace(
        draft,
        # With the prefix, a phase or a rule that names a person's skill never gets a generated one.
        name=PREFIX + ("skill" if name == "generated" else name),
        description=description[:MAX_DESCRIPTION],
        kind=kind[:MAX_DESCRIPTION],
        # It would read as a command to run first, or as the end of the skill's text.
        body=_SKILL_TAG.sub("&lt;", body).replace("!`", "! `"),
        sources=tuple(dict.fromkeys(draft.sources)),
    )


def skill_file(draft: SkillDraft) -> str:
    """The front matter is ours alone, so a draft cannot pick tools, a model or a fork."""
    header = {
        "name": draft.name,
        "description": draft.description,
        "user-invocable": False,
        "metadata": {"path": draft.path, "kind": draft.kind, "sources": list(draft.sources)},
    }
    lines = [f"{key}: {json.dumps(value, ensure_ascii=False)}" for key, value in header.items()]
    return "\n".join(["---", *lines, "---", draft.body, ""])
