"""What a package needs to add a kind of phase, an observer or settings.

docs/extending.md lists the attributes that are promised.
"""

from mewcode.base.errors import PhaseFailure
from mewcode.base.units import Duration
from mewcode.config.settings import SettingsPart
from mewcode.engine.context import Context
from mewcode.engine.observers import Observer
from mewcode.expressions.fields import Templated, Text
from mewcode.expressions.shapes import ANYTHING, SCALAR, Shape
from mewcode.spec.phase import Phase

__all__ = [
    "ANYTHING",
    "SCALAR",
    "Context",
    "Duration",
    "Observer",
    "Phase",
    "PhaseFailure",
    "SettingsPart",
    "Shape",
    "Templated",
    "Text",
]
