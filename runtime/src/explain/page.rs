//! An explanation as one HTML page. It loads nothing and runs no script, and its policy forbids both.

use itertools::Itertools;
use planfuse_compiler::emit;

use super::analyze::Measured;
use super::markup::{colour, escape};
use super::text::milliseconds;
use super::{Explanation, graph};
use crate::Result;

pub(super) fn write(explanation: &Explanation) -> Result<String> {
    let (pipelines, kernels) = (explanation.outline.pipelines.len(), explanation.program.launches.len());
    let summary = explanation.summary().iter().map(|line| format!("<p>{}</p>", escape(line))).join("");
    let folded = |title: &str, text: &str| match text.trim() {
        "" => String::new(),
        text => format!("<details><summary>{title}</summary><pre class=\"wrapped\">{}</pre></details>", escape(text)),
    };
    let (sql, rules) = (folded("SQL", &explanation.sql), folded("Rewrite rules", &explanation.outline.rules));
    let scans = folded("Scans", &explanation.scans);
    let figures = explanation.figures().zip(explanation.measured.as_ref());
    let figures = figures.map_or(String::new(), |(rows, measured)| table(explanation, &rows, measured));
    let sections: String = (0..pipelines).map(|pipeline| section(explanation, pipeline)).collect::<Result<_>>()?;
    let (style, plan) = (include_str!("page.css"), graph::svg(explanation, true));
    Ok(format!(
        r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>planfuse: a query's plan</title>
<style>
{style}</style>
<h1>{pipelines} pipelines, {kernels} kernels</h1>
{summary}{sql}{rules}{scans}
{figures}
<main>
<div class="plan"><h2>Plan</h2>{plan}</div>
<div class="pipelines"><h2>Pipelines</h2>{sections}</div>
</main>
</html>
"#
    ))
}

fn chip(pipeline: usize, text: &str) -> String {
    format!(r##"<a class="chip" style="background: {}" href="#pipeline-{pipeline}">{text}</a>"##, colour(pipeline))
}

/// The figures of each pipeline, with its kernels on a timeline.
fn table(explanation: &Explanation, rows: &[[String; 10]], measured: &Measured) -> String {
    let end = measured.spans.iter().map(|span| span.start + span.length).max().unwrap_or_default();
    let share = |time: std::time::Duration| 100.0 * time.as_secs_f64() / end.as_secs_f64().max(f64::MIN_POSITIVE);
    let headings = rows[0].iter().map(|heading| format!("<th>{heading}</th>")).join("");
    let row = |(pipeline, cells): (usize, &[String; 10])| {
        let launches = explanation.launches(pipeline);
        let bars = measured.spans.iter().filter(|span| launches.contains(&span.launch)).map(|span| {
            let (left, width, fill) = (share(span.start), share(span.length), colour(pipeline));
            let title = format!(
                "{}: {} ms",
                escape(&explanation.program.launches[span.launch].label),
                milliseconds(span.length)
            );
            format!(r#"<span style="left: {left:.2}%; width: {width:.2}%; background: {fill}" title="{title}"></span>"#)
        });
        let figures = cells[1..].iter().map(|cell| format!("<td>{cell}</td>")).join("");
        format!(
            "<tr><td>{}</td>{figures}<td class=\"track\"><div>{}</div></td></tr>\n",
            chip(pipeline, &cells[0]),
            bars.format("")
        )
    };
    let (body, end) = (rows[1..].iter().enumerate().map(row).join(""), milliseconds(end));
    format!(
        "<h2>Run</h2><div class=\"scrolls\"><table><tr>{headings}<th>timeline, 0 to {end} ms</th></tr>\n{body}</table></div>"
    )
}

fn section(explanation: &Explanation, pipeline: usize) -> Result<String> {
    let described = &explanation.outline.pipelines[pipeline];
    let kernel = |launch: usize| {
        let kernel = &explanation.program.launches[launch].kernel;
        let (name, source) = (emit::entry_name(kernel), escape(&explanation.source(kernel)?));
        Ok(format!("<details><summary>source of <code>{name}</code></summary><pre>{source}</pre></details>"))
    };
    let kernels: String = explanation.launches(pipeline).into_iter().map(kernel).collect::<Result<_>>()?;
    let estimate = described.rows.map_or(String::new(), |rows| format!("estimated rows: {rows}"));
    let (chip, steps) = (chip(pipeline, &format!("pipeline {pipeline}")), escape(&described.lines.join("\n  ")));
    Ok(format!(
        r#"<section class="pipeline" id="pipeline-{pipeline}"><h3>{chip} <span class="faint">{estimate}</span></h3><pre class="wrapped">{steps}</pre>{kernels}</section>
"#
    ))
}
