//! Time zones, which a [`super::Type`] does not hold.

/// Whether this is one of Arrow's spellings of UTC.
pub fn names_utc(zone: &str) -> bool {
    ["UTC", "Etc/UTC", "+00:00", "+0000", "+00"].contains(&zone)
}
