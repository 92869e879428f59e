"""Whatever a variable holds, it arrives as data."""

import json
import logging
import os
import subprocess
from urllib.parse import unquote, urlsplit

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from mewcode_steps.features.hooks.runner import HookFiring, _request
from mewcode_steps.features.hooks.settings import Hook, blank_event
from mewcode_steps.features.hooks.variables import carrier, shell_script
from support.cli import configure

PIECES = [*" \t\n'\"\\*?$`;&|#%/.=-{}()é猫", "$(touch ran)", "`touch ran`", "$ERROR", "${HOME}", "..", "\r\n"]
VALUES = st.lists(st.sampled_from(PIECES) | st.characters(codec="utf-8", min_codepoint=1), max_size=12).map(
    "".join
)
WITH_FIXTURES = [HealthCheck.function_scoped_fixture]
FORMS = {
    "$MESSAGE": "V",
    "${MESSAGE}x": "Vx",
    '"a $MESSAGE b"': "a V b",
    "'a $MESSAGE b'": "a V b",
    '"it\'s $MESSAGE"': "it's V",
    "'say \"$MESSAGE\"'": 'say "V"',
    "$'\\'$MESSAGE\\t'": "'V\t",
    "\\'$MESSAGE": "'V",
    "\\$MESSAGE": "$MESSAGE",
    '"$(printf %s. $MESSAGE)"': "V.",
    "\"$( (printf %s. '$MESSAGE') )\"": "V.",
    '"`printf %s. $MESSAGE`"': "V.",
    '"${UNSET_HERE:-$MESSAGE}"': "V",
    "$((1 << 2))$MESSAGE # it's a comment": "4V",
    '"$(cat <<END\nit\'s $MESSAGE.\nEND\n)"$MESSAGE': "it's V.V",
    '"$(sh -c \'printf %s. "$1"\' sh $MESSAGE)"': "V.",
}


@settings(max_examples=25, suppress_health_check=WITH_FIXTURES)
@given(VALUES)
@example("")
@example("*")
def test_a_value_is_one_word_in_any_quoting(tmp_path, value):
    script, used = shell_script("".join(f"printf '%s\\0' {form}\n" for form in FORMS))
    (tmp_path / "file").touch()
    env = os.environ | {carrier(name): value for name in used}
    words = subprocess.check_output(["bash", "-c", script], env=env, cwd=tmp_path).decode().split("\0")
    assert words[:-1] == [word.replace("V", value) for word in FORMS.values()]
    assert os.listdir(tmp_path) == ["file"]


@pytest.mark.exhaustive
@settings(max_examples=15, suppress_health_check=WITH_FIXTURES)
@given(value=st.lists(st.sampled_from(PIECES), min_size=1, max_size=12).map("".join))
@example(value="..")
@example(value="a\r\nX-Other: b")
async def test_a_value_is_data_in_a_request(engine, server, value):
    common = {"event": "pre_tool_use", "action_type": "http", "async": True}
    url = f"{server.url}/a/$TOOL_ARGS.pattern/z?q=$TOOL_ARGS.pattern"
    body = '{"in": "<$TOOL_ARGS.pattern>", "bare": $TOOL_ARGS.pattern, "all": $TOOL_ARGS}'
    header = {"id": "header", "url": f"{server.url}/h", "headers": {"X-Value": "<$TOOL_ARGS.pattern>"}}
    configure(hooks=[common | {"id": "body", "url": url, "body": body}, common | header])
    server.seen.clear()
    model = engine.script(json.dumps([{"calls": [{"Glob": {"pattern": value}}]}, "done"], ensure_ascii=False))
    outcome = await engine.run("phases: [{id: a, plan: Go}]", model=model)
    request, *with_header = sorted(server.seen, key=lambda each: each.path)
    assert json.loads(request.body) == {"in": f"<{value}>", "bare": value, "all": {"pattern": value}}
    parts = urlsplit(request.path)
    assert [*map(unquote, parts.path.split("/")), unquote(parts.query)] == ["", "a", value, "z", f"q={value}"]
    if any((char < " " and char != "\t") or char == "\x7f" for char in value):
        assert not with_header
        assert any("cannot carry" in each.message for each in outcome.notices)
    else:
        assert with_header[0].headers["X-Value"].encode("latin-1").decode() == f"<{value}>"


@given(VALUES)
def test_a_form_and_a_mapping_are_encoded(value):
    def body(**keys):
        hook = Hook(id="a", event="error", action_type="http", url="http://127.0.0.1/", **keys)
        return _request(HookFiring(hook, blank_event("error") | {"error": value}, None, None), str)[
            2
        ].decode()

    assert json.loads(body(body={"e": ["$ERROR"]})) == {"e": [value]}
    form = body(body="e=$ERROR&f=1", headers={"Content-Type": "application/x-www-form-urlencoded"})
    assert [unquote(each) for each in form.split("&")] == [f"e={value}", "f=1"]


@pytest.mark.parametrize("content", ["x" * 3_000_000, "a\0b"], ids=["large", "nul"])
async def test_what_the_environment_cannot_hold_is_refused_and_whole_on_stdin(engine, project, content):
    (project.path / "in").write_text(content)
    configure(
        hooks=[
            {"id": "word", "event": "phase_end", "command": "echo $MESSAGE > word"},
            {"id": "stream", "event": "phase_end", "command": "cat > stream"},
        ]
    )
    outcome = await engine.run("phases: [{id: a, run: cat in}]")
    assert json.loads(project.read("stream"))["message"] == content
    assert not (project.path / "word").exists()
    assert any("Pass it by stdin" in each.message for each in outcome.notices)


async def test_an_alert_follows_no_redirect_and_its_token_is_never_kept(engine, server, monkeypatch, caplog):
    monkeypatch.setenv("ALERT_TOKEN", token := "planted-token")
    caplog.set_level(logging.DEBUG)
    alert = {"id": "alert", "event": "error", "action_type": "http", "url": server.url + "/${ALERT_TOKEN}"}
    alert |= {"headers": {"Authorization": "Bearer ${ALERT_TOKEN}"}, "method": "POST"}
    configure(hooks=[alert | {"body": '{"error": "$ERROR", "tool": "$TOOL_NAME"}'}])
    server.status = 307
    outcome = await engine.run("phases: [{id: a, fail: 'A \"b\"'}]")
    (request,) = server.seen
    assert json.loads(request.body) == {"error": 'A "b"', "tool": ""}
    assert (request.path, request.headers["Content-Type"]) == (f"/{token}", "application/json")
    assert request.headers["Authorization"] == f"Bearer {token}"
    assert "307" in outcome.notices[-1].message
    assert token not in repr((await engine.history()).records) + caplog.text
