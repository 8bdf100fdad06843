//! Finds the text that a spreadsheet would run when it opens a CSV file.

/// What the CSV writer does with text that a spreadsheet would run as a formula.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Formulas {
    /// It is written exactly, for a file that a program will read.
    Kept,
    /// It gets a `'` in front.
    #[default]
    Escaped,
    /// So does all other text that starts with a sign, such as `-5`, and all text is quoted.
    AllSignsEscaped,
}

impl Formulas {
    /// The text with a `'` before each formula, if it has any.
    ///
    /// In many countries a spreadsheet splits a line at its semicolons, and some split at tabs. Quotes do not stop that
    /// after the first column, so what follows one of those may start a cell too.
    pub(crate) fn escape(self, text: &str) -> Option<String> {
        let is_separator = |byte: u8| matches!(byte, b';' | b'\t');
        if self == Self::Kept || !text.bytes().any(is_separator) {
            return self.escapes(text).then(|| format!("'{text}"));
        }
        let mut escaped = String::from(if self.escapes(text) { "'" } else { "" });
        let rest = text.trim_start();
        escaped += &text[..text.len() - rest.len()];
        for (position, piece) in rest.split_inclusive([';', '\t']).enumerate() {
            if position > 0 && Self::Escaped.escapes(piece.trim_end_matches([';', '\t'])) {
                escaped.push('\'');
            }
            escaped += piece;
        }
        (escaped.len() > text.len()).then_some(escaped)
    }

    fn escapes(self, text: &str) -> bool {
        // Spreadsheets skip white space before the sign, and some take its full-width form.
        let mut characters =
            text.trim_start_matches(|it: char| it.is_whitespace() || it.is_control() || it == '\u{feff}').chars();
        let (sign, rest) = (characters.next(), characters.as_str());
        match (self, sign) {
            (Self::Escaped, Some('=' | '＝')) => !rest.trim().is_empty(),
            (Self::Escaped, Some('+' | '-' | '＋' | '－')) => calls_or_links(rest) || calculates(rest),
            (Self::Escaped, Some('@' | '＠')) => calls_or_links(rest),
            (Self::AllSignsEscaped, Some('=' | '+' | '-' | '@' | '＝' | '＋' | '－' | '＠')) => true,
            _ => false,
        }
    }
}

fn is_in_name(character: char) -> bool {
    character.is_alphanumeric() || matches!(character, '_' | '.' | '$')
}

/// Whether what follows a sign calls a function, as `SUM(A1)` does, starts a program, as `cmd|' /C calc'!A0` does, or
/// reads another sheet, as `Sheet2!A1` does.
fn calls_or_links(text: &str) -> bool {
    let has_quotes = text.contains('"');
    let calls = text.split_inclusive(['(', '（']).filter_map(|piece| piece.strip_suffix(['(', '（'])).any(|before| {
        let called = before.trim_end();
        let lead = called.trim_end_matches(is_in_name);
        // In `- buy milk (2)` the parenthesis is a remark.
        let is_remark = called != before && lead.ends_with(' ') && !has_quotes && called.ends_with(char::is_lowercase);
        called[lead.len()..].contains(char::is_alphabetic) && !is_remark
    });
    let starts_program =
        text.split_once('|').is_some_and(|(program, topic)| !program.ends_with(' ') || topic.contains('!'));
    calls || starts_program || text.split('!').skip(1).any(|cell| cell.starts_with(is_in_name))
}

/// Whether what follows a plus or minus sign starts with a cell, as `A1` does, or has an operator, as `2+3` does. A
/// further minus sign or a slash does not count, since telephone numbers have those.
fn calculates(text: &str) -> bool {
    let first = text.split(|it| !is_in_name(it)).next().unwrap_or_default().replace('$', "");
    let column = first.trim_end_matches(|it: char| it.is_ascii_digit());
    let is_cell =
        (1..=3).contains(&column.len()) && column != first && column.bytes().all(|it| it.is_ascii_uppercase());
    let mut operands = text.split(['+', '*', '^', '&', '=']).skip(1).map(str::trim_start);
    let has_operator =
        operands.any(|operand| operand.starts_with(|it| is_in_name(it) || matches!(it, '"' | '(' | '-')));
    is_cell || (has_operator && text.trim().parse::<f64>().is_err())
}
