//! Walks Polars' relations, and gathers all the reasons for which we cannot translate them.

mod dynamic;
mod groups;
mod joins;
mod nested;
mod rows;
mod stacking;

use super::plan::{Relation, Step};
use super::prelude::{self, *};

/// These are cheaper to work out again, under the filters of each use, than to keep.
const CHEAP: [&str; 7] = ["Scan", "DataFrameScan", "SimpleProjection", "Select", "HStack", "Filter", "Cache"];

struct Walk<'a> {
    cx: &'a Context<'a>,
    refusals: Vec<String>,
    /// The input of each cache that has been reached.
    shared: FxHashMap<usize, Frame<'a>>,
    /// For each relation, whether it and all beneath it are [`CHEAP`].
    is_cheap: Vec<bool>,
}

/// The frame of the plan's root.
pub fn walk<'a>(cx: &'a Context<'a>) -> Result<Frame<'a>> {
    let mut is_cheap = vec![];
    for Relation { name, inputs, .. } in &cx.document.relations {
        is_cheap.push(CHEAP.contains(name) && inputs.iter().all(|&input| is_cheap[input]));
    }
    let mut walk = Walk { cx, refusals: vec![], shared: FxHashMap::default(), is_cheap };
    let frame = walk.frame(cx.document.relations.len() - 1);
    if walk.refusals.is_empty() { Ok(frame) } else { Err(Refusal(walk.refusals.into_iter().unique().collect())) }
}

impl<'a> Walk<'a> {
    fn frame(&mut self, id: usize) -> Frame<'a> {
        let relation = &self.cx.document.relations[id];
        if let Step::Cache = relation.step {
            return self.cached(relation.inputs[0]);
        }
        let inputs = relation.inputs.iter().map(|&input| crate::deeper(|| self.frame(input))).collect();
        translate(self.cx, relation, inputs).and_then(|frame| conformed(frame, relation)).unwrap_or_else(|refusal| {
            self.refusals.extend(refusal.0);
            stand_in(self.cx, relation)
        })
    }

    fn cached(&mut self, input: usize) -> Frame<'a> {
        if self.is_cheap[input] {
            return self.frame(input);
        }
        let mut frame = self.shared.remove(&input).unwrap_or_else(|| self.frame(input));
        // Even where Polars promises no order, it gives every use the same one.
        frame.sequence();
        self.shared.entry(input).or_insert(frame).copy()
    }
}

fn translate<'a>(cx: &'a Context<'a>, relation: &'a Relation<'a>, mut inputs: Vec<Frame<'a>>) -> Result<Frame<'a>> {
    let mut input = || Scope::new(inputs.remove(0));
    match &relation.step {
        Step::Refused(reason) => refuse(reason),
        Step::Unchanged | Step::Cache => Ok(inputs.remove(0)),
        Step::Scan { table, row_index, bounds, predicate } => {
            let mut frame = rows::scan(cx, *table)?;
            if let Some((name, offset)) = row_index {
                frame = rows::with_row_index(frame, name, *offset)?;
            }
            predicate.iter().try_fold(frame.sliced(*bounds), |frame, &it| rows::filter(Scope::new(frame), it))
        }
        Step::Filter(predicate) => rows::filter(input(), *predicate),
        Step::Slice(bounds) => Ok(inputs.remove(0).sliced(*bounds)),
        Step::RowIndex(name, offset) => rows::with_row_index(inputs.remove(0), name, *offset),
        Step::WithColumns { items, broadcasts } => rows::with_columns(input(), items, *broadcasts),
        Step::Select { items, broadcasts } => rows::select(input(), items, *broadcasts),
        Step::Sort { keys, nulls_last, descending, bounds } => {
            Ok(rows::sort(input(), keys, descending, nulls_last)?.sliced(*bounds))
        }
        Step::GroupBy(step) => Ok(groups::group_by(input(), step)?.sliced(step.bounds)),
        Step::ExplodedGroups { groups, empty_as_null } => groups::exploded(input(), groups, *empty_as_null),
        Step::Unique { keep, subset, keeps_order, bounds } => {
            Ok(groups::unique(input(), keep, subset.as_deref(), *keeps_order)?.sliced(*bounds))
        }
        Step::Join(step) => Ok(joins::join([input(), input()], step)?.sliced(step.bounds)),
        Step::Union { keeps_order, bounds } => Ok(stacking::stacked(inputs, *keeps_order)?.sliced(*bounds)),
        Step::SideBySide { is_strict, broadcasts } => stacking::side_by_side(inputs, *is_strict, *broadcasts),
        Step::Unpivot(on) => stacking::unpivot(inputs.remove(0), on, &relation.schema),
        Step::Explode(names, keeps) => nested::explode(inputs.remove(0), names, *keeps, &relation.schema),
        Step::Unnest(names, separator) => {
            nested::unnest(inputs.remove(0), names, separator.as_deref(), &relation.schema)
        }
        Step::MergeSorted(keys) => stacking::merge_sorted(inputs, keys),
    }
}

/// Keeps the columns that Polars expects, which checks the translation too.
fn conformed<'a>(mut frame: Frame<'a>, relation: &Relation<'a>) -> Result<Frame<'a>> {
    let column = |(name, dtype): &(String, DType<'a>)| match (frame.columns.get(name), *dtype) {
        (Some(value), _) if value.dtype == *dtype => Ok((name.clone(), *value)),
        // Polars 1.44 declares some quotients with the precision of an operand, but gives them the full one.
        (Some(value), Decimal(_, scale)) if value.dtype == Decimal(38, scale) => Ok((name.clone(), *value)),
        _ => refuse(format!("a column of type {dtype} from this {} node", relation.name)),
    };
    frame.columns = relation.schema.iter().map(column).collect::<Result<_>>()?;
    Ok(frame)
}

/// Takes the place of a relation that was refused, so that the rest of the plan can be checked.
fn stand_in<'a>(cx: &'a Context<'a>, relation: &Relation<'a>) -> Frame<'a> {
    let mut frame = Frame::one_row(cx);
    frame.extend(relation.schema.iter().enumerate().map(|(at, (name, dtype))| match dtype.held() {
        Ok(ty) => (name, Value::new(cx.null(ty), *dtype)),
        Err(_) => (name, Value { origin: Some((usize::MAX, at)), ..Value::new(cx.literal(0), *dtype) }),
    }));
    frame
}

fn names(items: &Named) -> impl Iterator<Item = &String> {
    items.iter().map(|(name, _)| name)
}

fn exprs<'a>(cx: &Context<'a>, items: &Named) -> Vec<PolarsExpr<'a>> {
    items.iter().map(|&(_, id)| cx.document.expr(id)).collect()
}
