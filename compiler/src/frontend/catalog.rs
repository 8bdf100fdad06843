//! What a query can name outside itself, and the errors for a name that is not there.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;

use super::{CudaFunction, SqlFunction};
use crate::{Diagnostic, Error, Result};

/// The tables that a query may name, and the user's functions.
pub trait Catalog {
    /// The schema of a table, or `None` if there is none of that name.
    fn schema(&self, name: &str) -> Result<Option<SchemaRef>>;

    /// The names to suggest when one is not found.
    fn names(&self) -> Vec<String>;

    fn function(&self, _name: &str) -> Option<Arc<SqlFunction>> {
        None
    }

    fn cuda_function(&self, _name: &str) -> Option<CudaFunction> {
        None
    }
}

/// Adds the candidate that is nearest to a name, if a slip is likely: one edit for every four letters, with most of
/// the name left as it is.
pub(super) fn suggest(problem: Diagnostic, name: &str, candidates: impl IntoIterator<Item = String>) -> Diagnostic {
    let name = name.to_lowercase();
    let rated = candidates.into_iter().map(|it| (strsim::damerau_levenshtein(&name, &it.to_lowercase()), it));
    let letters = name.chars().count();
    match rated.filter(|(edits, it)| *edits <= letters.div_ceil(4) && 2 * edits < letters.max(it.chars().count())).min()
    {
        Some((_, near)) if near != near.to_ascii_lowercase() => {
            problem.with_help(format!("did you mean \"{near}\", in double quotes?"))
        }
        Some((_, near)) => problem.with_help(format!("did you mean `{near}`?")),
        None => problem,
    }
}

pub(super) fn unknown_table(name: &str, catalog: &dyn Catalog) -> Diagnostic {
    let problem = Diagnostic { missing_table: Some(name.into()), ..Diagnostic::new(format!("unknown table `{name}`")) };
    suggest(problem, name, catalog.names())
}

/// The schema of a table that must be there.
pub(super) fn schema_of(name: &str, catalog: &dyn Catalog) -> Result<SchemaRef> {
    catalog.schema(name)?.ok_or_else(|| Error::Invalid(unknown_table(name, catalog)))
}
