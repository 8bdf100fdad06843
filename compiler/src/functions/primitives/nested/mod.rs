//! The primitives on lists, structs and maps. [`NestedFunction`] says what each means.
//!
//! They are few, because the builder writes most functions of lists as loops over positions.

mod loops;
mod order;
mod text;

use std::sync::Arc;

use itertools::Itertools;

use super::Definition;
use crate::analysis::{Expression, Operands, Proof};
use crate::eval::scalar::WRONG_OPERANDS;
use crate::eval::{Failure, Outcome, Values};
use crate::kernel::{Build, Expr, Prim};
use crate::lower::expr::evaluate;
use crate::lower::lowerer::Lowerer;
use crate::lower::value::nested::{List, build_list, build_struct, field, part_format};
use crate::lower::value::{Data, Val};
use crate::node::{NestedFunction, NodeId, Range, Type, Value};
use crate::pipeline::Format;

impl Definition for NestedFunction {
    fn label(&self) -> String {
        match *self {
            Self::Field(number) => format!("field_{number}"),
            Self::Position(number) => format!("position_{number}"),
            Self::Accumulator(number) => format!("accumulator_{number}"),
            Self::Tabulate(number) => format!("tabulate_{number}"),
            Self::Fold(number) => format!("fold_{number}"),
            Self::Find(number) => format!("find_{number}"),
            Self::SortedPositions(order) => format!("sorted_positions{}", if order.descending { "_desc" } else { "" }),
            Self::OrderKey { .. } => "order_key".into(),
            plain => format!("{plain:?}").to_lowercase(),
        }
    }

    fn accepts(&self, operands: &[Type], result: Type) -> bool {
        let texts = Type::list_of(Type::Text);
        match (*self, operands) {
            (Self::Make, parts) => match result.item() {
                Some(item) => parts.iter().all(|part| *part == item),
                None => result.is_nested() && result.parts().eq(parts.iter().copied()),
            },
            (Self::Length, [list]) => list.item().is_some() && result == Type::Int64,
            (Self::Item, [list, at]) => list.item() == Some(result) && at.is_exact(),
            (Self::Field(number), [whole]) => whole.fields().get(number as usize).is_some_and(|it| it.1 == result),
            (Self::Retype, [value]) => value.is_nested() && value.is_laid_out_as(result),
            (Self::Position(_), []) | (Self::Find(_), [Type::Int64, Type::Bool]) => result == Type::Int64,
            (Self::Accumulator(_), []) => true,
            (Self::Tabulate(_), [Type::Int64, Type::Bool, item]) => result == Type::list_of(*item),
            (Self::Fold(_), [Type::Int64, initial, step]) => [*initial, *step] == [result; 2],
            (Self::SortedPositions(_), [list]) => {
                list.item().is_some_and(|item| !item.is_nested()) && result == Type::list_of(Type::Int32)
            }
            (Self::OrderKey { .. }, [value]) => {
                (value.is_nested() || *value == Type::Interval) && result == Type::Binary
            }
            (Self::Flatten, [lists]) => lists.item().and_then(Type::item).map(Type::list_of) == Some(result),
            (Self::Split, [Type::Text, Type::Text]) => result == texts,
            (Self::Join, [list, Type::Text]) => list.item() == Some(Type::Text) && result == Type::Text,
            _ => false,
        }
    }

    fn eval(&self, operands: &[Value], first: Type, ty: Type) -> Outcome {
        let (it, parts) = (Values { operands, first, ty, setting: () }, || operands[0].parts(first));
        Ok(match *self {
            Self::Make => Value::of_parts(ty, operands),
            Self::Length => Value::Exact(parts().len() as i128),
            Self::Item => {
                usize::try_from(it.exact(1)?).ok().and_then(|at| parts().get(at).cloned()).unwrap_or(Value::Null)
            }
            Self::Field(number) => parts().get(number as usize).cloned().ok_or(WRONG_OPERANDS)?,
            Self::Retype => operands[0].clone(),
            Self::Flatten => {
                let inner = first.item().ok_or(WRONG_OPERANDS)?;
                Value::of_parts(ty, &parts().iter().flat_map(|list| list.parts(inner)).collect_vec())
            }
            Self::Split => text::eval_split(&it)?,
            Self::Join => text::eval_join(&it)?,
            // These are left to kernels.
            Self::Position(_) | Self::Accumulator(_) | Self::Tabulate(_) | Self::Fold(_) | Self::Find(_) => {
                return Err(Failure::TooCostly);
            }
            Self::SortedPositions(_) | Self::OrderKey { .. } => return Err(Failure::TooCostly),
        })
    }

