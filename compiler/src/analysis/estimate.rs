//! Estimates of row counts and distinct values. Nothing here is relied on for an answer.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::{Columns, Deriver, Expression, Properties, Relation};
use crate::facts::{ColumnFacts, TableFacts};
use crate::node::{Aggregation, ColumnId, JoinKind, Op, Range, Rename, Repr, Slice, Type, Value};

/// The size assumed for a table of unknown size.
pub(crate) const UNKNOWN_ROWS: f64 = 1e6;
/// Keeps products of many estimates finite.
pub(crate) const MOST_ROWS: f64 = 1e100;
/// An anti join is seldom written for nothing, however sure a match looks.
const LEAST_UNMATCHED: f64 = 0.1;

/// A computed column with more possible values than this is tried on a sample, which may show far fewer.
const FEW_VALUES: f64 = 100.0;
/// Group keys that are strings nobody counted are taken to form this many groups, or the square root of the rows.
const UNCOUNTED_GROUPS: f64 = 1000.0;
/// A key that covers less than this share of the range of the one that it meets.
const SHORT_STRETCH: f64 = 0.25;

/// How a column's values are spread where it is defined.
#[derive(Clone, Debug)]
pub(crate) struct Hints {
    /// The same for columns that come from one row of one table, whose samples therefore line up.
    pub source: ColumnId,
    /// The number of rows of that table.
    pub rows: f64,
    /// The number of distinct values.
    pub domain: f64,
    /// Whether `domain` was counted. Otherwise it is more of an upper bound.
    pub counted: bool,
    /// For a minimum or maximum: the size of its group, of which about one row equals it.
    pub extreme_of: Option<f64>,
    /// Where most values lie.
    pub typical: Option<Range>,
    pub sample: Option<Arc<[Value]>>,
    /// The size of a stored value.
    pub bytes: f64,
}

impl Hints {
    pub(super) fn guess(source: ColumnId, rows: f64) -> Self {
        Self {
            source,
            rows,
            domain: rows.max(1.0),
            counted: false,
            extreme_of: None,
            typical: None,
            sample: None,
            bytes: 8.0,
        }
    }

    /// The share of the rows that may bring a new value: none if the sample's values keep coming back, and otherwise
    /// one for each run of equal values.
    fn novelty(&self) -> f64 {
        let Some(sample) = &self.sample else { return 1.0 };
        let (runs, distinct) = (sample.iter().dedup().count(), sample.iter().collect::<FxHashSet<_>>().len());
        if 2 * distinct <= runs { 0.0 } else { runs as f64 / sample.len() as f64 }
    }

    pub(super) fn scanned(source: ColumnId, ty: Type, facts: &ColumnFacts, rows: f64) -> Self {
        let counted = if facts.unique {
            Some(rows)
        } else {
            facts.dictionary.as_ref().map(|entries| entries.len() as f64).or(facts.distinct)
        };
        let typical = facts.range.or(facts.typical_range);
        let in_range = typical.or(ty.range()).map_or(rows, |range| range.span() as f64 + 1.0);
        let bytes = match facts.text_bytes {
            _ if facts.dictionary.is_some() => 1.0,
            Some(total) => 8.0 + total as f64 / rows.max(1.0),
            None => match ty.repr() {
                Repr::Bytes => 32.0,
                Repr::Float => 8.0,
                Repr::Exact => (in_range.log2() / 8.0).ceil().max(1.0),
            },
        };
        Self {
            domain: counted.unwrap_or(rows).min(in_range).min(rows).max(1.0),
            // As many rows as values in the range is the mark of a key.
            counted: counted.is_some() || (typical.is_some() && in_range == rows),
            typical,
            sample: (!facts.sample.is_empty()).then(|| facts.sample.clone()),
            bytes,
            ..Self::guess(source, rows)
        }
    }

    pub(super) fn computed(deriver: &Deriver, id: ColumnId, value: &Expression, rows: f64) -> Self {
        let inputs = value.columns.iter().filter_map(|&column| deriver.column(column));
        let combinations = inputs.clone().map(|input| input.hints.domain).product::<f64>();
        let in_range = value.value.range.map_or(rows, |range| range.span() as f64 + 1.0);
        let from_ranges = inputs.into_iter().all(|input| input.hints.typical == input.value.range);
        let typical = value.value.range.filter(|_| from_ranges && !value.value.may_fail);
        let domain = combinations.min(in_range).min(rows).max(1.0);
        let seen = (domain > FEW_VALUES).then(|| deriver.few_values(value)).flatten();
        Self { domain: seen.unwrap_or(domain), counted: seen.is_some(), typical, ..Self::guess(id, rows) }
    }

