"""Temporal functions, against Polars."""

import datetime as dt

import polars as pl
import pytest
from against_polars import check_each
from left_to_polars import check_falls_back, check_polars_raises

t = pl.col("t")
DAYS = "1700-03-01 1900-02-28 1969-12-31 1970-01-01 2000-02-29 2000-12-31 2021-01-03 2024-01-31 2024-12-30 2150-07-15"
CLOCKS = ["00:00:00", "00:00:00.000000001", "11:59:30.25", "12:00:00.000123", "23:59:59.999999999"]
MOMENTS = pl.Series([f"{day} {clock}" for day in DAYS.split() for clock in CLOCKS] + [None]).str.to_datetime(
    time_unit="ns"
)
TYPES = [pl.Date, pl.Datetime("ms"), pl.Datetime("us", "UTC"), pl.Datetime("ns"), pl.Datetime("us", "America/St_Johns")]
each_type = pytest.mark.parametrize("dtype", TYPES, ids=str)


def moments(dtype):
    return pl.DataFrame({"t": MOMENTS.cast(dtype)})


def column(*values, dtype=None):
    return pl.DataFrame({"t": pl.Series([*values, None]).cast(dtype or pl.String)})


def half_hours(year, zone=None):
    times = pl.datetime_range(dt.date(year, 1, 1), dt.date(year + 1, 1, 1), "30m", eager=True)
    return pl.DataFrame({"t": times.cast(pl.Datetime("us", zone))})


def methods(names):
    return [getattr(t.dt, name)() for name in names.split()]


DATE_PARTS = methods("millennium century year iso_year is_leap_year quarter month days_in_month week day ordinal_day")
CLOCK_PARTS = methods("hour minute second millisecond microsecond nanosecond time")


@each_type
def test_parts(dtype):
    epochs = [t.dt.epoch(unit) for unit in ("d", "s", "ms", "us", "ns")]
    edges = methods("weekday date month_start month_end")
    clocks = [*CLOCK_PARTS, t.cast(pl.Time), t.dt.cast_time_unit("ms"), t.dt.convert_time_zone("Asia/Tokyo").dt.hour()]
    check_each([*DATE_PARTS, *epochs, *edges, *(clocks if dtype != pl.Date else [])], moments(dtype))


def test_parts_of_distant_dates():
    days = [-96_465_293, -96_465_292, -800_000, -719_529, -719_528, -719_162, 95_026_236, 95_026_237]
    check_each(DATE_PARTS, column(*days, dtype=pl.Date))


def test_times_of_day():
    formats = [t.dt.to_string(it) for it in ("iso", "%I.%M %p %3f")]
    check_each([*CLOCK_PARTS, *formats, t.cast(pl.String)], moments(pl.Time))


@pytest.mark.parametrize("unit", ["ms", "us", "ns"])
def test_durations(unit):
    names = ["days", "hours", "minutes", "seconds", "milliseconds", "microseconds", "nanoseconds"]
    totals = [getattr(t.dt, f"total_{name}")(fractional=it) for name in names for it in (False, True)]
    count = t.to_physical() % 2000 - 1500
    made = [pl.duration(**{name: count}, weeks=-1, time_unit=unit) for name in names]
    data = column(0, 1, -1, 1500, -86_400_001, 987_654_321_987, dtype=pl.Duration(unit))
    check_each([*totals, *made, t.dt.cast_time_unit("us")], data)


@each_type
def test_truncation_and_rounding(dtype):
    periods = ["7ms", "90m", "1d", "3d", "1w", "3w", "1mo", "5mo", "1q", "2y"]
    check_each([method(it) for method in (t.dt.truncate, t.dt.round) for it in periods], moments(dtype))


@each_type
def test_offsets(dtype):
    periods = ["1500us", "-1500us", "-1h", "25h", "1d", "-2w", "1mo", "-1y", "+1q", "-1mo1w2d3h", "0d"]
    check_each([t.dt.offset_by(it) for it in periods], moments(dtype))


@each_type
def test_offsets_in_a_column(dtype):
    periods = pl.DataFrame({"by": ["1500us", "-1500us", "-7ns", "25h", "+1d", "-2w", "13mo", "-1y", "0q", "5m", None]})
    days = pl.format("{}d", t.dt.day() - 9)
    check_each([t.dt.offset_by(pl.col("by")), t.dt.offset_by(days)], moments(dtype).join(periods, how="cross"))


@pytest.mark.parametrize("zone", ["Europe/Paris", "America/Santiago", "America/Havana"])
def test_periods_across_changes_of_the_clocks(zone):
    periods = [t.dt.truncate("1h"), t.dt.truncate("1d"), t.dt.round("2h"), *map(t.dt.offset_by, ["1d", "-1w", "6mo"])]
    check_each([*periods, t.dt.dst_offset(), t.dt.base_utc_offset()], half_hours(2021, zone))


@pytest.mark.parametrize(
    ("zone", "year"),
    [("Europe/Dublin", 2021), ("Australia/Lord_Howe", 2021), ("Pacific/Apia", 2011), ("Europe/Paris", 2101)],
)
def test_replacing_the_zone(zone, year):
    zoned = [t.dt.replace_time_zone(zone, ambiguous=it, non_existent="null") for it in ("earliest", "latest", "null")]
    there = t.dt.convert_time_zone(zone)
    check_each([*zoned, there.dt.replace_time_zone(None), there.dt.replace_time_zone(zone)], half_hours(year))


