//! Parses one date or timestamp as people and programs spell it, such as `2024-01-31T13:05Z` or `1/31/24, 1:05 PM`.

use std::sync::LazyLock;

use chrono::{NaiveDate, NaiveDateTime, TimeDelta};
use rustc_hash::FxHashMap;

/// The order of day, month and year, where a date is three numbers and does not start with a year of four digits.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(in crate::formats) enum DateOrder {
    #[default]
    Dmy,
    Mdy,
    Ymd,
}

pub(super) const ORDERS: [DateOrder; 3] = [DateOrder::Dmy, DateOrder::Mdy, DateOrder::Ymd];
/// A year of two digits lies in the hundred years from this one, as in Excel and Oracle.
pub(super) const FIRST_YEAR: u32 = 1950;
/// No date is spelled with more bytes.
const LONGEST: usize = 96;

/// The months' names in the languages of western and northern Europe, Polish, Turkish and Russian. A prefix of three or
/// more letters is enough.
const MONTHS: [&str; 12] = [
    "january januar jänner janvier enero gennaio janeiro januari stycznia ocak января",
    "february februar février febrero febbraio fevereiro februari lutego şubat февраля",
    "march märz mrz mars marzo março maart mrt marts marca марта",
    "april avril abril aprile kwietnia nisan апреля",
    "may mai mayo maggio maio mei maja mayıs мая май",
    "june juni juin junio giugno junho czerwca haziran июня июнь",
    "july juli juillet julio luglio julho lipca temmuz июля июль",
    "august août agosto augustus augusti sierpnia ağustos августа",
    "september septembre septiembre settembre setembro września eylül сентября",
    "october oktober octobre octubre ottobre outubro października ekim октября",
    "november novembre noviembre novembro listopada kasım ноября",
    "december dezember décembre diciembre dicembre dezembro desember grudnia aralık декабря",
];
/// The days' names in English, German, French, Spanish, Italian, Portuguese and Dutch.
const WEEKDAYS: &str = "monday tuesday wednesday thursday friday saturday sunday montag dienstag mittwoch donnerstag \
    freitag samstag sonntag lundi mardi mercredi jeudi vendredi samedi dimanche lunes martes miércoles jueves viernes \
    sábado domingo lunedì martedì mercoledì giovedì venerdì sabato domenica segunda terça quarta quinta sexta maandag \
    dinsdag woensdag donderdag vrijdag zaterdag zondag";
/// Abbreviations that have one meaning, with their hours east of UTC. `CST`, `IST` and `BST` have several.
const ZONES: [(&str, i32); 15] = [
    ("Z", 0),
    ("UTC", 0),
    ("GMT", 0),
    ("EST", -5),
    ("EDT", -4),
    ("MST", -7),
    ("MDT", -6),
    ("PST", -8),
    ("PDT", -7),
    ("CET", 1),
    ("CEST", 2),
    ("EET", 2),
    ("EEST", 3),
    ("JST", 9),
    ("KST", 9),
];

fn month_named(word: &str) -> Option<u32> {
    static BY_PREFIX: LazyLock<FxHashMap<&str, Option<u32>>> = LazyLock::new(|| {
        let mut months = FxHashMap::default();
        for (month, name) in (1..).zip(MONTHS).flat_map(|(month, names)| names.split(' ').map(move |it| (month, it))) {
            for (at, letter) in name.char_indices().skip(2) {
                let known = months.entry(&name[..at + letter.len_utf8()]).or_insert(Some(month));
                *known = known.filter(|&known| known == month);
            }
        }
        months
    });
    *BY_PREFIX.get(&*word.to_lowercase())?
}

/// How the date is laid out.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum DateFormat {
    /// Year, month and day with dashes. Such dates sort as their text does.
    Iso,
    /// Any other layout whose order is clear, from a month's name or a leading year of four digits.
    Unambiguous,
    /// Three numbers with this character between them, whose meaning depends on an [`DateOrder`].
    Numbers(char),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Zone {
    Absent,
    SecondsEast(i32),
    /// An abbreviation that is not in [`ZONES`].
    Unknown,
}

