//! A prepared query: one plan, compiled once for each device that it runs on.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use itertools::Itertools;
use parking_lot::Mutex;
use planfuse_compiler::facts::Facts;
use planfuse_compiler::kernel::Target;
use planfuse_compiler::lower::lower;
use planfuse_compiler::node::{Plan, TableId, Type, Value};
use planfuse_compiler::optimize::{normalize, optimize, optimize_barely};
use planfuse_compiler::pipeline::{Known, Pipelines, split};
use planfuse_compiler::program::Program;
use rustc_hash::FxHashMap;

use crate::ablation::Without;
use crate::context::Range;
use crate::device::DeviceId;
use crate::isolate::{guard, isolate};
use crate::run::{BatchStream, Executable, Input};
use crate::table::Snapshot;
use crate::{Diagnostic, Error, ExecutionContext, Parameter, Result, Session};

/// A query that has been checked, with the parameters bound so far. Clones share what has been compiled.
#[derive(Clone)]
pub struct Query {
    pub(crate) prepared: Arc<Prepared>,
    bound: BTreeMap<String, Parameter>,
}

pub(crate) struct Prepared {
    pub session: Session,
    pub sql: String,
    /// As it was bound, and then without subqueries and unused columns.
    pub logical: Plan,
    normal: Plan,
    pub schema: SchemaRef,
    parameters: BTreeMap<String, Type>,
    inputs: BTreeMap<TableId, Input>,
    compiled: Mutex<FxHashMap<DeviceId, Arc<Slot>>>,
    /// A run has been short of memory, so state is sized by its rows rather than by the range of its keys.
    frugal: AtomicBool,
}

/// Locked while it is filled, so that threads which arrive together compile once.
type Slot = Mutex<Option<Arc<Executable>>>;

impl Query {
    pub(crate) fn new(
        session: Session,
        sql: &str,
        logical: Plan,
        table: impl Fn(&str) -> Result<Option<Arc<Snapshot>>>,
    ) -> Result<Self> {
        let normal = normalize(logical.clone())?;
        let input = |(id, fields)| {
            let name: &str = &normal.dag[id as TableId].name;
            let table = table(name)?.ok_or_else(|| Error::Table(format!("no table is named {name:?}")))?;
            Ok::<_, Error>((id, Input { table, fields }))
        };
        let inputs = normal.scanned_fields().into_iter().map(input).try_collect()?;
        let fields = logical.outputs().iter().map(|output| Field::new(&output.name, output.arrow.clone(), true));
        let (schema, parameters) = (Arc::new(Schema::new(fields.collect_vec())), logical.parameters());
        let (compiled, frugal) = Default::default();
        let prepared =
            Prepared { session, sql: sql.into(), logical, normal, schema, parameters, inputs, compiled, frugal };
        Ok(Self { prepared: Arc::new(prepared), bound: BTreeMap::new() })
    }

    /// The columns of the result.
    pub fn schema(&self) -> SchemaRef {
        self.prepared.schema.clone()
    }

    /// The name, without its `$`, and the type of each parameter.
    pub fn parameters(&self) -> Vec<(String, DataType)> {
        self.prepared.parameters.iter().map(|(name, ty)| (name.clone(), ty.to_arrow())).collect()
    }

    /// This query with a value for `$name`. Nothing is compiled again. A wrong name or value is an error of the run.
    #[must_use]
    pub fn bind(&self, name: &str, value: impl Into<Parameter>) -> Self {
        let mut query = self.clone();
        query.bound.insert(name.strip_prefix('$').unwrap_or(name).into(), value.into());
        query
    }

    /// Loads the columns that the query reads from resident tables onto the context's device, which its first run
    /// there would otherwise do. Nothing is compiled.
    pub fn load(&self, context: &ExecutionContext) -> Result<()> {
        guard(|| context.check().and_then(|()| self.prepared.facts(Some(context))).map(drop))
    }

    /// Runs the query and brings the whole result to the host. There are no batches if there are no rows.
    pub fn collect(&self, context: &ExecutionContext) -> Result<Vec<RecordBatch>> {
        self.stream(context)?.into_batches()
    }

