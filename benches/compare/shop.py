"""The data of the mixed workload: a year of a web shop's events, and the tables that they refer to.

Every value is a hash of its row's number, so parts are written independently and the data is the same on any
machine. Keys are spread over 63 bits or are strings, and no table is ordered by a key. Only `happened_at` is sorted.
"""

import hashlib
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

PART_ROWS = 1_000_000
FEWEST_ROWS = 50
COUNTRIES = 200

# At scale 1.
ROWS = {
    "events": 60_000_000,
    "sessions": 24_000_000,
    "users": 10_000_000,
    "baskets": 10_000_000,
    "tags": 6_000_000,
    "products": 2_000_000,
    "tickets": 2_000_000,
    "merchants": 50_000,
    "campaigns": 5_000,
}

# Each number in the place of `seed` gives an independent stream.
MACROS = """
create macro bits(i, seed) as (hash(i + seed * 1099511627776) >> 1)::bigint;
create macro unit(i, seed) as (bits(i, seed) >> 10) / 9007199254740992e0;
create macro uniform(i, seed, n) as bits(i, seed) % n;
create macro skewed(i, seed, n) as floor(unit(i, seed) * unit(i, seed) * n)::bigint;
create macro sometimes(i, seed, share, x) as case when unit(i, seed) < share then x end;
create macro hot(i, seed, share, n) as case when unit(i, seed) < share then 7 else uniform(i, seed + 500, n) end;
create macro one_of(i, seed, choices) as choices[1 + skewed(i, seed, len(choices))];
create macro money(i, seed, cents) as ((1 + skewed(i, seed, cents))::decimal(12, 0) * 0.01)::decimal(12, 2);
create macro letters(i, seed, n) as lower(right(hex(bits(i, seed) | 4611686018427387904), n));
create macro sparse(i, seed) as bits(i, seed) - 4611686018427387904;
create macro user_key(i) as sparse(i, 1);
create macro session_key(i) as sparse(i, 2);
create macro merchant_key(i) as sparse(i, 3);
create macro campaign_key(i) as sparse(i, 4);
create macro sku_of(i) as 'SKU-' || letters(i, 5, 14);
create macro country_of(i) as 'Country ' || i;
create macro email_of(i) as
    one_of(i, 6, ['maria', 'wei', 'james', 'fatima', 'olga', 'kenji', 'amara', 'lucas', 'priya', 'noah']) || '.'
    || letters(i, 7, 13) || one_of(i, 8, ['@example.com', '@mail.example.org', '@post.example.net']);
create macro url_of(i) as
    'https://shop.example/' || one_of(i, 9, ['home', 'clothing', 'electronics', 'garden', 'toys', 'sport', 'books'])
    || '/' || letters(i, 10, (8 + uniform(i, 11, 8))::int)
    || one_of(i, 12, ['', '?ref=search', '?ref=mail', '?ref=partner&page=2']);
"""

