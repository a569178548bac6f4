"""Games and models as pictures and pages. Nothing here needs a display."""

from .. import graphics as graphics
