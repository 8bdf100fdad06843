//! SQL in, an unoptimised plan out.
//!
//! DataFusion parses the text and arranges its clauses. Before that, `refuse`, `resolve` and `syntax` keep from its binder
//! what it would get wrong or ignore. After it, `translate` reads its logical plan into [`crate::build`].
//! `inline` writes out the user's functions first of all, and `foreign` brings other tools' plans to `translate`.

mod binder;
mod categories;
mod cuda_function;
mod declare;
mod declared_functions;
mod foreign;
mod formula;
pub mod frame;
mod inline;
mod lateral;
mod limits;
mod narrow;
mod note;
mod refuse;
mod resolve;
mod rewrite;
mod scalar_syntax;
mod source;
mod steps;
mod syntax;
#[cfg(test)]
pub(crate) mod tests;
mod translate;
mod user_function;
mod uuids;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
pub use datafusion_expr::LogicalPlan;
use itertools::Itertools;

pub use self::categories::{Categories, order_by_categories};
pub use self::cuda_function::CudaFunction;
pub use self::declare::{Declaration, declare};
pub use self::foreign::{bind_logical_plan, bind_substrait};
pub use self::rewrite::Rewrite;
use self::source::Source;
pub use self::steps::bind_steps;
pub use self::user_function::SqlFunction;
pub use self::uuids::compare_as_uuids;
use crate::node::Plan;
use crate::{Error, Result};

/// How deeply expressions, queries and set operations may nest. A run of `AND` or `OR` counts as a few levels.
pub const MAX_DEPTH: usize = 1000;

/// How many tables a query may name, counting those of a CTE once for each use.
pub const MAX_TABLES: usize = 10_000;

/// Not all of DataFusion's recursion guards the stack. Only the part of this that is used costs memory.
const STACK_BYTES: usize = 256 << 20;

/// A syntax tree can be as deep as the text is long, and is dropped recursively.
const STACK_BYTES_PER_SQL_BYTE: usize = 256;

/// The longest SQL text, in bytes.
pub const MAX_LENGTH: usize = 16 << 20;

/// The tables that a query may name, and the user's functions.
pub trait Catalog {
    /// The schema of a table, or `None` if there is none of that name.
    fn schema(&self, name: &str) -> Result<Option<SchemaRef>>;

    /// The names to suggest when one is not found.
    fn names(&self) -> Vec<String>;

    fn function(&self, _name: &str) -> Option<Arc<SqlFunction>> {
        None
    }

    fn cuda_function(&self, _name: &str) -> Option<CudaFunction> {
        None
    }
}

/// Parses and binds one query. Each table of the plan has the name under which the catalog found it.
pub fn bind_sql(sql: &str, catalog: &dyn Catalog) -> Result<Plan> {
    guarded(sql, || bind(sql, catalog))
}

/// Runs work on a text, or on DataFusion's trees, on a stack that is deep enough, and catches its panics.
fn guarded<T>(sql: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
    if sql.len() > MAX_LENGTH {
        return Err(Error::Limit(format!("the query is longer than {MAX_LENGTH} bytes")));
    }
    let stack = STACK_BYTES + sql.len() * STACK_BYTES_PER_SQL_BYTE;
    // stacker would panic.
    if std::hint::black_box(&mut Vec::<u8>::new()).try_reserve_exact(stack).is_err() {
        return Err(Error::OutOfMemory(format!("cannot reserve {stack} bytes of host memory to read the query")));
    }
    catch_unwind(AssertUnwindSafe(|| stacker::grow(stack, work))).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(Error::internal(format!("binding the query failed: {}", text.unwrap_or("no reason given"))))
    })
}

/// Binds a plan that was built without SQL.
pub fn bind_frame(frame: &frame::Frame, catalog: &dyn Catalog) -> Result<Plan> {
    guarded("", || {
        let source = Source::new("")?;
        let plan = binder::build(catalog, &source, |tables| frame.build(tables))?;
        translate::translate(&plan, &source)
    })
}

fn bind(sql: &str, catalog: &dyn Catalog) -> Result<Plan> {
    let source = Source::new(sql)?;
    let mut query = source.parse()?;
    limits::enforce(&mut query)?;
    syntax::write_out(&mut query)?;
    let has_calls = inline::expand(&mut query, catalog, &source)?;
    if has_calls {
        limits::enforce(&mut query)?;
    }
    let (mut unsupported, mut unknown) = refuse::remove_unsupported(&mut query, catalog, &source);
    let plan = resolve::resolve(&mut query, catalog, &source).and_then(|used| {
        let mut notes = syntax::prepare(&mut query, &source);
        if has_calls {
            inline::point_at_calls(&mut query, &mut notes, &source);
        }
        translate::translate(&binder::bind(query, catalog, notes, used, &source)?, &source)
    });
    match plan {
        Err(Error::Unsupported(more)) => unsupported.extend(more),
        // Otherwise the result is that of a query with parts missing, and means nothing.
        result if unsupported.is_empty() && unknown.is_empty() => return result,
        _ => {}
    }
    // One unknown name and nothing else is most likely a slip of the pen.
    if unsupported.is_empty() && unknown.iter().map(|problem| &problem.message).all_equal() {
        return Err(Error::Invalid(unknown.remove(0)));
    }
    unsupported.extend(unknown);
    unsupported.sort_by_key(|problem| problem.span.map_or(usize::MAX, |span| span.start));
    Err(Error::Unsupported(unsupported.into_iter().unique_by(|problem| problem.message.clone()).collect()))
}
