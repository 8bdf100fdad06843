//! Each rule, broken once.

use crate::Error;
use crate::kernel::Prim::*;
use crate::kernel::*;

/// `mistake` gets a read-only pointer, a writable pointer and a number, all of `U32`.
#[track_caller]
fn refused(message: &str, mistake: impl FnOnce(&mut Builder, [Expr; 3])) {
    let mut k = Builder::default();
    let params = [("input", Ty::Ptr(U32), VarKind::ReadOnly), ("out", Ty::Ptr(U32), VarKind::Fixed)];
    let [input, out] = params.map(|(name, ty, kind)| k.parameter(name, ty, kind));
    let n = k.parameter("n", U32.into(), VarKind::Fixed);
    mistake(&mut k, [input, out, n]);
    let kernel = k.finish("test", 32);
    let error = kernel.verify().unwrap_err().to_string();
    assert!(error.contains(message), "{error}\n{kernel}");
}

#[track_caller]
fn refused_value(message: &str, value: impl FnOnce(Expr, Expr) -> Expr) {
    refused(message, |k, [input, _, n]| _ = k.variable("value", value(input, n)));
}

#[test]
fn types() {
    refused_value("found u64 where u32 belongs, in `let mut value: u32 = n + u64(n)`", |_, n| &n + n.to(U64));
    refused_value("Add does not take u8", |_, n| n.to(U8) + 1);
    refused_value("Add does not take *u32", |input, _| &input + &input);
    refused_value("Min does not take f64", |_, n| n.to(F64).lesser(1));
    refused_value("CountOnes does not take i32", |_, n| n.to(I32).unary(Unary::CountOnes));
    refused_value("the constant -1 does not fit u32", |_, n| n & -1);
    refused_value("the constant 128 does not fit i8", |_, _| Expr::int(I8, 128));
    refused_value("found u32 where bool belongs", |_, n| n.select(&n, 0));
    refused_value("u32 does not convert to bool", |_, n| Expr::new(Bool, ExprKind::Convert(n)));
    refused_value("u32 cannot be reinterpreted as f64", |_, n| n.reinterpret(F64));
    refused_value("an index cannot be of type u128", |input, n| input.at(n.to(U128)));
    refused_value("found u32 where a pointer belongs", |_, n| n.at(0));
    refused_value("found *u32 where *u8 belongs", |input, _| input.word_at(0));
    refused_value("of type u32 is marked i32", |_, n| Expr { ty: I32.into(), ..n });
    refused("found i64 where u32 belongs", |k, [_, out, n]| k.store(&out, 0, n.to(I64)));
}

#[test]
fn variables() {
    refused("\"inner\" is not in scope", |k, [_, out, n]| {
        let mut inner = None;
        k.when(n.above(0), |k| inner = Some(k.bind("inner", &n + 1)));
        k.store(&out, 0, inner.unwrap());
    });
    refused_value("there is no variable 99", |_, _| Expr::new(U32, ExprKind::Var(Var(99))));
    refused("\"n\" is defined twice", |k, [.., n]| k.push(Stmt::Let(Var(2), n)));
    refused("not mutable", |k, [.., n]| k.push(Stmt::Assign(Var(2), n)));
    refused("a parameter of type u128", |k, _| _ = k.parameter("wide", U128.into(), VarKind::Fixed));
    refused("only an entry's pointers", |k, _| _ = k.parameter("m", U32.into(), VarKind::ReadOnly));
}

#[test]
fn memory() {
    refused("read-only", |k, [input, _, n]| {
        let inner = k.bind("inner", input.offset(n));
        k.store(&inner, 0, 1);
    });
    refused("read-only", |k, [input, ..]| k.atomic(Atomic::Or, input, 1));
    refused("cannot act on f64", |k, [_, out, _]| k.atomic(Atomic::Max, out.reinterpret(Ty::Ptr(F64)), 1));
    refused("found *u32 where *u64 belongs", |k, [_, out, _]| k.perform(Effect::Increment(out)));
    refused("power of two", |k, [input, ..]| _ = k.load_vector("vector", input, 3));
    refused("top level", |k, _| k.repeat(|k| _ = k.array("array", U8, 1, Space::Shared)));
    refused("the limit is 49152", |k, _| (0..2).for_each(|_| _ = k.array("array", U64, 3073, Space::Shared)));
    refused("cannot be empty", |k, _| _ = k.array("array", U8, 0, Space::Private));
}

#[test]
fn private_memory_is_a_limit_and_not_a_bug() {
    let with_words = |words| {
        let mut k = Builder::default();
        k.array("array", U64, words, Space::Private);
        k.finish("test", 1).verify()
    };
    assert!(with_words(65_536).is_ok());
    assert!(matches!(with_words(65_537), Err(Error::Limit(message)) if message.ends_with("the limit is 524288")));
}

#[test]
fn control() {
    refused("no loop to leave", |k, _| k.leave());
    refused("result type", |k, [.., n]| k.push(Stmt::Return(Some(n))));
    refused("step must be positive", |k, [.., n]| k.stride("i", n, 9, 0, |_, _| ()));
    refused("has no result", |k, _| _ = k.obtain("nothing", U32, Effect::Barrier));
    refused("u128 cannot be shuffled", |k, [.., n]| _ = k.shuffle("wide", &n.to(U128), 0));
    refused("only earlier ones", |k, _| k.perform(Effect::Call { function: 0, arguments: vec![] }));
    refused("found *u32 where u32 belongs", |k, [input, _, n]| {
        [n, input].iter().for_each(|argument| _ = k.call("same", [("x", argument)], |_, [x]| x));
    });
    assert!(Builder::default().finish("test", 48).verify().unwrap_err().to_string().contains("48 threads"));
}

#[test]
fn a_function_returns_on_every_path() {
    let mut k = Builder::default();
    k.call("one", [], |_, []| Expr::int(U32, 1));
    let mut kernel = k.finish("test", 1);
    let done = kernel.functions[0].body.clone();
    let condition = Expr::special(Special::Block).equals(0);
    let branch = |otherwise| Stmt::If { condition: condition.clone(), then: done.clone(), otherwise };
    let mut passes = |stmt| {
        kernel.functions[0].body = vec![stmt];
        kernel.verify().is_ok()
    };
    assert!(passes(branch(done.clone())) && passes(Stmt::Loop(vec![branch(vec![])])));
    assert!(!passes(branch(vec![])) && !passes(Stmt::Loop(vec![branch(vec![Stmt::Break])])));
}
