"""The engine that Polars calls."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import functools
from collections import deque
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import polars as pl

import planfuse
from planfuse import _device, _drafts, _frames, _messages, _native

from . import scans, sharing, sinks
from .reader import Reader
from .refusal import Refusal
from .translation import Translation

if TYPE_CHECKING:
    import distributed

# After these, Polars can still give its own answer, or raise its own error.
_RECOVERABLE = (
    planfuse.UnsupportedError,
    planfuse.QueryFailedError,
    planfuse.LimitError,
    planfuse.FileError,
    planfuse.TableError,
    planfuse.OutOfMemoryError,
    planfuse.InternalError,
)

# Passes of Polars' optimiser whose work planfuse does itself.
_NEEDLESS = ("comm_subexpr_elim", "join_order", "row_estimate", "pre_partition_hive", "streaming")
# Nodes that the traverser does not show, and the passes that make them.
_HIDING = {
    "total order min_by": ["simplify_expression"],
    "nested loop join": ["predicate_pushdown"],
    "fused predicate": ["predicate_pushdown"],
    scans.NARROWED_ARROW_SCAN: ["predicate_pushdown", "slice_pushdown"],
}
_MOST_EARLIER = 16


@functools.cache
def _default_session() -> planfuse.Session:
    return planfuse.Session()


def _polars(optimizations: pl.QueryOptFlags) -> Any:
    """The engine that Polars would use if it were not given one."""
    return pl.InMemoryEngine() if optimizations._pyoptflags.eager else pl.lazyframe.engine._AutoEngine()


def _on_polars(method: str, frame: pl.LazyFrame, *arguments: Any, **options: Any) -> Any:
    """Calls a method of Polars' own engine. Its sinks write in place, so a failed one would destroy an older file."""
    call = getattr(_polars(options["optimizations"]), method)
    if method == "collect" and not options.get("background"):
        with sinks.drafted(frame) as plan:
            return call(plan, *arguments, **options)
    if not method.startswith("sink") or options.get("lazy"):
        return call(frame, *arguments, **options)
    with _drafts.replacing(arguments[0]) as path:
        return call(frame, path, *arguments[1:], **options)


def _read_without(passes: Iterable[str], frame: pl.LazyFrame, flags: pl.QueryOptFlags, may_parse_text: bool) -> Reader:
    native = copy.copy(flags)._pyoptflags
    for name in passes:
        if hasattr(native, name):
            setattr(native, name, False)
    return Reader(pl.LazyFrame._from_pyldf(frame._ldf.with_optimizations(native)), may_parse_text)


def _translate(
    frame: pl.LazyFrame, flags: pl.QueryOptFlags, may_parse_text: bool, hiding: Iterable[str] = ()
) -> tuple[Translation, sinks.Sink | None]:
    try:
        reader = _read_without([*_NEEDLESS, *hiding], frame, flags, may_parse_text)
        root, sink = sinks.split(reader)
        return Translation(reader, root), sink
    except Refusal as refusal:
        culprits = [name for made in _HIDING if any(made in it for it in refusal.reasons) for name in _HIDING[made]]
        if hiding or not culprits:
            raise
    return _translate(frame, flags, may_parse_text, culprits)


def _listed(reasons: list[str]) -> str:
    return "".join(f"\n- {reason}" for reason in reasons)


