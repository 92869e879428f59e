import pytest

from support.cli import configure


@pytest.fixture(autouse=True)
def settings(isolated_environment):
    """Without the sandbox, so that commands are decided alike on every machine."""

    def change(**more):
        configure(**{"sandbox": "off", "permission_mode": "acceptEdits", **more})

    change()
    return change
