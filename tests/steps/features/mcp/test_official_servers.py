"""Servers that others wrote. scripts/mcp_servers/install fetches them."""

import base64
import json
import os
import shutil
import socket
import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from mewcode.base.events import Output
from support import CHECKOUT
from support.cli import configure
from support.repos import git, make_repo

pytestmark = pytest.mark.exhaustive
INSTALLED = CHECKOUT / ".cache" / "mcp-servers"
SDK_SERVER = str(Path(__file__).with_name("sdk_server.py"))


def official(name, program, *args):
    if not (INSTALLED / "installed").exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Run scripts/mcp_servers/install first.")
    return {"name": name, "command": str(INSTALLED / program), "args": args, "start_timeout": 120}


async def test_filesystem(agent, project, small):
    configure(mcp_servers=[official("files", "node_modules/.bin/mcp-server-filesystem", ".")])
    (project.path / "dot.png").write_bytes(base64.b64decode(small.module["PNG"]))
    found, _, read, outside, image = await agent(
        ("ToolSearch", "write a file"),
        ("mcp__files__write_file", {"path": "new.txt", "content": "内容"}),
        ("mcp__files__read_text_file", {"path": "new.txt"}),
        ("mcp__files__read_text_file", {"path": "../workflow.yaml"}),
        ("mcp__files__read_media_file", {"path": "dot.png"}),
    )
    assert "## mcp__files__write_file" in found
    assert project.read("new.txt") == read == "内容"
    assert outside.startswith("Error: Access denied")
    assert image.startswith("[Image: image/png, 1x1]") and small.module["PNG"] not in image


async def test_git(agent, project):
    make_repo(project.path, {"a.txt": "a\n"})
    project.write("a.txt", "b\n")
    configure(mcp_servers=[official("git", "python/bin/mcp-server-git")])
    found, diff, _ = await agent(
        ("ToolSearch", "unstaged changes"),
        ("mcp__git__git_diff_unstaged", {"repo_path": "."}),
        ("mcp__git__git_add", {"repo_path": ".", "files": ["a.txt"]}),
    )
    assert found.startswith("Run these with CallTool.\n\n## mcp__git__git_diff_unstaged")
    assert "-a\n+b" in diff
    assert git(project.path, "diff", "--cached", "--name-only").strip() == "a.txt"


async def test_everything(agent):
    configure(mcp_servers=[official("all", "node_modules/.bin/mcp-server-everything")])
    total, _, weather, _, listed, resource, prompt = await agent(
        ("mcp__all__get-sum", {"a": 2, "b": 40}),
        ("mcp__all__get-tiny-image",),
        ("mcp__all__get-structured-content", {"location": "Chicago"}),
        ("mcp__all__trigger-long-running-operation", {"duration": 0.2, "steps": 2}),
        ("ListMcpResources",),
        ("ReadMcpResource", {"server": "all", "uri": "demo://resource/dynamic/text/7"}),
        ("GetMcpPrompt", {"server": "all", "name": "args-prompt", "arguments": {"city": "Oslo"}}),
    )
    assert "42" in total and "temperature" in json.loads(weather)
    assert [image.media_type for result in await agent.results() for image in result.images] == ["image/png"]
    assert "1 of 2\n" in [event.text for event in agent.engine.events if isinstance(event, Output)]
    assert "prompt args-prompt(city, state?)" in listed
    assert resource.startswith("Resource 7") and "Oslo" in prompt


@pytest.fixture(params=["stdio", "http"])
def sdk_server(request):
    if request.param == "stdio":
        yield {"command": sys.executable, "args": [SDK_SERVER]}
        return
    with socket.create_server(("127.0.0.1", 0)) as listener:
        descriptor = listener.fileno()
        with subprocess.Popen(
            [sys.executable, SDK_SERVER, str(descriptor)], pass_fds=[descriptor]
        ) as process:
            yield {"url": f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"}
            process.kill()


async def test_the_newest_protocol(agent, sdk_server):
    configure(mcp_servers=[{"name": "sdk", "start_timeout": 120} | sdk_server])
    total, _, note, found = await agent(
        ("mcp__sdk__add", {"a": 2, "b": 40}),
        ("mcp__sdk__grow",),
        ("ReadMcpResource", {"server": "sdk", "uri": "note://cats"}),
        ("ToolSearch", "sprout"),
    )
    assert (json.loads(total), note) == ({"sum": 42}, "A note on cats")
    assert "## mcp__sdk__sprout" in found


async def test_browser_control(agent, project, tmp_path):
    if not (browser := shutil.which("chromium")):
        pytest.skip("There is no chromium on PATH.")
    project.write("index.html", "<button onclick=\"this.textContent = 'Clicked ' + 6 * 7\">Press</button>")
    options = [
        "--headless",
        "--isolated",
        "--executable-path",
        browser,
        "--output-dir",
        str(tmp_path / "out"),
    ]
    options += ["--no-sandbox"] * (os.geteuid() == 0)
    configure(mcp_servers=[official("browser", "node_modules/.bin/playwright-mcp", *options)])
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=project.path)
    ) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        found, _, _, page, _ = await agent(
            ("ToolSearch", "take a screenshot"),
            ("mcp__browser__browser_navigate", {"url": f"http://127.0.0.1:{site.server_port}/"}),
            ("mcp__browser__browser_click", {"target": "button"}),
            ("mcp__browser__browser_snapshot",),
            ("mcp__browser__browser_take_screenshot",),
        )
        site.shutdown()
    assert "## mcp__browser__browser_take_screenshot" in found and "Clicked 42" in page, await agent.texts()
    assert len((await agent.results())[-1].images) == 1, await agent.texts()
