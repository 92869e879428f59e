import pytest
from pydantic import ValidationError

from mewcode_steps.agent.tool import Access

PATH_TOOLS = [
    ("ReadFile", "file_path", {}),
    ("WriteFile", "file_path", {"content": ""}),
    ("EditFile", "file_path", {"old_string": "a", "new_string": "b"}),
    ("Glob", "path", {"pattern": "*"}),
    ("Grep", "path", {"pattern": "a"}),
    ("ListDir", "path", {}),
]


@pytest.mark.parametrize(("name", "key", "others"), PATH_TOOLS)
def test_declared_paths(agent, monkeypatch, tmp_path, name, key, others):
    monkeypatch.setenv("HOME", str(tmp_path))
    tool = agent.tool(name)
    expected = {"a": agent.folder / "a", "b/../../c": agent.folder.parent / "c", "~/d": tmp_path / "d"}
    for given, path in expected.items():
        access = tool.access(tool.arguments(**others, **{key: given}), agent.folder)
        assert access == (Access(reads=(path,)) if tool.read_only else Access(writes=(path,)))
    for impossible in ("a\0b", "\ud800"):
        with pytest.raises(ValidationError):
            tool.arguments(**others, **{key: impossible})


async def test_run_uses_the_declared_path_past_a_symlink(agent, tmp_path):
    (tmp_path / "inner").mkdir()
    (tmp_path / "f").write_text("outside")
    (agent.folder / "link").symlink_to(tmp_path / "inner")
    agent.put({"f": "inside"})
    assert await agent.ok("ReadFile", file_path="link/../f") == "1\tinside"


def test_parameters_are_the_public_ones(agent):
    expected = {
        "ReadFile": "file_path offset limit",
        "WriteFile": "file_path content",
        "EditFile": "file_path old_string new_string replace_all",
        "Bash": "command timeout run_in_background unsandboxed",
        "Glob": "pattern path",
        "Grep": "pattern path glob",
        "ListDir": "path",
    }
    definitions = [agent.tool(name).definition() for name in expected]
    assert {each.name: " ".join(each.parameters["properties"]) for each in definitions} == expected
    bash = agent.tool("Bash")
    assert bash.access(bash.arguments(command="ls"), agent.folder) == Access(
        command="ls", directory=agent.folder
    )
