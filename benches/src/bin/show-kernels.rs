//! Compiles a query's kernels with NVRTC, which needs no GPU, and says where the cache keeps them.

use std::error::Error;
use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use planfuse::internals::{KernelCache, program};
use planfuse::{DiskCache, Session};
use planfuse_compiler::kernel::Target;

/// Prints the paths of the CUDA C and the cubin of each of a query's kernels.
#[derive(Parser)]
#[command(name = "show-kernels")]
struct Arguments {
    /// A file of SQL
    query: PathBuf,
    /// A folder that holds NAME.parquet for each table
    #[arg(long)]
    data: PathBuf,
    /// The GPU architecture to compile for
    #[arg(long, default_value = "sm_90")]
    arch: String,
}

fn main() -> ExitCode {
    if let Err(cause) = show(&Arguments::parse()) {
        eprintln!("error: {cause}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

fn show(Arguments { query, data, arch }: &Arguments) -> Result<(), Box<dyn Error>> {
    let sql = fs::read_to_string(query).map_err(|cause| format!("{}: {cause}", query.display()))?;
    let session = Session::new();
    for entry in fs::read_dir(data).map_err(|cause| format!("{}: {cause}", data.display()))? {
        let entry = entry?;
        if let Some(name) = entry.file_name().to_str().and_then(|name| name.strip_suffix(".parquet")) {
            session.register(name, entry.path())?;
        }
    }
    let cache = KernelCache::on_disk(DiskCache::usual());
    for launch in &program(&session.sql(&sql)?, Target::Cuda)?.launches {
        let cached = cache.cubin(&launch.kernel, arch)?;
        let paths = cached.source_path.zip(cached.path);
        let (source, cubin) = paths.ok_or("the kernel cache cannot be written; set PLANFUSE_CACHE_DIR to a folder")?;
        println!("{}\n  CUDA C  {}\n  cubin   {}", launch.label.escape_debug(), source.display(), cubin.display());
    }
    Ok(())
}
