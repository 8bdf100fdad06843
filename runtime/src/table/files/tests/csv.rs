//! The layout of a CSV file: its encoding, its quotes, and what stands above and below its table.

use std::io::Write;

use super::*;

const CLEAN: &str =
    "id,name,price,day\n1,Zoë,1234.5,2024-01-02\n2,\"Smith, \"\"J\"\"\",-0.25,2024-03-25\n3,,20000,2023-12-31\n";
const READ: &str = "id Int64: 1|2|3; name Text: Zoë|Smith, \"J\"|NULL; price Float64: 1234.5|-0.25|20000.0; \
                    day Date32: 2024-01-02|2024-03-25|2023-12-31";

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
fn what_is_ambiguous_is_refused_until_an_option_settles_it() {
    for (text, refusal, option, expected) in [
        (
            "a\n01/02/2024\n",
            "\"01/02/2024\" on line 2 can be read in two ways; set the read option dates",
            "dates=dmy",
            "a Date32: 2024-02-01",
        ),
        ("a;b\n1.234;x\n", "decimal=point or decimal=comma", "decimal=comma", "a Int64: 1234; b Text: x"),
        ("a,b\n\"1,234\",x\n", "decimal=point or decimal=comma", "decimal=comma", "a Float64: 1.234; b Text: x"),
        ("0,1\n2,5\n", "header=true or header=false", "header=false", "column1 Int64: 0|2; column2 Int64: 1|5"),
        ("Sales\nname,2023\nx,1\n", "line 2 could be names", "header=true", "name Text: x; 2023 Int64: 1"),
        ("a,b;c\nx,y;z\n", "set the read option separator", "separator=;", "a,b Text: x,y; c Text: z"),
        (
            "a,b\n1,2\n3,4\nend\n",
            "line 4: it has 1 cells where the first row has 2",
            "footer=1",
            "a Int64: 1|3; b Int64: 2|4",
        ),
        ("one,two\na,b,c\n1,2,3\n", "set the read option skip=1", "skip=1", "a Int64: 1; b Int64: 2; c Int64: 3"),
    ] {
        assert!(read(text, "").contains(refusal), "{text}: {}", read(text, ""));
        assert_eq!(read(text, option), expected);
    }
    assert_eq!(read("a;b\n1.234;0,5\n", ""), "a Int64: 1234; b Float64: 0.5");
    assert_eq!(read("a,b\n1,-\n,\n", "text=a null=- empty-rows=keep"), "a Text: 1|NULL; b Null: NULL|NULL");
    assert_eq!(read("1,,\n2,x,y\n", "header=false"), "column1 Int64: 1|2; column2 Text: NULL|x; column3 Text: NULL|y");
    assert_eq!(read(b"a\n\xc4\xe0\n", "encoding=windows-1251"), "a Text: Да");
}

#[test]
fn a_broken_file_is_refused_with_its_line() {
    for (bytes, words) in [
        (&b"a,b\n1,2\n3,\"cut sho"[..], "line 3: a quote is never closed"),
        (b"a,b\n1,2\n3,\"x\"y,z\n4,5\n", "line 3: text follows a closing quote"),
        (b"\"a,b", "a quote in its first row"),
        (b"a,b\n1,2\n3,4,5\n6,7\n", "line 3: it has 3 cells"),
        (b"a\n\xc3\xa9\n\xe9\n", "line 3 is not valid UTF-8"),
        (b"\x1f\x8b\x08\0", "cannot be read as gzip"),
        (b"PK\x03\x04", "it is a workbook"),
    ] {
        assert!(read(bytes, "").contains(words), "{words}: {}", read(bytes, ""));
    }
    assert!(read("# a remark\n".repeat(100_000) + CLEAN, "skip=100000").contains("its first MiB holds no whole row"));
}

