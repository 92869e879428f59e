import pytest

from support.cli import configure
from support.repos import make_repo


@pytest.fixture(autouse=True)
def repository(isolated_environment, project):
    """Without the sandbox, so that commands are decided alike on every machine."""
    configure(sandbox="off")
    make_repo(project.path, {"count.sh": 'echo "$1" >> count\n'})


@pytest.fixture
def counting(engine):
    """A model that runs count.sh once for each word, all in one turn."""

    def model(*words):
        calls = [{"Bash": {"command": f"sh count.sh {word}"}} for word in words]
        return engine.script([{"calls": calls}, "Done."])

    return model
