"""TPC-H's 22 queries as LazyFrames. Where the SQL's order leaves ties, a further key breaks them."""

from collections.abc import Callable
from datetime import date
from decimal import Decimal
from pathlib import Path

import polars as pl
from polars import col

SUPPLIERS_PER_SCALE = 10_000


class Tables:
    """A scan of each table in a folder, where it is NAME.parquet or NAME/*.parquet."""

    def __init__(self, folder: Path) -> None:
        def scan(name: str) -> pl.LazyFrame:
            parts = folder / name
            return pl.scan_parquet(parts / "*.parquet" if parts.is_dir() else parts.with_suffix(".parquet"))

        self.customer = scan("customer")
        self.lineitem = scan("lineitem")
        self.nation = scan("nation")
        self.orders = scan("orders")
        self.part = scan("part")
        self.partsupp = scan("partsupp")
        self.region = scan("region")
        self.supplier = scan("supplier")
        self.scale: float = self.supplier.select(pl.len()).collect().item() / SUPPLIERS_PER_SCALE


Query = Callable[[Tables], pl.LazyFrame]
QUERIES: dict[str, Query] = {}

REVENUE = col("l_extendedprice") * (1 - col("l_discount"))
LATE = col("l_receiptdate") > col("l_commitdate")


def query(build: Query) -> Query:
    QUERIES[build.__name__] = build
    return build


def during(column: str, start: date, end: date) -> pl.Expr:
    return col(column).is_between(start, end, closed="left")


def share_of_revenue(condition: pl.Expr) -> pl.Expr:
    """In floats, since a quotient of decimals would keep only two places."""
    return pl.when(condition).then(REVENUE).otherwise(0).sum().cast(pl.Float64) / REVENUE.sum().cast(pl.Float64)


def nations_in(t: Tables, region: str) -> pl.LazyFrame:
    return t.nation.join(t.region.filter(col("r_name") == region), left_on="n_regionkey", right_on="r_regionkey")


def suppliers_in(t: Tables, nation: str) -> pl.LazyFrame:
    return t.supplier.join(t.nation.filter(col("n_name") == nation), left_on="s_nationkey", right_on="n_nationkey")


@query
def q01(t: Tables) -> pl.LazyFrame:
    return (
        t.lineitem.filter(col("l_shipdate") <= date(1998, 9, 2))
        .group_by("l_returnflag", "l_linestatus")
        .agg(
            sum_qty=col("l_quantity").sum(),
            sum_base_price=col("l_extendedprice").sum(),
            sum_disc_price=REVENUE.sum(),
            sum_charge=(REVENUE * (1 + col("l_tax"))).sum(),
            avg_qty=col("l_quantity").mean(),
            avg_price=col("l_extendedprice").mean(),
            avg_disc=col("l_discount").mean(),
            count_order=pl.len(),
        )
        .sort("l_returnflag", "l_linestatus")
    )


@query
def q02(t: Tables) -> pl.LazyFrame:
    suppliers = t.supplier.join(nations_in(t, "EUROPE"), left_on="s_nationkey", right_on="n_nationkey")
    return (
        t.part.filter(col("p_size") == 15, col("p_type").str.ends_with("BRASS"))
        .join(t.partsupp, left_on="p_partkey", right_on="ps_partkey")
        .join(suppliers, left_on="ps_suppkey", right_on="s_suppkey")
        .filter(col("ps_supplycost") == col("ps_supplycost").min().over("p_partkey"))
        .select("s_acctbal", "s_name", "n_name", "p_partkey", "p_mfgr", "s_address", "s_phone", "s_comment")
        .sort("s_acctbal", "n_name", "s_name", "p_partkey", descending=[True, False, False, False])
        .head(100)
    )


@query
def q03(t: Tables) -> pl.LazyFrame:
    day = date(1995, 3, 15)
    customers = t.customer.filter(col("c_mktsegment") == "BUILDING")
    orders = t.orders.filter(col("o_orderdate") < day).join(customers, left_on="o_custkey", right_on="c_custkey")
    return (
        t.lineitem.filter(col("l_shipdate") > day)
        .join(orders, left_on="l_orderkey", right_on="o_orderkey")
        .group_by("l_orderkey", "o_orderdate", "o_shippriority")
        .agg(revenue=REVENUE.sum())
        .select("l_orderkey", "revenue", "o_orderdate", "o_shippriority")
        .sort("revenue", "o_orderdate", "l_orderkey", descending=[True, False, False])
        .head(10)
    )