# The columns of row `i`. A table's name in braces is its number of rows.
COLUMNS = {
    "events": """
        sparse(i, 20) as event_id,
        make_timestamp(1735689600000000 + floor(i / {events} * 31536000e6)::bigint) as happened_at,
        sometimes(i, 21, 0.9, user_key(uniform(i, 22, {users}))) as user_id,
        session_key(uniform(i, 23, {sessions})) as session_id,
        merchant_key(hot(i, 24, 0.4, {merchants})) as merchant_id,
        sometimes(i, 25, 0.35, campaign_key(skewed(i, 26, {campaigns}))) as campaign_id,
        sku_of(skewed(i, 27, {products})) as sku,
        sometimes(i, 28, 0.98, country_of(skewed(i, 29, {countries}))) as country,
        one_of(i, 30, ['view', 'search', 'basket', 'purchase', 'review', 'refund']) as kind,
        url_of(skewed(i, 31, {users})) as url,
        sometimes(i, 32, 0.8, money(i, 33, 200000)) as amount,
        (1 + skewed(i, 34, 10))::int as quantity,
        sometimes(i, 35, 0.95, 5 - 80 * ln(1 - unit(i, 36))) as latency,
        unit(i, 37) as score""",
    "sessions": """
        session_key(i) as session_id,
        one_of(i, 40, ['phone', 'desktop', 'tablet', 'television']) as device,
        sometimes(i, 41, 0.9, skewed(i, 42, 7200)::int) as seconds""",
    "users": """
        user_key(i) as user_id,
        email_of(i) as email,
        one_of(i, 50, ['free', 'basic', 'plus', 'family', 'business']) as tier,
        sometimes(i, 51, 0.7, (1940 + uniform(i, 52, 68))::int) as birth_year""",
    "baskets": """
        sparse(i, 120) as basket_id,
        user_key(uniform(i, 121, {users} // 10)) as buyer,
        make_timestamp(1735689600000000 + uniform(i, 122, 31536000000) * 1000) as opened_at,
        opened_at + to_seconds(skewed(i, 123, 7200)) as closed_at,
        [(1 + skewed(i * 8 + item, 124, 20000))::int for item in range(uniform(i, 125, 8))] as cents,
        sometimes(i, 126, 0.9, ['label-' || skewed(i * 4 + item, 127, 300) for item in range(uniform(i, 128, 4))])
            as labels,
        {{'city': 'City ' || skewed(i, 129, 900), 'floor': sometimes(i, 130, 0.6, uniform(i, 131, 12)::int)}} as address,
        [unit(i * 16 + item, 132) for item in range(16)] as embedding,
        url_of(i) as referrer,
        '{{"coupon": ' || coalesce(sometimes(i, 133, 0.3, '"C' || skewed(i, 134, 50) || '"'), 'null')
            || ', "gift": false, "screen": {{"width": ' || (320 + uniform(i, 135, 1600)) || '}}}}' as details""",
    "tags": """
        sku_of(uniform(i, 60, {products})) as sku,
        'tag-' || letters(skewed(i, 61, 3000), 62, 6) as tag""",
    "products": """
        sku_of(i) as sku,
        'Category ' || skewed(i, 70, 400) as category,
        one_of(i, 71, ['classic', 'small', 'folding', 'large', 'outdoor']) || ' '
            || one_of(i, 72, ['cotton', 'steel', 'oak', 'glass', 'bamboo']) || ' '
            || one_of(i, 73, ['chair', 'lamp', 'shelf', 'basket', 'table']) || ', model ' || letters(i, 74, 6) as title,
        money(i, 75, 100000) as price""",
    "tickets": """
        user_key(hot(i, 80, 0.25, {users})) as user_id,
        sometimes(i, 81, 0.95, email_of(uniform(i, 82, {users} * 5 // 4))) as email,
        one_of(i, 83, ['closed', 'open', 'waiting', 'escalated']) as status""",
    "merchants": """
        merchant_key(i) as merchant_id,
        'Sector ' || uniform(i, 90, 30) as sector,
        money(i, 91, 15)::decimal(4, 2) as fee""",
    "campaigns": """
        campaign_key(i) as campaign_id,
        one_of(i, 100, ['search', 'social', 'mail', 'video', 'partner']) as channel,
        sometimes(i, 101, 0.8, money(i, 102, 100000000)) as budget""",
    "countries": """
        country_of(i) as country,
        'Region ' || uniform(i, 110, 12) as region,
        money(i, 111, 27)::decimal(4, 2) as tax_rate""",
}


def rows(table: str, scale: float) -> int:
    return COUNTRIES if table == "countries" else max(FEWEST_ROWS, round(ROWS[table] * scale))


def digest() -> str:
    return hashlib.sha256(repr((ROWS, FEWEST_ROWS, COUNTRIES, MACROS, COLUMNS)).encode()).hexdigest()[:8]


def write(scale: float, folder: Path) -> None:
    """Writes each table as a folder of Parquet files."""
    import duckdb  # Only here, so that the comparison with Polars runs without it.

    sizes = {table: rows(table, scale) for table in COLUMNS}

    def write_part(table: str, start: int) -> None:
        end = min(start + PART_ROWS, sizes[table])
        (folder / table).mkdir(exist_ok=True)
        with duckdb.connect(config={"threads": 1}) as database:
            database.execute("set enable_progress_bar = false;" + MACROS)
            part = database.sql(f"select {COLUMNS[table].format(**sizes)} from range({start}, {end}) as numbers(i)")
            part.write_parquet(str(folder / table / f"{start // PART_ROWS:05}.parquet"))

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        parts = [
            pool.submit(write_part, table, start) for table in sizes for start in range(0, sizes[table], PART_ROWS)
        ]
        for part in parts:
            part.result()
