//! Splits an optimised plan at its breakers into pipelines, and picks how each piece of state is organised.
//!
//! A pipeline is a source, steps that keep a row in registers, and a sink. It becomes one kernel. Pipelines run in
//! order, those of a recursive query again and again, and talk only through state. Nothing here depends on the target.

mod first_match;
mod group;
mod inequality;
mod join;
mod join_table;
mod known;
mod payload;
mod pieces;
mod recursion;
mod sort;
mod split;
mod text;
mod zones;

pub use known::{Coding, Form, Format, Known, Tuning};
pub(crate) use sort::{LENGTH_BITS, PREFIX_BITS, key_bits, rank_bits, string_span};
pub use split::split;
pub(crate) use text::Describer;
pub use zones::ZoneTest;

use crate::node::{ColumnId, NodeId, Range, Rename, Slice};

#[derive(Debug, Default)]
pub struct Pipelines {
    pub pipelines: Vec<Pipeline>,
    pub states: Vec<State>,
}

/// A position in [`Pipelines::states`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct StateId(pub usize);

#[derive(Clone, Debug)]
pub struct Pipeline {
    pub source: Source,
    /// Tests that let a scan skip whole zones. The steps still make them on each row.
    pub zones: Vec<ZoneTest>,
    pub steps: Vec<Step>,
    /// The state that takes each row. `None` if the pipeline runs only to mark a join's build rows.
    pub sink: Option<StateId>,
    /// The relations of the plan whose rows pass through it.
    pub relations: Vec<NodeId>,
    /// An estimate of the rows that reach the sink.
    pub rows: f64,
    /// The recursive query in each of whose rounds it runs. The pipelines of one are neighbours.
    pub round_of: Option<StateId>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Source {
    /// A `Scan`, `Values` or `Series` node.
    Leaf(NodeId),
    /// The rows of a buffer or a sort, or the groups of a group table.
    State(StateId),
    /// The build rows of a join, once all its probes have run.
    BuildRows(StateId, Marked),
    /// The rows that a recursive query added in its last round, as the columns of this `WorkTable` node.
    LastRound(StateId, NodeId),
}

/// What to do with a build row's mark: keep the row if the mark has this value, or make a column of it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Marked {
    Keep(bool),
    Column(ColumnId),
}

#[derive(Clone, Debug)]
pub enum Step {
    /// `share` estimates the fraction of rows that pass.
    Filter {
        predicate: NodeId,
        share: f64,
    },
    KeyFilter(KeyFilter),
    /// Keeps the rows whose ordinal is below `end`.
    Before {
        ordinal: ColumnId,
        end: u64,
    },
    Compute(ColumnId, NodeId),
    Rename(Vec<Rename>),
    Nulls(Vec<ColumnId>),
    Probe(StateId, ProbeMode),
    /// Yields the row `count` times, each with its `number`.
    Repeat {
        number: ColumnId,
        count: NodeId,
    },
}

/// Drops rows whose column cannot equal this key of any build row of a join further on.
#[derive(Clone, Copy, Debug)]
pub struct KeyFilter {
    pub join: StateId,
    pub key: usize,
    pub column: ColumnId,
    pub share: f64,
}

/// What a probe yields for each row.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ProbeMode {
    /// Each match.
    Inner,
    /// Each match, or one row of NULLs.
    Outer,
    /// As `Outer`, but a second match is an error.
    Single,
    /// The row, if whether it has a match is as given.
    Keep(bool),
    /// The row, and whether it has a match.
    Mark(ColumnId),
    /// Nothing: it only marks the build rows that match.
    MarkBuild,
}

#[derive(Clone, Debug)]
pub enum State {
    Buffer(Buffer),
    Sort(Sort),
    Join(JoinTable),
    Groups(GroupTable),
    Result(ResultRows),
    Recursion(RecursiveRows),
}

/// The rows of a recursive query. Each round reads those that the last has added, and adds more behind them.
#[derive(Clone, Debug)]
pub struct RecursiveRows {
    pub rows: Buffer,
    pub distinct: bool,
    /// The column that takes each row's position.
    pub ordinal: ColumnId,
    /// No further round is needed once there are so many rows.
    pub enough: Option<u64>,
}

/// How many items some state will hold.
#[derive(Clone, Copy, Debug)]
pub struct Size {
    pub estimate: f64,
    /// A proven upper bound.
    pub most: u64,
}

/// Rows in any order, of which readers see the slice.
#[derive(Clone, Debug)]
pub struct Buffer {
    pub columns: Vec<ColumnId>,
    pub slice: Slice,
    pub size: Size,
}

