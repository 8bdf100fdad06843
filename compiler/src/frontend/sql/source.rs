//! The query's text: parsing it, and finding the bytes that a part of the syntax tree came from.

mod hints;
mod lambdas;

use itertools::Itertools;
use sqlparser::ast::{Query, Statement};
use sqlparser::dialect::GenericDialect;
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{self, Location, Token, TokenWithSpan, Tokenizer};

pub use self::hints::respelled::split_exclusion;
pub use self::hints::sample::{Sample, sample_in};
use crate::frontend::{MAX_DEPTH, too_deep};
use crate::{Diagnostic, Error, Result, Span};

pub struct Source<'a> {
    text: &'a str,
    /// The byte offset of each character, and of the end.
    characters: Vec<usize>,
    /// The number of the first character of each line.
    lines: Vec<usize>,
    tokens: Vec<TokenWithSpan>,
    /// The tokens other than spaces and comments.
    marks: Vec<Mark>,
}

struct Mark {
    span: Span,
    /// The opening parenthesis of the innermost pair around the token. A parenthesis is outside its own pair.
    within: Option<usize>,
    /// The other parenthesis of the pair, or else the token itself.
    partner: usize,
}

impl<'a> Source<'a> {
    /// The tokenizer runs a `--` comment past a lone CR, and reads what is in `/*! */` as SQL. So it gets a text of
    /// the same length that has neither, except within tokens such as strings, which a first pass finds.
    pub fn new(text: &'a str) -> Result<Self> {
        let plain = text.split("\r\n").map(|part| part.replace('\r', "\n")).join("\r\n").replace("/*!", "/* ");
        let source = Self::tokenize(text, &plain)?;
        if plain == text {
            return Ok(source);
        }
        let mut restored = String::with_capacity(text.len());
        for Mark { span, .. } in &source.marks {
            restored.extend([&plain[restored.len()..span.start], &text[span.start..span.end]]);
        }
        Self::tokenize(text, &restored)
    }

    /// `read` has each of its characters where `text` has one.
    fn tokenize(text: &'a str, read: &str) -> Result<Self> {
        let characters = text.char_indices().map(|(at, _)| at).chain([text.len()]).collect();
        let breaks = read.chars().enumerate().filter(|(_, character)| *character == '\n');
        let lines = [0].into_iter().chain(breaks.map(|(at, _)| at + 1)).collect();
        let mut source = Self { text, characters, lines, tokens: vec![], marks: vec![] };
        source.tokens = Tokenizer::new(&GenericDialect, read).tokenize_with_location().map_err(|error| {
            let span = source.offset(error.location).map(|start| Span { start, end: text.len() });
            Error::Invalid(Diagnostic::new(format!("syntax error: {}", error.message)).at(span))
        })?;
        let (mut marks, mut open) = (Vec::<Mark>::new(), vec![]);
        for token in source.tokens.iter().filter(|token| !matches!(token.token, Token::Whitespace(_))) {
            let Some(span) = source.span(token.span) else { continue };
            let (at, mut partner) = (marks.len(), marks.len());
            if token.token == Token::RParen
                && let Some(opening) = open.pop()
            {
                partner = opening;
                marks[partner].partner = at;
            }
            marks.push(Mark { span, within: open.last().copied(), partner });
            open.extend((token.token == Token::LParen).then_some(at));
            if open.len() > MAX_DEPTH {
                return Err(too_deep());
            }
        }
        Ok(Self { marks, ..source })
    }

    /// Each statement, with the place of its first word.
    pub fn statements(&self) -> Result<Vec<(Statement, Option<Span>)>> {
        // The parser takes up to three of its own levels for one of ours.
        let parser = Parser::new(&GenericDialect).with_recursion_limit(4 * MAX_DEPTH);
        self.check_numbers()?;
        let (tokens, restore) = hints::hinted(&self.tokens);
        let mut parser = parser.with_tokens_with_locations(lambdas::respelled(tokens));
        let mut statements = vec![];
        loop {
            let mut is_delimited = statements.is_empty();
            while parser.consume_token(&Token::SemiColon) {
                is_delimited = true;
            }
            let next = parser.peek_token();
            let statement = match next.token {
                Token::EOF => return Ok(statements),
                _ if is_delimited => parser.parse_statement(),
                _ => parser.expected("end of statement", next.clone()),
            };
            let mut statement = statement.map_err(|error| self.syntax_error(error))?;
            restore.into_iter().for_each(|restore| restore.apply(&mut statement));
            statements.push((statement, self.span(next.span)));
        }
    }

