//! Keeps docs/functions.md, the registry and the translation in step.

use itertools::Itertools;

use super::{AGGREGATES, SCALARS, WINDOWS, names};
use crate::Error;
use crate::frontend::bind_sql;
use crate::frontend::binder::function_name;
use crate::frontend::tests::Tables;

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/functions.md");
const START: &str = "<!-- From the registry. INSTA_UPDATE=always scripts/test writes this part again. -->\n";
const END: &str = "<!-- End of the registry's part. -->\n";

fn tables() -> String {
    let function = |names: &str| {
        let mut names = names.split('/').map(|name| format!("`{name}`"));
        let (main, others) = (names.next().unwrap(), names.join(", "));
        if others.is_empty() { main } else { format!("{main} ({others})") }
    };
    let topics = SCALARS.iter().chain(AGGREGATES).chain(WINDOWS).map(|(title, entries)| {
        let rows = entries.iter().map(|(names, arguments, _, meaning)| {
            let arguments = if arguments.is_empty() { "none".into() } else { format!("`{arguments}`") };
            format!("| {} | {arguments} | {meaning} |\n", names.split(' ').map(function).join(", "))
        });
        format!("\n### {title}\n\n| function | arguments | result |\n|---|---|---|\n{}", rows.format(""))
    });
    topics.collect::<String>() + "\n"
}

#[test]
fn the_page_lists_the_registry() {
    let page = std::fs::read_to_string(PAGE).unwrap();
    let (before, after) = (page.split_once(START).unwrap().0, page.split_once(END).unwrap().1);
    let wanted = [before, START, &tables(), END, after].concat();
    if std::env::var("INSTA_UPDATE").is_ok_and(|update| update == "always") {
        return std::fs::write(PAGE, wanted).unwrap();
    }
    assert!(page == wanted, "docs/functions.md has drifted from the registry: run again with INSTA_UPDATE=always");
}

#[test]
fn the_binder_knows_each_name_as_listed() {
    let all = || names(SCALARS).chain(names(AGGREGATES));
    assert_eq!(all().map(|(alias, ..)| alias).duplicates().collect_vec(), [""; 0]);
    let wrong = all().filter(|(alias, main, _)| function_name(alias) != Some(main));
    assert_eq!(wrong.map(|(alias, ..)| alias).collect_vec(), [""; 0]);
}

#[test]
fn the_window_functions_are_the_binders() {
    let known = datafusion_functions_window::all_default_window_functions();
    let only_windows = known.iter().map(|it| it.name()).filter(|name| function_name(name).is_none());
    assert_eq!(only_windows.sorted().collect_vec(), names(WINDOWS).map(|(name, ..)| name).sorted().collect_vec());
}

#[test]
fn each_scalar_function_takes_its_listed_arguments() {
    let sample = |argument: &str| match argument.trim() {
        "text" | "string" | "characters" | "filling" | "old" | "new" | "separator" => "word",
        "time" | "timestamp" | "origin" | "end" => "local",
        "part" | "pattern" | "format" => "'day'",
        "interval" | "width" => "INTERVAL '1' HOUR",
        "zone" => "'Europe/Paris'",
        "$list" => "$list",
        "flags" => "'i'",
        _ => "2",
    };
    let failure = |(alias, main, (_, arguments, ..)): (&str, &str, &super::Entry)| {
        let arguments = arguments.replace(['[', ']'], "").replace("start, end", "time, end");
        let list = arguments.split_terminator(',').map(sample).join(", ");
        let sql = match super::makes_interval(main) {
            true => format!("SELECT day + \"{alias}\"({list}) FROM m"),
            false => format!("SELECT \"{alias}\"({list}) FROM m"),
        };
        bind_sql(&sql, &Tables).err().map(|error: Error| format!("{sql}: {error}"))
    };
    assert_eq!(names(SCALARS).filter_map(failure).join("\n"), "");
}
