import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from mewcode.base.errors import MewError
from mewcode.config.loader import load_config
from mewcode.config.writer import save_allow_rules

LOCAL = ".mewcode/config.local.yaml"
# Each with whether it allows ListDir already.
LAYOUTS = {
    "": False,
    "permissions:": False,
    "permissions: # one": False,
    "permissions: {}": False,
    "permissions: null": False,
    "permissions: {deny: Grep} # one": False,
    "permissions: {allow: [ListDir], deny: []}": True,
    "permissions: {allow: ListDir}": True,
    "permissions:\n    deny: [Grep] # one [x]": False,
    "permissions:\n  # one\n  deny:\n  - Grep": False,
    "permissions:\n  allow:": False,
    "permissions:\n  allow: ~ # one": False,
    "permissions:\n  allow: # one [x]\n  #  - Grep\n  deny: Grep": False,
    "permissions:\n  allow: []  # one": False,
    "permissions:\n  allow: ListDir # one": True,
    "permissions:\n  allow: 'ListDir'": True,
    "permissions:\n  allow:\n    ListDir": True,
    "permissions:\n  allow:\n  - ListDir # one": True,
    "permissions:\n  allow:\n      # one\n      - ListDir": True,
    "permissions:\n  allow: [\n    ListDir, # one\n  ]": True,
    "permissions:\n  allow:\n    [ListDir]": True,
}


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=6)
@pytest.mark.parametrize("layout", LAYOUTS)
@given(
    before=st.sampled_from(["", "# two\n", "---\n", "permission_mode: plan # two\n", "\ufeff"]),
    after=st.sampled_from(["", "\n", "\n# three", "\ngc: {keep_days: 3}\n", "\n...\n"]),
    newline=st.sampled_from(["\n", "\r\n"]),
    word=st.text('ab #:[]{},"\\é😀', min_size=1, max_size=6),
)
def test_a_rule_is_added_and_the_rest_is_kept(project, monkeypatch, layout, before, after, newline, word):
    monkeypatch.setenv("MEWCODE_TRUST", "1")
    text, rule = before + layout + after, f"Bash(echo '{word}')"
    if text.strip("\ufeff\n# two") == "...":
        return
    project.write(LOCAL, "").write_bytes(text.replace("\n", newline).encode())
    expected = load_config(project.path).settings.model_dump()
    expected["permissions"]["allow"] = [*["ListDir"] * LAYOUTS[layout], rule]
    for _ in range(2):
        save_allow_rules(project.path, [rule])
    assert load_config(project.path).settings.model_dump() == expected
    assert all(comment in project.read(LOCAL) for comment in ("# one", "# two", "# three") if comment in text)


@pytest.mark.parametrize(
    "text", ['{"permissions": {"allow": ["ListDir"]}}', '{\n  "gc": {}\n}', "{}", "  gc: {}\n"]
)
def test_a_file_in_braces_or_indented_takes_a_rule(project, text):
    project.write(LOCAL, "").write_text(text)
    save_allow_rules(project.path, ["Bash(make)"])
    assert load_config(project.path).settings.permissions.allow == ["Bash(make)"]


@pytest.mark.parametrize("text", ["- a", "permissions: 3", "permissions: [a]", "a: 1\na: 2", "a: ["])
def test_a_broken_file_is_left_alone(project, text):
    project.write(LOCAL, text)
    with pytest.raises(MewError):
        save_allow_rules(project.path, ["Bash(make)"])
    assert project.read(LOCAL) == text
