"""What a package needs to add a kind of phase. docs/extending.md lists the attributes that are promised."""

from mewcode.engine.context import Context
from mewcode.errors import PhaseFailure
from mewcode.spec.fields import Templated, Text
from mewcode.spec.phase import Phase
from mewcode.spec.shapes import ANYTHING, SCALAR, Shape
from mewcode.units import Duration

__all__ = ["ANYTHING", "SCALAR", "Context", "Duration", "Phase", "PhaseFailure", "Shape", "Templated", "Text"]
