import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from mewcode.base import paths
from mewcode.base.errors import InvalidFile, PhaseFailure, UsageError
from mewcode.engine.placement import check_workspace
from mewcode.project.editable import redirect_imports
from mewcode.spec.loader import load_workflow
from mewcode.workspace import scan
from mewcode.workspace.acts import Act
from mewcode.workspace.snapshots import SnapshotStore
from support.cli import configure
from support.repos import commit, git, make_repo, restore, write_files


async def test_a_dirty_checkout_is_copied_and_left_alone(sessions, project, files_in, monkeypatch):
    monkeypatch.setattr(scan, "MAX_UNTRACKED_BYTES", 1000)
    make_repo(project.path, {"app/a": "1", "gone": "", ".gitignore": "node_modules/\n*.log\n"})
    make_repo(project.path / "module", {"kept.log": "tracked there", "large": "x" * 2000})
    commit(project.path, {})
    write_files(project.path, {"app/a": "2", "new": "3", "forced.log": "4", "app/node_modules/m": "5"})
    git(project.path, "add", "--force", "forced.log")
    (project.path / "gone").unlink()
    in_place = files_in(project.path), git(project.path, "status", "--porcelain", "--branch")

    workspace = await sessions.open("worktree", "app")

    assert workspace.directory == paths.home() / "worktrees/r1/project/app"
    assert workspace.branch == git(workspace.root, "branch", "--show-current") == "mewcode/r1"
    assert workspace.base == (await workspace.store.take(project.path)).stored()
    assert workspace.worktree.layout.links
    assert workspace.linked == (project.path / "app/node_modules",)
    assert git(workspace.root, "status", "--porcelain").split() == ["M", "app/a", "D", "gone", "??", "new"]
    write_files(workspace.root, {"app/a": "3", "module/kept.log": "changed"})
    assert await workspace.changed_in_run() == ["app/a", "module/kept.log"]
    assert (files_in(project.path), git(project.path, "status", "--porcelain", "--branch")) == in_place


async def test_from_and_setup_take_inputs(sessions, project):
    make_repo(project.path, {"a": "old"})
    git(project.path, "tag", "v1")
    commit(project.path, {"a": "new"})
    write_files(project.path, {"node_modules/m": "", "vendor/v": ""})
    setup = """['echo "$MEWCODE_INPUT_ref" $RANDOM >made', '{{ inputs.install }}']"""
    text = f"{{from: '{{{{ inputs.ref }}}}', setup: {setup}}}\ninputs: {{ref: {{}}, install: {{}}}}"

    workspace = await sessions.open(text, inputs={"ref": "v1", "install": "touch $RANDOM.$RANDOM"})

    assert (workspace.root / "a").read_text() == "old"
    assert (workspace.root / "made").read_text().startswith("v1 ")
    assert (workspace.linked, await workspace.changed_in_run()) == ((), [])
    branch = await workspace.isolate("b", workspace.base)
    assert len(list(branch.root.glob("[0-9]*"))) == 2
    assert await branch.snapshot() == workspace.base


async def test_a_failed_setup_is_tried_again_in_a_fresh_worktree(sessions, project, tmp_path):
    make_repo(project.path, {"a": ""})
    text = f"{{mode: worktree, setup: 'mkdir once; cat {tmp_path}/needed'}}"
    with pytest.raises(PhaseFailure, match=r"(?s)exited with 1.*No such file"):
        await sessions.open(text)
    (tmp_path / "needed").touch()
    assert (await sessions.open(text)).branch == "mewcode/r1"


@pytest.mark.parametrize("committed", [True, False])
async def test_a_restore_resets_only_the_worktrees_own_branch(sessions, project, committed):
    git(project.path, "init", "--quiet")
    start = commit(project.path, {"a": "1"}) if committed else None
    workspace = await sessions.open("worktree")
    async with workspace.acting(Act()):
        undone = commit(workspace.root, {"b": "2"})
        git(workspace.root, "switch", "--quiet", "--create", "other")
        other = commit(workspace.root, {"c": "3"})

    await restore(workspace, "undo", workspace.base)

    assert await workspace.snapshot() == workspace.base == [workspace.base[0], start]
    assert git(workspace.root, "branch", "--show-current") == "mewcode/r1"
    assert git(workspace.root, "status", "--porcelain") == ""
    assert git(project.path, "rev-parse", "other") == other
    assert git(project.path, "rev-parse", f"refs/mewcode/undone/{undone[:12]}") == undone


