//! Keeps a run's scratch memory, in which rows build their strings, to a part of the device's memory. A full grid of
//! threads may want far more than that, so the kernels that use it are then launched with fewer blocks.

use planfuse_compiler::kernel::Target;
use planfuse_compiler::program::{AllocationId, Argument, Capacity, FULL_GRID_BLOCKS, Launch, Program};
use planfuse_compiler::storage::ROW_PADDING;

use crate::ExecutionContext;
use crate::device::CPU_BLOCKS_PER_THREAD;

/// The part of the memory that scratch may take while more than one block runs, and the bytes where no size is known.
const PARTS_OF_MEMORY: u64 = 8;
const BYTES_WITHOUT_LIMIT: u64 = 1 << 30;

#[derive(Clone, Copy)]
pub(super) struct Scratch {
    at: usize,
    /// What a full grid is thought to need.
    wanted: u64,
    /// Both the bytes and the blocks are divided by this.
    divisor: u64,
    most_blocks: u64,
}

impl Scratch {
    /// Lowers the capacity of the program's scratch allocation, if it has one, to what it may have.
    pub fn fit(program: &Program, capacities: &mut [u64], context: &ExecutionContext) -> Option<Self> {
        let at = program.allocations.iter().position(|it| matches!(it.capacity, Capacity::Scratch(_)))?;
        let most = context.memory_bytes().map_or(BYTES_WITHOUT_LIMIT, |bytes| bytes / PARTS_OF_MEMORY);
        let wanted = capacities[at];
        let divisor = wanted.div_ceil(most.max(1)).min(FULL_GRID_BLOCKS);
        capacities[at] = wanted.div_ceil(divisor).next_multiple_of(ROW_PADDING);
        let mut most_blocks = if divisor > 1 { FULL_GRID_BLOCKS / divisor } else { u64::MAX };
        // Each block has a share, so an interpreted launch must not have more blocks than a compiled one.
        if program.target == Target::Cpu {
            most_blocks = most_blocks.min((rayon::current_num_threads() * CPU_BLOCKS_PER_THREAD) as u64);
        }
        Some(Self { at, wanted, divisor, most_blocks })
    }

    /// How many of these blocks the launch may have.
    pub fn blocks(self, launch: &Launch, blocks: u64) -> u64 {
        let uses_scratch = launch.arguments.contains(&Argument::Lane(AllocationId(self.at), 0));
        if uses_scratch { blocks.min(self.most_blocks) } else { blocks }
    }

    /// Makes the counter say what a full grid needs.
    pub fn report(self, counters: &mut [u64]) {
        counters[self.at] = counters[self.at].saturating_mul(self.divisor).max(self.wanted);
    }
}
