//! Functions that search text or make new text, by name.

mod like;
pub(super) mod pattern;

use super::{Translator, Typed};
use crate::Result;
use crate::node::{Arithmetic, Comparison, Function, NodeId, Op, Type};
use crate::storage::LONGEST_STRING;

impl Translator<'_> {
    /// Nothing unless one of them has this name, and takes so many arguments.
    pub(super) fn text_call(&mut self, name: &str, arguments: &[Typed]) -> Result<Option<Typed>> {
        // A `t` is text, and an `n` a whole number.
        let (kinds, has_default) = match name {
            "upper" | "lower" | "reverse" => ("t", false),
            "btrim" | "ltrim" | "rtrim" => ("tt", true),
            "strpos" | "contains" => ("tt", false),
            "repeat" | "left" | "right" => ("tn", false),
            "replace" => ("ttt", false),
            "split_part" => ("ttn", false),
            "lpad" | "rpad" => ("tnt", true),
            _ => return Ok(None),
        };
        let mut operands = vec![];
        for (kind, value) in kinds.chars().zip(arguments) {
            operands.push(if kind == 't' {
                self.text(value.clone())?.node
            } else {
                self.whole_number(value.clone(), name)?
            });
        }
        operands.extend((has_default && operands.len() < kinds.len()).then(|| self.dag.literal(" ")));
        if operands.len() != kinds.len() || arguments.len() > kinds.len() {
            return Ok(None);
        }
        let function = match name {
            "upper" => Function::Upper,
            "lower" => Function::Lower,
            "reverse" => Function::Reverse,
            "repeat" => Function::Repeat,
            "replace" => Function::Replace,
            "split_part" => Function::SplitPart,
            "btrim" | "ltrim" | "rtrim" => Function::Trim { start: name != "rtrim", end: name != "ltrim" },
            _ => {
                let node = self.composed(name, &operands);
                return Ok(Some(self.typed(node)));
            }
        };
        let node = self.edit(function, operands);
        Ok(Some(self.typed(node)))
    }

    fn composed(&mut self, name: &str, operands: &[NodeId]) -> NodeId {
        let (text, zero, one) = (operands[0], self.dag.literal(0), self.dag.literal(1));
        if matches!(name, "strpos" | "contains") {
            let found = self.dag.add(Op::Call(Function::Position, Type::Int32), operands.iter().copied());
            return if name == "strpos" { found } else { self.dag.compare(Comparison::Greater, found, zero) };
        }
        // No text is longer, and the sums below then cannot overflow.
        let longest = i64::from(LONGEST_STRING) + 1;
        let (least, most) = (self.dag.literal(-longest), self.dag.literal(longest));
        let count = self.at_least(operands[1], least);
        let is_huge = self.dag.compare(Comparison::Greater, count, most);
        let (count, length) = (self.choose(is_huge, most, count), self.length(text));
        let is_negative = self.dag.compare(Comparison::Less, count, zero);
        let mut sum = |a, operation, b| self.operate(operation, Type::Int64, a, b);
        match name {
            "left" => {
                let all_but = sum(length, Arithmetic::Add, count);
                let kept = self.choose(is_negative, all_but, count);
                self.first_characters(text, kept)
            }
            "right" => {
                let (skipped, all_but) =
                    (sum(zero, Arithmetic::Subtract, count), sum(length, Arithmetic::Subtract, count));
                let skipped = self.choose(is_negative, skipped, all_but);
                let start = self.operate(Arithmetic::Add, Type::Int64, skipped, one);
                self.edit(Function::Substring, vec![text, start])
            }
            _ => {
                let missing = sum(count, Arithmetic::Subtract, length);
                let filling = self.edit(Function::Repeat, vec![operands[2], missing]);
                let parts = [self.first_characters(filling, missing), self.first_characters(text, count)];
                self.edit(Function::Concat, if name == "lpad" { parts.into() } else { vec![parts[1], parts[0]] })
            }
        }
    }

    pub(super) fn has_affix(&mut self, text: NodeId, affix: NodeId, at_start: bool) -> Typed {
        let length = self.length(affix);
        let own = self.composed(if at_start { "left" } else { "right" }, &[text, length]);
        let node = self.dag.compare(Comparison::Equal, own, affix);
        self.typed(node)
    }

    fn edit(&mut self, function: Function, operands: Vec<NodeId>) -> NodeId {
        self.add_fallible(Op::Call(function, Type::Text), operands)
    }

    fn length(&mut self, text: NodeId) -> NodeId {
        self.dag.add(Op::Call(Function::CharLength, Type::Int64), [text])
    }

    /// NULL stays NULL.
    pub(super) fn at_least(&mut self, value: NodeId, least: NodeId) -> NodeId {
        let is_less = self.dag.compare(Comparison::Less, value, least);
        self.choose(is_less, least, value)
    }

    fn first_characters(&mut self, text: NodeId, count: NodeId) -> NodeId {
        let (zero, one) = (self.dag.literal(0), self.dag.literal(1));
        let count = self.at_least(count, zero);
        self.edit(Function::Substring, vec![text, one, count])
    }
}
