//! A regular expression as a table, which a kernel follows with one step for each byte.

use indexmap::IndexSet;
use regex_automata::hybrid::dfa::DFA;
use regex_automata::nfa::thompson;
use regex_automata::util::{start, syntax};

/// For the nondeterministic automaton, and for the sets of its states.
pub(super) const NFA_BYTES: usize = 1 << 20;
const CACHE_BYTES: usize = 64 << 20;

/// Decides whether a text has a match anywhere.
pub struct Automaton {
    /// The column of each byte. The last column is for the end of the text.
    pub columns: [u8; 256],
    pub width: usize,
    /// The next state, in a row for each state from [`Self::START`] on.
    pub steps: Vec<u16>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum PatternError {
    /// With the reason.
    Syntax(String),
    TooLarge,
}

impl Automaton {
    pub const REJECTED: u16 = 0;
    pub const ACCEPTED: u16 = 1;
    pub const START: u16 = 2;
    pub const MOST_STATES: usize = 10_000;

    /// Checks only the syntax, which is that of the `regex` crate.
    pub fn check(pattern: &str) -> Result<(), PatternError> {
        syntax::parse(pattern).map(drop).map_err(|error| {
            let text = error.to_string();
            PatternError::Syntax(text.rsplit("error: ").next().unwrap_or(&text).into())
        })
    }

    pub fn new(pattern: &str) -> Result<Self, PatternError> {
        Self::check(pattern)?;
        Self::explore(pattern).ok_or(PatternError::TooLarge)
    }

    /// Visits every state of a lazy automaton, which fails rather than forget those that it has made.
    fn explore(pattern: &str) -> Option<Self> {
        let lazy = DFA::builder()
            .configure(DFA::config().cache_capacity(CACHE_BYTES).minimum_cache_clear_count(Some(0)))
            .thompson(thompson::Config::new().nfa_size_limit(Some(NFA_BYTES)))
            .build(pattern)
            .ok()?;
        let (classes, mut cache, mut steps) = (lazy.byte_classes(), lazy.create_cache(), vec![]);
        let mut states = IndexSet::from([lazy.start_state(&mut cache, &start::Config::new()).ok()?]);
        let width = classes.alphabet_len();
        while let Some(&state) = states.get_index(steps.len() / width) {
            for input in classes.representatives(..) {
                let next = match input.as_u8() {
                    Some(byte) => lazy.next_state(&mut cache, state, byte).ok()?,
                    None => lazy.next_eoi_state(&mut cache, state).ok()?,
                };
                steps.push(match next {
                    _ if next.is_match() => Self::ACCEPTED,
                    _ if next.is_dead() || input.is_eoi() => Self::REJECTED,
                    _ => Self::START + states.insert_full(next).0 as u16,
                });
            }
            if states.len() > Self::MOST_STATES {
                return None;
            }
        }
        Some(Self { columns: std::array::from_fn(|byte| classes.get(byte as u8)), width, steps })
    }
}
