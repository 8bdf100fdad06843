//! Arrow IPC files and streams. Each record batch is a piece. Opening a file reads only the headers of its messages.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, layout};
use arrow::buffer::Buffer;
use arrow::datatypes::{DataType, Schema, SchemaRef};
use arrow::error::ArrowError;
use arrow::ipc::convert::try_fb_to_schema;
use arrow::ipc::reader::{StreamReader, read_dictionary, read_footer_length, read_record_batch};
use arrow::ipc::writer::StreamWriter;
use arrow::ipc::{
    Block, BodyCompression, BodyCompressionArgs, Buffer as BufferPlace, Message, MetadataVersion,
    RecordBatch as BatchHeader, RecordBatchArgs, root_as_footer, root_as_message,
};
use flatbuffers::FlatBufferBuilder;
use itertools::Itertools;
use parking_lot::Mutex;

use super::{EncodeOptions, Encoder, Format, Options, Reader, little_endian, open_independently, uuid};
use crate::storage::{DataFile, OpenFile};
use crate::{Error, Result};

/// The length of a file's footer, and the magic word after it.
const TRAILER_BYTES: u64 = 10;
/// The most bytes between a file's last message and its footer, for the end-of-stream marker and alignment.
const MOST_PADDING: u64 = 128;

#[derive(Debug)]
pub(super) struct ArrowFormat;

impl Format for ArrowFormat {
    fn extensions(&self) -> &[&str] {
        &["arrow", "arrows", "feather", "ipc"]
    }

    fn open(&self, files: &[DataFile], options: &Options, _: &super::Opening) -> Result<Vec<Box<dyn Reader>>> {
        open_independently(files, |file| Ipc::open(file, options))
    }

    fn encoder(&self, options: &EncodeOptions) -> Result<Box<dyn Encoder>> {
        Ok(Box::new(super::ipc_encode::ArrowEncoder(options.schema.clone())))
    }

    fn stores_types(&self) -> bool {
        true
    }
}

struct Ipc {
    file: DataFile,
    /// The schema as the file has it. `schema` is the same with text in place of UUIDs.
    stored: SchemaRef,
    schema: SchemaRef,
    /// Where each record batch lies, and the dictionaries that are in force for it.
    batches: Vec<(Block, Arc<[Block]>)>,
    rows: Vec<u64>,
    /// The dictionaries that were read last, so that the batches which use them share one copy.
    dictionaries: Mutex<(Arc<[Block]>, Dictionaries)>,
}

/// The values of each dictionary, by its id.
type Dictionaries = HashMap<i64, ArrayRef>;

fn damaged(cause: impl ToString) -> ArrowError {
    ArrowError::IpcError(cause.to_string())
}

fn schema_of(schema: Option<arrow::ipc::Schema>) -> Result<SchemaRef, ArrowError> {
    let schema = schema.ok_or_else(|| damaged("it has no schema"))?;
    if !schema.endianness().equals_to_target_endianness() {
        return Err(damaged("it is big-endian"));
    }
    try_fb_to_schema(schema).map(Arc::new)
}

fn word_at(bytes: &OpenFile, at: u64) -> Result<u64, ArrowError> {
    Ok(little_endian(&bytes.range(at..at + 4)?) as u64)
}

/// A message starts with the length of its header. Before Arrow 0.15 no marker came before that.
fn start_of_header(bytes: &OpenFile, at: u64) -> Result<u64, ArrowError> {
    Ok(at + if word_at(bytes, at)? == u64::from(u32::MAX) { 8 } else { 4 })
}

/// Where the next stream starts, if there is one. A file that was made larger than its stream needs ends in zeros.
fn after_zeros(bytes: &OpenFile, mut at: u64) -> Result<u64, ArrowError> {
    while at < bytes.len {
        let next = bytes.range(at..bytes.len.min(at + 4096))?;
        match next.iter().position(|&byte| byte != 0) {
            Some(zeros) => return Ok(at + zeros as u64 / 4 * 4),
            None => at += next.len() as u64,
        }
    }
    Ok(at)
}

