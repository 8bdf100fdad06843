//! A page whose checksum does not match is an error on every device. The parquet crate writes none, so these tests do.

use std::io::Write;

use parquet::basic::Compression;
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::ColumnChunkMetaData;

use super::*;

tests![a_flipped_bit_fails_the_checksum_of_its_page, a_flipped_bit_fails_the_checksum_of_zstd];

fn crc32(bytes: &[u8]) -> u32 {
    let step = |sum: u32, _| sum >> 1 ^ (0xedb8_8320 * (sum & 1));
    !bytes.iter().fold(!0, |sum, &byte| (0..8).fold(sum ^ u32::from(byte), step))
}

/// The next field of a struct in Thrift's compact protocol.
fn number(value: i32) -> Vec<u8> {
    let (mut rest, mut bytes) = ((value << 1 ^ value >> 31) as u32, vec![0x15]);
    while rest > 127 {
        bytes.push(rest as u8 | 128);
        rest >>= 7;
    }
    [bytes, vec![rest as u8]].concat()
}

/// A plain data page of so many 64-bit values, with its header.
fn page(stored: &[u8], values: i32, checksum: Option<u32>) -> Vec<u8> {
    let sizes = [0, 8 * values, stored.len() as i32].map(number).concat();
    let rest = checksum.map_or(vec![0x2c], |sum| [number(sum as i32), vec![0x1c]].concat());
    [sizes, rest, [values, 0, 3, 3].map(number).concat(), vec![0, 0], stored.into()].concat()
}

fn sum_of(pages: &[u8], rows: i64, codec: Compression, context: &ExecutionContext) -> Result<String, Failed> {
    let (folder, mut source) = (tempdir()?, tempfile::tempfile()?);
    let (path, bytes) = (folder.path().join("t.parquet"), pages.len() as i64);
    source.write_all(pages)?;
    let mut file = ArrowWriter::try_new(File::create(&path)?, numbers([]).schema(), None)?.into_serialized_writer()?.0;
    let chunk = ColumnChunkMetaData::builder(file.schema_descr().column(0)).set_compression(codec).set_num_values(rows);
    let metadata = chunk.set_total_compressed_size(bytes).set_total_uncompressed_size(bytes).build()?;
    let (bytes_written, rows_written, mut group) = (bytes as u64, rows as u64, file.next_row_group()?);
    let (bloom_filter, column_index, offset_index) = (None, None, None);
    let column = ColumnCloseResult { bytes_written, rows_written, metadata, bloom_filter, column_index, offset_index };
    group.append_column(&source, column)?;
    group.close()?;
    file.close()?;
    let session = Mode::named("streamed").session();
    session.register("t", path)?;
    Ok(match run(&session.sql("SELECT sum(n) FROM t")?, context) {
        Ok((answer, metrics)) => format!("{answer}, {} on the host", metrics.host_decoded_columns),
        Err(error) => error.to_string(),
    })
}

/// The second page spans two of the buffers through which a GPU is sent its bytes.
fn a_flipped_bit_fails_the_checksum_of_its_page(context: &ExecutionContext) -> Outcome {
    let ones = |count: i32| {
        let stored = 1_i64.to_le_bytes().repeat(count as usize);
        page(&stored, count, Some(crc32(&stored)))
    };
    let sound = [10, 270_000, 10].map(ones).concat();
    assert_eq!(sum_of(&sound, 270_020, Compression::UNCOMPRESSED, context)?, "270020, 0 on the host");
    for at in [50, 1000, sound.len() - 1000, sound.len() - 1] {
        let mut pages = sound.clone();
        pages[at] ^= 4;
        let outcome = sum_of(&pages, 270_020, Compression::UNCOMPRESSED, context)?;
        assert!(outcome.contains("column \"n\"") && outcome.contains("checksum"), "at {at}: {outcome}");
    }
    Ok(())
}

fn a_flipped_bit_fails_the_checksum_of_zstd(context: &ExecutionContext) -> Outcome {
    // A frame of one raw block of 24 bytes, which ends in the XXH64 of the numbers 1, 2 and 3.
    let sum = |values: [i64; 3]| {
        let (start, end) = (b"\x28\xb5\x2f\xfd\x24\x18\xc1\0\0", 0xe5c0_cdfa_u32.to_le_bytes());
        let frame = [&start[..], values.map(i64::to_le_bytes).as_flattened(), &end].concat();
        sum_of(&page(&frame, 3, None), 3, Compression::ZSTD(Default::default()), context)
    };
    assert_eq!(sum([1, 2, 3])?, "6, 0 on the host");
    assert!(sum([1, 2, 7])?.contains("checksum"));
    Ok(())
}