/// The parts of a date or a timestamp. They may not make a valid one in every order.
#[derive(Clone, Copy)]
pub(super) struct DateTime {
    pub form: DateFormat,
    /// Year, month and day, except that `Numbers` are as they were written.
    parts: [u32; 3],
    has_short_year: bool,
    /// Whether it could as well be a version, as `1.2.10`, or a part number, as `10-12-4567`.
    pub is_like_code: bool,
    /// Nanoseconds since midnight.
    pub time: Option<i64>,
    pub zone: Zone,
}

/// A number, and how many digits it was written with.
type Digits = (u32, usize);

/// A parser's position: the part of a cell that is yet to be read.
#[derive(Clone, Copy)]
struct Cursor<'a>(&'a str);

impl<'a> Cursor<'a> {
    /// Moves on only if `parse` succeeds.
    fn attempt<T>(&mut self, parse: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let mut ahead = *self;
        parse(&mut ahead).inspect(|_| *self = ahead)
    }

    fn one_of(&mut self, characters: &[char]) -> Option<char> {
        let next = self.0.chars().next().filter(|next| characters.contains(next))?;
        self.0 = &self.0[next.len_utf8()..];
        Some(next)
    }

    /// Skips spaces and any of the characters.
    fn skip(&mut self, characters: &[char]) {
        self.0 = self.0.trim_start_matches(|it: char| it.is_whitespace() || characters.contains(&it));
    }

    fn digits(&mut self, least: usize, most: usize) -> Option<Digits> {
        let digits = self.0.bytes().take(most).take_while(u8::is_ascii_digit);
        let (value, count) = digits.fold((0, 0), |(value, count), it| (value * 10 + u32::from(it - b'0'), count + 1));
        (count >= least).then(|| {
            self.0 = &self.0[count..];
            (value, count)
        })
    }

