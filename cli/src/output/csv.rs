//! CSV in PostgreSQL's convention: NULL is an empty field, and the empty string is `""`.
//!
//! Arrow's writer prints the two alike, so only its formatting of values is used.

use std::io::{self, Write};

use arrow::datatypes::{FieldRef, Schema};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use itertools::Itertools;

use super::{Batches, Fault, check_years};

/// What becomes of text that a spreadsheet would run.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Formulas {
    Kept,
    Escaped,
}

pub(super) fn write(
    sink: &mut impl Write,
    schema: &Schema,
    batches: impl Batches,
    formulas: Formulas,
) -> Result<(), Fault> {
    for (position, column) in schema.fields().iter().enumerate() {
        field(sink, position, Some(column.name()), formulas)?;
    }
    // A negative number is to stay a number.
    let of_column = |column: &FieldRef| if column.data_type().is_string() { formulas } else { Formulas::Kept };
    let formulas = schema.fields().iter().map(of_column).collect_vec();
    sink.write_all(b"\n")?;
    let (options, mut text) = (FormatOptions::new().with_display_error(false), String::new());
    for batch in batches {
        let batch = batch?;
        check_years(&batch)?;
        let nulls = batch.columns().iter().map(|column| column.logical_nulls()).collect_vec();
        let formatters: Vec<_> =
            batch.columns().iter().map(|column| ArrayFormatter::try_new(column, &options)).try_collect()?;
        for row in 0..batch.num_rows() {
            for (position, (formatter, nulls)) in formatters.iter().zip(&nulls).enumerate() {
                text.clear();
                formatter.value(row).write(&mut text)?;
                let is_valid = nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
                field(sink, position, is_valid.then_some(&text), formulas[position])?;
            }
            sink.write_all(b"\n")?;
        }
    }
    Ok(())
}

fn field(sink: &mut impl Write, position: usize, text: Option<&String>, formulas: Formulas) -> io::Result<()> {
    if position > 0 {
        sink.write_all(b",")?;
    }
    match text {
        None => Ok(()),
        // Always in quotes, since a spreadsheet may split bare text at a semicolon or a tab too.
        Some(text) if formulas == Formulas::Escaped => {
            write!(sink, "\"{}{}\"", if is_formula(text) { "'" } else { "" }, text.replace('"', "\"\""))
        }
        Some(text) if text.is_empty() || text.contains([',', '"', '\n', '\r']) => {
            write!(sink, "\"{}\"", text.replace('"', "\"\""))
        }
        Some(text) => sink.write_all(text.as_bytes()),
    }
}

/// Spreadsheets skip white space before the sign, and some take its full-width form.
fn is_formula(text: &str) -> bool {
    text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
}
