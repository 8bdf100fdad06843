//! Tables: where their rows come from, what is known of them, and how their columns reach a device.

mod batches;
mod cells;
mod checksums;
pub mod column_cache;
#[cfg(feature = "sql")]
mod declared;
mod device_statistics;
mod files;
mod imported;
mod input;
mod members;
mod named_files;
mod pack;
mod serialized;
mod side_by_side;
mod snapshot;
mod statistics;
mod trust;
mod views;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::SchemaRef;

pub(crate) use cells::slice_rows;
pub(crate) use imported::{Imported, Kind, Layout, Part};
pub(crate) use input::{Input, Inputs, observable_type};
pub(crate) use members::find_member;
pub use named_files::NamedFiles;
pub(crate) use pack::Packed;
use parking_lot::Mutex;
use planfuse_compiler::facts::ColumnFacts;
pub(crate) use serialized::SerializedTable;
pub(crate) use side_by_side::measure_side_by_side;
pub(crate) use snapshot::{Chunk, Residence, Snapshot};

use self::files::{FileSet, FileTable};
pub(crate) use crate::device::starts;
use crate::device::{DeviceColumn, DeviceId, FixedKernels, Queue};
use crate::formats::{Categories, Opening, categories, format_of};
use crate::storage::{absolute, expand};
use crate::stress::Stress;
use crate::{Error, ExecutionContext, Result};

/// The rows of a table, for [`crate::Session::register`].
///
/// A path converts into one: a Parquet, CSV, JSON or Arrow file, a folder of them, or a glob.
/// So do a record batch and a vector of them.
#[derive(Clone, Debug)]
pub struct Table(Definition);

#[derive(Clone, Debug)]
#[allow(clippy::large_enum_variant, reason = "there is one for each table")]
enum Definition {
    Files(FileSet),
    Batches(Option<SchemaRef>, Vec<RecordBatch>),
    /// Columns that were imported on a GPU, or a schema without data.
    Opened(Arc<dyn Source>),
}

impl Table {
    /// Batches of this schema. There need be none.
    pub fn from_batches(schema: SchemaRef, batches: impl IntoIterator<Item = RecordBatch>) -> Self {
        Self(Definition::Batches(Some(schema), batches.into_iter().collect()))
    }

    /// The files of all these paths, in this order. Each is a file, a folder or a glob.
    pub fn from_paths(paths: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        Self(Definition::Files(FileSet { paths: paths.into_iter().map(Into::into).collect(), ..Default::default() }))
    }

    /// Settles something that a file leaves open, such as `("dates", "dmy")`. `docs/files.md` lists the options.
    pub fn with_option(mut self, name: &str, value: &str) -> Result<Self> {
        let Definition::Files(FileSet { options, .. }) = &mut self.0 else {
            return Err(Error::Table("only a table of files has read options".into()));
        };
        options.set(name, value).map_err(Error::Table).map(|()| self)
    }

    pub(crate) fn with_options(self, options: &[(String, String)]) -> Result<Self> {
        options.iter().try_fold(self, |table, (name, value)| table.with_option(name, value))
    }

    pub(crate) fn of_source(source: impl Source + 'static) -> Self {
        Self(Definition::Opened(Arc::new(source)))
    }

    pub(crate) fn listed(paths: Vec<PathBuf>, partitions: Vec<(String, ArrayRef)>) -> Self {
        Self(Definition::Files(FileSet { paths, listed: Some(partitions), ..Default::default() }))
    }
}

macro_rules! tables_from_paths {
    ($($path:ty),*) => {$(
        impl From<$path> for Table {
            fn from(path: $path) -> Self {
                Self::from_paths([path])
            }
        }
    )*};
}

tables_from_paths!(&str, String, &String, &Path, PathBuf, &PathBuf);

impl From<RecordBatch> for Table {
    fn from(batch: RecordBatch) -> Self {
        vec![batch].into()
    }
}

impl From<Vec<RecordBatch>> for Table {
    fn from(batches: Vec<RecordBatch>) -> Self {
        Self(Definition::Batches(None, batches))
    }
}

/// Rows in pieces, whose columns can be read independently and in parallel.
pub(crate) trait Source: Send + Sync {
    fn schema(&self) -> SchemaRef;

    /// The number of rows in each piece.
    fn pieces(&self) -> &[u64];

    fn read(&self, piece: usize, field: usize) -> Result<Vec<ArrayRef>>;

    /// Reads several columns of one piece.
    fn read_together(&self, piece: usize, fields: &[usize]) -> Result<Vec<Vec<ArrayRef>>> {
        fields.iter().map(|&field| self.read(piece, field)).collect()
    }

    /// The facts that the source states without reading the column, which may be wrong. `None` to have it measured.
    fn claims(&self, field: usize) -> Result<Option<ColumnFacts>>;

    /// The column's categories, if it is an ordered categorical.
    fn categories(&self, field: usize) -> Option<Categories> {
        categories::of_field(self.schema().field(field), || Err("its dictionary is not in host memory".into()))
    }

    /// The table's files, if its rows are in files.
    fn files(&self) -> Option<&FileTable> {
        None
    }

    /// The table's batches, if its rows are in host memory.
    fn batches(&self) -> Option<&batches::Batches> {
        None
    }

