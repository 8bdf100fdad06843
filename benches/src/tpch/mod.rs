//! TPC-H's eight tables, from the tpchgen crates, and its 22 queries.

mod files;
mod queries;

use arrow::array::{RecordBatch, RecordBatchReader};
use arrow::datatypes::SchemaRef;
pub use files::write;
pub use queries::queries;
use rayon::prelude::*;
use tpchgen::generators as rows;
use tpchgen_arrow as batches;

/// Below this there is no supplier, and the generators divide by their number.
pub const SMALLEST_SCALE: f64 = 0.0001;

/// About how many rows are generated together, and so how many a Parquet row group has.
const PART_ROWS: f64 = 1e6;

/// Each table's name, schema and rows. `scale` must be at least [`SMALLEST_SCALE`].
pub fn tables(scale: f64) -> Vec<(&'static str, SchemaRef, Vec<RecordBatch>)> {
    let generate = |table: &Generator| {
        let parts = (0..table.parts(scale)).into_par_iter().flat_map_iter(|part| table.part(scale, part));
        let batches = parts.collect::<Result<_, _>>().expect("tpchgen's batches match its own schemas");
        (table.name, (table.schema)(), batches)
    };
    GENERATORS.iter().map(generate).collect()
}

struct Generator {
    name: &'static str,
    /// Roughly, at scale 1. Zero for the tables that do not grow, which cannot be generated in parts.
    rows: f64,
    schema: fn() -> SchemaRef,
    /// From the scale, a part's number counted from 1, and the number of parts.
    reader: fn(f64, i32, i32) -> Box<dyn RecordBatchReader>,
}

impl Generator {
    fn parts(&self, scale: f64) -> usize {
        ((self.rows * scale / PART_ROWS).ceil() as usize).max(1)
    }

    fn part(&self, scale: f64, part: usize) -> Box<dyn RecordBatchReader> {
        (self.reader)(scale, part as i32 + 1, self.parts(scale) as i32)
    }
}

macro_rules! generator {
    ($name:literal, $count:literal, $rows:ident, $batches:ident) => {
        Generator {
            name: $name,
            rows: $count,
            schema: batches::$batches::schema_ref,
            reader: |scale, part, parts| Box::new(batches::$batches::new(rows::$rows::new(scale, part, parts))),
        }
    };
}

const GENERATORS: [Generator; 8] = [
    generator!("region", 0.0, RegionGenerator, RegionArrow),
    generator!("nation", 0.0, NationGenerator, NationArrow),
    generator!("supplier", 1e4, SupplierGenerator, SupplierArrow),
    generator!("customer", 1.5e5, CustomerGenerator, CustomerArrow),
    generator!("part", 2e5, PartGenerator, PartArrow),
    generator!("partsupp", 8e5, PartSuppGenerator, PartSuppArrow),
    generator!("orders", 1.5e6, OrderGenerator, OrderArrow),
    generator!("lineitem", 6e6, LineItemGenerator, LineItemArrow),
];
