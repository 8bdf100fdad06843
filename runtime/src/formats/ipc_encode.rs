//! Writes Arrow's IPC files. Each slice is a record batch.

use arrow::array::{ArrayRef, AsArray, RecordBatch, RecordBatchOptions};
use arrow::buffer::Buffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, FieldRef, SchemaRef};
use arrow::error::ArrowError;
use arrow::ipc::convert::IpcSchemaEncoder;
use arrow::ipc::writer::{FileWriter, StreamEncoder};
use arrow::ipc::{Block, Footer, FooterArgs, MetadataVersion};
use itertools::Itertools;

use super::{Encoded, Encoder, Placed, little_endian};
use crate::{Error, Result};

const BATCH_BYTES: usize = 16 << 20;
const END_OF_STREAM: &[u8] = b"\xff\xff\xff\xff\0\0\0\0";
const MAGIC: &[u8] = b"ARROW1";

pub(super) struct ArrowEncoder(pub SchemaRef);

impl ArrowEncoder {
    fn message(&self, batch: &RecordBatch) -> Result<Vec<Buffer>, ArrowError> {
        // A view's buffers are written whole, and they hold the strings of other slices too.
        let column = |(array, field): (&ArrayRef, &FieldRef)| match (array.data_type(), field.data_type()) {
            (DataType::Utf8View, DataType::Utf8View) => cast(&array.as_string_view().gc(), field.data_type()),
            (DataType::BinaryView, DataType::BinaryView) => cast(&array.as_binary_view().gc(), field.data_type()),
            _ => cast(array, field.data_type()),
        };
        let columns = batch.columns().iter().zip(self.0.fields()).map(column).try_collect()?;
        let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        let mut stream = StreamEncoder::try_new(&self.0)?;
        // A stream's first batch brings the schema, which the header has already.
        stream.encode(&RecordBatch::new_empty(self.0.clone()))?;
        stream.encode(&RecordBatch::try_new_with_options(self.0.clone(), columns, &options)?)
    }
}

impl Encoder for ArrowEncoder {
    fn slice_rows(&self, row_bytes: usize) -> usize {
        BATCH_BYTES / row_bytes
    }

    fn header(&self) -> Result<Encoded> {
        Ok(FileWriter::try_new(vec![], &self.0).map_err(Error::internal)?.get_ref().clone().into())
    }

    fn encode(&self, batch: &RecordBatch) -> Result<Encoded> {
        let bytes = self.message(batch).map_err(Error::internal)?;
        // A message starts with a marker and the length of its metadata, in four bytes each. Its body comes after that.
        let length = bytes.iter().flat_map(|buffer| buffer.as_slice()).skip(4).take(4).copied().collect_vec();
        let (metadata, all) = (8 + little_endian(&length) as usize, bytes.iter().map(Buffer::len).sum::<usize>());
        Ok(Encoded {
            bytes,
            block: Some(Block::new(0, metadata as i32, (all - metadata) as i64)),
            ..Encoded::default()
        })
    }

    fn footer(&self, slices: Vec<Placed>) -> Result<Vec<u8>> {
        let moved = |(start, slice): Placed| {
            slice.block.map(|block| Block::new(start as i64, block.metaDataLength(), block.bodyLength()))
        };
        let mut builder = flatbuffers::FlatBufferBuilder::new();
        let arguments = FooterArgs {
            version: MetadataVersion::V5,
            schema: Some(IpcSchemaEncoder::new().schema_to_fb_offset(&mut builder, &self.0)),
            dictionaries: Some(builder.create_vector::<Block>(&[])),
            recordBatches: Some(builder.create_vector(&slices.into_iter().filter_map(moved).collect_vec())),
            custom_metadata: None,
        };
        let root = Footer::create(&mut builder, &arguments);
        builder.finish(root, None);
        let footer = builder.finished_data();
        Ok([END_OF_STREAM, footer, &(footer.len() as i32).to_le_bytes(), MAGIC].concat())
    }
}
