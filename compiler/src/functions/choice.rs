//! Functions that choose among their arguments.

use super::signature::Parameter;
use super::signature::Takes::{Any, Condition};
use super::{Entry, scalar};
use crate::Result;
use crate::build::coerce::unify;
use crate::build::logic::{case, coalesce, compare, equals_any};
use crate::build::{Builder, Typed};
use crate::node::{Comparison, Op, Scalar};

/// Each further argument of `greatest` or `least` is compared with all the others.
const MAX_EXTREME_ARGUMENTS: usize = 100;

const PAIR: &[Parameter] = &[Any.named("x"), Any.named("y")];
const VALUES: &[Parameter] = &[Any.repeated("x")];
const EXTREME: &str = "Of up to 100 values, skipping NULLs.";

pub const ENTRIES: &[Entry] = &[
    scalar("coalesce", VALUES, "The first that is not NULL.", |cx, args| coalesce(cx, args.to_vec())),
    scalar("nvl ifnull", PAIR, "The same, of two.", |cx, args| coalesce(cx, args.to_vec())),
    scalar("nullif", PAIR, "NULL if they are equal, else `x`.", |cx, args| {
        let equal = compare(cx, Comparison::Equal, args[0].clone(), args[1].clone())?;
        let (nodes, arrow) = unify(cx, args.to_vec())?;
        let null = cx.dag.literal(Scalar::null(cx.typed(nodes[0]).ty()));
        Ok(Typed { node: cx.choose(equal, null, nodes[0]), arrow })
    }),
    scalar(
        "if iif",
        &[Condition.named("condition"), Any.named("x"), Any.named("y")],
        "`x` if it is true, and else `y`.",
        |cx, args| case(cx, vec![(args[0].node, args[1].clone())], Some(args[2].clone())),
    ),
    scalar("greatest", VALUES, EXTREME, |cx, args| greatest_or_least(cx, Comparison::Less, args.to_vec())),
    scalar("least", VALUES, EXTREME, |cx, args| greatest_or_least(cx, Comparison::Greater, args.to_vec())),
    scalar(
        "equals_any",
        &[Any.named("x"), Any.named("$list")],
        "`x = ANY($list)`, for a [list parameter](#list-parameters).",
        |cx, args| equals_any(cx, args[0].clone(), &args[1]),
    ),
];

/// The first argument that is not NULL and that does not lose to a later one.
fn greatest_or_least(cx: &mut Builder, loses: Comparison, arguments: Vec<Typed>) -> Result<Typed> {
    if arguments.len() > MAX_EXTREME_ARGUMENTS {
        return Ok(cx.lacking(format!("greatest or least of more than {MAX_EXTREME_ARGUMENTS} values")));
    }
    let (nodes, arrow) = unify(cx, arguments)?;
    let mut arms = vec![];
    for (at, &node) in nodes.iter().enumerate().take(nodes.len() - 1) {
        let mut defeats = vec![cx.dag.is_null(node)];
        for &later in &nodes[at + 1..] {
            let lost = cx.dag.compare(loses, node, later);
            defeats.push(cx.dag.is_true(lost));
        }
        // IN reaches all its operands, where OR may not, so each subquery is joined once and for every later use.
        let defeated = if at == 0 && nodes.iter().any(|&node| cx.has_subquery(node)) {
            defeats.insert(0, cx.dag.literal(true));
            cx.dag.add(Op::InList, defeats)
        } else {
            cx.dag.or(defeats)
        };
        arms.extend([cx.dag.not(defeated), node]);
    }
    arms.extend(nodes.last());
    Ok(Typed { node: if let [only] = arms[..] { only } else { cx.dag.add(Op::Case, arms) }, arrow })
}