@query
def q04(t: Tables) -> pl.LazyFrame:
    return (
        t.orders.filter(during("o_orderdate", date(1993, 7, 1), date(1993, 10, 1)))
        .join(t.lineitem.filter(LATE), left_on="o_orderkey", right_on="l_orderkey", how="semi")
        .group_by("o_orderpriority")
        .agg(order_count=pl.len())
        .sort("o_orderpriority")
    )


@query
def q05(t: Tables) -> pl.LazyFrame:
    customers = t.customer.join(nations_in(t, "ASIA"), left_on="c_nationkey", right_on="n_nationkey")
    orders = t.orders.filter(during("o_orderdate", date(1994, 1, 1), date(1995, 1, 1))).join(
        customers, left_on="o_custkey", right_on="c_custkey"
    )
    return (
        t.lineitem.join(orders, left_on="l_orderkey", right_on="o_orderkey")
        .join(t.supplier, left_on=["l_suppkey", "c_nationkey"], right_on=["s_suppkey", "s_nationkey"])
        .group_by("n_name")
        .agg(revenue=REVENUE.sum())
        .sort("revenue", "n_name", descending=[True, False])
    )


@query
def q06(t: Tables) -> pl.LazyFrame:
    return t.lineitem.filter(
        during("l_shipdate", date(1994, 1, 1), date(1995, 1, 1)),
        col("l_discount").is_between(Decimal("0.05"), Decimal("0.07")),
        col("l_quantity") < 24,
    ).select(revenue=(col("l_extendedprice") * col("l_discount")).sum())


@query
def q07(t: Tables) -> pl.LazyFrame:
    nations = t.nation.filter(col("n_name").is_in(["FRANCE", "GERMANY"]))
    suppliers = t.supplier.join(nations, left_on="s_nationkey", right_on="n_nationkey")
    customers = t.customer.join(nations, left_on="c_nationkey", right_on="n_nationkey")
    orders = t.orders.join(customers, left_on="o_custkey", right_on="c_custkey")
    return (
        t.lineitem.filter(col("l_shipdate").is_between(date(1995, 1, 1), date(1996, 12, 31)))
        .join(suppliers.rename({"n_name": "supp_nation"}), left_on="l_suppkey", right_on="s_suppkey")
        .join(orders.rename({"n_name": "cust_nation"}), left_on="l_orderkey", right_on="o_orderkey")
        .filter(col("supp_nation") != col("cust_nation"))
        .group_by("supp_nation", "cust_nation", l_year=col("l_shipdate").dt.year())
        .agg(revenue=REVENUE.sum())
        .sort("supp_nation", "cust_nation", "l_year")
    )


@query
def q08(t: Tables) -> pl.LazyFrame:
    parts = t.part.filter(col("p_type") == "ECONOMY ANODIZED STEEL")
    orders = t.orders.filter(col("o_orderdate").is_between(date(1995, 1, 1), date(1996, 12, 31)))
    return (
        t.lineitem.join(parts, left_on="l_partkey", right_on="p_partkey")
        .join(orders, left_on="l_orderkey", right_on="o_orderkey")
        .join(t.customer, left_on="o_custkey", right_on="c_custkey")
        .join(nations_in(t, "AMERICA").select("n_nationkey"), left_on="c_nationkey", right_on="n_nationkey")
        .join(t.supplier, left_on="l_suppkey", right_on="s_suppkey")
        .join(t.nation, left_on="s_nationkey", right_on="n_nationkey")
        .group_by(o_year=col("o_orderdate").dt.year())
        .agg(mkt_share=share_of_revenue(col("n_name") == "BRAZIL"))
        .sort("o_year")
    )


@query
def q09(t: Tables) -> pl.LazyFrame:
    parts = t.part.filter(col("p_name").str.contains("green", literal=True))
    offers = (
        t.partsupp.join(parts, left_on="ps_partkey", right_on="p_partkey")
        .join(t.supplier, left_on="ps_suppkey", right_on="s_suppkey")
        .join(t.nation, left_on="s_nationkey", right_on="n_nationkey")
    )
    return (
        t.lineitem.join(offers, left_on=["l_partkey", "l_suppkey"], right_on=["ps_partkey", "ps_suppkey"])
        .join(t.orders, left_on="l_orderkey", right_on="o_orderkey")
        .group_by(nation="n_name", o_year=col("o_orderdate").dt.year())
        .agg(sum_profit=(REVENUE - col("ps_supplycost") * col("l_quantity")).sum())
        .sort("nation", "o_year", descending=[False, True])
    )


