"""A column with a zone meets local times and instants around a change of its clocks. Python's `zoneinfo` is the peer."""

from datetime import datetime, timedelta, timezone
from operator import eq, ge, gt, le, lt, ne
from zoneinfo import ZoneInfo

import planfuse
import pyarrow as pa

from .sql import Way
from .tree import Finding

# Among them are changes at midnight, changes of half an hour, and a day that was skipped.
ZONES = [
    "America/New_York",
    "America/Sao_Paulo",
    "Europe/Berlin",
    "Australia/Lord_Howe",
    "Pacific/Apia",
    "Asia/Kolkata",
]
COMPARISONS = {"=": eq, "<>": ne, "<": lt, "<=": le, ">": gt, ">=": ge}
UTC, DAY, STEP = timezone.utc, timedelta(days=1), timedelta(minutes=30)


def instant(local, zone):
    """As in PostgreSQL, a time that is skipped or repeated takes the later of its two readings."""
    return max(local.replace(tzinfo=zone, fold=fold).astimezone(UTC) for fold in (0, 1))


def midnight(local):
    return local.replace(hour=0, minute=0)


def near_a_change(random, zone):
    days = [datetime(random.randrange(2000, 2024), 1, 1, tzinfo=UTC)]
    days += [days[0] + DAY * day for day in range(1, 365)]
    changes = [day for day in days if day.astimezone(zone).utcoffset() != (day + DAY).astimezone(zone).utcoffset()]
    return random.choice(changes or days)


def operand(random, zone, start):
    """Its SQL, and its instant in terms of a row's local time."""
    time = (start + STEP * random.randrange(-24, 72)).replace(tzinfo=None)
    local, date = lambda _: instant(time, zone), lambda _: instant(midnight(time), zone)
    return random.choice(
        [
            *((f"{kind} '{time}'", local) for kind in ("", "TIMESTAMP", "TIMESTAMPTZ")),
            *((f"{kind} '{time}+00'", lambda _: time.replace(tzinfo=UTC)) for kind in ("", "TIMESTAMP", "TIMESTAMPTZ")),
            (f"(SELECT TIMESTAMP '{time}')", local),
            (f"DATE '{time.date()}'", date),
            (f"'{time.date()}'", date),
            ("plain", lambda row: instant(row, zone)),
            ("plain::TIMESTAMPTZ", lambda row: instant(row, zone)),
            ("plain + INTERVAL '1 day'", lambda row: instant(row + DAY, zone)),
            ("plain AT TIME ZONE 'UTC'", lambda row: row.replace(tzinfo=UTC)),
            ("day", lambda row: instant(midnight(row), zone)),
        ]
    )


def case(random, devices):
    name, unit = random.choice(ZONES), random.choice(["s", "ms", "us", "ns"])
    zone = ZoneInfo(name)
    start = near_a_change(random, zone)
    moments = [start + STEP * step for step in range(-24, 72)]
    plain = [(moment + STEP * random.randrange(-30, 30)).replace(tzinfo=None) for moment in moments]
    columns = {
        "id": range(len(moments)),
        "zoned": pa.array(moments, pa.timestamp(unit, name)),
        "plain": pa.array(plain, pa.timestamp(unit)),
        "day": [time.date() for time in plain],
    }
    table, (other, value_of), sign = pa.table(columns), operand(random, zone, start), random.choice(list(COMPARISONS))
    subject = random.choice(["zoned", "zoned::TIMESTAMPTZ", f"coalesce(zoned, {other})"])
    sql = f"SELECT id FROM t WHERE {subject} {sign} ({other}) ORDER BY id"
    expected = [(at,) for at, moment in enumerate(moments) if COMPARISONS[sign](moment, value_of(plain[at]))]
    for device in devices:
        way = Way(device, random.choice(["batches", "parquet", "resident"]))
        try:
            rows = way.run(sql, {"t": table}, {"t": table.schema})
        except planfuse.Error as error:
            raise Finding(type(error).__name__, f"{sql}\n{error}") from error
        if rows != expected:
            raise Finding("the peer differs", f"{sql}\n{name}, {unit}, {way}: {sorted(set(rows) ^ set(expected))}")
    return "compared" if expected else "compared, without rows"
