//! The value of a list parameter, as bytes that a kernel can search.
//!
//! An empty list has no bytes. Any other is pairs of little-endian words, and then the bytes of its strings. The first
//! pair is the number of items that are not NULL, and whether another is. Each of those items then has a pair, in
//! order: the halves of an exact value, the bits of a double, or a string's position in the list and its length.

use std::collections::BTreeMap;

use super::Value;
use crate::node::Repr;
use crate::node::{Function, NodeId, Op, Plan, Type};

const PAIR: usize = 16;

impl Value {
    /// Ends the name that a list parameter has in a plan.
    pub const LIST_SUFFIX: &str = "[]";

    pub fn list(mut items: Vec<Self>) -> Self {
        let given = items.len();
        items.retain(|item| *item != Self::Null);
        items.sort_by(|a, b| match (a, b) {
            (Self::Float(a), Self::Float(b)) => {
                a.get().is_nan().cmp(&b.get().is_nan()).then(a.get().total_cmp(&b.get()))
            }
            _ => a.cmp(b),
        });
        let pair = |low: usize, high: usize| low as u128 | (high as u128) << 64;
        let (mut pairs, mut strings) = (vec![], Vec::<u8>::new());
        pairs.extend((given > 0).then(|| pair(items.len(), usize::from(items.len() < given))));
        for item in &items {
            pairs.push(match item {
                Self::Null => 0,
                Self::Exact(number) => number.cast_unsigned(),
                Self::Float(number) => number.get().to_bits().into(),
                Self::Bytes(bytes) => {
                    strings.extend(&bytes[..]);
                    pair((items.len() + 1) * PAIR + strings.len() - bytes.len(), bytes.len())
                }
            });
        }
        Self::Bytes(pairs.into_iter().flat_map(u128::to_le_bytes).chain(strings).collect())
    }

    /// The items of a list that is not empty, if the bytes are one.
    pub fn items(list: &[u8], ty: Type) -> Option<Vec<Self>> {
        let pair = |at: usize| Some(u128::from_le_bytes(*list.get(at * PAIR..)?.first_chunk()?));
        let halves = |pair: u128| (pair as u64 as usize, (pair >> 64) as usize);
        let (count, nulls) = halves(pair(0)?);
        let item = |at: usize| {
            let (start, len) = halves(pair(at)?);
            Some(match ty.repr() {
                Repr::Exact => Self::Exact(pair(at)?.cast_signed()),
                Repr::Float => Self::float(f64::from_bits(pair(at)? as u64)),
                Repr::Bytes => Self::bytes(list.get(start..)?.get(..len)?),
            })
        };
        (1..=count).map(item).chain((nulls > 0).then_some(Some(Self::Null))).collect()
    }
}

impl Plan {
    /// The type of the items of each parameter that is a list.
    pub fn list_parameters(&self) -> BTreeMap<String, Type> {
        let list = |node: NodeId| match (&self.dag[node].op, &self.dag[*self.dag[node].children.get(1)?].op) {
            (Op::Call(Function::Among(ty), _), Op::Parameter(name, _)) => Some((name.to_string(), *ty)),
            _ => None,
        };
        self.dag.pre_order(self.root).filter_map(list).collect()
    }
}
