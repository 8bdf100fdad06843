//! JSON files, whose values follow the same rules as cells.

use super::*;

fn read_json(text: &str, settings: &str) -> String {
    read_folder(&[("t.json", text)], settings)
}

#[test]
fn objects_may_stand_on_lines_or_in_an_array() {
    let objects = (0..20).map(|n| format!("{{\n \"n\" : {n}, \"s\": \"}}\\\"\\u00e9\\\\\"}}")).collect_vec();
    let expected = format!("n Int64: {}; s Text: {}", (0..20).join("|"), ["}\"é\\"; 20].join("|"));
    for text in [objects.join("\n"), objects.join(""), format!("\u{feff} [\r\n{}\n]\n", objects.join(" ,\n"))] {
        assert_eq!(read_json(&text, ""), expected);
    }
    check([
        (read_json("[]", ""), ""),
        (read_json("[{\"n\": 1},\n{\"n\": 2}", ""), "!it is cut short"),
        (read_json("{\"n\": 1}\n{\"n\": 2", ""), "!the object or array on line 2 is never closed"),
        (read_json("{\"n\": 1}\n{\"n\": two}", ""), "!line 2 is not one JSON object"),
        (read_json("{\"s\": \"cut\n{\"s\": \"x\"}", ""), "!line 1 is not one JSON object"),
        (read_json("[[1, 2]]", ""), "!line 1 is not one JSON object"),
        (read_json("{\"a\": [\"]\", {\"n\": 5}], \"n\": 1}", ""), "a List(Utf8): [], {\"n\": 5}]; n Int64: 1"),
        (read_json("{\"Sum\": 1}{\"sum\": 2}", ""), "Sum Int64: 1|2"),
        (read_json("{\"e\": 1}{\"E\": 2, \"e\": 3}", ""), "e Int64: 1|3; E Int64: NULL|2"),
    ]);
}

#[test]
fn arrays_and_objects_are_lists_and_structs() {
    let cases = [
        ("[1, null]|null|[]", "", "v List(Int64): [1, NULL]|NULL|[]"),
        ("[1]|[2.5, NaN]", "", "v List(Float64): [1.0]|[2.5, NaN]"),
        ("[9007199254740993]|[0.5]", "", "v List(Utf8): [9007199254740993]|[0.5]"),
        (
            r#"{"a": true}|{"b": [["\u00e9"]], "a": null}"#,
            "",
            r#"v Struct("a": Boolean, "b": List(List(Utf8))): {a: true, b: NULL}|{a: NULL, b: [[é]]}"#,
        ),
        ("[1]|7|{}", "", "v Text: [1]|7|{}"),
        ("[1, 2]", "text=v", "v Text: [1, 2]"),
    ];
    check(cases.map(|(values, settings, expected)| {
        (read_json(&values.split('|').map(|value| format!("{{\"v\": {value}}}")).join("\n"), settings), expected)
    }));
}

#[test]
fn values_are_typed_as_cells_are() {
    let cases = [
        ("0.5|NaN|-Infinity|\"Infinity\"|1E5", "", "v Float64: 0.5|NaN|-inf|inf|100000.0"),
        ("9|\"N/A\"|\"\"|\"10\"|null", "", "v Int64: 9|NULL|NULL|10|NULL"),
        ("true|\"n/a\"", "", "v Boolean: true|NULL"),
        ("9|10|\"later\"", "", "!\"later\" on line 3 is not a number"),
        ("9|10|\"later\"", "null=later", "v Int64: 9|10|NULL"),
        ("10115|\"01067\"", "", "v Text: 10115|01067"),
        ("\"12\"|\"7\"", "", "v Text: 12|7"),
        ("1.250", "decimal=comma", "v Float64: 1.25"),
        ("1.50", "text=v", "v Text: 1.50"),
        ("9007199254740993|1.5", "", "v Decimal128(38, 1): 9007199254740993.0|1.5"),
        ("\"12/31/24\"|\"1/2/25\"", "", "v Date32: 2024-12-31|2025-01-02"),
        ("\"01/02/2025\"", "", "!dates=dmy or dates=mdy"),
    ];
    check(cases.map(|(values, settings, expected)| {
        (read_json(&values.split('|').map(|value| format!("{{\"v\": {value}}}")).join("\n"), settings), expected)
    }));
}
