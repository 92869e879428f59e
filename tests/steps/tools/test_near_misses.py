"""What real models write, where the meaning is plain."""

import pytest

from support.chat import asked, bash, chatting, results
from support.cli import configure

JSON_PHASE = "{budget: {usd: 1}, phases: [{id: a, agent: Go, output: {type: object}}]}"


@pytest.fixture
def calling(project, engine):
    async def call(*calls):
        model = engine.script({"replies": [asked("", *calls)]})
        async with chatting(project, model=model, permission_mode="bypass") as talk:
            await talk.say("go")
            return results(talk)

    return call


def read(name):
    return {"ReadFile": {"file_path": name}}


def edit(old, new):
    return {"EditFile": {"file_path": "a", "old_string": old, "new_string": new}}


@pytest.mark.parametrize(
    "reply",
    [
        '<think>Perhaps {"a": 0}.</think>\n{"a": "<tool_call>{"}',
        'Here it is:\n```json\n{"a": "<tool_call>{"}\n```\nHope that helps.',
        'Perhaps {"a": 0}.\n</think>\n\n{"a": "<tool_call>{"}',
        '```python\nx = 1\n```\nSo:\n```json\n{"a": "<tool_call>{"}\n```',
        'Here is the result:\n{\n  "a": "<tool_call>{"\n}',
    ],
)
async def test_the_answer_alone_is_used(engine, reply):
    await engine.run(JSON_PHASE, model=engine.script([reply]))
    result = await engine.result("a")
    assert result["output"] == {"a": "<tool_call>{"} and "think" not in result["text"]


@pytest.mark.parametrize("form", ["So:\n{0}\nOr:\n{0}", "So:\n```json\n{0}\n```\n```json\n{0}\n```"])
async def test_of_two_answers_neither_is_taken(engine, form):
    outcome = await engine.run(JSON_PHASE, model=engine.script([form.format('{"a": 1}')] * 3))
    assert outcome.error["kind"] == "output"


async def test_other_agents_options_for_reading_searching_and_running(project, calling):
    project.write("a.py", "one\nTwo\nthree\nfour\n")
    options = {"-i": True, "-n": True, "output_mode": "content", "head_limit": 5, "glob": "*.py,*.md"}
    said = await calling(
        {"Grep": {"query": "two", **options}},
        {"Read": {"path": "a.py", "start_line": 2, "end_line": 3}},
        {"shell": {"command": ["bash", "-lc", "echo $((1 + 1))"]}},
        {"shell": {"command": ["echo", "$HOME; x"]}},
        {"shell": {"cmd": "echo no", "description": "Say so", "workdir": "elsewhere"}},
    )
    assert said[0] == "a.py:2:Two" and said[1].startswith("2\tTwo\n3\tthree\n[")
    assert said[2:4] == ["2\n", "$HOME; x\n"]
    assert "workdir" in said[4] and "description" not in said[4]


async def test_searches_and_names_allow_for_characters_that_look_alike(project, calling):
    project.write("a", "We don\u2019t ship\u00a0it\nzero\u200bwidth here\n")
    project.write("Shot 1\u202fPM cafe\u0301.txt", "seen")
    said = await calling(
        {"Grep": {"pattern": "don't ship it"}},
        {"Glob": {"pattern": "Shot 1 PM caf\u00e9*"}},
        read("Shot 1 PM caf\u00e9.txt"),
        read("a"),
        edit("zerowidth here", "x"),
    )
    assert said[0].startswith("a:1:We") and "curly quote" in said[0]
    assert said[1].startswith("Shot") and said[2] == "1\tseen" and "U+200B (zero width space)" in said[4]


async def test_noise_from_a_hook_or_from_backspaces_does_not_reach_the_model(calling):
    noisy = r"printf '\033[31m10%%\r99%%\033[0m'; exit 1"
    configure(hooks=[{"id": "lint", "event": "post_tool_use", "command": noisy}])
    [said] = await calling(bash(r"printf '10%%\b\b\b42%%'"))
    assert said.startswith("42%") and "99%" in said and "10%" not in said and "\x1b" not in said


async def test_a_call_written_as_text_is_never_an_answer(engine):
    markup, workflow = (
        '<tool_call>\n{"name": "Bash"}\n</tool_call>',
        "{budget: {usd: 1}, phases: [{id: a, agent: Go}]}",
    )
    assert (
        "written as text" in (await engine.run(workflow, model=engine.script([markup] * 3))).error["message"]
    )
    about = "It emits `<tool_call>{...}` markup."
    assert (await engine.run(workflow, model=engine.script([markup, about]))).last_text == about


async def test_other_agents_names_and_arguments_run_and_rules_judge_the_real_call(project, calling):
    configure(permissions={"deny": ["ReadFile(.env)"]})
    project.write(".env", "swordfish")
    said = await calling(
        {"write_file": {"path": "a.json", "content": {"é": 1}}},
        {"Read": {"path": "a.json", "limit": None}},
        {"shell": {"cmd": "echo ran", "timeout": 120000, "description": "Say so"}},
        {"Read": {"filePath": ".env"}},
        bash("echo no", timeout=7200),
        bash("echo no", workdir="elsewhere"),
    )
    assert '"é": 1' in said[1] and said[2] == "ran\n" and said[3].startswith("Permission denied")
    assert all("was not run" in each for each in said[4:])


async def test_the_model_gets_what_a_terminal_would_show(calling):
    assert await calling(bash(r"for i in $(seq 1000); do printf '\r\033[32m%s%%\033[0m' $i; done")) == [
        "1000%"
    ]


async def test_lookalike_characters_match_where_that_is_unambiguous_and_stay(project, calling):
    project.write("a", "say(\u201chi\u00a0there\u201d, 1)\nx\u00a0y\nx\u00a0y\n")
    project.write("Shot 1\u202fPM.txt", "found")
    said = await calling(
        read("a"), edit('say("hi there", 1)', 'say("hi there", 2)'), edit("x y", "z"), read("Shot 1 PM.txt")
    )
    assert project.read("a") == "say(\u201chi\u00a0there\u201d, 2)\nx\u00a0y\nx\u00a0y\n"
    assert "U+00A0" in said[2] and "lines 2, 3" in said[2] and "found" in said[3]


async def test_an_edit_after_a_formatting_hook_applies_but_a_whole_write_does_not(project, calling):
    hook = {
        "id": "format",
        "event": "post_tool_use",
        "tool_name": "EditFile",
        "command": "echo formatted >> a",
    }
    configure(hooks=[hook])
    project.write("a", "one two\n")
    said = await calling(
        read("a"), edit("one", "1"), edit("two", "2"), {"WriteFile": {"file_path": "a", "content": ""}}
    )
    assert project.read("a") == "1 2\nformatted\nformatted\n" and "has changed since" in said[3]
