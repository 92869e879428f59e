"""Rule files: instructions that hold only for the files that their `globs` match."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from pydantic import AliasChoices, ConfigDict, Field

from mewcode.errors import InvalidFile, suggest
from mewcode.files.front_matter import split_front_matter
from mewcode.files.loose_yaml import split_list
from mewcode.files.model import FileModel, ListOf
from mewcode.files.validation import validate_document
from mewcode_steps.agent.tool import ToolError
from mewcode_steps.agent.tools.patterns import GlobPattern

_GLOB_KEYS = ("globs", "paths", "applyTo")


class RuleHeader(FileModel):
    model_config = ConfigDict(extra="ignore")
    """Other tools keep their own keys here."""

    globs: ListOf[str] = Field(default_factory=list, validation_alias=AliasChoices(*_GLOB_KEYS))
    always: bool | None = Field(default=None, validation_alias="alwaysApply")


@dataclass(frozen=True)
class Rule:
    body: str
    first_line: int
    is_always: bool
    globs: tuple[str, ...]
    wanted: tuple[GlobPattern, ...]
    excluded: tuple[GlobPattern, ...]

    def matches(self, name: str) -> bool:
        """A glob that matches a folder covers all that is in it."""
        parts = name.split("/")
        names = ["/".join(parts[:end]) for end in range(len(parts), 0, -1)]

        def any_matches(patterns: tuple[GlobPattern, ...]) -> bool:
            return any(pattern.matches(each) for pattern in patterns for each in names)

        is_wanted = any_matches(self.wanted) if self.wanted else bool(self.excluded)
        return is_wanted and not any_matches(self.excluded)


@lru_cache(maxsize=512)
def parse_rule(text: str, name: str) -> Rule:
    """Raises `InvalidFile`."""
    document, body = split_front_matter(text, name)
    header = validate_document(RuleHeader, document)
    keys = list(document.data or ())
    if not set(keys) & set(_GLOB_KEYS):
        # With its key misspelt, a rule would silently apply to everything.
        for key in keys:
            if (hint := suggest(key, _GLOB_KEYS)).startswith("Did") and key != "alwaysApply":
                raise InvalidFile([document.problem((key,), f"unknown key '{key}'", hint)])
    globs = tuple(glob for each in header.globs for glob in split_list(each) if glob)
    try:
        wanted = tuple(_pattern(glob) for glob in globs if not glob.startswith("!"))
        excluded = tuple(_pattern(glob[1:]) for glob in globs if glob.startswith("!"))
    except ToolError:
        hint = "Write globs that stay in the project, such as src/**/*.py, with at most 256 alternatives."
        raise InvalidFile([document.problem(_GLOB_KEYS, "a glob cannot be used", hint)]) from None
    is_always = not globs if header.always is None else header.always
    first_line = text.count("\n", 0, text.rfind(body)) + 1
    return Rule(body, first_line, is_always, globs, wanted, excluded)


def _pattern(glob: str) -> GlobPattern:
    """As in .gitignore, a leading slash stands for the top."""
    return GlobPattern(glob, Path("/"))
