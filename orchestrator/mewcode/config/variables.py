"""`${VAR}` in a setting."""

import os
import re

from mewcode.base.errors import UsageError

VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)\}")


def expand(text: str, needed_for: str) -> str:
    """Replaces each `${VAR}`. Called when the value is used, so unused settings need nothing."""

    def value(match: re.Match[str]) -> str:
        if found := os.environ.get(match[1]):
            return found
        raise UsageError(f"{match[1]} is not set, and {needed_for} needs it. Run: export {match[1]}=...")

    return VARIABLE.sub(value, text)
