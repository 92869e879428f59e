"""One terminal agent against the zero-latency server. Takes WHO WORK TURNS and MewCode's command.

It is started in a network namespace of its own, so that no agent can reach anything but that server.
"""

import fcntl
import json
import os
import socket
import struct
import subprocess
import sys
import time
from itertools import pairwise
from pathlib import Path
from statistics import mean

sys.path.insert(0, str(Path(__file__).parents[1]))
import wire
from server import BUDGET, Server

PROMPT, ANSWER, KEY = "Read every file.", "I have read them all.", "placeholder"
FORMS = {"MewCode on Responses": "responses", "Codex": "responses"}
# By agent and work: the tool, and the name of its argument.
TOOLS = {
    "MewCode": {"read": ("ReadFile", "file_path"), "cat": ("Bash", "command")},
    "pi": {"read": ("read", "path"), "cat": ("bash", "command")},
    "Claude Code": {"read": ("Read", "file_path"), "cat": ("Bash", "command")},
    "Codex": {"cat": ("exec_command", "cmd")},
}


def raise_loopback():
    assert [
        name for _, name in socket.if_nameindex() if not name.startswith(("tunl", "sit", "ip6", "gre"))
    ] == ["lo"]
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, 0x8914, struct.pack("16sH14x", b"lo", 0x1))  # SIOCSIFFLAGS, IFF_UP


def command_of(who, server, turns, mewcode):
    home, model = Path.home(), wire.MODELS[server.form]
    if who == "pi":
        (home / ".pi/agent").mkdir(parents=True, exist_ok=True)
        provider = {
            "baseUrl": server.url,
            "api": "anthropic-messages",
            "apiKey": KEY,
            "models": [{"id": model}],
        }
        (home / ".pi/agent/models.json").write_text(json.dumps({"providers": {"bench": provider}}))
        return ["pi", "--provider", "bench", "--model", model, "-p", PROMPT], {"PI_OFFLINE": "1"}
    if who == "Claude Code":
        env = {"ANTHROPIC_BASE_URL": server.url, "ANTHROPIC_API_KEY": KEY}
        env["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"] = "1"
        return ["claude", "-p", PROMPT, "--model", model, "--allowedTools", "Read,Bash"], env
    if who == "Codex":
        provider = f'model_providers.bench={{name="bench", base_url="{server.url}", env_key="KEY"}}'
        options = ["-c", provider, "-c", "model_provider=bench", "-m", model, "-s", "danger-full-access"]
        return ["codex", "exec", *options, PROMPT], {"KEY": KEY}
    # No real model comes near these limits as fast as this server does.
    rates = {"default_max_per_minute": 10**6, "per_tool": {"Bash": 10**6}}
    settings = {"providers": [server.provider], "rate_limit": rates}
    Path(os.environ["MEWCODE_HOME"], "config.yaml").write_text(json.dumps(settings))
    workflow = {"budget": BUDGET, "phases": [{"id": "read", "agent": PROMPT, "max_turns": turns + 2}]}
    (home / "workflow.yaml").write_text(json.dumps(workflow))
    sandbox = "off" if who == "MewCode, no sandbox" else "required"
    return [*mewcode, "flow", "run", home / "workflow.yaml", "--sandbox", sandbox], {}


def main(who, work, turns, *mewcode):
    raise_loopback()
    form, files = FORMS.get(who, "messages"), [Path(f"file{n}.txt").resolve() for n in range(int(turns) + 1)]
    tool, argument = TOOLS["MewCode" if who.startswith("MewCode") else who][work]
    subjects = [str(file) if work == "read" else f"cat {file.name}" for file in files]
    replies = [wire.reply(form, n, tool=tool, arguments={argument: each}) for n, each in enumerate(subjects)]
    done, requests, times = wire.reply(form, len(files), text=ANSWER), [], []

    def answer(body):
        """Some agents also make side calls, without tools."""
        if b'"%b"' % tool.encode() not in body:
            return done
        requests.append(body), times.append(time.monotonic())
        return replies[len(requests) - 1] if len(requests) <= len(replies) else done

    with Server(form, answer) as server:
        command, env = command_of(who, server, len(files), mewcode)
        started = time.monotonic()
        ran = subprocess.run(
            command, env=os.environ | env, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
    assert ANSWER in ran.stdout and len(requests) == len(files) + 1, (
        f"{len(requests)}\n{ran.stdout}\n{ran.stderr}"
    )
    for file, request in zip(files, requests[1:], strict=True):
        assert all(line.encode() in request for line in file.read_text().splitlines()), request[-2000:]
    turn = mean(after - before for before, after in pairwise(times[1:]))
    print(json.dumps({"turn": turn, "start": times[0] - started, "size": len(requests[0]) / 1000}))


main(*sys.argv[1:])
