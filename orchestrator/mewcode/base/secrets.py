"""Keeps known credentials out of the journal, the model's context and child processes."""

import logging
import os
import traceback
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

MARKER_PREFIX = "[REDACTED:"
# Shorter values are placeholders, such as the key `ollama`, and occur in ordinary text.
MIN_SECRET_LENGTH = 12
PLACEHOLDER_KEYS = frozenset({"sk-no-key-required", "no-key-required", "your-api-key", "not-required"})
OTLP_HEADER_VARIABLES = ("OTEL_EXPORTER_OTLP_HEADERS", "OTEL_EXPORTER_OTLP_TRACES_HEADERS")
CREDENTIAL_VARIABLES = (
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "OPENAI_API_KEY",
    "OPENAI_ADMIN_KEY",
    "GITHUB_TOKEN",
    "GH_TOKEN",
)


class Secrets:
    def __init__(self, values: Mapping[str, str] | None = None, variables: Iterable[str] = ()) -> None:
        """`values` are secrets by name; `variables` name the environment variables that hold more."""
        self._variables = frozenset(variables)
        named = {name: os.environ.get(name, "") for name in sorted(self._variables)} | dict(values or {})
        self._markers: list[tuple[str, str]] = []
        for name, value in named.items():
            self.add(name, value)

    def add(self, name: str, value: str) -> None:
        if len(secret := value.strip()) >= MIN_SECRET_LENGTH and secret not in PLACEHOLDER_KEYS:
            markers = dict(self._markers) | {secret: f"{MARKER_PREFIX}{name}]"}
            # Longest first, so that a secret which contains another is replaced whole.
            self._markers = sorted(markers.items(), key=lambda pair: -len(pair[0]))

    def redact_text(self, text: str) -> str:
        for secret, marker in self._markers:
            text = text.replace(secret, marker)
        return text

    def split_unfinished(self, text: str) -> tuple[str, str]:
        """For a stream: what can be shown, redacted, and the end that more text could make a secret."""
        cut = len(text)
        for secret, _ in self._markers:
            starts = range(max(0, len(text) - len(secret) + 1), cut)
            cut = next((at for at in starts if text[at] == secret[0] and secret.startswith(text[at:])), cut)
        # The end of a whole secret may look like the start of another.
        while cut < len(text) and (across := self._starts_across(text, cut)):
            cut = min(across)
        return self.redact_text(text[:cut]), text[cut:]

    def _starts_across(self, text: str, cut: int) -> list[int]:
        found = (text.find(secret, max(0, cut - len(secret) + 1)) for secret, _ in self._markers)
        return [start for start in found if 0 <= start < cut]

    def redact(self, value: Any) -> Any:
        if not self._markers:
            return value
        if isinstance(value, str):
            return self.redact_text(value)
        if isinstance(value, dict):
            return {self.redact(key): self.redact(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.redact(item) for item in value]
        return value

    def reveal(self, text: str) -> str:
        """Only for text whose original can be verified, since a marker may have been there all along."""
        for secret, marker in self._markers:
            text = text.replace(marker, secret)
        return text

    def would_overwrite(self, before: str, after: str) -> bool:
        """Whether changing a file from `before` to `after` puts a marker where a secret was."""
        return any(
            secret in before and after.count(marker) > before.count(marker)
            for secret, marker in self._markers
        )

    @contextmanager
    def kept_out_of_logs(self) -> Iterator[None]:
        """For the messages and tracebacks of libraries too, which reach the same handlers."""

        def redact(record: logging.LogRecord) -> bool:
            record.msg, record.args = self.redact_text(record.getMessage()), None
            if record.exc_info and record.exc_info[1]:
                trace = record.exc_text or "".join(traceback.format_exception(record.exc_info[1]))
                record.exc_text = self.redact_text(trace.rstrip())
            return True

        handlers = list(logging.getLogger().handlers)
        for handler in handlers:
            handler.addFilter(redact)
        try:
            yield
        finally:
            for handler in handlers:
                handler.removeFilter(redact)

    def environment(self) -> dict[str, str]:
        """This process's environment without credentials, for a child."""
        return {name: value for name, value in os.environ.items() if name not in self._variables}
