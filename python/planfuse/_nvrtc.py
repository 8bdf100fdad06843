"""Tells the library where NVIDIA's wheels may have put NVRTC."""

from __future__ import annotations

import os
import sys

from planfuse import _native


def seek_in_wheels() -> None:
    """Names the folders of the import path that hold such wheels. Nothing is loaded until a query needs it."""
    for folder in sys.path:
        if os.path.isdir(os.path.join(folder, "nvidia")):
            _native.seek_nvrtc_in(os.path.abspath(folder))
