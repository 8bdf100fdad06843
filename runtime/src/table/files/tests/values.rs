//! The type and the values of a column of cells.

use super::*;

/// Checks columns, each given as its cells with `|` between them, with its read options and its outcome.
#[track_caller]
fn check_columns(cases: &[(&str, &str, &str)]) {
    check(cases.iter().map(|&(cells, settings, expected)| {
        let text = format!("a\n{}\n", cells.split('|').map(|cell| format!("\"{cell}\"")).join("\n"));
        (read(text, settings).trim_start_matches("a ").to_owned(), expected)
    }));
}

#[test]
fn a_column_takes_the_type_of_all_its_cells() {
    let late = format!("a\n{}", "1\n".repeat(3000));
    assert!(read(format!("{late}2.5\n"), "").starts_with("a Float64: 1.0|"));
    assert!(read(format!("{late}x\n"), "").ends_with("|1|x"));
    check_columns(&[
        ("TRUE|false|NA", "", "Boolean: true|false|NULL"),
        ("7|n/a|+8|-|#DIV/0!", "", "Int64: 7|NULL|8|NULL|NULL"),
        ("1|9223372036854775808", "", "Decimal128(38, 0): 1|9223372036854775808"),
        ("-9223372036854775808", "", "Int64: -9223372036854775808"),
        ("1.234|NaN|-inf", "", "Float64: 1.234|NaN|-inf"),
        ("1,5|2,25", "", "Float64: 1.5|2.25"),
        ("(1,200.50)|3.25-|1,23,456.5", "", "Float64: -1200.5|-3.25|123456.5"),
        ("1 234,5|12", "", "Float64: 1234.5|12.0"),
        ("1.234.567|950", "", "Int64: 1234567|950"),
        ("1e3|2E-2", "", "Float64: 1000.0|0.02"),
        ("1e999|1", "", "Text: 1e999|1"),
        ("NA||two\nlines| x", "", "Text: NA||two\nlines| x"),
        ("1.5|2.5|pending", "", "!\"pending\" on line 4 is not a number"),
        ("1.5|2.5|pending", "null=pending", "Float64: 1.5|2.5|NULL"),
        ("1.5|2.5|<0.5", "", "!\"<0.5\" on line 4 is not a number"),
        ("1.5|2.5|2.0.1", "", "Text: 1.5|2.5|2.0.1"),
        ("1.5|2,5", "", "!\"2,5\" on line 3 cannot be read like"),
    ]);
}

#[test]
fn a_type_changes_no_value() {
    for cells in [
        "007|12",
        "172.16.254.1|172.116.254.101",
        "172.116.254.101|10.100.100.100",
        "401.220.118|733.105.900",
        "100.200|100.200.300",
        "12E3|4400|7E2",
        "+4915112345678|+33612345678|5551234",
        "+1|+44",
        "612 345 678|699 000 111",
        "1.2.10|1.3.11",
        "40-11-18|20-45-77",
        "10-12-4567",
    ] {
        check_columns(&[(cells, "", &format!("Text: {cells}"))]);
    }
    check_columns(&[
        ("+1500000|-20", "", "Int64: 1500000|-20"),
        ("401.220.118", "decimal=comma", "Int64: 401220118"),
        ("9007199254740993|0.5", "", "Decimal128(38, 1): 9007199254740993.0|0.5"),
        ("1.000000000000000001|-2", "", "Decimal128(38, 18): 1.000000000000000001|-2.000000000000000000"),
        ("0.30000000000000004|0.10000000000000001", "", "Float64: 0.30000000000000004|0.1"),
        ("9007199254740993|1e-5", "", "!\"9007199254740993\" on line 2 has more digits than a double keeps"),
    ]);
    check_csv(&[
        ("ip;x\n10.200.100.110;0,5\n", "", "ip Text: 10.200.100.110; x Float64: 0.5"),
        ("part,x\n401.220.118,1.250\n", "", "part Text: 401.220.118; x Float64: 1.25"),
        ("k;n\na;3.645.000\nb;1.841.179\n", "", "k Text: a|b; n Int64: 3645000|1841179"),
    ]);
}

