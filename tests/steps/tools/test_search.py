import asyncio
import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mewcode_steps.agent.tool import ToolError
from mewcode_steps.tools import search as searching
from mewcode_steps.tools.grep import NO_MATCHES
from mewcode_steps.tools.ignore_rules import IgnoreRules
from mewcode_steps.tools.patterns import GlobPattern
from mewcode_steps.tools.plain_search import walk

VISIBLE = ["-", ".github/ci.yml", "a.py", "keep.log", "src/b.py", "src/deep/c.py", "src/top.txt"]
IGNORED = ["x.log", "top.txt", "build/lib/o.py", "src/gen/g.py", "src/local.py", "src/deep/y.log"]


def git(folder, *arguments):
    return subprocess.run(["git", *arguments], cwd=folder, check=True, capture_output=True, text=True).stdout


@pytest.fixture(params=["repository", "no repository"])
def project(agent, request):
    agent.put(dict.fromkeys(VISIBLE + IGNORED, "needle\n"))
    agent.put({".gitignore": "*.log\r\n!keep.log\r\n/top.txt\r\nbuild/\r\nsrc/gen\r\n"})
    agent.put({"src/.gitignore": "local.py\n", ".ignore": "a.py\n", "../outside/secret.py": "needle\n"})
    (agent.folder / "link").symlink_to("../outside")
    (agent.folder / "link.py").symlink_to("../outside/secret.py")
    os.mkfifo(agent.folder / "pipe")
    if request.param == "repository":
        git(agent.folder, "init")
        agent.put({".git/needle": "needle\n", ".git/info/exclude": "mine\n", "mine": "needle\n"})
        agent.put({"../.gitignore": "*\n"})
    return agent


async def test_glob_walks_like_git(project, either_search):
    async def names(pattern, **more):
        return (await project.ok("Glob", pattern=pattern, **more)).split("\n")

    assert await names("**") == sorted([*VISIBLE, ".gitignore", ".ignore", "src/.gitignore"])
    assert await names("*.py") == ["a.py", "src/b.py", "src/deep/c.py"]
    assert await names("[!.]*", path="src") == ["src/b.py", "src/deep/c.py", "src/top.txt"]
    assert await names("*.py", path="build") == ["build/lib/o.py"]
    assert (await names("link/*"))[0].startswith("No files match")
    project.denied.add("b.py")
    assert await names("src/**/*.py") == ["src/deep/c.py"]


async def test_grep_walks_like_git(project, either_search):
    assert (await project.ok("Grep", pattern="needle")).split("\n") == [f"{n}:1:needle" for n in VISIBLE]
    assert await project.ok("Grep", pattern="needle", glob="*.log") == "keep.log:1:needle"
    assert await project.ok("Grep", pattern="e", path="x.log") == "x.log:1:needle"
    project.denied.add("b.py")
    assert await project.ok("Grep", pattern="dle", path="src", glob="!*.txt") == "src/deep/c.py:1:needle"
    assert "may not read" in await project.error("Grep", pattern="e", path="src/b.py")
    assert "pipe" in await project.error("Grep", pattern="e", path="pipe")


async def test_list_dir(project):
    project.denied.add("top.txt")
    listing = await project.ok("ListDir", path="src")
    assert listing == "deep/\n.gitignore\nb.py\n[Not shown: 2 excluded by .gitignore.]"
    lines = (await project.ok("ListDir")).split("\n")
    assert lines[:2] == [".github/", "src/"] and "link -> ../outside" in lines
    assert await project.ok("ListDir", path="build") == "lib/"
    assert "not a folder" in await project.error("ListDir", path="a.py")
    assert "Did you mean src?" in await project.error("ListDir", path="srcs")


async def test_a_parents_anchored_rule_in_a_subfolder(agent, either_search):
    agent.put({".gitignore": "src/*.c\nsrc/lib/gen\n", "src/a.c": "", "src/lib/b.c": "", "src/lib/gen": ""})
    assert await agent.ok("Glob", pattern="*", path="src") == "src/lib/b.c"


