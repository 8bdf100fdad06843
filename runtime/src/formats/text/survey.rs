//! The pass over a whole text file, which profiles its columns and cuts it into pieces.
//!
//! Its outcome is that of one [`Profiler`] that reads the file from start to end. To be quicker, the file is cut into
//! blocks where records seem to start. A GPU tallies those blocks, or threads profile them apart. A block counts only if
//! the one before it turns out to end there, and if its cells can be added to the profile so far. Any other is read in turn.

use std::ops::Range;

use itertools::Itertools;
use rayon::prelude::*;

use super::device::{PieceTally, Syntax, tally};
use super::{Pieces, Text};
use crate::Result;
use crate::formats::Opening;

/// A text has about this many blocks, within these sizes. That does not depend on the machine, since the workers of a
/// cluster must find the same pieces.
const BLOCKS: u64 = 32;
const BLOCK_BYTES: Range<u64> = 128 << 10..1 << 20;
/// A record that seems longer than this more likely has a quote that was never closed.
const LONGEST_RECORD: u64 = 1 << 30;
/// The start of a record is sought in so many bytes, and then in more.
const WINDOWS: [u64; 2] = [8 << 10, 128 << 10];
/// So many places in a window are tried.
pub(in crate::formats) const MOST_CANDIDATES: usize = 1000;
/// The most bytes that are read at once, in blocks, unless a record is longer.
const BLOCKS_AT_ONCE: u64 = 8;
/// A GPU is worth its launches for a file of so many blocks.
const LEAST_TALLIED_BLOCKS: usize = 16;
/// The host holds the tallies of so many columns of blocks at a time.
const TALLIES_AT_ONCE: usize = 1 << 18;
/// Threads take ever more blocks at a time, up to so many each. The first ones teach which columns are text.
const MOST_BLOCKS_PER_THREAD: usize = 32;

/// Reads the records of one format, and keeps a profile of their cells.
pub(in crate::formats) trait Profiler: Sized + Send + Sync {
    /// Adds the whole records at the start of a block. Returns their bytes, and how many of them are rows.
    fn add(&mut self, block: &str, is_last: bool) -> Result<(usize, u64)>;

    /// Guesses where the first record starts in some text from the middle of the file.
    fn find_start(&self, window: &str) -> Option<usize>;

    /// Profiles a later block by itself, and counts its rows. `None` unless it is all whole and valid records.
    fn profile_apart(&self, block: &str, is_last: bool) -> Option<(Self, u64)>;

    /// Adds the profile of the next block. False if that would differ from adding its text.
    fn append(&mut self, next: Self) -> Result<bool>;

    /// How many of the file's last rows this has to see as text.
    fn last_rows(&self) -> u64 {
        0
    }

    /// How a GPU is to read the file, and for each column whether its cells still matter. `None` if it cannot.
    fn syntax(&self) -> Option<(Syntax, Vec<bool>)>;

    /// Whether a GPU's tally tells all that the block's text would.
    fn accepts(&self, tally: &PieceTally) -> bool;

    /// Adds the tally of the next block. False unless it is accepted.
    fn append_tally(&mut self, tally: &PieceTally) -> Result<bool>;
}

struct Survey<'a, P> {
    text: &'a Text,
    opening: &'a Opening<'a>,
    profiler: &'a mut P,
    block_bytes: u64,
    pieces: Pieces,
    /// The end of the records so far.
    at: u64,
    /// The next record is known to be longer than half of this.
    least_bytes: u64,
    /// How many blocks each thread gets next.
    blocks_per_thread: usize,
}

/// What is known of a block before its turn.
struct Block<P> {
    range: Range<u64>,
    tally: Option<PieceTally>,
    /// Set once it has been profiled apart, which may have failed.
    profile: Option<Option<(P, u64)>>,
}

/// Gives the profiler the text from `start` on, or only its first block for a sample.
pub(in crate::formats) fn survey<P: Profiler>(
    text: &Text,
    start: u64,
    profiler: &mut P,
    opening: &Opening,
) -> Result<Pieces> {
    let end = text.span.end;
    let block_bytes = opening.block_bytes.unwrap_or((end / BLOCKS).clamp(BLOCK_BYTES.start, BLOCK_BYTES.end));
    let pieces = Pieces::default();
    let mut survey =
        Survey { text, opening, profiler, block_bytes, pieces, at: start, least_bytes: 0, blocks_per_thread: 1 };
    // The first block is short, since nothing else is done meanwhile.
    let mut first_end = start + block_bytes.min(BLOCK_BYTES.start);
    while survey.at == start && start < end {
        survey.read_in_turn(first_end.min(end))?;
        first_end = start + survey.least_bytes;
    }
    if opening.is_sample {
        return Ok(survey.pieces);
    }
    let places = (survey.at..end).step_by(block_bytes as usize).skip(1).collect_vec();
    let starts: Vec<_> = places.into_par_iter().map(|place| survey.find_start(place)).collect::<Result<_>>()?;
    let bounds = [survey.at].into_iter().chain(starts.into_iter().flatten()).chain([end]).dedup();
    let ranges = bounds.tuple_windows().map(|(start, end)| start..end).collect_vec();
    let mut uses_gpu = ranges.len() >= LEAST_TALLIED_BLOCKS || opening.block_bytes.is_some();
    let mut rest = &ranges[..];
    while !rest.is_empty() {
        let gpu = opening.gpu.filter(|_| uses_gpu).and_then(|gpu| Some((gpu, survey.profiler.syntax()?)));
        let columns = gpu.as_ref().map_or(1, |(_, (_, columns))| columns.len().max(1));
        let now;
        (now, rest) = rest.split_at(rest.len().min(TALLIES_AT_ONCE / columns));
        let tallies = gpu.map(|(gpu, (syntax, columns))| tally(text, now, &syntax, &columns, gpu)).transpose()?;
        let before = survey.pieces.tallied;
        survey.add_blocks(now, tallies.unwrap_or_default())?;
        uses_gpu = 2 * (survey.pieces.tallied - before) > now.len() as u64;
    }
    Ok(survey.pieces)
}

