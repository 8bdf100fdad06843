//! Parquet files read back as the host's do, have the same statistics, and are about as small.

use std::fs::File;
use std::io::Write;
use std::sync::Arc;

use ::parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use ::parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};
use arrow::array::{ArrayRef, BinaryArray, Float64Array, Int32Array, Int64Array, StringArray};
use arrow::compute::concat_batches;
use arrow::datatypes::{DataType, TimeUnit};
use planfuse::{Compression, Table};
use tempfile::NamedTempFile;

use super::random::{batch, column, table, with_nulls};
use super::*;
use crate::kernels::tests;
use crate::scans::noise;

tests![
    random_tables_read_back_with_the_same_statistics,
    columns_of_several_pages_read_back,
    snappy_keeps_long_literals_and_distant_copies,
    usual_columns_are_as_small_as_on_the_host,
    seconds_are_left_to_the_host,
    our_own_scan_decodes_the_pages,
];

fn saved(bytes: &[u8]) -> Result<NamedTempFile, Failed> {
    let mut file = NamedTempFile::with_suffix(".parquet")?;
    file.write_all(bytes)?;
    Ok(file)
}

fn read(bytes: &[u8]) -> Result<(RecordBatch, Arc<ParquetMetaData>), Failed> {
    let reader = ParquetRecordBatchReaderBuilder::try_new(File::open(saved(bytes)?.path())?)?;
    let (schema, metadata) = (reader.schema().clone(), reader.metadata().clone());
    Ok((concat_batches(&schema, &reader.build()?.try_collect::<_, Vec<_>, _>()?)?, metadata))
}

/// Floats are compared by their bits.
fn statistics(chunk: &ColumnChunkMetaData) -> impl PartialEq + std::fmt::Debug {
    let it = chunk.statistics().unwrap();
    let counts = (chunk.num_values(), it.null_count_opt(), it.nan_count_opt());
    (counts, it.min_bytes_opt(), it.max_bytes_opt(), it.min_is_exact(), it.max_is_exact())
}

/// Gives the bytes of each column from the device, and from the host.
fn assert_alike(
    table: &RecordBatch,
    slice_rows: Option<usize>,
    compression: Compression,
    context: &ExecutionContext,
) -> Result<Vec<(i64, i64)>, Failed> {
    let (writer, options) = (Writer::new(table, slice_rows)?, WriteOptions::parquet().with_compression(compression));
    let bytes = writer.on_device(&options, context)?.0;
    if context.architecture().is_some() {
        assert!(bytes == writer.on_device(&options, context)?.0, "the bytes depend on the order of the threads");
    }
    let ((ours, footer), (theirs, hosts)) = (read(&bytes)?, read(&writer.on_host(&options)?.0)?);
    assert_eq!(ours.schema(), theirs.schema());
    for (at, field) in table.schema_ref().fields().iter().enumerate() {
        assert!(ours.column(at) == table.column(at), "{field} differs");
    }
    let chunks =
        |footer: &ParquetMetaData| footer.row_groups().iter().flat_map(|it| it.columns().to_vec()).collect_vec();
    let sizes = |(ours, theirs): (ColumnChunkMetaData, ColumnChunkMetaData)| {
        assert_eq!(statistics(&ours), statistics(&theirs), "{}", ours.column_path());
        (ours.compressed_size(), theirs.compressed_size())
    };
    Ok(chunks(&footer).into_iter().zip_eq(chunks(&hosts)).map(sizes).collect())
}

fn random_tables_read_back_with_the_same_statistics(context: &ExecutionContext) -> Outcome {
    let codecs = [Compression::Snappy, Compression::None, Compression::Zstd].into_iter().cycle();
    let sizes = [600, 4500, 9, 1, 2049, 70_000, 40_000, 4096, 33_000];
    for ((seed, rows), codec) in (0..effort(context, 5, 9)).zip(sizes).zip(codecs) {
        assert_alike(&table(seed, rows), (seed == 2).then_some(3), codec, context)?;
    }
    let floats = [[f64::NAN, -f64::NAN, f64::NAN], [0.0, -0.0, f64::NAN], [-0.0; 3], [-1.0, -2.0, -f64::NAN]];
    let floats = floats.map(|it| Arc::new(Float64Array::from(it.to_vec())) as ArrayRef);
    assert_alike(&batch(floats), None, Compression::None, context).map(drop)
}

