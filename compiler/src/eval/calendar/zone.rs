//! The offsets from UTC that a time zone has had and will have.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use chrono::{DateTime, FixedOffset, Offset, TimeZone};
use chrono_tz::{TZ_VARIANTS, Tz};

use super::{DAYS_PER_CYCLE, days_of};

const DAY: i64 = 86_400;

/// The seconds since 1970 at which each offset comes into force, in order. The first always has been.
pub(crate) struct Zone(Vec<(i64, i32)>);

fn first_of(year: i128, month: u32) -> i64 {
    days_of(year, month, 1).unwrap_or(0) as i64 * DAY
}

impl Zone {
    /// From this second, the start of 2100, the offsets repeat with the calendar.
    pub const CYCLE_START: i64 = 4_102_444_800;
    pub const CYCLE: i64 = DAYS_PER_CYCLE as i64 * DAY;

    /// An IANA name in any letter case, or an offset east of UTC such as `+05:30`.
    pub fn named(name: &str) -> Option<Arc<Self>> {
        static KNOWN: Mutex<BTreeMap<String, Arc<Zone>>> = Mutex::new(BTreeMap::new());
        if name.starts_with(['+', '-']) {
            let offset: FixedOffset = if name.len() == 3 { format!("{name}:00").parse() } else { name.parse() }.ok()?;
            return Some(Self(vec![(i64::MIN, offset.local_minus_utc())]).into());
        }
        let (name, mut known) = (name.to_ascii_lowercase(), KNOWN.lock().unwrap_or_else(PoisonError::into_inner));
        if !known.contains_key(&name) {
            let zone = TZ_VARIANTS.iter().find(|zone| zone.name().eq_ignore_ascii_case(&name))?;
            known.insert(name.clone(), Self::survey(*zone).into());
        }
        Some(known[&name].clone())
    }

    /// chrono-tz keeps its lists private, so each change is searched for. None comes within a day of another.
    fn survey(zone: Tz) -> Self {
        let offset = |second: i64| {
            let moment = DateTime::from_timestamp(second, 0).unwrap_or_default().naive_utc();
            zone.offset_from_utc_datetime(&moment).fix().local_minus_utc()
        };
        let earliest = first_of(1840, 1);
        let mut spans = vec![(i64::MIN, offset(earliest))];
        for day in (earliest..Self::CYCLE_START).step_by(DAY as usize) {
            let (before, after) = (spans[spans.len() - 1].1, offset(day));
            if before != after {
                let (mut low, mut high) = (day - DAY, day);
                while high - low > 1 {
                    let middle = low.midpoint(high);
                    (low, high) = if offset(middle) == before { (middle, high) } else { (low, middle) };
                }
                spans.push((high, after));
            }
        }
        // The lists end with 2099, and from 2088 hold only the rules that go on for ever. Those name weekdays from
        // March on, so a later year changes as one does in which March starts on the same weekday.
        let listed = spans.clone();
        for march in (2100..2500).map(|year| first_of(year, 3)) {
            let twin = (2088..2100).find(|&twin| (march - first_of(twin, 3)) % (7 * DAY) == 0).unwrap_or(2099);
            let (from, to) = (first_of(twin, 3), first_of(twin + 1, 1));
            let changes = listed.iter().rev().take_while(|span| span.0 >= from).filter(|span| span.0 < to);
            spans.extend(changes.map(|&(start, offset)| (start - from + march, offset)));
        }
        spans.sort_unstable();
        Self(spans)
    }

    /// Each offset with its start, in UTC or by the clocks that have just been changed.
    pub fn spans(&self, local: bool) -> impl Iterator<Item = (i64, i32)> {
        self.0.iter().map(move |&(start, offset)| (start.saturating_add(if local { offset.into() } else { 0 }), offset))
    }

    pub fn offset(&self, second: i64, local: bool) -> i32 {
        let past = second.saturating_sub(Self::CYCLE_START).max(0);
        let second = second - past / Self::CYCLE * Self::CYCLE;
        self.spans(local).take_while(|span| span.0 <= second).last().map_or(self.0[0].1, |span| span.1)
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    #[test]
    fn every_zone_meets_what_the_survey_assumes() {
        for listed in TZ_VARIANTS {
            let zone = Zone::survey(listed);
            let offset = |second| {
                let moment = DateTime::from_timestamp(second, 0).unwrap().naive_utc();
                listed.offset_from_utc_datetime(&moment).fix().local_minus_utc()
            };
            assert_eq!(offset(first_of(1, 1)), zone.0[0].1, "{listed}");
            assert!(zone.spans(true).tuple_windows().all(|(a, b)| a.0 < b.0 && a.1 != b.1), "{listed}");
            for (before, after) in zone.spans(false).tuple_windows().filter(|(_, it)| it.0 < Zone::CYCLE_START) {
                assert_eq!([after.0 - 1, after.0].map(offset), [before.1, after.1], "{listed}");
            }
        }
    }

    #[test]
    fn fixed_offsets_count_east() {
        let offset = |name| Zone::named(name).map(|zone| zone.offset(0, false));
        assert_eq!(["+05:30", "-0800", "+01", "+x"].map(offset), [Some(19_800), Some(-28_800), Some(3600), None]);
    }
}
