//! The Polars engine's front end: builds nodes that give Polars' values, from the plain data that Python has read.
//!
//! `relations` turns each of Polars' relations into a `Frame`, and a `Scope` evaluates expressions over one by the
//! `functions`. Where we could differ from Polars on some values, `provided` fails the query, and Polars then runs it.

/// Leaves the query to Polars if the condition holds. The reason is a format string.
macro_rules! refuse_if {
    ($condition:expr, $($reason:tt)+) => {
        if $condition {
            return $crate::frontend::polars::refuse(format!($($reason)+));
        }
    };
}

/// A regular expression for reading a format or a pattern. It is compiled once.
macro_rules! regex {
    ($($pattern:tt)+) => {{
        use regex_automata::meta::Regex;
        static COMPILED: std::sync::LazyLock<Regex> =
            std::sync::LazyLock::new(|| Regex::new(&format!($($pattern)+)).expect("the pattern is a constant"));
        &*COMPILED
    }};
}

mod call;
mod context;
mod dtype;
mod frame;
mod functions;
mod plan;
mod relations;
mod scope;

/// What the files of this front end are written in.
mod prelude {
    pub use itertools::Itertools;
    pub use rustc_hash::{FxHashMap, FxHashSet};

    pub(super) use super::call::Shape::{Aggregate, Elementwise, Sequential, Special};
    pub(super) use super::call::{Call, Function};
    pub(super) use super::context::Context;
    pub(super) use super::dtype::DType::{self, *};
    pub(super) use super::dtype::Unit;
    pub(super) use super::frame::{Columns, Frame, Key, Value};
    pub(super) use super::functions::{Misfit, convert};
    pub(super) use super::plan::{Constant, Literal, Named, Period, PolarsExpr, SortBy};
    pub(super) use super::scope::{Scope, View};
    pub(super) use super::{Refusal, Result, refuse};
    pub use crate::build::fluent::time::{DAY, SECOND};
    pub use crate::build::fluent::{Expr, WIDE, case};
    pub use crate::node::{Aggregation, Bound, ColumnId, DatePart, Function as Primitive, JoinKind, Math};
    pub use crate::node::{NodeId, Op, Steps, Type, WindowCall, WindowFunction};
}

use std::collections::{BTreeMap, BTreeSet};

use arrow::datatypes::SchemaRef;

pub use self::frame::Origin;
use self::plan::Document;
use self::prelude::*;
use crate::build::Builder;
use crate::build::fluent::fluently;
use crate::build::relation::table_schema;
use crate::node::{OutputColumn, Plan};
use crate::{Diagnostic, Error};

/// Why we cannot give Polars' answer. Each reason names what is not supported, such as "the function `rolling_skew`".
#[derive(Clone)]
struct Refusal(Vec<String>);

type Result<T, E = Refusal> = std::result::Result<T, E>;

fn refuse<T>(reason: impl Into<String>) -> Result<T> {
    Err(Refusal(vec![reason.into()]))
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self(vec![error.to_string()])
    }
}

/// What has become of one of Polars' plans. It does not depend on the rows of any table.
#[derive(Default)]
pub struct Translation {
    /// Facts that differ between releases of Polars, each a word and its arguments. If there are any, the rest is void,
    /// and the plan must be translated again with their answers.
    pub questions: BTreeSet<String>,
    /// If there are any, the query is left to Polars.
    pub refusals: Vec<String>,
    /// The tables that the plan scans.
    pub tables: Vec<ScannedTable>,
    pub columns: Vec<ResultColumn>,
    /// There is none if no column is computed. Its scans count a table's columns as its `fields` list them.
    plan: Option<Plan>,
}

pub struct ScannedTable {
    /// No other table has it.
    pub name: String,
    /// Its position in the plain data. Without one it has no columns.
    pub given: Option<usize>,
    /// It is known unless the table is in files.
    pub height: Option<u64>,
    fields: indexmap::IndexSet<String>,
}

/// Where a column of Polars' result comes from.
pub struct ResultColumn {
    /// A column of a frame in memory, whose values never leave the host.
    pub origin: Option<Origin>,
    /// Whether the plan has an output for it. That has the values, or their positions in the origin.
    pub is_computed: bool,
    /// If the rows are sorted by it: whether it descends.
    pub descending: Option<bool>,
}

/// Whether we have a function of this name, and so may need the type of its result.
pub fn knows(function: &str) -> bool {
    call::find(function).is_some()
}

