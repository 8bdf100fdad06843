"""From a LazyFrame to the query that planfuse runs, and from its result back to a DataFrame.

Both steps to the query are remembered by the plan's plain data. That has no rows of a frame in memory, so such a frame's
query is made anew from the remembered nodes, while one over files stays compiled for as long as the files stay the same.
"""

from __future__ import annotations

import functools
import threading
import weakref
from collections import OrderedDict

import polars as pl

from planfuse import FileError, Query, Session, _native

from . import dtypes, probes
from .reader import Reader
from .refusal import Refusal
from .relations import Relations
from .tables import Files, Rows

_MOST_REMEMBERED = 256
# In characters of plain data.
_LONGEST_REMEMBERED = 100_000

_lock = threading.Lock()
_queries: weakref.WeakKeyDictionary[Session, OrderedDict[object, Query]] = weakref.WeakKeyDictionary()
# Why planfuse could not parse the text of some files, by their versions and, unless the fault is theirs alone, the plan.
_text_refusals: OrderedDict[object, str] = OrderedDict()


@functools.lru_cache(_MOST_REMEMBERED)
def _nodes_of(document: str) -> _native.PolarsPlan:
    answers: dict[str, str] = {}
    while (plan := _native.PolarsPlan(document, answers)).questions:
        answers |= {question: probes.answer(question) for question in plan.questions}
    return plan


class Translation:
    """Raises a `Refusal` if the query must be left to Polars."""

    def __init__(self, reader: Reader, root: int) -> None:
        # A frame's nested columns are quickest to gather on the host, so they stay there unless the query looks into them.
        for holds_nested in (False, True):
            relations = Relations(reader, holds_nested)
            try:
                self._document = relations.document(root)
            except RecursionError:
                raise Refusal("a plan that nests this deeply") from None
            is_remembered = len(self._document) <= _LONGEST_REMEMBERED
            self._plan = (_nodes_of if is_remembered else _nodes_of.__wrapped__)(self._document)
            if not (self._plan.refusals and relations.tables.leaves_nested):
                break
        if self._plan.refusals:
            raise Refusal(*self._plan.refusals)
        self._tables, self._schema, self.parses_text = relations.tables.all, reader.schema(root), reader.parses_text

    @functools.cached_property
    def _versions(self) -> tuple[object, ...]:
        return tuple(table.version() for table in self._tables if isinstance(table, Files))

    def known_text_refusal(self) -> str | None:
        """Why these files have been left to Polars' parser before. Finding that out again would take a pass over them."""
        with _lock:
            return _text_refusals.get(self._versions) or _text_refusals.get((self._versions, self._document))

    def remember_text_refusal(self, error: Exception) -> None:
        key = self._versions if isinstance(error, FileError) else (self._versions, self._document)
        with _lock:
            _text_refusals[key] = str(error)
            if len(_text_refusals) > _MOST_REMEMBERED:
                _text_refusals.popitem(last=False)

    def query(self, session: Session) -> Query | None:
        """There is none if the result is only columns of a frame in memory."""
        if not any(is_computed for _, is_computed, _ in self._plan.columns):
            return None
        tables = [Rows(height or 0) if given is None else self._tables[given] for given, height in self._plan.tables]
        files = [table for table in tables if isinstance(table, Files)]
        key = (self._document, *(table.version() for table in files)) if len(files) == len(tables) else None
        with _lock:
            known = _queries.setdefault(session, OrderedDict())
            if key in known:
                known.move_to_end(key)
                return known[key]
        query = Query(self._plan.query(session._native, [table.source() for table in tables]))
        if key is not None:
            with _lock:
                known[key] = query
                if len(known) > _MOST_REMEMBERED:
                    known.popitem(last=False)
        return query

    def is_given_by(self, query: Query) -> bool:
        """Whether the query's result is Polars' as it stands, with nothing left for `finish` to do."""
        return all(origin is None for origin, _, _ in self._plan.columns) and pl.Schema(query) == self._schema

    def finish(self, result: pl.DataFrame | None) -> pl.DataFrame:
        """Polars' result, from that of the query."""
        computed, finished = iter([] if result is None else result.get_columns()), {}
        for (name, dtype), (origin, is_computed, descending) in zip(self._schema.items(), self._plan.columns):
            if origin is None:
                series = dtypes.from_device(next(computed), dtype)
                # This lets Polars take short cuts later.
                finished[name] = series if descending is None else series.set_sorted(descending=descending)
            else:
                table = self._tables[origin[0]]
                assert isinstance(table, Rows)
                series, _ = table.columns[origin[1]]
                finished[name] = series.gather(next(computed)) if is_computed else series
        return pl.DataFrame(finished)
