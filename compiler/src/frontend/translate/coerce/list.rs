//! `x = ANY($list)`. The list takes the type of its items from `x`, as another parameter would take its own.

use super::widened;
use super::zone::own_zone;
use crate::Result;
use crate::frontend::translate::{Translator, Typed};
use crate::node::{Comparison, Function, Op, Type, Value, ZonedParameter};

impl Translator<'_> {
    pub fn equals_any(&mut self, value: Typed, list: &Typed) -> Result<Typed> {
        let Op::Parameter(name, _) = self.dag[list.node].op.clone() else {
            return self.invalid("the list must be a parameter");
        };
        if !list.arrow.is_null() {
            return self.invalid(format!("${name} is used both as a list and as one value"));
        }
        if value.arrow.is_null() {
            return self
                .invalid(format!("cannot tell the type of the items of ${name}: cast what is compared with them"));
        }
        let zoned = self.zone_of(&value)?.and(own_zone(&value.arrow));
        let own =
            zoned.map_or(name.to_string(), |zone| ZonedParameter { name: &name, is_date: false, zone }.to_string());
        let (wide, own) = (widened(&value.arrow), own + Value::LIST_SUFFIX);
        let known = self.parameters.entry(own.clone()).or_insert_with(|| wide.clone());
        let [known, ty] = [known, &wide].map(|arrow| Type::from_arrow(arrow).unwrap_or(Type::Bool));
        if known != ty {
            return self.invalid(format!("${name} is compared with both {known} and {ty}"));
        }
        let value = if value.arrow.is_integer() { value } else { self.coerce(value, &wide)? };
        let list = self.dag.add(Op::Parameter(own.into(), Type::Binary), []);
        // Not even NULL equals any item of an empty list.
        let (size, zero) = (self.apply(Function::OctetLength, Type::Int32, &[list]).node, self.dag.literal(0));
        let has_items = self.dag.compare(Comparison::Greater, size, zero);
        let found = self.apply(Function::Among(ty), Type::Bool, &[value.node, list]).node;
        let node = self.dag.and([has_items, found]);
        Ok(self.typed(node))
    }
}