async def test_a_worktree_inside_an_ignored_folder(agent, either_search):
    agent.put({".gitignore": "trees/\n", "a": ""})
    git(agent.folder, "init")
    git(agent.folder, "add", "a")
    git(agent.folder, "commit", "-m", "first")
    git(agent.folder, "worktree", "add", "trees/one")
    agent.put({".git/info/exclude": "mine\n", "trees/one/mine": "", "trees/one/trees/b": ""})
    assert await agent.ok("Glob", pattern="*", path="trees/one") == "trees/one/a\ntrees/one/trees/b"


@pytest.mark.parametrize(
    ("content", "pattern", "expected"),
    [
        ("run --force\n", "--force", "f:1:run --force"),
        ("a\r\nend\r\n", "^end$", "f:2:end"),
        ("a\n\nb", "^$|b", "f:2:\nf:3:b"),
        ("ÉCOLE", r"(?i)^é\w+", "f:1:ÉCOLE"),
        ("a1\nd]\n", "[[:digit:]]", "f:1:a1"),
        ("ab\nac\n", "a(?!b)", "f:2:ac"),
        ("interface{}\n", "interface{}", "f:1:interface{}"),
        ("x\r\ncafé\r\n".encode("utf-16"), "café", "f:2:café"),
        (b"\xef\xbb\xbfstart\n", "^start", "f:1:start"),
        (b"caf\xe9 word\n", "word", "f:1:café word"),
        (b"word\n\0\1", "word", NO_MATCHES),
        ("é" * 5000 + "word\n", "word", "f:1:" + "é" * 300 + " [... line cut]"),
    ],
    ids=lambda value: ascii(value[:12]),
)
async def test_grep_matches(agent, either_search, content, pattern, expected):
    agent.put({"f": content})
    assert await agent.ok("Grep", pattern=pattern) == expected


async def test_a_bad_pattern_is_explained(agent, either_search):
    assert "not a valid regular expression" in await agent.error("Grep", pattern="call(")
    assert "one at a time" in await agent.error("Grep", pattern="a\nb")


async def test_results_say_when_they_are_cut(agent, either_search):
    agent.put({f"{number:03}": "hit\nhit\n" for number in range(501)})
    for tool, arguments, last, size in [
        ("Grep", {"pattern": "hit"}, "099:2:hit", 200),
        ("Glob", {"pattern": "*"}, "499", 500),
        ("ListDir", {}, "499", 500),
    ]:
        *lines, note = (await agent.ok(tool, **arguments)).split("\n")
        assert (len(lines), lines[-1]) == (size, last) and note.startswith(f"[Cut after the first {size} ")
    agent.denied.add("500")
    assert "Cut" not in await agent.ok("Glob", pattern="*")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
async def test_odd_names(agent, either_search):
    agent.put({"a\nb:1": "hit", os.fsdecode(b"\xff"): "hit", "json.py": "raise SystemExit(9)"})
    assert await agent.ok("Glob", pattern="*") == "a\\nb:1\njson.py\n\ufffd"
    assert await agent.ok("ListDir") == "a\\nb:1\njson.py\n\ufffd"
    assert (await agent.ok("Grep", pattern="hit")).startswith("a\\nb:1:1:hit\n[Not shown: 1 matching file")


async def test_a_catastrophic_pattern_is_stopped_while_the_loop_runs(agent, either_search, monkeypatch):
    monkeypatch.setattr(searching, "MAX_SECONDS", 0.5)
    agent.put({"f": "a" * 60 + "!"})
    search = asyncio.create_task(agent.error("Grep", pattern=r"^(?=a)(a+)+$"))
    await asyncio.sleep(0.01)
    assert not search.done()
    assert "stopped after 0.5 s" in await search


@pytest.mark.parametrize(
    ("pattern", "matching", "other"),
    [
        ("./*.py", "a.py", "src/a.py"),
        ("src/*.py", "src/a.py", "src/b/a.py"),
        ("src/**/*.{ts,{js,mjs}}", "src/a.mjs", "src/a.css"),
        ("src/", "src/a/b", "src"),
        ("/work/*.md", "a.md", "docs/a.md"),
        ("app/[id]/*", "app/[id]/page", "app/x/page"),
        (r"\[a\]?", "[a]b", "ab"),
        ("*a" * 30 + "b", "a" * 200 + "b", "a" * 200),
        ("**/a/" * 30 + "b/c", "a/" * 60 + "b/c", "a/" * 60 + "c"),
    ],
    ids=lambda value: value[:12],
)
def test_glob_patterns(pattern, matching, other):
    glob = GlobPattern(pattern, Path("/work"))
    assert glob.matches(matching) and not glob.matches(other)


