//! Keeps a prepared query up with its tables' files, so that each run sees them as they are when it starts.

use std::sync::Arc;

use itertools::Itertools;
use parking_lot::Mutex;

use super::{Prepared, Query};
use crate::formats::{Gpu, Opening};
use crate::isolate::isolate;
use crate::table::Input;
use crate::{Error, ExecutionContext, Result};

/// Opens a query's tables, and binds it against them.
type OpenAndBind = Box<dyn Fn(&Opening) -> Result<Query> + Send + Sync>;

/// For a query that was checked against samples of large text.
pub(super) struct Provisional {
    /// The real query, or else the way to it.
    state: Mutex<Result<Query, OpenAndBind>>,
    types: Types,
}

/// Whether the real query is sure to have the types of the provisional one.
#[derive(PartialEq)]
#[cfg_attr(not(feature = "sql"), allow(dead_code))]
pub(crate) enum Types {
    Certain,
    Likely,
}

impl Query {
    /// Makes this query stand in for the one that the function will give.
    #[cfg(feature = "sql")]
    pub(crate) fn until(self, open_and_bind: OpenAndBind, types: Types) -> Self {
        Self { provisional: Some(Arc::new(Provisional { state: Mutex::new(Err(open_and_bind)), types })), ..self }
    }

    /// This query with its true types. If its tables cannot be opened, it stays as it is, and its run will say why.
    pub(super) fn settled(&self) -> Self {
        let may_differ = self.provisional.as_ref().is_some_and(|it| it.types == Types::Likely);
        let opened = may_differ.then(|| isolate(|| self.opened(&Opening::under(self.executor().engine.stress))));
        opened.and_then(Result::ok).unwrap_or_else(|| self.clone())
    }

    fn opened(&self, opening: &Opening) -> Result<Self> {
        let Some(Provisional { state, .. }) = self.provisional.as_deref() else { return Ok(self.clone()) };
        let mut state = state.lock();
        let real = state.as_ref().map_or_else(|open_and_bind| open_and_bind(opening), |real| Ok(real.clone()))?;
        *state = Ok(real.clone());
        Ok(Self { bound: self.bound.clone(), ..real })
    }

    /// This query over its tables' files as they are now. If none has changed, it costs a listing and keeps all that
    /// has been compiled. A resident table is a snapshot, and is left as it is. The context's GPU helps to open text.
    pub(crate) fn current(&self, context: Option<&ExecutionContext>) -> Result<Self> {
        let executor = self.executor();
        let has_large_text =
            executor.inputs.values().any(|it| it.table.is_text() && it.table.device_decoder().is_some());
        let scanner = context.filter(|_| has_large_text).map(|context| executor.scanner(context)).transpose()?;
        let gpu = scanner.and_then(|scanner| Some(Arc::new(Gpu::new(scanner.context, scanner.kernels?))));
        let opening = Opening { context, gpu: gpu.as_deref(), ..Opening::under(executor.engine.stress) };
        let query = self.opened(&opening)?.refreshed(&opening)?;
        Ok(Self { _uploaded: gpu, ..query })
    }

    fn refreshed(self, opening: &Opening) -> Result<Self> {
        let original = &self.prepared;
        let last = original.refreshed.lock().clone().unwrap_or_else(|| original.clone());
        let latest = |input: &Input| {
            if input.table.is_resident() { Ok(input.table.clone()) } else { input.table.latest(opening) }
        };
        let tables: Vec<_> = last.executor.inputs.values().map(latest).try_collect()?;
        if last.executor.inputs.values().zip(&tables).all(|(input, table)| Arc::ptr_eq(&input.table, table)) {
            return Ok(Self { prepared: last, ..self });
        }
        let renewed = |((&id, input), table): ((_, &Input), _)| Ok::<_, Error>((id, input.over(table)?));
        let inputs = original.executor.inputs.iter().zip(tables).map(renewed);
        let prepared = Prepared::new(original.executor.over(inputs.try_collect()?));
        *original.refreshed.lock() = Some(prepared.clone());
        Ok(Self { prepared, ..self })
    }
}
