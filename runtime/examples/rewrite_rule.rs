//! Teaches a session a rewrite rule of its own.
//!
//! `cargo run --release --example rewrite_rule`

use planfuse::arrow::array::record_batch;
use planfuse::arrow::datatypes::DataType;
use planfuse::arrow::util::pretty::print_batches;
use planfuse::{ExecutionContext, Session, Stage};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let session = Session::new();
    session.register("moves", record_batch!(("amount", Int64, [Some(-150), Some(300), None]))?)?;

    // A rule must hold for every value of its variables, NULL included, and must not fail where the pattern does not.
    session.add_rule("abs-of-abs", &[("x", DataType::Int64)], "abs(abs(x))", "abs(x)")?;

    let query = session.sql("SELECT sum(abs(abs(amount))) AS total FROM moves")?;
    println!("{}\n{}", query.explain(Stage::Rules)?, query.explain(Stage::Optimized)?);

    let context = ExecutionContext::cuda(0).unwrap_or_else(|_| ExecutionContext::cpu());
    Ok(print_batches(&query.collect(&context)?)?)
}
