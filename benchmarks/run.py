"""Prints the tables of docs/performance.md. Exits with 1 if a target is missed."""

import argparse
import platform
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from statistics import mean, median

import budget_use
from harness import ROOT, run, run_workflow
from turn_server import ANSWER, FILES, MODEL, PROMPT, TURNS, TurnServer, file_lines, file_name

REQUIREMENTS = ROOT / "benchmarks" / "peer-requirements.txt"
PEER = ROOT / ".cache" / "bench-peer"
TARGET = 0.2
LAST = 20


def install_peer():
    """Returns its version."""
    pins, installed = REQUIREMENTS.read_text(), PEER / "installed.txt"
    if not (installed.exists() and installed.read_text() == pins):
        subprocess.run([sys.executable, "-m", "venv", PEER], check=True)
        subprocess.run([PEER / "bin/python", "-m", "pip", "install", "-q", "-r", REQUIREMENTS], check=True)
        installed.write_text(pins)
    return next(line for line in pins.split() if line.startswith("pydantic-ai-slim")).partition("==")[2]


def mewcode(url, project):
    provider = {"name": "bench", "protocol": "anthropic", "model": MODEL, "base_url": url, "api_key": "none"}
    phase = {"id": "read", "agent": PROMPT, "max_turns": FILES + 1}
    workflow = {"budget": {"usd": 1000, "tokens": "100M"}, "phases": [phase]}
    # Not in the system's temporary folder, which may be in memory, where a sync costs nothing.
    with tempfile.TemporaryDirectory(dir=PEER.parent) as folder:
        return run_workflow(workflow, provider, project, Path(folder, "home"))


def peer(url, project):
    return run([PEER / "bin/python", ROOT / "benchmarks/peer.py", url, MODEL, PROMPT], project)


def milliseconds_per_turn(client, project):
    with TurnServer() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            printed = client(server.url, project)
        finally:
            server.shutdown()
    if ANSWER not in printed:
        raise SystemExit(f"{client.__name__} did not print the model's answer:\n{printed}")
    return [1000 * seconds for seconds in server.turn_seconds()]


def compare(rounds):
    names = {mewcode: "MewCode", peer: f"pydantic-ai {install_peer()}"}
    runs = {client: [] for client in names}
    with tempfile.TemporaryDirectory() as project:
        for number in range(FILES):
            Path(project, file_name(number)).write_text("\n".join(file_lines(number)) + "\n")
        for number in range(rounds):
            print(f"Round {number + 1} of {rounds}", file=sys.stderr)
            for client in (peer, mewcode) if number % 2 else (mewcode, peer):
                runs[client].append(milliseconds_per_turn(client, project))

    print(f"| Own time per turn | All {TURNS} turns | Range of {rounds} runs | Last {LAST} turns |")
    print("|---|---|---|---|")
    overall, last = {}, {}
    for client, name in names.items():
        means = [mean(turns) for turns in runs[client]]
        overall[client], last[client] = median(means), median(mean(turns[-LAST:]) for turns in runs[client])
        spread = f"{min(means):.1f} to {max(means):.1f} ms"
        print(f"| {name} | {overall[client]:.1f} ms | {spread} | {last[client]:.1f} ms |")
    ratio = overall[mewcode] / overall[peer]
    print(f"| Ratio | {ratio:.2f} | | {last[mewcode] / last[peer]:.2f} |")
    print(f"\nPython {platform.python_version()} on {platform.system()} {platform.machine()}.\n")
    return ratio


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, choices=range(1, 100), metavar="N")
    ratio = compare(parser.parse_args().rounds)
    budget_use.main()
    if ratio > TARGET:
        raise SystemExit(f"The ratio of {ratio:.2f} misses the target of {TARGET}.")


if __name__ == "__main__":
    main()
