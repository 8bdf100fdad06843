//! The loops over positions, into which lambdas and most functions of lists are written.

use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::kernel::{Build, Expr, Prim};
use crate::lower::context::{View, freeing_strings};
use crate::lower::expr::{evaluate, is_true};
use crate::lower::lowerer::Lowerer;
use crate::lower::value::nested::{build_list, for_each_position};
use crate::lower::value::{Data, Holder, Val, bind_value};
use crate::node::{NestedFunction, NodeId, Op};
use crate::pipeline::Format;

/// The operands that a loop evaluates on each turn.
struct Body {
    number: u32,
    /// For each node under them, the loops whose variables it uses and does not itself contain.
    free: FxHashMap<NodeId, Vec<u32>>,
}

impl Body {
    fn of(k: &Lowerer, node: NodeId, number: u32) -> Self {
        Self { number, free: k.known.dag.free_variables(node) }
    }

    /// Evaluates the parts that are the same on each turn, so that a turn finds them ready. There must be a first turn.
    /// What may fail is left alone unless that turn is sure to reach it.
    fn evaluate_invariants(&self, k: &mut Lowerer, always: NodeId, perhaps: Option<NodeId>) {
        let (dag, mut seen, mut unopened) = (k.known.dag, FxHashSet::default(), vec![self.number]);
        let mut waiting: Vec<_> = perhaps.map(|it| (it, false)).into_iter().chain([(always, true)]).collect();
        while let Some((node, is_reached)) = waiting.pop() {
            if !seen.insert((node, is_reached)) {
                continue;
            }
            let is_invariant = self.free[&node].iter().all(|number| !unopened.contains(number));
            if is_invariant && (is_reached || !k.known.may_fail(node)) {
                evaluate(k, node);
                continue;
            }
            let (op, inner) = (&dag[node].op, dag[node].op.nested_function().and_then(NestedFunction::as_loop));
            unopened.extend(inner);
            let is_lazy = inner.is_some() || matches!(op, Op::And | Op::Or | Op::Case | Op::Coalesce | Op::InList);
            let operands = dag[node].children.iter().enumerate().rev();
            waiting.extend(operands.map(|(at, &operand)| (operand, is_reached && (at == 0 || !is_lazy))));
        }
    }

    /// Gives the loop's variables their values for one turn.
    fn enter(&self, k: &mut Lowerer, at: &Expr, accumulator: Option<&Val>) {
        let (dag, computed) = (k.known.dag, Rc::make_mut(&mut k.row.computed));
        // A loop around this one may have the same number.
        computed.retain(|node, _| self.free.get(node).is_none_or(|free| !free.contains(&self.number)));
        for &node in self.free.keys() {
            match (dag[node].op.nested_function(), accumulator) {
                (Some(NestedFunction::Position(own)), _) if own == self.number => {
                    computed.insert(node, Val::certain(at.clone()));
                }
                (Some(NestedFunction::Accumulator(own)), Some(value)) if own == self.number => {
                    computed.insert(node, value.clone());
                }
                _ => {}
            }
        }
    }
}

pub fn variable(k: &Lowerer, node: NodeId) -> Val {
    k.row.computed.get(&node).cloned().expect("a variable is used within its loop")
}

/// The number of turns as a `U64`, and whether it is valid.
fn turns(k: &mut Lowerer, count: NodeId) -> (Expr, Expr) {
    let count = evaluate(k, count);
    (k.bind("turns", count.valid.select(&count.scalar().to(Prim::I64).greater(0), 0).to(Prim::U64)), count.valid)
}

fn narrowed(k: &mut Lowerer, turns: &Expr) -> Expr {
    k.bind("turn_count", turns.lesser(i128::from(i32::MAX)).to(Prim::U32))
}

pub fn tabulate(k: &mut Lowerer, node: NodeId, number: u32) -> Val {
    let &[count, condition, item] = &k.known.dag[node].children[..] else { unreachable!("the plan was verified") };
    let ((turns, valid), body, format) = (turns(k, count), Body::of(k, node, number), k.known.expression(item));
    let list = build_list(k, node, format, &turns, |k, push| {
        match k.known.dag.conjuncts(condition).is_empty() {
            true => body.evaluate_invariants(k, item, None),
            false => body.evaluate_invariants(k, condition, Some(item)),
        }
        let count = narrowed(k, &turns);
        for_each_position(k, &count, |k, at| {
            let turn = |k: &mut Lowerer| {
                body.enter(k, &at, None);
                let is_kept = is_true(k, condition);
                k.when(is_kept, |k| {
                    let item = evaluate(k, item);
                    push(k, &item);
                });
            };
            if format.ty.is_string() { turn(k) } else { freeing_strings(k, turn) }
        });
    });
    Val { data: Data::View(list), valid }
}

pub fn fold(k: &mut Lowerer, node: NodeId, number: u32) -> Val {
    let &[count, initial, step] = &k.known.dag[node].children[..] else { unreachable!("the plan was verified") };
    let ((turns, valid), body, format) = (turns(k, count), Body::of(k, node, number), k.known.expression(node));
    let (mut total, initial) = (Holder::new(k, "folded", Format { nullable: true, ..format }), evaluate(k, initial));
    total.fill(k, &initial);
    k.when(turns.above(0), |k| {
        body.evaluate_invariants(k, step, None);
        let count = narrowed(k, &turns);
        for_each_position(k, &count, |k, at| {
            let mut turn = |k: &mut Lowerer| {
                let mut so_far = bind_value(k, "so_far", total.value());
                if let Data::View(View { transient, .. }) = &mut so_far.data {
                    *transient = true;
                }
                body.enter(k, &at, Some(&so_far));
                let next = evaluate(k, step);
                total.fill(k, &next);
            };
            if format.ty.is_string() { turn(k) } else { freeing_strings(k, turn) }
        });
    });
    let total = total.value();
    Val { valid: valid & total.valid, ..total }
}

pub fn find(k: &mut Lowerer, node: NodeId, number: u32) -> Val {
    let &[count, condition] = &k.known.dag[node].children[..] else { unreachable!("the plan was verified") };
    let ((turns, _), body) = (turns(k, count), Body::of(k, node, number));
    let (place, is_found) = (k.variable("place", Expr::zero(Prim::U32)), k.variable("is_found", Expr::bool(false)));
    k.when(turns.above(0), |k| {
        body.evaluate_invariants(k, condition, None);
        let count = narrowed(k, &turns);
        for_each_position(k, &count, |k, at| {
            freeing_strings(k, |k| {
                body.enter(k, &at, None);
                let holds = is_true(k, condition);
                k.set(&is_found, holds);
            });
            k.set(&place, at);
            k.leave_if(is_found.get());
        });
    });
    Val::number(place.get(), is_found.get())
}
