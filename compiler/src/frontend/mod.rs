//! SQL in, an unoptimised plan out.

use arrow::datatypes::SchemaRef;

use crate::Result;
use crate::node::Plan;

/// The tables that a query may name.
pub trait Catalog {
    /// The schema of a table, or `None` if there is none of that name.
    fn schema(&self, name: &str) -> Result<Option<SchemaRef>>;

    /// The names to suggest when one is not found.
    fn names(&self) -> Vec<String>;
}

/// Parses and binds one query. Each table of the plan has the name under which the catalog found it.
pub fn bind_sql(_sql: &str, _catalog: &dyn Catalog) -> Result<Plan> {
    todo!()
}
