//! The ways in that need the front end: SQL, frames, other tools' plans, declared tables, and the user's functions and
//! rewrite rules.

mod statements;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, SchemaRef};
use itertools::Itertools;
use planfuse_compiler::frontend::{
    Catalog, CudaFunction, Declaration, Rewrite, SqlFunction, bind_frame, bind_sql, bind_substrait, compare_as_uuids,
    declare, order_by_categories,
};
use planfuse_compiler::node::Plan;

use self::statements::Dependencies;
pub(crate) use self::statements::Statements;
use crate::formats::Opening;
use crate::frame::Frame;
use crate::isolate::{guard, isolate};
use crate::profiling::nvtx_range;
use crate::query::{Bound, Types};
use crate::table::{Registered, Snapshot};
use crate::{Error, Query, Result, Session, Table};

#[derive(Clone, Default)]
pub(crate) struct Functions {
    sql: BTreeMap<String, Arc<SqlFunction>>,
    cuda: BTreeMap<String, CudaFunction>,
}

impl Session {
    /// Parses and checks one query. It is compiled for a device when it first runs there. Of large files of text it reads
    /// only the start, so the first run may find a fault in them, or that the query does not fit their types.
    ///
    /// The session remembers its latest statements. So the same text gives the same query, with all that it has
    /// compiled and learnt, until its tables or their files change, or a function or a rule is added.
    pub fn sql(&self, sql: &str) -> Result<Query> {
        isolate(|| {
            if let Some(query) = self.0.statements.find(sql, self) {
                return Ok(query);
            }
            let text = sql.to_owned();
            Lookup::new(self).prepare(sql, move |catalog| bind_sql(&text, catalog))
        })
    }

    /// As [`Self::sql`], for a query that was built without SQL.
    pub fn frame(&self, frame: &Frame) -> Result<Query> {
        let frame = frame.clone();
        isolate(|| Lookup::new(self).prepare("", move |catalog| bind_frame(&frame, catalog)))
    }

    /// As [`Self::sql`], for a Substrait plan in JSON or in protobuf's binary form. Its tables and their columns are found
    /// by name, in any letter case. Whatever it asks for that planfuse would do differently is refused.
    pub fn substrait(&self, plan: &[u8]) -> Result<Query> {
        let plan = plan.to_vec();
        isolate(|| Lookup::new(self).prepare("", move |catalog| bind_substrait(&plan, catalog)))
    }

    /// As [`Self::sql`], for a logical plan of DataFusion 56, optimised or not. Its scans read this session's tables of
    /// the same names, and never their own sources. It needs the crate's feature `datafusion`.
    ///
    /// ```
    /// use planfuse::{ExecutionContext, LogicalPlan, Session};
    ///
    /// fn count_rows(session: &Session, plan: &LogicalPlan) -> planfuse::Result<usize> {
    ///     let batches = session.datafusion(plan)?.collect(&ExecutionContext::cpu())?;
    ///     Ok(batches.iter().map(|batch| batch.num_rows()).sum())
    /// }
    /// ```
    #[cfg(feature = "datafusion")]
    pub fn datafusion(&self, plan: &crate::LogicalPlan) -> Result<Query> {
        isolate(|| {
            Lookup::new(self).query("", &|catalog| planfuse_compiler::frontend::bind_logical_plan(plan, catalog))
        })
    }

    /// Defines a scalar function for SQL that is prepared from now on. The `body` is an expression over the
    /// `parameters`, and takes the place of each call, so it fuses with the rest and has the types of the arguments.
    ///
    /// It replaces or hides any function of that name. The body may call functions that are already defined, as they
    /// are now, but has no subquery, aggregate or recursion.
    ///
    /// ```
    /// let session = planfuse::Session::new();
    /// session.add_sql_function("net", &["price", "discount"], "price * (1 - discount)")?;
    /// assert_eq!(session.sql("SELECT net(200, 0.25)")?.schema().field(0).name(), "net(200, 0.25)");
    /// # Ok::<(), planfuse::Error>(())
    /// ```
    pub fn add_sql_function(&self, name: &str, parameters: &[&str], body: &str) -> Result<()> {
        let function = guard(|| Ok(SqlFunction::define(name, parameters, body, &Lookup::new(self))?))?;
        Arc::make_mut(&mut self.0.functions.write()).sql.insert(function.name().into(), function.into());
        Ok(())
    }

