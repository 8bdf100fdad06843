//! Skips the zones of a resident table that a filter rules out by their least and greatest values.

use super::lowerer::Lowerer;
use super::value::Stored;
use crate::kernel::{Build, Expr};
use crate::node::Comparison;
use crate::pipeline::ZoneTest;
use crate::storage::ZONE_ROWS;

impl Lowerer<'_> {
    /// Whether the zone that holds a row may have rows that pass.
    pub fn zone_may_pass(&mut self, tests: &[ZoneTest], row: &Expr) -> Expr {
        let mut may_pass = Expr::bool(true);
        for &ZoneTest { column, table, field, comparison, bound } in tests {
            self.comment(format!("skip zones by {}", self.known.dag.column_label(column)));
            let (zones, bound) =
                (Stored::of_zones(self, table, field, self.known.column(column)), self.evaluate(bound));
            let least = row / i128::from(ZONE_ROWS) * 2;
            let mut test = |end: i128, comparison| {
                let value = zones.read(self, &(&least + end));
                self.relate(comparison, &value, &bound)
            };
            let reaches = match comparison {
                Comparison::Less | Comparison::LessOrEqual => test(0, comparison),
                Comparison::Greater | Comparison::GreaterOrEqual => test(1, comparison),
                _ => test(0, Comparison::LessOrEqual) & test(1, Comparison::GreaterOrEqual),
            };
            may_pass = self.bind("zone_may_pass", may_pass & reaches);
        }
        may_pass
    }
}
