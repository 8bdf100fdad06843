//! Builds a query without SQL. Types and meanings are those of the same query in SQL.
//!
//! An `f64` is a double. A decimal or a date is text with a cast: `Expr::from("0.9").cast(DataType::Decimal128(2, 1))`.
//! Names are matched exactly, letter case included. Nothing is checked until a session prepares the frame.

use std::ops;
use std::sync::Arc;

use datafusion_common::{Column, Result, TableReference};
use datafusion_expr::expr_rewriter::{normalize_col, normalize_cols, normalize_sorts};
use datafusion_expr::{Filter, JoinType, LogicalPlan, LogicalPlanBuilder, Projection, Sort, SortExpr};
use datafusion_functions_aggregate::expr_fn as aggregates;

use super::translate::Tables;

/// A value for each row, or an aggregate of many.
#[derive(Clone, Debug)]
pub struct Expr(datafusion_expr::Expr);

/// An expression with a direction, for [`Frame::sort`].
#[derive(Clone, Debug)]
pub struct SortKey(SortExpr);

/// The column of this name.
pub fn column(name: &str) -> Expr {
    Expr(Column::new_unqualified(name).into())
}

/// The column of this name in one table, or in a frame that [`Frame::named`] has named.
pub fn column_of(table: &str, name: &str) -> Expr {
    Expr(Column::new(Some(TableReference::bare(table)), name).into())
}

/// `$name`, which takes its type from what it meets.
pub fn parameter(name: &str) -> Expr {
    Expr(datafusion_expr::placeholder(format!("${}", name.trim_start_matches('$'))))
}

/// `count(*)`.
pub fn count_rows() -> Expr {
    Expr::from(1).count().named("count")
}

macro_rules! literals {
    ($($from:ty => $to:ty),*) => {$(
        impl From<$from> for Expr {
            fn from(value: $from) -> Self {
                Self(datafusion_expr::lit(<$to>::from(value)))
            }
        }
    )*};
}

literals!(bool => bool, i32 => i64, i64 => i64, f64 => f64, &str => String);

macro_rules! operators {
    ($($name:ident $method:ident),*) => {$(
        impl<T: Into<Expr>> ops::$name<T> for Expr {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                Self(self.0.$method(other.into().0))
            }
        }
    )*};
}

operators!(Add add, Sub sub, Mul mul, Div div, Rem rem);

impl ops::Not for Expr {
    type Output = Self;

    fn not(self) -> Self {
        Self(datafusion_expr::not(self.0))
    }
}

macro_rules! methods {
    (binary: $($binary:ident $inner:ident $sql:literal),*; aggregate: $($aggregate:ident),*) => {
        $(#[doc = concat!("SQL's `", $sql, "`.")]
        #[must_use]
        pub fn $binary(self, other: impl Into<Self>) -> Self {
            Self(self.0.$inner(other.into().0))
        })*
        $(#[doc = concat!("SQL's `", stringify!($aggregate), "`, for [`Frame::aggregate`].")]
        #[must_use]
        pub fn $aggregate(self) -> Self {
            Self(aggregates::$aggregate(self.0))
        })*
    };
}

impl Expr {
    methods!(
        binary: equals eq "=", differs_from not_eq "<>", less_than lt "<", at_most lt_eq "<=", greater_than gt ">",
            at_least gt_eq ">=", and and "AND", or or "OR", like like "LIKE";
        aggregate: count, sum, avg, min, max
    );

    /// SQL's `IS NULL`.
    #[must_use]
    pub fn is_null(self) -> Self {
        Self(self.0.is_null())
    }

    /// SQL's `CAST`.
    #[must_use]
    pub fn cast(self, to: arrow::datatypes::DataType) -> Self {
        Self(datafusion_expr::cast(self.0, to))
    }

    /// SQL's `AS`.
    #[must_use]
    pub fn named(self, name: &str) -> Self {
        Self(self.0.unalias().alias(name))
    }

    /// With NULLs last.
    pub fn ascending(self) -> SortKey {
        SortKey(self.0.sort(true, false))
    }

    /// With NULLs first.
    pub fn descending(self) -> SortKey {
        SortKey(self.0.sort(false, true))
    }
}

