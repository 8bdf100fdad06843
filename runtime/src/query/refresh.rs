//! Keeps a prepared query up with its tables' files, so that each run sees them as they are when it starts.

use std::sync::Arc;

use itertools::Itertools;

use super::{Prepared, Query};
use crate::table::Input;
use crate::{Error, Result};

impl Query {
    /// This query over its tables' files as they are now. If none has changed, it costs a listing and keeps all that
    /// has been compiled. A resident table is a snapshot, and is left as it is.
    pub(crate) fn current(&self) -> Result<Self> {
        let original = &self.prepared;
        let last = original.refreshed.lock().clone().unwrap_or_else(|| original.clone());
        let latest =
            |input: &Input| if input.table.is_resident() { Ok(input.table.clone()) } else { input.table.latest() };
        let tables: Vec<_> = last.executor.inputs.values().map(latest).try_collect()?;
        if last.executor.inputs.values().zip(&tables).all(|(input, table)| Arc::ptr_eq(&input.table, table)) {
            return Ok(Self { prepared: last, ..self.clone() });
        }
        let renewed = |((&id, input), table): ((_, &Input), _)| Ok::<_, Error>((id, input.over(table)?));
        let inputs = original.executor.inputs.iter().zip(tables).map(renewed);
        let prepared = Prepared::new(original.executor.over(inputs.try_collect()?));
        Ok(Self { prepared: original.refreshed.lock().insert(prepared).clone(), ..self.clone() })
    }
}
