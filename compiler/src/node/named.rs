//! The primitives that have no variant of [`Function`]. Plan files store each as they would a variant of its name.

use std::fmt;

use serde::de::value::{MapAccessDeserializer, StrDeserializer};
use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Function;
use crate::functions::{self, Primitive};

/// The primitive of the [`functions::Entry`] that has this main name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Named(pub(crate) &'static str);

impl Named {
    pub(crate) fn primitive(self) -> &'static Primitive {
        functions::find(self.0).and_then(|entry| entry.primitive).expect("only such an entry gives its name")
    }

    /// The name in camel case.
    fn stored(self) -> String {
        self.0.split('_').map(|word| word[..1].to_uppercase() + &word[1..]).collect()
    }

    fn from_stored(stored: &str) -> Option<Self> {
        let entries = functions::entries().filter(|entry| entry.primitive.is_some());
        entries.map(|entry| Self(entry.name())).find(|named| named.stored() == stored)
    }
}

impl Serialize for Named {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.stored())
    }
}

impl<'de> Deserialize<'de> for Named {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let stored = String::deserialize(deserializer)?;
        Self::from_stored(&stored).ok_or_else(|| D::Error::custom(format!("there is no function {stored}")))
    }
}

// The inherent `Function::serialize` and `Function::deserialize` are the derived ones. A binary format needs no more.
impl Serialize for Function {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Named(named) if serializer.is_human_readable() => named.serialize(serializer),
            _ => Function::serialize(self, serializer),
        }
    }
}

impl<'de> Deserialize<'de> for Function {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match deserializer.is_human_readable() {
            true => deserializer.deserialize_any(NameOrVariant),
            false => Function::deserialize(deserializer),
        }
    }
}

struct NameOrVariant;

impl<'de> Visitor<'de> for NameOrVariant {
    type Value = Function;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a function")
    }

    fn visit_str<E: Error>(self, name: &str) -> Result<Function, E> {
        Function::deserialize(StrDeserializer::new(name))
            .or_else(|error| Named::from_stored(name).map(Function::Named).ok_or(error))
    }

    fn visit_map<A: MapAccess<'de>>(self, variant: A) -> Result<Function, A::Error> {
        Function::deserialize(MapAccessDeserializer::new(variant))
    }
}

#[cfg(all(test, feature = "sql"))]
mod tests {
    use super::*;
    use crate::node::Function;

    /// A primitive whose stored name is also that of a variant of [`Function`] would be read back as the variant.
    #[test]
    fn each_is_read_back_as_itself() {
        for entry in functions::entries().filter(|entry| entry.primitive.is_some()) {
            let function = Function::Named(Named(entry.name()));
            assert_eq!(serde_json::from_value::<Function>(serde_json::to_value(function).unwrap()).unwrap(), function);
        }
    }
}
