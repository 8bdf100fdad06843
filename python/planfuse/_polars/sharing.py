"""The groupings that several queries of `collect_all` have in common, which are computed once."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

import polars as pl

from .reader import Reader
from .refusal import Refusal

# These give no more rows than they take.
_NARROWING = ("Cache", "Filter", "HStack", "Select", "SimpleProjection", "Slice", "Sort")


def together(frames: Sequence[pl.LazyFrame]) -> pl.LazyFrame:
    """One plan, in which Polars' optimiser marks the common parts. It must end in distinct sinks, but is never run."""
    return pl.collect_all([it.sink_ipc(f"{os.devnull}/{at}", lazy=True) for at, it in enumerate(frames)], lazy=True)


def _kind(reader: Reader, node: int) -> str:
    try:
        return type(reader.relation(node)).__name__
    except Refusal:
        return ""


def _is_grouping(reader: Reader, node: int) -> bool:
    """Its result passes through the host, which is worth it only for an operator that mostly gives few rows."""
    while (kind := _kind(reader, node)) in _NARROWING:
        (node,) = reader.inputs(node)
    return kind in ("GroupBy", "Distinct")


def _caches(reader: Reader, node: int, found: dict[object, int]) -> dict[object, int]:
    """Adds the input of each cache at or beneath the node, by the cache's id. Inner ones come first."""
    cache = reader.relation(node).id_ if _kind(reader, node) == "Cache" else None
    if cache not in found:
        for child in reader.inputs(node):
            _caches(reader, child, found)
            if cache is not None:
                found[cache] = child
    return found


def results(reader: Reader, compute: Callable[[int], pl.DataFrame]) -> Iterator[tuple[int, pl.DataFrame]]:
    """The position and the result of each query of `together` that shares a grouping. `compute` runs a relation."""
    roots = [reader.inputs(sink)[0] for sink in reader.inputs(reader.root)]
    caches = [_caches(reader, root, {}) for root in roots]
    users = Counter(cache for own in caches for cache in own)
    for position, (root, own) in enumerate(zip(roots, caches)):
        shared = {cache: node for cache, node in own.items() if users[cache] > 1 and _is_grouping(reader, node)}
        for cache, node in shared.items():
            if cache not in reader.computed:
                reader.computed[cache] = compute(node)
        if shared:
            yield position, compute(root)
