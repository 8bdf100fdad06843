//! Steers the parser where it would misread valid SQL. It gets other tokens, and its tree is then put right. Those
//! that are added hold a word without letters, which no text has.

use std::ops::ControlFlow::{self, Continue};

use itertools::Itertools;
use rustc_hash::FxHashMap;
use sqlparser::ast::{Expr, Ident, Query, Statement, VisitMut, VisitorMut};
use sqlparser::keywords::Keyword::{
    self, BOTH, CUBE, EXCEPT, FETCH, FROM, IN, INTERSECT, LEADING, LIMIT, MINUS, OFFSET, ORDER, ROLLUP, SELECT, SETS,
    TRAILING, TRIM, UNION, WITH,
};
use sqlparser::tokenizer::{Token, TokenWithSpan, Word};

const SET_OPERATORS: &[Keyword] = &[UNION, EXCEPT, INTERSECT, MINUS];

/// The tokens to parse, and what puts a statement right, if that is needed.
pub fn hinted(tokens: &[TokenWithSpan]) -> (Vec<TokenWithSpan>, Option<Restore>) {
    let mut hinted = added(tokens);
    let is_numbered = |it: &TokenWithSpan| matches!(&it.token, Token::Placeholder(name) if name.get(1..).is_some_and(|it| it.parse::<u64>().is_ok()));
    let opens_types = |(word, next): (&TokenWithSpan, &TokenWithSpan)| {
        matches!(keyword_of(&word.token), Keyword::ARRAY | Keyword::STRUCT | Keyword::MAP) && next.token == Token::Lt
    };
    let has_type_list = tokens.iter().tuple_windows().any(opens_types);
    let (has_numbers, mut numbers) = (tokens.iter().any(is_numbered), 0);
    for TokenWithSpan { token, .. } in &mut hinted {
        match token {
            // It may close two lists of types, as in a declaration of `ARRAY<ARRAY<INT>>`.
            Token::ShiftRight if has_type_list => {}
            // In PostgreSQL these bind alike, between `+` and `=`. The parser gives each a rank of its own.
            Token::StringConcat | Token::Pipe | Token::Ampersand | Token::ShiftLeft | Token::ShiftRight => {
                *token = Token::CustomBinaryOperator(token.to_string());
            }
            Token::Placeholder(name) if name == "?" && !has_numbers => {
                numbers += 1;
                *name = format!("${numbers}");
            }
            _ => {}
        }
    }
    move_null_treatments(&mut hinted);
    // The parser knows `ASOF` only with Snowflake's `MATCH_CONDITION`. It takes `GLOBAL`, which we refuse, before any join.
    if !tokens.iter().any(|it| matches!(it.token, Token::Word(Word { keyword: Keyword::MATCH_CONDITION, .. }))) {
        for at in before_joins(&hinted, Keyword::ASOF) {
            if let Token::Word(word) = &mut hinted[at].token {
                word.keyword = Keyword::GLOBAL;
            }
        }
    }
    let restore = (hinted.len() > tokens.len()).then_some(Restore);
    (hinted, restore)
}

/// In `last_value(f(x) IGNORE NULLS)` the parser would give the words to `f`. They go after the outer parenthesis.
fn move_null_treatments(tokens: &mut [TokenWithSpan]) {
    let seen = tokens.iter().positions(|it| !matches!(it.token, Token::Whitespace(_))).collect_vec();
    for (before, first, second, after) in seen.into_iter().tuple_windows() {
        if matches!(keyword_of(&tokens[first].token), Keyword::IGNORE | Keyword::RESPECT)
            && keyword_of(&tokens[second].token) == Keyword::NULLS
            && [before, after].iter().all(|&at| tokens[at].token == Token::RParen)
        {
            tokens[first..=after].rotate_right(1);
        }
    }
}

fn keyword_of(token: &Token) -> Keyword {
    if let Token::Word(word) = token { word.keyword } else { Keyword::NoKeyword }
}

