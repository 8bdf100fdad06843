//! CSV and JSON in small blocks, which threads or a GPU take apart, against the same text read from start to end.

use std::fmt::Write;
use std::sync::LazyLock;

use planfuse::internals::{Stress, stressed_beside};

use super::*;

tests![
    text_in_blocks_reads_as_in_one_pass,
    text_in_blocks_needs_no_host_if_it_is_plain,
    text_in_blocks_may_change_its_type_last,
    text_in_blocks_names_the_line_of_a_fault,
];

fn session(block_bytes: u64, caches_columns: bool) -> Session {
    let stress = Stress { text_block_bytes: Some(block_bytes), scan_bytes: Some(4000), ..Default::default() };
    static KERNELS: LazyLock<Session> = LazyLock::new(|| Mode::named("streamed").session());
    stressed_beside(&KERNELS, Session::builder().column_cache(caches_columns), stress)
}

struct Random(u64);

impl Random {
    fn below(&mut self, end: u64) -> u64 {
        self.0 += 1;
        noise(self.0) % end
    }

    fn pick<'a>(&mut self, items: &[&'a str]) -> &'a str {
        items[self.below(items.len() as u64) as usize]
    }

    fn digits(&mut self, most: u64) -> u64 {
        let end = 10_u64.pow(1 + self.below(most) as u32);
        self.below(end)
    }

    fn date(&mut self) -> String {
        let year = if self.below(40) == 0 { self.below(10_000) } else { 1896 + self.below(210) };
        let month = 1 + self.below(12);
        let days = [
            31,
            28 + u64::from(year % 400 == 0 || (year % 4 == 0 && year % 100 != 0)),
            31,
            30,
            31,
            30,
            31,
            31,
            30,
            31,
            30,
            31,
        ];
        let last = days[month as usize - 1];
        format!("{year:04}-{month:02}-{:02}", if self.below(3) == 0 { last } else { 1 + self.below(last) })
    }

    fn time(&mut self, zones: &[&str]) -> String {
        let clock = format!("{:02}:{:02}:{:02}", self.below(24), self.below(60), self.below(60));
        let fraction = if self.below(200) == 0 { ".123456789" } else { self.pick(&["", "", ".5", ".250", ".000001"]) };
        format!("{}{}{clock}{fraction}{}", self.date(), self.pick(&[" ", "T"]), self.pick(zones))
    }

    /// A cell of one of [`KINDS`], and whether JSON has it without quotes.
    fn plain(&mut self, kind: u64) -> (String, bool) {
        let sign = self.pick(&["", "", "-"]);
        let double = f64::from_bits(self.below(1 << 52) | (1023 - 20 + self.below(60)) << 52);
        let any_double = f64::from_bits(self.below(1 << 52) | (300 + self.below(1400)) << 52);
        let text = match kind {
            0 => format!("{sign}{}", self.digits(6)),
            1 => format!("{sign}{}", self.below(1 << 63)),
            2 => format!("{sign}{}.{:02}", self.digits(9), self.below(100)),
            3 => format!("{sign}{double}"),
            4 => format!("{sign}{any_double:e}"),
            5 => format!("{}.{:03}", 1 + self.digits(2), self.below(1000)),
            6 => self.pick(&["true", "false"]).into(),
            7 => self.date(),
            8 => self.time(&[""]),
            9 => self.time(&["Z", "+01", "-0330", "+05:45"]),
            10 => self.pick(&["a", "Zoë", "日本", "😀 x", "plain words that are longer", "back\\slash"]).into(),
            _ => self.pick(&["a,b;c", "say \"hi\"", "\"", "two\nlines", "1,2\n3,4\n5,6", "tab\t", "\r\n", "x"]).into(),
        };
        (text, kind <= 6)
    }

    /// A cell that may change its column's type, or make it an error.
    fn odd(&mut self) -> (String, bool) {
        let literals = ["1.5", "-0", "1e5", "2E3", "1.234", "NaN", "9007199254740993", "0.1234567890123456789", "true"];
        let more = ["9223372036854775808", "-9223372036854775808", "1e400", "4.9e-324", "12345678901234567.5"];
        let texts = [
            "007",
            "1,5",
            "1,234",
            " 5",
            "5.",
            ".5",
            "+5",
            "(5)",
            "TBD",
            "NA",
            "null",
            "–",
            "nan",
            "inf",
            "TRUE",
            "",
            " ",
            "2023-02-29",
            "2024-13-01",
            "31/01/2024",
            "2024-01-31 24:00:00",
            "2024-01-31T10:00",
            "0000-00-00",
            "2024-01-31 10:00:00+25",
            "2024-01-31T10:00:00.1234567891",
            "#N/A",
            "# no",
            "-999",
            "c0",
        ];
        match self.below(3) {
            0 => (self.pick(&[&literals[..], &more].concat()).into(), true),
            _ => (self.pick(&texts).into(), false),
        }
    }
}

const KINDS: u64 = 12;

