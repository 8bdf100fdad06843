//! The user's own functions in CUDA C.

use super::Primitive;
use crate::eval::Failure;
use crate::kernel::{Build, Expr};
use crate::lower::expr::{Site, evaluate, known_text};
use crate::lower::lowerer::Lowerer;
use crate::lower::value::{Holder, Val, register};

/// `[definition, argument...]`, for a GPU only. The literal is its CUDA C from the list of parameters on. It counts as
/// able to fail, so that it never runs on a row that the query does not give it.
pub const CUDA: Primitive = Primitive {
    tells_zeros_apart: |()| true,
    ..Primitive::new("cuda", &["s.* ."], |_| Err(Failure::Malformed("only a GPU runs CUDA C")), call)
};

/// The user's code never sees the data of a NULL.
fn call(k: &mut Lowerer, it: &Site) -> Val {
    let definition = known_text(k, it.operands[0]);
    let arguments: Vec<Val> = it.operands[1..].iter().map(|&argument| evaluate(k, argument)).collect();
    let valid = arguments.iter().fold(Expr::bool(true), |all, argument| all & &argument.valid);
    let mut result = Holder::new(k, "called", it.format);
    k.when(valid, |k| {
        let arguments = arguments.iter().map(|argument| argument.scalar().clone()).collect();
        let value = k.call_foreign(&definition, arguments, register(&it.format));
        result.fill(k, &Val::certain(value));
    });
    result.value()
}
