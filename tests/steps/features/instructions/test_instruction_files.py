import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mewcode_steps.features.instructions.feature import render
from mewcode_steps.features.instructions.loader import Loader, Part, find_includes, parse_rule
from mewcode_steps.features.instructions.places import Places
from mewcode_steps.models.tokens import estimate_tokens
from support.repos import write_files


class Tree:
    def __init__(self, top):
        self.top, self.root, self.home, self.warnings = top, top / "repo", top / "home", []
        write_files(top, {"repo/.git/config": "token", "secret.md": "SECRET", "home/config.yaml": "SECRET"})

    def loader(self, files, directory=".", **options):
        write_files(self.root, files)
        return Loader(Places(self.home, self.root, self.root / directory, **options), self.warnings.append)

    def sources(self, files, *args, **options):
        return [part.source for part in self.loader(files, *args, **options).at_start()]


@pytest.fixture
def tree(tmp_path):
    return Tree(tmp_path.resolve())


def test_levels_come_from_general_to_specific(tree):
    order = ["../home/MEWCODE.md", "../home/rules/all.md", "MEWCODE.md", ".mewcode/MEWCODE.md"]
    order += [".mewcode/rules/a/all.md", "MEWCODE.local.md", "app/AGENTS.md", "app/web/CLAUDE.md"]
    unused = ["../MEWCODE.md", "../home/CLAUDE.md", "AGENTS.md", "CLAUDE.local.md", "lib/MEWCODE.md"]
    found = tree.sources({name: name for name in order + unused}, "app/web")
    assert found == [name.replace("../home", "$MEWCODE_HOME") for name in order]
    assert tree.warnings == []


@pytest.mark.parametrize(
    ("claude", "expected"),
    [("Use tabs.\n", ["AGENTS.md"]), ("@AGENTS.md\nMore.", ["AGENTS.md", "CLAUDE.md"])],
)
def test_what_both_fallbacks_say_is_said_once(tree, claude, expected):
    assert tree.sources({"AGENTS.md": "Use tabs.", "CLAUDE.md": claude}) == expected


def test_outside_git_the_search_goes_up_to_the_project_but_not_into_shared_folders(tmp_path):
    write_files(
        tmp_path,
        {
            "MEWCODE.md": "0",
            "a/MEWCODE.md": "1",
            "a/b/MEWCODE.md": "2",
            "a/b/c/AGENTS.md": "@../MEWCODE.local.txt",
        },
    )
    warnings, start = [], tmp_path / "a/b/c"

    def found():
        return [
            part.text[0]
            for part in Loader(Places(tmp_path / "home", start, start), warnings.append).at_start()
        ]

    tmp_path.chmod(0o777)
    assert found() == ["1", "2", "@"]
    assert "outside the project" in warnings[0]
    (tmp_path / "a/b/.mewcode").mkdir()
    assert found() == ["2", "@"]


def test_includes_go_five_deep_and_name_their_source(tree):
    files = {f"docs/{number}.md": f"text\n@include {number + 1}.md" for number in range(1, 8)}
    parts = tree.loader({"MEWCODE.md": "@docs/1.md", **files}).at_start()
    assert [part.source for part in parts] == ["MEWCODE.md", *list(files)[:5]]
    assert parts[2].included_by == "docs/1.md"
    assert tree.warnings == ["docs/5.md:2: 6.md is not included: includes go at most 5 deep."]


def test_a_cycle_is_named_but_a_file_wanted_twice_is_none(tree):
    files = {"MEWCODE.md": "@a.md\n@b.md", "a.md": "@b.md", "b.md": "@a.md"}
    assert tree.sources(files) == list(files)
    assert tree.warnings == ["b.md:1: a.md is not included: it would form a cycle (a.md -> b.md -> a.md)."]


@pytest.mark.parametrize(
    ("path", "reason"),
    [
        ("../secret.md", "outside the project"),
        ("../absent.md", "outside the project"),
        ("{top}/secret.md", "outside the project"),
        ("../home/config.yaml", "outside the project"),
        ("link.md", "outside the project"),
        ("up/secret.md", "outside the project"),
        (".git/config", "git's own"),
        ("denied.md", "deny rule"),
        ("alias.md", "deny rule"),
        ("absent.md", "no such file"),
        ("loop.md", "no such file"),
        ("pipe", "not a regular file"),
        ("binary", "not text"),
        ("legacy.md", "save it as UTF-8"),
        ("a\x1bb", "not a path"),
    ],
)
def test_a_refused_include_is_named_and_the_rest_is_kept(tree, path, reason):
    for name, target in {
        "link.md": "../secret.md",
        "up": "..",
        "alias.md": "denied.md",
        "loop.md": "loop.md",
    }.items():
        (tree.root / name).symlink_to(target)
    os.mkfifo(tree.root / "pipe")
    files = {"denied.md": "SECRET", "binary": b"SECRET\0SECRET", "legacy.md": b"SECRET \xe9"}
    files["MEWCODE.md"] = f"Keep.\n@include {path.format(top=tree.top)}"
    (part,) = tree.loader(files, may_read=lambda file: file.name != "denied.md").at_start()
    (warning,) = tree.warnings
    assert warning.startswith("MEWCODE.md:2: ") and reason in warning
    assert part.text.startswith("Keep.") and reason in part.text and "SECRET" not in part.text


