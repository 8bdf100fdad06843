//! CSV in PostgreSQL's convention: NULL is an empty field, and the empty string is `""`.

use std::cell::Cell;

use arrow::array::RecordBatch;
use arrow::datatypes::DataType;
use itertools::Itertools;

use crate::Result;
use crate::formats::cells::{self, Printer, always};
use crate::formats::json;
use crate::formats::{EncodeOptions, Encoded, Encoder, Formulas};

/// The bit of [`CLASSES`] for a byte that makes a cell need quotes.
const NEEDS_QUOTES: u8 = 1;
/// The bit for a byte at which a spreadsheet may start another cell.
const SPLITS: u8 = 2;
const IS_QUOTE: u8 = 4;

const CLASSES: [u8; 256] = {
    let mut classes = [0; 256];
    (classes[b',' as usize], classes[b'\n' as usize], classes[b'\r' as usize]) =
        (NEEDS_QUOTES, NEEDS_QUOTES, NEEDS_QUOTES);
    (classes[b';' as usize], classes[b'\t' as usize], classes[b'"' as usize]) =
        (SPLITS, SPLITS, NEEDS_QUOTES | IS_QUOTE);
    classes
};

pub(super) struct CsvEncoder(pub EncodeOptions);

impl Encoder for CsvEncoder {
    fn slice_rows(&self, row_bytes: usize) -> usize {
        cells::slice_rows(row_bytes)
    }

    fn header(&self) -> Result<Encoded> {
        let (mut line, mut escaped_cells) = (vec![], 0);
        for (position, field) in self.0.schema.fields().iter().enumerate() {
            line.extend((position > 0).then_some(b','));
            escaped_cells += u64::from(text_cell(field.name(), self.0.formulas, &mut line));
        }
        line.push(b'\n');
        Ok(Encoded { escaped_cells, ..line.into() })
    }

    fn encode(&self, batch: &RecordBatch) -> Result<Encoded> {
        let escaped = &Cell::new(0);
        let columns =
            self.0.schema.fields().iter().zip(batch.columns()).enumerate().map(|(position, (field, array))| {
                let is_text = array.data_type().is_string();
                let print = if is_text
                    || array.data_type().is_binary()
                    || matches!(array.data_type(), DataType::Dictionary(..))
                {
                    // Only text is escaped, so that a negative number stays a number.
                    let (texts, formulas) =
                        (cells::strings(array)?, if is_text { self.0.formulas } else { Formulas::Kept });
                    always(move |row, out| {
                        let is_escaped = text_cell(texts.value(row), formulas, out);
                        escaped.update(|count| count + u64::from(is_escaped));
                    })
                } else if array.data_type().is_nested() {
                    let (mut print, mut text) = (json::encode::printer(field, array)?, vec![]);
                    Box::new(move |row, out: &mut Vec<u8>| {
                        text.clear();
                        print(row, &mut text)?;
                        text_cell(str::from_utf8(&text).ok()?, Formulas::Kept, out);
                        Some(())
                    })
                } else if self.0.signs_exponents && array.data_type().is_floating() {
                    with_signed_exponents(cells::printer(array)?)
                } else {
                    cells::printer(array)?
                };
                Ok::<_, crate::Error>((field.name().as_str(), &b","[..position.min(1)], print))
            });
        let lines = cells::lines(batch, columns.try_collect()?, b"", b"\n")?;
        Ok(Encoded { escaped_cells: escaped.get(), ..lines.into() })
    }
}

fn with_signed_exponents(mut print: Printer) -> Printer {
    Box::new(move |row, out| {
        let start = out.len();
        print(row, out)?;
        // An exponent ends the text, and has three digits at most.
        let digits = out[start..].iter().rev().take(3).take_while(|byte| byte.is_ascii_digit()).count();
        let place = out.len() - digits;
        if out[start..place].ends_with(b"e") {
            out.insert(place, b'+');
        }
        Some(())
    })
}

/// Writes a cell of text, and returns whether it was escaped as a formula.
pub(in crate::formats) fn text_cell(text: &str, formulas: Formulas, out: &mut Vec<u8>) -> bool {
    let found = text.bytes().fold(0, |found, byte| found | CLASSES[usize::from(byte)]);
    let is_harmless = found & SPLITS == 0 && text.as_bytes().first().is_none_or(u8::is_ascii_alphanumeric);
    let escaped = if is_harmless { None } else { formulas.escape(text) };
    if found & NEEDS_QUOTES == 0 && escaped.is_none() && !text.is_empty() && formulas != Formulas::AllSignsEscaped {
        out.extend_from_slice(text.as_bytes());
        return false;
    }
    let text = escaped.as_deref().unwrap_or(text);
    out.push(b'"');
    match found & IS_QUOTE {
        0 => out.extend_from_slice(text.as_bytes()),
        _ => out.extend_from_slice(text.replace('"', "\"\"").as_bytes()),
    }
    out.push(b'"');
    escaped.is_some()
}
