//! A CSV or TSV file. Opening it reads all of it once, to find each column's type and to cut it into pieces.

mod layout;
mod records;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::sync::{Arc, Once};

use arrow::array::ArrayRef;
use arrow::datatypes::{Field, Schema, SchemaRef};
use itertools::Itertools;
use rayon::prelude::*;

use self::layout::Layout;
use self::records::{Cell, Dialect, Records, filled};
use super::bytes::DataFile;
use super::text::Text;
use super::values::{Convention, Reading, Survey, is_typed};
use super::{Options, Reader};
use crate::{Error, Result};

/// The layout is judged by this much of a file.
const START_BYTES: u64 = 1 << 20;
const TOTALS: [&str; 4] = ["total", "totals", "grand total", "sum"];

pub(super) struct Csv {
    text: Text,
    shape: Shape,
    schema: SchemaRef,
    columns: Vec<Column>,
    pieces: Vec<Range<u64>>,
    rows: Vec<u64>,
}

/// Which records are rows, and which cells NULL.
struct Shape {
    dialect: Dialect,
    /// A row may lack the last cells, if the header gives them no name.
    widths: Range<usize>,
    keeps_empty_rows: bool,
    /// `""` is the empty string, unless the file quotes everything.
    quotes_all: bool,
    nulls: Vec<String>,
}

struct Column {
    reading: Reading,
    /// An error and a warning for whoever reads it.
    doubt: Option<String>,
    remark: Option<(String, Once)>,
}

/// What a pass over the file finds.
#[derive(Default)]
struct Census {
    surveys: Vec<Survey>,
    pieces: Vec<Range<u64>>,
    rows: Vec<u64>,
    has_unquoted: bool,
    /// How many records had separators but no values, and the line of the first.
    empty_rows: (u64, u64),
    /// The line of the last row, if it looks like a total.
    total: Option<u64>,
}

impl Shape {
    fn is_row(&self, cells: &[Cell]) -> bool {
        let is_blank_line = cells.len() == 1 && self.widths.end > 1;
        filled(cells) > 0 || (!is_blank_line && (self.keeps_empty_rows || (cells.len() == 1 && cells[0].is_quoted)))
    }

    fn value<'a>(&self, cell: Option<&'a Cell>) -> Option<&'a str> {
        let cell = cell.filter(|cell| !cell.text.is_empty() || (cell.is_quoted && !self.quotes_all))?;
        Some(&*cell.text).filter(|text| !self.nulls.iter().any(|null| null == text))
    }

    /// Of the first `most` rows after so many bytes and lines.
    fn census(&self, text: &Text, (start, mut lines): (u64, u64), mut most: u64) -> Result<Census> {
        let mut census = Census { surveys: vec![Survey::default(); self.widths.end], ..Default::default() };
        (census.pieces, census.rows) = text.cut(start, |block, is_last| {
            let (mut records, mut cells, mut rows) = (Records::new(block, self.dialect, is_last), vec![], 0);
            let mut columns: Vec<Vec<(Cell, u64)>> = vec![vec![]; self.widths.end];
            loop {
                let line = lines + records.lines + 1;
                let at_line = |cause: &str| text.file.problem(format!("line {line}: {cause}"));
                if !records.next(&mut cells).map_err(at_line)? {
                    // Judging cells takes far longer than splitting them.
                    census.surveys.par_iter_mut().zip(&columns).for_each(|(survey, column)| {
                        column.iter().for_each(|(cell, line)| {
                            self.value(Some(cell)).into_iter().for_each(|it| survey.add(it, *line))
                        });
                    });
                    lines += records.lines;
                    return Ok((records.bytes, rows));
                }
                if !self.is_row(&cells) {
                    if cells.len() > 1 || self.widths.end == 1 {
                        census.empty_rows = (
                            census.empty_rows.0 + 1,
                            if census.empty_rows.0 == 0 { line } else { census.empty_rows.1 },
                        );
                    }
                    continue;
                }
                let Some(left) = most.checked_sub(1) else { continue };
                (most, rows) = (left, rows + 1);
                self.check_width(&cells).map_err(|cause| at_line(&cause))?;
                census.has_unquoted |= cells.iter().any(|cell| !cell.is_quoted);
                let label =
                    cells.iter().map(|cell| cell.text.trim().trim_end_matches(':')).find(|text| !text.is_empty());
                census.total =
                    label.filter(|label| TOTALS.iter().any(|total| label.eq_ignore_ascii_case(total))).map(|_| line);
                columns.iter_mut().zip(cells.drain(..)).for_each(|(column, cell)| column.push((cell, line)));
            }
        })?;
        Ok(census)
    }

    fn count_rows(&self, text: &Text, start: u64) -> Result<u64> {
        let (_, rows) = text.cut(start, |block, is_last| {
            let (mut records, mut cells, mut rows) = (Records::new(block, self.dialect, is_last), vec![], 0);
            while records.next(&mut cells).map_err(|cause| text.file.problem(cause))? {
                rows += u64::from(self.is_row(&cells));
            }
            Ok((records.bytes, rows))
        })?;
        Ok(rows.iter().sum())
    }

    fn check_width(&self, cells: &[Cell]) -> Result<(), String> {
        if cells.len() >= self.widths.start && filled(cells.get(self.widths.end..).unwrap_or_default()) == 0 {
            return Ok(());
        }
        let (found, wanted, separator) = (cells.len(), self.widths.end, char::from(self.dialect.separator));
        Err(format!(
            "it has {found} cells where the first row has {wanted}, with {separator:?} between them; \
             mend it, or set the read option separator, skip or footer"
        ))
    }
}

