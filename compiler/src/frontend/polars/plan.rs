//! Polars' optimised plan as plain data, which `relations.py` and `expressions.py` in `python/planfuse/_polars` write.
//!
//! It has the types that Polars has found, and no rows but those of literal lists. So equal text means equal nodes.

use std::collections::BTreeMap;
use std::ops::Deref;

use serde::Deserialize;
use serde_json::Value as Json;

use super::call::{Function, Shape, find};
use super::dtype::DType;
use super::{Result, refuse};
use crate::Error;
use crate::build::fluent::{Expr, Fluent};
use crate::node::{Scalar, Type, Value};

/// Relations and expressions name each other by their positions here, and each comes after those that it uses.
#[derive(Deserialize)]
#[serde(bound = "'de: 'a")]
pub struct Document<'a> {
    /// The last is the root.
    pub relations: Vec<Relation<'a>>,
    expressions: Vec<Expression<'a>>,
    pub tables: Vec<Table<'a>>,
    /// Those of each `Enum` that has at most [`super::functions::MOST_LISTED`].
    pub categories: BTreeMap<usize, Vec<String>>,
    /// The type of a row's number.
    pub index_type: DType<'a>,
    /// Whether Polars has made sure that the time zones exist.
    pub checks_zones: bool,
    /// Whether some join has `validate` for its left side, and for its right. Polars does not show which join.
    pub validated_sides: [bool; 2],
}

#[derive(Deserialize)]
#[serde(bound = "'de: 'a")]
pub struct Table<'a> {
    pub name: String,
    /// The position of the first table that has the same rows. Scans of the same files may differ in their columns.
    pub first: usize,
    /// Files have none.
    pub height: Option<u64>,
    pub columns: Vec<TableColumn<'a>>,
}

#[derive(Deserialize)]
#[serde(bound = "'de: 'a")]
pub struct TableColumn<'a> {
    pub name: String,
    pub dtype: DType<'a>,
    /// Its name in the table that the runtime gets. It has none if we cannot hold its values.
    pub field: Option<String>,
}

#[derive(Deserialize)]
#[serde(bound = "'de: 'a")]
pub struct Relation<'a> {
    /// Polars' name for this kind of node.
    pub name: &'a str,
    pub step: Step,
    pub inputs: Vec<usize>,
    pub schema: Vec<(String, DType<'a>)>,
}

/// An offset, which counts from the end if it is negative, and a length.
pub type Bounds = Option<(i64, Option<u64>)>;
/// Expressions with the names of their results.
pub type Named = Vec<(String, usize)>;

/// What a relation does. A refusal has its reason, and a cache stands for an input that has several uses.
#[derive(Deserialize)]
pub enum Step {
    Refused(String),
    Unchanged,
    Cache,
    Scan { table: usize, row_index: Option<(String, u64)>, bounds: Bounds, predicate: Option<usize> },
    Filter(usize),
    Slice(Bounds),
    RowIndex(String, u64),
    WithColumns { items: Named, broadcasts: bool },
    Select { items: Named, broadcasts: bool },
    Sort { keys: Vec<usize>, nulls_last: Vec<bool>, descending: Vec<bool>, bounds: Bounds },
    GroupBy(Box<GroupBy>),
    ExplodedGroups { groups: Box<GroupBy>, empty_as_null: bool },
    Unique { keep: String, subset: Option<Vec<String>>, keeps_order: bool, bounds: Bounds },
    Join(Box<Join>),
    Union { keeps_order: bool, bounds: Bounds },
    SideBySide { is_strict: bool, broadcasts: bool },
    Unpivot(Vec<String>),
    Explode(Vec<String>, [bool; 2]),
    Unnest(Vec<String>, Option<String>),
    MergeSorted(Vec<String>),
}

#[derive(Deserialize)]
pub struct GroupBy {
    pub keys: Named,
    pub aggregates: Named,
    pub keeps_order: bool,
    pub rolling: Option<Rolling>,
    pub dynamic: Option<Dynamic>,
    pub bounds: Bounds,
}

#[derive(Deserialize)]
pub struct Rolling {
    pub index_column: String,
    pub offset: Period,
    pub period: Period,
    pub closed_window: String,
}

#[derive(Deserialize)]
pub struct Dynamic {
    #[serde(flatten)]
    pub window: Rolling,
    pub every: Period,
    pub include_boundaries: bool,
    pub label: String,
    pub start_by: String,
}

/// One of Polars' durations. No part is negative.
#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
pub struct Period {
    pub months: i64,
    pub weeks: i64,
    pub days: i64,
    pub nanoseconds: i64,
    /// The nanoseconds stand for steps of an integer.
    pub counts_rows: bool,
    pub is_negative: bool,
}

#[derive(Deserialize)]
pub struct Join {
    pub how: String,
    /// The comparisons of an inequality join, or the arguments of `join_asof`.
    pub details: Json,
    pub keys: [Named; 2],
    pub predicate: Option<usize>,
    pub nulls_equal: bool,
    pub suffix: String,
    pub merges_keys: bool,
    pub maintain_order: String,
    pub bounds: Bounds,
}

#[derive(Deserialize)]
#[serde(bound = "'de: 'a")]
pub struct Expression<'a> {
    /// Polars' name for the function. One that could not be read is `refused`, and has the reason as its option.
    pub name: String,
    pub options: Vec<Json>,
    operands: Vec<usize>,
    /// Or why Polars does not tell it.
    pub dtype: Result<DType<'a>, String>,
    pub literal: Option<Literal<'a>>,
    #[serde(skip)]
    pub function: Option<&'static Function>,
    /// Whether it gives one value for a group, rather than a series.
    #[serde(skip)]
    pub is_scalar: bool,
}

