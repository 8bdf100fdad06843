//! Files as people save them. Under test a piece has 64 bytes, so records and characters straddle blocks.

use arrow::util::display::{ArrayFormatter, FormatOptions};

use super::*;

const CLEAN: &str =
    "id,name,price,day\n1,Zoë,1234.5,2024-01-02\n2,\"Smith, \"\"J\"\"\",-0.25,2024-03-25\n3,,20000,2023-12-31\n";
const READ: &str = "id Int64: 1|2|3; name Utf8View: Zoë|Smith, \"J\"|NULL; price Float64: 1234.5|-0.25|20000.0; \
                    day Date32: 2024-01-02|2024-03-25|2023-12-31";

/// Each column with its type and values, or the error.
fn read(bytes: impl AsRef<[u8]>, settings: &str) -> String {
    let (file, mut options) = (tempfile::NamedTempFile::new().unwrap(), Options::default());
    std::fs::write(&file, bytes).unwrap();
    settings
        .split_whitespace()
        .filter_map(|it| it.split_once('='))
        .for_each(|(name, value)| options.set(name, value).unwrap());
    let columns = Csv::open(DataFile::new(file.path()).unwrap(), &options).and_then(|csv| {
        let column = |(position, field): (usize, &Arc<Field>)| {
            let arrays: Vec<ArrayRef> =
                (0..csv.rows.len()).map(|piece| csv.read(piece, position, None)).flatten_ok().try_collect()?;
            let cells = |array: &ArrayRef| {
                let cells = ArrayFormatter::try_new(array, &FormatOptions::new().with_null("NULL")).unwrap();
                (0..array.len()).map(|row| cells.value(row).to_string()).collect_vec()
            };
            Ok(format!("{} {}: {}", field.name(), field.data_type(), arrays.iter().flat_map(cells).join("|")))
        };
        csv.schema.fields().iter().enumerate().map(column).collect::<Result<Vec<_>>>()
    });
    columns.map_or_else(|error| error.to_string(), |columns| columns.join("; "))
}

#[test]
fn every_way_of_saving_a_table_reads_alike() {
    let lines = |change: &dyn Fn(&str) -> String| CLEAN.lines().map(change).join("\n");
    let texts = [
        CLEAN.into(),
        format!("\u{feff}{CLEAN}\n\n"),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace("\n2", "\n  \n\n2") + ",,,\n",
        format!("Sales, by day\n\n{CLEAN}"),
        format!("Sales,,,\n,,,\n{CLEAN}"),
        format!("sep=,\n{CLEAN}"),
        lines(&|line| format!("{line},")),
        lines(&|line| line.replace(',', ", ").replace(",  ", ", ")),
        "id;name;price;day\n1;Zoë;1.234,5;02.01.2024\n2;\"Smith, \"\"J\"\"\";−0,25;25.03.2024\n3;;20\u{a0}000;31.12.2023".into(),
        "id \tname\tprice\tday\n 1\tZoë\t1,234.5\t1/2/2024\n2\tSmith, \"J\"\t-2.5e-1\t3/25/2024\n3\t\t20,000\tDec 31, 2023".into(),
        "\"id\"|\"name\"|\"price\"|\"day\"\n\"1\"|\"Zoë\"|\"1234.5\"|\"02/01/2024\"\n\"2\"|\"Smith, \"\"J\"\"\"|\"-.25\"|\"25/03/2024\"\n\"3\"|\"\"|\"20000\"|\"31 Dec 2023\"".into(),
    ];
    for text in &texts {
        assert_eq!(read(text, ""), READ, "{text}");
    }
    let utf16 = |text: &str, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect_vec();
    let windows = encoding_rs::WINDOWS_1252.encode(CLEAN).0.into_owned();
    for bytes in [
        utf16(&texts[1], u16::to_le_bytes),
        utf16(&texts[1], u16::to_be_bytes),
        utf16(CLEAN, u16::to_le_bytes),
        windows,
    ] {
        assert_eq!(read(bytes, ""), READ);
    }
}

