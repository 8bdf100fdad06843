//! A table as it was when opened: the facts about its columns, and its resident copies.
//!
//! The range and the absence of NULLs that footers claim for a whole column are promises to the compiler, so each piece
//! that is read is checked against them. A claim that fails is withdrawn, and the table's version rises.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, Weak};

use arrow::array::ArrayRef;
use arrow::datatypes::SchemaRef;
use itertools::Itertools;
use parking_lot::Mutex;
use planfuse_compiler::facts::ColumnFacts;
use planfuse_compiler::node::{Type, Value};
use planfuse_compiler::storage::LONGEST_STRING;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::cells::Cells;
use super::pack::{Packed, pack};
use super::statistics::measure;
use super::trust::{Trust, matches_bounds};
use super::{FileTable, Loader, Source, device_statistics};
use crate::ablation::Without;
use crate::device::{DeviceColumn, DeviceId};
use crate::formats::{Categories, DeviceDecoder, Format, Opening, PieceMetadata};
use crate::storage::DataFile;
use crate::stress::Stress;
use crate::{Error, Result};

/// The host holds about so many cells of text at a time to measure them, unless one column has more.
const CELLS_AT_ONCE: u64 = 1 << 26;

pub(crate) struct Snapshot {
    pub(super) source: Arc<dyn Source>,
    pub residence: Residence,
    pub stress: Stress,
    /// A column stays locked while it is being loaded.
    columns: Vec<Mutex<Column>>,
    copies: Mutex<FxHashMap<CopyKey, Arc<DeviceColumn>>>,
    categories: Vec<OnceLock<Option<Categories>>>,
    /// Which statistics have proved false. The snapshots of the same rows in other residences share it.
    pub trust: Arc<Trust>,
    /// The latest snapshot of the same paths, once their files have changed. All the snapshots of a table share this.
    newest: Arc<Mutex<Weak<Snapshot>>>,
    is_retired: AtomicBool,
    /// See [`super::checksums`].
    pub(super) checksums: OnceLock<Vec<u32>>,
    /// The snapshot of the same rows in each other [`Residence`], once it has been asked for.
    residences: [OnceLock<Arc<Snapshot>>; 3],
}

/// A field, a device, and whether the copy is stored as narrowly as the facts allow or as if nothing were known.
type CopyKey = (usize, DeviceId, bool);

/// Whether whole columns of a table stay on a device between runs.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Residence {
    Streamed,
    Resident,
    /// Resident, but only for as long as the session's cache has room.
    Cached,
}

#[derive(Default)]
struct Column {
    facts: Option<ColumnFacts>,
    /// Whether the facts come from the values, and not from a footer.
    is_measured: bool,
    /// For each piece, the [`claims`] that have been checked. Empty if none has.
    checked: Vec<u8>,
}

/// Which claims the facts make, as bits: one for "there is no NULL", and one for a range.
fn claims(facts: &ColumnFacts) -> u8 {
    u8::from(facts.never_null) | u8::from(facts.range.is_some()) << 1
}

/// Rows on a device, in the table's order. If the kernel numbers its rows, they are consecutive from `start`.
pub(crate) struct Chunk {
    pub start: u64,
    pub rows: u64,
    /// The columns, by their positions in the table.
    pub columns: BTreeMap<usize, Arc<DeviceColumn>>,
}

impl Snapshot {
    pub fn new(source: Arc<dyn Source>, residence: Residence, stress: Stress) -> Self {
        let trust = Trust::new(source.schema().fields().len());
        Self::trusting(source, residence, stress, Arc::new(trust))
    }

    fn trusting(source: Arc<dyn Source>, residence: Residence, stress: Stress, trust: Arc<Trust>) -> Self {
        let mut columns = source.schema().fields().iter().map(|_| Mutex::<Column>::default()).collect_vec();
        let residence = if source.has_data() { residence } else { Residence::Streamed };
        let mut copies = FxHashMap::default();
        for (field, column) in columns.iter_mut().enumerate().filter(|_| residence == Residence::Resident) {
            if let Some((facts, device, copy)) = source.packed(field) {
                *column.get_mut() = Column { facts: Some(facts.clone()), is_measured: true, checked: vec![] };
                copies.insert((field, device, true), copy.clone());
            }
        }
        let categories = vec![OnceLock::new(); columns.len()];
        Self {
            source,
            residence,
            stress,
            columns,
            copies: Mutex::new(copies),
            categories,
            trust,
            newest: Arc::default(),
            is_retired: AtomicBool::new(false),
            checksums: OnceLock::new(),
            residences: Default::default(),
        }
    }

