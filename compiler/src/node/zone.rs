//! Time zones, which a [`super::Type`] does not hold.

/// Whether this is one of Arrow's spellings of UTC.
pub fn names_utc(zone: &str) -> bool {
    ["UTC", "Etc/UTC", "+00:00", "+0000", "+00"].contains(&zone)
}

/// Whether the text of a date or timestamp ends without an offset, a `Z` or the name of a zone.
pub fn lacks_offset(text: &str) -> bool {
    let text = text.trim().to_ascii_lowercase();
    let time = text.trim_end_matches("bc").split_once([' ', 't']).map_or("", |(_, time)| time);
    time.chars().all(|it| it.is_ascii_digit() || matches!(it, ':' | '.' | ' '))
}

/// The name that a plan gives to a user's parameter where that meets a timestamp with a zone. Its value is an instant,
/// which each run works out once: a date, or a time without an offset, is read on the zone's clocks.
pub struct ZonedParameter<'a> {
    pub name: &'a str,
    /// The query takes the user's value as a date.
    pub is_date: bool,
    pub zone: &'a str,
}

impl<'a> ZonedParameter<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let (value, zone) = text.split_once(" AT TIME ZONE ")?;
        let date = value.strip_suffix("::DATE");
        Some(Self { name: date.unwrap_or(value), is_date: date.is_some(), zone })
    }
}

impl std::fmt::Display for ZonedParameter<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}{} AT TIME ZONE {}", self.name, if self.is_date { "::DATE" } else { "" }, self.zone)
    }
}
