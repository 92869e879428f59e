import os
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mewcode.base.errors import InvalidFile
from mewcode.config.loader import load_config
from mewcode.files.document import Document

PROVIDER = "providers:\n  - name: a\n    protocol: openai\n    model: m\n    "


def error_of(text, project):
    (Path(os.environ["MEWCODE_HOME"]) / "config.yaml").write_text(text + "\n", "latin-1")
    with pytest.raises(InvalidFile) as caught:
        load_config(project.path)
    return str(caught.value)


@pytest.mark.parametrize(
    "text",
    [
        PROVIDER + "api_ky: hunter22",
        PROVIDER + "apiKey: 'hunter22' # old: hunter22x",
        PROVIDER + "key: abcdefgh123hunter22",
        PROVIDER + "api_key: @hunter22",
        PROVIDER + "api_key: *hunter22",
        PROVIDER + "api_key: !hunter22",
        PROVIDER + 'api_key: "x\\q\'hunter22"',
        PROVIDER + 'api_key: "hunter22',
        PROVIDER + "api_key: [hunter22]",
        PROVIDER + "api_key hunter22",
        PROVIDER + "api_key: hunter22 # caf\xe9",
        PROVIDER + "api_key=hunter22",
        PROVIDER + "api_key:hunter22",
        PROVIDER + "api_key: a\n    api_key: hunter22",
        PROVIDER + "api_key:\n      @hunter22",
        PROVIDER + "whatever: sk-ant-hunter22",
        "providers:\n  - {name: a, protocol: nope, model: m, api_key: hunter22}",
        '{"providers": [{"name": "a", "protocol": "nope", "api_key": "a, b}hunter22"}]}',
        "providers: sk-hunter22" + "x" * 100,
        "github:\n  tokn: hunter22",
        "github:\n\ttoken: hunter22",
        "cluster:\n  databse_url: postgresql://me:a@b/hunter22@db/mew",
        "cluster: postgresql://me:hunter22@db/mew",
        "cluster:\n  databse_url: postgresql://db/mew?user=me&password=hunter22",
        "mcp_servers:\n  - {name: a, url: x, oops: 1, headers: {Authorization: Bearer hunter22}}",
        "mcp_servers:\n  - {name: a, command: x, oops: 1, args: [--api-key, hunter22], env: {A_TOKEN: hunter22}}",
    ],
)
def test_an_error_does_not_print_a_credential(project, text):
    error = error_of(text, project)
    assert "(hidden)" in error
    assert "hunter22" not in error


@pytest.mark.parametrize(
    "line", ["api_ky: ${MY_KEY}", "max_output_tokens: plenty", "tokens: plenty", "base_ur: http://host:80/v1"]
)
def test_other_lines_are_quoted_whole(project, line):
    assert f"5 | {line}" in error_of(PROVIDER + line, project)


def test_a_short_password_is_hidden_only_where_it_stands(project):
    error = error_of("cluster:\n  databse_url: postgresql://me:me@db/mew", project)
    assert "databse_url: postgresql://me:(hidden)@db/mew" in error


@given(
    st.text("ab:=-{}[],'\" $#\\@/", max_size=12), st.sampled_from(["api_key: ", "- token:  ", "password="])
)
def test_whatever_surrounds_the_credential(noise, key):
    assert "hunter22" not in str(Document("f", f"{key}x{noise}hunter22{noise}").problem_at(1, 1, "wrong"))
