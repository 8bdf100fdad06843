//! What the compiler hands to the runtime: kernels, the memory they share and the order of launches, as plain data.
//!
//! A run has a zeroed *status block*: a halt flag, and a `u64` counter for each allocation. A kernel that cannot go
//! on raises the flag, and later kernels then do nothing. The flag keeps the largest code that was raised.

use serde::{Deserialize, Serialize};

use crate::Span;
use crate::kernel::{Kernel, Target};
use crate::node::{OutputColumn, TableId, Type};
use crate::pruning::Pruning;

/// The halt code for "an allocation is too small": its counter says so, and the program must run again. It outranks
/// failures, which missing rows may have caused. Code `n` below it means `Program::failures[n - 1]`.
pub const HALT_TO_GROW: u32 = 1 << 31;

/// The halt code that the host raises, for a cancellation or a deadline.
pub const HALT_CANCELLED: u32 = u32::MAX;

/// About the most blocks that a device runs at once.
pub const FULL_GRID_BLOCKS: u64 = 1024;

/// The parameter that holds the time at which a run starts, in microseconds. No `$name` can be spelled so.
pub const CLOCK_PARAMETER: &str = "now()";

/// What a guessed capacity has beyond a multiple of its estimate.
pub const SPARE_ITEMS: u64 = 1000;

/// No first guess asks for more rows than this, so that a wild estimate does not exhaust the device.
pub const LARGEST_GUESS: u64 = 1 << 26;

/// Rows that one block sorts. Merge pass `n` joins runs of `SORT_TILE << n` rows.
pub const SORT_TILE: u64 = 1024;

/// A result's long strings are addressed as Arrow views into buffers that start this many bytes apart.
pub const VIEW_BUFFER_BYTES: u64 = 1 << 30;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Program {
    pub target: Target,
    pub launches: Vec<Launch>,
    pub allocations: Vec<Allocation>,
    /// String literals and lookup tables.
    pub constants: Vec<u8>,
    pub failures: Vec<Failure>,
    pub result: ResultLayout,
    /// If the program counts rows: for each pipeline, the allocation whose counter has those that reached its sink.
    pub tallies: Vec<AllocationId>,
    /// They do not overlap.
    #[serde(default)]
    pub loops: Vec<Loop>,
}

/// The launches of a recursive query's step. They are repeated for as long as the last round has added rows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Loop {
    /// Positions in [`Program::launches`], of which none works on chunks.
    pub launches: std::ops::Range<usize>,
    /// Its counter is the number of rows so far.
    pub rows: AllocationId,
    /// State that each round must find as if it were new.
    pub cleared: Vec<AllocationId>,
    /// No further round is needed once there are so many rows.
    pub enough: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Launch {
    pub pipeline: usize,
    /// The pipeline's number and what it does, for people.
    pub label: String,
    pub kernel: Kernel,
    pub arguments: Vec<Argument>,
    pub work: Work,
    /// Items of work that keep one block busy.
    pub items_per_block: u64,
    /// Empty unless it scans a table that is not resident.
    pub pruning: Pruning,
}

/// How often a kernel is launched, and on how many items.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Work {
    /// Once for each chunk of the table, on its rows.
    Chunks(TableId),
    /// Once, on at most so many items for each item of the allocation's capacity.
    Capacity(AllocationId, u64),
    /// Once, on at most so many items.
    Fixed(u64),
    /// Once for each merge pass that the allocation's capacity calls for.
    MergePasses(AllocationId),
    /// Once, on the items that the last round of its [`Loop`] added to the allocation.
    LastRound(AllocationId),
}

/// The passes that merge `capacity` rows, sorted by tiles, into one run.
pub fn merge_passes(capacity: u64) -> u32 {
    capacity.div_ceil(SORT_TILE).next_power_of_two().ilog2()
}

/// Where a kernel parameter's value comes from.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Argument {
    Word(u64),
    /// The address of this byte of `Program::constants`.
    Constant(usize),
    Parameter(String, ParameterPart),
    /// In the current chunk, or in a resident table.
    Column {
        table: TableId,
        field: usize,
        part: ColumnPart,
    },
    ChunkRows,
    /// The number, in its table, of the chunk's first row.
    ChunkStart,
    HaltFlag,
    Counter(AllocationId),
    /// The address of a second `u64` of the allocation, which is zero when the launch starts.
    LaunchCounter(AllocationId),
    Capacity(AllocationId),
    Lane(AllocationId, usize),
    /// The number of this merge pass.
    Pass,
    /// The number of merge passes that the allocation had.
    Passes(AllocationId),
    /// The position of the first row that the last round of a [`Loop`] added, and how many it added.
    RoundStart,
    RoundRows,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum ParameterPart {
    IsValid,
    /// The low word of an exact value, the bits of a float as a double, or the address of a string.
    Low,
    /// The high word of an exact value, or the length of a string.
    High,
}

/// The parts that [`crate::storage::Encoding`] describes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum ColumnPart {
    Values,
    Validity,
    Offsets,
    Bytes,
    Zones,
    Lengths,
}

/// A position in [`Program::allocations`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct AllocationId(pub usize);

/// Parallel arrays, called lanes, of one capacity. The runtime rounds the capacity up to a multiple of
/// [`crate::storage::ROW_PADDING`], and pads each lane with [`crate::storage::TEXT_PADDING`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Allocation {
    pub capacity: Capacity,
    pub lanes: Vec<LaneLayout>,
    /// Whether it must outlive the last kernel that names it: it holds the result, or other state points into it.
    pub lasts: bool,
    /// If not zero, the count depends on the timing of threads. A run then gets this many items more than a multiple
    /// of what earlier runs needed.
    pub spare: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Capacity {
    Exact(u64),
    /// A guess. The allocation's counter says how many items were wanted, of which `most` can be kept at most.
    Guess {
        items: u64,
        most: u64,
    },
    /// A guess at the bytes that the threads of one launch share out. Fewer threads need fewer. The counter stays zero
    /// unless they wanted more than there were.
    Scratch(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LaneLayout {
    pub bytes_per_item: u64,
    pub zeroed: bool,
}

/// An error that a kernel can raise.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub kind: FailureKind,
    /// The expression in the plan's own words, for when there is no span.
    pub expression: String,
    pub span: Option<Span>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FailureKind {
    /// A value lay outside the range that was proved for it. A bug, unless another failure caused it.
    BrokenProof,
    DivisionByZero,
    Overflow(Type),
    Cast(Type),
    NegativeLength,
    StringTooLong,
    SeveralRows,
    OutsideDomain,
    PartZero,
    /// A string that does not spell a value of the type.
    Misspelled(Type),
    FieldOutOfRange,
    /// The expression is the complaint.
    Unmet,
}

/// The result lies in Arrow's layout, strings as views, except that booleans and validity take a byte to a row.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ResultLayout {
    /// Its counter is the number of rows.
    pub rows: AllocationId,
    /// The bytes of long strings, in its only lane.
    pub text: Option<AllocationId>,
    pub columns: Vec<ResultColumn>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ResultColumn {
    pub output: OutputColumn,
    pub ty: Type,
    pub values: usize,
    pub validity: Option<usize>,
}
