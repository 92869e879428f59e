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
