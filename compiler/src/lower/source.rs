//! Where a pipeline's rows come from.

use std::rc::Rc;

use super::Layout;
use super::lowerer::Lowerer;
use super::value::{Columns, Stored, Val, index_for};
use crate::kernel::{Build, Expr, Prim};
use crate::node::{ColumnId, NodeId, Op, TableId, Value};
use crate::pipeline::{Pipeline, Source, Step};
use crate::program::{Argument, Work};
use crate::{Error, Result};

type AtRow<'a, T> = Box<dyn Fn(&mut Lowerer<'a>, &Expr) -> T + 'a>;

/// Positions from 0, some or all of which hold a row.
pub struct Rows<'a> {
    /// The number of positions. It is a `U32` or a `U64`, as they are.
    pub count: Expr,
    /// The `U64` position of the first row in the whole source, which may come in chunks.
    pub start: Expr,
    pub work: Work,
    /// Makes the row at a position the current row.
    pub attach: AtRow<'a, ()>,
    /// Whether a position holds a row, and an estimate of how many do.
    pub occupied: Option<(AtRow<'a, Expr>, f64)>,
    /// If rows lie in padded lanes that are safe to read at every position: about how many positions there are.
    pub vectorizable: Option<f64>,
}

impl<'a> Rows<'a> {
    pub fn new(count: Expr, work: Work, attach: impl Fn(&mut Lowerer<'a>, &Expr) + 'a) -> Self {
        Self { count, start: Expr::zero(Prim::U64), work, attach: Box::new(attach), occupied: None, vectorizable: None }
    }
}

/// The source's rows, or none if the run has been halted.
pub fn open<'a>(k: &mut Lowerer<'a>, pipeline: &Pipeline) -> Result<Rows<'a>> {
    let source = pipeline.source;
    let unreadable = || Error::internal(format!("{source:?} has no rows to read"));
    let mut rows = match source {
        Source::Leaf(leaf) => match &k.known.dag[leaf].op {
            Op::Scan { table, columns, ordinal } => scan(k, leaf, *table, columns, *ordinal),
            Op::Values { columns, rows } => values(k, columns, rows),
            &Op::Series { ordinal, rows } => match pipeline.steps.first() {
                Some(&Step::Before { end, .. }) => series(k, ordinal, rows.min(end)),
                _ => series(k, ordinal, rows),
            },
            _ => return Err(unreadable()),
        },
        Source::State(state) | Source::BuildRows(state, _) | Source::LastRound(state, _) => {
            match (k.layout(state), source) {
                (Layout::Recursion(recursion), Source::LastRound(_, table)) => recursion.last_round(k, table),
                (Layout::Recursion(recursion), _) => recursion.rows(k),
                (Layout::Buffer(buffer), _) => buffer.rows(k),
                (Layout::Sort(sort), _) => sort.rows(k),
                (Layout::Groups(groups), _) => groups.rows(k),
                (Layout::Join(join), Source::BuildRows(_, marked)) => join.rows(k, marked),
                _ => return Err(unreadable()),
            }
        }
    };
    // The flag may go up at any moment, and the lanes of a warp must agree on how many rows there are.
    let halted = k.is_halted().to(Prim::U32);
    let halted = k.shuffle("halted", &halted, 0);
    rows.count = k.bind("rows", halted.equals(0).select(&rows.count, 0));
    Ok(rows)
}

fn scan<'a>(
    k: &mut Lowerer<'a>,
    node: NodeId,
    table: TableId,
    fields: &[(ColumnId, usize)],
    ordinal: Option<ColumnId>,
) -> Rows<'a> {
    let size = k.known.size(node);
    // Half the register's range is left for the strides of the loops, which step past the end.
    let count = k.argument("chunk_rows", index_for(size.most.saturating_mul(2)), Argument::ChunkRows);
    let start = match ordinal {
        Some(_) => k.argument("chunk_start", Prim::U64, Argument::ChunkStart),
        None => Expr::zero(Prim::U64),
    };
    let stored = |&(column, field): &(ColumnId, usize)| {
        (column, Rc::new(Stored::of_table(k, table, field, k.known.column(column))))
    };
    let (columns, first) = (Columns(fields.iter().map(stored).collect()), start.clone());
    let rows = Rows::new(count, Work::Chunks(table), move |k, row| {
        columns.attach(k, row);
        k.row.positions.push((node, row.clone()));
        ordinal.iter().for_each(|&ordinal| k.define(ordinal, Val::certain(&first + row.to(Prim::U64))));
    });
    Rows { start, vectorizable: Some(size.estimate), ..rows }
}

fn series<'a>(k: &mut Lowerer<'a>, ordinal: ColumnId, rows: u64) -> Rows<'a> {
    let count = k.number("row_count", index_for(rows * 2), rows);
    let attach = move |k: &mut Lowerer<'a>, row: &Expr| k.define(ordinal, Val::certain(row.to(Prim::U64)));
    Rows { vectorizable: Some(rows as f64), ..Rows::new(count, Work::Fixed(rows), attach) }
}

fn values<'a>(k: &mut Lowerer<'a>, columns: &[ColumnId], rows: &[Vec<Value>]) -> Rows<'a> {
    let known = k.known;
    let stored = |(position, &column): (usize, &ColumnId)| {
        let values: Vec<&Value> = rows.iter().map(|row| &row[position]).collect();
        (column, Rc::new(Stored::of_constants(k, &known.dag.column_label(column), known.column(column), &values)))
    };
    let columns = Columns(columns.iter().enumerate().map(stored).collect());
    let count = rows.len() as u64;
    Rows::new(k.number("row_count", Prim::U64, count), Work::Fixed(count), move |k, row| columns.attach(k, row))
}
