"""Puts values and other people's text into ours."""

import json
import re

CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_COLOURS = re.compile(r"\x1b\[[0-9;]*m")


def harmless(text: str) -> str:
    text = _COLOURS.sub("", text.replace("\r\n", "\n"))
    return CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def text_or_json(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def backticks(text: str, at_least: int = 1) -> str:
    """More than any run of them in the text, so that nothing in it ends a Markdown code span or block."""
    return "`" * max([at_least, *(len(run) + 1 for run in re.findall("`+", text))])