    /// Defines a scalar function in CUDA C, which is compiled into the kernels that call it. The `body` is the
    /// statements of a C function of the `parameters`. Its result must depend on them alone, and it is not called with a
    /// NULL, which gives NULL. A query that calls it runs only on a GPU.
    ///
    /// ```
    /// use planfuse::arrow::datatypes::DataType::{Int32, Int64};
    /// let session = planfuse::Session::new();
    /// session.add_cuda_function("bits", &[("x", Int64)], Int32, "return __popcll(x);")?;
    /// assert_eq!(session.sql("SELECT bits(7)")?.schema().field(0).data_type(), &Int32);
    /// # Ok::<(), planfuse::Error>(())
    /// ```
    pub fn add_cuda_function(
        &self,
        name: &str,
        parameters: &[(&str, DataType)],
        result: DataType,
        body: &str,
    ) -> Result<()> {
        let function = guard(|| Ok(CudaFunction::define(name, parameters, &result, body)?))?;
        let mut functions = self.0.functions.write();
        let Functions { sql, cuda } = Arc::make_mut(&mut functions);
        sql.remove(function.name());
        cuda.insert(function.name().into(), function);
        Ok(())
    }

    /// Registers a table without data for each `CREATE TABLE` statement, and returns their names. Queries over them can
    /// be explained and [compiled ahead of time](Query::compile), but not run.
    pub fn declare(&self, statements: &str) -> Result<Vec<String>> {
        let register =
            |table: Declaration| self.register(&table.name, Table::of_source(table.clone())).map(|()| table.name);
        guard(|| Ok(declare(statements)?))?.into_iter().map(register).collect()
    }

    /// Replaces the SQL expression `pattern` by `replacement` in queries that are prepared from now on. Each variable
    /// stands for any expression of its type.
    ///
    /// Rules are tried in the order of these calls, once on each expression as it was written, before the built-in
    /// rules. The caller vouches that both sides give the same value, for NULL too.
    pub fn add_rule(&self, name: &str, variables: &[(&str, DataType)], pattern: &str, replacement: &str) -> Result<()> {
        let rule = guard(|| Ok(Rewrite::bind(name, variables, pattern, replacement)?))?;
        self.0.rewrites.write().push(rule);
        Ok(())
    }
}

/// The session's tables and functions as one query sees them: each name is resolved once.
struct Lookup<'a> {
    session: &'a Session,
    used: RefCell<Dependencies>,
    /// The binder carries only the compiler's errors, so one of ours waits here.
    failure: RefCell<Option<Error>>,
    /// Whether a sample may stand in for a table of large text, and the tables for which one does.
    takes_samples: bool,
    sampled: RefCell<Vec<(String, Arc<Registered>)>>,
}

/// Binds a query against a catalog.
trait Bind: Fn(&dyn Catalog) -> planfuse_compiler::Result<Plan> {}
impl<F: Fn(&dyn Catalog) -> planfuse_compiler::Result<Plan>> Bind for F {}

impl<'a> Lookup<'a> {
    fn new(session: &'a Session) -> Self {
        Self::having(session, Dependencies::new(session))
    }

    fn having(session: &'a Session, used: Dependencies) -> Self {
        Self {
            session,
            used: used.into(),
            failure: RefCell::default(),
            takes_samples: false,
            sampled: RefCell::default(),
        }
    }

