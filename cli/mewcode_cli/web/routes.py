"""The routes of docs/http-api.md."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Header, Query, Request
from fastapi.responses import Response, StreamingResponse
from pydantic import BaseModel, ConfigDict, Field

from mewcode.base import paths
from mewcode_cli.web import overviews
from mewcode_cli.web.actions import Actions
from mewcode_cli.web.catalogue import list_workflows
from mewcode_cli.web.events import open_stream
from mewcode_cli.web.reader import Runs
from mewcode_cli.web.responses import to_json

MAX_SEQ = 2**32 - 1
router = APIRouter(prefix="/api/v1")


@dataclass(frozen=True)
class Services:
    home: Path
    directory: Path
    runs: Runs
    actions: Actions
    is_stopping: Callable[[], bool]


async def _services(request: Request) -> Services:
    services: Services = request.app.state.services
    return services


Server = Annotated[Services, Depends(_services)]
Seq = Annotated[int, Query(ge=0, le=MAX_SEQ)]
Limit = Annotated[int, Query(ge=1, le=5000)]


class _Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class StartBody(_Body):
    workflow: str = Field(min_length=1, max_length=255)
    inputs: dict[str, Any] = Field(default_factory=dict)
    budget: str | None = None
    model: str | None = None


class AnswerBody(_Body):
    question: int
    text: str
    note: str = ""


class ResumeBody(_Body):
    budget: str | None = None


def _json(value: Any, status: int = 200) -> Response:
    """Passes by FastAPI's encoder, which is slow for a large run."""
    return Response(to_json(value), status, media_type="application/json")


async def _standing(server: Services, run_id: str, status: int = 200) -> Response:
    entry = await server.runs.entry(run_id)
    return _json({"run_id": entry.id, "status": entry.status}, status)


@router.get("/server")
async def about(server: Server) -> Response:
    return _json({"version": version("mewcode"), "project": str(paths.project_root(server.directory))})


@router.get("/runs")
async def list_runs(
    server: Server,
    limit: Limit = 50,
    cursor: str = "",
    project: str = "",
    workflow: str = "",
    status: str = "",
) -> Response:
    return _json(await server.runs.page(limit, cursor, project or None, workflow or None, status or None))


@router.get("/runs/{run_id}")
async def read_run(server: Server, run_id: str, since: Seq = 0) -> Response:
    return _json((await server.runs.views(run_id)).run(since))


@router.get("/runs/{run_id}/phase")
async def read_phase(server: Server, run_id: str, path: str) -> Response:
    return _json((await server.runs.views(run_id)).phase(path))


@router.get("/runs/{run_id}/steps")
async def list_steps(
    server: Server, run_id: str, phase: str = "", after: Seq = 0, limit: Limit = 200
) -> Response:
    return _json((await server.runs.views(run_id)).steps(phase, after, limit))


@router.get("/runs/{run_id}/step")
async def read_step(server: Server, run_id: str, key: str) -> Response:
    return _json((await server.runs.views(run_id)).step(key))


@router.get("/runs/{run_id}/diff")
async def read_diff(server: Server, run_id: str, phase: str = "") -> Response:
    return _json(await (await server.runs.views(run_id)).diff(server.home, phase))


@router.get("/runs/{run_id}/events")
async def stream_events(
    server: Server,
    run_id: str,
    after: Seq = 0,
    last_event_id: Annotated[int | None, Header(ge=0, le=MAX_SEQ)] = None,
) -> Response:
    start = after if last_event_id is None else last_event_id
    stream = await open_stream(server.runs, run_id, start, server.is_stopping)
    return StreamingResponse(stream, media_type="text/event-stream")


@router.get("/workflows")
async def workflows(server: Server) -> Response:
    return _json({"workflows": await asyncio.to_thread(list_workflows, server.directory)})


@router.get("/schedules")
async def schedules(server: Server) -> Response:
    return _json(await overviews.schedules(server.runs.store))


@router.get("/digest")
async def digest(server: Server, since: str = "24h") -> Response:
    return _json(await overviews.digest(server.runs.store, since))


@router.get("/stats")
async def stats(server: Server, since: str = "30d", project: str = "") -> Response:
    return _json(await overviews.stats(server.runs.store, since, project or None))


@router.post("/runs")
async def start(
    server: Server,
    body: StartBody,
    idempotency_key: Annotated[str | None, Header(min_length=1, max_length=255)] = None,
) -> Response:
    run_id, is_new = await server.actions.start(dict(body), idempotency_key)
    return await _standing(server, run_id, 201 if is_new else 200)


@router.post("/runs/{run_id}/answer")
async def answer(server: Server, run_id: str, body: AnswerBody) -> Response:
    await server.actions.answer(run_id, body.question, body.text, body.note)
    return await _standing(server, run_id)


@router.post("/runs/{run_id}/pause")
async def pause(server: Server, run_id: str) -> Response:
    await server.actions.halt(run_id, "paused")
    return await _standing(server, run_id)


@router.post("/runs/{run_id}/cancel")
async def cancel(server: Server, run_id: str) -> Response:
    await server.actions.halt(run_id, "cancelled")
    return await _standing(server, run_id)


@router.post("/runs/{run_id}/resume")
async def resume(server: Server, run_id: str, body: ResumeBody | None = None) -> Response:
    await server.actions.resume(run_id, body.budget if body else None)
    return await _standing(server, run_id)