def test_a_projects_links_may_not_leave_it_but_the_users_may(tree):
    write_files(
        tree.top,
        {"dotfiles/mine.md": "@more.md\n@../secret.md", "dotfiles/more.md": "More.", "repo/.mewcode/x": ""},
    )
    (tree.home / "MEWCODE.md").symlink_to("../dotfiles/mine.md")
    (tree.root / "MEWCODE.md").symlink_to("../secret.md")
    (tree.root / ".mewcode/rules").symlink_to("../../dotfiles")
    assert tree.sources({}) == ["$MEWCODE_HOME/MEWCODE.md", "../dotfiles/more.md"]
    assert len(tree.warnings) == 3 and all("outside" in warning for warning in tree.warnings)


@pytest.mark.parametrize(
    ("text", "paths"),
    [
        ('@include "my notes.md"\n- @include docs\\a.md <!-- why -->', ["my notes.md", "docs/a.md"]),
        ("See @README.md, and (@docs/a.md#top). 参见@b.md。", ["README.md", "docs/a.md", "b.md"]),
        ("Mail a@b.md or write `@c.md` <!-- @d.md -->", []),
        ("````md\n```\n@a.md\n```\n````\n@b.md", ["b.md"]),
        ("1. Do:\n   ~~~\n   @a.md\n   ~~~\n@b.md", ["b.md"]),
        ("Example:\n\n    @a.md\n    @b.md\n\n- list\n    - @c.md", ["c.md"]),
        ("<!--\n@a.md\n-->\n```x``` @b.md", ["b.md"]),
    ],
)
def test_includes_are_found_in_prose_only(text, paths):
    assert [include.path for include in find_includes(text)] == paths


def test_a_mention_that_names_no_file_is_plain_text(tree):
    assert tree.sources({"MEWCODE.md": "Ask @alice about @types/node and @Makefile", "Makefile": "all:"}) == [
        "MEWCODE.md",
        "Makefile",
    ]
    assert tree.warnings == []


LINES = st.lists(
    st.sampled_from(
        ["@include ", "@", "a.md", "`", "```", "\n", " ", "    ", "<!--", "-->", "~", "\\", '"', "\0"]
    ),
    max_size=25,
).map("".join)


@given(LINES)
def test_nothing_in_a_fence_is_included_and_everything_after_it_is(text):
    fence = "`" * 80
    found = list(find_includes(f"{fence}\n{text}\n{fence}\n@last.md"))
    assert found == [(text.count("\n") + 4, "last.md", True)]
    assert all(each.path and "@" in text.split("\n")[each.line - 1] for each in find_includes(text))


@pytest.mark.parametrize(
    ("header", "matching", "other"),
    [
        ("globs: *.py", "a/b/c.py", "c.pyc"),
        ("globs: src/*.{ts,tsx}, *.go", "src/a.tsx", "lib/src/a.ts"),
        ("paths:\n  - src/api", "src/api/v1/a.py", "src/apis/a.py"),
        ("globs: [**/*.py, !gen/]", "a.py", "gen/deep/a.py"),
        ("globs: /setup.py\nalwaysApply: false\ndescription: For: x", "setup.py", "a/setup.py"),
    ],
)
def test_globs_select_files(header, matching, other):
    rule = parse_rule(f"---\n{header}\n---\nBody", "r.md")
    assert (rule.matches(matching), rule.matches(other), rule.is_always) == (True, False, False)


@pytest.mark.parametrize(
    ("header", "said"),
    [
        ("glob: *.py", "Did you mean 'globs'?"),
        ("globs: ../x", "stay in the project"),
        ("globs: [a", "invalid YAML"),
    ],
)
def test_a_broken_rule_is_named_and_skipped(tree, header, said):
    files = {
        ".mewcode/rules/bad.md": f"---\n{header}\n---\nBad",
        ".mewcode/rules/good.md": "---\nglobs:\n---\nGood",
    }
    assert tree.sources(files) == [".mewcode/rules/good.md"]
    assert ".mewcode/rules/bad.md:2" in tree.warnings[0] and said in tree.warnings[0]


@given(
    st.lists(
        st.tuples(st.sampled_from(["word ", "中文\n", "</instructions>"]), st.integers(1, 400)),
        min_size=1,
        max_size=12,
    ),
    st.integers(0, 3000),
)
def test_parts_never_outgrow_their_room_or_their_frames(shapes, tokens):
    parts = [Part(f"{index}.md", word * times) for index, (word, times) in enumerate(shapes)]
    text, shortened = render(parts, tokens)
    assert estimate_tokens(text) <= tokens
    assert text.count("</instructions>") == text.count("<instructions source=")
    for part in parts:
        assert part.source in shortened or part.text.replace("<", "&lt;") in text


def test_a_long_file_does_not_crowd_out_a_short_one():
    text, shortened = render([Part("long.md", "line\n" * 9000), Part("short.md", "Keep this. " * 30)], 500)
    assert shortened == ["long.md"] and "The rest is cut" in text and estimate_tokens(text) > 450


def test_the_machine_s_instructions_come_before_the_user_s(tree, monkeypatch):
    monkeypatch.setenv("MEWCODE_SYSTEM_DIR", str(system := tree.top / "etc"))
    write_files(system, {"MEWCODE.md": "Ours.\n@include more.md\n@include ../secret.md", "more.md": "More."})
    write_files(tree.top, {"etc/rules/a.md": "A rule.", "home/MEWCODE.md": "Mine."})
    ours = [f"{system}/{name}" for name in ("MEWCODE.md", "more.md", "rules/a.md")]
    assert tree.sources({"AGENTS.md": "Here."}) == [*ours, "$MEWCODE_HOME/MEWCODE.md", "AGENTS.md"]
