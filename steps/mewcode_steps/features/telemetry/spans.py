"""Turns one session's activities into a tree of spans."""

import asyncio
import logging
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any, TypedDict

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.resources import SERVICE_NAME, Resource
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult
from opentelemetry.trace import Link, Span, SpanKind, StatusCode
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from mewcode.engine.observers import Activity, SessionActivity
from mewcode.engine.run import Run
from mewcode.journal.keys import parent_of
from mewcode.journal.records import SESSION, START
from mewcode.journal.store import Kind
from mewcode_steps.agent.activities import AgentActivity, ModelActivity, ToolActivity
from mewcode_steps.features.telemetry import conventions
from mewcode_steps.features.telemetry.content import Content
from mewcode_steps.features.telemetry.variables import Export, variable

GRACE_SECONDS = 2.0
# With content a span may have 200 kB, and a gRPC receiver usually takes 4 MB at once.
SPANS_A_BATCH_WITH_CONTENT = 8
_EXPORTERS_LOG = logging.getLogger("opentelemetry.exporter.otlp")
log = logging.getLogger("mewcode.telemetry")
_W3C = TraceContextTextMapPropagator()


class TraceLink(TypedDict):
    run: str
    carrier: dict[str, str]


TRACE = Kind[TraceLink]("trace")


class SpanPipeline:
    """It has a provider of its own, so a program that embeds MewCode keeps the global one."""

    def __init__(self, export: Export) -> None:
        self.ended = 0
        self._exporter = _Counting(_exporter(export.protocol))
        small = export.with_content and not variable("OTEL_BSP_MAX_EXPORT_BATCH_SIZE")
        batch = SPANS_A_BATCH_WITH_CONTENT if small else None
        self._provider = TracerProvider(resource=_resource(), shutdown_on_exit=False)
        self._provider.add_span_processor(BatchSpanProcessor(self._exporter, max_export_batch_size=batch))
        self.tracer = self._provider.get_tracer("mewcode", version("mewcode"))

    async def close(self) -> int:
        """Returns how many spans were not delivered."""
        # The SDK's shutdown takes no time limit, and the process would wait for an executor's thread.
        closing = threading.Thread(target=self._provider.shutdown, daemon=True)
        closing.start()
        given = variable("OTEL_BSP_EXPORT_TIMEOUT")
        is_patient = given.isdecimal()
        give_up = time.monotonic() + (int(given) / 1000 if is_patient else GRACE_SECONDS)
        try:
            while (
                closing.is_alive()
                and time.monotonic() < give_up
                and (is_patient or not self._exporter.failing)
            ):
                await asyncio.sleep(0.005)
        finally:
            self._exporter.shutdown()
        return self.ended - self._exporter.delivered


class _Warnings(logging.Handler):
    seen = False

    def emit(self, record: logging.LogRecord) -> None:
        self.seen = True


class _Counting(SpanExporter):
    def __init__(self, inner: SpanExporter) -> None:
        self.delivered = 0
        self._inner = inner
        self._closed = threading.Lock()
        self._warnings = _Warnings(logging.WARNING)
        _EXPORTERS_LOG.addHandler(self._warnings)

    @property
    def failing(self) -> bool:
        """An exporter retries for many seconds before it returns, and tells only its log meanwhile."""
        return self._warnings.seen

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        result = SpanExportResult.FAILURE if self._closed.locked() else self._inner.export(spans)
        if result is SpanExportResult.SUCCESS:
            self.delivered += len(spans)
            self._warnings.seen = False
        return result

    def shutdown(self) -> None:
        if self._closed.acquire(blocking=False):
            _EXPORTERS_LOG.removeHandler(self._warnings)
            self._inner.shutdown()


def _exporter(protocol: str) -> SpanExporter:
    if protocol == "grpc":
        from opentelemetry.exporter.otlp.proto.grpc import trace_exporter as by_grpc

        return by_grpc.OTLPSpanExporter()
    from opentelemetry.exporter.otlp.proto.http import trace_exporter as by_http

    return by_http.OTLPSpanExporter()


def _resource() -> Resource:
    """What is passed to `create` would win over the variables."""
    given = Resource.create()
    if not str(given.attributes[SERVICE_NAME]).startswith("unknown_service"):
        return given
    named = given.merge(Resource({SERVICE_NAME: "mewcode"}))
    return Resource({"service.version": version("mewcode")}).merge(named)


@dataclass
class _Node:
    key: str
    name: str
    attributes: conventions.Attributes
    parent: "_Node | None"
    began: int
    kind: SpanKind = SpanKind.INTERNAL
    span: Span | None = None


_calling: ContextVar[tuple[ToolActivity, _Node] | None] = ContextVar("calling", default=None)
"""The tool call that this task is, or was started by."""


