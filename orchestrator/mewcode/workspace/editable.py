"""Makes Python import a project from a worktree, though it is installed in editable mode elsewhere."""

import ast
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path


def redirect_imports(
    env: Mapping[str, str], origin: Path, root: Path, linked: Sequence[Path]
) -> dict[str, str]:
    """PYTHONPATH comes before whatever an editable install adds, be it a path or an import hook."""
    shared = [folder for folder in linked if (folder / "pyvenv.cfg").is_file()]
    active = [Path(env[name]) for name in ("VIRTUAL_ENV", "CONDA_PREFIX") if env.get(name)]
    environments = [folder.resolve() for folder in (*shared, *active)]

    def moved(folder: Path) -> str | None:
        folder = folder.resolve()
        outside = (root, *environments, *linked)
        if folder.is_relative_to(origin) and not any(map(folder.is_relative_to, outside)):
            return str(root / folder.relative_to(origin))
        return None

    given = [each for each in env.get("PYTHONPATH", "").split(os.pathsep) if each]
    search = [(os.path.isabs(each) and moved(Path(each))) or each for each in given]
    search += filter(None, (moved(folder) for each in environments for folder in _import_roots(each)))
    changed = dict(env)
    if search:
        changed["PYTHONPATH"] = os.pathsep.join(dict.fromkeys(search))
    if shared:
        # Or `uv run` would point the user's environment at this worktree.
        changed.setdefault("UV_NO_SYNC", "1")
    return changed


def _import_roots(environment: Path) -> Iterator[Path]:
    for packages in environment.glob("lib/python*/site-packages"):
        for file in sorted(packages.glob("*.pth")):
            with suppress(OSError):
                lines = os.fsdecode(file.read_bytes()).splitlines()
                yield from (Path(line.rstrip()) for line in lines if line.startswith("/"))
        for file in sorted(packages.glob("__editable__*finder.py")):
            with suppress(OSError, ValueError, SyntaxError):
                yield from _mapped_roots(file.read_text(encoding="utf-8"))


def _mapped_roots(finder: str) -> Iterator[Path]:
    """setuptools maps each package of a flat layout to its folder."""
    if found := re.search(r"(?m)^MAPPING\b[^=]*= *(\{.*\})$", finder):
        for module, location in ast.literal_eval(found[1]).items():
            if location.endswith(suffix := "/" + module.replace(".", "/")):
                yield Path(location.removesuffix(suffix))
