//! A session: named tables, and the kernels compiled so far.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexMap;
use itertools::Itertools;
use parking_lot::{Mutex, RwLock};

use crate::device::cuda::Card;
use crate::device::{CacheStats, KernelCache};
use crate::isolate::{guard, isolate};
use crate::run::Engine;
use crate::scan::Scanner;
use crate::stress::Stress;
use crate::table::column_cache::ColumnCache;
use crate::table::{Registered, Snapshot};
use crate::{DiskCache, Error, ExecutionContext, NamedFiles, Query, Result, Table};

const REMEMBERED_FILES: usize = 64;

/// Holds tables and compiled kernels, and prepares queries. Clones share all of it, and any thread may use one.
#[derive(Clone)]
pub struct Session(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    tables: RwLock<BTreeMap<String, Arc<Registered>>>,
    pub allow_files: bool,
    /// The tables that queries have named by their paths, the latest last. They are remembered for their cached columns.
    files: Mutex<IndexMap<String, Arc<Registered>>>,
    pub engine: Arc<Engine>,
    #[cfg(feature = "sql")]
    pub rewrites: RwLock<Vec<planfuse_compiler::frontend::Rewrite>>,
    #[cfg(feature = "sql")]
    pub functions: RwLock<Arc<crate::prepare::Functions>>,
    #[cfg(feature = "sql")]
    pub statements: crate::prepare::Statements,
}

/// Options for a [`Session`].
#[derive(Clone, Debug)]
pub struct SessionBuilder {
    kernel_cache: Option<DiskCache>,
    allow_files: bool,
    caches_columns: bool,
    stress: Stress,
    is_short_lived: bool,
}

/// Sets the switches of the session to be built.
pub fn with_stress(builder: SessionBuilder, stress: Stress) -> SessionBuilder {
    SessionBuilder { stress, ..builder }
}

/// For a process that ends with its query, before any kernel could be compiled in the background.
pub fn short_lived(builder: SessionBuilder) -> SessionBuilder {
    SessionBuilder { is_short_lived: true, ..builder }
}

/// A new session that shares the compiled kernels of another.
pub fn stressed_beside(other: &Session, builder: SessionBuilder, stress: Stress) -> Session {
    with_stress(builder, stress).build_with(other.0.engine.kernels.clone())
}

impl SessionBuilder {
    /// The folder that keeps compiled kernels between processes, or `None` to keep them only in memory. The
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

    /// Whether columns that queries read from files and record batches stay on the device for later queries. On by default.
    ///
    /// They take at most half of the device's memory or of the context's limit, and on the CPU without a limit 1 GiB.
    /// They are dropped when their files change, when a query needs the room, and by [`Session::release_memory`].
    #[must_use]
    pub fn column_cache(self, caches_columns: bool) -> Self {
        Self { caches_columns, ..self }
    }

    /// A session with these options, and no tables.
    pub fn build(self) -> Session {
        self.build_with(Arc::new(KernelCache::on_disk(self.kernel_cache.clone())))
    }

    fn build_with(&self, kernels: Arc<KernelCache>) -> Session {
        let Self { allow_files, caches_columns, stress, is_short_lived, .. } = *self;
        Session(Arc::new(Shared {
            tables: RwLock::default(),
            allow_files,
            files: Mutex::default(),
            engine: Arc::new(Engine {
                kernels,
                fixed_kernels: Mutex::default(),
                column_cache: ColumnCache::new(caches_columns),
                stress,
                is_short_lived,
            }),
            #[cfg(feature = "sql")]
            rewrites: RwLock::default(),
            #[cfg(feature = "sql")]
            functions: RwLock::default(),
            #[cfg(feature = "sql")]
            statements: Default::default(),
        }))
    }
}

impl Default for Session {
    fn default() -> Self {
        Self::new()
    }
}

impl Session {
    /// A session with the default options, and no tables.
    pub fn new() -> Self {
        Self::builder().build()
    }

    /// The default options, to change before [`SessionBuilder::build`].
    pub fn builder() -> SessionBuilder {
        SessionBuilder {
            kernel_cache: DiskCache::usual(),
            allow_files: false,
            caches_columns: true,
            stress: Stress::default(),
            is_short_lived: false,
        }
    }

    /// Names a [`Table`]: a file, a folder or glob of files, or record batches. Files must exist, but are not
    /// opened until a query names the table. A relative path starts from the working folder as it is now.
    ///
    /// It replaces any table of that name. Queries that are already prepared keep the old one. Each run of a query
    /// sees a table's files as they are when it starts.
    pub fn register(&self, name: &str, table: impl Into<Table>) -> Result<()> {
        let table = table.into();
        let registered = guard(|| Registered::new(table, self.0.engine.stress))?;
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
        let fields = 0..schema.fields().len();
        let table = Table::from_batches(schema, query.collect(context)?);
        let registered = isolate(|| {
            let registered = Registered::new(table, self.0.engine.stress)?;
            registered.keep_resident();
            let (table, scanner) = (
                registered.snapshot()?,
                Scanner { context: context.clone(), kernels: None, stress: self.0.engine.stress },
            );
            self.0.engine.column_cache.making_room(context, None, || {
                fields.clone().try_for_each(|field| table.column_facts(field, Some(&scanner)).map(drop))
            })?;
            Ok(registered)
        })?;
        self.name_table(name, registered);
        Ok(())
    }

