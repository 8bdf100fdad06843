//! A regular expression as a table that finds where a match and its groups lie, with one step for each byte.
//!
//! This is a *tagged* deterministic automaton (Laurikari, 2000). A *tag* is the start or the end of a group, and a *thread*
//! one way in which the text so far could become a match. A state is a list of threads, the most preferred first, each with
//! the register that holds the position of each of its tags. Registers are numbered from the oldest position, so states that
//! differ only in their registers' names are one. Most steps touch no register.
//!
//! To find every match, the search goes back to the end of the last one. The threads that outlived that match have all
//! failed, so the state that it goes on from keeps them as *doomed*, and drops any new thread that meets one. Each byte is
//! then read at most once for each state of the nondeterministic automaton, and the time stays linear in the text.

use std::cell::RefCell;
use std::collections::hash_map::Entry;
use std::rc::Rc;

use indexmap::IndexSet;
use itertools::Itertools;
use regex_automata::nfa::thompson::{self, NFA, State as NfaState};
use regex_automata::util::primitives::StateID;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::automaton::NFA_BYTES;
use super::{Automaton, PatternError};

/// Which of the matches that start first is taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Preference {
    /// The one that trying the alternatives in their order finds, as in Perl, RE2 and Rust.
    First,
    /// These two are PostgreSQL's.
    Longest,
    Shortest,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Search {
    /// In the syntax of the `regex` crate.
    pub pattern: String,
    pub preference: Preference,
    /// Whether it goes on after a match.
    pub repeats: bool,
    /// The groups that are wanted, in any order. Group 0 is the whole match, and is found in any case.
    pub groups: Vec<usize>,
}

pub struct TaggedAutomaton {
    /// The column of each byte. The last column is for the end of the text.
    pub columns: [u8; 256],
    pub width: usize,
    /// A row for each state. An entry's low half is the next state, and its high half the position of an action, or 0.
    pub steps: Vec<u32>,
    /// Each action is done before its byte is passed. It starts with 0, or else with one more than the state from which to
    /// look for the next match and the register of each tag of this one. Then come a count, and so many pairs of a register
    /// and the one that is copied to it.
    pub actions: Vec<u16>,
    pub registers: usize,
    /// Group 0 and those that are wanted. Each has two tags.
    pub groups: Vec<usize>,
}

type Register = u16;

#[derive(Clone, PartialEq, Eq, Hash)]
struct Thread {
    at: StateID,
    tags: Rc<[Register]>,
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct State {
    threads: Vec<Thread>,
    doomed: Vec<StateID>,
    /// Stands for the previous byte, as far as anchors can tell bytes apart.
    before: Option<u8>,
    /// Whether new threads start, as they do until there is a match.
    is_searching: bool,
    /// None starts at this position, where an empty match has been found.
    skips_start: bool,
}

/// The threads after they have followed every edge that takes no byte.
#[derive(Default)]
struct Closure {
    threads: Vec<Thread>,
    doomed: Vec<StateID>,
    matched: Option<Rc<[Register]>>,
}

/// While a step is worked out, this stands for [`TaggedAutomaton::HERE`], so that later positions have higher numbers.
const NEWEST: Register = Register::MAX;
/// Each takes four bytes of a thread's private memory.
const MOST_REGISTERS: usize = 256;
/// The threads that all steps may follow together, which bounds the time that a table takes to build.
const MOST_WORK: usize = 1 << 26;

impl TaggedAutomaton {
    /// No step leaves this state.
    pub const DEAD: u32 = 0;
    pub const START: u32 = 1;
    /// The register of a tag that was not passed. It holds [`Self::NOWHERE`].
    pub const UNSET: Register = 0;
    /// The register of the current position.
    pub const HERE: Register = 1;
    pub const NOWHERE: u32 = u32::MAX;

