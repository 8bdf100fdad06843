//! A damaged page is an error that names its file and column, or else is read as the host reads it.

use std::fs;

use arrow::array::BinaryArray;
use parquet::basic::Compression;
use parquet::file::properties::{EnabledStatistics, WriterVersion};
use parquet::file::reader::{FileReader, SerializedFileReader};
use planfuse::Error;

use super::decoding::{encodings, sample};
use super::*;

tests![damaged_pages_are_never_misread, text_must_be_utf8];

/// Otherwise the host would meet the damage first, in the sample that it takes of a column of strings.
fn unsampled() -> Session {
    Mode::named("general").session()
}

/// The emulated device faults on any access outside an allocation.
fn damaged_pages_are_never_misread(context: &ExecutionContext) -> Outcome {
    let (folder, session) = (tempdir()?, unsampled());
    let (batch, path) = (sample(200, |row| row % 5 == 3).project(&[2, 14, 15])?, folder.path().join("hurt.parquet"));
    let codecs =
        [Compression::UNCOMPRESSED, Compression::SNAPPY, Compression::LZ4_RAW, Compression::ZSTD(Default::default())];
    let (mut refused, mut seed) = (0, 0);
    for (number, ((name, properties), codec)) in encodings(&batch).into_iter().cartesian_product(codecs).enumerate() {
        let version = [WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0][number / 4 % 2];
        let properties = properties.set_statistics_enabled(EnabledStatistics::None).set_writer_version(version);
        write(&path, &batch, properties.set_compression(codec))?;
        let (whole, footer) = (fs::read(&path)?, SerializedFileReader::new(File::open(&path)?)?);
        for (chunk, turn) in footer.metadata().row_group(0).columns().iter().cartesian_product(0..4) {
            seed += 1;
            // Half of the damage is where headers and lengths are.
            let ((start, len), mut bytes) = (chunk.byte_range(), whole.clone());
            bytes[(start + noise(seed) % if turn % 2 == 0 { len } else { len.min(70) }) as usize] ^= 1 << (seed % 8);
            fs::write(&path, bytes)?;
            session.register("t", &path)?;
            let column = chunk.column_descr().name();
            let query = session.sql(&format!("SELECT {column} FROM t"))?;
            let case = format!("{name}, {codec:?}, {column}, seed {seed}");
            match (run(&query, context), run(&query, &ExecutionContext::cpu())) {
                (Ok((found, _)), Ok((expected, _))) => assert!(found == expected, "{case}"),
                (Err(Error::File { path: named, cause, .. }), _) if named == path && cause.contains(column) => {
                    refused += 1
                }
                // The parquet crate also checks parts of a header that decoding does not need.
                (Ok((found, _)), Err(cause)) => {
                    fs::write(&path, &whole)?;
                    session.register("t", &path)?;
                    let intact = run(&session.sql(&format!("SELECT {column} FROM t"))?, context)?.0;
                    assert!(found == intact, "{case}: the host says {cause}");
                }
                (Err(other), _) => panic!("{case}: {other}"),
            }
        }
    }
    assert!(refused > 20, "only {refused} were refused");
    Ok(())
}

fn text_must_be_utf8(context: &ExecutionContext) -> Outcome {
    let (folder, session) = (tempdir()?, unsampled());
    let path = folder.path().join("t.parquet");
    let text =
        arrow::compute::cast(&BinaryArray::from_iter_values([b"eight ..WXYZ"]), &arrow::datatypes::DataType::Utf8)?;
    write(
        &path,
        &RecordBatch::try_from_iter([("s", text)])?,
        in_groups_of(9).set_statistics_enabled(EnabledStatistics::None),
    )?;
    let whole = fs::read(&path)?;
    let at = whole.windows(4).position(|bytes| bytes == b"WXYZ").unwrap();
    for ending in [
        b"\xf4\x8f\xbf\xbf",
        b"a\xed\x9f\xbf",
        b"\xc2\x80\xdf\xbf",
        b"\xf4\x90\x80\x80",
        b"a\xed\xa0\x80",
        b"a\xe0\x9f\xbf",
        b"ab\xc1\xbf",
        b"abc\xc3",
        b"\x80abc",
        b"\xc3abc",
        b"\xf0\x8f\xbf\xbf",
        b"\xf8\x88\x80\x80",
    ] {
        fs::write(&path, [&whole[..at], ending, &whole[at + 4..]].concat())?;
        session.register("t", &path)?;
        let outcome = run(&session.sql("SELECT octet_length(s) FROM t")?, context);
        let expected = str::from_utf8(ending).ok().map(|_| ("12".to_owned(), 0));
        assert_eq!(
            outcome.ok().map(|(answer, metrics)| (answer, metrics.host_decoded_columns)),
            expected,
            "{ending:?}"
        );
    }
    Ok(())
}
