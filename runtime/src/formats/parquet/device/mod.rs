//! Decodes Parquet on a GPU. The reader threads upload a request's column chunks exactly as they are in the files, and
//! four kernel launches then decompress and decode all their pages.

mod header;
mod jobs;
mod pages;
mod uploader;
mod zstd;

use std::cmp::Reverse;

use itertools::Itertools;
use planfuse_compiler::program::ColumnPart;
use planfuse_compiler::storage::TEXT_PADDING;

use self::jobs::{Jobs, Output, repeated_bytes};
use self::pages::{DeviceRange, IRREGULAR, Page, Stop};
use self::uploader::Uploader;
use crate::device::{
    DeviceColumn, FixedKernel, FixedKernels, Memory, Queue, Region, STAGING_BYTES, read_words, write_words, zeros,
};
use crate::formats::{DecodeRequest, Decoded, PieceMetadata, Stored};
use crate::storage::{DataFile, OpenFile, Turn};
use crate::{Error, Result};

/// A reader thread takes as many column chunks as fit one staging buffer, or a single larger one.
const TASK_BYTES: u64 = STAGING_BYTES as u64;

/// One column of one piece.
struct Item<'a> {
    column: usize,
    file: &'a DataFile,
    rows: u64,
    /// Its first row, counted from the start of the request.
    first_row: u64,
    meta: &'a PieceMetadata,
    /// Its byte range in the uploaded buffer.
    range: std::ops::Range<u64>,
    uploaded: Result<Uploaded, &'static str>,
}

enum Uploaded {
    Pages(Vec<Page>),
    Value(DeviceRange),
}

pub(super) fn decode(request: &DecodeRequest, turn: Turn) -> Result<Vec<Decoded>> {
    let &DecodeRequest { ref pieces, kernels, queue, .. } = request;
    let for_host = |&(.., metadata): &(_, _, &[PieceMetadata])| {
        let reason = |&(piece, ..): &(usize, _, _)| {
            if let Stored::ForHost(why) = metadata[piece].stored { Some(why) } else { None }
        };
        pieces.iter().find_map(reason).map_or(Ok(DeviceColumn::default()), Err)
    };
    let mut columns: Vec<Decoded> = request.columns.iter().map(for_host).collect();
    let (mut items, mut all_rows, mut bytes) = (vec![], 0, 0);
    for &(piece, rows, file) in pieces {
        for column in columns.iter().positions(Result::is_ok) {
            let (meta, start) = (&request.columns[column].2[piece], bytes);
            bytes += match &meta.stored {
                Stored::Pages(_) => meta.file_bytes,
                Stored::Repeated(value) => repeated_bytes(value).len() as u64,
                Stored::Text(_) | Stored::ForHost(_) => 0,
            };
            let (first_row, range) = (all_rows, start..bytes);
            items.push(Item { column, file, rows, first_row, meta, range, uploaded: Err(IRREGULAR) });
        }
        all_rows += rows;
    }
    if items.is_empty() {
        return Ok(columns);
    }
    let uploaded = queue.allocate(bytes as usize + TEXT_PADDING)?;
    upload_all(&mut items, uploaded.address(), request, turn)?;
    // A damaged footer may claim any number of rows, so the pages are counted before memory is allocated for them.
    for item in &items {
        let is_whole = |found: &[Page]| found.iter().map(|page| page.header.values).sum::<u64>() >= item.rows;
        match &item.uploaded {
            Ok(Uploaded::Pages(found)) if !is_whole(found) => columns[item.column] = Err(IRREGULAR),
            Err(reason) => columns[item.column] = Err(reason),
            Ok(_) => {}
        }
    }

    // A failure flag for each column, and then the number of bytes that the strings of DELTA_BYTE_ARRAY need.
    let status = zeros(8 * (columns.len() as u64 + 1), queue)?;
    let mut outputs = vec![None; columns.len()];
    for (number, column) in columns.iter_mut().enumerate().filter_map(|(number, it)| Some((number, it.as_mut().ok()?)))
    {
        let ((ty, facts, _), flag) = (request.columns[number], status.address() + 8 * number as u64);
        let (output, parts) = Output::new(ty, facts, all_rows, flag, queue)?;
        (outputs[number], *column) = (Some(output), parts);
    }
    let mut refused = vec![];
    let mut describe = |scratch| {
        let mut jobs = Jobs { scratch, ..Default::default() };
        for &Item { column, rows, first_row, meta, ref uploaded, .. } in &items {
            let Some(output) = outputs[column] else { continue };
            match (uploaded, &meta.stored) {
                (Ok(Uploaded::Pages(found)), Stored::Pages(pages)) => {
                    if let Err(reason) = jobs.add_pages(found, pages, rows, output.after(first_row)) {
                        refused.push((column, reason));
                    }
                }
                (Ok(Uploaded::Value(data)), Stored::Repeated(value)) => {
                    jobs.add_repeated(value, *data, rows, output.after(first_row))
                }
                _ => {}
            }
        }
        jobs
    };
    let scratch_bytes = describe(0).scratch;
    let scratch = queue.allocate(scratch_bytes.max(1) as usize)?;
    let jobs = describe(scratch.address());
    let (flags, text, text_bytes) = run(jobs, status.address(), columns.len() as u64, kernels, queue)?;

    let flagged = flags.iter().positions(|&flag| flag != 0).map(|column| (column, IRREGULAR));
    flagged.chain(refused).for_each(|(column, reason)| columns[column] = Err(reason));
    // Strings stay where they lie. A chunk's columns are dropped together, so one of them can hold that memory.
    if let Some(holder) = columns.iter_mut().flatten().find(|column| column.address(ColumnPart::Lengths).is_some()) {
        for (memory, bytes) in [(uploaded, bytes), (scratch, scratch_bytes), (text, text_bytes)] {
            holder.add(ColumnPart::Bytes, memory, bytes);
        }
    }
    Ok(columns)
}

