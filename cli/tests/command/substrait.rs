//! Substrait plans in the place of SQL.

use crate::Folder;

/// `SELECT id AS N FROM t LIMIT 2`.
const JSON: &str = r#"{"relations": [{"root": {"names": ["N"], "input": {"fetch": {"count": "2", "input": {"read": {
    "baseSchema": {"names": ["ID"], "struct": {"types": [{"i32": {}}]}}, "namedTable": {"names": ["T"]}}}}}}}]}"#;

/// The same plan.
fn binary() -> Vec<u8> {
    let field =
        |number: u8, parts: &[&[u8]]| [&[number << 3 | 2, parts.concat().len() as u8][..], &parts.concat()].concat();
    let schema = field(2, &[&field(1, &[b"ID"]), &field(2, &[&field(1, &[&field(5, &[])])])]);
    let read = field(1, &[&schema, &field(7, &[&field(1, &[b"T"])])]);
    let fetch = field(3, &[&field(2, &[&read]), &[4 << 3, 2]]);
    field(3, &[&field(2, &[&field(1, &[&fetch]), &field(2, &[b"N"])])])
}

#[test]
fn every_command_takes_substrait() {
    let folder = Folder::new();
    folder.write("q.json", JSON);
    folder.write("q.pb", binary());
    for file in ["q.json", "q.pb"] {
        assert_eq!(folder.call(&format!("run {file} --data data --format csv")).quiet(), "N\n1\n2\n");
        assert!(folder.call(&format!("explain {file} --data data")).quiet().contains("Scan t"));
        assert!(folder.call(&format!("bench {file} --data data --mode resident")).quiet().contains("\nq "));
    }
    assert_eq!(folder.call_with_input("run - --data data --format csv", JSON.as_bytes()).quiet(), "N\n1\n2\n");

    folder.write("t.sql", "CREATE TABLE t (id BIGINT)");
    for tables in ["--data data", "--schema t.sql"] {
        folder.call(&format!("q.pb {tables} -o q.plan --arch sm_90")).quiet();
        assert_eq!(folder.call("run q.plan --data data --format csv").quiet(), "N\n1\n2\n");
        assert!(folder.call("explain q.plan").quiet().contains("table t (id int64)"));
        folder.call("explain q.plan -o plan.html").quiet();
    }
}

#[test]
fn a_wrong_substrait_plan_fails() {
    let folder = Folder::new();
    folder.write("cut.pb", &binary()[..20]);
    folder.write("cut.json", &JSON[..50]);
    folder.write("sql.json", "SELECT 1");
    for file in ["cut.pb", "cut.json", "sql.json"] {
        folder.call(&format!("run {file} --data data")).fails(1, &["not a Substrait plan"]);
    }
    folder.write("q.json", JSON);
    folder.call("run q.json").fails(1, &["unknown table `T`"]);
    folder.write("q.json", JSON.replace("count", "percent"));
    folder.call("run q.json --data data").fails(1, &["not supported", "percent"]);
}
