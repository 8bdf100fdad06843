//! Recursive queries. Their columns get types that hold both the initial rows and those of every round.

use arrow::datatypes::DataType;
use itertools::Itertools;

use super::Builder;
use super::relation::Relation;
use super::set::{Aligned, align, fields_of, new_columns};
use super::share::free_columns;
use crate::node::{Op, Recursion, RecursionId, Type, WorkTable};
use crate::{Diagnostic, Error, Result};

/// How often the types may widen. A NULL may become an integer, and that a decimal, and then one with more places.
const MOST_WIDENINGS: usize = 4;

/// A recursive query that still lacks its step.
pub struct Pending {
    initial: Relation,
    pub id: RecursionId,
    /// What the step reads. Each use must be a [`super::share::refer`].
    pub work_table: Relation,
    widenings: usize,
}

impl Pending {
    pub fn new(cx: &mut Builder, initial: Relation) -> Self {
        let types = initial.values(cx).into_iter().map(|value| value.arrow).collect();
        Self::with_types(cx, initial, types, 0)
    }

    fn with_types(cx: &mut Builder, initial: Relation, types: Vec<DataType>, widenings: usize) -> Self {
        let (names, id) = (initial.names(), RecursionId(cx.dag.new_column("recursion", Type::Bool).0));
        let columns = new_columns(cx, &names, &types);
        let fields = fields_of(&names, &columns, types);
        let bound_from = initial.fields.iter().filter_map(|field| field.column).collect();
        let node = cx.dag.add(Op::WorkTable(WorkTable { id, columns, bound_from }.into()), []);
        Self { initial, id, work_table: Relation { node, fields, order: None }, widenings }
    }

    /// The query's rows. There are none if the step gives wider types than it read: it must then be built again, over
    /// the new work table.
    pub fn finish(&mut self, cx: &mut Builder, step: Relation, distinct: bool) -> Result<Option<Relation>> {
        let mut inputs = [self.initial.clone(), step, self.work_table.clone()];
        let Aligned { sources, types } = align(cx, &mut inputs)?;
        let changed = self.work_table.fields.iter().zip(&types).find(|(field, arrow)| field.arrow != **arrow);
        if let Some((field, _)) = changed {
            if self.widenings == MOST_WIDENINGS {
                let problem = format!("a recursive query whose column `{}` gains digits in each round", field.name);
                let problem = Diagnostic::new(problem).at(cx.span).with_help("round it, or cast it to a fixed type");
                return Err(Error::Unsupported(vec![problem]));
            }
            // Each sum of decimals has one more digit than its operands, until it has the most.
            let widest = |arrow| match arrow {
                DataType::Decimal128(_, scale) => DataType::Decimal128(38, scale),
                other => other,
            };
            let both = self.work_table.fields.iter().zip(types);
            let types = both.map(|(field, arrow)| if field.arrow == arrow { arrow } else { widest(arrow) }).collect();
            *self = Self::with_types(cx, self.initial.clone(), types, self.widenings + 1);
            return Ok(None);
        }
        if distinct && types.iter().filter_map(Type::from_arrow).any(Type::has_several_spellings) {
            cx.lacking("a recursive UNION over intervals, or over nested values with floats; UNION ALL takes them");
        }
        let (names, ordinal) = (self.initial.names(), cx.dag.new_column("row", Type::Int64));
        let columns = new_columns(cx, &names, &types);
        let (fields, sources) = (fields_of(&names, &columns, types), [0, 1].map(|input| sources[input].clone()));
        let recursion = Recursion { id: self.id, columns, sources, distinct, ordinal };
        let node = cx.dag.add(Op::Recursive(recursion.into()), inputs[..2].iter().map(|it| it.node).collect_vec());
        if !free_columns(&cx.dag, node).is_empty() || !cx.dag.free_work_tables(node).is_empty() {
            cx.lacking("a recursive query that uses the rows of an enclosing query");
        }
        Ok(Some(Relation { node, fields, order: Some(ordinal) }))
    }
}
