//! Values that Parquet and Arrow store in a form of their own keep their meaning.

use std::fs;

use arrow::array::{BinaryArray, Date32Array, DictionaryArray, FixedSizeBinaryArray, StringArray};
use arrow::array::{TimestampMicrosecondArray, TimestampMillisecondArray};
use arrow::datatypes::{DataType, Field, Int8Type, Schema, TimeUnit};
use arrow::ipc::writer::{FileWriter, StreamWriter};
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::arrow::{ARROW_SCHEMA_META_KEY, encode_arrow_schema};
use parquet::data_type::{DataType as Physical, FixedLenByteArrayType, Int96, Int96Type};
use parquet::file::metadata::KeyValue;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;

use super::*;

tests![
    int96_takes_the_unit_that_holds_it,
    the_legacy_calendar_is_rebased_or_refused,
    a_zone_survives_another_unit_and_other_zones_make_utc,
    a_uuid_equals_its_text,
    only_partitions_of_digits_equal_numbers,
    bytes_without_a_mark_can_be_text,
    arrow_streams_may_lie_end_to_end,
];

/// The answer or the error, which is the same whether the table is streamed or resident.
fn ask(table: impl Into<Table>, options: &[(&str, &str)], sql: &str, context: &ExecutionContext) -> String {
    let table = options.iter().fold(table.into(), |table, (name, value)| table.with_option(name, value).unwrap());
    let [streamed, resident] = ["streamed", "resident"].map(Mode::named).map(|mode| {
        let session = mode.session();
        mode.register(&session, "t", table.clone()).unwrap();
        session.sql(sql).and_then(|query| run(&query, context)).map_or_else(|error| error.to_string(), |it| it.0)
    });
    assert_eq!(streamed, resident);
    streamed
}

fn column(values: impl arrow::array::Array + 'static) -> RecordBatch {
    RecordBatch::try_from_iter([("x", Arc::new(values) as ArrayRef)]).unwrap()
}

/// A column of a type that the Arrow writer does not make, with a row group for each slice.
fn write_raw<T: Physical>(
    path: &Path,
    field: &str,
    groups: &[&[T::T]],
    properties: WriterPropertiesBuilder,
) -> Outcome {
    let schema = Arc::new(parse_message_type(&format!("message m {{ required {field}; }}"))?);
    let mut file = SerializedFileWriter::new(File::create(path)?, schema, Arc::new(properties.build()))?;
    for values in groups {
        let mut group = file.next_row_group()?;
        let mut column = group.next_column()?.unwrap();
        column.typed::<T>().write_batch(values, None, None)?;
        column.close()?;
        group.close()?;
    }
    Ok(file.close().map(drop)?)
}

fn int96(day: i32, nanoseconds: u64) -> Int96 {
    vec![nanoseconds as u32, (nanoseconds >> 32) as u32, (2_440_588 + day) as u32].into()
}

fn int96_takes_the_unit_that_holds_it(context: &ExecutionContext) -> Outcome {
    let folder = tempdir()?;
    let (path, many) = (folder.path().join("t"), vec![int96(1, 1000); 70_000]);
    let (first, last) = (int96(-719_162, 0), int96(2_932_896, 86_399_999_999_999));
    let ends = |groups: &[&[Int96]], options: &[_]| {
        write_raw::<Int96Type>(&path, "int96 x", groups, WriterProperties::builder()).unwrap();
        ask(&path, options, "SELECT min(x), max(x) FROM t", context)
    };
    assert_eq!(ends(&[&many, &[first, last]], &[]), "0001-01-01 00:00:00 9999-12-31 23:59:59.999999");
    assert_eq!(ends(&[&[int96(-1, 1001), int96(0, 0)]], &[]), "1969-12-31 00:00:00.000001001 1970-01-01 00:00:00");
    assert!(ends(&[&[int96(0, 1), last]], &[]).contains("int96=us"));
    assert_eq!(ends(&[&[int96(0, 1), first]], &[("int96", "us")]), "0001-01-01 00:00:00 1970-01-01 00:00:00");
    assert!(ends(&[&many, &[int96(0, 1)]], &[]).contains("int96=ns"));
    assert_eq!(
        ends(&[&many, &[int96(0, 1)]], &[("int96", "ns")]),
        "1970-01-01 00:00:00.000000001 1970-01-02 00:00:00.000001"
    );
    Ok(())
}

fn by_spark(keys: &[(&str, &str)]) -> WriterPropertiesBuilder {
    let pairs = keys.iter().map(|(key, value)| KeyValue::new(format!("org.apache.spark.{key}"), value.to_string()));
    in_groups_of(2).set_created_by("parquet-mr version 1.13.1".into()).set_key_value_metadata(Some(pairs.collect()))
}

