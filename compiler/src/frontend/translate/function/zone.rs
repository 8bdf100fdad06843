//! Time zones. A timestamp with a zone counts from 1970 in UTC, and its calendar is that of the zone's clocks.

use arrow::datatypes::DataType;

use crate::Result;
use crate::eval::calendar::Zone;
use crate::frontend::translate::coerce::zone::{named_zone, unmarked};
use crate::frontend::translate::{Translator, Typed};
use crate::node::{Arithmetic, Function, NodeId, Op, Type, names_utc};

impl Translator<'_> {
    /// The name of its zone, as a literal, unless it has none or UTC.
    pub fn zone_of(&mut self, value: &Typed) -> Result<Option<NodeId>> {
        match named_zone(&value.arrow) {
            Some(zone) => match Zone::named(zone) {
                Some(_) => Ok(Some(self.dag.literal(zone))),
                None => self.invalid(format!("unknown time zone '{zone}': write an IANA name such as 'Europe/Paris'")),
            },
            None => Ok(None),
        }
    }

    /// In seconds.
    pub fn utc_offset(&mut self, value: &Typed) -> Result<NodeId> {
        Ok(match self.zone_of(value)? {
            Some(zone) => self.apply(Function::UtcOffset { of_local: false }, Type::Int32, &[value.node, zone]).node,
            None => self.dag.literal(0),
        })
    }

    /// What the clocks of its zone show, without a zone.
    pub fn wall_clock(&mut self, value: &Typed) -> Result<Typed> {
        let node = self.by_offset(value.node, value, false)?;
        Ok(self.typed(node))
    }

    /// When the clocks of another value's zone show this time.
    pub fn instant(&mut self, local: NodeId, zoned: &Typed) -> Result<NodeId> {
        self.by_offset(local, zoned, true)
    }

    fn by_offset(&mut self, moment: NodeId, zoned: &Typed, of_local: bool) -> Result<NodeId> {
        let (Some(zone), ty @ Type::Timestamp(unit)) = (self.zone_of(zoned)?, self.typed(moment).ty()) else {
            return Ok(moment);
        };
        let seconds = self.apply(Function::UtcOffset { of_local }, Type::Int32, &[moment, zone]).node;
        let ticks = self.with(Type::Int64, seconds, Arithmetic::Multiply, unit.per_second().into());
        Ok(self.operate(if of_local { Arithmetic::Subtract } else { Arithmetic::Add }, ty, moment, ticks))
    }

    pub(super) fn at_time_zone(&mut self, zone: &Typed, value: Typed) -> Result<Typed> {
        // PostgreSQL takes a date or a bare literal for an instant, in the session's zone.
        let is_instant = !matches!(unmarked(&value.arrow), DataType::Timestamp(_, None));
        let value = self.timestamp(value, "AT TIME ZONE")?;
        let (Some(zone), DataType::Timestamp(unit, _)) = (self.constant_text(zone, "a time zone")?, &value.arrow)
        else {
            return Ok(self.null());
        };
        if zone.starts_with(['+', '-']) && !names_utc(&zone) {
            return self.invalid(format!("'{zone}' is east of UTC to some and west to others: write an IANA name"));
        }
        let zoned = Typed { node: value.node, arrow: DataType::Timestamp(*unit, Some(zone.into())) };
        if is_instant {
            return self.wall_clock(&zoned);
        }
        let mut node = self.instant(value.node, &zoned)?;
        if self.users_parameter(node).is_some() {
            // A bare parameter would take the zone that it meets, in place of this one.
            node = self.dag.add(Op::Cast(value.ty()), [node]);
        }
        Ok(Typed { node, arrow: DataType::Timestamp(*unit, Some("UTC".into())) })
    }
}