#[derive(Deserialize)]
#[serde(bound = "'de: 'a")]
pub enum Literal<'a> {
    /// With the name of its type in Python.
    Scalar(&'a str, Constant),
    /// The one column of this table.
    Series(usize),
    /// The operand of a function that takes a list, or why it cannot be used.
    List(Result<List<'a>, String>),
}

#[derive(Deserialize)]
#[serde(bound = "'de: 'a")]
pub struct List<'a> {
    pub dtype: DType<'a>,
    /// They are left out if the table is sure to be used.
    pub items: Vec<Constant>,
    pub has_null: bool,
    /// A long list of numbers or strings is a table too.
    pub table: Option<usize>,
}

/// A value as we hold it.
#[derive(Clone, PartialEq, Eq, Hash, Deserialize)]
pub enum Constant {
    Null,
    Exact(i128),
    /// The bits of a double.
    Float(u64),
    Text(String),
    Bytes(Vec<u8>),
    /// With the reason.
    Refused(String),
}

impl Constant {
    pub fn number(&self) -> Option<f64> {
        match *self {
            Self::Exact(value) => Some(value as f64),
            Self::Float(bits) => Some(f64::from_bits(bits)),
            _ => None,
        }
    }

    pub fn literal<'a>(&self, cx: &'a Fluent, ty: Type) -> Result<Expr<'a>> {
        Ok(match self {
            Self::Null => cx.null(ty),
            Self::Exact(value) => cx.number(*value, ty),
            Self::Float(bits) if ty.is_float() => cx.float(f64::from_bits(*bits), ty),
            Self::Float(bits) => cx.number(f64::from_bits(*bits) as i128, ty),
            Self::Text(text) => cx.literal(Scalar { ty, value: Value::bytes(text) }),
            Self::Bytes(bytes) => cx.literal(Scalar { ty, value: Value::bytes(bytes) }),
            Self::Refused(reason) => return refuse(reason),
        })
    }
}

impl<'a> Document<'a> {
    pub fn read(json: &'a str) -> crate::Result<Self> {
        let mut document: Self = serde_json::from_str(json).map_err(|cause| Error::internal(cause.to_string()))?;
        for id in 0..document.expressions.len() {
            let expr = document.expr(id);
            let function = find(&expr.name);
            let is_scalar = match function.map(|it| (it.shape, it.evaluated)) {
                Some((Shape::Elementwise, evaluated)) => expr.operands().take(evaluated).all(|it| it.is_scalar),
                Some((Shape::Aggregate, _)) => true,
                _ => expr.name == "len" || matches!(expr.literal, Some(Literal::Scalar(..))),
            };
            (document.expressions[id].function, document.expressions[id].is_scalar) = (function, is_scalar);
        }
        Ok(document)
    }

    pub fn expr(&self, id: usize) -> PolarsExpr<'_> {
        PolarsExpr { all: &self.expressions, id }
    }
}

/// An [`Expression`] that can reach its operands. Equal expressions have the same id.
#[derive(Clone, Copy)]
pub struct PolarsExpr<'a> {
    all: &'a [Expression<'a>],
    pub id: usize,
}

impl<'a> Deref for PolarsExpr<'a> {
    type Target = Expression<'a>;

    fn deref(&self) -> &Expression<'a> {
        self.get()
    }
}

/// A value to sort by, whether it descends, and whether its NULLs come last.
pub type SortBy<T> = (T, bool, bool);

impl<'a> PolarsExpr<'a> {
    pub fn get(self) -> &'a Expression<'a> {
        &self.all[self.id]
    }

    pub fn operand(self, at: usize) -> Self {
        Self { id: self.operands[at], ..self }
    }

    pub fn operands(self) -> impl ExactSizeIterator<Item = Self> + Clone {
        self.get().operands.iter().map(move |&id| Self { id, ..self })
    }

    pub fn option<T: Deserialize<'a>>(self, at: usize) -> Result<T> {
        let option = self.get().options.get(at).and_then(|option| T::deserialize(option).ok());
        option.map_or_else(|| refuse(format!("the function `{}` with these options", self.name)), Ok)
    }

    /// Whether an option is true.
    pub fn flag(self, at: usize) -> bool {
        self.options.get(at).is_some_and(|option| option == true)
    }

    /// The value of a literal that has this type in Python.
    pub fn constant(self, python_type: &str) -> Option<&'a Constant> {
        match &self.get().literal {
            Some(Literal::Scalar(own, value)) if *own == python_type => Some(value),
            _ => None,
        }
    }

    pub fn int(self) -> Option<i128> {
        if let Constant::Exact(value) = self.constant("int")? { Some(*value) } else { None }
    }

    pub fn text(self) -> Option<&'a str> {
        if let Constant::Text(text) = self.constant("str")? { Some(text) } else { None }
    }

    /// Polars packs several keys of a sort into one value.
    pub fn sort_keys(self, descending: bool, nulls_last: bool) -> Result<Vec<SortBy<Self>>> {
        Ok(match &*self.name {
            "row_encode_ordered" if self.options.get(3..) == Some(&[Json::Null, false.into()]) => {
                let flags = self.option::<Vec<bool>>(0)?.into_iter().zip(self.option::<Vec<bool>>(1)?);
                self.operands()
                    .zip(flags)
                    .map(|(key, (down, last))| (key, down != descending, last != descending))
                    .collect()
            }
            "as_struct" if !nulls_last => self.operands().map(|key| (key, descending, descending)).collect(),
            _ => vec![(self, descending, nulls_last)],
        })
    }
}