#[test]
fn text_is_unpacked_and_decoded() {
    let gzip = |text: &[u8]| {
        let mut packer = flate2::write::GzEncoder::new(vec![], flate2::Compression::fast());
        packer.write_all(text).unwrap();
        packer.finish().unwrap()
    };
    let zstd = |text: &[u8]| zstd::encode_all(text, 1).unwrap();
    let (start, end) = CLEAN.as_bytes().split_at(30);
    let windows = encoding_rs::WINDOWS_1252.encode(CLEAN).0;
    check([
        (read_folder(&[("t.csv.gz", [gzip(start), gzip(end)].concat())], ""), READ),
        (read_folder(&[("t.CSV.zst", [zstd(start), zstd(end)].concat())], ""), READ),
        (read_folder(&[("t.csv", gzip(&windows))], ""), READ),
        (read_folder(&[("a.json.gz", gzip(b"{\"n\": 1}")), ("b.jsonl.zstd", zstd(b"{\"n\": 2}"))], ""), "n Int64: 1|2"),
        (read(&gzip(CLEAN.as_bytes())[..50], ""), "!cannot be read as gzip"),
        (read(&zstd(CLEAN.as_bytes())[..50], ""), "!cannot be read as zstd"),
        (read(b"a\n\x81\x20\n", "encoding=shift_jis"), "!line 2 is not valid Shift_JIS"),
    ]);
    for (encoding, words) in [
        (encoding_rs::WINDOWS_1252, "café"),
        (encoding_rs::WINDOWS_1252, "£5 or €6"),
        (encoding_rs::WINDOWS_1252, "São Paulo and Málaga"),
        (encoding_rs::WINDOWS_1252, "Søren Ærø"),
        (encoding_rs::WINDOWS_1252, "Müller José Zoë François São Paulo Straße Muñoz “café” – 5 €"),
        (encoding_rs::WINDOWS_1251, "Нижний Новгород и Екатеринбург"),
        (encoding_rs::SHIFT_JIS, "東京都のお客様からのご注文です"),
    ] {
        assert_eq!(read(encoding.encode(&format!("a\n{words}\n")).0, ""), format!("a Text: {words}"));
    }
    let polish = encoding_rs::WINDOWS_1250.encode("a\nŁódź Gdańsk Wrocław Częstochowa książka ilość\n").0;
    check([(read(polish, ""), "!could be in windows-1250 or windows-1252")]);
}

#[test]
fn quotes_may_be_escaped_by_backslashes_or_not_at_all() {
    check_csv(&[
        ("n,s\n1,\"a \\\"b\\\", c\"\n2,\"d\\\\e\\f\"\n", "", "n Int64: 1|2; s Text: a \"b\", c|d\\e\\f"),
        ("n,s\n1,\"5\\\"\"\n2,\"x\"\n", "", "n Int64: 1|2; s Text: 5\"|x"),
        ("n,s\n1,\"C:\\tmp\\\"\n2,\"\\\\host\"\n", "", "n Int64: 1|2; s Text: C:\\tmp\\|\\\\host"),
        ("n,s\n1,a \\\"b\\\"\n2,\"c,d\"\n", "", "n Int64: 1|2; s Text: a \"b\"|c,d"),
        ("s,n\na\\,b,1\nc\\\\,2\n", "", "s Text: a,b|c\\; n Int64: 1|2"),
        ("n\ts\n1\t{\"k\": \"\\\"\"}\n", "", "n Int64: 1; s Text: {\"k\": \"\\\"\"}"),
        ("n,s\n1,\"a\\\\b\"\n", "escape=backslash", "n Int64: 1; s Text: a\\b"),
        ("n,s\n1,\"Go\" again\n2,\"a,b\"\n3,\"open\n4,x\n", "", "n Int64: 1|2|3|4; s Text: \"Go\" again|a,b|\"open|x"),
        ("n,s\n1,\"a \"b\" c, d\"\n2,\"9\" nail\"\n", "", "n Int64: 1|2; s Text: a \"b\" c, d|9\" nail"),
        ("n\ts\n1\t\"Go\" again\n2\t\"Whole\"\n", "", "n Int64: 1|2; s Text: \"Go\" again|\"Whole\""),
        ("n\t\"s\" in m\n1\t2\n", "", "n Int64: 1; \"s\" in m Int64: 2"),
        ("n\ts\n1\t\"open\n2\tx\n3\t8\"\n", "", "n Int64: 1|2|3; s Text: \"open|x|8\""),
        ("n\ts\n1\t\"two\nlines\"\n", "", "n Int64: 1; s Text: two\nlines"),
        ("n,s\n1,\"open\n2,8\"\n", "", "!the quote on line 2 could be text"),
        ("n,s\n1,\"open\n2,8\"\n", "quote=none", "n Int64: 1|2; s Text: \"open|8\""),
        ("n,s\n1,\"open\n2,8\"\n", "quote=\"", "n Int64: 1; s Text: open\n2,8"),
        ("n,s\n1,\"1 High St\nLeeds, UK\"\n", "", "n Int64: 1; s Text: 1 High St\nLeeds, UK"),
        ("n,s\n1,\"a\\\"b\\\nc\"\n2,\\N\n", "", "n Int64: 1|2; s Text: a\"b\nc|NULL"),
        ("n,s\n1,'a,''b'''\n", "quote='", "n Int64: 1; s Text: a,'b'"),
    ]);
}

