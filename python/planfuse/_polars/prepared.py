"""Keeps the queries over files that a session has compiled, so that collecting an equal plan again only runs it."""

from __future__ import annotations

import threading
import weakref
from collections import OrderedDict

from planfuse import Query, Session, _frames, _native

from .tables import Tables

_MOST_QUERIES = 256
_lock = threading.Lock()
_queries: weakref.WeakKeyDictionary[Session, OrderedDict[object, Query]] = weakref.WeakKeyDictionary()


def prepare(session: Session, document: str, tables: Tables) -> Query:
    version = tables.version()
    with _lock:
        known = _queries.setdefault(session, OrderedDict())
        if (document, version) in known:
            known.move_to_end((document, version))
            return known[document, version]
    sources = [
        (it.name, None if it.rows is None else _frames.to_batches(it.rows), it.key, list(it.paths), it.use_statistics)
        for it in tables.all
    ]
    query = Query(_native.query_from_steps(session._native, document, sources))
    if version is not None:
        with _lock:
            known[document, version] = query
            if len(known) > _MOST_QUERIES:
                known.popitem(last=False)
    return query
