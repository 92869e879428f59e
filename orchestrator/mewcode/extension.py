"""What a package needs to add a kind of phase. docs/extending.md lists the attributes that are promised."""

from mewcode.base.errors import PhaseFailure
from mewcode.base.units import Duration
from mewcode.engine.context import Context
from mewcode.expressions.fields import Templated, Text
from mewcode.expressions.shapes import ANYTHING, SCALAR, Shape
from mewcode.spec.phase import Phase

__all__ = ["ANYTHING", "SCALAR", "Context", "Duration", "Phase", "PhaseFailure", "Shape", "Templated", "Text"]
