//! The plan: one hash-consed DAG whose nodes are relations and expressions alike.
//!
//! Nodes are immutable and hold nothing about execution. Columns have stable ids, and a fact about an id holds
//! wherever the id appears. Relations are bags: an order that the user can observe is an ordinal column.

mod build;
mod compose;
mod dag;
mod function;
mod interned;
mod interval;
mod math;
mod named;
pub mod nested;
mod op;
mod range;
mod recursion;
mod text;
mod traverse;
mod types;
mod value;
mod verify;
mod window;
mod zone;

pub(crate) use compose::Link;
pub use dag::{ColumnInfo, Dag, Field, Node, NodeId, Plan, TableSchema};
pub use function::{Bitwise, DatePart, Function, reliable_digits};
pub use interval::IntervalFields;
pub use math::Math;
pub use named::Named;
pub use nested::{Nested, NestedFunction};
pub use op::{
    Aggregation, Arithmetic, ColumnId, Comparison, Exchange, JoinKind, Op, OutputColumn, Rename, Slice, SortOrder,
    TableId,
};
pub use range::Range;
pub use recursion::{MOST_ROUNDS, Recursion, RecursionId, WorkTable};
pub use traverse::{CachingVisitor, Visit};
pub use types::{Kind, Repr, TimeUnit, Type};
pub use value::{Float, Scalar, Value};
pub use window::{Bound, Exclusion, Rounding, Steps, Window, WindowCall, WindowFunction};
pub use zone::{TimeZone, ZonedParameter, lacks_offset, names_utc};
