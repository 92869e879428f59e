"""A real Temporal development server on loopback. scripts/cluster/install provides it."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from support.cli import wait_until
from support.postgres import free_port

INSTALLED = Path(__file__).parents[2] / ".cache" / "temporal" / "bin" / "temporal"


@pytest.fixture(scope="session")
def temporal_address():
    program = INSTALLED if INSTALLED.exists() else shutil.which("temporal")
    if not program:
        pytest.fail("Temporal is not installed. Run scripts/cluster/install.", pytrace=False)
    port = free_port()
    address = f"127.0.0.1:{port}"
    with tempfile.TemporaryDirectory() as folder:
        quiet = {
            "stdout": subprocess.DEVNULL,
            "stderr": subprocess.DEVNULL,
            "env": {"HOME": folder, "PATH": os.environ["PATH"]},
        }
        server = subprocess.Popen(
            [program, "server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", str(port)], **quiet
        )

        def is_ready():
            assert server.poll() is None, "Temporal did not start"
            ask = [program, "operator", "namespace", "describe", "-n", "default", "--address", address]
            return not subprocess.run(ask, **quiet).returncode

        try:
            wait_until(is_ready, 120)
            yield address
        finally:
            server.kill()
            server.wait()
