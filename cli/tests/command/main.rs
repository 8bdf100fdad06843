//! The command as a user runs it. These tests live here because only this package is told where the binary is.

mod bench;
mod errors;
mod file_functions;
mod inputs;
mod machine;
mod outputs;
mod plans;
mod substrait;

use std::fs::{self, File};
use std::io::{Seek, Write};
use std::path::PathBuf;
use std::process::Command;

use arrow::array::{RecordBatch, record_batch};
use arrow::compute::concat_batches;
use arrow::ipc::reader::FileReader;
use parquet::arrow::ArrowWriter;
use tempfile::TempDir;

/// A working folder whose `data/t.parquet` holds [`sample`].
struct Folder(TempDir);

fn sample() -> RecordBatch {
    record_batch!(
        ("id", Int64, [Some(1), Some(2), Some(3), None]),
        ("name", Utf8View, [Some("a,\"b\"\n"), Some(""), None, Some("é")]),
        ("x", Float64, [Some(0.5), Some(f64::NAN), Some(f64::NEG_INFINITY), None])
    )
    .unwrap()
}

impl Folder {
    fn new() -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        folder.parquet("data/t.parquet", &sample());
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
    }

    fn parquet(&self, name: &str, batch: &RecordBatch) {
        let mut writer = ArrowWriter::try_new(vec![], batch.schema(), None).unwrap();
        writer.write(batch).unwrap();
        self.write(name, writer.into_inner().unwrap());
    }

    fn text(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn arrow(&self, name: &str) -> RecordBatch {
        let reader = FileReader::try_new(File::open(self.path(name)).unwrap(), None).unwrap();
        concat_batches(&reader.schema(), &reader.map(Result::unwrap).collect::<Vec<_>>()).unwrap()
    }

    /// On the CPU, with any GPU hidden, so that every machine gives the same outcome.
    fn command(&self, words: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_plan-compile"));
        command.args(words.split_whitespace()).current_dir(self.0.path());
        command.envs([("PLANFUSE_DEVICE", "cpu"), ("CUDA_VISIBLE_DEVICES", ""), ("RUST_BACKTRACE", "1")]);
        command.env("PLANFUSE_CACHE_DIR", concat!(env!("CARGO_TARGET_TMPDIR"), "/kernels"));
        command
    }

    fn call(&self, words: &str) -> Outcome {
        Outcome::of(&mut self.command(words))
    }

    fn run(&self, sql: &str, words: &str) -> Outcome {
        Outcome::of(self.command(&format!("run --data data {words}")).args(["-c", sql]))
    }

    fn call_with_input(&self, words: &str, input: &[u8]) -> Outcome {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(input).and_then(|()| file.rewind()).unwrap();
        Outcome::of(self.command(words).stdin(file))
    }
}

#[derive(Debug)]
#[must_use]
struct Outcome {
    status: Option<i32>,
    stdout: String,
    stderr: String,
}

impl Outcome {
    fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { status: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    /// Standard output, of a call that succeeded and had nothing else to say.
    #[track_caller]
    fn quiet(self) -> String {
        assert!(self.status == Some(0) && self.stderr.is_empty(), "{self:#?}");
        self.stdout
    }

    /// Standard error, of a call that failed with this status, mentioned all of `parts`, and printed no result.
    #[track_caller]
    fn fails(self, status: i32, parts: &[&str]) -> String {
        assert!(self.status == Some(status) && self.stdout.is_empty(), "{self:#?}");
        assert!(parts.iter().all(|part| self.stderr.contains(part)), "{parts:?} are not all in\n{}", self.stderr);
        assert!(!self.stderr.contains("panicked") && !self.stderr.contains('\x1b'), "{}", self.stderr);
        self.stderr
    }
}
