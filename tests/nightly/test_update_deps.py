"""The real pip and npm, on packages that the tests make."""

import io
import json
import shutil
import tarfile
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from support.repos import git, make_repo, write_files

BRANCH = "mewcode/update-deps"


def wheel(version):
    content, info = io.BytesIO(), f"left-{version}.dist-info"
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("left.py", f"VERSION = '{version}'")
        archive.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: left\nVersion: {version}\n")
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr(f"{info}/RECORD", "")
    return content.getvalue()


@pytest.mark.exhaustive
def test_pip_installs_in_the_worktree_alone(project, night, monkeypatch):
    wheels = {f"wheels/left-{version}-py3-none-any.whl": wheel(version) for version in ("1.0", "2.0")}
    repo = make_repo(project.path, {"requirements.txt": "left==1.0\n"} | wheels)
    write_files(repo, {".venv/mine": ""})
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", "wheels")
    check = """python -c 'import left; assert left.VERSION in open("requirements.txt").read()'"""
    updated = {"requirements.txt": "left==2.0\n"}
    asked = {"phase": "edit", "when": "pip: pip ", "turns": ["pip itself is not the project's."]}
    night("update-deps", updated, replies=[asked], check=check, network=False)
    assert git(repo, "diff", "--name-only", "main", BRANCH) == "requirements.txt"
    assert [file.name for file in (repo / ".venv").iterdir()] == ["mine"]


@pytest.fixture
def registry(tmp_path, monkeypatch):
    folder = tmp_path / "registry"
    folder.mkdir()
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder))
    url, versions = f"http://127.0.0.1:{server.server_port}", {}
    for version in ("1.0.0", "2.0.0"):
        manifest = {"name": "left", "version": version}
        write_files(tmp_path, {"package/package.json": json.dumps(manifest)})
        with tarfile.open(folder / f"{version}.tgz", "w:gz") as archive:
            archive.add(tmp_path / "package", "package")
        versions[version] = manifest | {"dist": {"tarball": f"{url}/{version}.tgz"}}
    (folder / "left").write_text(
        json.dumps({"name": "left", "dist-tags": {"latest": "2.0.0"}, "versions": versions})
    )
    for name, value in {"registry": url, "update_notifier": "false"}.items():
        monkeypatch.delenv(f"NPM_CONFIG_{name.upper()}", raising=False)
        monkeypatch.setenv(f"npm_config_{name}", value)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield
    server.shutdown()
    server.server_close()


@pytest.mark.exhaustive
@pytest.mark.skipif(not shutil.which("npm"), reason="needs npm")
def test_npm_refreshes_the_lock_file_and_leaves_the_users_modules(project, night, registry):
    def manifest(version):
        return json.dumps({"name": "app", "scripts": {"test": "true"}, "dependencies": {"left": version}})

    repo = make_repo(project.path, {"package.json": manifest("^1.0.0"), "package-lock.json": "{}"})
    write_files(repo, {"node_modules/mine": ""})
    night("update-deps", {"package.json": manifest("^2.0.0")})
    assert git(repo, "diff", "--name-only", "main", BRANCH).split() == ["package-lock.json", "package.json"]
    lock = json.loads(git(repo, "show", f"{BRANCH}:package-lock.json"))
    assert lock["packages"]["node_modules/left"]["version"] == "2.0.0"
    assert [file.name for file in (repo / "node_modules").iterdir()] == ["mine"]