/// The positions of each `FROM` that starts a query which has no `SELECT`.
fn lone_froms(tokens: &[&Token]) -> Vec<usize> {
    /// How far the query within a pair of parentheses has come.
    #[derive(Clone, Copy, PartialEq)]
    enum State {
        Start,
        AfterOperator,
        InCtes,
        Other,
    }
    // For each open parenthesis, its state and its `FROM` that has no `SELECT` so far.
    let (mut open, mut found) = (vec![(State::Start, None)], vec![]);
    for (at, token) in tokens.iter().enumerate() {
        let previous = at.checked_sub(1).map_or(&Token::EOF, |at| tokens[at]);
        let is_name = *previous == Token::Period || keyword_of(previous) == Keyword::AS;
        let Some((state, lone)) = open.last_mut() else { break };
        *state = match (*state, keyword_of(token)) {
            (State::InCtes, FROM) if *previous != Token::RParen => State::Other,
            (State::Start | State::AfterOperator | State::InCtes, FROM) => {
                *lone = Some(at);
                State::Other
            }
            (_, SELECT) if !is_name => {
                *lone = None;
                State::Other
            }
            (_, UNION | EXCEPT | INTERSECT) if !is_name => {
                found.extend(lone.take());
                State::AfterOperator
            }
            (State::AfterOperator, Keyword::ALL | Keyword::DISTINCT | Keyword::BY | Keyword::NAME) => {
                State::AfterOperator
            }
            _ if **token == Token::SemiColon => {
                found.extend(lone.take());
                State::Start
            }
            (State::Start, WITH) => State::InCtes,
            (State::InCtes, keyword) if keyword != Keyword::VALUES => State::InCtes,
            _ => State::Other,
        };
        match token {
            Token::LParen => open.push((if keyword_of(previous) == TRIM { State::Other } else { State::Start }, None)),
            Token::RParen => found.extend(open.pop().and_then(|(_, lone)| lone)),
            _ => {}
        }
    }
    found.into_iter().chain(open.into_iter().filter_map(|(_, lone)| lone)).collect()
}

/// The places where a keyword stands right before the words of a join.
pub fn before_joins(tokens: &[TokenWithSpan], keyword: Keyword) -> Vec<usize> {
    use Keyword::{CROSS, FULL, INNER, JOIN, LEFT, NATURAL, RIGHT};
    let is_word =
        |it: &TokenWithSpan, words: &[Keyword]| matches!(&it.token, Token::Word(it) if words.contains(&it.keyword));
    let next = |at: usize| tokens[at + 1..].iter().find(|it| !matches!(it.token, Token::Whitespace(_)));
    let starts_join = |it| is_word(it, &[JOIN, INNER, LEFT, RIGHT, FULL, CROSS, NATURAL]);
    tokens.iter().positions(|it| is_word(it, &[keyword])).filter(|&at| next(at).is_some_and(starts_join)).collect()
}

/// `((a) UNION (b))` and `(FROM t SELECT a)` get a CTE, since a subquery that stands for a value is known only by its first word.
/// `IN ((SELECT a), b)` gets an item, since a list that starts as a query does is taken for one.
/// `ROLLUP ((SELECT a))` gets more parentheses, since the first pair is taken to enclose a list of keys.
/// `trim(LEADING FROM a)` gets the space that it leaves out, `FILTER (a)` its `WHERE`, and `FROM t` its `SELECT *`.
fn added(tokens: &[TokenWithSpan]) -> Vec<TokenWithSpan> {
    let seen = tokens.iter().enumerate().filter(|(_, it)| !matches!(it.token, Token::Whitespace(_))).collect_vec();
    let token = |at: usize| seen.get(at).map_or(&Token::EOF, |(_, it)| &it.token);
    let is_word = |at, words: &[Keyword]| matches!(token(at), Token::Word(word) if words.contains(&word.keyword));
    let (blank, keyword) = (|| Token::make_word("", None), Token::make_keyword);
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

fn is_blank(name: &Ident) -> bool {
    name.value.is_empty() && name.quote_style.is_none()
}
