//! Runs DataFusion's binder, and puts its errors into our words.

use std::cell::RefCell;
use std::sync::{Arc, LazyLock};

use arrow::datatypes::{DataType, Field, Schema};
use datafusion_common::config::ConfigOptions;
use datafusion_common::{DataFusionError, SchemaError, TableReference};
use datafusion_expr::planner::{ContextProvider, ExprPlanner, RelationPlanner};
use datafusion_expr::{AggregateUDF, HigherOrderUDF, LogicalPlan, ScalarUDF, TableSource, WindowUDF};
use datafusion_sql::planner::{ParserOptions, SqlToRel};
use datafusion_sql::sqlparser::ast::{Query, Statement};
use rustc_hash::FxHashMap;

use super::Catalog;
use super::declared_functions::declared;
use super::lateral::LateralPlanner;
use super::narrow::{Table, Used};
use super::note::{HIDDEN, Note, NotePlanner, unsuffixed};
use super::source::Source;
pub(super) use crate::build::coerce::plain_type;
use crate::functions::{self, Entry};
use crate::{Diagnostic, Error, Result};

/// All of DataFusion's functions, so that one that we lack can be told from one that does not exist.
struct Registry {
    scalars: FxHashMap<String, Arc<ScalarUDF>>,
    aggregates: FxHashMap<String, Arc<AggregateUDF>>,
    windows: FxHashMap<String, Arc<WindowUDF>>,
    planners: Vec<Arc<dyn ExprPlanner>>,
    relation_planners: [Arc<dyn RelationPlanner>; 1],
    options: ConfigOptions,
}

static REGISTRY: LazyLock<Registry> = LazyLock::new(|| {
    let mut options = ConfigOptions::default();
    options.sql_parser.enable_subquery_sort_elimination = false;
    let (mut scalars, mut aggregates) = (FxHashMap::default(), FxHashMap::default());
    for function in datafusion_functions::all_default_functions() {
        let names = function.aliases().iter().cloned().chain([function.name().to_string()]);
        scalars.extend(names.map(|name| (name, function.clone())));
    }
    for function in datafusion_functions_aggregate::all_default_aggregate_functions() {
        let names = function.aliases().iter().cloned().chain([function.name().to_string()]);
        aggregates.extend(names.map(|name| (name, function.clone())));
    }
    aggregates.remove("nth_value");
    scalars.extend(declared(Entry::is_scalar).map(|(name, function)| (name.to_owned(), Arc::new(function.into()))));
    aggregates
        .extend(declared(Entry::is_aggregate).map(|(name, function)| (name.to_owned(), Arc::new(function.into()))));
    let planners: Vec<Arc<dyn ExprPlanner>> = vec![
        Arc::new(datafusion_functions::core::planner::CoreFunctionPlanner::default()),
        Arc::new(datafusion_functions::datetime::planner::DatetimeFunctionPlanner),
        Arc::new(datafusion_functions::unicode::planner::UnicodeFunctionPlanner),
        Arc::new(datafusion_functions_aggregate::planner::AggregateFunctionPlanner),
    ];
    let windows = datafusion_functions_window::all_default_window_functions().into_iter();
    let mut windows: FxHashMap<_, _> = windows.map(|it| (it.name().to_owned(), it)).collect();
    windows.extend(
        declared(|it| !it.is_scalar() && !it.is_aggregate())
            .map(|(name, function)| (name.to_owned(), Arc::new(function.into()))),
    );
    Registry { scalars, aggregates, windows, planners, relation_planners: [Arc::new(LateralPlanner)], options }
});

pub(super) fn is_scalar_function(name: &str) -> bool {
    REGISTRY.scalars.contains_key(&name.to_ascii_lowercase())
}

pub(super) fn is_aggregate_function(name: &str) -> bool {
    REGISTRY.aggregates.contains_key(&name.to_ascii_lowercase())
}

pub(super) fn is_window_function(name: &str) -> bool {
    REGISTRY.windows.contains_key(name)
}

/// The main name of a function, which may have others.
pub(super) fn function_name(name: &str) -> Option<&'static str> {
    REGISTRY.scalars.get(name).map(|it| it.name()).or_else(|| REGISTRY.aggregates.get(name).map(|it| it.name()))
}

