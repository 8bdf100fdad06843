//! Lists, structs and maps give back what was written to Parquet, and on a GPU without the host's help.

use arrow::array::{Array, BooleanArray, FixedSizeListArray, ListArray, MapArray, StructArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::concat_batches;
use arrow::datatypes::Field;
use parquet::basic::{Compression, Encoding};
use parquet::data_type::{Int96, Int96Type};
use parquet::file::metadata::KeyValue;
use parquet::file::properties::WriterVersion;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;

use super::*;

tests![
    every_leaf_is_decoded_in_a_list_and_in_a_struct,
    random_nestings_are_put_together,
    equal_values_have_equal_bytes_whoever_decodes_them,
    times_inside_lists_keep_their_years_and_their_calendar,
    a_field_costs_what_a_column_does,
    fields_are_the_same_apart_and_within_their_struct,
    a_cast_inside_a_list_keeps_the_clock_of_its_zone,
];

fn field(name: &str, values: &ArrayRef) -> Arc<Field> {
    Arc::new(Field::new(name, values.data_type().clone(), values.null_count() > 0))
}

/// Makes arrays of random types and values from one seed.
struct Random(u64);

impl Random {
    fn below(&mut self, end: usize) -> usize {
        self.0 += 1;
        noise(self.0) as usize % end
    }

    fn nulls(&mut self, rows: usize) -> Option<NullBuffer> {
        (self.below(3) > 0).then(|| (0..rows).map(|_| self.below(4) > 0).collect())
    }

    /// Mostly short, but a few are longer than a page.
    fn offsets(&mut self, rows: usize, nulls: Option<&NullBuffer>) -> OffsetBuffer<i32> {
        OffsetBuffer::from_lengths((0..rows).map(|row| match self.below(300) {
            _ if nulls.is_some_and(|nulls| nulls.is_null(row)) => 0,
            0 => 150,
            other => other % 4,
        }))
    }

    fn leaf(&mut self, rows: usize, may_be_null: bool) -> ArrayRef {
        let (seed, has_nulls) = (self.0, may_be_null && self.below(3) > 0);
        let all = decoding::sample(rows as u64, |row| has_nulls && noise(seed ^ row).is_multiple_of(5));
        all.column(self.below(all.num_columns())).clone()
    }

    fn array(&mut self, rows: usize, depth: u32) -> ArrayRef {
        let nulls = self.nulls(rows);
        let part = |random: &mut Self, rows| match depth > 0 && random.below(2) == 0 {
            true => random.array(rows, depth - 1),
            false => random.leaf(rows, true),
        };
        match self.below(4) {
            0 => {
                let offsets = self.offsets(rows, nulls.as_ref());
                let items = part(self, offsets[rows] as usize);
                Arc::new(ListArray::new(field("item", &items), offsets, items, nulls))
            }
            1 => {
                let items = part(self, 3 * rows);
                Arc::new(FixedSizeListArray::new(field("item", &items), 3, items, nulls))
            }
            2 => {
                let parts = (0..=self.below(3)).map(|_| part(self, rows)).collect_vec();
                let fields = parts.iter().zip(["a", "b", "c"]).map(|(part, name)| field(name, part)).collect();
                Arc::new(StructArray::new(fields, parts, nulls))
            }
            _ => {
                let offsets = self.offsets(rows, nulls.as_ref());
                let (keys, values) = (self.leaf(offsets[rows] as usize, false), part(self, offsets[rows] as usize));
                let entries = StructArray::from(vec![(field("key", &keys), keys), (field("value", &values), values)]);
                let entry = Arc::new(Field::new("entries", entries.data_type().clone(), false));
                Arc::new(MapArray::new(entry, offsets, entries, nulls, false))
            }
        }
    }
}

/// Compares the file with the same rows as a table in memory, which the host converts.
#[track_caller]
fn assert_reads_back(path: &Path, batch: &RecordBatch, mode: &str, context: &ExecutionContext, case: &str) -> Outcome {
    let session = Mode::named(mode).session();
    session.register("t", path)?;
    session.register("given", batch.clone())?;
    let rows = |table: &str| -> Result<_, Failed> {
        let batches = session.sql(&format!("SELECT * FROM {table}"))?.stream(context)?;
        assert_eq!(batches.metrics().host_decoded_columns, 0, "{case}");
        let (schema, batches): (_, Vec<_>) = (batches.schema(), batches.try_collect()?);
        Ok(concat_batches(&schema, &batches)?)
    };
    let (found, expected) = (rows("t")?, rows("given")?);
    for ((found, expected), field) in found.columns().iter().zip(expected.columns()).zip(batch.schema().fields()) {
        assert!(found == expected, "{case}: {field}");
    }
    Ok(())
}

fn in_small_pages(version: WriterVersion) -> WriterPropertiesBuilder {
    in_groups_of(170).set_writer_version(version).set_write_batch_size(20).set_data_page_row_count_limit(40)
}

fn every_leaf_is_decoded_in_a_list_and_in_a_struct(context: &ExecutionContext) -> Outcome {
    let (folder, mut random) = (tempdir()?, Random(0));
    let nulls = NullBuffer::from_iter((0..300).map(|row| row % 7 > 0));
    let offsets = random.offsets(300, Some(&nulls));
    let items = decoding::sample(offsets[300] as u64, |row| row % 11 == 0);
    let list =
        |items: &ArrayRef| ListArray::new(field("item", items), offsets.clone(), items.clone(), Some(nulls.clone()));
    let mut columns = items.columns().iter().map(|items| Arc::new(list(items)) as ArrayRef).collect_vec();
    let whole: ArrayRef = Arc::new(StructArray::from(decoding::sample(300, |row| row % 5 == 0)));
    columns.push(arrow::compute::nullif(&whole, &BooleanArray::new(!nulls.inner(), None))?);
    let batch = RecordBatch::try_from_iter(columns.into_iter().enumerate().map(|(at, it)| (format!("c{at}"), it)))?;
    for version in [WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0] {
        let path = folder.path().join(format!("{version:?}"));
        write(&path, &batch, in_small_pages(version).set_encoding(Encoding::PLAIN))?;
        assert_reads_back(&path, &batch, "streamed", context, &format!("{version:?}"))?;
    }
    Ok(())
}

fn random_nestings_are_put_together(context: &ExecutionContext) -> Outcome {
    let folder = tempdir()?;
    for seed in crate::differential::chosen_seeds().unwrap_or(0..6) {
        let mut random = Random(noise(seed) >> 8);
        let columns = ["a", "b", "c"].map(|name| (name, random.array(400, 3)));
        let (batch, path) = (RecordBatch::try_from_iter(columns)?, folder.path().join(format!("{seed}")));
        let version = [WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0][seed as usize % 2];
        let codec = [Compression::SNAPPY, Compression::UNCOMPRESSED, Compression::ZSTD(Default::default())];
        let properties = in_small_pages(version).set_encoding(Encoding::PLAIN);
        let properties = properties.set_compression(codec[seed as usize % 3]);
        write(&path, &batch, properties.set_dictionary_enabled(seed % 4 < 2))?;
        assert_reads_back(
            &path,
            &batch,
            if seed % 5 == 0 { "resident" } else { "streamed" },
            context,
            &format!("seed {seed}"),
        )?;
    }
    Ok(())
}

/// Grouping and joining compare the bytes.
fn equal_values_have_equal_bytes_whoever_decodes_them(context: &ExecutionContext) -> Outcome {
    let (folder, session) = (tempdir()?, Mode::named("streamed").session());
    let sql = "SELECT [{'n': nullif(i % 3, 0), 's': CASE WHEN i % 4 > 0 THEN 'x' || i END}, NULL] AS a,
                      [i, nullif(i, 5)][:i % 3] AS b FROM range(50) AS numbers(i)";
    let rows = session.sql(sql)?.collect(context)?.remove(0);
    write(&folder.path().join("t"), &rows, in_groups_of(20))?;
    session.register("t", folder.path().join("t"))?;
    session.register("given", rows)?;
    let missing = session.sql("SELECT count(*) FROM (FROM t EXCEPT ALL FROM given)")?;
    assert_eq!(run(&missing, context)?.0, "0");
    Ok(())
}

fn times_inside_lists_keep_their_years_and_their_calendar(context: &ExecutionContext) -> Outcome {
    let (folder, session) = (tempdir()?, Mode::named("streamed").session());
    let schema = "message m { required group times (LIST) { repeated group list { required int96 element; } } }";
    let spark = [("version", "2.4.0"), ("timeZone", "UTC")];
    let keys = spark.map(|(key, value)| KeyValue::new(format!("org.apache.spark.{key}"), value.to_string()));
    let properties = WriterProperties::builder().set_created_by("parquet-mr version 1.10.0".into());
    let properties = properties.set_key_value_metadata(Some(keys.into())).build();
    let path = folder.path().join("t");
    let mut writer =
        SerializedFileWriter::new(File::create(&path)?, parse_message_type(schema)?.into(), properties.into())?;
    let mut group = writer.next_row_group()?;
    let mut column = group.next_column()?.ok_or("the schema has no column")?;
    // The Julian day numbers of 31 December 9999, and of 1 January 1000 in the Julian calendar.
    let days = [5_373_484, 2_086_308].map(|day| Int96::from(vec![0, 0, day]));
    column.typed::<Int96Type>().write_batch(&days, Some(&[1, 1]), Some(&[0, 1]))?;
    column.close()?;
    group.close()?;
    writer.close()?;
    session.register("t", path)?;
    let query = session.sql("SELECT times[1]::DATE, times[2]::DATE FROM t")?;
    assert_eq!(run(&query, context)?.0, "9999-12-31 1000-01-01");
    Ok(())
}

/// Three files: the second has wider numbers in its struct than the first, and the third has no struct.
fn write_addresses(folder: &Path, session: &Session, context: &ExecutionContext) -> Outcome {
    let first = "SELECT i, CASE WHEN i % 4 > 0 THEN {'city': 'c' || i % 3, 'floor': i::INTEGER, 'note': repeat(md5(i::TEXT), 9),
                 'geo': CASE WHEN i % 5 > 0 THEN {'x': i / 2e0, 'tags': [i, NULL]} END} END AS a FROM range(200) AS numbers(i)";
    let second = "SELECT 200::BIGINT AS i, {'city': 'far', 'floor': 1::BIGINT << 40, 'note': '',
                  'geo': {'x': 7e0, 'tags': [5::BIGINT]}} AS a";
    for (name, sql) in [("1.parquet", first), ("2.parquet", second), ("3.parquet", "SELECT 201::BIGINT AS i")] {
        write(&folder.join(name), &session.sql(sql)?.collect(context)?[0], in_groups_of(50))?;
    }
    Ok(())
}

