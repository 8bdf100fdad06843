//! CSV in PostgreSQL's convention: NULL is an empty field, and the empty string is `""`.
//!
//! Arrow's writer prints the two alike, so only its formatting of values is used.

use std::io::{self, Write};

use arrow::datatypes::Schema;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use itertools::Itertools;

use super::{Batches, Fault};

pub(super) fn write(sink: &mut impl Write, schema: &Schema, batches: impl Batches) -> Result<(), Fault> {
    for (position, column) in schema.fields().iter().enumerate() {
        field(sink, position, Some(column.name()))?;
    }
    sink.write_all(b"\n")?;
    let (options, mut text) = (FormatOptions::new().with_display_error(false), String::new());
    for batch in batches {
        let batch = batch?;
        let nulls = batch.columns().iter().map(|column| column.logical_nulls()).collect_vec();
        let formatters: Vec<_> =
            batch.columns().iter().map(|column| ArrayFormatter::try_new(column, &options)).try_collect()?;
        for row in 0..batch.num_rows() {
            for (position, (formatter, nulls)) in formatters.iter().zip(&nulls).enumerate() {
                text.clear();
                formatter.value(row).write(&mut text)?;
                field(sink, position, nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)).then_some(&text))?;
            }
            sink.write_all(b"\n")?;
        }
    }
    Ok(())
}

fn field(sink: &mut impl Write, position: usize, text: Option<&String>) -> io::Result<()> {
    if position > 0 {
        sink.write_all(b",")?;
    }
    match text {
        None => Ok(()),
        Some(text) if text.is_empty() || text.contains([',', '"', '\n', '\r']) => {
            write!(sink, "\"{}\"", text.replace('"', "\"\""))
        }
        Some(text) => sink.write_all(text.as_bytes()),
    }
}
