//! Each format of the result, read back.

use std::fs::{self, File, Permissions};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;
use std::sync::Arc;

use arrow::array::{ArrayRef, Date32Array, Int64Array, RecordBatch, RecordBatchReader, StringArray};
use arrow::compute::concat_batches;
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;

use crate::{Folder, Outcome, sample};

fn read_parquet(folder: &Folder, name: &str) -> RecordBatch {
    let reader = ParquetRecordBatchReader::try_new(File::open(folder.path(name)).unwrap(), 1024).unwrap();
    concat_batches(&reader.schema(), &reader.map(Result::unwrap).collect::<Vec<_>>()).unwrap()
}

fn with_column(array: ArrayRef) -> Folder {
    let folder = Folder::new();
    folder.parquet("data/u.parquet", &RecordBatch::try_from_iter([("v", array)]).unwrap());
    folder
}

#[test]
fn every_format_keeps_every_value() {
    let folder = Folder::new();
    for name in ["r.arrow", "r.parquet", "r.csv", "r.jsonl"] {
        assert_eq!(folder.run("SELECT * FROM t", &format!("-o {name}")).quiet(), "");
    }
    assert_eq!(folder.arrow("r.arrow"), sample());
    assert_eq!(read_parquet(&folder, "r.parquet").columns(), sample().columns());
    assert_eq!(folder.text("r.csv"), "id,name,x\n1,\"a,\"\"b\"\"\n\",0.5\n2,\"\",NaN\n3,,-inf\n,é,\n");
    let lines = [
        r#"{"id":1,"name":"a,\"b\"\n","x":0.5}"#,
        r#"{"id":2,"name":"","x":"NaN"}"#,
        r#"{"id":3,"name":null,"x":"-Infinity"}"#,
        r#"{"id":null,"name":"é","x":null}"#,
    ];
    assert_eq!(folder.text("r.jsonl"), lines.join("\n") + "\n");
    assert_eq!(folder.run("SELECT * FROM t", "--format csv").quiet(), folder.text("r.csv"));
    assert_eq!(folder.run("SELECT * FROM t", "--format json").quiet(), folder.text("r.jsonl"));
}

#[test]
fn a_result_without_rows_keeps_its_columns() {
    let (folder, sql) = (Folder::new(), "SELECT * FROM t WHERE id > 9");
    for name in ["r.arrow", "r.parquet", "r.csv", "r.jsonl"] {
        folder.run(sql, &format!("-o {name}")).quiet();
    }
    assert_eq!(folder.arrow("r.arrow"), sample().slice(0, 0));
    assert_eq!(read_parquet(&folder, "r.parquet").schema().fields(), sample().schema().fields());
    assert_eq!((folder.text("r.csv"), folder.text("r.jsonl")), ("id,name,x\n".into(), String::new()));
    let table = folder.run(sql, "").quiet();
    assert!(table.contains("| id | name | x |") && table.ends_with("\n0 rows\n"), "{table}");
}

#[test]
fn columns_that_share_a_name_all_survive() {
    let (folder, sql) = (Folder::new(), "SELECT id AS a, id + 1 AS a, id + 2 AS a_1 FROM t WHERE id = 1");
    let json = folder.run(sql, "--format json");
    assert_eq!(json.stdout, "{\"a\":1,\"a_2\":2,\"a_1\":3}\n");
    assert_eq!(json.stderr, "note: another column is named \"a\", so this one is written as \"a_2\"\n");
    assert_eq!(folder.run(sql, "-o r.parquet").status, Some(0));
    assert_eq!(folder.run("SELECT * FROM 'r.parquet'", "--format csv").quiet(), "a,a_2,a_1\n1,2,3\n");
    assert_eq!(folder.run(sql, "--format csv").quiet(), "a,a,a_1\n1,2,3\n");
}

#[test]
fn the_table_sends_no_control_characters_and_says_what_it_leaves_out() {
    let folder = with_column(Arc::new(StringArray::from(vec!["\x1b[2J\r\u{9b}\u{202e}".into(), "é".repeat(300)])));
    let table = folder.run("SELECT v AS \"\x07\" FROM u", "").quiet();
    assert!(table.contains(r"\u{1b}[2J\r\u{9b}\u{202e}") && table.contains(r"\u{7}"), "{table}");
    assert!(table.contains(&format!(" {}... ", "é".repeat(200))) && table.contains("text cut at 200"), "{table}");

    let table = with_column(Arc::new(Int64Array::from_iter_values(1..=250))).run("SELECT v FROM u", "").quiet();
    assert!(table.contains("| 100 |") && !table.contains("101"), "{table}");
    assert!(table.contains("250 rows, of which the first 100 are shown"), "{table}");
}

