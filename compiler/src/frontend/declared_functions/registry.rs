//! Every function that a query can call. One that is not here is refused, and docs/functions.md lists these.

use Gives::*;

/// The type that the binder is to expect. `translate` works out the true one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(in crate::frontend) enum Gives {
    /// The binder keeps its own function, whose main name comes first here too.
    Binder,
    /// The type of that argument.
    First,
    Second,
    /// A timestamp for a number, and a number for a timestamp.
    Epoch,
    Bool,
    Int,
    BigInt,
    Double,
    Text,
    Date,
    Timestamp,
    Interval,
}

/// Names, arguments, type and meaning. Spaces part functions, and a function's other names follow it after slashes.
pub(in crate::frontend) type Entry = (&'static str, &'static str, Gives, &'static str);

pub(in crate::frontend) type Topics = &'static [(&'static str, &'static [Entry])];

pub(in crate::frontend) const SCALARS: Topics =
    &[("Choice", CHOICE), ("Numbers", NUMBERS), ("Text", TEXT), ("Dates and times", CALENDAR)];

pub(in crate::frontend) const AGGREGATES: Topics = &[("Aggregates", OF_GROUPS)];

pub(in crate::frontend) const WINDOWS: Topics = &[("Windows", OF_WINDOWS)];

#[rustfmt::skip]
const CHOICE: &[Entry] = &[
    ("coalesce", "x, ...", Binder, "The first that is not NULL."),
    ("nvl/ifnull", "x, y", Binder, "The same, of two."),
    ("nullif", "x, y", Binder, "NULL if they are equal, else `x`."),
    ("greatest least", "x, ...", Binder, "Of up to 100 values, skipping NULLs."),
    ("equals_any", "x, $list", Bool, "`x = ANY($list)`, for a [list parameter](#list-parameters)."),
];

#[rustfmt::skip]
const NUMBERS: &[Entry] = &[
    ("abs", "x", Binder, "The magnitude."),
    ("sign", "x", BigInt, "-1, 0 or 1, as a `BIGINT`."),
    ("floor ceil/ceiling", "x", First, "The whole number below or above."),
    ("round trunc", "x[, places]", First,
        "Ties go away from zero, for floats too. `places` is a literal from -37 to 38."),
    ("mod", "x, y", First, "`x % y`, which has the sign of `x`."),
    ("sqrt cbrt exp ln log2 log10", "x", Double, "Roots, the exponential and logarithms."),
    ("log", "[base, ]x", Double, "The base is 10 by default."),
    ("power/pow", "x, y", Double, "`x` to the power `y`."),
    ("sin cos tan asin acos atan sinh cosh tanh", "x", Double, "Angles are in radians."),
    ("atan2", "y, x", Double, "The angle of a point."),
    ("degrees radians", "x", Double, "An angle in that unit."),
    ("pi", "", Double, "3.14159..."),
    ("isnan", "x", Bool, "Whether it is NaN."),
];

#[rustfmt::skip]
const TEXT: &[Entry] = &[
    ("character_length/char_length/length", "text", Binder, "Its characters."),
    ("octet_length", "string", Binder, "Its bytes."),
    ("concat", "x, ...", Binder, "Casts each to text, and skips NULLs."),
    ("substr/substring", "text, start[, count]", Binder, "Characters count from 1."),
    ("left right", "text, count", Text, "A negative count leaves out so many at the other end."),
    ("upper/ucase lower/lcase", "text", Text, "A character changes if Unicode maps it to one other, so `ß` stays."),
    ("btrim/trim ltrim rtrim", "text[, characters]", Text, "Without those, or spaces, at both ends or one."),
    ("lpad rpad", "text, length[, filling]", Text, "Filled, with spaces by default, or cut to the length."),
    ("replace", "text, old, new", Text, "Every occurrence, from the left."),
    ("repeat", "text, times", Text, "Empty unless `times` is positive."),
    ("reverse", "text", Text, "By characters."),
    ("split_part", "text, separator, number", Text, "Parts count from 1, or back from -1."),
    ("strpos/instr/position", "text, part", Int,
        "Where it first occurs, from 1, or else 0. Also `position(part IN text)`."),
    ("contains", "text, part", Bool, "Whether it occurs."),
    ("starts_with ends_with", "text, part", Binder, "Whether it occurs there."),
    ("regexp_like", "text, pattern[, flags]", Bool, "Whether there is a match, as in PostgreSQL."),
    ("regexp_matches", "text, pattern[, flags]", Bool, "Whether there is a match, as in DuckDB."),
    ("regexp_full_match", "text, pattern[, flags]", Bool, "Whether the whole text matches, as in DuckDB."),
];

#[rustfmt::skip]
const CALENDAR: &[Entry] = &[
    ("now/current_timestamp/transaction_timestamp", "", Timestamp, "When the run started, in the zone UTC."),
    ("localtimestamp", "", Timestamp, "The same, without a zone."),
    ("current_date/today", "", Date, "Its date in UTC."),
    ("date_part/datepart", "part, time", Int, "One of its [parts](#parts). Also `extract(part FROM time)`."),
    ("millennium century decade year isoyear quarter month week/weekofyear day/dayofmonth", "time", Int, "That part."),
    ("dayofweek/weekday isodow dayofyear hour minute second millisecond microsecond", "time", Int, "That part."),
    ("epoch", "time", Double, "Seconds since 1970, exactly, or those of an interval."),
    ("epoch_ms", "x", Epoch, "Milliseconds since 1970 of a time, rounded down, or the timestamp of so many."),
    ("epoch_us epoch_ns", "time", BigInt, "Whole microseconds or nanoseconds since 1970."),
    ("to_timestamp", "seconds", Timestamp, "So long after 1970, to the nearest microsecond, in the zone UTC."),
    ("dayname monthname", "time", Text, "In English."),
    ("strftime", "time, format", Text, "Text in a [format](#formats). The arguments may be swapped."),
    ("date_trunc/datetrunc", "part, time", Timestamp, "The timestamp at which that part starts."),
    ("date_bin", "width, time[, origin]", Timestamp,
        "The start of its bin. Bins have no months, and start at 1970 by default."),
    ("time_bucket", "width, time[, origin]", Second,
        "The same, from Monday 2000-01-03. Bins may be months, from January 2000."),
    ("date_diff/datediff", "part, start, end", BigInt,
        "The boundaries of that part between them, but whole weeks of days, as in DuckDB."),
    ("date_add", "time, interval", First, "`time + interval`."),
    ("last_day", "time", Date, "The last date of its month."),
    ("make_date", "year, month, day", Date, "An error if there is no such date."),
    ("make_timestamp", "year, month, day, hour, minute, seconds", Timestamp, "Likewise."),
    ("timezone", "zone, timestamp", Timestamp, "`timestamp AT TIME ZONE zone`."),
    ("to_years to_months to_weeks to_days", "count", Interval, "`INTERVAL (count) unit`."),
    ("to_hours to_minutes to_seconds to_milliseconds to_microseconds", "count", Interval, "Likewise."),
    ("multiply_interval divide_interval", "interval, number", Interval, "`interval * number` and `interval / number`."),
];

#[rustfmt::skip]
const OF_GROUPS: &[Entry] = &[
    ("count", "x", Binder, "The values that are not NULL, or with `*` the rows."),
    ("sum", "x", First, "The total."),
    ("avg/mean min max", "x", Binder, "These, `sum` and `count` take `DISTINCT`."),
    ("approx_distinct/approx_count_distinct", "x", BigInt, "`count(DISTINCT x)`, which is exact."),
    ("bool_and/every bool_or", "condition", Bool, "Whether all are true, or any."),
    ("var_samp/variance/var var_pop stddev_samp/stddev stddev_pop", "x", Double, "Of a sample or a population."),
    ("covar_samp/covar covar_pop corr", "x, y", Double, "Over the rows that have both."),
    ("median", "x", Double, "The exact middle."),
    ("percentile_cont/quantile_cont", "x, fraction", Double, "Between two values. Also `WITHIN GROUP (ORDER BY x)`."),
    ("percentile_disc/quantile_disc", "x, fraction", First, "Likewise, but one of the values."),
    ("first/first_value last/last_value", "x [ORDER BY ...]", First, "Its value in that row, even if it is NULL. Rows that tie keep the input's order."),
    ("arg_min/min_by/argmin arg_max/max_by/argmax", "x, key", First, "Its value where the key is least or greatest, of the rows that have both. The input's first row wins a tie."),
    ("grouping", "key, ...", BigInt, "A bit for each key that the row's grouping set leaves out."),
];

#[rustfmt::skip]
const OF_WINDOWS: &[Entry] = &[
    ("row_number rank dense_rank", "", Binder, "The row's place, from 1. Ties differ, leave gaps, or leave none."),
    ("percent_rank cume_dist", "", Binder, "The share of the other rows before its ties, or of all through them."),
    ("ntile", "count", BigInt, "Its number among so many even runs of rows."),
    ("lag lead", "x[, offset[, default]]", Binder, "Its value so many rows before or after."),
    ("nth_value", "x, number", Binder, "Its value in that row of the frame. `first` and `last` take `OVER` too."),
];
