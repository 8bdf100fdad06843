"""Where warnings and notes go. The extension module calls these too."""

from __future__ import annotations

import logging
import sys
import warnings
from types import FrameType

from planfuse._errors import PlanfuseWarning

_PASSED_THROUGH = ("planfuse", "polars", "contextlib")


def warn(text: str, category: type[Warning] = PlanfuseWarning) -> None:
    """Warns at the user's own line, however deep in the package the cause was found."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_globals.get("__name__", "").partition(".")[0] in _PASSED_THROUGH:
        frame, level = frame.f_back, level + 1
    warnings.warn(text, category, stacklevel=level)


def note(text: str) -> None:
    logging.getLogger("planfuse").info("%s", text)
