use std::fs::{self, File};

use arrow::array::{Array, ArrayRef, AsArray, StringViewArray, UInt32Array, record_batch};
use arrow::ipc::reader::FileReader;

use super::*;
use crate::CancellationToken;

fn sink<'a>(path: &'a Path, rows: &RecordBatch, options: &'a WriteOptions, context: &ExecutionContext) -> Sink<'a> {
    Sink::new(Destination::Path(path), rows.schema(), options, context, Stress::default(), None).unwrap()
}

#[test]
fn a_restart_forgets_what_was_written() {
    let first = record_batch!(("k", Int64, [1, 2, 2]), ("s", Utf8, ["=1+1", "b", "c"])).unwrap();
    let second = record_batch!(("k", Int64, [2]), ("s", Utf8, ["d"])).unwrap();
    for (keys, text) in [(vec![], "k,s\n2,d\n"), (vec!["k"], "s\nd\n")] {
        let (folder, options) = (tempfile::tempdir().unwrap(), WriteOptions::csv().with_partition_by(keys));
        let path = folder.path().join("out");
        let mut sink = sink(&path, &first, &options, &ExecutionContext::cpu());
        sink.write(&vec![first.clone()]).unwrap();
        sink.restart().unwrap();
        sink.write(&vec![second.clone()]).unwrap();
        let (files, notes, tally) = sink.finish().unwrap();
        assert_eq!((files.len(), notes.len(), tally.host_rows), (1, 0, 1));
        assert_eq!(fs::read_to_string(&files[0]).unwrap(), text);
        assert!(!path.join("k=1").exists() && folder.path().read_dir().unwrap().count() == 1);
    }
}

#[test]
fn a_cancellation_after_the_last_row_leaves_nothing() {
    let rows = record_batch!(("k", Int64, [1]), ("n", Int64, [2])).unwrap();
    for keys in [vec![], vec!["k"]] {
        let (folder, options) = (tempfile::tempdir().unwrap(), WriteOptions::parquet().with_partition_by(keys));
        let (path, token) = (folder.path().join("out"), CancellationToken::new());
        let mut sink = sink(&path, &rows, &options, &ExecutionContext::cpu().with_cancellation(token.clone()));
        sink.write(&vec![rows.clone()]).unwrap();
        token.cancel();
        assert!(matches!(sink.finish(), Err(Error::Cancelled)));
        assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    }
}

/// Rows that seem small, as those of a result do if they share their strings.
struct Shared(Vec<RecordBatch>);

impl Rows for Shared {
    fn count(&self) -> usize {
        self.0.count()
    }

    fn bytes(&self) -> usize {
        20 << 20
    }

    fn on_host(&self, rows: std::ops::Range<usize>) -> Result<RecordBatch> {
        self.0.on_host(rows)
    }
}

#[test]
fn a_slice_that_turns_out_huge_is_written_in_pieces() {
    let texts = StringViewArray::from_iter_values(["a".repeat(1 << 20), "b".repeat(1 << 20), "c".into()]);
    let picks = UInt32Array::from_iter_values((0..200).map(|row| if row < 100 { row / 50 } else { 2 }));
    let column: ArrayRef = arrow::compute::take(&texts, &picks, None).unwrap();
    let (rows, folder) = (RecordBatch::try_from_iter([("s", column)]).unwrap(), tempfile::tempdir().unwrap());
    let (path, options) = (folder.path().join("out"), WriteOptions::arrow());
    let mut sink = sink(&path, &rows, &options, &ExecutionContext::cpu());
    sink.write(&Shared(vec![rows])).unwrap();
    sink.finish().unwrap();
    let summary = |batch: RecordBatch| {
        let texts = batch.column(0).as_string_view();
        (texts.len(), texts.value(0).as_bytes()[0])
    };
    let batches = FileReader::try_new(File::open(path).unwrap(), None).unwrap().map(Result::unwrap);
    assert_eq!(batches.map(summary).collect::<Vec<_>>(), [(50, b'a'), (50, b'b'), (100, b'c')]);
}
