//! Recursive queries.

use itertools::Itertools;

use super::{Scope, get};
use crate::eval::{Failure, Outcome, Row, order};
use crate::node::{MOST_ROUNDS, NodeId, Recursion, Value};

impl Scope<'_> {
    pub(super) fn recursive(&self, recursion: &Recursion, initial: Vec<Row>, step: NodeId) -> Outcome<Vec<Row>> {
        let (mut all, mut found) = (Vec::<Vec<Value>>::new(), initial);
        for round in 0..=MOST_ROUNDS {
            let (start, source) = (all.len(), &recursion.sources[usize::from(round > 0)]);
            for row in &found {
                let row: Vec<Value> = source.iter().map(|&column| get(row, column)).try_collect()?;
                let is_same = |known: &Vec<Value>| {
                    let mut pairs = known.iter().zip(&row);
                    pairs.all(|(a, b)| a == b || (*a != Value::Null && *b != Value::Null && order(a, b).is_eq()))
                };
                if !recursion.distinct || !all.iter().any(is_same) {
                    all.push(row);
                }
            }
            if all.len() == start {
                let named = |(row, number): (Vec<Value>, i128)| {
                    recursion.outputs().into_iter().zip(row.into_iter().chain([Value::Exact(number)])).collect()
                };
                return Ok(all.into_iter().zip(0..).map(named).collect());
            }
            found = Scope { work: &all[start..], ..*self }.rows(step)?;
        }
        Err(Failure::Malformed("a recursive query does not end"))
    }
}
