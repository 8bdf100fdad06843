//! `plan-compile explain`.

use planfuse::{Explanation, Query};

use crate::arguments::{Drawing, Explain, Stage};
use crate::failure::{Failure, Result};
use crate::output::{Target, print_line};
use crate::sql::Sql;
use crate::tables::Catalog;

pub fn explain(arguments: &Explain) -> Result<()> {
    let sql = arguments.query.read()?;
    let output = arguments.output.as_ref().map(|(path, drawing)| (Target::new(path), *drawing));
    output.iter().try_for_each(|(target, _)| target.check())?;
    let within = |error: planfuse::Error| Failure::from(error).within(&sql);
    let stage = match arguments.stage {
        Stage::Logical => Some(planfuse::Stage::Logical),
        Stage::Optimized => None,
        Stage::Partitions => {
            let query = Catalog::prepare_one(&arguments.tables, arguments.resident, &sql)?;
            let (limit, workers) =
                (arguments.execution.memory_limit.unwrap_or(16 << 30), arguments.workers.get().into());
            return print_line(query.explain_partitions(limit, workers).map_err(within)?.trim_end());
        }
        Stage::Pipelines => Some(planfuse::Stage::Pipelines),
        Stage::Kernel => Some(planfuse::Stage::Kernel),
        Stage::Cuda => Some(planfuse::Stage::Cuda),
        Stage::Llvm => Some(planfuse::Stage::Llvm),
    };
    let explanation = match (sql.plan.as_ref().filter(|_| arguments.tables.are_none() && !arguments.analyze), stage) {
        (Some(file), Some(stage)) => return print_line(file.explain(stage).map_err(within)?.trim_end()),
        (Some(file), None) if file.is_outdated() && output.is_none() => {
            let logical = file.explain(planfuse::Stage::Logical).map_err(within)?;
            return print_line(&format!("{file}\n{}\n\nGive its tables to see more.", logical.trim_end()));
        }
        (Some(file), None) => {
            if output.is_none() {
                print_line(&file.to_string())?;
            }
            file.explanation()
        }
        (None, _) => {
            let query = Catalog::prepare_one(&arguments.tables, arguments.resident, &sql)?;
            match stage {
                Some(stage) => return print_line(query.explain(stage).map_err(within)?.trim_end()),
                None if arguments.analyze => Ok(analyze(query, &sql, arguments)?),
                None => query.explanation(),
            }
        }
    };
    let explanation = explanation.map_err(within)?;
    match output {
        None => print_line(explanation.to_string().trim_end()),
        Some((target, Drawing::Html)) => target.write_bytes(explanation.to_html()?.as_bytes()),
        Some((target, Drawing::Svg)) => target.write_bytes(explanation.to_svg().as_bytes()),
        Some((target, Drawing::Dot)) => target.write_bytes(explanation.to_dot().as_bytes()),
    }
}

fn analyze(mut query: Query, sql: &Sql, arguments: &Explain) -> Result<Explanation> {
    arguments.execution.bind(std::slice::from_mut(&mut query))?;
    let context = arguments.execution.context(std::slice::from_ref(sql))?;
    query.analyze(&context).map_err(|error| Failure::from(error).within(sql))
}
