"""`review`: a read-only agent that judges a diff and reports findings."""

import json
import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any, Literal

from pydantic import WithJsonSchema, model_validator

from mewcode.base.errors import PhaseFailure, suggest
from mewcode.engine.context import Context
from mewcode.expressions.fields import Prompt, Templated, Text
from mewcode.expressions.shapes import SCALAR, Shape, scalars
from mewcode.files.model import FileModel
from mewcode.process.git import Git
from mewcode.spec.checker import Checker
from mewcode_steps.agent.phase import AgentKind
from mewcode_steps.kinds.review.findings import SEVERITIES, left_out_note

SOURCES = ("run", "uncommitted", "auto", "none")
ANSWER_SCHEMA = {
    "type": "object",
    "required": ["summary", "findings"],
    "properties": {
        "summary": {"type": "string"},
        "findings": {
            "type": "array",
            "items": {
                "type": "object",
                "required": ["file", "line", "severity", "title", "detail"],
                "properties": {
                    "file": {"type": "string"},
                    "line": {"type": ["integer", "null"]},
                    "severity": {"enum": list(SEVERITIES)},
                    "title": {"type": "string"},
                    "detail": {"type": "string"},
                },
            },
        },
    },
}
BRIEF = """\
You are reviewing, and cannot change the project. Read the surrounding code and its callers wherever \
that decides whether something is a fault. Report only problems that you can point to in the code; \
no findings is a good result when the code is sound. For each finding give the file's path from the \
repository's root, the line in its present version (null if it has none), a one-line title, and a \
detail that says what goes wrong, when, and how to fix it.

Severity: critical is exploitable or loses data; high is wrong behaviour in ordinary use, or a \
failure to do what was asked; medium is wrong in rarer cases or costly to maintain; low is minor. A \
high or critical finding blocks the change."""
# A diff gets this share of the window, at a cautious 3 bytes a token; the rest is for reading around it.
WINDOW_SHARE = 0.35
MAX_PART_BYTES = 240_000
MIN_PART_BYTES = 1000
PROMPT_STEP = 2000


class DiffSource(FileModel):
    base: Text | None = None
    source: Literal["run", "uncommitted", "auto", "none"] = "auto"

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        if isinstance(value, str) and value not in SOURCES:
            raise ValueError(
                f"'diff' cannot be '{value}'. {suggest(value, SOURCES)} A ref is written {{base: REF}}."
            )
        if isinstance(value, dict) and "source" in value:
            raise ValueError("unknown key 'source'. Write {base: REF}.")
        return {"source": value} if isinstance(value, str) else value


_DIFF_SCHEMA = {
    "anyOf": [
        {"enum": list(SOURCES)},
        {"type": "object", "properties": {"base": {"type": "string"}}, "additionalProperties": False},
    ]
}


