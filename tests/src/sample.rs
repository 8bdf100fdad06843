//! The sample of the trials that `scripts/test` runs, unless it is given `--all` or a filter.
//!
//! A trial's name ends in a variant and a device, as `sql::joins::chunks::cpu` does, and the rest is its *topic*. The
//! sample keeps at least one trial of every topic on every device, and neighbouring topics keep different variants.

use itertools::Itertools;
use libtest_mimic::Trial;

/// Of a topic's trials whose names fit a pattern, one in so many is kept. The first pattern that fits counts, and a trial
/// that fits none is always kept.
const RATES: [(&str, usize); 11] = [
    ("sql::columns::*::cpu", 1),
    ("sql::*::*::cpu", 6),
    ("sorts::*::*::cpu", 3),
    ("tpch::answers::*::cpu", 3),
    // Without a GPU, nothing else runs the CUDA primitives and the decoders.
    ("kernels::*::emulated", 1),
    ("kernels::*::interpreted::emulated", 1),
    ("scans::*::emulated", 1),
    ("sql::*::*::emulated", 3),
    ("faults::*::emulated", 9),
    ("*::*::emulated", 4),
    ("*::*::*::emulated", 5),
];

fn rate(name: &str) -> usize {
    let fits = |pattern: &str| {
        let mut parts = pattern.split("::").zip_longest(name.split("::"));
        parts.all(|pair| pair.both().is_some_and(|(wanted, part)| wanted == "*" || wanted == part))
    };
    RATES.iter().find(|(pattern, _)| fits(pattern)).map_or(1, |&(_, rate)| rate)
}

/// Marks the trials that are not in the sample as ignored, among those whose names `may_leave_out` accepts.
pub fn sample(trials: Vec<Trial>, may_leave_out: impl Fn(&str) -> bool) -> Vec<Trial> {
    let names = trials.iter().map(|trial| trial.name().rsplitn(3, "::").collect_tuple()).collect_vec();
    let topics = names.iter().flatten().map(|&(_, _, topic)| topic).unique().collect_vec();
    let groups = (0..trials.len()).into_group_map_by(|&at| names[at].map(|(device, _, topic)| (topic, device)));
    let mut is_left_out = vec![false; trials.len()];
    for (group, members) in groups {
        let first = group.and_then(|(topic, _)| topics.iter().position(|&it| it == topic)).unwrap_or(0);
        for (position, &at) in members.iter().enumerate() {
            let name = trials[at].name();
            is_left_out[at] = may_leave_out(name) && !(first + position).is_multiple_of(rate(name).min(members.len()));
        }
    }
    trials.into_iter().zip(is_left_out).map(|(trial, is_left_out)| trial.with_ignored_flag(is_left_out)).collect()
}