    /// Removes a table's name. Queries that are already prepared keep the table, and its memory on every device is
    /// freed when the last of them is dropped.
    pub fn deregister(&self, name: &str) -> Result<()> {
        let removed = self.0.tables.write().remove(name);
        removed.map(drop).ok_or_else(|| self.unknown_table(name))?;
        self.forget_retired();
        Ok(())
    }

    fn name_table(&self, name: &str, table: Registered) {
        // Freeing a table can be slow, so it waits until the lock is released.
        let replaced = self.0.tables.write().insert(name.into(), Arc::new(table));
        drop(replaced);
        self.forget_retired();
    }

    /// Must follow whatever may have retired a snapshot, so that no remembered statement keeps its memory.
    pub(crate) fn forget_retired(&self) {
        #[cfg(feature = "sql")]
        self.0.statements.forget_retired();
    }

    pub(crate) fn unknown_table(&self, name: &str) -> Error {
        Error::Table(format!("no table is named {name:?}; there are: {}", self.table_names().join(", ")))
    }

    /// For queries prepared from now on, keeps each column of the table on a device once a query has used it there.
    /// Unlike those in the [column cache](SessionBuilder::column_cache), they stay until the table is replaced.
    pub fn keep_resident(&self, name: &str) -> Result<()> {
        let table = self.0.tables.read().get(name).cloned();
        table.ok_or_else(|| self.unknown_table(name))?.keep_resident();
        self.forget_retired();
        Ok(())
    }

    /// Empties the [column cache](SessionBuilder::column_cache), forgets the remembered statements, and gives the driver
    /// the memory that is not in use. Tables that were made resident by [`Self::keep_resident`] or [`Self::persist`] stay.
    pub fn release_memory(&self) -> Result<()> {
        self.0.engine.column_cache.release(None, None);
        self.0.files.lock().clear();
        #[cfg(feature = "sql")]
        self.0.statements.clear();
        Card::opened().into_iter().try_for_each(Card::trim)
    }

    /// The size of the tables' columns that are on the context's device, resident or cached.
    pub fn resident_bytes(&self, context: &ExecutionContext) -> u64 {
        let mut tables = self.0.tables.read().values().cloned().collect_vec();
        tables.extend(self.0.files.lock().values().cloned());
        tables.iter().map(|table| table.resident_bytes(context.queue().device())).sum()
    }

    /// The names of the registered tables, sorted.
    pub fn table_names(&self) -> Vec<String> {
        self.0.tables.read().keys().cloned().collect()
    }

    /// Waits for the kernels that earlier runs have left to be compiled in the background.
    pub fn wait_for_kernels(&self) -> Result<()> {
        self.0.engine.kernels.wait_for_background(|| Ok(()))
    }

    /// How many kernels this session has compiled, and how many it has found compiled.
    pub fn cache_stats(&self) -> CacheStats {
        self.0.engine.kernels.stats()
    }

    /// The table that a query means by a name.
    pub(crate) fn table(&self, name: &str) -> Result<Option<Arc<Snapshot>>> {
        self.registered(name)?.map(|table| table.snapshot()).transpose()
    }

    /// As [`Self::table`], without opening it.
    pub(crate) fn registered(&self, name: &str) -> Result<Option<Arc<Registered>>> {
        let registered = self.0.tables.read().get(name).cloned();
        match registered {
            None if self.0.allow_files => {
                let Some(files) = NamedFiles::parse(name) else { return Ok(None) };
                let paths: Vec<_> =
                    files.paths.iter().map(|it| crate::storage::absolute(Path::new(it))).try_collect()?;
                self.remembered(&format!("{paths:?} {:?}", files.options), files.table()?).map(Some)
            }
            registered => Ok(registered),
        }
    }

    /// A table of files that has no name, but whose cached columns a later query with the same key finds.
    pub(crate) fn remembered(&self, key: &str, table: Table) -> Result<Arc<Registered>> {
        let mut table = Arc::new(Registered::new(table, self.0.engine.stress)?);
        if self.0.engine.column_cache.is_enabled {
            let mut files = self.0.files.lock();
            table = files.shift_remove(key).unwrap_or(table);
            files.insert(key.into(), table.clone());
            if files.len() > REMEMBERED_FILES {
                files.shift_remove_index(0);
            }
        }
        Ok(table)
    }
}

impl std::fmt::Debug for Session {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Session").field("tables", &self.table_names()).finish_non_exhaustive()
    }
}
