"""Follows docs/tutorial.md in a scratch home, and fails if it does not print what the page shows.

`make demo` runs it with this checkout's MewCode. With `--install`, it installs one as the page says.
"""

import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent
FOREIGN_PREFIXES = ("ANTHROPIC_", "OPENAI_", "OLLAMA_", "MEWCODE_", "GIT_", "GITHUB_", "GH_", "OTEL_")
STEP_END = "\N{INVISIBLE SEPARATOR}"


def environment(home: Path, *, installs: bool) -> dict[str, str]:
    """Without your keys and settings."""
    (home / ".gitconfig").write_text("[user]\nname = demo\nemail = demo@example.com\n")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(FOREIGN_PREFIXES)}
    (home / "bin").mkdir()
    if not installs:
        (home / "bin/mewcode").symlink_to(Path(sys.executable).with_name("mewcode"))
    # Without the checkout's own environment, whose pytest a new user would not have.
    folders = [each for each in os.environ["PATH"].split(":") if not Path(each).is_relative_to(CHECKOUT)]
    path = ":".join([str(home / "bin"), *folders])
    # pip still needs your settings to find its registry.
    pip = {"PIP_CONFIG_FILE": os.environ.get("PIP_CONFIG_FILE", str(Path.home() / ".config/pip/pip.conf"))}
    return kept | pip | {"HOME": str(home), "PATH": path, "GIT_CONFIG_NOSYSTEM": "1"}


def read_tutorial(*, installs: bool) -> tuple[str, list[str]]:
    """One script for all its steps, and what each should print."""
    page = (CHECKOUT / "docs/tutorial.md").read_text(encoding="utf-8")
    script, expected = "set -e\n", list[str]()
    for language, text in re.findall(r"(?ms)^```(\w+)\n(.*?)^```", page)[0 if installs else 1 :]:
        if language == "text":
            expected[-1] = text
        elif language == "yaml":
            script += f"printf %s {shlex.quote(text)} > {text.split()[1]}\n"
        else:
            for line in text.splitlines():
                script += f"echo; echo {shlex.quote(f'$ {line}')}\n{line}\n"
            script += f"echo {STEP_END}\n"
            expected.append("")
    return script, expected


def missing_line(expected: str, printed: str) -> str | None:
    """The lines must come in order, in what the commands printed. `...` stands for anything."""
    lines = (line for line in printed.splitlines() if not line.startswith("$ "))
    for line in expected.splitlines():
        pattern = ".*".join(map(re.escape, line.split("...")))
        if line.strip(".") and not any(re.fullmatch(pattern, each) for each in lines):
            return line
    return None


def main() -> None:
    installs = "--install" in sys.argv
    script, expected = read_tutorial(installs=installs)
    print("This follows docs/tutorial.md. The model is SCRIPTED; the tools, git and the tests are real.")
    with (
        tempfile.TemporaryDirectory(prefix="mewcode-demo-") as home,
        subprocess.Popen(
            ["bash", "-c", script],
            cwd=CHECKOUT,
            env=environment(Path(home), installs=installs),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
        ) as shell,
    ):
        printed = ""
        for line in shell.stdout or ():
            print(line.replace(f"{STEP_END}\n", ""), end="", flush=True)
            printed += line
    if shell.returncode:
        sys.exit(f"The last command exited with {shell.returncode}.")
    for shown, output in zip(expected, printed.split(STEP_END)[:-1], strict=True):
        if line := missing_line(shown, output):
            sys.exit(f"The tutorial shows a line that was not printed: {line}")


if __name__ == "__main__":
    main()
