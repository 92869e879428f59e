"""A second look at a script that was not understood: it is cut at every mark that can end a command."""

import os
import re

from mewcode_steps.agent.permissions.shell.expansion import expand
from mewcode_steps.agent.permissions.shell.script import Command, Redirect, Script, Word

MAX_PIECES = 2_000
MAX_WORDS = 50
LEADING = r"[A-Za-z_]\w*=.*|[!{}]|do|then|else|elif|if|while|until|coproc|eval"


def rough_reading(text: str, directory: str) -> Script:
    script = Script()
    text = re.sub(r"""\\\n|\$(?=['"])|["'\\]""", "", text)
    text = re.sub(r"\$HOME\b|\$\{HOME\}", lambda _: os.path.expanduser("~"), text)
    for piece in list(dict.fromkeys(re.split(r"[;&|()`\n]|\$\{\w+:?[-=+]", text)))[:MAX_PIECES]:
        words: list[Word] = []
        for operator, token in re.findall(r"(>+|<?)\s*([^\s<>]+)", piece)[:MAX_WORDS]:
            if operator:
                script.redirects += [
                    Redirect(word, directory, operator != "<") for word in _words(token, directory)
                ]
            elif words or not re.fullmatch(LEADING, token):
                words += _words(token, directory)
        if words:
            script.commands.append(Command(tuple(words), directory))
    return script


def _words(token: str, directory: str) -> list[Word]:
    token = token if "{" in token else token.rstrip("}") or token
    return [Word(word.text, pattern=word.pattern) for word in expand(token, directory)]
