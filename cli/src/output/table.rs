//! The first rows of a result as a table for people, with nothing in it that a terminal would act on.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use arrow::error::ArrowError;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use arrow::util::pretty::pretty_format_batches;
use planfuse::BatchStream;
use planfuse::internals::printable;

use super::print_line;
use crate::failure::{Failure, Result};
use crate::messages::escape;

const MOST_ROWS: usize = 100;
const MOST_CHARACTERS: usize = 200;

pub(super) fn print(batches: BatchStream) -> Result<()> {
    let (schema, failed) = (batches.schema(), |cause: ArrowError| Failure::failed(cause.to_string()));
    let options = FormatOptions::new().with_null("NULL");
    let (mut columns, mut rows, mut any_cut) = (vec![vec![]; schema.fields().len()], 0, false);
    let mut cell = |text: &str| match text.char_indices().nth(MOST_CHARACTERS) {
        Some((end, _)) => {
            any_cut = true;
            escape(&text[..end]) + "..."
        }
        None => escape(text),
    };
    for batch in batches {
        let batch = batch?;
        let shown = batch.num_rows().min(MOST_ROWS.saturating_sub(rows));
        for (cells, array) in columns.iter_mut().zip(&printable(&batch.slice(0, shown))?) {
            let formatter = ArrayFormatter::try_new(array, &options).map_err(failed)?;
            cells.extend((0..shown).map(|row| cell(&formatter.value(row).to_string())));
        }
        rows += batch.num_rows();
    }
    let names = schema.fields().iter().map(|field| cell(field.name()));
    let arrays = columns.into_iter().map(|cells| Arc::new(StringArray::from(cells)) as ArrayRef);
    let table = RecordBatch::try_from_iter(names.zip(arrays)).and_then(|cells| pretty_format_batches(&[cells]));
    let mut text = format!("{}\n{rows} {}", table.map_err(failed)?, if rows == 1 { "row" } else { "rows" });
    if rows > MOST_ROWS {
        text += &format!(", of which the first {MOST_ROWS} are shown");
    }
    if any_cut {
        text += &format!(", with text cut at {MOST_CHARACTERS} characters");
    }
    let help = if rows > MOST_ROWS || any_cut { "; --format csv or -o FILE gives everything" } else { "" };
    print_line(&(text + help))
}
