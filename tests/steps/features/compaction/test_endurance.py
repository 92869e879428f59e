"""A long run in a small window, by the real command, killed and resumed on the way."""

import json
import signal
import threading

import pytest

from steps.features.compaction.long_work import (
    HEADING,
    breaks,
    is_summary,
    last_step,
    own,
    read,
    summaries,
    text_of,
    write_files,
)
from support.cli import finish
from support.model_server import PROTOCOLS, Call, Say

WORKFLOW = """
defaults: {conversation: work, max_turns: 600}
phases:
  - {id: think, plan: THE TASK 完成全部工作}
  - {id: act, execute: THE PROMPT}
"""
PLAN = "THE PLAN\n1. Read.\n2. Write."
PLANNING_STEPS = 5


def skill(project, name):
    project.write(
        f".mewcode/skills/{name}/SKILL.md", f"---\nname: {name}\ndescription: A way.\n---\nBODY OF {name}"
    )


def calls(step):
    special = {
        2: Call("LoadSkill", {"name": "early"}),
        3: Call("ToolSearch", {"query": "RepoMap"}),
        4: Call("CallTool", {"name": "RepoMap", "arguments": {}}),
        33: Call("LoadSkill", {"name": "late"}),
        34: Call("ToolSearch", {"query": "EnterWorktree"}),
    }
    if step in special:
        return [special[step]]
    if step % 10 == 0:
        return [Call("WriteFile", {"file_path": f"out/{step}.txt", "content": f"第{step}步\n" * 50})]
    if step % 47 == 0:
        return [Call("ReadFile", {"file_path": "huge.txt"})]
    return [read((step + n) % 12) for n in range(3 if step % 7 == 0 else 1)]


class Driver:
    """Plays the model, and kills the command while it waits for certain replies."""

    def __init__(self, steps, kill_at):
        self.steps, self.kill_at = steps, set(kill_at)
        self.process, self.started = None, threading.Event()
        self.summaries = 0

    def __call__(self, request):
        if is_summary(request):
            self.summaries += 1
            self.kill(f"summary {self.summaries}")
            return Say("Notes 摘要. " * 150)
        step = last_step(request) + 1
        self.kill(step)
        if step > PLANNING_STEPS and "THE PROMPT" not in text_of(request):
            return Say(PLAN)
        return Say(f"Step {step}.", calls(step)) if step <= self.steps else Say("Finished.")

    def kill(self, point):
        if point in self.kill_at:
            self.kill_at.remove(point)
            self.started.wait()
            self.process.kill()
            self.process.wait()

    def run(self, project, *arguments):
        self.started.clear()
        self.process = project.start("flow", *arguments)
        self.started.set()
        return self.process.communicate(timeout=900)


def endure(project, serve, protocol, steps, kill_at):
    write_files(project, lines=150)
    project.write("f5.txt", "这一行是中文，每个字都要算数。\n" * 100)
    project.write("huge.txt", "a long line of a large file, again and again\n" * 5000)
    skill(project, "early")
    skill(project, "late")
    project.write("work.yaml", WORKFLOW)
    driver = Driver(steps, kill_at)
    server = serve(driver, protocol, window=32_000, rate_limit={"enabled": False})
    _, stderr = driver.run(project, "run", "work.yaml", "--run-id", "long", "--json")
    for _ in kill_at:
        assert driver.process.returncode == -signal.SIGKILL, stderr
        stdout, stderr = driver.run(project, "resume", "long", "--json")
    assert (driver.process.returncode, json.loads(stdout)["status"]) == (0, "succeeded"), stderr
    assert server.rejections == []

    requests, restarts = own(server), breaks(server)
    # Each step was asked for once, but for the plan, the answer and the replies that a kill cut off.
    again = [point - 1 for point in kill_at if isinstance(point, int)]
    assert [last_step(each) for each in requests] == sorted([*range(steps + 1), PLANNING_STEPS, *again])
    assert len(list((project.path / "out").iterdir())) == steps // 10

    # Only a compaction ends the rule that a request begins with the whole of the one before.
    shown = finish(project.start("flow", "show", "long", "--json")).json
    assert len(restarts) == sum("Compacted" in each["message"] for each in shown["notices"])
    assert steps // 40 <= len(restarts) <= steps // 5
    assert len(summaries(server)) <= 2 * len(restarts) + len(kill_at)
    for request in restarts:
        assert request.prompt.startswith("THE TASK 完成全部工作")
        for kept in (HEADING, PLAN, "THE PROMPT", "BODY OF early", "RepoMap"):
            assert kept in request.prompt
        assert ("BODY OF late" in request.prompt) == (last_step(request) >= 33)
        assert request.reasoning == 0
    assert not [text for each in requests for text in each.tool_results if text.startswith("Error")]


@pytest.mark.exhaustive
def test_a_short_run(project, serve):
    endure(project, serve, "anthropic", 45, [36])


@pytest.mark.exhaustive
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_500_turns_in_a_32k_window(project, serve, protocol):
    endure(project, serve, protocol, 500, [4, 35, "summary 9", 251, 444])
