//! The operators, and what each means. This page is the contract between front ends, rewrites and kernels.
//!
//! Brackets give an operator's children. Unless stated otherwise an expression is NULL when an operand is, and then
//! it does not fail. A rewrite may remove a failure but never add one.

use std::sync::Arc;

use arrow::datatypes::DataType;
use serde::{Deserialize, Serialize};

use super::{Function, Recursion, Scalar, Type, Value, Window, WorkTable};

/// A column, unique within its DAG.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ColumnId(pub u32);

/// A table that the DAG names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TableId(pub u32);

/// Plan files store a variant by its name, so none may be renamed or change its meaning.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Op {
    // Expressions.
    Literal(Scalar),
    /// `$name`: a value, possibly NULL, that each run supplies.
    Parameter(Arc<str>, Type),
    /// A column of the input or, inside a subquery, of an enclosing query.
    Column(ColumnId),
    /// `[x]`. Between booleans and numbers, among numbers, between dates and timestamps, and from text to binary.
    /// Fails if the value does not fit. A float rounds to an integer with ties to even; all other rounding to an
    /// exact number takes ties away from zero. A float becomes a decimal as `x * 10^scale` in doubles, and a decimal
    /// a float as `unscaled / 10^scale` in doubles. Time rounds down.
    Cast(Type),
    /// `[a, b]`, with the result's type. Exact operands may differ in type: the operation is on their underlying
    /// integers, and fails unless the result fits. Float operands have the result's type, and fail when finite
    /// values give an infinite one. Division and remainder (exact operands only) truncate, and fail on zero.
    Arithmetic(Arithmetic, Type),
    /// `[a, b]`: both exact, of any types, compared as their underlying integers; or floats of one type, where NaN
    /// equals NaN and exceeds all else, and -0.0 equals 0.0; or strings, compared by bytes; or nested values of one
    /// type, which `normalize` compares by their keys.
    Compare(Comparison),
    /// `[x...]`, never directly inside another `And`. Three-valued. Evaluated from the left and no further than the
    /// first false or, as the whole predicate of a filter or join, than the first that is not true.
    And,
    /// `[x...]`, never directly inside another `Or`. Three-valued. Evaluated no further than the first true.
    Or,
    /// `[x]`
    Not,
    /// `[x]`. Never NULL.
    IsNull,
    /// `[x, item...]`: the `Or` of `x = item`.
    InList,
    /// `[when, then, ..., otherwise]`. The results have one type, and only the chosen one is evaluated.
    Case,
    /// `[x...]` of one type: the first that is not NULL. Later ones are not evaluated.
    Coalesce,
    /// `[argument...]`, with the result's type.
    Call(Function, Type),

    // Subqueries, which unnesting turns into joins.
    /// `[relation]`. Never NULL.
    Exists,
    /// `[relation]`: this column of its only row, or NULL if it has none. Fails if it has several.
    ScalarSubquery(ColumnId),
    /// `[relation, predicate]`: the three-valued `Or` of the predicate over the relation's rows. `x IN (SELECT y ...)`
    /// has the predicate `x = y`.
    AnyRow,

    // Parts of relations.
    /// `[item...]`
    List,
    /// `[expression]`: gives a value its column.
    Define(ColumnId),
    /// `[]` for `count(*)`, else `[x]`. Skips NULLs. Over no values a count is 0 and the others are NULL.
    /// [`Aggregation::First`] has rules of its own.
    Aggregation {
        function: Aggregation,
        distinct: bool,
        ty: Type,
    },
    /// `[expression]`
    SortKey(SortOrder),

    // Relations.
    /// Columns with their positions in the table's schema. The `Int64` ordinal numbers the rows from 0.
    Scan {
        table: TableId,
        columns: Vec<(ColumnId, usize)>,
        ordinal: Option<ColumnId>,
    },
    /// Constant rows. One row of no columns is the input of a `SELECT` without `FROM`.
    Values {
        columns: Vec<ColumnId>,
        rows: Arc<[Vec<Value>]>,
    },
    /// `[input, predicate]`: the rows for which the predicate is true.
    Filter,
    /// `[input, List of Define]`: the input's columns and some more, each computed from the input's alone. Nothing
    /// needs to drop columns, because kernels load only what is used.
    Map,
    /// `[left, right, predicate]`. The sides share no column id. Rows match where the predicate is true. Until
    /// unnesting, the right side of any join but a full one may use the left's columns: a lateral join.
    Join(JoinKind),
    /// `[input, List of Define of Aggregation]`: a row for each distinct key, or exactly one row if there are no
    /// keys. NULL keys are equal. The keys keep their ids.
    Aggregate {
        keys: Vec<ColumnId>,
    },
    /// `[input, List of SortKey]`: adds the `Int64` ordinal, which numbers the rows from 0 in key order, ties in any
    /// order. Keeps the rows whose ordinal is in the slice, so with a `fetch` it is a top-k.
    Sort {
        ordinal: ColumnId,
        slice: Slice,
    },
    /// `[input]`: a slice of the rows as the ordinal column `order` ranks them, or in any order.
    Limit {
        slice: Slice,
        order: Option<ColumnId>,
    },
    /// `[input...]`: all their rows. `sources[i][j]` is the column of input `i` that feeds `columns[j]`.
    Union {
        columns: Vec<ColumnId>,
        sources: Vec<Vec<ColumnId>>,
    },
    /// `[input]`: one use of a shared relation, with only the renamed columns. All uses see the same rows.
    Reference(Vec<Rename>),
    /// `[input]`: the root. Rows come in the order of the ordinal column `order`, or in any order.
    Output {
        columns: Vec<OutputColumn>,
        order: Option<ColumnId>,
    },
    /// `[input]`: the input's columns and some more, each computed from the rows around a row in its partition.
    Window(Box<Window>),
    /// `[input]`, and for a shuffle a `List`: moves rows between tasks. Only [`crate::partition`] makes or reads it.
    Exchange(Exchange),
    /// `[input, count]`: each row so many times, or not at all if the `Int64` count is NULL or negative. `number` is an
    /// `Int64` that tells a row's copies apart, from 0.
    Repeat {
        number: ColumnId,
    },
    /// So many rows, which the `Int64` ordinal numbers from 0.
    Series {
        ordinal: ColumnId,
        rows: u64,
    },
    /// `[initial, step]`
    Recursive(Box<Recursion>),
    WorkTable(Box<WorkTable>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Exchange {
    /// Into so many partitions, by the listed keys. NULL keys are equal.
    Hash(usize),
    /// Into so many partitions, of which the list's one item gives the number.
    Range(usize),
    /// Every task reads all the rows.
    Broadcast,
    /// Keeps the rows as their tasks left them. The `Int64` ordinal numbers those that one task reads back.
    Gather { ordinal: Option<ColumnId> },
}

impl Op {
    /// Whether the value is NULL whenever an operand is.
    pub fn is_strict(&self) -> bool {
        match self {
            Self::Cast(_) | Self::Arithmetic(..) | Self::Not => true,
            Self::Compare(comparison) => *comparison != Comparison::Same,
            Self::Call(function, _) => function.ask(|it| it.is_strict()),
            _ => false,
        }
    }

    /// Whether the operator itself can give unequal values for -0.0 and 0.0, which are one key of a group.
    pub(crate) fn tells_zeros_apart(&self) -> bool {
        matches!(self, Self::Call(function, _) if function.ask(|it| it.tells_zeros_apart()))
    }

    /// The type of the value, where the operator itself holds it.
    pub(super) fn type_mut(&mut self) -> Option<&mut Type> {
        match self {
            Self::Literal(Scalar { ty, .. }) | Self::Parameter(_, ty) | Self::Aggregation { ty, .. } => Some(ty),
            Self::Cast(ty) | Self::Arithmetic(_, ty) | Self::Call(_, ty) => Some(ty),
            _ => None,
        }
    }

    pub fn is_subquery(&self) -> bool {
        matches!(self, Self::Exists | Self::ScalarSubquery(_) | Self::AnyRow)
    }

    /// The column that the expression is.
    pub fn column(&self) -> Option<ColumnId> {
        if let Self::Column(column) = *self { Some(column) } else { None }
    }

    /// The column that numbers the rows of a scan or a series.
    pub fn source_ordinal(&self) -> Option<ColumnId> {
        match *self {
            Self::Scan { ordinal, .. } => ordinal,
            Self::Series { ordinal, .. } => Some(ordinal),
            _ => None,
        }
    }

    pub fn is_relation(&self) -> bool {
        matches!(
            self,
            Self::Scan { .. }
                | Self::Values { .. }
                | Self::Filter
                | Self::Map
                | Self::Join(_)
                | Self::Aggregate { .. }
                | Self::Sort { .. }
                | Self::Limit { .. }
                | Self::Union { .. }
                | Self::Reference(_)
                | Self::Output { .. }
                | Self::Window(_)
                | Self::Exchange(_)
                | Self::Repeat { .. }
                | Self::Series { .. }
                | Self::Recursive(_)
                | Self::WorkTable(_)
        )
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    /// `IS NOT DISTINCT FROM`: NULL equals NULL, and the result is never NULL.
    Same,
}

impl Comparison {
    /// The comparison that says the same with its operands exchanged.
    pub fn mirrored(self) -> Self {
        match self {
            Self::Less => Self::Greater,
            Self::LessOrEqual => Self::GreaterOrEqual,
            Self::Greater => Self::Less,
            Self::GreaterOrEqual => Self::LessOrEqual,
            symmetric => symmetric,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Aggregation {
    /// An `Int64`.
    Count,
    /// Exact values: the sum of their underlying integers, which fails only if the total does not fit. Floats: a
    /// `Float64`, which never fails.
    Sum,
    Min,
    Max,
    /// For a value that is the same in every row of the group.
    Any,
    /// `[x, condition, SortKey...]`: x, even if it is NULL, on the first of the rows for which the condition is true. Ties
    /// come in any order, but one aggregate takes all the values that have the same condition and keys from one row. The
    /// other operands are evaluated where the condition is true. It is never `distinct`.
    First,
    /// Of the bits of integers, in their own type.
    BitOr,
    BitXor,
    /// Of `Float64`. It never fails.
    Product,
}

impl Aggregation {
    /// Whether it matters how often a value comes.
    pub fn counts_duplicates(self) -> bool {
        matches!(self, Self::Count | Self::Sum | Self::BitXor | Self::Product)
    }
}

/// A join whose rows may lack a side gives that side's columns new ids, since these can be NULL where the old ones
/// cannot. Only the renamed columns come out, and the predicate uses the old ids.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum JoinKind {
    Inner,
    /// The left rows that have a match.
    Semi,
    /// The left rows that have none.
    Anti,
    /// Every left row, with a boolean that is never NULL: whether it has a match.
    Mark(ColumnId),
    /// Renames the right side. A right join is this with the sides exchanged.
    Left(Vec<Rename>),
    /// As `Left`, but fails if a left row has more than one match.
    Single(Vec<Rename>),
    Full {
        left: Vec<Rename>,
        right: Vec<Rename>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Rename {
    pub from: ColumnId,
    pub to: ColumnId,
}

impl Rename {
    /// Renames each column of one list to the column in the same position of the other.
    pub fn pairs(from: &[ColumnId], to: &[ColumnId]) -> Vec<Self> {
        from.iter().zip(to).map(|(&from, &to)| Self { from, to }).collect()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SortOrder {
    pub descending: bool,
    pub nulls_first: bool,
}

impl SortOrder {
    /// The order in which the last row comes first.
    pub fn reversed(self) -> Self {
        Self { descending: !self.descending, nulls_first: !self.nulls_first }
    }
}

/// `OFFSET` and `LIMIT`. The default keeps every row.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Slice {
    pub offset: u64,
    pub fetch: Option<u64>,
}

impl Slice {
    /// The position after the last row that the slice can keep.
    pub fn end(self) -> Option<u64> {
        self.fetch.map(|fetch| fetch.saturating_add(self.offset))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct OutputColumn {
    pub column: ColumnId,
    /// Names may repeat.
    pub name: String,
    /// The form in which the user gets the values. `Type::from_arrow` of it is the column's type.
    #[serde(with = "arrow_type_as_text")]
    pub arrow: DataType,
}

mod arrow_type_as_text {
    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    use super::DataType;

    pub fn serialize<S: Serializer>(ty: &DataType, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(ty)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<DataType, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(D::Error::custom)
    }
}
