//! Reads a Substrait plan. Its columns are positions, and its functions are numbers that it declares.

mod aggregate;
mod decode;
mod expression;
mod function;
mod join;
mod literal;
mod options;
mod relation;
mod types;

use datafusion_common::Column;
use datafusion_expr::Expr;
use itertools::Itertools;
use rustc_hash::FxHashMap;
use substrait_prost::Plan;
use substrait_prost::plan_rel::RelType;

use self::options::Declared;
use super::build::{Builder, Rows, Shared};
use super::{lacking, wrong};
use crate::Result;

struct Reader<'r, 'a> {
    builder: &'r mut Builder<'a>,
    plan: &'r Plan,
    functions: FxHashMap<u32, Declared>,
    /// The columns of the enclosing queries, outermost first.
    outer: Vec<Vec<Column>>,
    /// By the encoding of the relation.
    shared: FxHashMap<Vec<u8>, Shared>,
    /// The references that are being followed.
    open: Vec<i32>,
    /// The window functions in the projection that is being read. Nothing else may have any.
    windows: Option<Vec<(Column, Expr)>>,
}

pub(super) fn read(bytes: &[u8], builder: &mut Builder) -> Result<Rows> {
    let (plan, origins) = decode::decode(bytes)?;
    let roots = plan.relations.iter().filter_map(|relation| match &relation.rel_type {
        Some(RelType::Root(root)) => Some((root.input.as_ref(), &root.names[..])),
        Some(RelType::Rel(only)) if plan.relations.len() == 1 => Some((Some(only), &[][..])),
        _ => None,
    });
    let (input, names) = match roots.collect_vec()[..] {
        [root] => root,
        [] => return wrong("it has no root relation"),
        ref several => return lacking(format!("a plan with {} root relations", several.len())),
    };
    let functions = options::declarations(&plan, &origins)?;
    let (outer, shared, open, windows) = Default::default();
    let rows = Reader { builder, plan: &plan, functions, outer, shared, open, windows }.relation(input)?;
    match (names.len(), rows.columns.len()) {
        (0, _) => builder.exact(rows),
        (given, wanted) if given == wanted => builder.named(rows, names),
        (given, wanted) => {
            wrong(format!("its root has {given} names for {wanted} columns, none of which may be nested"))
        }
    }
}

/// A part that protobuf lets a message leave out, and Substrait does not.
fn required<T>(part: Option<T>, what: &str) -> Result<T> {
    part.map_or_else(|| wrong(format!("{what} is missing")), Ok)
}

fn column_at(columns: &[Column], position: i32) -> Result<Column> {
    match usize::try_from(position).ok().and_then(|at| columns.get(at)) {
        Some(column) => Ok(column.clone()),
        None => wrong(format!("it refers to field {position} of an input that has {}", columns.len())),
    }
}

/// The name of a `oneof`'s member.
fn kind_of(member: &impl std::fmt::Debug) -> String {
    format!("{member:?}").split('(').next().unwrap_or_default().into()
}
