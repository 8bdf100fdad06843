//! The `plan-compile` binary.

/// Planning and decoding allocate a lot, on many threads, and the system's allocator is slow at that.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    planfuse_cli::main(std::env::args_os()).into()
}
