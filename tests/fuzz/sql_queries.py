"""Random queries whose answer is fixed: wherever an order matters, it leaves no ties between rows that differ."""

import itertools
from dataclasses import dataclass, replace

from . import sql_patterns as made_of
from .tables import KINDS, kind_of
from .tree import Node, fill, listed, optional, phrase, word

JOINS = ["JOIN", "JOIN", "LEFT JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN"]
SETS = ["UNION ALL", "UNION ALL", "UNION", "INTERSECT", "EXCEPT", "INTERSECT ALL", "EXCEPT ALL"]
BOUNDS = ["UNBOUNDED PRECEDING", "3 PRECEDING", "1 PRECEDING", "CURRENT ROW", "2 FOLLOWING", "UNBOUNDED FOLLOWING"]
WIDEST = {
    "int": "BIGINT",
    "dec": "DECIMAL(30, 3)",
    "float": "DOUBLE",
    "text": "TEXT",
    "date": "DATE",
    "time": "TIMESTAMP",
    "bool": "BOOLEAN",
}
PLAINEST = {kind: literals[0] for kind, literals in made_of.LITERALS.items()}


@dataclass(frozen=True)
class Scope:
    """The values that an expression may use: its query's own, and those of the queries around it."""

    own: tuple = ()
    outer: tuple = ()
    # How deep further queries may nest.
    depth: int = 0

    def inside(self):
        return Scope((), self.own + self.outer, self.depth - 1)

    def plain(self):
        return Scope(self.own)


