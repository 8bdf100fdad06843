"""Patches Polars so that queries reach a given engine without naming it. The pytest plugin is built on this."""

import functools
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

import polars as pl
import polars.functions.lazy
import polars.lazyframe.frame
import pytest
from polars.lazyframe import engine_config

METHODS = ("collect", "sink_parquet", "sink_csv", "sink_ipc", "sink_ndjson", "sink_batches")
POLARS_ENGINES = ("in-memory", "streaming")


def reroute(patches: pytest.MonkeyPatch, engine: pl.Engine, *, named: bool, eager: bool) -> None:
    """Sends to `engine` the queries that name none, until `patches` are undone.

    `named` adds those that name one of Polars' own engines, and `eager` the plans behind eager operations.
    """

    def takes(options: dict[str, Any]) -> bool:
        asked = options.get("engine", "auto")
        if not isinstance(asked, str):
            return False
        # A DataFrame's writers name an engine themselves, and only this flag tells their calls from a user's.
        if getattr(getattr(options.get("optimizations"), "_pyoptflags", None), "eager", False):
            return eager and asked in ("auto", *POLARS_ENGINES)
        if asked == "auto":
            return engine_config.get_engine_affinity_override() is None
        return named and asked in POLARS_ENGINES

    def rerouted(function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def call(*arguments: Any, **options: Any) -> Any:
            if takes(options) and is_users(sys._getframe().f_back):
                options["engine"] = engine
            return function(*arguments, **options)

        return call

    for name in METHODS:
        patches.setattr(pl.LazyFrame, name, rerouted(getattr(pl.LazyFrame, name)))
    collect_all = rerouted(pl.collect_all)
    for module in (pl, polars.functions, polars.functions.lazy):
        patches.setattr(module, "collect_all", collect_all)

    if eager:
        stock = engine_config._eager_engine

        def eager_engine() -> pl.Engine:
            return engine if is_users(sys._getframe().f_back) else stock()

        for module in (engine_config, polars.lazyframe.frame, polars.functions.lazy):
            patches.setattr(module, "_eager_engine", eager_engine)


def is_users(frame: FrameType | None) -> bool:
    """Whether the nearest caller outside Polars is also outside planfuse.

    The engine uses Polars itself, also to fall back, and must not be handed those calls. A flag for "inside the engine"
    could not tell them from a UDF's, since Polars runs callbacks on the calling thread or on any of its own.
    """
    while frame is not None:
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if package not in ("polars", "functools") and frame.f_globals is not globals():
            return bool(package != "planfuse")
        frame = frame.f_back
    return False
