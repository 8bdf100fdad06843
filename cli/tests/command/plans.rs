//! Compiling ahead of time, running and explaining the files, and drawing plans. Compiling needs NVRTC.

use std::fs;

use arrow::array::record_batch;

use crate::{Folder, Outcome};

fn with_query() -> Folder {
    let folder = Folder::new();
    folder.write("q.sql", "SELECT sum(10 / id) AS s FROM t WHERE id >= $least");
    folder
}

fn without_nvrtc(folder: &Folder, words: &str) -> Outcome {
    Outcome::of(folder.command(words).env("PLANFUSE_NVRTC", "absent"))
}

#[test]
fn a_plan_is_compiled_run_and_explained() {
    let (folder, elsewhere) = (with_query(), with_query());
    assert_eq!(folder.call("q.sql --data data -o q.plan").quiet(), "");
    elsewhere.call("q.sql --table t=data/t.parquet -o other.plan --arch sm_90,sm_80,sm_90").quiet();
    let bytes = fs::read(folder.path("q.plan")).unwrap();
    assert!(bytes == fs::read(elsewhere.path("other.plan")).unwrap());

    let run = "run q.plan --data data --format csv --param";
    assert_eq!(without_nvrtc(&folder, &format!("{run} least=2")).quiet(), "s\n8\n");
    assert_eq!(folder.call_with_input("run - --data data --format csv --param least=3", &bytes).quiet(), "s\n3\n");
    assert!(folder.call("bench q.plan --data data --mode resident --param least=2").quiet().contains("\nq "));
    let summary = without_nvrtc(&folder, "explain q.plan").quiet();
    for part in [
        "for sm_80, sm_90",
        "table t (id int64)",
        "parameter $least int64",
        "kernels: specialised for",
        "Scan t",
        "saturated",
    ] {
        assert!(summary.contains(part), "{summary}");
    }
    assert!(without_nvrtc(&folder, "explain q.plan --stage cuda").quiet().contains("__global__"));
    assert!(folder.call("explain q.plan --data data").quiet().contains("specialised for streamed tables"));

    folder.call("run q.plan --data data").fails(1, &["parameter $least has no value"]);
    folder.call(&format!("{run} least=few")).fails(1, &["$least takes a value of type int64"]);
    folder.call("run q.plan --param least=1").fails(1, &["the plan needs table t", "--table t=PATH"]);
    folder.parquet("data/t.parquet", &record_batch!(("id", Int64, [0])).unwrap());
    folder.call(&format!("{run} least=0")).fails(1, &["division by zero", "q.plan:1:12"]);
    folder.parquet("data/t.parquet", &record_batch!(("id", Utf8, ["1"])).unwrap());
    folder.call(&format!("{run} least=0")).fails(1, &["column \"id\" is text where the plan needs int64"]);

    let changed = |at: usize| [&bytes[..at], &[bytes[at] + 1], &bytes[at + 1..]].concat();
    for (bytes, words) in [
        (vec![], "is empty"),
        (bytes[..bytes.len() / 2].to_vec(), "is truncated"),
        (changed(100), "is damaged"),
        (changed(8), "format version 2, which is newer"),
        (b"SELECT 1".to_vec(), "not a plan file"),
    ] {
        folder.write("bad.plan", bytes);
        folder.call("run bad.plan --data data").fails(1, &["bad.plan: ", words]);
    }
}

#[test]
fn schemas_stand_in_for_data() {
    let folder = with_query();
    folder.write("tables.sql", "CREATE TABLE t (x DOUBLE, id BIGINT);");
    folder.call("q.sql --schema tables.sql -o q.plan --arch sm_90").quiet();
    assert_eq!(folder.call("run q.plan --data data --format csv --param least=1").quiet(), "s\n18\n");
    folder.call("run q.sql --schema tables.sql --param least=1").fails(1, &["has a schema but no data"]);
    folder.write("tables.sql", "CREATE TABLE t (\n  id UUID);");
    folder.call("explain q.sql --schema tables.sql").fails(1, &["UUID", "q.sql:1:17"]);
    folder.write("tables.sql", "CREATE TABLE t (id INT,\n  id INT);");
    folder.call("explain q.sql --schema tables.sql").fails(1, &["declared twice", "tables.sql:2:3"]);
}

