"""Imports the optional libraries, when they are first needed."""

from __future__ import annotations

import importlib
from typing import Any


def require(library: str, user: str, *, extra: str | None = None) -> Any:
    """The library's module, or an error that names `user`, which needs it, and the extra that installs it."""
    try:
        return importlib.import_module(library)
    except ModuleNotFoundError as cause:
        if cause.name != library:
            raise
        message = f"{user} needs {library}; install it with: pip install 'planfuse[{extra or library}]'"
        raise ModuleNotFoundError(message, name=library) from None
