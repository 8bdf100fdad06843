//! Time zones. Their rules are spelled out as Polars has them, since those may be older or newer than ours.

use super::prelude::*;

/// In seconds.
const DAY: i128 = 86_400;

/// The zone of some timestamps. One without a name has the clocks of UTC.
#[derive(Clone, Copy)]
pub struct Zone<'a> {
    cx: &'a Context<'a>,
    pub name: Option<&'a str>,
}

/// The instants at which a zone's clocks show a time: one, or around a change none or two.
struct Readings<'a> {
    earliest: Expr<'a>,
    latest: Expr<'a>,
    is_skipped: Expr<'a>,
    is_repeated: Expr<'a>,
    /// The offsets around the change, if there is one.
    before: Expr<'a>,
    after: Expr<'a>,
}

/// The operand that says what becomes of a time which the clocks repeat.
pub fn ambiguous<'a>(call: &Call<'a>, operand: usize) -> Result<&'a str> {
    let treatment = call.text(operand)?;
    refuse_if!(!matches!(treatment, "raise" | "null" | "earliest" | "latest"), "this treatment of ambiguous times");
    Ok(treatment)
}

impl<'a> Zone<'a> {
    pub fn of(cx: &'a Context<'a>, dtype: DType<'a>) -> Result<Self> {
        refuse_if!(dtype.zone().is_some_and(|zone| zone.starts_with(['+', '-'])), "a time zone that is an offset");
        refuse_if!(dtype.zone().is_some() && !cx.document.checks_zones, "a time zone that is not checked");
        Ok(Self { cx, name: dtype.zone().filter(|&zone| zone != "UTC") })
    }

    fn ask(self, question: &str) -> &'a str {
        self.cx.ask(&format!("{question} {}", self.name.unwrap_or("UTC")))
    }

    fn offset_of(self, moment: Expr<'a>, of_local: bool) -> Expr<'a> {
        moment.call(Primitive::UtcOffset { of_local }, Type::Int32, [self.cx.literal(self.ask("zone_rules"))])
    }

    /// In seconds east of UTC.
    pub fn offset(self, instant: Expr<'a>) -> Expr<'a> {
        self.offset_of(instant, false)
    }

    /// What the clocks show.
    pub fn local(self, instant: Expr<'a>) -> Expr<'a> {
        if self.name.is_some() { instant.plus_seconds(self.offset(instant)) } else { instant }
    }

    fn readings(self, local: Expr<'a>) -> Readings<'a> {
        // If the time is skipped, this is the offset from before the change, and `found` that from after.
        let assumed = self.offset_of(local, true);
        let latest = local.plus_seconds(assumed * -1);
        // No change comes within a day of another.
        let (found, former) = (self.offset(latest), self.offset(latest.plus(-local.per_day())));
        let (earliest, is_skipped) = (local.plus_seconds(former * -1), found.ne(assumed));
        let is_repeated = former.gt(assumed) & self.offset(earliest).eq(former);
        let (before, after) = (is_skipped.choose(assumed, former), is_skipped.choose(found, assumed));
        Readings { earliest, latest, is_skipped, is_repeated, before, after }
    }

    /// When the clocks show a time. The options are those of Polars' `replace_time_zone`.
    pub fn instant(self, local: Expr<'a>, ambiguous: &str, non_existent: &str) -> Expr<'a> {
        if self.name.is_none() {
            return local;
        }
        let Readings { earliest, latest, is_skipped, is_repeated, .. } = self.readings(local);
        let treated = |result: Expr<'a>, treatment, applies: Expr<'a>, complaint| match treatment {
            "raise" => result.provided(!applies, complaint),
            "null" => result.only_if(!applies),
            "earliest" => applies.choose(earliest, result),
            _ => result,
        };
        let result = treated(latest, ambiguous, is_repeated, "a local time that occurs twice");
        treated(result, non_existent, is_skipped, "a local time that does not exist")
    }

    /// The present offset without daylight saving, and whether that holds for an instant and the day before it.
    ///
    /// Our rules have only the whole offset, and not which part of it is daylight saving.
    pub fn standard_time(self, instant: Expr<'a>) -> (i128, Expr<'a>) {
        let numbers = self.ask("standard_time").split(' ').filter_map(|number| number.parse::<i128>().ok());
        let (offset, since) = numbers.collect_tuple().unwrap_or_default();
        (offset, instant.ge((since + DAY) * instant.per_second()))
    }

    /// As [`Self::instant`], for a time worked out from another, whose daylight saving settles what is in doubt.
    pub fn instant_like(self, local: Expr<'a>, original: Expr<'a>) -> Expr<'a> {
        if self.name.is_none() {
            return local;
        }
        let (Readings { latest, is_skipped, is_repeated, before, after, .. }, own) =
            (self.readings(local), self.offset(original));
        let (standard, is_recent) = self.standard_time(original);
        let is_usual = is_recent
            & self.standard_time(latest).1
            & (own.eq(before) | own.eq(after))
            & (!is_skipped | before.eq(standard) & after.eq(before + 3600));
        // A skipped time moves by the gap to the original's side of it, which is to read it with the other side's offset.
        let chosen = is_skipped.choose((before + after - own).retype(own.ty()), own);
        let settled =
            local.plus_seconds(chosen * -1).provided(is_usual, "a local time at an unusual change of the clocks");
        (is_skipped | is_repeated).choose(settled, latest)
    }
}
