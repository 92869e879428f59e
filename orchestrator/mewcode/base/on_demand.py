"""Imports only the part of a large package that is used.

The model SDKs load thousands of generated types from their `__init__` files, of which a request needs a few.
"""

import re
import sys
from collections.abc import Sequence
from functools import cache, partial
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

_IMPORT = re.compile(r"(?m)^from (\.[\w.]+) import (\([^)]*\)|.*)")


@cache
def load_on_demand(packages: str, rare: tuple[str, ...] = ()) -> None:
    """For the modules whose names match, and whose import has no effect but to define names.

    Their `rare` functions are loaded only when they are called.
    """
    sys.meta_path.insert(0, _Finder(re.compile(packages), rare))


class _Finder(MetaPathFinder):
    def __init__(self, packages: re.Pattern[str], rare: tuple[str, ...]) -> None:
        self._packages, self._rare = packages, rare

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if self._packages.fullmatch(name) else None
        if spec and spec.loader and str(spec.origin).endswith(".py") and Path(str(spec.origin)).is_file():
            spec.loader = _Deferred(spec.loader, self._rare)
        return spec


class _Deferred(Loader):
    def __init__(self, real: Loader, rare: tuple[str, ...]) -> None:
        self._real, self._rare = real, rare

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ and module.__file__
        module.__spec__.loader = module.__loader__ = self._real
        file, is_package = Path(module.__file__), module.__spec__.submodule_search_locations is not None
        text = file.read_text(encoding="utf-8")
        sources = {
            alias or name: (source, name)
            for source, names in _IMPORT.findall(text if is_package else "")
            for name, alias in re.findall(r"(\w+)(?: as (\w+))?", re.sub(r"#.*", "", names))
        }

        def attribute(name: str) -> Any:
            """A name that it does not simply import takes the whole module, so none is missing."""
            if name in sources:
                return getattr(import_module(sources[name][0], module.__name__), sources[name][1])
            if is_package and (file.with_name(name).is_dir() or file.with_name(f"{name}.py").is_file()):
                return import_module(f"{module.__name__}.{name}")
            if name == "__path__":
                raise AttributeError(name)
            if vars(module).pop("__getattr__", None):
                self._real.exec_module(module)
            return getattr(module, name)

        def call(name: str, *args: Any, **options: Any) -> Any:
            return attribute(name)(*args, **options)

        vars(module).update(
            {name: partial(call, name) for name in self._rare if name in sources or f"\ndef {name}(" in text}
        )
        vars(module)["__getattr__"] = attribute
