//! Zone maps: skips the zones of a resident table that a filter rules out by their least and greatest values.

use super::expr::evaluate;
use super::lowerer::Lowerer;
use super::value::{Stored, relate};
use crate::kernel::{Build, Expr};
use crate::node::Comparison;
use crate::pipeline::ZoneTest;
use crate::storage::ZONE_ROWS;

/// Whether the zone that holds a row may have rows that pass.
pub fn zone_may_pass(k: &mut Lowerer, tests: &[ZoneTest], row: &Expr) -> Expr {
    let mut may_pass = Expr::bool(true);
    for &ZoneTest { column, table, field, comparison, bound } in tests {
        k.comment(format!("skip zones by {}", k.known.dag.column_label(column)));
        let (zones, bound) = (Stored::of_zones(k, table, field, k.known.column(column)), evaluate(k, bound));
        let least = row / i128::from(ZONE_ROWS) * 2;
        let mut test = |end: i128, comparison| {
            let value = zones.read(k, &(&least + end));
            relate(k, comparison, &value, &bound)
        };
        let reaches = match comparison {
            Comparison::Less | Comparison::LessOrEqual => test(0, comparison),
            Comparison::Greater | Comparison::GreaterOrEqual => test(1, comparison),
            _ => test(0, Comparison::LessOrEqual) & test(1, Comparison::GreaterOrEqual),
        };
        may_pass = k.bind("zone_may_pass", may_pass & reaches);
    }
    may_pass
}