    fn letters(&mut self) -> &'a str {
        let word;
        (word, self.0) = self.0.split_at(self.0.find(|it: char| !it.is_alphabetic()).unwrap_or(self.0.len()));
        word
    }

    /// Takes the next word if it is one of these, in any letter case.
    fn word(&mut self, words: &[&str]) -> Option<()> {
        self.attempt(|at| Some(at.letters()).filter(|it| words.iter().any(|word| it.eq_ignore_ascii_case(word))))
            .map(drop)
    }

    /// Skips what stands between a month's name and its day or year.
    fn gap(&mut self) {
        self.word(&["st", "nd", "rd", "th", "er"]);
        self.skip(&['-', '/', '.', ',']);
        self.word(&["of", "de"]);
        self.skip(&[]);
    }

    fn weekday(&mut self) -> Option<()> {
        let word = self.letters();
        self.0 = self.0.strip_prefix("-feira").unwrap_or(self.0);
        self.skip(&[',', '.']);
        let starts = |day: &str| day.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word));
        (word.len() >= 3 && WEEKDAYS.split(' ').any(starts)).then_some(())
    }

    /// Parses a time of day into nanoseconds since midnight. With `is_compact` it has no separators, as in `130509`.
    fn time(&mut self, is_compact: bool) -> Option<i64> {
        // East Asian languages put AM or PM before the hour.
        let first_half = self.attempt(|at| {
            let morning = at.word(&["上午", "午前", "오전"]).map(|()| 0);
            morning.or_else(|| at.word(&["下午", "午後", "오후"]).map(|()| 12)).inspect(|_| at.skip(&[]))
        });
        let (mut hour, _) = self.digits(1, 2)?;
        let mut minute_or_second = || {
            self.attempt(|at| {
                at.one_of(&[':', '.', 'h', '時', '时', '分']).map(drop).or(is_compact.then_some(()))?;
                at.digits(1, 2).map(|(value, _)| value)
            })
        };
        let (minute, second) = (minute_or_second(), minute_or_second());
        let mut nanoseconds = 0;
        if second.is_some() && self.one_of(&['.', ',']).is_some() {
            let (fraction, count) = self.digits(1, 9)?;
            nanoseconds = i64::from(fraction) * 10_i64.pow(9 - count as u32);
            self.0 = self.0.trim_start_matches('0');
        }
        self.one_of(&['分', '秒']);
        self.0 = self.0.strip_suffix(" Uhr").unwrap_or(self.0);
        let half = self.attempt(|at| {
            at.skip(&[]);
            let half = at.one_of(&['A', 'a', 'P', 'p'])?;
            at.skip(&['.']);
            at.word(&["m"])?;
            at.one_of(&['.']);
            Some(if matches!(half, 'P' | 'p') { 12 } else { 0 })
        });
        match half.or(first_half) {
            Some(half) if hour <= 12 => hour = hour % 12 + half,
            None if minute.is_some() => {}
            _ => return None,
        }
        let (minute, second) = (minute.unwrap_or(0), second.unwrap_or(0));
        let seconds = i64::from(hour * 3600 + minute * 60 + second);
        (minute < 60 && second <= 60 && seconds <= 24 * 3600).then_some(seconds * 1_000_000_000 + nanoseconds)
    }

    fn offset(&mut self) -> Option<i32> {
        let sign = if self.one_of(&['+', '-', '−'])? == '+' { 1 } else { -1 };
        let (hours, _) = self.digits(1, 2)?;
        let minutes =
            if self.one_of(&[':']).is_some() { self.digits(2, 2)? } else { self.digits(2, 2).unwrap_or_default() };
        (hours < 24 && minutes.0 < 60).then_some(sign * (hours * 3600 + minutes.0 * 60) as i32)
    }

    fn zone(&mut self) -> Option<Zone> {
        self.skip(&[]);
        let name = self.letters();
        let named = ZONES.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, hours)| hours * 3600);
        self.skip(&[]);
        if let Some(offset) = self.attempt(Self::offset).filter(|_| name.is_empty() || named == Some(0)) {
            // Go, Java and JavaScript name the zone after its offset.
            self.skip(&[]);
            self.letters();
            if self.0.starts_with(['(', '[']) && self.0.ends_with([')', ']']) {
                self.0 = "";
            }
            return Some(Zone::SecondsEast(offset));
        }
        let is_abbreviation = (3..=4).contains(&name.len()) && name.ends_with('T');
        let unnamed = if name.is_empty() { Some(Zone::Absent) } else { is_abbreviation.then_some(Zone::Unknown) };
        named.map(Zone::SecondsEast).or(unnamed)
    }
}

/// A shortcut for a day that is spelled as `2024-01-31` is.
#[inline(always)]
pub(super) fn parse_day(cell: &str) -> Option<NaiveDate> {
    let &[a, b, c, d, b'-', e, f, b'-', g, h] = cell.as_bytes() else { return None };
    let digits = [a, b, c, d, e, f, g, h].map(|byte| u32::from(byte.wrapping_sub(b'0')));
    let [a, b, c, d, e, f, g, h] =
        Some(digits).filter(|_| digits.iter().fold(true, |all, &digit| all & (digit < 10)))?;
    NaiveDate::from_ymd_opt((1000 * a + 100 * b + 10 * c + d) as i32, 10 * e + f, 10 * g + h)
}

impl DateTime {
    #[inline]
    pub fn parse(cell: &str) -> Option<Self> {
        Self::parse_plain(cell.as_bytes()).or_else(|| Self::parse_any(cell))
    }

