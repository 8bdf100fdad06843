//! Decodes Parquet on a GPU. The reader threads upload a request's column chunks exactly as they are in the files, and
//! four kernel launches then decompress and decode all their pages. Nested values are then put together from their leaves.

mod assemble;
mod header;
mod jobs;
mod pages;
mod uploader;
mod zstd;

use std::cmp::Reverse;

use itertools::Itertools;
use planfuse_compiler::node::Value;
use planfuse_compiler::program::ColumnPart;
use planfuse_compiler::storage::TEXT_PADDING;

use self::assemble::{Assembler, Slots};
use self::jobs::{Jobs, Output, repeated_bytes};
use self::pages::{DeviceRange, IRREGULAR, Page, Stop};
use self::uploader::Uploader;
use super::footer::Pages;
use super::levels::Shape;
use crate::Result;
use crate::device::{
    DeviceColumn, FixedKernel, FixedKernels, Memory, Queue, Region, STAGING_BYTES, read_words, write_words, zeros,
};
use crate::formats::{DecodeRequest, Decoded, Stored};
use crate::storage::{DataFile, OpenFile, Turn};

/// A reader thread takes as many column chunks as fit one staging buffer, or a single larger one.
const TASK_BYTES: u64 = STAGING_BYTES as u64;

/// One column of one piece, or one leaf of it if it is nested.
struct Item<'a> {
    column: usize,
    leaf: usize,
    file: &'a DataFile,
    /// A nested column's slots count as its rows.
    rows: u64,
    /// Its first row, counted from the start of the request.
    first_row: u64,
    source: Source<'a>,
    /// Its byte range in the uploaded buffer.
    range: std::ops::Range<u64>,
    uploaded: Result<Uploaded, &'static str>,
}