@query
def q10(t: Tables) -> pl.LazyFrame:
    orders = t.orders.filter(during("o_orderdate", date(1993, 10, 1), date(1994, 1, 1)))
    lost = (
        t.lineitem.filter(col("l_returnflag") == "R")
        .join(orders, left_on="l_orderkey", right_on="o_orderkey")
        .group_by("o_custkey")
        .agg(revenue=REVENUE.sum())
    )
    return (
        t.customer.join(lost, left_on="c_custkey", right_on="o_custkey")
        .join(t.nation, left_on="c_nationkey", right_on="n_nationkey")
        .select("c_custkey", "c_name", "revenue", "c_acctbal", "n_name", "c_address", "c_phone", "c_comment")
        .sort("revenue", "c_custkey", descending=[True, False])
        .head(20)
    )


@query
def q11(t: Tables) -> pl.LazyFrame:
    return (
        t.partsupp.join(suppliers_in(t, "GERMANY"), left_on="ps_suppkey", right_on="s_suppkey")
        .group_by("ps_partkey")
        .agg(value=(col("ps_supplycost") * col("ps_availqty")).sum())
        .filter(col("value") > col("value").sum() * (0.0001 / t.scale))
        .sort("value", "ps_partkey", descending=[True, False])
    )


@query
def q12(t: Tables) -> pl.LazyFrame:
    high = col("o_orderpriority").is_in(["1-URGENT", "2-HIGH"])
    return (
        t.lineitem.filter(
            col("l_shipmode").is_in(["MAIL", "SHIP"]),
            LATE,
            col("l_shipdate") < col("l_commitdate"),
            during("l_receiptdate", date(1994, 1, 1), date(1995, 1, 1)),
        )
        .join(t.orders, left_on="l_orderkey", right_on="o_orderkey")
        .group_by("l_shipmode")
        .agg(high_line_count=high.sum(), low_line_count=(~high).sum())
        .sort("l_shipmode")
    )


@query
def q13(t: Tables) -> pl.LazyFrame:
    orders = t.orders.filter(~col("o_comment").str.contains("special.*requests"))
    return (
        t.customer.join(orders, left_on="c_custkey", right_on="o_custkey", how="left")
        .group_by("c_custkey")
        .agg(c_count=col("o_orderkey").count())
        .group_by("c_count")
        .agg(custdist=pl.len())
        .sort("custdist", "c_count", descending=True)
    )


@query
def q14(t: Tables) -> pl.LazyFrame:
    return (
        t.lineitem.filter(during("l_shipdate", date(1995, 9, 1), date(1995, 10, 1)))
        .join(t.part, left_on="l_partkey", right_on="p_partkey")
        .select(promo_revenue=100 * share_of_revenue(col("p_type").str.starts_with("PROMO")))
    )


@query
def q15(t: Tables) -> pl.LazyFrame:
    best = (
        t.lineitem.filter(during("l_shipdate", date(1996, 1, 1), date(1996, 4, 1)))
        .group_by("l_suppkey")
        .agg(total_revenue=REVENUE.sum())
        .filter(col("total_revenue") == col("total_revenue").max())
    )
    return (
        t.supplier.join(best, left_on="s_suppkey", right_on="l_suppkey")
        .select("s_suppkey", "s_name", "s_address", "s_phone", "total_revenue")
        .sort("s_suppkey")
    )


@query
def q16(t: Tables) -> pl.LazyFrame:
    parts = t.part.filter(
        col("p_brand") != "Brand#45",
        ~col("p_type").str.starts_with("MEDIUM POLISHED"),
        col("p_size").is_in([49, 14, 23, 45, 19, 3, 36, 9]),
    )
    blamed = t.supplier.filter(col("s_comment").str.contains("Customer.*Complaints"))
    return (
        t.partsupp.join(parts, left_on="ps_partkey", right_on="p_partkey")
        .join(blamed, left_on="ps_suppkey", right_on="s_suppkey", how="anti")
        .group_by("p_brand", "p_type", "p_size")
        .agg(supplier_cnt=col("ps_suppkey").n_unique())
        .sort("supplier_cnt", "p_brand", "p_type", "p_size", descending=[True, False, False, False])
    )


