//! Writes a result as a folder with files for each partition.
//!
//! The rows are taken a *window* at a time, and each partition's rows in the window are appended to its file. A file is
//! open only during that, so any number of partitions needs only one descriptor for each thread.

use std::fs::{self, File};
use std::io;
use std::mem;
use std::ops::Range;
use std::path::{Path, PathBuf};

use arrow::array::RecordBatch;
use arrow::compute::interleave_record_batch;
use arrow::datatypes::SchemaRef;
use indexmap::IndexMap;
use itertools::Itertools;
use rayon::prelude::*;

use super::draft::close;
use super::encoding::{Encoding, Piece};
use super::hive::Keys;
use super::output::{At, Contents, write_buffers};
use super::rows::{Rows, slices};
use super::{Draft, cannot_write};
use crate::formats::Encoded;
use crate::{Error, Result};

/// A larger window makes larger row groups.
const WINDOW_BYTES: usize = 384 << 20;
/// What it takes to note the partition of a row.
const INDEX_BYTES: usize = 32;
/// A window is fetched and grouped in this many parts at most, each of at least [`FEWEST_ROWS`].
const WINDOW_PARTS: usize = 32;
const FEWEST_ROWS: usize = 1 << 12;
/// Footers are held in memory. If they would list this many slices of columns, the files are finished and new ones begun.
const MOST_LISTED: usize = 1 << 19;

pub(super) struct Folder<'a> {
    path: &'a Path,
    extension: &'static str,
    keys: Keys,
    /// The columns of the files, and their positions in the result.
    pub schema: SchemaRef,
    columns: Vec<usize>,
    draft: Draft,
    /// By the path of the partition's folder.
    partitions: IndexMap<String, Partition>,
}

#[derive(Default)]
struct Partition {
    finished_files: usize,
    unfinished: Option<Contents>,
    /// Its rows in the current window: the part that each is in, and its row there.
    rows: Vec<(usize, usize)>,
}

/// Where one partition's files go.
struct Place<'a> {
    root: &'a Path,
    /// The path that the root will have, for errors.
    shown: &'a Path,
    folder: &'a str,
    extension: &'a str,
}

impl<'a> Folder<'a> {
    pub fn new(path: &'a Path, extension: &'static str, keys: &[String], result: &SchemaRef) -> Result<Self> {
        let keys = Keys::new(keys, result)?;
        let columns = keys.others(result.fields().len());
        let schema = result.project(&columns).map_err(Error::internal)?.into();
        let draft = Draft::of_folder(path).map_err(cannot_write(path))?;
        Ok(Self { path, extension, keys, schema, columns, draft, partitions: IndexMap::new() })
    }

    pub fn restart(&mut self) -> Result<()> {
        if !mem::take(&mut self.partitions).is_empty() {
            self.draft = Draft::of_folder(self.path).map_err(cannot_write(self.path))?;
        }
        Ok(())
    }

    pub fn write(&mut self, rows: &dyn Rows, encoding: &Encoding) -> Result<()> {
        let row_bytes = rows.row_bytes();
        let window_rows = (WINDOW_BYTES / (row_bytes + INDEX_BYTES)).min(encoding.most_rows.saturating_mul(4));
        for window in slices(0..rows.count(), window_rows) {
            let parts = self.group(rows, window)?;
            let (parts, slice_rows) = (parts.iter().collect_vec(), encoding.host_slice_rows(row_bytes));
            let listed = |it: &Partition| {
                it.unfinished.as_ref().map_or(0, |file| file.slices.len()) + it.rows.len().div_ceil(slice_rows)
            };
            let lists_too_many = self.partitions.values().map(listed).sum::<usize>() * self.columns.len() > MOST_LISTED;
            self.for_each_partition(|partition, place| {
                partition.write(&parts, slice_rows, place, encoding)?;
                if lists_too_many { partition.finish(place, encoding) } else { Ok(()) }
            })?;
        }
        Ok(())
    }

