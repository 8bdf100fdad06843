//! Keeps the nodes of a run's scans loading ahead of the kernels that read them, from one scan into the next.
//!
//! A node loads on a side stream, and is handed over once the host has seen that stream finish it. Whoever takes a
//! chunk must likewise wait for its own work on it before dropping it.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{self, JoinHandle};

use planfuse_compiler::pruning::Test;

use super::load::{LoadedNode, load};
use super::{Scan, Scanner};
use crate::isolate::guard;
use crate::storage::TurnQueue;
use crate::table::Chunk;
use crate::{Error, Result};

/// Each side stream loads one node at a time. With the context's own stream, they fill a GPU's eight hardware queues.
const SIDE_STREAMS: usize = 7;
/// The most nodes in flight: waiting to be loaded, being loaded, or waiting to be read.
const MOST_LOADING: usize = 16;
const MOST_LOADING_ON_HOST: usize = 2;
/// The nodes that are loading take no more than this share of the memory, unless one does.
const SHARE_OF_MEMORY: u64 = 4;

pub(crate) struct Prefetcher<'a> {
    scanner: &'a Scanner,
    scans: Vec<Scan>,
    loading: VecDeque<Loading>,
    /// Nodes take turns with the reader threads, and on each side stream.
    readers: TurnQueue,
    streams: [TurnQueue; SIDE_STREAMS],
    first_stream: usize,
    started: usize,
    rows_read: u64,
    /// What each scan has read so far.
    pub scanned: Vec<Scanned>,
}

/// What a scan has handed over.
#[derive(Clone, Default)]
pub(crate) struct Scanned {
    pub pieces: Vec<usize>,
    pub file_bytes: u64,
    /// The columns that the host decoded though the device has decoders, each with the reason.
    pub on_host: BTreeSet<(usize, &'static str)>,
}

struct Loading {
    scan: usize,
    rows: u64,
    bytes: u64,
    abandoned: Arc<AtomicBool>,
    /// `None` once it has been joined.
    thread: Option<JoinHandle<Result<LoadedNode>>>,
}

impl Drop for Loading {
    fn drop(&mut self) {
        self.abandoned.store(true, Relaxed);
        drop(self.thread.take().map(JoinHandle::join));
    }
}

impl<'a> Prefetcher<'a> {
    /// The scans are to be read in this order. Prefetchers that work at the same time should differ in their first stream.
    pub fn start(scans: Vec<Scan>, first_stream: usize, scanner: &'a Scanner) -> Result<Self> {
        let scanned = vec![Scanned::default(); scans.len()];
        let mut prefetcher = Self {
            scanner,
            scans,
            loading: VecDeque::new(),
            readers: TurnQueue::default(),
            streams: Default::default(),
            first_stream,
            started: 0,
            rows_read: 0,
            scanned,
        };
        prefetcher.top_up().map(|()| prefetcher)
    }

    /// Drops the pieces of a scan that fail these tests, which come from the keys of its joins.
    pub fn narrow(&mut self, scan: usize, tests: &[Test]) {
        self.scans[scan].narrow(tests);
    }

    /// Gives `consume` each chunk of the scan, until it says to stop. False if a claim failed, and the facts have changed.
    pub fn read(&mut self, scan: usize, mut consume: impl FnMut(Chunk) -> Result<bool>) -> Result<bool> {
        loop {
            self.top_up()?;
            let Some(mut next) = self.loading.pop_front_if(|next| next.scan == scan) else { return Ok(true) };
            let joined = next.thread.take().and_then(|thread| thread.join().ok());
            let loaded = joined.ok_or_else(|| Error::Internal("a scan's thread panicked".into()))??;
            let Some(chunks) = loaded.chunks else { return Ok(false) };
            let scanned = &mut self.scanned[scan];
            scanned.pieces.extend(loaded.scanned.pieces);
            scanned.on_host.extend(loaded.scanned.on_host);
            scanned.file_bytes += loaded.scanned.file_bytes;
            if self.scans[scan].most_loading.is_none() {
                self.top_up()?;
            }
            for chunk in chunks {
                if !consume(chunk)? {
                    self.skip(scan);
                    return Ok(true);
                }
            }
            self.scans[scan].most_loading.iter_mut().for_each(|allowed| *allowed += 1);
            self.rows_read += next.rows;
            let left = self.scans.iter().map(Scan::rows).chain(self.loading.iter().map(|it| it.rows));
            self.scanner.context.report_progress(|| (self.rows_read, self.rows_read + left.sum::<u64>()));
        }
    }

    pub fn skip_all(&mut self) {
        self.loading.iter().for_each(|it| it.abandoned.store(true, Relaxed));
        (0..self.scans.len()).for_each(|scan| self.skip(scan));
    }

    /// Leaves the rest of a scan unread.
    fn skip(&mut self, scan: usize) {
        self.scans[scan].nodes.clear();
        self.loading.iter().filter(|it| it.scan == scan).for_each(|it| it.abandoned.store(true, Relaxed));
        self.loading.retain(|it| it.scan != scan);
    }

    fn top_up(&mut self) -> Result<()> {
        let most_bytes = self.scanner.context.memory_bytes().map_or(u64::MAX, |bytes| bytes / SHARE_OF_MEMORY);
        while let Some((number, scan)) = self.scans.iter_mut().enumerate().find(|(_, scan)| !scan.nodes.is_empty()) {
            let most = if scan.is_on_host { MOST_LOADING_ON_HOST } else { MOST_LOADING };
            let own = self.loading.iter().filter(|it| it.scan == number).count();
            let bytes = self.loading.iter().map(|it| it.bytes).fold(scan.nodes[0].bytes, u64::saturating_add);
            let is_full =
                self.loading.len() >= most || bytes > most_bytes || scan.most_loading.is_some_and(|most| own >= most);
            let Some(node) = scan.nodes.pop_front_if(|_| !is_full || self.loading.is_empty()) else { break };
            let stream = (self.first_stream + self.started) % SIDE_STREAMS;
            let scanner = Scanner { context: self.scanner.context.beside(stream)?, ..self.scanner.clone() };
            let (rows, bytes, abandoned) = (node.rows(), node.bytes, Arc::new(AtomicBool::new(false)));
            let (builder, flag) = (thread::Builder::new().name("planfuse-scan".into()), abandoned.clone());
            let (turn, on_stream) = (self.readers.join(), self.streams[stream].join());
            let thread = builder.spawn(move || {
                on_stream.wait();
                guard(|| load(&node, &scanner, turn, &flag))
            });
            let thread = thread.map_err(|cause| Error::Limit(format!("cannot start a thread: {cause}")))?;
            self.loading.push_back(Loading { scan: number, rows, bytes, abandoned, thread: Some(thread) });
            self.started += 1;
        }
        Ok(())
    }
}

impl Drop for Prefetcher<'_> {
    fn drop(&mut self) {
        self.skip_all();
    }
}
