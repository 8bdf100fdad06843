"""Random tables: any mix of types, with NULLs, NaN, extremes, skew and text of several bytes, or without rows.

Floats are small multiples of a quarter, or not finite, so their sums do not depend on the order of the rows.
"""

import datetime
import math
from decimal import Decimal

import pyarrow as pa

TYPES = {
    "int": [pa.int8(), pa.int16(), pa.int32(), pa.int32(), pa.int64(), pa.int64(), pa.uint8(), pa.uint32()],
    "dec": [pa.decimal128(9, 2), pa.decimal128(18, 3), pa.decimal128(30, 1)],
    "float": [pa.float64(), pa.float64(), pa.float32()],
    "text": [pa.string(), pa.large_string(), pa.string_view(), pa.dictionary(pa.int32(), pa.string())],
    "date": [pa.date32()],
    "time": [pa.timestamp("us"), pa.timestamp("ms")],
    "bool": [pa.bool_()],
}
KINDS = list(TYPES)
TEXTS = ["", "a", "b", "ab", "B", "é", "a%", "_b", " a ", "12", "-7", "a,b,c", "Éa€😀", "abababababab", "ababababababa"]
DAYS = [(2024, 2, 29), (2023, 12, 31), (2021, 1, 3), (2000, 3, 31), (1970, 1, 1), (1969, 12, 31), (1900, 2, 28)]
NOT_FINITE = [math.nan, -math.nan, math.inf, -math.inf, -0.0]


def value(random, kind, ty, number, is_wild):
    """A value near this number, or if it is wild, perhaps one at an edge."""
    at_edge = is_wild and random.random() < 0.4
    if kind == "int":
        bits = ty.bit_width - pa.types.is_signed_integer(ty)
        least, most = -(2**bits) * pa.types.is_signed_integer(ty), 2**bits - 1
        edge = random.choice([1, -1]) * 2 ** random.choice([bits, bits, 7, 8, 15, 16, 31, 32]) - random.randrange(2)
        return max(least, min(most, edge if at_edge else number))
    if kind == "dec":
        edge = random.choice([1, -1]) * (10 ** random.randint(1, ty.precision) - 1)
        units = edge if at_edge else number * 10**ty.scale + random.choice([0, 0, 5 * 10 ** (ty.scale - 1), 1])
        return Decimal(f"{units}e-{ty.scale}")
    if kind == "float":
        return random.choice(NOT_FINITE) if at_edge else number + random.choice([0.0, 0.0, 0.5, 0.25])
    if kind == "text":
        return random.choice(TEXTS) if is_wild else TEXTS[number + 1] if -1 <= number < 5 else f"ab{number}"
    if kind == "bool":
        return number % 2 == 0
    day = datetime.date(*random.choice(DAYS)) if at_edge else datetime.date(2024, 2, 27) + datetime.timedelta(number)
    moment = random.choice([(0,), (0,), (12, 30), (23, 59, 59, 999000), (7, 5, 1, 250000)])
    return day if kind == "date" else datetime.datetime.combine(day, datetime.time(*moment))


def column(random, kind, rows):
    ty, is_wild, nulls = random.choice(TYPES[kind]), random.random() < 0.25, random.choice([0, 0, 0, 0.2, 0.2, 0.6, 1])
    few = [random.randint(-1, 4) for _ in range(rows)]
    skewed = [number if random.random() < 0.2 else 1 for number in few]
    numbers = random.choice([few, few, skewed, sorted(few), random.sample(range(-2, rows + 3), rows)])
    values = [None if random.random() < nulls else value(random, kind, ty, number, is_wild) for number in numbers]
    return pa.array(values, pa.string() if kind == "text" else ty), ty


def table(random):
    """The table in plain types, and the types that it is to be given in. Column `id` is unique and never NULL."""
    rows = random.choice([0, 1, 2, 3, 5, 5, 8, 8, 12, 12, 20, 20, 40, 70])
    kinds = ["int", *random.choices(KINDS, [4, 2, 2, 3, 1, 1, 1], k=random.randint(3, 9))]
    made = {f"{kind}{number}": column(random, kind, rows) for number, kind in enumerate(kinds)}
    made["id"] = (pa.array(range(rows), pa.int32()), pa.int32())
    return pa.table({name: it[0] for name, it in made.items()}), pa.schema({name: it[1] for name, it in made.items()})


def kind_of(name):
    return "int" if name == "id" else name.rstrip("0123456789")
