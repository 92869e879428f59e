"""Sandboxed Jinja, with the workflow language's rules for null, data keys and JSON."""

import json
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, cached_property, wraps
from typing import Any

from jinja2 import Environment, StrictUndefined, TemplateSyntaxError, Undefined, meta, nodes, pass_environment
from jinja2 import Template as JinjaTemplate
from jinja2.filters import make_attrgetter
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment

from mewcode.base import plugins
from mewcode.base.errors import suggest
from mewcode.base.text import text_or_json
from mewcode.expressions.shapes import Declared, declare
from mewcode.expressions.syntax import BadSyntax, Reference

MAX_REPEATED_LENGTH = 16 * 1024 * 1024
MAX_EXPONENT_BITS = 100_000
_TEXT_FILTERS = "capitalize center e escape indent lower replace title trim truncate upper wordcount wordwrap"
_SHELL_LENGTH = "${\ufdd3"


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


class Program:
    def __init__(self, source: str) -> None:
        # `${#list[@]}` and an unclosed `{#` are shell or CSS, not comments.
        source = source.replace("${#", _SHELL_LENGTH)
        self.env = environment(comments=bool(re.search(r"#\}", source)))
        try:
            self.tree = self.env.parse(source)
            self._check_filters()
            self._adapt()
            free = meta.find_undeclared_variables(self.env.parse(source))
        except TemplateSyntaxError as error:
            raise BadSyntax(error.message or "invalid syntax", error.lineno) from None
        except ValueError:
            raise BadSyntax("a number in it is too long", 1, "Put it in quotes.") from None
        except RecursionError:
            raise BadSyntax(
                "the expression is nested too deeply", 1, "Split it with a `set` phase."
            ) from None
        self.references = tuple(dict.fromkeys(path for path in _paths(self.tree) if path[0] in free))

    def _adapt(self) -> None:
        """Applies the language's rules where Jinja has no hook for them."""
        for node in list(self.tree.find_all(nodes.Node)):
            if isinstance(node, nodes.Include | nodes.Import | nodes.FromImport | nodes.Extends):
                raise BadSyntax("a template cannot load another", node.lineno, "Write {file: PATH} instead.")
            if isinstance(node, nodes.TemplateData):
                node.data = node.data.replace(_SHELL_LENGTH, "${#")
            elif isinstance(node, nodes.Const) and isinstance(node.value, str):
                node.value = node.value.replace(_SHELL_LENGTH, "${#")
            elif isinstance(node, nodes.CondExpr) and node.expr2 is None:
                node.expr2 = nodes.Name("null", "load", lineno=node.lineno)
            elif isinstance(node, nodes.Concat):
                node.nodes = [
                    nodes.Filter(part, "string", [], [], None, None, lineno=node.lineno)
                    for part in node.nodes
                ]
        self.tree.set_environment(self.env)

    def _check_filters(self) -> None:
        for node in self.tree.find_all((nodes.Filter, nodes.Test)):
            what, known = (
                ("filter", self.env.filters) if type(node) is nodes.Filter else ("test", self.env.tests)
            )
            if isinstance(node, nodes.Filter | nodes.Test) and node.name not in known:
                raise BadSyntax(f"unknown {what} '{node.name}'", node.lineno, suggest(node.name, known))

    def evaluate(self, names: Mapping[str, Any], *, as_text: bool) -> Any:
        scope = {name: NULL if value is None else value for name, value in names.items()}
        if as_text or self._as_value is None:
            return self._as_text.render(scope)
        return to_data(vars(self._as_value.make_module(scope))["value"])

    @cached_property
    def _as_text(self) -> JinjaTemplate:
        return self.env.from_string(self.tree)

    @cached_property
    def _as_value(self) -> JinjaTemplate | None:
        """Set if the source is a single `{{ }}`, which keeps its type."""
        if len(self.tree.body) != 1 or not isinstance(output := self.tree.body[0], nodes.Output):
            return None
        parts = [n for n in output.nodes if not (isinstance(n, nodes.TemplateData) and n.data.isspace())]
        if len(parts) != 1 or isinstance(parts[0], nodes.TemplateData):
            return None
        assignment = nodes.Assign(nodes.Name("value", "store"), parts[0], lineno=1)
        return self.env.from_string(nodes.Template([assignment], lineno=1).set_environment(self.env))  # type: ignore[arg-type]


def _paths(node: nodes.Node, *, called: bool = False) -> Iterator[Reference]:
    """The dotted names in a tree, without a method at their end."""
    steps: list[str | int] = []
    while True:
        if isinstance(node, nodes.Getattr):
            steps.insert(0, node.attr)
        elif isinstance(node, nodes.Getitem) and isinstance(node.arg, nodes.Const):
            steps.insert(0, node.arg.value)
        else:
            break
        node = node.node
    if isinstance(node, nodes.Name):
        yield (node.name, *(steps[:-1] if called else steps))
    for child in node.iter_child_nodes():
        yield from _paths(child, called=isinstance(node, nodes.Call) and child is node.node)
