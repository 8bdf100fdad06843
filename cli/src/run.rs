//! `plan-compile run`.

use crate::arguments::Run;
use crate::failure::{Failure, Result};
use crate::output::Destination;
use crate::progress;
use crate::tables::Catalog;

pub fn run(arguments: &Run) -> Result<()> {
    let (sql, destination) = (arguments.query.read()?, Destination::of(arguments)?);
    let mut query = Catalog::prepare_one(&arguments.tables, arguments.resident, &sql)?;
    arguments.execution.bind(std::slice::from_mut(&mut query))?;
    let context = arguments.execution.context(std::slice::from_ref(&sql))?;
    let batches = progress::showing(context, |context| query.stream(context));
    let written =
        batches.map_err(Failure::from).and_then(|mut batches| destination.write(query.schema(), &mut batches));
    written.map_err(|failure| failure.within(&sql))
}
