//! Parses CSV and JSON Lines on a GPU: it tallies pieces for a survey, and decodes their columns for a scan.
//!
//! The kernels know only regular rows and the plain spellings of values, and leave all else to the host. The words that
//! describe their work are laid out as in `text_rows.cuh`, `survey_text.cu` and `decode_text.cu`.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow::datatypes::{DataType, TimeUnit};
use itertools::Itertools;
use parking_lot::Mutex;
use planfuse_compiler::node::{Range as Values, Value};
use planfuse_compiler::program::ColumnPart;
use planfuse_compiler::storage::TEXT_PADDING;

use super::Text;
use crate::device::{
    DeviceColumn, FixedKernel, FixedKernels, Memory, Queue, Region, STAGING_BYTES, read_words, write_words, zeros,
};
use crate::formats::values::{PLACEHOLDERS, Tally};
use crate::formats::{ChunkColumn, DecodeRequest, Decoded, Stored};
use crate::isolate::guard;
use crate::storage::{Turn, TurnQueue, in_lanes};
use crate::{Error, ExecutionContext, Result};

/// A key of JSON may be compared with all the others.
pub(in crate::formats) const MOST_COLUMNS: usize = 1024;
/// A piece passes through one staging buffer, in which it is checked to be UTF-8.
const LONGEST_PIECE: u64 = STAGING_BYTES as u64;
/// A survey uploads this much for one launch, and at most this share of the memory.
const BATCH_BYTES: u64 = 128 << 20;
const BATCHES_IN_MEMORY: u64 = 256;
/// Each has a side stream, so that later ones are read and copied while earlier ones are tallied.
const BATCHES_AT_ONCE: usize = 6;
/// The text that a survey leaves on the device takes at most this share of the memory.
const KEPT_SHARE: u64 = 8;
const IRREGULAR: &str = "it has rows or values that only the host parses";

/// How a file is spelled, as the kernels' `Syntax`.
pub(in crate::formats) struct Syntax {
    words: Vec<u64>,
    columns: usize,
}

impl Syntax {
    pub fn csv(
        separator: u8,
        quote: u8,
        quotes_all: bool,
        columns: usize,
        comments: &[&str],
        nulls: &[String],
    ) -> Self {
        Self::new([separator.into(), quote.into(), quotes_all.into()], columns, comments, nulls)
    }

    /// `None` if a key may have escapes.
    pub fn json<'a>(keys: impl Iterator<Item = &'a String>, nulls: &[String]) -> Option<Self> {
        let is_plain = |key: &str| !key.contains(|it: char| it < ' ' || it == '"' || it == '\\');
        let quoted: Vec<_> = keys.map(|key| is_plain(key).then(|| format!("\"{key}\""))).collect::<Option<_>>()?;
        Some(Self::new([0; 3], quoted.len(), &quoted.iter().map(String::as_str).collect_vec(), nulls))
    }

    fn new(dialect: [u64; 3], columns: usize, first: &[&str], nulls: &[String]) -> Self {
        let strings = first.iter().copied().chain(nulls.iter().map(String::as_str)).chain(PLACEHOLDERS).collect_vec();
        let counts = [columns, first.len(), first.len() + nulls.len(), strings.len()];
        let mut words = dialect.into_iter().chain(counts.map(|count| count as u64)).collect_vec();
        let mut offset = 8 * (words.len() + 2 * strings.len());
        for string in &strings {
            words.extend([offset as u64, string.len() as u64]);
            offset += string.len();
        }
        words.extend(strings.concat().as_bytes().chunks(8).map(|bytes| crate::formats::little_endian(bytes) as u64));
        Self { words, columns }
    }
}

/// The GPU that helps to open tables. It keeps the text that it has uploaded, so that scans need not upload it again.
pub(crate) struct Gpu {
    context: ExecutionContext,
    kernels: Arc<FixedKernels>,
    /// That text, and its bytes in all.
    kept: Mutex<(Vec<Arc<dyn Memory>>, u64)>,
}

impl Gpu {
    pub fn new(context: ExecutionContext, kernels: Arc<FixedKernels>) -> Self {
        Self { context, kernels, kept: Mutex::default() }
    }

    /// Keeps some uploaded pieces, if there is room. All work on them must have finished.
    fn keep(&self, uploaded: Uploaded, text: &Text, ranges: &[&Range<u64>]) {
        let Uploaded { mut memory, addresses, bytes } = uploaded;
        let mut kept = self.kept.lock();
        if (kept.1 + bytes).saturating_mul(KEPT_SHARE) > self.context.memory_bytes().unwrap_or(u64::MAX) {
            return;
        }
        memory.detach();
        let (memory, device): (Arc<dyn Memory>, _) = (memory.into(), self.context.queue().device());
        let entry =
            |(range, address): (&&Range<u64>, _)| ((device, (*range).clone()), (Arc::downgrade(&memory), address));
        text.on_device.lock().extend(ranges.iter().zip(addresses).map(entry));
        kept.0.push(memory);
        kept.1 += bytes;
    }
}