fn a_field_costs_what_a_column_does(context: &ExecutionContext) -> Outcome {
    let (folder, session) = (tempdir()?, Mode::named("streamed").session());
    write_addresses(folder.path(), &session, context)?;
    session.register("t", folder.path().join("1.parquet"))?;
    let (_, whole) = run(&session.sql("SELECT count(DISTINCT a) FROM t")?, context)?;
    let sql =
        "SELECT count(a.floor), sum(b.x), sum(b.tags[1]), count(DISTINCT a.city) FROM (SELECT a, a.geo AS b FROM t)";
    let (answer, fields) = run(&session.sql(sql)?, context)?;
    assert_eq!((answer.as_str(), fields.host_decoded_columns), ("150 6000 12000 3", 0));
    assert!(2 * fields.file_bytes < whole.file_bytes, "{fields:?} against {whole:?}");
    let (answer, pruned) = run(&session.sql("SELECT count(*) FROM t WHERE a.floor > 160")?, context)?;
    let (_, unpruned) = run(&session.sql("SELECT count(*) FROM t WHERE a.floor > 0")?, context)?;
    assert!(answer == "30" && 3 * pruned.file_bytes < unpruned.file_bytes, "{answer}, {pruned:?} against {unpruned:?}");
    assert_eq!(session.sql("SELECT * FROM t")?.schema().fields().len(), 2);
    Ok(())
}