type Step = Arc<dyn Fn(LogicalPlanBuilder, &Tables) -> Result<LogicalPlanBuilder> + Send + Sync>;

/// A table, and what is done to it.
#[derive(Clone)]
#[must_use]
pub struct Frame {
    table: String,
    steps: Vec<Step>,
}

fn listed(expressions: impl IntoIterator<Item = Expr>) -> Vec<datafusion_expr::Expr> {
    expressions.into_iter().map(|expression| expression.0).collect()
}

impl Frame {
    /// All of a registered table.
    pub fn scan(table: &str) -> Self {
        Self { table: table.into(), steps: vec![] }
    }

    /// The rows for which the condition is true.
    pub fn filter(self, condition: Expr) -> Self {
        self.then(move |input, _| {
            let input = Arc::new(input.build()?);
            Ok(LogicalPlan::Filter(Filter::new(normalize_col(condition.0.clone(), &input)?, input)).into())
        })
    }

    /// These columns, in place of the input's.
    pub fn select(self, columns: impl IntoIterator<Item = Expr>) -> Self {
        let columns = listed(columns);
        // The builder's own `project` and `sort` guess which input column an expression repeats, and can guess wrong.
        self.then(move |input, _| {
            let input = Arc::new(input.build()?);
            Ok(LogicalPlan::Projection(Projection::try_new(normalize_cols(columns.clone(), &input)?, input)?).into())
        })
    }

    /// A row for each distinct key, with the keys and then the aggregates. Without keys there is one row.
    pub fn aggregate(self, keys: impl IntoIterator<Item = Expr>, aggregates: impl IntoIterator<Item = Expr>) -> Self {
        let (keys, aggregates) = (listed(keys), listed(aggregates));
        self.then(move |input, _| input.aggregate(keys.clone(), aggregates.clone()))
    }

    /// Each pair of rows for which the condition is true.
    pub fn join(self, right: Self, condition: Expr) -> Self {
        self.join_as(JoinType::Inner, right, condition)
    }

    /// As [`Self::join`], and each of this frame's rows that has no match, with NULLs.
    pub fn left_join(self, right: Self, condition: Expr) -> Self {
        self.join_as(JoinType::Left, right, condition)
    }

    /// SQL's `ORDER BY`. Without keys it changes nothing.
    pub fn sort(self, keys: impl IntoIterator<Item = SortKey>) -> Self {
        let keys: Vec<SortExpr> = keys.into_iter().map(|key| key.0).collect();
        if keys.is_empty() {
            return self;
        }
        self.then(move |input, _| {
            let input = Arc::new(input.build()?);
            Ok(LogicalPlan::Sort(Sort { expr: normalize_sorts(keys.clone(), &input)?, input, fetch: None }).into())
        })
    }

    /// At most so many rows: the first, if the frame is sorted.
    pub fn limit(self, rows: usize) -> Self {
        self.then(move |input, _| input.limit(0, Some(rows.min(isize::MAX as usize))))
    }

    /// Gives the frame a name for [`column_of`], as a table that is joined to itself needs.
    pub fn named(self, name: &str) -> Self {
        let name = TableReference::bare(name);
        self.then(move |input, _| input.alias(name.clone()))
    }

    fn join_as(self, kind: JoinType, right: Self, condition: Expr) -> Self {
        self.then(move |left, tables| left.join_on(right.build(tables)?, kind, [condition.0.clone()]))
    }

    fn then(
        mut self,
        step: impl Fn(LogicalPlanBuilder, &Tables) -> Result<LogicalPlanBuilder> + Send + Sync + 'static,
    ) -> Self {
        self.steps.push(Arc::new(step));
        self
    }

    pub(super) fn build(&self, tables: &Tables) -> Result<LogicalPlan> {
        let scan = LogicalPlanBuilder::scan(TableReference::bare(&*self.table), tables(&self.table)?, None)?;
        self.steps.iter().try_fold(scan, |input, step| step(input, tables))?.build()
    }
}

impl std::fmt::Debug for Frame {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Frame").field("table", &self.table).field("steps", &self.steps.len()).finish()
    }
}
