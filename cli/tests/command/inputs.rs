//! Where queries, tables and parameters come from.

use crate::{Folder, Outcome, sample};

#[test]
fn sql_is_read_however_an_editor_saved_it() {
    let folder = Folder::new();
    let sql = "-- é\r\nSELECT id /* one */\r\nFROM t WHERE name = 'é' OR id = 1;\r\n-- end";
    let utf16 = |text: &str, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect::<Vec<_>>();
    for text in [sql.to_owned(), format!("\u{feff}{sql}")] {
        for bytes in [utf16(&text, u16::to_le_bytes), utf16(&text, u16::to_be_bytes), text.clone().into_bytes()] {
            folder.write("q.sql", &bytes);
            assert_eq!(folder.call("run q.sql --data data --format csv").quiet(), "id\n1\n\n");
            assert_eq!(folder.call_with_input("run - --data data --format csv", &bytes).quiet(), "id\n1\n\n");
        }
        assert_eq!(folder.run(&text, "--format csv").quiet(), "id\n1\n\n");
    }
    let only_cr = b"SELECT id FROM t -- all?\rWHERE id = 2\r";
    assert_eq!(folder.call_with_input("run - --data data --format csv", only_cr).quiet(), "id\n2\n");
    assert_eq!(folder.run("SELECT id\nFROM t -- all?\rWHERE id = 2", "--format csv").quiet(), "id\n2\n");
    folder.run("SELECT id, -- one\rnane FROM t", "").fails(1, &["query:2:1"]);
}

#[test]
fn text_in_another_encoding_is_refused() {
    let folder = Folder::new();
    folder.call_with_input("run -", b"SELECT\n'caf\xe9'").fails(1, &["stdin is not valid UTF-8: byte 0xe9 on line 2"]);
    folder.call_with_input("run -", b"\xff\xfeS\0E").fails(1, &["not valid UTF-16"]);
    folder.call_with_input("run -", b"\xff\xfe\0\0S\0\0\0").fails(1, &["UTF-32"]);
}

#[test]
fn tables_are_files_folders_and_globs() {
    let folder = Folder::new();
    folder.parquet("data/parts/1.parquet", &sample());
    folder.parquet("data/parts/2.parquet", &sample());
    for (table, words, rows) in [
        ("t", "", 4),
        ("parts", "", 8),
        ("u", "--table u=data/parts/*.parquet", 8),
        ("t", "--table t=data/parts", 8),
        ("'data/t.parquet'", "", 4),
        ("'data/parts/*.parquet', 'data/t.parquet'", "--resident", 32),
    ] {
        let outcome = folder.run(&format!("SELECT count(*) AS n FROM {table}"), &format!("--format csv {words}"));
        assert_eq!(outcome.quiet(), format!("n\n{rows}\n"), "{table} {words}");
    }
    folder.run("SELECT * FROM 'data'", "").fails(1, &["unknown table `data`", "write 'data/'"]);
}

#[test]
fn an_unusable_entry_troubles_only_the_queries_that_name_it() {
    let folder = Folder::new();
    for name in ["t.csv", "frame.arrow", "broken.parquet", "empty/_SUCCESS", "both.parquet", "both/1"] {
        folder.write(&format!("data/{name}"), "a,b\n1,2\n");
    }
    assert_eq!(folder.run("SELECT max(id) AS m FROM t", "--format csv").quiet(), "m\n3\n");
    for (table, cause) in [
        ("frame", "cannot be read as Arrow"),
        ("'data/absent.csv'", "No such file"),
        ("broken", "broken.parquet"),
        ("empty", "there are no files"),
        ("both", "it could be data/both or data/both.parquet"),
        ("'absent.parquet'", "No such file"),
    ] {
        folder.run(&format!("SELECT * FROM {table}"), "").fails(1, &[cause]);
    }
}

#[test]
fn what_is_written_in_any_format_reads_back() {
    let folder = Folder::new();
    let all = "SELECT id, name, x, DATE '2024-01-30' + id AS day, TIMESTAMP '2024-01-30 01:02:03.5' AS at, id > 1 AS big FROM";
    let expected = folder.run(&format!("{all} t"), "--format json").quiet();
    for name in ["a.csv", "b.jsonl", "c.arrow"] {
        folder.run(&format!("{all} t"), &format!("-o data/{name}")).quiet();
        for table in [name[..1].to_owned(), format!("'data/{name}'")] {
            assert_eq!(folder.run(&format!("SELECT * FROM {table}"), "--format json").quiet(), expected, "{table}");
        }
    }
}