#[test]
fn a_column_takes_the_type_of_all_its_cells() {
    let late = format!("a\n{}", "1\n".repeat(3000));
    assert!(
        read(format!("{late}2.5\n"), "").starts_with("a Float64: 1.0|")
            && read(format!("{late}x\n"), "").ends_with("|1|x")
    );
    for (cells, expected) in [
        ("TRUE\nfalse\nNA", "Boolean: true|false|NULL"),
        ("7\nn/a\n+8", "Int64: 7|NULL|8"),
        ("007\n12", "Utf8View: 007|12"),
        ("1\n9223372036854775808", "Decimal128(38, 0): 1|9223372036854775808"),
        ("1.234\nNaN\n-inf", "Float64: 1.234|NaN|-inf"),
        ("1,5\n2,25", "Float64: 1.5|2.25"),
        ("1e999\n1", "Utf8View: 1e999|1"),
        ("NA\n\"\"\n\"two\nlines\"\n x", "Utf8View: NA||two\nlines| x"),
        ("01/02/24", "Utf8View: 01/02/24"),
        ("2024-02-30", "Utf8View: 2024-02-30"),
        (
            "2024-01-02\n2024-01-02T03:04:05.5\n13/01/2024 1:02 PM",
            "Timestamp(µs): 2024-01-02T00:00:00|2024-01-02T03:04:05.500|2024-01-13T13:02:00",
        ),
        (
            "2024-01-02 03:04:05+01\n2024-01-02T03:04:05.000000001Z",
            "Timestamp(ns, \"UTC\"): 2024-01-02T02:04:05Z|2024-01-02T03:04:05.000000001Z",
        ),
    ] {
        assert_eq!(read(format!("a\n{cells}\n"), ""), format!("a {expected}"));
    }
    assert_eq!(read(",a,a,a_1\n0,1,,3\n", ""), "column1 Int64: 0; a Int64: 1; a_2 Null: NULL; a_1 Int64: 3");
}

#[test]
fn what_is_ambiguous_is_refused_until_an_option_settles_it() {
    for (text, refusal, option, expected) in [
        (
            "a\n01/02/2024\n",
            "\"01/02/2024\" on line 2 can be read in two ways; set the read option dates",
            "dates=dmy",
            "a Date32: 2024-02-01",
        ),
        ("a;b\n1.234;x\n", "decimal=point or decimal=comma", "decimal=comma", "a Int64: 1234; b Utf8View: x"),
        ("a,b\n\"1,234\",x\n", "decimal=point or decimal=comma", "decimal=comma", "a Float64: 1.234; b Utf8View: x"),
        ("1,x\n2,y\n", "header=true or header=false", "header=false", "column1 Int64: 1|2; column2 Utf8View: x|y"),
        (
            "Sales\nname,2023,2024\nx,1,2\n",
            "line 2 could be names",
            "header=true",
            "name Utf8View: x; 2023 Int64: 1; 2024 Int64: 2",
        ),
        ("a,b;c\nx,y;z\n", "set the read option separator", "separator=;", "a,b Utf8View: x,y; c Utf8View: z"),
        (
            "a,b\n1,2\n3,4\nend\n",
            "line 4: it has 1 cells where the first row has 2",
            "footer=1",
            "a Int64: 1|3; b Int64: 2|4",
        ),
        ("one,two\na,b,c\n1,2,3\n", "line 2: it has 3 cells", "skip=1", "a Int64: 1; b Int64: 2; c Int64: 3"),
    ] {
        assert!(read(text, "").contains(refusal), "{text}: {}", read(text, ""));
        assert_eq!(read(text, option), expected);
    }
    assert_eq!(read("a;b\n1.234;0,5\n", ""), "a Int64: 1234; b Float64: 0.5");
    assert_eq!(read("a,b\n1,-\n,\n", "text=a null=- empty-rows=keep"), "a Utf8View: 1|NULL; b Null: NULL|NULL");
    assert_eq!(
        read("1,,\n2,x,y\n", "header=false"),
        "column1 Int64: 1|2; column2 Utf8View: NULL|x; column3 Utf8View: NULL|y"
    );
    assert_eq!(read(b"a\n\xc4\xe0\n", "encoding=windows-1251"), "a Utf8View: Да");
}

#[test]
fn a_broken_file_is_refused_with_its_line() {
    for (bytes, words) in [
        (&b""[..], "it has no rows"),
        (b"a,b\n1,2\n3,\"x\n4,y\n", "line 3: a quote is never closed"),
        (b"a,b\n1,2\n3,\"x\"y\n", "line 3: text follows a closing quote"),
        (b"\"a,b\n1,2\n", "a quote in its first row"),
        (b"a,b\n1,2\n3,4,5\n6,7\n", "line 3: it has 3 cells"),
        (b"a\n\xc3\xa9\n\xe9\n", "line 3 is not valid UTF-8"),
        (b"\x1f\x8b\x08\0", "it is compressed"),
    ] {
        assert!(read(bytes, "").contains(words), "{words}: {}", read(bytes, ""));
    }
    assert!(read("# a remark\n".repeat(100_000) + CLEAN, "skip=100000").contains("its first MiB holds no whole row"));
}