#[test]
fn comments_and_details_are_not_rows() {
    let plain = "t Int64: 1|2; v Float64: 0.5|1.5";
    check_csv(&[
        ("# by Ann, 2024\n# it's \"raw\nt,v\n1,0.5\n# pause, then on\n2,1.5\n#end", "", plain),
        ("#probe,roof\n#a;b;c\nt,v\n1,0.5\n2,1.5\n", "", plain),
        ("// made by a script, nightly\nt,v\n1,0.5\n2,1.5\n", "", plain),
        ("%a,b\nt,v\n1,0.5\n%3,4\n2,1.5\n", "comment=%", plain),
        ("t,v\n1,0.5\nt,v\n2,1.5\n", "", plain),
        ("# note\n# t,v\n1,0.5\n", "", "# t Int64: 1; v Float64: 0.5"),
        ("#,colour\n1,#fff\n", "", "# Int64: 1; colour Text: #fff"),
        ("tag,n\n#red,1\n# 2 pencil,2\n", "", "tag Text: #red|# 2 pencil; n Int64: 1|2"),
        ("# name,town\nAnn,Oslo\nBo,Rome\n", "", "# name Text: Ann|Bo; town Text: Oslo|Rome"),
        ("# by Ann, at home\nname,town\nBo,Rome\n", "", "name Text: Bo; town Text: Rome"),
        ("# name, town\nAnn, Oslo\n", "", "# name Text: Ann; town Text: Oslo"),
        ("#by Ann, at home\nname,town\nBo,Rome\n", "", "name Text: Bo; town Text: Rome"),
        ("d,n\n2024-05-06,1\n#####,2\n2024-05-07,3\n", "text=d", "d Text: 2024-05-06|#####|2024-05-07; n Int64: 1|2|3"),
        ("tag,n,m\n#a,1,2\n#b,2\n#c,3,4\n", "", "!line 3: it has 2 cells"),
        (",a,b\r\r\nx,p,q\r\r\ny,r,s\r\r\n", "", "column1 Text: x|y; a Text: p|r; b Text: q|s"),
        ("Source,Census\n\nland,2023,2024\nx,1,2\n", "", "land Text: x; 2023 Int64: 1; 2024 Int64: 2"),
        ("# a,b\nx,y\n", "comment=none", "# a Text: x; b Text: y"),
        (
            "Owner;Ann\nIBAN;X1\nFrom;1.2.2024\n\nn;who;eur\n7;Bo;1,5\n",
            "",
            "n Int64: 7; who Text: Bo; eur Float64: 1.5",
        ),
        ("Owner,Ann,\nBank,X1,\n,,\nn,who,eur\n7,Bo,1.5\n", "", "n Int64: 7; who Text: Bo; eur Float64: 1.5"),
        ("Owner,Ann\nBank,X1\n\nt,v\n1,0.5\n2,1.5\n", "", "!set the read option skip=3"),
        ("t,v\ns,mV\n1,0.5\n2,1.5\n", "", "!line 2 looks like a second row of the header"),
        ("t,v\ns,mV\n1,0.5\n2,1.5\n", "header-rows=2", plain),
    ]);
}

#[test]
fn a_first_row_of_values_is_not_a_header() {
    check_csv(&[
        ("1,x\n2,y\n", "", "column1 Int64: 1|2; column2 Text: x|y"),
        ("Ann,10,20\nBo,30,40\n", "", "column1 Text: Ann|Bo; column2 Int64: 10|30; column3 Int64: 20|40"),
        ("01067;1,5\n10115;2,5\n", "", "column1 Text: 01067|10115; column2 Float64: 1.5|2.5"),
        ("2024-05-06,NA\n2024-05-07,3\n", "", "column1 Date32: 2024-05-06|2024-05-07; column2 Int64: NULL|3"),
        ("7\n8\n", "", "column1 Int64: 7|8"),
        ("7,,\n8,x,y\n", "", "column1 Int64: 7|8; column2 Text: NULL|x; column3 Text: NULL|y"),
        ("land,2023,2024\nx,1,2\n", "", "land Text: x; 2023 Int64: 1; 2024 Int64: 2"),
        ("land,2024-05-06\nx,1\n", "", "land Text: x; 2024-05-06 Int64: 1"),
        ("n,5\n1,2\n", "", "n Int64: 1; 5 Int64: 2"),
        (",0\na,15\nb,35\n", "", "column1 Text: a|b; 0 Int64: 15|35"),
        ("field,missing\nage,17\n", "", "field Text: age; missing Int64: 17"),
        ("id,inf\n1,2\n", "", "id Int64: 1; inf Int64: 2"),
        ("land,2023,2024\nx,1950,2\n", "", "land Text: x; 2023 Int64: 1950; 2024 Int64: 2"),
        ("sex,0,1\nf,81,233\n", "", "!could be names or values"),
        ("shoe,36,38,40\nx,5,3,9\n", "", "!could be names or values"),
        ("k,0.25,0.5,0.75\nx,1.5,2.5,7.5\n", "", "!could be names or values"),
        ("Ann,NA,NA\nBo,3,4\n", "", "!could be names or values"),
        ("Ann,,\nBo,3,4\nCy,5,6\n", "", "!could be names or values"),
        ("shop,1,2,3\nx,5,3,9\n", "", "!could be names or values"),
        (",a,a,a_1\n0,1,,3\n", "", "column1 Int64: 0; a Int64: 1; a_2 Null: NULL; a_1 Int64: 3"),
    ]);
}

