"""Generated text as a typed tree, so that one shrinker serves every language."""

import re
from dataclasses import dataclass, replace

HOLE = re.compile(r"<(\w+)>")


@dataclass(frozen=True)
class Node:
    kind: str
    # With {0}, {1} and so on for the children. For a list, its separator.
    form: str
    children: tuple = ()
    # The peer's spelling, if it differs.
    theirs: str | None = None
    is_list: bool = False
    # What may stand in its place.
    simpler: tuple = ()

    def text(self, for_peer=False):
        parts = [child.text(for_peer) for child in self.children]
        form = self.theirs if for_peer and self.theirs is not None else self.form
        return form.join(parts) if self.is_list else form.format(*parts) if parts else form

    def descendants(self):
        for child in self.children:
            yield child
            yield from child.descendants()

    def smaller(self, plainest):
        """Trees that differ in one place, the boldest cuts first. `plainest` has a leaf for some kinds."""
        yield from self.simpler
        if self.kind in plainest and self.children:
            yield Node(self.kind, plainest[self.kind])
            yield from (node for node in self.descendants() if node.kind == self.kind)
        for at, child in enumerate(self.children):
            before, after = self.children[:at], self.children[at + 1 :]
            if self.is_list and len(self.children) > 1:
                yield replace(self, children=before + after)
            yield from (replace(self, children=(*before, other, *after)) for other in child.smaller(plainest))


def word(text):
    return Node("", text)


def phrase(form, *children, theirs=None, simpler=()):
    return Node("", form, children, theirs, simpler=simpler)


def listed(children, separator=", "):
    """Any of them may be left out, but not all."""
    return Node("", separator, tuple(children), is_list=True)


def optional(form, *children):
    return phrase(form, *children, simpler=(word(""),))


def fill(kind, pattern, make):
    """A pattern has a hole such as <int> for each child, and after ` ¦ ` perhaps the peer's spelling."""
    ours, _, theirs = pattern.partition(" ¦ ")
    numbers = iter(range(len(ours)))
    children = tuple(make(hole) for hole in HOLE.findall(ours))
    return Node(kind, HOLE.sub(lambda _: f"{{{next(numbers)}}}", ours), children, theirs or None)


def patterns(text):
    """One on each line, or several with ` · ` between them."""
    return [pattern for line in text.strip().splitlines() for pattern in line.strip().split(" · ")]


def shrink(tree, tables, plainest, still_fails, tries=1500):
    """Cuts the tree, and then the tables' rows, for as long as the case fails in the same way."""
    seen, has_shrunk = set(), True
    while has_shrunk and len(seen) < tries:
        has_shrunk = False
        for other in tree.smaller(plainest):
            if (text := other.text()) not in seen and len(text) < len(tree.text()) and len(seen) < tries:
                seen.add(text)
                if still_fails(other, tables):
                    tree, has_shrunk = other, True
                    break
    for name in tables:
        size = tables[name].num_rows
        while size:
            for start in reversed(range(0, tables[name].num_rows, size)):
                kept = [not start <= row < start + size for row in range(tables[name].num_rows)]
                if still_fails(tree, other := tables | {name: tables[name].filter(kept)}):
                    tables = other
            size //= 2
    return tree, tables


class Finding(Exception):
    """A case went wrong. Two findings with one `sort` count as the same while shrinking."""

    def __init__(self, sort, detail):
        super().__init__(f"{sort}\n{detail}")
        self.sort = sort


def check_and_shrink(check, tree, tables, plainest):
    """Gives what `check` does, or raises its finding for the smallest case that has the same."""

    def finding(tree, tables):
        try:
            check(tree, tables)
        except Finding as found:
            return found

    try:
        return check(tree, tables)
    except Finding as found:
        first = found
    tree, tables = shrink(tree, tables, plainest, lambda *case: (it := finding(*case)) and it.sort == first.sort)
    text, lines = tree.text(), [str(finding(tree, tables) or first), tree.text()]
    for name, table in tables.items():
        for field in table.schema:
            if re.search(rf"\b{name}\b", text) and re.search(rf"\b{field.name}\b", text):
                values = ", ".join(repr(it) if isinstance(it, str) else str(it) for it in table[field.name].to_pylist())
                lines.append(f"  {name}.{field.name} {field.type}: [{values}]")
    raise Finding("shrunk", "\n".join(lines))