@pytest.mark.parametrize("pattern", ["../*", "/other/*", "~/*", "{a,..}/*", "/work/../*", "{a,b}" * 40])
def test_globs_that_are_refused(pattern):
    with pytest.raises(ToolError):
        GlobPattern(pattern, Path("/work"))


@given(st.text("ab.*?[]!^{},/\\-", max_size=12))
def test_any_glob_is_read_or_refused(pattern):
    try:
        glob = GlobPattern(pattern, Path("/work"))
    except ToolError:
        return
    for name in ("a", "a.b", "b/a.a"):
        assert not glob.matches(name) or name.endswith(glob.suffix)


@pytest.fixture(scope="module")
def tree(new_agent):
    agent = new_agent()
    agent.put(dict.fromkeys(["x.o", "a/x", "a/b/x.o", "a/b/a/x", "b/a", "b/b/x"], ""))
    return agent


RULE = st.builds(
    lambda start, names, end: start + "/".join(names) + end,
    st.sampled_from(["", "", "!", "/", "!/"]),
    st.lists(st.sampled_from(["a", "b", "x", "*", "**", "*.o", "[ab]"]), min_size=1, max_size=3),
    st.sampled_from(["", "", "/", " "]),
)


@settings(max_examples=150)
@given(st.lists(RULE, max_size=4), st.lists(RULE, max_size=2))
def test_ignore_rules_agree_with_git(tree, outer, inner):
    if not (tree.folder / ".git").exists():
        git(tree.folder, "init")
    tree.put({".gitignore": "\n".join(outer), "a/.gitignore": "\n".join(inner)})
    found = walk(tree.folder, IgnoreRules.for_folder(tree.folder, "repository"))
    expected = git(tree.folder, "ls-files", "--others", "--exclude-per-directory=.gitignore").split()
    assert sorted(os.path.relpath(path, tree.folder) for path in found) == sorted(expected)


@pytest.mark.usefixtures("either_search")
async def test_a_search_finds_what_ignore_rules_and_old_encodings_would_hide(agent):
    agent.put(
        {
            ".gitignore": "scripts/*\n*.cfg\n",
            "scripts/a.sh": "needle",
            "kept.cfg": "needle",
            "b.cfg": "needle",
        }
    )
    agent.put(
        {"west.txt": "un café noir\n".encode("cp1252"), "east.py": "x = 1  # 计算总金额\n".encode("gbk")}
    )
    for command in (["init", "-q"], ["add", "-f", "kept.cfg"]):
        subprocess.run(["git", *command], cwd=agent.folder, check=True)
    assert await agent.ok("Grep", pattern="needle", path="scripts") == "scripts/a.sh:1:needle"
    assert await agent.ok("Grep", pattern="needle") == "kept.cfg:1:needle"
    assert await agent.ok("Glob", pattern="*.cfg") == "kept.cfg"
    assert await agent.ok("Glob", pattern="*", path="scripts") == "scripts/a.sh"
    for pattern in ("café|总金额", "noir|x = 1"):
        found = await agent.ok("Grep", pattern=pattern)
        assert found == "east.py:1:x = 1  # 计算总金额\nwest.txt:1:un café noir"
    assert "Not searched: binary files" in await agent.ok("Grep", pattern="absent")


@pytest.mark.parametrize(
    ("codec", "words"),
    [
        ("cp932", "合計を計算する"),
        ("gbk", "你好，世界"),
        ("cp1251", "Вычислить сумму"),
        ("cp1252", "© 2020 José"),
    ],
)
async def test_an_undeclared_encoding_is_read_and_kept(agent, codec, words):
    text = "import os\n" * 200 + f"x = 1  # {words}\n"
    agent.put({"a.py": text.encode(codec)})
    assert words in await agent.ok("ReadFile", file_path="a.py")
    await agent.ok("EditFile", file_path="a.py", old_string="x = 1", new_string=f"x = '{words}'")
    assert agent.content("a.py") == text.replace("x = 1", f"x = '{words}'").encode(codec)