/// Translates the plain data's JSON, given the answers to earlier [`Translation::questions`].
pub fn translate(json: &str, answers: &BTreeMap<String, String>) -> crate::Result<Translation> {
    let (document, mut builder) = (Document::read(json)?, Builder::default());
    let (mut translation, root) = fluently(&mut builder, |fluent| {
        let cx = Context::new(fluent, &document, answers);
        let outcome = relations::walk(&cx).and_then(|frame| output(&cx, frame));
        let found = cx.found.take();
        let translation = Translation { questions: found.questions, tables: found.tables, ..Translation::default() };
        match outcome {
            Ok((columns, root)) => (Translation { columns, ..translation }, root),
            Err(Refusal(refusals)) => (Translation { refusals, ..translation }, None),
        }
    });
    if root.is_some() && !builder.unsupported.is_empty() {
        return Err(Error::Unsupported(builder.unsupported));
    }
    translation.plan = root.map(|root| Plan { root, dag: builder.dag });
    Ok(translation)
}

/// The result's columns, and the plan's root if any of them is computed.
fn output<'a>(cx: &'a Context<'a>, mut frame: Frame<'a>) -> Result<(Vec<ResultColumn>, Option<NodeId>)> {
    refuse_if!(frame.columns.is_empty(), "a result without columns");
    let (mut columns, mut outputs) = (vec![], vec![]);
    for (name, value) in &frame.columns {
        if let origin @ Some(_) = unchanged(cx, &frame, value) {
            columns.push(ResultColumn { origin, is_computed: false, descending: None });
            continue;
        }
        let leading = frame.order.first().filter(|key| key.column == value.column());
        let descending = leading.map(|key| key.direction.descending);
        columns.push(ResultColumn { origin: value.origin, is_computed: true, descending });
        // Arrow's C interface cannot pass every name.
        let is_plain =
            name.starts_with(|it: char| !it.is_numeric()) && name.chars().all(|it| it.is_alphanumeric() || it == '_');
        let name = if is_plain { name.clone() } else { format!("column {}", outputs.len()) };
        outputs.push(OutputColumn { column: value.column(), name, arrow: value.term.ty().to_arrow() });
    }
    let root = (!outputs.is_empty()).then(|| {
        let (order, rows) = ((!frame.order.is_empty()).then(|| frame.ordinal()), frame.node());
        cx.with(|cx| cx.dag.add(Op::Output { columns: outputs, order }, [rows]))
    });
    Ok((columns, root))
}

/// The column of a frame in memory that a value still is, with all its rows in their order.
fn unchanged(cx: &Context, frame: &Frame, value: &Value) -> Option<Origin> {
    let scanned = cx.found.borrow().originals.get(&value.column()).copied();
    let (ordinal, origin @ (table, column)) = scanned.or(value.origin.map(|origin| (value.column(), origin)))?;
    let table = &cx.document.tables[table];
    let is_whole = frame.numbers == Some(ordinal) && frame.height == table.height;
    (is_whole && table.columns[column].dtype == value.dtype).then_some(origin)
}

impl Translation {
    /// The plan over tables of these schemas, one for each of [`Self::tables`]. Some column must be computed.
    pub fn plan(&self, schemas: &[SchemaRef]) -> crate::Result<Plan> {
        let Plan { mut dag, root } = self.plan.clone().ok_or_else(|| Error::internal("there is nothing to run"))?;
        for (table, schema) in self.tables.iter().zip(schemas) {
            dag.add_table(table_schema(&table.name, schema));
        }
        let mut problem = None;
        let root = dag.rewrite(root, |dag, node| {
            let Op::Scan { table, mut columns, ordinal } = dag[node].op.clone() else { return node };
            let ScannedTable { name, fields, .. } = &self.tables[table.0 as usize];
            for (column, position) in &mut columns {
                let field = &fields[*position];
                match schemas[table.0 as usize].column_with_name(field) {
                    Some((at, found)) if Type::from_arrow(found.data_type()) == Some(dag[*column].ty) => *position = at,
                    Some((_, it)) => {
                        problem = Some(format!("column {field:?} of {name}, stored as {}", it.data_type()))
                    }
                    None => problem = Some(format!("column {field:?}, which {name} lacks")),
                }
            }
            dag.add(Op::Scan { table, columns, ordinal }, [])
        });
        problem.map_or(Ok(Plan { dag, root }), |problem| Err(Error::Unsupported(vec![Diagnostic::new(problem)])))
    }
}
