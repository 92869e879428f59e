"""Reading SKILL.md, finding skills, and what the model is shown of them."""

import os
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mewcode.base.errors import InvalidFile, UsageError
from mewcode_steps.features.skills import catalogue
from mewcode_steps.features.skills.feature import fill_in, render
from mewcode_steps.features.skills.manager import as_command, list_skills
from mewcode_steps.features.skills.skill import parse_skill, read_skill
from mewcode_steps.models.tokens import estimate_tokens

BUILT_IN = ["backend-interview", "commit", "frontend-design", "review", "skill-creator", "test"]


def parse(header="", body="Body", description="Does it."):
    return parse_skill(
        f"---\ndescription: {description}\n{header}\n---\n{body}", Path("/s/demo/SKILL.md"), "user"
    )


def test_the_built_in_skills_are_sound_and_cheap_to_list(project):
    library = list_skills(project.path)
    assert (list(library.skills), library.broken) == (BUILT_IN, ())
    assert [skill.warnings for skill in library.skills.values()] == [()] * 6
    entries = catalogue.entries_for(list(library.skills.values()), 32_000)
    assert estimate_tokens(catalogue.section(entries)) < 450
    assert not any(summary.endswith("...") for summary in entries.values())


def test_a_skill_written_for_another_tool_loads():
    skill = parse(
        "name: PDF Tools\nlicense: MIT\nversion: 1.0\nmetadata: {author: someone}\nargument-hint: [file] [page]\n"
        "allowed-tools: Read, Edit Bash(git add:*), Bash(npm run test:*) WebFetch(domain:example.com) WebSearch mcp__db\n"
        "when_to_use: For forms.\nmodel: haiku\nuserInvocable: false\nhooks: {Stop: []}\ndisalowed-tools: Bash",
        description="Use when: a PDF is involved.",
    )
    assert (skill.name, skill.description) == ("pdf-tools", "Use when: a PDF is involved. For forms.")
    assert skill.allowed_tools == (
        "ReadFile", "EditFile", "Bash(git add *)", "Bash(npm run test *)", "Bash(npm run test:*)",
        "WebFetch(example.com)", "mcp__db__*",
    )  # fmt: skip
    assert (skill.model, skill.forks, skill.user_invocable) == ("fast", True, False)
    assert skill.argument_hint == "[file] [page]"
    assert skill.warnings == (
        "'hooks' is not supported, and is ignored.",
        "'disalowed-tools' is ignored. Did you mean 'disallowed-tools'?",
        "'allowed-tools' names tools that MewCode lacks: WebSearch.",
    )


@pytest.mark.parametrize(
    ("written", "rules"),
    [("", None), ("[]", ()), ("[Read, Bash(ls *)]", ("ReadFile", "Bash(ls *)")), ("\n  - grep", ("Grep",))],
)
def test_allowed_tools_in_each_form(written, rules):
    assert parse(f"allowed-tools: {written}").allowed_tools == rules


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(tmp_path, encoding):
    (tmp_path / "SKILL.md").write_bytes(
        "---\r\nname: 发布\r\ndescription: 写说明\r\n---\r\n一\r\n二".encode(encoding)
    )
    skill = read_skill(tmp_path / "SKILL.md", "user")
    assert (skill.name, skill.description, skill.body) == ("发布", "写说明", "一\n二")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Just text", "has no front matter"),
        ("---\nname: a\n---\nBody", "'description' is missing"),
        ("---\ndescription: d\n---\n", "has no instructions"),
        ("---\ndescription: d\nname: ../up\n---\nBody", "SKILL.md:3:.* is not a skill's name"),
        ("---\ndescription: d\nContext: spoon\n---\nBody", "SKILL.md:3:.*cannot be 'spoon'"),
        ("---\ndescription: d\ndisallowed-tools: Bash(git\n---\nBody", "is not a tool"),
    ],
)
def test_a_fault_is_named(text, message):
    with pytest.raises(InvalidFile, match=message):
        parse_skill(text, Path("/s/demo/SKILL.md"), "user")


