"""`flow show --html`: a run as one HTML file that needs no server and no network.

It reads only the forms that those modules use: `import { NAMES } from "./FILE"`, and `export` before
a declaration of one name.
"""

import base64
import hashlib
import html
import re
import sys
import time
from pathlib import Path
from typing import Any

from mewcode.base import paths
from mewcode.base.errors import MewError, UsageError
from mewcode.journal.history import History
from mewcode.journal.records import START
from mewcode.journal.store import Store
from mewcode_cli.common.display.text import complain, one_line
from mewcode_cli.common.runner import choose_run
from mewcode_cli.web.responses import to_json
from mewcode_cli.web.views import RunViews

_IMPORT = re.compile(r'^import (\{[^}]*\}) from "\./([\w.]+)";$', re.MULTILINE)
_EXPORT = re.compile(r"^export ((?:async function|function|const|class) (\w+))", re.MULTILINE)
STATIC = Path(__file__).parent / "static"
# Each costs a call of git.
MAX_PHASE_DIFFS = 200
PAGE = """\
<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<link rel="icon" href="data:image/svg+xml;base64,{icon}">
<style>{style}</style>
</head>
<body>
<noscript>This page needs JavaScript.</noscript>
<script type="application/json" id="run">{data}</script>
<script type="module">{script}</script>
</body>
</html>
"""
SUFFIXES = (".html", ".htm")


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


async def run_page(history: History, home: Path) -> str:
    sheets = re.findall(r"/static/(\w+\.css)", (STATIC / "index.html").read_text(encoding="utf-8"))
    style = "".join((STATIC / name).read_text(encoding="utf-8") for name in sheets)
    script = bundle(STATIC / "saved.js")
    data = to_json(await _contents(RunViews(history), home))
    return PAGE.format(
        policy=f"default-src 'none'; script-src {_hash(script)}; style-src {_hash(style)}; img-src data:; "
        "base-uri 'none'; form-action 'none'",
        title=html.escape(one_line(f"{history.entry.workflow} · {history.entry.id}")),
        icon=base64.b64encode((STATIC / "icon.svg").read_bytes()).decode(),
        style=style,
        # Without a `<`, no text can close the element or open a comment in it.
        data=data.replace("<", "\\u003c"),
        script=script,
    )


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


async def _contents(views: RunViews, home: Path) -> dict[str, Any]:
    """What saved.js reads."""
    run, steps = views.run(), views.steps()["steps"]
    begun = [phase["path"] for phase in run["phases"] if views.history.get(START, phase["path"])]
    changed = [phase["path"] for phase in run["phases"] if phase["changed"]][:MAX_PHASE_DIFFS]
    # Many agents share one long system prompt.
    systems: dict[str, int] = {}
    details = []
    for step in steps:
        added = {name: value for name, value in views.step(step["key"]).items() if value != step.get(name)}
        if "system" in added:
            added["system"] = systems.setdefault(added["system"], len(systems))
        details.append((step["key"], added))
    return {
        "saved": time.time(),
        "run": run,
        "steps": steps,
        "details": details,
        "systems": list(systems),
        "results": [(path, views.phase(path)) for path in begun],
        "diffs": [(path, await _diff(views, home, path)) for path in ("", *changed)],
    }


async def _diff(views: RunViews, home: Path, path: str) -> dict[str, Any]:
    try:
        return await views.diff(home, path)
    except MewError as error:
        return {"problem": str(error)}


async def save_run_page(store: Store, run: str | None, file: str | None) -> None:
    """Without a file, to stdout; but a terminal is no place for it."""
    if file is None and run is not None and run.lower().endswith(SUFFIXES) and not await store.entry(run):
        run, file = None, run
    if file is not None and not file.lower().endswith(SUFFIXES):
        raise UsageError(
            f"--html saves the whole run, and '{file}' is no name for it. End the name in .html."
        )
    history = await History.load(store, await choose_run(store, run))
    page = (await run_page(history, paths.home())).encode()
    if file is None and not sys.stdout.isatty():
        sys.stdout.buffer.write(page)
        return
    target = Path(file or f"{history.entry.id}.html")
    try:
        target.write_bytes(page)
    except OSError as error:
        raise UsageError(f"Cannot write {target}: {error.strerror}. Choose another place.") from None
    complain(f"Wrote {target}. It holds the run's prompts, tool results and diffs.")
