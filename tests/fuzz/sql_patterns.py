"""What SQL's values are made of, by their kind. DuckDB's spelling follows where it needs one to mean the same.

A hole <T> takes any kind, the same throughout its pattern. The last bits of an `approx` depend on the engine, so nothing
is computed from one.
"""

from .tables import TEXTS
from .tree import patterns

LITERALS = {
    "int": patterns("0 · 1 · 2 · 3 · (-1) · 4 · 7 · 10 · 127 · 256 · 2147483647 · CAST(NULL AS INT)"),
    "dec": patterns("0.0 · 0.5 · 1.00 · (-1.5) · 2.001 · 99.99 · CAST(NULL AS DECIMAL(5, 1))"),
    "float": patterns("0e0 · 1e0 · 2.5e0 · (-5e-1) · CAST('NaN' AS DOUBLE) · CAST('Infinity' AS DOUBLE)"),
    "text": [f"CAST('{text}' AS TEXT)" for text in TEXTS],
    "date": patterns("DATE '2024-02-29' · DATE '2024-03-01' · DATE '1969-12-31' · CAST(NULL AS DATE)"),
    "time": patterns("TIMESTAMP '2024-02-29 12:30:00' · TIMESTAMP '2024-02-28 00:00:00.0005'"),
    "bool": patterns("true · false · CAST(NULL AS BOOLEAN)"),
}
WORDS = {
    "compare": ["=", "=", "<>", "<", "<=", ">", ">="],
    "not": ["", "NOT "],
    "small": patterns("0 · 1 · 2 · 3 · 5 · 13"),
    "positive": patterns("1 · 2 · 3"),
    "signed": patterns("-2 · -1 · 0 · 1 · 2"),
    "like": patterns(r"'a%' · '%b' · '%a%b%' · '_' · '%' · '' · 'a\%' · '_b%' · '%é%' · 'ab_%ab' · '%__'"),
    "regex": patterns("'^a' · 'b$' · '(ab)+a' · '[0-9]' · '^.$' · 'é|€' · '^$' · 'a.*c'"),
    "groups": patterns("'(a+)(b*)' · '^(.)(.)' · '([^a])(a|é)' · '([0-9]+)(x)?' · '(b)(.*)$'"),
    "path": patterns("'$.a' · '$.b[0]' · '$.b[#-1]' · '$.c.d' · '$.b[1]' · '$.e'"),
    "date_part": patterns("year · quarter · month · week · day · dow · doy · isodow · isoyear · decade"),
    "time_part": patterns("year · month · day · hour · minute · second · millisecond"),
    "unit": patterns("year · quarter · month · week · day · hour · minute · second"),
    "integer": patterns("TINYINT · SMALLINT · INT · BIGINT"),
    "fraction": patterns("0.25 · 0.5 · 0.75 · 1.0"),
    "distinct": ["", "", "DISTINCT "],
    "direction": ["", "", " DESC", " NULLS FIRST", " DESC NULLS LAST"],
}
ANY_KIND = patterns("""
    CASE WHEN <bool> THEN <T> ELSE <T> END · CASE WHEN <bool> THEN <T> WHEN <bool> THEN <T> END
    CASE <int> WHEN <small> THEN <T> ELSE <T> END · coalesce(<T>, <T>) · nullif(<T>, <T>)
    greatest(<T>, <T>) · least(<T>, <T>, <T>) · if(<bool>, <T>, <T>)
""")
SCALARS = {
    "int": patterns("""
        (<int> + <int>) · (<int> - <int>) · (<int> * <int>) · (<int> + <small>) · (<int> * <signed>) · abs(<int>)
        (- CAST(<int> AS BIGINT)) · (<int> / nullif(<int>, 0)) ¦ ({0} // nullif({1}, 0))
        (<int> / <positive>) ¦ ({0} // {1}) · (<int> % nullif(<int>, 0)) · (<int> % <positive>) · sign(<dec>)
        CAST(<int> AS <integer>) · TRY_CAST(<int> AS <integer>) · CAST(<dec> AS BIGINT) · TRY_CAST(<float> AS INT)
        TRY_CAST(<text> AS INT) · CAST(<bool> AS INT) · length(<text>) · strpos(<text>, <text>)
        octet_length(<text>) ¦ strlen({0}) · (<date> - <date>) · extract(<date_part> FROM <date>)
        extract(<time_part> FROM <time>) · date_diff('<unit>', <time>, <time>)
        (<int> & <int>) · (<int> | <int>) · xor(<int>, <int>) · ascii(<text>) · (<int> // <positive>)
        (<int> >> <small>) ¦ (CAST({0} AS BIGINT) >> {1}) · (abs(<int> % 1000) << <small>) ¦ (CAST(abs({0} % 1000) AS BIGINT) << {1})
        date_sub('<unit>', <time>, <time>) · yearweek(<date>) · unicode(<text>) · gcd(<int> % 1000, <int> % 999)
        extract(day FROM <time> - <time>) · hour(CAST(<time> AS TIME) + INTERVAL '<small> hours')
        extract(month FROM age(<time>, <time>)) · extract(day FROM greatest(<time> - <time>, INTERVAL '1 day'))
        epoch_ms(<time>) ¦ epoch_ms(date_trunc('millisecond', {0}))
    """),
    "dec": patterns("""
        (<dec> + <dec>) · (<dec> - <int>) · (<dec> * <dec>) · (<int> * <dec>) · (<dec> % 1.5) · (- <dec>) · abs(<dec>)
        round(<dec>, <signed>) · floor(<dec>) · ceil(<dec>) · trunc(<dec>) · CAST(<int> AS DECIMAL(22, 2))
        CAST(<dec> AS DECIMAL(20, 1)) · TRY_CAST(<dec> AS DECIMAL(3, 1)) · TRY_CAST(<text> AS DECIMAL(4, 1))
    """),
    "float": patterns("""
        (<float> + <float>) · (<float> - <small>) · (<float> * <signed>) · (<float> / 2) · (- <float>) · abs(<float>)
        floor(<float>) · ceil(<float>) · round(<float>) · CAST(<int> % 100 AS DOUBLE) · CAST(<float> AS REAL)
    """),
    "approx": patterns("""
        (<dec> / nullif(<dec>, 0)) · sqrt(abs(<dec>)) · ln(abs(<dec>) + 1) · atan(<float>) · power(<int>, 2)
        CAST(<dec> AS DOUBLE) · (<dec> * CAST(<int> AS DOUBLE)) · exp(<int> % 9) · cbrt(<int>)
    """),
    "text": patterns("""
        (<text> || <text>) · concat(<text>, <int>, <text>) · upper(<text>) · lower(<text>) · trim(<text>)
        ltrim(<text>, <text>) · rtrim(<text>, 'ab') · substr(<text>, <positive>, <small>) · substr(<text>, <positive>)
        left(<text>, <signed>) · right(<text>, <int> % 4) · lpad(<text>, <small>, 'é.') · rpad(<text>, CAST(<int> % 20 AS INT), '-')
        replace(<text>, <text>, <text>) · repeat(<text>, <int> % 4) · reverse(<text>) · CAST(<int> AS TEXT)
        split_part(<text>, 'b', <positive>) · CAST(<date> AS TEXT) · CAST(<time> AS TEXT) · CAST(<bool> AS TEXT)
        strftime(<time>, '%Y %j %a %H:%M') · monthname(<date>) · md5(<text>) · translate(<text>, <text>, <text>)
        concat_ws(<text>, <text>, <int>) · chr(CAST(abs(<int> % 50) * 999 + 1 AS INT)) · url_decode('%41' || <text> || '%')
        regexp_extract(<text>, <groups>, <positive>) · regexp_extract(<text>, <regex>) · regexp_replace(<text>, <regex>, '-')
        regexp_replace(<text>, <groups>, '\\2.\\1', 'g') · hex(<text>) · url_encode(<text>) · sha256(<text>)
        json_extract_string('{{"a": "' || url_encode(<text>) || '", "b": [' || <int> || ', null], "c": {{"d": ' || <bool> || '}}}}', <path>)
        printf('%04d %.1f %s', <int>, CAST(<int> % 999 AS DOUBLE) / 20, <text>)
    """),
    "date": patterns("""
        (<date> + CAST(<int> % 400 AS INT)) · (<date> - <small>) · CAST(<time> AS DATE) · last_day(<date>)
        CAST(<date> + INTERVAL '<small> months' AS DATE) · CAST(<date> - INTERVAL '1 year' AS DATE)
        make_date(2000 + <int> % 30, <positive>, 28) · TRY_CAST(CAST(<date> AS TEXT) AS DATE)
    """),
    "time": patterns("""
        CAST(<date> AS TIMESTAMP) · date_trunc('<unit>', <time>) ¦ CAST(date_trunc('{0}', {1}) AS TIMESTAMP)
        (<time> + INTERVAL '<small> hours') · (<time> - INTERVAL '1 month 1 day') · (<date> + INTERVAL '90 minutes')
        (<time> + CAST(<int> % 50 AS INT) * INTERVAL '1 day') · time_bucket(INTERVAL '7 hours', <time>)
        (<time> + coalesce(<time> - <time>, INTERVAL '1 month')) · (<date> + CAST(<time> AS TIME))
        try_strptime(strftime(<time>, '%d %b %Y %I:%M %p'), '%d %b %Y %I:%M %p')
    """),
    "bool": patterns("""
        (<T> <compare> <T>) · (<T> <compare> <T>) · (<int> <compare> <int>) · (<int> <compare> <small>)
        (<int> <compare> <dec>) · (<float> <compare> <small>) · (<date> <compare> <time>) · (<T> IS <not>NULL)
        (<T> IS <not>DISTINCT FROM <T>) · (<T> <not>BETWEEN <T> AND <T>) · (<T> <not>IN (<T>, <T>, <T>))
        (<int> <not>IN (<small>, <small>, <signed>)) · (<bool> AND <bool>) · (<bool> OR <bool>) · (NOT <bool>)
        (<bool> AND <bool> OR <bool> AND <bool>) · (<bool> OR <bool>) · (<bool> IS <not>TRUE) · (<bool> IS <not>FALSE)
        (<text> <not>LIKE <like>) ¦ ({0} {1}LIKE {2} ESCAPE '\\') · (<text> LIKE <text>) · starts_with(<text>, <text>)
        (<text> ILIKE <like>) ¦ ({0} ILIKE {1} ESCAPE '\\') · regexp_matches(<text>, <regex>) · isnan(<float>)
        contains(<text>, <text>) · ends_with(<text>, <text>)
    """),
}
# An aggregate is followed by a hole for its filter or its window.
OF_ANY_KIND = patterns("min(<T>)<after> · max(<T>)<after>")
IN_FRAMES = {
    "int": patterns("""
        count(*)<after> · count(<T>)<after> · sum(<int>)<after> ¦ CAST(sum({0}){1} AS BIGINT)
        bit_and(<int>)<after> · bit_or(<int>)<after> · bit_xor(<int>)<after>
        count_if(<bool>)<after> ¦ count(nullif({0}, false)){1} · regr_count(<int>, <int>)<after> ¦ CAST(regr_count({0}, {1}){2} AS BIGINT)
    """),
    "dec": patterns("sum(<dec>)<after>"),
    "float": patterns("sum(<float>)<after>"),
    "bool": patterns("bool_and(<bool>)<after> · bool_or(<bool>)<after>"),
    "approx": patterns("""
        product(<int> % 3)<after> · median(<int> % 1000)<after> · quantile_cont(<int> % 1000, <fraction>)<after>
        avg(<int> % 1000)<after> · avg(<float>)<after> · var_samp(<int> % 1000)<after>
        stddev_pop(<int> % 100)<after> · covar_pop(<int> % 100, <int> % 100)<after> · regr_sxy(<int> % 100, <int> % 100)<after>
    """),
}
IN_GROUPS = {
    "int": patterns("count(DISTINCT <T>)<after> · sum(DISTINCT <int>)<after> ¦ CAST(sum(DISTINCT {0}){1} AS BIGINT)"),
    "dec": patterns("sum(<distinct><dec>)<after>"),
    "approx": patterns("skewness(<int> % 10)<after> · kurtosis(<int> % 10)<after>"),
}
PICKED_IN_GROUPS = patterns("""
    quantile_disc(<T>, <fraction>)<after> · first(<T> ORDER BY <int><direction>, {0})<after>
    last(<T> ORDER BY <text><direction>, <float><direction>, {0}<direction>)<after> · arg_min(<T>, {0})<after>
    first(<T> ORDER BY <dec><direction>, <bool><direction>, <time>, {0})<after> · arg_max(<T>, {0})<after>
    any_value(<T> ORDER BY <int><direction>, {0})<after>
""")
RANKS = {
    "int": patterns("rank()<peers> · dense_rank()<peers> · row_number()<rows> · ntile(<positive>)<rows>"),
    "approx": patterns("percent_rank()<peers> · cume_dist()<peers>"),
}
PICKED_IN_FRAMES = patterns("""
    lag(<T>)<rows> · lead(<T>, <small>)<rows> · lag(<T>, <positive>, {0})<rows>
    first_value(<T>)<frame> · last_value(<T>)<frame> · nth_value(<T>, <positive>)<frame>
    last_value(<T>) IGNORE NULLS<frame> ¦ last_value({0} IGNORE NULLS){1}
""")
