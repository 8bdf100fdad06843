//! Every type, encoding, codec and version of page gives back what was written, and on a GPU without the host's help.

use arrow::array::{BinaryArray, BooleanArray, Decimal128Array, Float64Array, StringArray};
use arrow::compute::{cast, concat_batches, nullif};
use arrow::datatypes::{DataType, TimeUnit};
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::file::properties::{EnabledStatistics, WriterVersion};
use planfuse::internals;
use planfuse_compiler::facts::ColumnFacts;

use super::*;

tests![
    every_encoding_is_decoded,
    every_codec_is_decompressed,
    prefixes_may_outgrow_their_guess,
    absent_columns_and_partitions_are_filled_in,
    rare_forms_go_to_the_host_and_say_so,
    a_device_measures_what_the_host_does,
];

/// Each column's name starts with its kind. `is_null` is of a row.
pub fn sample(rows: u64, is_null: impl Fn(u64) -> bool) -> RecordBatch {
    // Runs, and then noise.
    let seeds = || (0..rows).map(|row| noise(if row % 400 < 150 { row / 20 } else { row }));
    let signed =
        |bits: u32| Arc::new(Int64Array::from_iter_values(seeds().map(|it| it as i64 >> (64 - bits)))) as ArrayRef;
    let unsigned =
        |bits: u32| Arc::new(arrow::array::UInt64Array::from_iter_values(seeds().map(|it| it >> (64 - bits))));
    let decimal = |precision: u8| {
        let values = seeds().map(|it| (i128::from(it as i64) * i128::from(it >> 1)) % 10_i128.pow(precision.into()));
        Arc::new(Decimal128Array::from_iter_values(values).with_precision_and_scale(precision, 2).unwrap()) as ArrayRef
    };
    let double =
        |it: u64| [f64::NAN, -0.0, f64::INFINITY].get(it as usize % 50).copied().unwrap_or(it as i32 as f64 / 7.0);
    let doubles = Float64Array::from_iter_values(seeds().map(double));
    let text = |it: u64| {
        ["", "é", "shared start ", "日本😀"][it as usize % 4].repeat(it as usize >> 62) + &"x".repeat(it as usize % 7)
    };
    let columns: [(&str, ArrayRef); 17] = [
        ("int_8", cast(&signed(8), &DataType::Int8).unwrap()),
        ("int_32", cast(&signed(32), &DataType::Int32).unwrap()),
        ("int_64", signed(64)),
        ("int_u16", cast(&*unsigned(16), &DataType::UInt16).unwrap()),
        ("int_u32", cast(&*unsigned(32), &DataType::UInt32).unwrap()),
        ("int_u64", unsigned(64)),
        ("int_rising", numbers((0..rows as i64).map(|row| row * 3 - 500)).column(0).clone()),
        ("int_date", cast(&cast(&signed(14), &DataType::Int32).unwrap(), &DataType::Date32).unwrap()),
        ("int_time", cast(&signed(50), &DataType::Timestamp(TimeUnit::Microsecond, None)).unwrap()),
        ("int_decimal", decimal(15)),
        ("fixed_20", decimal(20)),
        ("fixed_38", decimal(38)),
        ("float_32", cast(&doubles, &DataType::Float32).unwrap()),
        ("float_64", Arc::new(doubles)),
        ("bool", Arc::new(BooleanArray::from_iter(seeds().map(|it| Some(it % 3 == 0))))),
        ("string_text", Arc::new(StringArray::from_iter_values(seeds().map(text)))),
        (
            "string_bytes",
            Arc::new(BinaryArray::from_iter_values(seeds().map(|it| it.to_le_bytes()[..it as usize % 9].to_vec()))),
        ),
    ];
    let nulls = BooleanArray::from_iter((0..rows).map(|row| Some(is_null(row))));
    RecordBatch::try_from_iter(columns.map(|(name, column)| (name, nullif(&column, &nulls).unwrap()))).unwrap()
}

/// Ways to write [`sample`], which between them have every encoding for every kind that takes it.
pub fn encodings(batch: &RecordBatch) -> Vec<(&'static str, WriterPropertiesBuilder)> {
    use Encoding::*;
    let with = |chosen: &[(&str, Encoding)]| {
        let mut properties = WriterProperties::builder().set_dictionary_enabled(false).set_encoding(PLAIN);
        for (field, (kind, encoding)) in batch.schema_ref().fields().iter().cartesian_product(chosen) {
            if field.name().starts_with(kind) {
                properties = properties.set_column_encoding(field.name().as_str().into(), *encoding);
            }
        }
        properties
    };
    let split = ["int", "float", "fixed"].map(|kind| (kind, BYTE_STREAM_SPLIT));
    vec![
        ("plain", with(&[])),
        ("dictionary", WriterProperties::builder().set_encoding(PLAIN)),
        ("fallback", WriterProperties::builder().set_encoding(PLAIN).set_dictionary_page_size_limit(300)),
        ("delta", with(&[("int", DELTA_BINARY_PACKED), ("string", DELTA_BYTE_ARRAY), ("bool", RLE)])),
        ("split", with(&[&split[..], &[("string", DELTA_LENGTH_BYTE_ARRAY)]].concat())),
    ]
}