#[derive(Clone, Debug)]
pub struct Sort {
    pub rows: Buffer,
    pub keys: Vec<SortKey>,
    /// The column that takes each row's rank.
    pub ordinal: Option<ColumnId>,
    pub method: SortMethod,
    /// Whether there is one source, and each of its rows reaches the sort. A row can then keep its position.
    pub positional: bool,
    /// The `Window` node whose columns readers get too.
    pub window: Option<NodeId>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SortMethod {
    Merge,
    /// A radix sort of keys that pack into this many bits.
    Radix(u32),
    /// No two rows have the same key, so each is written straight to its own one of this many slots.
    Direct(u64),
    /// Drops rows that cannot be among the first k, and sorts the rest by merging.
    TopK(u64),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SortKey {
    pub value: Operand,
    pub order: crate::node::SortOrder,
}

/// A value of the current row.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operand {
    Column(ColumnId),
    Expression(NodeId),
}

#[derive(Clone, Debug)]
pub struct JoinTable {
    /// The `Join` node.
    pub node: NodeId,
    pub keys: Vec<JoinKey>,
    /// Conjuncts that a pair of rows with equal keys must also pass.
    pub residual: Vec<NodeId>,
    /// Those of the conjuncts by which a range join skips blocks of build rows. If there are any, the rows are sorted.
    pub inequalities: Vec<Inequality>,
    pub payload: Payload,
    pub index: JoinIndex,
    /// No probe row has two matches.
    pub unique: bool,
    /// A probe row yields only the first of its matches.
    pub first_only: bool,
    /// Probes mark the build rows that they match.
    pub marks: bool,
    /// Whether probes count the marks, and stop once every build row has one. That pays if very many probes only mark.
    pub counts_marks: bool,
    pub size: Size,
}

impl JoinTable {
    /// Whether the build rows come sorted, and keep their places.
    pub fn is_sorted(&self) -> bool {
        self.index == JoinIndex::Sorted || !self.inequalities.is_empty()
    }
}

/// The columns of a build row that are read after it is matched.
#[derive(Clone, Debug, Default)]
pub struct Payload {
    pub copied: Vec<ColumnId>,
    /// Scans of resident tables of which only a row number is kept, each with the columns to fetch from that row.
    pub fetched: Vec<(NodeId, Vec<ColumnId>)>,
    /// The key of a direct table, which a row's position gives.
    pub implied: Option<ColumnId>,
}

#[derive(Clone, Debug)]
pub struct JoinKey {
    pub build: NodeId,
    pub probe: NodeId,
    /// Holds the values of both sides. It is nullable only if NULL matches NULL.
    pub format: Format,
    pub filter: Option<KeySet>,
    /// A sparse bitmap that is too large for a GPU's nearest cache is also folded onto this many bits.
    pub summary_bits: Option<u64>,
}

/// A comparison of two numbers, one from each side of a join.
#[derive(Clone, Copy, Debug)]
pub struct Inequality {
    pub build: NodeId,
    pub probe: NodeId,
    pub build_is_greater: bool,
    pub strict: bool,
}

/// A set of bits that says which values of one key the build side has.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum KeySet {
    /// A bit for each value of the range.
    Bitmap(Range),
    /// A bit for each hash, so some other values pass too.
    Bloom,
}

/// How a probe finds the build rows for its key.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum JoinIndex {
    /// There is no key, so it tries them all.
    Loop,
    /// The only key's bitmap says whether there is one, and its payload lies at the key's position in the range.
    Direct(Range),
    /// Open addressing, for keys that are unique or whose rows need not be told apart.
    Hashed,
    /// Chains of rows, which start at the only key's position in this range.
    DenseChains(Range),
    /// Chains of rows, which start at the hash of the keys.
    HashChains,
    /// The rows are sorted by their keys, if there are any. A binary search finds the last of a key, and a walk the others.
    Sorted,
}

#[derive(Clone, Debug)]
pub struct GroupTable {
    pub keys: Vec<ColumnId>,
    /// Each with its `Aggregation` node.
    pub aggregations: Vec<(ColumnId, NodeId)>,
    pub index: GroupIndex,
    /// Neighbouring input rows tend to belong to one group.
    pub clustered: bool,
    /// How many groups are enough, if any will do and they have no aggregations, as under `DISTINCT ... LIMIT`.
    pub enough: Option<u64>,
    pub groups: Size,
    pub input: Size,
}

/// How a row finds its group's slot.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum GroupIndex {
    /// There are no keys, and so one slot.
    Single,
    /// The keys, packed into a number below this one, are the slot.
    Dense(u64),
    /// Open addressing.
    Hashed,
    /// A group-join: each group is one build row of this join, whose probe has found the slot already.
    Joined(StateId),
}

#[derive(Clone, Debug)]
pub struct ResultRows {
    /// Each row goes to the position that it has in its source. Otherwise rows land in any order.
    pub positional: bool,
    pub size: Size,
}
