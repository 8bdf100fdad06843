//! Runs each file of `tests/sql` on the reference interpreter, and on every device in every mode.
//!
//! planfuse only has queries, so these statements are the runner's own. They run on the interpreter.
//!
//! ```sql
//! CREATE TABLE t (a INT, b TEXT);  INSERT INTO t VALUES (1, 'x'), (NULL, 'y');
//! CREATE TABLE t AS SELECT i % 3 AS a FROM numbers_100;  -- numbers_N has a BIGINT i, from 0 to N - 1
//! ```

mod conversions;
mod lists;
mod zones;

use std::collections::BTreeMap;

use itertools::Itertools;
use libtest_mimic::{Completion, Failed, Trial};
use planfuse::{Error, ExecutionContext, Session};
use planfuse_compiler::eval;
use planfuse_compiler::frontend::Catalog;
use planfuse_compiler::node::{Type, Value};
use planfuse_compiler::program::CLOCK_PARAMETER;
use planfuse_tests::{Database, Mode, Rows, TestDevice, render, render_batches};
use sqllogictest::{DBOutput, DefaultColumnType, ExpectedError, QueryExpect, Record, Runner};

/// The interpreter's `now()`.
const START_OF_2026: i128 = 1_767_225_600_000_000;

/// The files are embedded, so that the binary can be carried to another machine.
macro_rules! topics {
    ($($name:literal),* $(,)?) => { &[$(($name, include_str!(concat!("../sql/", $name, ".slt")))),*] };
}

const TOPICS: &[(&str, &str)] = topics![
    "aggregates",
    "arithmetic",
    "calendar",
    "casts",
    "dates",
    "encodings",
    "errors",
    "formatting",
    "frames",
    "grouping_sets",
    "intervals",
    "join_keys",
    "join_state",
    "joins",
    "json",
    "like",
    "limits",
    "logic",
    "many_first_rows",
    "many_groups",
    "many_joins",
    "many_ranges",
    "many_sorts",
    "many_strings",
    "many_windows",
    "many_zones",
    "maths",
    "names",
    "nested",
    "nulls",
    "recursion",
    "regex",
    "regex_groups",
    "reshaping",
    "rounding",
    "row_counts",
    "samples",
    "sets",
    "sorts",
    "statistics",
    "strings",
    "subqueries",
    "sums",
    "text_casts",
    "text_functions",
    "time_zones",
    "types",
    "unnest",
    "windows",
];

pub fn trials(devices: &[TestDevice]) -> Vec<Trial> {
    let mut trials = vec![Trial::ignorable_test("sql::every_file_is_a_topic", every_file_is_a_topic)];
    for &(topic, script) in TOPICS {
        // The interpreter joins by nested loops.
        let has_many_rows = topic.starts_with("many_");
        // It also leaves loops over lists to kernels.
        if !has_many_rows && !["nested", "unnest"].contains(&topic) {
            trials.push(Trial::test(format!("sql::{topic}::reference"), move || run(topic, script, None)));
        }
        for device in devices {
            for mode in Mode::for_device(device) {
                let mode = if has_many_rows { mode.for_many_rows() } else { mode };
                trials.push(device.trial(&format!("sql::{topic}::{}", mode.name), move |context| {
                    run(topic, script, Some(Engine { mode, session: mode.session(), context: context.clone() }))
                }));
            }
        }
    }
    for device in devices {
        for (name, test) in [conversions::TESTS, lists::TESTS, zones::TESTS].concat() {
            trials.push(device.trial(&format!("sql::columns::{name}"), test));
        }
    }
    trials
}

fn every_file_is_a_topic() -> Result<Completion, Failed> {
    let Ok(folder) = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/sql")) else {
        return Ok(Completion::ignored_with("the source tree is not here"));
    };
    let names: Vec<_> = folder.map_ok(|entry| entry.file_name()).try_collect()?;
    let found = names.iter().filter_map(|name| name.to_str()?.strip_suffix(".slt")).sorted().collect_vec();
    assert_eq!(found, TOPICS.iter().map(|&(topic, _)| topic).sorted().collect_vec());
    Ok(Completion::Completed)
}

/// Reports every record that fails, not only the first.
fn run(topic: &str, script: &str, engine: Option<Engine>) -> Result<(), Failed> {
    let connect = || {
        let mut connection = Connection { engine: engine.clone(), ..Connection::default() };
        connection.database.inputs.parameters.insert(CLOCK_PARAMETER.into(), Value::Exact(START_OF_2026));
        std::future::ready(Ok(connection))
    };
    let (mut runner, mut failures) = (Runner::new(connect), vec![]);
    for mut record in sqllogictest::parse_with_name(script, format!("tests/sql/{topic}.slt"))? {
        if let (None, Record::Query { expected: QueryExpect::Error(message), .. }) = (&engine, &mut record) {
            *message = ExpectedError::Empty;
        }
        failures.extend(runner.run(record).err().map(|failure| failure.display(false).to_string()));
    }
    if failures.is_empty() { Ok(()) } else { Err(failures.join("\n").into()) }
}

