//! Tokens that are added for the parser's sake, and the pass that takes them out of its tree again.

use std::ops::ControlFlow::{self, Continue};

use itertools::Itertools;
use rustc_hash::FxHashMap;
use sqlparser::ast::{Expr, Query, Statement, VisitMut, VisitorMut};
use sqlparser::keywords::Keyword::{
    self, BOTH, CUBE, EXCEPT, FETCH, FROM, IN, INTERSECT, LEADING, LIMIT, MINUS, OFFSET, ORDER, ROLLUP, SELECT, SETS,
    TRAILING, TRIM, UNION, WITH,
};
use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::from_first::lone_froms;
use super::{blank, is_blank, keyword_of};

const SET_OPERATORS: &[Keyword] = &[UNION, EXCEPT, INTERSECT, MINUS];

/// `((a) UNION (b))` and `(FROM t SELECT a)` get a CTE, since a subquery that stands for a value is known only by its first word.
/// `IN ((SELECT a), b)` gets an item, since a list that starts as a query does is taken for one.
/// `ROLLUP ((SELECT a))` gets more parentheses, since the first pair is taken to enclose a list of keys.
/// `trim(LEADING FROM a)` gets the space that it leaves out, `FILTER (a)` its `WHERE`, and `FROM t` its `SELECT *`.
pub fn added(tokens: &[TokenWithSpan]) -> Vec<TokenWithSpan> {
    let seen = tokens.iter().enumerate().filter(|(_, it)| !matches!(it.token, Token::Whitespace(_))).collect_vec();
    let token = |at: usize| seen.get(at).map_or(&Token::EOF, |(_, it)| &it.token);
    let is_word = |at, words: &[Keyword]| words.contains(&keyword_of(token(at)));
    let keyword = Token::make_keyword;
    let cte = || {
        vec![keyword("WITH"), blank(), keyword("AS"), Token::LParen, keyword("SELECT"), keyword("NULL"), Token::RParen]
    };
    let (mut open, mut hints) = (vec![], FxHashMap::default());
    for at in 0..seen.len() {
        if is_word(at, &[TRIM])
            && *token(at + 1) == Token::LParen
            && is_word(at + 2, &[LEADING, TRAILING, BOTH])
            && is_word(at + 3, &[FROM])
        {
            hints.insert(seen[at + 3].0, vec![Token::SingleQuotedString(" ".into())]);
        }
        if *token(at) == Token::LParen && is_word(at + 1, &[FROM]) && !is_word(at.wrapping_sub(1), &[TRIM]) {
            hints.insert(seen[at + 1].0, cte());
        }
        open.extend((*token(at) == Token::LParen).then_some(at));
        let Some(first @ 1..) = open.pop_if(|_| *token(at) == Token::RParen) else { continue };
        // After a subquery in `FROM`, it is an alias.
        let is_call =
            matches!(token(first - 1), Token::Word(_)) && !is_word(first - 1, &[FROM, Keyword::JOIN, Keyword::LATERAL]);
        if is_call
            && is_word(at + 1, &[Keyword::FILTER])
            && *token(at + 2) == Token::LParen
            && !is_word(at + 3, &[Keyword::WHERE])
        {
            hints.extend(seen.get(at + 3).map(|(place, _)| (*place, vec![keyword("WHERE")])));
        }
        if open.last().is_some_and(|list| is_word(list.wrapping_sub(1), &[ROLLUP, CUBE, SETS]))
            && is_word(first + 1, &[SELECT, WITH])
            && matches!((token(first - 1), token(at + 1)), (Token::LParen | Token::Comma, Token::RParen | Token::Comma))
        {
            hints.extend([(seen[first].0, vec![Token::LParen]), (seen[at].0, vec![Token::RParen])]);
        }
        if *token(first - 1) != Token::LParen || *token(at + 1) == Token::RParen {
            continue;
        }
        if is_word(at + 1, SET_OPERATORS) {
            hints.insert(seen[first].0, cte());
        } else if is_word(first.wrapping_sub(2), &[IN]) && !is_word(at + 1, &[ORDER, LIMIT, OFFSET, FETCH]) {
            hints.insert(seen[first].0, vec![blank(), Token::Comma]);
        }
    }
    for at in lone_froms(&seen.iter().map(|(_, it)| &it.token).collect_vec()) {
        hints.insert(seen[at].0, vec![keyword("SELECT"), Token::Mul]);
    }
    let mut hinted = Vec::with_capacity(tokens.len());
    for (at, token) in tokens.iter().enumerate() {
        hinted.extend(hints.remove(&at).into_iter().flatten().map(|hint| TokenWithSpan::new(hint, token.span)));
        hinted.push(token.clone());
    }
    hinted
}

#[derive(Clone, Copy)]
pub struct Restore;

impl Restore {
    pub fn apply(mut self, statement: &mut Statement) {
        let Continue(()) = statement.visit(&mut self);
    }
}

impl VisitorMut for Restore {
    type Break = std::convert::Infallible;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Self::Break> {
        query.with.take_if(|with| with.cte_tables.iter().any(|cte| is_blank(&cte.alias.name)));
        Continue(())
    }

    fn pre_visit_expr(&mut self, expression: &mut Expr) -> ControlFlow<Self::Break> {
        let is_hint = |item: &Expr| matches!(item, Expr::Identifier(name) if is_blank(name));
        match expression {
            Expr::InList { list, .. } => list.retain(|item| !is_hint(item)),
            // In `position(a IN ((b) || c))` there is no list.
            Expr::Tuple(items) if items.first().is_some_and(is_hint) => {
                items.remove(0);
                if items.len() == 1 {
                    *expression = Expr::Nested(items.remove(0).into());
                }
            }
            _ => {}
        }
        Continue(())
    }
}