#[track_caller]
fn assert_reads_back(session: &Session, expected: &RecordBatch, context: &ExecutionContext, case: &str) -> Outcome {
    let batches = session.sql("SELECT * FROM t")?.stream(context)?;
    assert_eq!(batches.metrics().host_decoded_columns, 0, "{case}");
    let (schema, batches): (_, Vec<_>) = (batches.schema(), batches.try_collect()?);
    let found = concat_batches(&schema, &batches)?;
    for ((found, expected), field) in found.columns().iter().zip(expected.columns()).zip(schema.fields()) {
        assert!(cast(found, expected.data_type())? == expected.clone(), "{case}: {}", field.name());
    }
    Ok(())
}

fn every_encoding_is_decoded(context: &ExecutionContext) -> Outcome {
    let (folder, session) = (tempdir()?, Mode::named("streamed").session());
    let nulls: [fn(u64) -> bool; 2] =
        [|_| false, |row| (300..900).contains(&row) || (row > 100 && noise(row).is_multiple_of(3))];
    for (is_null, version) in
        nulls.into_iter().cartesian_product([WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0])
    {
        let batch = sample(1500, is_null);
        for (name, properties) in encodings(&batch) {
            let path = folder.path().join(name);
            let paged = properties.set_write_batch_size(100).set_data_page_row_count_limit(300);
            write(&path, &batch, paged.set_writer_version(version).set_max_row_group_row_count(Some(1499)))?;
            session.register("t", path)?;
            assert_reads_back(&session, &batch, context, &format!("{name}, {version:?}"))?;
        }
    }
    Ok(())
}

/// Pages of many windows, with short and long literals, and with copies that are near, far and overlapping.
fn every_codec_is_decompressed(context: &ExecutionContext) -> Outcome {
    let (folder, session) = (tempdir()?, Mode::named("streamed").session());
    let value = |row: u64| match row / 4000 {
        0 => row,
        1 => 0,
        2 => noise(row),
        3 => noise(row % 700),
        _ => noise(row) >> 44,
    };
    let words = |row: u64| {
        (0..noise(row) % 4).map(|word| ["quick ", "deposits ", "über "][noise(row + word) as usize % 3]).join("")
    };
    let text: ArrayRef = Arc::new(StringArray::from_iter((0..20_000).map(|row| (row % 97 > 0).then(|| words(row)))));
    let batch = RecordBatch::try_from_iter([
        ("n", numbers((0..20_000).map(|row| value(row) as i64)).column(0).clone()),
        ("s", text),
    ])?;
    // Higher levels reuse the tables of earlier blocks.
    let zstd = [1, 3, 19].map(|level| Compression::ZSTD(ZstdLevel::try_new(level).unwrap()));
    let codecs = [&[Compression::SNAPPY, Compression::LZ4_RAW, Compression::LZ4][..], &zstd].concat();
    for (codec, (version, has_dictionary)) in
        codecs.into_iter().cartesian_product([(WriterVersion::PARQUET_1_0, true), (WriterVersion::PARQUET_2_0, false)])
    {
        let (path, plain) = (
            folder.path().join(format!("{codec:?}{version:?}")),
            WriterProperties::builder().set_encoding(Encoding::PLAIN),
        );
        write(
            &path,
            &batch,
            plain.set_compression(codec).set_writer_version(version).set_dictionary_enabled(has_dictionary),
        )?;
        session.register("t", path)?;
        assert_reads_back(&session, &batch, context, &format!("{codec:?}, {version:?}"))?;
    }
    // Small pages take ZSTD's predefined tables, and its rarer forms of literals.
    let batch = sample(600, |row| row % 50 == 0);
    for ((name, properties), codec) in encodings(&batch).into_iter().zip(zstd.into_iter().cycle()) {
        write(&folder.path().join(name), &batch, properties.set_compression(codec))?;
        session.register("t", folder.path().join(name))?;
        assert_reads_back(&session, &batch, context, &format!("{name}, {codec:?}"))?;
    }
    // A column chunk, and a page, that no stage holds.
    let long = |row: u64| (0..150_000).map(|at| noise(row << 32 | at)).flat_map(u64::to_le_bytes).collect_vec();
    let batch =
        RecordBatch::try_from_iter([("b", Arc::new(BinaryArray::from_iter_values((0..3).map(long))) as ArrayRef)])?;
    for codec in [Compression::UNCOMPRESSED, Compression::ZSTD(Default::default())] {
        let (path, plain) =
            (folder.path().join(format!("{codec:?}")), WriterProperties::builder().set_dictionary_enabled(false));
        write(&path, &batch, plain.set_compression(codec).set_data_page_size_limit(2 << 20))?;
        session.register("t", path)?;
        assert_reads_back(&session, &batch, context, &format!("long, {codec:?}"))?;
    }
    Ok(())
}

