//! Reads the many spellings of a sample, of which the parser knows few.
//!
//! Each becomes a call without a name, of its size, its unit, its place in the text and any seed. That stands as the
//! `OFFSET` of a `TABLESAMPLE`, or for `USING SAMPLE` as the `PREWHERE` of its `SELECT`.

use sqlparser::ast::{Expr, Value};
use sqlparser::keywords::Keyword::{self, BY, FROM, GROUP, HAVING, QUALIFY, SELECT, TABLESAMPLE, USING, WHERE, WINDOW};
use sqlparser::tokenizer::{Span, Token, TokenWithSpan};

use super::respelled::Cursor;
use super::{blank, is_blank, keyword_of};
use crate::frontend::sql::syntax::operands;

pub struct Sample<'q> {
    pub size: &'q Expr,
    /// Otherwise the size is a percentage.
    pub is_rows: bool,
    pub seed: Option<&'q Expr>,
    /// A number that no other sample of the query has.
    pub salt: &'q Expr,
}

/// The sample that [`respell`] has written as this expression.
pub fn sample_in(expression: &Expr) -> Option<Sample<'_>> {
    let Expr::Function(call) = expression else { return None };
    call.name.0.first()?.as_ident().filter(|name| is_blank(name))?;
    let [size, Expr::Value(unit), salt, ref seed @ ..] = operands(expression)[..] else { return None };
    Some(Sample { size, is_rows: unit.value == Value::Boolean(true), seed: seed.first().copied(), salt })
}

/// Moves a sample to the output, if one is next. Otherwise the input may have moved on from `start` all the same.
pub fn respell(input: &mut Cursor, start: usize, span: Span, output: &mut Vec<TokenWithSpan>) -> bool {
    let (keyword, here) = (Token::make_keyword, |token| TokenWithSpan::new(token, span));
    let (words, opening) = match [0, 1].map(|ahead| keyword_of(input.peek(ahead))) {
        [TABLESAMPLE, _] => {
            let size = Token::Number("0".into(), false);
            (1, vec![keyword("TABLESAMPLE"), Token::LParen, size, Token::RParen, keyword("OFFSET")])
        }
        [USING, Keyword::SAMPLE] => (2, vec![keyword("PREWHERE")]),
        _ => return false,
    };
    input.at += words;
    let Some((size, is_rows, seed)) = read(input) else { return false };
    let (unit, salt) = (keyword(if is_rows { "TRUE" } else { "FALSE" }), Token::Number(start.to_string(), false));
    let mut call: Vec<_> = opening.into_iter().chain([blank(), Token::LParen]).map(here).chain([size]).collect();
    call.extend([Token::Comma, unit, Token::Comma, salt].map(here));
    call.extend(seed.into_iter().flat_map(|seed| [here(Token::Comma), seed]).chain([here(Token::RParen)]));
    let place = if words == 1 { output.len() } else { end_of_from(output) };
    output.splice(place..place, call);
    true
}

/// The size, whether it is in rows, and the seed.
fn read(input: &mut Cursor) -> Option<(TokenWithSpan, bool, Option<TokenWithSpan>)> {
    let number = |input: &mut Cursor| {
        input.take_any().filter(|it| matches!(it.token, Token::Number(..) | Token::Placeholder(_)))
    };
    let method = |input: &mut Cursor| ["bernoulli", "system", "reservoir"].into_iter().find(|name| input.take(name));
    let (mut named, mut seed) = (method(input), None);
    let is_enclosed = input.take("(");
    let size = number(input)?;
    let is_percent = input.take("%") || input.take("percent");
    // A bare number is a percentage for PostgreSQL's two methods, and otherwise rows.
    let is_rows = !is_percent && (input.take("rows") || matches!(named, None | Some("reservoir")));
    (!is_enclosed || input.take(")")).then_some(())?;
    if named.is_none() && input.take("(") {
        named = Some(method(input)?);
        seed = if input.take(",") { Some(number(input)?) } else { None };
        input.take(")").then_some(())?;
    }
    if seed.is_none() && (input.take("repeatable") || input.take("seed")) {
        seed = Some(input.take("(").then(|| number(input))?.filter(|_| input.take(")"))?);
    }
    // A reservoir has an exact size, which the chance of a percentage would not give.
    (is_rows || named != Some("reservoir")).then_some((size, is_rows, seed))
}

/// Where the first clause after `FROM` starts, in the `SELECT` with which the tokens end.
fn end_of_from(tokens: &[TokenWithSpan]) -> usize {
    let (mut end, mut depth, mut next) = (tokens.len(), 0_usize, Keyword::NoKeyword);
    let mut earliest = end;
    for (place, it) in tokens.iter().enumerate().rev().filter(|(_, it)| !matches!(it.token, Token::Whitespace(_))) {
        match (&it.token, keyword_of(&it.token)) {
            (Token::RParen, _) => depth += 1,
            (Token::LParen, _) if depth > 0 => depth -= 1,
            _ if depth > 0 => {}
            (Token::LParen, _) => break,
            (_, SELECT) => {
                return if tokens[place..].iter().any(|it| keyword_of(&it.token) == FROM) { end } else { earliest };
            }
            (_, WHERE | HAVING | WINDOW | QUALIFY) => earliest = place,
            (_, GROUP) if next == BY => earliest = place,
            (_, FROM) => end = earliest,
            _ => {}
        }
        next = keyword_of(&it.token);
    }
    end
}