struct Uploaded {
    memory: Box<dyn Memory>,
    /// Of each piece.
    addresses: Vec<u64>,
    bytes: u64,
}

/// Has the reader threads copy pieces to the device, one after another. None is longer than [`LONGEST_PIECE`].
fn upload(
    pieces: &[(&Text, &Range<u64>)],
    queue: &dyn Queue,
    turn: Turn,
    check: &(dyn Fn() -> Result<()> + Sync),
) -> Result<Uploaded> {
    let len = |(_, range): &(&Text, &Range<u64>)| range.end - range.start;
    let bytes: u64 = pieces.iter().map(len).sum();
    let memory = queue.allocate(bytes as usize + TEXT_PADDING)?;
    queue.zero(Region { address: memory.address() + bytes, bytes: TEXT_PADDING })?;
    let (mut addresses, mut tasks, mut address) = (vec![], Vec::<(u64, Vec<_>)>::new(), memory.address());
    for piece in pieces {
        match tasks.last_mut().filter(|(start, _)| address + len(piece) - start <= LONGEST_PIECE) {
            Some((_, task)) => task.push(piece),
            None => tasks.push((address, vec![piece])),
        }
        addresses.push(address);
        address += len(piece);
    }
    turn.run_on_readers(tasks, |(address, task)| {
        check()?;
        let (mut buffer, mut used) = (queue.staging_buffer()?, 0);
        for piece @ (text, range) in task {
            text.read_into(range.start, &mut buffer.bytes()[used..][..len(piece) as usize])?;
            used += len(piece) as usize;
        }
        buffer.send(address, used)
    })?;
    Ok(Uploaded { memory, addresses, bytes })
}

/// What the GPU has found in a piece whose rows are all regular.
pub(in crate::formats) struct PieceTally {
    pub rows: u64,
    pub lines: u64,
    /// Whether any cell is without quotes, and whether any needed its quotes.
    pub has_unquoted: bool,
    pub needs_quotes: bool,
    pub columns: Vec<Tally>,
}

impl PieceTally {
    const WORDS: usize = 3;

    fn of(words: &[u64]) -> Option<Self> {
        let (&[forms, rows, lines], columns) = words.split_first_chunk::<{ Self::WORDS }>()?;
        let columns = columns.as_chunks().0.iter().map(Tally::of).collect();
        (forms & 1 == 0).then_some(Self {
            rows,
            lines,
            has_unquoted: forms & 2 != 0,
            needs_quotes: forms & 4 != 0,
            columns,
        })
    }
}

/// Tallies pieces of a text, and in them the values of the columns that are `parsed`. It gives nothing for a piece that
/// is irregular, or for which the device has no room.
pub(super) fn tally(
    text: &Text,
    ranges: &[Range<u64>],
    syntax: &Syntax,
    parsed: &[bool],
    gpu: &Gpu,
) -> Result<Vec<Option<PieceTally>>> {
    let stride = PieceTally::WORDS + Tally::WORDS * parsed.len();
    let tally_batch = |ranges: &[&Range<u64>], turn: Turn, queue: &dyn Queue| -> Result<Vec<_>> {
        let pieces = ranges.iter().map(|&range| (text, range)).collect_vec();
        let uploaded = upload(&pieces, queue, turn, &|| gpu.context.check())?;
        let file = write_words(&parsed.iter().map(|&it| it.into()).chain(syntax.words.clone()).collect_vec(), queue)?;
        let (columns, syntax) = (file.address(), file.address() + 8 * parsed.len() as u64);
        let piece =
            |(range, &start): (&&Range<u64>, &u64)| [start, start + range.end - range.start, syntax, columns, 0, 0];
        let described = write_words(&ranges.iter().zip(&uploaded.addresses).flat_map(piece).collect_vec(), queue)?;
        let (count, words) = (ranges.len() as u64, (ranges.len() * stride) as u64);
        let tallies = zeros(8 * words, queue)?;
        let arguments = [described.address(), count, tallies.address(), stride as u64];
        gpu.kernels.launch(FixedKernel::SurveyText, count, &arguments, queue)?;
        let tallies = read_words(tallies.address(), words, queue)?;
        gpu.keep(uploaded, text, ranges);
        Ok(tallies.chunks(stride).map(PieceTally::of).collect_vec())
    };
    let short = ranges.iter().enumerate().filter(|(_, range)| range.end - range.start <= LONGEST_PIECE).collect_vec();
    let batch_bytes = gpu.context.memory_bytes().map_or(BATCH_BYTES, |all| BATCH_BYTES.min(all / BATCHES_IN_MEMORY));
    let mean_bytes = short.iter().map(|(_, range)| range.end - range.start).sum::<u64>() / short.len().max(1) as u64;
    let batches = short.chunks((batch_bytes / mean_bytes.max(1)).max(1) as usize);
    let (lanes, waiting) = (BATCHES_AT_ONCE.min(batches.len()), Mutex::new((batches, TurnQueue::default())));
    let (tallies, failure) = (Mutex::new(ranges.iter().map(|_| None).collect_vec()), OnceLock::new());
    let next = || {
        let (batches, turns) = &mut *waiting.lock();
        batches.next().filter(|_| failure.get().is_none()).map(|batch| (batch, turns.join()))
    };
    let run_lane = |lane: usize| {
        let context = gpu.context.beside(lane)?;
        while let Some((batch, turn)) = next() {
            let (numbers, ranges): (Vec<usize>, Vec<_>) = batch.iter().copied().unzip();
            let (found, mut tallies) = (tally_batch(&ranges, turn, context.queue())?, tallies.lock());
            numbers.into_iter().zip(found).for_each(|(number, tally)| tallies[number] = tally);
        }
        Ok(())
    };
    in_lanes(lanes, "planfuse-survey", |lane| guard(|| run_lane(lane)).unwrap_or_else(|error| _ = failure.set(error)));
    match failure.into_inner() {
        Some(Error::OutOfMemory(cause)) => {
            tracing::info!("surveying {} on the host: {cause}", text.file.path.display())
        }
        Some(error) => return Err(error),
        None => {}
    }
    Ok(tallies.into_inner())
}