/// A file's extension and text. One cell in so many is odd, and so is one row.
fn random_text(
    random: &mut Random,
    is_json: bool,
    kinds: &[u64],
    rows: u64,
    odd_one_in: u64,
) -> (&'static str, String) {
    let quotes_all = random.below(6) == 0;
    let (separator, line_end) = (random.pick(&[",", ",", ",", "\t", ";"]), random.pick(&["\n", "\n", "\r\n"]));
    let in_csv = |text: &str| match quotes_all || text.contains([',', ';', '\t', '"', '\n']) {
        true => format!("\"{}\"", text.replace('"', "\"\"")),
        false => text.into(),
    };
    let header = (0..kinds.len()).map(|column| in_csv(&format!("c{column}"))).join(separator);
    let (mut text, mut sum) = (if is_json { String::new() } else { format!("{header}{line_end}") }, 0);
    for row in 0..rows {
        let mut cells = vec![];
        for (column, &kind) in kinds.iter().enumerate() {
            let (cell, is_literal) = if random.below(odd_one_in) == 0 { random.odd() } else { random.plain(kind) };
            let is_null = row > 3 && column > 0 && random.below(8) == 0;
            sum += if column == 0 { cell.parse::<i32>().map_or(0, i64::from) } else { 0 };
            let quoted = serde_json::to_string(&cell).unwrap();
            let escaped = if random.below(2) == 0 {
                quoted.replace('😀', "\\ud83d\\uDE00").replace('ë', "\\u00eb").replace('日', "\\u65e5")
            } else {
                quoted
            };
            match (is_json, is_null) {
                (true, true) if random.below(2) == 0 => {}
                (true, true) => cells.push(format!("\"c{column}\":null")),
                (true, false) => cells.push(format!("\"c{column}\": {}", if is_literal { cell } else { escaped })),
                (false, _) => cells.push(in_csv(if is_null { "" } else { &cell })),
            }
        }
        if is_json {
            let turn = if row > 0 && random.below(5) == 0 { random.below(cells.len() as u64) } else { 0 };
            cells.rotate_left(turn as usize);
            if random.below(odd_one_in) == 0 {
                cells.push(
                    random
                        .pick(&[
                            "\"late\":1",
                            "\"c0\":null",
                            "\"C0\":3",
                            "\"c0\":tru",
                            "\"c0\":\"\\ud800\"",
                            "\"c1\":[1,{\"}\":2}]",
                        ])
                        .into(),
                );
            }
            write!(text, "{{{}}}{line_end}", cells.join(", ")).unwrap();
        } else {
            write!(text, "{}{line_end}", cells.join(separator)).unwrap();
        }
        if random.below(odd_one_in) == 0 {
            let blank_row = separator.repeat(kinds.len() - 1);
            text +=
                &(random.pick(&["", "", " ", "# note", "5\" x", "1,2,3,4,5,6,7,8", &header, &blank_row]).to_owned()
                    + line_end);
        }
    }
    match random.below(8) {
        0 if !is_json && odd_one_in < u64::MAX => write!(
            text,
            "{sum}{}",
            format!("{separator}Total").repeat(kinds.len().min(2) - 1)
                + &separator.repeat(kinds.len().saturating_sub(2))
        )
        .unwrap(),
        1 => text.truncate(text.len() - line_end.len()),
        2 => text += line_end,
        _ => {}
    }
    (if is_json { "jsonl" } else { "csv" }, text)
}

/// The types and values of a query, or its error. Doubles are printed with all their digits.
fn outcome(session: &Session, sql: &str, context: &ExecutionContext) -> (String, Metrics) {
    let answer = |query: Query| {
        let (rows, metrics) = run(&query, context)?;
        Ok((format!("{:?}: {rows}", query.schema().fields().iter().map(|it| it.data_type()).collect_vec()), metrics))
    };
    session.sql(sql).and_then(answer).unwrap_or_else(|error| (error.to_string(), Metrics::default()))
}

fn text_in_blocks_reads_as_in_one_pass(context: &ExecutionContext) -> Outcome {
    let (folder, whole, cpu) = (tempdir()?, session(1 << 30, false), ExecutionContext::cpu());
    let in_blocks = [session(700, false), session(2000, false), session(1500, true)];
    let (mut answers, mut tallied) = (0, 0);
    let seeds = crate::differential::chosen_seeds().unwrap_or(0..120);
    for seed in seeds.clone() {
        let mut random = Random(seed << 32);
        // Few different tables, since each has kernels of its own.
        let kinds = [&[0, 11][..], &[0, 3], &[2, 7], &[1, 4, 10], &[5, 0], &[8, 9], &[6, 11], &[10]][seed as usize % 8];
        // A column is taken for text only after a thousand cells.
        let rows = if kinds.iter().any(|&kind| kind >= 10) { 1700 } else { 30 + random.below(200) };
        let odd_one_in = [u64::MAX, 3 * rows, rows][random.below(3) as usize];
        let (extension, text) = random_text(&mut random, seed % 3 == 0, kinds, rows, odd_one_in);
        let path = folder.path().join(format!("{seed}.{extension}"));
        std::fs::write(&path, &text)?;
        let table = match random.below(6) {
            0 => Table::from(&path).with_option("null", "-999")?,
            1 => Table::from(&path).with_option("footer", "2")?,
            _ => Table::from(&path),
        };
        let session = &in_blocks[if seed % 16 == 0 { 2 } else { random.below(2) as usize }];
        [&whole, session].iter().try_for_each(|session| session.register("t", table.clone()))?;
        let (expected, _) = outcome(&whole, "SELECT * FROM t", &cpu);
        let (found, metrics) = outcome(session, "SELECT * FROM t", context);
        tallied += u64::from(metrics.device_surveyed_pieces > 0);
        let difference = expected.split("; ").zip(found.split("; ")).find(|(expected, found)| expected != found);
        assert!(found == expected, "seed {seed}: {difference:?} in\n{text}");
        answers += u64::from(expected.starts_with('['));
    }
    assert!(2 * answers > seeds.end - seeds.start, "only {answers} files are sound");
    assert_eq!(3 * tallied > answers, has_decoders(context), "a GPU has surveyed {tallied} of {answers}");
    Ok(())
}