    pub(super) fn aggregated(deriver: &Deriver, id: ColumnId, value: &Expression, rows: f64, groups: f64) -> Self {
        let argument = value.operands.first().and_then(|argument| deriver.column(argument.column()?));
        let typical = argument.and_then(|argument| argument.hints.typical);
        let size = (rows / groups.max(1.0)).ceil().clamp(1.0, 1e18) as i128;
        let typical = match value.op {
            Op::Aggregation { function: Aggregation::Count, .. } => Some(Range::new(0, 2 * size)),
            Op::Aggregation { function: Aggregation::Sum, .. } => {
                typical.and_then(|typical| typical.checked_mul(Range::point(size)))
            }
            _ => typical,
        };
        let domain = typical.map_or(groups, |typical| groups.min(typical.span() as f64 + 1.0)).max(1.0);
        let is_extreme = matches!(value.op, Op::Aggregation { function: Aggregation::Min | Aggregation::Max, .. });
        let extreme_of = is_extreme.then_some(rows / groups.max(1.0));
        Self { domain, extreme_of, typical, ..Self::guess(id, groups) }
    }

    pub(super) fn united<'a>(source: ColumnId, feeds: impl Iterator<Item = &'a Self> + Clone, rows: f64) -> Self {
        let typical = feeds.clone().map(|feed| feed.typical).reduce(|a, b| Some(a?.hull(b?))).flatten();
        let in_range = typical.map_or(rows, |range| range.span() as f64 + 1.0);
        let domain = feeds.map(|feed| feed.domain).sum::<f64>().min(in_range).max(1.0);
        Self { domain, typical, ..Self::guess(source, rows) }
    }
}

/// How a column's values are spread within one relation.
#[derive(Clone, Copy, Debug)]
struct Spread {
    distinct: f64,
    /// The share of the column's domain that predicates on the column itself have left.
    kept: f64,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Estimate {
    pub rows: f64,
    /// The rows that there would be if each join whose keys may repeat on both sides matched all its pairs.
    pub feared_rows: f64,
    spreads: Arc<BTreeMap<ColumnId, Spread>>,
}

/// One side of an equality between two relations.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Key {
    source: Option<ColumnId>,
    table_rows: f64,
    domain: f64,
    counted: bool,
    extreme_of: Option<f64>,
    /// The width of the range in which most values lie.
    span: Option<f64>,
    kept: f64,
    distinct: f64,
}

/// The number of values that equated keys are drawn from: one pair of rows in this many matches.
pub(crate) fn key_domain(pairs: &[[Key; 2]]) -> f64 {
    let single = |[a, b]: &[Key; 2]| {
        if let Some((size, other)) = a.extreme_of.zip(Some(b)).or(b.extreme_of.zip(Some(a))) {
            return size.min(other.domain).max(1.0);
        }
        let (small, large) = if a.domain <= b.domain { (a, b) } else { (b, a) };
        // The facts refer to a short stretch of a calendar or the like. A query that filters that means this stretch.
        if let Some((short, long)) = small.span.zip(large.span)
            && large.counted
            && short < long * SHORT_STRETCH
        {
            return (large.domain * short / long * small.kept).max(large.distinct).max(1.0);
        }
        // A large domain that nobody counted most likely refers to the smaller one.
        (if large.counted { large.domain } else { small.domain } * a.kept.max(b.kept)).max(1.0)
    };
    let by_tables = pairs.iter().sorted_by_key(|[a, b]| (a.source, b.source)).collect_vec();
    let composite = |pairs: &[&[Key; 2]]| {
        // Columns of one table are not independent: they take no more combinations than it has rows.
        let combinations = pairs[0][0].table_rows.min(pairs[0][1].table_rows);
        let singles = pairs.iter().map(|pair| single(pair));
        singles.clone().product::<f64>().min(singles.fold(combinations, f64::max))
    };
    let same_tables = |[a, b]: &&[Key; 2], [c, d]: &&[Key; 2]| (a.source, b.source) == (c.source, d.source);
    by_tables.chunk_by(same_tables).map(composite).product::<f64>().min(MOST_ROWS)
}