@each_type
def test_assembly(dtype):
    fields = methods("year month day")
    made = [pl.date(*fields), pl.datetime(*fields, 23, 59, t.dt.day(), 999_999, time_unit="ms", time_zone="Asia/Tokyo")]
    replaced = [
        t.dt.replace(day=1),
        t.dt.replace(year=2024, month=pl.when(t.dt.day() < 9).then(2), hour=5, microsecond=7),
    ]
    check_each([*made, *replaced, t.dt.combine(dt.time(5, 6, 7, 8009), "ms")], moments(dtype))


@each_type
def test_writing(dtype):
    formats = ["iso", "iso:strict", "", "%Y %C %y %G %g %q %m %-m %d %e %_j", "%b %B %a %A %w %u %U %W %V é%%%n%D"]
    if dtype != pl.Date:
        formats += ["%H %k %I %l %-M %S %p %P %s", "%f %.f %.3f %6f %.9f", "%c %r"]
    if getattr(dtype, "time_zone", None):
        formats += ["%z %+"]
    check_each([t.cast(pl.String), *map(t.dt.to_string, formats)], moments(dtype))


@pytest.mark.parametrize(
    ("format", "dtype"),
    [
        ("%Y-%m-%d", pl.Date),
        ("%d %b %y", pl.Date),
        ("%Y%m", pl.Date),
        ("%F %R", pl.Date),
        ("%D", pl.Datetime("ms")),
        ("%Y年%m月%d日 %H%M%S.%6f", pl.Datetime("ms")),
        ("%FT%T%.fZ", pl.Datetime("ns")),
        ("%F %T%.3f", pl.Datetime("us", "Asia/Kolkata")),
        ("%F %T%.f%z", pl.Datetime("us")),
        ("%F %R %:z", pl.Datetime("us", "Asia/Tokyo")),
        ("%m/%d/%Y %I:%M:%S %p", pl.Datetime("us")),
        ("%T%.f", pl.Time),
        ("%H:%M", pl.Time),
    ],
    ids=str,
)
def test_reading(format, dtype):
    texts = MOMENTS.dt.convert_time_zone("America/St_Johns").dt.to_string(format).to_list()
    check_each([t.str.strptime(dtype, format)], column(*texts))
    check_each([t.str.strptime(dtype, format, strict=False)], column(*texts, "", "n/a"))


def test_reading_without_a_format():
    check_each([t.str.to_date(), t.str.to_datetime(time_unit="ms")], column(*DAYS.split()))
    check_each(
        [t.str.to_datetime(time_zone="UTC")], column("2020-02-29", "1969-12-31T23:59:59.5", "2001-01-01 01:02:03")
    )
    check_each([t.str.to_time()], column(*CLOCKS))


def test_a_date_that_does_not_exist_is_null_unless_strict():
    check_each([t.str.to_date("%F", strict=False)], column("2023-02-29", "2024-02-29", "2024-04-31"))


@pytest.mark.parametrize(
    ("expression", "data"),
    [
        (t.str.to_date("%F"), column("20-01-02")),
        (t.str.to_date("%F", strict=False), column(" 2020-01-02")),
        (t.str.to_date(), column("02/01/2020")),
        (t.str.to_datetime("%F %T", strict=False), column("2016-12-31 23:59:60")),
        (t.cast(pl.String), column(-800_000, 3_000_000, dtype=pl.Date)),
        (t.dt.offset_by(pl.format("{}d1h", t.dt.day())), moments(pl.Datetime("us"))),
        (t.dt.truncate("1h"), half_hours(2014, "Europe/Moscow")),
        (t.dt.base_utc_offset(), half_hours(2014, "Europe/Moscow")),
    ],
)
def test_what_is_left_to_polars(expression, data):
    check_falls_back(data.lazy().select(expression))


@pytest.mark.parametrize(
    "expression",
    [
        t.dt.replace_time_zone("Europe/Paris", non_existent="null"),
        t.dt.replace_time_zone("Europe/Paris", ambiguous="earliest"),
        t.dt.replace(day=31),
        t.dt.replace(hour=24),
        t.dt.truncate("1mo1d"),
        t.dt.truncate("-1d"),
        t.dt.date().dt.to_string("%H"),
        t.dt.to_string("%Y-%m-31").str.to_date("%F"),
    ],
)
def test_polars_raises_its_errors(expression):
    check_polars_raises(half_hours(2021).lazy().select(expression))


@pytest.mark.parametrize("zone", ["America/Vancouver", "Africa/Casablanca", "Asia/Tokyo", "Etc/GMT+5"])
def test_zones_follow_polars_rules_where_ours_may_differ(zone):
    moments = pl.concat([half_hours(year, zone) for year in (1948, 2027, 2101)])
    just_before = t - pl.duration(seconds=1)
    check_each([t.dt.hour(), just_before.dt.hour(), t.dt.replace_time_zone(None)], moments)