    fn lower(&self, k: &mut Lowerer, node: NodeId) -> Val {
        let (known, operands) = (k.known, &k.known.dag[node].children[..]);
        let type_of = |at: usize| known.expression(operands[at]).ty;
        match *self {
            Self::Make => make(k, node, operands),
            Self::Length => {
                let (list, valid) = list_of(k, operands[0]);
                Val::number(list.count, valid)
            }
            Self::Item if let Some(part) = text::item_of_split(k, operands[0], operands[1]) => part,
            Self::Item => {
                let ((list, _), at) = (list_of(k, operands[0]), evaluate(k, operands[1]));
                let prim = if at.scalar().prim() == Prim::I128 { Prim::U128 } else { Prim::U64 };
                let present = &at.valid & at.scalar().to(prim).below(list.count.to(prim));
                let at = k.bind("at", at.scalar().to(Prim::U32));
                list.item(k, &at, present)
            }
            Self::Field(number) => {
                let whole = evaluate(k, operands[0]);
                field(k, &whole, type_of(0), number as usize)
            }
            Self::Retype => evaluate(k, operands[0]),
            Self::Position(_) | Self::Accumulator(_) => loops::variable(k, node),
            Self::Tabulate(number) => loops::tabulate(k, node, number),
            Self::Fold(number) => loops::fold(k, node, number),
            Self::Find(number) => loops::find(k, node, number),
            Self::SortedPositions(order) => order::sorted_positions(k, node, order),
            Self::OrderKey { nulls_first } => order::order_key(k, node, nulls_first),
            Self::Flatten => flatten(k, node, operands[0]),
            Self::Split => text::split(k, node),
            Self::Join => text::join(k, node),
        }
    }

    fn prove(&self, operands: &[Arc<Expression>], ty: Type) -> Proof {
        let position = || Operands { operands, ty, setting: () }.fit(Range::new(0, i32::MAX.into()));
        match self {
            Self::Length | Self::Position(_) => position(),
            Self::Find(_) => position().or_null(),
            Self::Item | Self::Field(_) | Self::Accumulator(_) => Proof::MAY_BE_NULL,
            _ => Proof::SAFE,
        }
    }

    fn is_strict(&self) -> bool {
        *self != Self::Make && self.as_loop().is_none()
    }

    fn builds_string(&self) -> bool {
        !matches!(self, Self::Length | Self::Item | Self::Field(_) | Self::Retype) && self.as_variable().is_none()
    }

    fn tells_zeros_apart(&self) -> bool {
        matches!(self, Self::Make | Self::Tabulate(_))
    }
}

/// A list expression, and whether it is valid.
fn list_of(k: &mut Lowerer, node: NodeId) -> (List, Expr) {
    let (value, ty) = (evaluate(k, node), k.known.expression(node).ty);
    (List::open(k, &value, ty), value.valid)
}

fn make(k: &mut Lowerer, node: NodeId, operands: &[NodeId]) -> Val {
    let (ty, parts) = (k.known.expression(node).ty, operands.iter().map(|&part| evaluate(k, part)).collect_vec());
    let Some(item) = ty.item() else { return build_struct(k, node, ty, &parts) };
    let format = Format { nullable: parts.iter().any(|part| !part.valid.is_true()), ..part_format(item) };
    let list = build_list(&mut k.context, node, format, &Expr::int(Prim::U64, parts.len() as u64), |k, push| {
        parts.iter().for_each(|part| push(k, part));
    });
    Val { data: Data::View(list), valid: Expr::bool(true) }
}

fn flatten(k: &mut Lowerer, node: NodeId, operand: NodeId) -> Val {
    let ((lists, valid), ty) = (list_of(k, operand), k.known.expression(node).ty);
    let total = k.variable("total", Expr::zero(Prim::U64));
    lists.for_each(k, |k, list| {
        let count = List::open(k, &list, ty).count;
        k.set(&total, total.get() + count.to(Prim::U64));
    });
    let format = part_format(ty.item().expect("the plan was verified"));
    let all = build_list(&mut k.context, node, format, &total, |k, push| {
        lists.for_each(k, |k, list| List::open(k, &list, ty).for_each(k, |k, item| push(k, &item)));
    });
    Val { data: Data::View(all), valid }
}
