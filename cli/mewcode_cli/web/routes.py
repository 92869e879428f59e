"""The routes of docs/http-api.md."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Header, Query, Request
from fastapi.responses import Response, StreamingResponse
from pydantic import BaseModel, ConfigDict, Field

from mewcode.base import paths
from mewcode.base.errors import UsageError
from mewcode.scheduler.registry import Registry
from mewcode.scheduler.schedules import pause_schedule, resume_schedule
from mewcode_cli.common.display.schedules import schedule_json
from mewcode_cli.web import overviews
from mewcode_cli.web.actions import Actions
from mewcode_cli.web.catalogue import list_workflows
from mewcode_cli.web.events import open_stream
from mewcode_cli.web.reader import Runs
from mewcode_cli.web.responses import NotFound, to_json
from mewcode_steps.reports.in_flight import read_in_flight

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
    edited: bool = False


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
    search: str = "",
) -> Response:
    filters = {"project": project, "workflow": workflow, "status": status, "search": search}
    return _json(await server.runs.page(limit, cursor, **filters))


@router.get("/runs/{run_id}")
async def read_run(server: Server, run_id: str, since: Seq = 0, attempt: Seq = 0) -> Response:
    return _json((await server.runs.views(run_id, attempt)).run(since))


@router.get("/runs/{run_id}/phase")
async def read_phase(server: Server, run_id: str, path: str, attempt: Seq = 0) -> Response:
    return _json((await server.runs.views(run_id, attempt)).phase(path))


@router.get("/runs/{run_id}/steps")
async def list_steps(
    server: Server, run_id: str, phase: str = "", after: Seq = 0, limit: Limit = 200, attempt: Seq = 0
) -> Response:
    return _json((await server.runs.views(run_id, attempt)).steps(phase, after, limit))


@router.get("/runs/{run_id}/step")
async def read_step(server: Server, run_id: str, key: str, attempt: Seq = 0) -> Response:
    return _json((await server.runs.views(run_id, attempt)).step(key))


@router.get("/runs/{run_id}/diff")
async def read_diff(server: Server, run_id: str, phase: str = "", attempt: Seq = 0) -> Response:
    return _json(await (await server.runs.views(run_id, attempt)).diff(server.home, phase))


@router.get("/runs/{run_id}/in-flight")
async def in_flight(server: Server, run_id: str) -> Response:
    entry = await server.runs.entry(run_id)
    return _json({"work": read_in_flight(server.home, entry.id) if entry.status == "running" else []})


@router.get("/runs/{run_id}/resume")
async def resume_plan(server: Server, run_id: str, edited: bool = False) -> Response:
    return _json(await server.actions.resume_plan(run_id, edited=edited))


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
    body = body or ResumeBody()
    await server.actions.resume(run_id, body.budget, edited=body.edited)
    return await _standing(server, run_id)


def _known_schedule(name: str) -> str:
    with Registry() as registry:
        try:
            return registry.get(name).name
        except UsageError as error:
            raise NotFound(str(error)) from None


ScheduleName = Annotated[str, Depends(_known_schedule)]


@router.post("/schedules/{name}/run")
async def run_schedule(server: Server, schedule: ScheduleName) -> Response:
    return await _standing(server, await server.actions.run_schedule(schedule), 201)


@router.post("/schedules/{name}/{action}")
async def change_schedule(schedule: ScheduleName, action: Literal["pause", "resume"]) -> Response:
    with Registry() as registry:
        changed = (pause_schedule if action == "pause" else resume_schedule)(registry, schedule)
    return _json(schedule_json(changed, []))