impl Csv {
    pub fn open(file: DataFile, options: &Options) -> Result<Self> {
        let text = Text::open(file, options)?;
        let (file, end) = (&text.file, text.span.end.min(text.span.start + START_BYTES));
        let (start, is_last) = (text.read(text.span.start..end)?, end == text.span.end);
        let layout = layout::find(&start, is_last, options).map_err(|cause| file.problem(cause))?;
        let (mut records, mut first) = (Records::new(&start[layout.above.0..], layout.dialect, is_last), vec![]);
        records.next(&mut first).map_err(|cause| file.problem(cause))?;

        let has_header = options.header != Some(false);
        let given = first.iter().map(|cell| if has_header { cell.text.trim() } else { "" }).collect_vec();
        let least = if has_header {
            given.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1)
        } else {
            given.len()
        };
        let (keeps_empty_rows, nulls) = (options.keep_empty_rows == Some(true), options.nulls.clone());
        let mut shape =
            Shape { dialect: layout.dialect, widths: least..given.len(), keeps_empty_rows, quotes_all: false, nulls };
        let (bytes, lines) = if has_header { (records.bytes, records.lines) } else { (0, 0) };
        let body = (text.span.start + (layout.above.0 + bytes) as u64, layout.above.1 + lines);
        let most = match options.footer {
            None | Some(0) => u64::MAX,
            // A footer may have any number of cells.
            Some(footer) => shape.count_rows(&text, body.0)?.saturating_sub(footer),
        };
        let Census { mut surveys, pieces, rows, has_unquoted, empty_rows, total } = shape.census(&text, body, most)?;
        shape.quotes_all = !has_unquoted && given.len() > 1 && first.iter().all(|cell| cell.is_quoted);

        let looks_like_data =
            |(name, survey): (&&str, &Survey)| !survey.is_typed() || name.is_empty() || is_typed(name);
        if options.header.is_none()
            && given.iter().any(|name| is_typed(name))
            && given.iter().zip(&surveys).all(looks_like_data)
        {
            let line = layout.above.1 + 1;
            return Err(file.problem(format!(
                "line {line} could be names or values; set the read option header=true or header=false"
            )));
        }
        let warn = |remark: String| tracing::warn!("{}", file.problem(remark));
        remarks(&layout, empty_rows, total, options).for_each(warn);

        // A separator at the end of each line makes no column.
        while surveys.len() > least && surveys.last().is_some_and(Survey::is_empty) {
            surveys.pop();
        }
        let names = names(&given[..surveys.len()]);
        let columns = columns(&names, &surveys, layout.dialect, options);
        let fields =
            names.into_iter().zip(&columns).map(|(name, column)| Field::new(name, column.reading.ty.clone(), true));
        Ok(Self { schema: Arc::new(Schema::new(fields.collect_vec())), text, shape, columns, pieces, rows })
    }
}

