"""Joins the web view's modules into one script, since a page opened from a file cannot import them.

It reads only the forms that those modules use: `import { NAMES } from "./FILE"`, and `export` before
a declaration of one name.
"""

import re
from pathlib import Path

_IMPORT = re.compile(r'^import (\{[^}]*\}) from "\./([\w.]+)";$', re.MULTILINE)
_EXPORT = re.compile(r"^export ((?:async function|function|const|class) (\w+))", re.MULTILINE)


def bundle(entry: Path) -> str:
    done: dict[str, str] = {}

    def add(name: str) -> None:
        source = entry.with_name(name).read_text(encoding="utf-8")
        for _, needed in _IMPORT.findall(source):
            if needed not in done:
                add(needed)
        exported = ", ".join(each for _, each in _EXPORT.findall(source))
        body = _EXPORT.sub(r"\1", _IMPORT.sub(r'const \1 = modules["\2"];', source))
        done[name] = f'modules["{name}"] = (() => {{\n{body}\nreturn {{ {exported} }};\n}})();'

    add(entry.name)
    return "\n".join(["const modules = {};", *done.values()])