    /// A column that is resident on a device from the start, and its exact facts.
    fn packed(&self, _field: usize) -> Option<(&ColumnFacts, DeviceId, &Arc<DeviceColumn>)> {
        None
    }

    /// A column at its type's full width, if the queue's device can make that without the host.
    fn widened(&self, _field: usize, _: &dyn Queue) -> Result<Option<DeviceColumn>> {
        Ok(None)
    }

    /// False if there is only a schema.
    fn has_data(&self) -> bool {
        true
    }
}

impl std::fmt::Debug for dyn Source {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Source").field("schema", &self.schema()).finish_non_exhaustive()
    }
}

/// Brings columns to one device. Through this trait a table uses scans, which are on the floor above.
pub(crate) trait Loader: Sync {
    fn context(&self) -> &ExecutionContext;

    /// The device's decoding and measuring kernels. Without them, the host does that work.
    fn kernels(&self) -> Option<&FixedKernels>;

    /// Calls `consume` with each chunk of some columns in the wanted pieces. False if their facts prove wrong.
    fn scan_columns(
        &self,
        table: &Arc<Snapshot>,
        columns: &[(usize, ColumnFacts)],
        wanted: &dyn Fn(usize) -> bool,
        consume: &mut dyn FnMut(Chunk) -> Result<()>,
    ) -> Result<bool>;
}

/// A table under its name in a session.
pub(crate) struct Registered {
    definition: Definition,
    stress: Stress,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    resident: bool,
    /// Whether its files were text when it was registered.
    is_text: bool,
    opened: Option<Arc<Snapshot>>,
}

impl Drop for State {
    fn drop(&mut self) {
        self.opened.iter().for_each(|opened| opened.retire());
    }
}

impl Registered {
    pub fn new(Table(mut definition): Table, stress: Stress) -> Result<Self> {
        let mut state = State::default();
        match &mut definition {
            Definition::Files(FileSet { paths, listed: None, options }) => {
                if paths.is_empty() {
                    return Err(Error::Table("a table of files needs at least one path".into()));
                }
                for path in paths {
                    state.is_text |= expand(path)?.first().is_some_and(|it| !format_of(it, options).stores_types());
                    // The working folder may change before the files are read.
                    *path = absolute(path)?;
                }
            }
            Definition::Files(FileSet { options, .. }) => {
                state.is_text = options.format.is_some_and(|it| !it.stores_types())
            }
            Definition::Batches(schema, batches) => drop(batches::Batches::new(schema.clone(), batches)?),
            // The only copy of imported columns is the resident one.
            Definition::Opened(table) if table.has_data() => {
                state.resident = true;
                state.opened = Some(Arc::new(Snapshot::new(table.clone(), Residence::Resident, stress)));
            }
            _ => {}
        }
        Ok(Self { definition, stress, state: Mutex::new(state) })
    }

    pub fn keep_resident(&self) {
        let mut state = self.state.lock();
        if !state.resident {
            state.opened.iter().for_each(|streamed| streamed.newest().drop_cached());
            *state = State { resident: true, is_text: state.is_text, opened: None };
        }
    }

    pub fn resident_bytes(&self, device: DeviceId) -> u64 {
        let opened = self.state.lock().opened.clone();
        opened.map_or(0, |opened| opened.newest().resident_bytes(device))
    }

    /// The table as it is now. It is opened again if its files have changed.
    pub fn snapshot(&self) -> Result<Arc<Snapshot>> {
        self.open(&Opening::under(self.stress))
    }

    /// For large text that has not been opened yet, a table without rows whose schema is guessed from its start.
    #[cfg(feature = "sql")]
    pub fn sample(&self) -> Option<Arc<Snapshot>> {
        let is_unopened_text = |state: &State| state.is_text && state.opened.is_none();
        let opening =
            is_unopened_text(&self.state.lock()).then(|| Opening { is_sample: true, ..Opening::under(self.stress) })?;
        Some(Arc::new(Snapshot::new(self.definition.open(&opening).ok()?, Residence::Streamed, self.stress)))
    }

    /// As [`Self::snapshot`], in these circumstances.
    pub fn open(&self, opening: &Opening) -> Result<Arc<Snapshot>> {
        let mut state = self.state.lock();
        let residence = if state.resident { Residence::Resident } else { Residence::Streamed };
        let snapshot = match &state.opened {
            Some(opened) => opened.latest(opening)?,
            None => Arc::new(Snapshot::new(self.definition.open(opening)?, residence, self.stress)),
        };
        state.opened.replace(snapshot.clone()).filter(|old| !Arc::ptr_eq(old, &snapshot)).inspect(|old| old.retire());
        Ok(snapshot)
    }
}

impl Definition {
    fn open(&self, opening: &Opening) -> Result<Arc<dyn Source>> {
        Ok(match self {
            Self::Files(set) => Arc::new(FileTable::open(set, opening)?),
            Self::Batches(schema, batches) => Arc::new(batches::Batches::new(schema.clone(), batches)?),
            Self::Opened(source) => source.clone(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_relative_path_is_fixed_when_it_is_registered() {
        let table = Registered::new("Cargo.toml".into(), Stress::default()).unwrap();
        let expected = std::env::current_dir().unwrap().join("Cargo.toml");
        assert!(matches!(&table.definition, Definition::Files(set) if set.paths == [expected]));
    }
}