#[derive(Clone, Copy)]
enum Source<'a> {
    Pages(&'a Pages),
    Repeated(&'a Value),
}

enum Uploaded {
    Pages(Vec<Page>),
    Value(DeviceRange),
}

pub(super) fn decode(request: &DecodeRequest, turn: Turn) -> Result<Vec<Decoded>> {
    let &DecodeRequest { ref pieces, kernels, queue, .. } = request;
    let shapes = (0..request.columns.len()).map(|column| shape_of(request, column)).collect_vec();
    let mut columns: Vec<Decoded> = shapes.iter().map(|shape| shape.map(|_| DeviceColumn::default())).collect();
    let shapes = shapes.into_iter().map(|shape| shape.ok().flatten()).collect_vec();
    // The rows that each leaf has so far.
    let mut counts = shapes.iter().map(|shape| vec![0; shape.map_or(1, |it| it.leaves().len())]).collect_vec();
    let (mut items, mut all_rows, mut bytes) = (vec![], 0, 0);
    for &(piece, rows, file) in pieces {
        for column in columns.iter().positions(Result::is_ok) {
            let sources = match &request.columns[column].2[piece].stored {
                Stored::Pages(pages) => vec![(Source::Pages(pages), rows)],
                Stored::Nested(nested) => nested.leaves.iter().map(|it| (Source::Pages(it), it.slots)).collect(),
                Stored::Repeated(value) => vec![(Source::Repeated(value), rows)],
                Stored::Text(_) | Stored::ForHost(_) => vec![],
            };
            for (leaf, (source, rows)) in sources.into_iter().enumerate() {
                let (start, first_row) = (bytes, counts[column][leaf]);
                bytes += match source {
                    Source::Pages(pages) => pages.file_bytes,
                    Source::Repeated(value) => repeated_bytes(value).len() as u64,
                };
                counts[column][leaf] = rows.saturating_add(first_row);
                let (range, uploaded) = (start..bytes, Err(IRREGULAR));
                items.push(Item { column, leaf, file, rows, first_row, source, range, uploaded });
            }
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
    let (mut outputs, mut leaves) = (vec![vec![]; columns.len()], columns.iter().map(|_| vec![]).collect_vec());
    for (number, column) in columns.iter_mut().enumerate().filter(|(_, it)| it.is_ok()) {
        let ((ty, facts, _), flag) = (request.columns[number], status.address() + 8 * number as u64);
        match shapes[number] {
            Some(_) if counts[number].iter().any(|&slots| slots > u32::MAX.into()) => *column = Err(IRREGULAR),
            Some(shape) => {
                let slots = |(leaf, &count): (&Shape, _)| Slots::new(leaf.ty, count, flag, queue);
                leaves[number] = shape.leaves().into_iter().zip(&counts[number]).map(slots).try_collect()?;
                outputs[number] = leaves[number].iter().map(|slots: &Slots| slots.output).collect();
            }
            None => {
                let (output, parts) = Output::new(ty, facts, all_rows, flag, queue)?;
                (outputs[number], *column) = (vec![output], Ok(parts));
            }
        }
    }
    let mut refused = vec![];
    let mut describe = |scratch| {
        let mut jobs = Jobs { scratch, ..Default::default() };
        for &Item { column, leaf, rows, first_row, source, ref uploaded, .. } in &items {
            let Some(output) = outputs[column].get(leaf) else { continue };
            match (uploaded, source) {
                (Ok(Uploaded::Pages(found)), Source::Pages(pages)) => {
                    if let Err(reason) = jobs.add_pages(found, pages, rows, output.after(first_row)) {
                        refused.push((column, reason));
                    }
                }
                (Ok(Uploaded::Value(data)), Source::Repeated(value)) => {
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
    for (number, (shape, leaves)) in shapes.iter().zip(leaves).enumerate() {
        if let (Some(shape), Ok(_)) = (shape, &columns[number]) {
            let assembler = Assembler { leaves: &leaves, kernels, queue };
            columns[number] = assembler.column(shape, request.columns[number].1, all_rows)?.ok_or(IRREGULAR);
        }
    }
    // Strings stay where they lie. A chunk's columns are dropped together, so one of them can hold that memory.
    let mut flat =
        columns.iter_mut().zip(&shapes).filter_map(|(it, shape)| it.as_mut().ok().filter(|_| shape.is_none()));
    if let Some(holder) = flat.find(|column| column.address(ColumnPart::Lengths).is_some()) {
        for (memory, bytes) in [(uploaded, bytes), (scratch, scratch_bytes), (text, text_bytes)] {
            holder.add(ColumnPart::Bytes, memory, bytes);
        }
    }
    Ok(columns)
}

/// The shape of a column if it is nested, or else why the host has to decode it.
fn shape_of<'a>(request: &DecodeRequest<'a>, column: usize) -> Result<Option<&'a Shape>, &'static str> {
    let (ty, _, metadata) = request.columns[column];
    let shape = |&(piece, ..): &(usize, _, _)| match &metadata[piece].stored {
        Stored::ForHost(why) => Err(*why),
        Stored::Nested(nested) => Ok(Some(&*nested.shape)),
        _ if ty.is_nested() => Err("it is nested, and some files lack it"),
        _ => Ok(None),
    };
    let shapes: Vec<_> = request.pieces.iter().map(shape).try_collect()?;
    let first = shapes.first().copied().flatten();
    shapes.iter().all_equal().then_some(first).ok_or("its files differ in which of its parts may be NULL")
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
        let uploaded = match item.source {
            Source::Pages(pages) => {
                let known = open.take().filter(|(known, _)| std::ptr::eq(*known, file));
                let (_, opened) = open.insert(known.map_or_else(|| file.open().map(|opened| (file, opened)), Ok)?);
                pages::upload(opened, pages, &mut uploader).map(Uploaded::Pages)
            }
            Source::Repeated(value) => {
                let (bytes, address) = (repeated_bytes(value), uploader.address());
                uploader.put(&bytes)?;
                Ok(Uploaded::Value(DeviceRange { address, len: bytes.len() as u64 }))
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
