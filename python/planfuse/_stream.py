"""A result that comes to the host a batch at a time."""

from __future__ import annotations

from typing import TYPE_CHECKING

from planfuse import _extras, _native

if TYPE_CHECKING:
    import pyarrow
    from typing_extensions import Self


class BatchStream:
    """The batches of a result, from `Query.batches`. It holds the result's device memory until it ends or is closed.

    Iterating gives `pyarrow.RecordBatch`es. Without pyarrow, hand it to any library that reads `__arrow_c_stream__`.
    Either way each batch is read once.
    """

    def __init__(self, native: _native.Stream) -> None:
        self._native: _native.Stream | None = native

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> pyarrow.RecordBatch:
        reader = _extras.require("pyarrow", "iterating over batches").RecordBatchReader
        batch = self._open().next_batch()
        if batch is None:
            raise StopIteration
        return reader.from_stream(batch).read_next_batch()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        capsule = self._open().export()
        self._native = None
        return capsule

    def close(self) -> None:
        """Drops the batches that are left."""
        native, self._native = self._native, None
        if native is not None:
            native.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _open(self) -> _native.Stream:
        if self._native is None:
            raise ValueError("the batches were closed or handed to another library; call Query.batches again")
        return self._native
