//! How a query and `--data` name files of text.

use super::*;

#[test]
fn a_function_means_its_format_and_takes_read_options() {
    let folder = Folder::new();
    folder.write("it's.txt", "junk\n1|01/02/2024|?\n");
    folder.write("events", "[{\"n\": 4}]");
    let ask = |sql: &str, words: &str| folder.run(sql, &format!("--format csv {words}"));
    let call = "read_csv('it''s.txt', delim = '|', header := false, skip => 1, null = ['?', '!'], dates = 'dmy')";
    for words in ["", "--resident", "--read dates=mdy --read format=parquet"] {
        assert_eq!(ask(&format!("SELECT * FROM {call}"), words).quiet(), "column1,column2,column3\n1,2024-02-01,\n");
    }
    assert_eq!(ask("SELECT e.n FROM READ_JSON('events') e", "").quiet(), "n\n4\n");
    assert_eq!(ask("SELECT n || 'x' AS s FROM read_json('events')", "--read events.text=n").quiet(), "s\n4x\n");
    for (from, words) in [
        ("read_parquet('events')", "cannot be read as Parquet"),
        ("read_csv('events', colour = 'red')", "no read option \"colour\""),
        ("read_csv('events', 5)", "takes read options such as"),
        ("read_csv('events', format = 'parquet')", "reads its own format"),
        ("read_csv([])", "takes a path in single quotes, or a list"),
        ("read_csv(['events', 'absent'])", "absent"),
    ] {
        ask(&format!("SELECT * FROM {from}"), "").fails(1, &[words]);
    }
}

#[test]
fn a_function_takes_a_list_of_paths() {
    let folder = Folder::new();
    folder.parquet("more/k=1/a.parquet", &sample());
    folder.write("b.csv", "zip\n80331\n");
    folder.write("a.csv", "zip\n04109\n");
    let sql = "SELECT sum(id) AS s, count(k) AS k FROM read_parquet(['data/t.parquet', 'more'])";
    assert_eq!(folder.run(sql, "--format csv").quiet(), "s,k\n12,4\n");
    assert_eq!(
        folder.run("SELECT * FROM read_csv(['b.csv', 'a*.csv'])", "--format csv").quiet(),
        "zip\n80331\n04109\n"
    );
}

#[test]
fn the_data_folder_may_have_json_packed_and_empty_files() {
    let folder = Folder::new();
    // The header and the text "n\n7\n" in one block that is stored as it is.
    folder.write("data/packed.csv.zst", b"\x28\xb5\x2f\xfd\x20\x04\x21\0\0n\n7\n");
    folder.write("data/array.json", "[{\"n\": 1}, {\"n\": 2}]");
    folder.write("data/described.csv", "n\n5\n");
    folder.write("data/described.json", "{\"title\": \"about described.csv\"}");
    folder.write("data/nothing.csv", "");
    for (table, sum) in [("packed", 7), ("array", 3), ("described", 5)] {
        let sql = format!("SELECT sum(n) AS s FROM \"{table}\"");
        assert_eq!(folder.run(&sql, "--format csv").quiet(), format!("s\n{sum}\n"));
    }
    assert_eq!(folder.run("SELECT count(*) AS n FROM nothing", "--format csv").stdout, "n\n0\n");
}
