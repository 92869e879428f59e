"""A run as one HTML file that needs no server and no network."""

import base64
import hashlib
import html
import re
import time
from pathlib import Path
from typing import Any

from mewcode.errors import MewError
from mewcode.journal.reading import History
from mewcode_cli.display.text import one_line
from mewcode_cli.pages.bundling import bundle
from mewcode_cli.web.encoding import to_json
from mewcode_cli.web.views import RunViews

STATIC = Path(__file__).parent.parent / "web" / "static"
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
    begun = [phase["path"] for phase in run["phases"] if views.history.get("start", phase["path"])]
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
        "results": [(path, views.phase(path)["result"]) for path in begun],
        "diffs": [(path, await _diff(views, home, path)) for path in ("", *changed)],
    }


async def _diff(views: RunViews, home: Path, path: str) -> dict[str, Any]:
    try:
        return await views.diff(home, path)
    except MewError as error:
        return {"problem": str(error)}
