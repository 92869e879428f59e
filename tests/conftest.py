import gc
import os
import tempfile

import pytest
from hypothesis import settings

from mewcode.sandbox.bubblewrap import Unavailable, find_bubblewrap
from support.cli import Project
from support.engine import Engine

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
settings.load_profile("seeded")

FOREIGN_PREFIXES = ("ANTHROPIC_", "OPENAI_", "OLLAMA_", "MEWCODE_", "GITHUB_", "GH_", "GIT_", "OTEL_")


def pytest_collection_finish():
    # As the command does. Otherwise the collector keeps walking the SDKs and thousands of tests.
    gc.set_threshold(100_000)
    gc.freeze()


@pytest.fixture(scope="session")
def homes(tmp_path_factory):
    """A folder of their own, since pytest lists all of its folders to number a new one."""
    return tmp_path_factory.mktemp("homes")


@pytest.fixture(autouse=True)
def isolated_environment(request, homes, monkeypatch):
    """No test sees the developer's keys, endpoints, git settings, journal or other agents' files."""
    for name in list(os.environ):
        if name.startswith(FOREIGN_PREFIXES) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("MEWCODE_HOME", tempfile.mkdtemp(prefix="home", dir=homes))
    if not request.node.get_closest_marker("real_home"):
        monkeypatch.setenv("HOME", tempfile.mkdtemp(prefix="user", dir=homes))
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("MEWCODE_SYSTEM_DIR", os.path.join(os.environ["MEWCODE_HOME"], "no-system"))
    monkeypatch.setenv("GH_CONFIG_DIR", os.environ["MEWCODE_HOME"])
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    for role in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{role}_NAME", "test")
        monkeypatch.setenv(f"GIT_{role}_EMAIL", "test@example.com")


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")


@pytest.fixture
def engine(project):
    return Engine(project)


@pytest.fixture
def bubblewrap(tmp_path):
    if isinstance(found := find_bubblewrap(tmp_path), Unavailable):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"No sandbox: {found.reason}")
