//! `plan-compile bench`: wall time from the call until the whole result is in host memory.

use std::path::Path;
use std::time::Instant;
use std::{fs, mem};

use arrow::array::RecordBatch;
use itertools::Itertools;
use planfuse::internals::write_batches;
use planfuse::{ExecutionContext, Metrics, Query, Session, WriteOptions};
use serde_json::json;

use crate::arguments::{Bench, BenchFormat, Mode};
use crate::failure::{Failure, Result};
use crate::messages::escape;
use crate::output::{Target, print_line};
use crate::sql::Sql;
use crate::tables::Catalog;

pub fn bench(arguments: &Bench) -> Result<()> {
    let inline = arguments.sql.as_deref().map(|text| Ok(Sql::inline(text)));
    let texts: Vec<Sql> = arguments.files.iter().map(|path| Sql::read(path)).chain(inline).try_collect()?;
    let first_files = files_to_save(arguments.save_first.as_deref(), &texts)?;
    let last_files = files_to_save(arguments.save.as_deref(), &texts)?;
    let catalog = Catalog::in_mode(&arguments.tables, arguments.mode, Session::builder())?;
    let (mut queries, mut preparations) = (vec![], vec![]);
    for sql in &texts {
        let start = Instant::now();
        queries.push(catalog.prepare(sql).map_err(|failure| failure.of_query(&sql.name()))?);
        preparations.push(milliseconds_since(start) + sql.took.as_secs_f64() * 1e3);
    }
    catalog.check_options()?;
    arguments.execution.bind(&mut queries)?;
    let context = arguments.execution.context(&texts)?;
    let mut printer = Printer::start(arguments, &texts, &context)?;
    for (index, (sql, query)) in texts.iter().zip(queries).enumerate() {
        let files = [first_files.get(index), last_files.get(index)];
        let timing = measure(&query, preparations[index], files, arguments, &context)
            .map_err(|error| Failure::from(error).within(sql).of_query(&sql.name()))?;
        printer.query(&sql.name(), &timing, catalog.session.resident_bytes(&context))?;
    }
    printer.finish()
}

/// The file for each query's result, if there is a folder to save them in.
fn files_to_save(folder: Option<&Path>, texts: &[Sql]) -> Result<Vec<Target>> {
    let Some(folder) = folder else { return Ok(vec![]) };
    if let Some(name) = texts.iter().map(Sql::name).duplicates().next() {
        return Err(Failure::usage(format!("two queries are named {name}, so --save would write both to one file")));
    }
    fs::create_dir_all(folder).map_err(|cause| Failure::usage(format!("cannot make {}: {cause}", folder.display())))?;
    let files = texts.iter().map(|sql| Target::new(folder.join(sql.name() + ".arrow")));
    files.map(|file| file.check().map(|()| file)).collect()
}

struct Timing {
    rows: usize,
    /// The first run's milliseconds. They include opening or compiling the query, but not loading resident columns.
    first: f64,
    later: Vec<f64>,
    /// Those of the last run, but with the highest peak of any, and the interpreted launches of all.
    metrics: Metrics,
}

impl Timing {
    /// The first, the best and the median. There is at least one later run.
    fn summary(&self) -> [f64; 3] {
        let sorted = self.later.iter().copied().sorted_by(f64::total_cmp).collect_vec();
        [self.first, sorted[0], sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2])]
    }
}

fn milliseconds_since(start: Instant) -> f64 {
    start.elapsed().as_secs_f64() * 1e3
}

