//! Tables of Parquet files, some of which are not what they claim to be.

use std::fs::{self, File};
use std::path::Path;

use arrow::array::{Decimal128Array, DictionaryArray, FixedSizeBinaryArray, Int8Array, StringArray};
use arrow::datatypes::Int8Type;
use arrow::ipc::CompressionType;
use arrow::ipc::writer::{FileWriter, IpcWriteOptions, StreamWriter};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{ArrowWriterOptions, compute_leaves};
use parquet::file::metadata::KeyValue;
use parquet::file::properties::WriterProperties;
use parquet::file::statistics::Statistics;
use tempfile::tempdir;

use super::*;

tests![
    several_files_make_a_table,
    files_that_disagree_are_refused,
    files_may_differ_in_their_columns,
    folders_give_partition_columns,
    a_file_may_have_no_row_groups,
    arrow_files_may_be_compressed_and_streams_change_their_dictionaries,
    a_damaged_file_is_an_error,
    a_changed_file_is_noticed,
    false_statistics_change_no_answer,
    sql_names_a_file_only_if_allowed,
    a_128_bit_integer_troubles_only_the_queries_that_use_it,
    a_glob_may_start_in_a_folder_with_brackets,
    the_option_text_names_a_column_that_can_be_text,
];

/// In row groups of three rows.
fn write(path: &Path, batch: &RecordBatch) -> Outcome {
    let properties = WriterProperties::builder().set_max_row_group_row_count(Some(3)).build();
    let mut writer = ArrowWriter::try_new(File::create(path)?, batch.schema(), Some(properties))?;
    writer.write(batch)?;
    Ok(writer.close().map(drop)?)
}

/// The columns `n` and `s`.
fn named_numbers(range: std::ops::Range<i64>) -> RecordBatch {
    let names = Arc::new(StringArray::from_iter_values(range.clone().map(|n| format!("s{n}"))));
    RecordBatch::try_from_iter([("n", numbers(range).column(0).clone()), ("s", names)]).unwrap()
}

fn several_files_make_a_table(context: &ExecutionContext) -> Outcome {
    let folder = tempdir()?;
    write(&folder.path().join("b.parquet"), &named_numbers(4..9).project(&[1, 0])?)?;
    write(&folder.path().join("a.parquet"), &named_numbers(0..4))?;
    write(&folder.path().join("c.parquet"), &named_numbers(0..0))?;
    fs::write(folder.path().join("_SUCCESS"), "")?;
    for mode in ["streamed", "resident", "chunks"].map(Mode::named) {
        let session = mode.session();
        mode.register(&session, "folder", folder.path())?;
        mode.register(&session, "glob", folder.path().join("[bc].parquet"))?;
        assert_eq!(ask(&session, "SELECT * FROM folder WHERE n % 2 = 1", context)?, "1 s1; 3 s3; 5 s5; 7 s7");
        assert_eq!(ask(&session, "SELECT * FROM glob LIMIT 2", context)?, "s4 4; s5 5");
        assert_eq!(ask(&session, "SELECT count(*) FROM folder", context)?, "9");
    }
    Ok(())
}

fn files_that_disagree_are_refused(context: &ExecutionContext) -> Outcome {
    let (folder, session) = (tempdir()?, session());
    assert_fails(session.register("t", folder.path()), "there are no files here");
    assert_fails(session.register("t", folder.path().join("absent.parquet")), "absent.parquet");
    write(&folder.path().join("a.parquet"), &named_numbers(0..4))?;
    session.register("t", folder.path())?;
    let texts = named_numbers(0..4).column(1).clone();
    write(&folder.path().join("b.parquet"), &RecordBatch::try_from_iter([("n", texts.clone()), ("s", texts)])?)?;
    assert_fails(ask(&session, "SELECT n FROM t", context), "b.parquet: its column \"n\" has the type");
    assert_eq!(ask(&session, "SELECT count(s) FROM t", context)?, "8");
    fs::write(folder.path().join("c.csv"), "n\n1\n")?;
    assert_fails(session.sql("SELECT n FROM t"), "c.csv: it is of another format");
    Ok(())
}

