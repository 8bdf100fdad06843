"""Random queries in which tables, columns and aliases share a handful of names.

The generator resolves each name itself, by PostgreSQL's rules. The peer's spelling gives everything a name of its own.
"""

import itertools
from dataclasses import dataclass, replace

from .tree import Node, listed, optional, phrase, word

TABLES = {"t": ["k", "a", "b"], "s": ["a", "k", "c"], "r": ["c", "b"]}
COLUMN_NAMES, TABLE_NAMES = ["k", "a", "b", "c", "u"], [*TABLES, "u", "k"]
JOINS = ["JOIN", "JOIN", "LEFT JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN"]
SETS = ["UNION ALL", "UNION ALL", "UNION", "EXCEPT", "INTERSECT"]
PLAINEST = {"int": "1", "bool": "true"}


@dataclass(frozen=True)
class Column:
    name: str
    theirs: str


@dataclass(frozen=True)
class Level:
    """What a FROM shows: its tables' columns by the table's name, and the columns of `*`."""

    tables: tuple = ()
    columns: tuple = ()
    # Once the rows are grouped, the peer's spellings of the keys.
    keys: frozenset | None = None

    def __add__(self, other):
        return Level(self.tables + other.tables, self.columns + other.columns)


def unambiguous(columns):
    return [it for it in columns if sum(other.name == it.name for other in columns) == 1]


def spellings(scope):
    """For each level, the nearest first, the ways to name its columns that no nearer level hides."""
    names, tables = set(), set()
    for level in scope:
        found = [it for it in unambiguous(level.columns) if it.name not in names] * 2
        for table, columns in level.tables:
            found += [Column(f"{table}.{it.name}", it.theirs) for it in unambiguous(columns) if table not in tables]
        # PostgreSQL does not let a subquery name a group key that a FULL JOIN has merged.
        if level is not scope[0] and level.keys:
            found = [it for it in found if not it.theirs.startswith("coalesce")]
        yield [Node("int", it.name, theirs=it.theirs) for it in found if level.keys is None or it.theirs in level.keys]
        names |= {it.name for it in level.columns}
        tables |= {table for table, _ in level.tables}


@dataclass(frozen=True)
class Place:
    """Where an expression or a query stands."""

    # The levels, the nearest first.
    scope: tuple
    # The columns of each table and CTE, under the peer's name for it.
    relations: dict
    depth: int

    def within(self, level):
        return Place((level, *self.scope), self.relations, self.depth)

    def deeper(self):
        return Place(self.scope, self.relations, self.depth - 1)


