import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
EXAMPLES = re.findall(r"(?ms)^```yaml\n(.*?)^```", (ROOT / "docs/github-actions.md").read_text())


@pytest.fixture
def lint():
    program = shutil.which("actionlint") or shutil.which("actionlint", path=ROOT / ".cache/actionlint/bin")
    if not program:
        assert not (os.environ.get("CI") and shutil.which("micromamba")), (
            ".ci/run should have installed actionlint"
        )
        pytest.skip("actionlint is not installed")
    return lambda text: subprocess.run([program, "-"], input=text, capture_output=True, text=True)


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda text: text.split("\n")[0].split("/")[-1])
def test_the_examples_pass_actionlint(lint, example):
    done = lint(example)
    assert done.returncode == 0, done.stdout + done.stderr


def test_actionlint_notices_a_mistake(lint):
    assert "runner.tmp" in lint(EXAMPLES[0].replace("runner.temp", "runner.tmp")).stdout
