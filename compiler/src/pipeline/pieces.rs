//! Finds the steps of a streamed scan that the least and greatest values of a piece can answer.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::{KeyFilter, Known, Operand, Pipeline, Pipelines, Source, State, StateId, Step};
use crate::node::{ColumnId, Comparison, Function, NodeId, Op, Type, Value};
use crate::pruning::{Constant, Test};

/// A longer list of literals is tested by its ends alone.
const LONGEST_LIST: usize = 64;

#[derive(Default)]
pub struct PieceTests {
    pub tests: Vec<Test>,
    /// A join, one of its keys, and the field that must equal it.
    pub joins: Vec<(StateId, usize, usize)>,
    pub first_rows: Option<u64>,
    /// How many rows or groups the sink needs, if the scan may stop once it has them.
    pub enough: Option<u64>,
}

impl Pipelines {
    pub fn piece_tests(&self, known: &Known, pipeline: &Pipeline) -> PieceTests {
        let (dag, mut found) = (known.dag, PieceTests::default());
        let Source::Leaf(leaf) = pipeline.source else { return found };
        let Op::Scan { table, columns, ordinal } = &dag[leaf].op else { return found };
        if known.facts.get(table).is_some_and(|facts| facts.resident) {
            return found;
        }
        let mut fields = Fields { known, of: columns.iter().copied().collect() };
        for step in &pipeline.steps {
            match *step {
                Step::Filter { predicate, .. } => {
                    found.tests.extend(dag.conjuncts(predicate).into_iter().filter_map(|part| fields.test(part)));
                }
                Step::KeyFilter(KeyFilter { join, key, column, .. }) => {
                    found.joins.extend(fields.of.get(&column).map(|&field| (join, key, field)));
                }
                Step::Before { ordinal: counted, end } if Some(counted) == *ordinal => found.first_rows = Some(end),
                Step::Rename(ref renames) => {
                    let renamed =
                        renames.iter().filter_map(|it| Some((it.to, *fields.of.get(&it.from)?))).collect_vec();
                    fields.of.extend(renamed);
                }
                Step::Probe(join, _) if let State::Join(table) = &self.states[join.0] => {
                    // A row that marks its match matters even if it is dropped later.
                    if table.marks {
                        return found;
                    }
                    // A shared scan may come again from another row, under the same ids.
                    table.payload.columns().for_each(|column| _ = fields.of.remove(&column));
                }
                _ => {}
            }
        }
        let enough = match pipeline.sink.map(|sink| &self.states[sink.0]) {
            Some(State::Buffer(buffer)) => buffer.slice.end(),
            Some(State::Sort(sort)) => {
                let first = sort.keys.first().filter(|key| !key.order.descending).map(|key| key.value);
                sort.rows.slice.end().filter(|_| first.is_some() && first == ordinal.map(Operand::Column))
            }
            Some(State::Groups(table)) => table.enough,
            _ => None,
        };
        found.enough = enough.filter(|_| found.first_rows.is_none());
        found
    }
}

/// The columns that hold a field of the scanned row.
struct Fields<'a> {
    known: &'a Known<'a>,
    of: FxHashMap<ColumnId, usize>,
}

impl Fields<'_> {
    /// A test that every row passes for which the predicate is true.
    fn test(&self, predicate: NodeId) -> Option<Test> {
        let node = &self.known.dag[predicate];
        let parts = node.children.iter().map(|&part| crate::deeper(|| self.test(part)));
        let is =
            |subject, comparison, value| Some(Test::Compare(self.field(subject)?, comparison, Constant::Value(value)));
        match (&node.op, &node.children[..]) {
            (Op::And, _) => Some(Test::All(parts.flatten().collect())),
            (Op::Or, _) => parts.collect::<Option<_>>().map(Test::Any),
            (Op::Compare(Comparison::Same), _) => None,
            (&Op::Compare(comparison), &[a, b]) => {
                self.compare(a, comparison, b).or_else(|| self.compare(b, comparison.mirrored(), a))
            }
            (Op::InList, &[subject, ref items @ ..]) if items.len() > LONGEST_LIST => {
                let ordered = |&item: &NodeId| match self.constant(item)? {
                    Constant::Value(value @ (Value::Exact(_) | Value::Bytes(_))) => Some(value),
                    _ => None,
                };
                let items: Vec<Value> = items.iter().map(ordered).collect::<Option<_>>()?;
                let (least, greatest) = items.into_iter().minmax().into_option()?;
                Some(Test::All(vec![
                    is(subject, Comparison::GreaterOrEqual, least)?,
                    is(subject, Comparison::LessOrEqual, greatest)?,
                ]))
            }
            (Op::InList, &[subject, ref items @ ..]) => {
                let tests = items.iter().map(|&item| self.compare(subject, Comparison::Equal, item));
                tests.collect::<Option<_>>().map(Test::Any)
            }
            (Op::Call(Function::Like, _), &[subject, pattern]) => {
                let Constant::Value(Value::Bytes(pattern)) = self.constant(pattern)? else { return None };
                let prefix = pattern.split(|byte| b"%_\\".contains(byte)).next()?;
                // No text has this byte.
                let beyond = [prefix, &[0xff]].concat();
                Some(Test::All(vec![
                    is(subject, Comparison::GreaterOrEqual, Value::bytes(prefix))?,
                    is(subject, Comparison::Less, Value::bytes(beyond))?,
                ]))
            }
            (Op::IsNull, &[subject]) => self.field(subject).map(Test::IsNull),
            (Op::Not, &[inner]) => match (&self.known.dag[inner].op, &self.known.dag[inner].children[..]) {
                (Op::IsNull, &[subject]) => self.field(subject).map(Test::IsNotNull),
                _ => is(inner, Comparison::Equal, Value::Exact(0)),
            },
            _ => is(predicate, Comparison::Equal, Value::Exact(1)),
        }
    }

    fn compare(&self, subject: NodeId, comparison: Comparison, bound: NodeId) -> Option<Test> {
        Some(Test::Compare(self.field(subject)?, comparison, self.constant(bound)?))
    }

    fn field(&self, node: NodeId) -> Option<usize> {
        let Op::Column(column) = self.known.dag[self.uncast(node)].op else { return None };
        self.of.get(&column).copied()
    }

    fn constant(&self, node: NodeId) -> Option<Constant> {
        match &self.known.dag[self.uncast(node)].op {
            Op::Literal(scalar) => Some(Constant::Value(scalar.value.clone())),
            Op::Parameter(name, _) => Some(Constant::Parameter(name.to_string())),
            _ => None,
        }
    }

    /// Looks through a cast that leaves every value as it is.
    fn uncast(&self, node: NodeId) -> NodeId {
        let Op::Cast(to) = self.known.dag[node].op else { return node };
        let inner = self.known.dag[node].children[0];
        let from = self.known.expression(inner).ty;
        let units = |ty: Type| (ty.is_exact() && ty != Type::Bool).then(|| (ty.scale(), ty.per_day()));
        let keeps = (from, to) == (Type::Float32, Type::Float64) || (units(from).is_some() && units(from) == units(to));
        if keeps { inner } else { node }
    }
}
