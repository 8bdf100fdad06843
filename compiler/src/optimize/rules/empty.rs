//! Removes operators whose predicate is decided or whose input is proved empty.

use egg::Id;
use itertools::Itertools;

use super::{Graph, Match, Rule, rewrite};
use crate::node::{ColumnId, JoinKind, Op, Rename, Scalar, Slice};

pub(super) const RULES: &[Rule] = &[
    rewrite("keep-all-rows", keep_all_rows),
    rewrite("no-rows", no_rows),
    rewrite("join-without-matches", join_without_matches),
    rewrite("drop-empty-branch", drop_empty_branch),
];

/// Filter(x, true) = x, and likewise for a limit that cuts nothing.
fn keep_all_rows(g: &mut Graph, at: Match) -> Option<Id> {
    match at.parts() {
        (Op::Filter, &[input, predicate]) if g.is(predicate, true) => Some(input),
        (Op::Limit { slice, .. }, &[input]) if *slice == Slice::default() => Some(input),
        _ => None,
    }
}

/// A relation that can have no rows = Values without rows.
fn no_rows(g: &mut Graph, at: Match) -> Option<Id> {
    let empty = match at.parts() {
        (Op::Values { .. } | Op::Output { .. }, _) => false,
        (Op::Filter | Op::Join(JoinKind::Inner | JoinKind::Semi), &[.., test]) if g.is(test, false) => true,
        _ => at.op.is_relation() && g.relation(at.id).max_rows == 0,
    };
    let columns = empty.then(|| g.relation(at.id).columns.iter().copied().collect())?;
    Some(g.add(Op::Values { columns, rows: [].into() }, []))
}

/// If nothing can match, an anti join = its left side, and a mark or left join = that with false or NULLs.
fn join_without_matches(g: &mut Graph, at: Match) -> Option<Id> {
    let (Op::Join(kind), &[left, right, predicate]) = at.parts() else { return None };
    if !g.is(predicate, false) && g.relation(right).max_rows > 0 {
        return None;
    }
    let added = match kind {
        JoinKind::Anti => vec![],
        JoinKind::Mark(mark) => vec![(*mark, g.literal(false))],
        JoinKind::Left(renames) | JoinKind::Single(renames) => nulls(g, renames),
        _ => return None,
    };
    Some(g.map(left, added))
}

pub(super) fn nulls(g: &mut Graph, renames: &[Rename]) -> Vec<(ColumnId, Id)> {
    renames.iter().map(|rename| (rename.to, g.literal(Scalar::null(g.dag()[rename.to].ty)))).collect()
}

/// Union(x, nothing, y) = Union(x, y), and Union(x) = x renamed.
fn drop_empty_branch(g: &mut Graph, at: Match) -> Option<Id> {
    let (Op::Union { columns, sources }, inputs) = at.parts() else { return None };
    let branches = inputs.iter().copied().zip(sources).filter(|(input, _)| g.relation(*input).max_rows > 0);
    match &branches.collect_vec()[..] {
        [(input, source)] => Some(g.add(Op::Reference(Rename::pairs(source, columns)), [*input])),
        kept if kept.is_empty() || kept.len() == inputs.len() => None,
        kept => {
            let sources = kept.iter().map(|(_, source)| source.to_vec()).collect();
            Some(g.add(Op::Union { columns: columns.clone(), sources }, kept.iter().map(|(input, _)| *input)))
        }
    }
}
