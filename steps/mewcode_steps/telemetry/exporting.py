"""Sends one session's spans in the background, and gives up on them rather than hold a run up."""

import asyncio
import logging
import threading
import time
from collections.abc import Sequence
from importlib.metadata import version

from opentelemetry.sdk.resources import SERVICE_NAME, Resource
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult

from mewcode_steps.telemetry.variables import Export, variable

GRACE_SECONDS = 2.0
# With content a span may have 200 kB, and a gRPC receiver usually takes 4 MB at once.
SPANS_A_BATCH_WITH_CONTENT = 8
_EXPORTERS_LOG = logging.getLogger("opentelemetry.exporter.otlp")


class Pipeline:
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