/// What was skipped, or perhaps should have been, without the user's say.
fn remarks(
    layout: &Layout,
    (empty_rows, first_empty): (u64, u64),
    total: Option<u64>,
    options: &Options,
) -> impl Iterator<Item = String> {
    let lines = layout.above.1;
    let title = layout.title.as_ref().map(|title| {
        format!("{lines} lines above the table are skipped, from {title:?}; the read option skip={lines} says so")
    });
    let empty = (empty_rows > 0 && options.keep_empty_rows.is_none()).then(|| {
        let choice = "the read option empty-rows may be keep or skip";
        format!("{empty_rows} rows without values are skipped, from line {first_empty}; {choice}")
    });
    let total = total.filter(|_| options.footer.is_none()).map(|line| {
        format!("line {line} looks like a total, but is read as a row; the read option footer=1 leaves it out")
    });
    [title, empty, total].into_iter().flatten()
}

/// A column without a name gets its number, and one that repeats a name a suffix.
fn names(given: &[&str]) -> Vec<String> {
    let mut names = indexmap::IndexSet::new();
    for (number, name) in (1..).zip(given) {
        let base = if name.is_empty() { format!("column{number}") } else { name.to_string() };
        let suffixed = (1..).map(|suffix| format!("{base}_{suffix}")).filter(|name| !given.contains(&&**name));
        let unused = [base.clone()].into_iter().chain(suffixed).find(|name| !names.contains(name));
        names.extend(unused);
    }
    names.into_iter().collect()
}

fn columns(names: &[String], surveys: &[Survey], dialect: Dialect, options: &Options) -> Vec<Column> {
    let shown = [0, 1].map(|kind| surveys.iter().filter_map(|survey| survey.evidence()[kind]).dedup().collect_vec());
    let agreed = |kind: usize| shown[kind].iter().copied().exactly_one().ok();
    let column = |(name, survey): (&String, &Survey)| {
        if options.text.contains(name) {
            return Column { reading: Reading::text(), doubt: None, remark: None };
        }
        // Semicolons are the sign of a decimal comma. Without any sign of one, a point is a decimal point.
        let is_plain = dialect.separator != b';' && shown[0].is_empty() && survey.is_two_faced_by('.');
        let likely = [agreed(0).or(is_plain.then_some(Convention::American)), agreed(1)];
        let (reading, doubt) = survey.reading([options.decimal, options.dates], likely);
        let remark = survey.spoiler().map(|(line, cell)| {
            (
                format!(
                    "it is read as text, because line {line} has {cell:?}; see the read options null, skip and text"
                ),
                Once::new(),
            )
        });
        Column { reading, doubt, remark }
    };
    names.iter().zip(surveys).map(column).collect()
}

impl Reader for Csv {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn pieces(&self) -> &[u64] {
        &self.rows
    }

    fn read(&self, piece: usize, field: usize, limit: Option<usize>) -> Result<Vec<ArrayRef>> {
        let Column { reading, doubt, remark } = &self.columns[field];
        let problem = |cause: &str| -> Error {
            self.text.file.problem(format!("column {:?}: {cause}", self.schema.field(field).name()))
        };
        if let Some(doubt) = doubt {
            return Err(problem(doubt));
        }
        remark.iter().for_each(|(remark, once)| once.call_once(|| tracing::warn!("{}", problem(remark))));
        let (block, rows) =
            (self.text.read(self.pieces[piece].clone())?, limit.unwrap_or(usize::MAX).min(self.rows[piece] as usize));
        let (mut records, mut cells, mut column) = (Records::new(&block, self.shape.dialect, true), vec![], vec![]);
        while column.len() < rows && records.next(&mut cells).map_err(problem)? {
            if self.shape.is_row(&cells) {
                column.push((field < cells.len()).then(|| cells.swap_remove(field)));
            }
        }
        let array = reading.convert(column.iter().map(|cell| self.shape.value(cell.as_ref())));
        Ok(vec![array.ok_or_else(|| problem("the file changed while it was read"))?])
    }
}
