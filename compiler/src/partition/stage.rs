//! Cuts a partition-aware plan at its exchanges, into plans that run as any other does.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use itertools::Itertools;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::Partitioned;
use super::placer::{exchange_read, stage_relations};
use crate::Result;
use crate::node::{
    Arithmetic, ColumnId, Comparison, Dag, Exchange, Field, Function, NodeId, Op, OutputColumn, Plan, Scalar, TableId,
    TableSchema, Type,
};
use crate::optimize::normalize;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stage {
    /// The plan, which scans one table for each input. An earlier stage's columns are found by their names.
    pub plan: Plan,
    pub inputs: Vec<StageInput>,
    pub tasks: usize,
    /// For a shuffle, the number of partitions. The rows are then sorted by a last column that has their partition.
    pub fan_out: Option<usize>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StageInput {
    pub table: TableId,
    pub origin: Origin,
    pub takes: Takes,
    /// Whether it is a driver: a task that does not fit may be run on one part of all its drivers after another.
    pub divides: bool,
    /// The parameter that stands for the rows of the partitions before the task's own.
    rows_before: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Origin {
    /// One of the query's tables.
    Table(TableId),
    /// The output of an earlier stage.
    Stage(usize),
}

/// How much of an input each task reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Takes {
    All,
    /// A consecutive range of a table's rows, or of an earlier stage's output.
    Share,
    /// The partition that has the task's number.
    Partition,
}

impl StageInput {
    pub fn needs_rows_before(&self) -> bool {
        self.rows_before.is_some()
    }
}

impl Stage {
    /// The plan of one task. For each input, `inputs` has the range of rows to keep, unless that is all of them, and
    /// the number of rows in earlier partitions.
    pub fn plan_of_task(&self, inputs: &[(Option<Range<u64>>, u64)]) -> Plan {
        let (Plan { mut dag, root }, given) = (self.plan.clone(), self.inputs.iter().zip(inputs));
        let number = |dag: &mut Dag, number: u64| dag.literal(number.cast_signed());
        let root = dag.rewrite(root, |dag, node| match dag[node].op.clone() {
            Op::Parameter(name, _) => {
                match given.clone().find(|(input, _)| input.rows_before.as_deref() == Some(&name)) {
                    Some((_, (_, before))) => number(dag, *before),
                    None => node,
                }
            }
            Op::Scan { table, columns, ordinal } => match given.clone().find(|(input, _)| input.table == table) {
                Some((_, (Some(rows), _))) => {
                    let ordinal = ordinal.unwrap_or_else(|| dag.new_column("row", Type::Int64));
                    let scan = dag.add(Op::Scan { table, columns, ordinal: Some(ordinal) }, []);
                    let (row, start, end) = (dag.column(ordinal), number(dag, rows.start), number(dag, rows.end));
                    let tests =
                        [dag.compare(Comparison::GreaterOrEqual, row, start), dag.compare(Comparison::Less, row, end)];
                    dag.filter(scan, tests)
                }
                _ => node,
            },
            _ => node,
        });
        Plan { dag, root }
    }
}

impl Partitioned {
    /// Cuts the plan into stages. Each comes after those that it reads, and the last gives the result.
    pub fn stages(&self) -> Result<Vec<Stage>> {
        let (mut dag, mut stages) = (self.plan.dag.clone(), vec![]);
        // An exchange carries only the columns that its readers need, so those are cut first.
        let mut needed = BTreeMap::<NodeId, BTreeSet<ColumnId>>::new();
        for (&end, closed) in self.stages.iter().rev() {
            let top = if end == self.plan.root { end } else { dag[end].children[0] };
            let (mut rebuilt, mut inputs, mut reads) = (FxHashMap::default(), vec![], vec![]);
            for relation in stage_relations(&dag, top) {
                let divides = closed.drivers.contains(&relation);
                let takes = if divides && closed.is_shared { Takes::Share } else { Takes::All };
                let node = if let Some(exchange) = exchange_read(&dag, relation) {
                    let number = self.stages.range(..exchange).count();
                    let (table, columns, scan) =
                        read(&mut dag, relation, exchange, format!("stage {number}, input {}", inputs.len()));
                    let is_shuffle = matches!(dag[exchange].op, Op::Exchange(Exchange::Hash(_) | Exchange::Range(_)));
                    let (takes, rows_before) =
                        (if is_shuffle { Takes::Partition } else { takes }, self.rows_before.get(&exchange).cloned());
                    inputs.push(StageInput { table, origin: Origin::Stage(number), takes, divides, rows_before });
                    reads.push((table, exchange, columns));
                    scan
                } else {
                    if let Op::Scan { table, .. } = dag[relation].op {
                        let origin = Origin::Table(self.aliases[&table]);
                        inputs.push(StageInput { table, origin, takes, divides, rows_before: None });
                    }
                    let children = dag[relation].children.iter().map(|it| *rebuilt.get(it).unwrap_or(it)).collect_vec();
                    dag.reuse_if_unchanged(relation, &children)
                };
                rebuilt.insert(relation, node);
            }
            let (root, fan_out) = match dag[end].op {
                Op::Exchange(exchange) => {
                    write(&mut dag, rebuilt[&top], end, exchange, needed.remove(&end).unwrap_or_default())
                }
                _ => (rebuilt[&top], None),
            };
            let plan = normalize(Plan { dag: dag.clone(), root })?;
            let scanned = plan.scanned_fields();
            for (table, exchange, columns) in reads {
                let fields = scanned.get(&table).into_iter().flatten();
                needed.entry(exchange).or_default().extend(fields.map(|&at| columns[at]));
            }
            inputs.retain(|input| scanned.contains_key(&input.table));
            stages.push(Stage { plan, inputs, tasks: closed.tasks, fan_out });
        }
        stages.reverse();
        Ok(stages)
    }
}

/// Makes the scan that reads an exchange. Returns its table, the exchange's column for each field, and its node.
fn read(dag: &mut Dag, leaf: NodeId, exchange: NodeId, name: String) -> (TableId, Vec<ColumnId>, NodeId) {
    let own = if let Op::Exchange(Exchange::Gather { ordinal }) = dag[exchange].op { ordinal } else { None };
    let mut pairs = match &dag[leaf].op {
        Op::Reference(renames) => renames.iter().map(|it| (it.from, it.to)).collect_vec(),
        _ => dag.output_columns(leaf).into_iter().map(|column| (column, column)).collect(),
    };
    let ordinal = pairs.extract_if(.., |(from, _)| Some(*from) == own).last().map(|(_, to)| to);
    let fields = pairs.iter().map(|&(from, _)| Field { name: dag.column_text(from), ty: Some(dag[from].ty) }).collect();
    let table = dag.add_table(TableSchema { name, fields });
    let columns = pairs.iter().enumerate().map(|(at, &(_, to))| (to, at)).collect();
    (table, pairs.into_iter().map(|(from, _)| from).collect(), dag.add(Op::Scan { table, columns, ordinal }, []))
}

/// The output that feeds an exchange. The kernel that makes a row also works out its partition.
fn write(
    dag: &mut Dag,
    mut rows: NodeId,
    end: NodeId,
    exchange: Exchange,
    needed: BTreeSet<ColumnId>,
) -> (NodeId, Option<usize>) {
    let (mut columns, mut order, mut fan_out) = (needed.into_iter().collect_vec(), None, None);
    if columns.is_empty() {
        // Rows have to have a column to be counted.
        let (column, value) = (dag.new_column("present", Type::Bool), dag.literal(true));
        (rows, columns) = (dag.map(rows, [(column, value)]), vec![column]);
    }
    if let Exchange::Hash(count) | Exchange::Range(count) = exchange {
        let keys = dag[dag[end].children[1]].children.clone();
        let number = if exchange == Exchange::Hash(count) { partition_by_hash(dag, &keys, count) } else { keys[0] };
        let column = dag.new_column("partition", Type::Int64);
        (rows, order, fan_out) = (dag.map(rows, [(column, number)]), Some(column), Some(count));
        let key = dag.column(column);
        let (sorted, ordinal) = dag.sort(rows, [(key, Default::default())], Default::default());
        columns.extend(order.replace(ordinal));
        rows = sorted;
    }
    let output =
        |&column: &ColumnId| OutputColumn { column, name: dag.column_text(column), arrow: dag[column].ty.to_arrow() };
    let columns = columns.iter().map(output).collect();
    (dag.add(Op::Output { columns, order }, [rows]), fan_out)
}

fn partition_by_hash(dag: &mut Dag, keys: &[NodeId], count: usize) -> NodeId {
    let hash = |dag: &mut Dag, value| dag.add(Op::Call(Function::Hash, Type::UInt32), [value]);
    let exact = |dag: &mut Dag, a, operation, b| dag.add(Op::Arithmetic(operation, Type::Int64), [a, b]);
    let (zero, step, count) =
        (dag.literal(Scalar::exact(Type::UInt32, 0)), dag.literal(1_000_003_i64), dag.literal(count as i64));
    let mut all = None;
    for &key in keys {
        let own = hash(dag, key);
        let own = dag.add(Op::Coalesce, [own, zero]);
        all = Some(all.map_or(own, |earlier| {
            let spread = exact(dag, earlier, Arithmetic::Multiply, step);
            let both = exact(dag, spread, Arithmetic::Add, own);
            hash(dag, both)
        }));
    }
    exact(dag, all.unwrap_or(zero), Arithmetic::Remainder, count)
}
