//! Writes a result as one file or stream.
//!
//! Each of several threads, the *lanes*, takes the next slice and has it encoded. It then waits for its turn to give the
//! bytes their place, and writes them while the others go on. So memory holds only one slice for each lane.

use std::io::{self, Write};
use std::mem;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use parking_lot::Mutex;

use super::encoding::{Encoding, Piece};
use super::mapping::{Mapping, start_saving};
use super::output::{At, Contents, write_buffers};
use super::rows::{Rows, slices};
use super::{Destination, Draft, cannot_write};
use crate::Result;
use crate::formats::Encoded;
use crate::isolate::guard;
use crate::profiling::nvtx_range;
use crate::storage::{Turn, TurnQueue, in_lanes, readers};

/// Enough for a GPU to encode, copy and write at the same time.
const DEVICE_LANES: usize = 4;
/// The lanes beyond the number of cores, which make up for those that wait or write.
const SPARE_LANES: usize = 4;
/// The most that all the lanes' rows take together, before they are encoded.
const LANES_BYTES: usize = 640 << 20;

enum Target<'a> {
    Draft(Draft),
    Stream(Mutex<Box<dyn Write + Send + 'a>>),
}

pub(super) struct OneFile<'a> {
    /// For errors.
    path: &'a Path,
    target: Target<'a>,
    /// Nothing until the header is written.
    contents: Mutex<Option<Contents>>,
    /// If the file's bytes go through it, all of them do.
    mapping: Option<Mapping>,
}

impl<'a> OneFile<'a> {
    /// `has_idle_threads` says that the host's threads are not needed for encoding.
    pub fn new(destination: Destination<'a>, has_idle_threads: bool) -> Result<Self> {
        let (path, target) = match destination {
            Destination::Path(path) => (path, Target::Draft(Draft::of_file(path).map_err(cannot_write(path))?)),
            Destination::Stream(stream) => (Path::new("the stream"), Target::Stream(Mutex::new(stream))),
        };
        let file = Self { path, target, contents: Mutex::default(), mapping: None };
        let mapping = file.draft().filter(|_| has_idle_threads).and_then(|draft| Mapping::of(draft.file()));
        Ok(Self { mapping, ..file })
    }

    /// The draft, unless the bytes go straight to their reader.
    pub fn draft(&self) -> Option<&Draft> {
        if let Target::Draft(draft) = &self.target { draft.path().and(Some(draft)) } else { None }
    }

    pub fn restart(&mut self) -> Result<()> {
        *self.contents.get_mut() = None;
        let empty = |draft: &Draft| {
            self.mapping.as_ref().map_or_else(|| draft.file().set_len(0), |it| it.trim(draft.file(), 0))
        };
        self.draft().map_or(Ok(()), empty).map_err(cannot_write(self.path))
    }

    pub fn write(&self, rows: &dyn Rows, encoding: &Encoding) -> Result<()> {
        self.begin(encoding)?;
        let (row_bytes, device_rows) = (rows.row_bytes(), encoding.device_slice_rows(rows));
        let host_rows = encoding.host_slice_rows(row_bytes);
        let all = slices(0..rows.count(), device_rows.unwrap_or(host_rows));
        // The lanes wait for each other, so the work itself runs on a pool, whose threads never do.
        let pool = (all.len() > 1).then(readers).transpose()?;
        let lanes = match device_rows {
            Some(_) => DEVICE_LANES,
            None => {
                (LANES_BYTES / (host_rows * row_bytes)).min(pool.map_or(0, |it| it.current_num_threads()) + SPARE_LANES)
            }
        };
        let (lanes, failure) = (lanes.min(all.len()), OnceLock::new());
        let waiting = Mutex::new((all.into_iter(), TurnQueue::default()));
        let next = || {
            let (slices, turns) = &mut *waiting.lock();
            slices.next().filter(|_| failure.get().is_none()).map(|slice| (slice, Some(turns.join())))
        };
        let write_slice = |slice: Range<usize>, turn: &mut Option<Turn>, lane: usize| {
            let encode = || match device_rows.map(|_| encoding.on_device(rows, slice.clone(), lane)).transpose()? {
                Some(Some(encoded)) => Ok(vec![Piece::Encoded(encoded)]),
                _ => encoding.on_host(rows, slice.clone(), host_rows),
            };
            let mut pieces = pool.map_or_else(encode, |pool| pool.install(encode))?.into_iter().peekable();
            turn.iter().for_each(Turn::wait);
            while let Some(piece) = pieces.next().filter(|_| failure.get().is_none()) {
                let encoded = match piece {
                    Piece::Encoded(encoded) => encoded,
                    Piece::Waiting(batch) => readers()?.install(|| encoding.encode(&batch))?,
                };
                self.append(encoded, || drop(turn.take_if(|_| pieces.peek().is_none())))?;
            }
            Ok(())
        };
        let run_lane = |lane: usize| {
            while let Some((slice, mut turn)) = next() {
                // A failure is noted before the turn passes on, so that no later slice is written in this one's place.
                guard(|| write_slice(slice, &mut turn, lane)).unwrap_or_else(|error| _ = failure.set(error));
            }
        };
        in_lanes(lanes, "planfuse-write", run_lane);
        failure.into_inner().map_or(Ok(()), Err)
    }

    /// Gives the file's path, if it has one.
    pub fn finish(self, encoding: &Encoding) -> Result<Vec<PathBuf>> {
        self.begin(encoding)?;
        let slices = mem::take(&mut self.contents.lock().get_or_insert_default().slices);
        self.append(encoding.host.footer(slices)?.into(), || ())?;
        if let Some((draft, mapping)) = self.draft().zip(self.mapping.as_ref()) {
            let trimmed = mapping.trim(draft.file(), self.contents.lock().get_or_insert_default().bytes);
            let save = |()| if self.path.exists() { start_saving(draft.file()) } else { Ok(()) };
            trimmed.and_then(save).map_err(cannot_write(self.path))?;
        }
        encoding.context.check()?;
        let finished = match self.target {
            Target::Draft(draft) => draft.publish().map(|()| vec![self.path.into()]),
            Target::Stream(stream) => stream.into_inner().flush().map(|()| vec![]),
        };
        finished.map_err(cannot_write(self.path))
    }

    fn begin(&self, encoding: &Encoding) -> Result<()> {
        let has_header = self.contents.lock().is_some();
        if has_header { Ok(()) } else { self.append(encoding.header()?, || ()) }
    }

    /// Calls `pass_on` as soon as the next slice may be appended, which in a draft is before this one is written.
    fn append(&self, encoded: Encoded, pass_on: impl FnOnce()) -> Result<()> {
        let _range = nvtx_range("write");
        let (start, bytes) = self.contents.lock().get_or_insert_default().place(encoded);
        let written: io::Result<()> = match &self.target {
            Target::Draft(draft) if self.draft().is_some() => {
                pass_on();
                match &self.mapping {
                    Some(mapping) => mapping.write(draft.file(), start, &bytes),
                    None => write_buffers(At(draft.file(), start), &bytes),
                }
            }
            Target::Draft(pipe) => write_buffers(pipe.file(), &bytes),
            Target::Stream(stream) => write_buffers(&mut *stream.lock(), &bytes),
        };
        written.map_err(cannot_write(self.path))
    }
}
