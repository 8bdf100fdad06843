//! Predicates: three-valued connectives, lists, and tables that answer a predicate for each entry of a dictionary.

mod among;

use itertools::Itertools;

use crate::eval;
use crate::kernel::{Build, Expr, Prim};
use crate::lower::lowerer::Lowerer;
use crate::lower::value::{Stored, Val};
use crate::node::{Comparison, NodeId, Op, Range, Type, Value};
use crate::pipeline::{Coding, Form, Format};

/// Operands in one expression tree, which keeps the tree shallow.
const OPERANDS_PER_LINE: usize = 8;
/// A longer list of literals is searched instead of unrolled.
const LONGEST_UNROLLED_LIST: usize = 12;

impl Lowerer<'_> {
    /// Whether a predicate is true, and so neither false nor NULL.
    pub fn test(&mut self, node: NodeId) -> Expr {
        let (op, children) = (&self.known.dag[node].op, &self.known.dag[node].children);
        if let Some(known) = self.row.computed.get(&node) {
            return known.holds();
        }
        match op {
            Op::And | Op::Or if self.dictionary_of(node).is_none() => {
                crate::deeper(|| self.test_until(children, *op == Op::Or))
            }
            _ => self.compute(node).holds(),
        }
    }

    pub fn test_all(&mut self, conjuncts: &[NodeId]) -> Expr {
        self.test_until(conjuncts, false)
    }

    /// Tests the operands until one gives `decisive`. Cheap ones are tested without a branch.
    fn test_until(&mut self, operands: &[NodeId], decisive: bool) -> Expr {
        let mut outcome = Expr::bool(!decisive);
        for (position, &operand) in operands.iter().enumerate() {
            if position == 0 || self.is_cheap(operand) {
                let next = self.test(operand);
                outcome = if decisive { outcome | next } else { outcome & next };
                if (position + 1) % OPERANDS_PER_LINE == 0 {
                    outcome = self.bind("passes", outcome);
                }
            } else {
                let passes = self.variable("passes", outcome);
                outcome = passes.get();
                self.when(if decisive { !&outcome } else { outcome.clone() }, |k| {
                    let next = k.test(operand);
                    k.set(&passes, next);
                });
            }
        }
        outcome
    }

    /// Whether an expression cannot fail, has no loop, and follows no pointer, so that it may run on any row at all.
    pub fn is_cheap(&self, root: NodeId) -> bool {
        let (dag, mut stack, mut seen) = (self.known.dag, vec![root], rustc_hash::FxHashSet::default());
        while let Some(node) = stack.pop() {
            if seen.insert(node) && self.dictionary_of(node).is_none() {
                let searched = dag[node].op == Op::InList && dag[node].children.len() > LONGEST_UNROLLED_LIST + 1;
                if searched || self.known.expression(node).ty.is_string() {
                    return false;
                }
                stack.extend(&dag[node].children);
            }
        }
        !self.known.may_fail(root)
    }

    /// `Or` if `decisive` is true, else `And`.
    pub fn connective(&mut self, operands: &[NodeId], decisive: bool) -> Val {
        if operands.iter().all(|&operand| !self.known.expression(operand).nullable) {
            return Val::certain(self.test_until(operands, decisive));
        }
        let (decided, unknown) =
            (self.variable("decided", Expr::bool(false)), self.variable("unknown", Expr::bool(false)));
        for &operand in operands {
            self.when(if self.is_cheap(operand) { Expr::bool(true) } else { !decided.get() }, |k| {
                let value = k.evaluate(operand);
                let decides = if decisive { value.scalar().clone() } else { !value.scalar() };
                k.set(&decided, decided.get() | (&value.valid & decides));
                k.set(&unknown, unknown.get() | !value.valid);
            });
        }
        Val::number(if decisive { decided.get() } else { !decided.get() }, decided.get() | !unknown.get())
    }

    pub fn in_list(&mut self, needle: NodeId, items: &[NodeId]) -> Val {
        let dag = self.known.dag;
        let (value, format) = (self.evaluate(needle), self.known.expression(needle));
        let searchable = |&item: &NodeId| match &dag[item].op {
            Op::Literal(scalar) if matches!(scalar.value, Value::Exact(_) | Value::Bytes(_)) => Ok(&scalar.value),
            _ => Err(item),
        };
        let (literals, others): (Vec<&Value>, Vec<NodeId>) = items.iter().map(searchable).partition_result();
        let (found, others) = if literals.len() > LONGEST_UNROLLED_LIST {
            (self.search(&value, format.ty, literals), &others[..])
        } else {
            (Expr::bool(false), items)
        };
        let (found, unknown) = (self.variable("listed", found), self.variable("unknown", Expr::bool(false)));
        for &item in others {
            self.when(if self.known.may_fail(item) { !found.get() } else { Expr::bool(true) }, |k| {
                let item = k.evaluate(item);
                let equal = k.relate(Comparison::Equal, &value, &item);
                k.set(&found, found.get() | (&item.valid & equal));
                k.when(!item.valid, |k| k.set(&unknown, 1));
            });
        }
        Val::number(found.get(), value.valid & (found.get() | !unknown.get()))
    }

    /// A binary search among literals.
    fn search(&mut self, needle: &Val, ty: Type, mut literals: Vec<&Value>) -> Expr {
        literals.sort();
        let ends = literals[0].as_exact().zip(literals[literals.len() - 1].as_exact());
        let form = ends.map_or(Form::View, |(min, max)| Form::Exact(Range::new(min, max)));
        let list = Stored::of_constants(self, "list", Format { ty, nullable: false, form }, &literals);
        let count = self.number("list_len", Prim::U32, literals.len() as u64);
        let first = self.partition_point(Expr::zero(Prim::U32), count - 1, |k, middle| {
            let item = list.read(k, middle);
            k.relate(Comparison::Less, &item, needle)
        });
        let candidate = list.read(self, &first);
        self.relate(Comparison::Equal, &candidate, needle)
    }

    /// The first position from `low` that is not `before` the one sought, or `high` if all below it are.
    pub fn partition_point(&mut self, low: Expr, high: Expr, before: impl FnOnce(&mut Self, &Expr) -> Expr) -> Expr {
        let (low, high) = (self.variable("low", low), self.variable("high", high));
        self.repeat(|k| {
            k.leave_if(low.at_least(&high));
            let middle = k.bind("middle", low.get() + ((high.get() - &low) >> 1));
            let is_before = before(k, &middle);
            k.branch(is_before, |k| k.set(&low, &middle + 1), |k| k.set(&high, &middle));
        });
        self.bind("bound", low.get())
    }

    /// The only input of a predicate that cannot fail, if it is a column of dictionary codes.
    fn dictionary_of(&self, node: NodeId) -> Option<(NodeId, Coding)> {
        let dag = self.known.dag;
        if self.known.expression(node).ty != Type::Bool || self.known.may_fail(node) {
            return None;
        }
        let inputs = dag.pre_order(node).filter(|&under| matches!(dag[under].op, Op::Column(_) | Op::Parameter(..)));
        let input = inputs.exactly_one().ok()?;
        match self.known.expression(input).form {
            Form::Code(coding) if coding.dictionary => Some((input, coding)),
            _ => None,
        }
    }

    /// Answers a predicate on a dictionary column from a table that is filled in now.
    pub fn by_dictionary(&mut self, node: NodeId) -> Option<Val> {
        let (input, coding) = self.dictionary_of(node)?;
        let mut entries: Vec<&Value> =
            self.known.field(coding.table, coding.field)?.dictionary.as_ref()?.iter().collect();
        let nullable = self.known.expression(input).nullable;
        entries.extend(nullable.then_some(&Value::Null));
        let Op::Column(column) = self.known.dag[input].op else { return None };
        let answers = eval::evaluate_for_each(self.known.dag, node, column, &entries).ok()?;

        let value = self.evaluate(input);
        let index = if nullable {
            let for_null = self.number("null_entry", Prim::U32, coding.entries);
            self.bind("entry", value.valid.select(value.scalar(), for_null))
        } else {
            value.scalar().clone()
        };
        let truth = self.look_up("passing_entries", &index, answers.iter().map(|answer| *answer == Value::Exact(1)));
        let mut valid = Expr::bool(true);
        if self.known.expression(node).nullable {
            valid = self.look_up("known_entries", &index, answers.iter().map(|answer| *answer != Value::Null));
        }
        Some(Val::number(truth, valid))
    }

    /// A few bits stay in an argument. More are bytes in memory.
    fn look_up(&mut self, name: &str, index: &Expr, bits: impl ExactSizeIterator<Item = bool>) -> Expr {
        let Some(prim) = [Prim::U32, Prim::U64].into_iter().find(|prim| bits.len() <= prim.bits() as usize) else {
            return self.constant_bytes(name, &bits.map(u8::from).collect_vec()).at(index).not_equals(0);
        };
        let mask = bits.enumerate().fold(0, |mask, (position, bit)| mask | u64::from(bit) << position);
        ((self.number(name, prim, mask) >> index.to(prim)) & 1).not_equals(0)
    }
}
