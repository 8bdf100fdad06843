//! Draws the plan, a box for each relation in its pipeline's colour, with rows flowing up to the result.

use itertools::Itertools;
use planfuse_compiler::outline::Relation;

use super::Explanation;
use super::markup::{colour, escape};

const LINE_CHARACTERS: usize = 30;
const MOST_LINES: usize = 3;
const LINE_HEIGHT: usize = 14;
const BOX_WIDTH: usize = 216;
const GAP: (usize, usize) = (14, 20);

/// The operator's name, and as much of the rest as a box holds.
fn label(relation: &Relation) -> (&str, Vec<String>) {
    let (name, rest) = relation.text.split_once(' ').unwrap_or((&relation.text, ""));
    let mut lines: Vec<String> = vec![];
    for word in rest.split_whitespace() {
        match lines.last_mut().filter(|line| line.chars().count() + 1 + word.chars().count() <= LINE_CHARACTERS) {
            Some(line) => line.extend([" ", word]),
            None => lines.extend(word.chars().chunks(LINE_CHARACTERS).into_iter().map(String::from_iter)),
        }
    }
    if lines.len() > MOST_LINES {
        lines.truncate(MOST_LINES);
        lines[MOST_LINES - 1] = lines[MOST_LINES - 1].chars().take(LINE_CHARACTERS - 1).chain(['…']).collect();
    }
    (name, lines)
}

/// The row of each relation, and its column counted in halves. A relation lies below all that read it, and a shared
/// one under the first of them.
fn places(relations: &[Relation]) -> Vec<(usize, usize)> {
    let mut rows = vec![0_usize; relations.len()];
    let mut owners = vec![None; relations.len()];
    for (position, relation) in relations.iter().enumerate().rev() {
        for &input in &relation.inputs {
            (rows[input], owners[input]) = (rows[input].max(rows[position] + 1), Some(position));
        }
    }
    let owned = |position: usize| {
        relations[position]
            .inputs
            .iter()
            .copied()
            .unique()
            .filter(|&input| owners[input] == Some(position))
            .collect_vec()
    };
    // Each subtree goes as far left as the rows that it uses allow. Inputs come first, so they are placed already.
    let (mut columns, mut free) = (vec![0; relations.len()], vec![0; relations.len() + 1]);
    for position in 0..relations.len() {
        let inputs = owned(position);
        let wanted = inputs.iter().map(|&input| columns[input]).sum::<usize>() / inputs.len().max(1);
        // A leaf keeps clear of the row above too, where its reader will be.
        let clear = if inputs.is_empty() { free[rows[position].saturating_sub(1)] } else { 0 };
        columns[position] = wanted.max(free[rows[position]]).max(clear);
        free[rows[position]] = columns[position] + 2;
    }
    rows.into_iter().zip(columns).collect()
}

/// With `links`, each box leads to its pipeline on the page.
pub(super) fn svg(explanation: &Explanation, links: bool) -> String {
    let relations = &explanation.outline.relations;
    let (places, labels) = (places(relations), relations.iter().map(label).collect_vec());
    let height = |position: usize| LINE_HEIGHT * (labels[position].1.len() + 1) + 10;
    let mut tops = vec![GAP.1 / 2];
    for row in 0..=places.iter().map(|place| place.0).max().unwrap_or(0) {
        tops.push(tops[row] + places.iter().positions(|place| place.0 == row).map(height).max().unwrap_or(0) + GAP.1);
    }
    let corner = |position: usize| (GAP.0 / 2 + places[position].1 * (BOX_WIDTH + GAP.0) / 2, tops[places[position].0]);
    let (mut edges, mut boxes) = (String::new(), String::new());
    for (position, Relation { text, inputs, pipeline }) in relations.iter().enumerate() {
        let ((x, y), (name, lines), height) = (corner(position), &labels[position], height(position));
        for &input in inputs {
            let ((x1, y1), (x2, y2)) =
                ((x + BOX_WIDTH / 2, y + height), (corner(input).0 + BOX_WIDTH / 2, corner(input).1));
            edges += &format!(r#"<path d="M{x1} {y1}C{x1} {y2} {x2} {} {x2} {y2}"/>"#, y2 - GAP.1);
        }
        let line = |(number, line): (usize, &String)| {
            format!(r#"<text x="7" y="{}">{}</text>"#, LINE_HEIGHT * (number + 2) + 2, escape(line))
        };
        let drawn = format!(
            r##"<g transform="translate({x} {y})"><title>{}</title><rect width="{BOX_WIDTH}" height="{height}" rx="6" fill="{}" stroke="#64748b"/><text x="7" y="16" font-weight="bold">{}</text><text x="{}" y="16" text-anchor="end" fill="#475569">pipeline {pipeline}</text>{}</g>"##,
            escape(text),
            colour(*pipeline),
            escape(name),
            BOX_WIDTH - 7,
            lines.iter().enumerate().map(line).format(""),
        );
        boxes += &if links { format!("<a href=\"#pipeline-{pipeline}\">{drawn}</a>\n") } else { drawn + "\n" };
    }
    let width = (0..relations.len()).map(|position| corner(position).0).max().unwrap_or(0) + BOX_WIDTH + GAP.0 / 2;
    let height = tops[tops.len() - 1] - GAP.1 / 2;
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" font-family="ui-monospace, Menlo, Consolas, monospace" font-size="11" fill="#0f172a">
<g fill="none" stroke="#64748b" stroke-width="1.5">{edges}</g>
{boxes}</svg>
"##
    )
}

/// Graphviz reads entities in a label, so the same escaping serves.
pub(super) fn dot(explanation: &Explanation) -> String {
    let mut text = String::from(
        "digraph plan {\n  rankdir=BT\n  node [shape=box style=\"rounded,filled\" fontname=monospace fontsize=10]\n",
    );
    for (position, relation) in explanation.outline.relations.iter().enumerate() {
        let ((name, lines), pipeline) = (label(relation), relation.pipeline);
        let lines = [format!("{name} (pipeline {pipeline})")].into_iter().chain(lines);
        // Entities are decoded before escapes, so a backslash needs both.
        let label = lines.map(|line| escape(&line.replace('\\', r"\\")) + r"\l").join("");
        text += &format!("  n{position} [label=\"{label}\" fillcolor=\"{}\"]\n", colour(pipeline));
        relation.inputs.iter().for_each(|input| text += &format!("  n{input} -> n{position}\n"));
    }
    text + "}\n"
}