/// Calls `take` with the header of the message at an offset, and with where it lies. `None` at the end of a stream.
fn with_message<T>(
    bytes: &OpenFile,
    at: u64,
    take: impl FnOnce(Message, Block) -> Result<T, ArrowError>,
) -> Result<Option<T>, ArrowError> {
    if at == bytes.len {
        return Ok(None);
    }
    let start = start_of_header(bytes, at)?;
    let header = bytes.range(start..start + word_at(bytes, start - 4)?)?;
    if header.is_empty() {
        return Ok(None);
    }
    let (message, header_bytes) = (root_as_message(&header).map_err(damaged)?, start - at + header.len() as u64);
    if message.bodyLength() as u64 > bytes.len - at - header_bytes {
        return Err(damaged("it is cut short"));
    }
    take(message, Block::new(at as i64, header_bytes as i32, message.bodyLength())).map(Some)
}

fn end_of(block: &Block) -> u64 {
    (block.offset() as u64).saturating_add(block.metaDataLength() as u64).saturating_add(block.bodyLength() as u64)
}

impl Ipc {
    fn open(file: DataFile, options: &Options) -> Result<Self> {
        let bytes = file.open()?;
        let is_file = bytes.range(0..bytes.len.min(6)).is_ok_and(|magic| magic == b"ARROW1");
        let opened = if is_file { Self::of_file(file.clone(), &bytes) } else { Self::of_stream(file.clone(), &bytes) };
        let ipc = opened.map_err(|cause| file.problem(format!("cannot be read as Arrow: {cause}")))?;
        Ok(if options.uuids_are_binary { ipc } else { Self { schema: uuid::text_schema(&ipc.stored), ..ipc } })
    }

    fn empty(file: DataFile, schema: SchemaRef) -> Self {
        Self { file, stored: schema.clone(), schema, batches: vec![], rows: vec![], dictionaries: Mutex::default() }
    }

    fn of_file(file: DataFile, bytes: &OpenFile) -> Result<Self, ArrowError> {
        let end = bytes.len.saturating_sub(TRAILER_BYTES);
        let trailer = bytes.range(end..bytes.len)?.try_into().map_err(|_| damaged("it is cut short"))?;
        let footer_start = end.saturating_sub(read_footer_length(trailer)? as u64);
        let footer = bytes.range(footer_start..end)?;
        let footer = root_as_footer(&footer).map_err(damaged)?;
        let dictionaries: Arc<[Block]> = footer.dictionaries().into_iter().flatten().copied().collect();
        let mut ipc = Self::empty(file, schema_of(footer.schema())?);
        // A footer's offsets count from the start of its own file, so here they would lead into the first of several.
        let blocks = footer.recordBatches().into_iter().flatten().chain(dictionaries.iter());
        if blocks.map(end_of).max().is_some_and(|last| footer_start.saturating_sub(last) > MOST_PADDING) {
            return Err(damaged("it is several files end to end, of which only streams can be read so"));
        }
        for block in footer.recordBatches().into_iter().flatten() {
            let add = |message: Message, _| ipc.add(message, *block, dictionaries.clone());
            with_message(bytes, block.offset() as u64, add)?.ok_or_else(|| damaged("a record batch is missing"))?;
        }
        Ok(ipc)
    }

