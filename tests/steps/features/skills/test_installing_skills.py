"""Installing from folders, archives, repositories and URLs, by command and by tool."""

import io
import os
import subprocess
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from mewcode.base import paths
from mewcode.base.errors import MewError, UsageError
from mewcode_steps.features.skills.files import MAX_BYTES
from mewcode_steps.features.skills.manager import install_skill, list_skills
from mewcode_steps.features.skills.sources import SkillOrigin, origin_of
from support.model_server import Call, Say

SKILL = b"---\nname: notes\ndescription: Notes.\n---\nBody"


def installed():
    top = paths.home() / "skills"
    return sorted(str(path.relative_to(top)) for path in top.rglob("*") if not path.is_dir())


def zipped(files):
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return data.getvalue()


def tarred(files):
    """Text in place of bytes makes a link."""
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w:gz") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            if isinstance(content, str):
                member.type, member.linkname, content = tarfile.SYMTYPE, content, b""
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return data.getvalue()


@pytest.fixture
def site():
    """Maps a path to bytes, or to the address to redirect to."""
    pages = {}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            page = pages.get(self.path)
            self.send_response(404 if page is None else 302 if isinstance(page, str) else 200)
            if isinstance(page, str):
                self.send_header("Location", page)
            self.end_headers()
            self.wfile.write(page if isinstance(page, bytes) else b"")

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", pages
        server.shutdown()


async def test_a_folder_is_installed_once_and_replaced_only_on_request(project, write_skill, tmp_path):
    folder = write_skill("notes", "One", under=tmp_path)
    (folder / "run.sh").touch(0o755)
    (folder / "leak").symlink_to(project.write("secret", "hidden"))
    first = await install_skill(str(folder), project.path)
    assert (first.status, installed()) == ("installed", ["notes/SKILL.md", "notes/run.sh"])
    assert os.access(first.skill.file.with_name("run.sh"), os.X_OK) and "left out: leak" in str(first)
    assert (await install_skill(str(folder), project.path)).status == "unchanged"
    write_skill("notes", "Two", under=tmp_path)
    (folder / "run.sh").unlink()
    with pytest.raises(UsageError, match="exists, and differs"):
        await install_skill(str(folder), project.path)
    assert (await install_skill(str(folder), project.path, replace=True)).status == "replaced"
    write_skill("notes", "", under=tmp_path)
    with pytest.raises(UsageError, match="has no instructions"):
        await install_skill(str(folder), project.path, replace=True)
    assert (list_skills(project.path).get("notes").body, installed()) == ("Two", ["notes/SKILL.md"])


async def test_the_next_installation_mends_one_that_was_killed(project, write_skill, tmp_path):
    old = write_skill("old", user=True)
    old.rename(old.with_name(".replaced-old"))
    write_skill(".installing", user=True)
    await install_skill(str(write_skill("notes", under=tmp_path)), project.path)
    assert installed() == ["notes/SKILL.md", "old/SKILL.md"]


async def test_a_project_s_folder_may_not_link_out(project, write_skill, tmp_path):
    (project.path / ".mewcode").mkdir()
    (project.path / ".mewcode/skills").symlink_to(tmp_path)
    with pytest.raises(UsageError, match="links out of the project"):
        await install_skill(str(write_skill("notes", under=tmp_path / "from")), project.path, project=True)


async def test_a_repository_with_several_skills(project, write_skill, tmp_path):
    repository = tmp_path / "collection"

    def commit(*more):
        script = "; ".join(("git init -q", "git add .", "git commit -qm change", *more))
        subprocess.run(script, shell=True, cwd=repository, check=True)

    write_skill("other", under=repository / "skills")
    (write_skill("notes", "One", under=repository / "skills") / "link").symlink_to("../other/SKILL.md")
    commit("git tag v1")
    write_skill("notes", "Two", under=repository / "skills")
    commit()
    url = f"git+file://{repository}"
    with pytest.raises(UsageError, match=r"several skills.*notes, other"):
        await install_skill(url, project.path)
    with pytest.raises(MewError, match=r"git could not fetch it.*v9"):
        await install_skill(url, project.path, name="notes", ref="v9")
    assert (await install_skill(url, project.path, name="notes", ref="v1")).skill.body == "One"
    assert (await install_skill(url, project.path, name="notes", replace=True)).skill.body == "Two"
    assert installed() == ["notes/SKILL.md"]


