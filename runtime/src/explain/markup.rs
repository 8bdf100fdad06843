//! What the graph and the page share: colours, and the one way in which a user's text enters markup.

const COLOURS: [&str; 10] =
    ["#bfdbfe", "#fed7aa", "#bbf7d0", "#fbcfe8", "#ddd6fe", "#fef08a", "#a5f3fc", "#fecaca", "#d9f99d", "#e7e5e4"];

/// Light enough for black text.
pub(super) fn colour(pipeline: usize) -> &'static str {
    COLOURS[pipeline % COLOURS.len()]
}

/// Text for an element or a quoted attribute, in HTML or XML. What XML forbids, and what would reorder the text around
/// it, is spelled out.
pub(super) fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '&' | '<' | '>' | '"' | '\'' | '\\' => escaped += &format!("&#{};", u32::from(character)),
            '\n' | '\r' | '\t' => escaped.push(character),
            '\0'..='\u{1f}'
            | '\u{7f}'..='\u{9f}'
            | '\u{2028}'..='\u{202e}'
            | '\u{2066}'..='\u{2069}'
            | '\u{fffe}'
            | '\u{ffff}' => {
                escaped += &format!("U+{:04X}", u32::from(character));
            }
            _ => escaped.push(character),
        }
    }
    escaped
}