class PolarsEngine(pl.Engine):
    """Runs Polars' queries as fused kernels: `frame.collect(engine=planfuse.PolarsEngine())`.

    A query that it cannot run is left to Polars, whole, with a `FallbackWarning` that lists the reasons.

    Args:
        raise_on_fail: Raises an error instead of leaving a query to Polars.
        session: Holds the compiled kernels and the column cache. Engines share one by default.
        device: As for `device_context`. By default, that of the block in which a query is collected.
        memory_limit: The most bytes that queries may hold on the device.
        client: A `distributed.Client`, whose workers run the queries. The device and the limit are then each worker's.
    """

    # A DataFrame's own methods do one small step each, which is not worth compiling.
    _takes_eager = False
    # Within `collect_all`, its latest queries. They keep the columns that they have loaded from frames.
    _earlier: deque[planfuse.Query] | None = None

    def __init__(
        self,
        *,
        raise_on_fail: bool = False,
        session: planfuse.Session | None = None,
        device: _device.Device | None = None,
        memory_limit: int | None = None,
        client: distributed.Client | None = None,
    ) -> None:
        if not isinstance(session, planfuse.Session | None):
            raise TypeError(f"session is a planfuse.Session, not {type(session).__name__}")
        if client is not None:
            planfuse.dask._client.check_client(client)
        self._raise_on_fail, self._session, self._client = raise_on_fail, session, client
        self._device = None if device is None else _device.device_name(device)
        self._memory_limit = None if memory_limit is None else _device.byte_count(memory_limit)

    @property
    def name(self) -> str:
        return "planfuse"

    @property
    def plan_engine(self) -> str:
        return "in-memory"

    @property
    def session(self) -> planfuse.Session:
        """The session that runs its queries, as for `engine.session.release_memory()`."""
        return self._session or _default_session()

    def explain(self, frame: pl.LazyFrame) -> str:
        """Says why a query would be left to Polars, or else shows planfuse's plan for it. It needs no GPU."""
        try:
            translation, _ = _translate(frame, pl.QueryOptFlags(), False)
            query = translation.query(self.session)
            if query is None:
                return "planfuse runs this query, which only picks columns of a frame."
            return "planfuse runs this query:\n" + query.explain("optimized")
        except Refusal as refusal:
            reasons = refusal.reasons
        except _RECOVERABLE as error:
            reasons = [str(error)]
        return "planfuse leaves this query to Polars, because of:" + _listed(reasons)

    def _record(self, reasons: list[str]) -> None:
        """Hears of each plan that has run. It was left to Polars if there are reasons."""
        if reasons:
            _messages.warn("Polars ran this query, because of:" + _listed(reasons), planfuse.FallbackWarning)

    def _query(self, translation: Translation) -> planfuse.Query | None:
        query = translation.query(self.session)
        if query is not None and self._earlier is not None:
            _native.PolarsPlan.share_frames(query._native, [it._native for it in self._earlier])
            self._earlier.append(query)
        return query

    def _run(self, query: planfuse.Query) -> _native.Batches:
        if self._client is not None:
            return planfuse.dask._client.batches(query, self._client, self._device, self._memory_limit)
        return query._collect(_device.current_context(self._device, self._memory_limit))

    def _write(self, translation: Translation, query: planfuse.Query | None, sink: sinks.Sink | None) -> bool:
        """Has planfuse write the result, unless the file would differ from Polars' own."""
        if query is None or sink is None or self._client is not None or not translation.is_given_by(query):
            return False
        if (writing := sink.writing(pl.Schema(query))) is None:
            return False
        query._native.write(str(sink.path), writing, _device.current_context(self._device, self._memory_limit))
        return True

    def _attempt(
        self, frame: pl.LazyFrame, flags: pl.QueryOptFlags, called: sinks.Sink | None = None, parses_text: bool = True
    ) -> pl.DataFrame | list[str] | None:
        """The result, or the reasons to leave the query to Polars, or None if the sink that was called is written."""
        translation = None
        try:
            translation, sink = _translate(frame, flags, parses_text)
            parses_text = translation.parses_text
            if parses_text and (reason := translation.known_text_refusal()):
                _messages.note(f"Polars parses this query's text: {reason}")
                return self._attempt(frame, flags, called, False)
            query = self._query(translation)
            if self._write(translation, query, sink or called):
                self._record([])
                return None if sink is None else pl.DataFrame()
            result = None if query is None else _frames.to_polars(self._run(query))
        except Refusal as refusal:
            return self._refuse(refusal.reasons)
        except _RECOVERABLE as error:
            if parses_text and isinstance(error, planfuse.FileError | planfuse.UnsupportedError):
                _messages.note(f"Polars parses this query's text: {error}")
                if translation is not None:
                    translation.remember_text_refusal(error)
                return self._attempt(frame, flags, called, False)
            if self._raise_on_fail:
                raise
            return [str(error)]
        rows = translation.finish(result)
        if result is not None:
            self._record([])
        if sink is None:
            return rows
        with _drafts.replacing(sink.path) as path:
            return dataclasses.replace(sink, path=path).lazily(rows.lazy()).collect(engine=_polars(flags))

    def _refuse(self, reasons: list[str]) -> list[str]:
        if self._raise_on_fail:
            error = planfuse.UnsupportedError("planfuse cannot run this query, because of:" + _listed(reasons))
            error.reasons = tuple(reasons)
            raise error from None
        return reasons

    def _delegate(self, method: str, frame: pl.LazyFrame, reasons: list[str], *arguments: Any, **options: Any) -> Any:
        """The warning comes last, since a query on which Polars raises its own error needs none."""
        outcome = _on_polars(method, frame, *arguments, **options)
        self._record(reasons)
        return outcome

    def _through(self, method: str, frame: pl.LazyFrame, *arguments: Any, **options: Any) -> Any:
        """Runs the query, and calls a method of Polars' own engine on the result."""
        polars = functools.partial(_on_polars, method)
        # Polars 1.44 asks the engine for a lazy sink too.
        is_lazy_sink = options.get("lazy") and method.startswith("sink")
        if is_lazy_sink or options["optimizations"]._pyoptflags.eager and not self._takes_eager:
            return polars(frame, *arguments, **options)
        called = sinks.Sink(method, arguments[0], options) if method.startswith("sink") else None
        outcome = self._attempt(frame, options["optimizations"], called)
        if isinstance(outcome, list):
            return self._delegate(method, frame, outcome, *arguments, **options)
        return outcome if method == "collect" or outcome is None else polars(outcome.lazy(), *arguments, **options)

    def collect(self, lf: pl.LazyFrame, **options: Any) -> Any:
        if options.get("background") or options.get("post_opt_callback"):
            reasons = self._refuse(["a query in the background, or with a callback"])
            return self._delegate("collect", lf, reasons, **options)
        return self._through("collect", lf, **options)

    def collect_all(self, lfs: Iterable[pl.LazyFrame], *, optimizations: pl.QueryOptFlags) -> list[pl.DataFrame]:
        frames, engine = list(lfs), copy.copy(self)
        engine._earlier, done = deque(maxlen=_MOST_EARLIER), {}
        # What is not done together is tried alone, which gives any warning or error.
        with contextlib.suppress(Refusal, RecursionError, pl.exceptions.PolarsError, *_RECOVERABLE):
            if len(frames) > 1 and not optimizations._pyoptflags.eager:
                reader = _read_without(_NEEDLESS, sharing.together(frames), optimizations, True)
                for at, rows in sharing.results(reader, functools.partial(engine._compute, reader)):
                    done[at] = rows
                    engine._record([])
        alone = functools.partial(engine.collect, optimizations=optimizations)
        return [done[at] if at in done else alone(frame) for at, frame in enumerate(frames)]

    def _compute(self, reader: Reader, root: int) -> pl.DataFrame:
        query = self._query(translation := Translation(reader, root))
        return translation.finish(None if query is None else _frames.to_polars(self._run(query)))

    def collect_async(self, lf: pl.LazyFrame, **options: Any) -> Any:
        return self._delegate("collect_async", lf, self._refuse(["`collect_async`"]), **options)

    def collect_all_async(self, lfs: Any, **options: Any) -> Any:
        return self._delegate("collect_all_async", lfs, self._refuse(["`collect_all_async`"]), **options)

    collect_batches: Any = functools.partialmethod(_through, "collect_batches")
    execute: Any = functools.partialmethod(_through, "execute")
    sink_parquet: Any = functools.partialmethod(_through, "sink_parquet")
    sink_csv: Any = functools.partialmethod(_through, "sink_csv")
    sink_ipc: Any = functools.partialmethod(_through, "sink_ipc")
    sink_ndjson: Any = functools.partialmethod(_through, "sink_ndjson")
    sink_batches: Any = functools.partialmethod(_through, "sink_batches")
