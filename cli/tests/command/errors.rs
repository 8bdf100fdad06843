//! Exit statuses, and what is said on standard error.

use arrow::array::record_batch;

use crate::{Folder, Outcome};

#[test]
fn a_wrong_call_exits_with_2() {
    let folder = Folder::new();
    folder.write("q.sql", "SELECT 1");
    for (words, part) in [
        ("", "Usage"),
        ("run", "QUERY"),
        ("run q.sql -c x", "cannot be used with"),
        ("run absent.sql", "cannot read absent.sql"),
        ("run q.sql --data absent", "cannot read --data absent"),
        ("run q.sql --table t", "expected a name, then ="),
        ("run q.sql --table t=absent.parquet", "absent.parquet"),
        ("run q.sql --table t=data --table t=data", "more than once"),
        ("run q.sql --device gpu", "auto, cpu, cuda or cuda:N"),
        ("run q.sql --memory-limit lots", "GiB"),
        ("run q.sql -o r.xlsx", ".arrow, .parquet, .csv or .jsonl"),
        ("run q.sql -o absent/r.csv", "cannot write absent/r.csv"),
        ("run q.sql -o r.csv --format json", "cannot be used with"),
        ("bench q.sql", "--mode"),
        ("bench q.sql --mode files --runs 0", "--runs"),
        ("bench q.sql ./q.sql --mode files --save out", "two queries are named q"),
    ] {
        folder.call(words).fails(2, &[part]);
    }
}

#[test]
fn an_error_points_into_the_sql_and_helps() {
    let folder = Folder::new();
    folder.write("q.sql", "\u{feff}SELECT id, -- \x1b[2J\r\n  nane FROM t");
    folder.call("run q.sql --data data").fails(1, &["error: ", "q.sql:2:3", "nane FROM t", "help: ", "`name`"]);
    folder.run("SELECT 1 / (id - 2) FROM t", "").fails(1, &["division by zero", "query:1:8"]);
    let long = format!("SELECT {}\n  nane FROM t", "id, ".repeat(300));
    assert!(folder.run(&long, "").fails(1, &["at query:2:3"]).len() < 200);
    folder.run("", "").fails(1, &["error: "]);
}

#[test]
fn every_unsupported_feature_is_listed() {
    let folder = Folder::new();
    let features = ["not supported: the function strip_accents", "not supported: the function sha1"];
    folder.run("SELECT strip_accents(name), sha1(name) FROM t", "").fails(1, &features);
}

#[test]
fn the_memory_limit_is_enforced() {
    let folder = Folder::new();
    folder.run("SELECT * FROM t", "--memory-limit 16B").fails(1, &["limit"]);
    assert!(folder.run("SELECT * FROM t", "--memory-limit 1GiB").quiet().ends_with("4 rows\n"));
}

#[test]
fn without_a_gpu_cuda_fails_and_auto_says_why_it_takes_the_cpu() {
    let folder = Folder::new();
    folder.run("SELECT 1", "--device cuda").fails(1, &["cannot use cuda:0: "]);
    let command = || {
        let mut command = folder.command("run --format csv");
        command.args(["-c", "SELECT 1 AS a"]);
        command
    };
    Outcome::of(command().env("PLANFUSE_DEVICE", "cuda:3")).fails(1, &["cannot use cuda:3: "]);
    Outcome::of(command().env("PLANFUSE_DEVICE", "tpu")).fails(2, &["PLANFUSE_DEVICE"]);
    assert_eq!(Outcome::of(command().env("PLANFUSE_DEVICE", "cuda").arg("--device=cpu")).quiet(), "a\n1\n");
    for auto in
        [Outcome::of(command().env_remove("PLANFUSE_DEVICE")), Outcome::of(command().env("PLANFUSE_DEVICE", ""))]
    {
        assert_eq!((auto.status, auto.stdout.as_str(), auto.stderr.lines().count()), (Some(0), "a\n1\n", 1));
        assert!(auto.stderr.starts_with("note: using the CPU: "), "{}", auto.stderr);
    }
}

#[test]
fn a_warning_of_the_library_is_one_line() {
    let (folder, largest) = (Folder::new(), 0x1122_3344_5566_i64);
    folder.parquet("data/u.parquet", &record_batch!(("v", Int64, [1, largest])).unwrap());
    // The first copy of the value is the data; the others are statistics, which now lie.
    let mut bytes = std::fs::read(folder.path("data/u.parquet")).unwrap();
    let copies: Vec<_> = (0..bytes.len()).filter(|&at| bytes[at..].starts_with(&largest.to_le_bytes())).collect();
    copies[1..].iter().for_each(|&at| bytes[at..at + 8].copy_from_slice(&2_i64.to_le_bytes()));
    folder.write("data/u.parquet", bytes);
    let outcome = folder.run("SELECT sum(v) AS s FROM u", "--format csv");
    assert_eq!((outcome.stdout, outcome.stderr.lines().count()), (format!("s\n{}\n", largest + 1), 1));
    assert!(outcome.stderr.starts_with("warning: ") && outcome.stderr.contains("statistics"), "{}", outcome.stderr);
}