fn the_legacy_calendar_is_rebased_or_refused(context: &ExecutionContext) -> Outcome {
    let folder = tempdir()?;
    let path = folder.path().join("t");
    let (new, legacy, utc) = (("version", "3.5.1"), ("legacyDateTime", ""), ("timeZone", "UTC"));
    // In the Julian calendar: the first day, the leap day of 1000, and the two days between which ten were dropped.
    let days = column(Date32Array::from(vec![-719_164, -354_221, -141_428, -141_427, 0, 1]));
    let (rebased, stored) = ("0001-01-01; 1000-03-01; 1582-10-04", "0000-12-30; 1000-03-06; 1582-10-14");
    for (keys, options, expected) in [
        (&[new, legacy][..], &[][..], rebased),
        (&[("version", "2.4.8")], &[], rebased),
        (&[("sql.parquet.row.metadata", "{}")], &[], rebased),
        (&[], &[("calendar", "julian")], rebased),
        (&[new], &[], stored),
        (&[new, legacy], &[("calendar", "gregorian")], stored),
    ] {
        write(&path, &days, by_spark(keys))?;
        let found = ask(&path, options, "SELECT x FROM t WHERE x < DATE '1970-01-02'", context);
        assert_eq!(found, format!("{expected}; 1582-10-15; 1970-01-01"), "{keys:?}");
    }
    assert_eq!(ask(&path, &[], "SELECT count(*) FROM t WHERE x = DATE '1582-10-04'", context), "1");

    let noon = column(TimestampMicrosecondArray::from(vec![(-719_164 * 24 + 12) * 3_600_000_000]).with_timezone("UTC"));
    write(&path, &noon, by_spark(&[new, legacy, utc]))?;
    assert_eq!(ask(&path, &[], "SELECT x FROM t", context), "0001-01-01 12:00:00");
    write(&path, &noon, by_spark(&[new, legacy, ("timeZone", "America/Los_Angeles")]))?;
    assert!(ask(&path, &[], "SELECT x FROM t", context).contains("calendar=julian"));
    assert_eq!(ask(&path, &[("calendar", "julian")], "SELECT x FROM t", context), "0001-01-01 12:00:00");
    for (keys, day) in [(&[new, ("legacyINT96", ""), utc][..], -719_164), (&[new, legacy, utc], -719_162)] {
        write_raw::<Int96Type>(&path, "int96 x", &[&[int96(day, 0)]], by_spark(keys))?;
        assert_eq!(ask(&path, &[], "SELECT x FROM t", context), "0001-01-01 00:00:00");
    }
    Ok(())
}

fn a_zone_survives_another_unit_and_other_zones_make_utc(context: &ExecutionContext) -> Outcome {
    let folder = tempdir()?;
    // As pyarrow stores seconds, which Parquet lacks.
    let put = |name: &str, zone: &str| -> Outcome {
        let written =
            Schema::new(vec![Field::new("x", DataType::Timestamp(TimeUnit::Second, Some(zone.into())), false)]);
        let pair = KeyValue::new(ARROW_SCHEMA_META_KEY.into(), encode_arrow_schema(&written));
        let properties = in_groups_of(9).set_key_value_metadata(Some(vec![pair])).build();
        let options = ArrowWriterOptions::new().with_properties(properties).with_skip_arrow_metadata(true);
        let batch = column(TimestampMillisecondArray::from(vec![0]).with_timezone("UTC"));
        let mut writer =
            ArrowWriter::try_new_with_options(File::create(folder.path().join(name))?, batch.schema(), options)?;
        writer.write(&batch)?;
        Ok(writer.close().map(drop)?)
    };
    let hours = || ask(folder.path(), &[], "SELECT hour(x) FROM t", context);
    put("a", "Asia/Tokyo")?;
    put("b", "Asia/Tokyo")?;
    assert_eq!(hours(), "9; 9");
    put("c", "America/Lima")?;
    assert_eq!(hours(), "0; 0; 0");
    Ok(())
}

fn stream(batch: &RecordBatch, is_ended: bool) -> Vec<u8> {
    let mut writer = StreamWriter::try_new(vec![], &batch.schema()).unwrap();
    writer.write(batch).unwrap();
    if is_ended { writer.into_inner().unwrap() } else { writer.get_ref().clone() }
}

fn only_partitions_of_digits_equal_numbers(context: &ExecutionContext) -> Outcome {
    let folder = tempdir()?;
    for (month, name) in [("01", "January"), ("09", "September"), ("10", "October")] {
        write(&folder.path().join(format!("month={month}/name={name}/a.parquet")), &numbers([1]), in_groups_of(1))?;
    }
    let ask = |sql| ask(folder.path(), &[], sql, context);
    assert_eq!(
        ask("SELECT month, month = 1, 9 < month, month BETWEEN 2 AND 10, month IN (1, 10) FROM t ORDER BY 1"),
        "01 true false false true; 09 false false true false; 10 false true true true"
    );
    assert_eq!(ask("SELECT b.name FROM t a LEFT JOIN t b USING (name) WHERE b.month = 9"), "September");
    assert_eq!(ask("SELECT name FROM t GROUP BY name HAVING min(month) = 1"), "January");
    assert_eq!(ask("SELECT count(*) FROM (SELECT month FROM t UNION ALL SELECT month FROM t) WHERE month = 1"), "2");
    assert!(ask("SELECT count(*) FROM t WHERE name = 1").contains("the types text and int64 do not match"));
    Ok(())
}