pub fn output(rows: Vec<Vec<String>>) -> DBOutput<DefaultColumnType> {
    DBOutput::Rows { types: vec![DefaultColumnType::Any; rows.first().map_or(0, Vec::len)], rows }
}

#[derive(Clone)]
struct Engine {
    mode: Mode,
    session: Session,
    context: ExecutionContext,
}

#[derive(Default)]
struct Connection {
    /// Without one, the interpreter answers queries too.
    engine: Option<Engine>,
    database: Database,
    /// The names and SQL types of the columns that `CREATE TABLE` listed.
    declared: BTreeMap<String, Vec<(String, String)>>,
}

impl sqllogictest::DB for Connection {
    type Error = Error;
    type ColumnType = DefaultColumnType;

    fn run(&mut self, sql: &str) -> Result<DBOutput<DefaultColumnType>, Error> {
        for word in sql.split(|character: char| !character.is_alphanumeric() && character != '_') {
            if let Some(Ok(count)) = word.strip_prefix("numbers_").map(str::parse)
                && self.database.schema(word)?.is_none()
            {
                let rows = (0..count).map(|number| vec![Value::Exact(number)]).collect();
                self.define(word, (vec![("i".into(), Type::Int64)], rows))?;
            }
        }
        match sql.splitn(4, char::is_whitespace).collect_vec()[..] {
            ["CREATE", "TABLE", name, rest] => self.create(name, rest)?,
            ["INSERT", "INTO", name, rest] => self.insert(name, rest.trim_start_matches("VALUES"))?,
            _ => return self.query(sql).map(output),
        }
        Ok(DBOutput::StatementComplete(0))
    }

    fn engine_name(&self) -> &str {
        self.engine.as_ref().map_or("reference", |engine| engine.mode.name)
    }
}

type Contents = (Vec<(String, Type)>, Rows);

impl Connection {
    fn query(&self, sql: &str) -> Result<Vec<Vec<String>>, Error> {
        if let Some(Engine { session, context, .. }) = &self.engine {
            return Ok(render_batches(&session.sql(sql)?.collect(context)?));
        }
        let (columns, rows) = self.interpret(sql)?;
        Ok(rows.iter().map(|row| columns.iter().zip(row).map(|((_, ty), it)| render(*ty, it)).collect()).collect())
    }

    fn create(&mut self, name: &str, definition: &str) -> Result<(), Error> {
        if let Some(query) = definition.strip_prefix("AS") {
            return self.define(name, self.interpret(query)?);
        }
        let columns = items(inside(definition)).into_iter().filter_map(|column| column.split_once(' '));
        let columns = columns.map(|(name, ty)| (name.to_owned(), ty.to_owned())).collect_vec();
        let nulls = columns.iter().map(|(name, ty)| format!("CAST(NULL AS {ty}) AS {name}")).join(", ");
        self.declared.insert(name.into(), columns);
        self.define(name, self.interpret(&format!("SELECT {nulls} WHERE false"))?)
    }

    fn insert(&mut self, name: &str, tuples: &str) -> Result<(), Error> {
        let (mut columns, mut rows) = (vec![], self.database.inputs.tables[name].clone());
        for tuple in items(tuples) {
            let cells = items(inside(tuple)).into_iter().zip_eq(&self.declared[name]);
            let list = cells.map(|(cell, (name, ty))| format!("CAST({cell} AS {ty}) AS {name}")).join(", ");
            let contents = self.interpret(&format!("SELECT {list}"))?;
            columns = contents.0;
            rows.extend(contents.1);
        }
        self.define(name, (columns, rows))
    }

    fn interpret(&self, sql: &str) -> Result<Contents, Error> {
        let plan = self.database.bind(sql)?;
        let rows = eval::run(&plan, &self.database.inputs).map_err(|failure| Error::Table(failure.to_string()))?;
        Ok((plan.outputs().iter().map(|output| (output.name.clone(), plan.dag[output.column].ty)).collect(), rows))
    }

    fn define(&mut self, name: &str, (columns, rows): Contents) -> Result<(), Error> {
        self.database.define(name, columns, rows);
        let Some(Engine { mode, session, .. }) = &self.engine else { return Ok(()) };
        mode.register(session, name, self.database.table(name, mode))
    }
}

/// What lies between the outer parentheses.
fn inside(text: &str) -> &str {
    let text = text.trim();
    &text[1..text.len() - 1]
}

/// Splits at the commas that are in neither quotes nor parentheses.
fn items(list: &str) -> Vec<&str> {
    let (mut depth, mut quoted) = (0, false);
    let separates = |character| {
        quoted ^= character == '\'';
        depth += if quoted { 0 } else { i32::from("([".contains(character)) - i32::from(")]".contains(character)) };
        character == ',' && depth == 0 && !quoted
    };
    list.split(separates).map(str::trim).collect()
}
