"""A result that stays on its device, and its columns."""

from __future__ import annotations

from collections.abc import Iterator

from planfuse import _native

_CPU = 1


class DeviceTable:
    """The result of `Query.to_device`. It is complete, so any stream may read it at once.

    It is a table of Arrow's C Device interface, and `table[name]` is a column of DLPack's. Neither is a copy. The memory
    is freed when this table and all that was taken from it are gone.
    """

    def __init__(self, native: _native.DeviceTable) -> None:
        self._native = native

    @property
    def columns(self) -> list[str]:
        """The names of the columns. `pyarrow.schema(table)` gives their types."""
        return self._native.columns()

    @property
    def num_rows(self) -> int:
        """The length of each column."""
        return self._native.num_rows

    @property
    def device(self) -> str:
        """Such as "cuda:0" or "cpu"."""
        kind, number = self._native.device
        return "cpu" if kind == _CPU else f"cuda:{number}"

    def __iter__(self) -> Iterator[str]:
        return iter(self.columns)

    def __getitem__(self, name: str) -> DeviceColumn:
        names = self.columns
        if name not in names:
            raise KeyError(f"the result has no column {name!r}; it has {', '.join(names)}")
        if names.count(name) > 1:
            raise KeyError(f"the result has several columns named {name!r}; rename them with AS")
        return DeviceColumn(self._native, names.index(name))

    def __arrow_c_schema__(self) -> object:
        return self._native.export_schema()

    def __arrow_c_device_array__(self, requested_schema: object = None, **options: object) -> tuple[object, object]:
        _refuse(options)
        return self._native.export_schema(), self._native.export_array()

    def __arrow_c_device_stream__(self, requested_schema: object = None, **options: object) -> object:
        _refuse(options)
        return self._native.export_stream()

    def __repr__(self) -> str:
        return f"<planfuse.DeviceTable on {self.device}: {self.num_rows} rows of {', '.join(self.columns)}>"


class DeviceColumn:
    """A column of a `DeviceTable`, for the `from_dlpack` of PyTorch, CuPy, NumPy and others.

    That raises `BufferError` unless it holds numbers or booleans, and no NULL.
    """

    def __init__(self, table: _native.DeviceTable, position: int) -> None:
        self._table = table
        self._position = position

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._table.device

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        # No work on the column is unfinished, so the consumer's stream has nothing to wait for.
        if stream is not None and (not isinstance(stream, int) or stream < -1):
            raise ValueError(f"a stream is None, -1 or the handle of a CUDA stream, not {stream!r}")
        if stream not in (None, -1) and self._table.device[0] == _CPU:
            raise ValueError("a stream was given, but the column is on the CPU")
        if dl_device is not None and tuple(dl_device) != self._table.device:
            raise BufferError("the column cannot move to another device; take it where it is, and then move the tensor")
        if copy:
            raise BufferError("the column is only ever shared; take it without copy=True, and then copy the tensor")
        return self._table.export_tensor(self._position, max_version is not None and max_version[0] >= 1)

    def __repr__(self) -> str:
        return f"<planfuse.DeviceColumn {self._table.columns()[self._position]!r} of {self._table.num_rows} rows>"


def _refuse(options: dict[str, object]) -> None:
    """The interface may gain keywords, each of which is None unless it asks for something."""
    if given := [name for name, value in options.items() if value is not None]:
        raise NotImplementedError(f"planfuse does not know the options {', '.join(given)}")
