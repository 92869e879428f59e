import pytest

from support.github import TOKEN, GitHubStandIn
from support.github_project import FILES, connect, night
from support.repos import make_repo


@pytest.fixture(autouse=True)
def github(tmp_path, monkeypatch, isolated_environment):
    """In every test, so that none can fall back to the public address."""
    server = GitHubStandIn(tmp_path / "github")
    monkeypatch.setenv("GITHUB_API_URL", server.api)
    monkeypatch.setenv("GITHUB_TOKEN", TOKEN)
    yield server
    server.close()


@pytest.fixture
def hosted(project, github):
    connect(project.path, github)
    return github.repository


@pytest.fixture
def local(project):
    return make_repo(project.path, FILES)


@pytest.fixture
def publish(engine):
    """Runs a night that must succeed, and returns what it published."""

    async def run(*arguments, **options):
        outcome = await engine.run(night(*arguments, **options))
        assert outcome.status == "succeeded", outcome.to_json()
        return outcome.outputs["it"]

    return run


@pytest.fixture
def refused(engine):
    """Runs a night that must fail, and returns why."""

    async def run(*arguments, **options):
        outcome = await engine.run(night(*arguments, **options))
        assert outcome.status == "failed", outcome.to_json()
        return "{kind}: {message}".format(**outcome.to_json()["error"])

    return run