/// A surveyed file, as the GPU's decoder needs it.
pub(in crate::formats) struct Surveyed {
    pub text: Text,
    pub ranges: Vec<Range<u64>>,
    pub syntax: Option<Syntax>,
}

/// One column of one piece of a text file.
#[derive(Clone)]
pub(crate) struct TextCells {
    file: Arc<Surveyed>,
    piece: usize,
    /// The column's position in the file and the kernel's code for its type, or why the host must parse it.
    column: Result<(usize, u64), &'static str>,
}

impl TextCells {
    /// The column's position is given if it has only one, and if its values are spelled in the plain ways.
    pub(in crate::formats) fn new(file: Arc<Surveyed>, piece: usize, position: Option<usize>, ty: &DataType) -> Self {
        let code = match ty {
            DataType::Utf8View => Some(0),
            DataType::Boolean => Some(1),
            DataType::Int64 => Some(2),
            DataType::Float64 => Some(3),
            DataType::Date32 => Some(4),
            DataType::Timestamp(unit, _) => Some(if *unit == TimeUnit::Nanosecond { 6 } else { 5 }),
            _ => None,
        };
        let cells = Self { file, piece, column: position.zip(code).ok_or("only the host parses its values") };
        match () {
            () if cells.file.syntax.is_none() => Self { column: Err("only the host parses its dialect"), ..cells },
            () if cells.piece_bytes() > LONGEST_PIECE => Self { column: Err("its rows are very long"), ..cells },
            () => cells,
        }
    }

    fn range(&self) -> &Range<u64> {
        &self.file.ranges[self.piece]
    }

    /// The size of the piece, which all its columns share.
    pub fn piece_bytes(&self) -> u64 {
        self.range().end - self.range().start
    }

    pub(in crate::formats) fn is_for_host(&self) -> bool {
        self.column.is_err()
    }
}

