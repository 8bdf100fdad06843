//! The manual's examples in Rust, on the CPU. `test_manual.py` checks that they are the same.
//!
//! ```
//! let folder = tempfile::tempdir()?;
//! std::env::set_current_dir(&folder)?;
//! planfuse_benches::tpch::write(0.001, "sf1".as_ref())?;
//! std::fs::copy("sf1/orders.parquet", "orders.parquet")?;
//!
//! let session = planfuse::Session::new();
//! session.register("orders", "sf1/orders.parquet")?;
//! let query = session.sql("SELECT count(*) FROM orders WHERE o_totalprice > $floor")?;
//! let batches = query.bind("floor", 1000).collect(&planfuse::ExecutionContext::cpu())?;
//! assert_eq!(batches[0].num_rows(), 1);
//!
//! use planfuse::{ExecutionContext, Session};
//!
//! let session = Session::new();
//! session.register("orders", "orders.parquet")?;
//! let query = session.sql("SELECT count(*) FROM orders WHERE o_totalprice > $floor")?;
//! let batches = query.bind("floor", 100).collect(&ExecutionContext::cpu())?;
//! assert_eq!(batches[0].num_rows(), 1);
//!
//! session.register("lineitem", "sf1/lineitem.parquet")?;
//! session.add_sql_function("net", &["price", "discount"], "price * (1 - discount)")?;
//! let query = session.sql("SELECT sum(net(l_extendedprice, l_discount)) FROM lineitem")?;
//! assert_eq!(query.collect(&ExecutionContext::cpu())?[0].num_rows(), 1);
//!
//! use arrow::datatypes::DataType;
//! session.add_cuda_function("bits", &[("x", DataType::Int64)], DataType::Int32, "return __popcll(x);")?;
//! session.sql("SELECT bits(o_orderkey) FROM orders")?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