#[test]
fn a_plan_of_another_release_is_explained_without_tables() {
    let folder = Folder::new();
    folder.write("old.plan", include_bytes!("../../../tests/plans/format-1.plan"));
    let logical = folder.call("explain old.plan --stage logical").quiet();
    let text = folder.call("explain old.plan").quiet();
    assert!(text.starts_with("compiled by planfuse") && text.contains("the plan's kernels are for another"), "{text}");
    assert!(text.contains(&logical) && text.ends_with("Give its tables to see more.\n"), "{text}");
    for words in ["explain old.plan --stage pipelines", "explain old.plan -o plan.svg"] {
        folder.call(words).fails(1, &["give its tables"]);
    }
}

#[test]
fn code_is_emitted_as_one_module() {
    let folder = with_query();
    for (form, entry) in [("cuda", "__global__"), ("ptx", ".visible .entry k"), ("llvm", "define void @k")] {
        let text = folder.call(&format!("q.sql --data data --emit {form}")).quiet();
        assert_eq!(text.matches(entry).count(), 2, "{text}");
    }
    folder.call("q.sql --data data --emit cubin --arch sm_90 -o code.bin").quiet();
    assert_eq!(
        folder.call("q.sql --data data --emit cuda,cubin -o q.plan").stderr.matches("note: wrote q.").count(),
        3
    );
    let [named, sm_80, sm_90] =
        ["code.bin", "q.sm_80.cubin", "q.sm_90.cubin"].map(|name| fs::read(folder.path(name)).unwrap());
    assert!(named.starts_with(b"\x7fELF") && named == sm_90 && named != sm_80);
    assert!(folder.path("q.plan").exists() && folder.text("q.cu").contains("k1_groups_to_result_kernel"));
}

#[test]
fn a_failed_compilation_writes_nothing() {
    let folder = with_query();
    for (words, status, part) in [
        ("q.sql --data data", 2, "--output"),
        ("q.sql --data data -o q.sql", 2, "must end in .plan"),
        ("q.sql --data data -o q.sql --emit cuda", 2, "would replace"),
        ("q.sql --data data -o absent/q.plan", 2, "cannot write absent/q.plan"),
        ("q.sql --data data -o q.plan --arch hopper", 2, "sm_90"),
        ("q.sql --data data --emit cubin", 2, "give -o FILE"),
        ("q.sql --data data -o q.plan --arch sm_35", 1, "but not for sm_35"),
        ("q.sql -o q.plan", 1, "unknown table `t`"),
    ] {
        folder.call(words).fails(status, &[part]);
    }
    without_nvrtc(&folder, "q.sql --data data -o q.plan --emit cuda").fails(1, &["PLANFUSE_NVRTC"]);
    assert_eq!(fs::read_dir(folder.path("")).unwrap().count(), 2);
}

#[test]
fn a_plan_is_drawn_and_analysed() {
    let folder = with_query();
    for (name, start) in [("plan.html", "<!doctype html>"), ("plan.svg", "<svg "), ("plan.dot", "digraph ")] {
        assert_eq!(folder.call(&format!("explain q.sql --data data -o {name}")).quiet(), "");
        assert!(folder.text(name).starts_with(start) && !folder.text(name).contains("timeline"));
    }
    folder.call("explain q.sql --data data --analyze --param least=2 -o plan.html").quiet();
    assert!(folder.text("plan.html").contains("timeline"));
    assert!(folder.call("explain q.sql --data data --analyze --param least=2").quiet().contains("cpu: 1 rows in "));
    folder.call("explain q.sql --data data --analyze").fails(1, &["$least has no value"]);
    folder.call("explain q.sql --data data -o plan.png").fails(2, &[".html, .svg or .dot"]);
}

#[test]
fn code_for_a_missing_folder_is_not_written_beside_it() {
    with_query().call("q.sql --data data --emit cuda,llvm -o out/").fails(2, &["there is no folder out/"]);
}
