//! Finds the queries that have a `FROM` and no `SELECT`.

use sqlparser::keywords::Keyword::{self, EXCEPT, FROM, INTERSECT, SELECT, TRIM, UNION, WITH};
use sqlparser::tokenizer::Token;

use super::keyword_of;

/// The positions of each `FROM` that starts a query which has no `SELECT`.
pub fn lone_froms(tokens: &[&Token]) -> Vec<usize> {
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
