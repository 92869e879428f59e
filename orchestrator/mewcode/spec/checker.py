"""Finds, before a run, what would go wrong in it: unknown names, bad templates, impossible budgets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from mewcode.base.errors import suggest
from mewcode.expressions.fields import templates_in
from mewcode.expressions.shapes import Shape
from mewcode.expressions.syntax import BadSyntax, Reference
from mewcode.expressions.templates import BareTemplate, Expression, Template
from mewcode.files.document import Document, Location
from mewcode.files.reader import Reading
from mewcode.files.validation import Finding
from mewcode.spec.phase import Phase, visible_shapes

_LITERAL_HINT = "To keep braces as text, put them between {% raw %} and {% endraw %}."


@dataclass(frozen=True)
class Checker:
    """One place in the file, with the names that can be used there."""

    reading: Reading
    all_ids: frozenset[str]
    names: Mapping[str, Shape]
    phases: Mapping[str, Shape] = field(default_factory=dict)
    location: Location = ()
    concurrent: tuple[Phase, ...] = ()
    """Phases that may run at the same time as this one, possibly itself."""
    sharing_files: tuple[Phase, ...] = ()
    """Those of them that work on the same files."""
    later: tuple[Phase, ...] = ()
    """Phases that run after this one, under every budget that is over this one."""
    has_budget: bool = False
    lenient: bool = False
    """Inside a phase that could not be read, whose own names are therefore unknown."""

    def error(self, location: Location, message: str, hint: str = "", *, near: str = "") -> None:
        self.reading.report(Finding((*self.location, *location), message, hint, near))

    def warning(self, location: Location, message: str, hint: str = "") -> None:
        self.reading.report(Finding((*self.location, *location), message, hint), warning=True)

    def inside(
        self,
        after: Sequence[Phase] = (),
        names: Mapping[str, Shape] | None = None,
        *,
        beside: Sequence[Phase] = (),
        isolated: bool = False,
        lenient: bool = False,
    ) -> "Checker":
        """The scope once the phases `after` have run, with more `names`."""
        return replace(
            self,
            phases={**self.phases, **visible_shapes(after)},
            names={**self.names, **(names or {})},
            concurrent=(*self.concurrent, *beside),
            sharing_files=() if isolated else (*self.sharing_files, *beside),
            lenient=self.lenient or lenient,
        )

    def sequence(self, phases: Sequence[Phase]) -> "Checker":
        """Checks phases that run in order, and returns the scope after them."""
        visible = dict(self.phases)
        for index, phase in enumerate(phases):
            here = replace(self, phases=visible, location=self.reading.location(phase))
            here.values(phase)
            here.template(phase.condition, ("if",))
            later = () if phase.budget else (*phases[index + 1 :], *self.later)
            phase.check(replace(here, later=later, has_budget=self.has_budget or phase.budget is not None))
            visible |= visible_shapes([phase])
        return replace(self, phases=visible)

    def values(self, value: Any, location: Location = ()) -> None:
        for where, template in templates_in(value, location):
            if not isinstance(template, Expression):
                self.template(template, where)

    def template(self, template: Template | None, location: Location) -> None:
        if template is None:
            return
        try:
            references = template.references
        except BadSyntax as error:
            line = "".join(template.split("\n")[error.line - 1 : error.line]).strip()
            bare = isinstance(template, BareTemplate)
            hint = error.hint or ("Write one expression, with and, or and not." if bare else _LITERAL_HINT)
            self._report(template, location, f"bad expression: {error.message}", hint, line)
            return
        # `phases.my-id` reads as a subtraction. The id is the mistake, and is reported.
        if any(f".{name}" in template for name in self.reading.flawed if "-" in name):
            return
        for reference in references:
            if fault := self._unknown(reference):
                self._report(template, location, *fault)

    def _report(self, template: Template, location: Location, message: str, hint: str, near: str) -> None:
        if template.file is None:
            self.error(location, message, hint, near=near)
            return
        included = Document(template.file, template)
        included.root.last_line = len(included.lines)
        self.reading.document.problems.append(included.problem((), message, hint, near=near))

    def _unknown(self, reference: Reference) -> tuple[str, str, str] | None:
        shape: Shape = {**self.names, "phases": self.phases} if "run" in self.names else self.names
        for depth, step in enumerate(reference):
            if shape is None or (depth == 0 and self.lenient and step not in shape):
                return None
            if isinstance(shape, list) and isinstance(step, int):
                shape = shape[0]
            elif isinstance(shape, Mapping) and str(step) in shape:
                shape = shape[str(step)]
            elif (isinstance(step, int) and not shape) or self.reading.flawed & set(reference[1:depth]):
                return None
            else:
                name = ".".join(map(str, reference[: depth + 1]))
                return f"unknown name '{name}'", self._hint(reference[:depth], str(step), shape), name
        return None

    def _hint(self, parent: Reference, name: str, shape: Mapping[str, Shape] | list[Shape]) -> str:
        if isinstance(shape, list):
            return f"'{parent[-1]}' is a list. Take an item, or use: | map(attribute='{name}')"
        if parent == ("phases",) and name in self.all_ids:
            return (
                "That phase has no result here. It must come earlier; in a loop use previous.ID, "
                "in parallel name it in needs, and after for_each use its results."
            )
        if not parent and name in self.phases:
            return f"Did you mean 'phases.{name}'?"
        if not parent and name in (self.names.get("inputs") or ()):
            return f"Did you mean 'inputs.{name}'?"
        if parent == ("inputs",) and not shape:
            return "Declare it under the top-level key 'inputs'."
        if not parent and name.lower() in ("yes", "no", "on", "off"):
            return "Write true or false."
        known = [key for key in shape if not key.startswith("?")]
        if parent == ("phases",) and not known:
            return "No phase has ended by this point."
        close = suggest(name, known) or f"'{parent[-1]}' has no fields."
        return close if parent or close.startswith("Did") else f"{close} {_LITERAL_HINT}"
