"""Where hooks keep their records."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    pass


ROOT = "@hooks"
