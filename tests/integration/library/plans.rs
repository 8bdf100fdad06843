//! Plan files: compiled without a GPU, and then right on any data.

use arrow::array::record_batch;
use arrow::compute::cast;
use arrow::datatypes::DataType;
use planfuse::internals::{program_for, with_other_contract};
use planfuse::{PlanFile, Stage};
use planfuse_compiler::node::{Function, Op};
use serde_json::Value as Json;

use super::*;

tests![
    a_plan_is_right_on_other_data,
    a_plan_keeps_the_loop_of_a_recursive_query,
    a_plan_from_schemas_checks_not_null,
    tables_may_have_other_columns_but_not_other_types,
    an_older_plan_keeps_working,
    a_card_runs_ptx_or_has_the_query_compiled_again,
];

const SQL: &str = "SELECT name, sum(n * 3) AS total, count(*) FROM facts JOIN names ON n = id \
                   WHERE name <> 'b' AND n > $floor GROUP BY name ORDER BY name";

fn names(rows: &[(Option<i64>, &str)]) -> RecordBatch {
    let (ids, names): (Vec<_>, Vec<_>) = rows.iter().copied().unzip();
    let names = Arc::new(arrow::array::StringArray::from(names));
    RecordBatch::try_from_iter([("id", Arc::new(Int64Array::from(ids)) as ArrayRef), ("name", names)]).unwrap()
}

fn usual_names() -> RecordBatch {
    names(&[(Some(1), "a"), (Some(2), "b"), (Some(3), "c")])
}

fn with_tables(mode: Mode, facts: RecordBatch, names: RecordBatch) -> planfuse::Result<Session> {
    let session = mode.session();
    mode.register(&session, "facts", facts)?;
    mode.register(&session, "names", names).map(|()| session)
}

fn architecture(context: &ExecutionContext) -> String {
    context.architecture().unwrap_or("sm_90".into())
}

fn a_plan_is_right_on_other_data(context: &ExecutionContext) -> Outcome {
    let compiled_against = with_tables(Mode::named("streamed"), numbers([1, 1, 2, 3]), usual_names())?;
    let bytes = compiled_against.sql(SQL)?.compile(&[&architecture(context)])?.as_bytes().to_vec();
    let file = PlanFile::from_bytes(bytes)?;
    assert_eq!((file.sql(), file.table_names()), (SQL, vec!["facts".into(), "names".into()]));
    let huge = 1 << 60;
    let unruly = names(&[
        (Some(huge), "z"),
        (None, "y"),
        (Some(1), "a"),
        (Some(1), "b"),
        (Some(1), "a long name, of many bytes"),
    ]);
    let cases = [
        (numbers([1, 1, 2, 3]), usual_names(), "specialised for", "a 6 2; c 9 1"),
        (numbers([3, 3, 2, 1, 3]), usual_names(), "fitted", "a 3 1; c 27 3"),
        (
            numbers([11, 11, 12, 13]),
            names(&[(Some(11), "b"), (Some(12), "c"), (Some(13), "d")]),
            "fitted",
            "c 36 1; d 39 1",
        ),
        (
            numbers([1, huge, 5]),
            unruly,
            "with new kernels",
            "a 3 1; a long name, of many bytes 3 1; z 3458764513820540928 1",
        ),
        (numbers((0..90_000).map(|n| n % 3 + 1)), usual_names(), "with new kernels", "a 90000 30000; c 270000 30000"),
        (numbers([]), usual_names(), "with new kernels", ""),
    ];
    for ((facts, names, program, expected), mode) in cases.into_iter().cartesian_product(streamed_and_resident()) {
        let session = with_tables(mode, facts, names)?;
        let query = session.plan(&file)?.bind("floor", 0);
        let chosen = program_for(&query)?.ok_or("the file was not used")?;
        assert!(chosen.contains(program), "{expected}: {chosen}");
        assert_eq!([answer(&query, context)?, answer(&query, context)?], [expected; 2]);
        if context.architecture().is_some() && program != "with new kernels" {
            assert_eq!(session.cache_stats().compiled, 0);
        }
    }
    let outdated = compiled_against.plan(&with_other_contract(&file)?)?.bind("floor", 0);
    assert_eq!((program_for(&outdated)?, &*answer(&outdated, context)?), (None, "a 6 2; c 9 1"));
    let query = compiled_against.plan(&file)?;
    assert_fails(query.collect(context), "$floor, of type int64, has no value");
    assert_fails(query.bind("floor", "low").collect(context), "$floor takes a value of type int64");
    let overflowing = with_tables(Mode::named("resident"), numbers([i64::MAX]), names(&[(Some(i64::MAX), "a")]))?;
    assert_fails(overflowing.plan(&file)?.bind("floor", 0).collect(context), "overflow of int64 in n * 3");
    Ok(())
}

