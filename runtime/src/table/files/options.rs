//! Read options, which settle what a file leaves open. Without one, the file itself decides or is refused.

use arrow::datatypes::TimeUnit;
use encoding_rs::Encoding;

use super::Format;
use super::values::Convention;

const NAMES: &str = "format, encoding, separator, header, skip, footer, empty-rows, decimal, dates, null, text, \
                     statistics, int96, calendar, uuid and table-format";

#[derive(Clone, Debug, Default)]
pub(in crate::table) struct Options {
    pub(super) format: Option<Format>,
    pub(super) encoding: Option<&'static Encoding>,
    pub(super) separator: Option<u8>,
    pub(super) header: Option<bool>,
    /// Lines above the table.
    pub(super) skip: Option<usize>,
    /// Rows below it.
    pub(super) footer: Option<u64>,
    pub(super) keep_empty_rows: Option<bool>,
    pub(super) decimal: Option<Convention>,
    pub(super) dates: Option<Convention>,
    /// Spellings of NULL, in any column.
    pub(super) nulls: Vec<String>,
    /// Columns that stay text.
    pub(super) text: Vec<String>,
    /// The unit of Parquet's INT96 timestamps.
    pub(super) int96: Option<TimeUnit>,
    /// Whether Parquet's statistics are believed, whoever wrote them.
    pub(super) statistics: Option<bool>,
    /// Whether Parquet's dates and timestamps before 1582 are in the Julian calendar.
    pub(super) is_julian: Option<bool>,
    pub(super) uuids_are_binary: bool,
    /// The files of a Delta Lake table, or the like, are read as plain ones.
    pub(super) ignores_table_format: bool,
    /// As they were set, so that another process can set the same.
    pub given: Vec<(String, String)>,
}

impl Options {
    pub fn set(&mut self, name: &str, value: &str) -> Result<(), String> {
        let refuse = |expected: &str| format!("the read option {name} takes {expected}, not {value:?}");
        let either = |first: &str, second: &str| match value {
            _ if value == first || value == second => Ok(value == first),
            _ => Err(refuse(&format!("{first} or {second}"))),
        };
        let convention = |first, second| {
            either(first, second).map(|it| if it { Convention::American } else { Convention::European })
        };
        match name {
            "format" => self.format = Some(Format::named(value).ok_or_else(|| refuse("parquet, csv, jsonl or arrow"))?),
            "encoding" => {
                let encoding = Encoding::for_label_no_replacement(value.as_bytes());
                self.encoding = Some(encoding.ok_or_else(|| refuse("a name such as utf-8 or windows-1251"))?);
            }
            "separator" => {
                self.separator = Some(match value.as_bytes() {
                    b"tab" | b"\\t" => b'\t',
                    &[one] if !b"\"\r\n".contains(&one) => one,
                    _ => return Err(refuse("one ASCII character, or tab")),
                });
            }
            "header" => self.header = Some(either("true", "false")?),
            "skip" => self.skip = Some(value.parse().map_err(|_| refuse("a number of lines"))?),
            "footer" => self.footer = Some(value.parse().map_err(|_| refuse("a number of rows"))?),
            "empty-rows" => self.keep_empty_rows = Some(either("keep", "skip")?),
            "decimal" => self.decimal = Some(convention("point", "comma")?),
            "dates" => self.dates = Some(convention("mdy", "dmy")?),
            "null" => self.nulls.push(value.into()),
            "text" => self.text.push(value.into()),
            "int96" => {
                self.int96 = Some(if either("ns", "us")? { TimeUnit::Nanosecond } else { TimeUnit::Microsecond })
            }
            "statistics" => self.statistics = Some(either("true", "false")?),
            "calendar" => self.is_julian = Some(either("julian", "gregorian")?),
            "uuid" => self.uuids_are_binary = either("binary", "text")?,
            "table-format" => self.ignores_table_format = either("ignore", "refuse")?,
            _ => return Err(format!("there is no read option {name:?}; there are {NAMES}")),
        }
        self.given.push((name.into(), value.into()));
        Ok(())
    }
}