    /// Remembers the latest, since binding, the interpreter and lowering each ask.
    pub fn of(search: &Search) -> Result<Rc<Self>, PatternError> {
        const MOST_KEPT: usize = 16;
        thread_local!(static BUILT: RefCell<FxHashMap<Search, Rc<TaggedAutomaton>>> = RefCell::default());
        BUILT.with_borrow_mut(|built| {
            if !built.contains_key(search) {
                if built.len() == MOST_KEPT {
                    built.clear();
                }
                built.insert(search.clone(), Explorer::new(search)?.explore()?.into());
            }
            Ok(built[search].clone())
        })
    }

    /// The positions of the tags of each match, or of the first unless the search repeats. An empty match may lie at the
    /// end of the one before it.
    pub fn matches<'a>(&'a self, text: &'a [u8]) -> impl Iterator<Item = Vec<u32>> + 'a {
        let (mut from, mut registers) = ((Self::START, 0), vec![Self::NOWHERE; self.registers]);
        std::iter::from_fn(move || {
            let ((mut state, mut at), mut found) = (std::mem::take(&mut from), None);
            while state != Self::DEAD {
                let column = text.get(at).map_or(self.width - 1, |&byte| self.columns[usize::from(byte)].into());
                let step = self.steps[state as usize * self.width + column];
                let mut action = self.actions[step as usize >> 16..].iter().map(|&word| usize::from(word));
                registers[usize::from(Self::HERE)] = at as u32;
                if let Some(next @ 1..) = action.next() {
                    found = Some(action.by_ref().take(2 * self.groups.len()).map(|it| registers[it]).collect());
                    from = (next as u32 - 1, at);
                }
                let moves = action.next().unwrap_or(0);
                action.tuples().take(moves).for_each(|(to, source)| registers[to] = registers[source]);
                (state, at) = (step & 0xFFFF, at + 1);
            }
            found
        })
    }
}

struct Explorer<'s> {
    search: &'s Search,
    nfa: NFA,
    groups: Vec<usize>,
    /// Whether every repeat is greedy, and groups must be as long as they can be.
    minds_ambiguity: bool,
    states: IndexSet<State, FxBuildHasher>,
    actions: Vec<u16>,
    action_places: FxHashMap<Vec<u16>, usize>,
    /// For each state that was asked about, whether it has a match whatever comes next.
    is_matched: FxHashMap<usize, bool>,
    registers: usize,
    work: usize,
}

fn continues_character(byte: u8) -> bool {
    byte & 0xC0 == 0x80
}

impl<'s> Explorer<'s> {
    fn new(search: &'s Search) -> Result<Self, PatternError> {
        Automaton::check(&search.pattern)?;
        let config = thompson::Config::new().nfa_size_limit(Some(NFA_BYTES));
        let nfa = NFA::compiler().configure(config).build(&search.pattern).map_err(|_| PatternError::TooLarge)?;
        if nfa.look_set_any().contains_word_unicode() {
            return Err(PatternError::Syntax("it has the edge of a word past ASCII".into()));
        }
        Ok(Self {
            search,
            nfa,
            groups: [0].iter().chain(&search.groups).copied().unique().collect(),
            minds_ambiguity: search.preference == Preference::Longest && !has_lazy_repeat(&search.pattern),
            states: [State::default(), State { is_searching: true, ..State::default() }].into_iter().collect(),
            // The action that does nothing.
            actions: vec![0, 0],
            action_places: [(vec![0, 0], 0)].into_iter().collect(),
            is_matched: FxHashMap::default(),
            registers: 2,
            work: 0,
        })
    }

