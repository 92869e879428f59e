import pytest

from mewcode.base import paths
from mewcode.engine.waits import Answer

WORKFLOW = "name: tune\nphases:\n  - id: work\n    agent: Tune yourself.\n"


class Approver:
    def __init__(self):
        self.answer = "yes"
        self.questions = []
        self.meanwhile = lambda: None

    async def ask(self, context, question):
        self.questions.append(question)
        self.meanwhile()
        return Answer(self.answer)


class Harness:
    """Has a scripted agent make calls, one a turn."""

    def __init__(self, engine):
        self.engine = engine
        self.user_file = paths.home() / "config.yaml"
        self.local_file = engine.project.path / ".mewcode" / "config.local.yaml"
        self.configure()

    def configure(self, more=""):
        self.user_file.write_text(f"allow_self_modification: true\nsandbox: off\n{more}")

    def attend(self):
        self.engine.person = Approver()
        return self.engine.person

    async def call(self, *calls, mode="bypass", phase=""):
        """Returns the text of each result."""
        model = self.engine.script([*({"calls": [each]} for each in calls), "Done."])
        self.outcome = await self.engine.run(WORKFLOW + phase, model=model, permission_mode=mode)
        return await self.results()

    async def results(self):
        records = (await self.engine.history()).under("work", "result")
        return [each.data["value"]["blocks"][0]["text"] for each in records if "/tool/" in each.key]


@pytest.fixture
def harness(engine):
    return Harness(engine)