/// What a join predicate does to two relations.
pub(crate) struct Matching {
    /// The share of all pairs that match.
    pub pairs: f64,
    /// The share of left rows that have a match.
    pub left: f64,
}

impl Matching {
    pub fn of(deriver: &Deriver, left: &Relation, right: &Relation, predicate: &Arc<Expression>) -> Self {
        let (mut keys, mut residual) = (vec![], vec![]);
        for conjunct in predicate.conjuncts() {
            match conjunct.join_key(&left.columns) {
                Some([a, b]) => keys.push([left.estimate.key(deriver, a), right.estimate.key(deriver, b)]),
                None => residual.push(conjunct.clone()),
            }
        }
        let (domain, passing) = (key_domain(&keys), deriver.selectivity(&residual));
        let rows = right.estimate.rows;
        let present = keys.iter().map(|[_, key]| key.distinct).product::<f64>().min(rows).min(domain);
        let candidates = (rows / present.max(1e-9)).max(1.0);
        Self { pairs: passing / domain, left: present / domain * (1.0 - (1.0 - passing).powf(candidates)) }
    }

    /// The number of rows that a join of this kind gives for each left row.
    pub fn fanout(&self, kind: &JoinKind, right_rows: f64) -> f64 {
        match kind {
            JoinKind::Inner => self.pairs * right_rows,
            JoinKind::Semi => self.left,
            JoinKind::Anti => (1.0 - self.left).max(LEAST_UNMATCHED),
            JoinKind::Mark(_) | JoinKind::Single(_) => 1.0,
            JoinKind::Left(_) | JoinKind::Full { .. } => (self.pairs * right_rows + 1.0 - self.left).max(1.0),
        }
    }
}

/// The guess at the rows of a recursive query's work table, and at its rounds.
pub(super) const WORK_ROWS: f64 = 1000.0;
const ROUNDS: f64 = 10.0;

pub(super) fn recursive_rows(inputs: &[Properties]) -> f64 {
    inputs[0].relation().estimate.rows + ROUNDS * inputs[1].relation().estimate.rows
}

fn feared_rows(deriver: &Deriver, op: &Op, children: &[Properties], rows: f64) -> f64 {
    let input = |at: usize| children[at].relation();
    let feared = |at: usize| input(at).estimate.feared_rows;
    match op {
        Op::Join(JoinKind::Inner | JoinKind::Left(_) | JoinKind::Full { .. }) => {
            let repeats =
                |side: usize| !input(side).seems_unique(deriver, input(1 - side), children[2].expression().conjuncts());
            if repeats(0) && repeats(1) { feared(0) * feared(1) } else { rows * excess(input(0)) * excess(input(1)) }
        }
        Op::Filter | Op::Map | Op::Reference(_) | Op::Join(_) => rows * excess(input(0)),
        Op::Union { .. } => (0..children.len()).map(feared).sum(),
        _ => rows,
    }
}

fn excess(relation: &Relation) -> f64 {
    relation.estimate.feared_rows / relation.estimate.rows.max(1.0)
}

impl Relation {
    /// Estimate: under these conjuncts, a row of `other` matches at most one row of this relation.
    pub fn seems_unique(&self, deriver: &Deriver, other: &Self, conjuncts: &[Arc<Expression>]) -> bool {
        let keys = conjuncts.iter().filter_map(|test| test.join_key(&other.columns)?[1].column()).collect_vec();
        let is_key = |&key: &ColumnId| {
            deriver.column(key).is_some_and(|it| it.hints.counted && it.hints.domain >= it.hints.rows)
                && self.estimate.distinct(key) * 2.0 > self.estimate.feared_rows
        };
        keys.iter().any(is_key) || self.is_unique(&keys)
    }

    /// Estimate: the number of groups that these keys form.
    pub fn groups(&self, deriver: &Deriver, keys: &[ColumnId]) -> f64 {
        let is_guess =
            |key: &ColumnId| deriver.column(*key).is_some_and(|key| key.value.ty.is_string() && !key.hints.counted);
        let (guessed, known): (Vec<_>, Vec<_>) = self.minimal_keys(keys).into_iter().partition(is_guess);
        // Columns of one table take no more combinations than it has rows.
        let table = |key: &ColumnId| deriver.column(*key).map(|key| (key.hints.source, key.hints.rows as u64));
        let combinations = |keys: Vec<ColumnId>| {
            let tables = keys.into_iter().sorted_by_key(table).collect_vec();
            let of_table = |keys: &[ColumnId]| {
                let most = table(&keys[0]).map_or(f64::INFINITY, |(_, rows)| rows.max(1) as f64);
                keys.iter().map(|&key| self.estimate.distinct(key)).product::<f64>().min(most)
            };
            tables.chunk_by(|a, b| table(a) == table(b)).map(of_table).product::<f64>()
        };
        let rows = self.estimate.rows;
        let feared = guessed.iter().filter(|_| deriver.is_cautious).filter_map(|&key| deriver.column(key));
        let most = feared.map(|key| rows * key.hints.novelty()).fold(rows.sqrt().max(UNCOUNTED_GROUPS), f64::max);
        let [guessed, known] = [guessed, known].map(combinations);
        (known * guessed.min(most)).min(rows).max(1.0)
    }
}