    fn unloaded(&self, residence: Residence) -> Arc<Self> {
        Arc::new(Self::trusting(self.source.clone(), residence, self.stress, self.trust.clone()))
    }

    /// The table as it would be in that residence.
    pub fn with_residence(self: &Arc<Self>, residence: Residence) -> Arc<Self> {
        if residence == self.residence {
            return self.clone();
        }
        self.residences[residence as usize].get_or_init(|| self.unloaded(residence)).clone()
    }

    pub fn is_resident(&self) -> bool {
        self.residence != Residence::Streamed
    }

    /// The files' format, if the rows are in files.
    pub fn format(&self) -> Option<&'static dyn Format> {
        self.source.files().map(|files| files.format)
    }

    /// Whether the rows are in files of text, whose columns are best read together.
    pub fn is_text(&self) -> bool {
        self.format().is_some_and(|format| !format.stores_types())
    }

    /// The host parses a little text sooner than a GPU would be told how to.
    pub fn device_decoder(&self) -> Option<DeviceDecoder> {
        self.source.files().filter(|files| files.is_large_text || !self.is_text())?.format.device_decoder()
    }

    pub fn device_surveyed_pieces(&self) -> u64 {
        self.source.files().map_or(0, FileTable::device_surveyed_pieces)
    }

    /// The number of rows in each piece.
    pub fn pieces(&self) -> &[u64] {
        self.source.pieces()
    }

    pub fn file(&self, piece: usize) -> Option<&DataFile> {
        self.source.files()?.file(piece)
    }

    /// What the files say of a column in each piece. It is empty if the rows are not in files.
    pub fn metadata(&self, field: usize) -> &[PieceMetadata] {
        self.source.files().map_or(&[], |files| files.metadata(field))
    }

    /// As [`Self::metadata`], but empty once their bounds have proved false.
    pub fn trusted_metadata(&self, field: usize) -> &[PieceMetadata] {
        if self.trust.is_distrusted(field) { &[] } else { self.metadata(field) }
    }

    /// If the column's bounds have ruled out any piece, checks them against the values of the first such piece, and of
    /// one that was read. The host checks every piece that it decodes, but a GPU does not.
    pub(super) fn audit(&self, field: usize, read: Option<usize>, loader: &dyn Loader) -> Result<()> {
        let Some(ruled_out) = self.trust.first_ruled_out(field) else { return Ok(()) };
        let pieces =
            read.into_iter().chain([ruled_out]).unique().filter(|&piece| self.trust.awaits_audit(field, piece));
        self.read(&pieces.collect_vec(), field, &|| loader.context().check()).map(drop)
    }

    fn distrust(&self, field: usize) {
        if self.trust.distrust(field) {
            tracing::warn!("{}", self.problem(field, "its statistics are wrong, so they are not used"));
        }
    }

    /// The mean length of a sample of a streamed column's strings, or zero.
    pub fn text_per_row(&self, field: usize) -> u64 {
        let is_string = self.type_of(field).is_ok_and(Type::is_string);
        let sample = match self.source.batches() {
            _ if !is_string => return 0,
            Some(batches) => batches.sample(field),
            None => self.column_facts(field, None).unwrap_or_default().sample,
        };
        let length = |value: &Value| if let Value::Bytes(bytes) = value { bytes.len() as u64 } else { 0 };
        sample.iter().map(length).sum::<u64>().div_ceil(sample.len().max(1) as u64)
    }

    /// Its own columns, and then the [members](super::members) of its structs.
    pub fn schema(&self) -> SchemaRef {
        self.source.schema()
    }

    /// The columns that a query can name.
    #[cfg(feature = "sql")]
    pub fn own_schema(&self) -> SchemaRef {
        super::members::without_members(self.schema())
    }

    /// The column's categories, if it is an ordered categorical whose order differs from that of its text.
    pub fn categories(&self, field: usize) -> Option<Categories> {
        let is_alphabetical = |found: &Categories| found.as_ref().is_ok_and(|all| all.len() > 1 && all.is_sorted());
        self.categories[field].get_or_init(|| self.source.categories(field).filter(|it| !is_alphabetical(it))).clone()
    }

    /// Whether the column is the text of UUIDs.
    #[cfg(feature = "sql")]
    pub fn is_uuid(&self, field: usize) -> bool {
        crate::formats::uuid::is_shown(self.schema().field(field))
    }

    /// The column's [`Self::categories`], if a query has asked for them.
    pub(super) fn known_categories(&self, field: usize) -> Option<&Option<Categories>> {
        self.categories[field].get()
    }

    pub(super) fn newest(self: &Arc<Self>) -> Arc<Self> {
        self.newest.lock().upgrade().unwrap_or_else(|| self.clone())
    }

    /// The table as it is now. If its files have changed they are opened again, once for all who ask.
    pub fn latest(self: &Arc<Self>, opening: &Opening) -> Result<Arc<Self>> {
        let known = self.newest();
        let is_unchanged = |it: &Self| it.source.files().is_none_or(FileTable::is_unchanged);
        let Some(files) = self.source.files().filter(|_| !is_unchanged(&known)) else { return Ok(known) };
        let mut newest = self.newest.lock();
        if let Some(other) = newest.upgrade().filter(|it| !Arc::ptr_eq(it, &known) && is_unchanged(it)) {
            return Ok(other);
        }
        known.drop_cached();
        let reopened = Self::new(Arc::new(FileTable::open(&files.set, opening)?), self.residence, self.stress);
        let next = Arc::new(Self { newest: self.newest.clone(), ..reopened });
        *newest = Arc::downgrade(&next);
        Ok(next)
    }

    pub(super) fn retire(&self) {
        self.is_retired.store(true, Ordering::Release);
    }

    /// Whether its session has let it go, so that no new query will get it.
    #[cfg(feature = "sql")]
    pub fn is_retired(&self) -> bool {
        self.is_retired.load(Ordering::Acquire)
    }

    pub(super) fn resident_bytes(&self, device: DeviceId) -> u64 {
        let cached =
            self.residences[Residence::Cached as usize].get().map_or(0, |cached| cached.resident_bytes(device));
        cached + (0..self.columns.len()).map(|field| self.copied_bytes(field, device)).sum::<u64>()
    }

    pub fn copied_bytes(&self, field: usize, device: DeviceId) -> u64 {
        let copies = self.copies.lock();
        [true, false].iter().filter_map(|&narrow| copies.get(&(field, device, narrow))).map(|copy| copy.bytes()).sum()
    }

    /// Drops a column's resident copies on a device. Their memory is freed once no run is using them.
    pub fn drop_copies(&self, field: usize, device: DeviceId) {
        self.copies.lock().retain(|&(of, on, _), _| (of, on) != (field, device));
    }

    /// Drops all that the session's cache holds of these rows.
    pub fn drop_cached(&self) {
        self.residences[Residence::Cached as usize].get().inspect(|cached| cached.copies.lock().clear());
    }

    /// The number of rows, or `None` if there is only a schema.
    pub fn rows(&self) -> Option<u64> {
        self.source.has_data().then(|| self.source.pieces().iter().sum())
    }

    /// Takes the measured facts and the copies of a column of another snapshot, which has the same values.
    #[cfg(feature = "sql")]
    pub(super) fn borrow_column(&self, field: usize, other: &Self, other_field: usize) {
        let (facts, copies) = (other.columns[other_field].lock().facts.clone(), other.copies.lock().clone());
        *self.columns[field].lock() = Column { facts, is_measured: true, checked: vec![] };
        let copies = copies.into_iter().filter(|&((of, ..), _)| of == other_field);
        self.copies.lock().extend(copies.map(|((_, device, narrow), copy)| ((field, device, narrow), copy)));
    }

    pub(super) fn has_facts(&self, field: usize) -> bool {
        self.columns[field].try_lock().is_some_and(|column| column.facts.is_some())
    }

    /// A column's facts. If a resident column has to be measured, it is also left on the loader's device.
    pub fn column_facts(&self, field: usize, loader: Option<&dyn Loader>) -> Result<ColumnFacts> {
        let (mut column, home) = (self.columns[field].lock(), loader.filter(|_| self.is_resident()));
        if column.facts.is_none() && !self.is_resident() {
            column.facts = self.source.claims(field)?;
        }
        let is_false = !column.is_measured && self.trust.is_distrusted(field);
        if let Some(facts) = &mut column.facts {
            if is_false {
                (facts.never_null, facts.range) = (false, None);
            }
            return Ok(facts.clone());
        }
        match home.map_or(Ok(None), |loader| self.measure_on_device(field, loader))? {
            Some((facts, copy)) => self.keep(field, &mut column, facts, home.map(|loader| (copy, loader))),
            None => self.keep_cells(field, &mut column, &self.read_whole(field, loader)?, home),
        }
    }

    /// Measures those columns of text that need it in one pass, where [`Self::column_facts`] would make one for each.
    pub(super) fn measure_text_together(
        &self,
        fields: impl Iterator<Item = usize>,
        loader: Option<&dyn Loader>,
    ) -> Result<()> {
        if !self.is_text() || !(self.is_resident() || self.source.files().is_some_and(FileTable::is_measured)) {
            return Ok(());
        }
        let locked = fields.sorted().dedup().map(|field| (field, self.columns[field].lock()));
        let (fields, mut columns): (Vec<_>, Vec<_>) = locked.filter(|(_, column)| column.facts.is_none()).unzip();
        let home = loader.filter(|_| self.is_resident());
        let narrows = Without::from_environment()? != Some(Without::Narrowing);
        if let Some((table, loader)) = home.filter(|_| narrows).and_then(|it| Some((self.to_stream(it)?, it))) {
            for ((&field, column), loaded) in
                fields.iter().zip(&mut columns).zip(device_statistics::load(&table, &fields, loader)?)
            {
                loaded.map(|(facts, copy)| self.keep(field, column, facts, Some((copy, loader)))).transpose()?;
            }
            return Ok(());
        }
        let at_once = (CELLS_AT_ONCE / self.rows().unwrap_or(0).max(1)).max(1) as usize;
        for (fields, columns) in fields.chunks(at_once).zip(columns.chunks_mut(at_once)) {
            for ((&field, column), cells) in fields.iter().zip(columns).zip(self.read_whole_together(fields, loader)?) {
                self.keep_cells(field, column, &cells, home)?;
            }
        }
        Ok(())
    }

    /// Measures a whole column on the host, and leaves it on the loader's device.
    fn keep_cells(
        &self,
        field: usize,
        column: &mut Column,
        cells: &[Cells],
        home: Option<&dyn Loader>,
    ) -> Result<ColumnFacts> {
        let facts = self.measure_on_host(field, cells)?;
        let copy = home.map(|loader| self.upload(field, cells, &facts, loader)).transpose()?;
        self.keep(field, column, facts, copy.zip(home))
    }

    fn keep(
        &self,
        field: usize,
        column: &mut Column,
        facts: ColumnFacts,
        copy: Option<(DeviceColumn, &dyn Loader)>,
    ) -> Result<ColumnFacts> {
        if let Some((copy, loader)) = copy {
            self.share((field, loader.context().queue().device(), true), copy, loader)?;
        }
        (column.facts, column.is_measured) = (Some(facts.clone()), true);
        Ok(facts)
    }

    /// What the footers say of the column's NULLs and range.
    pub fn claims(&self, field: usize) -> Result<ColumnFacts> {
        let (ty, metadata) = (self.type_of(field)?, self.trusted_metadata(field));
        if metadata.is_empty() {
            return Ok(ColumnFacts::default());
        }
        Ok(crate::formats::claims(metadata, self.pieces(), ty))
    }

    fn measure_on_host(&self, field: usize, cells: &[Cells]) -> Result<ColumnFacts> {
        let ty = self.type_of(field)?;
        let mut facts = measure(cells, ty, self.is_resident());
        if facts.range.zip(ty.range()).is_some_and(|(found, allowed)| !allowed.covers(found)) {
            return Err(self.outside_type(field));
        }
        if Without::from_environment()? == Some(Without::Narrowing) {
            (facts.range, facts.zoned) = (None, false);
        }
        Ok(facts)
    }

    /// Decodes, measures and packs a column on the loader's GPU. `None` if the host has to.
    fn measure_on_device(&self, field: usize, loader: &dyn Loader) -> Result<Option<(ColumnFacts, DeviceColumn)>> {
        match self.to_stream(loader) {
            _ if Without::from_environment()? == Some(Without::Narrowing) => Ok(None),
            Some(table) => Ok(device_statistics::load(&table, &[field], loader)?.pop().flatten()),
            None => self.upload_and_measure(field, loader),
        }
    }

    /// A streamed snapshot of the same rows, if the loader's device can decode them. It shares no lock with this one.
    fn to_stream(&self, loader: &dyn Loader) -> Option<Arc<Self>> {
        let can = loader.kernels().is_some() && self.device_decoder().is_some();
        can.then(|| self.unloaded(Residence::Streamed))
    }

    /// A resident column on the loader's device: as narrow as its facts allow if `narrow`, or else at full width.
    pub(super) fn copy(&self, field: usize, narrow: bool, loader: &dyn Loader) -> Result<Arc<DeviceColumn>> {
        let device = loader.context().queue().device();
        let known = || self.copies.lock().get(&(field, device, narrow)).cloned();
        if let Some(copy) = known() {
            return Ok(copy);
        }
        let facts = if narrow { self.column_facts(field, Some(loader))? } else { ColumnFacts::default() };
        let _loading = self.columns[field].lock();
        if let Some(copy) = known() {
            return Ok(copy);
        }
        // Gathering facts may have left a narrow copy that no query wants.
        self.copies.lock().retain(|&key, copy| key != (field, device, true) || Arc::strong_count(copy) > 1);
        let layout = |it: &ColumnFacts| (it.never_null, it.range, it.dictionary.clone(), it.text_bytes, it.zoned);
        let on_device = match self.to_stream(loader) {
            Some(table) if !narrow => {
                device_statistics::gather(&table, &[(field, facts.clone())], loader)?.and_then(|mut one| one.pop())
            }
            None if !narrow => self.source.widened(field, loader.context().queue())?,
            _ => self
                .measure_on_device(field, loader)?
                .filter(|(found, _)| layout(found) == layout(&facts))
                .map(|it| it.1),
        };
        let copy =
            on_device.map_or_else(|| self.upload(field, &self.read_whole(field, Some(loader))?, &facts, loader), Ok)?;
        self.share((field, device, narrow), copy, loader)
    }

    /// Waits for the copy, which other streams may use from then on.
    fn share(&self, key: CopyKey, mut copy: DeviceColumn, loader: &dyn Loader) -> Result<Arc<DeviceColumn>> {
        loader.context().wait()?;
        copy.detach();
        let copy = Arc::new(copy);
        self.copies.lock().insert(key, copy.clone());
        Ok(copy)
    }

    fn upload(&self, field: usize, cells: &[Cells], facts: &ColumnFacts, loader: &dyn Loader) -> Result<DeviceColumn> {
        match pack(cells, self.type_of(field)?, facts)? {
            Some(packed) => packed.upload(loader.context().queue()),
            None if *facts == ColumnFacts::default() => Err(self.outside_type(field)),
            None => Err(self.problem(field, "its values changed while it was read")),
        }
    }

    pub fn note_checked(&self, field: usize, facts: &ColumnFacts, pieces: &[usize]) {
        let mut column = self.columns[field].lock();
        column.checked.resize(self.pieces().len(), 0);
        pieces.iter().for_each(|&piece| column.checked[piece] |= claims(facts));
    }

    /// The given pieces in which the facts' claims have not been checked yet.
    pub(super) fn unchecked(&self, field: usize, facts: &ColumnFacts, pieces: &[usize]) -> Vec<usize> {
        let column = self.columns[field].lock();
        let lacks = |&piece: &usize| claims(facts) & !column.checked.get(piece).unwrap_or(&0) != 0;
        if column.is_measured { vec![] } else { pieces.iter().copied().filter(lacks).collect() }
    }

    /// Packs some of a column's values. `None` if they break a claim, which is then withdrawn.
    pub fn pack(&self, field: usize, cells: &[Cells], facts: &ColumnFacts) -> Result<Option<Packed>> {
        let packed = pack(cells, self.type_of(field)?, facts)?;
        if packed.is_none() {
            if claims(facts) == 0 {
                return Err(self.outside_type(field));
            }
            // A file may change without showing it, and then even what was measured is false.
            self.columns[field].lock().is_measured = false;
            self.distrust(field);
        }
        Ok(packed)
    }

    fn read_whole(&self, field: usize, loader: Option<&dyn Loader>) -> Result<Vec<Cells>> {
        Ok(self.read_whole_together(&[field], loader)?.concat())
    }

    fn read_whole_together(&self, fields: &[usize], loader: Option<&dyn Loader>) -> Result<Vec<Vec<Cells>>> {
        let check = || loader.map_or(Ok(()), |loader| loader.context().check());
        self.read_together(&(0..self.pieces().len()).collect_vec(), fields, &check)
    }

    /// Decodes a column of some pieces on the host. `check` fails once the work should stop.
    pub fn read(&self, pieces: &[usize], field: usize, check: &(dyn Fn() -> Result<()> + Sync)) -> Result<Vec<Cells>> {
        Ok(self.read_together(pieces, &[field], check)?.concat())
    }

    /// As [`Self::read`], for several columns.
    pub fn read_together(
        &self,
        pieces: &[usize],
        fields: &[usize],
        check: &(dyn Fn() -> Result<()> + Sync),
    ) -> Result<Vec<Vec<Cells>>> {
        let types: Vec<Type> = fields.iter().map(|&field| self.type_of(field)).try_collect()?;
        let read_piece = |&piece: &usize| {
            check()?;
            let columns = fields.iter().zip(&types).zip(self.source.read_together(piece, fields)?);
            columns.map(|((&field, &ty), arrays)| self.cells_of(piece, field, ty, &arrays)).collect::<Result<Vec<_>>>()
        };
        let mut columns = vec![vec![]; fields.len()];
        for of_piece in pieces.par_iter().map(read_piece).collect::<Result<Vec<_>>>()? {
            columns.iter_mut().zip(of_piece).for_each(|(column, cells)| column.extend(cells));
        }
        Ok(columns)
    }

    /// Converts and checks what has been decoded of a column in one piece.
    fn cells_of(&self, piece: usize, field: usize, ty: Type, arrays: &[ArrayRef]) -> Result<Vec<Cells>> {
        let convert = |array| Cells::new(array, ty).map_err(|cause| self.problem(field, &cause.to_string()));
        let cells: Vec<Cells> = arrays.iter().map(convert).try_collect()?;
        let may_hold_one =
            |part: &&Cells| part.views().data_buffers().iter().any(|it| it.len() > LONGEST_STRING as usize);
        if ty.is_string() && cells.iter().filter(may_hold_one).any(|part| part.longest_string() > LONGEST_STRING) {
            return Err(self.problem(field, "it holds a string of 2 GiB or more"));
        }
        if self.trust.awaits_audit(field, piece) {
            match matches_bounds(&cells, ty, &self.metadata(field)[piece].bounds) {
                true => self.trust.note_passed(field, piece),
                false => self.distrust(field),
            }
        }
        Ok(cells)
    }

    pub fn type_of(&self, field: usize) -> Result<Type> {
        Type::from_arrow(self.schema().field(field).data_type())
            .ok_or_else(|| self.problem(field, "its type is not supported"))
    }

    fn outside_type(&self, field: usize) -> Error {
        let ty = self.schema().field(field).data_type().clone();
        self.problem(field, &format!("it holds a value that does not fit its type, {ty}"))
    }

    fn problem(&self, field: usize, what: &str) -> Error {
        Error::in_column(self.schema().field(field).name(), what)
    }
}
