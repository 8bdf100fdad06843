//! Brings a row group's pages to the host, and adds their headers and the metadata.

use arrow::buffer::Buffer;
use itertools::Itertools;
use parquet::basic::{Encoding, PageType};
use parquet::file::metadata::{ColumnChunkMetaData, PageEncodingStats, RowGroupMetaData};
use parquet::file::statistics::Statistics;
use parquet::schema::types::SchemaDescPtr;
use rayon::prelude::*;

use super::CONCATENATE;
use super::pages::{Content, Page, Pages};
use crate::device::{Interrupt, Launcher, Region};
use crate::formats::encode::{Compression, Encoded};
use crate::formats::parquet::encode::{ZSTD_LEVEL, codec};
use crate::{Error, Result};

/// A block copies so many bytes at most.
const PIECE_BYTES: usize = 1 << 17;

/// A page as it lies in the file.
struct Stored {
    /// With Snappy it ends in the first bytes of the body, which give the length that it expands to.
    header: Vec<u8>,
    body: Buffer,
    uncompressed_bytes: usize,
}

pub(super) fn row_group(
    pages: &Pages,
    statistics: Vec<Statistics>,
    schema: &SchemaDescPtr,
    compression: Compression,
    launcher: &Launcher,
) -> Result<Encoded> {
    let all = pages.columns.iter().flatten().collect_vec();
    let bodies = download(&all, compression, launcher)?;
    let stored: Vec<_> = match compression {
        Compression::Zstd => {
            let compressor = || zstd::bulk::Compressor::new(ZSTD_LEVEL);
            let compress = |compressor: &mut std::io::Result<zstd::bulk::Compressor>,
                            (page, body): (&&Page, Buffer)| {
                let body = compressor.as_mut().map_err(Error::internal)?.compress(&body).map_err(Error::internal)?;
                Ok(with_header(page, &[], Buffer::from_vec(body)))
            };
            all.par_iter().zip(bodies).map_init(compressor, compress).collect::<Result<_>>()?
        }
        Compression::Snappy => all
            .iter()
            .zip(bodies)
            .map(|(page, body)| with_header(page, &varint(page.body.bytes as u64), body))
            .collect(),
        Compression::None => all.iter().zip(bodies).map(|(page, body)| with_header(page, &[], body)).collect(),
    };

    let (mut rest, mut offset, mut columns) = (&stored[..], 0, vec![]);
    for ((column, statistics), descriptor) in pages.columns.iter().zip(statistics).zip(schema.columns()) {
        let own;
        (own, rest) = rest.split_at(column.len());
        let bytes =
            |pages: &[Stored]| pages.iter().map(|page| (page.header.len() + page.body.len()) as i64).sum::<i64>();
        let dictionaries = usize::from(column[0].content == Content::Dictionary);
        let counts = column.iter().map(|page| kind(page.content)).dedup_with_count();
        let counts =
            counts.map(|(count, (page_type, encoding))| PageEncodingStats { page_type, encoding, count: count as i32 });
        let chunk = ColumnChunkMetaData::builder(descriptor.clone())
            .set_compression(codec(compression))
            .set_encodings(counts.clone().map(|it| it.encoding).chain([Encoding::RLE]).collect())
            .set_page_encoding_stats(counts.collect())
            .set_num_values(pages.rows as i64)
            .set_total_compressed_size(bytes(own))
            .set_total_uncompressed_size(own.iter().map(|page| page.uncompressed_bytes as i64).sum())
            .set_dictionary_page_offset((dictionaries > 0).then_some(offset))
            .set_data_page_offset(offset + bytes(&own[..dictionaries]))
            .set_statistics(statistics);
        columns.push(chunk.build().map_err(Error::internal)?);
        offset += bytes(own);
    }
    let group = RowGroupMetaData::builder(schema.clone())
        .set_num_rows(pages.rows as i64)
        .set_total_byte_size(columns.iter().map(ColumnChunkMetaData::uncompressed_size).sum())
        .set_column_metadata(columns);
    let bytes = stored.into_iter().flat_map(|page| [Buffer::from_vec(page.header), page.body]).collect();
    Ok(Encoded { bytes, row_groups: vec![group.build().map_err(Error::internal)?], ..Encoded::default() })
}

/// Each page's body: compressed if the codec is Snappy, and otherwise not.
fn download(pages: &[&Page], compression: Compression, launcher: &Launcher) -> Result<Vec<Buffer>> {
    let (mut pieces, mut ends) = (vec![], vec![0]);
    let mut total = 0;
    for page in pages {
        let regions = if compression == Compression::Snappy { &page.fragments[..] } else { &[page.body] };
        for Region { address, bytes } in regions {
            let piece = |at: usize| [address + at as u64, PIECE_BYTES.min(bytes - at) as u64, (total + at) as u64];
            pieces.extend((0..*bytes).step_by(PIECE_BYTES).map(piece));
            total += bytes;
        }
        ends.push(total);
    }
    let out = launcher.queue.allocate(total)?;
    launcher.run(CONCATENATE, &pieces, &[out.address()])?;
    let whole =
        launcher.queue.download(&[Region { address: out.address(), bytes: total }], &Interrupt::NEVER)?.remove(0);
    Ok(ends.iter().tuple_windows().map(|(start, end)| whole.slice_with_length(*start, end - start)).collect())
}

fn kind(content: Content) -> (PageType, Encoding) {
    match content {
        Content::Dictionary => (PageType::DICTIONARY_PAGE, Encoding::PLAIN),
        Content::Plain => (PageType::DATA_PAGE, Encoding::PLAIN),
        Content::Codes(_) => (PageType::DATA_PAGE, Encoding::RLE_DICTIONARY),
    }
}

fn varint(number: u64) -> Vec<u8> {
    let len = (number | 1).ilog2() / 7 + 1;
    (0..len).map(|at| (number >> (7 * at)) as u8 & 127 | u8::from(at + 1 < len) << 7).collect()
}

/// Writes the header in Thrift's compact protocol. The `parquet` crate writes one only along with a copy of the body.
fn with_header(page: &Page, preamble: &[u8], body: Buffer) -> Stored {
    // A field starts with the step from the last field's id, and its type. Numbers are in zigzag form.
    const NEXT_I32: u8 = 1 << 4 | 5;
    const STRUCT: u8 = 12;
    const STOP: u8 = 0;
    let numbers = |numbers: &[u64]| numbers.iter().flat_map(|it| [vec![NEXT_I32], varint(2 * it)]).concat();
    let ((page_type, encoding), levels) = (kind(page.content), Encoding::RLE as u64);
    let (field, own) = match page.content {
        Content::Dictionary => (7, numbers(&[page.count, encoding as u64])),
        Content::Plain | Content::Codes(_) => (5, numbers(&[page.count, encoding as u64, levels, levels])),
    };
    let first_three = numbers(&[page_type as u64, page.body.bytes as u64, (preamble.len() + body.len()) as u64]);
    let header = [&first_three[..], &[(field - 3) << 4 | STRUCT], &own, &[STOP, STOP]].concat();
    Stored { uncompressed_bytes: header.len() + page.body.bytes, header: [&header, preamble].concat(), body }
}
