//! What is settled across the files of a table, and the values of its partitions.

use std::sync::Arc;

use arrow::array::{Int64Array, RecordBatch};
use arrow::ipc::writer::FileWriter;
use parquet::arrow::ArrowWriter;

use super::*;

fn read_files(extension: &str, texts: &[&str]) -> String {
    let names = (0..texts.len()).map(|number| format!("{number}.{extension}")).collect_vec();
    read_folder(&names.iter().map(String::as_str).zip(texts).collect_vec(), "")
}

/// A Parquet or Arrow file of one row.
fn binary(extension: &str, columns: &[(&str, i64)]) -> Vec<u8> {
    let column = |&(name, value): &(&str, i64)| (name.to_owned(), Arc::new(Int64Array::from(vec![value])) as ArrayRef);
    let batch = RecordBatch::try_from_iter(columns.iter().map(column)).unwrap();
    if extension == "arrow" {
        let mut writer = FileWriter::try_new(vec![], &batch.schema()).unwrap();
        return writer.write(&batch).and_then(|()| writer.into_inner()).unwrap();
    }
    let mut writer = ArrowWriter::try_new(vec![], batch.schema(), None).unwrap();
    writer.write(&batch).and_then(|()| writer.into_inner()).unwrap()
}

#[test]
fn text_is_typed_for_the_whole_table() {
    let csv = |texts: &[&str]| read_files("csv", texts);
    check([
        (csv(&["z\n80331\n", "Z\n04109\n"]), "z Text: 80331|04109"),
        (csv(&["x\n3.500\n", "x\n7,25\n"]), "x Float64: 3500.0|7.25"),
        (csv(&["x\ty\n3.500\t\n", "x\ty\n\t7,25\n"]), "x Int64: 3500|NULL; y Float64: NULL|7.25"),
        (csv(&["x\n1.5\n", "x\n7,25\n"]), "x Float64: 1.5|7.25"),
        (csv(&["x\n1.5\n", "x\n7,25\n", "x\n3.500\n"]), "!2.csv: column \"x\": \"3.500\" on line 2 can be read in two"),
        (csv(&["d\n03/04/2024\n", "d\n25/04/2024\n"]), "d Date32: 2024-04-03|2024-04-25"),
        (csv(&["d\n04/25/2024\n", "d\n25/04/2024\n"]), "d Date32: 2024-04-25|2024-04-25"),
        (csv(&["n\nNA\n", "n\n5\n"]), "n Int64: NULL|5"),
        (csv(&["n\n9007199254740993\n", "n\n0.5\n"]), "n Decimal128(38, 1): 9007199254740993.0|0.5"),
        (csv(&["n,s\n1,x\n", "2,y\n3,z\n"]), "n Int64: 1|2|3; s Text: x|y|z"),
        (csv(&["n,s\n1,x\n", "2,y,5\n"]), "!1.csv: its first row seems to have values"),
        (csv(&["who,city\nAnn,Oslo\n", "Bo,Rome\nCy,Bern\n"]), "!1.csv: its first row seems to have values"),
        (csv(&["who,n\nAnn,1\n", "Bo,NA\nCy,NA\n"]), "!1.csv: its first row seems to have values"),
        (csv(&["n\n1\n", "who\nAnn\n"]), "n Int64: 1|NULL; who Text: NULL|Ann"),
        (csv(&["s\n\"a\\\"b\"\n", "s\n\"c\\\\d\"\n"]), "s Text: a\"b|c\\d"),
        (read_files("jsonl", &["{\"z\": 80331}", "{\"Z\": \"04109\"}"]), "z Text: 80331|04109"),
        (read_files("json", &["{\"d\": \"3/4/2024\"}", "[{\"d\": \"4/25/2024\"}]"]), "d Date32: 2024-03-04|2024-04-25"),
    ]);
}

#[test]
fn names_match_in_any_letter_case_unless_a_file_has_both() {
    for extension in ["parquet", "arrow"] {
        let read = |first: &[(&str, i64)], second: &[(&str, i64)]| {
            let [a, b] = ["Y=1/a", "y=2/b"].map(|name| format!("{name}.{extension}"));
            read_folder(&[(&*a, binary(extension, first)), (&*b, binary(extension, second))], "")
        };
        check([
            (read(&[("Net", 1)], &[("NET", 2)]), "Net Int64: 1|2; Y Int64: 1|2"),
            (read(&[("e", 1)], &[("E", 2), ("e", 3)]), "e Int64: 1|3; E Int64: NULL|2; Y Int64: 1|2"),
            (read(&[("y", 1)], &[("n", 5)]), "y Int64: 1|2; n Int64: NULL|5"),
        ]);
    }
}

#[test]
fn an_empty_file_has_no_rows() {
    check([
        (read_files("csv", &["", "n\n1\n", "\u{feff}\r\n", "# nothing today\n"]), "n Int64: 1"),
        (read_files("json", &["", "{\"n\": 1}", "[ ]\n"]), "n Int64: 1"),
        (read_folder(&[("0", vec![]), ("1.parquet", binary("parquet", &[("n", 1)]))], ""), "n Int64: 1"),
        (read_folder(&[("0", vec![]), ("1.arrow", binary("arrow", &[("n", 1)]))], ""), "n Int64: 1"),
        (read("", ""), ""),
    ]);
}

#[test]
fn partitions_are_typed_as_cells_are() {
    let cases = [
        (["04109", "80331"], "", "k Text: 04109|80331"),
        (["9", "NULL"], "", "k Int64: 9|NULL"),
        (["NULL", "x"], "", "k Text: NULL|x"),
        (["__HIVE_DEFAULT_PARTITION__", "true"], "", "k Boolean: NULL|true"),
        (["0.5", "10"], "", "k Float64: 0.5|10.0"),
        (["1.1", "1.10"], "", "k Text: 1.1|1.10"),
        (["%2B4915112345", "7"], "", "k Text: +4915112345|7"),
        (["2024-05-06 07%3A08%3A09", "2024-05-07"], "", "k Timestamp(µs): 2024-05-06T07:08:09|2024-05-07T00:00:00"),
        (["01-02-2024", "01-03-2024"], "", "!column \"k\": \"01-02-2024\" can be read in two ways"),
        (["01-02-2024", "01-03-2024"], "dates=dmy", "k Date32: 2024-02-01|2024-03-01"),
        (["7", "8"], "text=K", "k Text: 7|8"),
    ];
    check(cases.map(|(values, settings, expected)| {
        let paths = [0, 1].map(|at| format!("{at}/k={}/t.csv", values[at]));
        (read_folder(&[(&*paths[0], "n\n1"), (&*paths[1], "n\n2")], settings).replace("n Int64: 1|2; ", ""), expected)
    }));
}
