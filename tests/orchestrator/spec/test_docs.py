import re
import textwrap
from itertools import pairwise

import pytest
import typer
from markdown_it import MarkdownIt

from mewcode.base.plugins import names
from mewcode.config.settings import Settings
from mewcode.files.validation import keys_of, validate_document
from mewcode.files.yaml_file import parse_document
from mewcode.spec.loader import load_workflow
from mewcode.spec.phase import KINDS, kind_named
from mewcode.spec.workflow import Workflow
from mewcode_cli.main import app
from mewcode_steps.models.providers.scripted import Script
from support import CHECKOUT

ROOT = CHECKOUT
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(key):
    for page in PAGES:
        blocks = re.findall(r"(?ms)^ *```yaml\n(.*?)^ *```", page.read_text(encoding="utf-8"))
        for number, block in enumerate(map(textwrap.dedent, blocks), 1):
            if re.search(rf"(?m)^{key}:", block):
                yield pytest.param(block, id=f"{page.name}-{number}")


@pytest.mark.parametrize("text", list(examples("phases")))
def test_example_workflows_are_valid(load, text):
    assert load(text).warnings == ()


@pytest.mark.parametrize("text", [each for each in examples("replies") if "expect:" not in each.values[0]])
def test_example_scripts_are_valid(text):
    assert validate_document(Script, parse_document(text, "example")).replies


@pytest.mark.parametrize("path", sorted(ROOT.glob("workflows/*.y*ml")), ids=lambda path: path.name)
def test_built_in_workflows_are_valid(path):
    assert load_workflow(path).warnings == ()


def test_every_key_is_in_the_reference():
    kinds = [kind_named(name) for name in names(KINDS)]
    pages = {
        ("language", "nightly"): [Workflow, *kinds],
        ("configuration",): [Settings],
        ("testing",): [Script],
    }
    for group, models in pages.items():
        text = "".join((ROOT / "docs" / f"{page}.md").read_text(encoding="utf-8") for page in group)
        assert [key for model in models for key in keys_of(model) if f"`{key}" not in text] == []


def links_and_anchors(page):
    tokens = MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))
    inline = [child for token in tokens for child in token.children or []]
    links = [
        each.attrs.get("href") or each.attrs["src"] for each in inline if each.type in ("link_open", "image")
    ]
    titles = [title.content for before, title in pairwise(tokens) if before.type == "heading_open"]
    anchors = {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}
    return [link for link in links if "://" not in link], anchors


def test_every_link_leads_somewhere_and_the_readme_to_every_page():
    read = {
        page.resolve(): links_and_anchors(page)
        for page in [*PAGES, ROOT / "CONTRIBUTING.md", *ROOT.glob("examples/*/README.md")]
    }
    broken = []
    for page, (links, _) in read.items():
        for link in links:
            path, _, anchor = link.partition("#")
            target = (page.parent / path).resolve() if path else page
            if not target.exists() or (anchor and anchor not in read[target][1]):
                broken.append(f"{page.name}: {link}")
    assert broken == []
    listed = read[PAGES[0].resolve()][0]
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in listed] == []


def commands(command, path=()):
    yield path, command
    for name, child in getattr(command, "commands", {}).items():
        if not child.hidden:
            yield from commands(child, (*path, name))


def test_every_command_and_flag_is_in_the_manual():
    overview = (ROOT / "docs" / "commands.md").read_text(encoding="utf-8").splitlines()
    words = set(re.findall(r"[\w-]+", " ".join(page.read_text(encoding="utf-8") for page in PAGES)))
    missing = []
    for path, command in commands(typer.main.get_command(app)):
        if not any(all(re.search(rf"[` ]{name}[` ]", line) for name in path) for line in overview):
            missing.append(path)
        options = [each for each in command.params if each.param_type_name == "option" and not each.hidden]
        missing += [(*path, each.opts[0]) for each in options if words.isdisjoint(each.opts)]
    assert missing == []
