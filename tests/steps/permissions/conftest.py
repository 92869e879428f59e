import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

from mewcode.config.rules import parse_rule
from mewcode_steps.agent.tool import Access
from mewcode_steps.permissions.policy import Policy, decide

FILES = {
    "README.md": "hello\n",
    "src/app.py": "print(1)\n",
    "src/util.py": "",
    "tests/test_app.py": "",
    "data.json": "{}",
    ".gitignore": ".env\nbuild/\n",
    ".env": "KEY=1\n",
    "build/key.pem": "",
    ".mewcode/config.yaml": "",
}


@dataclass
class World:
    """A repository, with a scratch folder, a MewCode home, a user's home and an outside folder beside it."""

    top: Path

    def __post_init__(self):
        self.root, self.scratch, self.home, self.user, self.outside = (
            self.top / name for name in ("project", "scratch", "mewhome", "user", "outside")
        )

    def create(self):
        for folder in (self.root, self.scratch, self.home, self.user, self.outside):
            folder.mkdir(parents=True)
        for name, text in FILES.items():
            self.add(name, text)
        (self.outside / "secret.txt").write_text("secret\n")
        (self.root / "out").symlink_to(self.outside)
        self.git("init", "-q")
        self.git("add", "README.md", "src", "tests")
        return self

    def add(self, name, text=""):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(text)

    def git(self, *arguments):
        subprocess.run(["git", *arguments], cwd=self.root, check=True, capture_output=True)

    def policy(self, mode="default", allow=(), deny=(), **fields):
        folders = {"root": self.root, "directory": self.root, "scratch": self.scratch, "home": self.home}
        rules = [tuple(parse_rule(text, "config.yaml") for text in texts) for texts in (allow, deny)]
        return Policy(mode, *rules, **{**folders, **fields})

    def decision(self, command, mode="default", **settings):
        return decide(self.policy(mode, **settings), "Bash", False, Access(command=command))

    def bash(self, command, mode="default", **settings):
        return self.decision(command, mode, **settings).verdict

    def read(self, path, mode="default", tool="ReadFile", **settings):
        return decide(self.policy(mode, **settings), tool, True, Access(reads=(self.root / path,))).verdict

    def write(self, path, mode="default", tool="WriteFile", **settings):
        return decide(self.policy(mode, **settings), tool, False, Access(writes=(self.root / path,))).verdict


@pytest.fixture(scope="session")
def shared_world(tmp_path_factory):
    return World(tmp_path_factory.mktemp("world").resolve()).create()


@pytest.fixture
def world(shared_world, monkeypatch):
    """For tests that change no files."""
    monkeypatch.setenv("HOME", str(shared_world.user))
    monkeypatch.delenv("CDPATH", raising=False)
    return shared_world


@pytest.fixture
def own_world(tmp_path, monkeypatch):
    world = World(tmp_path.resolve()).create()
    monkeypatch.setenv("HOME", str(world.user))
    return world