fn text_in_blocks_needs_no_host_if_it_is_plain(context: &ExecutionContext) -> Outcome {
    let (folder, whole, kinds) = (tempdir()?, session(1 << 30, false), (0..KINDS).collect_vec());
    for seed in 0..3 {
        let (extension, text) = random_text(&mut Random(seed << 32), seed % 2 == 1, &kinds, 2000, u64::MAX);
        let (path, session) = (folder.path().join(format!("{seed}.{extension}")), session(8000, seed == 2));
        std::fs::write(&path, text)?;
        [&whole, &session].iter().try_for_each(|session| session.register("t", &path))?;
        let (found, metrics) = outcome(&session, "SELECT * FROM t", context);
        assert!(
            found.starts_with('[') && found == outcome(&whole, "SELECT * FROM t", &ExecutionContext::cpu()).0,
            "{found:.300}"
        );
        assert_eq!(
            (metrics.host_decoded_columns, metrics.device_surveyed_pieces > 3),
            (0, has_decoders(context)),
            "seed {seed}"
        );
    }
    Ok(())
}

fn numbers_then(last_rows: &str) -> String {
    format!("n,m\n{}{last_rows}", (1..=500).map(|row| format!("{row},{}\n", row % 7)).join(""))
}

fn text_in_blocks_may_change_its_type_last(context: &ExecutionContext) -> Outcome {
    let folder = tempdir()?;
    let json = format!("{}{{\"n\": 1, \"late\": 7}}", "{\"n\": 1}\n".repeat(300));
    let cases = [
        ("a.csv", numbers_then("0.5,1"), "SELECT sum(n) FROM t", "[Float64]: 125250.5"),
        ("b.csv", numbers_then("007,1"), "SELECT min(n) FROM t", "[Utf8View]: 007"),
        ("c.csv", numbers_then("x,1"), "SELECT max(upper(n)) FROM t", "[Utf8View]: X"),
        ("d.csv", numbers_then("125250,Total"), "SELECT count(*) FROM t WHERE m < 7", "[Int64]: 500"),
        (
            "g.csv",
            format!("n,m\n\"1,234,567\",1\n{}\"1,234\",1\nTBD,1", "12,1\n".repeat(300)),
            "SELECT max(n) FROM t",
            "[Utf8View]: TBD",
        ),
        ("e.jsonl", json.clone(), "SELECT max(late) FROM t", "[Int64]: 7"),
        ("f.jsonl", json, "SELECT * FROM t LIMIT 1", "[Int64, Int64]: 1 NULL"),
    ];
    for (name, text, sql, expected) in cases {
        let (path, session) = (folder.path().join(name), session(200, false));
        std::fs::write(&path, text)?;
        session.register("t", &path)?;
        assert_eq!(outcome(&session, sql, context).0, expected, "{name}");
        // The schema is the true one before any run, and a query keeps its table when the name gets another.
        session.register("t", &path)?;
        let query = session.sql(sql)?;
        session.register("t", numbers([1]))?;
        let types = format!("{:?}: ", query.schema().fields().iter().map(|it| it.data_type()).collect_vec());
        assert_eq!(types + &run(&query, context)?.0, expected, "{name}");
    }
    Ok(())
}

fn text_in_blocks_names_the_line_of_a_fault(context: &ExecutionContext) -> Outcome {
    let (folder, session, more) = (tempdir()?, session(200, false), "1,2\n".repeat(200));
    let cases: [(&[u8], _); 3] = [
        (b"1,2,3\n", "line 502: it has 3 cells"),
        (b"\xc3\xab\xc3\xab\xff,2\n", "line 502 is not valid UTF-8"),
        (b"\"1,2\n", "502"),
    ];
    for (number, (row, expected)) in cases.into_iter().enumerate() {
        let path = folder.path().join(format!("{number}.csv"));
        std::fs::write(&path, [numbers_then("").as_bytes(), row, more.as_bytes()].concat())?;
        session.register("t", Table::from(path).with_option("escape", "quote")?)?;
        let (found, _) = outcome(&session, "SELECT count(*) FROM t", context);
        assert!(found.contains(expected), "{found}");
    }
    Ok(())
}
