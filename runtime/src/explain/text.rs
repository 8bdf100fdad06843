//! An explanation as text, and the table of figures that the page shows too.

use std::fmt;
use std::time::Duration;

use itertools::Itertools;

use super::Explanation;
use super::analyze::Measured;
use crate::device::CodeSource;

const HEADINGS: [&str; 10] = [
    "pipeline",
    "device ms",
    "estimated rows",
    "actual rows",
    "read MB",
    "GB/s",
    "of bandwidth",
    "registers",
    "compile ms",
    "cache",
];

pub(super) fn milliseconds(time: Duration) -> String {
    format!("{:.3}", time.as_secs_f64() * 1e3)
}

impl Explanation {
    /// Lines about the whole query.
    pub(super) fn summary(&self) -> Vec<String> {
        let mut lines =
            self.stored.iter().map(|program| format!("program from the plan file: {program}")).collect_vec();
        if let Some(Measured { device, compile, wall, result_rows, spans, rows, .. }) = &self.measured {
            let [wall, kernels, compile] =
                [*wall, spans.iter().map(|span| span.length).sum(), *compile].map(milliseconds);
            lines.push(format!("{device}: {result_rows} rows in {wall} ms, of which {kernels} ms in kernels"));
            lines.push(format!("planning before the first run: {compile} ms"));
            lines.extend(rows.as_ref().err().map(|cause| format!("rows were not counted: {cause}")));
        }
        lines
    }

    /// The launches of a pipeline: its own, and those of a sort that it feeds.
    pub(super) fn launches(&self, pipeline: usize) -> Vec<usize> {
        self.program.launches.iter().positions(|launch| launch.pipeline == pipeline).collect()
    }

    /// The headings, then a row for each pipeline. Nothing if the query was not run.
    pub(super) fn figures(&self) -> Option<Vec<[String; 10]>> {
        let measured = self.measured.as_ref()?;
        let row = |pipeline: usize| {
            let (launches, estimate) = (self.launches(pipeline), self.outline.pipelines[pipeline].rows);
            let spans = measured.spans.iter().filter(|span| launches.contains(&span.launch));
            let (time, bytes): (Duration, u64) =
                (spans.clone().map(|it| it.length).sum(), spans.map(|it| it.bytes).sum());
            let rate = (bytes > 0 && !time.is_zero()).then(|| bytes as f64 / time.as_secs_f64());
            let kernels = launches.iter().map(|&launch| &measured.kernels[launch]);
            let first = kernels.clone().any(|kernel| kernel.was_interpreted).then_some(CodeSource::Interpreted);
            let cache = |origin| match origin {
                CodeSource::Compiled => "miss",
                CodeSource::Disk => "hit on disk",
                CodeSource::Memory => "hit in memory",
                CodeSource::PlanFile => "plan file",
                CodeSource::Interpreted => "interpreted",
            };
            [
                Some(pipeline.to_string()),
                Some(milliseconds(time)),
                estimate.map(|rows| rows.to_string()),
                estimate.and(measured.rows.as_ref().ok()).map(|rows| rows[pipeline].to_string()),
                (bytes > 0).then(|| format!("{:.3}", bytes as f64 / 1e6)),
                rate.map(|rate| format!("{:.1}", rate / 1e9)),
                rate.zip(measured.bandwidth).map(|(rate, peak)| format!("{:.0}%", 100.0 * rate / peak)),
                kernels.clone().filter_map(|kernel| kernel.registers).max().map(|most| most.to_string()),
                Some(format!("{:.1}", kernels.clone().map(|kernel| kernel.took.as_secs_f64() * 1e3).sum::<f64>())),
                Some(first.into_iter().chain(kernels.map(|kernel| kernel.origin)).map(cache).unique().join(", ")),
            ]
            .map(|cell| cell.unwrap_or("-".into()))
        };
        Some([HEADINGS.map(String::from)].into_iter().chain((0..self.outline.pipelines.len()).map(row)).collect())
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.figures() {
            None => writeln!(f, "{}", self.outline.plan)?,
            Some(rows) => {
                writeln!(f, "{}", self.outline.pipelines_text())?;
                let width = |column: usize| rows.iter().map(|row| row[column].len()).max().unwrap_or(0);
                for row in &rows {
                    let cells = row.iter().enumerate().map(|(column, cell)| format!("{cell:>0$}", width(column)));
                    writeln!(f, "{}", cells.format("  "))?;
                }
                writeln!(f)?;
            }
        }
        if !self.scans.is_empty() {
            writeln!(f, "{}", self.scans)?;
        }
        self.summary().iter().try_for_each(|line| writeln!(f, "{line}"))?;
        writeln!(f, "rewrite rules")?;
        self.outline.rules.lines().try_for_each(|line| writeln!(f, "  {line}"))
    }
}
