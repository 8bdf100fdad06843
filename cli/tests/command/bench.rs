//! `bench`'s two reports, and the results that it saves.

use serde_json::Value;

use crate::{Folder, sample};

fn with_queries() -> Folder {
    let folder = Folder::new();
    folder.write("sql/all.sql", "SELECT * FROM t");
    folder.write("sql/some.sql", "SELECT * FROM t WHERE id < $bound");
    folder
}

const CALL: &str = "bench sql/all.sql sql/some.sql --data data --param bound=3 --runs 3";

#[test]
fn json_has_a_line_for_each_query_and_results_are_saved() {
    let folder = with_queries();
    for mode in ["resident", "files"] {
        let report = folder.call(&format!("{CALL} --mode {mode} --format json --save {mode}")).quiet();
        assert_eq!(report.lines().count(), 2);
        for (line, (name, rows)) in report.lines().zip([("all", 4), ("some", 2)]) {
            let line: Value = serde_json::from_str(line).unwrap();
            assert!(line["query"] == name && line["rows"] == rows && line["first_ms"].as_f64() > Some(0.0), "{line}");
            assert_eq!(line["ms"].as_array().unwrap().iter().filter(|time| time.as_f64() > Some(0.0)).count(), 3);
            let keys = ["input_bytes", "peak_state_bytes", "resident_bytes", "session_resident_bytes"];
            let resident = mode == "resident";
            assert_eq!(keys.map(|key| line[key].as_u64().unwrap() > 0), [true, true, resident, resident], "{line}");
            assert_eq!(folder.arrow(&format!("{mode}/{name}.arrow")), sample().slice(0, rows));
        }
    }
}

#[test]
fn the_table_names_the_device_and_adds_up() {
    let report = with_queries().call(&format!("{CALL} --mode resident")).quiet();
    let lines: Vec<&str> = report.lines().collect();
    assert!(lines.len() == 5 && lines[0].starts_with("cpu, resident") && lines[4].starts_with("total"), "{report}");
    for column in 0..3 {
        let time = |line: usize| lines[line].split_whitespace().nth_back(column).unwrap().parse::<f64>().unwrap();
        assert!((time(2) + time(3) - time(4)).abs() < 0.002, "{report}");
    }
}

#[test]
fn a_wrong_query_is_named_before_anything_is_timed() {
    let folder = with_queries();
    folder.write("sql/some.sql", "SELECT * FROM absent");
    folder.call(&format!("{CALL} --mode files")).fails(1, &["some: unknown table"]);
}
