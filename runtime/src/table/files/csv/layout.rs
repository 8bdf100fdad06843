//! Works out from the start of a file what separates its cells, and where its table begins.

use itertools::Itertools;

use super::super::Options;
use super::super::values::is_typed;
use super::records::{Cell, Dialect, Records, filled};

const SEPARATORS: [u8; 4] = [b',', b';', b'\t', b'|'];
const JUDGED_RECORDS: usize = 200;

pub(super) struct Layout {
    pub dialect: Dialect,
    /// The bytes and the lines above the table.
    pub above: (usize, u64),
    /// The first words of those lines, unless the user asked to skip them.
    pub title: Option<String>,
}

/// The first records that are not blank, each with the bytes and lines before it.
fn sample(text: &str, dialect: Dialect, is_last: bool) -> Vec<(Vec<Cell<'_>>, (usize, u64))> {
    let mut records = Records::new(text, dialect, is_last);
    let next = || {
        let (mut cells, before) = (vec![], (records.bytes, records.lines));
        records.next(&mut cells).unwrap_or(false).then_some((cells, before))
    };
    std::iter::from_fn(next).filter(|(cells, _)| filled(cells) > 0).take(JUDGED_RECORDS).collect()
}

fn first_line(text: &str) -> &str {
    let end =
        text.find(['\r', '\n']).map_or(text.len(), |end| end + if text[end..].starts_with("\r\n") { 2 } else { 1 });
    &text[..end]
}

pub(super) fn find(start: &str, is_last: bool, options: &Options) -> Result<Layout, String> {
    let (mut above, mut named) = ((0, 0), options.separator);
    // Excel reads such a line.
    if let Some(&[separator]) = first_line(start).trim_end_matches(['\r', '\n']).strip_prefix("sep=").map(str::as_bytes)
    {
        (above, named) = ((first_line(start).len(), 1), named.or(Some(separator)));
    }
    while above.1 < options.skip.unwrap_or(0) as u64 && above.0 < start.len() {
        above = (above.0 + first_line(&start[above.0..]).len(), above.1 + 1);
    }
    let text = &start[above.0..];
    let judge = |separator: u8| {
        let records = sample(text, Dialect { separator, is_spaced: false }, is_last);
        let (width, agreeing) = records
            .iter()
            .map(|(cells, _)| cells.len())
            .counts()
            .into_iter()
            .max_by_key(|&(width, count)| (count, width))?;
        let top = records.iter().position(|(cells, _)| options.skip.is_some() || !is_title(cells, width, options))?;
        // What looks like a title above a table may be the header of a lone column with decimal commas.
        let is_lone = top > 0 && is_typed(first_line(&text[records[top].1.0..]));
        (named.is_some() || (width > 1 && !is_lone)).then_some((agreeing, separator, top, records))
    };
    let mut judged =
        named.map_or(SEPARATORS.to_vec(), |one| vec![one]).into_iter().filter_map(judge).max_set_by_key(|it| it.0);
    if judged.len() > 1 && judged.iter().any(|it| it.1 == b'\t') {
        judged.retain(|it| it.1 == b'\t');
    }
    if let [(_, a, ..), (_, b, ..), ..] = judged[..] {
        return Err(format!(
            "{:?} and {:?} could each separate its cells; set the read option separator",
            char::from(a),
            char::from(b)
        ));
    }
    let Some((_, separator, top, records)) = judged.pop() else {
        // One column. Only a line break can end its cells.
        let dialect = Dialect { separator: named.unwrap_or(0x1f), is_spaced: false };
        let records = sample(text, dialect, is_last);
        let (_, before) = records.first().ok_or(match text.trim() {
            _ if !is_last => "its first MiB holds no whole row; is a quote left open, or is skip too large?",
            "" => "it has no rows, not even a header",
            _ => "a quote in its first row is not closed, or text follows it",
        })?;
        return Ok(Layout { dialect, above: (above.0 + before.0, above.1 + before.1), title: None });
    };
    let (cells, before) = &records[top];
    let line = first_line(&text[before.0..]);
    let is_spaced = cells.len() > 1 && line.matches(&format!("{} ", char::from(separator))).count() >= cells.len() - 1;
    let title = (top > 0).then(|| first_line(&text[records[0].1.0..]).trim().chars().take(60).collect());
    Ok(Layout { dialect: Dialect { separator, is_spaced }, above: (above.0 + before.0, above.1 + before.1), title })
}

/// Whether a record has too little in it to be the first of a table of this width.
fn is_title(cells: &[Cell], width: usize, options: &Options) -> bool {
    match cells.len() == width {
        false => cells.len() <= (width / 2).max(1) && width > 1,
        // A row of values may be mostly NULLs.
        true if options.header == Some(false) => false,
        true => filled(&cells[..1]) == 1 && filled(cells) <= 2 && 2 * filled(cells) < width,
    }
}
