import re

from support import CHECKOUT
from support.chat import chatting


async def test_the_dialog_shows_the_diff_and_offers_no_lasting_approval(harness, project, engine):
    call = {"AddPermissionRule": {"effect": "allow", "rule": "WriteFile"}}
    write = {"WriteFile": {"file_path": "a.txt", "content": "a"}}
    model = engine.script([{"calls": [call]}, {"calls": [write]}, "Done."])
    async with chatting(project, model=model) as talk:
        await talk.say("go", "yes")
    [dialog] = talk.dialogs
    assert (dialog.title, dialog.body_format) == ("Add the allow rule WriteFile?", "diff")
    assert dialog.body.endswith("+permissions:\n+  allow:\n+    - WriteFile")
    assert [each.value for each in dialog.options] == ["yes", "no"]
    assert project.read("a.txt") == "a"


async def test_the_manual_s_first_example_adds_its_rule(harness, project, engine):
    prompt = re.search(r'```sh\nmewcode "(.+)"\n', (CHECKOUT / "docs/harness.md").read_text())[1]
    call = {"AddPermissionRule": {"effect": "deny", "rule": "ReadFile(secrets/**)"}}
    async with chatting(project, model=engine.script([{"calls": [call]}, "Done."])) as talk:
        await talk.say(prompt, "yes")
    assert (
        talk.outcome.status == "succeeded" and "secrets/**" in project.run("harness", "log", "--diff").stdout
    )