    /// A shortcut for `2024-01-31` and `2024-01-31 13:05:09.25Z`, with or without the fraction and the zone.
    #[inline(always)]
    fn parse_plain(cell: &[u8]) -> Option<Self> {
        let number = |digits: &[u8]| {
            digits.iter().try_fold(0, |value, it| it.is_ascii_digit().then(|| value * 10 + u32::from(it - b'0')))
        };
        let (date @ [_, _, _, _, b'-', _, _, b'-', _, _], rest) = cell.split_first_chunk()? else { return None };
        let parts = [number(&date[..4])?, number(&date[5..7])?, number(&date[8..])?];
        let date = Self::of(DateFormat::Iso, parts, (parts[0], 4))?;
        let Some((clock @ [b' ' | b'T', _, _, b':', _, _, b':', _, _], rest)) = rest.split_first_chunk() else {
            return rest.is_empty().then_some(date);
        };
        let (hour, minute, second) = (number(&clock[1..3])?, number(&clock[4..6])?, number(&clock[7..])?);
        let (zone, rest) = rest.strip_suffix(b"Z").map_or((Zone::Absent, rest), |rest| (Zone::SecondsEast(0), rest));
        let nanoseconds = match rest {
            [] => 0,
            [b'.', digits @ ..] if (1..=9).contains(&digits.len()) => {
                number(digits)? * 10_u32.pow(9 - digits.len() as u32)
            }
            _ => return None,
        };
        let time = Some(i64::from(hour * 3600 + minute * 60 + second) * 1_000_000_000 + i64::from(nanoseconds));
        (hour < 24 && minute < 60 && second < 60).then_some(Self { time, zone, ..date })
    }

    fn parse_any(cell: &str) -> Option<Self> {
        if !(6..=LONGEST).contains(&cell.len()) {
            return None;
        }
        let mut at = Cursor(cell);
        let mut datetime = if cell.as_bytes()[1..3].contains(&b':') {
            Self::after_time(&mut at)?
        } else if cell.as_bytes()[0].is_ascii_digit() {
            at.attempt(Self::in_numbers).or_else(|| at.attempt(Self::compact)).or_else(|| Self::with_name(&mut at))?
        } else {
            // `Mar` may be a month or a day of the week.
            at.attempt(Self::with_name).or_else(|| {
                at.weekday()?;
                at.attempt(Self::in_numbers).or_else(|| Self::with_name(&mut at))
            })?
        };
        // Korean, Hungarian and Croatian end a date with a point, and Russian and Polish with a letter for "year".
        at.0 = [".", " г.", " r."].iter().find_map(|end| at.0.strip_prefix(end)).unwrap_or(at.0);
        if datetime.time.is_none() && !at.0.is_empty() {
            at.one_of(&['T', 't', ' ', ',', ':', '-', '_', '\u{a0}'])?;
            at.skip(&['-']);
            at.word(&["at", "um", "à"]);
            at.skip(&[]);
            (datetime.time, datetime.is_like_code) = (Some(at.time(false)?), false);
            datetime.zone = if at.0.is_empty() { Zone::Absent } else { at.zone()? };
        }
        at.0.is_empty().then_some(datetime)
    }

    fn of(form: DateFormat, parts: [u32; 3], (year, digits): Digits) -> Option<Self> {
        let is_like_code = form != DateFormat::Iso && digits == 4 && !(1000..2400).contains(&year) && year != 9999;
        let datetime = Self { form, parts, has_short_year: digits == 2, is_like_code, time: None, zone: Zone::Absent };
        matches!(digits, 2 | 4).then_some(datetime)
    }

    /// Parses a date such as `2024-01-31`, `1/31/24`, `31. 1. 2024` or `2024年1月31日`.
    fn in_numbers(at: &mut Cursor) -> Option<Self> {
        let first = at.digits(1, 4)?;
        let separator = at.one_of(&['-', '/', '.', '年', '년'])?;
        let is_unit = !separator.is_ascii();
        let may_be_spaced = is_unit || separator == '.';
        may_be_spaced.then(|| at.one_of(&[' ']));
        let second = at.digits(1, 2)?;
        let second_separators: &[char] = if is_unit { &['月', '월'] } else { &[separator] };
        at.one_of(second_separators)?;
        may_be_spaced.then(|| at.one_of(&[' ']));
        let third = at.digits(1, if first.1 == 4 { 2 } else { 4 })?;
        let parts = [first.0, second.0, third.0];
        if is_unit {
            at.one_of(&['日', '일'])?;
        }
        if first.1 == 4 || is_unit {
            return Self::of(if separator == '-' { DateFormat::Iso } else { DateFormat::Unambiguous }, parts, first);
        }
        let mut datetime = Self::of(DateFormat::Numbers(separator), parts, third).filter(|_| first.1 <= 2)?;
        datetime.is_like_code |= separator == '.' && third.1 == 2 && first.1 + second.1 < 4;
        Some(datetime)
    }

