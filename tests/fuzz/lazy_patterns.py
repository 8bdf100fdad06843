"""What Polars' expressions and queries are made of, as Python. Holes are as for SQL."""

from .tables import TEXTS
from .tree import patterns

LITERALS = {
    "int": patterns("pl.lit(1) · pl.lit(0) · pl.lit(-3) · pl.lit(200) · pl.lit(2**40) · pl.lit(None, pl.Int32)"),
    "dec": patterns("pl.lit(Decimal('1.5')) · pl.lit(Decimal('-0.25'))"),
    "float": patterns("pl.lit(1.0) · pl.lit(-0.5) · pl.lit(0.0) · pl.lit(float('nan')) · pl.lit(float('inf'))"),
    "text": [f"pl.lit({text!r})" for text in TEXTS],
    "date": patterns("pl.lit(date(2024, 2, 29)) · pl.lit(date(1969, 12, 31))"),
    "time": patterns("pl.lit(datetime(2024, 2, 29, 12, 30))"),
    "bool": patterns("pl.lit(True) · pl.lit(False) · pl.lit(None, pl.Boolean)"),
}
WORDS = {
    "compare": ["==", "!=", "<", "<=", ">", ">="],
    "small": patterns("0 · 1 · 2 · 3 · 13"),
    "positive": patterns("1 · 2 · 3"),
    "signed": patterns("-2 · -1 · 0 · 1 · 2"),
    "flag": ["True", "False"],
    "integer": patterns("pl.Int8 · pl.Int32 · pl.Int64 · pl.UInt8 · pl.UInt32 · pl.UInt64"),
    "part": patterns("year · quarter · month · week · day · weekday · ordinal_day · iso_year"),
    "clock": patterns("hour · minute · second · millisecond · epoch"),
    "period": patterns("'1d' · '2d' · '1w' · '1mo' · '1y'"),
    "offset": patterns("'1d' · '-1mo' · '1y2d' · '-3w'"),
    "piece": patterns("'a' · 'ab' · '' · 'é' · ','"),
    "regex": patterns("'^a' · 'b$' · '(ab)+a' · '[0-9]' · '^.$' · 'é|€'"),
    "rank": patterns("'min' · 'max' · 'dense' · 'ordinal'"),
    "fill": patterns("'forward' · 'backward' · 'min' · 'max'"),
    "closed": patterns("'both' · 'left' · 'right' · 'none'"),
    "between": patterns("'nearest' · 'lower' · 'higher' · 'midpoint' · 'linear'"),
    "how": patterns("'inner' · 'left' · 'right' · 'full' · 'semi' · 'anti'"),
    "keep": patterns("'first' · 'last' · 'none'"),
}
ANY_KIND = patterns("""
    pl.when(<bool>).then(<T>).otherwise(<T>) · pl.when(<bool>).then(<T>) · <T>.fill_null(<T>) · pl.coalesce(<T>, <T>)
    pl.max_horizontal(<T>, <T>) · <T>.shift(<signed>) · <T>.shift(<signed>).over(<key>) · <T>.reverse()
    <T>.fill_null(strategy=<fill>) · <T>.sort(descending=<flag>, nulls_last=<flag>) · <total> · <total>.over(<key>)
    <total>.over(<key>, <key>) · <T>.sort_by(<key>, pl.col('id'), descending=<flag>)
""")
ELEMENTWISE = {
    "int": patterns("""
        (<int> + <int>) · (<int> - <int>) · (<int> * <int>) · (<int> // <int>) · (<int> % <int>) · (<int> * <signed>)
        (<int> + <small>) · (<int> // <signed>) · (<int> & <int>) · (<int> ^ <int>) · <int>.abs() · <int>.sign()
        <int>.cast(<integer>, strict=False) · <int>.cast(<integer>, wrap_numerical=True) · <int>.clip(0, <small>)
        <float>.cast(<integer>, strict=False) · <text>.cast(pl.Int32, strict=False) · <bool>.cast(<integer>)
        <dec>.cast(pl.Int64, strict=False) · <text>.str.len_chars() · <text>.str.len_bytes() · <date>.dt.<part>()
        <time>.dt.<clock>() · (<date> - <date>).dt.total_days() · (<time> - <time>).dt.total_hours()
        pl.sum_horizontal(<int>, <int>) · <int>.cum_sum(reverse=<flag>) · <int>.cum_max() · <int>.cum_sum().over(<key>)
        <T>.cum_count() · <T>.rank(<rank>, descending=<flag>) · <T>.rank(<rank>).over(<key>) · <int>.diff(<signed>)
        <int>.rolling_sum(<positive>, min_samples=1, center=<flag>) · <int>.rolling_max(<positive>).over(<key>)
        <int>.replace(<small>, <small>) · <int>.cum_prod() · <text>.str.count_matches(<regex>) · <text>.str.find(<regex>)
    """),
    "dec": patterns("""
        (<dec> + <dec>) · (<dec> - <int>) · (<dec> * <dec>) · <dec>.abs() · <dec>.round(<small>) · <dec>.floor()
        <int>.cast(pl.Decimal(22, 2)) · <dec>.cast(pl.Decimal(5, 1), strict=False) · <dec>.cum_sum()
    """),
    "float": patterns("""
        (<float> + <float>) · (<float> - <small>) · (<float> * <signed>) · (<float> / 2) · (<float> // <positive>)
        (<float> % <positive>) · <float>.abs() · <float>.round(<small>) · <float>.ceil() · <float>.fill_nan(<float>)
        (<int> % 100).cast(pl.Float64) · <float>.cast(pl.Float32) · <float>.cum_sum() · <float>.cum_min()
        <float>.diff() · <float>.rolling_min(<positive>, min_samples=1) · <float>.clip(0, <small>) · <float>.sign()
    """),
    "approx": patterns("""
        (<int> / <int>) · (<float> / <float>) · <float>.sqrt() · <int>.log() · <float>.exp() · (<float> ** 2)
        <dec>.cast(pl.Float64) · (<int> % 100).rolling_mean(<positive>) · <float>.interpolate() · <int>.pct_change()
        <total> · <total>.over(<key>) · <T>.rank() · (<int> % 100).ewm_mean(span=3, adjust=<flag>, ignore_nulls=<flag>)
        (<int> % 100).ewm_var(alpha=0.5, adjust=<flag>, bias=<flag>).over(<key>)
    """),
    "text": patterns("""
        (<text> + <text>) · pl.concat_str(<text>, <int>, separator='-', ignore_nulls=<flag>) · <int>.cast(pl.String)
        <text>.str.extract(<regex>, <small>) · <text>.str.replace_all(<regex>, '[$0$1]') · <text>.str.replace(<regex>, <piece>)
        <text>.str.to_uppercase() · <text>.str.strip_chars() · <text>.str.strip_chars_start(<piece>)
        <text>.str.slice(<signed>, <small>) · <text>.str.head(<signed>) · <text>.str.tail(<signed>)
        <text>.str.pad_start(<small>, 'é') · <text>.str.zfill(<small>) · <text>.str.strip_prefix(<piece>)
        <text>.str.replace(<piece>, 'x', literal=True) · <text>.str.replace_all(<piece>, '', literal=True)
        <date>.cast(pl.String) · <time>.dt.to_string('%Y %j %a %H:%M') · <bool>.cast(pl.String) · <dec>.cast(pl.String)
    """),
    "date": patterns("""
        <time>.dt.date() · <date>.dt.truncate(<period>) · <date>.dt.offset_by(<offset>) · <date>.dt.month_end()
        (<date> + pl.duration(days=<int> % 400))
    """),
    "time": patterns("""
        <date>.cast(pl.Datetime('us')) · <time>.dt.truncate(<period>) · <time>.dt.round('1h')
        <time>.dt.offset_by(<offset>) · (<time> + pl.duration(minutes=<int> % 999)) · <time>.dt.cast_time_unit('ms')
    """),
    "bool": patterns("""
        (<T> <compare> <T>) · (<T> <compare> <T>) · (<int> <compare> <small>) · (<int> <compare> <float>)
        (<dec> <compare> <int>) · <T>.eq_missing(<T>) · <T>.is_null() · <T>.is_between(<T>, <T>, <closed>)
        <int>.is_in([<small>, <small>, None], nulls_equal=<flag>) · <text>.is_in([<piece>, <piece>])
        (<bool> & <bool>) · (<bool> | <bool>) · (<bool> ^ <bool>) · (~<bool>) · <float>.is_nan() · <float>.is_finite()
        <text>.str.contains(<regex>) · <text>.str.starts_with(<text>) · <text>.str.contains(<text>, literal=True)
        <T>.is_duplicated() · <T>.is_first_distinct() · pl.any_horizontal(<bool>, <bool>)
    """),
}
TOTALS_OF_ANY_KIND = patterns("""
    <T>.min() · <T>.max() · <T>.first() · <T>.last() · <T>.filter(<bool>).max() · <T>.drop_nulls().first()
    <T>.sort_by(<key>, pl.col('id')).last() · <T>.sort().slice(<signed>, <small>).first()
""")
TOTALS = {
    "int": patterns("""
        <int>.sum() · <int>.filter(<bool>).sum() · <bool>.sum() · pl.len() · <T>.count() · <T>.n_unique()
        <T>.null_count() · <int>.unique().sum() · <int>.head(<small>).sum()
    """),
    "dec": patterns("<dec>.sum()"),
    "float": patterns("<float>.sum() · <float>.nan_max()"),
    "bool": patterns("<bool>.any(ignore_nulls=<flag>) · <bool>.all(ignore_nulls=<flag>)"),
    "approx": patterns("""
        (<int> % 1000).mean() · <float>.mean() · (<int> % 1000).var() · <float>.std(0) · <float>.median()
        (<int> % 1000).quantile(0.3, <between>) · <bool>.mean()
    """),
}
# Each keeps the columns of its table, and their order defined.
STEPS = patterns("""
    .filter(<bool>) · .filter(<bool>) · .sort(<T>, pl.col('id'), descending=<flag>, nulls_last=<flag>)
    .sort(<key>, descending=<flag>, maintain_order=True) · .slice(<signed>, <small>) · .head(<small>) · .tail(13)
    .unique(<key>, keep=<keep>, maintain_order=True) · .drop_nulls(<key>) · .with_columns(int0=<int>) · .reverse()
    .pipe(lambda it: pl.concat([it, it.filter(<bool>).with_columns(pl.col('id') + 1000)]))
""")
JOIN = """.join(t1.select(k=pl.col('int0') % <positive>, other='id'), left_on=<int>.cast(pl.Int64, strict=False), \
right_on=pl.col('k').cast(pl.Int64), how=<how>, nulls_equal=<flag>).sort(pl.all())"""