class Spans:
    """Parents are found by key, so the order in which branches run does not matter."""

    def __init__(self, run: Run, export: Export) -> None:
        self.pipeline = SpanPipeline(export)
        self._run = run
        self._with_content = export.with_content
        self._nodes: dict[str, _Node] = {}

    @contextmanager
    def around(self, activity: Activity) -> Iterator[None]:
        node, token, raised = None, None, None
        with _harmless():
            node = self._open(activity)
        if node and isinstance(activity, ToolActivity):
            token = _calling.set((activity, node))
        try:
            yield
        except BaseException as error:
            raised = error
            raise
        finally:
            with _harmless():
                if node:
                    self._close(node, activity, raised)
                if token:
                    _calling.reset(token)
            # Or this frame and the error's traceback would keep each other alive.
            del raised

    def _open(self, activity: Activity) -> _Node | None:
        if (opening := conventions.opening(activity)) is None:
            return None
        name, attributes = opening
        attributes |= {"mewcode.run.id": self._run.id, "mewcode.path": activity.key or None}
        node = _Node(activity.key, name, attributes, self._parent_of(activity), time.time_ns())
        if isinstance(activity, ModelActivity):
            node.kind = SpanKind.CLIENT
        else:
            self._nodes[activity.key] = node
        if isinstance(activity, SessionActivity):
            self._start_root(node)
        elif not isinstance(activity, AgentActivity):
            # An agent's span waits for its first new call, since until then it may be a replay.
            self._started(node)
        return node

    def _parent_of(self, activity: Activity) -> _Node | None:
        key, calling = activity.key, _calling.get()
        if isinstance(activity, AgentActivity):
            # A sub-agent's key is beside its parent's turns, not below the call that started it.
            if calling and calling[0].agent is activity.agent.parent:
                return calling[1]
            if activity.agent.context.journal.get(START, key) and key in self._nodes:
                return self._nodes[key]
        while key:
            key = parent_of(key)
            if key in self._nodes:
                return self._nodes[key]
        return None

    def _start_root(self, node: _Node) -> None:
        """A later session hangs below the first, and links to whatever started it this time."""
        journal, outer = self._run.journal, _outer_context()
        saved = journal.get(TRACE, "")
        earlier = _W3C.extract(saved.data["carrier"], Context()) if saved else Context()
        # A fork has inherited the record, and gets a trace of its own.
        is_own = saved is not None and saved.data["run"] == self._run.id
        parent, related = (earlier, outer) if is_own else (outer, earlier)
        linked = trace.get_current_span(related).get_span_context()
        node.attributes["mewcode.run.resumed"] = bool(
            (session := journal.get(SESSION, "")) and "unbegun" not in session.data
        )
        node.span = self._start(node, parent, [Link(linked)] if linked.is_valid else [])
        if not is_own:
            carrier: dict[str, str] = {}
            _W3C.inject(carrier, trace.set_span_in_context(node.span))
            TRACE.write(journal, "", {"run": self._run.id, "carrier": carrier})

    def _started(self, node: _Node) -> Span:
        if node.span is None:
            parent = self._started(node.parent) if node.parent else trace.INVALID_SPAN
            node.span = self._start(node, trace.set_span_in_context(parent), [])
        return node.span

    def _start(self, node: _Node, parent: Context, links: list[Link]) -> Span:
        attributes = self._cleaned(node.attributes)
        name = self._clean(node.name)
        return self.pipeline.tracer.start_span(name, parent, node.kind, attributes, links, node.began)

    def _close(self, node: _Node, activity: Activity, error: BaseException | None) -> None:
        span, key = node.span, activity.key
        if node.parent and node.parent.key == key:
            self._nodes[key] = node.parent
        elif self._nodes.get(key) is node and (span is None or isinstance(activity, ToolActivity)):
            del self._nodes[key]
        if span is None or not span.is_recording():
            return
        # Work may outlive its phase and need it as a parent. For that the ids are enough.
        node.span, node.attributes = trace.NonRecordingSpan(span.get_span_context()), {}
        content = Content(self._run.secrets) if self._with_content else None
        ending = conventions.ending(activity, error)
        attributes = conventions.closing(activity, node.began / 1e9, content)
        attributes |= {"mewcode.status": ending.status, "error.type": ending.error_type}
        span.set_attributes(self._cleaned(attributes))
        if ending.error_type:
            span.set_status(StatusCode.ERROR, self._clean(content.text(ending.message)) if content else None)
        span.end()
        self.pipeline.ended += 1

    def _cleaned(self, attributes: conventions.Attributes) -> dict[str, Any]:
        return {
            name: self._clean(value) if isinstance(value, str) else value
            for name, value in attributes.items()
            if value is not None
        }

    def _clean(self, text: str) -> str:
        """One lone surrogate, as from a file's name, would make its whole batch unsendable."""
        return self._run.secrets.redact_text(text).encode(errors="replace").decode()


def _outer_context() -> Context:
    """The current span of a program that embeds MewCode, or else of the one that started this process."""
    if (current := trace.get_current_span()).get_span_context().is_valid:
        return trace.set_span_in_context(current)
    return _W3C.extract({name: variable(name.upper()) for name in ("traceparent", "tracestate")}, Context())


@contextmanager
def _harmless() -> Iterator[None]:
    try:
        yield
    except Exception:
        log.warning("A span could not be made", exc_info=True)
