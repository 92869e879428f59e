"""Exports a run's spans if the OpenTelemetry variables ask for it. Otherwise nothing more is imported."""

import logging
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from mewcode.base.errors import UsageError
from mewcode.base.events import Notice
from mewcode.engine.observers import Activity, Observer, SessionActivity
from mewcode.engine.run import Can
from mewcode_steps.features.telemetry.variables import wanted_export

if TYPE_CHECKING:
    from mewcode.engine.context import Context
    from mewcode.engine.run import Run
    from mewcode_steps.features.telemetry.spans import Spans

log = logging.getLogger("mewcode.telemetry")


class Telemetry(Observer):
    _run: "Run"
    _spans: "Spans | None" = None
    _fault = ""

    def around(self, activity: Activity) -> AbstractContextManager[object] | None:
        if isinstance(activity, SessionActivity) and Can.EXPORT in activity.run.host.can:
            self._begin(activity.run)
        return self._spans.around(activity) if self._spans else None

    def _begin(self, run: "Run") -> None:
        self._run = run
        try:
            if export := wanted_export():
                from mewcode_steps.features.telemetry.spans import Spans

                self._spans = Spans(run, export)
        except UsageError as error:
            self._fault = str(error)
        except ImportError:
            self._fault = (
                "The OTEL_ variables ask for them, but the extra `otel` is missing. "
                "In MewCode's checkout, run: pip install '.[otel]'. Or set OTEL_SDK_DISABLED=true."
            )
        except Exception as error:
            log.warning("The exporter could not be set up", exc_info=True)
            self._fault = f"Check the OTEL_ variables: {type(error).__name__}: {error}"

    async def run_started(self, context: "Context", *, resumed: bool) -> None:
        if self._fault:
            context.run.notify("", "warning", f"No traces are exported. {self._fault}", once=True)

    async def session_ended(self) -> None:
        if self._spans and (lost := await self._spans.pipeline.close()):
            message = (
                f"{lost:,} of {self._spans.pipeline.ended:,} spans did not reach the collector. "
                "Check that it is running, and the OTEL_EXPORTER_OTLP_ variables."
            )
            self._run.emit(Notice("", "warning", message))
