//! Switches with which tests reach, on a few rows, the code that large or unlucky data takes.

use planfuse_compiler::partition::Budget;
use planfuse_compiler::pipeline::Tuning;

/// The default changes nothing.
#[derive(Clone, Copy, Debug, Default)]
pub struct Stress {
    /// The compiler's own switches.
    pub tuning: Tuning,
    /// The most rows in a chunk of a table that is not resident, and in a batch of the result.
    pub chunk_rows: Option<usize>,
    /// Replaces the size of the nodes of a scan.
    pub scan_bytes: Option<u64>,
    /// Replaces the size of the blocks of CSV and JSON, and treats the smallest table of them as a large one.
    pub text_block_bytes: Option<u64>,
    /// Gives even small state an allocation of its own, where a memory checker can see overruns.
    pub separate_allocations: bool,
    /// Runs the plan as it was bound.
    pub skip_optimizer: bool,
    /// Compiles as if nothing were known of the tables.
    pub without_facts: bool,
    /// Runs every query as the tasks of a plan that is partitioned so.
    pub partitions: Option<Budget>,
    /// Has a GPU encode even a small result, or give its strings offsets, and waits for the kernels that do so.
    pub always_encode_on_device: bool,
    /// Overrides the choice between interpreting and compiling.
    pub tier: Tier,
}

/// The form in which kernels run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tier {
    /// Interpreted while they are compiled, where that gives the answer sooner.
    #[default]
    Adaptive,
    /// Always compiled first.
    Compiled,
    /// Interpreted, if they can be.
    Interpreted,
    /// Every other launch is interpreted. On the CPU, one with several blocks changes to machine code after its first.
    Alternating,
}
