"""What can be checked of the page without a browser."""

import json
import re

from mewcode.base import paths
from mewcode_cli.web.run_page import STATIC, bundle, run_page

SCRIPTS = {file.name: file.read_text(encoding="utf-8") for file in STATIC.glob("*.js")}
HOSTILE = "</script><!--<script>alert(1)</script> {script} \u2028 中文"


def test_no_script_turns_text_into_markup_or_code():
    sinks = r"innerHTML|outerHTML|insertAdjacentHTML|document\.write|srcdoc|DOMParser|\beval\(|new Function"
    assert [name for name, source in SCRIPTS.items() if re.search(sinks, source)] == []


def test_every_module_can_be_bundled_into_a_script_element():
    for entry in ("main.js", "saved.js"):
        assert not re.search(r"^(import|export)\b|</script|<!--", bundle(STATIC / entry), re.M | re.I)


def test_every_phrase_has_chinese_with_as_many_values():
    chinese = {
        quoted or bare: words
        for quoted, bare, words in re.findall(
            r'^  (?:"(.+)"|(\w+)):\s+"(.+)",$', SCRIPTS["words_zh.js"], re.M
        )
    }
    sources = "".join(SCRIPTS.values())
    phrases = re.findall(r'\bt\(\s*"([^"]+)"', sources)
    for either in re.findall(r'\bt\([^"()]+\? "([^"]+)" : "([^"]+)"', sources):
        phrases += either
    assert len(phrases) > 100
    assert set(phrases) - chinese.keys() == set()
    assert [each for each, words in chinese.items() if each.count("{}") != words.count("{}")] == []


async def test_a_saved_page_holds_any_text_inside_its_data(engine):
    workflow = {
        "name": "</title><b>",
        "inputs": {"x": {}},
        "phases": [{"id": "a", "agent": "{{ inputs.x }}"}],
    }
    await engine.run(json.dumps(workflow), {"x": HOSTILE}, model=engine.script([HOSTILE]))
    page = await run_page(await engine.history(), paths.home())
    assert (page.count("</script"), page.count("<!--"), page.count("</title")) == (2, 0, 1)
    data = json.loads(re.search(r'id="run">(.*?)</script>', page)[1])
    prompt, reply = (details["text"] for _, details in data["details"])
    assert prompt.startswith(HOSTILE) and reply == HOSTILE


def test_html_refuses_what_is_not_a_pages_name(project):
    assert "End the name in .html" in project.run("flow", "show", "run", "fix", "--html", expect=2).stderr