    /// Runs the query. The result stays on the device, and comes to the host a batch at a time.
    pub fn stream(&self, context: &ExecutionContext) -> Result<BatchStream> {
        let _range = Range::new(context.query_id().unwrap_or("query"));
        isolate(|| {
            let (parameters, mut retried) = (self.parameter_values()?, self.prepared.frugal.load(Ordering::Relaxed));
            loop {
                context.check()?;
                let slot = self.prepared.compiled.lock().entry(context.queue().device()).or_default().clone();
                let executable = {
                    let mut slot = slot.lock();
                    match slot.as_ref().filter(|executable| executable.is_current()) {
                        Some(executable) => executable.clone(),
                        None => slot.insert(Arc::new(self.prepared.compile(context)?)).clone(),
                    }
                };
                match executable.run(&self.prepared, &parameters, context) {
                    Ok(Some(batches)) => return Ok(batches),
                    Ok(None) => {}
                    Err(Error::OutOfMemory(cause)) if !mem::replace(&mut retried, true) => {
                        tracing::info!("compiling again without dense tables: {cause}");
                        self.prepared.frugal.store(true, Ordering::Relaxed);
                        slot.lock().take();
                    }
                    Err(error) => return Err(error),
                }
            }
        })
    }

    fn parameter_values(&self) -> Result<BTreeMap<&str, Value>> {
        let wanted = &self.prepared.parameters;
        let list = || wanted.keys().map(|name| format!("${name}")).join(", ");
        if let Some(name) = self.bound.keys().find(|name| !wanted.contains_key(*name)) {
            let help = if wanted.is_empty() { "it has none".into() } else { format!("it has {}", list()) };
            return Err(Error::Invalid(Diagnostic::new(format!("the query has no parameter ${name}")).with_help(help)));
        }
        let value = |(name, ty): (&'_ String, &Type)| match self.bound.get(name) {
            Some(parameter) => parameter.to_value(name, *ty),
            None => Err(Error::Invalid(Diagnostic::new(format!("parameter ${name}, of type {ty}, has no value")))),
        };
        wanted.iter().map(|entry| Ok((entry.0.as_str(), value(entry)?))).collect()
    }
}

impl std::fmt::Debug for Query {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Query").field("sql", &self.prepared.sql).field("bound", &self.bound).finish_non_exhaustive()
    }
}

impl Prepared {
    /// With a context, resident columns are loaded on its device while their facts are gathered.
    pub fn facts(&self, context: Option<&ExecutionContext>) -> Result<Facts> {
        let _range = Range::new("load tables");
        self.inputs.iter().map(|(&id, input)| Ok((id, input.table.facts(&input.fields, context)?))).collect()
    }

    pub fn optimized(&self, facts: &Facts) -> Result<Plan> {
        let _range = Range::new("optimize");
        Ok(match Without::from_environment()? {
            _ if self.session.0.stress.skip_optimizer => self.normal.clone(),
            Some(Without::Rules) => optimize_barely(&self.normal, facts)?,
            _ => optimize(&self.normal, facts)?,
        })
    }

    /// Runs `finish` on the query's pipelines.
    pub fn with_pipelines<T>(&self, facts: &Facts, finish: impl FnOnce(&Known, &Pipelines) -> Result<T>) -> Result<T> {
        let plan = self.optimized(facts)?;
        let _range = Range::new("lower");
        let mut tuning = self.session.0.stress.tuning;
        tuning.frugal |= self.frugal.load(Ordering::Relaxed);
        tuning.unfused |= Without::from_environment()? == Some(Without::Fusion);
        let known = Known::new(&plan, facts, tuning);
        finish(&known, &split(&known)?)
    }

    pub fn program(&self, facts: &Facts, target: Target) -> Result<Program> {
        self.with_pipelines(facts, |known, pipelines| Ok(lower(known, pipelines, target)?))
    }

    fn compile(&self, context: &ExecutionContext) -> Result<Executable> {
        // Read before the facts, so that a promise withdrawn meanwhile makes this executable stale.
        let versions = self.inputs.values().map(|input| input.table.version()).collect();
        let facts = self.facts(Some(context))?;
        let program = self.program(&facts, context.queue().target())?;
        Executable::new(program, facts, self.inputs.clone(), versions, &self.session, context)
    }
}

/// A query from a plan that was built by hand, over the session's tables.
pub fn query_from_plan(session: &Session, plan: Plan) -> Result<Query> {
    guard(|| Query::new(session.clone(), "", plan, |name| session.table(name)))
}

/// What the compiler would be told of a query's tables.
pub fn facts(query: &Query) -> Result<Facts> {
    guard(|| query.prepared.facts(None))
}

/// The program that a query would run.
pub fn program(query: &Query, target: Target) -> Result<Program> {
    guard(|| query.prepared.program(&query.prepared.facts(None)?, target))
}
