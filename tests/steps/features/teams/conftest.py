import pytest

from support.cli import configure


@pytest.fixture(autouse=True)
def settings(isolated_environment, monkeypatch):
    """No test opens a pane in the tmux of whoever runs it."""
    monkeypatch.delenv("TMUX", raising=False)
    monkeypatch.delenv("TMUX_PANE", raising=False)

    def change(**more):
        usual = {"sandbox": "off", "permission_mode": "acceptEdits", "enable_coordinator_mode": True}
        configure(**usual | more)

    change()
    return change
