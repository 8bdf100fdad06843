//! The steps that functions of strings share.

use super::evaluate;
use crate::kernel::{Build, Expr, Prim};
use crate::lower::context::{Context, View, build_string, for_each_byte};
use crate::lower::lowerer::Lowerer;
use crate::lower::value::{Data, Val, begins_character, position, view_of};
use crate::node::NodeId;
use crate::program::FailureKind;
use crate::storage::LONGEST_STRING;

/// A string expression's bytes, and whether it is valid.
pub fn string_of(k: &mut Lowerer, node: NodeId) -> (View, Expr) {
    let value = evaluate(k, node);
    (view_of(k, &value), value.valid)
}

pub fn copy_bytes(k: &mut Context, to: &Expr, from: &Expr, len: &Expr) {
    let (to, from) = (k.bind("to", to.clone()), k.bind("from", from.clone()));
    for_each_byte(k, len, |k, at| k.store(&to, &at, from.at(&at)));
}

pub fn count_characters(k: &mut Context, bytes: &Expr, len: &Expr) -> Expr {
    let count = k.variable("characters", position(0));
    for_each_byte(k, len, |k, at| k.set(&count, count.get() + begins_character(&bytes.at(at)).to(Prim::U32)));
    count.get()
}

/// As [`build_string`], for a `U64` length that may be too great. `fill` does not run for a NULL.
pub fn build_checked(
    k: &mut Context,
    node: NodeId,
    len: &Expr,
    valid: Expr,
    fill: impl FnOnce(&mut Context, &Expr),
) -> Val {
    let too_long = k.bind("too_long", len.above(i128::from(LONGEST_STRING)));
    k.fail_if(&valid & &too_long, FailureKind::StringTooLong, node);
    let len = k.bind("len", (&valid & !too_long).select(&len.to(Prim::U32), 0));
    Val { data: Data::View(build_string(k, &len, fill)), valid }
}
