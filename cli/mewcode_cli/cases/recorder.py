"""Turns a real run into a case: each phase that touched the world becomes a stub."""

import asyncio
import hashlib
import json
import os
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any

import yaml

from mewcode.base import paths
from mewcode.base.errors import InvalidFile, MewError, UsageError
from mewcode.config.loader import load_config
from mewcode.engine.authorship import OPENED
from mewcode.engine.outcome import recorded_outcome
from mewcode.engine.patches import ends_of_phase
from mewcode.engine.records import ATTEMPT
from mewcode.files.text import MAX_FILE_BYTES
from mewcode.files.yaml_file import parse_document
from mewcode.journal.history import History, last_session
from mewcode.journal.keys import parent_of
from mewcode.journal.records import DEFINITION, NOTICE, PHASE, RESULT, SESSION, START, UNWOUND
from mewcode.journal.store import Record
from mewcode.spec.loader import Definition, restore_definition
from mewcode.spec.phase import COMMON_FIELDS, walk_deep
from mewcode.workspace.snapshots import SnapshotStore
from mewcode.workspace.trees import LINK, TreeEntry, changes_between, read_blobs
from mewcode_cli.cases.comparison import PathMask, differs, observe
from mewcode_cli.cases.loader import INCLUDE, LITERAL
from mewcode_cli.cases.model import Case, StubUsage
from mewcode_cli.cases.runner import run_case
from mewcode_cli.cases.stand_in import HARMLESS

# Text above the first of these sizes that lets the case fit goes into files beside it.
_INLINE_LIMITS = (32_000, 2_000, 200)
_NOT_TEXT = re.compile("[\0\ud800-\udfff]")
ENDED = ("succeeded", "failed", "out_of_budget")


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _represent_text(dumper: yaml.SafeDumper, text: str) -> yaml.Node:
    style = None
    if re.search("[\x85\u2028\u2029\ufeff]", text):
        style = '"'
    elif "\n" in text:
        style = "|"
    elif re.match(r"[-+.\d]", text) or text.lower() in ("true", "false", "null"):
        style = "'"
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


def _represent_number(dumper: yaml.SafeDumper, number: float) -> yaml.Node:
    """Without an exponent, which would be read as text."""
    digits = format(Decimal(repr(number)), "f")
    return dumper.represent_scalar("tag:yaml.org,2002:float", digits + (".0" if "." not in digits else ""))


def write_case(data: dict[str, Any], path: Path) -> None:
    _Dumper.add_representer(str, _represent_text)
    _Dumper.add_representer(float, _represent_number)
    folder = path.with_suffix(".values")
    for limit in _INLINE_LIMITS:
        values: dict[str, bytes] = {}
        lifted = _lifted(data, limit, folder.name, values)
        text = yaml.dump(lifted, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100)
        if len(text.encode()) <= MAX_FILE_BYTES:
            break
    else:
        raise MewError(
            "The run has too many phases for a case file, which holds 1 MiB. Record a shorter one."
        )
    if problems := parse_document(text, str(path)).problems:
        raise InvalidFile(problems)
    (folder if values else path.parent).mkdir(parents=True, exist_ok=True)
    for name, content in values.items():
        (path.parent / name).write_bytes(content)
    path.write_text(text, encoding="utf-8")


def _would_be_misread(value: Any) -> bool:
    """A very long number is read as text, and data that a model wrote must not name a file to include."""
    if isinstance(value, dict):
        return list(value) in ([INCLUDE], [LITERAL])
    return isinstance(value, int | float) and abs(value) >= 1e30


def _lifted(value: Any, limit: int, folder: str, values: dict[str, bytes]) -> Any:
    if _would_be_misread(value):
        return {LITERAL: json.dumps(value)}
    if isinstance(value, dict):
        return {key: _lifted(item, limit, folder, values) for key, item in value.items()}
    if isinstance(value, list):
        return [_lifted(item, limit, folder, values) for item in value]
    if not isinstance(value, str) or (len(value) <= limit and not _NOT_TEXT.search(value)):
        return value
    content = value.encode(errors="surrogateescape")
    name = f"{folder}/{hashlib.sha256(content).hexdigest()[:16]}"
    values[name] = content
    return {INCLUDE: name}