#[test]
fn a_name_may_be_repeated_thousands_of_times() {
    let text = ["q"; 5000].join(",");
    assert!(read(text, "").ends_with("q_4998 Null: ; q_4999 Null: "));
}

#[test]
fn a_total_is_not_a_row() {
    let two = "k Text: a|b; n Int64: 4|7";
    check_csv(&[
        ("k,n\na,4\nb,7\nGrand Total:,11\n\n", "", two),
        ("k,n\na,4\nb,7\nИтого,11\n", "", two),
        (&format!("k,n\na,4\nb,7\n{:2000},11\n", "Total"), "", two),
        ("k,n\na,4\nb,7\nTotal,11\n", "footer=0", "k Text: a|b|Total; n Int64: 4|7|11"),
        ("d,n\n2024-05-06,4\n2024-05-07,7\nHamı,11\n", "", "d Date32: 2024-05-06|2024-05-07; n Int64: 4|7"),
        ("k;x\na;1,25\nb;1.000,10\n;1.001,35\n", "", "k Text: a|b; x Float64: 1.25|1000.1"),
        ("k,n,m\na,4,10\nb,7,25\nc,1,90\nHamı,12,125\n", "", "k Text: a|b|c; n Int64: 4|7|1; m Int64: 10|25|90"),
        ("k,n\na,4\nb,7\nc,2\nHamı,13\n", "", "!line 5 could be a total or a note; set the read option footer=1"),
        ("k,n\na,4\nb,7\nTotal,11\nMean,5.5\n", "", "!footer=2"),
        ("k,n\na,4\nb,7\nTotal,11\nMean,5.5\n", "footer=2", two),
        ("k,p\na,$4\nb,$7\nTotal,$11\n", "", "!footer=1"),
        ("n,k\n4,a\n7,b\nSource: the shop,\n", "", "!footer=1"),
        ("k,n\nTotal,11\na,4\nb,7\n", "", "!header-rows=2"),
        ("k,n,m\na,1,10\nb,2,20\nc,3,30\n", "", "k Text: a|b|c; n Int64: 1|2|3; m Int64: 10|20|30"),
        ("k,n\nShell,30\nBP,20\nTotal,21\n", "", "k Text: Shell|BP|Total; n Int64: 30|20|21"),
        ("k,n\na,4\nb,7\nMontant total,11\n", "", two),
        ("k,n,m\na,3,120\nb,5,200\nHamı,8,320\n", "", "!footer=1"),
        ("n,k\n1,a\n2,b\n3,\n", "", "n Int64: 1|2|3; k Text: a|b|NULL"),
        ("n,k\n1,some\n2,few\n3,all\n", "", "n Int64: 1|2|3; k Text: some|few|all"),
        ("k,n\nAlien,1990\nTotal Recall,1990\n", "", "!footer=0"),
        ("k,x\na,inf\nb,1\nc,2\nd,3\n", "", "k Text: a|b|c|d; x Float64: inf|1.0|2.0|3.0"),
        ("k,n\na,4\nb,7\n合　計,11\n", "", two),
        ("k,n\na,4\nb,open\nc,7\nTotal,11\n", "", "k Text: a|b|c; n Text: 4|open|7"),
        (
            "k,t,n,x\nOats,a,1,2.5\nRice,b,3,1.5\nAll Bran,c,4,3.5\n",
            "",
            "k Text: Oats|Rice|All Bran; t Text: a|b|c; n Int64: 1|3|4; x Float64: 2.5|1.5|3.5",
        ),
        ("k,n,x\na,1,2.5\nb,1,1.5\nTotal Wine,2,9.5\n", "", "!footer=0"),
        ("k,n,t\na,3,x\nb,5,y\nAll Spice,30,\n", "", "k Text: a|b|All Spice; n Int64: 3|5|30; t Text: x|y|NULL"),
        ("k,n\na,0\nb,0\nc,0\nd,0\n", "", "k Text: a|b|c|d; n Int64: 0|0|0|0"),
    ]);
}
