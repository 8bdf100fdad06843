//! Runs a query on a CUDA stream that the application owns, in order with its own work on that stream.
//!
//! `cargo run --release --example own_stream`

use planfuse::arrow::array::record_batch;
use planfuse::arrow::util::pretty::print_batches;
use planfuse::cudarc::driver::CudaContext;
use planfuse::{ExecutionContext, Session};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let session = Session::new();
    session.register("orders", record_batch!(("price", Int64, [40, 150, 300]))?)?;
    session.keep_resident("orders")?;
    let query = session.sql("SELECT sum(price) AS total FROM orders WHERE price > $floor")?.bind("floor", 100);

    let context = match ExecutionContext::cuda(0) {
        Ok(context) => context,
        Err(cause) => {
            eprintln!("There is no stream to share, so the query runs on the CPU: {cause}");
            return Ok(print_batches(&query.collect(&ExecutionContext::cpu())?)?);
        }
    };
    let stream = CudaContext::new(0)?.new_stream()?;
    let before = stream.clone_htod(&[1_u32, 2, 3])?;
    // Every launch, copy and allocation of the query comes after that copy. For a stream that another library has
    // made, there is `with_raw_stream`.
    let batches = query.collect(&context.with_stream(stream.clone()))?;
    println!("The application's own data: {:?}", stream.clone_dtoh(&before)?);
    Ok(print_batches(&batches)?)
}
