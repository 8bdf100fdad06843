//! Estimates the share of rows that pass a predicate: on a sample where its columns have one, and from ranges and
//! distinct counts otherwise.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::buffer::BooleanBuffer;
use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::estimate::Hints;
use super::{Deriver, Expression};
use crate::eval::{Failure, compare, operate};
use crate::node::{ColumnId, Comparison, Function, Op, Type, Value};

const INEQUALITY: f64 = 1.0 / 3.0;
const PATTERN: f64 = 0.1;
/// For a string whose values nobody counted. One that is compared with a constant is more often a category than a name.
const UNCOUNTED_STRINGS: f64 = 25.0;
/// For a range that seems to miss all values.
const OUTLYING: f64 = 0.001;
/// Predicates past these sizes are not tried on a sample: as a whole, then in parts. Past the last they are not read.
const LARGEST_TRIED: u32 = 300;
const LARGEST_SPLIT: u32 = 1000;
const LARGEST_READ: u32 = 100_000;
/// A sample is given up rather than repeat a string this often, which the query may do for no row.
const MOST_REPEATS: i128 = 10_000;

type Samples<'a> = Vec<(ColumnId, &'a [Value])>;

impl Deriver<'_> {
    /// The share of rows that pass all these conjuncts. Never zero.
    pub fn selectivity(&self, conjuncts: &[Arc<Expression>]) -> f64 {
        let (mut by_source, mut others) = (BTreeMap::<_, Vec<_>>::new(), vec![]);
        for conjunct in conjuncts {
            match self.trial(conjunct) {
                Some((source, passed)) => by_source.entry(source).or_default().push((conjunct, passed)),
                None => others.push(conjunct),
            }
        }
        let sampled = by_source.values().map(|trials| {
            let passed = combined(&Op::And, trials.iter().map(|(_, passed)| passed.clone()));
            let (size, hits) = (passed.len(), passed.count_set_bits() as f64);
            // The estimate without a sample counts for one hit, so it decides only where the sample has few.
            let prior = self.reasoned(&trials.iter().map(|(conjunct, _)| *conjunct).collect_vec()).max(1e-12);
            if hits >= 1.0 && prior * (size as f64) < 0.1 {
                hits / size as f64
            } else {
                (hits + 1.0) / (size as f64 + 1.0 / prior)
            }
        });
        (sampled.product::<f64>() * self.reasoned(&others)).clamp(1e-12, 1.0)
    }

    fn hints(&self, value: &Expression) -> Option<&Hints> {
        Some(&self.column(value.column()?)?.hints)
    }

    /// The table that all of an expression's columns come from.
    pub fn source(&self, value: &Expression) -> Option<ColumnId> {
        value.columns.iter().map(|&column| Some(self.column(column)?.hints.source)).all_equal_value().ok()?
    }

    /// The sample of each of an expression's columns, and the number of rows that they have in common, if any.
    fn samples(&self, value: &Expression) -> Option<(Samples<'_>, usize)> {
        self.source(value).filter(|_| value.size <= LARGEST_TRIED)?;
        let sample = |&column: &ColumnId| Some((column, &self.column(column)?.hints.sample.as_ref()?[..]));
        let samples: Vec<_> = value.columns.iter().map(sample).collect::<Option<_>>()?;
        let size = samples.iter().map(|(_, sample)| sample.len()).min()?;
        Some((samples, size))
    }

    /// The number of values that an expression takes, if the sample repeats them enough to have shown nearly all.
    pub(super) fn few_values(&self, value: &Expression) -> Option<f64> {
        let (samples, size) = self.samples(value)?;
        let mut values = (0..size).map(|row| value_at(value, &samples, row));
        let (most, mut seen) = (size / 4, FxHashSet::default());
        let count = || {
            let is_few = values.all(|value| value.is_ok_and(|value| !seen.insert(value) || seen.len() <= most));
            is_few.then_some(seen.len() as f64)
        };
        *self.counts.borrow_mut().entry(value.fingerprint).or_insert_with(count)
    }

    /// Which rows of its columns' sample pass a predicate.
    fn trial(&self, predicate: &Expression) -> Option<(ColumnId, BooleanBuffer)> {
        let (source, (samples, size)) = (self.source(predicate)?, self.samples(predicate)?);
        if let Some(passed) = self.trials.borrow().get(&predicate.fingerprint) {
            return Some((source, passed.clone()));
        }
        let passes = |value| match value {
            Err(Failure::Malformed(_) | Failure::TooCostly) => None,
            outcome => Some(outcome == Ok(Value::Exact(1))),
        };
        let by_row = || (0..size).map(|row| passes(value_at(predicate, &samples, row))).collect();
        let passed = self.quick_trial(predicate, samples[0].1).or_else(by_row)?;
        self.trials.borrow_mut().insert(predicate.fingerprint, passed.clone());
        Some((source, passed))
    }

    /// As [`Self::trial`] for the commonest predicates, without interpreting them for each row of the `first` column.
    fn quick_trial(&self, predicate: &Expression, first: &[Value]) -> Option<BooleanBuffer> {
        let (op, (tested, others)) = (&predicate.op, predicate.operands.split_first()?);
        if *op == Op::And || (*op == Op::Or && !predicate.value.may_fail) {
            let parts: Option<Vec<_>> =
                predicate.operands.iter().map(|part| Some(crate::deeper(|| self.trial(part))?.1)).collect();
            return Some(combined(op, parts?));
        }
        let literals: Vec<_> = tested.column().and(others.iter().map(|other| other.literal()).collect())?;
        let comparison = match *op {
            Op::Compare(comparison) => comparison,
            Op::InList => Comparison::Equal,
            _ => return None,
        };
        let passes = |row: usize| literals.iter().any(|it| compare(comparison, &first[row], it) == Value::Exact(1));
        Some(BooleanBuffer::collect_bool(first.len(), passes))
    }

    /// Takes conjuncts as independent, but for bounds on one column, which cut one interval.
    fn reasoned(&self, conjuncts: &[&Arc<Expression>]) -> f64 {
        let (mut intervals, mut share) = (BTreeMap::new(), 1.0);
        for conjunct in conjuncts {
            match self.interval(conjunct) {
                Some((column, (from, to))) => {
                    let (low, high): &mut (f64, f64) = intervals.entry(column).or_insert((0.0, 1.0));
                    (*low, *high) = (low.max(from), high.min(to));
                }
                None if conjunct.size > LARGEST_SPLIT => share *= self.by_shape(conjunct),
                None => share *= crate::deeper(|| self.share(conjunct)),
            }
        }
        intervals.values().map(|(low, high)| if high > low { high - low } else { OUTLYING }).product::<f64>() * share
    }

    /// The part of a column's typical range, from 0 to 1, that a comparison with a literal keeps.
    fn interval(&self, predicate: &Expression) -> Option<(ColumnId, (f64, f64))> {
        let (Op::Compare(comparison), [a, b]) = (&predicate.op, &predicate.operands[..]) else { return None };
        let (typical, bound) = (self.hints(a)?.typical?, b.literal()?.as_exact()?);
        let below = |extra: f64| (bound as f64 + extra - typical.min as f64) / (typical.span() as f64 + 1.0);
        let interval = match comparison {
            Comparison::Less => (0.0, below(0.0)),
            Comparison::LessOrEqual => (0.0, below(1.0)),
            Comparison::Greater => (below(1.0), 1.0),
            Comparison::GreaterOrEqual => (below(0.0), 1.0),
            _ => return None,
        };
        Some((a.column()?, interval))
    }

    fn share(&self, predicate: &Arc<Expression>) -> f64 {
        match &predicate.op {
            Op::And => self.selectivity(&predicate.operands),
            Op::Or => self.disjunction(predicate),
            Op::Not => (1.0 - self.selectivity(&predicate.operands)).max(OUTLYING),
            _ => self.by_shape(predicate),
        }
    }

    /// The optimiser filters each table by what an `Or` over several implies for it, so that part is not counted again.
    fn disjunction(&self, predicate: &Expression) -> f64 {
        let any = |shares: &mut dyn Iterator<Item = f64>| shares.fold(0.0, |any, share| any + share - any * share);
        let arms = || predicate.operands.iter().map(Expression::conjuncts);
        let whole = any(&mut arms().map(|arm| self.selectivity(arm)));
        let sources = predicate.columns.iter().filter_map(|&column| Some(self.column(column)?.hints.source));
        let sources = sources.unique().collect_vec();
        if sources.len() < 2 || predicate.size > LARGEST_TRIED {
            return whole;
        }
        let implied = |source: &ColumnId| {
            let own = |conjunct: &&Arc<Expression>| self.source(conjunct) == Some(*source);
            any(&mut arms().map(|arm| self.selectivity(&arm.iter().filter(own).cloned().collect_vec())))
        };
        (whole / sources.iter().map(implied).product::<f64>()).min(1.0)
    }

    /// An estimate that does not depend on the values of literals.
    pub fn by_shape(&self, predicate: &Expression) -> f64 {
        let domain = |value: &Expression| match self.hints(value) {
            Some(hints) if hints.counted || !value.value.ty.is_string() => hints.domain,
            Some(hints) => hints.domain.min(UNCOUNTED_STRINGS),
            None if value.columns.is_empty() => 1.0,
            None => value.value.range.map_or(f64::MAX, |range| range.span() as f64 + 1.0).min(UNCOUNTED_STRINGS),
        };
        let equal = || 1.0 / predicate.operands.iter().take(2).map(|operand| domain(operand)).fold(2.0, f64::max);
        let each = predicate.operands.iter().map(|operand| crate::deeper(|| self.by_shape(operand)));
        match &predicate.op {
            _ if predicate.size > LARGEST_READ => INEQUALITY,
            Op::Literal(scalar) => f64::from(scalar.value == Value::Exact(1)),
            Op::Compare(Comparison::Equal | Comparison::Same) => equal(),
            Op::Compare(Comparison::NotEqual) => 1.0 - equal(),
            Op::Compare(_) => INEQUALITY,
            Op::InList => (equal() * (predicate.operands.len() - 1) as f64).min(0.9),
            Op::IsNull | Op::Call(Function::Like, _) => PATTERN,
            Op::And => each.product(),
            Op::Or => each.fold(0.0, |any, share| any + share - any * share),
            Op::Not => 1.0 - each.sum::<f64>(),
            _ => 0.5,
        }
    }
}