    /// Several streams may lie end to end, as when a program appends to a file. Each starts with its schema.
    fn of_stream(file: DataFile, bytes: &OpenFile) -> Result<Self, ArrowError> {
        let schema = with_message(bytes, 0, |message, _| schema_of(message.header_as_schema()))?;
        let mut ipc = Self::empty(file, schema.ok_or_else(|| damaged("it is empty"))?);
        let (mut at, mut dictionaries) = (0, BTreeMap::<_, Vec<_>>::new());
        let mut add = |message: Message, block: Block| {
            if message.header_as_schema().is_some() {
                let schema = schema_of(message.header_as_schema())?;
                let columns = |of: &Schema| {
                    of.fields().iter().map(|it| (it.name().clone(), it.data_type().clone())).collect_vec()
                };
                if columns(&schema) != columns(&ipc.stored) {
                    return Err(damaged("it holds several streams whose columns differ; give each a file of its own"));
                }
                dictionaries.clear();
            } else if let Some(dictionary) = message.header_as_dictionary_batch() {
                let parts = dictionaries.entry(dictionary.id()).or_default();
                parts.retain(|_| dictionary.isDelta());
                parts.push(block);
            } else {
                let in_force = dictionaries.values().flatten().copied().sorted_by_key(Block::offset);
                ipc.add(message, block, in_force.collect())?;
            }
            Ok(end_of(&block))
        };
        while at < bytes.len {
            at = match with_message(bytes, at, &mut add)? {
                Some(next) => next,
                None => after_zeros(bytes, start_of_header(bytes, at)?)?,
            };
        }
        Ok(ipc)
    }

    /// Calls `take` with the header of the message in a block, and with where its body lies.
    fn with_body<T>(
        bytes: &OpenFile,
        block: &Block,
        take: impl FnOnce(Message, Range<u64>) -> Result<T, ArrowError>,
    ) -> Result<T, ArrowError> {
        let read =
            |message: Message, block: Block| take(message, end_of(&block) - block.bodyLength() as u64..end_of(&block));
        with_message(bytes, block.offset() as u64, read)?.ok_or_else(|| damaged("a message is missing"))
    }

    fn dictionaries(&self, bytes: &OpenFile, blocks: &Arc<[Block]>) -> Result<Dictionaries, ArrowError> {
        let mut last = self.dictionaries.lock();
        if last.0 != *blocks {
            let mut found = Dictionaries::new();
            for block in blocks.iter() {
                Self::with_body(bytes, block, |message, body| {
                    let dictionary =
                        message.header_as_dictionary_batch().ok_or_else(|| damaged("a dictionary is missing"))?;
                    let body = Buffer::from_vec(bytes.range(body)?);
                    read_dictionary(&body, dictionary, &self.stored, &mut found, &message.version())
                })?;
            }
            *last = (blocks.clone(), found);
        }
        Ok(last.1.clone())
    }

    fn add(&mut self, message: Message, block: Block, dictionaries: Arc<[Block]>) -> Result<(), ArrowError> {
        let rows = message.header_as_record_batch().and_then(|batch| batch.length().try_into().ok());
        self.rows.push(rows.ok_or_else(|| damaged("a message is not a record batch"))?);
        self.batches.push((block, dictionaries));
        Ok(())
    }
}

/// The number of buffers that a column has in a record batch. Each array of views takes the next of `data_buffers`.
fn buffer_count(ty: &DataType, version: MetadataVersion, data_buffers: &mut dyn Iterator<Item = i64>) -> usize {
    use DataType::*;
    let layout = layout(ty);
    let has_validity = layout.can_contain_null_mask || matches!(ty, Union(..)) && version < MetadataVersion::V5;
    let variadic = if layout.variadic { data_buffers.next().unwrap_or(0) as u32 } else { 0 };
    let children = match ty {
        List(item) | LargeList(item) | ListView(item) | LargeListView(item) | FixedSizeList(item, _) | Map(item, _) => {
            vec![item]
        }
        Struct(fields) => fields.iter().collect(),
        Union(fields, _) => fields.iter().map(|(_, field)| field).collect(),
        RunEndEncoded(ends, values) => vec![ends, values],
        _ => vec![],
    };
    let nested: usize = children.iter().map(|child| buffer_count(child.data_type(), version, data_buffers)).sum();
    usize::from(has_validity) + layout.buffers.len() + variadic as usize + nested
}

