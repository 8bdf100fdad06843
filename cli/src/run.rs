//! `plan-compile run`.

use crate::arguments::Run;
use crate::failure::{Failure, Result};
use crate::tables::Catalog;
use crate::{output, progress};

pub fn run(arguments: &Run) -> Result<()> {
    let sql = arguments.query.read()?;
    if let Some(file) = &arguments.output {
        file.check()?;
    }
    let mut query = Catalog::new(&arguments.tables, arguments.resident)?.prepare(&sql)?;
    arguments.execution.bind(std::slice::from_mut(&mut query))?;
    let context = arguments.execution.context(std::slice::from_ref(&sql))?;
    let batches = progress::showing(context, |context| query.stream(context));
    let written = batches.map_err(Failure::from).and_then(|batches| match &arguments.output {
        Some(file) => file.write(query.schema(), batches),
        None => output::print(arguments.format, query.schema(), batches),
    });
    written.map_err(|failure| failure.within(&sql))
}
