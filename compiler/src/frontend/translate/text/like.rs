//! `LIKE` and `ILIKE`.

use datafusion_expr::Like;

use crate::Result;
use crate::frontend::translate::Translator;
use crate::frontend::translate::scope::Scope;
use crate::node::{Function, NodeId, Op, Type};

/// The pattern with a backslash as its escape character, or `None` if it ends with its own.
fn with_backslashes(pattern: &str, escape: char) -> Option<String> {
    let (mut normal, mut characters) = (String::new(), pattern.chars());
    while let Some(character) = characters.next() {
        match character {
            _ if character == escape => normal.extend(['\\', characters.next()?]),
            '\\' => normal.push_str("\\\\"),
            _ => normal.push(character),
        }
    }
    Some(normal)
}

impl Translator<'_> {
    pub fn like(&mut self, like: &Like, scope: &Scope) -> Result<NodeId> {
        let (text, pattern) = (self.expression(&like.expr, scope)?, self.expression(&like.pattern, scope)?);
        let (mut text, mut pattern) = (self.text(text)?.node, self.text(pattern)?.node);
        if let Some(escape) = like.escape_char.filter(|&escape| escape != '\\') {
            pattern = match self.text_of(pattern).map(|pattern| with_backslashes(&pattern, escape)) {
                Some(Some(normal)) => self.dag.literal(normal.as_str()),
                Some(None) => return self.invalid("a LIKE pattern must not end with its escape character"),
                None => return Ok(self.lacking("ESCAPE with a pattern that is not a literal").node),
            };
        }
        if like.case_insensitive {
            [text, pattern] = [text, pattern].map(|side| self.dag.add(Op::Call(Function::Lower, Type::Text), [side]));
        }
        Ok(self.dag.add(Op::Call(Function::Like, Type::Bool), [text, pattern]))
    }
}
