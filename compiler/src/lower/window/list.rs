//! The list of the values in a frame.

use super::{Sorted, Span};
use crate::kernel::{Build, Expr, Prim};
use crate::lower::context::count_bytes;
use crate::lower::lowerer::Lowerer;
use crate::lower::value::nested::build_list;
use crate::lower::value::{Data, Val, position};
use crate::node::{ColumnId, NodeId};

/// As [`crate::node::WindowFunction::List`]. It is NULL unless it `is_wanted`, which saves all the work.
pub(super) fn list_of_frame<'a>(
    k: &mut Lowerer<'a>,
    node: NodeId,
    (rows, frame): (&Sorted<'a>, &Span),
    (value, keep, most): (ColumnId, Option<ColumnId>, Option<u64>),
    is_wanted: Expr,
) -> Val {
    let size = is_wanted.select(&(&frame.end - &frame.start), 0);
    let size = most.map_or(size.clone(), |most| size.lesser(k.number("most_values", Prim::U64, most)));
    let (size, listed) = (k.bind("list_size", size), k.variable("listed", Expr::zero(Prim::U64)));
    let list = build_list(k, node, k.known.column(value), &size, |k, push| {
        k.stride("listed_row", frame.start.clone(), &frame.end, 1, |k, at| {
            let cancelled = count_bytes(k, &position(1));
            k.leave_if(cancelled | listed.at_least(&size));
            let is_kept = keep.map_or(Expr::bool(true), |keep| rows.value(k, &at, keep).holds());
            k.when(is_kept, |k| {
                let value = rows.value(k, &at, value);
                push(k, &value);
                k.set(&listed, listed.get() + 1);
            });
        });
    });
    Val { data: Data::View(list), valid: listed.above(0) }
}
