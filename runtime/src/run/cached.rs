//! Runs a query over files as if its tables were resident, whenever their columns fit the column cache.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use itertools::Itertools;
use parking_lot::Mutex;
use planfuse_compiler::node::{TableId, Value};

use super::{Executable, Executor, PhysicalPlan};
use crate::scan::Scan;
use crate::table::Residence;
use crate::table::column_cache::{allowance, sizes};
use crate::{Error, ExecutionContext, Result};

/// What one query has learnt about using the column cache.
#[derive(Default)]
pub(crate) struct CacheUse {
    /// The same query with these tables in the cache.
    variants: Mutex<BTreeMap<Vec<TableId>, Arc<Executor>>>,
    /// Its plan over streamed tables, which tells how much of them it reads.
    streamed: OnceLock<PhysicalPlan>,
    /// The largest cache that its columns have turned out not to fit, or to leave too little room in.
    outgrown: AtomicU64,
}

impl CacheUse {
    /// As [`Executor::with_executable`], but over cached columns if that is better.
    pub fn with_executable<T>(
        &self,
        executor: &Executor,
        parameters: &BTreeMap<&str, Value>,
        context: &ExecutionContext,
        run: impl Fn(&Executor, &Executable) -> Result<Option<T>>,
    ) -> Result<T> {
        context.check()?;
        if let Some((variant, missing)) = self.variant(executor, parameters, context)? {
            let cache = &executor.engine.column_cache;
            cache.note_use(&variant.inputs, missing, context);
            let outcome = variant.with_executable(context, &run);
            let lacks_room = matches!(outcome, Err(Error::OutOfMemory(_)));
            if !cache.note_use(&variant.inputs, 0, context) || lacks_room {
                self.outgrown.fetch_max(allowance(context), Relaxed);
            }
            if !lacks_room {
                return outcome;
            }
            tracing::info!("streaming the query's files, since it has no room beside their columns");
        }
        executor.with_executable(context, &run)
    }

    /// The same query over the tables that the cache has or can take, and the bytes that are yet to be loaded.
    fn variant(
        &self,
        executor: &Executor,
        parameters: &BTreeMap<&str, Value>,
        context: &ExecutionContext,
    ) -> Result<Option<(Arc<Executor>, u64)>> {
        if !executor.engine.column_cache.is_enabled || self.outgrown.load(Relaxed) >= allowance(context) {
            return Ok(None);
        }
        let mut candidates = vec![];
        for (&id, input) in
            executor.inputs.iter().filter(|(_, input)| !input.table.is_resident() && input.table.file(0).is_some())
        {
            candidates.extend(sizes(input, context)?.map(|(held, missing)| (held + missing, missing, id)));
        }
        if candidates.iter().any(|&(_, missing, _)| missing > 0) {
            let sparse = self.sparsely_read(executor, parameters, context)?;
            candidates.retain(|(_, missing, id)| *missing == 0 || !sparse.contains(id));
        }
        let (mut room, mut more, mut tables) = (allowance(context), 0, vec![]);
        for (bytes, missing, id) in candidates.into_iter().sorted() {
            let Some(left) = room.checked_sub(bytes) else { break };
            (room, more) = (left, more + missing);
            tables.push(id);
        }
        tables.sort();
        let over_cache = |tables: &Vec<TableId>| {
            let mut inputs = executor.inputs.clone();
            for (_, input) in inputs.iter_mut().filter(|(id, _)| tables.contains(id)) {
                input.table = input.table.with_residence(Residence::Cached);
            }
            Arc::new(executor.over(inputs))
        };
        Ok((!tables.is_empty())
            .then(|| (self.variants.lock().entry(tables).or_insert_with_key(over_cache).clone(), more)))
    }

    /// The tables of which the streamed query would read under half. Loading those whole would slow it down.
    fn sparsely_read(
        &self,
        executor: &Executor,
        parameters: &BTreeMap<&str, Value>,
        context: &ExecutionContext,
    ) -> Result<Vec<TableId>> {
        let physical = match self.streamed.get() {
            Some(physical) => physical,
            None => {
                let physical = executor.choose(context.queue().target(), Some(&executor.scanner(context)?))?;
                self.streamed.get_or_init(|| physical)
            }
        };
        let mut read: BTreeMap<TableId, u64> = executor.inputs.keys().map(|&id| (id, 0)).collect();
        for ((_, table), scan) in
            Scan::of_program(&physical.program, &physical.assumed, &executor.inputs, parameters, None)
        {
            *read.entry(table).or_default() += if scan.may_stop() { 0 } else { scan.rows() };
        }
        Ok(read
            .into_iter()
            .filter(|(id, rows)| Some(2 * rows) < executor.inputs[id].table.rows())
            .map(|(id, _)| id)
            .collect())
    }
}
