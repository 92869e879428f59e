"""Moves the wall clock that waits are measured on."""

import time
from datetime import timedelta
from types import SimpleNamespace
from unittest.mock import patch


def later(module="mewcode.engine.waits", **amount):
    """Only for one module: freezegun would walk every module of a loaded SDK."""
    seconds = timedelta(**amount).total_seconds()
    return patch(f"{module}.time", SimpleNamespace(time=lambda: time.time() + seconds))
