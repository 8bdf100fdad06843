//! Steers the parser where it would misread valid SQL. It gets other tokens, and its tree is then put right. Those
//! that are added hold a word without letters, which no text has.

mod added;
mod from_first;
pub mod respelled;
pub mod sample;

use itertools::Itertools;
use sqlparser::ast::Ident;
use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Token, TokenWithSpan};

use self::added::{Restore, added};

/// The tokens to parse, and what puts a statement right, if that is needed.
pub fn hinted(tokens: &[TokenWithSpan]) -> (Vec<TokenWithSpan>, Option<Restore>) {
    let mut hinted = added(tokens);
    let restore = (hinted.len() > tokens.len()).then_some(Restore);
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
    if !tokens.iter().any(|it| keyword_of(&it.token) == Keyword::MATCH_CONDITION) {
        for at in before_joins(&hinted, Keyword::ASOF) {
            if let Token::Word(word) = &mut hinted[at].token {
                word.keyword = Keyword::GLOBAL;
            }
        }
    }
    (respelled::respelled(hinted), restore)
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

fn blank() -> Token {
    Token::make_word("", None)
}

fn is_blank(name: &Ident) -> bool {
    name.value.is_empty() && name.quote_style.is_none()
}

fn keyword_of(token: &Token) -> Keyword {
    if let Token::Word(word) = token { word.keyword } else { Keyword::NoKeyword }
}

/// The places where a keyword stands right before the words of a join.
pub fn before_joins(tokens: &[TokenWithSpan], keyword: Keyword) -> Vec<usize> {
    use Keyword::{CROSS, FULL, INNER, JOIN, LEFT, NATURAL, RIGHT};
    let next = |at: usize| tokens[at + 1..].iter().find(|it| !matches!(it.token, Token::Whitespace(_)));
    let starts_join =
        |it: &TokenWithSpan| matches!(keyword_of(&it.token), JOIN | INNER | LEFT | RIGHT | FULL | CROSS | NATURAL);
    tokens
        .iter()
        .positions(|it| keyword_of(&it.token) == keyword)
        .filter(|&at| next(at).is_some_and(starts_join))
        .collect()
}
