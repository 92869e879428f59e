"""Which variables a command may set or print without a question."""

import os
import re

from mewcode_steps.permissions.shell.script import Word

ASSIGNMENT = r"[A-Za-z_]\w*\+?="
HARMLESS_SETTING = (
    r"(LANG|LC_ALL|LC_COLLATE|LC_CTYPE|TZ|TERM|COLUMNS|LINES|CI|NO_COLOR|FORCE_COLOR|CLICOLOR|NODE_ENV"
    r"|PYTHON(DONTWRITEBYTECODE|UNBUFFERED|HASHSEED|UTF8|IOENCODING)|RUST_BACKTRACE)=([\w.+-]*|\w+/\w+)"
    r"|(GIT_)?PAGER=(cat)?"
)
PUBLIC = r"HOME|PWD|OLDPWD|PATH|USER|SHELL|TMPDIR|LANG|TERM|VIRTUAL_ENV|RANDOM|SECONDS"


def is_harmless_setting(word: Word) -> bool:
    """Whether programs can get this `NAME=value` without running or loading anything else."""
    return word.known and re.fullmatch(HARMLESS_SETTING, word.text) is not None


def is_script_variable(name: str) -> bool:
    """Bash's own variables are in capitals, and programs see only the exported ones."""
    return (
        re.fullmatch(r"[a-z][a-z0-9_]*", name) is not None and name not in os.environ and name != "histchars"
    )


def may_reveal_secret(word: Word | None) -> bool:
    if word is None or word.known:
        return False
    names = re.findall(r"\$\{?([A-Za-z_]\w*)", word.text, re.ASCII)
    return not all(re.fullmatch(PUBLIC, name) or is_script_variable(name) for name in names)