async def test_a_worktree_that_has_gone_is_rebuilt(sessions, project):
    make_repo(project.path, {"a": "1"})
    write_files(project.path, {"deps/d": ""})
    (project.path / ".git/info/exclude").write_text("deps/")
    configure(worktree={"symlink_directories": ["deps"]})
    workspace = await sessions.open("worktree")
    commit(workspace.root, {"a": "2"})
    write_files(workspace.root, {"b": "3"})
    await workspace.finish()
    last = await workspace.snapshot()
    shutil.rmtree(paths.home() / "worktrees")

    again = await sessions.open("in_place")

    assert (again.root, again.base, await again.snapshot()) == (workspace.root, workspace.base, last)
    assert git(again.root, "status", "--porcelain") == "?? b"
    assert again.linked == (project.path / "deps",)


async def test_a_fork_gets_a_worktree_and_a_branch_that_is_free(sessions, project):
    make_repo(project.path, {"a": "1"})
    git(project.path, "branch", "mewcode/r1")
    store = await SnapshotStore.open(paths.home() / "snapshots", project.path)
    base = (await store.take(project.path)).stored()
    write_files(project.path, {"a": "2"})
    snapshot = (await store.take(project.path)).stored()
    write_files(project.path, {"a": "3"})

    workspace = await sessions.open(fork={"snapshot": snapshot, "base": base})

    assert (workspace.branch, workspace.base, await workspace.snapshot()) == ("mewcode/r1-2", base, snapshot)


@pytest.mark.parametrize(
    ("text", "in_git", "error", "words"),
    [
        ("worktree", False, UsageError, "needs a git repository"),
        ("{from: --help}", True, UsageError, "no branch, tag or commit"),
        ("{mode: in_place, from: main}", True, UsageError, "only a worktree"),
        ("'{{ inputs.x }}'", True, UsageError, "workspace is invalid"),
        ("worktre", True, InvalidFile, "worktree"),
        ("{symlink: ../up}", True, InvalidFile, "inside the project"),
        ("{setup: 'make {{ inputs.x }}'}", True, InvalidFile, "MEWCODE_INPUT_"),
    ],
)
async def test_an_impossible_workspace_is_refused_early(project, text, in_git, error, words):
    if in_git:
        make_repo(project.path, {})
    file = project.write("w.yaml", f"inputs: {{x: {{}}}}\nworkspace: {text}\nphases: [{{id: a, run: ls}}]")
    with pytest.raises(error, match=words):
        await check_workspace(load_workflow(file), project.path, {"x": "elsewhere"})


@pytest.mark.parametrize("layout", ["", "src/"])
async def test_an_editable_install_is_tested_from_the_worktree(sessions, project, tmp_path, layout):
    pytest.importorskip("hatchling")
    metadata = "[project]\nname = 'sample'\nversion = '1'\n"
    metadata += f"[tool.hatch.build]\ndev-mode-dirs = ['./{layout}']\n"
    ignored = ".venv/\n*.egg-info\n__pycache__\n"
    make_repo(
        project.path, {"pyproject.toml": metadata, f"{layout}sample/__init__.py": "", ".gitignore": ignored}
    )
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", ".venv"], cwd=project.path, check=True)
    # What pip does, without its wait for an index: have the backend build an editable wheel, and unpack it.
    build = f"from hatchling.build import build_editable; build_editable({str(tmp_path)!r})"
    subprocess.run([sys.executable, "-c", build], cwd=project.path, check=True)
    shutil.unpack_archive(
        next(tmp_path.glob("*.whl")), next(project.path.glob(".venv/lib/*/site-packages")), "zip"
    )
    workspace = await sessions.open("worktree")

    def imported_from(env):
        command = [
            workspace.root / ".venv/bin/python",
            "-Pc",
            "import sample; print(sample.__file__, end='')",
        ]
        return Path(subprocess.check_output(command, cwd=workspace.root, env=env, text=True))

    assert imported_from(dict(os.environ)).is_relative_to(project.path)
    assert imported_from(workspace.environment(dict(os.environ))).is_relative_to(workspace.root)


def test_the_import_hook_of_setuptools_is_read(tmp_path):
    origin, root = tmp_path / "origin", tmp_path / "worktree"
    mapping = {"sample": f"{origin}/lib/sample", "other": f"{tmp_path}/other"}
    finder = ".venv/lib/python3.12/site-packages/__editable___sample_1_finder.py"
    write_files(origin, {".venv/pyvenv.cfg": "", finder: f"MAPPING: dict[str, str] = {mapping!r}\n"})
    env = redirect_imports({"PYTHONPATH": f"{origin}/tools:/opt"}, origin, root, [origin / ".venv"])
    assert env == {"PYTHONPATH": f"{root}/tools:/opt:{root}/lib", "UV_NO_SYNC": "1"}


async def test_a_worktrees_stat_cache_goes_with_it(sessions, project):
    make_repo(project.path, {"a": "1"})
    workspace = await sessions.open("worktree")
    cached = len(os.listdir(workspace.store.path / "shadow"))
    await workspace.worktree.discard()
    assert len(os.listdir(workspace.store.path / "shadow")) == cached - 1
