//! Header detection: tells a row of names from a row of values, by comparing it with the rows below.

use itertools::Itertools;

use super::super::values::Kind;
use super::records::Cell;

/// How many rows are looked at to learn what a column holds.
const JUDGED_ROWS: usize = 30;
const YEARS: std::ops::RangeInclusive<i64> = 1900..=2100;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Names,
    Values,
    Either,
}

/// A cell's kind for detecting a header. A code such as `01067` counts as a number. `inf` and `NaN` have no kind, since
/// they may be names or values.
fn kind(cell: &Cell) -> Option<Kind> {
    let digits = || cell.text.trim().bytes().map(|byte| byte.is_ascii_digit());
    match Kind::of(&cell.text)? {
        _ if digits().all(|it| it) => Some(Kind::Number),
        Kind::Number if !digits().any(|it| it) => None,
        kind => Some(kind),
    }
}

/// Whether a cell is a number, a date, a boolean or an amount, as names seldom are.
fn is_value(kind: Kind) -> bool {
    kind.is_typed() || kind == Kind::Amount
}

pub(super) fn has_values(row: &[Cell]) -> bool {
    row.iter().filter_map(kind).any(is_value)
}

fn column<'a, 'b>(rows: &'a [Vec<Cell<'b>>], position: usize) -> impl Iterator<Item = &'a Cell<'b>> {
    rows.iter().take(JUDGED_ROWS).filter_map(move |row| row.get(position))
}

/// The kind of value that half or more of a column has, if it is not text.
pub(super) fn column_kind(rows: &[Vec<Cell>], position: usize) -> Option<Kind> {
    let kinds = column(rows, position).filter_map(kind).collect_vec();
    let counted = kinds.iter().filter(|&&kind| is_value(kind)).counts().into_iter();
    let (&most, count) = counted.max_by_key(|&(&kind, count)| (count, kind as u8))?;
    (count * 2 >= kinds.len()).then_some(most)
}

pub(super) fn has_typed_column(rows: &[Vec<Cell>], width: usize) -> bool {
    (0..width).any(|position| column_kind(rows, position).is_some())
}

/// The row's cells above the typed columns, if all of them are text and so look like names. Otherwise it is empty.
pub(super) fn labels<'a>(row: &'a [Cell], below: &[Vec<Cell>]) -> Vec<&'a str> {
    let above_values = row.iter().enumerate().filter(|&(position, _)| column_kind(below, position).is_some());
    let present = above_values.filter_map(|(_, cell)| Some((kind(cell)?, cell.text.trim())));
    present.map(|(kind, text)| (!is_value(kind)).then_some(text)).collect::<Option<_>>().unwrap_or_default()
}

fn integer(cell: &Cell) -> Option<i64> {
    cell.text.trim().parse().ok()
}

fn is_year(cell: &Cell) -> bool {
    integer(cell).is_some_and(|it| YEARS.contains(&it))
}

/// Whether three or more numbers rise or fall in equal steps, as in a header of sizes or quantiles.
fn is_progression(cells: &[&Cell]) -> bool {
    let numbers: Option<Vec<f64>> = cells.iter().map(|cell| cell.text.trim().replace(',', ".").parse().ok()).collect();
    let steps = numbers.into_iter().flatten().tuple_windows().map(|(a, b)| b - a).collect_vec();
    steps.len() >= 2 && steps.iter().all(|step| (step - steps[0]).abs() < steps[0].abs() * 1e-9)
}

/// Judges whether the first row of a table is its header.
pub(super) fn role(first: &[Cell], below: &[Vec<Cell>]) -> Role {
    if !has_values(first) {
        // It may be a row of which all the numbers are missing, as `Ann,NA,NA`. Names do not repeat.
        let above_values = first.iter().enumerate().filter(|&(position, _)| column_kind(below, position).is_some());
        let mut placeholders = above_values.map(|(_, cell)| cell.text.trim()).filter(|text| !text.is_empty());
        let is_missing = labels(first, below).is_empty() && !placeholders.all_unique();
        return if is_missing { Role::Either } else { Role::Names };
    }
    // `alike` has the positions of the cells that are of their column's kind. A cell of another kind is a name.
    let (mut alike, mut has_name) = (vec![], false);
    for (position, cell) in first.iter().enumerate() {
        match (kind(cell), column_kind(below, position)) {
            (Some(own), Some(column)) if own != column => has_name = true,
            (Some(own), column) if is_value(own) && (column.is_some() || below.is_empty()) => alike.push(position),
            _ => {}
        }
    }
    let cells = alike.iter().map(|&position| &first[position]).collect_vec();
    let Some(integers) = cells.iter().map(|cell| integer(cell)).collect::<Option<Vec<_>>>() else {
        return if has_name || is_progression(&cells) { Role::Either } else { Role::Values };
    };
    if has_name {
        return Role::Names;
    }
    // Wide tables name their columns by years, or number them.
    let below_all = |test: &dyn Fn(&Cell) -> bool| alike.iter().all(|&position| column(below, position).all(test));
    let years_below = alike.iter().flat_map(|&position| column(below, position)).map(is_year).collect_vec();
    let are_years =
        cells.iter().all(|cell| is_year(cell)) && years_below.iter().filter(|&&it| it).count() * 2 <= years_below.len();
    let is_ordered = integers.is_sorted_by(|a, b| a < b) || integers.is_sorted_by(|a, b| a > b);
    let counts_up = integers.iter().tuple_windows().all(|(a, b)| a.checked_add(1) == Some(*b));
    // A pivot table has a label, or nothing, in its top left corner.
    let has_corner = alike.first() != Some(&0);
    let has_index = first[0].is_blank() && !below.is_empty() && column(below, 0).all(|cell| !cell.is_blank());
    match integers[..] {
        [] => Role::Either,
        // pandas gives its index no name, and numbers the columns that have none.
        [0, ..] if has_index && counts_up && integers.len() + 1 == first.len() => Role::Names,
        [_, _, ..] if are_years && is_ordered => Role::Names,
        _ if are_years => Role::Either,
        [0, _, ..] if counts_up && integers.len() == first.len() => Role::Either,
        [_, _, _, ..] if has_corner && is_progression(&cells) => Role::Either,
        [0, 1] if has_corner && first.len() == 3 && !below_all(&|it| matches!(integer(it), Some(0 | 1))) => {
            Role::Either
        }
        [_, _, ..] if is_ordered && has_corner && !below.is_empty() && below_all(&|it| integer(it).is_none()) => {
            Role::Either
        }
        [_, _, ..] if is_ordered && first[0].is_blank() => Role::Either,
        _ => Role::Values,
    }
}

/// Whether the row below the header is a second header row: units, or column names below a row of group names.
pub(super) fn continues_header(row: &[Cell], below: &[Vec<Cell>]) -> bool {
    let labels = labels(row, below);
    let words = labels.iter().filter(|label| Kind::of(label) == Some(Kind::Word)).count();
    (below.len() >= 2 || words == row.len()) && (words >= 2 || labels.iter().any(|label| label.starts_with(['(', '['])))
}