async def record_case(
    history: History, folder: Path, interrupt: asyncio.Event
) -> tuple[dict[str, Any], list[str]]:
    """The data of a case file that will be in `folder`, and how its replay differs from the run.

    The journal does not hold rendered keys, so they are learnt by replaying the run's own
    definition. That also proves that the case takes the path that the run took.
    """
    entry = history.entry
    if entry.status not in ENDED:
        raise UsageError(f"Run {entry.id} is {entry.status}. Only a run that has ended can be recorded.")
    definition = restore_definition(history.need(DEFINITION).data)
    places = PathMask(entry.project, paths.home())
    real = observe(recorded_outcome(history), history, definition, places)
    data = places(await _Reader(history, definition).case())
    trial = await run_case(Case.model_validate(data), definition, interrupt)
    seen = trial.seen
    if faults := [
        *differs("The status", real.status, seen.status),
        *differs("The path", real.path, seen.path),
    ]:
        raise MewError(
            "\n".join([f"Run {entry.id} cannot be recorded: its replay goes another way.", *faults])
        )
    data["stubs"] = [
        {"phase": stub["phase"]} | ({"given": trial.given[index]} if trial.given[index] else {}) | stub
        for index, stub in enumerate(data["stubs"])
        if index in trial.given
    ]
    expect = {"status": seen.status, "error": seen.error, "path": seen.path, "outputs": seen.outputs}
    data["expect"] = _present(expect | {"files": trial.files, "state": trial.remembered}) | {
        "stdout": seen.stdout
    }
    warnings = [*differs("outputs", real.outputs, seen.outputs), *differs("stdout", real.stdout, seen.stdout)]
    return {"workflow": _reference(definition.path, folder)} | _present(data), warnings


def _reference(workflow: Path, folder: Path) -> str:
    return (
        workflow.stem if workflow.parent == paths.builtin("workflows") else os.path.relpath(workflow, folder)
    )


def _present(mapping: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in mapping.items() if value not in (None, {}, [])}


