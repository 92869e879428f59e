"""The figures of many runs, as text and as JSON."""

from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from typing import Any

from mewcode.base.units import format_cost, format_duration, format_time, format_tokens
from mewcode_cli.common.display.text import one_line, table
from mewcode_steps.reports.metrics import Stats
from mewcode_steps.reports.tally import Figures

_Row = Mapping[str, Any]


def stats_json(stats: Stats, since: float, project: str | None) -> dict[str, Any]:
    return {
        "project": project,
        "since": datetime.fromtimestamp(since, UTC).isoformat(timespec="seconds") if since else None,
        "total": stats.total.public(),
        "by": {
            group: [{"name": name} | figures.public() for name, figures in rows.items()]
            for group, rows in stats.groups.items()
        },
        "unreadable": list(stats.unreadable),
    }


def stats_text(stats: Stats, since: float, project: str | None) -> str:
    period = f" since {format_time(since)}" if since else ""
    if not stats.total.runs:
        return (
            f"No runs in this project{period}. See every project's with --all."
            if project
            else (f"No runs{period or ' yet'}.")
        )
    tables = [_table(group, rows) for group, rows in stats.groups.items() if rows]
    return "\n\n".join([f"{project or 'All projects'}{period}", _summary(stats.total.public()), *tables])


def _summary(total: _Row) -> str:
    runs, calls, usage, tools = total["runs"], total["calls"], total["usage"], total["tools"]
    statuses = ", ".join(f"{count:,} {status}" for status, count in runs["statuses"].items())
    duration = f"{_time(runs['seconds'])} in all"
    if runs["median_seconds"] is not None:
        duration += f"; median run {_time(runs['median_seconds'])}, p95 {_time(runs['p95_seconds'])}"
    cost, tokens = _cost(total), f"{usage['input_tokens']:,} in, {usage['output_tokens']:,} out"
    if usage["unpriced_tokens"]:
        cost += f" ({usage['unpriced_tokens']:,} tokens have no known price)"
    if usage["estimated_tokens"]:
        tokens += f" ({usage['estimated_tokens']:,} estimated)"
    cache = f"{usage['cache_read_tokens']:,} read, {usage['cache_write_tokens']:,} written"
    outcomes = ", ".join(f"{tools[each]:,} {each}" for each in ("succeeded", "failed", "denied"))
    mean = calls["mean_seconds"]
    lines = {
        "Runs": f"{runs['count']:,}: {statuses}",
        "Duration": duration,
        "Model calls": f"{calls['count']:,}"
        + (f", of which {calls['failed']:,} failed" if calls["failed"] else "")
        + (f"; {_time(mean)} on average" if mean is not None else ""),
        "Tokens": tokens,
        "Cache hits": f"{_share(usage['cache_hit_rate'])} of input: {cache}" if calls["count"] else "-",
        "Cost": cost,
        "Tool calls": f"{tools['count']:,}: {outcomes}" if tools["count"] else "0",
        "Approvals": "{approved:,} approved, {declined:,} declined".format_map(total["approvals"]),
        "Compactions": f"{total['compactions']:,}",
    }
    return table(list(lines.items()))


def _cost(row: _Row) -> str:
    usage = row["usage"]
    return format_cost(usage["known_usd"], is_whole=usage["usd"] is not None, unknown="unknown")


def _time(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    return f"{seconds * 1000:.0f}ms" if seconds < 0.9995 else format_duration(seconds)


def _share(rate: float | None) -> str:
    """Rounded down, so that 100% means all."""
    return "-" if rate is None else f"{int(rate * 100 + 1e-9)}%"


_SPEND: dict[str, Callable[[_Row], str]] = {
    "CALLS": lambda row: f"{row['calls']['count']:,}",
    "INPUT": lambda row: format_tokens(row["usage"]["input_tokens"]),
    "CACHED": lambda row: _share(row["usage"]["cache_hit_rate"]),
    "OUTPUT": lambda row: format_tokens(row["usage"]["output_tokens"]),
    "COST": _cost,
}
_OF_RUNS: dict[str, Callable[[_Row], str]] = {
    "RUNS": lambda row: f"{row['runs']['count']:,}",
    "TIME": lambda row: _time(row["runs"]["seconds"]),
    **_SPEND,
    "TOOLS OK": lambda row: _share(row["tools"]["success_rate"]),
}
_COLUMNS: dict[str, dict[str, Callable[[_Row], str]]] = {
    "model": {
        **_SPEND,
        "FAILED": lambda row: f"{row['calls']['failed']:,}",
        "MEAN": lambda row: _time(row["calls"]["mean_seconds"]),
    },
    "tool": {
        "CALLS": lambda row: f"{row['tools']['count']:,}",
        "OK": lambda row: _share(row["tools"]["success_rate"]),
        "FAILED": lambda row: f"{row['tools']['failed']:,}",
        "DENIED": lambda row: f"{row['tools']['denied']:,}",
        "ASKED": lambda row: f"{sum(row['approvals'].values()):,}",
        "MEAN": lambda row: _time(row["tools"]["mean_seconds"]),
    },
    "phase": {
        "ENDED": lambda row: f"{row['phases']['count']:,}",
        "FAILED": lambda row: f"{row['phases']['failed']:,}",
        "MEAN": lambda row: _time(row["phases"]["mean_seconds"]),
        **_SPEND,
    },
}


def _table(group: str, rows: Mapping[str, Figures]) -> str:
    columns = _COLUMNS.get(group, _OF_RUNS)
    public = {name: figures.public() for name, figures in rows.items()}
    lines = [[one_line(name, 80), *(cell(row) for cell in columns.values())] for name, row in public.items()]
    return table([[group.upper(), *columns], *lines])