fn upload_all(items: &mut [Item], address: u64, request: &DecodeRequest, turn: Turn) -> Result<()> {
    let (mut tasks, mut rest) = (vec![], items);
    while let Some(start) = rest.first().map(|item| item.range.start) {
        let count =
            rest.iter().position(|item| item.range.end - start > TASK_BYTES).map_or(rest.len(), |over| over.max(1));
        tasks.extend(rest.split_off_mut(..count));
    }
    turn.run_on_readers(tasks, |task| (request.check)().and_then(|()| upload(task, address, request.queue)))
}

fn upload(items: &mut [Item], address: u64, queue: &dyn Queue) -> Result<()> {
    let mut uploader = Uploader::new(queue, address + items[0].range.start);
    let mut open: Option<(&DataFile, OpenFile)> = None;
    for item in items {
        let file = item.file;
        let uploaded = match &item.meta.stored {
            Stored::Pages(pages) => {
                let known = open.take().filter(|(known, _)| std::ptr::eq(*known, file));
                let (_, opened) = open.insert(known.map_or_else(|| file.open().map(|opened| (file, opened)), Ok)?);
                pages::upload(opened, item.meta, pages, &mut uploader).map(Uploaded::Pages)
            }
            Stored::Repeated(value) => {
                let (bytes, address) = (repeated_bytes(value), uploader.address());
                uploader.put(&bytes)?;
                Ok(Uploaded::Value(DeviceRange { address, len: bytes.len() as u64 }))
            }
            Stored::Text(_) | Stored::ForHost(_) => {
                return Err(Error::internal("a column for the host was sent to the device"));
            }
        };
        item.uploaded = match uploaded {
            Ok(uploaded) => Ok(uploaded),
            Err(Stop::Refused(reason)) => Err(reason),
            Err(Stop::Failed(error)) => return Err(error),
        };
    }
    uploader.flush()
}

/// Launches the decoders. Returns the columns' failure flags, and DELTA_BYTE_ARRAY's strings with their size.
fn run(
    mut jobs: Jobs,
    status: u64,
    columns: u64,
    kernels: &FixedKernels,
    queue: &dyn Queue,
) -> Result<(Vec<u64>, Box<dyn Memory>, u64)> {
    // The longest pages start first, since a launch lasts as long as its slowest block.
    jobs.compressed.sort_by_key(|job| Reverse(job[1]));
    // Pages go first, since they need the greatest alignment.
    let lists = [
        jobs.first.as_flattened(),
        jobs.second.as_flattened(),
        jobs.compressed.as_flattened(),
        jobs.zstd_blocks.as_flattened(),
    ];
    let (described, mut text_bytes) = (write_words(&lists.concat(), queue)?, jobs.text_guess);
    let list =
        |number: usize| described.address() + 8 * lists[..number].iter().map(|list| list.len() as u64).sum::<u64>();
    let [first, second, compressed, blocks] =
        [jobs.first.len(), jobs.second.len(), jobs.compressed.len(), jobs.zstd_blocks.len()].map(|count| count as u64);
    kernels.launch(FixedKernel::DecodeEntropy, 2 * blocks, &[list(3), blocks], queue)?;
    kernels.launch(FixedKernel::Decompress, compressed, &[list(2), compressed, list(3)], queue)?;
    loop {
        let (text, wanted) = (queue.allocate(text_bytes as usize + TEXT_PADDING)?, status + 8 * columns);
        for (start, count) in [(list(0), first), (list(1), second)] {
            kernels.launch(FixedKernel::Decode, count, &[start, count, text.address(), text_bytes, wanted], queue)?;
        }
        let mut flags = read_words(status, columns + 1, queue)?;
        match flags.pop() {
            Some(wanted) if wanted > text_bytes => text_bytes = wanted,
            _ => return Ok((flags, text, text_bytes)),
        }
        queue.zero(Region { address: wanted, bytes: 8 })?;
    }
}
