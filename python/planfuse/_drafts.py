"""Keeps an older file safe while another library writes its replacement."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from planfuse import _native


class Abandoned(Exception):
    """Ends a block of `replacing` quietly, and leaves the target as it is."""


@contextlib.contextmanager
def replacing(target: Any) -> Iterator[Any]:
    """Gives what to write to. That is a draft if the target is a file that may be replaced, and otherwise the target."""
    is_file = isinstance(target, str | Path) and os.path.isfile(target)
    if not is_file or not os.access(os.path.dirname(os.path.realpath(target)), os.W_OK):
        yield target
        return
    draft = _native.Draft(os.fspath(target), is_folder=False)
    try:
        yield os.fspath(draft.path)
        draft.publish()
    except Abandoned:
        pass
    finally:
        draft.discard()
