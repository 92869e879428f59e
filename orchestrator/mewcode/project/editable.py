"""Makes Python import a project from a worktree, though it is installed in editable mode elsewhere."""

import ast
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote, urlsplit

from mewcode.project.folders import read_data


def redirect_imports(
    env: Mapping[str, str], origin: Path, root: Path, linked: Sequence[Path]
) -> dict[str, str]:
    """PYTHONPATH comes before whatever an editable install adds, be it a path or an import hook."""
    shared = [folder for folder in linked if (folder / "pyvenv.cfg").is_file()]
    active = [Path(env[name]) for name in ("VIRTUAL_ENV", "CONDA_PREFIX") if env.get(name)]
    # A schedule keeps only the PATH of the environment that was active.
    active += [
        each.parent for each in map(Path, os.get_exec_path(env)) if (each.parent / "pyvenv.cfg").is_file()
    ]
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
    # Or `uv run` and `pnpm run` would point the user's dependencies at this worktree.
    if shared:
        changed.setdefault("UV_NO_SYNC", "1")
    if any((folder / ".pnpm").is_dir() for folder in linked):
        changed.setdefault("pnpm_config_verify_deps_before_run", "false")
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
        for file in sorted(packages.glob("*.dist-info/direct_url.json")):
            # After `pip install .`, the environment has a copy of the checkout's code.
            source = read_data(file)
            if source.get("dir_info") == {} and (url := urlsplit(str(source.get("url")))).scheme == "file":
                project = Path(unquote(url.path))
                yield project / "src" if (project / "src").is_dir() else project


def _mapped_roots(finder: str) -> Iterator[Path]:
    """setuptools maps each package of a flat layout to its folder."""
    if found := re.search(r"(?m)^MAPPING\b[^=]*= *(\{.*\})$", finder):
        for module, location in ast.literal_eval(found[1]).items():
            if location.endswith(suffix := "/" + module.replace(".", "/")):
                yield Path(location.removesuffix(suffix))
