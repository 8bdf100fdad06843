//! `plan-compile explain`.

use crate::arguments::{Explain, Stage};
use crate::failure::{Failure, Result};
use crate::output::print_line;
use crate::tables::Catalog;

pub fn explain(arguments: &Explain) -> Result<()> {
    let sql = arguments.query.read()?;
    let query = Catalog::new(&arguments.tables, arguments.resident)?.prepare(&sql)?;
    let stage = match arguments.stage {
        Stage::Logical => planfuse::Stage::Logical,
        Stage::Optimized => planfuse::Stage::Optimized,
        Stage::Pipelines => planfuse::Stage::Pipelines,
        Stage::Kernel => planfuse::Stage::Kernel,
        Stage::Cuda => planfuse::Stage::Cuda,
        Stage::Llvm => planfuse::Stage::Llvm,
    };
    print_line(query.explain(stage).map_err(|error| Failure::from(error).within(&sql))?.trim_end())
}
