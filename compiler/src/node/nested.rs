//! Lists, structs and maps: their types, and the primitives on them.
//!
//! A nested value is one run of bytes that points to nothing outside itself (see [`layout`]). So tables, state and results
//! hold it as they hold a string, and two values of one type are the same if their bytes are.

pub mod arrays;
pub mod layout;
mod variables;

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::interned::{Interned, Interner};
use super::{SortOrder, Type};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Nested {
    List(Type),
    /// A list that always has so many items.
    Array(Type, u32),
    /// A list of entries, each a struct of a `key` and a `value`.
    Map(Type),
    /// Named fields, of which there is at least one.
    Struct(Vec<(String, Type)>),
}

/// The primitives on nested values. Brackets give the operands, and positions count from 0.
///
/// A *loop* evaluates its last operands for each position below its first, and is NULL if that is. It has a number, by which
/// its variables name it. Those may stand only in these last operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum NestedFunction {
    /// `[part...]`: a list of these items, or a struct of these fields. Never NULL.
    Make,
    /// `[list]`: the number of its items.
    Length,
    /// `[list, position]`. NULL if there is no such item.
    Item,
    /// `[struct]`: the field at this position.
    Field(u32),
    /// `[value]`: the same bytes, in another type that is laid out alike.
    Retype,
    /// `[]`: the position that a loop is at.
    Position(u32),
    /// `[]`: what a [`Self::Fold`] has so far.
    Accumulator(u32),
    /// `[count, condition, item]`: a loop that lists the item wherever the condition is true.
    Tabulate(u32),
    /// `[count, initial, step]`: a loop whose accumulator starts as `initial`, and then becomes each `step`.
    Fold(u32),
    /// `[count, condition]`: a loop that gives the first position where the condition is true, or NULL.
    Find(u32),
    /// `[list]`: the positions of its items in this order, as `Int32`. Ties keep their order. The items are not nested.
    SortedPositions(SortOrder),
    /// `[value]`: bytes that compare as the value does. Parts compare one after another, and a shorter list comes first.
    OrderKey { nulls_first: bool },
    /// `[list of lists]`: all their items.
    Flatten,
    /// `[text, separator]`: the parts between the separators, or the characters if the separator is empty.
    Split,
    /// `[list of text, separator]`: the items that are not NULL, with the separator between them.
    Join,
}

impl NestedFunction {
    /// The number of the loop that it is.
    pub fn as_loop(self) -> Option<u32> {
        if let Self::Tabulate(number) | Self::Fold(number) | Self::Find(number) = self { Some(number) } else { None }
    }

    /// The number of the loop whose variable it is.
    pub fn as_variable(self) -> Option<u32> {
        if let Self::Position(number) | Self::Accumulator(number) = self { Some(number) } else { None }
    }
}

impl From<Nested> for Type {
    fn from(nested: Nested) -> Self {
        static TYPES: Interner<Nested> = Interner::new();
        Self::Nested(TYPES.intern(nested))
    }
}

impl Type {
    pub fn list_of(item: Self) -> Self {
        Nested::List(item).into()
    }

    pub fn nested(self) -> Option<&'static Nested> {
        if let Self::Nested(nested) = self { Some(nested.get()) } else { None }
    }

    pub fn is_nested(self) -> bool {
        self.nested().is_some()
    }

    /// The type of a list's items, or of a map's entries.
    pub fn item(self) -> Option<Self> {
        match self.nested()? {
            Nested::List(item) | Nested::Array(item, _) | Nested::Map(item) => Some(*item),
            Nested::Struct(_) => None,
        }
    }

    /// A struct's fields. Any other type has none.
    pub fn fields(self) -> &'static [(String, Self)] {
        if let Some(Nested::Struct(fields)) = self.nested() { fields } else { &[] }
    }

    /// The types directly inside a nested one.
    pub fn parts(self) -> impl Iterator<Item = Self> {
        self.item().into_iter().chain(self.fields().iter().map(|(_, ty)| *ty))
    }

    /// Whether it is a float or has one inside.
    pub fn holds_floats(self) -> bool {
        self.is_float() || self.parts().any(Self::holds_floats)
    }

    /// Whether it is an interval or a nested type of which equal values can have different bytes.
    pub fn has_several_spellings(self) -> bool {
        self == Self::Interval || self.parts().any(|part| part.is_float() || part.has_several_spellings())
    }

    /// Whether the bytes of its values are also values of the other type, whatever names and sizes they state.
    pub fn is_laid_out_as(self, other: Self) -> bool {
        let same_shape = self.item().is_some() == other.item().is_some() && self.fields().len() == other.fields().len();
        match self.is_nested() {
            true => same_shape && self.parts().zip(other.parts()).all(|(a, b)| a.is_laid_out_as(b)),
            false => self.stored() == other.stored(),
        }
    }
}

impl Nested {
    pub(super) fn map_parts(&self, change: impl Fn(Type) -> Type) -> Self {
        match self {
            Self::List(item) => Self::List(change(*item)),
            Self::Array(item, size) => Self::Array(change(*item), *size),
            Self::Map(entry) => Self::Map(change(*entry)),
            Self::Struct(fields) => Self::Struct(fields.iter().map(|(name, ty)| (name.clone(), change(*ty))).collect()),
        }
    }

