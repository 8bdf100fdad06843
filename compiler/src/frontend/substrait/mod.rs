//! Reads a Substrait plan. Its fields are positions, and its functions are numbers that it declares.

mod aggregate;
mod decode;
mod expression;
mod function;
mod join;
mod literal;
mod options;
mod relation;
mod types;
mod window;

use itertools::Itertools;
use rustc_hash::FxHashMap;
use substrait_prost::Plan;
use substrait_prost::expression::WindowFunction;
use substrait_prost::plan_rel::RelType;

use self::decode::Functions;
use super::import::{Tables, lacking, named_result, wrong};
use super::{Catalog, MAX_DEPTH, MAX_SIZE, too_deep, too_large};
use crate::build::relation::Field;
use crate::build::share::{Repeats, plan_with_repeats};
use crate::build::{Builder, Typed};
use crate::node::NodeId;
use crate::{Result, node};

struct Reader<'r> {
    cx: &'r mut Builder,
    tables: Tables<'r>,
    plan: &'r Plan,
    functions: &'r Functions,
    /// The key of a relation is its encoding.
    repeats: &'r mut Repeats<Vec<u8>>,
    walk: Walk,
}

/// What one walk over the plan keeps track of.
#[derive(Default)]
struct Walk {
    /// The fields of the enclosing queries, outermost first.
    outer: Vec<Vec<Field>>,
    /// The references that are being followed.
    references: Vec<i32>,
    /// The value of each window call that its projection has computed.
    windows: FxHashMap<*const WindowFunction, Typed>,
    /// For each call of Substrait's `between`, the same test by SQL's rules.
    betweens: FxHashMap<NodeId, NodeId>,
    /// The number of relations and expressions that have been entered and not left.
    depth: usize,
    /// The number that have been read, with those of a shared relation counted at each use.
    size: usize,
    /// What each shared relation adds to that, by its key.
    shared_sizes: FxHashMap<Vec<u8>, usize>,
}

pub(super) fn bind(bytes: &[u8], catalog: &dyn Catalog) -> Result<node::Plan> {
    let (plan, functions) = &decode::decode(bytes)?;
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
    plan_with_repeats(|cx, repeats| {
        let mut reader = Reader { cx, tables: Tables::new(catalog), plan, functions, repeats, walk: Walk::default() };
        let rows = reader.relation(input)?;
        let (given, wanted) = (names.len(), rows.fields.len());
        if given != 0 && given != wanted {
            return wrong(format!("its root has {given} names for {wanted} columns, none of which may be nested"));
        }
        named_result(rows, names)
    })
}

impl Reader<'_> {
    /// Reads a part that makes the plan so many levels deeper, within the limits.
    fn nested<T>(&mut self, levels: usize, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.walk.depth += levels;
        self.walk.size += levels;
        let part = if self.walk.depth > MAX_DEPTH { Err(too_deep()) } else { read(self) }?;
        self.walk.depth -= levels;
        if self.walk.size > MAX_SIZE { Err(too_large()) } else { Ok(part) }
    }
}

/// A part that protobuf lets a message leave out, and Substrait does not.
fn required<T>(part: Option<T>, what: &str) -> Result<T> {
    part.map_or_else(|| wrong(format!("{what} is missing")), Ok)
}

fn field_at(fields: &[Field], position: i32) -> Result<Field> {
    match usize::try_from(position).ok().and_then(|at| fields.get(at)) {
        Some(field) => Ok(field.clone()),
        None => wrong(format!("it refers to field {position} of an input that has {}", fields.len())),
    }
}

/// The name of a `oneof`'s member.
fn kind_of(member: &impl std::fmt::Debug) -> String {
    format!("{member:?}").split('(').next().unwrap_or_default().into()
}