fn a_uuid_equals_its_text(context: &ExecutionContext) -> Outcome {
    let folder = tempdir()?;
    let [parquet, arrow] = ["t.parquet", "t.arrows"].map(|name| folder.path().join(name));
    let uuids = [7, 0xfedc_ba98_7654_4210_8123_4567_89ab_cdef].map(u128::to_be_bytes);
    let [low, high] = uuids.map(|bytes| [bytes.to_vec().into()]);
    write_raw::<FixedLenByteArrayType>(&parquet, "fixed_len_byte_array(16) x (UUID)", &[&low, &high], in_groups_of(9))?;
    let field =
        Field::new("x", DataType::FixedSizeBinary(16), true).with_metadata([("ARROW:extension:name", "arrow.uuid")]);
    let bytes = Arc::new(FixedSizeBinaryArray::try_from_iter(uuids.iter())?);
    let batch = RecordBatch::try_new(Arc::new(Schema::new(vec![field])), vec![bytes])?;
    fs::write(&arrow, stream(&batch, true))?;
    for table in [Table::from(&parquet), Table::from(&arrow), batch.into()] {
        let sql = "SELECT min(x), count(*) FILTER (WHERE x = 'fedcba98-7654-4210-8123-456789abcdef') FROM t";
        assert_eq!(ask(table.clone(), &[], sql, context), "00000000-0000-0000-0000-000000000007 1");
        for rest in [
            "t WHERE x LIKE 'fedcba98-%'",
            "t WHERE 'FEDCBA98-7654-4210-8123-456789ABCDEF' = x",
            "(SELECT x AS y FROM t UNION SELECT x FROM t) u WHERE y IN ('{FEDCBA98765442108123456789ABCDEF}', 'other')",
            "t JOIN (SELECT upper(max(x)) AS y FROM t) u ON x = y",
        ] {
            assert_eq!(ask(table.clone(), &[], &format!("SELECT count(*) FROM {rest}"), context), "1", "{rest}");
        }
    }
    for path in [parquet, arrow] {
        assert_eq!(ask(path, &[("uuid", "binary")], "SELECT max(octet_length(x)) FROM t", context), "16");
    }
    Ok(())
}

fn bytes_without_a_mark_can_be_text(context: &ExecutionContext) -> Outcome {
    let folder = tempdir()?;
    let path = folder.path().join("a");
    write(&path, &column(BinaryArray::from_iter_values(["née", "b"])), in_groups_of(9))?;
    assert_eq!(ask(&path, &[], "SELECT x FROM t WHERE x = 'b'", context), "x'62'");
    assert_eq!(ask(&path, &[], "SELECT upper(x), length(x) FROM t WHERE x LIKE 'n_e'", context), "NÉE 3");
    assert_eq!(ask(&path, &[("text", "x")], "SELECT x FROM t WHERE x LIKE 'n_e'", context), "née");
    write(&folder.path().join("b"), &column(StringArray::from(vec!["c"])), in_groups_of(9))?;
    assert_eq!(ask(folder.path(), &[], "SELECT x FROM t", context), "née; b; c");
    write(&path, &column(BinaryArray::from_iter_values([b"\xff"])), in_groups_of(9))?;
    assert!(ask(&path, &[("text", "x")], "SELECT x FROM t", context).contains("UTF-8"));
    assert!(ask(&path, &[], "SELECT upper(x) FROM t", context).contains("not UTF-8"));
    Ok(())
}

fn arrow_streams_may_lie_end_to_end(context: &ExecutionContext) -> Outcome {
    let folder = tempdir()?;
    let read = |parts: &[Vec<u8>]| {
        fs::write(folder.path().join("t.arrow"), parts.concat()).unwrap();
        ask(folder.path(), &[], "SELECT x FROM t", context)
    };
    let [a, b, c] = ["a", "b", "c"].map(|text| column(DictionaryArray::<Int8Type>::from_iter([text])));
    assert_eq!(read(&[stream(&a, true), stream(&b, false), stream(&c, true), vec![0; 9000]]), "a; b; c");
    assert!(read(&[stream(&a, true), stream(&numbers([1]), true)]).contains("streams whose columns differ"));
    assert!(read(&[stream(&a, true), b"rubbish".into()]).contains("cannot be read as Arrow"));
    let mut file = FileWriter::try_new(vec![], &a.schema())?;
    file.write(&a)?;
    let file = file.into_inner()?;
    assert!(read(&[file.clone(), file]).contains("several files end to end"));
    Ok(())
}
