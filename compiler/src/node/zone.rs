//! Time zones. A timestamp with a zone counts from 1970 in UTC, and its calendar is that of the zone's clocks.

use super::interned::{Interned, Interner};

/// The zone in a timestamp's type.
///
/// A *local* time takes the zone of a timestamp that it meets. For some kinds of timestamp, the type that the user sees
/// does not say whether they are local. Each of those has a variant of its own, until [`Self::shown`] ends it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum TimeZone {
    /// An instant that is shown without a zone, such as `localtimestamp` or a `TIMESTAMP` literal with an offset.
    HiddenUtc,
    /// A local time.
    None,
    /// Values of which some were local and some instants, shown without a zone. Nothing tells them apart any more, so
    /// they cannot meet a zone.
    HiddenMixed,
    /// A local time that is in UTC unless it meets a zone, such as a `TIMESTAMPTZ` literal without an offset.
    AssumedUtc,
    /// As `HiddenMixed`, but shown in UTC.
    ShownMixed,
    /// An IANA name or an offset, as it was spelled.
    Named(Interned<String>),
}

impl TimeZone {
    pub fn utc() -> Self {
        Self::named("UTC")
    }

    pub fn named(name: &str) -> Self {
        static NAMES: Interner<String> = Interner::new();
        Self::Named(NAMES.intern(name.into()))
    }

    pub fn name(self) -> Option<&'static str> {
        if let Self::Named(name) = self { Some(name.get()) } else { None }
    }

    /// The name of a zone whose clocks may differ from UTC.
    pub fn name_unless_utc(self) -> Option<&'static str> {
        self.name().filter(|name| !names_utc(name))
    }

    pub fn is_local(self) -> bool {
        matches!(self, Self::None | Self::AssumedUtc)
    }

    pub fn is_mixed(self) -> bool {
        matches!(self, Self::HiddenMixed | Self::ShownMixed)
    }

    /// The zone as the user sees it.
    pub fn shown(self) -> Self {
        match self {
            Self::None | Self::HiddenUtc | Self::HiddenMixed => Self::None,
            Self::AssumedUtc | Self::ShownMixed => Self::utc(),
            Self::Named(_) => self,
        }
    }

    /// The zone of values that are partly local. A zone other than UTC stays as it is.
    pub fn mixed(self) -> Self {
        match self.shown() {
            Self::None => Self::HiddenMixed,
            shown if shown.name_unless_utc().is_none() => Self::ShownMixed,
            shown => shown,
        }
    }

    /// The zone in which two timestamps meet: the later variant, or of two names the first.
    pub fn common(self, other: Self) -> Self {
        if self.name().is_some() { self } else { self.max(other) }
    }

    pub fn from_arrow(zone: Option<&str>) -> Self {
        let unnamed = [Self::HiddenUtc, Self::None, Self::HiddenMixed, Self::AssumedUtc, Self::ShownMixed];
        unnamed.into_iter().find(|it| it.to_arrow() == zone).unwrap_or_else(|| Self::named(zone.unwrap_or_default()))
    }

    /// Only the zones that [`Self::shown`] gives mean anything to Arrow itself.
    pub fn to_arrow(self) -> Option<&'static str> {
        Some(match self {
            Self::None => return None,
            Self::HiddenUtc => "hidden UTC",
            Self::HiddenMixed => "hidden, partly local",
            Self::AssumedUtc => "assumed UTC",
            Self::ShownMixed => "UTC, partly local",
            Self::Named(name) => name.get(),
        })
    }
}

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
