//! A prepared query: one plan, compiled once for each device that it runs on.

mod binding;
mod refresh;

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, Schema, SchemaRef};
use itertools::Itertools;
use parking_lot::Mutex;
use planfuse_compiler::facts::Facts;
use planfuse_compiler::kernel::Target;
use planfuse_compiler::node::{OutputColumn, Plan, TableId, Type, Value};
use planfuse_compiler::optimize::normalize;
use planfuse_compiler::program::{CLOCK_PARAMETER, Program};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use self::binding::Binding;
use crate::device::DeviceId;
use crate::device::cuda::Cuda;
use crate::formats::Categories;
use crate::formats::categories::with_categories;
use crate::isolate::{guard, isolate};
use crate::profiling::NvtxRange;
use crate::run::executor::Choice;
use crate::run::{BatchStream, DeviceResult, Executable};
use crate::table::{Input, Residence, Snapshot};
use crate::{Error, ExecutionContext, PlanFile, Result, Session};

/// A query that has been checked, with the parameters bound so far. Clones share what has been compiled.
#[derive(Clone)]
pub struct Query {
    pub(crate) prepared: Arc<Prepared>,
    bound: BTreeMap<String, Binding>,
}

/// A query as the front end leaves it. Plan files store this, so every later release must read what it serialises to.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Bound {
    /// Empty if the query was built without SQL.
    pub sql: String,
    pub plan: Plan,
    /// The user's rules that have changed the plan, and how often.
    pub own_rules: Vec<(String, usize)>,
    /// For each output that is an ordered categorical. It is empty if that is not known.
    #[serde(skip)]
    pub categories: Vec<Option<Categories>>,
}

pub(crate) struct Prepared {
    pub session: Session,
    pub source: Bound,
    /// Without subqueries and unused columns.
    pub normal: Plan,
    pub schema: SchemaRef,
    /// Those that the user binds.
    pub parameters: BTreeMap<String, Type>,
    /// The type of the items of those that are lists.
    lists: BTreeMap<String, Type>,
    reads_clock: bool,
    pub inputs: BTreeMap<TableId, Input>,
    /// The file that the query came from.
    pub file: Option<PlanFile>,
    compiled: Mutex<FxHashMap<DeviceId, Arc<Slot>>>,
    /// A run has been short of memory, so state is sized by its rows rather than by the range of its keys.
    pub frugal: AtomicBool,
    /// The same query with these tables in the session's cache.
    variants: Mutex<BTreeMap<Vec<TableId>, Arc<Self>>>,
    /// The same query over its tables' files as a run last found them, if they have changed since it was prepared.
    refreshed: Mutex<Option<Arc<Self>>>,
    /// Its program over streamed tables, from which it is told how much of them it reads.
    pub streamed: OnceLock<Choice>,
    /// The largest cache that its columns have turned out not to fit, or to leave too little room in.
    pub outgrown: AtomicU64,
    /// The largest memory limit under which it has turned out not to run whole.
    too_large_for: AtomicU64,
    /// The try at partitioning it that last worked.
    pub attempt: AtomicUsize,
}

/// Locked while it is filled, so that threads which arrive together compile once.
type Slot = Mutex<Option<Arc<Executable>>>;

pub(crate) fn schema_of(outputs: &[OutputColumn]) -> SchemaRef {
    Arc::new(Schema::new(
        outputs.iter().map(|output| Field::new(&output.name, output.arrow.clone(), true)).collect_vec(),
    ))
}

impl Bound {
    pub fn new(sql: String, plan: Plan) -> Self {
        Self { sql, plan, own_rules: vec![], categories: vec![] }
    }

    fn schema(&self) -> SchemaRef {
        let plain = schema_of(self.plan.outputs());
        let field = |(at, field): (usize, &Arc<Field>)| match self.categories.get(at) {
            Some(Some(categories)) => with_categories(field.as_ref().clone(), categories),
            _ => field.as_ref().clone(),
        };
        Arc::new(Schema::new(plain.fields().iter().enumerate().map(field).collect_vec()))
    }
}