#[test]
fn dates_are_read_as_people_save_them() {
    let dates = "2025-3-14|2025/03/14|14.03.2025|14. 3. 2025|14.03.25|03.14.2025|3/14/25|14/03/25|3-14-25|14-MAR-25|\
                 14MAR2025|2025-Mar-14|March 14th, 2025|Friday, March 14, 2025|Mar. 14 2025|14. März 2025|\
                 14 de marzo de 2025|2025年3月14日|2025년 3월 14일|2025. 03. 14.|14.03.2025 г.|14 марта 2025 г.|\
                 14 marca 2025|Freitag, 14. März 2025|vendredi 14 mars 2025|sexta-feira, 14 de março de 2025";
    let times = "2025-03-14t16:05|2025-03-14 16:05:00,000|3/14/2025, 4:05\u{202f}PM|14/03/2025 4:05 p.m.|\
                 March 14, 2025 at 4:05 PM|Mar 14 2025  4:05PM|14-MAR-25 04.05.00.000000 PM|14MAR2025:16:05:00|\
                 2025-03-14-16.05.00|4:05 PM, 3/14/2025|Fri Mar 14 16:05:00 2025|20250314T160500|\
                 14.03.2025 16:05 Uhr|14/03/2025 16h05|2025. 3. 14. 오후 4:05:00|2025/3/14 下午 04:05|2025年3月14日 16時05分";
    let zoned = "2025-03-14 17:05+01|2025-03-14T21:35:00+05:30|Fri, 14 Mar 2025 16:05:00 GMT|20250314T160500Z|\
                 14/Mar/2025:09:05:00 -0700|Fri Mar 14 12:05:00 EDT 2025|2025-03-14 16:05:00 +0000 UTC|\
                 Fri Mar 14 2025 17:05:00 GMT+0100 (Central European Standard Time)";
    for (cells, expected) in [
        (dates, "Date32: 2025-03-14"),
        (times, "Timestamp(µs): 2025-03-14T16:05:00"),
        (zoned, "Timestamp(µs, \"UTC\"): 2025-03-14T16:05:00Z"),
    ] {
        check_columns(&cells.split('|').map(|cell| (cell, "", expected)).collect_vec());
    }
    check_columns(&[
        ("2024-01-02|13/01/2024 1:02 PM", "", "Timestamp(µs): 2024-01-02T00:00:00|2024-01-13T13:02:00"),
        ("2024-01-02 03:04:05.000000001", "", "Timestamp(ns): 2024-01-02T03:04:05.000000001"),
        ("9999-12-31 23:59:59.9999999", "", "Timestamp(µs): 9999-12-31T23:59:59.999999"),
        ("2024-01-02|0000-00-00|NaN", "", "Date32: 2024-01-02|NULL|NULL"),
        ("31/12/24|15/01/25", "", "Date32: 2024-12-31|2025-01-15"),
        ("31.12.99|01.02.03", "", "Date32: 1999-12-31|2003-02-01"),
        ("02.01.2024", "dates=mdy", "Date32: 2024-01-02"),
        ("2024-02-30", "", "Text: 2024-02-30"),
    ]);
}

#[test]
fn dates_in_doubt_are_refused_rather_than_compared_as_text() {
    check_columns(&[
        ("01/02/24", "", "!can be read in two ways"),
        ("24-12-31|25-01-15", "", "!could start or end with its year"),
        ("24-12-31|25-01-15", "dates=ymd", "Date32: 2024-12-31|2025-01-15"),
        ("3/14/45|7/20/62", "", "!set the read option first-year"),
        ("3/14/45|7/20/62", "first-year=1925", "Date32: 1945-03-14|1962-07-20"),
        ("13/01/2024|01/13/2024", "", "!\"01/13/2024\" on line 3 cannot be read like"),
        ("1/13/2024|1/14/2024|TBD", "", "!\"TBD\" on line 4 is not a date"),
        ("1/13/2024|1/14/2024|TBD", "text=a", "Text: 1/13/2024|1/14/2024|TBD"),
        ("2025-03-14 16:05Z|2025-03-14 17:05", "", "!has no time zone, though other values do"),
        ("Fri Mar 14 12:05:00 CST 2025", "", "!abbreviation could mean several"),
    ]);
}