    /// Parses a timestamp that starts with its time, such as `1:05 PM, 1/31/2024`.
    fn after_time(at: &mut Cursor) -> Option<Self> {
        let time = Some(at.time(false)?);
        at.skip(&[',', '-']);
        at.attempt(Self::in_numbers).or_else(|| Self::with_name(at)).map(|date| Self { time, ..date })
    }

    /// Parses ISO 8601's basic format, such as `20240131T130509Z`.
    fn compact(at: &mut Cursor) -> Option<Self> {
        let (year, (month, _), (day, _)) = (at.digits(4, 4)?, at.digits(2, 2)?, at.digits(2, 2)?);
        at.one_of(&['T']).filter(|_| at.0.len() >= 6)?;
        let (time, zone) = (Some(at.time(true)?), at.zone()?);
        Some(Self { time, zone, ..Self::of(DateFormat::Iso, [year.0, month, day], year)? })
    }

    /// Parses a date with a month's name: `31-JAN-24`, `January 31st, 2024` or `Jan 31 13:05:09 UTC 2024`.
    fn with_name(at: &mut Cursor) -> Option<Self> {
        let before = at.digits(1, 4);
        before.inspect(|_| at.gap());
        let month = month_named(at.letters())?;
        at.gap();
        let after = at.digits(1, 4)?;
        let (year, day, clock) = match before {
            Some(year @ (_, 4)) => (year, after, None),
            Some(day) => (after, day, None),
            None => {
                at.gap();
                let clock = at.attempt(|at| Some((at.time(false)?, at.zone()?)));
                (at.digits(2, 4)?, after, clock)
            }
        };
        let datetime = Self::of(DateFormat::Unambiguous, [year.0, month, day.0], year).filter(|_| day.1 <= 2)?;
        Some(clock.map_or(datetime, |(time, zone)| Self { time: Some(time), zone, ..datetime }))
    }

    #[inline]
    fn year_month_day(&self, order: DateOrder) -> Option<[u32; 3]> {
        let [first, second, third] = self.parts;
        match (self.form, order) {
            (DateFormat::Iso | DateFormat::Unambiguous, _) => Some(self.parts),
            (_, DateOrder::Dmy) => Some([third, second, first]),
            (_, DateOrder::Mdy) => Some([third, first, second]),
            (_, DateOrder::Ymd) => self.has_short_year.then_some(self.parts),
        }
    }

    /// The year, if it has two digits.
    #[inline]
    pub fn short_year(&self, order: DateOrder) -> Option<u32> {
        self.year_month_day(order).filter(|_| self.has_short_year).map(|[year, ..]| year)
    }

    #[inline]
    pub fn date(&self, order: DateOrder, first_year: u32) -> Option<NaiveDate> {
        let [year, month, day] = self.year_month_day(order)?;
        let year = if self.has_short_year { full_year(year, first_year) } else { year };
        NaiveDate::from_ymd_opt(year as i32, month, day)
    }

    /// The date with its time, converted to UTC if it has a zone.
    pub fn timestamp(&self, order: DateOrder, first_year: u32) -> Option<NaiveDateTime> {
        let east = if let Zone::SecondsEast(seconds) = self.zone { i64::from(seconds) } else { 0 };
        let since_midnight = TimeDelta::nanoseconds(self.time.unwrap_or(0) - east * 1_000_000_000);
        NaiveDateTime::from(self.date(order, first_year)?).checked_add_signed(since_midnight)
    }
}

/// The year that ends in these two digits, among the hundred from `first_year`.
pub(super) fn full_year(short: u32, first_year: u32) -> u32 {
    first_year + (short + 100 - first_year % 100) % 100
}
