//! Finishes a draft: drops the instructions whose results nothing reads, and lets values that are never needed at the
//! same time share a register. The fewer registers a thread has, the more threads a GPU can interpret at once.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::instructions::{Class, Op};
use super::{Bytecode, Draft, Drafted, Instruction, Slot};
use crate::kernel::Kernel;

pub(super) fn finish(mut draft: Draft, kernel: &Kernel) -> Bytecode {
    remove_dead_code(&mut draft);
    let (last_uses, first_register) = (last_uses(&draft), draft.uniforms.len() as u32);
    let mut slots: Vec<Option<u32>> = vec![None; last_uses.len()];
    let (mut registers, mut free, mut in_use) = (0, vec![], BinaryHeap::new());
    // A move of a register to itself is left out, so the instructions after it get new positions.
    let (mut code, mut positions) = (Vec::with_capacity(draft.code.len()), Vec::with_capacity(draft.code.len() + 1));
    for (position, drafted) in draft.code.iter().enumerate() {
        let operands = drafted.operands.map(|operand| match operand {
            Slot::Uniform(slot) => slot,
            Slot::Register(register) => slots[register as usize].unwrap_or_default(),
        });
        // An instruction reads before it writes, so its result may take the register of an operand.
        while let Some(&Reverse((_, slot))) = in_use.peek().filter(|Reverse((last_use, _))| *last_use <= position) {
            in_use.pop();
            free.push(slot);
        }
        let to = match drafted.written() {
            Some(register) => *slots[register].get_or_insert_with(|| {
                let slot = free.pop().unwrap_or_else(|| {
                    registers += 1;
                    first_register + registers - 1
                });
                in_use.push(Reverse((last_uses[register], slot)));
                slot
            }),
            None => drafted.target(&draft).unwrap_or_default() as u32,
        };
        positions.push(code.len() as u32);
        if drafted.op != Op::Move || operands[0] != to {
            code.push(Instruction { op: drafted.op, to, operands });
        }
    }
    positions.push(code.len() as u32);
    for jump in code.iter_mut().filter(|instruction| instruction.op.class() == Class::Jump) {
        jump.to = positions[jump.to as usize];
    }
    let Draft { uniforms, setup, private_bytes, shared_bytes, .. } = draft;
    let (params, block_threads) = (kernel.entry.params.len(), kernel.block_threads);
    Bytecode { code, uniforms, setup, params, block_threads, registers, private_bytes, shared_bytes }
}

impl Drafted {
    fn read(&self) -> impl Iterator<Item = usize> {
        self.operands.into_iter().filter_map(|operand| match operand {
            Slot::Register(register) => Some(register as usize),
            Slot::Uniform(_) => None,
        })
    }

    fn written(&self) -> Option<usize> {
        matches!(self.op.class(), Class::Pure | Class::Read | Class::Exchange).then_some(self.to as usize)
    }

    /// The position to which it may jump.
    fn target(&self, draft: &Draft) -> Option<usize> {
        (self.op.class() == Class::Jump).then(|| draft.labels[self.to as usize] as usize)
    }
}

fn remove_dead_code(draft: &mut Draft) {
    let mut reads = vec![0_u32; draft.is_mutable.len()];
    draft.code.iter().flat_map(Drafted::read).for_each(|register| reads[register] += 1);
    let mut is_live = vec![true; draft.code.len()];
    for (drafted, is_live) in draft.code.iter().zip(&mut is_live).rev() {
        if matches!(drafted.op.class(), Class::Pure | Class::Read) && reads[drafted.to as usize] == 0 {
            drafted.read().for_each(|register| reads[register] -= 1);
            *is_live = false;
        }
    }
    let mut moved = vec![0];
    is_live.iter().for_each(|&is_live| moved.push(moved[moved.len() - 1] + u32::from(is_live)));
    draft.labels.iter_mut().for_each(|label| *label = moved[*label as usize]);
    let mut is_live = is_live.into_iter();
    draft.code.retain(|_| is_live.next().unwrap_or(true));
}

/// For each register, the last position at which it is needed. One that a loop uses, but that was first written before
/// the loop, is needed until the loop's end.
fn last_uses(draft: &Draft) -> Vec<usize> {
    let backward = |(end, drafted): (usize, &Drafted)| Some((drafted.target(draft).filter(|&head| head <= end)?, end));
    let mut loops: Vec<(usize, usize)> = draft.code.iter().enumerate().filter_map(backward).collect();
    loops.sort_by_key(|&(head, end)| (head, Reverse(end)));
    let (mut later_loops, mut open) = (loops.into_iter().peekable(), vec![]);
    let (mut first_uses, mut last_uses) = (vec![usize::MAX; draft.is_mutable.len()], vec![0; draft.is_mutable.len()]);
    for (position, drafted) in draft.code.iter().enumerate() {
        while open.pop_if(|&mut (_, end)| end < position).is_some() {}
        open.extend(std::iter::from_fn(|| later_loops.next_if(|&(head, _)| head == position)));
        for register in drafted.read().chain(drafted.written()) {
            first_uses[register] = first_uses[register].min(position);
            let outermost = open.get(open.partition_point(|&(head, _)| head <= first_uses[register]));
            last_uses[register] = last_uses[register].max(outermost.map_or(position, |&(_, end)| end));
        }
    }
    last_uses
}
