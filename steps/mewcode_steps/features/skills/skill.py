"""A skill, and how its SKILL.md is read."""

import difflib
import hashlib
import re
import unicodedata
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ConfigDict, Field

from mewcode.base.errors import InvalidFile, Problem
from mewcode.files.document import Document
from mewcode.files.front_matter import split_front_matter
from mewcode.files.model import FileModel, ListOf
from mewcode.files.text import read_text
from mewcode.files.validation import keys_of, validate_document
from mewcode_steps.agent.tool_lists import OTHER_MODELS, allowed_by_both, plain, read_grants, read_rules

FILE_NAMES = ("SKILL.md", "skill.md", "Skill.md", "SKILL.MD")
MAX_NAME = 64
MAX_DESCRIPTION = 1024
_NAME = re.compile(r"[^\W_][\w.-]*")
_NOT_SUPPORTED = ("hooks", "agent", "effort", "paths")
_Lowercase = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)


class _Header(FileModel):
    model_config = ConfigDict(extra="ignore", alias_generator=lambda name: name.replace("_", "-"))

    name: str = ""
    description: str = Field(min_length=1)
    when_to_use: str = ""
    compatibility: str = ""
    argument_hint: str = ""
    arguments: ListOf[str] = Field(default_factory=list)
    allowed_tools: ListOf[str] | None = None
    disallowed_tools: ListOf[str] = Field(default_factory=list)
    context: Annotated[Literal["inline", "fork"] | None, _Lowercase] = None
    model: str = "inherit"
    disable_model_invocation: bool = False
    user_invocable: bool = True
    needs_person: bool = False


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    body: str
    file: Path
    source: str
    digest: str
    compatibility: str
    argument_hint: str
    argument_names: tuple[str, ...]
    allowed_tools: tuple[str, ...] | None
    disallowed_tools: tuple[str, ...]
    forks: bool
    model: str | None
    model_invocable: bool
    user_invocable: bool
    warnings: tuple[str, ...]
    needs_person: bool = False
    """It is for what someone asks in a conversation, so no job is offered it."""

    def within(self, other: "Skill") -> "Skill":
        """With the tool limits of `other` as well as its own."""
        allowed = allowed_by_both(self.allowed_tools, other.allowed_tools)
        disallowed = tuple(dict.fromkeys(self.disallowed_tools + other.disallowed_tools))
        if (allowed, disallowed) == (self.allowed_tools, self.disallowed_tools):
            return self
        warning = f"It keeps the tool limits of the {other.source} skill it replaces. Rename it to drop them."
        return replace(
            self, allowed_tools=allowed, disallowed_tools=disallowed, warnings=(*self.warnings, warning)
        )

    def public(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "description": self.description,
            "source": self.source,
            "path": str(self.file),
            "context": "fork" if self.forks else "inline",
            "model": self.model,
            "allowed_tools": None if self.allowed_tools is None else list(self.allowed_tools),
            "disallowed_tools": list(self.disallowed_tools),
            "argument_hint": self.argument_hint,
            "model_invocable": self.model_invocable,
            "user_invocable": self.user_invocable,
            "warnings": list(self.warnings),
        }


def as_name(text: str) -> str:
    """`PDF Tools` and `pdf-tools` are one name."""
    return "-".join(unicodedata.normalize("NFKC", text).lower().split())


def read_skill(file: Path, source: str) -> Skill:
    """Raises `InvalidFile`."""
    return parse_skill(read_text(file, str(file)), file, source)


def parse_skill(text: str, file: Path, source: str) -> Skill:
    document, body = split_front_matter(text, str(file))
    if not isinstance(document.data, dict):
        hint = "Start it with the lines `---`, `name: NAME`, `description: WHEN TO USE IT` and `---`."
        raise InvalidFile([Problem(str(file), "has no front matter with a name and description", hint=hint)])
    warnings = _tidy_keys(document)
    header = validate_document(_Header, document)
    name = as_name(header.name or file.parent.name)
    if not _NAME.fullmatch(name) or len(name.encode()) > 3 * MAX_NAME or len(name) > MAX_NAME:
        hint = f"Use up to {MAX_NAME} letters, digits and hyphens."
        raise InvalidFile([document.problem(("name",), f"'{name[:80]}' is not a skill's name", hint)])
    if not body:
        raise InvalidFile([Problem(str(file), "has no instructions", hint="Write them below the last ---.")])
    description = _one_line(f"{header.description} {header.when_to_use}")
    if len(description) > MAX_DESCRIPTION:
        warnings.append(f"The model sees only the first {MAX_DESCRIPTION} characters of the description.")
    model = OTHER_MODELS.get(header.model.lower(), header.model)
    if model and header.context == "inline":
        model = None
        warnings.append("'model' is ignored, since an inline skill runs on the model that loads it.")

    def rules(key: str, written: list[str]) -> tuple[str, ...]:
        try:
            found, unknown, faults = (
                read_grants(written) if key == "allowed-tools" else (*read_rules(written), [])
            )
        except ValueError as error:
            raise InvalidFile([document.problem((key,), f"in '{key}': {error}")]) from None
        warnings.extend(faults)
        warnings.extend([f"'{key}' names tools that MewCode lacks: {', '.join(unknown)}."] if unknown else [])
        return found

    allowed = None if header.allowed_tools is None else rules("allowed-tools", header.allowed_tools)
    disallowed = rules("disallowed-tools", header.disallowed_tools)
    return Skill(
        name=name,
        description=description,
        body=body,
        file=file,
        source=source,
        digest=hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16],
        compatibility=_one_line(header.compatibility),
        argument_hint=_one_line(header.argument_hint),
        argument_names=tuple(re.findall(r"[\w-]+", " ".join(header.arguments))),
        allowed_tools=allowed,
        disallowed_tools=disallowed,
        needs_person=header.needs_person,
        forks=header.context == "fork" or bool(model),
        model=model,
        model_invocable=not header.disable_model_invocation,
        user_invocable=header.user_invocable,
        warnings=tuple(warnings),
    )


def _one_line(text: str) -> str:
    return " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", " ", text).split())


def _tidy_keys(document: Document) -> list[str]:
    """Gives keys one spelling and drops the empty ones. Returns warnings about those that do nothing."""
    known = {key.replace("-", ""): key for key in keys_of(_Header)}
    data, warnings = {}, []
    for written, value in document.data.items():
        bare = plain(str(written))
        if key := known.get(bare):
            if key == "arguments" and isinstance(value, list):
                value = [item.get("name", item) if isinstance(item, dict) else item for item in value]
            if value is not None and not (isinstance(value, str) and not value.strip()):
                data[key] = value.strip() if isinstance(value, str) else value
                document.root.children[key] = document.place((written,))
        elif bare in _NOT_SUPPORTED:
            warnings.append(f"'{written}' is not supported, and is ignored.")
        elif close := difflib.get_close_matches(bare, known, n=1, cutoff=0.85):
            warnings.append(f"'{written}' is ignored. Did you mean '{known[close[0]]}'?")
    document.data = data
    return warnings
