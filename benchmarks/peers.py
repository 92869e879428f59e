"""The peers' own environment."""

import os
import subprocess
import sys
from functools import partial

from harness import CACHE, HERE

REQUIREMENTS = HERE / "peer-requirements.txt"
FOLDER = CACHE / "peers"
PYTHON = FOLDER / "bin" / "python"
NAMED = (
    "pydantic-ai-slim",
    "openai-agents",
    "langgraph",
    "langgraph-checkpoint-sqlite",
    "langchain-anthropic",
    "dbos",
    "anthropic",
    "openai",
)


def install():
    pins, installed = REQUIREMENTS.read_text(), FOLDER / "installed.txt"
    if not (installed.exists() and installed.read_text() == pins):
        print(f"Installing the peers in {FOLDER}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", "--clear", FOLDER], check=True)
        subprocess.run([PYTHON, "-m", "pip", "install", "--quiet", "-r", REQUIREMENTS], check=True)
        installed.write_text(pins)


def versions():
    pins = dict(line.split("==") for line in REQUIREMENTS.read_text().splitlines() if "==" in line)
    return ", ".join(
        f"{name} {version}" for name, version in ({name: pins[name] for name in NAMED} | AGENTS).items()
    )


AGENTS = {
    "@anthropic-ai/claude-code": "2.1.358",
    "@openai/codex": "0.177.4",
    "@earendil-works/pi-coding-agent": "1.11.0",
}
AGENTS_FOLDER = CACHE / "agents"
AGENTS_PATH = f"{AGENTS_FOLDER}/node_modules/.bin:{AGENTS_FOLDER}/node/bin:{os.environ['PATH']}"


def install_agents():
    """The terminal agents, from npm. pi needs Node.js 22, which micromamba gets if need be."""
    wanted, installed = (
        [f"{name}@{version}" for name, version in AGENTS.items()],
        AGENTS_FOLDER / "installed.txt",
    )
    if installed.exists() and installed.read_text() == str(wanted):
        return
    print(f"Installing the terminal agents in {AGENTS_FOLDER}", file=sys.stderr)
    run = partial(subprocess.run, env=os.environ | {"PATH": AGENTS_PATH})
    if run('node -e "process.exit(+(parseInt(process.versions.node) < 22))"', shell=True).returncode:
        run(
            ["micromamba", "create", "-qy", "-p", AGENTS_FOLDER / "node", "-c", "conda-forge", "nodejs=24"],
            check=True,
        )
    run(["npm", "install", "--prefix", AGENTS_FOLDER, "--silent", "--no-package-lock", *wanted], check=True)
    installed.write_text(str(wanted))
