//! Random samples of a relation's rows. Each row is chosen by a hash of its number.

use super::interval::{Term, value_of};
use super::operand::{as_double, as_whole};
use super::relation::Relation;
use super::slice::{numbered, slice_by_values};
use super::{Builder, Typed};
use crate::node::SortOrder;
use crate::{Result, functions};

pub enum SampleSize {
    /// Each row is kept with this chance.
    Percent(Typed),
    /// Exactly so many rows, or all if there are fewer.
    Rows(Typed),
}

/// With a seed, the same rows in the same order always give the same sample. Without one each run draws another, and
/// `salt` tells the samples of one query apart.
pub fn sample(
    cx: &mut Builder,
    rows: Relation,
    size: SampleSize,
    seed: Option<Typed>,
    salt: Typed,
) -> Result<Relation> {
    let (rows, number) = match rows.order {
        Some(order) => (rows, cx.dag.column(order)),
        None => numbered(cx, rows),
    };
    let seeds = match seed {
        Some(seed) => vec![as_whole(cx, seed, "the seed of a sample").map(|seed| Term::Value(cx.typed(seed)))?],
        None => vec![functions::call(cx, "now", vec![])?, Term::Value(salt)],
    };
    let hashed = seeds.into_iter().chain([Term::Value(cx.typed(number))]).collect();
    let draw = functions::call(cx, "hash64", hashed).map(|draw| value_of(cx, draw).node)?;
    match size {
        SampleSize::Percent(percent) => {
            const COMPLAINT: &str = "the percentage of a sample must be from 0 to 100";
            let percent = as_double(cx, percent, "a sample")?;
            let is_valid = cx.formula([percent], |[percent]| percent.between(0, 100).is_true()).node;
            if cx.constant_value(is_valid).is_some_and(|it| it.as_exact() == Some(0)) {
                return cx.invalid(COMPLAINT);
            }
            let is_kept = cx.formula([draw, percent, is_valid], |[draw, percent, is_valid]| {
                let draws = 1_i128 << 48;
                is_valid.required(COMPLAINT) & (draw % draws).double().lt(percent / 100.0 * draws as f64)
            });
            Ok(rows.filter(cx, is_kept.node))
        }
        SampleSize::Rows(count) => {
            let shuffled = rows.sort(cx, vec![(draw, SortOrder::default())]);
            slice_by_values(cx, shuffled, None, Some((count, "a sample"))).map(|rows| Relation { order: None, ..rows })
        }
    }
}
