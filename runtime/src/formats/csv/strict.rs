//! CSV as RFC 4180 has it, with a header and nothing else. See [`Options::is_strict`].

use itertools::Itertools;

use super::super::Options;
use super::records::{Cell, Dialect, Quoting, Records};
use super::rules::{Comments, RowRules};
use super::sniffer::Layout;

pub(super) const IRREGULAR: &str = "it is blank, or does not keep to RFC 4180";

/// The layout that the options and the first record give.
pub(super) fn layout(text: &str, is_last: bool, options: &Options) -> Result<Option<Layout>, String> {
    let (separator, quote) = (options.separator.unwrap_or(b','), options.quote.flatten().unwrap_or(b'"'));
    let dialect = Dialect { separator, quote, quoting: Quoting::Doubled, is_spaced: false };
    let (mut records, mut cells) = (Records::new(text, dialect, is_last), vec![]);
    let is_whole = records.next(&mut cells)? && is_regular(&cells, &text[..records.bytes], quote);
    let names = cells.iter().map(|cell| cell.text.to_string()).collect_vec();
    let is_plain = |name: &String| !name.is_empty() && !name.contains([char::from(quote), '\r', '\n']);
    if !is_whole || !names.iter().all(is_plain) || !names.iter().all_unique() {
        return Err("its header is not a line of distinct names".into());
    }
    let rules = RowRules {
        dialect,
        widths: names.len()..names.len(),
        comments: Comments::Never,
        repeated_header: None,
        keeps_empty_rows: true,
        quotes_all: false,
        nulls: vec![],
        is_strict: true,
    };
    let body = (records.bytes, records.lines);
    Ok(Some(Layout { rules, names: Some(names), is_first_quoted: false, body, warnings: vec![] }))
}

/// Whether a record's text is exactly what writing its cells would give.
pub(super) fn is_regular(cells: &[Cell], source: &str, quote: u8) -> bool {
    let line = source.strip_suffix("\r\n").or(source.strip_suffix('\n')).unwrap_or(source);
    let quotes = memchr::memchr_iter(quote, line.as_bytes()).count();
    let inner = |cell: &Cell| memchr::memchr_iter(quote, cell.text.as_bytes()).count();
    let (quoted, doubled) =
        cells.iter().filter(|it| it.is_quoted).fold((0, 0), |(all, sum), it| (all + 1, sum + inner(it)));
    let written = cells.iter().map(|cell| cell.text.len() + 1).sum::<usize>() - 1 + 2 * quoted + doubled;
    !line.is_empty() && written == line.len() && quotes == 2 * (quoted + doubled)
}
