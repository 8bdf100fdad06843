//! Regular expressions. The automaton is an argument, so all patterns share a kernel.

use std::cell::RefCell;

use regex_automata::meta::Regex;
use rustc_hash::FxHashMap;

use super::Primitive;
use crate::eval::scalar::{WRONG_OPERANDS, boolean};
use crate::eval::{Outcome, Values};
use crate::kernel::{Automaton, Build, Expr, Prim, Ty};
use crate::lower::context::in_slices;
use crate::lower::expr::strings::string_of;
use crate::lower::expr::{Site, known_text};
use crate::lower::lowerer::Lowerer;
use crate::lower::value::Val;

/// `[text, pattern]`: whether the text has a match. The pattern is a literal that [`Automaton::new`] takes.
pub const MATCHES: Primitive = Primitive::new("matches", &["ss e"], eval, matches_regex).never_failing();

fn eval(it: &Values) -> Outcome {
    it.unless_quadratic()?;
    is_match(it.bytes(0)?, it.bytes(1)?).map(boolean).ok_or(WRONG_OPERANDS)
}

/// Nothing if the pattern is wrong.
fn is_match(text: &[u8], pattern: &[u8]) -> Option<bool> {
    const MOST_KEPT: usize = 256;
    thread_local!(static COMPILED: RefCell<FxHashMap<Vec<u8>, Regex>> = RefCell::default());
    COMPILED.with_borrow_mut(|compiled| {
        if !compiled.contains_key(pattern) {
            if compiled.len() == MOST_KEPT {
                compiled.clear();
            }
            compiled.insert(pattern.into(), Regex::new(str::from_utf8(pattern).ok()?).ok()?);
        }
        Some(compiled[pattern].is_match(text))
    })
}

const START: i128 = Automaton::START as i128;

fn matches_regex(k: &mut Lowerer, it: &Site) -> Val {
    let Ok(automaton) = Automaton::new(&known_text(k, it.operands[1])) else {
        unreachable!("a plan has a pattern that was not checked")
    };
    let steps: Vec<u8> = automaton.steps.iter().flat_map(|step| step.to_le_bytes()).collect();
    let (text, valid) = string_of(k, it.operands[0]);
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
