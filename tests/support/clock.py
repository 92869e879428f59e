"""Moves the wall clock that waits are measured on."""

import time
from datetime import timedelta
from types import SimpleNamespace
from unittest.mock import patch


def later(**amount):
    """Only for the engine's waits: freezegun would walk every module of a loaded SDK."""
    seconds = timedelta(**amount).total_seconds()
    return patch("mewcode.engine.waits.time", SimpleNamespace(time=lambda: time.time() + seconds))