/// Saves the results of the first run and of the last, if it has files for them.
fn measure(
    query: &Query,
    preparation: f64,
    [first_file, last_file]: [Option<&Target>; 2],
    arguments: &Bench,
    context: &ExecutionContext,
) -> planfuse::Result<Timing> {
    if arguments.mode == Mode::Resident {
        query.load(context)?;
    }
    let (mut times, mut result, mut metrics, mut interpreted_launches) = (vec![], vec![], Metrics::default(), 0);
    for run in 0..=arguments.runs.get() {
        if run == 1 {
            query.wait_for_kernels(context)?;
        }
        // Freed here, off the clock.
        result.clear();
        let start = Instant::now();
        let batches = query.stream(context)?;
        let earlier = mem::replace(&mut metrics, batches.metrics());
        interpreted_launches += metrics.interpreted_launches;
        result = batches.try_collect()?;
        times.push(milliseconds_since(start));
        metrics.peak_state_bytes = metrics.peak_state_bytes.max(earlier.peak_state_bytes);
        if let Some(file) = first_file.filter(|_| run == 0).or(last_file.filter(|_| run == arguments.runs.get())) {
            write_batches(query.schema(), result.clone(), file.path(), &WriteOptions::arrow(), context)?;
        }
    }
    metrics.interpreted_launches = interpreted_launches;
    let (rows, first) = (result.iter().map(RecordBatch::num_rows).sum(), preparation + times.remove(0));
    Ok(Timing { rows, first, later: times, metrics })
}

/// Prints each query's times as soon as they are known.
struct Printer {
    format: BenchFormat,
    name_width: usize,
    totals: [f64; 3],
}

impl Printer {
    fn start(arguments: &Bench, texts: &[Sql], context: &ExecutionContext) -> Result<Self> {
        let name_width = texts.iter().map(|sql| escape(&sql.name()).chars().count()).fold("query".len(), usize::max);
        let printer = Self { format: arguments.format, name_width, totals: [0.0; 3] };
        if printer.format == BenchFormat::Table {
            let mode = match arguments.mode {
                Mode::Resident => "resident tables",
                Mode::Files => "tables in files",
                Mode::Cached => "tables in files, with the column cache",
            };
            print_line(&format!("{}, {mode}, runs after the first: {}", context.device_name(), arguments.runs))?;
            printer.row("query", "rows", ["first ms", "best ms", "median ms"].map(String::from))?;
        }
        Ok(printer)
    }

    fn row(&self, name: &str, rows: &str, [first, best, median]: [String; 3]) -> Result<()> {
        let (name, width) = (escape(name), self.name_width);
        print_line(&format!("{name:width$} {rows:>10} {first:>11} {best:>11} {median:>11}"))
    }

    fn query(&mut self, name: &str, timing: &Timing, session_resident_bytes: u64) -> Result<()> {
        if self.format == BenchFormat::Json {
            let number = |time: &f64| format!("{time:.4}");
            let (name, rows, first) = (json!(name), timing.rows, number(&timing.first));
            let later = timing.later.iter().map(number).join(", ");
            let sizes = [
                ("input_bytes", timing.metrics.input_bytes),
                ("resident_bytes", timing.metrics.resident_bytes),
                ("peak_state_bytes", timing.metrics.peak_state_bytes),
                ("session_resident_bytes", session_resident_bytes),
                ("file_bytes", timing.metrics.file_bytes),
                ("host_decoded_columns", timing.metrics.host_decoded_columns),
                ("interpreted_launches", timing.metrics.interpreted_launches),
                ("tasks", timing.metrics.tasks),
                ("spilled_bytes", timing.metrics.spilled_bytes),
            ];
            let sizes = sizes.iter().map(|(key, bytes)| format!(r#""{key}": {bytes}"#)).join(", ");
            return print_line(&format!(
                r#"{{"query": {name}, "rows": {rows}, "first_ms": {first}, "ms": [{later}], {sizes}}}"#
            ));
        }
        let summary = timing.summary();
        self.totals.iter_mut().zip(summary).for_each(|(total, time)| *total += time);
        self.row(name, &timing.rows.to_string(), summary.map(|time| format!("{time:.3}")))
    }

    fn finish(self) -> Result<()> {
        match self.format {
            BenchFormat::Table => self.row("total", "", self.totals.map(|time| format!("{time:.3}"))),
            BenchFormat::Json => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_run_stays_out_of_the_best_and_the_median() {
        let summary =
            |later: &[f64]| Timing { rows: 0, first: 0.5, later: later.into(), metrics: Metrics::default() }.summary();
        assert_eq!(summary(&[3.0]), [0.5, 3.0, 3.0]);
        assert_eq!(summary(&[9.0, 1.0, 2.0]), [0.5, 1.0, 2.0]);
        assert_eq!(summary(&[9.0, 1.0, 4.0, 2.0]), [0.5, 1.0, 3.0]);
    }
}