impl Prepared {
    pub fn new(
        session: Session,
        source: Bound,
        normal: Plan,
        inputs: BTreeMap<TableId, Input>,
        file: Option<PlanFile>,
    ) -> Self {
        let (schema, mut parameters) = (source.schema(), source.plan.parameters());
        let reads_clock = parameters.remove(CLOCK_PARAMETER).is_some();
        let lists = source.plan.list_parameters();
        let (compiled, frugal, variants, refreshed, streamed, outgrown, too_large_for, attempt) = Default::default();
        Self {
            session,
            source,
            normal,
            schema,
            parameters,
            lists,
            reads_clock,
            inputs,
            file,
            compiled,
            frugal,
            variants,
            refreshed,
            streamed,
            outgrown,
            too_large_for,
            attempt,
        }
    }

    pub fn with_kept(&self, tables: Vec<TableId>) -> Arc<Self> {
        let variant = |tables: &Vec<TableId>| {
            let mut inputs = self.inputs.clone();
            for (_, input) in inputs.iter_mut().filter(|(id, _)| tables.contains(id)) {
                input.table = input.table.with_residence(Residence::Kept);
            }
            Arc::new(Self::new(
                self.session.clone(),
                self.source.clone(),
                self.normal.clone(),
                inputs,
                self.file.clone(),
            ))
        };
        self.variants.lock().entry(tables).or_insert_with_key(variant).clone()
    }

    pub fn run_whole(&self, parameters: &BTreeMap<&str, Value>, context: &ExecutionContext) -> Result<DeviceResult> {
        self.with_executable(context, &|prepared, executable| executable.run(prepared, parameters, context, None))
    }

    /// Calls `run` on the device's executable, and on a new one whenever it yields nothing or first lacks memory.
    fn with_executable<T>(
        &self,
        context: &ExecutionContext,
        run: &impl Fn(&Self, &Executable) -> Result<Option<T>>,
    ) -> Result<T> {
        let _entered = context.as_cuda().map(Cuda::enter).transpose()?;
        let mut retried = self.frugal.load(Ordering::Relaxed);
        loop {
            context.check()?;
            let slot = self.compiled.lock().entry(context.queue().device()).or_default().clone();
            let executable = {
                let mut slot = slot.lock();
                match slot.as_ref().filter(|executable| executable.is_current()) {
                    Some(executable) => executable.clone(),
                    None => slot
                        .insert(Arc::new(self.session.making_room(context, Some(self), || self.compile(context))?))
                        .clone(),
                }
            };
            match self.session.making_room(context, Some(self), || run(self, &executable)) {
                Ok(Some(outcome)) => return Ok(outcome),
                Ok(None) => {}
                Err(Error::OutOfMemory(cause)) if !mem::replace(&mut retried, true) => {
                    tracing::info!("compiling again without dense tables: {cause}");
                    self.frugal.store(true, Ordering::Relaxed);
                    slot.lock().take();
                }
                Err(error) => return Err(error),
            }
        }
    }
}

impl Query {
    pub(crate) fn new(
        session: Session,
        source: Bound,
        file: Option<PlanFile>,
        table: impl Fn(&str) -> Result<Option<Arc<Snapshot>>>,
    ) -> Result<Self> {
        // A file's plan was verified as it was read.
        if file.is_none() {
            source.plan.verify().map_err(|cause| Error::Internal(format!("the bound plan is wrong: {cause}")))?;
        }
        let normal = normalize(source.plan.clone())?;
        let input = |(id, fields): (TableId, BTreeSet<usize>)| {
            let name = normal.dag[id].name.clone();
            let table = table(&name)?.ok_or_else(|| session.unknown_table(&name))?;
            let positions = match &file {
                Some(file) => file.positions(&normal.dag[id], &fields, &table.schema())?,
                None => fields.into_iter().map(|field| (field, field)).collect(),
            };
            Ok::<_, Error>((id, Input { name, table, positions, rows: None }))
        };
        let inputs = normal.scanned_fields().into_iter().map(input).try_collect()?;
        let prepared = Prepared::new(session, source, normal, inputs, file);
        Ok(Self { prepared: Arc::new(prepared), bound: BTreeMap::new() })
    }

    /// The columns of the result.
    pub fn schema(&self) -> SchemaRef {
        self.prepared.schema.clone()
    }

