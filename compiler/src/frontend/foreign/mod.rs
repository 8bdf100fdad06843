//! Plans that other tools made: Substrait's, and DataFusion's own.
//!
//! Each is read into a new logical plan that has only the shapes which `translate` reads, so one translation serves
//! all. Every column of that plan has a name of its own, and no type: `translate` works the types out.

mod build;
mod calls;
mod combine;
mod datafusion;
mod substrait;
mod tables;

use std::fmt::Display;

use datafusion_common::DataFusionError;
use datafusion_expr::LogicalPlan;
use itertools::Itertools;

use self::build::{Builder, Rows};
use super::{Catalog, guarded, translate};
use crate::node::Plan;
use crate::{Diagnostic, Error, Result};

/// Binds a Substrait plan, in JSON or in protobuf's binary form.
pub fn bind_substrait(bytes: &[u8], catalog: &dyn Catalog) -> Result<Plan> {
    bind(catalog, |builder| substrait::read(bytes, builder))
}

/// Binds a plan of DataFusion's, whether or not its analyser and optimiser have run.
pub fn bind_logical_plan(plan: &LogicalPlan, catalog: &dyn Catalog) -> Result<Plan> {
    bind(catalog, |builder| datafusion::read(plan, builder))
}

fn bind(catalog: &dyn Catalog, read: impl FnOnce(&mut Builder) -> Result<Rows>) -> Result<Plan> {
    guarded("", || {
        let mut builder = Builder::new(catalog);
        let bound = read(&mut builder).and_then(|rows| match rows.columns.is_empty() {
            true => lacking("a result without columns"),
            false => translate::translate(&rows.plan),
        });
        match bound {
            Err(Error::Unsupported(more)) => builder.refused.extend(more),
            bound if builder.refused.is_empty() => return bound,
            _ => {}
        }
        Err(Error::Unsupported(builder.refused.into_iter().unique().collect()))
    })
}

fn lacking<T>(what: impl Into<String>) -> Result<T> {
    Err(Error::Unsupported(vec![Diagnostic::new(what)]))
}

fn wrong<T>(what: impl Display) -> Result<T> {
    Err(Error::invalid(format!("the plan is not valid: {what}")))
}

/// For DataFusion's checks of a plan that we built.
fn bug(error: DataFusionError) -> Error {
    Error::internal(error.to_string())
}