#[test]
fn formulas_stay_text_by_default() {
    let run = [
        "=1+1",
        "+cmd|' /C calc'!A0",
        "-2+3+cmd|' /C calc'!A0",
        "@SUM(A1)",
        "\t=A1",
        "  @SUM (A1)",
        "-2+3",
        "+A1",
        "＝1",
        "-Sheet2!a1",
        "+ HYPERLINK (B2)",
    ];
    let plain = [
        "-5",
        "+4915112345",
        "@name",
        "-1.5e+3",
        "+1 (555) 123-4567",
        "-",
        "=",
        "--force",
        "- buy milk (2)",
        "@bob1 hi!",
        "+/-5%",
        "a=b",
        "a;-5;@b",
    ];
    let folder = with_column(Arc::new(StringArray::from([&run[..], &plain, &["a;=b;\t+f(1)"]].concat())));
    let sql = "SELECT v AS \"=v\" FROM u";
    let guarded = ["=v"].iter().chain(&run).map(|text| format!("\"'{text}\"\n")).collect::<String>();
    let (expected, outcome) =
        (format!("{guarded}{}\n\"a;'=b;\t'+f(1)\"\n", plain.join("\n")), folder.run(sql, "--format csv"));
    assert_eq!(outcome.stdout, expected);
    assert!(outcome.stderr.contains("13 cells") && outcome.stderr.contains("--no-escape-formulas"), "{outcome:?}");
    assert_eq!((folder.run(sql, "-o r.csv").stderr, folder.text("r.csv")), (outcome.stderr, expected));
    let exact = format!("=v\n{}\n{}\na;=b;\t+f(1)\n", run.join("\n"), plain.join("\n"));
    assert_eq!(folder.run(sql, "--format csv --no-escape-formulas").quiet(), exact);
}

#[test]
fn times_are_printed_by_the_newest_rules_of_their_zone() {
    // Noon in UTC on 2027-01-15. Since 2026 Vancouver has kept its summer time all year.
    let noon = arrow::array::TimestampMillisecondArray::from(vec![Some(1_800_014_400_000), None]);
    let folder = with_column(Arc::new(noon.with_timezone("America/Vancouver")));
    for format in ["csv", "json", "table"] {
        let text = folder.run("SELECT v, v::TEXT AS t FROM u", &format!("--format {format}")).quiet();
        assert!(text.contains("2027-01-15T05:00:00-07:00") && text.contains("2027-01-15 05:00:00-07"), "{text}");
    }
    // A system's database in which Vancouver is always an hour east of UTC.
    let counts = [0_u32, 0, 0, 0, 1, 4].map(u32::to_be_bytes).concat();
    let rules = [b"TZif".as_slice(), &[0; 16], &counts, &3600_i32.to_be_bytes(), b"\0\0ONE\0"].concat();
    folder.write("zones/America/Vancouver", rules);
    for (release, expected) in [("2025b", "05:00:00-07:00,5"), ("2999a", "13:00:00+01:00,13")] {
        folder.write("zones/tzdata.zi", format!("# version {release}\n"));
        let mut command = folder.command("run --data data --format csv");
        let text =
            Outcome::of(command.args(["-c", "SELECT v, hour(v) FROM u"]).env("TZDIR", folder.path("zones"))).quiet();
        assert!(text.contains(expected), "{release}: {text}");
    }
}

#[test]
fn all_text_with_a_sign_can_be_escaped() {
    let texts = [Some("=1+1"), Some("\t@A1"), Some("-\"x\""), Some("＋2"), Some("a;=b"), Some(""), None];
    let (folder, sql) =
        (with_column(Arc::new(StringArray::from(texts.to_vec()))), "SELECT v AS \"=v\", -1 AS n FROM u");
    let escaped =
        "\"'=v\",\"n\"\n\"'=1+1\",-1\n\"'\t@A1\",-1\n\"'-\"\"x\"\"\",-1\n\"'＋2\",-1\n\"a;'=b\",-1\n\"\",-1\n,-1\n";
    assert_eq!(folder.run(sql, "--format csv --escape-formulas").quiet(), escaped);
    folder.run(sql, "-o r.csv --escape-formulas").quiet();
    assert_eq!(folder.text("r.csv"), escaped);
    folder.run(sql, "-o r.jsonl --escape-formulas").fails(2, &["only for CSV"]);
}

#[test]
fn a_full_disk_is_an_error_in_every_format() {
    let folder = Folder::new();
    for name in ["r.arrow", "r.parquet", "r.csv", "r.jsonl"] {
        symlink("/dev/full", folder.path(name)).unwrap();
        folder.run("SELECT * FROM t", &format!("-o {name}")).fails(1, &[name, "No space left"]);
    }
    let mut command = folder.command("run --data data");
    command.args(["-c", "SELECT * FROM t"]).stdout(File::options().write(true).open("/dev/full").unwrap());
    Outcome::of(&mut command).fails(1, &["standard output", "No space left"]);
}

#[test]
fn a_failed_query_leaves_no_file_and_spares_an_old_one() {
    let folder = Folder::new();
    folder.write("out/old.csv", "kept");
    for name in ["old.csv", "new.arrow"] {
        folder.run("SELECT 1 / (id - 2) FROM t", &format!("-o out/{name}")).fails(1, &["division by zero"]);
    }
    assert_eq!((folder.text("out/old.csv"), folder.path("out").read_dir().unwrap().count()), ("kept".into(), 1));
}

