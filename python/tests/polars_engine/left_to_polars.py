"""Checks of queries that the engine must not answer itself."""

import planfuse
import polars as pl
import pytest
from polars.testing import assert_frame_equal


def check_falls_back(query):
    with pytest.warns(planfuse.FallbackWarning):
        found = query.collect(engine=planfuse.PolarsEngine())
    assert_frame_equal(found, query.collect(engine="in-memory"))


def check_polars_raises(query):
    with pytest.raises(pl.exceptions.PolarsError) as expected:
        query.collect(engine="in-memory")
    with pytest.raises(expected.type):
        query.collect(engine=planfuse.PolarsEngine())
