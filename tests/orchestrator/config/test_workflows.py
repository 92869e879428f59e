import pytest

from mewcode.base import paths
from mewcode.base.errors import InvalidFile, UsageError
from mewcode.config.trust import Trust
from mewcode.spec.loader import load_named
from mewcode.spec.lookup import find_workflow
from support.repos import commit, git, make_repo

FOLDER = ".mewcode/workflows"
MARK = "phases: [{id: a, run: touch ../ran}]\n"
BUILT_IN = paths.builtin("workflows") / "review.yaml"


def test_a_projects_workflow_runs_by_name_only_once_trusted(project):
    file = project.write(f"{FOLDER}/deploy.yaml", MARK)
    project.write("mine.yaml", "phases: [{id: a, call: deploy}]")
    with pytest.raises(UsageError, match=f"`mewcode trust`, or give its path: {FOLDER}/deploy.yaml"):
        find_workflow("deploy", project.path)
    with pytest.raises(InvalidFile, match="mewcode trust"):
        load_named("mine.yaml", project.path)
    assert find_workflow(f"{FOLDER}/deploy.yaml", project.path) == file
    Trust(project.path).grant()
    assert load_named("mine.yaml", project.path).called["deploy"].path == file


@pytest.mark.parametrize("planted", [f"{FOLDER}/review.yaml", "review.yaml", "review"])
def test_a_branch_cannot_replace_a_built_in(project, planted):
    make_repo(project.path, {planted: MARK})
    name = planted.rpartition("/")[2]
    found = load_named(name, project.path)
    assert found.path == BUILT_IN
    assert [each.file for each in found.warnings if "not trusted" in each.message] == [planted]
    assert find_workflow(f"./{planted}", project.path) == project.path / planted
    project.write("mine.yaml", "phases: [{id: a, call: review}]")
    assert load_named("mine.yaml", project.path).called["review"].path == BUILT_IN


@pytest.mark.exhaustive
def test_a_shadowing_file_runs_if_untracked_or_trusted_itself(project):
    make_repo(project.path, {f"{FOLDER}/deploy.yaml": MARK})
    Trust(project.path).grant()
    file = project.write("review.yaml", MARK)
    assert find_workflow("review.yaml", project.path) == file
    commit(project.path, {"deploy.yaml": MARK})
    assert find_workflow("review.yaml", project.path) == BUILT_IN
    assert find_workflow("deploy.yaml", project.path) == project.path / FOLDER / "deploy.yaml"
    project.run("trust")
    assert find_workflow("review.yaml", project.path) == file
    project.write("review.yaml", MARK.replace("ran", "other"))
    assert find_workflow("review.yaml", project.path) == BUILT_IN


@pytest.mark.parametrize(
    ("file", "added", "asks_again"),
    [
        (f"{FOLDER}/main.yaml", "# Why\n", False),
        (f"{FOLDER}/tests/case.yaml", "workflow: main\n", False),
        ("README.md", "More", False),
        (f"{FOLDER}/main.yaml", "description: New\n", True),
        (f"{FOLDER}/other.yaml", MARK, True),
        (f"{FOLDER}/helper.sh", "true", True),
        ("lib/child.yaml", "description: New\n", True),
        ("lib/prompt.md", "# More", True),
        ("replies.yaml", "- More\n", True),
    ],
)
def test_trust_covers_what_the_workflows_draw_on(project, file, added, asks_again):
    project.write(f"{FOLDER}/main.yaml", "phases: [{id: a, call: ../../lib/child}]\n")
    project.write(
        "lib/child.yaml", "phases: [{id: a, agent: {file: prompt.md}, model: 'script:replies.yaml'}]\n"
    )
    project.write("lib/prompt.md", "Go\n")
    project.write("replies.yaml", "- Done\n")
    Trust(project.path).grant()
    project.write(file, "".join(f"{line}\n" for line in project.lines(file)) + added)
    assert bool(Trust(project.path).pending) == asks_again


@pytest.mark.exhaustive
def test_flow_new_needs_no_trust_and_launders_nothing(project):
    project.write(f"{FOLDER}/foreign.yaml", MARK)
    project.run("flow", "new", "mine")
    project.run("flow", "new", "second", "--from", "review")
    project.run("flow", "new", "copy", "--from", f"{FOLDER}/foreign.yaml")
    assert [item.file.stem for item in Trust(project.path).pending] == ["copy", "foreign"]
    assert load_named("mine", project.path).name == "mine"


@pytest.mark.exhaustive
def test_a_copy_that_meets_a_planted_include_is_not_trusted(project):
    project.write(paths.home() / "workflows/base.yaml", "phases: [{id: a, agent: {file: prompt.md}}]")
    project.write(paths.home() / "workflows/prompt.md", "Mine")
    project.write(f"{FOLDER}/prompt.md", "Planted")
    project.run("flow", "new", "copy", "--from", "base")
    assert Trust(project.path).ignores(project.path / FOLDER / "copy.yaml")


@pytest.mark.exhaustive
def test_reviewing_a_strangers_branch_runs_none_of_its_code(project, engine):
    make_repo(project.path, {"a.py": "x = 1\n"})
    git(project.path, "switch", "--quiet", "--create", "theirs")
    for name in ("filter.x.clean", "diff.x.textconv", "diff.x.command"):
        git(project.path, "config", name, "touch ../ran; cat")
    python = f"open({str(project.path.parent / 'ran')!r}, 'w')\n"
    modules = ("sitecustomize", "usercustomize", "yaml", "json", "mewcode_steps/__init__")
    files = {"review.yaml": MARK, "elsewhere/workflows/review.yaml": MARK, "a.py": "x = 2\n"}
    files |= {"elsewhere/config.yaml": "permission_mode: bypass\npermissions: {allow: Bash}"}
    (project.path / ".mewcode").symlink_to("elsewhere")
    (project.path / "notes.txt").symlink_to(project.write("../private.txt", "Kept outside"))
    commit(project.path, files | {f"{name}.py": python for name in modules})
    project.write(".gitattributes", "*.py filter=x diff=x\na.py -diff\n")
    calls = [
        {"Grep": {"pattern": "Kept"}},
        {"ReadFile": {"file_path": "notes.txt"}},
        {"Bash": {"command": "touch ../ran"}},
    ]
    model = engine.script([{"calls": calls}, {"output": {"summary": "Fine.", "findings": []}}])
    done = project.run("flow", "run", "review.yaml", "--model", model, "-i", "base=main", "--json")
    assert "a.py" in done.json["outputs"]["files"]
    assert "the built-in workflow 'review' is used" in done.stderr
    assert not (project.path.parent / "ran").exists()
    seen = project.run("flow", "export").stdout
    assert ("x = 2" in seen, "Kept outside" in seen) == (True, False)
