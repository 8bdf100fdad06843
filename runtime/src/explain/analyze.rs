//! Runs a query to measure each of its pipelines.
//!
//! Times are of the very kernels that the query runs. Rows are counted by a second program, so that counting costs
//! those kernels nothing.

use std::time::{Duration, Instant};

use itertools::Itertools;

use super::Explanation;
use crate::device::CodeSource;
use crate::isolate::isolate;
use crate::run::{Executable, PhysicalPlan, Span, Trace};
use crate::{Error, ExecutionContext, Query, Result};

pub(super) struct Measured {
    pub device: String,
    /// The memory's peak, in bytes a second.
    pub bandwidth: Option<f64>,
    /// The time for planning, and for loading a plan file's kernels, when the query first ran on the device.
    pub compile: Duration,
    /// The time from the call until the result was ready on the device.
    pub wall: Duration,
    pub result_rows: u64,
    /// One entry for each launch.
    pub kernels: Vec<KernelFigures>,
    pub spans: Vec<Span>,
    /// The rows that reached each pipeline's sink, or why they could not be counted.
    pub rows: Result<Vec<u64>, String>,
}

pub(super) struct KernelFigures {
    pub registers: Option<u32>,
    pub origin: CodeSource,
    /// Whether a run interpreted it, before it was compiled or instead.
    pub was_interpreted: bool,
    pub took: Duration,
}

impl Query {
    /// Runs the query three times on the context's device: to compile it and learn the sizes of its state, to time its
    /// kernels, and to count its rows. The results are dropped.
    pub fn analyze(&self, context: &ExecutionContext) -> Result<Explanation> {
        isolate(|| {
            let query = self.current(Some(context))?;
            let parameters = query.parameter_values()?;
            query.with_executable(&parameters, context, |executor, executable| {
                let scanner = executor.scanner(context)?;
                if executable.run(executor, &parameters, context, None)?.is_none() {
                    return Ok(None);
                }
                executable.kernels.wait(context.queue())?;
                let (trace, start, queue) = (Trace::default(), Instant::now(), context.queue());
                let Some(result) = executable.run(executor, &parameters, context, Some(&trace))? else {
                    return Ok(None);
                };
                let (wall, physical) = (start.elapsed(), &executable.physical);
                let result_rows = result.counter(physical.program.result.rows);
                drop(result);

                let counting = PhysicalPlan {
                    program: physical.counting()?.into(),
                    assumed: physical.assumed.clone(),
                    stored: None,
                    tuning: physical.tuning,
                    optimized: None,
                };
                let counting =
                    Executable::new(counting, vec![], start, executor, executable.versions.clone(), &scanner)?;
                let rows = loop {
                    match counting.run(executor, &parameters, context, None) {
                        Ok(Some(result)) => {
                            break Ok(counting
                                .physical
                                .program
                                .tallies
                                .iter()
                                .map(|&tally| result.counter(tally))
                                .collect());
                        }
                        Ok(None) if counting.is_current() => {}
                        Ok(None) => return Ok(None),
                        Err(Error::Unavailable(cause)) => break Err(cause),
                        Err(error) => return Err(error),
                    }
                };
                let figures = |(it, was_interpreted)| KernelFigures {
                    was_interpreted,
                    registers: queue.registers(it),
                    origin: it.origin,
                    took: it.took,
                };
                let scans = super::scans::describe(executor, physical, &parameters, Some(&scanner), &trace.scans());
                let measured = Measured {
                    device: context.device_name(),
                    bandwidth: queue.bandwidth(),
                    compile: executable.took,
                    wall,
                    result_rows,
                    kernels: executable.kernels.current().map(figures).collect_vec(),
                    spans: trace.spans()?,
                    rows,
                };
                Ok(Some(Explanation {
                    measured: Some(measured),
                    scans,
                    ..Explanation::new(&query, executor, physical)?
                }))
            })
        })
    }
}
