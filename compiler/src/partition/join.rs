//! A join broadcasts a small side, and otherwise shuffles the sides that are not yet partitioned on its keys.

use itertools::Itertools;

use super::placer::{Distribution, Placed, Placer};
use crate::node::{ColumnId, Comparison, JoinKind, Link, NodeId, Op};

impl Placer {
    pub(super) fn join(&mut self, relation: NodeId, kind: &JoinKind, left: Placed, right: Placed) -> Placed {
        let (keys, bytes) = (self.keys(relation), self.bytes(relation));
        let (is_inner, is_full) = (*kind == JoinKind::Inner, matches!(kind, JoinKind::Full { .. }));
        // A task builds its table on the smaller side, and the other streams past it.
        let fits_one_task = self.fits(left.bytes.min(right.bytes)) && self.fits(bytes);
        let may_broadcast = |side: &Placed| keys.is_empty() || self.fits(side.bytes);
        let right_is_kept = is_inner && left.bytes < right.bytes;
        let broadcasts = !is_full && may_broadcast(if right_is_kept { &left } else { &right });
        let are_whole = [&left, &right]
            .map(|side| if broadcasts { side.spread == Distribution::Whole } else { self.can_be_whole(side) });
        if fits_one_task && are_whole == [true; 2] || is_full && keys.is_empty() {
            let (left, right) = (self.whole(left), self.whole(right));
            return Placed { node: self.with_inputs(relation, &[left.node, right.node]), ..left };
        }
        if !broadcasts {
            return self.shuffled_join(relation, kind, [left, right], &keys);
        }
        let (mut kept, other) = if right_is_kept { (right, left) } else { (left, right) };
        if kept.drivers.is_empty() && !self.fits(bytes / self.tasks(&kept) as f64) {
            kept = self.gather(kept, None);
        }
        let other = self.broadcast(other);
        let node = self.with_inputs(relation, &if right_is_kept { [other, kept.node] } else { [kept.node, other] });
        self.record(Placed { node, is_cheap: false, ..kept })
    }

    /// The join's pairs of equal keys, the left side's first. A key that may fail is left out, since a shuffle computes
    /// it for every row.
    fn keys(&self, join: NodeId) -> Vec<[NodeId; 2]> {
        let is_key = |link: &Link| {
            matches!(link.comparison, Comparison::Equal | Comparison::Same)
                && link.sides.iter().all(|&key| !self.analysis.value(key).may_fail)
        };
        self.dag.links(join).into_iter().filter(is_key).map(|link| link.sides).collect()
    }

    /// Those of the keys on which a side is partitioned already, in the order of its hash.
    fn keys_in_place(&self, side: &Placed, at: usize, keys: &[[NodeId; 2]]) -> Option<Vec<[NodeId; 2]>> {
        let find = |equal: &Vec<ColumnId>| {
            keys.iter().copied().find(|key| matches!(self.dag[key[at]].op, Op::Column(it) if equal.contains(&it)))
        };
        side.hashed_on.iter().map(find).collect::<Option<Vec<_>>>().filter(|keys| !keys.is_empty())
    }

    fn shuffled_join(&mut self, relation: NodeId, kind: &JoinKind, sides: [Placed; 2], keys: &[[NodeId; 2]]) -> Placed {
        let needed = self.partitions(sides[0].bytes.min(sides[1].bytes).max(self.bytes(relation)));
        let larger = usize::from(sides[1].bytes > sides[0].bytes);
        let in_place = |at: usize| Some((self.keys_in_place(&sides[at], at, keys)?, self.tasks(&sides[at])));
        let in_place = [in_place(0), in_place(1)];
        let reusable =
            [larger, 1 - larger].into_iter().find_map(|at| in_place[at].clone().filter(|(_, count)| *count >= needed));
        let chosen = reusable.unwrap_or((keys.to_vec(), needed));
        let mut sides = sides.into_iter().enumerate().map(|(at, side)| match in_place[at].as_ref() == Some(&chosen) {
            true => side,
            false => self.shuffle(side, &chosen.0.iter().map(|key| key[at]).collect_vec(), chosen.1),
        });
        let [left, right] = sides.next_array().expect("a join has two sides");
        let node = self.with_inputs(relation, &[left.node, right.node]);
        let (drivers, hashed_on) = match kind {
            JoinKind::Full { .. } => (vec![], vec![]),
            JoinKind::Inner => {
                let both = left.hashed_on.iter().zip_longest(&right.hashed_on);
                let hashed_on =
                    both.map(|it| it.map_any(Vec::clone, Vec::clone).reduce(|a, b| [a, b].concat())).collect();
                ([&left, &right][larger].drivers.clone(), hashed_on)
            }
            _ => (left.drivers.clone(), left.hashed_on.clone()),
        };
        self.record(Placed { node, drivers, hashed_on, ranged_on: vec![], is_cheap: false, ..left })
    }
}
