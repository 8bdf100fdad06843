//! How many bytes a run read and held. They are worked out on the host, from sizes that it knows anyway.

use itertools::Itertools;

use crate::scan::Scanned;

/// The memory traffic and use of one run, from [`crate::BatchStream::metrics`].
///
/// A run that outgrows its state starts again; these are the figures of its last try.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Metrics {
    /// Summed over the kernel launches, the stored size of the table columns that each scans.
    ///
    /// A column that a scan reads for only some rows counts whole, so the device may have read less. Hash tables,
    /// other state, and values that a later kernel fetches by row number do not count.
    pub input_bytes: u64,
    /// The stored size of the resident columns that the query names. Other queries may share them.
    pub resident_bytes: u64,
    /// The most that hash tables, other state and the result took at one time. Table columns do not count.
    pub peak_state_bytes: u64,
    /// Summed over the scans of tables that are not on the device: the row groups, or other pieces, that they read.
    pub pieces_read: u64,
    /// Likewise, the size of the Parquet column chunks or the text that they read.
    pub file_bytes: u64,
    /// Likewise, the columns of Parquet or large text of which the host had to decode some in place of a GPU.
    pub host_decoded_columns: u64,
    /// The pieces of the query's tables of text that a GPU checked in place of the host, when they were opened.
    pub device_surveyed_pieces: u64,
    /// The parts in which the query ran because it did not fit the device, or 0 if it ran whole.
    pub tasks: u64,
    /// What those parts wrote to disk.
    pub spilled_bytes: u64,
    /// How often a part did not fit, so that the run started again with smaller ones.
    pub restarts: u64,
    /// The kernel launches that were interpreted, since their machine code was not ready.
    pub interpreted_launches: u64,
    /// Of a result that was written, the rows that a GPU encoded.
    pub device_encoded_rows: u64,
    /// Likewise, those that the host encoded.
    pub host_encoded_rows: u64,
}

impl Metrics {
    pub(crate) fn add_task(&mut self, task: Self) {
        self.peak_state_bytes = self.peak_state_bytes.max(task.peak_state_bytes);
        self.input_bytes += task.input_bytes;
        self.pieces_read += task.pieces_read;
        self.file_bytes += task.file_bytes;
        self.host_decoded_columns += task.host_decoded_columns;
        self.device_surveyed_pieces = self.device_surveyed_pieces.max(task.device_surveyed_pieces);
        self.tasks += task.tasks;
        self.interpreted_launches += task.interpreted_launches;
    }

    pub(super) fn add_scan(&mut self, scanned: &Scanned) {
        self.pieces_read += scanned.pieces.len() as u64;
        self.file_bytes += scanned.file_bytes;
        self.host_decoded_columns += scanned.on_host.iter().map(|(column, _)| column).dedup().count() as u64;
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{ArrayRef, Float64Array, RecordBatch};

    use super::*;
    use crate::{ExecutionContext, Session};

    const ROWS: u32 = 1 << 16;
    /// Doubles are stored as they are.
    const COLUMN: u64 = 8 * ROWS as u64;

    fn session(resident: bool) -> Session {
        let column = |name| (name, Arc::new(Float64Array::from_iter_values((0..ROWS).map(f64::from))) as ArrayRef);
        let session = Session::builder().kernel_cache(None).column_cache(resident).build();
        session.register("t", RecordBatch::try_from_iter(["a", "b", "c"].map(column)).unwrap()).unwrap();
        if resident {
            session.keep_resident("t").unwrap();
        }
        session
    }

    fn metrics(session: &Session, sql: &str) -> Metrics {
        session.sql(sql).unwrap().stream(&ExecutionContext::cpu()).unwrap().metrics()
    }

    #[test]
    fn a_column_is_input_once_for_each_scan_and_resident_once() {
        let (session, context) = (session(true), ExecutionContext::cpu());
        assert_eq!(session.resident_bytes(&context), 0);
        for (sql, input, resident, in_session) in [
            ("SELECT sum(a), max(a * a) FROM t", 1, 1, 1),
            ("SELECT sum(a) FROM t WHERE b < 5", 2, 2, 2),
            ("SELECT count(*) FROM t WHERE c > (SELECT avg(c) FROM t)", 2, 1, 3),
        ] {
            let found = metrics(&session, sql);
            let found = [found.input_bytes, found.resident_bytes, session.resident_bytes(&context)];
            assert_eq!(found, [input, resident, in_session].map(|columns| columns * COLUMN), "{sql}");
        }
    }

    #[test]
    fn chunks_are_input_but_not_resident() {
        let session = session(false);
        let found = metrics(&session, "SELECT sum(a + b) FROM t");
        assert!((2 * COLUMN..3 * COLUMN).contains(&found.input_bytes), "{found:?}");
        assert_eq!((found.resident_bytes, session.resident_bytes(&ExecutionContext::cpu())), (0, 0));
    }

    #[test]
    fn the_peak_is_the_least_memory_limit_under_which_the_program_runs() {
        let query = session(true).sql("SELECT a, sum(b) AS s FROM t GROUP BY a ORDER BY s").unwrap();
        let peak = |context: ExecutionContext| query.stream(&context).map(|it| it.metrics().peak_state_bytes as usize);
        // The first run loads the columns and learns the sizes.
        peak(ExecutionContext::cpu()).unwrap();
        let bytes = peak(ExecutionContext::cpu()).unwrap();
        assert_eq!(peak(ExecutionContext::cpu().with_memory_limit(bytes)).unwrap(), bytes);
        // With less, the query is compiled to a more frugal program, or runs in parts.
        assert_ne!(peak(ExecutionContext::cpu().with_memory_limit(bytes - 1)).ok(), Some(bytes));
    }
}
