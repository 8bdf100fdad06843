//! Checks that no module imports from a floor above its own. `docs/architecture.md` describes the floors.

use std::fs;

use itertools::Itertools;

/// The modules of each floor, from the bottom.
const FLOORS: [&str; 8] = [
    "ablation error isolate profiling stress",
    "device",
    "storage",
    "formats",
    "table",
    "scan sink",
    "run tasks",
    "device_data doctor explain floors parameter plan_file polars prepare query remote session",
];

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|it: char| !it.is_alphanumeric() && it != '_').filter(|word| !word.is_empty())
}

/// The floor of a module, or of a name that `lib.rs` exports from one. Nothing for what it takes from other crates.
fn floor_of(name: &str) -> Option<usize> {
    let mut exports = include_str!("lib.rs").split("\npub use ").skip(1).filter_map(|it| it.split(';').next());
    let module = exports.find(|path| words(path).contains(name)).and_then(|path| words(path).next()).unwrap_or(name);
    FLOORS.iter().position(|floor| words(floor).contains(module))
}

#[test]
fn no_import_runs_upward() {
    let (root, mut upward) = (concat!(env!("CARGO_MANIFEST_DIR"), "/src/"), vec![]);
    for path in glob::glob(&format!("{}**/*.rs", glob::Pattern::escape(root))).unwrap().map(Result::unwrap) {
        let file = path.strip_prefix(root).unwrap().to_str().unwrap();
        let modules = words(file).filter(|word| !["lib", "mod", "rs"].contains(word)).collect_vec();
        let Some(module) = modules.first() else { continue };
        let own = floor_of(module).unwrap_or_else(|| panic!("give the module {module} a floor"));
        // Comments may link upward, and tests may use the public interface.
        let source = fs::read_to_string(&path).unwrap();
        let code = source.lines().take_while(|line| *line != "mod tests {").filter(|it| !it.trim().starts_with("//"));
        for rest in
            code.format("\n").to_string().replace(&"super::".repeat(modules.len()), "crate::").split("crate::").skip(1)
        {
            let count = rest.strip_prefix('{').map_or(1, |list| words(list.split(';').next().unwrap()).count());
            let names = words(rest).take(count).filter(|name| floor_of(name) > Some(own));
            upward.extend(names.map(|name| format!("{file} imports {name}")));
        }
    }
    assert!(upward.is_empty(), "{upward:#?}");
}
