"""The peers' own environment."""

import subprocess
import sys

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
    return ", ".join(f"{name} {pins[name]}" for name in NAMED)