/// The rows that pass an `And` or an `Or` of some trials.
fn combined(op: &Op, trials: impl IntoIterator<Item = BooleanBuffer>) -> BooleanBuffer {
    let both = |a: BooleanBuffer, b: BooleanBuffer| {
        let [a, b] = [&a, &b].map(|passed| passed.slice(0, a.len().min(b.len())));
        if *op == Op::And { &a & &b } else { &a | &b }
    };
    trials.into_iter().reduce(both).unwrap_or_else(|| BooleanBuffer::new_unset(0))
}

fn value_at(value: &Expression, samples: &[(ColumnId, &[Value])], row: usize) -> Result<Value, Failure> {
    if let Some((_, sample)) = samples.iter().find(|(column, _)| value.column() == Some(*column)) {
        return Ok(sample[row].clone());
    }
    let first = value.operands.first().map_or(Type::Bool, |operand| operand.value.ty);
    let operand = &mut |at: usize| match (&value.op, value_at(&value.operands[at], samples, row)?) {
        (Op::Call(Function::Repeat, _), Value::Exact(MOST_REPEATS..)) => Err(Failure::TooCostly),
        (_, operand) => Ok(operand),
    };
    if value.size > 16 {
        crate::deeper(|| operate(&value.op, first, value.operands.len(), operand))
    } else {
        operate(&value.op, first, value.operands.len(), operand)
    }
}