fn files_may_differ_in_their_columns(context: &ExecutionContext) -> Outcome {
    let folder = tempdir()?;
    let cents = |value, scale| {
        Decimal128Array::from(vec![value]).with_precision_and_scale(5, scale).map(|it| Arc::new(it) as ArrayRef)
    };
    let narrow = Arc::new(Int8Array::from(vec![-3])) as ArrayRef;
    write(&folder.path().join("a.parquet"), &RecordBatch::try_from_iter([("n", narrow), ("d", cents(15, 1)?)])?)?;
    write(&folder.path().join("b.parquet"), &named_numbers(1 << 40..(1 << 40) + 1))?;
    write(&folder.path().join("c.parquet"), &RecordBatch::try_from_iter([("d", cents(7, 3)?)])?)?;
    for mode in streamed_and_resident() {
        let session = mode.session();
        mode.register(&session, "t", folder.path())?;
        mode.register(&session, "u", folder.path().join("[ac].parquet"))?;
        assert_eq!(
            ask(&session, "SELECT * FROM t", context)?,
            "-3 1.5 NULL; 1099511627776 NULL s1099511627776; NULL 0.007 NULL"
        );
        assert_eq!(ask(&session, "SELECT sum(d), count(n) FROM u", context)?, "1.507 1");
    }
    Ok(())
}

fn folders_give_partition_columns(context: &ExecutionContext) -> Outcome {
    let root = tempdir()?;
    let table = root.path().join("run=1");
    let folders = [
        "day=2024-01-31/n2=1/city=S%C3%A3o%2FPaulo",
        "day=2024-02-01/n2=-2/city=__HIVE_DEFAULT_PARTITION__",
        "_temporary",
    ];
    for (n, folder) in (0..).zip(folders) {
        fs::create_dir_all(table.join(folder))?;
        write(&table.join(folder).join("000000_0"), &numbers([n, n + 10]))?;
    }
    for (mode, path) in streamed_and_resident().into_iter().cartesian_product([table.clone(), table.join("**/*")]) {
        let session = mode.session();
        mode.register(&session, "t", path)?;
        assert_eq!(
            ask(&session, "SELECT * FROM t WHERE n < 10", context)?,
            "0 2024-01-31 1 São/Paulo; 1 2024-02-01 -2 NULL"
        );
        assert_eq!(ask(&session, "SELECT sum(n * n2) FROM t WHERE day > DATE '2024-01-31'", context)?, "-24");
    }
    Ok(())
}

fn a_file_may_have_no_row_groups(context: &ExecutionContext) -> Outcome {
    let folder = tempdir()?;
    write(&folder.path().join("t.parquet"), &named_numbers(0..0))?;
    for mode in streamed_and_resident() {
        let session = mode.session();
        mode.register(&session, "t", folder.path())?;
        assert_eq!(ask(&session, "SELECT * FROM t", context)?, "");
        assert_eq!(ask(&session, "SELECT count(*), sum(n), min(s) FROM t", context)?, "0 NULL NULL");
    }
    Ok(())
}

fn a_damaged_file_is_an_error(context: &ExecutionContext) -> Outcome {
    let folder = tempdir()?;
    let path = folder.path().join("t.parquet");
    write(&path, &named_numbers(0..9))?;
    let whole = fs::read(&path)?;
    let bad_page = [&whole[..4], &[0xff; 40], &whole[44..]].concat();
    let damaged = [(&whole[..whole.len() - 9], "cannot be read"), (&bad_page, "row group 0")];
    for (mode, (bytes, words)) in streamed_and_resident().into_iter().cartesian_product(damaged) {
        let session = mode.session();
        fs::write(&path, bytes)?;
        mode.register(&session, "t", &path)?;
        let error = assert_fails(ask(&session, "SELECT sum(n) FROM t", context), words);
        assert!(matches!(error, Error::File { path: named, .. } if named == path));
    }
    Ok(())
}

fn a_changed_file_is_noticed(context: &ExecutionContext) -> Outcome {
    let (folder, session) = (tempdir()?, session());
    let path = folder.path().join("t.parquet");
    write(&path, &numbers(0..4))?;
    session.register("t", folder.path())?;
    let query = session.sql("SELECT sum(n) FROM t")?;
    assert_eq!(answer(&query, context)?, "6");
    write(&path, &numbers(1000..1010))?;
    assert_eq!(answer(&query, context)?, "10045");
    assert_eq!(ask(&session, "SELECT sum(n) FROM t", context)?, "10045");
    write(&folder.path().join("u.parquet"), &numbers([5]))?;
    assert_eq!(ask(&session, "SELECT sum(n) FROM t", context)?, "10050");
    Ok(())
}

