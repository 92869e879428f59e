"""The log file."""

import logging
import os
from logging.handlers import RotatingFileHandler
from pathlib import Path

from mewcode.base import paths
from mewcode.base.errors import UsageError, suggest

LEVELS = ("DEBUG", "INFO", "WARNING", "ERROR", "CRITICAL")
MAX_BYTES = 10_000_000


def log_file() -> Path:
    return paths.home() / "logs" / "mewcode.log"


class _QuietHandler(RotatingFileHandler):
    def shouldRollover(self, record: logging.LogRecord) -> bool:
        """The full check formats each record again and looks at the path twice, so it waits for the limit."""
        is_small = self.stream is not None and self.stream.tell() < self.maxBytes
        return not is_small and bool(super().shouldRollover(record))

    def handleError(self, record: logging.LogRecord) -> None:
        """A log that cannot be written must not fill the terminal with tracebacks."""


def start_logging() -> None:
    level = os.environ.get("MEWCODE_LOG_LEVEL", "").strip().upper() or "INFO"
    if level not in LEVELS:
        raise UsageError(f"MEWCODE_LOG_LEVEL cannot be '{level}'. {suggest(level, LEVELS)}")
    paths.private_folder(log_file().parent)
    handler = _QuietHandler(log_file(), maxBytes=MAX_BYTES, backupCount=2, encoding="utf-8", errors="replace")
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(name)s %(message)s"))
    # Libraries stay at warnings: their debug output holds requests and headers.
    logging.getLogger().addHandler(handler)
    logging.getLogger("mewcode").setLevel(level)
