"""A chat's plans. Each is a record, which a rewind takes back, and a Markdown file, which may be edited."""

from pathlib import Path
from typing import NamedTuple, TypedDict

from mewcode.engine.run import Run
from mewcode.files.encodings import detect_encoding, legible
from mewcode.journal.store import Kind, Record

MAX_PLAN_CHARACTERS = 100_000


class PlanText(TypedDict):
    text: str


SAVED_PLAN = Kind[PlanText]("plan")


class Plan(NamedTuple):
    text: str
    file: Path


def save_plan(run: Run, key: str, text: str) -> Plan:
    return _plan_of(
        run, run.journal.get(SAVED_PLAN, key) or SAVED_PLAN.write(run.journal, key, {"text": text})
    )


def latest_plan(run: Run) -> Plan | None:
    records = run.journal.under("", SAVED_PLAN)
    return _plan_of(run, records[-1]) if records else None


def _plan_of(run: Run, record: Record) -> Plan:
    """As its file has it now. A fork has only the record, and gets a file of its own."""
    file, text = run.folder / "plans" / f"plan-{record.seq}.md", record.data["text"]
    if not file.exists():
        file.parent.mkdir(exist_ok=True)
        file.write_text(f"{text}\n", encoding="utf-8", errors="replace")
        return Plan(text, file)
    content = file.read_bytes()
    encoding = detect_encoding(content)
    edited = legible(encoding.decode(content)).replace("\r\n", "\n").strip() if encoding else ""
    return Plan(edited or text, file)
