"""Turns one session's activities into a tree of spans."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.trace import Link, Span, SpanKind, StatusCode
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from mewcode.engine.activities import Activity, SessionActivity
from mewcode.engine.run import Run
from mewcode_steps.agent.activities import AgentActivity, ModelActivity, ToolActivity
from mewcode_steps.telemetry import conventions
from mewcode_steps.telemetry.content import Content
from mewcode_steps.telemetry.exporting import Pipeline
from mewcode_steps.telemetry.variables import Export, variable

log = logging.getLogger("mewcode.telemetry")
_W3C = TraceContextTextMapPropagator()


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
        self.pipeline = Pipeline(export)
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
            if activity.agent.context.journal.get("start", key) and key in self._nodes:
                return self._nodes[key]
        while key:
            key = key.rpartition("/")[0]
            if key in self._nodes:
                return self._nodes[key]
        return None

    def _start_root(self, node: _Node) -> None:
        """A later session hangs below the first, and links to whatever started it this time."""
        journal, outer = self._run.journal, _outer_context()
        saved = journal.get("trace", "")
        earlier = _W3C.extract(saved.data["carrier"], Context()) if saved else Context()
        # A fork has inherited the record, and gets a trace of its own.
        is_own = saved is not None and saved.data["run"] == self._run.id
        parent, related = (earlier, outer) if is_own else (outer, earlier)
        linked = trace.get_current_span(related).get_span_context()
        node.attributes["mewcode.run.resumed"] = bool(
            (session := journal.get("session", "")) and "unbegun" not in session.data
        )
        node.span = self._start(node, parent, [Link(linked)] if linked.is_valid else [])
        if not is_own:
            carrier: dict[str, str] = {}
            _W3C.inject(carrier, trace.set_span_in_context(node.span))
            journal.record("trace", "", {"run": self._run.id, "carrier": carrier})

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
