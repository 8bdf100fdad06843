//! The nodes of a query's scans of files, and what a run read of them.

use std::collections::BTreeMap;
use std::fmt::Write;

use planfuse_compiler::node::Value;

use crate::formats::Format;
use crate::run::{Executor, PhysicalPlan};
use crate::scan::{Scan, Scanned, Scanner};

/// `read` is by launch. Empty if no files are streamed.
pub(super) fn describe(
    executor: &Executor,
    physical: &PhysicalPlan,
    parameters: &BTreeMap<&str, Value>,
    scanner: Option<&Scanner>,
    read: &BTreeMap<usize, Scanned>,
) -> String {
    let mut text = String::new();
    for ((launch, table), scan) in
        Scan::of_program(&physical.program, &physical.assumed, &executor.inputs, parameters, scanner)
    {
        let (input, pipeline) = (&executor.inputs[&table], physical.program.launches[launch].pipeline);
        if input.table.file(0).is_none() {
            continue;
        }
        let mut lines = scan.lines();
        if let Some(Scanned { pieces, file_bytes, on_host }) = read.get(&launch) {
            let size = if input.table.format().is_some_and(Format::has_metadata) {
                format!(", {:.3} MB", *file_bytes as f64 / 1e6)
            } else {
                String::new()
            };
            lines.push(format!("the run read {} of them{size}", pieces.len()));
            let schema = input.table.schema();
            let note = |(field, why): &(usize, _)| {
                format!("the host decoded {:?}, because {why}", schema.field(*field).name())
            };
            lines.extend(on_host.iter().map(note));
        }
        _ = writeln!(text, "pipeline {pipeline} scans {}: {}", input.name.escape_debug(), lines.join("\n  "));
    }
    text
}
