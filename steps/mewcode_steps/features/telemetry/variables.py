"""What the standard OpenTelemetry variables ask for. The SDK reads the rest of them itself."""

import os
from typing import NamedTuple

from mewcode.base.errors import UsageError

PROTOCOLS = ("http/protobuf", "grpc")
CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"


class Export(NamedTuple):
    protocol: str
    with_content: bool


def variable(name: str) -> str:
    return os.environ.get(name, "").strip()


def _otlp(setting: str) -> str:
    return variable(f"OTEL_EXPORTER_OTLP_TRACES_{setting}") or variable(f"OTEL_EXPORTER_OTLP_{setting}")


def wanted_export() -> Export | None:
    """Raises `UsageError` for a wish that cannot be met."""
    exporters = {each.strip() for each in variable("OTEL_TRACES_EXPORTER").lower().split(",")} - {""}
    endpoint = _otlp("ENDPOINT")
    if not (endpoint or exporters) or "none" in exporters or variable("OTEL_SDK_DISABLED").lower() == "true":
        return None
    if exporters and "otlp" not in exporters:
        raise UsageError("MewCode exports by OTLP only. Set OTEL_TRACES_EXPORTER to otlp or none.")
    protocol = _otlp("PROTOCOL").lower() or PROTOCOLS[0]
    if protocol not in PROTOCOLS:
        raise UsageError(f"OTEL_EXPORTER_OTLP_PROTOCOL cannot be '{protocol}'. Use http/protobuf or grpc.")
    if endpoint and protocol != "grpc" and not endpoint.lower().startswith(("http://", "https://")):
        raise UsageError("OTEL_EXPORTER_OTLP_ENDPOINT must start with http:// or https://.")
    return Export(protocol, variable(CAPTURE).lower() in ("true", "span_only", "span_and_event"))
