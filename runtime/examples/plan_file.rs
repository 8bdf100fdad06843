//! Compiles a query from a schema, as a build machine would, then loads the file and runs it on data.
//!
//! `cargo run --release --example plan_file`

use planfuse::arrow::array::record_batch;
use planfuse::arrow::util::pretty::print_batches;
use planfuse::{ExecutionContext, PlanFile, Session};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("total.plan");

    // This half needs NVRTC, but neither a GPU nor data.
    let builder = Session::new();
    builder.declare("CREATE TABLE orders (price BIGINT NOT NULL)")?;
    let query = builder.sql("SELECT sum(price) AS total FROM orders WHERE price > $floor")?;
    std::fs::write(&path, query.compile(&["sm_80", "sm_90"])?.as_bytes())?;

    // On a GPU this half needs only the driver, and none of the crate's default features.
    let session = Session::new();
    session.register("orders", record_batch!(("price", Int64, [40, 150, 300]))?)?;
    let query = session.plan(&PlanFile::open(&path)?)?;
    let context = ExecutionContext::cuda(0).unwrap_or_else(|_| ExecutionContext::cpu());
    println!("On {}:", context.device_name());
    Ok(print_batches(&query.bind("floor", 100).collect(&context)?)?)
}
