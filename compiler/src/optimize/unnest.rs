//! Turns subqueries into joins.

use crate::Result;
use crate::node::Plan;

/// The same query without `Exists`, `ScalarSubquery` or `AnyRow`.
pub fn unnest(_plan: Plan) -> Result<Plan> {
    todo!()
}