    /// Binds a query. If it reads large text that has not been opened, it is checked against a sample of that, and bound
    /// again once a run has opened the text. A query with a text is then remembered.
    fn prepare(self, sql: &str, bind: impl Bind + Send + Sync + 'static) -> Result<Query> {
        let lookup = Self { takes_samples: true, ..self };
        let provisional = lookup.query(sql, &bind);
        let (session, used, sampled) = (lookup.session.clone(), lookup.used.into_inner(), lookup.sampled.into_inner());
        if sampled.is_empty() {
            return provisional.inspect(|query| session.0.statements.remember(sql, query.clone(), used));
        }
        let (sql, stress) = (sql.to_owned(), session.0.engine.stress);
        let open_and_bind = move |opening: &Opening| {
            let mut used = used.clone();
            for (name, table) in &sampled {
                used.tables.insert(name.clone(), Some(table.open(opening)?));
            }
            let lookup = Lookup::having(&session, used);
            let query = lookup.query(&sql, &bind)?;
            session.0.statements.remember(&sql, query.clone(), lookup.used.into_inner());
            Ok(query)
        };
        match provisional {
            Ok(query) => Ok(query.until(Box::new(open_and_bind), Types::Likely)),
            // Later rows may have the column or the type that the query needs, but no table can come of them.
            Err(Error::Invalid(problem)) if problem.missing_table.is_some() => Err(Error::Invalid(problem)),
            Err(_) => open_and_bind(&Opening::under(stress)),
        }
    }

    fn query(&self, sql: &str, bind: &impl Bind) -> Result<Query> {
        let (_range, session) = (nvtx_range("bind"), self.session);
        let mut plan = bind(self).map_err(|error| {
            let error = self.failure.take().unwrap_or(error.into());
            if session.0.allow_files { error.with_folder_help() } else { error }
        })?;
        let apply = |rule: &Rewrite| (rule.name().to_owned(), rule.apply(&mut plan));
        let rules = self.used.borrow().rules;
        let own_rules =
            session.0.rewrites.read()[..rules].iter().map(apply).filter(|(_, times)| *times > 0).collect_vec();
        compare_as_uuids(&mut plan, |name, field| self.table(name).ok().flatten().is_some_and(|it| it.is_uuid(field)));
        let categories = order_by_categories(&mut plan, |name, field| self.table(name).ok()??.categories(field))?;
        Query::new(session.clone(), Bound { sql: sql.into(), plan, own_rules, categories }, None, |name| {
            self.table(name)
        })
    }

    fn table(&self, name: &str) -> Result<Option<Arc<Snapshot>>> {
        if let Some(known) = self.used.borrow().tables.get(name) {
            return Ok(known.clone());
        }
        let open = |table: Arc<Registered>| match self.takes_samples.then(|| table.sample()).flatten() {
            Some(sample) => {
                self.sampled.borrow_mut().push((name.into(), table));
                Ok(sample)
            }
            None => table.snapshot(),
        };
        let table = self.session.registered(name)?.map(open).transpose()?;
        self.used.borrow_mut().tables.insert(name.into(), table.clone());
        Ok(table)
    }
}

impl Catalog for Lookup<'_> {
    fn schema(&self, name: &str) -> planfuse_compiler::Result<Option<SchemaRef>> {
        self.table(name).map(|table| table.map(|table| table.own_schema())).map_err(|error| {
            let message = error.to_string();
            self.failure.replace(Some(error));
            planfuse_compiler::Error::invalid(message)
        })
    }

    fn names(&self) -> Vec<String> {
        self.used.borrow_mut().names.get_or_insert_with(|| self.session.table_names()).clone()
    }

    fn function(&self, name: &str) -> Option<Arc<SqlFunction>> {
        self.used.borrow().functions.sql.get(name).cloned()
    }

    fn cuda_function(&self, name: &str) -> Option<CudaFunction> {
        self.used.borrow().functions.cuda.get(name).cloned()
    }
}
