import shutil
from importlib.metadata import entry_points

import pytest

from mewcode.base.secrets import Secrets
from mewcode.process.commands import Processes
from mewcode_steps.agent.tool import ToolContext, ToolError, ToolOutput

TOOLS = {point.name: point for point in entry_points(group="mewcode.tools")}


class Agent:
    """Calls the tools as one conversation does."""

    secret = "sk-test-0123456789abcdef"

    def __init__(self, folder):
        self.folder = folder
        self.state, self.intents, self.edits, self.progress = {}, [], [], []
        self.denied = set()
        self.on_intent = None
        self.context = ToolContext(
            directory=folder,
            root=folder,
            scratch=folder.parent / "scratch",
            state=self.state,
            secrets=Secrets({"KEY": self.secret}, ["OPENAI_API_KEY"]),
            processes=Processes(folder.parent / "processes"),
            intend=self.intend,
            note_edit=lambda path, before: self.edits.append((path, before)),
            may_read=lambda path: path.name not in self.denied,
            progress=self.progress.append,
        )

    async def intend(self, intent):
        self.intents.append(intent)
        if self.on_intent:
            await self.on_intent()

    def tool(self, name):
        return TOOLS[name].load()()

    def put(self, files):
        for name, content in files.items():
            path = self.folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.encode() if isinstance(content, str) else content)

    def content(self, name):
        return (self.folder / name).read_bytes()

    async def call(self, name, recovering=None, **values):
        tool = self.tool(name)
        arguments = tool.arguments.model_validate(values)
        try:
            if recovering is None:
                output = await tool.run(arguments, self.context)
            else:
                output = await tool.recover(arguments, self.context, recovering)
        except ToolError as error:
            output = ToolOutput(str(error), is_error=True)
        output.text.encode()  # Whatever the files hold, a result is valid Unicode.
        self.state.update(output.state)
        return output

    async def ok(self, name, **values):
        output = await self.call(name, **values)
        assert not output.is_error, output.text
        return output.text

    async def error(self, name, **values):
        output = await self.call(name, **values)
        assert output.is_error, output.text
        return output.text


@pytest.fixture(scope="session")
def new_agent(tmp_path_factory):
    def create(folder=None):
        folder = folder or tmp_path_factory.mktemp("tools") / "work"
        folder.mkdir(exist_ok=True)
        return Agent(folder)

    return create


@pytest.fixture
def agent(new_agent):
    return new_agent()


@pytest.fixture(params=["ripgrep", "python"])
def either_search(request, monkeypatch, tmp_path):
    if request.param == "python":
        (tmp_path / "git").symlink_to(shutil.which("git"))
        monkeypatch.setenv("PATH", str(tmp_path))
    elif not shutil.which("rg"):
        pytest.skip("ripgrep is not installed")
