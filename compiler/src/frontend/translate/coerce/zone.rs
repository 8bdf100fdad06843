//! Local times, which take the zone of a timestamp that they meet: dates, timestamps without a zone, and literals and
//! parameters without an offset.
//!
//! For some kinds of timestamp, the type that the user sees does not say whether they are local. Until the output, each
//! has a marker in place of a zone.

use std::sync::Arc;

use arrow::datatypes::{DataType, TimeUnit};
use itertools::Itertools;

use crate::Result;
use crate::frontend::translate::{Translator, Typed};
use crate::node::{NodeId, Op, Scalar, Type, Value, ZonedParameter, lacks_offset, names_utc};
use crate::program::CLOCK_PARAMETER;

/// Marks an instant that is shown without a zone, such as `localtimestamp` or a `TIMESTAMP` literal with an offset.
pub const HIDDEN_UTC: &str = "hidden UTC";
/// Marks a local time that is in UTC unless it meets a zone, such as a `TIMESTAMPTZ` literal without an offset.
pub const ASSUMED_UTC: &str = "assumed UTC";
/// Mark values of which some were local and some instants, and which are shown without a zone or in UTC. Nothing tells them
/// apart any more, so they cannot meet a zone.
const HIDDEN_MIXED: &str = "hidden, partly local";
const SHOWN_MIXED: &str = "UTC, partly local";

fn is_mixed(arrow: &DataType) -> bool {
    matches!(arrow, DataType::Timestamp(_, Some(zone)) if [HIDDEN_MIXED, SHOWN_MIXED].contains(&&**zone))
}

/// The zone of a timestamp, unless it has none or a marker.
pub fn own_zone(arrow: &DataType) -> Option<&str> {
    match arrow {
        DataType::Timestamp(_, Some(zone)) if ![HIDDEN_UTC, ASSUMED_UTC].contains(&&**zone) && !is_mixed(arrow) => {
            Some(zone)
        }
        _ => None,
    }
}

/// The same, unless it is UTC.
pub fn named_zone(arrow: &DataType) -> Option<&str> {
    own_zone(arrow).filter(|zone| !names_utc(zone))
}

/// A timestamp with another zone. Any other type stays as it is.
pub fn with_zone(arrow: &DataType, zone: Option<&str>) -> DataType {
    match arrow {
        DataType::Timestamp(unit, _) => DataType::Timestamp(*unit, zone.map(Into::into)),
        other => other.clone(),
    }
}

/// The type as the user sees it.
pub fn unmarked(arrow: &DataType) -> DataType {
    match arrow {
        DataType::Timestamp(_, Some(zone)) if [HIDDEN_UTC, HIDDEN_MIXED].contains(&&**zone) => with_zone(arrow, None),
        DataType::Timestamp(_, Some(zone)) if [ASSUMED_UTC, SHOWN_MIXED].contains(&&**zone) => {
            with_zone(arrow, Some("UTC"))
        }
        other => other.clone(),
    }
}

/// The type of values that are partly local. One with a zone other than UTC stays as it is.
pub(super) fn marked_as_mixed(arrow: &DataType) -> DataType {
    match unmarked(arrow) {
        DataType::Timestamp(_, None) => with_zone(arrow, Some(HIDDEN_MIXED)),
        DataType::Timestamp(..) if named_zone(arrow).is_none() => with_zone(arrow, Some(SHOWN_MIXED)),
        _ => arrow.clone(),
    }
}

/// The zone in which two timestamps meet. Of two that have their own, it is the first's.
pub(super) fn common_zone(a: &Option<Arc<str>>, b: &Option<Arc<str>>) -> Option<Arc<str>> {
    let firmness = |zone: &Option<Arc<str>>| match zone.as_deref() {
        Some(HIDDEN_UTC) => 0,
        None => 1,
        Some(HIDDEN_MIXED) => 2,
        Some(ASSUMED_UTC) => 3,
        Some(SHOWN_MIXED) => 4,
        Some(_) => 5,
    };
    if firmness(b) > firmness(a) { b.clone() } else { a.clone() }
}

