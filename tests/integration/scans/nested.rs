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