class _Reader:
    def __init__(self, history: History, definition: Definition) -> None:
        self._history = history
        self._definition = definition
        self._store: SnapshotStore | None = None
        self._originals: dict[str, str | None] = {}

    async def case(self) -> dict[str, Any]:
        history, opened = self._history, self._history.get(RESULT, OPENED)
        project = Path(history.entry.project)
        if opened and opened.data["value"]["base"]:
            if not project.is_dir():
                raise UsageError(f"The run's project, {project}, is gone, and its files are needed.")
            self._store = await SnapshotStore.open(paths.home() / "snapshots", project)
        stubs = [stub for start, end in self._leaves() for stub in await self._stubs(start, end)]
        recorded = {
            "id": history.entry.id,
            "started": datetime.fromtimestamp(history.entry.created, UTC).isoformat(timespec="seconds"),
            "branch": opened and opened.data["value"]["branch"],
            "reads": self._reads(in_git=opened is not None),
        }
        case = {
            "recorded": _present(recorded),
            "inputs": _present({name: history.header["inputs"][name] for name in self._input_names()}),
            "state": self._state(),
            "budget": history.need(SESSION).data["budget"] or None,
            "git": None if opened else False,
            "files": _present(self._originals),
            "stubs": stubs,
            "expect": {"files": dict.fromkeys(self._originals)},
        }
        # Unlike the journal, snapshots hold files as they were.
        redacted: dict[str, Any] = load_config(project).secrets().redact(case)
        return redacted

    def _state(self) -> dict[str, Any]:
        """What the workflow and those that it calls found. Of several readings of a name, the first."""
        readings = [r for r in self._history.under("", RESULT) if r.key.split("/")[-1] == "@state"]
        readings.sort(key=lambda reading: -reading.seq)
        return {name: value for reading in readings for name, value in reading.data["value"].items()}

    def _input_names(self) -> list[str]:
        """Defaults are left to the workflow, so that changing one shows."""
        header, declared = self._history.header, self._definition.workflow.inputs
        given = header.get("given", header["inputs"])
        return [
            name
            for name, value in header["inputs"].items()
            if name in declared
            and (
                name in given
                or declared[name].required
                or value != declared[name].convert(declared[name].default)
            )
        ]

    def _reads(self, *, in_git: bool) -> dict[str, Any]:
        """What expressions saw of `project` and `budget`, and outside git of `run.changed`."""
        all_reads = not in_git or re.search(r"\bbudget[.\[]|\{\{-? *budget", str(self._definition.stored()))
        return {
            each.key: each.data["value"]
            for each in self._history.under("", RESULT)
            if each.key.split("/")[-1] == "@project" or (all_reads and "@read/" in each.key)
        }

    def _leaves(self) -> list[tuple[Record, Record | None]]:
        """In the order that they ended."""
        history = self._history
        holders = {phase.kind for phase in walk_deep(self._definition.top_phases) if phase.inner()}
        leaves = [
            (start, history.get(PHASE, start.key) or last_session(history, UNWOUND, start.key))
            for start in history.under("", START)
            if start.data["kind"] not in HARMLESS | holders
        ]
        return sorted(leaves, key=lambda leaf: (leaf[1] or leaf[0]).seq)

    async def _stubs(self, start: Record, end: Record | None) -> list[dict[str, Any]]:
        if end is None:
            return [{"phase": start.key} | self._cancelled(start.key)]
        result, spent = end.data["result"], self._history.spending.spent(start.key)
        usage = {name: round(getattr(spent, name), 8) for name in StubUsage.model_fields}
        stub = {
            "phase": start.key,
            "result": {name: value for name, value in result.items() if name not in COMMON_FIELDS},
            "error": result["error"],
            "files": await self._changes(start.key),
            "usage": {name: amount for name, amount in usage.items() if amount},
        }
        if UNWOUND.holds(end):
            owner = re.match(r"Phase (\S+)'s budget", (result["error"] or {}).get("message", ""))
            stub["out_of_budget"] = owner[1] if owner else "run"
        return [*self._failed_attempts(start.key), _present(stub)]

    def _cancelled(self, key: str) -> dict[str, Any]:
        while key := parent_of(key):
            ending = self._history.get(PHASE, key)
            error = ending and ending.data["result"]["error"]
            if ending and error and error["kind"] == "timeout" and ending.data.get("origin", key) == key:
                return {"timed_out": key}
        return {"cancelled": True}

    def _failed_attempts(self, key: str) -> Iterator[dict[str, Any]]:
        attempt = self._history.get(ATTEMPT, key)
        if retries := attempt and attempt.data.get("retries"):
            said = [r.data["message"] for r in NOTICE.among(self._history.records) if r.key == key]
            causes = [
                match[1] for each in said if (match := re.match(r"(?s)Retry \d+ of \d+, after: (.*)", each))
            ]
            for number, message in enumerate(causes[-retries:], 1):
                yield {"phase": key, "attempt": number, "error": message}

    async def _changes(self, key: str) -> dict[str, str | None]:
        before, after = await ends_of_phase(self._store, self._history, key) if self._store else (None, None)
        if not (self._store and before and after):
            return {}
        changes = [
            change
            for change in await changes_between(self._store, before[0], after[0])
            if all(entry.mode != LINK for entry in change[1:] if entry)
        ]
        blobs: dict[str, bytes] = {}
        async for batch in read_blobs(self._store, (e.blob for change in changes for e in change[1:] if e)):
            blobs |= batch

        def text(entry: TreeEntry | None) -> str | None:
            return blobs[entry.blob].decode(errors="surrogateescape") if entry else None

        for change in changes:
            self._originals.setdefault(os.fsdecode(change.name), text(change.old))
        return {os.fsdecode(change.name): text(change.new) for change in changes}
