"""The exceptions, and the messages that show a place in the SQL."""

from __future__ import annotations

import re
import unicodedata
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from typing_extensions import Self

# Of a longer line, only this many characters on either side of the place are quoted.
_QUOTED = 60


class PlanfuseWarning(UserWarning):
    """Something went on in a way that the user may not expect, such as on the CPU for want of a GPU."""


class FallbackWarning(PlanfuseWarning):
    """`PolarsEngine` left a query to Polars."""


class Error(Exception):
    """The base of planfuse's exceptions."""


class InvalidQueryError(Error, ValueError):
    """The query, or a parameter given to it, is wrong."""


class UnsupportedError(Error, NotImplementedError):
    """The query is valid, but needs features that planfuse lacks. `reasons` has one line for each."""

    reasons: tuple[str, ...] = ()


class QueryFailedError(Error, RuntimeError):
    """The query failed on its data: an overflow, say, or a division by zero."""


class LimitError(Error, RuntimeError):
    """The query is past a stated limit."""


class FileError(Error, OSError):
    """A file cannot be read or written, or does not hold what it should."""


class TableError(Error, ValueError):
    """A table cannot be registered or read as given."""


class PlanFileError(Error, ValueError):
    """A plan file is damaged or too new, or does not fit the session's tables."""


class DeviceUnavailableError(Error, RuntimeError):
    """There is no usable GPU, driver or NVRTC, or the process is a fork."""


class DeviceMismatchError(Error, RuntimeError):
    """A query that is pinned to one device was run in a block for another."""


class OutOfMemoryError(Error, MemoryError):
    """The device, or the block's limit, has no room for what the query needs."""

    def __new__(cls, *arguments: object) -> Self:
        # Dask rebuilds a worker's exception through `__new__`, and MemoryError's refuses a class with another first base.
        return Exception.__new__(cls, *arguments)


class DeviceError(Error, RuntimeError):
    """The driver reported a fault."""


class ContextLostError(DeviceError):
    """A fault has destroyed the GPU's context. Nothing in this process can use that GPU again; the CPU still works."""


class CancelledError(Error, RuntimeError):
    """Ctrl-C stopped the query, and the program's handler of it raised nothing."""


class DeadlineExceededError(Error, TimeoutError):
    """The query ran past the block's timeout."""


class InternalError(Error, RuntimeError):
    """A bug in planfuse."""


def from_native(
    class_name: str, summary: str, problems: list[tuple[str, tuple[int, int] | None, str | None]], sql: str
) -> Error:
    """The exception for an error of the library. A problem is a message, a range of characters of `sql`, and help."""
    kind: type[Error] = globals()[class_name]
    lines = []
    for message, span, advice in problems:
        lines.append(f"not supported: {message}" if kind is UnsupportedError else message)
        if span is not None:
            lines += _quote(sql, *span)
        if advice is not None:
            lines.append(f"help: {advice}")
    error = kind("\n".join(lines) or summary)
    if isinstance(error, UnsupportedError):
        error.reasons = tuple(message for message, _, _ in problems)
    return error


def _quote(sql: str, start: int, end: int) -> list[str]:
    """The line on which a range starts, with the range marked."""
    *above, before = re.split(r"\r\n|[\r\n]", sql[:start])
    place = f"  at line {len(above) + 1}, column {len(before) + 1}:"
    rest = re.split(r"[\r\n]", sql[start:], maxsplit=1)[0]
    marked = rest[: min(max(end - start, 0), 2 * _QUOTED)]
    after = rest[len(marked) :]
    before = before.lstrip()
    before = before if len(before) <= _QUOTED else f"...{before[-_QUOTED:]}"
    after = after if len(after) <= _QUOTED else f"{after[:_QUOTED]}..."
    line = "".join(character if character.isprintable() else " " for character in before + marked + after)
    return [place, f"    {line}", f"    {' ' * _width(before)}{'^' * max(_width(marked), 1)}"]


def _width(text: str) -> int:
    return sum(0 if unicodedata.combining(it) else 2 if unicodedata.east_asian_width(it) in "WF" else 1 for it in text)
