//! Predicates: three-valued connectives, lists, and tables that answer a predicate for each entry of a dictionary.

use itertools::Itertools;

use super::{compute, evaluate};
use crate::eval;
use crate::kernel::{Build, Expr, Prim};
use crate::lower::context::Context;
use crate::lower::lowerer::Lowerer;
use crate::lower::value::{Stored, Val, relate};
use crate::node::{Comparison, NodeId, Op, Range, Type, Value};
use crate::pipeline::{Coding, Form, Format};

/// Operands in one expression tree, which keeps the tree shallow.
const OPERANDS_PER_LINE: usize = 8;
/// A longer list of literals is searched instead of unrolled.
const LONGEST_UNROLLED_LIST: usize = 12;

/// Whether a predicate is true, and so neither false nor NULL.
pub fn is_true(k: &mut Lowerer, node: NodeId) -> Expr {
    let (op, children) = (&k.known.dag[node].op, &k.known.dag[node].children);
    if let Some(known) = k.row.computed.get(&node) {
        return known.holds();
    }
    match op {
        Op::And | Op::Or if dictionary_of(k, node).is_none() => {
            crate::deeper(|| test_until(k, children, *op == Op::Or))
        }
        _ => compute(k, node).holds(),
    }
}

pub fn test_all(k: &mut Lowerer, conjuncts: &[NodeId]) -> Expr {
    test_until(k, conjuncts, false)
}

/// Tests the operands until one gives `decisive`. Cheap ones are tested without a branch.
fn test_until(k: &mut Lowerer, operands: &[NodeId], decisive: bool) -> Expr {
    let mut outcome = Expr::bool(!decisive);
    for (position, &operand) in operands.iter().enumerate() {
        if position == 0 || is_cheap(k, operand) {
            let next = is_true(k, operand);
            outcome = if decisive { outcome | next } else { outcome & next };
            if (position + 1) % OPERANDS_PER_LINE == 0 {
                outcome = k.bind("passes", outcome);
            }
        } else {
            let passes = k.variable("passes", outcome);
            outcome = passes.get();
            k.when(if decisive { !&outcome } else { outcome.clone() }, |k| {
                let next = is_true(k, operand);
                k.set(&passes, next);
            });
        }
    }
    outcome
}

/// Whether an expression cannot fail, has no loop, and follows no pointer, so that it may run on any row at all.
pub fn is_cheap(k: &Context, root: NodeId) -> bool {
    let (dag, mut stack, mut seen) = (k.known.dag, vec![root], rustc_hash::FxHashSet::default());
    while let Some(node) = stack.pop() {
        if seen.insert(node) && dictionary_of(k, node).is_none() {
            let searched = dag[node].op == Op::InList && dag[node].children.len() > LONGEST_UNROLLED_LIST + 1;
            if searched || k.known.expression(node).ty.is_string() {
                return false;
            }
            stack.extend(&dag[node].children);
        }
    }
    !k.known.may_fail(root)
}

/// Evaluates `OR` if `decisive` is true, and otherwise `AND`, in three-valued logic.
pub fn connective(k: &mut Lowerer, operands: &[NodeId], decisive: bool) -> Val {
    if operands.iter().all(|&operand| !k.known.expression(operand).nullable) {
        return Val::certain(test_until(k, operands, decisive));
    }
    let (decided, unknown) = (k.variable("decided", Expr::bool(false)), k.variable("unknown", Expr::bool(false)));
    for &operand in operands {
        k.when(if is_cheap(k, operand) { Expr::bool(true) } else { !decided.get() }, |k| {
            let value = evaluate(k, operand);
            let decides = if decisive { value.scalar().clone() } else { !value.scalar() };
            k.set(&decided, decided.get() | (&value.valid & decides));
            k.set(&unknown, unknown.get() | !value.valid);
        });
    }
    Val::number(if decisive { decided.get() } else { !decided.get() }, decided.get() | !unknown.get())
}

pub fn in_list(k: &mut Lowerer, needle: NodeId, items: &[NodeId]) -> Val {
    let dag = k.known.dag;
    let (value, format) = (evaluate(k, needle), k.known.expression(needle));
    let searchable = |&item: &NodeId| match &dag[item].op {
        Op::Literal(scalar) if matches!(scalar.value, Value::Exact(_) | Value::Bytes(_)) => Ok(&scalar.value),
        _ => Err(item),
    };
    let (literals, others): (Vec<&Value>, Vec<NodeId>) = items.iter().map(searchable).partition_result();
    let (found, others) = if literals.len() > LONGEST_UNROLLED_LIST {
        (search_literals(k, &value, format.ty, literals), &others[..])
    } else {
        (Expr::bool(false), items)
    };
    let (found, unknown) = (k.variable("listed", found), k.variable("unknown", Expr::bool(false)));
    for &item in others {
        k.when(if k.known.may_fail(item) { !found.get() } else { Expr::bool(true) }, |k| {
            let item = evaluate(k, item);
            let equal = relate(k, Comparison::Equal, &value, &item);
            k.set(&found, found.get() | (&item.valid & equal));
            k.when(!item.valid, |k| k.set(&unknown, 1));
        });
    }
    Val::number(found.get(), value.valid & (found.get() | !unknown.get()))
}

