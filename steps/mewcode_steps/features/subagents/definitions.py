"""Reads a sub-agent's Markdown definition, whether it was written for MewCode or for another tool."""

import difflib
import json
import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from mewcode.base import plugins
from mewcode.base.errors import InvalidFile, Problem
from mewcode.config.settings import PermissionMode, RuleText
from mewcode.files.document import Document
from mewcode.files.front_matter import split_front_matter
from mewcode.files.model import FileModel, plain_data
from mewcode.files.text import read_text
from mewcode.files.validation import validate_document
from mewcode_steps.agent.options import TOOLS
from mewcode_steps.agent.permissions import Limits
from mewcode_steps.agent.tool_lists import OTHER_MODELS, allowed_by_both, plain, read_rules, split_entries
from mewcode_steps.models.protocol import Effort

# These differ in how they ask, not in what they allow, so the parent's mode stands.
_FOREIGN_MODES = ("dontAsk", "auto", "delegate", "inherit")


def _entries(value: Any) -> Any:
    """`Read, Bash(git diff:*)` as rules in MewCode's own names. Others stay, since a host may add tools."""
    texts = [value] if isinstance(value, str) else value
    if not (isinstance(texts, list) and all(isinstance(each, str) for each in texts)):
        return value
    rules, unknown = read_rules(texts)
    return [*rules, *(name for each in unknown if re.fullmatch(r"[\w.-]+", name := each.partition("(")[0]))]


def _spelt_right(rule: str) -> str:
    """A tool that only other programs have is harmless here. A misspelt one would forbid nothing."""
    name, known = rule.partition("(")[0], plugins.names(TOOLS)
    if name not in known and "*" not in name and (close := difflib.get_close_matches(name, known, 1, 0.85)):
        raise ValueError(f"there is no tool '{name}'. Did you mean '{close[0]}'?")
    return rule


def _name(text: str) -> str:
    name = "-".join(text.split())
    if not re.fullmatch(r"\w[\w.:+-]{0,63}", name):
        raise ValueError("the name cannot be used. Use up to 64 letters, digits and '-'.")
    return name


def _model(text: str | None) -> str | None:
    return OTHER_MODELS.get((text or "").strip().lower(), text)


class AgentDefinition(FileModel):
    name: Annotated[str, AfterValidator(_name)]
    description: Annotated[str, AfterValidator(lambda text: " ".join(text.replace("\0", "").split()))] = ""
    tools: Annotated[list[str] | None, BeforeValidator(_entries)] = None
    disallowed_tools: Annotated[
        list[Annotated[RuleText, AfterValidator(_spelt_right)]], BeforeValidator(_entries)
    ] = Field(default_factory=list)
    skills: Annotated[
        list[str], BeforeValidator(lambda value: split_entries(value) if isinstance(value, str) else value)
    ] = Field(default_factory=list)
    model: Annotated[str | None, AfterValidator(_model)] = None
    permission_mode: PermissionMode | None = None
    max_turns: Annotated[int, Field(ge=1)] | None = None
    effort: Effort | None = None
    background: bool = False
    isolation: Literal["worktree"] | None = None
    prompt: str = ""
    """The file's body."""
    ignored: list[str] = Field(default_factory=list)
    """Keys that only other agents act on."""

    def within(self, other: "AgentDefinition") -> "AgentDefinition":
        """With the limits of `other` as well as its own."""
        tools, mode = allowed_by_both(self.tools, other.tools), other.permission_mode
        limits = {
            "tools": None if tools is None else list(tools),
            "disallowed_tools": list(dict.fromkeys(self.disallowed_tools + other.disallowed_tools)),
            "permission_mode": Limits(self.permission_mode).narrowed(mode) if mode else self.permission_mode,
            "isolation": self.isolation or other.isolation,
        }
        return self.model_copy(update=limits)


_KEYS = {plain(key): key for key in AgentDefinition.model_fields if key not in ("prompt", "ignored")} | {
    "allowedtools": "tools",
    "whentouse": "description",
}
# A misspelling of one of these would give the agent more than its author meant.
_GUARDING_KEYS = {
    "tools": "tools",
    "disallowedtools": "disallowed_tools",
    "permissionmode": "permission_mode",
}
# It ends at whatever could be a key, so that a broken limit is never swallowed as prose.
_LOOSE_DESCRIPTION = re.compile(
    r"^description:[ \t]*(\S.*?)(?=\n(?:(?!(?i:user|assistant|context|examples?):)[\w-]+ *:|---[ \t]*$))",
    re.MULTILINE | re.DOTALL,
)


def read_definition(path: Path) -> AgentDefinition:
    """Raises `InvalidFile`."""
    return parse_definition(read_text(path, str(path)), str(path), path.stem.removesuffix(".agent"))


def parse_definition(text: str, file: str, default_name: str) -> AgentDefinition:
    document, body = _split(text, file)
    if not isinstance(document.data or {}, dict):
        hint = "Write keys such as `description: ...` between the --- lines."
        raise InvalidFile([Problem(file, "the front matter is not a mapping", hint=hint)])
    if not body:
        raise InvalidFile([Problem(file, "has no prompt", hint="Write it below the front matter.")])
    ignored = [str(key) for key in document.data or () if plain(str(key)) not in (*_KEYS, "color")]
    document.data = {"name": default_name, **_known_keys(document), "prompt": body, "ignored": ignored}
    return validate_document(AgentDefinition, document)


def _split(text: str, file: str) -> tuple[Document, str]:
    """Other tools write descriptions with examples that go on over lines without indentation."""
    try:
        document, body = split_front_matter(text, file)
        if not document.problems:
            return document, body
    except InvalidFile:
        if not _LOOSE_DESCRIPTION.search(text):
            raise

    def quoted(match: re.Match[str]) -> str:
        return f"description: {json.dumps(match[1], ensure_ascii=False)}" + "\n" * match[1].count("\n")

    return split_front_matter(_LOOSE_DESCRIPTION.sub(quoted, text, count=1), file)


def _known_keys(document: Document) -> dict[str, Any]:
    """Keys that only other tools know are passed over."""
    known: dict[str, Any] = {}
    for written, value in (document.data or {}).items():
        if key := _KEYS.get(plain(str(written))):
            document.root.children[key] = document.place((written,))
            known |= {} if value is None else {key: value}
        elif close := difflib.get_close_matches(plain(str(written)), _GUARDING_KEYS, 1, 0.8):
            hint = f"Did you mean '{_GUARDING_KEYS[close[0]]}'?"
            document.problems.append(document.problem((written,), f"unknown key '{written}'", hint))
    if known.get("permission_mode") in _FOREIGN_MODES:
        del known["permission_mode"]
    if isinstance(known.get("tools"), dict):
        switched_off = [str(name) for name, on in plain_data(known.pop("tools")).items() if on is not True]
        others = known.get("disallowed_tools", [])
        others = [others] if isinstance(others, str) else others
        known["disallowed_tools"] = [*others, *switched_off] if isinstance(others, list) else others
    return known