    fn explore(mut self) -> Result<TaggedAutomaton, PatternError> {
        let class = |byte: u8| (self.nfa.byte_classes().get(byte), continues_character(byte));
        let bytes = (0..=u8::MAX).dedup_by(|&a, &b| class(a) == class(b)).collect_vec();
        let columns = std::array::from_fn(|byte| bytes.partition_point(|&it| usize::from(it) <= byte) - 1);
        let (width, mut steps) = (bytes.len() + 1, vec![]);
        while let Some(state) = self.states.get_index(steps.len() / width).cloned() {
            let mut closures = FxHashMap::default();
            for next in bytes.iter().copied().map(Some).chain([None]) {
                let key = (next.map(|byte| self.kind_of(byte)), !next.is_some_and(continues_character));
                if let Entry::Vacant(unknown) = closures.entry(key) {
                    unknown.insert(self.close(&state, key.0, key.1)?);
                }
                steps.push(self.step(&state, &closures[&key], next)?);
            }
            let is_large = self.states.len() > Automaton::MOST_STATES || self.actions.len() > usize::from(u16::MAX);
            if is_large || self.registers > MOST_REGISTERS || self.work > MOST_WORK {
                return Err(PatternError::TooLarge);
            }
        }
        let Self { actions, registers, groups, .. } = self;
        Ok(TaggedAutomaton { columns: columns.map(|it| it as u8), width, steps, actions, registers, groups })
    }

    /// One byte for all those that the pattern's anchors treat alike.
    fn kind_of(&self, byte: u8) -> u8 {
        let anchors = self.nfa.look_set_any();
        match byte {
            b'\n' | b'\r' if anchors.contains_anchor_line() => byte,
            _ if anchors.contains_word() && (byte.is_ascii_alphanumeric() || byte == b'_') => b'a',
            _ => b' ',
        }
    }

    fn close(&mut self, state: &State, next: Option<u8>, may_start: bool) -> Result<Closure, PatternError> {
        let (around, position) = (state.before.into_iter().chain(next).collect_vec(), state.before.iter().len());
        let unset: Rc<[Register]> = vec![TaggedAutomaton::UNSET; 2 * self.groups.len()].into();
        let starts = may_start && state.is_searching && !state.skips_start;
        let new = starts.then(|| Thread { at: self.nfa.start_anchored(), tags: unset.clone() });
        let doomed = state.doomed.iter().map(|&at| (Thread { at, tags: unset.clone() }, true));
        let living = state.threads.iter().cloned().chain(new).map(|thread| (thread, false));
        // The most preferred is last. Doomed threads go first, so that they take every state that they can reach.
        let mut waiting = doomed.chain(living).rev().collect_vec();
        let (mut closure, mut seen) = (Closure::default(), FxHashMap::<StateID, Rc<[Register]>>::default());
        while let Some((Thread { at, mut tags }, is_doomed)) = waiting.pop() {
            self.work += 1;
            if let Some(preferred) = seen.get(&at) {
                // PostgreSQL makes earlier groups as long as it can. That is not always what the first path gives.
                let has_same_start = preferred[0] == tags[0] && tags[0] != TaggedAutomaton::UNSET;
                if self.minds_ambiguity && has_same_start && *preferred < tags {
                    return Err(PatternError::Syntax("its groups can share out a match in several ways".into()));
                }
                continue;
            }
            seen.insert(at, if is_doomed { unset.clone() } else { tags.clone() });
            let following = match self.nfa.state(at) {
                NfaState::Union { alternates } => alternates.to_vec(),
                &NfaState::BinaryUnion { alt1, alt2 } => vec![alt1, alt2],
                &NfaState::Look { look, next } if self.nfa.look_matcher().matches(look, &around, position) => {
                    vec![next]
                }
                &NfaState::Capture { next, group_index, slot, .. } => {
                    let wanted = self.groups.iter().position(|&group| group == group_index.as_usize());
                    if let (Some(group), false) = (wanted, is_doomed) {
                        Rc::make_mut(&mut tags)[2 * group + slot.as_usize() % 2] = NEWEST;
                    }
                    vec![next]
                }
                NfaState::Match { .. } if !is_doomed => {
                    closure.matched = Some(tags);
                    if self.search.preference == Preference::First {
                        break;
                    }
                    continue;
                }
                NfaState::Look { .. } | NfaState::Fail | NfaState::Match { .. } => continue,
                NfaState::ByteRange { .. } | NfaState::Sparse(_) | NfaState::Dense(_) => {
                    if is_doomed {
                        closure.doomed.push(at)
                    } else {
                        closure.threads.push(Thread { at, tags })
                    }
                    continue;
                }
            };
            waiting.extend(following.into_iter().rev().map(|at| (Thread { at, tags: tags.clone() }, is_doomed)));
        }
        // Only the threads that could find a better match go on.
        match (&closure.matched, self.search.preference) {
            (Some(tags), Preference::Longest) => closure.threads.retain(|thread| thread.tags[0] <= tags[0]),
            (Some(tags), Preference::Shortest) => closure.threads.retain(|thread| thread.tags[0] < tags[0]),
            _ => {}
        }
        Ok(closure)
    }