    /// Loads the columns that the query reads from resident tables onto the context's device, which its first run
    /// there would otherwise do. The query itself is not compiled.
    pub fn load(&self, context: &ExecutionContext) -> Result<()> {
        isolate(|| {
            context.check()?;
            let prepared = self.current()?.prepared;
            let site = prepared.site(context)?;
            prepared.session.making_room(context, None, || {
                let assumed = prepared.assumed_facts(&site)?;
                prepared.inputs.iter().try_for_each(|(id, input)| input.whole(&assumed[id], &site).map(drop))
            })
        })
    }

    /// Runs the query and brings the whole result to the host. There are no batches if there are no rows.
    pub fn collect(&self, context: &ExecutionContext) -> Result<Vec<RecordBatch>> {
        self.stream(context)?.into_batches()
    }

    /// Runs the query to its end. The result then comes to the host a batch at a time.
    ///
    /// A query that does not fit the device is run in parts, whose rows wait in host memory or on disk.
    pub fn stream(&self, context: &ExecutionContext) -> Result<BatchStream> {
        let _range = NvtxRange::new(context.query_id().unwrap_or("query"));
        isolate(|| {
            let query = self.current()?;
            let prepared = &query.prepared;
            let (parameters, limit) = (self.parameter_values()?, context.memory_limit().map(|bytes| bytes as u64));
            let is_too_large = limit.is_some_and(|limit| limit <= prepared.too_large_for.load(Ordering::Relaxed));
            if is_too_large || prepared.session.0.stress.partitions.is_some() {
                return prepared.run_in_tasks(&parameters, context);
            }
            let cause = match query.run_whole(&parameters, context) {
                Err(Error::OutOfMemory(cause)) => cause,
                outcome => return outcome.map(BatchStream::from),
            };
            if let Err(missing) = context.load_compiler() {
                return Err(Error::OutOfMemory(format!("{cause}, and the query cannot be split here: {missing}")));
            }
            tracing::info!("running the query in parts: {cause}");
            let result = prepared.run_in_tasks(&parameters, context)?;
            prepared.too_large_for.fetch_max(limit.unwrap_or(0), Ordering::Relaxed);
            Ok(result)
        })
    }

    /// Runs the query as one program, whose result stays on the device.
    pub(crate) fn run_whole(
        &self,
        parameters: &BTreeMap<&str, Value>,
        context: &ExecutionContext,
    ) -> Result<DeviceResult> {
        self.with_executable(parameters, context, |prepared, executable| {
            executable.run(prepared, parameters, context, None)
        })
    }

    /// Calls `run` on the query as it is best run now: over columns in the session's cache, or else as it was prepared.
    pub(crate) fn with_executable<T>(
        &self,
        parameters: &BTreeMap<&str, Value>,
        context: &ExecutionContext,
        run: impl Fn(&Prepared, &Executable) -> Result<Option<T>>,
    ) -> Result<T> {
        context.check()?;
        if let Some((variant, missing)) = self.prepared.over_kept(parameters, context)? {
            let kept = &self.prepared.session.0.kept;
            kept.note_use(&variant, missing, context);
            let outcome = variant.with_executable(context, &run);
            let lacks_room = matches!(outcome, Err(Error::OutOfMemory(_)));
            if !kept.note_use(&variant, 0, context) || lacks_room {
                self.prepared.outgrown.fetch_max(crate::table::column_cache::allowance(context), Ordering::Relaxed);
            }
            if !lacks_room {
                return outcome;
            }
            tracing::info!("streaming the query's files, since it has no room beside their columns");
        }
        self.prepared.with_executable(context, &run)
    }
}

impl std::fmt::Debug for Query {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Query")
            .field("sql", &self.prepared.source.sql)
            .field("bound", &self.bound)
            .finish_non_exhaustive()
    }
}

/// A query from a plan that was built by hand, over the session's tables.
pub fn query_from_plan(session: &Session, plan: Plan) -> Result<Query> {
    let source = Bound::new(String::new(), plan);
    guard(|| Query::new(session.clone(), source, None, |name| session.table(name)))
}

/// What the compiler would be told of a query's tables.
pub fn facts(query: &Query) -> Result<Facts> {
    guard(|| query.prepared.facts(None))
}

/// The program that a query would run.
pub fn program(query: &Query, target: Target) -> Result<Program> {
    guard(|| Ok(query.prepared.choose(target, None)?.program))
}
