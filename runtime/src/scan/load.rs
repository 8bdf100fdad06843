//! Loads one node: the device decodes the columns that it can, and the host the others.
//!
//! The host also decodes any column in which the device's decoders find something wrong. So only the host has to tell a
//! damaged page from false statistics, and to word the error.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use itertools::Itertools;
use parking_lot::Mutex;
use rayon::prelude::*;

use super::nodes::ScanNode;
use super::{Scanned, Scanner};
use crate::formats::DecodeRequest;
use crate::profiling::nvtx_range;
use crate::storage::{Turn, readers};
use crate::table::{Chunk, Packed, slice_rows};
use crate::{Error, Result};

pub(super) struct LoadedNode {
    /// `None` if a claim failed.
    pub chunks: Option<Vec<Chunk>>,
    pub scanned: Scanned,
}

/// Loads a node, and waits until the device has finished with its chunks.
pub(super) fn load(node: &ScanNode, scanner: &Scanner, turn: Turn, abandoned: &AtomicBool) -> Result<LoadedNode> {
    let _range = nvtx_range(&node.to_string());
    let (table, columns) = (&node.base_scan.table, &node.base_scan.columns);
    let check = || if abandoned.load(Relaxed) { Err(Error::Cancelled) } else { scanner.context.check() };
    let pieces = node.pieces.iter().map(|&(piece, _)| piece).collect_vec();
    let file_bytes = |&piece: &usize| {
        let stored = columns.iter().filter_map(|(field, _)| table.metadata(*field).get(piece));
        let shared = stored.clone().map(|meta| meta.stored.shared_bytes()).max();
        stored.map(|meta| meta.file_bytes).chain(shared).sum::<u64>()
    };
    let mut scanned = Scanned { file_bytes: pieces.iter().map(file_bytes).sum(), ..Default::default() };

    let (start, partial_rows) = (node.pieces[0].1, node.partial_rows());
    let rows = partial_rows.clone().unwrap_or(start..start + node.rows());
    let empty = |start: u64, most: u64| Chunk { start, rows: most.min(rows.end - start), columns: Default::default() };
    let mut whole = empty(rows.start, u64::MAX);
    let decoders = table.device_decoder().zip(scanner.kernels.as_deref());
    if let Some((decode, kernels)) = decoders.filter(|_| partial_rows.is_none()) {
        let piece = |&piece: &usize| Some((piece, table.pieces()[piece], table.file(piece)?));
        let columns_to_decode =
            columns.iter().map(|(field, facts)| Ok((table.type_of(*field)?, facts, table.metadata(*field))));
        let request = DecodeRequest {
            pieces: pieces.iter().filter_map(piece).collect(),
            columns: columns_to_decode.collect::<Result<_>>()?,
            kernels,
            queue: scanner.context.queue(),
            check: &check,
        };
        for ((field, _), column) in columns.iter().zip(decode(&request, turn)?) {
            match column {
                Ok(column) => _ = whole.columns.insert(*field, column.into()),
                Err(reason) => _ = scanned.on_host.insert((*field, reason)),
            }
        }
    } else {
        let undecoded = columns.iter().filter(|_| decoders.is_some());
        scanned.on_host.extend(undecoded.map(|(field, _)| (*field, "a task takes only a part of a row group")));
        drop(turn);
    }
    let left = columns.iter().filter(|(field, _)| !whole.columns.contains_key(field)).collect_vec();
    let mut chunks = match scanner.stress.chunk_rows.filter(|_| whole.columns.is_empty()).map(|most| most.max(1)) {
        Some(most) => rows.clone().step_by(most).map(|start| empty(start, most as u64)).collect(),
        None => vec![whole],
    };
    if !left.is_empty() {
        // Nodes that were meant for a GPU are larger and more numerous, so the host decodes only one of them at a time.
        static HOST_FALLBACK: Mutex<()> = Mutex::new(());
        let _alone = (!scanned.on_host.is_empty()).then(|| HOST_FALLBACK.lock());
        let pack = |((field, facts), cells): (&&(usize, _), Vec<_>)| {
            // Claims are recorded as checked for whole pieces, so the rows that the task leaves out are checked too.
            if partial_rows.is_some() && table.pack(*field, &cells, facts)?.is_none() {
                return Ok(None);
            }
            let part = |chunk: &Chunk| table.pack(*field, &slice_rows(&cells, chunk.start - start, chunk.rows), facts);
            chunks.iter().map(part).collect::<Result<Option<Vec<Packed>>>>()
        };
        let read_and_pack = |together: &[&(usize, _)]| {
            let cells = table.read_together(&pieces, &together.iter().map(|it| it.0).collect_vec(), &check)?;
            together.par_iter().zip(cells).map(pack).collect::<Result<Option<Vec<_>>>>()
        };
        let groups = left.par_chunks(if table.is_text() { left.len() } else { 1 });
        let packed: Option<Vec<_>> = readers()?.install(|| groups.map(read_and_pack).collect::<Result<_>>())?;
        let Some(packed) = packed else { return Ok(LoadedNode { chunks: None, scanned }) };
        for ((field, _), parts) in left.iter().zip(packed.into_iter().flatten()) {
            for (chunk, part) in chunks.iter_mut().zip(parts) {
                chunk.columns.insert(*field, readers()?.install(|| part.upload(scanner.context.queue()))?.into());
            }
        }
        scanner.context.wait()?;
    }
    columns.iter().for_each(|(field, facts)| table.note_checked(*field, facts, &pieces));
    Ok(LoadedNode { chunks: Some(chunks), scanned: Scanned { pieces, ..scanned } })
}
