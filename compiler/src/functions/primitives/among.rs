//! A binary search of a list parameter, which is laid out as [`Value::list`] makes it.

use super::Primitive;
use crate::analysis::Proof;
use crate::eval::scalar::{WRONG_OPERANDS, compare, connect};
use crate::eval::{Outcome, Values};
use crate::kernel::{Build, Expr, Prim};
use crate::lower::context::{View, from_words};
use crate::lower::expr::strings::string_of;
use crate::lower::expr::{Site, evaluate, partition_point};
use crate::lower::lowerer::Lowerer;
use crate::lower::value::{Data, Val, relate};
use crate::node::{Comparison, Repr, Type, Value};

/// `[x, list]`: the `Or` of `x = item`, over a parameter that holds a list of items of this type.
pub const AMONG: Primitive<Type> =
    Primitive { prove: |_| Proof::MAY_BE_NULL, ..Primitive::new("among", &[".s e"], eval, among) };

fn eval(it: &Values<Type>) -> Outcome {
    let list = it.bytes(1)?;
    let items = if list.is_empty() { vec![] } else { Value::items(list, it.setting).ok_or(WRONG_OPERANDS)? };
    connect(true, items.iter().map(|item| Ok(compare(Comparison::Equal, &it.operands[0], item))))
}

fn among(k: &mut Lowerer, it: &Site<Type>) -> Val {
    let (ty, needle, (list, list_valid)) = (it.setting, evaluate(k, it.operands[0]), string_of(k, it.operands[1]));
    let item = |index: &Expr| {
        let (low, high) = (list.bytes.word_at(index * 16 + 16), list.bytes.word_at(index * 16 + 24));
        let data = match ty.repr() {
            Repr::Exact if matches!(ty, Type::UInt64 | Type::Decimal { .. }) => {
                Data::Number(from_words(&low, &high).to(Prim::I128))
            }
            Repr::Exact => Data::Number(low.to(Prim::I64)),
            Repr::Float => Data::Number(low.reinterpret(Prim::F64)),
            Repr::Bytes => {
                Data::View(View { bytes: list.bytes.offset(low), len: high.to(Prim::U32), transient: false })
            }
        };
        Val { data, valid: Expr::bool(true) }
    };
    let (found, has_null) = (k.variable("listed", Expr::bool(false)), k.variable("has_null", Expr::bool(false)));
    k.when(list.len.above(0), |k| {
        let count = k.bind("list_len", list.bytes.word_at(0).to(Prim::U32));
        k.set(&has_null, list.bytes.word_at(8).not_equals(0));
        let first = partition_point(k, Expr::zero(Prim::U32), count.clone(), |k, middle| {
            relate(k, Comparison::Less, &item(middle), &needle)
        });
        k.when(first.below(count), |k| {
            let is_equal = relate(k, Comparison::Equal, &item(&first), &needle);
            k.set(&found, is_equal);
        });
    });
    Val::number(found.get(), needle.valid & list_valid & (found.get() | !has_null.get()))
}
