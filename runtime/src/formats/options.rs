//! Read options, by which the user settles what a file does not say. Where an option is not set, its value is detected,
//! and an ambiguous file is refused.

use arrow::datatypes::TimeUnit;
use encoding_rs::Encoding;

use super::Format;
use super::csv::Quoting;
use super::values::{DateOrder, DecimalMark};

const NAMES: &str = "format, encoding, separator, quote, escape, comment, header, header-rows, skip, footer, \
                     empty-rows, decimal, dates, first-year, null, text, statistics, int96, calendar, uuid and \
                     table-format";

#[derive(Clone, Debug, Default)]
pub(crate) struct Options {
    pub format: Option<&'static dyn Format>,
    pub(super) encoding: Option<&'static Encoding>,
    pub(super) separator: Option<u8>,
    /// `Some(None)` if no cell is in quotes.
    pub(super) quote: Option<Option<u8>>,
    pub(super) escape: Option<Quoting>,
    /// What a comment line starts with. Empty if there are none.
    pub(super) comment: Option<String>,
    pub(super) header: Option<bool>,
    /// How many rows the header takes. The first of them has the names.
    pub(super) header_rows: Option<usize>,
    /// How many lines to skip above the table.
    pub(super) skip: Option<usize>,
    /// How many rows to leave out at the end of each file.
    pub(super) footer: Option<u64>,
    pub(super) keep_empty_rows: Option<bool>,
    pub(super) decimal: Option<DecimalMark>,
    pub(super) dates: Option<DateOrder>,
    /// The earliest year that two digits stand for.
    pub(super) first_year: Option<u32>,
    /// Spellings of NULL, in any column.
    pub(super) nulls: Vec<String>,
    /// Columns that stay text.
    pub text: Vec<String>,
    /// The unit of Parquet's INT96 timestamps.
    pub(super) int96: Option<TimeUnit>,
    /// Whether to trust Parquet's statistics, whoever wrote them.
    pub(super) statistics: Option<bool>,
    /// Whether Parquet's dates and timestamps before 1582 are in the Julian calendar.
    pub(super) is_julian: Option<bool>,
    pub(super) uuids_are_binary: bool,
    /// The files of a Delta Lake table, or the like, are read as plain ones.
    pub(super) ignores_table_format: bool,
    /// Text is refused unless it is so plain that any reader gives it the same rows and values, and nothing is guessed.
    /// The Polars engine sets this.
    pub(super) is_strict: bool,
    /// The options as they were set, so that another process can set the same.
    pub given: Vec<(String, String)>,
}

impl Options {
    /// How quotes are read, if the options settle that.
    pub(super) fn quoting(&self) -> Option<Quoting> {
        if self.quote == Some(None) { Some(Quoting::Never) } else { self.escape }
    }

    pub fn set(&mut self, name: &str, value: &str) -> Result<(), String> {
        let refuse = |expected: &str| format!("the read option {name} takes {expected}, not {value:?}");
        let either = |first: &str, second: &str| match value {
            _ if value == first || value == second => Ok(value == first),
            _ => Err(refuse(&format!("{first} or {second}"))),
        };
        match name {
            "format" => self.format = Some(super::named(value).ok_or_else(|| refuse("parquet, csv, json or arrow"))?),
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
            "quote" => {
                self.quote = Some(match value.as_bytes() {
                    b"none" | b"" => None,
                    &[one] if one.is_ascii_punctuation() && one != b'\\' => Some(one),
                    _ => return Err(refuse("one punctuation mark, or none")),
                });
            }
            "escape" => {
                self.escape = Some(match value {
                    "quote" | "\"" => Quoting::Doubled,
                    "backslash" | "\\" => Quoting::BackslashAnywhere,
                    _ => return Err(refuse("quote or backslash")),
                });
            }
            "comment" => self.comment = Some(if value == "none" { String::new() } else { value.into() }),
            "header-rows" => {
                let rows = value.parse().ok().filter(|&rows| rows > 0);
                self.header_rows = Some(rows.ok_or_else(|| refuse("a number of rows from 1"))?);
            }
            "header" => self.header = Some(either("true", "false")?),
            "skip" => self.skip = Some(value.parse().map_err(|_| refuse("a number of lines"))?),
            "footer" => self.footer = Some(value.parse().map_err(|_| refuse("a number of rows"))?),
            "empty-rows" => self.keep_empty_rows = Some(either("keep", "skip")?),
            "decimal" => {
                self.decimal = Some(if either("point", "comma")? { DecimalMark::Point } else { DecimalMark::Comma })
            }
            "dates" => {
                self.dates = Some(match value {
                    "mdy" => DateOrder::Mdy,
                    "dmy" => DateOrder::Dmy,
                    "ymd" => DateOrder::Ymd,
                    _ => return Err(refuse("mdy or dmy, or ymd for years of two digits")),
                });
            }
            "first-year" => {
                let year = value.parse().ok().filter(|year| (1700..=2100).contains(year));
                self.first_year = Some(year.ok_or_else(|| refuse("a year from 1700 to 2100"))?);
            }
            "null" => self.nulls.push(value.into()),
            "text" => self.text.push(value.into()),
            "int96" => {
                self.int96 = Some(if either("ns", "us")? { TimeUnit::Nanosecond } else { TimeUnit::Microsecond })
            }
            "statistics" => self.statistics = Some(either("true", "false")?),
            "calendar" => self.is_julian = Some(either("julian", "gregorian")?),
            // It is an option so that it reaches a cluster's workers, but it is not for users.
            "as-polars" => {
                (self.is_strict, self.encoding, self.escape) = (true, Some(encoding_rs::UTF_8), Some(Quoting::Doubled));
                (self.header, self.header_rows, self.footer) = (Some(true), Some(1), Some(0));
            }
            "uuid" => self.uuids_are_binary = either("binary", "text")?,
            "table-format" => self.ignores_table_format = either("ignore", "refuse")?,
            _ => return Err(format!("there is no read option {name:?}; there are {NAMES}")),
        }
        self.given.push((name.into(), value.into()));
        Ok(())
    }
}