/// A column `n` whose footer says that it has no NULL and lies between 0 and 9.
fn write_with_false_statistics(path: &Path, values: Vec<Option<i64>>) -> Outcome {
    let batch = RecordBatch::try_from_iter([("n", Arc::new(Int64Array::from(values)) as ArrayRef)])?;
    let (mut file, factory) =
        ArrowWriter::try_new(File::create(path)?, batch.schema(), None)?.into_serialized_writer()?;
    let mut column = factory.create_column_writers(0)?.remove(0);
    column.write(&compute_leaves(batch.schema_ref().field(0), batch.column(0))?[0])?;
    let (mut chunk, claims) = (column.close()?, Statistics::int64(Some(0), Some(9), None, Some(0), false));
    chunk.close_mut().metadata = chunk.close().metadata.clone().into_builder().set_statistics(claims).build()?;
    let mut group = file.next_row_group()?;
    chunk.append_to_row_group(&mut group)?;
    group.close()?;
    Ok(file.close().map(drop)?)
}

fn false_statistics_change_no_answer(context: &ExecutionContext) -> Outcome {
    let folder = tempdir()?;
    for (name, last) in [("large", Some(256)), ("absent", None)] {
        write_with_false_statistics(&folder.path().join(name), (0..10).map(Some).chain([last]).collect())?;
    }
    let cases = [
        ("SELECT sum(n), max(n) FROM large", "301 256"),
        ("SELECT count(*) FROM (SELECT n FROM large GROUP BY n) g", "11"),
        ("SELECT count(*), sum(n) FROM absent", "11 45"),
        ("SELECT n FROM large WHERE n > 100", "256"),
        // By the statistics, these need not read the column.
        ("SELECT count(n) FROM absent", "10"),
        ("SELECT count(*) FROM absent WHERE n IS NULL", "1"),
        ("SELECT 20 NOT IN (SELECT n FROM absent)", "NULL"),
        // By the statistics, this divides by zero.
        ("SELECT 1 / count(*) FROM absent WHERE n IS NULL", "1"),
    ];
    for mode in ["streamed", "resident", "chunks"].map(Mode::named) {
        let session = mode.session();
        for (sql, expected) in cases {
            // A table forgets statistics that have proved false, so each query gets new ones.
            for name in ["large", "absent"] {
                mode.register(&session, name, folder.path().join(name))?;
            }
            assert_eq!(ask(&session, sql, context)?, expected, "{}: {sql}", mode.name);
        }
    }
    let session = session();
    session.register("absent", folder.path().join("absent"))?;
    let query = session.sql("SELECT count(*) FROM absent WHERE n IS NULL")?;
    let tests_the_column = || query.explain(planfuse::Stage::Optimized).map(|plan| plan.contains("n#"));
    assert!(!tests_the_column()?, "the statistics were never believed");
    query.collect(context)?;
    assert!(tests_the_column()?);
    Ok(())
}

fn sql_names_a_file_only_if_allowed(context: &ExecutionContext) -> Outcome {
    let folder = tempdir()?;
    let path = folder.path().join("Mixed.Case.parquet");
    write(&path, &numbers(0..4))?;
    let sql = format!("SELECT sum(n) FROM '{}'", path.display());
    assert_fails(session().sql(&sql), "unknown table");
    for allowed in [false, true] {
        let session = Session::builder().kernel_cache(None).allow_files(allowed).build();
        let error = assert_fails(session.sql("SELECT * FROM '.'"), "unknown table");
        assert_eq!(error.to_string().contains("write './'"), allowed);
    }
    assert_eq!(ask(&Session::builder().kernel_cache(None).allow_files(true).build(), &sql, context)?, "6");
    Ok(())
}

fn arrow_files_may_be_compressed_and_streams_change_their_dictionaries(context: &ExecutionContext) -> Outcome {
    let (folder, session) = (tempdir()?, session());
    let batch = |words: [&str; 2]| {
        let words: DictionaryArray<Int8Type> = words.into_iter().collect();
        RecordBatch::try_from_iter([("n", numbers([1, 2]).column(0).clone()), ("s", Arc::new(words) as ArrayRef)])
            .unwrap()
    };
    let (first, second, path) = (batch(["a", "b"]), batch(["c", "a"]), folder.path().join("t.arrow"));
    for codec in [None, Some(CompressionType::LZ4_FRAME), Some(CompressionType::ZSTD)] {
        let options = IpcWriteOptions::default().try_with_compression(codec)?;
        let mut file = FileWriter::try_new_with_options(vec![], &first.schema(), options.clone())?;
        let mut stream = StreamWriter::try_new_with_options(vec![], &first.schema(), options)?;
        [&first, &first].into_iter().try_for_each(|batch| file.write(batch))?;
        [&first, &second].into_iter().try_for_each(|batch| stream.write(batch))?;
        for (bytes, expected) in
            [(file.into_inner()?, "a 1; b 2; a 1; b 2"), (stream.into_inner()?, "a 1; b 2; c 1; a 2")]
        {
            fs::write(&path, &bytes)?;
            session.register("t", &path)?;
            assert_eq!(ask(&session, "SELECT s, n FROM t", context)?, expected, "{codec:?}");
            fs::write(&path, &bytes[..bytes.len() - 20])?;
            assert_fails(session.sql("SELECT s FROM t"), "cannot be read as Arrow");
        }
    }
    Ok(())
}

