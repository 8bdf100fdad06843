//! CSV in PostgreSQL's convention: NULL is an empty field, and the empty string is `""`.
//!
//! Arrow's writer prints the two alike, so only its formatting of values is used.

use std::io::{self, Write};

use arrow::datatypes::FieldRef;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use itertools::Itertools;

use crate::formats::{EncodeError, EncodeRequest, Formulas, printable};

pub(super) fn encode(
    EncodeRequest { sink, schema, batches, formulas, note }: EncodeRequest,
) -> Result<(), EncodeError> {
    let mut escaped = 0_u64;
    for (position, column) in schema.fields().iter().enumerate() {
        escaped += u64::from(field(sink, position, Some(column.name()), formulas)?);
    }
    // Only text is escaped, so that a negative number stays a number.
    let of_column = |column: &FieldRef| if column.data_type().is_string() { formulas } else { Formulas::Kept };
    let by_column = schema.fields().iter().map(of_column).collect_vec();
    sink.write_all(b"\n")?;
    let (options, mut text) = (FormatOptions::new().with_display_error(false), String::new());
    for batch in batches {
        let batch = printable(&batch?)?;
        let nulls = batch.columns().iter().map(|column| column.logical_nulls()).collect_vec();
        let formatters: Vec<_> =
            batch.columns().iter().map(|column| ArrayFormatter::try_new(column, &options)).try_collect()?;
        for row in 0..batch.num_rows() {
            for (position, (formatter, nulls)) in formatters.iter().zip(&nulls).enumerate() {
                text.clear();
                formatter.value(row).write(&mut text)?;
                let is_valid = nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
                escaped += u64::from(field(sink, position, is_valid.then_some(&text), by_column[position])?);
            }
            sink.write_all(b"\n")?;
        }
    }
    if escaped > 0 && formulas == Formulas::Escaped {
        let cells = if escaped == 1 { "1 cell".into() } else { format!("{escaped} cells") };
        note(&format!("guarded {cells} with a leading ', since a spreadsheet would run such text as a formula"));
    }
    Ok(())
}

/// Writes one cell, and returns whether it was escaped as a formula.
fn field(sink: &mut impl Write, position: usize, text: Option<&String>, formulas: Formulas) -> io::Result<bool> {
    if position > 0 {
        sink.write_all(b",")?;
    }
    let Some(text) = text else { return Ok(false) };
    let escaped = formulas.escape(text);
    let is_escaped = escaped.is_some();
    let needs_quotes = is_escaped
        || text.is_empty()
        || formulas == Formulas::AllSignsEscaped
        || text.bytes().any(|byte| matches!(byte, b',' | b'"' | b'\n' | b'\r'));
    if needs_quotes {
        write!(sink, "\"{}\"", escaped.as_ref().unwrap_or(text).replace('"', "\"\""))?;
    } else {
        sink.write_all(text.as_bytes())?;
    }
    Ok(is_escaped)
}