impl Estimate {
    pub(super) fn derive(deriver: &Deriver, op: &Op, children: &[Properties], max_rows: u64) -> Self {
        let input = |at: usize| &children[at].relation().estimate;
        let defined = || children[1].expression().definitions().map(|(column, _)| column);
        let sliced = |slice: &Slice| {
            let rows = (input(0).rows - slice.offset as f64).min(slice.fetch.unwrap_or(u64::MAX) as f64);
            input(0).thinned(rows.max(1.0) / input(0).rows.max(1.0))
        };
        let sized = |rows: f64| Self { rows, ..Self::default() };
        let mut estimate = match op {
            Op::Scan { table, columns, ordinal } => {
                let expected = deriver.facts.get(table).and_then(TableFacts::expected_rows);
                let rows = expected.map_or(UNKNOWN_ROWS, |rows| rows as f64);
                sized(rows).with(deriver, columns.iter().map(|(column, _)| *column).chain(*ordinal))
            }
            Op::Values { columns, rows } => sized(rows.len() as f64).with(deriver, columns.iter().copied()),
            Op::Series { ordinal, rows } => sized(*rows as f64).with(deriver, [*ordinal]),
            Op::WorkTable(table) => sized(WORK_ROWS).with(deriver, table.columns.iter().copied()),
            Op::Recursive(recursion) => sized(recursive_rows(children)).with(deriver, recursion.outputs()),
            Op::Filter => input(0).filtered(deriver, children[1].expression().conjuncts()),
            Op::Map => input(0).clone().with(deriver, defined()),
            Op::Join(kind) => {
                Self::joined(deriver, kind, children[0].relation(), children[1].relation(), children[2].expression())
            }
            Op::Aggregate { keys } => {
                let rows = children[0].relation().groups(deriver, keys);
                let kept = keys.iter().copied().chain(defined()).map(|key| Rename { from: key, to: key });
                Self { rows, ..input(0).renamed(&kept.collect_vec()) }.with(deriver, defined())
            }
            Op::Sort { ordinal, slice } => sliced(slice).with(deriver, [*ordinal]),
            Op::Window(window) => input(0).clone().with(deriver, window.outputs()),
            Op::Repeat { number } => {
                let rows = input(0).rows * children[1].expression().usual_copies();
                Self { rows, ..input(0).clone() }.with(deriver, [*number])
            }
            Op::Limit { slice, .. } => sliced(slice),
            Op::Union { columns, .. } => {
                sized((0..children.len()).map(|at| input(at).rows).sum()).with(deriver, columns.iter().copied())
            }
            Op::Reference(renames) => input(0).renamed(renames),
            _ => input(0).clone(),
        };
        estimate.rows = estimate.rows.clamp(1.0, MOST_ROWS);
        if max_rows < u64::MAX {
            estimate.rows = estimate.rows.min(max_rows as f64);
        }
        estimate.feared_rows =
            feared_rows(deriver, op, children, estimate.rows).min(MOST_ROWS).min(max_rows as f64).max(estimate.rows);
        estimate
    }

    pub fn distinct(&self, column: ColumnId) -> f64 {
        self.spreads.get(&column).map_or(self.rows, |spread| spread.distinct.min(self.rows)).max(1.0)
    }

