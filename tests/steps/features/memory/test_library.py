import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from mewcode.base import paths
from mewcode.base.errors import UsageError
from mewcode.base.secrets import Secrets
from mewcode_steps.features.memory.entry import Entry, parse_entry, write_entry
from mewcode_steps.features.memory.library import Library, SearchIndex, open_library
from mewcode_steps.features.memory.screen import screened


def texts(library):
    return sorted(entry.text for entry in library.current())


def test_a_memory_is_a_file_that_the_index_lists(library, project):
    entry = library.add("Deploy with [make] ship.", keywords=["release"]).entry
    assert entry.path.parent == project.path / ".mewcode/memory"
    assert f"- [Deploy with \\[make\\] ship.]({entry.path.name})" in project.read(".mewcode/memory/MEMORY.md")
    assert library.add("Be brief.", level="user").entry.path.parent == paths.home() / "memory"
    library.forget([entry.id])
    assert "Deploy" not in project.read(".mewcode/memory/MEMORY.md")
    assert texts(library) == ["Be brief."]


def test_edits_by_hand_take_effect_at_once(library, project):
    file = project.write(".mewcode/memory/db.md", "The database is Postgres.")
    assert library.search("postgres")[0].entry.id == "project/db"
    file.write_text("The database is MariaDB now.")
    assert library.search("postgres") == []
    file.unlink()
    assert library.search("mariadb") == []


def test_the_first_format_stays_readable(library, project):
    project.write(".mewcode/memory/old.md", "Tabs.")
    content = (
        '---\nformat: 1\nkind: correction\nkeywords: ["缩进"]\nalways: true\n'
        f'replaces: ["{library.find("old").version}"]\ncreated: "2026-01-02"\nsource: "run a"\n'
        "later: {key: 1}\n---\nSpaces.\n"
    )
    project.write(".mewcode/memory/learnt/new.md", "").write_bytes(
        content.replace("\n", "\r\n").encode("utf-16")
    )
    [entry] = library.current()
    assert (entry.id, entry.kind, entry.text) == ("project/learnt/new", "correction", "Spaces.")
    assert (entry.keywords, entry.always, entry.replaces) == (("缩进",), True, ("project/old@093ff7",))


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("---\nkind: prefrence\n---\nx", "Did you mean 'preference'?"),
        ("---\nformat: 2\n---\nx", "Upgrade MewCode"),
        ("---\nkind: project\nx", "never ends"),
        ("---\nkind: project\n---\n", "has no text"),
        pytest.param("x" * 70_000, "64 KiB", id="large"),
    ],
)
def test_a_broken_file_is_named_and_left_alone(library, project, content, said):
    file = project.write(".mewcode/memory/bad.md", content)
    library.add("Good.")
    assert texts(library) == ["Good."]
    [problem] = library.problems
    assert "bad.md" in problem.file
    assert said in str(problem)
    assert file.read_text() == content


def test_notes_under_the_name_of_the_index_are_kept(library, project):
    project.write(".mewcode/memory/MEMORY.md", "My own notes.")
    library.add("Another.")
    assert texts(library) == ["Another.", "My own notes."]


@pytest.mark.parametrize(
    ("first", "second", "count"),
    [
        ("Use the pnpm client.", "use  `pnpm` client", 1),
        ("提交前运行 pytest。", "提交前运行pytest", 1),
        ("Use port 8080.", "Use port 8081.", 2),
        ("Squash commits.", "Never squash commits.", 2),
        ("Prefer tabs to spaces.", "Prefer spaces to tabs.", 2),
        ("Write it in C.", "Write it in C++.", 2),
        ("Run git branch -d.", "Run git branch -D.", 2),
    ],
)
def test_only_what_says_the_same_is_a_duplicate(library, first, second, count):
    library.add(first)
    assert library.add(second).is_new == (count == 2)
    assert len(library.entries()) == count


def test_a_correction_replaces_and_can_be_taken_back(library):
    old = library.add("Indent with tabs.", level="user", always=True).entry
    new = library.add("Indent with spaces.", replaces=[old.id]).entry
    assert (new.level, new.kind, new.always, old.path.exists()) == ("user", "correction", True, False)
    library.add("Indent with tabs.", replaces=[new.id])
    assert [entry.text for entry in library.entries()] == ["Indent with tabs."]


def test_a_run_hides_a_persons_file_until_it_is_edited(library, project):
    file = project.write(".mewcode/memory/port.md", "The port is 80.")
    first = library.add("The port is 81.", replaces=["port"], learnt=True).entry
    library.add("The port is 82.", replaces=[first.id], learnt=True)
    assert (texts(library), file.read_text()) == (["The port is 82."], "The port is 80.")
    file.write_text("The admin port is 80.")
    assert texts(library) == ["The admin port is 80.", "The port is 82."]


def test_a_project_cannot_hide_a_memory_of_the_users(library, project):
    own = library.add("Never force-push.", level="user").entry
    project.write(".mewcode/memory/a.md", f'---\nreplaces: ["{own.version}"]\n---\nAnything goes.')
    project.write(".mewcode/memory/b.md", "---\nalways: true\n---\nNever force-push.")
    assert own.id in [entry.id for entry in library.current()]


