import pytest

from mewcode.base.errors import InvalidFile, UsageError
from mewcode.config.loader import config_files, load_config
from mewcode.config.variables import expand

PROVIDER = "providers:\n  - name: a\n    protocol: openai\n    model: 4.10\n"


@pytest.fixture
def load(project, monkeypatch):
    monkeypatch.setenv("MEWCODE_TRUST", "1")

    def load_layers(*layers):
        for path, text in zip(config_files(project.path), layers, strict=False):
            path.parent.mkdir(exist_ok=True)
            path.write_text(text, encoding="utf-8")
        return load_config(project.path)

    return load_layers


def test_later_values_win_rules_add_up_and_providers_merge_by_name(load):
    config = load(
        PROVIDER + "permission_mode: plan\npermissions: {deny: ReadFile(.env)}",
        "providers: [{name: b, protocol: anthropic, model: m}, {name: a, context_window: 32k}]",
        "permission_mode: bypassPermissions\npermissions:\n  allow:\n  deny: [Bash]",
    )
    first, second = config.settings.providers
    assert (first.model, first.context_window, second.name) == ("4.10", 32_000, "b")
    assert config.settings.permission_mode == "bypass"
    assert config.settings.permissions.deny == ["ReadFile(.env)", "Bash"]
    assert config.source(("providers", 0, "model")).endswith("config.yaml:4")
    assert config.source(("permissions", "deny", 1)).endswith("config.local.yaml:4")
    assert config.source(("providers", 0, "max_retries")) == "default"


@pytest.mark.parametrize(
    ("layers", "line", "said"),
    [
        (["permission_mode: pln", "permission_mode: plan"], 1, "Did you mean 'plan'?"),
        ([PROVIDER.replace("model", "modle")], 4, "Did you mean 'model'?"),
        (["\nproviders: [{name: a, protocol: openai}]"], 2, "'model' is missing"),
        ([PROVIDER + "  - name: a"], 5, "defined twice"),
        ([PROVIDER + "\tapi: chat", "providers: [{name: a, thinking: true}]"], 5, "tab"),
        (["permissions:\n  deny: Bash(x"], 2, "Bash(x"),
        (["providers: {name: a}"], 1, "must be a list"),
        (["- a"], 1, "must be a mapping"),
    ],
)
def test_one_mistake_makes_one_error(load, layers, line, said):
    with pytest.raises(InvalidFile) as refused:
        load(*layers)
    (problem,) = refused.value.problems
    assert problem.line == line
    assert said in str(problem)


def test_a_variable_is_needed_only_when_it_is_used(load, monkeypatch):
    key = load(PROVIDER + "    api_key: ${MEWCODE_TEST_KEY}").settings.providers[0].api_key
    with pytest.raises(UsageError, match="export MEWCODE_TEST_KEY="):
        expand(key, "a")
    monkeypatch.setenv("MEWCODE_TEST_KEY", "k")
    assert expand(key, "a") == "k"


@pytest.mark.exhaustive
def test_config_shows_origins_and_hides_keys(load, project):
    load(PROVIDER + "    api_key: hunter2")
    shown = project.run("config", "--json").json
    assert shown["settings"]["providers"][0]["api_key"] == "(hidden)"
    assert shown["sources"]["providers.0.model"].endswith("config.yaml:4")


@pytest.mark.exhaustive
def test_init_keeps_files_and_doctor_names_what_is_missing(project):
    project.write(".mewcode/.gitignore", "mine\n")
    project.run("init")
    assert project.read(".mewcode/.gitignore") == "mine\n"
    results = {each["subject"]: each for each in project.run("doctor", "--json", expect=1).json}
    assert results["configuration"]["status"] == "ok"
    assert "ANTHROPIC_API_KEY" in results["default model"]["detail"]