    fn after(&self, at: StateID, next: Option<u8>) -> Option<StateID> {
        match self.nfa.state(at) {
            NfaState::ByteRange { trans } => trans.matches_byte(next?).then_some(trans.next),
            NfaState::Sparse(edges) => edges.matches_byte(next?),
            NfaState::Dense(edges) => edges.matches_byte(next?),
            _ => None,
        }
    }

    fn number(&mut self, mut state: State) -> usize {
        state.is_searching &= !self.nfa.is_always_start_anchored() || state.before.is_none();
        state.doomed = state.doomed.into_iter().sorted().dedup().collect();
        let is_dead = state.threads.is_empty() && !state.is_searching;
        self.states.insert_full(if is_dead { State::default() } else { state }).0
    }

    /// The table's entry for a byte, or for the end of the text.
    fn step(&mut self, state: &State, closure: &Closure, next: Option<u8>) -> Result<u32, PatternError> {
        self.work += closure.threads.len() + closure.doomed.len();
        let moved = |thread: &Thread| Some(Thread { at: self.after(thread.at, next)?, tags: thread.tags.clone() });
        let mut threads = closure.threads.iter().filter_map(moved).collect_vec();
        let used = threads.iter().flat_map(|thread| thread.tags.iter().copied());
        let kept = used.filter(|&it| it != TaggedAutomaton::UNSET).sorted().dedup().collect_vec();
        let renamed = |old: &Register| kept.binary_search(old).map_or(TaggedAutomaton::UNSET, |at| at as Register + 2);
        threads.iter_mut().for_each(|thread| thread.tags = thread.tags.iter().map(renamed).collect());
        self.registers = self.registers.max(kept.len() + 2);
        let following = self.number(State {
            threads,
            doomed: closure.doomed.iter().filter_map(|&at| self.after(at, next)).collect(),
            before: Some(self.kind_of(next.unwrap_or(0))),
            is_searching: state.is_searching && closure.matched.is_none() && next.is_some(),
            skips_start: false,
        });
        let actual = |&register: &Register| if register == NEWEST { TaggedAutomaton::HERE } else { register };
        let mut action = vec![0];
        if let Some(tags) = &closure.matched
            && !self.is_matched(following)?
        {
            let survivors = closure.threads.iter().map(|thread| thread.at).chain(closure.doomed.iter().copied());
            let restart = self.number(State {
                threads: vec![],
                doomed: survivors.filter(|&at| self.after(at, next).is_some()).collect(),
                before: state.before,
                is_searching: self.search.repeats,
                skips_start: tags[0] == NEWEST,
            });
            action = [restart as u16 + 1].into_iter().chain(tags.iter().map(actual)).collect();
        }
        // No register is written before it has been read, since none moves up.
        let moves = kept.iter().map(|old| [renamed(old), actual(old)]).filter(|[to, from]| to != from).collect_vec();
        action.push(moves.len() as u16);
        action.extend(moves.into_iter().flatten());
        let place = *self.action_places.entry(action).or_insert_with_key(|action| {
            self.actions.extend(action);
            self.actions.len() - action.len()
        });
        Ok((place as u32) << 16 | following as u32)
    }

