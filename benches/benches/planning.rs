//! The time that each stage of compilation takes on each TPC-H query, which only a query's first run pays.
//!
//! `cargo bench --workspace --bench planning -- optimize/q09` runs one. `PLANNING_QUERIES` and `PLANNING_DATA` name
//! folders of other queries and of their tables.

use std::collections::BTreeMap;
use std::hint::black_box;
use std::time::Duration;

use arrow::datatypes::SchemaRef;
use criterion::{Criterion, criterion_group, criterion_main};
use planfuse::{Session, Table, internals};
use planfuse_benches::tpch;
use planfuse_compiler::frontend::{Catalog, bind_sql};
use planfuse_compiler::kernel::Target;
use planfuse_compiler::optimize::{normalize, optimize};
use planfuse_compiler::pipeline::{Known, Tuning, split};
use planfuse_compiler::{emit, lower};

/// The compiler sees only facts about the tables, so they can be small.
const SCALE: f64 = 0.01;

struct Schemas(BTreeMap<String, SchemaRef>);

impl Catalog for Schemas {
    fn schema(&self, name: &str) -> planfuse_compiler::Result<Option<SchemaRef>> {
        Ok(self.0.get(name).cloned())
    }

    fn names(&self) -> Vec<String> {
        self.0.keys().cloned().collect()
    }
}

/// Returns the stage's output, for the next one.
fn stage<T>(criterion: &mut Criterion, name: &str, query: &str, work: impl Fn() -> T) -> T {
    criterion.bench_function(&format!("{name}/{query}"), |bencher| bencher.iter(&work));
    work()
}

/// Registers the tables, and gives their names and the queries.
fn workload(session: &Session) -> (Vec<String>, Vec<(String, String)>) {
    let [Ok(queries), Ok(data)] = ["PLANNING_QUERIES", "PLANNING_DATA"].map(std::env::var) else {
        let register = |(name, schema, batches): (&str, _, _)| {
            session.register(name, Table::from_batches(schema, batches)).map(|()| name.into()).unwrap()
        };
        let list = (0..10_000).map(|item| (item * 7).to_string()).collect::<Vec<_>>().join(", ");
        let long = ("in_list".into(), format!("SELECT count(*) FROM orders WHERE o_custkey IN ({list})"));
        return (
            tpch::tables(SCALE).into_iter().map(register).collect(),
            tpch::queries(SCALE).into_iter().chain([long]).collect(),
        );
    };
    let files = |folder: String| {
        let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
        paths.map(|path| (path.file_stem().unwrap().to_string_lossy().into_owned(), path)).collect::<BTreeMap<_, _>>()
    };
    let tables = files(data).into_iter().map(|(name, path)| session.register(&name, path).map(|()| name).unwrap());
    let queries = files(queries).into_iter().filter(|(_, path)| path.extension().is_some_and(|it| it == "sql"));
    (tables.collect(), queries.map(|(name, path)| (name, std::fs::read_to_string(path).unwrap())).collect())
}

fn planning(criterion: &mut Criterion) {
    let (session, mut schemas) = (Session::builder().kernel_cache(None).build(), Schemas(BTreeMap::new()));
    let (tables, queries) = workload(&session);
    for name in tables {
        session.keep_resident(&name).unwrap();
        schemas.0.insert(name.clone(), session.sql(&format!("SELECT * FROM {name}")).unwrap().schema());
    }
    for (query, sql) in queries {
        let facts = internals::facts(&session.sql(&sql).unwrap()).unwrap();
        let bound = stage(criterion, "bind", &query, || bind_sql(black_box(&sql), &schemas).unwrap());
        let plan =
            stage(criterion, "optimize", &query, || optimize(&normalize(bound.clone()).unwrap(), &facts).unwrap().0);
        let program = stage(criterion, "lower", &query, || {
            let known = Known::new(&plan, &facts, Tuning::default());
            lower::lower(&known, &split(&known).unwrap(), Target::Cuda).unwrap()
        });
        stage(criterion, "cuda", &query, || {
            program.launches.iter().map(|launch| emit::cuda::source(&launch.kernel)).collect::<Vec<_>>()
        });
    }
}

criterion_group! {
    name = benches;
    config = Criterion::default()
        .sample_size(20)
        .warm_up_time(Duration::from_millis(200))
        .measurement_time(Duration::from_secs(1));
    targets = planning
}
criterion_main!(benches);
