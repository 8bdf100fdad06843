//! An Arrow IPC file or stream, a record batch to a piece. Opening it reads only the headers of its messages.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, MutableArrayData, make_array};
use arrow::buffer::Buffer;
use arrow::datatypes::{DataType, SchemaRef};
use arrow::error::ArrowError;
use arrow::ipc::convert::try_fb_to_schema;
use arrow::ipc::reader::{FileDecoder, read_footer_length};
use arrow::ipc::{Block, Message, MetadataVersion, root_as_footer, root_as_message};
use itertools::Itertools;

use super::Reader;
use super::bytes::{DataFile, Window};
use crate::Result;

/// The length of a file's footer, and the magic word after it.
const TRAILER_BYTES: u64 = 10;

pub(super) struct Ipc {
    file: DataFile,
    schema: SchemaRef,
    version: MetadataVersion,
    /// Each with the dictionaries that are in force for it.
    batches: Vec<(Block, Arc<[Block]>)>,
    rows: Vec<u64>,
}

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

/// Gives `take` the message at an offset and its place. Nothing at the end of a stream.
fn with_message<T>(
    bytes: &Window,
    at: u64,
    take: impl FnOnce(Message, Block) -> Result<T, ArrowError>,
) -> Result<Option<T>, ArrowError> {
    let word = |at: u64| {
        bytes.range(at..at + 4).map(|word| word.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)))
    };
    if at == bytes.len {
        return Ok(None);
    }
    // Before Arrow 0.15 no marker came before the length.
    let start = at + if word(at)? == u64::from(u32::MAX) { 8 } else { 4 };
    let header = bytes.range(start..start + word(start - 4)?)?;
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
    pub fn open(file: DataFile) -> Result<Self> {
        let bytes = file.open()?;
        let is_file = bytes.range(0..bytes.len.min(6)).is_ok_and(|magic| magic == b"ARROW1");
        let opened = if is_file { Self::of_file(file.clone(), &bytes) } else { Self::of_stream(file.clone(), &bytes) };
        opened.map_err(|cause| file.problem(format!("cannot be read as Arrow: {cause}")))
    }

    fn of_file(file: DataFile, bytes: &Window) -> Result<Self, ArrowError> {
        let end = bytes.len.saturating_sub(TRAILER_BYTES);
        let trailer = bytes.range(end..bytes.len)?.try_into().map_err(|_| damaged("it is cut short"))?;
        let footer = bytes.range(end.saturating_sub(read_footer_length(trailer)? as u64)..end)?;
        let footer = root_as_footer(&footer).map_err(damaged)?;
        let dictionaries: Arc<[Block]> = footer.dictionaries().into_iter().flatten().copied().collect();
        let mut ipc = Self {
            file,
            schema: schema_of(footer.schema())?,
            version: footer.version(),
            batches: vec![],
            rows: vec![],
        };
        for block in footer.recordBatches().into_iter().flatten() {
            let add = |message: Message, _| ipc.add(message, *block, dictionaries.clone());
            with_message(bytes, block.offset() as u64, add)?.ok_or_else(|| damaged("a record batch is missing"))?;
        }
        Ok(ipc)
    }

    fn of_stream(file: DataFile, bytes: &Window) -> Result<Self, ArrowError> {
        let first =
            |message: Message, block| Ok((schema_of(message.header_as_schema())?, message.version(), end_of(&block)));
        let (schema, version, mut at) = with_message(bytes, 0, first)?.ok_or_else(|| damaged("it is empty"))?;
        let (mut ipc, mut dictionaries) =
            (Self { file, schema, version, batches: vec![], rows: vec![] }, BTreeMap::<_, Vec<_>>::new());
        let mut add = |message: Message, block: Block| {
            if let Some(dictionary) = message.header_as_dictionary_batch() {
                let parts = dictionaries.entry(dictionary.id()).or_default();
                parts.retain(|_| dictionary.isDelta());
                parts.push(block);
            } else {
                let in_force = dictionaries.values().flatten().copied().sorted_by_key(Block::offset);
                ipc.add(message, block, in_force.collect())?;
            }
            Ok(end_of(&block))
        };
        while let Some(next) = with_message(bytes, at, &mut add)? {
            at = next;
        }
        Ok(ipc)
    }

    fn add(&mut self, message: Message, block: Block, dictionaries: Arc<[Block]>) -> Result<(), ArrowError> {
        let rows = message.header_as_record_batch().and_then(|batch| batch.length().try_into().ok());
        self.rows.push(rows.ok_or_else(|| damaged("a message is not a record batch"))?);
        self.batches.push((block, dictionaries));
        Ok(())
    }
}

/// A copy, since a slice would keep the bytes of all the batch's columns alive.
fn detached(array: &ArrayRef) -> ArrayRef {
    match array.data_type() {
        DataType::Utf8View => Arc::new(array.as_string_view().gc()),
        DataType::BinaryView => Arc::new(array.as_binary_view().gc()),
        _ => {
            let data = array.to_data();
            let mut copy = MutableArrayData::new(vec![&data], false, array.len());
            copy.try_extend(0, 0, array.len()).map_or_else(|_| array.clone(), |()| make_array(copy.freeze()))
        }
    }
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
        let whole = |block: &Block| bytes.range(block.offset() as u64..end_of(block)).map(Buffer::from_vec);
        let read = || {
            let mut decoder = FileDecoder::new(self.schema.clone(), self.version).with_projection(vec![field]);
            dictionaries.iter().try_for_each(|block| decoder.read_dictionary(block, &whole(block)?))?;
            decoder.read_record_batch(batch, &whole(batch)?)
        };
        let batch = read().map_err(|cause| {
            self.file.problem(format!("column {:?}, batch {piece}: {cause}", self.schema.field(field).name()))
        })?;
        Ok(batch.iter().map(|batch| detached(batch.column(0))).collect())
    }
}
