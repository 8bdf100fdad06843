//! Syntax that the parser lacks, written in syntax that it has.

use itertools::Itertools;
use sqlparser::ast::Ident;
use sqlparser::keywords::Keyword::{self, CURRENT, EXCLUDE, FOLLOWING, IN, NOT, POSITION, PRECEDING, ROW};
use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::{keyword_of, sample};
use crate::node::Exclusion;

/// What stands before a frame's exclusion in the name of a window, where the parser's tree has room for it.
const EXCLUSION: &str = "EXCLUDE ";

/// The name that a window has been given, if any, and what its frame excludes.
pub fn split_exclusion(name: &Ident) -> (Option<Ident>, Exclusion) {
    let (own, excluded) = match name.value.rsplit_once(EXCLUSION) {
        Some((own, "CURRENT ROW")) => (own, Exclusion::CurrentRow),
        Some((own, "GROUP")) => (own, Exclusion::Group),
        Some((own, "TIES")) => (own, Exclusion::Ties),
        Some((own, "NO OTHERS")) => (own, Exclusion::Nothing),
        _ => return (Some(name.clone()), Exclusion::Nothing),
    };
    (own.strip_suffix(' ').map(|own| Ident { value: own.into(), ..name.clone() }), excluded)
}

/// Tokens without the spaces between them, with a position among them.
pub struct Cursor<'t> {
    tokens: &'t [TokenWithSpan],
    /// The places of those that are not spaces.
    seen: &'t [usize],
    pub at: usize,
}

impl Cursor<'_> {
    pub fn peek(&self, ahead: usize) -> &Token {
        self.seen.get(self.at + ahead).map_or(&Token::EOF, |&place| &self.tokens[place].token)
    }

    /// Passes a word or a sign, if it is next.
    pub fn take(&mut self, text: &str) -> bool {
        let is_next = self.peek(0).to_string().eq_ignore_ascii_case(text);
        self.at += usize::from(is_next);
        is_next
    }

    /// Passes the next token.
    pub fn take_any(&mut self) -> Option<TokenWithSpan> {
        self.at += 1;
        self.seen.get(self.at - 1).map(|&place| self.tokens[place].clone())
    }
}

/// `x IN $list` becomes `x = ANY($list)`. A frame's `EXCLUDE` joins the name of its window, and [`sample`] says what
/// becomes of a sample.
pub fn respelled(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let seen = tokens.iter().positions(|it| !matches!(it.token, Token::Whitespace(_))).collect_vec();
    let (mut input, mut output) = (Cursor { tokens: &tokens, seen: &seen, at: 0 }, Vec::with_capacity(tokens.len()));
    // The place in the output of each open parenthesis, and the keyword before it.
    let (mut open, mut copied, mut previous) = (Vec::<(usize, Keyword)>::new(), 0, Keyword::NoKeyword);
    while let Some(&place) = seen.get(input.at) {
        output.extend_from_slice(&tokens[copied..place]);
        let (TokenWithSpan { token, span }, start) = (&tokens[place], input.at);
        let (keyword, here) = (keyword_of(token), |token| TokenWithSpan::new(token, *span));
        let is_negated = keyword == NOT;
        if keyword_of(input.peek(is_negated.into())) == IN
            && matches!(input.peek(1 + usize::from(is_negated)), Token::Placeholder(_))
            && open.last().is_none_or(|&(_, before)| before != POSITION)
        {
            input.at += 1 + usize::from(is_negated);
            let (operator, quantifier) = if is_negated { (Token::Neq, "ALL") } else { (Token::Eq, "ANY") };
            output.extend([operator, Token::make_keyword(quantifier), Token::LParen].map(here));
            output.extend(input.take_any().into_iter().chain([here(Token::RParen)]));
        } else if let (PRECEDING | FOLLOWING | ROW, EXCLUDE, Some(&(window, _))) = (previous, keyword, open.last())
            && let Some(exclusion) = exclusion(&mut input)
        {
            let first = output[window + 1..].iter_mut().find(|it| !matches!(it.token, Token::Whitespace(_)));
            match first.map(|it| &mut it.token) {
                Some(Token::Word(name)) if name.keyword == Keyword::NoKeyword => name.value += &format!(" {exclusion}"),
                _ => output.insert(window + 1, here(Token::make_word(&exclusion, None))),
            }
        } else if !sample::respell(&mut input, start, *span, &mut output) {
            input.at = start + 1;
            match token {
                Token::LParen => open.push((output.len(), previous)),
                Token::RParen => _ = open.pop(),
                _ => {}
            }
            output.push(tokens[place].clone());
        }
        (copied, previous) = (seen[input.at - 1] + 1, keyword);
    }
    output
}

/// Passes the `EXCLUDE` clause that ends a window, and gives its words.
fn exclusion(input: &mut Cursor) -> Option<String> {
    let (words, count) = match [1, 2].map(|ahead| keyword_of(input.peek(ahead))) {
        [CURRENT, ROW] => ("CURRENT ROW", 2),
        [Keyword::NO, _] if input.peek(2).to_string().eq_ignore_ascii_case("OTHERS") => ("NO OTHERS", 2),
        [Keyword::GROUP, _] => ("GROUP", 1),
        [Keyword::TIES, _] => ("TIES", 1),
        _ => return None,
    };
    (*input.peek(count + 1) == Token::RParen).then(|| {
        input.at += count + 1;
        format!("{EXCLUSION}{words}")
    })
}
