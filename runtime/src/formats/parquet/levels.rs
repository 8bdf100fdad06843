//! What the definition and repetition levels of a nested column's leaves mean.

use arrow::datatypes::{DataType, Field};
use planfuse_compiler::node::Type;

use super::leaves::Part;

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Levels {
    pub definition: u8,
    pub repetition: u8,
}

/// A column's type, or a part of it. A leaf has no parts.
#[derive(PartialEq)]
pub(crate) struct Shape {
    pub ty: Type,
    /// One of its values, or one of its NULLs, starts wherever the definition level is at least this one, and the
    /// repetition level at most.
    pub start: Levels,
    /// The least definition level of a value that is not NULL.
    pub valid: u8,
    /// Counted from the column's first.
    pub first_leaf: usize,
    pub parts: Vec<Shape>,
}

/// A leaf's type, and the highest levels that it can have.
pub(super) type Leaf = (DataType, Levels);

impl Shape {
    /// The shape of a column as the host's decoder gives it, and its leaves in their order.
    pub(super) fn of(column: &Part) -> Option<(Self, Vec<Leaf>)> {
        let mut leaves = vec![];
        Self::within(column.field, Levels::default(), column.defined, &mut leaves).map(|shape| (shape, leaves))
    }

    /// `defined` is the least definition level at which whatever holds the field is there.
    fn within(field: &Field, start: Levels, defined: u8, leaves: &mut Vec<Leaf>) -> Option<Self> {
        let (ty, valid) = (Type::from_arrow(field.data_type())?, defined.checked_add(field.is_nullable().into())?);
        let first_leaf = leaves.len();
        let parts = match field.data_type() {
            DataType::Struct(fields) => {
                fields.iter().map(|field| Self::within(field, start, valid, leaves)).collect::<Option<_>>()?
            }
            DataType::List(item)
            | DataType::LargeList(item)
            | DataType::FixedSizeList(item, _)
            | DataType::Map(item, _) => {
                let start = Levels { definition: valid.checked_add(1)?, repetition: start.repetition + 1 };
                vec![Self::within(item, start, start.definition, leaves)?]
            }
            _ if ty.is_nested() => return None,
            leaf => {
                leaves.push((leaf.clone(), Levels { definition: valid, repetition: start.repetition }));
                vec![]
            }
        };
        Some(Self { ty, start, valid, first_leaf, parts })
    }

    /// Those without parts, in their order.
    pub fn leaves(&self) -> Vec<&Self> {
        if self.parts.is_empty() { vec![self] } else { self.parts.iter().flat_map(Self::leaves).collect() }
    }
}
