"""Random LazyFrames on `PolarsEngine`, which must give Polars' own values and types, or leave the query to it."""

import datetime
import decimal
from unittest import mock

import planfuse
import polars as pl
from polars.testing import assert_frame_equal

from . import lazy_patterns as made_of
from . import tables as random_tables
from .tables import kind_of
from .tree import Finding, Node, check_and_shrink, fill, listed, optional, phrase, word

NAMES = {"pl": pl, "Decimal": decimal.Decimal, "date": datetime.date, "datetime": datetime.datetime}
PLAINEST = {"int": "pl.col('id')", "bool": "(pl.col('id') >= 0)"}
# A panic is no Exception.
POLARS_FAILS = (Exception, pl.exceptions.PanicException)


class Generator:
    def __init__(self, random, table):
        self.random, self.columns = random, [Node(kind_of(it), f"pl.col('{it}')") for it in table.column_names]

    def kind(self):
        return self.random.choice(self.columns).kind

    def expand(self, kind, pattern, size, same=None):
        same = same or self.kind()

        def make(hole):
            if hole in made_of.WORDS:
                return word(self.random.choice(made_of.WORDS[hole]))
            if hole == "key":
                return self.random.choice(self.columns)
            return (
                self.total(kind, size - 1) if hole == "total" else self.value(same if hole == "T" else hole, size - 1)
            )

        return fill(kind, pattern, make)

    def either(self, kind, own, common, size):
        """One of the kind's own patterns, or one of those for any kind."""
        if kind == "approx" or kind in own and self.random.random() < 0.65:
            return self.expand(kind, self.random.choice(own[kind]), size)
        return self.expand(kind, self.random.choice(common), size, kind)

    def value(self, kind, size):
        columns = [it for it in self.columns if it.kind == kind]
        if columns and self.random.random() < (0.9 if size <= 0 else 0.25):
            return self.random.choice(columns)
        if size < 0 or size == 0 and columns:
            return Node(kind, self.random.choice(made_of.LITERALS[kind]))
        return self.either(kind, made_of.ELEMENTWISE, made_of.ANY_KIND, size)

    def total(self, kind, size):
        return self.either(kind, made_of.TOTALS, made_of.TOTALS_OF_ANY_KIND, max(size, 1))

    def items(self, make):
        kinds = [self.kind() if self.random.random() < 0.8 else "approx" for _ in range(self.random.randint(1, 3))]
        return listed(phrase(f"c{at}={{0}}", make(kind, 2)) for at, kind in enumerate(kinds))

    def whole(self):
        pick = self.random.choice
        steps = [optional("{0}", self.expand("", pick(made_of.STEPS), 2)) for _ in range(pick([0, 0, 1, 1, 2, 3]))]
        match pick(["select", "with_columns", "with_columns", "group_by", "group_by", "join"]):
            case "group_by":
                keys = listed(phrase(f"k{at}={{0}}", self.value(self.kind(), 0)) for at in range(pick([1, 1, 2])))
                last = phrase(".group_by({0}, maintain_order=True).agg({1})", keys, self.items(self.total))
            case "join":
                last = self.expand("", made_of.JOIN, 1)
            case method:
                last = phrase(f".{method}({{0}})", self.items(self.value))
        return phrase("t0{0}", listed([*steps, last], ""))


def problem(found, expected):
    try:
        assert_frame_equal(found, expected, rel_tol=1e-5, abs_tol=1e-6)
    except AssertionError as error:
        return str(error)


def frame_of(table):
    """One of an odd height is in two chunks."""
    whole, cut = pl.DataFrame(table), len(table) // 3
    return pl.concat([whole[:cut], whole[cut:]], rechunk=False) if whole.height % 2 else whole


def check(tree, tables, devices):
    frames = {name: frame_of(table).lazy() for name, table in tables.items()}
    try:
        frame = eval(tree.text(), NAMES | frames)
        expected = frame.collect(engine="in-memory")
    except POLARS_FAILS:
        return "failed on Polars"
    for device in devices:
        try:
            # The taller frames are taken series by series, as large ones are.
            with mock.patch.object(planfuse._frames, "MANY_ROWS", 8):
                found = frame.collect(engine=planfuse.PolarsEngine(device=device, raise_on_fail=True))
        except (planfuse.UnsupportedError, planfuse.QueryFailedError):
            return "left to Polars"
        except POLARS_FAILS as error:
            raise Finding(type(error).__name__, error) from None
        if difference := problem(found, expected):
            for options in ({"engine": "streaming"}, {"engine": "in-memory", "optimizations": pl.QueryOptFlags.none()}):
                try:
                    if not problem(found, frame.collect(**options)):
                        return "Polars agrees only on its other engine, or without its optimiser"
                except POLARS_FAILS:
                    continue
            raise Finding(f"Polars differs in {'values' if found.schema == expected.schema else 'types'}", difference)
    return "compared"


def case(random, devices):
    tables = {name: random_tables.table(random)[0] for name in ("t0", "t1")}
    tree = Generator(random, tables["t0"]).whole()
    return check_and_shrink(lambda *case: check(*case, devices), tree, tables, PLAINEST)
