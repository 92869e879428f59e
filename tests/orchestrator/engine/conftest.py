import pytest

from support.repos import make_repo


@pytest.fixture
def repo(engine, monkeypatch):
    """A repository to run in. `$LOG` is a marker file outside it, which no rollback touches."""
    monkeypatch.setenv("LOG", str(engine.project.path.parent / "log"))
    make_repo(engine.project.path, {"value": "0\n", "other": "untouched\n"})
    return engine.project