fn fields_are_the_same_apart_and_within_their_struct(context: &ExecutionContext) -> Outcome {
    let (folder, session) = (tempdir()?, Mode::named("streamed").session());
    write_addresses(folder.path(), &session, context)?;
    session.register("files", folder.path())?;
    session.register("batches", session.sql("FROM files")?.collect(context)?)?;
    let fields = "a.city, a.floor, a.geo.x, a.geo.tags";
    // A key of a grouping is not taken apart.
    let (expected, _) =
        run(&session.sql(&format!("SELECT i, {fields} FROM files GROUP BY i, a ORDER BY i"))?, context)?;
    assert!(expected.starts_with("0 NULL NULL NULL NULL; 1 c1 1 0.5 "), "{expected}");
    assert!(expected.ends_with("; 200 far 1099511627776 7 [5]; 201 NULL NULL NULL NULL"), "{expected}");
    for table in ["files", "batches"] {
        assert_eq!(run(&session.sql(&format!("SELECT i, {fields} FROM {table} ORDER BY i"))?, context)?.0, expected);
    }
    Ok(())
}

fn a_cast_inside_a_list_keeps_the_clock_of_its_zone(context: &ExecutionContext) -> Outcome {
    let session = Mode::named("streamed").session();
    let noon = arrow::array::TimestampSecondArray::from(vec![1_710_003_600]).with_timezone("America/New_York");
    session.register("t", RecordBatch::try_from_iter([("ts", Arc::new(noon) as ArrayRef)])?)?;
    let sql = "SELECT hour(([ts]::TIMESTAMP[])[1]), hour((l::TIMESTAMP[])[1]), hour((s::STRUCT(a TIMESTAMP)).a)
               FROM (SELECT ts, [ts] AS l, {'a': ts} AS s FROM t)";
    assert_eq!(run(&session.sql(sql)?, context)?.0, "12 12 12");
    Ok(())
}