#[test]
fn a_result_can_replace_its_input_through_a_link() {
    let folder = Folder::new();
    let input = folder.path("data/t.parquet");
    fs::set_permissions(&input, Permissions::from_mode(0o640)).unwrap();
    // Only root may do this. For anyone else the file keeps the owner that it has.
    _ = chown(&input, Some(1234), Some(5678));
    let owner = || input.metadata().map(|found| (found.uid(), found.gid())).unwrap();
    let before = owner();
    symlink(&input, folder.path("link.parquet")).unwrap();
    folder.run("SELECT * FROM t WHERE id < 3", "-o link.parquet").quiet();
    assert_eq!(read_parquet(&folder, "data/t.parquet").columns(), sample().slice(0, 2).columns());
    assert!(folder.path("link.parquet").is_symlink());
    assert_eq!(input.metadata().unwrap().permissions().mode() & 0o777, 0o640);
    assert_eq!(owner(), before);
}

#[test]
fn a_closed_pipe_is_quiet() {
    let folder = with_column(Arc::new(Int64Array::from_iter_values(0..300_000)));
    for (format, first) in [("csv", "v"), ("json", "{\"v\":0}")] {
        let mut command = folder.command(&format!("run --data data --format {format}"));
        let mut child =
            command.args(["-c", "SELECT v FROM u"]).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let line = BufReader::new(child.stdout.take().unwrap()).lines().next();
        let output = child.wait_with_output().unwrap();
        assert_eq!((line.unwrap().unwrap(), output.status.code(), output.stderr), (first.into(), Some(0), vec![]));
    }
}

#[test]
fn a_date_that_has_no_spelling_is_an_error() {
    let (folder, days) = (Folder::new(), Arc::new(Date32Array::from(vec![Some(0), None, Some(i32::MAX)])) as ArrayRef);
    folder.parquet("data/far.parquet", &RecordBatch::try_from_iter([("d", days)]).unwrap());
    folder.run("SELECT d FROM far", "").fails(1, &["column \"d\"", "too distant"]);
    for name in ["out.jsonl", "out.csv"] {
        folder.run("SELECT d FROM far", &format!("-o {name}")).fails(1, &["column \"d\"", "too distant"]);
        assert!(!folder.path(name).exists());
    }
}

#[test]
fn a_signal_leaves_no_draft() {
    let folder = with_column(Arc::new(Int64Array::from_iter_values(0..200_000)));
    folder.write("out/rows.csv", "old");
    let file = ("-o out/rows.csv", "SELECT * FROM t a, t b, t c, t d, t e, t f, t g, t h, t i, t j, t k");
    for (options, sql) in [file, ("-o out/parts --partition-by k", "SELECT v AS k, v FROM u")] {
        let mut child = folder.command(&format!("run --data data {options}")).args(["-c", sql]).spawn().unwrap();
        let entries = || fs::read_dir(folder.path("out")).unwrap().map(Result::unwrap);
        let has_begun = |entry: fs::DirEntry| match fs::read_dir(entry.path()) {
            Ok(mut inside) => inside.next().is_some(),
            Err(_) => entry.metadata().is_ok_and(|found| found.is_file() && found.len() > 50),
        };
        while !entries().any(has_begun) {
            assert!(child.try_wait().unwrap().is_none());
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
        // SAFETY: it takes no pointer, and the id is the child's until it is waited for.
        unsafe { libc::kill(child.id() as libc::pid_t, libc::SIGTERM) };
        assert_eq!(child.wait().unwrap().signal(), Some(libc::SIGTERM));
        assert_eq!((entries().count(), folder.text("out/rows.csv")), (1, "old".into()));
    }
}

#[test]
fn a_result_is_partitioned_into_a_new_folder() {
    let (folder, sql) = (Folder::new(), "SELECT id % 2 AS odd, id FROM t");
    folder.run(sql, "-o parts --partition-by odd --compression zstd").quiet();
    let read = folder.run("SELECT odd, id FROM 'parts/' ORDER BY id", "--format csv").quiet();
    assert_eq!(read, "odd,id\n1,1\n0,2\n1,3\n,\n");
    folder.run(sql, "-o parts.csv --partition-by odd").quiet();
    assert_eq!(folder.text("parts.csv/odd=1/part-00000.csv"), "id\n1\n3\n");

    folder.run(sql, "-o parts --partition-by odd").fails(2, &["not empty"]);
    folder.run(sql, "-o other --partition-by even").fails(1, &["cannot partition by \"even\""]);
    folder.run(sql, "-o r.csv --compression zstd").fails(2, &["only for Parquet"]);
    folder.run(sql, "-o other").fails(2, &["must end in"]);
    assert!(!folder.path("other").exists());
}