impl Translator<'_> {
    pub fn is_local(&self, value: &Typed) -> bool {
        match &value.arrow {
            DataType::Date32 => true,
            DataType::Timestamp(_, zone) => matches!(zone.as_deref(), None | Some(ASSUMED_UTC)),
            _ => self.text_of(value.node).is_some_and(|text| lacks_offset(&text)),
        }
    }

    /// Whether some of the values are local and some are instants, and none has a zone of a column that settles it.
    pub(super) fn mixes_local_times(&self, values: &[Typed]) -> bool {
        let (mut has_local, mut has_instant) = (false, false);
        for value in values.iter().filter(|value| !value.arrow.is_null() && self.users_parameter(value.node).is_none())
        {
            match self.literal_of(value.node) {
                Some(scalar) if scalar.value == Value::Null => {}
                None if own_zone(&value.arrow).is_some() => return false,
                _ if is_mixed(&value.arrow) => (has_local, has_instant) = (true, true),
                _ if self.is_local(value) => has_local = true,
                _ => has_instant = true,
            }
        }
        has_local && has_instant
    }

    /// The name of a parameter that the user gives.
    pub fn users_parameter(&self, node: NodeId) -> Option<Arc<str>> {
        match &self.dag[node].op {
            Op::Parameter(name, _) if **name != *CLOCK_PARAMETER && ZonedParameter::parse(name).is_none() => {
                Some(name.clone())
            }
            _ => None,
        }
    }

    /// If any of the dates and timestamps has a zone other than UTC, gives it to those that have none.
    pub fn share_zone(&mut self, mut values: Vec<Typed>) -> Result<Vec<Typed>> {
        // Not even a cast says that a parameter's value will have an offset.
        for value in values.iter_mut().filter(|value| own_zone(&value.arrow).is_some()) {
            if self.users_parameter(value.node).is_some() {
                value.arrow = with_zone(&value.arrow, Some(ASSUMED_UTC));
            }
        }
        let Some(zoned) = values.iter().map(|value| value.arrow.clone()).find(|arrow| named_zone(arrow).is_some())
        else {
            return Ok(values);
        };
        if values.iter().any(|value| is_mixed(&value.arrow)) {
            return self.invalid(
                "a column with a time zone meets values that mix times with and without an offset: \
                 give each an offset, or write AT TIME ZONE after those that have none",
            );
        }
        let share = |value: Typed| match value.arrow {
            DataType::Date32 if self.literal_of(value.node).is_some() => {
                self.coerce(value, &DataType::Timestamp(TimeUnit::Second, own_zone(&zoned).map(Into::into)))
            }
            DataType::Date32 => self.coerce(value, &zoned),
            DataType::Timestamp(..) if own_zone(&value.arrow).is_none() => {
                let arrow = with_zone(&value.arrow, own_zone(&zoned));
                self.coerce(value, &arrow)
            }
            _ => Ok(value),
        };
        values.into_iter().map(share).try_collect()
    }

    /// Finishes the cast of the local time `original` to a timestamp with a zone, which so far has only changed its type.
    pub(super) fn place_in_zone(&mut self, original: NodeId, cast: Typed) -> Result<Typed> {
        if self.zone_of(&cast)?.is_none() {
            return Ok(cast);
        }
        if let Some(instant) = self.zoned_parameter(original, &cast.arrow) {
            return self.coerce(instant, &cast.arrow);
        }
        // A parameter within an expression may be given an offset too, so it becomes what the zone's clocks show.
        let mut clocks = vec![];
        let parts = if self.has_subquery(cast.node) { vec![] } else { self.dag.pre_order(cast.node).collect_vec() };
        for part in parts {
            if matches!(self.dag[part].op, Op::Parameter(_, Type::Timestamp(_)))
                && let Some(instant) = self.zoned_parameter(part, &cast.arrow)
            {
                clocks.push((part, self.wall_clock(&instant)?.node));
            }
        }
        let local =
            self.dag.rewrite(cast.node, |_, node| clocks.iter().find(|it| it.0 == node).map_or(node, |it| it.1));
        let node = self.instant(local, &cast)?;
        // As a literal it can skip parts of a table.
        let folded = self.literal_of(local).and_then(|_| self.constant_value(node));
        Ok(Typed { node: folded.map_or(node, |value| self.dag.literal(Scalar { ty: cast.ty(), value })), ..cast })
    }

    /// The instant that a parameter stands for in the zone of this type. Nothing for any other node.
    fn zoned_parameter(&mut self, node: NodeId, zoned: &DataType) -> Option<Typed> {
        let (name, zone, given) = (self.users_parameter(node)?, own_zone(zoned)?, self.typed(node).arrow);
        let is_date = given == DataType::Date32;
        let name = ZonedParameter { name: &name, is_date, zone }.to_string();
        let arrow = with_zone(if is_date { zoned } else { &given }, Some(zone));
        self.parameters.entry(name.clone()).or_insert(arrow);
        Some(self.parameter(&name))
    }

    /// A cast to a timestamp that the user wrote. Its type, as `written`, may ask for a zone.
    pub fn cast_to_timestamp(&mut self, value: Typed, unit: TimeUnit, written: &str, lenient: bool) -> Result<Typed> {
        let is_literal = self.literal_of(value.node).is_some();
        let is_instant = !self.is_local(&value) && (is_literal || matches!(value.ty(), Type::Timestamp(_)));
        let given = value.arrow.clone();
        let (value, zone) = if written.contains("TZ") || written.contains("WITH TIME") {
            let is_assumed = self.is_local(&value) && self.users_parameter(value.node).is_none();
            let marker = if is_mixed(&given) { Some(SHOWN_MIXED) } else { is_assumed.then_some(ASSUMED_UTC) };
            (value, marker.or(own_zone(&given)).or(Some("UTC")))
        } else if self.zone_of(&value)?.is_some() {
            (self.wall_clock(&value)?, None)
        } else if is_mixed(&given) {
            (value, Some(HIDDEN_MIXED))
        } else {
            (value, is_instant.then_some(HIDDEN_UTC))
        };
        self.cast_to(value, &DataType::Timestamp(unit, zone.map(Into::into)), lenient)
    }
}