    /// If it is, the match before it need not be noted. So `[0-9]+` does that once, and not for each digit.
    fn is_matched(&mut self, number: usize) -> Result<bool, PatternError> {
        if !self.is_matched.contains_key(&number) {
            let (state, mut always) = (self.states[number].clone(), true);
            let kinds: FxHashSet<_> = b"\n\ra ".iter().map(|&byte| Some(self.kind_of(byte))).chain([None]).collect();
            for next in kinds {
                always &= self.close(&state, next, false)?.matched.is_some();
            }
            self.is_matched.insert(number, always);
        }
        Ok(self.is_matched[&number])
    }
}

fn has_lazy_repeat(pattern: &str) -> bool {
    use regex_syntax::hir::{Hir, HirKind};
    fn within(hir: &Hir) -> bool {
        matches!(hir.kind(), HirKind::Repetition(it) if !it.greedy) || hir.kind().subs().iter().any(within)
    }
    regex_syntax::parse(pattern).is_ok_and(|hir| within(&hir))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use regex_automata::meta::Regex;

    use super::*;

    fn patterns() -> impl Strategy<Value = String> {
        let leaves = ["a", "b", "é", ".", "[ab]", "[^a]", "^", "$", "(?m:^)", "(?m:$)", r"(?-u:\b)", ""];
        prop::sample::select(leaves.to_vec()).prop_map(String::from).prop_recursive(4, 16, 2, |part| {
            let repeats = prop::sample::select(vec!["", "*", "+", "?", "*?", "+?", "??", "{2}", "{1,3}"]);
            prop_oneof![
                (part.clone(), part.clone()).prop_map(|(a, b)| a + &b),
                (part.clone(), part.clone()).prop_map(|(a, b)| format!("(?:{a}|{b})")),
                (part, repeats).prop_map(|(a, repeat)| format!("({a}){repeat}")),
            ]
        })
    }

    fn repeating(pattern: &str, groups: Vec<usize>) -> Search {
        Search { pattern: pattern.into(), preference: Preference::First, repeats: true, groups }
    }

    proptest! {
        #[test]
        fn finds_what_the_regex_crate_does(pattern in patterns(), texts in prop::collection::vec("[abé \n]{0,9}", 8)) {
            let Ok(automaton) = TaggedAutomaton::of(&repeating(&pattern, vec![1, 2])) else { return Ok(()) };
            let regex = Regex::new(&pattern).unwrap();
            for text in &texts {
                let edges = |span: Option<regex_automata::Span>| {
                    span.map_or([TaggedAutomaton::NOWHERE; 2], |it| [it.start as u32, it.end as u32])
                };
                let tags = |found: regex_automata::util::captures::Captures| {
                    (0..3).flat_map(|group| edges(found.get_group(group))).collect_vec()
                };
                // That crate leaves out an empty match at the end of another.
                let found = automaton.matches(text.as_bytes()).dedup_by(|a, b| a[1] == b[1]).collect_vec();
                prop_assert_eq!(found, regex.captures_iter(text).map(tags).collect_vec(), "in {:?}", text);
            }
        }
    }

    /// Each search reads to the end in the hope of a `b`, unless it knows that an earlier one has.
    #[test]
    fn every_match_is_found_in_linear_time() {
        let (automaton, text) = (TaggedAutomaton::of(&repeating("a*b|a", vec![])).unwrap(), vec![b'a'; 1 << 20]);
        assert_eq!(automaton.matches(&text).count(), text.len());
    }

    #[test]
    fn too_many_states_are_refused() {
        assert_eq!(TaggedAutomaton::of(&repeating("[ab]*a[ab]{20}", vec![])).err(), Some(PatternError::TooLarge));
    }
}
