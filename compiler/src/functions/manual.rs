//! Writes the list in docs/functions.md from the entries, and checks that each can be called as it says.

use itertools::Itertools;

use super::signature::{Parameter, usage};
use super::{Entry, FAMILIES, entries};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/functions.md");
const START: &str = "<!-- From the registry. INSTA_UPDATE=always scripts/test writes this part again. -->\n";
const END: &str = "<!-- End of the registry's part. -->\n";

fn table(entries: impl Iterator<Item = &'static Entry>) -> String {
    let names = |entry: &Entry| match entry.names().skip(1).map(|name| format!("`{name}`")).join(", ") {
        others if others.is_empty() => format!("`{}`", entry.name()),
        others => format!("`{}` ({others})", entry.name()),
    };
    let mut table = String::from("| function | arguments | result |\n|---|---|---|\n");
    for ((arguments, manual), row) in &entries.chunk_by(|entry| (usage(entry.parameters), entry.manual)) {
        let arguments = if arguments.is_empty() { "none".into() } else { format!("`{arguments}`") };
        table += &format!("| {} | {arguments} | {manual} |\n", row.map(names).join(", "));
    }
    table
}

#[test]
fn the_page_lists_the_entries() {
    let page = std::fs::read_to_string(PAGE).unwrap();
    let (before, after) = (page.split_once(START).unwrap().0, page.split_once(END).unwrap().1);
    let mut tables =
        FAMILIES.iter().map(|(title, files)| format!("\n### {title}\n\n{}", table(files.iter().copied().flatten())));
    let wanted = [before, START, &tables.join(""), "\n", END, after].concat();
    if std::env::var("INSTA_UPDATE").is_ok_and(|update| update == "always") {
        return std::fs::write(PAGE, wanted).unwrap();
    }
    assert!(page == wanted, "docs/functions.md has drifted from the entries: run again with INSTA_UPDATE=always");
}

#[test]
fn no_two_functions_share_a_name() {
    assert_eq!(entries().flat_map(Entry::names).duplicates().collect_vec(), [""; 0]);
}

#[cfg(feature = "sql")]
#[test]
fn each_scalar_function_takes_its_listed_arguments() {
    use crate::frontend::bind_sql;
    use crate::frontend::tests::Tables;

    let sample = |parameter: &Parameter| match parameter.name {
        "text" | "json" | "other" | "string" | "characters" | "filling" | "old" | "new" | "separator" => "word",
        "time" | "timestamp" | "origin" | "from" | "to" => "local",
        "part" | "pattern" | "format" => "'day'",
        "interval" | "width" => "INTERVAL '1' HOUR",
        "template" => "'YYYY'",
        "condition" => "true",
        "zone" => "'Europe/Paris'",
        "$list" => "$list",
        "encoding" => "'hex'",
        "after" | "group" => "0",
        "list" | "positions" | "keys" | "values" => "[1, 2]",
        "lists" => "[[1, 2]]",
        "map" => "MAP {1: 2}",
        "entries" => "[{'key': 1, 'value': 2}]",
        "struct" => "{'sum': 1}",
        "name" => "'sum'",
        "name := x" => "a := 1",
        "lambda" => "x -> x > 1",
        "null_text" => "word",
        literal @ ("'DESC'" | "'NULLS FIRST'") => literal,
        "1" => "1",
        "flags" => "'i'",
        _ => "2",
    };
    let failure = |(entry, name): (&Entry, &str)| {
        let takes_lists = entry.parameters.first().is_some_and(|first| first.name == "list");
        let sample = |it: &Parameter| match (entry.name(), it.name) {
            ("to_timestamp", "x") => "word",
            ("age", _) => "local",
            ("list_bool_and" | "list_bool_or", _) => "[true]",
            ("list_reduce", "lambda") => "(a, b) -> a + b",
            ("list_aggregate", "name") => "'string_agg'",
            ("list_aggregate", "separator") => "'-'",
            (_, "other") if takes_lists => "[2, 3]",
            _ => sample(it),
        };
        let call = format!("\"{name}\"({})", entry.parameters.iter().map(sample).join(", "));
        bind_sql(&format!("SELECT {call} IS NULL FROM m"), &Tables).err().map(|error| format!("{call}: {error}"))
    };
    let all =
        entries().filter(|entry| entry.is_scalar()).flat_map(|entry| entry.names().map(move |name| (entry, name)));
    assert_eq!(all.filter_map(failure).join("\n"), "");
}