PIECES = [
    "name",
    "allowed-tools",
    "arguments",
    "model",
    "context",
    ": ",
    "\n",
    "  ",
    "- ",
    "[",
    "]",
    "{a: b}",
]


@given(st.lists(st.sampled_from([*PIECES, "Bash", "(", ")", "*", ":*", ",", "'", "1", "中", "\\", "$0"])))
def test_any_header_loads_or_is_refused(pieces):
    try:
        skill = parse("".join(pieces), "$0 $ARGUMENTS")
    except InvalidFile:
        return
    assert "/" not in skill.name
    assert fill_in(skill, "x", Path("/copy")).endswith(" x")


@pytest.mark.parametrize(
    ("header", "body", "arguments", "expected"),
    [
        ("", "Fix $ARGUMENTS now", "a \\1 $ARGUMENTS", "Fix a \\1 $ARGUMENTS now"),
        ("", "修复$ARGUMENTS的问题", "登录", "修复登录的问题"),
        ("", "Pay $1, awk '{print $0}'", "a b", "Pay $1, awk '{print $0}'\n\nArguments: a b"),
        ("argument-hint: a b", "$1 $ARGUMENTS[0] $1.50 $5", '"x y" it\'s', "it's x y $1.50 $5"),
        ("arguments: [file, file2]", "$file2 $file $files \\$file", "a b", "b a $files $file"),
        ("arguments: file", "Open $file", "a b", "Open a\n\nArguments: a b"),
        ("", "Run ${CLAUDE_SKILL_DIR}/a, ${SKILL_DIR}/b", "", "Run /copy/a, /copy/b"),
    ],
)
def test_arguments(header, body, arguments, expected):
    assert fill_in(parse(header, body), arguments, Path("/copy")) == expected


def test_a_description_is_one_plain_line():
    assert parse(description='"One\\ntwo\\0\\e"').description == "One two"


def test_inline_commands_are_left_to_the_model():
    assert "were not run" in render(parse(body="Status: !`git status`"), "", Path("/copy"), [])


def test_project_wins_over_user_over_built_in_and_the_broken_are_skipped(project, write_skill):
    for name, user in (("commit", True), ("review", True), ("review", False), ("auto-generated", False)):
        write_skill(name, user=user)
    write_skill("test", header="context: spoon")
    project.write(".mewcode/skills/loose.md", "Text")
    os.mkfifo(project.write(".mewcode/skills/pipe/notes.txt", "").with_name("SKILL.md"))
    library = list_skills(project.path)
    assert [library.get(name).source for name in ("review", "commit", "test")] == [
        "project",
        "user",
        "built-in",
    ]
    assert [each.name for each in library.broken] == ["loose.md", "pipe", "test"]
    assert sorted(library.skills) == BUILT_IN
    with pytest.raises(UsageError, match="Did you mean 'commit'"):
        library.get("comit")


def test_a_project_s_links_do_not_lead_out_but_the_user_s_may(project, write_skill, tmp_path):
    outside = write_skill("private", under=tmp_path / "elsewhere")
    (write_skill("own").parent / "private").symlink_to(outside)
    assert "a link leads out" in list_skills(project.path).broken[0].error
    (write_skill("mine", user=True).parent / "private").symlink_to(outside)
    assert list_skills(project.path).get("private").source == "user"


def test_the_catalogue_is_bounded_and_can_be_read_back():
    skills = [parse(f"name: skill-{n}", description=f"主题{n} " + "很长的说明" * 100) for n in range(300)]
    entries = catalogue.entries_for(skills, 200_000)
    assert estimate_tokens(catalogue.lines(entries)) <= catalogue.MAX_TOKENS
    assert "skill-0" in entries and "skill-299" not in entries and "there are more" in entries["..."]
    assert catalogue.entries_in(f"Before\n\n{catalogue.section(entries)}\n\n- after: no") == entries
    assert list(catalogue.matching(skills, "主题299")) == ["skill-299"]


def test_a_skill_as_a_command(project, write_skill):
    write_skill("background", header="user-invocable: false")
    assert as_command(project.path, "/commit", "the fix") == ["*", "commit the fix"]
    with pytest.raises(UsageError, match="not a command"):
        as_command(project.path, "background")
