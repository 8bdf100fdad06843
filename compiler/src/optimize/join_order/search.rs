//! Finds the cheapest bushy tree of a join graph: by dynamic programming if it is small, else greedily.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::graph::JoinGraph;
use super::{Set, members};

/// Dynamic programming tries up to 3 to this power splits.
const LARGEST_EXACT: u32 = 12;

/// For each join of the tree, by its inputs: those of its left and right side.
pub(super) type Splits = FxHashMap<Set, (Set, Set)>;

/// A cross product is used only if the graph is not connected without one. If there are `streamed` inputs, the exact search
/// joins the others one by one to the first of those that needs no cross product.
pub(super) fn cheapest(graph: &JoinGraph, streamed: &[usize]) -> Splits {
    let small = graph.all.count_ones() <= LARGEST_EXACT;
    let starts = streamed.iter().copied().map(Some).chain([None]);
    let tries = starts.map(|start| (false, start)).chain([(true, streamed.first().copied()), (true, None)]);
    let exact =
        small.then(|| tries.unique().find_map(|(cross_products, start)| exhaustive(graph, cross_products, start)));
    exact.flatten().unwrap_or_else(|| greedy(graph))
}

#[derive(Clone, Copy)]
struct Best {
    rows: f64,
    cost: f64,
    left: Set,
}

fn exhaustive(graph: &JoinGraph, cross_products: bool, streamed: Option<usize>) -> Option<Splits> {
    let mut best: Vec<Option<Best>> = vec![None; graph.all as usize + 1];
    for set in 1..=graph.all {
        if set.is_power_of_two() {
            best[set as usize] = Some(Best { rows: graph.rows(set), cost: 0.0, left: 0 });
            continue;
        }
        let mut output = None;
        let subsets = std::iter::successors(Some(set), |left| Some((left - 1) & set).filter(|&left| left != 0));
        for left in subsets.skip(1) {
            let right = set ^ left;
            // An inner join costs the same either way round.
            if left < right && !graph.is_attached(right) {
                continue;
            }
            let (Some(a), Some(b)) = (best[left as usize], best[right as usize]) else { continue };
            let is_chain = |streamed: usize| {
                set & 1 << streamed != 0 && [left, right].iter().any(|it| it.is_power_of_two() && *it != 1 << streamed)
            };
            if streamed.is_none_or(is_chain) && graph.linked(left, right).is_some_and(|linked| linked || cross_products)
            {
                let rows = *output.get_or_insert_with(|| graph.rows(set));
                let cost = a.cost + b.cost + graph.cost((left, a.rows), (right, b.rows), rows);
                if best[set as usize].is_none_or(|best| cost < best.cost) {
                    let swap = !graph.is_attached(right) && a.rows < b.rows;
                    best[set as usize] = Some(Best { rows, cost, left: if swap { right } else { left } });
                }
            }
        }
    }
    let (mut splits, mut waiting) = (Splits::default(), vec![graph.all]);
    while let Some(set) = waiting.pop() {
        let left = best[set as usize]?.left;
        if left != 0 {
            splits.insert(set, (left, set ^ left));
            waiting.extend([left, set ^ left]);
        }
    }
    Some(splits)
}

/// Repeatedly makes the linked join that leaves the fewest rows for those that it takes in.
fn greedy(graph: &JoinGraph) -> Splits {
    let mut trees = members(graph.all).map(|input| 1 << input).collect_vec();
    let (mut splits, mut known) = (Splits::default(), FxHashMap::default());
    let mut rows = |set: Set| *known.entry(set).or_insert_with(|| graph.rows(set));
    loop {
        let candidate = |(&left, &right): (&Set, &Set)| {
            let linked = graph.linked(left, right).filter(|_| left != right)?;
            let (output, a, b) = (rows(left | right), rows(left), rows(right));
            let larger = if graph.is_attached(right) { a } else { Some(a).filter(|&a| a >= b)? };
            let cost = graph.cost((left, a), (right, b), output);
            Some((!linked, if linked { (output / larger).log2().round() } else { 0.0 }, cost, left, right))
        };
        let candidates = trees.iter().cartesian_product(&trees).filter_map(candidate);
        let best =
            candidates.min_by(|a, b| a.0.cmp(&b.0).then((a.1 + 0.0).total_cmp(&(b.1 + 0.0))).then(a.2.total_cmp(&b.2)));
        let Some((.., left, right)) = best else { return splits };
        splits.insert(left | right, (left, right));
        trees.retain(|&tree| tree != left && tree != right);
        trees.push(left | right);
    }
}
