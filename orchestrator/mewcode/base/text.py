"""Puts values and other people's text into ours."""

import json
import re


def text_or_json(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def backticks(text: str, at_least: int = 1) -> str:
    """More than any run of them in the text, so that nothing in it ends a Markdown code span or block."""
    return "`" * max([at_least, *(len(run) + 1 for run in re.findall("`+", text))])
