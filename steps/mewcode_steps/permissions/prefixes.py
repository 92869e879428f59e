"""The start of a command that an approval can stand for. Interpreters and whole toolboxes have none."""

import re

_TOOLS = (
    "pytest|tox|nox|mypy|pyright|ruff|black|isort|flake8|pylint|coverage|unittest|pre-commit"
    "|jest|vitest|mocha|tsc|eslint|prettier|biome|playwright|rspec|rubocop|phpunit|ctest|gofmt|golangci-lint"
)
_LAUNCHERS = r"(uv|poetry|pdm|pipenv|hatch) run|npx|(pnpm|yarn|bundle) exec"
_PYTHON = r"(\S*/)?python[\d.]* -m"
_TASK = r"\w[\w:.-]*"
# None of these takes a program to run among its arguments.
_OUTSIDE = (
    r"git (add|commit|switch|branch|tag|stash|mv|status|log)",
    r"gh (pr|issue|run) (view|list|checks|diff|status)",
)
_INSIDE = (
    *_OUTSIDE,
    rf"(({_LAUNCHERS}) )?({_PYTHON} |\S*/)?({_TOOLS})",
    rf"(npm|pnpm|yarn|bun) (run {_TASK}|test|build|lint|typecheck)",
    r"cargo (test|build|check|clippy|fmt|bench|doc)|go (test|build|vet|fmt)|dotnet (test|build)",
    rf"(make|just|mvn|gradle|\./gradlew|\./mvnw) {_TASK}",
    "mkdir|touch",
)


def prefix_of(words: list[str], *, unsandboxed: bool) -> str | None:
    for count in range(1, min(len(words), 5) + 1):
        start = " ".join(words[:count])
        is_plain = re.fullmatch(r"[\w./: -]+", start) and start.count(" ") == count - 1
        if is_plain and any(re.fullmatch(each, start) for each in (_OUTSIDE if unsandboxed else _INSIDE)):
            return start
    return None
