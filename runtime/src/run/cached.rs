//! Runs a query as if its tables of files or batches were resident, whenever their columns fit the column cache.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use itertools::Itertools;
use parking_lot::Mutex;
use planfuse_compiler::node::{Op, TableId, Value};

use super::{Executable, Executor, PhysicalPlan};
use crate::scan::Scan;
use crate::table::column_cache::{allowance, sizes};
use crate::table::{Input, Residence};
use crate::{Error, ExecutionContext, Result};

/// What one query has learnt about using the column cache.
#[derive(Default)]
pub(crate) struct CacheUse {
    variants: Mutex<BTreeMap<Variant, Arc<Executor>>>,
    /// Its plan over streamed tables, which tells how much of them it reads.
    streamed: OnceLock<PhysicalPlan>,
    /// The largest cache that its columns have turned out not to fit, or to leave too little room in.
    outgrown: AtomicU64,
}

/// How the query takes its tables, where that differs from how it was prepared.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
struct Variant {
    cached: Vec<TableId>,
    /// Tables in memory of which it reads so little that measuring them would take longer.
    sampled: Vec<TableId>,
}

impl Variant {
    fn of(&self, executor: &Executor) -> Executor {
        let mut inputs = executor.inputs.clone();
        for (id, Input { table, .. }) in &mut inputs {
            if self.cached.contains(id) {
                *table = table.with_residence(Residence::Cached);
            } else if let Some(sampled) = self.sampled.contains(id).then(|| table.sampled()).flatten() {
                *table = sampled;
            }
        }
        executor.over(inputs)
    }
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
            tracing::info!("streaming the query's tables, since it has no room beside their columns");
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
        let uses_cache = executor.engine.column_cache.is_enabled && self.outgrown.load(Relaxed) < allowance(context);
        let (mut candidates, mut may_be_sparse) = (vec![], vec![]);
        let has_limit = || {
            let dag = &executor.plan.dag;
            dag.pre_order(executor.plan.root).any(|node| matches!(dag[node].op, Op::Limit { .. }))
        };
        for (&id, input) in executor.inputs.iter().filter(|(_, input)| !input.table.is_resident()) {
            let table = &input.table;
            let is_cacheable = uses_cache && (table.file(0).is_some() || table.is_in_memory());
            let sizes = if is_cacheable { sizes(input, context)? } else { None };
            candidates.extend(sizes.map(|(held, missing)| (held + missing, missing, id)));
            // Batches have no statistics by which to skip pieces, and a plan file has no program for sampled ones.
            let is_in_doubt = match sizes {
                Some((_, 0)) => false,
                _ if table.has_many_rows_in_memory() => executor.precompiled.is_none() && has_limit(),
                _ => sizes.is_some() && !table.is_in_memory(),
            };
            may_be_sparse.extend(is_in_doubt.then_some(id));
        }
        let mut variant = Variant::default();
        if !may_be_sparse.is_empty() {
            let mut sparse = self.sparsely_read(executor, parameters, context)?;
            sparse.retain(|id| may_be_sparse.contains(id));
            candidates.retain(|(_, _, id)| !sparse.contains(id));
            variant.sampled = sparse.into_iter().filter(|id| executor.inputs[id].table.is_in_memory()).collect();
        }
        let (mut room, mut more) = (allowance(context), 0);
        for (bytes, missing, id) in candidates.into_iter().sorted() {
            let Some(left) = room.checked_sub(bytes) else { break };
            (room, more) = (left, more + missing);
            variant.cached.push(id);
        }
        variant.cached.sort();
        let vary = |variant: &Variant| Arc::new(variant.of(executor));
        Ok((variant != Variant::default())
            .then(|| (self.variants.lock().entry(variant).or_insert_with_key(vary).clone(), more)))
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
                let streamed = executor.inputs.iter().filter(|(_, input)| !input.table.is_resident());
                let executor = Variant { cached: vec![], sampled: streamed.map(|(&id, _)| id).collect() }.of(executor);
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