    /// The parser would read `1_000` as 1 with an alias, and `0x10` as bytes.
    fn check_numbers(&self) -> Result<()> {
        for (at, it) in self.tokens.iter().enumerate() {
            let span = match (&it.token, self.tokens.get(at + 1)) {
                (Token::Number(..), Some(TokenWithSpan { token: Token::Word(word), span }))
                    if word.quote_style.is_none() =>
                {
                    self.span(it.span.union(span))
                }
                (Token::HexStringLiteral(_), _) => self.span(it.span).filter(|&span| self.text(span).starts_with('0')),
                _ => None,
            };
            if let Some(span) = span {
                let problem = Diagnostic::new(format!("syntax error: `{}` is not a number", self.text(span))).at(span);
                return Err(Error::Invalid(
                    problem.with_help("write it in decimal digits, with a space before any word"),
                ));
            }
        }
        Ok(())
    }

    pub fn parse(&self) -> Result<Box<Query>> {
        let mut statements = self.statements()?;
        let problem = match (statements.pop(), statements.len()) {
            (Some((Statement::Query(query), _)), 0) => return Ok(query),
            (Some((_, span)), 0) => Diagnostic::new("expected a query: SELECT, VALUES or WITH").at(span),
            (Some((_, span)), others) => Diagnostic::new(format!("expected one query, found {}", others + 1)).at(span),
            (None, _) => Diagnostic::new("the query is empty"),
        };
        Err(Error::Invalid(problem))
    }

    /// The parser gives the place only as the end of its message.
    fn syntax_error(&self, error: ParserError) -> Error {
        let (ParserError::ParserError(message) | ParserError::TokenizerError(message)) = error else {
            return too_deep();
        };
        let placed = message.rsplit_once(" at Line: ").and_then(|(message, place)| {
            let (line, column) = place.split_once(", Column: ")?;
            let start = self.offset(Location::new(line.parse().ok()?, column.parse().ok()?))?;
            Some((message, self.marks.get(self.mark_at(start))))
        });
        let (message, mark) = placed.unwrap_or((&message, self.marks.last()));
        let message = message.replacen("Expected:", "expected", 1).replacen("found:", "found", 1);
        Error::Invalid(Diagnostic::new(format!("syntax error: {message}")).at(mark.map(|mark| mark.span)))
    }

    fn offset(&self, location: Location) -> Option<usize> {
        let line = self.lines.get(usize::try_from(location.line).ok()?.checked_sub(1)?)?;
        self.characters.get(line + usize::try_from(location.column).ok()?.checked_sub(1)?).copied()
    }

    pub fn span(&self, span: tokenizer::Span) -> Option<Span> {
        Some(Span { start: self.offset(span.start)?, end: self.offset(span.end)? })
    }

    pub fn text(&self, span: Span) -> &str {
        &self.text[span.start..span.end]
    }

    /// The first token that spells a name.
    pub fn find(&self, name: &str) -> Option<Span> {
        let spells = |span: &Span| self.text(*span).trim_matches('"').eq_ignore_ascii_case(name);
        self.marks.iter().map(|mark| mark.span).find(spells)
    }

    /// Whether a name is followed by a dot anywhere.
    pub fn has_qualifier(&self, name: &str) -> bool {
        let mut pairs = self.marks.iter().map(|mark| self.text(mark.span)).tuple_windows();
        pairs.any(|(word, next)| next == "." && word.trim_matches('"').eq_ignore_ascii_case(name))
    }

    /// Whether the text has a `GLOBAL JOIN`. If not, a join that the parser marks so is an `ASOF JOIN`.
    pub fn has_global_join(&self) -> bool {
        !hints::before_joins(&self.tokens, Keyword::GLOBAL).is_empty()
    }

    fn mark_at(&self, offset: usize) -> usize {
        self.marks.partition_point(|mark| mark.span.end <= offset)
    }

    /// Widens a span until no parenthesis in it lacks its partner, and then over `enclosing` more pairs.
    pub fn balanced(&self, span: Span, enclosing: usize) -> Span {
        let (mut first, mut last) = (self.mark_at(span.start), self.mark_at(span.end.saturating_sub(1)));
        if first > last || last >= self.marks.len() {
            return span;
        }
        while self.marks[first].within != self.marks[last].within {
            match self.marks[last].within.filter(|&opening| opening >= first) {
                Some(opening) if self.marks[opening].partner > last => last = self.marks[opening].partner,
                _ => match self.marks[first].within {
                    Some(opening) => first = opening,
                    None => break,
                },
            }
        }
        for _ in 0..enclosing {
            if let Some(opening) = self.marks[first].within {
                (first, last) = (opening, self.marks[opening].partner.max(last));
            }
        }
        Span { start: self.marks[first].span.start, end: self.marks[last].span.end }
    }

    /// Widens a span over the token before it.
    pub fn with_previous(&self, span: Span) -> Span {
        let previous = self.marks.get(self.mark_at(span.start).saturating_sub(1));
        Span { start: previous.map_or(span.start, |mark| mark.span.start), ..span }
    }

    /// Widens a span over the token after it or, if that opens a pair of parentheses, over the pair.
    pub fn with_next(&self, span: Span) -> Span {
        let next = self.marks.get(self.mark_at(span.end));
        Span { end: next.map_or(span.end, |mark| self.marks[mark.partner].span.end.max(span.end)), ..span }
    }
}