pub(super) fn unknown_function(name: &str) -> Diagnostic {
    let known = REGISTRY.scalars.keys().chain(REGISTRY.aggregates.keys());
    let supported = known.filter(|it| function_name(it).is_some_and(|it| lacking_function(it).is_none()));
    suggest(
        Diagnostic::new(format!("unknown function `{name}`")),
        name,
        supported.chain(REGISTRY.windows.keys()).cloned(),
    )
}

pub(super) fn bind(
    query: Box<Query>,
    catalog: &dyn Catalog,
    notes: Vec<Note>,
    used: Used,
    source: &Source,
) -> Result<LogicalPlan> {
    let mut planners: Vec<Arc<dyn ExprPlanner>> = vec![Arc::new(NotePlanner(notes))];
    planners.extend(REGISTRY.planners.iter().cloned());
    let context = Context { catalog, planners, used: Some(used), tables: RefCell::default() };
    let options = ParserOptions::new()
        .with_parse_float_as_decimal(true)
        .with_collect_spans(true)
        .with_map_string_types_to_utf8view(true);
    let bound = SqlToRel::new_with_options(&context, options).sql_statement_to_plan(Statement::Query(query));
    bound.map_err(|error| context.explain(&error, source))
}

/// Lets `build` make a plan by other means than SQL, from the tables that it looks up by name.
pub(super) fn build(
    catalog: &dyn Catalog,
    source: &Source,
    build: impl FnOnce(&Tables) -> datafusion_common::Result<LogicalPlan>,
) -> Result<LogicalPlan> {
    let context = Context { catalog, planners: vec![], used: None, tables: RefCell::default() };
    build(&|name| context.get_table_source(TableReference::bare(name))).map_err(|error| context.explain(&error, source))
}

pub(super) type Tables<'a> = dyn Fn(&str) -> datafusion_common::Result<Arc<dyn TableSource>> + 'a;

struct Context<'a> {
    catalog: &'a dyn Catalog,
    planners: Vec<Arc<dyn ExprPlanner>>,
    used: Option<Used>,
    /// The catalog is asked once for each name, since it may have to open files.
    tables: RefCell<FxHashMap<String, Result<Arc<Table>>>>,
}

/// The refusal of a function that the binder knows by this main name, unless we have it.
pub(super) fn lacking_function(name: &str) -> Option<Diagnostic> {
    let kind = if is_aggregate_function(name) { "aggregate function" } else { "function" };
    functions::find(name).is_none().then(|| Diagnostic::new(format!("the {kind} {name}")))
}

