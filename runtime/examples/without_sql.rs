//! Builds a query's plan in Rust.
//!
//! `cargo run --release --example without_sql`

use planfuse::arrow::array::record_batch;
use planfuse::arrow::util::pretty::print_batches;
use planfuse::frame::{Frame, column, count_rows, parameter};
use planfuse::{ExecutionContext, Session, Stage};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let session = Session::new();
    session.register("customers", record_batch!(("id", Int64, [1, 2]), ("name", Utf8, ["Ada", "Grace"]))?)?;
    session.register("orders", record_batch!(("buyer", Int64, [1, 2, 2]), ("price", Int64, [40, 150, 300]))?)?;

    let frame = Frame::scan("orders")
        .filter(column("price").greater_than(parameter("floor")))
        .join(Frame::scan("customers"), column("buyer").equals(column("id")))
        .aggregate([column("name")], [column("price").sum().named("total"), count_rows()])
        .sort([column("total").descending()])
        .limit(10);
    let query = session.frame(&frame)?;
    println!("{}", query.explain(Stage::Optimized)?);

    let context = ExecutionContext::cuda(0).unwrap_or_else(|_| ExecutionContext::cpu());
    Ok(print_batches(&query.bind("floor", 100).collect(&context)?)?)
}
