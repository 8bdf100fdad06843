//! Finds the conjuncts of a scan's filters that its zone maps can answer.

use super::{Known, Source, Step};
use crate::node::{ColumnId, Comparison, NodeId, Op, TableId};

/// `column comparison bound`, where the bound is a literal or a parameter.
#[derive(Clone, Copy, Debug)]
pub struct ZoneTest {
    pub column: ColumnId,
    pub table: TableId,
    pub field: usize,
    pub comparison: Comparison,
    pub bound: NodeId,
}

pub(super) fn zone_tests(known: &Known, source: Source, steps: &[Step]) -> Vec<ZoneTest> {
    let dag = known.dag;
    let Source::Leaf(leaf) = source else { return vec![] };
    let Op::Scan { table, columns, .. } = &dag[leaf].op else { return vec![] };
    let test = |subject: NodeId, comparison, bound: NodeId| {
        let &(column, field) = columns.iter().find(|(column, _)| dag[subject].op == Op::Column(*column))?;
        let usable = known.field(*table, field)?.zoned && matches!(dag[bound].op, Op::Literal(_) | Op::Parameter(..));
        usable.then_some(ZoneTest { column, table: *table, field, comparison, bound })
    };
    let mut tests = vec![];
    for step in steps.iter().take_while(|step| matches!(step, Step::Filter { .. } | Step::KeyFilter(_))) {
        let Step::Filter { predicate, .. } = *step else { continue };
        for conjunct in dag.conjuncts(predicate) {
            let operands = &dag[conjunct].children;
            match dag[conjunct].op {
                Op::Compare(Comparison::NotEqual | Comparison::Same) => {}
                Op::Compare(comparison) => {
                    tests.extend(test(operands[0], comparison, operands[1]));
                    tests.extend(test(operands[1], comparison.mirrored(), operands[0]));
                }
                Op::InList => {
                    let exact = |&item: &NodeId| {
                        let Op::Literal(scalar) = &dag[item].op else { return None };
                        Some((scalar.value.as_exact()?, item))
                    };
                    let items: Vec<_> = operands[1..].iter().map(exact).collect::<Option<_>>().unwrap_or_default();
                    if let Some((&(_, least), &(_, greatest))) = items.iter().min().zip(items.iter().max()) {
                        tests.extend(test(operands[0], Comparison::GreaterOrEqual, least));
                        tests.extend(test(operands[0], Comparison::LessOrEqual, greatest));
                    }
                }
                _ => {}
            }
        }
    }
    tests
}