#[test]
fn json_lines_may_vary_from_line_to_line() {
    let folder = Folder::new();
    folder.write(
        "data/j.ndjson",
        "\u{feff}{\"z\": 1, \"deep\": [1], \"m\": 2}\r\n\r\n{\"m\": \"x\", \"z\": 2.5, \"late\": 18446744073709551615}",
    );
    assert_eq!(
        folder.run("SELECT z, m, late FROM j", "--format csv").stdout,
        "z,m,late\n1.0,2,\n2.5,x,18446744073709551615\n"
    );
    assert_eq!(folder.run("SELECT deep[1] AS item FROM j LIMIT 1", "--format csv").stdout, "item\n1\n");
    folder.write("data/j.ndjson", "{\"a\": 1}\n[2]\n");
    folder.run("SELECT a FROM j", "").fails(1, &["line 2 is not one JSON object"]);
}

#[test]
fn json_lines_keep_every_digit_of_a_whole_number() {
    let folder = Folder::new();
    folder.write(
        "data/j.jsonl",
        "{\"id\": 123456789012345678901234567890, \"x\": 1e30}\n{\"id\": -9223372036854775809, \"x\": 1}",
    );
    assert_eq!(
        folder.run("SELECT id, x FROM j", "--format csv").quiet(),
        "id,x\n123456789012345678901234567890,1e30\n-9223372036854775809,1.0\n"
    );
}

#[test]
fn read_options_settle_what_a_file_leaves_open() {
    let folder = Folder::new();
    folder.write("data/days.csv", "Orders\n\nday;n\n01/02/2024;5\n");
    let warned = folder.run("SELECT n FROM days", "--format csv");
    assert!(warned.stdout == "n\n5\n" && warned.stderr.contains("2 lines above the table are skipped"), "{warned:?}");
    let days = |words: &str| folder.run("SELECT day FROM days", &format!("--format csv --read skip=2 {words}"));
    days("").fails(1, &["days.csv: column \"day\": \"01/02/2024\" on line 4", "dates=dmy", "--read"]);
    assert_eq!(days("--read dates=dmy").quiet(), "day\n2024-02-01\n");
    assert_eq!(days("--read days.dates=mdy --read dates=dmy").quiet(), "day\n2024-01-02\n");
    days("--read dates=ydm").fails(2, &["takes mdy or dmy"]);
    days("--read date=dmy").fails(2, &["no read option \"date\""]);
    days("--read day.dates=dmy").fails(2, &["no table day"]);
    days("--read dates=dmy --read data/day.csv.dates=mdy").fails(2, &["no table data/day.csv"]);
    let by_path = folder.run("SELECT n FROM 'data/days.csv'", "--format csv --read data/days.csv.skip=2");
    assert_eq!(by_path.quiet(), "n\n5\n");
}

#[test]
fn parameters_are_parsed_as_their_types() {
    let (folder, sql) = (Folder::new(), "SELECT id FROM t WHERE id > $floor");
    assert_eq!(folder.run(sql, "--param floor=2 --format csv").quiet(), "id\n3\n");
    folder.run(sql, "").fails(1, &["--param floor=VALUE"]);
    folder.run(sql, "--param floor=two").fails(1, &["$floor", "two"]);
    folder.run(sql, "--param flor=2").fails(1, &["no parameter $flor", "it has $floor"]);
    folder.run(sql, "--param floor=1 --param floor=2").fails(2, &["more than once"]);
}

#[test]
fn explain_shows_each_stage() {
    let folder = Folder::new();
    let explain = |words: &str| {
        let sql = "SELECT sum(id) FROM t WHERE id > 1";
        Outcome::of(folder.command(&format!("explain --data data {words}")).args(["-c", sql])).quiet()
    };
    let stages = ["logical", "pipelines", "kernel", "cuda", "llvm"].map(|stage| explain(&format!("--stage {stage}")));
    assert!(stages[0].contains("sum") && stages[3].contains("__global__") && stages[4].contains("define "));
    assert!(stages.windows(2).all(|pair| pair[0] != pair[1]));
    assert_eq!(explain(""), explain("--stage optimized"));
}
