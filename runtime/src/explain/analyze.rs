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
    /// The time for planning, compiling and loading, when the query first ran on the device.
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
    pub took: Duration,
}

impl Query {
    /// Runs the query three times on the context's device: to compile it and learn the sizes of its state, to time its
    /// kernels, and to count its rows. The results are dropped.
    pub fn analyze(&self, context: &ExecutionContext) -> Result<Explanation> {
        isolate(|| {
            let parameters = self.parameter_values()?;
            self.current()?.with_executable(&parameters, context, |executor, executable| {
                let scanner = executor.scanner(context)?;
                if executable.run(executor, &parameters, context, None)?.is_none() {
                    return Ok(None);
                }
                let (trace, start, queue) = (Trace::default(), Instant::now(), context.queue());
                let Some(result) = executable.run(executor, &parameters, context, Some(&trace))? else {
                    return Ok(None);
                };
                let (wall, physical) = (start.elapsed(), &executable.physical);
                let result_rows = result.counter(physical.program.result.rows);
                drop(result);

                let program = physical.counting()?;
                let rows = match executor.compile_kernels(&program, context) {
                    Err(Error::Unavailable(cause)) => Err(cause),
                    kernels => {
                        let physical = PhysicalPlan {
                            program,
                            assumed: physical.assumed.clone(),
                            stored: None,
                            tuning: physical.tuning,
                            optimized: None,
                        };
                        let counting = Executable::new(
                            physical,
                            kernels?,
                            Duration::ZERO,
                            executor,
                            executable.versions.clone(),
                            &scanner,
                        )?;
                        let Some(result) = counting.run(executor, &parameters, context, None)? else { return Ok(None) };
                        Ok(counting.physical.program.tallies.iter().map(|&tally| result.counter(tally)).collect())
                    }
                };
                let figures = |it| KernelFigures { registers: queue.registers(it), origin: it.origin, took: it.took };
                let scans = super::scans::describe(executor, physical, &parameters, Some(&scanner), &trace.scans());
                let measured = Measured {
                    device: context.device_name(),
                    bandwidth: queue.bandwidth(),
                    compile: executable.took,
                    wall,
                    result_rows,
                    kernels: executable.kernels.iter().map(figures).collect_vec(),
                    spans: trace.spans()?,
                    rows,
                };
                Ok(Some(Explanation { measured: Some(measured), scans, ..Explanation::new(self, executor, physical)? }))
            })
        })
    }
}
