//! A prepared query: one plan, compiled once for each device that it runs on.

mod binding;
mod refresh;
mod write;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, Schema, SchemaRef};
use itertools::Itertools;
use parking_lot::Mutex;
use planfuse_compiler::facts::Facts;
use planfuse_compiler::kernel::Target;
use planfuse_compiler::node::{Plan, TableId, Value};
use planfuse_compiler::optimize::{normalize, scan_members};
use planfuse_compiler::program::Program;
use serde::{Deserialize, Serialize};

use self::binding::{Binding, Parameters};
use self::refresh::Provisional;
#[cfg(feature = "sql")]
pub(crate) use self::refresh::Types;
pub use self::write::{Written, write_batches};
use crate::formats::categories::with_categories;
use crate::formats::{Categories, Gpu};
use crate::isolate::{guard, isolate};
use crate::profiling::nvtx_range;
use crate::run::{BatchStream, CacheUse, DeviceResult, Executable, Executor, schema_of};
use crate::table::{Input, Snapshot, find_member};
use crate::tasks::Partitioning;
use crate::{Error, ExecutionContext, PlanFile, Result, Session};

/// A query that has been checked, with the parameters bound so far. Clones share what has been compiled.
#[derive(Clone)]
pub struct Query {
    pub(crate) source: Arc<Bound>,
    pub(crate) parameters: Arc<Parameters>,
    prepared: Arc<Prepared>,
    bound: BTreeMap<String, Binding>,
    /// Set if the fields above rest on samples of its tables. [`Self::current`] then gives the real query.
    provisional: Option<Arc<Provisional>>,
    /// The text that opening its tables has left on a GPU, for as long as the run that opened them lasts.
    _uploaded: Option<Arc<Gpu>>,
}

/// A query as the front end leaves it. Plan files store this, so every later release must read what it serialises to.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Bound {
    /// The query's text. It is empty if the query was built without SQL.
    pub sql: String,
    pub plan: Plan,
    /// The user's rules that have changed the plan, and how often.
    pub own_rules: Vec<(String, usize)>,
    /// The categories of each output that is an ordered categorical. The list is empty if they are not known.
    #[serde(skip)]
    pub categories: Vec<Option<Categories>>,
}

/// A query over one snapshot of each of its tables. Each part owns what it learns from the runs.
struct Prepared {
    executor: Executor,
    cache_use: CacheUse,
    partitioning: Partitioning,
    /// The same query over its tables' files as a run last found them, if they have changed since it was prepared.
    refreshed: Mutex<Option<Arc<Self>>>,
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
    fn new(executor: Executor) -> Arc<Self> {
        let (cache_use, partitioning, refreshed) = Default::default();
        Arc::new(Self { executor, cache_use, partitioning, refreshed })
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
        let offered = |name: &str, member: &str| match &file {
            // Its programs scan just the members that it was compiled over.
            Some(file) => file.stored_type(name, member),
            None => Some(find_member(&table(name).ok()??.schema(), member)?.1),
        };
        let normal = normalize(scan_members(source.plan.clone(), offered))?;
        let input = |(id, fields): (TableId, BTreeSet<usize>)| {
            let name = normal.dag[id].name.clone();
            let table = table(&name)?.ok_or_else(|| session.unknown_table(&name))?;
            let positions = match &file {
                Some(file) => file.positions(&normal.dag[id], &fields, &table.schema())?,
                None => {
                    let (own, schema) = (source.plan.dag[id].fields.len(), table.schema());
                    let member = |field: usize| find_member(&schema, &normal.dag[id].fields[field].name);
                    let position = |field| if field < own { Some(field) } else { Some(member(field)?.0) };
                    let positions =
                        fields.into_iter().map(|field| Some((field, position(field)?))).collect::<Option<_>>();
                    positions
                        .ok_or_else(|| Error::Table(format!("table {name:?} changed while the query was prepared")))?
                }
            };
            Ok::<_, Error>((id, Input { name, table, positions, rows: None }))
        };
        let inputs = normal.scanned_fields().into_iter().map(input).try_collect()?;
        // Looking up a table opens it again if its files have changed.
        session.forget_retired();
        let precompiled = file.map(|file| file.precompiled(&normal));
        let mut executor = Executor::new(session.0.engine.clone(), &source.sql, normal, source.schema(), inputs);
        executor.precompiled = precompiled;
        let (parameters, prepared) = (Arc::new(Parameters::of(&source.plan)), Prepared::new(executor));
        Ok(Self {
            source: Arc::new(source),
            parameters,
            prepared,
            bound: BTreeMap::new(),
            provisional: None,
            _uploaded: None,
        })
    }

