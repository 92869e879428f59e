"""A skill's instructions as the model receives them."""

import re
from collections.abc import Sequence
from pathlib import Path

from mewcode_steps.agent.skills.skill import FILE_NAMES, Skill

MAX_LISTED_FILES = 30
_FOLDER = r"\$\{(?:\w+_)?SKILL_DIR\}|\$(?:\w+_)?SKILL_DIR\b|\{baseDir\}"
_WORD = re.compile(r""""([^"]*)"(?!\S)|'([^']*)'(?!\S)|(\S+)""")
_INLINE_COMMAND = re.compile(r"(?:^|\s)!`[^`\n]+`|^```!", re.MULTILINE)


def fill_in(skill: Skill, arguments: str, folder: Path) -> str:
    """In one pass, so that an argument is never taken for a placeholder."""
    arguments = arguments.strip()
    words = ["".join(parts) for parts in _WORD.findall(arguments)]
    # In a skill that declares no arguments, `$1` is a price or a line of shell.
    takes_words = bool(skill.argument_hint or skill.argument_names)
    names = "|".join(map(re.escape, sorted(skill.argument_names, key=len, reverse=True))) or "(?!)"
    pattern = (
        rf"(?P<folder>{_FOLDER})|(?P<escape>\\?)\$(?:ARGUMENTS\[(?P<index>\d{{1,3}})\]"
        rf"|(?P<all>ARGUMENTS(?a:\b)|\{{ARGUMENTS\}})|(?P<name>{names})(?a:\b)|(?P<digit>\d)(?![.,]?\d))"
    )
    used: set[int] = set()

    def value(match: re.Match[str]) -> str:
        if match["folder"]:
            return str(folder)
        if match["digit"] and not takes_words:
            return match[0]
        if match["escape"]:
            return match[0][1:]
        if match["all"]:
            used.update(range(len(words)))
            return arguments
        name = match["name"]
        index = skill.argument_names.index(name) if name else int(match["index"] or match["digit"])
        used.add(index)
        return words[index] if index < len(words) else match[0] if match["digit"] else ""

    body = re.sub(pattern, value, skill.body)
    return body if used.issuperset(range(len(words))) else f"{body}\n\nArguments: {arguments}"


def render(skill: Skill, arguments: str, folder: Path, files: Sequence[str]) -> str:
    notes = []
    if others := [name for name in files if name not in FILE_NAMES]:
        others.sort(key=lambda name: name.count("/"))
        more = f", and {len(others) - MAX_LISTED_FILES} more" * (len(others) > MAX_LISTED_FILES)
        listed = ", ".join(others[:MAX_LISTED_FILES])
        notes.append(f"Its relative paths start at {folder}, which holds a copy of: {listed}{more}.")
    if skill.compatibility:
        notes.append(f"It needs: {skill.compatibility[:500]}")
    if _INLINE_COMMAND.search(skill.body):
        notes.append("Commands marked with ! were not run. Run them yourself where you need their output.")
    body = fill_in(skill, arguments, folder)
    return "\n".join([f'<skill name="{skill.name}" source="{skill.source}">', body, "</skill>", *notes])
