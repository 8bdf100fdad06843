//! Builds a query without SQL. Types and meanings are those of the same query in SQL.
//!
//! An `f64` is a double. A decimal or a date is text with a cast: `Expr::from("0.9").cast(DataType::Decimal128(2, 1))`.
//! Names are matched exactly, letter case included. Nothing is checked until a session prepares the frame.

mod bind;

use std::sync::Arc;
use std::{fmt, ops};

use arrow::datatypes::DataType;
use itertools::Itertools;

pub(super) use self::bind::bind;
use crate::build::join::Join;
use crate::functions::operators::Operator;
use crate::node::{Arithmetic, Comparison, Scalar, SortOrder};

/// A value for each row, or an aggregate of many. Its column is named by its SQL, unless [`Expr::named`] names it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Expr {
    form: Form,
    operands: Vec<Expr>,
    name: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Form {
    Column {
        table: Option<String>,
        name: String,
    },
    Parameter(String),
    Literal(Scalar),
    Cast(DataType),
    /// With its spelling in SQL.
    Operator(Operator, &'static str),
    Aggregate(&'static str),
}

impl Form {
    fn of(self, operands: impl Into<Vec<Expr>>) -> Expr {
        Expr { form: self, operands: operands.into(), name: None }
    }
}

/// An expression with a direction, for [`Frame::sort`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SortKey(Expr, SortOrder);

/// The column of this name.
pub fn column(name: &str) -> Expr {
    Form::Column { table: None, name: name.into() }.of([])
}

/// The column of this name in one table, or in a frame that [`Frame::named`] has named.
pub fn column_of(table: &str, name: &str) -> Expr {
    Form::Column { table: Some(table.into()), name: name.into() }.of([])
}

/// `$name`, which takes its type from what it meets.
pub fn parameter(name: &str) -> Expr {
    Form::Parameter(name.trim_start_matches('$').into()).of([])
}

/// `count(*)`.
pub fn count_rows() -> Expr {
    Expr::from(1).count().named("count")
}

macro_rules! literals {
    ($($from:ty => $to:ty),*) => {$(
        impl From<$from> for Expr {
            fn from(value: $from) -> Self {
                Form::Literal(<$to>::from(value).into()).of([])
            }
        }
    )*};
}

literals!(bool => bool, i32 => i64, i64 => i64, f64 => f64, &str => &str);

macro_rules! arithmetic {
    ($($name:ident $method:ident $operation:ident),*) => {$(
        impl<T: Into<Expr>> ops::$name<T> for Expr {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.binary(Operator::Arithmetic(Arithmetic::$operation), Arithmetic::$operation.symbol(), other.into())
            }
        }
    )*};
}

arithmetic!(Add add Add, Sub sub Subtract, Mul mul Multiply, Div div Divide, Rem rem Remainder);

impl ops::Not for Expr {
    type Output = Self;

    fn not(self) -> Self {
        Form::Operator(Operator::Not, "NOT").of([self])
    }
}

macro_rules! methods {
    (binary: $($binary:ident $sql:literal $operator:expr),*; aggregate: $($aggregate:ident),*) => {
        $(#[doc = concat!("SQL's `", $sql, "`.")]
        #[must_use]
        pub fn $binary(self, other: impl Into<Self>) -> Self {
            self.binary($operator, $sql, other.into())
        })*
        $(#[doc = concat!("SQL's `", stringify!($aggregate), "`, for [`Frame::aggregate`].")]
        #[must_use]
        pub fn $aggregate(self) -> Self {
            Form::Aggregate(stringify!($aggregate)).of([self])
        })*
    };
}

impl Expr {
    methods!(
        binary:
            equals "=" Operator::Compare(Comparison::Equal),
            differs_from "<>" Operator::Compare(Comparison::NotEqual),
            less_than "<" Operator::Compare(Comparison::Less),
            at_most "<=" Operator::Compare(Comparison::LessOrEqual),
            greater_than ">" Operator::Compare(Comparison::Greater),
            at_least ">=" Operator::Compare(Comparison::GreaterOrEqual),
            and "AND" Operator::And,
            or "OR" Operator::Or,
            like "LIKE" Operator::Like { escape: Some('\\'), ignores_case: false };
        aggregate: count, sum, avg, min, max
    );

    /// SQL's `IS NULL`.
    #[must_use]
    pub fn is_null(self) -> Self {
        Form::Operator(Operator::IsNull, "IS NULL").of([self])
    }

    /// SQL's `CAST`.
    #[must_use]
    pub fn cast(self, to: DataType) -> Self {
        Form::Cast(to).of([self])
    }

    /// SQL's `AS`.
    #[must_use]
    pub fn named(self, name: &str) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// With NULLs last.
    pub fn ascending(self) -> SortKey {
        SortKey(self, SortOrder { descending: false, nulls_first: false })
    }

    /// With NULLs first.
    pub fn descending(self) -> SortKey {
        SortKey(self, SortOrder { descending: true, nulls_first: true })
    }

    /// A run of `AND` or `OR` stays flat, so that its length adds no depth.
    fn binary(mut self, operator: Operator, sql: &'static str, other: Self) -> Self {
        let form = Form::Operator(operator, sql);
        if !matches!(operator, Operator::And | Operator::Or) || self.form != form {
            return form.of([self, other]);
        }
        self.operands.push(other);
        form.of(self.operands)
    }

    fn result_name(&self) -> Arc<str> {
        match (&self.name, &self.form) {
            (Some(name), _) | (None, Form::Column { name, .. }) => name.as_str().into(),
            _ => self.to_string().into(),
        }
    }
}

impl fmt::Display for Expr {
    /// Writes it as SQL.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let enclosed = |it: &Self| if let Form::Operator(..) = it.form { format!("({it})") } else { it.to_string() };
        let mut operands = self.operands.iter().map(|operand| crate::deeper(|| enclosed(operand)));
        match &self.form {
            Form::Column { table, name } => write!(f, "{}", table.iter().chain([name]).format(".")),
            Form::Parameter(name) => write!(f, "${name}"),
            Form::Literal(value) => write!(f, "{value}"),
            Form::Cast(to) => write!(f, "CAST({} AS {to})", self.operands[0]),
            Form::Aggregate(name) => write!(f, "{name}({})", self.operands[0]),
            Form::Operator(Operator::Not, sql) => write!(f, "{sql} {}", operands.join("")),
            Form::Operator(Operator::IsNull, sql) => write!(f, "{} {sql}", operands.join("")),
            Form::Operator(_, sql) => f.write_str(&operands.join(&format!(" {sql} "))),
        }
    }
}

