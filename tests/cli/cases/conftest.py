import asyncio

import pytest

from mewcode_cli.cases.loader import load_cases
from mewcode_cli.cases.runner import run_case


@pytest.fixture
def failures_of():
    """Runs the only case of a file in this process, and returns its failures as one text."""

    async def run(path):
        (loaded,) = load_cases(path, path.parent)
        return "\n".join((await run_case(loaded.case, loaded.definition, asyncio.Event())).failures)

    return run
