import re
import textwrap
from pathlib import Path

import pytest

from mewcode.config.settings import Settings
from mewcode.files.validation import keys_of, validate_document
from mewcode.files.yaml_file import parse_document
from mewcode.plugins import names
from mewcode.spec.loader import load_workflow
from mewcode.spec.phase import KINDS, kind_named
from mewcode.spec.workflow import Workflow
from mewcode_steps.agent.models.scripted import Script

ROOT = Path(__file__).parents[2]


def examples(key):
    for page in [*ROOT.glob("README.md"), *sorted(ROOT.glob("docs/*.md"))]:
        blocks = re.findall(r"(?ms)^ *```yaml\n(.*?)^ *```", page.read_text(encoding="utf-8"))
        for number, block in enumerate(map(textwrap.dedent, blocks), 1):
            if re.search(rf"(?m)^{key}:", block):
                yield pytest.param(block, id=f"{page.name}-{number}")


@pytest.mark.parametrize("text", list(examples("phases")))
def test_example_workflows_are_valid(load, text):
    assert load(text).warnings == ()


@pytest.mark.parametrize("text", [each for each in examples("replies") if not each.id.startswith("testing")])
def test_example_scripts_are_valid(text):
    assert validate_document(Script, parse_document(text, "example")).replies


@pytest.mark.parametrize("path", sorted(ROOT.glob("workflows/*.y*ml")), ids=lambda path: path.name)
def test_built_in_workflows_are_valid(path):
    assert load_workflow(path).warnings == ()


def test_every_key_is_in_the_reference():
    kinds = [kind_named(name) for name in names(KINDS)]
    pages = {"language": [Workflow, *kinds], "configuration": [Settings], "scripted-model": [Script]}
    for page, models in pages.items():
        text = (ROOT / "docs" / f"{page}.md").read_text(encoding="utf-8")
        assert [key for model in models for key in keys_of(model) if f"`{key}" not in text] == []
