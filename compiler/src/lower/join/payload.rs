//! What a join's table keeps of each build row.

use std::rc::Rc;

use crate::kernel::Expr;
use crate::lower::context::{Context, Lane, Region};
use crate::lower::lowerer::Lowerer;
use crate::lower::value::{Columns, Stored, at_distance, index_for};
use crate::node::{ColumnId, NodeId, Op};
use crate::pipeline::JoinTable;

pub struct PayloadLanes {
    pub copied: Columns,
    /// For each scan: the lane of row numbers, and the table's own columns.
    fetched: Vec<(NodeId, Lane, Columns)>,
    implied: Option<ColumnId>,
}

impl PayloadLanes {
    pub fn new(k: &mut Context, region: Region, table: &JoinTable) -> Self {
        let by_row = |(scan, columns): &(NodeId, Vec<ColumnId>)| {
            let Op::Scan { table, columns: fields, .. } = &k.known.dag[*scan].op else { return None };
            let wanted = fields.iter().filter(|(column, _)| columns.contains(column));
            let stored = wanted
                .map(|&(column, field)| (column, Rc::new(Stored::of_table(k, *table, field, k.known.column(column)))));
            let columns = Columns(stored.collect());
            let rows =
                k.add_lane(region, &format!("{}_rows", k.known.dag[*table].name), index_for(k.known.size(*scan).most));
            Some((*scan, rows, columns))
        };
        let fetched = table.payload.fetched.iter().filter_map(by_row).collect();
        let copied = Columns::new(k, region, &table.payload.copied, table.size.estimate);
        Self { copied, fetched, implied: table.payload.implied }
    }

    /// Stores the current row.
    pub fn write(&self, k: &mut Lowerer, index: &Expr) {
        self.copied.write(k, index);
        for (scan, rows, _) in &self.fetched {
            let row = k.row.position_in(*scan);
            k.put(rows, index, row.to(rows.prim));
        }
    }

    /// Adds the stored row at `index` to the current row, or NULLs unless it is `present`.
    pub fn attach(&self, k: &mut Lowerer, present: &Expr, index: &Expr) {
        self.copied.attach_if(k, present, index);
        for (scan, rows, columns) in &self.fetched {
            let row = k.pointer(rows).at(index);
            columns.attach_if(k, present, &row);
            k.row.positions.push((*scan, row));
        }
        if let Some(key) = self.implied {
            let (present, index, format) = (present.clone(), index.clone(), k.known.column(key));
            k.defer(key, move |k| at_distance(k, &index, &format, present.clone()));
        }
    }
}
