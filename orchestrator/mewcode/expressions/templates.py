"""Templates and bare expressions: what they refer to, and what they evaluate to."""

from collections.abc import Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from mewcode.base.errors import PhaseFailure
from mewcode.expressions.effort import bounded
from mewcode.expressions.syntax import Reference

if TYPE_CHECKING:
    from mewcode.expressions.jinja import Program


@lru_cache(maxsize=4096)
def _compile(source: str) -> "Program":
    """Jinja loads with the first template, which many commands never meet."""
    from mewcode.expressions.jinja import Program

    return Program(source)


class Template(str):
    """Text with `{{ }}` in it, not rendered yet. A lone `{{ }}` evaluates to a value of any type."""

    file: str | None = None
    """Set if the text was included from another file."""

    @property
    def source(self) -> str:
        return str(self)

    @property
    def references(self) -> tuple[Reference, ...]:
        """Raises `BadSyntax`."""
        return _compile(self.source).references

    def evaluate(self, names: Mapping[str, Any]) -> Any:
        try:
            program = _compile(self.source)
            with bounded("Do this work in a `run` phase."):
                return program.evaluate(names, as_text=isinstance(self, TextTemplate))
        except Exception as error:
            shown = self.strip() if len(self) < 200 else self.strip()[:80] + "..."
            raise PhaseFailure("expression", f"Cannot evaluate `{shown}`: {error}") from error


class TextTemplate(Template):
    """Always evaluates to text."""


class BareTemplate(Template):
    """An expression whose braces may be left out."""

    @property
    def source(self) -> str:
        text = self.strip()
        braced = text.startswith("{{") and text.endswith("}}") and "{{" not in text[2:]
        return text if braced else "{{ " + text + " }}"


class Expression(BareTemplate):
    """Left for its kind to evaluate, at the moment and in the scope that the kind defines."""


def is_template(text: str) -> bool:
    return "{{" in text or "{%" in text
