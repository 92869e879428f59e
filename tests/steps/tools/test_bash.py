import pytest
from pydantic import ValidationError


async def test_output_and_exit_code(agent):
    assert await agent.ok("Bash", command="pwd -P; echo b >&2; cat") == f"{agent.folder}\nb\n"
    assert await agent.ok("Bash", command="true") == "[No output. Exit code 0]"
    assert await agent.error("Bash", command="echo no; exit 3") == "no\n[Exit code 3]"
    assert "-x: command not found" in await agent.error("Bash", command="-x")


async def test_timeout(agent):
    text = await agent.error("Bash", command="echo started; sleep 60", timeout=0.5)
    assert text.startswith("started\n[Stopped after 0.5 s.")
    with pytest.raises(ValidationError, match="3600"):
        await agent.call("Bash", command="true", timeout=120_000)


async def test_environment(agent, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "a-key-for-this-test")
    monkeypatch.setenv("GIT_EDITOR", "sleep 60")
    text = await agent.ok("Bash", command='echo "${OPENAI_API_KEY-unset}" $PAGER; cd "$TMPDIR" && pwd')
    assert text == f"unset cat\n{agent.context.scratch}\n"
    assert "empty commit message" in await agent.error("Bash", command="git init; git commit --allow-empty")


async def test_a_command_longer_than_any_argument(agent):
    body = "é $x 'y' \\\n" * 30_000
    assert await agent.error("Bash", command=f"cat; cat > f <<'END'\n{body}END\nexit 4") == "[Exit code 4]"
    assert agent.content("f") == body.encode()


async def test_progress_is_redacted_across_pieces(agent):
    await agent.ok(
        "Bash", command=f"printf 'a {agent.secret[:9]}'; sleep 0.1; printf '{agent.secret[9:]}\\nb'"
    )
    assert agent.progress == ["a [REDACTED:KEY]\n", "b"]


async def test_a_flood_is_bounded(agent):
    text = await agent.ok("Bash", command="echo first; yes | head -c 20000000; echo last")
    assert text.startswith("first\n") and text.endswith("last\n") and "bytes omitted" in text
    assert len(text) < 1_001_000
    assert max(map(len, agent.progress)) <= 8192


async def test_a_missing_directory_is_a_result(agent):
    agent.folder.rmdir()
    assert "working directory" in await agent.error("Bash", command="true")


async def test_an_interrupted_command_is_not_repeated(agent):
    assert "effects are unknown" in await agent.error("Bash", recovering={}, command="touch ran")
    assert not (agent.folder / "ran").exists()