    pub(super) fn from_arrow(arrow: &DataType) -> Option<Self> {
        let of = |field: &FieldRef| Type::from_arrow_zoned(field.data_type());
        Some(match arrow {
            DataType::List(item) | DataType::LargeList(item) => Self::List(of(item)?),
            DataType::ListView(item) | DataType::LargeListView(item) => Self::List(of(item)?),
            DataType::FixedSizeList(item, size) => Self::Array(of(item)?, u32::try_from(*size).ok()?),
            DataType::Map(entry, _) => {
                let [(_, key), (_, value)] = of(entry)?.fields() else { return None };
                Self::Map(Self::Struct(vec![("key".into(), *key), ("value".into(), *value)]).into())
            }
            DataType::Struct(fields) if !fields.is_empty() => {
                Self::Struct(fields.iter().map(|it| Some((it.name().clone(), of(it)?))).collect::<Option<_>>()?)
            }
            _ => return None,
        })
    }

    pub(super) fn to_arrow(&self) -> DataType {
        match self {
            Self::List(item) => arrow_list(&item.to_arrow()),
            Self::Array(item, size) => DataType::FixedSizeList(part_field("item", &item.to_arrow()), *size as i32),
            Self::Map(entry) => arrow_map(&entry.fields()[0].1.to_arrow(), &entry.fields()[1].1.to_arrow()),
            Self::Struct(fields) => {
                DataType::Struct(fields.iter().map(|(name, ty)| part_field(name, &ty.to_arrow())).collect())
            }
        }
    }
}

/// The field of a part, which may always be NULL. It has no views, which few libraries can read inside other types.
pub fn part_field(name: &str, arrow: &DataType) -> FieldRef {
    let arrow = match (arrow, Type::from_arrow_zoned(arrow)) {
        (DataType::Dictionary(_, values), _) => return part_field(name, values),
        (DataType::Null | DataType::LargeUtf8 | DataType::LargeBinary, _) | (_, None) => arrow.clone(),
        (_, Some(Type::Text)) => DataType::Utf8,
        (_, Some(Type::Binary)) => DataType::Binary,
        (_, Some(Type::Nested(_))) => plain_arrow(arrow),
        (_, Some(ty)) => ty.with_zone(ty.zone().shown()).to_arrow(),
    };
    Arc::new(Field::new(name, arrow, true))
}

pub fn arrow_list(item: &DataType) -> DataType {
    DataType::List(part_field("item", item))
}

pub fn arrow_map(key: &DataType, value: &DataType) -> DataType {
    let key = Arc::new(part_field("key", key).as_ref().clone().with_nullable(false));
    DataType::Map(Arc::new(Field::new_struct("entries", vec![key, part_field("value", value)], false)), false)
}

/// A nested Arrow type with the usual names and forms for its parts.
pub fn plain_arrow(arrow: &DataType) -> DataType {
    map_arrow_parts(arrow, DataType::clone)
}

/// As [`plain_arrow`], with a change to the type of each part. Those of a map are its keys and its values.
pub fn map_arrow_parts(arrow: &DataType, change: impl Fn(&DataType) -> DataType) -> DataType {
    let item = |item: &FieldRef| part_field("item", &change(item.data_type()));
    match arrow {
        DataType::List(it) | DataType::ListView(it) => DataType::List(item(it)),
        DataType::LargeList(it) | DataType::LargeListView(it) => DataType::LargeList(item(it)),
        DataType::FixedSizeList(it, size) => DataType::FixedSizeList(item(it), *size),
        DataType::Map(entry, _) if let [key, value] = arrow_parts(entry.data_type()) => {
            arrow_map(&change(key.data_type()), &change(value.data_type()))
        }
        DataType::Struct(all) => {
            DataType::Struct(all.iter().map(|it| part_field(it.name(), &change(it.data_type()))).collect())
        }
        other => other.clone(),
    }
}

/// The one field of a list's items or of a map's entries, or the fields of a struct.
pub fn arrow_parts(arrow: &DataType) -> &[FieldRef] {
    match arrow {
        DataType::List(it) | DataType::LargeList(it) | DataType::ListView(it) | DataType::LargeListView(it) => {
            std::slice::from_ref(it)
        }
        DataType::FixedSizeList(it, _) | DataType::Map(it, _) => std::slice::from_ref(it),
        DataType::Struct(fields) => fields,
        _ => &[],
    }
}

impl fmt::Display for Nested {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::List(item) => write!(f, "{item}[]"),
            Self::Array(item, size) => write!(f, "{item}[{size}]"),
            Self::Map(entry) => write!(f, "map({})", entry.parts().format(", ")),
            Self::Struct(fields) => {
                let fields = fields.iter().map(|(name, ty)| format!("{} {ty}", name.escape_debug()));
                write!(f, "struct({})", fields.format(", "))
            }
        }
    }
}

/// Plan files store the type itself in place of its handle.
pub(super) mod by_value {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use super::{Interned, Nested, Type};

    pub fn serialize<S: Serializer>(nested: &Interned<Nested>, serializer: S) -> Result<S::Ok, S::Error> {
        nested.get().serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Interned<Nested>, D::Error> {
        let nested = crate::deeper(|| Nested::deserialize(deserializer))?;
        let is_sound = match &nested {
            Nested::List(_) => true,
            Nested::Array(_, size) => i32::try_from(*size).is_ok(),
            Nested::Map(entry) => entry.fields().len() == 2,
            Nested::Struct(fields) => !fields.is_empty(),
        };
        match nested.into() {
            Type::Nested(handle) if is_sound => Ok(handle),
            _ => Err(D::Error::custom("there is no such nested type")),
        }
    }
}
