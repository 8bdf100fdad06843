//! A session: named tables, and the kernels compiled so far.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use itertools::Itertools;
use parking_lot::RwLock;
use planfuse_compiler::pipeline::Tuning;

use crate::device::{CacheStats, KernelCache};
use crate::isolate::{guard, isolate};
use crate::table::{Input, Registered, Snapshot};
use crate::{DiskCache, Error, ExecutionContext, Query, Result, Table};

/// Holds tables and compiled kernels, and prepares queries. Clones share all of it, and any thread may use one.
#[derive(Clone)]
pub struct Session(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    tables: RwLock<BTreeMap<String, Arc<Registered>>>,
    allow_files: bool,
    pub kernels: KernelCache,
    pub stress: Stress,
    #[cfg(feature = "sql")]
    pub rewrites: RwLock<Vec<planfuse_compiler::frontend::Rewrite>>,
}

/// Options for a [`Session`].
#[derive(Clone, Debug)]
pub struct SessionBuilder {
    kernel_cache: Option<DiskCache>,
    allow_files: bool,
    stress: Stress,
}

/// Switches with which tests reach, on a few rows, the code that large or unlucky data takes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Stress {
    pub tuning: Tuning,
    /// The most rows in a chunk of a table that is not resident, and in a batch of the result.
    pub chunk_rows: Option<usize>,
    /// Gives even small state an allocation of its own, where a memory checker can see overruns.
    pub separate_allocations: bool,
    pub skip_optimizer: bool,
    /// Compiles as if nothing were known of the tables.
    pub without_facts: bool,
}

pub fn with_stress(builder: SessionBuilder, stress: Stress) -> SessionBuilder {
    SessionBuilder { stress, ..builder }
}

impl SessionBuilder {
    /// The folder that keeps compiled CUDA kernels between processes, or `None` to keep them only in memory. The
    /// default is `$PLANFUSE_CACHE_DIR`, or else `planfuse/kernels` in the user's cache folder.
    #[must_use]
    pub fn kernel_cache(self, folder: Option<PathBuf>) -> Self {
        Self { kernel_cache: folder.map(DiskCache::at), ..self }
    }

    /// Lets SQL read any file that the process can, with `FROM 'file.parquet'`. Off by default.
    #[must_use]
    pub fn allow_files(self, allow_files: bool) -> Self {
        Self { allow_files, ..self }
    }

    pub fn build(self) -> Session {
        let Self { kernel_cache, allow_files, stress } = self;
        Session(Arc::new(Shared {
            tables: RwLock::default(),
            allow_files,
            kernels: KernelCache::on_disk(kernel_cache),
            stress,
            #[cfg(feature = "sql")]
            rewrites: RwLock::default(),
        }))
    }
}

impl Default for Session {
    fn default() -> Self {
        Self::new()
    }
}

impl Session {
    pub fn new() -> Self {
        Self::builder().build()
    }

    pub fn builder() -> SessionBuilder {
        SessionBuilder { kernel_cache: DiskCache::usual(), allow_files: false, stress: Stress::default() }
    }

    /// Names a [`Table`]: a file, a folder or glob of files, or record batches. Files must exist, but are not
    /// opened until a query names the table.
    ///
    /// It replaces any table of that name. Queries that are already prepared keep the old one.
    pub fn register(&self, name: &str, table: impl Into<Table>) -> Result<()> {
        let table = table.into();
        let registered = guard(|| Registered::new(table))?;
        self.name_table(name, registered);
        Ok(())
    }

    /// Runs the query, and names its result as a table that is resident on the context's device: stored narrow, with
    /// exact statistics, and counted against this context's memory limit.
    ///
    /// The result passes through the host to be encoded, and a copy stays there, from which other devices load it.
    /// It replaces any table of that name as [`Self::register`] does, unless it fails.
    pub fn persist(&self, name: &str, query: &Query, context: &ExecutionContext) -> Result<()> {
        let schema = query.schema();
        if let Some(twice) = schema.fields().iter().map(|field| field.name()).duplicates().next() {
            return Err(Error::Table(format!("the query has two columns named {twice:?}; rename one with AS")));
        }
        let positions = (0..schema.fields().len()).map(|field| (field, field)).collect();
        let table = Table::from_batches(schema, query.collect(context)?);
        let registered = isolate(|| {
            let registered = Registered::new(table)?;
            registered.keep_resident();
            let input = Input { name: name.into(), table: registered.snapshot()?, positions };
            input.whole(&input.facts(Some(context))?, context)?;
            Ok(registered)
        })?;
        self.name_table(name, registered);
        Ok(())
    }

    /// Removes a table's name. Queries that are already prepared keep the table, and its memory on every device is
    /// freed when the last of them is dropped.
    pub fn deregister(&self, name: &str) -> Result<()> {
        let removed = self.0.tables.write().remove(name);
        removed.map(drop).ok_or_else(|| self.unknown_table(name))
    }

    fn name_table(&self, name: &str, table: Registered) {
        // Freeing a table can be slow, so it waits until the lock is released.
        let replaced = self.0.tables.write().insert(name.into(), Arc::new(table));
        drop(replaced);
    }

    pub(crate) fn unknown_table(&self, name: &str) -> Error {
        Error::Table(format!("no table is named {name:?}; there are: {}", self.table_names().join(", ")))
    }

    /// For queries prepared from now on, keeps each column of the table on a device once a query has used it there.
    /// Without this, every run reads the table again, a chunk at a time.
    pub fn keep_resident(&self, name: &str) -> Result<()> {
        let table = self.0.tables.read().get(name).cloned();
        table.map(|table| table.keep_resident()).ok_or_else(|| self.unknown_table(name))
    }

    /// The size of the registered tables' columns that are resident on the context's device. It waits for any that
    /// are being loaded.
    pub fn resident_bytes(&self, context: &ExecutionContext) -> u64 {
        let tables = self.0.tables.read().values().cloned().collect_vec();
        tables.iter().map(|table| table.resident_bytes(context.queue().device())).sum()
    }

    /// The names of the registered tables, sorted.
    pub fn table_names(&self) -> Vec<String> {
        self.0.tables.read().keys().cloned().collect()
    }

    /// How many kernels this session has compiled, and how many it has found compiled.
    pub fn cache_stats(&self) -> CacheStats {
        self.0.kernels.stats()
    }

    /// The table that a query means by a name.
    pub(crate) fn table(&self, name: &str) -> Result<Option<Arc<Snapshot>>> {
        let registered = self.0.tables.read().get(name).cloned();
        match registered {
            Some(table) => table.snapshot().map(Some),
            None if self.0.allow_files && looks_like_path(name) => {
                Registered::new(Path::new(name).into())?.snapshot().map(Some)
            }
            None => Ok(None),
        }
    }
}

fn looks_like_path(name: &str) -> bool {
    name.contains(['/', '*']) || Path::new(name).is_file() || crate::table::names_a_format(Path::new(name))
}

impl std::fmt::Debug for Session {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Session").field("tables", &self.table_names()).finish_non_exhaustive()
    }
}