/// A binary search among literals.
fn search_literals(k: &mut Context, needle: &Val, ty: Type, mut literals: Vec<&Value>) -> Expr {
    literals.sort();
    let ends = literals[0].as_exact().zip(literals[literals.len() - 1].as_exact());
    let form = ends.map_or(Form::View, |(min, max)| Form::Exact(Range::new(min, max)));
    let list = Stored::of_constants(k, "list", Format { ty, nullable: false, form }, &literals);
    let count = k.number("list_len", Prim::U32, literals.len() as u64);
    let first = partition_point(k, Expr::zero(Prim::U32), count - 1, |k, middle| {
        let item = list.read(k, middle);
        relate(k, Comparison::Less, &item, needle)
    });
    let candidate = list.read(k, &first);
    relate(k, Comparison::Equal, &candidate, needle)
}

/// The first position from `low` that is not `before` the one sought, or `high` if all below it are.
pub fn partition_point<K: Build>(k: &mut K, low: Expr, high: Expr, before: impl FnOnce(&mut K, &Expr) -> Expr) -> Expr {
    let (low, high) = (k.variable("low", low), k.variable("high", high));
    k.repeat(|k| {
        k.leave_if(low.at_least(&high));
        let middle = k.bind("middle", low.get() + ((high.get() - &low) >> 1));
        let is_before = before(k, &middle);
        k.branch(is_before, |k| k.set(&low, &middle + 1), |k| k.set(&high, &middle));
    });
    k.bind("bound", low.get())
}

/// The only input of a predicate that cannot fail, if it is a column of dictionary codes.
fn dictionary_of(k: &Context, node: NodeId) -> Option<(NodeId, Coding)> {
    let dag = k.known.dag;
    if k.known.expression(node).ty != Type::Bool || k.known.may_fail(node) {
        return None;
    }
    let is_input = |op: &Op| matches!(op, Op::Column(_) | Op::Parameter(..)) || op.is_variable();
    let inputs = dag.pre_order(node).filter(|&under| is_input(&dag[under].op));
    let input = inputs.exactly_one().ok()?;
    match k.known.expression(input).form {
        Form::Code(coding) if coding.dictionary => Some((input, coding)),
        _ => None,
    }
}

/// Answers a predicate on a dictionary column from a table that is filled in now.
pub fn by_dictionary(k: &mut Lowerer, node: NodeId) -> Option<Val> {
    let (input, coding) = dictionary_of(k, node)?;
    let mut entries: Vec<&Value> = k.known.field(coding.table, coding.field)?.dictionary.as_ref()?.iter().collect();
    let nullable = k.known.expression(input).nullable;
    entries.extend(nullable.then_some(&Value::Null));
    let Op::Column(column) = k.known.dag[input].op else { return None };
    let answers = eval::evaluate_for_each(k.known.dag, node, column, &entries).ok()?;

    let value = evaluate(k, input);
    let index = if nullable {
        let for_null = k.number("null_entry", Prim::U32, coding.entries);
        k.bind("entry", value.valid.select(value.scalar(), for_null))
    } else {
        value.scalar().clone()
    };
    let truth = look_up(k, "passing_entries", &index, answers.iter().map(|answer| *answer == Value::Exact(1)));
    let mut valid = Expr::bool(true);
    if k.known.expression(node).nullable {
        valid = look_up(k, "known_entries", &index, answers.iter().map(|answer| *answer != Value::Null));
    }
    Some(Val::number(truth, valid))
}

/// Reads one of some constant bits. A few are passed as an argument, and more as bytes in memory.
fn look_up(k: &mut Context, name: &str, index: &Expr, bits: impl ExactSizeIterator<Item = bool>) -> Expr {
    let Some(prim) = [Prim::U32, Prim::U64].into_iter().find(|prim| bits.len() <= prim.bits() as usize) else {
        return k.constant_bytes(name, &bits.map(u8::from).collect_vec()).at(index).not_equals(0);
    };
    let mask = bits.enumerate().fold(0, |mask, (position, bit)| mask | u64::from(bit) << position);
    ((k.number(name, prim, mask) >> index.to(prim)) & 1).not_equals(0)
}