    /// An expression over this relation as one side of a join's equality.
    pub fn key(&self, deriver: &Deriver, value: &Expression) -> Key {
        let column = value.columns.iter().exactly_one().ok();
        let Some((&id, column)) = column.and_then(|id| Some((id, deriver.column(*id)?))) else {
            let rows = self.rows.max(1.0);
            return Key {
                source: None,
                table_rows: rows,
                domain: rows,
                counted: false,
                extreme_of: None,
                span: None,
                kept: 1.0,
                distinct: rows,
            };
        };
        let Hints { source, rows: table_rows, domain, counted, extreme_of, typical, .. } = column.hints;
        let span = typical.filter(|_| value.column().is_some()).map(|range| range.span() as f64);
        let kept = self.spreads.get(&id).map_or(1.0, |spread| spread.kept);
        Key { source: Some(source), table_rows, domain, counted, extreme_of, span, kept, distinct: self.distinct(id) }
    }

    /// With the columns that it lacks among these, as they are where they are defined.
    fn with(mut self, deriver: &Deriver, columns: impl IntoIterator<Item = ColumnId>) -> Self {
        for column in columns {
            let distinct = deriver.column(column).map_or(self.rows, |column| column.hints.domain);
            Arc::make_mut(&mut self.spreads).entry(column).or_insert(Spread { distinct, kept: 1.0 });
        }
        self
    }

    fn renamed(&self, renames: &[Rename]) -> Self {
        let spreads = renames.iter().filter_map(|rename| Some((rename.to, *self.spreads.get(&rename.from)?)));
        Self { rows: self.rows, spreads: Arc::new(spreads.collect()), ..*self }
    }

    /// With a random share of the rows: a value stays unless all its rows go.
    fn thinned(&self, share: f64) -> Self {
        let share = share.clamp(0.0, 1.0);
        let thin = |(&column, spread): (&ColumnId, &Spread)| {
            let distinct = self.distinct(column);
            let surviving = -((self.rows / distinct).max(1.0) * (-share).ln_1p()).exp_m1();
            (column, Spread { distinct: distinct * surviving, ..*spread })
        };
        Self { rows: self.rows * share, spreads: Arc::new(self.spreads.iter().map(thin).collect()), ..*self }
    }

    fn filtered(&self, deriver: &Deriver, conjuncts: &[Arc<Expression>]) -> Self {
        let mut filtered = self.thinned(deriver.selectivity(conjuncts));
        let tested: Columns =
            conjuncts.iter().filter_map(|test| test.columns.iter().exactly_one().ok()).copied().collect();
        for column in tested {
            let own = conjuncts.iter().filter(|test| test.columns.iter().eq([&column])).cloned().collect_vec();
            let share = deriver.selectivity(&own);
            if let Some(spread) = Arc::make_mut(&mut filtered.spreads).get_mut(&column) {
                let distinct = spread.distinct.min(self.distinct(column) * share);
                *spread = Spread { distinct, kept: spread.kept * share };
            }
        }
        filtered
    }

    fn joined(deriver: &Deriver, kind: &JoinKind, left: &Relation, right: &Relation, on: &Arc<Expression>) -> Self {
        let (matching, reverse) = (Matching::of(deriver, left, right, on), Matching::of(deriver, right, left, on));
        let fanout = matching.fanout(kind, right.estimate.rows);
        let keys = on.conjuncts().iter().filter_map(|conjunct| conjunct.join_key(&left.columns));
        let keys = keys.filter_map(|[a, b]| a.column().zip(b.column())).collect_vec();
        let mut rows = left.estimate.rows * fanout;
        let (mut first, second) = match kind {
            JoinKind::Inner => (left.estimate.thinned(matching.left), right.estimate.thinned(reverse.left)),
            JoinKind::Semi | JoinKind::Anti => (left.estimate.thinned(fanout), Self::default()),
            JoinKind::Mark(mark) => (left.estimate.clone().with(deriver, [*mark]), Self::default()),
            JoinKind::Left(renames) | JoinKind::Single(renames) => {
                (left.estimate.clone(), right.estimate.renamed(renames))
            }
            JoinKind::Full { left: first, right: second } => {
                rows += right.estimate.rows * (1.0 - reverse.left);
                (left.estimate.renamed(first), right.estimate.renamed(second))
            }
        };
        let spreads = Arc::make_mut(&mut first.spreads);
        spreads.extend(second.spreads.iter());
        if matches!(kind, JoinKind::Inner | JoinKind::Semi) {
            for (a, b) in keys {
                let (before, other) = (left.estimate.distinct(a), right.estimate.distinct(b));
                let distinct = (before * matching.left).min(other);
                for column in [a, b] {
                    spreads.entry(column).and_modify(|spread| spread.distinct = distinct);
                }
            }
        }
        Self { rows, ..first }
    }
}
