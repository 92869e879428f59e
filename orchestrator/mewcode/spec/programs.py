"""A template's source, parsed and compiled by Jinja."""

import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

from jinja2 import Template as JinjaTemplate
from jinja2 import TemplateSyntaxError, meta, nodes

from mewcode.errors import suggest
from mewcode.spec.expressions import BadSyntax, Reference
from mewcode.spec.jinja import NULL, environment, to_data

_SHELL_LENGTH = "${\ufdd3"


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
