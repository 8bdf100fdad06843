//! The `plan-compile` binary.

fn main() -> std::process::ExitCode {
    planfuse_cli::main(std::env::args_os()).into()
}