fn a_plan_keeps_the_loop_of_a_recursive_query(context: &ExecutionContext) -> Outcome {
    let sql = "WITH RECURSIVE r(k) AS (SELECT 0 UNION SELECT n FROM r JOIN facts ON n = k + 1) SELECT max(k) FROM r";
    let session_with = |facts| with_tables(Mode::named("streamed"), facts, usual_names());
    let bytes = session_with(numbers([1, 2, 3, 5]))?.sql(sql)?.compile(&[&architecture(context)])?.as_bytes().to_vec();
    let file = PlanFile::from_bytes(bytes)?;
    for (facts, expected) in [(numbers([1, 2, 3, 5]), "3"), (numbers([4, 1, 3, 2]), "4"), (numbers(0..40), "39")] {
        assert_eq!(answer(&session_with(facts)?.plan(&file)?, context)?, expected);
    }
    Ok(())
}

fn a_plan_from_schemas_checks_not_null(context: &ExecutionContext) -> Outcome {
    let declared = session();
    assert_eq!(
        declared.declare("CREATE TABLE facts (n BIGINT); CREATE TABLE names (id BIGINT NOT NULL)")?,
        ["facts", "names"]
    );
    let query = declared.sql("SELECT count(*) FROM facts WHERE n NOT IN (SELECT id FROM names)")?;
    assert_fails(query.collect(context), "has a schema but no data");
    let file = query.compile(&[&architecture(context)])?;
    let cases = [(usual_names(), "specialised for the NOT NULL columns", "2"), (names(&[(None, "")]), "general", "0")];
    for ((names, program, expected), mode) in cases.into_iter().cartesian_product(streamed_and_resident()) {
        let query = with_tables(mode, numbers(1..=5), names)?.plan(&file)?;
        assert_eq!((program_for(&query)?.as_deref(), &*answer(&query, context)?), (Some(program), expected));
    }
    Ok(())
}

fn tables_may_have_other_columns_but_not_other_types(context: &ExecutionContext) -> Outcome {
    let file = with_tables(Mode::named("resident"), numbers([1, 3]), usual_names())?
        .sql(SQL)?
        .compile(&[&architecture(context)])?;
    let [id, name] = [0, 1].map(|at| usual_names().column(at).clone());
    let coded = cast(&name, &DataType::Dictionary(DataType::Int8.into(), DataType::LargeUtf8.into()))?;
    let shuffled = RecordBatch::try_from_iter([("name", coded), ("extra", name.clone()), ("id", id.clone())])?;
    for mode in streamed_and_resident() {
        let query = with_tables(mode, numbers([1, 3]), shuffled.clone())?.plan(&file)?;
        assert_eq!(answer(&query.bind("floor", 0), context)?, "a 3 1; c 9 1");
        assert!(program_for(&query)?.is_some_and(|program| program.starts_with("specialised for")));
    }
    let wrong = record_batch!(("id", Int32, [1]), ("Name", Utf8, ["a"]))?;
    let refusal = assert_fails(
        with_tables(Mode::named("streamed"), numbers([1]), wrong)?.plan(&file),
        "table \"names\" does not fit",
    );
    let problems = r#"its column "id" is int32 where the plan needs int64; it has no column "name" (but has "Name")"#;
    assert!(matches!(refusal, Error::Plan(message) if message.ends_with(problems)));
    let numbered = record_batch!(("id", Int64, [1]), ("name", Int64, [7]))?;
    assert_fails(with_tables(Mode::named("streamed"), numbers([1]), numbered)?.plan(&file), "read option text=name");
    assert_fails(session().plan(&file), "no table is named");
    Ok(())
}