class Generator:
    def __init__(self, random, tables):
        self.random, self.numbers = random, itertools.count()
        self.tables = {name: [(it, kind_of(it)) for it in table.column_names] for name, table in tables.items()}

    def chance(self, share):
        return self.random.random() < share

    def kind(self, scope):
        """Most often one that some column has."""
        return self.random.choice(scope.own).kind if scope.own and self.chance(0.85) else self.random.choice(KINDS)

    def kinds(self, most=4):
        return self.random.choices(KINDS, [8, 2, 2, 3, 1, 1, 1], k=self.random.randint(1, most))

    def expand(self, kind, choices, scope, size, **special):
        # Those that need no literals are likelier.
        lacking = [f"<{it}>" for it in KINDS if all(column.kind != it for column in scope.own + scope.outer)]
        (pattern,) = self.random.choices(choices, [1 if any(map(it.count, lacking)) else 6 for it in choices])
        same = self.kind(scope) if "<T>" in pattern and kind in ("bool", "int", "approx") else kind
        same = kind if pattern in made_of.ANY_KIND + made_of.OF_ANY_KIND + PICKING else same

        def make(hole):
            if hole in special:
                return special[hole]()
            if hole in made_of.WORDS:
                return word(self.random.choice(made_of.WORDS[hole]))
            return self.value(same if hole == "T" else hole, scope, size - 1)

        return fill(kind, pattern, make)

    def value(self, kind, scope, size=2):
        if kind == "approx":
            return self.expand(kind, made_of.SCALARS[kind], scope, size)
        near = scope.outer if scope.outer and self.chance(0.3) else scope.own
        columns = [it for it in near if it.kind == kind]
        if columns and self.chance(0.85 if size <= 0 else 0.15 if kind == "bool" else 0.5):
            return self.random.choice(columns)
        if size < 0 or size == 0 and (kind != "bool" or self.chance(0.2)):
            return Node(kind, self.random.choice(made_of.LITERALS[kind]))
        if scope.depth > 0 and size > 0 and self.chance(0.25 if kind == "bool" else 0.07):
            return self.subquery(kind, scope)
        return self.expand(kind, made_of.ANY_KIND if self.chance(0.15) else made_of.SCALARS[kind], scope, size)

    def subquery(self, kind, scope):
        if kind != "bool" or self.chance(0.1):
            shape = self.random.choice([self.totals, self.totals, self.first_row])
            return Node(kind, "({0})", (shape([kind], scope.inside()),))
        of = self.kind(scope)
        rows, pick = self.query([of], scope.inside()), self.random.choice
        test = pick(["IN", "NOT IN", f"{pick(made_of.WORDS['compare'])} {pick(['ANY', 'ALL'])}", "", ""])
        if not test:
            return Node(kind, f"({pick(made_of.WORDS['not'])}EXISTS ({{0}}))", (rows,))
        return Node(kind, f"({{0}} {test} ({{1}}))", (self.value(of, scope.plain(), 1), rows))

    def equality(self, left, right):
        pairs = [(a, b) for a in left for b in right if a.kind == b.kind]
        if not pairs:
            return Node("bool", "true")
        test = self.random.choice(["="] * 8 + ["<", ">=", "IS NOT DISTINCT FROM"])
        return Node("bool", f"({{0}} {test} {{1}})", self.random.choice(pairs))

    def across(self, one, other, depth):
        """Compares a column of one side of a join with a subquery of the other side."""
        column, inside = self.random.choice(one), Scope((), other, depth - 1)
        if self.chance(0.3):
            return Node("bool", "({0} IN ({1}))", (column, self.select([column.kind], inside)))
        shape = self.random.choice([self.totals, self.first_row])
        return Node("bool", "({0} = ({1}))", (column, shape([column.kind], inside)))

    def source(self, scope):
        """One item of FROM, and its columns."""
        alias = f"r{next(self.numbers)}"
        if scope.depth > 0 and self.chance(0.3):
            kinds = self.kinds()
            rows = phrase(f"({{0}}) {alias}", self.query(kinds, Scope(depth=scope.depth - 1)))
            columns = [(f"c{at}", kind) for at, kind in enumerate(kinds)]
        else:
            name, columns = self.random.choice(list(self.tables.items()))
            rows = word(f"{name} {alias}")
        return rows, tuple(Node(kind, f"{alias}.{name}") for name, kind in columns)

    def as_of(self, rows, own, scope):
        """Joins a side that has only its keys, and no row twice, so that no two rows are equally close.

        DuckDB's own as-of join can hang. It gets a plain join, which tests that the next key would not match too.
        """
        keys, alias = self.random.choices(own, k=self.random.randint(1, 3)), f"r{next(self.numbers)}"
        other = self.query([key.kind for key in keys], Scope(depth=scope.depth - 1))
        join, test = self.random.choice(JOINS), self.random.choice([">=", ">", "<=", "<"])
        on = " AND ".join(f"{key.form} {'=' if at else test} {alias}.c{at}" for at, key in enumerate(keys))
        side = f"(SELECT DISTINCT * FROM ({{1}}) {alias}) {alias}"
        groups = ", ".join(["0"] + [f"c{at}" for at in range(1, len(keys))])
        after = f"lead(c0) OVER (PARTITION BY {groups} ORDER BY c0 {'DESC' * ('<' in test)} NULLS LAST) AS after"
        plain = f"(SELECT *, {after} FROM {side}) {alias} ON {on} AND ({keys[0].form} {test} {alias}.after) IS NOT TRUE"
        form = f"{{0}} ASOF {join} {side} ON {on}"
        rows = phrase(form, rows, other, theirs=f"{{0}} {join} {plain}", simpler=(rows,))
        return rows, own + tuple(Node(key.kind, f"{alias}.c{at}") for at, key in enumerate(keys))

    def joined(self, scope):
        rows, own = self.source(scope)
        for _ in range(self.random.choice([0, 0, 1, 1, 2] if scope.depth > 0 else [0, 0, 0, 1])):
            if scope.depth > 0 and self.chance(0.08):
                alias, kinds = f"r{next(self.numbers)}", self.kinds(2)
                other = self.query(kinds, replace(scope, own=own).inside())
                rows = phrase(f"{{0}} CROSS JOIN LATERAL ({{1}}) {alias}", rows, other, simpler=(rows,))
                own += tuple(Node(kind, f"{alias}.c{at}") for at, kind in enumerate(kinds))
                continue
            if self.chance(0.07):
                rows, own = self.as_of(rows, own, scope)
                continue
            other, theirs = self.source(scope)
            tests = [self.equality(own, theirs) for _ in range(self.random.choice([0, 1, 1, 1, 1, 2]))]
            tests += [self.value("bool", Scope(own + theirs), 1)] if not tests or self.chance(0.3) else []
            join = self.random.choice(JOINS)
            # DuckDB takes a correlated subquery only in the ON of an inner join.
            if join == "JOIN" and scope.depth > 0 and self.chance(0.3):
                test = self.across(*self.random.sample([own, theirs], 2), scope.depth)
                tests = [*tests[: self.random.randint(0, 2)], test]
            form = f"{{0}} {join} {{1}} ON {{2}}"
            rows, own = phrase(form, rows, other, listed(tests, " AND "), simpler=(rows, other)), own + theirs
        return rows, own

    def rows(self, scope, make=None):
        """FROM and WHERE, and the scope that they give."""
        rows, own = (make or self.joined)(scope)
        scope = replace(scope, own=own)
        tests = [self.value("bool", scope) for _ in range(self.random.choice([0, 0, 1, 1, 2]))]
        tests += [self.equality(own, scope.outer) for _ in range(self.random.choice([0, 1, 1, 2])) if scope.outer]
        where = optional(" WHERE {0}", listed(tests, " AND ")) if tests else word("")
        return phrase("FROM {0}{1}", rows, where), scope

    def items(self, values):
        return listed(phrase(f"{{0}} AS c{at}", value) for at, value in enumerate(values))

    def select(self, kinds, scope):
        rows, scope = self.rows(scope)
        distinct = optional("{0}", word("DISTINCT " if "approx" not in kinds and self.chance(0.15) else ""))
        return phrase("SELECT {0}{1} {2}", distinct, self.items(self.value(kind, scope) for kind in kinds), rows)

    def aggregate(self, kind, scope):
        def after():
            return optional(" FILTER (WHERE {0})", self.value("bool", scope, 1)) if self.chance(0.2) else word("")

        choices = 2 * made_of.IN_FRAMES.get(kind, []) + made_of.IN_GROUPS.get(kind, [])
        choices += [] if kind == "approx" else 2 * made_of.OF_ANY_KIND + made_of.PICKED_IN_GROUPS
        return self.expand(kind, choices, scope, 2, after=after)

    def totals(self, kinds, scope):
        rows, scope = self.rows(scope)
        return phrase("SELECT {0} {1}", self.items(self.aggregate(kind, scope.plain()) for kind in kinds), rows)

    def groups(self, kinds, scope):
        rows, scope = self.rows(scope)
        keys = tuple(self.random.sample(scope.own, min(len(scope.own), self.random.choice([1, 1, 2, 3]))))
        results = tuple(self.aggregate(kind, scope.plain()) for kind in kinds)
        grouped = Scope(keys + tuple(it for it in results if it.kind != "approx"))
        values = [it if it.kind == "approx" or self.chance(0.5) else self.value(it.kind, grouped, 1) for it in results]
        shape = self.random.choice(["{0}"] * 8 + ["ROLLUP ({0})", "CUBE ({0})", "GROUPING SETS (({0}), ({1}), ())"])
        having = optional(" HAVING {0}", self.value("bool", grouped, 1)) if self.chance(0.25) else word("")
        by = phrase(shape, listed(keys), keys[0], simpler=(listed(keys),))
        return phrase("SELECT {0} {1} GROUP BY {2}{3}", self.items(values), rows, by, having)

    def over(self, scope, shape):
        """`peers` may have ties. `rows` has none, and `frame` has none and a frame. `after` is any that sums may take."""
        pick, own = self.random.choice, list(scope.own)
        partition = f"PARTITION BY {pick(own).form}" if self.chance(0.6) else ""
        unit = pick(["ROWS", "RANGE", "GROUPS", "", None]) if shape == "after" else "ROWS" * (shape == "frame")
        if unit is None:
            return word(f" OVER ({partition})")
        keys = [pick([it for it in own if it.kind == "int"] or own) if unit == "RANGE" else pick(own)]
        if shape == "rows" or unit == "ROWS":
            keys += [it for it in own if it.form.endswith(".id")] or own
        order = ", ".join(key.form + pick(made_of.WORDS["direction"]) for key in keys)
        start = self.random.randrange(len(BOUNDS) - 1)
        frame = f" {unit} BETWEEN {BOUNDS[start]} AND {pick(BOUNDS[max(start, 1) :])}"
        frame += pick(["", "", "", " EXCLUDE CURRENT ROW"] + [" EXCLUDE GROUP", " EXCLUDE TIES"] * (unit != "ROWS"))
        has_frame = unit and (unit != "RANGE" or keys[0].kind == "int")
        return word(f" OVER ({partition} ORDER BY {order}{frame if has_frame else ''})")

    def window(self, kind, scope):
        choices = 2 * made_of.IN_FRAMES.get(kind, []) + 2 * made_of.RANKS.get(kind, [])
        choices += [] if kind == "approx" else made_of.OF_ANY_KIND + made_of.PICKED_IN_FRAMES
        shapes = {shape: lambda shape=shape: self.over(scope, shape) for shape in ("after", "peers", "rows", "frame")}
        return self.expand(kind, choices, scope, 1, **shapes)

    def windows(self, kinds, scope):
        rows, scope = self.rows(scope, self.source)
        # Two windows could number equal rows in different ways, so only rows with an id get two.
        most = 2 if any(it.form.endswith(".id") for it in scope.own) else 1
        places = self.random.sample(range(len(kinds)), min(most, len(kinds)))
        values = [(self.window if at in places else self.value)(kind, scope.plain()) for at, kind in enumerate(kinds)]
        qualify = optional(" QUALIFY {0} <= 2", self.window("int", scope.plain())) if most == 2 else word("")
        return phrase("SELECT {0} {1}{2}", self.items(values), rows, qualify if self.chance(0.2) else word(""))

    def combined(self, kinds, scope):
        left, right = (self.query(kinds, replace(scope, depth=scope.depth - 1)) for _ in range(2))
        return phrase(f"({{0}}) {self.random.choice(SETS)} ({{1}})", left, right, simpler=(left, right))

    def recursive(self, kinds, scope):
        """A few rounds, each of which joins the last one's rows to a table. DuckDB keeps the initial types, so all are cast."""
        name, plain = f"r{next(self.numbers)}", Scope()
        rows, columns = self.source(plain)
        own = tuple(Node(kind, f"{name}.c{at}") for at, kind in enumerate(kinds))
        initial, both = self.select(kinds, plain), Scope(own + columns)
        first, later = (
            self.items(phrase(f"CAST({{0}} AS {WIDEST[it.kind]})", it) for it in values)
            for values in (own, [self.value(kind, both, 1) for kind in kinds])
        )
        join, union = self.random.choice(["JOIN", "LEFT JOIN"]), self.random.choice(["UNION", "UNION ALL"])
        form = (
            f"WITH RECURSIVE {name} AS ((SELECT {{0}}, 0 AS depth FROM ({{1}}) {name} ORDER BY ALL LIMIT 5) {union} "
            f"SELECT {{2}}, depth + 1 FROM {name} {join} {{3}} ON {{4}} WHERE depth < 2) SELECT * EXCLUDE (depth) FROM {name}"
        )
        whole = phrase(form, first, initial, later, rows, self.equality(own, columns))
        return phrase(f"SELECT * FROM ({{0}}) {name}", whole, simpler=(initial,))

    def ordered(self, rows, count, limit):
        keys = self.random.sample(range(1, count + 1), count)
        order = ", ".join(f"{key}{self.random.choice(made_of.WORDS['direction'])}" for key in keys)
        return phrase("{0} ORDER BY {1}{2}", rows, phrase(order, simpler=(word("ALL"),)), word(limit))

    def first_row(self, kinds, scope):
        return self.ordered(self.select(kinds, scope), len(kinds), " LIMIT 1")

    def limited(self, kinds, scope):
        rows = self.random.choice([self.select, self.groups])(kinds, scope)
        limit = f" LIMIT {self.random.choice([0, 1, 2, 3, 5, 20])} OFFSET {self.random.choice([0, 0, 1, 3])}"
        return replace(self.ordered(rows, len(kinds), limit), simpler=(rows,))

    def distinct_on(self, kinds, scope):
        rows, scope = self.rows(scope)
        items, on = self.items(self.value(kind, scope.plain()) for kind in kinds), self.random.randint(1, len(kinds))
        keys = [f"c{at}" for at in self.random.sample(range(len(kinds)), len(kinds))]
        order = ", ".join(key + self.random.choice(made_of.WORDS["direction"]) for key in keys)
        return phrase(f"SELECT DISTINCT ON ({', '.join(keys[:on])}) {{0}} {{1}} ORDER BY {order}", items, rows)

    def any_rows(self, kinds, scope):
        """Which rows a limit without an order keeps is open, but not how many."""
        limit = f"LIMIT {self.random.choice([1, 2, 5, 20])} OFFSET {self.random.choice([0, 0, 3])}"
        rows = self.random.choice([self.select, self.select, self.query])(self.kinds(2), scope)
        count, alias = Node("int", "count(*)"), f"r{next(self.numbers)}"
        items = self.items(count if kind == "int" else self.value(kind, Scope(), -1) for kind in kinds)
        return phrase(f"SELECT {{0}} FROM (SELECT * FROM ({{1}}) {alias} {limit}) {alias}", items, rows)

    def query(self, kinds, scope):
        shapes = [self.select] * 4 + [self.groups] * 3 + [self.totals, self.windows, self.windows]
        if "approx" not in kinds:
            shapes += [self.limited, self.any_rows, self.distinct_on, self.recursive]
            shapes += [self.combined] * 2 * (scope.depth > 0)
        return self.random.choice(shapes)(kinds, scope)

    def whole(self):
        """The query, and whether the order of its rows is fixed."""
        shared, scope = word(""), Scope(depth=self.random.choice([0, 1, 1, 1, 2]))
        if self.chance(0.15):
            kinds = self.kinds()
            shared = optional("WITH w AS ({0}) ", self.query(kinds, Scope()))
            self.tables = {"w": [(f"c{at}", kind) for at, kind in enumerate(kinds)], "t0": self.tables["t0"]}
        kinds, is_ordered = self.kinds(), self.chance(0.25)
        rows = self.query(kinds + ["approx"] * (not is_ordered and self.chance(0.25)), scope)
        if is_ordered:
            rows = self.ordered(phrase("SELECT * FROM ({0}) q", rows), len(kinds), "")
        return phrase("{0}{1}", shared, rows), is_ordered


# These give a value of their argument's kind.
PICKING = made_of.PICKED_IN_GROUPS + made_of.PICKED_IN_FRAMES
