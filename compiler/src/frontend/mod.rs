//! The front ends: a query in, an unoptimised plan out. Each reads its own input and calls [`crate::build`].

mod catalog;
mod categories;
mod cuda_function;
#[cfg(feature = "datafusion")]
mod datafusion;
pub mod frame;
mod import;
pub mod polars;
mod rewrite;
mod sql;
mod substrait;
#[cfg(test)]
pub(crate) mod tests;
mod uuids;

use std::panic::{AssertUnwindSafe, catch_unwind};

#[cfg(feature = "datafusion")]
pub use datafusion_expr::LogicalPlan;

pub use self::catalog::Catalog;
pub use self::categories::{Categories, order_by_categories};
pub use self::cuda_function::CudaFunction;
pub use self::rewrite::Rewrite;
pub use self::sql::declare::{Declaration, declare};
pub use self::sql::user_function::SqlFunction;
pub use self::uuids::compare_as_uuids;
use crate::node::Plan;
use crate::{Error, Result};

/// How deeply expressions, queries and set operations may nest. A run of `AND` or `OR` counts as a few levels.
pub const MAX_DEPTH: usize = 1000;

/// How many tables a query may name, counting those of a CTE once for each use.
pub const MAX_TABLES: usize = 10_000;

/// How many operators and expressions a plan may have, counting those of a shared part once for each use.
const MAX_SIZE: usize = 1_000_000;

/// The parsers and their trees recurse without guarding the stack. Only the part of this that is used costs memory.
const STACK_BYTES: usize = 256 << 20;

/// A syntax tree can be as deep as the text is long, and is dropped recursively.
const STACK_BYTES_PER_SQL_BYTE: usize = 256;

/// The longest SQL text, in bytes.
pub const MAX_LENGTH: usize = 16 << 20;

fn too_deep() -> Error {
    Error::Limit(format!("the query nests more than {MAX_DEPTH} levels deep"))
}

fn too_large() -> Error {
    Error::Limit(format!("with its shared parts written out, the plan has over {MAX_SIZE} operators and expressions"))
}

/// Parses and binds one query. Each table of the plan has the name under which the catalog found it.
pub fn bind_sql(sql: &str, catalog: &dyn Catalog) -> Result<Plan> {
    guarded(sql, || sql::bind(sql, catalog))
}

/// Binds a plan that was built without SQL.
pub fn bind_frame(frame: &frame::Frame, catalog: &dyn Catalog) -> Result<Plan> {
    guarded("", || frame::bind(frame, catalog))
}

/// Binds a Substrait plan, in JSON or in protobuf's binary form.
pub fn bind_substrait(bytes: &[u8], catalog: &dyn Catalog) -> Result<Plan> {
    guarded("", || substrait::bind(bytes, catalog))
}

/// Binds a plan of DataFusion's, whether or not its analyser and optimiser have run.
#[cfg(feature = "datafusion")]
pub fn bind_logical_plan(plan: &LogicalPlan, catalog: &dyn Catalog) -> Result<Plan> {
    guarded("", || datafusion::bind(plan, catalog))
}

/// Runs work on a text, or on a plan's tree, on a stack that is deep enough, and catches its panics.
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
