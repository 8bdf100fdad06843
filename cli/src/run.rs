//! `plan-compile run`.

use crate::arguments::Run;
use crate::failure::Result;
use crate::output::Destination;
use crate::tables::Catalog;

pub fn run(arguments: &Run) -> Result<()> {
    let (sql, destination) = (arguments.query.read()?, Destination::of(arguments)?);
    let sqls = std::slice::from_ref(&sql);
    // A GPU takes a third of a second to start, which the files and the plan need not wait for.
    let mut query = std::thread::scope(|scope| {
        _ = std::thread::Builder::new().spawn_scoped(scope, || arguments.execution.start_gpu(sqls));
        Catalog::prepare_one(&arguments.tables, arguments.resident, &sql)
    })?;
    arguments.execution.bind(std::slice::from_mut(&mut query))?;
    let context = arguments.execution.context(sqls)?;
    destination.write(&query, context).map_err(|failure| failure.within(&sql))
}
