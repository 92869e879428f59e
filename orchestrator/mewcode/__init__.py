"""MewCode's Python API: `run`, `resume` and `answer`.

Public are the names in `__all__`, and `mewcode.extension`. Every other module is internal.
"""

# Not imported from `typing`, which takes longer to load than this package does.
TYPE_CHECKING = False

__all__ = [
    "Event",
    "Failure",
    "InvalidFile",
    "JournalError",
    "MewError",
    "Notice",
    "PhaseEnded",
    "PhaseStarted",
    "Result",
    "RunStarted",
    "Usage",
    "UsageError",
    "Wait",
    "answer",
    "resume",
    "run",
]

if TYPE_CHECKING:
    from mewcode.api import answer, resume, run
    from mewcode.api_types import (
        Event,
        Failure,
        Notice,
        PhaseEnded,
        PhaseStarted,
        Result,
        RunStarted,
        Usage,
        Wait,
    )
    from mewcode.base.errors import InvalidFile, JournalError, MewError, UsageError
else:

    def __getattr__(name: str) -> object:
        from importlib import import_module

        for home in ("base.errors", "api_types", "api") if name in __all__ else ():
            if hasattr(module := import_module(f"mewcode.{home}"), name):
                return getattr(module, name)
        raise AttributeError(f"module 'mewcode' has no attribute '{name}'")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