class Generator:
    def __init__(self, random):
        self.random, self.pick, self.numbers = random, random.choice, itertools.count()

    def chance(self, share):
        return self.random.random() < share

    def fresh(self):
        return f"n{next(self.numbers)}"

    def reference(self, place, own_only=False):
        own, *outer = [*spellings(place.scope)] or [[]]
        outer = [] if own_only else [it for level in outer for it in level]
        return self.pick(outer if outer and self.chance(0.35) else own or outer or [Node("int", "2")])

    def value(self, place, size=1):
        if size and place.depth > 0 and self.chance(0.15):
            return Node("int", "({0})", (self.query(place.deeper(), 1, limit=1)[0],))
        if size and self.chance(0.35):
            form = self.pick(["(-{0})", "({0} % 2)", "({0} - {1})", "coalesce({0}, {1})"])
            return Node("int", form, tuple(self.value(place, size - 1) for _ in range(form.count("{"))))
        return self.reference(place)

    def condition(self, place):
        if place.depth > 0 and self.chance(0.3):
            rows = self.query(place.deeper(), 1)[0]
            if self.chance(0.5):
                return Node("bool", "EXISTS ({0})", (rows,))
            return Node("bool", "{0} IN ({1})", (self.reference(place), rows))
        return Node("bool", f"{{0}} {self.pick(['<=', '<>', '>='])} {{1}}", (self.value(place), self.value(place)))

    def aggregate(self, place, over=""):
        """Its argument has a column of the query's own, or else the aggregate would be an enclosing query's."""
        operand = self.reference(place, own_only=True)
        return phrase(f"{self.pick(['sum', 'min', 'max'])}({{0}}){over}", operand)

    def aliased(self, names, taken, is_needed):
        """An alias that may rename the first columns: its name, its text and the columns' names."""
        name = self.pick([it for it in TABLE_NAMES if it not in taken] or [self.fresh()])
        renamed = self.random.sample(COLUMN_NAMES, min(len(names), 3)) if self.chance(0.2) else []
        text = f" AS {name}" + (f"({', '.join(renamed)})" if renamed else "")
        return (name, text, renamed + names[len(renamed) :]) if is_needed or self.chance(0.5) else (None, "", names)

    def factor(self, place, before, taken, may_be_lateral):
        """`before` is what a LATERAL would see, and `taken` collects the names of this FROM's tables."""
        if place.depth > 0 and self.chance(0.1):
            inner = set(taken) if (has_alias := self.chance(0.7)) else taken
            text, level = self.join(place.deeper(), before, inner, 1, may_be_lateral)
            if not has_alias:
                return phrase("({0})", text), level
            name, alias, names = self.aliased([it.name for it in level.columns], taken, True)
            columns = tuple(Column(new, it.theirs) for new, it in zip(names, level.columns, strict=True))
            taken.add(name)
            return phrase(f"({{0}}){alias}", text, theirs="({0})"), Level(((name, columns),), columns)
        if place.depth > 0 and self.chance(0.3):
            is_lateral = may_be_lateral and before.columns and self.chance(0.6)
            text, names = self.query((place.within(before) if is_lateral else place).deeper())
            table, text = None, phrase("LATERAL ({0})" if is_lateral else "({0})", text)
        else:
            table = self.pick(list(place.relations))
            text, names = Node("", table, theirs=place.relations[table][0]), place.relations[table][1]
        name, alias, names = self.aliased(names, taken, table is None or table in taken)
        own, name = self.fresh(), name or table
        columns = tuple(Column(it, f"{own}.c{at}") for at, it in enumerate(names))
        theirs = f"{{0}} AS {own}({', '.join(f'c{at}' for at in range(len(names)))})"
        taken.add(name)
        return phrase("{0}" + alias, text, theirs=theirs), Level(((name, columns),), columns)

    def join(self, place, before, taken, count, may_be_lateral=True):
        text, left = self.factor(place, before, taken, may_be_lateral)
        for _ in range(count):
            kind = self.pick(JOINS)
            other, right = self.factor(place, before + left, taken, may_be_lateral and kind in ("JOIN", "LEFT JOIN"))
            shared = {it.name for it in left.columns} & {it.name for it in right.columns}
            pairs = [(a, b) for a in unambiguous(left.columns) for b in unambiguous(right.columns) if a.name == b.name]
            if not pairs or self.chance(0.45):
                sides = (self.reference(place.within(left + right), own_only=True) for _ in range(2))
                # A FULL JOIN takes no subquery over both its sides.
                both = replace(place, depth=0 if kind == "FULL JOIN" else place.depth).within(left + right)
                on = self.condition(both) if self.chance(0.3) else phrase("{0} = {1}", *sides)
                text, left = phrase(f"{{0}} {kind} {{1}} ON {{2}}", text, other, on), left + right
                continue
            is_natural = len(pairs) == len(shared) and self.chance(0.3)
            pairs = pairs if is_natural else self.random.sample(pairs, self.pick([1, 1, len(pairs)]))
            using = f"{{0}} {kind} {{1}} USING ({', '.join(a.name for a, _ in pairs)})"
            theirs = f"{{0}} {kind} {{1}} ON {' AND '.join(f'{a.theirs} = {b.theirs}' for a, b in pairs)}"
            text = phrase(f"{{0}} NATURAL {kind} {{1}}" if is_natural else using, text, other, theirs=theirs)
            whole = {"RIGHT JOIN": "{1}", "FULL JOIN": "coalesce({0}, {1})"}.get(kind, "{0}")
            merged = [Column(a.name, whole.format(a.theirs, b.theirs)) for a, b in pairs]
            rest = [it for it in left.columns + right.columns if all(it.name != a.name for a, _ in pairs)]
            left = Level(left.tables + right.tables, (*merged, *rest))
        return text, left

    def items(self, place, width, values):
        """The select list's text, and its columns. `values` makes an expression."""
        texts, columns, (own, *_) = [], [], place.scope
        for _ in range(width or self.random.randint(1, 3)):
            if not width and own.keys is None and self.chance(0.2):
                table, shown = self.pick([(None, own.columns), *own.tables])
                texts.append(Node("", f"{table}.*" if table else "*", theirs=", ".join(it.theirs for it in shown)))
                columns += shown
                continue
            value = values()
            is_plain = value.theirs and not value.children and self.chance(0.6)
            name = value.form.split(".")[-1] if is_plain else self.pick(COLUMN_NAMES)
            texts.append(phrase("{0}" if is_plain else f"{{0}} AS {name}", value, theirs="{0}"))
            columns.append(Column(name, value.text(for_peer=True)))
        return phrase(", ".join(f"{{{at}}}" for at in range(len(texts))), *texts), columns

    def sort_key(self, columns, values):
        """A name on its own means a select item first."""
        key = values() if values and self.chance(0.7) else Node("int", self.pick(columns).name, theirs="")
        named = [at + 1 for at, it in enumerate(columns) if it.name == key.form]
        if len(named) > 1 or not any(it.theirs is not None for it in [key, *key.descendants()]):
            key = word("1")
        else:
            key = Node("", key.form, theirs=str(named[0])) if named else replace(key, kind="")
        return phrase("{0}" + self.pick(["", " DESC"]), key)

    def group_key(self, key, columns, own):
        """A name on its own means a column of the query's own first, and then a select item."""
        inputs, theirs = {it.name for it in own.columns}, key.text(for_peer=True)
        aliases = [it.name for it in unambiguous(columns) if it.theirs == theirs and it.name not in inputs]
        positions = [str(at + 1) for at, it in enumerate(columns) if it.theirs == theirs]
        return Node("", self.pick([key.text(), key.text(), *aliases, *aliases, *positions]), theirs=theirs)

    def select(self, place, width):
        """The text, its columns, and what makes an expression that it can be sorted by."""
        taken = set()
        source, own = self.join(place, Level(), taken, self.pick([0, 0, 1, 1, 2] if place.depth > 0 else [0, 0, 1]))
        if self.chance(0.15):
            other, more = self.factor(place, own, taken, True)
            source, own = phrase("{0}, {1}", source, other), own + more
        place = place.within(own)
        where = optional(" WHERE {0}", self.condition(place)) if self.chance(0.5) else word("")
        if self.chance(0.3):
            return self.grouped(phrase("{0}{1}", source, where), place, width)

        def values():
            if self.chance(0.1):
                return phrase("{0} OVER (ORDER BY {1})", self.aggregate(place), self.reference(place, own_only=True))
            return self.value(place)

        items, columns = self.items(place, width, values)
        is_distinct = self.chance(0.1)
        text = phrase(f"SELECT {'DISTINCT ' * is_distinct}{{0}} FROM {{1}}{{2}}", items, source, where)
        return text, columns, None if is_distinct else values

    def grouped(self, source, place, width):
        plain = [it for _ in range(self.pick([0, 1, 1, 2])) if (it := self.reference(place, own_only=True)).theirs]
        keys = [phrase("({0} % 2)", it) if self.chance(0.3) else it for it in plain]
        own, *outer = place.scope
        above = replace(place, scope=(replace(own, keys=frozenset(it.theirs for it in keys)), *outer))

        def values():
            value = self.pick([self.aggregate(place), self.value(above), *keys])
            return phrase("(1 - {0})", value) if self.chance(0.2) else value

        items, columns = self.items(above, width, values)
        groups = phrase(" GROUP BY {0}", listed(self.group_key(it, columns, own) for it in keys))
        if self.chance(0.15):
            groups = phrase(" GROUP BY ROLLUP ({0})", *groups.children)
        groups = groups if keys else word(" GROUP BY ()")
        having = optional(" HAVING {0} <> {1}", values(), values()) if self.chance(0.3) else word("")
        return phrase("SELECT {0} FROM {1}{2}{3}", items, source, groups, having), columns, values

    def query(self, place, width=None, limit=None):
        """The text, and the names of its columns."""
        if place.depth > 0 and self.chance(0.1):
            name, own = self.pick(TABLE_NAMES), self.fresh()
            body, names = self.query(place.deeper())
            text, names = self.query(Place(place.scope, place.relations | {name: (own, names)}, 0), width, limit)
            return phrase(f"WITH {name} AS ({{0}}) {{1}}", body, text, theirs=f"WITH {own} AS ({{0}}) {{1}}"), names
        text, columns, values = self.select(place, width)
        if self.chance(0.08):
            other = self.select(place.deeper(), len(columns))[0]
            text, values = phrase(f"{{0}} {self.pick(SETS)} {{1}}", text, other), None
        if limit or self.chance(0.4):
            keys = listed(self.sort_key(columns, values) for _ in range(self.pick([1, 1, 2])))
            ties = ", ".join(str(at + 1) for at in range(len(columns)))
            if values and self.chance(0.15):
                keys, rest = keys.children[0], phrase(text.form.removeprefix("SELECT "), *text.children)
                text = phrase("SELECT DISTINCT ON ({0}) {1}", keys.children[0], rest)
            form = f"{{0}} ORDER BY {{1}}, {ties} LIMIT {limit or self.random.randint(2, 4)}"
            text = phrase(form, text, keys, simpler=() if limit or "ON" in text.form else (text,))
        return text, [it.name for it in columns]

    def whole(self):
        relations = {name: (name, columns) for name, columns in TABLES.items()}
        return self.query(Place((), relations, self.pick([0, 1, 1, 2])))[0]
