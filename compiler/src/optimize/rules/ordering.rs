//! Puts the conjuncts of a filter in the order that reads the fewest bytes.

use std::sync::Arc;

use egg::Id;
use itertools::Itertools;

use super::{Graph, Match, Rule, rewrite};
use crate::analysis::{Deriver, Expression};
use crate::node::Op;
use crate::optimize::cost;

pub(super) const RULES: &[Rule] = &[rewrite("order-conjuncts", order_conjuncts)];

/// p AND q = q AND p, if q cannot fail. Conjuncts on the same columns stay together, since only the first loads them.
fn order_conjuncts(g: &mut Graph, at: Match) -> Option<Id> {
    let (Op::Filter, &[input, predicate]) = at.parts() else { return None };
    let before = Some(g.conjuncts(predicate)).filter(|conjuncts| conjuncts.len() > 1)?;
    let (failing, safe): (Vec<Id>, Vec<Id>) = before.iter().partition(|&&conjunct| g.may_fail(conjunct));
    let groups = safe.into_iter().into_group_map_by(|&conjunct| g.expression(conjunct).columns.clone());
    let ranked = groups.into_iter().map(|(columns, group)| {
        (rank(g.deriver(), &group.iter().map(|&conjunct| g.expression(conjunct)).collect_vec()), columns, group)
    });
    let ranked = ranked.sorted_by(|a, b| a.0.total_cmp(&b.0).then_with(|| a.1.cmp(&b.1)));
    let after = ranked.flat_map(|(.., group)| group).chain(failing).collect_vec();
    (after != before).then(|| g.filter(input, after))
}

/// The cost for each row removed. The order decides the kernel's text, so the values of literals have a say only
/// where they make the estimate very different.
fn rank(deriver: &Deriver, group: &[Arc<Expression>]) -> f64 {
    let by_shape = group.iter().map(|test| deriver.by_shape(test)).product::<f64>();
    let by_value = deriver.selectivity(group);
    let passing = if by_value > 0.95 || by_value < by_shape / 10.0 { by_value } else { by_shape };
    let cost = group.iter().map(|test| cost::expression(deriver, test)).fold(0.0, f64::max);
    // Memory is read in sectors, so a later column is skipped only where many neighbours have all failed.
    cost / (1.0 - passing).powi(4).max(1e-9)
}
