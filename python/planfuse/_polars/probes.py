"""Facts that differ between releases of Polars, and so are found by trying."""

from __future__ import annotations

import polars as pl


def ask(question: pl.Expr) -> pl.Series:
    """Goes straight to Polars' own engine, even where this one has been made the default."""
    frame = pl.InMemoryEngine().collect(pl.LazyFrame().select(question), optimizations=pl.QueryOptFlags())
    assert isinstance(frame, pl.DataFrame)
    return frame.to_series()