class ReviewPhase(AgentKind):
    kind = "review"
    read_only = True
    inherits = AgentKind.inherits - {"output", "conversation"}

    review: Prompt
    diff: Templated[Annotated[DiffSource, WithJsonSchema(_DIFF_SCHEMA)]] = DiffSource.model_construct(
        source="run"
    )
    all_files: Templated[bool] = False
    """Lock files, generated and vendored files are sent too."""

    def result_fields(self) -> Mapping[str, Shape]:
        finding = scalars("file", "line", "severity", "title", "detail")
        output: Shape = {
            **scalars("summary", "approved", "base", "tip"),
            "findings": [finding],
            "files": [SCALAR],
            "left_out": [scalars("file", "why")],
        }
        return {"text": SCALAR, "changed": [SCALAR], "output": output}

    def check(self, checker: Checker) -> None:
        for option in sorted({"output", "conversation"} & self.model_fields_set):
            message = f"a review takes no '{option}': it has a fixed output and a fresh context"
            checker.error((option,), message, "Use `agent` with permissions: {mode: plan} instead.")

    async def perform(self, context: Context) -> Mapping[str, Any]:
        from mewcode_steps.agent.assembly import ask_agent

        # Journaled, so that a resumed review goes on with the same parts.
        subject = await context.journal.effect(context.path("diff"), lambda: self._subject(context))
        reviewer, answers = self.model_copy(update={"output": ANSWER_SCHEMA}), []
        for number, part in enumerate(subject["parts"], 1):
            inner = replace(context, key=context.path("part", number))
            told = {"shared": f"{_presented(subject, part, number)}\n\n{BRIEF}"} if part else {"brief": BRIEF}
            answer = await ask_agent(reviewer, inner, self.review, **told, directory=context.workspace.root)
            answers.append(answer["output"])
        if note := left_out_note(subject.get("left_out", [])):
            context.run.notify("", "info", note, once=True)
        findings = _distinct([each for answer in answers for each in answer["findings"]], context)
        left_out = subject.get("left_out", [])
        nothing = "Nothing could be reviewed." if left_out else "There are no changes to review."
        summary = "\n".join(answer["summary"].strip() for answer in answers) or nothing
        approved = bool(answers) and not any(each["severity"] in ("high", "critical") for each in findings)
        output = {"summary": summary, "findings": findings, "approved": approved, "left_out": left_out}
        reviewed = {name: subject.get(name) for name in ("files", "base", "tip")}
        return {"text": summary, "changed": [], "output": output | reviewed}

    async def _subject(self, context: Context) -> dict[str, Any]:
        from mewcode_steps.agent.model_choice import model_for
        from mewcode_steps.kinds.review.changes import Changes, collect_changes, made_by_mark, made_by_name
        from mewcode_steps.kinds.review.split import sift, split_diff

        workspace, source = context.workspace, self.diff.source
        if source == "none":
            return {"parts": [""], "files": [], "base": None}
        if source == "run":
            changes = Changes(await workspace.diff_of_run(), "what this run has changed", None)
        elif workspace.store is None:
            message = f"{workspace.directory} is not in a git repository, so there is no diff to review."
            raise PhaseFailure("environment", f"{message} Run this inside one.")
        else:
            changes = await collect_changes(workspace.root, workspace.store, source, self.diff.base or None)
        route = await model_for(self, context).measured(fallbacks_too=True)
        # In steps, so that reviewers whose prompts differ in length still get the same parts.
        own = -(-len(self.review.encode()) // PROMPT_STEP) * PROMPT_STEP
        room = route.smallest_window * 3 * WINDOW_SHARE - own - len(changes.messages)
        files = [each.path for each in changes.files]
        made = made_by_name(workspace.root, files)
        if source == "run":
            # The run's own agent must not pass unread by its choice of a name.
            made = {file: why for file, why in made.items() if why == "a lock file"}
        before = changes.base_commit or (workspace.base[1] if workspace.base else None)
        if workspace.store and before:
            made |= await made_by_mark(Git(workspace.root), before, files)
        shown, left_out = sift(changes.files, {} if self.all_files else made)
        if source != "run" and len(left_out) == len(files):
            shown = []
        return {
            "parts": split_diff(shown, int(max(MIN_PART_BYTES, min(MAX_PART_BYTES, room)))),
            "files": files,
            "left_out": [{"file": file, "why": why} for file, why in (left_out | changes.unseen).items()],
            "base": changes.base_commit,
            "about": changes.description,
            "messages": changes.messages,
            "tip": changes.tip,
        }


def _presented(subject: Mapping[str, Any], part: str, number: int) -> str:
    from mewcode_steps.kinds.review.split import GUTTER_LEGEND

    count, messages = len(subject["parts"]), subject.get("messages")
    share = f" This is part {number} of {count}; the others are reviewed separately." if count > 1 else ""
    claims = (
        f"Its author's commit messages, which are claims to check:\n<commits>\n{messages}\n</commits>\n\n"
    )
    return (
        f"The diff below shows {subject['about']}.{share} {GUTTER_LEGEND} "
        f"Judge what it changes, not older problems.\n\n{claims if messages else ''}<diff>\n{part}\n</diff>"
    )


def _distinct(findings: list[dict[str, Any]], context: Context) -> list[dict[str, Any]]:
    """Most severe first, with only the documented fields and paths that start at the root."""
    distinct = {}
    for each in findings:
        file = each["file"].removeprefix(f"{context.workspace.root}/").removeprefix("./")
        if file.startswith("/") and os.path.isfile(f"{context.workspace.root}{file}"):
            file = file[1:]
        line = int(each["line"]) if each["line"] and each["line"] > 0 else None
        finding = {"file": file, "line": line} | {
            name: each[name] for name in ("severity", "title", "detail")
        }
        distinct[json.dumps(finding)] = finding
    return sorted(distinct.values(), key=lambda each: SEVERITIES.index(each["severity"]))