fn the_option_text_names_a_column_that_can_be_text(context: &ExecutionContext) -> Outcome {
    let (folder, session) = (tempdir()?, session());
    let part = folder.path().join("k=07");
    fs::create_dir(&part)?;
    fs::write(part.join("a.csv"), "n\n1\n")?;
    fs::write(part.join("a.jsonl"), "{\"n\": 1}")?;
    write(&part.join("a.parquet"), &numbers([1]))?;
    let read = |extension: &str, text: &str| -> Result<_, Error> {
        let path = folder.path().join(format!("*/*.{extension}"));
        session.register("t", planfuse::Table::from(path).with_option("text", text)?)?;
        session.sql("SELECT k FROM t")
    };
    for extension in ["csv", "jsonl", "parquet"] {
        assert_fails(read(extension, "m").map(drop), "no column \"m\", which the read option text names");
        read(extension, "k")?;
        assert_eq!(ask(&session, "SELECT k FROM t", context)?, "07");
    }
    assert_fails(read("parquet", "n").map(drop), "the read option text cannot change");
    Ok(())
}

fn a_glob_may_start_in_a_folder_with_brackets(context: &ExecutionContext) -> Outcome {
    let (root, session) = (tempdir()?, session());
    let folder = root.path().join("copy [1]");
    fs::create_dir(&folder)?;
    write(&folder.join("a.parquet"), &numbers(0..4))?;
    session.register("t", folder.join("*.parquet"))?;
    assert_eq!(ask(&session, "SELECT sum(n) FROM t", context)?, "6");
    Ok(())
}

fn a_128_bit_integer_troubles_only_the_queries_that_use_it(context: &ExecutionContext) -> Outcome {
    // As Polars writes it for `a: Int64, w: Int128, u: UInt128, d: Duration`.
    const SCHEMA: &str = "\
        /////woBAAAEAAAA8v///xQAAAAEAAEAAAAKAAsACAAKAAQA+P///wwAAAAIAAgAAAAEAAQAAACYAAAAaAAAADQAAAAEAAAAZP//\
        /yAAAAAQAAAACAAAAAESAAAAAAAA+v///wIABgAGAAQAAQAAAGQAAACQ////JAAAABAAAAAIAAAAAQIAAAAAAAD2////gAAAAAAA\
        BgAIAAQAAQAAAHUAAADA////IAAAABAAAAAIAAAAAQIAAAAAAAC4////gAAAAAEAAAABAAAAdwAAAOz///84AAAAIAAAABgAAAAB\
        AgAAEAASAAQAEAARAAgAAAAMAAAAAAD0////QAAAAAEAAAAIAAkABAAIAAEAAABhAA==";
    let (folder, session, path) = (tempdir()?, session(), "wide.parquet");
    let narrow = numbers([7]).column(0).clone();
    let wide: ArrayRef = Arc::new(FixedSizeBinaryArray::try_from_iter([5_i128.to_be_bytes()].into_iter())?);
    let batch = RecordBatch::try_from_iter([("a", narrow.clone()), ("w", wide.clone()), ("u", wide), ("d", narrow)])?;
    let options = ArrowWriterOptions::new().with_skip_arrow_metadata(true);
    let mut writer =
        ArrowWriter::try_new_with_options(File::create(folder.path().join(path))?, batch.schema(), options)?;
    writer.append_key_value_metadata(KeyValue::new("ARROW:schema".into(), SCHEMA.to_owned()));
    writer.write(&batch)?;
    writer.close()?;
    session.register("t", folder.path())?;
    assert_eq!(ask(&session, "SELECT a FROM t", context)?, "7");
    // The duration would pass for an integer if the embedded schema were dropped.
    assert_eq!(ask(&session, "SELECT d FROM t", context)?, "00:00:00.000007");
    for column in ["w", "u"] {
        assert_fails(ask(&session, &format!("SELECT {column} FROM t"), context), &format!("column `{column}`"));
    }
    Ok(())
}