/// Adds the candidate that is nearest to a name, if any is near.
pub(super) fn suggest(problem: Diagnostic, name: &str, candidates: impl IntoIterator<Item = String>) -> Diagnostic {
    let name = name.to_lowercase();
    let rated = candidates.into_iter().map(|it| (strsim::damerau_levenshtein(&name, &it.to_lowercase()), it));
    match rated.min().filter(|(distance, _)| *distance <= name.len().div_ceil(3)) {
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

pub(super) fn ambiguous_column(name: &str) -> Diagnostic {
    Diagnostic::new(format!("column `{name}` is ambiguous")).with_help("put its table's name before it")
}

impl Context<'_> {
    fn table(&self, name: &str) -> Result<Arc<Table>> {
        let schema = self.catalog.schema(name)?.ok_or_else(|| Error::Invalid(unknown_table(name, self.catalog)))?;
        let fields = schema.fields().iter().map(|field| Field::new(field.name(), plain_type(field.data_type()), true));
        Ok(Arc::new(Table::new(Schema::new(fields.collect::<Vec<_>>()), self.used.as_ref())))
    }

    fn explain(&self, error: &DataFusionError, source: &Source) -> Error {
        let mut span = None;
        let mut cause = error;
        loop {
            cause = match cause {
                DataFusionError::Diagnostic(diagnostic, inner) => {
                    span = diagnostic.span.and_then(|span| source.bound_span(span)).or(span);
                    inner
                }
                DataFusionError::Context(_, inner) => inner,
                DataFusionError::Shared(inner) => inner,
                DataFusionError::Collection(all) if !all.is_empty() => &all[0],
                _ => break,
            };
        }
        let problem = match cause {
            DataFusionError::External(inner) => match inner.downcast_ref::<Error>() {
                Some(Error::Invalid(problem)) => problem.clone(),
                Some(other) => return other.clone(),
                None => Diagnostic::new(inner.to_string()),
            },
            DataFusionError::NotImplemented(what) => {
                let what = what.split(": ").next().filter(|_| what.contains("Span(")).unwrap_or(what);
                return Error::Unsupported(vec![Diagnostic::new(unsuffixed(what)).at(span)]);
            }
            DataFusionError::SchemaError(error, _) => match &**error {
                SchemaError::FieldNotFound { field, valid_fields } => {
                    let written = field.spans().first().and_then(|span| source.bound_span(span));
                    let name = unsuffixed(&field.name);
                    span = written.or(span).or_else(|| source.find(&name));
                    let problem = Diagnostic::new(format!("unknown column `{}`", field.flat_name()));
                    match valid_fields.iter().find(|known| known.name == field.name) {
                        // Only a select item gets this far in SQL.
                        _ if name != field.name => Diagnostic::new(format!("column `{name}` cannot be used here")),
                        Some(known) => problem.with_help(format!("did you mean `{}`?", unsuffixed(&known.flat_name()))),
                        None => suggest(problem, &name, valid_fields.iter().map(|known| unsuffixed(&known.name))),
                    }
                }
                SchemaError::AmbiguousReference { field } => {
                    span = span.or_else(|| source.find(&field.name));
                    ambiguous_column(&field.name)
                }
                other => Diagnostic::new(other.to_string()),
            },
            _ => {
                let message = cause.message();
                let first = message.lines().next().unwrap_or_default();
                let quoted = |before: &str, quote: char| Some(first.split_once(before)?.1.split_once(quote)?.0);
                if let Some(name) = quoted("column \"", '"').filter(|_| first.contains("in the GROUP BY")) {
                    let name = name.strip_prefix(HIDDEN).and_then(|it| it.split_once('.')).map_or(name, |it| it.1);
                    Diagnostic::new(format!("column `{name}` must be in GROUP BY or in an aggregate"))
                } else if first.starts_with("For SELECT DISTINCT") {
                    span = span.or_else(|| source.find("order"));
                    Diagnostic::new("after SELECT DISTINCT, ORDER BY can use only the select items")
                } else if first.contains("non-boolean predicate") {
                    span = span.or_else(|| source.find("where"));
                    let ty = first.rsplit(' ').next().unwrap_or_default().to_lowercase();
                    Diagnostic::new(format!("a condition must be boolean, not {ty}"))
                } else {
                    Diagnostic::new(first)
                }
            }
        };
        let span = problem.span.or(span);
        Error::Invalid(Diagnostic { message: unsuffixed(&problem.message), ..problem }.at(span))
    }
}

impl ContextProvider for Context<'_> {
    fn get_table_source(&self, name: TableReference) -> datafusion_common::Result<Arc<dyn TableSource>> {
        let mut tables = self.tables.borrow_mut();
        let table = tables.entry(name.to_string()).or_insert_with_key(|name| self.table(name));
        Ok(table.clone().map_err(|error| DataFusionError::External(error.into()))?)
    }

    fn get_expr_planners(&self) -> &[Arc<dyn ExprPlanner>] {
        &self.planners
    }

    fn get_relation_planners(&self) -> &[Arc<dyn RelationPlanner>] {
        &REGISTRY.relation_planners
    }

    fn get_function_meta(&self, name: &str) -> Option<Arc<ScalarUDF>> {
        REGISTRY.scalars.get(name).cloned().or_else(|| Some(Arc::new(self.catalog.cuda_function(name)?.into())))
    }

    fn get_higher_order_meta(&self, _: &str) -> Option<Arc<HigherOrderUDF>> {
        None
    }

    fn get_aggregate_meta(&self, name: &str) -> Option<Arc<AggregateUDF>> {
        REGISTRY.aggregates.get(name).cloned()
    }

    fn get_window_meta(&self, name: &str) -> Option<Arc<WindowUDF>> {
        REGISTRY.windows.get(name).cloned()
    }

    fn get_variable_type(&self, _: &[String]) -> Option<DataType> {
        None
    }

    fn options(&self) -> &ConfigOptions {
        &REGISTRY.options
    }

    fn udf_names(&self) -> Vec<String> {
        REGISTRY.scalars.keys().cloned().collect()
    }

    fn higher_order_function_names(&self) -> Vec<String> {
        vec![]
    }

    fn udaf_names(&self) -> Vec<String> {
        REGISTRY.aggregates.keys().cloned().collect()
    }

    fn udwf_names(&self) -> Vec<String> {
        vec![]
    }
}
