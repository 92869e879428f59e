"""Sandboxed Jinja with the workflow language's rules for null, data keys and JSON."""

import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, wraps
from typing import Any

from jinja2 import Environment, StrictUndefined, Undefined, pass_environment
from jinja2.filters import make_attrgetter
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment

from mewcode import plugins
from mewcode.errors import suggest
from mewcode.quoting import text_or_json
from mewcode.spec.shapes import Declared, declare

MAX_REPEATED_LENGTH = 16 * 1024 * 1024
MAX_EXPONENT_BITS = 100_000
_TEXT_FILTERS = "capitalize center e escape indent lower replace title trim truncate upper wordcount wordwrap"


class _Null(Undefined):
    """Null inside an expression: false, empty, neither above nor below anything."""

    __slots__ = ()

    def __eq__(self, other: object) -> bool:
        return other is None or other is self

    def __hash__(self) -> int:
        return hash(None)

    def _unordered(self, other: object) -> bool:
        return False

    __lt__ = __le__ = __gt__ = __ge__ = _unordered  # type: ignore[assignment]

    def __int__(self) -> int:  # type: ignore[override]
        return 0

    def __float__(self) -> float:  # type: ignore[override]
        return 0.0


NULL = _Null(hint="a value here is null. Give it a fallback, as in (value | default(0))")


def to_data(value: Any) -> Any:
    """The JSON value that an expression stands for."""
    if value is None or value is NULL:
        return None
    if isinstance(value, Undefined):
        value._fail_with_undefined_error()
    if isinstance(value, str):
        return str(value)
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"{value} is not a finite number")
    if isinstance(value, int) and value.bit_length() > 14_000:
        raise ValueError("the number has more digits than a result can hold")
    if isinstance(value, int | float):
        return value
    if isinstance(value, Mapping):
        return {to_text(key): to_data(item) for key, item in value.items()}
    if isinstance(value, Iterable):
        return [to_data(item) for item in value]
    raise TypeError(f"'{getattr(value, '__name__', value)}' is a method, not a value. No key has that name")


def to_text(value: Any) -> str:
    data = to_data(value)
    if data is None:
        return ""
    return text_or_json(data)


class _Environment(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset({"*", "**"})

    def getattr(self, obj: Any, attribute: str) -> Any:
        return self._look_up(obj, attribute, super().getattr)

    def getitem(self, obj: Any, argument: Any) -> Any:
        return self._look_up(obj, argument, super().getitem)

    def _look_up(self, obj: Any, key: Any, otherwise: Callable[[Any, Any], Any]) -> Any:
        if obj is None or obj is NULL:
            return NULL
        if isinstance(obj, Mapping) and isinstance(key, int):
            key = str(key)
        if isinstance(obj, Declared) and key in obj.shape:
            value = declare(obj.get(key), obj.shape[key])
        elif isinstance(obj, Mapping) and key in obj:
            value = obj[key]
        else:
            value = otherwise(obj, key)
            if isinstance(value, StrictUndefined) and isinstance(obj, Mapping):
                return self.undefined(hint=f"there is no '{key}'. {suggest(str(key), obj)}".strip())
        return NULL if value is None else value

    def call(self, context: Context, obj: Any, /, *args: Any, **kwargs: Any) -> Any:
        return NULL if obj is NULL else super().call(context, obj, *args, **kwargs)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if operator == "**" and isinstance(left, int) and isinstance(right, int):
            too_large = left.bit_length() * right > MAX_EXPONENT_BITS
        else:
            too_large = any(
                isinstance(part, str | list) and isinstance(n, int) and len(part) * n > MAX_REPEATED_LENGTH
                for part, n in ((left, right), (right, left))
            )
        if too_large:
            raise OverflowError(f"the result of '{operator}' would be too large")
        return super().call_binop(context, operator, left, right)


def _flatten(items: Iterable[Any]) -> list[Any]:
    """Nulls are dropped, so that the lists of skipped phases add nothing."""
    flat: list[Any] = []
    for item in items or ():
        if isinstance(item, list | tuple):
            flat += _flatten(item)
        elif item is not None and item is not NULL:
            flat.append(item)
    return flat


def _to_json(value: Any, indent: int | None = None) -> str:
    return json.dumps(to_data(value), ensure_ascii=False, indent=indent)


@pass_environment
def _join(env: Environment, items: Iterable[Any] | None, d: str = "", attribute: str | None = None) -> str:
    return to_text(d).join(map(to_text, map(make_attrgetter(env, attribute), items or ())))


def _default(value: Any, default_value: Any = "", boolean: bool = False) -> Any:
    absent = value is None or isinstance(value, Undefined)
    return default_value if absent or (boolean and not value) else value


def _on_text(function: Callable[..., Any]) -> Callable[..., Any]:
    """Jinja would show such a filter Python's spelling of a value: None, True, ['a']."""
    position = int(hasattr(function, "jinja_pass_arg"))

    @wraps(function)
    def apply(*args: Any, **kwargs: Any) -> Any:
        return function(*args[:position], to_text(args[position]), *args[position + 1 :], **kwargs)

    return apply


def _eager(function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def listed(*args: Any, **kwargs: Any) -> Any:
        value = function(*args, **kwargs)
        return list(value) if isinstance(value, Iterator) else value

    return listed


def _plugin_filter(name: str) -> Callable[..., Any]:
    def apply(*args: Any, **kwargs: Any) -> Any:
        return plugins.load("mewcode.filters", name)(*to_data(args), **to_data(kwargs))

    return apply


@cache
def environment(*, comments: bool = True) -> ImmutableSandboxedEnvironment:
    env = _Environment(
        undefined=StrictUndefined,
        finalize=to_text,
        keep_trailing_newline=True,
        comment_start_string="{#" if comments else "\0#",
    )
    # Replay must render what the first pass did.
    del env.filters["random"], env.globals["lipsum"]
    env.filters = {name: _eager(function) for name, function in env.filters.items()}
    env.filters |= {name: _plugin_filter(name) for name in plugins.names("mewcode.filters")}
    env.filters |= {name: _on_text(env.filters[name]) for name in _TEXT_FILTERS.split()}
    env.filters |= {
        "d": _default,
        "default": _default,
        "join": _join,
        "flatten": _flatten,
        "string": to_text,
        "tojson": _to_json,
    }
    env.tests["none"] = lambda value: value is None or value is NULL
    env.globals["null"] = NULL
    return env