/// The seeds give few values, many repeats, runs and no repeats; and no NULL, a few, half and long stretches.
fn columns_of_several_pages_read_back(context: &ExecutionContext) -> Outcome {
    use DataType::{Boolean, Int32, Int64, Utf8};
    let columns = [(Int32, 7, 0), (Utf8, 1, 1), (Int64, 352, 3), (Int64, 2, 5), (Boolean, 4, 1), (Utf8, 4, 0)];
    let columns = columns.map(|(data_type, values, nulls)| with_nulls(&column(&data_type, values, 37_000), nulls));
    assert_alike(&batch(columns), None, Compression::None, context).map(drop)
}

fn snappy_keeps_long_literals_and_distant_copies(context: &ExecutionContext) -> Outcome {
    let random = |seed: u64, len: u64| (0..len).map(move |at| noise(seed << 32 | at) as u8);
    let mixed = (0..200).flat_map(|at| random(at + 9, at).chain(random(1, noise(at) % 150)).chain([0; 70]));
    let far = random(2, 300).chain([7; 64_000]).chain(random(2, 300));
    let strings: [Vec<u8>; 3] = [random(0, 66_000).collect(), mixed.collect(), far.collect()];
    let columns = strings.map(|bytes| Arc::new(BinaryArray::from_iter_values([bytes])) as ArrayRef);
    for (ours, theirs) in assert_alike(&batch(columns), None, Compression::Snappy, context)? {
        assert!(ours * 100 <= theirs * 115, "{ours} bytes against {theirs}");
    }
    Ok(())
}

fn usual_columns_are_as_small_as_on_the_host(context: &ExecutionContext) -> Outcome {
    const WORDS: &str =
        "the of and quickly final deposits sleep furiously ironic requests among pending accounts use bold";
    let (rows, words) = (0..effort(context, 6000, 130_000), WORDS.split(' ').collect_vec());
    let numbers =
        |of: fn(u64) -> u64| Arc::new(Int64Array::from_iter_values(rows.clone().map(|it| of(it) as i64))) as ArrayRef;
    let texts = |of: &dyn Fn(u64) -> String| Arc::new(StringArray::from_iter_values(rows.clone().map(of))) as ArrayRef;
    let sentence = |row| (0..2 + noise(row) % 5).map(|at| words[noise(row << 8 | at) as usize % words.len()]).join(" ");
    let columns = [
        numbers(|row| 1_000_000 + row),
        numbers(|row| 1_000_000 + row / 4),
        numbers(|row| noise(row / 4) % 50_000_000),
        numbers(|row| noise(row) % 10_000_000),
        numbers(|row| noise(row) % 50),
        Arc::new(Int32Array::from_iter_values(rows.clone().map(|row| (noise(row) % 500) as i32))),
        Arc::new(Float64Array::from_iter_values(rows.clone().map(|row| (noise(row) % 10_000_000) as f64 / 100.0))),
        texts(&sentence),
        texts(&|row| sentence(row / 4)),
        texts(&|row| format!("Customer#{row:09}")),
    ];
    let sizes = assert_alike(&batch(columns), None, Compression::Snappy, context)?;
    assert!(sizes.iter().all(|(ours, theirs)| ours * 100 <= theirs * 110), "{sizes:?}");
    Ok(())
}

fn seconds_are_left_to_the_host(context: &ExecutionContext) -> Outcome {
    let writer = Writer::new(&batch([column(&DataType::Timestamp(TimeUnit::Second, None), 4, 10)]), None)?;
    let (bytes, written) = writer.write(&WriteOptions::parquet(), context)?;
    assert_eq!(written.metrics.host_encoded_rows, 10);
    assert_eq!(bytes, writer.on_host(&WriteOptions::parquet())?.0);
    Ok(())
}

fn our_own_scan_decodes_the_pages(context: &ExecutionContext) -> Outcome {
    let table = table(20, effort(context, 300, 50_000));
    let file = saved(&Writer::new(&table, None)?.on_device(&WriteOptions::parquet(), context)?.0)?;
    let session = Session::builder().kernel_cache(None).build();
    session.register("t", Table::from_paths([file.path()]))?;
    let stream = session.sql("SELECT * FROM t")?.stream(context)?;
    assert_eq!(stream.metrics().host_decoded_columns, 0);
    let batches: Vec<_> = stream.try_collect()?;
    for (ours, given) in concat_batches(batches[0].schema_ref(), &batches)?.columns().iter().zip_eq(table.columns()) {
        assert!(&arrow::compute::cast(ours, given.data_type())? == given, "{} differs", given.data_type());
    }
    Ok(())
}