@query
def q17(t: Tables) -> pl.LazyFrame:
    parts = t.part.filter(col("p_brand") == "Brand#23", col("p_container") == "MED BOX")
    return (
        t.lineitem.join(parts, left_on="l_partkey", right_on="p_partkey")
        .filter(col("l_quantity") < 0.2 * col("l_quantity").mean().over("l_partkey"))
        .select(avg_yearly=col("l_extendedprice").sum() / 7.0)
    )


@query
def q18(t: Tables) -> pl.LazyFrame:
    large = t.lineitem.group_by("l_orderkey").agg(sum_qty=col("l_quantity").sum()).filter(col("sum_qty") > 300)
    orders = t.orders.join(large, left_on="o_orderkey", right_on="l_orderkey")
    return (
        t.customer.join(orders, left_on="c_custkey", right_on="o_custkey")
        .select("c_name", "c_custkey", "o_orderkey", "o_orderdate", "o_totalprice", "sum_qty")
        .sort("o_totalprice", "o_orderdate", "o_orderkey", descending=[True, False, False])
        .head(100)
    )


@query
def q19(t: Tables) -> pl.LazyFrame:
    def kind(brand: str, containers: list[str], least_quantity: int, largest_size: int) -> pl.Expr:
        return (
            (col("p_brand") == brand)
            & col("p_container").is_in(containers)
            & col("l_quantity").is_between(least_quantity, least_quantity + 10)
            & col("p_size").is_between(1, largest_size)
        )

    return (
        t.lineitem.filter(col("l_shipmode").is_in(["AIR", "AIR REG"]), col("l_shipinstruct") == "DELIVER IN PERSON")
        .join(t.part, left_on="l_partkey", right_on="p_partkey")
        .filter(
            kind("Brand#12", ["SM CASE", "SM BOX", "SM PACK", "SM PKG"], 1, 5)
            | kind("Brand#23", ["MED BAG", "MED BOX", "MED PKG", "MED PACK"], 10, 10)
            | kind("Brand#34", ["LG CASE", "LG BOX", "LG PACK", "LG PKG"], 20, 15)
        )
        .select(revenue=REVENUE.sum())
    )


@query
def q20(t: Tables) -> pl.LazyFrame:
    parts = t.part.filter(col("p_name").str.starts_with("forest"))
    shipped = (
        t.lineitem.filter(during("l_shipdate", date(1994, 1, 1), date(1995, 1, 1)))
        .join(parts, left_on="l_partkey", right_on="p_partkey", how="semi")
        .group_by("l_partkey", "l_suppkey")
        .agg(quantity=col("l_quantity").sum())
    )
    excess = t.partsupp.join(shipped, left_on=["ps_partkey", "ps_suppkey"], right_on=["l_partkey", "l_suppkey"]).filter(
        col("ps_availqty") > 0.5 * col("quantity")
    )
    return (
        suppliers_in(t, "CANADA")
        .join(excess, left_on="s_suppkey", right_on="ps_suppkey", how="semi")
        .select("s_name", "s_address")
        .sort("s_name")
    )


@query
def q21(t: Tables) -> pl.LazyFrame:
    waited_for = (
        t.lineitem.filter(LATE)
        .join(suppliers_in(t, "SAUDI ARABIA"), left_on="l_suppkey", right_on="s_suppkey")
        .join(t.orders.filter(col("o_orderstatus") == "F"), left_on="l_orderkey", right_on="o_orderkey")
    )
    others = t.lineitem.select("l_orderkey", other_supplier="l_suppkey", other_late=LATE)
    return (
        waited_for.join(others, on="l_orderkey")
        .filter(col("other_supplier") != col("l_suppkey"))
        .group_by("l_orderkey", "l_linenumber", "s_name")
        .agg(col("other_late").any())
        .filter(~col("other_late"))
        .group_by("s_name")
        .agg(numwait=pl.len())
        .sort("numwait", "s_name", descending=[True, False])
        .head(100)
    )


@query
def q22(t: Tables) -> pl.LazyFrame:
    balance = col("c_acctbal")
    return (
        t.customer.with_columns(cntrycode=col("c_phone").str.slice(0, 2))
        .filter(col("cntrycode").is_in(["13", "31", "23", "29", "30", "18", "17"]))
        .filter(balance > 0)
        .filter(balance > balance.mean())
        .join(t.orders, left_on="c_custkey", right_on="o_custkey", how="anti")
        .group_by("cntrycode")
        .agg(numcust=pl.len(), totacctbal=balance.sum())
        .sort("cntrycode")
    )