impl<P: Profiler> Survey<'_, P> {
    /// A likely start of a record within a block's length of this place.
    fn find_start(&self, place: u64) -> Result<Option<u64>> {
        self.opening.check()?;
        for size in WINDOWS {
            let bytes = self.text.bytes(place..self.text.span.end.min(place + size))?;
            let cut_character = bytes.iter().take_while(|&&byte| byte & 0xc0 == 0x80).count();
            let window = bytes[cut_character..].utf8_chunks().next().map_or("", |chunk| chunk.valid());
            if let Some(found) = self.profiler.find_start(window) {
                let distance = (cut_character + found) as u64;
                return Ok((distance < self.block_bytes).then_some(place + distance));
            }
        }
        Ok(None)
    }

    /// Adds consecutive blocks, each in the cheapest way.
    fn add_blocks(&mut self, ranges: &[Range<u64>], tallies: Vec<Option<PieceTally>>) -> Result<()> {
        let mut blocks =
            ranges.iter().map(|range| Block { range: range.clone(), tally: None, profile: None }).collect_vec();
        let mut rows_after = 0;
        for (block, tally) in blocks.iter_mut().zip(tallies).rev() {
            let rows = tally.as_ref().map_or(0, |tally| tally.rows);
            block.tally = tally.filter(|_| rows_after >= self.profiler.last_rows());
            rows_after = rows;
        }
        for number in 0..blocks.len() {
            self.opening.check()?;
            let (range, mut rows) = (blocks[number].range.clone(), None);
            if self.at == range.start {
                if let Some(tally) = blocks[number].tally.take()
                    && self.profiler.append_tally(&tally)?
                {
                    (rows, self.pieces.tallied) = (Some(tally.rows), self.pieces.tallied + 1);
                } else if let Some((profile, count)) = self.profile_of_first(&mut blocks[number..]) {
                    rows = self.profiler.append(profile)?.then_some(count);
                }
            }
            match rows {
                Some(rows) => self.add_piece(range.end, rows),
                None => self.read_in_turn(range.end)?,
            }
        }
        Ok(())
    }

    /// The profile of the first block. If that is yet to be made, all threads make those of the next blocks that need one.
    fn profile_of_first(&mut self, blocks: &mut [Block<P>]) -> Option<(P, u64)> {
        if blocks[0].profile.is_none() {
            let needs_host = |block: &&mut Block<P>| {
                block.profile.is_none() && !block.tally.as_ref().is_some_and(|tally| self.profiler.accepts(tally))
            };
            let count = self.blocks_per_thread * rayon::current_num_threads();
            let next = blocks.iter_mut().filter(needs_host).take(count).collect_vec();
            next.into_par_iter().with_max_len(1).for_each(|block| block.profile = Some(self.profile(&block.range)));
            self.blocks_per_thread = MOST_BLOCKS_PER_THREAD.min(2 * self.blocks_per_thread);
        }
        blocks[0].profile.take().flatten()
    }

    /// Any failure is left for the block's turn, when its line is known.
    fn profile(&self, range: &Range<u64>) -> Option<(P, u64)> {
        if range.end - range.start > BLOCKS_AT_ONCE * self.block_bytes || self.opening.check().is_err() {
            return None;
        }
        let is_last = range.end == self.text.span.end;
        self.text.with(range.clone(), |block| self.profiler.profile_apart(block, is_last)).ok()?
    }

    fn add_piece(&mut self, end: u64, rows: u64) {
        self.pieces.ranges.push(self.at..end);
        self.pieces.rows.push(rows);
        (self.at, self.least_bytes) = (end, 0);
    }

    /// Adds the whole records from the end of those so far up to a place.
    fn read_in_turn(&mut self, until: u64) -> Result<()> {
        let is_last = until == self.text.span.end;
        while self.at < until && (is_last || until - self.at >= self.least_bytes) {
            self.opening.check()?;
            let end = until.min(self.at + self.least_bytes.max(BLOCKS_AT_ONCE * self.block_bytes));
            match self.text.with(self.at..end, |block| self.profiler.add(block, is_last && end == until))?? {
                (0, _) if self.least_bytes >= LONGEST_RECORD => {
                    return Err(self.text.file.problem("a row is longer than 1 GiB; is a quote left open?"));
                }
                (0, _) => self.least_bytes = 2 * self.least_bytes.max(end - self.at),
                (bytes, rows) => {
                    self.add_piece(self.at + bytes as u64, rows);
                    if end == until && !is_last {
                        break;
                    }
                }
            }
        }
        Ok(())
    }
}
