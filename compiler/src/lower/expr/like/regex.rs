//! Regular expressions. The automaton is an argument, so all patterns share a kernel.

use crate::kernel::{Automaton, Build, Expr, Prim, Ty};
use crate::lower::context::in_slices;
use crate::lower::expr::known_text;
use crate::lower::expr::strings::string_of;
use crate::lower::lowerer::Lowerer;
use crate::lower::value::Val;
use crate::node::NodeId;

const START: i128 = Automaton::START as i128;

pub fn matches_regex(k: &mut Lowerer, text: NodeId, pattern: NodeId) -> Val {
    let Ok(automaton) = Automaton::new(&known_text(k, pattern)) else {
        unreachable!("a plan has a pattern that was not checked")
    };
    let steps: Vec<u8> = automaton.steps.iter().flat_map(|step| step.to_le_bytes()).collect();
    let (text, valid) = string_of(k, text);
    let columns = k.constant_bytes("byte_columns", &automaton.columns);
    let steps = k.constant_bytes("steps", &steps).reinterpret(Ty::Ptr(Prim::U16));
    let width = k.number("width", Prim::U32, automaton.width as u64);
    let state = k.variable("state", Expr::int(Prim::U32, START));
    let step = |column: Expr| steps.at((state.get() - START) * &width + column).to(Prim::U32);
    // The states below the start are final.
    in_slices(k, &text.len, |k, start, end| {
        k.stride("at", start, end, 1, |k, at| {
            k.set(&state, step(columns.at(text.bytes.at(at).to(Prim::U32)).to(Prim::U32)));
            k.leave_if(state.below(START));
        });
        k.leave_if(state.below(START));
    });
    k.when(state.at_least(START), |k| k.set(&state, step(&width - 1)));
    Val::number(state.equals(i128::from(Automaton::ACCEPTED)), valid)
}
