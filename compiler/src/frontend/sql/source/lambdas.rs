//! Respells lambdas and struct types, which the parser's dialect lacks.
//!
//! It reads `->` as an operator of JSON, which binds more tightly than `AND`. So the body of each lambda is put in parentheses,
//! and `lambda a, b: body` becomes `(a, b) -> (body)`.

use sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::functions::{self, lists};

fn is_word(token: &Token, word: &str) -> bool {
    matches!(token, Token::Word(it) if it.quote_style.is_none() && it.value.eq_ignore_ascii_case(word))
}

fn takes_lambda(token: &Token) -> bool {
    let entry = if let Token::Word(word) = token { functions::find(&word.value.to_lowercase()) } else { None };
    entry.is_some_and(|entry| lists::lambda_parameters(entry, &[]).is_some())
}

/// What an open bracket belongs to.
#[derive(Clone, Copy, PartialEq)]
enum Open {
    Other,
    /// A call that takes a lambda, with the number of its commas so far.
    Call(usize),
    /// The body of a lambda, whose bracket the query does not close.
    Body,
    StructType,
}

pub fn respelled(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    if !tokens.iter().any(|it| takes_lambda(&it.token) || is_word(&it.token, "struct")) {
        return tokens;
    }
    let words: Vec<_> = tokens.into_iter().filter(|it| !matches!(it.token, Token::Whitespace(_))).collect();
    let (mut out, mut open, mut at) = (Vec::<TokenWithSpan>::new(), vec![], 0);
    while let Some(word) = words.get(at) {
        let (made, before) = (|token| TokenWithSpan { token, span: word.span }, |back: usize| at.checked_sub(back));
        let previous = |back| before(back).map_or(&Token::EOF, |at| &words[at].token);
        if open.last() == Some(&Open::Body) && matches!(word.token, Token::Comma | Token::RParen) {
            open.pop();
            out.push(made(Token::RParen));
        }
        out.push(word.clone());
        let mut respell = |token| *out.last_mut().expect("it was just added") = made(token);
        match word.token {
            Token::LParen if is_word(previous(1), "struct") => {
                let is_type = *previous(2) == Token::DoubleColon || is_word(previous(2), "as");
                let is_type = is_type || open.last() == Some(&Open::StructType);
                open.push(if is_type { Open::StructType } else { Open::Other });
                is_type.then(|| respell(Token::Lt));
            }
            Token::LParen if takes_lambda(previous(1)) => open.push(Open::Call(0)),
            Token::LParen | Token::LBracket | Token::LBrace => open.push(Open::Other),
            Token::RParen | Token::RBracket | Token::RBrace if open.pop() == Some(Open::StructType) => {
                respell(Token::Gt)
            }
            Token::Comma if let Some(Open::Call(commas)) = open.last_mut() => {
                *commas += 1;
                if let Some((names, length)) = head(&words[at + 1..]).filter(|_| *commas == 1) {
                    out.push(made(Token::LParen));
                    out.extend_from_slice(names);
                    out.extend([Token::RParen, Token::Arrow, Token::LParen].map(made));
                    open.push(Open::Body);
                    at += length;
                }
            }
            _ => {}
        }
        at += 1;
    }
    out
}

/// If the words start a lambda: its parameters with their commas, and how many words come before its body.
fn head(words: &[TokenWithSpan]) -> Option<(&[TokenWithSpan], usize)> {
    let names = |from: usize| {
        let count =
            words.get(from..)?.iter().take_while(|it| matches!(it.token, Token::Word(_) | Token::Comma)).count();
        (count > 0).then(|| (&words[from..from + count], from + count))
    };
    let is = |at: usize, token: Token| words.get(at).is_some_and(|it| it.token == token);
    match &words.first()?.token {
        Token::Word(_) if is(1, Token::Arrow) => Some((&words[..1], 2)),
        Token::LParen => {
            names(1).filter(|it| is(it.1, Token::RParen) && is(it.1 + 1, Token::Arrow)).map(|it| (it.0, it.1 + 2))
        }
        word if is_word(word, "lambda") => names(1).filter(|it| is(it.1, Token::Colon)).map(|it| (it.0, it.1 + 1)),
        _ => None,
    }
}
