//! Lets DataFusion's builder of plans scan the catalog's tables, and puts its errors into our words.

use std::sync::Arc;

use arrow::datatypes::{Field, Schema};
use datafusion_common::{DataFusionError, SchemaError};
use datafusion_expr::logical_plan::builder::LogicalTableSource;
use datafusion_expr::{LogicalPlan, TableSource};
use itertools::Itertools;

use crate::build::coerce::plain_type;
use crate::frontend::catalog::{Catalog, suggest, unknown_table};
use crate::{Diagnostic, Error, Result};

pub type Tables<'a> = dyn Fn(&str) -> datafusion_common::Result<Arc<dyn TableSource>> + 'a;

/// Lets `build` make a plan from the tables that it looks up by name.
pub fn with_tables(
    catalog: &dyn Catalog,
    build: impl FnOnce(&Tables) -> datafusion_common::Result<LogicalPlan>,
) -> Result<LogicalPlan> {
    let table = |name: &str| -> Result<Arc<dyn TableSource>> {
        let schema = catalog.schema(name)?.ok_or_else(|| Error::Invalid(unknown_table(name, catalog)))?;
        let fields = schema.fields().iter().map(|field| Field::new(field.name(), plain_type(field.data_type()), true));
        Ok(Arc::new(LogicalTableSource::new(Schema::new(fields.collect_vec()).into())))
    };
    build(&|name| table(name).map_err(|error| DataFusionError::External(error.into()))).map_err(|error| explain(&error))
}

fn explain(error: &DataFusionError) -> Error {
    Error::Invalid(match error.find_root() {
        DataFusionError::External(inner) if let Some(own) = inner.downcast_ref::<Error>() => return own.clone(),
        DataFusionError::NotImplemented(what) => return Error::Unsupported(vec![Diagnostic::new(what)]),
        DataFusionError::SchemaError(error, _) => match &**error {
            SchemaError::FieldNotFound { field, valid_fields } => {
                let problem = Diagnostic::new(format!("unknown column `{}`", field.flat_name()));
                match valid_fields.iter().find(|known| known.name == field.name) {
                    Some(known) => problem.with_help(format!("did you mean `{}`?", known.flat_name())),
                    None => suggest(problem, &field.name, valid_fields.iter().map(|known| known.name.clone())),
                }
            }
            SchemaError::AmbiguousReference { field } => {
                Diagnostic::new(format!("column `{}` is ambiguous", field.name))
                    .with_help("put its table's name before it")
            }
            other => Diagnostic::new(other.to_string()),
        },
        other => Diagnostic::new(other.message().lines().next().unwrap_or_default()),
    })
}