@pytest.mark.parametrize(
    ("name", "content", "files"),
    [
        ("SKILL.md", SKILL, []),
        (
            "a.zip",
            zipped({"top/n/SKILL.md": SKILL, "top/n/a/b": b"", "__MACOSX/n/SKILL.md": b""}),
            ["notes/a/b"],
        ),
        (
            "a.tar.gz",
            tarred({"./SKILL.md": SKILL, "up": "..", "up/file": b"", ".git/config": b""}),
            ["notes/up/file"],
        ),
    ],
    ids=["file", "zip", "tar"],
)
async def test_a_url(project, site, name, content, files):
    url, pages = site
    pages |= {f"/{name}": "/moved", "/moved": content}
    await install_skill(f"{url}/{name}", project.path)
    assert installed() == ["notes/SKILL.md", *files]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: zipped({"SKILL.md": SKILL, "../out": b""}), "leads out of its folder"),
        (lambda: zipped({"SKILL.md": SKILL, "a\\..\\..\\out": b""}), "leads out of its folder"),
        (lambda: tarred({"SKILL.md": SKILL, "/out": b""}), "leads out of its folder"),
        (lambda: tarred({"SKILL.md": SKILL, "a": b"", "a/b": b""}), "twice"),
        (lambda: tarred({"SKILL.md": "elsewhere"}), "holds no SKILL.md"),
        (lambda: zipped({"SKILL.md": SKILL, "large": bytes(MAX_BYTES)}), "50 MiB at most"),
        (lambda: zipped({"SKILL.md": SKILL} | {str(n): b"" for n in range(1000)}), "1,000 files"),
        (lambda: zipped({"SKILL.md": SKILL})[:60], "damaged"),
        (lambda: tarred({"SKILL.md": SKILL})[:60], "damaged"),
        (lambda: SKILL.replace(b"notes", b"auto-generated"), "reserved"),
        (lambda: None, "answered 404"),
        (lambda: "/a.zip?token=hunter2", "more than 5 times"),
        (lambda: "file:///nothing", "must start with https"),
    ],
)
async def test_what_is_refused_leaves_nothing(project, site, make, message):
    url, pages = site
    pages["/a.zip?token=hunter2"] = make()
    with pytest.raises(MewError, match=message) as refusal:
        await install_skill(f"{url}/a.zip?token=hunter2", project.path)
    assert "hunter2" not in str(refusal.value) and installed() == []


def test_how_a_source_is_read():
    def read(source):
        return origin_of(source, Path("/here"))

    repository = "https://github.com/acme/tools"
    assert read(repository) == SkillOrigin("git", repository)
    for page in ("tree/v1/skills/pdf/", "blob/v1/skills/pdf/SKILL.md"):
        assert read(f"{repository}/{page}") == SkillOrigin("git", repository, "v1", "skills/pdf")
    assert read("https://git.example/a/b/-/tree/main/x") == SkillOrigin(
        "git", "https://git.example/a/b", "main", "x"
    )
    assert read("git@git.example:acme/tools.git").kind == "git"
    assert read("../skill") == SkillOrigin("local", "/skill")
    for source in (
        "",
        "http://git.example/a.zip",
        "ftp://git.example/a",
        f"{repository}/%2e%2e/x",
        "https://[",
    ):
        with pytest.raises(UsageError):
            read(source)


@pytest.mark.parametrize(
    ("options", "arguments", "result"),
    [
        ("permissions: {mode: bypass}", {}, "needs approval"),
        ("permissions: {allow: InstallSkill}", {}, "is installed"),
        ("permissions: {allow: 'InstallSkill(http://127.0.0.1:*)'}", {}, "is installed"),
        ("permissions: {allow: 'InstallSkill(https://git.example/*)'}", {}, "needs approval"),
        ("permissions: {allow: InstallSkill}", {"project": True}, "only a person can approve"),
        ("permissions: {allow: InstallSkill}", {"source": "../elsewhere"}, "outside the workspace"),
        ("permissions: {allow: InstallSkill, mode: plan}", {}, "Plan mode"),
        ("permissions: {allow: InstallSkill}, network: false", {}, "only from a local folder"),
    ],
)
async def test_the_tool_needs_a_person_or_a_rule(engine, serve, site, options, arguments, result):
    url, pages = site
    pages["/SKILL.md"] = SKILL
    server = serve(Say(calls=[Call("InstallSkill", {"source": f"{url}/SKILL.md"} | arguments)]), Say("Done"))
    await engine.run(f"phases: [{{id: work, agent: Work, tools: [InstallSkill, LoadSkill], {options}}}]")
    assert result in server.requests[-1].tool_results[0]
    assert (
        bool(installed())
        == (result == "is installed")
        == ("- notes: Notes." in server.requests[-1].last_text)
    )


async def test_a_person_approves_a_project_skill(engine, serve, write_skill):
    write_skill("notes", under=engine.project.path / "drafts")
    serve(Say(calls=[Call("InstallSkill", {"source": "drafts/notes", "project": True})]), Say("Done"))
    await engine.run("phases: [{id: work, agent: Work, permissions: {on_ask: park}}]")
    assert "notes" not in list_skills(engine.project.path).skills
    assert (await engine.answer("yes")).last_text == "Done"
    assert list_skills(engine.project.path).get("notes").source == "project"


@pytest.mark.exhaustive
def test_the_commands(project, write_skill, tmp_path):
    write_skill("bad", "")
    source = write_skill("commit", "Mine \x1b[2J", "allowed-tools: Read", under=tmp_path)
    assert project.run("skill", "install", source, "--json").json["status"] == "installed"
    listing = project.run("skill", "list", "--json").json
    assert ("commit", "user") in [(each["name"], each["source"]) for each in listing["skills"]]
    assert [each["name"] for each in listing["broken"]] == ["bad"]
    shown = project.run("skill", "info", "commit").stdout
    assert "allowed tools: ReadFile" in shown and "overrides: " in shown and "Mine \\x1b[2J" in shown