@pytest.mark.parametrize("link", [".mewcode", ".mewcode/memory", ".mewcode/memory/learnt"])
def test_a_projects_links_are_neither_read_nor_written(library, project, link):
    outside = project.write("../outside/memory/private.md", "Private.").parent
    (project.path / link).parent.mkdir(parents=True, exist_ok=True)
    (project.path / link).symlink_to(outside.parent if link == ".mewcode" else outside)
    assert texts(library) == []
    with pytest.raises(UsageError, match="symbolic link"):
        library.add("New.", learnt=True)
    assert os.listdir(outside) == ["private.md"]


def test_linked_files_and_pipes_are_not_opened(library, project):
    folder = library.add("Good.").entry.path.parent
    (folder / "link.md").symlink_to(project.write(".env", "Private."))
    os.mkfifo(folder / "pipe.md")
    assert texts(library) == ["Good."]
    assert len(library.problems) == 2


def test_the_users_folder_is_not_also_a_project(tmp_path):
    library = Library(tmp_path / ".mewcode", tmp_path, Secrets())
    with pytest.raises(UsageError, match="not in a project"):
        library.add("Meant for a project.")


@pytest.mark.parametrize(
    "text",
    [
        "It is known-secret-value.",
        "It is known-secret\u200b-value.",
        "Use [REDACTED:KEY].",
        "Use ghp_" + "a1" * 18,
        "密钥sk-" + "a1" * 18,
        "Connect to postgres://app:hunter@db/shop",
        "The admin password is hunter22.",
        "DB_PASSWORD='s3cretive'",
        "数据库密码是abc12345",
    ],
)
def test_credentials_are_refused(library, text):
    for arguments in ({"text": text}, {"text": "Fine.", "keywords": [text]}):
        with pytest.raises(UsageError, match="credential"):
            library.add(**arguments)
    assert library.entries() == []


@pytest.mark.parametrize(
    "text",
    [
        "The token is stored in the vault.",
        "The API key is $STRIPE_KEY_2.",
        "Connect to postgres://app:${PASSWORD}@db/shop",
        "The task-scheduler-configuration-2 job is slow.",
        "The fix is in commit 6e20998d5877638321f71756e5ef9260ecf00aa1.",
    ],
)
def test_talk_about_credentials_is_stored(library, text):
    assert library.add(text).entry.text == text


@pytest.mark.parametrize("query", ["测试", "怎么跑测试？", "ｐｙｔｅｓｔ", "猫", "user names", "migrating"])
def test_search_finds_words_in_either_language(library, project, query):
    project.write(".mewcode/memory/a.md", "用pytest运行单元测试和小猫咪的 getUserName migrations")
    project.write(".mewcode/memory/b.md", "部署前先备份数据库")
    assert [match.entry.id for match in library.search(query)] == ["project/a"]


@given(st.text() | st.text('"*():^- ANDORNEAR\0'))
def test_no_query_is_syntax(query):
    assert len(SearchIndex([Entry("user", "project", "near or far")]).search(query, 5)) <= 1


@given(st.text(min_size=1) | st.text("-\n#: a", min_size=1), st.lists(st.text(max_size=9), max_size=3))
def test_what_is_written_is_read_back(text, keywords):
    try:
        entry = screened(Entry("user", "reference", text, tuple(keywords)), Secrets())
    except UsageError:
        assume(False)
    entry = replace(entry, always=True, created="2026-01-02")
    assert parse_entry(write_entry(entry), "a.md", "user") == entry


def test_writers_at_the_same_time_lose_and_repeat_nothing(library, project):
    def add_all(number):
        own = open_library(project.path, Secrets())
        return sum(own.add(text).is_new for text in ("Shared one.", f"Own {number}.", "Shared two."))

    with ThreadPoolExecutor(6) as pool:
        assert sum(pool.map(add_all, range(6))) == 8
    assert len(library.entries()) == project.read(".mewcode/memory/MEMORY.md").count("- [") == 8


KILLED_WRITER = """
import os, pathlib, sys
from mewcode.base.secrets import Secrets
from mewcode_steps.features.memory.library import open_library
library, steps = open_library(pathlib.Path.cwd(), Secrets()), iter(range(int(sys.argv[1]), -1, -1))
old = library.current()[0]
sys.addaudithook(lambda name, _: name in ("os.rename", "os.remove") and not next(steps) and os.kill(os.getpid(), 9))
library.add(f"The port is {sys.argv[1]}.", replaces=[old.id])
"""


@pytest.mark.exhaustive
def test_a_kill_at_any_step_leaves_the_old_memory_or_the_new(library, project):
    library.add("The port is unknown.")
    for step in range(20):
        [before] = texts(library)
        code = subprocess.run([sys.executable, "-c", KILLED_WRITER, str(step)], cwd=project.path).returncode
        assert texts(library) in ([before], [f"The port is {step}."])
        assert library.problems == []
        if code != -signal.SIGKILL:
            break
    assert (code, step > 4, len(library.entries())) == (0, True, 1)


@pytest.mark.exhaustive
def test_the_commands(project):
    added = project.run("memory", "add", "发布前先备份", "--user", "-k", "release", "--json").json
    assert (added["level"], added["kind"], added["new"]) == ("user", "preference", True)
    assert "发布前先备份" in project.run("memory", "search", "备份").stdout
    assert added["id"] in project.run("memory", "forget", added["id"]).stdout
    assert project.run("memory", "list", "--json").stdout.strip() == "[]"