#[derive(PartialEq, Eq, Hash)]
enum Step {
    Filter(Expr),
    Select(Vec<Expr>),
    Aggregate { keys: Vec<Expr>, aggregates: Vec<Expr> },
    Join(Join, Frame, Expr),
    Sort(Vec<SortKey>),
    Limit(usize),
    Named(String),
}

/// A table, and what is done to it.
#[derive(Clone, PartialEq, Eq, Hash)]
#[must_use]
pub struct Frame {
    table: String,
    steps: Vec<Arc<Step>>,
    /// The number of steps, with those of a joined frame counted at each join.
    size: usize,
}

impl Frame {
    /// All of a registered table.
    pub fn scan(table: &str) -> Self {
        Self { table: table.into(), steps: vec![], size: 0 }
    }

    /// The rows for which the condition is true.
    pub fn filter(self, condition: Expr) -> Self {
        self.then(Step::Filter(condition))
    }

    /// These columns, in place of the input's.
    pub fn select(self, columns: impl IntoIterator<Item = Expr>) -> Self {
        self.then(Step::Select(columns.into_iter().collect()))
    }

    /// A row for each distinct key, with the keys and then the aggregates. Without keys there is one row.
    pub fn aggregate(self, keys: impl IntoIterator<Item = Expr>, aggregates: impl IntoIterator<Item = Expr>) -> Self {
        self.then(Step::Aggregate { keys: keys.into_iter().unique().collect(), aggregates: Vec::from_iter(aggregates) })
    }

    /// Each pair of rows for which the condition is true.
    pub fn join(self, right: Self, condition: Expr) -> Self {
        self.then(Step::Join(Join::Inner, right, condition))
    }

    /// As [`Self::join`], and each of this frame's rows that has no match, with NULLs.
    pub fn left_join(self, right: Self, condition: Expr) -> Self {
        self.then(Step::Join(Join::Left, right, condition))
    }

    /// SQL's `ORDER BY`. Without keys it changes nothing.
    pub fn sort(self, keys: impl IntoIterator<Item = SortKey>) -> Self {
        self.then(Step::Sort(keys.into_iter().collect()))
    }

    /// At most so many rows: the first, if the frame is sorted.
    pub fn limit(self, rows: usize) -> Self {
        self.then(Step::Limit(rows))
    }

    /// Gives the frame a name for [`column_of`], as a table that is joined to itself needs.
    pub fn named(self, name: &str) -> Self {
        self.then(Step::Named(name.into()))
    }

    fn then(mut self, step: Step) -> Self {
        let joined = if let Step::Join(_, right, _) = &step { right.size } else { 0 };
        self.size = self.size.saturating_add(joined).saturating_add(1);
        self.steps.push(step.into());
        self
    }
}

impl fmt::Debug for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Frame").field("table", &self.table).field("steps", &self.steps.len()).finish()
    }
}