pub(in crate::formats) fn decode(request: &DecodeRequest, turn: Turn) -> Result<Vec<Decoded>> {
    let &DecodeRequest { ref pieces, kernels, queue, check, .. } = request;
    let stored = |column: usize, piece: usize| &request.columns[column].2[piece].stored;
    let for_host = |column: usize| {
        let reason = |&(piece, ..): &(usize, _, _)| match stored(column, piece) {
            Stored::Text(cells) => cells.column.err(),
            // Rows are NULL until something is stored in them.
            Stored::Repeated(Value::Null) if !request.columns[column].1.never_null => None,
            Stored::ForHost(reason) => Some(*reason),
            _ => Some("it is not in the files"),
        };
        pieces.iter().find_map(reason).map_or(Ok(DeviceColumn::default()), Err)
    };
    let mut columns: Vec<Decoded> = (0..request.columns.len()).map(for_host).collect();
    let wanted = columns.iter().positions(Result::is_ok).collect_vec();
    if wanted.is_empty() {
        return Ok(columns);
    }
    let cells_in = |piece: usize| {
        let cells =
            move |&column: &usize| if let Stored::Text(it) = stored(column, piece) { Some((column, it)) } else { None };
        wanted.iter().filter_map(cells)
    };
    // The pieces whose files have any of the columns, each with its first row.
    let (mut parsed, mut rows, mut strings_bytes) = (vec![], 0, 0);
    for &(piece, count, _) in pieces {
        parsed.extend(cells_in(piece).next().map(|(_, cells)| (piece, cells, rows, count)));
        rows += count;
        strings_bytes += wanted.iter().map(|&column| request.columns[column].2[piece].text_bytes).sum::<u64>();
    }
    let kept = parsed.iter().map(|(_, cells, ..)| cells.file.text.kept(queue.device(), cells.range())).collect_vec();
    let missing = parsed.iter().zip(&kept).filter(|(_, kept)| kept.is_none());
    let missing = missing.map(|((_, cells, ..), _)| (&cells.file.text, cells.range())).collect_vec();
    let uploaded = upload(&missing, queue, turn, check)?;

    // A flag for irregular pieces, the bytes that the strings need, and then a failure flag for each column.
    let (status, mut outputs) = (zeros(8 * (2 + columns.len() as u64), queue)?, vec![]);
    let mut places = vec![0; columns.len()];
    for &column in &wanted {
        let (ty, facts, _) = request.columns[column];
        let (output, memory) = ChunkColumn::allocate(ty, facts, rows, queue)?;
        let code = parsed.iter().flat_map(|it| cells_in(it.0)).find(|(own, _)| *own == column);
        let code = code.and_then(|(_, cells)| cells.column.ok()).map_or(0, |(_, code)| code);
        let allowed = facts.range.or(ty.range()).and_then(|it| it.intersect(Values::signed(64)));
        let allowed = allowed.unwrap_or(Values::signed(64));
        (columns[column], places[column]) = (Ok(memory), 8 * outputs.len() as u64);
        outputs.extend([code, output.cells, output.width, allowed.min as u64, allowed.max as u64, output.base as u64]);
        outputs.extend([output.lengths, output.validity, status.address() + 8 * (2 + column as u64)]);
    }
    let outputs = write_words(&outputs, queue)?;
    // Each file's syntax, after the address of the output of each of its columns.
    let (mut files, mut described, mut fresh) = (vec![], vec![], uploaded.addresses.iter());
    let mut last: Option<(&Arc<Surveyed>, [u64; 2])> = None;
    for (&(piece, cells, first_row, rows), kept) in parsed.iter().zip(&kept) {
        let known = last.filter(|(file, _)| Arc::ptr_eq(file, &cells.file));
        let (_, offsets) = *last.insert(known.unwrap_or_else(|| {
            let (start, syntax) = (files.len(), cells.file.syntax.iter());
            files.extend(syntax.flat_map(|it| std::iter::repeat_n(0, it.columns).chain(it.words.iter().copied())));
            for (column, (position, _)) in cells_in(piece).filter_map(|(column, it)| Some((column, it.column.ok()?))) {
                files[start + position] = outputs.address() + places[column];
            }
            let columns = cells.file.syntax.as_ref().map_or(0, |it| it.columns);
            (&cells.file, [start + columns, start].map(|words| 8 * words as u64))
        }));
        let start = kept.as_ref().map(|(_, address)| address).or_else(|| fresh.next()).copied().unwrap_or(0);
        described.push([start, start + cells.piece_bytes(), offsets[0], offsets[1], first_row, rows]);
    }
    let files = write_words(&files, queue)?;
    described.iter_mut().flat_map(|piece| &mut piece[2..4]).for_each(|offset| *offset += files.address());
    let (count, described) = (described.len() as u64, write_words(described.as_flattened(), queue)?);

    let has_strings = wanted.iter().any(|&column| request.columns[column].0.is_string());
    let mut capacity = strings_bytes + strings_bytes / 8;
    let (flags, strings) = loop {
        let strings = zeros(capacity + TEXT_PADDING as u64, queue)?;
        let address = if has_strings { strings.address() } else { 0 };
        let arguments = [described.address(), count, address, capacity, status.address()];
        kernels.launch(FixedKernel::DecodeText, count, &arguments, queue)?;
        match read_words(status.address(), 2 + columns.len() as u64, queue)? {
            flags if flags[1] > capacity && flags[0] == 0 => capacity = flags[1],
            flags => break (flags, strings),
        }
        queue.zero(Region { address: status.address() + 8, bytes: 8 })?;
    };
    for column in wanted.into_iter().filter(|column| flags[0] != 0 || flags[2 + column] != 0) {
        columns[column] = Err(IRREGULAR);
    }
    // A chunk's columns are dropped together, so one of them can hold the strings of all.
    if let Some(holder) = columns.iter_mut().flatten().find(|column| column.address(ColumnPart::Lengths).is_some()) {
        holder.add(ColumnPart::Bytes, strings, capacity);
    }
    Ok(columns)
}
