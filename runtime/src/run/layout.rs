//! Where the lanes of a program's allocations lie, and how long each allocation lives.

use planfuse_compiler::program::{Allocation, AllocationId, Argument, Program};
use planfuse_compiler::storage::TEXT_PADDING;

const ALIGNMENT: u64 = 256;

/// The lanes of one allocation. Those to be zeroed come first, so that one call clears them.
pub(super) struct Lanes {
    pub capacity: u64,
    pub offsets: Vec<u64>,
    pub zeroed_bytes: u64,
    pub bytes: u64,
}

impl Lanes {
    pub fn new(allocation: &Allocation, capacity: u64) -> Self {
        let mut lanes = Self { capacity, offsets: vec![0; allocation.lanes.len()], zeroed_bytes: 0, bytes: 0 };
        for zeroed in [true, false] {
            lanes.zeroed_bytes = lanes.bytes;
            for (lane, offset) in
                allocation.lanes.iter().zip(&mut lanes.offsets).filter(|(lane, _)| lane.zeroed == zeroed)
            {
                *offset = lanes.bytes;
                // A size that saturates is one that the device then refuses.
                let size = lane.bytes_per_item.saturating_mul(capacity).min(1 << 60) + TEXT_PADDING as u64;
                lanes.bytes = lanes.bytes.saturating_add(aligned(size));
            }
        }
        lanes
    }
}

pub(super) fn aligned(bytes: u64) -> u64 {
    bytes.next_multiple_of(ALIGNMENT)
}

/// The last launch that needs each allocation.
pub(super) fn last_uses(program: &Program) -> Vec<usize> {
    let mut last: Vec<usize> = program.allocations.iter().map(|it| if it.lasts { usize::MAX } else { 0 }).collect();
    for (position, launch) in program.launches.iter().enumerate() {
        // The next round of a loop needs it again.
        let around = program.loops.iter().find(|it| it.launches.contains(&position));
        let position = around.map_or(position, |it| it.launches.end - 1);
        for argument in &launch.arguments {
            if let Argument::Lane(AllocationId(allocation), _) = *argument {
                last[allocation] = last[allocation].max(position);
            }
        }
    }
    last
}