    /// Gives the paths of the files. Without rows there is one, at the top, which `empty` encodes with all the columns.
    pub fn finish(mut self, encoding: &Encoding, empty: impl FnOnce() -> Result<Encoding>) -> Result<Vec<PathBuf>> {
        if self.partitions.is_empty() {
            let empty = empty()?;
            self.partitions.insert(String::new(), Partition::default());
            self.for_each_partition(|partition, place| {
                partition.append(Encoded::default(), place, &empty)?;
                partition.finish(place, &empty)
            })?;
        }
        self.for_each_partition(|partition, place| partition.finish(place, encoding))?;
        encoding.context.check()?;
        self.draft.publish().map_err(cannot_write(self.path))?;
        let numbers =
            self.partitions.iter().flat_map(|(folder, it)| (0..it.finished_files).map(move |it| (folder, it)));
        Ok(numbers.map(|(folder, number)| self.path.join(file_name(folder, number, self.extension))).sorted().collect())
    }

    /// Fetches a window in parts, without its keys, and gives each of its rows to a partition.
    fn group(&mut self, rows: &dyn Rows, window: Range<usize>) -> Result<Vec<RecordBatch>> {
        let part = |range| {
            let batch = rows.on_host(range)?;
            Ok((batch.project(&self.columns).map_err(Error::internal)?, self.keys.group(&batch)?))
        };
        let most = window.len().div_ceil(WINDOW_PARTS).max(FEWEST_ROWS);
        let (parts, groups): (Vec<_>, Vec<_>) =
            slices(window, most).into_par_iter().map(part).collect::<Result<_>>()?;
        for (part, groups) in groups.into_iter().enumerate() {
            for (folder, rows) in groups {
                self.partitions.entry(folder).or_default().rows.extend(rows.iter().map(|&row| (part, row as usize)));
            }
        }
        Ok(parts)
    }

    fn for_each_partition(&mut self, work: impl Fn(&mut Partition, &Place) -> Result<()> + Sync) -> Result<()> {
        let root = self.draft.path().ok_or_else(|| Error::internal("a folder has no draft"))?;
        self.partitions.iter_mut().collect_vec().into_par_iter().try_for_each(|(folder, partition)| {
            work(partition, &Place { root, shown: self.path, folder, extension: self.extension })
        })
    }
}

fn file_name(folder: &str, number: usize, extension: &str) -> PathBuf {
    Path::new(folder).join(format!("part-{number:05}.{extension}"))
}

impl Partition {
    fn write(&mut self, parts: &[&RecordBatch], slice_rows: usize, place: &Place, encoding: &Encoding) -> Result<()> {
        let rows = mem::take(&mut self.rows);
        let encode = |slice| encoding.start(interleave_record_batch(parts, &rows[slice]).map_err(Error::internal)?);
        let pieces = slices(0..rows.len(), slice_rows).into_par_iter().map(encode).collect::<Result<Vec<_>>>()?;
        pieces.into_iter().flatten().try_for_each(|piece| match piece {
            Piece::Encoded(encoded) => self.append(encoded, place, encoding),
            Piece::Waiting(batch) => self.append(encoding.encode(&batch)?, place, encoding),
        })
    }

    fn finish(&mut self, place: &Place, encoding: &Encoding) -> Result<()> {
        let Some(contents) = &mut self.unfinished else { return Ok(()) };
        encoding.context.check()?;
        let footer = encoding.host.footer(mem::take(&mut contents.slices))?;
        self.append(footer.into(), place, encoding)?;
        (self.unfinished, self.finished_files) = (None, self.finished_files + 1);
        Ok(())
    }

    fn append(&mut self, encoded: Encoded, place: &Place, encoding: &Encoding) -> Result<()> {
        let name = file_name(place.folder, self.finished_files, place.extension);
        let header = self.unfinished.is_none().then(|| encoding.header()).transpose()?;
        let write = || {
            if header.is_some() {
                make_folders(place.root, place.folder)?;
            }
            // Where letter case does not count, two partitions could get one file. That is an error rather than a loss.
            let file = File::options().write(true).create_new(header.is_some()).open(place.root.join(&name))?;
            header.into_iter().chain([encoded]).try_for_each(|encoded| {
                let (start, bytes) = self.unfinished.get_or_insert_default().place(encoded);
                write_buffers(At(&file, start), &bytes)
            })?;
            close(file)
        };
        write().map_err(|cause| cannot_write(&place.shown.join(&name))(cause))
    }
}

/// Unlike `create_dir_all`, it does not bring back a root that has been removed.
fn make_folders(root: &Path, folders: &str) -> io::Result<()> {
    let mut path = root.to_path_buf();
    folders.split_terminator('/').try_for_each(|name| {
        path.push(name);
        fs::create_dir(&path).or_else(|cause| if path.is_dir() { Ok(()) } else { Err(cause) })
    })
}
