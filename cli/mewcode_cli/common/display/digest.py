"""The morning digest, as text, Markdown, JSON or a chat message."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

from mewcode.base.text import backticks
from mewcode.base.units import format_time
from mewcode.scheduler.digest import WELL, Item, JobReport, total_of
from mewcode_cli.common.display.summary import format_spend
from mewcode_cli.common.display.text import one_line

MAX_ITEMS = 10


def _heading(jobs: Sequence[JobReport], since: datetime) -> str:
    return f"MewCode since {format_time(since)}: {format_spend(total_of(jobs)) or 'nothing spent'}"


def _shown(job: JobReport) -> tuple[list[Item], int]:
    """Also how many are left out."""
    items = [
        replace(item, result=f"{item.result}, {count} times") if count > 1 else item
        for item, count in job.ranked()
    ]
    return items[:MAX_ITEMS], len(items[MAX_ITEMS:])


def _facts(item: Item) -> str:
    facts = ", ".join(filter(None, [format_time(item.slot) if item.slot else "", format_spend(item.usage)]))
    return f" ({facts})" if facts else ""


def _text_lines(jobs: Sequence[JobReport], since: datetime) -> Iterator[str]:
    yield _heading(jobs, since)
    for job in jobs:
        items, left_out = _shown(job)
        yield f"\n{job.name} in {one_line(job.project, 200)}"
        for item in items:
            yield f"  {item.result}{_facts(item)}"
            details = [item.detail, *item.links, item.next_command and f"Next: {item.next_command}"]
            yield from (f"    {one_line(detail, 300)}" for detail in details if detail)
        if left_out:
            yield f"  and {left_out} more; --json lists all"


def as_text(jobs: Sequence[JobReport], since: datetime) -> str:
    return "\n".join(_text_lines(jobs, since))


def _code(text: str) -> str:
    """A code span, in which a model's words cannot become links, mentions or markup."""
    line = one_line(text, 300)
    fence = backticks(line)
    return f"{fence} {line} {fence}"


def as_markdown(jobs: Sequence[JobReport], since: datetime) -> str:
    lines = [f"# {_heading(jobs, since)}"]
    for job in jobs:
        items, left_out = _shown(job)
        lines += ["", f"## {job.name}", "", _code(job.project), ""]
        for item in items:
            lines.append(f"- **{item.result}**{_facts(item)}")
            lines += [f"  - {_code(item.detail)}"] if item.detail else []
            lines += [
                f"  - <{link}>" if re.fullmatch(r"https?://[^\s<>]+", link) else f"  - {_code(link)}"
                for link in item.links
            ]
            lines += [f"  - Next: {_code(item.next_command)}"] if item.next_command else []
        lines += [f"- and {left_out} more"] if left_out else []
    return "\n".join(lines)


def as_data(jobs: Sequence[JobReport]) -> list[dict[str, Any]]:
    def plain(item: Item) -> dict[str, Any]:
        return vars(item) | {"slot": item.slot and item.slot.isoformat(), "usage": item.usage.public()}

    return [
        {
            "name": job.name,
            "project": job.project,
            "items": list(map(plain, job.items)),
            "ranked": [plain(item) | {"times": count} for item, count in job.ranked()],
            "needs_attention": any(item.result not in WELL for item in job.items),
        }
        for job in jobs
    ]


FORMATS: dict[str, Callable[[Sequence[JobReport], datetime], str]] = {
    "text": as_text,
    "markdown": as_markdown,
}
