//! Keeps the rows that tasks have made: in host memory while there is room, and then on disk.

use std::fmt::Display;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::SchemaRef;
use itertools::Itertools;

use crate::formats::{from_stream, to_stream};
use crate::sink::own_bytes;
use crate::{Error, ExecutionContext, Result};

/// Some rows of one partition.
#[derive(Clone)]
pub(crate) struct Block {
    pub rows: u64,
    pub bytes: u64,
    place: Place,
}

#[derive(Clone)]
enum Place {
    Memory {
        batch: RecordBatch,
        _charge: Arc<Charge>,
    },
    /// Each column is a stream of Arrow's IPC format, so that it can be read alone.
    Disk {
        file: Arc<Spill>,
        columns: Arc<[Range<u64>]>,
    },
}

/// The host memory that a run may still fill.
#[derive(Clone)]
pub(super) struct HostBudget(Arc<AtomicU64>);

/// Bytes that are taken from a budget, and returned to it on drop.
struct Charge(HostBudget, u64);

impl Drop for Charge {
    fn drop(&mut self) {
        self.0.0.fetch_add(self.1, Relaxed);
    }
}

impl HostBudget {
    /// Half of what the host has free. Where the device is the host itself and has a limit, that leaves nothing.
    pub fn of(context: &ExecutionContext) -> Self {
        let is_limited = super::host_limit(context).is_some();
        Self(Arc::new(AtomicU64::new(if is_limited { 0 } else { free_host_bytes().unwrap_or(0) / 2 })))
    }

    /// A budget of its own, of no more than this one has left.
    pub fn at_most(&self, bytes: u64) -> Self {
        Self(Arc::new(AtomicU64::new(self.0.load(Relaxed).min(bytes))))
    }

    fn charge(&self, bytes: u64) -> Option<Arc<Charge>> {
        self.0.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(bytes)).ok()?;
        Some(Arc::new(Charge(self.clone(), bytes)))
    }
}

/// The machine's available memory, or the container's limit if that is less.
fn free_host_bytes() -> Option<u64> {
    let text = std::fs::read_to_string("/proc/meminfo").ok()?;
    let free: u64 =
        text.lines().find_map(|line| line.strip_prefix("MemAvailable:"))?.split_whitespace().next()?.parse().ok()?;
    let allowed = std::fs::read_to_string("/sys/fs/cgroup/memory.max").ok().and_then(|text| text.trim().parse().ok());
    Some((free << 10).min(allowed.unwrap_or(u64::MAX)))
}

/// A spill file. It has no name, so it disappears with its last block, or with the process however that ends.
struct Spill {
    file: File,
    folder: PathBuf,
}

fn spill_error(folder: &Path, doing: &str, cause: impl Display) -> Error {
    let help = "give another folder to spill to";
    Error::file(folder, format!("cannot {doing} the rows that do not fit in memory: {cause}; {help}"))
}

/// Stores the blocks of one stage.
pub(super) struct Writer {
    budget: HostBudget,
    folder: PathBuf,
    spill: Option<Arc<Spill>>,
    pub spilled_bytes: u64,
}

impl Writer {
    pub fn new(budget: HostBudget, context: &ExecutionContext) -> Self {
        Self { budget, folder: context.spill_folder(), spill: None, spilled_bytes: 0 }
    }

    /// Stores slices of the batch `whole`, in memory if the budget allows and otherwise on disk.
    pub fn keep(&mut self, whole: &RecordBatch, parts: Vec<RecordBatch>) -> Result<Vec<Block>> {
        let charge = self.budget.charge(whole.get_array_memory_size() as u64);
        let block = |batch: RecordBatch| {
            let (rows, bytes) = (batch.num_rows() as u64, own_bytes(&batch) as u64);
            let place = match charge.clone() {
                Some(charge) => Place::Memory { batch, _charge: charge },
                None => self.spill(&batch)?,
            };
            Ok(Block { rows, bytes, place })
        };
        parts.into_iter().map(block).collect()
    }

    fn spill(&mut self, batch: &RecordBatch) -> Result<Place> {
        let fail = |cause| spill_error(&self.folder, "write", cause);
        let create =
            || tempfile::tempfile_in(&self.folder).map(|file| Spill { file, folder: self.folder.clone() }.into());
        let file: Arc<Spill> = self.spill.clone().map_or_else(create, Ok).map_err(fail)?;
        let (start, mut bytes, mut columns) = (self.spilled_bytes, vec![], vec![]);
        for field in 0..batch.num_columns() {
            let first = start + bytes.len() as u64;
            let column = batch.project(&[field]).map_err(Error::internal)?;
            bytes.extend(to_stream(&column.schema(), &[column])?);
            columns.push(first..start + bytes.len() as u64);
        }
        file.file.write_all_at(&bytes, start).map_err(fail)?;
        (self.spill, self.spilled_bytes) = (Some(file.clone()), start + bytes.len() as u64);
        Ok(Place::Disk { file, columns: columns.into() })
    }
}

impl Block {
    pub fn column(&self, field: usize) -> Result<ArrayRef> {
        let (file, columns) = match &self.place {
            Place::Memory { batch, .. } => return Ok(batch.column(field).clone()),
            Place::Disk { file, columns } => (file, columns),
        };
        let mut bytes = vec![0; (columns[field].end - columns[field].start) as usize];
        let fail = |cause: &dyn Display| spill_error(&file.folder, "read", cause);
        file.file.read_exact_at(&mut bytes, columns[field].start).map_err(|cause| fail(&cause))?;
        let (_, batches) = from_stream(&bytes).map_err(|cause| fail(&cause))?;
        batches.first().map(|batch| batch.column(0).clone()).ok_or_else(|| fail(&"they are gone"))
    }

    pub fn batch(&self, schema: &SchemaRef) -> Result<RecordBatch> {
        let columns = (0..schema.fields().len()).map(|field| self.column(field)).try_collect()?;
        RecordBatch::try_new(schema.clone(), columns).map_err(Error::internal)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_disk_is_an_error_that_names_the_folder() {
        let full = Spill { file: File::options().write(true).open("/dev/full").unwrap(), folder: "scratch".into() };
        let mut writer = Writer {
            budget: HostBudget(Arc::default()),
            folder: "scratch".into(),
            spill: Some(full.into()),
            spilled_bytes: 0,
        };
        let batch = arrow::array::record_batch!(("n", Int64, [1])).unwrap();
        let message = writer.keep(&batch, vec![batch.clone()]).err().unwrap().to_string();
        assert!(message.starts_with("scratch: cannot write") && message.contains("No space left"), "{message}");
    }
}
