"""Reviews and then repairs a copy of the sample shop, with a scripted model. Run it with `make demo`."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

EXAMPLES = Path(__file__).resolve().parent
FOREIGN_PREFIXES = ("ANTHROPIC_", "OPENAI_", "OLLAMA_", "MEWCODE_", "GIT_", "PYTEST_")


def isolate(scratch: Path) -> None:
    """The demo sees none of your keys or settings, and leaves nothing behind."""
    for name in [name for name in os.environ if name.startswith(FOREIGN_PREFIXES)]:
        del os.environ[name]
    os.environ.update(
        MEWCODE_HOME=str(scratch / "home"),
        GIT_CONFIG_GLOBAL=os.devnull,
        GIT_CONFIG_NOSYSTEM="1",
        PYTEST_DISABLE_PLUGIN_AUTOLOAD="1",
        PATH=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    )


def expect(condition: bool, what: str) -> None:
    if not condition:
        sys.exit(f"The demo failed. Expected {what}.")


def run(shop: Path, command: str, *, shown: bool = True) -> str:
    if shown:
        print(f"$ {command}", flush=True)
    done = subprocess.run(
        shlex.split(command), cwd=shop, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, encoding="utf-8"
    )
    if shown:
        print(f"\n{done.stdout}", flush=True)
    expect(done.returncode == 0, f"`{command}` to exit with 0, not {done.returncode}")
    return done.stdout


def prepare(scratch: Path) -> Path:
    """A repository in which pricing.py is new and not yet committed."""
    shop = scratch / "shop"
    shutil.copytree(EXAMPLES / "shop", shop, ignore=shutil.ignore_patterns("__pycache__", ".pytest_cache"))
    shutil.copytree(EXAMPLES / "scripts", scratch / "scripts")
    for command in (
        "git init --quiet",
        "git add .gitignore pytest.ini tests",
        "git -c user.name=demo -c user.email=demo@example.com commit --quiet -m 'Specify prices'",
        "git add pricing.py",
    ):
        run(shop, command, shown=False)
    return shop


def main() -> None:
    print("The model in this demo is SCRIPTED: its replies come from examples/scripts/, and no key is used.")
    print("The engine, the tools, git and pytest are real, and work on a temporary copy of examples/shop/.\n")
    with tempfile.TemporaryDirectory(prefix="mewcode-demo-") as folder:
        isolate(Path(folder))
        shop = prepare(Path(folder))

        print("1. Review an uncommitted change, which adds a bulk discount with a bug in it.\n")
        report = run(shop, "mewcode flow run review.yaml --model script:../scripts/review.yaml")
        expect("pricing.py:10" in report and "1 finding:" in report, "one confirmed finding")

        print("2. That bug fails a test. Repair it.\n")
        run(shop, "mewcode flow run fix-tests --model script:../scripts/fix-tests.yaml")

        print("3. See what changed, and run the tests once more.\n")
        expect("+    if quantity >= BULK_QUANTITY:" in run(shop, "git diff"), "the fix in the diff")
        run(shop, "pytest -q")
    print("Done. For a real review, set ANTHROPIC_API_KEY or OPENAI_API_KEY and run: mewcode flow run review")


if __name__ == "__main__":
    main()