/// Each plan in `tests/plans` was written by the release that brought in its format, and is never written again.
fn an_older_plan_keeps_working(context: &ExecutionContext) -> Outcome {
    let file = PlanFile::from_bytes(include_bytes!("../../plans/format-1.plan"))?;
    assert_fails(file.explain(Stage::Cuda), "for another release of planfuse (0.1.0)");
    let session = with_tables(Mode::named("streamed"), numbers([1, 1, 2, 3, 9]), usual_names())?;
    let query = session.plan(&file)?.bind("floor", 1);
    assert_eq!(
        answer(&query, context)?,
        ["c! 4.5", "b! 3", "none 13.5"].map(|row| format!("{row} 2020-02-01 00:00:00 1")).join("; ")
    );
    assert_eq!(query.explain(Stage::Logical)?, file.explain(Stage::Logical)?);
    assert_eq!(program_for(&query)?, None);
    Ok(())
}

/// A new operator or function gets an entry in the list. Those that are there never change.
pub fn every_operator_keeps_its_stored_form() -> Outcome {
    let stored = include_str!("../../plans/format-1-nodes.json");
    let operators: Vec<Op> = serde_json::from_str(stored)?;
    assert_eq!(operators.iter().unique().count(), operators.len());
    let nodes: Vec<Json> = serde_json::from_str(stored)?;
    assert_has_every_variant(serde_json::from_str::<Op>(r#""?""#).unwrap_err(), nodes.iter());
    for (operator, node) in operators.iter().zip(&nodes).filter(|(operator, _)| matches!(operator, Op::Call(..))) {
        assert_eq!(serde_json::to_value(operator)?, *node);
    }
    // A named primitive is stored as a variant of its own would be, and `Named` itself never is.
    let is_listed = |function: &&Json| !matches!(serde_json::from_value((*function).clone()), Ok(Function::Named(_)));
    let named = Json::from("Named");
    let functions = nodes.iter().filter_map(|node| node.pointer("/Call/0")).filter(is_listed).chain([&named]);
    assert_has_every_variant(serde_json::from_str::<Function>(r#""?""#).unwrap_err(), functions);
    Ok(())
}

/// When serde refuses a variant, it names that and then all the known ones, in backquotes.
fn assert_has_every_variant<'a>(refusal: serde_json::Error, values: impl Iterator<Item = &'a Json>) {
    let names = values.filter_map(|value| value.as_str().or_else(|| Some(value.as_object()?.keys().next()?.as_str())));
    let refusal = refusal.to_string();
    let known = refusal.split('`').skip(3).step_by(2);
    assert_eq!(names.sorted().dedup().collect_vec(), known.sorted().collect_vec());
}

fn a_card_runs_ptx_or_has_the_query_compiled_again(context: &ExecutionContext) -> Outcome {
    let card = context.architecture().and_then(|name| name["sm_".len()..].parse::<u32>().ok());
    for (arch, number) in [("sm_75", 75), ("sm_120", 120)] {
        let session = with_tables(Mode::named("resident"), numbers(1..=100), usual_names())?;
        let file = session.sql("SELECT sum(n) FROM facts")?.compile(&[arch])?;
        let query = session.plan(&file)?;
        assert_eq!(answer(&query, context)?, "5050");
        query.wait_for_kernels(context)?;
        assert_eq!(session.cache_stats().compiled == 0, card >= Some(number));
    }
    Ok(())
}