/// The part of a batch's body that holds one column, and a header for the batch whose offsets count from there.
fn narrowed(batch: BatchHeader, schema: &Schema, field: usize, version: MetadataVersion) -> (Range<u64>, Vec<u8>) {
    let (buffers, data_buffers) = (batch.buffers().into_iter().flatten(), batch.variadicBufferCounts());
    let mut left = data_buffers.into_iter().flatten();
    let mut counts = schema.fields().iter().map(|it| buffer_count(it.data_type(), version, &mut left));
    let before = counts.by_ref().take(field).sum();
    let own = buffers.clone().skip(before).take(counts.next().unwrap_or(0)).filter(|it| it.length() != 0);
    let spans = own.map(|it| it.offset() as u64..(it.offset() as u64).saturating_add(it.length() as u64));
    let span = spans.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or(0..0);

    let moved = |it: &BufferPlace| match it.length() {
        0 => BufferPlace::new(0, 0),
        length => BufferPlace::new(it.offset().wrapping_sub(span.start as i64), length),
    };
    let header = &mut FlatBufferBuilder::new();
    let arguments = RecordBatchArgs {
        length: batch.length(),
        nodes: batch.nodes().map(|nodes| header.create_vector_from_iter(nodes.iter())),
        buffers: Some(header.create_vector(&buffers.map(moved).collect_vec())),
        compression: batch
            .compression()
            .map(|it| BodyCompression::create(header, &BodyCompressionArgs { codec: it.codec(), method: it.method() })),
        variadicBufferCounts: data_buffers.map(|counts| header.create_vector_from_iter(counts.iter())),
    };
    let root = BatchHeader::create(header, &arguments);
    header.finish_minimal(root);
    (span, header.finished_data().to_vec())
}

impl Reader for Ipc {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn pieces(&self) -> &[u64] {
        &self.rows
    }

    fn read(&self, piece: usize, field: usize, _: Option<usize>) -> Result<Vec<ArrayRef>> {
        let (bytes, (batch, dictionaries)) = (self.file.open()?, &self.batches[piece]);
        let read = || {
            let is_coded = matches!(self.stored.field(field).data_type(), DataType::Dictionary(..));
            let dictionaries = if is_coded { self.dictionaries(&bytes, dictionaries)? } else { Dictionaries::new() };
            Self::with_body(&bytes, batch, |message, body| {
                let batch = message.header_as_record_batch().ok_or_else(|| damaged("it is missing"))?;
                let (span, header) = narrowed(batch, &self.stored, field, message.version());
                if span.end > body.end - body.start {
                    return Err(damaged("a buffer lies outside its batch"));
                }
                let own = Buffer::from_vec(bytes.range(body.start + span.start..body.start + span.end)?);
                let batch = flatbuffers::root::<BatchHeader>(&header).map_err(damaged)?;
                read_record_batch(&own, batch, self.stored.clone(), &dictionaries, Some(&[field]), &message.version())
            })
        };
        let batch = read().map_err(|cause| {
            self.file.problem(format!("column {:?}, batch {piece}: {cause}", self.schema.field(field).name()))
        })?;
        Ok(vec![uuid::converted_for(batch.column(0).clone(), self.schema.field(field))])
    }
}

/// Serialises batches as an IPC stream. String views are compacted, since their buffers may hold other batches' text.
pub(crate) fn to_stream(schema: &SchemaRef, batches: &[RecordBatch]) -> Result<Vec<u8>> {
    let compact = |column: &ArrayRef| -> ArrayRef {
        match column.data_type() {
            DataType::Utf8View => Arc::new(column.as_string_view().gc()),
            DataType::BinaryView => Arc::new(column.as_binary_view().gc()),
            _ => column.clone(),
        }
    };
    let write = || {
        let mut writer = StreamWriter::try_new(vec![], schema)?;
        for batch in batches {
            writer.write(&RecordBatch::try_new(schema.clone(), batch.columns().iter().map(compact).collect())?)?;
        }
        writer.into_inner()
    };
    write().map_err(Error::internal)
}

pub(crate) fn from_stream(bytes: &[u8]) -> Result<(SchemaRef, Vec<RecordBatch>), ArrowError> {
    let reader = StreamReader::try_new(bytes, None)?;
    Ok((reader.schema(), reader.try_collect()?))
}
