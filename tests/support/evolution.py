"""A project whose runs fail their check until the agent is told where the answer goes."""

import json
import subprocess

import pytest

from mewcode.base import paths
from mewcode.engine.launch import Launch
from mewcode.engine.start import start_run
from mewcode.journal.budget import parse_budget
from mewcode.sandbox.bubblewrap import Unavailable, find_bubblewrap
from mewcode.spec.loader import load_named
from mewcode_steps.evolution.auto_skills.library import library_for

RUNS = ["job-1", "job-2", "job-3"]
SKILL = "auto-wrong-file"
ERROR = "answer.txt does not hold 42"
ADVICE = "Put the answer in answer.txt."
JOB = f"""
name: job
budget: {{tokens: 1M}}
phases:
  - {{id: work, execute: Write the answer down.}}
  - id: check
    run: grep -qs 42 answer.txt || {{ echo {ERROR} >&2; exit 1; }}
"""
needs_sandbox = pytest.mark.skipif(
    isinstance(find_bubblewrap(paths.builtin("workflows")), Unavailable), reason="forks need the sandbox"
)


def writes(name):
    return {"calls": [{"WriteFile": {"file_path": name, "content": "42\n"}}]}


def draft(instructions=ADVICE, runs=RUNS, quote=ERROR):
    evidence = [{"run": run, "quote": quote} for run in runs]
    return {"output": {"description": "Use for answers.", "instructions": instructions, "evidence": evidence}}


def pattern(runs=RUNS, name="wrong-file"):
    return {"name": name, "category": "knowledge_gap", "cause": "It guesses the file.", "runs": runs}


def git(project, *arguments):
    return subprocess.run(
        ["git", *arguments], cwd=project.path, check=True, capture_output=True, text=True
    ).stdout


class Evolving:
    def __init__(self, engine, *, in_git=True):
        self.engine, self.project = engine, engine.project
        self.configure()
        self.project.write("README.md", "A project.\n")
        for command in (
            (["init", "-q", "-b", "main"], ["add", "."], ["commit", "-qm", "Start"]) if in_git else ()
        ):
            git(self.project, *command)
        self.script()

    def configure(self, evolution=None, **settings):
        config = {"allow_self_evolution": True, "evolution": {"auto_trigger": False} | (evolution or {})}
        (paths.home() / "config.yaml").write_text(json.dumps(config | settings))

    def script(self, *first, advised=None, drafted=None, patterns=None):
        """`advised` are the agent's turns when it has been given the advice."""
        replies = [
            *first,
            {"phase": "~classify", "turns": [{"output": {"patterns": patterns or [pattern()]}}]},
            {"phase": "~write", "turns": [drafted or draft()]},
            {"phase": "work", "when": ADVICE, "turns": advised or [writes("answer.txt"), "Done."]},
            {"phase": "work", "turns": [writes("guess.txt"), "Done."]},
        ]
        self.model = self.engine.script({"price": {"input": 1, "output": 1}, "replies": replies})

    async def fail(self, runs=RUNS, workflow=JOB):
        for run in runs:
            outcome = await self.engine.run(workflow, run_id=run, model=self.model)
            assert outcome.status == "failed", outcome
            (self.project.path / "guess.txt").unlink(missing_ok=True)
        return outcome

    async def cycle(self, budget=None, run_id=None):
        directory = self.project.path.resolve()
        caps, options = budget and parse_budget(budget), {"model": self.model}
        launch = Launch(load_named("evolve", directory), directory, {}, caps, options, run_id)
        return await self.engine.session(lambda host: start_run(launch, host, self.engine.interrupt))

    @property
    def library(self):
        return library_for(self.project.path)

    def states(self):
        return {skill.name: skill.state for skill in self.library.skills()}

    def evaluation(self):
        return self.library.records(event="evaluation")[-1].data

    def leftovers(self):
        """Of forks: worktrees, as git and the disk know them, branches and folders."""
        listed = [
            *git(self.project, "worktree", "list").splitlines(),
            *git(self.project, "branch").splitlines(),
        ]
        return [*(line for line in listed if "trial-" in line), *paths.home().glob("*/trial-*")]