fn prefixes_may_outgrow_their_guess(context: &ExecutionContext) -> Outcome {
    let (folder, session) = (tempdir()?, Mode::named("streamed").session());
    let urls = StringArray::from_iter_values((0..700).map(|row| format!("{}{}", "https://é/".repeat(30), row * 7)));
    let (batch, path) = (RecordBatch::try_from_iter([("s", Arc::new(urls) as ArrayRef)])?, folder.path().join("t"));
    write(
        &path,
        &batch,
        WriterProperties::builder().set_dictionary_enabled(false).set_encoding(Encoding::DELTA_BYTE_ARRAY),
    )?;
    session.register("t", path)?;
    assert_reads_back(&session, &batch, context, "urls")
}

fn absent_columns_and_partitions_are_filled_in(context: &ExecutionContext) -> Outcome {
    let (folder, session) = (tempdir()?, Mode::named("streamed").session());
    let other = arrow::array::record_batch!(("s", Utf8, ["a"]), ("n", Int16, [-7]), ("x", Float64, [0.5]))?;
    write(&folder.path().join("year=-3/city=Zürich/a"), &numbers([1, 2]), in_groups_of(1))?;
    write(&folder.path().join("year=2024/city=__HIVE_DEFAULT_PARTITION__/a"), &other, in_groups_of(1))?;
    session.register("t", folder.path())?;
    let (answer, metrics) = run(&session.sql("SELECT * FROM t")?, context)?;
    assert_eq!(answer, "1 NULL NULL -3 Zürich; 2 NULL NULL -3 Zürich; -7 a 0.5 2024 NULL");
    assert_eq!(metrics.host_decoded_columns, 0);
    Ok(())
}

fn rare_forms_go_to_the_host_and_say_so(context: &ExecutionContext) -> Outcome {
    let (folder, session) = (tempdir()?, Mode::named("streamed").session());
    let (batch, path) =
        (arrow::array::record_batch!(("s", Utf8, ["a", "bc"]), ("n", Int64, [4, 5]))?, folder.path().join("t"));
    write(&path, &batch, in_groups_of(1).set_column_compression("s".into(), Compression::GZIP(Default::default())))?;
    session.register("t", path)?;
    let query = session.sql("SELECT s, n FROM t")?;
    let (answer, metrics) = run(&query, context)?;
    assert_eq!((answer.as_str(), metrics.host_decoded_columns), ("a 4; bc 5", has_decoders(context).into()));
    let says_so =
        query.analyze(context)?.to_string().contains("the host decoded \"s\", because it is compressed with gzip");
    assert_eq!(says_so, has_decoders(context));
    Ok(())
}

/// Plan files rest on this, since they are compiled without a GPU.
fn a_device_measures_what_the_host_does(context: &ExecutionContext) -> Outcome {
    let (folder, mode) = (tempdir()?, Mode::named("resident"));
    let many = StringArray::from_iter((0..18_000).map(|row| (row != 5).then(|| format!("customer {:06}", row * 7))));
    let many = RecordBatch::try_from_iter([("s", Arc::new(many) as ArrayRef)])?;
    let (known, unknown) = (EnabledStatistics::Chunk, EnabledStatistics::None);
    let few_columns = sample(9000, |row| row % 11 == 0).project(&[0, 6, 7, 13, 14, 15])?;
    let cases = [(sample(700, |_| false), known), (few_columns, unknown), (many, known), (sample(3, |_| true), known)];
    for (number, (batch, statistics)) in cases.into_iter().enumerate() {
        let path = folder.path().join(number.to_string());
        write(&path, &batch, in_groups_of(5000).set_statistics_enabled(statistics))?;
        let mut in_nodes = mode;
        in_nodes.stress.scan_bytes = Some(1);
        let [host, device] = [mode.session(), in_nodes.session()];
        let mut columns = vec![];
        for (session, loads) in [(&host, false), (&device, true)] {
            mode.register(session, "t", &path)?;
            let query = session.sql("SELECT * FROM t")?;
            if loads {
                query.load(context)?;
            }
            columns.push(
                internals::facts(&query)?.into_values().flat_map(|table| table.columns.into_values()).collect_vec(),
            );
        }
        for (field, (expected, found)) in columns[0].iter().zip(&columns[1]).enumerate() {
            let ratio = found.distinct.unwrap().max(1.0) / expected.distinct.unwrap().max(1.0);
            assert!((0.85..1.15).contains(&ratio), "case {number}, column {field}: {ratio}");
            assert!(
                ColumnFacts { distinct: expected.distinct, ..found.clone() } == *expected,
                "case {number}, column {field}"
            );
        }
        assert_reads_back(&device, &batch, context, "resident")?;
        let general = Mode::named("general");
        let session = general.session();
        general.register(&session, "t", &path)?;
        assert_reads_back(&session, &batch, context, "general")?;
    }
    Ok(())
}
