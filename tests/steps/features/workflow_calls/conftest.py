import os
from pathlib import Path

import pytest


@pytest.fixture
def home():
    return Path(os.environ["MEWCODE_HOME"])


@pytest.fixture
def results(engine):
    """What the tool calls of the agent at a path returned, in order."""

    async def read(path):
        depth = path.count("/") + 4
        records = (await engine.history()).under(path, "result")
        calls = [each for each in records if each.key.count("/") == depth and "/tool/" in each.key]
        return [each.data["value"]["blocks"][0]["text"] for each in calls]

    return read