    pub(crate) fn executor(&self) -> &Executor {
        &self.prepared.executor
    }

    /// The columns of the result. Before the first run over large files of text, this reads them on the host.
    pub fn schema(&self) -> SchemaRef {
        self.settled().executor().schema.clone()
    }

    /// Loads the columns that the query reads from resident tables onto the context's device, which its first run
    /// there would otherwise do. The query itself is not compiled.
    pub fn load(&self, context: &ExecutionContext) -> Result<()> {
        isolate(|| {
            context.check()?;
            let query = self.current(Some(context))?;
            let executor = query.executor();
            let scanner = executor.scanner(context)?;
            executor.load_interpreter(context)?;
            executor.engine.column_cache.making_room(context, None, || {
                let assumed = executor.assumed_facts(&scanner)?;
                executor.inputs.iter().try_for_each(|(id, input)| input.whole(&assumed[id], &scanner).map(drop))
            })
        })
    }

    /// Compiles the query for the context's device and waits for that, so that no later run there is interpreted.
    ///
    /// Without this, a run does not wait for kernels that it can interpret sooner than they would be compiled. It also
    /// waits for the kernels that the session's earlier runs have left to the background.
    pub fn wait_for_kernels(&self, context: &ExecutionContext) -> Result<()> {
        isolate(|| {
            let query = self.current(Some(context))?;
            let parameters = query.parameter_values()?;
            let wait = |_: &Executor, executable: &Executable| executable.kernels.wait(context.queue()).map(Some);
            match query.with_executable(&parameters, context, wait) {
                // It runs in parts, whose kernels only a run can ask for.
                Ok(()) | Err(Error::OutOfMemory(_)) => {
                    self.executor().engine.kernels.wait_for_background(|| context.check())
                }
                Err(error) => Err(error),
            }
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
        let _range = nvtx_range(context.query_id().unwrap_or("query"));
        isolate(|| {
            let query = self.current(Some(context))?;
            let parameters = query.parameter_values()?;
            let whole = || query.run_whole(&parameters, context);
            query.prepared.partitioning.run(query.executor(), &parameters, context, whole, None)
        })
    }

    /// Runs the query as one program, whose result stays on the device.
    pub(crate) fn run_whole(
        &self,
        parameters: &BTreeMap<&str, Value>,
        context: &ExecutionContext,
    ) -> Result<DeviceResult> {
        self.with_executable(parameters, context, |executor, executable| {
            executable.run(executor, parameters, context, None)
        })
    }

    /// Calls `run` on the query as it is best run now: over columns in the session's cache, or else as it was prepared.
    pub(crate) fn with_executable<T>(
        &self,
        parameters: &BTreeMap<&str, Value>,
        context: &ExecutionContext,
        run: impl Fn(&Executor, &Executable) -> Result<Option<T>>,
    ) -> Result<T> {
        self.prepared.cache_use.with_executable(self.executor(), parameters, context, run)
    }
}

impl std::fmt::Debug for Query {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Query").field("sql", &self.source.sql).field("bound", &self.bound).finish_non_exhaustive()
    }
}

/// A query from a plan that was built by hand, over the session's tables.
pub fn query_from_plan(session: &Session, plan: Plan) -> Result<Query> {
    let source = Bound::new(String::new(), plan);
    guard(|| Query::new(session.clone(), source, None, |name| session.table(name)))
}

/// What the compiler would be told of a query's tables.
pub fn facts(query: &Query) -> Result<Facts> {
    guard(|| query.current(None)?.executor().facts(None))
}

/// The program that a query would run.
pub fn program(query: &Query, target: Target) -> Result<Program> {
    guard(|| Ok(Arc::unwrap_or_clone(query.current(None)?.executor().choose(target, None)?.program)))
}
