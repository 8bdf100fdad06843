"""The `plan-compile` command, which lives in the extension module so that the wheel holds LLVM once."""

from __future__ import annotations

import signal
import sys

from planfuse import _native


def main() -> int:
    # Python's own handler would not run until the command had ended.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.command(["plan-compile", *sys.argv[1:]])
